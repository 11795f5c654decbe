// A mesh in Triangle's files, read to be refined: its .ele and its .area.
#pragma once

#include "triangle.h"

namespace io {

// It turns a drawing with the mesh's points, and perhaps its segments, into one whose polygons are
// the mesh's domain. Triangles with the same attributes form one polygon.
class OldMesh {
public:
    OldMesh(Drawing& drawing, const Source& source) : drawing_(drawing) {
        read_triangles(source);
        drop_unused_points();
        refuse_equal_points(source);
        add_borders(source);
        drawing.region_seeds.clear(), drawing.region_values.clear();
        drawing.domain = Domain::polygons;
    }

    gcdt::SizeField read_areas(const Source& source) const {
        Scanner in(source);
        if (!TriangleReader::next_counts(in))
            throw in.error("the file ends before the number of triangles");
        if (const size_t count = in.count("the number of triangles", INT32_MAX);
            count != triangles_.size())
            throw in.error(
                join("it has ", count, " triangles, and the .ele has ", triangles_.size()));
        std::vector<double> areas;
        TriangleReader::read_last_rows(in, triangles_.size(), "areas", [&] {
            in.integer("the triangle's number");
            areas.push_back(in.fields_left() > 0 ? in.real("the area") : -1);
        });
        return gcdt::SizeField::in_triangles(drawing_.points, triangles_, std::move(areas));
    }

private:
    void read_triangles(const Source& source) {
        Scanner in(source);
        if (!TriangleReader::next_counts(in))
            throw in.error("the file ends before the number of triangles");
        const size_t count = in.count("the number of triangles", INT32_MAX / 3),
                     nodes = in.fields_left() > 0 ? in.count("the number of nodes", 1024) : 3,
                     width = in.fields_left() > 0 ? in.count("the number of attributes", 1024) : 0;
        if (count == 0 || nodes < 3) throw in.error("it has no triangles");
        std::map<std::vector<double>, uint32_t> polygon_with;
        std::vector<double> attributes(width);
        TriangleReader::read_last_rows(in, count, "triangles", [&] {
            const int64_t triangle = in.integer("the triangle's number");
            const auto read_node = [&] {
                return TriangleReader::read_point_number(in, drawing_, "the triangle's node",
                                                         "triangle", triangle);
            };
            auto [a, b, c] = gcdt::Triangle{read_node(), read_node(), read_node()};
            const int turn =
                gcdt::Checker::turn(drawing_.points[a], drawing_.points[b], drawing_.points[c]);
            if (turn == 0) throw in.error(join("triangle ", triangle, " has no area"));
            triangles_.push_back({a, turn > 0 ? b : c, turn > 0 ? c : b});
            for (size_t k = 3; k < nodes; ++k) read_node();
            for (double& value : attributes)
                value = in.fields_left() > 0 ? in.real("an attribute") : 0;
            const auto [entry, is_new] =
                polygon_with.insert({attributes, uint32_t(polygon_with.size())});
            if (is_new) drawing_.polygon_attributes.push_back(attributes);
            polygon_of_.push_back(entry->second);
        });
    }

    // Such as the middle nodes of six-node triangles, which would otherwise become corners.
    void drop_unused_points() {
        std::vector<uint32_t> number(drawing_.points.size(), none);
        for (const auto [a, b, c] : triangles_) number[a] = number[b] = number[c] = 0;
        for (const auto [a, b] : drawing_.segments) number[a] = number[b] = 0;
        const size_t dropped = drawing_.keep_points(number);
        for (gcdt::Triangle& t : triangles_) t = {number[t.a], number[t.b], number[t.c]};
        if (dropped > 0)
            drawing_.remarks.push_back(
                join("left out ", counted(dropped, "point"), " at no corner of a triangle"));
    }
    // They would be joined, and so close a crack.
    void refuse_equal_points(const Source& source) const {
        std::vector<std::pair<double, double>> places;
        for (const auto [x, y] : drawing_.points) places.emplace_back(x, y);
        std::sort(places.begin(), places.end());
        if (const auto same = std::adjacent_find(places.begin(), places.end());
            same != places.end())
            throw source.error(
                join("two of its points are at (", same->first, ", ", same->second, ')'));
    }

    // An edge is a border unless the same polygon has it the other way too.
    void add_borders(const Source& source) {
        std::vector<std::pair<uint64_t, uint32_t>>
            edges; // directed, and with the polygon on their left
        for (size_t t = 0; t < triangles_.size(); ++t) {
            const auto [a, b, c] = triangles_[t];
            for (const uint64_t key : {geo::pack(a, b), geo::pack(b, c), geo::pack(c, a)})
                edges.emplace_back(key, polygon_of_[t]);
        }
        std::sort(edges.begin(), edges.end());
        drawing_.polygons.assign(drawing_.segments.size(), none);
        for (size_t e = 0; e < edges.size(); ++e) {
            const uint32_t a = geo::high_half(edges[e].first), b = geo::low_half(edges[e].first);
            if (e > 0 && edges[e - 1].first == edges[e].first)
                throw source.error(join("two of its triangles overlap at (", drawing_.points[a].x,
                                        ", ", drawing_.points[a].y, ')'));
            if (std::binary_search(edges.begin(), edges.end(),
                                   std::pair(geo::pack(b, a), edges[e].second)))
                continue;
            drawing_.segments.push_back({a, b});
            drawing_.polygons.push_back(edges[e].second);
        }
        if (!drawing_.segment_markers.empty())
            drawing_.segment_markers.resize(drawing_.segments.size());
    }

    Drawing& drawing_;
    std::vector<gcdt::Triangle> triangles_; // counter-clockwise
    std::vector<uint32_t> polygon_of_;
};

} // namespace io
