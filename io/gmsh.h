// Gmsh's mesh format 2.2, which most solvers read.
#pragma once

#include "triangulation.h"

namespace io {

// The physical groups of one dimension. Their tags are the values themselves if those are all
// positive whole numbers, as Gmsh needs; otherwise they are counted, and only the names have the
// values.
class PhysicalGroups {
public:
    void add(double value, const std::string& name) { groups_.insert({value, {0, name}}); }
    void number() {
        const bool keeps_values =
            std::all_of(groups_.begin(), groups_.end(), [](const auto& group) {
                return group.first >= 1 && group.first <= INT32_MAX &&
                       group.first == std::floor(group.first);
            });
        uint32_t count = 0;
        for (auto& [value, group] : groups_) group.first = keeps_values ? uint32_t(value) : ++count;
    }
    size_t size() const { return groups_.size(); }
    uint32_t tag(double value) const { return groups_.at(value).first; }
    void put_names(Writer& out, int dimension) const {
        for (const auto& [value, group] : groups_)
            out.put(dimension, ' ', group.first, " \"", group.second, "\"\n");
    }

private:
    std::map<double, std::pair<uint32_t, std::string>> groups_;
};

// Regions are physical surfaces, and boundary markers physical curves. It has no unused nodes.
inline void write_gmsh(Writer& out, const Triangulation& mesh) {
    const std::vector<MarkedEdge> edges = mesh.marked_edges(true);
    PhysicalGroups curves, surfaces;
    for (const MarkedEdge& edge : edges)
        curves.add(double(edge.marker), join("marker_", edge.marker));
    for (const std::vector<uint32_t>& group : mesh.regions())
        surfaces.add(mesh.region_value(group[0]), mesh.region_name(group[0]));
    curves.number(), surfaces.number();
    out.put("$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n",
            curves.size() + surfaces.size(), '\n');
    curves.put_names(out, 1), surfaces.put_names(out, 2);

    const std::vector<uint32_t> node = mesh.numbers_of_used_points();
    out.put("$EndPhysicalNames\n$Nodes\n",
            node.size() - size_t(std::count(node.begin(), node.end(), none)), '\n');
    out.put_each(node.size(), [&](Writer& to, uint32_t i) {
        const Vec3 p = mesh.position(i);
        if (node[i] != none) to.put(node[i] + 1, ' ', p.x, ' ', p.y, ' ', p.z, '\n');
    });
    out.put("$EndNodes\n$Elements\n", edges.size() + mesh.triangle_count(), '\n');
    size_t element = 0;
    for (const auto [a, b, marker, middle] : edges) {
        const uint32_t tag = curves.tag(double(marker));
        out.put(++element, middle != none ? " 8 2 " : " 1 2 ", tag, ' ', tag, ' ', node[a] + 1, ' ',
                node[b] + 1);
        middle != none ? out.put(' ', node[middle] + 1, '\n') : out.put('\n');
    }
    out.put_each(mesh.triangle_count(), [&](Writer& to, uint32_t t) {
        const auto [a, b, c] = mesh.result.triangles[t];
        const uint32_t tag = surfaces.tag(mesh.region_value(t));
        to.put(element + t + 1, mesh.style.has_six_nodes ? " 9 2 " : " 2 2 ", tag, ' ', tag, ' ',
               node[a] + 1, ' ', node[b] + 1, ' ', node[c] + 1);
        if (mesh.style.has_six_nodes) {
            const auto [bc, ca, ab] = mesh.middles(t);
            to.put(' ', node[ab] + 1, ' ', node[bc] + 1, ' ', node[ca] + 1);
        }
        to.put('\n');
    });
    out.put("$EndElements\n");
}

} // namespace io
