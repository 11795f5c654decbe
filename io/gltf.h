// A glTF scene as a viewer first shows it, in the file's own axes: meshes are morphed by their
// default weights, skinned, instanced, and placed by their nodes.
#pragma once

#include "gltf_document.h"

namespace io {

// Scales, turns by the quaternion x, y, z, w, and moves.
inline Transform from_gltf_parts(const double* move, const double* q, const double* scale) {
    return shift({move[0], move[1], move[2]})
        .after(rotation(q[3], {q[0], q[1], q[2]}))
        .after(scaling({scale[0], scale[1], scale[2]}));
}

class GltfReader : GltfDocument {
public:
    explicit GltfReader(const Source& source) : GltfDocument(source), builder_(source) {}

    Mesh read() {
        for (const Json& extension : list(root, "extensionsRequired")) refuse_unknown(extension);
        const std::vector<Placed> scene = find_meshes();
        for (const Placed& placed : scene) count(placed); // a small file can place very many
        for (const Placed& placed : scene) read_node(placed);
        builder_.mesh.up_axis = 'y';
        return builder_.finish();
    }

private:
    static constexpr size_t max_node_depth = 1000;
    // Modes below `triangles` are points and lines.
    enum Mode : size_t { triangles = 4, strip = 5, fan = 6 };

    // A node that has a mesh.
    struct Placed {
        Fields node;
        size_t mesh;
        Transform world;
        uint32_t number = none;
    };

    // Those that only change the looks do no harm.
    static void refuse_unknown(const Json& extension) {
        const std::string_view name = extension.string("an extension");
        for (const char* known : {"KHR_mesh_quantization", "EXT_mesh_gpu_instancing", "_materials_",
                                  "_texture", "_lights_", "_techniques_", "_xmp", "_animation_"}) {
            if (contains(name, known)) return;
        }
        throw extension.error(join(name.substr(0, 60), " is not read; export the mesh without it"));
    }

    // ---- Nodes

    std::vector<double> reals_or(const Fields& node, const char* name, std::vector<double> usual) {
        std::vector<double> given = reals(node, name);
        if (given.empty()) return usual;
        if (given.size() == usual.size()) return given;
        throw node.at(name).error(join(name, " must have ", usual.size(), " numbers"));
    }
    Transform transform_of(const Fields& node) {
        if (node.count("matrix") > 0)
            return from_columns(reals_or(node, "matrix", std::vector<double>(16)).data());
        return from_gltf_parts(reals_or(node, "translation", {0, 0, 0}).data(),
                               reals_or(node, "rotation", {0, 0, 0, 1}).data(),
                               reals_or(node, "scale", {1, 1, 1}).data());
    }
    std::vector<size_t> nodes_in(const Fields& object, const char* name) const {
        std::vector<size_t> nodes;
        for (const Json& node : list(object, name))
            nodes.push_back(checked("nodes", node.index("a node")));
        return nodes;
    }
    // Those that are no other's child.
    std::vector<size_t> root_nodes() const {
        std::vector<bool> is_child(size_of("nodes"));
        for (size_t n = 0; n < is_child.size(); ++n) {
            for (const size_t child : nodes_in(entry("nodes", n), "children"))
                is_child[child] = true;
        }
        std::vector<size_t> roots;
        for (size_t n = 0; n < is_child.size(); ++n) {
            if (!is_child[n]) roots.push_back(n);
        }
        return roots;
    }
    void descend(size_t n, const Transform& parent, size_t depth, std::vector<Placed>& found) {
        if (depth > max_node_depth || ++visits_ > 1000 * size_of("nodes") ||
            visits_ > size_of("nodes") + 1'000'000) {
            throw source.error(
                join("the nodes form a cycle, or nest more than ", max_node_depth, " deep"));
        }
        const Fields node = entry("nodes", n);
        const Transform world = worlds_[n] = parent.after(transform_of(node));
        if (node.count("mesh") > 0)
            found.push_back({node, number(node, "mesh"), world, uint32_t(n)});
        for (const size_t child : nodes_in(node, "children"))
            descend(child, world, depth + 1, found);
    }
    std::vector<Placed> descend_from(const std::vector<size_t>& roots) {
        std::vector<Placed> found;
        visits_ = 0;
        for (const size_t n : roots) descend(n, {}, 0, found);
        return found;
    }
    // Those of the scene. A file with no scene shows all its nodes, and one with no nodes all its
    // meshes. Joints may be outside the scene, so every node is placed first.
    std::vector<Placed> find_meshes() {
        worlds_.resize(size_of("nodes"));
        std::vector<Placed> all = descend_from(root_nodes());
        if (size_of("scenes") > 0)
            return descend_from(nodes_in(entry("scenes", number(root, "scene", 0)), "nodes"));
        if (!all.empty()) return all;
        for (size_t mesh = 0; mesh < size_of("meshes"); ++mesh) all.push_back({{}, mesh, {}});
        return all;
    }

    // ---- Instances and skins

    static Fields instancing_of(const Fields& node) {
        return fields(fields(fields(node, "extensions"), "EXT_mesh_gpu_instancing"), "attributes");
    }
    size_t instance_count(const Fields& node) const {
        const Fields attributes = instancing_of(node);
        return attributes.empty() ? 1 : length_of(attributes.begin()->second.index("an attribute"));
    }
    // Within the node.
    std::vector<Transform> instances_of(const Fields& node) {
        const Fields attributes = instancing_of(node);
        const size_t count = instance_count(node);
        const auto column = [&](const char* name, const std::vector<double>& usual) {
            if (attributes.count(name) > 0)
                return values(number(attributes, name), usual.size(), count);
            std::vector<double> all(count * usual.size());
            for (size_t k = 0; k < all.size(); ++k) all[k] = usual[k % usual.size()];
            return all;
        };
        const std::vector<double> t = column("TRANSLATION", {0, 0, 0}),
                                  q = column("ROTATION", {0, 0, 0, 1}),
                                  s = column("SCALE", {1, 1, 1});
        std::vector<Transform> instances(count);
        for (size_t k = 0; k < count; ++k)
            instances[k] = from_gltf_parts(&t[3 * k], &q[4 * k], &s[3 * k]);
        return instances;
    }
    // By joint: from the mesh to the world.
    std::vector<Transform> joints_of(size_t index) {
        const Fields skin = entry("skins", index);
        std::vector<Transform> joints;
        for (const size_t n : nodes_in(skin, "joints")) joints.push_back(worlds_[n]);
        if (skin.count("inverseBindMatrices") == 0) return joints;
        const std::vector<double> m =
            values(number(skin, "inverseBindMatrices"), 16, joints.size());
        for (size_t j = 0; j < joints.size(); ++j)
            joints[j] = joints[j].after(from_columns(&m[16 * j]));
        return joints;
    }
    // Each vertex goes to the weighted mean of where its joints take it. One with no weight stays
    // with its node.
    void apply_skin(const Fields& attributes, const std::vector<Transform>& joints,
                    const Transform& node, std::vector<Vec3>& points) {
        std::vector<Vec3> sums(points.size());
        std::vector<double> totals(points.size());
        for (int set = 0; attributes.count(join("JOINTS_", set)) > 0; ++set) {
            const std::vector<double> named = values(number(attributes, join("JOINTS_", set)), 4,
                                                     points.size()),
                                      weights = values(number(attributes, join("WEIGHTS_", set)), 4,
                                                       points.size());
            for (size_t k = 0; k < named.size(); ++k) {
                if (!(weights[k] > 0)) continue;
                if (!(named[k] >= 0 && named[k] < double(joints.size())))
                    throw source.error(
                        join("a vertex names joint ", named[k], "; there are ", joints.size()));
                sums[k / 4] = sums[k / 4] + joints[size_t(named[k])](points[k / 4]) * weights[k];
                totals[k / 4] += weights[k];
            }
        }
        for (size_t v = 0; v < points.size(); ++v)
            points[v] = totals[v] > 0 ? sums[v] * (1 / totals[v]) : node(points[v]);
    }

    // ---- Primitives

    std::vector<Fields> primitives_of(size_t mesh) const {
        std::vector<Fields> primitives;
        for (const Json& primitive : list(entry("meshes", mesh), "primitives"))
            primitives.push_back(primitive.members("a primitive"));
        return primitives;
    }
    size_t mode_of(const Fields& primitive) const {
        const bool has_positions = fields(primitive, "attributes").count("POSITION") > 0;
        return has_positions ? number(primitive, "mode", triangles) : 0;
    }
    size_t positions_of(const Fields& primitive) const {
        return number(fields(primitive, "attributes"), "POSITION");
    }
    size_t corner_count(const Fields& primitive) const {
        return length_of(number(primitive, "indices", positions_of(primitive)));
    }
    void count(const Placed& placed) {
        const size_t copies = instance_count(placed.node);
        for (const Fields& primitive : primitives_of(placed.mesh)) {
            builder_.mesh.skipped += size_t(mode_of(primitive) < triangles);
            if (mode_of(primitive) < triangles) continue;
            const size_t corners = std::max<size_t>(corner_count(primitive), 3);
            vertex_count_ += copies * length_of(positions_of(primitive));
            triangle_count_ +=
                copies * (mode_of(primitive) == triangles ? corners / 3 : corners - 2);
            builder_.check_counts(vertex_count_, triangle_count_);
        }
    }

    std::vector<Vec3> morphed_positions(const Fields& primitive,
                                        const std::vector<double>& weights) {
        const size_t count = length_of(positions_of(primitive));
        std::vector<double> xyz = values(positions_of(primitive), 3, count);
        const std::vector<Json> targets = list(primitive, "targets");
        for (size_t t = 0; t < std::min(targets.size(), weights.size()); ++t) {
            const Fields target = targets[t].members("a morph target");
            if (weights[t] == 0 || target.count("POSITION") == 0) continue;
            const std::vector<double> moves = values(number(target, "POSITION"), 3, count);
            for (size_t k = 0; k < xyz.size(); ++k) xyz[k] += weights[t] * moves[k];
        }
        std::vector<Vec3> points(count);
        for (size_t v = 0; v < count; ++v) points[v] = {xyz[3 * v], xyz[3 * v + 1], xyz[3 * v + 2]};
        return points;
    }
    std::vector<Triangle> triangles_of(const Fields& primitive, size_t vertex_count) {
        const size_t mode = mode_of(primitive), count = corner_count(primitive);
        const bool is_indexed = primitive.count("indices") > 0;
        const std::vector<double> indices =
            is_indexed ? values(number(primitive, "indices"), 1, count) : std::vector<double>();
        const auto corner = [&](size_t k) {
            if (!is_indexed) return uint32_t(k);
            if (indices[k] >= 0 && indices[k] < double(vertex_count)) return uint32_t(indices[k]);
            throw source.error(
                join("a primitive names vertex ", indices[k], "; it has ", vertex_count));
        };
        std::vector<Triangle> all;
        for (size_t k = 0; k + 2 < count; k += mode == triangles ? 3 : 1) {
            const auto swapped = size_t(mode == strip && k % 2 == 1);
            all.push_back(
                {corner(mode == fan ? 0 : k), corner(k + 1 + swapped), corner(k + 2 - swapped)});
        }
        return all;
    }
    void add_copy(const std::vector<Vec3>& points, const std::vector<Triangle>& faces,
                  const Transform& world) {
        const int64_t first = builder_.add_placed(points, world);
        const bool is_mirrored = world.mirrors();
        for (const auto [a, b, c] : faces)
            builder_.add_triangle(first + a, first + (is_mirrored ? c : b),
                                  first + (is_mirrored ? b : c));
    }

    // One for each instance. A node with no name has its mesh's.
    void add_nodes(const Placed& placed, bool is_skinned) {
        const Fields named =
            placed.node.count("name") > 0 ? placed.node : entry("meshes", placed.mesh);
        const std::string name =
            named.count("name") > 0 ? named.at("name").unescaped("a name") : "";
        const bool is_plain = !is_skinned && instancing_of(placed.node).empty();
        for (const Transform& instance : instances_of(placed.node))
            builder_.begin_node({name, is_skinned ? instance : placed.world.after(instance),
                                 is_plain ? placed.number : none});
    }
    // A skinned mesh goes where its joints are, and its own node's transform does not count.
    void read_node(const Placed& placed) {
        const Fields& node = placed.node;
        const std::vector<double> weights =
            reals(node.count("weights") > 0 ? node : entry("meshes", placed.mesh), "weights");
        const bool is_skinned = node.count("skin") > 0;
        const size_t first = builder_.mesh.nodes.size();
        for (const Fields& primitive : primitives_of(placed.mesh)) {
            if (mode_of(primitive) < triangles) continue;
            if (builder_.mesh.nodes.size() == first) add_nodes(placed, is_skinned);
            std::vector<Vec3> points = morphed_positions(primitive, weights);
            if (is_skinned)
                apply_skin(fields(primitive, "attributes"), joints_of(number(node, "skin")),
                           placed.world, points);
            const std::vector<Triangle> faces = triangles_of(primitive, points.size());
            for (size_t n = first; n < builder_.mesh.nodes.size(); ++n) {
                builder_.resume_node(uint32_t(n));
                add_copy(points, faces, builder_.mesh.nodes[n].place);
            }
        }
    }

    MeshBuilder builder_;
    std::vector<Transform> worlds_; // by node
    size_t visits_ = 0, vertex_count_ = 0, triangle_count_ = 0;
};

} // namespace io
