// Well-known text.
#pragma once

#include "features.h"
#include "triangulation.h"

namespace io {

// A type, perhaps with dimensions, and then EMPTY or what a bracket holds in WKT. "Point (3)" is
// none.
inline bool starts_as_geometry(std::string_view text) {
    if (text.empty() || std::isalpha(uint8_t(text[0])) == 0) return false;
    std::string start = lower_case(text.substr(0, 120));
    if (starts_with(start, "srid=")) return true;
    const size_t bracket = start.find('('), empty = start.find(" empty");
    if (std::min(bracket, empty) == std::string::npos) return false;
    std::string type = start.substr(0, std::min(bracket, empty));
    type.erase(type.find_last_not_of("zm ") + 1);
    if (is_one_of(type, {"geometrycollection", "circularstring", "compoundcurve", "curvepolygon",
                         "multicurve", "multisurface"}))
        return true;
    std::replace(start.begin(), start.end(), '(', ' ');
    double x = 0, y = 0;
    return is_one_of(starts_with(type, "multi") ? type.substr(5) : type,
                     {"point", "linestring", "linearring", "polygon", "triangle", "tin",
                      "polyhedralsurface"}) &&
           (contains(start, " empty") || std::istringstream(start.substr(bracket)) >> x >> y);
}

// psql ends a query with "(3 rows)".
inline bool is_row_count(std::string_view line) {
    return starts_with(line, "(") && contains(line.substr(0, 30), " row");
}

// Well-known text, also as PostGIS writes it.
class WktReader {
public:
    using Kind = FeatureBuilder::Kind;

    WktReader(FeatureBuilder& builder, std::string_view text)
        : builder_(builder), text_(text), in_(builder.source, text) {}

    void read_one() {
        read_geometry("");
        if (in_.peek() != '\0') throw in_.unexpected("the end of the geometry");
    }
    // Geometries follow each other, perhaps quoted, and each is a feature.
    static Drawing read(const Source& source, const ReadOptions& options) {
        FeatureBuilder builder(source, options);
        WktReader reader(builder, without_header(source.text()));
        for (Tokens& in = reader.in_; in.peek() != '\0';) {
            if (in.take('"') || in.take(';') || in.take(',')) continue;
            if (is_row_count(reader.text_.substr(size_t(in.place() - reader.text_.data())))) {
                in.field(), in.field();
                continue;
            }
            reader.read_geometry("");
            builder.end_feature();
        }
        return builder.finish();
    }

private:
    // Skips what a query or a spreadsheet puts above the line of the first geometry.
    static std::string_view without_header(std::string_view text) {
        const size_t type_end = text.substr(0, text.find('(')).find_last_not_of(" \t\r\n");
        const size_t line_start = text.substr(0, type_end).find_last_of("\r\n");
        if (line_start == std::string_view::npos) return text;
        for (std::string_view header = text.substr(0, line_start); !header.empty();) {
            const std::string_view line = take_line(header);
            if (contains(lower_case(line), " empty")) return text.substr(line.data() - text.data());
        }
        return text.substr(line_start);
    }
    bool starts_word() { return std::isalpha(static_cast<unsigned char>(in_.peek())) != 0; }
    template <class Item>
    void read_list(const Item& item) {
        if (starts_word() && lower_case(Tokens(in_).word()) == "empty") {
            in_.word();
            return;
        }
        in_.expect('(');
        in_.items(')', item);
    }
    // A member of a collection that names no dimensions has those of the collection.
    void read_geometry(const std::string& outer_dimensions) {
        if (!starts_word()) throw in_.unexpected("a geometry's type");
        std::string_view name = in_.word();
        if (lower_case(name) == "srid") {
            in_.expect('=');
            if (const int64_t code = in_.source.whole_number(in_.word(), "the SRID"); code > 0)
                builder_.drawing.crs = epsg_name(code);
            in_.expect(';');
            name = in_.word();
        }
        std::string type = lower_case(name);
        const size_t stem = type.find_last_not_of("zm") + 1;
        std::string dimensions = stem < type.size() ? type.substr(stem) : outer_dimensions;
        type.resize(stem);
        if (is_one_of(lower_case(Tokens(in_).word()), {"z", "m", "zm"}))
            dimensions = lower_case(in_.word());
        if (type == "geometrycollection") return read_list([&] { read_geometry(dimensions); });
        if (type == "linearring") type = "linestring";
        if (type == "triangle") type = "polygon";
        if (type == "tin" || type == "polyhedralsurface") type = "multipolygon";
        const auto kind = FeatureBuilder::kind_of(type);
        if (!kind)
            throw in_.error(
                join(name.substr(0, 40),
                     " is not read; only points, lines and polygons with straight edges are"));
        third_is_height_ = dimensions != "m";
        if (!kind->second) return read_part(kind->first);
        read_list([&] {
            const bool is_bare = in_.peek() != '(' && !starts_word(); // MULTIPOINT (0 0, 1 1)
            if (kind->first == Kind::point && is_bare) return read_position();
            read_part(kind->first);
        });
    }
    void read_part(Kind kind) {
        if (kind != Kind::polygon) return read_path(kind);
        read_list([&] { read_path(kind); });
        builder_.end_polygon(Fill::shell_less_holes);
    }
    void read_path(Kind kind) {
        const uint32_t first = builder_.mark();
        read_list([&] { read_position(); });
        if (kind == Kind::line) builder_.end_line(first);
        if (kind == Kind::polygon) builder_.end_ring(first, Fill::shell_less_holes);
    }
    void read_position() {
        const auto number = [&](const char* what) {
            const std::string_view word = in_.word();
            if (word.empty()) throw in_.unexpected(what);
            return *what == 'z' && lower_case(word) == "nan"
                       ? missing_height
                       : in_.source.number<double>(word, what);
        };
        const auto has_more = [&] { return in_.peek() != ',' && in_.peek() != ')'; };
        const Point point{number("x"), number("y")};
        const double third = has_more() ? number("z") : missing_height;
        if (has_more()) in_.word(); // the measure
        builder_.add_position(point, third_is_height_ ? third : missing_height);
    }

    FeatureBuilder& builder_;
    std::string_view text_;
    Tokens in_;
    bool third_is_height_ = true;
};

// One collection of polygons. If the input has several features, it holds a collection for each.
inline void write_wkt(Writer& out, const Triangulation& mesh) {
    const char* z = mesh.drawing.attribute_count > 0 ? " Z" : "";
    const auto put_collection = [&](Writer& whole, size_t count, const auto& put_member) {
        whole.put("GEOMETRYCOLLECTION", z, count == 0 ? " EMPTY" : " (");
        whole.put_each(count, [&](Writer& to, uint32_t k) {
            put_member(to, k), to.put(k + 1 < count ? ", " : ")");
        });
    };
    const auto put_triangle = [&](Writer& to, size_t t) {
        const auto [a, b, c] = mesh.result.triangles[t];
        to.put("POLYGON", z);
        const char* opening = " ((";
        for (const uint32_t i : {a, b, c, a}) {
            to.put(std::exchange(opening, ", "), mesh.position(i).x, ' ', mesh.position(i).y);
            if (*z != '\0') to.put(' ', mesh.position(i).z);
        }
        to.put("))");
    };
    std::vector<std::vector<uint32_t>> of_feature(mesh.drawing.feature_count);
    size_t placed = 0;
    for (uint32_t t = 0; t < mesh.triangle_count() && mesh.feature(t) != nullptr; ++t, ++placed)
        of_feature[mesh.feature(t)->number - 1].push_back(t);
    if (of_feature.size() > 1 && placed == mesh.triangle_count()) {
        put_collection(out, of_feature.size(), [&](Writer& whole, size_t f) {
            put_collection(whole, of_feature[f].size(),
                           [&](Writer& to, size_t k) { put_triangle(to, of_feature[f][k]); });
        });
    } else {
        put_collection(out, mesh.triangle_count(), put_triangle);
    }
    out.put('\n');
}

} // namespace io
