// One rigid body for a simulator, as MJCF and as URDF.
#pragma once

#include "hull_set.h"
#include "writer.h"
#include "xml.h"

namespace io {

inline std::string xyz_text(Vec3 v) { return join(v.x, ' ', v.y, ' ', v.z); }
inline bool is_zero(Vec3 v) { return v.x == 0 && v.y == 0 && v.z == 0; }

// MuJoCo collides a mesh as one convex hull, so each hull is an asset and a geom of its own.
inline void write_mjcf(Writer& out, const HullSet& body) {
    const std::string name = xml_text(body.unique_name);
    const std::string position =
        is_zero(body.origin) ? "" : join(" pos=\"", xyz_text(body.origin), '"');
    out.put("<mujoco model=\"", xml_text(body.name), "\">\n  <asset>\n");
    for (uint32_t h = 0; h < body.hulls.size(); ++h)
        out.put("    <mesh name=\"", name, "_hull_", h, "\" file=\"", xml_text(body.files[h]),
                "\"/>\n");
    out.put("  </asset>\n  <worldbody>\n    <body name=\"", name, "_body\"", position, ">\n");
    const auto [mass, centre, moments, products] = body.inertia;
    out.put("      <inertial pos=\"", xyz_text(centre - body.origin), "\" mass=\"", mass,
            "\" fullinertia=\"", xyz_text(moments), ' ',
            xyz_text({products.z, products.y, products.x}), "\"/>\n");
    for (uint32_t h = 0; h < body.hulls.size(); ++h)
        out.put(R"(      <geom type="mesh" mesh=")", name, "_hull_", h, "\" rgba=\"",
                colour_text(colour_of(h), ' '), " 1\"/>\n");
    out.put("    </body>\n  </worldbody>\n</mujoco>\n");
}

inline void put_inertial(Writer& out, const cuacd::Inertia& inertia) {
    const auto [mass, centre, moments, products] = inertia;
    out.put("    <inertial>\n      <origin xyz=\"", xyz_text(centre), "\"/>\n      <mass value=\"",
            mass, "\"/>\n      <inertia ixx=\"", moments.x, "\" iyy=\"", moments.y, "\" izz=\"",
            moments.z, "\" ixy=\"", products.z, "\" ixz=\"", products.y, "\" iyz=\"", products.x,
            "\"/>\n    </inertial>\n");
}

inline void write_urdf(Writer& out, const HullSet& body) {
    const std::string name = xml_text(body.name);
    const std::string origin =
        is_zero(body.origin) ? "" : join("<origin xyz=\"", xyz_text(body.origin), "\"/>");
    out.put("<?xml version=\"1.0\"?>\n<robot name=\"", name, "\">\n  <link name=\"", name,
            "_link\">\n");
    put_inertial(out, body.inertia);
    for (const std::string& file : body.files) {
        out.put("    <collision>", origin, "<geometry><mesh filename=\"", xml_text(file),
                "\"/></geometry></collision>\n");
    }
    out.put("  </link>\n</robot>\n");
}

} // namespace io
