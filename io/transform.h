// The ways in which files give a place and a rotation.
#pragma once

#include "text.h"

namespace io {

using geo::Vec3;
using namespace geo::vectors;

inline Transform shift(Vec3 by) { return {Transform().axes, by}; }
inline Transform scaling(Vec3 by) { return {{{{by.x, 0, 0}, {0, by.y, 0}, {0, 0, by.z}}}}; }
inline Vec3 unit(Vec3 v) { return v * (1 / norm(v)); }

// By a quaternion of any length.
inline Transform rotation(double w, Vec3 axis) {
    const double twice = 2 / std::max(inner(axis, axis) + w * w, DBL_MIN);
    Transform whole;
    for (Vec3& way : whole.axes) way = way + outer(axis, outer(axis, way) + way * w) * twice;
    return whole;
}
inline Transform turn_about(Vec3 axis, double radians) {
    if (radians == 0) return {};
    return rotation(std::cos(radians / 2), unit(axis) * std::sin(radians / 2));
}
// The rotation that takes the x axis along `x`, and the y axis towards `y`.
inline Transform turn_to(Vec3 x, Vec3 y) {
    const Vec3 z = unit(outer(x, y));
    return {{unit(x), outer(z, unit(x)), z}};
}
// 16 numbers, column after column.
inline Transform from_columns(const double* m) {
    return {{{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}}}, {m[12], m[13], m[14]}};
}

inline bool is_zero(Vec3 v) { return v.x == 0 && v.y == 0 && v.z == 0; }
inline bool is_unturned(const Transform& place) {
    const auto& [x, y, z] = place.axes;
    return is_zero(x - Vec3{1, 0, 0}) && is_zero(y - Vec3{0, 1, 0}) && is_zero(z - Vec3{0, 0, 1});
}

// Roll, pitch and yaw about the fixed x, y and z. The roll is found with the yaw undone, so it
// makes up for a yaw that is arbitrary, as it is when the pitch is a right angle.
inline Vec3 euler_angles(const Transform& place) {
    const auto& [x, y, z] = place.axes;
    const double yaw = std::atan2(x.y, x.x);
    const Vec3 side{-std::sin(yaw), std::cos(yaw), 0};
    return {std::atan2(-inner(side, z), inner(side, y)), std::atan2(-x.z, std::hypot(x.x, x.y)),
            yaw};
}
inline Transform from_euler_angles(Vec3 angles) {
    return turn_about({0, 0, 1}, angles.z)
        .after(turn_about({0, 1, 0}, angles.y))
        .after(turn_about({1, 0, 0}, angles.x));
}

// With no -0.
inline std::string xyz_text(Vec3 v, const char* between = " ") {
    return join(v.x + 0.0, between, v.y + 0.0, between, v.z + 0.0);
}

} // namespace io
