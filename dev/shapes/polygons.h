// Layers of polygons in GeoArrow's layout, for the tests and the benchmarks. Include gcdt.cu first.
#pragma once

#include "drawings.h"

namespace shapes {

struct PolygonList {
    std::vector<Point> points;
    std::vector<uint32_t> ring_offsets{0}, polygon_offsets{0}, groups;
    std::vector<gcdt::Fill> fills;

    PolygonList() = default;
    PolygonList(std::initializer_list<Rings> polygons) {
        for (const Rings& rings : polygons) add(rings);
    }

    void add(const Rings& rings) {
        for (const std::vector<Point>& ring : rings) {
            points.insert(points.end(), ring.begin(), ring.end());
            ring_offsets.push_back(uint32_t(points.size()));
        }
        polygon_offsets.push_back(uint32_t(ring_offsets.size() - 1));
    }
    uint32_t size() const { return uint32_t(polygon_offsets.size() - 1); }
    gcdt::PolygonArray array() const {
        return {points.data(),
                points.size(),
                ring_offsets.data(),
                ring_offsets.size() - 1,
                polygon_offsets.data(),
                size(),
                fills.empty() ? nullptr : fills.data(),
                groups.empty() ? nullptr : groups.data()};
    }
};

// Its corners are at even angles, and from `least` to 1 times the radius away.
inline std::vector<Point> star(Random& random, Point centre, double radius, size_t corners,
                               double least) {
    std::vector<Point> ring(corners);
    const double start = 2 * M_PI * random.unit();
    for (size_t k = 0; k < corners; ++k) {
        const double angle = start + 2 * M_PI * double(k) / double(corners),
                     reach = radius * (least + (1 - least) * random.unit());
        ring[k] = {centre.x + reach * std::cos(angle), centre.y + reach * std::sin(angle)};
    }
    return ring;
}

// At random places, so many that they cover their square about once. With `least` = 1 they are
// regular.
inline PolygonList scattered_stars(size_t count, size_t corners, double least) {
    Random random(19);
    PolygonList list;
    const double side = std::sqrt(M_PI * double(count));
    while (list.size() < count)
        list.add({star(random, {side * random.unit(), side * random.unit()}, 1, corners, least)});
    return list;
}

// Squares of side 20, at a pitch of 30.
inline PolygonList checkerboard(int side, double offset) {
    PolygonList list;
    for (int row = 0; row < side; ++row) {
        for (int column = 0; column < side; ++column) {
            const double x = 30.0 * column + offset, y = 30.0 * row + offset;
            list.add({rectangle(x, y, x + 20, y + 20)});
        }
    }
    return list;
}

// Rings through the points of a small grid, so full of shared edges, touches and ties. By the seed
// the grid is exact, rounded, slanted or far from the origin, and some points are nudged off it.
inline PolygonList tangled_polygons(Random& random, uint32_t seed, size_t count) {
    const double scale = seed % 2 == 0 ? 1 : 0.1, slant = seed % 3 == 0 ? 0.3 : 0,
                 offset = seed % 5 == 0 ? 612345.678 : 0;
    const auto at = [&](double x, double y) {
        const Point p{offset + scale * x, scale * (y + slant * x)};
        return seed % 7 < 2 && random.below(4) == 0 ? Point{std::nextafter(p.x, 1e9), p.y} : p;
    };
    PolygonList list;
    while (list.size() < count) {
        Rings rings(1 + random.below(3) * random.below(2));
        for (std::vector<Point>& ring : rings) {
            const double x = random.below(6), y = random.below(6), side = 1 + random.below(4);
            if (random.below(2) == 0)
                ring = {at(x, y), at(x + side, y), at(x + side, y + side), at(x, y + side)};
            for (size_t corners = 3 + random.below(4); ring.size() < corners;)
                ring.push_back(at(random.below(9), random.below(9)));
        }
        list.add(rings);
        list.fills.push_back(gcdt::Fill(random.below(4)));
    }
    return list;
}

} // namespace shapes
