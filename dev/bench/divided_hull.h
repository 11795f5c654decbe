// The CuACD paper's hull, in place of Quickhull in trial cuts. A filter drops the points inside the
// hull of a few extreme ones. The rest are sorted by x and divided, and pairs of lanes merge their
// hulls two by two, after Preparata and Hong (1977). A wider block has more than the paper's 16
// pairs.
//
//       ___a-------b___        A merge wraps a band of triangles around both hulls. A plane turns
//      /    \  \  /    \       about the bridge ab until it meets a neighbour of a or of b; each
//     | left a'--b' right|     lane searches one side. What the band hides is just left unlinked.
//
// Signs are exact, and a symbolic perturbation leaves no four points in a plane.
#pragma once

template <class Context>
class DividedHull {
public:
    static constexpr uint32_t filter_vertices = 14;

    // Uses up the points. The hull is that of the leaves, which are triangles with two sides.
    GEO_HD DividedHull(Context& ctx, List<Point, Context>& points, const HullGoal& goal)
        : ctx_(ctx),
          count_(filter(ctx, points, goal)),
          sorted_(ctx, InShared{}, count_),
          edges_(ctx, 8 * count_ * (2 + geo::highest_bit(count_ | 1))) {
        sort(points);
        if (ctx.failed) return;
        ctx.for_each(count_ / 3, [&](uint32_t leaf) { make_leaf(3 * leaf); });
        for (uint32_t size = 3, row = 1; size < count_; size *= 2, ++row) {
            const uint32_t merges = (count_ - size - 1) / (2 * size) + 1;
            ctx.for_each_together(merges * lanes, [&](uint32_t k, bool live) {
                const uint32_t first = live ? k / lanes * 2 * size : 0;
                merge(live, first + size, 2 * (row * count_ + first));
            });
        }
    }

    // A breadth-first search finds the triangles that are still linked.
    GEO_HD typename HullBuilder<Context>::Measures measure() {
        List<uint32_t, Context> found(ctx_, 0, 2 * count_);
        if (ctx_.failed) return {};
        const auto is_new = [&](uint32_t h) {
            return geo::atomic_swap(edges_[h | 3].origin, 1U) == 0;
        };
        found.push_if(ctx_.leads() && is_new(sorted_[0].tag), sorted_[0].tag);
        int128 volume = 0;
        int64_t twice_area = 0;
        for (uint32_t first = 0; first < found.size;) {
            ctx_.sync();
            const uint32_t taken = geo::lesser(found.size - first, ctx_.thread_count());
            const bool live = ctx_.thread() < taken;
            const uint32_t h = found[first + (live ? ctx_.thread() : 0)] & ~3U;
            const Vec3l normal = normal_of(corner(h), corner(h + 1), corner(h + 2));
            if (live)
                volume += dot(normal, corner(h) - sorted_[0]),
                    twice_area += int64_t(length(normal));
            for (uint32_t k = 0; k < 3; ++k)
                found.push_if(live && is_new(edges_[h + k].twin), edges_[h + k].twin);
            first += taken;
        }
        return {Volume(ctx_.sum(volume) >> volume_shift), 0, double(ctx_.sum(twice_area)) / 2};
    }

private:
    static constexpr uint32_t lanes = decltype(Context::block)::width > 1 ? 2 : 1; // of a merge

    // Triangle t has half-edges 4t to 4t + 2, and a mark in the fourth. A point's tag is a
    // half-edge that leaves it.
    struct Edge {
        uint32_t origin, twin;
    };
    struct Pair {
        uint32_t left, right;
    };

    GEO_HD static uint32_t filter(Context& ctx, List<Point, Context>& points, HullGoal goal) {
        goal.vertices = filter_vertices;
        const HullBuilder<Context> extremes(ctx, points, goal);
        points.push_all(extremes.polytope().vertices);
        return ctx.failed ? 0 : (points.size + 2) / 3 * 3; // the last point makes up the number
    }
    GEO_HD void sort(Span<const Point> points) {
        const List<uint64_t, Context> keys(ctx_, InShared{}, points.size);
        ctx_.for_each(keys.size,
                      [&](uint32_t i) { keys[i] = geo::pack(points[i].x + (1 << 30), i); });
        warp_sort(ctx_, keys.span());
        ctx_.for_each(ctx_.failed ? 0 : count_, [&](uint32_t i) {
            sorted_[i] = points[geo::low_half(keys[geo::lesser(i, keys.size - 1)])];
        });
    }
    GEO_HD Point corner(uint32_t h) const { return sorted_[edges_[h].origin]; }
    GEO_HD static uint32_t next(uint32_t h) { return h % 4 == 2 ? h - 2 : h + 1; }
    GEO_HD uint32_t end_of(uint32_t h) const { return edges_[next(h)].origin; }
    GEO_HD void link(uint32_t h, uint32_t g) const { edges_[h].twin = g, edges_[g].twin = h; }
    GEO_HD void make_triangle(uint32_t t, uint32_t a, uint32_t b, uint32_t c, uint32_t twin) const {
        edges_[4 * t] = {a, none}, edges_[4 * t + 1] = {b, none}, edges_[4 * t + 2] = {c, none};
        edges_[4 * t + 3] = {0, twin};
    }
    GEO_HD void make_leaf(uint32_t v) const {
        make_triangle(2 * v, v, v + 1, v + 2, none),
            make_triangle(2 * v + 1, v + 2, v + 1, v, none);
        for (uint32_t k = 0; k < 3; ++k)
            link(8 * v + k, 8 * v + 4 + (4 - k) % 3), sorted_[v + k].tag = 8 * v + k;
    }

    // Point v is moved a vanishing way along this. The order by x stays.
    GEO_HD static Point drift(uint32_t v) {
        return {int32_t(v), int32_t(geo::scramble(2 * v + 1) >> 4),
                int32_t(geo::scramble(2 * v + 2) >> 4), 0};
    }
    // Whether d is above the triangle abc. With no d, it asks the same of the direction z.
    GEO_HD bool is_above(uint32_t a, uint32_t b, uint32_t c, uint32_t d) const {
        const auto row = [&](uint32_t v, bool drifts) {
            if (v == none) return Vec3i{0, 0, int(!drifts)};
            return drifts ? drift(v) - drift(a) : sorted_[v] - sorted_[a];
        };
        int128 sum = dot(cross(row(b, false), row(c, false)), row(d, false));
        for (int power = 1; power < 4 && sum == 0; ++power) {
            for (uint32_t k = 1; k < 8; ++k) {
                if (geo::count_bits(k) == power)
                    sum += dot(cross(row(b, (k & 1) != 0), row(c, (k & 2) != 0)),
                               row(d, (k & 4) != 0));
            }
        }
        return sum > 0;
    }

    // For each end of a bridge, the half-edge to its best neighbour. Each lane looks around one
    // end.
    template <class IsBetter>
    GEO_HD Pair best_edges(bool live, Pair bridge, const IsBetter& is_better) const {
        const auto around = [&](uint32_t v) {
            const uint32_t first = live ? sorted_[v].tag : none;
            uint32_t best = first;
            for (uint32_t h = first; live && (h = next(edges_[h].twin)) != first;)
                best = is_better(v, end_of(h), end_of(best)) ? h : best;
            return best;
        };
        if (lanes == 1) return {around(bridge.left), around(bridge.right)};
        const uint32_t lane = ctx_.block.lane(),
                       own = around(lane % 2 == 0 ? bridge.left : bridge.right);
        return {ctx_.block.shuffle(own, lane & ~1U), ctx_.block.shuffle(own, lane | 1)};
    }
    // The lower common tangent, as seen along z. The right hull starts at the point `middle`.
    GEO_HD Pair first_bridge(bool live, uint32_t middle) const {
        Pair bridge{middle - 1, middle};
        const auto is_lower = [&](uint32_t v, uint32_t p, uint32_t q) {
            return v == bridge.left ? is_above(q, p, bridge.right, none)
                                    : is_above(bridge.left, p, q, none);
        };
        while (ctx_.block.ballot(live) != 0) {
            const Pair best = best_edges(live, bridge, is_lower);
            if (live && is_lower(bridge.left, end_of(best.left), bridge.left)) {
                bridge.left = end_of(best.left);
            } else if (live && is_lower(bridge.right, end_of(best.right), bridge.right)) {
                bridge.right = end_of(best.right);
            } else {
                live = false;
            }
        }
        return bridge;
    }
    // The band's triangles are (a, b, c) from `first` on, and each notes the half-edge that it
    // replaces.
    GEO_HD void merge(bool live, uint32_t middle, uint32_t first) const {
        const Pair start = first_bridge(live, middle);
        const bool writes = ctx_.block.lane() % lanes == 0;
        uint32_t end = first;
        for (Pair bridge = start; ctx_.block.ballot(live) != 0;) {
            const auto is_outer = [&](uint32_t, uint32_t p, uint32_t q) {
                return is_above(bridge.left, bridge.right, q, p);
            };
            const Pair best = best_edges(live, bridge, is_outer);
            if (!live) continue;
            const bool goes_left = is_outer(none, end_of(best.left), end_of(best.right));
            const uint32_t c = end_of(goes_left ? best.left : best.right);
            if (writes)
                make_triangle(end, bridge.left, bridge.right, c,
                              goes_left ? edges_[best.left].twin : best.right);
            (goes_left ? bridge.left : bridge.right) = c, ++end;
            live = bridge.left != start.left || bridge.right != start.right;
        }
        ctx_.block.sync(); // both lanes have done with the old links
        for (uint32_t t = first; t < end && writes; ++t) {
            const bool goes_left = edges_[4 * t + 2].origin < middle;
            const uint32_t side = 4 * t + (goes_left ? 2 : 1);
            link(side, edges_[edges_[4 * t + 3].twin].twin);
            link(4 * t + (goes_left ? 1 : 2), 4 * (t + 1 < end ? t + 1 : first));
            sorted_[edges_[4 * t].origin].tag = 4 * t,
                               sorted_[edges_[4 * t + 1].origin].tag = 4 * t + 1;
        }
    }

    Context& ctx_;
    uint32_t count_;
    List<Point, Context> sorted_;
    List<Edge, Context> edges_; // each row of merges has room for two triangles a point
};

template <class Context>
GEO_OUT_OF_LINE typename HullBuilder<Context>::Measures measure_divided_hull(
    Context& ctx, List<Point, Context>& points, const HullGoal& goal) {
    return DividedHull<Context>(ctx, points, goal).measure();
}
