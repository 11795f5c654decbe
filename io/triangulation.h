// What gcdt's writers take.
#pragma once

#include "drawing.h"
#include "mesh.h"
#include "writer.h"

namespace io {

// A drawing and its triangulation.
class Triangulation {
public:
    struct Style {
        bool has_edges = false; // the result has its topology and subsegments
        bool drops_unused_points = false;
        bool writes_markers = true, writes_regions = false, writes_region_seeds = true;
        std::set<std::string> with_node_files; // the outputs that have a .node beside them
    };

    const Drawing drawing; // with the crossings among its points
    const gcdt::Result& result;
    const Style style;

    Triangulation(Drawing input, const gcdt::Result& result, const Style& style)
        : drawing(completed(std::move(input), result, style)), result(result), style(style) {
        if (style.drops_unused_points) number_used_points();
        if (style.has_edges) edge_markers_ = edge_markers(drawing, result);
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

    bool has_regions() const { return result.regions.size() > 0; }
    uint32_t region(size_t t) const { return has_regions() ? result.regions[t] : 0; }
    double region_value(size_t t) const {
        return region(t) == 0 || drawing.region_seeds.empty()
                   ? region(t)
                   : drawing.region_values[region(t) - 1][0];
    }

    // As a surface in space, for the formats that are not gcdt's own.
    Mesh surface() const {
        Mesh mesh;
        mesh.vertices.reserve(point_count());
        mesh.triangles.reserve(triangle_count());
        for (uint32_t i = 0; i < drawing.points.size(); ++i) {
            if (number(i) != none) mesh.vertices.push_back(position(i));
        }
        for (const auto [a, b, c] : result.triangles)
            mesh.triangles.push_back({number(a), number(b), number(c)});
        for (size_t t = 0; t < result.regions.size(); ++t) mesh.regions.push_back(region_value(t));
        return mesh;
    }

private:
    static Drawing completed(Drawing drawing, const gcdt::Result& result, const Style& style) {
        add_crossings(drawing, result);
        if (style.has_edges) mark_points(drawing, result);
        return drawing;
    }
    static void add_crossings(Drawing& drawing, const gcdt::Result& result) {
        const size_t width = drawing.attribute_count;
        std::vector<double>& values = drawing.attributes;
        for (const gcdt::Crossing& crossing : result.crossings) {
            const auto [a, b] = drawing.segments[crossing.segment];
            drawing.points.push_back(crossing.point);
            for (size_t k = 0; k < width; ++k) {
                const double from = values[a * width + k], to = values[b * width + k];
                const double mixed =
                    geo::multiply(1 - crossing.t, from) + geo::multiply(crossing.t, to);
                values.push_back(std::clamp(mixed, std::min(from, to), std::max(from, to)));
            }
        }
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

    void number_used_points() {
        new_number_.assign(drawing.points.size(), none);
        for (const gcdt::Triangle& t : result.triangles)
            new_number_[t.a] = new_number_[t.b] = new_number_[t.c] = 0;
        for (uint32_t& number : new_number_) number = number == none ? none : used_count_++;
    }

    std::vector<int64_t> edge_markers_;
    std::vector<uint32_t> new_number_; // by point, if the unused ones are dropped
    uint32_t used_count_ = 0;
};

} // namespace io
