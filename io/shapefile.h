// Esri's shapefile: the geometry in a .shp, the properties in a .dbf, and their text's encoding in
// a .cpg.
#pragma once

#include "bytes.h"
#include "features.h"

namespace io {

// A dBASE table.
class DbfTable {
public:
    DbfTable(Source file, std::string encoding) : file_(std::move(file)) {
        const Bytes in(file_, "the header");
        const std::map<uint8_t, int> code_pages = {
            {1, 437},    {2, 850},    {0x13, 932},  {0x4d, 936},  {0x4e, 949},  {0x4f, 950},
            {0x64, 852}, {0x65, 866}, {0xc8, 1250}, {0xc9, 1251}, {0xca, 1254}, {0xcb, 1253}};
        if (encoding.empty() && code_pages.count(in.at<uint8_t>(29)) > 0)
            encoding = join(code_pages.at(in.at<uint8_t>(29)));
        if (starts_with(encoding, "ANSI ")) encoding.erase(0, 5);
        if (starts_with(encoding, "8859"))
            encoding = "ISO-8859-" + encoding.substr(starts_with(encoding, "8859-") ? 5 : 4);
        is_declared_ = !encoding.empty();
        if (!is_declared_) encoding = "1252";
        if (Scanner::starts_as_number(encoding))
            encoding = encoding == "65001" ? "UTF-8" : "CP" + encoding;
        const iconv_t converter = iconv_open("UTF-8", encoding.c_str());
        if (intptr_t(converter) == -1)
            throw file_.error(
                join("its encoding, ", json_text(encoding.substr(0, 40)), ", is not known"));
        converter_.reset(converter);
        size_t start = 1;
        for (size_t at = 32; in.at<char>(at) != '\r'; at += 32, start += fields_.back().length) {
            const std::string_view name = in.part(at, 11);
            fields_.push_back({decoded(name.substr(0, name.find('\0'))), in.at<char>(at + 11),
                               start, in.at<uint8_t>(at + 16)});
        }
    }

    size_t size() const { return Bytes(file_, "the header").at<uint32_t>(4); }
    // Nothing if the row was deleted.
    std::optional<std::vector<Property>> row(size_t number) const {
        const Bytes in(file_, "its last row");
        const size_t start = in.at<uint16_t>(8) + number * in.at<uint16_t>(10);
        if (in.at<char>(start) == '*') return std::nullopt;
        std::vector<Property> properties;
        for (const Field& field : fields_)
            properties.push_back(
                {field.name,
                 value_of(field.type, trimmed(in.part(start + field.start, field.length)))});
        return properties;
    }

private:
    struct Field {
        std::string name;
        char type;
        size_t start, length;
    };

    // Text with no declared encoding is UTF-8 if it can be.
    std::string decoded(std::string_view raw) const {
        std::string from(raw), text(4 * raw.size(), '\0');
        if (!is_declared_ && escaped(raw, [](char c) { return std::string(1, c); }) == raw)
            return from;
        char *in = from.data(), *out = text.data();
        size_t in_left = from.size(), out_left = text.size();
        iconv(converter_.get(), &in, &in_left, &out, &out_left);
        return text.substr(0, text.size() - out_left) + from.substr(from.size() - in_left);
    }
    std::string value_of(char type, std::string_view cell) const {
        double real = 0;
        int64_t whole = 0;
        if (cell.empty()) return "null";
        if (type == 'L')
            return contains("YyTt", cell) ? "true" : (contains("NnFf", cell) ? "false" : "null");
        if (type == 'D' && cell.size() == 8)
            return cell == "00000000" ? "null"
                                      : json_text(join(cell.substr(0, 4), '-', cell.substr(4, 2),
                                                       '-', cell.substr(6)));
        if (type != 'N' && type != 'F') return json_text(decoded(cell));
        if (Source::parse(cell, whole) == std::errc()) return join(whole);
        return Source::parse(cell, real) == std::errc() && std::isfinite(real) ? join(real)
                                                                               : "null";
    }

    Source file_;
    bool is_declared_ = false;
    std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
    std::vector<Field> fields_;
};

class ShapefileReader : FeatureBuilder {
public:
    ShapefileReader(const Source& source, const ReadOptions& options)
        : FeatureBuilder(source, options) {}

    Drawing read() {
        const Bytes file(source, "the header");
        if (file.big_endian_at(0) != 9994)
            throw source.error("it does not start as a shapefile does");
        std::optional<DbfTable> table;
        const std::optional<Source> cpg = sidecar_of(source, ".cpg"),
                                    shx = sidecar_of(source, ".shx");
        if (auto dbf = sidecar_of(source, ".dbf"))
            table.emplace(std::move(*dbf), cpg ? std::string(trimmed(cpg->bytes())) : "");
        if (!table)
            drawing.remarks.emplace_back(
                "there is no .dbf beside it, so its features have no properties");
        drawing.crs = crs_beside(source);
        // After an edit the records may be out of order, with old ones between them. The index has
        // those that count.
        const size_t end = 2 * size_t(Bytes(shx ? *shx : source, "the header").big_endian_at(24));
        size_t number = 0;
        for (size_t at = 100; at < end; ++number) {
            const Bytes in(source, "its last record");
            const size_t start = shx ? 2 * size_t(Bytes(*shx, "its last record").big_endian_at(at))
                                     : at,
                         length = 2 * size_t(in.big_endian_at(start + 4));
            at += 8 + (shx ? 0 : length);
            if (table && number == table->size())
                throw source.error(
                    join("it has more shapes than its .dbf has rows, which is ", number));
            const auto properties = table ? table->row(number) : std::vector<Property>();
            if (!properties) continue;
            read_shape({source, in.part(start + 8, length), "the end of a shape"});
            end_feature("", *properties);
        }
        return finish();
    }

private:
    enum Type : uint32_t { point = 1, polyline = 3, polygon = 5, multipoint = 8, multipatch = 31 };
    // A shape's points: x and y in one array, and perhaps z in another.
    struct Coordinates {
        const Bytes& in;
        size_t xy, z; // z is 0 if there is none

        Point point(size_t i) const {
            return {in.at<double>(xy + 16 * i), in.at<double>(xy + 16 * i + 8)};
        }
        double height(size_t i) const {
            const double value = z != 0 ? in.at<double>(z + 8 * i) : missing_height;
            return std::abs(value) < 1e38 ? value : missing_height; // the format's "no data"
        }
    };

    void add(const Coordinates& points, size_t i) {
        const Point p = points.point(i);
        if (!std::isfinite(p.x) || !std::isfinite(p.y))
            throw source.error(
                join("shape ", drawing.feature_count + 1, " has a point that is not finite"));
        add_position(p, points.height(i));
    }
    void read_shape(const Bytes& in) {
        const auto code = in.at<uint32_t>(0);
        const uint32_t type = code == multipatch ? code : code % 10;
        const bool has_z = code / 10 == 1 || code == multipatch;
        if (code == 0) return;
        if (code > multipatch || (type != point && type != polyline && type != polygon &&
                                  type != multipoint && type != multipatch))
            throw source.error(join("the shape type ", code, " is not known"));
        if (type == point) return add({in, 4, has_z ? 20U : 0U}, 0);
        const size_t parts = type == multipoint ? 0 : in.at<uint32_t>(36),
                     count = in.at<uint32_t>(type == multipoint ? 36 : 40);
        const size_t xy = type == multipoint ? 40 : 44 + parts * (type == multipatch ? 8 : 4);
        const Coordinates points{in, xy, has_z ? xy + 16 * count + 16 : 0};
        in.part(xy, 16 * count);
        std::vector<size_t> starts(parts + 1, count);
        for (size_t k = 0; k < parts; ++k) starts[k] = in.at<uint32_t>(44 + 4 * k);
        if (!std::is_sorted(starts.begin(), starts.end()))
            throw source.error(
                join("the parts of shape ", drawing.feature_count + 1, " are out of order"));
        if (type == polygon) return read_polygon(points, starts);
        if (type == multipatch) return read_patches(points, starts);
        if (type == multipoint) add_path(points, 0, count, false);
        for (size_t k = 0; k < parts; ++k)
            end_line(add_path(points, starts[k], starts[k + 1], false));
    }
    // Returns the mark before it. Outer rings are clockwise in this format, so they go backwards.
    uint32_t add_path(const Coordinates& points, size_t from, size_t to, bool backwards) {
        const uint32_t first = mark();
        for (size_t i = from; i < to; ++i) add(points, backwards ? from + to - 1 - i : i);
        return first;
    }
    // The rings come in any order, and their winding tells shells from holes. Some programs ignore
    // that: the largest ring is a shell, and if all wind alike only their nesting is left.
    void read_polygon(const Coordinates& points, const std::vector<size_t>& starts) {
        double least = 0, greatest = 0;
        for (size_t k = 0; k + 1 < starts.size(); ++k) {
            double area = 0;
            for (size_t i = starts[k] + 2; i < starts[k + 1]; ++i)
                area += gcdt::detail::precise_cross(points.point(starts[k]), points.point(i - 1),
                                                    points.point(i))
                            .head;
            least = std::min(least, area), greatest = std::max(greatest, area);
        }
        const Fill fill = least < 0 && greatest > 0 ? Fill::positive : Fill::even_odd;
        for (size_t k = 0; k + 1 < starts.size(); ++k)
            end_ring(add_path(points, starts[k], starts[k + 1],
                              fill != Fill::positive || -least >= greatest),
                     fill);
        end_polygon(fill);
    }
    void read_patches(const Coordinates& points, const std::vector<size_t>& starts) {
        enum Part : uint32_t { strip, fan, outer_ring, inner_ring, first_ring, ring };
        const size_t parts = starts.size() - 1;
        const auto kind = [&](size_t k) { return points.in.at<uint32_t>(44 + 4 * (parts + k)); };
        bool follows_first_ring = false;
        for (size_t k = 0; k < parts; ++k) {
            for (size_t i = starts[k] + 2; i < starts[k + 1] && kind(k) <= fan; ++i) {
                const size_t swap = kind(k) == strip ? (i - starts[k]) % 2 : 0;
                for (const size_t corner :
                     {kind(k) == fan ? starts[k] : i - 2, i - swap, i - 1 + swap})
                    add(points, corner);
                end_ring(mark() - 3, Fill::even_odd);
                end_polygon(Fill::even_odd);
            }
            if (kind(k) != ring) follows_first_ring = kind(k) == first_ring;
            if (kind(k) <= fan) continue;
            end_ring(add_path(points, starts[k], starts[k + 1], true), Fill::even_odd);
            if (k + 1 == parts ||
                !(kind(k + 1) == inner_ring || (kind(k + 1) == ring && follows_first_ring)))
                end_polygon(Fill::even_odd);
        }
    }
};

} // namespace io
