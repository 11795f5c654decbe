// A triangulation in the formats of 3D programs, with a group or a node for each region.
#pragma once

#include "glb.h"
#include "obj.h"
#include "stl.h"
#include "triangulation.h"

namespace io {

inline void write_grouped_obj(Writer& out, const Triangulation& mesh) {
    const Mesh surface = mesh.surface();
    const std::vector<std::vector<uint32_t>> regions =
        mesh.has_regions() ? mesh.regions() : decltype(regions)();
    const Object whole{span_of(surface.vertices),
                       regions.size() > 1 ? Span<const Triangle>{} : span_of(surface.triangles)};
    write_obj(out, {&whole, 1});
    for (size_t k = 0; k < regions.size() && regions.size() > 1; ++k) {
        out.put("g ", mesh.region_name(regions[k][0]), '\n');
        for (const uint32_t t : regions[k])
            out.put("f ", surface.triangles[t].a + 1, ' ', surface.triangles[t].b + 1, ' ',
                    surface.triangles[t].c + 1, '\n');
    }
    std::optional<int64_t> group;
    for (const auto [a, b, marker, middle] : surface.edges) {
        if (std::exchange(group, marker) != marker) out.put("g marker_", marker, '\n');
        out.put("l ", a + 1, ' ', b + 1, '\n');
    }
}

// glTF has y up, so heights become y, and north is -z.
inline void write_surface_glb(Writer& out, const Triangulation& mesh) {
    if (mesh.triangle_count() == 0)
        throw file_error(out.path(), 0, "there are no triangles, and glTF needs one");
    std::vector<Mesh> parts;
    std::vector<Object> objects;
    Extent extent;
    const std::vector<std::vector<uint32_t>> regions = mesh.regions();
    std::vector<std::pair<size_t, uint32_t>> seen(
        mesh.drawing.points.size()); // the last part, from 1, and the number there
    parts.reserve(regions.size());
    for (const std::vector<uint32_t>& region : regions) {
        Mesh& part = parts.emplace_back();
        const auto number = [&](uint32_t i) {
            if (seen[i].first == parts.size()) return seen[i].second;
            const Vec3 p = mesh.position(i);
            seen[i] = {parts.size(), uint32_t(part.vertices.size())};
            extent.add(part.vertices.emplace_back(Vec3{p.x, p.z, 0 - p.y}));
            return seen[i].second;
        };
        for (const uint32_t t : region) {
            const auto [a, b, c] = mesh.result.triangles[t];
            part.triangles.push_back({number(a), number(b), number(c)});
        }
        objects.push_back({span_of(part.vertices), span_of(part.triangles),
                           mesh.region_name(region[0]), colour_of(uint32_t(objects.size()))});
    }
    refuse_beyond_floats(out.path(), extent);
    const Vec3 origin = extent.is_far_for_floats() ? extent.centre() : Vec3{};
    GltfWriter gltf;
    std::vector<size_t> children;
    children.reserve(objects.size());
    for (const Object& object : objects)
        children.push_back(gltf.add("nodes", {{"name", json_text(object.name)},
                                              {"mesh", join(gltf.add_mesh(object, origin))}}));
    JsonMembers root = GltfWriter::node_at("mesh", shift(origin));
    root["children"] = json_array(children);
    gltf.set_scene({gltf.add("nodes", root)});
    gltf.write(out, "gcdt");
}

} // namespace io
