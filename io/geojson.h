// GeoJSON.
#pragma once

#include "features.h"
#include "json.h"
#include "triangulation.h"

namespace io {

// RFC 7946. Several objects may follow each other, as in line-delimited files.
class GeoJsonReader : FeatureBuilder {
public:
    explicit GeoJsonReader(const Source& source)
        : FeatureBuilder(source), in_(source, source.text()) {}

    Drawing read() {
        while (in_.peek() != '\0') read_object(Json(in_));
        return finish();
    }

private:
    void read_object(const Json& object) {
        const auto members = object.members("a feature or a geometry");
        const auto member = [&](const char* name) {
            if (members.count(name) == 0)
                throw object.error(join("this object has no \"", name, '"'));
            return members.at(name);
        };
        const std::string type = lower_case(member("type").string("the type"));
        if (type == "featurecollection" || type == "geometrycollection") {
            const char* name = type[0] == 'f' ? "features" : "geometries";
            for (const Json& part : member(name).elements(name)) read_object(part);
        } else if (type == "feature") {
            if (members.count("geometry") > 0) read_object(member("geometry"));
        } else if (const auto kind = kind_of(type)) {
            const Json coordinates = member("coordinates");
            for (const Json& part : kind->second ? coordinates.elements("the coordinates")
                                                 : std::vector{coordinates}) {
                read_part(part, kind->first);
            }
        } else {
            throw object.error(join("the type ", member("type").string("the type").substr(0, 40),
                                    " is not one of GeoJSON's"));
        }
    }
    void read_part(const Json& part, Kind kind) {
        if (kind == Kind::point) return read_position(part);
        for (const Json& path :
             kind == Kind::polygon ? part.elements("a polygon") : std::vector{part}) {
            const uint32_t first = mark();
            for (const Json& position : path.elements("a line or a ring")) read_position(position);
            end_path(first, kind, path.place());
        }
        if (kind == Kind::polygon) end_polygon();
    }
    void read_position(const Json& position) {
        const std::vector<Json> numbers = position.elements("a position");
        if (numbers.empty()) return;
        if (numbers.size() == 1) throw position.error("a position needs x and y");
        add_position({numbers[0].real("x"), numbers[1].real("y")},
                     numbers.size() > 2 ? std::optional(numbers[2].real("z")) : std::nullopt);
    }

    Tokens in_;
};

// One feature for each triangle.
inline void write_geojson(Writer& out, const Triangulation& mesh) {
    out.put(R"({"type":"FeatureCollection","features":[)");
    for (size_t t = 0; t < mesh.triangle_count(); ++t) {
        out.put(t == 0 ? "\n" : ",\n", R"({"type":"Feature","properties":{)");
        if (mesh.has_regions()) out.put(R"("region":)", mesh.region_value(t));
        out.put(R"(},"geometry":{"type":"Polygon","coordinates":[)");
        const auto [a, b, c] = mesh.result.triangles[t];
        const char* opening = "[[";
        for (const uint32_t i : {a, b, c, a}) {
            const Vec3 p = mesh.position(i);
            out.put(std::exchange(opening, "],["), p.x, ',', p.y);
            if (mesh.drawing.attribute_count > 0) out.put(',', p.z);
        }
        out.put("]]]}}");
    }
    out.put("\n]}\n");
}

} // namespace io
