// The command line of gcdt. Include gcdt.cu first.
#pragma once

#include "amend.h"
#include "command.h"
#include "gcdt_formats.h"
#include "remarks.h"

namespace io {

// The switches of Shewchuk's Triangle that gcdt has, as letters.
struct Switches {
    std::string letters;

    bool operator[](char letter) const { return letters.find(letter) != std::string::npos; }
};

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
    }

    // Which files Triangle's rules write depends on what the input holds, so the paths are planned
    // before it is read and again afterwards.
    void run() {
        if (command_.answers("gcdt", usage + gcdt_formats().help() + "Options:\n")) return;
        name_input();
        const Frames frames(command_, {"insert.svg", "flip.svg", "strips.svg", "refill.svg"});
        plan_paths(frames, "");
        Progress progress(!command_.quiet);
        Runner runner(command_.device);
        const Source source(command_.input);
        if (format_.empty()) format_ = guess_format(source);
        Drawing drawing = read_inputs(source);
        name_outputs(drawing);
        const gcdt::Options options = options_for(drawing, frames);
        frames.make_room(plan_paths(frames, drawing.node_path));

        progress.begin("triangulating");
        Computed computed = runner.run(
            command_, [&](geo::Context& context) { return compute(context, drawing, options); },
            [&](uint32_t s) {
                return s < drawing.segment_places.size() ? source.line_at(drawing.segment_places[s])
                                                         : 0;
            });
        gcdt::Surface& surface = computed.surface;
        surface.mesh.statistics = computed.statistics;
        progress.begin("checking");
        if (command_.check)
            has_surface(drawing)
                ? check_heights(drawing.input(), drawing.attributes.data(), surface)
                : check(input_of(drawing), options, surface.mesh);
        progress.begin("writing");
        const Figures figures = figures_of(drawing, computed);
        Triangulation::Style style = style_for(drawing, options, surface.mesh);
        style.write_terrain_model = [&](Writer& out, const Triangulation& mesh) {
            write_terrain_model(out, mesh, runner.context());
        };
        if (has_surface(drawing)) adopt(drawing, surface);
        const Triangulation mesh(std::move(drawing), surface.mesh, style);
        write(mesh, figures);
        progress.end();
        for (const std::string& remark : remarks_on(mesh, surface)) command_.say(remark);
        report(surface.mesh, figures);
    }

private:
    static constexpr size_t max_traced_points = 100'000;
    static constexpr const char* usage =
        "usage: gcdt [-pcAenzjIOBNEPQV] INPUT [-o OUTPUT]... [options]\n"
        "The constrained Delaunay triangulation of points, segments and polygons.\n\n"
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
        "Triangle's switches:\n"
        "  -p  read the .poly       -c  keep the convex hull  -A  write regions in the .ele\n"
        "  -e  write the .edge      -n  write the .neigh      -z  count from 0\n"
        "  -j  drop unused points   -I  no iteration number   -O  ignore hole seeds\n"
        "  -B  write no markers     -N, -E, -P  write no .node, .ele, .poly\n"
        "  -Q  print errors only    -V  print the time of each phase\n";

    bool take_option(const std::string& word, Arguments& rest) {
        if (word == "--from" || word == "--to") {
            const std::string name = lower_case(rest.value_of(word));
            (word == "--from" ? format_ : piped_format_) = name[0] == '.' ? name : '.' + name;
        } else if (take_reading_option(word, rest) || take_domain_option(word, rest)) {
            return true;
        } else if (word == "--cell") {
            cell_ = Arguments::number(word, rest.value_of(word), 1e-300, 1e300);
        } else if (word == "--keep-points") {
            keeps_points_ = true;
        } else if (word.size() > 1 && word[0] == '-' && word[1] != '-') {
            for (const char letter : word.substr(1)) take_switch(letter);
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
    void take_switch(char letter) {
        const std::pair<const char*, const char*> refused[] = {
            {"qaurDsSY", "refinement, which adds points"},
            {"o", "six-node triangles (-o2); -o FILE takes a blank"},
            {"v", "the Voronoi diagram"},
            {"g", "an OFF file; use -o FILE.off"},
            {"C", "a self-check; use --check"},
            {"X", "inexact arithmetic"},
            {"iFl", "a choice of algorithm"}};
        for (const auto& [letters, meaning] : refused) {
            if (std::strchr(letters, letter) != nullptr)
                throw UsageError(
                    join("gcdt does not have -", letter, ", Triangle's switch for ", meaning));
        }
        if (std::strchr("pcAenzjIOBNEPQV", letter) == nullptr)
            throw UsageError(join("unknown switch -", letter));
        switches_.letters += letter;
    }

    // As in Triangle, "a" means a.node, and with -p "a" and "a.node" mean a.poly.
    void name_input() {
        std::string& path = command_.input;
        const std::string extension = extension_of(path);
        for (const std::string& other : with_) refuse_with_conversion(other, extension_of(other));
        refuse_with_conversion(path, format_.empty() ? extension : format_);
        if (path == "-" || !format_.empty()) return;
        if (extension == ".node" && switches_['p']) path = TriangleReader::sibling(path, ".poly");
        std::error_code missing;
        const std::string completed = path + (switches_['p'] ? ".poly" : ".node");
        if (gcdt_formats().reader(extension) == nullptr &&
            (extension.empty() || fs::exists(completed, missing)))
            path = completed;
        format_ = extension_of(path);
    }

    bool is_triangles_own() const { return is_one_of(format_, {".node", ".poly"}); }
    // Triangle's files keep Triangle's way with attributes.
    bool has_surface(const Drawing& drawing) const {
        return drawing.attribute_count > 0 && !is_triangles_own();
    }

    Drawing read_inputs(const Source& source) const {
        if (is_triangles_own() && (!with_.empty() || nodata_))
            throw UsageError("--with and --nodata do not apply to Triangle's files");
        ReadOptions reading = reading_;
        reading.needs_height = with_.empty();
        Drawing drawing = read_drawing(source, format_, reading);
        if (!reading_.classes.empty() && format_ != ".las")
            throw UsageError("--class applies to a LAS file");
        if (!reading_.columns.empty() && drawing.columns.empty())
            throw UsageError("--columns applies to a table");
        reading.columns.clear();
        for (const std::string& path : with_) {
            const Source other(path);
            if (is_one_of(extension_of(path), {".node", ".poly", ".png", ".jpg", ".jpeg"}))
                throw UsageError("--with takes no file of Triangle's and no image");
            add_drawing(drawing,
                        read_drawing(other, path == "-" ? guess_format(other) : extension_of(path),
                                     reading),
                        other);
        }
        if (!reading_.height.empty() && !drawing.has_named_height)
            throw source.error(join("nothing has a number in ", json_text(reading_.height)));
        if (nodata_) apply_nodata(drawing, *nodata_);
        if (!is_triangles_own()) remark_on_oddities(drawing);
        const bool has_only_lines = drawing.domain != Domain::polygons && !drawing.segments.empty();
        choose_domain(drawing, reading_.fill, encloses_ || (reading_.fill && has_only_lines),
                      !is_triangles_own());
        return drawing;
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
        if (by_default && stem != "-") {
            add(".node", !switches_['N'] && !(switches_['I'] &&
                                              (format_ == ".node" || !drawing.node_path.empty())));
            add(".ele", !switches_['E']);
            add(".poly",
                (format_ == ".poly" || switches_['c']) && !switches_['P'] && !switches_['I']);
        }
        add(".edge", switches_['e']);
        add(".neigh", switches_['n']);
        names_as_triangle_ = by_default && stem != "-";
    }
    // A device or a pipe need not have an extension.
    std::string format_of(const std::string& path) const {
        const std::string extension = extension_of(path);
        return extension.empty() && (starts_with(path, "/dev/") || Destination(path).is_stream)
                   ? piped_format_
                   : extension;
    }
    Plan plan_paths(const Frames& frames, const std::string& second_input) const {
        Plan plan;
        plan.add_input(command_.input);
        plan.add_input(second_input);
        for (const std::string& path : with_) plan.add_input(path);
        for (const std::string& path : command_.outputs) {
            if (command_.json && path == "-")
                throw UsageError("--json and -o - both need standard output");
            gcdt_formats().writer(path, format_of(path));
            if (format_of(path) == ".asc" && cell_ == 0)
                throw UsageError(path + " needs --cell SIZE");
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
        options.max_edge = max_edge_;
        const bool has_markers = drawing.has_markers();
        if (switches_['c']) options.domain = Domain::hull;
        for (const std::string& path : command_.outputs) {
            options.topology =
                options.topology ||
                is_one_of(format_of(path), {".neigh", ".edge", ".poly", ".msh"}) ||
                (!switches_['B'] &&
                 (format_of(path) == ".node" ||
                  (has_markers &&
                   is_one_of(format_of(path), {".vtk", ".ply", ".obj", ".geojson", ".json"}))));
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
    };
    Computed compute(geo::Context& context, const Drawing& drawing,
                     const gcdt::Options& options) const {
        Computed computed;
        if (has_surface(drawing)) {
            const auto inspect = [](const auto&... parts) { gcdt::check(parts...); };
            computed.surface =
                build_surface(context, drawing.input(), drawing.attributes.data(), options,
                              command_.check ? gcdt::Inspector(inspect) : nullptr);
        } else {
            computed.surface.mesh = triangulate(context, input_of(drawing), options);
        }
        computed.statistics = computed.surface.mesh.statistics;
        return computed;
    }
    static void adopt(Drawing& drawing, gcdt::Surface& surface) {
        drawing.points.insert(drawing.points.end(), surface.added.begin(), surface.added.end());
        drawing.attributes = std::move(surface.heights);
    }
    static Figures figures_of(const Drawing& drawing, const Computed& computed) {
        const gcdt::Result& mesh = computed.surface.mesh;
        Figures figures = {{"points", join(drawing.points.size())},
                           {"distinct", join(mesh.distinct_points)},
                           {"segments", join(drawing.segments.size())},
                           {"crossings", join(mesh.crossings.size() + computed.surface.crossings)},
                           {"triangles", join(mesh.triangles.size())}};
        if (!drawing.fills.empty() && drawing.feature_count > 0)
            figures.emplace_back("features", join(drawing.feature_count));
        if (!drawing.columns.empty()) figures.emplace_back("columns", json_text(drawing.columns));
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
            switches_['j'] || (!keeps_points_ && !is_triangles_own() &&
                               (drawing.domain != Domain::hull || max_edge_ > 0));
        style.writes_markers = !switches_['B'];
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
    void write(const Triangulation& mesh, const Figures& figures) const {
        Delivery delivery;
        for (const std::string& path : command_.outputs) {
            delivery.add(path, [&](Writer& out) {
                gcdt_formats().writer(path, format_of(path))(out, mesh);
            });
        }
        if (command_.json) print(json_of(command_, mesh.result.statistics, figures));
        delivery.commit();
    }
    void report(const gcdt::Result& result, const Figures& figures) const {
        if (result.triangles.size() == 0) {
            command_.say(join(
                "no triangles: ",
                result.collinear
                    ? "there are no three points that are not on one line"
                    : (max_edge_ > 0 ? "all have an edge over --max-edge, or are outside the domain"
                                     : "the segments enclose nothing, or only holes; -c keeps the "
                                       "convex hull")));
        }
        command_.say(summary_of(command_, result.statistics, figures));
        if (!switches_['V'] || command_.quiet) return;
        for (const auto& [phase, ms] : result.statistics.ms_phases)
            std::fprintf(stderr, "  %-10s %9.3f ms\n", phase.c_str(), ms);
        std::fprintf(stderr, "  %-10s %9zu bytes\n", "peak", result.statistics.peak_bytes);
    }

    Switches switches_;
    std::string format_, piped_format_ = ".obj";
    ReadOptions reading_;
    std::vector<std::string> with_;
    std::optional<double> nodata_;
    double max_edge_ = 0, cell_ = 0;
    bool encloses_ = false, keeps_points_ = false, names_as_triangle_ = false;
    Command command_; // last, since reading it sets the others
};

} // namespace io
