// Generated meshes for the tests and the benchmark. Include cuacd.cu first.
#pragma once

namespace shapes {

// Every quad has vertices of its own; the decomposer welds them.
inline void add_quad(cuacd::Mesh& mesh, const std::array<cuacd::Vertex, 4>& corners) {
    const auto first = uint32_t(mesh.vertices.size());
    mesh.vertices.insert(mesh.vertices.end(), corners.begin(), corners.end());
    mesh.triangles.push_back({first, first + 1, first + 2});
    mesh.triangles.push_back({first, first + 2, first + 3});
}

using Cell = std::array<int, 3>;
using Ticks = std::vector<double>;

// The boundary of the filled cells of a grid with the given planes.
template <class IsFilled>
cuacd::Mesh blocks(const std::array<Ticks, 3>& ticks, const IsFilled& is_filled) {
    const Cell size{int(ticks[0].size()) - 1, int(ticks[1].size()) - 1, int(ticks[2].size()) - 1};
    const auto holds = [&](const Cell& c) {
        return c[0] >= 0 && c[1] >= 0 && c[2] >= 0 && c[0] < size[0] && c[1] < size[1] &&
               c[2] < size[2] && is_filled(c);
    };
    cuacd::Mesh mesh;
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
            return cuacd::Vertex{ticks[0][c[0]], ticks[1][c[1]], ticks[2][c[2]]};
        };
        add_quad(mesh, {corner(0, 0), corner(1, 0), corner(1, 1), corner(0, 1)});
    }
    return mesh;
}

inline cuacd::Mesh box(cuacd::Vertex low, cuacd::Vertex high) {
    return blocks({Ticks{low.x, high.x}, {low.y, high.y}, {low.z, high.z}},
                  [](Cell) { return true; });
}

inline cuacd::Mesh l_prism() {
    return blocks({Ticks{0, 1, 2}, {0, 1, 2}, {0, 1}}, [](Cell c) { return c[0] + c[1] < 2; });
}

using Profile = std::vector<std::array<double, 2>>; // radius and z, closed and counter-clockwise

// Turned around the z axis.
inline cuacd::Mesh revolved(const Profile& profile, size_t segments) {
    const auto at = [&](size_t i, size_t j) {
        const auto [radius, z] = profile[j % profile.size()];
        const double angle = 2 * M_PI * double(i % segments) / double(segments);
        return cuacd::Vertex{radius * std::cos(angle), radius * std::sin(angle), z};
    };
    cuacd::Mesh mesh;
    for (size_t i = 0; i < segments; ++i) {
        for (size_t j = 0; j < profile.size(); ++j)
            add_quad(mesh, {at(i, j), at(i + 1, j), at(i + 1, j + 1), at(i, j + 1)});
    }
    return mesh;
}

inline cuacd::Mesh torus(size_t around, size_t across, double tube = 0.3) {
    Profile profile;
    for (size_t j = 0; j < across; ++j) {
        const double angle = 2 * M_PI * double(j) / double(across);
        profile.push_back({1 + tube * std::cos(angle), tube * std::sin(angle)});
    }
    return revolved(profile, around);
}

// A sphere of radius 1 with waves of the given height.
inline cuacd::Mesh globe(size_t around, double waves = 0) {
    Profile profile;
    for (size_t j = 0; j <= around / 2; ++j) {
        const double angle = 2 * M_PI * double(j) / double(around);
        profile.push_back({j == around / 2 ? 0 : std::sin(angle), -std::cos(angle)});
    }
    cuacd::Mesh mesh = revolved(profile, around);
    const auto is_on_axis = [&](cuacd::Triangle t) {
        return t.a / 4 % profile.size() == around / 2;
    };
    mesh.triangles.erase(std::remove_if(mesh.triangles.begin(), mesh.triangles.end(), is_on_axis),
                         mesh.triangles.end());
    for (cuacd::Vertex& v : mesh.vertices) {
        v = cuacd::checking::operator*(
            v, 1 + waves * std::sin(5 * v.x) * std::sin(4 * v.y) * std::sin(3 * v.z + 1));
    }
    return mesh;
}

inline cuacd::Mesh tube(double outer, double inner, double height, size_t segments) {
    return revolved({{inner, 0}, {outer, 0}, {outer, height}, {inner, height}}, segments);
}

inline cuacd::Mesh turned(cuacd::Mesh mesh, cuacd::Vertex axis, double degrees) {
    using namespace cuacd::checking;
    axis = axis * (1 / norm(axis));
    const double c = std::cos(degrees * M_PI / 180), s = std::sin(degrees * M_PI / 180);
    for (cuacd::Vertex& v : mesh.vertices)
        v = v * c + outer(axis, v) * s + axis * (inner(axis, v) * (1 - c));
    return mesh;
}

inline cuacd::Mesh moved(cuacd::Mesh mesh, double scale, cuacd::Vertex offset) {
    using namespace cuacd::checking;
    for (cuacd::Vertex& v : mesh.vertices) v = v * scale + offset;
    return mesh;
}

inline cuacd::Mesh inside_out(cuacd::Mesh mesh) {
    for (cuacd::Triangle& t : mesh.triangles) std::swap(t.a, t.b);
    return mesh;
}

inline cuacd::Mesh together(cuacd::Mesh mesh, const cuacd::Mesh& other) {
    const auto base = uint32_t(mesh.vertices.size());
    mesh.vertices.insert(mesh.vertices.end(), other.vertices.begin(), other.vertices.end());
    for (const cuacd::Triangle& t : other.triangles)
        mesh.triangles.push_back({base + t.a, base + t.b, base + t.c});
    return mesh;
}

} // namespace shapes
