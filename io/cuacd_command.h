// The command line of cuacd. Include cuacd.cu first.
#pragma once

#include "batch.h"

namespace io {

class CuacdCommand {
public:
    explicit CuacdCommand(const Arguments& arguments)
        : command_(arguments, [this](const std::string& word, Arguments& rest) {
              return take_control(word, rest) || take_property(word, rest) ||
                     take_file_option(word, rest);
          }) {
        options_.keep_solid = command_.check;
        options_.use_all_hulls = !has_threshold_;
        options_.min_radius *= scale_.value_or(1);
        options_.tolerance *= scale_.value_or(1);
        if (density_ && mass_) throw UsageError("give --density or --mass, not both");
        if (for_physx_gpu_) {
            options_.max_vertices =
                options_.max_vertices == 0 ? 33 : std::min(options_.max_vertices, 33U);
            options_.max_slenderness = 100;
        }
    }

    void run() {
        if (command_.answers("cuacd", usage + cuacd_formats().help() + "Options:\n")) return;
        std::error_code missing;
        fs::is_directory(command_.input, missing) ? run_directory() : run_file();
    }

private:
    static constexpr size_t kept_bytes_per_job = size_t(5) << 28; // at most, between meshes
    static constexpr const char* usage =
        "usage: cuacd INPUT [-o OUTPUT]... [options]\n"
        "       cuacd DIRECTORY -o DIRECTORY [options]\n"
        "Covers a mesh with convex hulls.\n\n"
        "  -i, --input INPUT   a mesh, or a directory of meshes\n"
        "  -o, --output FILE   without -o, --check or --json, a.stl gives a.hulls.obj\n"
        "  --split             one file for each hull: a.obj becomes a_hull_0.obj, ...\n"
        "  -t, --threshold T   the greatest error, from 0.001 to 1 (default 0.05)\n"
        "  --tolerance D       the same as a length in the mesh's units\n"
        "  -c, --max-hulls N   the least error that N hulls reach, down to -t if given (-1: no "
        "limit)\n"
        "  --max-vertices N    at most N vertices a hull, from 8 up, whatever the error\n"
        "  --physx-gpu         hulls that PhysX keeps on the GPU: 33 vertices, and none too thin\n"
        "  --primitives        boxes, spheres, capsules and cylinders where they fit\n"
        "  --min-radius R      keep free only what a ball of that radius reaches from outside\n"
        "  --effort E          more time for fewer hulls, from 0 to 100 (default 1)\n"
        "  --no-overlap        hulls of disjoint pieces, as in the paper: quicker, but more\n"
        "  -nm, --no-merge     the same, and do not join hulls after cutting\n"
        "  --solid, --shell    close every opening; or take every surface as a skin\n"
        "  --up y|z            where undersides are (default: y for glTF, or else either)\n"
        "  -pm, --remesh off   refuse a mesh that is not closed (default: auto, or on)\n"
        "  --scale S           multiply all coordinates; 0.001 turns millimetres into metres\n"
        "  --density D         for MJCF and URDF (default 1000)\n"
        "  --mass M            the same by the whole mass\n"
        "For a directory:\n"
        "  --to FORMAT[,...]   the output formats (default obj)\n"
        "  --skip-existing     leave out the meshes whose outputs are there\n"
        "  --shard I/N         take every Nth mesh, starting with number I from 0\n"
        "  --jobs N            meshes at once (default 8 on a GPU, 2 on the CPU)\n";

    bool take_control(const std::string& word, Arguments& rest) {
        const auto number = [&](auto least, auto most) {
            return Arguments::number(word, rest.value_of(word), least, most);
        };
        if (word == "-t" || word == "--threshold") {
            options_.threshold = number(cuacd::least_threshold, cuacd::greatest_threshold);
            has_threshold_ = true;
        } else if (word == "--tolerance") {
            options_.tolerance = number(1e-100, 1e100);
            has_threshold_ = true;
        } else if (is_one_of(word, {"-c", "--max-hulls", "--max-convex-hull"})) {
            const int limit = number(-1, INT32_MAX);
            if (limit == 0) throw UsageError(word + " must be 1 or more, or -1 for no limit");
            options_.max_hulls = uint32_t(std::max(limit, 0));
        } else if (word == "--max-vertices") {
            options_.max_vertices = number(cuacd::least_max_vertices, 1000000U);
        } else if (word == "--physx-gpu") {
            for_physx_gpu_ = true;
        } else if (word == "-nm" || word == "--no-merge") {
            options_.merge = false;
        } else if (word == "--no-overlap") {
            options_.overlap = false;
        } else if (word == "--effort") {
            options_.effort = number(0.0, cuacd::greatest_effort);
        } else if (word == "--primitives") {
            options_.primitives = true;
        } else if (word == "--min-radius") {
            options_.min_radius = number(1e-100, 1e100);
        } else if (is_one_of(word, {"-pm", "--preprocess-mode", "--remesh"})) {
            const std::string mode = rest.value_of(word);
            if (!is_one_of(mode, {"auto", "on", "off"}))
                throw UsageError(word + " takes auto, on or off");
            options_.remesh = mode == "auto"
                                  ? cuacd::Remesh::if_needed
                                  : (mode == "on" ? cuacd::Remesh::always : cuacd::Remesh::never);
        } else {
            return false;
        }
        return true;
    }
    // What the file does not say about the object.
    bool take_property(const std::string& word, Arguments& rest) {
        if (word == "--solid" || word == "--shell") {
            const auto reading = word == "--solid" ? cuacd::Reading::solid : cuacd::Reading::shell;
            if (options_.reading != cuacd::Reading::likeliest && options_.reading != reading)
                throw UsageError("give --solid or --shell, not both");
            options_.reading = reading;
        } else if (word == "--up") {
            const std::string axis = lower_case(rest.value_of(word));
            if (!is_one_of(axis, {"y", "z"})) throw UsageError("--up takes y or z");
            options_.up = axis == "y" ? cuacd::Up::y : cuacd::Up::z;
        } else if (is_one_of(word, {"--scale", "--density", "--mass"})) {
            (word == "--scale" ? scale_ : (word == "--mass" ? mass_ : density_)) =
                Arguments::number(word, rest.value_of(word), 1e-30, 1e30);
        } else {
            return false;
        }
        return true;
    }
    bool take_file_option(const std::string& word, Arguments& rest) {
        if (word == "--split") return split_ = true;
        if (word == "--to") {
            batch_.formats.clear();
            for (const std::string& name : rest.list_of(word)) {
                const std::string format = lower_case(starts_with(name, ".") ? name : '.' + name);
                batch_.formats.push_back(format == ".mjcf" ? ".xml" : format);
            }
        } else if (word == "--skip-existing") {
            batch_.skips_existing = true;
        } else if (word == "--jobs") {
            jobs_ = Arguments::number(word, rest.value_of(word), 1U, 256U);
        } else if (word == "--shard") {
            const std::string shard = rest.value_of(word);
            if (shard.find('/') == std::string::npos) throw UsageError("--shard takes I/N");
            batch_.shard_count = Arguments::number("N in --shard I/N",
                                                   shard.substr(shard.find('/') + 1), 1U, 1000000U);
            batch_.shard = Arguments::number("I in --shard I/N", shard.substr(0, shard.find('/')),
                                             0U, batch_.shard_count - 1);
        } else {
            return false;
        }
        return has_directory_option_ = true;
    }

    void run_file() {
        if (has_directory_option_)
            throw UsageError(
                "--to, --skip-existing, --shard and --jobs need a directory as the input");
        if (command_.wants_default_outputs())
            command_.outputs = {fs::path(command_.input).replace_extension(".hulls.obj").string()};
        const Task task{command_, split_, ""};
        const Frames frames(command_, {"pieces.obj", "pieces.png"});
        Plan plan;
        task.add_to(plan);
        frames.add_to(plan);
        plan.refuse_clashes();
        task.refuse_unwritable(plan);
        if (command_.json) Plan::refuse_unwritable("-");
        frames.make_room(plan);
        Progress progress(!command_.quiet);
        Runner runner(command_.device);
        command_.say(convert(task, plan, runner, progress));
    }

    // Each thread has a context and a stream of its own, so the meshes share the card. A failure is
    // reported like a success, and stops nothing, unless it is the report that fails.
    void run_directory() const {
        const Batch batch(command_, split_, batch_);
        const bool on_gpu = command_.device.kind != geo::Device::Kind::cpu && geo::gpu_count() > 0;
        std::atomic<size_t> started{0}, done{0}, failed{0};
        Progress progress(!command_.quiet);
        const auto work = [&] {
            Runner runner(command_.device);
            for (size_t i = 0; (i = started++) < batch.tasks.size();) {
                failed += size_t(!run_task(batch.tasks[i], batch.plan, runner));
                progress.count(++done, batch.tasks.size());
            }
        };
        std::vector<std::future<void>> threads(
            std::min<size_t>(jobs_ > 0 ? jobs_ : (on_gpu ? 8 : 2), batch.tasks.size()));
        for (std::future<void>& thread : threads) thread = in_background(work);
        for (std::future<void>& thread : threads) thread.get();
        progress.end();
        batch.conclude(failed);
    }
    // Returns whether it succeeded.
    bool run_task(const Task& task, const Plan& plan, Runner& runner) const {
        try {
            Progress hidden(false);
            runner.tidy(kept_bytes_per_job);
            convert(task, plan, runner, hidden);
            return true;
        } catch (const std::exception& error) {
            print(join("{\"input\":", json_text(task.command.input),
                       ",\"error\":", json_text(error.what()), "}\n"));
            std::fprintf(stderr, "%s\n", error.what());
            return false;
        }
    }

    // One mesh, from its file to its outputs. Returns the summary.
    std::string convert(const Task& task, const Plan& plan, Runner& runner,
                        Progress& progress) const {
        const Command& command = task.command;
        const Source source(command.input);
        Mesh mesh = read_mesh(source);
        for (Vec3& v : mesh.vertices) v = v * scale_.value_or(1);
        progress.begin("decomposing");
        cuacd::Options options = options_;
        if (options.up == cuacd::Up::unknown &&
            is_one_of(extension_of(command.input), {".glb", ".gltf"}))
            options.up = cuacd::Up::y;
        if (!command.trace.empty()) {
            options.trace = [&, frame = 0](const cuacd::Shapes& pieces) mutable {
                draw_round(task.hull_set(mesh, pieces), ++frame);
            };
        }
        const cuacd::Result result = runner.run(
            command,
            [&](geo::Context& context) { return decompose(context, input_of(mesh), options); },
            [&](uint32_t t) {
                return mesh.triangle_places[t] == nullptr ? 0
                                                          : source.line_at(mesh.triangle_places[t]);
            });
        progress.begin("checking");
        try {
            if (command.check) check(input_of(mesh), options_, result);
        } catch (const Error& fault) {
            throw source.error(fault.what());
        }
        progress.begin("writing");
        const Figures figures = figures_of(mesh, result);
        HullSet hulls = task.hull_set(mesh, result.hulls);
        hulls.primitives.assign(result.primitives.begin(), result.primitives.end());
        hulls.up = options.up;
        hulls.inertia = weighed(result.inertia);
        Delivery delivery;
        const std::vector<std::string> remarks = task.write(hulls, plan, delivery);
        if (command.json) print(json_of(command, result.statistics, figures));
        delivery.commit();
        progress.end();
        for (const std::string& remark : remarks) command.say(remark);
        if (const double size = hulls.extent().size();
            task.writes_scene() && !scale_ && size > 10) {
            command.say(join("it is ", rounded(size, 10), " m across and weighs ",
                             rounded(hulls.inertia.volume, 10),
                             " kg; if it is in millimetres, give --scale 0.001"));
        }
        if (mesh.skipped > 0)
            command.say(
                join("left out ", mesh.skipped, " point and line elements, which have no surface"));
        if (result.concavity > result.threshold) {
            command.say(join("the limits allow a concavity of ", rounded(result.concavity, 1e5),
                             ", not ", rounded(result.threshold, 1e5)));
        }
        return summary_of(command, result.statistics, figures);
    }
    cuacd::Inertia weighed(const cuacd::Inertia& unit) const {
        const double density = mass_ ? *mass_ / unit.volume : density_.value_or(1000);
        return {mass_.value_or(unit.volume * density), unit.centre, unit.moments * density,
                unit.products * density};
    }
    void draw_round(const HullSet& pieces, int frame) const {
        for (const std::string format : {".obj", ".png"}) {
            const std::string path = Frames(command_, {}).path(frame, "pieces" + format);
            if (format == ".png" && !has_stb) continue;
            Delivery::single(
                path, [&](Writer& out) { cuacd_formats().writer(path, format)(out, pieces); });
        }
    }
    static Figures figures_of(const Mesh& mesh, const cuacd::Result& result) {
        const auto is_native = [](const cuacd::Primitive& p) {
            return p.shape != cuacd::Shape::hull;
        };
        uint32_t most_vertices = 0;
        for (const cuacd::Part& part : result.hulls.parts)
            most_vertices = std::max(most_vertices, part.vertex_count);
        return {{"triangles", join(mesh.triangles.size())},
                {"skipped", join(mesh.skipped)},
                {"openings_closed", join(result.openings_closed)},
                {"openings_kept", join(result.openings_kept)},
                {"hulls", join(result.hulls.parts.size())},
                {"primitives", join(std::count_if(result.primitives.begin(),
                                                  result.primitives.end(), is_native))},
                {"vertices", join(result.hulls.vertices.size())},
                {"most_vertices", join(most_vertices)},
                {"concavity", join(rounded(result.concavity, 1e5))},
                {"stand_off", join(rounded(result.stand_off, 1e5))},
                {"burial", join(rounded(result.burial, 1e5))},
                {"volume", significant(result.inertia.volume, 4)},
                {"added_volume", significant(result.added_volume, 4)}};
    }

    cuacd::Options options_;
    Batch::Options batch_;
    std::optional<double> scale_, density_, mass_;
    uint32_t jobs_ = 0;
    bool split_ = false, for_physx_gpu_ = false, has_directory_option_ = false,
         has_threshold_ = false;
    Command command_; // last, since reading it sets the others
};

} // namespace io
