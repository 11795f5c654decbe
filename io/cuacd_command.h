// The command line of cuacd. Include cuacd.cu first.
#pragma once

#include "batch.h"
#include "mjcf.h"
#include "urdf.h"

namespace io {

class CuacdCommand {
public:
    explicit CuacdCommand(const Arguments& arguments)
        : command_(arguments, [this](const std::string& word, Arguments& rest) {
              return take_control(word, rest) || take_property(word, rest) ||
                     take_scene_option(word, rest) || take_file_option(word, rest) ||
                     take_coacd_option(word, rest);
          }) {
        options_.keep_solid = command_.check;
        options_.use_all_hulls = !has_threshold_;
        settle_coacd_options();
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
        if (!ignored_.empty())
            command_.say("ignored what tunes only CoACD's own search:" + ignored_);
        std::error_code missing;
        fs::is_directory(command_.input, missing) ? run_directory() : run_file();
    }

private:
    static constexpr size_t kept_bytes_per_job = size_t(5) << 28; // at most, between meshes
    static constexpr const char* usage =
        "usage: cuacd INPUT [-o OUTPUT]... [options]\n"
        "       cuacd ROBOT.urdf|ROBOT.xml -o OUTPUT [options]\n"
        "       cuacd DIRECTORY -o DIRECTORY [options]\n"
        "Covers a mesh with convex hulls.\n\n"
        "  -i, --input INPUT   a mesh, a robot, or a directory of meshes\n"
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
        "  --free              a body that may move, in MJCF and USD\n"
        "  --visual            the mesh beside its hulls, in MJCF, URDF, USD and glTF\n"
        "For a level or a robot:\n"
        "  --by-object         each glTF node or OBJ object gets its own hulls and threshold\n"
        "  --engine unreal|godot  the same with --visual, in glTF that is named for that engine\n"
        "  --budget N          N hulls in all, where they cut the error most; -c is for each link\n"
        "  --only NAME,...     these links or objects alone; * stands for any text\n"
        "  --skip NAME,...     all but these\n"
        "  --from-visual       give hulls to the links that have only visual meshes\n"
        "As in CoACD (its other options are ignored, with a note):\n"
        "  -d, -dt N           at most N vertices a hull (default 256)\n"
        "  -ex, -em E          move faces that lie against another hull into it (default 0.01)\n"
        "  -am ch|box          hulls, or a box for each\n"
        "  -rm                 -t is a length\n"
        "For a directory:\n"
        "  --to FORMAT[,...]   the output formats (default obj)\n"
        "  --skip-existing     leave out the meshes whose outputs are there\n"
        "  --shard I/N         take every Nth mesh, starting with number I from 0\n"
        "  --jobs N            meshes at once (default 8 on a GPU, 2 on the CPU); also of a "
        "scene\n";

    bool take_control(const std::string& word, Arguments& rest) {
        const auto number = [&](auto least, auto most) {
            return Arguments::number(word, rest.value_of(word), least, most);
        };
        if (word == "-t" || word == "--threshold") {
            threshold_ = rest.value_of(word), threshold_option_ = word;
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
    bool take_scene_option(const std::string& word, Arguments& rest) {
        const std::map<std::string, bool*> flags = {{"--by-object", &by_object_},
                                                    {"--from-visual", &robot_.from_visual},
                                                    {"--free", &dress_.is_free},
                                                    {"--visual", &dress_.has_visual}};
        if (flags.count(word) > 0) return *flags.at(word) = true;
        if (word == "--engine") {
            const std::string name = lower_case(rest.value_of(word));
            if (!is_one_of(name, {"unreal", "godot"}))
                throw UsageError("--engine takes unreal or godot");
            dress_.engine = name == "godot" ? Engine::godot : Engine::unreal;
            by_object_ = dress_.has_visual = true;
        } else if (word == "--budget") {
            budget_ = Arguments::number(word, rest.value_of(word), 1U, uint32_t(INT32_MAX));
        } else if (word == "--only" || word == "--skip") {
            for (const std::string& name : rest.list_of(word))
                (word == "--only" ? robot_.choice.only : robot_.choice.skipped).push_back(name);
        } else {
            return false;
        }
        return true;
    }
    bool take_coacd_option(const std::string& word, Arguments& rest) {
        if (is_one_of(word, {"-d", "--decimate"})) return coacd_.decimates = true;
        if (is_one_of(word, {"-ex", "--extrude"})) return coacd_.extrudes = true;
        if (is_one_of(word, {"-rm", "--real-metric"})) return coacd_.is_metric = true;
        if (is_one_of(word, {"-dt", "--max-ch-vertex"})) {
            coacd_.vertices =
                Arguments::number(word, rest.value_of(word), cuacd::least_max_vertices, 1000000U);
        } else if (is_one_of(word, {"-em", "--extrude-margin"})) {
            coacd_.margin =
                Arguments::number(word, rest.value_of(word), 0.0, cuacd::greatest_extrusion);
        } else if (is_one_of(word, {"-am", "--apx-mode", "--approximate-mode"})) {
            const std::string mode = rest.value_of(word);
            if (!is_one_of(mode, {"ch", "box"})) throw UsageError(word + " takes ch or box");
            options_.only_boxes = mode == "box";
        } else if (is_one_of(word, {"-r", "--resolution", "-pr", "--prep-resolution", "-mi",
                                    "--mcts-iteration", "--mcts_iteration", "-md", "--mcts-depth",
                                    "--mcts-max-depth", "-mn", "--mcts-node", "-k", "-s", "--seed",
                                    "-ro", "--remesh-output"})) {
            ignored_ += join(' ', word, ' ', rest.value_of(word));
        } else if (word == "--pca") {
            ignored_ += " --pca";
        } else {
            return false;
        }
        return true;
    }
    // They may come in any order.
    void settle_coacd_options() {
        if (!threshold_.empty() && !coacd_.is_metric)
            options_.threshold = Arguments::number(
                threshold_option_, threshold_, cuacd::least_threshold, cuacd::greatest_threshold);
        if (coacd_.is_metric && options_.tolerance == 0)
            options_.tolerance = threshold_.empty() ? options_.threshold
                                                    : Arguments::number(threshold_option_,
                                                                        threshold_, 1e-100, 1e100);
        if (coacd_.decimates &&
            coacd_.vertices <
                (options_.primitives ? cuacd::max_primitive_vertices : cuacd::default_max_vertices))
            options_.max_vertices = coacd_.vertices;
        if (coacd_.extrudes && !options_.only_boxes) options_.extrusion = coacd_.margin;
        if (options_.only_boxes) options_.primitives = true;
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
            return (jobs_ = Arguments::number(word, rest.value_of(word), 1U, 256U)) > 0;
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

    void refuse_misplaced_options(bool for_robot, bool for_directory) const {
        if (has_directory_option_ && !for_directory)
            throw UsageError("--to, --skip-existing and --shard need a directory as the input");
        if (for_robot && (scale_ || mass_ || dress_.is_free || dress_.has_visual))
            throw UsageError("a robot keeps its own sizes, masses, joints and visuals");
        if (!for_robot && robot_.from_visual)
            throw UsageError("--from-visual needs a robot as the input");
        const bool chooses = !robot_.choice.only.empty() || !robot_.choice.skipped.empty();
        if (!for_robot && !by_object_ && (budget_ > 0 || chooses || (jobs_ > 0 && !for_directory)))
            throw UsageError("--budget, --only, --skip and --jobs need a robot or --by-object");
    }
    std::unique_ptr<Robot> read_robot(const Source& source) {
        robot_.density = density_.value_or(robot_.density);
        const bool for_mujoco = is_mjcf(source);
        for (const std::string& path : command_.outputs) {
            if (Task::is_scene(path) && (extension_of(path) != ".urdf") != for_mujoco)
                throw UsageError(join("cannot write ", path, "; a robot stays ",
                                      for_mujoco ? "MJCF (.xml)" : "URDF (.urdf)"));
        }
        std::unique_ptr<Robot> robot;
        if (for_mujoco)
            robot = std::make_unique<MjcfRobot>(source, robot_);
        else
            robot = std::make_unique<UrdfRobot>(source, robot_);
        robot_.choice.refuse_unknown(robot->assembly.links, source);
        return robot;
    }

    void run_file() {
        const bool for_robot = is_robot(command_.input);
        refuse_misplaced_options(for_robot, false);
        if ((for_robot || by_object_) && !command_.trace.empty())
            throw UsageError("--trace takes one mesh, not a scene");
        if (command_.wants_default_outputs()) {
            const std::string format = for_robot ? extension_of(command_.input)
                                                 : (dress_.engine == Engine::any ? ".obj" : ".glb");
            command_.outputs = {
                fs::path(command_.input).replace_extension(".hulls" + format).string()};
        }
        const Task task{command_, split_, "", dress_};
        if (for_robot) return run_robot(task);
        const Frames frames(command_, {"pieces.obj", "pieces.png"});
        Plan plan;
        task.add_to(plan);
        frames.add_to(plan);
        plan.refuse_clashes();
        task.refuse_unwritable(plan);
        if (command_.json) Plan::refuse_unwritable("-");
        frames.make_room(plan);
        Progress progress(!command_.quiet);
        Runner runner(command_);
        command_.say(convert(task, plan, runner, progress));
    }

    void run_robot(const Task& task) {
        Progress progress(!command_.quiet);
        Runner runner(command_);
        const Source source(command_.input);
        const std::unique_ptr<Robot> robot = read_robot(source);
        for (cuacd::SceneMesh& mesh : robot->assembly.scene.meshes)
            if (options_.up != cuacd::Up::unknown) mesh.up = options_.up;
        Plan plan;
        task.add_to(plan);
        for (const std::string& file : robot->files) plan.add_input(file);
        plan.refuse_clashes();
        for (const std::string& path : command_.outputs)
            make_folder(fs::path(path).parent_path() / ".");
        task.refuse_unwritable(plan);
        for (const std::string& remark : robot->remarks) command_.say(remark);
        command_.say(convert_scene({task, plan, runner, progress, source}, robot->assembly,
                                   robot.get(), options_.up));
    }

    // Each thread has a context and a stream of its own, so the meshes share the card. A failure is
    // reported like a success, and stops nothing, unless it is the report that fails.
    void run_directory() const {
        refuse_misplaced_options(false, true);
        const Task model{command_, split_, "", dress_};
        const Batch batch(model, batch_);
        const bool on_gpu = command_.device.kind != geo::Device::Kind::cpu && geo::gpu_count() > 0;
        std::atomic<size_t> done{0}, failed{0};
        Progress progress(!command_.quiet);
        geo::Watch nobody;
        geo::share_out(jobs_ > 0 ? jobs_ : (on_gpu ? 8 : 2), batch.tasks.size(), nobody,
                       [&](const geo::Turns& turns) {
                           Runner runner(command_.device);
                           for (uint32_t i = 0; (i = turns.next()) != none;) {
                               failed += size_t(!run_task(batch.tasks[i], batch.plan, runner));
                               progress.count(++done, batch.tasks.size());
                           }
                       });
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
        cuacd::Options options = options_;
        if (options.up == cuacd::Up::unknown) options.up = up_of(mesh);
        if (mesh.skipped > 0)
            command.say(
                join("left out ", mesh.skipped, " point and line elements, which have no surface"));
        if (by_object_)
            return convert_objects({task, plan, runner, progress, source}, mesh, options.up);
        for (Vec3& v : mesh.vertices) v = v * scale_.value_or(1);
        progress.begin("decomposing");
        if (!command.trace.empty()) {
            options.trace = [&, frame = 0](const cuacd::Shapes& pieces) mutable {
                draw_round(task.hull_set(mesh, pieces), ++frame);
            };
        }
        const cuacd::Result result = runner.run(
            command, guess_time(input_of(mesh)),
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
        const Figures figures = figures_of({&result}, {1}, mesh.triangles.size(), mesh.skipped);
        HullSet hulls = task.hull_set(mesh, result.hulls);
        hulls.primitives.assign(result.primitives.begin(), result.primitives.end());
        hulls.up = options.up;
        hulls.inertia = placed(result.inertia, {}, density_for(result.inertia.volume));
        if (mass_) hulls.inertia.volume = *mass_;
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
        if (const size_t count = std::set(mesh.owners.begin(), mesh.owners.end()).size(); count > 1)
            command.say(join("its ", count,
                             " objects were taken as one; --by-object gives each its own hulls"));
        if (result.concavity > result.threshold) {
            command.say(join("the limits allow a concavity of ", rounded(result.concavity, 1e5),
                             ", not ", rounded(result.threshold, 1e5)));
        }
        return summary_of(command, result.statistics, figures);
    }
    struct Run {
        const Task& task;
        const Plan& plan;
        Runner& runner;
        Progress& progress;
        const Source& source;
    };
    std::string convert_objects(const Run& run, const Mesh& mesh, cuacd::Up up) const {
        if (scale_ && dress_.has_visual && is_gltf(run.source.path()))
            throw UsageError("a glTF level keeps its own size; leave out --scale");
        Assembly assembly(options_.tolerance > 0 || options_.min_radius > 0);
        for (const std::string& name : assembly.add_objects(mesh, run.task.named({}).name,
                                                            scale_.value_or(1), up, robot_.choice))
            run.task.command.say("left out " + name + ", which has no area");
        robot_.choice.refuse_unknown(assembly.links, run.source);
        if (assembly.props.empty()) throw run.source.error("no object is left");
        return convert_scene(run, assembly, nullptr, up, mesh.skipped);
    }
    // A level, or a robot in its rest pose.
    std::string convert_scene(const Run& run, Assembly& assembly, const Robot* robot, cuacd::Up up,
                              size_t skipped = 0) const {
        const Command& command = run.task.command;
        assembly.scene.budget = budget_;
        assembly.scene.jobs = run.task.key.empty() ? jobs_ : 1; // a directory has its own jobs
        run.progress.begin("decomposing");
        cuacd::Options options = options_;
        options.up = cuacd::Up::unknown; // each mesh has its own
        const cuacd::SceneResult result = run.runner.run(
            command, guess_time(assembly.scene),
            [&](geo::Context& context) {
                return decompose_scene(context, assembly.scene, options);
            },
            [](uint32_t) { return 0; });
        run.progress.begin("checking");
        try {
            if (command.check) check_scene(assembly.scene, options_, result);
        } catch (const Error& fault) {
            throw run.source.error(fault.what());
        }
        run.progress.begin("writing");
        const std::vector<HullSet> props = assembly.bodies(result);
        HullSet set = run.task.named(assembly.whole(props));
        set.up = up, set.source = &run.source;
        double volume = 0;
        for (const HullSet& body : set.bodies) volume += body.inertia.volume;
        for (HullSet& body : set.bodies)
            body.inertia = placed(body.inertia, {}, density_for(volume));
        const Figures figures = figures_of(assembly.scene, result, skipped);
        Delivery delivery;
        const std::vector<std::string> remarks =
            run.task.write(set, run.plan, delivery, robot, props);
        if (command.json) print(json_of(command, result.statistics, figures));
        delivery.commit();
        run.progress.end();
        for (const std::string& remark : remarks) command.say(remark);
        for (const auto [a, b] : result.touching)
            command.say(join(assembly.links[a], " and ", assembly.links[b],
                             " are apart, but the limits let their hulls touch"));
        return summary_of(command, result.statistics, figures);
    }
    double density_for(double volume) const {
        return mass_ ? *mass_ / volume : density_.value_or(1000);
    }
    void draw_round(const HullSet& pieces, int frame) const {
        for (const std::string format : {".obj", ".png"}) {
            const std::string path = Frames(command_, {}).path(frame, "pieces" + format);
            if (format == ".png" && !has_stb) continue;
            Delivery::single(
                path, [&](Writer& out) { cuacd_formats().writer(path, format)(out, pieces); });
        }
    }
    // Of all results together. `volumes` are the factors by which each one's volumes count.
    static Figures figures_of(const std::vector<const cuacd::Result*>& results,
                              const std::vector<double>& volumes, size_t triangles,
                              size_t skipped) {
        cuacd::Result all;
        size_t hulls = 0, primitives = 0, vertices = 0;
        uint32_t most_vertices = 0;
        for (size_t k = 0; k < results.size(); ++k) {
            const cuacd::Result& one = *results[k];
            hulls += one.hulls.parts.size(), vertices += one.hulls.vertices.size();
            for (const cuacd::Part& part : one.hulls.parts)
                most_vertices = std::max(most_vertices, part.vertex_count);
            for (const cuacd::Primitive& p : one.primitives)
                primitives += size_t(p.shape != cuacd::Shape::hull);
            all.openings_closed += one.openings_closed, all.openings_kept += one.openings_kept;
            all.stand_off = std::max(all.stand_off, one.stand_off),
            all.burial = std::max(all.burial, one.burial);
            all.inertia.volume += one.inertia.volume * volumes[k],
                all.added_volume += one.added_volume * volumes[k];
        }
        return {{"triangles", join(triangles)},
                {"skipped", join(skipped)},
                {"openings_closed", join(all.openings_closed)},
                {"openings_kept", join(all.openings_kept)},
                {"hulls", join(hulls)},
                {"primitives", join(primitives)},
                {"vertices", join(vertices)},
                {"most_vertices", join(most_vertices)},
                {"concavity", join(rounded(std::max(all.stand_off, all.burial), 1e5))},
                {"stand_off", join(rounded(all.stand_off, 1e5))},
                {"burial", join(rounded(all.burial, 1e5))},
                {"volume", significant(all.inertia.volume, 4)},
                {"added_volume", significant(all.added_volume, 4)}};
    }
    static Figures figures_of(const cuacd::Scene& scene, const cuacd::SceneResult& result,
                              size_t skipped) {
        std::vector<const cuacd::Result*> results;
        std::vector<double> volumes;
        size_t triangles = 0;
        for (const cuacd::Instance& instance : scene.instances) {
            if (scene.meshes[instance.mesh].is_kept) continue;
            results.push_back(&result.meshes[instance.mesh]);
            volumes.push_back(std::abs(instance.place.determinant()));
            triangles += scene.meshes[instance.mesh].input.triangle_count;
        }
        Figures figures = figures_of(results, volumes, triangles, skipped);
        figures.insert(figures.begin(),
                       {{"instances", join(results.size())},
                        {"meshes", join(std::set(results.begin(), results.end()).size())},
                        {"touching", join(result.touching.size())}});
        return figures;
    }

    cuacd::Options options_;
    Batch::Options batch_;
    std::optional<double> scale_, density_, mass_;
    Robot::Options robot_;
    Dress dress_;
    struct {
        bool decimates = false, extrudes = false, is_metric = false;
        uint32_t vertices = 256;
        double margin = 0.01;
    } coacd_;
    std::string threshold_, threshold_option_, ignored_; // as they were given
    uint32_t jobs_ = 0, budget_ = 0;
    bool by_object_ = false, split_ = false, for_physx_gpu_ = false, has_directory_option_ = false,
         has_threshold_ = false;
    Command command_; // last, since reading it sets the others
};

} // namespace io
