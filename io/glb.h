// Binary glTF output.
#pragma once

#include "json.h"
#include "mesh.h"
#include "writer.h"

namespace io {

// A root node with a child for each object. Positions are floats, so they are counted from
// `origin`, which becomes the root's translation.
class GlbWriter {
public:
    GlbWriter(Span<const Object> objects, Vec3 origin) : origin_(origin) {
        for (const Object& object : objects) add(object);
    }

    void write(Writer& out, const std::string& name, const char* generator) const {
        std::string json =
            join(R"({"asset":{"version":"2.0","generator":")", generator,
                 R"("},"scene":0,"scenes":[{"nodes":[0]}],"nodes":[{"name":)", json_text(name),
                 R"(,"translation":)", triple(origin_), R"(,"children":[)", children_, "]}", nodes_,
                 R"(],"meshes":[)", meshes_, R"(],"materials":[)", materials_, R"(],"accessors":[)",
                 accessors_, R"(],"bufferViews":[)", views_, R"(],"buffers":[{"byteLength":)",
                 data_.size(), "}]}");
        json.resize((json.size() + 3) / 4 * 4, ' ');
        const size_t size = 28 + json.size() + data_.size();
        if (size > UINT32_MAX) throw file_error(out.path(), 0, "a GLB holds at most 4 GiB");
        out.put("glTF");
        out.put_bytes(std::array{2U, uint32_t(size), uint32_t(json.size())});
        out.put("JSON", json);
        out.put_bytes(uint32_t(data_.size()));
        out.put("BIN", '\0', data_);
    }

private:
    static std::string triple(Vec3 v) { return join('[', v.x, ',', v.y, ',', v.z, ']'); }
    static void add_entry(std::string& table, const std::string& entry) {
        table += table.empty() ? entry : ',' + entry;
    }
    void add_view(const void* bytes, size_t size, int target) {
        add_entry(views_, join(R"({"buffer":0,"byteOffset":)", data_.size(), R"(,"byteLength":)",
                               size, R"(,"target":)", target, '}'));
        data_.append(static_cast<const char*>(bytes), size);
    }

    void add(const Object& object) {
        const uint32_t k = count_++;
        std::vector<std::array<float, 3>> positions;
        Extent extent;
        for (const Vec3 v : object.vertices) {
            const Vec3 p = v - origin_;
            const auto [x, y, z] =
                positions.emplace_back(std::array{float(p.x), float(p.y), float(p.z)});
            extent.add({x, y, z});
        }
        add_view(positions.data(), positions.size() * sizeof positions[0], 34962);
        add_view(object.triangles.data, object.triangles.size * sizeof(Triangle), 34963);
        const std::string name = json_text(object.name);
        add_entry(children_, join(k + 1));
        nodes_ += join(R"(,{"name":)", name, R"(,"mesh":)", k, '}');
        add_entry(meshes_, join(R"({"name":)", name, R"(,"primitives":[{"attributes":{"POSITION":)",
                                2 * k, R"(},"indices":)", 2 * k + 1, R"(,"material":)", k, "}]}"));
        add_entry(materials_,
                  join(R"({"pbrMetallicRoughness":{"metallicFactor":0,"baseColorFactor":[)",
                       colour_text(object.colour.value_or(Colour{204, 204, 204}), ','), ",1]}}"));
        add_entry(accessors_,
                  join(R"({"bufferView":)", 2 * k,
                       R"(,"componentType":5126,"type":"VEC3","count":)", object.vertices.size,
                       R"(,"min":)", triple(extent.low), R"(,"max":)", triple(extent.high), '}'));
        add_entry(accessors_, join(R"({"bufferView":)", 2 * k + 1,
                                   R"(,"componentType":5125,"type":"SCALAR","count":)",
                                   3 * size_t(object.triangles.size), '}'));
    }

    Vec3 origin_;
    uint32_t count_ = 0;
    std::string data_, children_, nodes_, meshes_, materials_, views_, accessors_;
};

} // namespace io
