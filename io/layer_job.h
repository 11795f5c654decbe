// What --op and --voronoi make of their drawings. Include gcdt.cu first.
#pragma once

#include "amend.h"
#include "attributes.h"
#include "command.h"
#include "layer.h"

namespace io {

// Lines and points have no area. A drawing that has nothing else is refused, unless it is empty.
inline void keep_only_polygons(Drawing& drawing, const std::string& path) {
    if (drawing.domain == Domain::enclosed) return;
    if (drawing.domain == Domain::hull && !drawing.points.empty())
        throw file_error(path, 0,
                         drawing.segments.empty()
                             ? "it has no polygons"
                             : "it has no polygons; --enclosed fills what its lines enclose");
    drawing.domain = Domain::polygons;
    drawing.polygons.resize(drawing.segments.size(), 0);
    if (drawing.fills.empty() && !drawing.segments.empty()) drawing.fills = {Fill::even_odd};
    if (drawing.feature_of.size() < drawing.fills.size()) { // a format without features
        drawing.feature_of.resize(drawing.fills.size(), uint32_t(drawing.features.size()));
        drawing.features.push_back({++drawing.feature_count, "", "", ""});
    }
    std::vector<uint32_t> number(drawing.points.size(), none);
    size_t kept = 0;
    for (size_t s = 0; s < drawing.segments.size(); ++s) {
        if (drawing.polygons[s] == none) continue;
        number[drawing.segments[s].a] = number[drawing.segments[s].b] = 0;
        drawing.segments[kept] = drawing.segments[s],
        drawing.polygons[kept++] = drawing.polygons[s];
    }
    drawing.segments.resize(kept), drawing.polygons.resize(kept);
    if (const size_t count = drawing.keep_points(number))
        drawing.remarks.push_back(
            join("left out ", counted(count, "point"), " of lines and points, which have no area"));
}

class LayerJob {
public:
    static constexpr const char* help =
        "  --op OPERATION      union, intersection, difference or xor with the polygons of "
        "--with.\n"
        "                      Alone, union dissolves and repairs; overlay gives every face\n"
        "  --by NAME|feature   with --op: a result for each value of that property, or each "
        "feature\n"
        "  --voronoi           the cell of each point, within the polygons of --with or a box\n"
        "  --box X0,Y0,X1,Y1   that box (default: the points' own, a tenth wider all round)\n";

    struct Done {
        Layer layer;
        Figures figures;
        geo::Statistics statistics;
    };

    bool take_option(const std::string& word, Arguments& rest) {
        if (word == "--op") {
            operation_ = lower_case(rest.value_of(word));
            if (operations().count(operation_) == 0)
                throw UsageError("--op takes union, intersection, difference, xor or overlay");
        } else if (word == "--by") {
            by_ = rest.value_of(word);
        } else if (word == "--voronoi") {
            makes_cells_ = true;
        } else if (word == "--box") {
            box_.clear();
            for (const std::string& item : rest.list_of(word))
                box_.push_back(Arguments::number(word, item, -DBL_MAX, DBL_MAX));
            if (box_.size() != 4 || box_[0] >= box_[2] || box_[1] >= box_[3])
                throw UsageError("--box takes X0,Y0,X1,Y1, the lower left corner first");
        } else {
            return false;
        }
        return true;
    }
    bool is_asked_for() const { return makes_cells_ || !operation_.empty(); }
    bool makes_cells() const { return makes_cells_; }
    void refuse_bad_options(bool has_second) const {
        if (makes_cells_ && !operation_.empty())
            throw UsageError("--op and --voronoi exclude each other");
        if (!by_.empty() && (operation_.empty() || by_faces()))
            throw UsageError("--by applies to --op, but not to overlay");
        if (!box_.empty() && (!makes_cells_ || has_second))
            throw UsageError("--box applies to --voronoi without --with");
        if (!has_second && !is_one_of(operation_, {"", "union", "overlay"}))
            throw UsageError(join("--op ", operation_, " needs --with FILE"));
    }

    // The others are those of --with, with their paths. The input gains their remarks.
    Done run(const Command& command, Runner& runner, Drawing& input,
             std::vector<std::pair<std::string, Drawing>>&& others) {
        command_ = &command, runner_ = &runner;
        if (!makes_cells_) make_polygons(input, command.input);
        Drawing second;
        second.domain = Domain::polygons, second.crs = input.crs;
        for (auto& [path, other] : others) {
            make_polygons(other, path);
            for (Feature& feature : other.features) feature.number += second.feature_count;
            add_layer(second, std::move(other), path);
        }
        input.remarks.insert(input.remarks.end(), second.remarks.begin(), second.remarks.end());
        input.crs = second.crs, second.remarks.clear(), second.first_boundary = none;
        Done done = makes_cells_ ? find_cells(input, second, !others.empty())
                                 : combine(input, std::move(second), !others.empty());
        done.layer.crs = input.crs;
        done.figures.emplace_back("polygons", join(done.layer.shapes.polygons().polygon_count));
        return done;
    }

private:
    static const std::map<std::string, gcdt::Operation>& operations() {
        using gcdt::Operation;
        static const std::map<std::string, Operation> all = {{"union", Operation::unite},
                                                             {"intersection", Operation::intersect},
                                                             {"difference", Operation::subtract},
                                                             {"xor", Operation::exclusive_or},
                                                             {"overlay", Operation::unite}};
        return all;
    }
    bool by_faces() const { return operation_ == "overlay"; }

    // Unlike a boundary, a layer keeps its features.
    static void add_layer(Drawing& drawing, Drawing other, const std::string& path) {
        for (const uint32_t f : other.feature_of)
            drawing.feature_of.push_back(uint32_t(drawing.features.size()) + f);
        drawing.features.insert(drawing.features.end(), other.features.begin(),
                                other.features.end());
        drawing.property_names.insert(other.property_names.begin(), other.property_names.end());
        drawing.feature_count += other.feature_count;
        add_drawing(drawing, std::move(other), path);
    }

    gcdt::Result trace(const Drawing& drawing, gcdt::Operation operation, gcdt::Tracing tracing,
                       const std::vector<uint32_t>& groups = {}) const {
        gcdt::Options options{drawing.domain};
        options.operation = operation, options.tracing = tracing;
        options.subsegments = options.keep_carved = command_->check,
        options.outlines_only = !command_->check;
        gcdt::Input input = drawing.input();
        input.groups = groups.empty() ? nullptr : groups.data();
        gcdt::Result result = runner_->run(
            *command_, gcdt::guess_time(input.point_count),
            [&](geo::Context& context) { return triangulate(context, input, options); },
            [](uint32_t) { return 0; });
        if (command_->check) check(input, options, result);
        return result;
    }
    gcdt::Outlines dissolved(const Drawing& drawing) const {
        return trace(drawing, gcdt::Operation::unite, gcdt::Tracing::groups).outlines;
    }
    void make_polygons(Drawing& drawing, const std::string& path) const {
        if (drawing.domain == Domain::enclosed || !drawing.holes.empty()) {
            Drawing enclosed =
                Layer{dissolved(drawing), [](uint32_t) { return Feature{}; }}.drawing();
            enclosed.crs = drawing.crs, enclosed.remarks = drawing.remarks;
            drawing = std::move(enclosed);
        }
        if (drawing.attribute_count > 1) drawing.attributes.clear(), drawing.attribute_count = 0;
        keep_only_polygons(drawing, path);
    }

    Done combine(Drawing& drawing, Drawing second, bool has_second) const {
        const gcdt::Operation operation = operations().at(operation_);
        const auto own_features = uint32_t(drawing.features.size());
        if (has_second) add_layer(drawing, std::move(second), "the second layer");
        std::optional<Grouping> grouping;
        const bool only_clips =
            operation == gcdt::Operation::intersect || operation == gcdt::Operation::subtract;
        try {
            if (!by_faces())
                grouping.emplace(drawing, only_clips ? own_features : drawing.features.size(), by_);
        } catch (const Error& error) {
            throw file_error(command_->input, 0, error.what());
        }
        std::vector<uint32_t> groups;
        for (size_t p = 0; p < drawing.fills.size() && (by_faces() || !by_.empty()); ++p)
            groups.push_back(by_faces() ? drawing.feature_of[p]
                                        : grouping->group_of[drawing.feature_of[p]]);
        gcdt::Result result = trace(
            drawing, operation, by_faces() ? gcdt::Tracing::faces : gcdt::Tracing::groups, groups);
        Done done{{},
                  {{"points", join(drawing.points.size())},
                   {"crossings", join(result.crossings.size())},
                   {"features", join(result.outlines.size())}},
                  result.statistics};
        Layer& layer = done.layer;
        if (by_faces()) {
            FaceProperties faces(drawing, has_second ? std::optional(own_features) : std::nullopt,
                                 result.outlines);
            layer.property_names = faces.names, layer.feature_at = std::move(faces);
        } else {
            std::vector<Feature> features;
            for (const uint32_t group : result.outlines.groups)
                features.push_back(std::move(grouping->features[group]));
            if (const size_t lost = grouping->features.size() - features.size(); lost > 0)
                drawing.remarks.push_back(
                    by_.empty() ? "the result is empty"
                                : join("nothing is left of ", counted(lost, "group")));
            layer.property_names = drawing.property_names;
            layer.feature_at = [all = std::move(features)](uint32_t f) { return all[f]; };
        }
        layer.heights = heights_of(drawing, result);
        layer.shapes = std::move(result.outlines);
        return done;
    }
    // A crossing has the height of the first of its segments.
    static std::vector<double> heights_of(Drawing& drawing, const gcdt::Result& result) {
        std::vector<double> heights;
        if (drawing.attribute_count == 0) return heights;
        adopt(drawing, result);
        for (const uint32_t i : result.outlines.corners) heights.push_back(drawing.attributes[i]);
        if (std::none_of(heights.begin(), heights.end(), [](double z) { return std::isnan(z); }))
            return heights;
        drawing.remarks.emplace_back(
            "some corners of the result have no height, so it is written flat");
        return {};
    }

    Done find_cells(Drawing& sites, Drawing& second, bool has_second) const {
        if (!box_.empty()) {
            second.points = {
                {box_[0], box_[1]}, {box_[2], box_[1]}, {box_[2], box_[3]}, {box_[0], box_[3]}};
            second.segments = {{0, 1}, {1, 2}, {2, 3}, {3, 0}};
        }
        const gcdt::Outlines outline =
            has_second || !box_.empty() ? dissolved(second) : gcdt::Outlines{};
        const gcdt::PolygonArray polygons = outline.polygons();
        const gcdt::PolygonArray* domain = has_second || !box_.empty() ? &polygons : nullptr;
        gcdt::Cells cells = runner_->run(
            *command_, gcdt::guess_time(sites.points.size()),
            [&](geo::Context& context) {
                return voronoi(context, sites.points.data(), sites.points.size(), domain);
            },
            [](uint32_t) { return 0; });
        if (command_->check)
            check_cells(runner_->context(), sites.points.data(), sites.points.size(), domain,
                        cells);
        size_t empty = 0;
        for (size_t i = 0; i < cells.size(); ++i)
            empty += size_t(cells.offsets[i] == cells.offsets[i + 1]);
        if (empty > 0)
            sites.remarks.push_back(join("no part of the domain is nearest to ",
                                         counted(empty, "point"), "; such a cell is empty"));
        if (cells.duplicates.size() > 0)
            sites.remarks.push_back(join(counted(cells.duplicates.size(), "repeated point"),
                                         "; each has a copy of the first one's cell"));
        Done done{{},
                  {{"points", join(sites.points.size())},
                   {"distinct", join(sites.points.size() - cells.duplicates.size())}},
                  cells.statistics};
        const CellProperties properties(sites, cells);
        done.layer = {std::move(cells), properties, properties.names, {}, sites.points};
        return done;
    }

    std::string operation_, by_;
    bool makes_cells_ = false;
    std::vector<double> box_;
    const Command* command_ = nullptr;
    Runner* runner_ = nullptr;
};

} // namespace io
