// For --separate: each polygon of a drawing is triangulated by itself.
#pragma once

#include "triangulation.h"

namespace io {

// The drawing has only polygons, whose rings are runs of segments. Point s here is the start of its
// segment s.
class SeparatePolygons {
public:
    explicit SeparatePolygons(const Drawing& drawing) : fills_(drawing.fills) {
        const std::vector<Segment>& segments = drawing.segments;
        for (uint32_t s = 0; s < segments.size(); ++s) {
            if (s + 1 == segments.size() || segments[s].b != segments[s + 1].a) {
                if (segments[s].b != segments[ring_offsets_.back()].a)
                    throw Error("--separate takes polygons, not loose lines");
                polygon_offsets_.resize(drawing.polygons[s] + 1,
                                        uint32_t(ring_offsets_.size() - 1));
                ring_offsets_.push_back(s + 1);
            }
            points_.push_back(drawing.points[segments[s].a]);
        }
        polygon_offsets_.resize(fills_.size() + 1, uint32_t(ring_offsets_.size() - 1));
        for (uint32_t p = 0; p < fills_.size() && drawing.attribute_count > 0; ++p)
            lay_wall_flat(drawing, p);
    }

    gcdt::PolygonArray array() const {
        return {
            points_.data(),          points_.size(), ring_offsets_.data(), ring_offsets_.size() - 1,
            polygon_offsets_.data(), fills_.size(),  fills_.data()};
    }

    // As one mesh in the drawing's point numbers, where polygon k is region k + 1.
    gcdt::Result mesh_of(const gcdt::Meshes& meshes, Drawing& drawing) const {
        const auto number = [&](uint32_t i) {
            return i < points_.size() ? drawing.segments[i].a
                                      : uint32_t(drawing.points.size() + (i - points_.size()));
        };
        std::vector<gcdt::Triangle> triangles;
        std::vector<uint32_t> regions;
        std::vector<gcdt::Crossing> crossings(meshes.crossings.begin(), meshes.crossings.end());
        triangles.reserve(meshes.triangles.size());
        for (const auto [a, b, c] : meshes.triangles)
            triangles.push_back({number(a), number(b), number(c)});
        for (uint32_t p = 0; p < fills_.size(); ++p) regions.resize(meshes.offsets[p + 1], p + 1);
        for (gcdt::Crossing& x : crossings) {
            const Point a = drawing.points[drawing.segments[x.segment].a],
                        b = drawing.points[drawing.segments[x.segment].b];
            if (walls_.count(drawing.polygons[x.segment]) > 0)
                x.point = {a.x + geo::multiply(x.t, b.x - a.x),
                           a.y + geo::multiply(x.t, b.y - a.y)};
        }
        if (const auto failed =
                std::find(meshes.statuses.begin(), meshes.statuses.end(), gcdt::Status::failed);
            failed != meshes.statuses.end())
            drawing.remarks.push_back(
                join("left out ",
                     counted(size_t(std::count(failed, meshes.statuses.end(), *failed)), "polygon"),
                     " over the limit of crossings or of memory, the first in feature ",
                     drawing.features[drawing.feature_of[size_t(failed - meshes.statuses.begin())]]
                         .number));
        gcdt::Result mesh;
        mesh.triangles = std::move(triangles), mesh.regions = std::move(regions),
        mesh.crossings = std::move(crossings);
        mesh.collinear = false, mesh.statistics = meshes.statistics;
        return mesh;
    }

private:
    // A polygon that is all but vertical is seen from its side, and faces as its first ring runs.
    void lay_wall_flat(const Drawing& drawing, uint32_t p) {
        const auto position = [&](uint32_t i) {
            return Vec3{drawing.points[i].x, drawing.points[i].y, drawing.attributes[i]};
        };
        const uint32_t ring = polygon_offsets_[p], first = ring_offsets_[ring],
                       end = ring_offsets_[polygon_offsets_[p + 1]];
        if (first == end) return;
        const Vec3 origin = position(drawing.segments[first].a);
        Vec3 normal{};
        for (uint32_t s = first; s < ring_offsets_[ring + 1]; ++s)
            normal = normal + outer(position(drawing.segments[s].a) - origin,
                                    position(drawing.segments[s].b) - origin);
        if (!(std::abs(normal.z) < norm(normal) / 1000)) return;
        walls_.insert(p);
        for (uint32_t s = first; s < end; ++s) {
            const Vec3 v = position(drawing.segments[s].a);
            points_[s] = std::abs(normal.x) > std::abs(normal.y)
                             ? Point{normal.x > 0 ? v.y : -v.y, v.z}
                             : Point{normal.y > 0 ? -v.x : v.x, v.z};
        }
    }

    std::vector<Point> points_;
    std::vector<uint32_t> ring_offsets_{0}, polygon_offsets_;
    std::vector<Fill> fills_;
    std::set<uint32_t> walls_;
};

} // namespace io
