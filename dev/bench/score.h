// Scores any tool's hulls against the mesh. It sees nothing else, and shares no logic with the
// search. Include cuacd.cu first.
//
// The solid is what a flood from outside cannot reach, on a grid of voxels. The concavity is the
// greater of the two errors of the hulls' union: how far its outside is from the mesh, and how far
// the mesh's visible surface is from that outside. Both are sampled, a voxel apart.
#pragma once

#include "../shapes/meshes.h"

namespace bench::acd {

using namespace cuacd::checking;
using cuacd::Vertex;

struct Score {
    double parts = 0, concavity = 0;
    double coverage = 0;     // the share of the surface within 0.001 of a hull
    double added_volume = 0; // as a share of the solid's
    double vertices = 0;     // of the mean hull
    double seconds = 0;
};

// Centred, with a longest side of 2.
inline shapes::Mesh normalised(shapes::Mesh mesh) {
    const Tree tree(soup_of(mesh.input()));
    const Vertex side = tree.high() - tree.low();
    for (Vertex& v : mesh.vertices)
        v = (v - tree.low() - side * 0.5) * (2 / std::max({side.x, side.y, side.z}));
    return mesh;
}

// Calls visit(point) on rows of points over each triangle, at most `spacing` apart.
template <class Visit>
void sample(const Soup& soup, double spacing, const Visit& visit) {
    for (Facet f : soup) {
        while (norm(f[1] - f[2]) > std::min(norm(f[0] - f[1]), norm(f[0] - f[2])))
            std::rotate(f.begin(), f.begin() + 1, f.end());
        const int rows = int(std::max(norm(f[1] - f[0]), norm(f[2] - f[0])) / spacing) + 1;
        for (int row = 0; row < rows; ++row) {
            const double out = (row + 0.67) / rows;
            const int count = int(norm(f[2] - f[1]) * out / spacing) + 1;
            for (int k = 0; k < count; ++k)
                visit(f[0] + (f[1] - f[0] + (f[2] - f[1]) * ((k + 0.5) / count)) * out);
        }
    }
}

class Hull {
public:
    Tree tree;
    double outward; // -1 if its faces look inward

    explicit Hull(const cuacd::Input& mesh)
        : tree(soup_of(mesh)), outward(volume(tree.soup()) < 0 ? -1 : 1) {
        for (const Facet& f : tree.soup()) {
            const Vertex normal = area_vector(f) * (outward / norm(area_vector(f)));
            const auto is_above = [&](Vertex v) { return !(inner(normal, v - f[0]) < 1e-4); };
            // The normal of a sliver can be far off.
            if (std::none_of(mesh.vertices, mesh.vertices + mesh.vertex_count, is_above))
                planes_.emplace_back(normal, inner(normal, f[0]));
        }
    }

    // Positive inside. Any value below -0.001 stands for all of them.
    double depth(Vertex p) const {
        double least = tree.box_reaches(p, 0.001) && !planes_.empty() ? DBL_MAX : -1;
        for (size_t k = 0; k < planes_.size() && least >= -0.001; ++k)
            least = std::min(least, planes_[k].second - inner(planes_[k].first, p));
        return least;
    }

private:
    std::vector<std::pair<Vertex, double>> planes_;
};

class Scorer {
public:
    // The mesh is normalised.
    explicit Scorer(const cuacd::Input& mesh)
        : voxels_(size_t(side) * side * side, solid), mesh_(soup_of(mesh)) {
        const Soup& soup = mesh_.soup();
        sample(soup, cell / 3, [&](Vertex p) { voxels_[voxel_of(p)] = wall; });
        flood();
        std::vector<bool> is_sampled(voxels_.size());
        sample(soup, cell / 2, [&](Vertex p) {
            if (!is_sampled[voxel_of(p)]) samples_.push_back(p);
            is_sampled[voxel_of(p)] = true;
        });
    }

    Score score(const std::vector<cuacd::Input>& meshes) const {
        Score score{double(meshes.size())};
        std::vector<bool> is_added(voxels_.size());
        std::vector<Hull> hulls;
        for (const cuacd::Input& mesh : meshes) {
            if (mesh.triangle_count > 0) mark_added(hulls.emplace_back(mesh), is_added);
            score.vertices += double(mesh.vertex_count) / score.parts;
        }
        const auto is_deeper = [&](Vertex p, double depth) {
            return std::any_of(hulls.begin(), hulls.end(),
                               [&](const Hull& hull) { return hull.depth(p) > depth; });
        };
        // Raises the concavity until it reaches from p to the tree.
        const auto reach = [&](const Tree& tree, Vertex p) {
            while (!tree.reaches(p, score.concavity) && score.concavity < 4)
                score.concavity += 0.0002;
        };
        Soup outside_points;
        for (const Hull& hull : hulls) {
            for (const Facet& f : hull.tree.soup()) {
                const Vertex out =
                    area_vector(f) * (hull.outward * 0.0005 / (norm(area_vector(f)) + DBL_MIN));
                sample({f}, cell, [&](Vertex p) {
                    if (is_deeper(p + out, 0)) return;
                    outside_points.push_back({p, p, p});
                    if (voxels_[voxel_of(p)] == outside) reach(mesh_, p);
                });
            }
        }
        const Tree union_surface(std::move(outside_points));
        for (const Vertex p : samples_) {
            score.coverage += double(is_deeper(p, -0.001)) / double(samples_.size());
            if (is_visible(p) && is_deeper(p, -0.001)) reach(union_surface, p);
        }
        score.added_volume =
            double(std::count(is_added.begin(), is_added.end(), true)) /
            double(voxels_.size() - std::count(voxels_.begin(), voxels_.end(), outside));
        return score;
    }

private:
    enum Voxel : uint8_t { solid, wall, outside };
    static constexpr int side = 288; // the mesh spans 256, so the border is outside
    static constexpr double cell = 2.0 / 256, corner = -cell * (side - 0.6) / 2;
    static constexpr std::array<int, 6> steps = {1, -1, side, -side, side* side, -side* side};

    static int place_of(double x) { return std::clamp(int((x - corner) / cell), 0, side - 1); }
    static int voxel_of(Vertex p) {
        return (place_of(p.z) * side + place_of(p.y)) * side + place_of(p.x);
    }

    void flood() {
        voxels_[0] = outside;
        for (std::vector<int> waiting{0}; !waiting.empty();) {
            const int from = waiting.back();
            waiting.pop_back();
            for (const int step : steps) {
                if (size_t(from) + step >= voxels_.size() || voxels_[from + step] != solid)
                    continue;
                voxels_[from + step] = outside;
                waiting.push_back(from + step);
            }
        }
    }
    bool is_visible(Vertex p) const {
        return std::any_of(steps.begin(), steps.end(),
                           [&](int step) { return voxels_[voxel_of(p) + step] == outside; });
    }

    void mark_added(const Hull& hull, std::vector<bool>& is_added) const {
        const Vertex low = hull.tree.low(), high = hull.tree.high();
        for (int z = place_of(low.z); z <= place_of(high.z); ++z) {
            for (int y = place_of(low.y); y <= place_of(high.y); ++y) {
                for (int x = place_of(low.x); x <= place_of(high.x); ++x) {
                    const Vertex p =
                        Vertex{x + 0.5, y + 0.5, z + 0.5} * cell + Vertex{corner, corner, corner};
                    if (voxels_[voxel_of(p)] == outside && hull.depth(p) >= 0)
                        is_added[voxel_of(p)] = true;
                }
            }
        }
    }

    std::vector<Voxel> voxels_;
    Tree mesh_;
    std::vector<Vertex> samples_; // one in each wall
};

} // namespace bench::acd
