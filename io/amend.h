// What gcdt's options do to a drawing before it is triangulated.
#pragma once

#include "drawing.h"
#include "mesh.h"

namespace io {

// A point with that height is left out. One on a line stays, and only loses its height.
inline void apply_nodata(Drawing& drawing, double nodata) {
    if (drawing.attribute_count != 1) return;
    std::vector<uint32_t> number(drawing.points.size(), none);
    for (const auto [a, b] : drawing.segments) number[a] = number[b] = 0;
    for (size_t i = 0; i < number.size(); ++i)
        drawing.attributes[i] == nodata ? void(drawing.attributes[i] = missing_height)
                                        : void(number[i] = 0);
    if (const size_t count = drawing.keep_points(number))
        drawing.remarks.push_back(
            join("left out ", counted(count, "point"), " at height ", nodata));
    drawing.drop_missing_heights();
}

// Points out what is read as written, but is seldom meant so.
inline void remark_on_oddities(Drawing& drawing) {
    const std::vector<double>& heights = drawing.attributes;
    for (const double mark : {-9999.0, -32768.0, -99999.0}) {
        if (const size_t count = std::count(heights.begin(), heights.end(), mark))
            drawing.remarks.push_back(join(counted(count, "point"), " at height ", mark,
                                           "; if that means no data, say --nodata ", mark));
    }
    const auto is_in_degrees = [](Point p) { return std::abs(p.x) <= 180 && std::abs(p.y) <= 90; };
    const auto jumps = [&](Segment s) {
        const double a = drawing.points[s.a].x, b = drawing.points[s.b].x;
        return std::abs(a - b) > 300 && std::abs(a - b) < 359.999;
    };
    const auto jump = std::find_if(drawing.segments.begin(), drawing.segments.end(), jumps);
    if (jump != drawing.segments.end() &&
        std::all_of(drawing.points.begin(), drawing.points.end(), is_in_degrees))
        drawing.remarks.push_back(join("the edge from longitude ", drawing.points[jump->a].x,
                                       " to ", drawing.points[jump->b].x,
                                       " goes the long way round; cut it at the antimeridian"));
}

// The number in "EPSG:25832" and its other spellings, or nothing.
inline std::string epsg_code(const std::string& crs) {
    if (contains(crs, "[")) return "";
    return contains(crs, "CRS84")
               ? "4326"
               : (contains(crs, "EPSG") ? crs.substr(crs.find_last_of(":/") + 1) : "");
}

// For --with. If both have polygons, those of the second are a boundary for those of the first.
inline void add_drawing(Drawing& drawing, Drawing other, const std::string& path) {
    if (!epsg_code(drawing.crs).empty() && !epsg_code(other.crs).empty() &&
        epsg_code(drawing.crs) != epsg_code(other.crs))
        throw file_error(path, 0,
                         join("it is in EPSG:", epsg_code(other.crs), " and the input in EPSG:",
                              epsg_code(drawing.crs), "; reproject one of them"));
    if (drawing.crs.empty()) drawing.crs = other.crs;
    drawing.has_named_height = drawing.has_named_height || other.has_named_height;
    const auto is_at_zero = [](const Drawing& d) {
        return std::none_of(d.attributes.begin(), d.attributes.end(),
                            [](double z) { return std::abs(z) > 0; });
    };
    if (other.attribute_count > 0 && is_at_zero(other) && !is_at_zero(drawing)) {
        other.remarks.emplace_back("all its heights are 0, which is taken as none");
        other.attributes.clear();
    }
    for (const std::string& remark : other.remarks)
        drawing.remarks.push_back(join(path, ": ", remark));
    const auto first_point = uint32_t(drawing.points.size()),
               first_polygon = uint32_t(drawing.fills.size());
    drawing.attribute_count = 1;
    drawing.attributes.resize(first_point, missing_height);
    other.attributes.resize(other.points.size(), missing_height);
    drawing.add_points({other});
    drawing.drop_missing_heights();
    drawing.polygons.resize(drawing.segments.size(), none);
    for (size_t s = 0; s < other.segments.size(); ++s) {
        drawing.segments.push_back(
            {other.segments[s].a + first_point, other.segments[s].b + first_point});
        drawing.polygons.push_back(other.polygons[s] == none ? none
                                                             : other.polygons[s] + first_polygon);
    }
    drawing.fills.insert(drawing.fills.end(), other.fills.begin(), other.fills.end());
    if (other.domain != Domain::polygons) return;
    if (drawing.domain == Domain::polygons)
        return void(drawing.first_boundary = std::min(drawing.first_boundary, first_polygon));
    drawing.domain = Domain::polygons;
    drawing.features = std::move(other.features);
    drawing.feature_of.assign(first_polygon, 0);
    drawing.feature_of.insert(drawing.feature_of.end(), other.feature_of.begin(),
                              other.feature_of.end());
    drawing.feature_count = other.feature_count;
    drawing.property_names = std::move(other.property_names);
}

// CAD programs work out the ends of arcs and lines apart, so they miss by rounding. An end moves to
// an earlier one that is within a billionth of the drawing's size.
inline void join_line_ends(Drawing& drawing) {
    Extent extent;
    std::vector<uint8_t> degree(drawing.points.size());
    for (const auto [a, b] : drawing.segments) {
        for (const uint32_t i : {a, b})
            degree[i] ^= 1, extent.add({drawing.points[i].x, drawing.points[i].y, 0});
    }
    const double reach = extent.size() * 1e-9;
    std::map<std::pair<int64_t, int64_t>, Point> ends; // by cell of that size
    for (size_t i = 0; i < degree.size() && reach > 0 && reach < DBL_MAX; ++i) {
        Point& p = drawing.points[i];
        if (degree[i] == 0) continue;
        const auto x = int64_t((p.x - extent.low.x) / reach),
                   y = int64_t((p.y - extent.low.y) / reach);
        auto near = ends.end();
        for (int k = 0; k < 9 && near == ends.end(); ++k)
            near = ends.find({x + k % 3 - 1, y + k / 3 - 1});
        near != ends.end() ? void(p = near->second) : void(ends[{x, y}] = p);
    }
}

// For --fill and --enclosed. With a rule, all lines are the rings of one polygon.
inline void choose_domain(Drawing& drawing, std::optional<Fill> fill, bool encloses,
                          bool joins_ends) {
    if (encloses && joins_ends) join_line_ends(drawing);
    if (encloses && !fill) drawing.domain = Domain::enclosed;
    if (!fill) return;
    if (encloses) {
        drawing.polygons.assign(drawing.segments.size(), 0);
        drawing.feature_of.clear(), drawing.features.clear();
        drawing.feature_count = 0, drawing.first_boundary = none;
        drawing.domain = Domain::polygons;
    }
    drawing.fills.assign(encloses ? 1 : std::max<size_t>(drawing.fills.size(), 1), *fill);
}

} // namespace io
