// What gcdt's writers take.
#pragma once

#include "drawing.h"
#include "json.h"
#include "mesh.h"
#include "writer.h"

namespace io {

// Gives the drawing the points that the result has added. The blends of the Steiner points are
// needed only if there are attributes.
inline void adopt(Drawing& drawing, const gcdt::Result& result,
                  const std::vector<gcdt::Blend>& blends = {}) {
    for (const gcdt::Crossing& crossing : result.crossings) {
        const auto [a, b] = drawing.segments[crossing.segment];
        drawing.add_point(crossing.point, {{a, b, b}, 1 - crossing.t, crossing.t, 0});
    }
    for (size_t k = 0; k < result.steiner_points.size(); ++k)
        drawing.add_point(result.steiner_points[k].point,
                          blends.empty() ? gcdt::Blend{} : blends[k]);
}
inline void adopt(Drawing& drawing, gcdt::Surface& surface) {
    drawing.points.insert(drawing.points.end(), surface.added.begin(), surface.added.end());
    drawing.attributes = std::move(surface.heights);
}

// A drawing that has adopted the added points, and its triangulation.
class Triangulation {
public:
    struct Style {
        bool has_edges = false; // the result has its topology and subsegments
        bool drops_unused_points = false, has_six_nodes = false, colours_by_angle = false;
        bool shows_edges = true, writes_markers = true, writes_regions = false,
             writes_region_seeds = true;
        std::set<std::string> with_node_files; // the outputs that have a .node beside them
        std::function<void(Writer&, const Triangulation&)>
            write_terrain_model; // it needs the device
    };

    const bool has_markers; // in the input
    const Drawing drawing;  // with all added points, and last the middles of the edges
    const gcdt::Result& result;
    const Style style;

    Triangulation(Drawing input, const gcdt::Result& result, const Style& style)
        : has_markers(input.has_markers() && style.writes_markers),
          drawing(completed(std::move(input), result, style)),
          result(result),
          style(style) {
        if (style.drops_unused_points) new_number_ = numbers_of_used_points();
        used_count_ = uint32_t(new_number_.size()) -
                      uint32_t(std::count(new_number_.begin(), new_number_.end(), none));
        if (style.has_edges) edge_markers_ = edge_markers(drawing, result);
        if (style.has_six_nodes) edges_of_ = gcdt::edges_of_triangles(result);
    }

    size_t point_count() const { return new_number_.empty() ? drawing.points.size() : used_count_; }
    size_t triangle_count() const { return result.triangles.size(); }
    // Of a point in the output, or none if it is dropped.
    uint32_t number(uint32_t i) const { return new_number_.empty() ? i : new_number_[i]; }
    Vec3 position(uint32_t i) const {
        const size_t width = drawing.attribute_count;
        return {drawing.points[i].x, drawing.points[i].y,
                width > 0 ? drawing.attributes[i * width] : 0};
    }
    int64_t edge_marker(size_t e) const { return edge_markers_[e]; }

    // For six-node triangles: the point in the middle of an edge, and those opposite the corners.
    uint32_t middle(size_t e) const {
        return uint32_t(drawing.points.size() - result.edges.size() + e);
    }
    gcdt::Triangle middles(size_t t) const {
        return {middle(edges_of_[t].a), middle(edges_of_[t].b), middle(edges_of_[t].c)};
    }

    bool has_regions() const { return result.regions.size() > 0; }
    // Null unless the triangle is in a polygon of a feature.
    const Feature* feature(size_t t) const {
        return has_regions() && result.regions[t] - 1 < drawing.feature_of.size()
                   ? &drawing.features[drawing.feature_of[result.regions[t] - 1]]
                   : nullptr;
    }
    // The number of its feature or its seed, or 0.
    uint32_t region(size_t t) const {
        return feature(t) != nullptr ? feature(t)->number : (has_regions() ? result.regions[t] : 0);
    }
    double region_value(size_t t) const {
        if (!drawing.polygon_attributes.empty() && !drawing.polygon_attributes[0].empty())
            return drawing.polygon_attributes[region(t) - 1][0];
        return region(t) == 0 || drawing.region_seeds.empty()
                   ? region(t)
                   : drawing.region_values[region(t) - 1][0];
    }
    // One word that every format takes: the value, and the feature's name if it has one.
    std::string region_name(size_t t) const {
        std::string name =
            feature(t) != nullptr ? Json::unescape(feature(t)->name).substr(0, 100) : "";
        name = escaped(
            name, [](char c) { return std::string(1, std::isalnum(c) != 0 || c == '-' ? c : '_'); },
            [](char) { return std::string(); });
        return join("region_", region_value(t), name.empty() ? "" : "_", name);
    }
    // The triangles of each value.
    std::vector<std::vector<uint32_t>> regions() const {
        std::map<double, std::vector<uint32_t>> by_value;
        for (uint32_t t = 0; t < triangle_count(); ++t) by_value[region_value(t)].push_back(t);
        std::vector<std::vector<uint32_t>> all;
        all.reserve(by_value.size());
        for (auto& entry : by_value) all.push_back(std::move(entry.second));
        return all;
    }
    // By marker. Unless the input has markers, there are only the boundaries, and only if asked
    // for.
    std::vector<MarkedEdge> marked_edges(bool wants_boundaries) const {
        std::vector<MarkedEdge> edges;
        for (size_t e = 0; e < edge_markers_.size() && (has_markers || wants_boundaries); ++e) {
            if (edge_markers_[e] != 0)
                edges.push_back({result.edges[e].a, result.edges[e].b, edge_markers_[e],
                                 style.has_six_nodes ? middle(e) : none});
        }
        std::stable_sort(edges.begin(), edges.end(), [](const MarkedEdge& a, const MarkedEdge& b) {
            return a.marker < b.marker;
        });
        return edges;
    }
    // By point; none for one that is in no triangle.
    std::vector<uint32_t> numbers_of_used_points() const {
        std::vector<uint32_t> numbers(drawing.points.size(), none);
        for (const gcdt::Triangle& t : result.triangles)
            numbers[t.a] = numbers[t.b] = numbers[t.c] = 0;
        if (style.has_six_nodes) std::fill(numbers.begin() + middle(0), numbers.end(), 0);
        uint32_t count = 0;
        for (uint32_t& number : numbers) number = number == none ? none : count++;
        return numbers;
    }

    // As a surface in space, for the formats that are not gcdt's own.
    Mesh surface() const {
        Mesh mesh;
        geo::reserve(mesh.vertices, point_count()), geo::reserve(mesh.triangles, triangle_count());
        for (uint32_t i = 0; i < drawing.points.size(); ++i) {
            if (number(i) == none) continue;
            mesh.vertices.push_back(position(i));
            if (has_markers && style.has_edges) mesh.markers.push_back(drawing.point_markers[i]);
        }
        for (const auto [a, b, marker, between] : marked_edges(false))
            mesh.edges.push_back(
                {number(a), number(b), marker, between != none ? number(between) : none});
        for (size_t t = 0; t < edges_of_.size(); ++t)
            mesh.middles.push_back(
                {number(middles(t).c), number(middles(t).a), number(middles(t).b)});
        for (const auto [a, b, c] : result.triangles)
            mesh.triangles.push_back({number(a), number(b), number(c)});
        for (size_t t = 0; t < result.regions.size(); ++t) mesh.regions.push_back(region_value(t));
        return mesh;
    }

private:
    static Drawing completed(Drawing drawing, const gcdt::Result& result, const Style& style) {
        if (style.has_edges) mark_points(drawing, result);
        if (!style.has_six_nodes) return drawing;
        for (const gcdt::Edge& edge : result.edges) {
            const Point a = drawing.points[edge.a], b = drawing.points[edge.b];
            drawing.add_point({a.x / 2 + b.x / 2, a.y / 2 + b.y / 2},
                              {{edge.a, edge.b, edge.b}, 0.5, 0.5, 0});
        }
        for (const int64_t marker : edge_markers(drawing, result))
            drawing.point_markers.push_back(marker);
        return drawing;
    }

    // Triangle's rule: an edge or a point has its own marker, else that of a segment along it, else
    // 1 on a boundary.
    static void mark(int64_t& marker, int64_t value) { marker = marker != 0 ? marker : value; }
    static int64_t marker_of(const Drawing& drawing, const gcdt::Subsegment& part) {
        return drawing.segment_markers.empty() ? 0 : drawing.segment_markers[part.segment];
    }
    static void mark_points(Drawing& drawing, const gcdt::Result& result) {
        std::vector<int64_t>& markers = drawing.point_markers;
        markers.resize(drawing.points.size());
        for (const gcdt::Subsegment& part : result.subsegments) {
            for (const uint32_t i : {part.a, part.b}) mark(markers[i], marker_of(drawing, part));
        }
        for (const gcdt::Edge& edge : result.edges) {
            for (const uint32_t i : {edge.a, edge.b}) mark(markers[i], int(edge.right == none));
        }
    }
    static std::vector<int64_t> edge_markers(const Drawing& drawing, const gcdt::Result& result) {
        std::vector<int64_t> markers(result.edges.size());
        for (const gcdt::Subsegment& part : result.subsegments) {
            if (part.edge != none) mark(markers[part.edge], marker_of(drawing, part));
        }
        for (size_t e = 0; e < markers.size(); ++e)
            mark(markers[e], int(result.edges[e].right == none));
        return markers;
    }

    std::vector<int64_t> edge_markers_;
    std::vector<gcdt::Triangle> edges_of_; // by triangle, if they have six nodes
    std::vector<uint32_t> new_number_;     // by point, if the unused ones are dropped
    uint32_t used_count_ = 0;
};

} // namespace io
