// The gCDT paper's order of work. The last level's flips wait until the constraints are in, so its
// history tree still holds, and the points that divide a segment descend it from the seed.
// It is included in gcdt::detail, before the flips. The segments must not cross.
#pragma once

struct HistoryTree {
    Locator roots; // its mesh is a copy of the seed
    Span<const HistoryNode> nodes;
    // Linked lists of the nodes that split each triangle: 2k for node k's host, 2k + 1 across.
    Table<TriangleId, uint32_t> first_split;
    Span<uint32_t> next_split;

    // One thread per node.
    GEO_HD void operator()(uint32_t k) const {
        next_split[2 * k] = geo::atomic_swap(first_split[triangle_of(nodes[k].base)], 2 * k);
        if (nodes[k].across != no_edge)
            next_split[2 * k + 1] =
                geo::atomic_swap(first_split[triangle_of(nodes[k].across)], 2 * k + 1);
    }
    // The first node that split t in that round or later, or null.
    GEO_HD const HistoryNode* split_of(TriangleId t, uint32_t round) const {
        const HistoryNode* first = nullptr;
        for (uint32_t j = first_split[t]; j != none; j = next_split[j]) {
            const HistoryNode* node = &nodes[j / 2];
            if (node->round >= round && (first == nullptr || node->round < first->round))
                first = node;
        }
        return first;
    }
    // side(a, b) is as for walk().
    template <class Side>
    GEO_HD Location locate(GridPoint near, const Side& side) const {
        const Geometry& geometry = roots.geometry;
        const uint32_t rank = geo::partition_point(geometry.sorted_count - 1, [&](uint32_t v) {
            return morton_key(geometry.grid[VertexId(v)]) < morton_key(near);
        });
        const Location root = walk(roots.mesh, geometry, roots.start_for({VertexId(rank), near}),
                                   short_walk, side, [](TriangleId) { return true; });
        if (root == no_edge) return no_edge;
        TriangleId t = triangle_of(root);
        for (const HistoryNode* node = split_of(t, 0); node != nullptr;
             node = split_of(t, node->round + 1)) {
            const auto spoke = [&](uint32_t j) {
                return side(geometry.site(node->p), geometry.site(node->rim[j]));
            };
            uint32_t j = 0;
            while (j + 1 < node->child_count() && !(spoke(j) >= 0 && spoke(j + 1) < 0)) ++j;
            t = node->child(j);
        }
        return edge_of(t, interior);
    }
};
BENCH_GLOBAL(HistoryTree, history_tree)

// What the last level leaves for the constraints.
struct LateFlips {
    bool is_due = false; // the next mesh is the caller's, and is to flip late
    bool keeps_tree = false;
    std::optional<Level> level;
    Locator roots{};
    Buffer<Face, TriangleId> seed;
    Buffer<HalfEdge, VertexId> edge_at;
    Buffer<HistoryNode> nodes;
    Buffer<uint32_t, TriangleId> first_split;
    Buffer<uint32_t> next_split;

    // Says whether this level is to have a whole tree.
    template <class Backend>
    bool keep_seed(Backend& backend, const Locator& locator) {
        if (!keeps_tree || locator.seed.depth > 1) return false;
        seed = {backend, locator.mesh.faces.size}, edge_at = {backend, locator.edge_at.size};
        backend.copy(seed.data(), locator.mesh.faces.data, seed.size() * sizeof(Face));
        backend.copy(edge_at.data(), locator.edge_at.data, edge_at.size() * sizeof(HalfEdge));
        roots = {{seed}, locator.geometry, edge_at, locator.seed};
        return true;
    }
    template <class Backend>
    void keep_tree(Backend& backend, Buffer<HistoryNode> history) {
        if (seed.size() == 0 || nodes.size() > 0) return;
        nodes = std::move(history);
        first_split = {backend, seed.size(), 0xff},
        next_split = {backend, 2 * size_t(nodes.size())};
        const HistoryTree tree{roots, nodes, first_split, next_split};
        backend.for_each(nodes.size(), tree);
        set_history_tree(tree);
    }
    // Says whether to flip now. The first flips after the last level are of all of it.
    bool admits(Level& asked, std::optional<Span<const uint32_t>>& suspects) {
        if (is_due && asked.depth == 0) return is_due = false, level = asked, false;
        if (!level) return true;
        asked = *level, suspects.reset();
        *this = {}, set_history_tree({});
        return true;
    }
};
inline LateFlips late_flips;
