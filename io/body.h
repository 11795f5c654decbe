// Rigid bodies for a simulator, as MJCF and as URDF.
#pragma once

#include "hull_set.h"
#include "writer.h"
#include "xml.h"

namespace io {

// Simulators have a "world" of their own.
inline std::string body_name(const HullSet& scene, const HullSet& body) {
    return body.name == "world" ? scene.unique_name + "_world" : body.name;
}

// MuJoCo takes a rotation as its first two axes.
inline std::string mjcf_pose(const Transform& place) {
    return (is_zero(place.origin) ? "" : attribute("pos", xyz_text(place.origin))) +
           (is_unturned(place)
                ? ""
                : attribute("xyaxes", xyz_text(place.axes[0]) + ' ' + xyz_text(place.axes[1])));
}

// The attributes of a geom. MuJoCo's sizes are halves, as ours are.
inline std::string mjcf_primitive(const cuacd::Primitive& shape, const Transform& parent) {
    constexpr const char* types[] = {"mesh", "box", "sphere", "capsule", "cylinder"};
    const Vec3 half = shape.half_size;
    const Transform place = parent.after(frame_of(shape));
    const std::string start =
        attribute("type", types[size_t(shape.shape)]) + attribute("pos", xyz_text(place.origin));
    if (shape.shape == cuacd::Shape::sphere) return start + attribute("size", join(half.x));
    return start +
           attribute("size", shape.shape == cuacd::Shape::box ? xyz_text(half)
                                                              : join(half.x, ' ', half.z)) +
           attribute("xyaxes", xyz_text(place.axes[0]) + ' ' + xyz_text(place.axes[1]));
}

// `owner` names its meshes.
inline void put_mjcf_body(Writer& out, const HullSet& body, const std::string& owner, Dress dress) {
    out.put("    <body", attribute("name", body.unique_name),
            mjcf_pose(body.frame.after(shift(body.origin))), ">\n");
    if (dress.is_free) out.put("      <freejoint/>\n");
    const auto [mass, centre, moments, products] = body.inertia;
    out.put("      <inertial pos=\"", xyz_text(centre - body.origin), "\" mass=\"", mass,
            "\" fullinertia=\"", xyz_text(moments), ' ',
            xyz_text({products.z, products.y, products.x}), "\"/>\n");
    if (dress.has_visual)
        out.put(R"(      <geom type="mesh")", attribute("mesh", owner + "_visual"),
                " contype=\"0\" conaffinity=\"0\" group=\"2\"/>\n");
    for (uint32_t h = 0; h < body.hulls.size(); ++h) {
        const std::string shape =
            body.shape(h) == cuacd::Shape::hull
                ? R"( type="mesh")" + attribute("mesh", join(owner, "_hull_", h))
                : mjcf_primitive(body.primitives[h], shift(body.origin * -1));
        out.put("      <geom", shape, dress.has_visual ? " group=\"3\"" : "", " rgba=\"",
                colour_text(colour_of(h), ' '), " 1\"/>\n");
    }
    out.put("    </body>\n");
}

// MuJoCo collides a mesh as one convex hull, so each hull is an asset and a geom of its own.
inline void write_mjcf(Writer& out, const HullSet& set) {
    const auto owner_of = [&](const HullSet& body) {
        return join(set.unique_name, set.bodies.empty() ? "" : join('_', body.twin));
    };
    out.put("<mujoco", attribute("model", set.name), ">\n  <asset>\n");
    for (uint32_t b = 0; b < set.members().size; ++b) {
        const HullSet& body = set.members()[b];
        if (body.twin != b) continue;
        if (set.dress.has_visual)
            out.put("    <mesh", attribute("name", owner_of(body) + "_visual"),
                    attribute("file", body.visual_file), " inertia=\"shell\"/>\n");
        for (uint32_t h = 0; h < body.hulls.size(); ++h) {
            if (body.shape(h) != cuacd::Shape::hull) continue;
            out.put("    <mesh", attribute("name", join(owner_of(body), "_hull_", h)),
                    attribute("file", body.files[h]), "/>\n");
        }
    }
    out.put("  </asset>\n  <worldbody>\n");
    for (HullSet body : set.members()) {
        body.unique_name = set.bodies.empty() ? set.unique_name + "_body" : body_name(set, body);
        put_mjcf_body(out, body, owner_of(body), set.dress);
    }
    out.put("  </worldbody>\n</mujoco>\n");
}

inline std::string urdf_inertial(const cuacd::Inertia& inertia) {
    const auto [mass, centre, moments, products] = inertia;
    return join("<inertial>\n      <origin xyz=\"", xyz_text(centre), "\"/>\n      <mass value=\"",
                mass, "\"/>\n      <inertia ixx=\"", moments.x, "\" iyy=\"", moments.y, "\" izz=\"",
                moments.z, "\" ixy=\"", products.z, "\" ixz=\"", products.y, "\" iyz=\"",
                products.x, "\"/>\n    </inertial>");
}

inline std::string urdf_origin(const Transform& place) {
    if (is_unturned(place) && is_zero(place.origin)) return "";
    return join("<origin", attribute("xyz", xyz_text(place.origin)),
                is_unturned(place) ? "" : attribute("rpy", xyz_text(euler_angles(place))), "/>");
}
inline std::string urdf_mesh(const std::string& file) {
    return "<geometry><mesh" + attribute("filename", file) + "/></geometry>";
}

// The origin and the geometry of each collision. URDF has no capsule, but a cylinder with a sphere
// on each end is one.
inline std::vector<std::string> urdf_primitive(const cuacd::Primitive& shape,
                                               const Transform& parent) {
    const Vec3 half = shape.half_size;
    const auto at = [&](double z, const std::string& geometry) {
        return join(urdf_origin(parent.after(frame_of(shape)).after(shift({0, 0, z}))),
                    "<geometry><", geometry, "\"/></geometry>");
    };
    const std::string sphere = join("sphere radius=\"", half.x),
                      cylinder = join("cylinder radius=\"", half.x, "\" length=\"", 2 * half.z);
    if (shape.shape == cuacd::Shape::box) return {at(0, "box size=\"" + xyz_text(half * 2))};
    if (shape.shape == cuacd::Shape::sphere) return {at(0, sphere)};
    if (shape.shape == cuacd::Shape::cylinder) return {at(0, cylinder)};
    return {at(0, cylinder), at(-half.z, sphere), at(half.z, sphere)};
}

// The bodies of a scene are fixed to one more link.
inline void write_urdf(Writer& out, const HullSet& set) {
    out.put("<?xml version=\"1.0\"?>\n<robot", attribute("name", set.name), ">\n");
    if (!set.bodies.empty()) out.put("  <link", attribute("name", set.unique_name), "/>\n");
    for (const HullSet& body : set.members()) {
        const std::string name = set.bodies.empty() ? body.name + "_link" : body_name(set, body),
                          origin = urdf_origin(shift(body.origin));
        out.put("  <link", attribute("name", name), ">\n    ", urdf_inertial(body.inertia), '\n');
        if (set.dress.has_visual)
            out.put("    <visual>", origin, urdf_mesh(body.visual_file), "</visual>\n");
        for (size_t h = 0; h < body.hulls.size(); ++h) {
            for (const std::string& shape : body.shape(h) == cuacd::Shape::hull
                                                ? std::vector{origin + urdf_mesh(body.files[h])}
                                                : urdf_primitive(body.primitives[h], {}))
                out.put("    <collision>", shape, "</collision>\n");
        }
        out.put("  </link>\n");
        if (set.bodies.empty()) continue;
        out.put("  <joint", attribute("name", name), R"( type="fixed"><parent)",
                attribute("link", set.unique_name), "/><child", attribute("link", name), "/>",
                urdf_origin(body.frame), "</joint>\n");
    }
    out.put("</robot>\n");
}

} // namespace io
