// VTK's legacy format.
#pragma once

#include "off.h"

namespace io {

inline void write_vtk(Writer& out, const Mesh& mesh) {
    const size_t count = mesh.triangles.size();
    out.put("# vtk DataFile Version 3.0\ngcdt\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS ",
            mesh.vertices.size(), " double\n");
    put_vertex_rows(out, mesh);
    out.put("CELLS ", count, ' ', 4 * count, '\n');
    put_triangle_rows(out, mesh);
    out.put("CELL_TYPES ", count, '\n');
    for (size_t t = 0; t < count; ++t) out.put("5\n");
    if (mesh.regions.empty()) return;
    out.put("CELL_DATA ", count, "\nSCALARS region double 1\nLOOKUP_TABLE default\n");
    for (const double region : mesh.regions) out.put(region, '\n');
}

} // namespace io
