// Scores any tool's hulls against the mesh. It sees nothing else, and shares no logic with the
// search. Include cuacd.cu first.
//
// The solid is what a flood from outside cannot reach, on a grid of voxels. A hull's piece is the
// part of the solid inside it, and concavity is CoACD's: the greatest of Rv, of how far the hull
// stands off its piece, and of how deep the visible surface lies in the hull. Where hulls overlap
// that is stricter than a tool's own measure, which counts only the piece that it cut.
#pragma once

#include "../shapes/meshes.h"

namespace bench::acd {

using namespace cuacd::checking;
using cuacd::Vertex;

struct Score {
    double parts = 0, concavity = 0; // the greatest of any hull
    double coverage = 0;             // the share of the surface within 0.001 of a hull
    double added_volume = 0;         // as a share of the solid's
    double vertices = 0;             // of the mean hull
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

    explicit Hull(const cuacd::Input& mesh) : tree(soup_of(mesh)) {
        const double outward = volume(tree.soup()) < 0 ? -1 : 1;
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
    explicit Scorer(const cuacd::Input& mesh) : voxels_(size_t(side) * side * side, solid) {
        const Soup soup = soup_of(mesh);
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
        std::vector<bool> is_covered(samples_.size()), is_added(voxels_.size());
        for (const cuacd::Input& mesh : meshes) {
            if (mesh.triangle_count == 0) continue;
            const Hull hull(mesh);
            const double rv = 0.3 * std::cbrt(added_volume(hull, is_added) * 3 / (4 * M_PI));
            score.concavity = std::max({score.concavity, rv, hausdorff_distance(hull, is_covered)});
            score.vertices += double(mesh.vertex_count) / score.parts;
        }
        const auto count = [](const auto& items, auto value) {
            return double(std::count(items.begin(), items.end(), value));
        };
        score.coverage = count(is_covered, true) / double(samples_.size());
        score.added_volume =
            count(is_added, true) / (double(voxels_.size()) - count(voxels_, outside));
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

    double added_volume(const Hull& hull, std::vector<bool>& is_added) const {
        const Vertex low = hull.tree.low(), high = hull.tree.high();
        double volume = 0;
        for (int z = place_of(low.z); z <= place_of(high.z); ++z) {
            for (int y = place_of(low.y); y <= place_of(high.y); ++y) {
                for (int x = place_of(low.x); x <= place_of(high.x); ++x) {
                    const Vertex p =
                        Vertex{x + 0.5, y + 0.5, z + 0.5} * cell + Vertex{corner, corner, corner};
                    if (voxels_[voxel_of(p)] != outside || hull.depth(p) < 0) continue;
                    is_added[voxel_of(p)] = true;
                    volume += cell * cell * cell;
                }
            }
        }
        return volume;
    }

    double hausdorff_distance(const Hull& hull, std::vector<bool>& is_covered) const {
        double farthest = 0;
        Soup piece;
        for (size_t i = 0; i < samples_.size(); ++i) {
            const Vertex p = samples_[i];
            const double depth = hull.depth(p);
            if (depth >= -0.001) is_covered[i] = true;
            if (depth >= -0.001 || (hull.tree.box_reaches(p, cell) && hull.tree.reaches(p, cell)))
                piece.push_back({p, p, p});
            if (depth > farthest && is_visible(p)) farthest = depth;
        }
        if (piece.empty()) return farthest;
        const Tree surface(std::move(piece));
        sample(hull.tree.soup(), 2 * cell, [&](Vertex p) {
            while (voxels_[voxel_of(p)] == outside && !surface.reaches(p, farthest))
                farthest += 0.0002;
        });
        return farthest;
    }

    std::vector<Voxel> voxels_;
    std::vector<Vertex> samples_; // one in each wall
};

} // namespace bench::acd
