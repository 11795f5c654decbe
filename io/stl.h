// STL, as text or binary.
#pragma once

#include "mesh.h"
#include "writer.h"

namespace io {

// Some programs leave the count at 0, and some pad the file with one byte over and over.
inline size_t binary_stl_count(const Source& source) {
    const std::string_view bytes = source.bytes();
    const size_t count = word_at(bytes, 80), held = (bytes.size() - 84) / 50;
    if (count == held || count == 0) return held;
    if (count < held &&
        bytes.find_first_not_of(bytes.back(), 84 + 50 * count) == std::string_view::npos)
        return count;
    throw source.error(join("the header counts ", count, " triangles, and the file holds ", held));
}

inline Mesh read_binary_stl(const Source& source) {
    MeshBuilder builder(source);
    const size_t count = binary_stl_count(source);
    builder.check_counts(0, count);
    const auto real = [&](size_t at) { return Scalar{4, 'f'}.read(&source.bytes()[at]); };
    for (size_t v = 0; v < 3 * count; ++v) {
        const size_t at = 96 + v / 3 * 50 + v % 3 * 12;
        builder.add_vertex({real(at), real(at + 4), real(at + 8)});
        if (v % 3 == 2) builder.add_triangle(v - 2, v - 1, v);
    }
    return builder.finish();
}

// Keywords count wherever they stand on a line, except in the solid's name.
inline Mesh read_text_stl(const Source& source) {
    MeshBuilder builder(source);
    Scanner in(source);
    bool is_open = false;
    while (in.next_line()) {
        for (bool is_name = false; in.fields_left() > 0;) {
            const std::string keyword = lower_case(in.field("a keyword"));
            const bool has_normal = in.fields_left() > 0 && lower_case(in.peek()) == "normal";
            if (is_name && !(keyword == "facet" && has_normal)) continue;
            is_name = keyword == "solid" || keyword == "endsolid";
            if (keyword == "vertex") {
                builder.add_corner(int64_t(builder.mesh.vertices.size()));
                builder.read_vertex(in);
            } else if (builder.open_corners() > 0) {
                builder.end_polygon(in.place());
            }
            if (is_one_of(keyword, {"facet", "endsolid", "end"})) is_open = keyword == "facet";
        }
    }
    if (is_open) throw in.error("the file ends before endsolid");
    return builder.finish();
}

// Many binary files also begin with "solid", so it is the zero bytes that tell.
inline Mesh read_stl(const Source& source) {
    const std::string_view start = source.bytes().substr(0, 256);
    const bool is_binary = start.size() >= 84 && start.find('\0') != std::string_view::npos;
    return is_binary ? read_binary_stl(source) : read_text_stl(source);
}

// Binary STL has floats, so a mesh that they cannot hold, as at a map's coordinates, goes as text.
inline void write_stl(Writer& out, const Object& object) {
    const Extent extent = object.extent();
    const bool is_text =
        object.triangles.size > 0 &&
        (extent.is_far_for_floats() || extent.reach() > 1e30 || extent.size() < 1e-30);
    is_text ? out.put("solid mesh\n")
            : (out.put(std::string(80, ' ')), out.put_bytes(object.triangles.size));
    for (const Triangle t : object.triangles) {
        const auto [a, b, c] = object.corners(t);
        const Vec3 across = outer(b - a, c - a),
                   normal = norm(across) > 1e-150 && norm(across) < DBL_MAX
                                ? across * (1 / norm(across))
                                : Vec3{};
        const char* word = "facet normal ";
        for (const Vec3 p : {normal, a, b, c}) {
            is_text ? out.put(word, p.x, ' ', p.y, ' ', p.z, '\n')
                    : out.put_bytes(std::array{float(p.x), float(p.y), float(p.z)});
            word = *word == 'f' ? "outer loop\nvertex " : "vertex ";
        }
        is_text ? out.put("endloop\nendfacet\n") : out.put_bytes(uint16_t(0));
    }
    if (is_text) out.put("endsolid mesh\n");
}

} // namespace io
