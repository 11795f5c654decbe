// What a user should know about a triangulation beyond its figures.
#pragma once

#include "features.h"
#include "triangulation.h"

namespace io {

inline std::string empty_features_of(const Triangulation& mesh) {
    constexpr size_t most_named = 20;
    const std::vector<Feature>& features = mesh.drawing.features;
    if (mesh.drawing.feature_of.empty() || (!mesh.has_regions() && mesh.triangle_count() > 0))
        return "";
    std::vector<bool> has_triangle(features.size());
    for (size_t t = 0; t < mesh.triangle_count(); ++t) {
        if (mesh.feature(t) != nullptr)
            has_triangle[size_t(mesh.feature(t) - features.data())] = true;
    }
    std::string list;
    size_t count = 0;
    for (size_t k = 0; k < features.size(); ++k) {
        if (has_triangle[k] || ++count > most_named) continue;
        const std::string name = json_text(Json::unescape(features[k].name).substr(0, 60));
        list += join(
            count > 1 ? ", " : "", features[k].number, features[k].name.empty() ? "" : ' ' + name,
            features[k].id.empty() || Property::unquoted(features[k].id) == features[k].name
                ? ""
                : " (id " + features[k].id.substr(0, 60) + ')');
    }
    if (count == 0) return "";
    return join("no triangle is in feature ", list,
                count > most_named ? join(" and ", count - most_named, " more") : "",
                " (empty, cut away, or under a later one)");
}

inline std::string shortfall_of(const gcdt::Result& mesh) {
    const gcdt::Shortfall& missed = mesh.shortfall;
    std::string reasons;
    for (const auto& [count, reason] :
         {std::pair(missed.small_input_angle, "at small angles of the input"),
          {missed.unsplit_segment, "at segments that -Y keeps whole"},
          {missed.point_limit, "for want of the points that -S denies"},
          {missed.floor, "left at 30 degrees or more, where refining further would not end"},
          {missed.precision, "too flat for the precision of doubles"}}) {
        if (count > 0) reasons += join(reasons.empty() ? "" : ", ", count, ' ', reason);
    }
    return join(counted(missed.total(), "triangle"), " short of the bounds: ", reasons,
                "; the least angle is at (", mesh.angles.at.x, ", ", mesh.angles.at.y, ')');
}

inline std::vector<std::string> remarks_on(const Triangulation& mesh,
                                           const gcdt::Surface& surface) {
    constexpr size_t most_placed = 5;
    std::vector<std::string> remarks = mesh.drawing.remarks;
    if (std::string empty = empty_features_of(mesh); !empty.empty())
        remarks.push_back(std::move(empty));
    if (surface.mesh.shortfall.total() > 0) remarks.push_back(shortfall_of(surface.mesh));
    if (surface.terrace_points + surface.level_triangles > 0)
        remarks.push_back(join("added ", counted(surface.terrace_points, "point"), " on terraces",
                               surface.level_triangles > 0
                                   ? join("; still level, with no slope to follow: ",
                                          counted(surface.level_triangles, "triangle"))
                                   : ""));
    if (surface.draped > 0) {
        remarks.push_back(join(
            "draped ", counted(surface.draped, "point"), " without a height on the rest",
            surface.draped_outside > 0 ? join("; ", surface.draped_outside,
                                              " beyond them took the height of the nearest edge")
                                       : ""));
    }
    if (surface.in_own_planes > 0)
        remarks.push_back(join("triangulated ",
                               counted(surface.in_own_planes, "vertical or overhanging polygon"),
                               " apart, each in its plane"));
    std::vector<gcdt::Conflict> conflicts = surface.conflicts;
    std::stable_sort(conflicts.begin(), conflicts.end(),
                     [](const auto& a, const auto& b) { return a.high - a.low > b.high - b.low; });
    for (size_t k = 0; k < std::min(conflicts.size(), most_placed); ++k) {
        const auto [at, low, high] = conflicts[k];
        remarks.push_back(join("heights ", low, " and ", high, " meet at (", at.x, ", ", at.y,
                               "), ", float(high - low), " apart"));
    }
    if (!conflicts.empty())
        remarks.push_back(
            join("heights differ at ", counted(conflicts.size(), "place"),
                 "; a polygon keeps its own, and otherwise the lowest point or line counts"));
    return remarks;
}

} // namespace io
