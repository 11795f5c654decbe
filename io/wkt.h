// Well-known text.
#pragma once

#include "features.h"

namespace io {

// Well-known text, also as PostGIS writes it. Geometries may follow each other, perhaps quoted.
class WktReader : FeatureBuilder {
public:
    explicit WktReader(const Source& source)
        : FeatureBuilder(source), in_(source, without_header(source.text())) {}

    Drawing read() {
        while (in_.peek() != '\0') {
            if (in_.take('"') || in_.take(';') || in_.take(',') || takes_row_count()) continue;
            read_geometry("");
        }
        return finish();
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
    // psql ends a query with "(3 rows)".
    bool takes_row_count() {
        Tokens ahead = in_;
        if (!ahead.take('(') || ahead.word().empty() || !starts_with(ahead.word(), "row"))
            return false;
        in_.take('('), in_.word(), in_.word(), in_.expect(')');
        return true;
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
            in_.word();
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
        const auto kind = kind_of(type);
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
        end_polygon();
    }
    void read_path(Kind kind) {
        const uint32_t first = mark();
        read_list([&] { read_position(); });
        if (kind != Kind::point) end_path(first, kind, in_.place());
    }
    void read_position() {
        const auto number = [&](const char* what) {
            const std::string_view word = in_.word();
            if (word.empty()) throw in_.unexpected(what);
            return in_.source.number<double>(word, what);
        };
        const auto has_more = [&] { return in_.peek() != ',' && in_.peek() != ')'; };
        const Point point{number("x"), number("y")};
        const std::optional<double> third = has_more() ? std::optional(number("z")) : std::nullopt;
        if (has_more()) in_.word(); // the measure
        add_position(point, third_is_height_ ? third : std::nullopt);
    }

    Tokens in_;
    bool third_is_height_ = true;
};

} // namespace io
