// The formats of cuacd. Include cuacd.cu first.
#pragma once

#include "body.h"
#include "collada.h"
#include "format.h"
#include "gltf.h"
#include "level.h"
#include "obj.h"
#include "off.h"
#include "ply.h"
#include "preview.h"
#include "stl.h"
#include "usd.h"

namespace io {

using MeshFormats = Formats<Mesh(const Source&), void(Writer&, const HullSet&)>;

// For the formats that hold one mesh.
inline Mesh joined_hulls(const HullSet& set) {
    Mesh all;
    for (const Object& hull : set.hulls) all = placed(hull, {}, std::move(all));
    return all;
}

inline const MeshFormats& cuacd_formats() {
    const auto read_gltf = [](const Source& in) { return GltfReader(in).read(); };
    const auto write_gltf = [](Writer& out, const HullSet& set) { LevelWriter(set).write(out); };
    static const MeshFormats formats{{
        {".obj", "Wavefront OBJ", read_obj,
         [](Writer& out, const HullSet& set) { write_obj(out, span_of(set.hulls), set.origin); }},
        {".stl", "STL", read_stl,
         [](Writer& out, const HullSet& set) { write_stl(out, joined_hulls(set).object()); }},
        {".ply", "PLY", [](const Source& in) { return PlyReader(in).read(); },
         [](Writer& out, const HullSet& set) { write_ply(out, joined_hulls(set)); }},
        {".off", "Geomview OFF", read_off,
         [](Writer& out, const HullSet& set) { write_off(out, joined_hulls(set)); }},
        {".glb", "binary glTF", read_gltf, write_gltf},
        {".gltf", "glTF", read_gltf, write_gltf},
        {".dae", "COLLADA", [](const Source& in) { return ColladaReader(in).read(); }, nullptr},
        {".usda", "USD with physics schemas, for Isaac Sim", nullptr, write_usda},
        {".xml .mjcf", "MJCF for MuJoCo, with an OBJ for each hull", nullptr, write_mjcf},
        {".urdf", "URDF, with an OBJ for each hull", nullptr, write_urdf},
        {".png", "a picture of the mesh and its hulls, whole and cut open", nullptr,
         [](Writer& out, const HullSet& set) { Preview(set).write(out); }},
    }};
    return formats;
}

inline Mesh read_mesh(const Source& source) {
    return cuacd_formats().reader(source, extension_of(source.path()))(source);
}

inline cuacd::Up up_of(const Mesh& mesh) {
    return mesh.up_axis == 'y' ? cuacd::Up::y
                               : (mesh.up_axis == 'z' ? cuacd::Up::z : cuacd::Up::unknown);
}

inline Object object_of(const cuacd::Input& mesh) {
    return {{mesh.vertices, uint32_t(mesh.vertex_count)},
            {mesh.triangles, uint32_t(mesh.triangle_count)}};
}

inline cuacd::Input input_of(const Mesh& mesh) {
    return {mesh.vertices.data(), mesh.vertices.size(), mesh.triangles.data(),
            mesh.triangles.size()};
}

} // namespace io
