// Builds a drawing from features: points, lines and polygons with their properties.
#pragma once

#include "drawing.h"
#include "json.h"
#include "mesh.h"

namespace io {

struct Property {
    std::string name, value; // the value is JSON

    // From a table's cell. It is a number only if it is written as JSON writes one, so 007 stays
    // text.
    static Property of_cell(std::string name, std::string_view cell) {
        const std::string_view digits = cell.substr(size_t(starts_with(cell, "-")));
        const auto is_digit = [&](size_t k) {
            return k < digits.size() && std::isdigit(uint8_t(digits[k])) != 0;
        };
        const size_t point = digits.find('.');
        double value = 0;
        const bool is_number = is_digit(0) && !(digits[0] == '0' && is_digit(1)) &&
                               (point == std::string_view::npos || is_digit(point + 1)) &&
                               Source::parse(cell, value) == std::errc();
        return {std::move(name),
                cell.empty() ? "null" : (is_number ? std::string(cell) : json_text(cell))};
    }
    std::string_view bare_value() const { return unquoted(value); }
    static std::string_view unquoted(std::string_view json) {
        return starts_with(json, "\"") ? json.substr(1, json.size() - 2) : json;
    }
};

// Without their braces.
inline std::string json_members(const std::vector<Property>& properties) {
    std::string text;
    for (const Property& property : properties)
        text += join(text.empty() ? "" : ",", json_text(property.name), ':', property.value);
    return text;
}

// The input's properties keep their names, and ours give way. GDAL ignores the case of names.
inline std::string free_name(std::string name, const std::set<std::string>& taken,
                             const char* suffix = "_") {
    while (std::any_of(taken.begin(), taken.end(), [&](const std::string& other) {
        return lower_case(other) == lower_case(name);
    }))
        name += suffix;
    return name;
}

// For the end of a message.
inline std::string listed_properties(const Drawing& drawing) {
    std::string names;
    for (const std::string& name : drawing.property_names)
        names += names.size() < 200 ? ' ' + json_text(name) : "";
    return names.empty() ? "" : "; the properties are" + names;
}

class FeatureBuilder {
public:
    enum class Kind { point, line, polygon };
    const Source& source;
    Drawing drawing;

    FeatureBuilder(const Source& source, const ReadOptions& options)
        : source(source),
          height_name_(options.height),
          needs_height_(options.needs_height),
          has_own_fill_(options.fill.has_value()),
          keeps_point_features_(options.keeps_point_features) {
        drawing.attribute_count = 1;
    }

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
    uint32_t mark() const { return uint32_t(drawing.points.size()); }
    void add_position(Point point, double height = missing_height) {
        if (mark() == gcdt::detail::max_points)
            throw source.error(join("there are more than ", mark(), " points, which is the limit"));
        drawing.points.push_back(point);
        drawing.attributes.push_back(height);
    }
    void end_line(uint32_t first) {
        for (uint32_t i = first; i + 1 < mark(); ++i) add_segment(i, i + 1, none);
    }
    // Joins the positions since `first`, less a repeat of that one. A ring that has collapsed to a
    // line is left out, and so are the holes of such a shell.
    void end_ring(uint32_t first, Fill fill) {
        if (mark() == first) return;
        const auto is_same = [&](uint32_t a, uint32_t b) {
            return drawing.points[a].x == drawing.points[b].x &&
                   drawing.points[a].y == drawing.points[b].y &&
                   !(std::abs(drawing.attributes[a] - drawing.attributes[b]) > 0);
        };
        if (mark() > first + 1 && is_same(first, mark() - 1)) drop_from(mark() - 1);
        const bool is_first =
            drawing.polygons.empty() || drawing.polygons.back() != drawing.fills.size();
        if (lacks_shell_ || is_collapsed(first)) {
            lacks_shell_ = is_first && fill == Fill::shell_less_holes;
            ++collapsed_rings_;
            return drop_from(first);
        }
        Extent box;
        for (uint32_t i = first; i < mark(); ++i)
            box.add({drawing.points[i].x, drawing.points[i].y, 0});
        if (is_first) shell_box_ = box;
        const Vec3 overlap = lowest(box.high, shell_box_.high) - highest(box.low, shell_box_.low);
        stray_holes_ +=
            size_t(fill == Fill::shell_less_holes && std::min(overlap.x, overlap.y) < 0);
        for (uint32_t i = first; i < mark(); ++i)
            add_segment(i, i + 1 == mark() ? first : i + 1, uint32_t(drawing.fills.size()));
    }
    void end_polygon(Fill fill) {
        drawing.fills.push_back(fill);
        drawing.feature_of.push_back(uint32_t(drawing.features.size()));
        lacks_shell_ = false;
    }
    // All that was added since the last call is one feature. The id is JSON, or empty.
    void end_feature(std::string_view id = "", const std::vector<Property>& properties = {}) {
        const bool has_polygons =
            !drawing.feature_of.empty() && drawing.feature_of.back() == drawing.features.size();
        const bool is_kept = has_polygons || mark() == feature_start_;
        Feature feature{++drawing.feature_count, std::string(id), "",
                        std::string(Property::unquoted(id))};
        if (!height_name_.empty()) set_heights(properties);
        for (const Property& property : properties) {
            drawing.property_names.insert(property.name);
            if (property.name.size() == 4 && lower_case(property.name) == "name" &&
                property.value != "null")
                feature.name = property.bare_value();
        }
        if (is_kept || keeps_point_features_) feature.properties = json_members(properties);
        if (keeps_point_features_) {
            drawing.feature_of_point.resize(mark(), uint32_t(drawing.point_features.size()));
            drawing.point_features.push_back(feature);
        }
        if (is_kept) drawing.features.push_back(std::move(feature));
        feature_start_ = mark();
    }

    Drawing finish() {
        if (!height_name_.empty() && needs_height_ && !drawing.has_named_height)
            throw source.error(join("no feature has a number in ", json_text(height_name_),
                                    listed_properties(drawing)));
        drawing.has_height_property = drawing.has_named_height;
        if (collapsed_rings_ > 0)
            drawing.remarks.push_back(join("left out ", counted(collapsed_rings_, "ring"),
                                           " with no area, or in a shell with none"));
        if (collapsed_rings_ > 0 || std::any_of(drawing.polygons.begin(), drawing.polygons.end(),
                                                [](uint32_t p) { return p != none; }))
            drawing.domain = Domain::polygons;
        if (stray_holes_ > 0 && !has_own_fill_)
            drawing.remarks.push_back(
                join(counted(stray_holes_, "hole"),
                     " outside its shell is left empty; --fill evenodd fills it"));
        drawing.drop_missing_heights();
        for (const std::string& name : drawing.property_names) {
            if (drawing.attribute_count == 0 &&
                is_one_of(lower_case(name), {"z", "elev", "elevation", "height", "contour", "ele"}))
                drawing.remarks.push_back(
                    join("it has no heights; --height ", name, " takes them from that property"));
        }
        return std::move(drawing);
    }

private:
    void add_segment(uint32_t a, uint32_t b, uint32_t polygon) {
        drawing.segments.push_back({a, b});
        drawing.polygons.push_back(polygon);
    }
    void drop_from(uint32_t first) {
        drawing.points.resize(first);
        drawing.attributes.resize(first);
    }
    // Whether the points since `first` are on one line, seen along each axis.
    bool is_collapsed(uint32_t first) const {
        for (int axis = 0; axis < 3; ++axis) {
            const auto seen = [&](uint32_t i) {
                const auto [x, y] = drawing.points[i];
                const double z = std::isnan(drawing.attributes[i]) ? 0 : drawing.attributes[i];
                return axis == 0 ? Point{x, y} : Point{axis == 1 ? x : y, z};
            };
            const Point a = seen(first);
            Point b = a;
            for (uint32_t i = first + 1; i < mark(); ++i) {
                if (a.x == b.x && a.y == b.y) b = seen(i);
                if (gcdt::detail::cross_sign(a, b, a, seen(i)) != 0) return false;
            }
        }
        return true;
    }
    void set_heights(const std::vector<Property>& properties) {
        for (const Property& property : properties) {
            const std::string_view text = trimmed(property.bare_value());
            if (lower_case(property.name) != lower_case(height_name_) || text.empty() ||
                text == "null")
                continue;
            double z = 0;
            if (Source::parse(text, z) != std::errc() || std::isinf(z))
                throw source.error(join(height_name_, " of feature ", drawing.feature_count,
                                        " is '", text.substr(0, 40), "', which is not a number"));
            std::fill(drawing.attributes.begin() + feature_start_, drawing.attributes.end(), z);
            drawing.has_named_height = true;
        }
    }

    std::string height_name_;
    bool needs_height_, has_own_fill_, keeps_point_features_;
    uint32_t feature_start_ = 0;
    Extent shell_box_;
    size_t collapsed_rings_ = 0, stray_holes_ = 0;
    bool lacks_shell_ = false;
};

} // namespace io
