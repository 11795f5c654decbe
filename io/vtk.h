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
    out.put("CELLS ", cells, ' ', 3 * cells + count, '\n');
    put_triangle_rows(out, mesh);
    for (const MarkedEdge& edge : mesh.edges) out.put("2 ", edge.a, ' ', edge.b, '\n');
    out.put("CELL_TYPES ", cells, '\n');
    for (size_t k = 0; k < cells; ++k) out.put(k < count ? "5\n" : "3\n");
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
