// The files that cuacd writes for one mesh.
#pragma once

#include "command.h"
#include "cuacd_formats.h"

#include <fstream>

namespace io {

struct Task {
    Command command; // with this mesh's input and outputs
    bool splits;     // an OBJ or a GLB is written as one file for each hull
    std::string key; // in a batch, tells this mesh from the others

    void add_to(Plan& plan) const {
        plan.add_input(command.input);
        for (const std::string& path : command.outputs) {
            cuacd_formats().writer(path, extension_of(path));
            if (extension_of(path) == ".png") refuse_without_stb(path);
            if (!is_split(path)) plan.add_output(path, command.input);
            for (const Series& series : possible_series(path))
                plan.add_series(series, command.input);
        }
    }
    void refuse_unwritable(const Plan& plan) const {
        for (const std::string& path : command.outputs) {
            Plan::refuse_unwritable(first_file(path));
            for (const Series& series : possible_series(path)) {
                for (const std::string& number : plan.earlier_numbers(series))
                    Plan::refuse_unwritable(series.path(number));
            }
        }
    }
    // The first file of each output is the last to appear.
    bool is_done() const {
        return std::all_of(command.outputs.begin(), command.outputs.end(), [&](const auto& path) {
            std::error_code missing;
            return fs::is_regular_file(first_file(path), missing);
        });
    }

    HullSet hull_set(const Mesh& mesh, const cuacd::Shapes& shapes) const {
        const std::string name = fs::path(command.input).stem().string();
        HullSet set{mesh.object(),
                    {},
                    name,
                    "",
                    is_one_of(extension_of(command.input), {".obj", ".glb", ".gltf"})};
        for (const cuacd::Part& part : shapes.parts) {
            const auto h = uint32_t(set.hulls.size());
            set.hulls.push_back({{&shapes.vertices[part.first_vertex], part.vertex_count},
                                 {&shapes.triangles[part.first_triangle], part.triangle_count},
                                 join("hull_", h),
                                 colour_of(h)});
        }
        return set;
    }

    // Adds each file after those that it names. Returns what the user should be told.
    std::vector<std::string> write(const HullSet& hulls, const Plan& plan,
                                   Delivery& delivery) const {
        std::vector<std::string> remarks;
        std::set<Series> written; // MJCF and URDF share their hull files
        for (const std::string& path : command.outputs) {
            const std::string format = extension_of(path);
            HullSet set = hulls;
            if (is_scene(path) || format == ".glb") refuse_beyond_floats(path, set.extent());
            if (is_scene(path) || is_split(path)) {
                const bool is_local = is_scene(path) && set.extent().is_far_for_floats();
                if (is_local) set.origin = set.hulls[0].vertices[0];
                const Series series = possible_series(path)[size_t(is_local)];
                for (size_t h = 0; h < set.hulls.size(); ++h)
                    set.files.push_back(fs::path(series.path(join(h))).filename().string());
                if (written.insert(series).second) {
                    write_series(set, series, delivery);
                    remove_stale(set.hulls.size(), series, plan, delivery, remarks);
                    name_outdated_scenes(path, series, plan, remarks);
                }
            }
            if (is_split(path)) continue;
            if (is_scene(path)) set.unique_name = join(set.name, '_', fingerprint(set.input, path));
            delivery.add(path,
                         [&](Writer& out) { cuacd_formats().writer(path, format)(out, set); });
        }
        return remarks;
    }
    bool writes_scene() const {
        return std::any_of(command.outputs.begin(), command.outputs.end(), is_scene);
    }

private:
    static bool is_scene(const std::string& path) {
        return is_one_of(extension_of(path), {".xml", ".mjcf", ".urdf"});
    }
    bool is_split(const std::string& path) const {
        return splits && is_one_of(extension_of(path), {".obj", ".glb"});
    }
    std::string first_file(const std::string& path) const {
        return is_split(path) ? possible_series(path)[0].path("0") : path;
    }

    // a.xml has a_hull_0.obj, a_hull_1.obj and so on beside it. Simulators read them as floats, so
    // a mesh far from the origin has a.local_hull_0.obj instead, counted from a point of its own.
    std::vector<Series> possible_series(const std::string& path) const {
        fs::path stem = fs::path(path).replace_extension();
        if (is_split(path)) return {{stem.string() + "_hull_", extension_of(path)}};
        if (!is_scene(path)) return {};
        stem.replace_filename(nameable(stem.filename().string()));
        return {{stem.string() + "_hull_", ".obj"}, {stem.string() + ".local_hull_", ".obj"}};
    }
    // XML cannot hold every byte, and simulators take a backslash for a slash.
    static std::string nameable(const std::string& name) {
        const auto as_code = [](char c) { return '_' + hex_text(uint8_t(c), 2); };
        return escaped(
            name, [&](char c) { return c < ' ' || c == '\\' ? as_code(c) : std::string(1, c); },
            as_code);
    }
    // Two bodies can share a scene only if their names differ, and meshes are often named alike.
    std::string fingerprint(const Object& mesh, const std::string& path) const {
        uint32_t hash = 0;
        for (const char c : key + fs::path(path).stem().string())
            hash = geo::scramble(hash + uint8_t(c));
        for (const Triangle t : mesh.triangles) {
            for (const uint32_t word : geo::bit_cast<std::array<uint32_t, 18>>(mesh.corners(t)))
                hash = geo::scramble(hash + word);
        }
        return hex_text(hash, 8);
    }

    static void write_series(const HullSet& set, const Series& series, Delivery& delivery) {
        for (size_t h = set.hulls.size(); h-- > 0;) {
            HullSet one{set.input, {set.hulls[h]}, set.name, ""};
            one.origin = set.origin;
            delivery.add(series.path(join(h)), [&](Writer& out) {
                cuacd_formats().writer(out.path(), series.after)(out, one);
            });
        }
    }
    // Only a file that cuacd wrote is removed.
    static void remove_stale(size_t count, const Series& series, const Plan& plan,
                             Delivery& delivery, std::vector<std::string>& remarks) {
        for (const std::string& number : plan.earlier_numbers(series)) {
            size_t h = 0;
            if (Source::parse(number, h) == std::errc() && h < count && join(h) == number) continue;
            const std::string path = series.path(number);
            std::string start(80, '\0');
            std::error_code missing;
            if (fs::is_regular_file(path, missing))
                std::ifstream(path, std::ios::binary)
                    .read(start.data(), std::streamsize(start.size()));
            if (starts_with(start, "o hull_" + number + '\n') ||
                contains(start, R"("generator":"cuacd")")) {
                delivery.remove(path);
            } else {
                remarks.push_back(path + " is none of its hulls, and was left as it is");
            }
        }
    }
    void name_outdated_scenes(const std::string& output, const Series& series, const Plan& plan,
                              std::vector<std::string>& remarks) const {
        if (series.after != ".obj" || plan.earlier_numbers(series).empty()) return;
        for (const char* format : {".xml", ".mjcf", ".urdf"}) {
            const std::string scene = fs::path(output).replace_extension(format).string();
            std::error_code missing;
            if (fs::exists(scene, missing) &&
                std::count(command.outputs.begin(), command.outputs.end(), scene) == 0)
                remarks.push_back(scene +
                                  " names hull files that were replaced; write it again with -o");
        }
    }
};

} // namespace io
