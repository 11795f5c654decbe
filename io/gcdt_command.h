// The command line of gcdt. Include gcdt.cu first.
#pragma once

#include "amend.h"
#include "command.h"
#include "gcdt_formats.h"
#include "layer_job.h"
#include "old_mesh.h"
#include "remarks.h"
#include "separate.h"
#include "switches.h"

namespace io {

class GcdtCommand {
public:
    explicit GcdtCommand(const Arguments& arguments)
        : command_(arguments, [this](const std::string& word, Arguments& rest) {
              return take_option(word, rest);
          }) {
        command_.quiet = command_.quiet || switches_['Q'];
        reading_.base = switches_['z'] ? 0 : 1;
        if (reading_.columns.size() == 3 && !reading_.height.empty())
            throw UsageError("--columns names the height already");
        if (int(refines()) + int(max_error_.has_value()) + int(max_edge_ > 0) > 1)
            throw UsageError("refinement, --max-error and --max-edge exclude each other");
        if (switches_['r'] && (switches_['c'] || command_.input == "-"))
            throw UsageError("-r takes a mesh in files, and no -c");
        layer_job_.refuse_bad_options(!with_.empty());
        if ((layer_job_.is_asked_for() || separates_) &&
            (!command_.trace.empty() || switches_['r'] || switches_['c']))
            throw UsageError("--op, --voronoi and --separate take no --trace, -r or -c");
        if (separates_ && (shapes_mesh() || switches_['o'] ||
                           (!layer_job_.is_asked_for() && (encloses_ || !with_.empty()))))
            throw UsageError(
                "--separate takes the polygons of one file as they are, and adds or leaves out no "
                "points");
        if (piped_format_.empty()) piped_format_ = layer_job_.is_asked_for() ? ".geojson" : ".obj";
    }

    // Which files Triangle's rules write depends on what the input holds, so the paths are planned
    // before it is read and again afterwards.
    void run() {
        if (command_.answers("gcdt", join(usage, LayerJob::help, Switches::help) +
                                         gcdt_formats().help() + "Options:\n"))
            return;
        name_input();
        const Frames frames(command_, {"insert.svg", "flip.svg", "strips.svg", "refill.svg",
                                       "refine.svg", "thin.svg", "terrain.svg"});
        plan_paths(frames, "");
        Progress progress(!command_.quiet);
        Runner runner(command_);
        const Source source(command_.input);
        if (format_.empty()) format_ = guess_format(source);
        Drawing drawing = read_inputs(source);
        name_outputs(drawing);
        frames.make_room(plan_paths(frames, drawing.node_path));
        if (!layer_job_.is_asked_for())
            return make_mesh(std::move(drawing), source, frames, runner, progress);

        progress.begin(layer_job_.makes_cells() ? "finding the cells" : "overlaying");
        polygons_ = layer_job_.run(command_, runner, drawing, std::move(second_layers_));
        if (shapes_mesh() || separates_ ||
            std::any_of(command_.outputs.begin(), command_.outputs.end(),
                        [&](const std::string& path) { return !holds_layer(path); })) {
            Drawing result = polygons_->layer.drawing();
            result.remarks = drawing.remarks, result.base = drawing.base;
            return make_mesh(std::move(result), source, frames, runner, progress);
        }
        progress.begin("writing");
        write(nullptr, polygons_->statistics, polygons_->figures);
        progress.end();
        for (const std::string& remark : drawing.remarks) command_.say(remark);
        report(polygons_->statistics, polygons_->figures);
    }

private:
    void make_mesh(Drawing drawing, const Source& source, const Frames& frames, Runner& runner,
                   Progress& progress) {
        if (separates_) keep_only_polygons(drawing, command_.input);
        gcdt::Options options = options_for(drawing, frames);
        runner.watch([&progress](const geo::Progress& state) {
            if (state.done > 0) progress.begin(join("refining: ", state.done, " points"));
            return true;
        });
        progress.begin("triangulating");
        Computed computed = runner.run(
            command_, guess_time(input_of(drawing), options),
            [&](geo::Context& context) { return compute(context, drawing, options); },
            [&](uint32_t s) {
                return s < drawing.segment_places.size() ? source.line_at(drawing.segment_places[s])
                                                         : 0;
            });
        runner.watch(nullptr);
        gcdt::Surface& surface = computed.surface;
        surface.mesh.statistics = computed.statistics;
        if (polygons_) surface.mesh.statistics.add("polygons", polygons_->statistics);
        progress.begin("checking");
        if (command_.check && !separates_)
            has_surface(drawing)
                ? check_heights(input_of(drawing), drawing.attributes.data(), surface)
                : check(input_of(drawing), options, surface.mesh);
        progress.begin("writing");
        const Figures figures = figures_of(drawing, computed);
        Triangulation::Style style = style_for(drawing, options, surface.mesh);
        style.write_terrain_model = [&](Writer& out, const Triangulation& mesh) {
            write_terrain_model(out, mesh, runner.context());
        };
        has_surface(drawing) ? adopt(drawing, surface)
                             : adopt(drawing, surface.mesh, computed.blends);
        const Triangulation mesh(std::move(drawing), surface.mesh, style);
        write(&mesh, surface.mesh.statistics, with_details(figures, surface.mesh));
        progress.end();
        for (const std::string& remark : remarks_on(mesh, surface)) command_.say(remark);
        if (surface.mesh.triangles.size() == 0) say_why_empty(surface.mesh);
        report(surface.mesh.statistics, figures);
    }

    static constexpr size_t max_traced_points = 100'000;
    static constexpr const char* usage =
        "usage: gcdt [-SWITCHES] INPUT [-o OUTPUT]... [options]\n"
        "The constrained Delaunay triangulation of points, segments and polygons; polygon "
        "booleans;\nVoronoi cells.\n\n"
        "  INPUT               a file, or - for standard input\n"
        "  -o FILE             a file, or - for standard output. Without -o, --check or --json,\n"
        "                      a.poly gives a.1.node, a.1.ele and a.1.poly\n"
        "  --from, --to FORMAT the format of the input, and of standard output (default obj)\n"
        "  --with FILE         breaklines or a boundary from a second file\n"
        "  --columns X,Y[,Z]   a table's columns, by name or counted from 1\n"
        "  --height PROPERTY   the property or column that holds the heights\n"
        "  --nodata Z          leave out the points at that height\n"
        "  --class N[,N...]    keep these classes of lidar points; 2 is the ground\n"
        "  --tolerance D       how far a chord may be from an SVG's curve (default: size / 10000)\n"
        "  --fill RULE         nonzero, evenodd or positive (default: a shell less its holes)\n"
        "  --even-odd          the same as --fill evenodd\n"
        "  --enclosed          fill what loose lines enclose; with --fill, by that rule\n"
        "  --max-edge D        leave out the triangles with a longer edge\n"
        "  --keep-points       keep the points that a mesh of polygons does not use\n"
        "  --cell SIZE         of the terrain model that -o FILE.asc writes\n"
        "  --min-angle DEGREES add points until no angle is less; at most 42\n"
        "  --max-area AREA     add points until no triangle is larger\n"
        "  --sizes FILE        the same for the edge lengths given at the points of a file: x, y, "
        "size\n"
        "  --max-error H       use only as many points as keep a terrain within H of all\n"
        "  --no-terraces       remove the level triangles between contours\n"
        "  --colour angle      colour pictures by each triangle's least angle\n"
        "  --separate          triangulate each polygon by itself, so that they may overlap\n";

    bool take_option(const std::string& word, Arguments& rest) {
        if (word == "--from" || word == "--to") {
            const std::string name = lower_case(rest.value_of(word));
            (word == "--from" ? format_ : piped_format_) = name[0] == '.' ? name : '.' + name;
        } else if (take_reading_option(word, rest) || take_domain_option(word, rest) ||
                   take_quality_option(word, rest) || layer_job_.take_option(word, rest)) {
            return true;
        } else if (word == "--cell") {
            cell_ = Arguments::number(word, rest.value_of(word), 1e-300, 1e300);
        } else if (word == "--separate") {
            separates_ = true;
        } else if (word == "--keep-points") {
            keeps_points_ = true;
        } else if (word.size() > 1 && word[0] == '-' && word[1] != '-') {
            switches_.take(word.substr(1));
        } else {
            return false;
        }
        return true;
    }
    bool take_reading_option(const std::string& word, Arguments& rest) {
        if (word == "--columns") {
            reading_.columns = rest.list_of(word);
            if (reading_.columns.size() < 2 || reading_.columns.size() > 3)
                throw UsageError("--columns takes X,Y or X,Y,Z");
            for (const std::string& column : reading_.columns) {
                if (column.find_first_not_of("-0123456789") == std::string::npos)
                    Arguments::number(word, column, 1, 10000);
            }
        } else if (word == "--class") {
            for (const std::string& item : rest.list_of(word))
                reading_.classes.insert(Arguments::number(word, item, 0, 255));
        } else if (word == "--height") {
            reading_.height = rest.value_of(word);
        } else if (word == "--with") {
            with_.push_back(rest.value_of(word));
        } else if (word == "--nodata") {
            nodata_ = Arguments::number(word, rest.value_of(word), -DBL_MAX, DBL_MAX);
        } else if (word == "--tolerance") {
            reading_.tolerance = Arguments::number(word, rest.value_of(word), 1e-300, 1e300);
        } else {
            return false;
        }
        return true;
    }
    bool take_domain_option(const std::string& word, Arguments& rest) {
        if (word == "--fill" || word == "--even-odd") {
            const std::map<std::string, Fill> rules = {{"nonzero", Fill::nonzero},
                                                       {"evenodd", Fill::even_odd},
                                                       {"positive", Fill::positive}};
            const auto rule =
                rules.find(word == "--fill" ? lower_case(rest.value_of(word)) : "evenodd");
            if (rule == rules.end()) throw UsageError("--fill takes nonzero, evenodd or positive");
            reading_.fill = rule->second;
        } else if (word == "--enclosed") {
            encloses_ = true;
        } else if (word == "--max-edge") {
            max_edge_ = Arguments::number(word, rest.value_of(word), 1e-150, 1e150);
        } else {
            return false;
        }
        return true;
    }
    bool take_quality_option(const std::string& word, Arguments& rest) {
        if (word == "--min-angle") {
            switches_.take_angle(word, rest.value_of(word));
        } else if (word == "--max-area") {
            switches_.take_area(word, rest.value_of(word));
        } else if (word == "--sizes") {
            sizes_ = rest.value_of(word);
        } else if (word == "--max-error") {
            max_error_ = Arguments::number(word, rest.value_of(word), 0.0, 1e300);
        } else if (word == "--no-terraces") {
            removes_terraces_ = true;
        } else if (word == "--colour" || word == "--color") {
            const std::string by = rest.value_of(word);
            if (!is_one_of(by, {"angle", "region"}))
                throw UsageError(word + " takes angle or region");
            colours_by_angle_ = by == "angle";
        } else {
            return false;
        }
        return true;
    }
    bool refines() const {
        return switches_.quality.is_asked_for() || switches_['a'] || !sizes_.empty();
    }
    bool shapes_terrain() const { return max_error_ || removes_terraces_; }
    bool shapes_mesh() const { return refines() || shapes_terrain() || max_edge_ > 0; }
    // Asked for a mesh of a special kind, every format gets the mesh.
    bool holds_layer(const std::string& path) const {
        return layer_job_.is_asked_for() && !shapes_mesh() && !separates_ &&
               layer_writer(format_of(path)) != nullptr;
    }

    // As in Triangle, "a" means a.node, and with -p "a" and "a.node" mean a.poly.
    void name_input() {
        std::string& path = command_.input;
        const std::string extension = extension_of(path);
        for (const std::string& other : with_) refuse_with_conversion(other, extension_of(other));
        refuse_with_conversion(path, format_.empty() ? extension : format_);
        if (path == "-" || !format_.empty()) return;
        if (switches_['r'] && is_one_of(extension, {".ele", ".area"}))
            path = TriangleReader::sibling(path, ".node");
        if (extension_of(path) == ".node" && switches_['p'])
            path = TriangleReader::sibling(path, ".poly");
        std::error_code missing;
        const std::string completed = path + (switches_['p'] ? ".poly" : ".node");
        if (gcdt_formats().reader(extension_of(path)) == nullptr &&
            (extension.empty() || fs::exists(completed, missing)))
            path = completed;
        format_ = extension_of(path);
    }

    bool is_triangles_own() const { return is_one_of(format_, {".node", ".poly"}); }
    // Triangle's files keep Triangle's way with attributes, unless they are taken as a terrain.
    bool has_surface(const Drawing& drawing) const {
        return drawing.attribute_count > 0 && !separates_ &&
               (!is_triangles_own() || shapes_terrain());
    }

    Drawing read_inputs(const Source& source) {
        if (!is_triangles_own() && switches_['r'])
            throw UsageError("-r applies to Triangle's files");
        if (is_triangles_own() && ((!with_.empty() && !layer_job_.is_asked_for()) || nodata_))
            throw UsageError("--with and --nodata do not apply to Triangle's files");
        ReadOptions reading = reading_;
        reading.needs_height = with_.empty(),
        reading.keeps_point_features = layer_job_.makes_cells();
        Drawing drawing = read_drawing(source, format_, reading);
        if (!reading_.classes.empty() && format_ != ".las")
            throw UsageError("--class applies to a LAS file");
        if (!reading_.columns.empty() && drawing.columns.empty())
            throw UsageError("--columns applies to a table");
        reading.columns.clear(), reading.keeps_point_features = false;
        for (const std::string& path : with_) {
            const Source other(path);
            const std::string format = path == "-" ? guess_format(other) : extension_of(path);
            if (layer_job_.is_asked_for()) {
                choose_domain(
                    second_layers_.emplace_back(path, read_drawing(other, format, reading)).second,
                    format, layer_job_.makes_cells());
            } else if (is_one_of(format, {".node", ".poly", ".png", ".jpg", ".jpeg"})) {
                throw UsageError("--with takes no file of Triangle's and no image");
            } else {
                add_drawing(drawing, read_drawing(other, format, reading), path);
            }
        }
        if (!reading_.height.empty() && !drawing.has_named_height)
            throw source.error(join("nothing has a number in ", json_text(reading_.height)));
        if (nodata_) apply_nodata(drawing, *nodata_);
        if (!is_triangles_own()) remark_on_oddities(drawing);
        if (!layer_job_.makes_cells()) choose_domain(drawing, format_, !layer_job_.is_asked_for());
        if (shapes_terrain() && drawing.attribute_count != 1)
            throw source.error("--max-error and --no-terraces need one height for each point");
        read_bounds(drawing);
        return drawing;
    }
    // Of two layers, --enclosed alone leaves one that has polygons as it is.
    void choose_domain(Drawing& drawing, const std::string& format, bool is_alone) const {
        const bool has_only_lines = drawing.domain != Domain::polygons && !drawing.segments.empty();
        const bool encloses =
            (encloses_ && (is_alone || with_.empty() || reading_.fill || has_only_lines)) ||
            (reading_.fill && has_only_lines);
        io::choose_domain(drawing, reading_.fill, encloses, !is_one_of(format, {".node", ".poly"}));
    }
    std::string beside_input(const char* extension) const {
        return TriangleReader::sibling(command_.input, extension);
    }
    void read_bounds(Drawing& drawing) {
        gcdt::Quality& quality = switches_.quality;
        if (switches_['r']) {
            const OldMesh old(drawing, Source(beside_input(".ele")));
            if (switches_['a']) quality.size_field = old.read_areas(Source(beside_input(".area")));
        } else if (switches_['a']) {
            if (drawing.region_values.empty() && quality.max_area == 0)
                drawing.remarks.emplace_back("-a has no number, and no region gives an area");
            for (const auto& values : drawing.region_values) region_areas_.push_back(values[1]);
            quality.region_areas = region_areas_.data(),
            quality.region_area_count = region_areas_.size();
        }
        if (sizes_.empty()) return;
        if (quality.size_field) throw UsageError("--sizes and the .area exclude each other");
        quality.size_field = read_sizes(Source(sizes_));
    }

    // As in Triangle, a.poly gives a.1, and a.7.poly gives a.8.
    std::string output_stem() const {
        fs::path stem = fs::path(command_.input).replace_extension();
        if (switches_['I']) return stem.string();
        const std::string suffix = stem.extension().string();
        uint32_t iteration = 0;
        if (suffix.size() > 1 && Source::parse(suffix.substr(1), iteration) == std::errc())
            stem.replace_extension();
        return join(stem.string(), '.', uint64_t(iteration) + 1);
    }
    void name_outputs(const Drawing& drawing) {
        std::vector<std::string>& outputs = command_.outputs;
        const bool by_default = command_.wants_default_outputs();
        if (by_default && command_.input == "-") outputs = {"-"};
        const std::string stem =
            outputs.empty() ? output_stem() : fs::path(outputs[0]).replace_extension().string();
        const auto add = [&](const char* extension, bool is_wanted) {
            if (is_wanted && stem == "-")
                throw UsageError(join("the ", extension, " needs a file; name one with -o"));
            if (is_wanted && std::count(outputs.begin(), outputs.end(), stem + extension) == 0)
                outputs.push_back(stem + extension);
        };
        if (by_default && stem != "-" && layer_job_.is_asked_for()) {
            add(".geojson", true);
        } else if (by_default && stem != "-") {
            add(".node", !switches_['N'] && !(switches_['I'] &&
                                              (format_ == ".node" || !drawing.node_path.empty())));
            add(".ele", !switches_['E']);
            add(".poly",
                (format_ == ".poly" || switches_['c']) && !switches_['P'] && !switches_['I']);
        }
        add(".edge", switches_['e']);
        add(".neigh", switches_['n']);
        add(".v.node", switches_['v']), add(".v.edge", switches_['v']);
        names_as_triangle_ = by_default && stem != "-";
    }
    // A device or a pipe need not have an extension.
    std::string format_of(const std::string& path) const {
        const std::string extension = extension_of(path);
        if (is_one_of(extension, {".node", ".edge"}) &&
            extension_of(fs::path(path).stem().string()) == ".v")
            return ".v" + extension;
        return extension.empty() && (starts_with(path, "/dev/") || Destination(path).is_stream)
                   ? piped_format_
                   : extension;
    }
    Plan plan_paths(const Frames& frames, const std::string& second_input) const {
        Plan plan;
        plan.add_input(command_.input);
        plan.add_input(second_input);
        plan.add_input(sizes_);
        if (switches_['r']) plan.add_input(beside_input(".ele"));
        for (const std::string& path : with_) plan.add_input(path);
        for (const std::string& path : command_.outputs) {
            if (command_.json && path == "-")
                throw UsageError("--json and -o - both need standard output");
            gcdt_formats().writer(path, format_of(path));
            if (format_of(path) == ".asc" && cell_ == 0)
                throw UsageError(path + " needs --cell SIZE");
            if (switches_['o'] &&
                !is_one_of(format_of(path), {".node", ".ele", ".poly", ".edge", ".neigh", ".msh",
                                             ".vtk", ".svg", ".png", ".v.node", ".v.edge"}))
                throw UsageError(path + " cannot hold six-node triangles; .ele, .msh and .vtk can");
            if (separates_ && is_one_of(format_of(path),
                                        {".poly", ".edge", ".neigh", ".asc", ".v.node", ".v.edge"}))
                throw UsageError(path + " needs one mesh, which --separate does not make");
            if (format_of(path) == ".png") refuse_without_stb(path);
            plan.add_output(path, command_.input);
        }
        frames.add_to(plan);
        plan.refuse_clashes();
        for (const std::string& path : command_.outputs) Plan::refuse_unwritable(path);
        if (command_.json) Plan::refuse_unwritable("-");
        return plan;
    }

    gcdt::Options options_for(const Drawing& drawing, const Frames& frames) const {
        gcdt::Options options;
        options.domain = drawing.domain;
        options.max_edge = max_edge_, options.max_error = max_error_;
        options.quality = switches_.quality;
        options.removes_terraces = removes_terraces_;
        options.angles = command_.json, options.topology = switches_['o'];
        if (separates_) return {};
        const bool has_markers = drawing.has_markers();
        if (switches_['c']) options.domain = Domain::hull;
        for (const std::string& path : command_.outputs) {
            options.topology =
                options.topology ||
                is_one_of(format_of(path), {".neigh", ".edge", ".poly", ".msh", ".v.edge"}) ||
                (!switches_['B'] &&
                 (format_of(path) == ".node" ||
                  (has_markers &&
                   is_one_of(format_of(path), {".vtk", ".ply", ".obj", ".geojson", ".json"}))));
            options.circumcentres = options.circumcentres || format_of(path) == ".v.node";
            if (format_of(path) != ".asc") continue;
            if (drawing.attribute_count == 0)
                throw file_error(command_.input, 0, "it has no heights for a terrain model");
            raster_of(drawing);
            options.keep_index = true;
        }
        options.subsegments = options.topology || command_.check;
        options.keep_carved = command_.check;
        if (command_.trace.empty()) return options;
        if (drawing.points.size() > max_traced_points)
            throw UsageError(join("--trace takes at most ", max_traced_points, " points"));
        options.trace = [&frames, view = StageView(drawing),
                         count = 0](const gcdt::Snapshot& snapshot) mutable {
            if (snapshot.triangles.empty()) return;
            if (snapshot.triangles.size() > 2 * max_traced_points)
                throw Error(join("--trace takes at most ", max_traced_points, " points"));
            Delivery::single(frames.path(++count, join(snapshot.stage, ".svg")),
                             [&](Writer& out) { view.write_svg(out, snapshot); });
        };
        return options;
    }
    gcdt::Input input_of(const Drawing& drawing) const {
        gcdt::Input input = drawing.input();
        if (switches_['O']) input.hole_count = 0;
        return input;
    }
    struct Computed {
        gcdt::Surface surface; // only its mesh, unless the drawing has a surface
        geo::Statistics statistics;
        std::vector<gcdt::Blend> blends; // for the attributes of Triangle's files
    };
    Computed compute(geo::Context& context, Drawing& drawing, const gcdt::Options& options) const {
        Computed computed;
        if (separates_) {
            const SeparatePolygons polygons(drawing);
            const gcdt::Meshes meshes = triangulate_each(context, polygons.array());
            if (command_.check) check_each(polygons.array(), meshes);
            computed.surface.mesh = polygons.mesh_of(meshes, drawing);
        } else if (has_surface(drawing)) {
            const auto inspect = [](const auto&... parts) { gcdt::check(parts...); };
            computed.surface =
                build_surface(context, input_of(drawing), drawing.attributes.data(), options,
                              command_.check ? gcdt::Inspector(inspect) : nullptr);
        } else {
            computed.surface.mesh = triangulate(context, input_of(drawing), options);
        }
        const gcdt::Result& mesh = computed.surface.mesh;
        if (switches_['r'] && mesh.crossings.size() > 0)
            throw Error(join("its triangles or segments cross at (", mesh.crossings[0].point.x,
                             ", ", mesh.crossings[0].point.y, ')'));
        if (mesh.steiner_points.size() > 0 && drawing.attribute_count > 0)
            computed.blends = find_blends(context, input_of(drawing), options.domain, mesh);
        computed.statistics = computed.surface.mesh.statistics;
        return computed;
    }
    Figures figures_of(const Drawing& drawing, const Computed& computed) const {
        const gcdt::Result& mesh = computed.surface.mesh;
        Figures figures = {{"points", join(drawing.points.size())},
                           {"distinct", join(mesh.distinct_points)},
                           {"segments", join(drawing.segments.size())},
                           {"crossings", join(mesh.crossings.size() + computed.surface.crossings)},
                           {"triangles", join(mesh.triangles.size())}};
        if (separates_) figures.erase(figures.begin() + 1); // points are not compared
        if (refines())
            figures.emplace_back("steiner_points", join(mesh.steiner_points.size() +
                                                        computed.surface.steiner_points));
        if (refines() || (command_.json && !separates_))
            figures.emplace_back("least_angle",
                                 join(std::floor(mesh.angles.least * 1e4 + 1e-6) / 1e4));
        if (!drawing.fills.empty() && drawing.feature_count > 0)
            figures.emplace_back("features", join(drawing.feature_count));
        if (!drawing.columns.empty()) figures.emplace_back("columns", json_text(drawing.columns));
        return figures;
    }

    // What only --json has room for.
    Figures with_details(Figures figures, const gcdt::Result& mesh) const {
        if (separates_) return figures;
        std::string counts;
        for (const size_t count : mesh.angles.histogram)
            counts += join(counts.empty() ? '[' : ',', count);
        figures.emplace_back("angle_histogram", counts + ']');
        const gcdt::Shortfall& missed = mesh.shortfall;
        if (refines())
            figures.emplace_back(
                "shortfall",
                join(R"({"small_input_angle":)", missed.small_input_angle, R"(,"unsplit_segment":)",
                     missed.unsplit_segment, R"(,"point_limit":)", missed.point_limit,
                     R"(,"floor":)", missed.floor, R"(,"precision":)", missed.precision, '}'));
        return figures;
    }

    // Over the points that are in a triangle, or over all before that is known.
    Raster raster_of(const Drawing& drawing, const std::vector<uint32_t>& numbers = {}) const {
        Extent extent;
        for (size_t i = 0; i < drawing.points.size(); ++i) {
            if (numbers.empty() || numbers[i] != none)
                extent.add({drawing.points[i].x, drawing.points[i].y, 0});
        }
        if (extent.low.x > extent.high.x) extent.add({});
        const Raster raster{{extent.low.x, extent.low.y}, {extent.high.x, extent.high.y}, cell_};
        if (raster.columns() * raster.rows() <= Raster::max_cells) return raster;
        throw file_error(command_.input, 0,
                         join("--cell ", cell_, " gives ", raster.columns(), " by ", raster.rows(),
                              " cells; the limit is ", Raster::max_cells));
    }
    void write_terrain_model(Writer& out, const Triangulation& mesh, geo::Context& context) const {
        const std::vector<double>& values = mesh.drawing.attributes;
        const double least = values.empty() ? 0 : *std::min_element(values.begin(), values.end());
        const double nodata = least > -9999 ? -9999 : 2 * std::floor(least);
        write_esri_grid(
            out, raster_of(mesh.drawing, mesh.numbers_of_used_points()), nodata,
            [&](const std::vector<Point>& centres) {
                const geo::Output<gcdt::Barycentric> found =
                    locate(context, mesh.result, centres.data(), centres.size());
                if (command_.check)
                    check_located(mesh.drawing.points.data(), mesh.result, centres.data(), found);
                std::vector<double> heights(found.size(), NAN);
                for (size_t k = 0; k < found.size(); ++k) {
                    if (found[k].triangle == none) continue;
                    const auto [a, b, c] = mesh.result.triangles[found[k].triangle];
                    heights[k] = gcdt::interpolate(found[k], mesh.position(a).z, mesh.position(b).z,
                                                   mesh.position(c).z);
                }
                return heights;
            });
    }

    // As in Triangle, -A acts on a .poly, and only then does its own .poly keep the regions.
    Triangulation::Style style_for(const Drawing& drawing, const gcdt::Options& options,
                                   const gcdt::Result& result) const {
        Triangulation::Style style;
        style.has_edges = options.topology;
        style.drops_unused_points =
            switches_['j'] ||
            (!keeps_points_ && (max_error_ || (!is_triangles_own() &&
                                               (drawing.domain != Domain::hull || max_edge_ > 0))));
        style.has_six_nodes = switches_['o'], style.colours_by_angle = colours_by_angle_;
        style.writes_markers = !switches_['B'] && !separates_;
        style.shows_edges = !polygons_ || shapes_mesh() || separates_;
        style.writes_regions = switches_['A'] && (format_ == ".poly" || result.regions.size() > 0);
        style.writes_region_seeds = switches_['A'] || !names_as_triangle_;
        for (const std::string& path : command_.outputs) {
            const std::string node = TriangleReader::sibling(path, ".node");
            if (names_as_triangle_ ||
                std::count(command_.outputs.begin(), command_.outputs.end(), node) > 0)
                style.with_node_files.insert(path);
        }
        return style;
    }
    // The line of --json goes out last before the files appear, so none does if it is lost.
    void write(const Triangulation* mesh, const geo::Statistics& statistics,
               const Figures& figures) const {
        Delivery delivery;
        for (const std::string& path : command_.outputs) {
            delivery.add(path, [&](Writer& out) {
                holds_layer(path) ? layer_writer(format_of(path))(out, polygons_->layer)
                                  : gcdt_formats().writer(path, format_of(path))(out, *mesh);
            });
        }
        if (command_.json) print(json_of(command_, statistics, figures));
        delivery.commit();
    }
    void say_why_empty(const gcdt::Result& result) const {
        command_.say(join(
            "no triangles: ",
            result.collinear
                ? "there are no three points that are not on one line"
                : (max_edge_ > 0
                       ? "all have an edge over --max-edge, or are outside the domain"
                       : "the segments enclose nothing, or only holes; -c keeps the convex hull")));
    }
    void report(const geo::Statistics& statistics, const Figures& figures) const {
        command_.say(summary_of(command_, statistics, figures));
        if (!switches_['V'] || command_.quiet) return;
        for (const auto& [phase, ms] : statistics.ms_phases)
            std::fprintf(stderr, "  %-10s %9.3f ms\n", phase.c_str(), ms);
        std::fprintf(stderr, "  %-10s %9zu bytes\n", "peak", statistics.peak_bytes);
    }

    Switches switches_;
    std::string format_, piped_format_;
    LayerJob layer_job_;
    std::vector<std::pair<std::string, Drawing>> second_layers_;
    std::optional<LayerJob::Done> polygons_; // that the job has made
    ReadOptions reading_;
    std::vector<std::string> with_;
    std::string sizes_;
    std::vector<double> region_areas_;
    std::optional<double> nodata_, max_error_;
    double max_edge_ = 0, cell_ = 0;
    bool encloses_ = false, keeps_points_ = false, names_as_triangle_ = false;
    bool separates_ = false, removes_terraces_ = false, colours_by_angle_ = false;
    Command command_; // last, since reading it sets the others
};

} // namespace io
