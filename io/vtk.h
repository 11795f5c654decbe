// VTK's legacy format.
#pragma once

#include "off.h"

namespace io {

// Marked edges are line cells after the triangles.
inline void write_vtk(Writer& out, const Mesh& mesh) {
    const size_t count = mesh.triangles.size(), cells = count + mesh.edges.size();
    out.put("# vtk DataFile Version 3.0\ngcdt\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS ",
            mesh.vertices.size(), " double\n");
    put_vertex_rows(out, mesh);
    const bool is_quadratic = !mesh.middles.empty();
    out.put("CELLS ", cells, ' ', is_quadratic ? 4 * cells + 3 * count : 3 * cells + count, '\n');
    if (!is_quadratic) put_triangle_rows(out, mesh);
    for (size_t t = 0; t < mesh.middles.size(); ++t) {
        const Triangle corners = mesh.triangles[t], middles = mesh.middles[t];
        out.put("6 ", corners.a, ' ', corners.b, ' ', corners.c, ' ', middles.a, ' ', middles.b,
                ' ', middles.c, '\n');
    }
    for (const auto [a, b, marker, middle] : mesh.edges)
        is_quadratic ? out.put("3 ", a, ' ', b, ' ', middle, '\n') : out.put("2 ", a, ' ', b, '\n');
    out.put("CELL_TYPES ", cells, '\n');
    for (size_t k = 0; k < cells; ++k)
        out.put(is_quadratic ? (k < count ? "22\n" : "21\n") : (k < count ? "5\n" : "3\n"));
    const auto put_scalars = [&](const char* name, size_t size, const auto& value) {
        out.put("SCALARS ", name, " 1\nLOOKUP_TABLE default\n");
        for (size_t k = 0; k < size; ++k) out.put(value(k), '\n');
    };
    if (mesh.regions.size() + mesh.edges.size() > 0) out.put("CELL_DATA ", cells, '\n');
    if (!mesh.regions.empty())
        put_scalars("region double", cells,
                    [&](size_t k) { return k < count ? mesh.regions[k] : 0; });
    if (!mesh.edges.empty())
        put_scalars("marker long", cells,
                    [&](size_t k) { return k < count ? 0 : mesh.edges[k - count].marker; });
    if (mesh.markers.empty()) return;
    out.put("POINT_DATA ", mesh.markers.size(), '\n');
    put_scalars("point_marker long", mesh.markers.size(),
                [&](size_t v) { return mesh.markers[v]; });
}

} // namespace io
