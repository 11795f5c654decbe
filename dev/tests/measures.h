// What the tests measure of meshes and hulls. Include cuacd.cu first.
#pragma once

#include "../shapes/meshes.h"
#include "harness.h"

namespace tests {

using namespace shapes;

inline double volume_of(const cuacd::Shapes& hulls) {
    double sum = 0;
    for (const cuacd::Part& part : hulls.parts) {
        const cuacd::Input hull = hulls.mesh_of(part);
        const auto at = [&](uint32_t v) { return hull.vertices[v] - hull.vertices[0]; };
        for (size_t t = 0; t < hull.triangle_count; ++t) {
            sum += cuacd::checking::volume(
                {{at(hull.triangles[t].a), at(hull.triangles[t].b), at(hull.triangles[t].c)}});
        }
    }
    return sum;
}

inline bool has_box(const cuacd::Input& mesh, Vertex low, Vertex high, double tolerance) {
    using namespace cuacd::checking;
    const Vertex *first = mesh.vertices, *end = first + mesh.vertex_count;
    const Vertex below = std::accumulate(first, end, *first, lowest) - low,
                 above = std::accumulate(first, end, *first, highest) - high;
    seen = geo::join("\n      its box is off by ", shown(std::array{below.x, below.y, below.z}),
                     " and ", shown(std::array{above.x, above.y, above.z}));
    return std::max({std::abs(below.x), std::abs(below.y), std::abs(below.z), std::abs(above.x),
                     std::abs(above.y), std::abs(above.z)}) <= tolerance;
}

} // namespace tests
