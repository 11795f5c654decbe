// USD as text, with the physics schemas that Isaac Sim reads.
#pragma once

#include "hull_set.h"
#include "writer.h"

namespace io {

// With its quotes.
inline std::string usd_text(std::string_view raw) {
    const auto escape = [](char c) {
        return c < ' ' ? "\\" + join(c / 64, c / 8, c % 8)
                       : join(c == '"' || c == '\\' ? "\\" : "", c);
    };
    return '"' + escaped(raw, escape) + '"';
}

// A prim's name is an identifier, so the user's text goes into its display name.
inline std::string usd_identifier(std::string name) {
    std::replace_if(
        name.begin(), name.end(), [](char c) { return c < 0 || std::isalnum(c) == 0; }, '_');
    return name.empty() || std::isdigit(name[0]) != 0 ? '_' + name : name;
}

// Points are floats, so they are counted from `origin`.
inline void put_usd_mesh(Writer& out, const Object& mesh, Vec3 origin) {
    const auto put_list = [&](const char* name, const auto& items, const auto& text_of) {
        out.put("            ", name, " = [");
        for (uint32_t k = 0; k < items.size; ++k) out.put(k == 0 ? "" : ", ", text_of(items[k]));
        out.put("]\n");
    };
    put_list("int[] faceVertexCounts", mesh.triangles, [](Triangle) { return '3'; });
    put_list("int[] faceVertexIndices", mesh.triangles,
             [](Triangle t) { return join(t.a, ", ", t.b, ", ", t.c); });
    put_list("point3f[] points", mesh.vertices,
             [&](Vec3 v) { return '(' + xyz_text(v - origin, ", ") + ')'; });
    out.put("            uniform token subdivisionScheme = \"none\"\n        }\n");
}

inline void put_usd_body(Writer& out, const HullSet& body, const std::string& name, Dress dress) {
    const Vec3 origin = body.extent().is_far_for_floats() ? body.hulls[0].vertices[0] : Vec3{};
    const Transform place = body.frame.after(shift(origin));
    out.put("    def Xform \"", name, "\" (\n        displayName = ", usd_text(body.name),
            "\n        prepend apiSchemas = [", dress.is_free ? "\"PhysicsRigidBodyAPI\", " : "",
            "\"PhysicsMassAPI\"]\n    )\n    {\n        float physics:mass = ", body.inertia.volume,
            "\n        point3f physics:centerOfMass = (",
            xyz_text(body.inertia.centre - origin, ", "),
            ")\n        matrix4d xformOp:transform = (");
    for (const Vec3 axis : place.axes) out.put('(', xyz_text(axis, ", "), ", 0), ");
    out.put('(', xyz_text(place.origin, ", "),
            ", 1))\n        uniform token[] xformOpOrder = [\"xformOp:transform\"]\n");
    if (dress.has_visual) {
        out.put("        def Mesh \"visual\"\n        {\n");
        put_usd_mesh(out, body.input, origin);
    }
    for (size_t h = 0; h < body.hulls.size(); ++h) {
        out.put("        def Mesh \"hull_", h,
                "\" (\n            prepend apiSchemas = [\"PhysicsCollisionAPI\", "
                "\"PhysicsMeshCollisionAPI\"]\n"
                "        )\n        {\n            uniform token physics:approximation = "
                "\"convexHull\"\n",
                dress.has_visual ? "            uniform token purpose = \"guide\"\n" : "");
        put_usd_mesh(out, body.hulls[h], origin);
    }
    out.put("    }\n");
}

inline void write_usda(Writer& out, const HullSet& set) {
    const std::string root = usd_identifier(set.name);
    out.put("#usda 1.0\n(\n    defaultPrim = \"", root,
            "\"\n    metersPerUnit = 1\n    upAxis = \"", set.up == cuacd::Up::y ? 'Y' : 'Z',
            "\"\n)\n\ndef Xform \"", root, "\"\n{\n");
    UniqueNames names;
    for (const HullSet& body : set.members())
        put_usd_body(out, body, names.take(usd_identifier(body.name)), set.dress);
    out.put("}\n");
}

} // namespace io
