// GeoJSON.
#pragma once

#include "features.h"
#include "triangulation.h"

namespace io {

// RFC 7946, and the "crs" of 2008. Several objects may follow each other, as in line-delimited
// files.
class GeoJsonReader : FeatureBuilder {
public:
    GeoJsonReader(const Source& source, const ReadOptions& options)
        : FeatureBuilder(source, options) {}

    Drawing read() {
        for (Tokens in(source, source.text()); in.peek() != '\0';) read_object(Json(in), true);
        return finish();
    }

private:
    // A geometry that is in no feature is one by itself.
    void read_object(const Json& object, bool is_feature) {
        const auto members = object.members("a feature or a geometry");
        const auto member = [&](const char* name) {
            if (members.count(name) == 0)
                throw object.error(join("this object has no \"", name, '"'));
            return members.at(name);
        };
        if (members.count("crs") > 0) read_crs(member("crs"));
        const std::string type = lower_case(member("type").string("the type"));
        std::vector<Property> properties;
        if (type == "featurecollection") {
            for (const Json& part : member("features").elements("features"))
                read_object(part, true);
            return;
        }
        if (type == "geometrycollection") {
            for (const Json& part : member("geometries").elements("geometries"))
                read_object(part, false);
        } else if (type == "feature") {
            if (members.count("geometry") > 0) read_object(member("geometry"), false);
            if (members.count("properties") > 0 && member("properties").is_object()) {
                for (const auto& [name, value] : member("properties").parts('{', "", ""))
                    properties.push_back({Json::unescape(name), value.compact_text()});
            }
        } else if (const auto kind = kind_of(type)) {
            Tokens in(source, member("coordinates").text());
            kind->second ? read_array(in, [&] { read_part(in, kind->first); })
                         : read_part(in, kind->first);
        } else {
            throw object.error(join("the type ", member("type").string("the type").substr(0, 40),
                                    " is not one of GeoJSON's"));
        }
        if (is_feature)
            end_feature(members.count("id") > 0 ? member("id").compact_text() : "", properties);
    }
    void read_crs(const Json& crs) {
        if (!crs.is_object()) return void(drawing.crs = crs.unescaped("the crs"));
        const auto members = crs.members("the crs");
        if (members.count("properties") == 0) return;
        const auto properties = members.at("properties").members("the crs's properties");
        if (properties.count("name") > 0)
            drawing.crs = properties.at("name").unescaped("the crs's name");
        if (properties.count("code") > 0)
            drawing.crs = epsg_name(properties.at("code").index("the crs's code"));
    }

    template <class Item>
    static void read_array(Tokens& in, const Item& item) {
        in.expect('[');
        if (!in.take(']')) in.items(']', item);
    }
    void read_path(Tokens& in, Kind kind) {
        const uint32_t first = mark();
        read_array(in, [&] { read_position(in); });
        kind == Kind::line ? end_line(first) : end_ring(first, Fill::shell_less_holes);
    }
    void read_part(Tokens& in, Kind kind) {
        if (kind != Kind::polygon)
            return kind == Kind::point ? read_position(in) : read_path(in, kind);
        read_array(in, [&] { read_path(in, kind); });
        end_polygon(Fill::shell_less_holes);
    }
    void read_position(Tokens& in) {
        std::array<double, 3> xyz{0, 0, missing_height};
        size_t count = 0;
        read_array(in, [&] {
            const char* what = std::array{"x", "y", "z"}[std::min<size_t>(count, 2)];
            const std::string_view word = count < 3 ? in.word() : Json(in).text();
            if (word.empty()) throw in.unexpected(what);
            if (count < 2 || (count == 2 && !is_one_of(word, {"null", "NaN"})))
                xyz[count] = source.number<double>(word, what);
            ++count;
        });
        if (count == 1) throw in.error("a position needs x and y");
        if (count > 0) add_position({xyz[0], xyz[1]}, xyz[2]);
    }
};

inline void open_feature_collection(Writer& out, const std::string& crs) {
    out.put(R"({"type":"FeatureCollection",)");
    if (!crs.empty())
        out.put(R"("crs":{"type":"name","properties":{"name":)", json_text(crs), "}},");
    out.put(R"("features":[)");
}

// One feature for each triangle, and then one for each marked edge.
class GeoJsonWriter {
public:
    GeoJsonWriter(Writer& out, const Triangulation& mesh)
        : out_(out),
          mesh_(mesh),
          region_key_(free_key("region")),
          id_key_(free_key("feature_id")) {}

    void write() {
        open_feature_collection(out_, mesh_.drawing.crs);
        for (size_t t = 0; t < mesh_.triangle_count(); ++t) {
            begin_feature();
            if (mesh_.has_regions()) out_.put(region_key_, mesh_.region_value(t));
            if (const Feature* feature = mesh_.feature(t)) {
                if (!feature->id.empty()) out_.put(',', id_key_, feature->id);
                if (!feature->properties.empty()) out_.put(',', feature->properties);
            }
            const auto [a, b, c] = mesh_.result.triangles[t];
            put_geometry(R"("Polygon","coordinates":[)", {a, b, c, a}, "]");
        }
        for (const MarkedEdge& edge : mesh_.marked_edges(false)) {
            begin_feature();
            out_.put(R"("marker":)", edge.marker);
            put_geometry(R"("LineString","coordinates":)", {edge.a, edge.b}, "");
        }
        out_.put("\n]}\n");
    }

private:
    std::string free_key(const std::string& name) const {
        return json_text(free_name(name, mesh_.drawing.property_names)) + ':';
    }
    void begin_feature() {
        out_.put(std::exchange(separator_, ",\n"), R"({"type":"Feature","properties":{)");
    }
    void put_geometry(const char* before, std::initializer_list<uint32_t> points,
                      const char* after) {
        out_.put(R"(},"geometry":{"type":)", before);
        const char* opening = "[[";
        for (const uint32_t i : points) {
            const Vec3 p = mesh_.position(i);
            out_.put(std::exchange(opening, "],["), p.x, ',', p.y);
            if (mesh_.drawing.attribute_count > 0) out_.put(',', p.z);
        }
        out_.put("]]", after, "}}");
    }

    Writer& out_;
    const Triangulation& mesh_;
    std::string region_key_, id_key_;
    const char* separator_ = "\n";
};

} // namespace io
