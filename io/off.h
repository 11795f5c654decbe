// Geomview's OFF.
#pragma once

#include "mesh.h"
#include "writer.h"

namespace io {

// The text from the counts on. In ModelNet's files they follow the keyword with no blank.
inline std::string_view without_off_keyword(const Source& source) {
    const std::string_view text = source.text();
    Scanner in(source);
    const size_t at = in.next_line() ? lower_case(in.peek()).find("off") : std::string::npos;
    if (at == std::string::npos) return text;
    if (in.peek().substr(0, at).find_first_of("4n") != std::string_view::npos)
        throw in.error("only three-dimensional OFF is read");
    return text.substr(size_t(in.peek().data() - text.data()) + at + 3);
}

inline Mesh read_off(const Source& source) {
    Scanner in(source, without_off_keyword(source));
    const auto next_row = [&](size_t row, size_t count, const char* kind) {
        if (!in.next_line())
            throw in.error(join("the file ends after ", row, " of ", count, ' ', kind));
    };
    in.next_line();
    const size_t vertex_count = in.count("the number of vertices", MeshBuilder::max_vertices);
    const size_t face_count = in.count("the number of faces", MeshBuilder::max_triangles);
    MeshBuilder builder(source);
    for (size_t v = 0; v < vertex_count; ++v) {
        next_row(v, vertex_count, "vertices");
        builder.read_vertex(in);
    }
    for (size_t f = 0; f < face_count; ++f) {
        next_row(f, face_count, "faces");
        for (size_t k = in.count("the number of corners", INT32_MAX); k > 0; --k)
            builder.add_corner(in.integer("a corner"));
        builder.end_polygon(in.place());
    }
    if (in.next_line()) throw in.error("there are more faces than their number says");
    return builder.finish();
}

// The rows of vertices and of triangles, which VTK shares.
inline void put_vertex_rows(Writer& out, const Mesh& mesh) {
    out.put_each(mesh.vertices.size(), [&](Writer& to, uint32_t i) {
        const Vec3 v = mesh.vertices[i];
        to.put(v.x, ' ', v.y, ' ', v.z, '\n');
    });
}
inline void put_triangle_rows(Writer& out, const Mesh& mesh) {
    out.put_each(mesh.triangles.size(), [&](Writer& to, uint32_t t) {
        const auto [a, b, c] = mesh.triangles[t];
        to.put("3 ", a, ' ', b, ' ', c, '\n');
    });
}

inline void write_off(Writer& out, const Mesh& mesh) {
    out.put("OFF\n", mesh.vertices.size(), ' ', mesh.triangles.size(), " 0\n");
    put_vertex_rows(out, mesh);
    put_triangle_rows(out, mesh);
}

} // namespace io
