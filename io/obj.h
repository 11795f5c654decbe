// Wavefront OBJ.
#pragma once

#include "mesh.h"
#include "writer.h"

namespace io {

// Refuses a file over the limits before its arrays are built.
inline void check_obj_rows(const Source& source, const MeshBuilder& builder) {
    if (source.bytes().size() <= 2 * MeshBuilder::max_triangles) return; // it has too few rows
    std::array<size_t, 256> rows{};                                      // by one-letter keyword
    for (std::string_view text = source.text(); !text.empty();) {
        const std::string_view line = take_line(text);
        if (line.size() > 1 && is_blank(line[1])) ++rows[uint8_t(line[0])];
    }
    builder.check_counts(rows['v'], rows['f']);
}

// A corner is v, v/vt, v//vn or v/vt/vn. A negative v counts back from the latest vertex.
inline void read_obj_face(Scanner& in, MeshBuilder& builder) {
    if (in.fields_left() < 3 && !ends_line(in.source.bytes().back()) && in.rest().empty())
        throw in.error("the file ends inside a face");
    while (in.fields_left() > 0) {
        const std::string_view corner = in.field("a corner");
        const auto number =
            in.source.number<int64_t>(corner.substr(0, corner.find('/')), "a corner");
        const auto count = int64_t(builder.mesh.vertices.size());
        builder.add_corner(number < 0 && number >= -count ? count + number + 1 : number);
    }
    builder.end_polygon(in.place());
}

// Its objects are the `o`, or in a file without those the groups.
class ObjNames {
public:
    ObjNames(const Source& source, MeshBuilder& builder) : builder_(builder) {
        const std::string_view text = source.text();
        for (const char* start : {"\no ", "\ro ", "\no\t"})
            has_objects_ = has_objects_ || contains(text, start);
        has_objects_ = has_objects_ || starts_with(text, "o ");
        use("");
    }
    void read(std::string_view keyword, const Scanner& in) {
        if (keyword != (has_objects_ ? "o" : "g")) return;
        std::string_view rest(in.place(), size_t(in.rest().data() - in.place()));
        use(trimmed(trimmed(take_line(rest)).substr(1)));
    }

private:
    void use(std::string_view name) {
        const auto [entry, is_new] = nodes_.try_emplace(name);
        if (is_new) entry->second = builder_.begin_node({std::string(name)});
        builder_.resume_node(entry->second);
    }

    MeshBuilder& builder_;
    std::map<std::string_view, uint32_t> nodes_;
    bool has_objects_ = false;
};

// Only vertices and faces are continued by a backslash. Elsewhere it may end a Windows path, and
// a line that it does continue starts with no keyword.
inline Mesh read_obj(const Source& source) {
    MeshBuilder builder(source, 1);
    check_obj_rows(source, builder);
    ObjNames names(source, builder);
    for (Scanner in(source); in.next_line();) {
        if (is_one_of(in.peek(), {"v\\", "f\\"})) in.continue_line();
        const std::string_view keyword = in.field("a keyword");
        const bool is_vertex = is_one_of(keyword, {"v", "V"});
        if (is_vertex || is_one_of(keyword, {"f", "F"})) {
            in.continue_line();
            is_vertex ? builder.read_vertex(in) : read_obj_face(in, builder);
        } else if (keyword == "surf") {
            throw in.error("a free-form surface (surf) is not read; export it as polygons");
        } else if (is_one_of(keyword, {"l", "p", "curv"})) {
            ++builder.mesh.skipped;
        } else {
            names.read(keyword, in);
        }
    }
    return builder.finish();
}

// Vertices are counted from `origin`. Colours follow the coordinates, and so need no second file;
// a file of one object has none.
inline void write_obj(Writer& out, Span<const Object> objects, Vec3 origin = {}) {
    size_t base = 1;
    for (const Object& object : objects) {
        const bool is_coloured = objects.size > 1 && object.colour;
        const std::string colour = is_coloured ? ' ' + colour_text(*object.colour, ' ') : "";
        if (!object.name.empty())
            out.put("o ",
                    escaped(object.name, [](char c) { return std::string(1, c < ' ' ? '_' : c); }),
                    '\n');
        out.put_each(object.vertices.size, [&](Writer& to, uint32_t i) {
            const Vec3 v = object.vertices[i];
            to.put("v ", v.x - origin.x, ' ', v.y - origin.y, ' ', v.z - origin.z, colour, '\n');
        });
        out.put_each(object.triangles.size, [&](Writer& to, uint32_t t) {
            const auto [a, b, c] = object.triangles[t];
            to.put("f ", base + a, ' ', base + b, ' ', base + c, '\n');
        });
        base += object.vertices.size;
    }
}

} // namespace io
