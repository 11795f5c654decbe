// Bodies and their hulls as glTF, named as a game engine imports them.
#pragma once

#include "glb.h"
#include "hull_set.h"

namespace io {

class LevelWriter {
public:
    explicit LevelWriter(const HullSet& set) : set_(set) {}

    void write(Writer& out) {
        const bool keeps_input =
            set_.dress.has_visual && set_.source != nullptr && is_gltf(set_.source->path());
        keeps_input ? add_to_input(out.path()) : add_bodies();
        gltf_.write(out, "cuacd");
    }

private:
    std::string hull_name(const HullSet& body, size_t h) const {
        if (set_.dress.engine == Engine::unreal)
            return join("UCX_", body.name, h < 10 ? "_0" : "_", h);
        return body.hulls[h].name + (set_.dress.engine == Engine::godot ? "-convcolonly" : "");
    }
    // Returns their nodes. The meshes are mapped by `within`, and are shared with the body's twins.
    std::vector<size_t> add_hulls(const HullSet& body, const Transform& within, Vec3 origin,
                                  const Transform& place) {
        std::vector<size_t>& meshes =
            meshes_[{body.twin, geo::bit_cast<std::array<double, 12>>(within)}];
        std::vector<size_t> nodes;
        for (size_t h = 0; h < body.hulls.size(); ++h) {
            if (h == meshes.size()) {
                const Mesh hull = placed(body.hulls[h], within);
                meshes.push_back(gltf_.add_mesh({span_of(hull.vertices), span_of(hull.triangles),
                                                 hull_name(body, h), body.hulls[h].colour},
                                                origin));
            }
            JsonMembers node = GltfWriter::node_at(hull_name(body, h), place);
            node["mesh"] = join(meshes[h]);
            nodes.push_back(gltf_.add("nodes", node));
        }
        return nodes;
    }

    // A node for each body, with a child for each hull. Counted from one of the hulls' vertices,
    // the others fit floats exactly, but a scene's bodies keep their pivots where floats allow.
    void add_bodies() {
        std::vector<size_t> roots;
        std::map<uint32_t, size_t> visuals; // by twin
        for (const HullSet& body : set_.members()) {
            const bool keeps_pivot = (!set_.bodies.empty() || set_.dress.has_visual) &&
                                     !body.extent().is_far_for_floats();
            const Vec3 origin = keeps_pivot ? Vec3{} : body.hulls[0].vertices[0];
            JsonMembers node = GltfWriter::node_at(body.name, body.frame.after(shift(origin)));
            node["children"] = json_array(add_hulls(body, {}, origin, {}));
            if (set_.dress.has_visual) {
                if (visuals.count(body.twin) == 0)
                    visuals[body.twin] = gltf_.add_mesh(
                        {body.input.vertices, body.input.triangles, body.name}, origin);
                node["mesh"] = join(visuals[body.twin]);
            }
            roots.push_back(gltf_.add("nodes", node));
        }
        gltf_.set_scene(roots);
    }

    static JsonMembers members_of(const GltfDocument::Fields& fields) {
        JsonMembers members;
        for (const auto& [name, value] : fields) members.emplace(name, value.text());
        return members;
    }
    // The input as it is, with its materials and animations, and with its buffers joined.
    void copy_input(GltfDocument& input, const std::string& output) {
        gltf_.root = members_of(input.root);
        for (const char* table : {"scenes", "nodes", "meshes", "materials", "accessors"}) {
            for (const Json& entry : GltfDocument::list(input.root, table))
                gltf_.tables[table].emplace_back(entry.text());
        }
        std::vector<size_t> starts;
        for (size_t b = 0; b < input.size_of("buffers"); ++b)
            starts.push_back(gltf_.add_bytes(input.buffer(b)));
        for (size_t v = 0; v < input.size_of("bufferViews"); ++v) {
            const GltfDocument::Fields view = input.entry("bufferViews", v);
            JsonMembers moved = members_of(view);
            moved["byteOffset"] =
                join(starts[input.checked("buffers", input.number(view, "buffer"))] +
                     input.number(view, "byteOffset", 0));
            moved["buffer"] = "0";
            gltf_.add("bufferViews", moved);
        }
        for (const Json& entry : GltfDocument::list(input.root, "images")) {
            const GltfDocument::Fields image = entry.members("an image");
            JsonMembers moved = members_of(image);
            const std::string uri =
                image.count("uri") > 0 ? image.at("uri").unescaped("the uri") : ":";
            if (!contains(uri, ":"))
                moved["uri"] = json_text(to_percent(path_from(
                    output, fs::path(input.source.path()).parent_path() / from_percent(uri))));
            gltf_.add("images", moved);
        }
    }
    // Hulls become children of their nodes. Those of skinned meshes and of instances that an
    // extension places stand by themselves.
    void add_to_input(const std::string& output) {
        GltfDocument input(*set_.source);
        copy_input(input, output);
        const auto with_more = [](const GltfDocument::Fields& entry, const char* list,
                                  const std::vector<size_t>& nodes) {
            std::vector<size_t> all;
            for (const Json& node : GltfDocument::list(entry, list))
                all.push_back(node.index("a node"));
            all.insert(all.end(), nodes.begin(), nodes.end());
            JsonMembers members = members_of(entry);
            members[list] = json_array(all);
            return members;
        };
        std::vector<size_t> roots;
        for (const HullSet& body : set_.bodies) {
            const std::vector<size_t> nodes =
                add_hulls(body, body.node == none ? Transform() : body.within_node, {},
                          body.node == none ? body.frame : Transform());
            if (body.node == none) {
                roots.insert(roots.end(), nodes.begin(), nodes.end());
                continue;
            }
            JsonMembers node = with_more(input.entry("nodes", body.node), "children", nodes);
            node["name"] = json_text(body.name);
            gltf_.tables["nodes"][body.node] = json_object(node);
        }
        if (roots.empty() || input.size_of("scenes") == 0) return;
        const size_t scene = input.number(input.root, "scene", 0);
        gltf_.tables["scenes"][scene] =
            json_object(with_more(input.entry("scenes", scene), "nodes", roots));
    }

    const HullSet& set_;
    GltfWriter gltf_;
    std::map<std::pair<uint32_t, std::array<double, 12>>, std::vector<size_t>> meshes_; // of hulls
};

} // namespace io
