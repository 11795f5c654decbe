// The files that cuacd writes for one mesh.
#pragma once

#include "command.h"
#include "robot.h"

#include <fstream>

namespace io {

struct Task {
    Command command; // with this mesh's input and outputs
    bool splits;     // a mesh format is written as one file for each hull
    std::string key; // in a batch, tells this mesh from the others
    Dress dress{};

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

    HullSet named(HullSet set) const {
        set.name = fs::path(command.input).stem().string();
        set.is_y_up = is_one_of(extension_of(command.input), {".obj", ".glb", ".gltf"});
        set.dress = dress;
        return set;
    }
    HullSet hull_set(const Mesh& mesh, const cuacd::Shapes& shapes) const {
        HullSet set{mesh.object(), {}, "", ""};
        for (const cuacd::Part& part : shapes.parts) {
            const auto h = uint32_t(set.hulls.size());
            Object& hull = set.hulls.emplace_back(object_of(shapes.mesh_of(part)));
            hull.name = join("hull_", h), hull.colour = colour_of(h);
        }
        return named(std::move(set));
    }

    // Adds each file after those that it names. Returns what the user should be told. A robot is
    // written with the bodies of its `props`.
    std::vector<std::string> write(const HullSet& hulls, const Plan& plan, Delivery& delivery,
                                   const Robot* robot = nullptr,
                                   const std::vector<HullSet>& props = {}) const {
        Files files{plan, delivery};
        for (const std::string& path : command.outputs) {
            const std::string format = extension_of(path);
            const bool is_the_robot = robot != nullptr && is_scene(path);
            if (hulls.hulls.empty() && !is_the_robot)
                throw file_error(path, 0, "there are no hulls to write");
            HullSet set = hulls;
            if (is_the_robot) set.bodies = props;
            for (const HullSet& body : set.members()) {
                if (!body.hulls.empty() && (is_scene(path) || is_gltf(path) || format == ".usda"))
                    refuse_beyond_floats(path, body.extent());
            }
            if (is_split(path)) {
                write_series(path, possible_series(path)[0], parts_of(set), files);
                continue;
            }
            if (is_scene(path)) write_meshes(path, set, files);
            if (is_scene(path)) set.unique_name = join(set.name, '_', fingerprint(set.input, path));
            delivery.add(path, [&](Writer& out) {
                is_the_robot ? out.put(robot->text(set.bodies, path))
                             : cuacd_formats().writer(path, format)(out, set);
            });
        }
        return files.remarks;
    }
    bool writes_scene() const {
        return std::any_of(command.outputs.begin(), command.outputs.end(), is_scene);
    }

    static bool is_scene(const std::string& path) {
        return is_one_of(extension_of(path), {".xml", ".mjcf", ".urdf"});
    }

private:
    struct Files {
        const Plan& plan;
        Delivery& delivery;
        std::set<Series> written{}; // MJCF and URDF share their hull files
        std::vector<std::string> remarks{};
    };

    bool is_split(const std::string& path) const {
        return splits && cuacd_formats().reader(extension_of(path)) != nullptr;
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
        std::vector<Series> all{{stem.string() + "_hull_", ".obj"},
                                {stem.string() + ".local_hull_", ".obj"}};
        if (dress.has_visual) all.push_back({stem.string() + "_visual_", ".obj"});
        return all;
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

    // A set for each hull.
    static std::vector<HullSet> parts_of(const HullSet& set) {
        std::vector<HullSet> parts;
        for (const Object& hull : set.hulls) {
            parts.push_back({set.input, {hull}, set.name, ""});
            parts.back().origin = set.origin;
        }
        return parts;
    }
    // Writes the meshes that a scene names, and gives each body their names.
    void write_meshes(const std::string& path, HullSet& set, Files& files) const {
        const Span<HullSet> bodies{set.bodies.empty() ? &set : set.bodies.data(),
                                   set.members().size};
        const auto is_far = [](const HullSet& body) {
            return !body.hulls.empty() && body.extent().is_far_for_floats();
        };
        const std::vector<Series> series = possible_series(path);
        const Series& own = series[size_t(std::any_of(bodies.begin(), bodies.end(), is_far))];
        std::vector<HullSet> hulls, visuals;
        const auto add = [](HullSet part, const char* kind, const Series& to,
                            std::vector<HullSet>& parts) {
            part.hulls[0].name = join(kind, parts.size());
            parts.push_back(std::move(part));
            return fs::path(to.path(join(parts.size() - 1))).filename().string();
        };
        for (uint32_t b = 0; b < bodies.size; ++b) {
            HullSet &body = bodies[b], &twin = bodies[body.twin];
            if (is_far(body)) body.origin = body.hulls[0].vertices[0];
            body.files = twin.files, body.visual_file = twin.visual_file;
            if (body.twin != b) continue;
            for (const HullSet& part : parts_of(body))
                body.files.push_back(add(part, "hull_", own, hulls));
            if (!dress.has_visual) continue;
            HullSet visual = hulls.back();
            visual.hulls = {body.input};
            body.visual_file = add(visual, "visual_", series[2], visuals);
        }
        write_series(path, own, hulls, files);
        if (dress.has_visual) write_series(path, series[2], visuals, files);
    }
    void write_series(const std::string& output, const Series& series,
                      const std::vector<HullSet>& parts, Files& files) const {
        if (!files.written.insert(series).second) return;
        for (size_t h = parts.size(); h-- > 0;) {
            files.delivery.add(series.path(join(h)), [&](Writer& out) {
                if (series.after == ".obj" && !is_named_by(parts[h].hulls[0].name, join(h)))
                    out.put(own_mark);
                cuacd_formats().writer(out.path(), series.after)(out, parts[h]);
            });
        }
        remove_stale(parts.size(), series, files.plan, files.delivery, files.remarks);
        name_outdated_scenes(output, series, files.plan, files.remarks);
    }
    // Only a file that cuacd wrote is removed. An OBJ tells so by its object's name, or by a mark.
    static constexpr const char* own_mark = "# One hull of a scene, by cuacd\n";
    static bool is_named_by(std::string_view name, const std::string& number) {
        return name == "hull_" + number || name == "visual_" + number;
    }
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
            if (starts_with(start, own_mark) ||
                (starts_with(start, "o ") &&
                 is_named_by(start.substr(2, start.find('\n') - 2), number)) ||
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
