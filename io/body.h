// One rigid body for a simulator, as MJCF and as URDF.
#pragma once

#include "hull_set.h"
#include "writer.h"
#include "xml.h"

namespace io {

inline std::string xyz_text(Vec3 v) { return join(v.x, ' ', v.y, ' ', v.z); }
inline bool is_zero(Vec3 v) { return v.x == 0 && v.y == 0 && v.z == 0; }

// MuJoCo's sizes are halves, as ours are, and it takes a rotation as its first two axes.
inline std::string mjcf_primitive(const cuacd::Primitive& shape, Vec3 origin) {
    constexpr const char* types[] = {"mesh", "box", "sphere", "capsule", "cylinder"};
    const Vec3 half = shape.half_size;
    const std::string place = join("type=\"", types[size_t(shape.shape)], "\" pos=\"",
                                   xyz_text(shape.centre - origin), "\" size=\"");
    if (shape.shape == cuacd::Shape::sphere) return join(place, half.x, '"');
    return join(place,
                shape.shape == cuacd::Shape::box ? xyz_text(half) : join(half.x, ' ', half.z),
                "\" xyaxes=\"", xyz_text(shape.axes[0]), ' ', xyz_text(shape.axes[1]), '"');
}

// MuJoCo collides a mesh as one convex hull, so each hull is an asset and a geom of its own.
inline void write_mjcf(Writer& out, const HullSet& body) {
    const std::string name = xml_text(body.unique_name);
    const std::string position =
        is_zero(body.origin) ? "" : join(" pos=\"", xyz_text(body.origin), '"');
    out.put("<mujoco model=\"", xml_text(body.name), "\">\n  <asset>\n");
    for (uint32_t h = 0; h < body.hulls.size(); ++h) {
        if (body.shape(h) != cuacd::Shape::hull) continue;
        out.put("    <mesh name=\"", name, "_hull_", h, "\" file=\"", xml_text(body.files[h]),
                "\"/>\n");
    }
    out.put("  </asset>\n  <worldbody>\n    <body name=\"", name, "_body\"", position, ">\n");
    const auto [mass, centre, moments, products] = body.inertia;
    out.put("      <inertial pos=\"", xyz_text(centre - body.origin), "\" mass=\"", mass,
            "\" fullinertia=\"", xyz_text(moments), ' ',
            xyz_text({products.z, products.y, products.x}), "\"/>\n");
    for (uint32_t h = 0; h < body.hulls.size(); ++h) {
        const std::string shape = body.shape(h) == cuacd::Shape::hull
                                      ? join(R"(type="mesh" mesh=")", name, "_hull_", h, '"')
                                      : mjcf_primitive(body.primitives[h], body.origin);
        out.put("      <geom ", shape, " rgba=\"", colour_text(colour_of(h), ' '), " 1\"/>\n");
    }
    out.put("    </body>\n  </worldbody>\n</mujoco>\n");
}

inline void put_inertial(Writer& out, const cuacd::Inertia& inertia) {
    const auto [mass, centre, moments, products] = inertia;
    out.put("    <inertial>\n      <origin xyz=\"", xyz_text(centre), "\"/>\n      <mass value=\"",
            mass, "\"/>\n      <inertia ixx=\"", moments.x, "\" iyy=\"", moments.y, "\" izz=\"",
            moments.z, "\" ixy=\"", products.z, "\" ixz=\"", products.y, "\" iyz=\"", products.x,
            "\"/>\n    </inertial>\n");
}

// Roll, pitch and yaw about the fixed x, y and z. The roll is found with the yaw undone, so it
// makes up for a yaw that is arbitrary, as it is when the pitch is a right angle.
inline Vec3 euler_angles(const Vec3 (&axes)[3]) {
    const double yaw = std::atan2(axes[0].y, axes[0].x);
    const Vec3 side{-std::sin(yaw), std::cos(yaw), 0};
    return Vec3{std::atan2(-inner(side, axes[2]), inner(side, axes[1])),
                std::atan2(-axes[0].z, std::hypot(axes[0].x, axes[0].y)), yaw} +
           Vec3{}; // no -0
}

// URDF has no capsule, but a cylinder with a sphere on each end is one.
inline void put_urdf_primitive(Writer& out, const cuacd::Primitive& shape) {
    const Vec3 half = shape.half_size;
    const auto put = [&](Vec3 centre, const std::string& geometry) {
        out.put("    <collision><origin xyz=\"", xyz_text(centre), "\" rpy=\"",
                xyz_text(euler_angles(shape.axes)), "\"/><geometry><", geometry,
                "\"/></geometry></collision>\n");
    };
    const std::string sphere = join("sphere radius=\"", half.x);
    if (shape.shape == cuacd::Shape::box)
        return put(shape.centre, "box size=\"" + xyz_text(half * 2));
    if (shape.shape == cuacd::Shape::sphere) return put(shape.centre, sphere);
    put(shape.centre, join("cylinder radius=\"", half.x, "\" length=\"", 2 * half.z));
    if (shape.shape == cuacd::Shape::cylinder) return;
    for (const double end : {-half.z, half.z}) put(shape.centre + shape.axes[2] * end, sphere);
}

inline void write_urdf(Writer& out, const HullSet& body) {
    const std::string name = xml_text(body.name);
    const std::string origin =
        is_zero(body.origin) ? "" : join("<origin xyz=\"", xyz_text(body.origin), "\"/>");
    out.put("<?xml version=\"1.0\"?>\n<robot name=\"", name, "\">\n  <link name=\"", name,
            "_link\">\n");
    put_inertial(out, body.inertia);
    for (size_t h = 0; h < body.hulls.size(); ++h) {
        if (body.shape(h) != cuacd::Shape::hull) {
            put_urdf_primitive(out, body.primitives[h]);
            continue;
        }
        out.put("    <collision>", origin, "<geometry><mesh filename=\"", xml_text(body.files[h]),
                "\"/></geometry></collision>\n");
    }
    out.put("  </link>\n</robot>\n");
}

} // namespace io
