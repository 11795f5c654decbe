// A picture of a mesh and its hulls: both whole, and below that both cut in half.
#pragma once

#include "canvas.h"
#include "hull_set.h"

namespace io {

class Preview {
public:
    explicit Preview(const HullSet& set)
        : set_(set), box_(set.extent()), is_y_up_(stands_on_y()), windings_(canvas_.dot_count()) {
        for (const Object& hull : set.hulls) {
            for (const Vec3 v : hull.vertices) seen_.add(viewed(v));
        }
    }

    void write(Writer& out) {
        for (const int row : {0, 1}) {
            draw(set_.input, {215, 215, 220}, 0, row);
            for (const Object& hull : set_.hulls) draw(hull, *hull.colour, 1, row);
        }
        canvas_.write(out);
    }

private:
    static constexpr int panel = 512; // pixels
    // From above and to one side, with y up: the picture's right, down and away.
    static constexpr Vec3 right{0.866, 0, -0.5}, down{0.211, -0.906, 0.366},
        away{-0.453, -0.423, -0.785};

    // Formats do not say which way is up, so their custom yields to a much broader foot.
    bool stands_on_y() const {
        if (set_.up != cuacd::Up::unknown) return set_.up == cuacd::Up::y;
        const auto foot = [&](double Vec3::*up, double Vec3::*across) {
            Extent sole;
            for (const Object& hull : set_.hulls) {
                for (const Vec3 v : hull.vertices)
                    if (v.*up - box_.low.*up <= (box_.high.*up - box_.low.*up) / 100) sole.add(v);
            }
            const Vec3 side = (sole.high - sole.low) * (1 / box_.size());
            return side.x * side.*across + 0.01;
        };
        const double ratio = foot(&Vec3::y, &Vec3::z) / foot(&Vec3::z, &Vec3::y);
        return ratio > (set_.is_y_up ? 0.25 : 4);
    }
    // About the centre, at a size of 1.
    Vec3 viewed(Vec3 v) const {
        v = (v - box_.centre()) * (1 / box_.size());
        if (!is_y_up_) v = {v.x, v.z, -v.y};
        return {inner(v, right), inner(v, down), inner(v, away)};
    }
    static Colour shaded(Colour colour, double light) {
        return {uint8_t(colour[0] * light), uint8_t(colour[1] * light), uint8_t(colour[2] * light)};
    }

    // The second row leaves out what is in front of an upright plane through the centre. A line of
    // sight that has entered the solid more often than left it there shows the section.
    void draw(const Object& object, Colour colour, int column, int row) {
        const double scale =
            0.92 * panel / std::max(seen_.high.x - seen_.low.x, seen_.high.y - seen_.low.y);
        const Vec3 centre = Vec3{column + 0.5, row + 0.5, 0} * panel - seen_.centre() * scale;
        std::vector<std::pair<size_t, double>> cut_dots; // with the plane's depth
        for (const Triangle t : object.triangles) {
            std::array<Vec3, 3> p = object.corners(t);
            for (Vec3& corner : p) corner = viewed(corner) * scale + centre;
            const Vec3 normal = outer(p[1] - p[0], p[2] - p[0]);
            const double light =
                0.4 + 0.6 * std::abs(inner(normal, {0.3, 0.5, 0.81})) / (norm(normal) + DBL_MIN);
            const auto visit = [&](size_t dot, Canvas::Spot s) {
                const double plane =
                    centre.z - ((s.x - centre.x) * right.z + (s.y - centre.y) * down.z) / away.z;
                const bool is_cut_off = row == 1 && s.depth < plane;
                if (!is_cut_off) canvas_.paint(dot, s.depth, shaded(colour, light));
                if (row == 0) return;
                if (!std::exchange(windings_[dot].is_listed, true))
                    cut_dots.emplace_back(dot, plane);
                (is_cut_off ? windings_[dot].before : windings_[dot].behind) += geo::sign(normal.z);
            };
            canvas_.cover(
                {{{p[0].x, p[0].y, p[0].z}, {p[1].x, p[1].y, p[1].z}, {p[2].x, p[2].y, p[2].z}}},
                visit);
        }
        for (const auto& [dot, depth] : cut_dots) {
            const Winding winding = std::exchange(windings_[dot], {});
            if (winding.before != 0 && winding.before + winding.behind == 0)
                canvas_.paint(dot, depth, shaded(colour, 0.45));
        }
    }

    struct Winding {
        int before = 0, behind = 0; // the plane
        bool is_listed = false;
    };

    const HullSet& set_;
    Extent box_, seen_;
    bool is_y_up_;
    Canvas canvas_{2 * panel, 2 * panel};
    std::vector<Winding> windings_; // by dot
};

} // namespace io
