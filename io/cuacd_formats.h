// The formats of cuacd. Include cuacd.cu first.
#pragma once

#include "body.h"
#include "format.h"
#include "glb.h"
#include "gltf.h"
#include "obj.h"
#include "off.h"
#include "ply.h"
#include "preview.h"
#include "stl.h"

namespace io {

using MeshFormats = Formats<Mesh(const Source&), void(Writer&, const HullSet&)>;

inline const MeshFormats& cuacd_formats() {
    const auto read_gltf = [](const Source& in) { return GltfReader(in).read(); };
    // Counted from one of the vertices, the others fit floats exactly.
    const auto write_glb = [](Writer& out, const HullSet& set) {
        GlbWriter(span_of(set.hulls), set.hulls[0].vertices[0]).write(out, set.name, "cuacd");
    };
    static const MeshFormats formats{{
        {".obj", "Wavefront OBJ", read_obj,
         [](Writer& out, const HullSet& set) { write_obj(out, span_of(set.hulls), set.origin); }},
        {".stl", "STL", read_stl, nullptr},
        {".ply", "PLY", [](const Source& in) { return PlyReader(in).read(); }, nullptr},
        {".off", "Geomview OFF", read_off, nullptr},
        {".glb", "binary glTF", read_gltf, write_glb},
        {".gltf", "glTF", read_gltf, nullptr},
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

inline cuacd::Input input_of(const Mesh& mesh) {
    return {mesh.vertices.data(), mesh.vertices.size(), mesh.triangles.data(),
            mesh.triangles.size()};
}

} // namespace io
