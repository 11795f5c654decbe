// The command line of gcdt. Include gcdt.cu first.
#pragma once

#include "command.h"
#include "gcdt_formats.h"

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
        Drawing drawing = read_drawing(source, format_, reading_);
        name_outputs(drawing);
        const gcdt::Options options = options_for(drawing, frames);
        frames.make_room(plan_paths(frames, drawing.node_path));

        progress.begin("triangulating");
        gcdt::Input input = drawing.input();
        if (switches_['O']) input.hole_count = 0;
        const gcdt::Result result = runner.run(
            command_, [&](geo::Context& context) { return triangulate(context, input, options); },
            [&](uint32_t s) {
                return s < drawing.segment_places.size() ? source.line_at(drawing.segment_places[s])
                                                         : 0;
            });
        progress.begin("checking");
        if (command_.check) check(input, options.domain, result);
        progress.begin("writing");
        const Figures figures = {{"points", join(input.point_count)},
                                 {"distinct", join(result.distinct_points)},
                                 {"segments", join(input.segment_count)},
                                 {"crossings", join(result.crossings.size())},
                                 {"triangles", join(result.triangles.size())}};
        write(Triangulation(std::move(drawing), result, style_for(options, result)), figures);
        progress.end();
        report(result, figures);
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
        "  --columns X,Y[,Z]   a table's columns, counted from 1\n"
        "  --even-odd          a .poly's segments are rings, filled by even-odd depth\n"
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
        } else if (word == "--columns") {
            for (const std::string& column : rest.list_of(word))
                reading_.columns.push_back(Arguments::number(word, column, 1, 10000) - 1);
            if (reading_.columns.size() < 2 || reading_.columns.size() > 3)
                throw UsageError("--columns takes X,Y or X,Y,Z");
        } else if (word == "--even-odd") {
            even_odd_ = true;
        } else if (word.size() > 1 && word[0] == '-' && word[1] != '-') {
            for (const char letter : word.substr(1)) take_switch(letter);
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
        if (path == "-" || !format_.empty()) return;
        if (extension == ".node" && switches_['p']) path = TriangleReader::sibling(path, ".poly");
        std::error_code missing;
        const std::string completed = path + (switches_['p'] ? ".poly" : ".node");
        if (gcdt_formats().reader(extension) == nullptr &&
            (extension.empty() || fs::exists(completed, missing)))
            path = completed;
        format_ = extension_of(path);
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
        for (const std::string& path : command_.outputs) {
            if (command_.json && path == "-")
                throw UsageError("--json and -o - both need standard output");
            gcdt_formats().writer(path, format_of(path));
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
        options.domain = even_odd_ && format_ == ".poly" ? Domain::polygons : drawing.domain;
        if (switches_['c']) options.domain = Domain::hull;
        for (const std::string& path : command_.outputs) {
            options.topology = options.topology ||
                               is_one_of(format_of(path), {".neigh", ".edge", ".poly"}) ||
                               (format_of(path) == ".node" && !switches_['B']);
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
    // As in Triangle, -A acts on a .poly, and only then does its own .poly keep the regions.
    Triangulation::Style style_for(const gcdt::Options& options, const gcdt::Result& result) const {
        Triangulation::Style style;
        style.has_edges = options.topology;
        style.drops_unused_points = switches_['j'];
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
                    : "the segments enclose nothing, or only holes; -c keeps the convex hull"));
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
    bool even_odd_ = false, names_as_triangle_ = false;
    Command command_; // last, since reading it sets the others
};

} // namespace io
