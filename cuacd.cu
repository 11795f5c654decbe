// cuacd: approximate convex decomposition of a triangle mesh, on the GPU.
//
// In:   a triangle mesh, and a threshold.
// Out:  convex hulls in the mesh's own units and place. Each is closed, exactly convex, faces
//       outward and has volume. Together they cover the solid, to 10^-6 of its size, and both of
//       their errors are within the threshold, unless a limit in the options prevents it. The
//       result is the same on every run and on every back end.
// The errors are lengths, with the mesh scaled so that the longest side of its box is 2:
//   stand-off  the greatest distance from a point of a hull to the solid;
//   burial     the greatest distance from a point of the surface to the outside of the hulls,
//              wherever a ball with a radius of a quarter of the threshold can touch that point.
// Vertices at one place count as one, faces may wind either way, and bodies may overlap. An opening
// that was modelled stays open, and its shell is then a skin; undersides and damage are closed. A
// bad index or a coordinate that is not finite is a geo::Error.
//
//     #define CUACD_NO_MAIN
//     #include "cuacd.cu"
//
//     const cuacd::Vertex vertices[] = {{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
//     const cuacd::Triangle triangles[] = {{0, 2, 1}, {0, 1, 3}, {1, 2, 3}, {2, 0, 3}};
//     geo::Context context;
//     const cuacd::Result result = cuacd::decompose(context, {vertices, 4, triangles, 4});
//     for (const cuacd::Part& hull : result.hulls.parts) printf("%u\n", hull.vertex_count);
//
// The input stays the caller's, and may be in host or device memory. The result owns its arrays.
// The call runs on the context's stream and returns when the result is complete.
//
// The method is that of the CuACD paper, called "the paper" below, which moves the search of CoACD
// (Wei et al. 2022) onto the GPU: a warp does a whole job, and takes its memory from a heap on
// the device. We then let the hulls overlap, and drop those that their neighbours can stand in for.
// The host only launches the rounds. docs/cuacd-algorithm.md walks through it.
//
// Contents
//   Public interface
//   Limits and tuning
//   Integer geometry
//   Device heap
//   Thread blocks
//   Warp sort
//   Quickhull
//   Caps
//   Plane clipping
//   Connected components
//   Bounding volume hierarchies
//   Hausdorff distance
//   Preparing the mesh
//   Openings
//   Bodies
//   Filling what a ball cannot reach
//   Witnesses
//   Hulls that engines accept
//   Look-ahead search
//   Merge
//   Ways out
//   Regions
//   Relax and drop
//   From regions to hulls
//   Fewer vertices
//   Primitives
//   Measuring the result
//   Output
//   The pipeline
//   Convex cells on the host
//   Keeping links apart
//   Scenes
//   The C interface
//   The checker
//   The program

#include "common.cuh"

namespace cuacd {

// ---- Public interface --------------------------------------------------------------------------

using Vertex = geo::Vec3;       // {double x, y, z}
using Triangle = geo::Triangle; // {uint32_t a, b, c}

struct Input {
    const Vertex* vertices = nullptr;
    size_t vertex_count = 0;
    const Triangle* triangles = nullptr;
    size_t triangle_count = 0;
};

constexpr double least_threshold = 0.001, greatest_threshold = 1;

// 129 vertices make at most 254 triangles, which suits PhysX and Unity.
constexpr uint32_t default_max_vertices = 129, least_max_vertices = 8;
constexpr uint32_t max_primitive_vertices = 288; // of any hull if primitives are asked for
constexpr double greatest_effort = 100, greatest_extrusion = 0.2;
constexpr double least_min_radius = 0.01; // as a share of the longest side

enum class Remesh { if_needed, always, never }; // only `never` matters: it refuses an open mesh

enum class Reading {
    likeliest, // each opening is judged by its shape
    solid,     // every opening is closed
    shell,     // every surface is a skin, also a closed one
};
enum class Up { unknown, y, z }; // an underside is in the lowest plane; if unknown, of y or of z

// One closed mesh among Shapes. Its triangles count vertices from its own first.
struct Part {
    uint32_t first_vertex, vertex_count, first_triangle, triangle_count;
    uint64_t hull;    // of a hull, its own number; of a piece, the hull that covers it
    double concavity; // the greater error of that hull
};

struct Shapes {
    geo::Output<Vertex> vertices;
    geo::Output<Triangle> triangles;
    geo::Output<Part> parts;

    Input mesh_of(const Part& part) const {
        return {vertices.data() + part.first_vertex, part.vertex_count,
                triangles.data() + part.first_triangle, part.triangle_count};
    }
};

struct Options {
    double threshold = 0.05;
    bool merge = true;        // join neighbouring hulls where the threshold allows
    bool keep_pieces = false; // also return the solid, and its pieces that the hulls stand for
    double tolerance = 0;     // if positive, the threshold as a length in the mesh's units
    Remesh remesh = Remesh::if_needed;
    // Hard limits; 0 sets none. They go before the threshold, which the default number of vertices
    // does not: a piece is cut further until that many are enough.
    uint32_t max_hulls = 0;
    uint32_t max_vertices = 0;
    double max_slenderness = 0; // a hull's length over the radius of the largest ball in it
    geo::Memory output = geo::Memory::host; // where the result's arrays go
    // Is shown all the pieces, in host memory, at the start and after each round of cuts.
    std::function<void(const Shapes&)> trace = nullptr;
    Reading reading = Reading::likeliest;
    Up up = Up::unknown;
    // Let hulls overlap, so that fewer do, and give them fewer vertices. It takes `merge`, and no
    // `keep_pieces`.
    bool overlap = true;
    double effort = 1; // in looking for hulls to drop; the time goes with it, and 0 drops none
    // With `max_hulls`: go below the threshold, to an eighth of it, if that many hulls allow.
    bool use_all_hulls = false;
    bool primitives = false; // a hull gives way to a box, sphere, capsule or cylinder that fits
    // If positive, only space that a ball of this radius can reach from outside is kept free. It is
    // a length in the mesh's units.
    double min_radius = 0;
    bool keep_solid = false; // also return the solid, which check() needs
    // These two go before the threshold, as the limits do.
    bool only_boxes = false; // with `primitives`: each hull gives way to a box, fit or not
    double extrusion = 0;    // faces that lie against another hull are moved into it, by this error
};

enum class Shape : uint32_t { hull, box, sphere, capsule, cylinder };

// What a hull stands for. The hull is a polytope whose faces touch it.
struct Primitive {
    Shape shape;
    uint32_t unused;
    Vertex centre;
    Vertex axes[3]; // its own x, y and z, which are right-handed; a round shape turns about z
    // Of a box, along its axes. Otherwise the radius, the same again, and half the length between
    // the ends of a cylinder or the centres of a capsule's caps.
    Vertex half_size;
};

// At a density of 1, in the mesh's units. Where bodies overlap they count once, and a skin counts
// as a thin sheet.
struct Inertia {
    double volume = 0;
    Vertex centre{};
    Vertex moments{}, products{}; // the tensor about the centre: xx, yy, zz, and yz, zx, xy
};

struct Result {
    Shapes hulls, pieces;
    double concavity = 0;     // the greater of the two errors
    double threshold = 0;     // as given, or as the tolerance came to
    double remesh_offset = 0; // always 0: the pieces are parts of the solid itself
    geo::Statistics statistics;
    double stand_off = 0, burial = 0;
    Inertia inertia;         // of the solid
    double added_volume = 0; // by the hulls, in the mesh's units
    uint32_t openings_closed = 0, openings_kept = 0;
    // How the mesh was read: its closed shells with their caps, facing out of the solid, in the
    // input's vertex numbers. Its other triangles are skins.
    geo::Output<Triangle> solid;
    geo::Output<Primitive> primitives; // by hull, if they were asked for
};

// When an error blames a triangle, Error::item() is its number.
inline Result decompose(geo::Context& context, const Input& input, const Options& options = {});

// A robot or a level: meshes in host memory, each placed once or more. A link is a set of instances
// that move as one, and `Options::max_hulls` holds for each link. Links whose solids do not touch
// get hulls that do not touch.
using Transform = geo::vectors::Transform; // {Vertex axes[3], origin}; it starts as the identity

struct SceneMesh {
    Input input;
    std::string name{};   // for errors
    Up up = Up::unknown;  // in its own frame; if known, it goes before Options::up
    bool is_kept = false; // it gets no hulls, and those of other links stay off its convex hull
};

struct Instance {
    uint32_t mesh, link;
    Transform place{};
};

struct Scene {
    std::vector<SceneMesh> meshes;
    std::vector<Instance> instances;
    uint32_t budget = 0;     // of hulls over all instances; 0 sets none
    uint32_t jobs = 0;       // meshes at once; 0 leaves that to the device's size
    bool keeps_apart = true; // if not, it is a mere list of meshes, whose places do not matter
};

// Two instances touch if they are nearer than this share of the longer one's longest side.
constexpr double touching_gap = 0x1p-16;

using LinkPair = std::array<uint32_t, 2>; // the lower first

struct SceneResult {
    std::vector<Result> meshes;     // each in its own frame; empty if kept or never placed
    std::vector<LinkPair> touching; // links that are apart, but whose hulls could not be kept so
    geo::Statistics statistics;
};

inline SceneResult decompose_scene(geo::Context& context, const Scene& scene,
                                   const Options& options = {});

// For a geo::Dispatcher.
inline geo::Guess guess_time(const Input& input) { return {8 * double(input.triangle_count), 10}; }
inline geo::Guess guess_time(const Scene& scene) {
    Input all;
    for (const SceneMesh& mesh : scene.meshes) all.triangle_count += mesh.input.triangle_count;
    return guess_time(all);
}

// The building blocks, down to the Hausdorff distance, are public too: see docs/building-blocks.md.
namespace blocks {

using geo::Buffer;
using geo::int128;
using geo::lower_bound;
using geo::none;
using geo::Span;
using geo::wide_product;

// ---- Limits and tuning -------------------------------------------------------------------------

constexpr size_t max_triangles = 20'000'000;
constexpr size_t max_vertices = 3 * max_triangles;
constexpr int grid_bits = 28;       // derived: the longest side is at most 2^28 cells; see Vec3l
constexpr int least_grid_bits = 23; // derived: keeps the rounding of cuts within the coverage
constexpr int32_t greatest_coordinate = 3 << (grid_bits - 2); // derived: a difference fits 29 bits
constexpr int unit_bits = 30; // the length of a plane's normal is 2^30

constexpr uint32_t axis_planes = 60;     // the paper's pool: 20 along each axis,
constexpr uint32_t crease_planes = 34;   // and these through concave edges
constexpr uint32_t later_planes = 5;     // the paper's options for each cut of the look-ahead
constexpr uint32_t path_cuts = 3;        // the first cut, and two more
constexpr uint32_t paths_per_piece = 8;  // first cuts that are followed
constexpr int64_t first_cut_weight = 10; // measured: with less, luck in the later cuts decides
constexpr uint32_t stall_limit = 3;      // cuts in a row that may leave a piece almost as it was
constexpr uint32_t search_rounds = 48;   // after these, pieces are only halved
constexpr double crease_discount = 0.3;  // measured: off the cost of a cut along all creases
constexpr double crease_cosine = 0.97;   // faces that turn by more than 14 degrees form a crease

// A piece with more faces is searched through a simplified one, with this many cells of area.
constexpr uint32_t most_searched_faces = 6000, simplified_cells = 1000; // measured

constexpr uint32_t trial_vertices = 64;      // of a trial hull; measured: more save few parts
constexpr uint32_t max_hull_vertices = 2048; // of any hull, since the time goes with their square
constexpr uint32_t forced_neighbours = 6;    // the groups that one may join to meet a hull limit
constexpr uint32_t union_waves = 8; // measured: most unions fail early, and a few take long

constexpr size_t heap_bytes_per_warp = size_t(128) << 10; // the heap grows if these fall short
constexpr size_t heap_bytes_per_triangle = 256, least_heap_bytes = size_t(8) << 20;
constexpr size_t pool_bytes_per_triangle = 32, least_pool_bytes = size_t(1) << 20;

// Lengths in cells, all derived from the mesh's size and the threshold.
struct Tolerances {
    int64_t threshold;       // the greatest error, less what a skin's thickness may add to it
    int64_t on_plane;        // a vertex this near a plane is on it; files round their flat faces
    int64_t trial_hull;      // the hull of a trial cut leaves out points this near to it
    int64_t contact;         // hulls this near may be merged: CoACD's 0.01
    int64_t sample_reach;    // a measured stand-off is too low by this at most
    int64_t skin;            // the thickness that a skin is given; 0 if there is none
    int64_t thickening;      // what a flat hull gains on each side
    int64_t least_half_side; // a hull has at least the volume of such a cube
    int64_t quantum;         // a power of two; hull vertices are multiples of it, and so fit floats
    uint32_t most_vertices;  // of a hull as it is judged
    bool has_own_limits;
    bool has_filler; // see "Filling what a ball cannot reach"
};

// ---- Integer geometry --------------------------------------------------------------------------
//
// The mesh is snapped to a grid whose cell is a power of two, and cut points are rounded to it.
// Hulls are then exact, also as doubles in the caller's units, and sums do not depend on their
// order. Where doubles are used, each operation rounds once, alike on every back end.

// A difference of points has 28 bits, a cross product 57, and a triple product 86.
struct Vec3l {
    int64_t x, y, z;

    GEO_HD int64_t operator[](uint32_t axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
};

struct alignas(16) Point {
    int32_t x, y, z;
    uint32_t tag; // for the use of whoever holds the point

    GEO_HD int32_t operator[](uint32_t axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
};

// A difference of points, or a direction of length 2^unit_bits.
struct Vec3i {
    int32_t x, y, z;

    GEO_HD int32_t operator[](uint32_t axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
};

GEO_HD Vec3i operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
GEO_HD int64_t dot(Vec3i a, Vec3i b) {
    return wide_product(a.x, b.x) + wide_product(a.y, b.y) + wide_product(a.z, b.z);
}
// In two halves, since a GPU multiplies 32 bits at a time.
GEO_HD int128 dot(Vec3l a, Vec3i b) {
    constexpr int32_t base = 1 << 30;
    const Vec3i high{int32_t(a.x >> 30), int32_t(a.y >> 30), int32_t(a.z >> 30)},
        low{int32_t(a.x & (base - 1)), int32_t(a.y & (base - 1)), int32_t(a.z & (base - 1))};
    return int128(dot(high, b)) * base + dot(low, b);
}
GEO_HD Vec3l cross(Vec3i a, Vec3i b) {
    return {wide_product(a.y, b.z) - wide_product(a.z, b.y),
            wide_product(a.z, b.x) - wide_product(a.x, b.z),
            wide_product(a.x, b.y) - wide_product(a.y, b.x)};
}
GEO_HD Vec3l normal_of(Point a, Point b, Point c) { return cross(b - a, c - a); }
GEO_HD double rounded_dot(Vec3l a, Vec3l b) {
    return geo::multiply(double(a.x), double(b.x)) + geo::multiply(double(a.y), double(b.y)) +
           geo::multiply(double(a.z), double(b.z));
}
GEO_HD double length(Vec3l v) { return sqrt(rounded_dot(v, v)); }
GEO_HD double length(Vec3i s) { return sqrt(double(dot(s, s))); }

// Its length is that share of 2^unit_bits. The zero vector stays zero.
GEO_HD Vec3i direction_of(Vec3l v, double share = 1) {
    const double scale = share * (1 << unit_bits) / geo::greater(length(v), 1.0);
    return {int32_t(rint(double(v.x) * scale)), int32_t(rint(double(v.y) * scale)),
            int32_t(rint(double(v.z) * scale))};
}
GEO_HD Point midpoint(Point a, Point b) {
    return {(a.x + b.x) >> 1, (a.y + b.y) >> 1, (a.z + b.z) >> 1, 0};
}
GEO_HD Point between(Point a, Point b, double t) {
    const Vec3i s = b - a;
    return {a.x + int32_t(rint(t * s.x)), a.y + int32_t(rint(t * s.y)),
            a.z + int32_t(rint(t * s.z)), 0};
}
// `direction` has the length 2^unit_bits.
GEO_HD Point moved(Point p, Vec3i direction, int64_t distance) {
    const auto along = [&](int32_t d) { return int32_t(d * distance >> unit_bits); };
    return {p.x + along(direction.x), p.y + along(direction.y), p.z + along(direction.z), 0};
}
GEO_HD Vec3i operator-(Vec3i v) { return {-v.x, -v.y, -v.z}; }
GEO_HD Vec3l widened(Vec3i v) { return {v.x, v.y, v.z}; }
GEO_HD double cosine(Vec3i a, Vec3i b) { return double(dot(a, b)) * 0x1p-60; } // of two directions

template <class V>
GEO_HD uint32_t longest_axis(V v) {
    const uint32_t axis = geo::magnitude(v.y) > geo::magnitude(v.x) ? 1 : 0;
    return geo::magnitude(v.z) > geo::magnitude(v[axis]) ? 2 : axis;
}

// In cells, where the grid is not enough. No product can be fused into a sum.
struct Vec3d {
    double x, y, z;

    template <class V>
    GEO_HD static Vec3d of(V v) {
        return {double(v.x), double(v.y), double(v.z)};
    }
    GEO_HD Point rounded() const {
        return {int32_t(rint(x)), int32_t(rint(y)), int32_t(rint(z)), 0};
    }
    GEO_HD Vec3d operator+(Vec3d b) const { return {x + b.x, y + b.y, z + b.z}; }
    GEO_HD Vec3d operator-(Vec3d b) const { return {x - b.x, y - b.y, z - b.z}; }
    GEO_HD Vec3d operator*(double f) const {
        return {geo::multiply(x, f), geo::multiply(y, f), geo::multiply(z, f)};
    }
    GEO_HD double dot(Vec3d b) const {
        return geo::multiply(x, b.x) + geo::multiply(y, b.y) + geo::multiply(z, b.z);
    }
    GEO_HD Vec3d cross(Vec3d b) const {
        using geo::multiply;
        return {multiply(y, b.z) - multiply(z, b.y), multiply(z, b.x) - multiply(x, b.z),
                multiply(x, b.y) - multiply(y, b.x)};
    }
    GEO_HD Vec3d unit() const { return *this * (1 / sqrt(dot(*this) + 1e-200)); }
};

// The point whose dot products with a, b and c are those of `levels`, by Cramer's rule.
GEO_HD Vec3d solve(Vec3d a, Vec3d b, Vec3d c, Vec3d levels) {
    return (b.cross(c) * levels.x + c.cross(a) * levels.y + a.cross(b) * levels.z) *
           (1 / a.dot(b.cross(c)));
}

// Six times a volume, in units of 2^32 cubic cells.
using Volume = int64_t;
constexpr int volume_shift = 32;

GEO_HD int128 cone_volume(Point apex, Point a, Point b, Point c) {
    return dot(normal_of(a, b, c), a - apex);
}

// Rounds down, and so is the same everywhere, which cbrt is not.
GEO_HD uint32_t cube_root(Volume volume) {
    int64_t root = 0;
    for (int64_t bit = 1 << 20; bit > 0; bit /= 2) {
        if ((root + bit) * (root + bit) * (root + bit) <= volume) root += bit;
    }
    return uint32_t(root);
}

// The zero normal stands for no plane. Side 0 is below the plane, and side 1 above.
struct Plane {
    Point origin;
    Vec3i normal;
    float resolves = 0; // in the search: the share of a piece's creases that lie in the plane

    GEO_HD bool exists() const { return (normal.x | normal.y | normal.z) != 0; }
    GEO_HD int64_t height(Point p) const { return dot(normal, p - origin); }
    // Positive for a point on the given side, negative on the other, zero within `on_plane`.
    GEO_HD int holds(uint32_t side, Point p, int64_t on_plane) const {
        const int64_t h = side == 0 ? -height(p) : height(p);
        return geo::magnitude(h) <= on_plane << unit_bits ? 0 : geo::sign(h);
    }
    GEO_HD Point crossing(Point a, Point b) const {
        return between(a, b, double(height(a)) / double(height(a) - height(b)));
    }
};

struct Box {
    Point low, high;

    GEO_HD static Box empty() {
        const int32_t far = 1 << (grid_bits + 1);
        return {{far, far, far, 0}, {-far, -far, -far, 0}};
    }
    GEO_HD Box with(const Box& b) const {
        using geo::greater, geo::lesser;
        return {
            {lesser(low.x, b.low.x), lesser(low.y, b.low.y), lesser(low.z, b.low.z), 0},
            {greater(high.x, b.high.x), greater(high.y, b.high.y), greater(high.z, b.high.z), 0}};
    }
    GEO_HD Box with(Point p) const { return with(Box{p, p}); }
    GEO_HD bool holds(const Box& b) const {
        return squared_gap({b.low, b.low}) + squared_gap({b.high, b.high}) == 0;
    }
    // The greatest height of its points above the plane.
    GEO_HD int64_t top(const Plane& plane) const {
        const Vec3i n = plane.normal;
        return plane.height(
            {n.x > 0 ? high.x : low.x, n.y > 0 ? high.y : low.y, n.z > 0 ? high.z : low.z, 0});
    }
    GEO_HD int64_t squared_gap(const Box& b) const {
        const Vec3i before = low - b.high, after = b.low - high;
        const Vec3i gap{geo::greater(0, geo::greater(before.x, after.x)),
                        geo::greater(0, geo::greater(before.y, after.y)),
                        geo::greater(0, geo::greater(before.z, after.z))};
        return dot(gap, gap);
    }
};

GEO_HD Plane axis_plane(const Box& box, uint32_t axis, double fraction) {
    const int32_t unit = 1 << unit_bits;
    return {between(box.low, box.high, fraction),
            {axis == 0 ? unit : 0, axis == 1 ? unit : 0, axis == 2 ? unit : 0}};
}

// Neighbouring items of an array.
struct Run {
    uint32_t first, count;
};

// A triangle, counter-clockwise from outside. Edge k runs from v[k] to the next corner.
struct alignas(16) Face {
    uint32_t v[3];
    // A number for the input triangle that it is part of, and below that two bits for each edge:
    // which of that triangle's creases it lies on, or 3. It is `none` if there are no creases.
    uint32_t creases;

    static constexpr uint32_t in_cut =
        none - 64; // the face is on no input triangle, but caps a cut

    GEO_HD uint32_t code(uint32_t edge) const { return creases >> 2 * edge & 3; }
    GEO_HD uint32_t crease(uint32_t edge) const {
        return code(edge) == 3 ? none : 3 * (creases >> 6) + code(edge);
    }
    // A part of this face, with those codes on its edges.
    GEO_HD uint32_t with_codes(uint32_t a, uint32_t b, uint32_t c) const {
        return (creases & ~63U) | a | b << 2 | c << 4;
    }
};

// A closed mesh: every edge is used as often in one direction as in the other. It need not be a
// manifold, and faces may have no area.
struct Solid {
    Span<Point> points;
    Span<Face> faces;
    bool is_sheet = false; // if so it may be open, has no volume, and is cut without caps
};

struct GridTriangle {
    Point a, b, c;

    GEO_HD Box box() const { return Box{a, a}.with(b).with(c); }
    GEO_HD Vec3l normal() const { return normal_of(a, b, c); }
    GEO_HD Point inner_point() const { return midpoint(a, midpoint(b, c)); }
};

// The same for each seed, and not on the triangle's border.
GEO_HD Point random_point_in(const GridTriangle& t, uint32_t seed) {
    const auto random = [&](uint32_t k) {
        return (double(geo::scramble(2 * seed + k + 1)) + 0x1p28) / 0x1.2p32;
    };
    return between(t.a, between(t.b, t.c, random(0)), sqrt(random(1)));
}

GEO_HD GridTriangle corners_of(const Solid& solid, uint32_t f) {
    const Face face = solid.faces[f];
    return {solid.points[face.v[0]], solid.points[face.v[1]], solid.points[face.v[2]]};
}

// ---- Device heap -------------------------------------------------------------------------------
//
//   pool:  | header  payload | header  (free) | header  payload | ... | end |
//
// As in the paper, the heap is split into pools with a lock each, and a job starts at the pool that
// its number picks. The paper has 64; we take up to 256, as long as each holds the largest array.
// A pool is a TLSF allocator (two-level segregated fit; Masmano et al. 2004): free chunks sit in
// bins by size, a bit mask marks the bins in use, and freed neighbours merge, all in constant time.
// The paper takes most of the card. We start small, and if the heap runs out we add pools and run
// the jobs that failed again.

// A chunk's header, and the unit of sizes and offsets.
struct alignas(16) Chunk {
    uint32_t size;          // with the header; the top bit is set while the chunk is free
    uint32_t previous_size; // of the chunk before it in memory, or 0
    uint32_t next_free;     // in a chunk that is in use, its pool instead
    uint32_t previous_free;
};

struct PoolState {
    Chunk* chunks;
    uint64_t used_bins;
    uint32_t size, lock;
    uint32_t first_free[64];
};

// The calls are for one thread, which holds the pool's lock.
struct HeapPool {
    static constexpr uint32_t free_bit = 1U << 31;
    PoolState& state;
    Chunk* chunks;

    // Two bins for each power of two.
    GEO_HD static int bin_of(uint32_t size) {
        const int power = geo::highest_bit(size | 2);
        return 2 * power + int(size >> (power - 1) & 1);
    }
    GEO_HD void list(uint32_t at, uint32_t size) const {
        const int bin = bin_of(size);
        const uint32_t first = (state.used_bins >> bin & 1) != 0 ? state.first_free[bin] : none;
        chunks[at] = {size | free_bit, chunks[at].previous_size, first, none};
        chunks[at + size].previous_size = size;
        if (first != none) chunks[first].previous_free = at;
        state.first_free[bin] = at;
        state.used_bins |= uint64_t(1) << bin;
    }
    GEO_HD uint32_t unlist(uint32_t at) const {
        const Chunk chunk = chunks[at];
        const int bin = bin_of(chunk.size & ~free_bit);
        if (chunk.next_free != none) chunks[chunk.next_free].previous_free = chunk.previous_free;
        if (chunk.previous_free != none) {
            chunks[chunk.previous_free].next_free = chunk.next_free;
        } else {
            state.first_free[bin] = chunk.next_free;
            if (chunk.next_free == none) state.used_bins &= ~(uint64_t(1) << bin);
        }
        return chunk.size & ~free_bit;
    }
    // Any chunk in a bin above that of size - 1 is large enough, so nothing is searched.
    GEO_HD Chunk* take(uint32_t size) const {
        const uint64_t bins = state.used_bins >> (bin_of(size - 1) + 1) << (bin_of(size - 1) + 1);
        if (bins == 0) return nullptr;
        const uint32_t at = state.first_free[geo::lowest_bit(bins)], found = unlist(at);
        if (found - size < 2) size = found;
        chunks[at].size = size;
        chunks[at + size].previous_size = size;
        if (found > size) list(at + size, found - size);
        return chunks + at + 1;
    }
    GEO_HD void give_back(uint32_t at) const {
        uint32_t size = chunks[at].size;
        if ((chunks[at + size].size & free_bit) != 0) size += unlist(at + size);
        const uint32_t before = chunks[at].previous_size;
        if (before != 0 && (chunks[at - before].size & free_bit) != 0) {
            at -= before;
            size += unlist(at);
        }
        list(at, size);
    }
};

struct Heap {
    static constexpr uint32_t most_pools = 256; // that are added at one time
    Span<PoolState> states;                     // by pool
    uint32_t* refused;                          // the greatest size that found no room, or 0

    GEO_HD HeapPool pool(uint32_t p) const { return {states[p], states[p].chunks}; }

    // Returns null if no pool has room.
    GEO_OUT_OF_LINE void* allocate(size_t bytes, uint32_t first_pool) const {
        const auto size = uint32_t(geo::greater(size_t(3), bytes / sizeof(Chunk) + 2));
        for (uint32_t k = 0; k < states.size; ++k) {
            const uint32_t p = (first_pool + k) % states.size;
            Chunk* payload = nullptr;
            if (size < states[p].size) locked(p, [&](HeapPool own) { payload = own.take(size); });
            if (payload == nullptr) continue;
            payload[-1].next_free = p;
            return payload;
        }
        geo::atomic_max(*refused, size);
        return nullptr;
    }
    GEO_OUT_OF_LINE void free(const void* payload) const {
        const Chunk* header = static_cast<const Chunk*>(payload) - 1;
        locked(header->next_free,
               [&](HeapPool own) { own.give_back(uint32_t(header - own.chunks)); });
    }

private:
    // The holder is running and waits for nothing, so the wait ends.
    template <class Work>
    GEO_HD void locked(uint32_t p, const Work& work) const {
        while (geo::load(states[p].lock) != 0 || !geo::try_lock(states[p].lock)) geo::back_off();
        work(pool(p));
        geo::fence(); // the pool's lists, for the next holder
        geo::unlock(states[p].lock);
    }
};

// One thread per new pool. It starts as one free chunk, and a header that ends it.
struct FormatPools {
    Span<Chunk> slab;
    Span<PoolState> states;

    GEO_HD void operator()(uint32_t p) const {
        const uint32_t size = slab.size / states.size;
        states[p] = {&slab[p * size], 0, size, 0, {}};
        const HeapPool pool{states[p], states[p].chunks};
        pool.chunks[0] = pool.chunks[size - 1] = Chunk{};
        pool.list(0, size - 1);
    }
};

struct IsPoolInUse {
    Span<const PoolState> states;

    GEO_HD bool operator()(uint32_t p) const {
        return states[p].chunks[0].size != ((states[p].size - 1) | HeapPool::free_bit);
    }
};

// ---- Thread blocks -----------------------------------------------------------------------------
//
// In the paper one warp does a whole job. That leaves the card idle while there are few jobs, as in
// the first rounds and in the merge, so here a job gets a thread block of up to 16 warps. Its code
// sees only a number of threads, and gives the same result for any number.

// A prefix sum of a count that each thread has: over the threads before this one, and over all.
template <class T>
struct Sums {
    T before, total;
};

template <class Warp>
GEO_HD Sums<uint32_t> rank_in_warp(const Warp& warp, bool flag) {
    const uint32_t flags = warp.ballot(flag);
    return {uint32_t(geo::count_bits(flags & ((1U << warp.lane()) - 1))),
            uint32_t(geo::count_bits(flags))};
}

// A thread block with its shared memory and its heap. A call that takes one, or is made on one, is
// collective unless a comment says otherwise: all threads make it together and with the same
// arguments, and all get the same result.
template <class Block>
struct BlockContext {
    static constexpr uint32_t reduction_bytes =
        32 * geo::max_block_warps; // at the start of shared memory
    Block block;
    Heap heap;
    uint32_t home_pool;
    uint32_t shared_used = reduction_bytes;
    bool failed = false; // the heap ran out: the job must return, and will be run again

    GEO_HD uint32_t thread_count() const { return block.warp_count() * Block::width; }
    GEO_HD uint32_t thread() const { return block.warp_index() * Block::width + block.lane(); }
    GEO_HD bool leads() const { return thread() == 0; }
    // What any thread wrote before, every thread may read after.
    GEO_HD void sync() const { block.warp_count() == 1 ? block.sync() : void(block.barrier()); }

    // In these calls each thread brings a value of its own.
    template <class T, class Combine>
    GEO_HD T reduce(T value, const Combine& combine) const {
        value = geo::reduce(block, value, combine);
        return block.warp_count() == 1
                   ? value
                   : geo::reduce(block, exchange(value), combine, block.warp_count());
    }
    template <class T>
    GEO_HD T sum(T value) const {
        return reduce(value, [](T a, T b) { return a + b; });
    }
    template <class T>
    GEO_HD T minimum(T value) const {
        return reduce(value, [](T a, T b) { return geo::lesser(a, b); });
    }
    template <class T>
    GEO_HD T maximum(T value) const {
        return reduce(value, [](T a, T b) { return geo::greater(a, b); });
    }
    template <class T>
    GEO_HD Sums<T> scan(T count) const {
        T through = count;
        for (uint32_t step = 1; step < Block::width; step *= 2) {
            const T earlier = block.shuffle(through, (block.lane() - step) % Block::width);
            if (block.lane() >= step) through += earlier;
        }
        return over_warps<T>({through - count, block.shuffle(through, Block::width - 1)});
    }
    // The prefix sum of a flag, by a ballot.
    GEO_HD Sums<uint32_t> rank(bool flag) const { return over_warps(rank_in_warp(block, flag)); }
    // All get the value of thread 0. It is also a sync.
    template <class T>
    GEO_HD T broadcast(T value) const {
        block.sync();
        value = block.shuffle(value, 0);
        return block.warp_count() == 1 ? value : block.shuffle(exchange(value), 0);
    }
    GEO_HD bool any(bool flag) const {
        return block.warp_count() == 1 ? block.ballot(flag) != 0 : block.barrier(flag);
    }

    // For one thread: adds to a sum that only this block uses. A CPU's block has no need of an
    // atomic.
    template <class T>
    GEO_HD void add(T& sum, T value) const {
        Block::width == 1 ? void(sum += value) : void(geo::atomic_add(sum, value));
    }

    // The thread's item, of no more items than threads, or none. They are spread over the warps,
    // since lanes of one warp that go different ways wait for each other.
    GEO_HD uint32_t assign(uint32_t count) const {
        const uint32_t per_warp = (count + block.warp_count() - 1) / block.warp_count(),
                       item = block.warp_index() * per_warp + block.lane();
        return block.lane() < per_warp && item < count ? item : none;
    }

    // Threads stride over [0, count); afterwards each may read what any wrote.
    template <class Work>
    GEO_HD void for_each(uint32_t count, const Work& work) const {
        for (uint32_t i = thread(); i < count; i += thread_count()) work(i);
        sync();
    }
    // The same, but every thread takes every turn, as a rank needs: work(i, i < count).
    template <class Work>
    GEO_HD void for_each_together(uint32_t count, const Work& work) const {
        for (uint32_t base = 0; base < count && !failed; base += thread_count())
            work(base + thread(), base + thread() < count);
        sync();
    }
    // The same with work(fetch(i), i < count). A turn would wait for its loads, so they are made a
    // turn ahead. A thread that has no item gets any.
    template <class Fetch, class Work>
    GEO_HD void for_each_fetched(uint32_t count, const Fetch& fetch, const Work& work) const {
        if (count == 0 || failed) return sync();
        auto next = fetch(geo::lesser(thread(), count - 1));
        for_each_together(count, [&](uint32_t i, bool live) {
            const auto item = next;
            if (i + thread_count() < count) next = fetch(i + thread_count());
            work(item, live);
        });
    }
    // Thread 0 does the bookkeeping, between two syncs.
    template <class Work>
    GEO_HD void on_leader(const Work& work) const {
        sync();
        if (leads()) work();
        sync();
    }
    // The i < count of greatest score(i), and the first of equals; none if all are negative.
    template <class Score>
    GEO_HD uint32_t argmax(uint32_t count, const Score& score) const {
        int64_t best = -1;
        uint32_t best_i = none;
        for (uint32_t i = thread(); i < count; i += thread_count()) {
            const int64_t value = score(i);
            if (value <= best) continue;
            best = value;
            best_i = i;
        }
        return minimum(best == maximum(best) ? best_i : none);
    }
    // Each turn takes items from all over, since those that pass tend to lie together. Few items
    // are spread over the warps.
    template <class Test>
    GEO_HD bool any_of(uint32_t count, const Test& test) const {
        const uint32_t turns = (count + thread_count() - 1) / thread_count(),
                       own = block.lane() * block.warp_count() + block.warp_index();
        for (uint32_t i = own * turns, end = i + turns; i < end; ++i) {
            if (any(i < count && test(i))) return true;
        }
        return false;
    }

    template <class T>
    GEO_HD Span<T> allocate(uint32_t count) {
        void* memory =
            broadcast(leads() && !failed ? heap.allocate(count * sizeof(T), home_pool) : nullptr);
        failed = memory == nullptr;
        return {static_cast<T*>(memory), failed ? 0 : count};
    }
    template <class T>
    GEO_HD void free(Span<T> items) const {
        if (items.data != nullptr) on_leader([&] { heap.free(items.data); });
    }
    GEO_HD void free(const Solid& solid) const {
        free(solid.points);
        free(solid.faces);
    }

private:
    // Through the reduction buffer, each warp gives one value. Lane k of every warp gets that of
    // warp k, modulo their number.
    template <class T>
    GEO_HD T exchange(T value) const {
        static_assert(sizeof(T) * geo::max_block_warps <= reduction_bytes);
        T* buffer = reinterpret_cast<T*>(block.shared_memory().data);
        if (block.lane() == 0) buffer[block.warp_index()] = value;
        block.barrier();
        value = buffer[partner_warp()];
        block.barrier(); // all have read the buffer
        return value;
    }
    GEO_HD uint32_t partner_warp() const { return block.lane() & (block.warp_count() - 1); }
    template <class T>
    GEO_HD Sums<T> over_warps(Sums<T> own) const {
        if (block.warp_count() == 1) return own;
        const T part = exchange(own.total);
        const auto add = [](Sums<T> a, Sums<T> b) {
            return Sums<T>{a.before + b.before, a.total + b.total};
        };
        const Sums<T> warps =
            geo::reduce(block, Sums<T>{partner_warp() < block.warp_index() ? part : 0, part}, add,
                        block.warp_count());
        return {warps.before + own.before, warps.total};
    }
};

template <class Job>
struct WithContext {
    Heap heap;
    Job job;
    Span<const uint32_t> numbers; // of the jobs to run, or empty for all
    Span<uint8_t> has_failed;

    template <class Block>
    GEO_HD void operator()(Block block, uint32_t k) const {
        const uint32_t i = numbers.size > 0 ? numbers[k] : k;
        BlockContext<Block> ctx{block, heap, i};
        ctx.failed = ctx.any(geo::load(*heap.refused) != 0);
        if (!ctx.failed) job(ctx, i);
        if (ctx.leads()) has_failed[i] = uint8_t(ctx.failed);
    }
};

// Owns a heap, and runs jobs on it.
template <class Backend>
class JobLauncher {
public:
    Backend& backend;

    // No array can be larger than a pool, so `pool_bytes` is the least that each gets.
    JobLauncher(Backend& backend, size_t bytes, size_t pool_bytes = least_pool_bytes)
        : backend(backend), refused_(backend, 1, 0) {
        add_pools(bytes, pool_bytes);
    }

    // Runs job(ctx, i) for every i < count. One that finds no room is run again once the heap has
    // grown, so it must not destroy its input before it has all the memory that it needs. If a few
    // jobs take far longer than the rest, more `waves` give each a wider block.
    template <class Job>
    void run(uint32_t count, const Job& job, uint32_t waves = 1) {
        Buffer<uint8_t> has_failed(backend, count);
        for (Buffer<uint32_t> numbers; count > 0; count = numbers.size()) {
            backend.for_each_block(
                count, WithContext<Job>{{states_, refused_.data()}, job, numbers, has_failed},
                waves);
            const size_t refused = geo::read(backend, refused_.data()) * sizeof(Chunk);
            if (refused == 0) return;
            add_pools(std::max(bytes_ / 2, 6 * refused), std::max(3 * refused, least_pool_bytes));
            backend.fill(refused_.data(), 0, sizeof(uint32_t));
            numbers = backend.select_flagged(has_failed);
        }
    }
    bool has_grown() const { return slabs_.size() > 1; }
    bool is_empty() {
        return geo::find_first(backend, states_.size(), IsPoolInUse{states_}) == none;
    }

private:
    void add_pools(size_t bytes, size_t pool_bytes) {
        const auto count = uint32_t(std::clamp<size_t>(bytes / pool_bytes, 1, Heap::most_pools));
        Buffer<Chunk>& slab = slabs_.emplace_back(backend, bytes / sizeof(Chunk));
        if (geo::checked_build)
            backend.fill(slab.data(), 0,
                         bytes / sizeof(Chunk) * sizeof(Chunk)); // padding is copied too
        Buffer<PoolState> states(backend, states_.size() + count);
        backend.copy(states.data(), states_.data(), states_.size() * sizeof(PoolState));
        backend.for_each(count, FormatPools{slab, {states.data() + states_.size(), count}});
        states_ = std::move(states);
        bytes_ += bytes;
    }

    std::vector<Buffer<Chunk>> slabs_;
    Buffer<PoolState> states_;
    Buffer<uint32_t> refused_;
    size_t bytes_ = 0;
};

// Asks for a list in shared memory.
struct InShared {
    uint32_t bytes_left = 0; // at least, for lists that gain more by it
};

// An array on the heap that grows, and frees itself. Items go in by thread, so a loop over
// for_each_together gives the same list in a block of any size. A thread reads another's item only
// after a sync.
template <class T, class Context>
class List : public Span<T> {
public:
    // `size` items that are not yet written, and room for `room` more.
    GEO_HD List(Context& ctx, uint32_t size, uint32_t room = 0) : ctx_(ctx) {
        if (reserve(size + room)) this->size = size;
    }
    // The same in shared memory, while it fits there. It cannot be released.
    GEO_HD List(Context& ctx, InShared wish, uint32_t size, uint32_t room = 0) : ctx_(ctx) {
        const size_t bytes = ((size + room) * sizeof(T) + 15) / 16 * 16;
        if (ctx.shared_used + bytes + wish.bytes_left <= ctx.block.shared_memory().size) {
            this->data = reinterpret_cast<T*>(ctx.block.shared_memory().data + ctx.shared_used);
            ctx.shared_used += shared_bytes_ = uint32_t(bytes);
            capacity_ = size + room;
        }
        if (reserve(size + room)) this->size = size;
    }
    List(const List&) = delete;
    List& operator=(const List&) = delete;
    GEO_HD ~List() {
        is_on_heap_ ? ctx_.free(span()) : ctx_.sync();
        ctx_.shared_used -= shared_bytes_;
    }

    GEO_HD Span<T> span() const { return *this; }
    // Hands the memory over to the caller.
    GEO_HD Span<T> release() {
        is_on_heap_ = false;
        return span();
    }
    // The same, where a later job will find it.
    GEO_HD void release_to(Span<T>& place) {
        if (!ctx_.failed) ctx_.on_leader([&, items = release()] { place = items; });
    }
    GEO_HD bool reserve(uint32_t count) {
        if (count > capacity_ || this->data == nullptr) grow(count);
        return !ctx_.failed;
    }
    // New items are not yet written.
    GEO_HD bool resize(uint32_t count) {
        if (reserve(count)) this->size = count;
        return !ctx_.failed;
    }
    // Each thread asks for a count of its own, and gets its place; null if the heap is full.
    GEO_HD T* append(uint32_t count) { return extend(ctx_.scan(count)); }
    // Each thread has a flag and an item of its own. Returns the item's index.
    GEO_HD uint32_t push_if(bool flag, const T& item) {
        T* place = extend(ctx_.rank(flag));
        if (place == nullptr) return none;
        if (flag) *place = item;
        return uint32_t(place - this->data);
    }
    GEO_HD void push(const T& item) {
        T* place = extend({0, 1});
        if (place != nullptr && ctx_.leads()) *place = item;
    }
    GEO_HD void push_all(Span<const T> items) {
        T* place = extend({0, items.size});
        if (place != nullptr) ctx_.for_each(items.size, [&](uint32_t i) { place[i] = items[i]; });
    }

private:
    GEO_HD T* extend(Sums<uint32_t> counts) {
        if (!reserve(this->size + counts.total)) return nullptr;
        this->size += counts.total;
        return this->data + (this->size - counts.total) + counts.before;
    }
    GEO_HD void grow(uint32_t count) {
        capacity_ = geo::greater(count, 2 * capacity_);
        T* larger = reallocated(ctx_, span(), is_on_heap_, capacity_);
        is_on_heap_ = is_on_heap_ || larger != this->data;
        this->data = larger;
    }
    GEO_OUT_OF_LINE static T* reallocated(Context& ctx, Span<T> items, bool is_on_heap,
                                          uint32_t capacity) {
        const Span<T> larger = ctx.template allocate<T>(capacity);
        if (ctx.failed) return items.data;
        ctx.for_each(items.size, [&](uint32_t i) { larger[i] = items[i]; });
        if (is_on_heap) ctx.free(items);
        return larger.data;
    }

    Context& ctx_;
    uint32_t capacity_ = 0, shared_bytes_ = 0;
    bool is_on_heap_ = false;
};

// ---- Warp sort ---------------------------------------------------------------------------------
//
// A merge sort in which every key finds its own place, by a search in the run that it merges with.
// The paper's quicksort is a little faster for one warp on thousands of keys, but it would give a
// wide block one partition at a time. This keeps all threads busy, and takes as long on any keys.

// Merges each pair of sorted runs. A thread places several keys at once, so that their loads
// overlap.
template <class Context>
GEO_HD void merge_runs(Context& ctx, Span<const uint64_t> from, Span<uint64_t> to, uint32_t run) {
    constexpr uint32_t at_once = 4;
    const uint32_t width = ctx.thread_count(), last = from.size - 1;
    for (uint32_t first = ctx.thread(); first <= last; first += at_once * width) {
        uint64_t keys[at_once];
        uint32_t passed[at_once] = {}; // the keys of the other run that go before
        GEO_UNROLL
        for (uint32_t j = 0; j < at_once; ++j) keys[j] = from[geo::lesser(first + j * width, last)];
        for (uint32_t span = run; span > 0; span /= 2) {
            const uint32_t step = (span + 1) / 2;
            GEO_UNROLL
            for (uint32_t j = 0; j < at_once; ++j) {
                const uint32_t i = first + j * width, k = ((i & -run) ^ run) + passed[j] + step - 1;
                const uint64_t met = from[geo::lesser(k, last)];
                const bool goes_before = k < i ? met <= keys[j] : met < keys[j];
                passed[j] += goes_before && k <= last ? step : 0;
            }
        }
        GEO_UNROLL
        for (uint32_t j = 0; j < at_once; ++j) {
            if (const uint32_t i = first + j * width; i <= last)
                to[(i & ~run) + passed[j]] = keys[j];
        }
    }
    ctx.sync();
}

template <class Context>
GEO_OUT_OF_LINE void warp_sort(Context& ctx, Span<uint64_t> keys) {
    const List<uint64_t, Context> spare(ctx, InShared{}, keys.size);
    if (ctx.failed) return;
    Span<uint64_t> from = keys, to = spare.span();
    for (uint32_t run = 1; run < keys.size; run *= 2) {
        merge_runs(ctx, from, to, run);
        geo::swap_values(from, to);
    }
    ctx.for_each(from.data == keys.data ? 0 : keys.size, [&](uint32_t i) { keys[i] = from[i]; });
}

// ---- Quickhull ---------------------------------------------------------------------------------
//
// Quickhull (Barber, Dobkin and Huhdanpaa 1996), in rounds. In each, every point finds the facet
// that it is highest above, and drops out if there is none. Then the highest point of each facet,
// its eye, is added: the facets visible from the eye give way to a cone from their horizon. Signs
// are exact.
//
// The first rounds are the paper's filter, which drops what is inside the hull of a few extreme
// points. The paper then divides the rest among 16 pairs of lanes and merges their hulls. We go on
// filtering, because that can stop early: a trial cut needs only a volume, and an engine takes only
// so many vertices. So few facets need no adjacency. They fit in shared memory, and all threads
// search them at once.

// The plane of a facet, in which a height is quick to find and is off by less than `slack`.
struct alignas(16) FacetPlane {
    static constexpr int32_t slack = 3;
    Vec3i normal;
    int32_t level;

    GEO_HD static FacetPlane of(const GridTriangle& t) {
        FacetPlane plane{direction_of(t.normal()), 0};
        plane.level = plane.height(t.a);
        return plane;
    }
    GEO_HD int32_t height(Point p) const {
        const FacetPlane whole = *this; // one load rather than four
        return int32_t(dot(whole.normal, p - Point{}) >> unit_bits) - whole.level;
    }
};

struct alignas(8) Facet {
    uint16_t v[3];
    uint16_t is_live;

    GEO_HD bool has(uint32_t vertex) const {
        return (int(v[0] == vertex) | int(v[1] == vertex) | int(v[2] == vertex)) != 0;
    }
};

// A height, and the point or the facet that it belongs to.
struct Farthest {
    uint32_t height, index;
};

struct HullGoal {
    int64_t tolerance;   // points this near to the hull may stay outside
    uint32_t vertices;   // the most that are added
    int64_t thickness;   // that is given to points which span no volume
    int64_t quantum = 1; // a power of two; the points are first rounded to its multiples
    // If positive, a height counts as a share of the facet's distance from `centre`, or of this if
    // it is more. The vertices are then those that would take the most stretching to reach.
    double least_depth = 0;
    Point centre{};
};

// A hull in the making, as a view of its builder's lists, which have room for it to grow. All lanes
// of one warp make a call that takes the warp, and the other calls are for one lane.
struct Polytope {
    Span<Point> vertices;
    Span<Facet> facets;
    Span<FacetPlane> planes; // by facet; nothing is above a dead one
    Span<uint16_t> visible;  // the facets that see the new vertex
    Span<uint32_t> horizon;  // pairs of vertices
    double least_depth;
    Point centre;

    GEO_HD Vec3l normal(Facet f) const {
        return normal_of(vertices[f.v[0]], vertices[f.v[1]], vertices[f.v[2]]);
    }
    GEO_HD void make_facet(uint32_t f, uint32_t a, uint32_t b, uint32_t c) const {
        const Facet facet{{uint16_t(a), uint16_t(b), uint16_t(c)}, 1};
        FacetPlane plane{direction_of(normal(facet)), 0};
        if (least_depth > 0) {
            const double depth = double(dot(plane.normal, vertices[a] - centre) >> unit_bits);
            plane.normal =
                direction_of(normal(facet), least_depth / geo::greater(depth, least_depth));
        }
        plane.level = plane.height(vertices[a]);
        facets[f] = facet;
        planes[f] = plane;
    }
    // Whether p, at that height, is strictly above facet f.
    GEO_HD bool sees(Point p, uint32_t f, int32_t height) const {
        if (geo::magnitude(height) >= FacetPlane::slack) return height > 0;
        return dot(normal(facets[f]), p - vertices[facets[f].v[0]]) > 0;
    }

    // The first facet that p is strictly above, or none.
    template <class Warp>
    GEO_HD uint32_t first_seeing(const Warp& warp, Point p) const {
        for (uint32_t base = 0; base < facets.size; base += Warp::width) {
            const uint32_t f = base + warp.lane();
            const uint32_t votes = warp.ballot(f < facets.size && sees(p, f, planes[f].height(p)));
            if (votes != 0) return base + geo::lowest_bit(votes);
        }
        return none;
    }

    // Does nothing unless the eye is higher than `bar`. The cone takes the places of the visible
    // facets, and two more at most.
    template <class Warp>
    GEO_HD void add_vertex(const Warp& warp, Point eye, int32_t bar) {
        const uint32_t visible_count = find_visible(warp, eye, bar);
        if (visible_count == 0) return;
        const uint32_t vertex = vertices.size++, end = facets.size;
        if (warp.lane() == 0) vertices[vertex] = eye;
        const uint32_t edge_count = find_horizon(warp, visible_count),
                       changed = geo::greater(edge_count, visible_count);
        facets.size += changed - visible_count;
        for (uint32_t k = warp.lane(); k < changed; k += Warp::width) {
            const uint32_t f = k < visible_count ? visible[k] : end + k - visible_count;
            if (k < edge_count) {
                make_facet(f, horizon[k] >> 16, horizon[k] & 0xffff, vertex);
            } else {
                facets[f] = {};
                planes[f] = {{}, INT32_MAX};
            }
        }
        warp.sync();
    }

private:
    // Appends the item of each lane that has the flag.
    template <class Warp, class T>
    GEO_HD static void append_if(const Warp& warp, bool flag, T item, Span<T> items,
                                 uint32_t& count) {
        const Sums<uint32_t> ranks = rank_in_warp(warp, flag);
        if (flag) items[count + ranks.before] = item;
        count += ranks.total;
    }

    // Lists the facets that see the eye, and returns their number; 0 if it is not over the bar.
    template <class Warp>
    GEO_HD uint32_t find_visible(const Warp& warp, Point eye, int32_t bar) const {
        int32_t highest = 0;
        uint32_t count = 0;
        for (uint32_t base = 0; base < facets.size; base += Warp::width) {
            const uint32_t f = geo::lesser(base + warp.lane(), facets.size - 1);
            const int32_t height = planes[f].height(eye);
            append_if(warp, sees(eye, f, height) && f == base + warp.lane(), uint16_t(f), visible,
                      count);
            highest = geo::greater(highest, height);
        }
        warp.sync();
        return bar == 0 || warp.ballot(highest > bar) != 0 ? count : 0;
    }

    // Lists the edges of visible facets that no other one has, and returns their number.
    template <class Warp>
    GEO_HD uint32_t find_horizon(const Warp& warp, uint32_t visible_count) const {
        uint32_t count = 0;
        for (uint32_t base = 0; base < 3 * visible_count; base += Warp::width) {
            const uint32_t e = base + warp.lane();
            const Facet& own = facets[visible[e < 3 * visible_count ? e / 3 : 0]];
            const uint32_t a = own.v[e % 3], b = own.v[(e + 1) % 3];
            uint32_t sharing = 0; // two facets with both its ends are the two on the edge
            GEO_UNROLL_BY_4
            for (uint32_t k = 0; k < visible_count; ++k) {
                const Facet f = facets[visible[k]];
                sharing += uint32_t(f.has(a)) & uint32_t(f.has(b));
            }
            append_if(warp, e < 3 * visible_count && sharing == 1, a << 16 | b, horizon, count);
        }
        warp.sync();
        return count;
    }
};

// For a builder's points: what its own lists take at the default limit of vertices, and a little.
constexpr uint32_t hull_shared_bytes = 100 * default_max_vertices;

template <class Context>
class HullBuilder {
public:
    // Of `points`, one or more, it leaves those that are outside when the vertices run out.
    GEO_HD HullBuilder(Context& ctx, List<Point, Context>& points, const HullGoal& goal)
        : ctx_(ctx),
          points_(points),
          goal_(goal),
          limit_(geo::lesser(geo::lesser(goal.vertices, max_hull_vertices), points.size + 3)),
          planes_(ctx, InShared{}, 2 * limit_),
          facets_(ctx, InShared{}, 0, 2 * limit_),
          vertices_(ctx, InShared{}, 0, limit_),
          eyes_(ctx, InShared{}, 2 * limit_),
          visible_(ctx, InShared{}, 2 * limit_),
          horizon_(ctx, InShared{}, limit_) {
        if (!ctx.failed) build();
    }

    GEO_HD Polytope polytope() const {
        return {vertices_, facets_, planes_, visible_, horizon_, goal_.least_depth, goal_.centre};
    }

    struct Measures {
        Volume volume;
        Volume missed; // an estimate of what the points left outside would add
        double area;
    };
    GEO_OUT_OF_LINE Measures measure() const {
        int128 volume = 0;
        int64_t twice_area = 0, missed = 0;
        ctx_.for_each(facets_.size, [&](uint32_t f) {
            if (facets_[f].is_live == 0) return;
            const Vec3l n = polytope().normal(facets_[f]);
            volume += dot(n, vertices_[facets_[f].v[0]] - vertices_[0]);
            twice_area += int64_t(length(n));
            // A cap fills about half of the prism under its highest point.
            missed += int64_t(length(n) * 0x1.8p-32 * eyes_[f].height);
        });
        return {Volume(ctx_.sum(volume) >> volume_shift), ctx_.sum(missed),
                double(ctx_.sum(twice_area)) / 2};
    }

    // Later points may have buried earlier ones; the solid has only those that are still vertices.
    GEO_OUT_OF_LINE Solid solid() {
        List<Point, Context> points(ctx_, 0, vertices_.size);
        List<Face, Context> faces(ctx_, 0, facets_.size);
        ctx_.for_each(vertices_.size, [&](uint32_t v) { vertices_[v].tag = none; });
        ctx_.for_each_together(facets_.size, [&](uint32_t f, bool live) {
            const Facet facet = live ? facets_[f] : Facet{};
            faces.push_if(facet.is_live != 0, {{facet.v[0], facet.v[1], facet.v[2]}, none});
            for (int k = 0; k < 3 && facet.is_live != 0; ++k)
                geo::store(vertices_[facet.v[k]].tag, 0U);
        });
        ctx_.for_each_together(vertices_.size, [&](uint32_t v, bool live) {
            const Point p = live ? vertices_[v] : Point{0, 0, 0, none};
            const uint32_t index = points.push_if(p.tag != none, p);
            if (live) vertices_[v].tag = index;
        });
        ctx_.for_each(faces.size, [&](uint32_t f) {
            for (uint32_t& v : faces[f].v) v = vertices_[v].tag;
        });
        return {points.release(), faces.release()};
    }

private:
    // A facet's eye is added only if it is nearly the highest of all, so that a limit on vertices
    // drops the least important. Every round adds one or more.
    GEO_OUT_OF_LINE void build() {
        const auto snap = [quantum = int32_t(goal_.quantum)](int32_t x) {
            return (x + quantum / 2) & -quantum;
        };
        ctx_.for_each(goal_.quantum > 1 ? points_.size : 0, [&](uint32_t i) {
            points_[i] = {snap(points_[i].x), snap(points_[i].y), snap(points_[i].z), 0};
        });
        if (!start()) {
            const Point p = points_[0];
            const int32_t thickness = snap(int32_t(goal_.thickness));
            points_.push({p.x + thickness, p.y, p.z, 0});
            points_.push({p.x, p.y + thickness, p.z, 0});
            points_.push({p.x, p.y, p.z + thickness, 0});
            ctx_.sync();
            if (ctx_.failed || !start()) return;
        }
        while (true) {
            const int32_t highest = find_eyes();
            if (points_.size == 0 || vertices_.size == limit_) return;
            const int32_t share = goal_.least_depth > 0 ? highest / 4 * 3 : highest / 4;
            const int32_t bar =
                geo::greater(int32_t(goal_.tolerance), share > FacetPlane::slack ? share : 0);
            if (ctx_.block.warp_index() == 0) add_eyes(bar);
            const uint64_t sizes = ctx_.broadcast(geo::pack(vertices_.size, facets_.size));
            vertices_.size = geo::high_half(sizes), facets_.size = geo::low_half(sizes);
        }
    }

    // Makes a large tetrahedron, unless the points lie in a plane.
    GEO_HD bool start() {
        const Span<const Point> points = points_.span();
        const auto farthest = [&](const auto& distance) {
            return points[ctx_.argmax(points.size,
                                      [&](uint32_t i) { return distance(points[i]); })];
        };
        const Point a =
            farthest([&, first = points[0]](Point p) { return dot(p - first, p - first); });
        Point b = farthest([&](Point p) { return dot(p - a, p - a); });
        Point c = farthest([&](Point p) {
            const Vec3l n = normal_of(a, b, p);
            return geo::magnitude(n.x) + geo::magnitude(n.y) + geo::magnitude(n.z);
        });
        const Vec3l normal = normal_of(a, b, c);
        const Point d =
            farthest([&](Point p) { return -int64_t(-geo::magnitude(dot(normal, p - a)) >> 24); });
        if (dot(normal, d - a) == 0) return false;
        if (dot(normal, d - a) < 0) geo::swap_values(b, c);
        vertices_.size = facets_.size = 4;
        ctx_.on_leader(
            [&] { vertices_[0] = a, vertices_[1] = b, vertices_[2] = c, vertices_[3] = d; });
        ctx_.for_each(4, [&](uint32_t f) {
            f < 3 ? polytope().make_facet(f, f, (f + 1) % 3, 3) : polytope().make_facet(3, 0, 2, 1);
        });
        return true;
    }

    // Each group of `lanes` lanes brings a point, and its first lane gets the facet that the point
    // is highest over. The height is 0 for the other lanes, and if the point counts as inside.
    GEO_HD Farthest highest_over(Span<const FacetPlane> planes, Point p, bool live,
                                 uint32_t lanes) const {
        const auto block = ctx_.block;
        int32_t highest = INT32_MIN;
        uint32_t best = 0;
        // An odd number of facets each keeps the lanes of a group on different banks of
        // shared memory.
        const uint32_t own = block.lane() & (lanes - 1),
                       each = ((planes.size + lanes - 1) >> geo::lowest_bit(lanes)) | 1,
                       end = live ? geo::lesser((own + 1) * each, planes.size) : 0;
        GEO_UNROLL_BY_4
        for (uint32_t f = own * each; f < end; ++f) {
            const int32_t height = planes[f].height(p);
            best = height > highest ? f : best;
            highest = geo::greater(highest, height);
        }
        const auto top = geo::reduce(
            block, int64_t(geo::pack(highest, ~best)),
            [](int64_t a, int64_t b) { return geo::greater(a, b); }, lanes);
        highest = own == 0 ? int32_t(top >> 32) : INT32_MIN;
        Farthest farthest{highest > goal_.tolerance ? uint32_t(highest) : 0, ~uint32_t(top)};
        const bool is_unsure =
            goal_.tolerance == 0 && highest > -FacetPlane::slack && highest < FacetPlane::slack;
        for (uint32_t unsure = block.ballot(is_unsure); unsure != 0; unsure &= unsure - 1) {
            const uint32_t lane = geo::lowest_bit(unsure),
                           f = polytope().first_seeing(block, block.shuffle(p, lane));
            if (block.lane() == lane) farthest = {uint32_t(f != none), f};
        }
        return farthest;
    }

    // Drops the points that are inside, notes the highest over each facet, the last of equals, and
    // returns the greatest height. While there are lanes to spare, several share a point.
    GEO_HD int32_t find_eyes() {
        const Span<const FacetPlane> planes{planes_.data, facets_.size};
        const Span<Point> points = points_.span();
        const Span<Farthest> eyes = eyes_.span();
        const int shift = geo::highest_bit(
            geo::lesser(ctx_.thread_count() / (points.size + 1), ctx_.block.width) | 1);
        uint32_t kept = 0, highest = 0;
        ctx_.for_each(planes.size, [&](uint32_t f) { eyes[f] = {}; });
        const auto fetch = [&](uint32_t i) { return points[i >> shift]; };
        ctx_.for_each_fetched(points.size << shift, fetch, [&](Point p, bool live) {
            const Farthest over = highest_over(planes, p, live, 1U << shift);
            if (over.height > 0 && over.height > geo::load(eyes[over.index].height))
                geo::atomic_max(eyes[over.index].height, over.height);
            ctx_.sync(); // also, the points are packed in place, behind the reads
            const Sums<uint32_t> outside = ctx_.rank(over.height > 0);
            const uint32_t at = kept + outside.before;
            kept += outside.total;
            if (over.height == 0) return;
            points[at] = p;
            highest = geo::greater(highest, over.height);
            if (over.height == geo::load(eyes[over.index].height))
                geo::atomic_max(eyes[over.index].index, at);
        });
        points_.size = kept;
        return int32_t(ctx_.maximum(highest));
    }

    // For one warp, since the steps are too small to be worth a barrier.
    GEO_HD void add_eyes(int32_t bar) {
        const auto warp = ctx_.block;
        Polytope hull = polytope();
        for (uint32_t base = 0; base < facets_.size; base += warp.width) {
            const uint32_t f = base + warp.lane();
            const Farthest farthest = f < facets_.size ? eyes_[f] : Farthest{};
            const Point eye = points_[farthest.index];
            for (uint32_t high = warp.ballot(int32_t(farthest.height) > bar);
                 high != 0 && hull.vertices.size < limit_; high &= high - 1)
                hull.add_vertex(warp, warp.shuffle(eye, geo::lowest_bit(high)), bar);
        }
        vertices_.size = hull.vertices.size, facets_.size = hull.facets.size;
    }

    Context& ctx_;
    List<Point, Context>& points_; // those still outside
    HullGoal goal_;
    uint32_t limit_;
    List<FacetPlane, Context> planes_;
    List<Facet, Context> facets_;
    List<Point, Context> vertices_;
    List<Farthest, Context> eyes_; // by facet, as the round began: its highest point, or zeros
    List<uint16_t, Context> visible_;
    List<uint32_t, Context> horizon_;
};

// The hull of one or more points, exact if it has no more than `max_vertices`. Points that span no
// volume get a thin one. The caller frees the solid.
template <class Context>
GEO_HD Solid convex_hull(Context& ctx, Span<const Point> points,
                         uint32_t max_vertices = max_hull_vertices) {
    List<Point, Context> outside(ctx, InShared{hull_shared_bytes}, 0, points.size);
    outside.push_all(points);
    return HullBuilder<Context>(ctx, outside, {0, max_vertices, 1}).solid();
}

// ---- Caps --------------------------------------------------------------------------------------
//
//     +--------------+     A cut leaves a rim of directed edges, with the cap on their left. They
//     |   +---m======v     are chained into loops. Each hole is joined, by a bridge from its
//     |   +---+      |     rightmost node m, to a node v that m can see. Whatever m sees bounds the
//     +--------------+     same region, so this also nests the loops. Then ears are clipped.
//
// That is Eberly's ear clipping with holes.
//
// Rounding, or a mesh that passes through itself, can make loops cross. Then no ear may be left,
// and the flattest corner is clipped instead. The cap closes the solid in every case.
//
// In the paper all lanes test one ear at a time. Here they test all the corners that have changed,
// and then one thread clips a whole lap of ears.

struct Node {
    int32_t x, y; // seen along the axis nearest to the plane's normal
    uint32_t vertex, next, previous;
    uint32_t loop;    // none once the node is clipped
    uint32_t blocker; // why it is no ear: a node in its triangle, or itself; none if it is one
};

struct Loop {
    int64_t area;
    uint32_t rightmost, size;
    uint32_t joined_to; // the loop itself, unless a bridge made it part of another
};

GEO_HD int64_t turn(const Node& a, const Node& b, const Node& c) {
    return wide_product(b.x - a.x, c.y - a.y) - wide_product(b.y - a.y, c.x - a.x);
}
GEO_HD int64_t squared_distance(const Node& a, const Node& b) {
    return int64_t(b.x - a.x) * (b.x - a.x) + int64_t(b.y - a.y) * (b.y - a.y);
}
GEO_HD bool coincide(const Node& a, const Node& b) { return a.x == b.x && a.y == b.y; }

// Whether p lies strictly within the angle on the left of the path a, b, c.
GEO_HD bool is_in_wedge(const Node& a, const Node& b, const Node& c, const Node& p) {
    const bool left_of_first = turn(a, b, p) > 0, left_of_second = turn(b, c, p) > 0;
    return turn(a, b, c) > 0 ? left_of_first && left_of_second : left_of_first || left_of_second;
}

template <class Context>
class CapBuilder {
public:
    // `rim` holds the edges as sorted pairs of vertices.
    GEO_HD CapBuilder(Context& ctx, Span<const uint64_t> rim, Span<const Point> points,
                      Vec3i normal)
        : ctx_(ctx),
          nodes_(ctx, InShared{}, rim.size, 16),
          loops_(ctx, InShared{}, 0, rim.size / 2 + 1) {
        if (ctx.failed) return;
        const uint32_t axis = longest_axis(normal);
        const uint32_t x = (axis + (normal[axis] > 0 ? 1 : 2)) % 3, y = 3 - axis - x;
        ctx.for_each(rim.size, [&](uint32_t i) {
            const uint32_t v = geo::high_half(rim[i]);
            nodes_[i] = {points[v][x], points[v][y], v, none, none, none, none};
        });
        chain(rim);
        trace_loops();
        bridge_holes();
    }

    GEO_HD void clip_ears(List<Face, Context>& faces, bool reversed) {
        for (uint32_t loop = 0; loop < loops_.size && !ctx_.failed; ++loop) {
            if (loops_[loop].joined_to == loop) clip_loop(loop, faces, reversed);
        }
    }

private:
    GEO_HD void link(uint32_t i, uint32_t j) const {
        nodes_[i].next = j;
        nodes_[j].previous = i;
    }

    // As many edges leave a vertex as reach it. Where that is several, thread 0 pairs them off,
    // each with the sharpest left turn that is still free.
    GEO_HD void chain(Span<const uint64_t> rim) {
        const auto leaving = [&](uint32_t v) {
            const uint32_t first = lower_bound(rim, geo::pack(v, 0));
            return Run{first, lower_bound(rim, geo::pack(v + 1, 0)) - first};
        };
        bool forks = false;
        ctx_.for_each(rim.size, [&](uint32_t i) {
            const Run ways = leaving(geo::low_half(rim[i]));
            if (ways.count == 1) link(i, ways.first);
            forks = forks || ways.count > 1;
        });
        if (!ctx_.any(forks)) return;
        const auto end_of = [&](uint32_t i) {
            return nodes_[leaving(geo::low_half(rim[i])).first];
        };
        ctx_.on_leader([&] {
            for (uint32_t i = 0; i < rim.size; ++i) {
                if (nodes_[i].next != none) continue;
                const Run ways = leaving(geo::low_half(rim[i]));
                uint32_t best = none;
                for (uint32_t j = ways.first; j < ways.first + ways.count; ++j) {
                    if (nodes_[j].previous != none) continue;
                    if (best == none || is_in_wedge(nodes_[i], nodes_[j], end_of(best), end_of(j)))
                        best = j;
                }
                link(i, best);
            }
        });
    }

    GEO_HD void trace_loops() {
        uint32_t count = 0;
        ctx_.on_leader([&] {
            for (uint32_t start = 0; start < nodes_.size; ++start) {
                if (nodes_[start].loop != none) continue;
                Loop loop{0, start, 0, count};
                for (uint32_t i = start; nodes_[i].loop == none; i = nodes_[i].next, ++loop.size) {
                    nodes_[i].loop = count;
                    loop.area += turn(nodes_[start], nodes_[i], nodes_[nodes_[i].next]);
                    if (nodes_[i].x > nodes_[loop.rightmost].x) loop.rightmost = i;
                }
                loops_.data[count++] = loop;
            }
        });
        loops_.size = ctx_.maximum(count);
    }

    GEO_HD bool faces_towards(uint32_t i, const Node& p) const {
        return is_in_wedge(nodes_[nodes_[i].previous], nodes_[i], nodes_[nodes_[i].next], p);
    }
    GEO_HD bool is_blocked(const Node& m, const Node& v) const {
        return ctx_.any_of(nodes_.size, [&](uint32_t i) {
            const Node a = nodes_[i], b = nodes_[a.next];
            if (coincide(a, m) || coincide(a, v) || coincide(b, m) || coincide(b, v)) return false;
            return geo::sign(turn(m, v, a)) != geo::sign(turn(m, v, b)) &&
                   geo::sign(turn(a, b, m)) * geo::sign(turn(a, b, v)) < 0;
        });
    }

    // The nearest node on the right that m sees, on an outline or on a hole already joined to one.
    GEO_HD uint32_t find_bridge(uint32_t m) const {
        int64_t tried_distance = 0;
        for (uint32_t tried = none;;) {
            const uint32_t v = ctx_.argmax(nodes_.size, [&](uint32_t i) {
                const int64_t distance = squared_distance(nodes_[m], nodes_[i]);
                const bool untried =
                    distance > tried_distance || (distance == tried_distance && i > tried);
                const bool possible = untried && nodes_[i].x >= nodes_[m].x &&
                                      loops_[loops_[nodes_[i].loop].joined_to].area > 0 &&
                                      faces_towards(i, nodes_[m]) && faces_towards(m, nodes_[i]);
                return possible ? INT64_MAX - distance : -1;
            });
            if (v == none || !is_blocked(nodes_[m], nodes_[v])) return v;
            tried_distance = squared_distance(nodes_[m], nodes_[v]);
            tried = v;
        }
    }

    // From right to left, so that nothing on a hole's right is still unjoined.
    GEO_HD void bridge_holes() {
        if (!ctx_.any_of(loops_.size, [&](uint32_t k) { return loops_[k].area < 0; })) return;
        List<uint64_t, Context> holes(ctx_, InShared{}, 0, loops_.size);
        ctx_.for_each_together(loops_.size, [&](uint32_t k, bool live) {
            const int32_t x = live ? nodes_[loops_[k].rightmost].x : 0;
            holes.push_if(live && loops_[k].area < 0, geo::pack((1 << grid_bits) - x, k));
        });
        warp_sort(ctx_, holes.span());
        if (!nodes_.reserve(nodes_.size + 2 * holes.size)) return;
        for (uint32_t k = 0; k < holes.size; ++k) {
            Loop& hole = loops_[geo::low_half(holes[k])];
            const uint32_t m = hole.rightmost, v = find_bridge(m);
            if (v == none) continue; // an inside-out region: it gets a cap of its own
            const uint32_t m_copy = nodes_.size, v_copy = m_copy + 1;
            nodes_.size += 2;
            ctx_.on_leader([&] {
                nodes_[m_copy] = nodes_[m];
                nodes_[v_copy] = nodes_[v];
                link(nodes_[m].previous, m_copy);
                link(m_copy, v_copy);
                link(v_copy, nodes_[v].next);
                link(v, m);
                hole.joined_to = loops_[nodes_[v].loop].joined_to;
                loops_[hole.joined_to].size += hole.size + 2;
            });
        }
    }

    GEO_HD int64_t corner_turn(uint32_t i) const {
        return turn(nodes_[nodes_[i].previous], nodes_[i], nodes_[nodes_[i].next]);
    }
    GEO_HD bool belongs(uint32_t i, uint32_t loop) const {
        return nodes_[i].loop != none && loops_[nodes_[i].loop].joined_to == loop;
    }

    // Sets the blockers of these nodes. A warp tests one against the reflex nodes, and any blocker
    // will do. An ear that is no larger than rounding is safe.
    GEO_HD void test_ears(Span<const uint32_t> tips, int winding,
                          Span<const uint32_t> reflex) const {
        const auto block = ctx_.block;
        const Span<Node> nodes = nodes_.span();
        for (uint32_t t = block.warp_index(); t < tips.size; t += block.warp_count()) {
            const uint32_t i = tips[t];
            const Node &b = nodes[i], &a = nodes[b.previous], &c = nodes[b.next];
            const int64_t area = winding * turn(a, b, c);
            const bool is_tiny =
                area == 0 || geo::lesser(squared_distance(a, b), squared_distance(b, c)) <= 16;
            uint32_t blocker = is_tiny || area > 0 ? none : i;
            for (uint32_t k = block.lane(); k < reflex.size && !is_tiny && blocker == none;
                 k += block.width) {
                const Node& p = nodes[reflex[k]];
                if (winding * turn(c, a, p) >= 0 && winding * turn(a, b, p) >= 0 &&
                    winding * turn(b, c, p) >= 0 && !coincide(p, a) && !coincide(p, b) &&
                    !coincide(p, c) && p.loop != none)
                    blocker = reflex[k];
            }
            const uint32_t blocked = block.ballot(blocker != none);
            if (block.lane() == uint32_t(geo::lowest_bit(blocked | 1U << (block.width - 1))))
                nodes[i].blocker = blocker;
        }
        ctx_.sync();
    }

    // The way around a loop. It skips a node after each ear, which gives compact triangles rather
    // than a fan, and so comes to no changed corner until the next lap.
    struct Walk {
        uint32_t node, left, misses; // nodes that are left, and those passed since the last ear
        uint32_t face_count, stale_count;
    };

    // For one thread: goes on until a test is out of date, or no ear is left.
    GEO_HD Walk walk_on(Walk walk, Span<uint32_t> stale, Face* faces, bool reversed) const {
        const Span<Node> nodes = nodes_.span();
        const auto outdate = [&](uint32_t i) {
            if (nodes[i].blocker != untested) stale[walk.stale_count++] = i;
            nodes[i].blocker = untested;
        };
        for (walk.stale_count = 0; walk.left >= 3 && walk.misses < walk.left;) {
            const Node ear = nodes[walk.node];
            if (walk.left > 3 && ear.blocker != none) {
                if (ear.blocker == untested || nodes[ear.blocker].loop == none) {
                    outdate(walk.node);
                    break;
                }
                walk.node = ear.next, ++walk.misses;
                continue;
            }
            const uint32_t a = nodes[ear.previous].vertex, c = nodes[ear.next].vertex;
            if (a != c && a != ear.vertex && c != ear.vertex)
                faces[walk.face_count++] = {{reversed ? c : a, ear.vertex, reversed ? a : c},
                                            Face::in_cut};
            nodes[ear.previous].next = ear.next, nodes[ear.next].previous = ear.previous;
            nodes[walk.node].loop = none;
            outdate(ear.previous);
            outdate(ear.next);
            walk.node = nodes[ear.next].next, --walk.left, walk.misses = 0;
        }
        return walk;
    }

    GEO_HD void clip_loop(uint32_t loop, List<Face, Context>& faces, bool reversed) {
        const int winding = loops_[loop].area < 0 ? -1 : 1;
        Walk walk{loops_[loop].rightmost, loops_[loop].size, 0, faces.size, 0};
        List<uint32_t, Context> reflex(ctx_, InShared{}, 0, walk.left),
            stale(ctx_, InShared{}, 0, walk.left);
        ctx_.for_each_together(nodes_.size, [&](uint32_t i, bool live) {
            stale.push_if(live && belongs(i, loop), i);
            reflex.push_if(live && belongs(i, loop) && winding * corner_turn(i) <= 0, i);
        });
        if (!faces.reserve(faces.size + walk.left)) return;
        for (walk.stale_count = stale.size; walk.left >= 3;) {
            test_ears({stale.data, walk.stale_count}, winding, reflex);
            if (walk.misses == walk.left) {
                walk.misses = 0, walk.node = ctx_.argmax(nodes_.size, [&](uint32_t j) {
                    return belongs(j, loop) ? INT64_MAX - geo::magnitude(corner_turn(j)) : -1;
                });
                ctx_.on_leader([&] { nodes_[walk.node].blocker = none; });
            }
            walk = ctx_.broadcast(ctx_.leads() ? walk_on(walk, stale, faces.data, reversed) : walk);
        }
        faces.size = walk.face_count;
    }

    static constexpr uint32_t untested = none - 1; // as a blocker
    Context& ctx_;
    List<Node, Context> nodes_;
    List<Loop, Context> loops_;
};

// ---- Plane clipping ----------------------------------------------------------------------------
//
// Vertices are on the kept side, off it, or on the plane, and those on the plane do not move. An
// edge that crosses gets one new vertex. A face in the plane goes with the solid behind it, and
// that of a sheet goes below. Edges in the plane whose reverse is on no kept face form the rim.
// Both sides of a cut number their vertices alike and build the same cap, so two blocks can do them
// apart and the halves still fit exactly.

template <class Context>
class Clipper {
public:
    // Makes the part of `solid` on one side of the plane. It may have points that no face uses.
    GEO_HD Clipper(Context& ctx, const Solid& solid, const Plane& plane, uint32_t side,
                   int64_t on_plane)
        : ctx_(ctx),
          solid_(solid),
          plane_(plane),
          side_(side),
          points_(ctx, solid.points.size, 256),
          faces_(ctx, 0, solid.faces.size / 2 + 256),
          cut_edges_(ctx, InShared{}, 0, 512),
          rim_(ctx, InShared{}, 0, 512) {
        if (ctx.failed) return;
        ctx.for_each(points_.size, [&](uint32_t v) {
            points_[v] = solid.points[v];
            points_[v].tag = uint32_t(plane.holds(side, points_[v], on_plane));
        });
        split_edges();
        split_faces();
        if (!solid.is_sheet) close_rim();
    }

    GEO_HD Solid solid() const { return {points_.span(), faces_.span(), solid_.is_sheet}; }

private:
    GEO_HD int kept(uint32_t v) const { return int(points_[v].tag); }
    template <class Work>
    GEO_HD void for_each_face(const Work& work) const {
        const Span<Face> faces = solid_.faces;
        ctx_.for_each_fetched(
            faces.size, [&](uint32_t f) { return faces[f]; }, work);
    }

    // A face has at most one edge that leaves the kept side. In a closed mesh every crossing edge
    // is such a one, but on the rim of a sheet an edge may only enter.
    GEO_OUT_OF_LINE void split_edges() {
        for_each_face([&](const Face& face, bool live) {
            uint64_t leaving = 0, entering = 0;
            for (int k = 0; k < 3; ++k) {
                const uint32_t a = face.v[k], b = face.v[(k + 1) % 3];
                if (kept(a) * kept(b) < 0)
                    (kept(a) > 0 ? leaving : entering) = geo::pack_unordered(a, b);
            }
            cut_edges_.push_if(live && leaving != 0, leaving);
            if (solid_.is_sheet) cut_edges_.push_if(live && entering != 0, entering);
        });
        warp_sort(ctx_, cut_edges_.span());
        // A repeated key leaves an unused point, as the lookup finds the first.
        ctx_.for_each_together(cut_edges_.size, [&](uint32_t i, bool live) {
            const uint64_t key = cut_edges_[live ? i : 0];
            const Span<Point> old = solid_.points;
            points_.push_if(live,
                            plane_.crossing(old[geo::high_half(key)], old[geo::low_half(key)]));
        });
    }

    // For one thread: the corners of the face's part on the kept side, of which there are 0, 3
    // or 4, and the codes of its edges. A crease lives on unless the cut runs along it.
    GEO_HD uint32_t clip_face(const Face& face, uint32_t (&corners)[4],
                              uint32_t (&codes)[4]) const {
        const int sides[3] = {kept(face.v[0]), kept(face.v[1]), kept(face.v[2])};
        if (sides[0] <= 0 && sides[1] <= 0 && sides[2] <= 0) {
            if (sides[0] + sides[1] + sides[2] < 0) return 0;
            const Vec3l normal =
                normal_of(points_[face.v[0]], points_[face.v[1]], points_[face.v[2]]);
            if ((solid_.is_sheet || dot(normal, plane_.normal) > 0) != (side_ == 0)) return 0;
        }
        uint32_t count = 0;
        for (int k = 0; k < 3; ++k) {
            const int next = sides[(k + 1) % 3];
            if (sides[k] >= 0) {
                codes[count] = sides[k] > 0 || next > 0 ? face.code(k) : 3;
                corners[count++] = face.v[k];
            }
            if (sides[k] * next >= 0) continue;
            codes[count] = next > 0 ? face.code(k) : 3;
            corners[count++] =
                solid_.points.size +
                lower_bound(cut_edges_, geo::pack_unordered(face.v[k], face.v[(k + 1) % 3]));
        }
        return count;
    }

    GEO_OUT_OF_LINE void split_faces() {
        for_each_face([&](const Face& face, bool live) {
            uint32_t c[4] = {}, codes[4] = {};
            const uint32_t count = live ? clip_face(face, c, codes) : 0;
            Face* parts = faces_.append(count == 0 ? 0 : count - 2);
            uint64_t in_plane[3] = {};
            uint32_t in_plane_count = 0;
            for (uint32_t k = 0; k < count; ++k) {
                const uint32_t a = c[k], b = c[k + 1 == count ? 0 : k + 1];
                if (kept(a) != 0 || kept(b) != 0) continue;
                in_plane[in_plane_count++] = side_ == 0 ? geo::pack(b, a) : geo::pack(a, b);
            }
            uint64_t* rim = ctx_.any(in_plane_count > 0) ? rim_.append(in_plane_count) : nullptr;
            if (ctx_.failed || count == 0) return;
            parts[0] = {{c[0], c[1], c[2]},
                        face.with_codes(codes[0], codes[1], count == 3 ? codes[2] : 3)};
            if (count == 4) parts[1] = {{c[0], c[2], c[3]}, face.with_codes(3, codes[2], codes[3])};
            for (uint32_t k = 0; k < in_plane_count; ++k) rim[k] = in_plane[k];
        });
    }

    // An edge and its reverse cancel, one for one.
    GEO_OUT_OF_LINE void close_rim() {
        warp_sort(ctx_, rim_.span());
        List<uint64_t, Context> open(ctx_, InShared{}, 0, rim_.size);
        ctx_.for_each_together(rim_.size, [&](uint32_t i, bool live) {
            const uint64_t key = rim_[live ? i : 0];
            const uint64_t reverse = geo::pack(geo::low_half(key), geo::high_half(key));
            const uint32_t answers = lower_bound(rim_, reverse + 1) - lower_bound(rim_, reverse);
            open.push_if(live && i - lower_bound(rim_, key) >= answers, key);
        });
        if (ctx_.failed || open.size == 0) return;
        CapBuilder<Context>(ctx_, open, points_, plane_.normal).clip_ears(faces_, side_ == 1);
        ctx_.sync();
    }

    Context& ctx_;
    Solid solid_;
    Plane plane_;
    uint32_t side_;
    List<Point, Context> points_; // a tag is 1 on the kept side, 0 on the plane and -1 beyond
    List<Face, Context> faces_;
    List<uint64_t, Context>
        cut_edges_;               // sorted; edge i has the point after the old ones and i more
    List<uint64_t, Context> rim_; // counter-clockwise around the cap, seen from above
};

// ---- Connected components ----------------------------------------------------------------------
//
// Lock-free union-find joins the faces that share a vertex into shells. A shell of negative volume
// is a cavity, and stays with the smallest shell around it. Where a mesh passes through itself
// there may be none. It may then cancel part of any other, so all stay together.

struct Piece {
    Solid solid;
    Volume volume;
    Volume hull_volume; // a slight underestimate, from a trial hull
    int64_t cost;       // how badly it needs cutting; see Estimate
    Box box;
    uint32_t stalls; // cuts in a row that left it almost as it was
    double hull_area;

    GEO_HD Volume excess() const { return geo::greater(hull_volume - volume, Volume(0)); }
};

struct Shell {
    uint64_t volume_high, volume_low; // the two halves of an exact sum, added apart
    uint32_t root;                    // its first vertex
    uint32_t point_count, face_count; // then, while they are placed, of those placed so far
    uint32_t winding;                 // around the cavity in question
    uint32_t owner;                   // the shell that it goes with, and then that one's piece
    bool inside_out;

    GEO_HD Volume volume() const { return Volume(volume_high + (volume_low >> volume_shift)); }
};

// 1 or -1 if a ray from p along x leaves or enters through the triangle, else 0. By symbolic
// perturbation the ray is moved aside by a hair, so that it meets no edge.
GEO_HD int ray_crossing(Point p, Point a, Point b, Point c) {
    const auto side = [&](Point from, Point to) {
        const int exact = geo::sign(cross(to - from, p - from).x);
        return exact != 0
                   ? exact
                   : (from.z != to.z ? geo::compare(from.z, to.z) : geo::compare(to.y, from.y));
    };
    const int sign = side(a, b);
    return side(b, c) == sign && side(c, a) == sign && geo::sign(cone_volume(p, a, b, c)) == sign
               ? sign
               : 0;
}

template <class Context>
class ComponentSplitter {
public:
    GEO_HD ComponentSplitter(Context& ctx, const Solid& solid)
        : ctx_(ctx),
          solid_(solid),
          shells_(ctx, InShared{}, 0, 16),
          index_of_(ctx, InShared{}, solid.points.size),
          shell_of_(ctx, InShared{}, solid.points.size) {}

    // The pieces have their solids and volumes. The caller frees the solids and the list.
    GEO_OUT_OF_LINE Span<Piece> split() {
        if (!ctx_.failed) find_shells();
        if (ctx_.failed) return {};
        for (uint32_t s = 0; s < shells_.size; ++s) {
            if (shells_[s].volume() < 0) find_owner(s);
        }
        if (shells_.size > 1 &&
            ctx_.any_of(shells_.size, [&](uint32_t s) { return shells_[s].inside_out; }))
            keep_together();
        List<Piece, Context> pieces(ctx_, 0, shells_.size);
        for (uint32_t s = 0; s < shells_.size && !ctx_.failed; ++s) {
            const Shell shell = shells_[s];
            if (shell.owner != s) continue;
            const Solid solid{ctx_.template allocate<Point>(shell.point_count),
                              ctx_.template allocate<Face>(shell.face_count), solid_.is_sheet};
            ctx_.on_leader([&] {
                shells_[s].root = pieces.size, shells_[s].point_count = shells_[s].face_count = 0;
            });
            pieces.push({solid, geo::magnitude(shell.volume()), 0, 0, {}, 0, 0});
        }
        ctx_.sync();
        distribute(pieces);
        return pieces.release();
    }

private:
    GEO_HD Point corner(uint32_t f, int k) const { return solid_.points[solid_.faces[f].v[k]]; }

    // A union is a chain of dependent loads, and so is slow. So each vertex first takes its least
    // neighbour as its parent, which needs none, and then few faces have corners in different sets.
    GEO_HD void unite_faces(const geo::DisjointSets sets) const {
        const Solid solid = solid_;
        const Span<uint32_t> shell_of = shell_of_.span();
        ctx_.for_each(solid.points.size,
                      [&](uint32_t v) { sets.parent[v] = v, shell_of[v] = none; });
        ctx_.for_each(solid.faces.size, [&](uint32_t f) {
            const Face face = solid.faces[f];
            const uint32_t least = geo::lesser(face.v[0], geo::lesser(face.v[1], face.v[2]));
            for (const uint32_t v : face.v) {
                geo::store(shell_of[v], 0U);
                geo::atomic_min(sets.parent[v], least);
            }
        });
        ctx_.for_each(solid.points.size,
                      [&](uint32_t v) { geo::atomic_min(sets.parent[v], sets.find(v)); });
        ctx_.for_each(solid.faces.size, [&](uint32_t f) {
            const Face face = solid.faces[f];
            const auto set_of = [&](int k) { return geo::load(sets.parent[face.v[k]]); };
            const uint32_t a = set_of(0), b = set_of(1), c = set_of(2);
            if (a != b) sets.unite(a, b);
            if (a != c) sets.unite(a, c);
        });
    }

    GEO_HD void find_shells() {
        const geo::DisjointSets sets{index_of_.span()};
        unite_faces(sets);
        ctx_.for_each_together(solid_.points.size, [&](uint32_t v, bool live) {
            const bool is_root = live && shell_of_[v] != none && geo::load(sets.parent[v]) == v;
            const uint32_t s = shells_.push_if(is_root, {0, 0, v, 0, 0, 0, 0, false});
            if (is_root && !ctx_.failed) shell_of_[v] = shells_[s].owner = s;
        });
        if (ctx_.failed) return;
        ctx_.for_each(solid_.points.size, [&](uint32_t v) {
            if (shell_of_[v] == none) return;
            if (const uint32_t root = sets.find(v); root != v) shell_of_[v] = shell_of_[root];
            geo::atomic_add(shells_[shell_of_[v]].point_count, 1U);
        });
        measure_shells();
    }

    // A thread keeps its sums to itself until it comes to another shell.
    GEO_HD void measure_shells() {
        uint32_t s = 0, count = 0;
        int128 volume = 0;
        const auto flush = [&] {
            if (count == 0) return;
            geo::atomic_add(shells_[s].volume_high, uint64_t(volume >> volume_shift));
            geo::atomic_add(shells_[s].volume_low, uint64_t(uint32_t(volume)));
            geo::atomic_add(shells_[s].face_count, count);
            volume = count = 0;
        };
        ctx_.for_each(solid_.faces.size, [&](uint32_t f) {
            if (shell_of_[solid_.faces[f].v[0]] != s) flush();
            s = shell_of_[solid_.faces[f].v[0]];
            if (!solid_.is_sheet)
                volume += cone_volume({}, corner(f, 0), corner(f, 1), corner(f, 2));
            ++count;
        });
        // Most lanes end in the same shell, so they sum in the warp first and spare its atomics.
        const auto block = ctx_.block;
        if (const uint32_t common = block.shuffle(s, 0); s != common) flush(), s = common;
        volume = geo::reduce(block, volume, [](int128 a, int128 b) { return a + b; });
        count = geo::reduce(block, count, [](uint32_t a, uint32_t b) { return a + b; });
        if (block.lane() == 0) flush();
        ctx_.sync();
    }

    // By the winding number of each other shell around one of its points.
    GEO_HD void find_owner(uint32_t cavity) {
        const Point p = solid_.points[shells_[cavity].root];
        ctx_.for_each(shells_.size, [&](uint32_t s) { shells_[s].winding = 0; });
        ctx_.for_each(solid_.faces.size, [&](uint32_t f) {
            const int crossing = ray_crossing(p, corner(f, 0), corner(f, 1), corner(f, 2));
            if (crossing != 0)
                geo::atomic_add(shells_[shell_of_[solid_.faces[f].v[0]]].winding,
                                uint32_t(crossing));
        });
        const uint32_t owner = ctx_.argmax(shells_.size, [&](uint32_t s) {
            const bool surrounds =
                shells_[s].winding != 0 && shells_[s].volume() + shells_[cavity].volume() >= 0;
            return surrounds ? INT64_MAX - shells_[s].volume() : -1;
        });
        ctx_.on_leader([&] {
            shells_[cavity].inside_out = owner == none;
            if (owner != none) give(cavity, owner);
        });
    }
    // For one thread.
    GEO_HD void give(uint32_t shell, uint32_t owner) {
        shells_[shell].owner = owner;
        shells_[owner].volume_high += shells_[shell].volume();
        shells_[owner].point_count += shells_[shell].point_count;
        shells_[owner].face_count += shells_[shell].face_count;
    }
    // Unless all are inside out, in which case they are simply turned.
    GEO_HD void keep_together() {
        ctx_.on_leader([&] {
            uint32_t first = 0;
            while (first < shells_.size && shells_[first].volume() < 0) ++first;
            for (uint32_t s = 0; s < shells_.size && first < shells_.size; ++s) {
                if (s != first && shells_[s].owner == s) give(s, first);
                shells_[s].owner = first, shells_[s].inside_out = false;
            }
        });
    }

    // Each thread has a shell of its own, or none, and gets the next free index in its owner.
    // Threads with one owner are served together and in order, so the piece is the same in any
    // block.
    GEO_HD uint32_t next_index(uint32_t shell, uint32_t Shell::*placed) const {
        uint32_t owner = shell == none ? none : shells_[shell].owner, place = none;
        for (uint32_t served = 0; (served = ctx_.minimum(owner)) != none;) {
            const Sums<uint32_t> ranks = ctx_.rank(owner == served);
            if (owner == served) place = shells_[served].*placed + ranks.before, owner = none;
            ctx_.on_leader([&] { shells_[served].*placed += ranks.total; });
        }
        return place;
    }

    GEO_HD void distribute(Span<const Piece> pieces) {
        const auto solid_of = [&](uint32_t shell) {
            return pieces[shells_[shells_[shell].owner].root].solid;
        };
        ctx_.for_each_together(solid_.points.size, [&](uint32_t v, bool live) {
            const uint32_t place = next_index(live ? shell_of_[v] : none, &Shell::point_count);
            if (place == none) return;
            index_of_[v] = place;
            solid_of(shell_of_[v]).points[place] = solid_.points[v];
        });
        ctx_.for_each_together(solid_.faces.size, [&](uint32_t f, bool live) {
            Face face = solid_.faces[live ? f : 0];
            const uint32_t shell = shell_of_[face.v[0]];
            const uint32_t place = next_index(live ? shell : none, &Shell::face_count);
            if (place == none) return;
            for (uint32_t& v : face.v) v = index_of_[v];
            if (shells_[shell].inside_out)
                face = {{face.v[1], face.v[0], face.v[2]}, face.with_codes(3, 3, 3)};
            solid_of(shell).faces[place] = face;
        });
    }

    Context& ctx_;
    Solid solid_;
    List<Shell, Context> shells_;
    List<uint32_t, Context>
        index_of_; // by vertex: its parent in the sets, and later its new number
    List<uint32_t, Context> shell_of_; // by vertex; none if no face uses it
};

// ---- Bounding volume hierarchies ---------------------------------------------------------------
//
// A BVH finds the triangles near a point or a box. Ours is a complete binary tree of boxes, which
// needs no pointers, so to build one is to put the triangles in order. One sort along a Morton
// curve does for most. The solid's gets the most queries, and is split at medians, as a k-d tree
// is: a query then visits half as many nodes.

GEO_HD double squared_distance(Point p, Point a, Point b) {
    const Vec3i edge = b - a;
    const int64_t along = dot(edge, p - a);
    if (along <= 0) return double(dot(p - a, p - a));
    if (along >= dot(edge, edge)) return double(dot(p - b, p - b));
    const Vec3l off = cross(edge, p - a);
    return rounded_dot(off, off) / double(dot(edge, edge));
}

// Any distance from `cap` on may come out as that.
GEO_HD double squared_distance(Point p, const GridTriangle& t, double cap = DBL_MAX) {
    const Vec3l normal = normal_of(t.a, t.b, t.c);
    const Vec3i offset = p - t.a;
    const double height = rounded_dot(normal, {offset.x, offset.y, offset.z});
    const double to_plane = height * height / geo::greater(rounded_dot(normal, normal), 1.0);
    if (to_plane >= cap) return cap;
    double nearest = DBL_MAX;
    const auto try_edge = [&](Point from, Point to) {
        if (rounded_dot(cross(to - from, p - from), normal) > 0) return;
        nearest = geo::lesser(nearest, squared_distance(p, from, to));
    };
    try_edge(t.a, t.b);
    try_edge(t.b, t.c);
    try_edge(t.c, t.a);
    return nearest < DBL_MAX ? nearest : to_plane;
}

// The point of the triangle that is nearest to p.
GEO_HD Point foot_on(GridTriangle t, Point p) {
    const Vec3l normal = t.normal();
    const Vec3i up = direction_of(normal);
    Point foot = moved(p, up, dot(up, t.a - p) >> unit_bits);
    int64_t least = INT64_MAX;
    for (int k = 0; k < 3; ++k, t = {t.b, t.c, t.a}) {
        const Vec3i edge = t.b - t.a;
        if (rounded_dot(cross(edge, p - t.a), normal) > 0) continue;
        const double share = double(dot(edge, p - t.a)) / double(dot(edge, edge) + 1);
        const Point on_edge = between(t.a, t.b, geo::lesser(geo::greater(share, 0.0), 1.0));
        if (dot(p - on_edge, p - on_edge) < least)
            foot = on_edge, least = dot(p - on_edge, p - on_edge);
    }
    return foot;
}

// The best triangle so far in a search from a point. Without one, `squared` is the search's limit.
struct Nearest {
    double squared;
    const GridTriangle* triangle = nullptr;

    GEO_HD void consider(Point p, const GridTriangle& t) {
        const double distance = squared_distance(p, t, squared);
        if (distance < squared) *this = {distance, &t};
    }
};

// As `enough`, it makes a search end at the first triangle that is within the limit.
GEO_HD double just_under(double limit) { return limit * (1 - DBL_EPSILON); }

// Node 1 is the root, and node k has the children 2k and 2k + 1.
struct Bvh {
    static constexpr uint32_t leaf_size = 2;
    Span<GridTriangle> triangles;
    Span<Box> boxes;        // [a power of two] the second half are the leaves
    uint32_t body_mask = 0; // the bits of a triangle's last tag that tell its body

    GEO_HD static uint32_t node_count(uint32_t triangle_count) {
        return 4U << geo::highest_bit((triangle_count - 1) / leaf_size | 1);
    }
    GEO_HD bool is_leaf(uint32_t node) const { return node >= boxes.size / 2; }
    GEO_HD Run under(uint32_t node) const {
        const int rows = geo::highest_bit(boxes.size / 2) - geo::highest_bit(node);
        const uint32_t first =
            geo::lesser(((node << rows) - boxes.size / 2) * leaf_size, triangles.size);
        return {first, geo::lesser(leaf_size << rows, triangles.size - first)};
    }
    // For one thread, once the row below is done.
    GEO_HD void fit_box(uint32_t node) const {
        Box box = !is_leaf(node) ? boxes[2 * node].with(boxes[2 * node + 1]) : Box::empty();
        const Run own = !is_leaf(node) ? Run{0, 0} : under(node);
        for (uint32_t k = 0; k < own.count; ++k) box = box.with(triangles[own.first + k].box());
        boxes[node] = box;
    }
    GEO_HD const GridTriangle& middle(uint32_t node) const {
        const Run run = under(node);
        return triangles[run.first + run.count / 2];
    }
    // The boxes of long, thin triangles side by side all overlap, as in the fan that caps a
    // cylinder. Such a node is a bundle: all of it is within its spread of its middle triangle,
    // which bounds it far better. Both are kept in the box's tags, if fit_spread() has been called.
    GEO_HD bool is_bundle(uint32_t node) const { return boxes[node].high.tag != 0; }
    GEO_HD uint32_t spread(uint32_t node) const { return boxes[node].low.tag; }
    // For one thread, once the node's box and the row below are done.
    GEO_HD void fit_spread(uint32_t node) const {
        double most = 0;
        for (uint32_t k = 0; k < 2; ++k) {
            const bool is_there =
                is_leaf(node) ? k < under(node).count : under(2 * node + k).count > 0;
            if (!is_there) continue;
            const GridTriangle part =
                is_leaf(node) ? triangles[under(node).first + k] : middle(2 * node + k);
            const double own = is_leaf(node) ? 0 : spread(2 * node + k);
            for (const Point p : {part.a, part.b, part.c})
                most = geo::greater(most, own + sqrt(squared_distance(p, middle(node))));
        }
        Box& box = boxes[node];
        box.low.tag = uint32_t(geo::lesser(most + 2, 0x1p31));
        box.high.tag = uint32_t(under(node).count > 8 && 8 * most < length(box.high - box.low));
    }
    // No more than the squared distance from p to the node. It need not be close beyond `bound`.
    GEO_HD double gap(Point p, uint32_t node, double bound) const {
        const auto to_box = double(boxes[node].squared_gap({p, p}));
        return to_box < bound && is_bundle(node) ? geo::greater(to_box, bundle_gap(p, node))
                                                 : to_box;
    }

    // For one thread: depth first, the nearer child first. It calls visit(triangle) in each leaf
    // whose gap_of(node) is under bound(), which may fall meanwhile, until a call returns true.
    template <class Gap, class Bound, class Visit>
    GEO_HD bool search(const Gap& gap_of, const Bound& bound, const Visit& visit) const {
        uint32_t waiting[32];
        int depth = 0;
        for (waiting[depth++] = 1; depth > 0;) {
            uint32_t node = waiting[--depth];
            double node_gap = gap_of(node);
            while (node_gap < bound() && !is_leaf(node)) {
                const double left = gap_of(2 * node), right = gap_of(2 * node + 1);
                node = 2 * node + uint32_t(right < left);
                node_gap = geo::lesser(left, right);
                if (geo::greater(left, right) < bound()) waiting[depth++] = node ^ 1;
            }
            if (node_gap >= bound()) continue;
            const Run run = under(node);
            for (uint32_t k = 0; k < run.count; ++k) {
                if (visit(triangles[run.first + k])) return true;
            }
        }
        return false;
    }
    // For one thread: whether a triangle passes the test, among those under nodes that it enters.
    template <class Enters, class Test>
    GEO_HD bool any_of(const Enters& enters, const Test& test) const {
        for (uint32_t node = 1;;) {
            const bool is_entered = enters(node);
            if (is_entered && !is_leaf(node)) {
                node *= 2;
                continue;
            }
            const Run run = is_entered ? under(node) : Run{0, 0};
            for (uint32_t k = 0; k < run.count; ++k) {
                if (test(triangles[run.first + k])) return true;
            }
            node = (node + 1) >> geo::lowest_bit(node + 1); // the next subtree on the right
            if (node == 1) return false;
        }
    }

    // For one thread: whether no triangle is nearer to p than the root of `squared`.
    GEO_HD bool is_clear_of(Point p, double squared) const {
        return approach(p, {squared}, just_under(squared)).triangle == nullptr;
    }
    // For one thread: improves on `nearest`, until the squared distance is within `enough`.
    GEO_OUT_OF_LINE Nearest approach(Point p, Nearest nearest, double enough) const {
        const Bvh own = *this; // in registers
        if (nearest.squared <= enough) return nearest;
        own.search([&](uint32_t node) { return own.gap(p, node, nearest.squared); },
                   [&] { return nearest.squared; },
                   [&](const GridTriangle& t) {
                       nearest.consider(p, t);
                       return nearest.squared <= enough;
                   });
        return nearest;
    }

    // For one thread: the nearest point to p. The search starts at `triangle`, if there is one, and
    // leaves there the triangle that the point is on.
    GEO_HD Point foot_of(Point p, const GridTriangle*& triangle) const {
        Nearest nearest{DBL_MAX};
        if (triangle != nullptr) nearest.consider(p, *triangle);
        triangle = approach(p, nearest, 0).triangle;
        return triangle != nullptr ? foot_on(*triangle, p) : p;
    }

    // For one thread: visit(triangle, sign) for each that a ray from p along x crosses.
    template <class Visit>
    GEO_HD void cast_ray(Point p, const Visit& visit) const {
        const auto enters = [&](uint32_t node) {
            const Box box = boxes[node];
            return box.high.x >= p.x && box.low.y <= p.y && p.y <= box.high.y && box.low.z <= p.z &&
                   p.z <= box.high.z && (box.high.tag == 0 || is_near_in_shadow(p, node));
        };
        any_of(enters, [&](const GridTriangle& t) {
            if (const int sign = ray_crossing(p, t.a, t.b, t.c)) visit(t, sign);
            return false;
        });
    }
    // For one thread, and closed shells: whether the winding number of any body around p is not
    // zero. Each body counts with a weight of its own, so that two do not cancel.
    GEO_OUT_OF_LINE bool encloses(Point p) const {
        const Bvh own = *this;
        uint32_t winding = 0;
        own.cast_ray(p, [&](const GridTriangle& t, int sign) {
            winding += sign * (geo::scramble(t.c.tag & own.body_mask) | 1);
        });
        return winding != 0;
    }

private:
    GEO_OUT_OF_LINE double bundle_gap(Point p, uint32_t node) const {
        const double distance = sqrt(squared_distance(p, middle(node))) - spread(node);
        return distance > 0 ? distance * distance : 0;
    }
    GEO_OUT_OF_LINE bool is_near_in_shadow(Point p, uint32_t node) const {
        GridTriangle shadow = middle(node);
        shadow.a.x = shadow.b.x = shadow.c.x = p.x;
        return sqrt(squared_distance(p, shadow)) <= spread(node);
    }
};

// A BVH can also hold numbered boxes, each as a triangle along its diagonal.
GEO_HD GridTriangle boxed_item(const Box& box, uint32_t number) {
    return {{box.low.x, box.low.y, box.low.z, number}, box.high, box.high};
}
GEO_HD uint32_t number_of(const GridTriangle& boxed) { return boxed.a.tag; }

template <class Context>
GEO_HD void free_bvh(Context& ctx, const Bvh& surface) {
    ctx.free(surface.triangles);
    ctx.free(surface.boxes);
}

template <class Context>
GEO_HD Box box_of(Context& ctx, Span<const Point> points) {
    Box box = Box::empty();
    ctx.for_each(points.size, [&](uint32_t v) { box = box.with(points[v]); });
    return ctx.reduce(box, [](const Box& a, const Box& b) { return a.with(b); });
}

// The first bits of each coordinate of the triangle's middle, interleaved. What is a little outside
// the box counts as on it.
GEO_HD uint64_t morton_key(const GridTriangle& t, const Box& box, int bits) {
    const Point p = midpoint(t.box().low, t.box().high);
    const Vec3i extent = box.high - box.low;
    const auto within = [&](uint32_t axis) {
        return geo::lesser(geo::greater(p[axis] - box.low[axis], 0), extent[axis]);
    };
    const Vec3i offset{within(0), within(1), within(2)};
    const int top = geo::greater(geo::highest_bit(extent[longest_axis(extent)] | 1), bits - 1);
    uint64_t key = 0;
    for (int bit = top; bit > top - bits; --bit) {
        key = key << 3 | (offset.x >> bit & 1) << 2 | (offset.y >> bit & 1) << 1 |
              (offset.z >> bit & 1);
    }
    return key;
}

template <class Context>
GEO_OUT_OF_LINE Bvh build_bvh(Context& ctx, const Solid& solid) {
    const uint32_t count = solid.faces.size;
    const Bvh surface{ctx.template allocate<GridTriangle>(count),
                      ctx.template allocate<Box>(Bvh::node_count(count))};
    List<uint64_t, Context> order(ctx, InShared{}, count);
    const Box box = box_of(ctx, solid.points);
    ctx.for_each(order.size, [&](uint32_t f) {
        order[f] = geo::pack(uint32_t(morton_key(corners_of(solid, f), box, 10)), f);
    });
    warp_sort(ctx, order.span());
    if (ctx.failed) return {};
    ctx.for_each(count, [&](uint32_t t) {
        surface.triangles[t] = corners_of(solid, geo::low_half(order[t]));
    });
    for (uint32_t row = surface.boxes.size / 2; row > 0; row /= 2) {
        ctx.for_each(row, [&](uint32_t k) { surface.fit_box(row + k); });
    }
    return surface;
}

// ---- Hausdorff distance ------------------------------------------------------------------------
//
// The Hausdorff distance of two surfaces is the greatest distance from a point of either to the
// other. The paper estimates it from random samples. We bound it by branch and bound: distance is
// 1-Lipschitz, so the distance of a cell's centre plus its radius bounds the whole cell. Cells are
// halved until the bound decides. So a piece is not accepted until all of it is known to pass. The
// distance to one triangle is also convex, so no point of a flat cell is farther from it than a
// corner is; that settles flat faces whole.

// A flat quadrilateral. A triangle is one with two equal corners.
struct Quad {
    Point a, b, c, d;

    GEO_HD Point centre() const { return midpoint(midpoint(a, b), midpoint(c, d)); }
    GEO_HD double radius() const {
        const Point m = centre();
        return sqrt(double(geo::greater(geo::greater(dot(a - m, a - m), dot(b - m, b - m)),
                                        geo::greater(dot(c - m, c - m), dot(d - m, d - m)))));
    }
    // A quadrilateral is halved across its longer direction. A whole triangle is split at the foot
    // of its altitude instead, into two needles: halving a flat triangle would leave the parts
    // long.
    GEO_HD Quad half(bool whole_triangle, uint32_t k) const {
        if (whole_triangle) {
            Point p = a, q = b, r = c;
            while (dot(q - p, q - p) < geo::greater(dot(r - q, r - q), dot(p - r, p - r))) {
                geo::swap_values(p, q);
                geo::swap_values(q, r);
            }
            const Point foot = between(
                p, q,
                double(dot(r - p, q - p)) / double(geo::greater(dot(q - p, q - p), int64_t(1))));
            return k == 0 ? Quad{p, foot, r, p} : Quad{q, foot, r, q};
        }
        if (dot(b - a, b - a) + dot(c - d, c - d) >= dot(c - b, c - b) + dot(d - a, d - a))
            return k == 0 ? Quad{a, midpoint(a, b), midpoint(c, d), d}
                          : Quad{midpoint(a, b), b, c, midpoint(c, d)};
        return k == 0 ? Quad{a, b, midpoint(b, c), midpoint(a, d)}
                      : Quad{midpoint(a, d), midpoint(b, c), c, d};
    }
};

// A part of a surface: the triangles under a node of its BVH, or a quad in one of them.
struct SurfaceCell {
    static constexpr uint32_t whole_triangle = 0, part_of_triangle = none;
    Quad quad;
    uint32_t node;     // or one of the two above
    uint32_t triangle; // that the quad is in
    // The parent cell's nearest triangle on the other surface, which warm-starts the BVH query.
    const GridTriangle* target = nullptr;

    GEO_HD static SurfaceCell of(const GridTriangle& t, uint32_t number) {
        return {{t.a, t.b, t.c, t.a}, whole_triangle, number};
    }
    GEO_HD bool is_node() const { return node != whole_triangle && node != part_of_triangle; }
    // Its centre is on the surface.
    GEO_HD Point centre(const Bvh& bvh) const {
        return is_node() ? bvh.middle(node).inner_point() : quad.centre();
    }
    GEO_HD double radius(const Bvh& bvh, Point centre) const {
        if (!is_node()) return quad.radius();
        const Vec3i down = centre - bvh.boxes[node].low, up = bvh.boxes[node].high - centre;
        return length(Vec3i{geo::greater(down.x, up.x), geo::greater(down.y, up.y),
                            geo::greater(down.z, up.z)});
    }
    GEO_HD uint32_t part_count(const Bvh& bvh) const {
        if (!is_node()) return 2;
        return bvh.is_leaf(node) ? bvh.under(node).count
                                 : 1 + uint32_t(bvh.under(2 * node + 1).count > 0);
    }
    GEO_HD SurfaceCell part(const Bvh& bvh, uint32_t k) const {
        if (!is_node())
            return {quad.half(node == whole_triangle, k), part_of_triangle, triangle, target};
        if (!bvh.is_leaf(node)) return {{}, 2 * node + k, none};
        return of(bvh.triangles[bvh.under(node).first + k], bvh.under(node).first + k);
    }
};

enum class Verdict { settled, split, stop };

// The branching of a branch and bound. It starts from first(i) for i < count. In each turn the
// threads take a cell each from a stack, and all call judge(cell, whether it has one). Returns
// false as soon as a verdict is `stop`.
template <class Context, class First, class Judge>
GEO_HD bool subdivide(Context& ctx, const Bvh& bvh, uint32_t count, const First& first,
                      const Judge& judge) {
    // After it has doubled, the widest block's stack still fits a pool of the least size.
    List<SurfaceCell, Context> waiting(ctx, count, 7 * ctx.thread_count());
    ctx.for_each(waiting.size, [&](uint32_t i) { waiting[i] = first(i); });
    while (!ctx.failed && waiting.size > 0) {
        const uint32_t taken = geo::lesser(waiting.size, ctx.thread_count()),
                       own = ctx.assign(taken);
        SurfaceCell cell = waiting[waiting.size - 1 - (own == none ? 0 : own)];
        waiting.size -= taken;
        const Verdict verdict = judge(cell, own != none);
        if (ctx.any(own != none && verdict == Verdict::stop)) return false;
        ctx.sync(); // the parts go where the cells were
        const uint32_t part_count =
            own != none && verdict == Verdict::split ? cell.part_count(bvh) : 0;
        SurfaceCell* parts = waiting.append(part_count);
        for (uint32_t k = 0; k < part_count && !ctx.failed; ++k) parts[k] = cell.part(bvh, k);
        ctx.sync();
    }
    return true;
}

constexpr double midpoint_rounding = 32; // in cells, over all the halvings of a triangle

// The squared distance of a centre that leaves all within its radius within `bound`, or -1.
GEO_HD double room_left(double bound, double radius) {
    return bound > radius ? geo::multiply(bound - radius, bound - radius) : -1;
}

// What distances are measured to. A point inside a solid is at no distance from it.
struct Target {
    Bvh bvh;
    bool is_solid;
};

// A quad while one thread judges it against the bar, a squared distance.
struct Sample {
    SurfaceCell& cell;
    double radius;
    double excess = 0; // the squared distance of its centre, if that is over the bar

    // Returns whether the cell needs no closer look, as when its centre is within `safe`, squared.
    // A search gives up at `limit`. The lanes of a warp sync after each, or else they would drift
    // apart and take turns.
    template <class Warp>
    GEO_HD bool settles(const Warp& warp, bool live, const Target& target, double bar, double safe,
                        double limit) {
        const Point centre = cell.quad.centre();
        Nearest nearest{limit};
        if (live && cell.target != nullptr) nearest.consider(centre, *cell.target);
        if (live)
            nearest = target.bvh.approach(centre, nearest, safe < 0 ? bar : geo::lesser(safe, bar));
        cell.target = nearest.triangle;
        warp.sync();
        const bool is_over = nearest.squared > bar,
                   is_settled =
                       live && (nearest.squared <= safe || (!is_over && is_within(sqrt(bar))));
        // Only a search that found nothing within the bar gives a distance that is not too high.
        const bool is_inside = live && target.is_solid && is_over && target.bvh.encloses(centre);
        warp.sync();
        if (live && is_over && !is_inside) excess = nearest.squared;
        return is_settled ||
               (is_inside && radius + midpoint_rounding <= sqrt(nearest.squared) + sqrt(bar));
    }

private:
    // Whether all of the quad is within that distance of the nearest triangle.
    GEO_HD bool is_within(double distance) const {
        const double limit = room_left(distance, midpoint_rounding);
        const Quad& quad = cell.quad;
        for (const Point corner : {quad.a, quad.b, quad.c, quad.d}) {
            if (cell.target == nullptr || squared_distance(corner, *cell.target, limit) >= limit)
                return false;
        }
        return true;
    }
};

// True only if all of the surface is within the threshold of the target. It may be false from 31/32
// of it on, which spares the finest cells.
template <class Context>
GEO_OUT_OF_LINE bool is_within(Context& ctx, const Solid& surface, const Target& target,
                               double threshold) {
    const double refused = room_left(threshold, threshold / 32);
    const auto face = [&](uint32_t f) { return SurfaceCell::of(corners_of(surface, f), f); };
    return subdivide(ctx, {}, surface.faces.size, face, [&](SurfaceCell& cell, bool live) {
        Sample sample{cell, cell.quad.radius()};
        // Inside a solid, a large cell is settled only by a large distance.
        const double limit = geo::greater(refused, room_left(sample.radius, threshold / 2));
        const bool settles = sample.settles(ctx.block, live, target, just_under(refused),
                                            room_left(threshold, sample.radius), limit);
        return sample.excess > 0 ? Verdict::stop : (settles ? Verdict::settled : Verdict::split);
    });
}

// The directed Hausdorff distance from the surface to the target. It is too low by `reach` at most,
// or else is under `coarse`. Apart from those two fixed rules, a cell is left out only if none of
// its samples can raise the result, so their order does not matter.
template <class Context>
GEO_OUT_OF_LINE double farthest_distance(Context& ctx, const Solid& surface, const Target& target,
                                         double reach, double coarse) {
    constexpr double touching = 64 * midpoint_rounding * midpoint_rounding; // squared; counts as 0
    double farthest = touching;
    const auto face = [&](uint32_t f) { return SurfaceCell::of(corners_of(surface, f), f); };
    subdivide(ctx, {}, surface.faces.size, face, [&](SurfaceCell& cell, bool live) {
        Sample sample{cell, cell.quad.radius()};
        const double safe =
            geo::greater(room_left(sqrt(farthest), sample.radius + midpoint_rounding),
                         room_left(coarse, sample.radius));
        const bool settles = sample.settles(ctx.block, live, target, farthest, safe, DBL_MAX);
        if (ctx.any(sample.excess > 0)) farthest = ctx.maximum(sample.excess);
        return settles || sample.radius <= reach ? Verdict::settled : Verdict::split;
    });
    // In whole cells, as the last bits depend on which of two equally near triangles came first.
    return farthest > touching ? rint(sqrt(farthest)) : 0;
}

// Between two meshes, in cells.
template <class Context>
GEO_HD double hausdorff_distance(Context& ctx, const Solid& a, const Solid& b, double reach) {
    double distance = 0;
    for (int way = 0; way < 2 && !ctx.failed; ++way) {
        const Bvh bvh = build_bvh(ctx, way == 0 ? a : b);
        distance = geo::greater(distance,
                                farthest_distance(ctx, way == 0 ? b : a, {bvh, false}, reach, 0));
        free_bvh(ctx, bvh);
    }
    return distance;
}

} // namespace blocks

namespace detail {

using namespace blocks;
using geo::download;
using geo::upload;

// ---- Preparing the mesh ------------------------------------------------------------------------
//
// Before: the caller's arrays.
// After:  the mesh is on the grid and welded. It is divided into patches, whose triangles are
//         joined by edges with exactly two faces, and are wound alike.
//
// A step is one thread per element.

struct Bounds {
    Vertex low, high;
    uint32_t first_bad; // the first triangle with a bad index or a corner that is not finite
};

struct MeasureTriangles {
    Span<const Vertex> vertices;
    Span<const Triangle> triangles;

    GEO_HD Bounds corner(uint32_t t, uint32_t v) const {
        if (v >= vertices.size) return {{}, {}, t};
        const Vertex p = vertices[v];
        return {p, p,
                fabs(p.x) <= DBL_MAX && fabs(p.y) <= DBL_MAX && fabs(p.z) <= DBL_MAX ? none : t};
    }
    GEO_HD Bounds operator()(uint32_t t) const {
        return combine(combine(corner(t, triangles[t].a), corner(t, triangles[t].b)),
                       corner(t, triangles[t].c));
    }
    GEO_HD static Bounds combine(const Bounds& a, const Bounds& b) {
        using geo::greater, geo::lesser;
        return {
            {lesser(a.low.x, b.low.x), lesser(a.low.y, b.low.y), lesser(a.low.z, b.low.z)},
            {greater(a.high.x, b.high.x), greater(a.high.y, b.high.y), greater(a.high.z, b.high.z)},
            lesser(a.first_bad, b.first_bad)};
    }
};

// World = (centre + grid) x cell, with no rounding: the centre is a whole number of cells.
struct Frame {
    Vertex centre;
    double cell;
    double unit; // cells in one unit of concavity, which is half the longest side
    Box box;

    static Frame around(const Bounds& box) {
        const Vertex low = box.low, high = box.high;
        const double side = std::max({high.x - low.x, high.y - low.y, high.z - low.z});
        const double reach = std::max({-low.x, -low.y, -low.z, high.x, high.y, high.z});
        if (!(side >= 1e-100 && reach <= 1e100)) {
            throw geo::Error(geo::join("the mesh is ", side, " across and reaches ", reach,
                                       "; both must be from 1e-100 to 1e100"));
        }
        const double cell =
            std::ldexp(1.0, std::max(std::ilogb(side) + 1 - grid_bits, std::ilogb(reach) - 51));
        if (side / cell < 1 << least_grid_bits) {
            throw geo::Error(geo::join("the mesh is ", side, " across and ", reach,
                                       " from the origin, too far for doubles to hold its cuts"));
        }
        const auto middle = [&](double a, double b) { return std::rint((a + b) / 2 / cell); };
        Frame frame{{middle(low.x, high.x), middle(low.y, high.y), middle(low.z, high.z)},
                    cell,
                    side / cell / 2,
                    {}};
        frame.box = {frame.snap(low), frame.snap(high)};
        return frame;
    }
    // A vertex that no triangle uses may be anywhere, and goes to the centre.
    GEO_HD int32_t snap(double world, double middle) const {
        const double cells = rint(world / cell) - middle;
        return fabs(cells) <= double(1 << grid_bits) ? int32_t(cells) : 0;
    }
    GEO_HD Point snap(Vertex v) const {
        return {snap(v.x, centre.x), snap(v.y, centre.y), snap(v.z, centre.z), 0};
    }
    GEO_HD Vertex world(Point p) const {
        return {(centre.x + p.x) * cell, (centre.y + p.y) * cell, (centre.z + p.z) * cell};
    }
};

inline double threshold_for(const Frame& frame, const Options& options) {
    const double half_side = frame.unit * frame.cell;
    if (options.tolerance == 0) return options.threshold;
    if (options.tolerance / half_side >= least_threshold)
        return std::min(options.tolerance / half_side, greatest_threshold);
    throw geo::Error(geo::join("the tolerance is ", options.tolerance,
                               "; for a mesh of this size it must be at least ",
                               least_threshold * half_side));
}

inline uint32_t most_vertices_for(const Options& options) {
    return options.primitives ? max_primitive_vertices : default_max_vertices;
}

inline Tolerances tolerances_for(const Frame& frame, double threshold, const Options& options) {
    const auto scaled = [&](double length) { return int64_t(length * frame.unit); };
    Tolerances t{};
    t.threshold = scaled(threshold);
    t.on_plane = scaled(0x1p-15);
    t.trial_hull = scaled(std::min(threshold, 0.05) / 32);
    t.contact = scaled(0.01);
    t.sample_reach = scaled(std::clamp(threshold / 16, 0.002, 0.008));
    t.thickening = scaled(std::clamp(threshold / 64, 0x1p-16, 0.001));
    // MuJoCo refuses a hull of less than 10^-14 in the mesh's own units.
    t.least_half_side = int64_t(std::clamp(1.2e-5 / frame.cell, double(t.thickening) / 2,
                                           std::min(0.0024, threshold / 4) * frame.unit));
    t.quantum = int64_t(1) << (std::ilogb(frame.unit) - 21);
    t.has_own_limits = options.max_vertices > 0 || options.max_slenderness > 0 ||
                       options.only_boxes || options.extrusion > 0;
    t.most_vertices = t.has_own_limits ? max_hull_vertices : most_vertices_for(options);
    t.has_filler = options.min_radius > 0;
    return t;
}

struct SnapVertices {
    Span<const Vertex> vertices;
    Frame frame;
    Span<Point> points;

    GEO_HD void operator()(uint32_t v) const { points[v] = frame.snap(vertices[v]); }
};

// Two stable sorts, by z and then by x and y, bring equal points together.
struct KeyPoints {
    Span<const Point> points;
    Span<const uint32_t> order;
    bool by_z;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const Point p = points[order[i]];
        keys[i] = by_z ? uint32_t(p.z) : geo::pack(p.x, p.y);
    }
};

struct WeldPoints {
    Span<const Point> points;
    Span<const uint32_t> order;
    Span<uint32_t> first_equal;

    GEO_HD void operator()(uint32_t i) const {
        const auto differs = [&](uint32_t j) {
            const Vec3i s = points[order[i]] - points[order[j]];
            return (s.x | s.y | s.z) != 0;
        };
        first_equal[order[i]] =
            order[i > 0 && !differs(i - 1) ? geo::partition_point(i, differs) : i];
    }
};

// Triangles over welded points. Half-edge 3t + k runs from corner k of triangle t to the next.
struct HalfEdges {
    Span<const Point> points;
    Span<const Triangle> triangles;

    GEO_HD uint32_t vertex(uint32_t h, uint32_t ahead = 0) const {
        const Triangle t = triangles[h / 3];
        const uint32_t k = (h + ahead) % 3;
        return k == 0 ? t.a : (k == 1 ? t.b : t.c);
    }
    GEO_HD Point point(uint32_t h, uint32_t ahead = 0) const { return points[vertex(h, ahead)]; }
    GEO_HD GridTriangle corners(uint32_t t) const {
        return {point(3 * t), point(3 * t, 1), point(3 * t, 2)};
    }
    GEO_HD Vec3l normal(uint32_t h) const { return normal_of(point(h), point(h, 1), point(h, 2)); }
    GEO_HD bool rises(uint32_t h) const { return vertex(h) < vertex(h, 1); }
    GEO_HD uint64_t key(uint32_t h) const { return geo::pack_unordered(vertex(h), vertex(h, 1)); }
};

struct WeldTriangles {
    Span<const uint32_t> first_equal;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t t) const {
        triangles[t] = {first_equal[triangles[t].a], first_equal[triangles[t].b],
                        first_equal[triangles[t].c]};
    }
};

struct HasThreeCorners {
    Span<const Triangle> triangles;

    GEO_HD bool operator()(uint32_t t) const {
        const auto [a, b, c] = triangles[t];
        return a != b && b != c && c != a;
    }
};

struct KeyEdges {
    HalfEdges edges;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t h) const { keys[h] = edges.key(h); }
};

// One thread per sorted half-edge; the first on each edge does the work.
struct PairEdges {
    Span<const uint64_t> keys;
    Span<const uint32_t> order;
    Span<uint32_t> twin; // none, unless the edge has exactly two faces

    GEO_HD void operator()(uint32_t i) const {
        const auto is_same = [&](uint32_t j) { return j < keys.size && keys[j] == keys[i]; };
        if (is_same(i - 1) || !is_same(i + 1) || is_same(i + 2)) return;
        twin[order[i]] = order[i + 1];
        twin[order[i + 1]] = order[i];
    }
};

struct Adjacency {
    Buffer<uint64_t> keys; // of all half-edges, sorted
    Buffer<uint32_t> order, twin;
};

template <class Backend>
Adjacency pair_edges(Backend& backend, const HalfEdges& edges) {
    const uint32_t count = 3 * edges.triangles.size;
    Adjacency adjacency{{backend, count}, geo::indices(backend, count), {backend, count, 0xff}};
    backend.for_each(count, KeyEdges{edges, adjacency.keys});
    backend.sort_by_key(adjacency.keys, adjacency.order,
                        33 + geo::highest_bit(edges.points.size | 1));
    backend.for_each(count, PairEdges{adjacency.keys, adjacency.order, adjacency.twin});
    return adjacency;
}

// Whether a half-edge has no twin that runs the other way.
struct IsOnRim {
    HalfEdges edges;
    Span<const uint32_t> twin;

    GEO_HD bool operator()(uint32_t h) const {
        return twin[h] == none || edges.rises(h) == edges.rises(twin[h]);
    }
};

// A triangle that is written once each way has no solid side. One of the two is kept, on copies of
// its vertices, so that it joins only others of its kind.
enum class Side : uint32_t { only, front, back };

// One thread per sorted half-edge. The edge opposite a triangle's last vertex speaks for it.
struct FindTwoSided {
    static constexpr uint32_t most_faces = 16; // on one edge, that are compared
    HalfEdges edges;
    Span<const uint64_t> keys;
    Span<const uint32_t> order;
    Span<Side> sides;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t h = order[i], apex = edges.vertex(h, 2);
        if (apex < geo::low_half(keys[i])) return;
        uint32_t first = i, alike_before = 0, opposite = 0;
        while (first > 0 && keys[first - 1] == keys[i] && i - first < most_faces) --first;
        for (uint32_t j = first; j < keys.size && keys[j] == keys[i]; ++j) {
            if (j - first == most_faces) return;
            if (edges.vertex(order[j], 2) != apex) continue;
            edges.rises(order[j]) != edges.rises(h) ? ++opposite : alike_before += uint32_t(j < i);
        }
        if (alike_before < opposite) sides[h / 3] = edges.rises(h) ? Side::front : Side::back;
    }
};

struct KeepOneSide {
    Span<const Triangle> triangles;
    Span<const Side> sides;
    uint32_t first_copy; // of a vertex

    GEO_HD void operator()(uint32_t t, geo::Emitter<Triangle>& emit) const {
        const uint32_t shift = sides[t] == Side::front ? first_copy : 0;
        if (sides[t] != Side::back)
            emit({triangles[t].a + shift, triangles[t].b + shift, triangles[t].c + shift});
    }
};

struct IsTwoSided {
    Span<const Side> sides;

    GEO_HD bool operator()(uint32_t t) const { return sides[t] != Side::only; }
};

// One thread per half-edge. Element 2t is triangle t as it is, and 2t + 1 is it turned over; the
// sets are the ways of turning a shell so that neighbours agree: its orientable double cover.
struct UniteWindings {
    HalfEdges edges;
    Span<const uint32_t> twin;
    geo::DisjointSets windings;

    GEO_HD void operator()(uint32_t h) const {
        if (twin[h] <= h || twin[h] == none) return;
        const auto disagree = uint32_t(edges.rises(h) == edges.rises(twin[h]));
        for (uint32_t k = 0; k < 2; ++k)
            windings.unite(h / 3 * 2 + k, twin[h] / 3 * 2 + (k ^ disagree));
    }
};

struct Disagrees {
    HalfEdges edges;
    Span<const uint32_t> twin;

    GEO_HD bool operator()(uint32_t h) const {
        return twin[h] != none && edges.rises(h) == edges.rises(twin[h]);
    }
};

// A patch goes by its first triangle. Its votes are those for turning that one, less those against.
struct VoteOnWinding {
    geo::DisjointSets windings;
    Span<uint32_t> votes;

    GEO_HD void operator()(uint32_t t) const {
        const uint32_t set = windings.find(2 * t);
        geo::atomic_add(votes[set / 2], set % 2 == 1 ? 1U : -1U);
    }
};

// Each triangle comes to agree with most of its patch.
struct TurnTriangles {
    geo::DisjointSets windings;
    Span<const uint32_t> votes;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t t) const {
        const uint32_t set = windings.find(2 * t);
        if ((set % 2 == 1) != (int32_t(votes[set / 2]) > 0))
            geo::swap_values(triangles[t].a, triangles[t].b);
    }
};

struct StartsPatch {
    geo::DisjointSets windings;

    GEO_HD bool operator()(uint32_t t) const { return windings.find(2 * t) / 2 == t; }
};

struct NumberPatches {
    geo::DisjointSets windings;
    Span<const uint32_t> firsts;
    Span<uint32_t> patch_of;

    GEO_HD void operator()(uint32_t t) const {
        const uint32_t first = windings.find(2 * t) / 2;
        patch_of[t] =
            geo::partition_point(firsts.size, [&](uint32_t p) { return firsts[p] < first; });
    }
};

struct MarkUsed {
    HalfEdges edges;
    Span<uint32_t> is_used;

    GEO_HD void operator()(uint32_t h) const { geo::store(is_used[edges.vertex(h)], 1U); }
};

// Whether a triangle that has collapsed to an edge or a point is on no proper one.
struct IsStray {
    HalfEdges edges;
    Span<const uint64_t> proper_keys;
    Span<const uint32_t> is_used;

    GEO_HD bool operator()(uint32_t t) const {
        if (HasThreeCorners{edges.triangles}(t)) return false;
        const uint32_t h = edges.vertex(3 * t) != edges.vertex(3 * t, 1) ? 3 * t : 3 * t + 1;
        if (edges.vertex(h) == edges.vertex(h, 1)) return is_used[edges.vertex(h)] == 0;
        const uint32_t at = lower_bound(proper_keys, edges.key(h));
        return at == proper_keys.size || proper_keys[at] != edges.key(h);
    }
};

template <class Backend>
Frame frame_of(Backend& backend, const Buffer<Vertex>& vertices,
               const Buffer<Triangle>& triangles) {
    const Bounds empty{{DBL_MAX, DBL_MAX, DBL_MAX}, {-DBL_MAX, -DBL_MAX, -DBL_MAX}, none};
    const Bounds bounds =
        backend.reduce(triangles.size(), MeasureTriangles{vertices, triangles}, empty);
    const uint32_t t = bounds.first_bad;
    if (t == none) return Frame::around(bounds);
    const Triangle bad = geo::read(backend, triangles.data() + t);
    const uint32_t last = std::max({bad.a, bad.b, bad.c});
    if (last < vertices.size())
        throw geo::Error(geo::join("triangle ", t, " has a corner that is not finite"), t);
    throw geo::Error(
        geo::join("triangle ", t, " names vertex ", last, "; there are ", vertices.size()), t);
}

template <class Backend>
void weld(Backend& backend, const Buffer<Point>& points, Buffer<Triangle>& triangles) {
    Buffer<uint32_t> order = geo::indices(backend, points.size()),
                     first_equal(backend, points.size());
    Buffer<uint64_t> keys(backend, points.size());
    for (const bool by_z : {true, false}) {
        backend.for_each(points.size(), KeyPoints{points, order, by_z, keys});
        backend.sort_by_key(keys, order, by_z ? 32 : 64);
    }
    backend.for_each(points.size(), WeldPoints{points, order, first_equal});
    backend.for_each(triangles.size(), WeldTriangles{first_equal, triangles});
}

// The welded mesh. Triangles that have collapsed to an edge or a point are left out, unless they
// are on no proper one: those strays must still be covered.
struct Soup {
    uint32_t input_vertices; // those from here on are copies, for the two-sided triangles
    Buffer<Point> points;
    Buffer<Triangle> triangles, strays;
    Buffer<uint32_t> twin, patch_of, first_of_patch;

    HalfEdges edges() const { return {points, triangles}; }
};

// Returns whether there were any.
template <class Backend>
bool part_two_sided(Backend& backend, Soup& soup, const Adjacency& adjacency) {
    const uint32_t count = soup.triangles.size();
    Buffer<Side> sides(backend, count, 0);
    backend.for_each(3 * count, FindTwoSided{soup.edges(), adjacency.keys, adjacency.order, sides});
    if (geo::find_first(backend, count, IsTwoSided{sides}) == none) return false;
    soup.triangles = geo::collect<Triangle>(
        backend, count, KeepOneSide{soup.triangles, sides, soup.input_vertices});
    soup.points =
        geo::pick(backend, soup.points, geo::indices(backend, soup.input_vertices), soup.points);
    return true;
}

template <class Backend>
void find_patches(Backend& backend, Soup& soup) {
    const uint32_t count = soup.triangles.size();
    Buffer<uint32_t> windings = geo::indices(backend, 2 * size_t(count));
    backend.for_each(3 * count, UniteWindings{soup.edges(), soup.twin, {windings}});
    if (geo::find_first(backend, 3 * count, Disagrees{soup.edges(), soup.twin}) != none) {
        Buffer<uint32_t> votes(backend, count, 0);
        backend.for_each(count, VoteOnWinding{{windings}, votes});
        backend.for_each(count, TurnTriangles{{windings}, votes, soup.triangles});
        soup.twin = pair_edges(backend, soup.edges()).twin;
    }
    soup.first_of_patch = geo::select(backend, count, StartsPatch{{windings}});
    soup.patch_of = {backend, count};
    backend.for_each(count, NumberPatches{{windings}, soup.first_of_patch, soup.patch_of});
}

template <class Backend>
Soup make_soup(Backend& backend, const Frame& frame, const Buffer<Vertex>& vertices,
               Buffer<Triangle> input) {
    Soup soup{vertices.size(), {backend, vertices.size()}, {}, {}, {}, {}, {}};
    backend.for_each(vertices.size(), SnapVertices{vertices, frame, soup.points});
    weld(backend, soup.points, input);
    soup.triangles =
        geo::pick(backend, input, geo::select(backend, input.size(), HasThreeCorners{input}));
    Adjacency adjacency = pair_edges(backend, soup.edges());
    if (soup.triangles.size() < input.size()) {
        Buffer<uint32_t> is_used(backend, vertices.size(), 0);
        backend.for_each(3 * soup.triangles.size(), MarkUsed{soup.edges(), is_used});
        const IsStray is_stray{{soup.points, input}, adjacency.keys, is_used};
        soup.strays = geo::pick(backend, input, geo::select(backend, input.size(), is_stray));
    }
    if (part_two_sided(backend, soup, adjacency)) adjacency = pair_edges(backend, soup.edges());
    soup.twin = std::move(adjacency.twin);
    adjacency = {};
    find_patches(backend, soup);
    return soup;
}

// One thread per triangle.
struct KeyByMiddle {
    Span<const GridTriangle> triangles;
    Box box;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t t) const { keys[t] = morton_key(triangles[t], box, 16); }
};

// The nodes of one row, from the root down. Each has `width` places in `order`.
struct NodeRow {
    Span<const GridTriangle> triangles;
    Span<const uint32_t> order;
    uint32_t width;

    GEO_HD Point middle(uint32_t place) const {
        const Box box = triangles[order[place]].box();
        return midpoint(box.low, box.high);
    }
};

// One thread per node. It is to be split across its longest side, as some of its triangles show it.
struct ChooseAxes {
    NodeRow row;
    Span<uint8_t> axes;

    GEO_HD void operator()(uint32_t k) const {
        const uint32_t first = k * row.width,
                       count = geo::lesser(row.width, row.order.size - first);
        Box box = Box::empty();
        for (uint32_t j = 0; j < count; j += count / 24 + 1) box = box.with(row.middle(first + j));
        axes[k] = uint8_t(longest_axis(box.high - box.low));
    }
};

// One thread per place.
struct KeyAlongAxes {
    static constexpr int bits = 20; // of a coordinate
    NodeRow row;
    Span<const uint8_t> axes;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const int32_t along = row.middle(i)[axes[i / row.width]] + (1 << grid_bits);
        keys[i] = uint64_t(i / row.width) << bits | along >> (grid_bits + 1 - bits);
    }
};

template <class Backend>
void split_at_medians(Backend& backend, Span<const GridTriangle> triangles,
                      Buffer<uint32_t>& order) {
    Buffer<uint64_t> keys(backend, order.size());
    for (uint32_t width = 2U << geo::highest_bit(order.size() - 1); width > 2 * Bvh::leaf_size;
         width /= 2) {
        const NodeRow row{triangles, order, width};
        Buffer<uint8_t> axes(backend, (order.size() - 1) / width + 1);
        backend.for_each(axes.size(), ChooseAxes{row, axes});
        backend.for_each(keys.size(), KeyAlongAxes{row, axes, keys});
        backend.sort_by_key(keys, order, KeyAlongAxes::bits + geo::highest_bit(axes.size()) + 1);
    }
}

// One thread per node of one row, from the leaves up.
struct FitNodes {
    Bvh bvh;
    uint32_t first_node;
    bool finds_bundles;

    GEO_HD void operator()(uint32_t k) const {
        bvh.fit_box(first_node + k);
        if (finds_bundles) bvh.fit_spread(first_node + k);
    }
};

// A BVH that all threads build together, outside the heap.
struct LargeBvh {
    Buffer<GridTriangle> triangles;
    Buffer<Box> boxes;
    uint32_t body_mask = 0;

    LargeBvh() = default;
    template <class Backend>
    LargeBvh(Backend& backend, const Buffer<GridTriangle>& unsorted, bool is_of_solid)
        : boxes(backend, Bvh::node_count(std::max(unsorted.size(), 1U))) {
        const int32_t reach = 1 << (grid_bits - 1);
        const Box whole{{-reach, -reach, -reach, 0}, {reach - 1, reach - 1, reach - 1, 0}};
        Buffer<uint64_t> keys(backend, unsorted.size());
        Buffer<uint32_t> order = geo::indices(backend, unsorted.size());
        backend.for_each(keys.size(), KeyByMiddle{unsorted, whole, keys});
        backend.sort_by_key(keys, order, 48);
        if (is_of_solid && order.size() > 1) split_at_medians(backend, unsorted, order);
        triangles = geo::pick(backend, unsorted, order);
        for (uint32_t row = boxes.size() / 2; row > 0; row /= 2)
            backend.for_each(row, FitNodes{view(), row, is_of_solid});
    }
    Bvh view() { return {triangles, boxes, body_mask}; }
};

// One thread per triangle. Its first corner's tag becomes the tag of its group.
struct TagTriangles {
    HalfEdges edges;
    Span<const uint32_t> group_of, tags;

    GEO_HD void operator()(uint32_t t, geo::Emitter<GridTriangle>& emit) const {
        GridTriangle corners = edges.corners(t);
        corners.a.tag = tags[group_of[t]];
        if (corners.a.tag != none) emit(corners);
    }
};

// Those whose group's tag is not none.
template <class Backend>
Buffer<GridTriangle> tagged_triangles(Backend& backend, const HalfEdges& edges,
                                      Span<const uint32_t> group_of, Span<const uint32_t> tags) {
    const TagTriangles step{edges, group_of, tags};
    return geo::collect<GridTriangle>(backend, edges.triangles.size, step);
}

template <class T, class Backend>
Buffer<T> joined(Backend& backend, const Buffer<T>& first, const Buffer<T>& second) {
    return geo::pick(backend, second, geo::indices(backend, second.size()), first);
}

// ---- Openings ----------------------------------------------------------------------------------
//
// The paper takes closed meshes only; this stage and the next two are ours.
//
// The edges of patches that no other face answers form loops, the rims. Patches that share a rim,
// or face each other across a crack, are one shell. Each rim is then capped or left open, by the
// first of these rules that applies. Its radius is twice its area over its length.
//
//   1. It is narrower than the threshold, or is one missing triangle: cap.
//   2. Other faces plug or cover it, as a barrel's lid does: cap.
//   3. It is the missing underside of a prop: cap.
//   4. It is flat, or is smooth between a few right angles. It was modelled: leave it open.
//   5. It is ragged, as the holes in a scan are: cap, unless it is a large part of its shell.
//
// A shell with all its rims capped bounds a solid, and any other is a skin. Rims are few and their
// logic is sequential, so most of this stage runs on the host.

// Sums that start as zeros. Coordinates are kept as distances from the two ends of the grid.
struct PatchSums {
    static constexpr int32_t far = 1 << (grid_bits + 1);
    uint64_t volume_high, volume_low; // the two halves of an exact sum, added apart
    uint64_t area;                    // doubled, in units of 2^16 square cells
    uint32_t below[3], above[3];

    Box box() const {
        const auto at = [](const uint32_t* d, int32_t sign) {
            return Point{sign * (int32_t(d[0]) - far), sign * (int32_t(d[1]) - far),
                         sign * (int32_t(d[2]) - far), 0};
        };
        return {at(below, -1), at(above, 1)};
    }
};

// One thread per run of triangles. It keeps its sums to itself until it comes to another patch.
struct SumPatches {
    static constexpr uint32_t run = 32;
    HalfEdges edges;
    Span<const uint32_t> patch_of;
    Span<PatchSums> sums;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t end = geo::lesser((i + 1) * run, patch_of.size);
        for (uint32_t t = i * run; t < end;) {
            const uint32_t patch = patch_of[t];
            int128 volume = 0;
            uint64_t area = 0;
            Box box = Box::empty();
            for (; t < end && patch_of[t] == patch; ++t) {
                const GridTriangle c = edges.corners(t);
                volume += cone_volume({}, c.a, c.b, c.c);
                area += uint64_t(length(c.normal()) * 0x1p-16);
                box = box.with(c.box());
            }
            PatchSums& sum = sums[patch];
            geo::atomic_add(sum.volume_high, uint64_t(volume >> volume_shift));
            geo::atomic_add(sum.volume_low, uint64_t(uint32_t(volume)));
            geo::atomic_add(sum.area, area);
            for (uint32_t axis = 0; axis < 3; ++axis) {
                geo::atomic_max(sum.below[axis], uint32_t(PatchSums::far - box.low[axis]));
                geo::atomic_max(sum.above[axis], uint32_t(PatchSums::far + box.high[axis]));
            }
        }
    }
};

// It runs against its face's half-edge, as a cap's must. The tags of its ends are their vertices.
struct RimEdge {
    Point from, to, apex; // the apex is the face's third corner
    uint32_t patch, triangle;
    uint64_t unused = 0; // leaves no padding
};

// One thread per half-edge.
struct ListRimEdges {
    IsOnRim is_on_rim;
    Span<const uint32_t> patch_of;

    GEO_HD void operator()(uint32_t h, geo::Emitter<RimEdge>& emit) const {
        if (!is_on_rim(h)) return;
        const HalfEdges& edges = is_on_rim.edges;
        RimEdge edge{edges.point(h, 1), edges.point(h), edges.point(h, 2), patch_of[h / 3], h / 3};
        edge.from.tag = edges.vertex(h, 1), edge.to.tag = edges.vertex(h);
        emit(edge);
    }
};

inline Vertex as_doubles(Vec3l v) { return {double(v.x), double(v.y), double(v.z)}; }
inline Vertex as_doubles(Point p) { return {double(p.x), double(p.y), double(p.z)}; }
inline Vec3i direction_between(Point a, Point b) { return direction_of(widened(b - a)); }

// Triangulates a loop in space by always clipping the ear with the shortest diagonal, which sews a
// crack shut from side to side.
inline std::vector<GridTriangle> sew(const std::vector<Point>& loop) {
    const auto size = uint32_t(loop.size());
    std::vector<uint32_t> before(size), after(size);
    for (uint32_t i = 0; i < size; ++i) after[i] = (i + 1) % size, before[(i + 1) % size] = i;
    const auto ear = [&](uint32_t i) {
        const Vec3i diagonal = loop[after[i]] - loop[before[i]];
        return std::pair(dot(diagonal, diagonal), i);
    };
    std::set<std::pair<int64_t, uint32_t>> ears;
    for (uint32_t i = 0; i < size; ++i) ears.insert(ear(i));
    std::vector<GridTriangle> triangles;
    while (ears.size() >= 3) {
        const uint32_t i = ears.begin()->second, a = before[i], c = after[i];
        triangles.push_back({loop[a], loop[i], loop[c]});
        for (const uint32_t changed : {a, i, c}) ears.erase(ear(changed));
        after[a] = c, before[c] = a;
        ears.insert({ear(a), ear(c)});
    }
    return triangles;
}

struct Rim {
    std::vector<RimEdge> edges;
    std::vector<Point> points;             // the edges' ends, and the steps across cracks
    std::vector<GridTriangle> cap{};       // sewn
    Vec3i normal{};                        // of the cap
    double area = 0, radius = 0, warp = 0; // the warp is its thickness over its radius
    bool is_capped = false;
    std::vector<Plane> cap_planes{}; // if the cap is to lie in these, and not be the sewn one

    void measure() {
        using namespace geo::vectors;
        cap = sew(points);
        Vertex sum{};
        double perimeter = 0;
        for (const GridTriangle& t : cap)
            sum = sum + as_doubles(t.normal()), area += length(t.normal()) / 2;
        for (const RimEdge& edge : edges) perimeter += length(edge.to - edge.from);
        const Vertex n = sum * (0x1p40 / (norm(sum) + 1));
        normal = direction_of({int64_t(n.x), int64_t(n.y), int64_t(n.z)});
        double bottom = HUGE_VAL, top = -HUGE_VAL;
        for (const Point p : points) {
            const double height = double(dot(normal, p - points[0])) * 0x1p-30;
            bottom = std::min(bottom, height), top = std::max(top, height);
        }
        if (norm(sum) > area / 4 && top - bottom < area / perimeter / 10)
            area = norm(sum) / 2; // in a plane, sewn triangles may overlap
        radius = 2 * area / perimeter;
        warp = norm(sum) > 0 ? (top - bottom) / (radius + 1) : HUGE_VAL;
    }
    bool is_flat() const { return warp < 0.01; }
    // Rule 4.
    bool looks_modelled() const {
        size_t right_angles = 0, odd_turns = 0;
        for (size_t k = 0; k < edges.size(); ++k) {
            const RimEdge &a = edges[k], &b = edges[(k + 1) % edges.size()];
            const double turn =
                cosine(direction_between(a.from, a.to), direction_between(b.from, b.to));
            std::abs(turn) < 0.1 ? ++right_angles : odd_turns += size_t(turn < 0.9);
        }
        return is_flat() || (right_angles <= 12 && 8 * odd_turns <= edges.size());
    }
};

// Turns the rim edges into loops, and joins the patches of each loop into one shell.
class RimTracer {
public:
    // Ends of different shells that are within `crack` may be joined.
    RimTracer(std::vector<RimEdge> edges, geo::DisjointSets shells, int64_t crack)
        : edges_(std::move(edges)), shells_(shells) {
        cancel_opposites(true);
        cancel_opposites(false);
        gather_ends(std::max<int64_t>(crack, 1));
    }

    std::vector<Rim> trace() {
        const std::vector<uint32_t> next = link_edges();
        std::vector<Rim> rims;
        std::vector<bool> is_taken(edges_.size());
        for (uint32_t start = 0; start < edges_.size(); ++start) {
            Rim rim;
            for (uint32_t e = start; !is_taken[e]; e = next[e]) {
                is_taken[e] = true;
                rim.edges.push_back(edges_[e]);
                rim.points.push_back(edges_[e].from);
                shells_.unite(edges_[e].patch, edges_[start].patch);
                // All steps between the ends of one junction go through its first, and so cancel.
                if (edges_[e].to.tag != edges_[next[e]].from.tag)
                    rim.points.insert(rim.points.end(),
                                      {edges_[e].to, ends_[junction_of(edges_[e].to)]});
            }
            if (rim.edges.empty()) continue;
            rim.measure();
            rims.push_back(std::move(rim));
        }
        return rims;
    }

private:
    // An edge and its reverse cancel, as where more than two faces meet. That is tried within each
    // patch first, so that a body which is closed stays by itself.
    void cancel_opposites(bool within_patch) {
        const auto key = [&](const RimEdge& e) {
            return std::pair(geo::pack_unordered(e.from.tag, e.to.tag), within_patch ? e.patch : 0);
        };
        std::stable_sort(edges_.begin(), edges_.end(),
                         [&](auto& a, auto& b) { return key(a) < key(b); });
        std::vector<RimEdge> kept;
        for (const RimEdge& edge : edges_) {
            if (!kept.empty() && key(kept.back()) == key(edge) &&
                kept.back().from.tag == edge.to.tag) {
                shells_.unite(kept.back().patch, edge.patch);
                kept.pop_back();
            } else {
                kept.push_back(edge);
            }
        }
        edges_ = std::move(kept);
    }

    // Each end forms a junction with the nearest end of another shell, found in a grid of buckets.
    void gather_ends(int64_t crack) {
        std::map<std::array<int64_t, 3>, std::vector<uint32_t>> buckets;
        const auto bucket = [&](Point p, int64_t x, int64_t y, int64_t z) {
            const auto along = [&](int64_t at) { return (at + PatchSums::far) / (2 * crack); };
            return std::array{along(p.x + x), along(p.y + y), along(p.z + z)};
        };
        std::vector<uint32_t> shell_of;
        for (const RimEdge& edge : edges_) {
            if (!end_number_.insert({edge.from.tag, uint32_t(ends_.size())}).second) continue;
            buckets[bucket(edge.from, 0, 0, 0)].push_back(uint32_t(ends_.size()));
            ends_.push_back(edge.from);
            shell_of.push_back(shells_.find(edge.patch));
        }
        junctions_.resize(ends_.size());
        std::iota(junctions_.begin(), junctions_.end(), 0);
        if (std::all_of(shell_of.begin(), shell_of.end(),
                        [&](uint32_t s) { return s == shell_of[0]; }))
            return;
        for (uint32_t i = 0; i < ends_.size(); ++i) {
            std::pair<int64_t, uint32_t> nearest{crack * crack, i};
            for (int k = 0; k < 8; ++k) {
                const auto side = [&](int bit) { return (k >> bit & 1) != 0 ? crack : -crack; };
                const auto near = buckets.find(bucket(ends_[i], side(0), side(1), side(2)));
                for (size_t n = 0;
                     near != buckets.end() && n < std::min<size_t>(near->second.size(), 256); ++n) {
                    const uint32_t j = near->second[n];
                    if (shell_of[j] != shell_of[i])
                        nearest =
                            std::min(nearest, {dot(ends_[j] - ends_[i], ends_[j] - ends_[i]), j});
                }
            }
            junction_sets().unite(i, nearest.second);
        }
    }
    geo::DisjointSets junction_sets() { return {{junctions_.data(), uint32_t(junctions_.size())}}; }
    uint32_t junction_of(Point end) { return junction_sets().find(end_number_.at(end.tag)); }

    // The lower, the better b follows a. A U-turn leads back along the other side of a crack.
    double cost_of_turn(const RimEdge& a, const RimEdge& b) const {
        const double turn =
            cosine(direction_between(a.from, a.to), direction_between(b.from, b.to));
        const bool stays = a.to.tag == b.from.tag && shells_.find(a.patch) == shells_.find(b.patch);
        return turn + (turn < -0.9 ? 0 : (stays ? 2 : 4));
    }
    // As many edges leave a junction as reach it. They are paired off, the cheapest turn first.
    std::vector<uint32_t> link_edges() {
        constexpr size_t most_ways = 32; // at one junction, that are compared with each other
        std::vector<std::tuple<uint32_t, uint32_t, uint32_t, uint32_t>> reaching, leaving;
        for (uint32_t e = 0; e < edges_.size(); ++e) {
            const uint32_t shell = shells_.find(edges_[e].patch);
            reaching.emplace_back(junction_of(edges_[e].to), edges_[e].to.tag, shell, e);
            leaving.emplace_back(junction_of(edges_[e].from), edges_[e].from.tag, shell, e);
        }
        std::sort(reaching.begin(), reaching.end());
        std::sort(leaving.begin(), leaving.end());
        std::vector<uint32_t> next(edges_.size(), none), previous(edges_.size(), none);
        for (size_t first = 0, end = 0; first < edges_.size(); first = end) {
            while (end < edges_.size() && end - first < most_ways &&
                   std::get<0>(leaving[end]) == std::get<0>(leaving[first]))
                ++end;
            std::vector<std::tuple<double, uint32_t, uint32_t>> turns;
            for (size_t k = 0; k < (end - first) * (end - first); ++k) {
                const uint32_t a = std::get<3>(reaching[first + k / (end - first)]),
                               b = std::get<3>(leaving[first + k % (end - first)]);
                turns.emplace_back(cost_of_turn(edges_[a], edges_[b]), a, b);
            }
            std::sort(turns.begin(), turns.end());
            for (const auto& [cost, a, b] : turns) {
                if (next[a] == none && previous[b] == none) next[a] = b, previous[b] = a;
            }
        }
        return next;
    }

    std::vector<RimEdge> edges_;
    geo::DisjointSets shells_;
    std::vector<Point> ends_;
    std::map<uint32_t, uint32_t> end_number_; // by vertex
    std::vector<uint32_t> junctions_;         // by end: its parent in the sets
};

// A step from a point of a cap, out of its shell.
struct Probe {
    Point from, to;
};

// Whether the step meets a face, or starts inside a closed shell. A triangle's tag is 1
// if it is on such a shell.
struct IsPlugged {
    Bvh bvh;
    Span<const Probe> probes;

    GEO_HD bool operator()(uint32_t i) const {
        const Point p = probes[i].from, q = probes[i].to;
        int winding = 0;
        bvh.cast_ray(p, [&](const GridTriangle& t, int sign) { winding += sign * int(t.a.tag); });
        const Box reach = Box{p, p}.with(q);
        const auto meets = [&](const GridTriangle& t) {
            const int turns = geo::sign(cone_volume(p, q, t.a, t.b)) +
                              geo::sign(cone_volume(p, q, t.b, t.c)) +
                              geo::sign(cone_volume(p, q, t.c, t.a));
            return geo::magnitude(turns) >= 2 && geo::sign(cone_volume(p, t.a, t.b, t.c)) !=
                                                     geo::sign(cone_volume(q, t.a, t.b, t.c));
        };
        return winding != 0 ||
               bvh.any_of([&](uint32_t node) { return bvh.boxes[node].squared_gap(reach) == 0; },
                          meets);
    }
};

// The rims of one shell in one plane, which are capped together so that an island stays a hole.
struct FlatCap {
    Run edges;
    Vec3i normal;
};

// One block per flat cap. It has room for twice as many triangles as edges, which start as zeros.
struct MakeFlatCaps {
    Span<const FlatCap> caps;
    Span<const uint64_t> edges; // each cap's are sorted
    Span<const Point> points;
    Span<Triangle> triangles;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Run run = caps[i].edges;
        List<Face, Context> faces(ctx, 0, 2 * run.count);
        CapBuilder<Context>(ctx, {edges.data + run.first, run.count}, points, caps[i].normal)
            .clip_ears(faces, false);
        ctx.sync();
        ctx.for_each(ctx.failed ? 0 : faces.size, [&](uint32_t f) {
            triangles[2 * run.first + f] = {faces[f].v[0], faces[f].v[1], faces[f].v[2]};
        });
    }
};

// One or more patches. Only the first patch's record is in use.
struct ShellRecord {
    double volume = 0, area = 0; // with all its rims capped; the volume is negative if it faces in
    Box box = Box::empty();
    std::vector<uint32_t> rims{};
    bool has_rim_edges = false, is_two_sided = false, is_skin = false;
};

// What the stage has decided.
struct Openings {
    std::vector<uint32_t> shell_of; // by patch: the first patch of its shell
    std::vector<ShellRecord> shells;
    std::vector<Triangle> caps;
    std::vector<uint32_t> patch_of_cap;
    uint32_t closed = 0, kept = 0;
};

template <class Backend>
class OpeningJudge {
public:
    OpeningJudge(JobLauncher<Backend>& launcher, const Soup& soup, const Tolerances& tolerances,
                 const Options& options)
        : launcher_(launcher),
          backend_(launcher.backend),
          soup_(soup),
          tolerances_(tolerances),
          options_(options) {}

    Openings run() {
        find_shells();
        if (options_.reading == Reading::likeliest) {
            for (Rim& rim : rims_)
                rim.is_capped = rim.radius < double(tolerances_.threshold) || rim.edges.size() == 3;
            for (Rim& rim : rims_) judge_by_shape(rim);
            // A shell that has just been closed may plug another.
            for (int pass = 0; pass < 4 && cap_plugged();) ++pass;
        }
        for (Rim& rim : rims_) {
            if (options_.reading == Reading::solid) rim.is_capped = true, is_underside(rim);
            if (!rim.is_capped) shell_of(rim).is_skin = true;
        }
        for (ShellRecord& shell : out_.shells) make_caps(shell);
        make_flat_caps();
        return std::move(out_);
    }

private:
    ShellRecord& shell_of(const Rim& rim) { return out_.shells[out_.shell_of[rim.edges[0].patch]]; }

    void find_shells() {
        const uint32_t count = soup_.first_of_patch.size();
        const ListRimEdges list{{soup_.edges(), soup_.twin}, soup_.patch_of};
        const std::vector<RimEdge> edges = download(
            backend_, geo::count_scan_fill<RimEdge>(backend_, soup_.twin.size(), list)->items);
        out_.shell_of.resize(count);
        out_.shells.resize(count);
        std::iota(out_.shell_of.begin(), out_.shell_of.end(), 0);
        const geo::DisjointSets sets{{out_.shell_of.data(), count}};
        rims_ = RimTracer(edges, sets, tolerances_.threshold / 8).trace();
        if (options_.remesh == Remesh::never && rims_.size() + soup_.strays.size() > 0)
            throw geo::Error("the mesh is not closed, and the remesh is turned off",
                             rims_.empty() ? none : rims_[0].edges[0].triangle);
        for (uint32_t p = 0; p < count; ++p) out_.shell_of[p] = sets.find(p);
        for (const RimEdge& edge : edges)
            out_.shells[out_.shell_of[edge.patch]].has_rim_edges = true;
        measure_shells();
    }

    void measure_shells() {
        Buffer<PatchSums> sums(backend_, out_.shells.size(), 0);
        backend_.for_each(soup_.triangles.size() / SumPatches::run + 1,
                          SumPatches{soup_.edges(), soup_.patch_of, sums});
        const std::vector<Triangle> firsts =
            download(backend_, geo::pick(backend_, soup_.triangles, soup_.first_of_patch));
        uint32_t patch = 0;
        for (const PatchSums& sum : download(backend_, sums)) {
            ShellRecord& shell = out_.shells[out_.shell_of[patch]];
            shell.volume +=
                (double(int64_t(sum.volume_high)) * 0x1p32 + double(sum.volume_low)) / 6;
            shell.area += double(sum.area) * 0x1p15;
            shell.box = shell.box.with(sum.box());
            if (firsts[patch++].a >= soup_.input_vertices) shell.is_two_sided = true;
        }
        for (uint32_t r = 0; r < rims_.size(); ++r) {
            ShellRecord& shell = shell_of(rims_[r]);
            shell.rims.push_back(r);
            for (const GridTriangle& t : rims_[r].cap)
                shell.volume += double(cone_volume({}, t.a, t.b, t.c)) / 6;
        }
        for (ShellRecord& shell : out_.shells) {
            const bool is_flat = std::abs(shell.volume) < shell.area * double(tolerances_.on_plane);
            shell.is_two_sided =
                shell.is_two_sided && (is_flat || options_.reading != Reading::solid);
            shell.is_skin = options_.reading == Reading::shell || shell.is_two_sided ||
                            (shell.has_rim_edges && is_flat);
        }
    }

    // Rule 2: probes spread over the cap's area, of which most must be stopped. Returns whether it
    // has capped a rim.
    bool cap_plugged() {
        constexpr uint32_t probes_per_rim = 16;
        std::vector<Probe> probes;
        std::vector<Rim*> asked;
        for (Rim& rim : rims_) {
            if (rim.is_capped || shell_of(rim).is_skin) continue;
            asked.push_back(&rim);
            const Vec3i out = shell_of(rim).volume < 0 ? -rim.normal : rim.normal;
            const auto reach = int64_t(std::max(double(tolerances_.threshold), rim.radius / 4));
            for (const Point p : spread_over(rim.cap, probes_per_rim))
                probes.push_back({moved(p, out, -2 * tolerances_.on_plane), moved(p, out, reach)});
        }
        if (asked.empty()) return false;
        LargeBvh bvh = faces_and_caps();
        std::vector<uint32_t> hits(asked.size());
        for (const uint32_t i :
             download(backend_, geo::select(backend_, uint32_t(probes.size()),
                                            IsPlugged{bvh.view(), upload(backend_, probes)})))
            ++hits[i / probes_per_rim];
        for (size_t k = 0; k < asked.size(); ++k)
            asked[k]->is_capped = 4 * hits[k] >= 3 * probes_per_rim;
        return std::any_of(asked.begin(), asked.end(),
                           [](const Rim* rim) { return rim->is_capped; });
    }
    // All faces, and the caps of the shells that are closed so far. Those shells get the tag 1.
    LargeBvh faces_and_caps() {
        std::vector<uint32_t> is_closed;
        for (const ShellRecord& shell : out_.shells) {
            const auto is_capped = [&](uint32_t r) { return rims_[r].is_capped; };
            is_closed.push_back(uint32_t(
                !shell.is_skin && std::all_of(shell.rims.begin(), shell.rims.end(), is_capped)));
        }
        for (size_t p = 0; p < is_closed.size(); ++p) is_closed[p] = is_closed[out_.shell_of[p]];
        std::vector<GridTriangle> caps;
        for (const Rim& rim : rims_) {
            if (is_closed[rim.edges[0].patch] != 0)
                caps.insert(caps.end(), rim.cap.begin(), rim.cap.end());
        }
        for (GridTriangle& t : caps) t.a.tag = 1;
        const Buffer<GridTriangle> faces =
            tagged_triangles(backend_, soup_.edges(), soup_.patch_of, upload(backend_, is_closed));
        return {backend_, joined(backend_, faces, upload(backend_, caps)), true};
    }
    static std::vector<Point> spread_over(const std::vector<GridTriangle>& cap, uint32_t count) {
        std::vector<double> areas(cap.size());
        std::transform(cap.begin(), cap.end(), areas.begin(),
                       [](const GridTriangle& t) { return length(t.normal()); });
        std::partial_sum(areas.begin(), areas.end(), areas.begin());
        std::vector<Point> points;
        for (uint32_t k = 0; k < count; ++k) {
            const GridTriangle& t =
                cap[std::lower_bound(areas.begin(), areas.end(), areas.back() * (k + 0.5) / count) -
                    areas.begin()];
            points.push_back(random_point_in(t, k));
        }
        return points;
    }

    // Rules 3 to 5.
    void judge_by_shape(Rim& rim) {
        const bool faces_out = shell_of(rim).volume > 0;
        if (rim.radius >= double(tolerances_.threshold) && faces_out && is_underside(rim))
            rim.is_capped = true;
        if (!rim.is_capped)
            rim.is_capped = !rim.looks_modelled() && 4 * rim.area < shell_of(rim).area;
    }

    // Whether the rim lies in the lowest plane of its shell's box, and perhaps in one side too,
    // without being a hole in a face there. If so, those become the planes of its cap.
    bool is_underside(Rim& rim) {
        const Box box = shell_of(rim).box;
        const auto slack = int64_t(length(box.high - box.low) / 1000);
        const auto side = [&](uint32_t k) { return axis_plane(box, k % 3, k < 3 ? 0 : 1); };
        const auto is_in = [&](const Plane& plane, Point p) {
            return plane.holds(0, p, slack) == 0;
        };
        const auto fits = [&](const Plane& floor, const Plane& wall) {
            double in_floor = 0, whole = 0, in_a_face = 0;
            for (const RimEdge& e : rim.edges) {
                const Plane& own = is_in(floor, e.from) && is_in(floor, e.to) ? floor : wall;
                if (!is_in(own, e.from) || !is_in(own, e.to)) return false;
                whole += length(e.to - e.from);
                in_floor += &own == &floor ? length(e.to - e.from) : 0;
                in_a_face += is_in(own, e.apex) ? length(e.to - e.from) : 0;
            }
            return 4 * in_floor > whole && 8 * in_a_face < whole;
        };
        for (uint32_t k = 0; k < 12; ++k) {
            const uint32_t up = 1 + k / 6;
            if (options_.up != Up::unknown && uint32_t(options_.up) != up) continue;
            const Plane floor = side(up), wall = side(k % 6);
            if (k % 6 == up + 3 || !fits(floor, wall)) continue;
            rim.cap_planes = {floor, wall};
            return true;
        }
        return false;
    }

    void add_cap(const GridTriangle& t, uint32_t patch) {
        if (t.a.tag == t.b.tag || t.b.tag == t.c.tag || t.c.tag == t.a.tag) return;
        out_.caps.push_back({t.a.tag, t.b.tag, t.c.tag});
        out_.patch_of_cap.push_back(patch);
    }
    // A skin keeps only the caps of holes within one patch, which leaves out that of its outline.
    void make_caps(const ShellRecord& shell) {
        std::vector<Rim*> rims;
        for (const uint32_t r : shell.rims) rims.push_back(&rims_[r]);
        std::stable_sort(rims.begin(), rims.end(),
                         [](const Rim* a, const Rim* b) { return a->area > b->area; });
        const size_t first_flat = flats_.size();
        for (const Rim* rim : rims) {
            const uint32_t patch = rim->edges[0].patch;
            const bool is_in_one_patch =
                std::all_of(rim->edges.begin(), rim->edges.end(),
                            [&](const RimEdge& e) { return e.patch == patch; });
            const bool is_wide = rim->radius >= double(tolerances_.threshold);
            if (shell.is_skin &&
                !(rim->is_capped && !is_wide && is_in_one_patch && rim != rims[0])) {
                out_.kept += uint32_t(is_wide);
                continue;
            }
            out_.closed += uint32_t(rim->radius > double(tolerances_.on_plane));
            if (!shell.is_skin && add_to_flats(*rim, first_flat)) continue;
            for (const GridTriangle& t : rim->cap) add_cap(t, patch);
        }
    }

    struct Flat {
        Plane plane;
        int64_t slack;
        uint32_t patch;
        std::vector<uint64_t> edges{};
    };
    // A rim in two planes is cut in two where it passes from one to the other. Returns false for
    // one that is in no plane, or is narrow and in the plane of no wider one.
    bool add_to_flats(const Rim& rim, size_t first_flat) {
        const Box box = shell_of(rim).box;
        const bool is_underside = !rim.cap_planes.empty(),
                   is_wide = rim.radius >= double(tolerances_.threshold);
        if (!is_underside && !rim.is_flat()) return false;
        const auto slack =
            int64_t(is_underside ? length(box.high - box.low) / 1000 : rim.radius / 50) +
            tolerances_.on_plane;
        const auto flat_in = [&](const Plane& plane) {
            for (size_t k = first_flat; k < flats_.size(); ++k) {
                const Flat& flat = flats_[k];
                if (std::abs(cosine(flat.plane.normal, plane.normal)) > 0.999 &&
                    flat.plane.holds(0, plane.origin, flat.slack) == 0)
                    return k;
            }
            if (!is_wide) return SIZE_MAX;
            const bool faces_along = cosine(plane.normal, rim.normal) > 0;
            flats_.push_back({{plane.origin, faces_along ? plane.normal : -plane.normal},
                              slack,
                              rim.edges[0].patch});
            return flats_.size() - 1;
        };
        const Plane floor = is_underside ? rim.cap_planes[0] : Plane{rim.points[0], rim.normal};
        const size_t size = rim.points.size();
        const auto is_floor_edge = [&](size_t k) {
            return !is_underside || (floor.holds(0, rim.points[k % size], slack) |
                                     floor.holds(0, rim.points[(k + 1) % size], slack)) == 0;
        };
        const size_t own = flat_in(floor);
        if (own == SIZE_MAX) return false;
        size_t start = 0;
        while (start < size && is_floor_edge(start)) ++start;
        while (start < size * 2 && !is_floor_edge(start)) ++start;
        for (size_t k = start, left = 0; k < start + size; ++k) {
            const uint32_t from = rim.points[k % size].tag, to = rim.points[(k + 1) % size].tag;
            const size_t flat = is_floor_edge(k) ? own : flat_in(rim.cap_planes[1]);
            if (from != to) flats_[flat].edges.push_back(geo::pack(from, to));
            if (is_floor_edge(k)) left = to;
            if (is_floor_edge(k) || !is_floor_edge(k + 1) || left == to) continue;
            flats_[flat].edges.push_back(geo::pack(to, uint32_t(left)));
            flats_[own].edges.push_back(geo::pack(uint32_t(left), to));
        }
        return true;
    }

    void make_flat_caps() {
        if (flats_.empty()) return;
        std::vector<FlatCap> caps;
        std::vector<uint64_t> edges;
        for (Flat& flat : flats_) {
            std::sort(flat.edges.begin(), flat.edges.end());
            caps.push_back(
                {{uint32_t(edges.size()), uint32_t(flat.edges.size())}, flat.plane.normal});
            edges.insert(edges.end(), flat.edges.begin(), flat.edges.end());
        }
        Buffer<Triangle> made(backend_, 2 * edges.size(), 0);
        launcher_.run(
            uint32_t(caps.size()),
            MakeFlatCaps{upload(backend_, caps), upload(backend_, edges), soup_.points, made});
        const std::vector<Triangle> triangles = download(backend_, made);
        for (size_t k = 0; k < caps.size(); ++k) {
            for (uint32_t t = 0; t < 2 * caps[k].edges.count; ++t) {
                const Triangle v = triangles[2 * caps[k].edges.first + t];
                add_cap({{0, 0, 0, v.a}, {0, 0, 0, v.b}, {0, 0, 0, v.c}}, flats_[k].patch);
            }
        }
    }

    JobLauncher<Backend>& launcher_;
    Backend& backend_;
    const Soup& soup_;
    Tolerances tolerances_;
    const Options& options_;
    std::vector<Rim> rims_;
    std::vector<Flat> flats_;
    Openings out_;
};

// ---- Bodies ------------------------------------------------------------------------------------
//
// Before: patches, and the caps for them.
// After:  bodies on vertices of their own, which may overlap. The solid is their union: all
//         points with a winding number other than zero.
//
// A closed shell that no other contains is turned to face outward, with all that is in it. One that
// then faces inward is a cavity, and is part of the body around it. A skin is cut as the sheet
// that it is. For distances and mass it counts as a thin body, made of a copy of each patch a
// little behind it and a wall around the two.

// A closed shell, for the search of the one around it.
struct ShellSketch {
    Box box;
    int64_t volume;    // its magnitude; 0 for what is no closed shell
    uint32_t triangle; // one of its own
    int32_t facing;    // 1 if its faces look outward, and else -1
};

// For one thread. A triangle's tag is its shell.
GEO_HD bool is_in_shell(const Bvh& bvh, Point p, uint32_t shell) {
    int winding = 0;
    bvh.cast_ray(p,
                 [&](const GridTriangle& t, int sign) { winding += t.a.tag == shell ? sign : 0; });
    return winding != 0;
}

// One thread per shell. It finds the smallest shell around one of its points.
struct FindContainers {
    Bvh bvh;
    HalfEdges edges;
    Span<const ShellSketch> shells;
    Span<uint32_t> container;

    GEO_HD void operator()(uint32_t s) const {
        const ShellSketch own = shells[s];
        uint32_t best = none, tried = none;
        const auto consider = [&](uint32_t other) {
            if (other == tried || shells[other].volume <= own.volume ||
                !shells[other].box.holds(own.box) ||
                (best != none && shells[other].volume >= shells[best].volume))
                return;
            (is_in_shell(bvh, edges.corners(own.triangle).inner_point(), other) ? best : tried) =
                other;
        };
        if (own.volume > 0)
            bvh.cast_ray(edges.corners(own.triangle).inner_point(),
                         [&](const GridTriangle& t, int) { consider(t.a.tag); });
        container[s] = best;
    }
};

// One thread per triangle. A shell that sticks out of its container has none.
struct ConfirmContainers {
    Bvh bvh;
    Span<const ShellSketch> shells;
    int64_t step;
    Span<uint32_t> container;

    GEO_HD void operator()(uint32_t i) const {
        const GridTriangle t = bvh.triangles[i];
        const uint32_t around = geo::load(container[t.a.tag]);
        const Vec3i normal = direction_of(t.normal());
        if (around != none && length(t.normal()) > 0 &&
            !is_in_shell(bvh, moved(t.inner_point(), normal, -step * shells[t.a.tag].facing),
                         around))
            geo::store(container[t.a.tag], uint32_t(none));
    }
};

// What becomes of a patch.
struct Fate {
    uint32_t body;
    bool is_turned, is_skin, is_two_sided, is_stray;
};

// The fates of the patches, and then that of the strays. Bodies are numbered from 0.
inline std::vector<Fate> decide_fates(const Openings& openings,
                                      const std::vector<uint32_t>& container) {
    const std::vector<ShellRecord>& shells = openings.shells;
    std::vector<uint32_t> by_volume(shells.size());
    std::iota(by_volume.begin(), by_volume.end(), 0);
    std::stable_sort(by_volume.begin(), by_volume.end(), [&](uint32_t a, uint32_t b) {
        return std::abs(shells[a].volume) > std::abs(shells[b].volume);
    });
    std::vector<Fate> fates(shells.size());
    std::vector<bool> is_cavity(shells.size());
    for (const uint32_t s : by_volume) {
        const uint32_t around = container[s];
        const bool faces_in = shells[s].volume < 0;
        is_cavity[s] = around != none && !is_cavity[around] && faces_in != fates[around].is_turned;
        fates[s] = {is_cavity[s] ? around : s, !shells[s].is_skin && faces_in != is_cavity[s],
                    shells[s].is_skin, shells[s].is_two_sided, false};
    }
    std::map<uint32_t, uint32_t> numbers;
    std::vector<Fate> by_patch;
    for (uint32_t p = 0; p < shells.size(); ++p) {
        Fate fate = fates[openings.shell_of[p]];
        fate.body =
            numbers.insert({fate.is_skin ? p : fate.body, uint32_t(numbers.size())}).first->second;
        by_patch.push_back(fate);
    }
    by_patch.push_back({uint32_t(numbers.size()), false, false, false, true});
    return by_patch;
}

// One thread per triangle. It emits its body and itself, unless it is a two-sided wall between two
// parts of the solid.
struct KeyByBody {
    HalfEdges edges;
    Span<const uint32_t> patch_of;
    Span<const Fate> fates;
    Bvh closed; // may be empty
    int64_t step;

    GEO_HD void operator()(uint32_t t, geo::Emitter<uint64_t>& emit) const {
        const Fate fate = fates[patch_of[t]];
        const GridTriangle c = edges.corners(t);
        const auto is_in_solid = [&](int64_t distance) {
            return closed.encloses(moved(c.inner_point(), direction_of(c.normal()), distance));
        };
        const auto is_on_solid = [&](Point p) { return closed.approach(p, {1}, 0).squared < 1; };
        if (fate.is_two_sided && closed.triangles.size > 0 && is_on_solid(c.a) &&
            is_on_solid(c.b) && is_on_solid(c.c) && is_in_solid(step) && is_in_solid(-step))
            return;
        emit(geo::pack(fate.body, t));
    }
};

// One thread per triangle, sorted by body. A corner's key is its body and its vertex.
struct KeyBodyCorners {
    Span<const Triangle> triangles;
    Span<const uint32_t> patch_of;
    Span<const Fate> fates;
    Span<const uint64_t> sorted;
    Span<uint64_t> keys;
    Span<uint8_t> is_skin;

    GEO_HD void operator()(uint32_t i) const {
        const Fate fate = fates[patch_of[geo::low_half(sorted[i])]];
        const auto [a, b, c] = triangles[geo::low_half(sorted[i])];
        keys[3 * i] = geo::pack(fate.body, fate.is_turned ? b : a);
        keys[3 * i + 1] = geo::pack(fate.body, fate.is_turned ? a : b);
        keys[3 * i + 2] = geo::pack(fate.body, c);
        is_skin[i] = uint8_t(fate.is_skin);
    }
};

// One thread per triangle. It emits those of closed shells, in the input's vertex numbers.
struct ListSolid {
    Span<const uint64_t> corner_keys;
    Span<const uint8_t> is_skin;
    uint32_t input_vertices;

    GEO_HD void operator()(uint32_t t, geo::Emitter<Triangle>& emit) const {
        const auto vertex = [&](uint32_t k) {
            return geo::low_half(corner_keys[3 * t + k]) % input_vertices;
        };
        if (is_skin[t] == 0) emit({vertex(0), vertex(1), vertex(2)});
    }
};

// One thread per triangle. Each distinct key becomes `layers` points side by side.
struct RenumberCorners {
    Span<const uint64_t> corner_keys, distinct;
    uint32_t layers;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t t) const {
        const auto number = [&](uint32_t k) {
            return layers * lower_bound(distinct, corner_keys[3 * t + k]);
        };
        triangles[t] = {number(0), number(1), number(2)};
    }
};

// One thread per new point.
struct CopyPoints {
    Span<const Point> old_points;
    Span<const uint64_t> distinct;
    uint32_t layers;
    Span<Point> points;

    GEO_HD void operator()(uint32_t v) const {
        points[v] = old_points[geo::low_half(distinct[v / layers])];
    }
};

// The normal equations for a step d from a vertex with n . d = 1 for the normal n of each face
// there, so that flat faces stay flat. Sums are whole numbers, so their order does not matter.
struct Mitre {
    static constexpr int bits = 16;
    uint64_t squares[3], products[3], normals[3], count; // products are yz, zx, xy
};

// One thread per half-edge of a skin.
struct SumMitres {
    HalfEdges edges;
    Span<const uint8_t> is_skin;
    Span<Mitre> mitres; // by vertex / 2

    GEO_HD void operator()(uint32_t h) const {
        if (is_skin[h / 3] == 0) return;
        const Vec3i n = direction_of(edges.normal(h));
        Mitre& sum = mitres[edges.vertex(h) / 2];
        for (uint32_t k = 0; k < 3; ++k) {
            geo::atomic_add(sum.squares[k],
                            uint64_t(wide_product(n[k], n[k]) >> (2 * unit_bits - Mitre::bits)));
            geo::atomic_add(sum.products[k],
                            uint64_t(wide_product(n[(k + 1) % 3], n[(k + 2) % 3]) >>
                                     (2 * unit_bits - Mitre::bits)));
            geo::atomic_add(sum.normals[k], uint64_t(n[k] >> (unit_bits - Mitre::bits)));
        }
        geo::atomic_add(sum.count, uint64_t(1));
    }
};

// One thread per vertex. It solves its equations, slightly damped, by Cramer's rule, and moves its
// second point back by that step, but by no more than twice the thickness.
struct OffsetBacks {
    Span<const Mitre> mitres;
    int64_t thickness;
    Span<Point> points;

    GEO_HD void operator()(uint32_t v) const {
        const Mitre sum = mitres[v];
        if (sum.count == 0) return;
        const auto mean = [&](uint64_t total) {
            return int32_t(int64_t(total) / int64_t(sum.count));
        };
        const auto square = [&](uint32_t k) { return mean(sum.squares[k]) + 128; };
        const Vec3i x{square(0), mean(sum.products[2]), mean(sum.products[1])},
            y{x.y, square(1), mean(sum.products[0])}, z{x.z, y.z, square(2)},
            b{mean(sum.normals[0]), mean(sum.normals[1]), mean(sum.normals[2])};
        const Vec3l step{int64_t(dot(cross(y, z), b)), int64_t(dot(cross(z, x), b)),
                         int64_t(dot(cross(x, y), b))};
        const double stretch =
            geo::lesser(length(step) / double(int64_t(dot(cross(y, z), x))), 2.0);
        points[2 * v + 1] =
            moved(points[2 * v], direction_of(step), -int64_t(stretch * double(thickness)));
    }
};

// The tags of a triangle of the solid are these bits, the face that it stands for, and its body.
constexpr uint32_t in_large_flat = 1, behind_skin = 2;

// One thread per triangle, which it emits. One of a skin also emits its back, and a wall on each of
// its rim edges.
struct ListSolidFaces {
    IsOnRim is_on_rim;
    Span<const uint8_t> is_skin;
    Span<const uint32_t> flat_of, is_large;
    Span<const uint64_t> body_keys;

    GEO_HD void operator()(uint32_t t, geo::Emitter<GridTriangle>& emit) const {
        const auto face = [&, points = is_on_rim.edges.points](Triangle v, uint32_t tag) {
            GridTriangle corners{points[v.a], points[v.b], points[v.c]};
            corners.a.tag = tag, corners.b.tag = t, corners.c.tag = geo::high_half(body_keys[t]);
            emit(corners);
        };
        const Triangle front = is_on_rim.edges.triangles[t];
        const uint32_t tag = is_large[flat_of[t]] != 0 ? in_large_flat : 0;
        face(front, tag);
        if (is_skin[t] == 0) return;
        face({front.b + 1, front.a + 1, front.c + 1}, tag | behind_skin);
        for (uint32_t h = 3 * t; h < 3 * t + 3; ++h) {
            const uint32_t a = is_on_rim.edges.vertex(h), b = is_on_rim.edges.vertex(h, 1);
            if (is_on_rim(h))
                face({b, a, a + 1}, behind_skin), face({b, a + 1, b + 1}, behind_skin);
        }
    }
};

// One thread per half-edge. Triangles in one plane form a flat face.
struct UniteFlatFaces {
    HalfEdges edges;
    Span<const uint32_t> twin;
    geo::DisjointSets flats;

    GEO_HD void operator()(uint32_t h) const {
        if (twin[h] < h &&
            cosine(direction_of(edges.normal(h)), direction_of(edges.normal(twin[h]))) > 1 - 1e-6)
            flats.unite(h / 3, twin[h] / 3);
    }
};

// Doubled, in units of 2^16 square cells.
struct FlatSums {
    uint64_t area, normal[3];
};

// One thread per triangle. It leaves its flat face in place of its parent.
struct SumFlatFaces {
    HalfEdges edges;
    geo::DisjointSets flats;
    Span<FlatSums> sums;

    GEO_HD void operator()(uint32_t t) const {
        const uint32_t flat = flats.find(t);
        const Vec3l normal = edges.normal(3 * t);
        geo::atomic_min(flats.parent[t], flat);
        geo::atomic_add(sums[flat].area, uint64_t(length(normal) * 0x1p-16));
        for (uint32_t k = 0; k < 3; ++k)
            geo::atomic_add(sums[flat].normal[k], uint64_t(normal[k] / 65536));
    }
};

// One thread per flat face. A finely curved surface is united too, but its normals partly cancel.
struct TagLargeFlats {
    Span<const FlatSums> sums;
    double least_area;
    Span<uint32_t> is_large;

    GEO_HD void operator()(uint32_t k) const {
        const FlatSums sum = sums[k];
        const Vec3l normal{int64_t(sum.normal[0]), int64_t(sum.normal[1]), int64_t(sum.normal[2])};
        is_large[k] = uint32_t(double(sum.area) * 0x1p15 > least_area &&
                               length(normal) > double(sum.area) * (1 - 1e-5));
    }
};

// A concave edge that is sharp or bounds a large flat face. Any edge of a skin is concave from one
// side. The directions are those in which its two faces look on that side.
struct Crease {
    Point origin;
    Vec3i own, other;
    float sharpness; // 1 for a right angle

    GEO_HD int64_t weight(Point a, Point b) const { return int64_t(length(b - a) * sharpness); }
};

// One thread per triangle. It makes the face, and says whether that has a crease.
struct FindCreases {
    HalfEdges edges;
    Span<const uint32_t> twin, flat_of, is_large;
    Span<const uint8_t> is_skin;
    Span<Face> faces;

    GEO_HD Crease crease_at(uint32_t h) const {
        if (twin[h] == none) return {};
        const bool is_concave = dot(edges.normal(h), edges.point(twin[h], 2) - edges.point(h)) > 0;
        const uint32_t flat = flat_of[h / 3], next = flat_of[twin[h] / 3];
        if (flat == next || (!is_concave && is_skin[h / 3] == 0)) return {};
        const Vec3i own = direction_of(edges.normal(h)),
                    other = direction_of(edges.normal(twin[h]));
        const double turn = cosine(own, other),
                     sharpness =
                         geo::greater(turn > crease_cosine ? 0 : 1 - turn, double(is_large[flat]));
        return {edges.point(h), is_concave ? own : -own, is_concave ? other : -other,
                float(sharpness)};
    }
    GEO_HD bool operator()(uint32_t f) const {
        const Triangle t = edges.triangles[f];
        const auto code = [&](uint32_t k) { return crease_at(3 * f + k).sharpness > 0 ? k : 3; };
        faces[f] = {{t.a, t.b, t.c}, none << 6 | code(0) | code(1) << 2 | code(2) << 4};
        return faces[f].creases != none;
    }
};

// One thread per face with a crease.
struct ListCreases {
    FindCreases find;
    Span<const uint32_t> creased;
    Span<Crease> creases; // [3 x creased]

    GEO_HD void operator()(uint32_t i) const {
        Face& face = find.faces[creased[i]];
        face.creases = i << 6 | (face.creases & 63);
        for (uint32_t k = 0; k < 3; ++k) creases[3 * i + k] = find.crease_at(3 * creased[i] + k);
    }
};

struct Body {
    Run points, faces;
    uint32_t is_skin;
};

// One thread per body.
struct LocateBodies {
    Span<const uint64_t> distinct;
    uint32_t layers;
    Span<const Face> faces;
    Span<const uint8_t> is_skin;
    Span<Body> bodies;

    GEO_HD void operator()(uint32_t b) const {
        const auto first_point = [&](uint32_t body) {
            return layers * lower_bound(distinct, geo::pack(body, 0));
        };
        const auto first_face = [&](uint32_t point) {
            return geo::partition_point(faces.size,
                                        [&](uint32_t f) { return faces[f].v[0] < point; });
        };
        const uint32_t from = first_point(b), to = first_point(b + 1);
        const Run own{first_face(from), first_face(to) - first_face(from)};
        bodies[b] = {{from, to - from}, own, uint32_t(own.count > 0 && is_skin[own.first] != 0)};
    }
};

// A small or flat part of the surface, and a point near it that should stay outside the hulls.
//
//        . . o         The part lies in a disc around the sample. Beside a wall, the ball that
//       . . o o        defines burial can touch only some of it. So the disc has 19 spots, which
//      . . s o o       leave no point farther than 0.277 of its radius from one, and the sample's
//       . . o o        tag has a bit for each spot that is exposed.
//        . . o
struct Witness {
    static constexpr uint32_t spot_count = 19, all_spots = (1U << spot_count) - 1;
    Point at, sample;
    Vec3i normal;
    int32_t radius;

    struct Tangents {
        Vec3i u, v;
    };
    GEO_HD Tangents tangents() const {
        const Vec3i u = direction_of(
            cross(normal, longest_axis(normal) == 0 ? Vec3i{0, 1, 0} : Vec3i{1, 0, 0}));
        return {u, direction_of(cross(normal, u))};
    }
    // Spot 0 is the sample, and rings of six follow. `u` and `v` are some measure of the tangents.
    GEO_HD static double spot_measure(uint32_t k, double u, double v) {
        const uint32_t ring = (k + 5) / 6, turn = k % 3;
        const double far = ring == 0 ? 0 : (ring == 1 ? 0.48 : (ring == 2 ? 0.83 : 0.96)),
                     x = turn == 0 ? 1 : (turn == 1 ? 0.5 : -0.5), y = turn == 0 ? 0 : 0.866;
        return (k % 6 < 3 ? far : -far) *
               (geo::multiply(ring == 2 ? y : x, u) + geo::multiply(ring == 2 ? x : y, v));
    }
    GEO_HD Point spot(uint32_t k, const Tangents& tangents) const {
        return moved(moved(sample, tangents.u, int64_t(spot_measure(k, radius, 0))), tangents.v,
                     int64_t(spot_measure(k, 0, radius)));
    }
    GEO_HD Point exposed_spot() const { return spot(geo::lowest_bit(sample.tag), tangents()); }

    // How far from the sample, in that direction, a point is still within `limit` of all that is
    // exposed. The point that decides is on the disc's rim, and as far behind as any can be.
    GEO_HD int32_t reach(Vec3i direction, int64_t limit) const {
        const double up = cosine(normal, direction), r = radius;
        double behind = up > 0 ? sqrt(geo::greater(1 - geo::multiply(up, up), 0.0)) : 1;
        if (sample.tag != all_spots && up > 0)
            behind = geo::lesser(behind, spots_behind(direction));
        behind = geo::multiply(behind, r);
        return int32_t(
            sqrt(double(limit * limit) - geo::multiply(r, r) + geo::multiply(behind, behind)) -
            behind);
    }

private:
    // As a share of the radius, with all that the spots stand for.
    GEO_OUT_OF_LINE double spots_behind(Vec3i direction) const {
        const Tangents frame = tangents();
        const double u = cosine(frame.u, direction), v = cosine(frame.v, direction);
        double least = 1;
        GEO_UNROLL
        for (uint32_t k = 0; k < spot_count; ++k) {
            if ((sample.tag >> k & 1) != 0) least = geo::lesser(least, spot_measure(k, u, v));
        }
        return geo::multiply(0.277, sqrt(geo::multiply(u, u) + geo::multiply(v, v))) - least;
    }
};

// What the search works on, and what it is judged by.
struct Model {
    Frame frame;
    Tolerances tolerances;
    Buffer<Point> points;
    Buffer<Face> faces;
    Buffer<Crease> creases;
    Buffer<Body> bodies;
    LargeBvh solid; // all faces
    Buffer<Witness> witnesses;
    double witness_margin;          // that hulls keep from them, in thresholds
    LargeBvh witness_bvh;           // a point's tag is its number
    LargeBvh ceilings;              // just over the large flat faces
    Buffer<Triangle> closed_shells; // for Result::solid
    uint32_t openings_closed, openings_kept;
    Inertia inertia;
};

// Adds the caps and the strays to the soup, and returns its triangles' keys, sorted by body.
template <class Backend>
Buffer<uint64_t> sort_into_bodies(Backend& backend, Soup& soup, const Openings& openings,
                                  int64_t on_plane, std::vector<Fate>& fates) {
    const auto patch_count = uint32_t(openings.shells.size());
    std::vector<uint32_t> added = openings.patch_of_cap, tags, container(patch_count, none);
    added.resize(added.size() + soup.strays.size(), patch_count);
    soup.triangles = joined(backend, soup.triangles,
                            joined(backend, upload(backend, openings.caps), soup.strays));
    soup.patch_of = joined(backend, soup.patch_of, upload(backend, added));

    std::vector<ShellSketch> sketches;
    size_t closed_count = 0, two_sided_count = 0;
    for (const uint32_t first : download(backend, soup.first_of_patch)) {
        const uint32_t s = openings.shell_of[sketches.size()];
        const ShellRecord& shell = openings.shells[s];
        const bool is_closed = s == sketches.size() && !shell.is_skin;
        sketches.push_back({shell.box,
                            is_closed ? int64_t(std::abs(shell.volume) * 0x1p-28) + 1 : 0, first,
                            shell.volume < 0 ? -1 : 1});
        tags.push_back(shell.is_skin ? none : s);
        closed_count += size_t(is_closed), two_sided_count += size_t(shell.is_two_sided);
    }
    tags.push_back(none);
    LargeBvh closed;
    if (closed_count > 0 && closed_count + two_sided_count > 1) {
        closed = {backend,
                  tagged_triangles(backend, soup.edges(), soup.patch_of, upload(backend, tags)),
                  true};
        Buffer<uint32_t> found(backend, patch_count);
        const Buffer<ShellSketch> shells = upload(backend, sketches);
        backend.for_each(patch_count, FindContainers{closed.view(), soup.edges(), shells, found});
        backend.for_each(closed.triangles.size(),
                         ConfirmContainers{closed.view(), shells, on_plane, found});
        container = download(backend, found);
    }
    fates = decide_fates(openings, container);
    Buffer<uint64_t> keys = geo::collect<uint64_t>(
        backend, soup.triangles.size(),
        KeyByBody{soup.edges(), soup.patch_of, upload(backend, fates), closed.view(), on_plane});
    Buffer<uint32_t> order = geo::indices(backend, keys.size());
    if (fates.back().body > 1)
        backend.sort_by_key(keys, order, 33 + geo::highest_bit(fates.back().body));
    return keys;
}

template <class Backend>
void thicken_skins(Backend& backend, Model& model, const Buffer<Triangle>& triangles,
                   const Buffer<uint8_t>& is_skin) {
    Tolerances& t = model.tolerances;
    t.skin = std::clamp(t.threshold / 40, 2 * t.on_plane, int64_t(model.frame.unit / 800));
    t.threshold -= 2 * t.skin;
    const HalfEdges edges{model.points, triangles};
    Buffer<Mitre> mitres(backend, model.points.size() / 2, 0);
    backend.for_each(3 * triangles.size(), SumMitres{edges, is_skin, mitres});
    backend.for_each(mitres.size(), OffsetBacks{mitres, t.skin, model.points});
}

// Makes the faces with their creases, and the BVH with its large flat faces.
template <class Backend>
void finish_faces(Backend& backend, Model& model, const Buffer<Triangle>& triangles,
                  const Buffer<uint8_t>& is_skin, const Buffer<uint64_t>& body_keys) {
    const uint32_t count = triangles.size();
    const HalfEdges edges{model.points, triangles};
    const Buffer<uint32_t> twin = pair_edges(backend, edges).twin;
    Buffer<uint32_t> flat_of = geo::indices(backend, count), is_large(backend, count);
    Buffer<FlatSums> sums(backend, count, 0);
    const double longest_side = 2 * model.frame.unit;
    backend.for_each(3 * count, UniteFlatFaces{edges, twin, {flat_of}});
    backend.for_each(count, SumFlatFaces{edges, {flat_of}, sums});
    backend.for_each(count, TagLargeFlats{sums, longest_side * longest_side / 10, is_large});
    sums = {};
    model.faces = {backend, count};
    const FindCreases find{edges, twin, flat_of, is_large, is_skin, model.faces};
    const Buffer<uint32_t> creased = geo::select(backend, count, find);
    model.creases = {backend, 3 * size_t(creased.size())};
    backend.for_each(creased.size(), ListCreases{find, creased, model.creases});
    const ListSolidFaces list{{edges, twin}, is_skin, flat_of, is_large, body_keys};
    model.solid = {backend, geo::count_scan_fill<GridTriangle>(backend, count, list)->items, true};
    model.solid.body_mask = UINT32_MAX;
}

template <class Backend>
void make_bodies(Backend& backend, Model& model, Soup soup, const Openings& openings,
                 bool keeps_solid) {
    std::vector<Fate> fates;
    const Buffer<uint64_t> sorted =
        sort_into_bodies(backend, soup, openings, model.tolerances.on_plane, fates);
    const uint32_t count = sorted.size(), body_count = fates.back().body + 1;
    Buffer<uint64_t> corner_keys(backend, 3 * size_t(count));
    Buffer<uint8_t> is_skin(backend, count);
    backend.for_each(count, KeyBodyCorners{soup.triangles, soup.patch_of, upload(backend, fates),
                                           sorted, corner_keys, is_skin});
    if (keeps_solid)
        model.closed_shells = geo::collect<Triangle>(
            backend, count, ListSolid{corner_keys, is_skin, soup.input_vertices});

    Buffer<uint32_t> order = geo::indices(backend, corner_keys.size());
    Buffer<uint64_t> distinct = geo::pick(backend, corner_keys, order);
    backend.sort_by_key(distinct, order, 33 + geo::highest_bit(body_count));
    distinct = geo::pick(backend, distinct,
                         geo::select(backend, distinct.size(), geo::StartsRun{distinct}));
    const bool has_skins = backend.select_flagged(is_skin).size() > 0;
    const uint32_t layers = has_skins ? 2 : 1;
    Buffer<Triangle> triangles(backend, count);
    model.points = {backend, size_t(layers) * distinct.size()};
    backend.for_each(count, RenumberCorners{corner_keys, distinct, layers, triangles});
    backend.for_each(model.points.size(), CopyPoints{soup.points, distinct, layers, model.points});
    soup = {}, corner_keys = {}, order = {};

    if (has_skins) thicken_skins(backend, model, triangles, is_skin);
    finish_faces(backend, model, triangles, is_skin, sorted);
    model.bodies = {backend, body_count};
    backend.for_each(body_count,
                     LocateBodies{distinct, layers, model.faces, is_skin, model.bodies});
}

// ---- Filling what a ball cannot reach ----------------------------------------------------------
//
// With a least radius, all that a ball of it cannot sweep from outside counts as solid: the
// morphological closing. Its surface, the filler, joins the solid's BVH as one more body. So the
// errors are measured against it, but it is not cut and need not be covered.
//
// The ball rolls on a lattice, through the nodes that are connected to a corner. It is a little
// smaller than asked, so that it finds every passage between the nodes.

struct Lattice {
    static constexpr uint32_t most_nodes = 256; // along an axis
    static constexpr uint32_t coarse = 4;       // nodes along a side of a coarse cell
    Point origin;
    int32_t step;
    uint32_t sides[3];

    GEO_HD uint32_t size() const { return sides[0] * sides[1] * sides[2]; }
    GEO_HD uint32_t stride(uint32_t axis) const {
        return (axis > 0 ? sides[0] : 1) * (axis > 1 ? sides[1] : 1);
    }
    GEO_HD uint32_t place(uint32_t node, uint32_t axis) const {
        return node / stride(axis) % sides[axis];
    }
    GEO_HD Point point(uint32_t node) const {
        const auto at = [&](uint32_t axis) {
            return origin[axis] + int32_t(place(node, axis)) * step;
        };
        return {at(0), at(1), at(2), 0};
    }
    // The same space, with a node in the middle of each coarse cell.
    GEO_HD Lattice coarser() const {
        const int32_t inset = step / 2 * (coarse - 1);
        return {{origin.x + inset, origin.y + inset, origin.z + inset, 0},
                step * int32_t(coarse),
                {sides[0] / coarse, sides[1] / coarse, sides[2] / coarse}};
    }
    GEO_HD uint32_t coarse_node(uint32_t node) const {
        const Lattice cells = coarser();
        return place(node, 0) / coarse + place(node, 1) / coarse * cells.stride(1) +
               place(node, 2) / coarse * cells.stride(2);
    }
};

// One thread per node. It finds the distance to the solid in steps, or 0 if that is not over
// `least`, and no more than `most`. That of the coarse cell spares most nodes the search.
struct MeasureClearance {
    Lattice lattice;
    Bvh solid;
    double least, most;
    Span<const float> coarse; // empty for the coarse lattice itself
    Span<float> clearances;

    GEO_HD void operator()(uint32_t node) const {
        constexpr double spread = 2.7; // derived: from the middle of a coarse cell to its nodes
        const double known = coarse.size > 0
                                 ? coarse[lattice.coarse_node(node)] * double(Lattice::coarse)
                                 : 0,
                     near = least * lattice.step, far = most * lattice.step;
        if (coarse.size > 0 && (known + spread <= least || known - spread >= most)) {
            clearances[node] = known > most ? float(most) : 0;
            return;
        }
        const double squared =
            solid.approach(lattice.point(node), {far * far}, near * near).squared;
        clearances[node] = squared > near * near ? float(rint(sqrt(squared)) / lattice.step) : 0;
    }
};

// One thread per node.
struct UniteClearNodes {
    Lattice lattice;
    Span<const float> clearances;
    geo::DisjointSets sets;

    GEO_HD void operator()(uint32_t node) const {
        for (uint32_t axis = 0; axis < 3 && clearances[node] > 0; ++axis) {
            const uint32_t before = node - lattice.stride(axis);
            if (lattice.place(node, axis) > 0 && clearances[before] > 0) sets.unite(node, before);
        }
    }
};

// One thread per node. A node's power is its least squared distance from the centre of a ball, less
// that ball's squared radius, and so is negative where a ball sweeps.
struct StartPowers {
    geo::DisjointSets sets;
    float widening, greatest;
    Span<float> values; // clearances, which become powers

    GEO_HD void operator()(uint32_t node) const {
        const float radius = values[node] + widening;
        values[node] =
            values[node] > 0 && sets.find(node) == 0 ? -geo::multiply(radius, radius) : greatest;
    }
};

// One thread per node. The minimum can be taken one axis at a time (Saito and Toriwaki 1994).
struct SpreadPowers {
    Lattice lattice;
    uint32_t axis;
    int32_t window;
    Span<const float> before;
    Span<float> after;

    GEO_HD void operator()(uint32_t node) const {
        const auto place = int32_t(lattice.place(node, axis)),
                   stride = int32_t(lattice.stride(axis));
        const int32_t end = geo::lesser(window, int32_t(lattice.sides[axis]) - 1 - place);
        float least = before[node];
        for (int32_t k = -geo::lesser(window, place); k <= end; ++k)
            least = geo::lesser(least, before[node + k * stride] + float(k * k));
        after[node] = least;
    }
};

// One thread per node. By surface nets (Gibson 1998): an edge whose ends differ in sign gives a
// quad, whose corners are in the four cubes around it.
struct ListFillerFaces {
    Lattice lattice;
    Span<const float> powers;

    // The mean of the places where the surface crosses the cube's edges.
    GEO_HD Point vertex_in(uint32_t cube) const {
        Vec3d sum{};
        double count = 0;
        for (uint32_t edge = 0; edge < 12; ++edge) {
            const uint32_t axis = edge / 4,
                           from = cube + edge % 2 * lattice.stride((axis + 1) % 3) +
                                  edge / 2 % 2 * lattice.stride((axis + 2) % 3),
                           to = from + lattice.stride(axis);
            const double a = powers[from], b = powers[to];
            if ((a > 0) != (b > 0))
                sum = sum + Vec3d::of(between(lattice.point(from), lattice.point(to), a / (a - b))),
                ++count;
        }
        return (sum * (1 / count)).rounded();
    }
    GEO_HD void operator()(uint32_t node, geo::Emitter<GridTriangle>& emit) const {
        for (uint32_t axis = 0; axis < 3 && powers[node] > 0; ++axis) {
            const uint32_t u = lattice.stride((axis + 1) % 3), v = lattice.stride((axis + 2) % 3);
            for (const uint32_t low : {node, node - lattice.stride(axis)}) {
                if (powers[low == node ? node + lattice.stride(axis) : low] > 0) continue;
                Point a = vertex_in(low - u - v), b = vertex_in(low - v), c = vertex_in(low),
                      d = vertex_in(low - u);
                if (low != node) geo::swap_values(b, d);
                c.tag = d.tag = none; // the filler's body
                emit({a, b, c}), emit({a, c, d});
            }
        }
    }
};

template <class Backend>
void add_filler(Backend& backend, Model& model, double min_radius) {
    const Frame& frame = model.frame;
    const double side = 2 * frame.unit, radius = std::min(min_radius / frame.cell, side);
    if (radius < least_min_radius * side * (1 - 1e-9)) {
        throw geo::Error(geo::join("the least radius is ", min_radius,
                                   "; for a mesh of this size it must be at least ",
                                   least_min_radius * side * frame.cell));
    }
    constexpr uint32_t border = 5; // nodes beyond the ball, on each side
    const auto threshold = double(model.tolerances.threshold);
    const double step =
        std::max(std::min(radius / 8, threshold / 2),
                 (side + 2 * radius) / (Lattice::most_nodes - 2 * border - Lattice::coarse));
    const auto margin = int32_t(radius + border * step);
    const Box box = frame.box;
    Lattice lattice{
        {box.low.x - margin, box.low.y - margin, box.low.z - margin, 0}, int32_t(step), {}};
    for (uint32_t axis = 0; axis < 3; ++axis)
        lattice.sides[axis] = (uint32_t(box.high[axis] - box.low[axis] + 2 * margin) /
                                   lattice.step / Lattice::coarse +
                               1) *
                              Lattice::coarse;

    // In steps. No point is farther than 0.87 from a node. The balls are then widened, which keeps
    // the filler under the surface wherever they touch that.
    const double least = radius / step - 0.87, most = least + 2,
                 widening = std::max(threshold / step / 10, 1.0 / 3);
    Buffer<float> coarse(backend, lattice.coarser().size()), values(backend, lattice.size()),
        spare(backend, lattice.size());
    backend.for_each(
        coarse.size(),
        MeasureClearance{
            lattice.coarser(), model.solid.view(), 0, most / Lattice::coarse + 1, {}, coarse});
    backend.for_each(values.size(),
                     MeasureClearance{lattice, model.solid.view(), least, most, coarse, values});
    Buffer<uint32_t> sets = geo::indices(backend, lattice.size());
    backend.for_each(values.size(), UniteClearNodes{lattice, values, {sets}});
    backend.for_each(values.size(),
                     StartPowers{{sets}, float(widening), float(6 * (most + widening)), values});
    for (uint32_t axis = 0; axis < 3; ++axis, std::swap(values, spare))
        backend.for_each(values.size(),
                         SpreadPowers{lattice, axis, int32_t(most + widening) + 3, values, spare});
    const Buffer<GridTriangle> faces =
        geo::collect<GridTriangle>(backend, lattice.size(), ListFillerFaces{lattice, values});
    model.solid = {backend, joined(backend, model.solid.triangles, faces), true};
    model.solid.body_mask = UINT32_MAX;
}

// ---- Witnesses ---------------------------------------------------------------------------------
//
//      w   w   w          Burial belongs to all hulls together: it is not enough that each has a
//    ------+     +---     way out, since another may block it. So the surface is sampled, and each
//          | w w |        sample names a witness: a point of free space within the threshold, and
//          | w w |        far from the solid. If no hull holds a witness, all samples have their
//          +-----+        way out.
//
// That asks too much, since a sample has other ways out as well. So at first a hull may hold a
// witness if it leaves the sample one of those. The stage "Ways out" then settles the rest.
//
// Over a flat face with nothing near it, one witness does for a large cell, since a hull that held
// another would stand off too far. A large flat face also gets a low ceiling, which no hull may
// touch.

// Lengths in units of the threshold.
constexpr double sample_radius = 0.25;   // every point of the surface has a sample this near
constexpr double first_margin = 0.03;    // hulls keep this far from a witness, while they are cut
constexpr double witness_height = 0.968; // derived: within the threshold of all of a sample
constexpr double least_clearance = 0.2; // a little under the radius of the ball that defines burial
constexpr double moved_clearance = 0.08; // derived: a thickened hull of the solid keeps its margin
constexpr int climbing_steps = 6;        // measured
constexpr double ceiling_height = 0.05, ceiling_margin = 0.003;

// For one thread.
struct WitnessFinder {
    Bvh solid;
    Tolerances tolerances;

    GEO_HD double scaled(double share) const { return share * double(tolerances.threshold); }

    // Above a face of the input.
    GEO_HD int64_t ceiling() const {
        const Tolerances& t = tolerances;
        return geo::greater(int64_t(ceiling_height * double(t.threshold + 2 * t.skin)),
                            2 * t.on_plane);
    }
    // Whether nothing rises over the plane near enough to touch the balls that roll on the cell.
    // What is passed over as too low must fit under a ceiling, if the cell is to have one.
    GEO_OUT_OF_LINE bool is_open(const Plane& plane, double radius, bool is_on_flat) const {
        const int64_t headroom =
            ceiling() - tolerances.thickening - int64_t(scaled(2 * ceiling_margin));
        const int64_t low = (is_on_flat ? headroom : tolerances.threshold / 32) << unit_bits,
                      high = 2 * tolerances.threshold << unit_bits;
        const Point above = moved(plane.origin, plane.normal, tolerances.threshold);
        const double reach = geo::multiply(radius + scaled(1), radius + scaled(1));
        const Plane flipped{plane.origin, -plane.normal};
        const auto top_of = [&](const GridTriangle& t, const Plane& p) {
            return geo::greater(p.height(t.a), geo::greater(p.height(t.b), p.height(t.c)));
        };
        const auto enters = [&](uint32_t node) {
            const Box box = solid.boxes[node];
            return box.top(plane) > low && -box.top(flipped) < high &&
                   solid.gap(above, node, reach) < reach &&
                   (!solid.is_bundle(node) ||
                    top_of(solid.middle(node), plane) + (int64_t(solid.spread(node)) << unit_bits) >
                        low);
        };
        return !solid.any_of(enters, [&](const GridTriangle& t) {
            const int64_t added =
                (t.a.tag & behind_skin) != 0 ? 2 * tolerances.skin << unit_bits : 0;
            return top_of(t, plane) > low + added && -top_of(t, flipped) < high &&
                   squared_distance(above, t, reach) < reach;
        });
    }

    // The tag of a witness's place says what was found.
    enum Found : uint32_t { nothing, narrow, wide };
    GEO_OUT_OF_LINE Witness find(Witness witness) const {
        const double height = scaled(witness_height), room = 0.95 * height * height * 0.95;
        witness.sample.tag = Witness::all_spots;
        witness.at = moved(witness.sample, witness.normal, int64_t(height));
        if (solid.is_clear_of(witness.at, room)) {
            witness.at.tag = solid.encloses(witness.at) ? nothing : wide;
            return witness;
        }
        Point start{};
        witness.sample.tag = exposed_spots(witness, start);
        if (witness.sample.tag == 0) return witness;
        witness.at = climb(witness, start);
        witness.at.tag = narrow;
        return witness;
    }

private:
    // Those over which the ball fits, or fits a little higher, as over a dent. `start` becomes the
    // centre of a ball that is outside the solid. The triangle that was in the way last time is
    // tried first, and most often is in the way again.
    GEO_HD uint32_t exposed_spots(const Witness& witness, Point& start) const {
        const GridTriangle* in_way = nullptr;
        const auto is_clear = [&](Point p, double radius) {
            Nearest nearest{geo::multiply(scaled(radius), scaled(radius))};
            const double enough = just_under(nearest.squared);
            if (in_way != nullptr) nearest.consider(p, *in_way);
            nearest = solid.approach(p, nearest, enough);
            if (nearest.triangle != nullptr) in_way = nearest.triangle;
            return nearest.triangle == nullptr;
        };
        start = moved(witness.sample, witness.normal, int64_t(scaled(0.42)));
        if (is_clear(start, 0.38)) return solid.encloses(start) ? 0 : Witness::all_spots;
        const Witness::Tangents tangents = witness.tangents();
        uint32_t exposed = 0;
        // Of a sample inside another body, only the rim can be exposed.
        const bool is_covered =
            solid.encloses(moved(witness.sample, witness.normal, tolerances.on_plane / 4));
        for (uint32_t k = is_covered ? 26 : 0; k < 2 * Witness::spot_count;
             k += is_covered ? 2 : 1) {
            const Point centre = moved(witness.spot(k / 2, tangents), witness.normal,
                                       int64_t(scaled(k % 2 == 0 ? 0.25 : 0.42)));
            if ((exposed >> k / 2 & 1) != 0 || !is_clear(centre, least_clearance)) continue;
            if (exposed == 0 && solid.encloses(centre)) {
                if (k == 0) return 0; // the other balls overlap this one
                continue;
            }
            if (exposed == 0) start = centre;
            exposed |= 1U << k / 2;
        }
        return exposed;
    }

    // Climbs away from the solid, within reach of the sample. A step is shorter than the clearance,
    // and so stays in free space. Between two walls, the sum of the ways from each leads along the
    // ridge that they form.
    GEO_HD Point climb(const Witness& witness, Point at) const {
        Point best = at;
        Vec3i before{};
        const GridTriangle* nearest = nullptr;
        double most = 0;
        for (int step = 0; step < climbing_steps; ++step) {
            const Point foot = solid.foot_of(at, nearest);
            const double clearance = length(at - foot);
            if (clearance > most) best = at, most = clearance;
            const Vec3i away = direction_of(widened(at - foot));
            const Vec3i way = direction_of({int64_t(away.x) + before.x, int64_t(away.y) + before.y,
                                            int64_t(away.z) + before.z});
            const Vec3i offset = moved(at, way, int64_t(0.9 * clearance)) - witness.sample,
                        direction = direction_of(widened(offset));
            const int64_t reach = witness.reach(direction, tolerances.threshold);
            at = moved(witness.sample, direction, geo::lesser(int64_t(length(offset)), reach));
            before = away;
        }
        return best;
    }
};

// One block per subtree of the solid's BVH. Cells are halved until they are small or open, and each
// then gives a sample, which has no witness yet.
struct SampleSurface {
    WitnessFinder finder;
    Solid input;
    uint32_t first_node;
    double coarsest; // the radius of an open cell, at most
    Span<Span<Witness>> witness_lists;
    Span<Span<GridTriangle>> ceiling_lists;

    // The mean normal of the triangles under a node that face as the middle one does. The others
    // are the far side of a thin wall.
    GEO_HD Vec3i normal_under(uint32_t node, bool& has_far_side) const {
        const Bvh& bvh = finder.solid;
        const Run run = bvh.under(node);
        const Vec3l own = bvh.middle(node).normal();
        Vec3l sum = own;
        for (uint32_t k = 0; k < run.count; k += run.count / 8 | 1) {
            const Vec3l n = bvh.triangles[run.first + k].normal();
            const double agreement = rounded_dot(n, own);
            if (agreement > 0) sum = {sum.x + n.x, sum.y + n.y, sum.z + n.z};
            has_far_side = has_far_side || agreement < 0;
        }
        return direction_of(sum);
    }

    // The input's own plane, on the side that the triangle faces, which may be the back of a skin.
    GEO_HD Plane floor_of(const GridTriangle& t) const {
        const GridTriangle face = corners_of(input, t.b.tag);
        const Vec3i up = direction_of(face.normal());
        return {face.a, (t.a.tag & behind_skin) != 0 ? -up : up};
    }
    GEO_HD static Point at_height(const Plane& floor, Point p, int64_t height) {
        return moved(p, floor.normal, height - (floor.height(p) >> unit_bits));
    }
    GEO_HD Quad lifted(const Quad& q, const Plane& floor) const {
        const auto up = [&](Point p) { return at_height(floor, p, finder.ceiling()); };
        return {up(q.a), up(q.b), up(q.c), up(q.d)};
    }

    template <class Context>
    GEO_HD Verdict judge(Context& ctx, SurfaceCell& cell, bool live, List<Witness, Context>& found,
                         List<GridTriangle, Context>& ceilings) const {
        const Bvh& bvh = finder.solid;
        const double finest = finder.scaled(sample_radius);
        // A narrow bundle is sampled as its middle triangle, on both sides.
        if (cell.is_node() && bvh.is_bundle(cell.node) && bvh.spread(cell.node) <= finest / 2)
            cell =
                SurfaceCell::of(bvh.middle(cell.node),
                                uint32_t(&bvh.middle(cell.node) - bvh.triangles.data) | both_sides);
        const Point centre = cell.centre(bvh);
        const double radius = cell.radius(bvh, centre);
        const GridTriangle& own =
            cell.is_node() ? bvh.middle(cell.node) : bvh.triangles[cell.triangle & ~both_sides];
        bool has_far_side = !cell.is_node() && (cell.triangle & both_sides) != 0;
        const bool is_small = live && radius <= finest;
        const Vec3i normal = is_small && cell.is_node() ? normal_under(cell.node, has_far_side)
                                                        : direction_of(own.normal());
        const bool is_on_flat =
            (own.a.tag & in_large_flat) != 0 && cosine(normal, direction_of(own.normal())) > 0.9999;
        Plane plane{centre, normal};
        if (live && is_on_flat) plane = floor_of(own), plane.origin = at_height(plane, centre, 0);
        const bool is_open =
            live && (is_small ? is_on_flat : !cell.is_node() && radius <= coarsest) &&
            (!has_far_side || radius <= 4 * finest) && finder.is_open(plane, radius, is_on_flat);
        const bool is_done = is_small || is_open || (live && !cell.is_node() && !plane.exists());
        const bool is_sampled = is_done && plane.exists();
        const bool needs_ceiling =
            is_sampled && is_on_flat && is_open &&
            !bvh.encloses(moved(centre, normal, finder.tolerances.threshold));
        ctx.block.sync();
        const auto size = int32_t(geo::lesser(radius, finest));
        Witness* samples = found.append(is_sampled ? 1 + uint32_t(has_far_side) : 0);
        if (is_sampled && !ctx.failed) {
            samples[0] = {{}, centre, normal, size};
            if (has_far_side) samples[1] = {{}, centre, -normal, size};
        }
        if (ctx.any(needs_ceiling)) {
            const Quad q =
                lifted(cell.is_node() ? Quad{centre, centre, centre, centre} : cell.quad, plane);
            ceilings.push_if(needs_ceiling, {q.a, q.b, q.c});
            ceilings.push_if(needs_ceiling && dot(q.d - q.a, q.d - q.a) > 0, {q.a, q.c, q.d});
        }
        return is_done ? Verdict::settled : Verdict::split;
    }

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        List<Witness, Context> found(ctx, 0, 64);
        List<GridTriangle, Context> ceilings(ctx, 0, 16);
        const uint32_t node = first_node + i;
        subdivide(
            ctx, finder.solid, uint32_t(finder.solid.under(node).count > 0),
            [&](uint32_t) {
                return SurfaceCell{{}, node, none};
            },
            [&](SurfaceCell& cell, bool live) { return judge(ctx, cell, live, found, ceilings); });
        if (ctx.failed) return;
        const Span<Witness> list = found.release();
        const Span<GridTriangle> above = ceilings.release();
        if (ctx.leads()) witness_lists[i] = list, ceiling_lists[i] = above;
    }

    static constexpr uint32_t both_sides = 1U << 31; // in a cell's triangle number
};

// One thread per sample. It says whether it has found a witness.
struct FindWitnesses {
    WitnessFinder finder;
    Span<Witness> samples;

    GEO_HD bool operator()(uint32_t i) const {
        samples[i] = finder.find(samples[i]);
        return samples[i].at.tag != WitnessFinder::nothing;
    }
};

template <class T>
struct CountItems {
    Span<const Span<T>> lists;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const { counts[i] = lists[i].size; }
};

// One block per list.
template <class T>
struct GatherItems {
    Span<const Span<T>> lists;
    Span<const uint32_t> offsets;
    Span<T> items;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        ctx.for_each(lists[i].size, [&](uint32_t j) { items[offsets[i] + j] = lists[i][j]; });
        ctx.free(lists[i]);
    }
};

// Moves lists from the heap into one array.
template <class T, class Backend>
Buffer<T> gather(JobLauncher<Backend>& launcher, const Buffer<Span<T>>& lists) {
    Backend& backend = launcher.backend;
    Buffer<uint32_t> offsets(backend, lists.size() + 1, 0);
    backend.for_each(lists.size(), CountItems<T>{lists, offsets});
    Buffer<T> items(backend, geo::counts_to_offsets(backend, offsets));
    launcher.run(lists.size(), GatherItems<T>{lists, offsets, items});
    return items;
}

// Orders what threads have found in any order. Points go by their tags first.
struct IsBefore {
    GEO_HD bool operator()(Point a, Point b) const {
        const uint64_t first = geo::pack(a.tag, a.x), second = geo::pack(b.tag, b.x);
        return first != second ? first < second : geo::pack(a.y, a.z) < geo::pack(b.y, b.z);
    }
    GEO_HD bool operator()(const GridTriangle& s, const GridTriangle& t) const {
        const auto differ = [&](Point a, Point b) { return (*this)(a, b) || (*this)(b, a); };
        return differ(s.a, t.a) ? (*this)(s.a, t.a)
                                : (differ(s.b, t.b) ? (*this)(s.b, t.b) : (*this)(s.c, t.c));
    }
};

// One thread per witness.
struct BoxWitnesses {
    Span<const Witness> witnesses;
    Span<GridTriangle> boxed;

    GEO_HD void operator()(uint32_t i) const {
        boxed[i] = boxed_item({witnesses[i].at, witnesses[i].at}, i);
    }
};

template <class Backend>
void index_witnesses(Backend& backend, Model& model) {
    model.witness_bvh = {};
    Buffer<GridTriangle> boxed(backend, model.witnesses.size());
    backend.for_each(boxed.size(), BoxWitnesses{model.witnesses, boxed});
    model.witness_bvh = {backend, boxed, false};
}

template <class Backend>
void find_witnesses(JobLauncher<Backend>& launcher, Model& model, double coarsest = HUGE_VAL) {
    Backend& backend = launcher.backend;
    const uint32_t subtrees = std::min(model.solid.boxes.size() / 2, 256U);
    Buffer<Span<Witness>> witnesses(backend, subtrees, 0);
    Buffer<Span<GridTriangle>> ceilings(backend, subtrees, 0);
    const WitnessFinder finder{model.solid.view(), model.tolerances};
    launcher.run(subtrees,
                 SampleSurface{
                     finder, {model.points, model.faces}, subtrees, coarsest, witnesses, ceilings});
    model.witnesses = gather(launcher, witnesses);
    model.witnesses = geo::pick(
        backend, model.witnesses,
        geo::select(backend, model.witnesses.size(), FindWitnesses{finder, model.witnesses}));
    model.witness_margin = first_margin;
    Buffer<GridTriangle> above = gather(launcher, ceilings);
    backend.sort(above, IsBefore{});
    model.ceilings = {backend, above, false};
    index_witnesses(backend, model);
}

// The promise, as a test of one hull.
struct Promise {
    Bvh solid, witness_bvh, ceilings;
    Span<const Witness> witnesses;
    Tolerances tolerances;
    double witness_margin;
    bool is_strict; // no witness may be held, and the stand-off is proved and not only sampled

    template <class Context>
    GEO_HD bool is_kept_by(Context& ctx, const Solid& hull) const {
        const auto as_it_is = [](const SurfaceCell&, Verdict verdict) { return verdict; };
        return hull.faces.size > 0 && leaves_room(ctx, hull, as_it_is) &&
               (is_strict ? is_within(ctx, hull, {solid, true}, double(tolerances.threshold))
                          : samples_are_near(ctx, hull));
    }

    // A proof takes a dozen turns of BVH queries, and seldom fails once the witnesses are clear.
    // These points, spread evenly over the hull's area, take one.
    template <class Context>
    GEO_OUT_OF_LINE bool samples_are_near(Context& ctx, const Solid& hull) const {
        const List<int64_t, Context> list(ctx, InShared{}, hull.faces.size);
        const Span<int64_t> area_through = list.span(); // in units of 2^16 square cells
        int64_t area = 0;
        ctx.for_each_together(area_through.size, [&](uint32_t f, bool live) {
            const int64_t own =
                live ? int64_t(length(corners_of(hull, f).normal()) * 0x1p-17) + 1 : 0;
            const Sums<int64_t> sums = ctx.scan(own);
            if (live) area_through[f] = area + sums.before + own;
            area += sums.total;
        });
        const double limit =
            room_left(double(tolerances.threshold), double(tolerances.threshold) / 32);
        const auto count = uint32_t(geo::lesser(double(area) * 0x1p16 / limit + 16, 512.0));
        return !ctx.failed && !ctx.any_of(count, [&](uint32_t k) {
            const auto is_before = [&](uint32_t f) {
                return area_through[f] <= area * (2 * k + 1) / (2 * count);
            };
            const GridTriangle t =
                corners_of(hull, geo::partition_point(area_through.size, is_before));
            const Point p = random_point_in(t, k);
            return solid.is_clear_of(p, limit) && !solid.encloses(p);
        });
    }
    // Whether the hull keeps clear of the ceilings and the witnesses. All threads pass each verdict
    // on a ceiling's cell through review(cell, verdict).
    template <class Context, class Review>
    GEO_OUT_OF_LINE bool leaves_room(Context& ctx, const Solid& hull, const Review& review) const {
        List<FacetPlane, Context> list(ctx, InShared{}, hull.faces.size);
        const Span<FacetPlane> planes = list.span();
        const Box box = box_of(ctx, hull.points);
        ctx.for_each(planes.size,
                     [&](uint32_t f) { planes[f] = FacetPlane::of(corners_of(hull, f)); });
        for (const bool is_ceiling : {true, false}) {
            const Bvh bvh = is_ceiling ? ceilings : witness_bvh;
            // The search starts some rows down, which spares it as many turns.
            const uint32_t row =
                               geo::lesser(bvh.boxes.size / 2,
                                           is_ceiling ? 64 : geo::greater(ctx.thread_count(), 64U)),
                           per_node = bvh.under(row).count;
            if (per_node == 0) continue;
            const auto node = [&](uint32_t k) { return SurfaceCell{{}, row + k, none}; };
            const auto judge = [&](const SurfaceCell& cell, bool live) {
                const Verdict verdict =
                    live ? verdict_on(cell, bvh, is_ceiling, planes, box) : Verdict::settled;
                return is_ceiling ? review(cell, verdict) : verdict;
            };
            if (!subdivide(ctx, bvh, (bvh.triangles.size - 1) / per_node + 1, node, judge))
                return false;
        }
        return true;
    }

    // A cell is clear if a plane of the hull has all of it beyond the margin.
    GEO_HD Verdict verdict_on(const SurfaceCell& cell, const Bvh& bvh, bool is_ceiling,
                              Span<const FacetPlane> planes, const Box& box) const {
        const auto margin =
            int32_t((is_ceiling ? ceiling_margin : witness_margin) * double(tolerances.threshold));
        const Point centre = cell.centre(bvh);
        const Quad& q = cell.quad;
        const Box own =
            cell.is_node() ? bvh.boxes[cell.node] : GridTriangle{q.a, q.b, q.c}.box().with(q.d);
        if (own.squared_gap(box) > wide_product(margin, margin)) return Verdict::settled;
        const auto radius = int32_t(cell.radius(bvh, centre));
        int32_t highest = INT32_MIN;
        for (const FacetPlane plane : planes) {
            const int32_t height = plane.height(centre);
            highest = geo::greater(highest, height);
            if (height <= margin) continue;
            const auto is_clear = [&](Point p) { return plane.height(p) > margin; };
            if (cell.is_node()
                    ? -own.top({{}, -plane.normal}) >> unit_bits > plane.level + margin
                    : radius <= tolerances.threshold / 16 ||
                          (is_clear(q.a) && is_clear(q.b) && is_clear(q.c) && is_clear(q.d)))
                return Verdict::settled;
        }
        // A node's witness must fare as it would in a leaf, since where a search starts may vary.
        if (highest > margin ||
            (!is_ceiling && box.squared_gap({centre, centre}) > wide_product(margin, margin)))
            return Verdict::split;
        if (is_ceiling || is_strict) return Verdict::stop;
        const Witness& held = witnesses[number_of(cell.is_node() ? bvh.middle(cell.node)
                                                                 : bvh.triangles[cell.triangle])];
        if (!has_way_out(held, planes, margin)) return Verdict::stop;
        return cell.is_node() ? Verdict::split : Verdict::settled;
    }
    GEO_HD bool has_way_out(const Witness witness, Span<const FacetPlane> planes,
                            int32_t margin) const {
        for (const FacetPlane plane : planes) {
            const int32_t depth = -plane.height(witness.sample);
            if (depth < tolerances.threshold &&
                depth + margin < witness.reach(plane.normal, tolerances.threshold))
                return true;
        }
        return false;
    }
};

inline Promise promise_of(Model& model, bool is_strict) {
    return {model.solid.view(), model.witness_bvh.view(), model.ceilings.view(),
            model.witnesses,    model.tolerances,         model.witness_margin,
            is_strict};
}

// ---- Hulls that engines accept -----------------------------------------------------------------
//
// A hull as it goes out is thick enough to survive 32-bit floats, has few enough vertices, and has
// them on a grid that floats hold exactly. It only ever grows on the way, so it still covers.

// A piece, or several, that one hull stands for.
struct Group {
    Solid hull; // empty while the piece is still to be cut, and once it has joined another group
    Span<Point> extremes; // points whose hull is that of the pieces
    Volume volume, hull_volume;
    double hull_area;
};

template <class Context>
GEO_HD void free_group(Context& ctx, const Group& group) {
    ctx.free(group.hull);
    ctx.free(group.extremes);
}

// The hull is rough: if it ran out of corners, the extremes have points that lie outside it.
// Uses up the points.
template <class Context>
GEO_OUT_OF_LINE Group rough_hull(Context& ctx, List<Point, Context>& points, const HullGoal& goal) {
    HullBuilder<Context> builder(ctx, points, goal);
    const auto measures = builder.measure();
    const Solid hull = builder.solid();
    List<Point, Context> extremes(ctx, 0, hull.points.size + points.size);
    extremes.push_all(hull.points);
    extremes.push_all(points);
    return {hull, extremes.release(), 0, measures.volume, measures.area};
}

template <class Context>
GEO_HD Group rough_hull(Context& ctx, Span<const Point> first, Span<const Point> second,
                        const HullGoal& goal) {
    List<Point, Context> points(ctx, InShared{hull_shared_bytes}, 0, first.size + second.size);
    points.push_all(first);
    points.push_all(second);
    return rough_hull(ctx, points, goal);
}

GEO_HD bool is_whole(const Group& rough) { return rough.extremes.size == rough.hull.points.size; }

// The weights are whole numbers, so that the sums do not depend on their order.
template <class Context>
GEO_HD Point centroid_of(Context& ctx, const Group& group) {
    const Solid& hull = group.hull;
    int64_t total = 0, x = 0, y = 0, z = 0;
    ctx.for_each(hull.faces.size, [&](uint32_t f) {
        const GridTriangle t = corners_of(hull, f);
        const Point middle = midpoint(midpoint(hull.points[0], t.a), midpoint(t.b, t.c));
        const auto cone =
            double(Volume(cone_volume(hull.points[0], t.a, t.b, t.c) >> volume_shift));
        const int64_t weight = int64_t(cone / double(group.hull_volume + 1) * 0x1p24) + 1;
        total += weight, x += weight * middle.x, y += weight * middle.y, z += weight * middle.z;
    });
    total = geo::greater(ctx.sum(total), int64_t(1));
    return {int32_t(ctx.sum(x) / total), int32_t(ctx.sum(y) / total), int32_t(ctx.sum(z) / total),
            0};
}

// The polar dual of a facet about a centre: its normal over its distance. Its dot product with a
// vector from the centre is the stretch that would bring the facet to that vector's end.
struct DualPoint {
    double x, y, z;

    GEO_HD double stretch(Vec3i s) const {
        return geo::multiply(x, s.x) + geo::multiply(y, s.y) + geo::multiply(z, s.z);
    }
};

// Returns false unless the centre is strictly inside.
template <class Context>
GEO_HD bool find_duals(Context& ctx, const Polytope& hull, Point centre, Span<DualPoint> duals) {
    bool is_outside = false;
    ctx.for_each(duals.size, [&](uint32_t f) {
        const Facet facet = hull.facets[f];
        const Vec3l n = hull.normal(facet);
        const int128 depth = facet.is_live != 0 ? dot(n, hull.vertices[facet.v[0]] - centre) : 1;
        is_outside = is_outside || depth <= 0;
        const double scale = 0x1p-24 / double(geo::greater(int64_t(depth >> 24), int64_t(1)));
        duals[f] = {double(n.x) * scale, double(n.y) * scale, double(n.z) * scale};
    });
    return !ctx.any(is_outside);
}

// Appends to `corners` at most `limit` points whose hull holds the extremes. They are some of
// those, each moved away from the centre as far as the points beyond its own facets need. Returns
// false if that fails, which only a very low limit can cause.
template <class Context>
GEO_OUT_OF_LINE bool enclose(Context& ctx, const Group& rough, uint32_t limit,
                             List<Point, Context>& corners) {
    const Point centre = centroid_of(ctx, rough);
    const double least_depth =
        geo::greater(double(rough.hull_volume) * (0x1p32 / 24) / rough.hull_area, 1.0);
    List<Point, Context> outside(ctx, 0, rough.extremes.size);
    outside.push_all(rough.extremes);
    const HullBuilder<Context> builder(ctx, outside, {0, limit, 0, 1, least_depth, centre});
    const Polytope inner = builder.polytope();
    List<DualPoint, Context> duals(ctx, InShared{}, inner.facets.size);
    List<uint64_t, Context> stretches(ctx, InShared{},
                                      inner.vertices.size); // the bits of positive doubles
    if (ctx.failed || !find_duals(ctx, inner, centre, duals.span())) return false;
    ctx.for_each(stretches.size, [&](uint32_t v) { stretches[v] = geo::bit_cast<uint64_t>(1.0); });
    ctx.for_each(outside.size, [&, duals = duals.span()](uint32_t i) {
        // The ray to the point leaves through one of the facets that must stretch the most.
        const Vec3i ray = outside[i] - centre;
        double most = 1;
        for (uint32_t f = 0; f < duals.size; ++f) most = geo::greater(most, duals[f].stretch(ray));
        for (uint32_t f = 0; f < duals.size; ++f) {
            if (duals[f].stretch(ray) < most * (1 - 1e-7)) continue;
            for (const uint32_t v : inner.facets[f].v)
                geo::atomic_max(stretches[v], geo::bit_cast<uint64_t>(most));
        }
    });
    bool in_range = true;
    ctx.for_each_together(stretches.size, [&](uint32_t v, bool live) {
        const double stretch = live ? geo::bit_cast<double>(stretches[v]) : 1;
        const Point p = between(centre, inner.vertices[live ? v : 0], geo::lesser(stretch, 4.0));
        const Vec3i reach = p - Point{};
        in_range = in_range && stretch <= 4 &&
                   geo::magnitude(reach[longest_axis(reach)]) <= greatest_coordinate;
        corners.push_if(live, p);
    });
    return !ctx.any(!in_range);
}

template <class Context>
GEO_HD void append_box(Context& ctx, List<Point, Context>& points, const Box& box) {
    ctx.for_each_together(8, [&](uint32_t k, bool live) {
        points.push_if(
            live, {(k & 1) != 0 ? box.high.x : box.low.x, (k & 2) != 0 ? box.high.y : box.low.y,
                   (k & 4) != 0 ? box.high.z : box.low.z, 0});
    });
}

// Lists points around a hull that is too thin or too small, and says whether it was.
template <class Context>
GEO_HD bool thicken(Context& ctx, List<Point, Context>& points, const Group& rough,
                    const Tolerances& tolerances, double slenderness) {
    const Box box = box_of(ctx, rough.hull.points);
    const double volume = double(rough.hull_volume) * (0x1p32 / 6),
                 side = 2.0 * double(tolerances.least_half_side);
    // The largest ball inside has a radius above volume / area, and an octahedron's is 0.577 of its
    // reach.
    const double wanted_radius = length(box.high - box.low) / slenderness;
    const bool is_thin =
        volume < rough.hull_area * geo::greater(double(tolerances.thickening) / 5, wanted_radius);
    const auto reach = int32_t(geo::greater(double(tolerances.thickening), 1.85 * wanted_radius));
    const bool is_small = volume + (is_thin ? rough.hull_area * reach / 2 : 0) < side * side * side;
    const Span<const Point> corners = rough.hull.points;
    ctx.for_each_together(is_thin ? 6 * corners.size : 0, [&](uint32_t k, bool live) {
        const Point p = corners[live ? k / 6 : 0];
        const int32_t move = k % 2 == 0 ? reach : -reach;
        points.push_if(live, {p.x + (k % 6 / 2 == 0 ? move : 0), p.y + (k % 6 / 2 == 1 ? move : 0),
                              p.z + (k % 6 / 2 == 2 ? move : 0), 0});
    });
    if (is_small) {
        const Point c = centroid_of(ctx, rough);
        const auto r = int32_t(tolerances.least_half_side);
        append_box(ctx, points, {{c.x - r, c.y - r, c.z - r, 0}, {c.x + r, c.y + r, c.z + r, 0}});
    }
    return is_thin || is_small;
}

struct Limits {
    uint32_t vertices = default_max_vertices;
    double slenderness = HUGE_VAL;
};

inline Limits limits_for(const Options& options, uint32_t usual_vertices) {
    return {options.max_vertices > 0 ? std::min(options.max_vertices, max_hull_vertices)
                                     : usual_vertices,
            options.max_slenderness > 0 ? options.max_slenderness : HUGE_VAL};
}

// For hulls that may go out.
GEO_HD HullGoal goal_for(const Tolerances& tolerances, uint32_t corners, int64_t tolerance = 0) {
    return {tolerance, corners, tolerances.on_plane, tolerances.quantum};
}

// Replaces a rough hull, of no more corners than the limit, by the one that goes out.
template <class Context>
GEO_OUT_OF_LINE Group finish_hull(Context& ctx, const Group& rough, const Tolerances& tolerances,
                                  Limits limits) {
    const HullGoal goal = goal_for(tolerances, limits.vertices);
    List<Point, Context> points(ctx, InShared{}, 0, default_max_vertices);
    if (ctx.failed) return {};
    const bool is_thickened = thicken(ctx, points, rough, tolerances, limits.slenderness);
    if (!is_thickened && is_whole(rough)) return rough;
    const Group thick = is_thickened ? rough_hull(ctx, rough.extremes, points, goal) : rough;
    points.size = 0;
    if (is_whole(thick)) {
        points.push_all(thick.hull.points);
    } else if (!ctx.failed && !enclose(ctx, thick, limits.vertices, points)) {
        points.size = 0;
        append_box(ctx, points, box_of(ctx, thick.extremes));
    }
    if (is_thickened) free_group(ctx, thick);
    ctx.free(rough.hull);
    HullBuilder<Context> builder(ctx, points, goal);
    const auto measures = builder.measure();
    return {builder.solid(), rough.extremes, rough.volume, measures.volume, measures.area};
}

// Free space in a hull that keeps the promise is within the threshold of its surface. So this quick
// test refuses most that do not.
GEO_HD bool may_fit(Volume excess, double hull_area, const Tolerances& tolerances) {
    return tolerances.has_filler ||
           double(excess) * (0x1p32 / 6) <= hull_area * double(tolerances.threshold) * 0.75;
}

// The hull by which the search and the merge judge: as it goes out, unless the caller's own limits,
// which go before the threshold, change it. It is empty if it cannot fit, unless it `is_forced`.
template <class Context>
GEO_OUT_OF_LINE Group group_around(Context& ctx, Span<const Point> first, Span<const Point> second,
                                   Volume volume, bool is_forced, const Tolerances& tolerances) {
    const Limits limits{tolerances.most_vertices, HUGE_VAL};
    Group group = rough_hull(ctx, first, second, goal_for(tolerances, limits.vertices));
    group.volume = volume;
    if (!ctx.failed &&
        (is_forced || may_fit(group.hull_volume - volume, group.hull_area, tolerances)))
        return finish_hull(ctx, group, tolerances, limits);
    free_group(ctx, group);
    return {};
}

// ---- Look-ahead search -------------------------------------------------------------------------
//
//   piece --+-- 94 trial cuts -- the best 8 are made -- worst piece -- 5 trials -- the best is made
//           |                                                                           |
//           +-- takes the first cut of the cheapest path <-- 5 trials -- worst piece ---+
//
// Each round does this for all open pieces at once, one block for each side of each cut. The paper
// follows every first cut. A trial needs no cap and no mesh, so we try them all and build few.
//
// In the paper a path costs the mean, over its levels, of the volume that its worst piece's hull
// adds. That rewards slicing a plate with a hole into thinner plates for ever, as each adds half as
// much and is no nearer. We sum over its pieces and weigh each by its thinness, so slicing only
// loses. And the first level counts most: it is the best of 94, and the others only of 5.
//
// A fine piece is searched through a simplified copy, and only the cut that wins is made in the
// piece itself. So the time of the search does not grow with the number of triangles.
//
// Before: the model.
// After:  its pieces, with hulls that keep the promise.

// What the search knows of a piece that it will not cut again.
struct Settled {
    Group group;
    bool is_void; // it has no volume, and nothing of the input in it
};

struct Estimate {
    Volume hull_volume; // never too high
    int64_t cost;       // the volume that the hull adds, times the root of its area^(3/2) / volume
    double hull_area;
};

// Uses up the points.
template <class Context>
GEO_HD Estimate estimate(Context& ctx, List<Point, Context>& points, Volume volume,
                         const Tolerances& tolerances) {
    const auto [inner, missed, area] =
        HullBuilder<Context>(ctx, points,
                             {tolerances.trial_hull, trial_vertices, tolerances.on_plane})
            .measure();
    const double thinness = area * sqrt(area) * 0x1p-40 / double(inner + 1);
    return {inner,
            int64_t(double(geo::greater(inner + missed - volume, Volume(0))) * sqrt(thinness)),
            area};
}

// Splits a solid into pieces, and estimates the hull of each.
template <class Context>
GEO_OUT_OF_LINE Span<Piece> make_pieces(Context& ctx, const Solid& solid,
                                        const Tolerances& tolerances) {
    const Span<Piece> pieces = ComponentSplitter<Context>(ctx, solid).split();
    for (uint32_t k = 0; k < pieces.size && !ctx.failed; ++k) {
        List<Point, Context> points(ctx, InShared{hull_shared_bytes}, 0,
                                    pieces[k].solid.points.size);
        points.push_all(pieces[k].solid.points);
        const Box box = box_of(ctx, points);
        const Estimate hull = estimate(ctx, points, pieces[k].volume, tolerances);
        ctx.on_leader([&] {
            pieces[k].box = box, pieces[k].hull_volume = hull.hull_volume,
            pieces[k].cost = hull.cost, pieces[k].hull_area = hull.hull_area;
        });
    }
    return pieces;
}

template <class Context>
GEO_OUT_OF_LINE Span<Piece> cut_side(Context& ctx, const Solid& solid, const Plane& plane,
                                     uint32_t side, const Tolerances& tolerances) {
    const Clipper<Context> clipper(ctx, solid, plane, side, tolerances.on_plane);
    return make_pieces(ctx, clipper.solid(), tolerances);
}

// One block per body.
struct SplitBodies {
    Solid all;
    Span<const Body> bodies;
    Tolerances tolerances;
    Span<Span<Piece>> lists;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t b) const {
        const Body body = bodies[b];
        if (body.faces.count == 0) return;
        const List<Face, Context> faces(ctx, body.faces.count);
        ctx.for_each(faces.size, [&](uint32_t f) {
            faces[f] = all.faces[body.faces.first + f];
            for (uint32_t& v : faces[f].v) v -= body.points.first;
        });
        const Solid solid{
            {&all.points[body.points.first], body.points.count}, faces.span(), body.is_skin != 0};
        const Span<Piece> pieces = make_pieces(ctx, solid, tolerances);
        if (ctx.leads()) lists[b] = pieces;
    }
};

// One block per new piece. One that is far smaller than the threshold passes as it is.
struct Assess {
    Span<const Piece> pieces;
    Promise promise;
    Span<Settled> verdicts;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Piece piece = pieces[i];
        const Tolerances& tolerances = promise.tolerances;
        const bool is_tiny =
            4 * length(piece.box.high - piece.box.low) <= double(tolerances.threshold);
        Settled verdict{};
        // Where a mesh passes through itself, a cap may fold over outside the solid.
        const Span<Face> faces = piece.solid.faces;
        verdict.is_void =
            double(piece.volume) * (0x1p32 / 6) <= piece.hull_area * double(tolerances.on_plane) &&
            !ctx.any_of(faces.size, [&](uint32_t f) { return faces[f].creases != Face::in_cut; }) &&
            !ctx.any_of(faces.size, [&](uint32_t f) {
                return promise.solid.encloses(corners_of(piece.solid, f).inner_point());
            });
        if (verdict.is_void) {
            ctx.free(piece.solid);
        } else if (is_tiny || may_fit(piece.excess(), piece.hull_area, tolerances)) {
            verdict.group =
                group_around(ctx, piece.solid.points, {}, piece.volume, is_tiny, tolerances);
            if (!is_tiny && !promise.is_kept_by(ctx, verdict.group.hull)) {
                free_group(ctx, verdict.group);
                verdict = {};
            }
        }
        if (ctx.leads()) verdicts[i] = verdict;
    }
};

// One block per open piece. It simplifies a fine one by vertex clustering (Rossignac and Borrel
// 1993): the vertices in each cell of a grid give way to the first of them, and the faces that
// collapse go. That leaves a closed mesh closed.
struct Simplify {
    Span<const Piece> open;
    Span<Piece> subjects;

    // A hash table from cells to their first vertices. All bits start set.
    struct Slot {
        uint64_t cell;
        uint32_t first, number;
    };
    GEO_HD static uint32_t slot_of(Span<Slot> table, uint64_t cell) {
        for (uint32_t k = geo::scramble(geo::scramble(geo::high_half(cell)) + geo::low_half(cell));;
             ++k) {
            uint64_t& held = table[k % table.size].cell;
            const uint64_t seen = geo::load(held),
                           found =
                               seen == UINT64_MAX ? geo::atomic_cas(held, UINT64_MAX, cell) : seen;
            if (found == UINT64_MAX || found == cell) return k % table.size;
        }
    }
    template <class Context>
    GEO_HD static int32_t cell_size(Context& ctx, const Piece& piece) {
        int64_t area = 0;
        ctx.for_each(piece.solid.faces.size, [&](uint32_t f) {
            area += int64_t(length(corners_of(piece.solid, f).normal()) * 0x1p-17);
        });
        const double by_area = sqrt(double(ctx.sum(area)) * (0x1p16 / simplified_cells)),
                     diagonal = length(piece.box.high - piece.box.low);
        return int32_t(
                   geo::lesser(geo::greater(by_area, diagonal / simplified_cells), diagonal / 16)) +
               1;
    }
    template <class Context>
    GEO_HD static Solid simplified(Context& ctx, const Piece& piece) {
        const Solid solid = piece.solid;
        const int32_t size = cell_size(ctx, piece);
        const List<Slot, Context> table(ctx, solid.points.size + solid.points.size / 4 + 1);
        const List<uint32_t, Context> slots(ctx, solid.points.size);
        List<Point, Context> points(ctx, 0, 2 * simplified_cells);
        List<Face, Context> faces(ctx, 0, 4 * simplified_cells);
        if (ctx.failed) return {};
        ctx.for_each(table.size, [&](uint32_t k) { table[k] = {UINT64_MAX, none, none}; });
        ctx.for_each(slots.size, [&](uint32_t v) {
            const Vec3i p = solid.points[v] - piece.box.low;
            slots[v] = slot_of(table.span(), uint64_t(p.x / size) << 40 |
                                                 uint64_t(p.y / size) << 20 | uint64_t(p.z / size));
            if (v < geo::load(table[slots[v]].first)) geo::atomic_min(table[slots[v]].first, v);
        });
        ctx.for_each_together(slots.size, [&](uint32_t v, bool live) {
            const bool is_first = live && table[slots[v]].first == v;
            const uint32_t number = points.push_if(is_first, solid.points[live ? v : 0]);
            if (is_first) table[slots[v]].number = number;
        });
        ctx.for_each_together(solid.faces.size, [&](uint32_t f, bool live) {
            Face face = solid.faces[live ? f : 0];
            for (uint32_t& v : face.v) v = table[slots[v]].number;
            faces.push_if(
                live && face.v[0] != face.v[1] && face.v[1] != face.v[2] && face.v[2] != face.v[0],
                face);
        });
        if (ctx.failed) return {};
        return {points.release(), faces.release(), solid.is_sheet};
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        Piece piece = open[i];
        if (piece.solid.faces.size > most_searched_faces) piece.solid = simplified(ctx, piece);
        if (ctx.leads()) subjects[i] = piece;
    }
};

// A cut along creases is progress that the hulls do not show yet, as when a wall is peeled off a
// thin box.
GEO_HD int64_t discounted(int64_t cost, const Plane& cut) {
    return cost - int64_t(double(cost) * (crease_discount * cut.resolves));
}

// The trial cuts of one level.
struct Trials {
    Span<const Piece> subjects; // one with no faces is skipped
    uint32_t per_subject;
    Span<const Plane> planes;  // [subjects x per_subject]
    Span<const int64_t> costs; // [2 x planes] by side; no_cut if the plane leaves a side empty

    static constexpr int64_t no_cut = -1;
    GEO_HD int64_t score(uint32_t plane) const {
        const int64_t a = costs[2 * plane], b = costs[2 * plane + 1];
        return a == no_cut || b == no_cut ? no_cut : discounted(a + b, planes[plane]);
    }
    // The subject's plane that comes at `rank` by score, or none. Planes that score alike are
    // nearly always one plane, or mirror images, and count once.
    template <class Context>
    GEO_HD uint32_t ranked(Context& ctx, uint32_t subject, uint32_t rank) const {
        const uint32_t first = subject * per_subject;
        for (int64_t passed = -1;; --rank) {
            const uint32_t k = ctx.argmax(per_subject, [&](uint32_t j) {
                return score(first + j) > passed ? INT64_MAX - score(first + j) : -1;
            });
            if (k == none || rank == 0) return k == none ? none : first + k;
            passed = score(first + k);
        }
    }
};

// One block per subject. Planes through creases follow Thul et al. 2018: along either face, or
// halving the angle. The creases are drawn evenly by weight, so that long and sharp ones are sure
// to come up. Axis planes take the other places.
struct Propose {
    Trials trials;
    Span<const Crease> creases;
    uint32_t through_creases;
    bool may_halve, must_halve;
    int64_t on_plane;
    Span<Plane> planes;

    struct Mark {
        int64_t weight_so_far;
        uint32_t edge; // 3 x its face + its number there
    };

    GEO_HD static Point end_of(const Solid& solid, uint32_t edge, uint32_t end) {
        return solid.points[solid.faces[edge / 3].v[(edge + end) % 3]];
    }
    GEO_HD Plane crease_plane(const Solid& solid, uint32_t edge, uint32_t kind) const {
        const Crease crease = creases[solid.faces[edge / 3].crease(edge % 3)];
        const Vec3i own = crease.own, other = crease.other;
        const Vec3l halving{int64_t(own.x) - other.x, int64_t(own.y) - other.y,
                            int64_t(own.z) - other.z};
        return {crease.origin, kind == 0 ? direction_of(halving) : (kind == 1 ? own : other)};
    }
    // The edge of draw k among `count`.
    GEO_HD static uint32_t drawn(Span<const Mark> marks, uint32_t k, uint32_t count) {
        const int64_t weight = marks[marks.size - 1].weight_so_far * (2 * k + 1) / (2 * count);
        const auto is_before = [&](uint32_t m) { return marks[m].weight_so_far <= weight; };
        return marks[geo::partition_point(marks.size, is_before)].edge;
    }
    GEO_HD float share_in(const Plane& plane, const Solid& solid, Span<const Mark> marks) const {
        constexpr uint32_t draws = 16;
        uint32_t count = 0;
        for (uint32_t k = 0; k < draws; ++k) {
            const uint32_t edge = drawn(marks, k, draws);
            count += uint32_t((plane.holds(0, end_of(solid, edge, 0), on_plane) |
                               plane.holds(0, end_of(solid, edge, 1), on_plane)) == 0);
        }
        return count > 1 ? float(count) / draws : 0;
    }
    template <class Context>
    GEO_HD void weigh_creases(Context& ctx, const Solid& solid, List<Mark, Context>& marks) const {
        int64_t total = 0;
        ctx.for_each_together(3 * solid.faces.size, [&](uint32_t edge, bool live) {
            const uint32_t crease = live ? solid.faces[edge / 3].crease(edge % 3) : none;
            if (!ctx.any(crease != none)) return;
            const int64_t weight =
                crease == none
                    ? 0
                    : creases[crease].weight(end_of(solid, edge, 0), end_of(solid, edge, 1)) + 1;
            const Sums<int64_t> sums = ctx.scan(weight);
            marks.push_if(crease != none, {total + sums.before + weight, edge});
            total += sums.total;
        });
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t s) const {
        const Piece piece = trials.subjects[s];
        const bool halves = may_halve && (must_halve || piece.stalls >= stall_limit);
        List<Mark, Context> marks(ctx, InShared{}, 0, 512);
        weigh_creases(ctx, piece.solid, marks);
        const uint32_t on_axes = trials.per_subject - (marks.size > 0 ? through_creases : 0);
        const uint32_t longest = longest_axis(piece.box.high - piece.box.low);
        ctx.for_each(trials.per_subject, [&](uint32_t k) {
            Plane& plane = planes[s * trials.per_subject + k];
            if (piece.solid.faces.size == 0 || halves) {
                plane = halves && k == 0 ? axis_plane(piece.box, longest, 0.5) : Plane{};
            } else if (k < on_axes) {
                const uint32_t along_axis = (on_axes - k % 3 + 2) / 3, place = k / 3;
                plane =
                    axis_plane(piece.box, (longest + k) % 3, double(place + 1) / (along_axis + 1));
            } else {
                plane =
                    crease_plane(piece.solid, drawn(marks, k - on_axes, through_creases), k % 3);
                plane.resolves = share_in(plane, piece.solid, marks);
            }
        });
    }
};

// One block per side of a plane. The hull of that side is the hull of its vertices and cut points.
// Its volume is a sum of cones over the clipped faces from a point in the plane, where the cap adds
// none.
struct TryCut {
    Trials trials;
    Tolerances tolerances;
    Span<int64_t> costs;

    // For one thread. Returns the face's cone, and the points where it enters and leaves the
    // kept side. The tags say whether the corners are kept.
    GEO_HD static int128 clip(const Plane& plane, GridTriangle t, Point& in_plane, Point& leaving,
                              bool& has_one) {
        const auto kept = [](Point p) { return int(p.tag); };
        if (kept(t.a) + kept(t.b) + kept(t.c) == 3) return cone_volume(plane.origin, t.a, t.b, t.c);
        if (kept(t.a) <= 0 && kept(t.b) <= 0 && kept(t.c) <= 0) return 0;
        while (kept(t.a) > 0 || kept(t.b) <= 0) t = {t.b, t.c, t.a}; // until it enters from a to b
        const auto meet = [&](Point from, Point to) {
            return kept(to) == 0 ? to : plane.crossing(from, to);
        };
        in_plane = meet(t.b, t.a);
        has_one = true;
        const bool is_quad = kept(t.c) > 0;
        leaving = meet(is_quad ? t.c : t.b, is_quad ? t.a : t.c);
        return cone_volume(plane.origin, in_plane, t.b, is_quad ? t.c : leaving) +
               (is_quad ? cone_volume(plane.origin, in_plane, t.c, leaving) : 0);
    }
    template <class Context>
    GEO_HD int64_t try_side(Context& ctx, const Solid solid, const Plane& plane,
                            uint32_t side) const {
        const auto holds = [&](Point p) { return plane.holds(side, p, tolerances.on_plane); };
        const auto reaches = [&](int sign) {
            return ctx.any_of(solid.points.size,
                              [&](uint32_t v) { return holds(solid.points[v]) == sign; });
        };
        // A crease's plane may peel a flat part off a sheet, and leave no point below.
        const bool peels = solid.is_sheet && plane.resolves > 0;
        if (!reaches(side == 0 ? -1 : 1)) return Trials::no_cut;
        if (!(peels && side == 1) && !reaches(side == 0 ? 1 : -1))
            return peels ? 0 : Trials::no_cut;
        List<Point, Context> points(ctx, InShared{hull_shared_bytes}, 0, solid.points.size + 256);
        ctx.for_each_fetched(
            solid.points.size, [&](uint32_t v) { return solid.points[v]; },
            [&](Point p, bool live) { points.push_if(live && holds(p) > 0, p); });
        int128 volume = 0;
        const auto fetch = [&](uint32_t f) { return corners_of(solid, f); };
        ctx.for_each_fetched(solid.faces.size, fetch, [&](GridTriangle t, bool live) {
            t.a.tag = holds(t.a), t.b.tag = holds(t.b), t.c.tag = holds(t.c);
            Point in_plane{}, leaving{};
            bool has_one = false;
            if (live) volume += clip(plane, t, in_plane, leaving, has_one);
            if (!solid.is_sheet) return void(points.push_if(has_one, in_plane));
            Point* both =
                points.append(has_one ? 2U : 0U); // two pushes would go by the block's size
            if (has_one && !ctx.failed) both[0] = in_plane, both[1] = leaving;
        });
        if (points.size == 0) return Trials::no_cut;
        volume = solid.is_sheet ? 0 : ctx.sum(volume);
        return estimate(ctx, points, Volume(volume >> volume_shift), tolerances).cost;
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Plane plane = trials.planes[i / 2];
        const int64_t result =
            plane.exists()
                ? try_side(ctx, trials.subjects[i / 2 / trials.per_subject].solid, plane, i % 2)
                : Trials::no_cut;
        if (ctx.leads()) costs[i] = result;
    }
};

// A first cut and the cuts that follow it. The last is only tried.
struct Path {
    static constexpr uint32_t list_count = 2 * (path_cuts - 1);
    Span<Piece> made[list_count]; // by cut and side
    int64_t cost;                 // summed over the levels so far
    int64_t rest;                 // of the pieces that the cut being tried leaves as they are
    const Piece* cut_again[path_cuts - 1];
    Plane first_cut;
};

// One block per side of a path's next cut.
struct MakeCut {
    Trials trials;
    Tolerances tolerances;
    uint32_t level;
    Span<Path> paths;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const uint32_t path = i / 2, side = i % 2, per_piece = level == 0 ? paths_per_piece : 1;
        const uint32_t plane = trials.ranked(ctx, path / per_piece, path % per_piece);
        if (plane == none) return;
        const Span<Piece> pieces = cut_side(ctx, trials.subjects[path / per_piece].solid,
                                            trials.planes[plane], side, tolerances);
        if (ctx.leads()) paths[path].made[2 * level + side] = pieces;
        if (ctx.leads() && level + side == 0) paths[path].first_cut = trials.planes[plane];
    }
};

// One thread per path. It adds up the level just cut, and names the worst piece as the next
// subject.
struct PickWorst {
    uint32_t level;
    Span<Path> paths;
    Span<Piece> subjects;

    GEO_HD void operator()(uint32_t i) const {
        Path& path = paths[i];
        if (path.made[2 * level].size == 0 && level > 0) path.cut_again[level - 1] = nullptr;
        const Piece* worst = nullptr;
        int64_t total = 0;
        for (const Span<Piece>& list : path.made) {
            for (const Piece* piece = list.data; piece != list.data + list.size; ++piece) {
                bool is_gone = false;
                for (const Piece* cut : path.cut_again) is_gone = is_gone || cut == piece;
                if (is_gone) continue;
                total += piece->cost;
                if (worst == nullptr || piece->cost > worst->cost) worst = piece;
            }
        }
        path.cut_again[level] = worst;
        subjects[i] = worst != nullptr ? *worst : Piece{};
        path.cost += level == 0 ? first_cut_weight * discounted(total, path.first_cut) : total;
        path.rest = total - subjects[i].cost;
    }
};

// One block per open piece. It takes the first cut of its cheapest path, and frees the paths.
// Unless they were made in a simplified copy, it keeps the children of that cut.
struct ChoosePath {
    Trials trials;
    Span<const Piece> open, searched;
    Span<const Path> paths;
    Span<Span<Piece>> children; // [2 x open]
    Span<Plane> cuts;           // [open]

    GEO_HD int64_t whole_cost(uint32_t p) const {
        int64_t last = trials.subjects[p].cost;
        for (uint32_t plane = p * trials.per_subject; plane < (p + 1) * trials.per_subject;
             ++plane) {
            if (trials.score(plane) != Trials::no_cut)
                last = geo::lesser(last, trials.score(plane));
        }
        return paths[p].cost + paths[p].rest + last;
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const uint32_t first = i * paths_per_piece;
        const uint32_t best = ctx.argmax(paths_per_piece, [&](uint32_t k) {
            return paths[first + k].made[0].size > 0 ? INT64_MAX - whole_cost(first + k) : -1;
        });
        const bool is_copy = searched[i].solid.faces.data != open[i].solid.faces.data;
        ctx.for_each(paths_per_piece * Path::list_count,
                     [&](uint32_t n) { // threads free side by side
                         const uint32_t k = n / Path::list_count, made = n % Path::list_count;
                         const Span<Piece> list = paths[first + k].made[made];
                         if (k == best && made < 2 && !is_copy) {
                             children[2 * i + made] = list;
                         } else if (list.data != nullptr) {
                             for (const Piece& piece : list)
                                 ctx.heap.free(piece.solid.points.data),
                                     ctx.heap.free(piece.solid.faces.data);
                             ctx.heap.free(list.data);
                         }
                     });
        if (is_copy) ctx.free(searched[i].solid);
        const Box box = open[i].box;
        if (ctx.leads())
            cuts[i] = best != none ? paths[first + best].first_cut
                                   : axis_plane(box, longest_axis(box.high - box.low), 0.5);
    }
};

// One block per side of a chosen cut. It makes the children, if they are not there yet.
struct MakeChildren {
    Span<const Piece> open;
    Span<const Plane> cuts;
    Tolerances tolerances;
    Span<Span<Piece>> children;

    // Whether the child is nearly as long as its parent, and fills its hull hardly better.
    GEO_HD static bool has_stalled(const Piece& parent, const Piece& child) {
        const auto emptiness = [](const Piece& p) {
            return double(p.excess()) / double(p.hull_volume + 1);
        };
        return length(child.box.high - child.box.low) >=
                   0.9 * length(parent.box.high - parent.box.low) &&
               emptiness(child) >= 0.9 * emptiness(parent);
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Piece parent = open[i / 2];
        Span<Piece> list = children[i];
        if (list.data == nullptr)
            list = cut_side(ctx, parent.solid, cuts[i / 2], i % 2, tolerances);
        if (ctx.failed) return;
        ctx.for_each(list.size, [&](uint32_t j) {
            list[j].stalls =
                cuts[i / 2].resolves == 0 && has_stalled(parent, list[j]) ? parent.stalls + 1 : 0;
        });
        if (ctx.leads()) children[i] = list;
    }
};

template <class Context>
GEO_HD void free_item(Context& ctx, const Piece& piece) {
    ctx.free(piece.solid);
}
template <class Context>
GEO_HD void free_item(Context& ctx, const Group& group) {
    free_group(ctx, group);
}
template <class Context>
GEO_HD void free_item(Context& ctx, const Settled& settled) {
    free_group(ctx, settled.group);
}

// One block per item. It frees what the item has on the heap.
template <class T>
struct FreeItems {
    Span<const T> items;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        free_item(ctx, items[i]);
    }
};

template <class Backend, class T>
void free_items(JobLauncher<Backend>& launcher, const Buffer<T>& items) {
    launcher.run(items.size(), FreeItems<T>{items});
}

struct IsSettled {
    Span<const Settled> verdicts;
    bool wanted;

    GEO_HD bool operator()(uint32_t i) const {
        return !verdicts[i].is_void && (verdicts[i].group.hull.faces.size > 0) == wanted;
    }
};

// The pieces that have passed, in their groups. A piece that was taken back leaves an empty place.
struct Decomposition {
    Buffer<Piece> pieces;
    Buffer<Settled> settled;              // by piece: the hull of the group that it leads
    Buffer<uint32_t> leader, next_member; // see Groups
};

template <class Backend>
class Search {
public:
    Search(JobLauncher<Backend>& launcher, Model& model, geo::Stopwatch<Backend>& stopwatch)
        : launcher_(launcher),
          backend_(launcher.backend),
          model_(model),
          tolerances_(model.tolerances),
          stopwatch_(stopwatch) {}

    Buffer<Piece> split_bodies() {
        Buffer<Span<Piece>> lists(backend_, model_.bodies.size(), 0);
        launcher_.run(
            lists.size(),
            SplitBodies{{model_.points, model_.faces}, model_.bodies, tolerances_, lists});
        return gather(launcher_, lists);
    }

    // Cuts the pieces until all keep the promise, and adds them to `done`. It ends: from some round
    // on pieces are halved, and one smaller than the threshold passes. show(settled, open) is
    // called before each round.
    template <class Show>
    void run(Buffer<Piece> pieces, const Promise& promise, Decomposition& done, const Show& show) {
        for (uint32_t round = 0;; ++round) {
            show(done.pieces, pieces);
            stopwatch_.record("cut");
            Buffer<Settled> verdicts(backend_, pieces.size(), 0);
            launcher_.run(pieces.size(), Assess{pieces, promise, verdicts});
            const Buffer<uint32_t> passed =
                geo::select(backend_, pieces.size(), IsSettled{verdicts, true});
            done.pieces = geo::pick(backend_, pieces, passed, done.pieces);
            done.settled = geo::pick(backend_, verdicts, passed, done.settled);
            stopwatch_.record("assess");

            const Buffer<uint32_t> failed =
                geo::select(backend_, pieces.size(), IsSettled{verdicts, false});
            if (failed.size() == 0) break;
            pieces =
                gather(launcher_, cut(geo::pick(backend_, pieces, failed), round >= search_rounds));
        }
        for (Buffer<uint32_t>* links :
             {&done.leader, &done.next_member}) { // each is a group by itself
            Buffer<uint32_t> longer = geo::indices(backend_, done.pieces.size());
            backend_.copy(longer.data(), links->data(), links->size() * sizeof(uint32_t));
            *links = std::move(longer);
        }
    }

private:
    Buffer<Span<Piece>> cut(const Buffer<Piece>& open, bool must_halve) {
        Buffer<Path> paths(backend_, size_t(open.size()) * paths_per_piece, 0);
        Buffer<Piece> worst(backend_, paths.size(), 0);
        const size_t most_planes = open.size() * size_t(std::max(axis_planes + crease_planes,
                                                                 paths_per_piece * later_planes));
        Buffer<Plane> planes(backend_, most_planes, 0);
        Buffer<int64_t> costs(backend_, 2 * most_planes);
        Buffer<Piece> searched(backend_, open.size());
        launcher_.run(open.size(), Simplify{open, searched});
        Trials trials{searched, axis_planes + crease_planes, planes, costs};
        for (uint32_t level = 0; level < path_cuts; ++level) {
            const uint32_t through_creases = level == 0 ? crease_planes : later_planes - 3;
            launcher_.run(trials.subjects.size,
                          Propose{trials, model_.creases, through_creases, level == 0, must_halve,
                                  tolerances_.on_plane, planes});
            launcher_.run(2 * trials.subjects.size * trials.per_subject,
                          TryCut{trials, tolerances_, costs});
            stopwatch_.record("try");
            if (level + 1 == path_cuts) break;
            launcher_.run(2 * paths.size(), MakeCut{trials, tolerances_, level, paths});
            backend_.for_each(paths.size(), PickWorst{level, paths, worst});
            stopwatch_.record("cut");
            trials = {worst, later_planes, planes, costs};
        }
        Buffer<Span<Piece>> children(backend_, 2 * size_t(open.size()), 0);
        Buffer<Plane> cuts(backend_, open.size(), 0);
        launcher_.run(open.size(), ChoosePath{trials, open, searched, paths, children, cuts});
        launcher_.run(children.size(), MakeChildren{open, cuts, tolerances_, children});
        free_items(launcher_, open);
        return children;
    }

    JobLauncher<Backend>& launcher_;
    Backend& backend_;
    Model& model_;
    Tolerances tolerances_;
    geo::Stopwatch<Backend>& stopwatch_;
};

// ---- Merge -------------------------------------------------------------------------------------
//
// CoACD joins the touching pair whose union costs least, again and again, while the union is within
// the threshold. We join, in one round, every pair that is the cheapest for both of its groups. A
// group goes by the number of its first piece.
//
// Before: every piece is a group of its own.
// After:  every group still keeps the promise, unless a limit on hulls forced it.

struct Groups {
    Span<const Piece> pieces;
    Span<Settled> settled;
    Span<uint32_t> leader;      // by piece: its group, or none
    Span<uint32_t> next_member; // by piece: the members of a group form a ring
    Tolerances tolerances;

    GEO_HD Group& group(uint32_t g) const { return settled[g].group; }
    template <class Visit>
    GEO_HD void for_each_member(uint32_t g, const Visit& visit) const {
        visit(g);
        for (uint32_t m = next_member[g]; m != g; m = next_member[m]) visit(m);
    }
    template <class Context>
    GEO_HD Group joined(Context& ctx, uint64_t pair, bool is_forced) const {
        const Group a = group(geo::high_half(pair)), b = group(geo::low_half(pair));
        return group_around(ctx, a.extremes, b.extremes, a.volume + b.volume, is_forced,
                            tolerances);
    }
};

struct IsLeader {
    Span<const uint32_t> leader;

    GEO_HD bool operator()(uint32_t i) const { return leader[i] == i; }
};

template <class Backend>
Buffer<uint32_t> leaders_of(Backend& backend, const Groups& groups) {
    return geo::select(backend, groups.pieces.size, IsLeader{groups.leader});
}

constexpr uint32_t cost_unknown = none, cost_too_high = none - 1;
constexpr uint64_t has_joined = UINT64_MAX - 1; // in place of a group's best offer

// One thread per group.
struct BoxGroups {
    Groups groups;
    Span<const uint32_t> leaders;
    Span<GridTriangle> boxed;

    GEO_HD void operator()(uint32_t i) const {
        Box box = Box::empty();
        for (const Point p : groups.group(leaders[i]).hull.points) box = box.with(p);
        boxed[i] = boxed_item(box, leaders[i]);
    }
};

// A BVH of the boxes of the groups' hulls.
template <class Backend>
LargeBvh index_groups(Backend& backend, const Groups& groups, const Buffer<uint32_t>& leaders) {
    Buffer<GridTriangle> boxed(backend, leaders.size());
    backend.for_each(leaders.size(), BoxGroups{groups, leaders, boxed});
    return {backend, boxed, false};
}

// One thread per group. It emits a pair for each later group, from `first_new` on, whose box is
// within `reach`.
struct FindNeighbours {
    Bvh index;
    int64_t reach;
    uint32_t first_new;

    GEO_HD void operator()(uint32_t i, geo::Emitter<uint64_t>& emit) const {
        const Box own = index.triangles[i].box();
        const uint32_t g = number_of(index.triangles[i]);
        const auto is_near = [&](const Box& box) { return own.squared_gap(box) <= reach * reach; };
        index.any_of(
            [&](uint32_t node) { return is_near(index.boxes[node]); },
            [&](const GridTriangle& other) {
                if (geo::greater(g + 1, first_new) <= number_of(other) && is_near(other.box()))
                    emit(geo::pack(g, number_of(other)));
                return false;
            });
    }
};

// One block per pair. Two hulls are apart if a plane of one has all of the other well above it.
struct TestContact {
    Groups groups;
    Span<uint64_t> pairs; // those that are apart become a group paired with itself

    template <class Context>
    GEO_HD bool separates(Context& ctx, const Solid& own, const Solid& other) const {
        return ctx.any_of(own.faces.size, [&](uint32_t f) {
            const FacetPlane plane = FacetPlane::of(corners_of(own, f));
            for (const Point p : other.points) {
                if (plane.height(p) <= groups.tolerances.contact) return false;
            }
            return true;
        });
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Solid a = groups.group(geo::high_half(pairs[i])).hull,
                    b = groups.group(geo::low_half(pairs[i])).hull;
        if (separates(ctx, a, b) || separates(ctx, b, a)) ctx.on_leader([&] { pairs[i] = 0; });
    }
};

struct IsNewPair {
    Span<const uint64_t> pairs; // sorted

    GEO_HD bool operator()(uint32_t i) const {
        return geo::high_half(pairs[i]) != geo::low_half(pairs[i]) && geo::StartsRun{pairs}(i);
    }
};

// Equal costs are ordered by a hash. In the order of the pairs, a row of equal bodies would have
// one pair in each round that is the cheapest for both of its groups.
GEO_HD uint64_t offer_of(uint32_t cost, uint32_t pair) {
    return geo::pack(cost, geo::scramble(pair));
}

struct IsUnpriced {
    Span<const uint32_t> costs;

    GEO_HD bool operator()(uint32_t i) const { return costs[i] == cost_unknown; }
};

// One block per unpriced pair. A cost is the volume that the union adds to the pieces, and holds
// until one of the groups changes. To meet a hull limit the threshold is set aside, and the cost is
// the volume that the union adds to the hulls.
struct PriceUnions {
    Groups groups;
    Promise promise;
    Span<const uint64_t> pairs;
    Span<const uint32_t> unpriced;
    bool is_forced;
    Span<uint32_t> costs;
    Span<Group> unions; // by pair: those that passed in this round, to spare the join their making

    template <class Context>
    GEO_HD uint32_t price_forced(Context& ctx, const Group& a, const Group& b) const {
        const Group both = rough_hull(
            ctx, a.hull.points, b.hull.points,
            {groups.tolerances.trial_hull, 2 * default_max_vertices, groups.tolerances.on_plane});
        free_group(ctx, both);
        return cube_root(both.hull_volume - a.hull_volume - b.hull_volume);
    }
    template <class Context>
    GEO_HD uint32_t price(Context& ctx, uint32_t i) const {
        const uint64_t pair = pairs[i];
        if (is_forced)
            return price_forced(ctx, groups.group(geo::high_half(pair)),
                                groups.group(geo::low_half(pair)));
        const Group both = groups.joined(ctx, pair, false);
        if (!promise.is_kept_by(ctx, both.hull) || ctx.failed) {
            free_group(ctx, both);
            return cost_too_high;
        }
        if (ctx.leads()) unions[i] = both;
        return cube_root(both.hull_volume - both.volume);
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t k) const {
        const uint32_t cost = price(ctx, unpriced[k]);
        if (ctx.leads()) costs[unpriced[k]] = cost;
    }
};

// One thread per pair.
struct MakeOffers {
    Span<const uint64_t> pairs;
    Span<const uint32_t> costs;
    Span<uint64_t> best; // by group: the least offer of a pair with it

    GEO_HD void operator()(uint32_t i) const {
        if (costs[i] == cost_too_high) return;
        geo::atomic_min(best[geo::high_half(pairs[i])], offer_of(costs[i], i));
        geo::atomic_min(best[geo::low_half(pairs[i])], offer_of(costs[i], i));
    }
};

// Whether a pair is the cheapest for both of its groups.
struct IsChosen {
    Span<const uint64_t> pairs, best;
    Span<const uint32_t> costs;

    GEO_HD bool operator()(uint32_t i) const {
        const uint64_t offer = offer_of(costs[i], i);
        return best[geo::high_half(pairs[i])] == offer && best[geo::low_half(pairs[i])] == offer;
    }
};

// One block per chosen pair. No two share a group.
struct JoinGroups {
    Groups groups; // is written
    Span<const uint64_t> pairs;
    Span<const uint32_t> chosen;
    Span<Group> unions;
    Span<uint64_t> best; // becomes `has_joined` for both groups

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const uint32_t a = geo::high_half(pairs[chosen[i]]), b = geo::low_half(pairs[chosen[i]]);
        Group both = unions[chosen[i]];
        if (both.hull.faces.size == 0) both = groups.joined(ctx, pairs[chosen[i]], true);
        if (ctx.failed) return;
        free_group(ctx, groups.group(a));
        free_group(ctx, groups.group(b));
        ctx.on_leader([&] {
            groups.group(a) = both;
            best[a] = best[b] = has_joined;
            groups.group(b) = unions[chosen[i]] = {};
            for (uint32_t m = b; groups.leader[m] != a; m = groups.next_member[m])
                groups.leader[m] = a;
            geo::swap_values(groups.next_member[a], groups.next_member[b]); // splices the two rings
        });
    }
};

// One thread per pair.
struct RenamePairs {
    Span<const uint32_t> leader;
    Span<const uint64_t> best;
    Span<uint64_t> pairs;
    Span<uint32_t> costs;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t a = geo::high_half(pairs[i]), b = geo::low_half(pairs[i]);
        pairs[i] = geo::pack_unordered(leader[a], leader[b]);
        if (best[a] == has_joined || best[b] == has_joined) costs[i] = cost_unknown;
    }
};

// The pairs of groups that a round may join, and their prices.
struct Candidates {
    Promise promise;
    Buffer<uint64_t> pairs;
    Buffer<uint32_t> costs;
    Buffer<uint64_t> best{};
    Buffer<Group> unions{};

    // Drops repeats, prices the pairs that have no cost yet, and returns those that are chosen.
    template <class Backend>
    Buffer<uint32_t> choose(JobLauncher<Backend>& launcher, const Groups& groups, bool is_forced) {
        Backend& backend = launcher.backend;
        backend.sort_by_key(pairs, costs, 64);
        const Buffer<uint32_t> distinct = geo::select(backend, pairs.size(), IsNewPair{pairs});
        pairs = geo::pick(backend, pairs, distinct);
        costs = geo::pick(backend, costs, distinct);
        best = {backend, groups.pieces.size, 0xff};
        unions = {backend, pairs.size(), 0};
        const Buffer<uint32_t> unpriced = geo::select(backend, pairs.size(), IsUnpriced{costs});
        launcher.run(unpriced.size(),
                     PriceUnions{groups, promise, pairs, unpriced, is_forced, costs, unions},
                     union_waves);
        backend.for_each(pairs.size(), MakeOffers{pairs, costs, best});
        return geo::select(backend, pairs.size(), IsChosen{pairs, best, costs});
    }
    template <class Backend>
    void join(JobLauncher<Backend>& launcher, const Groups& groups,
              const Buffer<uint32_t>& chosen) {
        launcher.run(chosen.size(), JoinGroups{groups, pairs, chosen, unions, best});
        free_items(launcher, unions);
        launcher.backend.for_each(pairs.size(), RenamePairs{groups.leader, best, pairs, costs});
    }
};

// Groups before `first_new` have been tried with each other. The cheapest pair of all is always
// chosen, so every round but the last leaves fewer groups.
template <class Backend>
void merge(JobLauncher<Backend>& launcher, const Groups& groups, const Promise& promise,
           uint32_t first_new) {
    Backend& backend = launcher.backend;
    LargeBvh index = index_groups(backend, groups, leaders_of(backend, groups));
    const uint32_t count = index.triangles.size();
    Buffer<uint64_t> pairs = geo::collect<uint64_t>(
        backend, count, FindNeighbours{index.view(), groups.tolerances.contact, first_new});
    launcher.run(pairs.size(), TestContact{groups, pairs});
    Buffer<uint32_t> costs(backend, pairs.size(), 0xff);
    for (Candidates candidates{promise, std::move(pairs), std::move(costs)};
         candidates.pairs.size() > 0;) {
        const Buffer<uint32_t> chosen = candidates.choose(launcher, groups, false);
        if (chosen.size() == 0) return;
        candidates.join(launcher, groups, chosen);
    }
}

// One thread per group. It pairs itself with those whose boxes are nearest, touching or not.
struct PairNearest {
    Bvh index;
    Span<uint64_t> pairs; // [forced_neighbours x groups]

    GEO_HD void operator()(uint32_t i) const {
        const Box own = index.triangles[i].box();
        const Point centre = midpoint(own.low, own.high);
        const uint32_t g = number_of(index.triangles[i]);
        // Mostly the gap between two boxes, and a little the distance of their centres.
        const auto distance = [&](const Box& box, const Box& its_centre) {
            return 4 * sqrt(double(own.squared_gap(box))) +
                   sqrt(double(its_centre.squared_gap({centre, centre})));
        };
        uint64_t nearest[forced_neighbours]; // a distance and a group, sorted
        for (uint64_t& entry : nearest) entry = geo::pack(none, g);
        index.search([&](uint32_t node) { return distance(index.boxes[node], index.boxes[node]); },
                     [&] { return geo::high_half(nearest[forced_neighbours - 1]) + 1.0; },
                     [&](const GridTriangle& other) {
                         const Point middle = midpoint(other.a, other.b);
                         uint64_t entry = geo::pack(
                             uint32_t(distance(other.box(), {middle, middle})), number_of(other));
                         for (uint64_t& kept : nearest) {
                             if (number_of(other) != g && entry < kept)
                                 geo::swap_values(entry, kept);
                         }
                         return false;
                     });
        for (uint32_t k = 0; k < forced_neighbours; ++k)
            pairs[i * forced_neighbours + k] = geo::pack_unordered(g, geo::low_half(nearest[k]));
    }
};

struct KeyByCost {
    Span<const uint32_t> costs, chosen;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const { keys[i] = costs[chosen[i]]; }
};

// Each round goes a quarter of the way with the cheapest joins, which is close to one at a time.
template <class Backend>
void meet_hull_limit(JobLauncher<Backend>& launcher, const Groups& groups, const Promise& promise,
                     uint32_t limit) {
    Backend& backend = launcher.backend;
    while (true) {
        const Buffer<uint32_t> leaders = leaders_of(backend, groups);
        if (leaders.size() <= limit) return;
        const size_t count = size_t(leaders.size()) * forced_neighbours;
        Candidates candidates{promise, {backend, count}, {backend, count, 0xff}};
        LargeBvh index = index_groups(backend, groups, leaders);
        backend.for_each(leaders.size(), PairNearest{index.view(), candidates.pairs});
        Buffer<uint32_t> chosen = candidates.choose(launcher, groups, true);
        Buffer<uint64_t> keys(backend, chosen.size());
        backend.for_each(chosen.size(), KeyByCost{candidates.costs, chosen, keys});
        backend.sort_by_key(keys, chosen, 32);
        chosen.shrink(std::min((leaders.size() - limit + 3) / 4, (chosen.size() + 1) / 2));
        candidates.join(launcher, groups, chosen);
    }
}

// ---- Ways out ----------------------------------------------------------------------------------
//
// Before: each hull by itself leaves every sample a way out, and its stand-off has been sampled.
// After:  the groups that remain leave them one together, and its end is the sample's witness.
//         Their stand-off is proved.
//
// A witness that a hull holds is moved to the end of another way out of all hulls. Where there is
// none it stays, and the groups that hold it are broken up. Their pieces go through the search and
// the merge once more, and this time no witness may be held. So two passes always do.

// The union of the hulls, each with its planes moved out by `margin`. For one thread.
struct HullUnion {
    Bvh index; // of the hulls' boxes
    Span<const uint32_t> first_face;
    Span<const FacetPlane> planes;
    int32_t margin;
    int64_t step; // a gap between hulls that is narrower is no way out

    // The first hull that holds p, or none.
    GEO_OUT_OF_LINE uint32_t around(Point p) const {
        const HullUnion own = *this; // in registers
        uint32_t found = none;
        const auto is_near = [&](const Box& box) {
            return box.squared_gap({p, p}) <= wide_product(own.margin, own.margin);
        };
        own.index.any_of([&](uint32_t node) { return is_near(own.index.boxes[node]); },
                         [&](const GridTriangle& boxed) {
                             const uint32_t h = number_of(boxed), end = own.first_face[h + 1];
                             bool is_inside = is_near(boxed.box());
                             for (uint32_t f = own.first_face[h]; is_inside && f < end; ++f)
                                 is_inside = own.planes[f].height(p) <= own.margin;
                             if (is_inside) found = h;
                             return is_inside;
                         });
        return found;
    }
    // From hull to hull, until a step further is outside, or it has come as far as `most`.
    GEO_OUT_OF_LINE int64_t way_out(Point start, Vec3i direction, int64_t most) const {
        int64_t distance = 0;
        for (uint32_t h = 0;
             distance < most && (h = around(moved(start, direction, distance + step))) != none;) {
            const Point p = moved(start, direction, distance + step);
            float exit = 0x1p30F;
            for (uint32_t f = first_face[h]; f < first_face[h + 1]; ++f) {
                const float slope = float(dot(planes[f].normal, direction)) * 0x1p-60F,
                            depth = float(margin - planes[f].height(p));
                if (depth < exit * slope) exit = depth / slope;
            }
            distance += step + int64_t(exit);
        }
        return geo::lesser(distance, most);
    }
    // Whether a direction from the sample passes the test: to its witness, to the nearest plane of
    // hull h, or one of 26 others.
    template <class Test>
    GEO_HD bool any_way(const Witness& witness, uint32_t h, const Test& test) const {
        if (test(direction_of(widened(witness.at - witness.sample)))) return true;
        uint32_t nearest = first_face[h];
        for (uint32_t f = nearest; f < first_face[h + 1]; ++f)
            nearest = planes[f].height(witness.sample) > planes[nearest].height(witness.sample)
                          ? f
                          : nearest;
        for (int k = 13; k < 40; ++k) {
            if (test(k == 13 ? planes[nearest].normal
                             : direction_of({k % 3 - 1, k / 3 % 3 - 1, k / 9 % 3 - 1})))
                return true;
        }
        return false;
    }
};

// One thread per hull.
struct CountHullFaces {
    Groups groups;
    Span<const uint32_t> leaders;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t h) const {
        counts[h] = groups.group(leaders[h]).hull.faces.size;
    }
};

// One block per hull.
struct ListHullFaces {
    Groups groups;
    Span<const uint32_t> leaders, first_face;
    Span<GridTriangle> triangles, boxed; // boxed has each hull's box
    Span<FacetPlane> planes;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t h) const {
        const Solid hull = groups.group(leaders[h]).hull;
        ctx.for_each(hull.faces.size, [&](uint32_t f) {
            triangles[first_face[h] + f] = corners_of(hull, f);
            planes[first_face[h] + f] = FacetPlane::of(corners_of(hull, f));
        });
        const Box box = box_of(ctx, hull.points);
        if (ctx.leads()) boxed[h] = boxed_item(box, h);
    }
};

// The faces of all hulls, outside the heap.
struct HullFaces {
    Buffer<uint32_t> first_face;
    Buffer<GridTriangle> triangles;
    Buffer<FacetPlane> planes;
    LargeBvh index;

    template <class Backend>
    HullFaces(JobLauncher<Backend>& launcher, const Groups& groups, const Buffer<uint32_t>& leaders)
        : first_face(launcher.backend, leaders.size() + 1, 0) {
        Backend& backend = launcher.backend;
        backend.for_each(leaders.size(), CountHullFaces{groups, leaders, first_face});
        triangles = {backend, geo::counts_to_offsets(backend, first_face)};
        planes = {backend, triangles.size()};
        Buffer<GridTriangle> boxed(backend, leaders.size());
        launcher.run(leaders.size(),
                     ListHullFaces{groups, leaders, first_face, triangles, boxed, planes});
        index = {backend, boxed, false};
    }
    HullUnion as_union(const Tolerances& tolerances, double margin) {
        return {index.view(), first_face, planes, int32_t(margin * double(tolerances.threshold)),
                tolerances.threshold / 64};
    }
};

// For one thread. The stand-off is proved on the hulls' surfaces, but a hull may also enclose a
// pocket of free space. From a witness in one, a pattern search climbs away from the solid. Returns
// the greatest distance that it reaches inside the hulls, and stops once that is `enough`.
GEO_OUT_OF_LINE double pocket_depth(const Bvh& solid, const HullUnion& hulls,
                                    const Witness& witness, double enough) {
    const auto depth_at = [&](Point p, double least) {
        const double squared = solid.approach(p, {DBL_MAX}, least * least).squared;
        return squared > least * least ? floor(sqrt(squared)) : 0;
    };
    Point best = witness.at;
    double depth = depth_at(best, 0);
    for (double share = 0.5; share > 0.02 && depth < enough;) {
        const double before = depth;
        for (int k = 0; k < 7; ++k) {
            const int64_t way = k % 2 == 0 ? 1 : -1;
            const Vec3i direction = k == 6
                                        ? witness.normal
                                        : direction_of({k / 2 == 0 ? way : 0, k / 2 == 1 ? way : 0,
                                                        k / 2 == 2 ? way : 0});
            const Point p = moved(best, direction, int64_t(share * depth));
            const double found = hulls.around(p) != none ? depth_at(p, depth * (1 + share / 8)) : 0;
            if (found > depth) best = p, depth = found;
        }
        if (depth == before) share /= 2;
    }
    return depth;
}

// One thread per witness.
struct MoveWitnesses {
    HullUnion hulls, bare_hulls; // with the margin, and without
    Bvh solid;
    int64_t threshold;
    Span<Witness> witnesses;

    GEO_HD void operator()(uint32_t i) const {
        const Witness witness = witnesses[i];
        const uint32_t h = hulls.around(witness.at);
        if (h == none) return;
        const auto limit = double(threshold);
        if (witness.at.tag == WitnessFinder::wide &&
            pocket_depth(solid, bare_hulls, witness, limit) >= limit)
            return;
        // The margin around the witness is outside too, so the way ends that much sooner.
        const double room = geo::multiply(moved_clearance * limit, moved_clearance * limit);
        const auto is_free = [&](Point p) {
            return hulls.around(p) == none && solid.is_clear_of(p, room);
        };
        hulls.any_way(witness, h, [&](Vec3i direction) {
            const int64_t reach = witness.reach(direction, threshold) + hulls.margin / 2;
            Point end = moved(witness.sample, direction, reach);
            if (!is_free(end)) {
                const int64_t distance = hulls.way_out(witness.sample, direction, reach) +
                                         int64_t(moved_clearance * limit);
                end = moved(witness.sample, direction, distance);
                if (distance > reach || !is_free(end)) return false;
            }
            witnesses[i].at = end;
            return true;
        });
    }
};

// One block per group. If it holds a witness or stands off too far, it loses its hull.
struct BreakUpGroups {
    Groups groups; // is written
    Span<const uint32_t> leaders;
    Promise promise;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Group group = groups.group(leaders[i]);
        if (promise.is_kept_by(ctx, group.hull) || ctx.failed) return;
        free_group(ctx, group);
        ctx.on_leader([&] { groups.group(leaders[i]) = {}; });
    }
};

// One thread per piece. It emits one whose group has lost its hull.
struct ListLoosePieces {
    Groups groups;

    GEO_HD void operator()(uint32_t i, geo::Emitter<uint32_t>& emit) const {
        if (groups.leader[i] != none && groups.group(groups.leader[i]).hull.faces.size == 0)
            emit(i);
    }
};

// One thread per loose piece.
struct EmptyPlaces {
    Span<const uint32_t> loose;
    Span<Piece> pieces;
    Span<uint32_t> leader;

    GEO_HD void operator()(uint32_t i) const {
        pieces[loose[i]].solid = {}, leader[loose[i]] = none;
    }
};

inline Groups groups_of(Decomposition& done, const Tolerances& tolerances) {
    return {done.pieces, done.settled, done.leader, done.next_member, tolerances};
}

template <class Backend>
void move_witnesses(JobLauncher<Backend>& launcher, Model& model, const Groups& groups,
                    const Buffer<uint32_t>& leaders) {
    Backend& backend = launcher.backend;
    HullFaces faces(launcher, groups, leaders);
    backend.for_each(model.witnesses.size(),
                     MoveWitnesses{faces.as_union(model.tolerances, model.witness_margin),
                                   faces.as_union(model.tolerances, 0), model.solid.view(),
                                   model.tolerances.threshold, model.witnesses});
    index_witnesses(backend, model);
}

// Returns the pieces of the groups that it has broken up.
template <class Backend>
Buffer<Piece> settle_ways_out(JobLauncher<Backend>& launcher, Model& model, Decomposition& done) {
    Backend& backend = launcher.backend;
    const Groups groups = groups_of(done, model.tolerances);
    const Buffer<uint32_t> leaders = leaders_of(backend, groups);
    move_witnesses(launcher, model, groups, leaders);
    launcher.run(leaders.size(), BreakUpGroups{groups, leaders, promise_of(model, true)});
    const Buffer<uint32_t> loose =
        geo::collect<uint32_t>(backend, groups.pieces.size, ListLoosePieces{groups});
    Buffer<Piece> pieces = geo::pick(backend, done.pieces, loose);
    backend.for_each(loose.size(), EmptyPlaces{loose, done.pieces, done.leader});
    return pieces;
}

// ---- Regions -----------------------------------------------------------------------------------
//
// From here to "Primitives" the stages are ours. A cut runs through a whole piece and never moves
// again, but hulls may overlap, and a face may lie anywhere between the solid and the witnesses.
//
//       o   o   o   o      So each hull is given a region: a convex polytope whose planes can move.
//     o  __________  o     The promise becomes two sets of points. Some region must hold each
//       / x x x x /\  o    sample x of the solid, and none may touch a keep-out ball o. Those are
//     o \ x x x x \/ o     the witnesses, points of the ceilings, and balls that are too far off.
//
// Before: hulls that keep the promise.
// After:  each has a region that holds its samples and is clear of all balls, or it has no samples
//         and will stay as it is.
//
// Regions only guide the search, so floats will do. Each operation rounds once, and all sums over
// threads are of whole numbers, so every back end takes the same steps.

constexpr uint32_t region_planes = 32; // measured: 56 save no hulls
constexpr uint32_t box_planes = 6;     // the first planes are a box around the rest, and never turn

// Lengths are in thresholds. All are measured.
constexpr double sample_spacing = 0.7;
constexpr double samples_per_hull = 4000; // at most, in the mean; the spacing widens to keep to it
constexpr double cap_spacing = 1.5;       // on cuts, as a multiple of the spacing
constexpr double ball_spacing = 1.4;      // likewise, of the balls that are too far off
constexpr uint32_t inner_samples = 512;   // that are drawn inside each hull
constexpr double ceiling_radius = 0.02;   // of the balls on a ceiling
constexpr double witness_radius = 0.037;  // of the ball of a witness
constexpr float reserve = 0.009F;         // of that radius, which is given up to mend a hull
constexpr double last_margin = 0.012;     // that the finished hulls keep from a witness

// In cells. A sample of the solid is a ball with no radius.
struct alignas(16) Ball {
    float x, y, z, radius;

    GEO_HD static Ball at(Point p, float radius = 0) {
        return {float(p.x), float(p.y), float(p.z), radius};
    }
    // Its place to 256 cells, in 21 bits an axis.
    GEO_HD uint64_t key() const {
        const auto bits = [](float at) { return uint64_t(int32_t(at) + (1 << grid_bits)) >> 8; };
        return bits(x) << 42 | bits(y) << 21 | bits(z);
    }
    GEO_HD static Ball of_key(uint64_t key) {
        const auto at = [&](int shift) {
            return float(int32_t((key >> shift & 0x1fffff) << 8) - (1 << grid_bits));
        };
        return {at(42), at(21), at(0), 0};
    }
};

// The points below all its planes. Their normals have length 1.
struct alignas(16) Region {
    float x[region_planes], y[region_planes], z[region_planes], level[region_planes];

    GEO_HD Vec3d normal(uint32_t f) const { return {x[f], y[f], z[f]}; }
    GEO_HD void turn(uint32_t f, Vec3d to) {
        x[f] = float(to.x), y[f] = float(to.y), z[f] = float(to.z);
    }
    GEO_HD float along(uint32_t f, Ball p) const {
        return geo::multiply(x[f], p.x) + geo::multiply(y[f], p.y) + geo::multiply(z[f], p.z);
    }
    GEO_HD float height(uint32_t f, Ball p) const { return along(f, p) - level[f]; }
    GEO_HD double height(uint32_t f, Vec3d p) const { return normal(f).dot(p) - level[f]; }
    // The greatest height of p. Any value from `enough` on may stand for a greater one.
    GEO_HD float excess(Ball p, float enough = FLT_MAX) const {
        using geo::greater;
        float top = greater(greater(greater(-p.x - level[0], p.x - level[3]),
                                    greater(-p.y - level[1], p.y - level[4])),
                            greater(-p.z - level[2], p.z - level[5]));
        for (uint32_t f = 0; f < region_planes && top < enough; f += 16) {
            float tops[4]; // side by side, which a CPU does in one instruction
            for (uint32_t k = 0; k < 4; ++k) {
                tops[k] = greater(greater(height(f + k, p), height(f + 4 + k, p)),
                                  greater(height(f + 8 + k, p), height(f + 12 + k, p)));
            }
            top = greater(top, greater(greater(tops[0], tops[1]), greater(tops[2], tops[3])));
        }
        return top;
    }
    // A bit for each plane over which p is at least that high.
    GEO_HD uint32_t planes_under(Ball p, float least) const {
        uint32_t planes = 0;
        GEO_UNROLL
        for (uint32_t f = 0; f < region_planes; ++f) planes |= uint32_t(height(f, p) >= least) << f;
        return planes;
    }
    // The free plane over which p is highest, but for one that is left out.
    GEO_HD uint32_t highest_plane(Ball p, uint32_t left_out = none) const {
        uint32_t best = box_planes;
        float top = -FLT_MAX;
        GEO_UNROLL
        for (uint32_t f = box_planes; f < region_planes; ++f) {
            if (const float own = height(f, p); own > top && f != left_out) top = own, best = f;
        }
        return best;
    }
    GEO_HD Box box() const {
        const auto side = [&](uint32_t f) { return int32_t(level[f]) + 1; };
        return {{-side(0), -side(1), -side(2), 0}, {side(3), side(4), side(5), 0}};
    }
};

// The normals of a box's faces, the low ones first, and then those of its edges and corners.
constexpr uint32_t lattice_directions = 26;
GEO_HD Vec3i lattice_direction(uint32_t k) {
    const int64_t a = k % 2 == 0 ? -1 : 1, b = k / 2 % 2 == 0 ? -1 : 1, side = k < 3 ? -1 : 1;
    if (k < 6)
        return direction_of({k % 3 == 0 ? side : 0, k % 3 == 1 ? side : 0, k % 3 == 2 ? side : 0});
    if (k >= 18) return direction_of({a, b, k < 22 ? -1 : 1});
    return direction_of(k < 10 ? Vec3l{0, a, b} : (k < 14 ? Vec3l{a, 0, b} : Vec3l{a, b, 0}));
}

GEO_HD Box grown(const Box& box, double by) {
    const auto wider = [&](Point p, int32_t d) {
        const auto at = [&](int32_t x) {
            return geo::lesser(geo::greater(x + d, -greatest_coordinate * 2),
                               greatest_coordinate * 2);
        };
        return Point{at(p.x), at(p.y), at(p.z), 0};
    };
    return {wider(box.low, -int32_t(by)), wider(box.high, int32_t(by))};
}

// The boxed items of a BVH that meet a box, and some more that are near it, in the BVH's order.
template <class Context>
class NearItems {
public:
    GEO_HD NearItems(Context& ctx, const Bvh& bvh, const Box& box)
        : bvh_(bvh), firsts_(ctx, InShared{}, 0, 512) {
        const uint32_t row = geo::greater(bvh.boxes.size / 128, 1U);
        per_node_ = bvh.under(row).count;
        ctx.for_each_together(row, [&](uint32_t k, bool live) {
            const Run run = live ? bvh.under(row + k) : Run{0, 0};
            firsts_.push_if(run.count > 0 && bvh.boxes[row + k].squared_gap(box) == 0, run.first);
        });
        const uint32_t end =
            firsts_.size > 0 && !ctx.failed ? firsts_[firsts_.size - 1] + per_node_ : 0;
        size =
            end == 0 ? 0 : firsts_.size * per_node_ - (end - geo::lesser(end, bvh.triangles.size));
    }
    uint32_t size;
    // For one thread.
    GEO_HD const GridTriangle& operator[](uint32_t k) const {
        return bvh_.triangles[firsts_[k / per_node_] + k % per_node_];
    }

private:
    Bvh bvh_;
    List<uint32_t, Context> firsts_; // the first item of each node of some row
    uint32_t per_node_;
};

// Calls work(number, live) together, where `live` says that the item meets the box.
template <class Context, class Work>
GEO_HD void for_each_near(Context& ctx, const Bvh& bvh, const Box& box, const Work& work) {
    const NearItems<Context> near(ctx, bvh, box);
    ctx.for_each_fetched(
        near.size, [&](uint32_t k) { return near[k]; },
        [&](const GridTriangle& item, bool live) {
            work(number_of(item), live && item.box().squared_gap(box) == 0);
        });
}

// A point of a lattice on a triangle.
struct Site {
    Point at;      // it has the tag of the triangle's first corner
    Vec3i normal;  // of the triangle
    uint32_t rank; // 0 at a corner, 1 on an edge, 2 inside
    Vec3i outward; // on an edge: the direction that leaves the triangle in its plane
    uint32_t unused = 0;
};

// One thread per triangle. Of those far narrower than the spacing, a hash picks enough.
struct ListSites {
    Span<const GridTriangle> triangles;
    double finest; // the spacing, but on a cut

    GEO_HD void operator()(uint32_t i, geo::Emitter<Site>& emit) const {
        GridTriangle t = triangles[i];
        const uint32_t tag = t.a.tag;
        const double spacing = t.b.tag == Face::in_cut ? cap_spacing * finest : finest;
        const auto steps = [&](Point a, Point b) { return uint32_t(length(b - a) / spacing) + 1; };
        const Vec3i normal = direction_of(t.normal());
        while (length(t.c - t.b) > geo::lesser(length(t.b - t.a), length(t.c - t.a)))
            t = {t.b, t.c, t.a};
        const Point corner = t.a;
        const uint32_t hash = geo::scramble(corner.x + geo::scramble(t.b.y + geo::scramble(t.c.z)));
        const double width = length(t.c - t.b) / spacing, height = length(t.b - t.a) / spacing;
        if (hash * 0x1p-32 > 16 * width * geo::lesser(height, 2.0)) return;
        const auto put_row = [&](Point from, Point to, uint32_t rank, Vec3i outward) {
            for (uint32_t k = rank - 1, count = steps(from, to); k < count; ++k) {
                const Point p = between(from, to, double(k) / count);
                emit({{p.x, p.y, p.z, tag}, normal, k == 0 ? 0 : rank, outward});
            }
        };
        for (int k = 0; k < 3; ++k, t = {t.b, t.c, t.a})
            put_row(t.a, t.b, 1, direction_of(cross(t.b - t.a, normal)));
        for (uint32_t row = 1, rows = steps(t.a, t.b); row < rows; ++row) {
            const double share = double(row) / rows;
            put_row(between(t.a, t.b, share), between(t.a, t.c, share), 2, {});
        }
    }
};

// One thread per site. The key is its tag, its voxel, the side that it faces, and its rank.
struct KeySites {
    static constexpr int voxel_bits = 12, rank_bits = 2;
    Span<const Site> sites;
    int32_t spacing;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const Site site = sites[i];
        uint64_t key = site.at.tag;
        for (uint32_t axis = 0; axis < 3; ++axis)
            key = key << voxel_bits | uint64_t((site.at[axis] + greatest_coordinate) / spacing);
        const uint32_t axis = longest_axis(site.normal),
                       side = 2 * axis + uint32_t(site.normal[axis] > 0);
        keys[i] = (key << 3 | side) << rank_bits | site.rank;
    }
};

struct StartsVoxel {
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t i) const {
        return i == 0 || (keys[i] ^ keys[i - 1]) >> KeySites::rank_bits != 0;
    }
};

// Sorted by tag, and about `spacing` apart. Corners and edges go before the inside of a face.
template <class Backend>
Buffer<Site> sites_on(Backend& backend, const Buffer<GridTriangle>& triangles, double spacing) {
    spacing = std::max(spacing, double(greatest_coordinate >> (KeySites::voxel_bits - 1)) + 1);
    const Buffer<Site> all =
        geo::collect<Site>(backend, triangles.size(), ListSites{triangles, spacing});
    Buffer<uint64_t> keys(backend, all.size());
    Buffer<uint32_t> order = geo::indices(backend, all.size());
    backend.for_each(all.size(), KeySites{all, int32_t(spacing), keys});
    backend.sort_by_key(keys, order, 64);
    const Buffer<uint32_t> firsts = geo::select(backend, all.size(), StartsVoxel{keys});
    return geo::pick(backend, all, geo::pick(backend, order, firsts));
}

// The items that have the tag, among `count` that are sorted by theirs.
template <class TagOf>
GEO_HD Run run_tagged(uint32_t count, uint32_t tag, const TagOf& tag_of) {
    const uint32_t first = geo::partition_point(count, [&](uint32_t i) { return tag_of(i) < tag; });
    return {first,
            geo::partition_point(count, [&](uint32_t i) { return tag_of(i) <= tag; }) - first};
}

// The number of a piece's hull, among sorted leaders.
GEO_HD uint32_t hull_of(Span<const uint32_t> leaders, uint32_t leader) {
    return geo::partition_point(leaders.size, [&](uint32_t k) { return leaders[k] < leader; });
}

// One block per piece. A face's tags become the number of its hull, and its creases.
struct ListPieceFaces {
    Groups groups;
    Span<const uint32_t> leaders;
    Span<Span<GridTriangle>> lists;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Solid solid = groups.pieces[i].solid;
        const Span<GridTriangle> list = ctx.template allocate<GridTriangle>(solid.faces.size);
        const uint32_t h = hull_of(leaders, groups.leader[i]);
        ctx.for_each(list.size, [&](uint32_t f) {
            list[f] = corners_of(solid, f);
            list[f].a.tag = h, list[f].b.tag = solid.faces[f].creases;
        });
        if (ctx.leads()) lists[i] = list;
    }
};

// In units of 2^20 square cells.
struct SumAreas {
    Span<const GridTriangle> triangles;

    GEO_HD uint64_t operator()(uint32_t t) const {
        return uint64_t(length(triangles[t].normal()) * 0x1p-21);
    }
    GEO_HD static uint64_t combine(uint64_t a, uint64_t b) { return a + b; }
};

struct KeepOut {
    Point at;         // its tag is the radius that is wanted
    uint32_t radius;  // what the hulls at the start leave of that; with 0 the ball does not count
    uint32_t witness; // that it stands for, or none
    uint64_t key;     // a hash of its place, which orders the balls alike on every back end

    GEO_HD static KeepOut of(Point p, uint32_t witness = none, Point sample = {}) {
        uint64_t key = p.tag;
        for (const int32_t x : {p.x, p.y, p.z, sample.x, sample.y, sample.z})
            key = (key ^ key >> 29 ^ uint32_t(x)) * 0x9e3779b97f4a7c15U;
        return {p, p.tag, witness, key};
    }
};

// The balls, and what it takes to move those of the witnesses.
struct KeepOuts {
    Bvh index; // of their first places; a ball stays within two thresholds of that
    Span<KeepOut> balls;
    Span<const Witness> witnesses;
    Bvh solid;
    int64_t threshold;

    GEO_HD float scaled(float share) const { return geo::multiply(share, float(threshold)); }
    GEO_HD float least_radius(const KeepOut& ball) const {
        const auto radius = float(ball.radius);
        return geo::greater(radius - scaled(reserve),
                            geo::lesser(radius, scaled(witness_radius - reserve)));
    }
    template <class Context, class Work>
    GEO_HD void for_each_in(Context& ctx, const Box& box, const Work& work) const {
        const Box reach = grown(box, double(threshold));
        for_each_near(ctx, index, grown(box, 2.0 * double(threshold)), [&](uint32_t i, bool live) {
            work(i, live && reach.holds({balls[i].at, balls[i].at}));
        });
    }
};

// One thread per witness, per site on a ceiling, and per direction from a site on the solid. The
// last get the largest ball there that is wholly too far from the solid. It says if there is a
// ball.
struct PlaceKeepOuts {
    static constexpr double height = 1.5;                    // of those, in thresholds
    static constexpr double allowed = 0.98 - witness_radius; // the stand-off, likewise
    Span<const Witness> witnesses;
    Span<const Site> on_ceilings, on_solid;
    Bvh solid;
    double threshold;
    Span<KeepOut> balls;

    GEO_HD Point beyond(const Site& site, Vec3i direction) const {
        const double far = height * threshold, near = threshold * threshold;
        Point p = moved(site.at, direction, int64_t(far));
        const double squared = solid.approach(p, {far * far}, near).squared;
        if (squared > near && !solid.encloses(p))
            p.tag = uint32_t(sqrt(squared)) - uint32_t(allowed * threshold);
        return p;
    }
    GEO_HD bool operator()(uint32_t i) const {
        const uint32_t c = i - witnesses.size, s = c - on_ceilings.size;
        Point p{}, sample{};
        if (i < witnesses.size) {
            p = witnesses[i].at, sample = witnesses[i].sample;
            p.tag = uint32_t(witness_radius * threshold);
        } else if (c < on_ceilings.size) {
            p = on_ceilings[c].at, p.tag = uint32_t(ceiling_radius * threshold);
        } else {
            p = beyond(on_solid[s / 2],
                       s % 2 == 0 ? on_solid[s / 2].normal : on_solid[s / 2].outward);
        }
        balls[i] = KeepOut::of(p, i < witnesses.size ? i : none, sample);
        return p.tag > 0;
    }
};

struct HasLowerKey {
    GEO_HD bool operator()(const KeepOut& a, const KeepOut& b) const { return a.key < b.key; }
};

// One thread per ball.
struct BoxKeepOuts {
    Span<const KeepOut> balls;
    Span<GridTriangle> boxed;

    GEO_HD void operator()(uint32_t i) const {
        boxed[i] = boxed_item({balls[i].at, balls[i].at}, i);
    }
};

// One thread per ball. It gives the ball's place to its witness, or the other way round.
struct CopyPlaces {
    Span<KeepOut> balls;
    Span<Witness> witnesses;
    bool to_witnesses;

    GEO_HD void operator()(uint32_t i) const {
        if (balls[i].witness == none) return;
        Point &ball = balls[i].at, &witness = witnesses[balls[i].witness].at;
        const Point from = to_witnesses ? ball : witness;
        Point& to = to_witnesses ? witness : ball;
        to = {from.x, from.y, from.z, to.tag};
    }
};

// Owns the balls, and the sites that become samples.
template <class Backend>
class Constraints {
public:
    Buffer<Site> sites; // tagged with the numbers of their hulls

    Constraints(JobLauncher<Backend>& launcher, Model& model, const Groups& groups)
        : backend_(launcher.backend), model_(model) {
        const Buffer<uint32_t> leaders = leaders_of(backend_, groups);
        Buffer<Span<GridTriangle>> lists(backend_, groups.pieces.size, 0);
        launcher.run(lists.size(), ListPieceFaces{groups, leaders, lists});
        const Buffer<GridTriangle> faces = gather(launcher, lists);
        const auto threshold = double(model.tolerances.threshold);
        const double area = double(backend_.reduce(faces.size(), SumAreas{faces}, uint64_t(0))) *
                            0x1p20,
                     spacing = std::max(sample_spacing * threshold,
                                        std::sqrt(area / leaders.size() / samples_per_hull));
        model.witness_margin = last_margin;
        sites = sites_on(backend_, faces, spacing);
        const Buffer<Site> coarse = sites_on(backend_, faces, ball_spacing * spacing),
                           on_ceilings = sites_on(backend_, model.ceilings.triangles, spacing);
        Buffer<KeepOut> balls(
            backend_, model.witnesses.size() + on_ceilings.size() + 2 * size_t(coarse.size()));
        const PlaceKeepOuts place{model.witnesses,    on_ceilings, coarse,
                                  model.solid.view(), threshold,   balls};
        add(geo::pick(backend_, balls, geo::select(backend_, balls.size(), place)));
    }

    KeepOuts keep_outs() {
        return {index_.view(), balls_, model_.witnesses, model_.solid.view(),
                model_.tolerances.threshold};
    }
    void add(Buffer<KeepOut> more) {
        if (more.size() == 0 && index_.boxes.size() > 0) return;
        backend_.sort(more, HasLowerKey{});
        balls_.append(backend_, more);
        Buffer<GridTriangle> boxed(backend_, balls_.size());
        backend_.for_each(boxed.size(), BoxKeepOuts{balls_, boxed});
        index_ = {backend_, boxed, false};
    }
    // The witnesses go to their balls, or the balls to their witnesses.
    void lead_witnesses() {
        backend_.for_each(balls_.size(), CopyPlaces{balls_, model_.witnesses, true});
    }
    void follow_witnesses() {
        backend_.for_each(balls_.size(), CopyPlaces{balls_, model_.witnesses, false});
    }

private:
    Backend& backend_;
    Model& model_;
    Buffer<KeepOut> balls_;
    LargeBvh index_;
};

// The planes that touch a hull: those in the lattice's directions, and then those of its facets.
template <class Context>
GEO_HD void find_tangents(Context& ctx, const Solid& hull, Span<FacetPlane> planes) {
    ctx.for_each(planes.size, [&](uint32_t f) {
        if (f >= lattice_directions) {
            planes[f] = FacetPlane::of(corners_of(hull, f - lattice_directions));
            return;
        }
        const FacetPlane through_origin{lattice_direction(f), 0};
        int32_t top = INT32_MIN;
        for (const Point p : hull.points) top = geo::greater(top, through_origin.height(p));
        planes[f] = {through_origin.normal, top};
    });
}

// For one thread: the plane that p is highest over.
struct Separation {
    int32_t height;
    uint32_t plane;

    GEO_HD static Separation of(Span<const FacetPlane> tangents, Point p) {
        Separation best{INT32_MIN, 0};
        for (uint32_t f = 0; f < tangents.size; ++f) {
            if (const int32_t height = tangents[f].height(p); height > best.height)
                best = {height, f};
        }
        return best;
    }
};

// A hull while the search is on.
struct Draft {
    Region region;
    Span<Ball> samples;   // that it must hold
    uint64_t has_changed; // or has been dropped
    uint64_t unused;
};

// One block per hull. After the box, each plane is the tangent that best parts the hull from the
// nearest ball that the region still touches, as in IRIS (Deits and Tedrake 2014). So a face that
// was exact stays exact. Planes that are left over go where there are fewest.
struct StartRegions {
    Groups groups;
    Span<const uint32_t> leaders;
    Span<const Site> sites;
    Span<const uint8_t> is_fixed; // by hull, or empty
    KeepOuts keep_outs;           // their radii are written
    Span<Draft> drafts;

    struct Touched {
        Point at; // its tag is the radius
        Separation best;
    };

    template <class Context>
    GEO_HD bool choose_planes(Context& ctx, Span<const FacetPlane> tangents, Span<Touched> touched,
                              Region& region) const {
        const List<int32_t, Context> likeness(ctx, InShared{}, tangents.size); // to a chosen one
        ctx.for_each(likeness.size, [&](uint32_t k) { likeness[k] = INT32_MIN; });
        for (uint32_t f = 0; f < region_planes && !ctx.failed; ++f) {
            const uint32_t nearest = ctx.argmax(touched.size, [&](uint32_t i) {
                const Separation best = touched[i].best;
                return best.plane == none ? -1
                                          : int64_t(INT32_MAX) - best.height + touched[i].at.tag;
            });
            const uint32_t lonely = ctx.argmax(
                likeness.size, [&](uint32_t k) { return int64_t(INT32_MAX) - likeness[k]; });
            const FacetPlane plane =
                tangents[f < box_planes ? f
                                        : (nearest != none ? touched[nearest].best.plane : lonely)];
            ctx.on_leader([&] {
                region.turn(f, Vec3d::of(plane.normal) * 0x1p-30);
                region.level[f] =
                    float(plane.level) + (f < box_planes ? keep_outs.scaled(0.3F) : 0);
            });
            if (f < box_planes) continue;
            ctx.for_each(touched.size, [&](uint32_t i) {
                if (plane.height(touched[i].at) >= int32_t(touched[i].at.tag))
                    touched[i].best.plane = none;
            });
            ctx.for_each(likeness.size, [&](uint32_t k) {
                likeness[k] = geo::greater(
                    likeness[k], int32_t(dot(tangents[k].normal, plane.normal) >> unit_bits));
            });
        }
        return !ctx.any_of(touched.size, [&](uint32_t i) { return touched[i].best.plane != none; });
    }

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t h) const {
        const Solid hull = groups.group(leaders[h]).hull;
        const List<FacetPlane, Context> tangents(ctx, InShared{},
                                                 lattice_directions + hull.faces.size);
        List<Touched, Context> touched(ctx, 0, 1024);
        find_tangents(ctx, hull, tangents.span());
        keep_outs.for_each_in(ctx, box_of(ctx, hull.points), [&](uint32_t i, bool live) {
            Touched ball{keep_outs.balls[i].at, {}};
            if (live) ball.best = Separation::of(tangents, ball.at);
            if (live && ball.best.height < int32_t(ball.at.tag)) {
                ball.at.tag = uint32_t(geo::greater(ball.best.height, 0));
                geo::atomic_min(keep_outs.balls[i].radius, ball.at.tag); // others lower it too
            }
            touched.push_if(ball.best.height > 0, ball);
        });
        const bool is_clear = choose_planes(ctx, tangents, touched.span(), drafts[h].region);
        if (!is_clear || (is_fixed.size > 0 && is_fixed[h] != 0)) return;
        list_samples(ctx, h, hull);
    }

    // The hull's sites, its vertices, and points between the sites that are in the solid.
    template <class Context>
    GEO_HD void list_samples(Context& ctx, uint32_t h, const Solid& hull) const {
        const Run own = run_tagged(sites.size, h, [&](uint32_t i) { return sites[i].at.tag; });
        List<Ball, Context> samples(ctx, own.count + hull.points.size, inner_samples);
        ctx.for_each(samples.size, [&](uint32_t i) {
            samples[i] =
                Ball::at(i < own.count ? sites[own.first + i].at : hull.points[i - own.count]);
        });
        ctx.for_each_together(own.count > 0 ? inner_samples : 0, [&](uint32_t k, bool live) {
            const auto drawn = [&](uint32_t j) {
                return sites[own.first + geo::scramble(3 * k + j) % own.count].at;
            };
            const Point p = random_point_in({drawn(1), drawn(2), drawn(3)}, k);
            samples.push_if(live && keep_outs.solid.encloses(p), Ball::at(p));
        });
        samples.release_to(drafts[h].samples);
    }
};

// Samples leave gaps, which only the faces themselves show. A cell of a face goes to the region
// that it is least outside of, once halving it would gain little.
struct Covering {
    struct Entry {
        const Region* region;
        uint64_t number; // for the use of the caller
    };
    Span<const Entry> regions;
    float tolerance;

    struct Choice {
        Verdict verdict;
        uint32_t region; // among those
        float excess;
        Ball corner; // that is so far outside
    };
    // For one thread.
    GEO_HD Choice choose(const Quad& quad) const {
        const Ball corners[] = {Ball::at(quad.a), Ball::at(quad.b), Ball::at(quad.c),
                                Ball::at(quad.d)},
                   centre = Ball::at(quad.centre());
        Choice best{Verdict::settled, none, FLT_MAX, {}};
        for (int pass = 0; pass < 2; ++pass) {
            const float bar =
                pass == 0 ? tolerance : FLT_MAX; // most cells pass the low one, and quickly
            for (uint32_t k = 0; k < regions.size && best.excess > 0; ++k) {
                const float enough = geo::lesser(bar, best.excess);
                Choice own{Verdict::settled, k, -FLT_MAX, {}};
                for (int j = 0; j < 4 && own.excess < enough; ++j) {
                    if (const float excess = regions[k].region->excess(corners[j], enough);
                        excess > own.excess)
                        own.excess = excess, own.corner = corners[j];
                }
                if (own.excess < enough) best = own;
            }
            if (best.excess < tolerance) return best;
        }
        const float needless = geo::multiply(best.excess - tolerance, 0.75F);
        for (uint32_t k = 0; k < regions.size; ++k) {
            if (regions[k].region->excess(centre, needless) < needless)
                best.verdict = Verdict::split;
        }
        return best;
    }
    // Calls visit(quad, choice) together for the cells of every `stride`th face that meets the box.
    // A thread that has no such cell brings no region.
    template <class Context, class Visit>
    GEO_HD void for_each_cell(Context& ctx, const Solid& solid, uint32_t first, uint32_t stride,
                              const Box& box, const Visit& visit) const {
        subdivide(
            ctx, {}, (solid.faces.size + stride - 1 - first) / stride,
            [&](uint32_t k) { return SurfaceCell::of(corners_of(solid, k * stride + first), 0); },
            [&](const SurfaceCell& cell, bool live) {
                const Quad& q = cell.quad;
                Choice choice{Verdict::settled, none, 0, {}};
                if (live && GridTriangle{q.a, q.b, q.c}.box().with(q.d).squared_gap(box) == 0)
                    choice = choose(q);
                if (choice.verdict == Verdict::split) choice.region = none;
                visit(q, choice);
                return choice.verdict;
            });
    }
};

// ---- Relax and drop ----------------------------------------------------------------------------
//
// A trial drops one region, and lets its neighbours, the members, take over its samples:
//
//   a sample in no member pulls out the planes of the nearest;
//   a ball in a member pushes in the nearest plane, unless it is a witness and can step aside;
//   a plane moves to the least squares fit of all that pull and push it.
//
// A point that stays wrong asks for more and more room, as in an augmented Lagrangian. That
// pressure also hands a sample on to a member that is farther off, which is what lets a whole row
// of hulls slide.
//
// Only points that have been found wrong, the contacts, take part in a step. A turn is a few steps,
// and a look for new contacts in a slice of the points. Once no contact is wrong the look goes to
// the points that have been near to it, and then to all.
//
// One block runs a whole trial. Those of a round that succeed and change different regions are
// kept.

constexpr uint32_t trial_members = 16;      // with the one that is dropped
constexpr uint32_t spare_members = 3;       // that a trial may add to mend a region
constexpr size_t usual_trials = 1536;       // in all, which bounds the time for thousands of hulls
constexpr size_t most_trials_at_once = 128; // so that each gets a wide block
constexpr uint32_t most_members = trial_members + spare_members;

// Lengths are in thresholds. All are measured, and the count of hulls depends little on any.
constexpr float contact_slack = 0.002F;  // a point that is less wrong is right
constexpr float contact_margin = 0.016F; // a contact aims that far beyond, so that the steps end,
constexpr float ceiling_aim = 0.005F;    // but a ceiling leaves less room
constexpr float watched_within = 0.04F;
constexpr float longest_move = 0.5F; // of a plane in a step
constexpr float pressure_rate = 0.085F, most_pressure = 0.62F;
constexpr float hand_on_rate =
    2.5F; // a sample goes to a member that is this many pressures farther off
constexpr float idle_room = 0.2F;    // of a plane that nothing pushes, around its region's samples
constexpr float useful_room = 0.33F; // to a witness that steps aside, and for a second plane
constexpr double tilt_damping = 0.5; // a squared length
constexpr uint32_t steps_per_turn = 5, idle_steps = 9;
constexpr uint32_t slice_count = 64, slices_per_turn = 3, slices_at_rest = 16;
constexpr uint32_t usual_patience =
    56; // turns without progress; a trial has eight times that in all
constexpr uint32_t gap_looks = 3, most_gaps = 2048,
                   most_faces_looked_at = 8192; // the last of a piece

struct Contact {
    Ball ball;
    float pressure;  // the room that it asks for beyond what it needs
    uint32_t point;  // its number in the trial
    uint32_t member; // that it pulls or pushes
    uint32_t idle;   // steps since it last did
};

// Over the contacts of a plane: the normal equations for its move as a linear function of the
// place. Places are in 64ths of a threshold from the region's centre, and moves in 4096ths.
struct PlaneSums {
    uint64_t places[3], squares[3], products[3], moves, moments[3]; // products are yz, zx, xy
};

// A region and those nearest to it.
struct Trial {
    uint32_t members[most_members]; // the region itself is the first
    uint32_t count;
    uint32_t loss;     // the mean distance of its samples from the others
    uint32_t drops;    // 1, or 0 if the trial only mends the first region
    uint32_t patience; // turns that may pass without progress
};

template <class Context>
class Relaxation {
public:
    // `index` has the boxes of all regions.
    GEO_HD Relaxation(Context& ctx, const Trial& trial, Span<const Draft> drafts, const Bvh& index,
                      const KeepOuts& keep_outs)
        : ctx_(ctx),
          trial_(trial),
          keep_outs_(keep_outs),
          drafts_(drafts),
          first_(trial.drops),
          slack_(scaled(contact_slack)),
          regions_(ctx, InShared{}, trial.count, spare_members),
          members_(ctx, InShared{}, trial.count, spare_members),
          weights_(ctx, InShared{}, (trial.count + spare_members) * region_planes),
          obstacles_(ctx, InShared{}, 0, 64),
          contacts_(ctx, InShared{2048}, 0, 1024),
          sums_(ctx, (trial.count + spare_members) * region_planes),
          points_(ctx, 0),
          states_(ctx, 0),
          numbers_(ctx, 0),
          stepped_(ctx, 0, 1024),
          watched_(ctx, 0, 8192) {
        if (ctx.failed) return;
        const Box box = gather_points();
        for_each_near(ctx, index, grown(box, scaled(3)), [&](uint32_t h, bool live) {
            for (uint32_t m = first_; m < trial.count; ++m) live = live && trial.members[m] != h;
            obstacles_.push_if(live, h);
        });
    }

    // Returns whether no point is wrong any more. The nearer it has come, the longer it tries.
    GEO_HD bool run() {
        constexpr uint32_t period = 8; // turns between looks at the progress
        const uint32_t end = (first_ > 0 ? 0 : turn_) + 8 * trial_.patience;
        double least = DBL_MAX;
        bool is_wrong = first_ > 0, has_moved = false;
        for (uint32_t least_turn = turn_; turn_ < end && !ctx_.failed;) {
            uint32_t recent = 0;
            for (uint32_t m = first_; m < members_.size; ++m)
                recent |= uint32_t(members_[m].moved_at > cursor_ - int(slice_count)) << m;
            if (recent == 0 && cursor_ >= int(slice_count) && !is_wrong && !recall_strays())
                return true;
            if (is_wrong || !has_moved) {
                look_at_slices(is_wrong ? slices_per_turn : slices_at_rest, recent);
            } else {
                find_contacts(watched_.size, recent, [&](uint32_t k) { return watched_[k]; });
            }
            review_contacts();
            has_moved = is_wrong = step();
            for (uint32_t k = 1; k < steps_per_turn && is_wrong; ++k) is_wrong = step();
            if (!has_moved || ++turn_ % period != 0) continue;
            if (turn_ % (2 * period) == 0) recall_strays();
            const double wrong = double(ctx_.sum(wrong_) + 1) / (period * steps_per_turn);
            wrong_ = 0;
            if (wrong < 0.78 * least) least = wrong, least_turn = turn_;
            const double nearness =
                geo::lesser(geo::greater(sqrt(scaled(0.26F) / least), 0.25), 4.0);
            if (turn_ - least_turn >= trial_.patience * nearness) break;
        }
        return false;
    }

    // Samples leave gaps, which a tight trial would make use of. This adds samples in them, and
    // returns whether there were any. A fine piece shows other faces at each `look`.
    GEO_HD bool sample_gaps(Span<const Piece> pieces, Span<const uint32_t> hull_of, uint32_t look) {
        List<uint64_t, Context> found(ctx_, 0, most_gaps);
        find_gaps(pieces, hull_of, look, found);
        if (found.size == 0 || ctx_.failed) return false;
        warp_sort(ctx_, found.span()); // their order was that of the threads
        const uint32_t count = geo::lesser(found.size, (most_gaps - gaps_.count + 1) / 2),
                       first = gaps_.first + gaps_.count;
        ctx_.for_each(count, [&](uint32_t k) {
            points_[first + k] = Ball::of_key(found[uint32_t(uint64_t(found.size) * k / count)]);
            float least = FLT_MAX;
            states_[first + k] = hand_on(points_[first + k], none, least);
        });
        gaps_.count += count;
        ctx_.for_each(members_.size, [&](uint32_t m) {
            if (has_changed(m))
                members_[m].moved_at = cursor_; // so its samples are looked at again
        });
        return true;
    }

    // Adds a small member around the sample that is under most pressure.
    GEO_HD bool add_member() {
        const uint32_t worst = ctx_.argmax(contacts_.size, [&](uint32_t k) {
            const Contact c = contacts_[k];
            return c.point < sample_count_
                       ? int64_t(c.pressure + geo::greater(regions_[c.member].excess(c.ball), 0.0F))
                       : -1;
        });
        if (worst == none || ctx_.failed) return false;
        const uint32_t m = regions_.size++;
        ++members_.size;
        const Ball centre = contacts_[worst].ball;
        ctx_.on_leader([&] { members_[m] = {centre, {0, 0}, cursor_, 1}; });
        ctx_.for_each(region_planes, [&](uint32_t f) {
            regions_[m].turn(f, Vec3d::of(lattice_direction(f % lattice_directions)) * 0x1p-30);
            regions_[m].level[f] =
                regions_[m].along(f, centre) + scaled(f < lattice_directions ? 0.5F : 1);
        });
        return true;
    }

    // Writes the members that have changed, and returns a bit for each.
    GEO_HD uint32_t write_members(Draft* outcomes) const {
        List<uint32_t, Context> handed_on(ctx_, 0, 8192);
        for (uint32_t m = 0; m < members_.size; ++m) {
            const Run run = members_[m].samples;
            ctx_.for_each_fetched(
                m < first_ || has_changed(m) ? run.count : 0,
                [&](uint32_t k) {
                    return geo::pack(states_[run.first + k] & member_bits, run.first + k);
                },
                [&](uint64_t sample, bool live) {
                    handed_on.push_if(live && geo::high_half(sample) != m, geo::low_half(sample));
                });
        }
        ctx_.for_each_together(
            gaps_.count, [&](uint32_t k, bool live) { handed_on.push_if(live, gaps_.first + k); });
        uint32_t changed = 1;
        if (ctx_.leads()) outcomes[0].has_changed = 1;
        for (uint32_t m = first_; m < members_.size; ++m) {
            if (!has_changed(m)) continue;
            write_member(m, handed_on, outcomes[m]);
            changed |= 1U << m;
        }
        return changed;
    }
    // Its planes are drawn in around its samples, so that they are at hand for the next trial.
    GEO_HD void write_member(uint32_t m, Span<const uint32_t> handed_on, Draft& outcome) const {
        const Run run = members_[m].samples;
        List<Ball, Context> own(ctx_, 0, run.count + run.count / 2);
        const auto fetch = [&](uint32_t k) {
            const uint32_t i = k < run.count ? run.first + k : handed_on[k - run.count];
            return Contact{points_[i], 0, i, states_[i] & member_bits, 0};
        };
        ctx_.for_each_fetched(run.count + handed_on.size, fetch, [&](const Contact& c, bool live) {
            own.push_if(live && c.member == m, c.ball);
        });
        const Region& region = regions_[m];
        ctx_.on_leader([&] { outcome.region = region, outcome.has_changed = 1; });
        const auto warp = ctx_.block; // a warp per plane
        for (uint32_t f = warp.warp_index(); f < region_planes && own.size > 0;
             f += warp.warp_count()) {
            float top = -FLT_MAX;
            for (uint32_t i = warp.lane(); i < own.size; i += warp.width)
                top = geo::greater(top, region.along(f, own[i]));
            top = geo::reduce(warp, top, [](float a, float b) { return geo::greater(a, b); });
            if (warp.lane() == 0)
                outcome.region.level[f] = geo::lesser(region.level[f], top + scaled(idle_room));
        }
        own.release_to(outcome.samples);
    }
    // The new places of the balls that have stepped aside. A tag is the ball's number.
    GEO_HD Span<Point> moved_balls() const {
        List<Point, Context> moves(ctx_, stepped_.size);
        ctx_.for_each(moves.size, [&](uint32_t k) {
            moves[k] = Vec3d::of(points_[stepped_[k]]).rounded();
            moves[k].tag = numbers_[stepped_[k] - sample_count_];
        });
        return moves.release();
    }

private:
    // A sample's state is its member. A ball's has a bit for each member with which it is a
    // contact.
    static constexpr uint32_t member_bits = (1U << most_members) - 1;
    static constexpr uint32_t listed = 1U << 31;    // a sample that is a contact
    static constexpr uint32_t watched = 1U << 30;   // see watched_
    static constexpr uint32_t stepped = 1U << 29;   // see stepped_
    static constexpr uint32_t unchecked = 1U << 28; // it has stepped since recall_strays()
    static constexpr uint32_t pinned = 1U << 27;    // it has been recalled
    static constexpr int never = INT32_MIN;

    struct Member {
        Ball centre;
        Run samples;  // that it started with
        int moved_at; // how many slices had been looked at when a plane last moved
        uint32_t has_gained;
    };

    GEO_HD float scaled(float share) const { return keep_outs_.scaled(share); }
    GEO_HD bool has_changed(uint32_t m) const {
        return members_[m].moved_at != never || members_[m].has_gained != 0;
    }

    // Returns the members' box. The first counts as just moved, and so is looked at. Room is kept
    // for samples in gaps.
    GEO_HD Box gather_points() {
        Box box = Box::empty();
        for (uint32_t m = 0; m < trial_.count; ++m) {
            const Draft& draft = drafts_[trial_.members[m]];
            const Box own = draft.region.box();
            if (ctx_.leads())
                members_[m] = {Ball::at(midpoint(own.low, own.high)),
                               {sample_count_, draft.samples.size},
                               m == 0 ? 0 : never,
                               0};
            box = box.with(own), sample_count_ += draft.samples.size;
        }
        gaps_ = {sample_count_, 0}, sample_count_ += most_gaps;
        const NearItems<Context> near(ctx_, keep_outs_.index, grown(box, scaled(2.5F)));
        if (!points_.resize(sample_count_ + near.size) || !states_.resize(points_.size) ||
            !numbers_.resize(near.size))
            return box;
        ctx_.for_each(trial_.count,
                      [&](uint32_t m) { regions_[m] = drafts_[trial_.members[m]].region; });
        ctx_.for_each(sums_.size, [&](uint32_t k) { sums_[k] = {}, weights_[k] = 0; });
        const Span<Ball> points = points_.span();
        const Span<uint32_t> states = states_.span(), numbers = numbers_.span();
        for (uint32_t m = 0; m < trial_.count; ++m) {
            const Span<Ball> samples = drafts_[trial_.members[m]].samples;
            ctx_.for_each(samples.size, [&, first = members_[m].samples.first](uint32_t i) {
                points[first + i] = samples[i], states[first + i] = m;
            });
        }
        ctx_.for_each(most_gaps, [&, first = gaps_.first](uint32_t k) {
            points[first + k] = {}, states[first + k] = listed;
        });
        ctx_.for_each(near.size, [&, first = sample_count_](uint32_t k) {
            numbers[k] = number_of(near[k]);
            const KeepOut ball = keep_outs_.balls[number_of(near[k])];
            const float radius =
                trial_.drops != 0 ? float(ball.radius) : keep_outs_.least_radius(ball);
            points[first + k] = Ball::at(ball.at, ball.radius > 0 ? radius : -FLT_MAX),
                           states[first + k] = 0;
        });
        return box;
    }

    // The regions that have changed, in this trial or before, must hold the pieces of those that
    // have changed or gone. Lists the corners of cells that they miss, and that a member is
    // nearest.
    GEO_HD void find_gaps(Span<const Piece> pieces, Span<const uint32_t> hull_of, uint32_t look,
                          List<uint64_t, Context>& found) const {
        List<Covering::Entry, Context> regions(ctx_, 0, members_.size + obstacles_.size);
        Box box = drafts_[trial_.members[0]].region.box();
        for (uint32_t m = first_; m < members_.size; ++m) {
            if (has_changed(m)) regions.push({&regions_[m], m}), box = box.with(regions_[m].box());
        }
        const uint32_t own_count = regions.size;
        const auto changes_now = [&](uint32_t h) {
            uint32_t m = 0;
            while (m < trial_.count && trial_.members[m] != h) ++m;
            return m < trial_.count && has_changed(m);
        };
        ctx_.for_each_together(trial_.count + obstacles_.size, [&](uint32_t k, bool live) {
            const uint32_t h = live && k >= trial_.count ? obstacles_[k - trial_.count]
                                                         : trial_.members[live ? k : 0];
            regions.push_if(live && drafts_[h].has_changed != 0 && !changes_now(h),
                            {&drafts_[h].region, h});
        });
        List<uint32_t, Context> near(ctx_, 0, 64);
        ctx_.for_each_together(own_count > 0 ? pieces.size : 0, [&](uint32_t i, bool live) {
            near.push_if(live && hull_of[i] != none && pieces[i].box.squared_gap(box) == 0 &&
                             (drafts_[hull_of[i]].has_changed != 0 || changes_now(hull_of[i])),
                         i);
        });
        const Covering covering{regions, scaled(contact_margin)};
        for (const uint32_t i : near) {
            const uint32_t stride = pieces[i].solid.faces.size / most_faces_looked_at + 1;
            covering.for_each_cell(
                ctx_, pieces[i].solid, look % stride, stride, box,
                [&](const Quad&, const Covering::Choice& choice) {
                    found.push_if(choice.region < own_count && choice.excess > scaled(0.025F),
                                  choice.corner.key());
                });
        }
    }

    // For one thread: gives a sample to the first member that holds it, or else to the nearest if
    // that is nearer than `least`, which follows. Returns its member.
    GEO_HD uint32_t hand_on(Ball p, uint32_t owner, float& least) const {
        uint32_t best = owner;
        for (uint32_t m = first_; m < regions_.size && least > slack_; ++m) {
            const float excess = m == owner ? least : regions_[m].excess(p, least);
            if (excess < least) least = excess, best = m;
        }
        if (best != owner) geo::store(members_[best].has_gained, 1U);
        return best;
    }

    // For one thread: how wrong a point is that is no contact yet. Only members that have moved of
    // late can have wronged it. Any value up to -`near` may stand for a lower one.
    GEO_HD float error_of(Contact& c, uint32_t state, uint32_t recent, float near) const {
        if (c.point < sample_count_) {
            c.member = state & member_bits;
            if ((state & listed) != 0 || (c.member >= first_ && (recent >> c.member & 1) == 0))
                return -FLT_MAX;
            float least = c.member < first_ ? FLT_MAX : regions_[c.member].excess(c.ball);
            c.member = hand_on(c.ball, c.member, least);
            return least;
        }
        const uint32_t all = ((1U << regions_.size) - 1) >> first_ << first_;
        float error = -FLT_MAX;
        for (uint32_t left = ((state & (member_bits | pinned)) != 0 ? all : recent) & ~state;
             left != 0 && error <= slack_; left &= left - 1) {
            c.member = geo::lowest_bit(left);
            error = geo::greater(
                error, c.ball.radius - regions_[c.member].excess(c.ball, c.ball.radius + near));
        }
        return error;
    }

    // Looks at point_at(k) for k < count. Those that are wrong become contacts, and those that
    // nearly are will be watched.
    template <class PointAt>
    GEO_HD void find_contacts(uint32_t count, uint32_t recent, const PointAt& point_at) {
        const auto fetch = [&](uint32_t k) {
            const uint32_t i = point_at(k), at = geo::lesser(i, points_.size - 1);
            return Contact{points_[at], 0, i, i == at ? states_[at] : 0, 0};
        };
        const float near = scaled(watched_within);
        ctx_.for_each_fetched(count, fetch, [&](Contact c, bool live) {
            const uint32_t before = c.member;
            const float error =
                live && c.point < points_.size ? error_of(c, before, recent, near) : -FLT_MAX;
            const bool is_wrong = error > slack_, is_sample = c.point < sample_count_;
            uint32_t state = error > -near ? before | watched : before;
            if (is_sample && error > -FLT_MAX) state = (state & watched) | c.member;
            if (is_wrong) state |= is_sample ? listed : 1U << c.member;
            if (state != before) states_[c.point] = state;
            if (!ctx_.any(state != before)) return;
            contacts_.push_if(is_wrong, c);
            watched_.push_if((state & ~before & watched) != 0, c.point);
        });
    }
    // The slices take every so many points, and are visited out of order.
    GEO_HD void look_at_slices(uint32_t width, uint32_t recent) {
        const uint32_t rows = (points_.size + slice_count - 1) / slice_count, first = cursor_;
        cursor_ += int(width);
        find_contacts(rows * width, recent, [&](uint32_t k) {
            return k / width * slice_count + (first + k % width) * 37 % slice_count;
        });
    }

    // For one thread: how far p is from the nearest member, which becomes `nearest`. Any value up
    // to `least` may stand for a lower one, and room beyond some is no better.
    GEO_HD float room_at(Ball p, float least, uint32_t& nearest) const {
        float room = p.radius + scaled(useful_room);
        for (uint32_t m = first_; m < regions_.size && room > least; ++m) {
            const float excess = regions_[m].excess(p, room);
            if (excess < room) room = excess, nearest = m;
        }
        return room;
    }

    // For one thread: a witness may be the end of any way out of its sample. It tries the shortest
    // way out of the nearest member, and two turns of its own way, and takes the one with most
    // room.
    GEO_HD Ball step_aside(Ball ball, const Witness& witness) const {
        uint32_t nearest = none;
        float most = room_at(ball, -FLT_MAX, nearest);
        Ball best = ball;
        if (nearest == none) return ball;
        const Region& region = regions_[nearest];
        const Vec3d way = Vec3d::of(ball) - Vec3d::of(witness.sample),
                    shortest =
                        region.normal(region.highest_plane(Ball::at(witness.sample))) * scaled(1),
                    away = region.normal(region.highest_plane(ball)) * scaled(1);
        for (int k = 0; k < 3; ++k) {
            const Vec3i direction =
                ((k == 0 ? shortest : way + away * (k == 1 ? 1 : 0.25)).unit() * 0x1p30).rounded() -
                Point{};
            const Ball end = Ball::at(
                moved(witness.sample, direction, witness.reach(direction, keep_outs_.threshold)),
                ball.radius);
            const float room = room_at(end, most, nearest);
            bool is_better = room > most;
            for (uint32_t j = 0; j < obstacles_.size && is_better; ++j)
                is_better = drafts_[obstacles_[j]].region.excess(end, end.radius) >= end.radius;
            if (is_better) best = end, most = room;
        }
        return best;
    }

    // A gap between members may lead a witness into the solid. Testing each step would be slow, so
    // from time to time such strays go back to where they started, and stay there. Returns whether
    // there were any.
    GEO_HD bool recall_strays() {
        const double clearance = geo::multiply(scaled(moved_clearance), scaled(moved_clearance));
        const Bvh& solid = keep_outs_.solid;
        bool any = false;
        ctx_.for_each(stepped_.size, [&](uint32_t k) {
            const uint32_t i = stepped_[k];
            const Point p = Vec3d::of(points_[i]).rounded();
            if ((states_[i] & (pinned | unchecked)) != unchecked) return;
            states_[i] &= ~unchecked;
            if (solid.is_clear_of(p, clearance) && !solid.encloses(p)) return;
            points_[i] =
                Ball::at(keep_outs_.balls[numbers_[i - sample_count_]].at, points_[i].radius);
            states_[i] |= pinned, any = true;
        });
        if (!ctx_.any(any)) return false;
        ctx_.on_leader([&] { members_[first_].moved_at = cursor_; }); // so all are looked at again
        return true;
    }

    // For one thread. A ball's first contact speaks for it. Returns the ball if it has stepped
    // aside for the first time.
    GEO_HD uint32_t review(Contact& c) const {
        if (c.point < sample_count_) {
            float least =
                regions_[c.member].excess(c.ball) + geo::multiply(c.pressure, hand_on_rate);
            const uint32_t m = hand_on(c.ball, c.member, least);
            if (m != c.member)
                c.pressure = 0, c.member = m, states_[c.point] = m | listed | watched;
            return none;
        }
        const uint32_t state = geo::load(states_[c.point]);
        if (c.idle > 0 || (state & pinned) != 0 || uint32_t(geo::lowest_bit(state)) != c.member)
            return none;
        const uint32_t witness = keep_outs_.balls[numbers_[c.point - sample_count_]].witness;
        if (witness == none || keep_outs_.witnesses[witness].at.tag == WitnessFinder::wide)
            return none;
        const Ball to = step_aside(c.ball, keep_outs_.witnesses[witness]);
        if (to.x == c.ball.x && to.y == c.ball.y && to.z == c.ball.z) return none;
        points_[c.point] = to;
        geo::store(states_[c.point], state | stepped | unchecked);
        return (state & stepped) == 0 ? c.point : none;
    }

    // Witnesses step aside, samples change their members, and contacts that are idle go.
    GEO_HD void review_contacts() {
        for (uint32_t base = 0; base < contacts_.size; base += ctx_.thread_count()) {
            const uint32_t k = ctx_.assign(geo::lesser(contacts_.size - base, ctx_.thread_count())),
                           first_step = k != none ? review(contacts_[base + k]) : none;
            stepped_.push_if(first_step != none, first_step);
        }
        ctx_.sync();
        uint32_t kept = 0;
        ctx_.for_each_together(contacts_.size, [&](uint32_t k, bool live) {
            Contact c = live ? contacts_[k] : Contact{};
            const bool stays = live && c.idle < idle_steps;
            if (stays) c.ball = points_[c.point];
            if (live && !stays) // a ball's other contacts may go at the same time
                geo::atomic_and(states_[c.point],
                                c.point < sample_count_ ? ~listed : ~(1U << c.member));
            ctx_.sync(); // the contacts are packed in place, behind the reads
            const Sums<uint32_t> ranks = ctx_.rank(stays);
            if (stays) contacts_[kept + ranks.before] = c;
            kept += ranks.total;
        });
        contacts_.size = kept;
    }

    // For one thread: asks plane f of member m to pass that far beyond p.
    GEO_HD void press(uint32_t m, uint32_t f, Ball p, float beyond) const {
        using geo::multiply;
        const Region& region = regions_[m];
        const Ball centre = members_[m].centre;
        const float scale = geo::divide(64.0F, scaled(1)), height = region.height(f, p),
                    limit = scaled(longest_move);
        const auto in_plane = [&](float offset, float normal) {
            return int32_t(multiply(offset - multiply(normal, height), scale));
        };
        const int32_t place[3] = {in_plane(p.x - centre.x, region.x[f]),
                                  in_plane(p.y - centre.y, region.y[f]),
                                  in_plane(p.z - centre.z, region.z[f])};
        const auto move = int32_t(
            multiply(geo::lesser(geo::greater(height + beyond, -limit), limit), scale * 64));
        PlaneSums& sum = sums_[m * region_planes + f];
        ctx_.add(weights_[m * region_planes + f], 1U);
        ctx_.add(sum.moves, uint64_t(move));
        GEO_UNROLL
        for (uint32_t k = 0; k < 3; ++k) {
            ctx_.add(sum.places[k], uint64_t(place[k]));
            ctx_.add(sum.squares[k], uint64_t(wide_product(place[k], place[k])));
            ctx_.add(sum.products[k],
                     uint64_t(wide_product(place[(k + 1) % 3], place[(k + 2) % 3])));
            ctx_.add(sum.moments[k], uint64_t(wide_product(move, place[k])));
        }
    }

    // For one thread. Returns how wrong the contact is. A ball does not push the box, which could
    // not tilt to make room. Under full pressure it pushes the second nearest plane as well.
    GEO_HD float pull_or_push(Contact& c) const {
        const Region& region = regions_[c.member];
        const bool is_sample = c.point < sample_count_,
                   is_ceiling = !is_sample && c.ball.radius < scaled(1.1 * ceiling_radius);
        const float top = region.excess(c.ball), error = is_sample ? top : c.ball.radius - top,
                    margin = scaled(is_ceiling ? ceiling_aim : contact_margin),
                    aim = margin + c.pressure;
        c.pressure = geo::lesser(
            geo::greater(c.pressure + geo::multiply(pressure_rate, error + margin), 0.0F),
            scaled(most_pressure));
        c.idle = error + aim > 0 ? 0 : c.idle + 1;
        if (c.idle > 0) return 0;
        uint32_t planes =
            is_sample ? region.planes_under(c.ball, -aim) : 1U << region.highest_plane(c.ball);
        if (!is_sample && error > 0 && c.pressure == scaled(most_pressure)) {
            const uint32_t second = region.highest_plane(c.ball, geo::lowest_bit(planes));
            planes |= uint32_t(region.height(second, c.ball) > top - scaled(useful_room)) << second;
        }
        for (; planes != 0; planes &= planes - 1) {
            const uint32_t f = geo::lowest_bit(planes);
            press(
                c.member, f, c.ball,
                is_sample ? aim + (f < box_planes ? scaled(idle_room) : 0) : -aim - c.ball.radius);
        }
        return error;
    }

    // For one thread. The tilt is damped, or contacts that lie close together would spin the plane.
    GEO_HD void move_plane(uint32_t m, uint32_t f, uint32_t weight, const PlaneSums& sum) const {
        const double share = 1.0 / weight, move = geo::multiply(double(int64_t(sum.moves)), share),
                     damping = 64 * 64 * tilt_damping, cell = scaled(1) / 64.0;
        const auto mean = [&](const uint64_t* s) {
            return Vec3d{double(int64_t(s[0])), double(int64_t(s[1])), double(int64_t(s[2]))} *
                   share;
        };
        const Vec3d place = mean(sum.places), square = mean(sum.squares),
                    product = mean(sum.products);
        const Vec3d tilt = solve(Vec3d{square.x + damping, product.z, product.y} - place * place.x,
                                 Vec3d{product.z, square.y + damping, product.x} - place * place.y,
                                 Vec3d{product.y, product.x, square.z + damping} - place * place.z,
                                 mean(sum.moments) - place * move);
        Region& region = regions_[m];
        const Vec3d pivot = Vec3d::of(members_[m].centre) + place * cell;
        const double height = region.height(f, pivot) - geo::multiply(move, cell / 64);
        if (f >= box_planes) region.turn(f, (region.normal(f) - tilt * (1.0 / 64)).unit());
        region.level[f] = float(region.normal(f).dot(pivot) - height);
        geo::store(members_[m].moved_at, cursor_); // all that write it write the same
    }

    // Returns whether a contact was wrong. If none was, nothing moves.
    GEO_HD bool step() {
        bool is_wrong = false;
        ctx_.for_each(contacts_.size, [&](uint32_t k) {
            const float error = pull_or_push(contacts_[k]);
            if (error > slack_) wrong_ += int64_t(error), is_wrong = true;
        });
        is_wrong = ctx_.any(is_wrong);
        ctx_.for_each(weights_.size, [&](uint32_t k) {
            if (weights_[k] == 0) return;
            if (is_wrong) move_plane(k / region_planes, k % region_planes, weights_[k], sums_[k]);
            weights_[k] = 0, sums_[k] = {};
        });
        return is_wrong;
    }

    Context& ctx_;
    const Trial& trial_;
    const KeepOuts& keep_outs_;
    Span<const Draft> drafts_;
    uint32_t first_; // of the members that stay
    float slack_;
    uint32_t turn_ = 0;
    int cursor_ = 0; // the slices that have been looked at
    Run gaps_{};     // the samples that the trial has added
    uint32_t sample_count_ = 0;
    int64_t wrong_ = 0; // the errors that this thread has seen since the last look at the progress
    List<Region, Context> regions_;     // by member
    List<Member, Context> members_;     // likewise
    List<uint32_t, Context> weights_;   // by member and plane: the number of its contacts
    List<uint32_t, Context> obstacles_; // other regions nearby, which no witness may step into
    List<Contact, Context> contacts_;
    List<PlaneSums, Context> sums_;   // by member and plane
    List<Ball, Context> points_;      // the samples, and then the balls
    List<uint32_t, Context> states_;  // by point
    List<uint32_t, Context> numbers_; // by ball: its number among all
    List<uint32_t, Context> stepped_; // the points that have stepped aside
    List<uint32_t, Context> watched_; // those that have been wrong, or nearly
};

// One thread per region.
struct BoxRegions {
    Span<const Draft> drafts;
    Span<const uint32_t> chosen;
    Span<GridTriangle> boxed;

    GEO_HD void operator()(uint32_t i) const {
        boxed[i] = boxed_item(drafts[chosen[i]].region.box(), chosen[i]);
    }
};

// One block per region. Its neighbours are ranked by their distance from some of its samples. With
// none within a few thresholds, no hull could reach across, and it is the only member.
struct PlanTrials {
    static constexpr uint32_t draws = 64;
    Span<const Draft> drafts;
    Span<const uint32_t> subjects;
    Bvh index;
    float threshold;
    Span<Trial> trials;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Draft& own = drafts[subjects[i]];
        const Box box = own.region.box();
        const Vec3i extent = box.high - box.low;
        const List<Ball, Context> drawn(ctx, InShared{}, own.samples.size > 0 ? draws : 0);
        ctx.for_each(drawn.size, [&](uint32_t k) {
            drawn[k] = own.samples[uint32_t(uint64_t(own.samples.size) * k / draws)];
        });
        List<uint64_t, Context> others(ctx, InShared{}, 0, 128); // distances and regions
        for_each_near(
            ctx, index, grown(box, extent[longest_axis(extent)] / 2.0 + 2 * threshold),
            [&](uint32_t h, bool live) {
                float least = drawn.size > 0 ? FLT_MAX : 0, sum = 0;
                live = live && h != subjects[i] && drafts[h].samples.data != nullptr;
                for (uint32_t k = 0; k < drawn.size && live; ++k) {
                    const float excess = geo::greater(drafts[h].region.excess(drawn[k]), 0.0F);
                    least = geo::lesser(least, excess), sum += excess;
                }
                others.push_if(live, geo::pack(live ? uint32_t(least + sum / (4 * draws)) : 0, h));
            });
        warp_sort(ctx, others.span());
        const uint32_t count = ctx.failed ? 0 : geo::lesser(others.size, trial_members - 1);
        int64_t loss = 0;
        bool is_near = false;
        ctx.for_each(count > 0 ? drawn.size : 0, [&](uint32_t k) {
            float least = FLT_MAX;
            for (uint32_t m = 0; m < count; ++m)
                least = geo::lesser(
                    least, drafts[geo::low_half(others[m])].region.excess(drawn[k], least));
            loss += int64_t(geo::greater(least, 0.0F)),
                is_near = is_near || least < 2.5F * threshold;
        });
        loss = ctx.sum(loss), is_near = ctx.any(is_near) || drawn.size == 0;
        ctx.on_leader([&] {
            trials[i].members[0] = subjects[i];
            trials[i].count = is_near ? count + 1 : 1, trials[i].loss = uint32_t(loss / draws);
            for (uint32_t m = 0; m < count; ++m)
                trials[i].members[m + 1] = geo::low_half(others[m]);
        });
    }
};

struct Outcome {
    Draft members[most_members];
    Span<Point> moved_balls;
};

// One block per trial. If it succeeds, it sets a bit for each member that has changed.
struct RunTrials {
    Span<const Trial> trials;
    Span<const Piece> pieces;
    Span<const uint32_t> hull_of; // by piece
    Span<const Draft> drafts;
    Bvh index;
    KeepOuts keep_outs;
    Span<Outcome> outcomes;
    Span<uint32_t> changes;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        Relaxation<Context> relaxation(ctx, trials[i], drafts, index, keep_outs);
        for (uint32_t looks = 0, spares = trials[i].drops == 0 ? spare_members : 0;;) {
            if (relaxation.run()) {
                if (looks == gap_looks || !relaxation.sample_gaps(pieces, hull_of, looks++)) break;
            } else if (spares-- == 0 || !relaxation.add_member()) {
                return;
            }
        }
        const uint32_t changed = relaxation.write_members(outcomes[i].members);
        const Span<Point> moves = relaxation.moved_balls();
        if (ctx.leads() && !ctx.failed) changes[i] = changed, outcomes[i].moved_balls = moves;
    }
};

// One block per trial, and one more that moves the balls in order, since trials may share some.
struct KeepTrials {
    Span<const Trial> trials;
    Span<const uint32_t> changes; // 0 for a trial that is not kept
    Span<const Outcome> outcomes;
    Span<Draft> drafts;
    Span<KeepOut> balls;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        for (uint32_t t = 0; i == trials.size && t < trials.size; ++t) {
            const Span<Point> moves = outcomes[t].moved_balls;
            ctx.for_each(changes[t] != 0 ? moves.size : 0, [&](uint32_t k) {
                Point& at = balls[moves[k].tag].at;
                at = {moves[k].x, moves[k].y, moves[k].z, at.tag};
            });
            ctx.free(moves);
        }
        ctx.for_each(i < trials.size ? most_members : 0, [&](uint32_t m) {
            Draft unused = outcomes[i].members[m];
            if ((changes[i] >> m & 1) != 0) geo::swap_values(unused, drafts[trials[i].members[m]]);
            if (unused.samples.data != nullptr) ctx.heap.free(unused.samples.data);
        });
    }
};

// ---- From regions to hulls ---------------------------------------------------------------------
//
// Before: the regions that have changed hold the samples of their own pieces and of those whose
//         hulls were dropped. These are the loose pieces.
// After:  they hold all of those pieces, and each has the hull of what it holds.
//
// Samples leave gaps, so planes are first moved out until every face is covered. What could still
// be left is a void inside a piece, and a void has a corner where three regions meet. The hulls are
// then proved like any others. One that fails is mended by a trial, with samples in the gaps and
// balls at its faults. If that fails, or after some passes, its region is halved, and so the passes
// end.

constexpr uint32_t mending_passes = 8;
constexpr int32_t region_margin = 256; // in cells; derived: more than floats and halving round by

// How far out each plane must go. Threads meet only at a maximum, which ignores their order.
struct Levels {
    static constexpr int32_t bias = 1 << 30;
    Span<uint32_t> biased; // by region and plane

    GEO_HD void raise(uint32_t h, uint32_t f, float level) const {
        const auto wanted = uint32_t(int32_t(level) + region_margin + bias);
        uint32_t& known = biased[h * region_planes + f];
        if (wanted > geo::load(known)) geo::atomic_max(known, wanted);
    }
};

// One thread per plane.
struct RaisePlanes {
    Levels levels;
    Span<Draft> drafts;

    GEO_HD void operator()(uint32_t k) const {
        float& level = drafts[k / region_planes].region.level[k % region_planes];
        level = geo::greater(level, float(int32_t(levels.biased[k]) - Levels::bias));
    }
};

// Some blocks per loose piece.
struct CoverFaces {
    static constexpr uint32_t blocks_per_piece = 4;
    Span<const Piece> loose;
    Span<const Draft> drafts;
    Bvh index;
    float threshold;
    Levels levels;
    Span<Span<Point>> gaps; // by block: corners that were in no region, tagged with the nearest

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Piece piece = loose[i / blocks_per_piece];
        List<Covering::Entry, Context> regions(ctx, InShared{}, 0, 64);
        for (double reach = threshold; regions.size == 0 && !ctx.failed; reach *= 2) {
            for_each_near(ctx, index, grown(piece.box, reach), [&](uint32_t h, bool live) {
                regions.push_if(live, {&drafts[h].region, h});
            });
        }
        List<Point, Context> found(ctx, 0, 64);
        const Covering covering{regions, threshold / 128};
        covering.for_each_cell(
            ctx, piece.solid, i % blocks_per_piece, blocks_per_piece, piece.box,
            [&](const Quad& q, const Covering::Choice& choice) {
                const bool is_near = choice.region != none && choice.excess > -region_margin;
                Point corner = Vec3d::of(choice.corner).rounded();
                corner.tag = is_near ? uint32_t(regions[choice.region].number) : none;
                found.push_if(is_near && choice.excess > threshold / 100, corner);
                if (!is_near) return;
                const Region& region = *regions[choice.region].region;
                for (const Ball p : {Ball::at(q.a), Ball::at(q.b), Ball::at(q.c), Ball::at(q.d)}) {
                    for (uint32_t near = region.planes_under(p, -region_margin); near != 0;
                         near &= near - 1)
                        levels.raise(corner.tag, geo::lowest_bit(near),
                                     region.along(geo::lowest_bit(near), p));
                }
            });
        found.release_to(gaps[i]);
    }
};

// A stretch of the line in which two planes meet.
struct Stretch {
    Vec3d origin, direction;
    double from, to;

    // Where plane f of a meets plane g of b, within both regions.
    GEO_HD static Stretch shared(const Region& a, uint32_t f, const Region& b, uint32_t g) {
        const Vec3d along = a.normal(f).cross(b.normal(g));
        if (along.dot(along) < 1e-14) return {};
        const Stretch line{solve(a.normal(f), b.normal(g), along, {a.level[f], b.level[g], 0}),
                           along.unit(), -DBL_MAX, DBL_MAX};
        return line.within(a, 1).within(b, 1);
    }
    GEO_HD bool exists() const { return from < to; }
    GEO_HD Vec3d at(double t) const { return origin + direction * t; }
    GEO_HD Stretch within(const Region& region, double margin) const {
        Stretch part = *this;
        for (uint32_t f = 0; f < region_planes && part.exists(); ++f) {
            const double slope = region.normal(f).dot(direction),
                         depth = margin - region.height(f, origin);
            if (slope > 0) part.to = geo::lesser(part.to, depth / slope);
            if (slope < 0) part.from = geo::greater(part.from, depth / slope);
            if (slope == 0 && depth < 0) return {};
        }
        return part;
    }
};

// One thread per pair of regions, and plane of each. Where their common edge leaves a third region
// it must be in a fourth, or outside the pieces. If not, it emits that corner, and both planes go
// out.
struct CloseVoids {
    Span<const uint64_t> pairs;
    Span<const Draft> drafts;
    Bvh index, solid;
    Span<const Piece> loose;
    float step;
    Levels levels;

    template <class Test>
    GEO_HD bool any_other(uint64_t pair, const Box& box, const Test& test) const {
        return index.any_of([&](uint32_t node) { return index.boxes[node].squared_gap(box) == 0; },
                            [&](const GridTriangle& boxed) {
                                const uint32_t h = number_of(boxed);
                                return h != geo::high_half(pair) && h != geo::low_half(pair) &&
                                       boxed.box().squared_gap(box) == 0 && test(drafts[h].region);
                            });
    }
    GEO_OUT_OF_LINE bool is_in_void(uint64_t pair, Vec3d exact) const {
        const Point p = exact.rounded();
        const auto holds = [&](const Region& region) {
            uint32_t f = 0;
            while (f < region_planes && region.height(f, exact) < -0.01) ++f;
            return f == region_planes;
        };
        if (any_other(pair, {p, p}, holds) || !solid.encloses(p)) return false;
        for (const Piece& piece : loose) {
            int winding = 0;
            for (uint32_t f =
                     piece.box.holds({p, p}) && !piece.solid.is_sheet ? piece.solid.faces.size : 0;
                 f-- > 0;) {
                const GridTriangle t = corners_of(piece.solid, f);
                winding += ray_crossing(p, t.a, t.b, t.c);
            }
            if (winding != 0) return true;
        }
        return false;
    }
    GEO_HD void operator()(uint32_t i, geo::Emitter<Point>& emit) const {
        const uint64_t pair = pairs[i / region_planes / region_planes];
        const uint32_t f = i / region_planes % region_planes, g = i % region_planes;
        const Region &a = drafts[geo::high_half(pair)].region,
                     &b = drafts[geo::low_half(pair)].region;
        const Stretch edge = Stretch::shared(a, f, b, g);
        if (!edge.exists()) return;
        const Point start = edge.at(edge.from).rounded();
        any_other(pair, Box{start, start}.with(edge.at(edge.to).rounded()),
                  [&](const Region& third) {
                      const Stretch inside = edge.within(third, 0);
                      for (int k = 0; k < 2 && inside.exists(); ++k) {
                          const double t = k == 0 ? inside.from - 1 : inside.to + 1;
                          if (t <= edge.from || t >= edge.to || !is_in_void(pair, edge.at(t)))
                              continue;
                          levels.raise(geo::high_half(pair), f, a.level[f] + step);
                          levels.raise(geo::low_half(pair), g, b.level[g] + step);
                          Point corner = edge.at(t).rounded();
                          corner.tag = geo::high_half(pair);
                          emit(corner);
                      }
                      return false;
                  });
    }
};

// The part of a triangle in a region, by Sutherland and Hodgman's clipping. For one thread.
struct ClippedFace {
    static constexpr uint32_t most_corners = 3 + region_planes;
    Vec3d corners[most_corners];
    uint32_t count = 0;

    GEO_HD void clip(const GridTriangle& t, const Region& region, uint32_t planes) {
        corners[0] = Vec3d::of(t.a), corners[1] = Vec3d::of(t.b), corners[2] = Vec3d::of(t.c);
        for (count = 3; planes != 0 && count > 0; planes &= planes - 1) {
            const uint32_t f = geo::lowest_bit(planes);
            Vec3d kept[most_corners], before = corners[count - 1];
            uint32_t size = 0;
            for (uint32_t k = 0; k < count; before = corners[k++]) {
                const double from = region.height(f, before), to = region.height(f, corners[k]);
                if ((from > 0) != (to > 0) && size < most_corners)
                    kept[size++] = before + (corners[k] - before) * (from / (from - to));
                if (to <= 0 && size < most_corners) kept[size++] = corners[k];
            }
            for (count = 0; count < size; ++count) corners[count] = kept[count];
        }
    }
};

// One block per region. The hull of what it holds has as its vertices those of the clipped faces,
// and those of the region that are in the solid.
struct WrapRegions {
    Span<const uint32_t> chosen;
    Span<const Draft> drafts;
    Span<const Piece> loose;
    Bvh solid;
    Tolerances tolerances;
    Span<Settled> hulls; // by region; one that holds nothing gets no hull

    template <class Context>
    GEO_HD static void add_piece(Context& ctx, const Solid& piece, const Region& region,
                                 List<Point, Context>& points) {
        const List<uint32_t, Context> over(ctx, piece.points.size); // by vertex: the planes
        ctx.for_each_together(over.size, [&](uint32_t v, bool live) {
            const Point p = piece.points[live ? v : 0];
            if (live) over[v] = region.planes_under(Ball::at(p), 0);
            points.push_if(live && over[v] == 0, p);
        });
        List<uint32_t, Context> crossing(ctx, 0, 512);
        ctx.for_each_together(piece.faces.size, [&](uint32_t f, bool live) {
            const Face face = piece.faces[live ? f : 0];
            const uint32_t a = over[face.v[0]], b = over[face.v[1]], c = over[face.v[2]];
            crossing.push_if(live && (a | b | c) != 0 && (a & b & c) == 0, f);
        });
        ctx.for_each_together(crossing.size, [&](uint32_t k, bool live) {
            const Face face = piece.faces[crossing[live ? k : 0]];
            ClippedFace part;
            if (live)
                part.clip(corners_of(piece, crossing[k]), region,
                          over[face.v[0]] | over[face.v[1]] | over[face.v[2]]);
            Point* corners = points.append(part.count);
            for (uint32_t j = 0; j < part.count && !ctx.failed; ++j)
                corners[j] = part.corners[j].rounded();
        });
    }
    // Each edge comes up twice, once with each of its ends.
    template <class Context, class IsInside>
    GEO_HD static void add_vertices(Context& ctx, const Region& region, const IsInside& is_inside,
                                    List<Point, Context>& points) {
        ctx.for_each_together(region_planes * region_planes, [&](uint32_t k, bool live) {
            const Stretch edge =
                live ? Stretch::shared(region, k / region_planes, region, k % region_planes)
                     : Stretch{};
            const Point end = edge.exists() ? edge.at(edge.to).rounded() : Point{};
            points.push_if(edge.exists() && is_inside(end), end);
        });
    }
    // A hull with too many vertices is enclosed in one with fewer, which must stay in the region.
    template <class Context>
    GEO_HD Group fewer_vertices(Context& ctx, const Group& rough, const Region& region) const {
        for (uint32_t limit = 96; !ctx.failed; limit /= 2) {
            List<Point, Context> points(ctx, 0, 512);
            if (!enclose(ctx, rough, limit, points))
                append_box(ctx, points, box_of(ctx, rough.extremes));
            const Group outer = rough_hull(ctx, points, goal_for(tolerances, default_max_vertices));
            const Solid hull = outer.hull;
            points.size = 0;
            add_piece(ctx, hull, region, points);
            add_vertices(
                ctx, region,
                [&](Point p) {
                    uint32_t f = 0;
                    while (f < hull.faces.size &&
                           dot(corners_of(hull, f).normal(), p - corners_of(hull, f).a) <= 0)
                        ++f;
                    return f == hull.faces.size;
                },
                points);
            free_group(ctx, outer);
            const Group clipped =
                rough_hull(ctx, points, goal_for(tolerances, default_max_vertices));
            if (is_whole(clipped) || limit < 2 * least_max_vertices) return clipped;
            free_group(ctx, clipped);
        }
        return {};
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Region& region = drafts[chosen[i]].region;
        List<Point, Context> points(ctx, 0, 4096);
        List<uint32_t, Context> near(ctx, 0, 64);
        ctx.for_each_together(loose.size, [&](uint32_t k, bool live) {
            near.push_if(live && loose[k].box.squared_gap(region.box()) == 0, k);
        });
        for (const uint32_t k : near) add_piece(ctx, loose[k].solid, region, points);
        add_vertices(
            ctx, region, [&](Point p) { return solid.encloses(p); }, points);
        Group group{};
        if (points.size > 0) {
            group = rough_hull(ctx, points, goal_for(tolerances, default_max_vertices));
            if (const Group rough = group; !ctx.failed && !is_whole(rough))
                group = fewer_vertices(ctx, rough, region), free_group(ctx, rough);
            group = finish_hull(ctx, group, tolerances, {});
        }
        if (ctx.failed) return;
        free_group(ctx, hulls[chosen[i]].group);
        ctx.on_leader([&] { hulls[chosen[i]].group = group; });
    }
};

// One block per hull. It is the proof of the promise, but where that fails it lists the places, as
// new balls. Witnesses have theirs already.
struct FindFaults {
    Span<const uint32_t> chosen;
    Span<const Settled> hulls;
    Promise promise;
    Span<Span<KeepOut>> faults;
    Span<uint8_t> fails;

    template <class Context>
    GEO_HD void find_stand_off(Context& ctx, const Solid& hull,
                               List<KeepOut, Context>& found) const {
        const auto threshold = double(promise.tolerances.threshold);
        const auto face = [&](uint32_t f) { return SurfaceCell::of(corners_of(hull, f), f); };
        subdivide(ctx, {}, hull.faces.size, face, [&](SurfaceCell& cell, bool live) {
            Sample sample{cell, cell.quad.radius()};
            const bool settles = sample.settles(ctx.block, live, {promise.solid, true},
                                                room_left(threshold, threshold / 64),
                                                room_left(threshold, sample.radius), DBL_MAX);
            const bool is_fault = sample.excess > 0 && sample.radius < threshold / 4;
            Point p = cell.quad.centre();
            p.tag = is_fault ? uint32_t(sqrt(sample.excess)) -
                                   uint32_t(PlaceKeepOuts::allowed * threshold)
                             : 0;
            found.push_if(is_fault, KeepOut::of(p));
            return is_fault || (settles && sample.excess == 0) ? Verdict::settled : Verdict::split;
        });
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Solid hull = hulls[chosen[i]].group.hull;
        const auto threshold = double(promise.tolerances.threshold);
        List<KeepOut, Context> found(ctx, 0, 16);
        find_stand_off(ctx, hull, found);
        const bool is_clear =
            hull.faces.size == 0 ||
            promise.leaves_room(ctx, hull, [&](const SurfaceCell& cell, Verdict verdict) {
                const bool is_fault = verdict == Verdict::stop && !cell.is_node() &&
                                      cell.quad.radius() < threshold / 4;
                Point p = cell.quad.centre();
                p.tag = uint32_t(ceiling_radius * threshold);
                found.push_if(is_fault, KeepOut::of(p));
                return verdict != Verdict::stop ? verdict
                                                : (is_fault ? Verdict::settled : Verdict::split);
            });
        if (ctx.leads()) fails[i] = uint8_t(!is_clear || found.size > 0);
        found.release_to(faults[i]);
    }
};

// One block per region. It takes the gaps beside it as new samples.
struct AddSamples {
    Span<const uint32_t> chosen;
    Span<const Point> gaps; // sorted by their tags
    Span<Draft> drafts;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Run own = run_tagged(gaps.size, chosen[i], [&](uint32_t k) { return gaps[k].tag; });
        if (own.count == 0) return;
        const Span<Ball> old = drafts[chosen[i]].samples;
        List<Ball, Context> samples(ctx, old.size + own.count);
        ctx.for_each(samples.size, [&](uint32_t k) {
            samples[k] = k < old.size ? old[k] : Ball::at(gaps[own.first + k - old.size]);
        });
        if (ctx.failed) return;
        ctx.free(old);
        samples.release_to(drafts[chosen[i]].samples);
    }
};

// One block per region. Its box is halved, and the upper half becomes a new region.
struct SplitRegions {
    Span<const uint32_t> chosen;
    uint32_t first_new;
    Span<Draft> drafts;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        Draft &lower = drafts[chosen[i]], &upper = drafts[first_new + i];
        const Box box = lower.region.box();
        const uint32_t axis = longest_axis(box.high - box.low);
        const auto middle = float(midpoint(box.low, box.high)[axis]);
        const Span<Ball> old = lower.samples;
        List<Ball, Context> below(ctx, 0, old.size), above(ctx, 0, old.size);
        ctx.for_each_together(old.size, [&](uint32_t k, bool live) {
            const Ball p = old[live ? k : 0];
            const bool is_above = lower.region.along(axis + 3, p) > middle;
            below.push_if(live && !is_above, p), above.push_if(live && is_above, p);
        });
        if (ctx.failed) return;
        ctx.free(old);
        ctx.on_leader([&] {
            upper.region = lower.region, upper.has_changed = 1;
            lower.region.level[axis + 3] = middle + 2 * region_margin;
            upper.region.level[axis] = 2 * region_margin - middle;
        });
        below.release_to(lower.samples), above.release_to(upper.samples);
    }
};

template <class Context>
GEO_HD void free_item(Context& ctx, const Draft& draft) {
    ctx.free(draft.samples);
}

// The host's part. It keeps track of the regions, and picks the trials.
template <class Backend>
class Overlapper {
public:
    Overlapper(JobLauncher<Backend>& launcher, Model& model, Decomposition& done,
               Constraints<Backend>& constraints, geo::Stopwatch<Backend>& stopwatch)
        : launcher_(launcher),
          backend_(launcher.backend),
          model_(model),
          done_(done),
          constraints_(constraints),
          stopwatch_(stopwatch),
          threshold_(float(model.tolerances.threshold)),
          leaders_(leaders_of(backend_, groups_of(done, model.tolerances))),
          drafts_(backend_, leaders_.size(), 0),
          hulls_(backend_, leaders_.size(), 0),
          states_(leaders_.size()) {}

    // Leaves the decomposition as it is unless it finds fewer hulls. `is_fixed` may name some that
    // are to stay.
    void run(double effort, const Buffer<uint8_t>& is_fixed) {
        start(is_fixed);
        drop_regions(effort);
        stopwatch_.record("drop");
        Buffer<Witness> first_witnesses = joined(backend_, model_.witnesses, {});
        const auto has_gained = [&] { return live().size() < leaders_.size(); };
        for (uint32_t pass = 0; has_gained(); ++pass) {
            const std::vector<uint32_t> faulty = wrap_and_prove();
            if (faulty.empty()) break;
            pass < mending_passes ? mend(faulty) : split(faulty);
        }
        stopwatch_.record("mend");
        free_items(launcher_, drafts_);
        if (has_gained()) return replace_groups();
        free_items(launcher_, hulls_);
        model_.witnesses = std::move(first_witnesses);
        index_witnesses(backend_, model_);
        constraints_.follow_witnesses();
    }

private:
    enum class Fate { fixed, as_it_was, changed, dropped }; // the pieces of the last two are loose
    struct State {
        Fate fate = Fate::as_it_was;
        uint32_t failures = 0; // of trials to drop it
    };

    template <class Test>
    std::vector<uint32_t> those(const Test& test) const {
        std::vector<uint32_t> chosen;
        for (uint32_t h = 0; h < states_.size(); ++h) {
            if (test(states_[h])) chosen.push_back(h);
        }
        return chosen;
    }
    std::vector<uint32_t> live() const {
        return those([](const State& s) { return s.fate != Fate::dropped; });
    }
    LargeBvh index_regions(const Buffer<Draft>& drafts, const Buffer<uint32_t>& chosen) {
        Buffer<GridTriangle> boxed(backend_, chosen.size());
        backend_.for_each(chosen.size(), BoxRegions{drafts, chosen, boxed});
        return {backend_, boxed, false};
    }
    void make_room() {
        const size_t added = states_.size() - drafts_.size();
        if (added == 0) return;
        drafts_.append(backend_, Buffer<Draft>(backend_, added, 0));
        hulls_.append(backend_, Buffer<Settled>(backend_, added, 0));
    }

    void start(const Buffer<uint8_t>& is_fixed) {
        const std::vector<uint32_t> leaders = download(backend_, leaders_);
        std::vector<uint32_t> hulls = download(backend_, done_.leader);
        for (uint32_t& h : hulls)
            h = h == none ? none : hull_of({leaders.data(), leaders_.size()}, h);
        hull_of_ = upload(backend_, hulls);
        launcher_.run(leaders_.size(), StartRegions{groups_of(done_, model_.tolerances), leaders_,
                                                    constraints_.sites, is_fixed,
                                                    constraints_.keep_outs(), drafts_});
        uint32_t h = 0;
        for (const Draft& draft : download(backend_, drafts_))
            states_[h++].fate = draft.samples.data == nullptr ? Fate::fixed : Fate::as_it_was;
    }

    // The subjects of the trials that were not kept.
    struct Unkept {
        std::vector<uint32_t> failed, put_off; // the latter gave way to another
    };
    // pick(trials) may leave some out, and orders the rest by their right of way.
    template <class Pick>
    Unkept run_trials(const std::vector<uint32_t>& subjects, const Pick& pick) {
        LargeBvh index = index_regions(drafts_, upload(backend_, live()));
        Buffer<Trial> batch(backend_, subjects.size(), 0);
        launcher_.run(batch.size(), PlanTrials{drafts_, upload(backend_, subjects), index.view(),
                                               threshold_, batch});
        std::vector<Trial> trials = download(backend_, batch);
        pick(trials);
        batch = upload(backend_, trials);
        Buffer<Outcome> outcomes(backend_, trials.size(), 0);
        Buffer<uint32_t> found(backend_, trials.size(), 0);
        launcher_.run(batch.size(), RunTrials{batch, done_.pieces, hull_of_, drafts_, index.view(),
                                              constraints_.keep_outs(), outcomes, found});
        std::vector<uint32_t> changes = download(backend_, found);
        Unkept unkept = choose_trials(trials, changes);
        make_room();
        launcher_.run(batch.size() + 1,
                      KeepTrials{upload(backend_, trials), upload(backend_, changes), outcomes,
                                 drafts_, constraints_.keep_outs().balls});
        return unkept;
    }
    // Clears the changes of those that are not kept, and numbers the members that were added.
    Unkept choose_trials(std::vector<Trial>& trials, std::vector<uint32_t>& changes) {
        Unkept unkept;
        std::vector<bool> is_taken(states_.size());
        for (size_t i = 0; i < trials.size(); ++i) {
            uint32_t* members = trials[i].members;
            bool clashes = false;
            for (uint32_t left = changes[i] & ((1U << trials[i].count) - 1); left != 0;
                 left &= left - 1)
                clashes = clashes || is_taken[members[geo::lowest_bit(left)]];
            if (changes[i] == 0 || clashes)
                (clashes ? unkept.put_off : unkept.failed).push_back(members[0]), changes[i] = 0;
            for (uint32_t left = changes[i]; left != 0; left &= left - 1) {
                const uint32_t m = geo::lowest_bit(left);
                if (m >= trials[i].count)
                    members[m] = uint32_t(states_.size()), states_.emplace_back(),
                    is_taken.push_back(true);
                is_taken[members[m]] = true;
                states_[members[m]].fate = m < trials[i].drops ? Fate::dropped : Fate::changed;
            }
        }
        return unkept;
    }

    // Each round tries the quarter of the regions that seem least needed. The effort goes half into
    // longer trials, and half into more of them.
    void drop_regions(double effort) {
        auto trials_left = size_t(usual_trials * std::sqrt(effort));
        const auto is_untried = [&](const State& s) {
            return (s.fate == Fate::as_it_was || s.fate == Fate::changed) &&
                   s.failures < std::sqrt(effort);
        };
        const auto pick = [&](std::vector<Trial>& trials) {
            const auto rank = [&](const Trial& t) {
                return std::tuple(t.count < 2, states_[t.members[0]].failures, t.loss);
            };
            std::stable_sort(trials.begin(), trials.end(),
                             [&](const Trial& a, const Trial& b) { return rank(a) < rank(b); });
            for (; !trials.empty() && trials.back().count < 2; trials.pop_back())
                states_[trials.back().members[0]].failures = none;
            trials.resize(
                std::min({trials.size(), 2 + live().size() / 4, most_trials_at_once, trials_left}));
            trials_left -= trials.size();
            for (Trial& trial : trials)
                trial.drops = 1, trial.patience = uint32_t(usual_patience * std::sqrt(effort)) + 1;
        };
        for (std::vector<uint32_t> subjects;
             trials_left > 0 && !(subjects = those(is_untried)).empty();) {
            for (const uint32_t h : run_trials(subjects, pick).failed) ++states_[h].failures;
        }
    }

    void mend(std::vector<uint32_t> subjects) {
        while (!subjects.empty()) {
            const auto [failed, put_off] = run_trials(subjects, [&](std::vector<Trial>& trials) {
                for (Trial& trial : trials) trial.patience = usual_patience;
            });
            split(failed);
            subjects = put_off;
        }
    }

    void split(const std::vector<uint32_t>& chosen) {
        const uint32_t first_new = drafts_.size();
        states_.resize(first_new + chosen.size(), {Fate::changed});
        make_room();
        launcher_.run(uint32_t(chosen.size()),
                      SplitRegions{upload(backend_, chosen), first_new, drafts_});
    }

    Buffer<Piece> loose_pieces() {
        const std::vector<uint32_t> hulls = download(backend_, hull_of_);
        std::vector<uint32_t> loose;
        for (uint32_t i = 0; i < hulls.size(); ++i) {
            if (hulls[i] != none && states_[hulls[i]].fate >= Fate::changed) loose.push_back(i);
        }
        return geo::pick(backend_, done_.pieces, upload(backend_, loose));
    }

    // Returns the regions with their planes moved out until they hold the pieces. What they did not
    // hold joins their samples.
    Buffer<Draft> cover(const Buffer<uint32_t>& changed, const Buffer<Piece>& loose) {
        Buffer<Draft> wider = joined(backend_, drafts_, {});
        Buffer<uint32_t> levels(backend_, size_t(drafts_.size()) * region_planes, 0);
        Buffer<Span<Point>> lists(backend_, size_t(loose.size()) * CoverFaces::blocks_per_piece, 0);
        LargeBvh index = index_regions(wider, changed);
        launcher_.run(lists.size(),
                      CoverFaces{loose, wider, index.view(), threshold_, {levels}, lists});
        Buffer<Point> gaps = gather(launcher_, lists);
        for (float step = threshold_ / 64;; step *= 2) {
            backend_.for_each(levels.size(), RaisePlanes{{levels}, wider});
            index = index_regions(wider, changed);
            const Buffer<uint64_t> pairs = geo::collect<uint64_t>(
                backend_, changed.size(), FindNeighbours{index.view(), 0, 0});
            const Buffer<Point> corners = geo::collect<Point>(
                backend_, pairs.size() * region_planes * region_planes,
                CloseVoids{pairs, wider, index.view(), model_.solid.view(), loose, step, {levels}});
            if (corners.size() == 0) break;
            gaps.append(backend_, corners);
        }
        backend_.sort(gaps, IsBefore{});
        launcher_.run(changed.size(), AddSamples{changed, gaps, drafts_});
        return wider;
    }

    // The hulls of the regions that have changed, and the old hulls of the others.
    Buffer<Settled> all_hulls() {
        std::vector<Settled> all = download(backend_, hulls_);
        const std::vector<Settled> old =
            download(backend_, geo::pick(backend_, done_.settled, leaders_));
        for (size_t h = 0; h < old.size(); ++h) {
            if (states_[h].fate < Fate::changed) all[h] = old[h];
        }
        all.erase(std::remove_if(all.begin(), all.end(),
                                 [](const Settled& s) { return s.group.hull.faces.size == 0; }),
                  all.end());
        return upload(backend_, all);
    }

    // The pieces go, since a hull no longer stands for whole ones.
    void replace_groups() {
        Buffer<Settled> hulls = all_hulls();
        std::vector<uint32_t> replaced =
            those([](const State& s) { return s.fate >= Fate::changed; });
        replaced.erase(std::lower_bound(replaced.begin(), replaced.end(), leaders_.size()),
                       replaced.end());
        free_items(launcher_, geo::pick(backend_, done_.settled,
                                        geo::pick(backend_, leaders_, upload(backend_, replaced))));
        free_items(launcher_, done_.pieces);
        const uint32_t count = hulls.size();
        done_ = {{backend_, count, 0},
                 std::move(hulls),
                 geo::indices(backend_, count),
                 geo::indices(backend_, count)};
    }

    // Returns the regions whose hulls break the promise.
    std::vector<uint32_t> wrap_and_prove() {
        const Buffer<uint32_t> changed =
            upload(backend_, those([](const State& s) { return s.fate == Fate::changed; }));
        const Buffer<Piece> loose = loose_pieces();
        const Buffer<Draft> wider = cover(changed, loose);
        launcher_.run(changed.size(), WrapRegions{changed, wider, loose, model_.solid.view(),
                                                  model_.tolerances, hulls_});
        Decomposition next;
        next.settled = all_hulls();
        constraints_.lead_witnesses();
        move_witnesses(launcher_, model_, groups_of(next, model_.tolerances),
                       geo::indices(backend_, next.settled.size()));
        constraints_.follow_witnesses();
        Buffer<Span<KeepOut>> faults(backend_, changed.size(), 0);
        Buffer<uint8_t> fails(backend_, changed.size(), 0);
        launcher_.run(changed.size(),
                      FindFaults{changed, hulls_, promise_of(model_, true), faults, fails});
        constraints_.add(gather(launcher_, faults));
        return download(backend_, geo::pick(backend_, changed, backend_.select_flagged(fails)));
    }

    JobLauncher<Backend>& launcher_;
    Backend& backend_;
    Model& model_;
    Decomposition& done_;
    Constraints<Backend>& constraints_;
    geo::Stopwatch<Backend>& stopwatch_;
    float threshold_;
    Buffer<uint32_t> leaders_; // of the groups at the start
    Buffer<uint32_t> hull_of_; // by piece: its group among those, or none
    Buffer<Draft> drafts_;
    Buffer<Settled> hulls_; // of the regions that have changed
    std::vector<State> states_;
};

// ---- Fewer vertices ----------------------------------------------------------------------------
//
//            w           A simulator pays for every vertex. An edge uv can give way to one vertex w
//          /   \         that is above all the facets around it, and the hull only grows (Sander
//       u +-----+ v      et al. 2000). The w that adds the least volume solves a linear program.
//        /       \       Each round collapses the cheapest edges that share no end.
//
// A new vertex must stay behind a fence: the hull's tangents, each moved out as far as the balls
// allow, and the mesh's box, so that an object rests on its base as before.

constexpr uint32_t wanted_vertices =
    28; // measured: some hulls need more, and the mean stays under 32

struct Collapse {
    Point at;
    uint32_t cost; // the bits of a float, or none
    uint32_t u, v;
    uint32_t is_chosen = 0;

    GEO_HD uint64_t rank() const { return geo::pack(cost, u << 16 | v); }
};

// For one thread. It tries the points where three of the facets around the edge meet.
struct EdgeCollapser {
    static constexpr uint32_t most_facets = 32, most_tried = 12;
    Solid hull;
    Span<const FacetPlane> planes, fence;
    double lift; // over each facet, so that rounding leaves the vertex above it

    GEO_HD static double height(const FacetPlane& plane, Vec3d p) {
        return geo::multiply(Vec3d::of(plane.normal).dot(p), 0x1p-30) - plane.level;
    }
    GEO_HD bool is_behind_fence(Vec3d p) const {
        uint32_t k = 0;
        while (k < fence.size && height(fence[k], p) <= 0) ++k;
        return k == fence.size;
    }
    GEO_OUT_OF_LINE Collapse collapse(uint32_t u, uint32_t v) const {
        FacetPlane star[most_facets];
        uint32_t count = 0, distinct = 0; // those come first that differ from all before them
        Vec3d slope{};                    // of six times the added volume
        for (uint32_t f = 0; f < hull.faces.size; ++f) {
            const Face face = hull.faces[f];
            if (face.v[0] != u && face.v[1] != u && face.v[2] != u && face.v[0] != v &&
                face.v[1] != v && face.v[2] != v)
                continue;
            if (count == most_facets) return {{}, none, u, v};
            star[count++] = planes[f];
            slope = slope + Vec3d::of(corners_of(hull, f).normal());
            uint32_t k = 0;
            while (k < distinct && cosine(star[k].normal, planes[f].normal) < 1 - 1e-7) ++k;
            if (k == distinct && distinct < most_tried)
                geo::swap_values(star[distinct++], star[count - 1]);
        }
        const auto normal = [&](uint32_t k) { return Vec3d::of(star[k].normal) * 0x1p-30; };
        Vec3d best{};
        double least = DBL_MAX;
        const auto consider = [&](Vec3d w) {
            uint32_t k = 0;
            if (!(slope.dot(w) < least)) return;
            while (k < count && height(star[k], w) >= 0.75 * lift) ++k;
            if (k == count && is_behind_fence(w)) best = w, least = slope.dot(w);
        };
        for (uint32_t c = 2; c < distinct; ++c) {
            for (uint32_t b = 1; b < c; ++b) {
                for (uint32_t a = 0; a < b; ++a)
                    consider(
                        solve(normal(a), normal(b), normal(c),
                              {star[a].level + lift, star[b].level + lift, star[c].level + lift}));
            }
        }
        if (least == DBL_MAX) return {{}, none, u, v};
        const double added = geo::greater(
            slope.dot(best - Vec3d::of(midpoint(hull.points[u], hull.points[v]))), 0.0);
        return {best.rounded(), geo::bit_cast<uint32_t>(float(added * 0x1p-32)), u, v};
    }
};

// One block per hull. The result is proved like any other, and if that fails the fence comes
// nearer.
struct ReduceHulls {
    Groups groups; // their hulls are written
    Span<const uint32_t> leaders;
    Span<const Primitive> primitives; // by hull, or empty
    KeepOuts keep_outs;
    Promise promise;
    Box bounds;
    uint32_t wanted;

    template <class Context>
    GEO_HD void build_fence(Context& ctx, const Solid& hull, double share,
                            List<FacetPlane, Context>& fence) const {
        const List<FacetPlane, Context> tangents(ctx, InShared{},
                                                 lattice_directions + hull.faces.size);
        const List<uint32_t, Context> room(ctx, InShared{}, tangents.size);
        find_tangents(ctx, hull, tangents.span());
        ctx.for_each(room.size, [&](uint32_t f) {
            room[f] = f < box_planes ? uint32_t(keep_outs.threshold) : none;
        });
        keep_outs.for_each_in(ctx, box_of(ctx, hull.points), [&](uint32_t i, bool live) {
            const KeepOut ball = keep_outs.balls[i];
            if (!live || ball.radius == 0) return;
            const Separation best = Separation::of(tangents, ball.at);
            const int32_t free = best.height - int32_t(keep_outs.least_radius(ball));
            if (best.height > 0 && free < keep_outs.threshold)
                geo::atomic_min(room[best.plane], uint32_t(geo::greater(free, 0)));
        });
        const auto rounding = int32_t(32 * promise.tolerances.quantum);
        ctx.for_each_together(tangents.size, [&](uint32_t f, bool live) {
            FacetPlane plane = tangents[live ? f : 0];
            int32_t free = live && room[f] != none ? int32_t(room[f] * share) : 0;
            if (f < box_planes)
                free = geo::lesser(
                    free,
                    geo::greater((f < 3 ? -bounds.low[f] : bounds.high[f - 3]) - plane.level, 0));
            plane.level += geo::greater(free, rounding);
            fence.push_if(live && room[f] != none, plane);
        });
    }

    // Lists the vertices that a round leaves, and says whether they are fewer. Down to the wanted
    // number any collapse will do, and below it one that adds almost nothing.
    template <class Context>
    GEO_HD bool collapse_edges(Context& ctx, const Group& group, Span<const FacetPlane> fence,
                               List<Point, Context>& points) const {
        const Solid hull = group.hull;
        const List<FacetPlane, Context> planes(ctx, InShared{}, hull.faces.size);
        const List<uint64_t, Context> cheapest(ctx, InShared{}, hull.points.size); // by vertex
        List<Collapse, Context> edges(ctx, InShared{}, 0, 3 * hull.faces.size / 2);
        if (ctx.failed) return false;
        ctx.for_each(planes.size,
                     [&](uint32_t f) { planes[f] = FacetPlane::of(corners_of(hull, f)); });
        ctx.for_each(cheapest.size, [&](uint32_t v) { cheapest[v] = UINT64_MAX; });
        ctx.for_each_together(3 * hull.faces.size, [&](uint32_t e, bool live) {
            const Face face = hull.faces[live ? e / 3 : 0];
            const uint32_t u = face.v[e % 3], v = face.v[(e + 1) % 3];
            edges.push_if(live && u < v, {{}, none, u, v});
        });
        const EdgeCollapser collapser{hull, planes, fence,
                                      1.25 * double(promise.tolerances.quantum) + 8};
        const double near =
            room_left(double(keep_outs.threshold), double(keep_outs.threshold) / 10);
        ctx.for_each(edges.size, [&](uint32_t e) {
            Collapse& edge = edges[e] = collapser.collapse(edges[e].u, edges[e].v);
            if (edge.cost != none && promise.solid.is_clear_of(edge.at, near) &&
                !promise.solid.encloses(edge.at))
                edge.cost = none;
            geo::atomic_min(cheapest[edge.u], edge.rank());
            geo::atomic_min(cheapest[edge.v], edge.rank());
        });
        const auto is_matched = [&](const Collapse& c) {
            return c.cost != none && cheapest[c.u] == c.rank() && cheapest[c.v] == c.rank();
        };
        const uint32_t size = hull.points.size,
                       quota = geo::lesser(size - geo::lesser(size, wanted), size / 4);
        const uint32_t negligible =
            geo::bit_cast<uint32_t>(float(double(group.hull_volume) / 2000));
        ctx.for_each(edges.size, [&](uint32_t e) {
            uint32_t before = 0;
            for (uint32_t k = 0; k < edges.size && is_matched(edges[e]); ++k)
                before += uint32_t(edges[k].rank() < edges[e].rank() && is_matched(edges[k]));
            edges[e].is_chosen =
                uint32_t(is_matched(edges[e]) && (before < quota || edges[e].cost < negligible));
        });
        ctx.for_each_together(edges.size, [&](uint32_t e, bool live) {
            const Collapse edge = edges[live ? e : 0];
            if (live && edge.is_chosen != 0) cheapest[edge.u] = cheapest[edge.v] = 0;
            points.push_if(live && edge.is_chosen != 0, edge.at);
        });
        ctx.for_each_together(size, [&](uint32_t v, bool live) {
            points.push_if(live && cheapest[v] != 0, hull.points[live ? v : 0]);
        });
        return points.size < size && points.size >= 4 && !ctx.failed;
    }

    // Returns no hull if no edge could be collapsed.
    template <class Context>
    GEO_HD Group reduced(Context& ctx, const Group& whole, double share) const {
        List<FacetPlane, Context> fence(ctx, InShared{}, 0,
                                        lattice_directions + whole.hull.faces.size);
        build_fence(ctx, whole.hull, share, fence);
        for (Group group{};;) {
            const Group& last = group.hull.faces.size > 0 ? group : whole;
            List<Point, Context> points(ctx, InShared{}, 0, last.hull.points.size);
            if (last.hull.points.size <= least_max_vertices ||
                !collapse_edges(ctx, last, fence, points))
                return group;
            const Group next =
                rough_hull(ctx, points, goal_for(promise.tolerances, max_primitive_vertices));
            free_group(ctx, group);
            group = next;
        }
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t h) const {
        const Group whole = groups.group(leaders[h]);
        const uint32_t size = whole.hull.points.size;
        if (size <= least_max_vertices || size > max_primitive_vertices ||
            (primitives.size > 0 && primitives[h].shape != Shape::hull))
            return;
        for (int tries = 0; tries < 3; ++tries) {
            const Group group = reduced(ctx, whole, 1.0 / (1 << tries));
            if (group.hull.faces.size == 0) return;
            const bool is_kept = promise.is_kept_by(ctx, group.hull) && !ctx.failed;
            free_group(ctx, is_kept ? whole : group);
            if (is_kept) return ctx.on_leader([&] { groups.group(leaders[h]) = group; });
        }
    }
};

// ---- Primitives --------------------------------------------------------------------------------
//
// A hull gives way to the smallest box, sphere, capsule or cylinder around it that keeps the
// promise. The proof is made on a polytope around the primitive, which also goes out as its mesh.
//
// The search starts from the smallest box that lies on a facet and along one of its edges, which is
// exact for a part that is a box or a cylinder. A random search then shifts and turns each shape.

// A primitive in cells.
struct Pose {
    Shape shape;
    Vec3d centre, x, z; // its own axes, of length 1; the third is z across x
    Vec3d half;         // as Primitive::half_size

    GEO_HD Vec3d y() const { return z.cross(x); }
    // With a little against the shapes that are slower to collide, so that a ball is a sphere.
    GEO_HD double cost() const {
        using geo::multiply;
        const double disc = multiply(M_PI * half.x, half.x),
                     ball = multiply(disc * half.x, 4.0 / 3), rod = multiply(disc, 2 * half.z);
        if (shape == Shape::box) return 8 * half.x * half.y * half.z;
        return shape == Shape::sphere ? ball : (shape == Shape::capsule ? ball + rod : rod) * 1.04;
    }
    // How far it reaches from its centre, along a direction of length 1.
    GEO_HD double reach(Vec3d way) const {
        const double along = fabs(z.dot(way));
        if (shape == Shape::box) return half.dot({fabs(x.dot(way)), fabs(y().dot(way)), along});
        const double across =
            shape == Shape::cylinder ? sqrt(geo::greater(1 - geo::multiply(along, along), 0.0)) : 1;
        return half.dot({across, 0, along});
    }
    // The smallest around the points that has its axes, or for a round shape its axis or its
    // centre.
    GEO_OUT_OF_LINE Pose around(Span<const Point> points) const {
        const Vec3d side = y();
        const auto local = [&](Point p) {
            const Vec3d s = Vec3d::of(p) - centre;
            return Vec3d{x.dot(s), side.dot(s), z.dot(s)};
        };
        double squared = 0; // the radius
        for (uint32_t i = 0; i < points.size && shape != Shape::box; ++i) {
            const Vec3d p = local(points[i]);
            squared = geo::greater(squared, p.dot({p.x, p.y, shape == Shape::sphere ? p.z : 0}));
        }
        Vec3d low{DBL_MAX, DBL_MAX, DBL_MAX}, high = low * -1;
        for (const Point point : points) {
            const Vec3d p = local(point);
            const double in_cap =
                shape == Shape::capsule ? sqrt(squared - p.dot({p.x, p.y, 0})) : 0;
            low = {geo::lesser(low.x, p.x), geo::lesser(low.y, p.y),
                   geo::lesser(low.z, p.z + in_cap)};
            high = {geo::greater(high.x, p.x), geo::greater(high.y, p.y),
                    geo::greater(high.z, p.z - in_cap)};
        }
        const Vec3d middle = (low + high) * 0.5, extent = (high - low) * 0.5;
        const double radius = sqrt(squared);
        if (shape == Shape::box)
            return {shape, centre + x * middle.x + side * middle.y + z * middle.z, x, z, extent};
        if (shape == Shape::sphere) return {shape, centre, x, z, {radius, radius, 0}};
        return {shape,
                centre + z * middle.z,
                x,
                z,
                {radius, radius, geo::greater(extent.z, radius / 1000)}};
    }
    // At random, by up to that share of a radian and of its width.
    GEO_HD Pose nudged(uint32_t seed, double share) const {
        const auto random = [&](uint32_t k) {
            const auto one = [&](uint32_t j) {
                return double(int32_t(geo::scramble(9 * seed + 3 * k + j)));
            };
            return Vec3d{one(0), one(1), one(2)} * (share * 0x1p-31);
        };
        if (shape == Shape::sphere) return {shape, centre + random(0) * half.x, x, z, half};
        const Vec3d axis = (z + random(1)).unit();
        return {shape, centre + random(0) * half.x,
                (x + random(2)).cross(axis).cross(axis).unit() * -1, axis, half};
    }

    // The vertices of a polytope whose faces touch it. Round shapes have rings, 7.5 degrees apart
    // along them for a cylinder, and 15 degrees both ways for the others.
    GEO_HD uint32_t corner_count() const {
        return shape == Shape::box ? 8 : (shape == Shape::cylinder ? 96 : max_primitive_vertices);
    }
    GEO_HD Vec3d corner(uint32_t k) const {
        constexpr double cosine = 0.99144486137381038, sine = 0.13052619222005157; // of 7.5 degrees
        const auto turned = [&](uint32_t steps) {
            Vec3d way{1, 0, 0};
            for (; steps > 0; --steps)
                way = Vec3d{way.x, way.y, 0} * cosine + Vec3d{-way.y, way.x, 0} * sine;
            return way;
        };
        Vec3d p{k / 2 % 2 == 0 ? -half.x : half.x, k / 4 == 0 ? -half.y : half.y, half.z};
        if (shape == Shape::cylinder) {
            p = turned(k / 2) * (half.x * 1.0021457) + Vec3d{0, 0, half.z};
        } else if (shape != Shape::box) {
            const Vec3d latitude = turned(k / 48 * 2 + 1) * (half.x / cosine);
            p = turned(k % 48 | 1) * (latitude.x / cosine) + Vec3d{0, 0, half.z + latitude.y};
        }
        return centre + x * p.x + y() * p.y + z * (k % 2 == 0 ? -p.z : p.z);
    }
};

// One block per hull.
struct FitPrimitives {
    static constexpr uint32_t search_steps = 24, nudges = 32; // measured
    Groups groups;                                            // their hulls are written
    Span<const uint32_t> leaders;
    Promise promise;
    Frame frame;
    Up up;
    bool only_boxes;
    Span<Primitive> primitives;

    // The cheapest of pose(k) around the points. Another must beat the first by more than rounding.
    template <class Context, class PoseOf>
    GEO_HD static Pose cheapest(Context& ctx, Span<const Point> points, uint32_t count,
                                const PoseOf& pose) {
        return pose(ctx.argmax(count,
                               [&](uint32_t k) {
                                   return INT64_MAX -
                                          geo::bit_cast<int64_t>(pose(k).around(points).cost() *
                                                                 (k == 0 ? 1 : 1.0001));
                               }))
            .around(points);
    }
    template <class Context>
    GEO_HD static Pose first_box(Context& ctx, const Solid& hull) {
        return cheapest(ctx, hull.points, 1 + 3 * hull.faces.size, [&](uint32_t k) {
            if (k == 0) return Pose{Shape::box, {}, {1, 0, 0}, {0, 0, 1}, {}};
            GridTriangle t = corners_of(hull, (k - 1) / 3);
            for (k %= 3; k > 0; --k) t = {t.b, t.c, t.a};
            return Pose{
                Shape::box, {}, Vec3d::of(t.b - t.a).unit(), Vec3d::of(t.normal()).unit(), {}};
        });
    }
    template <class Context>
    GEO_HD static Pose fitted(Context& ctx, const Group& group, const Pose& box, Shape shape) {
        const bool has_axis = shape == Shape::capsule || shape == Shape::cylinder;
        Pose best = cheapest(ctx, group.hull.points, has_axis ? 3 : 1, [&](uint32_t k) {
            if (shape == Shape::sphere) return Pose{shape, box.centre, {1, 0, 0}, {0, 0, 1}, {}};
            return Pose{shape,
                        box.centre,
                        k == 1 ? box.y() : box.x,
                        k == 0 ? box.z : (k == 1 ? box.x : box.y()),
                        {}};
        });
        double share = 0.2;
        for (uint32_t step = 0; step < search_steps; ++step, share *= 0.75) {
            best = cheapest(ctx, group.hull.points, nudges, [&](uint32_t k) {
                return k == 0 ? best : best.nudged(step * nudges + k, share);
            });
        }
        return best.around(group.extremes);
    }
    // One of several may not reach below the base, or the object would rest askew.
    GEO_HD bool spoils_base(const Pose& pose) const {
        const auto is_below = [&](Up axis, Vec3d way) {
            const double lowest =
                (pose.centre - Vec3d::of(frame.box.low)).dot(way) - pose.reach(way);
            return (up == axis || up == Up::unknown) &&
                   lowest < -ceiling_height * double(promise.tolerances.threshold);
        };
        return leaders.size > 1 && (is_below(Up::y, {0, 1, 0}) || is_below(Up::z, {0, 0, 1}));
    }
    // Returns no hull unless it keeps the promise, or must be taken anyway.
    template <class Context>
    GEO_HD Group polytope_of(Context& ctx, const Pose& pose) const {
        const auto is_off_grid = [&](uint32_t k) {
            const Vec3d p = pose.corner(k);
            return geo::greater(fabs(p.x), geo::greater(fabs(p.y), fabs(p.z))) >
                   greatest_coordinate;
        };
        if ((!only_boxes && spoils_base(pose)) || ctx.any_of(pose.corner_count(), is_off_grid))
            return {};
        List<Point, Context> points(ctx, pose.corner_count());
        ctx.for_each(points.size, [&](uint32_t k) { points[k] = pose.corner(k).rounded(); });
        if (ctx.failed) return {};
        const Group group =
            rough_hull(ctx, points, goal_for(promise.tolerances, max_hull_vertices));
        if (only_boxes || promise.is_kept_by(ctx, group.hull)) return group;
        free_group(ctx, group);
        return {};
    }
    GEO_HD Primitive in_world(const Pose& pose) const {
        const auto vertex = [](Vec3d v) {
            return Vertex{v.x + 0.0, v.y + 0.0, v.z + 0.0};
        }; // no -0
        return {pose.shape,
                0,
                vertex((Vec3d::of(frame.centre) + pose.centre) * frame.cell),
                {vertex(pose.x), vertex(pose.y()), vertex(pose.z)},
                vertex(pose.half * frame.cell)};
    }

    // One of each shape, the cheapest first.
    template <class Context>
    GEO_OUT_OF_LINE static void fit_all(Context& ctx, Group group, const Tolerances& tolerances,
                                        Pose (&poses)[4]) {
        const Pose box = first_box(ctx, group.hull);
        const double thinnest = geo::lesser(box.half.x, geo::lesser(box.half.y, box.half.z));
        if (thinnest < 4.0 * double(tolerances.thickening + tolerances.least_half_side))
            group.extremes = group.hull.points; // so that what was thickened stays so
        for (uint32_t k = 0; k < 4; ++k) {
            poses[k] = fitted(ctx, group, box, Shape(k + 1));
            for (uint32_t j = k; j > 0 && poses[j].cost() < poses[j - 1].cost(); --j)
                geo::swap_values(poses[j], poses[j - 1]);
        }
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t h) const {
        const Group whole = groups.group(leaders[h]);
        Pose poses[4];
        fit_all(ctx, whole, promise.tolerances, poses);
        for (uint32_t k = 0; k < 5;
             ++k) { // a box along the axes is last, as it is never off the grid
            const Pose pose =
                k < 4 ? poses[k]
                      : Pose{Shape::box, {}, {1, 0, 0}, {0, 0, 1}, {}}.around(whole.hull.points);
            if (only_boxes ? pose.shape != Shape::box : k == 4) continue;
            const Group group = polytope_of(ctx, pose);
            if (ctx.failed) return;
            if (group.hull.faces.size == 0) continue;
            free_group(ctx, whole);
            return ctx.on_leader(
                [&] { groups.group(leaders[h]) = group, primitives[h] = in_world(pose); });
        }
    }
};

// One block per hull. One that is all but a primitive is worth more as that than as a hull saved.
struct FindPrimitiveHulls {
    Groups groups;
    Span<const uint32_t> leaders;
    Span<uint8_t> is_primitive;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t h) const {
        const Group group = groups.group(leaders[h]);
        Pose poses[4];
        FitPrimitives::fit_all(ctx, group, groups.tolerances, poses);
        if (ctx.leads())
            is_primitive[h] =
                uint8_t(poses[0].cost() < double(group.hull_volume) * (1.15 * 0x1p32 / 6));
    }
};

// ---- Measuring the result ----------------------------------------------------------------------
//
// Each group gets the hull that goes out. The errors and the volumes are then measured between
// those hulls and the solid, whatever the search has assumed.

// One block per group. Faces that lie against another hull are moved into it, so that nothing thin
// slips between the two.
struct ExtrudeFaces {
    Groups groups; // their hulls are written
    Span<const uint32_t> leaders;
    HullUnion hulls;
    int64_t margin;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Group old = groups.group(leaders[i]);
        List<Point, Context> points(ctx, 0, 3 * old.hull.faces.size);
        if (ctx.failed) return;
        ctx.for_each_together(3 * old.hull.faces.size, [&](uint32_t k, bool live) {
            const GridTriangle t = corners_of(old.hull, live ? k / 3 : 0);
            const Vec3i normal = direction_of(t.normal());
            const Point middle = between(t.a, midpoint(t.b, t.c), 2.0 / 3),
                        corner = k % 3 == 0 ? t.a : (k % 3 == 1 ? t.b : t.c);
            points.push_if(live && hulls.around(moved(middle, normal, hulls.step)) != none,
                           moved(corner, normal, margin));
        });
        const Group group =
            rough_hull(ctx, old.extremes, points, goal_for(groups.tolerances, max_hull_vertices));
        if (ctx.failed) return;
        free_group(ctx, old);
        ctx.on_leader([&] { groups.group(leaders[i]) = group; });
    }
};

// One block per group. It measures the stand-off.
struct FinishHulls {
    Groups groups; // their hulls are written
    Span<const uint32_t> leaders;
    Limits limits;
    Bvh solid;
    Span<uint32_t> stand_offs; // by hull

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Tolerances& tolerances = groups.tolerances;
        Group& group = groups.group(leaders[i]);
        Group finished = group;
        if (tolerances.has_own_limits)
            finished = finish_hull(
                ctx, rough_hull(ctx, group.extremes, {}, goal_for(tolerances, limits.vertices)),
                tolerances, limits);
        const double stand_off =
            farthest_distance(ctx, finished.hull, {solid, true}, double(tolerances.sample_reach),
                              double(tolerances.threshold) / 2);
        if (ctx.failed) return;
        if (tolerances.has_own_limits) free_group(ctx, group);
        ctx.on_leader([&] { group = finished, stand_offs[i] = uint32_t(stand_off); });
    }
};

// One thread per witness. Its sample's burial counts for the first hull that holds the sample. A
// search ends once it cannot raise that hull's greatest, so the order of the threads does not
// matter.
struct MeasureBurial {
    Span<const Witness> witnesses;
    HullUnion hulls;
    Span<uint32_t> burials;

    GEO_HD void operator()(uint32_t i) const {
        Witness witness = witnesses[i];
        witness.sample = witness.exposed_spot();
        const uint32_t h = hulls.around(moved(witness.sample, witness.normal, hulls.step));
        if (h == none) return;
        int64_t burial = INT32_MAX;
        hulls.any_way(witness, h, [&](Vec3i direction) {
            burial = hulls.way_out(witness.sample, direction, burial);
            return burial <= geo::load(burials[h]);
        });
        geo::atomic_max(burials[h], uint32_t(burial));
    }
};

// One thread per witness, of which a hash of the place picks some, since their order depends on the
// back end. Only a limit lets a hull enclose a deep pocket.
struct MeasurePockets {
    static constexpr uint32_t starts = 2048;
    Span<const Witness> witnesses;
    HullUnion hulls;
    Bvh solid;
    Span<uint32_t> stand_offs;

    GEO_HD void operator()(uint32_t i) const {
        const Witness witness = witnesses[i];
        const auto [x, y, z, tag] = witness.sample;
        if (geo::scramble(x + geo::scramble(y + geo::scramble(z))) % witnesses.size >= starts)
            return;
        const uint32_t h = hulls.around(witness.at);
        if (h != none)
            geo::atomic_max(stand_offs[h], uint32_t(pocket_depth(solid, hulls, witness, DBL_MAX)));
    }
};

// The integrals of 1, x, y, z, xx, yy, zz, yz, zx and xy over a volume, in cells.
struct Moments {
    double of[10];

    // Adds `weight` times their values at a point.
    GEO_HD void add(double x, double y, double z, double weight) {
        using geo::multiply;
        const double values[10] = {1,
                                   x,
                                   y,
                                   z,
                                   multiply(x, x),
                                   multiply(y, y),
                                   multiply(z, z),
                                   multiply(y, z),
                                   multiply(z, x),
                                   multiply(x, y)};
        for (int k = 0; k < 10; ++k) of[k] += multiply(weight, values[k]);
    }
};

// One thread per run of triangles. Each triangle spans a tetrahedron with the origin, over which
// the corners at 1/20 each and the centroid at 4/5 integrate any quadratic exactly.
struct IntegrateCones {
    static constexpr uint32_t run = 64;
    Span<const GridTriangle> triangles;
    Span<Moments> sums;

    GEO_HD void operator()(uint32_t i) const {
        Moments sum{};
        for (uint32_t k = i * run; k < geo::lesser((i + 1) * run, triangles.size); ++k) {
            const GridTriangle t = triangles[k];
            const double volume = rounded_dot(t.normal(), widened(t.a - Point{})) / 6;
            for (const Point p : {Point{}, t.a, t.b, t.c}) sum.add(p.x, p.y, p.z, volume / 20);
            sum.add((t.a.x + t.b.x + t.c.x) / 4.0, (t.a.y + t.b.y + t.c.y) / 4.0,
                    (t.a.z + t.b.z + t.c.z) / 4.0, volume * 0.8);
        }
        sums[i] = sum;
    }
};

// One thread per ray along x. It emits each crossing as a key: the ray, the x, and whether it
// enters.
struct CastVolumeRays {
    static constexpr uint32_t count = 10946, turn = 6765; // a Fibonacci lattice
    Bvh bvh;

    GEO_HD static Point start(const Box& box, uint32_t ray) {
        const auto at = [&](uint32_t axis, uint32_t k) {
            return box.low[axis] +
                   int32_t(int64_t(box.high[axis] - box.low[axis]) * (2 * k + 1) / (2 * count));
        };
        return {box.low.x - 1, at(1, ray), at(2, ray * turn % count), 0};
    }
    GEO_HD void operator()(uint32_t ray, geo::Emitter<uint64_t>& emit) const {
        const Point p = start(bvh.boxes[1], ray);
        bvh.cast_ray(p, [&](const GridTriangle& t, int sign) {
            const double run = rounded_dot(t.normal(), widened(t.a - p)) / double(t.normal().x);
            emit(geo::pack(ray, uint32_t(geo::lesser(geo::greater(run, 0.0), 0x1p30)) << 1 |
                                    uint32_t(sign < 0)));
        });
    }
};

// Of the union of closed shells. The exact integrals count each point as often as its winding
// number. Rays then find where that is neither 0 nor 1, and correct them.
template <class Backend>
Moments integrate(Backend& backend, LargeBvh& shells) {
    Buffer<Moments> sums(backend, shells.triangles.size() / IntegrateCones::run + 1);
    backend.for_each(sums.size(), IntegrateCones{shells.triangles, sums});
    Moments total{};
    for (const Moments& sum : download(backend, sums)) {
        for (int k = 0; k < 10; ++k) total.of[k] += sum.of[k];
    }
    Buffer<uint64_t> keys =
        geo::collect<uint64_t>(backend, CastVolumeRays::count, CastVolumeRays{shells.view()});
    Buffer<uint32_t> order = geo::indices(backend, keys.size());
    backend.sort_by_key(keys, order, 46);
    const std::vector<uint64_t> crossings = download(backend, keys);
    const Box box = geo::read(backend, shells.boxes.data() + 1);
    const double ray_area =
        double(box.high.y - box.low.y) * (box.high.z - box.low.z) / CastVolumeRays::count;
    int winding = 0;
    for (size_t k = 0; k + 1 < crossings.size(); ++k) {
        winding += crossings[k] % 2 == 1 ? 1 : -1;
        if (winding == 0 || winding == 1) continue;
        const Point p = CastVolumeRays::start(box, geo::high_half(crossings[k]));
        const double from = geo::low_half(crossings[k]) >> 1,
                     span = (geo::low_half(crossings[k + 1]) >> 1) - from;
        for (const double gauss_point : {0.21132486540518713, 0.7886751345948129})
            total.add(p.x + from + geo::multiply(span, gauss_point), p.y, p.z,
                      (1 - winding) * ray_area * span / 2);
    }
    return total;
}

inline Inertia inertia_of(const Moments& moments, const Frame& frame) {
    const double* m = moments.of;
    const double volume = std::max(m[0], 1.0), cube = frame.cell * frame.cell * frame.cell;
    const auto central = [&](int k, int a, int b) {
        return (m[k] - geo::multiply(m[a], m[b]) / volume) * frame.cell * frame.cell * cube;
    };
    const double xx = central(4, 1, 1), yy = central(5, 2, 2), zz = central(6, 3, 3);
    const auto centre = [&](double middle, int k) { return (middle + m[k] / volume) * frame.cell; };
    return {volume * cube,
            {centre(frame.centre.x, 1), centre(frame.centre.y, 2), centre(frame.centre.z, 3)},
            {yy + zz, zz + xx, xx + yy},
            {-central(7, 2, 3), -central(8, 3, 1), -central(9, 1, 2)}};
}

// Finishes the hulls, fills in the result's figures, and returns each hull's greater error.
// `proved` is the threshold that they were proved for, or 0.
template <class Backend>
std::vector<double> measure(JobLauncher<Backend>& launcher, Model& model, const Groups& groups,
                            const Buffer<uint32_t>& leaders, const Options& options, int64_t proved,
                            Result& result) {
    Backend& backend = launcher.backend;
    const Tolerances& t = model.tolerances;
    const uint32_t count = leaders.size();
    const Limits limits = limits_for(options, default_max_vertices);
    if (options.extrusion > 0) {
        HullFaces before(launcher, groups, leaders);
        launcher.run(count, ExtrudeFaces{groups, leaders, before.as_union(t, 0),
                                         int64_t(options.extrusion * model.frame.unit)});
    }
    Buffer<uint32_t> stand_offs(backend, count), burials(backend, count, 0);
    launcher.run(count, FinishHulls{groups, leaders, limits, model.solid.view(), stand_offs});
    HullFaces faces(launcher, groups, leaders);
    const bool is_limited = t.has_own_limits || options.max_hulls > 0;
    if (is_limited)
        backend.for_each(
            model.witnesses.size(),
            MeasurePockets{model.witnesses, faces.as_union(t, 0), model.solid.view(), stand_offs});
    const std::vector<uint32_t> off = download(backend, stand_offs);
    // One witness does for a large cell only while the stand-off is within the threshold.
    double spacing = sample_radius * double(t.threshold);
    if (*std::max_element(off.begin(), off.end()) > t.threshold || proved != t.threshold) {
        spacing = std::max(spacing, model.frame.unit / 80);
        find_witnesses(launcher, model, spacing);
    }
    backend.for_each(model.witnesses.size(),
                     MeasureBurial{model.witnesses, faces.as_union(t, 0), burials});
    LargeBvh hulls(backend, faces.triangles, false);

    // What lies between samples is within the threshold, unless a limit went first. Then it is
    // added, up to the greater threshold that the hulls were proved for, if any.
    const auto scaled = [&](double sampled, double between) {
        const double sure = double(t.threshold) - (proved == t.threshold ? 0 : between);
        double length = sampled + (is_limited && sampled > sure ? between : 0);
        if (sampled <= double(proved) && !t.has_own_limits)
            length = std::min(length, double(proved));
        return (length + double(t.skin)) / model.frame.unit;
    };
    const std::vector<uint32_t> buried = download(backend, burials);
    std::vector<double> errors;
    for (uint32_t h = 0; h < count; ++h) {
        const double stand_off = scaled(off[h], double(t.sample_reach)),
                     burial = scaled(buried[h], spacing);
        errors.push_back(std::max(stand_off, burial));
        result.stand_off = std::max(result.stand_off, stand_off);
        result.burial = std::max(result.burial, burial);
    }
    result.concavity = std::max(result.stand_off, result.burial);
    result.inertia = model.inertia;
    result.added_volume = std::max(
        inertia_of(integrate(backend, hulls), model.frame).volume - result.inertia.volume, 0.0);
    return errors;
}

// ---- Output ------------------------------------------------------------------------------------
//
// The solids leave the heap for plain arrays in the caller's units.

struct Export {
    Solid solid;
    uint64_t hull;
    double concavity;
};

// One thread per hull.
struct ListHulls {
    Groups groups;
    Span<const uint32_t> leaders; // sorted
    Span<const double> concavities;

    GEO_HD void operator()(uint32_t h, geo::Emitter<Export>& emit) const {
        emit({groups.group(leaders[h]).hull, h, concavities[h]});
    }
};

// One thread per piece. While the search is on there are no hulls, and `leaders` is empty.
struct ListPieces {
    Span<const Piece> pieces;
    Span<const uint32_t> leader, leaders; // the latter are sorted
    Span<const double> concavities;

    GEO_HD void operator()(uint32_t i, geo::Emitter<Export>& emit) const {
        if (pieces[i].solid.faces.size == 0) return;
        const uint32_t h = leaders.size > 0 ? hull_of(leaders, leader[i]) : i;
        emit({pieces[i].solid, h, leaders.size > 0 ? concavities[h] : 0});
    }
};

// One thread per solid.
struct CountExports {
    Span<const Export> exports;
    Span<uint32_t> first_vertex, first_triangle;

    GEO_HD void operator()(uint32_t i) const {
        first_vertex[i] = exports[i].solid.points.size;
        first_triangle[i] = exports[i].solid.faces.size;
    }
};

// One block per solid.
struct WriteExports {
    Span<const Export> exports;
    Span<const uint32_t> first_vertex, first_triangle;
    Frame frame;
    Span<Vertex> vertices;
    Span<Triangle> triangles;
    Span<Part> parts;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Solid s = exports[i].solid;
        ctx.for_each(s.points.size,
                     [&](uint32_t v) { vertices[first_vertex[i] + v] = frame.world(s.points[v]); });
        ctx.for_each(s.faces.size, [&](uint32_t f) {
            triangles[first_triangle[i] + f] = {s.faces[f].v[0], s.faces[f].v[1], s.faces[f].v[2]};
        });
        if (ctx.leads())
            parts[i] = {first_vertex[i], s.points.size,   first_triangle[i],
                        s.faces.size,    exports[i].hull, exports[i].concavity};
    }
};

// `list` is the step that names the solids.
template <class Backend, class ListStep>
Shapes export_solids(JobLauncher<Backend>& launcher, uint32_t items, const ListStep& list,
                     const Frame& frame, geo::Memory memory) {
    Backend& backend = launcher.backend;
    const Buffer<Export> exports = geo::collect<Export>(backend, items, list);
    const uint32_t count = exports.size();
    Buffer<uint32_t> first_vertex(backend, count + 1, 0), first_triangle(backend, count + 1, 0);
    backend.for_each(count, CountExports{exports, first_vertex, first_triangle});
    Buffer<Vertex> vertices(backend, geo::counts_to_offsets(backend, first_vertex));
    Buffer<Triangle> triangles(backend, geo::counts_to_offsets(backend, first_triangle));
    Buffer<Part> parts(backend, count, 0);
    launcher.run(count, WriteExports{exports, first_vertex, first_triangle, frame, vertices,
                                     triangles, parts});
    return {{backend, std::move(vertices), memory},
            {backend, std::move(triangles), memory},
            {backend, std::move(parts), memory}};
}

// ---- The pipeline ------------------------------------------------------------------------------

// Takes the model from its bodies to a result, at one threshold or at several.
template <class Backend>
class Pipeline {
public:
    Pipeline(JobLauncher<Backend>& launcher, Model& model, const Options& options,
             geo::Stopwatch<Backend>& stopwatch)
        : launcher_(launcher),
          backend_(launcher.backend),
          model_(model),
          options_(options),
          stopwatch_(stopwatch),
          asked_(threshold_for(model.frame, options)) {}

    // Under a limit on hulls it looks for the least threshold that the limit allows. The count goes
    // about with the inverse of the threshold, though not steadily, so the best result is kept.
    Result run() {
        constexpr int most_tries = 9;
        const double limit = options_.max_hulls,
                     lowest =
                         options_.use_all_hulls ? std::max(asked_ / 8, least_threshold) : asked_;
        std::optional<Result> best;
        double too_low = 0, enough = HUGE_VAL, threshold = asked_;
        for (int tries = 0; tries < most_tries; ++tries) {
            const double count = find_hulls(threshold, tries == 0);
            (limit > 0 && count > limit ? too_low : enough) = threshold;
            const bool is_last = limit == 0 || enough <= lowest || enough <= 1.03 * too_low ||
                                 too_low >= greatest_threshold || tries + 1 == most_tries;
            if (count <= 1.25 * limit || (is_last && !best)) {
                Result result = finish(threshold, count > limit && limit > 0);
                if (!best || result.concavity < best->concavity) best = std::move(result);
            }
            free_hulls();
            if (is_last) break;
            const double guess = threshold * std::clamp(count / (limit + 0.5), 0.35, 4.0);
            threshold = too_low > 0 && enough < HUGE_VAL
                            ? std::sqrt(too_low * enough)
                            : std::clamp(std::min(guess, 0.9 * enough),
                                         std::max(lowest, 1.1 * too_low), 2 * greatest_threshold);
            threshold = std::min(threshold, greatest_threshold);
        }
        if (options_.keep_pieces || options_.keep_solid)
            best->solid = {backend_, std::move(model_.closed_shells), options_.output};
        return std::move(*best);
    }

private:
    Groups groups() { return groups_of(done_, model_.tolerances); }

    void use_threshold(double threshold) {
        const int64_t skin = model_.tolerances.skin;
        model_.tolerances = tolerances_for(model_.frame, threshold, options_);
        model_.tolerances.skin = skin, model_.tolerances.threshold -= 2 * skin;
        find_witnesses(launcher_, model_);
        stopwatch_.record("sample");
    }

    // Returns their number. Flat faces give way to a limit before the errors do.
    uint32_t find_hulls(double threshold, bool is_traced) {
        use_threshold(threshold);
        if (threshold > asked_)
            model_.ceilings = {backend_, Buffer<GridTriangle>(backend_, 0), false};
        const auto show = [&](const Buffer<Piece>& settled, const Buffer<Piece>& open) {
            if (!options_.trace || !is_traced) return;
            const Buffer<Piece> all = joined(backend_, settled, open);
            options_.trace(export_solids(launcher_, all.size(), ListPieces{all, {}, {}, {}},
                                         model_.frame, geo::Memory::host));
        };
        Search<Backend> search(launcher_, model_, stopwatch_);
        const auto cut_and_merge = [&](Buffer<Piece> pieces, const Promise& promise) {
            if (pieces.size() == 0) return;
            const uint32_t first_new = done_.pieces.size();
            search.run(std::move(pieces), promise, done_, show);
            if (options_.merge) merge(launcher_, groups(), promise, first_new);
            stopwatch_.record("merge");
        };
        cut_and_merge(search.split_bodies(), promise_of(model_, false));
        Buffer<Piece> loose = settle_ways_out(launcher_, model_, done_);
        stopwatch_.record("settle");
        cut_and_merge(std::move(loose), promise_of(model_, true));
        if (options_.overlap && options_.merge && !options_.keep_pieces) overlap_hulls();
        return leaders_of(backend_, groups()).size();
    }

    void overlap_hulls() {
        constraints_.emplace(launcher_, model_, groups());
        const Buffer<uint32_t> leaders = leaders_of(backend_, groups());
        const bool is_hopeless =
            options_.max_hulls > 0 && leaders.size() > 3.0 * options_.max_hulls;
        if (leaders.size() == 1 || options_.effort == 0 || is_hopeless) return;
        Buffer<uint8_t> is_fixed(backend_, options_.primitives ? leaders.size() : 0);
        launcher_.run(is_fixed.size(), FindPrimitiveHulls{groups(), leaders, is_fixed});
        Overlapper<Backend>(launcher_, model_, done_, *constraints_, stopwatch_)
            .run(options_.effort, is_fixed);
    }

    // Returns what each hull stands for, or nothing if primitives were not asked for.
    Buffer<Primitive> simplify_hulls(const Buffer<uint32_t>& leaders) {
        const Promise promise = promise_of(model_, true);
        Buffer<Primitive> primitives(backend_, options_.primitives ? leaders.size() : 0, 0);
        launcher_.run(primitives.size(),
                      FitPrimitives{groups(), leaders, promise, model_.frame, options_.up,
                                    options_.only_boxes, primitives});
        const uint32_t wanted =
            std::min(wanted_vertices, options_.max_vertices > 0 ? options_.max_vertices : none);
        if (constraints_)
            launcher_.run(leaders.size(),
                          ReduceHulls{groups(), leaders, primitives, constraints_->keep_outs(),
                                      promise, model_.frame.box, wanted});
        stopwatch_.record("simplify");
        return primitives;
    }

    // The errors are measured as the threshold that was asked for defines them, or as a lower does.
    Result finish(double threshold, bool is_forced) {
        if (is_forced)
            meet_hull_limit(launcher_, groups(), promise_of(model_, true), options_.max_hulls);
        stopwatch_.record("merge");
        const Buffer<uint32_t> leaders = leaders_of(backend_, groups());
        Result result;
        result.primitives = {backend_, simplify_hulls(leaders), options_.output};
        const int64_t proved = is_forced ? 0 : model_.tolerances.threshold;
        if (threshold > asked_) use_threshold(asked_);
        result.threshold = asked_;
        result.openings_closed = model_.openings_closed,
        result.openings_kept = model_.openings_kept;
        const Buffer<double> concavities = upload(
            backend_, measure(launcher_, model_, groups(), leaders, options_, proved, result));
        result.hulls =
            export_solids(launcher_, leaders.size(), ListHulls{groups(), leaders, concavities},
                          model_.frame, options_.output);
        if (options_.keep_pieces)
            result.pieces =
                export_solids(launcher_, done_.pieces.size(),
                              ListPieces{done_.pieces, done_.leader, leaders, concavities},
                              model_.frame, options_.output);
        stopwatch_.record("finish");
        return result;
    }

    // After the only try the heap may just go as a whole, unless leaks are looked for.
    void free_hulls() {
        if (!geo::checked_build && options_.max_hulls == 0) return;
        free_items(launcher_, done_.pieces), free_items(launcher_, done_.settled);
        done_ = {}, constraints_.reset();
        const bool is_empty = !geo::checked_build || launcher_.has_grown() || launcher_.is_empty();
        GEO_ASSERT(is_empty); // a failed job may leak
    }

    JobLauncher<Backend>& launcher_;
    Backend& backend_;
    Model& model_;
    const Options& options_;
    geo::Stopwatch<Backend>& stopwatch_;
    double asked_; // the threshold
    Decomposition done_;
    std::optional<Constraints<Backend>> constraints_; // while hulls may overlap
};

inline void refuse_bad_call(const Input& input, const Options& options) {
    if (!(options.threshold >= least_threshold && options.threshold <= greatest_threshold)) {
        throw geo::Error(geo::join("the threshold is ", options.threshold, "; it must be from ",
                                   least_threshold, " to ", greatest_threshold));
    }
    if (!(options.tolerance >= 0)) throw geo::Error("the tolerance must not be negative");
    if (options.max_vertices > 0 && options.max_vertices < least_max_vertices) {
        throw geo::Error(geo::join("the limit of vertices must be at least ", least_max_vertices));
    }
    if (!(options.max_slenderness == 0 || options.max_slenderness >= 20))
        throw geo::Error("the limit of slenderness must be at least 20");
    if (!(options.effort >= 0 && options.effort <= greatest_effort))
        throw geo::Error(geo::join("the effort must be from 0 to ", greatest_effort));
    if (!(options.min_radius >= 0)) throw geo::Error("the least radius must not be negative");
    if (!(options.extrusion >= 0 &&
          options.extrusion <= (options.primitives ? 0 : greatest_extrusion)))
        throw geo::Error(geo::join("the extrusion must be from 0 to ", greatest_extrusion,
                                   ", and takes no primitives"));
    if (input.triangle_count == 0) throw geo::Error("the mesh has no triangles");
    geo::refuse_bad_array(input.vertices, input.vertex_count, max_vertices, "vertices");
    geo::refuse_bad_array(input.triangles, input.triangle_count, max_triangles, "triangles");
}

// `heap_bytes` is the first heap's size; 0 sizes it to the job.
template <class Backend>
Result decompose_on(Backend& backend, const Input& input, const Options& options,
                    size_t heap_bytes = 0) {
    refuse_bad_call(input, options);
    geo::Stopwatch<Backend> stopwatch(backend);
    Buffer<Vertex> vertices = geo::upload(backend, input.vertices, input.vertex_count);
    Buffer<Triangle> triangles = geo::upload(backend, input.triangles, input.triangle_count);
    stopwatch.record_transfer();
    Model model{};
    model.frame = frame_of(backend, vertices, triangles);
    model.tolerances = tolerances_for(model.frame, threshold_for(model.frame, options), options);
    const size_t count = triangles.size();
    Soup soup = make_soup(backend, model.frame, vertices, std::move(triangles));
    vertices = {};
    const size_t pool_bytes = std::max(count * pool_bytes_per_triangle, least_pool_bytes);
    if (heap_bytes == 0)
        heap_bytes = std::max(backend.resident_warps() * heap_bytes_per_warp, least_heap_bytes) +
                     count * heap_bytes_per_triangle;
    JobLauncher<Backend> launcher(backend, heap_bytes, pool_bytes);
    const Openings openings =
        OpeningJudge<Backend>(launcher, soup, model.tolerances, options).run();
    model.openings_closed = openings.closed;
    model.openings_kept = openings.kept;
    make_bodies(backend, model, std::move(soup), openings,
                options.keep_pieces || options.keep_solid);
    model.inertia = inertia_of(integrate(backend, model.solid), model.frame);
    if (options.min_radius > 0) add_filler(backend, model, options.min_radius);
    stopwatch.record("prepare");
    Result result = Pipeline<Backend>(launcher, model, options, stopwatch).run();
    result.statistics = stopwatch.finish();
    return result;
}

} // namespace detail

inline Result decompose(geo::Context& context, const Input& input, const Options& options) {
    return context.run(
        [&](auto& backend) { return detail::decompose_on(backend, input, options); });
}

// ---- Convex cells on the host ------------------------------------------------------------------
//
// A scene's hulls are trimmed in doubles, on the host: few of them meet another link, and each
// cut depends on the one before.

namespace scenes {

using namespace geo::vectors;
using blocks::Buffer, blocks::JobLauncher, blocks::none, blocks::Point, blocks::Span,
    blocks::Tolerances;
using detail::Export, detail::Frame, detail::Group, detail::Limits;
using Points = std::vector<Vertex>; // a convex polygon, or what a convex hull is taken of

inline Extent extent_of(const Points& points, const Transform& place = {}) {
    Extent extent;
    for (const Vertex p : points) extent.add(place(p));
    return extent;
}
inline Points placed(Points points, const Transform& place) {
    for (Vertex& p : points) p = place(p);
    return points;
}
inline Vertex farthest_of(const Points& points, Vertex way) {
    return *std::max_element(points.begin(), points.end(),
                             [&](Vertex a, Vertex b) { return inner(a, way) < inner(b, way); });
}

// The points whose height is at most 0.
struct HalfSpace {
    Vertex normal, on;

    double height(Vertex p) const { return inner(p - on, normal); }
    HalfSpace opposite() const { return {normal * -1, on}; }
    // The same points, in the frame that `place` starts from.
    HalfSpace before(const Transform& place) const {
        const auto& [x, y, z] = place.axes;
        return {{inner(normal, x), inner(normal, y), inner(normal, z)}, place.inverse()(on)};
    }
    // The new corners are also added to `rim`.
    Points clipped(const Points& polygon, Points* rim = nullptr) const {
        Points kept;
        for (size_t k = 0; k < polygon.size(); ++k) {
            Vertex p = polygon[k], q = polygon[(k + 1) % polygon.size()];
            const bool keeps_p = height(p) <= 0;
            if (keeps_p) kept.push_back(p);
            if (keeps_p == (height(q) <= 0)) continue;
            if (!keeps_p) std::swap(p, q); // so that both faces of an edge get the same point
            kept.push_back(p + (q - p) * (height(p) / (height(p) - height(q))));
            if (rim != nullptr && keeps_p) rim->push_back(kept.back());
        }
        return kept;
    }
};

// Leaves the face of a simplex that is nearest to the origin, and returns the nearest point.
inline Vertex reduce_simplex(Points& simplex) {
    Vertex best = simplex.back();
    size_t best_face = 0;
    const size_t others = simplex.size() - 1; // the newest point is in that face
    for (size_t face = 1; face < size_t(1) << others; ++face) {
        Vertex sides[3];
        size_t count = 0;
        for (size_t k = 0; k < others; ++k)
            if ((face >> k & 1) != 0) sides[count++] = simplex[k] - simplex.back();
        // Further axes at right angles make the face's own weights the first coordinates.
        if (count == 1) sides[1] = any_across(sides[0]);
        if (count <= 2) sides[2] = outer(sides[0], sides[1]);
        const Vertex weights =
            Transform{{sides[0], sides[1], sides[2]}, simplex.back()}.inverse()(Vertex{});
        const Vertex own{weights.x, count > 1 ? weights.y : 0, count > 2 ? weights.z : 0};
        if (!(own.x >= 0 && own.y >= 0 && own.z >= 0 && own.x + own.y + own.z <= 1)) continue;
        const Vertex p = simplex.back() + sides[0] * own.x + sides[1] * own.y + sides[2] * own.z;
        if (inner(p, p) < inner(best, best)) best = p, best_face = face;
    }
    for (size_t k = others; k-- > 0;)
        if ((best_face >> k & 1) == 0) simplex.erase(simplex.begin() + ptrdiff_t(k));
    return best;
}

// The widest slab between two convex sets. Its normal points from the first to the second.
struct Slab {
    Vertex normal{}, start{};
    double width = 0; // 0 if they meet

    HalfSpace up_to(double share) const { return {normal, start + normal * (share * width)}; }
};

// By Gilbert, Johnson and Keerthi (1988). Rounding can only make the slab narrower than the widest.
// It may stop at one that is wide `enough`.
inline Slab slab_between(const Points& a, const Points& b, double enough = HUGE_VAL) {
    constexpr int most_steps = 64;
    Slab best;
    Points simplex{b[0] - a[0]};
    Vertex nearest = simplex[0];
    for (int step = 0; step < most_steps && simplex.size() < 4 && norm(nearest) > 0; ++step) {
        const Vertex normal = nearest * (1 / norm(nearest)), start = farthest_of(a, normal);
        simplex.push_back(farthest_of(b, normal * -1) - start);
        const double width = inner(simplex.back(), normal);
        if (width > best.width) best = {normal, start, width};
        if (best.width >= std::min(enough, norm(nearest) * (1 - 1e-7))) break;
        nearest = reduce_simplex(simplex);
    }
    return best;
}

struct Boxed {
    Extent box;
    uint32_t item;
};

// Whether test(one's item, other's item) holds for a pair of boxes within the gap of each other.
// The longer list is halved, and each half meets only the boxes that are near it.
template <class Test>
bool any_near_pair(std::vector<Boxed> ones, std::vector<Boxed> others, double gap,
                   const Test& test) {
    const auto keep_near = [&](std::vector<Boxed>& list, const std::vector<Boxed>& to) {
        Extent all;
        for (const Boxed& b : to) all.add(b.box.low), all.add(b.box.high);
        list.erase(std::remove_if(list.begin(), list.end(),
                                  [&](const Boxed& b) { return b.box.gap_to(all) > gap; }),
                   list.end());
        return all;
    };
    const Extent around_others = keep_near(ones, others), around_ones = keep_near(others, ones);
    if (ones.size() * others.size() <= 256) {
        for (const Boxed& a : ones) {
            for (const Boxed& b : others)
                if (a.box.gap_to(b.box) <= gap && test(a.item, b.item)) return true;
        }
        return false;
    }
    const bool halves_ones = ones.size() >= others.size();
    std::vector<Boxed>& list = halves_ones ? ones : others;
    const Vertex axis = (halves_ones ? around_ones : around_others).longest_axis();
    const auto middle = list.begin() + ptrdiff_t(list.size() / 2);
    std::stable_sort(list.begin(), list.end(), [&](const Boxed& a, const Boxed& b) {
        return inner(a.box.centre(), axis) < inner(b.box.centre(), axis);
    });
    std::vector<Boxed> upper(middle, list.end());
    list.erase(middle, list.end());
    if (any_near_pair(ones, others, gap, test)) return true;
    list = std::move(upper);
    return any_near_pair(std::move(ones), std::move(others), gap, test);
}

inline std::vector<Points> polygons_of(const Input& mesh) {
    std::vector<Points> polygons;
    for (size_t t = 0; t < mesh.triangle_count; ++t) {
        const auto [a, b, c] = mesh.triangles[t];
        polygons.push_back({mesh.vertices[a], mesh.vertices[b], mesh.vertices[c]});
    }
    return polygons;
}

inline Points corners_of(const std::vector<Points>& polygons) {
    Points all;
    for (const Points& polygon : polygons) all.insert(all.end(), polygon.begin(), polygon.end());
    const auto key = [](Vertex p) { return std::array{p.x, p.y, p.z}; };
    std::sort(all.begin(), all.end(), [&](Vertex a, Vertex b) { return key(a) < key(b); });
    all.erase(
        std::unique(all.begin(), all.end(), [&](Vertex a, Vertex b) { return key(a) == key(b); }),
        all.end());
    return all;
}

// A hull while it is trimmed, in its mesh's frame.
struct Cell {
    uint32_t hull;             // that it came from
    std::vector<Points> faces; // none if it may not be cut
    Points corners;            // none once nothing is left
    bool is_cut = false;
    // These are found when it first comes near another link.
    std::optional<std::vector<Points>> skin{}; // the part of the mesh's surface that is in it
    std::optional<Points> core{};              // what it must hold: their hull is that of its solid

    Cell clipped(const HalfSpace& side) const {
        Cell rest = *this;
        if (faces.empty() || side.height(farthest_of(corners, side.normal)) <= 0) return rest;
        Points rim;
        clip_all(rest.faces, side, &rim);
        if (skin) clip_all(*rest.skin, side, nullptr);
        rim = convex_polygon(std::move(rim), side.normal, 5e-8 * extent_of(corners).size());
        if (!rim.empty()) rest.faces.push_back(rim);
        std::copy_if(corners.begin(), corners.end(), std::back_inserter(rim),
                     [&](Vertex p) { return side.height(p) < 0; });
        rest.corners = std::move(rim), rest.core.reset(), rest.is_cut = true;
        return rest;
    }
    // Puts points that lie around a convex polygon in order, and leaves out those on its sides.
    static Points convex_polygon(Points rim, Vertex normal, double tolerance) {
        Vertex centre{};
        for (const Vertex p : rim) centre = centre + p * (1.0 / double(rim.size()));
        const Vertex u = any_across(normal), v = outer(normal, u) * (1 / norm(normal));
        const auto angle = [&](Vertex p) {
            return std::atan2(inner(p - centre, v), inner(p - centre, u));
        };
        std::stable_sort(rim.begin(), rim.end(),
                         [&](Vertex a, Vertex b) { return angle(a) < angle(b); });
        for (size_t k = rim.size(); k-- > 0 && rim.size() > 3;) {
            const Vertex before = rim[(k + rim.size() - 1) % rim.size()] - rim[k],
                         after = rim[(k + 1) % rim.size()] - rim[k];
            const bool is_between = inner(before, after) <= 0 &&
                                    norm(outer(before, after)) <= tolerance * norm(after - before);
            if (is_between || norm(after) <= tolerance) rim.erase(rim.begin() + ptrdiff_t(k));
        }
        return rim;
    }
    static void clip_all(std::vector<Points>& polygons, const HalfSpace& side, Points* rim) {
        const auto is_out = [&](Vertex p) { return side.height(p) > 0; };
        for (Points& polygon : polygons) {
            if (std::any_of(polygon.begin(), polygon.end(), is_out))
                polygon = side.clipped(polygon, rim);
        }
        polygons.erase(
            std::remove_if(polygons.begin(), polygons.end(), std::mem_fn(&Points::empty)),
            polygons.end());
    }
};

// The cells of one mesh, which all its instances share.
class Cover {
public:
    std::deque<Cell> cells;
    Extent extent;

    Cover(const SceneMesh& mesh, const Result& result)
        : mesh_(mesh.input),
          solid_{mesh_.vertices, mesh_.vertex_count, result.solid.data(), result.solid.size()},
          has_caps_(result.openings_closed > 0) {
        if (mesh.is_kept) {
            const std::vector<Points> skin = polygons_of(mesh_);
            cells.push_back({none, {}, corners_of(skin), false, skin, corners_of(skin)});
        }
        for (const Part& part : result.hulls.parts) {
            const Input hull = result.hulls.mesh_of(part);
            cells.push_back({uint32_t(part.hull),
                             polygons_of(hull),
                             {hull.vertices, hull.vertices + hull.vertex_count}});
        }
        for (const Cell& cell : cells) {
            for (const Vertex p : cell.corners) extent.add(p);
        }
    }

    uint32_t count() const {
        return uint32_t(std::count_if(cells.begin(), cells.end(),
                                      [](const Cell& cell) { return !cell.corners.empty(); }));
    }
    // By the winding number along a ray that is unlikely to graze an edge.
    bool solid_holds(Vertex p) const {
        const Vertex ray{0.3183098861837907, 0.5772156649015329, 0.7071067811865476};
        int winding = 0;
        for (size_t t = 0; t < solid_.triangle_count; ++t) {
            const auto [i, j, k] = solid_.triangles[t];
            const Vertex a = mesh_.vertices[i] - p, b = mesh_.vertices[j] - p,
                         c = mesh_.vertices[k] - p;
            const int side = geo::sign(inner(outer(a, b), ray));
            if (side == geo::sign(inner(outer(b, c), ray)) &&
                side == geo::sign(inner(outer(c, a), ray)) &&
                side == geo::sign(inner(outer(a, b), c)))
                winding += side;
        }
        return winding != 0;
    }
    // Gives the cell its skin and core. One that holds no solid is emptied.
    void fill_in(Cell& cell) const {
        if (!cell.skin) cell.skin = skin_in(cell);
        if (cell.core) return;
        cell.core = corners_of(*cell.skin);
        std::copy_if(cell.corners.begin(), cell.corners.end(), std::back_inserter(*cell.core),
                     [&](Vertex p) { return solid_holds(p); });
        if (cell.core->empty()) cell.corners.clear(), cell.is_cut = true;
    }

private:
    // The cell has not been cut yet. Its faces are moved out by what the coverage allows.
    std::vector<Points> skin_in(const Cell& cell) const {
        const double margin = 1e-6 * extent.size();
        const Extent box = extent_of(cell.corners);
        std::vector<Points> skin;
        for (const Input& mesh : {mesh_, has_caps_ ? solid_ : Input{}}) {
            for (size_t t = 0; t < mesh.triangle_count; ++t) {
                const auto [i, j, k] = mesh.triangles[t];
                const Vertex a = mesh.vertices[i], b = mesh.vertices[j], c = mesh.vertices[k];
                if (box.gap_to({lowest(a, lowest(b, c)), highest(a, highest(b, c))}) <= margin)
                    skin.push_back({a, b, c});
            }
        }
        for (const Points& face : cell.faces) {
            const Vertex normal = outer(face[1] - face[0], face[2] - face[0]);
            Cell::clip_all(skin, {normal, face[0] + normal * (margin / norm(normal))}, nullptr);
        }
        return skin;
    }

    Input mesh_, solid_;
    bool has_caps_;
};

// ---- Keeping links apart -----------------------------------------------------------------------
//
// Hulls stand off their solid, so those of two links can meet where the links do not, and a
// simulator would then push the links apart. Such hulls are trimmed back to a plane between their
// cores. If there is none, one is first cut in two. A part of a hull keeps the hull's promise.

class Separator {
public:
    // `covers` are by mesh.
    Separator(const Scene& scene, const Options& options, std::vector<Cover>& covers)
        : scene_(scene), options_(options), covers_(covers), users_(covers.size()) {
        for (const Instance& instance : scene.instances) {
            ++users_[instance.mesh][instance.link];
            if (!scene.meshes[instance.mesh].is_kept)
                links_[instance.link].push_back(instance.mesh);
        }
    }

    // The pairs of instances on different links whose boxes are near, by their pair of links.
    using Pairs = std::vector<std::array<uint32_t, 2>>;
    std::map<LinkPair, Pairs> neighbours() const {
        std::vector<Boxed> boxes;
        for (const Instance& instance : scene_.instances) {
            Extent box = covers_[instance.mesh].extent.placed(instance.place);
            const double gap = touching_gap * size_of(instance);
            boxes.push_back({{box.low - Vertex{gap, gap, gap}, box.high + Vertex{gap, gap, gap}},
                             uint32_t(boxes.size())});
        }
        std::map<LinkPair, Pairs> found;
        any_near_pair(boxes, boxes, 0, [&](uint32_t i, uint32_t j) {
            const Instance &a = scene_.instances[i], &b = scene_.instances[j];
            if (a.link < b.link && !(is_kept(a) && is_kept(b)))
                found[{a.link, b.link}].push_back({i, j});
            return false;
        });
        return found;
    }

    // Whether the solids of two links touch, or their hulls do not.
    bool may_stay(const Pairs& pairs) {
        const std::vector<Contact> contacts = contacts_of(pairs);
        return contacts.empty() || std::any_of(contacts.begin(), contacts.end(),
                                               [&](const Contact& c) { return solids_touch(c); });
    }
    // Stops at a contact that it may not or cannot mend.
    void separate(const Pairs& pairs) {
        cuts_left_ = most_cuts;
        for (std::vector<Contact> contacts; !(contacts = contacts_of(pairs)).empty();) {
            for (const Contact& contact : contacts)
                if (hulls_meet(contact) && !mend(contact)) return;
        }
    }

private:
    static constexpr int most_cuts = 256;    // for one pair of links
    static constexpr size_t most_parts = 16; // that one cut may come to

    struct Side {
        const Instance* instance;
        Cell* cell;

        Points in_world(const Points& points) const { return placed(points, instance->place); }
        Cell clipped(const HalfSpace& side) const {
            return cell->clipped(side.before(instance->place));
        }
    };
    struct Contact {
        Side a, b;
        double gap; // solids that are nearer touch
    };

    bool is_kept(const Instance& instance) const { return scene_.meshes[instance.mesh].is_kept; }
    double size_of(const Instance& instance) const {
        return covers_[instance.mesh].extent.size() * instance.place.greatest_scale();
    }
    static bool hulls_meet(const Contact& c) {
        return !c.a.cell->corners.empty() && !c.b.cell->corners.empty() &&
               slab_between(c.a.in_world(c.a.cell->corners), c.b.in_world(c.b.cell->corners),
                            c.gap / 8)
                       .width < c.gap / 8;
    }
    std::vector<Contact> contacts_of(const Pairs& pairs) {
        std::vector<Contact> contacts;
        for (const auto [i, j] : pairs) {
            const Instance &a = scene_.instances[i], &b = scene_.instances[j];
            const auto boxes_of = [&](const Instance& instance) {
                std::vector<Boxed> boxes;
                for (const Cell& cell : covers_[instance.mesh].cells)
                    boxes.push_back(
                        {extent_of(cell.corners, instance.place), uint32_t(boxes.size())});
                return boxes;
            };
            const double gap = touching_gap * std::max(size_of(a), size_of(b));
            any_near_pair(boxes_of(a), boxes_of(b), gap, [&](uint32_t h, uint32_t k) {
                const Contact contact{
                    {&a, &covers_[a.mesh].cells[h]}, {&b, &covers_[b.mesh].cells[k]}, gap};
                if (hulls_meet(contact)) contacts.push_back(contact);
                return false;
            });
        }
        return contacts;
    }
    // Returns whether both cells hold any solid.
    bool fill_in(const Contact& c) const {
        for (const Side& side : {c.a, c.b}) covers_[side.instance->mesh].fill_in(*side.cell);
        return !c.a.cell->core->empty() && !c.b.cell->core->empty();
    }

    bool solids_touch(const Contact& c) const {
        if (!fill_in(c)) return false;
        const auto boxes_of = [](const Side& side) {
            std::vector<Boxed> boxes;
            for (const Points& polygon : *side.cell->skin)
                boxes.push_back({extent_of(polygon, side.instance->place), uint32_t(boxes.size())});
            return boxes;
        };
        const auto is_inside = [&](const Side& inner, const Side& outer) {
            return covers_[outer.instance->mesh].solid_holds(
                outer.instance->place.inverse()(inner.instance->place((*inner.cell->core)[0])));
        };
        const auto are_near = [&](uint32_t i, uint32_t j) {
            return slab_between(c.a.in_world((*c.a.cell->skin)[i]),
                                c.b.in_world((*c.b.cell->skin)[j]), c.gap)
                       .width < c.gap;
        };
        return any_near_pair(boxes_of(c.a), boxes_of(c.b), c.gap, are_near) ||
               is_inside(c.a, c.b) || is_inside(c.b, c.a);
    }

    // The narrowest slab between a polygon of the side's skin and the core. Each slab that is found
    // rules out the polygons that are farther behind it than the narrowest is wide.
    static Slab slab_from_skin(const Side& side, const Points& core) {
        std::vector<Points> skin;
        for (const Points& polygon : *side.cell->skin) skin.push_back(side.in_world(polygon));
        Slab narrowest{{}, {}, skin.empty() ? 0 : HUGE_VAL};
        while (!skin.empty() && narrowest.width > 0) {
            const Slab slab = slab_between(skin.back(), core);
            if (slab.width < narrowest.width) narrowest = slab;
            skin.pop_back();
            const HalfSpace behind = slab.up_to(1 - 0.99 * narrowest.width / slab.width);
            const auto is_behind = [&](const Points& polygon) {
                return behind.height(farthest_of(polygon, behind.normal)) <= 0;
            };
            skin.erase(std::remove_if(skin.begin(), skin.end(), is_behind), skin.end());
        }
        return narrowest;
    }
    // Trims the two cells, or cuts one. The best cut takes off the wall that is nearest to the
    // other's core, and leaves it clear of that. Where each reaches into the other's core, the
    // larger is halved.
    bool mend(const Contact& c) {
        if (!fill_in(c)) return true;
        const Points core_a = c.a.in_world(*c.a.cell->core), core_b = c.b.in_world(*c.b.cell->core);
        if (const Slab slab = slab_between(core_a, core_b); slab.width > c.gap / 3) {
            return replace(c.a, {c.a.clipped(slab.up_to(0.25))}) &&
                   replace(c.b, {c.b.clipped(slab.up_to(0.75).opposite())}) && !hulls_meet(c);
        }
        const bool may_a = has_room(*c.a.instance, 1), may_b = has_room(*c.b.instance, 1);
        const Slab from_a = may_a ? slab_from_skin(c.a, core_b) : Slab{},
                   from_b = may_b ? slab_from_skin(c.b, core_a) : Slab{};
        if (--cuts_left_ < 0) return false;
        if (std::max(from_a.width, from_b.width) > 0.75 * c.gap) {
            const bool cuts_a = from_a.width >= from_b.width;
            return cut(cuts_a ? c.a : c.b, (cuts_a ? from_a : from_b).up_to(0.5));
        }
        if (!may_a || !may_b) return false;
        const Extent box_a = extent_of(core_a), box_b = extent_of(core_b);
        const bool halves_a = box_a.size() >= box_b.size();
        const Extent& box = halves_a ? box_a : box_b;
        return cut(halves_a ? c.a : c.b, {box.longest_axis(), box.centre()});
    }
    bool cut(const Side& side, const HalfSpace& half) {
        return replace(side, {side.clipped(half), side.clipped(half.opposite())});
    }
    // A hull with too many vertices would have to grow, so such a part is halved. Returns false,
    // and leaves the cell as it is, if the limits do not allow that.
    bool replace(const Side& side, std::vector<Cell> parts) {
        const uint32_t most =
            detail::limits_for(options_, detail::most_vertices_for(options_)).vertices;
        for (size_t k = 0; k < parts.size() && parts.size() <= most_parts;) {
            if (!parts[k].is_cut || parts[k].corners.size() <= most) {
                ++k;
                continue;
            }
            const Extent box = extent_of(parts[k].corners);
            const HalfSpace half{box.longest_axis(), box.centre()};
            parts.push_back(parts[k].clipped(half.opposite()));
            parts[k] = parts[k].clipped(half);
        }
        if (parts.size() > 1 &&
            (parts.size() > most_parts || !has_room(*side.instance, parts.size() - 1)))
            return false;
        Cover& cover = covers_[side.instance->mesh];
        cover.fill_in(*side.cell = std::move(parts[0]));
        for (size_t k = 1; k < parts.size(); ++k)
            cover.fill_in(cover.cells.emplace_back(std::move(parts[k])));
        return true;
    }
    // Whether the limits allow each instance of the mesh so many more hulls.
    bool has_room(const Instance& instance, size_t more) const {
        if (is_kept(instance)) return false;
        if (options_.max_hulls == 0 && scene_.budget == 0) return true;
        size_t total = 0;
        for (const auto& [link, meshes] : links_) {
            const auto uses = users_[instance.mesh].find(link);
            size_t count = uses == users_[instance.mesh].end() ? 0 : more * uses->second;
            for (const uint32_t mesh : meshes) count += covers_[mesh].count();
            if (options_.max_hulls > 0 && count > options_.max_hulls) return false;
            total += count;
        }
        return scene_.budget == 0 || total <= scene_.budget;
    }

    const Scene& scene_;
    const Options& options_;
    std::vector<Cover>& covers_;
    std::vector<std::map<uint32_t, uint32_t>> users_; // by mesh: links, with their instances of it
    std::map<uint32_t, std::vector<uint32_t>> links_; // the meshes of their instances, unless kept
    int cuts_left_ = 0;
};

// ---- Scenes ------------------------------------------------------------------------------------
//
// Several meshes are decomposed at once, each on a stream of its own, since one leaves most of a
// GPU idle. Limits on hulls are shared out first, and the links are moved clear of each other last.

// One block per cell that was cut. It gets the hull that goes out.
struct WrapCells {
    Span<const uint32_t> first_corner;
    Span<const Point> corners;
    Tolerances tolerances;
    Limits limits;
    Span<Export> hulls;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Span<const Point> own{&corners[first_corner[i]],
                                    first_corner[i + 1] - first_corner[i]};
        const Group group = finish_hull(
            ctx, detail::rough_hull(ctx, own, {}, detail::goal_for(tolerances, limits.vertices)),
            tolerances, limits);
        if (!ctx.failed) ctx.on_leader([&] { hulls[i] = {group.hull, i, 0}; });
    }
};

struct ListExports {
    Span<const Export> exports;

    GEO_HD void operator()(uint32_t i, geo::Emitter<Export>& emit) const { emit(exports[i]); }
};

template <class Backend>
Shapes wrap_cut_cells(Backend& backend, const Cover& cover, const Options& options) {
    const Frame frame = Frame::around({cover.extent.low, cover.extent.high, none});
    std::vector<uint32_t> firsts{0};
    std::vector<Point> corners;
    for (const Cell& cell : cover.cells) {
        if (!cell.is_cut || cell.corners.empty()) continue;
        for (const Vertex p : cell.corners) corners.push_back(frame.snap(p));
        firsts.push_back(uint32_t(corners.size()));
    }
    const auto count = uint32_t(firsts.size() - 1);
    if (count == 0) return {};
    JobLauncher<Backend> launcher(backend, blocks::least_heap_bytes, blocks::least_pool_bytes);
    const Buffer<uint32_t> first_corner = upload(backend, firsts);
    const Buffer<Point> points = upload(backend, corners);
    Buffer<Export> hulls(backend, count);
    // At the least threshold a thin hull is thickened the least.
    launcher.run(count,
                 WrapCells{first_corner, points, tolerances_for(frame, least_threshold, options),
                           detail::limits_for(options, detail::most_vertices_for(options)), hulls});
    return export_solids(launcher, count, ListExports{hulls}, frame, geo::Memory::host);
}

// Makes the cells the result's hulls. Its errors and its added volume are then upper bounds.
inline void adopt_cells(geo::Context& context, const Cover& cover, const Options& options,
                        Result& result) {
    if (std::none_of(cover.cells.begin(), cover.cells.end(), std::mem_fn(&Cell::is_cut))) return;
    const Shapes wrapped =
        context.run([&](auto& backend) { return wrap_cut_cells(backend, cover, options); });
    std::vector<Vertex> vertices;
    std::vector<Triangle> triangles;
    std::vector<Part> parts;
    std::vector<Primitive> primitives;
    size_t next = 0;
    for (const Cell& cell : cover.cells) {
        if (cell.corners.empty()) continue;
        const Part& before = result.hulls.parts[cell.hull];
        const Input hull =
            cell.is_cut ? wrapped.mesh_of(wrapped.parts[next++]) : result.hulls.mesh_of(before);
        parts.push_back({uint32_t(vertices.size()), uint32_t(hull.vertex_count),
                         uint32_t(triangles.size()), uint32_t(hull.triangle_count), parts.size(),
                         before.concavity});
        vertices.insert(vertices.end(), hull.vertices, hull.vertices + hull.vertex_count);
        triangles.insert(triangles.end(), hull.triangles, hull.triangles + hull.triangle_count);
        if (options.primitives)
            primitives.push_back(cell.is_cut ? Primitive{} : result.primitives[cell.hull]);
    }
    result.hulls = {std::move(vertices), std::move(triangles), std::move(parts)};
    result.primitives = std::move(primitives);
}

// The errors that a mesh reaches with so many hulls, from a few thresholds.
struct Ladder {
    std::map<uint32_t, double> errors; // as lengths in the mesh's units

    // Between two rungs the error falls as a power of the count, and before the first as its
    // inverse.
    double error_with(uint32_t count) const {
        const auto above = errors.lower_bound(count);
        if (above == errors.begin()) return above->second * above->first / count;
        const auto below = std::prev(above);
        return below->second * std::pow(above->second / below->second,
                                        std::log(double(count) / below->first) /
                                            std::log(double(above->first) / below->first));
    }
    uint32_t most_useful() const { return errors.rbegin()->first; }
};

class SceneSolver {
public:
    SceneSolver(geo::Context& context, const Scene& scene, const Options& options)
        : context_(context), scene_(scene), options_(options), uses_(scene.meshes.size()) {
        options_.keep_solid = options.keep_solid || scene.keeps_apart;
        if (options.keep_pieces || options.trace || options.output != geo::Memory::host)
            throw geo::Error(
                "a scene gives no pieces and no trace, and its results go to the host");
        for (const Instance& instance : scene.instances) {
            if (instance.mesh >= scene.meshes.size())
                throw geo::Error(geo::join("an instance names mesh ", instance.mesh, "; there are ",
                                           scene.meshes.size()));
            if (!instance.place.has_inverse())
                throw geo::Error(name_of(instance.mesh) + ": its placement is flat or not finite");
            if (scene.meshes[instance.mesh].is_kept) continue;
            uses_[instance.mesh].push_back(&instance);
            ++link_counts_[instance.link], ++total_;
        }
        for (uint32_t m = 0; m < scene.meshes.size(); ++m) sizes_.push_back(checked_size(m));
    }

    SceneResult run() {
        const auto start = std::chrono::steady_clock::now();
        const std::vector<uint32_t> limits = share_limits();
        result_.meshes.resize(scene_.meshes.size());
        for_each_mesh([&](geo::Context& context, uint32_t m) {
            Options own = options_for(m);
            own.max_hulls = limits[m];
            result_.meshes[m] = decompose(context, scene_.meshes[m].input, own);
        });
        const double ms_decomposed = ms_since(start);
        if (scene_.keeps_apart) keep_apart();
        geo::Statistics& all = result_.statistics;
        all.device = context_.device_name();
        all.ms_compute = ms_since(start), all.held_bytes = context_.held_bytes();
        all.ms_phases = {{"decompose", ms_decomposed},
                         {"keep apart", all.ms_compute - ms_decomposed}};
        for (const Result& result : result_.meshes)
            all.peak_bytes = std::max(all.peak_bytes, result.statistics.peak_bytes);
        return std::move(result_);
    }

private:
    static constexpr size_t most_on_gpu = 32; // jobs at once; measured
    static constexpr size_t most_on_cpu = 8, bytes_per_job = size_t(2) << 30;

    static double ms_since(std::chrono::steady_clock::time_point start) {
        return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count();
    }
    std::string name_of(uint32_t m) const {
        return scene_.meshes[m].name.empty() ? geo::join("mesh ", m) : scene_.meshes[m].name;
    }
    Options options_for(uint32_t m) const {
        Options own = options_;
        if (scene_.meshes[m].up != Up::unknown) own.up = scene_.meshes[m].up;
        return own;
    }
    // The longest side of the mesh's box.
    double checked_size(uint32_t m) const {
        const Input& mesh = scene_.meshes[m].input;
        if (mesh.triangle_count == 0 || mesh.triangles == nullptr || mesh.vertices == nullptr)
            throw geo::Error(name_of(m) + ": the mesh has no triangles");
        Extent box;
        for (size_t t = 0; t < mesh.triangle_count; ++t) {
            for (const uint32_t v :
                 {mesh.triangles[t].a, mesh.triangles[t].b, mesh.triangles[t].c}) {
                if (v >= mesh.vertex_count || !std::isfinite(norm(mesh.vertices[v])))
                    throw geo::Error(geo::join(name_of(m), ": triangle ", t,
                                               " has a corner that is missing or not finite"));
                box.add(mesh.vertices[v]);
            }
        }
        return box.size();
    }

    // Calls work(context, m) for each mesh that gets hulls, the largest first. If some fail, the
    // error is that of the first in this order.
    template <class Work>
    void for_each_mesh(const Work& work) {
        std::vector<uint32_t> order;
        for (uint32_t m = 0; m < uses_.size(); ++m)
            if (!uses_[m].empty()) order.push_back(m);
        std::stable_sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
            return scene_.meshes[a].input.triangle_count > scene_.meshes[b].input.triangle_count;
        });
        std::vector<std::optional<geo::Error>> errors(order.size());
        const size_t jobs = std::clamp<size_t>(order.size(), 1, job_count());
        geo::Device device = context_.device();
        device.threads = context_.run([](auto& backend) { return backend.threads(); });
        std::atomic<size_t> done{0};
        geo::Watch& watch = context_.watch();
        geo::share_out(jobs, order.size(), watch, [&](const geo::Turns& turns) {
            std::optional<geo::Context> own;
            if (turns.watch == nullptr) {
                own.emplace(device, geo::thread_stream());
                own->watch().listener = [&](const geo::Progress&) { return !turns.are_stopped; };
            }
            geo::Context& context = own ? *own : context_;
            // A pool that grows also frees, and a GPU then waits for all its streams.
            if (jobs > 1 && device.kind == geo::Device::Kind::gpu)
                context.run([](auto& backend) { backend.pool->reserve(bytes_per_job / 3); });
            for (uint32_t k = 0; (k = turns.next()) != none; ++done) {
                if (!own) watch.progress.done = done, watch.progress.left = order.size() - done;
                try {
                    work(context, order[k]);
                } catch (const geo::Error& error) {
                    errors[k].emplace(name_of(order[k]) + ": " + error.what());
                    turns.give_up();
                }
            }
        });
        watch.progress = {};
        for (const std::optional<geo::Error>& error : errors)
            if (error) throw geo::Error(*error);
    }
    // Only the caller's context knows of a limit on memory.
    size_t job_count() const {
        const bool on_cpu = context_.device().kind == geo::Device::Kind::cpu;
        return context_.run([&](auto& backend) {
            if (backend.pool->limit() != SIZE_MAX) return size_t(1);
            if (scene_.jobs > 0) return size_t(scene_.jobs);
            return std::clamp<size_t>(
                backend.free_bytes() / bytes_per_job, 1,
                on_cpu ? std::min<size_t>(1 + backend.resident_warps() / 2, most_on_cpu)
                       : most_on_gpu);
        });
    }

    // Halves the threshold until more hulls are needed than could be granted.
    Ladder ladder_of(geo::Context& context, uint32_t m) const {
        const Input& mesh = scene_.meshes[m].input;
        const double half_side = sizes_[m] / 2,
                     asked = options_.tolerance > 0 ? options_.tolerance / half_side
                                                    : options_.threshold,
                     lowest = std::clamp(options_.use_all_hulls ? asked / 8 : asked,
                                         least_threshold, greatest_threshold);
        const uint32_t most = std::min(options_.max_hulls - 1, scene_.budget - 1) + 1; // 0 is none
        Options own = options_for(m);
        own.max_hulls = 0, own.tolerance = 0, own.effort = std::min(own.effort, 0.1);
        Ladder ladder;
        for (double threshold = 0.4;; threshold /= 2) {
            own.threshold = std::max(threshold, lowest);
            const Result result = decompose(context, mesh, own);
            const auto count = uint32_t(result.hulls.parts.size());
            ladder.errors[count] = std::max(result.concavity, lowest / 2) * half_side;
            if (count >= most || result.concavity <= lowest || threshold <= lowest) return ladder;
        }
    }
    // By mesh, or 0. Each mesh starts with one hull, and the next always goes to the one with the
    // greatest error that still has room.
    std::vector<uint32_t> share_limits() {
        const uint32_t per_link = options_.max_hulls, budget = scene_.budget;
        std::vector<uint32_t> limits(uses_.size(), per_link);
        if (budget == 0 && (per_link == 0 || link_counts_.size() == total_)) return limits;
        refuse_tight_limits();
        std::vector<Ladder> ladders(uses_.size());
        for_each_mesh(
            [&](geo::Context& context, uint32_t m) { ladders[m] = ladder_of(context, m); });
        std::set<std::pair<double, uint32_t>> waiting;
        const auto offer = [&](uint32_t m) {
            if (uses_[m].empty() || limits[m] >= ladders[m].most_useful()) return;
            double scale = 0;
            for (const Instance* use : uses_[m])
                scale = std::max(scale, use->place.greatest_scale());
            waiting.emplace(-ladders[m].error_with(limits[m]) * scale, m);
        };
        for (uint32_t m = 0; m < limits.size(); ++m) limits[m] = 1, offer(m);
        while (!waiting.empty()) {
            const uint32_t m = waiting.extract(waiting.begin()).value().second;
            bool fits = budget == 0 || total_ + uses_[m].size() <= budget;
            for (const Instance* use : uses_[m])
                fits = (++link_counts_[use->link] <= per_link || per_link == 0) && fits;
            for (const Instance* use : uses_[m]) link_counts_[use->link] -= uint32_t(!fits);
            if (fits) total_ += uses_[m].size(), ++limits[m], offer(m);
        }
        return limits;
    }
    void refuse_tight_limits() const {
        if (scene_.budget > 0 && total_ > scene_.budget)
            throw geo::Error(geo::join("the budget is ", scene_.budget, " hulls, and ", total_,
                                       " meshes need one each"));
        for (uint32_t m = 0; m < uses_.size() && options_.max_hulls > 0; ++m) {
            for (const Instance* use : uses_[m]) {
                if (link_counts_.at(use->link) <= options_.max_hulls) continue;
                throw geo::Error(geo::join(name_of(m), ": the limit is ", options_.max_hulls,
                                           " hulls, and the ", link_counts_.at(use->link),
                                           " meshes of its link need one each"));
            }
        }
    }

    // A hull that was cut may grow again as it goes out, to be thick enough or to have few enough
    // vertices. So the hulls are looked at again as they then are.
    void keep_apart() {
        constexpr int most_passes = 3;
        std::optional<std::map<LinkPair, Separator::Pairs>> open;
        for (int pass = 0; !open || !open->empty(); ++pass) {
            std::vector<Cover> covers;
            for (size_t m = 0; m < scene_.meshes.size(); ++m)
                covers.emplace_back(scene_.meshes[m], result_.meshes[m]);
            Separator separator(scene_, options_, covers);
            open = separator.neighbours();
            for (auto entry = open->begin(); entry != open->end();)
                entry = separator.may_stay(entry->second) ? open->erase(entry) : std::next(entry);
            if (pass == most_passes) break;
            for (const auto& entry : *open) separator.separate(entry.second);
            for (uint32_t m = 0; m < covers.size() && !open->empty(); ++m)
                adopt_cells(context_, covers[m], options_, result_.meshes[m]);
        }
        for (const auto& entry : *open) result_.touching.push_back(entry.first);
    }

    geo::Context& context_;
    const Scene& scene_;
    Options options_;
    std::vector<std::vector<const Instance*>> uses_; // by mesh; none of one that is kept
    std::vector<double> sizes_;                      // by mesh
    std::map<uint32_t, uint32_t> link_counts_;       // of the hulls that are granted so far
    size_t total_ = 0;                               // likewise
    SceneResult result_;
};

} // namespace scenes

inline SceneResult decompose_scene(geo::Context& context, const Scene& scene,
                                   const Options& options) {
    const geo::IeeeScope arithmetic;
    return scenes::SceneSolver(context, scene, options).run();
}

} // namespace cuacd

// ---- The C interface ---------------------------------------------------------------------------
//
// `make lib` builds it into libcuacd.so, and copies the declarations into cuacd.h.

#ifdef CUACD_C_INTERFACE
#pragma GCC visibility push(default)
extern "C" {
// Declarations
/* A context serves one thread at a time. Arrays may be in host memory or in that of its GPU. A call
 * that fails returns null or 1, and leaves the context usable, unless its error says to start the
 * process again. In the child of a fork a CPU context works on, and a GPU context gives an error.
 */
struct cuacd_context;

/* `device` is a GPU's number, -2 for the CPU, or -1 for the best device: the stream's or the
 * current GPU if there is one. With -3 each call takes the quicker of those two, and all arrays are
 * in host memory. `stream` is a cudaStream_t, or null for the default one. */
struct cuacd_context* cuacd_open(int device, void* stream);
/* The same with a number of CPU threads, and the most bytes that it may hold. 0 sets neither. */
struct cuacd_context* cuacd_open_with(int device, void* stream, uint32_t threads,
                                      size_t memory_limit);
void cuacd_close(struct cuacd_context* context);
/* Frees the last result, and the memory that is kept between calls. */
int cuacd_trim(struct cuacd_context* context);
/* Where the last call ran: the GPU's number, or -2 for the CPU, which takes no pointers to a GPU's
 * memory; -1 for null. */
int cuacd_device(struct cuacd_context* context);
const char* cuacd_device_name(struct cuacd_context* context);
/* The cause of this thread's last failure. */
const char* cuacd_error(void);

struct cuacd_progress {
    void* user;
    const char* stage; /* the last one that has ended */
    size_t done, left; /* of a scene's meshes; else zeros */
};
/* Later calls report about every 50 ms, on their own thread. To cancel one, return other than 0; it
 * then fails. Null ends the reports. */
int cuacd_watch(struct cuacd_context* context, int (*report)(const struct cuacd_progress*),
                void* user);

/* The arrays of the last result go by name, and each call below lists its own. Sets size[0] to the
 * rows, size[1] to the numbers in a row, and size[2] to the bytes of a number: 8 for a double, 4
 * for a uint32_t, where UINT32_MAX is none, or 1. An array that was not asked for has no rows. */
int cuacd_array_size(struct cuacd_context* context, const char* name, size_t* size);
int cuacd_fetch_array(struct cuacd_context* context, const char* name, void* to);
/* Returns the name of a figure of the last result, such as "ms_compute", and sets its value. They
 * are numbered from 0, and after the last comes null. */
const char* cuacd_figure(struct cuacd_context* context, size_t number, double* value);

/* For DLPack. The first two return a new DLManagedTensor on the context's device, which its deleter
 * or the third frees. Its memory is then used again in the order of the context's stream.
 * The first copies an array of the last result; its indices are int32, where -1 is none. The second
 * copies a DLTensor of any real type and strides, as doubles if `bytes` is 8 or as indices if it is
 * 4, and fails if that would change a value. */
void* cuacd_share_array(struct cuacd_context* context, const char* name);
void* cuacd_convert_array(struct cuacd_context* context, const void* tensor, size_t bytes);
void cuacd_release_array(void* tensor);

/* Vertices are triples x, y, z, and triangles are triples of vertex numbers. The usual threshold is
 * 0.05, and a limit of 0 sets none. Sets counts[0], [1] and [2] to the numbers of hulls, of their
 * vertices and of their triangles. */
int cuacd_decompose(struct cuacd_context* context, const double* vertices, size_t vertex_count,
                    const uint32_t* triangles, size_t triangle_count, double threshold,
                    uint32_t max_hulls, uint32_t max_vertices, size_t* counts);
/* Copies out the last result, hull after hull: the numbers of vertices and of triangles of each,
 * the vertices, and the triangles, which count from their hull's first vertex. Any may be null. */
int cuacd_fetch(struct cuacd_context* context, uint32_t* sizes, double* vertices,
                uint32_t* triangles);

/* Each member of the next three structures is that of the same name in cuacd.cu, whose first pages
 * say more. */
struct cuacd_mesh {
    const double* vertices;
    size_t vertex_count;
    const uint32_t* triangles;
    size_t triangle_count;
    int up;      /* as in the options, and before them if it is not 0 */
    int is_kept; /* in a scene: it gets no hulls, and others stay off it */
};

enum {
    cuacd_no_overlap = 1 << 0,
    cuacd_primitives = 1 << 1,
    cuacd_use_all_hulls = 1 << 2,
    cuacd_no_merge = 1 << 3,
    cuacd_keep_pieces = 1 << 4,
    cuacd_keep_solid = 1 << 5,
    cuacd_only_boxes = 1 << 6,
    cuacd_closed_only = 1 << 7 /* refuse a mesh that is open */
};

/* Start from CUACD_DEFAULT_OPTIONS. A limit or a length of 0 sets none. */
struct cuacd_options {
    double threshold, effort;
    uint32_t flags; /* a sum of the above */
    uint32_t max_hulls, max_vertices;
    int reading; /* 0: judge each opening; 1: close all; 2: every surface is a skin */
    int up;      /* 0: unknown; 1: y; 2: z */
    double tolerance, min_radius, max_slenderness, extrusion;
    /* Is shown all the pieces, in host memory, at the start and after each round of cuts. */
    void (*trace)(void* user, const struct cuacd_mesh* pieces, size_t count);
    void* user;
};
#define CUACD_DEFAULT_OPTIONS \
    { 0.05, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL }

/* A robot or a level, in host memory. An instance is a mesh's number and a link's, and is placed by
 * 12 numbers: the images of the three axes and of the origin. Without instances it is a mere list
 * of meshes, which are decomposed side by side. */
struct cuacd_scene {
    const struct cuacd_mesh* meshes;
    size_t mesh_count;
    const uint32_t* instances;
    const double* places;
    size_t instance_count;
    uint32_t budget, jobs;
};

/* cuacd_decompose with every option; `options` may be null. It gives
 *   sizes, vertices, triangles  as cuacd_fetch does
 *   concavities  by hull, its greater error
 *   shapes       with cuacd_primitives, by hull: 0 itself, 1 a box, 2 a sphere, 3 a capsule, 4 a
 * cylinder primitives   and its centre, its own x, y and z axes, and its half size. That of a round
 * shape is its radius twice, and half its length along z without caps. piece_sizes, piece_vertices,
 * piece_triangles, piece_hulls   with cuacd_keep_pieces solid        with that or cuacd_keep_solid:
 * the closed shells, in the input's vertex numbers counts       of hulls, pieces, triangles of the
 * solid, openings closed and openings kept measures     the threshold, concavity, stand-off, burial
 * and added volume; and of the solid its volume, its centre, and its inertia about that: xx, yy,
 * zz, yz, zx, xy */
int cuacd_decompose_mesh(struct cuacd_context* context, const struct cuacd_mesh* mesh,
                         const struct cuacd_options* options);
/* `max_hulls` holds for each link. It gives the arrays above, mesh after mesh, and
 *   touching  pairs of links that are apart, but whose hulls the limits let touch */
int cuacd_decompose_scene(struct cuacd_context* context, const struct cuacd_scene* scene,
                          const struct cuacd_options* options);
// End of declarations
}
#pragma GCC visibility pop

struct cuacd_context : geo::CContext {
    using CContext::CContext;
};

namespace cuacd::c_interface {

inline SceneMesh mesh_of(const cuacd_mesh& given) {
    return {{reinterpret_cast<const Vertex*>(given.vertices), given.vertex_count,
             reinterpret_cast<const Triangle*>(given.triangles), given.triangle_count},
            "",
            geo::choice(given.up, Up::z, "up axis"),
            given.is_kept != 0};
}

inline Options options_of(const cuacd_options* pointer) {
    if (pointer == nullptr) return {};
    const cuacd_options& given = *pointer;
    if (given.flags >= 2 * cuacd_closed_only)
        throw geo::Error(geo::join("unknown flags: ", given.flags));
    const auto has = [&](uint32_t flags) { return (given.flags & flags) != 0; };
    Options options{given.threshold,
                    !has(cuacd_no_merge),
                    has(cuacd_keep_pieces),
                    given.tolerance,
                    has(cuacd_closed_only) ? Remesh::never : Remesh::if_needed,
                    given.max_hulls,
                    given.max_vertices,
                    given.max_slenderness};
    options.reading = geo::choice(given.reading, Reading::shell, "reading"),
    options.up = geo::choice(given.up, Up::z, "up axis");
    options.overlap = !has(cuacd_no_overlap), options.effort = given.effort;
    options.use_all_hulls = has(cuacd_use_all_hulls), options.keep_solid = has(cuacd_keep_solid);
    options.primitives = has(cuacd_primitives | cuacd_only_boxes),
    options.only_boxes = has(cuacd_only_boxes);
    options.min_radius = given.min_radius, options.extrusion = given.extrusion;
    if (given.trace == nullptr) return options;
    options.trace = [&given](const Shapes& shapes) {
        std::vector<cuacd_mesh> pieces;
        for (const Part& part : shapes.parts) {
            const Input piece = shapes.mesh_of(part);
            pieces.push_back({&piece.vertices->x, piece.vertex_count, &piece.triangles->a,
                              piece.triangle_count, 0, 0});
        }
        given.trace(given.user, pieces.data(), pieces.size());
    };
    return options;
}

inline Scene scene_of(const cuacd_scene& given) {
    geo::refuse_bad_array(given.meshes, given.mesh_count, INT32_MAX, "meshes");
    geo::refuse_bad_array(given.instances, given.instance_count, INT32_MAX, "instances");
    geo::refuse_bad_array(given.places, given.instance_count, INT32_MAX, "places");
    if (given.mesh_count == 0) throw geo::Error("the scene has no meshes");
    Scene scene{{}, {}, given.budget, given.jobs, given.instances != nullptr};
    for (uint32_t m = 0; m < given.mesh_count; ++m) {
        scene.meshes.push_back(mesh_of(given.meshes[m]));
        if (!scene.keeps_apart) scene.instances.push_back({m, m});
    }
    for (size_t i = 0; i < given.instance_count; ++i) {
        const Vertex* rows = reinterpret_cast<const Vertex*>(given.places) + 4 * i;
        scene.instances.push_back({given.instances[2 * i],
                                   given.instances[2 * i + 1],
                                   {{rows[0], rows[1], rows[2]}, rows[3]}});
    }
    return scene;
}

// A result, and the small tables that are made of it on the host.
struct Listed : SceneResult {
    std::vector<std::array<uint32_t, 2>> sizes, piece_sizes;
    std::vector<std::array<uint32_t, 5>> counts;
    std::vector<std::array<double, 15>> measures;
};

// `on_device` tells where the arrays of the meshes' results are.
inline void publish(cuacd_context& out, SceneResult result, bool on_device) {
    Listed listed{std::move(result), {}, {}, {}, {}};
    const auto list_sizes = [&](const geo::Output<Part>& parts, auto& sizes) {
        const std::vector<Part> all =
            on_device && parts.size() > 0 ? out.dispatcher.last().run([&](auto& backend) {
                return geo::download(backend, parts.data(), parts.size());
            })
                                          : std::vector<Part>(parts.begin(), parts.end());
        for (const Part& part : all) sizes.push_back({part.vertex_count, part.triangle_count});
    };
    for (const Result& one : listed.meshes) {
        list_sizes(one.hulls.parts, listed.sizes), list_sizes(one.pieces.parts, listed.piece_sizes);
        listed.counts.push_back({uint32_t(one.hulls.parts.size()),
                                 uint32_t(one.pieces.parts.size()), uint32_t(one.solid.size()),
                                 one.openings_closed, one.openings_kept});
        const auto [volume, c, m, p] = one.inertia;
        listed.measures.push_back({one.threshold, one.concavity, one.stand_off, one.burial,
                                   one.added_volume, volume, c.x, c.y, c.z, m.x, m.y, m.z, p.x, p.y,
                                   p.z});
    }
    const Listed& all = out.keep(std::move(listed));
    for (const Result& one : all.meshes) {
        out.name_array<double>("vertices", one.hulls.vertices),
            out.name_array<uint32_t>("triangles", one.hulls.triangles);
        out.name_array<double>("concavities", one.hulls.parts, offsetof(Part, concavity), 1);
        out.name_array<uint32_t>("shapes", one.primitives, 0, 1),
            out.name_array<double>("primitives", one.primitives, offsetof(Primitive, centre), 15);
        out.name_array<double>("piece_vertices", one.pieces.vertices),
            out.name_array<uint32_t>("piece_triangles", one.pieces.triangles);
        out.name_array<uint32_t>("piece_hulls", one.pieces.parts, offsetof(Part, hull), 1),
            out.name_array<uint32_t>("solid", one.solid);
    }
    out.name_array<uint32_t>("sizes", all.sizes),
        out.name_array<uint32_t>("piece_sizes", all.piece_sizes);
    out.name_array<uint32_t>("counts", all.counts),
        out.name_array<double>("measures", all.measures);
    out.name_array<uint32_t>("touching", all.touching), out.add_figures(all.statistics);
}

} // namespace cuacd::c_interface

GEO_DEFINE_C_CALLS(cuacd)

int cuacd_decompose_mesh(cuacd_context* context, const cuacd_mesh* mesh,
                         const cuacd_options* options) {
    using namespace cuacd;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        const SceneMesh given = c_interface::mesh_of(geo::required(mesh, "mesh"));
        Options own = c_interface::options_of(options);
        own.output = geo::Memory::device, own.up = given.up != Up::unknown ? given.up : own.up;
        const auto job = [&](geo::Context& device) { return decompose(device, given.input, own); };
        geo::Dispatcher& dispatcher = context->dispatcher;
        const Result result = own.trace ? dispatcher.run_on(dispatcher.last(), job)
                                        : dispatcher.run(guess_time(given.input), job);
        c_interface::publish(*context, {{result}, {}, result.statistics}, true);
    });
}

int cuacd_decompose_scene(cuacd_context* context, const cuacd_scene* scene,
                          const cuacd_options* options) {
    using namespace cuacd;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        const Scene given = c_interface::scene_of(geo::required(scene, "scene"));
        const Options own = c_interface::options_of(options);
        const auto job = [&](geo::Context& device) { return decompose_scene(device, given, own); };
        c_interface::publish(*context, context->dispatcher.run(guess_time(given), job), false);
    });
}

int cuacd_decompose(cuacd_context* context, const double* vertices, size_t vertex_count,
                    const uint32_t* triangles, size_t triangle_count, double threshold,
                    uint32_t max_hulls, uint32_t max_vertices, size_t* counts) {
    const cuacd_mesh mesh{vertices, vertex_count, triangles, triangle_count, 0, 0};
    cuacd_options options = CUACD_DEFAULT_OPTIONS;
    options.threshold = threshold, options.max_hulls = max_hulls,
    options.max_vertices = max_vertices;
    if (cuacd_decompose_mesh(context, &mesh, &options) != 0) return 1;
    return geo::c_call([&] {
        geo::required(counts, "counts") = context->size_of("sizes")[0];
        counts[1] = context->size_of("vertices")[0], counts[2] = context->size_of("triangles")[0];
    });
}

int cuacd_fetch(cuacd_context* context, uint32_t* sizes, double* vertices, uint32_t* triangles) {
    return int(cuacd_fetch_array(context, "sizes", sizes) != 0 ||
               cuacd_fetch_array(context, "vertices", vertices) != 0 ||
               cuacd_fetch_array(context, "triangles", triangles) != 0);
}
#endif

namespace cuacd {

// ---- The checker -------------------------------------------------------------------------------
//
// It shares no logic with the algorithm. It measures the hulls against the input, in doubles, with
// its own exact signs, its own search tree, and random samples. Of the result it takes only the
// hulls, and which openings were closed.

namespace checking {

using namespace geo::vectors;

using Facet = std::array<Vertex, 3>;
using Soup = std::vector<Facet>;

inline Vertex area_vector(const Facet& f) { return outer(f[1] - f[0], f[2] - f[0]) * 0.5; }
inline Vertex centroid(const Facet& f) { return (f[0] + f[1] + f[2]) * (1.0 / 3); }

inline Soup soup_of(const Input& mesh) {
    Soup soup;
    for (size_t t = 0; t < mesh.triangle_count; ++t) {
        const auto [a, b, c] = mesh.triangles[t];
        soup.push_back({mesh.vertices[a], mesh.vertices[b], mesh.vertices[c]});
    }
    return soup;
}

inline double volume(const Soup& soup) {
    double sum = 0;
    for (const Facet& f : soup) sum += inner(area_vector(f), f[0]) / 3;
    return sum;
}

inline double distance_to(const Facet& f, Vertex p) {
    const Vertex normal = area_vector(f);
    double to_border = DBL_MAX;
    bool is_above = norm(normal) > 0;
    for (int k = 0; k < 3; ++k) {
        const Vertex edge = f[(k + 1) % 3] - f[k], offset = p - f[k];
        const double t =
            std::clamp(inner(edge, offset) / std::max(inner(edge, edge), DBL_MIN), 0.0, 1.0);
        to_border = std::min(to_border, norm(offset - edge * t));
        is_above = is_above && inner(outer(edge, offset), normal) > 0;
    }
    return is_above ? std::min(to_border, std::abs(inner(p - f[0], normal)) / norm(normal))
                    : to_border;
}

// A tree of boxes, split at the median of the triangles' centres. The box of long, thin triangles
// is mostly empty, so a node also keeps how far all of them are from its middle one.
class Tree {
public:
    explicit Tree(Soup soup)
        : soup_(std::move(soup)), order_(soup_.size()), nodes_(2 * soup_.size() + 1) {
        std::iota(order_.begin(), order_.end(), 0);
        build(0, 0, soup_.size());
    }

    const Soup& soup() const { return soup_; }
    Vertex low() const { return nodes_[0].low; }
    Vertex high() const { return nodes_[0].high; }
    bool box_reaches(Vertex p, double distance) const { return gap(nodes_[0], p) <= distance; }

    // Whether test(number) holds for a triangle whose box is within the distance of p.
    template <class Test>
    bool any_box_near(Vertex p, double distance, const Test& test) const {
        return any([&](const Node& node) { return gap(node, p) <= distance; }, test, 0, 0,
                   soup_.size());
    }
    bool reaches(Vertex p, double distance) const {
        const auto enters = [&](const Node& node) {
            return gap(node, p) <= distance &&
                   (node.spread == HUGE_VAL ||
                    distance_to(node.middle, p) <= distance + node.spread);
        };
        return any(
            enters, [&](size_t i) { return distance_to(soup_[i], p) <= distance; }, 0, 0,
            soup_.size());
    }
    // For a closed soup, by the triangles straight above p. It must be off any simple fraction.
    bool encloses(Vertex p) const {
        const auto level = [&](Facet f) { return f[0].z = f[1].z = f[2].z = p.z, f; };
        const auto enters = [&](const Node& node) {
            return gap(node, {p.x, p.y, std::max(p.z, node.low.z)}) == 0 &&
                   (node.spread == HUGE_VAL || distance_to(level(node.middle), p) <= node.spread);
        };
        int winding = 0;
        const auto count = [&](size_t i) {
            const Facet& f = soup_[i];
            const auto side = [&](int k) {
                return geo::sign(outer(f[k] - p, f[(k + 1) % 3] - p).z);
            };
            if (side(0) == side(1) && side(1) == side(2) &&
                side(0) == geo::sign(inner(area_vector(f), f[0] - p)))
                winding += side(0);
            return false;
        };
        any(enters, count, 0, 0, soup_.size());
        return winding != 0;
    }

private:
    struct Node {
        Vertex low{DBL_MAX, DBL_MAX, DBL_MAX}, high{-DBL_MAX, -DBL_MAX, -DBL_MAX};
        double spread = HUGE_VAL; // infinite where the box is as good
        Facet middle{};

        void add(Vertex v) { low = lowest(low, v), high = highest(high, v); }
    };
    static double gap(const Node& node, Vertex p) {
        return norm(p - highest(node.low, lowest(p, node.high)));
    }

    void build(size_t number, size_t first, size_t end) {
        Node &node = nodes_[number], centres;
        for (size_t i = first; i < end; ++i) {
            for (const Vertex& v : soup_[order_[i]]) node.add(v);
            centres.add(centroid(soup_[order_[i]]));
        }
        if (end - first <= 2) return;
        const Vertex side = centres.high - centres.low;
        const double longest = std::max({side.x, side.y, side.z});
        const Vertex axis = side.x == longest
                                ? Vertex{1, 0, 0}
                                : (side.y == longest ? Vertex{0, 1, 0} : Vertex{0, 0, 1});
        const size_t middle = (first + end) / 2;
        std::nth_element(&order_[first], &order_[middle], order_.data() + end,
                         [&](size_t a, size_t b) {
                             return inner(centroid(soup_[a]) - centroid(soup_[b]), axis) < 0;
                         });
        node.middle = soup_[order_[middle]];
        build(2 * number + 1, first, middle);
        build(2 * number + 2, middle, end);
        if (norm(side) > norm(node.high - node.low) / 4) return;
        node.spread = 1e-12;
        for (size_t i = first; i < end; ++i) {
            for (const Vertex& v : soup_[order_[i]])
                node.spread = std::max(node.spread, distance_to(node.middle, v) + 1e-12);
        }
    }
    template <class Enters, class Test>
    bool any(const Enters& enters, const Test& test, size_t node, size_t first, size_t end) const {
        if (first == end || !enters(nodes_[node])) return false;
        if (end - first <= 2) return std::any_of(&order_[first], order_.data() + end, test);
        const size_t middle = (first + end) / 2;
        return any(enters, test, 2 * node + 1, first, middle) ||
               any(enters, test, 2 * node + 2, middle, end);
    }

    Soup soup_;
    std::vector<uint32_t> order_;
    std::vector<Node> nodes_;
};

template <class... Parts>
void require(bool holds, const Parts&... parts) {
    if (!holds) throw geo::Error(geo::join("check failed: ", parts...));
}

// Each directed edge, with the corner opposite.
inline std::vector<std::array<uint32_t, 3>> sorted_edges(const Input& mesh) {
    std::vector<std::array<uint32_t, 3>> edges;
    for (size_t i = 0; i < mesh.triangle_count; ++i) {
        const auto [a, b, c] = mesh.triangles[i];
        require(std::max({a, b, c}) < mesh.vertex_count, "closure: a triangle names no vertex");
        edges.insert(edges.end(), {{a, b, c}, {b, c, a}, {c, a, b}});
    }
    std::sort(edges.begin(), edges.end());
    return edges;
}

inline bool is_closed(const Input& mesh) {
    std::vector<std::pair<uint32_t, uint32_t>> forward, backward;
    for (const auto& edge : sorted_edges(mesh)) {
        forward.emplace_back(edge[0], edge[1]);
        backward.emplace_back(edge[1], edge[0]);
    }
    std::sort(backward.begin(), backward.end());
    return forward == backward;
}

// With one number for the vertices at each place.
inline std::vector<Triangle> welded(const Soup& soup) {
    std::map<std::array<double, 3>, uint32_t> numbers;
    const auto number = [&](Vertex v) {
        return numbers.insert({{v.x, v.y, v.z}, uint32_t(numbers.size())}).first->second;
    };
    std::vector<Triangle> triangles;
    for (const Facet& f : soup) triangles.push_back({number(f[0]), number(f[1]), number(f[2])});
    return triangles;
}

// The triangles of the flat faces that have more than that area.
inline Soup large_flat_faces(const Soup& soup, const std::vector<Triangle>& triangles,
                             double least_area) {
    std::multimap<std::pair<uint32_t, uint32_t>, size_t> on_edge;
    const auto edges_of = [&](size_t t) {
        const auto [a, b, c] = triangles[t];
        return std::array<std::pair<uint32_t, uint32_t>, 3>{std::minmax(a, b), std::minmax(b, c),
                                                            std::minmax(c, a)};
    };
    for (size_t t = 0; t < soup.size(); ++t) {
        for (const auto& edge : edges_of(t)) on_edge.insert({edge, t});
    }
    Soup found;
    std::vector<bool> is_taken(soup.size());
    for (size_t seed = 0; seed < soup.size(); ++seed) {
        const Vertex normal = area_vector(soup[seed]) * (1 / norm(area_vector(soup[seed])));
        std::vector<size_t> face(is_taken[seed] ? 0 : 1, seed);
        is_taken[seed] = true;
        double area = 0;
        for (size_t k = 0; k < face.size(); ++k) {
            area += norm(area_vector(soup[face[k]]));
            for (const auto& edge : edges_of(face[k])) {
                const auto first = on_edge.lower_bound(edge), second = std::next(first);
                if (second == on_edge.end() || second->first != edge ||
                    std::next(second) != on_edge.upper_bound(edge))
                    continue;
                const size_t t = first->second + second->second - face[k];
                if (is_taken[t] || !(inner(area_vector(soup[t]), normal) >
                                     (1 - 1e-9) * norm(area_vector(soup[t]))))
                    continue;
                is_taken[t] = true;
                face.push_back(t);
            }
        }
        for (size_t k = 0; area > least_area && k < face.size(); ++k)
            found.push_back(soup[face[k]]);
    }
    return found;
}

// The sign of the height of (the mean of `points`) above the triangle.
inline int height_sign(Vertex a, Vertex b, Vertex c, std::initializer_list<Vertex> points) {
    return geo::exact_sign([&](auto number) {
        const auto ux = number(b.x) - number(a.x), uy = number(b.y) - number(a.y),
                   uz = number(b.z) - number(a.z);
        const auto vx = number(c.x) - number(a.x), vy = number(c.y) - number(a.y),
                   vz = number(c.z) - number(a.z);
        auto sum = number(0);
        for (const Vertex& p : points) {
            sum = sum + (uy * vz - uz * vy) * (number(p.x) - number(a.x)) +
                  (uz * vx - ux * vz) * (number(p.y) - number(a.y)) +
                  (ux * vy - uy * vx) * (number(p.z) - number(a.z));
        }
        return sum;
    });
}

// After Mehlhorn et al. (1999): a closed surface that bends inward at no edge, and has a point
// strictly below all its faces, is convex, provided that it goes around that point once.
inline void check_convex(const Input& hull, size_t number) {
    const auto edges = sorted_edges(hull);
    const auto same_edge = [](const auto& e, const auto& f) {
        return e[0] == f[0] && e[1] == f[1];
    };
    require(is_closed(hull) &&
                std::adjacent_find(edges.begin(), edges.end(), same_edge) == edges.end() &&
                hull.vertex_count >= 4 && hull.triangle_count == 2 * hull.vertex_count - 4,
            "closure: hull ", number, " is not a closed sphere");
    const Vertex* v = hull.vertices;
    const Vertex a = v[hull.triangles[0].a], b = v[hull.triangles[0].b], c = v[hull.triangles[0].c];
    const Vertex* d = std::find_if(v, v + hull.vertex_count,
                                   [&](Vertex p) { return height_sign(a, b, c, {p}) < 0; });
    require(d != v + hull.vertex_count, "convexity: hull ", number, " is flat or inside out");
    size_t over_first_face = 0; // faces that have the first face's centre above them
    for (const auto& [from, to, apex] : edges) {
        const uint32_t across =
            (*std::lower_bound(edges.begin(), edges.end(), std::array{to, from, 0U}))[2];
        require(height_sign(v[from], v[to], v[apex], {v[across]}) <= 0 &&
                    height_sign(v[from], v[to], v[apex], {a, b, c, *d}) < 0,
                "convexity: hull ", number, " bends inward at edge ", from, '-', to);
        over_first_face += size_t(height_sign(v[from], v[to], v[apex], {a, b, c}) > 0);
    }
    require(over_first_face == 0, "convexity: hull ", number, " winds around itself");
}

// The hulls, as one set of points.
class Union {
public:
    explicit Union(std::vector<Tree> hulls) : hulls_(std::move(hulls)), boxes_(boxes_of(hulls_)) {
        for (const Tree& hull : hulls_) {
            auto& planes = planes_.emplace_back();
            for (const Facet& f : hull.soup()) {
                const Vertex normal = area_vector(f) * (1 / norm(area_vector(f)));
                planes.emplace_back(normal, inner(normal, f[0]));
            }
        }
    }

    const std::vector<Tree>& hulls() const { return hulls_; }
    // Whether one hull holds the whole ball.
    bool holds(Vertex p, double radius = 0) const {
        return boxes_.any_box_near(p, 0, [&](size_t h) { return is_in(h, p, radius); });
    }
    // Whether a hull that passes the test is within the distance of p.
    template <class Test>
    bool any_reaches(Vertex p, double distance, const Test& test) const {
        return boxes_.any_box_near(p, 0, [&](size_t h) { return is_in(h, p, 0) && test(h); }) ||
               boxes_.any_box_near(p, distance, [&](size_t h) {
                   return hulls_[h].reaches(p, distance) && test(h);
               });
    }
    // Whether a point within the distance of p is outside, by an octree whose last cubes have 1/64
    // of that as their half side.
    bool has_way_out(Vertex p, double distance) const {
        std::vector<Vertex> cubes{p}, smaller;
        for (int level = 0; level <= 6; ++level, cubes.swap(smaller)) {
            const double half = std::ldexp(distance, -level);
            smaller.clear();
            for (const Vertex centre : cubes) {
                const double away = norm(centre - p), radius = half * std::sqrt(3.0);
                if (away > distance + radius || holds(centre, radius)) continue;
                if (!holds(p + (centre - p) * std::min(1.0, distance / (away + DBL_MIN))))
                    return true;
                for (int k = 0; k < 8; ++k)
                    smaller.push_back(
                        centre + Vertex{(k & 1) - 0.5, (k >> 1 & 1) - 0.5, (k >> 2) - 0.5} * half);
            }
        }
        return false;
    }

private:
    bool is_in(size_t h, Vertex p, double radius) const {
        return hulls_[h].box_reaches(p, 0) &&
               std::all_of(planes_[h].begin(), planes_[h].end(), [&](const auto& plane) {
                   return inner(plane.first, p) + radius <= plane.second;
               });
    }
    static Tree boxes_of(const std::vector<Tree>& hulls) {
        Soup diagonals;
        for (const Tree& hull : hulls) diagonals.push_back({hull.low(), hull.high(), hull.high()});
        return Tree(std::move(diagonals));
    }

    std::vector<Tree> hulls_;
    Tree boxes_;
    std::vector<std::vector<std::pair<Vertex, double>>> planes_; // by hull: normals and levels
};

inline Vertex in_own_axes(const Primitive& shape, Vertex way) {
    return {inner(way, shape.axes[0]), inner(way, shape.axes[1]), inner(way, shape.axes[2])};
}

inline double distance_to(const Primitive& shape, Vertex point) {
    const Vertex offset = in_own_axes(shape, point - shape.centre), half = shape.half_size;
    const Vertex p = highest(offset, offset * -1), beyond = highest(p - half, {});
    if (shape.shape == Shape::box) return norm(beyond);
    if (shape.shape == Shape::cylinder)
        return std::hypot(std::max(std::hypot(p.x, p.y) - half.x, 0.0), beyond.z);
    return std::max(norm({p.x, p.y, beyond.z}) - half.x, 0.0);
}

// Along a direction of length 1.
inline Vertex farthest_in(const Primitive& shape, Vertex way) {
    const Vertex own = in_own_axes(shape, way), half = shape.half_size;
    Vertex p{std::copysign(half.x, own.x), std::copysign(half.y, own.y),
             std::copysign(half.z, own.z)};
    const Vertex round = shape.shape == Shape::cylinder ? Vertex{own.x, own.y, 0} : own;
    if (shape.shape != Shape::box)
        p = Vertex{0, 0, p.z} + round * (half.x / (norm(round) + 1e-300));
    return shape.centre + shape.axes[0] * p.x + shape.axes[1] * p.y + shape.axes[2] * p.z;
}

// Places to which a ball can be brought from outside: the nodes of a grid that a flood reaches.
class Outside {
public:
    const double radius;

    Outside(const Tree& mesh, const Tree& caps, double radius)
        : radius(radius),
          step_(std::max(radius / 4, 0.02)),
          border_(int(radius / step_) + 2),
          side_(int(2 / step_) + 2 * border_ + 1),
          marks_(size_t(side_) * side_ * side_, unseen) {
        for (std::vector<Node> waiting{{0, 0, 0}}; !waiting.empty();) {
            const Node node = waiting.back();
            waiting.pop_back();
            if (!is_in_grid(node) || marks_[number_of(node)] != unseen) continue;
            const bool fits =
                !mesh.reaches(point_of(node), radius) && !caps.reaches(point_of(node), radius);
            marks_[number_of(node)] = fits ? reached : blocked;
            for (int k = 0; k < 6 && fits; ++k)
                waiting.push_back(node), waiting.back()[k / 2] += k % 2 * 2 - 1;
        }
    }

    // Whether test(place) holds for one that is within the distance of p, or a step more.
    template <class Test>
    bool any_near(Vertex p, double distance, const Test& test) const {
        const int span = int(distance / step_) + 2, side = 2 * span + 1;
        const auto near = [&](double x, int k) {
            return int(std::lround(x / step_)) + border_ + k % side - span;
        };
        for (int k = 0; k < side * side * side; ++k) {
            const Node node{near(p.x, k), near(p.y, k / side), near(p.z, k / side / side)};
            if (is_in_grid(node) && marks_[number_of(node)] == reached &&
                norm(point_of(node) - p) <= distance + step_ && test(point_of(node)))
                return true;
        }
        return false;
    }

private:
    using Node = std::array<int, 3>;
    enum Mark : uint8_t { unseen, blocked, reached };

    bool is_in_grid(Node node) const {
        return std::all_of(node.begin(), node.end(), [&](int k) { return k >= 0 && k < side_; });
    }
    size_t number_of(Node node) const {
        return (size_t(node[2]) * side_ + node[1]) * side_ + node[0];
    }
    Vertex point_of(Node node) const {
        return Vertex{double(node[0] - border_), double(node[1] - border_),
                      double(node[2] - border_)} *
               step_;
    }

    double step_;
    int border_, side_;
    std::vector<Mark> marks_;
};

class Checker {
public:
    // All arrays are in host memory, and the result was made with Options::keep_solid.
    Checker(const Input& input, const Options& options, const Result& result)
        : options_(options),
          result_(result),
          frame_(frame_of(input)),
          mesh_(scaled_soup(input)),
          solid_(scaled_soup(closed_shells(input, result))),
          hulls_(checked_hulls()),
          threshold_(options.tolerance > 0
                         ? std::min(options.tolerance * frame_.second, greatest_threshold)
                         : options.threshold),
          primitives_(checked_primitives()),
          is_limited_(options.max_hulls > 0 || options.max_vertices > 0 ||
                      options.max_slenderness > 0 || options.only_boxes || options.extrusion > 0) {}

    void run() {
        const std::vector<Triangle> triangles = welded(mesh_.soup());
        check_reading(
            is_closed({nullptr, 3 * triangles.size(), triangles.data(), triangles.size()}));
        if (options_.min_radius > 0)
            outside_.emplace(mesh_, solid_, std::min(options_.min_radius * frame_.second, 1e3));
        check_coverage();
        // Under a limit, the errors must be within what the result admits.
        const auto allowed = [&](double reported) {
            return is_limited_ ? std::max(threshold_, reported) * (1 + 1.0 / 32) : threshold_;
        };
        check_stand_off(allowed(result_.stand_off));
        check_burial(allowed(result_.burial));
        if (!is_limited_) check_flat_faces(large_flat_faces(mesh_.soup(), triangles, 0.41));
    }

private:
    // In units of the threshold, where the longest side is 2.
    static constexpr double coverage = 2e-6, samples_per_area = 2000;
    static constexpr Vertex nudge{3.1415926e-10, 2.7182818e-10, 1.4142135e-10};

    // The lowest corner, and the scale.
    static std::pair<Vertex, double> frame_of(const Input& input) {
        Vertex low{DBL_MAX, DBL_MAX, DBL_MAX}, high = low * -1;
        for (const Facet& f : soup_of(input)) {
            for (const Vertex& v : f) low = lowest(low, v), high = highest(high, v);
        }
        return {low, 2 / std::max({high.x - low.x, high.y - low.y, high.z - low.z})};
    }
    Soup scaled_soup(const Input& mesh) const {
        Soup soup = soup_of(mesh);
        for (Facet& f : soup) {
            for (Vertex& v : f) v = (v - frame_.first) * frame_.second;
        }
        return soup;
    }
    static Input closed_shells(const Input& input, const Result& result) {
        const Input shells{input.vertices, input.vertex_count, result.solid.data(),
                           result.solid.size()};
        require(is_closed(shells), "closure: the solid is open");
        return shells;
    }
    std::vector<Tree> checked_hulls() const {
        require(options_.max_hulls == 0 || result_.hulls.parts.size() <= options_.max_hulls,
                "limit: there are too many hulls");
        std::vector<Tree> hulls;
        for (const Part& part : result_.hulls.parts) {
            check_convex(result_.hulls.mesh_of(part), hulls.size());
            const uint32_t usual =
                options_.primitives ? max_primitive_vertices : default_max_vertices;
            require(
                part.vertex_count <= (options_.max_vertices > 0 ? options_.max_vertices : usual),
                "limit: hull ", hulls.size(), " has too many vertices");
            hulls.emplace_back(scaled_soup(result_.hulls.mesh_of(part)));
        }
        return hulls;
    }

    bool is_primitive(size_t h) const {
        return h < result_.primitives.size() && result_.primitives[h].shape != Shape::hull;
    }
    // A primitive lies within its hull, so the errors of the hulls bound those of the primitives.
    std::vector<std::optional<Primitive>> checked_primitives() const {
        std::vector<std::optional<Primitive>> scaled(hulls_.hulls().size());
        for (size_t h = 0; h < scaled.size(); ++h) {
            if (!is_primitive(h)) continue;
            Primitive& own = scaled[h].emplace(result_.primitives[h]);
            own.centre = (own.centre - frame_.first) * frame_.second,
            own.half_size = own.half_size * frame_.second;
            require(norm(outer(own.axes[0], own.axes[1]) - own.axes[2]) +
                            norm(outer(own.axes[1], own.axes[2]) - own.axes[0]) +
                            std::abs(norm(own.axes[2]) - 1) <
                        1e-9,
                    "primitive: the axes of hull ", h, " are not a rotation");
            for (const Facet& f : hulls_.hulls()[h].soup()) {
                const Vertex normal = area_vector(f) * (1 / norm(area_vector(f)));
                require(inner(farthest_in(own, normal) - f[0], normal) < 1e-4,
                        "primitive: that of hull ", h, " sticks out of it");
            }
        }
        return scaled;
    }
    // By the primitives, where there are any.
    bool is_covered(Vertex p, double distance) const {
        return hulls_.any_reaches(p, distance, [&](size_t h) {
            return !primitives_[h] || distance_to(*primitives_[h], p) <= distance;
        });
    }

    std::string place(Vertex p) const {
        p = p * (1 / frame_.second) + frame_.first;
        return geo::join(" at (", p.x, ", ", p.y, ", ", p.z, ')');
    }
    bool is_near_surface(Vertex p, double distance) const {
        return mesh_.reaches(p, distance) || solid_.reaches(p, distance);
    }
    bool is_in_solid(Vertex p) const { return solid_.encloses(p + nudge); }
    double random() { return std::uniform_real_distribution<double>()(engine_); }

    // passes(point, unit normal), on random points by area.
    template <class Test, class... Parts>
    void require_of_samples(const Soup& soup, size_t least, const Test& passes,
                            const Parts&... fault) {
        double area = 0;
        for (const Facet& f : soup) area += norm(area_vector(f));
        const double density = std::max(samples_per_area, double(least) / std::max(area, 1e-30));
        for (const Facet& f : soup) {
            const double own = norm(area_vector(f));
            for (auto n = size_t(own * density + random()); n > 0; --n) {
                const double out = std::sqrt(random()), across = random();
                const Vertex p = f[0] + (f[1] - f[0] + (f[2] - f[1]) * across) * out;
                if (!passes(p, area_vector(f) * (1 / own))) require(false, fault..., place(p));
            }
        }
    }

    // The solid must be the input: a closed mesh keeps its volume, and only an opening that the
    // result reports may have a cap.
    void check_reading(bool input_is_closed) const {
        require(!input_is_closed || options_.reading == Reading::shell ||
                    volume(solid_.soup()) >= std::abs(volume(mesh_.soup())) - 1e-3,
                "reading: the solid has less volume than the mesh");
        if (!input_is_closed && result_.openings_closed > 0) return;
        for (const Facet& f : solid_.soup())
            require(mesh_.reaches(centroid(f), 1e-3),
                    "reading: the solid has a face that is not in the mesh");
    }

    void check_coverage() {
        const auto passes = [&](Vertex p, Vertex = {}) { return is_covered(p, coverage); };
        for (size_t i = 0; i < mesh_.soup().size(); ++i) {
            const Facet& f = mesh_.soup()[i];
            require(passes(f[0]) && passes(f[1]) && passes(f[2]) && passes(centroid(f)),
                    "coverage: triangle ", i, " is in no hull");
        }
        require_of_samples(mesh_.soup(), 20000, passes,
                           "coverage: part of a triangle is in no hull");
        require_of_samples(
            solid_.soup(), 20000,
            [&](Vertex p, Vertex normal) {
                const Vertex below = p - normal * std::pow(random(), 3);
                return is_covered(below, 1e-4) || !is_in_solid(below);
            },
            "coverage: part of the inside is in no hull");
    }

    // Whether a ball from outside holds all that is within the distance of p.
    bool is_swept(Vertex p, double distance) const {
        return !outside_ || outside_->any_near(
                                p, std::max(outside_->radius - distance, 0.0), [&](Vertex centre) {
                                    return !is_near_surface(centre, norm(centre - p) + distance);
                                });
    }
    void check_stand_off(double limit) {
        for (size_t h = 0; h < hulls_.hulls().size(); ++h) {
            const Soup& hull = hulls_.hulls()[h].soup();
            const auto is_near = [&](Vertex p) {
                return is_near_surface(p, limit) || is_in_solid(p) || !is_swept(p, limit);
            };
            const auto passes = [&](Vertex p, Vertex) {
                const Vertex corner = hull[size_t(random() * double(hull.size()))][0];
                return is_near(p) && is_near(p + (corner - p) * random());
            };
            const std::string fault =
                geo::join("stand-off: hull ", h, " is farther than ", limit, " from the solid");
            for (const Facet& f : hull) require(is_near(f[0]) && is_near(centroid(f)), fault);
            require_of_samples(hull, 20000 / hulls_.hulls().size() + 20, passes, fault);
        }
    }

    // Whether a ball of that radius can touch p from that side.
    bool is_exposed(Vertex p, Vertex normal, double radius) const {
        if (outside_) radius = std::max(radius, outside_->radius);
        const Vertex centre = p + normal * radius;
        return !is_near_surface(centre, radius * (1 - 1e-6)) && !is_in_solid(centre) &&
               (!outside_ || outside_->any_near(centre, 0, [](Vertex) { return true; }));
    }
    void check_burial(double limit) {
        const auto passes = [&](Vertex p, Vertex normal) {
            for (const Vertex out : {normal, normal * -1}) {
                if (!hulls_.holds(p + out * limit) || !hulls_.holds(p + out * (threshold_ / 4)))
                    return true;
            }
            const bool counts =
                is_exposed(p, normal, threshold_ / 4) || is_exposed(p, normal * -1, threshold_ / 4);
            return !counts || hulls_.has_way_out(p, limit * (1 + 1.0 / 32));
        };
        require_of_samples(mesh_.soup(), 20000, passes, "burial: a surface is deeper than ", limit,
                           " in the hulls");
    }
    void check_flat_faces(const Soup& flats) {
        const double limit = std::max(threshold_ / 20, 1.5e-4);
        const auto passes = [&](Vertex p, Vertex normal) {
            const Vertex across = outer(normal, {0.6, 0.48, 0.64}),
                         u = across * (1.25 * threshold_ / norm(across)), v = outer(normal, u);
            // Other geometry is near if it keeps a ball from rolling around p.
            const auto is_flat = [&](Vertex out) {
                const auto is_hidden = [&](Vertex step) {
                    return !is_exposed(p + step, out, 2 * threshold_);
                };
                const std::array steps{Vertex{}, u, v, u * -1, v * -1};
                return !hulls_.holds(p + out * limit) ||
                       std::any_of(steps.begin(), steps.end(), is_hidden);
            };
            return is_flat(normal) && is_flat(normal * -1);
        };
        require_of_samples(flats, 2000, passes, "flatness: a hull is more than ", limit,
                           " over a large flat face");
    }

    const Options& options_;
    const Result& result_;
    std::pair<Vertex, double> frame_;
    Tree mesh_, solid_;
    Union hulls_;
    double threshold_;
    std::vector<std::optional<Primitive>> primitives_; // by hull, scaled
    std::optional<Outside> outside_;                   // with a least radius
    bool is_limited_;
    std::mt19937_64 engine_;
};

// Whether a point of the segment is within the distance of the triangles; twice that may pass too.
inline bool segment_reaches(const Tree& tree, Vertex p, Vertex q, double distance) {
    const Vertex middle = (p + q) * 0.5;
    const double half = norm(q - p) / 2;
    return tree.reaches(middle, half + distance) &&
           (half <= distance || segment_reaches(tree, p, middle, distance) ||
            segment_reaches(tree, middle, q, distance));
}

// A surface in the world, and the closed part of it.
struct PlacedSolid {
    Tree surface, closed;

    // Two solids meet only where an edge of one is near or in the other.
    bool reaches(const PlacedSolid& other, double distance) const {
        const auto is_near = [&](const Facet& f) {
            const Vertex nudge = Vertex{0.31415926, 0.27182818, 0.14142135} * distance;
            bool found = other.closed.encloses(f[0] + nudge);
            for (int k = 0; k < 3 && !found; ++k)
                found = segment_reaches(other.surface, f[k], f[(k + 1) % 3], distance);
            return found;
        };
        return std::any_of(surface.soup().begin(), surface.soup().end(), is_near);
    }
    bool meets(const PlacedSolid& other, double distance) const {
        return reaches(other, distance) || other.reaches(*this, distance);
    }
};

class SceneChecker {
public:
    SceneChecker(const Scene& scene, const Options& options, const SceneResult& result)
        : scene_(scene), options_(options), result_(result) {}

    void run() const {
        std::map<uint32_t, size_t> counts; // by link
        size_t total = 0;
        std::set<uint32_t> placed;
        for (const Instance& instance : scene_.instances) {
            const size_t count = result_.meshes[instance.mesh].hulls.parts.size();
            counts[instance.link] += count, total += count;
            require(options_.max_hulls == 0 || counts[instance.link] <= options_.max_hulls,
                    "limit: link ", instance.link, " has too many hulls");
            if (!scene_.meshes[instance.mesh].is_kept) placed.insert(instance.mesh);
        }
        require(scene_.budget == 0 || total <= scene_.budget, "limit: the budget is exceeded");
        for (const uint32_t m : placed) check_mesh(m);
        if (scene_.keeps_apart) check_apart();
    }

private:
    void check_mesh(uint32_t m) const {
        Options own = options_;
        own.max_hulls = std::max(own.max_hulls, scene_.budget);
        try {
            Checker(scene_.meshes[m].input, own, result_.meshes[m]).run();
        } catch (const geo::Error& fault) {
            throw geo::Error(geo::join(scene_.meshes[m].name, ": ", fault.what()));
        }
    }
    static Soup in_world(const Instance& instance, const Input& mesh, Soup all = {}) {
        for (const Facet& f : soup_of(mesh))
            all.push_back({instance.place(f[0]), instance.place(f[1]), instance.place(f[2])});
        return all;
    }
    PlacedSolid input_of(const Instance& instance) const {
        const Input& mesh = scene_.meshes[instance.mesh].input;
        const auto& shells = result_.meshes[instance.mesh].solid;
        const Soup closed =
            in_world(instance, {mesh.vertices, mesh.vertex_count, shells.data(), shells.size()});
        return {Tree(in_world(instance, mesh, closed)), Tree(closed)};
    }
    // Of a mesh that is kept, its own surface.
    Soup colliders_of(const Instance& instance) const {
        const SceneMesh& mesh = scene_.meshes[instance.mesh];
        const Shapes& hulls = result_.meshes[instance.mesh].hulls;
        Soup all = in_world(instance, mesh.is_kept ? mesh.input : Input{});
        for (const Part& part : hulls.parts)
            all = in_world(instance, hulls.mesh_of(part), std::move(all));
        return all;
    }
    PlacedSolid collider_solid(const Instance& instance) const {
        const Soup soup = colliders_of(instance);
        return {Tree(soup), Tree(scene_.meshes[instance.mesh].is_kept ? Soup() : soup)};
    }

    void check_apart() const {
        Soup diagonals; // of the instances' boxes
        for (const Instance& instance : scene_.instances) {
            Extent box;
            for (const Facet& f : colliders_of(instance))
                box.add(f[0]), box.add(f[1]), box.add(f[2]);
            diagonals.push_back({box.low, box.high, box.high});
        }
        const Tree boxes(diagonals);
        std::set<LinkPair> meeting, excused;
        if (scene_.budget + options_.max_hulls + options_.max_vertices > 0 ||
            options_.max_slenderness > 0 || options_.only_boxes)
            excused.insert(result_.touching.begin(), result_.touching.end());
        for (size_t i = 0; i < diagonals.size(); ++i) {
            const Extent own{diagonals[i][0], diagonals[i][1]};
            boxes.any_box_near(own.centre(), own.size(), [&](size_t j) {
                const Instance &a = scene_.instances[i], &b = scene_.instances[j];
                const Extent other{diagonals[j][0], diagonals[j][1]};
                const double gap = 2 * touching_gap * std::max(own.size(), other.size());
                const LinkPair pair{a.link, b.link};
                if (a.link >= b.link || own.gap_to(other) > gap || excused.count(pair) > 0)
                    return false;
                if (!collider_solid(a).meets(collider_solid(b), gap / 256)) return false;
                (input_of(a).meets(input_of(b), gap) ? excused : meeting).insert(pair);
                return false;
            });
        }
        for (const LinkPair& pair : meeting)
            require(excused.count(pair) > 0, "contact: links ", pair[0], " and ", pair[1],
                    " are apart, and their hulls are not");
    }

    const Scene& scene_;
    const Options& options_;
    const SceneResult& result_;
};

} // namespace checking

// Throws a geo::Error that names the first fault.
inline void check(const Input& input, const Options& options, const Result& result) {
    const geo::IeeeScope arithmetic;
    checking::Checker(input, options, result).run();
}
inline void check_scene(const Scene& scene, const Options& options, const SceneResult& result) {
    const geo::IeeeScope arithmetic;
    checking::SceneChecker(scene, options, result).run();
}

} // namespace cuacd

// ---- The program -------------------------------------------------------------------------------

#if !defined(CUACD_NO_MAIN) && \
    !defined(__CUDA_ARCH__) // nvcc's pass for the device has no use for it
#include "io/cuacd_command.h"

int main(int argc, char** argv) {
    return io::run_program("cuacd", [&] { io::CuacdCommand({argc, argv}).run(); });
}
#endif
