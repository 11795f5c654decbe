// A picture that triangles and lines are drawn on, and PNG output.
#pragma once

#include "mesh.h"
#include "stb.h"

namespace io {

// A white picture with a depth buffer. It is drawn at twice the size, which smooths the edges.
class Canvas {
public:
    struct Spot {
        double x, y, depth = 0; // in pixels from the top left; the lesser depth is in front
    };

    Canvas(int width, int height)
        : width_(2 * width),
          height_(2 * height),
          colours_(size_t(width_) * height_, {255, 255, 255}),
          depths_(colours_.size(), FLT_MAX) {}

    size_t dot_count() const { return colours_.size(); }

    // Calls visit(dot, spot) for each dot whose centre is in the triangle. Of two triangles with a
    // common edge, only one gets a dot on it.
    template <class Visit>
    void cover(std::array<Spot, 3> p, const Visit& visit) const {
        std::sort(p.begin(), p.end(), [](Spot a, Spot b) { return a.y < b.y; });
        const auto between = [](Spot a, Spot b, double t) {
            return Spot{a.x + t * (b.x - a.x), a.y + t * (b.y - a.y),
                        a.depth + t * (b.depth - a.depth)};
        };
        const auto first_from = [](double at, int end) {
            return int(std::clamp(std::ceil(2 * at - 0.5), 0.0, double(end)));
        };
        for (int row = first_from(p[0].y, height_); row < first_from(p[2].y, height_); ++row) {
            const double y = (row + 0.5) / 2;
            const auto on_edge = [&](Spot a, Spot b) {
                return between(a, b, (y - a.y) / (b.y - a.y));
            };
            Spot left = on_edge(p[0], p[2]),
                 right = y < p[1].y ? on_edge(p[0], p[1]) : on_edge(p[1], p[2]);
            if (right.x < left.x) std::swap(left, right);
            for (int x = first_from(left.x, width_); x < first_from(right.x, width_); ++x) {
                visit(size_t(row) * width_ + x,
                      between(left, right, ((x + 0.5) / 2 - left.x) / (right.x - left.x)));
            }
        }
    }
    void paint(size_t dot, double depth, Colour colour) {
        if (float(depth) > depths_[dot]) return;
        depths_[dot] = float(depth);
        colours_[dot] = colour;
    }
    void triangle(Spot a, Spot b, Spot c, Colour colour) {
        cover({a, b, c}, [&](size_t dot, Spot spot) { paint(dot, spot.depth, colour); });
    }
    // `thickness` is in half pixels.
    void line(Spot a, Spot b, Colour colour, int thickness) {
        const int steps = int(2 * std::max(std::abs(b.x - a.x), std::abs(b.y - a.y))) + 1;
        for (int step = 0; step <= steps; ++step) {
            const double t = double(step) / steps;
            const int x = int(2 * (a.x + t * (b.x - a.x))) - thickness / 2,
                      y = int(2 * (a.y + t * (b.y - a.y))) - thickness / 2;
            for (int k = 0; k < thickness * thickness; ++k)
                dot(x + k % thickness, y + k / thickness, a.depth, colour);
        }
    }
    void write(Writer& out) const {
        std::vector<Colour> pixels(colours_.size() / 4);
        for (size_t i = 0; i < pixels.size(); ++i) {
            const Colour* top = &colours_[i / (width_ / 2) * 2 * width_ + i % (width_ / 2) * 2];
            for (int k = 0; k < 3; ++k)
                pixels[i][k] =
                    uint8_t((top[0][k] + top[1][k] + top[width_][k] + top[width_ + 1][k]) / 4);
        }
        write_png(out, width_ / 2, height_ / 2, pixels);
    }

private:
    void dot(int x, int y, double depth, Colour colour) {
        if (x >= 0 && y >= 0 && x < width_ && y < height_)
            paint(size_t(y) * width_ + x, depth, colour);
    }

    int width_, height_;
    std::vector<Colour> colours_;
    std::vector<float> depths_;
};

} // namespace io
