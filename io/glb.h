// glTF output.
#pragma once

#include "gltf_document.h"
#include "writer.h"

namespace io {

// A JSON object, as the texts of its members by their names.
using JsonMembers = std::map<std::string, std::string>;

template <class Texts>
std::string json_array(const Texts& items) {
    std::string text = "[";
    for (const auto& item : items) text += join(text.size() > 1 ? "," : "", item);
    return text + ']';
}
inline std::string json_object(const JsonMembers& members) {
    std::string text = "{";
    for (const auto& [name, value] : members)
        text += join(text.size() > 1 ? ",\"" : "\"", name, "\":", value);
    return text + '}';
}

inline std::string to_base64(std::string_view bytes) {
    std::string text;
    for (size_t at = 0; at < bytes.size(); at += 3) {
        uint32_t bits = 0;
        for (size_t k = at; k < at + 3; ++k)
            bits = bits << 8 | (k < bytes.size() ? uint8_t(bytes[k]) : 0);
        for (size_t k = 0; k < 4; ++k)
            text += at + k <= bytes.size() ? base64_digits[bits >> (18 - 6 * k) & 63] : '=';
    }
    return text;
}

// A document with one buffer.
class GltfWriter {
public:
    JsonMembers root;                                       // but for the tables
    std::map<std::string, std::vector<std::string>> tables; // each entry is an object's text
    std::string data;

    // Returns the entry's number.
    size_t add(const char* table, const JsonMembers& entry) {
        tables[table].push_back(json_object(entry));
        return tables[table].size() - 1;
    }
    // Returns where they start.
    size_t add_bytes(std::string_view bytes) {
        data.resize((data.size() + 3) / 4 * 4);
        data += bytes;
        return data.size() - bytes.size();
    }
    // Positions are floats, so they are counted from `origin`.
    size_t add_mesh(const Object& object, Vec3 origin) {
        std::vector<std::array<float, 3>> positions;
        Extent extent;
        for (const Vec3 v : object.vertices) {
            const Vec3 p = v - origin;
            const auto [x, y, z] =
                positions.emplace_back(std::array{float(p.x), float(p.y), float(p.z)});
            extent.add({x, y, z});
        }
        const size_t points = add("accessors", {{"bufferView", add_view(span_of(positions), 34962)},
                                                {"componentType", "5126"},
                                                {"type", "\"VEC3\""},
                                                {"count", join(positions.size())},
                                                {"min", triple(extent.low)},
                                                {"max", triple(extent.high)}});
        const size_t corners =
            add("accessors", {{"bufferView", add_view(object.triangles, 34963)},
                              {"componentType", "5125"},
                              {"type", "\"SCALAR\""},
                              {"count", join(3 * size_t(object.triangles.size))}});
        const size_t material =
            add("materials",
                {{"pbrMetallicRoughness",
                  join(R"({"metallicFactor":0,"baseColorFactor":[)",
                       colour_text(object.colour.value_or(Colour{204, 204, 204}), ','), ",1]}")}});
        return add("meshes",
                   {{"name", json_text(object.name)},
                    {"primitives", join(R"([{"attributes":{"POSITION":)", points, R"(},"indices":)",
                                        corners, R"(,"material":)", material, "}]")}});
    }
    static JsonMembers node_at(const std::string& name, const Transform& place) {
        JsonMembers node{{"name", json_text(name)}};
        if (!is_unturned(place)) {
            node["matrix"] =
                join('[', xyz_text(place.axes[0], ","), ",0,", xyz_text(place.axes[1], ","), ",0,",
                     xyz_text(place.axes[2], ","), ",0,", xyz_text(place.origin, ","), ",1]");
        } else if (!is_zero(place.origin)) {
            node["translation"] = triple(place.origin);
        }
        return node;
    }

    // As GLB, unless the file's name ends in .gltf.
    void write(Writer& out, const char* generator) {
        const bool is_text = extension_of(out.path()) == ".gltf";
        add_bytes("");
        JsonMembers buffer{{"byteLength", join(data.size())}};
        if (is_text)
            buffer["uri"] = "\"data:application/octet-stream;base64," + to_base64(data) + '"';
        root["buffers"] = '[' + json_object(buffer) + ']';
        for (const auto& [name, entries] : tables)
            if (!entries.empty()) root[name] = json_array(entries);
        // The asset is first, where a later run looks for it.
        const std::string asset = root.count("asset") > 0
                                      ? root.extract("asset").mapped()
                                      : join(R"({"version":"2.0","generator":")", generator, "\"}");
        std::string json = join("{\"asset\":", asset, ',', json_object(root).substr(1));
        if (is_text) return out.put(json, '\n');
        json.resize((json.size() + 3) / 4 * 4, ' ');
        const size_t size = 28 + json.size() + data.size();
        if (size > UINT32_MAX) throw file_error(out.path(), 0, "a GLB holds at most 4 GiB");
        out.put("glTF");
        out.put_bytes(std::array{2U, uint32_t(size), uint32_t(json.size())});
        out.put("JSON", json);
        out.put_bytes(uint32_t(data.size()));
        out.put("BIN", '\0', data);
    }
    void set_scene(const std::vector<size_t>& nodes) {
        root["scene"] = join(add("scenes", {{"nodes", json_array(nodes)}}));
    }

private:
    static std::string triple(Vec3 v) { return '[' + xyz_text(v, ",") + ']'; }
    template <class T>
    std::string add_view(Span<const T> items, int target) {
        const size_t size = items.size * sizeof(T),
                     start = add_bytes({reinterpret_cast<const char*>(items.data), size});
        return join(add("bufferViews", {{"buffer", "0"},
                                        {"byteOffset", join(start)},
                                        {"byteLength", join(size)},
                                        {"target", join(target)}}));
    }
};

} // namespace io
