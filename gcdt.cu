// gcdt: the exact constrained Delaunay triangulation of points and segments, on the GPU.
//
// In:   points as doubles, segments as pairs of point numbers, and what marks the domain.
// Out:  counter-clockwise triangles of positive area, in the caller's point numbers. They tile the
//       convex hull (less what the options carve away), every segment is a chain of their edges,
//       and every other edge is locally Delaunay. No decision is rounded. The triangles and their
//       order are the same on every run and on every back end.
// Equal points count as the first of them. A segment is split at the points that lie on it, and
// segments may repeat or overlap. Where two cross, the nearest double becomes a new point, and both
// bend to it. Points that are all on one line give no triangles. Coordinates that are not finite
// and bad point numbers are a geo::Error.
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
//   Watching the stages
//   Queues and walks
//   Morton order
//   Insertion without flips
//   Flips that propagate
//   Wide cavities
//   Seeding
//   Constraints: find the strips
//   Constraints: prune by visibility
//   Constraints: retriangulate the sides
//   Constraints: thin the arcs
//   Constraints: large polygons
//   Constraints: patch holes and stitch
//   Constraints: one pass
//   Crossing segments
//   Domains and regions
//   Output
//   The pipeline
//   The C interface
//   The checker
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
    // A seed marks all that it can reach without crossing a segment.
    const Point* holes = nullptr; // seeds of what is carved away
    size_t hole_count = 0;
    const Point* region_seeds = nullptr; // seed k marks region k + 1; the last in a region wins
    size_t region_seed_count = 0;
    // For Domain::polygons, by segment: the polygon that it bounds, or geo::none for a mere line.
    // If null, all segments bound polygon 0.
    const uint32_t* polygons = nullptr;
};

enum class Domain {
    hull,     // the convex hull
    enclosed, // what cannot be reached from outside without crossing a segment
    // What lies inside an odd number of one polygon's rings, however they wind. Unless there are
    // region seeds, polygon k is region k + 1; where polygons overlap, the last wins.
    polygons,
};

// The mesh between two stages.
struct Snapshot {
    const char* stage; // that has just ended: "insert", "flip", "strips" or "refill"
    std::vector<std::array<Point, 3>> triangles;
    std::vector<bool> is_crossed; // by triangle: whether "strips" found a segment through it
};

struct Options {
    Domain domain = Domain::hull;
    bool topology = false;                  // also return neighbours and edges
    bool subsegments = false;               // also return the edges that each segment became
    bool keep_carved = false;               // also return the triangles that were carved away
    geo::Memory output = geo::Memory::host; // where the result's arrays go
    // Segments that together cross more edges than this go in batches, which bounds the memory.
    uint32_t crossings_per_batch = 1U << 25;
    std::function<void(const Snapshot&)> trace = nullptr; // is shown every stage, which is slow
};

// A new point where segments cross. Attributes there are (1 - t) of those at the start of
// `segment`, the first that passes it, and t of those at its end.
struct Crossing {
    Point point;
    double t;
    uint64_t segment;
};

struct Edge {
    uint32_t a, b;
    uint32_t left, right; // the triangles beside a -> b; `right` is geo::none on a boundary
    uint32_t segment;     // the first that runs along it, or geo::none if it is not constrained
};

struct Subsegment {
    uint32_t a, b; // in either direction
    uint32_t segment;
    uint32_t edge; // geo::none without Options::topology, or if both its sides were carved away
};

struct Result {
    geo::Output<Triangle> triangles;
    geo::Output<Crossing> crossings;  // crossing k is point number point_count + k
    geo::Output<uint32_t> regions;    // by triangle, 0 for none; only with region seeds or polygons
    geo::Output<Triangle> neighbours; // by triangle: the one opposite each corner, or geo::none
    geo::Output<Edge> edges;
    geo::Output<Subsegment> subsegments; // sorted by segment
    geo::Output<Triangle> carved;        // with `triangles`, they tile the hull
    size_t distinct_points = 0;          // among the caller's
    bool collinear = true;               // no three points span a triangle
    bool segments_crossed = false;       // if not, no segment is bent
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
constexpr size_t max_crossings = 100'000'000; // pairs of segments that cross
constexpr int grid_bits = 30; // derived: a difference of coordinates fits an int32_t

// All of these were measured.
constexpr uint32_t seed_ratio = 4;       // each level has this many times the points of the last
constexpr uint32_t points_per_root = 16; // the most that one thread inserts
constexpr uint32_t flip_list_size = 256; // illegal edges that one warp keeps
constexpr uint32_t longest_run = 1024;   // of triangles, for one warp to test
constexpr uint32_t flip_patience = 32; // steps of a warp with no new triangles, before it gives up
constexpr uint32_t wide_share = 2048;  // a cavity is wide if it has this share of the triangles
constexpr uint32_t least_wide = 64;    // and at least this many
constexpr uint32_t strip_threads = 1U << 18; // shared among the segments, by length
constexpr uint32_t spacings_per_thread = 16; // no thread gets a shorter part of a segment
constexpr uint32_t anchor_walk_limit = 96;   // steps, after which a dividing point is given up
constexpr uint32_t arc_places = 16;     // convex corners in a row, which random points do not have
constexpr size_t bytes_per_point = 160; // the usual need, reserved as one slab

// These only have to lie well above what evenly spread points give.
constexpr uint32_t hub_degree = 64;  // a turn around a vertex with more is not one thread's work
constexpr uint32_t long_walk = 512;  // stations, after which a strip gets more anchors
constexpr double large_polygon = 16; // places on a side polygon, in units of sqrt(n)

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
    Triple<VertexId> corners;
    Triple<Link> links;
};

struct Mesh {
    Table<TriangleId, Face> faces; // [2n + 1]

    GEO_HD VertexId& origin(HalfEdge h) const {
        return faces[triangle_of(h)].corners.at[slot_of(h)];
    }
    GEO_HD Link& link(HalfEdge h) const { return faces[triangle_of(h)].links.at[slot_of(h)]; }
    GEO_HD HalfEdge twin(HalfEdge h) const { return target(link(h)); }
    GEO_HD bool is_constrained(HalfEdge h) const { return is_flagged(link(h)); }
    // Two words for the stages' own use. Claims are zero between stages, and notes between levels.
    GEO_HD uint32_t& claim(TriangleId t) const { return faces[t].corners.spare; }
    GEO_HD uint32_t& note(TriangleId t) const { return faces[t].links.spare; }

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
    // The level before is the seed, and the vertices that it lacks are the newcomers.
    GEO_HD Level seed() const { return {all_vertices, stride * seed_ratio}; }
    GEO_HD uint32_t newcomer_count() const { return vertex_count() - seed().vertex_count(); }
    GEO_HD VertexId newcomer(uint32_t k) const {
        return VertexId((k + k / (seed_ratio - 1) + 1) * stride);
    }
    GEO_HD uint32_t index_of(TriangleId t) const {
        return (uint32_t(t) / 2 + stride - 1) / stride * 2 + uint32_t(t) % 2;
    }
};

// ---- Predicates on doubles ---------------------------------------------------------------------
//
// Each sign is exact for all finite doubles. The tiers are tried in turn, each slower and rarer:
//   1. doubles with an error bound, which settle all but near ties;
//   2. for circles, pairs of doubles: points sampled from an arc are full of near ties;
//   3. integers, if all coordinates are multiples of one power of two within 61 bits;
//   4. a sum of monomials, each at its own exponent.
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

// About 100 bits of a number, as a double and what it lacks.
struct Twofold {
    double head, tail = 0;

    GEO_HD static Twofold sum(double a, double b) {
        const double head = a + b, from_b = head - a;
        return {head, (a - (head - from_b)) + (b - from_b)};
    }
    GEO_HD static Twofold from(const Wide& whole) {
        Twofold value{double(int32_t(whole.limb[3] >> 32))};
        for (int k = 6; k >= 0; --k) { // exact until it is long enough that nothing can cancel
            value = Twofold{value.head * 0x1p32, value.tail * 0x1p32} +
                    Twofold{double(uint32_t(whole.limb[k / 2] >> k % 2 * 32))};
        }
        return value;
    }
    // Whether all numbers within `error` round to the head.
    GEO_HD bool is_settled(double error) const {
        return head + (tail - error) == head && head + (tail + error) == head;
    }
    GEO_HD Twofold operator+(Twofold b) const {
        const Twofold heads = sum(head, b.head);
        return sum(heads.head, heads.tail + tail + b.tail);
    }
    GEO_HD Twofold operator-(Twofold b) const { return *this + Twofold{-b.head, -b.tail}; }
    GEO_HD Twofold operator*(Twofold b) const {
        const double product = geo::multiply(head, b.head);
        return sum(product, fma(head, b.head, -product) + head * b.tail + tail * b.head);
    }
    GEO_HD Twofold operator/(Twofold b) const {
        const double quotient = head / b.head;
        return sum(quotient, (*this - b * Twofold{quotient}).head / b.head);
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

// Writes four points as integers below 2^61 in the unit 2^lowest, if that is possible.
GEO_HD bool to_integers(const Point (&p)[4], int64_t (&x)[4], int64_t (&y)[4], int& lowest) {
    int highest = INT32_MIN / 2;
    lowest = INT32_MAX / 2;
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

// (b - a) x (c - a) in pairs of doubles; its error is below 2^-100 of the size above.
GEO_HD Twofold twofold_cross(Point a, Point b, Point c) {
    return Twofold::sum(b.x, -a.x) * Twofold::sum(c.y, -a.y) -
           Twofold::sum(b.y, -a.y) * Twofold::sum(c.x, -a.x);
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
    if (int unit = 0; to_integers(quad, x, y, unit)) {
        return geo::compare(geo::int128(x[2] - x[0]) * (y[3] - y[1]),
                            geo::int128(y[2] - y[0]) * (x[3] - x[1]));
    }
    return sign_of_sum<8>([&](int i) { return area_term(quad, 4, i); });
}

GEO_OUT_OF_LINE int exact_circle_sign(Point a, Point b, Point c, Point d) {
    const Point p[4] = {a, b, c, d};
    int64_t x[4], y[4];
    if (int unit = 0; to_integers(p, x, y, unit)) {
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

// For a determinant that doubles did not settle. `error` bounds that of pairs of doubles.
GEO_OUT_OF_LINE int close_circle_sign(Point a, Point b, Point c, Point d, double error) {
    const Point p[3] = {a, b, c};
    const auto is_corner = [](Point q, Point u, Point v) { return q.x == u.x && q.y == v.y; };
    Twofold value{0};
    for (int k = 0; k < 3; ++k) {
        const Point u = p[k], v = p[(k + 1) % 3], w = p[(k + 2) % 3];
        if ((is_corner(w, u, v) && is_corner(d, v, u)) ||
            (is_corner(w, v, u) && is_corner(d, u, v)))
            return 0; // a cell of a grid is the commonest tie
        const Twofold dx = Twofold::sum(u.x, -d.x), dy = Twofold::sum(u.y, -d.y);
        value = value + (dx * dx + dy * dy) * twofold_cross(d, v, w);
    }
    return fabs(value.head) > error ? geo::sign(value.head) : exact_circle_sign(a, b, c, d);
}

// Positive if d is inside the circle through the counter-clockwise a, b, c.
GEO_HD int circle_sign(Point a, Point b, Point c, Point d) {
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
    return close_circle_sign(a, b, c, d, 0x1p-96 * size + underflow_slack * lifts);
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

// A vertex with its grid coordinates, so that a loop can keep both in registers.
struct Site {
    VertexId v;
    GridPoint at; // zero at infinity
};

GEO_HD GridPoint operator-(Site to, Site from) {
    return {to.at.x - from.at.x, to.at.y - from.at.y};
}
GEO_HD int32_t reach(GridPoint p) { return geo::greater(geo::magnitude(p.x), geo::magnitude(p.y)); }

// The turn of three different vertices, of which one at least is infinite.
GEO_OUT_OF_LINE int orient_at_infinity(Table<VertexId, const Point> world, VertexId a, VertexId b,
                                       VertexId c) {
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

struct Geometry {
    Table<VertexId, const GridPoint> grid; // [n]
    Table<VertexId, const Point> world;    // [n] the caller's doubles
    bool on_grid;                          // the grid coordinates are exact

    GEO_HD Site site(VertexId v) const { return {v, is_infinite(v) ? GridPoint{0, 0} : grid[v]}; }

    // Of two finite vertices, the nearer to p, or the first if they tie.
    GEO_HD VertexId nearer(GridPoint p, VertexId first, VertexId second) const {
        const auto distance = [&](VertexId v) { return reach({grid[v].x - p.x, grid[v].y - p.y}); };
        return distance(second) < distance(first) ? second : first;
    }

    // The sign of (b - a) x (d - c), for finite vertices.
    GEO_HD int cross(Site a, Site b, Site c, Site d) const {
        const GridPoint p = b - a, q = d - c;
        const int64_t value = int64_t(p.x) * q.y - int64_t(p.y) * q.x;
        const int64_t bound = 8 * (int64_t(geo::greater(reach(p), reach(q))) + 1);
        if (on_grid || geo::magnitude(value) > bound) return geo::sign(value);
        return cross_sign(world[a.v], world[b.v], world[c.v], world[d.v]);
    }

    // Positive if a, b, c turn counter-clockwise.
    GEO_HD int orient(Site a, Site b, Site c) const {
        if (a.v == b.v || b.v == c.v || c.v == a.v) return 0;
        if (!is_infinite(geo::greater(a.v, geo::greater(b.v, c.v)))) return cross(a, b, a, c);
        return orient_at_infinity(world, a.v, b.v, c.v);
    }
    GEO_HD int orient(VertexId a, VertexId b, VertexId c) const {
        return orient(site(a), site(b), site(c));
    }

    // Whether finite a comes before b by x, and then by y.
    GEO_HD bool precedes(Site a, Site b) const {
        if (a.at.x != b.at.x) return a.at.x < b.at.x;
        if (on_grid) return a.at.y < b.at.y;
        const Point p = world[a.v], q = world[b.v];
        return p.x != q.x ? p.x < q.x : p.y < q.y;
    }

    // Whether the edge ab, between the triangles abc and bad, must give way to cd. Of four points
    // on a circle the last by x and y counts as just outside it, so the triangulation is unique.
    GEO_HD bool is_illegal(Site a, Site b, Site c, Site d) const {
        const VertexId farthest = geo::greater(geo::greater(a.v, b.v), geo::greater(c.v, d.v));
        if (is_infinite(farthest)) {
            if (farthest == c.v || farthest == d.v) return false;
            return farthest == a.v ? orient(d, b, c) > 0 : orient(c, a, d) > 0;
        }
        const int inside = in_circle(a, b, c, d);
        if (inside != 0) return inside > 0;
        return precedes(precedes(c, d) ? d : c, precedes(a, b) ? b : a);
    }

    // Whether the circle of the triangle abc holds the finite p, by the same rule.
    GEO_HD bool circle_holds(Site a, Site b, Site c, Site p) const {
        const int inside =
            is_infinite(geo::greater(a.v, geo::greater(b.v, c.v))) ? 0 : in_circle(a, b, c, p);
        if (inside != 0) return inside > 0;
        for (int k = 0; k < 3; ++k) {
            if (orient(a, b, p) < 0) return is_illegal(a, b, c, p);
            geo::swap_values(a, b);
            geo::swap_values(b, c);
        }
        return true;
    }

private:
    // A term of the determinant in floats, and the same with every sign positive.
    struct RoundedTerm {
        float value, size;

        GEO_HD RoundedTerm(GridPoint p, GridPoint q, GridPoint r) {
            const float lift = float(p.x) * float(p.x) + float(p.y) * float(p.y);
            const float left = float(q.x) * float(r.y), right = float(q.y) * float(r.x);
            value = lift * (left - right);
            size = lift * (fabsf(left) + fabsf(right));
        }
    };
    GEO_HD static geo::int128 exact_term(GridPoint p, GridPoint q, GridPoint r) {
        return geo::int128(int64_t(p.x) * p.x + int64_t(p.y) * p.y) *
               (int64_t(q.x) * r.y - int64_t(q.y) * r.x);
    }
    // The determinant is 12 products of four differences, each below m, so rounding to the grid
    // moves it by less than 48 m^3. Floats come first: they add 11 roundings at most to each
    // product, and settle nearly every test in a third of the instructions.
    GEO_HD int in_circle(Site a, Site b, Site c, Site d) const {
        static_assert(4 * grid_bits + 4 < 127);
        const GridPoint p = a - d, q = b - d, r = c - d;
        const RoundedTerm i(p, q, r), j(q, r, p), k(r, p, q);
        const float value = i.value + j.value + k.value;
        const auto m = float(geo::greater(reach(p), geo::greater(reach(q), reach(r))) + 2);
        const float error =
            6 * FLT_EPSILON * (i.size + j.size + k.size) + (on_grid ? 0 : 50 * m * m * m);
        if (fabsf(value) > error) return value > 0 ? 1 : -1;
        if (on_grid)
            return geo::sign(exact_term(p, q, r) + exact_term(q, r, p) + exact_term(r, p, q));
        return circle_sign_at(world.data, a.v, b.v, c.v, d.v);
    }
    GEO_OUT_OF_LINE static int circle_sign_at(const Point* at, VertexId a, VertexId b, VertexId c,
                                              VertexId d) {
        return circle_sign(at[uint32_t(a)], at[uint32_t(b)], at[uint32_t(c)], at[uint32_t(d)]);
    }
};

// ---- Watching the stages -----------------------------------------------------------------------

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
class Watcher : public geo::Stopwatch<Backend> {
public:
    Watcher(Backend& backend, const Options& options)
        : geo::Stopwatch<Backend>(backend), backend_(backend), options_(options) {}

    // Test builds validate the mesh, and a caller's trace is shown it. crossed() is called only for
    // a trace.
    void see(const char* stage, Mesh mesh, const Geometry& geometry, Level level,
             const std::function<std::set<TriangleId>()>& crossed = nullptr) {
        if constexpr (geo::checked_build)
            backend_.for_each(level.triangle_count(), AssertValid{mesh, geometry, level});
        if (!options_.trace) return;
        const std::vector<Face> faces = geo::download(backend_, mesh.faces.data, mesh.faces.size);
        const std::vector<Point> world =
            geo::download(backend_, geometry.world.data, geometry.world.size);
        const std::set<TriangleId> marked = crossed ? crossed() : std::set<TriangleId>();
        Snapshot snapshot{stage, {}, {}};
        for (uint32_t i = 0; i < level.triangle_count(); ++i) {
            const auto [a, b, c] = faces[uint32_t(level.triangle(i))].corners.at;
            if (is_infinite(std::max({a, b, c}))) continue;
            snapshot.triangles.push_back(
                {world[uint32_t(a)], world[uint32_t(b)], world[uint32_t(c)]});
            snapshot.is_crossed.push_back(marked.count(level.triangle(i)) > 0);
        }
        options_.trace(snapshot);
    }

private:
    Backend& backend_;
    const Options& options_;
};

// ---- Queues and walks --------------------------------------------------------------------------

// The work of one round, and the place to leave work for the next. Three counters take turns, so
// that one can be cleared while the second is read and the third grows.
template <class Id>
struct Queue {
    Span<Id> even, odd;    // the work of the even rounds, and of the odd ones
    Span<uint32_t> counts; // [3] all zero at the start
    uint32_t round = 0;

    GEO_HD uint32_t size() const { return geo::load(counts[round % 3]); }
    GEO_HD Id operator[](uint32_t i) const { return round % 2 == 0 ? even[i] : odd[i]; }
    GEO_HD void defer(Id item) const {
        const uint32_t i = geo::atomic_add(counts[(round + 1) % 3], 1U);
        (round % 2 == 0 ? odd[i] : even[i]) = item;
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

// Walks from half-edge h to the point for which side(a, b) gives the side of a -> b. Returns
// no_edge after `step_limit` steps, or where may_enter(triangle) forbids one. In a Delaunay mesh
// such a walk cannot cycle. Among constraints it could, but of two ways on it takes a pseudo-random
// one.
template <class Side, class MayEnter>
GEO_HD Place walk(Mesh mesh, const Geometry& geometry, HalfEdge h, uint32_t step_limit,
                  const Side& side, const MayEnter& may_enter) {
    Site a = geometry.site(mesh.origin(h)), b = geometry.site(mesh.origin(next(h)));
    int behind = side(a, b);
    if (behind < 0) {
        h = mesh.twin(h);
        geo::swap_values(a, b);
    }
    for (uint32_t step = 0; step < step_limit && may_enter(triangle_of(h)); ++step, behind = 1) {
        const Triple<Link> links = mesh.faces[triangle_of(h)].links;
        const Site c = geometry.site(mesh.origin(prev(h)));
        const int right = side(b, c), left = side(c, a);
        if (right >= 0 && left >= 0) {
            if (right == 0 || left == 0) return right == 0 ? next(h) : prev(h);
            return behind == 0 ? h : edge_of(triangle_of(h), interior);
        }
        const bool goes_right = right < 0 && (left >= 0 || geo::scramble(step) % 2 == 0);
        h = target(links[goes_right ? next(h) : prev(h)]);
        a = goes_right ? c : a;
        b = goes_right ? b : c;
    }
    return no_edge;
}

// One thread per triangle. It also clears the note. Any writer may win: a walk ends at the same
// place from any start. But one from an infinite triangle may go all round the hull, so those only
// fill the gaps.
struct NoteEdges {
    Mesh mesh;
    Level level;
    Table<VertexId, HalfEdge> edge_at; // [n] a half-edge that leaves each vertex; at first all none

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = level.triangle(i);
        const bool is_finite = mesh.is_finite(t);
        if (mesh.note(t) != 0) mesh.note(t) = 0;
        for (uint32_t k = 0; k < 3; ++k) {
            const VertexId v = mesh.origin(edge_of(t, k));
            if (is_finite) {
                geo::store(edge_at[v], edge_of(t, k));
            } else if (!is_infinite(v)) {
                geo::atomic_cas(edge_at[v], HalfEdge(none), edge_of(t, k));
            }
        }
    }
};

// Finds the place of a vertex that is not yet in the mesh. No one may change the mesh meanwhile.
struct Locator {
    Mesh mesh;
    Geometry geometry;
    Table<VertexId, HalfEdge> edge_at; // [n] a half-edge at or near each vertex that is in the mesh

    GEO_HD bool is_in_mesh(uint32_t v) const { return edge_at[VertexId(v)] != HalfEdge(none); }

    // The nearer of two vertices in the mesh that are close before and after p in Morton order.
    // Multiples of higher powers of two go in earlier, and vertex 0 first of all.
    GEO_HD VertexId morton_neighbour(Site p) const {
        auto before = uint32_t(p.v), after = before;
        do {
            before &= before - 1;
        } while (!is_in_mesh(before));
        do {
            after += after & -after;
        } while (after < edge_at.size && !is_in_mesh(after));
        return after < edge_at.size ? geometry.nearer(p.at, VertexId(before), VertexId(after))
                                    : VertexId(before);
    }
    GEO_HD Place walk_to(Site p, HalfEdge from, uint32_t step_limit = UINT32_MAX) const {
        const auto side = [&](Site a, Site b) { return geometry.orient(a, b, p); };
        return walk(mesh, geometry, from, step_limit, side, [](TriangleId) { return true; });
    }
    GEO_HD Place locate(Site p, uint32_t step_limit = UINT32_MAX) const {
        return walk_to(p, edge_at[morton_neighbour(p)], step_limit);
    }
};

// ---- Morton order ------------------------------------------------------------------------------
//
// Before: the caller's points.
// After:  the distinct ones are vertices, with grid coordinates, sorted along a Morton curve of the
//         cells. Those that share a cell follow one through the ranks of their x and y.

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
        if (geo::load(findings->off_grid) == 0 && !grid.holds_exactly(points[i]))
            geo::store(findings->off_grid, 1U);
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
        if (p.x == q.x && p.y == q.y) return;
        is_first[i] = 1;
        if (geo::load(findings->shared_cell) == 0) geo::store(findings->shared_cell, 1U);
    }
};

struct SharesCell {
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t i) const {
        return (i > 0 && keys[i - 1] == keys[i]) || (i + 1 < keys.size && keys[i + 1] == keys[i]);
    }
};

// One thread per point that shares a cell.
struct PutBack {
    Span<const uint32_t> sharers, places;
    Span<uint32_t> order;

    GEO_HD void operator()(uint32_t j) const { order[places[j]] = sharers[j]; }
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
Buffer<uint64_t> key_by_rank(Backend& backend, const Buffer<Point>& points) {
    Buffer<uint64_t> keys(backend, points.size(), 0);
    for (int axis = 0; axis < 2; ++axis) {
        Buffer<uint64_t> coordinates(backend, points.size());
        Buffer<uint32_t> order = geo::indices(backend, points.size());
        backend.for_each(points.size(), KeyByCoordinate{points, axis, coordinates});
        backend.sort_by_key(coordinates, order, 64);
        backend.for_each(points.size(), KeyByRank{coordinates, order, axis, keys});
    }
    return keys;
}

// The points that share cells are sorted by rank, and then stably by cell again.
template <class Backend>
void sort_within_cells(Backend& backend, const Buffer<Point>& points, const Buffer<uint64_t>& cells,
                       const Buffer<uint32_t>& order) {
    const Buffer<uint32_t> places = backend.select(cells.size(), SharesCell{cells});
    Buffer<uint32_t> sharers = geo::pick(backend, order, places);
    Buffer<uint64_t> keys = key_by_rank(backend, geo::pick(backend, points, sharers));
    Buffer<uint32_t> by_rank = geo::indices(backend, places.size());
    backend.sort_by_key(keys, by_rank, 64);
    sharers = geo::pick(backend, sharers, by_rank);
    keys = geo::pick(backend, cells, geo::pick(backend, places, by_rank));
    backend.sort_by_key(keys, sharers, 64);
    backend.for_each(places.size(), PutBack{sharers, places, order});
}

template <class Backend>
Vertices sort_vertices(Backend& backend, const Buffer<Point>& points, bool map_points) {
    const uint32_t count = points.size();
    const Grid frame = Grid::over(measure(backend, points, "point"));
    const Buffer<Findings> findings(backend, 1, 0);
    Buffer<uint64_t> keys(backend, count);
    Buffer<uint32_t> order = geo::indices(backend, count), firsts_before(backend, count + 1);
    backend.for_each(count, KeyByCell{points, frame, keys, findings.data()});
    backend.sort_by_key(keys, order, 2 * grid_bits + 2);
    const MarkDistinct mark_distinct{points, keys, order, firsts_before, findings.data()};
    backend.for_each(count + 1, mark_distinct);
    const Findings found = geo::read(backend, findings.data());
    if (found.shared_cell != 0) {
        sort_within_cells(backend, points, keys, order);
        backend.for_each(count + 1, mark_distinct);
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
// Before: a Delaunay mesh, whose triangles are the roots.
// After:  a valid mesh with the level's newcomers too.

// The node of the history tree at which vertex p split its host.
struct alignas(16) Fork {
    VertexId rim[4]; // r0, r1, r2, and r3 or r0 again
    HalfEdge base;   // r2 -> r0 in the host
    HalfEdge across; // its twin, if p lay on it
    VertexId p;
    uint32_t round; // of the split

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

// Writes the children, with `note` on each. Their outer neighbours are not told.
GEO_HD Fork split(Mesh mesh, VertexId p, Place place, HalfEdge across, uint32_t round,
                  uint32_t note) {
    Fork fork{{}, across != no_edge ? place : edge_of(triangle_of(place), 2), across, p, round};
    const Face host = mesh.faces[triangle_of(place)];
    const Face other = across != no_edge ? mesh.faces[triangle_of(across)] : host;
    const uint32_t count = fork.child_count();
    for (uint32_t j = 0; j < 4; ++j)
        fork.rim[j] = j < count ? (j < 2 ? host : other).corners[fork.outer_edge(j)] : fork.rim[0];
    for (uint32_t j = 0; j < 4; ++j) {
        if (j == count) break;
        const Link after = link_to(edge_of(fork.child(j + 1 == count ? 0 : j + 1), 2));
        const Link before = link_to(edge_of(fork.child(j == 0 ? count - 1 : j - 1), 1));
        Face& child = mesh.faces[fork.child(j)];
        geo::store16(child.corners,
                     {{fork.rim[j], fork.rim[(j + 1) % 4], p}, 0}); // losers read the claim
        child.links = {{(j < 2 ? host : other).links[fork.outer_edge(j)], after, before}, note};
    }
    return fork;
}

GEO_HD uint32_t priority(uint32_t k) { return geo::scramble(k + 1); } // never 0 or tied

// Points go by their index k in the list. A triangle's claim is the greatest priority among its
// points, and its note is k + 1 of the last point that split it.
struct Insertion {
    Mesh mesh;
    Geometry geometry;
    Span<const VertexId> points;
    Span<Place> place_of; // no_edge once the point is in
    Span<Fork> history;
    Queue<uint32_t> waiting;

    // The fork that split t in this round, or null.
    GEO_HD const Fork* fork_of(TriangleId t) const {
        const uint32_t note = mesh.note(t);
        return note != 0 && history[note - 1].round == waiting.round ? &history[note - 1] : nullptr;
    }
};

// One thread per point.
struct FindRoots : Insertion {
    Locator locator;

    GEO_HD void operator()(uint32_t k) const {
        place_of[k] = locator.locate(geometry.site(points[k]));
        waiting.defer(k);
    }
};

// One thread per waiting point. Threads meet only at a claim, and a maximum ignores their order.
struct Elect : Insertion {
    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = waiting[i];
        const Place place = place_of[k];
        geo::atomic_max(mesh.claim(triangle_of(place)), priority(k));
        if (slot_of(place) == interior) return;
        geo::atomic_max(mesh.claim(triangle_of(mesh.twin(place))), priority(k));
    }
};

// One thread per waiting point. A winner writes only its hosts and its own two triangles, so the
// outer links keep the names that the neighbours had when the round began. The claim of a point
// that won one side of its edge stands: it will claim that triangle again.
struct Split : Insertion {
    GEO_HD bool has_won(uint32_t k, HalfEdge h) const {
        return geo::load(mesh.claim(triangle_of(h))) == priority(k);
    }
    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = waiting[i];
        const Place place = place_of[k];
        if (!has_won(k, place)) return;
        const bool on_edge = slot_of(place) != interior;
        const HalfEdge across = on_edge ? mesh.twin(place) : no_edge;
        if (on_edge && !has_won(k, across)) return;

        const Fork fork = split(mesh, points[k], place, across, waiting.round, k + 1);
        history[k] = fork;
        place_of[k] = no_edge;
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
        const uint32_t k = waiting[i];
        const Place place = place_of[k];
        if (place == no_edge) return relink(history[k]);
        if (const Fork* fork = fork_of(triangle_of(place)))
            place_of[k] = descend(*fork, points[k], place);
        waiting.defer(k);
    }
};

// The waiting point of greatest priority wins all it claims, so every round inserts one or more.
struct InsertionRounds {
    static constexpr uint32_t blocks_per_multiprocessor = 4;
    Insertion start;

    template <class Team>
    GEO_HD void operator()(Team team) const {
        Insertion state = start;
        while (const uint32_t count = state.waiting.advance(team)) {
            team.for_each(count, Elect{state});
            team.for_each(count, Split{state});
            team.for_each(count, Locate{state});
        }
    }
};

template <class Backend>
void insert_in_rounds(Backend& backend, const Locator& locator, const Buffer<VertexId>& points) {
    const uint32_t count = points.size();
    if (count == 0) return;
    const Buffer<Place> places(backend, count);
    const Buffer<Fork> history(backend, count);
    const Buffer<uint32_t> even(backend, count), odd(backend, count), counts(backend, 3, 0);
    const Insertion state{locator.mesh, locator.geometry, points,
                          places,       history,          {even, odd, counts}};
    backend.for_each(count, FindRoots{state, locator});
    backend.run_rounds(count, InsertionRounds{state});
}

// The triangles of a level's seed, and those of some newcomers that go in before the others.
struct Roots {
    Level level;
    Span<const uint32_t> early;

    GEO_HD uint32_t root_count() const { return level.seed().triangle_count() + 2 * early.size; }
    GEO_HD TriangleId root(uint32_t i) const {
        if (i >= 2 * early.size) return level.seed().triangle(i - 2 * early.size);
        return TriangleId(2 * uint32_t(level.newcomer(early[i / 2])) + i % 2);
    }
};

// Most roots hold a few points, all strictly inside. Those need no elections: one thread inserts
// them one after another, and no other looks into its root meanwhile. That takes a third of the
// time of the rounds, which get only the points on edges and those of crowded roots.
struct Sowing : Locator, Roots {
    struct Outcome {
        uint32_t left_count;
        uint32_t gave_up; // some walk reached the limit
    };
    uint32_t step_limit;
    Span<uint32_t> next_in_root;      // by newcomer: k + 1 of the next, or 0; a note has the first
    Span<Triple<HalfEdge>> new_names; // by a root's index in the level: what became of its edges
    Span<VertexId> left_over;
    Outcome* outcome;

    GEO_HD void leave(VertexId v) const { left_over[geo::atomic_add(outcome->left_count, 1U)] = v; }
};

// One thread per newcomer. The order in a list changes the splits, but not what the flips make of
// them.
struct ListByRoot : Sowing {
    GEO_HD void operator()(uint32_t k) const {
        const VertexId v = level.newcomer(k);
        if (is_in_mesh(uint32_t(v)) || geo::load(outcome->gave_up) != 0) return;
        const Place place = locate(geometry.site(v), step_limit);
        if (place == no_edge) return geo::store(outcome->gave_up, 1U);
        if (slot_of(place) != interior) return leave(v);
        next_in_root[k] = geo::atomic_swap(mesh.note(triangle_of(place)), k + 1);
    }
};

// One thread per root.
struct SplitRoots : Sowing {
    GEO_HD void operator()(uint32_t i) const {
        const TriangleId root = Sowing::root(i);
        Triple<HalfEdge> names{{edge_of(root, 0), edge_of(root, 1), edge_of(root, 2)}, 0};
        uint32_t entry = mesh.note(root);
        if (entry != 0) mesh.note(root) = 0;
        for (uint32_t tries = 0; entry != 0; entry = next_in_root[entry - 1], ++tries) {
            const Site p = geometry.site(level.newcomer(entry - 1));
            Place place = tries == 0 ? edge_of(root, interior) : no_edge;
            if (tries > 0 && tries < points_per_root) place = walk_to(p, names.at[0]);
            if (place == no_edge || slot_of(place) != interior) {
                leave(p.v);
                continue;
            }
            const Fork fork = split(mesh, p.v, place, no_edge, 0, 0);
            for (uint32_t j = 1; j < 3; ++j) { // child 0 keeps its outer edge where it was
                const HalfEdge old = fork.outer_edge(j), h = edge_of(fork.child(j), 0);
                if (old == names.at[j]) {
                    names.at[j] = h;
                } else {
                    mesh.link(mesh.twin(h)) = link_to(h);
                }
            }
        }
        new_names[level.index_of(root)] = names;
    }
};

// One thread per root. It writes the outer links of its own triangles.
struct RelinkRoots : Sowing {
    GEO_HD void operator()(uint32_t i) const {
        const Triple<HalfEdge> names = new_names[level.index_of(root(i))];
        for (const HalfEdge h : names.at) {
            const HalfEdge old = mesh.twin(h);
            if (old == no_edge || slot_of(old) == 0) continue;
            const HalfEdge g = new_names[level.index_of(triangle_of(old))].at[slot_of(old)];
            if (g != old) mesh.link(h) = link_to(g);
        }
    }
};

// Returns the newcomers that it leaves out, or nothing if a walk took `step_limit` steps.
template <class Backend>
std::optional<Buffer<VertexId>> split_roots(Backend& backend, const Locator& locator, Level level,
                                            Span<const uint32_t> early, uint32_t step_limit) {
    const uint32_t count = level.newcomer_count();
    const Buffer<uint32_t> next_in_root(backend, count);
    const Buffer<Sowing::Outcome> outcome(backend, 1, 0);
    const Buffer<Triple<HalfEdge>> new_names(backend, level.triangle_count());
    Buffer<VertexId> left_over(backend, count);
    const Sowing state{locator,   {level, early}, step_limit,    next_in_root,
                       new_names, left_over,      outcome.data()};
    backend.for_each(count, ListByRoot{state});
    backend.for_each(state.root_count(), SplitRoots{state});
    backend.for_each(state.root_count(), RelinkRoots{state});
    const auto [left_count, gave_up] = geo::read(backend, outcome.data());
    if (gave_up != 0) return std::nullopt;
    left_over.shrink(left_count);
    return left_over;
}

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
// As in the paper, whoever flips an edge goes on to the four around it, from a private list. There
// a thread has the list, and most threads of a warp soon have nothing to do. Here a warp shares
// one, and tops it up from its run of triangles, which meanwhile stay in the cache. The four edges
// are tested at once, while the quad is in registers, and only the illegal ones are listed. What
// overflows the list, or stays on it long, waits for the next round and is shared out anew.
//
// Invariant: an illegal edge is on a list under a slot that it occupies, or in a triangle that is
// yet to be tested. Every flip tests the edges that it moves or exposes, so a stale entry or a torn
// read costs only a test. Each flip lowers the mesh lifted to the paraboloid, so the flips end; the
// result is unique.

struct Flipping {
    Mesh mesh;
    Geometry geometry;
    Level level;             // round 0 tests all its triangles
    Queue<TriangleId> queue; // and the later rounds these

    // A triangle's claim holds its lock, and a bit that keeps it from being queued twice: one for
    // the even rounds and one for the odd.
    GEO_HD static uint32_t queued_bit(uint32_t round) { return 2U << round % 2; }
    GEO_HD void defer(HalfEdge h) const {
        const uint32_t bit = queued_bit(queue.round + 1);
        if ((geo::atomic_or(mesh.claim(triangle_of(h)), bit) & bit) == 0)
            queue.defer(triangle_of(h));
    }
};

// The edge h = ab of a triangle abc, and its link.
struct Suspect {
    HalfEdge h;
    Site a, b, c;
    Link link;
};

// What a lane has to put on the list; no_edge is nothing.
struct Illegal {
    HalfEdge edges[4] = {no_edge, no_edge, no_edge, no_edge};
};

// One warp per run of triangles. Lanes take an edge each from the list, whose size they all know.
struct Propagate : Flipping {
    uint32_t count, run_length;

    // The reads of all the suspects go out together.
    template <int n>
    GEO_HD Illegal test(const Suspect (&suspects)[n]) const {
        VertexId beyond[n];
        for (int k = 0; k < n; ++k) {
            const Link link = suspects[k].link;
            const bool may_flip = !is_flagged(link) && target(link) != no_edge;
            beyond[k] = may_flip ? geo::load(mesh.origin(prev(target(link)))) : no_vertex;
        }
        Site d[n];
        for (int k = 0; k < n; ++k) d[k] = geometry.site(beyond[k]);
        Illegal found;
        GEO_UNROLL
        for (int k = 0; k < n; ++k) {
            const Suspect& s = suspects[k];
            if (d[k].v != no_vertex && geometry.is_illegal(s.a, s.b, s.c, d[k]))
                found.edges[k] = s.h;
        }
        return found;
    }

    // In round 0 an edge is tested from its lower side only.
    GEO_HD Illegal test_triangle(uint32_t i) const {
        const TriangleId t = queue.round == 0 ? level.triangle(i) : queue[i];
        if (queue.round > 0) geo::atomic_and(mesh.claim(t), ~queued_bit(queue.round));
        const Triple<VertexId> corners = geo::load16(mesh.faces[t].corners);
        const Triple<Link> links = geo::load16(mesh.faces[t].links);
        const Site at[3] = {geometry.site(corners.at[0]), geometry.site(corners.at[1]),
                            geometry.site(corners.at[2])};
        Suspect suspects[3];
        for (uint32_t k = 0; k < 3; ++k) {
            const bool is_mine = queue.round > 0 || edge_of(t, k) < target(links.at[k]);
            suspects[k] = {edge_of(t, k), at[k], at[(k + 1) % 3], at[(k + 2) % 3],
                           is_mine ? links.at[k] : link_to(no_edge)};
        }
        return test(suspects);
    }

    // Locks are tried in rising order, so a lane fails only against one that has got further, and
    // some flip always succeeds. Leaves in `needed` the triangles that it holds.
    GEO_HD bool try_locks(TriangleId (&needed)[4]) const {
        for (int pass = 0; pass < 3; ++pass) {
            for (int k = 0; k < 3 - pass; ++k) {
                if (needed[k + 1] < needed[k]) geo::swap_values(needed[k], needed[k + 1]);
            }
        }
        bool locked = true;
        for (TriangleId& t : needed) {
            const bool exists = t != triangle_of(no_edge);
            locked = locked && (!exists || geo::try_lock(mesh.claim(t)));
            if (!locked || !exists) t = no_triangle;
        }
        return locked;
    }

    GEO_HD void unlock(const TriangleId (&held)[4]) const {
        for (const TriangleId t : held) {
            if (t != no_triangle) geo::unlock(mesh.claim(t));
        }
    }
    GEO_HD Face load_face(HalfEdge h) const {
        const Face& face = mesh.faces[triangle_of(h)];
        return {geo::load16(face.corners), geo::load16(face.links)};
    }
    // One side of a flip: h takes over the edge `moved`, and the slot after it gets the diagonal.
    GEO_HD void turn(HalfEdge h, Triple<Link> links, VertexId end, Link moved,
                     HalfEdge diagonal) const {
        for (uint32_t k = 0; k < 3; ++k) {
            if (k != slot_of(prev(h))) links.at[k] = k == slot_of(h) ? moved : link_to(diagonal);
        }
        geo::store16(mesh.faces[triangle_of(h)].links, links);
        geo::store(mesh.origin(next(h)), end);
        if (target(moved) != no_edge)
            geo::store(mesh.link(target(moved)), link_to(h, is_flagged(moved)));
    }

    // Flips h if it is still illegal, and returns the edges to go on with: h itself if it met a
    // lock.
    GEO_HD Illegal flip(HalfEdge h) const {
        const Triple<Link> seen = geo::load16(mesh.faces[triangle_of(h)].links);
        const HalfEdge g = target(seen[h]);
        if (is_flagged(seen[h]) || g == no_edge) return {};
        const Link ad = geo::load(mesh.link(next(g))), bc = seen[next(h)];
        TriangleId held[4] = {triangle_of(h), triangle_of(g), triangle_of(target(bc)),
                              triangle_of(target(ad))};
        const Illegal again{{h, no_edge, no_edge, no_edge}};
        if (!try_locks(held)) {
            unlock(held);
            return again;
        }
        const Face near = load_face(h), far = load_face(g);
        const Site a = geometry.site(near.corners[h]), b = geometry.site(near.corners[next(h)]),
                   c = geometry.site(near.corners[prev(h)]),
                   d = geometry.site(far.corners[prev(g)]);
        const bool is_as_seen =
            near.links[h] == seen[h] && near.links[next(h)] == bc && far.links[next(g)] == ad;
        if (!is_as_seen || !geometry.is_illegal(a, b, c, d)) {
            unlock(held);
            return is_as_seen ? Illegal{} : again;
        }
        turn(h, near.links, d.v, ad, next(g));
        turn(g, far.links, c.v, bc, next(h));
        // Publishes the flip before the locks go, and before this lane reads on: of two flips side
        // by side, one at least then sees both when it tests the edge between them.
        geo::fence();
        unlock(held);
        const Suspect around[4] = {{h, a, d, c, ad},
                                   {prev(h), c, a, d, near.links[prev(h)]},
                                   {g, b, c, d, bc},
                                   {prev(g), d, b, c, far.links[prev(g)]}};
        return test(around);
    }

    template <class Warp>
    GEO_HD void operator()(const Warp& warp, uint32_t run) const {
        auto& list = geo::warp_scratch<HalfEdge[flip_list_size]>();
        const uint32_t end = geo::lesser((run + 1) * run_length, count);
        for (uint32_t first = run * run_length, size = 0, steps = 0; first < end || size > 0;) {
            Illegal found;
            if (size < Warp::width && first < end) {
                if (first + warp.lane() < end) found = test_triangle(first + warp.lane());
                first += Warp::width;
                steps = 0;
            } else {
                const uint32_t taken = geo::lesser(size, Warp::width);
                const bool gives_up =
                    ++steps > flip_patience || size + 3 * Warp::width > flip_list_size;
                size -= taken;
                if (warp.lane() < taken && gives_up) defer(list[size + warp.lane()]);
                if (warp.lane() < taken && !gives_up) found = flip(list[size + warp.lane()]);
            }
            warp.sync(); // all have read the list
            for (const HalfEdge h : found.edges) {
                const uint32_t finders = warp.ballot(h != no_edge);
                if (h != no_edge)
                    list[size + geo::count_bits(finders & ((1U << warp.lane()) - 1))] = h;
                size += geo::count_bits(finders);
            }
            warp.sync();
        }
    }
};

struct FlipRounds {
    static constexpr uint32_t blocks_per_multiprocessor = 2; // with more, the quads spill
    Flipping start;
    uint32_t first_count, round_limit;
    uint32_t* left; // triangles still in the queue at the end

    template <class Team>
    GEO_HD void operator()(Team team) const {
        Flipping state = start;
        uint32_t count = first_count;
        for (; count > 0 && state.queue.round != round_limit; count = state.queue.advance(team)) {
            const uint32_t turns = (count - 1) / (team.warps() * longest_run) + 1; // for each warp
            const uint32_t run_length = (count - 1) / (team.warps() * turns) + 1;
            team.for_each_warp((count - 1) / run_length + 1, Propagate{state, count, run_length});
        }
        if (team.leads()) *left = count;
    }
};

// Starts from the triangles `suspects`, or from all if there are none. Returns whether the flips
// came to an end within `round_limit` rounds.
template <class Backend>
bool flip_to_delaunay(Backend& backend, Mesh mesh, const Geometry& geometry, Level level,
                      Span<const uint32_t> suspects, uint32_t round_limit = UINT32_MAX) {
    const Buffer<TriangleId> even(backend, level.triangle_count()),
        odd(backend, level.triangle_count());
    const Buffer<uint32_t> counts(backend, 3, 0), left(backend, 1);
    backend.copy(odd.data(), suspects.data, suspects.size * sizeof(TriangleId));
    const bool takes_all = suspects.size == 0;
    const Flipping start{mesh, geometry, level, {even, odd, counts, takes_all ? 0U : 1U}};
    const uint32_t threads =
        8 * std::min(level.triangle_count(), 1U << 24); // a warp for four triangles
    backend.run_rounds(
        threads, FlipRounds{start, takes_all ? level.triangle_count() : suspects.size, round_limit,
                            left.data()});
    return geo::read(backend, left.data()) == 0;
}

// ---- Wide cavities -----------------------------------------------------------------------------
//
//      r1  r2  r3  r4  r5         The cavity of p is the triangles whose circles hold p. Where the
//       \  \   |   /  /           points lie along lines and curves it can be most of the mesh: a
//         \ \  |  / /             point p just past the end h of a line takes over all its fan.
//              p                  Each of those flips waits for the one before. That is the paper's
//              h                  long tail, and no order of flips shortens it.
//              |
//
// So the few points with wide cavities go in first, and in one step (after Bowyer and Watson):
// every triangle asks whether its circle holds one of them, and a fan from p to the rim replaces
// the cavity. Cavities that share no edge are replaced together.
//
// Before and after: a Delaunay mesh.

// Whether newcomer k has a wide cavity. Its triangles form a tree, and this goes round the tree.
// One that takes long to locate counts too, since a cavity is found without a walk.
struct HasWideCavity : Locator {
    Level level;
    Span<const uint32_t> suspects; // the newcomers to ask about, or empty for all
    uint32_t least_size;           // in triangles

    GEO_HD Site site_at(HalfEdge h) const { return geometry.site(mesh.origin(h)); }
    GEO_HD bool operator()(uint32_t i) const {
        const Site p = geometry.site(level.newcomer(suspects.size > 0 ? suspects[i] : i));
        if (is_in_mesh(uint32_t(p.v))) return false;
        const uint32_t step_limit = 3 * least_size;
        const Place place = locate(p, step_limit);
        if (place == no_edge) return true;
        const HalfEdge start = edge_of(triangle_of(place), 0);
        HalfEdge h = start;
        for (uint32_t step = 0; step < step_limit; ++step) {
            const HalfEdge g = mesh.twin(h);
            const bool enters = g != no_edge && geometry.circle_holds(site_at(g), site_at(next(g)),
                                                                      site_at(prev(g)), p);
            h = next(enters ? g : h);
            if (h == start) return false;
        }
        return true;
    }
};

// Wide points go by their index j in the list. A triangle's note is j + 1 of the point that owns
// it. `early` has the wide points too, so some roots do not exist yet.
struct Digging : Locator, Roots {
    Span<const uint32_t> wide; // newcomers
    Span<uint32_t> has_lost;

    GEO_HD VertexId point(uint32_t j) const { return level.newcomer(wide[j]); }
    GEO_HD bool exists(TriangleId t) const {
        return uint32_t(t) / 2 == edge_at.size || is_in_mesh(uint32_t(t) / 2);
    }
    // The note of the point that keeps its chance, of two that are in each other's way.
    GEO_HD uint32_t settle(uint32_t note, uint32_t rival) const {
        if (note == 0 || rival == 0 || note == rival) return note | rival;
        const bool wins = priority(note) > priority(rival);
        uint32_t& loser = has_lost[(wins ? rival : note) - 1];
        if (geo::load(loser) == 0) geo::store(loser, 1U); // stores to one word would queue up
        return wins ? note : rival;
    }
    GEO_HD bool is_won(TriangleId t) const {
        return exists(t) && mesh.note(t) != 0 && has_lost[mesh.note(t) - 1] == 0;
    }
};

// One thread per root.
struct OwnCavities : Digging {
    // No less than the diameter of the triangle's circle. After an overflow it is infinite or NaN.
    GEO_HD static double diameter_bound(Point a, Point b, Point c) {
        const RoundedCross cross = rounded_cross(a, b, a, c);
        const double twice_area = cross.value - 4 * half_ulp * cross.size - underflow_slack;
        const auto distance = [](Point p, Point q) {
            return hypot(p.x - q.x, p.y - q.y) + underflow_slack;
        };
        return twice_area > 0
                   ? distance(a, b) * distance(a, c) / twice_area * distance(b, c) * 1.001
                   : HUGE_VAL;
    }
    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = root(i);
        if (!exists(t)) return;
        const Triple<VertexId> corners = mesh.faces[t].corners;
        const Site a = geometry.site(corners.at[0]), b = geometry.site(corners.at[1]),
                   c = geometry.site(corners.at[2]);
        const Table<VertexId, const Point> world = geometry.world;
        const bool is_finite = mesh.is_finite(t);
        const Point near = is_finite ? world[a.v] : Point{};
        const double reach = is_finite ? diameter_bound(near, world[b.v], world[c.v]) : HUGE_VAL;
        uint32_t note = 0;
        for (uint32_t j = 0; j < wide.size; ++j) {
            const Point p = world[point(j)];
            if (fabs(p.x - near.x) > reach || fabs(p.y - near.y) > reach) continue;
            if (geometry.circle_holds(a, b, c, geometry.site(point(j)))) note = settle(note, j + 1);
        }
        mesh.note(t) = note;
    }
};

// One thread per root. The point of greatest priority never loses.
struct PartCavities : Digging {
    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = root(i);
        for (uint32_t k = 0; k < 3 && exists(t); ++k) {
            const HalfEdge g = mesh.twin(edge_of(t, k));
            if (g != no_edge) settle(mesh.note(t), mesh.note(triangle_of(g)));
        }
    }
};

// Of the roots, those of the fans: the cavities', and two for each winner.
struct IsInFan : Digging {
    GEO_HD bool operator()(uint32_t i) const {
        const TriangleId t = root(i);
        if (exists(t)) return is_won(t);
        const uint32_t j = geo::partition_point(
            wide.size, [&](uint32_t k) { return uint32_t(point(k)) < uint32_t(t) / 2; });
        return j < wide.size && uint32_t(point(j)) == uint32_t(t) / 2 && has_lost[j] == 0;
    }
};

struct RimEdge {
    VertexId end;
    HalfEdge outer;
};

// One thread per triangle of the fans; there are as many edges on the rims. An edge's key is its
// point and its origin.
struct ListRims : Digging {
    Span<const uint32_t> fans;
    Span<uint64_t> keys;
    Span<RimEdge> rims;
    uint32_t* count;

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = root(fans[i]);
        for (uint32_t k = 0; k < 3 && exists(t); ++k) {
            const HalfEdge h = edge_of(t, k), g = mesh.twin(h);
            if (g != no_edge && mesh.note(triangle_of(g)) == mesh.note(t)) continue;
            const uint32_t e = geo::atomic_add(*count, 1U);
            keys[e] = geo::pack(uint32_t(point(mesh.note(t) - 1)), uint32_t(mesh.origin(h)));
            rims[e] = {mesh.origin(next(h)), g};
        }
    }
};

// One thread per rim edge, sorted. It makes its triangle, and joins it to the next of the fan.
struct FillFans : Digging {
    Span<const uint32_t> fans;
    Span<const uint64_t> keys;
    Span<const RimEdge> rims;

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = root(fans[i]);
        const auto p = VertexId(geo::high_half(keys[i])), origin = VertexId(geo::low_half(keys[i]));
        const uint32_t following =
            geo::lower_bound(keys, geo::pack(uint32_t(p), uint32_t(rims[i].end)));
        mesh.faces[t].corners = {{origin, rims[i].end, p}, 0};
        mesh.note(t) = 0;
        mesh.join(edge_of(t, 0), rims[i].outer, false);
        mesh.join(edge_of(t, 1), edge_of(root(fans[following]), 2), false);
        if (!is_infinite(origin)) geo::store(edge_at[origin], edge_of(t, 0));
        if (i == 0 || geo::high_half(keys[i - 1]) != uint32_t(p))
            geo::store(edge_at[p], edge_of(t, 2));
    }
};

// One thread per root.
struct ClearNotes : Digging {
    GEO_HD void operator()(uint32_t i) const { mesh.note(root(i)) = 0; }
};

template <class Backend>
void replace_cavities(Backend& backend, const Digging& state) {
    const uint32_t count = state.root_count();
    backend.for_each(count, OwnCavities{state});
    backend.for_each(count, PartCavities{state});
    const Buffer<uint32_t> fans = backend.select(count, IsInFan{state}), listed(backend, 1, 0);
    Buffer<uint64_t> keys(backend, fans.size());
    Buffer<RimEdge> rims(backend, fans.size());
    backend.for_each(fans.size(), ListRims{state, fans, keys, rims, listed.data()});
    GEO_ASSERT(geo::read(backend, listed.data()) == fans.size());
    Buffer<uint32_t> order = geo::indices(backend, fans.size());
    backend.sort_by_key(keys, order, 64);
    rims = geo::pick(backend, rims, order);
    backend.for_each(fans.size(), FillFans{state, fans, keys, rims});
}

struct IsEarly : Locator {
    Level level;

    GEO_HD bool operator()(uint32_t k) const { return is_in_mesh(uint32_t(level.newcomer(k))); }
};

struct IsHardToFind : Locator {
    Level level;
    uint32_t step_limit;

    GEO_HD bool operator()(uint32_t k) const {
        const VertexId v = level.newcomer(k);
        return !is_in_mesh(uint32_t(v)) && locate(geometry.site(v), step_limit) == no_edge;
    }
};

// Each point that goes in makes the cavities around it smaller, so the others are asked again,
// though only briefly: a tour is one thread's work.
template <class Backend>
void insert_while_wide(Backend& backend, const Locator& locator, const Roots& roots,
                       Buffer<uint32_t> wide) {
    while (wide.size() > 0) {
        const Buffer<uint32_t> has_lost(backend, wide.size(), 0);
        replace_cavities(backend, {locator, roots, wide, has_lost});
        const HasWideCavity is_still_wide{locator, roots.level, wide, least_wide};
        wide =
            geo::pick(backend, wide, geo::select_by_slow_test(backend, wide.size(), is_still_wide));
    }
    backend.for_each(roots.root_count(), ClearNotes{{locator, roots, {}, {}}});
}

// Returns the newcomers that it inserted. A new fan may lie across the walks of others, and then
// those go in too.
template <class Backend>
Buffer<uint32_t> insert_wide(Backend& backend, const Locator& locator, Level level) {
    const uint32_t least_size = std::max(level.seed().triangle_count() / wide_share, least_wide),
                   count = level.newcomer_count();
    const HasWideCavity is_wide{locator, level, {}, least_size};
    const IsHardToFind is_hard_to_find{locator, level, 12 * least_size}; // four times a tour
    Buffer<uint32_t> early, wide = geo::select_by_slow_test(backend, count, is_wide);
    while (wide.size() > 0) {
        early = geo::pick(backend, wide, geo::indices(backend, wide.size()), early);
        insert_while_wide(backend, locator, {level, early}, std::move(wide));
        early = backend.select(count, IsEarly{locator, level});
        wide = geo::select_by_slow_test(backend, count, is_hard_to_find);
    }
    return early;
}

// ---- Seeding -----------------------------------------------------------------------------------
//
// Splits without flips leave slivers, and the more points share a root, the more flips it takes to
// undo them. The paper makes a small seed Delaunay first. We do so level after level, each a
// regular sample of the Morton order, so that the seed follows the density of the points. That
// leaves under two flips for each point.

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

// Returns false, with the mesh unfinished, if it was not `careful` and met a long walk or long
// chains of flips.
template <class Backend>
bool insert_levels(Backend& backend, Mesh mesh, const Geometry& geometry, bool careful,
                   Watcher<Backend>& watcher) {
    const Buffer<HalfEdge> edge_at(backend, geometry.grid.size, 0xff);
    const Locator locator{mesh, geometry, edge_at};
    Level level{geometry.grid.size, 1};
    while (level.vertex_count() > 1) level = level.seed();
    backend.for_each(1, StartMesh{mesh, level});
    while (level.stride > 1) {
        backend.for_each(level.triangle_count(), NoteEdges{mesh, level, edge_at});
        level.stride /= seed_ratio;
        const Buffer<uint32_t> early =
            careful ? insert_wide(backend, locator, level) : Buffer<uint32_t>();
        // A walk across a whole even mesh is about this long.
        const uint32_t step_limit =
            careful ? UINT32_MAX : 64 + 2 * uint32_t(std::sqrt(level.vertex_count()));
        if (const auto left_over = split_roots(backend, locator, level, early, step_limit)) {
            insert_in_rounds(backend, locator, *left_over);
        } else {
            return false;
        }
        watcher.see("insert", mesh, geometry, level);
        watcher.book("insert");
        // Starting over costs about as much as this many rounds.
        const uint32_t round_limit = careful ? UINT32_MAX : 8 + level.vertex_count() / 32768;
        const bool finished = flip_to_delaunay(backend, mesh, geometry, level, {}, round_limit);
        watcher.see("flip", mesh, geometry, level);
        watcher.book("flip");
        if (!finished) return false;
    }
    return true;
}

// A regular sample can fall into step with regular points. Of a grid it may take nothing from the
// top row until it takes much at once, and then every one of those points has a wide cavity. A
// random sample has few wide cavities, whatever the points. So this shuffles the quarters of each
// aligned run of 4, 16, 64, ... vertices, which keeps near vertices near.
GEO_HD VertexId shuffled(VertexId v, uint32_t count) {
    static_assert(seed_ratio == 4);
    auto number = uint32_t(v);
    for (uint32_t run = number / 4, bit = 0; (run + 1) << (bit + 2) <= count; run /= 4, bit += 2)
        number ^= geo::scramble(32 * run + bit + 1) % 4 << bit;
    return VertexId(number);
}

// One thread per vertex.
struct ShuffleVertices {
    Geometry geometry;
    Table<VertexId, GridPoint> grid;
    Table<VertexId, Point> world;

    GEO_HD void operator()(uint32_t i) const {
        const VertexId v = shuffled(VertexId(i), grid.size);
        grid[VertexId(i)] = geometry.grid[v];
        world[VertexId(i)] = geometry.world[v];
    }
};

// One thread per triangle. Its corners get back their numbers in Morton order.
struct UnshuffleCorners {
    Mesh mesh;
    uint32_t vertex_count;

    GEO_HD void operator()(uint32_t t) const {
        for (VertexId& v : mesh.faces[TriangleId(t)].corners.at) {
            if (!is_infinite(v)) v = shuffled(v, vertex_count);
        }
    }
};

// Few inputs have wide cavities. Looking for them is not free, and a shuffled sample is less even
// and leaves more flips, so the first attempt does without both.
template <class Backend>
void build_delaunay(Backend& backend, Mesh mesh, const Geometry& geometry,
                    Watcher<Backend>& watcher) {
    if (insert_levels(backend, mesh, geometry, false, watcher)) return;
    const uint32_t count = geometry.grid.size;
    const Buffer<GridPoint> grid(backend, count);
    const Buffer<Point> world(backend, count);
    backend.for_each(count, ShuffleVertices{geometry, grid, world});
    insert_levels(backend, mesh, {grid, world, geometry.on_grid}, true, watcher);
    backend.for_each(mesh.faces.size, UnshuffleCorners{mesh, count});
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
// in a Delaunay mesh most segments of an outline are edges already, and need no strip at all.
//
// Length is a poor guide where a segment crosses a fan of thin triangles: one thread may have most
// of the stations. Such walks are cut short, and triangles drawn by lot give them more anchors.

struct Piece {
    VertexId from, to;
};

// The side of `line` on which `piece` lies, or 0 if it has ends on both sides or is on it. Of two
// pieces that do not cross, one lies wholly on one side of the other's line.
GEO_HD int side_of(const Geometry& geometry, Piece line, Piece piece) {
    return geo::sign(geometry.orient(line.from, line.to, piece.from) +
                     geometry.orient(line.from, line.to, piece.to));
}

// A piece as a sort key, the same in both directions.
GEO_HD uint64_t key_of(VertexId a, VertexId b) {
    return geo::pack_unordered(uint32_t(a), uint32_t(b));
}
GEO_HD Piece piece_with(uint64_t key) {
    return {VertexId(geo::high_half(key)), VertexId(geo::low_half(key))};
}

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

    GEO_HD HalfEdge near(GridPoint p) const {
        const uint64_t key = morton_key(p);
        const auto is_before = [&](uint32_t v) {
            return morton_key(geometry.grid[VertexId(v)]) < key;
        };
        const uint32_t after = geo::partition_point(edge_at.size - 1, is_before),
                       before = after - uint32_t(after > 0);
        return edge_at[geometry.nearer(p, VertexId(after), VertexId(before))];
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

// Segment i of a batch is segment (first + i) x stride of all, modulo their number.
struct Batch {
    Span<const uint64_t> segments; // keys
    uint32_t first, size, stride;

    GEO_HD uint32_t source(uint32_t i) const {
        return uint32_t(uint64_t(first + i) * stride % segments.size);
    }
};

struct Directing {
    Table<VertexId, const uint32_t> degree;
    Table<VertexId, uint32_t> first_at_hub; // lists of the segments that start there, ended by none
    Span<uint32_t> next_at_hub;
    Span<Piece> ends;
};

// One thread per segment. A strip starts with a turn around a vertex, so it starts at the end of
// lower degree: otherwise the spokes of a wheel would take quadratic time.
struct DirectSegments : Directing {
    Batch batch;

    GEO_HD void operator()(uint32_t i) const {
        const auto [a, b] = piece_with(batch.segments[batch.source(i)]);
        ends[i] = degree[a] <= degree[b] ? Piece{a, b} : Piece{b, a};
        if (degree[ends[i].from] > hub_degree)
            next_at_hub[i] = geo::atomic_swap(first_at_hub[ends[i].from], i);
    }
};

// One thread per triangle. Where both ends are hubs, each triangle does its step of the turn.
struct TurnAtHubs : Directing {
    Mesh mesh;
    Geometry geometry;
    Span<HalfEdge> first_edges; // by segment: in the triangle through which it leaves its hub

    GEO_HD void operator()(uint32_t t) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            if (is_infinite(mesh.origin(h))) continue;
            for (uint32_t s = first_at_hub[mesh.origin(h)]; s != none; s = next_at_hub[s]) {
                if (geometry.orient(ends[s].from, ends[s].to, mesh.origin(next(h))) <= 0 &&
                    geometry.orient(ends[s].from, ends[s].to, mesh.origin(prev(h))) > 0)
                    first_edges[s] = h;
            }
        }
    }
};

struct Directions {
    Buffer<Piece> ends;
    Buffer<HalfEdge> first_edges; // none, unless the segment starts at a hub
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
    Span<const HalfEdge> first_edges;
    Span<const uint32_t> first_thread; // [batch size + 1]
    Span<Station> anchors;

    GEO_HD Place locate(VertexId a, VertexId b, double a_weight, double b_weight) const {
        const Geometry& g = starts.geometry;
        const double t = b_weight / (a_weight + b_weight);
        const GridPoint rounded{g.grid[a].x + int32_t(t * (g.grid[b].x - g.grid[a].x)),
                                g.grid[a].y + int32_t(t * (g.grid[b].y - g.grid[a].y))};
        const auto side = [&](Site u, Site v) {
            const int a_side = g.orient(u, v, g.site(a)), b_side = g.orient(u, v, g.site(b));
            if (a_side * b_side >= 0) return geo::sign(a_side + b_side);
            return dividing_point_side(g.world[u.v], g.world[v.v], g.world[a], a_weight, g.world[b],
                                       b_weight);
        };
        return walk(mesh, g, starts.near(rounded), anchor_walk_limit, side,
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
        const HalfEdge first = first_edges[segment];
        Link anchor = link_to(first != HalfEdge(none) ? first : starts.edge_at[a], true);
        if (i > first_thread[segment]) {
            const Place place =
                locate(a, b, first_thread[segment + 1] - i, i - first_thread[segment]);
            anchor = place == no_edge ? link_to(no_edge) : exit_from(triangle_of(place), a, b);
        }
        anchors[i] = {anchor, segment};
    }
};

struct Tally {
    uint64_t stations, walks_cut_short;
};

// One thread per sub-segment: it passes the stations after its anchor, up to and with the next
// anchor. The step runs twice, to count and then to fill. Counting stops once it is over the limit.
struct WalkStrips {
    Mesh mesh;
    Geometry geometry;
    Span<const Piece> ends;
    Span<const Station> anchors;
    Span<uint32_t> offsets; // [thread count + 1] counts, in the first run
    Tally* tally;
    uint64_t limit;
    uint32_t step_limit;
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
        if (at.edge() == no_edge || (counting && geo::load(tally->stations) > limit)) return;
        const Piece line = ends[at.segment];
        VertexId last_vertex = line.to;
        Link last_edge = link_to(no_edge);
        for (uint32_t j = i + 1; j < anchors.size && anchors[j].segment == at.segment; ++j) {
            if (anchors[j].edge() == no_edge) continue;
            last_edge = anchors[j].link;
            if (anchors[j].is_vertex()) last_vertex = mesh.origin(anchors[j].edge());
            break;
        }
        const auto has_arrived = [&] {
            return at.is_vertex() ? mesh.origin(at.edge()) == last_vertex : at.link == last_edge;
        };
        uint32_t count = 0;
        for (; count < step_limit && !has_arrived(); ++count) {
            at.link = at.is_vertex() ? leave_vertex(at.edge(), line) : cross_edge(at.edge(), line);
            if (!counting) stations[offsets[i] + count] = at;
        }
        if (!counting) return;
        offsets[i] = count;
        geo::atomic_add(tally->stations, uint64_t(count));
        if (count == step_limit) geo::atomic_add(tally->walks_cut_short, uint64_t(1));
    }
};

struct IsLongWalk {
    Span<const uint32_t> counts;

    GEO_HD bool operator()(uint32_t i) const { return counts[i] == long_walk; }
};

// The entries are the anchors so far, and then the triangles. A triangle draws a few of the long
// walks, and gives an anchor if the segment of one crosses it. So the work is linear, and the fewer
// the long walks, the shorter their parts.
struct Lottery {
    static constexpr uint32_t draws = 4, least_tickets = 128; // so 1 station in 32 at most wins
    Mesh mesh;
    Geometry geometry;
    Span<const Piece> ends;
    Span<const Station> anchors;
    Span<const uint32_t> long_walks;

    GEO_HD Station anchor_of(uint32_t entry) const {
        if (entry < anchors.size) return anchors[entry];
        for (uint32_t draw = 0; draw < draws; ++draw) {
            const uint32_t ticket =
                geo::scramble(entry * draws + draw) % geo::greater(long_walks.size, least_tickets);
            if (ticket >= long_walks.size) continue;
            const uint32_t segment = anchors[long_walks[ticket]].segment;
            const Piece line = ends[segment];
            for (uint32_t k = 0; k < 3; ++k) {
                const HalfEdge h = edge_of(TriangleId(entry - anchors.size), k);
                const Piece edge{mesh.origin(h), mesh.origin(next(h))};
                if (geometry.orient(line.from, line.to, edge.from) < 0 &&
                    geometry.orient(line.from, line.to, edge.to) > 0 &&
                    side_of(geometry, edge, line) == 0)
                    return {link_to(h), segment};
            }
        }
        return {link_to(no_edge), none};
    }
};

struct HasAnchor : Lottery {
    GEO_HD bool operator()(uint32_t entry) const { return anchor_of(entry).edge() != no_edge; }
};

// One thread per entry that has an anchor.
struct ListAnchors : Lottery {
    Span<const uint32_t> entries;
    Span<Station> listed;

    GEO_HD void operator()(uint32_t j) const { listed[j] = anchor_of(entries[j]); }
};

// The order of stations. A segment passes from the left of a crossed half-edge to its right.
struct IsPassedEarlier : Lottery {
    GEO_HD Piece piece_at(Station at) const {
        return {mesh.origin(at.edge()), mesh.origin(at.is_vertex() ? at.edge() : next(at.edge()))};
    }
    GEO_OUT_OF_LINE bool operator()(Station s, Station t) const {
        if (s.segment != t.segment) return s.segment < t.segment;
        const Piece p = piece_at(s), q = piece_at(t), line = ends[s.segment];
        if (const int side = side_of(geometry, q, p)) return side > 0;
        if (const int side = side_of(geometry, p, q)) return side < 0;
        const auto precedes = [&](VertexId u, VertexId v) {
            return geometry.precedes(geometry.site(u), geometry.site(v));
        };
        return p.from != q.from && precedes(p.from, q.from) == precedes(line.from, line.to);
    }
};

// One thread per station.
struct FlagVertexStations {
    Span<const Station> stations;
    Span<uint32_t> flags;

    GEO_HD void operator()(uint32_t i) const { flags[i] = uint32_t(stations[i].is_vertex()); }
};

// One thread per station. Each vertex station names the end of its piece and the start of the next.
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
        if (at.is_vertex()) pieces[piece_of[i]].to = mesh.origin(at.edge());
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
    backend.for_each(mesh.faces.size, NoteEdges{mesh, {vertex_count, 1}, edge_at});
    return edge_at;
}

template <class Backend>
Directions direct_segments(Backend& backend, Mesh mesh, const Geometry& geometry,
                           const Batch& batch) {
    const Buffer<uint32_t> degree(backend, geometry.grid.size, 0),
        first_at_hub(backend, geometry.grid.size, 0xff), next_at_hub(backend, batch.size);
    Directions found{{backend, batch.size}, {backend, batch.size, 0xff}};
    const Directing state{degree, first_at_hub, next_at_hub, found.ends};
    backend.for_each(mesh.faces.size, CountDegrees{mesh, degree});
    backend.for_each(batch.size, DirectSegments{state, batch});
    backend.for_each(mesh.faces.size, TurnAtHubs{state, mesh, geometry, found.first_edges});
    return found;
}

template <class Backend>
Buffer<Station> anchor_by_length(Backend& backend, Mesh mesh, const Geometry& geometry,
                                 const Directions& directions) {
    const auto& [ends, first_edges] = directions;
    const MeasureSegments length{geometry, ends};
    const auto spacing = uint64_t((1 << grid_bits) / std::sqrt(double(geometry.grid.size)));
    const uint64_t length_per_thread =
        std::max(backend.reduce(ends.size(), length, uint64_t(0)) / strip_threads,
                 spacings_per_thread * spacing);
    Buffer<uint32_t> first_thread(backend, ends.size() + 1, 0);
    backend.for_each(ends.size(), ShareThreads{length, length_per_thread, first_thread});
    Buffer<Station> anchors(backend, geo::counts_to_offsets(backend, first_thread));
    const Buffer<HalfEdge> edge_at = note_finite_edges(backend, mesh, geometry.grid.size);
    backend.for_each(
        anchors.size(),
        AnchorSubsegments{mesh, {geometry, edge_at}, ends, first_edges, first_thread, anchors});
    return anchors;
}

template <class Backend>
Buffer<Station> anchor_by_lot(Backend& backend, const WalkStrips& counted) {
    const Buffer<uint32_t> long_walks =
        backend.select(counted.anchors.size, IsLongWalk{counted.offsets});
    const Lottery lottery{counted.mesh, counted.geometry, counted.ends, counted.anchors,
                          long_walks};
    const Buffer<uint32_t> entries = geo::select_by_slow_test(
        backend, counted.anchors.size + counted.mesh.faces.size, HasAnchor{lottery});
    Buffer<Station> anchors(backend, entries.size());
    backend.for_each(entries.size(), ListAnchors{lottery, entries, anchors});
    backend.sort(anchors, IsPassedEarlier{lottery});
    return anchors;
}

// Returns nothing if there are more than `limit` stations.
template <class Backend>
std::optional<Strips> find_strips(Backend& backend, Mesh mesh, const Geometry& geometry,
                                  const Batch& batch, uint64_t limit) {
    const Directions directions = direct_segments(backend, mesh, geometry, batch);
    const Buffer<Piece>& ends = directions.ends;
    Buffer<Station> anchors = anchor_by_length(backend, mesh, geometry, directions);
    const Buffer<Tally> tally(backend, 1);
    Buffer<uint32_t> offsets;
    WalkStrips walk_strips{};
    uint64_t count = 0;
    for (const uint32_t step_limit : {long_walk, UINT32_MAX}) {
        backend.fill(tally.data(), 0, sizeof(Tally));
        offsets = {backend, anchors.size() + 1, 0};
        walk_strips = {mesh, geometry, ends, anchors, offsets, tally.data(), limit, step_limit, {}};
        backend.for_each(anchors.size(), walk_strips);
        const Tally found = geo::read(backend, tally.data());
        count = found.stations;
        if (count > limit) return std::nullopt;
        if (found.walks_cut_short == 0) break;
        anchors = anchor_by_lot(backend, walk_strips);
    }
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
    GEO_HD bool is_nearer(uint32_t mine, uint32_t other, VertexId u) const {
        const Piece p = pieces[mine], q = pieces[other];
        if (const int side = side_of(geometry, q, p))
            return side == geometry.orient(q.from, q.to, u);
        if (const int side = side_of(geometry, p, q))
            return side != geometry.orient(p.from, p.to, u);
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
//  from -------- to             A polygon may pass a vertex twice, so all goes by place.
//
// That is the paper's rule. Flips then make the triangles Delaunay, and the next two sections take
// from it the polygons for which they would be slow.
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
        return geometry.cross(geometry.site(base.from), geometry.site(base.to),
                              geometry.site(corners[i].vertex), geometry.site(corners[j].vertex));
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
    uint32_t holder;  // 0 if constrained; else the first thinning to make an ear on it, or none
};

struct Sewing : Pass {
    Span<Seam> seams;             // a hash table that can never fill up
    Span<const uint32_t> crossed; // the triangles whose numbers are reused
    uint32_t* made;               // how many of them have been

    GEO_HD Seam& seam(VertexId u, VertexId v) const {
        const uint64_t ends = key_of(u, v);
        for (uint32_t k = geo::scramble(geo::scramble(geo::high_half(ends)) + geo::low_half(ends)) %
                          seams.size;
             ;) {
            const uint64_t found = geo::atomic_cas(seams[k].ends, UINT64_MAX, ends);
            if (found == UINT64_MAX || found == ends) return seams[k];
            k = k + 1 == seams.size ? 0 : k + 1;
        }
    }
    GEO_HD void constrain(VertexId u, VertexId v) const { geo::store(seam(u, v).holder, 0U); }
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
    // The triangle of a corner, an earlier vertex p of its polygon, and a later one q.
    GEO_HD void fill(Corner corner, VertexId p, VertexId q) const {
        make_triangle(corner.reversed ? q : p, corner.reversed ? p : q, corner.vertex);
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
        fill(corner, tree.nearest_lower(i, 0), tree.nearest_lower(i, 1));
    }
};

// ---- Constraints: thin the arcs -----------------------------------------------------------------
//
//       . o .          Across a convex arc of k vertices the rule makes a zigzag, which can take
//     o ----- o        k^2 flips to undo. So arcs are first thinned, every other vertex at a time,
//    . /     \ .       and the ears nest like a balanced tree. Flipped all at once, they would
//    o ------- o       form fans that take each other over, one flip after another. So their
//                      edges are held like constraints, and let go from the widest ears down.

// Whether the kth run of places is an arc: all its corners are convex.
struct IsArc {
    Geometry geometry;
    Span<const Corner> corners;

    GEO_HD bool operator()(uint32_t k) const {
        for (uint32_t j = k * arc_places; j < (k + 1) * arc_places; ++j) {
            if (j == 0 || corners[j].vertex == no_vertex) return false;
            const VertexId p = corners[j - 1].vertex, q = corners[j + 1].vertex;
            if (p == no_vertex || q == no_vertex) return false;
            if (geometry.orient(p, q, corners[j].vertex) != (corners[j].reversed ? -1 : 1))
                return false;
        }
        return true;
    }
};

// One thread per place. An odd place of an arc makes its triangle, and the others close up. Every
// vertex sees the piece, so a convex corner is an ear, and the rest still see the piece without it.
struct ClipArcs : Sewing {
    Span<const Corner> corners;
    Span<const uint32_t> arcs; // runs, in order
    Span<Corner> kept;
    uint32_t thinning; // from 1

    GEO_HD void operator()(uint32_t j) const {
        const uint32_t run = j / arc_places;
        const uint32_t before =
            geo::partition_point(arcs.size, [&](uint32_t k) { return arcs[k] < run; });
        const bool is_in_arc = before < arcs.size && arcs[before] == run;
        if (is_in_arc && j % 2 == 1) {
            const VertexId ear[3] = {corners[j - 1].vertex, corners[j].vertex,
                                     corners[j + 1].vertex};
            fill(corners[j], ear[0], ear[2]);
            for (int k = 0; k < 3; ++k)
                geo::atomic_min(seam(ear[k], ear[(k + 1) % 3]).holder, thinning);
        } else {
            kept[j - (before * arc_places + (is_in_arc ? j % arc_places : 0)) / 2] = corners[j];
        }
    }
};

// The triangles that each thinning made. They are runs of `Sewing::crossed`.
using Ears = std::vector<Span<const uint32_t>>;

template <class Backend>
Ears thin_arcs(Backend& backend, const Sewing& sewing, Buffer<Corner>& corners) {
    Ears ears;
    for (uint32_t made = 0;;) {
        const Buffer<uint32_t> arcs = geo::select_by_slow_test(backend, corners.size() / arc_places,
                                                               IsArc{sewing.geometry, corners});
        const uint32_t count = arcs.size() * arc_places / 2;
        const bool pieces_cross = count > sewing.crossed.size - made;
        if (count == 0 || pieces_cross) return ears;
        ears.push_back({sewing.crossed.data + std::exchange(made, made + count), count});
        Buffer<Corner> kept(backend, corners.size() - count);
        backend.for_each(corners.size(),
                         ClipArcs{sewing, corners, arcs, kept, uint32_t(ears.size())});
        corners = std::move(kept);
    }
}

// One thread per ear of one thinning. All its edges were held, so no flip has touched it.
struct ReleaseEars : Sewing {
    Span<const uint32_t> ears;
    uint32_t thinning;

    GEO_HD void operator()(uint32_t i) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(ears[i]), k);
            if (seam(mesh.origin(h), mesh.origin(next(h))).holder == thinning)
                mesh.join(h, target(geo::load(mesh.link(h))), false);
        }
    }
};

// ---- Constraints: large polygons ----------------------------------------------------------------
//
// Straight rows have no ears, and between two of them the rule's ladder can be k^2 flips from the
// right one too. So a polygon that is still very large becomes an input of its own. Its piece is
// then on the hull, and its other edges are mostly Delaunay, so there is little to constrain.

struct EndsPolygon {
    Span<const Corner> corners;

    GEO_HD bool operator()(uint32_t j) const { return corners[j].vertex == no_vertex; }
};

struct Polygons {
    Span<Corner> corners;
    Span<const uint32_t> ends;

    // The places of polygon k, with its end.
    GEO_HD Span<Corner> places(uint32_t k) const {
        const uint32_t first = k == 0 ? 0 : ends[k - 1] + 1;
        return {corners.data + first, ends[k] + 1 - first};
    }
};

struct IsLarge : Polygons {
    uint32_t least_size;

    GEO_HD bool operator()(uint32_t k) const { return places(k).size > least_size; }
};

// One thread per vertex of a polygon; the last two are the ends of its piece. It leaves an end in
// each place.
struct TakeOutline {
    Geometry geometry;
    Span<Corner> places;
    Span<VertexId> vertices;
    Span<Point> points;
    Span<Segment> segments;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t end = places.size - 1;
        if (i < end) {
            vertices[i] = places[i].vertex;
            places[i].vertex = no_vertex;
        } else {
            vertices[i] =
                (i == end) == places[end].reversed ? places[end].base.from : places[end].base.to;
        }
        points[i] = geometry.world[vertices[i]];
        segments[i] = {i, (i + 1) % vertices.size};
    }
};

// One thread per triangle of an outline.
struct AdoptTriangles : Sewing {
    Span<const VertexId> vertices;
    const Triangle* triangles;

    GEO_HD void operator()(uint32_t t) const {
        make_triangle(vertices[triangles[t].a], vertices[triangles[t].b], vertices[triangles[t].c]);
    }
};

// The whole pipeline, on one ring. It gives no triangles if the ring crosses itself.
template <class Backend>
geo::Output<Triangle> triangulate_ring(Backend& backend, const Input& ring);

template <class Backend>
void fill_large_polygons(Backend& backend, const Sewing& sewing, const Buffer<Corner>& corners) {
    const auto least_size = uint32_t(large_polygon * std::sqrt(sewing.geometry.grid.size));
    if (corners.size() <= least_size) return;
    const Buffer<uint32_t> ends = backend.select(corners.size(), EndsPolygon{corners});
    const Buffer<uint32_t> large =
        backend.select(ends.size(), IsLarge{{corners, ends}, least_size});
    if (large.size() == 0) return;
    const std::vector<uint32_t> host_ends = geo::download(backend, ends.data(), ends.size());
    const Polygons polygons{corners, {host_ends.data(), ends.size()}};
    for (const uint32_t k : geo::download(backend, large.data(), large.size())) {
        const uint32_t count = polygons.places(k).size + 1;
        const Buffer<VertexId> vertices(backend, count);
        const Buffer<Point> points(backend, count);
        const Buffer<Segment> segments(backend, count);
        backend.for_each(
            count, TakeOutline{sewing.geometry, polygons.places(k), vertices, points, segments});
        const auto triangles =
            triangulate_ring(backend, {points.data(), count, segments.data(), count});
        if (triangles.size() == 0) return backend.fill(sewing.tangled, 1, sizeof(uint32_t));
        backend.for_each(uint32_t(triangles.size()),
                         AdoptTriangles{sewing, vertices, triangles.data()});
    }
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
        if (s.ends == UINT64_MAX) return;
        if (s.side[0] == none || s.side[1] == none) return give_up();
        mesh.join(HalfEdge(s.side[0]), HalfEdge(s.side[1]), s.holder != none);
    }
};

// Returns whether the new triangles closed up. They are all positive, so if they did, they tile the
// crossed region and have every piece as an edge. That proves, at no cost, that no pieces cross.
template <class Backend>
bool patch_and_stitch(Backend& backend, const Sewing& sewing) {
    if (geo::read(backend, sewing.made) < sewing.crossed.size) {
        Buffer<uint32_t> sides = backend.select(2 * sewing.seams.size, IsGap{sewing.seams});
        Buffer<uint64_t> gaps(backend, sides.size());
        backend.for_each(sides.size(), KeyGaps{sewing.seams, sides, gaps});
        backend.sort_by_key(gaps, sides, 64);
        const Buffer<uint32_t> next_gap(backend, gaps.size()),
            previous_gap(backend, gaps.size(), 0xff);
        const Holes holes{sewing, gaps, next_gap, previous_gap};
        backend.for_each(gaps.size(), ChainGaps{holes});
        backend.for_each(gaps.size(), PatchHoles{holes});
    }
    backend.for_each(sewing.seams.size, Stitch{sewing});
    return geo::read(backend, sewing.tangled) == 0;
}

// ---- Constraints: one pass ---------------------------------------------------------------------
//
// Before: the Delaunay mesh of all points.
// After:  every piece is a constrained edge, and every other edge is locally Delaunay again.

// One thread per station. A piece that crosses nothing is an edge already.
struct ConstrainEdges {
    Mesh mesh;
    Span<const Station> stations;

    GEO_HD void operator()(uint32_t i) const {
        if (!stations[i].is_vertex() || (i > 0 && !stations[i - 1].is_vertex())) return;
        const HalfEdge along = prev(stations[i].edge());
        mesh.join(along, target(geo::load(mesh.link(along))), true);
    }
};

template <class Backend>
Ears retriangulate_sides(Backend& backend, const Sewing& sewing) {
    const Buffer<uint32_t> entries =
        geo::select_by_slow_test(backend, 2 * sewing.stations.size, IsOnSidePolygon{sewing});
    Buffer<Corner> corners(backend, entries.size());
    backend.for_each(entries.size(), MakeCorners{sewing, entries, corners});
    backend.for_each(sewing.crossed.size, NoteRim{sewing});
    Ears ears = thin_arcs(backend, sewing, corners);
    fill_large_polygons(backend, sewing, corners);
    const Buffer<uint32_t> lowest(backend, size_t(2) << geo::highest_bit(corners.size()));
    const LowestTree tree{sewing.geometry, corners, lowest};
    for (uint32_t row = lowest.size() / 2; row > 0; row /= 2) {
        backend.for_each(row, BuildLowestRow{tree, row});
    }
    backend.for_each(corners.size(), FillSides{sewing, tree});
    return ears;
}

// Returns false if two pieces cross.
template <class Backend>
bool replace_strips(Backend& backend, Mesh mesh, const Geometry& geometry, const Strips& strips,
                    Watcher<Backend>& watcher) {
    const Buffer<uint32_t> nearest(backend, 4 * size_t(mesh.faces.size), 0xff);
    const Buffer<uint32_t> tangled(backend, 1, 0), made(backend, 1, 0);
    const Pass pass{mesh,          geometry, strips.stations, strips.piece_of,
                    strips.pieces, nearest,  tangled.data()};
    backend.for_each(strips.stations.size(), ClaimSpokes{pass});
    const Buffer<uint32_t> crossed = backend.select(mesh.faces.size, IsCrossed{pass});
    // Old and new triangles bring three edges each, and every piece that crosses an edge one.
    const size_t long_pieces =
        std::min(strips.pieces.size(), strips.stations.size() - strips.pieces.size());
    const Buffer<Seam> seams(backend, 6 * size_t(crossed.size()) + long_pieces, 0xff);
    const Sewing sewing{pass, seams, crossed, made.data()};
    const Ears ears = retriangulate_sides(backend, sewing);
    if (!patch_and_stitch(backend, sewing)) return false;
    GEO_ASSERT(geo::read(backend, made.data()) == crossed.size());

    const Level whole{geometry.grid.size, 1};
    watcher.see("refill", mesh, geometry, whole);
    flip_to_delaunay(backend, mesh, geometry, whole, crossed);
    for (auto thinning = uint32_t(ears.size()); thinning > 0; --thinning) {
        const Span<const uint32_t> released = ears[thinning - 1];
        backend.for_each(released.size, ReleaseEars{sewing, released, thinning});
        flip_to_delaunay(backend, mesh, geometry, whole, released);
    }
    watcher.see("flip", mesh, geometry, whole);
    return true;
}

template <class Backend>
std::set<TriangleId> crossed_triangles(Backend& backend, Mesh mesh, const Strips& strips) {
    std::vector<Face> faces = geo::download(backend, mesh.faces.data, mesh.faces.size);
    const Mesh copy{{faces.data(), mesh.faces.size}};
    std::set<TriangleId> crossed;
    for (const Station& at :
         geo::download(backend, strips.stations.data(), strips.stations.size())) {
        if (!at.is_vertex())
            crossed.insert({triangle_of(at.edge()), triangle_of(copy.twin(at.edge()))});
    }
    return crossed;
}

template <class Backend>
bool insert_strips(Backend& backend, Mesh mesh, const Geometry& geometry, const Strips& strips,
                   Watcher<Backend>& watcher) {
    backend.for_each(strips.stations.size(), ConstrainEdges{mesh, strips.stations});
    watcher.see("strips", mesh, geometry, {geometry.grid.size, 1},
                [&] { return crossed_triangles(backend, mesh, strips); });
    return strips.stations.size() == strips.pieces.size() ||
           replace_strips(backend, mesh, geometry, strips, watcher);
}

// Returns false, and leaves the mesh in ruins, if two segments cross.
// All segments go in one pass if they fit. If not, batches take them in a scattered order: each
// batch then walls the mesh in, and leaves far less for the later ones to cross.
template <class Backend>
bool insert_constraints(Backend& backend, Mesh mesh, const Geometry& geometry,
                        Span<const uint64_t> segments, uint32_t crossings_per_batch,
                        Watcher<Backend>& watcher) {
    Batch batch{segments, 0, segments.size, 1};
    while (batch.size > 0) {
        const uint64_t limit =
            batch.size == 1 ? UINT64_MAX : uint64_t(crossings_per_batch) + batch.size;
        if (const std::optional<Strips> strips =
                find_strips(backend, mesh, geometry, batch, limit)) {
            if (!insert_strips(backend, mesh, geometry, *strips, watcher)) return false;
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
    return true;
}

// The strips of all the segments at once.
template <class Backend>
Strips find_all_strips(Backend& backend, Mesh mesh, const Geometry& geometry,
                       Span<const uint64_t> segments) {
    if (segments.size == 0) return {};
    constexpr uint64_t limit = INT32_MAX - 1;
    std::optional<Strips> strips =
        find_strips(backend, mesh, geometry, {segments, 0, segments.size, 1}, limit);
    if (!strips) throw geo::Error(geo::join("the segments pass more than ", limit, " triangles"));
    return std::move(*strips);
}

// ---- Crossing segments -------------------------------------------------------------------------
//
// The paper assumes that segments do not cross. We try that first, and come here only if it fails.
// Two pieces that cross share a triangle of the Delaunay mesh, so the strips find all such pairs.
//
// 1. Each pair gets a new point, the double nearest to its crossing, and both pieces bend to it.
// 2. Bent pieces may cross again, but only within rounding of one of their ends. These get no new
//    point: one piece is led through an end of the other.
//
//          c              Of the four ends of two crossing pieces, one at least, here c, sees the
//    a ---/------- b      other piece under a right angle or more. Then ac and cb are both shorter
//        /                than ab. There are only so many lengths between the points, so step 2,
//       d                 repeated, ends.

// The parts of the caller's segments. Each segment is a chain of them.
struct Strands {
    Buffer<uint64_t> keys;
    Buffer<uint32_t> segments;
};

GEO_HD double from_sortable(uint64_t key) {
    return geo::bit_cast<double>(key >> 63 != 0 ? key ^ uint64_t(1) << 63 : ~key);
}

// The x at which ab crosses cd is (A b.x - B a.x) / (A - B), where A and B are the areas of cda and
// cdb. It is rounded to the nearest double, ties to even, so equal crossings give equal points.
struct CrossingAbscissa {
    Point a, b, c, d;

    GEO_OUT_OF_LINE double rounded() const {
        if (a.x == b.x || c.x == d.x) return a.x == b.x ? a.x : c.x;
        const Twofold area = twofold_cross(c, d, a), span = area - twofold_cross(c, d, b);
        const Twofold width = Twofold::sum(b.x, -a.x), x = Twofold{a.x} + area / span * width;
        const double size =
            rounded_cross(c, d, c, a).size + rounded_cross(c, d, c, b).size + 0x1p-900;
        const double error =
            0x1p-96 * (size / fabs(span.head) * fabs(width.head) + fabs(a.x)) + underflow_slack;
        return x.is_settled(error) ? x.head : divide_integers(fabs(x.head) > error ? x.head : 0);
    }

private:
    // For an x that cancels, near 0 or between nearly parallel lines: with an exact numerator and
    // denominator only the division rounds.
    GEO_HD double divide_integers(double guess) const {
        const Point p[4] = {a, b, c, d};
        int64_t x[4], y[4];
        int unit = 0;
        if (!to_integers(p, x, y, unit)) return search(guess);
        const auto area = [&](int k) {
            return geo::int128(x[3] - x[2]) * (y[k] - y[2]) -
                   geo::int128(y[3] - y[2]) * (x[k] - x[2]);
        };
        const Wide numerator = Wide::from(area(0) * geo::sign(x[1])) * geo::magnitude(x[1]) +
                               Wide::from(-area(1) * geo::sign(x[0])) * geo::magnitude(x[0]);
        if (numerator.sign() == 0) return 0;
        const Twofold quotient =
            Twofold::from(numerator) / Twofold::from(Wide::from(area(0) - area(1)));
        guess = ldexp(quotient.head, unit);
        return fabs(guess) > DBL_MIN && quotient.is_settled(0x1p-96 * fabs(quotient.head))
                   ? guess
                   : search(guess);
    }
    // Whether x rounds to a double above the one with this key.
    GEO_HD bool rounds_above(uint64_t key) const {
        const double below = from_sortable(key), above = from_sortable(key + 1);
        const int past_middle =
            cross_sign(c, d, c, a) * sign_of_sum<36>([&](int i) {
                const bool of_a = i < 18; // A (2 b.x - below - above) - B (2 a.x - below - above)
                const Point triangle[3] = {c, d, of_a ? a : b};
                const int k = i % 18 / 6;
                return area_term(triangle, 3, i % 6,
                                 k == 0 ? (of_a ? b.x : a.x) : (k == 1 ? -below : -above),
                                 (k == 0 ? 2 : 1) * (of_a ? 1 : -1));
            });
        return past_middle != 0 ? past_middle > 0 : (geo::bit_cast<uint64_t>(below) & 1) != 0;
    }
    // Bisects the doubles between the ends, after trying the guess and its neighbours.
    GEO_HD double search(double guess) const {
        uint64_t low = sortable(geo::lesser(a.x, b.x)), high = sortable(geo::greater(a.x, b.x));
        for (int step = 0; low < high; ++step) {
            uint64_t key = sortable(guess) + (step == 0 ? 0 : (step == 1 ? -1 : -2));
            if (step > 2 || key < low || key >= high) key = low + (high - low) / 2;
            if (rounds_above(key)) {
                low = key + 1;
            } else {
                high = key;
            }
        }
        return from_sortable(low) + 0.0; // never -0
    }
};

GEO_HD Point nearest_to_crossing(Point a, Point b, Point c, Point d) {
    const auto mirrored = [](Point p) { return Point{p.y, p.x}; };
    return {CrossingAbscissa{a, b, c, d}.rounded(),
            CrossingAbscissa{mirrored(a), mirrored(b), mirrored(c), mirrored(d)}.rounded()};
}

GEO_HD bool cross_properly(const Geometry& geometry, Piece p, Piece q) {
    const auto straddles = [&](Piece line, Piece piece) {
        return geometry.orient(line.from, line.to, piece.from) *
                   geometry.orient(line.from, line.to, piece.to) <
               0;
    };
    return straddles(p, q) && straddles(q, p);
}

// One thread per run of pairs of lines, which counts those that cross. The pairs are random, or
// else all of them: each line with the next, then each with the next but one, and so on.
struct SampleCrossings {
    static constexpr uint32_t run = 64;
    Geometry geometry;
    Span<const uint64_t> lines;
    uint32_t samples;
    bool takes_all;
    uint32_t* hits;

    GEO_HD uint32_t drawn(uint32_t k) const {
        return uint32_t(uint64_t(geo::scramble(geo::scramble(k))) * lines.size >> 32);
    }
    GEO_HD void operator()(uint32_t i) const {
        uint32_t count = 0;
        for (uint32_t k = i * run; k < geo::lesser((i + 1) * run, samples); ++k) {
            const uint32_t p = takes_all ? k % lines.size : drawn(2 * k);
            const uint32_t q = takes_all ? (p + 1 + k / lines.size) % lines.size : drawn(2 * k + 1);
            count += uint32_t(cross_properly(geometry, piece_with(lines[p]), piece_with(lines[q])));
        }
        if (count > 0) geo::atomic_add(*hits, count);
    }
};

inline void vet_crossing_count(double count, size_t limit) {
    if (count > double(limit))
        throw geo::Error(
            geo::join("the segments cross more than ", limit, " times, which is the limit"));
}

// Refuses what is over the limit before its strips fill the memory. A refusal needs a count, or a
// margin of ten standard deviations. The sample grows until the limit is three of them above it.
template <class Backend>
void vet_crossing_sample(Backend& backend, const Geometry& geometry, const Buffer<uint64_t>& lines,
                         size_t limit) {
    const double pairs = 0.5 * lines.size() * (lines.size() - 1.0);
    if (pairs <= double(limit)) return;
    for (const uint32_t most : {1U << 20, 1U << 25, 1U << 30}) {
        const bool takes_all = pairs <= most;
        const uint32_t samples = takes_all ? uint32_t(pairs) : most;
        const Buffer<uint32_t> count(backend, 1, 0);
        backend.for_each(samples / SampleCrossings::run + 1,
                         SampleCrossings{geometry, lines, samples, takes_all, count.data()});
        const double hits = geo::read(backend, count.data()), weight = pairs / samples;
        const double deviation = takes_all ? 0 : std::sqrt(hits);
        vet_crossing_count((hits - 10 * deviation) * weight, limit);
        if ((hits + 3 * deviation) * weight <= double(limit)) return;
    }
}

// One thread per station.
struct KeyByTriangle {
    Span<const Station> stations;
    Span<uint64_t> triangles;

    GEO_HD void operator()(uint32_t i) const {
        triangles[i] = uint32_t(triangle_of(stations[i].edge()));
    }
};

// One thread per station, sorted by triangle. It runs twice, to count and then to list the later
// pieces in its triangle that cross its own.
struct PairPieces : Pass {
    Span<const uint64_t> triangles;
    Span<const uint32_t> order;
    uint32_t most; // for one station
    Span<uint32_t> offsets;
    uint64_t* total;
    Span<uint64_t> pairs; // empty in the first run

    GEO_HD HalfEdge entry(uint32_t i) const {
        return i > 0 && !stations[i - 1].is_vertex() ? mesh.twin(stations[i - 1].edge()) : no_edge;
    }
    GEO_HD void operator()(uint32_t k) const {
        const bool counting = pairs.size == 0;
        if (counting && geo::load(*total) > max_crossings) return;
        const uint32_t i = order[k];
        const HalfEdge came_by = entry(i);
        uint32_t count = 0;
        for (uint32_t later = k + 1;
             later < order.size && triangles[later] == triangles[k] && count < most; ++later) {
            const uint32_t j = order[later];
            // Pieces that cross the same edge have met in the triangle before.
            if (came_by != no_edge && (came_by == entry(j) || link_to(came_by) == stations[j].link))
                continue;
            if (!cross_properly(geometry, pieces[piece_of[i]], pieces[piece_of[j]])) continue;
            if (!counting) pairs[offsets[k] + count] = geo::pack(piece_of[i], piece_of[j]);
            ++count;
        }
        if (!counting) return;
        offsets[k] = count;
        if (count > 0) geo::atomic_add(*total, uint64_t(count));
    }
};

template <class Backend>
Buffer<uint64_t> without_repeats(Backend& backend, const Buffer<uint64_t>& sorted) {
    return geo::pick(backend, sorted, backend.select(sorted.size(), geo::StartsRun{sorted}));
}

// Strands with equal ends are one line, and are walked once. Sorts the strands.
template <class Backend>
Buffer<uint64_t> lines_of(Backend& backend, Strands& strands) {
    backend.sort_by_key(strands.keys, strands.segments, 64);
    return without_repeats(backend, strands.keys);
}

struct Tangle {
    Buffer<uint64_t> lines;
    Strips strips;
    Buffer<uint64_t> pairs; // of pieces that cross, each once
};

// Leaves the mesh as it is.
template <class Backend>
Tangle find_crossings(Backend& backend, Mesh mesh, const Geometry& geometry, Buffer<uint64_t> lines,
                      uint32_t most_per_station) {
    Tangle tangle;
    tangle.lines = std::move(lines);
    tangle.strips = find_all_strips(backend, mesh, geometry, tangle.lines);
    const Strips& strips = tangle.strips;
    const uint32_t count = strips.stations.size();
    Buffer<uint64_t> triangles(backend, count);
    Buffer<uint32_t> order = geo::indices(backend, count), offsets(backend, count + 1, 0);
    backend.for_each(count, KeyByTriangle{strips.stations, triangles});
    backend.sort_by_key(triangles, order, 32);

    const Buffer<uint64_t> total(backend, 1, 0);
    const Pass pass{mesh, geometry, strips.stations, strips.piece_of, strips.pieces, {}, nullptr};
    backend.for_each(
        count, PairPieces{pass, triangles, order, most_per_station, offsets, total.data(), {}});
    vet_crossing_count(double(geo::read(backend, total.data())), max_crossings);
    Buffer<uint64_t> pairs(backend, geo::counts_to_offsets(backend, offsets));
    if (pairs.size() == 0) return tangle;
    backend.for_each(
        count, PairPieces{pass, triangles, order, most_per_station, offsets, total.data(), pairs});
    order = geo::indices(backend, pairs.size());
    backend.sort_by_key(pairs, order, 64);
    tangle.pairs = without_repeats(backend, pairs);
    return tangle;
}

// A stop is a piece and a vertex that it is to pass, packed in that order.

// One thread per stop. Three stable sorts put the stops in order along their pieces: by the slower
// coordinate, by the faster, and by piece. Rounding keeps the order of each coordinate.
struct KeyStops {
    Geometry geometry;
    Span<const Piece> pieces;
    Span<const uint64_t> stops;
    Span<const uint32_t> order;
    int pass;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t piece = geo::high_half(stops[order[i]]);
        const Point a = geometry.world[pieces[piece].from], b = geometry.world[pieces[piece].to];
        const Point p = geometry.world[VertexId(geo::low_half(stops[order[i]]))];
        const bool by_x = (fabs(b.x - a.x) >= fabs(b.y - a.y)) == (pass == 1);
        keys[i] = pass == 2
                      ? piece
                      : sortable(by_x ? (a.x <= b.x ? p.x : -p.x) : (a.y <= b.y ? p.y : -p.y));
    }
};

// One thread per strand. It runs twice, to count and then to list the strands that it becomes.
struct DivideStrands {
    Span<const uint64_t> keys, lines;
    Span<const uint32_t> segments;
    Span<const Station> stations;
    Span<const uint32_t> piece_of;
    Span<const Piece> pieces;
    Span<const uint64_t> stops;
    Span<uint32_t> offsets;
    Span<uint64_t> new_keys; // empty in the first run
    Span<uint32_t> new_segments;

    GEO_HD uint32_t first_piece(uint32_t line) const {
        return piece_of[geo::partition_point(
            stations.size, [&](uint32_t i) { return stations[i].segment < line; })];
    }
    GEO_HD void operator()(uint32_t s) const {
        const uint32_t line = geo::lower_bound(lines, keys[s]), first = first_piece(line),
                       end = first_piece(line + 1);
        uint32_t stop = geo::partition_point(
            stops.size, [&](uint32_t i) { return geo::high_half(stops[i]) < first; });
        uint32_t count = 0;
        for (uint32_t p = first; p < end; ++p) {
            VertexId at = pieces[p].from;
            for (bool is_last = false; !is_last;) {
                is_last = stop == stops.size || geo::high_half(stops[stop]) != p;
                const VertexId to = is_last ? pieces[p].to : VertexId(geo::low_half(stops[stop++]));
                if (to == at) continue;
                if (new_keys.size > 0) {
                    new_keys[offsets[s] + count] = key_of(at, to);
                    new_segments[offsets[s] + count] = segments[s];
                }
                ++count;
                at = to;
            }
        }
        if (new_keys.size == 0) offsets[s] = count;
    }
};

template <class Backend>
Strands divide_strands(Backend& backend, const Geometry& geometry, const Strands& strands,
                       const Tangle& tangle, Buffer<uint64_t> stops) {
    const Strips& strips = tangle.strips;
    Buffer<uint32_t> order = geo::indices(backend, stops.size());
    Buffer<uint64_t> keys(backend, stops.size());
    for (int pass = 0; pass < 3; ++pass) {
        backend.for_each(stops.size(), KeyStops{geometry, strips.pieces, stops, order, pass, keys});
        backend.sort_by_key(keys, order, pass == 2 ? 32 : 64);
    }
    stops = geo::pick(backend, stops, order);
    stops = without_repeats(backend, stops);

    Buffer<uint32_t> offsets(backend, strands.keys.size() + 1, 0);
    DivideStrands divide{strands.keys,
                         tangle.lines,
                         strands.segments,
                         strips.stations,
                         strips.piece_of,
                         strips.pieces,
                         stops,
                         offsets,
                         {},
                         {}};
    backend.for_each(strands.keys.size(), divide);
    const uint64_t count = backend.reduce(offsets.size(), geo::SumCounts{offsets}, uint64_t(0));
    Strands divided{{backend, count}, {backend, count}};
    backend.exclusive_scan(offsets);
    divide.new_keys = divided.keys;
    divide.new_segments = divided.segments;
    backend.for_each(strands.keys.size(), divide);
    return divided;
}

// One thread per pair.
struct PlaceCrossings {
    Geometry geometry;
    Span<const Piece> pieces;
    Span<const uint64_t> pairs;
    Span<Point> points; // the vertices so far, and then one for each pair

    GEO_HD void operator()(uint32_t i) const {
        const Piece p = pieces[geo::high_half(pairs[i])], q = pieces[geo::low_half(pairs[i])];
        const auto& at = geometry.world;
        points[at.size + i] = nearest_to_crossing(at[p.from], at[p.to], at[q.from], at[q.to]);
    }
};

// One thread per pair.
struct StopAtCrossings {
    Span<const uint64_t> pairs;
    const VertexId* vertex_of; // by pair
    Span<uint64_t> stops;

    GEO_HD void operator()(uint32_t i) const {
        stops[2 * i] = geo::pack(geo::high_half(pairs[i]), uint32_t(vertex_of[i]));
        stops[2 * i + 1] = geo::pack(geo::low_half(pairs[i]), uint32_t(vertex_of[i]));
    }
};

// One thread per piece.
struct RenamePieces {
    Span<const VertexId> vertex_of;
    Span<Piece> pieces;

    GEO_HD void operator()(uint32_t i) const {
        pieces[i] = {vertex_of[uint32_t(pieces[i].from)], vertex_of[uint32_t(pieces[i].to)]};
    }
};

struct IsAtLeast {
    Span<const uint32_t> values;
    uint32_t least;

    GEO_HD bool operator()(uint32_t i) const { return values[i] >= least; }
};

// One thread per vertex. Old ones get their numbers back, and new ones follow the caller's points.
struct NumberVertices {
    Span<const uint32_t> old_point_of, added;
    uint32_t point_count;
    Span<uint32_t> point_of;

    GEO_HD void operator()(uint32_t v) const {
        const auto is_before = [&](uint32_t k) { return added[k] < v; };
        point_of[v] = point_of[v] < old_point_of.size
                          ? old_point_of[point_of[v]]
                          : point_count + geo::partition_point(added.size, is_before);
    }
};

// Step 1. Replaces the vertices and the strands, and returns the vertices that are new.
template <class Backend>
Buffer<uint32_t> add_crossings(Backend& backend, Mesh mesh, Vertices& vertices, Strands& strands,
                               uint32_t point_count) {
    Buffer<uint64_t> lines = lines_of(backend, strands);
    vet_crossing_sample(backend, vertices.geometry(), lines, max_crossings);
    const Tangle tangle =
        find_crossings(backend, mesh, vertices.geometry(), std::move(lines), UINT32_MAX);
    const uint32_t old_count = vertices.count(), pair_count = tangle.pairs.size();
    const Buffer<Point> points(backend, size_t(old_count) + pair_count);
    geo::refuse_bad_array(points.data(), points.size(), max_points, "points and crossings");
    backend.copy(points.data(), vertices.world.data(), old_count * sizeof(Point));
    backend.for_each(pair_count, PlaceCrossings{vertices.geometry(), tangle.strips.pieces,
                                                tangle.pairs, points});

    const Vertices old = std::exchange(vertices, sort_vertices(backend, points, true));
    Buffer<uint32_t> added =
        backend.select(vertices.count(), IsAtLeast{vertices.point_of, old_count});
    backend.for_each(vertices.count(),
                     NumberVertices{old.point_of, added, point_count, vertices.point_of});
    backend.for_each(tangle.strips.pieces.size(),
                     RenamePieces{vertices.vertex_of, tangle.strips.pieces});
    Buffer<uint64_t> stops(backend, 2 * size_t(pair_count));
    backend.for_each(pair_count,
                     StopAtCrossings{tangle.pairs, vertices.vertex_of.data() + old_count, stops});
    strands = divide_strands(backend, vertices.geometry(), strands, tangle, std::move(stops));
    return added;
}

// One thread per pair. Of the ends that see the other piece under a right angle or more, it takes
// the nearest to that piece.
struct StopAtEnds {
    Geometry geometry;
    Span<const Piece> pieces;
    Span<const uint64_t> pairs;
    Span<uint64_t> stops;

    // About the distance from c to the line ab, rounded alike on every back end.
    GEO_HD static double distance(Point a, Point b, Point c) {
        const auto reach = [](Point p, Point q) {
            return geo::greater(fabs(p.x - q.x), fabs(p.y - q.y));
        };
        if (reach(b, c) < reach(a, c)) geo::swap_values(a, b);
        const double area = geo::multiply((b.x - a.x) / reach(a, b), c.y - a.y) -
                            geo::multiply((b.y - a.y) / reach(a, b), c.x - a.x);
        return fabs(area) <= DBL_MAX ? fabs(area) : DBL_MAX;
    }
    GEO_HD void operator()(uint32_t i) const {
        double nearest = HUGE_VAL;
        for (int k = 0; k < 4; ++k) {
            const uint32_t own = k < 2 ? geo::high_half(pairs[i]) : geo::low_half(pairs[i]);
            const Piece other = pieces[k < 2 ? geo::low_half(pairs[i]) : geo::high_half(pairs[i])];
            const VertexId end = k % 2 == 0 ? other.from : other.to;
            const Point a = geometry.world[pieces[own].from], b = geometry.world[pieces[own].to],
                        c = geometry.world[end];
            const bool is_acute = cross_sign(c, a, {-c.y, c.x}, {-b.y, b.x}) > 0; // a dot product
            if (is_acute || distance(a, b, c) >= nearest) continue;
            nearest = distance(a, b, c);
            stops[i] = geo::pack(own, uint32_t(end));
        }
    }
};

// Step 2. In a bundle of nearly parallel pieces all cross all, and mending a few pairs undoes the
// rest, so each round takes one pair for each station.
template <class Backend>
void untangle(Backend& backend, Mesh mesh, const Geometry& geometry, Strands& strands) {
    while (true) {
        const Tangle tangle =
            find_crossings(backend, mesh, geometry, lines_of(backend, strands), 1);
        if (tangle.pairs.size() == 0) return;
        Buffer<uint64_t> stops(backend, tangle.pairs.size());
        backend.for_each(stops.size(),
                         StopAtEnds{geometry, tangle.strips.pieces, tangle.pairs, stops});
        strands = divide_strands(backend, geometry, strands, tangle, std::move(stops));
    }
}

// ---- Domains and regions -----------------------------------------------------------------------
//
// Triangles that meet at an edge which is not constrained are in one region. A region is carved
// away if it holds a hole's seed, or lies outside the domain.
//
// To learn which polygons hold a region, we take one tour from the outside through all regions,
// along a spanning tree, and number its steps. Each border of a polygon on the way switches it on
// or off, so a polygon is a set of intervals of the tour. The work does not grow with the depth of
// nesting.

// Each strand as edges of the finished mesh: there is one station for each.
struct Trace {
    Mesh mesh;
    Span<const Station> stations;
    Span<const uint32_t> segments; // by strand

    GEO_HD HalfEdge edge(uint32_t i) const { return prev(stations[i].edge()); }
    GEO_HD HalfEdge lower_half(uint32_t i) const {
        return geo::lesser(edge(i), mesh.twin(edge(i)));
    }
    GEO_HD uint32_t segment(uint32_t i) const { return segments[stations[i].segment]; }
};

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

struct Labelling {
    static constexpr uint32_t carved = none; // above every region's number, so it wins
    Mesh mesh;
    geo::DisjointSets regions; // empty if the domain is the whole hull, in one region
    Span<uint32_t> labels;     // [2n + 1] by the root of a region: its number, or `carved`

    GEO_HD uint32_t region(HalfEdge h) const { return regions.find(uint32_t(triangle_of(h))); }
    GEO_HD uint32_t label(TriangleId t) const {
        return labels.size > 0 ? labels[regions.find(uint32_t(t))] : 0;
    }
    GEO_HD void raise(uint32_t triangle, uint32_t label) const {
        geo::atomic_max(labels[regions.find(triangle)], label);
    }
};

struct IsInfinite {
    Mesh mesh;

    GEO_HD bool operator()(uint32_t t) const { return !mesh.is_finite(TriangleId(t)); }
};

// One thread. The infinite triangles are all in one region.
struct CarveOutside : Labelling {
    uint32_t outside;

    GEO_HD void operator()(uint32_t /*only*/) const { raise(outside, carved); }
};

// One thread per seed. A seed on an edge counts as moved right by a hair, and up by far less.
struct SowSeeds : Labelling {
    Starts starts;
    Grid frame;
    Span<const Point> seeds;
    bool are_holes;

    GEO_HD void operator()(uint32_t i) const {
        const auto side = [&](Site from, Site to) {
            const Point u = starts.geometry.world[from.v], v = starts.geometry.world[to.v];
            if (const int sign = cross_sign(u, v, u, seeds[i])) return sign;
            return u.y != v.y ? geo::compare(u.y, v.y) : geo::compare(v.x, u.x);
        };
        const Place place = walk(mesh, starts.geometry, starts.near(frame.snap(seeds[i])),
                                 UINT32_MAX, side, [&](TriangleId t) { return mesh.is_finite(t); });
        if (place != no_edge) raise(uint32_t(triangle_of(place)), are_holes ? carved : i + 1);
    }
};

// One thread per edge of the trace. Any spanning tree will do. Its edge k is the arcs 2k and 2k
// + 1.
struct SpanRegions : Labelling {
    Trace trace;
    geo::DisjointSets tree;
    Table<HalfEdge, uint32_t> arc_at; // by the lower half of an edge; none if it is not in the tree
    Span<uint64_t> arc_starts;        // the region that each arc leaves
    uint32_t* arc_count;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t left = region(trace.edge(i)), right = region(mesh.twin(trace.edge(i)));
        if (!tree.unite(left, right)) return;
        const uint32_t arc = arc_at[trace.lower_half(i)] = geo::atomic_add(*arc_count, 2U);
        arc_starts[arc] = left;
        arc_starts[arc + 1] = right;
    }
};

// An arc of the tour, a later one or none, and how many steps lie between them.
struct alignas(8) Leap {
    uint32_t to, steps;
};

// One thread per arc, sorted by the region that it leaves. The tour enters a region against one
// arc, and leaves it along the next. It ends before the first arc out of the outside.
struct LinkTour : Labelling {
    Span<const uint64_t> starts;
    Span<const uint32_t> arcs;
    uint32_t outside;
    Span<Leap> leaps;

    GEO_HD void operator()(uint32_t i) const {
        const bool wraps = i + 1 == starts.size || starts[i + 1] != starts[i];
        const bool is_last = wraps && starts[i] == regions.find(outside);
        leaps[arcs[i] ^ 1] =
            is_last ? Leap{none, 0}
                    : Leap{arcs[wraps ? geo::lower_bound(starts, starts[i]) : i + 1], 1};
    }
};

// One thread per arc.
struct DoubleLeaps {
    Span<const Leap> leaps;
    Span<Leap> doubled;

    GEO_HD void operator()(uint32_t arc) const {
        const Leap first = leaps[arc];
        doubled[arc] = first.to == none
                           ? first
                           : Leap{leaps[first.to].to, first.steps + leaps[first.to].steps};
    }
};

struct Tour {
    Span<const Leap> leaps; // by arc, each to the end
    Span<uint32_t> topmost; // [2 x arcs] a tree of intervals of time: the last polygon over each

    GEO_HD uint32_t time(uint32_t arc) const { return leaps.size - 1 - leaps[arc].steps; }
};

// One thread per edge of the trace. Switches are a polygon and a time.
struct ListSwitches : Tour {
    Trace trace;
    Table<HalfEdge, const uint32_t> arc_at;
    Span<const uint32_t> polygons;
    Span<uint64_t> switches;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t arc = arc_at[trace.lower_half(i)], polygon = polygons[trace.segment(i)];
        for (uint32_t k = 0; k < 2; ++k)
            switches[2 * i + k] = arc == none ? UINT64_MAX : geo::pack(polygon, time(arc + k));
    }
};

// One thread per two sorted switches: one turns a polygon on, and the next turns it off.
struct CoverIntervals : Tour {
    Span<const uint64_t> switches;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t polygon = geo::high_half(switches[2 * i]);
        if (polygon == none) return;
        uint32_t low = leaps.size + geo::low_half(switches[2 * i]),
                 high = leaps.size + geo::low_half(switches[2 * i + 1]);
        for (; low < high; low /= 2, high /= 2) {
            if (low % 2 == 1) geo::atomic_max(topmost[low++], polygon + 1);
            if (high % 2 == 1) geo::atomic_max(topmost[--high], polygon + 1);
        }
    }
};

// One thread per sorted arc. Its reverse enters the region that it leaves.
struct LabelByPolygon : Labelling {
    Tour tour;
    Span<const uint64_t> starts;
    Span<const uint32_t> arcs;
    bool numbers_regions;

    GEO_HD void operator()(uint32_t i) const {
        uint32_t number = 0;
        for (uint32_t node = arcs.size + tour.time(arcs[i] ^ 1); node > 0; node /= 2) {
            number = geo::greater(number, tour.topmost[node]);
        }
        if (number == 0 || numbers_regions)
            raise(uint32_t(starts[i]), number == 0 ? carved : number);
    }
};

// What marks the domain, in the back end's memory.
struct Marks {
    Domain domain;
    Buffer<Point> holes, region_seeds;
    Buffer<uint32_t> polygons; // by segment
};

template <class Backend>
void label_polygons(Backend& backend, const Labelling& labelling, const Trace& trace,
                    const Marks& marks, uint32_t outside) {
    const uint32_t edge_count = trace.stations.size, triangle_count = trace.mesh.faces.size;
    const Buffer<uint32_t> tree = geo::indices(backend, triangle_count), arc_count(backend, 1, 0);
    const Buffer<uint32_t> arc_at(backend, 4 * size_t(triangle_count), 0xff);
    Buffer<uint64_t> starts(backend, 2 * size_t(edge_count));
    backend.for_each(edge_count,
                     SpanRegions{labelling, trace, {tree}, arc_at, starts, arc_count.data()});
    starts.shrink(geo::read(backend, arc_count.data()));
    if (starts.size() == 0) return;
    Buffer<uint32_t> arcs = geo::indices(backend, starts.size());
    backend.sort_by_key(starts, arcs, 32);

    Buffer<Leap> leaps(backend, arcs.size()), doubled(backend, arcs.size());
    backend.for_each(arcs.size(), LinkTour{labelling, starts, arcs, outside, leaps});
    for (uint64_t reach = 1; reach < arcs.size(); reach *= 2) {
        backend.for_each(arcs.size(), DoubleLeaps{leaps, doubled});
        std::swap(leaps, doubled);
    }
    const Buffer<uint32_t> topmost(backend, 2 * size_t(arcs.size()), 0);
    const Tour tour{leaps, topmost};
    Buffer<uint64_t> switches(backend, 2 * size_t(edge_count));
    backend.for_each(edge_count, ListSwitches{tour, trace, arc_at, marks.polygons, switches});
    Buffer<uint32_t> order = geo::indices(backend, switches.size());
    backend.sort_by_key(switches, order, 64);
    backend.for_each(edge_count, CoverIntervals{tour, switches});
    backend.for_each(arcs.size(),
                     LabelByPolygon{labelling, tour, starts, arcs, marks.region_seeds.size() == 0});
}

struct Regions {
    Buffer<uint32_t> parent, labels;
};

template <class Backend>
Regions find_regions(Backend& backend, const Vertices& vertices, const Trace& trace,
                     const Marks& marks) {
    const Mesh mesh = trace.mesh;
    const bool has_seeds = marks.holes.size() + marks.region_seeds.size() > 0;
    if (marks.domain == Domain::hull && !has_seeds) return {};
    Regions regions{geo::indices(backend, mesh.faces.size), {backend, mesh.faces.size, 0}};
    const Labelling labelling{mesh, {regions.parent}, regions.labels};
    backend.for_each(mesh.faces.size, UniteRegions{mesh, marks.domain, labelling.regions});
    const uint32_t outside = geo::find_first(backend, mesh.faces.size, IsInfinite{mesh});
    backend.for_each(1, CarveOutside{labelling, outside});
    if (marks.domain == Domain::polygons) label_polygons(backend, labelling, trace, marks, outside);
    if (has_seeds) {
        const Buffer<HalfEdge> edge_at = note_finite_edges(backend, mesh, vertices.count());
        const Starts starts{vertices.geometry(), edge_at};
        for (const Buffer<Point>* seeds : {&marks.holes, &marks.region_seeds}) {
            backend.for_each(seeds->size(), SowSeeds{labelling, starts, vertices.frame, *seeds,
                                                     seeds == &marks.holes});
        }
    }
    return regions;
}

// ---- Output ------------------------------------------------------------------------------------

// One thread per triangle. A triangle's number depends on the order of the flips, so the output has
// an order of its own, which needs no sort. Every triangle has a middle corner from left to right,
// and lies straight above or straight below it; a vertex has at most one triangle of each kind.
struct SeatTriangles : Labelling {
    Geometry geometry;
    bool wants_carved;
    Span<HalfEdge> seats; // [2n] the half-edge that leaves the middle corner

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        if (!mesh.is_finite(t) || (label(t) == carved) != wants_carved) return;
        const Triple<VertexId> corners = mesh.faces[t].corners;
        bool rises[3];
        for (int k = 0; k < 3; ++k)
            rises[k] = geometry.precedes(geometry.site(corners.at[k]),
                                         geometry.site(corners.at[(k + 1) % 3]));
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

// The triangles of the result in order, each by the half-edge that leaves its first corner.
template <class Backend>
Buffer<HalfEdge> list_triangles(Backend& backend, const Labelling& labelling,
                                const Geometry& geometry, bool wants_carved) {
    const Buffer<HalfEdge> seats(backend, 2 * size_t(geometry.grid.size), 0xff);
    backend.for_each(labelling.mesh.faces.size,
                     SeatTriangles{labelling, geometry, wants_carved, seats});
    return geo::pick(backend, seats, backend.select(seats.size(), IsSeated{seats}));
}

struct Listing : Labelling {
    Span<const HalfEdge> firsts;
    Table<VertexId, const uint32_t> point_of;

    GEO_HD uint32_t point(HalfEdge h) const { return point_of[mesh.origin(h)]; }
};

// One thread per triangle of the result. It fills those arrays that are not empty.
struct WriteTriangles : Listing {
    Span<Triangle> triangles;
    Span<uint32_t> region_numbers;
    Table<TriangleId, uint32_t> number_of;

    GEO_HD void operator()(uint32_t i) const {
        const HalfEdge h = firsts[i];
        triangles[i] = {point(h), point(next(h)), point(prev(h))};
        if (region_numbers.size > 0) region_numbers[i] = label(triangle_of(h));
        if (number_of.size > 0) number_of[triangle_of(h)] = i;
    }
};

// One thread per triangle of the result. It runs twice, to count and then to list the edges that it
// owns: those with a later triangle beyond them, or none.
struct WriteTopology : Listing {
    Table<TriangleId, const uint32_t> number_of;
    Span<Triangle> neighbours;
    Span<uint32_t> offsets;
    Span<Edge> edges;                      // empty in the first run
    Table<HalfEdge, uint32_t> edge_number; // by the lower half

    GEO_HD uint32_t beyond(HalfEdge h) const { return number_of[triangle_of(mesh.twin(h))]; }
    GEO_HD void operator()(uint32_t i) const {
        HalfEdge h = firsts[i];
        neighbours[i] = {beyond(next(h)), beyond(prev(h)), beyond(h)};
        uint32_t count = 0;
        for (int k = 0; k < 3; ++k, h = next(h)) {
            if (beyond(h) < i) continue;
            if (edges.size > 0) {
                edges[offsets[i] + count] = {point(h), point(next(h)), i, beyond(h), none};
                edge_number[geo::lesser(h, mesh.twin(h))] = offsets[i] + count;
            }
            ++count;
        }
        if (edges.size == 0) offsets[i] = count;
    }
};

// One thread per edge of the trace.
struct WriteSubsegments : Listing {
    Trace trace;
    Table<HalfEdge, const uint32_t> edge_number; // empty if there are no edges
    Span<Edge> edges;
    Span<Subsegment> subsegments;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t edge = edge_number.size > 0 ? edge_number[trace.lower_half(i)] : none;
        subsegments[i] = {point(trace.edge(i)), point(next(trace.edge(i))), trace.segment(i), edge};
        keys[i] = trace.segment(i);
        if (edge != none) geo::atomic_min(edges[edge].segment, trace.segment(i));
    }
};

// One thread per strand.
struct NoteFirstSegments {
    Span<const uint64_t> keys;
    Span<const uint32_t> segments;
    Table<VertexId, uint32_t> first_segment;

    GEO_HD void operator()(uint32_t s) const {
        geo::atomic_min(first_segment[piece_with(keys[s]).from], segments[s]);
        geo::atomic_min(first_segment[piece_with(keys[s]).to], segments[s]);
    }
};

// One thread per new vertex.
struct WriteCrossings {
    Geometry geometry;
    Span<const uint32_t> added;
    Span<const uint32_t> first_segment;
    Span<const Point> points;
    Span<const Segment> segments;
    Span<Crossing> crossings;

    GEO_HD static double fraction(double from, double to, double at) {
        return fabs(to - from) <= DBL_MAX ? (at - from) / (to - from)
                                          : (at / 2 - from / 2) / (to / 2 - from / 2);
    }
    GEO_HD void operator()(uint32_t k) const {
        const uint32_t s = first_segment[added[k]];
        const Point p = geometry.world[VertexId(added[k])], a = points[segments[s].a],
                    b = points[segments[s].b];
        const double t =
            fabs(b.x - a.x) >= fabs(b.y - a.y) ? fraction(a.x, b.x, p.x) : fraction(a.y, b.y, p.y);
        crossings[k] = {p, geo::lesser(geo::greater(t, 0.0), 1.0), s};
    }
};

// ---- The pipeline ------------------------------------------------------------------------------

struct NamesNoPoint {
    Span<const Segment> segments;
    uint32_t point_count;

    GEO_HD bool operator()(uint32_t s) const {
        return geo::greater(segments[s].a, segments[s].b) >= point_count;
    }
};

// One thread per segment.
struct MakeStrands {
    Span<const Segment> segments;
    Span<const VertexId> vertex_of;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t s) const {
        keys[s] = key_of(vertex_of[segments[s].a], vertex_of[segments[s].b]);
    }
};

// One thread per end of a segment. Rings are closed if each polygon has each vertex evenly often.
struct KeyRingEnds {
    Span<const uint64_t> strands;
    Span<const uint32_t> polygons;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t vertex =
            i % 2 == 0 ? geo::high_half(strands[i / 2]) : geo::low_half(strands[i / 2]);
        keys[i] = polygons[i / 2] == none ? UINT64_MAX : geo::pack(polygons[i / 2], vertex);
    }
};

struct IsUnpaired {
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t i) const { return keys[2 * i] != keys[2 * i + 1]; }
};

// Whether vertex i is off the line through vertices 0 and 1.
struct Turns {
    Geometry geometry;

    GEO_HD bool operator()(uint32_t i) const {
        return i > 1 && geometry.orient(VertexId(0), VertexId(1), VertexId(i)) != 0;
    }
};

template <class Backend>
class Pipeline {
public:
    Pipeline(Backend& backend, const Options& options)
        : backend_(backend), options_(options), watcher_(backend, options_) {}

    // Unless it `splits` segments that cross, they give an empty result.
    Result run(const Input& input, bool splits) {
        take_in(input);
        watcher_.book_transfer();
        sort();
        watcher_.book("sort");
        if (!result_.collinear) {
            triangulate_points();
            const bool segments_cross = !constrain();
            if (segments_cross && !splits) return {};
            if (segments_cross) split_crossings();
            watcher_.book("constrain");
            hand_out();
        }
        result_.statistics = watcher_.finish();
        return std::move(result_);
    }

private:
    Mesh mesh() const { return {faces_}; }
    Geometry geometry() const { return vertices_.geometry(); }

    void take_in(const Input& input) {
        geo::refuse_bad_array(input.points, input.point_count, max_points, "points");
        geo::refuse_bad_array(input.segments, input.segment_count, max_segments, "segments");
        geo::refuse_bad_array(input.holes, input.hole_count, max_points, "holes");
        geo::refuse_bad_array(input.region_seeds, input.region_seed_count, max_points,
                              "region seeds");
        backend_.pool->reserve(input.point_count * bytes_per_point);
        segments_ = geo::upload(backend_, input.segments, input.segment_count);
        marks_ = {options_.domain,
                  geo::upload(backend_, input.holes, input.hole_count),
                  geo::upload(backend_, input.region_seeds, input.region_seed_count),
                  {}};
        if (options_.domain == Domain::polygons) {
            marks_.polygons = input.polygons != nullptr
                                  ? geo::upload(backend_, input.polygons, input.segment_count)
                                  : Buffer<uint32_t>(backend_, input.segment_count, 0);
        }
        points_ = geo::upload(backend_, input.points, input.point_count);
    }

    void sort() {
        const uint32_t s =
            geo::find_first(backend_, segments_.size(), NamesNoPoint{segments_, points_.size()});
        if (s != none) {
            const Segment bad = geo::read(backend_, segments_.data() + s);
            throw geo::Error(geo::join("segment ", s, " names point ", std::max(bad.a, bad.b),
                                       "; there are ", points_.size()),
                             s);
        }
        if (marks_.holes.size() > 0) measure(backend_, marks_.holes, "hole");
        if (marks_.region_seeds.size() > 0) measure(backend_, marks_.region_seeds, "region seed");
        vertices_ = sort_vertices(backend_, points_, segments_.size() > 0);
        if (segments_.size() == 0) points_ = {}; // only crossings need them again
        strands_ = {{backend_, segments_.size()}, geo::indices(backend_, segments_.size())};
        backend_.for_each(segments_.size(),
                          MakeStrands{segments_, vertices_.vertex_of, strands_.keys});
        if (marks_.polygons.size() > 0) refuse_open_rings();
        result_.distinct_points = vertices_.count();
        result_.collinear = geo::find_first(backend_, vertices_.count(), Turns{geometry()}) == none;
    }

    void refuse_open_rings() {
        Buffer<uint64_t> keys(backend_, 2 * size_t(segments_.size()));
        Buffer<uint32_t> ends = geo::indices(backend_, keys.size());
        backend_.for_each(keys.size(), KeyRingEnds{strands_.keys, marks_.polygons, keys});
        backend_.sort_by_key(keys, ends, 64);
        const uint32_t i = geo::find_first(backend_, segments_.size(), IsUnpaired{keys});
        if (i == none) return;
        throw geo::Error("a ring is not closed at an end of this segment",
                         geo::read(backend_, ends.data() + 2 * i) / 2);
    }

    void triangulate_points() {
        faces_ = {};
        faces_ = {backend_, 2 * size_t(vertices_.count()) + 1};
        build_delaunay(backend_, mesh(), geometry(), watcher_);
    }

    bool constrain() {
        return insert_constraints(backend_, mesh(), geometry(), strands_.keys,
                                  options_.crossings_per_batch, watcher_);
    }

    void split_crossings() {
        result_.segments_crossed = true;
        watcher_.book("split");
        triangulate_points();
        added_ = add_crossings(backend_, mesh(), vertices_, strands_, points_.size());
        watcher_.book("split");
        triangulate_points();
        untangle(backend_, mesh(), geometry(), strands_);
        watcher_.book("split");
        if (!constrain())
            throw geo::Error("a fault in gcdt: segments still cross after they were split");
    }

    Buffer<Crossing> describe_crossings() {
        if (added_.size() == 0) return {};
        const Buffer<uint32_t> first_segment(backend_, vertices_.count(), 0xff);
        Buffer<Crossing> crossings(backend_, added_.size());
        backend_.for_each(strands_.keys.size(),
                          NoteFirstSegments{strands_.keys, strands_.segments, first_segment});
        backend_.for_each(added_.size(), WriteCrossings{geometry(), added_, first_segment, points_,
                                                        segments_, crossings});
        return crossings;
    }

    // Books the work so far, so that the copy counts as a transfer.
    template <class T>
    void deliver(geo::Output<T>& output, Buffer<T> items) {
        if (items.size() == 0) return;
        watcher_.book("output");
        output = {backend_, std::move(items), options_.output};
        watcher_.book_transfer();
    }

    void hand_out() {
        const bool needs_trace =
            options_.topology || options_.subsegments || options_.domain == Domain::polygons;
        const Strips strips =
            needs_trace ? find_all_strips(backend_, mesh(), geometry(), strands_.keys) : Strips{};
        const Trace trace{mesh(), strips.stations, strands_.segments};
        const Regions regions = find_regions(backend_, vertices_, trace, marks_);
        const Labelling labelling{mesh(), {regions.parent}, regions.labels};
        const Buffer<HalfEdge> firsts = list_triangles(backend_, labelling, geometry(), false);
        const Listing listing{labelling, firsts, vertices_.point_of};

        const bool has_regions =
            marks_.region_seeds.size() > 0 || options_.domain == Domain::polygons;
        Buffer<Triangle> triangles(backend_, firsts.size());
        Buffer<uint32_t> region_numbers(backend_, has_regions ? firsts.size() : 0);
        const Buffer<uint32_t> number_of(backend_, options_.topology ? faces_.size() : 0, 0xff);
        backend_.for_each(firsts.size(),
                          WriteTriangles{listing, triangles, region_numbers, number_of});
        deliver(result_.triangles, std::move(triangles));
        deliver(result_.regions, std::move(region_numbers));
        deliver(result_.crossings, describe_crossings());
        if (options_.topology || options_.subsegments) hand_out_edges(listing, trace, number_of);
        if (options_.keep_carved) {
            const Buffer<HalfEdge> rest = list_triangles(backend_, labelling, geometry(), true);
            Buffer<Triangle> carved(backend_, rest.size());
            backend_.for_each(
                rest.size(), WriteTriangles{{labelling, rest, vertices_.point_of}, carved, {}, {}});
            deliver(result_.carved, std::move(carved));
        }
        watcher_.book("output");
    }

    void hand_out_edges(const Listing& listing, const Trace& trace,
                        const Buffer<uint32_t>& number_of) {
        const Buffer<uint32_t> edge_number(backend_, 4 * size_t(number_of.size()), 0xff);
        Buffer<Edge> edges;
        if (options_.topology) {
            const uint32_t count = listing.firsts.size;
            Buffer<Triangle> neighbours(backend_, count);
            Buffer<uint32_t> offsets(backend_, count + 1, 0);
            backend_.for_each(
                count, WriteTopology{listing, number_of, neighbours, offsets, {}, edge_number});
            edges = {backend_, geo::counts_to_offsets(backend_, offsets)};
            backend_.for_each(
                count, WriteTopology{listing, number_of, neighbours, offsets, edges, edge_number});
            deliver(result_.neighbours, std::move(neighbours));
        }
        const Buffer<Subsegment> subsegments(backend_, trace.stations.size);
        Buffer<uint64_t> keys(backend_, subsegments.size());
        Buffer<uint32_t> order = geo::indices(backend_, subsegments.size());
        backend_.for_each(keys.size(),
                          WriteSubsegments{listing, trace, edge_number, edges, subsegments, keys});
        deliver(result_.edges, std::move(edges));
        if (!options_.subsegments) return;
        backend_.sort_by_key(keys, order, 32);
        deliver(result_.subsegments, geo::pick(backend_, subsegments, order));
    }

    Backend& backend_;
    Options options_;
    Watcher<Backend> watcher_;
    Buffer<Point> points_;
    Buffer<Segment> segments_;
    Marks marks_{};
    Vertices vertices_{};
    Buffer<uint32_t> added_; // the vertices at crossings
    Strands strands_;
    Buffer<Face> faces_;
    Result result_;
};

template <class Backend>
Result triangulate_on(Backend& backend, const Input& input, const Options& options) {
    return Pipeline<Backend>(backend, options).run(input, true);
}

template <class Backend>
geo::Output<Triangle> triangulate_ring(Backend& backend, const Input& ring) {
    Options options;
    options.domain = Domain::polygons;
    options.output = geo::Memory::device;
    return Pipeline<Backend>(backend, options).run(ring, false).triangles;
}

} // namespace detail

inline Result triangulate(geo::Context& context, const Input& input, const Options& options) {
    return context.run(
        [&](auto& backend) { return detail::triangulate_on(backend, input, options); });
}

} // namespace gcdt

// ---- The C interface ---------------------------------------------------------------------------
//
// `make lib` builds it into libgcdt.so, and copies the declarations into gcdt.h.

#ifdef GCDT_C_INTERFACE
#pragma GCC visibility push(default)
extern "C" {
// Declarations
/* A context serves one thread at a time. Arrays may be in host memory or in that of its GPU. A call
 * that fails returns null or 1, and leaves the context usable, unless its error says to start the
 * process again. In the child of a fork a CPU context works on, and a GPU context gives an error.
 */
struct gcdt_context;

/* `device` is a GPU's number, -2 for the CPU, or -1 for the best device: the stream's or the
 * current GPU if there is one. `stream` is a cudaStream_t, or null for the default one. */
struct gcdt_context* gcdt_open(int device, void* stream);
void gcdt_close(struct gcdt_context* context);
/* The GPU's number, or -2 for the CPU, which takes no pointers to a GPU's memory; -1 for null. */
int gcdt_device(const struct gcdt_context* context);
/* The cause of this thread's last failure. */
const char* gcdt_error(void);

/* Points and hole seeds are pairs x, y, and segments are pairs of point numbers. `domain` is 0 for
 * the convex hull, 1 for what the segments enclose, and 2 for the even-odd inside of their rings.
 * Sets counts[0] to the number of triangles, and counts[1] to that of new points at crossings. */
int gcdt_triangulate(struct gcdt_context* context, const double* points, size_t point_count,
                     const uint32_t* segments, size_t segment_count, const double* holes,
                     size_t hole_count, int domain, size_t* counts);
/* Copies out the last result: three point numbers a triangle, and x, y of each new point. The new
 * points are numbered after the input's. Either array may be null. */
int gcdt_fetch(struct gcdt_context* context, uint32_t* triangles, double* new_points);
// End of declarations
}
#pragma GCC visibility pop

struct gcdt_context : geo::CContext<gcdt::Result> {
    using CContext::CContext;
};

gcdt_context* gcdt_open(int device, void* stream) {
    gcdt_context* context = nullptr;
    geo::c_call([&] { context = new gcdt_context(device, stream); });
    return context;
}
void gcdt_close(gcdt_context* context) { delete context; }
int gcdt_device(const gcdt_context* context) { return context != nullptr ? context->device() : -1; }
const char* gcdt_error() { return geo::c_error.c_str(); }

int gcdt_triangulate(gcdt_context* context, const double* points, size_t point_count,
                     const uint32_t* segments, size_t segment_count, const double* holes,
                     size_t hole_count, int domain, size_t* counts) {
    using namespace gcdt;
    return geo::c_call([&] {
        geo::required(context, "context").last.reset();
        geo::required(counts, "counts");
        if (domain < 0 || domain > 2)
            throw geo::Error(geo::join("the domain is ", domain, "; it must be 0, 1 or 2"));
        Options options{Domain(domain)};
        options.output = geo::Memory::device;
        context->last = triangulate(context->context,
                                    {reinterpret_cast<const Point*>(points), point_count,
                                     reinterpret_cast<const Segment*>(segments), segment_count,
                                     reinterpret_cast<const Point*>(holes), hole_count},
                                    options);
        counts[0] = context->last->triangles.size();
        counts[1] = context->last->crossings.size();
    });
}

int gcdt_fetch(gcdt_context* context, uint32_t* triangles, double* new_points) {
    return geo::c_call([&] {
        const gcdt::Result& result = geo::required(context, "context").result();
        std::vector<gcdt::Point> points;
        for (const gcdt::Crossing& crossing : context->on_host(result.crossings))
            points.push_back(crossing.point);
        context->copy(triangles, result.triangles.data(),
                      result.triangles.size() * sizeof(gcdt::Triangle));
        context->copy(new_points, points.data(), points.size() * sizeof(gcdt::Point));
    });
}
#endif

namespace gcdt {

// ---- The checker -------------------------------------------------------------------------------
//
// It shares no logic with the algorithm: it has its own arithmetic, adjacency and convex hull.
// Positive triangles whose edges pair up, except along the hull, tile the hull exactly once.

class Checker {
public:
    // All arrays are in host memory, and the result was made with keep_carved and subsegments.
    Checker(const Input& input, Domain domain, const Result& result)
        : input_(input),
          domain_(domain),
          result_(result),
          kept_count_(result.triangles.size()),
          point_count_(input.point_count + result.crossings.size()) {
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
        check_constraints();
        check_delaunay();
        check_domain();
        check_topology();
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
    Point point(uint32_t i) const {
        return i < input_.point_count ? input_.points[i]
                                      : result_.crossings[i - input_.point_count].point;
    }
    Point start(uint32_t e) const { return point(origin_[e]); }
    uint32_t end_of(uint32_t e) const { return origin_[following(e)]; }
    bool is_left_of(uint32_t i, uint32_t j) const {
        return std::pair(point(i).x, point(i).y) < std::pair(point(j).x, point(j).y);
    }

    void sort_points() {
        std::vector<std::tuple<double, double, uint32_t>> sorted;
        for (uint32_t i = 0; i < point_count_; ++i) sorted.emplace_back(point(i).x, point(i).y, i);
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
        first_leaving_.assign(point_count_ + 1, 0);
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

    // Exactly on it; or, where segments crossed, within 2^-46 of its largest coordinate.
    bool is_on_segment(uint32_t i, Segment segment) const {
        const Point p = point(i), a = point(segment.a), b = point(segment.b);
        if (turn(a, b, p) == 0 && !(is_left_of(i, segment.a) && is_left_of(i, segment.b)) &&
            !(is_left_of(segment.a, i) && is_left_of(segment.b, i))) {
            return true;
        }
        using Long = long double;
        const Long dx = Long(b.x) - a.x, dy = Long(b.y) - a.y, px = Long(p.x) - a.x,
                   py = Long(p.y) - a.y;
        const Long t = std::clamp<Long>((px * dx + py * dy) / (dx * dx + dy * dy), 0, 1);
        const double largest =
            std::max({std::abs(a.x), std::abs(a.y), std::abs(b.x), std::abs(b.y), DBL_MIN});
        return result_.segments_crossed &&
               std::hypot(px - t * dx, py - t * dy) <= Long(largest) * 0x1p-46;
    }

    // Edges lead from one end of a segment to the other if, with the segment, they meet evenly.
    void check_constraints() {
        first_segment_.assign(origin_.size(), none);
        const Subsegment* piece = result_.subsegments.begin();
        std::vector<uint32_t> ends, visits(result_.crossings.size());
        for (uint32_t s = 0; s < input_.segment_count; ++s) {
            const Segment segment = input_.segments[s];
            ends = {first_equal_[segment.a], first_equal_[segment.b]};
            for (; piece != result_.subsegments.end() && piece->segment == s; ++piece) {
                constrain(*piece);
                for (const uint32_t i : {piece->a, piece->b}) {
                    require(is_on_segment(i, segment), "constraint: point ", i, " is off segment ",
                            s);
                    ends.push_back(i);
                    if (i >= input_.point_count) ++visits[i - input_.point_count];
                }
            }
            std::sort(ends.begin(), ends.end());
            for (size_t k = 0; k < ends.size(); k += 2) {
                require(ends[k] == ends[k + 1], "constraint: segment ", s, " is no chain of edges");
            }
        }
        require(piece == result_.subsegments.end(), "constraint: a subsegment has no segment");
        require(
            std::all_of(visits.begin(), visits.end(), [](uint32_t count) { return count >= 4; }),
            "constraint: a new point is not on two segments");
    }

    void constrain(const Subsegment& piece) {
        require(std::max(piece.a, piece.b) < point_count_ &&
                    (find_edge(piece.a, piece.b) & find_edge(piece.b, piece.a)) != none,
                "constraint: segment ", piece.segment, " is no chain of edges");
        const uint32_t polygon = input_.polygons != nullptr ? input_.polygons[piece.segment] : 0;
        for (const uint32_t e : {find_edge(piece.a, piece.b), find_edge(piece.b, piece.a)}) {
            if (e == none) continue;
            first_segment_[e] = std::min(first_segment_[e], piece.segment);
            if (domain_ == Domain::polygons && polygon != none) borders_.emplace(e, polygon);
        }
    }
    bool is_constrained(uint32_t e) const { return first_segment_[e] != none; }

    void check_delaunay() const {
        for (uint32_t e = 0; e < origin_.size(); ++e) {
            if (opposite_[e] > e || is_constrained(e)) continue;
            require(!is_in_circle(start(e), point(end_of(e)), point(end_of(following(e))),
                                  point(end_of(following(opposite_[e])))),
                    "Delaunay: edge ", origin_[e], '-', end_of(e), " should be flipped");
        }
    }

    // Calls found(triangle, seed, whether it is strictly inside) for each triangle that holds a
    // seed.
    template <class Found>
    void find_seeds(const Point* seeds, size_t count, const Found& found) const {
        std::vector<std::pair<double, uint32_t>> by_x;
        for (uint32_t k = 0; k < count; ++k) by_x.emplace_back(seeds[k].x, k);
        std::sort(by_x.begin(), by_x.end());
        for (uint32_t e = 0; e < origin_.size() && count > 0; e += 3) {
            const Point a = start(e), b = start(e + 1), c = start(e + 2);
            const auto [left, right] = std::minmax({a.x, b.x, c.x});
            auto seed = std::lower_bound(by_x.begin(), by_x.end(), std::pair(left, 0U));
            for (; seed != by_x.end() && seed->first <= right; ++seed) {
                const Point p = seeds[seed->second];
                if (p.y < std::min({a.y, b.y, c.y}) || p.y > std::max({a.y, b.y, c.y})) continue;
                const int inside = std::min({turn(a, b, p), turn(b, c, p), turn(c, a, p)});
                if (inside >= 0) found(e / 3, seed->second, inside > 0);
            }
        }
    }

    // What is known of all the triangles that reach each other without crossing a constraint.
    struct Patch {
        std::set<uint32_t> polygons;
        bool is_open = false, has_hole = false; // to the outside
        uint32_t seeded = 0;
    };

    // Floods patch after patch, each through an edge whose far side is known.
    std::vector<Patch> find_patches(std::vector<uint32_t>& patch_of) const {
        std::vector<Patch> patches;
        std::vector<uint32_t> doors, pending;
        doors.push_back(
            uint32_t(std::find(opposite_.begin(), opposite_.end(), none) - opposite_.begin()));
        for (size_t k = 0; k < doors.size(); ++k) {
            const uint32_t door = doors[k];
            if (patch_of[door / 3] != none) continue;
            Patch patch;
            if (opposite_[door] != none)
                patch.polygons = patches[patch_of[opposite_[door] / 3]].polygons;
            for (auto [border, end] = borders_.equal_range(door); border != end; ++border) {
                if (patch.polygons.erase(border->second) == 0)
                    patch.polygons.insert(border->second);
            }
            for (pending = {door}; !pending.empty();) {
                const uint32_t t = pending.back() / 3;
                pending.pop_back();
                if (patch_of[t] != none) continue;
                patch_of[t] = uint32_t(patches.size());
                for (uint32_t e = 3 * t; e < 3 * t + 3; ++e) {
                    patch.is_open = patch.is_open || (opposite_[e] == none && !is_constrained(e));
                    if (opposite_[e] != none)
                        (is_constrained(e) ? doors : pending).push_back(opposite_[e]);
                }
            }
            patches.push_back(std::move(patch));
        }
        return patches;
    }

    // A seed on an edge may mark either side.
    void check_domain() const {
        std::vector<uint32_t> patch_of(origin_.size() / 3, none);
        std::vector<Patch> patches = find_patches(patch_of);
        const auto region = [&](size_t t) {
            return t < result_.regions.size() ? result_.regions[t] : 0;
        };
        find_seeds(input_.holes, input_.hole_count, [&](uint32_t t, uint32_t, bool is_inside) {
            if (is_inside || t >= kept_count_) patches[patch_of[t]].has_hole = true;
        });
        find_seeds(input_.region_seeds, input_.region_seed_count,
                   [&](uint32_t t, uint32_t k, bool is_inside) {
                       uint32_t& seeded = patches[patch_of[t]].seeded;
                       if (is_inside || region(t) == k + 1) seeded = std::max(seeded, k + 1);
                   });
        for (size_t t = 0; t < patch_of.size(); ++t) {
            const Patch& patch = patches[patch_of[t]];
            const bool is_carved = patch.has_hole ||
                                   (domain_ == Domain::enclosed && patch.is_open) ||
                                   (domain_ == Domain::polygons && patch.polygons.empty());
            require(is_carved == (t >= kept_count_), "domain: triangle ", t, " should be ",
                    is_carved ? "carved away" : "kept");
            const bool by_polygon = input_.region_seed_count == 0 && !patch.polygons.empty();
            require(is_carved ||
                        region(t) == (by_polygon ? *patch.polygons.rbegin() + 1 : patch.seeded),
                    "domain: triangle ", t, " is in the wrong region");
        }
    }

    void check_topology() const {
        if (result_.neighbours.size() == 0) return;
        const auto beyond = [&](uint32_t e) {
            return opposite_[e] / 3 < kept_count_ ? opposite_[e] / 3 : none;
        };
        size_t owned = 0;
        for (uint32_t t = 0; t < kept_count_; ++t) {
            const auto [a, b, c] = result_.neighbours[t];
            require(a == beyond(3 * t + 1) && b == beyond(3 * t + 2) && c == beyond(3 * t),
                    "topology: triangle ", t, " has wrong neighbours");
            owned += size_t(a > t) + size_t(b > t) + size_t(c > t);
        }
        std::vector<bool> listed(origin_.size());
        for (const Edge& edge : result_.edges) {
            const uint32_t e = edge.a < point_count_ ? find_edge(edge.a, edge.b) : none;
            require(e != none && !listed[e] && edge.left == e / 3 && edge.right == beyond(e) &&
                        edge.left < edge.right && edge.segment == first_segment_[e],
                    "topology: edge ", edge.a, '-', edge.b, " is wrong");
            listed[e] = true;
        }
        require(result_.edges.size() == owned, "topology: an edge is missing");
    }

    Input input_;
    Domain domain_;
    const Result& result_;
    size_t kept_count_, point_count_;
    std::vector<uint32_t> first_equal_, distinct_; // by point; sorted by x and y
    std::vector<uint32_t> origin_, opposite_;      // by edge, three to a triangle
    std::vector<uint32_t> first_segment_;
    std::multimap<uint32_t, uint32_t> borders_;          // an edge, and a polygon that it bounds
    std::vector<std::pair<uint32_t, uint32_t>> leaving_; // (end, edge), grouped by origin
    std::vector<uint32_t> first_leaving_;
};

inline void check(const Input& input, Domain domain, const Result& result) {
    const geo::IeeeScope arithmetic;
    Checker(input, domain, result).run();
}

} // namespace gcdt

// ---- The program -------------------------------------------------------------------------------

#ifndef GCDT_NO_MAIN
#include "io/gcdt_command.h"

int main(int argc, char** argv) {
    return io::run_program("gcdt", [&] { io::GcdtCommand({argc, argv}).run(); });
}
#endif
