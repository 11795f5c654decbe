// gcdt: the exact constrained Delaunay triangulation of points and segments, on the GPU.
//
// In:   points as doubles, segments as pairs of point numbers, and seeds that mark holes.
// Out:  counter-clockwise triangles of positive area, in the caller's point numbers. They tile the
//       convex hull (less what the options carve away), every segment is a chain of their edges,
//       and every other edge is locally Delaunay. No decision is rounded. The triangles and their
//       order are the same on every run and on every back end.
// Equal points count as the first of them. A segment is split at the points that lie on it, and
// segments may repeat or overlap. Points that are all on one line give no triangles. Coordinates
// that are not finite, bad point numbers and segments that cross are a geo::Error.
//
//     #define GCDT_NO_MAIN
//     #include "gcdt.cu"
//
//     const gcdt::Point points[] = {{0, 0}, {4, -1}, {8, 0}, {4, 1}};
//     const gcdt::Segment segments[] = {{0, 2}};
//     geo::Context context;
//     const gcdt::Result mesh = gcdt::triangulate(context, {points, 4, segments, 1});
//     for (const gcdt::Triangle& t : mesh.triangles) printf("%u %u %u\n", t.a, t.b, t.c);
//
// The input stays the caller's, and may be in host or device memory. The result owns its arrays.
// The call runs on the context's stream and returns when the result is complete.
//
// The method is that of "gCDT: A Highly Parallel GPU Algorithm for Large-Scale Constrained
// Delaunay Triangulation", called "the paper" below. The error bounds for doubles are Shewchuk's.
//
// Contents
//   Public interface
//   Limits and tuning
//   The mesh
//   Predicates on doubles
//   Predicates on vertices
//   Queues and walks
//   Morton order
//   Insertion without flips
//   Flips that propagate
//   Seeding
//   Constraints: find the strips
//   Constraints: prune by visibility
//   Constraints: retriangulate the sides
//   Constraints: patch holes and stitch
//   Constraints: one pass
//   Carving and output
//   The pipeline
//   The checker
//   File formats
//   The program

#include "common.cuh"

namespace gcdt {

// ---- Public interface --------------------------------------------------------------------------

struct Point {
    double x, y;
};
struct Segment {
    uint32_t a, b;
};
struct Triangle {
    uint32_t a, b, c;
};

struct Input {
    const Point* points = nullptr;
    size_t point_count = 0;
    const Segment* segments = nullptr;
    size_t segment_count = 0;
    const Point* holes = nullptr; // each carves away what it can reach without crossing a segment
    size_t hole_count = 0;
};

enum class Domain {
    hull,     // the convex hull
    enclosed, // only what cannot be reached from outside without crossing a segment
};

struct Options {
    Domain domain = Domain::hull;
    bool keep_carved = false;               // also return the triangles that were carved away
    geo::Memory output = geo::Memory::host; // where the result's arrays go
    // Segments that together cross more edges than this go in batches, which bounds the memory.
    uint32_t crossings_per_batch = 1U << 25;
};

struct Result {
    geo::Output<Triangle> triangles;
    geo::Output<Triangle> carved; // with `triangles`, they tile the hull
    size_t distinct_points = 0;
    bool collinear = true; // no three points span a triangle
    geo::Statistics statistics;
};

// When an error blames a segment, Error::item() is its number.
inline Result triangulate(geo::Context& context, const Input& input, const Options& options = {});

namespace detail {

using geo::Buffer;
using geo::none;
using geo::Span;
using geo::Table;

// ---- Limits and tuning -------------------------------------------------------------------------

constexpr size_t max_points = 250'000'000; // derived: 4 (2n + 1) half-edge slots fit in 31 bits
constexpr size_t max_segments = 1'000'000'000;
constexpr int grid_bits = 30;        // derived: a difference of coordinates fits an int32_t
constexpr uint32_t seed_ratio = 4;   // each level has this many times the points of the last
constexpr int private_list_size = 8; // the paper's: suspect edges that one thread keeps
constexpr uint32_t strip_threads = 1U << 18; // shared among the segments, by length
constexpr uint32_t spacings_per_thread = 16; // no thread gets a shorter part of a segment
constexpr uint32_t anchor_walk_limit = 1024; // steps, after which a dividing point is given up
constexpr size_t bytes_per_point = 184;      // the usual need, reserved as one slab

// ---- The mesh ----------------------------------------------------------------------------------
//
// Vertices are the distinct points in Morton order, and three more at infinity that enclose them
// all. Vertex v brings triangles 2v and 2v + 1 when it is inserted; with the enclosing triangle,
// number 2n, that is all 2n + 1 of them. No step allocates one, and neighbours in the plane are
// near in memory.
//
//            apex              Half-edge 4t + k runs from corner k of triangle t to corner k + 1,
//            /  \              counter-clockwise. Its link names its twin, which runs the other way
//   prev(h) /    \ next(h)     in the neighbouring triangle, and says if the edge is constrained.
//          /   h  \            Between stages twins name each other, and every triangle has
//    origin ------> end        positive area.

enum class VertexId : uint32_t {};
enum class TriangleId : uint32_t {};
enum class HalfEdge : uint32_t {};

constexpr VertexId no_vertex{none};
constexpr TriangleId no_triangle{none};
constexpr HalfEdge no_edge{none >> 1};
constexpr uint32_t first_infinite = none - 3;

GEO_HD bool is_infinite(VertexId v) { return uint32_t(v) >= first_infinite; }
GEO_HD VertexId infinite_vertex(uint32_t k) { return VertexId(first_infinite + k); }

GEO_HD HalfEdge edge_of(TriangleId t, uint32_t k) { return HalfEdge(4 * uint32_t(t) + k); }
GEO_HD TriangleId triangle_of(HalfEdge h) { return TriangleId(uint32_t(h) / 4); }
GEO_HD uint32_t slot_of(HalfEdge h) { return uint32_t(h) % 4; }
GEO_HD HalfEdge next(HalfEdge h) { return HalfEdge(uint32_t(h) + (slot_of(h) == 2 ? -2U : 1U)); }
GEO_HD HalfEdge prev(HalfEdge h) { return HalfEdge(uint32_t(h) + (slot_of(h) == 0 ? 2U : -1U)); }

// A half-edge and one flag in a word.
enum class Link : uint32_t {};
GEO_HD Link link_to(HalfEdge h, bool flag = false) {
    return Link(uint32_t(h) | uint32_t(flag) << 31);
}
GEO_HD HalfEdge target(Link link) { return HalfEdge(uint32_t(link) & uint32_t(no_edge)); }
GEO_HD bool is_flagged(Link link) { return uint32_t(link) >> 31 != 0; }

// One value per corner or edge of a triangle and a spare word, read in one access.
template <class T>
struct alignas(16) Triple {
    T at[3];
    uint32_t spare;

    // Selects rather than indexes, so that a copy can stay in registers.
    GEO_HD T operator[](HalfEdge h) const {
        return slot_of(h) == 0 ? at[0] : (slot_of(h) == 1 ? at[1] : at[2]);
    }
};

struct alignas(32) Face {
    Triple<VertexId> corners; // the spare word is the triangle's lock
    Triple<Link> links;       // the spare word marks its suspect edges
};

struct Mesh {
    Table<TriangleId, Face> faces; // [2n + 1]

    GEO_HD VertexId& origin(HalfEdge h) const {
        return faces[triangle_of(h)].corners.at[slot_of(h)];
    }
    GEO_HD Link& link(HalfEdge h) const { return faces[triangle_of(h)].links.at[slot_of(h)]; }
    GEO_HD HalfEdge twin(HalfEdge h) const { return target(link(h)); }
    GEO_HD bool is_constrained(HalfEdge h) const { return is_flagged(link(h)); }
    GEO_HD uint32_t& lock(TriangleId t) const { return faces[t].corners.spare; }
    GEO_HD uint32_t& suspects(TriangleId t) const { return faces[t].links.spare; }

    GEO_HD bool is_finite(TriangleId t) const {
        const Triple<VertexId> corners = faces[t].corners;
        return !is_infinite(corners.at[0]) && !is_infinite(corners.at[1]) &&
               !is_infinite(corners.at[2]);
    }
    // Writes both sides of an edge.
    GEO_HD void join(HalfEdge h, HalfEdge g, bool constrained) const {
        geo::store(link(h), link_to(g, constrained));
        if (g != no_edge) geo::store(link(g), link_to(h, constrained));
    }
};

// The mesh while it holds only the vertices whose numbers are multiples of `stride`.
struct Level {
    uint32_t all_vertices, stride;

    GEO_HD uint32_t vertex_count() const { return (all_vertices - 1) / stride + 1; }
    GEO_HD uint32_t triangle_count() const { return 2 * vertex_count() + 1; }
    GEO_HD TriangleId triangle(uint32_t i) const {
        return TriangleId(geo::lesser(i / 2 * stride, all_vertices) * 2 + i % 2);
    }
};

// ---- Predicates on doubles ---------------------------------------------------------------------
//
// Each sign is exact for all finite doubles. Three tiers are tried, each slower and rarer:
//   1. doubles with an error bound, which settle nearly all that is not a true tie;
//   2. integers, if all coordinates are multiples of one power of two within 61 bits;
//   3. a sum of monomials, each at its own exponent.
// All are out of line, to keep their registers out of the kernels' loops.

constexpr double half_ulp = DBL_EPSILON / 2;
constexpr double underflow_slack = 0x1p-1000; // far more than any product loses to underflow

// A 256-bit integer in two's complement.
struct Wide {
    uint64_t limb[4];

    GEO_HD static Wide from(geo::int128 value) {
        const uint64_t extension = value < 0 ? UINT64_MAX : 0;
        return {{uint64_t(value), uint64_t(value >> 64), extension, extension}};
    }
    GEO_HD int sign() const {
        return int64_t(limb[3]) < 0 ? -1 : int((limb[0] | limb[1] | limb[2] | limb[3]) != 0);
    }
    GEO_HD Wide operator+(const Wide& other) const {
        Wide sum{};
        geo::uint128 carry = 0;
        for (int k = 0; k < 4; ++k, carry >>= 64) {
            carry += geo::uint128(limb[k]) + other.limb[k];
            sum.limb[k] = uint64_t(carry);
        }
        return sum;
    }
    GEO_HD Wide operator*(uint64_t factor) const {
        Wide product{};
        geo::uint128 carry = 0;
        for (int k = 0; k < 4; ++k, carry >>= 64) {
            carry += geo::uint128(limb[k]) * factor;
            product.limb[k] = uint64_t(carry);
        }
        return product;
    }
    // Divides by 2^bits, rounding down, and says whether there was a remainder.
    GEO_HD bool shift_down(int bits) {
        bool remainder = false;
        for (bits = geo::lesser(bits, 256); bits > 0; bits -= 32) {
            const int step = geo::lesser(bits, 32);
            remainder = remainder || limb[0] << (64 - step) != 0;
            for (int k = 0; k < 3; ++k) limb[k] = limb[k] >> step | limb[k + 1] << (64 - step);
            limb[3] = uint64_t(int64_t(limb[3]) >> step);
        }
        return remainder;
    }
};

// A double as mantissa x 2^exponent, with the mantissa odd or zero.
struct Dyadic {
    int64_t mantissa;
    int exponent;
};

GEO_HD Dyadic dissect(double value) {
    const auto bits = geo::bit_cast<uint64_t>(value);
    const int biased = int(bits >> 52 & 0x7ff);
    const uint64_t mantissa = (bits << 12 >> 12) | uint64_t(biased != 0) << 52;
    if (mantissa == 0) return {0, 0};
    const int zeros = geo::lowest_bit(mantissa);
    const auto odd = int64_t(mantissa >> zeros);
    return {value < 0 ? -odd : odd, geo::greater(biased, 1) - 1075 + zeros};
}

// Writes four points as integers below 2^61 in one common unit, if that is possible.
GEO_HD bool to_integers(const Point (&p)[4], int64_t (&x)[4], int64_t (&y)[4]) {
    int lowest = INT32_MAX / 2, highest = INT32_MIN / 2;
    for (int k = 0; k < 8; ++k) {
        const Dyadic d = dissect(k < 4 ? p[k].x : p[k - 4].y);
        if (d.mantissa == 0) continue;
        lowest = geo::lesser(lowest, d.exponent);
        highest = geo::greater(highest, d.exponent + geo::highest_bit(geo::magnitude(d.mantissa)));
    }
    if (highest - lowest >= 61) return false;
    for (int k = 0; k < 8; ++k) {
        const Dyadic d = dissect(k < 4 ? p[k].x : p[k - 4].y);
        (k < 4 ? x[k] : y[k - 4]) =
            d.mantissa == 0 ? 0 : d.mantissa * (int64_t(1) << (d.exponent - lowest));
    }
    return true;
}

struct Monomial {
    double factor[4];
};

// The sign of monomial(0) + ... + monomial(count - 1). The terms are added from the lowest
// exponent up, and the sum is shifted down as the exponent rises. A term has at most 4 x 53 bits,
// so 256 hold the sum however far apart the exponents are. What is shifted out is positive and
// less than one unit: it only matters if all the rest cancels.
template <int count, class Monomials>
GEO_OUT_OF_LINE int sign_of_sum(const Monomials& monomial) {
    static_assert(count <= 64 && 4 * 53 + 6 < 255);
    int exponent[count] = {};
    for (int i = 0; i < count; ++i) {
        for (const double factor : monomial(i).factor) exponent[i] += dissect(factor).exponent;
    }
    Wide sum{};
    bool remainder = false;
    for (int added = 0, unit = INT16_MIN; added < count; ++added) {
        int i = 0;
        for (int j = 1; j < count; ++j) i = exponent[j] < exponent[i] ? j : i;
        remainder = sum.shift_down(exponent[i] - unit) || remainder;
        unit = exponent[i];
        exponent[i] = INT32_MAX;
        const Monomial m = monomial(i);
        Wide term =
            Wide::from(geo::int128(dissect(m.factor[0]).mantissa) * dissect(m.factor[1]).mantissa *
                       (geo::sign(m.factor[2]) * geo::sign(m.factor[3])));
        for (int k = 2; k < 4; ++k) term = term * geo::magnitude(dissect(m.factor[k]).mantissa);
        sum = sum + term;
    }
    return sum.sign() != 0 ? sum.sign() : int(remainder);
}

// Term i, out of 2 `size`, of twice the area of a polygon, times two more factors.
GEO_HD Monomial area_term(const Point* polygon, int size, int i, double f = 1, double g = 1) {
    const Point p = polygon[i / 2], q = polygon[(i / 2 + 1) % size];
    return i % 2 == 0 ? Monomial{{p.x, q.y, f, g}} : Monomial{{-p.y, q.x, f, g}};
}

// A cross product in doubles; its error is below 4 half_ulp x `size`.
struct RoundedCross {
    double value, size;
};

GEO_HD RoundedCross rounded_cross(Point a, Point b, Point c, Point d) {
    const double left = (b.x - a.x) * (d.y - c.y), right = (b.y - a.y) * (d.x - c.x);
    return {left - right, fabs(left) + fabs(right)};
}

// The sign of (b - a) x (d - c). After an overflow the bound is infinite or NaN, and decides
// nothing.
GEO_OUT_OF_LINE int cross_sign(Point a, Point b, Point c, Point d) {
    const RoundedCross cross = rounded_cross(a, b, c, d);
    if (fabs(cross.value) > 4 * half_ulp * cross.size + underflow_slack) {
        return geo::sign(cross.value);
    }
    const Point quad[4] = {a, c, b, d}; // the cross product of its diagonals is twice its area
    int64_t x[4], y[4];
    if (to_integers(quad, x, y)) {
        return geo::compare(geo::int128(x[2] - x[0]) * (y[3] - y[1]),
                            geo::int128(y[2] - y[0]) * (x[3] - x[1]));
    }
    return sign_of_sum<8>([&](int i) { return area_term(quad, 4, i); });
}

GEO_OUT_OF_LINE int exact_circle_sign(Point a, Point b, Point c, Point d) {
    const Point p[4] = {a, b, c, d};
    int64_t x[4], y[4];
    if (to_integers(p, x, y)) {
        static_assert(4 * 62 + 4 < 255);
        Wide sum{};
        for (int k = 0; k < 3; ++k) {
            const int i = (k + 1) % 3, j = (k + 2) % 3;
            const Wide cross = Wide::from(geo::int128(x[i] - x[3]) * (y[j] - y[3]) -
                                          geo::int128(y[i] - y[3]) * (x[j] - x[3]));
            const uint64_t dx = geo::magnitude(x[k] - x[3]), dy = geo::magnitude(y[k] - y[3]);
            sum = sum + cross * dx * dx + cross * dy * dy;
        }
        return sum.sign();
    }
    // Each point's x^2 + y^2, times the area of the other three, with alternating signs.
    return sign_of_sum<48>([&](int i) {
        const int k = i / 12;
        const Point others[3] = {p[(k + 1) % 4], p[(k + 2) % 4], p[(k + 3) % 4]};
        const double root = i % 12 < 6 ? p[k].x : p[k].y;
        return area_term(others, 3, i % 6, root, k % 2 == 0 ? root : -root);
    });
}

// Positive if d is inside the circle through the counter-clockwise a, b, c.
GEO_OUT_OF_LINE int circle_sign(Point a, Point b, Point c, Point d) {
    const Point p[3] = {a, b, c};
    double value = 0, size = 0, lifts = 1;
    for (int k = 0; k < 3; ++k) {
        const double dx = p[k].x - d.x, dy = p[k].y - d.y, lift = dx * dx + dy * dy;
        const RoundedCross cross = rounded_cross(d, p[(k + 1) % 3], d, p[(k + 2) % 3]);
        value += lift * cross.value;
        size += lift * cross.size;
        lifts += lift;
    }
    if (fabs(value) > 11 * half_ulp * size + underflow_slack * lifts) return geo::sign(value);
    return exact_circle_sign(a, b, c, d);
}

// The side of u -> v on which the dividing point (a_weight a + b_weight b) / (sum of weights) lies.
// The point itself is never computed: rounded, it would be off the segment.
GEO_OUT_OF_LINE int dividing_point_side(Point u, Point v, Point a, double a_weight, Point b,
                                        double b_weight) {
    const RoundedCross at_a = rounded_cross(u, v, u, a), at_b = rounded_cross(u, v, u, b);
    const double value = a_weight * at_a.value + b_weight * at_b.value;
    const double size = a_weight * at_a.size + b_weight * at_b.size;
    if (fabs(value) > 8 * half_ulp * size + underflow_slack) return geo::sign(value);
    return sign_of_sum<12>([&](int i) {
        const Point triangle[3] = {u, v, i < 6 ? a : b};
        return area_term(triangle, 3, i % 6, i < 6 ? a_weight : b_weight);
    });
}

// ---- Predicates on vertices --------------------------------------------------------------------
//
// The paper rounds the points to an integer grid, where both determinants are exact in 128 bits.
// Rounding would merge close points and change near ties, so here the grid has the last word only
// if every point lies on it. Otherwise it is a filter: a difference of two coordinates is off by
// one cell at most, which bounds the error, and within the bound the doubles decide.
//
// The infinite vertices lie in the directions (1, -e), (e, 1) and (-1, -e) for a vanishing e, each
// beyond all reach of the one before. So none is on a line with two other vertices, or inside a
// circle through three that come before it, and no edge of the convex hull is lost.

struct alignas(8) GridPoint {
    int32_t x, y; // in [0, 2^grid_bits]
};

struct Geometry {
    Table<VertexId, const GridPoint> grid; // [n]
    Table<VertexId, const Point> world;    // [n] the caller's doubles
    bool on_grid;                          // the grid coordinates are exact

    // The sign of (b - a) x (d - c), for finite vertices.
    GEO_HD int cross(VertexId a, VertexId b, VertexId c, VertexId d) const {
        const GridPoint p = difference(b, a), q = difference(d, c);
        const int64_t value = int64_t(p.x) * q.y - int64_t(p.y) * q.x;
        const int64_t bound = 8 * (int64_t(geo::greater(reach(p), reach(q))) + 1);
        if (on_grid || geo::magnitude(value) > bound) return geo::sign(value);
        return cross_sign(world[a], world[b], world[c], world[d]);
    }

    // Positive if a, b, c turn counter-clockwise.
    GEO_HD int orient(VertexId a, VertexId b, VertexId c) const {
        if (a == b || b == c || c == a) return 0;
        if (!is_infinite(geo::greater(a, geo::greater(b, c)))) return cross(a, b, a, c);
        while (c < a || c < b) { // turns the triple until the farthest vertex is last
            geo::swap_values(a, b);
            geo::swap_values(b, c);
        }
        if (is_infinite(a) && is_infinite(b)) return a < b ? 1 : -1;
        if (is_infinite(b)) return uint32_t(c) - uint32_t(b) == 1 ? 1 : -1;
        if (is_infinite(a)) return uint32_t(c) - uint32_t(a) == 1 ? -1 : 1;
        const int dx = geo::compare(world[b].x, world[a].x);
        const int dy = geo::compare(world[b].y, world[a].y);
        if (c == infinite_vertex(0)) return dy != 0 ? -dy : -dx;
        if (c == infinite_vertex(1)) return dx != 0 ? dx : -dy;
        return dy != 0 ? dy : -dx;
    }

    // Whether finite a comes before b by x, and then by y.
    GEO_HD bool precedes(VertexId a, VertexId b) const {
        if (grid[a].x != grid[b].x) return grid[a].x < grid[b].x;
        return world[a].x != world[b].x ? world[a].x < world[b].x : world[a].y < world[b].y;
    }

    // Whether the edge ab, between the triangles abc and bad, must give way to cd. Of four points
    // on a circle the last by x and y counts as just outside it, so the triangulation is unique.
    GEO_HD bool is_illegal(VertexId a, VertexId b, VertexId c, VertexId d) const {
        const VertexId farthest = geo::greater(geo::greater(a, b), geo::greater(c, d));
        if (is_infinite(farthest)) {
            if (farthest == c || farthest == d) return false;
            return (farthest == a ? orient(d, b, c) : orient(c, a, d)) > 0;
        }
        const int inside = in_circle(a, b, c, d);
        if (inside != 0) return inside > 0;
        return precedes(precedes(c, d) ? d : c, precedes(a, b) ? b : a);
    }

private:
    GEO_HD GridPoint difference(VertexId to, VertexId from) const {
        const GridPoint p = grid[to], q = grid[from];
        return {p.x - q.x, p.y - q.y};
    }
    GEO_HD static int32_t reach(GridPoint p) {
        return geo::greater(geo::magnitude(p.x), geo::magnitude(p.y));
    }
    GEO_HD static geo::int128 circle_term(GridPoint p, GridPoint q, GridPoint r) {
        return geo::int128(int64_t(p.x) * p.x + int64_t(p.y) * p.y) *
               (int64_t(q.x) * r.y - int64_t(q.y) * r.x);
    }
    // The determinant is 12 products of four differences, each below m, so rounding to the grid
    // moves it by less than 48 m^3.
    GEO_HD int in_circle(VertexId a, VertexId b, VertexId c, VertexId d) const {
        static_assert(4 * grid_bits + 4 < 127);
        const GridPoint p = difference(a, d), q = difference(b, d), r = difference(c, d);
        const geo::int128 value =
            circle_term(p, q, r) + circle_term(q, r, p) + circle_term(r, p, q);
        const int64_t m = geo::greater(reach(p), geo::greater(reach(q), reach(r))) + 2;
        if (on_grid || geo::magnitude(value) > geo::int128(m * m) * (50 * m)) {
            return geo::sign(value);
        }
        return circle_sign(world[a], world[b], world[c], world[d]);
    }
};

// One thread per triangle. Test builds run this after each stage.
struct AssertValid {
    Mesh mesh;
    Geometry geometry;
    Level level;

    GEO_HD void operator()(uint32_t i) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(level.triangle(i), k), g = mesh.twin(h);
            GEO_ASSERT(geometry.orient(mesh.origin(h), mesh.origin(next(h)), mesh.origin(prev(h))) >
                       0);
            if (g == no_edge) continue;
            GEO_ASSERT(mesh.link(g) == link_to(h, mesh.is_constrained(h)));
            GEO_ASSERT(mesh.origin(g) == mesh.origin(next(h)));
        }
    }
};

template <class Backend>
void validate(Backend& backend, Mesh mesh, const Geometry& geometry, Level level) {
    if constexpr (geo::checked_build) {
        backend.for_each(level.triangle_count(), AssertValid{mesh, geometry, level});
    }
}

// ---- Queues and walks --------------------------------------------------------------------------

// The work of one round, and the place to leave work for the next. Three counters take turns, so
// that one can be cleared while the second is read and the third grows.
template <class Id>
struct Queue {
    Span<Id> lists;        // [2 x capacity] the two halves take turns
    Span<uint32_t> counts; // [3] all zero at the start
    uint32_t round = 0;

    GEO_HD uint32_t size() const { return geo::load(counts[round % 3]); }
    GEO_HD Id operator[](uint32_t i) const { return lists[round % 2 * (lists.size / 2) + i]; }
    GEO_HD void defer(Id item) const {
        const uint32_t i = geo::atomic_add(counts[(round + 1) % 3], 1U);
        lists[(round + 1) % 2 * (lists.size / 2) + i] = item;
    }
    // Moves on to the deferred work, and returns how much there is.
    template <class Team>
    GEO_HD uint32_t advance(Team team) {
        ++round;
        if (team.leads()) geo::store(counts[(round + 2) % 3], 0U);
        return size();
    }
};

// Where a point lies: inside triangle t if this is edge_of(t, interior), else on that half-edge.
using Place = HalfEdge;
constexpr uint32_t interior = 3;

// Walks from triangle t to the point for which side(u, v) gives the side of u -> v. Returns no_edge
// after `step_limit` steps, or where may_enter(triangle) forbids one. In a Delaunay mesh such a
// walk cannot cycle. Among constraints it could, but the edge tried first is pseudo-random.
template <class Side, class MayEnter>
GEO_HD Place walk(Mesh mesh, TriangleId t, uint32_t step_limit, const Side& side,
                  const MayEnter& may_enter) {
    HalfEdge entry = no_edge;
    for (uint32_t step = 0; step < step_limit && may_enter(t); ++step) {
        const Triple<VertexId> corners = mesh.faces[t].corners;
        Place place = edge_of(t, interior);
        HalfEdge h = edge_of(t, geo::scramble(step) % 3);
        int tried = 0;
        for (; tried < 3; ++tried, h = next(h)) {
            const int sign = h == entry ? 1 : side(corners[h], corners[next(h)]);
            if (sign < 0) break;
            if (sign == 0) place = h;
        }
        if (tried == 3) return place;
        entry = mesh.twin(h);
        t = triangle_of(entry);
    }
    return no_edge;
}

// One thread per triangle. Any writer may win: a walk ends at the same place from any start.
struct NoteEdges {
    Mesh mesh;
    Level level;
    bool finite_only;
    Table<VertexId, HalfEdge> edge_at; // [n] a half-edge that leaves each vertex

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = level.triangle(i);
        if (finite_only && !mesh.is_finite(t)) return;
        for (uint32_t k = 0; k < 3; ++k) {
            const VertexId v = mesh.origin(edge_of(t, k));
            if (!is_infinite(v)) geo::store(edge_at[v], edge_of(t, k));
        }
    }
};

// ---- Morton order ------------------------------------------------------------------------------
//
// Before: the caller's points.
// After:  the distinct ones are vertices, sorted along a Morton curve, with grid coordinates.

struct Bounds {
    Point low, high;
    uint32_t first_bad; // the first point that is not finite
};

struct MeasurePoints {
    Span<const Point> points;

    GEO_HD Bounds operator()(uint32_t i) const {
        const Point p = points[i];
        return {p, p, fabs(p.x) <= DBL_MAX && fabs(p.y) <= DBL_MAX ? none : i};
    }
    GEO_HD static Bounds combine(const Bounds& a, const Bounds& b) {
        return {{geo::lesser(a.low.x, b.low.x), geo::lesser(a.low.y, b.low.y)},
                {geo::greater(a.high.x, b.high.x), geo::greater(a.high.y, b.high.y)},
                geo::lesser(a.first_bad, b.first_bad)};
    }
};

// `kind` names the points in the error for one that is not finite.
template <class Backend>
Bounds measure(Backend& backend, const Buffer<Point>& points, const char* kind) {
    const Bounds empty{{DBL_MAX, DBL_MAX}, {-DBL_MAX, -DBL_MAX}, none};
    const Bounds bounds = backend.reduce(points.size(), MeasurePoints{points}, empty);
    if (bounds.first_bad == none) return bounds;
    const Point p = geo::read(backend, points.data() + bounds.first_bad);
    throw geo::Error(
        geo::join(kind, ' ', bounds.first_bad, " is (", p.x, ", ", p.y, "), which is not finite"));
}

// The grid starts at the box's corner, and its cell is a power of two. Coordinates are halved
// before they are subtracted, so that no difference overflows.
struct Grid {
    Point corner;
    double cells_per_unit;

    static Grid over(const Bounds& box) {
        int exponent = 0;
        std::frexp(std::max(box.high.x / 2 - box.low.x / 2, box.high.y / 2 - box.low.y / 2),
                   &exponent);
        return {box.low, std::ldexp(1.0, std::min(grid_bits - 1 - exponent, 1000))};
    }
    GEO_HD GridPoint snap(Point p) const { return {snap(p.x, corner.x), snap(p.y, corner.y)}; }
    GEO_HD bool holds_exactly(Point p) const { return is_multiple(p.x) && is_multiple(p.y); }

private:
    GEO_HD int32_t snap(double x, double start) const {
        const double cells = rint((x / 2 - start / 2) * (2 * cells_per_unit));
        return int32_t(geo::lesser(geo::greater(cells, 0.0), double(1 << grid_bits)));
    }
    GEO_HD bool is_multiple(double x) const {
        const double cells = x * cells_per_unit;
        return cells == rint(cells) && fabs(cells) <= DBL_MAX && (cells != 0 || x == 0);
    }
};

// Moves bit k to bit 2k.
GEO_HD uint64_t spread_bits(uint64_t x) {
    x = (x | x << 16) & 0x0000ffff0000ffffULL;
    x = (x | x << 8) & 0x00ff00ff00ff00ffULL;
    x = (x | x << 4) & 0x0f0f0f0f0f0f0f0fULL;
    x = (x | x << 2) & 0x3333333333333333ULL;
    return (x | x << 1) & 0x5555555555555555ULL;
}
GEO_HD uint64_t morton_key(GridPoint p) { return spread_bits(p.x) | spread_bits(p.y) << 1; }

// An integer that sorts as the double does; the two zeros are equal.
GEO_HD uint64_t sortable(double x) {
    const auto bits = geo::bit_cast<uint64_t>(x == 0 ? 0.0 : x);
    return x < 0 ? ~bits : bits | uint64_t(1) << 63;
}

struct Findings {
    uint32_t off_grid;    // some point is not on the grid
    uint32_t shared_cell; // two different points have one key
};

// One thread per point.
struct KeyByCell {
    Span<const Point> points;
    Grid grid;
    Span<uint64_t> keys;
    Findings* findings;

    GEO_HD void operator()(uint32_t i) const {
        keys[i] = morton_key(grid.snap(points[i]));
        if (findings->off_grid == 0 && !grid.holds_exactly(points[i])) findings->off_grid = 1;
    }
};

// One thread per point.
struct KeyByCoordinate {
    Span<const Point> points;
    int axis;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        keys[i] = sortable(axis == 0 ? points[i].x : points[i].y);
    }
};

// One thread per point, in the order of one coordinate. Equal coordinates get equal ranks.
struct KeyByRank {
    Span<const uint64_t> coordinates;
    Span<const uint32_t> order;
    int axis;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const auto is_lower = [&](uint32_t j) { return coordinates[j] < coordinates[i]; };
        keys[order[i]] |= spread_bits(geo::partition_point(i, is_lower)) << axis;
    }
};

// One thread per sorted point, and one more for the total.
struct MarkDistinct {
    Span<const Point> points;
    Span<const uint64_t> keys;
    Span<const uint32_t> order;
    Span<uint32_t> is_first; // [point_count + 1]
    Findings* findings;

    GEO_HD void operator()(uint32_t i) const {
        is_first[i] = uint32_t(i < keys.size && (i == 0 || keys[i] != keys[i - 1]));
        if (i == keys.size || is_first[i] != 0) return;
        const Point p = points[order[i]], q = points[order[i - 1]];
        if (p.x != q.x || p.y != q.y) geo::store(findings->shared_cell, 1U);
    }
};

// One thread per sorted point. The sort is stable, so the first of equal points makes the vertex.
struct MakeVertices {
    Span<const Point> points;
    Span<const uint32_t> order;
    Span<const uint32_t> firsts_before; // [point_count + 1]
    Grid frame;
    Table<VertexId, GridPoint> grid;
    Table<VertexId, Point> world;
    Table<VertexId, uint32_t> point_of;
    Span<VertexId> vertex_of; // [point_count], or empty if no segment needs it

    GEO_HD void operator()(uint32_t i) const {
        const auto v = VertexId(firsts_before[i + 1] - 1);
        if (vertex_of.size > 0) vertex_of[order[i]] = v;
        if (firsts_before[i + 1] == firsts_before[i]) return;
        world[v] = points[order[i]];
        grid[v] = frame.snap(world[v]);
        point_of[v] = order[i];
    }
};

struct Vertices {
    Grid frame;
    bool on_grid;
    Buffer<GridPoint> grid;
    Buffer<Point> world;
    Buffer<uint32_t> point_of;  // [n] the caller's number of each vertex
    Buffer<VertexId> vertex_of; // [point_count]

    uint32_t count() const { return grid.size(); }
    Geometry geometry() const { return {grid, world, on_grid}; }
};

// Morton keys from the ranks of x and y. They part any two points, however close.
template <class Backend>
void key_by_rank(Backend& backend, const Buffer<Point>& points, const Buffer<uint64_t>& keys) {
    backend.fill(keys.data(), 0, keys.size() * sizeof(uint64_t));
    for (int axis = 0; axis < 2; ++axis) {
        Buffer<uint64_t> coordinates(backend, points.size());
        Buffer<uint32_t> order = geo::indices(backend, points.size());
        backend.for_each(points.size(), KeyByCoordinate{points, axis, coordinates});
        backend.sort_by_key(coordinates, order, 64);
        backend.for_each(points.size(), KeyByRank{coordinates, order, axis, keys});
    }
}

template <class Backend>
Vertices sort_vertices(Backend& backend, const Buffer<Point>& points, bool map_points) {
    const uint32_t count = points.size();
    const Grid frame = Grid::over(measure(backend, points, "point"));
    const Buffer<Findings> findings(backend, 1, 0);
    Buffer<uint64_t> keys(backend, count);
    Buffer<uint32_t> order, firsts_before(backend, count + 1);
    const auto sort = [&] {
        order = geo::indices(backend, count);
        backend.sort_by_key(keys, order, 2 * grid_bits + 2);
        backend.for_each(count + 1,
                         MarkDistinct{points, keys, order, firsts_before, findings.data()});
    };
    backend.for_each(count, KeyByCell{points, frame, keys, findings.data()});
    sort();
    const Findings found = geo::read(backend, findings.data());
    if (found.shared_cell != 0) {
        key_by_rank(backend, points, keys);
        sort();
    }
    const uint32_t n = geo::counts_to_offsets(backend, firsts_before);
    Vertices vertices{frame,        found.off_grid == 0, {backend, n},
                      {backend, n}, {backend, n},        {backend, map_points ? count : 0}};
    backend.for_each(count, MakeVertices{points, order, firsts_before, frame, vertices.grid,
                                         vertices.world, vertices.point_of, vertices.vertex_of});
    return vertices;
}

// ---- Insertion without flips -------------------------------------------------------------------
//
//         r1                r1           Many points wait in a triangle. In each round one of them,
//        /|\               /|\           p, splits it, and the others move down into its children.
//       / | \             / | \          A point on an edge must win both triangles, and splits
//      /1 p 0\          r2--p--r0        both. Child j is (r_j, r_j+1, p).
//     / /   \ \           \2|3/
//    r2---2---r0           r3
//
// Nothing is flipped, so the splits form the paper's history tree, with one fork per point, and a
// waiting point descends it one step a round. The paper lets any writer win a triangle. We take
// the greatest hash: the tree is then as shallow as a random one, whatever the order of arrival.
//
// Before: a Delaunay mesh of the seed, whose triangles are the roots.
// After:  a valid mesh of the seed and this level's points.

// The node of the history tree at which vertex p split its host.
struct alignas(16) Fork {
    VertexId rim[4]; // r0, r1, r2, and r3 or r0 again
    HalfEdge base;   // r2 -> r0 in the host
    HalfEdge across; // its twin, if p lay on it
    VertexId p;
    uint32_t stamp; // the round of the split

    GEO_HD uint32_t child_count() const { return across == no_edge ? 3 : 4; }
    // A parent's number passes to one child; the fork keeps what the descent needs of it.
    GEO_HD TriangleId child(uint32_t j) const {
        if (j == 0) return triangle_of(base);
        if (j == 2 && across != no_edge) return triangle_of(across);
        return TriangleId(2 * uint32_t(p) + uint32_t(j > 1));
    }
    // The parent's half-edge that became edge 0 of child j.
    GEO_HD HalfEdge outer_edge(uint32_t j) const {
        if (j < 2) return j == 0 ? next(base) : prev(base);
        if (across == no_edge) return base;
        return j == 2 ? next(across) : prev(across);
    }
    // The new name of a parent's half-edge, or no_edge for the edge that was split.
    GEO_HD HalfEdge renamed(HalfEdge old) const {
        for (uint32_t j = 0; j < child_count(); ++j) {
            if (outer_edge(j) == old) return edge_of(child(j), 0);
        }
        return no_edge;
    }
};

struct alignas(8) Election {
    uint32_t claim;    // the greatest priority among the triangle's points, or 0
    VertexId splitter; // the last point that split it; vertex 0 stands for none
};

GEO_HD uint32_t priority(VertexId v) { return geo::scramble(uint32_t(v) + 1); } // never 0 or tied

struct Insertion {
    Mesh mesh;
    Geometry geometry;
    Table<VertexId, Place> place_of;       // [n] of each waiting point; no_edge once it is in
    Table<TriangleId, Election> elections; // [2n + 1]
    Table<VertexId, Fork> history;         // [n]
    Queue<VertexId> waiting;
    uint32_t stamp; // differs from round to round, over all levels

    // The fork that split t in this round, or null.
    GEO_HD const Fork* fork_of(TriangleId t) const {
        const VertexId splitter = elections[t].splitter;
        if (splitter == VertexId(0) || history[splitter].stamp != stamp) return nullptr;
        return &history[splitter];
    }
};

// One thread per vertex of the level. It walks through the seed, which no one changes meanwhile,
// from the nearer of its two neighbours in Morton order that are in the seed.
struct FindRoots : Insertion {
    Level level;
    uint32_t seed_stride;
    Table<VertexId, const HalfEdge> edge_at;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t rank = i * level.stride, before = rank - rank % seed_stride;
        if (rank == before) return;
        const auto v = VertexId(rank);
        const auto distance = [&](uint32_t seed) {
            const GridPoint p = geometry.grid[v], q = geometry.grid[VertexId(seed)];
            return int64_t(geo::magnitude(p.x - q.x)) + geo::magnitude(p.y - q.y);
        };
        const uint32_t after = before + seed_stride;
        const bool from_after = after < level.all_vertices && distance(after) < distance(before);
        place_of[v] = walk(
            mesh, triangle_of(edge_at[VertexId(from_after ? after : before)]), UINT32_MAX,
            [&](VertexId a, VertexId b) { return geometry.orient(a, b, v); },
            [](TriangleId) { return true; });
        waiting.defer(v);
    }
};

// One thread per waiting point. Threads meet only at a claim, and a maximum ignores their order.
struct Elect : Insertion {
    GEO_HD void operator()(uint32_t i) const {
        const VertexId v = waiting[i];
        const Place place = place_of[v];
        geo::atomic_max(elections[triangle_of(place)].claim, priority(v));
        if (slot_of(place) == interior) return;
        geo::atomic_max(elections[triangle_of(mesh.twin(place))].claim, priority(v));
    }
};

// One thread per waiting point. A winner writes only its hosts and its own two triangles, so the
// outer links keep the names that the neighbours had when the round began. The claim of a point
// that won one side of its edge stands: it will claim that triangle again.
struct Split : Insertion {
    GEO_HD bool has_won(VertexId v, HalfEdge h) const {
        return geo::load(elections[triangle_of(h)].claim) == priority(v);
    }
    GEO_HD void close_election(VertexId v, HalfEdge h) const {
        geo::store(elections[triangle_of(h)].claim, 0U);
        elections[triangle_of(h)].splitter = v;
    }
    GEO_HD void operator()(uint32_t i) const {
        const VertexId v = waiting[i];
        const Place place = place_of[v];
        if (!has_won(v, place)) return;
        const bool on_edge = slot_of(place) != interior;
        const HalfEdge across = on_edge ? mesh.twin(place) : no_edge;
        if (on_edge && !has_won(v, across)) return;

        Fork fork{{}, on_edge ? place : edge_of(triangle_of(place), 2), across, v, stamp};
        const uint32_t count = fork.child_count();
        Link outer[4];
        for (uint32_t j = 0; j < 4; ++j) {
            fork.rim[j] = j < count ? mesh.origin(fork.outer_edge(j)) : fork.rim[0];
            outer[j] = j < count ? mesh.link(fork.outer_edge(j)) : Link();
        }
        for (uint32_t j = 0; j < 4; ++j) {
            if (j == count) break;
            const Link after = link_to(edge_of(fork.child(j + 1 == count ? 0 : j + 1), 2));
            const Link before = link_to(edge_of(fork.child(j == 0 ? count - 1 : j - 1), 1));
            mesh.faces[fork.child(j)] = {{{fork.rim[j], fork.rim[(j + 1) % 4], v}, 0},
                                         {{outer[j], after, before}, 0}};
        }
        history[v] = fork;
        close_election(v, place);
        if (on_edge) close_election(v, across);
        place_of[v] = no_edge;
    }
};

// One thread per waiting point. A winner mends its outer links, and the others descend. A link has
// one writer: its own triangle's splitter if there is one, else the neighbour's.
struct Locate : Insertion {
    GEO_HD void relink(const Fork& fork) const {
        for (uint32_t j = 0; j < fork.child_count(); ++j) {
            const HalfEdge h = edge_of(fork.child(j), 0), old_twin = mesh.twin(h);
            if (old_twin == no_edge) continue;
            if (const Fork* neighbour = fork_of(triangle_of(old_twin))) {
                mesh.link(h) = link_to(neighbour->renamed(old_twin));
            } else {
                mesh.link(old_twin) = link_to(h);
            }
        }
    }
    GEO_HD Place descend(const Fork& fork, VertexId v, Place place) const {
        if (slot_of(place) != interior && fork.renamed(place) != no_edge) {
            return fork.renamed(place);
        }
        // Child j holds v if v is on or left of the spoke to r_j, and right of the next.
        int side = geometry.orient(fork.p, fork.rim[0], v);
        for (uint32_t j = 0;; ++j) {
            const bool last = j + 1 == fork.child_count();
            const int next_side = last ? -1 : geometry.orient(fork.p, fork.rim[j + 1], v);
            GEO_ASSERT(!last || side >= 0);
            if (side >= 0 && next_side < 0) return edge_of(fork.child(j), side == 0 ? 2 : interior);
            side = next_side;
        }
    }
    GEO_HD void operator()(uint32_t i) const {
        const VertexId v = waiting[i];
        const Place place = place_of[v];
        if (place == no_edge) return relink(history[v]);
        if (const Fork* fork = fork_of(triangle_of(place))) place_of[v] = descend(*fork, v, place);
        waiting.defer(v);
    }
};

// The waiting point of greatest priority wins all it claims, so every round inserts one or more.
struct InsertionRounds {
    Insertion start;
    uint32_t* last_stamp;

    template <class Team>
    GEO_HD void operator()(Team team) const {
        Insertion state = start;
        state.stamp = geo::load(*last_stamp);
        while (const uint32_t count = state.waiting.advance(team)) {
            ++state.stamp;
            team.for_each(count, Elect{state});
            team.for_each(count, Split{state});
            team.for_each(count, Locate{state});
        }
        if (team.leads()) geo::store(*last_stamp, state.stamp);
    }
};

// ---- Flips that propagate ----------------------------------------------------------------------
//
//          c                   c          h runs a -> b, and its twin g runs b -> a. A flip turns
//        /   \               / | \        ab into cd. The edges ca and db keep their slots; ad
//       /  h  \             /  |  \       moves into h's, and bc into g's. So the flip writes its
//      a ------ b    =>    a   |   b      two triangles and the links of two neighbours, and it
//       \  g  /           h \  |  / g     locks those four.
//        \   /               \ | /
//          d                   d
//
// As in the paper, a thread that flips an edge goes on to the four around it, from a private list.
// What overflows the list or loses a lock waits for the next round.
//
// Invariant: an illegal edge is on a list, or marked as a suspect, under a slot that it occupies.
// Every flip lists the edges that it moves or exposes, so a stale entry is only a wasted test.
// Each flip lowers the mesh lifted to the paraboloid, so the flips end; the result is unique.

struct Quad {
    VertexId a, b, c, d;
    Link ab, ba, bc, ad; // the links of these half-edges

    GEO_HD bool operator==(const Quad& q) const {
        return a == q.a && b == q.b && c == q.c && d == q.d && ab == q.ab && ba == q.ba &&
               bc == q.bc && ad == q.ad;
    }
};

struct Flipping {
    Mesh mesh;
    Geometry geometry;
    Queue<TriangleId> queue; // the triangles that have suspect edges

    // Bits 0 to 2 of a triangle's marks serve the even rounds, and bits 3 to 5 the odd ones.
    GEO_HD void defer(HalfEdge h) const {
        const uint32_t shift = (queue.round + 1) % 2 * 3;
        const uint32_t old =
            geo::atomic_or(mesh.suspects(triangle_of(h)), 1U << (shift + slot_of(h)));
        if ((old >> shift & 7) == 0) queue.defer(triangle_of(h));
    }
    GEO_HD uint32_t take_suspects(TriangleId t) const {
        const uint32_t shift = queue.round % 2 * 3;
        return geo::atomic_and(mesh.suspects(t), ~(7U << shift)) >> shift & 7;
    }

    // Reads the quad around h, unless h may not flip. Without the locks it may be torn, but then
    // another thread is flipping beside h, and will list it afterwards.
    GEO_HD bool read_quad(HalfEdge h, Quad& quad) const {
        const Triple<Link> links = geo::load16(mesh.faces[triangle_of(h)].links);
        const Triple<VertexId> corners = geo::load16(mesh.faces[triangle_of(h)].corners);
        const HalfEdge g = target(links[h]);
        if (is_flagged(links[h]) || g == no_edge) return false;
        const Triple<Link> far_links = geo::load16(mesh.faces[triangle_of(g)].links);
        const Triple<VertexId> far_corners = geo::load16(mesh.faces[triangle_of(g)].corners);
        quad = {corners[h], corners[next(h)], corners[prev(h)], far_corners[prev(g)],
                links[h],   far_links[g],     links[next(h)],   far_links[next(g)]};
        return true;
    }

    // Locks are tried in rising order, so a thread fails only against one that has got further:
    // in every round some flip succeeds.
    GEO_HD bool try_flip(HalfEdge h, const Quad& quad) const {
        const HalfEdge g = target(quad.ab);
        TriangleId needed[4] = {triangle_of(h), triangle_of(g), triangle_of(target(quad.bc)),
                                triangle_of(target(quad.ad))};
        for (int pass = 0; pass < 3; ++pass) {
            for (int k = 0; k < 3 - pass; ++k) {
                if (needed[k + 1] < needed[k]) geo::swap_values(needed[k], needed[k + 1]);
            }
        }
        bool locked = target(quad.ba) == h;
        for (TriangleId& t : needed) {
            const bool exists = t != triangle_of(no_edge);
            locked = locked && (!exists || geo::try_lock(mesh.lock(t)));
            if (!locked || !exists) t = no_triangle;
        }
        Quad now{};
        const bool flips = locked && read_quad(h, now) && now == quad;
        if (flips) {
            geo::store(mesh.origin(next(h)), quad.d);
            geo::store(mesh.origin(next(g)), quad.c);
            mesh.join(h, target(quad.ad), is_flagged(quad.ad));
            mesh.join(g, target(quad.bc), is_flagged(quad.bc));
            mesh.join(next(h), next(g), false);
            // Publishes the flip before the locks go, and before this thread reads on: of two flips
            // side by side, one at least then sees both when it tests the edge between them.
            geo::fence();
        }
        for (const TriangleId t : needed) {
            if (t != no_triangle) geo::unlock(mesh.lock(t));
        }
        return flips;
    }

    // Tests the edges of t that have a bit in `suspects`, and all that their flips expose.
    GEO_HD void propagate(TriangleId t, uint32_t suspects) const {
        HalfEdge list[private_list_size];
        int size = 0;
        for (uint32_t k = 0; k < 3; ++k) {
            if ((suspects >> k & 1) != 0) list[size++] = edge_of(t, k);
        }
        while (size > 0) {
            const HalfEdge h = list[--size];
            Quad quad{};
            if (!read_quad(h, quad) || !geometry.is_illegal(quad.a, quad.b, quad.c, quad.d))
                continue;
            if (!try_flip(h, quad)) {
                defer(h);
                continue;
            }
            const HalfEdge exposed[4] = {h, prev(h), target(quad.ab), prev(target(quad.ab))};
            for (const HalfEdge edge : exposed) {
                if (size < private_list_size) {
                    list[size++] = edge;
                } else {
                    defer(edge);
                }
            }
        }
    }
};

// One thread per triangle that is new: all of a level, or those listed. An edge between two
// triangles of a level is tested from its lower side only.
struct FlipNew : Flipping {
    Level level;
    Span<const uint32_t> listed;

    GEO_HD uint32_t count() const { return listed.size > 0 ? listed.size : level.triangle_count(); }
    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = listed.size > 0 ? TriangleId(listed[i]) : level.triangle(i);
        const Triple<Link> links = geo::load16(mesh.faces[t].links);
        uint32_t suspects = 0;
        for (uint32_t k = 0; k < 3; ++k) {
            suspects |= uint32_t(listed.size > 0 || edge_of(t, k) < target(links.at[k])) << k;
        }
        propagate(t, suspects);
    }
};

// One thread per triangle with suspect edges.
struct FlipDeferred : Flipping {
    GEO_HD void operator()(uint32_t i) const { propagate(queue[i], take_suspects(queue[i])); }
};

struct FlipRounds {
    Flipping start;

    template <class Team>
    GEO_HD void operator()(Team team) const {
        Flipping state = start;
        while (const uint32_t count = state.queue.advance(team)) {
            team.for_each(count, FlipDeferred{state});
        }
    }
};

// `listed` holds the triangles that changed; if it is empty, all did.
template <class Backend>
void flip_to_delaunay(Backend& backend, Mesh mesh, const Geometry& geometry, Level level,
                      Span<const uint32_t> listed = {}) {
    const Buffer<TriangleId> lists(backend, 2 * size_t(level.triangle_count()));
    const Buffer<uint32_t> counts(backend, 3, 0);
    const Flipping state{mesh, geometry, {lists, counts}};
    const FlipNew first_round{state, level, listed};
    backend.for_each(first_round.count(), first_round);
    backend.run_rounds(first_round.count(), FlipRounds{state});
    validate(backend, mesh, geometry, level);
}

// ---- Seeding -----------------------------------------------------------------------------------
//
// Splits without flips leave slivers, and the more points share a root, the more flips it takes to
// undo them. The paper makes a small seed Delaunay first. We do so level after level, each a
// regular sample of the Morton order, so that the seed follows the density of the points.

// One thread. Vertex 0 splits the enclosing triangle.
struct StartMesh {
    Mesh mesh;
    Level level;

    GEO_HD void operator()(uint32_t /*only*/) const {
        for (uint32_t j = 0; j < 3; ++j) {
            const Link after = link_to(edge_of(level.triangle((j + 1) % 3), 2));
            const Link before = link_to(edge_of(level.triangle((j + 2) % 3), 1));
            mesh.faces[level.triangle(j)] = {
                {{infinite_vertex(j), infinite_vertex((j + 1) % 3), VertexId(0)}, 0},
                {{link_to(no_edge), after, before}, 0}};
        }
    }
};

template <class Backend>
void build_delaunay(Backend& backend, Mesh mesh, const Geometry& geometry,
                    geo::Stopwatch<Backend>& stopwatch) {
    const uint32_t n = geometry.grid.size;
    const Buffer<Election> elections(backend, mesh.faces.size, 0);
    const Buffer<Fork> history(backend, n);
    const Buffer<uint32_t> last_stamp(backend, 1, 0);
    Level seed{n, 1};
    while (seed.vertex_count() > 1) seed.stride *= seed_ratio;
    backend.for_each(1, StartMesh{mesh, seed});
    while (seed.stride > 1) {
        const Level level{n, seed.stride / seed_ratio};
        {
            // One table serves twice: vertices of the seed have an edge, and the others a place.
            const Buffer<HalfEdge> places(backend, n);
            const Buffer<VertexId> lists(backend, 2 * size_t(level.vertex_count()));
            const Buffer<uint32_t> counts(backend, 3, 0);
            const Insertion state{mesh, geometry, places, elections, history, {lists, counts}, 0};
            backend.for_each(seed.triangle_count(), NoteEdges{mesh, seed, false, places});
            backend.for_each(level.vertex_count(), FindRoots{state, level, seed.stride, places});
            backend.run_rounds(level.vertex_count(), InsertionRounds{state, last_stamp.data()});
            validate(backend, mesh, geometry, level);
        }
        stopwatch.book("insert");
        flip_to_delaunay(backend, mesh, geometry, level);
        stopwatch.book("flip");
        seed = level;
    }
}

// ---- Constraints: find the strips --------------------------------------------------------------
//
//        +-----+-----+-----+          A segment's strip is the list of stations that it passes:
//       / \   / \   / \   / \         edges that it crosses, and vertices that it meets. A vertex
//      a---x-x---w-----x-x---b        ends a piece, the part that becomes one edge; here they are
//       \   +   / \     +   /         aw and wb. A crossed half-edge starts on the segment's right.
//
// As in the paper, a long segment is shared among threads at dividing points, which are never
// inserted. The paper inserts constraints before the last flips, and locates those points in the
// history tree. We flip first, which voids the tree, and walk from a vertex near in Morton order:
// in a Delaunay mesh most segments of an outline are edges already, and the rest cross fewer.

struct Piece {
    VertexId from, to;
};

// A half-edge that is crossed, or if the link is flagged, one that leaves the vertex that is met.
// Its triangle is the one through which the segment came.
struct alignas(8) Station {
    Link link;
    uint32_t segment; // in the batch

    GEO_HD HalfEdge edge() const { return target(link); }
    GEO_HD bool is_vertex() const { return is_flagged(link); }
};

// A walk's starting point for any place on the grid.
struct Starts {
    Geometry geometry;
    Table<VertexId, const HalfEdge> edge_at; // [n] each in a finite triangle

    GEO_HD TriangleId near(GridPoint p) const {
        const uint64_t key = morton_key(p);
        const auto is_before = [&](uint32_t v) {
            return morton_key(geometry.grid[VertexId(v)]) < key;
        };
        return triangle_of(edge_at[VertexId(geo::partition_point(edge_at.size - 1, is_before))]);
    }
};

// One thread per triangle.
struct CountDegrees {
    Mesh mesh;
    Table<VertexId, uint32_t> degree;

    GEO_HD void operator()(uint32_t t) const {
        for (const VertexId v : mesh.faces[TriangleId(t)].corners.at) {
            if (!is_infinite(v)) geo::atomic_add(degree[v], 1U);
        }
    }
};

// Segment i of a batch is the caller's segment (first + i) x stride, modulo their number.
struct Batch {
    Span<const Segment> segments;
    uint32_t first, size, stride;

    GEO_HD uint32_t source(uint32_t i) const {
        return uint32_t(uint64_t(first + i) * stride % segments.size);
    }
};

// One thread per segment. A strip starts with a turn around a vertex, so it starts at the end of
// lower degree: otherwise the spokes of a wheel would take quadratic time.
struct DirectSegments {
    Batch batch;
    Span<const VertexId> vertex_of;
    Table<VertexId, const uint32_t> degree;
    Span<Piece> ends;

    GEO_HD void operator()(uint32_t i) const {
        const Segment segment = batch.segments[batch.source(i)];
        const VertexId a = vertex_of[segment.a], b = vertex_of[segment.b];
        ends[i] = degree[a] <= degree[b] ? Piece{a, b} : Piece{b, a};
    }
};

struct MeasureSegments {
    Geometry geometry;
    Span<const Piece> ends;

    GEO_HD uint64_t operator()(uint32_t i) const {
        const GridPoint p = geometry.grid[ends[i].from], q = geometry.grid[ends[i].to];
        return uint64_t(geo::magnitude(p.x - q.x)) + geo::magnitude(p.y - q.y);
    }
    GEO_HD static uint64_t combine(uint64_t a, uint64_t b) { return a + b; }
};

// One thread per segment.
struct ShareThreads {
    MeasureSegments length;
    uint64_t length_per_thread;
    Span<uint32_t> threads;

    GEO_HD void operator()(uint32_t i) const {
        threads[i] = 1 + uint32_t(length(i) / length_per_thread);
    }
};

// One thread per sub-segment. Its anchor is the first station at or after its dividing point. If
// the walk there is too long it has none, and the thread before it does its part.
struct AnchorSubsegments {
    Mesh mesh;
    Starts starts;
    Span<const Piece> ends;
    Span<const uint32_t> first_thread; // [batch size + 1]
    Span<Station> anchors;

    GEO_HD Place locate(VertexId a, VertexId b, double a_weight, double b_weight) const {
        const Geometry& g = starts.geometry;
        const double t = b_weight / (a_weight + b_weight);
        const GridPoint rounded{g.grid[a].x + int32_t(t * (g.grid[b].x - g.grid[a].x)),
                                g.grid[a].y + int32_t(t * (g.grid[b].y - g.grid[a].y))};
        const auto side = [&](VertexId u, VertexId v) {
            const int a_side = g.orient(u, v, a), b_side = g.orient(u, v, b);
            if (a_side * b_side >= 0) return geo::sign(a_side + b_side);
            return dividing_point_side(g.world[u], g.world[v], g.world[a], a_weight, g.world[b],
                                       b_weight);
        };
        return walk(mesh, starts.near(rounded), anchor_walk_limit, side,
                    [](TriangleId) { return true; });
    }
    // Where the line ab leaves triangle t, which it is known to touch.
    GEO_HD Link exit_from(TriangleId t, VertexId a, VertexId b) const {
        int side[3];
        for (uint32_t k = 0; k < 3; ++k) {
            side[k] = starts.geometry.orient(a, b, mesh.origin(edge_of(t, k)));
        }
        Link exit{};
        for (uint32_t k = 0; k < 3; ++k) {
            const int after = side[(k + 1) % 3], before = side[(k + 2) % 3];
            if (side[k] < 0 && after > 0) return link_to(edge_of(t, k));
            // Of two vertices on the line, the later has the left side after it or the right
            // before.
            if (side[k] == 0 && (after > 0 || before < 0)) exit = link_to(edge_of(t, k), true);
        }
        return exit;
    }
    GEO_HD void operator()(uint32_t i) const {
        const auto is_earlier = [&](uint32_t s) { return first_thread[s + 1] <= i; };
        const uint32_t segment = geo::partition_point(ends.size, is_earlier);
        const auto [a, b] = ends[segment];
        Link anchor = link_to(starts.edge_at[a], true);
        if (i > first_thread[segment]) {
            const Place place =
                locate(a, b, first_thread[segment + 1] - i, i - first_thread[segment]);
            anchor = place == no_edge ? link_to(no_edge) : exit_from(triangle_of(place), a, b);
        }
        anchors[i] = {anchor, segment};
    }
};

// One thread per sub-segment: it passes the stations after its anchor, up to and with the next
// anchor. The step runs twice, to count and then to fill. Counting stops once it is over the limit.
struct WalkStrips {
    Mesh mesh;
    Geometry geometry;
    Span<const Piece> ends;
    Span<const Station> anchors;
    Span<uint32_t> offsets; // [thread count + 1] counts, in the first run
    uint64_t* total;
    uint64_t limit;
    Span<Station> stations; // empty in the first run

    GEO_HD Link leave_vertex(HalfEdge h, Piece line) const {
        int right = geometry.orient(line.from, line.to, mesh.origin(next(h)));
        for (;; h = mesh.twin(prev(h))) { // one triangle around the vertex holds the direction
            const int left = geometry.orient(line.from, line.to, mesh.origin(prev(h)));
            if (right <= 0 && left > 0) return link_to(next(h), right == 0);
            right = left;
        }
    }
    GEO_HD Link cross_edge(HalfEdge h, Piece line) const {
        const HalfEdge g = mesh.twin(h);
        const int side = geometry.orient(line.from, line.to, mesh.origin(prev(g)));
        return link_to(side > 0 ? next(g) : prev(g), side == 0);
    }
    GEO_HD void operator()(uint32_t i) const {
        const bool counting = stations.size == 0;
        Station at = anchors[i];
        if (at.edge() == no_edge || (counting && geo::load(*total) > limit)) return;
        const Piece line = ends[at.segment];
        VertexId last_vertex = line.to;
        Link last_edge = link_to(no_edge);
        for (uint32_t j = i + 1; j < anchors.size && anchors[j].segment == at.segment; ++j) {
            if (anchors[j].edge() == no_edge) continue;
            last_edge = anchors[j].link;
            if (anchors[j].is_vertex()) last_vertex = mesh.origin(anchors[j].edge());
            break;
        }
        uint32_t count = 0;
        for (; at.is_vertex() ? mesh.origin(at.edge()) != last_vertex : at.link != last_edge;
             ++count) {
            at.link = at.is_vertex() ? leave_vertex(at.edge(), line) : cross_edge(at.edge(), line);
            if (!counting) stations[offsets[i] + count] = at;
        }
        if (!counting) return;
        offsets[i] = count;
        geo::atomic_add(*total, uint64_t(count));
    }
};

// One thread per station.
struct FlagVertexStations {
    Span<const Station> stations;
    Span<uint32_t> flags;

    GEO_HD void operator()(uint32_t i) const { flags[i] = uint32_t(stations[i].is_vertex()); }
};

// One thread per station. Each vertex station names the end of its piece and the start of the next.
// A piece that crosses nothing is an edge already, and is constrained here and now.
struct MakePieces {
    Mesh mesh;
    Span<const Piece> ends;
    Span<const Station> stations;
    Span<const uint32_t> piece_of;
    Span<Piece> pieces;

    GEO_HD void operator()(uint32_t i) const {
        const Station at = stations[i];
        const bool starts_piece = i == 0 || stations[i - 1].is_vertex();
        if (starts_piece) {
            const bool starts_segment = i == 0 || stations[i - 1].segment != at.segment;
            pieces[piece_of[i]].from =
                starts_segment ? ends[at.segment].from : mesh.origin(stations[i - 1].edge());
        }
        if (!at.is_vertex()) return;
        pieces[piece_of[i]].to = mesh.origin(at.edge());
        const HalfEdge along = prev(at.edge());
        if (starts_piece) mesh.join(along, target(geo::load(mesh.link(along))), true);
    }
};

struct Strips {
    Buffer<Station> stations;  // segment after segment, each from its start to its end
    Buffer<uint32_t> piece_of; // [station count + 1]
    Buffer<Piece> pieces;
};

template <class Backend>
Buffer<HalfEdge> note_finite_edges(Backend& backend, Mesh mesh, uint32_t vertex_count) {
    Buffer<HalfEdge> edge_at(backend, vertex_count, 0xff);
    backend.for_each(mesh.faces.size, NoteEdges{mesh, {vertex_count, 1}, true, edge_at});
    return edge_at;
}

// Returns nothing, and leaves the mesh alone, if there are more than `limit` stations.
template <class Backend>
std::optional<Strips> find_strips(Backend& backend, Mesh mesh, const Geometry& geometry,
                                  const Buffer<Piece>& ends, uint64_t limit) {
    const MeasureSegments length{geometry, ends};
    const auto spacing = uint64_t((1 << grid_bits) / std::sqrt(double(geometry.grid.size)));
    const uint64_t length_per_thread =
        std::max(backend.reduce(ends.size(), length, uint64_t(0)) / strip_threads,
                 spacings_per_thread * spacing);
    Buffer<uint32_t> first_thread(backend, ends.size() + 1, 0);
    backend.for_each(ends.size(), ShareThreads{length, length_per_thread, first_thread});
    const Buffer<Station> anchors(backend, geo::counts_to_offsets(backend, first_thread));
    const Buffer<HalfEdge> edge_at = note_finite_edges(backend, mesh, geometry.grid.size);
    backend.for_each(anchors.size(),
                     AnchorSubsegments{mesh, {geometry, edge_at}, ends, first_thread, anchors});

    Buffer<uint32_t> offsets(backend, anchors.size() + 1, 0);
    const Buffer<uint64_t> total(backend, 1, 0);
    WalkStrips walk_strips{mesh, geometry, ends, anchors, offsets, total.data(), limit, {}};
    backend.for_each(anchors.size(), walk_strips);
    const uint64_t count = geo::read(backend, total.data());
    if (count > limit) return std::nullopt;
    Strips strips{{backend, count}, {backend, count + 1, 0}, {}};
    if (count == 0) return strips;
    backend.exclusive_scan(offsets);
    walk_strips.stations = strips.stations;
    backend.for_each(anchors.size(), walk_strips);

    backend.for_each(uint32_t(count), FlagVertexStations{strips.stations, strips.piece_of});
    strips.pieces = {backend, geo::counts_to_offsets(backend, strips.piece_of)};
    backend.for_each(uint32_t(count),
                     MakePieces{mesh, ends, strips.stations, strips.piece_of, strips.pieces});
    return strips;
}

// ---- Constraints: prune by visibility ----------------------------------------------------------
//
//          u            Several pieces may cross one edge uv. Only the nearest, p, sees u along it,
//    p ----+----        and only the farthest, q, sees v. So each crossed half-edge keeps the piece
//      ----+----        nearest to its origin, and a piece's side polygon has just the vertices
//    q ----+----        that it sees. The polygons then do not overlap, and are all filled at once.
//          v            Of two equal pieces the first sees everything and the second nothing.

// The state of one pass over the strips.
struct Pass {
    Mesh mesh;
    Geometry geometry;
    Span<const Station> stations;
    Span<const uint32_t> piece_of;
    Span<const Piece> pieces;
    Table<HalfEdge, uint32_t> nearest; // [4 (2n + 1)] a piece, or none if the edge is not crossed
    uint32_t* tangled;                 // set when it turns out that two pieces cross

    GEO_HD void give_up() const { geo::store(*tangled, 1U); }
    // The side of `line` on which `piece` lies, or 0 if it has ends on both sides or is on it.
    GEO_HD int side_of(Piece line, Piece piece) const {
        return geo::sign(geometry.orient(line.from, line.to, piece.from) +
                         geometry.orient(line.from, line.to, piece.to));
    }
    // The crossed half-edge of station i that starts on the piece's left (side 0) or right (1).
    GEO_HD HalfEdge spoke(uint32_t i, uint32_t side) const {
        return side == 0 ? mesh.twin(stations[i].edge()) : stations[i].edge();
    }
    GEO_HD bool is_crossed(TriangleId t) const {
        return (nearest[edge_of(t, 0)] & nearest[edge_of(t, 1)] & nearest[edge_of(t, 2)]) != none;
    }
};

// One thread per station. "Nearer" orders the pieces on an edge, so the swaps end at its minimum.
struct ClaimSpokes : Pass {
    // Of two pieces that do not cross, one lies wholly on one side of the other's line.
    GEO_HD bool is_nearer(uint32_t mine, uint32_t other, VertexId u) const {
        const Piece p = pieces[mine], q = pieces[other];
        if (const int side = side_of(q, p)) return side == geometry.orient(q.from, q.to, u);
        if (const int side = side_of(p, q)) return side != geometry.orient(p.from, p.to, u);
        return mine < other;
    }
    GEO_HD void operator()(uint32_t i) const {
        if (stations[i].is_vertex()) return;
        if (mesh.is_constrained(stations[i].edge())) give_up();
        for (uint32_t side = 0; side < 2; ++side) {
            const HalfEdge h = spoke(i, side);
            uint32_t holder = geo::load(nearest[h]);
            while (holder == none || is_nearer(piece_of[i], holder, mesh.origin(h))) {
                const uint32_t found = geo::atomic_cas(nearest[h], holder, piece_of[i]);
                if (found == holder) break;
                holder = found;
            }
        }
    }
};

struct IsCrossed : Pass {
    GEO_HD bool operator()(uint32_t t) const { return is_crossed(TriangleId(t)); }
};

// Entry i is the left side of station i, and the right sides follow. Kept are the vertices that a
// piece sees, once for each run of spokes, and the station that ends the piece.
struct IsOnSidePolygon : Pass {
    GEO_HD bool sees(uint32_t i, uint32_t side) const {
        return nearest[spoke(i, side)] == piece_of[i];
    }
    GEO_HD bool operator()(uint32_t entry) const {
        const uint32_t i = entry % stations.size, side = entry / stations.size;
        const bool follows_edge = i > 0 && !stations[i - 1].is_vertex();
        if (stations[i].is_vertex()) return follows_edge;
        if (!sees(i, side)) return false;
        return !follows_edge || !sees(i - 1, side) ||
               mesh.origin(spoke(i - 1, side)) != mesh.origin(spoke(i, side));
    }
};

// ---- Constraints: retriangulate the sides ------------------------------------------------------
//
//           v2                  Let d_i be the distance of v_i from the piece, p the last place
//     v1   /  \                 before i with d_p < d_i, and q the first after it with d_q <= d_i.
//     /  \/    v3               The triangles (v_p, v_q, v_i) tile the side polygon: this is "all
//    /          \               nearest smaller values", and each vertex makes its own triangle.
//  from -------- to             A polygon may pass a vertex twice, so all goes by place, not
//  vertex.
//
// The crossed triangles give their numbers to the new ones. New triangles find their neighbours in
// a table of seams, which also holds the pieces and the rim of the crossed region.

// A place on a side polygon. The polygons stand end to end, each closed by a place with no vertex.
struct Corner {
    VertexId vertex;
    Piece base;    // directed so that the polygon is on its left
    bool reversed; // the places run from base.to to base.from
};

// One thread per place.
struct MakeCorners : Pass {
    Span<const uint32_t> entries;
    Span<Corner> corners;

    GEO_HD void operator()(uint32_t j) const {
        const uint32_t i = entries[j] % stations.size, side = entries[j] / stations.size;
        const Piece piece = pieces[piece_of[i]];
        corners[j] = {stations[i].is_vertex() ? no_vertex : mesh.origin(spoke(i, side)),
                      side == 0 ? piece : Piece{piece.to, piece.from}, side == 1};
    }
};

// A binary tree over the places, in heap order, with the lowest place below each node. The end of a
// polygon is lower than anything, so no two polygons are ever compared.
struct LowestTree {
    Geometry geometry;
    Span<const Corner> corners;
    Span<uint32_t> lowest; // [a power of two] node 1 is the root; the leaves are not stored

    GEO_HD uint32_t place_at(uint32_t node) const {
        return node < lowest.size ? lowest[node] : node - lowest.size;
    }
    GEO_HD bool is_end(uint32_t j) const {
        return j >= corners.size || corners[j].vertex == no_vertex;
    }
    // The sign of d_j - d_i, where i is no end.
    GEO_HD int compare(uint32_t j, uint32_t i) const {
        if (is_end(j)) return -1;
        if (corners[j].vertex == corners[i].vertex) return 0;
        const Piece base = corners[i].base;
        return geometry.cross(base.from, base.to, corners[i].vertex, corners[j].vertex);
    }
    // The vertex at p (direction 0) or at q (direction 1): up the tree to the first sibling on that
    // side which holds a low enough place, and down it along the near side.
    GEO_HD VertexId nearest_lower(uint32_t i, uint32_t direction) const {
        const auto is_low = [&](uint32_t node) {
            return compare(place_at(node), i) < int(direction);
        };
        uint32_t node = lowest.size + i;
        while (node > 1 && (node % 2 == direction || !is_low(node ^ 1))) node /= 2;
        if (node > 1) {
            for (node ^= 1; node < lowest.size;) {
                node = 2 * node + 1 - direction;
                if (!is_low(node)) node ^= 1;
            }
            if (!is_end(place_at(node))) return corners[place_at(node)].vertex;
        }
        return corners[i].reversed == (direction == 0) ? corners[i].base.to : corners[i].base.from;
    }
};

// One thread per node of one row of the tree.
struct BuildLowestRow : LowestTree {
    uint32_t first_node;

    GEO_HD void operator()(uint32_t k) const {
        const uint32_t node = first_node + k;
        const uint32_t left = place_at(2 * node), right = place_at(2 * node + 1);
        lowest[node] = is_end(left) || compare(right, left) >= 0 ? left : right;
    }
};

// An edge of the new triangles, and the half-edges on its two sides. All bits start set.
struct Seam {
    uint64_t ends;    // the lower vertex, then the higher
    uint32_t side[2]; // [0] runs from the lower to the higher
    uint32_t is_free; // zero if the edge is constrained
};

struct Sewing : Pass {
    Span<Seam> seams;             // a hash table that can never fill up
    Span<const uint32_t> crossed; // the triangles whose numbers are reused
    uint32_t* made;               // how many of them have been

    GEO_HD Seam& seam(VertexId u, VertexId v) const {
        const uint32_t low = uint32_t(geo::lesser(u, v)), high = uint32_t(geo::greater(u, v));
        const uint64_t ends = geo::pack(low, high);
        for (uint32_t k = geo::scramble(geo::scramble(low) + high) % seams.size;;) {
            const uint64_t found = geo::atomic_cas(seams[k].ends, UINT64_MAX, ends);
            if (found == UINT64_MAX || found == ends) return seams[k];
            k = k + 1 == seams.size ? 0 : k + 1;
        }
    }
    GEO_HD void constrain(VertexId u, VertexId v) const { geo::store(seam(u, v).is_free, 0U); }
    GEO_HD void attach(HalfEdge h, VertexId from, VertexId to) const {
        uint32_t& side = seam(from, to).side[from < to ? 0 : 1];
        if (geo::atomic_swap(side, uint32_t(h)) != none) give_up();
    }
    GEO_HD void make_triangle(VertexId a, VertexId b, VertexId c) const {
        const uint32_t k = geo::atomic_add(*made, 1U);
        if (k >= crossed.size || geometry.orient(a, b, c) <= 0) return give_up();
        const auto t = TriangleId(crossed[k]);
        mesh.faces[t].corners = {{a, b, c}, 0};
        attach(edge_of(t, 0), a, b);
        attach(edge_of(t, 1), b, c);
        attach(edge_of(t, 2), c, a);
    }
};

// One thread per crossed triangle. It notes the edges that stay: the rim, and earlier constraints.
struct NoteRim : Sewing {
    GEO_HD void operator()(uint32_t i) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(crossed[i]), k), g = mesh.twin(h);
            const VertexId from = mesh.origin(h), to = mesh.origin(next(h));
            if (mesh.is_constrained(h)) constrain(from, to);
            if (!is_crossed(triangle_of(g))) attach(g, to, from);
        }
    }
};

// One thread per place.
struct FillSides : Sewing {
    LowestTree tree;

    GEO_HD void operator()(uint32_t i) const {
        const Corner corner = tree.corners[i];
        if (corner.vertex == no_vertex) return constrain(corner.base.from, corner.base.to);
        const VertexId p = tree.nearest_lower(i, 0), q = tree.nearest_lower(i, 1);
        make_triangle(corner.reversed ? q : p, corner.reversed ? p : q, corner.vertex);
    }
};

template <class Backend>
void retriangulate_sides(Backend& backend, const Sewing& sewing) {
    const Buffer<uint32_t> entries =
        backend.select(2 * sewing.stations.size, IsOnSidePolygon{sewing});
    const Buffer<Corner> corners(backend, entries.size());
    backend.for_each(entries.size(), MakeCorners{sewing, entries, corners});
    const Buffer<uint32_t> lowest(backend, size_t(2) << geo::highest_bit(corners.size()));
    const LowestTree tree{sewing.geometry, corners, lowest};
    for (uint32_t row = lowest.size() / 2; row > 0; row /= 2) {
        backend.for_each(row, BuildLowestRow{tree, row});
    }
    backend.for_each(sewing.crossed.size, NoteRim{sewing});
    backend.for_each(corners.size(), FillSides{sewing, tree});
}

// ---- Constraints: patch holes and stitch -------------------------------------------------------
//
// Where three or more pieces face each other, pruning leaves a hole between their side polygons. It
// is convex, because spokes and pieces cut the crossed region into convex cells, and it is spanned
// by the vertices of one cell. Its edges are the seams that lack a side, the gaps.

struct IsGap {
    Span<const Seam> seams;

    GEO_HD bool operator()(uint32_t k) const {
        return seams[k / 2].ends != UINT64_MAX && seams[k / 2].side[k % 2] == none;
    }
};

// One thread per gap. It is directed so that its hole is on its left.
struct KeyGaps {
    Span<const Seam> seams;
    Span<const uint32_t> sides;
    Span<uint64_t> gaps;

    GEO_HD void operator()(uint32_t i) const {
        const uint64_t ends = seams[sides[i] / 2].ends;
        gaps[i] = sides[i] % 2 == 0 ? ends : geo::pack(geo::low_half(ends), geo::high_half(ends));
    }
};

struct Holes : Sewing {
    Span<const uint64_t> gaps; // sorted
    Span<uint32_t> next_gap, previous_gap;

    GEO_HD VertexId from(uint32_t i) const { return VertexId(geo::high_half(gaps[i])); }
    GEO_HD VertexId to(uint32_t i) const { return VertexId(geo::low_half(gaps[i])); }
};

// One thread per gap. Several holes may meet at its end; the sharpest left turn stays in its own.
struct ChainGaps : Holes {
    GEO_HD void operator()(uint32_t i) const {
        uint32_t best = none;
        uint32_t j = geo::partition_point(gaps.size, [&](uint32_t k) { return from(k) < to(i); });
        for (; j < gaps.size && from(j) == to(i); ++j) {
            if (geometry.orient(from(i), to(i), to(j)) <= 0) continue;
            if (best == none || geometry.orient(to(i), to(best), to(j)) > 0) best = j;
        }
        next_gap[i] = best;
        if (best == none || geo::atomic_swap(previous_gap[best], i) != none) give_up();
    }
};

// One thread per gap; the gaps form loops. The one of least hash in each fills it with a fan.
struct PatchHoles : Holes {
    GEO_HD void operator()(uint32_t i) const {
        if (geo::load(*tangled) != 0) return;
        for (uint32_t j = next_gap[i]; j != i; j = next_gap[j]) {
            if (geo::scramble(j) < geo::scramble(i)) return;
        }
        for (uint32_t j = next_gap[i]; next_gap[j] != i; j = next_gap[j]) {
            make_triangle(from(i), from(j), to(j));
        }
    }
};

// One thread per seam.
struct Stitch : Sewing {
    GEO_HD void operator()(uint32_t k) const {
        const Seam& s = seams[k];
        if (s.ends != UINT64_MAX)
            mesh.join(HalfEdge(s.side[0]), HalfEdge(s.side[1]), s.is_free == 0);
    }
};

// Returns whether the new triangles closed up. They are all positive, so if they did, they tile the
// crossed region and have every piece as an edge. That proves, at no cost, that no pieces cross.
template <class Backend>
bool patch_and_stitch(Backend& backend, const Sewing& sewing) {
    const auto find_gaps = [&] {
        return backend.select(2 * sewing.seams.size, IsGap{sewing.seams});
    };
    Buffer<uint32_t> sides = find_gaps();
    if (sides.size() > 0) {
        Buffer<uint64_t> gaps(backend, sides.size());
        backend.for_each(sides.size(), KeyGaps{sewing.seams, sides, gaps});
        backend.sort_by_key(gaps, sides, 64);
        const Buffer<uint32_t> next_gap(backend, gaps.size()),
            previous_gap(backend, gaps.size(), 0xff);
        const Holes holes{sewing, gaps, next_gap, previous_gap};
        backend.for_each(gaps.size(), ChainGaps{holes});
        backend.for_each(gaps.size(), PatchHoles{holes});
        if (find_gaps().size() > 0) return false;
    }
    if (geo::read(backend, sewing.tangled) != 0) return false;
    backend.for_each(sewing.seams.size, Stitch{sewing});
    return true;
}

// ---- Constraints: one pass ---------------------------------------------------------------------
//
// Before: the Delaunay mesh of all points.
// After:  every piece is a constrained edge, and every other edge is locally Delaunay again.

GEO_HD bool cross_properly(const Geometry& g, Piece p, Piece q) {
    return g.orient(p.from, p.to, q.from) * g.orient(p.from, p.to, q.to) < 0 &&
           g.orient(q.from, q.to, p.from) * g.orient(q.from, q.to, p.to) < 0;
}

// The stations in each triangle, as linked lists.
struct Visits : Pass {
    Table<TriangleId, uint32_t> last;
    Span<uint32_t> earlier;
};

// One thread per station.
struct ListVisits : Visits {
    GEO_HD void operator()(uint32_t i) const {
        earlier[i] = geo::atomic_swap(last[triangle_of(stations[i].edge())], i);
    }
};

// One thread per station. It finds the first station at which a piece crosses another.
struct FindCulprit : Visits {
    uint32_t* culprit;

    GEO_HD void operator()(uint32_t i) const {
        bool guilty = !stations[i].is_vertex() && mesh.is_constrained(stations[i].edge());
        uint32_t j = last[triangle_of(stations[i].edge())];
        for (; j != none && !guilty && i < geo::load(*culprit); j = earlier[j]) {
            guilty = cross_properly(geometry, pieces[piece_of[i]], pieces[piece_of[j]]);
        }
        if (guilty) geo::atomic_min(*culprit, i);
    }
};

struct FindCrossingSegment {
    Geometry geometry;
    Span<const Segment> segments;
    Span<const VertexId> vertex_of;
    Piece piece;

    GEO_HD uint32_t operator()(uint32_t s) const {
        const Piece segment{vertex_of[segments[s].a], vertex_of[segments[s].b]};
        return cross_properly(geometry, piece, segment) ? s : none;
    }
    GEO_HD static uint32_t combine(uint32_t a, uint32_t b) { return geo::lesser(a, b); }
};

} // namespace detail

// The error for two segments that cross at a point which is no vertex.
struct CrossingError : geo::Error {
    uint32_t first, second;

    // The text counts segments from `base`.
    CrossingError(uint32_t first, uint32_t second, uint32_t base = 0)
        : Error(geo::join("segments ", first + base, " and ", second + base,
                          " cross; add a point where they meet"),
                second),
          first(first),
          second(second) {}
};

namespace detail {

template <class Backend>
CrossingError name_crossing(Backend& backend, const Pass& pass, const Batch& batch,
                            Span<const VertexId> vertex_of) {
    const Buffer<uint32_t> last(backend, pass.mesh.faces.size, 0xff), culprit(backend, 1, 0xff);
    const Buffer<uint32_t> earlier(backend, pass.stations.size);
    const Visits visits{pass, last, earlier};
    backend.for_each(pass.stations.size, ListVisits{visits});
    backend.for_each(pass.stations.size, FindCulprit{visits, culprit.data()});
    const uint32_t i = geo::read(backend, culprit.data());
    GEO_ASSERT(i != none);
    const Piece piece =
        geo::read(backend, pass.pieces.data + geo::read(backend, pass.piece_of.data + i));
    const uint32_t one = batch.source(geo::read(backend, pass.stations.data + i).segment);
    const uint32_t other =
        backend.reduce(batch.segments.size,
                       FindCrossingSegment{pass.geometry, batch.segments, vertex_of, piece}, none);
    return {std::min(one, other), std::max(one, other)};
}

// Returns the triangles that were made anew.
template <class Backend>
Buffer<uint32_t> replace_strips(Backend& backend, Mesh mesh, const Vertices& vertices,
                                const Batch& batch, const Strips& strips) {
    const Buffer<uint32_t> nearest(backend, 4 * size_t(mesh.faces.size), 0xff);
    const Buffer<uint32_t> tangled(backend, 1, 0), made(backend, 1, 0);
    const Pass pass{mesh,    vertices.geometry(), strips.stations, strips.piece_of, strips.pieces,
                    nearest, tangled.data()};
    backend.for_each(strips.stations.size(), ClaimSpokes{pass});
    Buffer<uint32_t> crossed = backend.select(mesh.faces.size, IsCrossed{pass});
    // Old and new triangles bring three edges each, and every piece that crosses an edge one.
    const size_t long_pieces =
        std::min(strips.pieces.size(), strips.stations.size() - strips.pieces.size());
    const Buffer<Seam> seams(backend, 6 * size_t(crossed.size()) + long_pieces, 0xff);
    const Sewing sewing{pass, seams, crossed, made.data()};
    retriangulate_sides(backend, sewing);
    if (!patch_and_stitch(backend, sewing))
        throw name_crossing(backend, pass, batch, vertices.vertex_of);
    GEO_ASSERT(geo::read(backend, made.data()) == crossed.size());
    return crossed;
}

// Returns false, with nothing done, if the batch has more than `limit` stations.
template <class Backend>
bool insert_batch(Backend& backend, Mesh mesh, const Vertices& vertices, const Batch& batch,
                  uint64_t limit) {
    const Buffer<Piece> ends(backend, batch.size);
    {
        const Buffer<uint32_t> degree(backend, vertices.count(), 0);
        backend.for_each(mesh.faces.size, CountDegrees{mesh, degree});
        backend.for_each(batch.size, DirectSegments{batch, vertices.vertex_of, degree, ends});
    }
    const std::optional<Strips> strips =
        find_strips(backend, mesh, vertices.geometry(), ends, limit);
    if (!strips) return false;
    if (strips->stations.size() == strips->pieces.size()) return true; // all were edges already
    const Buffer<uint32_t> changed = replace_strips(backend, mesh, vertices, batch, *strips);
    const Level whole{vertices.count(), 1};
    validate(backend, mesh, vertices.geometry(), whole);
    flip_to_delaunay(backend, mesh, vertices.geometry(), whole, changed);
    return true;
}

// All segments go in one pass if they fit. If not, batches take them in a scattered order: each
// batch then walls the mesh in, and leaves far less for the later ones to cross.
template <class Backend>
void insert_constraints(Backend& backend, Mesh mesh, const Vertices& vertices,
                        Span<const Segment> segments, uint32_t crossings_per_batch) {
    Batch batch{segments, 0, segments.size, 1};
    while (batch.size > 0) {
        const uint64_t limit =
            batch.size == 1 ? UINT64_MAX : uint64_t(crossings_per_batch) + batch.size;
        if (insert_batch(backend, mesh, vertices, batch, limit)) {
            batch.first += batch.size;
            batch.size = std::min(4 * batch.size, segments.size - batch.first);
            continue;
        }
        if (batch.size == segments.size) {
            batch.stride = uint32_t(0.618 * segments.size);
            while (std::gcd(batch.stride, segments.size) != 1) ++batch.stride;
        }
        batch.size = (batch.size + 7) / 8;
    }
}

// ---- Carving and output ------------------------------------------------------------------------
//
// Triangles that meet at an edge which is not constrained are in one region. A region is carved
// away if it holds a hole's seed, or, for Domain::enclosed, if it reaches infinity.

// One thread per triangle.
struct UniteRegions {
    Mesh mesh;
    Domain domain;
    geo::DisjointSets regions;

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(t, k), g = mesh.twin(h);
            if (h < g || mesh.is_constrained(h)) continue;
            if (domain == Domain::hull && mesh.is_finite(t) != mesh.is_finite(triangle_of(g)))
                continue;
            regions.unite(i, uint32_t(triangle_of(g)));
        }
    }
};

struct Carving {
    Mesh mesh;
    geo::DisjointSets regions; // empty if nothing is carved
    Span<uint32_t> is_carved;  // [2n + 1] by the root of a region

    GEO_HD void carve(TriangleId t) const { geo::store(is_carved[regions.find(uint32_t(t))], 1U); }
    GEO_HD bool holds(TriangleId t) const {
        return is_carved.size > 0 && is_carved[regions.find(uint32_t(t))] != 0;
    }
};

// One thread per triangle.
struct CarveOutside : Carving {
    GEO_HD void operator()(uint32_t t) const {
        if (!mesh.is_finite(TriangleId(t))) carve(TriangleId(t));
    }
};

// One thread per hole. A seed on an edge counts as moved right by a hair, and up by far less.
struct CarveHoles : Carving {
    Starts starts;
    Grid frame;
    Span<const Point> holes;

    GEO_HD void operator()(uint32_t i) const {
        const auto side = [&](VertexId from, VertexId to) {
            const Point u = starts.geometry.world[from], v = starts.geometry.world[to];
            if (const int sign = cross_sign(u, v, u, holes[i])) return sign;
            return u.y != v.y ? geo::compare(u.y, v.y) : geo::compare(v.x, u.x);
        };
        const Place place = walk(mesh, starts.near(frame.snap(holes[i])), UINT32_MAX, side,
                                 [&](TriangleId t) { return mesh.is_finite(t); });
        if (place != no_edge) carve(triangle_of(place));
    }
};

// One thread per triangle. A triangle's number depends on the order of the flips, so the output has
// an order of its own, which needs no sort. Every triangle has a middle corner from left to right,
// and lies straight above or straight below it; a vertex has at most one triangle of each kind.
struct SeatTriangles : Carving {
    Geometry geometry;
    bool wants_carved;
    Span<HalfEdge> seats; // [2n] the half-edge that leaves the middle corner

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        if (!mesh.is_finite(t) || holds(t) != wants_carved) return;
        const Triple<VertexId> corners = mesh.faces[t].corners;
        bool rises[3];
        for (int k = 0; k < 3; ++k)
            rises[k] = geometry.precedes(corners.at[k], corners.at[(k + 1) % 3]);
        for (uint32_t k = 0; k < 3; ++k) {
            if (rises[k] != rises[(k + 2) % 3]) continue;
            seats[2 * uint32_t(corners.at[k]) + uint32_t(rises[k])] = edge_of(t, k);
        }
    }
};

struct IsSeated {
    Span<const HalfEdge> seats;

    GEO_HD bool operator()(uint32_t i) const { return seats[i] != HalfEdge(none); }
};

// One thread per triangle of the result.
struct WriteTriangles {
    Mesh mesh;
    Span<const HalfEdge> seats;
    Span<const uint32_t> taken;
    Table<VertexId, const uint32_t> point_of;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t i) const {
        const HalfEdge h = seats[taken[i]];
        const Triple<VertexId> corners = mesh.faces[triangle_of(h)].corners;
        triangles[i] = {point_of[corners[h]], point_of[corners[next(h)]],
                        point_of[corners[prev(h)]]};
    }
};

struct Regions {
    Buffer<uint32_t> parent, is_carved;
};

template <class Backend>
Regions carve(Backend& backend, Mesh mesh, const Vertices& vertices, const Buffer<Point>& holes,
              Domain domain) {
    if (domain == Domain::hull && holes.size() == 0) return {};
    Regions regions{geo::indices(backend, mesh.faces.size), {backend, mesh.faces.size, 0}};
    const Carving carving{mesh, {regions.parent}, regions.is_carved};
    const Buffer<HalfEdge> edge_at = note_finite_edges(backend, mesh, vertices.count());
    backend.for_each(mesh.faces.size, UniteRegions{mesh, domain, carving.regions});
    backend.for_each(mesh.faces.size, CarveOutside{carving});
    backend.for_each(holes.size(),
                     CarveHoles{carving, {vertices.geometry(), edge_at}, vertices.frame, holes});
    return regions;
}

template <class Backend>
Buffer<Triangle> collect(Backend& backend, Mesh mesh, const Vertices& vertices,
                         const Regions& regions, bool wants_carved) {
    const Carving carving{mesh, {regions.parent}, regions.is_carved};
    const Buffer<HalfEdge> seats(backend, 2 * size_t(vertices.count()), 0xff);
    backend.for_each(mesh.faces.size,
                     SeatTriangles{carving, vertices.geometry(), wants_carved, seats});
    const Buffer<uint32_t> taken = backend.select(seats.size(), IsSeated{seats});
    Buffer<Triangle> triangles(backend, taken.size());
    backend.for_each(taken.size(),
                     WriteTriangles{mesh, seats, taken, vertices.point_of, triangles});
    return triangles;
}

// ---- The pipeline ------------------------------------------------------------------------------

struct FindBadSegment {
    Span<const Segment> segments;
    uint32_t point_count;

    GEO_HD uint32_t operator()(uint32_t s) const {
        return geo::greater(segments[s].a, segments[s].b) < point_count ? none : s;
    }
    GEO_HD static uint32_t combine(uint32_t a, uint32_t b) { return geo::lesser(a, b); }
};

// Whether vertex i is off the line through vertices 0 and 1.
struct FindTurn {
    Geometry geometry;

    GEO_HD bool operator()(uint32_t i) const {
        return geometry.orient(VertexId(0), VertexId(1), VertexId(i)) != 0;
    }
    GEO_HD static bool combine(bool a, bool b) { return a || b; }
};

inline void refuse_oversized(const Input& input) {
    geo::refuse_bad_array(input.points, input.point_count, max_points, "points");
    geo::refuse_bad_array(input.segments, input.segment_count, max_segments, "segments");
    geo::refuse_bad_array(input.holes, input.hole_count, max_points, "holes");
}

template <class Backend>
void refuse_bad_segments(Backend& backend, const Buffer<Segment>& segments, uint32_t point_count) {
    if (segments.size() == 0) return;
    const uint32_t s = backend.reduce(segments.size(), FindBadSegment{segments, point_count}, none);
    if (s == none) return;
    const Segment bad = geo::read(backend, segments.data() + s);
    throw geo::Error(geo::join("segment ", s, " names point ", std::max(bad.a, bad.b),
                               "; there are ", point_count),
                     s);
}

template <class Backend>
Result triangulate_on(Backend& backend, const Input& input, const Options& options) {
    refuse_oversized(input);
    geo::Stopwatch<Backend> stopwatch(backend);
    backend.pool->reserve(input.point_count * bytes_per_point);
    const Buffer<Segment> segments = geo::upload(backend, input.segments, input.segment_count);
    const Buffer<Point> holes = geo::upload(backend, input.holes, input.hole_count);
    Buffer<Point> points = geo::upload(backend, input.points, input.point_count);
    stopwatch.book_transfer();

    refuse_bad_segments(backend, segments, points.size());
    if (holes.size() > 0) measure(backend, holes, "hole");
    const Vertices vertices = sort_vertices(backend, points, segments.size() > 0);
    points = {};
    Result result;
    result.distinct_points = vertices.count();
    result.collinear = vertices.count() < 3 ||
                       !backend.reduce(vertices.count(), FindTurn{vertices.geometry()}, false);
    stopwatch.book("sort");

    if (!result.collinear) {
        const Buffer<Face> faces(backend, 2 * size_t(vertices.count()) + 1);
        const Mesh mesh{faces};
        build_delaunay(backend, mesh, vertices.geometry(), stopwatch);
        insert_constraints(backend, mesh, vertices, segments, options.crossings_per_batch);
        stopwatch.book("constrain");
        const Regions regions = carve(backend, mesh, vertices, holes, options.domain);
        Buffer<Triangle> kept = collect(backend, mesh, vertices, regions, false), carved;
        if (options.keep_carved) carved = collect(backend, mesh, vertices, regions, true);
        stopwatch.book("output");
        result.triangles = {backend, std::move(kept), options.output};
        result.carved = {backend, std::move(carved), options.output};
    }
    result.statistics = stopwatch.finish();
    return result;
}

} // namespace detail

inline Result triangulate(geo::Context& context, const Input& input, const Options& options) {
    return context.run(
        [&](auto& backend) { return detail::triangulate_on(backend, input, options); });
}

// ---- The checker -------------------------------------------------------------------------------
//
// It shares no logic with the algorithm: it has its own arithmetic, adjacency and convex hull.
// Positive triangles whose edges pair up, except along the hull, tile the hull exactly once.

class Checker {
public:
    // All arrays are in host memory, and the result was made with Options::keep_carved.
    Checker(const Input& input, Domain domain, const Result& result)
        : input_(input), domain_(domain), kept_count_(result.triangles.size()) {
        for (const auto* list : {&result.triangles, &result.carved}) {
            for (const Triangle& t : *list) origin_.insert(origin_.end(), {t.a, t.b, t.c});
        }
    }

    // Throws a geo::Error that names the first fault.
    void run() {
        sort_points();
        check_orientation();
        const std::vector<uint32_t> hull = hull_cycle();
        const size_t expected = hull.empty() ? 0 : 2 * distinct_.size() - 2 - hull.size();
        require(origin_.size() / 3 == expected, "Euler count: there are ", origin_.size() / 3,
                " triangles, and should be ", expected);
        if (hull.empty()) return;
        pair_edges();
        check_tiling(hull);
        for (size_t s = 0; s < input_.segment_count; ++s) check_constraint(s);
        check_delaunay();
        check_domain();
    }

private:
    static constexpr uint32_t none = geo::none;

    template <class... Parts>
    static void require(bool holds, const Parts&... parts) {
        if (!holds) throw geo::Error(geo::join("check failed: ", parts...));
    }
    static int turn(Point a, Point b, Point c) {
        return geo::exact_sign([&](auto number) {
            return (number(a.x) - number(c.x)) * (number(b.y) - number(c.y)) -
                   (number(a.y) - number(c.y)) * (number(b.x) - number(c.x));
        });
    }
    static bool is_in_circle(Point a, Point b, Point c, Point d) {
        const auto determinant = [&](auto number) {
            const auto ax = number(a.x) - number(d.x), ay = number(a.y) - number(d.y);
            const auto bx = number(b.x) - number(d.x), by = number(b.y) - number(d.y);
            const auto cx = number(c.x) - number(d.x), cy = number(c.y) - number(d.y);
            return (ax * ax + ay * ay) * (bx * cy - by * cx) +
                   (bx * bx + by * by) * (cx * ay - cy * ax) +
                   (cx * cx + cy * cy) * (ax * by - ay * bx);
        };
        return geo::exact_sign(determinant) > 0;
    }
    static uint32_t following(uint32_t e) { return e % 3 == 2 ? e - 2 : e + 1; }
    Point point(uint32_t i) const { return input_.points[i]; }
    Point start(uint32_t e) const { return point(origin_[e]); }
    uint32_t end_of(uint32_t e) const { return origin_[following(e)]; }
    bool is_left_of(uint32_t i, uint32_t j) const {
        return std::pair(point(i).x, point(i).y) < std::pair(point(j).x, point(j).y);
    }

    void sort_points() {
        std::vector<std::tuple<double, double, uint32_t>> sorted;
        for (uint32_t i = 0; i < input_.point_count; ++i)
            sorted.emplace_back(point(i).x, point(i).y, i);
        std::sort(sorted.begin(), sorted.end());
        first_equal_.resize(sorted.size());
        for (const auto& entry : sorted) {
            const uint32_t i = std::get<2>(entry);
            if (distinct_.empty() || is_left_of(distinct_.back(), i)) distinct_.push_back(i);
            first_equal_[i] = distinct_.back();
        }
    }

    void check_orientation() const {
        for (const uint32_t i : origin_) {
            require(i < first_equal_.size() && first_equal_[i] == i, "corner: point ", i,
                    " does not exist, or repeats an earlier one");
        }
        for (uint32_t e = 0; e < origin_.size(); e += 3) {
            require(turn(start(e), start(e + 1), start(e + 2)) > 0, "orientation: triangle ", e / 3,
                    " is flat or clockwise");
        }
    }

    // Every point on the boundary of the hull, counter-clockwise; nothing if all are on one line.
    std::vector<uint32_t> hull_cycle() const {
        const auto is_on_line = [&](uint32_t i) {
            return turn(point(distinct_.front()), point(distinct_.back()), point(i)) == 0;
        };
        if (std::all_of(distinct_.begin(), distinct_.end(), is_on_line)) return {};
        std::vector<uint32_t> hull;
        for (const bool lower : {true, false}) {
            const size_t floor = hull.size() + 2;
            for (size_t k = 0; k < distinct_.size(); ++k) {
                const uint32_t i = distinct_[lower ? k : distinct_.size() - 1 - k];
                while (hull.size() >= floor &&
                       turn(point(hull[hull.size() - 2]), point(hull.back()), point(i)) < 0) {
                    hull.pop_back();
                }
                hull.push_back(i);
            }
            hull.pop_back();
        }
        return hull;
    }

    uint32_t find_edge(uint32_t from, uint32_t to) const {
        const auto end = leaving_.begin() + first_leaving_[from + 1];
        const auto found =
            std::lower_bound(leaving_.begin() + first_leaving_[from], end, std::pair(to, 0U));
        return found != end && found->first == to ? found->second : none;
    }

    void pair_edges() {
        first_leaving_.assign(input_.point_count + 1, 0);
        for (const uint32_t i : origin_) ++first_leaving_[i];
        std::partial_sum(first_leaving_.begin(), first_leaving_.end(), first_leaving_.begin());
        leaving_.resize(origin_.size());
        for (uint32_t e = 0; e < origin_.size(); ++e) {
            leaving_[--first_leaving_[origin_[e]]] = {end_of(e), e};
        }
        for (const uint32_t i : distinct_) {
            require(first_leaving_[i] < first_leaving_[i + 1], "tiling: point ", i,
                    " is in no triangle");
            std::sort(leaving_.begin() + first_leaving_[i],
                      leaving_.begin() + first_leaving_[i + 1]);
        }
        for (uint32_t e = 0; e < origin_.size(); ++e) {
            require(find_edge(origin_[e], end_of(e)) == e,
                    "tiling: two triangles lie left of edge ", origin_[e], '-', end_of(e));
            opposite_.push_back(find_edge(end_of(e), origin_[e]));
        }
        constrained_.assign(origin_.size(), false);
    }

    void check_tiling(const std::vector<uint32_t>& hull) const {
        for (size_t k = 0; k < hull.size(); ++k) {
            const uint32_t e = find_edge(hull[k], hull[(k + 1) % hull.size()]);
            require(e != none && opposite_[e] == none, "tiling: the hull is broken at point ",
                    hull[k]);
        }
        require(size_t(std::count(opposite_.begin(), opposite_.end(), none)) == hull.size(),
                "tiling: an edge inside the hull has a triangle on one side only");
    }

    // The neighbour of `from` that is next on the way to `to`, or none.
    uint32_t step_towards(uint32_t from, uint32_t to) const {
        if (find_edge(from, to) != none) return to;
        for (uint32_t k = first_leaving_[from]; k < first_leaving_[from + 1]; ++k) {
            for (const uint32_t i : {leaving_[k].first, end_of(following(leaving_[k].second))}) {
                if (is_left_of(from, i) == is_left_of(from, to) &&
                    (i == to || is_left_of(i, to) == is_left_of(from, to)) &&
                    turn(point(from), point(to), point(i)) == 0) {
                    return i;
                }
            }
        }
        return none;
    }

    void check_constraint(size_t s) {
        const uint32_t last = first_equal_[input_.segments[s].b];
        for (uint32_t at = first_equal_[input_.segments[s].a]; at != last;) {
            const uint32_t reached = step_towards(at, last);
            require(reached != none, "constraint: segment ", s, " is no chain of edges");
            for (const uint32_t e : {find_edge(at, reached), find_edge(reached, at)}) {
                if (e != none) constrained_[e] = true;
            }
            at = reached;
        }
    }

    void check_delaunay() const {
        for (uint32_t e = 0; e < origin_.size(); ++e) {
            if (opposite_[e] > e || constrained_[e]) continue;
            require(!is_in_circle(start(e), point(end_of(e)), point(end_of(following(e))),
                                  point(end_of(following(opposite_[e])))),
                    "Delaunay: edge ", origin_[e], '-', end_of(e), " should be flipped");
        }
    }

    // The carved triangles that hold a seed. One on an edge may carve either side.
    std::vector<uint32_t> seeded_triangles() const {
        std::vector<Point> seeds(input_.holes, input_.holes + input_.hole_count);
        const auto by_x = [](Point p, Point q) { return p.x < q.x; };
        std::sort(seeds.begin(), seeds.end(), by_x);
        std::vector<uint32_t> seeded;
        for (uint32_t e = 0; e < origin_.size() && !seeds.empty(); e += 3) {
            const Point a = start(e), b = start(e + 1), c = start(e + 2);
            const auto [left, right] = std::minmax({a, b, c}, by_x);
            auto seed = std::lower_bound(seeds.begin(), seeds.end(), left, by_x);
            for (; seed != seeds.end() && seed->x <= right.x; ++seed) {
                const int inside =
                    std::min({turn(a, b, *seed), turn(b, c, *seed), turn(c, a, *seed)});
                if (inside > 0 || (inside == 0 && e / 3 >= kept_count_)) seeded.push_back(e / 3);
            }
        }
        return seeded;
    }

    void check_domain() const {
        std::vector<uint32_t> pending = seeded_triangles();
        for (uint32_t e = 0; e < origin_.size() && domain_ == Domain::enclosed; ++e) {
            if (opposite_[e] == none && !constrained_[e]) pending.push_back(e / 3);
        }
        std::vector<bool> reached(origin_.size() / 3);
        while (!pending.empty()) {
            const uint32_t t = pending.back();
            pending.pop_back();
            if (reached[t]) continue;
            reached[t] = true;
            for (uint32_t e = 3 * t; e < 3 * t + 3; ++e) {
                if (opposite_[e] != none && !constrained_[e]) pending.push_back(opposite_[e] / 3);
            }
        }
        for (size_t t = 0; t < reached.size(); ++t) {
            require(reached[t] == (t >= kept_count_), "domain: triangle ", t, " should be ",
                    reached[t] ? "carved away" : "kept");
        }
    }

    Input input_;
    Domain domain_;
    size_t kept_count_;
    std::vector<uint32_t> first_equal_, distinct_; // by point; sorted by x and y
    std::vector<uint32_t> origin_, opposite_;      // by edge, three to a triangle
    std::vector<bool> constrained_;
    std::vector<std::pair<uint32_t, uint32_t>> leaving_; // (end, edge), grouped by origin
    std::vector<uint32_t> first_leaving_;
};

inline void check(const Input& input, Domain domain, const Result& result) {
    Checker(input, domain, result).run();
}

// ---- File formats ------------------------------------------------------------------------------

// What a .node or .poly file of Shewchuk's Triangle holds.
struct Drawing {
    std::vector<Point> points, holes;
    std::vector<Segment> segments;
    std::vector<size_t> segment_lines;
    std::vector<double> attributes; // [points x attribute_count]
    std::vector<int64_t> markers;   // [points], or empty
    size_t attribute_count = 0;
    uint32_t base = 1;     // the number of the first point, in and out
    std::string node_path; // the file that held the points

    Input input() const {
        return {points.data(),   points.size(), segments.data(),
                segments.size(), holes.data(),  holes.size()};
    }
};

inline size_t read_count(geo::Scanner& in, const char* what, size_t most) {
    const int64_t count = in.integer(what);
    if (count >= 0 && size_t(count) <= most) return size_t(count);
    throw in.error(geo::join(what, " is ", count, "; it must be from 0 to ", most));
}

// Calls read_row(number) on each of the next `count` lines. Arrays grow with the rows that are
// really there, so a wrong count allocates nothing.
template <class ReadRow>
void read_rows(geo::Scanner& in, size_t count, const char* kind, const ReadRow& read_row) {
    for (size_t row = 0; row < count; ++row) {
        if (!in.next_line())
            throw in.error(geo::join("the file ends after ", row, " of ", count, ' ', kind));
        read_row(in.integer("the row's number"));
    }
}

inline void read_points(geo::Scanner& in, Drawing& drawing) {
    if (!in.next_line()) throw in.error("the file is empty");
    const size_t count = read_count(in, "the number of points", detail::max_points);
    if (in.fields_left() > 0 && in.integer("the dimension") != 2)
        throw in.error("the dimension must be 2");
    drawing.attribute_count =
        in.fields_left() > 0 ? read_count(in, "the number of attributes", 1024) : 0;
    const bool has_markers = in.fields_left() > 0 && read_count(in, "the number of markers", 1) > 0;
    read_rows(in, count, "points", [&](int64_t number) {
        if (drawing.points.empty()) drawing.base = number == 0 ? 0 : 1;
        drawing.points.push_back({in.real("x"), in.real("y")});
        for (size_t k = 0; k < drawing.attribute_count; ++k) {
            drawing.attributes.push_back(in.fields_left() > 0 ? in.real("an attribute") : 0);
        }
        if (has_markers)
            drawing.markers.push_back(in.fields_left() > 0 ? in.integer("the marker") : 0);
    });
}

inline void read_segments_and_holes(geo::Scanner& in, Drawing& drawing) {
    const auto read_end = [&](int64_t segment) {
        const int64_t number = in.integer("the segment's end");
        const int64_t last = int64_t(drawing.points.size()) + drawing.base - 1;
        if (number >= drawing.base && number <= last) return uint32_t(number - drawing.base);
        throw in.error(geo::join("segment ", segment, " names point ", number, "; the points are ",
                                 drawing.base, " to ", last));
    };
    if (!in.next_line()) throw in.error("the file ends before the number of segments");
    read_rows(in, read_count(in, "the number of segments", detail::max_segments), "segments",
              [&](int64_t number) {
                  drawing.segments.push_back({read_end(number), read_end(number)});
                  drawing.segment_lines.push_back(in.line());
              });
    if (!in.next_line())
        throw in.error("the file ends before the number of holes (0 if there are none)");
    const size_t hole_count = read_count(in, "the number of holes", detail::max_points);
    if (in.fields_left() >= 2) throw in.error("there are more segments than their number says");
    read_rows(in, hole_count, "holes", [&](int64_t) {
        drawing.holes.push_back({in.real("x"), in.real("y")});
    });
    if (in.next_line() && in.fields_left() >= 3)
        throw in.error("there are more holes than their number says");
}

inline Drawing read_drawing(const std::string& path) {
    const std::string format = geo::extension_of(path);
    if (format != ".node" && format != ".poly") {
        throw geo::file_error(path, 0, "unknown format; the input must be a .node or a .poly file");
    }
    geo::Scanner in(path);
    Drawing drawing;
    drawing.node_path = path;
    read_points(in, drawing);
    if (format == ".node") {
        if (in.next_line()) throw in.error("there are more points than their number says");
        return drawing;
    }
    if (drawing.points.empty()) { // they are in the .node of the same name
        drawing = read_drawing(std::filesystem::path(path).replace_extension(".node").string());
    }
    read_segments_and_holes(in, drawing);
    return drawing;
}

inline void write_node(geo::Writer& out, const Drawing& drawing) {
    const size_t width = drawing.attribute_count;
    out.put(drawing.points.size(), " 2 ", width, drawing.markers.empty() ? " 0\n" : " 1\n");
    for (size_t i = 0; i < drawing.points.size(); ++i) {
        out.put(i + drawing.base, ' ', drawing.points[i].x, ' ', drawing.points[i].y);
        for (size_t k = 0; k < width; ++k) out.put(' ', drawing.attributes[i * width + k]);
        if (!drawing.markers.empty()) out.put(' ', drawing.markers[i]);
        out.put('\n');
    }
}

inline void write_ele(geo::Writer& out, const Drawing& drawing, const Result& result) {
    const uint32_t base = drawing.base;
    out.put(result.triangles.size(), " 3 0\n");
    size_t number = base;
    for (const Triangle& t : result.triangles) {
        out.put(number++, ' ', t.a + base, ' ', t.b + base, ' ', t.c + base, '\n');
    }
}

// Viewers keep coordinates as floats, so the picture has its own: 1000 along the longer side.
inline void write_svg(geo::Writer& out, const Drawing& drawing, const Result& result) {
    Point low = drawing.points.empty() ? Point{0, 0} : drawing.points[0], high = low;
    for (const Point& p : drawing.points) {
        low = {std::min(low.x, p.x), std::min(low.y, p.y)};
        high = {std::max(high.x, p.x), std::max(high.y, p.y)};
    }
    const double half_side = std::max({high.x / 2 - low.x / 2, high.y / 2 - low.y / 2, DBL_MIN});
    const auto pixels = [&](double from, double to) {
        return geo::rounded(10 + (to / 2 - from / 2) / half_side * 1000, 1000);
    };
    const auto put_point = [&](char command, uint32_t i) {
        out.put(command, pixels(low.x, drawing.points[i].x), ' ',
                pixels(drawing.points[i].y, high.y));
    };
    const double stroke =
        geo::rounded(std::min(1.0, 40 / std::sqrt(double(drawing.points.size()) + 1)), 1000);
    out.put(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 )", pixels(low.x, high.x) + 10,
            ' ', pixels(low.y, high.y) + 10,
            "\" stroke-linejoin=\"round\" stroke-linecap=\"round\">\n",
            R"(<g fill="#e3edf7" stroke="#41698f" stroke-width=")", stroke, "\">\n");
    for (const Triangle& t : result.triangles) {
        out.put("<path d=\"");
        put_point('M', t.a);
        put_point('L', t.b);
        put_point('L', t.c);
        out.put("Z\"/>\n");
    }
    out.put("</g>\n<g stroke=\"#c2362b\" stroke-width=\"", 2 * stroke, "\">\n");
    for (const Segment& segment : drawing.segments) {
        out.put("<path d=\"");
        put_point('M', segment.a);
        put_point('L', segment.b);
        out.put("\"/>\n");
    }
    out.put("</g>\n</svg>\n");
}

// ---- The program -------------------------------------------------------------------------------

constexpr const char* usage =
    "usage: gcdt INPUT [-o OUTPUT]... [options]\n"
    "The constrained Delaunay triangulation of a .node or .poly file.\n\n"
    "  -o FILE             write a .node, .ele or .svg; may be repeated. Without -o, --check\n"
    "                      or --json, a.poly gives a.1.node and a.1.ele\n"
    "  -c                  keep the whole convex hull, not only what the segments enclose\n";

// Triangle's rule: a.poly gives a.1, and a.7.poly gives a.8.
inline std::string next_iteration(const std::string& input) {
    const std::filesystem::path stem = std::filesystem::path(input).replace_extension();
    const std::string suffix = stem.extension().string();
    const bool is_numbered = suffix.size() > 1 && suffix.size() < 10 &&
                             suffix.find_first_not_of("0123456789", 1) == std::string::npos;
    if (!is_numbered) return stem.string() + ".1";
    return geo::join(std::filesystem::path(stem).replace_extension().string(), '.',
                     std::stoi(suffix.substr(1)) + 1);
}

inline void run_command(const geo::Arguments& arguments) {
    bool whole_hull = false;
    geo::Command command(arguments, [&](const std::string& word, geo::Arguments&) {
        whole_hull = whole_hull || word == "-c";
        return word == "-c";
    });
    if (command.answers("gcdt", usage)) return;
    if (command.wants_default_outputs()) {
        command.outputs = {next_iteration(command.input) + ".node",
                           next_iteration(command.input) + ".ele"};
    }
    const std::vector<std::string> formats = {".node", ".ele", ".svg"};
    command.vet_outputs(formats, command.input);

    geo::Progress progress(command);
    const Drawing drawing = read_drawing(command.input);
    command.vet_outputs(formats, drawing.node_path);
    Options options;
    options.keep_carved = command.check;
    if (geo::extension_of(command.input) == ".poly" && !whole_hull)
        options.domain = Domain::enclosed;

    progress.begin("triangulating");
    const auto compute = [&](geo::Context& context) {
        try {
            return triangulate(context, drawing.input(), options);
        } catch (const CrossingError& crossing) {
            throw CrossingError(crossing.first, crossing.second, drawing.base);
        }
    };
    const Result result =
        geo::compute_for(command, compute, [&](uint32_t s) { return drawing.segment_lines[s]; });
    progress.begin("checking");
    if (command.check) check(drawing.input(), options.domain, result);
    progress.begin("writing");
    geo::write_files(command.outputs, [&](geo::Writer& out, const std::string& format) {
        if (format == ".node") write_node(out, drawing);
        if (format == ".ele") write_ele(out, drawing, result);
        if (format == ".svg") write_svg(out, drawing, result);
    });
    progress.end();

    if (result.triangles.size() == 0 && !command.quiet) {
        std::fprintf(stderr, "%s: no triangles: %s\n", command.input.c_str(),
                     result.collinear
                         ? "there are no three points that are not on one line"
                         : "the segments enclose nothing but holes; -c keeps the convex hull");
    }
    geo::report(command, result.statistics,
                {{"points", geo::join(drawing.points.size())},
                 {"distinct", geo::join(result.distinct_points)},
                 {"segments", geo::join(drawing.segments.size())},
                 {"triangles", geo::join(result.triangles.size())}});
}

} // namespace gcdt

#ifndef GCDT_NO_MAIN
int main(int argc, char** argv) {
    return geo::run_program("gcdt", [&] { gcdt::run_command({argc, argv}); });
}
#endif
