// What GeoJSON and WKT share.
#pragma once

#include "drawing.h"

namespace io {

// Turns the points, lines and polygons of GeoJSON and WKT into a drawing. Each polygon, also each
// member of a multipolygon, gets the next number.
class FeatureBuilder {
public:
    enum class Kind { point, line, polygon };

    explicit FeatureBuilder(const Source& source) : source_(source) {}

    // The kind of a type's parts, and whether it has several; nothing if the type is none of the
    // six.
    static std::optional<std::pair<Kind, bool>> kind_of(const std::string& lower_type) {
        const bool is_multi = lower_type.rfind("multi", 0) == 0;
        const std::string part = lower_type.substr(is_multi ? 5 : 0);
        if (!is_one_of(part, {"point", "linestring", "polygon"})) return std::nullopt;
        return std::pair(
            part == "point" ? Kind::point : (part == "polygon" ? Kind::polygon : Kind::line),
            is_multi);
    }
    uint32_t mark() const { return uint32_t(drawing_.points.size()); }
    void add_position(Point point, std::optional<double> height) {
        if (mark() == gcdt::detail::max_points)
            throw source_.error(
                join("there are more than ", mark(), " points, which is the limit"));
        drawing_.points.push_back(point);
        drawing_.attributes.push_back(height.value_or(0));
        if (height) drawing_.attribute_count = 1;
    }
    // Joins the positions since `first`. A ring's repeat of its first position is dropped.
    void end_path(uint32_t first, Kind kind, const char* place) {
        std::vector<Point>& points = drawing_.points;
        if (mark() == first) return;
        const bool is_ring = kind == Kind::polygon;
        if (is_ring && mark() > first + 1 && points[first].x == points.back().x &&
            points[first].y == points.back().y) {
            points.pop_back();
            drawing_.attributes.pop_back();
        }
        if (is_ring && mark() < first + 3)
            throw source_.error("a ring has fewer than three corners", place);
        for (uint32_t i = first; i + uint32_t(!is_ring) < mark(); ++i) {
            drawing_.segments.push_back({i, i + 1 == mark() ? first : i + 1});
            drawing_.polygons.push_back(is_ring ? polygon_count_ : none);
        }
        if (is_ring) drawing_.domain = Domain::polygons;
    }
    void end_polygon() { ++polygon_count_; }
    Drawing finish() {
        if (drawing_.attribute_count == 0) drawing_.attributes.clear();
        return std::move(drawing_);
    }

private:
    const Source& source_;
    Drawing drawing_;
    uint32_t polygon_count_ = 0;
};

} // namespace io
