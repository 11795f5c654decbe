// Generated points and segments for the tests and the benchmark. Include gcdt.cu first.
#pragma once

#include "../../io/silhouette.h"
#include "random.h"

namespace shapes {

using gcdt::Point;
using io::Drawing;

template <class PointAt>
Drawing points(size_t count, const PointAt& point_at) {
    Drawing drawing;
    for (size_t i = 0; i < count; ++i) drawing.points.push_back(point_at(i));
    return drawing;
}

inline Drawing uniform(size_t count, uint64_t seed = 1) {
    Random random(seed);
    return points(count, [&](size_t) { return Point{random.unit(), random.unit()}; });
}

inline Drawing grid(size_t side, double spacing = 1) {
    return points(side * side, [&](size_t i) {
        const size_t row = i / side;
        return Point{double(i % side) * spacing, double(row) * spacing};
    });
}

inline Drawing circle(size_t count) {
    return points(count, [&](size_t i) {
        const double angle = 2 * M_PI * double(i) / double(count);
        return Point{std::cos(angle), std::sin(angle)};
    });
}

inline Drawing gaussian(size_t count) {
    Random random(4);
    return points(count, [&](size_t) { return Point{random.normal(), random.normal()}; });
}

// 100 Gaussian clusters, from a tenth to a ten-thousandth of the domain wide.
inline Drawing clustered(size_t count) {
    Random random(5);
    const std::vector<Point> centres = uniform(100, 6).points;
    return points(count, [&](size_t i) {
        const double width = 0.1 * std::pow(1e-3, double(i % 100) / 99);
        return Point{centres[i % 100].x + width * random.normal(),
                     centres[i % 100].y + width * random.normal()};
    });
}

// Its width is a hundredth of its radius.
inline Drawing ring(size_t count) {
    Random random(7);
    return points(count, [&](size_t) {
        const double angle = 2 * M_PI * random.unit(), radius = 1 + random.unit() / 100;
        return Point{radius * std::cos(angle), radius * std::sin(angle)};
    });
}

// Two circles, about as far apart as the points on each.
inline Drawing two_circles(size_t count) {
    const std::vector<Point> inner = circle(count / 2).points;
    return points(2 * inner.size(), [&](size_t i) {
        const double scale = i < inner.size() ? 1 : 1 + 4 * M_PI / double(count);
        const Point p = inner[i % inner.size()];
        return Point{scale * p.x, scale * p.y};
    });
}

// Two parabolas, and one segment that cuts across both.
inline Drawing arch(size_t count) {
    Drawing drawing = points(count, [&](size_t i) {
        const size_t x = i / 2;
        return Point{double(x), -double(x * x) / double(count) - double(i % 2 * 64)};
    });
    drawing.segments = {{0, uint32_t(count - 1)}};
    return drawing;
}

// A rectangle whose sides are chains of short segments, and one diagonal.
inline Drawing box(size_t count) {
    const auto side = uint32_t(count / 4);
    Drawing drawing = points(4 * size_t(side), [&](size_t i) {
        const double t = double(i % side) / side;
        return std::array<Point, 4>{{{3 * t, 0}, {3, t}, {3 - 3 * t, 1}, {0, 1 - t}}}[i / side];
    });
    for (uint32_t i = 0; i < 4 * side; ++i) drawing.segments.push_back({i, (i + 1) % (4 * side)});
    drawing.segments.push_back({0, 2 * side});
    return drawing;
}

// Random points on 8 random lines, which cross.
inline Drawing lines(size_t count) {
    Random random(8);
    const std::vector<Point> ends = uniform(16, 9).points;
    return points(count, [&](size_t i) {
        const Point a = ends[i % 8], b = ends[i % 8 + 8];
        const double t = random.unit();
        return Point{a.x + t * (b.x - a.x), a.y + t * (b.y - a.y)};
    });
}

// From 0 to 255, blended smoothly between random values that are `cell` apart.
inline double value_noise(size_t x, size_t y, size_t cell) {
    const auto knot = [&](size_t i, size_t j) {
        return double(geo::scramble(uint32_t((j << 16 | i) + (cell - 16) * 99991)) >> 24);
    };
    const auto blend = [&](double a, double b, size_t at) {
        const double t = double(at % cell) / double(cell);
        return a + (b - a) * t * t * (3 - 2 * t);
    };
    const auto row = [&](size_t j) { return blend(knot(x / cell, j), knot(x / cell + 1, j), x); };
    return blend(row(y / cell), row(y / cell + 1), y);
}

// A height of up to about 1,000 at whole coordinates. Each octave is half as wide and half as high.
inline double hills(Point p) {
    double height = 0;
    for (size_t cell = 2; cell <= 512; cell *= 2)
        height += value_noise(size_t(p.x), size_t(p.y), cell) * double(cell) / 256;
    return height;
}

// The outlines that gcdt traces in an image of smooth noise, with about `count` points.
inline Drawing contours(size_t count) {
    constexpr int cell = 16; // pixels between random values
    const auto side = size_t(std::sqrt(double(count) * cell * 0.86));
    io::Image image{int(side), int(side), 2}; // grey and opacity
    image.samples.reset(static_cast<uint16_t*>(std::calloc(2 * side * side, sizeof(uint16_t))));
    for (size_t y = 0; y < side; ++y) {
        for (size_t x = 0; x < side; ++x)
            image.samples[2 * (y * side + x) + 1] = 257 * uint8_t(value_noise(x, y, cell));
    }
    return io::outline_of({std::move(image), 1});
}

// The outlines of 8 lines of "DOPLUDOP". A straight stroke is one segment and the curves share all
// other points, so segments are long and degrees are high.
inline Drawing glyphs(size_t count) {
    // A corner, or an arc of an ellipse between two angles, in half turns.
    struct Stroke {
        double x, y, width = 0, height = 0, from = 0, to = 0;
    };
    using Glyph = std::vector<std::vector<Stroke>>;
    const Glyph letters[] = {{{{0, 0}, {2, 5, 5, 5, -0.5, 0.5}, {0, 10}},
                              {{1.2, 1}, {2, 5, 3.7, 4, -0.5, 0.5}, {1.2, 9}}},
                             {{{3.5, 5, 3.6, 5.1, 0, 1.999}}, {{3.5, 5, 2.3, 4.1, 0, 1.999}}},
                             {{{0, 0}, {1.2, 0}, {1.2, 4}, {3, 7, 3.5, 3, -0.5, 0.5}, {0, 10}},
                              {{1.2, 5}, {3, 7, 2.2, 2, -0.5, 0.5}, {1.2, 9}}},
                             {{{0, 0}, {6, 0}, {6, 1}, {1.2, 1}, {1.2, 10}, {0, 10}}},
                             {{{0, 10},
                               {3.5, 3.5, 3.5, 3.6, 1, 2},
                               {7, 10},
                               {5.8, 10},
                               {3.5, 3.5, 2.3, 2.6, 2, 1},
                               {1.2, 10}}}};
    const size_t arc_points = count / 112;
    Drawing drawing;
    for (int k = 0; k < 64; ++k) {
        const int column = k % 8, row = k / 8;
        for (const std::vector<Stroke>& outline : letters[column % 5]) {
            const auto first = uint32_t(drawing.points.size());
            for (const Stroke& s : outline) {
                for (size_t i = 0; i < (s.width == 0 ? 1 : arc_points); ++i) {
                    const double angle =
                        M_PI * (s.from + (s.to - s.from) * double(i) / double(arc_points - 1));
                    drawing.points.push_back(
                        {8.3 * column + 1.7 * row + s.x + s.width * std::cos(angle),
                         12.1 * row + s.y + s.height * std::sin(angle)});
                }
            }
            const auto size = uint32_t(drawing.points.size()) - first;
            for (uint32_t i = 0; i < size; ++i)
                drawing.segments.push_back({first + i, first + (i + 1) % size});
        }
    }
    return drawing;
}

// Adds segments of the given length to a drawing of the unit square. Each is slanted within a lane
// of its own, so none cross.
inline Drawing with_segments(Drawing drawing, size_t count, double length, uint64_t seed = 2) {
    Random random(seed);
    const auto columns = std::min(size_t(1 / length), size_t(std::sqrt(double(count)))),
               rows = (count + columns - 1) / columns;
    for (size_t s = 0; s < count; ++s) {
        const size_t row = s / columns;
        const auto first = uint32_t(drawing.points.size());
        for (const double end : {0.01, 0.99}) {
            drawing.points.push_back(
                {double(s % columns) / double(columns) + end * length,
                 (double(row) + 0.9 * random.unit() * length * double(columns)) / double(rows)});
        }
        drawing.segments.push_back({first, first + 1});
    }
    return drawing;
}

// Segments of one length, thrown on the unit square. About (count x length)^2 / pi pairs cross.
inline Drawing sticks(size_t count, double length, uint64_t seed = 3) {
    Random random(seed);
    Drawing drawing;
    for (uint32_t s = 0; s < count; ++s) {
        const Point start{random.unit(), random.unit()};
        const double angle = 2 * M_PI * random.unit();
        drawing.points.push_back(start);
        drawing.points.push_back(
            {start.x + length * std::cos(angle), start.y + length * std::sin(angle)});
        drawing.segments.push_back({2 * s, 2 * s + 1});
    }
    return drawing;
}

inline Drawing drawing_of(const std::vector<Point>& points,
                          const std::vector<gcdt::Segment>& segments = {}) {
    Drawing drawing;
    drawing.points = points;
    drawing.segments = segments;
    return drawing;
}

inline void add_ring(Drawing& drawing, const std::vector<Point>& ring) {
    const auto first = uint32_t(drawing.points.size()), size = uint32_t(ring.size());
    drawing.points.insert(drawing.points.end(), ring.begin(), ring.end());
    for (uint32_t k = 0; k < size; ++k)
        drawing.segments.push_back({first + k, first + (k + 1) % size});
}

inline std::vector<Point> rectangle(double a, double b, double c, double d) {
    return {{a, b}, {c, b}, {c, d}, {a, d}};
}

using Rings = std::vector<std::vector<Point>>;

// Each list of rings is one polygon. The lines bound nothing.
inline Drawing features(const std::vector<Rings>& polygons,
                        const std::vector<std::array<Point, 2>>& lines = {}) {
    Drawing drawing;
    for (uint32_t p = 0; p < polygons.size(); ++p) {
        for (const std::vector<Point>& ring : polygons[p]) add_ring(drawing, ring);
        drawing.polygons.resize(drawing.segments.size(), p);
    }
    for (const auto& [a, b] : lines) {
        drawing.segments.push_back(
            {uint32_t(drawing.points.size()), uint32_t(drawing.points.size() + 1)});
        drawing.points.insert(drawing.points.end(), {a, b});
        drawing.polygons.push_back(geo::none);
    }
    return drawing;
}

// Each column crosses each row.
inline Drawing lattice_of_lines(int columns, int rows) {
    std::vector<std::array<Point, 2>> lines(columns + rows);
    for (int x = 0; x < columns; ++x) lines[x] = {{{double(x), -1}, {double(x), double(rows)}}};
    for (int y = 0; y < rows; ++y)
        lines[columns + y] = {{{-1, double(y)}, {double(columns), double(y)}}};
    return features({}, lines);
}

// Segments from one point through a narrow gate, and two that cross far from them.
inline Drawing fan(uint32_t count) {
    Drawing fan = drawing_of({{0, 0}, {1, 0.2}, {1, -0.2}, {200, 0}, {201, 1}, {200, 1}, {201, 0}},
                             {{3, 4}, {5, 6}});
    for (uint32_t i = 0; i < count; ++i)
        fan.points.push_back({100, 20.0 * i / count - 10}), fan.segments.push_back({0, 7 + i});
    return fan;
}

// Segments along one slanted line, as nearly as their rounded ends allow, inside a box.
inline Drawing street(size_t count) {
    Random random(1);
    std::vector<std::array<Point, 2>> lines(count);
    for (auto& ends : lines) {
        for (Point& p : ends) p.x = 100 * random.unit(), p.y = 0.3 * p.x + 0.1;
    }
    return features({{rectangle(-1, -1, 101, 40)}}, lines);
}

// Segments along the x axis, either way, that each overlap all the others. One more crosses them.
inline Drawing overlaps(int count) {
    std::vector<std::array<Point, 2>> lines{{{{count + 100.5, -1}, {count + 100.5, 1}}},
                                            {{{3, 3}, {3, 3}}}};
    for (int i = 0; i < count; ++i)
        lines.push_back({{{double(i + i % 2 * count), 0}, {double(i + (1 - i % 2) * count), 0}}});
    return features({}, lines);
}

// Long, thin strips on top of each other, with a region seed somewhere along each.
inline Drawing seeded_strips(size_t count, double slant = 0) {
    Random random(count);
    const auto length = double(count);
    Drawing drawing;
    for (uint32_t k = 0; k <= count; ++k) {
        drawing.points.insert(drawing.points.end(), {{0, double(k)}, {length, k + slant * length}});
        drawing.segments.push_back({2 * k, 2 * k + 1});
        const double x = length * random.unit();
        if (k < count) drawing.region_seeds.push_back({x, k + 0.5 + slant * x});
    }
    return drawing;
}

// Squares around one centre, each a polygon of its own.
inline Drawing nested_squares(size_t count) {
    std::vector<Rings> polygons;
    for (size_t k = count; k > 0; --k)
        polygons.push_back({rectangle(-double(k), -double(k), double(k), double(k))});
    return features(polygons);
}

struct Family {
    const char* name;
    Drawing (*make)(size_t count);
};

constexpr Family families[] = {
    {"uniform", [](size_t n) { return uniform(n); }},
    {"Gaussian", gaussian},
    {"clustered", clustered},
    {"grid", [](size_t n) { return grid(size_t(std::sqrt(double(n)))); }},
    {"grid, 0.1 apart", [](size_t n) { return grid(size_t(std::sqrt(double(n))), 0.1); }},
    {"circle", circle},
    {"two circles", two_circles},
    {"thin ring", ring},
    {"8 lines", lines},
    {"traced contours", contours},
    {"glyph outlines", glyphs},
    {"arch with a chord", arch},
    {"box with a diagonal", box},
    {"n/10 short segments",
     [](size_t n) { return with_segments(uniform(n - n / 5), n / 10, 10 / std::sqrt(double(n))); }},
    {"1,000 segments, 0.1% long",
     [](size_t n) { return with_segments(uniform(n - 2000), 1000, 0.001); }},
    {"1,000 segments, 10% long",
     [](size_t n) { return with_segments(uniform(n - 2000), 1000, 0.1); }},
    {"1,000 segments, 100% long",
     [](size_t n) { return with_segments(uniform(n - 2000), 1000, 1); }}};

} // namespace shapes
