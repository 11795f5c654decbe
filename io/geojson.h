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
        for (Tokens in(source, source.text()); in.peek() != '\0';) read_object(in, true);
        return finish();
    }

private:
    // The member of an object that holds its parts, by type.
    struct Type {
        std::string_view content;
        std::optional<std::pair<Kind, bool>> kind{}; // of a geometry that has coordinates
    };
    const Type& type_of(const Json& value, const char* object) {
        const std::string_view name = value.string("the type");
        if (const auto known = types_.find(name); known != types_.end()) return known->second;
        const std::string lower = lower_case(name);
        Type type{"coordinates", kind_of(lower)};
        if (lower == "featurecollection") type.content = "features";
        if (lower == "geometrycollection") type.content = "geometries";
        if (lower == "feature") type.content = "geometry";
        if (type.content == "coordinates" && !type.kind)
            throw source.error(join("the type ", name.substr(0, 40), " is not one of GeoJSON's"),
                               object);
        return types_[name] = type;
    }

    // A geometry that is in no feature is one by itself. The parts are read as they come, unless
    // they stand before the type. A member that is null counts as absent.
    void read_object(Tokens& in, bool is_feature) {
        if (in.peek() != '{') throw Json(in).error("a feature or a geometry must be an object");
        const char* start = in.place();
        const Type* type = nullptr;
        bool has_content = false;
        std::optional<Json> id, properties;
        Json::Members early;
        const auto take_content = [&](Tokens& from) {
            if (std::exchange(has_content, true))
                throw from.error(join("this object has a second \"", type->content, '"'));
            read_content(from, *type);
        };
        Json::for_each_member(in, [&](std::string_view name) {
            if (type != nullptr && name == type->content && in.peek() != 'n')
                return take_content(in);
            const Json value(in);
            if (value.text() == "null") return;
            if (name == "type") {
                if (const Type* before = std::exchange(type, &type_of(value, start));
                    before != nullptr && before != type)
                    throw value.error("this object has a second type");
            } else if (name == "id" || name == "properties") {
                (name == "id" ? id : properties) = value;
            } else if (name == "crs") {
                read_crs(value);
            } else if (type == nullptr || name == type->content) {
                early.emplace_back(name, value);
            }
        });
        if (type == nullptr) throw source.error("this object has no \"type\"", start);
        for (const auto& [name, value] : early) {
            if (Tokens own(source, value.text()); name == type->content) take_content(own);
        }
        if (!has_content && type->content != "geometry")
            throw source.error(join("this object has no \"", type->content, '"'), start);
        if (!is_feature || type->content == "features") return;
        properties_.clear();
        if (properties && properties->is_object() && type->content == "geometry") {
            Tokens own(source, properties->text());
            Json::for_each_member(own, [&](std::string_view name) {
                properties_.push_back({Json::unescape(name), Json(own, true).compact_text()});
            });
        }
        end_feature(id ? id->compact_text() : "", properties_);
    }
    void read_content(Tokens& in, const Type& type) {
        if (type.kind) {
            const auto read_one = [&] { read_part(in, type.kind->first); };
            return type.kind->second ? read_array(in, read_one) : read_one();
        }
        if (type.content == "geometry") return read_object(in, false);
        if (in.peek() != '[') throw Json(in).error(join(type.content, " must be an array"));
        read_array(in, [&] { read_object(in, type.content == "features"); });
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

    std::map<std::string_view, Type> types_; // as the file spells them
    std::vector<Property> properties_;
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
        out_.put_each(mesh_.triangle_count(), [&](Writer& to, uint32_t t) {
            begin_feature(to, t == 0);
            if (mesh_.has_regions()) to.put(region_key_, mesh_.region_value(t));
            if (const Feature* feature = mesh_.feature(t)) {
                if (!feature->id.empty()) to.put(',', id_key_, feature->id);
                if (!feature->properties.empty()) to.put(',', feature->properties);
            }
            const auto [a, b, c] = mesh_.result.triangles[t];
            put_geometry(to, R"("Polygon","coordinates":[)", {a, b, c, a}, "]");
        });
        bool is_first = mesh_.triangle_count() == 0;
        for (const MarkedEdge& edge : mesh_.marked_edges(false)) {
            begin_feature(out_, std::exchange(is_first, false));
            out_.put(R"("marker":)", edge.marker);
            put_geometry(out_, R"("LineString","coordinates":)", {edge.a, edge.b}, "");
        }
        out_.put("\n]}\n");
    }

private:
    std::string free_key(const std::string& name) const {
        return json_text(free_name(name, mesh_.drawing.property_names)) + ':';
    }
    static void begin_feature(Writer& to, bool is_first) {
        to.put(is_first ? "\n" : ",\n", R"({"type":"Feature","properties":{)");
    }
    void put_geometry(Writer& to, const char* before, std::initializer_list<uint32_t> points,
                      const char* after) const {
        to.put(R"(},"geometry":{"type":)", before);
        const char* opening = "[[";
        for (const uint32_t i : points) {
            const Vec3 p = mesh_.position(i);
            to.put(std::exchange(opening, "],["), p.x, ',', p.y);
            if (mesh_.drawing.attribute_count > 0) to.put(',', p.z);
        }
        to.put("]]", after, "}}");
    }

    Writer& out_;
    const Triangulation& mesh_;
    std::string region_key_, id_key_;
};

} // namespace io
