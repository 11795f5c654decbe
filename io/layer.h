// Features that are polygons, as booleans and Voronoi cells give them, and their formats.
#pragma once

#include "geojson.h"
#include "plan_view.h"

namespace io {

struct Layer {
    gcdt::MultiPolygons shapes;                  // in host memory
    std::function<Feature(uint32_t)> feature_at; // by multipolygon
    std::set<std::string> property_names{};
    std::vector<double> heights{}; // by point of the shapes, or empty
    std::vector<Point> dots{};     // for pictures
    std::string crs{};

    uint32_t polygon_count(uint32_t f) const { return shapes.offsets[f + 1] - shapes.offsets[f]; }
    // Calls visit(first point, end) for each ring of a polygon.
    template <class Visit>
    void for_each_ring(uint32_t polygon, const Visit& visit) const {
        for (uint32_t r = shapes.polygon_offsets[polygon]; r < shapes.polygon_offsets[polygon + 1];
             ++r)
            visit(shapes.ring_offsets[r], shapes.ring_offsets[r + 1]);
    }

    Drawing drawing() const {
        Drawing drawing;
        drawing.domain = Domain::polygons, drawing.attribute_count = size_t(!heights.empty());
        drawing.crs = crs, drawing.property_names = property_names, drawing.dots = dots;
        for (uint32_t f = 0; f < shapes.size(); ++f) {
            drawing.features.push_back(feature_at(f));
            drawing.features.back().number = ++drawing.feature_count;
            for (uint32_t p = shapes.offsets[f]; p < shapes.offsets[f + 1]; ++p) {
                for_each_ring(p,
                              [&](uint32_t first, uint32_t end) { add_ring(drawing, first, end); });
                drawing.fills.push_back(Fill::even_odd), drawing.feature_of.push_back(f);
            }
        }
        return drawing;
    }

private:
    void add_ring(Drawing& drawing, uint32_t first, uint32_t end) const {
        const auto start = uint32_t(drawing.points.size());
        for (uint32_t i = first, number = start; i + 1 < end; ++i, ++number) {
            drawing.points.push_back(shapes.points[i]);
            if (!heights.empty()) drawing.attributes.push_back(heights[i]);
            drawing.segments.push_back({number, i + 2 < end ? number + 1 : start});
            drawing.polygons.push_back(uint32_t(drawing.fills.size()));
        }
    }
};

// GeoJSON and WKT nest the coordinates alike, and differ in their marks.
struct CoordinateMarks {
    const char *open, *close, *open_point, *close_point, *between_numbers, *between_items;
};

// Those of a polygon if the feature has just one, and else those of a multipolygon.
inline void put_coordinates(Writer& out, const Layer& layer, uint32_t f,
                            const CoordinateMarks& marks) {
    const auto put_list = [&](uint32_t first, uint32_t end, const auto& put_item) {
        out.put(marks.open);
        for (uint32_t k = first; k < end; ++k)
            out.put(k > first ? marks.between_items : ""), put_item(k);
        out.put(marks.close);
    };
    const gcdt::MultiPolygons& all = layer.shapes;
    const auto put_point = [&](uint32_t i) {
        out.put(marks.open_point, all.points[i].x, marks.between_numbers, all.points[i].y);
        if (!layer.heights.empty()) out.put(marks.between_numbers, layer.heights[i]);
        out.put(marks.close_point);
    };
    const auto put_ring = [&](uint32_t r) {
        put_list(all.ring_offsets[r], all.ring_offsets[r + 1], put_point);
    };
    const auto put_polygon = [&](uint32_t p) {
        put_list(all.polygon_offsets[p], all.polygon_offsets[p + 1], put_ring);
    };
    layer.polygon_count(f) == 1 ? put_polygon(all.offsets[f])
                                : put_list(all.offsets[f], all.offsets[f + 1], put_polygon);
}

inline void write_layer_geojson(Writer& out, const Layer& layer) {
    open_feature_collection(out, layer.crs);
    out.put_each(layer.shapes.size(), [&](Writer& to, uint32_t f) {
        const Feature feature = layer.feature_at(f);
        to.put(f > 0 ? ",\n" : "\n", R"({"type":"Feature",)");
        if (!feature.id.empty()) to.put(R"("id":)", feature.id, ',');
        to.put(R"("properties":{)", feature.properties, R"(},"geometry":{"type":")",
               layer.polygon_count(f) == 1 ? "" : "Multi", R"(Polygon","coordinates":)");
        put_coordinates(to, layer, f, {"[", "]", "[", "]", ",", ","});
        to.put("}}");
    });
    out.put("\n]}\n");
}

// A line for each feature.
inline void write_layer_wkt(Writer& out, const Layer& layer) {
    if (layer.shapes.size() == 0) out.put("MULTIPOLYGON EMPTY\n");
    out.put_each(layer.shapes.size(), [&](Writer& to, uint32_t f) {
        to.put(layer.polygon_count(f) == 1 ? "" : "MULTI", "POLYGON ",
               layer.heights.empty() ? "" : "Z ");
        layer.polygon_count(f) == 0 ? to.put("EMPTY")
                                    : put_coordinates(to, layer, f, {"(", ")", "", "", " ", ", "});
        to.put('\n');
    });
}

// A path for each feature.
inline void write_layer_svg(Writer& out, const Layer& layer) {
    Drawing frame;
    frame.points.assign(layer.shapes.points.begin(), layer.shapes.points.end());
    frame.dots = layer.dots;
    const View view(frame);
    view.open_svg(out);
    for (uint32_t f = 0; f < layer.shapes.size(); ++f) {
        out.put("<path d=\"");
        for (uint32_t p = layer.shapes.offsets[f]; p < layer.shapes.offsets[f + 1]; ++p) {
            layer.for_each_ring(p, [&](uint32_t first, uint32_t end) {
                view.put_corners(out, &frame.points[first], end - first - 1);
                out.put('Z');
            });
        }
        out.put("\" fill=", View::rgb(pale_colour_of(f)), "/>\n");
    }
    view.close_svg(out);
}

// Null for a format that takes the polygons' triangles.
using LayerWriter = void (*)(Writer&, const Layer&);
inline LayerWriter layer_writer(const std::string& format) {
    if (format == ".geojson" || format == ".json") return write_layer_geojson;
    if (format == ".wkt") return write_layer_wkt;
    return format == ".svg" ? write_layer_svg : nullptr;
}

} // namespace io
