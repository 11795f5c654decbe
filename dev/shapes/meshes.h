// Generated meshes for the tests and the benchmark. Include cuacd.cu first.
#pragma once

#include "random.h"

namespace shapes {

using cuacd::Vertex;
using namespace geo::vectors;

struct Mesh {
    std::vector<Vertex> vertices;
    std::vector<cuacd::Triangle> triangles;

    cuacd::Input input() const {
        return {vertices.data(), vertices.size(), triangles.data(), triangles.size()};
    }
};

// Every quad has vertices of its own; the decomposer welds them.
inline void add_quad(Mesh& mesh, const std::array<Vertex, 4>& corners) {
    const auto first = uint32_t(mesh.vertices.size());
    mesh.vertices.insert(mesh.vertices.end(), corners.begin(), corners.end());
    mesh.triangles.push_back({first, first + 1, first + 2});
    mesh.triangles.push_back({first, first + 2, first + 3});
}

using Cell = std::array<int, 3>;
using Ticks = std::vector<double>;

// The boundary of the filled cells of a grid with the given planes.
template <class IsFilled>
Mesh blocks(const std::array<Ticks, 3>& ticks, const IsFilled& is_filled) {
    const Cell size{int(ticks[0].size()) - 1, int(ticks[1].size()) - 1, int(ticks[2].size()) - 1};
    const auto holds = [&](const Cell& c) {
        return c[0] >= 0 && c[1] >= 0 && c[2] >= 0 && c[0] < size[0] && c[1] < size[1] &&
               c[2] < size[2] && is_filled(c);
    };
    Mesh mesh;
    for (int i = 0; i < 6 * size[0] * size[1] * size[2]; ++i) {
        const Cell cell{i / 6 % size[0], i / 6 / size[0] % size[1], i / 6 / size[0] / size[1]};
        const int axis = i % 3, high = i / 3 % 2;
        Cell beyond = cell;
        beyond[axis] += 2 * high - 1;
        if (!holds(cell) || holds(beyond)) continue;
        const auto corner = [&](int u, int v) {
            Cell c = cell;
            c[axis] += high;
            c[(axis + 2 - high) % 3] += u;
            c[(axis + 1 + high) % 3] += v;
            return Vertex{ticks[0][c[0]], ticks[1][c[1]], ticks[2][c[2]]};
        };
        add_quad(mesh, {corner(0, 0), corner(1, 0), corner(1, 1), corner(0, 1)});
    }
    return mesh;
}

inline Mesh box(Vertex low, Vertex high) {
    return blocks({Ticks{low.x, high.x}, {low.y, high.y}, {low.z, high.z}},
                  [](Cell) { return true; });
}

inline Mesh l_prism() {
    return blocks({Ticks{0, 1, 2}, {0, 1, 2}, {0, 1}}, [](Cell c) { return c[0] + c[1] < 2; });
}

using Profile = std::vector<std::array<double, 2>>; // radius and z, closed and counter-clockwise

// Turned around the z axis.
inline Mesh revolved(const Profile& profile, size_t segments) {
    const auto at = [&](size_t i, size_t j) {
        const auto [radius, z] = profile[j % profile.size()];
        const double angle = 2 * M_PI * double(i % segments) / double(segments);
        return Vertex{radius * std::cos(angle), radius * std::sin(angle), z};
    };
    Mesh mesh;
    for (size_t i = 0; i < segments; ++i) {
        for (size_t j = 0; j < profile.size(); ++j)
            add_quad(mesh, {at(i, j), at(i + 1, j), at(i + 1, j + 1), at(i, j + 1)});
    }
    return mesh;
}

// The sheet that an open profile sweeps.
inline Mesh swept(const Profile& profile, size_t segments) {
    Mesh mesh = revolved(profile, segments);
    const auto closes = [&](cuacd::Triangle t) { return (t.a / 4 + 1) % profile.size() == 0; };
    mesh.triangles.erase(std::remove_if(mesh.triangles.begin(), mesh.triangles.end(), closes),
                         mesh.triangles.end());
    return mesh;
}

inline Mesh torus(size_t around, size_t across, double tube = 0.3) {
    Profile profile;
    for (size_t j = 0; j < across; ++j) {
        const double angle = 2 * M_PI * double(j) / double(across);
        profile.push_back({1 + tube * std::cos(angle), tube * std::sin(angle)});
    }
    return revolved(profile, around);
}

// A sphere of radius 1 with waves of the given height.
inline Mesh globe(size_t around, double waves = 0) {
    Profile profile;
    for (size_t j = 0; j <= around / 2; ++j) {
        const double angle = 2 * M_PI * double(j) / double(around);
        profile.push_back({j == around / 2 ? 0 : std::sin(angle), -std::cos(angle)});
    }
    Mesh mesh = swept(profile, around);
    for (Vertex& v : mesh.vertices) {
        v = v * (1 + waves * std::sin(5 * v.x) * std::sin(4 * v.y) * std::sin(3 * v.z + 1));
    }
    return mesh;
}

inline Mesh tube(double outer, double inner, double height, size_t segments) {
    return revolved({{inner, 0}, {outer, 0}, {outer, height}, {inner, height}}, segments);
}

inline Mesh turned(Mesh mesh, Vertex axis, double degrees) {
    axis = axis * (1 / norm(axis));
    const double c = std::cos(degrees * M_PI / 180), s = std::sin(degrees * M_PI / 180);
    for (Vertex& v : mesh.vertices)
        v = v * c + outer(axis, v) * s + axis * (inner(axis, v) * (1 - c));
    return mesh;
}

inline Mesh moved(Mesh mesh, double scale, Vertex offset) {
    for (Vertex& v : mesh.vertices) v = v * scale + offset;
    return mesh;
}

inline Mesh inside_out(Mesh mesh) {
    for (cuacd::Triangle& t : mesh.triangles) std::swap(t.a, t.b);
    return mesh;
}

inline Mesh together(Mesh mesh, const Mesh& other) {
    const auto base = uint32_t(mesh.vertices.size());
    mesh.vertices.insert(mesh.vertices.end(), other.vertices.begin(), other.vertices.end());
    for (const cuacd::Triangle& t : other.triangles)
        mesh.triangles.push_back({base + t.a, base + t.b, base + t.c});
    return mesh;
}

// is_dropped(centroid) picks the triangles that go.
template <class IsDropped>
Mesh without(Mesh mesh, const IsDropped& is_dropped) {
    const auto drops = [&](cuacd::Triangle t) {
        return is_dropped(cuacd::checking::centroid(
            {mesh.vertices[t.a], mesh.vertices[t.b], mesh.vertices[t.c]}));
    };
    mesh.triangles.erase(std::remove_if(mesh.triangles.begin(), mesh.triangles.end(), drops),
                         mesh.triangles.end());
    return mesh;
}

inline Ticks whole_numbers(int last) {
    Ticks ticks(last + 1);
    std::iota(ticks.begin(), ticks.end(), 0);
    return ticks;
}

inline Mesh random_blocks(uint32_t seed, int side) {
    Random random(seed);
    std::vector<bool> filled(size_t(side) * side * side);
    for (size_t i = 0; i < filled.size(); ++i) filled[i] = i == 0 || random.below(10) < 6;
    const Ticks ticks = whole_numbers(side);
    const Mesh mesh = blocks({ticks, ticks, ticks}, [&](Cell c) {
        return bool(filled[(c[0] * side + c[1]) * side + c[2]]);
    });
    return seed % 2 == 0 ? mesh
                         : turned(mesh, {random.unit(), random.unit(), 0.3}, 90 * random.unit());
}

// With a fan on each end.
inline Mesh cylinder(size_t segments) { return swept({{0, 0}, {1, 0}, {1, 1}, {0, 1}}, segments); }

// Separate boxes of one size, a unit apart.
inline Mesh box_array(Cell counts, Vertex size) {
    const Mesh one = box({0, 0, 0}, size);
    Mesh mesh;
    for (int k = 0; k < counts[0] * counts[1] * counts[2]; ++k) {
        const Cell cell{k % counts[0], k / counts[0] % counts[1], k / counts[0] / counts[1]};
        mesh = together(std::move(mesh),
                        moved(one, 1, {double(cell[0]), double(cell[1]), double(cell[2])}));
    }
    return mesh;
}

inline Mesh tiles(int side, double width = 0.9) {
    return box_array({side, side, 1}, {width, width, 0.2});
}

struct Icosphere {
    Mesh mesh;

    explicit Icosphere(int subdivisions) {
        using namespace cuacd::checking;
        std::vector<Vertex> corners;
        const double golden = (1 + std::sqrt(5.0)) / 2;
        for (const double a : {-1.0, 1.0}) {
            for (const double b : {-golden, golden})
                corners.insert(corners.end(), {{0, a, b}, {a, b, 0}, {b, 0, a}});
        }
        for (int k = 0; k < 12 * 12 * 12; ++k) {
            const Facet f{corners[k % 12], corners[k / 12 % 12], corners[k / 144]};
            const bool is_face =
                std::max({norm(f[0] - f[1]), norm(f[1] - f[2]), norm(f[2] - f[0])}) < 2.1 &&
                inner(area_vector(f), f[0]) > 0.1;
            if (is_face && k % 12 < std::min(k / 12 % 12, k / 144))
                add(unit(f[0]), unit(f[1]), unit(f[2]), subdivisions);
        }
    }
    static Vertex unit(Vertex v) { return v * (1 / norm(v)); }
    void add(Vertex a, Vertex b, Vertex c, int depth) {
        using namespace cuacd::checking;
        if (depth == 0) return add_quad(mesh, {a, b, c, c});
        const Vertex ab = unit(a + b), bc = unit(b + c), ca = unit(c + a);
        for (const Facet& f : Soup{{a, ab, ca}, {b, bc, ab}, {c, ca, bc}, {ab, bc, ca}})
            add(f[0], f[1], f[2], depth - 1);
    }
};

} // namespace shapes
