// The formats of gcdt. Include gcdt.cu first.
#pragma once

#include "esri_grid.h"
#include "format.h"
#include "geojson.h"
#include "gmsh.h"
#include "las.h"
#include "plan_view.h"
#include "ply.h"
#include "shapefile.h"
#include "silhouette.h"
#include "surface_files.h"
#include "svg.h"
#include "table.h"
#include "triangle.h"
#include "vtk.h"

namespace io {

// Grids and tables share their extensions.
inline Drawing read_grid_or_table(const Source& source, const ReadOptions& options) {
    return is_esri_grid(source) ? read_esri_grid(source) : TableReader(source, options).read();
}

// A query or a GIS may write a geometry's properties beside it.
inline Drawing read_wkt_file(const Source& source, const ReadOptions& options) {
    TableReader table(source, options);
    return table.has_properties() ? table.read() : WktReader::read(source, options);
}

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
        {".v.node", "Triangle's Voronoi vertices", nullptr,
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_voronoi_node(); }},
        {".v.edge", "Triangle's Voronoi edges", nullptr,
         [](Writer& out, Of mesh) { TriangleWriter(out, mesh).write_voronoi_edge(); }},
        {".csv .tsv .txt .xyz", "a table of points, or with a column of WKT", read_grid_or_table,
         nullptr},
        {".geojson .json", "GeoJSON", [](In in, How how) { return GeoJsonReader(in, how).read(); },
         [](Writer& out, Of mesh) { GeoJsonWriter(out, mesh).write(); }},
        {".geojsonl .geojsons", "GeoJSON, a feature to a line",
         [](In in, How how) { return GeoJsonReader(in, how).read(); }, nullptr},
        {".ndjson .jsonl", "the same", [](In in, How how) { return GeoJsonReader(in, how).read(); },
         nullptr},
        {".wkt", "well-known text", read_wkt_file, write_wkt},
        {".shp", "Esri shapefile", [](In in, How how) { return ShapefileReader(in, how).read(); },
         nullptr},
        {".las", "lidar points", read_las, nullptr},
        {".asc", "Esri grid; as output, see --cell", read_grid_or_table,
         [](Writer& out, Of mesh) { mesh.style.write_terrain_model(out, mesh); }},
        {".msh", "Gmsh 2.2, with physical groups", nullptr, write_gmsh},
        {".obj", "Wavefront OBJ", nullptr, write_grouped_obj},
        {".stl", "STL", nullptr,
         [](Writer& out, Of mesh) { write_stl(out, mesh.surface().object()); }},
        {".glb", "binary glTF", nullptr, write_surface_glb},
        {".off", "Geomview OFF", nullptr,
         [](Writer& out, Of mesh) { write_off(out, mesh.surface()); }},
        {".ply", "binary PLY", nullptr,
         [](Writer& out, Of mesh) { write_ply(out, mesh.surface()); }},
        {".vtk", "legacy VTK", nullptr,
         [](Writer& out, Of mesh) { write_vtk(out, mesh.surface()); }},
        {".svg", "filled shapes, or a picture",
         [](In in, How how) { return svg::Reader(in, how).read(); }, write_svg},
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
    if (starts_with(source.bytes(), "LASF")) return ".las";
    if (starts_with(source.bytes(), std::string_view("\0\0\x27\x0a", 4))) return ".shp";
    Tokens tokens(source, source.text());
    if (tokens.peek() == '{') return ".geojson";
    if (tokens.peek() == '<') return ".svg";
    std::string start = lower_case(source.text().substr(0, 1024));
    start.erase(std::remove_if(start.begin(), start.end(),
                               [](char c) { return is_blank(c) || c == 'z' || c == 'm'; }),
                start.end());
    for (const char* opening : {"point(", "string(", "ring(", "polygon(", "collection(", "tin(",
                                "triangle(", "surface("}) {
        if (contains(start, opening)) return ".wkt";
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

// Formats that other programs convert well are refused with the command that does it.
inline void refuse_with_conversion(const std::string& path, const std::string& format) {
    if (format == ".laz") throw laz_error(path);
    const std::map<std::string, const char*> known = {
        {".gpkg", "GeoPackage"}, {".kml", "KML"}, {".kmz", "KMZ"}, {".dxf", "DXF"}};
    if (known.count(format) == 0) return;
    const bool is_cad = format == ".dxf";
    throw file_error(path, 0,
                     join(known.at(format), " is not read; convert it on the way in",
                          is_cad ? "" : " (of several layers, name one after the file)",
                          ": ogr2ogr -f GeoJSON /vsistdout/ ", shell_word(path), " | gcdt -",
                          is_cad ? " --enclosed --fill evenodd" : "", " -o out.ply"));
}

inline Drawing read_drawing(const Source& source, const std::string& format,
                            const ReadOptions& options = {}) {
    Drawing drawing = gcdt_formats().reader(source, format)(source, options);
    if (!is_one_of(format, {".node", ".poly"})) drawing.base = options.base;
    return drawing;
}

// For --sizes. A size is a column or property of that name, or else what would be the height.
inline gcdt::SizeField read_sizes(const Source& source) {
    const std::string format =
        source.path() == "-" ? guess_format(source) : extension_of(source.path());
    ReadOptions named;
    named.height = "size", named.needs_height = false;
    Drawing drawing = read_drawing(source, format, named);
    if (!drawing.has_named_height) drawing = read_drawing(source, format);
    if (drawing.attribute_count == 0) throw source.error("it has no sizes: give x, y and size");
    std::vector<double> sizes;
    for (size_t i = 0; i < drawing.points.size(); ++i)
        sizes.push_back(drawing.attributes[i * drawing.attribute_count]);
    try {
        return gcdt::SizeField::at_points(std::move(drawing.points), std::move(sizes));
    } catch (const Error& error) {
        throw source.error(error.what());
    }
}

} // namespace io
