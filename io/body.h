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
    for (uint32_t h = 0; h < body.hulls.size(); ++h)
        out.put(R"(      <geom type="mesh" mesh=")", name, "_hull_", h, "\" rgba=\"",
                colour_text(colour_of(h), ' '), " 1\"/>\n");
    out.put("    </body>\n  </worldbody>\n</mujoco>\n");
}

// That of the hulls filled with water, if the unit is the metre.
inline void put_inertial(Writer& out, Span<const Object> hulls) {
    const Vec3 origin = hulls[0].vertices[0];
    double mass = 0;
    Vec3 moment{}, squares{}, products{}; // products are yz, zx, xy
    const auto add_second_moments = [&](Vec3 p, double weight) {
        squares = squares + Vec3{p.x * p.x, p.y * p.y, p.z * p.z} * weight;
        products = products + Vec3{p.y * p.z, p.z * p.x, p.x * p.y} * weight;
    };
    for (const Object& hull : hulls) {
        for (const auto [i, j, k] : hull.triangles) {
            const Vec3 a = hull.vertices[i] - origin, b = hull.vertices[j] - origin,
                       c = hull.vertices[k] - origin;
            const double cone = 1000 * inner(a, outer(b, c)) / 6;
            mass += cone;
            moment = moment + (a + b + c) * (cone / 4);
            for (const Vec3& p : {a, b, c, a + b + c}) add_second_moments(p, cone / 20);
        }
    }
    add_second_moments(moment * (1 / mass), -mass);
    out.put("    <inertial>\n      <origin xyz=\"", xyz_text(origin + moment * (1 / mass)),
            "\"/>\n      <mass value=\"", mass, "\"/>\n      <inertia ixx=\"",
            squares.y + squares.z, "\" iyy=\"", squares.z + squares.x, "\" izz=\"",
            squares.x + squares.y, "\" ixy=\"", -products.z, "\" ixz=\"", -products.y, "\" iyz=\"",
            -products.x, "\"/>\n    </inertial>\n");
}

inline void write_urdf(Writer& out, const HullSet& body) {
    const std::string name = xml_text(body.name);
    const std::string origin =
        is_zero(body.origin) ? "" : join("<origin xyz=\"", xyz_text(body.origin), "\"/>");
    out.put("<?xml version=\"1.0\"?>\n<robot name=\"", name, "\">\n  <link name=\"", name,
            "_link\">\n");
    put_inertial(out, span_of(body.hulls));
    for (const std::string& file : body.files) {
        out.put("    <collision>", origin, "<geometry><mesh filename=\"", xml_text(file),
                "\"/></geometry></collision>\n");
    }
    out.put("  </link>\n</robot>\n");
}

} // namespace io
