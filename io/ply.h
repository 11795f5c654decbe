// Stanford's PLY.
#pragma once

#include "mesh.h"
#include "writer.h"

namespace io {

class PlyReader {
public:
    explicit PlyReader(const Source& source) : source_(source), builder_(source) {}

    Mesh read() {
        read_header();
        Tokens tokens(source_, rest_);
        for (const Element& element : elements_) {
            builder_.check_counts(element.name == "vertex" ? element.count : 0,
                                  element.name == "face" ? element.count : 0);
        }
        for (const Element& element : elements_) {
            for (size_t row = 0; row < element.count && !element.properties.empty(); ++row)
                read_row(element, tokens);
        }
        refuse_extra_rows(tokens);
        return builder_.finish();
    }

private:
    struct Property {
        std::string name;
        Scalar type;
        std::optional<Scalar> count_type; // of a list
    };
    struct Element {
        std::string name;
        size_t count;
        std::vector<Property> properties;
    };

    static Scalar scalar_named(const Scanner& in, std::string_view name) {
        const std::map<std::string_view, Scalar> types = {
            {"char", {1, 'i'}},  {"uchar", {1, 'u'}},  {"short", {2, 'i'}},   {"ushort", {2, 'u'}},
            {"int", {4, 'i'}},   {"uint", {4, 'u'}},   {"int8", {1, 'i'}},    {"uint8", {1, 'u'}},
            {"int16", {2, 'i'}}, {"uint16", {2, 'u'}}, {"int32", {4, 'i'}},   {"uint32", {4, 'u'}},
            {"float", {4, 'f'}}, {"double", {8, 'f'}}, {"float32", {4, 'f'}}, {"float64", {8, 'f'}},
            {"int64", {8, 'i'}}, {"uint64", {8, 'u'}}};
        if (types.count(name) == 0)
            throw in.error(join("the type ", name.substr(0, 40), " is not one of PLY's"));
        return types.at(name);
    }
    void read_header() {
        Scanner in(source_, source_.bytes());
        while (true) {
            if (!in.next_line()) throw in.error("the file ends before end_header");
            const std::string_view keyword = in.field("a keyword");
            if (keyword == "end_header") break;
            if (keyword == "format") format_ = in.field("the format");
            if (keyword == "element")
                elements_.push_back({std::string(in.field("a name")),
                                     in.count("the number of rows", INT32_MAX),
                                     {}});
            if (keyword != "property" || elements_.empty()) continue;
            std::optional<Scalar> count_type;
            std::string_view type = in.field("a type");
            if (type == "list")
                count_type = scalar_named(in, in.field("a type")), type = in.field("a type");
            elements_.back().properties.push_back(
                {lower_case(in.field("a name")), scalar_named(in, type), count_type});
        }
        if (!is_one_of(format_, {"ascii", "binary_little_endian", "binary_big_endian"}))
            throw in.error("the header names no known format");
        rest_ = in.rest();
    }
    void refuse_extra_rows(Tokens& tokens) const {
        const bool has_more = is_text() ? Scanner::starts_as_number(tokens.field())
                                        : !std::all_of(rest_.begin(), rest_.end(), is_padding);
        if (has_more)
            throw source_.error("there are more rows than the header counts",
                                is_text() ? tokens.place() : nullptr);
    }
    static bool is_padding(char c) { return c == '\0' || c == ' ' || ends_line(c); }
    bool is_text() const { return format_ == "ascii"; }

    static std::string_view word(Tokens& tokens) {
        const std::string_view word = tokens.field();
        if (word.empty()) throw tokens.unexpected("a number");
        return word;
    }
    double binary_value(Scalar type) {
        if (rest_.size() < type.bytes)
            throw source_.error("the file ends before the last row that its header counts");
        const double value = type.read(rest_.data(), format_ == "binary_big_endian");
        rest_.remove_prefix(type.bytes);
        return value;
    }
    // A value that is not wanted, such as a normal, may be anything.
    void skip_value(Scalar type, Tokens& tokens) {
        is_text() ? void(word(tokens)) : void(binary_value(type));
    }
    int64_t whole_value(Scalar type, Tokens& tokens) {
        if (is_text()) return source_.whole_number(word(tokens), "a value");
        const double number = binary_value(type);
        return std::abs(number) < 1e15 ? int64_t(number) : INT64_MIN;
    }

    // Strips are parted by -1, and turn a corner by naming a vertex twice.
    void read_strips(const Property& list, int64_t count, Tokens& tokens) {
        for (int64_t a = -1, b = -1, length = 0; count > 0; --count) {
            const int64_t c = whole_value(list.type, tokens);
            length = c == -1 ? 0 : length + 1;
            if (length >= 3 && a != b && b != c && c != a)
                length % 2 == 1 ? builder_.add_triangle(a, b, c) : builder_.add_triangle(b, a, c);
            a = std::exchange(b, c);
        }
    }
    void read_list(const Element& element, const Property& list, Tokens& tokens) {
        int64_t count = whole_value(*list.count_type, tokens);
        const bool has_corners = starts_with(list.name, "vertex_ind");
        if (has_corners && element.name == "tristrips") return read_strips(list, count, tokens);
        if (has_corners && element.name == "face") {
            for (; count > 0; --count) builder_.add_corner(whole_value(list.type, tokens));
            builder_.end_polygon(is_text() ? tokens.place() : nullptr);
        }
        for (; count > 0; --count) skip_value(list.type, tokens);
    }
    void read_row(const Element& element, Tokens& tokens) {
        const bool is_vertex = element.name == "vertex";
        std::array<double, 3> xyz{NAN, NAN, NAN};
        for (const Property& property : element.properties) {
            if (property.count_type) {
                read_list(element, property, tokens);
            } else if (is_vertex && is_one_of(property.name, {"x", "y", "z"})) {
                xyz[property.name[0] - 'x'] =
                    is_text() ? builder_.coordinate(word(tokens), property.name.c_str())
                              : binary_value(property.type);
            } else {
                skip_value(property.type, tokens);
            }
        }
        if (is_vertex) builder_.add_vertex({xyz[0], xyz[1], xyz[2]});
    }

    const Source& source_;
    MeshBuilder builder_;
    std::string_view format_, rest_;
    std::vector<Element> elements_;
};

// It has no marked edges, since meshio and trimesh refuse a file with them.
inline void write_ply(Writer& out, const Mesh& mesh) {
    out.put("ply\nformat binary_little_endian 1.0\nelement vertex ", mesh.vertices.size(),
            "\nproperty double x\nproperty double y\nproperty double z\n",
            mesh.markers.empty() ? "" : "property double marker\n", "element face ",
            mesh.triangles.size(), "\nproperty list uchar int vertex_indices\n",
            mesh.regions.empty() ? "" : "property double region\n");
    out.put("end_header\n");
    const bool has_markers = !mesh.markers.empty(), has_regions = !mesh.regions.empty();
    out.put_rows(mesh.vertices.size(), has_markers ? 32 : 24, [&](size_t v, const auto& put) {
        put(mesh.vertices[v]);
        if (has_markers) put(double(mesh.markers[v]));
    });
    out.put_rows(mesh.triangles.size(), has_regions ? 21 : 13, [&](size_t t, const auto& put) {
        put('\3'), put(mesh.triangles[t]);
        if (has_regions) put(double(mesh.regions[t]));
    });
}

} // namespace io
