// The formats of gcdt. Include gcdt.cu first.
#pragma once

#include "format.h"
#include "geojson.h"
#include "obj.h"
#include "plan_view.h"
#include "ply.h"
#include "silhouette.h"
#include "table.h"
#include "triangle.h"
#include "vtk.h"
#include "wkt.h"

namespace io {

struct ReadOptions {
    std::vector<size_t>
        columns{};     // of x, y and perhaps z in a table, from 0; or else it shows which
    uint32_t base = 1; // the number of the first point, unless the file has its own
};

using DrawingFormats =
    Formats<Drawing(const Source&, const ReadOptions&), void(Writer&, const Triangulation&)>;

inline const DrawingFormats& gcdt_formats() {
    using In = const Source&;
    using How = const ReadOptions&;
    using Of = const Triangulation&;
    static const DrawingFormats formats{{
        {".node", "Triangle's points",
         [](In in, How how) { return TriangleReader(in, how.base).read_node(); },
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_node(); }},
        {".poly", "Triangle's segments, holes and regions",
         [](In in, How how) { return TriangleReader(in, how.base).read_poly(); },
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_poly(); }},
        {".ele", "Triangle's triangles", nullptr,
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_ele(); }},
        {".neigh", "Triangle's neighbours", nullptr,
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_neigh(); }},
        {".edge", "Triangle's edges", nullptr,
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_edge(); }},
        {".csv .tsv .txt .xyz", "a table of points",
         [](In in, How how) { return TableReader(in, how.columns).read(); }, nullptr},
        {".geojson .json", "GeoJSON", [](In in, How) { return GeoJsonReader(in).read(); },
         write_geojson},
        {".wkt", "well-known text", [](In in, How) { return WktReader(in).read(); }, nullptr},
        {".obj", "Wavefront OBJ", nullptr,
         [](Writer& out, Of mesh) {
             write_obj(out, span_of(std::vector{mesh.surface().object()}));
         }},
        {".off", "Geomview OFF", nullptr,
         [](Writer& out, Of mesh) { write_off(out, mesh.surface()); }},
        {".ply", "binary PLY", nullptr,
         [](Writer& out, Of mesh) { write_ply(out, mesh.surface()); }},
        {".vtk", "legacy VTK", nullptr,
         [](Writer& out, Of mesh) { write_vtk(out, mesh.surface()); }},
        {".svg", "a picture", nullptr, write_svg},
        {".png", "a shape to trace, or a picture", [](In in, How) { return read_silhouette(in); },
         write_png},
        {".jpg .jpeg", "a shape to trace", [](In in, How) { return read_silhouette(in); }, nullptr},
    }};
    return formats;
}

// For standard input, which has no extension.
inline std::string guess_format(const Source& source) {
    if (source.bytes().substr(0, 4) == "\x89PNG" || source.bytes().substr(0, 2) == "\xff\xd8")
        return ".png";
    Tokens tokens(source, source.text());
    if (tokens.peek() == '{') return ".geojson";
    std::string start = lower_case(source.text().substr(0, 256));
    start.erase(std::remove_if(start.begin(), start.end(),
                               [](char c) { return is_blank(c) || c == 'z' || c == 'm'; }),
                start.end());
    for (const char* opening : {"point(", "linestring(", "polygon(", "collection("}) {
        if (start.find(opening) != std::string::npos) return ".wkt";
    }
    // Triangle's files have a header "count 2 ...", and then rows that are numbered in order.
    Scanner in(source);
    size_t count = 0, first = 0, number = 0;
    const auto next_number = [&](size_t& value) {
        return TriangleReader::next_row(in) && Source::parse(in.field(""), value) == std::errc();
    };
    if (!next_number(count) || count == 0 || (in.fields_left() > 0 && in.peek() != "2"))
        return ".csv";
    for (size_t row = 0; row < count; ++row) {
        if (!next_number(number)) return row >= 2 && in.rest().empty() ? ".node" : ".csv";
        if (row == 0) first = number;
        if (first > 1 || number != first + row || in.fields_left() < 2)
            return row >= 2 ? ".node" : ".csv";
    }
    return TriangleReader::next_row(in) ? ".poly" : ".node";
}

inline Drawing read_drawing(const Source& source, const std::string& format,
                            const ReadOptions& options = {}) {
    Drawing drawing = gcdt_formats().reader(source, format)(source, options);
    if (!is_one_of(format, {".node", ".poly"})) drawing.base = options.base;
    return drawing;
}

} // namespace io
