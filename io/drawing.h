// What gcdt's readers return. Include gcdt.cu first.
#pragma once

#include "text.h"

namespace io {

using gcdt::Domain;
using gcdt::Fill;
using gcdt::Point;
using gcdt::Segment;

constexpr double missing_height = NAN;

// One that has polygons, or no geometry at all.
struct Feature {
    uint32_t number;            // among all features of the input, from 1
    std::string id, properties; // as JSON: a value, and members without their braces; may be empty
    std::string name;           // for people; may be empty
};

// What an input file holds.
struct Drawing {
    std::vector<Point> points, holes, region_seeds;
    std::vector<Segment> segments;
    std::vector<uint32_t> polygons; // by segment, or empty
    size_t attribute_count = 0;     // for each point; the first is its height
    std::vector<double> attributes;
    std::vector<int64_t> point_markers, segment_markers; // each may be empty
    std::vector<std::array<double, 2>> region_values;    // by seed: its attribute and area limit
    std::vector<const char*> segment_places;             // in the source
    uint32_t base = 1;                                   // the number of the first point in a file

    std::vector<Fill> fills;          // by polygon, or empty
    std::vector<uint32_t> feature_of; // by polygon, or empty: its place in `features`
    std::vector<Feature> features;
    std::vector<std::vector<double>> polygon_attributes; // of a mesh that is refined, or empty
    std::set<std::string> property_names;
    std::vector<Feature> point_features;    // only with ReadOptions::keeps_point_features
    std::vector<uint32_t> feature_of_point; // its place among those, or empty
    bool has_height_property = false;       // the heights are among their properties
    std::vector<Point> dots;                // that pictures mark
    uint32_t feature_count = 0, first_boundary = none;
    std::string crs; // the coordinate system, as a name or as WKT; may be empty

    Domain domain = Domain::hull;  // what the format's users expect
    std::string node_path;         // if the points were in a file of their own
    std::string columns;           // of a table: those that were used
    bool has_named_height = false; // ReadOptions::height was found
    std::vector<std::string> remarks;

    gcdt::Input input() const {
        return {
            points.data(),       points.size(),       segments.data(),
            segments.size(),     holes.data(),        holes.size(),
            region_seeds.data(), region_seeds.size(), polygons.empty() ? nullptr : polygons.data(),
            fills.data(),        fills.size(),        first_boundary};
    }
    void add_points(const std::vector<Drawing>& blocks) {
        size_t count = points.size();
        for (const Drawing& block : blocks) count += block.points.size();
        geo::reserve(points, count), geo::reserve(attributes, count * attribute_count);
        for (const Drawing& block : blocks) {
            points.insert(points.end(), block.points.begin(), block.points.end());
            attributes.insert(attributes.end(), block.attributes.begin(), block.attributes.end());
            point_markers.insert(point_markers.end(), block.point_markers.begin(),
                                 block.point_markers.end());
            for (const uint32_t f : block.feature_of_point)
                feature_of_point.push_back(uint32_t(point_features.size()) + f);
            point_features.insert(point_features.end(), block.point_features.begin(),
                                  block.point_features.end());
        }
    }
    // Keeps the points whose `number` is not none, and makes that their new number. Returns how
    // many go.
    size_t keep_points(std::vector<uint32_t>& number) {
        uint32_t count = 0;
        for (size_t i = 0; i < number.size(); ++i) {
            if (number[i] == none) continue;
            points[count] = points[i];
            for (size_t k = 0; k < attribute_count; ++k)
                attributes[count * attribute_count + k] = attributes[i * attribute_count + k];
            if (!point_markers.empty()) point_markers[count] = point_markers[i];
            if (!feature_of_point.empty()) feature_of_point[count] = feature_of_point[i];
            number[i] = count++;
        }
        for (Segment& segment : segments) segment = {number[segment.a], number[segment.b]};
        points.resize(count), attributes.resize(count * attribute_count);
        if (!point_markers.empty()) point_markers.resize(count);
        if (!feature_of_point.empty()) feature_of_point.resize(count);
        return number.size() - count;
    }
    // Its attributes are that blend of others'.
    void add_point(Point p, const gcdt::Blend& blend) {
        points.push_back(p);
        for (size_t k = 0; k < attribute_count; ++k)
            attributes.push_back(
                blend.value([&](uint32_t i) { return attributes[i * attribute_count + k]; }));
    }
    bool has_markers() const {
        const auto is_set = [](int64_t marker) { return marker != 0; };
        return std::any_of(point_markers.begin(), point_markers.end(), is_set) ||
               std::any_of(segment_markers.begin(), segment_markers.end(), is_set);
    }
    // A drawing in which no point has a height is flat.
    void drop_missing_heights() {
        if (std::any_of(attributes.begin(), attributes.end(),
                        [](double z) { return !std::isnan(z); }))
            return;
        attributes.clear();
        attribute_count = 0;
    }
};

// What the command line says about the input.
struct ReadOptions {
    std::vector<std::string>
        columns{};                // of x, y and perhaps z in a table: names, or numbers from 1
    uint32_t base = 1;            // the number of the first point, unless the file has its own
    std::string height{};         // the property or column that holds it
    std::set<uint32_t> classes{}; // of lidar points; all, if it is empty
    double tolerance = 0;         // for curves; 0 takes a share of the drawing's size
    std::optional<Fill> fill{};
    bool needs_height = true;          // it is an error if this file lacks `height`
    bool keeps_point_features = false; // each point is to know its feature
};

inline std::string epsg_name(int64_t code) {
    return code == 4326 ? "urn:ogc:def:crs:OGC:1.3:CRS84" : join("urn:ogc:def:crs:EPSG::", code);
}

// From the WKT of a .prj or a LAS file. It is kept as it is, unless it ends with its own EPSG code.
inline std::string crs_of_wkt(std::string_view wkt) {
    wkt = trimmed(wkt.substr(0, wkt.find('\0')));
    if (starts_with(wkt, R"(GEOGCS["GCS_WGS_1984")")) return epsg_name(4326);
    const size_t authority = wkt.rfind("[\"EPSG\",");
    if (authority == std::string_view::npos || wkt.find(']', authority) + 2 != wkt.size())
        return std::string(wkt);
    uint32_t code = 0;
    const std::string_view rest = wkt.substr(authority + 8);
    std::from_chars(rest.data() + int(rest[0] == '"'), rest.data() + rest.size(), code);
    return code > 0 ? epsg_name(code) : std::string(wkt);
}

// The file beside the source with another extension, in either case, if there is one.
inline std::optional<Source> sidecar_of(const Source& source, std::string extension) {
    for (int upper = 0; upper < 2 && source.path() != "-"; ++upper) {
        const fs::path path = fs::path(source.path()).replace_extension(extension);
        if (std::error_code missing; fs::exists(path, missing)) return Source(path.string());
        for (char& c : extension) c = char(std::toupper(c));
    }
    return std::nullopt;
}

inline std::string crs_beside(const Source& source) {
    const std::optional<Source> prj = sidecar_of(source, ".prj");
    return prj ? crs_of_wkt(prj->bytes()) : "";
}

} // namespace io
