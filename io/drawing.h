// What gcdt's readers return. Include gcdt.cu first.
#pragma once

#include "text.h"

namespace io {

using gcdt::Domain;
using gcdt::Point;
using gcdt::Segment;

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

    Domain domain = Domain::hull; // what the format's users expect
    std::string node_path;        // if the points were in a file of their own

    gcdt::Input input() const {
        return {
            points.data(),       points.size(),       segments.data(),
            segments.size(),     holes.data(),        holes.size(),
            region_seeds.data(), region_seeds.size(), polygons.empty() ? nullptr : polygons.data()};
    }
    void add_points(const std::vector<Drawing>& blocks) {
        size_t count = points.size();
        for (const Drawing& block : blocks) count += block.points.size();
        points.reserve(count);
        for (const Drawing& block : blocks) {
            points.insert(points.end(), block.points.begin(), block.points.end());
            attributes.insert(attributes.end(), block.attributes.begin(), block.attributes.end());
            point_markers.insert(point_markers.end(), block.point_markers.begin(),
                                 block.point_markers.end());
        }
    }
};

} // namespace io
