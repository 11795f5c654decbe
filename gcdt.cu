// gcdt: the exact constrained Delaunay triangulation of points and segments, on the GPU.
//
// In:   points as doubles, segments as pairs of point numbers, and what marks the domain.
// Out:  counter-clockwise triangles of positive area, in the caller's point numbers. They tile the
//       convex hull (less what the options carve away), every segment is a chain of their edges,
//       and every other edge is locally Delaunay. No decision is rounded. The triangles and their
//       order are the same on every run and on every back end.
// Equal points count as the first of them. A segment is split at the points that lie on it, and
// segments may repeat or overlap. Where two cross, the nearest double becomes a new point, and both
// bend to it, unless an end of one is on the other but for rounding. Points that are all on one
// line give no triangles. Coordinates that are not finite and bad point numbers are a geo::Error.
// On request the mesh is refined to a least angle and a greatest size, or a terrain is simplified
// to a greatest error. The same mesh gives polygon booleans and Voronoi cells, and one call can
// triangulate a million polygons, each by itself.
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
// docs/gcdt-algorithm.md walks through it with pictures.
//
// Contents
//   Public interface
//   Limits and tuning
//   The mesh
//   Predicates on doubles
//   Predicates on vertices
//   Watching the stages
//   Point location
//   Morton order
//   Insertion without flips
//   Lawson flips
//   Lawson flips: within tiles
//   Bowyer-Watson for wide cavities
//   Levels
//   Constraints: find the strips
//   Constraints: prune by visibility
//   Constraints: retriangulate the sides
//   Constraints: thin the arcs
//   Constraints: large polygons
//   Constraints: patch holes and stitch
//   Constraints: one pass
//   Crossing segments
//   Crossing segments: find the pairs
//   Crossing segments: split them
//   Overlapping segments
//   Constraints: batches
//   Regions
//   Regions: polygons
//   Regions: seeds
//   Refinement: the mesh and its bounds
//   Refinement: the best place for a vertex
//   Refinement: proposals
//   Refinement: rounds
//   Refinement: smoothing
//   Refinement: the lattice
//   Refinement: from start to end
//   Refinement: filling the hull again
//   Terrain
//   Angles
//   Output
//   Outlines
//   Circumcentres
//   Locating queries
//   The pipeline
//   Size fields
//   Surfaces
//   Surfaces: terraces
//   Polygon arrays
//   Voronoi cells
//   Many polygons: the sweep
//   Many polygons: the routes
//   The C interface
//   The checker
//   The checker: bounds
//   The checker: polygons
//   The checker: cells and many polygons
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

// Which points a polygon's rings hold.
enum class Fill : uint8_t {
    even_odd, // those inside an odd number of them, however they wind
    nonzero,  // those that they wind around at all
    positive, // those that they wind around counter-clockwise
    // The shell less all its holes, also where they overlap or stick out. The shell is the first
    // ring, or the largest that holds all of it. A ring wholly inside a hole is an island, and so
    // on in turn. A ring is a run of segments, each starting at the point number where the last
    // ends.
    shell_less_holes,
};

struct Input {
    const Point* points = nullptr;
    size_t point_count = 0;
    const Segment* segments = nullptr;
    size_t segment_count = 0;
    // A seed marks all that it can reach without crossing a segment. One on a segment counts as
    // moved right by a hair, and up by far less.
    const Point* holes = nullptr; // seeds of what is carved away
    size_t hole_count = 0;
    const Point* region_seeds = nullptr; // seed k marks region k + 1; the last in a region wins
    size_t region_seed_count = 0;
    // For Domain::polygons, by segment: the polygon that it bounds, or geo::none for a mere line.
    // If null, all segments bound polygon 0.
    const uint32_t* polygons = nullptr;
    const Fill* fills = nullptr; // by polygon; if null, all are even_odd
    size_t polygon_count = 0;    // the length of `fills`
    // The polygons from this number on are a second layer, which Options::operation combines with
    // the first. By default they only clip it: what is in none of them is carved.
    uint32_t first_boundary = geo::none;
    const double* heights = nullptr;  // by point, for Options::max_error
    const uint32_t* groups = nullptr; // by polygon, for Options::tracing; it takes `fills`
};

enum class Domain {
    hull,     // the convex hull
    enclosed, // what cannot be reached from outside without crossing a segment
    // What the polygons fill. Unless there are region seeds, polygon k is region k + 1; where
    // polygons overlap, the last wins.
    polygons,
};

// What is kept of two layers of polygons. A layer holds what any of its polygons fills.
enum class Operation : uint8_t { intersect, unite, subtract, exclusive_or };

// How what is kept is divided into multipolygons. It may not be the convex hull.
enum class Tracing : uint8_t {
    none,
    // One for each group of polygons, which is dissolved by itself, so two may overlap. Without
    // groups all polygons are in group 0. A second layer that only clips or cuts has no part in it.
    groups,
    regions, // one for each region k + 1, as group k
    // A polygon for each connected area that has the same groups over it. Without groups, polygon k
    // is group k.
    faces,
};

// GeoArrow's layout. Ring r has the points from ring_offsets[r] up to ring_offsets[r + 1], and may
// repeat its first at its end. In the same way, polygon_offsets give each polygon its rings.
struct PolygonArray {
    const Point* points = nullptr;
    size_t point_count = 0;
    const uint32_t* ring_offsets = nullptr; // [ring_count + 1]
    size_t ring_count = 0;
    const uint32_t* polygon_offsets = nullptr; // [polygon_count + 1]
    size_t polygon_count = 0;
    const Fill* fills = nullptr;      // by polygon; if null, all are shell_less_holes
    const uint32_t* groups = nullptr; // by polygon, for an overlay
};

// The same layout, where `offsets` give each multipolygon its polygons. They are valid by OGC's
// rules. Rings are closed, and start at their least point by x and y. A shell runs
// counter-clockwise and comes before its holes, which run clockwise.
struct MultiPolygons {
    geo::Output<Point> points;
    geo::Output<uint32_t> ring_offsets, polygon_offsets, offsets;

    size_t size() const { return spans(offsets); }
    PolygonArray polygons() const {
        return {points.data(),       points.size(),          ring_offsets.data(),
                spans(ring_offsets), polygon_offsets.data(), spans(polygon_offsets)};
    }

private:
    static size_t spans(const geo::Output<uint32_t>& ends) {
        return std::max<size_t>(ends.size(), 1) - 1;
    }
};

// None is empty.
struct Outlines : MultiPolygons {
    geo::Output<uint32_t> corners;               // the point number of each of `points`
    geo::Output<uint32_t> groups, group_offsets; // those over each multipolygon, in rising order
};

// The mesh between two stages.
struct Snapshot {
    // That has just ended: "insert", "flip", "strips", "refill", or a round of "refine", "thin" or
    // "terrain".
    const char* stage;
    std::vector<std::array<Point, 3>> triangles;
    std::vector<bool> is_crossed; // by triangle: whether "strips" found a segment through it
};

// A bound on the size of triangles that varies from place to place. It applies at their centroids.
class SizeField {
public:
    // Fills in the greatest area at each place. Both arrays are in the back end's memory.
    using Areas = std::function<void(geo::Span<const Point> places, geo::Span<double> areas)>;

    SizeField() = default;
    // size(Point) is the side of the equilateral triangle that has the greatest area allowed there.
    // Its operator() is GEO_HD and const. For the same bytes on every back end, it must round
    // alike.
    template <class Size>
    static SizeField of(const Size& size);
    // Such sizes at points, linear between them. Beyond their hull the nearest on it counts.
    static SizeField at_points(std::vector<Point> points, std::vector<double> sizes);
    // An area for each triangle of another mesh. One that is not positive is no bound.
    static SizeField in_triangles(std::vector<Point> points, const std::vector<Triangle>& triangles,
                                  std::vector<double> areas);

    explicit operator bool() const { return bool(on_cpu_); }
    Areas on(geo::Cpu& backend) const { return on_cpu_(backend); }
#ifdef __CUDACC__
    Areas on(geo::Gpu& backend) const { return on_gpu_(backend); }
#endif

private:
    template <class Prepare>
    static SizeField prepared_by(const Prepare& prepare) {
        SizeField field;
        field.on_cpu_ = prepare;
#ifdef __CUDACC__
        field.on_gpu_ = prepare;
#endif
        return field;
    }

    std::function<Areas(geo::Cpu&)> on_cpu_;
#ifdef __CUDACC__
    std::function<Areas(geo::Gpu&)> on_gpu_;
#endif
};

// Which segments may get Steiner points. The edges of the hull count as boundary segments.
enum class Splits : uint8_t { all, interior, none };

// Bounds that are met by adding Steiner points. The caller's points keep their places.
struct Quality {
    static constexpr double greatest_angle = 42;
    double min_angle = 0;                 // in degrees
    double max_area = 0;                  // if positive
    const double* region_areas = nullptr; // the same for region k + 1
    size_t region_area_count = 0;
    SizeField size_field{};
    bool conforming =
        false; // no vertex sees a subsegment under an obtuse angle, so all are Delaunay
    Splits splits = Splits::all;
    size_t max_steiner_points = SIZE_MAX;

    bool is_asked_for() const {
        return min_angle != 0 || max_area != 0 || region_area_count > 0 || size_field || conforming;
    }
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
    double max_edge = 0;     // if positive, triangles with a longer edge are carved away
    bool duplicates = false; // also return the points that repeat an earlier one
    bool keep_index = false; // keep the mesh in the context's memory, for locate()
    Quality quality{};
    bool angles = false; // also measure the triangles' least angles, as refinement always does
    // Terrain: use only as many of the points as keep all within this of their Input::heights.
    std::optional<double> max_error{};
    bool removes_terraces =
        false; // for build_surface(): lift or lower the flat spots between contours
    Operation operation = Operation::intersect; // if there is an Input::first_boundary
    Tracing tracing = Tracing::none;            // also return the outlines of the domain
    bool outlines_only = false;                 // and then nothing of the mesh
    bool circumcentres = false;                 // also return those, as the nearest doubles
};

// A new point where segments cross. Attributes there are (1 - t) of those at the start of
// `segment`, the first that passes it, and t of those at its end.
struct Crossing {
    Point point;
    double t;
    uint64_t segment;
};

struct SteinerPoint {
    Point point;
    // The ends of the unrefined mesh's edge that it lies on, within rounding; or else geo::none.
    uint32_t a, b;
};

// The triangles that miss a bound of Options::quality, by reason.
struct Shortfall {
    size_t small_input_angle = 0; // in a wedge between segments
    size_t unsplit_segment = 0;   // Quality::splits forbids the point that they need
    size_t point_limit = 0;       // Quality::max_steiner_points are used up
    size_t floor = 0;     // they have 30 degrees, and more would have made them ever smaller
    size_t precision = 0; // they are too flat or too small for doubles

    size_t total() const {
        return small_input_angle + unsplit_segment + point_limit + floor + precision;
    }
};

// Of each triangle's least angle, in degrees.
struct Angles {
    static constexpr double bin_degrees = 5;
    double least = 0;
    Point at{}; // the corner that has it
    std::array<size_t, 12> histogram{};
};

struct Edge {
    uint32_t a, b;
    uint32_t left, right; // the triangles beside a -> b; `right` is geo::none on a boundary
    uint32_t segment;     // the first that runs along it, or geo::none if it is not constrained
};

struct Subsegment {
    uint32_t a, b; // in the direction of the segment
    uint32_t segment;
    uint32_t edge; // geo::none without Options::topology, or if both its sides were carved away
};

struct Duplicate {
    uint32_t point, first;
};

namespace detail {
struct Index;
}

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
    geo::Output<Duplicate> duplicates; // sorted by point
    std::shared_ptr<detail::Index> index;
    geo::Output<SteinerPoint> steiner_points; // numbered after the crossings
    Shortfall shortfall;
    Angles angles;
    Outlines outlines;                // before any refinement
    geo::Output<Point> circumcentres; // by triangle
};

// When an error blames a segment, Error::item() is its number.
inline Result triangulate(geo::Context& context, const Input& input, const Options& options = {});

// A point as a weighted mean of a triangle's corners. The weights are from 0 to 1.
struct Barycentric {
    uint32_t triangle; // the first that holds the point, edges included; or geo::none
    uint32_t unused;   // leaves no padding
    double a, b, c;
};

// The place of any point number of a result in host memory.
inline Point place_of(const Input& input, const Result& result, size_t i) {
    if (i < input.point_count) return input.points[i];
    i -= input.point_count;
    return i < result.crossings.size() ? result.crossings[i].point
                                       : result.steiner_points[i - result.crossings.size()].point;
}

// Finds each query in a mesh that was made on this device with Options::keep_index. The triangle is
// exact. The queries may be in host or device memory.
inline geo::Output<Barycentric> locate(geo::Context& context, const Result& mesh,
                                       const Point* queries, size_t count,
                                       geo::Memory output = geo::Memory::host);

// The value there, from those at the triangle's corners.
inline double interpolate(const Barycentric& at, double a, double b, double c) {
    return std::clamp(geo::multiply(at.a, a) + geo::multiply(at.b, b) + geo::multiply(at.c, c),
                      std::min({a, b, c}), std::max({a, b, c}));
}

// Two heights at one place, of which only one can be kept.
struct Conflict {
    Point at;
    double low, high;
};

// A triangulation with heights. Its point numbers are the input's, and then those of `added`.
struct Surface {
    Result mesh; // its crossings and Steiner points are among the added points
    std::vector<Point>
        added; // those, the points on terraces, and copies of points at other heights
    std::vector<double> heights; // by point
    std::vector<Conflict> conflicts;
    size_t crossings = 0;
    size_t draped = 0, draped_outside = 0; // points that had no height; those beyond all that had
    size_t steiner_points = 0;
    size_t terrace_points = 0, level_triangles = 0; // added to remove terraces; left
    size_t in_own_planes = 0; // polygons; their triangles come last, and are not located
};

inline Point place_of(const Input& input, const Surface& surface, size_t i) {
    return i < input.point_count ? input.points[i] : surface.added[i - input.point_count];
}

// Is shown each triangulation in a plane that a surface is made of.
using Inspector = std::function<void(const Input&, const Options&, const Result&)>;

// Triangulates points that have heights, of which some may be NaN for missing. Those are draped on
// the rest. Polygons keep their own heights where they meet, and one that is vertical or hangs over
// another is triangulated in its own plane. Elsewhere the lowest point at a place counts. Steiner
// points lie on the unrefined surface. All arrays are in host memory.
inline Surface build_surface(geo::Context& context, const Input& input, const double* heights,
                             const Options& options = {}, const Inspector& inspect = nullptr);

// Values at Steiner points, such as heights, are means of those at up to three other points.
struct Blend {
    Triangle points;
    double a, b, c;

    template <class ValueAt>
    double value(const ValueAt& at) const {
        return interpolate({0, 0, a, b, c}, at(points.a), at(points.b), at(points.c));
    }
};

// For each Steiner point of a result in host memory, where it is in the unrefined mesh.
inline std::vector<Blend> find_blends(geo::Context& context, const Input& input, Domain domain,
                                      const Result& refined);

// For six-node triangles: the number of the edge opposite each corner. The midpoint of that edge is
// the node. The result has Options::topology, and is in host memory.
inline std::vector<Triangle> edges_of_triangles(const Result& result);

// For a geo::Dispatcher. Only a plain triangulation gets by with few launches.
inline geo::Guess guess_time(size_t points, bool is_plain = false) {
    return is_plain ? geo::Guess{double(points) * 1e-3, 1} : geo::Guess{double(points) * 2e-3, 5};
}
inline geo::Guess guess_time(const Input& input, const Options& options) {
    const size_t count = input.point_count + input.segment_count;
    if (options.quality.is_asked_for()) return {double(count) * 1e-2, 8};
    return guess_time(count, input.segment_count == 0 && !options.max_error);
}

// The next four calls take arrays in host or device memory.

// One mesh of what the polygons fill, whatever Options::domain says.
inline Result triangulate_polygons(geo::Context& context, const PolygonArray& polygons,
                                   const Options& options = {});

// Its corners count the points of the first layer, then those of the second, and then new ones.
struct Overlay : Outlines {
    geo::Statistics statistics;
};

// A boolean of two layers. To unite one with nothing dissolves and repairs it. Only the points
// where edges cross are rounded, so to unite a result again changes nothing.
inline Overlay overlay(geo::Context& context, const PolygonArray& a, Operation operation,
                       const PolygonArray& b = {}, Tracing tracing = Tracing::groups,
                       geo::Memory output = geo::Memory::host);

// Multipolygon i is the cell of site i. It is empty if none of it is in the domain.
struct Cells : MultiPolygons {
    geo::Output<double> areas;
    geo::Output<Point> centroids;      // that of an empty cell is its site
    geo::Output<Duplicate> duplicates; // each has a copy of the first one's cell
    Point low{}, high{};               // of the box that they tile, if there was no domain
    geo::Statistics statistics;
};

// The Voronoi cells of the sites, which tile the union of the domain's polygons. With no domain
// they tile the sites' box, widened all round by a tenth of its longer side.
inline Cells voronoi(geo::Context& context, const Point* sites, size_t count,
                     const PolygonArray* domain = nullptr, geo::Memory output = geo::Memory::host);

// Only the first two have triangles.
enum class Status : uint8_t {
    ok,
    crossed,    // its edges cross, and its fill rule decides what is inside
    empty,      // it has no area
    not_finite, // a coordinate is not
    failed,     // it is over the limit of crossings, or of memory
};

struct Meshes {
    geo::Output<Triangle> triangles; // in the point numbers of the whole array
    geo::Output<uint32_t> offsets;   // [polygon_count + 1] where those of each polygon start
    geo::Output<Status> statuses;
    // Crossing k is point number point_count + k. A segment has the number of its first point.
    geo::Output<Crossing> crossings;
    geo::Statistics statistics;
};

// Gives each polygon the triangles that triangulate() would give it alone, though in another order.
// So polygons may overlap, and a bad one fails no other.
inline Meshes triangulate_each(geo::Context& context, const PolygonArray& polygons,
                               geo::Memory output = geo::Memory::host);

namespace detail {

using geo::Buffer;
using geo::none;
using geo::Span;
using geo::Table;

// ---- Limits and tuning -------------------------------------------------------------------------

constexpr size_t max_points = 250'000'000; // derived: 4 (2n + 1) half-edge slots fit in 31 bits
constexpr size_t max_segments = 1'000'000'000;
constexpr size_t max_crossings = 100'000'000; // pairs of segments that cross
constexpr size_t max_members = 250'000'000;   // pairs of a region and a group that covers it
constexpr double max_cell_coordinate = 1e150; // derived: the area of a cell is a square
// How far a point that was meant to be on a line may be off it, as a share of its largest
// coordinate.
constexpr double rounding_share = 0x1p-50;
constexpr int grid_bits = 30; // derived: a difference of coordinates fits an int32_t

// All of these were measured.
constexpr uint32_t first_level = 16, largest_first_level = 1024; // vertices; more in a large mesh
constexpr uint32_t points_per_root = 16; // the most that one thread inserts into one triangle
constexpr uint32_t flip_list_size = 256; // illegal edges that one warp keeps
constexpr uint32_t longest_run = 1024;   // of triangles, for one warp to test
constexpr uint32_t flip_patience = 32; // steps of a warp with no new triangles, before it gives up
constexpr uint32_t least_tile = 2048, largest_tile = 32768; // triangles
constexpr uint32_t window_per_thread = 4; // triangles that the threads of a tile are spread over
constexpr uint32_t tile_patience = 64;    // steps with no new triangles, before a tile gives up
constexpr uint32_t wide_share = 16384;    // a cavity is wide if it has this share of the triangles
constexpr uint32_t least_wide = 64;       // and at least this many
constexpr uint32_t strip_threads = 1U << 18; // shared among the segments, by length
constexpr uint32_t spacings_per_thread = 16; // no thread gets a shorter part of a segment
constexpr uint32_t short_walk = 96;          // steps, after which a point is located in another way
constexpr uint32_t query_walk = 512;         // the same for a query, whose other way costs more
constexpr uint32_t arc_length = 16; // convex corners in a row, which random points do not have
constexpr uint32_t entries_per_item = 16; // in a batch's strips, for each vertex and part
constexpr uint32_t tests_per_entry = 16;  // of a batch's subsegments for crossings
constexpr size_t bytes_per_point = 160;   // the usual need, reserved as one slab

// Refinement. These were measured too.
constexpr uint32_t widest_cavity = 14; // edges on its rim
constexpr uint32_t most_moves = 8;     // of one vertex, so that moves end
constexpr uint32_t most_candidates = 7;
constexpr uint32_t ellipsoid_cuts = 12;
constexpr uint32_t thinning_passes = 2, smoothing_turns = 8;
constexpr uint32_t rounds_per_report = 32;
constexpr double default_fan_angle = 20; // that moves keep if only sizes are bounded
constexpr double floor_share = 0.01, floor_slope = 0.005; // of the feature size; of the distance
constexpr double hard_floor_share = 0x1p-44; // of the largest coordinate: 256 roundings
constexpr double lattice_clearance = 0.55;   // from vertices and segments, in edges of the lattice
constexpr size_t bytes_per_refined_point = 500;

// Cells, and many polygons. These were measured too.
constexpr size_t bytes_per_cell = 400;
constexpr uint32_t most_local_points = 36;   // derived: a sweep's indices fit a byte
constexpr uint32_t most_swept_points = 4096; // a longer sweep would hold up all the others
constexpr uint32_t most_intervals = 128, flips_per_vertex = 32; // bound a sweep's quadratic parts
constexpr uint32_t most_host_points =
    16384; // of a polygon that is not worth the back end's launches

// These only have to lie well above what evenly spread points give.
constexpr uint32_t hub_degree = 64; // a vertex with more edges is a hub: too many for one thread
constexpr uint32_t long_walk =
    512; // strip entries, after which a walk is shared among more threads
constexpr double large_polygon = 16; // vertices of a side polygon, in units of sqrt(n)

// ---- The mesh ----------------------------------------------------------------------------------
//
// Vertices are the distinct points in Morton order, then those that are added later, and three more
// at infinity that enclose them all. The enclosing triangle is number 0, and vertex v brings
// triangles 2v + 1 and 2v + 2 when it is inserted. So no step allocates one, the mesh grows at the
// end of its array, and neighbours in the plane are near in memory.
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

GEO_HD TriangleId brought_by(VertexId v, uint32_t k) { return TriangleId(2 * uint32_t(v) + 1 + k); }
GEO_HD VertexId bringer_of(TriangleId t) { return VertexId((uint32_t(t) - 1) / 2); }

GEO_HD HalfEdge edge_of(TriangleId t, uint32_t k) { return HalfEdge(4 * uint32_t(t) + k); }
GEO_HD TriangleId triangle_of(HalfEdge h) { return TriangleId(uint32_t(h) / 4); }
GEO_HD uint32_t slot_of(HalfEdge h) { return uint32_t(h) % 4; }
// A CPU cannot guess a branch on the slot, so these look up the bits to change in a constant.
GEO_HD HalfEdge next(HalfEdge h) {
    return HalfEdge(uint32_t(h) ^ (0b10'11'01U >> 2 * slot_of(h) & 3));
}
GEO_HD HalfEdge prev(HalfEdge h) {
    return HalfEdge(uint32_t(h) ^ (0b11'01'10U >> 2 * slot_of(h) & 3));
}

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

    GEO_HD T operator[](HalfEdge h) const { return geo::one_of(at, slot_of(h)); }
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
    // Each triangle has two spare words. Threads compete for its claim, which is zero between
    // stages. Its scratch word holds what a stage needs to find from it, and is zero between
    // stages too.
    GEO_HD uint32_t& claim(TriangleId t) const { return faces[t].corners.spare; }
    GEO_HD uint32_t& scratch(TriangleId t) const { return faces[t].links.spare; }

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

// The mesh while vertices go in. It has all before `first`. The others are taken in runs of
// 4^depth, and it has one of each run, its sample. A run passes on the sample of one of its
// quarters, picked by a hash: a regular sample could fall into step with regular points, and miss
// whole rows.
struct Level {
    uint32_t first, count;    // the vertices to insert
    uint32_t depth, coarsest; // beyond the coarsest depth there are no runs

    GEO_HD static Level whole(uint32_t vertex_count) { return {vertex_count, 0, 0, 0}; }

    GEO_HD uint32_t run_count() const {
        return depth > coarsest ? 0 : (count + (1U << 2 * depth) - 1) >> 2 * depth;
    }
    GEO_HD uint32_t run_of(VertexId v) const { return (uint32_t(v) - first) >> 2 * depth; }
    GEO_HD VertexId sample(uint32_t run) const {
        for (uint32_t d = depth; d > 0; --d) run = 4 * run + quarter(run, d);
        return VertexId(first + run);
    }
    GEO_HD uint32_t triangle_count() const { return 2 * (first + run_count()) + 1; }
    GEO_HD TriangleId triangle(uint32_t i) const {
        if (i <= 2 * first || depth == 0) return TriangleId(i);
        return brought_by(sample((i - 1) / 2 - first), (i - 1) % 2);
    }
    GEO_HD uint32_t index_of(TriangleId t) const {
        if (uint32_t(t) <= 2 * first) return uint32_t(t);
        return 2 * (first + run_of(bringer_of(t))) + 2 - uint32_t(t) % 2;
    }
    // The level before is the seed. The vertices that it lacks are new, and are counted by k.
    GEO_HD Level seed() const { return {first, count, depth + 1, coarsest}; }
    GEO_HD uint32_t new_vertex_count() const { return run_count() - seed().run_count(); }
    GEO_HD VertexId new_vertex(uint32_t k) const {
        if (depth == coarsest) return sample(k);
        return sample(k / 3 * 4 + k % 3 + uint32_t(k % 3 >= quarter(k / 3, depth + 1)));
    }

private:
    // The last run may be short, and takes its first.
    GEO_HD uint32_t quarter(uint32_t run, uint32_t d) const {
        return run < count >> 2 * d ? geo::scramble(16 * run + d) % 4 : 0;
    }
};

// ---- Predicates on doubles ---------------------------------------------------------------------
//
// All decisions come from the signs of two determinants: orient2d, whether three points turn left,
// and incircle, whether a fourth is inside their circle. Each sign is exact for all finite doubles.
// The tiers are tried in turn, each slower and rarer:
//   1. a floating-point filter: doubles with an error bound, which settle all but near ties;
//   2. for incircle, double-double arithmetic: points sampled from an arc are full of near ties;
//   3. integers, if all coordinates are multiples of one power of two within 61 bits;
//   4. a sum of monomials, each at its own exponent.
// All are out of line, to keep their registers out of the kernels' loops.

constexpr double half_ulp = DBL_EPSILON / 2;
constexpr double underflow_slack = 0x1p-1000; // far more than any product loses to underflow

// A 256-bit integer in two's complement.
struct Int256 {
    uint64_t limb[4];

    GEO_HD static Int256 from(geo::int128 value) {
        const uint64_t extension = value < 0 ? UINT64_MAX : 0;
        return {{uint64_t(value), uint64_t(value >> 64), extension, extension}};
    }
    GEO_HD int sign() const {
        return int64_t(limb[3]) < 0 ? -1 : int((limb[0] | limb[1] | limb[2] | limb[3]) != 0);
    }
    GEO_HD Int256 operator+(const Int256& other) const {
        Int256 sum{};
        geo::uint128 carry = 0;
        for (int k = 0; k < 4; ++k, carry >>= 64) {
            carry += geo::uint128(limb[k]) + other.limb[k];
            sum.limb[k] = uint64_t(carry);
        }
        return sum;
    }
    GEO_HD Int256 operator*(uint64_t factor) const {
        Int256 product{};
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

// About 100 bits of a number: the nearest double, and the rounding error of that (Dekker 1971).
struct DoubleDouble {
    double head, tail = 0;

    // Knuth's two-sum, which is exact.
    GEO_HD static DoubleDouble sum(double a, double b) {
        const double head = a + b, from_b = head - a;
        return {head, (a - (head - from_b)) + (b - from_b)};
    }
    GEO_HD static DoubleDouble from(const Int256& whole) {
        DoubleDouble value{double(int32_t(whole.limb[3] >> 32))};
        for (int k = 6; k >= 0; --k) { // exact until it is long enough that nothing can cancel
            value = DoubleDouble{value.head * 0x1p32, value.tail * 0x1p32} +
                    DoubleDouble{double(uint32_t(whole.limb[k / 2] >> k % 2 * 32))};
        }
        return value;
    }
    // Whether all numbers within `error` round to the head.
    GEO_HD bool is_settled(double error) const {
        return head + (tail - error) == head && head + (tail + error) == head;
    }
    GEO_HD DoubleDouble operator+(DoubleDouble b) const {
        const DoubleDouble heads = sum(head, b.head);
        return sum(heads.head, heads.tail + tail + b.tail);
    }
    GEO_HD DoubleDouble operator-(DoubleDouble b) const {
        return *this + DoubleDouble{-b.head, -b.tail};
    }
    GEO_HD DoubleDouble operator*(DoubleDouble b) const {
        const double product = geo::multiply(head, b.head);
        return sum(product, fma(head, b.head, -product) + head * b.tail + tail * b.head);
    }
    GEO_HD DoubleDouble operator/(DoubleDouble b) const {
        const double quotient = head / b.head;
        return sum(quotient, (*this - b * DoubleDouble{quotient}).head / b.head);
    }
};

// A double as mantissa x 2^exponent, with the mantissa odd or zero.
struct Dyadic {
    int64_t mantissa;
    int exponent;
};

GEO_HD Dyadic to_dyadic(double value) {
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
        const Dyadic d = to_dyadic(k < 4 ? p[k].x : p[k - 4].y);
        if (d.mantissa == 0) continue;
        lowest = geo::lesser(lowest, d.exponent);
        highest = geo::greater(highest, d.exponent + geo::highest_bit(geo::magnitude(d.mantissa)));
    }
    if (highest - lowest >= 61) return false;
    for (int k = 0; k < 8; ++k) {
        const Dyadic d = to_dyadic(k < 4 ? p[k].x : p[k - 4].y);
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
        for (const double factor : monomial(i).factor) exponent[i] += to_dyadic(factor).exponent;
    }
    Int256 sum{};
    bool remainder = false;
    for (int added = 0, unit = INT16_MIN; added < count; ++added) {
        int i = 0;
        for (int j = 1; j < count; ++j) i = exponent[j] < exponent[i] ? j : i;
        remainder = sum.shift_down(exponent[i] - unit) || remainder;
        unit = exponent[i];
        exponent[i] = INT32_MAX;
        const Monomial m = monomial(i);
        Int256 term = Int256::from(geo::int128(to_dyadic(m.factor[0]).mantissa) *
                                   to_dyadic(m.factor[1]).mantissa *
                                   (geo::sign(m.factor[2]) * geo::sign(m.factor[3])));
        for (int k = 2; k < 4; ++k) term = term * geo::magnitude(to_dyadic(m.factor[k]).mantissa);
        sum = sum + term;
    }
    return sum.sign() != 0 ? sum.sign() : int(remainder);
}

// The shoelace formula has 2 `size` terms for twice the area of a polygon. This is term i, times
// two more factors.
GEO_HD Monomial area_term(const Point* polygon, int size, int i, double f = 1, double g = 1) {
    const Point p = polygon[i / 2], q = polygon[(i / 2 + 1) % size];
    return i % 2 == 0 ? Monomial{{p.x, q.y, f, g}} : Monomial{{-p.y, q.x, f, g}};
}

// A cross product in doubles; its error is below 4 half_ulp x `size`.
struct RoundedCross {
    double value, size;

    // 0 if it cannot tell.
    GEO_HD int sure_sign() const {
        return fabs(value) > 4 * half_ulp * size + underflow_slack ? geo::sign(value) : 0;
    }
};

GEO_HD RoundedCross rounded_cross(Point a, Point b, Point c, Point d) {
    const double left = (b.x - a.x) * (d.y - c.y), right = (b.y - a.y) * (d.x - c.x);
    return {left - right, fabs(left) + fabs(right)};
}

// (b - a) x (c - a) in double-double; its error is below 2^-100 of the size above.
GEO_HD DoubleDouble precise_cross(Point a, Point b, Point c) {
    return DoubleDouble::sum(b.x, -a.x) * DoubleDouble::sum(c.y, -a.y) -
           DoubleDouble::sum(b.y, -a.y) * DoubleDouble::sum(c.x, -a.x);
}

// The sign of (b - a) x (d - c). After an overflow the bound is infinite or NaN, and decides
// nothing.
GEO_OUT_OF_LINE int cross_sign(Point a, Point b, Point c, Point d) {
    if (const int sign = rounded_cross(a, b, c, d).sure_sign()) return sign;
    if ((a.x == b.x || c.y == d.y) && (a.y == b.y || c.x == d.x)) return 0; // the commonest tie
    const Point quad[4] = {a, c, b, d}; // the cross product of its diagonals is twice its area
    int64_t x[4], y[4];
    if (int unit = 0; to_integers(quad, x, y, unit)) {
        return geo::compare(geo::int128(x[2] - x[0]) * (y[3] - y[1]),
                            geo::int128(y[2] - y[0]) * (x[3] - x[1]));
    }
    return sign_of_sum<8>([&](int i) { return area_term(quad, 4, i); });
}

// Positive if a, b, c turn counter-clockwise. Its filter is in line, for loops that do little else.
GEO_HD int turn_of(Point a, Point b, Point c) {
    const int sign = rounded_cross(a, b, a, c).sure_sign();
    return sign != 0 ? sign : cross_sign(a, b, a, c);
}

GEO_OUT_OF_LINE int exact_incircle_sign(Point a, Point b, Point c, Point d) {
    const Point p[4] = {a, b, c, d};
    int64_t x[4], y[4];
    if (int unit = 0; to_integers(p, x, y, unit)) {
        static_assert(4 * 62 + 4 < 255);
        Int256 sum{};
        for (int k = 0; k < 3; ++k) {
            const int i = (k + 1) % 3, j = (k + 2) % 3;
            const Int256 cross = Int256::from(geo::int128(x[i] - x[3]) * (y[j] - y[3]) -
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

// For a determinant that doubles did not settle. `error` bounds that of double-double.
GEO_OUT_OF_LINE int close_incircle_sign(Point a, Point b, Point c, Point d, double error) {
    const Point p[3] = {a, b, c};
    const auto is_corner = [](Point q, Point u, Point v) { return q.x == u.x && q.y == v.y; };
    DoubleDouble value{0};
    for (int k = 0; k < 3; ++k) {
        const Point u = p[k], v = p[(k + 1) % 3], w = p[(k + 2) % 3];
        if ((is_corner(w, u, v) && is_corner(d, v, u)) ||
            (is_corner(w, v, u) && is_corner(d, u, v)))
            return 0; // a cell of a grid is the commonest tie
        const DoubleDouble dx = DoubleDouble::sum(u.x, -d.x), dy = DoubleDouble::sum(u.y, -d.y);
        value = value + (dx * dx + dy * dy) * precise_cross(d, v, w);
    }
    return fabs(value.head) > error ? geo::sign(value.head) : exact_incircle_sign(a, b, c, d);
}

// Positive if d is inside the circle through the counter-clockwise a, b, c.
GEO_HD int incircle_sign(Point a, Point b, Point c, Point d) {
    double value = 0, size = 0, lifts = 1;
    const auto add_term = [&](Point p, Point q, Point r) {
        const double dx = p.x - d.x, dy = p.y - d.y, lift = dx * dx + dy * dy;
        const RoundedCross cross = rounded_cross(d, q, d, r);
        value += lift * cross.value;
        size += lift * cross.size;
        lifts += lift;
    };
    add_term(a, b, c), add_term(b, c, a), add_term(c, a, b);
    if (fabs(value) > 11 * half_ulp * size + underflow_slack * lifts) return geo::sign(value);
    return close_incircle_sign(a, b, c, d, 0x1p-96 * size + underflow_slack * lifts);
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
// Ties are broken by symbolic perturbation: we decide as if the points had been moved by amounts
// too small to change any other sign. For a vanishing e, the infinite vertices lie in the
// directions (1, -e), (e, 1) and (-1, -e), each infinitely farther than the one before. So none is
// on a line with two other vertices, or inside a circle through three that come before it, and no
// edge of the convex hull is lost.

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
GEO_HD int32_t max_norm(GridPoint p) {
    return geo::greater(geo::magnitude(p.x), geo::magnitude(p.y));
}

// The turn of three different vertices, of which one at least is infinite.
GEO_OUT_OF_LINE int orient2d_at_infinity(Table<VertexId, const Point> world, VertexId a, VertexId b,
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
    uint32_t sorted_count;                 // the first vertices, which are in Morton order
    bool on_grid;                          // the grid coordinates are exact

    GEO_HD Site site(VertexId v) const { return {v, is_infinite(v) ? GridPoint{0, 0} : grid[v]}; }

    // Of two finite vertices, the nearer to p, or the first if they tie.
    GEO_HD VertexId nearer(GridPoint p, VertexId first, VertexId second) const {
        const auto distance = [&](VertexId v) {
            return max_norm({grid[v].x - p.x, grid[v].y - p.y});
        };
        return distance(second) < distance(first) ? second : first;
    }

    // The sign of (b - a) x (d - c), for finite vertices.
    GEO_HD int cross(Site a, Site b, Site c, Site d) const {
        if (const int sign = grid_cross(b - a, d - c); sign != 0 || on_grid) return sign;
        return cross_sign(world[a.v], world[b.v], world[c.v], world[d.v]);
    }

    // The side of the line through finite a and b on which a point lies that is no vertex. If the
    // vertices are on the grid, it must be too.
    GEO_HD int side(Site a, Site b, GridPoint snapped, const Point& p) const {
        if (const int sign = grid_cross(b - a, Site{no_vertex, snapped} - a); sign != 0 || on_grid)
            return sign;
        return cross_sign(world[a.v], world[b.v], world[a.v], p);
    }

    // Positive if a, b, c turn counter-clockwise.
    GEO_HD int orient2d(Site a, Site b, Site c) const {
        if (a.v == b.v || b.v == c.v || c.v == a.v) return 0;
        if (!is_infinite(geo::greater(a.v, geo::greater(b.v, c.v)))) return cross(a, b, a, c);
        return orient2d_at_infinity(world, a.v, b.v, c.v);
    }
    GEO_HD int orient2d(VertexId a, VertexId b, VertexId c) const {
        return orient2d(site(a), site(b), site(c));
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
            return farthest == a.v ? orient2d(d, b, c) > 0 : orient2d(c, a, d) > 0;
        }
        const int inside = incircle(a, b, c, d);
        if (inside != 0) return inside > 0;
        return precedes(precedes(c, d) ? d : c, precedes(a, b) ? b : a);
    }

    // Whether the circle of the triangle abc holds the finite p, by the same rule.
    GEO_HD bool circle_holds(Site a, Site b, Site c, Site p) const {
        const int inside =
            is_infinite(geo::greater(a.v, geo::greater(b.v, c.v))) ? 0 : incircle(a, b, c, p);
        if (inside != 0) return inside > 0;
        for (int k = 0; k < 3; ++k) {
            if (orient2d(a, b, p) < 0) return is_illegal(a, b, c, p);
            geo::swap_values(a, b);
            geo::swap_values(b, c);
        }
        return true;
    }

private:
    // Off the grid, 0 means that it cannot tell.
    GEO_HD int grid_cross(GridPoint p, GridPoint q) const {
        const int64_t value = int64_t(p.x) * q.y - int64_t(p.y) * q.x;
        const int64_t bound = 8 * (int64_t(geo::greater(max_norm(p), max_norm(q))) + 1);
        return on_grid || geo::magnitude(value) > bound ? geo::sign(value) : 0;
    }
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
    GEO_HD int incircle(Site a, Site b, Site c, Site d) const {
        static_assert(4 * grid_bits + 4 < 127);
        const GridPoint p = a - d, q = b - d, r = c - d;
        const RoundedTerm i(p, q, r), j(q, r, p), k(r, p, q);
        const float value = i.value + j.value + k.value;
        const auto m = float(geo::greater(max_norm(p), geo::greater(max_norm(q), max_norm(r))) + 2);
        const float error =
            6 * FLT_EPSILON * (i.size + j.size + k.size) + (on_grid ? 0 : 50 * m * m * m);
        if (fabsf(value) > error) return value > 0 ? 1 : -1;
        if (on_grid)
            return geo::sign(exact_term(p, q, r) + exact_term(q, r, p) + exact_term(r, p, q));
        return incircle_sign_at(world.data, a.v, b.v, c.v, d.v);
    }
    GEO_OUT_OF_LINE static int incircle_sign_at(const Point* at, VertexId a, VertexId b, VertexId c,
                                                VertexId d) {
        return incircle_sign(at[uint32_t(a)], at[uint32_t(b)], at[uint32_t(c)], at[uint32_t(d)]);
    }
};

// ---- Watching the stages -----------------------------------------------------------------------

// One thread per triangle. Test builds run this after each stage.
struct AssertValid {
    Mesh mesh;
    Geometry geometry;
    Level level;

    GEO_HD void operator()(uint32_t i) const {
        if (mesh.origin(edge_of(level.triangle(i), 0)) == no_vertex)
            return; // refinement removed it
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(level.triangle(i), k), g = mesh.twin(h);
            GEO_ASSERT(
                geometry.orient2d(mesh.origin(h), mesh.origin(next(h)), mesh.origin(prev(h))) > 0);
            if (g == no_edge) continue;
            GEO_ASSERT(mesh.link(g) == link_to(h, mesh.is_constrained(h)));
            GEO_ASSERT(mesh.origin(g) == mesh.origin(next(h)));
        }
    }
};

template <class Backend>
class StageMonitor : public geo::Stopwatch<Backend> {
public:
    StageMonitor(Backend& backend, const Options& options)
        : geo::Stopwatch<Backend>(backend), backend_(backend), options_(options) {
        report(0, 0);
    }

    // Test builds validate the mesh, and a caller's trace is shown it. crossed() is called only for
    // a trace.
    void show(const char* stage, Mesh mesh, const Geometry& geometry, Level level,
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
    bool is_traced() const { return bool(options_.trace); }
    void report(size_t added, size_t waiting) const {
        backend_.watch.progress.done = added, backend_.watch.progress.left = waiting;
    }

private:
    Backend& backend_;
    const Options& options_;
};

// ---- Point location ----------------------------------------------------------------------------

// Where a point lies: inside triangle t if this is edge_of(t, interior), else on that half-edge.
using Location = HalfEdge;
constexpr uint32_t interior = 3;

// The visibility walk: from half-edge h, it keeps crossing an edge that has the point beyond it.
// side(a, b) gives the point's side of a -> b. Returns no_edge after `step_limit` steps, or where
// may_enter(triangle) forbids one. In a Delaunay mesh such a walk cannot cycle. Among constraints
// it could, so where two edges would do, it picks one pseudo-randomly.
template <class Side, class MayEnter>
GEO_HD Location walk(Mesh mesh, const Geometry& geometry, HalfEdge h, uint32_t step_limit,
                     const Side& side, const MayEnter& may_enter) {
    Site a = geometry.site(mesh.origin(h)), b = geometry.site(mesh.origin(next(h)));
    int behind = side(a, b);
    if (behind < 0) {
        h = mesh.twin(h);
        geo::swap_values(a, b);
    }
    for (uint32_t step = 0; step < step_limit && may_enter(triangle_of(h)); ++step, behind = 1) {
        const Site c = geometry.site(mesh.origin(prev(h)));
        const int right = side(b, c), left = side(c, a);
        if (right >= 0 && left >= 0) {
            if (right == 0 || left == 0) return right == 0 ? next(h) : prev(h);
            return behind == 0 ? h : edge_of(triangle_of(h), interior);
        }
        const bool goes_right = right < 0 && (left >= 0 || geo::scramble(step) % 2 == 0);
        h = mesh.twin(goes_right ? next(h) : prev(h));
        a = goes_right ? c : a;
        b = goes_right ? b : c;
    }
    return no_edge;
}

// One thread per triangle. It gives each vertex a half-edge for walks to start from. Any writer may
// win, since a walk ends at the same location from any start. But a walk from an infinite triangle
// may go all round the hull, so those serve only where no other does.
struct FindVertexEdges {
    Mesh mesh;
    Level level;
    Table<VertexId, HalfEdge> edge_at; // [n] a half-edge that leaves each vertex; at first all none

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = level.triangle(i);
        const bool is_finite = mesh.is_finite(t);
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

template <class Backend>
Buffer<HalfEdge, VertexId> find_vertex_edges(Backend& backend, Mesh mesh) {
    const Level whole = Level::whole(mesh.faces.size / 2);
    Buffer<HalfEdge, VertexId> edge_at(backend, whole.first, 0xff);
    backend.for_each(mesh.faces.size, FindVertexEdges{mesh, whole, edge_at});
    return edge_at;
}

// Moves bit k to bit 2k.
GEO_HD uint64_t spread_bits(uint64_t x) {
    x = (x | x << 16) & 0x0000ffff0000ffffULL;
    x = (x | x << 8) & 0x00ff00ff00ff00ffULL;
    x = (x | x << 4) & 0x0f0f0f0f0f0f0f0fULL;
    x = (x | x << 2) & 0x3333333333333333ULL;
    return (x | x << 1) & 0x5555555555555555ULL;
}
GEO_HD uint64_t morton_key(GridPoint p) { return spread_bits(p.x) | spread_bits(p.y) << 1; }

// Finds a half-edge near any point of the grid, by a binary search in Morton order.
struct NearbyEdges {
    Geometry geometry;
    Table<VertexId, const HalfEdge> edge_at; // [n] each in a finite triangle
    Span<const uint32_t> order{}; // of all vertices; if empty, only the sorted ones count

    GEO_HD VertexId vertex(uint32_t rank) const {
        return VertexId(order.size > 0 ? order[rank] : rank);
    }
    GEO_HD HalfEdge near(GridPoint p) const {
        const uint64_t key = morton_key(p);
        const auto is_before = [&](uint32_t rank) {
            return morton_key(geometry.grid[vertex(rank)]) < key;
        };
        const uint32_t after = geo::partition_point(
                           geo::greater(geometry.sorted_count, order.size) - 1, is_before),
                       before = after - uint32_t(after > 0);
        return edge_at[geometry.nearer(p, vertex(after), vertex(before))];
    }
};

// Finds the location of a vertex that is not yet in the mesh. No one may change the mesh meanwhile.
struct Locator {
    Mesh mesh;
    Geometry geometry;
    Table<VertexId, const HalfEdge>
        edge_at; // [n] a half-edge at or near each vertex that is in the mesh
    Level seed;

    GEO_HD bool is_in_mesh(VertexId v) const { return edge_at[v] != HalfEdge(none); }

    // At the nearer of the seed's vertices before and after p in Morton order, if it has any.
    GEO_HD HalfEdge start_for(Site p) const {
        if (seed.run_count() == 0)
            return seed.first == 0 ? HalfEdge(0) : NearbyEdges{geometry, edge_at}.near(p.at);
        const uint32_t run = seed.run_of(p.v);
        const VertexId own = seed.sample(run);
        const uint32_t other = own < p.v ? run + 1 : run - 1;
        return edge_at[other < seed.run_count() ? geometry.nearer(p.at, own, seed.sample(other))
                                                : own];
    }
    GEO_HD Location walk_to(Site p, HalfEdge from, uint32_t step_limit = UINT32_MAX) const {
        const auto side = [&](Site a, Site b) { return geometry.orient2d(a, b, p); };
        return walk(mesh, geometry, from, step_limit, side, [](TriangleId) { return true; });
    }
    GEO_HD Location locate(Site p, uint32_t step_limit = UINT32_MAX) const {
        return walk_to(p, start_for(p), step_limit);
    }
};

// ---- Morton order ------------------------------------------------------------------------------
//
// Before: the caller's points.
// After:  the distinct ones are vertices, with grid coordinates, sorted along a Morton curve of the
//         cells, so that points near in the plane are near in memory. Those that share a cell are
//         sorted along a second Morton curve, through the ranks of their x and y.

struct Bounds {
    Point low, high;
    uint32_t first_bad; // the first point that is not finite
};

GEO_HD Bounds empty_bounds() { return {{DBL_MAX, DBL_MAX}, {-DBL_MAX, -DBL_MAX}, none}; }
GEO_HD bool is_finite(Point p) { return fabs(p.x) <= DBL_MAX && fabs(p.y) <= DBL_MAX; }

struct MeasurePoints {
    Span<const Point> points;

    GEO_HD Bounds operator()(uint32_t i) const {
        const Point p = points[i];
        return {p, p, is_finite(p) ? none : i};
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
    const Bounds bounds = backend.reduce(points.size(), MeasurePoints{points}, empty_bounds());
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

// An integer that sorts as the double does; the two zeros are equal.
GEO_HD uint64_t sortable(double x) {
    const auto bits = geo::bit_cast<uint64_t>(x == 0 ? 0.0 : x);
    return x < 0 ? ~bits : bits | uint64_t(1) << 63;
}

struct PointFlags {
    uint32_t off_grid;    // some point is not on the grid
    uint32_t shared_cell; // two different points have one key
};

// One thread per point.
struct KeyByCell {
    Span<const Point> points;
    Grid grid;
    Span<uint64_t> keys;
    PointFlags* flags;

    GEO_HD void operator()(uint32_t i) const {
        keys[i] = morton_key(grid.snap(points[i]));
        if (geo::load(flags->off_grid) == 0 && !grid.holds_exactly(points[i]))
            geo::store(flags->off_grid, 1U);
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
    PointFlags* flags;

    GEO_HD void operator()(uint32_t i) const {
        is_first[i] = uint32_t(i < keys.size && (i == 0 || keys[i] != keys[i - 1]));
        if (i == keys.size || is_first[i] != 0) return;
        const Point p = points[order[i]], q = points[order[i - 1]];
        if (p.x == q.x && p.y == q.y) return;
        is_first[i] = 1;
        if (geo::load(flags->shared_cell) == 0) geo::store(flags->shared_cell, 1U);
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
    Span<const uint32_t> sharers, positions;
    Span<uint32_t> order;

    GEO_HD void operator()(uint32_t j) const { order[positions[j]] = sharers[j]; }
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
    double greatest_x, largest_coordinate;
    uint32_t sorted_count;
    bool on_grid;
    Buffer<GridPoint, VertexId> grid;
    Buffer<Point, VertexId> world;
    Buffer<uint32_t, VertexId> point_of; // [n] the caller's number of each vertex
    Buffer<VertexId> vertex_of;          // [point_count]

    uint32_t count() const { return grid.size(); }
    Geometry geometry() const { return {grid, world, sorted_count, on_grid}; }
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
                       Buffer<uint32_t>& order) {
    const Buffer<uint32_t> positions = geo::select(backend, cells.size(), SharesCell{cells});
    Buffer<uint32_t> sharers = geo::pick(backend, order, positions);
    Buffer<uint64_t> keys = key_by_rank(backend, geo::pick(backend, points, sharers));
    Buffer<uint32_t> by_rank = geo::indices(backend, positions.size());
    backend.sort_by_key(keys, by_rank, 64);
    sharers = geo::pick(backend, sharers, by_rank);
    keys = geo::pick(backend, cells, geo::pick(backend, positions, by_rank));
    backend.sort_by_key(keys, sharers, 64);
    backend.for_each(positions.size(), PutBack{sharers, positions, order});
}

template <class Backend>
Vertices sort_vertices(Backend& backend, const Buffer<Point>& points, bool map_points) {
    const uint32_t count = points.size();
    const Bounds box = measure(backend, points, "point");
    const Grid frame = Grid::over(box);
    Buffer<PointFlags> flags(backend, 1, 0);
    Buffer<uint64_t> keys(backend, count);
    Buffer<uint32_t> order = geo::indices(backend, count), firsts_before(backend, count + 1);
    backend.for_each(count, KeyByCell{points, frame, keys, flags.data()});
    backend.sort_by_key(keys, order, 2 * grid_bits + 2);
    const MarkDistinct mark_distinct{points, keys, order, firsts_before, flags.data()};
    backend.for_each(count + 1, mark_distinct);
    const PointFlags found = geo::read(backend, flags.data());
    if (found.shared_cell != 0) {
        sort_within_cells(backend, points, keys, order);
        backend.for_each(count + 1, mark_distinct);
    }
    const uint32_t n = geo::counts_to_offsets(backend, firsts_before);
    Vertices vertices{frame,
                      box.high.x,
                      std::max({-box.low.x, -box.low.y, box.high.x, box.high.y}),
                      n,
                      found.off_grid == 0,
                      {backend, n},
                      {backend, n},
                      {backend, n},
                      {backend, map_points ? count : 0}};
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
// Nothing is flipped, so the splits form the paper's history tree, with one node per point, and a
// waiting point descends it one step a round. The paper lets any writer win a triangle. We take
// the greatest hash: the tree is then as shallow as a random one, whatever the order of arrival.
//
// Before: a Delaunay mesh, constrained or not, whose triangles are the roots.
// After:  a valid mesh with the level's new vertices too.

// A double-buffered work queue: that of this round, and that deferred to the next. Three counters
// take turns, so that one can be cleared while the second is read and the third grows.
template <class Id>
struct Queue {
    Span<Id> even, odd;    // the work of the even rounds, and of the odd ones
    Span<uint32_t> counts; // [3] all zero at the start
    uint32_t round = 0;

    GEO_HD uint32_t size() const { return geo::load(counts[round % 3]); }
    GEO_HD uint32_t deferred() const { return geo::load(counts[(round + 1) % 3]); }
    GEO_HD Id operator[](uint32_t i) const { return round % 2 == 0 ? even[i] : odd[i]; }
    GEO_HD uint32_t reserve(uint32_t count) const {
        return geo::atomic_add(counts[(round + 1) % 3], count);
    }
    GEO_HD Id& deferred_item(uint32_t i) const { return round % 2 == 0 ? odd[i] : even[i]; }
    GEO_HD void defer(Id item) const {
        deferred_item(geo::take_number(counts[(round + 1) % 3])) = item;
    }
    // Moves on to the deferred work, and returns how much there is.
    template <class ThreadGrid>
    GEO_HD uint32_t advance(ThreadGrid grid) {
        ++round;
        if (grid.leads()) geo::store(counts[(round + 2) % 3], 0U);
        return size();
    }
};

// The node of the history tree at which vertex p split its host.
struct alignas(16) HistoryNode {
    VertexId rim[4]; // r0, r1, r2, and r3 or r0 again
    HalfEdge base;   // r2 -> r0 in the host
    HalfEdge across; // its twin, if p lay on it
    VertexId p;
    uint32_t round; // of the split

    GEO_HD uint32_t child_count() const { return across == no_edge ? 3 : 4; }
    // A parent's number passes to one child; the node keeps what the descent needs of it.
    GEO_HD TriangleId child(uint32_t j) const {
        if (j == 0) return triangle_of(base);
        if (j == 2 && across != no_edge) return triangle_of(across);
        return brought_by(p, uint32_t(j > 1));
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

// Writes the children, with that scratch word. Their outer neighbours are not told. Both halves of
// a constrained edge are constrained.
GEO_HD HistoryNode split(Mesh mesh, VertexId p, Location location, HalfEdge across, uint32_t round,
                         uint32_t scratch) {
    HistoryNode node{
        {}, across != no_edge ? location : edge_of(triangle_of(location), 2), across, p, round};
    const Face host = mesh.faces[triangle_of(location)];
    const Face other = across != no_edge ? mesh.faces[triangle_of(across)] : host;
    const uint32_t count = node.child_count();
    const bool is_held = across != no_edge && is_flagged(host.links[location]);
    for (uint32_t j = 0; j < 4; ++j)
        node.rim[j] = j < count ? (j < 2 ? host : other).corners[node.outer_edge(j)] : node.rim[0];
    for (uint32_t j = 0; j < 4; ++j) {
        if (j == count) break;
        const Link after =
            link_to(edge_of(node.child(j + 1 == count ? 0 : j + 1), 2), is_held && j % 2 == 1);
        const Link before =
            link_to(edge_of(node.child(j == 0 ? count - 1 : j - 1), 1), is_held && j % 2 == 0);
        Face& child = mesh.faces[node.child(j)];
        geo::store16(child.corners,
                     {{node.rim[j], node.rim[(j + 1) % 4], p}, 0}); // losers read the claim
        child.links = {{(j < 2 ? host : other).links[node.outer_edge(j)], after, before}, scratch};
    }
    return node;
}

GEO_HD uint32_t priority(uint32_t k) { return geo::scramble(k + 1); } // never 0 or tied

// The rounds know a point by its index k in their list. A triangle's claim is the greatest priority
// among its points, and its scratch word is k + 1 of the last point that split it.

// One thread per point.
struct FindRoots {
    Locator locator;
    Span<const VertexId> points;
    Span<Location> location_of;

    GEO_HD void operator()(uint32_t k) const {
        location_of[k] = locator.locate(locator.geometry.site(points[k]));
    }
};

// One thread per waiting point. Threads meet only at a claim, and a maximum ignores their order.
struct Elect {
    Queue<uint32_t> waiting;
    Span<const Location> location_of;
    Mesh mesh; // its claims are written

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = waiting[i];
        const Location location = location_of[k];
        geo::atomic_max(mesh.claim(triangle_of(location)), priority(k));
        if (slot_of(location) == interior) return;
        geo::atomic_max(mesh.claim(triangle_of(mesh.twin(location))), priority(k));
    }
};

// One thread per waiting point. A winner writes only its hosts and its own two triangles, so the
// outer links keep the names that the neighbours had when the round began. The claim of a point
// that won one side of its edge stands: it will claim that triangle again.
struct Split {
    Queue<uint32_t> waiting;
    Span<const VertexId> points;
    Mesh mesh;
    Span<Location> location_of; // becomes no_edge once the point is in
    Span<HistoryNode> history;

    GEO_HD bool has_won(uint32_t k, HalfEdge h) const {
        return geo::load(mesh.claim(triangle_of(h))) == priority(k);
    }
    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = waiting[i];
        const Location location = location_of[k];
        if (!has_won(k, location)) return;
        const bool on_edge = slot_of(location) != interior;
        const HalfEdge across = on_edge ? mesh.twin(location) : no_edge;
        if (on_edge && !has_won(k, across)) return;
        history[k] = split(mesh, points[k], location, across, waiting.round, k + 1);
        location_of[k] = no_edge;
    }
};

// One thread per waiting point. A winner mends its outer links, and the others descend. A link has
// one writer: its own triangle's splitter if there is one, else the neighbour's.
struct Locate {
    Geometry geometry;
    Span<const VertexId> points;
    Span<const HistoryNode> history;
    Mesh mesh;
    Span<Location> location_of;
    Queue<uint32_t> waiting;

    // The node that split t in this round, or null.
    GEO_HD const HistoryNode* split_of(TriangleId t) const {
        const uint32_t last = mesh.scratch(t);
        return last != 0 && history[last - 1].round == waiting.round ? &history[last - 1] : nullptr;
    }
    GEO_HD void relink(const HistoryNode& node) const {
        for (uint32_t j = 0; j < node.child_count(); ++j) {
            const HalfEdge h = edge_of(node.child(j), 0), old_twin = mesh.twin(h);
            if (old_twin == no_edge) continue;
            if (const HistoryNode* neighbour = split_of(triangle_of(old_twin))) {
                mesh.link(h) = link_to(neighbour->renamed(old_twin), mesh.is_constrained(h));
            } else {
                mesh.link(old_twin) = link_to(h, mesh.is_constrained(h));
            }
        }
    }
    GEO_HD Location descend(const HistoryNode& node, VertexId v, Location location) const {
        if (slot_of(location) != interior && node.renamed(location) != no_edge) {
            return node.renamed(location);
        }
        // Child j holds v if v is on or left of the spoke to r_j, and right of the next.
        int side = geometry.orient2d(node.p, node.rim[0], v);
        for (uint32_t j = 0;; ++j) {
            const bool last = j + 1 == node.child_count();
            const int next_side = last ? -1 : geometry.orient2d(node.p, node.rim[j + 1], v);
            GEO_ASSERT(!last || side >= 0);
            if (side >= 0 && next_side < 0) return edge_of(node.child(j), side == 0 ? 2 : interior);
            side = next_side;
        }
    }
    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = waiting[i];
        const Location location = location_of[k];
        if (location == no_edge) return relink(history[k]);
        if (const HistoryNode* node = split_of(triangle_of(location)))
            location_of[k] = descend(*node, points[k], location);
        waiting.defer(k);
    }
};

// One thread per point, at the end. It lists the triangles of its split, which the flips start
// from.
struct ListChildren {
    Span<const HistoryNode> history;
    Mesh mesh; // its scratch words are cleared
    Span<uint32_t> children;

    GEO_HD void operator()(uint32_t k) const {
        for (uint32_t j = 0; j < 4; ++j) {
            const TriangleId t = history[k].child(j);
            geo::store(mesh.scratch(t), 0U), children[4 * k + j] = uint32_t(t);
        }
    }
};

// The waiting point of greatest priority wins all it claims, so every round inserts one or more.
struct InsertionRounds {
    static constexpr uint32_t blocks_per_multiprocessor = 4;
    Geometry geometry;
    Span<const VertexId> points;
    Mesh mesh;
    Span<Location> location_of;
    Span<HistoryNode> history;
    Queue<uint32_t> all_points;
    Span<uint32_t> children;

    template <class ThreadGrid>
    GEO_HD void operator()(ThreadGrid grid) const {
        Queue<uint32_t> waiting = all_points;
        for (uint32_t count = points.size; count > 0; count = waiting.advance(grid)) {
            grid.for_each(count, Elect{waiting, location_of, mesh});
            grid.for_each(count, Split{waiting, points, mesh, location_of, history});
            grid.for_each(count, Locate{geometry, points, history, mesh, location_of, waiting});
        }
        grid.for_each(points.size, ListChildren{history, mesh, children});
    }
};

// Returns the triangles that have changed, some more than once.
template <class Backend>
Buffer<uint32_t> insert_in_rounds(Backend& backend, Mesh mesh, const Geometry& geometry,
                                  Span<const VertexId> points, Span<Location> locations) {
    if (points.size == 0) return {};
    Buffer<HistoryNode> history(backend, points.size);
    Buffer<uint32_t> children(backend, 4 * size_t(points.size));
    Buffer<uint32_t> even = geo::indices(backend, points.size), odd(backend, points.size),
                     counts(backend, 3, 0);
    backend.run_rounds(
        points.size,
        InsertionRounds{geometry, points, mesh, locations, history, {even, odd, counts}, children});
    return children;
}

// The roots of a level's history trees: the triangles of its seed, and the two of each new vertex
// that went in early.
struct Roots {
    Level level;
    Span<const uint32_t> early;

    GEO_HD uint32_t count() const { return level.seed().triangle_count() + 2 * early.size; }
    GEO_HD TriangleId operator[](uint32_t i) const {
        if (i >= 2 * early.size) return level.seed().triangle(i - 2 * early.size);
        return brought_by(level.new_vertex(early[i / 2]), i % 2);
    }
};

// Most roots hold a few points, all strictly inside. Those need no elections: one thread inserts
// them one after another, and no other looks into its root meanwhile. That takes a third of the
// time of the rounds, which get only the points left over: on edges, or in crowded roots.
struct LeftOver {
    Span<VertexId> points;
    uint32_t* count;

    GEO_HD void add(VertexId v) const { points[geo::take_number(*count)] = v; }
};

// One thread per new vertex. It joins the linked list of its root, whose head is the root's scratch
// word. The order in a list changes the splits, but not what the flips make of them.
struct ListByRoot {
    Locator locator;
    Level level;
    Span<uint32_t>
        next_in_root; // by new vertex: k + 1 of the next, or 0; if empty, all are left over
    LeftOver left_over;

    GEO_FLATTENED void operator()(uint32_t k) const {
        const VertexId v = level.new_vertex(k);
        if (locator.is_in_mesh(v)) return;
        if (next_in_root.size == 0) return left_over.add(v);
        const Location location = locator.locate(locator.geometry.site(v));
        if (slot_of(location) != interior) return left_over.add(v);
        next_in_root[k] = geo::atomic_swap(locator.mesh.scratch(triangle_of(location)), k + 1);
    }
};

// One thread per root. It inserts the points of its list, and links only the triangles it makes.
struct InsertPerTriangle {
    Roots roots;
    Span<const uint32_t> next_in_root;
    Locator locator;                  // its mesh is written
    Span<Triple<HalfEdge>> new_names; // by a root's index in the level: what became of its edges
    LeftOver left_over;

    GEO_FLATTENED void operator()(uint32_t i) const {
        const Mesh mesh = locator.mesh;
        const TriangleId root = roots[i];
        Triple<HalfEdge> names{{edge_of(root, 0), edge_of(root, 1), edge_of(root, 2)}, 0};
        uint32_t item = mesh.scratch(root);
        if (item != 0) mesh.scratch(root) = 0;
        for (uint32_t tries = 0; item != 0; item = next_in_root[item - 1], ++tries) {
            const Site p = locator.geometry.site(roots.level.new_vertex(item - 1));
            Location location = tries == 0 ? edge_of(root, interior) : no_edge;
            if (tries > 0 && tries < points_per_root) location = locator.walk_to(p, names.at[0]);
            if (location == no_edge || slot_of(location) != interior) {
                left_over.add(p.v);
                continue;
            }
            const HistoryNode node = split(mesh, p.v, location, no_edge, 0, 0);
            for (uint32_t j = 1; j < 3; ++j) { // child 0 keeps its outer edge where it was
                const HalfEdge old = node.outer_edge(j), h = edge_of(node.child(j), 0);
                if (old == names.at[j]) {
                    names.at[j] = h;
                } else {
                    mesh.link(mesh.twin(h)) = link_to(h);
                }
            }
        }
        new_names[roots.level.index_of(root)] = names;
    }
};

// One thread per root. Its outer links still name the neighbouring roots' old half-edges.
struct RelinkRoots {
    Roots roots;
    Span<const Triple<HalfEdge>> new_names;
    Mesh mesh;

    GEO_HD void operator()(uint32_t i) const {
        const Triple<HalfEdge> names = new_names[roots.level.index_of(roots[i])];
        for (const HalfEdge h : names.at) {
            const HalfEdge old = mesh.twin(h);
            if (old == no_edge || slot_of(old) == 0) continue;
            const HalfEdge g = new_names[roots.level.index_of(triangle_of(old))].at[slot_of(old)];
            if (g != old) mesh.link(h) = link_to(g, mesh.is_constrained(h));
        }
    }
};

// Inserts the new vertices that did not go in early. If they are few, all go in rounds, which do
// not look at the other roots. Returns the triangles that the rounds changed.
template <class Backend>
Buffer<uint32_t> insert_without_flips(Backend& backend, const Locator& locator, const Roots& roots,
                                      bool are_few) {
    const uint32_t count = roots.level.new_vertex_count();
    Buffer<VertexId> points(backend, count);
    Buffer<uint32_t> next_in_root(backend, are_few ? 0 : count), left(backend, 1, 0);
    const LeftOver left_over{points, left.data()};
    backend.for_each(count, ListByRoot{locator, roots.level, next_in_root, left_over});
    if (!are_few) {
        Buffer<Triple<HalfEdge>> new_names(backend, roots.level.triangle_count());
        backend.for_each(roots.count(),
                         InsertPerTriangle{roots, next_in_root, locator, new_names, left_over});
        backend.for_each(roots.count(), RelinkRoots{roots, new_names, locator.mesh});
    }
    points.shrink(are_few ? count - roots.early.size : geo::read(backend, left.data()));
    Buffer<Location> locations(backend, points.size());
    backend.for_each(points.size(), FindRoots{locator, points, locations});
    return insert_in_rounds(backend, locator.mesh, locator.geometry, points, locations);
}

// ---- Lawson flips ------------------------------------------------------------------------------
//
//          c                   c          h runs a -> b, and its twin g runs b -> a. A flip turns
//        /   \               / | \        ab into cd. The edges ca and db keep their slots; ad
//       /  h  \             /  |  \       moves into h's, and bc into g's. So the flip writes its
//      a ------ b    =>    a   |   b      two triangles and the links of two neighbours, and it
//       \  g  /           h \  |  / g     locks those four.
//        \   /               \ | /
//          d                   d
//
// An edge is illegal if d is inside the circle of abc. Lawson (1977) showed that flipping illegal
// edges, in any order, leads to the Delaunay triangulation.
//
// As in the paper, whoever flips an edge goes on to the four around it, from a private list. There
// a thread has the list, and most threads of a warp soon have nothing to do. Here a warp has
// one in shared memory, and tops it up from its run of triangles, which meanwhile stay in the
// cache. The four edges are tested at once, while the quad is in registers, and only the illegal
// ones are listed. What overflows the list, or stays on it long, waits for the next round and is
// shared out anew.
//
// Invariant: an illegal edge is on a list under a slot that it occupies, or in a triangle that is
// yet to be tested. Every flip tests the edges that it moves or exposes, so a stale entry or a torn
// read costs only a test. Each flip lowers the mesh lifted to the paraboloid, so the flips end; the
// result is unique.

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

// A triangle's claim holds its lock, and a bit that keeps it from being queued twice: one for the
// even rounds and one for the odd.
GEO_HD uint32_t queued_bit(uint32_t round) { return 2U << round % 2; }
GEO_HD void defer_flips(Mesh mesh, const Queue<TriangleId>& queue, TriangleId t) {
    const uint32_t bit = queued_bit(queue.round + 1);
    if ((geo::atomic_or(mesh.claim(t), bit) & bit) == 0) queue.defer(t);
}

struct IgnoreFlips {
    GEO_HD void operator()(TriangleId /*changed*/) const {}
};

// One warp per run of triangles. Lanes take an edge each from the list, whose size they all know.
template <class OnChange = IgnoreFlips>
struct Propagate {
    Geometry geometry;
    Level level;                // round 0 tests all its triangles
    uint32_t count, run_length; // triangles in this round, and for each warp
    Mesh mesh;
    Queue<TriangleId> queue; // the triangles of the later rounds
    OnChange on_change;      // is told both triangles of each flip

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
        on_change(triangle_of(h)), on_change(triangle_of(g));
        const Suspect around[4] = {{h, a, d, c, ad},
                                   {prev(h), c, a, d, near.links[prev(h)]},
                                   {g, b, c, d, bc},
                                   {prev(g), d, b, c, far.links[prev(g)]}};
        return test(around);
    }

    template <class Warp>
    GEO_HD void operator()(const Warp& warp, uint32_t run) const {
        auto& list = geo::warp_shared<HalfEdge[flip_list_size]>();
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
                if (warp.lane() < taken && gives_up)
                    defer_flips(mesh, queue, triangle_of(list[size + warp.lane()]));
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

// Flips from the queue's `count` triangles on, until it is empty.
template <class ThreadGrid, class OnChange>
GEO_HD void flip_in_rounds(ThreadGrid grid, Mesh mesh, const Geometry& geometry, Level level,
                           uint32_t count, Queue<TriangleId>& queue, const OnChange& on_change) {
    for (; count > 0; count = queue.advance(grid)) {
        const uint32_t turns = (count - 1) / (grid.warps() * longest_run) + 1; // for each warp
        const uint32_t run_length = (count - 1) / (grid.warps() * turns) + 1;
        grid.for_each_warp(
            (count - 1) / run_length + 1,
            Propagate<OnChange>{geometry, level, count, run_length, mesh, queue, on_change});
    }
}

struct FlipRounds {
    static constexpr uint32_t blocks_per_multiprocessor = 2; // with more, the quads spill
    Geometry geometry;
    Level level;
    uint32_t first_count; // none if the first round is over
    Mesh mesh;
    Queue<TriangleId> first_queue;

    template <class ThreadGrid>
    GEO_HD void operator()(ThreadGrid grid) const {
        Queue<TriangleId> queue = first_queue;
        const uint32_t count = first_count != none ? first_count : queue.advance(grid);
        flip_in_rounds(grid, mesh, geometry, level, count, queue, IgnoreFlips{});
    }
};

// ---- Lawson flips: within tiles ----------------------------------------------------------------
//
// Locks and fences are most of the time of those flips, on a GPU and on a CPU. But neighbours in
// the plane are near in memory, so a long run of triangles is a patch of the mesh: a tile. In the
// first round of a level one thread block owns each tile, and does all flips whose four triangles
// are in it. No one else looks at those, so they may stay in the block's cache. The few triangles
// along the border are left to the rounds above.
//
// Each thread has a stack of edges to test, as in the paper, and takes a new triangle when that is
// empty. All threads keep in step: they read and claim, wait for each other, and then the winners
// write. With one thread this is Lawson's algorithm as the textbooks have it.

// One block per tile.
struct FlipTile {
    Geometry geometry;
    Level level;
    uint32_t tile_size;
    Mesh mesh;
    Queue<TriangleId> queue; // gets the triangles that are left

    GEO_HD static constexpr uint32_t stack_size(uint32_t threads) {
        return threads == 1 ? 1024 : 12;
    }
    GEO_HD static constexpr uint32_t shared_bytes(uint32_t threads) {
        return 4 * (1 + tile_words + (window_per_thread + stack_size(threads)) * threads);
    }
    static constexpr uint32_t tile_words = largest_tile / 32;

    // What one thread knows. Its pointers are into shared memory.
    struct Worker {
        uint32_t threads;
        uint32_t first, size;           // of the tile, among the level's triangles
        uint32_t first_edge, edge_span; // the same among the mesh's half-edges
        uint32_t* taken;                // how many of those have been
        uint32_t* left;                 // a bit for each, if it is left to the later rounds
        uint32_t* claims;               // [window] a hash table; the greatest ticket wins
        HalfEdge* stack;                // this thread's items are `threads` apart
        uint32_t depth = 0;

        GEO_HD uint32_t window() const { return window_per_thread * threads; }
        // Threads side by side would get in each other's way, so within a window, the triangles are
        // taken in a scattered order. This turns a triangle's turn into its place in the tile.
        GEO_HD uint32_t place_at(uint32_t turn) const { return scattered(turn, 29); }
        GEO_HD uint32_t turn_of(uint32_t place) const { return scattered(place, 0x4f72c235); }
        GEO_HD uint32_t scattered(uint32_t i, uint32_t factor) const {
            static_assert(29 * 0x4f72c235U == 1);
            return threads == 1 ? i : (i & ~(window() - 1)) | (i * factor & (window() - 1));
        }
        GEO_HD uint32_t turn_count() const { return (size + window() - 1) & ~(window() - 1); }
    };
    // An illegal edge, in the letters of the picture above.
    struct Quad {
        HalfEdge h = no_edge, g = no_edge;
        VertexId c{}, d{};
        Link ad{}, bc{};
    };

    // At least the tile's size if the triangle is not in it.
    GEO_HD uint32_t place_of(const Worker& w, HalfEdge h) const {
        const int32_t after_first = int32_t(h) - 4; // this is Level::index_of, in fewer steps
        return 2 * (after_first >> (2 * level.depth + 3)) + (after_first >> 2 & 1) + 1 - w.first;
    }
    GEO_HD bool is_beyond(const Worker& w, Link link) const {
        return uint32_t(target(link)) - w.first_edge >= w.edge_span && target(link) != no_edge;
    }
    GEO_HD void leave(const Worker& w, HalfEdge h) const {
        geo::atomic_or(w.left[place_of(w, h) / 32], 1U << place_of(w, h) % 32);
    }
    // An edge is tested from its lower side, so one whose turn is still to come needs no push.
    GEO_HD void suspect(Worker& w, uint32_t taken, HalfEdge h, Link link) const {
        const uint32_t place = place_of(w, geo::lesser(h, target(link)));
        w.stack[w.threads * w.depth] = h;
        w.depth += uint32_t(place >= w.size) | uint32_t(w.turn_of(place) < taken);
    }
    GEO_HD void take_triangle(Worker& w) const {
        const uint32_t place =
            w.place_at(w.threads == 1 ? (*w.taken)++ : geo::atomic_add(*w.taken, 1U));
        if (place >= w.size) return;
        const TriangleId t = level.triangle(w.first + place);
        const Triple<Link> links = mesh.faces[t].links;
        GEO_UNROLL
        for (uint32_t k = 0; k < 3; ++k) { // the stack is empty, and has room
            const Link link = links.at[k];
            w.stack[w.threads * w.depth] = edge_of(t, k);
            w.depth += uint32_t(link < link_to(no_edge)) & uint32_t(edge_of(t, k) < target(link));
        }
    }
    // Takes an edge off the stack, and returns its quad if it is to be flipped here.
    GEO_HD Quad test(Worker& w) const {
        const HalfEdge h = w.stack[w.threads * --w.depth];
        const Link link = mesh.link(h);
        if (link >= link_to(no_edge)) return {}; // or flagged
        if (is_beyond(w, link)) return leave(w, h), Quad{};
        const HalfEdge g = target(link);
        const Quad quad{h,
                        g,
                        mesh.origin(prev(h)),
                        mesh.origin(prev(g)),
                        mesh.link(next(g)),
                        mesh.link(next(h))};
        if (!geometry.is_illegal(geometry.site(mesh.origin(h)), geometry.site(mesh.origin(next(h))),
                                 geometry.site(quad.c), geometry.site(quad.d)))
            return {};
        if (is_beyond(w, quad.ad) || is_beyond(w, quad.bc)) return leave(w, h), Quad{};
        return quad;
    }
    template <class Visit>
    GEO_HD void for_each_claim(const Worker& w, const Quad& quad, const Visit& visit) const {
        const auto at = [&](HalfEdge h) { visit(w.claims[place_of(w, h) & (w.window() - 1)]); };
        at(quad.h), at(quad.g), at(target(quad.ad)), at(target(quad.bc));
    }
    // One side of a flip, as above.
    GEO_HD void turn(HalfEdge h, VertexId end, Link moved, HalfEdge diagonal) const {
        mesh.link(h) = moved, mesh.link(next(h)) = link_to(diagonal), mesh.origin(next(h)) = end;
        if (target(moved) != no_edge) mesh.link(target(moved)) = link_to(h, is_flagged(moved));
    }
    GEO_HD void flip(Worker& w, const Quad& q) const {
        const Link ca = mesh.link(prev(q.h)), db = mesh.link(prev(q.g));
        turn(q.h, q.d, q.ad, next(q.g)), turn(q.g, q.c, q.bc, next(q.h));
        if (w.depth + 4 > stack_size(w.threads)) return leave(w, q.h), leave(w, q.g);
        const uint32_t taken = *w.taken;
        suspect(w, taken, q.h, q.ad), suspect(w, taken, prev(q.h), ca),
            suspect(w, taken, q.g, q.bc), suspect(w, taken, prev(q.g), db);
    }

    template <class Block>
    GEO_FLATTENED void operator()(const Block& block, uint32_t tile) const {
        const uint32_t threads = Block::width * block.warp_count(),
                       thread = Block::width * block.warp_index() + block.lane(),
                       first = tile * tile_size,
                       size = geo::lesser(tile_size, level.triangle_count() - first),
                       claim_count = window_per_thread * threads, left_count = (size + 31) / 32;
        auto* words = reinterpret_cast<uint32_t*>(block.shared_memory().data);
        const auto first_edge = uint32_t(edge_of(level.triangle(first), 0)),
                   last_edge = uint32_t(edge_of(level.triangle(first + size - 1), 2));
        Worker w{threads,
                 first,
                 size,
                 first_edge,
                 last_edge + 1 - first_edge,
                 words,
                 words + 1 + claim_count,
                 words + 1,
                 reinterpret_cast<HalfEdge*>(words + 1 + claim_count + tile_words + thread)};
        for (uint32_t i = thread; i < 1 + claim_count + left_count; i += threads) words[i] = 0;
        block.barrier();
        // Tickets rise from step to step, so the claims need no clearing.
        for (uint32_t ticket = thread + 1, idle_steps = 0;; ticket += threads) {
            if (w.depth == 0) take_triangle(w);
            block.sync(); // the lanes had best run the test together
            const Quad quad = w.depth > 0 ? test(w) : Quad{};
            block.sync();
            bool wins = quad.h != no_edge;
            if constexpr (Block::width > 1) {
                if (wins)
                    for_each_claim(w, quad,
                                   [&](uint32_t& claim) { geo::atomic_max(claim, ticket); });
                block.barrier();
                if (wins)
                    for_each_claim(w, quad,
                                   [&](const uint32_t& claim) { wins = wins && claim == ticket; });
                if (!wins && quad.h != no_edge) ++w.depth; // it is still there
            }
            if (wins) flip(w, quad);
            const bool has_triangles = *w.taken < w.turn_count();
            if (!has_triangles && threads > 1 && ++idle_steps > tile_patience) {
                while (w.depth > 0) leave(w, w.stack[threads * --w.depth]);
            }
            if (!block.barrier(has_triangles || w.depth > 0)) break;
        }
        for (uint32_t i = thread; i < left_count; i += threads) {
            uint32_t bits = w.left[i];
            for (uint32_t k = bits != 0 ? queue.reserve(geo::count_bits(bits)) : 0; bits != 0;
                 bits &= bits - 1)
                queue.deferred_item(k++) = level.triangle(first + 32 * i + geo::lowest_bit(bits));
        }
    }
};

// Returns whether it has done the first round. Small tiles are mostly border, and a few large ones
// would leave a GPU idle.
template <class Backend>
bool flip_within_tiles(Backend& backend, Mesh mesh, const Geometry& geometry, Level level,
                       const Queue<TriangleId>& queue) {
    const uint32_t count = level.triangle_count(),
                   at_once = std::clamp(count / least_tile, 1U, backend.resident_tiles()),
                   tiles = ((count - 1) / (at_once * largest_tile) + 1) * at_once,
                   size = (count - 1) / tiles + 1;
    if (level.first > 0 ||
        (at_once < backend.resident_tiles() && !std::is_base_of_v<geo::Cpu, Backend>))
        return false;
    backend.for_each_tile((count - 1) / size + 1, FlipTile{geometry, level, size, mesh, queue});
    return true;
}

// Starts from the triangles `suspects`, or from all of the level if there is no such list.
template <class Backend>
void flip_to_delaunay(Backend& backend, Mesh mesh, const Geometry& geometry, Level level,
                      std::optional<Span<const uint32_t>> suspects = std::nullopt) {
    const uint32_t count = suspects ? suspects->size : level.triangle_count();
    if (count == 0) return;
    Buffer<TriangleId> even(backend, level.triangle_count()),
        odd(backend, std::max(level.triangle_count(), count));
    Buffer<uint32_t> counts(backend, 3, 0);
    if (suspects) backend.copy(odd.data(), suspects->data, count * sizeof(TriangleId));
    const uint32_t threads = 8 * std::clamp(count, std::min(level.triangle_count(), 1024U),
                                            1U << 24); // a warp for four triangles
    const Queue<TriangleId> queue{even, odd, counts, suspects ? 1U : 0U};
    const bool has_begun = !suspects && flip_within_tiles(backend, mesh, geometry, level, queue);
    backend.run_rounds(threads, FlipRounds{geometry, level, has_begun ? none : count, mesh, queue});
}

// ---- Bowyer-Watson for wide cavities -----------------------------------------------------------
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
// the cavity. Cavities that share no edge are replaced together. A constraint ends a cavity.
//
// Before and after: a Delaunay mesh, constrained or not.

// One thread per triangle of the seed. Looking for wide cavities is not free, and most levels can
// prove that they have none. The edges of a rim subtend a full turn at p, and p is in the circle of
// each edge's triangle, whose angle opposite that edge is therefore smaller still. So with few
// slivers, which have an angle below pi / enough, no rim has more than 4 x enough edges.
struct CountSlivers {
    FindVertexEdges find_vertex_edges; // shares the pass over the triangles
    Geometry geometry;
    uint32_t enough;
    uint32_t* count;

    GEO_HD bool is_sliver(TriangleId t) const {
        if (!find_vertex_edges.mesh.is_finite(t)) return true;
        const auto [a, b, c] = find_vertex_edges.mesh.faces[t].corners.at;
        const GridPoint p = geometry.site(b) - geometry.site(a),
                        q = geometry.site(c) - geometry.site(a);
        const auto square = [](int32_t x, int32_t y) {
            return float(x) * float(x) + float(y) * float(y);
        };
        const float longest =
            fmaxf(fmaxf(square(p.x, p.y), square(q.x, q.y)), square(p.x - q.x, p.y - q.y));
        return float(int64_t(p.x) * q.y - int64_t(p.y) * q.x) * float(enough) <=
               float(M_PI) * longest;
    }
    GEO_HD void operator()(uint32_t i) const {
        find_vertex_edges(i);
        if (is_sliver(find_vertex_edges.level.triangle(i)) && geo::load(*count) < enough)
            geo::atomic_add(*count, 1U);
    }
};

// Whether new vertex k has a wide cavity. A cavity has no interior vertex, so its dual graph is a
// tree, which is traversed here without a stack. A vertex that takes long to locate counts too,
// since the next step finds its cavity without a walk.
struct HasWideCavity {
    Locator locator;
    Level level;
    Span<const uint32_t> suspects; // the new vertices to ask about, or empty for all
    uint32_t least_size;           // in triangles

    GEO_HD Site site_at(HalfEdge h) const { return locator.geometry.site(locator.mesh.origin(h)); }
    GEO_HD bool operator()(uint32_t i) const {
        const Site p = locator.geometry.site(level.new_vertex(suspects.size > 0 ? suspects[i] : i));
        if (locator.is_in_mesh(p.v)) return false;
        const uint32_t step_limit = 3 * least_size;
        const Location location = locator.locate(p, step_limit);
        if (location == no_edge) return true;
        const HalfEdge start = edge_of(triangle_of(location), 0);
        HalfEdge h = start;
        for (uint32_t step = 0; step < step_limit; ++step) {
            const HalfEdge g = locator.mesh.twin(h);
            const bool enters =
                g != no_edge && !locator.mesh.is_constrained(h) &&
                locator.geometry.circle_holds(site_at(g), site_at(next(g)), site_at(prev(g)), p);
            h = next(enters ? g : h);
            if (h == start) return false;
        }
        return true;
    }
};

// The points of one round, known by their index j in `wide`. A triangle's scratch word is its
// owner: j + 1 of the point in whose cavity it is, or 0.
struct Cavities {
    Locator locator;
    Roots roots;               // they count the wide points as early, so some do not exist yet
    Span<const uint32_t> wide; // new vertices

    GEO_HD VertexId point(uint32_t j) const { return roots.level.new_vertex(wide[j]); }
    GEO_HD bool exists(TriangleId t) const {
        return t == TriangleId(0) || locator.is_in_mesh(bringer_of(t));
    }
};

// Two cavities conflict if they share a triangle or an edge. Marks the point of lower priority as
// lost for this round, and returns the other owner.
GEO_HD uint32_t resolve_conflict(uint32_t owner, uint32_t rival, Span<uint32_t> has_lost) {
    if (owner == 0 || rival == 0 || owner == rival) return owner | rival;
    const bool wins = priority(owner) > priority(rival);
    uint32_t& loser = has_lost[(wins ? rival : owner) - 1];
    if (geo::load(loser) == 0) geo::store(loser, 1U); // stores to one word would queue up
    return wins ? owner : rival;
}

// The wide points are in Morton order, so a run of them has a small box.
struct WideRun {
    static constexpr uint32_t length = 16;
    Point low, high;
    Site sites[length];
    Point points[length];
};

// One thread per run.
struct ListWideRuns {
    Cavities cavities;
    Span<WideRun> runs;

    GEO_HD void operator()(uint32_t r) const {
        const Geometry& geometry = cavities.locator.geometry;
        Bounds box = empty_bounds();
        for (uint32_t k = 0, j = r * WideRun::length; k < WideRun::length && j < cavities.wide.size;
             ++k, ++j) {
            const Site site = runs[r].sites[k] = geometry.site(cavities.point(j));
            const Point p = runs[r].points[k] = geometry.world[site.v];
            box = MeasurePoints::combine(box, {p, p, none});
        }
        runs[r].low = box.low, runs[r].high = box.high;
    }
};

// One thread per root. It tests its circle against every wide point that is near enough.
struct FindOwners {
    Cavities cavities;
    Span<const WideRun> runs;
    Mesh mesh; // its scratch words are written
    Span<uint32_t> has_lost;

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
        const Geometry& geometry = cavities.locator.geometry;
        const TriangleId t = cavities.roots[i];
        if (!cavities.exists(t)) return;
        const Triple<VertexId> corners = mesh.faces[t].corners;
        const Site a = geometry.site(corners.at[0]), b = geometry.site(corners.at[1]),
                   c = geometry.site(corners.at[2]);
        const Table<VertexId, const Point> world = geometry.world;
        const bool is_finite = mesh.is_finite(t);
        const Point near = is_finite ? world[a.v] : Point{};
        const double reach = is_finite ? diameter_bound(near, world[b.v], world[c.v]) : HUGE_VAL;
        uint32_t owner = 0;
        const auto is_far = [&](Point low, Point high) {
            return low.x - near.x > reach || near.x - high.x > reach || low.y - near.y > reach ||
                   near.y - high.y > reach;
        };
        for (uint32_t r = 0; r < runs.size; ++r) {
            const WideRun& run = runs[r];
            if (is_far(run.low, run.high)) continue;
            for (uint32_t k = 0, j = r * WideRun::length;
                 k < WideRun::length && j < cavities.wide.size; ++k, ++j) {
                if (!is_far(run.points[k], run.points[k]) &&
                    geometry.circle_holds(a, b, c, run.sites[k]))
                    owner = resolve_conflict(owner, j + 1, has_lost);
            }
        }
        mesh.scratch(t) = owner;
    }
};

// Among constraints a circle may hold a point that its triangle cannot see. The cavity is then
// only what is joined to the triangle with the point in it: its host.
struct VisibleParts {
    geo::DisjointSets parts; // of the triangles
    Span<uint32_t> hosts;    // by wide point
};

// One thread per root. A point on an edge has two hosts, which are joined.
struct JoinVisible {
    Cavities cavities;
    VisibleParts visible;

    GEO_HD void operator()(uint32_t i) const {
        const Mesh mesh = cavities.locator.mesh;
        const TriangleId t = cavities.roots[i];
        if (!cavities.exists(t) || mesh.scratch(t) == 0) return;
        const uint32_t j = mesh.scratch(t) - 1;
        bool is_host = true;
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(t, k), g = mesh.twin(h);
            is_host = is_host && cavities.locator.geometry.orient2d(
                                     mesh.origin(h), mesh.origin(next(h)), cavities.point(j)) >= 0;
            if (g < h && !mesh.is_constrained(h) && mesh.scratch(triangle_of(g)) == j + 1)
                visible.parts.unite(uint32_t(t), uint32_t(triangle_of(g)));
        }
        if (is_host) geo::store(visible.hosts[j], uint32_t(t));
    }
};

// One thread per root.
struct DisownHidden {
    Cavities cavities;
    VisibleParts visible;

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = cavities.roots[i];
        uint32_t& owner = cavities.locator.mesh.scratch(t);
        if (cavities.exists(t) && owner != 0 &&
            visible.parts.find(uint32_t(t)) != visible.parts.find(visible.hosts[owner - 1]))
            owner = 0;
    }
};

// One thread per root. The point of greatest priority never loses.
struct SeparateCavities {
    Cavities cavities;
    Span<uint32_t> has_lost;

    GEO_HD void operator()(uint32_t i) const {
        const Mesh mesh = cavities.locator.mesh;
        const TriangleId t = cavities.roots[i];
        for (uint32_t k = 0; k < 3 && cavities.exists(t); ++k) {
            const HalfEdge g = mesh.twin(edge_of(t, k));
            if (g != no_edge)
                resolve_conflict(mesh.scratch(t), mesh.scratch(triangle_of(g)), has_lost);
        }
    }
};

// Whether a root's number goes to a fan: it is in a winner's cavity, or is one of a winner's two.
struct IsInFan {
    Cavities cavities;
    Span<const uint32_t> has_lost;

    GEO_HD bool operator()(uint32_t i) const {
        const TriangleId t = cavities.roots[i];
        if (cavities.exists(t)) {
            const uint32_t owner = cavities.locator.mesh.scratch(t);
            return owner != 0 && has_lost[owner - 1] == 0;
        }
        const VertexId v = bringer_of(t);
        const uint32_t j = geo::partition_point(cavities.wide.size,
                                                [&](uint32_t k) { return cavities.point(k) < v; });
        return j < cavities.wide.size && cavities.point(j) == v && has_lost[j] == 0;
    }
};

struct RimEdge {
    VertexId end;
    Link outer;
};

// One thread per triangle of the fans; there are as many edges on the rims. An edge's key is its
// point and its origin.
struct ListRims {
    Cavities cavities;
    Span<const uint32_t> fans;
    Span<uint64_t> keys;
    Span<RimEdge> rims;
    uint32_t* count;

    GEO_HD void operator()(uint32_t i) const {
        const Mesh mesh = cavities.locator.mesh;
        const TriangleId t = cavities.roots[fans[i]];
        for (uint32_t k = 0; k < 3 && cavities.exists(t); ++k) {
            const HalfEdge h = edge_of(t, k), g = mesh.twin(h);
            if (g != no_edge && mesh.scratch(triangle_of(g)) == mesh.scratch(t)) continue;
            const uint32_t e = geo::take_number(*count);
            keys[e] =
                geo::pack(uint32_t(cavities.point(mesh.scratch(t) - 1)), uint32_t(mesh.origin(h)));
            rims[e] = {mesh.origin(next(h)), mesh.link(h)};
        }
    }
};

// One thread per rim edge, sorted. It makes its triangle, and joins it to the next of the fan.
struct FillFans {
    Roots roots;
    Span<const uint32_t> fans;
    Span<const uint64_t> keys;
    Span<const RimEdge> rims;
    Mesh mesh;
    Table<VertexId, HalfEdge> edge_at;

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = roots[fans[i]];
        const auto p = VertexId(geo::high_half(keys[i])), origin = VertexId(geo::low_half(keys[i]));
        const uint32_t following =
            geo::lower_bound(keys, geo::pack(uint32_t(p), uint32_t(rims[i].end)));
        mesh.faces[t].corners = {{origin, rims[i].end, p}, 0};
        mesh.scratch(t) = 0;
        mesh.join(edge_of(t, 0), target(rims[i].outer), is_flagged(rims[i].outer));
        mesh.join(edge_of(t, 1), edge_of(roots[fans[following]], 2), false);
        if (!is_infinite(origin)) geo::store(edge_at[origin], edge_of(t, 0));
        if (i == 0 || geo::high_half(keys[i - 1]) != uint32_t(p))
            geo::store(edge_at[p], edge_of(t, 2));
    }
};

// One thread per root.
struct ClearOwners {
    Roots roots;
    Mesh mesh;

    GEO_HD void operator()(uint32_t i) const { mesh.scratch(roots[i]) = 0; }
};

// One round: inserts those of the wide points whose cavities are in no conflict that they lose.
template <class Backend>
void replace_cavities(Backend& backend, const Cavities& cavities,
                      Table<VertexId, HalfEdge> edge_at) {
    const Mesh mesh = cavities.locator.mesh;
    const uint32_t count = cavities.roots.count();
    Buffer<uint32_t> has_lost(backend, cavities.wide.size, 0), listed(backend, 1, 0);
    Buffer<WideRun> runs(backend, (cavities.wide.size - 1) / WideRun::length + 1);
    backend.for_each(runs.size(), ListWideRuns{cavities, runs});
    backend.for_each(count, FindOwners{cavities, runs, mesh, has_lost});
    if (cavities.roots.level.first > 0) { // the first vertices go in before any constraint
        Buffer<uint32_t> parts = geo::indices(backend, mesh.faces.size),
                         hosts(backend, cavities.wide.size, 0);
        backend.for_each(count, JoinVisible{cavities, {{parts}, hosts}});
        backend.for_each(count, DisownHidden{cavities, {{parts}, hosts}});
    }
    backend.for_each(count, SeparateCavities{cavities, has_lost});
    const Buffer<uint32_t> fans = geo::select(backend, count, IsInFan{cavities, has_lost});
    Buffer<uint64_t> keys(backend, fans.size());
    Buffer<RimEdge> rims(backend, fans.size());
    backend.for_each(fans.size(), ListRims{cavities, fans, keys, rims, listed.data()});
    GEO_ASSERT(geo::read(backend, listed.data()) == fans.size());
    Buffer<uint32_t> order = geo::indices(backend, fans.size());
    backend.sort_by_key(keys, order, 64);
    rims = geo::pick(backend, rims, order);
    backend.for_each(fans.size(), FillFans{cavities.roots, fans, keys, rims, mesh, edge_at});
}

struct IsInMesh {
    Locator locator;
    Level level;

    GEO_HD bool operator()(uint32_t k) const { return locator.is_in_mesh(level.new_vertex(k)); }
};

struct IsHardToFind {
    Locator locator;
    Level level;
    uint32_t step_limit;

    GEO_HD bool operator()(uint32_t k) const {
        const Site p = locator.geometry.site(level.new_vertex(k));
        return !locator.is_in_mesh(p.v) && locator.locate(p, step_limit) == no_edge;
    }
};

// Returns the new vertices that it inserted. Each that goes in makes the cavities around it
// smaller, so the others are asked again after each round. A new fan may also lie across the walks
// of vertices that were not wide, and then those go in too.
template <class Backend>
Buffer<uint32_t> bowyer_watson(Backend& backend, Mesh mesh, const Geometry& geometry, Level level,
                               Table<VertexId, HalfEdge> edge_at) {
    const Locator locator{mesh, geometry, edge_at, level.seed()};
    const uint32_t least_size = std::max(level.seed().triangle_count() / wide_share, least_wide),
                   count = level.new_vertex_count();
    Buffer<uint32_t> early,
        wide = geo::select(backend, count, HasWideCavity{locator, level, {}, least_size});
    while (wide.size() > 0) {
        early = geo::pick(backend, wide, geo::indices(backend, wide.size()), early);
        const Roots roots{level, early};
        while (wide.size() > 0) {
            replace_cavities(backend, {locator, roots, wide}, edge_at);
            const HasWideCavity is_still_wide{locator, level, wide, least_wide};
            wide = geo::pick(backend, wide, geo::select(backend, wide.size(), is_still_wide));
        }
        backend.for_each(roots.count(), ClearOwners{roots, mesh});
        early = geo::select(backend, count, IsInMesh{locator, level});
        wide = geo::select(backend, count, IsHardToFind{locator, level, 12 * least_size});
    }
    return early;
}

// ---- Levels ------------------------------------------------------------------------------------
//
// Splits without flips leave slivers, and the more points share a root, the more flips it takes to
// undo them. The paper makes a small seed Delaunay first. We do so level after level, each a sample
// of the Morton order, so that the seed follows the density of the points. That leaves about two
// flips for each point. It is the parallel form of a biased randomized insertion order (Amenta,
// Choi and Rote 2003).
//
// This one insertion serves the caller's points, and all that are added to the mesh later.

// The mesh and its vertices, which grow together.
struct Triangulation {
    Vertices vertices{};
    Buffer<Face, TriangleId> faces;
    uint32_t next_point = 0; // the number that the next added vertex gets in the result

    Mesh mesh() { return {faces}; }
    Geometry geometry() const { return vertices.geometry(); }
    Level whole() const { return Level::whole(vertices.count()); }
};

// Finds the seed's vertex edges, and says whether the level may have wide cavities. To look for
// them among a few new vertices costs less than to count the slivers.
template <class Backend>
bool survey_seed(Backend& backend, const FindVertexEdges& find, const Geometry& geometry,
                 bool is_sparse) {
    const uint32_t count = find.level.triangle_count(),
                   enough = uint32_t(2 * std::sqrt(count)) + least_wide;
    if (is_sparse || count < enough) return backend.for_each(count, find), count >= enough;
    Buffer<uint32_t> slivers(backend, 1, 0);
    backend.for_each(count, CountSlivers{find, geometry, enough, slivers.data()});
    return geo::read(backend, slivers.data()) >= enough;
}

// Inserts the vertices from `first` on. None may lie on a constrained edge.
template <class Backend>
void insert_vertices(Backend& backend, Triangulation& all, uint32_t first,
                     StageMonitor<Backend>& monitor) {
    const Mesh mesh = all.mesh();
    const Geometry geometry = all.geometry();
    if (first == geometry.grid.size) return;
    Buffer<HalfEdge, VertexId> edge_at(backend, geometry.grid.size, 0xff);
    Level level{first, geometry.grid.size - first, 0, 0};
    while (level.run_count() > std::clamp(first / 64, first_level, largest_first_level))
        ++level.coarsest, ++level.depth;
    for (; level.depth <= level.coarsest; --level.depth) {
        const bool is_sparse = level.run_count() < first / 16;
        const Buffer<uint32_t> early =
            survey_seed(backend, {mesh, level.seed(), edge_at}, geometry, is_sparse)
                ? bowyer_watson(backend, mesh, geometry, level, edge_at)
                : Buffer<uint32_t>();
        const Buffer<uint32_t> changed = insert_without_flips(
            backend, {mesh, geometry, edge_at, level.seed()}, {level, early}, is_sparse);
        monitor.show("insert", mesh, geometry, level);
        monitor.record("insert");
        flip_to_delaunay(backend, mesh, geometry, level,
                         is_sparse ? std::optional<Span<const uint32_t>>(changed) : std::nullopt);
        monitor.show("flip", mesh, geometry, level);
        monitor.record("flip");
    }
}

// One thread.
struct StartMesh {
    Mesh mesh;

    GEO_HD void operator()(uint32_t /*only*/) const {
        const Link nothing = link_to(no_edge);
        mesh.faces[TriangleId(0)] = {
            {{infinite_vertex(0), infinite_vertex(1), infinite_vertex(2)}, 0},
            {{nothing, nothing, nothing}, 0}};
    }
};

// Makes the Delaunay mesh of the vertices. It has room for a few more.
template <class Backend>
void build_delaunay(Backend& backend, Triangulation& all, StageMonitor<Backend>& monitor) {
    const uint32_t count = 2 * all.vertices.count() + 1;
    all.faces = {};
    all.faces = {backend, count + count / 256};
    all.faces.shrink(count);
    backend.for_each(1, StartMesh{all.mesh()});
    insert_vertices(backend, all, 0, monitor);
}

// One thread per added vertex.
struct PlaceVertices {
    Span<const Point> points;
    Grid frame;
    uint32_t first, first_point;
    Table<VertexId, GridPoint> grid;
    Table<VertexId, Point> world;
    Table<VertexId, uint32_t> point_of;

    GEO_HD void operator()(uint32_t k) const {
        const auto v = VertexId(first + k);
        world[v] = points[k], grid[v] = frame.snap(points[k]), point_of[v] = first_point + k;
    }
};

struct IsOffGrid {
    Span<const Point> points;
    Grid frame;

    GEO_HD bool operator()(uint32_t k) const { return !frame.holds_exactly(points[k]); }
};

// Makes room for `count` vertices in all, and for their triangles.
template <class Backend>
void grow(Backend& backend, Triangulation& all, size_t count) {
    if (count > max_points)
        throw geo::Error(
            geo::join("the mesh needs more than ", max_points, " points, which is the limit"));
    Vertices& vertices = all.vertices;
    vertices.grid.grow(backend, count), vertices.world.grow(backend, count),
        vertices.point_of.grow(backend, count);
    all.faces.grow(backend, 2 * count + 1);
}

// Makes vertices of distinct points that are new, and returns the first. They are not yet inserted.
template <class Backend>
uint32_t append_vertices(Backend& backend, Triangulation& all, Span<const Point> points) {
    Vertices& vertices = all.vertices;
    const uint32_t first = vertices.count();
    grow(backend, all, size_t(first) + points.size);
    backend.for_each(points.size, PlaceVertices{points, vertices.frame, first, all.next_point,
                                                vertices.grid, vertices.world, vertices.point_of});
    all.next_point += points.size;
    vertices.on_grid =
        vertices.on_grid &&
        geo::find_first(backend, points.size, IsOffGrid{points, vertices.frame}) == none;
    return first;
}

// ---- Constraints: find the strips --------------------------------------------------------------
//
//        +-----+-----+-----+          A segment's strip is the list of what it passes. An entry is
//       / \   / \   / \   / \         an edge that it crosses (x), or a vertex that it meets. Such
//      a---x-x---w-----x-x---b        a vertex ends a subsegment, the part that becomes one edge:
//       \   +   / \     +   /         here aw and wb. A crossed half-edge starts on the right.
//
// A strip is found by walking along the segment. As in the paper, a long segment is shared among
// threads, whose walks start at dividing points that are never inserted. The paper inserts
// constraints before the last flips, and locates those points in the history tree. We flip first,
// which voids the tree, and walk from a vertex near in Morton order: in a Delaunay mesh most
// segments of an outline are edges already, and need no strip at all.
//
// Length is a poor guide where a segment crosses a fan of thin triangles: one thread may have most
// of the entries. So walks stop after `long_walk` steps. Each triangle then tests up to four random
// unfinished segments, and a hit starts a new walk.

struct VertexPair {
    VertexId from, to;
};

// The side of `line` on which `other` lies, or 0 if it has ends on both sides or is on it. Of two
// segments that do not cross, one lies wholly on one side of the other's line.
GEO_HD int side_of(const Geometry& geometry, VertexPair line, VertexPair other) {
    return geo::sign(geometry.orient2d(line.from, line.to, other.from) +
                     geometry.orient2d(line.from, line.to, other.to));
}

// Two vertices as a sort key, the same in both directions.
GEO_HD uint64_t key_of(VertexId a, VertexId b) {
    return geo::pack_unordered(uint32_t(a), uint32_t(b));
}
GEO_HD VertexPair pair_with(uint64_t key) {
    return {VertexId(geo::high_half(key)), VertexId(geo::low_half(key))};
}

// If the link is flagged, the segment meets the origin of its half-edge; if not, it crosses that
// half-edge. Either way it came through the half-edge's triangle.
struct alignas(8) StripEntry {
    Link link;
    uint32_t segment; // in the batch

    GEO_HD HalfEdge edge() const { return target(link); }
    GEO_HD bool is_vertex() const { return is_flagged(link); }
};

// One thread per triangle.
struct CountDegrees {
    FindVertexEdges find_vertex_edges; // shares the pass over the triangles
    Table<VertexId, uint32_t> degree;

    GEO_HD void operator()(uint32_t t) const {
        find_vertex_edges(t);
        for (const VertexId v : find_vertex_edges.mesh.faces[TriangleId(t)].corners.at) {
            if (!is_infinite(v)) geo::take_number(degree[v]);
        }
    }
};

// A straight part of a segment, in the segment's direction. At first each segment is one part.
struct Part {
    VertexId from, to;
    uint32_t segment;

    GEO_HD uint64_t key() const { return key_of(from, to); }
    GEO_HD Part reversed() const { return {to, from, segment}; }
};

// The parts that go in together. Part i of a batch is part (first + i) x stride of all, modulo
// their number. To the steps that follow, each is a segment.
struct Batch {
    Span<const Part> parts;
    uint32_t first, size, stride;

    GEO_HD Part operator[](uint32_t i) const {
        return parts[uint32_t(uint64_t(first + i) * stride % parts.size)];
    }
};

// One thread per segment. A strip starts with a turn around a vertex, so it starts at the end of
// lower degree: otherwise the spokes of a wheel would take quadratic time.
struct DirectSegments {
    Batch batch;
    Table<VertexId, const uint32_t> degree;
    Span<VertexPair> ends;
    Table<VertexId, uint32_t> first_at_hub; // linked lists of the segments that start at each hub
    Span<uint32_t> next_at_hub;             // and one more, which is 0 if there is any

    GEO_HD void operator()(uint32_t i) const {
        const Part part = batch[i];
        ends[i] = degree[part.from] <= degree[part.to] ? VertexPair{part.from, part.to}
                                                       : VertexPair{part.to, part.from};
        if (degree[ends[i].from] <= hub_degree) return;
        next_at_hub[i] = geo::atomic_swap(first_at_hub[ends[i].from], i);
        geo::store(next_at_hub[batch.size], 0U);
    }
};

// One thread per triangle. Where both ends of a segment are hubs, no thread turns around either.
// Instead each triangle at the hub asks whether the segment leaves through it.
struct TurnAtHubs {
    Mesh mesh;
    Geometry geometry;
    Span<const VertexPair> ends;
    Table<VertexId, const uint32_t> first_at_hub;
    Span<const uint32_t> next_at_hub;
    Span<HalfEdge> first_edges; // by segment: in the triangle through which it leaves its hub

    GEO_HD void operator()(uint32_t t) const {
        for (uint32_t k = 0; k < 3 && next_at_hub[ends.size] == 0; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            if (is_infinite(mesh.origin(h))) continue;
            for (uint32_t s = first_at_hub[mesh.origin(h)]; s != none; s = next_at_hub[s]) {
                if (geometry.orient2d(ends[s].from, ends[s].to, mesh.origin(next(h))) <= 0 &&
                    geometry.orient2d(ends[s].from, ends[s].to, mesh.origin(prev(h))) > 0)
                    first_edges[s] = h;
            }
        }
    }
};

struct Directions {
    Buffer<VertexPair> ends;
    Buffer<HalfEdge> first_edges; // none, unless the segment starts at a hub
    Buffer<HalfEdge, VertexId> edge_at;
};

// One thread per segment. Lengths are in cells, along the axes.
struct MeasureSegments {
    Geometry geometry;
    Span<const VertexPair> ends;
    Span<uint32_t> lengths;

    GEO_HD void operator()(uint32_t i) const {
        const GridPoint p = geometry.grid[ends[i].from], q = geometry.grid[ends[i].to];
        lengths[i] = uint32_t(geo::magnitude(p.x - q.x)) + geo::magnitude(p.y - q.y);
    }
};

// One thread per segment. It replaces the length by the number of threads for it.
struct ShareThreads {
    uint64_t length_per_thread;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const {
        counts[i] = 1 + uint32_t(counts[i] / length_per_thread);
    }
};

// One thread per dividing point. Its walk starts at the first strip entry at or after that point.
// If locating the point takes too long it starts no walk, and the walk before it goes on instead.
struct StartWalks {
    Mesh mesh;
    NearbyEdges nearby;
    Span<const VertexPair> ends;
    Span<const HalfEdge> first_edges;
    Span<const uint32_t> first_thread; // [batch size + 1]
    Span<StripEntry> walk_starts;

    GEO_HD Location locate(VertexId a, VertexId b, double a_weight, double b_weight) const {
        const Geometry& g = nearby.geometry;
        const double t = b_weight / (a_weight + b_weight);
        const GridPoint rounded{g.grid[a].x + int32_t(t * (g.grid[b].x - g.grid[a].x)),
                                g.grid[a].y + int32_t(t * (g.grid[b].y - g.grid[a].y))};
        const auto side = [&](Site u, Site v) {
            const int a_side = g.orient2d(u, v, g.site(a)), b_side = g.orient2d(u, v, g.site(b));
            if (a_side * b_side >= 0) return geo::sign(a_side + b_side);
            return dividing_point_side(g.world[u.v], g.world[v.v], g.world[a], a_weight, g.world[b],
                                       b_weight);
        };
        return walk(mesh, g, nearby.near(rounded), short_walk, side,
                    [](TriangleId) { return true; });
    }
    // Where the line ab leaves triangle t, which it is known to touch.
    GEO_HD Link exit_from(TriangleId t, VertexId a, VertexId b) const {
        int side[3];
        for (uint32_t k = 0; k < 3; ++k) {
            side[k] = nearby.geometry.orient2d(a, b, mesh.origin(edge_of(t, k)));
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
        Link start = link_to(first != HalfEdge(none) ? first : nearby.edge_at[a], true);
        if (i > first_thread[segment]) {
            const Location location =
                locate(a, b, first_thread[segment + 1] - i, i - first_thread[segment]);
            start = location == no_edge ? link_to(no_edge) : exit_from(triangle_of(location), a, b);
        }
        walk_starts[i] = {start, segment};
    }
};

// One thread per walk. It emits the entries after its start, up to and with the next walk's start.
struct WalkStrips {
    Mesh mesh;
    Geometry geometry;
    Span<const VertexPair> ends;
    Span<const StripEntry> walk_starts;
    uint32_t step_limit;

    GEO_HD Link leave_vertex(HalfEdge h, VertexPair line) const {
        int right = geometry.orient2d(line.from, line.to, mesh.origin(next(h)));
        for (;; h = mesh.twin(prev(h))) { // one triangle around the vertex holds the direction
            const int left = geometry.orient2d(line.from, line.to, mesh.origin(prev(h)));
            if (right <= 0 && left > 0) return link_to(next(h), right == 0);
            right = left;
        }
    }
    GEO_HD Link cross_edge(HalfEdge h, VertexPair line) const {
        const HalfEdge g = mesh.twin(h);
        const int side = geometry.orient2d(line.from, line.to, mesh.origin(prev(g)));
        return link_to(side > 0 ? next(g) : prev(g), side == 0);
    }
    GEO_HD void operator()(uint32_t i, geo::Emitter<StripEntry>& emit) const {
        StripEntry at = walk_starts[i];
        if (at.edge() == no_edge) return;
        const VertexPair line = ends[at.segment];
        VertexId last_vertex = line.to;
        Link last_edge = link_to(no_edge);
        for (uint32_t j = i + 1; j < walk_starts.size && walk_starts[j].segment == at.segment;
             ++j) {
            if (walk_starts[j].edge() == no_edge) continue;
            last_edge = walk_starts[j].link;
            if (walk_starts[j].is_vertex()) last_vertex = mesh.origin(walk_starts[j].edge());
            break;
        }
        const auto has_arrived = [&] {
            return at.is_vertex() ? mesh.origin(at.edge()) == last_vertex : at.link == last_edge;
        };
        for (uint32_t step = 0; step < step_limit && !has_arrived(); ++step) {
            at.link = at.is_vertex() ? leave_vertex(at.edge(), line) : cross_edge(at.edge(), line);
            emit(at);
        }
    }
};

struct IsLongWalk {
    Span<const uint32_t> offsets;

    GEO_HD bool operator()(uint32_t i) const { return offsets[i + 1] - offsets[i] == long_walk; }
};

// The candidates are the walk starts so far, and then the triangles. A triangle draws a few of the
// long walks at random, and gives a start if the segment of one crosses it. So the work is linear,
// and the fewer the long walks, the more parts each is cut into.
struct SampleWalkStarts {
    static constexpr uint32_t draws = 4, least_range = 128; // so 1 entry in 32 at most is a hit
    Mesh mesh;
    Geometry geometry;
    Span<const VertexPair> ends;
    Span<const StripEntry> walk_starts;
    Span<const uint32_t> long_walks;

    GEO_HD StripEntry start_of(uint32_t candidate) const {
        if (candidate < walk_starts.size) return walk_starts[candidate];
        for (uint32_t draw = 0; draw < draws; ++draw) {
            const uint32_t drawn = geo::scramble(candidate * draws + draw) %
                                   geo::greater(long_walks.size, least_range);
            if (drawn >= long_walks.size) continue;
            const uint32_t segment = walk_starts[long_walks[drawn]].segment;
            const VertexPair line = ends[segment];
            for (uint32_t k = 0; k < 3; ++k) {
                const HalfEdge h = edge_of(TriangleId(candidate - walk_starts.size), k);
                const VertexPair edge{mesh.origin(h), mesh.origin(next(h))};
                if (geometry.orient2d(line.from, line.to, edge.from) < 0 &&
                    geometry.orient2d(line.from, line.to, edge.to) > 0 &&
                    side_of(geometry, edge, line) == 0)
                    return {link_to(h), segment};
            }
        }
        return {link_to(no_edge), none};
    }
    GEO_HD void operator()(uint32_t candidate, geo::Emitter<StripEntry>& emit) const {
        if (const StripEntry start = start_of(candidate); start.edge() != no_edge) emit(start);
    }
};

// The order of strip entries. A segment passes from the left of a crossed half-edge to its right.
struct IsPassedEarlier {
    Mesh mesh;
    Geometry geometry;
    Span<const VertexPair> ends;

    GEO_HD VertexPair ends_of(StripEntry at) const {
        return {mesh.origin(at.edge()), mesh.origin(at.is_vertex() ? at.edge() : next(at.edge()))};
    }
    GEO_OUT_OF_LINE bool operator()(StripEntry s, StripEntry t) const {
        if (s.segment != t.segment) return s.segment < t.segment;
        const VertexPair p = ends_of(s), q = ends_of(t), line = ends[s.segment];
        if (const int side = side_of(geometry, q, p)) return side > 0;
        if (const int side = side_of(geometry, p, q)) return side < 0;
        const auto precedes = [&](VertexId u, VertexId v) {
            return geometry.precedes(geometry.site(u), geometry.site(v));
        };
        return p.from != q.from && precedes(p.from, q.from) == precedes(line.from, line.to);
    }
};

// One thread per strip entry.
struct FlagVertexEntries {
    Span<const StripEntry> entries;
    Span<uint32_t> flags;

    GEO_HD void operator()(uint32_t i) const { flags[i] = uint32_t(entries[i].is_vertex()); }
};

// One thread per strip entry. One at a vertex names the end of its subsegment and the start of the
// next. A subsegment runs as its strip does, and its part as the caller's segment.
struct MakeSubsegments {
    Mesh mesh;
    Batch batch;
    Span<const VertexPair> ends;
    Span<const StripEntry> entries;
    Span<const uint32_t> subsegment_of;
    Span<VertexPair> subsegments;
    Span<Part> parts;

    GEO_HD void operator()(uint32_t i) const {
        const StripEntry at = entries[i];
        const bool starts_subsegment = i == 0 || entries[i - 1].is_vertex();
        if (!starts_subsegment && !at.is_vertex()) return;
        const uint32_t j = subsegment_of[i];
        const bool is_forward = ends[at.segment].from == batch[at.segment].from;
        if (starts_subsegment) {
            const bool starts_segment = i == 0 || entries[i - 1].segment != at.segment;
            (is_forward ? parts[j].from : parts[j].to) = subsegments[j].from =
                starts_segment ? ends[at.segment].from : mesh.origin(entries[i - 1].edge());
            parts[j].segment = batch[at.segment].segment;
        }
        if (at.is_vertex())
            (is_forward ? parts[j].to : parts[j].from) = subsegments[j].to = mesh.origin(at.edge());
    }
};

struct StripView {
    Span<const StripEntry> entries;
    Span<const uint32_t> subsegment_of; // by entry
    Span<const VertexPair> subsegments;

    GEO_HD VertexPair subsegment_at(uint32_t i) const { return subsegments[subsegment_of[i]]; }
    // Whether entry i has a crossed edge of its own subsegment before it.
    GEO_HD bool follows_edge(uint32_t i) const { return i > 0 && !entries[i - 1].is_vertex(); }
    // Whether entry i is a whole subsegment, which is then an edge already.
    GEO_HD bool is_edge(uint32_t i) const { return entries[i].is_vertex() && !follows_edge(i); }
    // The crossed half-edge of entry i that starts on the segment's left (side 0) or right (1).
    GEO_HD HalfEdge spoke(Mesh mesh, uint32_t i, uint32_t side) const {
        return side == 0 ? mesh.twin(entries[i].edge()) : entries[i].edge();
    }
};

struct Strips {
    Buffer<StripEntry> entries;     // segment after segment, each from its start to its end
    Buffer<uint32_t> subsegment_of; // [entry count + 1]
    Buffer<VertexPair> subsegments;
    Buffer<Part> parts; // by subsegment

    StripView view() const { return {entries, subsegment_of, subsegments}; }
};

template <class Backend>
Directions direct_segments(Backend& backend, Mesh mesh, const Geometry& geometry,
                           const Batch& batch) {
    Buffer<uint32_t, VertexId> degree(backend, geometry.grid.size, 0),
        first_at_hub(backend, geometry.grid.size, 0xff);
    Buffer<uint32_t> next_at_hub(backend, batch.size + 1, 0xff);
    Directions found{
        {backend, batch.size}, {backend, batch.size, 0xff}, {backend, geometry.grid.size, 0xff}};
    backend.for_each(mesh.faces.size,
                     CountDegrees{{mesh, Level::whole(degree.size()), found.edge_at}, degree});
    backend.for_each(batch.size,
                     DirectSegments{batch, degree, found.ends, first_at_hub, next_at_hub});
    backend.for_each(mesh.faces.size, TurnAtHubs{mesh, geometry, found.ends, first_at_hub,
                                                 next_at_hub, found.first_edges});
    return found;
}

template <class Backend>
Buffer<StripEntry> divide_by_length(Backend& backend, Mesh mesh, const Geometry& geometry,
                                    const Directions& directions) {
    const auto& [ends, first_edges, edge_at] = directions;
    Buffer<uint32_t> first_thread(backend, ends.size() + 1, 0); // at first lengths, then counts
    backend.for_each(ends.size(), MeasureSegments{geometry, ends, first_thread});
    const auto spacing = uint64_t((1 << grid_bits) / std::sqrt(double(geometry.grid.size)));
    const uint64_t length_per_thread =
        std::max(geo::sum(backend, first_thread) / strip_threads, spacings_per_thread * spacing);
    backend.for_each(ends.size(), ShareThreads{length_per_thread, first_thread});
    Buffer<StripEntry> walk_starts(backend, geo::counts_to_offsets(backend, first_thread));
    backend.for_each(
        walk_starts.size(),
        StartWalks{mesh, {geometry, edge_at}, ends, first_edges, first_thread, walk_starts});
    return walk_starts;
}

// Returns nothing if there are more than `limit` entries.
template <class Backend>
std::optional<Strips> find_strips(Backend& backend, Mesh mesh, const Geometry& geometry,
                                  const Batch& batch, uint64_t limit) {
    const Directions directions = direct_segments(backend, mesh, geometry, batch);
    const Buffer<VertexPair>& ends = directions.ends;
    Buffer<StripEntry> walk_starts = divide_by_length(backend, mesh, geometry, directions);
    const auto walk_all = [&](uint32_t step_limit) {
        return geo::count_scan_fill<StripEntry>(
            backend, walk_starts.size(), WalkStrips{mesh, geometry, ends, walk_starts, step_limit},
            limit);
    };
    auto walked = walk_all(long_walk);
    if (!walked) return std::nullopt;
    const Buffer<uint32_t> long_walks =
        geo::select(backend, walk_starts.size(), IsLongWalk{walked->offsets});
    if (long_walks.size() > 0) {
        walked.reset();
        walk_starts = geo::collect<StripEntry>(
            backend, walk_starts.size() + mesh.faces.size,
            SampleWalkStarts{mesh, geometry, ends, walk_starts, long_walks});
        backend.sort(walk_starts, IsPassedEarlier{mesh, geometry, ends});
        walked = walk_all(UINT32_MAX);
        if (!walked) return std::nullopt;
    }
    const uint32_t count = walked->items.size();
    Strips strips{std::move(walked->items), {backend, size_t(count) + 1, 0}, {}, {}};
    backend.for_each(count, FlagVertexEntries{strips.entries, strips.subsegment_of});
    strips.subsegments = {backend, geo::counts_to_offsets(backend, strips.subsegment_of)};
    strips.parts = {backend, strips.subsegments.size()};
    backend.for_each(count, MakeSubsegments{mesh, batch, ends, strips.entries, strips.subsegment_of,
                                            strips.subsegments, strips.parts});
    return strips;
}

// ---- Constraints: prune by visibility ----------------------------------------------------------
//
//          u          Several subsegments may cross one edge uv. Only the nearest, p, sees u along
//    p ----+----      it, and only the farthest, q, sees v. So each crossed half-edge, or spoke,
//      ----+----      keeps the subsegment nearest to its origin, and a subsegment's side polygon
//    q ----+----      has just the vertices that it sees. The polygons then do not overlap, and
//          v          are all filled at once. Of two equal subsegments the first sees everything.
//
// From here on no two subsegments cross: those that do are held back. See "Crossing segments".

// One thread per strip entry. "Nearer" orders the subsegments on an edge, so the compare-and-swap
// loop ends at their minimum, whatever the order of the threads.
struct ClaimSpokes {
    Mesh mesh;
    Geometry geometry;
    StripView strips;
    Table<HalfEdge, uint32_t> nearest; // [4 (2n + 1)] none if the edge is not crossed

    GEO_HD bool is_nearer(uint32_t mine, uint32_t other, VertexId u) const {
        const VertexPair p = strips.subsegments[mine], q = strips.subsegments[other];
        if (const int side = side_of(geometry, q, p))
            return side == geometry.orient2d(q.from, q.to, u);
        if (const int side = side_of(geometry, p, q))
            return side != geometry.orient2d(p.from, p.to, u);
        return mine < other;
    }
    GEO_HD void operator()(uint32_t i) const {
        if (strips.entries[i].is_vertex()) return;
        for (uint32_t side = 0; side < 2; ++side) {
            const HalfEdge h = strips.spoke(mesh, i, side);
            uint32_t holder = geo::load(nearest[h]);
            while (holder == none || is_nearer(strips.subsegment_of[i], holder, mesh.origin(h))) {
                const uint32_t found = geo::atomic_cas(nearest[h], holder, strips.subsegment_of[i]);
                if (found == holder) break;
                holder = found;
            }
        }
    }
};

struct IsCrossed {
    Table<HalfEdge, const uint32_t> nearest;

    GEO_HD bool operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        return (nearest[edge_of(t, 0)] & nearest[edge_of(t, 1)] & nearest[edge_of(t, 2)]) != none;
    }
};

// The candidates are the left sides of all strip entries, and then their right sides. Kept are the
// vertices that a subsegment sees, once for each run of spokes, and the entry that ends it.
struct IsOnSidePolygon {
    Mesh mesh;
    StripView strips;
    Table<HalfEdge, const uint32_t> nearest;

    GEO_HD bool sees(uint32_t i, uint32_t side) const {
        return nearest[strips.spoke(mesh, i, side)] == strips.subsegment_of[i];
    }
    GEO_HD bool operator()(uint32_t candidate) const {
        const uint32_t i = candidate % strips.entries.size, side = candidate / strips.entries.size;
        if (strips.entries[i].is_vertex()) return strips.follows_edge(i);
        if (!sees(i, side)) return false;
        return !strips.follows_edge(i) || !sees(i - 1, side) ||
               mesh.origin(strips.spoke(mesh, i - 1, side)) !=
                   mesh.origin(strips.spoke(mesh, i, side));
    }
};

// ---- Constraints: retriangulate the sides ------------------------------------------------------
//
//           v2              Let d_i be the distance of v_i from the subsegment, p the last position
//     v1   /  \             before i with d_p < d_i, and q the first after it with d_q <= d_i. The
//     /  \/    v3           triangles (v_p, v_q, v_i) tile the side polygon. This is the problem of
//    /          \           "all nearest smaller values", and each vertex makes its own triangle.
//  from -------- to         A polygon may pass a vertex twice, so all goes by position.
//
// That is the paper's rule. Flips then make the triangles Delaunay, and the next two sections take
// from it the polygons for which they would be slow.
//
// The crossed triangles give their numbers to the new ones. New triangles find their neighbours in
// a hash table of edges, which also holds the subsegments and the rim of the crossed region.

// The side polygons stand end to end in one array, each closed by a position with no vertex.
struct SideVertex {
    VertexId vertex;
    VertexPair base; // the subsegment, directed so that the polygon is on its left
    bool reversed;   // the positions run from base.to to base.from
};

// One thread per position.
struct MakeSidePolygons {
    Mesh mesh;
    StripView strips;
    Span<const uint32_t> kept; // candidates
    Span<SideVertex> sides;

    GEO_HD void operator()(uint32_t j) const {
        const uint32_t i = kept[j] % strips.entries.size, side = kept[j] / strips.entries.size;
        const VertexPair base = strips.subsegment_at(i);
        sides[j] = {
            strips.entries[i].is_vertex() ? no_vertex : mesh.origin(strips.spoke(mesh, i, side)),
            side == 0 ? base : VertexPair{base.to, base.from}, side == 1};
    }
};

// A tournament tree over the positions, in heap order: each node has the lowest position below it.
// The end of a polygon is lower than anything, so no two polygons are ever compared.
struct LowestTree {
    Geometry geometry;
    Span<const SideVertex> sides;
    Span<const uint32_t> lowest; // [a power of two] node 1 is the root; the leaves are not stored

    GEO_HD uint32_t position_at(uint32_t node) const {
        return node < lowest.size ? lowest[node] : node - lowest.size;
    }
    GEO_HD bool is_end(uint32_t j) const { return j >= sides.size || sides[j].vertex == no_vertex; }
    // The sign of d_j - d_i, where i is no end.
    GEO_HD int compare(uint32_t j, uint32_t i) const {
        if (is_end(j)) return -1;
        if (sides[j].vertex == sides[i].vertex) return 0;
        const VertexPair base = sides[i].base;
        return geometry.cross(geometry.site(base.from), geometry.site(base.to),
                              geometry.site(sides[i].vertex), geometry.site(sides[j].vertex));
    }
    // The vertex at p (direction 0) or at q (direction 1): up the tree to the first sibling on that
    // side which holds a low enough position, and down it along the near side.
    GEO_HD VertexId nearest_lower(uint32_t i, uint32_t direction) const {
        const auto is_low = [&](uint32_t node) {
            return compare(position_at(node), i) < int(direction);
        };
        uint32_t node = lowest.size + i;
        while (node > 1 && (node % 2 == direction || !is_low(node ^ 1))) node /= 2;
        if (node > 1) {
            for (node ^= 1; node < lowest.size;) {
                node = 2 * node + 1 - direction;
                if (!is_low(node)) node ^= 1;
            }
            if (!is_end(position_at(node))) return sides[position_at(node)].vertex;
        }
        return sides[i].reversed == (direction == 0) ? sides[i].base.to : sides[i].base.from;
    }
};

// One thread per node of one row of the tree.
struct BuildLowestRow {
    LowestTree tree;
    uint32_t first_node;
    Span<uint32_t> lowest;

    GEO_HD void operator()(uint32_t k) const {
        const uint32_t node = first_node + k;
        const uint32_t left = tree.position_at(2 * node), right = tree.position_at(2 * node + 1);
        lowest[node] = tree.is_end(left) || tree.compare(right, left) >= 0 ? left : right;
    }
};

// An edge of the new triangles, and the half-edges on its two sides. All bits start set.
struct EdgeRecord {
    uint64_t ends;    // the lower vertex, then the higher
    uint32_t side[2]; // [0] runs from the lower to the higher
    uint32_t held_by; // 0 if constrained; else the first round of ears that has it, or none
};

// Where the steps put their new triangles. Any number of threads may call it at once.
struct Retriangulation {
    Geometry geometry;
    Span<const uint32_t> crossed; // the triangles whose numbers are reused
    uint32_t* made;               // how many have been, from the first on
    Mesh mesh;
    Span<EdgeRecord> edge_table; // open addressing with linear probing; it can never fill up

    // Finds it, or else adds it.
    GEO_HD EdgeRecord& edge(VertexId u, VertexId v) const {
        const uint64_t ends = key_of(u, v);
        const uint32_t hash =
            geo::scramble(geo::scramble(geo::high_half(ends)) + geo::low_half(ends));
        for (uint32_t k = hash % edge_table.size;; k = k + 1 == edge_table.size ? 0 : k + 1) {
            const uint64_t found = geo::atomic_cas(edge_table[k].ends, UINT64_MAX, ends);
            if (found == UINT64_MAX || found == ends) return edge_table[k];
        }
    }
    GEO_HD void constrain(VertexId u, VertexId v) const { geo::store(edge(u, v).held_by, 0U); }
    GEO_HD void attach(HalfEdge h, VertexId from, VertexId to) const {
        uint32_t& side = edge(from, to).side[from < to ? 0 : 1];
        GEO_ASSERT(side == none);
        side = uint32_t(h);
    }
    // Threads with a `rank` take numbers from the last on, and so do not queue at the counter.
    GEO_HD void make_triangle(VertexId a, VertexId b, VertexId c, uint32_t rank = none) const {
        const uint32_t k = rank == none ? geo::take_number(*made) : crossed.size - 1 - rank;
        GEO_ASSERT(geometry.orient2d(a, b, c) > 0);
        const auto t = TriangleId(crossed[k]);
        mesh.faces[t].corners = {{a, b, c}, 0};
        attach(edge_of(t, 0), a, b);
        attach(edge_of(t, 1), b, c);
        attach(edge_of(t, 2), c, a);
    }
    // The triangle of v, an earlier vertex p of its polygon, and a later one q.
    GEO_HD void fill(SideVertex v, VertexId p, VertexId q, uint32_t rank = none) const {
        make_triangle(v.reversed ? q : p, v.reversed ? p : q, v.vertex, rank);
    }
};

// One thread per crossed triangle. It enters the edges that stay: the rim, and earlier constraints.
struct EnterRim {
    Mesh mesh;
    IsCrossed is_crossed;
    Retriangulation out;

    GEO_HD void operator()(uint32_t i) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(out.crossed[i]), k), g = mesh.twin(h);
            const VertexId from = mesh.origin(h), to = mesh.origin(next(h));
            if (mesh.is_constrained(h)) out.constrain(from, to);
            if (!is_crossed(uint32_t(triangle_of(g)))) out.attach(g, to, from);
        }
    }
};

// One thread per position. It says whether that has a vertex, and else enters its polygon's base.
struct EnterBases {
    Span<const SideVertex> sides;
    Retriangulation out;

    GEO_HD bool operator()(uint32_t i) const {
        const SideVertex v = sides[i];
        if (v.vertex == no_vertex) out.constrain(v.base.from, v.base.to);
        return v.vertex != no_vertex;
    }
};

// One thread per position that has a vertex.
struct FillSides {
    LowestTree tree;
    Span<const uint32_t> positions;
    Retriangulation out;

    GEO_HD void operator()(uint32_t k) const {
        const uint32_t i = positions[k];
        out.fill(tree.sides[i], tree.nearest_lower(i, 0), tree.nearest_lower(i, 1), k);
    }
};

// ---- Constraints: thin the arcs ----------------------------------------------------------------
//
//       . o .          Across a convex arc of k vertices the rule makes a zigzag, which can take
//     o ----- o        k^2 flips to undo. So arcs are first thinned by ear clipping, every other
//    . /     \ .       vertex in each round, and the ears nest like a balanced tree. Flipped all at
//    o ------- o       once, they would form fans that take each other over, one flip after
//    another.
//
// So the ears' edges are constrained for the time being, and then released and flipped round by
// round, the coarsest first.

// Whether the kth run of positions is an arc: all its corners are convex.
struct IsArc {
    Geometry geometry;
    Span<const SideVertex> sides;

    GEO_HD bool operator()(uint32_t k) const {
        for (uint32_t j = k * arc_length; j < (k + 1) * arc_length; ++j) {
            if (j == 0 || sides[j].vertex == no_vertex) return false;
            const VertexId p = sides[j - 1].vertex, q = sides[j + 1].vertex;
            if (p == no_vertex || q == no_vertex) return false;
            if (geometry.orient2d(p, q, sides[j].vertex) != (sides[j].reversed ? -1 : 1))
                return false;
        }
        return true;
    }
};

// One thread per position. An odd one in an arc makes its triangle, and the others close up. Every
// vertex sees the base, so a convex corner is an ear, and the rest still see the base without it.
struct ClipArcs {
    Span<const SideVertex> sides;
    Span<const uint32_t> arcs; // runs, in order
    uint32_t round;            // from 1
    Span<SideVertex> kept;
    Retriangulation out;

    GEO_HD void operator()(uint32_t j) const {
        const uint32_t run = j / arc_length;
        const uint32_t arcs_before =
            geo::partition_point(arcs.size, [&](uint32_t k) { return arcs[k] < run; });
        const bool is_in_arc = arcs_before < arcs.size && arcs[arcs_before] == run;
        if (is_in_arc && j % 2 == 1) {
            const VertexId ear[3] = {sides[j - 1].vertex, sides[j].vertex, sides[j + 1].vertex};
            out.fill(sides[j], ear[0], ear[2]);
            for (int k = 0; k < 3; ++k)
                geo::atomic_min(out.edge(ear[k], ear[(k + 1) % 3]).held_by, round);
        } else {
            const uint32_t ears_before =
                (arcs_before * arc_length + (is_in_arc ? j % arc_length : 0)) / 2;
            kept[j - ears_before] = sides[j];
        }
    }
};

// The triangles that each round made. They are runs of `Retriangulation::crossed`.
using Ears = std::vector<Span<const uint32_t>>;

template <class Backend>
Ears thin_arcs(Backend& backend, const Retriangulation& out, Buffer<SideVertex>& sides) {
    Ears ears;
    for (uint32_t made = 0;;) {
        const Buffer<uint32_t> arcs =
            geo::select(backend, sides.size() / arc_length, IsArc{out.geometry, sides});
        const uint32_t count = arcs.size() * arc_length / 2;
        if (count == 0) return ears;
        ears.push_back({out.crossed.data + std::exchange(made, made + count), count});
        Buffer<SideVertex> kept(backend, sides.size() - count);
        backend.for_each(sides.size(), ClipArcs{sides, arcs, uint32_t(ears.size()), kept, out});
        sides = std::move(kept);
    }
}

// One thread per ear of one round. All its edges were constrained, so no flip has touched it.
struct ReleaseEars {
    Span<const uint32_t> ears;
    uint32_t round;
    Retriangulation out;

    GEO_HD void operator()(uint32_t i) const {
        const Mesh mesh = out.mesh;
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(ears[i]), k);
            if (out.edge(mesh.origin(h), mesh.origin(next(h))).held_by == round)
                mesh.join(h, target(geo::load(mesh.link(h))), false);
        }
    }
};

// ---- Constraints: large polygons ---------------------------------------------------------------
//
// Straight rows have no ears, and between two of them the rule's triangles can be k^2 flips from
// the right ones too. So a polygon that is still very large becomes an input of its own. Its base
// is then on the hull, and its other edges are mostly Delaunay, so there is little to constrain.

struct EndsPolygon {
    Span<const SideVertex> sides;

    GEO_HD bool operator()(uint32_t j) const { return sides[j].vertex == no_vertex; }
};

// The first position of polygon k.
GEO_HD uint32_t polygon_start(Span<const uint32_t> ends, uint32_t k) {
    return k == 0 ? 0 : ends[k - 1] + 1;
}

struct IsLarge {
    Span<const uint32_t> ends;
    uint32_t least_size;

    GEO_HD bool operator()(uint32_t k) const {
        return ends[k] - polygon_start(ends, k) >= least_size;
    }
};

// One thread per vertex of a polygon; the last two are the ends of its base. It marks each position
// as an end, so that the rule passes over it.
struct TakeOutline {
    Geometry geometry;
    Span<SideVertex> polygon;
    Span<VertexId> vertices;
    Span<Point> points;
    Span<Segment> segments;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t end = polygon.size - 1;
        if (i < end) {
            vertices[i] = polygon[i].vertex;
            polygon[i].vertex = no_vertex;
        } else {
            vertices[i] =
                (i == end) == polygon[end].reversed ? polygon[end].base.from : polygon[end].base.to;
        }
        points[i] = geometry.world[vertices[i]];
        segments[i] = {i, (i + 1) % vertices.size};
    }
};

// One thread per triangle of an outline.
struct AdoptTriangles {
    Span<const VertexId> vertices;
    const Triangle* triangles;
    Retriangulation out;

    GEO_HD void operator()(uint32_t t) const {
        out.make_triangle(vertices[triangles[t].a], vertices[triangles[t].b],
                          vertices[triangles[t].c]);
    }
};

// The whole pipeline, on one ring.
template <class Backend>
geo::Output<Triangle> triangulate_ring(Backend& backend, const Input& ring);

template <class Backend>
void fill_large_polygons(Backend& backend, const Retriangulation& out, Buffer<SideVertex>& sides) {
    const auto least_size = uint32_t(large_polygon * std::sqrt(out.geometry.grid.size));
    if (sides.size() <= least_size) return;
    const Buffer<uint32_t> ends = geo::select(backend, sides.size(), EndsPolygon{sides});
    const Buffer<uint32_t> large = geo::select(backend, ends.size(), IsLarge{ends, least_size});
    if (large.size() == 0) return;
    const std::vector<uint32_t> host_ends = geo::download(backend, ends.data(), ends.size());
    for (const uint32_t k : geo::download(backend, large.data(), large.size())) {
        const uint32_t first = polygon_start({host_ends.data(), ends.size()}, k);
        const Span<SideVertex> polygon{sides.data() + first, host_ends[k] + 1 - first};
        const uint32_t count = polygon.size + 1;
        Buffer<VertexId> vertices(backend, count);
        Buffer<Point> points(backend, count);
        Buffer<Segment> segments(backend, count);
        backend.for_each(count, TakeOutline{out.geometry, polygon, vertices, points, segments});
        const auto triangles =
            triangulate_ring(backend, {points.data(), count, segments.data(), count});
        backend.for_each(uint32_t(triangles.size()),
                         AdoptTriangles{vertices, triangles.data(), out});
    }
}

// ---- Constraints: patch holes and stitch -------------------------------------------------------
//
// Where three or more subsegments face each other, pruning leaves a hole between their side
// polygons. It is convex, because spokes and subsegments cut the crossed region into convex cells,
// and it is spanned by the vertices of one cell. Its edges, the gaps, are those that lack a side in
// the edge table.

// For side k % 2 of record k / 2.
struct IsGap {
    Span<const EdgeRecord> edge_table;

    GEO_HD bool operator()(uint32_t k) const {
        return edge_table[k / 2].ends != UINT64_MAX && edge_table[k / 2].side[k % 2] == none;
    }
};

// One thread per gap. It is directed so that its hole is on its left.
struct KeyGaps {
    Span<const EdgeRecord> edge_table;
    Span<const uint32_t> sides;
    Span<uint64_t> gaps;

    GEO_HD void operator()(uint32_t i) const {
        const uint64_t ends = edge_table[sides[i] / 2].ends;
        gaps[i] = sides[i] % 2 == 0 ? ends : geo::pack(geo::low_half(ends), geo::high_half(ends));
    }
};

// One thread per gap. Several holes may meet at its end; the sharpest left turn stays in its own.
struct ChainGaps {
    Geometry geometry;
    Span<const uint64_t> gaps; // sorted
    Span<uint32_t> next_gap;

    GEO_HD void operator()(uint32_t i) const {
        const auto [from, to] = pair_with(gaps[i]);
        uint32_t best = none;
        for (uint32_t j = geo::lower_bound(gaps, geo::pack(uint32_t(to), 0));
             j < gaps.size && pair_with(gaps[j]).from == to; ++j) {
            const VertexId end = pair_with(gaps[j]).to;
            if (geometry.orient2d(from, to, end) <= 0) continue;
            if (best == none || geometry.orient2d(to, pair_with(gaps[best]).to, end) > 0) best = j;
        }
        next_gap[i] = best;
    }
};

// One thread per gap; the gaps form loops. The one of least hash in each fills it with a fan.
struct PatchHoles {
    Span<const uint64_t> gaps;
    Span<const uint32_t> next_gap;
    Retriangulation out;

    GEO_HD void operator()(uint32_t i) const {
        for (uint32_t j = next_gap[i]; j != i; j = next_gap[j]) {
            if (geo::scramble(j) < geo::scramble(i)) return;
        }
        for (uint32_t j = next_gap[i]; next_gap[j] != i; j = next_gap[j])
            out.make_triangle(pair_with(gaps[i]).from, pair_with(gaps[j]).from,
                              pair_with(gaps[j]).to);
    }
};

// One thread per record of the edge table.
struct Stitch {
    Span<const EdgeRecord> edge_table;
    Mesh mesh;

    GEO_HD void operator()(uint32_t k) const {
        const EdgeRecord& edge = edge_table[k];
        if (edge.ends == UINT64_MAX) return;
        GEO_ASSERT(edge.side[0] != none && edge.side[1] != none);
        mesh.join(HalfEdge(edge.side[0]), HalfEdge(edge.side[1]), edge.held_by != none);
    }
};

// `unranked` triangles are to have been made in the end.
template <class Backend>
void patch_and_stitch(Backend& backend, const Retriangulation& out, uint32_t unranked) {
    if (geo::read(backend, out.made) < unranked) {
        Buffer<uint32_t> sides =
            geo::select(backend, 2 * out.edge_table.size, IsGap{out.edge_table});
        Buffer<uint64_t> gaps(backend, sides.size());
        backend.for_each(sides.size(), KeyGaps{out.edge_table, sides, gaps});
        backend.sort_by_key(gaps, sides, 64);
        Buffer<uint32_t> next_gap(backend, gaps.size());
        backend.for_each(gaps.size(), ChainGaps{out.geometry, gaps, next_gap});
        backend.for_each(gaps.size(), PatchHoles{gaps, next_gap, out});
    }
    GEO_ASSERT(geo::read(backend, out.made) == unranked);
    backend.for_each(out.edge_table.size, Stitch{out.edge_table, out.mesh});
}

// ---- Constraints: one pass ---------------------------------------------------------------------
//
// Before: a Delaunay mesh, with the constraints of earlier passes.
// After:  every subsegment is a constrained edge, and every other edge is locally Delaunay again.

// One thread per strip entry. A subsegment that crosses nothing is an edge already.
struct ConstrainEdges {
    Mesh mesh;
    StripView strips;

    GEO_HD void operator()(uint32_t i) const {
        if (!strips.is_edge(i)) return;
        const HalfEdge along = prev(strips.entries[i].edge());
        mesh.join(along, target(geo::load(mesh.link(along))), true);
    }
};

template <class Backend>
Ears retriangulate_sides(Backend& backend, StripView strips,
                         Table<HalfEdge, const uint32_t> nearest, const Retriangulation& out) {
    const Buffer<uint32_t> kept =
        geo::select(backend, 2 * strips.entries.size, IsOnSidePolygon{out.mesh, strips, nearest});
    Buffer<SideVertex> sides(backend, kept.size());
    backend.for_each(kept.size(), MakeSidePolygons{out.mesh, strips, kept, sides});
    backend.for_each(out.crossed.size, EnterRim{out.mesh, {nearest}, out});
    Ears ears = thin_arcs(backend, out, sides);
    fill_large_polygons(backend, out, sides);
    Buffer<uint32_t> lowest(backend, size_t(2) << geo::highest_bit(sides.size()));
    const LowestTree tree{out.geometry, sides, lowest};
    for (uint32_t row = lowest.size() / 2; row > 0; row /= 2)
        backend.for_each(row, BuildLowestRow{tree, row, lowest});
    const Buffer<uint32_t> positions = geo::select(backend, sides.size(), EnterBases{sides, out});
    backend.for_each(positions.size(), FillSides{tree, positions, out});
    patch_and_stitch(backend, out, out.crossed.size - positions.size());
    return ears;
}

// `strip_count` is at least the number of subsegments that cross an edge.
template <class Backend>
void replace_strips(Backend& backend, Mesh mesh, const Geometry& geometry, StripView strips,
                    size_t strip_count, StageMonitor<Backend>& monitor) {
    Buffer<uint32_t, HalfEdge> nearest(backend, 4 * size_t(mesh.faces.size), 0xff);
    Buffer<uint32_t> made(backend, 1, 0);
    backend.for_each(strips.entries.size, ClaimSpokes{mesh, geometry, strips, nearest});
    const Buffer<uint32_t> crossed = geo::select(backend, mesh.faces.size, IsCrossed{nearest});
    // Old and new triangles bring three edges each, and every subsegment that crosses an edge one.
    Buffer<EdgeRecord> edge_table(backend, 6 * size_t(crossed.size()) + strip_count, 0xff);
    const Retriangulation out{geometry, crossed, made.data(), mesh, edge_table};
    const Ears ears = retriangulate_sides(backend, strips, nearest, out);

    const Level whole = Level::whole(geometry.grid.size);
    monitor.show("refill", mesh, geometry, whole);
    flip_to_delaunay(backend, mesh, geometry, whole, out.crossed);
    for (auto round = uint32_t(ears.size()); round > 0; --round) {
        const Span<const uint32_t> released = ears[round - 1];
        backend.for_each(released.size, ReleaseEars{released, round, out});
        flip_to_delaunay(backend, mesh, geometry, whole, released);
    }
    monitor.show("flip", mesh, geometry, whole);
}

template <class Backend>
std::set<TriangleId> crossed_triangles(Backend& backend, Mesh mesh, const Strips& strips) {
    std::vector<Face> faces = geo::download(backend, mesh.faces.data, mesh.faces.size);
    const Mesh copy{{faces.data(), mesh.faces.size}};
    std::set<TriangleId> crossed;
    for (const StripEntry& at :
         geo::download(backend, strips.entries.data(), strips.entries.size())) {
        if (!at.is_vertex())
            crossed.insert({triangle_of(at.edge()), triangle_of(copy.twin(at.edge()))});
    }
    return crossed;
}

// ---- Crossing segments -------------------------------------------------------------------------
//
// The paper assumes that segments do not cross. We find those that do from the strips, before the
// mesh changes, and hold them back. The mesh then grows by their crossings, and their halves go in
// like any other parts. Each pair of parts that cross is mended by the first of these rules that
// applies:
//
// 1. If an end of one lies on the other but for rounding, as at a T-junction, the other is led
//    through it.
// 2. The double nearest to the crossing of their segments becomes a new point, and both bend to it.
// 3. Bent parts may cross where their segments do not, but only within rounding of one of their
//    ends. Again one is led through an end of the other.
//
//          c              Of the four ends of two that cross, one at least, here c, sees the other
//    a ---/------- b      under a right angle or more. Then ac and cb are both shorter than ab.
//        /                Every rule asks that of its point. There are only so many points, and
//       d                 lengths between them, so the mending ends.

GEO_HD double from_sortable(uint64_t key) {
    return geo::bit_cast<double>(key >> 63 != 0 ? key ^ uint64_t(1) << 63 : ~key);
}

// The double nearest to a number from `low` to `high`, ties to even. side(below, above) is the sign
// of the number less the mean of two neighbouring doubles. It bisects, after trying the guess.
template <class Side>
GEO_HD double nearest_double(double low, double high, double guess, const Side& side) {
    uint64_t first = sortable(low), last = sortable(high);
    for (int step = 0; first < last; ++step) {
        uint64_t key = sortable(guess) + (step == 0 ? 0 : (step == 1 ? -1 : -2));
        if (step > 2 || key < first || key >= last) key = first + (last - first) / 2;
        const double below = from_sortable(key);
        const int sign = side(below, from_sortable(key + 1));
        if (sign != 0 ? sign > 0 : (geo::bit_cast<uint64_t>(below) & 1) != 0) {
            first = key + 1;
        } else {
            last = key;
        }
    }
    return from_sortable(first) + 0.0; // never -0
}

GEO_HD Point mirrored(Point p) { return {p.y, p.x}; }

// The x at which ab crosses cd is (A b.x - B a.x) / (A - B), where A and B are the areas of cda and
// cdb. It is rounded to the nearest double, ties to even, so equal crossings give equal points.
struct CrossingAbscissa {
    Point a, b, c, d;

    GEO_OUT_OF_LINE double rounded() const {
        if (a.x == b.x || c.x == d.x) return a.x == b.x ? a.x : c.x;
        const DoubleDouble area = precise_cross(c, d, a), span = area - precise_cross(c, d, b);
        const DoubleDouble width = DoubleDouble::sum(b.x, -a.x),
                           x = DoubleDouble{a.x} + area / span * width;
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
        const Int256 numerator = Int256::from(area(0) * geo::sign(x[1])) * geo::magnitude(x[1]) +
                                 Int256::from(-area(1) * geo::sign(x[0])) * geo::magnitude(x[0]);
        if (numerator.sign() == 0) return 0;
        const DoubleDouble quotient =
            DoubleDouble::from(numerator) / DoubleDouble::from(Int256::from(area(0) - area(1)));
        guess = ldexp(quotient.head, unit);
        return fabs(guess) > DBL_MIN && quotient.is_settled(0x1p-96 * fabs(quotient.head))
                   ? guess
                   : search(guess);
    }
    GEO_HD double search(double guess) const {
        return nearest_double(
            geo::lesser(a.x, b.x), geo::greater(a.x, b.x), guess, [&](double below, double above) {
                return cross_sign(c, d, c, a) * sign_of_sum<36>([&](int i) {
                           const bool of_a =
                               i < 18; // A (2 b.x - below - above) - B (2 a.x - below - above)
                           const Point triangle[3] = {c, d, of_a ? a : b};
                           const int k = i % 18 / 6;
                           return area_term(
                               triangle, 3, i % 6,
                               k == 0 ? (of_a ? b.x : a.x) : (k == 1 ? -below : -above),
                               (k == 0 ? 2 : 1) * (of_a ? 1 : -1));
                       });
            });
    }
};

GEO_HD Point nearest_to_crossing(Point a, Point b, Point c, Point d) {
    return {CrossingAbscissa{a, b, c, d}.rounded(),
            CrossingAbscissa{mirrored(a), mirrored(b), mirrored(c), mirrored(d)}.rounded()};
}

// How far p is along ab, from 0 to 1, by the coordinate that changes more.
GEO_HD double parameter_of(Point a, Point b, Point p) {
    const auto fraction = [](double from, double to, double at) {
        return fabs(to - from) <= DBL_MAX ? (at - from) / (to - from)
                                          : (at / 2 - from / 2) / (to / 2 - from / 2);
    };
    const double t =
        fabs(b.x - a.x) >= fabs(b.y - a.y) ? fraction(a.x, b.x, p.x) : fraction(a.y, b.y, p.y);
    return geo::lesser(geo::greater(t, 0.0), 1.0);
}

GEO_HD bool cross_properly(const Geometry& geometry, VertexPair p, VertexPair q) {
    const auto straddles = [&](VertexPair line, VertexPair other) {
        return geometry.orient2d(line.from, line.to, other.from) *
                   geometry.orient2d(line.from, line.to, other.to) <
               0;
    };
    return straddles(p, q) && straddles(q, p);
}

// ---- Crossing segments: find the pairs ---------------------------------------------------------
//
// A subsegment that crosses another shares a triangle with it, or else crosses it as a constrained
// edge. So each triangle lists the strip entries that pass it, and all pairs in a list are tested.
// "Constraints: batches" keeps the lists short.

// One thread per strip entry. Its rank in its triangle's list is also the number of pairs that it
// adds, so the sum of the ranks does not depend on the order of the threads.
struct RankEntries {
    StripView strips;
    Table<TriangleId, uint32_t> counts;
    Span<uint32_t> ranks;

    GEO_HD void operator()(uint32_t i) const {
        ranks[i] = strips.is_edge(i)
                       ? 0
                       : geo::atomic_add(counts[triangle_of(strips.entries[i].edge())], 1U);
    }
};

// One thread per strip entry.
struct ListEntries {
    StripView strips;
    Span<const uint32_t> offsets, ranks;
    Span<uint32_t> lists;

    GEO_HD void operator()(uint32_t i) const {
        if (!strips.is_edge(i))
            lists[offsets[uint32_t(triangle_of(strips.entries[i].edge()))] + ranks[i]] = i;
    }
};

struct CrossingPair {
    uint64_t other;      // the key of a subsegment or a constrained edge
    uint32_t subsegment; // that crosses it
    uint32_t unused;
};

// One thread per strip entry. It emits what its subsegment crosses: its edge, if that is
// constrained, and the later subsegments in its triangle.
struct PairSubsegments {
    Mesh mesh;
    Geometry geometry;
    StripView strips;
    Span<const uint32_t> offsets, lists; // by triangle; empty if no list has two entries

    // The half-edge through which the segment came into the triangle of entry i.
    GEO_HD HalfEdge way_in(uint32_t i) const {
        return strips.follows_edge(i) ? mesh.twin(strips.entries[i - 1].edge()) : no_edge;
    }
    GEO_HD void operator()(uint32_t i, geo::Emitter<CrossingPair>& emit) const {
        const HalfEdge h = strips.entries[i].edge();
        if (!strips.entries[i].is_vertex() && mesh.is_constrained(h))
            emit({key_of(mesh.origin(h), mesh.origin(next(h))), strips.subsegment_of[i], 0});
        if (lists.size == 0 || strips.is_edge(i)) return;
        const auto t = uint32_t(triangle_of(h));
        for (uint32_t k = offsets[t]; k < offsets[t + 1]; ++k) {
            const uint32_t j = lists[k];
            if (j <= i) continue;
            // Two that cross the same edge have met in the triangle before.
            const HalfEdge came_by = way_in(i);
            if (came_by != no_edge &&
                (link_to(came_by) == strips.entries[j].link || came_by == way_in(j)))
                continue;
            const VertexPair other = strips.subsegment_at(j);
            if (cross_properly(geometry, strips.subsegment_at(i), other))
                emit({key_of(other.from, other.to), strips.subsegment_of[i], 0});
        }
    }
};

// One thread per run of pairs of segments, which counts those that cross. The pairs are random, or
// else all of them: each segment with the next, then each with the next but one, and so on.
struct SampleCrossings {
    static constexpr uint32_t run = 64;
    Geometry geometry;
    Span<const VertexPair> lines;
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
            count += uint32_t(cross_properly(geometry, lines[p], lines[q]));
        }
        if (count > 0) geo::atomic_add(*hits, count);
    }
};

inline geo::Error too_many_crossings(size_t limit) {
    return geo::Error(
        geo::join("the segments cross more than ", limit, " times, which is the limit"));
}

// Refuses what is over the limit before its strips fill the memory. A refusal needs a count, or a
// margin of ten standard deviations. The sample grows until the limit is three of them above it.
template <class Backend>
void validate_crossing_count(Backend& backend, const Geometry& geometry,
                             const Buffer<VertexPair>& lines, size_t limit) {
    const double pairs = 0.5 * lines.size() * (lines.size() - 1.0);
    if (pairs <= double(limit)) return;
    for (const uint32_t most : {1U << 20, 1U << 25, 1U << 30}) {
        const bool takes_all = pairs <= most;
        const uint32_t samples = takes_all ? uint32_t(pairs) : most;
        Buffer<uint32_t> count(backend, 1, 0);
        backend.for_each(samples / SampleCrossings::run + 1,
                         SampleCrossings{geometry, lines, samples, takes_all, count.data()});
        const double hits = geo::read(backend, count.data()), weight = pairs / samples;
        const double deviation = takes_all ? 0 : std::sqrt(hits);
        if ((hits - 10 * deviation) * weight > double(limit)) throw too_many_crossings(limit);
        if ((hits + 3 * deviation) * weight <= double(limit)) return;
    }
}

// Constrains the subsegments that are edges already, and returns the pairs in any order, some of
// them twice. If that would take more than `limit` tests, it changes and returns nothing.
template <class Backend>
std::optional<Buffer<CrossingPair>> find_pairs(Backend& backend, Mesh mesh,
                                               const Geometry& geometry, StripView strips,
                                               uint64_t limit) {
    const uint32_t count = strips.entries.size;
    if (count == strips.subsegments.size) {
        backend.for_each(count, ConstrainEdges{mesh, strips});
        return Buffer<CrossingPair>();
    }
    Buffer<uint32_t> offsets(backend, mesh.faces.size + 1, 0), ranks(backend, count), lists;
    backend.for_each(count, RankEntries{strips, {offsets.data(), mesh.faces.size}, ranks});
    const uint64_t tests = geo::sum(backend, ranks);
    if (tests > limit) return std::nullopt;
    if (tests > 0) {
        backend.exclusive_scan(offsets);
        lists = {backend, count};
        backend.for_each(count, ListEntries{strips, offsets, ranks, lists});
    }
    backend.for_each(count, ConstrainEdges{mesh, strips});
    return geo::collect<CrossingPair>(backend, count,
                                      PairSubsegments{mesh, geometry, strips, offsets, lists});
}

// ---- Crossing segments: split them -------------------------------------------------------------
//
// Several parts may run between the same two vertices, and they stay together. So all goes by their
// keys: the crossed keys are sorted, and a split point is the index of one and a vertex that it is
// to pass, packed in that order.

// The index of a key among sorted ones, or none.
GEO_HD uint32_t find_key(Span<const uint64_t> keys, uint64_t key) {
    const uint32_t i = geo::lower_bound(keys, key);
    return i < keys.size && keys[i] == key ? i : none;
}

template <class Backend>
Buffer<uint64_t> without_repeats(Backend& backend, const Buffer<uint64_t>& sorted) {
    return geo::pick(backend, sorted, geo::select(backend, sorted.size(), geo::StartsRun{sorted}));
}

template <class Backend>
Buffer<uint64_t> sort_unique(Backend& backend, Buffer<uint64_t> keys) {
    Buffer<uint32_t> unused(backend, keys.size(), 0);
    backend.sort_by_key(keys, unused, 64);
    return without_repeats(backend, keys);
}

// One thread per pair.
struct KeyPairs {
    Span<const CrossingPair> pairs;
    Span<const Part> parts; // by subsegment
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        keys[2 * i] = parts[pairs[i].subsegment].key(), keys[2 * i + 1] = pairs[i].other;
    }
};

// One thread per part.
struct FindSegmentsOfKeys {
    Span<const Part> parts;
    Span<const uint64_t> keys;
    Span<uint32_t> first_segment; // by key

    GEO_HD void operator()(uint32_t i) const {
        if (const uint32_t k = find_key(keys, parts[i].key()); k != none)
            geo::atomic_min(first_segment[k], parts[i].segment);
    }
};

// How a pair is mended. Only at a crossing are both keys split.
struct Mend {
    enum Rule : uint32_t { on_part, at_crossing, at_end, later };
    uint32_t keys[2];
    VertexId near; // a vertex at the split point, or near it
    Rule rule;
};

// Whether c sees the part with that key under a right angle or more. The sign is a dot product's.
GEO_HD bool shortens(const Geometry& geometry, uint64_t key, Point c) {
    const Point a = geometry.world[pair_with(key).from], b = geometry.world[pair_with(key).to];
    return cross_sign(c, a, {-c.y, c.x}, {-b.y, b.x}) <= 0;
}

GEO_HD double max_distance(Point p, Point q) {
    return geo::greater(fabs(p.x - q.x), fabs(p.y - q.y));
}

// About the distance from c to the line ab, rounded alike on every back end.
GEO_HD double line_distance(Point a, Point b, Point c) {
    if (max_distance(b, c) < max_distance(a, c)) geo::swap_values(a, b);
    const double area = geo::multiply((b.x - a.x) / max_distance(a, b), c.y - a.y) -
                        geo::multiply((b.y - a.y) / max_distance(a, b), c.x - a.x);
    return fabs(area) <= DBL_MAX ? fabs(area) : DBL_MAX;
}

// Whether c is on the line ab but for rounding, and is not one of its ends but for rounding.
GEO_HD bool lies_on(Point a, Point b, Point c) {
    const double rounding = rounding_share * max_distance(c, {0, 0});
    return line_distance(a, b, c) <= rounding &&
           geo::lesser(max_distance(a, c), max_distance(b, c)) > rounding;
}

// One thread per pair. Of the ends that shorten the other part, it takes the nearest to that part.
struct MendAtEnds {
    Geometry geometry;
    Span<const Part> parts; // by subsegment
    Span<const CrossingPair> pairs;
    Span<const uint64_t> keys;
    Span<Mend> mends;
    Span<uint32_t> is_led; // by key: rule 1 applies to it

    GEO_HD void operator()(uint32_t i) const {
        uint32_t p = find_key(keys, parts[pairs[i].subsegment].key()),
                 q = find_key(keys, pairs[i].other);
        if (q < p) geo::swap_values(p, q);
        double nearest = HUGE_VAL;
        for (int k = 0; k < 4; ++k) {
            const uint32_t own = k < 2 ? p : q, other = k < 2 ? q : p;
            const VertexId end =
                k % 2 == 0 ? pair_with(keys[other]).from : pair_with(keys[other]).to;
            const Point a = geometry.world[pair_with(keys[own]).from],
                        b = geometry.world[pair_with(keys[own]).to], c = geometry.world[end];
            if (line_distance(a, b, c) >= nearest || !shortens(geometry, keys[own], c)) continue;
            nearest = line_distance(a, b, c);
            mends[i] = {{own, other}, end, lies_on(a, b, c) ? Mend::on_part : Mend::at_end};
        }
        if (mends[i].rule == Mend::on_part) geo::store(is_led[mends[i].keys[0]], 1U);
    }
};

// One thread per pair. A part that is led through an end may then cross nothing, as in a bundle of
// parts that are one line but for rounding. So it gets no new point until the next round.
struct MendAtCrossings {
    Mesh mesh;
    Geometry geometry;
    StripView strips;
    Span<const CrossingPair> pairs;
    Span<const uint64_t> keys;
    Span<const uint32_t> first_segment, is_led; // by key
    Span<const VertexPair> segments;
    Span<Mend> mends;
    Span<Point> points;

    // A bisection of the subsegment's strip, which passes from the left of each edge to its right.
    GEO_HD VertexId vertex_near(uint32_t subsegment, Point x) const {
        const auto end_at = [&](uint32_t i, uint32_t side) {
            return mesh.origin(strips.spoke(mesh, i, side));
        };
        const uint32_t i = geo::partition_point(strips.entries.size, [&](uint32_t j) {
            if (strips.subsegment_of[j] != subsegment) return strips.subsegment_of[j] < subsegment;
            if (strips.entries[j].is_vertex()) return false;
            const Point u = geometry.world[end_at(j, 1)];
            return cross_sign(u, geometry.world[end_at(j, 0)], u, x) < 0;
        });
        const HalfEdge h = strips.entries[i].edge();
        const auto nearer = [&](VertexId u, VertexId v) {
            return max_distance(geometry.world[v], x) < max_distance(geometry.world[u], x) ? v : u;
        };
        return nearer(mesh.origin(h), nearer(mesh.origin(next(h)), mesh.origin(prev(h))));
    }
    GEO_HD void operator()(uint32_t i) const {
        const auto& at = geometry.world;
        Mend& mend = mends[i];
        const auto [p, q] = mend.keys;
        points[i] = at[mend.near];
        if (mend.rule == Mend::on_part) return;
        if (is_led[p] != 0 || is_led[q] != 0) return void(mend.rule = Mend::later);
        const VertexPair s = segments[first_segment[p]], t = segments[first_segment[q]];
        if (!cross_properly(geometry, s, t)) return;
        const Point x = nearest_to_crossing(at[s.from], at[s.to], at[t.from], at[t.to]);
        if (!shortens(geometry, keys[p], x) || !shortens(geometry, keys[q], x)) return;
        points[i] = x;
        mend.near = vertex_near(pairs[i].subsegment, x), mend.rule = Mend::at_crossing;
    }
};

// One thread per distinct point of the mends. It finds the vertex there, or else passes as a new
// point. A constrained edge that it lies on has to be split too.
struct FindMendPoints {
    Mesh mesh;
    Geometry geometry;
    Table<VertexId, const HalfEdge> edge_at;
    Table<VertexId, const Point> points;
    Table<VertexId, const uint32_t> mend_of; // one of those that have the point
    Span<const Mend> mends;
    Span<VertexId> vertex_at; // by point
    Span<uint64_t> hit_edges; // by point: a key, or all bits set

    GEO_HD bool operator()(uint32_t i) const {
        const Point p = points[VertexId(i)];
        const auto is_at = [&](VertexId v) {
            return !is_infinite(v) && geometry.world[v].x == p.x && geometry.world[v].y == p.y;
        };
        vertex_at[i] = mends[mend_of[VertexId(i)]].near;
        if (is_at(vertex_at[i])) return false;
        const auto side = [&](Site a, Site b) {
            return cross_sign(geometry.world[a.v], geometry.world[b.v], geometry.world[a.v], p);
        };
        const Location h = walk(mesh, geometry, edge_at[vertex_at[i]], UINT32_MAX, side,
                                [&](TriangleId t) { return mesh.is_finite(t); });
        if (slot_of(h) == interior) return true; // also if it was rounded out of the hull
        const VertexId a = mesh.origin(h), b = mesh.origin(next(h));
        vertex_at[i] = is_at(a) ? a : b;
        if (is_at(vertex_at[i])) return false;
        if (mesh.is_constrained(h)) hit_edges[i] = key_of(a, b);
        return true;
    }
};

// One thread per new point.
struct NameNewVertices {
    Span<const uint32_t> new_points;
    uint32_t first;
    Span<VertexId> vertex_at;

    GEO_HD void operator()(uint32_t k) const { vertex_at[new_points[k]] = VertexId(first + k); }
};

// One thread per mend.
struct ListSplitPoints {
    Span<const Mend> mends;
    Span<const VertexId> point_of_mend, vertex_at;

    GEO_HD void operator()(uint32_t i, geo::Emitter<uint64_t>& emit) const {
        const auto v = uint32_t(vertex_at[uint32_t(point_of_mend[i])]);
        if (mends[i].rule != Mend::later) emit(geo::pack(mends[i].keys[0], v));
        if (mends[i].rule == Mend::at_crossing) emit(geo::pack(mends[i].keys[1], v));
    }
};

// One thread per split point. Three stable sorts put them in order from the lower vertex of their
// key: by the coordinate that changes less, by the other, and by key. Rounding keeps the order of
// each coordinate.
struct KeySplitPoints {
    Geometry geometry;
    Span<const uint64_t> crossed_keys, split_points;
    Span<const uint32_t> order;
    int pass;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = geo::high_half(split_points[order[i]]);
        const Point a = geometry.world[pair_with(crossed_keys[k]).from],
                    b = geometry.world[pair_with(crossed_keys[k]).to];
        const Point p = geometry.world[VertexId(geo::low_half(split_points[order[i]]))];
        const bool by_x = (fabs(b.x - a.x) >= fabs(b.y - a.y)) == (pass == 1);
        keys[i] =
            pass == 2 ? k : sortable(by_x ? (a.x <= b.x ? p.x : -p.x) : (a.y <= b.y ? p.y : -p.y));
    }
};

// One thread per part. It emits the parts that it becomes, in its own direction.
struct DivideParts {
    Span<const Part> parts;
    Span<const uint64_t> keys, split_points;

    GEO_HD void operator()(uint32_t i, geo::Emitter<Part>& emit) const {
        const Part part = parts[i];
        const uint32_t k = find_key(keys, part.key());
        if (k == none) return void(emit(part));
        const uint32_t first = geo::lower_bound(split_points, geo::pack(k, 0)),
                       end = geo::lower_bound(split_points, geo::pack(k + 1, 0));
        VertexId at = part.from;
        for (uint32_t j = first; j <= end; ++j) {
            const VertexId to =
                j == end ? part.to
                         : VertexId(geo::low_half(
                               split_points[part.from < part.to ? j : first + end - 1 - j]));
            if (to != at) emit({at, to, part.segment});
            at = to;
        }
    }
};

template <class Backend>
Buffer<Part> divide_parts(Backend& backend, const Geometry& geometry, const Buffer<Part>& parts,
                          const Buffer<uint64_t>& crossed_keys, Buffer<uint64_t> split_points) {
    Buffer<uint32_t> order = geo::indices(backend, split_points.size());
    Buffer<uint64_t> keys(backend, split_points.size());
    for (int pass = 0; pass < 3; ++pass) {
        backend.for_each(keys.size(),
                         KeySplitPoints{geometry, crossed_keys, split_points, order, pass, keys});
        backend.sort_by_key(keys, order, pass == 2 ? 32 : 64);
    }
    split_points = without_repeats(backend, geo::pick(backend, split_points, order));
    return geo::collect<Part>(backend, parts.size(),
                              DivideParts{parts, crossed_keys, split_points});
}

// A vertex that lies on the constrained edge with that key.
struct Touch {
    uint64_t key;
    VertexId vertex;
    uint32_t unused = 0;
};

// One thread per triangle.
struct ListFlatTriangles {
    Mesh mesh;
    Geometry geometry;

    GEO_HD void operator()(uint32_t t, geo::Emitter<Touch>& emit) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            if (!mesh.is_constrained(h) || !mesh.is_finite(TriangleId(t))) continue;
            const uint64_t key = key_of(mesh.origin(h), mesh.origin(next(h)));
            const Point c = geometry.world[mesh.origin(prev(h))];
            if (lies_on(geometry.world[pair_with(key).from], geometry.world[pair_with(key).to],
                        c) &&
                shortens(geometry, key, c))
                emit({key, mesh.origin(prev(h))});
        }
    }
};

// One thread per touch. Without `keys` it gives its key, and with them its split point.
struct ReadTouches {
    Span<const Touch> touches;
    Span<const uint64_t> keys;
    Span<uint64_t> out;

    GEO_HD void operator()(uint32_t i) const {
        out[i] = keys.size == 0
                     ? touches[i].key
                     : geo::pack(find_key(keys, touches[i].key), uint32_t(touches[i].vertex));
    }
};

// Whether a part has one of the sorted keys, or else whether it has none.
struct HasKey {
    Span<const Part> parts;
    Span<const uint64_t> keys;
    bool wanted;

    GEO_HD bool operator()(uint32_t i) const {
        return (find_key(keys, parts[i].key()) != none) == wanted;
    }
};

// Whether a strip entry is of a subsegment that needs new triangles, and is not held back.
struct NeedsRefill {
    StripView strips;
    HasKey is_free;

    GEO_HD bool operator()(uint32_t i) const {
        return !strips.is_edge(i) && is_free(strips.subsegment_of[i]);
    }
};

// One thread per triangle. It clears the flags of its own half-edges that have one of the keys, and
// says whether it had any.
struct ReleaseEdges {
    Mesh mesh;
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t t) const {
        bool has_released = false;
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            if (!mesh.is_constrained(h) ||
                find_key(keys, key_of(mesh.origin(h), mesh.origin(next(h)))) == none)
                continue;
            mesh.link(h) = link_to(mesh.twin(h));
            has_released = true;
        }
        return has_released;
    }
};

// ---- Overlapping segments ----------------------------------------------------------------------
//
//    a ----------- b          Many segments along one line would each pass all the others' ends.
//          c ----------- d    So the ends are sorted by line and along it, and a prefix sum counts
//    +-----+-------+-----+    the segments over each gap between two. The gaps that have any stand
//                             in for the segments, which get their parts back only on request.

// The order of ends. End 2s is the first of segment s by x and y, and end 2s + 1 its last.
struct IsEarlierEnd {
    Geometry geometry;
    Span<const VertexPair> segments;

    GEO_HD bool rises(uint32_t s) const {
        return geometry.precedes(geometry.site(segments[s].from), geometry.site(segments[s].to));
    }
    GEO_HD Site site(uint32_t end) const {
        return geometry.site(rises(end / 2) == (end % 2 == 0) ? segments[end / 2].from
                                                              : segments[end / 2].to);
    }
    GEO_OUT_OF_LINE bool operator()(uint32_t i, uint32_t j) const {
        const Site a = site(i & ~1U), b = site(i | 1), c = site(j & ~1U), d = site(j | 1);
        if (a.v == b.v || c.v == d.v) return c.v != d.v; // those of no length come first
        if (const int turn = geometry.cross(a, b, c, d)) return turn > 0;
        if (const int side = geometry.orient2d(a, b, c)) return side > 0;
        return geometry.precedes(i % 2 == 0 ? a : b, j % 2 == 0 ? c : d);
    }
};

// One thread per sorted end.
struct RankEnds {
    Span<const uint32_t> ends;
    Span<uint32_t> rank_of, changes;

    GEO_HD void operator()(uint32_t i) const {
        rank_of[ends[i]] = i, changes[i] = ends[i] % 2 == 0 ? 1 : -1U;
    }
};

// One thread per sorted end but the first. It emits the gap before it, if a segment is over that.
struct ListGaps {
    IsEarlierEnd order;
    Span<const uint32_t> ends, depth_before;

    GEO_HD void operator()(uint32_t i, geo::Emitter<VertexPair>& emit) const {
        if (i + 1 == ends.size || depth_before[i + 1] == 0) return;
        const VertexPair gap{order.site(ends[i]).v, order.site(ends[i + 1]).v};
        if (gap.from != gap.to) emit(gap);
    }
};

// One thread per part.
struct KeyBySegment {
    Span<const Part> parts;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const { keys[i] = parts[i].segment; }
};

// One thread per segment. It emits the parts of its gaps as its own.
struct InheritParts {
    IsEarlierEnd order;
    Span<const uint32_t> rank_of, gaps_before; // by end; by rank
    Span<const Part> parts;                    // of gaps, and sorted by them
    Span<const uint64_t> gap_of;               // by part

    GEO_HD void operator()(uint32_t s, geo::Emitter<Part>& emit) const {
        const uint32_t end = geo::lower_bound(gap_of, gaps_before[rank_of[2 * s + 1]]);
        const bool rises = order.rises(s);
        for (uint32_t i = geo::lower_bound(gap_of, gaps_before[rank_of[2 * s]]); i < end; ++i) {
            const Part part{parts[i].from, parts[i].to, s};
            emit(rises ? part : part.reversed());
        }
    }
};

struct Overlaps {
    Buffer<VertexPair> segments;
    Buffer<uint32_t> rank_of, gaps_before;

    // Replaces the segments by the gaps.
    template <class Backend>
    Overlaps(Backend& backend, const Geometry& geometry, Buffer<VertexPair>& lines)
        : segments(std::move(lines)), rank_of(backend, 2 * size_t(segments.size())) {
        const IsEarlierEnd order{geometry, segments};
        Buffer<uint32_t> ends = geo::indices(backend, rank_of.size()), depths(backend, ends.size());
        backend.sort(ends, order);
        backend.for_each(ends.size(), RankEnds{ends, rank_of, depths});
        backend.exclusive_scan(depths);
        auto gaps =
            geo::count_scan_fill<VertexPair>(backend, ends.size(), ListGaps{order, ends, depths});
        lines = std::move(gaps->items), gaps_before = std::move(gaps->offsets);
    }

    template <class Backend>
    Buffer<Part> parts_of_segments(Backend& backend, const Geometry& geometry,
                                   const Buffer<Part>& of_gaps) const {
        Buffer<uint64_t> gap_of(backend, of_gaps.size());
        Buffer<uint32_t> by_gap = geo::indices(backend, of_gaps.size());
        backend.for_each(of_gaps.size(), KeyBySegment{of_gaps, gap_of});
        backend.sort_by_key(gap_of, by_gap, 32);
        return geo::collect<Part>(backend, segments.size(),
                                  InheritParts{{geometry, segments},
                                               rank_of,
                                               gaps_before,
                                               geo::pick(backend, of_gaps, by_gap),
                                               gap_of});
    }
};

// ---- Constraints: batches ----------------------------------------------------------------------
//
// All segments go in one pass, unless their strips are long or crowded. Then batches take them in a
// scattered order, each four times as large as the last. A triangle that many segments pass is
// unlikely to survive a sample of them, so each batch finds short strips and short lists. That is
// the bound of Clarkson and Shor (1989) on randomized incremental construction, and it makes the
// work follow the size of the result.
//
// Before: a Delaunay mesh.
// After:  the constrained Delaunay mesh, with a vertex at each crossing. Every part is an edge.

// One thread per segment.
struct MakeParts {
    Span<const VertexPair> segments;
    Span<Part> parts;

    GEO_HD void operator()(uint32_t s) const { parts[s] = {segments[s].from, segments[s].to, s}; }
};

struct HasEndFrom {
    Span<const Part> parts;
    VertexId first;

    GEO_HD bool operator()(uint32_t i) const {
        return geo::greater(parts[i].from, parts[i].to) >= first;
    }
};

template <class Backend>
class Constraints {
public:
    Constraints(Backend& backend, Triangulation& all, uint32_t most_entries,
                StageMonitor<Backend>& monitor)
        : backend_(backend), all_(all), most_entries_(most_entries), monitor_(monitor) {}

    void insert(Buffer<VertexPair> segments) {
        if (segments.size() == 0) return;
        segments_ = std::move(segments);
        start();
        if (!insert_batch()) {
            overlaps_.emplace(backend_, all_.geometry(), segments_);
            validate_crossing_count(backend_, all_.geometry(), segments_, max_crossings);
            start();
            if (segments_.size() >= overlaps_->segments.size()) shrink_batch();
        }
        finish();
    }

    // Splits the parts at the vertices that have been inserted on them since.
    void follow_new_vertices() {
        add_waiting(std::exchange(placed_, {}));
        finish();
    }

    // Applies rule 1 also where nothing crosses. That leaves no flat triangle on a constrained
    // edge, which no point could mend.
    void close_touches() {
        while (true) {
            const Buffer<Touch> touches = geo::collect<Touch>(
                backend_, all_.faces.size(), ListFlatTriangles{all_.mesh(), all_.geometry()});
            if (touches.size() == 0) return;
            Buffer<uint64_t> keys(backend_, touches.size()), split_points(backend_, touches.size());
            backend_.for_each(touches.size(), ReadTouches{touches, {}, keys});
            keys = sort_unique(backend_, std::move(keys));
            backend_.for_each(touches.size(), ReadTouches{touches, keys, split_points});
            add_waiting(divide_parts(backend_, all_.geometry(), take_out(keys), keys,
                                     std::move(split_points)));
            finish();
        }
    }

    bool have_crossed() const { return have_crossed_; }
    Buffer<Part> take_parts() { return of_callers_segments(std::move(placed_)); }
    // Those that end at that vertex or a later one.
    Buffer<Part> parts_from(VertexId first) {
        return of_callers_segments(geo::pick(
            backend_, placed_, geo::select(backend_, placed_.size(), HasEndFrom{placed_, first})));
    }

private:
    // Parts that wait to go in, and the next batch of them.
    struct Waiting {
        Buffer<Part> parts;
        Batch batch;
    };

    void start() {
        Buffer<Part> parts(backend_, segments_.size());
        backend_.for_each(parts.size(), MakeParts{segments_, parts});
        waiting_.clear();
        add_waiting(std::move(parts));
    }
    void finish() {
        while (!waiting_.empty()) {
            if (!insert_batch()) shrink_batch();
        }
    }
    void add_waiting(Buffer<Part> parts) {
        const Batch all{std::as_const(parts), 0, parts.size(), 1};
        if (all.size > 0) waiting_.push_back({std::move(parts), all});
    }
    void shrink_batch() {
        Batch& batch = waiting_.back().batch;
        if (batch.size == batch.parts.size) {
            batch.stride = uint32_t(0.618 * batch.size);
            while (std::gcd(batch.stride, batch.size) != 1) ++batch.stride;
        }
        batch.size = (batch.size + 7) / 8;
    }
    Buffer<Part> of_callers_segments(Buffer<Part> parts) {
        if (overlaps_) return overlaps_->parts_of_segments(backend_, all_.geometry(), parts);
        return parts;
    }

    // Returns false, with nothing changed, if the batch is too large.
    bool insert_batch() {
        Batch& batch = waiting_.back().batch;
        const uint64_t items = uint64_t(all_.vertices.count()) + batch.parts.size + 1024,
                       most = std::min<uint64_t>(entries_per_item * items,
                                                 uint64_t(most_entries_) + batch.size);
        std::optional<Strips> strips = find_strips(backend_, all_.mesh(), all_.geometry(), batch,
                                                   batch.size == 1 ? UINT64_MAX : most);
        if (!strips) return false;
        const std::optional<Buffer<CrossingPair>> pairs =
            find_pairs(backend_, all_.mesh(), all_.geometry(), strips->view(),
                       tests_per_entry * uint64_t(strips->entries.size()) + items);
        if (!pairs) return false;
        batch.first += batch.size;
        batch.size =
            uint32_t(std::min<uint64_t>(uint64_t(4) * batch.size, batch.parts.size - batch.first));
        if (batch.size == 0) waiting_.pop_back();

        monitor_.show("strips", all_.mesh(), all_.geometry(), all_.whole(),
                      [&] { return crossed_triangles(backend_, all_.mesh(), *strips); });
        placed_.append(backend_, strips->parts);
        pairs->size() > 0 ? mend_crossings(std::move(*strips), *pairs)
                          : refill(*strips, strips->entries.size() - strips->subsegments.size());
        return true;
    }
    void refill(const Strips& strips, uint32_t crossed_edges) {
        if (crossed_edges > 0)
            replace_strips(backend_, all_.mesh(), all_.geometry(), strips.view(),
                           std::min(strips.subsegments.size(), crossed_edges), monitor_);
    }

    void mend_crossings(Strips strips, const Buffer<CrossingPair>& pairs) {
        have_crossed_ = true;
        Buffer<uint64_t> keys(backend_, 2 * size_t(pairs.size()));
        backend_.for_each(pairs.size(), KeyPairs{pairs, strips.parts, keys});
        keys = sort_unique(backend_, std::move(keys));
        Buffer<uint32_t> first_segment(backend_, keys.size(), 0xff),
            is_led(backend_, keys.size(), 0);
        backend_.for_each(placed_.size(), FindSegmentsOfKeys{placed_, keys, first_segment});
        Buffer<Mend> mends(backend_, pairs.size());
        Buffer<Point> points(backend_, pairs.size());
        backend_.for_each(pairs.size(),
                          MendAtEnds{all_.geometry(), strips.parts, pairs, keys, mends, is_led});
        backend_.for_each(pairs.size(),
                          MendAtCrossings{all_.mesh(), all_.geometry(), strips.view(), pairs, keys,
                                          first_segment, is_led, segments_, mends, points});

        const Buffer<uint32_t> kept =
            geo::select(backend_, strips.entries.size(),
                        NeedsRefill{strips.view(), {strips.parts, keys, false}});
        strips.entries = geo::pick(backend_, strips.entries, kept);
        strips.subsegment_of = geo::pick(backend_, strips.subsegment_of, kept);
        refill(std::exchange(strips, {}), kept.size());
        monitor_.record("constrain");
        split(keys, mends, sort_vertices(backend_, points, true));
    }

    // Takes the crossed parts out, adds the mends' points, and lets the pieces wait.
    void split(const Buffer<uint64_t>& keys, const Buffer<Mend>& mends, const Vertices& places) {
        Buffer<VertexId> vertex_at(backend_, places.count());
        Buffer<uint64_t> released(backend_, places.count(), 0xff);
        const Buffer<uint32_t> new_points = geo::select(
            backend_, places.count(),
            FindMendPoints{all_.mesh(), all_.geometry(), find_vertex_edges(backend_, all_.mesh()),
                           places.world, places.point_of, mends, vertex_at, released});
        released.append(backend_, keys);
        const Buffer<Part> parts = take_out(sort_unique(backend_, std::move(released)));

        const Buffer<Point> added = geo::pick(backend_, places.world, new_points);
        const uint32_t first = append_vertices(backend_, all_, added);
        backend_.for_each(added.size(), NameNewVertices{new_points, first, vertex_at});
        add_waiting(divide_parts(
            backend_, all_.geometry(), parts, keys,
            geo::collect<uint64_t>(backend_, mends.size(),
                                   ListSplitPoints{mends, places.vertex_of, vertex_at})));
        monitor_.record("split");
        insert_vertices(backend_, all_, first, monitor_);
    }
    Buffer<Part> take_out(const Buffer<uint64_t>& keys) {
        const Buffer<uint32_t> released =
            geo::select(backend_, all_.faces.size(), ReleaseEdges{all_.mesh(), keys});
        flip_to_delaunay(backend_, all_.mesh(), all_.geometry(), all_.whole(), released);
        const auto with = [&](bool key) {
            return geo::pick(backend_, placed_,
                             geo::select(backend_, placed_.size(), HasKey{placed_, keys, key}));
        };
        Buffer<Part> taken = with(true);
        placed_ = with(false);
        return taken;
    }

    Backend& backend_;
    Triangulation& all_;
    uint32_t most_entries_;
    StageMonitor<Backend>& monitor_;
    Buffer<VertexPair> segments_; // the caller's, or else the gaps of the overlaps
    std::optional<Overlaps> overlaps_;
    std::vector<Waiting> waiting_; // the last go in first
    Buffer<Part> placed_;
    bool have_crossed_ = false;
};

// ---- Regions -----------------------------------------------------------------------------------
//
// Triangles that meet at an edge which is not constrained are in one region; union-find joins them.
// Each region then gets a label, the greatest that anything offers it: its number, or `carved` if
// it holds a hole's seed or lies outside the domain.

// The parts of the segments as edges of the finished mesh.
struct ConstrainedEdges {
    Mesh mesh;
    Span<const Part> parts;
    Span<const HalfEdge> lower_halves; // by part; no_edge if refinement has cut both its sides off

    GEO_HD HalfEdge lower_half(uint32_t i) const { return lower_halves[i]; }
    GEO_HD bool runs_along_lower_half(uint32_t i) const {
        return mesh.origin(lower_half(i)) == parts[i].from;
    }
};

// One thread per triangle. It emits the lower halves of its constrained edges.
struct ListConstrainedEdges {
    Mesh mesh;

    GEO_HD void operator()(uint32_t t, geo::Emitter<uint32_t>& emit) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            if (mesh.is_constrained(h) && h < mesh.twin(h)) emit(uint32_t(h));
        }
    }
};

// One thread per half-edge of a list.
struct KeyEdges {
    Mesh mesh;
    Span<const uint32_t> edges;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        keys[i] = key_of(mesh.origin(HalfEdge(edges[i])), mesh.origin(next(HalfEdge(edges[i]))));
    }
};

// One thread per part.
struct MatchParts {
    Span<const Part> parts;
    Span<const uint64_t> keys; // sorted
    Span<const uint32_t> edges;
    Span<HalfEdge> lower_halves;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = find_key(keys, parts[i].key());
        lower_halves[i] = k != none ? HalfEdge(edges[k]) : no_edge;
    }
};

template <class Backend>
Buffer<HalfEdge> find_lower_halves(Backend& backend, Mesh mesh, const Buffer<Part>& parts) {
    if (parts.size() == 0) return {};
    Buffer<uint32_t> edges =
        geo::collect<uint32_t>(backend, mesh.faces.size, ListConstrainedEdges{mesh});
    Buffer<uint64_t> keys(backend, edges.size());
    backend.for_each(edges.size(), KeyEdges{mesh, edges, keys});
    backend.sort_by_key(keys, edges, 64);
    Buffer<HalfEdge> lower_halves(backend, parts.size());
    backend.for_each(parts.size(), MatchParts{parts, keys, edges, lower_halves});
    return lower_halves;
}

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

struct Labels {
    static constexpr uint32_t carved = none; // above every region's number, so it wins
    geo::DisjointSets regions;               // empty if each triangle has a label of its own
    Span<uint32_t> labels; // [2n + 1] by a region's representative; empty if all are 0

    GEO_HD uint32_t region(TriangleId t) const {
        return regions.parent.size > 0 ? regions.find(uint32_t(t)) : uint32_t(t);
    }
    GEO_HD uint32_t of(TriangleId t) const { return labels.size > 0 ? labels[region(t)] : 0; }
    GEO_HD void offer(TriangleId t, uint32_t label) const {
        geo::atomic_max(labels[region(t)], label);
    }
};

struct IsInfinite {
    Mesh mesh;

    GEO_HD bool operator()(uint32_t t) const { return !mesh.is_finite(TriangleId(t)); }
};

// One thread. The infinite triangles are all in one region.
struct CarveOutside {
    TriangleId outside;
    Labels labels;

    GEO_HD void operator()(uint32_t /*only*/) const { labels.offer(outside, Labels::carved); }
};

// The polygons and their rings.
struct Polygons {
    Span<const uint32_t> of_segment;
    Span<const Fill> fills;            // may be empty
    Span<const uint32_t> rings_before; // [segments + 1] how many have started; empty without fills
    uint32_t first_boundary;

    GEO_HD Fill fill(uint32_t polygon) const {
        return fills.size > 0 ? fills[polygon] : Fill::even_odd;
    }
    GEO_HD bool is_directed(uint32_t polygon) const {
        return fill(polygon) == Fill::nonzero || fill(polygon) == Fill::positive;
    }
    GEO_HD uint32_t ring(uint32_t segment) const { return rings_before[segment + 1] - 1; }
};

// What marks the domain, in the back end's memory.
struct DomainMarks {
    Domain domain;
    Buffer<Point> holes, region_seeds;
    Buffer<uint32_t> polygon_of, rings_before;
    Buffer<Fill> fills;
    uint32_t first_boundary, ring_count;
    Operation operation = Operation::intersect;
    uint32_t end_of_members = 0; // the polygons before it are asked which regions they cover
    Buffer<uint32_t> groups{};   // by polygon; may be empty

    Polygons polygons() const { return {polygon_of, fills, rings_before, first_boundary}; }
};

// ---- Regions: polygons -------------------------------------------------------------------------
//
// Which polygons hold a region? Take a spanning tree of the regions, whose edges are borders, and
// its Euler tour from the outside: down and back up every edge. Pointer jumping ranks the tour, so
// that each step has a time. Crossing a border of a polygon adds 1 or -1 to its winding number, so
// a prefix sum and the fill rule turn each polygon into intervals of time. A segment tree then
// gives the last polygon over each region. The work does not grow with the depth of nesting.

// One thread per constrained edge. It says whether the edge joins the tree. Any spanning tree will
// do.
struct SpanRegions {
    ConstrainedEdges constrained;
    Labels labels; // only read
    geo::DisjointSets tree;

    GEO_HD uint32_t left_of(HalfEdge h) const { return labels.region(triangle_of(h)); }
    GEO_HD bool operator()(uint32_t i) const {
        const HalfEdge h = constrained.lower_half(i);
        return tree.unite(left_of(h), left_of(constrained.mesh.twin(h)));
    }
};

// One thread per edge of the tree. Edge k gives the tour two arcs, 2k from the left of the lower
// half-edge to its right, and 2k + 1 back.
struct MakeArcs {
    SpanRegions span;
    Span<const uint32_t> tree_edges;
    Table<HalfEdge, uint32_t> arc_at; // by the lower half of an edge; none if it is not in the tree
    Span<uint64_t> arc_starts;        // the region that each arc leaves

    GEO_HD void operator()(uint32_t k) const {
        const HalfEdge h = span.constrained.lower_half(tree_edges[k]);
        arc_at[h] = 2 * k;
        arc_starts[2 * k] = span.left_of(h),
                       arc_starts[2 * k + 1] = span.left_of(span.constrained.mesh.twin(h));
    }
};

// From an arc of the tour to a later one, or to none, and how many steps lie between them.
struct alignas(8) Jump {
    uint32_t to, steps;
};

// One thread per arc, sorted by the region that it leaves. The tour enters a region against one
// arc, and leaves it along the next. It ends before the first arc out of the outside.
struct LinkTour {
    Span<const uint64_t> starts;
    Span<const uint32_t> arcs;
    Labels labels; // only read
    TriangleId outside;
    Span<Jump> jumps;

    GEO_HD void operator()(uint32_t i) const {
        const bool wraps = i + 1 == starts.size || starts[i + 1] != starts[i];
        const bool is_last = wraps && starts[i] == labels.region(outside);
        jumps[arcs[i] ^ 1] =
            is_last ? Jump{none, 0}
                    : Jump{arcs[wraps ? geo::lower_bound(starts, starts[i]) : i + 1], 1};
    }
};

// One thread per arc. After log2(arcs) rounds every jump reaches the end (Wyllie's list ranking).
struct DoubleJumps {
    Span<const Jump> jumps;
    Span<Jump> doubled;

    GEO_HD void operator()(uint32_t arc) const {
        const Jump first = jumps[arc];
        doubled[arc] = first.to == none
                           ? first
                           : Jump{jumps[first.to].to, first.steps + jumps[first.to].steps};
    }
};

// Each jump goes on to its end, or becomes `most` times as long.
template <class Backend>
void jump_to_ends(Backend& backend, Buffer<Jump>& jumps, uint32_t most = UINT32_MAX) {
    Buffer<Jump> doubled(backend, jumps.size());
    for (uint64_t reach = 1; reach < std::min(jumps.size(), most); reach *= 2) {
        backend.for_each(jumps.size(), DoubleJumps{jumps, doubled});
        std::swap(jumps, doubled);
    }
}

GEO_HD uint32_t time_of(Span<const Jump> jumps, uint32_t arc) {
    return jumps.size - 1 - jumps[arc].steps;
}

// A segment tree over `leaves` positions has node 1 as its root, and position i as node leaves + i.
// Calls visit(node) for the fewest nodes that together span the positions from `low` up to `high`.
// A position is then in the range if and only if one of them is on its way to the root.
template <class Visit>
GEO_HD void for_each_spanning_node(uint32_t leaves, uint32_t low, uint32_t high,
                                   const Visit& visit) {
    for (low += leaves, high += leaves; low < high; low /= 2, high /= 2) {
        if (low % 2 == 1) visit(low++);
        if (high % 2 == 1) visit(--high);
    }
}

// The tour crosses a segment of a polygon.
struct Event {
    uint32_t segment, time;
    uint32_t change; // of the winding number: 1 or -1, or 0 where only its parity counts
};

// One thread per constrained edge.
struct ListEvents {
    ConstrainedEdges constrained;
    Span<const Jump> jumps;
    Table<HalfEdge, const uint32_t> arc_at;
    Polygons polygons;

    GEO_HD void operator()(uint32_t i, geo::Emitter<Event>& emit) const {
        const uint32_t arc = arc_at[constrained.lower_half(i)], s = constrained.parts[i].segment;
        if (arc == none || polygons.of_segment[s] == none) return;
        uint32_t change = 0;
        if (polygons.is_directed(polygons.of_segment[s]))
            change = constrained.runs_along_lower_half(i) ? -1U : 1U;
        emit({s, time_of(jumps, arc), change});
        emit({s, time_of(jumps, arc + 1), -change});
    }
};

// One thread per event.
struct KeyEvents {
    Span<const Event> events;
    Polygons polygons;
    bool by_ring;
    Span<uint64_t> keys;
    Span<uint32_t> changes;

    GEO_HD void operator()(uint32_t i) const {
        const Event event = events[i];
        keys[i] =
            geo::pack(by_ring ? polygons.ring(event.segment) : polygons.of_segment[event.segment],
                      event.time);
        changes[i] = event.change;
    }
};

// For Fill::shell_less_holes, each ring becomes intervals of its own, and its size is the number of
// regions in it. The rings of a polygon are ranked by size, with the shell last. A ring's parent is
// the smallest that holds all of it, and its depth makes it a hole or an island. At each time the
// smallest ring over it decides.

struct RingRecord {
    uint32_t polygon, size;
};

struct ShellRecord {
    uint32_t after_last, before_first; // its last ring plus 1, and the complement of its first
    uint64_t largest; // the size and number of the largest ring that holds the first

    GEO_HD uint32_t first() const { return ~before_first; }
    GEO_HD uint32_t shell() const { return largest != 0 ? geo::low_half(largest) : first(); }
    GEO_HD bool has_holes() const { return after_last != 0 && after_last - 1 != first(); }
};

// One thread per segment.
struct RecordRings {
    Polygons polygons;
    Span<RingRecord> rings;
    Span<ShellRecord> shells;

    GEO_HD void operator()(uint32_t s) const {
        const uint32_t ring = polygons.ring(s), polygon = polygons.of_segment[s];
        if (ring != polygons.rings_before[s]) return;
        rings[ring] = {polygon, 0};
        if (polygon == none || polygons.fill(polygon) != Fill::shell_less_holes) return;
        geo::atomic_max(shells[polygon].after_last, ring + 1);
        geo::atomic_max(shells[polygon].before_first, ~ring);
    }
};

struct Nesting {
    Span<const RingRecord> rings;
    Span<const ShellRecord> shells; // by polygon; empty if there are no fills
    Span<const uint64_t> bounds;    // sorted rings and times: in turn, an interval's start and end
    Span<const uint64_t> ranked;    // sorted polygons and sizes,
    Span<const uint32_t> ring_at;   // and their rings
    Span<const uint64_t> stabs;     // a segment tree over time, as sorted nodes and ranks
    Span<const Jump> depths;        // by rank
    uint32_t times;

    GEO_HD bool applies_to(uint32_t polygon) const {
        return polygon < shells.size && shells[polygon].has_holes();
    }
    GEO_HD uint32_t first_bound(uint32_t ring) const {
        return geo::lower_bound(bounds, geo::pack(ring, 0));
    }
    GEO_HD bool holds(uint32_t outer, uint32_t inner) const {
        if (rings[outer].size <= rings[inner].size || rings[inner].size == 0) return false;
        for (uint32_t i = first_bound(inner); i < bounds.size && geo::high_half(bounds[i]) == inner;
             i += 2) {
            const uint32_t end =
                geo::lower_bound(bounds, geo::pack(outer, geo::low_half(bounds[i]) + 1));
            if (end % 2 == 0 || geo::low_half(bounds[end]) < geo::low_half(bounds[i + 1]))
                return false;
        }
        return true;
    }
    // The least rank from `least` on among the polygon's rings over that time, or none.
    GEO_HD uint32_t next_over(uint32_t time, uint32_t polygon, uint32_t least) const {
        uint32_t rank = none;
        for (uint32_t node = times + time; node > 0; node /= 2) {
            const uint32_t i = geo::lower_bound(stabs, geo::pack(node, least));
            if (i < stabs.size && geo::high_half(stabs[i]) == node)
                rank = geo::lesser(rank, geo::low_half(stabs[i]));
        }
        return rank != none && geo::high_half(ranked[rank]) == polygon ? rank : none;
    }
    GEO_HD bool fills(uint32_t polygon, uint32_t time) const {
        const uint32_t rank =
            next_over(time, polygon, geo::lower_bound(ranked, geo::pack(polygon, 0)));
        return rank != none && depths[rank].steps % 2 == 0;
    }
};

// Of the events sorted by ring: whether one is a bound. Two at one time cancel.
struct IsBound {
    Nesting nesting;
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t i) const {
        return nesting.applies_to(nesting.rings[geo::high_half(keys[i])].polygon) &&
               geo::StartsRun{keys}(i) && (geo::lower_bound(keys, keys[i] + 1) - i) % 2 == 1;
    }
};

// One thread per arc. One that comes before its reverse enters a region for the first time.
struct MarkDescents {
    Span<const Jump> jumps;
    Span<uint32_t> descents; // by time

    GEO_HD void operator()(uint32_t arc) const {
        descents[time_of(jumps, arc)] = uint32_t(time_of(jumps, arc) < time_of(jumps, arc ^ 1));
    }
};

// By time: how many regions have been entered. That numbers them, and makes those in an interval of
// time a range.
template <class Backend>
Buffer<uint32_t> count_regions_before(Backend& backend, const Buffer<Jump>& jumps) {
    Buffer<uint32_t> regions_before(backend, jumps.size());
    backend.for_each(jumps.size(), MarkDescents{jumps, regions_before});
    backend.exclusive_scan(regions_before);
    return regions_before;
}

// One thread per interval.
struct SizeRings {
    Span<const uint64_t> bounds;
    Span<const uint32_t> regions_before; // by time
    Span<RingRecord> rings;

    GEO_HD void operator()(uint32_t i) const {
        geo::atomic_add(rings[geo::high_half(bounds[2 * i])].size,
                        regions_before[geo::low_half(bounds[2 * i + 1])] -
                            regions_before[geo::low_half(bounds[2 * i])]);
    }
};

// One thread per ring.
struct FindShells {
    Nesting nesting;
    Span<ShellRecord> shells;

    GEO_HD void operator()(uint32_t ring) const {
        const auto [polygon, size] = nesting.rings[ring];
        if (nesting.applies_to(polygon) && nesting.holds(ring, shells[polygon].first()))
            geo::atomic_max(shells[polygon].largest, geo::pack(size, ring));
    }
};

// One thread per ring.
struct KeyBySize {
    Nesting nesting;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t ring) const {
        const auto [polygon, size] = nesting.rings[ring];
        keys[ring] = geo::pack(
            polygon,
            nesting.applies_to(polygon) && nesting.shells[polygon].shell() == ring ? none : size);
    }
};

// One thread per rank.
struct ListStabs {
    Nesting nesting;

    GEO_HD void operator()(uint32_t rank, geo::Emitter<uint64_t>& emit) const {
        const Span<const uint64_t> bounds = nesting.bounds;
        const uint32_t ring = nesting.ring_at[rank], end = nesting.first_bound(ring + 1);
        for (uint32_t i = nesting.first_bound(ring); i < end; i += 2)
            for_each_spanning_node(nesting.times, geo::low_half(bounds[i]),
                                   geo::low_half(bounds[i + 1]),
                                   [&](uint32_t node) { emit(geo::pack(node, rank)); });
    }
};

// One thread per rank. Unless rings cross, the first that it tries is the parent.
struct FindParents {
    Nesting nesting;
    Span<Jump> parents;

    GEO_HD bool is_shell(uint32_t rank) const {
        return geo::low_half(nesting.ranked[rank]) == none;
    }
    GEO_HD void operator()(uint32_t rank) const {
        const uint32_t ring = nesting.ring_at[rank];
        parents[rank] = {none, is_shell(rank) ? 0U : 1U};
        if (nesting.rings[ring].size == 0) return;
        const uint32_t time = geo::low_half(nesting.bounds[nesting.first_bound(ring)]);
        uint32_t other = rank;
        do {
            other = nesting.next_over(time, nesting.rings[ring].polygon, other + 1);
        } while (other != none && !nesting.holds(nesting.ring_at[other], ring));
        parents[rank].to = other;
    }
};

struct NestedRings {
    Buffer<RingRecord> rings;
    Buffer<ShellRecord> shells;
    Buffer<uint64_t> bounds, ranked, stabs;
    Buffer<uint32_t> ring_at;
    Buffer<Jump> depths;
    uint32_t times;

    Nesting view() const { return {rings, shells, bounds, ranked, ring_at, stabs, depths, times}; }
};

template <class Backend>
NestedRings nest_rings(Backend& backend, const DomainMarks& marks, const Buffer<Event>& events,
                       const Buffer<Jump>& jumps) {
    const uint32_t count = marks.ring_count;
    NestedRings nested{{backend, count}, {backend, marks.fills.size(), 0}, {}, {}, {}, {}, {},
                       jumps.size()};
    Buffer<uint64_t> keys(backend, events.size());
    Buffer<uint32_t> unused(backend, events.size());
    backend.for_each(marks.polygon_of.size(),
                     RecordRings{marks.polygons(), nested.rings, nested.shells});
    backend.for_each(keys.size(), KeyEvents{events, marks.polygons(), true, keys, unused});
    backend.sort_by_key(keys, unused, 33 + geo::highest_bit(count));
    nested.bounds =
        geo::pick(backend, keys, geo::select(backend, keys.size(), IsBound{nested.view(), keys}));
    if (nested.bounds.size() == 0) return {};

    backend.for_each(nested.bounds.size() / 2,
                     SizeRings{nested.bounds, count_regions_before(backend, jumps), nested.rings});
    backend.for_each(count, FindShells{nested.view(), nested.shells});
    nested.ranked = {backend, count};
    nested.ring_at = geo::indices(backend, count);
    backend.for_each(count, KeyBySize{nested.view(), nested.ranked});
    backend.sort_by_key(nested.ranked, nested.ring_at, 64);

    nested.stabs = geo::collect<uint64_t>(backend, count, ListStabs{nested.view()});
    unused = {backend, nested.stabs.size(), 0};
    backend.sort_by_key(nested.stabs, unused, 34 + geo::highest_bit(jumps.size()));
    nested.depths = {backend, count};
    backend.for_each(count, FindParents{nested.view(), nested.depths});
    jump_to_ends(backend, nested.depths);
    return nested;
}

// One thread per event but the last, sorted by polygon. It covers the time up to the next event,
// if the polygon fills that. The events of a polygon are even in number, and add up to 0.
struct CoverIntervals {
    Span<const uint64_t> events;
    Span<const uint32_t> winding_before;
    Polygons polygons;
    Nesting nesting;
    Span<uint32_t> topmost, bounded; // [2 x arcs] segment trees over time: the last polygon, plus 1

    GEO_HD bool is_filled(uint32_t i) const {
        const uint32_t polygon = geo::high_half(events[i]);
        if (geo::high_half(events[i + 1]) != polygon) return false;
        if (nesting.applies_to(polygon)) return nesting.fills(polygon, geo::low_half(events[i]));
        const auto winding = int32_t(winding_before[i + 1]);
        return !polygons.is_directed(polygon)
                   ? i % 2 == 0
                   : winding > 0 || (winding < 0 && polygons.fill(polygon) == Fill::nonzero);
    }
    GEO_HD void operator()(uint32_t i) const {
        const uint32_t polygon = geo::high_half(events[i]);
        if (!is_filled(i)) return;
        const Span<uint32_t> tree = polygon < polygons.first_boundary ? topmost : bounded;
        for_each_spanning_node(tree.size / 2, geo::low_half(events[i]),
                               geo::low_half(events[i + 1]),
                               [&](uint32_t node) { geo::atomic_max(tree[node], polygon + 1); });
    }
};

// One thread per sorted arc. Its reverse enters the region that it leaves.
struct LabelByPolygon {
    Span<const uint64_t> starts;
    Span<const uint32_t> arcs, topmost, bounded; // the last is empty if there is no boundary
    Span<const Jump> jumps;
    Operation operation;
    bool numbers_regions;
    Labels labels;

    // From the last polygon of each layer, plus 1.
    GEO_HD uint32_t combine(uint32_t first, uint32_t second) const {
        if (operation == Operation::intersect) return second > 0 ? first : 0;
        if (operation == Operation::subtract) return second > 0 ? 0 : first;
        return operation == Operation::exclusive_or && first > 0 && second > 0
                   ? 0
                   : geo::greater(first, second);
    }
    GEO_HD void operator()(uint32_t i) const {
        const auto last_in = [&](Span<const uint32_t> tree) {
            uint32_t number = 0;
            for (uint32_t node = arcs.size + time_of(jumps, arcs[i] ^ 1); node > 0; node /= 2)
                number = geo::greater(number, tree[node]);
            return number;
        };
        const uint32_t number =
            bounded.size == 0 ? last_in(topmost) : combine(last_in(topmost), last_in(bounded));
        if (number == 0 || numbers_regions)
            labels.offer(TriangleId(starts[i]), number == 0 ? Labels::carved : number);
    }
};

// Where groups may overlap, a region is a member of each that covers it. A polygon's intervals are
// ranges of regions. A prefix sum over their sorted ends unites those of a group, and each region
// in what is left is then a member.

// One thread per event but the last. It emits both ends of its range, each with its group.
struct ListRangeEnds {
    CoverIntervals intervals;
    Span<const uint32_t> regions_before, groups; // without the latter, each polygon is a group
    uint32_t end_polygon;                        // the first that has no members

    GEO_HD void operator()(uint32_t i, geo::Emitter<uint64_t>& emit) const {
        const uint32_t polygon = geo::high_half(intervals.events[i]);
        if (polygon >= end_polygon || !intervals.is_filled(i)) return;
        for (const uint32_t k : {i, i + 1})
            emit(geo::pack(groups.size > 0 ? groups[polygon] : polygon,
                           regions_before[geo::low_half(intervals.events[k])]));
    }
};

// One thread per end, before they are sorted.
struct SignRangeEnds {
    Span<uint32_t> changes;

    GEO_HD void operator()(uint32_t i) const { changes[i] = i % 2 == 0 ? 1 : -1U; }
};

// One thread per sorted end but the last.
struct CountMembers {
    Span<const uint64_t> ends;
    Span<const uint32_t> depth_before;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const {
        counts[i] = depth_before[i + 1] != 0 ? uint32_t(ends[i + 1] - ends[i]) : 0;
    }
};

// One thread per sorted arc.
struct NumberRegions {
    Span<const uint64_t> starts;
    Span<const uint32_t> arcs, regions_before;
    Span<const Jump> jumps;
    Span<uint32_t> region_at;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t entered = time_of(jumps, arcs[i] ^ 1);
        if (entered < time_of(jumps, arcs[i]))
            region_at[regions_before[entered]] = uint32_t(starts[i]);
    }
};

// The k at which offsets[k] <= item < offsets[k + 1], or none.
GEO_HD uint32_t owner_of(Span<const uint32_t> offsets, uint32_t item) {
    const uint32_t after =
        geo::partition_point(offsets.size, [&](uint32_t k) { return offsets[k] <= item; });
    return after < offsets.size ? after - 1 : none;
}

// One thread per member.
struct WriteMembers {
    Span<const uint64_t> ends;
    Span<const uint32_t> offsets, region_at;
    Span<uint64_t> members;

    GEO_HD void operator()(uint32_t m) const {
        const uint32_t i = owner_of(offsets, m);
        members[m] =
            geo::pack(region_at[geo::low_half(ends[i]) + m - offsets[i]], geo::high_half(ends[i]));
    }
};

// Returns them as sorted regions and groups.
template <class Backend>
Buffer<uint64_t> list_members(Backend& backend, const ListRangeEnds& list,
                              Span<const uint32_t> region_at) {
    Buffer<uint64_t> ends = geo::collect<uint64_t>(backend, list.intervals.events.size - 1, list);
    if (ends.size() == 0) return ends;
    Buffer<uint32_t> depths(backend, ends.size()), offsets(backend, ends.size(), 0);
    backend.for_each(ends.size(), SignRangeEnds{depths});
    backend.sort_by_key(ends, depths, 64);
    backend.exclusive_scan(depths);
    backend.for_each(ends.size() - 1, CountMembers{ends, depths, offsets});
    const uint64_t count = geo::sum(backend, offsets);
    if (count > max_members)
        throw geo::Error(geo::join("the faces have ", count,
                                   " polygons over them in all; the limit is ", max_members));
    backend.exclusive_scan(offsets);
    Buffer<uint64_t> members(backend, count);
    backend.for_each(members.size(), WriteMembers{ends, offsets, region_at, members});
    return sort_unique(backend, std::move(members));
}

// Returns the members if the marks ask for them.
template <class Backend>
Buffer<uint64_t> label_polygons(Backend& backend, const Labels& labels,
                                const ConstrainedEdges& constrained, const DomainMarks& marks,
                                TriangleId outside) {
    const uint32_t edge_count = constrained.parts.size,
                   triangle_count = constrained.mesh.faces.size;
    Buffer<uint32_t> tree = geo::indices(backend, triangle_count);
    const SpanRegions span{constrained, labels, {tree}};
    const Buffer<uint32_t> tree_edges = geo::select(backend, edge_count, span);
    if (tree_edges.size() == 0) return {};
    Buffer<uint32_t, HalfEdge> arc_at(backend, 4 * size_t(triangle_count), 0xff);
    Buffer<uint64_t> starts(backend, 2 * size_t(tree_edges.size()));
    backend.for_each(tree_edges.size(), MakeArcs{span, tree_edges, arc_at, starts});
    Buffer<uint32_t> arcs = geo::indices(backend, starts.size());
    backend.sort_by_key(starts, arcs, 32);
    Buffer<Jump> jumps(backend, arcs.size());
    backend.for_each(arcs.size(), LinkTour{starts, arcs, labels, outside, jumps});
    jump_to_ends(backend, jumps);

    const Polygons polygons = marks.polygons();
    const Buffer<Event> events =
        geo::collect<Event>(backend, edge_count, ListEvents{constrained, jumps, arc_at, polygons});
    const size_t nodes = 2 * size_t(arcs.size());
    Buffer<uint32_t> topmost(backend, nodes, 0),
        bounded(backend, marks.first_boundary != none ? nodes : 0, 0);
    Buffer<uint64_t> members;
    if (events.size() > 0) {
        const NestedRings nested =
            marks.fills.size() > 0 ? nest_rings(backend, marks, events, jumps) : NestedRings{};
        Buffer<uint64_t> keys(backend, events.size());
        Buffer<uint32_t> windings(backend, events.size());
        backend.for_each(keys.size(), KeyEvents{events, polygons, false, keys, windings});
        backend.sort_by_key(keys, windings, 64);
        backend.exclusive_scan(windings);
        const CoverIntervals cover{keys, windings, polygons, nested.view(), topmost, bounded};
        backend.for_each(keys.size() - 1, cover);
        if (marks.end_of_members > 0) {
            const Buffer<uint32_t> regions_before = count_regions_before(backend, jumps);
            Buffer<uint32_t> region_at(backend, arcs.size() / 2);
            backend.for_each(arcs.size(),
                             NumberRegions{starts, arcs, regions_before, jumps, region_at});
            members = list_members(
                backend, {cover, regions_before, marks.groups, marks.end_of_members}, region_at);
        }
    }
    backend.for_each(arcs.size(),
                     LabelByPolygon{starts, arcs, topmost, bounded, jumps, marks.operation,
                                    marks.region_seeds.size() == 0, labels});
    return members;
}

// ---- Regions: seeds ----------------------------------------------------------------------------
//
// Most seeds are a short walk from a vertex. Among long, thin triangles no vertex need be near, and
// walks would take quadratic time. Those seeds look for the border straight below them instead
// (vertical ray shooting). A segment tree over their x holds each border in a few nodes. The
// borders of one node all span its range and do not cross, so they can be sorted from the bottom up
// and searched by bisection.
//
// A seed counts as moved right by a hair, and up by far less, so that it is on no edge.

struct Seeds {
    enum Kind { holes, regions, queries }; // a query on an edge counts as above it
    Geometry geometry;
    Span<const Point> points;
    Kind kind;

    GEO_HD uint32_t label(uint32_t i) const { return kind == holes ? Labels::carved : i + 1; }
    // Positive if seed i is left of the line through two finite vertices.
    GEO_HD int side(uint32_t i, VertexId from, VertexId to) const {
        const Point u = geometry.world[from], v = geometry.world[to];
        if (const int sign = cross_sign(u, v, u, points[i])) return sign;
        if (kind == queries) return 1;
        return u.y != v.y ? geo::compare(u.y, v.y) : geo::compare(v.x, u.x);
    }
};

// One thread per vertex.
struct KeyVertices {
    Geometry geometry;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t v) const { keys[v] = morton_key(geometry.grid[VertexId(v)]); }
};

// Where walks to any number of points start, however many vertices have been added.
struct WalkStarts {
    Buffer<HalfEdge, VertexId> edge_at;
    Buffer<uint32_t> order;

    NearbyEdges view(const Geometry& geometry) const { return {geometry, edge_at, order}; }
};

template <class Backend>
WalkStarts find_walk_starts(Backend& backend, Mesh mesh, const Geometry& geometry) {
    WalkStarts starts{find_vertex_edges(backend, mesh), {}};
    if (geometry.grid.size - geometry.sorted_count < short_walk) return starts;
    Buffer<uint64_t> keys(backend, geometry.grid.size);
    starts.order = geo::indices(backend, keys.size());
    backend.for_each(keys.size(), KeyVertices{geometry, keys});
    backend.sort_by_key(keys, starts.order, 2 * grid_bits + 2);
    return starts;
}

// One thread per seed. It labels its region, or else passes as one that the walk did not find.
struct WalkToSeeds {
    Mesh mesh;
    NearbyEdges nearby;
    Grid frame;
    Seeds seeds;
    Labels labels;

    GEO_HD bool operator()(uint32_t i) const {
        bool is_in_hull = true;
        const Location location = walk(
            mesh, seeds.geometry, nearby.near(frame.snap(seeds.points[i])), short_walk,
            [&](Site from, Site to) { return seeds.side(i, from.v, to.v); },
            [&](TriangleId t) { return is_in_hull = mesh.is_finite(t); });
        if (location != no_edge) labels.offer(triangle_of(location), seeds.label(i));
        return location == no_edge && is_in_hull;
    }
};

// A half-edge from left to right between two regions, so that its triangle is above it.
struct Border {
    HalfEdge edge;
    uint32_t node; // of the segment tree
};

// One thread per triangle. It emits its borders, once for each of their nodes.
struct ListBorders {
    Mesh mesh;
    Geometry geometry;
    Span<const uint64_t> seed_xs; // sorted
    uint32_t leaves; // a power of two; an edge that passes the last seed spans the rest
    bool takes_every_edge;

    GEO_HD uint32_t seeds_left_of(VertexId v) const {
        const uint32_t count = geo::lower_bound(seed_xs, sortable(geometry.world[v].x));
        return count == seed_xs.size ? leaves : count;
    }
    GEO_HD void operator()(uint32_t t, geo::Emitter<Border>& emit) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            const VertexId from = mesh.origin(h), to = mesh.origin(next(h));
            if (is_infinite(from) || is_infinite(to)) continue;
            const bool is_on_hull =
                is_infinite(mesh.origin(prev(h))) || is_infinite(mesh.origin(prev(mesh.twin(h))));
            if (!takes_every_edge && !is_on_hull && !mesh.is_constrained(h)) continue;
            for_each_spanning_node(leaves, seeds_left_of(from), seeds_left_of(to),
                                   [&](uint32_t node) {
                                       emit({h, node});
                                   });
        }
    }
};

// The order of borders: by node, and within one from the bottom up.
struct IsLower {
    Mesh mesh;
    Geometry geometry;

    GEO_HD VertexPair ends_of(HalfEdge h) const { return {mesh.origin(h), mesh.origin(next(h))}; }
    // For two that span one x.
    GEO_OUT_OF_LINE bool operator()(HalfEdge g, HalfEdge h) const {
        const int side = side_of(geometry, ends_of(h), ends_of(g));
        return side != 0 ? side < 0 : side_of(geometry, ends_of(g), ends_of(h)) > 0;
    }
    GEO_HD bool operator()(Border a, Border b) const {
        return a.node != b.node ? a.node < b.node : (*this)(a.edge, b.edge);
    }
};

// One thread per seed that the walk did not find, in the order of x.
struct ShootRays {
    Seeds seeds;
    Span<const uint32_t> by_x;
    Span<const Border> borders; // sorted
    uint32_t leaves;
    IsLower is_lower;
    Span<HalfEdge> below;

    GEO_HD void operator()(uint32_t k) const {
        HalfEdge highest = no_edge;
        for (uint32_t node = leaves + k; node > 0; node /= 2) {
            const uint32_t above = geo::partition_point(borders.size, [&](uint32_t b) {
                if (borders[b].node != node) return borders[b].node < node;
                const auto [from, to] = is_lower.ends_of(borders[b].edge);
                return seeds.side(by_x[k], from, to) > 0;
            });
            if (above == 0 || borders[above - 1].node != node) continue;
            if (highest == no_edge || is_lower(highest, borders[above - 1].edge))
                highest = borders[above - 1].edge;
        }
        below[k] = highest;
    }
};

// Sorts the chosen seeds by x, and returns the border below each, or no_edge.
template <class Backend>
Buffer<HalfEdge> shoot_rays(Backend& backend, Mesh mesh, const Seeds& seeds,
                            const Buffer<Point>& points, Buffer<uint32_t>& chosen) {
    Buffer<uint64_t> xs(backend, chosen.size());
    backend.for_each(xs.size(), KeyByCoordinate{geo::pick(backend, points, chosen), 0, xs});
    backend.sort_by_key(xs, chosen, 64);
    const uint32_t leaves = 2U << geo::highest_bit(xs.size());
    const ListBorders list{mesh, seeds.geometry, xs, leaves, seeds.kind == Seeds::queries};
    Buffer<Border> borders = geo::collect<Border>(backend, mesh.faces.size, list);
    const IsLower is_lower{mesh, seeds.geometry};
    backend.sort(borders, is_lower);
    Buffer<HalfEdge> below(backend, xs.size());
    backend.for_each(xs.size(), ShootRays{seeds, chosen, borders, leaves, is_lower, below});
    return below;
}

// One thread per seed that the walk did not find.
struct LabelAbove {
    Seeds seeds;
    Span<const uint32_t> far;
    Span<const HalfEdge> below;
    Labels labels;

    GEO_HD void operator()(uint32_t k) const {
        if (below[k] != no_edge) labels.offer(triangle_of(below[k]), seeds.label(far[k]));
    }
};

template <class Backend>
void label_seeds(Backend& backend, Mesh mesh, const Vertices& vertices, const Buffer<Point>& points,
                 Seeds::Kind kind, const Labels& labels) {
    if (points.size() == 0) return;
    const Seeds seeds{vertices.geometry(), points, kind};
    const WalkStarts starts = find_walk_starts(backend, mesh, seeds.geometry);
    Buffer<uint32_t> far =
        geo::select(backend, points.size(),
                    WalkToSeeds{mesh, starts.view(seeds.geometry), vertices.frame, seeds, labels});
    if (far.size() == 0) return;
    const Buffer<HalfEdge> below = shoot_rays(backend, mesh, seeds, points, far);
    backend.for_each(far.size(), LabelAbove{seeds, far, below, labels});
}

struct Regions {
    Buffer<uint32_t> parent, labels;
    Buffer<uint64_t> members{}; // not allocated unless groups may overlap

    Labels view() { return {{parent}, labels}; }
};

template <class Backend>
Regions find_regions(Backend& backend, const Vertices& vertices,
                     const ConstrainedEdges& constrained, const DomainMarks& marks) {
    const Mesh mesh = constrained.mesh;
    if (marks.domain == Domain::hull && marks.holes.size() + marks.region_seeds.size() == 0)
        return {};
    Regions regions{geo::indices(backend, mesh.faces.size), {backend, mesh.faces.size, 0}};
    const Labels labels = regions.view();
    backend.for_each(mesh.faces.size, UniteRegions{mesh, marks.domain, labels.regions});
    const auto outside = TriangleId(geo::find_first(backend, mesh.faces.size, IsInfinite{mesh}));
    backend.for_each(1, CarveOutside{outside, labels});
    if (marks.domain == Domain::polygons)
        regions.members = label_polygons(backend, labels, constrained, marks, outside);
    label_seeds(backend, mesh, vertices, marks.holes, Seeds::holes, labels);
    label_seeds(backend, mesh, vertices, marks.region_seeds, Seeds::regions, labels);
    return regions;
}

// ---- Refinement: the mesh and its bounds -------------------------------------------------------
//
// Delaunay refinement (Ruppert, Chew, Shewchuk) adds Steiner points until no triangle is bad, that
// is too skinny or too large. It works on the domain alone. The rest is cut off, or its slivers
// would turn over when a boundary is split; a link across the boundary is then a flagged no_edge.
// A constrained edge of the unrefined mesh is a line, and stays one chain of edges.
//
// The numbers of triangles and of Steiner points depend on the order of the threads, so no choice
// may depend on them. Ties go by coordinates, and every formula starts from an edge that was chosen
// by its shape.

// A number whose products are never fused into sums, so that every back end rounds it alike. It
// only chooses points. What keeps the mesh valid is exact, or has a wide margin.
template <class T>
struct Unfused {
    T value;

    Unfused() = default;
    GEO_HD Unfused(T x) : value(x) {}
    GEO_HD friend Unfused operator+(Unfused a, Unfused b) { return a.value + b.value; }
    GEO_HD friend Unfused operator-(Unfused a, Unfused b) { return a.value - b.value; }
    GEO_HD friend Unfused operator-(Unfused a) { return -a.value; }
    GEO_HD friend Unfused operator*(Unfused a, Unfused b) {
        return geo::multiply(a.value, b.value);
    }
    GEO_HD friend Unfused operator/(Unfused a, Unfused b) { return geo::divide(a.value, b.value); }
    GEO_HD friend bool operator<(Unfused a, Unfused b) { return a.value < b.value; }
    GEO_HD friend bool operator>(Unfused a, Unfused b) { return a.value > b.value; }
};
using Real = Unfused<double>;
using Float = Unfused<float>;
GEO_HD Real root(Real a) { return geo::square_root(a.value); }

template <class Number>
struct VectorOf {
    Number x, y;

    GEO_HD VectorOf operator+(VectorOf b) const { return {x + b.x, y + b.y}; }
    GEO_HD VectorOf operator-(VectorOf b) const { return {x - b.x, y - b.y}; }
    GEO_HD VectorOf operator*(Number factor) const { return {x * factor, y * factor}; }
    GEO_HD VectorOf left() const { return {-y, x}; }
    GEO_HD friend Number dot(VectorOf a, VectorOf b) { return a.x * b.x + a.y * b.y; }
    GEO_HD friend Number cross(VectorOf a, VectorOf b) { return a.x * b.y - a.y * b.x; }
    GEO_HD friend Number square(VectorOf a) { return dot(a, a); }
};
using Vector = VectorOf<Real>;
GEO_HD Vector between(Point from, Point to) { return {to.x - from.x, to.y - from.y}; }
GEO_HD Point moved(Point p, Vector by) { return {p.x + by.x.value, p.y + by.y.value}; }
GEO_HD bool precedes(Point p, Point q) { return p.x != q.x ? p.x < q.x : p.y < q.y; }

// Of the point of the segment ab that is nearest to p.
GEO_HD Real nearest_parameter(Point a, Point b, Point p) {
    return geo::lesser(
        geo::greater(dot(between(a, b), between(a, p)) / square(between(a, b)), Real(0)), Real(1));
}
GEO_HD Real squared_distance(Point a, Point b, Point p) {
    const Vector edge = between(a, b), to_p = between(a, p);
    return square(to_p - edge * nearest_parameter(a, b, p));
}

// A triangle abc whose shortest edge is h = ab, so that its least angle is at c.
struct Shape {
    HalfEdge h;
    Point a, b, c;

    GEO_HD Shape(Mesh mesh, Table<VertexId, const Point> world, TriangleId t) : h(edge_of(t, 0)) {
        const Triple<VertexId> corners = mesh.faces[t].corners;
        a = world[corners.at[0]], b = world[corners.at[1]], c = world[corners.at[2]];
        const auto is_shorter = [](Point p, Point q, Point r, Point s) {
            const Real first = square(between(p, q)), second = square(between(r, s));
            return first < second || (!(second < first) && precedes(p, r));
        };
        const bool second_wins = is_shorter(b, c, a, b);
        if (is_shorter(c, a, second_wins ? b : a, second_wins ? c : b)) {
            h = prev(h), geo::swap_values(a, c), geo::swap_values(b, c);
        } else if (second_wins) {
            h = next(h), geo::swap_values(a, b), geo::swap_values(b, c);
        }
    }
    GEO_HD Shape(Mesh mesh, Table<VertexId, const Point> world, HalfEdge shortest)
        : h(shortest),
          a(world[mesh.origin(h)]),
          b(world[mesh.origin(next(h))]),
          c(world[mesh.origin(prev(h))]) {}

    GEO_HD Real twice_area() const { return cross(between(a, b), between(a, c)); }
    GEO_HD Real apex_dot() const {
        return dot(between(c, a), between(c, b));
    } // over twice_area: cot
    GEO_HD Point centroid() const { return moved(a, (between(a, b) + between(a, c)) * (1.0 / 3)); }
};

// Quality, in the terms that the kernels need.
struct Rules {
    double cot_bound;  // a triangle is skinny if the cotangent of an angle is greater
    double cot_fan;    // the same for those that an insertion makes, a little stricter
    float cot_rim;     // and a move; floats need an angle of 10 degrees
    double tan_lens;   // of twice that angle; see Insertion::judge_rim_edge
    double off_centre; // its height over the shortest edge, in lengths of that
    double arc_radius, arc_height, least_reach; // in the same unit; see Insertion::candidate
    double unit, hard_floor;     // the largest coordinate, and the least distance that is resolved
    double arc_cosine, arc_sine; // of the angle between two candidates
    uint32_t candidates;
    bool has_soft_floor, is_conforming, bounds_area;
    Splits splits;
};

// The upper half of a positive double is precise enough for a floor, and is ordered as the double
// is.
GEO_HD uint32_t packed_floor(Real floor) {
    return geo::high_half(geo::bit_cast<uint64_t>(floor.value));
}
GEO_HD Real unpacked_floor(uint32_t floor) { return geo::bit_cast<double>(geo::pack(floor, 0)); }

// A vertex of the lattice becomes a free one when it moves.
enum class Kind : uint8_t { removed, input, on_boundary, on_line, free, lattice };

struct alignas(16) VertexRecord {
    VertexPair line; // that it lies on; on a boundary the domain is to its left
    uint32_t floor;  // see excuse_for
    Kind kind;
    uint8_t moves;

    GEO_HD bool is_on_line() const { return kind == Kind::on_line || kind == Kind::on_boundary; }
    GEO_HD bool is_free() const { return kind >= Kind::free; }
    GEO_HD bool is_refined() const { return kind != Kind::input && kind != Kind::lattice; }
};

// Why nothing more is done about a triangle until it changes.
enum class Excuse : uint32_t { none, small_input_angle, unsplit_segment, floor, precision };

struct alignas(16) TriangleRecord {
    static constexpr uint32_t excuse_bits = 3;
    double most; // twice its greatest area
    uint32_t label;
    uint32_t state; // the last round whose list it was put on, above its excuse

    GEO_HD Excuse excuse() const { return Excuse(state % (1U << excuse_bits)); }
};

struct Refining {
    Mesh mesh;
    Table<VertexId, Point> world;
    Table<VertexId, GridPoint> grid;
    Table<VertexId, VertexRecord> vertices;
    Table<TriangleId, TriangleRecord> triangles;
    Grid frame;
    Rules rules;

    GEO_HD Point at(HalfEdge h) const { return world[mesh.origin(h)]; }
    GEO_HD Shape shape(TriangleId t) const { return {mesh, world, t}; }
    GEO_HD double most(HalfEdge h) const { return triangles[triangle_of(h)].most; }
    GEO_HD bool is_skinny(const Shape& s) const {
        return rules.cot_bound < HUGE_VAL && s.apex_dot() > s.twice_area() * rules.cot_bound;
    }
    GEO_HD bool is_large(const Shape& s) const { return s.twice_area() > most(s.h); }
    // For Quality::conforming: a constrained edge whose diametral circle holds the third corner.
    GEO_HD HalfEdge encroached_edge(const Shape& s) const {
        if (!rules.is_conforming) return no_edge;
        const auto is_obtuse = [&](Point at, Point near) { // by more than can be resolved
            return dot(between(at, near), between(at, s.c)) <
                   Real(-16) * rules.hard_floor * max_distance(at, s.c);
        };
        if (mesh.is_constrained(next(s.h)) && is_obtuse(s.a, s.b)) return next(s.h);
        return mesh.is_constrained(prev(s.h)) && is_obtuse(s.b, s.a) ? prev(s.h) : no_edge;
    }
    GEO_HD bool is_bad(const Shape& s) const {
        return is_skinny(s) || is_large(s) || encroached_edge(s) != no_edge;
    }
    GEO_HD bool may_split(HalfEdge h) const {
        return rules.splits == Splits::all ||
               (rules.splits == Splits::interior && mesh.twin(h) != no_edge);
    }

    // Of a constrained edge. Between two regions it runs from the lower vertex to the higher.
    GEO_HD VertexPair line_of(HalfEdge h) const {
        const VertexId a = mesh.origin(h), b = mesh.origin(next(h));
        if (vertices[a].is_on_line() || vertices[b].is_on_line())
            return vertices[vertices[a].is_on_line() ? a : b].line;
        return mesh.twin(h) == no_edge || a < b ? VertexPair{a, b} : VertexPair{b, a};
    }
    GEO_HD Vector direction(VertexPair line) const {
        return between(world[line.from], world[line.to]);
    }
    GEO_HD Real parameter(VertexPair line, Point p) const {
        return dot(between(world[line.from], p), direction(line)) / square(direction(line));
    }
    // The point of a line at that parameter, which comes from the line's own ends, so that errors
    // do not add up. It is then moved left by `steps` roundings; on a boundary, also until it is
    // not outside, so that the domain never grows into its neighbours.
    GEO_HD Point point_on(VertexPair line, Real t, bool is_boundary, int steps = 0) const {
        const Point a = world[line.from], b = world[line.to], p = moved(a, direction(line) * t);
        const Real size = geo::greater(max_distance(a, {0, 0}), max_distance(b, {0, 0}));
        const Vector step = direction(line).left() * (size * half_ulp / max_distance(a, b));
        int inward = 0;
        while (is_boundary && cross_sign(a, b, a, moved(p, step * inward)) < 0) ++inward;
        return moved(p, step * (inward + steps));
    }
    GEO_HD void place(VertexId v, Point p) const { world[v] = p, grid[v] = frame.snap(p); }

    // Calls visit(g) for each half-edge that leaves the origin of h, from h on, while it returns
    // true.
    template <class Visit>
    GEO_HD bool for_each_spoke(HalfEdge h, const Visit& visit) const {
        HalfEdge g = h;
        do {
            if (!visit(g)) return false;
            g = mesh.twin(prev(g));
        } while (g != h && g != no_edge);
        if (g == h) return true;
        for (g = mesh.twin(h); g != no_edge; g = mesh.twin(next(g))) {
            if (!visit(next(g))) return false;
        }
        return true;
    }
};

// The side of an equilateral triangle just within twice the area `most`.
GEO_HD Real lattice_spacing(double most) { return root(Real(most) * (0.999 * 1.1547005383792515)); }

// ---- Refinement: the best place for a vertex ---------------------------------------------------
//
//      . - ~ - .       The fan from p to a rim is good if, for each rim edge ab, p lies in two
//    /     p     \     half-planes, which keep the angles at a and b, in a disc, which keeps that
//    \   /   \   /     at p, and in a third half-plane, which keeps the area. All are convex. So
//      a ----- b       the worst violation is a convex function of p, and the ellipsoid method
//                      finds its minimum: test the centre of an ellipse around the good places,
// cut away the side that the worst edge forbids, and take the least ellipse around the rest. A few
// cuts usually prove that there is no good place, where sampling would need all its samples.

// The rim of a cavity, in floats, relative to a vertex in it and in units of one of its spokes.
class Rim {
public:
    GEO_HD Rim(const Refining& r, HalfEdge spoke)
        : r_(r), origin_(r.at(spoke)), scale_(1 / max_distance(origin_, r.at(next(spoke)))) {}

    // Adds the edges opposite the origin of h, but those that have the vertex `skipped`. Returns
    // false if they are too many, or too unequal in length for any fan to be good.
    GEO_HD bool add_star(HalfEdge h, VertexId skipped = no_vertex) {
        return r_.for_each_spoke(h, [&](HalfEdge spoke) {
            const VertexId a = r_.mesh.origin(next(spoke)), b = r_.mesh.origin(prev(spoke));
            if (a == skipped || b == skipped) return true;
            const Offset edge = scaled(between(r_.world[a], r_.world[b]));
            if (size_ == widest_cavity || !(square(edge) > 1e-10F && square(edge) < 1e10F))
                return false;
            const Offset start = scaled(between(origin_, r_.world[a]));
            sum_ = sum_ + start + edge * 0.5F,
            sum_of_squares_ = sum_of_squares_ + square(start + edge * 0.5F);
            if (r_.rules.bounds_area)
                most_ = geo::lesser(most_,
                                    Float(float(geo::lesser(
                                        (scale_ * scale_ * r_.most(spoke) * 0.9999).value, 1e20))));
            if (r_.rules.is_conforming) {
                const auto [first, second, third] = r_.mesh.faces[triangle_of(spoke)].links.at;
                at_constraints_ |=
                    uint32_t(is_flagged(first) || is_flagged(second) || is_flagged(third)) << size_;
            }
            sides_[size_++] = {start, edge * (1 / square(edge))};
            return true;
        });
    }

    GEO_HD float violation_at(Point place) const {
        return worst(scaled(between(origin_, place))).depth.value;
    }
    GEO_HD bool is_good(Point place) const {
        for (uint32_t k = 0; at_constraints_ >> k != 0; ++k) { // such triangles must not be obtuse
            const Offset to_p = scaled(between(origin_, place)) - sides_[k].a;
            const Float along = dot(sides_[k].edge, to_p);
            if (at_constraints_ >> k & 1 &&
                (along < 0 || along > 1 || along > square(to_p) * square(sides_[k].edge)))
                return false;
        }
        return violation_at(place) < 0;
    }
    // A good place for the vertex at the origin, with a violation below `level`. One on a line
    // slides along it, and an input vertex stays.
    GEO_HD bool find_place(const VertexRecord& vertex, float level, Point& place) const {
        place = origin_;
        if (vertex.kind != Kind::input) {
            const Vector along = vertex.is_on_line() ? r_.direction(vertex.line) : Vector{0, 0};
            Offset best{0, 0};
            const Offset only =
                vertex.is_on_line() ? scaled(along * (1 / (root(square(along)) * scale_))) : best;
            if ((vertex.kind == Kind::on_boundary && wraps_around(only)) ||
                !search(only, level, best))
                return false;
            place = moved(origin_, Vector{best.x.value, best.y.value} * (1 / scale_));
        }
        if (vertex.is_on_line())
            place = r_.point_on(vertex.line, r_.parameter(vertex.line, place),
                                vertex.kind == Kind::on_boundary);
        return is_good(place);
    }

private:
    using Offset = VectorOf<Float>;
    struct alignas(16) Side {
        Offset a, edge; // the edge is divided by its squared length
    };
    struct Violation {
        Float depth; // negative if the fan is good
        Offset gradient;
    };

    GEO_HD Offset scaled(Vector v) const {
        return {float((v.x * scale_).value), float((v.y * scale_).value)};
    }
    // Whether the rim passes behind the boundary through the origin. A good fan would then be a
    // full turn, around a place beyond the end of the line.
    GEO_HD bool wraps_around(Offset boundary) const {
        for (uint32_t k = 0; k < size_; ++k) {
            const Float side = cross(boundary, sides_[k].a);
            if (side < 0 && side * side > square(sides_[k].a) * 1e-8F) return true;
        }
        return false;
    }
    GEO_HD Violation worst(Offset p) const {
        const Float cot = r_.rules.cot_rim;
        Violation worst{-FLT_MAX, {0, 0}};
        for (uint32_t k = 0; k < size_; ++k) {
            const auto [a, edge] = sides_[k];
            const Offset to_p = p - a;
            // Over the height these are the cotangents at a, b and p.
            const Float weight = square(edge), height = cross(edge, to_p), at_a = dot(edge, to_p),
                        at_b = 1 - at_a, at_p = square(to_p) * weight - at_a;
            const Float sharpest = geo::greater(geo::greater(at_a, at_b), at_p),
                        depth = sharpest - cot * height;
            if (depth > worst.depth)
                worst = {depth, (at_p < sharpest ? edge * (at_a < at_b ? -1.0F : 1.0F)
                                                 : to_p * (2 * weight) - edge) -
                                    edge.left() * cot};
            if (height - most_ * weight > worst.depth)
                worst = {height - most_ * weight, edge.left()};
        }
        return worst;
    }
    // Searches the plane, or the line through the origin along the unit vector `only`. It ends
    // early if no place can be below `level`, and returns whether it found one that is.
    GEO_HD bool search(Offset only, Float level, Offset& best) const {
        const bool is_flat = square(only) > 0;
        Offset centre = sum_ * (1 / Float(float(size_)));
        const Float spread = (sum_of_squares_ / float(size_) - square(centre)) * 0.25F;
        Float xx = spread, xy = 0, yy = spread; // the ellipse's matrix
        if (is_flat) {
            centre = only * dot(centre, only);
            xx = only.x * only.x * spread, xy = only.x * only.y * spread,
            yy = only.y * only.y * spread;
        }
        bool has_found = false;
        for (uint32_t cut = 0; cut < ellipsoid_cuts; ++cut) {
            const auto [depth, g] = worst(centre);
            if (depth < level) level = depth, best = centre, has_found = true;
            const Offset axis{xx * g.x + xy * g.y, xy * g.x + yy * g.y};
            const Float reach = dot(axis, g);
            if (!(reach > (depth - level) * (depth - level) + 1e-10F)) break;
            const Float scale = 1 / Float(geo::square_root(reach.value)),
                        cut_off = (depth - level) * scale;
            const Offset radius = axis * scale;
            centre =
                centre - radius * (is_flat ? (1 + cut_off) * 0.5F : (1 + 2 * cut_off) * (1.0F / 3));
            const Float along = (1 - cut_off) * (1 - cut_off) * (is_flat ? 0.25F : 4.0F / 9),
                        across = is_flat ? along : (1 - cut_off * cut_off) * (4.0F / 3);
            xx = xx * across + radius.x * radius.x * (along - across);
            xy = xy * across + radius.x * radius.y * (along - across);
            yy = yy * across + radius.y * radius.y * (along - across);
        }
        return has_found;
    }

    const Refining& r_;
    Point origin_;
    Real scale_;
    Offset sum_{0, 0};                        // of the edges' middles
    Float sum_of_squares_ = 0, most_ = 1e20F; // twice the least of the bounds on area
    uint32_t size_ = 0,
             at_constraints_ = 0; // a bit for each side whose triangle has a constrained edge
    Side sides_[widest_cavity];
};

// ---- Refinement: proposals ---------------------------------------------------------------------
//
// A bad triangle proposes the first of these that it can, and meanwhile only reads the mesh:
//   move    a corner that is a Steiner point, if all its triangles become good (Erten and Ungor);
//   merge   the ends of its shortest edge, on the same condition;
//   insert  the best of a few points in its circle, which then replaces its cavity by a fan;
//   split   the constrained edge that is in the way of its off-centre (Ungor).
// When none is bad, the mesh is thinned: every edge proposes to merge its ends.

struct Proposal {
    enum Operation : uint8_t { nothing, move, insert, split, merge };
    Point point;
    uint64_t key;
    HalfEdge h;    // leaves the vertex to move, or is the edge to split or to collapse
    VertexId gone; // the end that a merge removes
    Operation operation;
    uint8_t cavity_size, rim_size;
    bool needs_flips;
    TriangleId cavity[widest_cavity + 2]; // all that it changes
    Link outer[widest_cavity];            // beyond the edges of its rim, counter-clockwise
    VertexId corner[widest_cavity];       // at which each of those starts

    GEO_HD void start(Operation what, HalfEdge edge) {
        operation = what, h = edge, gone = no_vertex, cavity_size = rim_size = 0,
        needs_flips = what != insert;
    }
    GEO_HD void add_rim(Mesh mesh, HalfEdge edge) {
        outer[rim_size] = mesh.link(edge), corner[rim_size++] = mesh.origin(edge);
    }
};

// What would come of inserting a point.
struct Trial {
    HalfEdge blocker = no_edge; // a constrained edge that hides it, or that it encroaches on
    bool is_whole = true;       // its cavity was found whole
    Real reach = HUGE_VAL;      // the squared distance to the nearest vertex
    int gain = 0;               // bad triangles that it destroys, less those that it makes
};

// A move of the vertex that `kept` leaves. With `gone`, which leaves the other end of the edge h,
// it is a merge.
struct Relocation {
    HalfEdge h, kept, gone;

    GEO_HD static Relocation move(HalfEdge h) { return {h, h, no_edge}; }
    // It removes the freer end.
    GEO_HD static Relocation merge(const Refining& r, HalfEdge h) {
        const VertexRecord a = r.vertices[r.mesh.origin(h)], b = r.vertices[r.mesh.origin(next(h))];
        return a.is_free() || (a.is_on_line() && !b.is_free()) ? Relocation{h, next(h), h}
                                                               : Relocation{h, h, next(h)};
    }

    // A vertex on a line merges only along it. The lattice is as thin as it can be.
    GEO_HD bool can_merge(const Refining& r) const {
        const VertexRecord vertex = r.vertices[r.mesh.origin(gone)];
        if (!vertex.is_on_line())
            return vertex.kind == Kind::free ||
                   (vertex.kind == Kind::lattice && r.vertices[r.mesh.origin(kept)].is_refined());
        const HalfEdge g = r.mesh.twin(h);
        return r.mesh.is_constrained(h) && !r.mesh.is_constrained(other_edge(h, true)) &&
               (g == no_edge || !r.mesh.is_constrained(other_edge(g, true)));
    }
    GEO_HD bool find_place(const Refining& r, Point& place) const {
        const VertexId v = r.mesh.origin(kept),
                       u = gone != no_edge ? r.mesh.origin(gone) : no_vertex;
        const VertexRecord vertex = r.vertices[v];
        Rim rim(r, kept);
        for (int k = 0; k < 2; ++k) { // a loop, so that moves and merges in one warp run together
            if ((k == 0 ? vertex.kind != Kind::input : gone != no_edge) &&
                !rim.add_star(k == 0 ? kept : gone, k == 0 ? u : v))
                return false;
        }
        return rim.find_place(vertex, 0, place);
    }
    // An input vertex keeps its other triangles as they are, so only two of them are concerned.
    GEO_HD void propose(const Refining& r, Point place, Proposal& out) const {
        const Mesh mesh = r.mesh;
        const VertexId v = mesh.origin(kept), u = gone != no_edge ? mesh.origin(gone) : no_vertex;
        out.start(gone != no_edge ? Proposal::merge : Proposal::move, h);
        out.point = place, out.gone = u;
        const auto add_star = [&](HalfEdge first, VertexId skipped) {
            r.for_each_spoke(first, [&](HalfEdge g) {
                if (mesh.origin(next(g)) != skipped && mesh.origin(prev(g)) != skipped)
                    out.cavity[out.cavity_size++] = triangle_of(g);
                return true;
            });
        };
        if (gone != no_edge) add_star(gone, no_vertex);
        if (r.vertices[v].kind != Kind::input) return add_star(kept, u);
        out.add_rim(mesh, other_edge(h, false));
        if (mesh.twin(h) != no_edge) out.add_rim(mesh, other_edge(mesh.twin(h), false));
    }

private:
    // In the triangle of g, which is h or its twin: the other edge at the end that goes, or that
    // stays.
    GEO_HD HalfEdge other_edge(HalfEdge g, bool at_gone) const {
        return ((g == h) == (gone == h)) == at_gone ? prev(g) : next(g);
    }
};

struct Insertion {
    const Refining& r;
    uint32_t round; // a triangle that is on the next round's list already is bad

    GEO_HD bool is_listed(TriangleId t) const {
        return geo::load(r.triangles[t].state) >> TriangleRecord::excuse_bits == round + 1;
    }
    // Whether the circle of the triangle beyond the edge ab, whose third corner is d, holds p. Ties
    // go as in Geometry::is_illegal.
    GEO_HD static bool gives_way(Point a, Point b, Point d, Point p) {
        const int inside = incircle_sign(b, a, d, p);
        return inside != 0 ? inside > 0 : precedes(precedes(p, d) ? d : p, precedes(a, b) ? b : a);
    }
    // Walks from the bad triangle, whose circle holds p, to the one that holds p. Inside a circle p
    // is beyond one edge at most, so there is only one way. Returns the edge that p is on, or else
    // any that does not depend on the numbering; or no_edge, if a constrained edge is in the way.
    GEO_HD HalfEdge find_host(HalfEdge h, Point p, uint32_t step_limit, Trial& trial) const {
        for (uint32_t step = 0; step < step_limit; ++step) {
            const Point a = r.at(h), b = r.at(next(h)), c = r.at(prev(h));
            const int sides[3] = {step == 0 ? turn_of(a, b, p) : 1, turn_of(b, c, p),
                                  turn_of(c, a, p)};
            const int least = geo::lesser(sides[0], geo::lesser(sides[1], sides[2]));
            if (least > 0) return h;
            h = sides[0] == least ? h : (sides[1] == least ? next(h) : prev(h));
            if (r.mesh.is_constrained(h)) return trial.blocker = h, no_edge;
            if (least == 0) return h;
            h = r.mesh.twin(h);
        }
        return no_edge;
    }
    // Grows the cavity of p depth first, which meets the edges of its rim in order. One that is too
    // wide is cut short, and the flips do the rest.
    GEO_HD void grow_cavity(HalfEdge host, Point p, Proposal* out, Trial& trial) const {
        HalfEdge stack[widest_cavity];
        stack[0] = prev(host), stack[1] = next(host), stack[2] = host;
        uint32_t depth = 3, size = 1;
        trial.gain = int(is_listed(triangle_of(host)));
        if (out != nullptr) out->cavity[out->cavity_size++] = triangle_of(host);
        const Real most = r.most(host);
        for (Point a = r.at(host); depth > 0;) {
            const HalfEdge h = stack[--depth];
            const Link link = r.mesh.link(h);
            const Point b = r.at(next(h));
            if (!is_flagged(link) && gives_way(a, b, r.at(prev(target(link))), p)) {
                if (++size + 2 <= widest_cavity) {
                    stack[depth++] = prev(target(link)), stack[depth++] = next(target(link));
                    trial.gain += int(is_listed(triangle_of(target(link))));
                    if (out != nullptr) out->cavity[out->cavity_size++] = triangle_of(target(link));
                    continue;
                }
                trial.is_whole = false;
            }
            if (out != nullptr) out->add_rim(r.mesh, h);
            judge_rim_edge(between(p, a), between(p, b), most, is_flagged(link) ? h : no_edge,
                           trial);
            a = b;
        }
    }
    // A point encroaches on a constrained edge if it sees it under more than 180 degrees less twice
    // the bound: in its diametral lens, or for a conforming mesh in its diametral circle.
    GEO_HD void judge_rim_edge(Vector a, Vector b, Real most, HalfEdge constrained,
                               Trial& trial) const {
        const Real area = cross(a, b), at_p = dot(a, b);
        const Real sharpest = geo::greater(at_p, geo::greater(square(a), square(b)) - at_p);
        trial.reach = geo::lesser(trial.reach, square(a));
        trial.gain -= int(area > most || sharpest > area * r.rules.cot_fan);
        if (constrained != no_edge && trial.blocker == no_edge && at_p < 0 &&
            (r.rules.is_conforming || area < -at_p * r.rules.tan_lens))
            trial.blocker = constrained;
    }
    GEO_HD Trial try_point(const Shape& s, Point p, uint32_t step_limit,
                           Proposal* out = nullptr) const {
        Trial trial;
        const HalfEdge host =
            incircle_sign(s.a, s.b, s.c, p) > 0 ? find_host(s.h, p, step_limit, trial) : no_edge;
        if (host == no_edge) return trial.reach = 0, trial;
        if (out != nullptr) out->start(Proposal::insert, s.h), out->point = p;
        grow_cavity(host, p, out, trial);
        if (out != nullptr) out->needs_flips = !trial.is_whole;
        return trial;
    }
    GEO_HD bool is_resolved(const Trial& trial) const {
        return trial.reach > Real(r.rules.hard_floor) * r.rules.hard_floor;
    }

    // Candidate 0 is the off-centre, on the bisector of ab: as far away as makes a good triangle
    // with ab, but not beyond the circumcentre. A triangle that is only too large has just its
    // circumcentre. The others lie on the arc from which ab is seen under just the bound, up to 63
    // degrees from the bisector.
    GEO_HD Point candidate(const Shape& s, uint32_t k) const {
        const Vector edge = between(s.a, s.b);
        if (k == 0) {
            const Real highest =
                r.is_skinny(s) ? r.rules.off_centre : r.rules.unit * 4 / root(square(edge));
            const Real up = s.apex_dot() < 2 * highest * s.twice_area()
                                ? s.apex_dot() / (2 * s.twice_area())
                                : highest;
            return moved(s.a, edge * 0.5 + edge.left() * up);
        }
        Vector spoke{0, r.rules.arc_radius};
        for (uint32_t turns = 0; turns < (k + 1) / 2; ++turns)
            spoke = spoke * r.rules.arc_cosine +
                    spoke.left() * (k % 2 == 0 ? r.rules.arc_sine : -r.rules.arc_sine);
        return moved(s.a, edge * (spoke.x + 0.5) + edge.left() * (spoke.y + r.rules.arc_height));
    }
    // The best candidate is far from all vertices, and leaves few bad triangles. 0 rules it out.
    GEO_HD double score(const Shape& s, uint32_t k, HalfEdge& blocker) const {
        if (k > 0 && !r.is_skinny(s)) return 0;
        const Trial trial = try_point(s, candidate(s, k), k == 0 ? UINT32_MAX : widest_cavity);
        if (k == 0) blocker = trial.blocker;
        if (trial.blocker != no_edge || !is_resolved(trial) ||
            (k > 0 &&
             (!trial.is_whole || trial.reach < square(between(s.a, s.b)) * r.rules.least_reach)))
            return 0;
        return trial.reach.value * double(1U << (widest_cavity + trial.gain));
    }
};

struct Splitting {
    const Refining& r;

    // The vertex at which two lines meet at less than 60 degrees, or no_vertex.
    GEO_HD VertexId wedge_apex(VertexPair p, VertexPair q) const {
        if (p.to == q.from || p.to == q.to) geo::swap_values(p.from, p.to);
        if (q.to == p.from) geo::swap_values(q.from, q.to);
        if (p.from != q.from || p.to == q.to) return no_vertex;
        const Vector u = r.direction(p), v = r.direction(q);
        return dot(u, v) > 0 && 4 * dot(u, v) * dot(u, v) > square(u) * square(v) ? p.from
                                                                                  : no_vertex;
    }
    // Where to split h, as a parameter of its line. In a wedge, vertices should face each other on
    // circles around the apex, or the two sides would split each other for ever. So a vertex across
    // a wedge is mirrored, and next to an input vertex the distance is a power of two (Ruppert).
    GEO_HD Real split_parameter(HalfEdge h, VertexPair line) const {
        const Real length = root(square(r.direction(line))), at_a = r.parameter(line, r.at(h)),
                   at_b = r.parameter(line, r.at(next(h)));
        const Real low = geo::lesser(at_a, at_b), high = geo::greater(at_a, at_b);
        const VertexRecord across = r.vertices[r.mesh.origin(prev(h))];
        const VertexId apex = across.is_on_line() ? wedge_apex(line, across.line) : no_vertex;
        if (apex != no_vertex || r.rules.is_conforming) {
            const Point c = r.at(prev(h));
            const Real distance =
                           apex != no_vertex ? root(square(between(r.world[apex], c))) / length : 0,
                       facing = apex == no_vertex ? r.parameter(line, c)
                                                  : (apex == line.from ? distance : 1 - distance),
                       margin = (0.5 * root(squared_distance(r.at(h), r.at(next(h)), c)) +
                                 Real(4) * r.rules.hard_floor) /
                                length;
            if (facing > low + margin && facing < high - margin) return facing;
        }
        const bool a_is_input = r.vertices[r.mesh.origin(h)].kind == Kind::input;
        if (a_is_input == (r.vertices[r.mesh.origin(next(h))].kind == Kind::input))
            return (low + high) * 0.5;
        const Real power = geo::bit_cast<double>(
            geo::bit_cast<uint64_t>(((high - low) * length * (2.0 / 3)).value) >> 52 << 52);
        return (a_is_input ? at_a < at_b : at_b < at_a) ? power / length : 1 - power / length;
    }
    // The point is off its line by rounding, so it is not located: it replaces the triangles on
    // both sides of h, whatever their circles. If a sliver would turn over, it tries the doubles
    // nearby.
    GEO_HD Excuse split(HalfEdge h, VertexPair line, Real t, Proposal& out) const {
        if (!r.may_split(h)) return Excuse::unsplit_segment;
        const HalfEdge g = r.mesh.twin(h);
        out.start(Proposal::split, h);
        for (const HalfEdge side : {h, g}) {
            if (side == no_edge) continue;
            out.cavity[out.cavity_size++] = triangle_of(side);
            out.add_rim(r.mesh, next(side)), out.add_rim(r.mesh, prev(side));
        }
        const Point a = r.at(h), b = r.at(next(h));
        for (int steps = 0; steps <= 32; steps = steps > 0 ? -steps : geo::greater(-2 * steps, 1)) {
            const Point p = out.point = r.point_on(line, t, g == no_edge, steps);
            if (geo::lesser(max_distance(a, p), max_distance(b, p)) < r.rules.hard_floor) break;
            const auto is_upright = [&](Point from, Point to, Point apex) {
                return turn_of(to, apex, p) > 0 && turn_of(apex, from, p) > 0;
            };
            if (is_upright(a, b, r.at(prev(h))) &&
                (g == no_edge || is_upright(b, a, r.at(prev(g)))))
                return Excuse::none;
        }
        return Excuse::precision;
    }
    GEO_HD Excuse split(HalfEdge h, Proposal& out) const {
        return split(h, r.line_of(h), split_parameter(h, r.line_of(h)), out);
    }

    // Under a bound on the area, a line is first divided evenly. This is the dividing point nearest
    // to the middle of h, or 0 if h has none inside it.
    GEO_HD Real dividing_parameter(HalfEdge h) const {
        if (!r.mesh.is_constrained(h) || !r.may_split(h)) return 0;
        const double most =
            geo::lesser(r.most(h), r.mesh.twin(h) != no_edge ? r.most(r.mesh.twin(h)) : HUGE_VAL);
        const VertexPair line = r.line_of(h);
        const Real parts = ceil((root(square(r.direction(line))) / lattice_spacing(most)).value),
                   at_a = r.parameter(line, r.at(h)) * parts,
                   at_b = r.parameter(line, r.at(next(h))) * parts;
        return fabs((at_a - at_b).value) > 1.5 ? floor(((at_a + at_b) * 0.5 + 0.25).value) / parts
                                               : 0;
    }
};

// Why a skinny triangle is let be. No point can widen an angle of the input, and one across a
// wedge would only bring smaller ones (Miller, Pav and Walkington). Above 30 degrees nothing
// proves that refinement ends. So each vertex has a floor, well below the size of the features
// around it, and a triangle of 30 degrees that has shrunk below that is good enough.
GEO_HD Excuse excuse_for(const Refining& r, const Shape& s) {
    const VertexRecord a = r.vertices[r.mesh.origin(s.h)], b = r.vertices[r.mesh.origin(next(s.h))];
    if (r.mesh.is_constrained(next(s.h)) && r.mesh.is_constrained(prev(s.h)))
        return Excuse::small_input_angle;
    if (const VertexId apex =
            a.is_on_line() && b.is_on_line() ? Splitting{r}.wedge_apex(a.line, b.line) : no_vertex;
        apex != no_vertex) {
        const Real ratio =
            square(between(r.world[apex], s.a)) / square(between(r.world[apex], s.b));
        if (ratio > 0.998 && ratio < 1.002) return Excuse::small_input_angle;
    }
    const Real floor = unpacked_floor(geo::lesser(a.floor, b.floor));
    return r.rules.has_soft_floor && square(between(s.a, s.b)) < floor * floor &&
                   s.apex_dot() < s.twice_area() * 1.732
               ? Excuse::floor
               : Excuse::none;
}

// What the threads of one bad triangle have found. Its relocations are the moves of its three
// corners, and then the merge.
struct Findings {
    static constexpr uint32_t relocations = 4;
    uint32_t first_good; // relocation, or none
    HalfEdge blocker;    // of the off-centre
    union {
        Point places[relocations];
        double scores[most_candidates]; // if no relocation is good
    };

    GEO_HD static Relocation relocation(const Refining& r, HalfEdge h, uint32_t k) {
        return k == 3 ? Relocation::merge(r, h)
                      : Relocation::move(k == 0 ? h : (k == 1 ? next(h) : prev(h)));
    }
};

GEO_HD Excuse choose_proposal(const Insertion& insertion, const Shape& s, const Findings& found,
                              Proposal& out) {
    const Refining& r = insertion.r;
    const bool is_large = r.is_large(s);
    if (!is_large &&
        s.twice_area() <
            Real(geo::greater(max_distance(s.a, s.c), max_distance(s.b, s.c))) * r.rules.hard_floor)
        return Excuse::precision;
    HalfEdge blocker = is_large ? no_edge : r.encroached_edge(s);
    Point point = s.centroid();
    bool has_point = false;
    if (blocker == no_edge) {
        if (found.first_good != none)
            return Findings::relocation(r, s.h, found.first_good)
                       .propose(r, found.places[found.first_good], out),
                   Excuse::none;
        if (const Excuse why = is_large ? Excuse::none : excuse_for(r, s); why != Excuse::none)
            return why;
        uint32_t best = 0;
        for (uint32_t k = 1; k < r.rules.candidates; ++k)
            best = found.scores[k] > found.scores[best] ? k : best;
        has_point = found.scores[best] > 0, blocker = found.blocker;
        if (has_point) point = insertion.candidate(s, best);
    }
    const Excuse why =
        has_point || blocker == no_edge ? Excuse::precision : Splitting{r}.split(blocker, out);
    // No excuse waives the bound on the size: the centroid can always go in.
    if (why == Excuse::none || !(has_point || is_large)) return why;
    return insertion.is_resolved(insertion.try_point(s, point, UINT32_MAX, &out))
               ? Excuse::none
               : Excuse::precision;
}

// ---- Refinement: rounds ------------------------------------------------------------------------
//
// 1. List: the triangles that changed or lost, and still have work, bid for the ends of their edge.
// 2. Elect those that have no lower bid at any corner, and were not in the way of a lower one in
//    the last round. So few proposals are wasted, and short edges go first, which saves triangles.
// 3. Try the moves and the candidates, each on a thread of its own. Propose the first that will do,
//    and bid for its cavity and for the triangles beyond its rim.
// 4. Commit those that hold their whole cavities. They share no edge, so fans are Delaunay.
// 5. Flip around the other operations.
//
// A bid is an atomic minimum of a key, so the least key always wins, whatever the order.

enum class Phase { divide, mend, thin };

// From the top: the round, falling, so that old bids need no clearing; the edge's length in quarter
// octaves; and a hash of its ends. The lowest bit is set, until a winner takes the triangle.
constexpr uint32_t rounds_per_clearing = 255;
constexpr uint64_t length_bits = uint64_t(511) << 47;
GEO_HD uint64_t bid_key(uint32_t round, Point a, Point b, double unit) {
    uint64_t hash = 0;
    for (const double x : {a.x, a.y, b.x, b.y}) {
        hash = (hash ^ sortable(x)) * 0x9e3779b97f4a7c15ULL;
        hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
        hash ^= hash >> 29;
    }
    const auto half_octaves =
        int(geo::bit_cast<uint64_t>((square(between(a, b)) / unit / unit).value) >> 51);
    const uint64_t length = geo::greater(half_octaves - 2 * (1023 + 4) + 511, 0);
    return uint64_t(rounds_per_clearing - 1 - round % rounds_per_clearing) << 56 | length << 47 |
           hash >> 17 | 1;
}

struct Bid {
    uint64_t key;
    HalfEdge h;
    uint32_t unused;
};

// Collects what one thread adds to a queue. Host threads would otherwise fight over its count.
template <class Id, uint32_t capacity>
class Appender {
public:
    GEO_HD Appender(const Queue<Id>& queue) : queue_(queue) {}
    GEO_HD void defer(Id item) {
        if constexpr (capacity == 1) return queue_.defer(item);
        items_[size_] = item;
        if (++size_ == capacity) flush();
    }
    GEO_HD void flush() {
        const uint32_t first = size_ > 0 ? queue_.reserve(size_) : 0;
        for (uint32_t k = 0; k < size_; ++k) queue_.deferred_item(first + k) = items_[k];
        size_ = 0;
    }

private:
    const Queue<Id>& queue_;
    Id items_[capacity];
    uint32_t size_ = 0;
};

// Marks a triangle as on the list of the round after `round`, with no excuse. Returns whether it
// has yet to be put there.
GEO_HD bool enlist(TriangleRecord& triangle, uint32_t round) {
    return geo::atomic_swap(triangle.state, (round + 1) << TriangleRecord::excuse_bits) >>
               TriangleRecord::excuse_bits !=
           round + 1;
}

// For the flips. What a number has become depends on their order, so it forgets its bids.
struct Relist {
    Table<TriangleId, TriangleRecord> triangles;
    Table<TriangleId, uint64_t> bids;
    Queue<TriangleId> work;

    GEO_HD void operator()(TriangleId t) const {
        geo::store(bids[t], UINT64_MAX);
        if (enlist(triangles[t], work.round)) work.defer(t);
    }
};

// Where the rounds stopped.
struct Pause {
    uint32_t vertex_count, removed; // among those, by merges
    uint32_t round;
    uint32_t elected; // if they stopped for want of room or of Steiner points; else 0
    uint32_t listed;  // for the next round
};

// What the steps of a round share.
struct Round {
    Refining r;
    Phase phase;
    uint64_t last_key; // greater ones wait, where few more points may be added
    Table<VertexId, uint64_t> vertex_bids;
    Table<TriangleId, uint64_t> triangle_bids;
    Queue<TriangleId> work, flips;
    Queue<Bid> bids, elected;
    Span<Findings> findings;  // by elected bid
    Span<Proposal> proposals; // the same
    Pause* pause;             // its counts of vertices are kept up
};

template <uint32_t triangles, uint32_t bid_count>
struct Outbox {
    Appender<TriangleId, triangles> work, flips;
    Appender<Bid, bid_count> bids;
};

// A thread takes a run of items, and calls step(i, outbox) for each.
template <class Step, uint32_t length>
struct InRuns {
    static constexpr uint32_t host_chunk = 1;
    const Round& round;
    const Queue<Bid>& bid_queue;
    uint32_t count;

    GEO_HD void operator()(uint32_t run) const {
        Outbox<length * Step::triangles_each, length> out{{round.work}, {round.flips}, {bid_queue}};
        for (uint32_t i = run * length; i < geo::lesser((run + 1) * length, count); ++i)
            Step{round}(i, out);
        out.work.flush(), out.flips.flush(), out.bids.flush();
    }
};

// The edge by which a triangle bids, or no_edge if it has no work in this phase.
GEO_HD HalfEdge edge_with_work(const Refining& r, Phase phase, TriangleId t) {
    if (!r.mesh.is_finite(t)) return no_edge;
    const Face& face = r.mesh.faces[t];
    bool may_have_work = phase == Phase::mend;
    for (uint32_t k = 0; k < 3 && !may_have_work; ++k)
        may_have_work = phase == Phase::thin ? r.vertices[face.corners.at[k]].is_refined()
                                             : is_flagged(face.links.at[k]);
    if (!may_have_work) return no_edge;
    if (phase == Phase::thin) return edge_of(t, 0);
    const Shape s = r.shape(t);
    if (phase == Phase::mend) return r.is_bad(s) ? s.h : no_edge;
    for (const HalfEdge h : {prev(s.h), next(s.h), s.h}) {
        if (Splitting{r}.dividing_parameter(h) > 0) return h;
    }
    return no_edge;
}

// One thread per listed triangle. In thinning each edge bids, from one of its sides.
struct ListBids {
    static constexpr uint32_t triangles_each = 1;
    const Round& round;

    template <class Out>
    GEO_HD void operator()(uint32_t i, Out& out) const {
        const Refining& r = round.r;
        const TriangleId t = round.work[i];
        if (r.triangles[t].excuse() != Excuse::none) return;
        HalfEdge h = edge_with_work(r, round.phase, t);
        if (h == no_edge) return;
        const auto bid_by = [&](HalfEdge g) {
            return Bid{bid_key(round.work.round, r.at(g), r.at(next(g)), r.rules.unit), g, 0};
        };
        if (round.phase == Phase::thin) {
            for (int k = 0; k < 3; ++k, h = next(h)) {
                if ((r.mesh.twin(h) == no_edge || precedes(r.at(h), r.at(next(h)))) &&
                    Relocation::merge(r, h).can_merge(r))
                    out.bids.defer(bid_by(h));
            }
            return;
        }
        r.triangles[t].state = (round.work.round + 1) << TriangleRecord::excuse_bits;
        out.work.defer(t);
        Bid bid = bid_by(h);
        // Far too large ones go longest first, or the mesh would grow as a front, a row a round.
        if (round.phase == Phase::mend && r.rules.bounds_area &&
            Shape(r.mesh, r.world, h).twice_area() > 2 * r.most(h))
            bid.key ^= length_bits;
        if (bid.key << 8 > round.last_key) return;
        out.bids.defer(bid);
        if (round.phase != Phase::mend) return;
        geo::atomic_min(round.vertex_bids[r.mesh.origin(h)], bid.key);
        geo::atomic_min(round.vertex_bids[r.mesh.origin(next(h))], bid.key);
    }
};

// One thread per bid. Few merges are possible, and in thinning just those are elected.
struct ElectBids {
    static constexpr uint32_t triangles_each = 1;
    const Round& round;

    template <class Out>
    GEO_HD void operator()(uint32_t i, Out& out) const {
        const Refining& r = round.r;
        const Bid bid = round.bids[i];
        const auto is_beaten = [&](HalfEdge h) {
            return round.vertex_bids[r.mesh.origin(h)] < bid.key;
        };
        if (round.phase != Phase::thin) {
            const uint64_t last = round.triangle_bids[triangle_of(bid.h)];
            const bool is_awaited =
                last % 2 == 1 && last >> 56 == (bid.key >> 56) + 1 && last << 8 < bid.key << 8;
            if (!is_awaited && !is_beaten(bid.h) && !is_beaten(next(bid.h)) &&
                !is_beaten(prev(bid.h)))
                out.bids.defer(bid);
        } else if (Point place{}; Relocation::merge(r, bid.h).find_place(r, place)) {
            out.bids.defer(bid);
            if (enlist(r.triangles[triangle_of(bid.h)], round.work.round))
                out.work.defer(triangle_of(bid.h));
        }
    }
};

// Four threads per elected bid, of which the first that succeeds counts. A merge that mends counts
// as a move of both ends, or it could undo an insertion for ever.
struct TryRelocations {
    static constexpr uint32_t host_chunk = 256;
    const Round& round;

    GEO_HD bool may_move(HalfEdge h) const {
        const VertexRecord vertex = round.r.vertices[round.r.mesh.origin(h)];
        return vertex.kind != Kind::input && vertex.moves < most_moves;
    }
    GEO_HD void operator()(uint32_t j) const {
        const uint32_t i = j / Findings::relocations, k = j % Findings::relocations;
        Findings& found = round.findings[i];
        if (geo::load(found.first_good) < k) return;
        const Relocation move = Findings::relocation(round.r, round.elected[i].h, k);
        const bool is_allowed =
            round.phase == Phase::thin
                ? move.gone != no_edge
                : may_move(move.kept) &&
                      (move.gone == no_edge || (may_move(move.gone) && move.can_merge(round.r)));
        if (is_allowed && move.find_place(round.r, found.places[k]))
            geo::atomic_min(found.first_good, k);
    }
};

// One thread per candidate of each elected bid.
struct TryCandidates {
    static constexpr uint32_t host_chunk = 256;
    const Round& round;

    GEO_HD void operator()(uint32_t j) const {
        const uint32_t i = j / round.r.rules.candidates, k = j % round.r.rules.candidates;
        Findings& found = round.findings[i];
        if (found.first_good == none)
            found.scores[k] = Insertion{round.r, round.work.round}.score(
                Shape(round.r.mesh, round.r.world, round.elected[i].h), k, found.blocker);
    }
};

// One thread per elected bid.
struct Propose {
    static constexpr uint32_t host_chunk = 128;
    const Round& round;

    GEO_HD Excuse propose(HalfEdge h, const Findings& found, Proposal& out) const {
        const Refining& r = round.r;
        if (round.phase == Phase::mend)
            return choose_proposal({r, round.work.round}, Shape(r.mesh, r.world, h), found, out);
        if (round.phase == Phase::divide)
            return Splitting{r}.split(h, r.line_of(h), Splitting{r}.dividing_parameter(h), out);
        return Relocation::merge(r, h).propose(r, found.places[found.first_good], out),
               Excuse::none;
    }
    GEO_HD void operator()(uint32_t i) const {
        const Bid bid = round.elected[i];
        Proposal& out = round.proposals[i];
        const Excuse excuse = propose(bid.h, round.findings[i], out);
        round.findings[i].first_good = none;
        out.key = bid.key;
        if (excuse != Excuse::none) {
            out.operation = Proposal::nothing;
            return void(
                geo::atomic_or(round.r.triangles[triangle_of(bid.h)].state, uint32_t(excuse)));
        }
        for (uint32_t k = 0; k < out.cavity_size; ++k)
            geo::atomic_min(round.triangle_bids[out.cavity[k]], bid.key);
        for (uint32_t k = 0; k < out.rim_size; ++k) {
            if (target(out.outer[k]) != no_edge)
                geo::atomic_min(round.triangle_bids[triangle_of(target(out.outer[k]))], bid.key);
        }
    }
};

GEO_HD void remove_triangle(Mesh mesh, TriangleId t) {
    const Link nothing = link_to(no_edge);
    mesh.faces[t] = {{{no_vertex, no_vertex, no_vertex}, 0}, {{nothing, nothing, nothing}, 0}};
}

// One thread per proposal. A winner writes its cavity, and the links that lead into it.
struct Commit {
    static constexpr uint32_t triangles_each = widest_cavity + 1;
    const Round& round;

    // Keys are hashes, so two could be equal. Of such twins at most one gets through the swaps, and
    // the fence lets one of two neighbours at least see the other.
    GEO_HD bool wins(const Proposal& p) const {
        bool is_alone = true;
        GEO_UNROLL_BY_4
        for (uint32_t k = 0; k < p.cavity_size; ++k)
            is_alone &= geo::load(round.triangle_bids[p.cavity[k]]) == p.key;
        if (!is_alone) return false;
        GEO_UNROLL_BY_4
        for (uint32_t k = 0; k < p.cavity_size; ++k)
            is_alone &= geo::atomic_swap(round.triangle_bids[p.cavity[k]], p.key - 1) == p.key;
        geo::fence();
        GEO_UNROLL_BY_4
        for (uint32_t k = 0; k < p.rim_size; ++k)
            is_alone &=
                target(p.outer[k]) == no_edge ||
                geo::load(round.triangle_bids[triangle_of(target(p.outer[k]))]) != p.key - 1;
        return is_alone;
    }
    // No other thread has t, so its marks need no atomics.
    template <class Out>
    GEO_HD void report(const Proposal& p, TriangleId t, Out& out) const {
        uint32_t& state = round.r.triangles[t].state;
        if (state >> TriangleRecord::excuse_bits != round.work.round + 1) out.work.defer(t);
        state = (round.work.round + 1) << TriangleRecord::excuse_bits;
        if (p.needs_flips)
            round.r.mesh.claim(t) = queued_bit(round.flips.round + 1), out.flips.defer(t);
    }

    GEO_HD VertexId make_vertex(const Proposal& p) const {
        const Refining& r = round.r;
        const auto v = VertexId(geo::take_number(round.pause->vertex_count));
        VertexRecord record{{no_vertex, no_vertex}, 0, Kind::free, 0};
        if (p.operation == Proposal::split)
            record.line = r.line_of(p.h),
            record.kind = p.cavity_size == 1 ? Kind::on_boundary : Kind::on_line;
        if (r.rules.has_soft_floor) {
            Real floor = root(r.triangles[p.cavity[0]].most) * floor_share;
            for (uint32_t k = 0; k < p.rim_size; ++k)
                floor = geo::lesser(
                    floor, unpacked_floor(r.vertices[p.corner[k]].floor) +
                               root(square(between(r.world[p.corner[k]], p.point))) * floor_slope);
            record.floor = packed_floor(floor);
        }
        r.vertices[v] = record;
        r.place(v, p.point);
        return v;
    }
    // Triangle k of the fan stands on edge k of the rim. After a split the spokes that follow the
    // second and the fourth are the halves of the edge; on a boundary the fan is open there.
    template <class Out>
    GEO_HD void make_fan(const Proposal& p, Out& out) const {
        const Refining& r = round.r;
        const bool is_split = p.operation == Proposal::split,
                   is_open = is_split && p.cavity_size == 1;
        const VertexId last = is_open ? r.mesh.origin(p.h) : p.corner[0], v = make_vertex(p);
        const auto slot = [&](uint32_t k) {
            return k < p.cavity_size ? p.cavity[k] : brought_by(v, k - p.cavity_size);
        };
        const TriangleRecord near = r.triangles[p.cavity[0]],
                             far = r.triangles[p.cavity[uint32_t(is_split && !is_open)]];
        for (uint32_t k = 0; k < p.rim_size; ++k) {
            const bool is_last = k + 1 == p.rim_size;
            const HalfEdge after =
                               is_last && is_open ? no_edge : edge_of(slot(is_last ? 0 : k + 1), 2),
                           before = k == 0 && is_open
                                        ? no_edge
                                        : edge_of(slot(k == 0 ? p.rim_size - 1 : k - 1), 1);
            const TriangleId t = slot(k);
            r.mesh.faces[t] = {{{p.corner[k], is_last ? last : p.corner[k + 1], v}, 0},
                               {{p.outer[k], link_to(after, is_split && k % 2 == 1),
                                 link_to(before, is_split && k % 2 == 0)},
                                0}};
            r.mesh.join(edge_of(t, 0), target(p.outer[k]), is_flagged(p.outer[k]));
            const TriangleRecord& side = k < 2 ? near : far;
            r.triangles[t] = {side.most, side.label, k < p.cavity_size ? r.triangles[t].state : 0};
            report(p, t, out);
        }
        if (is_open) remove_triangle(r.mesh, brought_by(v, 1));
    }
    // An edge collapse. The triangles on the edge go, and their other neighbours are joined.
    GEO_HD VertexId collapse(const Proposal& p) const {
        const Mesh mesh = round.r.mesh;
        const VertexId gone = p.gone,
                       kept = mesh.origin(mesh.origin(p.h) == gone ? next(p.h) : p.h);
        for (const HalfEdge h : {p.h, mesh.twin(p.h)}) {
            if (h == no_edge) continue;
            const HalfEdge first = mesh.twin(next(h)), second = mesh.twin(prev(h));
            mesh.join(geo::lesser(first, second), geo::greater(first, second),
                      mesh.is_constrained(next(h)) || mesh.is_constrained(prev(h)));
            remove_triangle(mesh, triangle_of(h));
        }
        for (uint32_t k = 0; k < p.cavity_size; ++k) {
            for (VertexId& v : mesh.faces[p.cavity[k]].corners.at) v = v == gone ? kept : v;
        }
        if (p.rim_size == 0)
            round.r.vertices[kept].moves =
                geo::greater(round.r.vertices[kept].moves, round.r.vertices[gone].moves);
        round.r.vertices[gone].kind = Kind::removed;
        geo::atomic_add(round.pause->removed, 1U);
        return kept;
    }
    template <class Out>
    GEO_HD void operator()(uint32_t i, Out& out) const {
        const Refining& r = round.r;
        const Proposal& p = round.proposals[i];
        if (p.operation == Proposal::nothing || !wins(p)) return;
        if (p.operation == Proposal::insert || p.operation == Proposal::split)
            return make_fan(p, out);
        const VertexId v = p.operation == Proposal::merge ? collapse(p) : r.mesh.origin(p.h);
        if (VertexRecord& vertex = r.vertices[v]; vertex.kind != Kind::input) {
            r.place(v, p.point);
            vertex.moves += uint8_t(round.phase == Phase::mend);
            if (vertex.is_free()) vertex.kind = Kind::free;
        }
        for (uint32_t k = 0; k < p.cavity_size; ++k) {
            if (r.mesh.is_finite(p.cavity[k])) report(p, p.cavity[k], out);
        }
    }
};

struct RefinementRounds {
    static constexpr uint32_t blocks_per_multiprocessor = 2;
    Round first;
    uint32_t end_round, most_vertices;

    template <class Step, class ThreadGrid>
    GEO_HD static void in_runs(ThreadGrid grid, const Round& round, const Queue<Bid>& bids,
                               uint32_t count) {
        constexpr uint32_t length = ThreadGrid::run_length;
        grid.for_each((count + length - 1) / length, InRuns<Step, length>{round, bids, count});
    }
    template <class ThreadGrid>
    GEO_HD void operator()(ThreadGrid grid) const {
        Round round = first;
        const Geometry geometry{round.r.grid, round.r.world, 0, false};
        uint32_t unserved = 0;
        while (round.work.round != end_round && round.work.deferred() > 0) {
            const uint32_t room = round.phase == Phase::thin
                                      ? none
                                      : most_vertices - geo::load(round.pause->vertex_count);
            in_runs<ListBids>(grid, round, round.bids, round.work.advance(grid));
            in_runs<ElectBids>(grid, round, round.elected, round.bids.advance(grid));
            const uint32_t count = round.elected.advance(grid);
            if (count > geo::lesser(room, round.proposals.size)) {
                unserved = count;
                break;
            }
            if (round.phase != Phase::divide)
                grid.for_each(Findings::relocations * count, TryRelocations{round});
            if (round.phase == Phase::mend)
                grid.for_each(round.r.rules.candidates * count, TryCandidates{round});
            grid.for_each(count, Propose{round});
            in_runs<Commit>(grid, round, round.bids, count);
            flip_in_rounds(grid, round.r.mesh, geometry, {}, round.flips.advance(grid), round.flips,
                           Relist{round.r.triangles, round.triangle_bids, round.work});
        }
        if (grid.leads())
            round.pause->round = round.work.round, round.pause->elected = unserved,
            round.pause->listed = round.work.deferred();
    }
};

// ---- Refinement: smoothing ---------------------------------------------------------------------
//
// Between passes of merging, each Steiner point moves to the best place in its star, which makes
// room for more merges. Points take turns by a hash of their places. Of neighbours with the same
// turn only one moves, so no thread reads a point that another writes.

struct Turn {
    HalfEdge spoke; // none if the vertex stays
    uint32_t hash;
};

// One thread per triangle. A point on a line starts from the spoke along it. A free one starts
// from the triangle of which it is the middle corner, and which is above it.
struct DealTurns {
    Refining r;
    uint32_t pass;
    Table<VertexId, Turn> turns;

    GEO_HD void operator()(uint32_t t) const {
        for (uint32_t k = 0; k < 3 && r.mesh.is_finite(TriangleId(t)); ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            const VertexRecord vertex = r.vertices[r.mesh.origin(h)];
            if (!vertex.is_refined()) continue;
            const Point p = r.at(h);
            const bool is_first =
                vertex.is_on_line() ? r.mesh.is_constrained(h) && dot(between(p, r.at(next(h))),
                                                                      r.direction(vertex.line)) > 0
                                    : precedes(r.at(prev(h)), p) && precedes(p, r.at(next(h)));
            if (is_first)
                turns[r.mesh.origin(h)] = {
                    h, uint32_t(bid_key(0, p, {double(pass), 0}, r.rules.unit) >> 1)};
        }
    }
};

// One thread per vertex that has a turn.
struct Smooth {
    static constexpr uint32_t host_chunk = 256;
    Refining r;
    Table<VertexId, const Turn> turns;
    Span<const uint32_t> vertices;

    GEO_HD void operator()(uint32_t i) const {
        const auto v = VertexId(vertices[i]);
        const Turn turn = turns[v];
        const auto yields_to = [&](VertexId u) {
            return turns[u].spoke != HalfEdge(none) &&
                   turns[u].hash % smoothing_turns == turn.hash % smoothing_turns &&
                   turns[u].hash <= turn.hash;
        };
        uint32_t degree = 0;
        if (!r.for_each_spoke(turn.spoke, [&](HalfEdge g) {
                return ++degree <= widest_cavity && !yields_to(r.mesh.origin(next(g))) &&
                       !yields_to(r.mesh.origin(prev(g)));
            }))
            return;
        Rim rim(r, turn.spoke);
        if (Point p{}; rim.add_star(turn.spoke) &&
                       rim.find_place(r.vertices[v], fminf(rim.violation_at(r.world[v]), 0), p))
            r.place(v, p);
    }
};

struct IsSmoothed {
    Mesh mesh;
    Table<VertexId, const Turn> turns;

    GEO_HD bool operator()(uint32_t t) const {
        const auto [a, b, c] = mesh.faces[TriangleId(t)].corners.at;
        return a != no_vertex && (uint32_t(turns[a].spoke) & uint32_t(turns[b].spoke) &
                                  uint32_t(turns[c].spoke)) != none;
    }
};

struct HasTurn {
    Table<VertexId, const Turn> turns;
    uint32_t turn;

    GEO_HD bool operator()(uint32_t v) const {
        return turns[VertexId(v)].spoke != HalfEdge(none) &&
               turns[VertexId(v)].hash % smoothing_turns == turn;
    }
};

// ---- Refinement: the lattice -------------------------------------------------------------------
//
// Circumcentres leave triangles at 63% of a bound on the area, in the mean. An equilateral lattice
// just within it has the fewest possible. So each triangle of the unrefined mesh is first filled
// with the lattice of its region, row by row, except near vertices and constraints. Refinement then
// has only the seams to mend.

// The lattice points of one row that are in one triangle.
struct LatticeRow {
    Point first;
    double spacing;
    TriangleId triangle;
    uint32_t count;
};

// One thread per triangle. A row meets an edge at the same x from both sides, so no point is lost.
struct ListRows {
    Mesh mesh;
    Geometry geometry;
    Table<TriangleId, const TriangleRecord> triangles;
    Point origin;

    GEO_HD void operator()(uint32_t i, geo::Emitter<LatticeRow>& emit) const {
        const auto t = TriangleId(i);
        if (triangles[t].label == Labels::carved || triangles[t].most == HUGE_VAL) return;
        Point p[3];
        for (uint32_t k = 0; k < 3; ++k) p[k] = geometry.world[mesh.origin(edge_of(t, k))];
        for (const int k : {0, 1, 0}) {
            if (p[k + 1].y < p[k].y) geo::swap_values(p[k], p[k + 1]);
        }
        const Real spacing = lattice_spacing(triangles[t].most),
                   rise = spacing * 0.8660254037844386;
        for (double row = floor(((p[0].y - origin.y) / rise).value);; ++row) {
            const Real y = origin.y + rise * row,
                       start = origin.x + spacing * (fmod(row, 2.0) * 0.5);
            if (y < p[0].y) continue;
            if (!(y < p[2].y)) return;
            const auto column = [&](Point low, Point high) {
                return ceil(
                    ((low.x + (y - low.y) / (high.y - low.y) * (high.x - low.x) - start) / spacing)
                        .value);
            };
            const double one = column(p[0], p[2]),
                         other = y < p[1].y ? column(p[0], p[1]) : column(p[1], p[2]);
            if (one != other)
                emit({{(start + spacing * geo::lesser(one, other)).value, y.value},
                      spacing.value,
                      t,
                      uint32_t(fabs(one - other))});
        }
    }
};

// One thread per row.
struct CountRowPoints {
    Span<const LatticeRow> rows;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const { counts[i] = rows[i].count; }
};

// One thread per lattice point. It goes round the triangles that come near, as HasWideCavity does,
// and passes if it finds no vertex and no constraint there.
struct PlaceLatticePoints {
    Mesh mesh;
    Geometry geometry;
    Span<const LatticeRow> rows;
    Span<const uint32_t> offsets;
    Span<Point> points;
    Span<uint32_t> sources; // the triangle of each

    GEO_HD bool operator()(uint32_t i) const {
        const uint32_t k =
            geo::partition_point(rows.size, [&](uint32_t j) { return offsets[j + 1] <= i; });
        const LatticeRow row = rows[k];
        const Point p = points[i] =
            moved(row.first, {Real(row.spacing) * double(i - offsets[k]), 0});
        sources[i] = uint32_t(row.triangle);
        const Real clearance = Real(row.spacing) * lattice_clearance, near = clearance * clearance;
        const HalfEdge start = Shape(mesh, geometry.world, row.triangle).h;
        HalfEdge h = start;
        for (uint32_t step = 0; step < short_walk; ++step) {
            const Point a = geometry.world[mesh.origin(h)],
                        b = geometry.world[mesh.origin(next(h))];
            if ((precedes(a, b) ? squared_distance(a, b, p) : squared_distance(b, a, p)) < near) {
                if (mesh.is_constrained(h) || square(between(a, p)) < near ||
                    square(between(b, p)) < near)
                    return false;
                h = mesh.twin(h);
            }
            if ((h = next(h)) == start) return true;
        }
        // Among this many slivers it may have missed one. Its own triangle then has to vouch for
        // it.
        const auto is_inside = [&](HalfEdge g) {
            const Point a = geometry.world[mesh.origin(g)];
            return cross_sign(a, geometry.world[mesh.origin(next(g))], a, p) > 0;
        };
        return is_inside(start) && is_inside(next(start)) && is_inside(prev(start));
    }
};

// One thread per lattice vertex. Insertion and flips keep a triangle's number within its region.
struct InheritRecords {
    Table<VertexId, const uint32_t> lattice_point_of;
    Span<const uint32_t> sources;
    uint32_t first;
    Table<TriangleId, TriangleRecord> triangles;

    GEO_HD void operator()(uint32_t k) const {
        const TriangleRecord record = triangles[TriangleId(sources[lattice_point_of[VertexId(k)]])];
        triangles[brought_by(VertexId(first + k), 0)] =
            triangles[brought_by(VertexId(first + k), 1)] = record;
    }
};

// ---- Refinement: from start to end -------------------------------------------------------------
//
// Before: a constrained Delaunay mesh with its regions labelled, and constraints around the domain.
// After:  the constrained Delaunay mesh of the domain alone, with Steiner points in Morton order
//         after the other vertices. Every triangle is good or has an excuse.

struct AreaBounds {
    double max_area;
    Span<const double> of_region;

    // Twice the bound, less the rounding of an area.
    GEO_HD double most(uint32_t label, double field = HUGE_VAL) const {
        const double own = label - 1 < of_region.size && of_region[label - 1] > 0
                               ? of_region[label - 1]
                               : HUGE_VAL;
        return geo::lesser(geo::lesser(own, field), max_area > 0 ? max_area : HUGE_VAL) *
               (2 - 0x1p-30);
    }
};

// One thread per triangle.
struct StartRecords {
    Mesh mesh;
    Labels labels; // only read
    AreaBounds areas;
    Table<TriangleId, TriangleRecord> triangles;

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        const uint32_t label = mesh.is_finite(t) ? labels.of(t) : Labels::carved;
        triangles[t] = {areas.most(label), label, 0};
    }
};

// One thread per triangle. All edges around the domain are constrained.
struct CutOffCarved {
    Mesh mesh;
    Table<TriangleId, const TriangleRecord> triangles;

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        if (triangles[t].label == Labels::carved) return remove_triangle(mesh, t);
        for (Link& link : mesh.faces[t].links.at) {
            if (is_flagged(link) && triangles[triangle_of(target(link))].label == Labels::carved)
                link = link_to(no_edge, true);
        }
    }
};

// One thread per vertex.
struct StartVertices {
    uint32_t first_steiner;
    Table<VertexId, VertexRecord> vertices;

    GEO_HD void operator()(uint32_t v) const {
        vertices[VertexId(v)] = {
            {no_vertex, no_vertex}, none, v < first_steiner ? Kind::input : Kind::lattice, 0};
    }
};

// One thread per triangle. A floor is a share of the distance to the nearest vertex or constraint.
struct SetFloors {
    Refining r;

    GEO_HD void operator()(uint32_t t) const {
        for (uint32_t k = 0; k < 3 && r.mesh.is_finite(TriangleId(t)); ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            const Point a = r.at(h), b = r.at(next(h)), c = r.at(prev(h));
            const Real near = r.mesh.is_constrained(next(h))
                                  ? squared_distance(b, c, a)
                                  : geo::lesser(square(between(a, b)), square(between(a, c)));
            const Real floor =
                geo::greater(root(geo::lesser(near, Real(r.most(h)))), Real(r.rules.hard_floor)) *
                floor_share;
            geo::atomic_min(r.vertices[r.mesh.origin(h)].floor, packed_floor(floor));
        }
    }
};

// One thread per triangle.
struct StartList {
    Refining r;
    Phase phase;
    bool takes_all; // since a field has yet to tell which are too large
    uint32_t round;

    GEO_HD bool operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        const bool has_work =
            takes_all ? r.mesh.is_finite(t) : edge_with_work(r, phase, t) != no_edge;
        if (has_work) r.triangles[t].state = (round + 1) << TriangleRecord::excuse_bits;
        return has_work;
    }
};

// One thread per listed triangle.
struct FindCentroids {
    Refining r;
    Span<const TriangleId> listed;
    Span<Point> centroids;

    GEO_HD void operator()(uint32_t i) const {
        centroids[i] = r.mesh.is_finite(listed[i]) ? r.shape(listed[i]).centroid() : r.frame.corner;
    }
};

// One thread per listed triangle. It says whether the field gave no positive area there.
struct ApplyField {
    Refining r;
    AreaBounds areas;
    Span<const TriangleId> listed;
    Span<const double> field;

    GEO_HD bool operator()(uint32_t i) const {
        r.triangles[listed[i]].most = areas.most(r.triangles[listed[i]].label, field[i]);
        return r.mesh.is_finite(listed[i]) && !(field[i] > 0);
    }
};

// About how many more points the bounds need, and the triangle that needs most.
struct Demand {
    uint64_t points, worst;
    Point a, b;   // a gap's first line, or twice a place in a triangle that is too large
    double width; // of the gap, or 0
};

// One thread per triangle. A gap between two lines needs edges about as short as it is wide.
struct EstimateDemand {
    Refining r;
    bool has_vertices;

    GEO_HD static uint64_t whole(Real count) {
        return count > 0 ? uint64_t(geo::lesser(count.value, 1e10)) : 0;
    }
    GEO_HD Demand operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        if (!r.mesh.is_finite(t) || r.triangles[t].label == Labels::carved) return {};
        const Shape s = r.shape(t);
        const uint64_t for_area = whole(s.twice_area() / r.most(s.h) * 0.5);
        Demand demand{for_area, for_area, s.centroid(), s.centroid(), 0};
        for (const HalfEdge h : {s.h, next(s.h), prev(s.h)}) {
            if (!r.mesh.is_constrained(h) || !r.may_split(h)) continue;
            const Real length = root(square(between(r.at(h), r.at(next(h)))));
            const uint64_t for_length = whole(length / lattice_spacing(r.most(h)) * 0.5);
            demand = combine(demand, {for_length, for_length, s.centroid(), s.centroid(), 0});
            if (!has_vertices || !r.vertices[r.mesh.origin(prev(h))].is_on_line()) continue;
            const VertexPair own = r.line_of(h), other = r.vertices[r.mesh.origin(prev(h))].line;
            if (own.from == other.from || own.from == other.to || own.to == other.from ||
                own.to == other.to)
                continue;
            const Point c = r.world[other.from], d = r.world[other.to];
            const Real width = root(geo::greater(squared_distance(c, d, r.at(h)),
                                                 squared_distance(c, d, r.at(next(h)))));
            const uint64_t for_gap =
                width > r.rules.hard_floor ? whole(length / (width * r.rules.cot_bound)) : 0;
            demand = combine(demand,
                             {for_gap, for_gap, r.world[own.from], r.world[own.to], width.value});
        }
        return demand;
    }
    GEO_HD static Demand combine(const Demand& a, const Demand& b) {
        Demand sum =
            a.worst != b.worst ? (a.worst > b.worst ? a : b) : (precedes(b.a, a.a) ? b : a);
        sum.points = a.points + b.points;
        return sum;
    }
};

struct IsSteinerPoint {
    Table<VertexId, const VertexRecord> vertices;

    GEO_HD bool operator()(uint32_t v) const { return vertices[VertexId(v)].kind > Kind::input; }
};

// One thread per triangle.
struct RenumberCorners {
    Mesh mesh;
    uint32_t first;
    Table<VertexId, const VertexId> new_number;

    GEO_HD void operator()(uint32_t t) const {
        for (VertexId& v : mesh.faces[TriangleId(t)].corners.at) {
            if (!is_infinite(v) && uint32_t(v) >= first) v = new_number[v];
        }
    }
};

// One thread per Steiner point, in Morton order.
struct DescribeSteinerPoints {
    Table<VertexId, const Point> sorted;
    Table<VertexId, const uint32_t> rank_of; // among the old vertices that are Steiner points
    Span<const uint32_t> old_vertices;
    Table<VertexId, const VertexRecord> records;
    Table<VertexId, const uint32_t> point_of;
    uint32_t first;
    Table<VertexId, VertexId> new_number;
    Span<SteinerPoint> points;
    Span<uint64_t> line_keys;

    GEO_HD void operator()(uint32_t k) const {
        const auto old = VertexId(old_vertices[rank_of[VertexId(k)]]);
        const auto [from, to] = records[old].line;
        new_number[old] = VertexId(first + k);
        points[k] = {sorted[VertexId(k)], from != no_vertex ? point_of[from] : none,
                     from != no_vertex ? point_of[to] : none};
        line_keys[k] = key_of(from, to);
    }
};

struct IsOnLine {
    Span<const SteinerPoint> points;

    GEO_HD bool operator()(uint32_t k) const { return points[k].a != none; }
};

// One thread per Steiner point on a line.
struct SplitLines {
    Span<const uint32_t> on_lines;
    Span<const uint64_t> line_keys, sorted_keys;
    uint32_t first;
    Span<uint64_t> split_points;

    GEO_HD void operator()(uint32_t i) const {
        split_points[i] =
            geo::pack(find_key(sorted_keys, line_keys[on_lines[i]]), first + on_lines[i]);
    }
};

// One thread per triangle. It gives its label, and counts itself if it is still bad.
struct FinishRecords {
    Refining r;
    Span<uint32_t> labels;
    Span<uint64_t> counts; // by excuse; without one, the Steiner points ran out

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        labels[i] = r.mesh.is_finite(t) ? r.triangles[t].label : Labels::carved;
        if (r.mesh.is_finite(t) && r.is_bad(r.shape(t)))
            geo::atomic_add(counts[uint32_t(r.triangles[t].excuse())], uint64_t(1));
    }
};

// Rounded to floats, so that every library's sine gives the same.
inline Rules rules_for(const Quality& quality, double unit) {
    const auto rounded = [](double x) { return double(float(x)); };
    const double bound = quality.min_angle * M_PI / 180,
                 fan = (quality.min_angle > 0 ? std::max(quality.min_angle, 1.0)
                                              : default_fan_angle) *
                       M_PI / 180;
    const uint32_t candidates = quality.min_angle > 30 ? most_candidates : 5;
    const double arc_step = 2.2 / (candidates - 1);
    return {bound > 0 ? rounded((1 - 2e-7) / std::tan(bound)) : HUGE_VAL,
            rounded((1 - 1e-5) / std::tan(fan)),
            float((1 - 1e-5) / std::tan(std::max(fan, M_PI / 18))),
            rounded(std::tan(2 * fan)),
            rounded(0.475 / std::tan(fan / 2)),
            rounded(0.5 / std::sin(1.02 * fan)),
            rounded(0.5 / std::tan(1.02 * fan)),
            rounded(std::min(1.0, 0.25 / std::pow(std::sin(fan), 2))),
            unit,
            unit * hard_floor_share,
            rounded(std::cos(arc_step)),
            rounded(std::sin(arc_step)),
            candidates,
            quality.min_angle > 30,
            quality.conforming,
            quality.max_area > 0 || quality.region_area_count > 0 || bool(quality.size_field),
            quality.splits};
}

template <class Backend>
class Refiner {
public:
    Refiner(Backend& backend, Triangulation& all, const Quality& quality,
            StageMonitor<Backend>& monitor)
        : backend_(backend),
          all_(all),
          quality_(quality),
          monitor_(monitor),
          first_(all.vertices.count()),
          first_point_(all.next_point),
          rules_(rules_for(quality, all.vertices.largest_coordinate)),
          region_areas_(geo::upload(backend, quality.region_areas, quality.region_area_count)) {
        if (!(rules_.unit > 1e-50 && rules_.unit < 1e50))
            throw geo::Error(geo::join("the largest coordinate is ", rules_.unit,
                                       "; refinement needs it from 1e-50 to 1e50"));
        if (quality.size_field) field_ = quality.size_field.on(backend);
    }

    // Replaces the regions and the parts by those of the refined mesh.
    void run(Regions& regions, Buffer<Part>& parts) {
        start(std::exchange(regions, {}).view());
        if (has_area_bound()) run_phase(Phase::divide);
        bool is_complete = run_phase(Phase::mend);
        monitor_.record("refine");
        for (uint32_t pass = 0; pass < thinning_passes && is_complete; ++pass) {
            if (pass > 0) smooth(pass);
            monitor_.record("smooth");
            run_phase(Phase::thin);
            monitor_.record("thin");
        }
        if (is_complete) run_phase(Phase::mend); // flips can enlarge triangles, and fields change
        regions.labels = finish_records();
        number_steiner_points(parts);
        monitor_.record("refine");
    }

    Buffer<SteinerPoint> steiner_points;
    Shortfall shortfall;

private:
    AreaBounds areas() const { return {quality_.max_area, region_areas_}; }
    bool has_area_bound() const { return quality_.max_area > 0 || region_areas_.size() > 0; }
    Refining refining() {
        return {all_.mesh(), all_.vertices.world, all_.vertices.grid,
                vertices_,   triangles_,          all_.vertices.frame,
                rules_};
    }
    uint32_t triangle_count() const { return 2 * pause_.vertex_count + 1; }
    uint32_t most_vertices() const {
        return first_ + pause_.removed +
               uint32_t(std::min(quality_.max_steiner_points, max_points));
    }

    void start(const Labels& labels) {
        pause_.vertex_count = first_;
        triangles_ = {backend_, all_.faces.size()};
        backend_.for_each(triangle_count(), StartRecords{all_.mesh(), labels, areas(), triangles_});
        if (has_area_bound() && first_ + refuse_too_much(false) < most_vertices()) lay_lattice();
        pause_.vertex_count = all_.vertices.count();
        all_.vertices.on_grid = false;
        backend_.for_each(triangle_count(), CutOffCarved{all_.mesh(), triangles_});
        make_room(size_t(pause_.vertex_count) +
                  (quality_.min_angle > 0 ? size_t(first_) * 3 / 2 : 0) +
                  (pause_.vertex_count >> 5) + 4096);
        make_room_for_proposals((quality_.min_angle > 0 ? first_ / 2 : 0) +
                                (pause_.vertex_count >> 7) + 1024);
        backend_.for_each(pause_.vertex_count, StartVertices{first_, vertices_});
        if (rules_.has_soft_floor) backend_.for_each(triangle_count(), SetFloors{refining()});
    }

    void lay_lattice() {
        const Geometry geometry = all_.geometry();
        const Buffer<LatticeRow> rows = geo::collect<LatticeRow>(
            backend_, triangle_count(),
            ListRows{all_.mesh(), geometry, triangles_, all_.vertices.frame.corner});
        Buffer<uint32_t> offsets(backend_, rows.size() + 1, 0);
        backend_.for_each(rows.size(), CountRowPoints{rows, offsets});
        Buffer<Point> points(backend_, geo::counts_to_offsets(backend_, offsets));
        Buffer<uint32_t> sources(backend_, points.size());
        const Buffer<uint32_t> kept =
            geo::select(backend_, points.size(),
                        PlaceLatticePoints{all_.mesh(), geometry, rows, offsets, points, sources});
        if (kept.size() == 0 || first_ + kept.size() > most_vertices()) return;
        const Vertices lattice =
            sort_vertices(backend_, geo::pick(backend_, std::exchange(points, {}), kept), false);
        append_vertices(backend_, all_, {lattice.world.data(), lattice.count()});
        triangles_.grow(backend_, all_.faces.size());
        backend_.for_each(lattice.count(),
                          InheritRecords{lattice.point_of, geo::pick(backend_, sources, kept),
                                         first_, triangles_});
        monitor_.record("lattice");
        insert_vertices(backend_, all_, first_, monitor_);
    }

    // Returns about how many more points are needed.
    uint64_t refuse_too_much(bool has_vertices) {
        const Demand demand =
            backend_.reduce(triangle_count(), EstimateDemand{refining(), has_vertices}, Demand{});
        const uint64_t fitting =
            std::min(max_points, backend_.memory_bytes() / bytes_per_refined_point);
        if (first_ + std::min<uint64_t>(demand.points, quality_.max_steiner_points) <= fitting ||
            demand.points == 0)
            return demand.points;
        const auto place = [](Point p) { return geo::join('(', p.x, ", ", p.y, ')'); };
        throw geo::Error(geo::join(
            demand.width > 0
                ? geo::join("the segment from ", place(demand.a), " to ", place(demand.b),
                            " has another only ", float(demand.width), " beside it, and the angle")
                : geo::join("the size asked for around ", place(demand.a)),
            " would need ", demand.points, " points or more; ", fitting,
            fitting < max_points ? " fit in the memory" : " is the limit"));
    }
    void make_room(size_t vertex_count) {
        vertex_count =
            std::min(vertex_count, std::max(max_points, size_t(all_.vertices.count()) + 1));
        grow(backend_, all_, vertex_count);
        const size_t faces = all_.faces.size();
        vertices_.grow(backend_, vertex_count), triangles_.grow(backend_, faces);
        for (Buffer<TriangleId>& list : work_) list.grow(backend_, faces);
        bids_ = {}, elected_ = {}, flips_[0] = {}, flips_[1] = {};
        bids_ = {backend_, 3 * vertex_count},
        elected_ = {backend_, 3 * vertex_count}, // one for each edge
            flips_[0] = {backend_, faces}, flips_[1] = {backend_, faces};
        clear_bids();
    }
    void make_room_for_proposals(size_t count) {
        proposals_ = {}, findings_ = {};
        proposals_ = {backend_, count}, findings_ = {backend_, count, 0xff};
    }
    void clear_bids() {
        vertex_bids_ = {}, triangle_bids_ = {};
        vertex_bids_ = {backend_, vertices_.size(), 0xff},
        triangle_bids_ = {backend_, triangles_.size(), 0xff};
    }
    Queue<TriangleId> work() { return {work_[0], work_[1], work_counts_, pause_.round}; }

    void start_list(Phase phase) {
        if (phase == Phase::mend && pause_.round > 0) clear_bids();
        const Buffer<uint32_t> listed =
            geo::select(backend_, triangle_count(),
                        StartList{refining(), phase, field_ && phase == Phase::mend, pause_.round});
        pause_.listed = listed.size();
        backend_.copy(work_[(pause_.round + 1) % 2].data(), listed.data(),
                      listed.size() * sizeof(TriangleId));
        backend_.copy(work_counts_.data() + (pause_.round + 1) % 3, &pause_.listed,
                      sizeof pause_.listed);
    }
    // Returns false if the Steiner points ran out.
    bool run_phase(Phase phase) {
        start_list(phase);
        for (uint64_t last_key = UINT64_MAX; pause_.listed > 0;) {
            if (phase != Phase::thin && pause_.vertex_count == most_vertices()) return false;
            if (field_ && phase == Phase::mend) apply_field();
            const bool is_watched =
                (field_ && phase == Phase::mend) || monitor_.is_traced() || last_key != UINT64_MAX;
            run_rounds(phase, is_watched ? 1 : rounds_per_report,
                       std::exchange(last_key, UINT64_MAX));
            monitor_.show(phase == Phase::thin ? "thin" : "refine", all_.mesh(), all_.geometry(),
                          Level::whole(pause_.vertex_count));
            monitor_.report(pause_.vertex_count - first_, pause_.listed);
            const uint32_t allowed =
                phase == Phase::thin ? none : most_vertices() - pause_.vertex_count;
            if (pause_.elected > allowed) last_key = allowed > 0 ? least_keys(allowed) : 0;
            if (phase != Phase::thin &&
                std::min(pause_.elected, allowed) > vertices_.size() - pause_.vertex_count) {
                refuse_too_much(true);
                make_room(2 * size_t(pause_.vertex_count) + pause_.elected);
            }
            if (std::min(pause_.elected, allowed) > proposals_.size())
                make_room_for_proposals(size_t(pause_.elected) * 3 / 2);
        }
        return true;
    }
    void run_rounds(Phase phase, uint32_t count, uint64_t last_key) {
        if ((pause_.round + 1) % rounds_per_clearing == 0) clear_bids();
        count = std::min(count, rounds_per_clearing - (pause_.round + 1) % rounds_per_clearing);
        Buffer<uint32_t> counts(backend_, 9, 0);
        Buffer<Pause> pause = geo::upload(backend_, &pause_, 1);
        const Round round{refining(),
                          phase,
                          last_key,
                          vertex_bids_,
                          triangle_bids_,
                          work(),
                          {flips_[0], flips_[1], {counts.data(), 3}, 1},
                          {bids_, bids_, {counts.data() + 3, 3}},
                          {elected_, elected_, {counts.data() + 6, 3}},
                          findings_,
                          proposals_,
                          pause.data()};
        backend_.run_rounds(8 * std::min(triangles_.size(), 1U << 24),
                            RefinementRounds{round, pause_.round + count,
                                             std::min(vertices_.size(), most_vertices())});
        pause_ = geo::read(backend_, pause.data());
    }
    // The last of the `count` least keys among the elected, without its round.
    uint64_t least_keys(uint32_t count) {
        std::vector<Bid> bids = geo::download(backend_, elected_.data(), pause_.elected);
        std::nth_element(bids.begin(), bids.begin() + count - 1, bids.end(),
                         [](const Bid& a, const Bid& b) { return a.key < b.key; });
        return bids[count - 1].key << 8;
    }
    void apply_field() {
        const Span<const TriangleId> listed{work_[(pause_.round + 1) % 2].data(), pause_.listed};
        Buffer<Point> centroids(backend_, listed.size);
        Buffer<double> field(backend_, listed.size);
        backend_.for_each(listed.size, FindCentroids{refining(), listed, centroids});
        field_(centroids, field);
        const uint32_t i =
            geo::find_first(backend_, listed.size, ApplyField{refining(), areas(), listed, field});
        if (i == none) return;
        const Point p = geo::read(backend_, centroids.data() + i);
        throw geo::Error(geo::join("the size field is not positive at (", p.x, ", ", p.y, ')'));
    }

    void smooth(uint32_t pass) {
        Buffer<Turn, VertexId> turns(backend_, pause_.vertex_count, 0xff);
        backend_.for_each(triangle_count(), DealTurns{refining(), pass, turns});
        for (uint32_t turn = 0; turn < smoothing_turns; ++turn) {
            const Buffer<uint32_t> vertices =
                geo::select(backend_, turns.size(), HasTurn{turns, turn});
            backend_.for_each(vertices.size(), Smooth{refining(), turns, vertices});
        }
        flip_to_delaunay(backend_, all_.mesh(), all_.geometry(), Level::whole(pause_.vertex_count),
                         geo::select(backend_, triangle_count(), IsSmoothed{all_.mesh(), turns}));
    }

    Buffer<uint32_t> finish_records() {
        all_.faces.shrink(triangle_count());
        Buffer<uint32_t> labels(backend_, triangle_count());
        Buffer<uint64_t> counts(backend_, size_t(Excuse::precision) + 1, 0);
        backend_.for_each(triangle_count(), FinishRecords{refining(), labels, counts});
        const std::vector<uint64_t> by_excuse = geo::download(backend_, counts);
        shortfall = {by_excuse[size_t(Excuse::small_input_angle)],
                     by_excuse[size_t(Excuse::unsplit_segment)], by_excuse[size_t(Excuse::none)],
                     by_excuse[size_t(Excuse::floor)], by_excuse[size_t(Excuse::precision)]};
        triangles_ = {}, findings_ = {}, proposals_ = {}, bids_ = {}, elected_ = {},
        triangle_bids_ = {};
        return labels;
    }
    void number_steiner_points(Buffer<Part>& parts) {
        Vertices& vertices = all_.vertices;
        const Buffer<uint32_t> old =
            geo::select(backend_, pause_.vertex_count, IsSteinerPoint{vertices_});
        const Vertices sorted =
            sort_vertices(backend_, geo::pick(backend_, vertices.world, old), false);
        Buffer<VertexId, VertexId> new_number(backend_, pause_.vertex_count);
        Buffer<uint64_t> line_keys(backend_, old.size());
        steiner_points = {backend_, old.size()};
        backend_.for_each(old.size(), DescribeSteinerPoints{sorted.world, sorted.point_of, old,
                                                            vertices_, vertices.point_of, first_,
                                                            new_number, steiner_points, line_keys});
        backend_.for_each(triangle_count(), RenumberCorners{all_.mesh(), first_, new_number});
        vertices.grid.shrink(first_), vertices.world.shrink(first_),
            vertices.point_of.shrink(first_);
        all_.next_point = first_point_;
        const uint32_t faces = all_.faces.size();
        append_vertices(backend_, all_, {sorted.world.data(), sorted.count()});
        all_.faces.grow(backend_,
                        faces); // merged vertices have left their triangles' numbers in use

        if (parts.size() == 0) return;
        const Buffer<uint32_t> on_lines =
            geo::select(backend_, old.size(), IsOnLine{steiner_points});
        const Buffer<uint64_t> keys =
            sort_unique(backend_, geo::pick(backend_, line_keys, on_lines));
        Buffer<uint64_t> split_points(backend_, on_lines.size());
        backend_.for_each(on_lines.size(),
                          SplitLines{on_lines, line_keys, keys, first_, split_points});
        parts = divide_parts(backend_, all_.geometry(), parts, keys, std::move(split_points));
    }

    Backend& backend_;
    Triangulation& all_;
    const Quality& quality_;
    StageMonitor<Backend>& monitor_;
    const uint32_t first_, first_point_; // the first Steiner point's vertex, and its number
    const Rules rules_;
    const Buffer<double> region_areas_;
    SizeField::Areas field_;
    Pause pause_{};
    Buffer<VertexRecord, VertexId> vertices_;
    Buffer<TriangleRecord, TriangleId> triangles_;
    Buffer<uint64_t, VertexId> vertex_bids_;
    Buffer<uint64_t, TriangleId> triangle_bids_;
    Buffer<TriangleId> work_[2], flips_[2];
    Buffer<uint32_t> work_counts_{backend_, 3, 0};
    Buffer<Bid> bids_, elected_;
    Buffer<Findings> findings_;
    Buffer<Proposal> proposals_;
};

// ---- Refinement: filling the hull again --------------------------------------------------------
//
// Queries and the checker need the carved triangles too. The constrained Delaunay mesh is unique,
// so building it anew from the refined vertices and edges gives the same domain, and the rest.

// One thread per triangle. It emits its constrained half-edges, each with its label as its segment.
struct ListFences {
    Mesh mesh;
    Labels labels; // only read

    GEO_HD void operator()(uint32_t t, geo::Emitter<Part>& emit) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            if (mesh.is_constrained(h))
                emit({mesh.origin(h), mesh.origin(next(h)), labels.of(TriangleId(t))});
        }
    }
};

// One thread per part.
struct TakeEnds {
    Span<const Part> parts;
    Span<VertexPair> ends;

    GEO_HD void operator()(uint32_t i) const { ends[i] = {parts[i].from, parts[i].to}; }
};

// One thread per fence.
struct LabelByFence {
    ConstrainedEdges fences;
    Labels labels;

    GEO_HD void operator()(uint32_t i) const {
        const HalfEdge h = fences.lower_half(i);
        const TriangleId t = triangle_of(fences.runs_along_lower_half(i) ? h : fences.mesh.twin(h));
        geo::store(labels.labels[labels.region(t)], fences.parts[i].segment);
    }
};

template <class Backend>
void fill_hull(Backend& backend, Triangulation& all, Regions& regions, const Buffer<Part>& parts) {
    const Buffer<Part> fences =
        geo::collect<Part>(backend, all.faces.size(), ListFences{all.mesh(), regions.view()});
    Buffer<VertexPair> ends(backend, size_t(fences.size()) + parts.size());
    backend.for_each(fences.size(), TakeEnds{fences, ends});
    backend.for_each(parts.size(), TakeEnds{parts, {ends.data() + fences.size(), parts.size()}});
    const auto require_apart = [](bool holds) {
        if (!holds) throw geo::Error("two boundaries of the refined mesh touch within rounding");
    };
    require_apart(
        sort_vertices(backend,
                      geo::upload(backend, all.vertices.world.data(), all.vertices.count()), false)
            .count() == all.vertices.count());
    const Options unwatched;
    StageMonitor<Backend> monitor(backend, unwatched);
    build_delaunay(backend, all, monitor);
    Constraints<Backend> constraints(backend, all, unwatched.crossings_per_batch, monitor);
    const uint32_t count = ends.size();
    constraints.insert(std::move(ends));
    require_apart(!constraints.have_crossed() && constraints.take_parts().size() == count);
    regions = {geo::indices(backend, all.faces.size()), {backend, all.faces.size(), 0xff}};
    backend.for_each(all.faces.size(),
                     UniteRegions{all.mesh(), Domain::enclosed, regions.view().regions});
    backend.for_each(fences.size(), LabelByFence{{all.mesh(), fences,
                                                  find_lower_halves(backend, all.mesh(), fences)},
                                                 regions.view()});
}

// ---- Terrain -----------------------------------------------------------------------------------
//
// Greedy insertion (Garland and Heckbert 1995): the caller's points are samples, and the mesh grows
// by those that it misses most, until it is within a given height of all. In each round a triangle
// finds its worst sample, and inserts it if no neighbour has a worse one. Only the samples of
// triangles that have changed are looked at again.
//
// Before: the constrained Delaunay mesh of the hull's corners and the segments' ends.
// After:  the same with some more samples. Parts may have to be split at them.

// The samples farthest along eight directions, counter-clockwise, each packed under its distance.
struct Octagon {
    uint64_t extremes[8];

    GEO_HD VertexId corner(uint32_t k) const { return VertexId(geo::low_half(extremes[k % 8])); }
};

struct FindOctagon {
    Geometry geometry;

    GEO_HD Octagon operator()(uint32_t v) const {
        const auto x = uint32_t(geometry.grid[VertexId(v)].x),
                   y = uint32_t(geometry.grid[VertexId(v)].y);
        const uint32_t left = (1U << grid_bits) - x, down = (1U << grid_bits) - y;
        return {{geo::pack(x, v), geo::pack(x + y, v), geo::pack(y, v), geo::pack(left + y, v),
                 geo::pack(left, v), geo::pack(left + down, v), geo::pack(down, v),
                 geo::pack(x + down, v)}};
    }
    GEO_HD static Octagon combine(Octagon a, const Octagon& b) {
        for (int k = 0; k < 8; ++k) a.extremes[k] = geo::greater(a.extremes[k], b.extremes[k]);
        return a;
    }
};

// What is strictly inside the octagon is not on the hull (Akl and Toussaint).
struct MayBeOnHull {
    Geometry geometry;
    Octagon octagon;

    GEO_HD bool operator()(uint32_t v) const {
        bool has_side = false;
        for (uint32_t k = 0; k < 8; ++k) {
            if (octagon.corner(k) == octagon.corner(k + 1)) continue;
            if (geometry.orient2d(octagon.corner(k), octagon.corner(k + 1), VertexId(v)) <= 0)
                return true;
            has_side = true;
        }
        return !has_side;
    }
};

// One thread per triangle of the candidates' mesh. From an edge of the hull it turns to the next.
struct KeepHullCorners {
    Mesh mesh;
    Geometry geometry;
    Span<const uint32_t> sample_of; // by vertex
    Span<uint32_t> is_kept;         // by sample

    GEO_HD void operator()(uint32_t t) const {
        for (uint32_t k = 0; k < 3 && mesh.is_finite(TriangleId(t)); ++k) {
            const HalfEdge h = edge_of(TriangleId(t), k);
            HalfEdge g = mesh.twin(h);
            if (mesh.is_finite(triangle_of(g))) continue;
            while (!mesh.is_finite(triangle_of(g))) g = mesh.twin(prev(g));
            if (geometry.orient2d(mesh.origin(h), mesh.origin(g), mesh.origin(next(g))) > 0)
                is_kept[sample_of[uint32_t(mesh.origin(g))]] = 1;
        }
    }
};

// One thread per segment.
struct KeepEnds {
    Span<const VertexPair> segments;
    Span<uint32_t> is_kept;

    GEO_HD void operator()(uint32_t s) const {
        geo::store(is_kept[uint32_t(segments[s].from)], 1U),
            geo::store(is_kept[uint32_t(segments[s].to)], 1U);
    }
};

struct IsSet {
    Span<const uint32_t> flags;

    GEO_HD bool operator()(uint32_t i) const { return flags[i] != 0; }
};

// One thread per segment.
struct RenumberEnds {
    Span<const uint32_t> kept_before;
    Span<VertexPair> segments;

    GEO_HD void operator()(uint32_t s) const {
        segments[s] = {VertexId(kept_before[uint32_t(segments[s].from)]),
                       VertexId(kept_before[uint32_t(segments[s].to)])};
    }
};

// Heights are kept as sortable integers, so that the lowest at a place is an atomic minimum.

struct HasNoHeight {
    Span<const double> heights;

    GEO_HD bool operator()(uint32_t i) const { return !(fabs(heights[i]) <= DBL_MAX); }
};

// One thread per point.
struct LowerSamples {
    Span<const double> heights;
    Span<const VertexId> sample_of;
    Span<uint64_t> lowest;

    GEO_HD void operator()(uint32_t i) const {
        geo::atomic_min(lowest[uint32_t(sample_of[i])], sortable(heights[i]));
    }
};

// One thread per part at a crossing. The lowest line counts.
struct LowerCrossings {
    Geometry geometry;
    Span<const Part> parts;
    Span<const Point> points;
    Span<const Segment> segments;
    Span<const double> heights;
    Span<uint64_t> lowest; // by vertex

    GEO_HD void operator()(uint32_t i) const {
        if (uint32_t(parts[i].from) < geometry.sorted_count) return;
        const auto [a, b] = segments[parts[i].segment];
        const Real t = parameter_of(points[a], points[b], geometry.world[parts[i].from]);
        geo::atomic_min(lowest[uint32_t(parts[i].from)],
                        sortable(((1 - t) * heights[a] + t * heights[b]).value));
    }
};

// One thread per crossing. It says whether that is a new point. If it falls on a sample, it becomes
// that sample. All samples of one cell are side by side.
struct AdoptSamples {
    Geometry geometry, samples;
    Table<VertexId, const uint32_t> point_of_sample;
    Span<const uint64_t> sample_heights;
    Table<VertexId, uint32_t> point_of;
    Span<uint64_t> heights;

    GEO_HD bool operator()(uint32_t k) const {
        const auto v = VertexId(geometry.sorted_count + k);
        const uint64_t key = morton_key(geometry.grid[v]);
        const auto key_of_sample = [&](uint32_t s) {
            return morton_key(samples.grid[VertexId(s)]);
        };
        uint32_t s = geo::partition_point(samples.grid.size,
                                          [&](uint32_t j) { return key_of_sample(j) < key; });
        for (; s < samples.grid.size && key_of_sample(s) == key; ++s) {
            if (max_distance(samples.world[VertexId(s)], geometry.world[v]) > 0) continue;
            point_of[v] = point_of_sample[VertexId(s)], heights[uint32_t(v)] = sample_heights[s];
            return false;
        }
        return true;
    }
};

// One thread per triangle. It compares its corners with those of the round before.
struct FindChanges {
    Mesh mesh;
    uint32_t old_count;
    Table<TriangleId, Triple<VertexId>> seen;
    Table<TriangleId, uint8_t> has_changed;
    Table<TriangleId, uint64_t> worst;

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        const Triple<VertexId> now = mesh.faces[t].corners;
        has_changed[t] = uint8_t(i >= old_count || now.at[0] != seen[t].at[0] ||
                                 now.at[1] != seen[t].at[1] || now.at[2] != seen[t].at[2]);
        if (has_changed[t] != 0) seen[t] = now, worst[t] = 0;
    }
};

// One thread per sample. One whose triangle has changed walks to its new one, and bids there with
// the upper half of its error and its own number. A sample on an edge belongs to the side on which
// that runs from the lower vertex to the higher.
struct MeasureSamples {
    Mesh mesh;
    NearbyEdges nearby;
    Geometry samples;
    Span<const uint64_t> sample_heights, heights;
    Table<TriangleId, const uint8_t> has_changed;
    double max_error;
    Span<Location> location_of; // by sample: none at first, and no_edge once it is at a vertex
    Table<TriangleId, uint64_t> worst;

    GEO_HD Location locate(Site p, HalfEdge start) const {
        const Geometry& geometry = nearby.geometry;
        const auto side = [&](Site a, Site b) {
            return geometry.side(a, b, p.at, samples.world[p.v]);
        };
        const Location h =
            walk(mesh, geometry, start, UINT32_MAX, side, [](TriangleId) { return true; });
        if (slot_of(h) == interior) return h;
        const VertexId a = mesh.origin(h), b = mesh.origin(next(h));
        if (max_distance(geometry.world[a], samples.world[p.v]) == 0 ||
            max_distance(geometry.world[b], samples.world[p.v]) == 0)
            return no_edge;
        return a > b && mesh.is_finite(triangle_of(mesh.twin(h))) ? mesh.twin(h) : h;
    }
    GEO_HD Real height_at(TriangleId t, Point p) const {
        auto [u, v, w] = mesh.faces[t].corners.at;
        while (u > v || u > w) geo::swap_values(u, v), geo::swap_values(v, w);
        const Point a = nearby.geometry.world[u], b = nearby.geometry.world[v],
                    c = nearby.geometry.world[w];
        Real whole = cross(between(a, b), between(a, c)),
             of_b = cross(between(a, p), between(a, c)), of_c = cross(between(a, b), between(a, p));
        if (whole < Real(max_distance(a, b)) * max_distance(a, c) * 0x1p-16) // a sliver
            whole = precise_cross(a, b, c).head, of_b = precise_cross(a, p, c).head,
            of_c = precise_cross(a, b, p).head;
        const Real base = from_sortable(heights[uint32_t(u)]);
        return base + (of_b * (from_sortable(heights[uint32_t(v)]) - base) +
                       of_c * (from_sortable(heights[uint32_t(w)]) - base)) /
                          whole;
    }
    GEO_HD void operator()(uint32_t s) const {
        const Location old = location_of[s];
        if (old == no_edge || (old != HalfEdge(none) && has_changed[triangle_of(old)] == 0)) return;
        const Site p = samples.site(VertexId(s));
        const Location location = location_of[s] =
            locate(p, old != HalfEdge(none) ? edge_of(triangle_of(old), 0) : nearby.near(p.at));
        if (location == no_edge) return;
        const double z = from_sortable(sample_heights[s]),
                     error = fabs((height_at(triangle_of(location), samples.world[p.v]) - z).value);
        if (error <= max_error + geo::multiply(fabs(z), rounding_share)) return;
        const uint64_t bid = geo::pack(geo::high_half(geo::bit_cast<uint64_t>(error)) + 1, s);
        if (bid > geo::load(worst[triangle_of(location)]))
            geo::atomic_max(worst[triangle_of(location)], bid);
    }
};

// One thread per triangle.
struct ChooseSamples {
    Mesh mesh;
    Table<TriangleId, const uint64_t> worst;
    Span<uint64_t> chosen;
    uint32_t* count;

    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        if (worst[t] == 0) return;
        for (uint32_t k = 0; k < 3; ++k) {
            if (worst[triangle_of(mesh.twin(edge_of(t, k)))] > worst[t]) return;
        }
        chosen[geo::take_number(*count)] = geo::low_half(worst[t]);
    }
};

// One thread per chosen sample, in order.
struct AdoptChosen {
    Span<const uint64_t> chosen;
    Geometry samples;
    Table<VertexId, const uint32_t> point_of_sample;
    Span<const uint64_t> sample_heights;
    uint32_t first;
    Table<VertexId, GridPoint> grid;
    Table<VertexId, Point> world;
    Table<VertexId, uint32_t> point_of;
    Span<uint64_t> heights;
    Span<Location> location_of_sample, locations;
    Span<VertexId> vertices;

    GEO_HD void operator()(uint32_t k) const {
        const auto s = VertexId(chosen[k]), v = vertices[k] = VertexId(first + k);
        grid[v] = samples.grid[s], world[v] = samples.world[s], point_of[v] = point_of_sample[s];
        heights[first + k] = sample_heights[uint32_t(s)];
        locations[k] = location_of_sample[uint32_t(s)], location_of_sample[uint32_t(s)] = no_edge;
    }
};

template <class Backend>
class Terrain {
public:
    // Takes the vertices as its samples, and leaves those that the mesh must have, with the
    // segments in their numbers.
    Terrain(Backend& backend, Triangulation& all, Buffer<double> heights,
            Buffer<VertexPair>& segments, StageMonitor<Backend>& monitor)
        : backend_(backend),
          all_(all),
          monitor_(monitor),
          samples_(std::move(all.vertices)),
          given_(std::move(heights)),
          sample_heights_(backend, samples_.count(), 0xff) {
        if (const uint32_t i = geo::find_first(backend, given_.size(), HasNoHeight{given_});
            i != none)
            throw geo::Error(geo::join("the height of point ", i, " is not finite"));
        backend.for_each(given_.size(), LowerSamples{given_, samples_.vertex_of, sample_heights_});
        Buffer<uint32_t> is_kept = keep_hull_corners();
        backend.for_each(segments.size(), KeepEnds{segments, is_kept});
        const Buffer<uint32_t> kept = geo::select(backend, is_kept.size(), IsSet{is_kept});
        if (segments.size() > 0) backend.exclusive_scan(is_kept);
        backend.for_each(segments.size(), RenumberEnds{is_kept, segments});
        all.vertices = some_samples(kept);
        heights_ = geo::pick(backend, sample_heights_, kept);
        monitor.record("terrain");
    }

    // Gives the crossings their heights, and returns those that are no samples.
    Buffer<uint32_t> adopt_crossings(const Buffer<Part>& parts, const Buffer<Point>& points,
                                     const Buffer<Segment>& segments) {
        const uint32_t count = all_.vertices.count() - heights_.size();
        heights_.append(backend_, {backend_, count, 0xff});
        backend_.for_each(parts.size(), LowerCrossings{all_.geometry(), parts, points, segments,
                                                       given_, heights_});
        return geo::select(backend_, count,
                           AdoptSamples{all_.geometry(), samples_.geometry(), samples_.point_of,
                                        sample_heights_, all_.vertices.point_of, heights_});
    }

    void approximate(double max_error) {
        const WalkStarts starts = find_walk_starts(backend_, all_.mesh(), all_.geometry());
        Buffer<Location> location_of(backend_, samples_.count(), 0xff);
        Buffer<Triple<VertexId>, TriangleId> seen;
        Buffer<uint64_t, TriangleId> worst;
        while (true) {
            const uint32_t old_count = seen.size(), count = all_.faces.size();
            Buffer<uint8_t, TriangleId> has_changed(backend_, count);
            seen.grow(backend_, count), worst.grow(backend_, count);
            backend_.for_each(count, FindChanges{all_.mesh(), old_count, seen, has_changed, worst});
            backend_.for_each(samples_.count(),
                              MeasureSamples{all_.mesh(), starts.view(all_.geometry()),
                                             samples_.geometry(), sample_heights_, heights_,
                                             has_changed, max_error, location_of, worst});
            const Buffer<uint64_t> chosen = choose(worst);
            if (chosen.size() == 0) return monitor_.record("terrain");
            insert(chosen, location_of);
            monitor_.show("terrain", all_.mesh(), all_.geometry(), all_.whole());
            monitor_.report(all_.vertices.count(), chosen.size());
        }
    }

private:
    Vertices some_samples(const Buffer<uint32_t>& chosen) {
        Vertices some{samples_.frame,
                      samples_.greatest_x,
                      samples_.largest_coordinate,
                      chosen.size(),
                      samples_.on_grid,
                      {backend_, chosen.size()},
                      {backend_, chosen.size()},
                      {backend_, chosen.size()},
                      {}};
        const auto take = [&](auto& to, const auto& from) {
            using T = std::decay_t<decltype(*from.data())>;
            backend_.for_each(chosen.size(),
                              geo::Pick<T>{{from.data(), from.size()}, chosen, to.data()});
        };
        take(some.grid, samples_.grid), take(some.world, samples_.world),
            take(some.point_of, samples_.point_of);
        return some;
    }
    Buffer<uint32_t> keep_hull_corners() {
        const Geometry geometry = samples_.geometry();
        const Octagon octagon = backend_.reduce(samples_.count(), FindOctagon{geometry}, Octagon{});
        const Buffer<uint32_t> candidates =
            geo::select(backend_, samples_.count(), MayBeOnHull{geometry, octagon});
        Triangulation outer{some_samples(candidates), {}, 0};
        const Options unwatched;
        StageMonitor<Backend> monitor(backend_, unwatched);
        build_delaunay(backend_, outer, monitor);
        Buffer<uint32_t> is_kept(backend_, samples_.count(), 0);
        backend_.for_each(outer.faces.size(),
                          KeepHullCorners{outer.mesh(), outer.geometry(), candidates, is_kept});
        return is_kept;
    }
    // In Morton order.
    Buffer<uint64_t> choose(const Buffer<uint64_t, TriangleId>& worst) {
        Buffer<uint64_t> chosen(backend_, worst.size());
        Buffer<uint32_t> count(backend_, 1, 0);
        backend_.for_each(worst.size(), ChooseSamples{all_.mesh(), worst, chosen, count.data()});
        chosen.shrink(geo::read(backend_, count.data()));
        Buffer<uint32_t> unused(backend_, chosen.size(), 0);
        backend_.sort_by_key(chosen, unused, 1 + geo::highest_bit(samples_.count()));
        return chosen;
    }
    void insert(const Buffer<uint64_t>& chosen, Buffer<Location>& location_of) {
        Vertices& vertices = all_.vertices;
        const uint32_t first = vertices.count(), count = chosen.size();
        grow(backend_, all_, size_t(first) + count);
        heights_.grow(backend_, vertices.count());
        Buffer<Location> locations(backend_, count);
        Buffer<VertexId> added(backend_, count);
        backend_.for_each(
            count, AdoptChosen{chosen, samples_.geometry(), samples_.point_of, sample_heights_,
                               first, vertices.grid, vertices.world, vertices.point_of, heights_,
                               location_of, locations, added});
        flip_to_delaunay(
            backend_, all_.mesh(), all_.geometry(), all_.whole(),
            insert_in_rounds(backend_, all_.mesh(), all_.geometry(), added, locations));
    }

    Backend& backend_;
    Triangulation& all_;
    StageMonitor<Backend>& monitor_;
    const Vertices samples_;
    const Buffer<double> given_;                // by point
    Buffer<uint64_t> sample_heights_, heights_; // by sample, and by vertex
};

// ---- Angles ------------------------------------------------------------------------------------

struct AngleTally {
    double greatest_cot;
    Point at;
    uint32_t histogram[std::tuple_size_v<decltype(Angles::histogram)>];
};

// One thread per triangle of the result.
struct TallyAngles {
    static constexpr uint32_t bins = sizeof(AngleTally::histogram) / sizeof(uint32_t);
    Mesh mesh;
    Geometry geometry;
    Span<const HalfEdge> firsts;
    double cots[bins]; // of the angle at which each bin starts

    // Scaled if need be, so that products stay within the range of doubles.
    GEO_HD Vector direction(HalfEdge from, HalfEdge to) const {
        const Point a = geometry.world[mesh.origin(from)], b = geometry.world[mesh.origin(to)];
        if (max_distance(a, b) < 0x1p-300) return between(a, b) * 0x1p700;
        if (max_distance(a, b) < 0x1p300) return between(a, b);
        return Vector{b.x, b.y} * 0x1p-700 - Vector{a.x, a.y} * 0x1p-700;
    }
    GEO_HD AngleTally operator()(uint32_t i) const {
        AngleTally tally{};
        for (const HalfEdge h : {firsts[i], next(firsts[i]), prev(firsts[i])}) {
            const Vector u = direction(h, next(h)), v = direction(h, prev(h));
            if (!(dot(u, v) > 0)) continue;
            const double cot = cross(u, v) > 0 ? (dot(u, v) / cross(u, v)).value : HUGE_VAL;
            if (cot > tally.greatest_cot) tally = {cot, geometry.world[mesh.origin(h)], {}};
        }
        for (uint32_t k = 0; k < bins; ++k)
            tally.histogram[k] = uint32_t(tally.greatest_cot <= cots[k] &&
                                          (k + 1 == bins || tally.greatest_cot > cots[k + 1]));
        return tally;
    }
    GEO_HD static AngleTally combine(const AngleTally& a, const AngleTally& b) {
        AngleTally sum = a.greatest_cot > b.greatest_cot ||
                                 (a.greatest_cot == b.greatest_cot && precedes(a.at, b.at))
                             ? a
                             : b;
        for (uint32_t k = 0; k < bins; ++k) sum.histogram[k] = a.histogram[k] + b.histogram[k];
        return sum;
    }
};

template <class Backend>
Angles measure_angles(Backend& backend, Mesh mesh, const Geometry& geometry,
                      const Buffer<HalfEdge>& firsts) {
    TallyAngles fold{mesh, geometry, firsts, {HUGE_VAL}};
    for (uint32_t k = 1; k < fold.bins; ++k)
        fold.cots[k] = (1 + 1e-12) / std::tan(k * Angles::bin_degrees * M_PI / 180);
    const AngleTally tally = backend.reduce(firsts.size(), fold, AngleTally{});
    Angles angles{
        firsts.size() > 0 ? std::atan2(1, tally.greatest_cot) * 180 / M_PI : 0, tally.at, {}};
    std::copy_n(tally.histogram, fold.bins, angles.histogram.begin());
    return angles;
}

// ---- Output ------------------------------------------------------------------------------------

// One thread per triangle. A triangle's number depends on the order of the flips, so the output has
// an order of its own, which needs no sort. Every triangle has a middle corner from left to right,
// and lies straight above or straight below it. A vertex has at most one triangle of each kind, so
// two output slots for each vertex hold them all.
struct AssignSlots {
    Mesh mesh;
    Geometry geometry;
    Labels labels; // only read
    double max_edge;
    bool wants_carved;
    Span<HalfEdge> slots; // [2n] the half-edge that leaves the middle corner

    GEO_HD bool has_long_edge(TriangleId t) const {
        for (uint32_t k = 0; k < 3 && max_edge > 0; ++k) {
            const Point a = geometry.world[mesh.origin(edge_of(t, k))],
                        b = geometry.world[mesh.origin(next(edge_of(t, k)))];
            const double x = b.x - a.x, y = b.y - a.y;
            if (geo::multiply(x, x) + geo::multiply(y, y) > geo::multiply(max_edge, max_edge))
                return true;
        }
        return false;
    }
    GEO_HD void operator()(uint32_t i) const {
        const auto t = TriangleId(i);
        if (!mesh.is_finite(t) ||
            (labels.of(t) == Labels::carved || has_long_edge(t)) != wants_carved)
            return;
        const Triple<VertexId> corners = mesh.faces[t].corners;
        bool rises[3];
        for (int k = 0; k < 3; ++k)
            rises[k] = geometry.precedes(geometry.site(corners.at[k]),
                                         geometry.site(corners.at[(k + 1) % 3]));
        for (uint32_t k = 0; k < 3; ++k) {
            if (rises[k] != rises[(k + 2) % 3]) continue;
            slots[2 * uint32_t(corners.at[k]) + uint32_t(rises[k])] = edge_of(t, k);
        }
    }
};

struct IsSlotTaken {
    Span<const HalfEdge> slots;

    GEO_HD bool operator()(uint32_t i) const { return slots[i] != HalfEdge(none); }
};

// The triangles of the result in order, each by the half-edge that leaves its first corner.
template <class Backend>
Buffer<HalfEdge> list_triangles(Backend& backend, Mesh mesh, const Geometry& geometry,
                                const Labels& labels, double max_edge, bool wants_carved) {
    Buffer<HalfEdge> slots(backend, 2 * size_t(geometry.grid.size), 0xff);
    backend.for_each(mesh.faces.size,
                     AssignSlots{mesh, geometry, labels, max_edge, wants_carved, slots});
    return geo::pick(backend, slots, geo::select(backend, slots.size(), IsSlotTaken{slots}));
}

// The caller's number of the origin of a half-edge.
struct PointNumbers {
    Mesh mesh;
    Table<VertexId, const uint32_t> point_of;

    GEO_HD uint32_t operator()(HalfEdge h) const { return point_of[mesh.origin(h)]; }
};

// One thread per triangle of the result. It fills those arrays that are not empty.
struct WriteTriangles {
    Span<const HalfEdge> firsts;
    PointNumbers point;
    Labels labels; // only read
    Span<Triangle> triangles;
    Span<uint32_t> region_numbers;
    Table<TriangleId, uint32_t> number_of;

    GEO_HD void operator()(uint32_t i) const {
        const HalfEdge h = firsts[i];
        triangles[i] = {point(h), point(next(h)), point(prev(h))};
        if (region_numbers.size > 0) region_numbers[i] = labels.of(triangle_of(h));
        if (number_of.size > 0) number_of[triangle_of(h)] = i;
    }
};

// One thread per triangle of the result. It emits the edges that it owns: those with a later
// triangle beyond them, or none.
struct WriteTopology {
    Span<const HalfEdge> firsts;
    PointNumbers point;
    Table<TriangleId, const uint32_t> number_of;
    Span<Triangle> neighbours;
    Table<HalfEdge, uint32_t> edge_number; // by the lower half

    GEO_HD uint32_t beyond(HalfEdge h) const {
        return point.mesh.twin(h) != no_edge ? number_of[triangle_of(point.mesh.twin(h))] : none;
    }
    GEO_HD void operator()(uint32_t i, geo::Emitter<Edge>& emit) const {
        HalfEdge h = firsts[i];
        neighbours[i] = {beyond(next(h)), beyond(prev(h)), beyond(h)};
        for (int k = 0; k < 3; ++k, h = next(h)) {
            if (beyond(h) < i) continue;
            const uint32_t e = emit({point(h), point(next(h)), i, beyond(h), none});
            if (e != none) edge_number[geo::lesser(h, point.mesh.twin(h))] = e;
        }
    }
};

// One thread per constrained edge.
struct WriteSubsegments {
    ConstrainedEdges constrained;
    PointNumbers point;
    Table<HalfEdge, const uint32_t> edge_number; // empty if there are no edges
    Span<Edge> edges;
    Span<Subsegment> subsegments;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const auto [from, to, segment] = constrained.parts[i];
        const bool has_edge = edge_number.size > 0 && constrained.lower_half(i) != no_edge;
        const uint32_t edge = has_edge ? edge_number[constrained.lower_half(i)] : none;
        subsegments[i] = {point.point_of[from], point.point_of[to], segment, edge};
        keys[i] = segment;
        if (edge != none) geo::atomic_min(edges[edge].segment, segment);
    }
};

// One thread per part. A crossing is inside its segments, so each has a part that leaves it.
struct FindFirstSegments {
    Span<const Part> parts;
    uint32_t first;
    Span<uint32_t> first_segment; // by crossing

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = uint32_t(parts[i].from) - first;
        if (k < first_segment.size) geo::atomic_min(first_segment[k], parts[i].segment);
    }
};

// One thread per crossing.
struct WriteCrossings {
    Geometry geometry;
    Span<const uint32_t> chosen, first_segment; // among the added vertices; by those
    Span<const Point> points;
    Span<const Segment> segments;
    Span<Crossing> crossings;
    Table<VertexId, uint32_t> point_of;

    GEO_HD void operator()(uint32_t k) const {
        const auto v = VertexId(geometry.sorted_count + chosen[k]);
        const uint32_t s = first_segment[chosen[k]];
        crossings[k] = {
            geometry.world[v],
            parameter_of(points[segments[s].a], points[segments[s].b], geometry.world[v]), s};
        point_of[v] = points.size + k;
    }
};

// One thread per point.
struct ListDuplicates {
    Span<const VertexId> vertex_of;
    Table<VertexId, const uint32_t> point_of;

    GEO_HD void operator()(uint32_t i, geo::Emitter<Duplicate>& emit) const {
        if (point_of[vertex_of[i]] != i) emit({i, point_of[vertex_of[i]]});
    }
};

// ---- Outlines ----------------------------------------------------------------------------------
//
// Before: labelled regions, and for each the groups of polygons that cover it.
// After:  polygons that are valid by OGC's rules, in an order that only their coordinates decide.
//
// A region in one group is a member of it. Members that share an edge are united, and each
// component is one polygon, so no hole has to look for its shell. A side is a half-edge that has
// the component on its left only.
//
//       +-------v-------+     Where a component touches itself, as the hole does at v, two sides
//       |      / \      |     leave one vertex. The ring goes on by turning about v through the
//       |     +---+     |     outside. Through the inside, it would join the hole to the shell,
//       +---------------+     and OGC's rules forbid a ring that touches itself.

struct Range {
    uint32_t first, end;
};

// One thread per triangle. It emits a member for the region that the triangle represents.
struct ListLabelledRegions {
    Labels labels; // only read
    bool by_label;

    GEO_HD void operator()(uint32_t t, geo::Emitter<uint64_t>& emit) const {
        if (geo::load(labels.regions.parent[t]) == t && labels.labels[t] != Labels::carved)
            emit(geo::pack(t, by_label ? labels.labels[t] - 1 : 0));
    }
};

// One thread per member. A region that is carved away keeps an empty range.
struct FindMemberRanges {
    Span<const uint64_t> members;
    Span<const uint32_t> labels;
    Span<Range> ranges;

    GEO_HD void operator()(uint32_t m) const {
        const uint32_t region = geo::high_half(members[m]);
        if (labels[region] == Labels::carved) return;
        if (m == 0 || geo::high_half(members[m - 1]) != region) ranges[region].first = m;
        if (m + 1 == members.size || geo::high_half(members[m + 1]) != region)
            ranges[region].end = m + 1;
    }
};

struct Cover {
    Mesh mesh;
    Labels labels;                // only read
    Span<const uint64_t> members; // sorted regions and groups
    Span<const Range> ranges;     // by region
    geo::DisjointSets components; // of members
    bool by_faces;                // then a region's first member stands for all of them

    GEO_HD uint32_t group(uint32_t m) const { return geo::low_half(members[m]); }
    GEO_HD Range left_of(HalfEdge h) const { return ranges[labels.region(triangle_of(h))]; }
    // The one among `others` that belongs with member m, or none.
    GEO_HD uint32_t partner(uint32_t m, Range others) const {
        const uint32_t count = others.end - others.first;
        if (by_faces) {
            if (count != ranges[geo::high_half(members[m])].end - m) return none;
            for (uint32_t k = 0; k < count; ++k) {
                if (group(m + k) != group(others.first + k)) return none;
            }
            return others.first;
        }
        const uint32_t found = others.first + geo::partition_point(count, [&](uint32_t k) {
                                   return group(others.first + k) < group(m);
                               });
        return found < others.end && group(found) == group(m) ? found : none;
    }
    // Calls visit(h, member, its partner beyond h) for the constrained edges of a triangle.
    template <class Visit>
    GEO_HD void for_each_border(TriangleId t, const Visit& visit) const {
        for (uint32_t k = 0; k < 3; ++k) {
            const HalfEdge h = edge_of(t, k);
            if (!mesh.is_constrained(h)) continue;
            const Range own = left_of(h),
                        others = own.first < own.end ? left_of(mesh.twin(h)) : own;
            for (uint32_t m = own.first; m < own.end && (!by_faces || m == own.first); ++m)
                visit(h, m, partner(m, others));
        }
    }
};

struct RingSide {
    HalfEdge edge;
    uint32_t member;
};

// One thread per triangle. It emits its sides, and unites members across its other edges. To do
// that twice does no harm.
struct ListRingSides {
    Cover cover;

    GEO_HD void operator()(uint32_t t, geo::Emitter<RingSide>& emit) const {
        cover.for_each_border(TriangleId(t), [&](HalfEdge h, uint32_t m, uint32_t partner) {
            if (partner == none) emit({h, m});
            if (partner < m) cover.components.unite(m, partner);
        });
    }
};

// One thread per side.
struct KeyRingSides {
    Cover cover;
    Span<const RingSide> sides;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        keys[i] = geo::pack(cover.components.find(sides[i].member),
                            uint32_t(cover.mesh.origin(sides[i].edge)));
    }
};

// One thread per side, sorted by component, origin and half-edge.
struct LinkRingSides {
    Cover cover;
    Span<const RingSide> sides;
    Span<const uint64_t> keys;
    Span<uint32_t> successors;
    geo::DisjointSets rings;

    GEO_HD uint32_t successor_of(uint32_t i) const {
        const Mesh mesh = cover.mesh;
        const uint64_t key =
            geo::pack(geo::high_half(keys[i]), uint32_t(mesh.origin(next(sides[i].edge))));
        const uint32_t first = geo::lower_bound(keys, key);
        if (first + 1 == keys.size || keys[first + 1] != key) return first;
        const uint32_t choices = geo::lower_bound(keys, key + 1) - first;
        for (HalfEdge h = mesh.twin(sides[i].edge);;) {
            h = mesh.twin(prev(h));
            const uint32_t k = geo::partition_point(
                choices, [&](uint32_t j) { return sides[first + j].edge < h; });
            if (k < choices && sides[first + k].edge == h) return first + k;
        }
    }
    GEO_HD void operator()(uint32_t i) const { rings.unite(i, successors[i] = successor_of(i)); }
};

struct RingStarts {
    Span<const uint64_t> keys; // by side: its component and its origin
    geo::DisjointSets rings;
    Span<uint32_t> starts; // by ring: the side that leaves its least vertex by x and y

    GEO_HD VertexId origin(uint32_t i) const { return VertexId(geo::low_half(keys[i])); }
    GEO_HD uint32_t& of(uint32_t i) const { return starts[rings.find(i)]; }
};

// One thread per side. Threads meet only at a minimum, which ignores their order.
struct FindRingStarts {
    Geometry geometry;
    RingStarts starts;

    GEO_HD void operator()(uint32_t i) const {
        uint32_t& least = starts.of(i);
        const Site own = geometry.site(starts.origin(i));
        for (uint32_t old = geo::load(least);
             old == none || geometry.precedes(own, geometry.site(starts.origin(old)));)
            old = geo::atomic_cas(least, old, i);
    }
};

// One thread per side. It says whether the side is the last of its ring. The turn there, at the
// least vertex, tells a shell from a hole.
struct CutRings {
    Geometry geometry;
    RingStarts starts;
    Span<const uint32_t> successors;
    Span<Jump> jumps;
    Span<uint32_t> shell_of; // by component: the start of its shell

    GEO_HD bool operator()(uint32_t i) const {
        const uint32_t j = successors[i];
        const bool is_last = j == starts.of(i);
        jumps[i] = is_last ? Jump{none, 0} : Jump{j, 1};
        if (is_last &&
            geometry.orient2d(starts.origin(i), starts.origin(j), starts.origin(successors[j])) > 0)
            shell_of[geo::high_half(starts.keys[i])] = j;
        return is_last;
    }
};

struct IsStillJumping {
    Span<const Jump> jumps;

    GEO_HD bool operator()(uint32_t i) const { return jumps[i].to != none; }
};

struct TracedRing {
    uint32_t group;        // 0 for all faces
    VertexPair shell, own; // the first edge of its polygon, and of itself
    uint32_t start;        // the side along the latter

    GEO_HD bool is_shell() const { return own.from == shell.from && own.to == shell.to; }
};

// One thread per ring.
struct DescribeRings {
    Cover cover;
    RingStarts starts;
    Span<const uint32_t> lasts, successors, shell_of;
    Span<TracedRing> rings;

    GEO_HD VertexPair ends_of(uint32_t i) const {
        return {starts.origin(i), starts.origin(successors[i])};
    }
    GEO_HD void operator()(uint32_t r) const {
        const uint32_t start = successors[lasts[r]], component = geo::high_half(starts.keys[start]);
        rings[r] = {cover.by_faces ? 0 : cover.group(component), ends_of(shell_of[component]),
                    ends_of(start), start};
    }
};

// The order of rings: by group, by polygon, and the shell before the holes.
struct IsEarlierRing {
    Geometry geometry;

    GEO_HD bool precedes(VertexPair p, VertexPair q) const {
        return geometry.precedes(geometry.site(p.from != q.from ? p.from : p.to),
                                 geometry.site(p.from != q.from ? q.from : q.to));
    }
    GEO_HD bool operator()(const TracedRing& a, const TracedRing& b) const {
        if (a.group != b.group) return a.group < b.group;
        if (a.shell.from != b.shell.from || a.shell.to != b.shell.to)
            return precedes(a.shell, b.shell);
        return !b.is_shell() && (a.is_shell() || precedes(a.own, b.own));
    }
};

// One thread per sorted ring.
struct SizeTracedRings {
    Span<const TracedRing> rings;
    Span<const Jump> jumps;
    Span<uint32_t> sizes, ring_at; // the latter by the side that starts it

    GEO_HD void operator()(uint32_t r) const {
        sizes[r] = jumps[rings[r].start].steps + 2, ring_at[rings[r].start] = r;
    }
};

// One thread per side. That which starts a ring closes it too.
struct WriteOutlines {
    RingStarts starts;
    Span<const Jump> jumps;
    Span<const uint32_t> ring_at, ring_offsets;
    Geometry geometry;
    Table<VertexId, const uint32_t> point_of;
    Span<Point> points;
    Span<uint32_t> corners;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t start = starts.of(i), last = ring_offsets[ring_at[start] + 1] - 1,
                       k = last - 1 - jumps[i].steps;
        points[k] = geometry.world[starts.origin(i)], corners[k] = point_of[starts.origin(i)];
        if (i == start) points[last] = points[k], corners[last] = corners[k];
    }
};

// Of the sorted rings, and one more for the end.
struct StartsPolygon {
    Span<const TracedRing> rings;

    GEO_HD bool operator()(uint32_t r) const { return r == rings.size || rings[r].is_shell(); }
};

// Of the polygons, and one more for the end.
struct StartsMultiPolygon {
    Span<const TracedRing> rings;
    Span<const uint32_t> polygon_offsets;
    bool by_faces;

    GEO_HD bool operator()(uint32_t p) const {
        const uint32_t r = polygon_offsets[p];
        return by_faces || r == 0 || r == rings.size || rings[r].group != rings[r - 1].group;
    }
};

// One thread per multipolygon.
struct ListGroupsOver {
    Cover cover;
    Span<const RingSide> sides;
    Span<const TracedRing> rings;
    Span<const uint32_t> polygon_offsets, offsets;

    GEO_HD void operator()(uint32_t f, geo::Emitter<uint32_t>& emit) const {
        const RingSide side = sides[rings[polygon_offsets[offsets[f]]].start];
        const uint32_t end = cover.by_faces ? cover.left_of(side.edge).end : side.member + 1;
        for (uint32_t m = side.member; m < end; ++m) emit(cover.group(m));
    }
};

template <class Backend>
class OutlineTracer {
public:
    OutlineTracer(Backend& backend, Triangulation& all, Regions& regions, Tracing tracing)
        : backend_(backend),
          all_(all),
          members_(std::move(regions.members)),
          ranges_(backend, all.faces.size(), 0) {
        if (members_.data() == nullptr)
            members_ = geo::collect<uint64_t>(
                backend, all.faces.size(),
                ListLabelledRegions{regions.view(), tracing != Tracing::groups});
        backend.for_each(members_.size(), FindMemberRanges{members_, regions.labels, ranges_});
        components_ = geo::indices(backend, members_.size());
        cover_ = {all.mesh(), regions.view(), members_,
                  ranges_,    {components_},  tracing == Tracing::faces};
    }

    // deliver(output, buffer) hands an array over.
    template <class Deliver>
    Outlines run(const Deliver& deliver) {
        link_sides();
        order_rings();
        const uint32_t count = rings_.size();
        Buffer<uint32_t> ring_offsets(backend_, count + 1, 0), ring_at(backend_, sides_.size());
        backend_.for_each(count, SizeTracedRings{rings_, jumps_, ring_offsets, ring_at});
        backend_.exclusive_scan(ring_offsets);
        Buffer<Point> points(backend_, size_t(sides_.size()) + count);
        Buffer<uint32_t> corners(backend_, points.size());
        backend_.for_each(sides_.size(),
                          WriteOutlines{starts(), jumps_, ring_at, ring_offsets, all_.geometry(),
                                        all_.vertices.point_of, points, corners});
        Buffer<uint32_t> polygon_offsets = geo::select(backend_, count + 1, StartsPolygon{rings_}),
                         offsets = geo::select(
                             backend_, polygon_offsets.size(),
                             StartsMultiPolygon{rings_, polygon_offsets, cover_.by_faces});
        auto groups = geo::count_scan_fill<uint32_t>(
            backend_, offsets.size() - 1,
            ListGroupsOver{cover_, sides_, rings_, polygon_offsets, offsets});
        Outlines outlines;
        deliver(outlines.points, std::move(points));
        deliver(outlines.corners, std::move(corners));
        deliver(outlines.ring_offsets, std::move(ring_offsets));
        deliver(outlines.polygon_offsets, std::move(polygon_offsets));
        deliver(outlines.offsets, std::move(offsets));
        deliver(outlines.groups, std::move(groups->items));
        deliver(outlines.group_offsets, std::move(groups->offsets));
        return outlines;
    }

private:
    RingStarts starts() { return {keys_, {ring_of_}, starts_}; }

    void link_sides() {
        sides_ = geo::collect<RingSide>(backend_, all_.faces.size(), ListRingSides{cover_});
        const uint32_t count = sides_.size();
        Buffer<uint32_t> order = geo::indices(backend_, count);
        keys_ = {backend_, count};
        backend_.for_each(count, KeyRingSides{cover_, sides_, keys_});
        backend_.sort_by_key(keys_, order, 33 + geo::highest_bit(members_.size() + 1));
        sides_ = geo::pick(backend_, sides_, order);
        successors_ = {backend_, count}, ring_of_ = geo::indices(backend_, count);
        backend_.for_each(count, LinkRingSides{cover_, sides_, keys_, successors_, {ring_of_}});
        starts_ = {backend_, count, 0xff};
        backend_.for_each(count, FindRingStarts{all_.geometry(), starts()});
    }
    void order_rings() {
        const uint32_t count = sides_.size();
        Buffer<uint32_t> shell_of(backend_, members_.size());
        jumps_ = {backend_, count};
        const Buffer<uint32_t> lasts = geo::select(
            backend_, count, CutRings{all_.geometry(), starts(), successors_, jumps_, shell_of});
        // Most rings are short, so the jumps are asked whether they are done.
        while (geo::find_first(backend_, count, IsStillJumping{jumps_}) != none)
            jump_to_ends(backend_, jumps_, 16);
        rings_ = {backend_, lasts.size()};
        backend_.for_each(lasts.size(),
                          DescribeRings{cover_, starts(), lasts, successors_, shell_of, rings_});
        backend_.sort(rings_, IsEarlierRing{all_.geometry()});
    }

    Backend& backend_;
    Triangulation& all_;
    Buffer<uint64_t> members_;
    Buffer<Range> ranges_;
    Buffer<uint32_t> components_;
    Cover cover_{};
    Buffer<RingSide> sides_;
    Buffer<uint64_t> keys_;                          // by side
    Buffer<uint32_t> successors_, ring_of_, starts_; // likewise
    Buffer<Jump> jumps_;                             // likewise: to the last of its ring
    Buffer<TracedRing> rings_;
};

// ---- Circumcentres -----------------------------------------------------------------------------

// The x of the centre of the circle through the counter-clockwise a, b, c. It is rounded to the
// nearest double, so all triangles in one circle get the same.
struct CentreAbscissa {
    Point a, b, c;

    GEO_HD double rounded() const {
        if (a.y == b.y || b.y == c.y || c.y == a.y) { // as in a grid, where half of them are ties
            const double sum = a.y == b.y ? a.x + b.x : (b.y == c.y ? b.x + c.x : c.x + a.x);
            if (fabs(sum) <= DBL_MAX) return sum / 2 + 0.0;
        }
        const auto lift = [&](Point p) {
            const DoubleDouble dx = DoubleDouble::sum(p.x, -a.x), dy = DoubleDouble::sum(p.y, -a.y);
            return dx * dx + dy * dy;
        };
        const DoubleDouble of_b = lift(b) * DoubleDouble::sum(c.y, -a.y),
                           of_c = lift(c) * DoubleDouble::sum(b.y, -a.y),
                           area = precise_cross(a, b, c), offset = (of_b - of_c) / (area + area),
                           x = DoubleDouble{a.x} + offset;
        const double lost =
                         0x1p-900 * (1 + max_distance(a, b) + max_distance(a, c)), // to underflow
            size = rounded_cross(a, b, a, c).size + lost,
                     error = 0x1p-96 * ((fabs(of_b.head) + fabs(of_c.head) + lost +
                                         size * fabs(offset.head)) /
                                            area.head +
                                        fabs(a.x)) +
                             underflow_slack;
        if (!(area.head > 0x1p-90 * size && fabs(x.head) + 2 * error < DBL_MAX))
            return search(-DBL_MAX, DBL_MAX, 0);
        if (x.is_settled(error)) return x.head + 0.0;
        return search(x.head + (x.tail - 2 * error), x.head + (x.tail + 2 * error),
                      fabs(x.head) > error ? x.head : 0);
    }

private:
    // x is the sum of (p.x^2 + p.y^2) (q.y - r.y) over the three turns p, q, r of the corners,
    // divided by twice that of p.x (q.y - r.y).
    GEO_OUT_OF_LINE double search(double low, double high, double guess) const {
        const Point corners[3] = {a, b, c};
        return nearest_double(low, high, guess, [&](double below, double above) {
            return sign_of_sum<24>([&](int i) {
                const Point p = corners[i / 8];
                const double height =
                    i % 2 == 0 ? corners[(i / 8 + 1) % 3].y : -corners[(i / 8 + 2) % 3].y;
                const int k = i % 8 / 2;
                return k == 0
                           ? Monomial{{p.y, p.y, height, 1}}
                           : Monomial{{p.x, k == 1 ? p.x : (k == 2 ? -below : -above), height, 1}};
            });
        });
    }
};

GEO_HD Point circumcentre_of(Mesh mesh, const Geometry& geometry, TriangleId t) {
    const Triple<VertexId> corners = mesh.faces[t].corners;
    const Point a = geometry.world[corners.at[0]], b = geometry.world[corners.at[1]],
                c = geometry.world[corners.at[2]];
    return {CentreAbscissa{a, b, c}.rounded(),
            CentreAbscissa{mirrored(a), mirrored(c), mirrored(b)}.rounded()};
}

// One thread per triangle of the result, or if none are listed, of the mesh.
struct FindCircumcentres {
    Mesh mesh;
    Geometry geometry;
    Span<const HalfEdge> firsts;
    Span<Point> centres;

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = firsts.size > 0 ? triangle_of(firsts[i]) : TriangleId(i);
        if (mesh.is_finite(t)) centres[i] = circumcentre_of(mesh, geometry, t);
    }
};

// ---- Locating queries --------------------------------------------------------------------------
//
// Queries go in Morton order, so that the lanes of a warp read the same triangles. Each walks from
// a vertex near it. As with seeds, those among long, thin triangles shoot a ray instead.

// A finished mesh. The claim of a triangle is its number in the result plus 1, or 0 if it is not
// there, and its scratch word is the slot of its first corner.
struct Index {
    const void* address_space = nullptr; // of the back end
    Vertices vertices;
    Buffer<Face, TriangleId> faces; // empty if there are no triangles
    WalkStarts starts;
    Buffer<uint32_t, VertexId> first_at; // the first triangle of the result at each vertex
    Buffer<HalfEdge> firsts;             // of the result's triangles
};

// One thread per triangle of the result.
struct NumberFaces {
    Mesh mesh;
    Span<const HalfEdge> firsts;
    Table<VertexId, uint32_t> first_at;

    GEO_HD void operator()(uint32_t i) const {
        const TriangleId t = triangle_of(firsts[i]);
        mesh.claim(t) = i + 1;
        mesh.scratch(t) = slot_of(firsts[i]);
        for (const VertexId v : mesh.faces[t].corners.at) geo::atomic_min(first_at[v], i);
    }
};

// One thread per query. A key of about as many bits as their number has is fine enough.
struct KeyQueries {
    Span<const Point> queries;
    Grid frame;
    int bits;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        keys[i] = morton_key(frame.snap(queries[i])) >> (2 * grid_bits - bits);
    }
};

// One thread per query. It says whether the query is still to be found.
struct WalkToQueries {
    Mesh mesh;
    NearbyEdges nearby;
    Grid frame;
    Table<VertexId, const uint32_t> first_at;
    Span<const HalfEdge> firsts;
    double greatest_x;
    Span<const Point> queries;
    Span<const uint32_t> order;
    Span<const HalfEdge> below; // from the rays; empty in the first pass
    Span<Barycentric> found;

    GEO_HD Point corner(HalfEdge h) const { return nearby.geometry.world[mesh.origin(h)]; }
    // Of the first triangle of the result that holds p, which is at that location: the half-edge
    // that leaves its first corner, or no_edge.
    GEO_HD HalfEdge first_holder(Point p, Location location) const {
        TriangleId t = triangle_of(location);
        if (slot_of(location) != interior) {
            for (const HalfEdge h : {location, next(location)}) {
                if (corner(h).x != p.x || corner(h).y != p.y) continue;
                return first_at[mesh.origin(h)] != none ? firsts[first_at[mesh.origin(h)]]
                                                        : no_edge;
            }
            const TriangleId other = triangle_of(mesh.twin(location));
            if (mesh.claim(other) - 1 < mesh.claim(t) - 1) t = other;
        }
        return mesh.claim(t) > 0 ? edge_of(t, mesh.scratch(t)) : no_edge;
    }
    GEO_HD Barycentric weigh(Point p, HalfEdge h) const {
        const Point a = corner(h), b = corner(next(h)), c = corner(prev(h));
        // Powers of two keep the areas within the range of doubles, and change no weight.
        const auto scale = [](double u, double v, double w) {
            const double reach = fabs(u / 2 - v / 2) + fabs(u / 2 - w / 2);
            return reach > 0x1p300 ? 0x1p-700 : (reach < 0x1p-300 ? 0x1p700 : 1);
        };
        const double x_scale = scale(a.x, b.x, c.x), y_scale = scale(a.y, b.y, c.y);
        const auto area = [&](Point u, Point v) {
            const auto scaled = [&](Point q) {
                return Point{geo::multiply(q.x, x_scale), geo::multiply(q.y, y_scale)};
            };
            return geo::greater(precise_cross(scaled(p), scaled(u), scaled(v)).head, 0.0) + 0.0;
        };
        const double at_a = area(b, c), at_b = area(c, a), at_c = area(a, b),
                     sum = at_a + at_b + at_c;
        const uint32_t number = mesh.claim(triangle_of(h)) - 1;
        if (!(sum > 0)) return {number, 0, 1, 0, 0};
        return {number, 0, at_a / sum, at_b / sum, at_c / sum};
    }
    GEO_HD bool operator()(uint32_t k) const {
        const Point p = queries[order[k]];
        const bool has_ray = below.size > 0;
        // No edge spans the greatest x, so a ray there meets none.
        bool is_in_hull = !has_ray || below[k] != no_edge || p.x == greatest_x;
        HalfEdge start = has_ray && below[k] != no_edge ? below[k] : nearby.near(frame.snap(p));
        if (!mesh.is_finite(triangle_of(start))) start = mesh.twin(start);
        const auto side = [&](Site from, Site to) {
            const Point u = nearby.geometry.world[from.v];
            return cross_sign(u, nearby.geometry.world[to.v], u, p);
        };
        const Location location =
            !is_in_hull ? no_edge
                        : walk(mesh, nearby.geometry, start, has_ray ? UINT32_MAX : query_walk,
                               side, [&](TriangleId t) { return is_in_hull = mesh.is_finite(t); });
        const HalfEdge h = location != no_edge ? first_holder(p, location) : no_edge;
        found[order[k]] = h != no_edge ? weigh(p, h) : Barycentric{none, 0, 0, 0, 0};
        return location == no_edge && is_in_hull;
    }
};

template <class Backend>
geo::Output<Barycentric> locate_on(Backend& backend, const Result& result, const Point* queries,
                                   size_t count, geo::Memory output) {
    if (!result.index || result.index->address_space != backend.address_space())
        throw geo::Error(
            "locate() needs a mesh that was made on this device with Options::keep_index");
    geo::refuse_bad_array(queries, count, max_points, "queries");
    if (count == 0) return {};
    Index& index = *result.index;
    const Buffer<Point> points = geo::upload(backend, queries, count);
    measure(backend, points, "query");
    if (index.faces.size() == 0)
        return {backend, geo::upload(backend, std::vector<Barycentric>(count, {none, 0, 0, 0, 0})),
                output};

    const int bits = geo::highest_bit(points.size());
    Buffer<uint64_t> keys(backend, count);
    Buffer<uint32_t> order = geo::indices(backend, count);
    backend.for_each(points.size(), KeyQueries{points, index.vertices.frame, bits, keys});
    backend.sort_by_key(keys, order, bits + 1);
    keys = {};
    Buffer<Barycentric> found(backend, count);
    const Geometry geometry = index.vertices.geometry();
    WalkToQueries step{{index.faces},
                       index.starts.view(geometry),
                       index.vertices.frame,
                       index.first_at,
                       index.firsts,
                       index.vertices.greatest_x,
                       points,
                       order,
                       {},
                       found};
    Buffer<uint32_t> far = geo::pick(backend, order, geo::select(backend, points.size(), step));
    if (far.size() > 0) {
        const Buffer<HalfEdge> below =
            shoot_rays(backend, step.mesh, {geometry, points, Seeds::queries}, points, far);
        step.order = far, step.below = below;
        geo::select(backend, far.size(), step);
    }
    return {backend, std::move(found), output};
}

// ---- The pipeline ------------------------------------------------------------------------------

struct NamesNoPoint {
    Span<const Segment> segments;
    uint32_t point_count;

    GEO_HD bool operator()(uint32_t s) const {
        return geo::greater(segments[s].a, segments[s].b) >= point_count;
    }
};

inline geo::Error no_such_point(uint32_t s, Segment segment, size_t point_count) {
    return geo::Error(geo::join("segment ", s, " names point ", std::max(segment.a, segment.b),
                                "; there are ", point_count),
                      s);
}

// One thread per segment.
struct FindEnds {
    Span<const Segment> segments;
    Span<const VertexId> vertex_of;
    Span<VertexPair> ends;

    GEO_HD void operator()(uint32_t s) const {
        ends[s] = {vertex_of[segments[s].a], vertex_of[segments[s].b]};
    }
};

// One thread per triangle.
struct ListHullEdges {
    Mesh mesh;

    GEO_HD void operator()(uint32_t t, geo::Emitter<uint64_t>& emit) const {
        for (uint32_t k = 0; k < 3 && !mesh.is_finite(TriangleId(t)); ++k) {
            const VertexPair edge{mesh.origin(edge_of(TriangleId(t), k)),
                                  mesh.origin(next(edge_of(TriangleId(t), k)))};
            if (!is_infinite(edge.from) && !is_infinite(edge.to)) emit(key_of(edge.from, edge.to));
        }
    }
};

// One thread per key.
struct UnpackKeys {
    Span<const uint64_t> keys;
    Span<VertexPair> ends;

    GEO_HD void operator()(uint32_t i) const { ends[i] = pair_with(keys[i]); }
};

struct IsOfCaller {
    Span<const Part> parts;
    uint32_t segment_count;

    GEO_HD bool operator()(uint32_t i) const { return parts[i].segment < segment_count; }
};

struct NamesNoPolygon {
    Polygons polygons;

    GEO_HD bool operator()(uint32_t s) const {
        return polygons.of_segment[s] != none && polygons.of_segment[s] >= polygons.fills.size;
    }
};

// One thread per segment.
struct MarkRingStarts {
    Span<const Segment> segments;
    Span<const uint32_t> polygons;
    Span<uint32_t> starts_ring;

    GEO_HD void operator()(uint32_t s) const {
        starts_ring[s] = uint32_t(s == 0 || polygons[s] != polygons[s - 1] ||
                                  segments[s].a != segments[s - 1].b);
    }
};

// One thread per end of a segment. Its key is what must be closed, a polygon or one ring, then its
// vertex, and last whether it is the head of a segment whose direction counts.
struct KeyRingEnds {
    static constexpr uint32_t directed = 1U << 31, one_ring = 1U << 30; // above a vertex's bits
    Span<const Segment> segments;
    Span<const VertexId> vertex_of;
    Polygons polygons;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t s = i / 2, polygon = polygons.of_segment[s],
                       place = 2 * uint32_t(vertex_of[i % 2 == 0 ? segments[s].a : segments[s].b]);
        if (polygon == none) {
            keys[i] = UINT64_MAX - 1;
        } else if (polygons.fill(polygon) == Fill::shell_less_holes) {
            keys[i] = geo::pack(polygons.ring(s), place | one_ring);
        } else {
            keys[i] = geo::pack(polygon,
                                polygons.is_directed(polygon) ? place | directed | i % 2 : place);
        }
    }
};

// Of each two sorted keys: at every vertex an even number of segments must end, and where their
// direction counts, as many must come as leave.
struct IsUnpaired {
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t i) const {
        const uint64_t tail = keys[2 * i] & ~uint64_t(1);
        if ((keys[2 * i + 1] & ~uint64_t(1)) != tail) return true;
        return geo::high_half(tail) != none && (tail & KeyRingEnds::directed) != 0 &&
               2 * geo::lower_bound(keys, tail + 1) !=
                   geo::lower_bound(keys, tail) + geo::lower_bound(keys, tail + 2);
    }
};

// Whether vertex i is off the line through vertices 0 and 1.
struct Turns {
    Geometry geometry;

    GEO_HD bool operator()(uint32_t i) const {
        return i > 1 && geometry.orient2d(VertexId(0), VertexId(1), VertexId(i)) != 0;
    }
};

inline void refuse_bad_options(const Options& options) {
    const Quality& quality = options.quality;
    if (!(quality.min_angle >= 0 && quality.min_angle <= Quality::greatest_angle))
        throw geo::Error(geo::join("the least angle is ", quality.min_angle,
                                   "; refinement ends only for 0 to ", Quality::greatest_angle,
                                   " degrees"));
    if (!(quality.max_area >= 0))
        throw geo::Error(geo::join("the greatest area is ", quality.max_area));
    geo::refuse_bad_array(quality.region_areas, quality.region_area_count, max_segments,
                          "region areas");
    if (options.max_error && !(*options.max_error >= 0))
        throw geo::Error(geo::join("the greatest error is ", *options.max_error));
    if (int(quality.is_asked_for()) + int(options.max_error.has_value()) +
            int(options.max_edge > 0) >
        1)
        throw geo::Error(
            "of a bound on quality, a greatest error and a greatest edge, only one can be asked "
            "for");
    if (options.tracing != Tracing::none &&
        (options.domain == Domain::hull || options.max_edge > 0))
        throw geo::Error(
            "outlines are traced along segments, so not of the hull or with a greatest edge");
    if (options.outlines_only && options.tracing == Tracing::none)
        throw geo::Error("only outlines are asked for, and no tracing");
}

template <class Backend>
class Pipeline {
public:
    Pipeline(Backend& backend, const Options& options)
        : backend_(backend), options_(options), monitor_(backend, options_) {}

    Result run(const Input& input) {
        refuse_bad_options(options_);
        upload(input);
        monitor_.record_transfer();
        sort();
        monitor_.record("sort");
        if (!result_.collinear) {
            triangulate();
            regions_ =
                find_regions(backend_, vertices_,
                             marks_.domain == Domain::polygons ? constrained_edges()
                                                               : ConstrainedEdges{mesh(), {}, {}},
                             marks_);
            if (options_.tracing != Tracing::none) trace_outlines();
            if (options_.quality.is_asked_for() && !options_.outlines_only) refine();
            if (!options_.outlines_only) write_result();
        } else {
            if (options_.tracing != Tracing::none) trace_nothing();
            if (options_.keep_index) keep_index({});
        }
        result_.statistics = monitor_.finish();
        return std::move(result_);
    }

private:
    Mesh mesh() { return {all_.faces}; }
    Geometry geometry() const { return vertices_.geometry(); }

    void upload(const Input& input) {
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
                  {},
                  {},
                  {},
                  input.first_boundary,
                  0};
        if (options_.domain == Domain::polygons) {
            marks_.polygon_of = input.polygons != nullptr
                                    ? geo::upload(backend_, input.polygons, input.segment_count)
                                    : Buffer<uint32_t>(backend_, input.segment_count, 0);
            geo::refuse_bad_array(input.fills, input.polygon_count, max_segments, "fills");
            marks_.fills = geo::upload(backend_, input.fills, input.polygon_count);
            upload_groups(input);
        }
        points_ = geo::upload(backend_, input.points, input.point_count);
        if (!options_.max_error) return;
        geo::refuse_bad_array(input.heights, input.point_count, max_points, "heights");
        heights_ = geo::upload(backend_, input.heights, input.point_count);
    }

    void upload_groups(const Input& input) {
        if (input.groups != nullptr && input.polygon_count == 0 && input.segment_count > 0 &&
            input.fills == nullptr)
            throw geo::Error("groups need fills, which give the number of polygons");
        marks_.operation = options_.operation;
        marks_.groups =
            geo::upload(backend_, input.groups, input.groups != nullptr ? input.polygon_count : 0);
        const bool only_clips =
            options_.operation == Operation::intersect || options_.operation == Operation::subtract;
        if (options_.tracing == Tracing::faces) marks_.end_of_members = none;
        if (options_.tracing == Tracing::groups && input.groups != nullptr)
            marks_.end_of_members = only_clips ? input.first_boundary : none;
    }

    void sort() {
        const uint32_t point_count = points_.size();
        const uint32_t s =
            geo::find_first(backend_, segments_.size(), NamesNoPoint{segments_, points_.size()});
        if (s != none)
            throw no_such_point(s, geo::read(backend_, segments_.data() + s), points_.size());
        if (marks_.holes.size() > 0) measure(backend_, marks_.holes, "hole");
        if (marks_.region_seeds.size() > 0) measure(backend_, marks_.region_seeds, "region seed");
        vertices_ = sort_vertices(
            backend_, points_, segments_.size() > 0 || options_.duplicates || options_.max_error);
        if (options_.duplicates && vertices_.count() < points_.size()) {
            const ListDuplicates list{vertices_.vertex_of, vertices_.point_of};
            deliver(result_.duplicates, geo::collect<Duplicate>(backend_, points_.size(), list));
        }
        if (segments_.size() == 0) points_ = {}; // only crossings need them again
        all_.next_point = point_count;
        if (marks_.fills.size() > 0) number_rings();
        if (marks_.polygon_of.size() > 0) refuse_open_rings();
        result_.distinct_points = vertices_.count();
        result_.collinear = geo::find_first(backend_, vertices_.count(), Turns{geometry()}) == none;
    }

    void number_rings() {
        const uint32_t count = segments_.size(),
                       s = geo::find_first(backend_, count, NamesNoPolygon{marks_.polygons()});
        if (s != none)
            throw geo::Error(geo::join("the polygon of segment ", s, " has no fill; there are ",
                                       marks_.fills.size()),
                             s);
        marks_.rings_before = {backend_, count + 1, 0};
        backend_.for_each(count, MarkRingStarts{segments_, marks_.polygon_of, marks_.rings_before});
        marks_.ring_count = geo::counts_to_offsets(backend_, marks_.rings_before);
    }

    void refuse_open_rings() {
        Buffer<uint64_t> keys(backend_, 2 * size_t(segments_.size()));
        Buffer<uint32_t> ends = geo::indices(backend_, keys.size());
        backend_.for_each(keys.size(),
                          KeyRingEnds{segments_, vertices_.vertex_of, marks_.polygons(), keys});
        backend_.sort_by_key(keys, ends, 64);
        const uint32_t i = geo::find_first(backend_, segments_.size(), IsUnpaired{keys});
        if (i == none) return;
        const uint32_t end = geo::read(backend_, ends.data() + 2 * i);
        const Segment segment = geo::read(backend_, segments_.data() + end / 2);
        const Point p =
            geo::read(backend_, points_.data() + (end % 2 == 0 ? segment.a : segment.b));
        throw geo::Error(geo::join("a ring is not closed at (", p.x, ", ", p.y, ')'), end / 2);
    }

    void triangulate() {
        Buffer<VertexPair> ends(backend_, segments_.size());
        backend_.for_each(ends.size(), FindEnds{segments_, vertices_.vertex_of, ends});
        std::optional<Terrain<Backend>> terrain;
        if (options_.max_error)
            terrain.emplace(backend_, all_, std::move(heights_), ends, monitor_);
        build_delaunay(backend_, all_, monitor_);
        const bool refines = options_.quality.is_asked_for();
        if (refines && marks_.domain == Domain::hull) { // its edges are split as segments are
            ends.append(backend_, hull_edges());
            marks_.domain = Domain::enclosed;
        }

        Constraints<Backend> constraints(backend_, all_, options_.crossings_per_batch, monitor_);
        constraints.insert(std::move(ends));
        result_.segments_crossed = constraints.have_crossed();
        if (refines) constraints.close_touches();
        monitor_.record("constrain");
        if (const uint32_t count = vertices_.count() - vertices_.sorted_count; count > 0) {
            const Buffer<Part> parts = constraints.parts_from(VertexId(vertices_.sorted_count));
            describe_crossings(parts, terrain ? terrain->adopt_crossings(parts, points_, segments_)
                                              : geo::indices(backend_, count));
        }
        if (terrain) terrain->approximate(*options_.max_error);
        if (!options_.topology && !options_.subsegments && options_.domain != Domain::polygons &&
            !needs_hull_after_refinement())
            return;
        if (terrain) constraints.follow_new_vertices();
        parts_ = constraints.take_parts();
    }

    Buffer<VertexPair> hull_edges() {
        const Buffer<uint64_t> keys = sort_unique(
            backend_, geo::collect<uint64_t>(backend_, all_.faces.size(), ListHullEdges{mesh()}));
        Buffer<VertexPair> ends(backend_, keys.size());
        backend_.for_each(keys.size(), UnpackKeys{keys, ends});
        return ends;
    }

    // `chosen` are those of the added vertices that are new points.
    void describe_crossings(const Buffer<Part>& parts, const Buffer<uint32_t>& chosen) {
        const uint32_t first = vertices_.sorted_count;
        Buffer<uint32_t> first_segment(backend_, vertices_.count() - first, 0xff);
        Buffer<Crossing> crossings(backend_, chosen.size());
        backend_.for_each(parts.size(), FindFirstSegments{parts, first, first_segment});
        backend_.for_each(chosen.size(), WriteCrossings{geometry(), chosen, first_segment, points_,
                                                        segments_, crossings, vertices_.point_of});
        deliver(result_.crossings, std::move(crossings));
    }

    bool needs_hull_after_refinement() const {
        return options_.quality.is_asked_for() && (options_.keep_carved || options_.keep_index);
    }
    ConstrainedEdges constrained_edges() {
        if (lower_halves_.size() == 0) lower_halves_ = find_lower_halves(backend_, mesh(), parts_);
        return {mesh(), parts_, lower_halves_};
    }

    void trace_outlines() {
        monitor_.record("label");
        result_.outlines =
            OutlineTracer<Backend>(backend_, all_, regions_, options_.tracing)
                .run([this](auto& output, auto items) { this->deliver(output, std::move(items)); });
    }
    void trace_nothing() {
        Outlines& outlines = result_.outlines;
        for (auto* offsets : {&outlines.ring_offsets, &outlines.polygon_offsets, &outlines.offsets,
                              &outlines.group_offsets})
            deliver(*offsets, Buffer<uint32_t>(backend_, 1, 0));
    }

    void refine() {
        monitor_.record("output");
        lower_halves_ = {};
        {
            Refiner<Backend> refiner(backend_, all_, options_.quality, monitor_);
            refiner.run(regions_, parts_);
            result_.shortfall = refiner.shortfall;
            deliver(result_.steiner_points, std::move(refiner.steiner_points));
        }
        if (needs_hull_after_refinement()) fill_hull(backend_, all_, regions_, parts_);
        parts_ =
            geo::pick(backend_, parts_,
                      geo::select(backend_, parts_.size(), IsOfCaller{parts_, segments_.size()}));
    }

    // Records the work so far, so that the copy counts as a transfer.
    template <class T>
    void deliver(geo::Output<T>& output, Buffer<T> items) {
        if (items.size() == 0) return;
        monitor_.record("output");
        output = {backend_, std::move(items), options_.output};
        monitor_.record_transfer();
    }

    void write_result() {
        const Labels labels = regions_.view();
        Buffer<HalfEdge> firsts =
            list_triangles(backend_, mesh(), geometry(), labels, options_.max_edge, false);
        const PointNumbers point{mesh(), vertices_.point_of};

        const bool has_regions =
            marks_.region_seeds.size() > 0 || options_.domain == Domain::polygons;
        Buffer<Triangle> triangles(backend_, firsts.size());
        Buffer<uint32_t> region_numbers(backend_, has_regions ? firsts.size() : 0);
        Buffer<uint32_t, TriangleId> number_of(backend_, options_.topology ? all_.faces.size() : 0,
                                               0xff);
        backend_.for_each(firsts.size(), WriteTriangles{firsts, point, labels, triangles,
                                                        region_numbers, number_of});
        deliver(result_.triangles, std::move(triangles));
        deliver(result_.regions, std::move(region_numbers));
        if (options_.topology || options_.subsegments) write_edges(firsts, number_of);
        if (options_.angles || options_.quality.is_asked_for())
            result_.angles = measure_angles(backend_, mesh(), geometry(), firsts);
        if (options_.circumcentres) {
            Buffer<Point> centres(backend_, firsts.size());
            backend_.for_each(firsts.size(),
                              FindCircumcentres{mesh(), geometry(), firsts, centres});
            deliver(result_.circumcentres, std::move(centres));
        }
        if (options_.keep_carved) {
            const Buffer<HalfEdge> rest =
                list_triangles(backend_, mesh(), geometry(), labels, options_.max_edge, true);
            Buffer<Triangle> carved(backend_, rest.size());
            backend_.for_each(rest.size(), WriteTriangles{rest, point, labels, carved, {}, {}});
            deliver(result_.carved, std::move(carved));
        }
        if (options_.keep_index) keep_index(std::move(firsts));
        monitor_.record("output");
    }

    // Gives the mesh away.
    void keep_index(Buffer<HalfEdge> firsts) {
        result_.index = std::make_shared<Index>();
        Index& index = *result_.index;
        index.address_space = backend_.address_space();
        if (firsts.size() == 0) return;
        index.starts = find_walk_starts(backend_, mesh(), geometry());
        index.first_at = {backend_, vertices_.count(), 0xff};
        backend_.for_each(firsts.size(), NumberFaces{mesh(), firsts, index.first_at});
        vertices_.point_of = {}, vertices_.vertex_of = {};
        index.vertices = std::move(vertices_);
        index.faces = std::move(all_.faces);
        index.firsts = std::move(firsts);
    }

    void write_edges(Span<const HalfEdge> firsts, Table<TriangleId, const uint32_t> number_of) {
        const PointNumbers point{mesh(), vertices_.point_of};
        Buffer<uint32_t, HalfEdge> edge_number(backend_, 4 * size_t(number_of.size), 0xff);
        Buffer<Edge> edges;
        if (options_.topology) {
            Buffer<Triangle> neighbours(backend_, firsts.size);
            edges = geo::collect<Edge>(
                backend_, firsts.size,
                WriteTopology{firsts, point, number_of, neighbours, edge_number});
            deliver(result_.neighbours, std::move(neighbours));
        }
        const ConstrainedEdges constrained = constrained_edges();
        Buffer<Subsegment> subsegments(backend_, constrained.parts.size);
        Buffer<uint64_t> keys(backend_, subsegments.size());
        Buffer<uint32_t> order = geo::indices(backend_, subsegments.size());
        backend_.for_each(keys.size(), WriteSubsegments{constrained, point, edge_number, edges,
                                                        subsegments, keys});
        deliver(result_.edges, std::move(edges));
        if (!options_.subsegments) return;
        backend_.sort_by_key(keys, order, 32);
        deliver(result_.subsegments, geo::pick(backend_, subsegments, order));
    }

    Backend& backend_;
    Options options_;
    StageMonitor<Backend> monitor_;
    Buffer<Point> points_;
    Buffer<double> heights_;
    Buffer<Segment> segments_;
    DomainMarks marks_{};
    Triangulation all_;
    Vertices& vertices_ = all_.vertices;
    Buffer<Part> parts_;            // as edges, if the result or the domain needs them
    Buffer<HalfEdge> lower_halves_; // of those, once they are needed
    Regions regions_;
    Result result_;
};

template <class Backend>
Result triangulate_on(Backend& backend, const Input& input, const Options& options) {
    return Pipeline<Backend>(backend, options).run(input);
}

template <class Backend>
geo::Output<Triangle> triangulate_ring(Backend& backend, const Input& ring) {
    Options options;
    options.domain = Domain::polygons;
    options.output = geo::Memory::device;
    return Pipeline<Backend>(backend, options).run(ring).triangles;
}

} // namespace detail

inline Result triangulate(geo::Context& context, const Input& input, const Options& options) {
    return context.run(
        [&](auto& backend) { return detail::triangulate_on(backend, input, options); });
}

inline geo::Output<Barycentric> locate(geo::Context& context, const Result& mesh,
                                       const Point* queries, size_t count, geo::Memory output) {
    return context.run(
        [&](auto& backend) { return detail::locate_on(backend, mesh, queries, count, output); });
}

namespace detail {

inline Options indexed(Domain domain) {
    Options options{domain};
    options.keep_index = true;
    return options;
}

inline std::vector<Blend> blends_in(geo::Context& context, const Result& unrefined,
                                    const Input& input, const Result& refined) {
    std::vector<Point> places;
    places.reserve(refined.steiner_points.size());
    for (const SteinerPoint& p : refined.steiner_points) places.push_back(p.point);
    const geo::Output<Barycentric> found = locate(context, unrefined, places.data(), places.size());
    std::vector<Blend> blends(places.size());
    for (size_t k = 0; k < places.size(); ++k) {
        const auto [p, a, b] = refined.steiner_points[k];
        if (a != geo::none) {
            const double t =
                parameter_of(place_of(input, refined, a), place_of(input, refined, b), p);
            blends[k] = {{a, b, b}, 1 - t, t, 0};
        } else if (found[k].triangle != geo::none) {
            blends[k] = {unrefined.triangles[found[k].triangle], found[k].a, found[k].b,
                         found[k].c};
        } else {
            throw geo::Error(
                geo::join("the Steiner point (", p.x, ", ", p.y, ") is not in the unrefined mesh"));
        }
    }
    return blends;
}

} // namespace detail

inline std::vector<Blend> find_blends(geo::Context& context, const Input& input, Domain domain,
                                      const Result& refined) {
    const geo::IeeeScope arithmetic;
    return detail::blends_in(context, triangulate(context, input, detail::indexed(domain)), input,
                             refined);
}

inline std::vector<Triangle> edges_of_triangles(const Result& result) {
    std::vector<Triangle> edges(result.triangles.size());
    const auto put = [&](uint32_t t, uint32_t from, uint32_t e) {
        const Triangle corners = result.triangles[t];
        (from == corners.a ? edges[t].c : (from == corners.b ? edges[t].a : edges[t].b)) = e;
    };
    for (uint32_t e = 0; e < result.edges.size(); ++e) {
        const Edge edge = result.edges[e];
        put(edge.left, edge.a, e);
        if (edge.right != geo::none) put(edge.right, edge.b, e);
    }
    return edges;
}

// ---- Size fields -------------------------------------------------------------------------------
//
// Refinement asks a field for the areas at the centroids of a round's new triangles, all at once.
// So the caller's functor is compiled into one small kernel, and a field on a mesh is a call of
// locate().

namespace detail {

GEO_HD double equilateral_area(double side) {
    return side > 0 ? (Real(side) * side * 0.4330127018922193).value : 0;
}

// One thread per place.
template <class Size>
struct EvaluateSize {
    Size size;
    Span<const Point> places;
    Span<double> areas;

    GEO_HD void operator()(uint32_t i) const { areas[i] = equilateral_area(size(places[i])); }
};

// One thread per place. Places beyond the hull are few or far, so they search all its edges.
struct InterpolateSizes {
    Span<const Point> places, points;
    const Barycentric* found;
    const Triangle* triangles;
    Span<const Segment> hull;
    Span<const double> sizes;
    Span<double> areas;

    GEO_HD void operator()(uint32_t i) const {
        Real size = 0, nearest = HUGE_VAL;
        if (const Barycentric at = found[i]; at.triangle != none) {
            const auto [a, b, c] = triangles[at.triangle];
            size = Real(at.a) * sizes[a] + Real(at.b) * sizes[b] + Real(at.c) * sizes[c];
        }
        for (uint32_t k = 0; k < hull.size && found[i].triangle == none; ++k) {
            const auto [a, b] = hull[k];
            const Real t = a == b ? 0 : nearest_parameter(points[a], points[b], places[i]),
                       distance = square(between(points[a], places[i]) -
                                         between(points[a], points[b]) * t);
            if (distance < nearest) nearest = distance, size = (1 - t) * sizes[a] + t * sizes[b];
        }
        areas[i] = equilateral_area(size.value);
    }
};

// One thread per place.
struct LookUpAreas {
    const Barycentric* found;
    const uint32_t* regions;
    Span<const double> by_region;
    Span<double> areas;

    GEO_HD void operator()(uint32_t i) const {
        const double area =
            found[i].triangle != none ? by_region[regions[found[i].triangle] - 1] : 0;
        areas[i] = area > 0 ? area : HUGE_VAL;
    }
};

// One thread per edge.
struct ListHull {
    const Edge* edges;

    GEO_HD void operator()(uint32_t e, geo::Emitter<Segment>& emit) const {
        if (edges[e].right == none) emit({edges[e].a, edges[e].b});
    }
};

// A field's mesh in a back end's memory.
struct Background {
    Result mesh;
    Buffer<Point> points;
    Buffer<double> values;
    Buffer<Segment> hull;

    template <class Backend>
    Background(Backend& backend, const Input& input, const std::vector<double>& given,
               Domain domain)
        : points(geo::upload(backend, input.points, input.point_count)),
          values(geo::upload(backend, given)) {
        Options options{domain, domain == Domain::hull};
        options.output = geo::Memory::device, options.keep_index = true;
        mesh = triangulate_on(backend, input, options);
        hull = geo::collect<Segment>(backend, uint32_t(mesh.edges.size()),
                                     ListHull{mesh.edges.data()});
    }
};

// Points on one line have no hull, and form a chain instead.
inline std::vector<Segment> chain_of(const std::vector<Point>& points) {
    std::vector<uint32_t> order(points.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](uint32_t i, uint32_t j) { return precedes(points[i], points[j]); });
    std::vector<Segment> chain{{order[0], order[0]}};
    for (const uint32_t i : order) {
        if (precedes(points[chain.back().b], points[i])) chain.push_back({chain.back().b, i});
    }
    return chain;
}

} // namespace detail

template <class Size>
SizeField SizeField::of(const Size& size) {
    return prepared_by([size](auto& backend) -> Areas {
        return [size, &backend](geo::Span<const Point> places, geo::Span<double> areas) {
            backend.for_each(places.size, detail::EvaluateSize<Size>{size, places, areas});
        };
    });
}

inline SizeField SizeField::at_points(std::vector<Point> points, std::vector<double> sizes) {
    using namespace detail;
    if (points.empty() || points.size() != sizes.size())
        throw geo::Error(
            geo::join("a size field has ", points.size(), " points and ", sizes.size(), " sizes"));
    for (size_t i = 0; i < sizes.size(); ++i) {
        if (!(sizes[i] > 0 && sizes[i] <= DBL_MAX))
            throw geo::Error(geo::join("the size at (", points[i].x, ", ", points[i].y, ") is ",
                                       sizes[i], "; it must be positive"));
    }
    const auto given = std::make_shared<std::pair<std::vector<Point>, std::vector<double>>>(
        std::move(points), std::move(sizes));
    return prepared_by([given](auto& backend) -> Areas {
        const auto field = std::make_shared<Background>(
            backend, Input{given->first.data(), given->first.size()}, given->second, Domain::hull);
        if (field->mesh.collinear) field->hull = geo::upload(backend, chain_of(given->first));
        return [field, &backend](Span<const Point> places, Span<double> areas) {
            const auto found =
                locate_on(backend, field->mesh, places.data, places.size, geo::Memory::device);
            backend.for_each(places.size, InterpolateSizes{places, field->points, found.data(),
                                                           field->mesh.triangles.data(),
                                                           field->hull, field->values, areas});
        };
    });
}

// Each triangle is a polygon, so that a region's number names it.
inline SizeField SizeField::in_triangles(std::vector<Point> points,
                                         const std::vector<Triangle>& triangles,
                                         std::vector<double> areas) {
    using namespace detail;
    if (triangles.size() != areas.size())
        throw geo::Error(geo::join("a size field has ", triangles.size(), " triangles and ",
                                   areas.size(), " areas"));
    struct Given {
        std::vector<Point> points;
        std::vector<double> areas;
        std::vector<Segment> segments;
        std::vector<uint32_t> polygons;
    };
    const auto given = std::make_shared<Given>(Given{std::move(points), std::move(areas), {}, {}});
    for (uint32_t t = 0; t < triangles.size(); ++t) {
        const auto [a, b, c] = triangles[t];
        given->segments.insert(given->segments.end(), {{a, b}, {b, c}, {c, a}});
        given->polygons.resize(given->segments.size(), t);
    }
    return prepared_by([given](auto& backend) -> Areas {
        Input input{given->points.data(), given->points.size(), given->segments.data(),
                    given->segments.size()};
        input.polygons = given->polygons.data();
        const auto field =
            std::make_shared<Background>(backend, input, given->areas, Domain::polygons);
        return [field, &backend](Span<const Point> places, Span<double> bounds) {
            const auto found =
                locate_on(backend, field->mesh, places.data, places.size, geo::Memory::device);
            backend.for_each(places.size, LookUpAreas{found.data(), field->mesh.regions.data(),
                                                      field->values, bounds});
        };
    });
}

// ---- Surfaces ----------------------------------------------------------------------------------
//
// A triangulation knows one vertex at each place, but files put several heights there, or none.
//
//            +-----+  b        Roofs a and b share an edge in plan, and each keeps its own
//            |wall             vertices. The wall has no area in plan, so it is set apart and
//    a +-----+                 triangulated in its own plane. So is a polygon over another.
//
// The triangulations and the draping run on the device. The rest concerns only the few places that
// several things share, and runs on the host.

namespace detail {

using geo::Vec3;
using namespace geo::vectors;
using geo::vectors::operator-; // NOLINT(misc-unused-using-decls): that of two sites would hide it

constexpr double vertical_slope = 50; // rise over run: walls are rounded, and seldom quite upright

// Some of an input's points and segments, numbered afresh. One that is all of them copies nothing.
class Subset {
public:
    // It has the segments that pass, their ends, and the points that pass.
    template <class KeepsPoint, class KeepsSegment>
    Subset(const Input& whole, const KeepsPoint& keeps_point, const KeepsSegment& keeps_segment)
        : whole_(whole) {
        std::vector<uint32_t> number(whole.point_count, none);
        points.reserve(whole.point_count), point_of_.reserve(whole.point_count);
        for (uint32_t s = 0; s < whole.segment_count; ++s) {
            if (!keeps_segment(s)) continue;
            segment_of_.push_back(s);
            polygons_.push_back(whole.polygons != nullptr ? whole.polygons[s] : 0);
            number[whole.segments[s].a] = number[whole.segments[s].b] = 0;
        }
        for (uint32_t i = 0; i < whole.point_count; ++i) {
            if (number[i] == none && !keeps_point(i)) continue;
            number[i] = uint32_t(points.size());
            points.push_back(whole.points[i]);
            point_of_.push_back(i);
        }
        for (const uint32_t s : segment_of_)
            segments_.push_back({number[whole.segments[s].a], number[whole.segments[s].b]});
    }
    explicit Subset(const Input& whole) : whole_(whole), is_whole_(true) {}

    Input input() const {
        if (is_whole_) return whole_;
        Input part = whole_;
        part.points = points.data(), part.point_count = points.size();
        part.segments = segments_.data(), part.segment_count = segments_.size();
        part.polygons = polygons_.data();
        return part;
    }
    // The whole's numbers. Crossing k becomes point `first_crossing` + k.
    uint32_t point(uint32_t i, size_t first_crossing) const {
        if (is_whole_) return i;
        return i < points.size() ? point_of_[i] : uint32_t(first_crossing + i - points.size());
    }
    uint32_t segment(uint32_t s) const { return is_whole_ || s == none ? s : segment_of_[s]; }

    std::vector<Point> points;

private:
    Input whole_;
    bool is_whole_ = false;
    std::vector<Segment> segments_;
    std::vector<uint32_t> polygons_, point_of_, segment_of_;
};

// How far along ab the point nearest to p is, from 0 to 1.
inline double fraction_along(Point a, Point b, Point p) {
    const Vec3 edge{b.x - a.x, b.y - a.y, 0};
    const double t = inner(edge, {p.x - a.x, p.y - a.y, 0}) / inner(edge, edge);
    return t > 0 ? std::min(t, 1.0) : 0;
}

// Exact at the ends, and where they are equal.
inline double mixed(double from, double to, double t) {
    return std::clamp(geo::multiply(1 - t, from) + geo::multiply(t, to), std::min(from, to),
                      std::max(from, to));
}

// The edges around a surface, under a binary tree of boxes.
class Outline {
public:
    // Neighbours in the list should be near each other.
    explicit Outline(std::vector<std::array<Vec3, 2>> edges)
        : edges_(std::move(edges)), boxes_(2 * edges_.size()) {
        for (size_t node = boxes_.size(); node-- > 1;) {
            const bool is_leaf = node >= edges_.size();
            const auto &first = is_leaf ? edges_[node - edges_.size()] : boxes_[2 * node],
                       &second = is_leaf ? first : boxes_[2 * node + 1];
            boxes_[node] = {lowest(lowest(first[0], first[1]), second[0]),
                            highest(highest(first[0], first[1]), second[1])};
        }
    }
    double height_nearest(Point p) const {
        std::pair best(HUGE_VAL, edges_[0][0].z);
        search(1, p, best);
        return best.second;
    }

private:
    double gap(size_t node, Point p) const {
        const Vec3 inside = highest(boxes_[node][0], lowest({p.x, p.y, 0}, boxes_[node][1]));
        return norm({p.x - inside.x, p.y - inside.y, 0});
    }
    void search(size_t node, Point p, std::pair<double, double>& best) const {
        if (gap(node, p) >= best.first) return;
        if (node < edges_.size()) {
            const size_t nearer = 2 * node + size_t(gap(2 * node + 1, p) < gap(2 * node, p));
            search(nearer, p, best);
            return search(nearer ^ 1, p, best);
        }
        const auto [a, b] = edges_[node - edges_.size()];
        const double t = fraction_along({a.x, a.y}, {b.x, b.y}, p);
        best = std::min(best, {norm({mixed(a.x, b.x, t) - p.x, mixed(a.y, b.y, t) - p.y, 0}),
                               mixed(a.z, b.z, t)});
    }

    std::vector<std::array<Vec3, 2>> edges_, boxes_;
};

// The plane of a polygon, from the triangles between its segments and its first point.
struct PolygonPlane {
    Vec3 origin{}, normal{}, largest{}; // the sum of their area vectors (Newell), and the largest
    double area = 0, plan_area = 0;     // without signs
    double radius = 0,
           spread = 0; // how far its points are from the origin, and in z from the plane
    bool is_started = false, has_heights = true, is_apart = false;

    void add(Vec3 a, Vec3 b) {
        if (!std::exchange(is_started, true)) origin = a;
        const Vec3 part = outer(a - origin, b - origin);
        normal = normal + part, area += norm(part), plan_area += std::abs(part.z);
        if (norm(part) > norm(largest)) largest = part;
        radius = std::max(radius, norm(b - origin));
        has_heights = has_heights && !std::isnan(a.z + b.z);
    }
    // The sum cancels in a ring that crosses itself.
    Vec3 facing() const { return norm(normal) > norm(largest) * 1e-6 ? normal : largest; }
    double height_at(Point p) const {
        const Vec3 n = facing();
        return origin.z - inner({n.x, n.y, 0}, {p.x - origin.x, p.y - origin.y, 0}) / n.z;
    }
    // Within a square of side 1 around the origin, and counter-clockwise as it faces.
    Point projected(Vec3 p) const {
        const Vec3 n = facing() * (1 / norm(facing())), level = outer({0, 0, 1}, n),
                   u = norm(level) > 1e-9 ? level * (1 / norm(level)) : Vec3{1, 0, 0};
        const Vec3 offset = (p - origin) * std::ldexp(1.0, -3 - std::ilogb(radius));
        return {inner(offset, u), inner(offset, outer(n, u))};
    }
};

class SurfaceBuilder {
public:
    SurfaceBuilder(geo::Context& context, const Input& input, const double* heights,
                   const Options& options, const Inspector& inspect)
        : context_(context), input_(input), given_(heights), options_(options), inspect_(inspect) {
        refuse_bad_input();
        geo::reserve(out_.heights, input.point_count);
        out_.heights.assign(heights, heights + input.point_count);
        options_.output = geo::Memory::host;
        options_.duplicates = options_.subsegments = true;
    }

    Surface run() {
        const auto start = std::chrono::steady_clock::now();
        fit_planes();
        if (options_.max_error) drape_first();
        std::optional<Subset> plan;
        do {
            refuse_what_needs_one_plan();
            plan.emplace(has_apart() ? subset_in_plan(false) : Subset(input_));
            triangulate_plan(plan->input());
        } while (set_overlaps_apart(*plan));
        drape();
        settle_heights(*plan);
        refuse_what_needs_one_plan();
        if (has_apart() || !own_numbers_.empty()) rebuild(*plan);
        out_.crossings = std::exchange(out_.mesh.crossings, {}).size();
        out_.steiner_points = std::exchange(out_.mesh.steiner_points, {}).size();
        geo::Statistics& statistics = out_.mesh.statistics;
        const std::chrono::duration<double, std::milli> ms =
            std::chrono::steady_clock::now() - start;
        statistics.ms_phases.emplace_back(
            "heights", ms.count() - statistics.ms_transfer - statistics.ms_compute);
        statistics.ms_compute = ms.count() - statistics.ms_transfer;
        return std::move(out_);
    }

private:
    void refuse_bad_input() const {
        geo::refuse_bad_array(input_.points, input_.point_count, max_points, "points");
        geo::refuse_bad_array(given_, input_.point_count, max_points, "heights");
        geo::refuse_bad_array(input_.segments, input_.segment_count, max_segments, "segments");
        const double* end = given_ + input_.point_count;
        if (std::any_of(given_, end, [](double z) { return std::isinf(z); }))
            throw geo::Error("a height is infinite");
        if (end != given_ && std::all_of(given_, end, [](double z) { return std::isnan(z); }))
            throw geo::Error("no point has a height");
        for (uint32_t s = 0; s < input_.segment_count; ++s) {
            if (std::max(input_.segments[s].a, input_.segments[s].b) >= input_.point_count)
                throw no_such_point(s, input_.segments[s], input_.point_count);
        }
    }
    void refuse_what_needs_one_plan() const {
        if (has_apart() && (options_.quality.is_asked_for() || options_.max_error))
            throw geo::Error(
                "polygons that are vertical or hang over others cannot be refined or simplified");
        if (options_.max_error && !own_numbers_.empty()) {
            const Point p = place(geo::high_half(own_numbers_.begin()->first));
            throw geo::Error(geo::join("a polygon has a height of its own at (", p.x, ", ", p.y,
                                       "), so no one terrain can be simplified"));
        }
    }
    Point place(uint32_t i) const { return place_of(input_, out_, i); }
    Vec3 given_position(uint32_t i) const {
        return {input_.points[i].x, input_.points[i].y, given_[i]};
    }
    Vec3 position(uint32_t i) const { return {place(i).x, place(i).y, out_.heights[i]}; }
    uint32_t add_point(Vec3 p) {
        out_.added.push_back({p.x, p.y});
        out_.heights.push_back(p.z);
        return uint32_t(out_.heights.size() - 1);
    }
    uint32_t polygon_of(uint32_t s) const {
        return input_.polygons != nullptr ? input_.polygons[s] : 0;
    }
    // The polygon, if it has heights of its own; or else none.
    uint32_t owner(uint32_t polygon) const {
        return polygon < planes_.size() && planes_[polygon].has_heights ? polygon : none;
    }
    bool is_apart(uint32_t polygon) const {
        return polygon < planes_.size() && planes_[polygon].is_apart;
    }
    bool has_apart() const { return out_.in_own_planes > 0; }
    void set_apart(PolygonPlane& plane) {
        const bool has_plane = norm(plane.facing()) > 0 && plane.area + plane.radius < DBL_MAX;
        if (has_plane && !std::exchange(plane.is_apart, true)) ++out_.in_own_planes;
    }

    void fit_planes() {
        if (options_.domain != Domain::polygons || input_.region_seed_count > 0) return;
        for (uint32_t s = 0; s < input_.segment_count; ++s) {
            if (polygon_of(s) >= input_.first_boundary) continue;
            planes_.resize(std::max<size_t>(planes_.size(), polygon_of(s) + 1));
            planes_[polygon_of(s)].add(given_position(input_.segments[s].a),
                                       given_position(input_.segments[s].b));
        }
        owner_of_point_.assign(input_.point_count, none);
        for (uint32_t s = 0; s < input_.segment_count; ++s) {
            if (owner(polygon_of(s)) == none) continue;
            PolygonPlane& plane = planes_[polygon_of(s)];
            const uint32_t i = input_.segments[s].a;
            owner_of_point_[i] = owner_of_point_[input_.segments[s].b] = polygon_of(s);
            plane.spread = std::max(plane.spread, std::abs(given_[i] - plane.height_at(place(i))));
            if (plane.area > vertical_slope * plane.plan_area) set_apart(plane);
        }
    }
    uint32_t owner_of_point(uint32_t i) const {
        return i < owner_of_point_.size() ? owner_of_point_[i] : none;
    }

    Subset subset_in_plan(bool needs_heights) const {
        const auto is_known = [&](uint32_t i) { return !needs_heights || !std::isnan(given_[i]); };
        return {input_, [&](uint32_t i) { return is_known(i) && !is_apart(owner_of_point(i)); },
                [&](uint32_t s) {
                    return is_known(input_.segments[s].a) && is_known(input_.segments[s].b) &&
                           !is_apart(polygon_of(s));
                }};
    }
    Result triangulated(const Input& input, const Options& options) const {
        Result result = triangulate(context_, input, options);
        if (inspect_) inspect_(input, options, result);
        return result;
    }
    // If all polygons are apart, the points and lines between them are a terrain.
    void triangulate_plan(Input input) {
        Options options = options_;
        input.heights = given_;
        options.topology =
            options.topology || std::count_if(planes_.begin(), planes_.end(),
                                              std::mem_fn(&PolygonPlane::has_heights)) > 1;
        const auto lies_in_plan = [](const PolygonPlane& p) { return p.is_started && !p.is_apart; };
        if (has_apart() && std::none_of(planes_.begin(), planes_.end(), lies_in_plan)) {
            if (std::exchange(input.first_boundary, none) == none) options.domain = Domain::hull;
        }
        out_.mesh = triangulated(input, options);
    }

    // Polygon p overlaps the one that a triangle beside its border belongs to, if that has no
    // border there itself, or if p is on neither side. Where their planes differ, the one that
    // faces down is set apart, or else the smaller. Returns whether any was.
    bool set_overlaps_apart(const Subset& plan) {
        const Result& mesh = out_.mesh;
        if (planes_.size() < 2 || mesh.regions.size() == 0 || mesh.edges.size() == 0) return false;
        std::vector<uint64_t> borders;
        for (const Subsegment& part : mesh.subsegments) {
            const uint32_t p = owner(polygon_of(plan.segment(part.segment)));
            if (p != none && part.edge != none) borders.push_back(geo::pack(part.edge, p));
        }
        std::sort(borders.begin(), borders.end());
        const size_t before = out_.in_own_planes;
        for (const uint64_t border : borders) {
            const uint32_t p = geo::low_half(border), e = geo::high_half(border);
            const auto over = [&](uint32_t t) {
                return t == none ? none : owner(mesh.regions[t] - 1);
            };
            const Edge edge = mesh.edges[e];
            for (const uint32_t t : {edge.left, edge.right}) {
                const uint32_t q = over(t);
                if (q == none || q == p ||
                    ((over(edge.left) == p || over(edge.right) == p) &&
                     std::binary_search(borders.begin(), borders.end(), geo::pack(e, q))))
                    continue;
                PolygonPlane &own = planes_[p], &other = planes_[q];
                const auto rank = [](const PolygonPlane& a) {
                    return std::pair(a.normal.z > 0, a.plan_area);
                };
                if (differ_over(own, other, plan.input(), mesh.triangles[t]))
                    set_apart(rank(other) < rank(own) ? other : own);
            }
        }
        return out_.in_own_planes > before;
    }
    bool differ_over(const PolygonPlane& a, const PolygonPlane& b, const Input& plan,
                     Triangle t) const {
        const double slack = a.spread + b.spread + (a.radius + b.radius) * 1e-9;
        const std::array corners{t.a, t.b, t.c};
        return std::any_of(corners.begin(), corners.end(), [&](uint32_t i) {
            const Point p = place_of(plan, out_.mesh, i);
            return std::abs(a.height_at(p) - b.height_at(p)) > slack;
        });
    }

    // A point without a height takes that of the surface through all that have one, or of the
    // nearest point of its outline.
    void drape() {
        std::vector<uint32_t> missing;
        std::vector<Point> queries;
        for (uint32_t i = 0; i < input_.point_count; ++i) {
            if (std::isnan(given_[i])) missing.push_back(i), queries.push_back(place(i));
        }
        if (missing.empty()) return;
        Subset known = subset_in_plan(true);
        if (known.points.empty())
            known = {input_, [&](uint32_t i) { return !std::isnan(given_[i]); },
                     [](uint32_t) { return false; }};
        std::vector<double> heights(known.points.size());
        for (uint32_t i = 0; i < heights.size(); ++i) heights[i] = given_[known.point(i, 0)];
        const Input all = known.input(),
                    input{all.points, all.point_count, all.segments, all.segment_count};
        const Surface ground =
            build_surface(context_, input, heights.data(), indexed(Domain::hull));
        std::optional<Outline> outline;
        size_t k = 0;
        for (const Barycentric& at :
             locate(context_, ground.mesh, queries.data(), queries.size())) {
            if (at.triangle == none && !outline) outline.emplace(outline_of(input, ground));
            const auto [a, b, c] =
                at.triangle != none ? ground.mesh.triangles[at.triangle] : Triangle{};
            out_.heights[missing[k]] =
                at.triangle != none
                    ? interpolate(at, ground.heights[a], ground.heights[b], ground.heights[c])
                    : outline->height_nearest(queries[k]);
            out_.draped_outside += size_t(at.triangle == none), ++k;
        }
        out_.draped = missing.size();
    }
    // A terrain needs all heights before it is triangulated. The draped ones then count as given.
    void drape_first() {
        drape();
        if (out_.draped > 0) given_ = (draped_ = out_.heights).data();
    }
    // The edges of the convex hull, in order. Points on one line form a chain instead.
    static std::vector<std::array<Vec3, 2>> outline_of(const Input& input, const Surface& ground) {
        const auto at = [&](uint32_t i) {
            const Point p = place_of(input, ground, i);
            return Vec3{p.x, p.y, ground.heights[i]};
        };
        std::vector<Vec3> chain;
        // Each triangle adds the corner after a vertex, less the one before. All cancel, but on the
        // hull.
        std::vector<uint32_t> sums(ground.heights.size());
        for (const auto [a, b, c] : ground.mesh.triangles)
            sums[a] += b - c, sums[b] += c - a, sums[c] += a - b;
        for (uint32_t i = 0; i < sums.size(); ++i) {
            if (sums[i] != 0 || ground.mesh.collinear) chain.push_back(at(i));
        }
        std::sort(chain.begin(), chain.end(),
                  [](Vec3 a, Vec3 b) { return std::tie(a.x, a.y, a.z) < std::tie(b.x, b.y, b.z); });
        const Point left{chain[0].x, chain[0].y}, right{chain.back().x, chain.back().y};
        const auto side = [&](Vec3 p) { return cross_sign(left, right, left, {p.x, p.y}); };
        const bool has_lower =
            std::any_of(chain.begin(), chain.end(), [&](Vec3 p) { return side(p) < 0; });
        const auto is_lower = [&](Vec3 p) {
            return side(p) < 0 || (side(p) == 0 && (!has_lower || p.x == left.x || p.x == right.x));
        };
        std::reverse(std::stable_partition(chain.begin(), chain.end(), is_lower), chain.end());
        chain.push_back(ground.mesh.collinear ? chain.back() : chain[0]);
        std::vector<std::array<Vec3, 2>> edges;
        for (size_t k = 0; k + 1 < chain.size(); ++k) edges.push_back({chain[k], chain[k + 1]});
        return edges;
    }

    // A height that a point or a segment has at a vertex.
    struct Offer {
        uint32_t vertex, owner;
        uint32_t point; // none if it is interpolated along a segment
        double z, slack;
    };
    std::vector<Offer> list_offers(const Subset& plan) const {
        const size_t count = input_.point_count;
        std::vector<Offer> offers;
        const auto offer_point = [&](uint32_t vertex, uint32_t i) {
            if (i < count && !std::isnan(given_[i]))
                offers.push_back({vertex, owner_of_point(i), i, given_[i], 0});
        };
        for (const auto [i, first] : out_.mesh.duplicates)
            offer_point(plan.point(first, count), plan.point(i, count));
        for (const Subsegment& part :
             out_.mesh.subsegments) { // each inner vertex is the head of one
            const uint32_t s = plan.segment(part.segment), v = plan.point(part.b, count);
            const auto [a, b] = input_.segments[s];
            const bool is_steiner = v >= count + out_.mesh.crossings.size();
            if (std::isnan(given_[a] + given_[b]) || (is_steiner && owner(polygon_of(s)) == none) ||
                (place(v).x == place(b).x && place(v).y == place(b).y))
                continue;
            offers.push_back(
                {v, owner(polygon_of(s)), none,
                 mixed(given_[a], given_[b], fraction_along(place(a), place(b), place(v))),
                 std::abs(given_[a] - given_[b]) * 1e-6 + std::abs(given_[a]) * 1e-14});
        }
        std::vector<bool> is_offered(out_.heights.size());
        for (size_t k = offers.size(); k-- > 0;) {
            const uint32_t v = offers[k].vertex;
            if (!is_offered[v]) offer_point(v, v), is_offered[v] = true;
        }
        const auto key = [](const Offer& o) {
            return std::tuple(o.vertex, o.owner, o.point == none, o.z, o.point);
        };
        std::sort(offers.begin(), offers.end(),
                  [&](const Offer& a, const Offer& b) { return key(a) < key(b); });
        return offers;
    }
    static bool agree(const Offer& a, const Offer& b) {
        return std::abs(a.z - b.z) <= a.slack + b.slack;
    }

    void settle_heights(const Subset& plan) {
        for (const Crossing& crossing : out_.mesh.crossings) {
            const auto [a, b] = input_.segments[plan.segment(uint32_t(crossing.segment))];
            add_point({crossing.point.x, crossing.point.y,
                       mixed(out_.heights[a], out_.heights[b], crossing.t)});
        }
        if (out_.mesh.steiner_points.size() > 0) add_steiner_points();
        const std::vector<Offer> offers = list_offers(plan);
        for (size_t first = 0, end = 0; first < offers.size(); first = end) {
            while (end < offers.size() && offers[end].vertex == offers[first].vertex) ++end;
            settle_vertex({&offers[first], uint32_t(end - first)});
        }
    }
    // On a polygon's own border they may get other heights later.
    void add_steiner_points() {
        const Surface unrefined = build_surface(context_, input_, given_, indexed(options_.domain));
        size_t k = 0;
        for (const Blend& blend : blends_in(context_, unrefined.mesh, input_, out_.mesh)) {
            const Point p = out_.mesh.steiner_points[k++].point;
            add_point({p.x, p.y, blend.value([&](uint32_t i) { return unrefined.heights[i]; })});
        }
    }
    // The vertex takes the height of its lowest point, or else of its lowest line; among polygons
    // alone it keeps its own. A polygon that disagrees gets another vertex.
    void settle_vertex(Span<const Offer> offers) {
        const uint32_t v = offers[0].vertex;
        const bool is_shared_by_polygons = offers[offers.size - 1].owner != none;
        const auto key = [&](const Offer& o) {
            return std::tuple(is_shared_by_polygons && o.point != v, o.point == none, o.z);
        };
        const Offer chosen =
            *std::min_element(offers.begin(), offers.end(),
                              [&](const Offer& a, const Offer& b) { return key(a) < key(b); });
        out_.heights[v] = chosen.z;
        std::vector<std::pair<Offer, uint32_t>> levels{{chosen, v}};
        Conflict conflict{place(v), chosen.z, chosen.z};
        bool is_lost = false;
        for (uint32_t k = 0; k < offers.size; ++k) {
            const Offer& offer = offers[k];
            conflict.low = std::min(conflict.low, offer.z),
            conflict.high = std::max(conflict.high, offer.z);
            const bool is_repeat = k > 0 && offers[k - 1].owner == offer.owner;
            is_lost = is_lost || (!is_shared_by_polygons && !agree(offer, chosen)) ||
                      (is_repeat && !agree(offer, offers[k - 1]));
            if (offer.owner == none || is_repeat) continue;
            auto level = std::find_if(levels.begin(), levels.end(),
                                      [&](const auto& l) { return agree(l.first, offer); });
            if (level == levels.end())
                level = levels.insert(level,
                                      {offer, offer.point != none && offer.point != v
                                                  ? offer.point
                                                  : add_point({place(v).x, place(v).y, offer.z})});
            if (level->second != v) own_numbers_[geo::pack(v, offer.owner)] = level->second;
        }
        if (is_lost) out_.conflicts.push_back(conflict);
    }

    // The result's arrays, while they are put together from several.
    struct Assembly {
        std::vector<Triangle> triangles, neighbours;
        std::vector<uint32_t> regions;
        std::vector<Edge> edges;

        // number(point, triangle) is the surface's number for a corner. An edge whose two triangles
        // no longer share it becomes two.
        template <class Number>
        void add(const Result& part, const Subset& subset, const Number& number) {
            const auto base = uint32_t(triangles.size());
            for (uint32_t t = 0; t < part.triangles.size(); ++t) {
                const auto [a, b, c] = part.triangles[t];
                triangles.push_back({number(a, t), number(b, t), number(c, t)});
                regions.push_back(t < part.regions.size() ? part.regions[t] : 0);
            }
            neighbours.resize(triangles.size(), {none, none, none});
            for (const auto [a, b, left, right, segment] : part.edges) {
                const bool is_shared = right != none && number(a, left) == number(a, right) &&
                                       number(b, left) == number(b, right);
                edges.push_back({number(a, left), number(b, left), base + left,
                                 is_shared ? base + right : none, subset.segment(segment)});
                if (right != none && !is_shared)
                    edges.push_back({number(b, right), number(a, right), base + right, none,
                                     subset.segment(segment)});
                if (is_shared)
                    link(base + left, part.triangles[left], a, base + right),
                        link(base + right, part.triangles[right], b, base + left);
            }
        }
        void link(uint32_t t, Triangle corners, uint32_t from, uint32_t other) {
            (from == corners.a ? neighbours[t].c
                               : (from == corners.b ? neighbours[t].a : neighbours[t].b)) = other;
        }
    };
    void rebuild(const Subset& plan) {
        Result& mesh = out_.mesh;
        Assembly whole;
        whole.add(mesh, plan, [&](uint32_t i, uint32_t t) {
            const uint32_t v = plan.point(i, input_.point_count);
            const auto own = own_numbers_.find(
                geo::pack(v, t < mesh.regions.size() ? mesh.regions[t] - 1 : none));
            return own != own_numbers_.end() ? own->second : v;
        });
        if (has_apart()) add_polygons_apart(whole);
        mesh.collinear = mesh.collinear && whole.triangles.empty();
        mesh.triangles = std::move(whole.triangles), mesh.regions = std::move(whole.regions);
        mesh.neighbours = options_.topology ? std::move(whole.neighbours) : std::vector<Triangle>();
        mesh.edges = options_.topology ? std::move(whole.edges) : std::vector<Edge>();
        mesh.subsegments = {}, mesh.carved = {}, mesh.duplicates = {};
    }
    // All go in one call, laid flat side by side. Their vertices join those at the same position.
    void add_polygons_apart(Assembly& whole) {
        Subset apart(
            input_, [](uint32_t) { return false; },
            [&](uint32_t s) { return is_apart(polygon_of(s)); });
        const auto columns = uint32_t(std::sqrt(double(planes_.size()))) + 1;
        const Input flat = apart.input();
        std::vector<uint32_t> original(apart.points.size());
        for (uint32_t i = 0; i < original.size(); ++i) {
            const uint32_t p = owner_of_point_[original[i] = apart.point(i, 0)], row = p / columns;
            const Point q = planes_[p].projected(given_position(original[i]));
            apart.points[i] = {q.x + p % columns, q.y + row};
        }
        Options options{Domain::polygons, options_.topology, true, options_.keep_carved};
        const Result part =
            triangulated({flat.points, flat.point_count, flat.segments, flat.segment_count, nullptr,
                          0, nullptr, 0, flat.polygons, flat.fills, flat.polygon_count},
                         options);
        for (const Crossing& crossing : part.crossings) {
            const Vec3 a = given_position(original[flat.segments[crossing.segment].a]),
                       b = given_position(original[flat.segments[crossing.segment].b]);
            original.push_back(add_point({mixed(a.x, b.x, crossing.t), mixed(a.y, b.y, crossing.t),
                                          mixed(a.z, b.z, crossing.t)}));
        }
        std::map<std::array<double, 3>, uint32_t> number_at;
        const auto key = [&](uint32_t i) {
            return std::array{position(i).x, position(i).y, position(i).z};
        };
        for (const uint32_t i : original) number_at.insert({key(i), i});
        for (const Triangle& t : whole.triangles) {
            for (const uint32_t i : {t.a, t.b, t.c}) {
                if (const auto same = number_at.find(key(i)); same != number_at.end())
                    same->second = i;
            }
        }
        for (uint32_t& i : original) i = number_at[key(i)];
        whole.add(part, apart, [&](uint32_t i, uint32_t) { return original[i]; });
    }

    geo::Context& context_;
    const Input& input_;
    const double* given_;
    Options options_;
    const Inspector& inspect_;
    std::vector<double> draped_;
    std::vector<PolygonPlane> planes_;
    std::vector<uint32_t> owner_of_point_;
    std::map<uint64_t, uint32_t> own_numbers_; // by vertex and polygon, where it has another
    Surface out_;
};

// ---- Surfaces: terraces ------------------------------------------------------------------------
//
//     110 ___________          Where a contour bends, triangles have all three corners on it, and
//        /  \  |  /  \         form a level terrace. The edges across it are its chords. Each gets
//       (  o---o---o---o  120  a point in its middle, and these form the terrace's axis. A point's
//        \__/__|__\__/         height lies between that of its contour, half a chord away, and that
//                              of the nearest other contour along the axis, by distance.
//
// A point on a chord is in the circles of both its triangles, so none of them is left. A terrace
// with no way to another contour, as on a summit, continues the slope around it.

class Terraces {
public:
    Terraces(const Input& input, const Surface& surface)
        : input_(input),
          surface_(surface),
          mesh_(surface.mesh),
          edges_of_(edges_of_triangles(mesh_)) {}

    std::vector<Vec3> find_axes() {
        for (const bool across_contours : {false, true}) {
            for (uint32_t e = 0; e < mesh_.edges.size(); ++e)
                start_at(mesh_.edges[e], across_contours);
            search();
        }
        return std::move(axes_);
    }
    static bool is_level(const Surface& surface, Triangle t) {
        return surface.heights[t.a] == surface.heights[t.b] &&
               surface.heights[t.a] == surface.heights[t.c];
    }

private:
    // If the edge leads off a terrace. Across a contour the slope goes on, as far up as it came.
    void start_at(const Edge& edge, bool across_contours) {
        if (edge.right == none || is_chord(edge) == across_contours ||
            is_level(edge.left) == is_level(edge.right))
            return;
        const auto [a, b, c] = mesh_.triangles[is_level(edge.left) ? edge.right : edge.left];
        const Vec3 beyond = position(a + b + c - edge.a - edge.b), p = middle(edge);
        reach_chords(is_level(edge.left) ? edge.left : edge.right, p, distance(beyond, p),
                     across_contours ? p.z + (p.z - beyond.z) : beyond.z);
    }
    void reach_chords(uint32_t t, Vec3 from, double way, double height) {
        for (const uint32_t e : {edges_of_[t].a, edges_of_[t].b, edges_of_[t].c}) {
            if (is_level(t) && !is_done_[e] && is_chord(mesh_.edges[e]))
                reached_.insert({way + distance(from, middle(mesh_.edges[e])), {e, height}});
        }
    }
    // Dijkstra's, over the chords.
    void search() {
        for (; !reached_.empty(); reached_.erase(reached_.begin())) {
            const auto [e, height] = reached_.begin()->second;
            if (is_done_[e]) continue;
            is_done_[e] = true;
            const Edge edge = mesh_.edges[e];
            const Vec3 p = middle(edge);
            const double way = reached_.begin()->first, aside = distance(p, position(edge.a));
            axes_.push_back({p.x, p.y, mixed(p.z, height, aside / (aside + way))});
            for (const uint32_t t : {edge.left, edge.right}) reach_chords(t, p, way, height);
        }
    }
    bool is_level(uint32_t t) const { return is_level(surface_, mesh_.triangles[t]); }
    static bool is_chord(const Edge& edge) { return edge.segment == none && edge.right != none; }
    static double distance(Vec3 a, Vec3 b) {
        return root(square(between({a.x, a.y}, {b.x, b.y}))).value;
    }
    Vec3 position(uint32_t i) const {
        const Point p = place_of(input_, surface_, i);
        return {p.x, p.y, surface_.heights[i]};
    }
    Vec3 middle(const Edge& edge) const { return position(edge.a) * 0.5 + position(edge.b) * 0.5; }

    const Input& input_;
    const Surface& surface_;
    const Result& mesh_;
    std::vector<Triangle> edges_of_;
    std::vector<bool> is_done_ = std::vector<bool>(mesh_.edges.size());
    std::multimap<double, std::pair<uint32_t, double>>
        reached_; // by the way: a chord, and a height
    std::vector<Vec3> axes_;
};

// The axes' points join the input, and then become the first of the added ones.
inline Surface without_terraces(geo::Context& context, Input input, const double* heights,
                                Options options, const Inspector& inspect) {
    options.removes_terraces = false;
    const Surface terraced = build_surface(context, input, heights, {options.domain, true});
    const std::vector<Vec3> axes = terraced.in_own_planes == 0
                                       ? Terraces(input, terraced).find_axes()
                                       : throw geo::Error(
                                             "terraces cannot be removed among polygons that are "
                                             "vertical or hang over others");
    std::vector<Point> points(input.points, input.points + input.point_count);
    std::vector<double> all_heights(heights, heights + input.point_count);
    for (const Vec3 p : axes) points.push_back({p.x, p.y}), all_heights.push_back(p.z);
    const auto given = ptrdiff_t(std::exchange(input.point_count, points.size()));
    input.points = points.data();
    Surface surface = build_surface(context, input, all_heights.data(), options, inspect);
    surface.added.insert(surface.added.begin(), points.begin() + given, points.end());
    surface.terrace_points = axes.size();
    surface.mesh.distinct_points = terraced.mesh.distinct_points;
    surface.mesh.statistics.ms_compute += terraced.mesh.statistics.ms_compute;
    surface.mesh.statistics.ms_phases.emplace_back("terraces", terraced.mesh.statistics.ms_compute);
    for (const Triangle& t : surface.mesh.triangles)
        surface.level_triangles += size_t(Terraces::is_level(surface, t));
    return surface;
}

} // namespace detail

inline Surface build_surface(geo::Context& context, const Input& input, const double* heights,
                             const Options& options, const Inspector& inspect) {
    const geo::IeeeScope arithmetic;
    if (options.removes_terraces)
        return detail::without_terraces(context, input, heights, options, inspect);
    return detail::SurfaceBuilder(context, input, heights, options, inspect).run();
}

// ---- Polygon arrays ----------------------------------------------------------------------------
//
// GeoArrow's layout goes into the pipeline as one segment for each point, to the next of its ring.
// A repeated first point then gives a segment of no length, which the pipeline ignores.

namespace detail {

struct IsBadOffset {
    Span<const uint32_t> offsets;
    size_t end;

    GEO_HD bool operator()(uint32_t k) const {
        return offsets[k] > end || (k > 0 && offsets[k] < offsets[k - 1]);
    }
};

// `kind` names the `count` things that have offsets into `end` items.
template <class Backend>
Buffer<uint32_t> upload_offsets(Backend& backend, const uint32_t* given, size_t count, size_t end,
                                const char* kind) {
    geo::refuse_bad_array(given, count, max_points, geo::join(kind, " offsets").c_str());
    if (count == 0) return {backend, 1, 0};
    Buffer<uint32_t> offsets = geo::upload(backend, given, count + 1);
    const uint32_t k = geo::find_first(backend, offsets.size(), IsBadOffset{offsets, end});
    if (k == none) return offsets;
    throw geo::Error(geo::join(kind, " offset ", k, " is ", geo::read(backend, offsets.data() + k),
                               "; they must rise, up to at most ", end));
}

struct PolygonView {
    Span<const Point> points;
    Span<const uint32_t> ring_offsets, polygon_offsets;
    Span<const Fill> fills; // may be empty

    GEO_HD Fill fill(uint32_t p) const {
        return fills.size > 0 ? fills[p] : Fill::shell_less_holes;
    }
    GEO_HD uint32_t first_point(uint32_t p) const { return ring_offsets[polygon_offsets[p]]; }
    GEO_HD uint32_t point_count(uint32_t p) const { return first_point(p + 1) - first_point(p); }
};

// A PolygonArray in the back end's memory, with offsets that are known to be good.
struct StoredPolygons {
    Buffer<Point> points;
    Buffer<uint32_t> ring_offsets, polygon_offsets;
    Buffer<Fill> fills;

    StoredPolygons() = default;
    template <class Backend>
    StoredPolygons(Backend& backend, const PolygonArray& given) {
        geo::refuse_bad_array(given.points, given.point_count, max_points, "points");
        ring_offsets = upload_offsets(backend, given.ring_offsets, given.ring_count,
                                      given.point_count, "ring");
        polygon_offsets = upload_offsets(backend, given.polygon_offsets, given.polygon_count,
                                         given.ring_count, "polygon");
        points = geo::upload(backend, given.points, given.point_count);
        fills = geo::upload(backend, given.fills, given.fills != nullptr ? given.polygon_count : 0);
    }
    uint32_t count() const { return polygon_offsets.size() - 1; }
    PolygonView view() const { return {points, ring_offsets, polygon_offsets, fills}; }
};

// One thread per point of a layer.
struct ListRingSegments {
    PolygonView layer;
    uint32_t first_point, first_polygon;
    Span<Segment> segments;
    Span<uint32_t> polygon_of;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t ring = owner_of(layer.ring_offsets, i),
                       p = owner_of(layer.polygon_offsets, ring),
                       j = p == none
                               ? i
                               : (i + 1 < layer.ring_offsets[ring + 1] ? i + 1
                                                                       : layer.ring_offsets[ring]);
        segments[first_point + i] = {first_point + i, first_point + j};
        polygon_of[first_point + i] = p == none ? none : first_polygon + p;
    }
};

// One thread per polygon of a layer.
struct ListFillsAndGroups {
    PolygonView layer;
    Span<const uint32_t> given_groups; // may be empty
    uint32_t first_polygon;
    bool by_faces;
    Span<Fill> fills;
    Span<uint32_t> groups;

    GEO_HD void operator()(uint32_t p) const {
        fills[first_polygon + p] = layer.fill(p);
        groups[first_polygon + p] =
            given_groups.size > 0 ? given_groups[p] : (by_faces ? first_polygon + p : 0);
    }
};

template <class Backend>
Result triangulate_layers(Backend& backend, const PolygonArray& a, const PolygonArray& b,
                          Options options) {
    geo::Stopwatch<Backend> stopwatch(backend);
    Buffer<Point> points;
    Buffer<Segment> segments;
    Buffer<uint32_t> polygon_of, groups;
    Buffer<Fill> fills;
    for (const PolygonArray* given : {&a, &b}) {
        const StoredPolygons layer(backend, *given);
        const Buffer<uint32_t> own_groups =
            geo::upload(backend, given->groups, given->groups != nullptr ? layer.count() : 0);
        stopwatch.record_transfer();
        const uint32_t first_point = points.size(), first_polygon = fills.size();
        points.append(backend, layer.points);
        segments.grow(backend, points.size()), polygon_of.grow(backend, points.size());
        fills.grow(backend, size_t(first_polygon) + layer.count()),
            groups.grow(backend, fills.size());
        backend.for_each(
            layer.points.size(),
            ListRingSegments{layer.view(), first_point, first_polygon, segments, polygon_of});
        backend.for_each(layer.count(),
                         ListFillsAndGroups{layer.view(), own_groups, first_polygon,
                                            options.tracing == Tracing::faces, fills, groups});
        stopwatch.record("rings");
    }
    Input input{points.data(), points.size(), segments.data(), segments.size()};
    input.polygons = polygon_of.data(), input.fills = fills.data(),
    input.polygon_count = fills.size();
    input.first_boundary = uint32_t(a.polygon_count);
    if (a.groups != nullptr || b.groups != nullptr) input.groups = groups.data();
    options.domain = Domain::polygons;
    const geo::Statistics before = stopwatch.finish();
    Result result = triangulate_on(backend, input, options);
    result.statistics.add("rings", before);
    return result;
}

template <class Backend>
Overlay overlay_on(Backend& backend, const PolygonArray& a, Operation operation,
                   const PolygonArray& b, Tracing tracing, geo::Memory output) {
    Options options;
    options.operation = operation, options.tracing = tracing, options.output = output;
    options.outlines_only = true;
    Result result = triangulate_layers(backend, a, b, options);
    return {std::move(result.outlines), result.statistics};
}

// ---- Voronoi cells -----------------------------------------------------------------------------
//
//     g               g
//         +-------+
//         | . . . |
//         +-------+
//     g               g
//
// The cell of a site has as its corners the circumcentres of the Delaunay triangles around it. Four
// ghost sites g are added, so far off that their own cells miss the domain. Every real cell is then
// bounded, and neither rays nor sites on one line are special.
//
// A cell that no edge of the domain comes near is kept or dropped whole. The others are cut by an
// overlay with the domain. So are those that rounding has folded, with their neighbours: the
// winding numbers of all cells still add up to 1 everywhere, so the last that winds around a region
// gets it.

GEO_HD Bounds box_with(const Bounds& box, Point p) {
    return MeasurePoints::combine(box, {p, p, none});
}

// A binary tree of boxes over the domain's edges in Morton order. Node 1 is its root.
struct EdgeTree {
    Span<const Point> points;   // an edge runs from one to the next
    Span<const uint32_t> edges; // by leaf
    Span<Bounds> boxes;

    GEO_HD uint32_t leaves() const { return boxes.size / 2; }
    GEO_HD bool passes_by(uint32_t edge, const Bounds& box) const {
        const Point a = points[edge], b = points[edge + 1];
        const Point corners[4] = {
            box.low, {box.high.x, box.low.y}, box.high, {box.low.x, box.high.y}};
        int sides = 0;
        for (const Point p : corners) sides += cross_sign(a, b, a, p);
        return geo::magnitude(sides) == 4;
    }
    GEO_HD bool meets(const Bounds& box) const {
        for (uint32_t node = 1;;) {
            const Bounds own = boxes[node];
            if (own.low.x <= box.high.x && box.low.x <= own.high.x && own.low.y <= box.high.y &&
                box.low.y <= own.high.y) {
                if (node < leaves()) {
                    node *= 2;
                    continue;
                }
                if (!passes_by(edges[node - leaves()], box)) return true;
            }
            node = (node + 1) >> geo::lowest_bit(node + 1); // the next subtree on the right
            if (node == 1) return false;
        }
    }
};

struct StartsEdge {
    Span<const uint32_t> ring_offsets;

    GEO_HD bool operator()(uint32_t i) const {
        return ring_offsets[owner_of(ring_offsets, i) + 1] != i + 1;
    }
};

// One thread per node of a row.
struct BoxEdges {
    EdgeTree tree;
    uint32_t row; // its first node

    GEO_HD void operator()(uint32_t k) const {
        Bounds box = empty_bounds();
        if (row < tree.leaves()) {
            box = MeasurePoints::combine(tree.boxes[2 * (row + k)], tree.boxes[2 * (row + k) + 1]);
        } else if (k < tree.edges.size) {
            box =
                box_with(box_with(box, tree.points[tree.edges[k]]), tree.points[tree.edges[k] + 1]);
        }
        tree.boxes[row + k] = box;
    }
};

// The cells before they are cut.
struct WholeCells {
    Mesh mesh;
    Span<const Point> centres;         // by triangle
    Table<VertexId, HalfEdge> edge_at; // after the survey, in the triangle of the least centre

    GEO_HD Point centre(HalfEdge h) const { return centres[uint32_t(triangle_of(h))]; }
    // Counter-clockwise, and ending with the first.
    template <class Visit>
    GEO_HD void for_each_spoke(VertexId v, const Visit& visit) const {
        const HalfEdge first = edge_at[v];
        HalfEdge h = first;
        do {
            visit(h = mesh.twin(prev(h)));
        } while (h != first);
    }
    // Writes the closed ring.
    GEO_HD void write(VertexId v, Point* ring) const {
        Point last = *ring = centre(edge_at[v]);
        for_each_spoke(v, [&](HalfEdge h) {
            if (const Point p = centre(h); p.x != last.x || p.y != last.y) *++ring = last = p;
        });
    }
};

// One thread per vertex. A cell is not folded if its edges go round its site once, each turning
// left. Neighbours may flag a vertex at the same time, but all write the same.
struct SurveyCells {
    WholeCells cells;
    Geometry geometry;
    Table<VertexId, const uint32_t> point_of;
    uint32_t site_count;
    EdgeTree border;
    double margin; // more than the overlay can bend an edge
    Span<uint32_t> ring_sizes;
    Span<uint8_t> is_cut;

    GEO_HD void operator()(uint32_t i) const {
        const auto v = VertexId(i);
        if (point_of[v] >= site_count) return;
        const Point site = geometry.world[v];
        HalfEdge start = cells.edge_at[v];
        Point last = cells.centre(start), least = last;
        Bounds box{last, last, none};
        uint32_t size = 1, rounds = 0;
        bool turns_left = true;
        cells.for_each_spoke(v, [&](HalfEdge h) {
            const Point p = cells.centre(h);
            if (precedes(p, least) || (!precedes(least, p) &&
                                       cells.mesh.origin(next(h)) < cells.mesh.origin(next(start))))
                least = p, start = h;
            if (p.x == last.x && p.y == last.y) return;
            turns_left = turns_left && cross_sign(site, last, site, p) > 0;
            rounds += uint32_t(last.y < site.y && p.y >= site.y);
            box = box_with(box, p), last = p, ++size;
        });
        cells.edge_at[v] = start, ring_sizes[i] = size;
        const bool is_folded = !turns_left || rounds != 1;
        if (is_folded || border.meets({{box.low.x - margin, box.low.y - margin},
                                       {box.high.x + margin, box.high.y + margin},
                                       none}))
            geo::store(is_cut[i], uint8_t(1));
        if (!is_folded) return;
        cells.for_each_spoke(v, [&](HalfEdge h) {
            const VertexId other = cells.mesh.origin(next(h));
            if (point_of[other] < site_count) geo::store(is_cut[uint32_t(other)], uint8_t(1));
        });
    }
};

// One thread per cell that is to be cut.
struct WriteWholeCells {
    WholeCells cells;
    Span<const uint32_t> chosen, offsets;
    Span<Point> points;

    GEO_HD void operator()(uint32_t k) const {
        cells.write(VertexId(chosen[k]), &points[offsets[k]]);
    }
};

// The numbers of polygons, rings and points in some multipolygons.
struct PartCounts {
    uint32_t polygons, rings, points;
};

template <class T>
Span<const T> span_of(const geo::Output<T>& items) {
    return {items.data(), uint32_t(items.size())};
}

struct FinalCells {
    WholeCells whole;
    Span<const uint32_t> ring_sizes;
    Span<const uint8_t> is_cut;
    Span<const Barycentric> in_domain;
    Span<const uint32_t> chosen;                   // the vertices whose cells are cut
    PolygonView cut;                               // what is left of those cells,
    Span<const uint32_t> cut_offsets, cut_numbers; // by multipolygon; its number among the chosen

    GEO_HD PartCounts before(uint32_t f) const {
        return {cut_offsets[f], cut.polygon_offsets[cut_offsets[f]],
                cut.first_point(cut_offsets[f])};
    }
    // The multipolygon of a cell that is cut, or none if nothing is left.
    GEO_HD uint32_t remains_of(uint32_t v) const {
        const uint32_t f = geo::partition_point(
            cut_numbers.size, [&](uint32_t k) { return chosen[cut_numbers[k]] < v; });
        return f < cut_numbers.size && chosen[cut_numbers[f]] == v ? f : none;
    }
    GEO_HD PartCounts size_of(uint32_t v) const {
        if (is_cut[v] == 0)
            return in_domain[v].triangle != none ? PartCounts{1, 1, ring_sizes[v]} : PartCounts{};
        const uint32_t f = remains_of(v);
        if (f == none) return {};
        const PartCounts from = before(f), to = before(f + 1);
        return {to.polygons - from.polygons, to.rings - from.rings, to.points - from.points};
    }
};

// One thread per vertex, which keeps the reads near each other, and one per site that repeats one.
struct SitesInOrder {
    Table<VertexId, const uint32_t> point_of;
    Span<const VertexId> vertex_of;
    Span<const Duplicate> duplicates;

    GEO_HD uint32_t count() const { return point_of.size + duplicates.size; }
    GEO_HD uint32_t site(uint32_t k) const {
        return k < point_of.size ? point_of[VertexId(k)] : duplicates[k - point_of.size].point;
    }
    GEO_HD uint32_t vertex(uint32_t k) const {
        return k < point_of.size ? k : uint32_t(vertex_of[site(k)]);
    }
};

struct SizeCells {
    SitesInOrder sites;
    FinalCells cells;
    Span<uint32_t> polygons, rings, points; // [site_count + 1]

    GEO_HD void operator()(uint32_t k) const {
        const uint32_t i = sites.site(k);
        if (i + 1 >= points.size) return; // a ghost
        const PartCounts size = cells.size_of(sites.vertex(k));
        polygons[i] = size.polygons, rings[i] = size.rings, points[i] = size.points;
    }
};

struct WriteCells {
    SizeCells before; // its counts have become offsets
    Geometry geometry;
    Span<Point> points, centroids;
    Span<uint32_t> ring_offsets, polygon_offsets;
    Span<double> areas;

    GEO_HD void copy_remains(uint32_t f, PartCounts to, PartCounts size) const {
        const PolygonView& cut = before.cells.cut;
        const PartCounts from = before.cells.before(f);
        for (uint32_t k = 0; k < size.polygons; ++k)
            polygon_offsets[to.polygons + k] =
                cut.polygon_offsets[from.polygons + k] - from.rings + to.rings;
        for (uint32_t k = 0; k < size.rings; ++k)
            ring_offsets[to.rings + k] = cut.ring_offsets[from.rings + k] - from.points + to.points;
        for (uint32_t k = 0; k < size.points; ++k)
            points[to.points + k] = cut.points[from.points + k];
    }
    // By the shoelace formula. A ring is closed when it comes back to its first point. A power of
    // two for each axis keeps the products within the range of doubles.
    GEO_HD void measure(uint32_t i, Point site, uint32_t first, uint32_t end) const {
        const Point origin = first < end ? points[first] : site;
        Point unit{DBL_MIN, DBL_MIN};
        for (uint32_t k = first; k < end; ++k)
            unit = {geo::greater(unit.x, fabs(points[k].x - origin.x)),
                    geo::greater(unit.y, fabs(points[k].y - origin.y))};
        const auto power_below = [](double x) {
            return geo::bit_cast<double>(geo::bit_cast<uint64_t>(x) >> 52 << 52);
        };
        unit = {power_below(unit.x), power_below(unit.y)};
        const Vector scale{1 / unit.x, 1 / unit.y};
        Real twice_area = 0;
        Vector moment{0, 0}, from{0, 0};
        for (uint32_t start = first, k = first; k < end; ++k) {
            const Vector to{scale.x * (points[k].x - origin.x), scale.y * (points[k].y - origin.y)};
            if (k > start)
                twice_area = twice_area + cross(from, to),
                moment = moment + (from + to) * cross(from, to);
            if (k > start && points[k].x == points[start].x && points[k].y == points[start].y)
                start = k + 1;
            from = to;
        }
        const Vector mean = moment * (twice_area > 0 ? 1 / (3 * twice_area) : 0);
        areas[i] = (twice_area / 2 * unit.x * unit.y).value;
        centroids[i] = moved(origin, {mean.x * unit.x, mean.y * unit.y});
    }
    GEO_HD void operator()(uint32_t k) const {
        const uint32_t i = before.sites.site(k), v = before.sites.vertex(k);
        if (i > areas.size) return;
        const PartCounts to{before.polygons[i], before.rings[i], before.points[i]};
        if (i == areas.size) { // the first ghost ends the offsets
            polygon_offsets[to.polygons] = to.rings, ring_offsets[to.rings] = to.points;
            return;
        }
        const PartCounts size = before.cells.size_of(v);
        if (size.points > 0 && before.cells.is_cut[v] != 0) {
            copy_remains(before.cells.remains_of(v), to, size);
        } else if (size.points > 0) {
            polygon_offsets[to.polygons] = to.rings, ring_offsets[to.rings] = to.points;
            before.cells.whole.write(VertexId(v), &points[to.points]);
        }
        measure(i, geometry.world[VertexId(v)], to.points, to.points + size.points);
    }
};

template <class Backend>
class VoronoiBuilder {
public:
    VoronoiBuilder(Backend& backend, geo::Memory output)
        : backend_(backend), output_(output), monitor_(backend, options_) {}

    Cells run(const Point* given, size_t count, const PolygonArray* domain) {
        geo::refuse_bad_array(given, count, max_points - 4, "points");
        backend_.pool->reserve(count * bytes_per_cell);
        site_count_ = uint32_t(count);
        Buffer<Point> sites(backend_, count + 4);
        backend_.copy(sites.data(), given, count * sizeof(Point));
        sites.shrink(site_count_);
        monitor_.record_transfer();
        const Bounds box = count > 0 ? measure(backend_, sites, "point") : Bounds{};
        refuse_too_large(box);
        prepare_domain(box, domain);
        add_ghosts(sites, MeasurePoints::combine(box, measure(backend_, border_.points, "point")));
        monitor_.record("domain");
        all_.vertices = sort_vertices(backend_, std::exchange(sites, {}), true);
        monitor_.record("sort");
        build_delaunay(backend_, all_, monitor_);
        survey();
        monitor_.record("survey");
        cut();
        monitor_.record("cut");
        write();
        cells_.statistics = monitor_.finish();
        return std::move(cells_);
    }

private:
    static double largest_of(const Bounds& box) {
        return std::max({-box.low.x, -box.low.y, box.high.x, box.high.y});
    }
    static double longer_side(const Bounds& box) {
        return std::max(box.high.x - box.low.x, box.high.y - box.low.y);
    }
    static void refuse_too_large(const Bounds& box) {
        if (largest_of(box) > max_cell_coordinate)
            throw geo::Error(geo::join("a coordinate is ", largest_of(box),
                                       "; for Voronoi cells the limit is ", max_cell_coordinate));
    }

    // Unites its polygons, and keeps their mesh to find the sites in.
    void prepare_domain(const Bounds& box, const PolygonArray* domain) {
        const double side = longer_side(box),
                     margin =
                         std::max({side > 0 ? side / 10 : 1, largest_of(box) * 0x1p-40, DBL_MIN});
        const Point low{box.low.x - margin, box.low.y - margin},
            high{box.high.x + margin, box.high.y + margin},
            corners[] = {low, {high.x, low.y}, high, {low.x, high.y}};
        const uint32_t ring_offsets[] = {0, 4}, polygon_offsets[] = {0, 1};
        PolygonArray polygons = domain != nullptr
                                    ? *domain
                                    : PolygonArray{corners, 4, ring_offsets, 1, polygon_offsets, 1};
        if (domain == nullptr) cells_.low = low, cells_.high = high;
        polygons.groups = nullptr;
        Options options = indexed(Domain::polygons);
        options.operation = Operation::unite, options.tracing = Tracing::groups;
        options.output = geo::Memory::device;
        domain_ = triangulate_layers(backend_, polygons, {}, options);
        border_ = {backend_, domain_.outlines.polygons()};
        if (domain != nullptr) refuse_too_large(measure(backend_, border_.points, "point"));
    }

    // They are multiples of a power of two, so that sites on the grid stay there.
    void add_ghosts(Buffer<Point>& sites, const Bounds& box) {
        int exponent = 0;
        std::frexp(std::max({longer_side(box), largest_of(box) * 0x1p-48, DBL_MIN}), &exponent);
        const double unit = std::ldexp(1.0, exponent),
                     x = std::rint((box.low.x + box.high.x) / 2 / unit),
                     y = std::rint((box.low.y + box.high.y) / 2 / unit);
        std::vector<Point> ghosts;
        for (const double dx : {-3, 3}) {
            for (const double dy : {-3, 3}) ghosts.push_back({(x + dx) * unit, (y + dy) * unit});
        }
        sites.append(backend_, geo::upload(backend_, ghosts));
    }

    void survey() {
        const Vertices& vertices = all_.vertices;
        Buffer<uint32_t> edges =
            geo::select(backend_, border_.points.size(), StartsEdge{border_.ring_offsets});
        Buffer<uint64_t> keys(backend_, edges.size());
        backend_.for_each(keys.size(), KeyQueries{geo::pick(backend_, border_.points, edges),
                                                  vertices.frame, 2 * grid_bits, keys});
        backend_.sort_by_key(keys, edges, 2 * grid_bits + 2);
        Buffer<Bounds> boxes(backend_, size_t(4)
                                           << geo::highest_bit(std::max(edges.size(), 2U) - 1));
        const EdgeTree tree{border_.points, edges, boxes};
        for (uint32_t row = tree.leaves(); row > 0; row /= 2)
            backend_.for_each(row, BoxEdges{tree, row});

        centres_ = {backend_, all_.faces.size()};
        backend_.for_each(centres_.size(),
                          FindCircumcentres{all_.mesh(), all_.geometry(), {}, centres_});
        edge_at_ = find_vertex_edges(backend_, all_.mesh());
        ring_sizes_ = {backend_, vertices.count(), 0}, is_cut_ = {backend_, vertices.count(), 0};
        backend_.for_each(
            vertices.count(),
            SurveyCells{whole(), all_.geometry(), vertices.point_of, site_count_, tree,
                        vertices.largest_coordinate * 0x1p-44, ring_sizes_, is_cut_});
    }
    WholeCells whole() { return {all_.mesh(), centres_, edge_at_}; }

    void cut() {
        chosen_ = backend_.select_flagged(is_cut_);
        const uint32_t count = chosen_.size();
        Buffer<uint32_t> ring_offsets = geo::pick(backend_, ring_sizes_, chosen_);
        ring_offsets.append(backend_, Buffer<uint32_t>(backend_, 1, 0));
        Buffer<Point> points(backend_, geo::counts_to_offsets(backend_, ring_offsets));
        backend_.for_each(count, WriteWholeCells{whole(), chosen_, ring_offsets, points});
        const Buffer<uint32_t> polygon_offsets = geo::indices(backend_, count + 1);
        const Buffer<Fill> fills(backend_, count, int(Fill::positive));
        remains_ = overlay_on(backend_,
                              {points.data(), points.size(), ring_offsets.data(), count,
                               polygon_offsets.data(), count, fills.data()},
                              Operation::intersect, domain_.outlines.polygons(), Tracing::regions,
                              geo::Memory::device);
    }

    void write() {
        const Vertices& vertices = all_.vertices;
        const geo::Output<Barycentric> in_domain = locate_on(
            backend_, domain_, vertices.world.data(), vertices.count(), geo::Memory::device);
        monitor_.record("locate");
        Buffer<Duplicate> duplicates =
            geo::collect<Duplicate>(backend_, vertices.count() < site_count_ + 4 ? site_count_ : 0,
                                    ListDuplicates{vertices.vertex_of, vertices.point_of});
        const FinalCells final{whole(),
                               ring_sizes_,
                               is_cut_,
                               span_of(in_domain),
                               chosen_,
                               {span_of(remains_.points),
                                span_of(remains_.ring_offsets),
                                span_of(remains_.polygon_offsets),
                                {}},
                               span_of(remains_.offsets),
                               span_of(remains_.groups)};
        Buffer<uint32_t> offsets(backend_, site_count_ + 1, 0),
            rings_before(backend_, site_count_ + 1, 0), points_before(backend_, site_count_ + 1, 0);
        const SizeCells sizes{{vertices.point_of, vertices.vertex_of, duplicates},
                              final,
                              offsets,
                              rings_before,
                              points_before};
        backend_.for_each(sizes.sites.count(), sizes);
        Buffer<Point> points(backend_, geo::sum(backend_, points_before)),
            centroids(backend_, site_count_);
        backend_.exclusive_scan(points_before);
        Buffer<uint32_t> polygon_offsets(backend_, geo::counts_to_offsets(backend_, offsets) + 1),
            ring_offsets(backend_, geo::counts_to_offsets(backend_, rings_before) + 1);
        Buffer<double> areas(backend_, site_count_);
        backend_.for_each(sizes.sites.count(), WriteCells{sizes, all_.geometry(), points, centroids,
                                                          ring_offsets, polygon_offsets, areas});
        monitor_.record("output");
        cells_.points = {backend_, std::move(points), output_};
        cells_.ring_offsets = {backend_, std::move(ring_offsets), output_};
        cells_.polygon_offsets = {backend_, std::move(polygon_offsets), output_};
        cells_.offsets = {backend_, std::move(offsets), output_};
        cells_.areas = {backend_, std::move(areas), output_};
        cells_.centroids = {backend_, std::move(centroids), output_};
        cells_.duplicates = {backend_, std::move(duplicates), output_};
    }

    Backend& backend_;
    geo::Memory output_;
    Options options_; // none; the monitor needs them
    StageMonitor<Backend> monitor_;
    uint32_t site_count_ = 0;
    Result domain_;
    StoredPolygons border_;
    Triangulation all_;
    Buffer<Point> centres_;
    Buffer<HalfEdge, VertexId> edge_at_;
    Buffer<uint32_t> ring_sizes_, chosen_; // by vertex; the vertices whose cells are cut
    Buffer<uint8_t> is_cut_;
    Overlay remains_;
    Cells cells_;
};

// ---- Many polygons: the sweep ------------------------------------------------------------------
//
// The pipeline needs some hundred launches, however small its input. So here one thread takes a
// whole polygon, holes and all. It sweeps a line across it (Hertel and Mehlhorn 1983), and flips
// the triangles until they are Delaunay. That triangulation is unique, so it is the pipeline's.
//
//        u----------- top
//         \       :
//          r      p
//         /       :
//        l----------- bottom
//
// The line meets the inside in intervals, each between a bottom and a top edge. What is left to
// triangulate is a set of linked rings, with the inside on their left. Behind the line, a chain of
// reflex corners u, r, l joins the two edges, and r is its rightmost. The next vertex p clips the
// corners that it has made convex, as ears.
//
// The sweep also proves that the rings neither cross nor touch: each vertex must be strictly
// between the edges below and above it, and edges are straight. If not, the polygon is left to the
// pipeline.

// The numbers of nodes, vertices and half-edges are of type Index. Half-edge 3t + k leaves corner k
// of triangle t. The edge that leaves a node has a number too, after all those.
template <class Index>
class Sweep {
public:
    GEO_HD static constexpr uint32_t room_for(uint32_t points) { return 22 * points; }

    // `room` has room_for(size) items, and the polygon at most `size` points.
    GEO_HD Sweep(const PolygonView& all, uint32_t polygon, Index* room, uint32_t size)
        : all_(all),
          polygon_(polygon),
          first_point_(all.first_point(polygon)),
          first_node_edge_(5 * size),
          no_edge_(7 * size),
          node_count_(all.point_count(polygon)),
          vertex_(room),
          next_(room + 2 * size),
          prev_(room + 4 * size),
          order_(room + 6 * size),
          is_met_(room + 7 * size),
          edges_(room + 8 * size),
          rightmost_(room + 21 * size + 1),
          corner_(room + 9 * size),
          twin_(room + 14 * size) {}

    // Writes the triangles and returns their number, or none if it is not for the sweep.
    GEO_HD uint32_t run(Triangle* triangles) {
        if (!link_rings()) return none;
        sort_vertices();
        for (uint32_t k = 0; k < vertex_count_; ++k) {
            if ((k > 0 && !precedes(at(order_[k - 1]), at(order_[k]))) || !pass(order_[k]))
                return none;
        }
        if (!flip_all()) return none;
        for (uint32_t h = 0; h < edge_count_; h += 3) {
            const Point a = at(corner_[h]), b = at(corner_[h + 1]), c = at(corner_[h + 2]);
            const uint32_t middle = precedes(c, a) == precedes(a, b)
                                        ? h
                                        : (precedes(a, b) == precedes(b, c) ? h + 1 : h + 2);
            triangles[h / 3] = {first_point_ + corner_[middle],
                                first_point_ + corner_[after(middle)],
                                first_point_ + corner_[before(middle)]};
        }
        return edge_count_ / 3;
    }

private:
    GEO_HD static uint32_t after(uint32_t h) { return h % 3 == 2 ? h - 2 : h + 1; }
    GEO_HD static uint32_t before(uint32_t h) { return h % 3 == 0 ? h + 2 : h - 1; }
    GEO_HD Point at(uint32_t vertex) const { return all_.points[first_point_ + vertex]; }
    GEO_HD int turn(uint32_t a, uint32_t b, uint32_t c) const { // of nodes
        return turn_of(at(vertex_[a]), at(vertex_[b]), at(vertex_[c]));
    }
    GEO_HD void follow(uint32_t a, uint32_t b) const { next_[a] = Index(b), prev_[b] = Index(a); }
    GEO_HD void join(uint32_t h, uint32_t g) const { twin_[h] = Index(g), twin_[g] = Index(h); }

    // Node v starts as vertex v. A point that repeats the one before it is left out.
    GEO_HD bool link_rings() {
        const auto is_same = [](Point p, Point q) { return p.x == q.x && p.y == q.y; };
        for (uint32_t r = all_.polygon_offsets[polygon_]; r < all_.polygon_offsets[polygon_ + 1];
             ++r) {
            const uint32_t first = all_.ring_offsets[r] - first_point_, start = vertex_count_;
            uint32_t end = all_.ring_offsets[r + 1] - first_point_, last = first;
            if (first == end) continue;
            while (end > first + 1 && is_same(at(end - 1), at(first))) --end;
            for (uint32_t v = first; v < end; ++v) {
                if (!is_finite(at(v))) return false;
                if (v > first && is_same(at(v), at(last))) continue;
                vertex_[v] = order_[vertex_count_++] = Index(v), is_met_[v] = 0;
                twin_[first_node_edge_ + v] = Index(no_edge_);
                follow(last, v), last = v;
            }
            follow(last, first);
            if (vertex_count_ - start < 3) return false;
        }
        return true;
    }

    // A merge sort, whose loops are equally long in all lanes of a warp.
    GEO_HD void sort_vertices() const {
        Index *from = order_, *to = corner_;
        for (uint32_t width = 1; width < vertex_count_; width *= 2, geo::swap_values(from, to)) {
            for (uint32_t k = 0; k < vertex_count_;) {
                const uint32_t middle = geo::lesser(k + width, vertex_count_),
                               end = geo::lesser(middle + width, vertex_count_);
                for (uint32_t i = k, j = middle; k < end; ++k) {
                    const bool takes_second =
                        i == middle || (j < end && precedes(at(from[j]), at(from[i])));
                    to[k] = from[takes_second ? j : i];
                    j += uint32_t(takes_second), i += uint32_t(!takes_second);
                }
            }
        }
        for (uint32_t k = 0; from != order_ && k < vertex_count_; ++k) order_[k] = from[k];
    }

    // The line meets edges_[k] for k < met_count_, from the bottom up: in turn a bottom and a top.
    // Each is known by the node at its right end. Positive if node p is above it.
    GEO_HD int side(uint32_t k, uint32_t p) const {
        const uint32_t right = edges_[k];
        return turn(k % 2 == 0 ? prev_[right] : next_[right], right, p);
    }
    // Of the interval that has edge k.
    GEO_HD Index& rightmost(uint32_t k) const { return rightmost_[k / 2]; }

    // Moves the line over a vertex.
    GEO_HD bool pass(uint32_t p) {
        const uint32_t ending = uint32_t(precedes(at(vertex_[prev_[p]]), at(p))) +
                                uint32_t(precedes(at(vertex_[next_[p]]), at(p)));
        uint32_t k = 0;
        if (ending == 0)
            k = geo::partition_point(met_count_, [&](uint32_t j) { return side(j, p) > 0; });
        while (ending > 0 && edges_[k] != p) ++k;
        if ((ending == 2 && edges_[k + 1] != p) || (k > 0 && side(k - 1, p) <= 0) ||
            (k + ending < met_count_ && side(k + ending, p) >= 0))
            return false;
        // The nodes that clip towards a top edge and towards a bottom edge, and those edges.
        const bool is_inside = k % 2 == 1; // the line just below p is
        uint32_t lower = p, top = none, bottom = is_inside ? edges_[k - 1] : none;
        if (ending == 0) {
            if (!start_edges(k, p, lower)) return false;
            if (is_inside) top = edges_[k + 2];
        } else if (ending == 1) {
            if (!is_inside) top = edges_[k + 1];
            edges_[k] = is_inside ? prev_[p] : next_[p], rightmost(k) = Index(p);
        } else {
            top = edges_[is_inside ? k + 2 : k + 1];
            end_edges(k, p);
        }
        while (top != none && prev_[prev_[p]] != top && clip(prev_[p])) continue;
        while (bottom != none && next_[next_[lower]] != bottom && clip(next_[lower])) continue;
        return edge_count_ + 3 <= first_node_edge_ && (top != p || prev_[prev_[p]] == p);
    }

    // At its first vertex a ring is turned so that the inside is on its left. The sweep fills by
    // the even-odd rule, and returns whether the polygon's own rule comes to the same.
    GEO_HD bool meet_ring(uint32_t p, bool is_shell, bool is_backwards) {
        uint32_t v = p;
        do {
            is_met_[v] = 1;
            if (is_backwards) geo::swap_values(next_[v], prev_[v]);
        } while ((v = prev_[v]) != p);
        const bool is_first = p == order_[0];
        if (is_first) first_is_backwards_ = is_backwards;
        switch (all_.fill(polygon_)) {
            case Fill::shell_less_holes:
                return is_shell == is_first && is_met_[0] != 0;
            case Fill::nonzero:
                return is_backwards == first_is_backwards_;
            case Fill::positive:
                return !is_backwards;
            default:
                return true;
        }
    }

    // Two edges start at p. Inside an interval they split it, along a new edge to its rightmost
    // node. Each of those nodes then has a copy in the lower part, and that of p is `lower`.
    GEO_HD bool start_edges(uint32_t k, uint32_t p, uint32_t& lower) {
        const bool is_inside = k % 2 == 1;
        const int sign = turn(prev_[p], p, next_[p]);
        const bool is_backwards = (sign > 0) == is_inside;
        if (sign == 0 || met_count_ == 2 * most_intervals ||
            (is_met_[p] != 0 ? is_backwards : !meet_ring(p, !is_inside, is_backwards)))
            return false;
        for (uint32_t j = met_count_; j-- > k;) edges_[j + 2] = edges_[j];
        for (uint32_t j = met_count_ / 2; j-- > k / 2;) rightmost_[j + 1] = rightmost_[j];
        met_count_ += 2;
        edges_[k] = is_inside ? prev_[p] : next_[p],
        edges_[k + 1] = is_inside ? next_[p] : prev_[p];
        if (is_inside) {
            const uint32_t r = rightmost(k), r_copy = node_count_++;
            lower = node_count_++;
            vertex_[r_copy] = vertex_[r], vertex_[lower] = Index(p);
            follow(prev_[p], lower), follow(lower, r_copy), follow(r_copy, next_[r]), follow(r, p);
            join(first_node_edge_ + r_copy, twin_[first_node_edge_ + r]);
            join(first_node_edge_ + r, first_node_edge_ + lower);
        }
        rightmost(k) = Index(lower), rightmost(k + 1) = Index(p);
        return true;
    }
    // Two edges end at p. That closes an interval, or joins two.
    GEO_HD void end_edges(uint32_t k, uint32_t p) {
        met_count_ -= 2;
        for (uint32_t j = k; j < met_count_; ++j) edges_[j] = edges_[j + 2];
        for (uint32_t j = k / 2; j < met_count_ / 2; ++j) rightmost_[j] = rightmost_[j + 1];
        if (k % 2 == 1) rightmost(k) = Index(p);
    }

    // Returns whether the corner at node q was convex, and has become a triangle.
    GEO_HD bool clip(uint32_t q) {
        const uint32_t a = prev_[q], b = next_[q], h = edge_count_;
        if (h + 3 > first_node_edge_ || turn(a, q, b) <= 0) return false;
        corner_[h] = vertex_[a], corner_[h + 1] = vertex_[q], corner_[h + 2] = vertex_[b];
        join(h, twin_[first_node_edge_ + a]), join(h + 1, twin_[first_node_edge_ + q]),
            join(h + 2, first_node_edge_ + a);
        follow(a, b);
        edge_count_ += 3;
        return true;
    }

    // Lawson's flips. A triangle on the stack has a bit for each edge that is still to be tested.
    // They can take quadratic time, which the pipeline does not.
    GEO_HD bool flip_all() const {
        constexpr uint32_t on_stack = 8;
        Index *stack = next_, *untested = prev_;
        uint32_t height = edge_count_ / 3, flips_left = flips_per_vertex * vertex_count_;
        for (uint32_t t = 0; t < height; ++t) stack[t] = Index(t), untested[t] = on_stack | 7;
        while (height > 0) {
            const uint32_t t = stack[height - 1], k = geo::lowest_bit(untested[t]), h = 3 * t + k;
            if ((untested[t] &= Index(untested[t] - 1)) == on_stack) untested[t] = 0, --height;
            const uint32_t g = twin_[h];
            if (g >= first_node_edge_) continue;
            if (untested[g / 3] >> g % 3 & 1) continue; // it comes up again from the other side
            const uint32_t c = corner_[before(h)], d = corner_[before(g)];
            if (!is_illegal(at(corner_[h]), at(corner_[g]), at(c), at(d))) continue;
            if (flips_left-- == 0) return false;
            corner_[h] = Index(d), corner_[g] = Index(c);
            const uint32_t beyond_db = twin_[before(g)], beyond_ca = twin_[before(h)];
            join(h, beyond_db), join(g, beyond_ca), join(before(h), before(g));
            for (const uint32_t diagonal : {before(h), before(g)}) {
                if (untested[diagonal / 3] == 0) stack[height++] = Index(diagonal / 3);
                untested[diagonal / 3] = Index(on_stack | (7 ^ 1U << diagonal % 3));
            }
        }
        return true;
    }
    // As Geometry::is_illegal.
    GEO_HD static bool is_illegal(Point a, Point b, Point c, Point d) {
        const int inside = incircle_sign(a, b, c, d);
        return inside != 0 ? inside > 0 : precedes(precedes(c, d) ? d : c, precedes(a, b) ? b : a);
    }

    const PolygonView& all_;
    uint32_t polygon_, first_point_, first_node_edge_, no_edge_;
    uint32_t node_count_, vertex_count_ = 0, met_count_ = 0, edge_count_ = 0;
    bool first_is_backwards_ = false;
    Index *vertex_, *next_, *prev_; // [2 size] by node
    Index *order_, *is_met_;        // [size] the vertices by x and y; whether their rings are met
    Index *edges_, *rightmost_;     // [size], [size / 2]
    Index *corner_, *twin_;         // [5 size] by half-edge; [7 size + 1] by any edge
};

// ---- Many polygons: the routes -----------------------------------------------------------------
//
// Polygons are sorted by size, so that the lanes of a warp have about the same work. What the sweep
// leaves goes through the pipeline, a call for each: on the back end if it is large, and otherwise
// on the host's threads, which have no launches to pay for. All routes give the same triangles.

// One thread per polygon. The key is how many points it could have more, plus 1, or else 0.
struct KeyByPointCount {
    PolygonView all;
    Span<uint64_t> keys;

    GEO_HD static uint32_t key_of(uint32_t points) {
        return most_swept_points + 1 - geo::lesser(points, most_swept_points + 1);
    }
    GEO_HD void operator()(uint32_t p) const { keys[p] = key_of(all.point_count(p)); }
};

struct IsAtLeast {
    Span<const uint64_t> keys;
    uint64_t bound;

    GEO_HD bool operator()(uint32_t i) const { return keys[i] >= bound; }
};

// Where each polygon's triangles are until they are packed.
struct Placement {
    Span<uint32_t> starts, counts;
    Span<Status> statuses;

    GEO_HD void set(uint32_t p, uint32_t start, uint32_t count, Status status) const {
        starts[p] = start, counts[p] = count, statuses[p] = status;
    }
};

// As many warps as run at once; each lane takes one polygon after another. The largest are dealt
// out first, one to each warp in turn, since lanes that go different ways wait for each other. Then
// the warps take runs from a queue.
//
// A small polygon is swept in local memory, with indices of one byte. For the others a lane has the
// room that its first one needed, which so stays in the cache.
struct SweepPolygons {
    static constexpr uint32_t run = 32;
    using Room = std::array<uint16_t, Sweep<uint16_t>::room_for(1)>; // for one point
    PolygonView all;
    Span<const uint32_t> chosen;        // the largest first
    Span<const uint32_t> points_before; // of those that are dealt out and not small
    uint32_t warps;
    uint32_t* taken;
    Room* rooms;
    Span<Triangle> triangles;
    Placement placement;

    // A polygon of n points in r rings has fewer than n + 2r triangles.
    GEO_HD void sweep(uint32_t p, uint32_t own) const {
        static_assert(7 * most_local_points <= UINT8_MAX && 7 * most_swept_points <= UINT16_MAX);
        const uint32_t size = all.point_count(p),
                       start = all.first_point(p) + 2 * all.polygon_offsets[p];
        uint8_t local[Sweep<uint8_t>::room_for(most_local_points)];
        const uint32_t count =
            size <= most_local_points
                ? Sweep<uint8_t>(all, p, local, most_local_points).run(triangles.data + start)
                : Sweep<uint16_t>(all, p, reinterpret_cast<uint16_t*>(rooms + points_before[own]),
                                  size)
                      .run(triangles.data + start);
        if (count != none) placement.set(p, start, count, count > 0 ? Status::ok : Status::empty);
    }
    template <class Warp>
    GEO_HD void operator()(const Warp& warp, uint32_t w) const {
        const uint32_t own = warp.lane() * warps + w;
        for (uint32_t i = own, end = own + 1;;) {
            for (; i < geo::lesser(end, chosen.size); i += Warp::width) sweep(chosen[i], own);
            const uint32_t first =
                warps * Warp::width +
                warp.shuffle(warp.lane() == 0 ? geo::atomic_add(*taken, run) : 0, 0);
            if (first >= chosen.size) return;
            i = first + warp.lane(), end = first + run;
        }
    }
};

// One thread per chosen polygon.
struct CountPoints {
    PolygonView all;
    Span<const uint32_t> chosen;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const { counts[i] = all.point_count(chosen[i]); }
};

struct IsLeftOver {
    Span<const Status> statuses;

    GEO_HD bool operator()(uint32_t p) const { return statuses[p] == Status::failed; }
};

// One thread per point of the chosen polygons.
struct GatherPoints {
    PolygonView all;
    Span<const uint32_t> chosen, points_before;
    Span<Point> points;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t k = owner_of(points_before, i);
        points[i] = all.points[all.first_point(chosen[k]) + i - points_before[k]];
    }
};

// One polygon as the pipeline takes it. Segment i starts at point i. All is in host memory.
struct LonePolygon {
    const Point* points;
    std::vector<Segment> segments;
    Fill fill;

    // `ring_offsets` has one more than `ring_count`.
    LonePolygon(const Point* points, const uint32_t* ring_offsets, uint32_t ring_count, Fill fill)
        : points(points), fill(fill) {
        for (uint32_t r = 0; r < ring_count; ++r) {
            const uint32_t first = ring_offsets[r] - ring_offsets[0],
                           end = ring_offsets[r + 1] - ring_offsets[0];
            for (uint32_t i = first; i < end; ++i)
                segments.push_back({i, i + 1 < end ? i + 1 : first});
        }
    }
    static LonePolygon of(const PolygonArray& all, uint32_t p) {
        const uint32_t first = all.polygon_offsets[p], count = all.polygon_offsets[p + 1] - first;
        return {all.points + (count > 0 ? all.ring_offsets[first] : 0), all.ring_offsets + first,
                count, all.fills != nullptr ? all.fills[p] : Fill::shell_less_holes};
    }
    bool has_finite_points() const {
        return std::all_of(points, points + segments.size(), is_finite);
    }
    Input input() const {
        Input input{points, segments.size(), segments.data(), segments.size()};
        input.fills = &fill, input.polygon_count = 1;
        return input;
    }
};

// Calls work(backend, i) for each i < count on the host's threads, each with a back end of its own.
template <class Work>
void for_each_on_host(uint32_t threads, geo::Watch& watch, uint32_t count, const Work& work) {
    geo::share_out(threads, count, watch, [&](const geo::Turns& turns) {
        geo::Cpu backend(SIZE_MAX, 1);
        for (uint32_t i = 0; (i = turns.next()) != none;) work(backend, i);
    });
}

struct Placed {
    uint32_t polygon, start, count;
    uint32_t status;
};

// One thread per polygon that was left over.
struct PlaceLeftOvers {
    Span<const Placed> placed;
    Placement placement;

    GEO_HD void operator()(uint32_t i) const {
        placement.set(placed[i].polygon, placed[i].start, placed[i].count,
                      Status(placed[i].status));
    }
};

// One thread per run of the result's triangles. Starts go on from the swept ones to the others.
struct PackTriangles {
    static constexpr uint32_t run = 8;
    Span<const uint32_t> starts, offsets;
    Span<const Triangle> swept, others;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t i) const {
        uint32_t p = owner_of(offsets, i * run);
        for (uint32_t t = i * run; t < geo::lesser((i + 1) * run, triangles.size); ++t) {
            if (t == offsets[p + 1]) p = t < offsets[p + 2] ? p + 1 : owner_of(offsets, t);
            const uint32_t from = starts[p] + t - offsets[p];
            triangles[t] = from < swept.size ? swept[from] : others[from - swept.size];
        }
    }
};

template <class Backend>
class EachTriangulator {
public:
    EachTriangulator(Backend& backend, const PolygonArray& given)
        : backend_(backend),
          stopwatch_(backend),
          all_(backend, given),
          starts_(backend, all_.count()),
          offsets_(backend, all_.count() + 1, 0),
          statuses_(backend, all_.count(), int(Status::failed)),
          swept_(backend, given.point_count + 2 * given.ring_count) {}

    Meshes run(geo::Memory output) {
        stopwatch_.record_transfer();
        sweep();
        stopwatch_.record("sweep");
        finish_left_overs();
        stopwatch_.record("pipeline");
        Buffer<Triangle> triangles(backend_, geo::sum(backend_, offsets_));
        backend_.exclusive_scan(offsets_);
        backend_.for_each(
            (triangles.size() + PackTriangles::run - 1) / PackTriangles::run,
            PackTriangles{starts_, offsets_, swept_, geo::upload(backend_, others_), triangles});
        stopwatch_.record("output");
        return {{backend_, std::move(triangles), output},
                {backend_, std::move(offsets_), output},
                {backend_, std::move(statuses_), output},
                {backend_, geo::upload(backend_, crossings_), output},
                stopwatch_.finish()};
    }

private:
    Placement placement() { return {starts_, offsets_, statuses_}; }
    Buffer<uint32_t> points_before(Span<const uint32_t> chosen) {
        Buffer<uint32_t> counts(backend_, chosen.size + 1, 0);
        backend_.for_each(chosen.size, CountPoints{all_.view(), chosen, counts});
        backend_.exclusive_scan(counts);
        return counts;
    }

    void sweep() {
        Buffer<uint64_t> sizes(backend_, all_.count());
        Buffer<uint32_t> order = geo::indices(backend_, all_.count());
        backend_.for_each(sizes.size(), KeyByPointCount{all_.view(), sizes});
        backend_.sort_by_key(sizes, order, 1 + geo::highest_bit(most_swept_points + 1));
        const auto count_over = [&](uint32_t points) {
            return std::min(geo::find_first(backend_, sizes.size(),
                                            IsAtLeast{sizes, KeyByPointCount::key_of(points)}),
                            sizes.size());
        };
        const uint32_t large = count_over(most_swept_points);
        const Span<const uint32_t> chosen{order.data() + large, order.size() - large};
        const uint32_t warps = std::min(backend_.resident_warps(), chosen.size),
                       with_rooms = std::min(count_over(most_local_points) - large,
                                             warps * SweepPolygons::run);
        const Buffer<uint32_t> before = points_before({chosen.data, with_rooms});
        Buffer<SweepPolygons::Room> rooms(backend_,
                                          geo::read(backend_, before.data() + with_rooms));
        Buffer<uint32_t> taken(backend_, 1, 0);
        backend_.for_each_warp(
            warps, SweepPolygons{all_.view(), chosen, before, warps, taken.data(), rooms.data(),
                                 swept_, placement()});
    }

    struct LeftOver {
        uint32_t polygon, first_point, point_count;
        Status status = Status::failed;
        geo::Output<Triangle> triangles{};
        geo::Output<Crossing> crossings{};

        template <class AnyBackend>
        void triangulate(AnyBackend& backend, const LonePolygon& lone) {
            if (!lone.has_finite_points()) return void(status = Status::not_finite);
            try {
                Result result = triangulate_on(backend, lone.input(), {Domain::polygons});
                status = result.triangles.size() == 0
                             ? Status::empty
                             : (result.segments_crossed ? Status::crossed : Status::ok);
                if (status != Status::empty)
                    triangles = std::move(result.triangles),
                    crossings = std::move(result.crossings);
            } catch (const geo::Error&) {
                status = Status::failed;
            }
        }
    };

    void finish_left_overs() {
        const Buffer<uint32_t> chosen = geo::select(backend_, all_.count(), IsLeftOver{statuses_});
        if (chosen.size() == 0) return;
        const Buffer<uint32_t> offsets = points_before(chosen);
        const std::vector<uint32_t> before = geo::download(backend_, offsets),
                                    ring_offsets = geo::download(backend_, all_.ring_offsets),
                                    polygon_offsets = geo::download(backend_, all_.polygon_offsets);
        Buffer<Point> gathered(backend_, before.back());
        backend_.for_each(gathered.size(), GatherPoints{all_.view(), chosen, offsets, gathered});
        const std::vector<Point> points = geo::download(backend_, gathered);
        const std::vector<Fill> fills = geo::download(backend_, all_.fills);
        std::vector<LeftOver> rest;
        for (const uint32_t p : geo::download(backend_, chosen))
            rest.push_back({p, ring_offsets[polygon_offsets[p]],
                            before[rest.size() + 1] - before[rest.size()]});
        const auto run = [&](auto& backend, uint32_t i) {
            const uint32_t p = rest[i].polygon;
            rest[i].triangulate(backend,
                                {points.data() + before[i], &ring_offsets[polygon_offsets[p]],
                                 polygon_offsets[p + 1] - polygon_offsets[p],
                                 fills.empty() ? Fill::shell_less_holes : fills[p]});
        };
        for_each_on_host(backend_.threads(), backend_.watch, chosen.size(),
                         [&](geo::Cpu& backend, uint32_t i) {
                             if (rest[i].point_count <= most_host_points) run(backend, i);
                         });
        for (uint32_t i = 0; i < rest.size(); ++i) {
            if (rest[i].point_count > most_host_points) run(backend_, i);
        }
        place(rest);
    }

    // Gives their points the numbers that they have among all.
    void place(const std::vector<LeftOver>& rest) {
        std::vector<Placed> placed;
        for (const LeftOver& one : rest) {
            const auto number = [&, first_new = all_.points.size() +
                                                uint32_t(crossings_.size())](uint32_t i) {
                return i < one.point_count ? one.first_point + i : first_new + i - one.point_count;
            };
            placed.push_back({one.polygon, swept_.size() + uint32_t(others_.size()),
                              uint32_t(one.triangles.size()), uint32_t(one.status)});
            for (const auto [a, b, c] : one.triangles)
                others_.push_back({number(a), number(b), number(c)});
            for (const Crossing& x : one.crossings)
                crossings_.push_back({x.point, x.t, one.first_point + x.segment});
        }
        backend_.for_each(uint32_t(placed.size()),
                          PlaceLeftOvers{geo::upload(backend_, placed), placement()});
    }

    Backend& backend_;
    geo::Stopwatch<Backend> stopwatch_;
    StoredPolygons all_;
    Buffer<uint32_t> starts_, offsets_; // by polygon; the latter are counts until they are packed
    Buffer<Status> statuses_;
    Buffer<Triangle> swept_;
    std::vector<Triangle> others_;
    std::vector<Crossing> crossings_;
};

} // namespace detail

inline Result triangulate_polygons(geo::Context& context, const PolygonArray& polygons,
                                   const Options& options) {
    Options own = options;
    own.operation = Operation::unite; // with nothing
    return context.run(
        [&](auto& backend) { return detail::triangulate_layers(backend, polygons, {}, own); });
}

inline Overlay overlay(geo::Context& context, const PolygonArray& a, Operation operation,
                       const PolygonArray& b, Tracing tracing, geo::Memory output) {
    return context.run([&](auto& backend) {
        return detail::overlay_on(backend, a, operation, b, tracing, output);
    });
}

inline Cells voronoi(geo::Context& context, const Point* sites, size_t count,
                     const PolygonArray* domain, geo::Memory output) {
    return context.run([&](auto& backend) {
        return detail::VoronoiBuilder(backend, output).run(sites, count, domain);
    });
}

inline Meshes triangulate_each(geo::Context& context, const PolygonArray& polygons,
                               geo::Memory output) {
    return context.run(
        [&](auto& backend) { return detail::EachTriangulator(backend, polygons).run(output); });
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
 * current GPU if there is one. With -3 each call takes the quicker of those two, and all arrays are
 * in host memory. `stream` is a cudaStream_t, or null for the default one. */
struct gcdt_context* gcdt_open(int device, void* stream);
/* The same with a number of CPU threads, and the most bytes that it may hold. 0 sets neither. */
struct gcdt_context* gcdt_open_with(int device, void* stream, uint32_t threads,
                                    size_t memory_limit);
void gcdt_close(struct gcdt_context* context);
/* Frees the last result, and the memory that is kept between calls. */
int gcdt_trim(struct gcdt_context* context);
/* Where the last call ran: the GPU's number, or -2 for the CPU, which takes no pointers to a GPU's
 * memory; -1 for null. */
int gcdt_device(struct gcdt_context* context);
const char* gcdt_device_name(struct gcdt_context* context);
/* The cause of this thread's last failure. */
const char* gcdt_error(void);

struct gcdt_progress {
    void* user;
    const char* stage; /* the last one that has ended */
    size_t done, left; /* in refinement, the points added and the triangles with work; else zeros */
};
/* Later calls report about every 50 ms, on their own thread. To cancel one, return other than 0; it
 * then fails. Null ends the reports. */
int gcdt_watch(struct gcdt_context* context, int (*report)(const struct gcdt_progress*),
               void* user);

/* The arrays of the last result go by name, and each call below lists its own. Sets size[0] to the
 * rows, size[1] to the numbers in a row, and size[2] to the bytes of a number: 8 for a double, 4
 * for a uint32_t, where UINT32_MAX is none, or 1. An array that was not asked for has no rows. */
int gcdt_array_size(struct gcdt_context* context, const char* name, size_t* size);
int gcdt_fetch_array(struct gcdt_context* context, const char* name, void* to);
/* Returns the name of a figure of the last result, such as "ms_compute", and sets its value. They
 * are numbered from 0, and after the last comes null. */
const char* gcdt_figure(struct gcdt_context* context, size_t number, double* value);

/* For DLPack. The first two return a new DLManagedTensor on the context's device, which its deleter
 * or the third frees. Its memory is then used again in the order of the context's stream.
 * The first copies an array of the last result; its indices are int32, where -1 is none. The second
 * copies a DLTensor of any real type and strides, as doubles if `bytes` is 8 or as indices if it is
 * 4, and fails if that would change a value. */
void* gcdt_share_array(struct gcdt_context* context, const char* name);
void* gcdt_convert_array(struct gcdt_context* context, const void* tensor, size_t bytes);
void gcdt_release_array(void* tensor);

/* Points and hole seeds are pairs x, y, and segments are pairs of point numbers. `domain` is 0 for
 * the convex hull, 1 for what the segments enclose, and 2 for the even-odd inside of their rings.
 * Sets counts[0] to the number of triangles, and counts[1] to that of new points at crossings. */
int gcdt_triangulate(struct gcdt_context* context, const double* points, size_t point_count,
                     const uint32_t* segments, size_t segment_count, const double* holes,
                     size_t hole_count, int domain, size_t* counts);
/* Copies out the last result: three point numbers a triangle, and x, y of each new point. The new
 * points are numbered after the input's. Either array may be null. */
int gcdt_fetch(struct gcdt_context* context, uint32_t* triangles, double* new_points);

/* GeoArrow's layout. Ring r has the points from ring_offsets[r] up to ring_offsets[r + 1], and may
 * repeat its first. In the same way, polygon_offsets give each polygon its rings, the shell first,
 * and `offsets` give each item its polygons. If those are null, each polygon is an item. */
struct gcdt_polygons {
    const double* points;
    size_t point_count;
    const uint32_t* ring_offsets;
    size_t ring_count;
    const uint32_t* polygon_offsets;
    size_t polygon_count;
    /* By polygon: 0 even-odd, 1 non-zero, 2 positive, or 3, as if null, the shell less its holes.
     */
    const uint8_t* fills;
    const uint32_t* groups; /* by item; may be null */
    const uint32_t* offsets;
    size_t item_count;
};

/* In the next two structures zeros and nulls are the defaults, so set only what you need. Each
 * member is that of the same name in gcdt.cu, whose first pages say more. */
struct gcdt_input {
    const double* points;
    size_t point_count;
    const uint32_t* segments;
    size_t segment_count;
    const double* holes;
    size_t hole_count;
    const double* region_seeds; /* seed k marks region k + 1 */
    size_t region_seed_count;
    const double* heights;    /* by point, for gcdt_simplify and gcdt_surface */
    const uint32_t* polygons; /* by segment, for domain 2 */
    const uint8_t* fills;     /* by polygon, as are the groups; if null, even-odd */
    const uint32_t* groups;
    size_t polygon_count;
    size_t first_boundary;             /* if positive, the first polygon of a second layer */
    const struct gcdt_polygons* layer; /* in place of all the above; polygon k is region k + 1 */
};

/* The first of them ask for the arrays that are named beside them, with their columns. */
enum {
    gcdt_topology =
        1 << 0, /* neighbours: opposite each corner; edges: a, b, left, right, segment */
    gcdt_subsegments = 1 << 1,    /* subsegments: a, b, segment, edge */
    gcdt_carved = 1 << 2,         /* carved: the rest of the hull's triangles */
    gcdt_duplicates = 1 << 3,     /* duplicates: a point, and the first at its place */
    gcdt_circumcentres = 1 << 4,  /* circumcentres: x, y */
    gcdt_angles = 1 << 5,         /* angle_histogram: of least angles, in steps of 5 degrees */
    gcdt_triangle_edges = 1 << 6, /* triangle_edges: opposite each corner; and the topology */
    /* These two take all input in host memory, and no layer. */
    gcdt_blends = 1 << 7, /* blend_points, blend_weights: three of each for a Steiner point */
    gcdt_surface =
        1 << 8, /* heights, where NaN in the input is draped; conflicts: x, y, low, high */
    gcdt_remove_terraces = 1 << 9, /* from a surface */
    gcdt_simplify = 1 << 10,       /* use only the points that keep all heights within max_error */
    gcdt_conforming = 1 << 11,     /* add points until every edge is Delaunay */
    gcdt_limit_points = 1 << 12,   /* to max_steiner_points */
    gcdt_indexed = 1 << 13,        /* for gcdt_take_index */
    gcdt_outlines_only = 1 << 14
};
enum { gcdt_intersection, gcdt_union, gcdt_difference, gcdt_xor };

struct gcdt_options {
    int domain;                 /* as in gcdt_triangulate */
    uint32_t flags;             /* a sum of the above */
    double min_angle, max_area; /* degrees, up to 42 */
    double max_edge, max_error;
    size_t max_steiner_points;
    const double* region_areas; /* max_area for region k + 1 */
    size_t region_area_count;
    /* In host memory: the length of edges at each of these points. With triangles on those points,
     * the sizes are the greatest area in each. */
    const double *size_points, *sizes;
    size_t size_point_count;
    const uint32_t* size_triangles;
    size_t size_triangle_count;
    int splits;    /* 1: no boundary segment gets points; 2: none at all */
    int operation; /* between two layers */
    int tracing;   /* the arrays of gcdt_overlay: 1 by groups, 2 by regions, 3 by faces */
    uint32_t crossings_per_batch;
    /* Is shown each stage: six numbers a triangle, and whether a segment crosses it. It is slow. */
    void (*trace)(void* user, const char* stage, const double* triangles, const uint8_t* is_crossed,
                  size_t count);
    void* user;
};

/* gcdt_triangulate with every option; `options` may be null. Beside those that the flags ask for:
 *   triangles            three point numbers, counter-clockwise
 *   new_points           x, y: the crossings, and then the Steiner points
 *   points               the input's, which are read again, and then the new ones
 *   regions              by triangle, if there are seeds or polygons; 0 is none
 *   crossing_segments    the first segment through each crossing
 *   crossing_parameters  how far along that it is, from 0 to 1
 *   steiner_ends         those of the unrefined edge that each Steiner point is on, or none */
int gcdt_mesh(struct gcdt_context* context, const struct gcdt_input* input,
              const struct gcdt_options* options);

/* The index of the last mesh. It serves any context on that device, also several at once. */
struct gcdt_index;
struct gcdt_index* gcdt_take_index(struct gcdt_context* context);
void gcdt_free_index(struct gcdt_index* index);
/*   found    by query, the first triangle that holds it, or none
 *   weights  those of its three corners */
int gcdt_locate(struct gcdt_context* context, const struct gcdt_index* index, const double* queries,
                size_t count);

/* A boolean of two layers; b may be null. It gives a multipolygon for each group, or with
 * `by_faces` a polygon for each area that has the same groups over it. Without groups all items are
 * in group 0, or with `by_faces` each is one, counted through a and on through b. Polygons are
 * valid by OGC's rules, and their rings are closed. ring_points, ring_offsets, polygon_offsets,
 * offsets   as in gcdt_polygons groups, group_offsets   those over each multipolygon corners the
 * number of each of ring_points: in a, then in b, and then new ones */
int gcdt_overlay(struct gcdt_context* context, const struct gcdt_polygons* a, int operation,
                 const struct gcdt_polygons* b, int by_faces);
/* Multipolygon i is the cell of site i within the domain, or if that is null, within the sites' box
 * widened by a tenth. It gives the first four arrays of gcdt_overlay, areas, centroids, duplicates,
 * and box: its low and its high corner. */
int gcdt_voronoi(struct gcdt_context* context, const double* sites, size_t site_count,
                 const struct gcdt_polygons* domain);
/* Triangulates each polygon by itself. It gives the points, triangles and crossings of gcdt_mesh,
 * and triangle_offsets  where those of each item start statuses          by item, the greatest
 * among its polygons: 0 good, 1 its edges cross, 2 it has no area, 3 a coordinate is not finite, 4
 * it is over a limit. A polygon over 1 has no triangles. */
int gcdt_triangulate_each(struct gcdt_context* context, const struct gcdt_polygons* polygons);
// End of declarations
}
#pragma GCC visibility pop

struct gcdt_index {
    gcdt::Result mesh; // has nothing else
    bool is_on_cpu;
};

struct gcdt_context : geo::CContext {
    using CContext::CContext;
    std::weak_ptr<gcdt::detail::Index> index; // of the last result
};

namespace gcdt::c_interface {

using namespace detail;

template <class T, class Number>
const T* as(const Number* numbers) {
    return reinterpret_cast<const T*>(numbers);
}
template <class T, class Number>
std::vector<T> copy_of(const Number* numbers, size_t count, const char* kind) {
    geo::refuse_bad_array(numbers, count, max_points, kind);
    return {as<T>(numbers), as<T>(numbers) + count};
}

// One thread per polygon.
struct GroupByItem {
    Span<const uint32_t> offsets, given; // the latter may be empty
    uint32_t first_item;
    Span<uint32_t> groups;

    GEO_HD void operator()(uint32_t p) const {
        const uint32_t item = owner_of(offsets, p);
        groups[p] = given.size > 0 ? given[item] : first_item + item;
    }
};

// One thread per item, and one more for the total.
struct SumUpItems {
    Span<const uint32_t> offsets;
    const uint32_t* polygon_starts;
    const Status* polygon_statuses;
    Span<uint32_t> starts;
    Span<Status> statuses;

    GEO_HD void operator()(uint32_t i) const {
        starts[i] = polygon_starts[offsets[i]];
        if (i == statuses.size) return;
        Status worst = offsets[i] == offsets[i + 1] ? Status::empty : Status::ok;
        for (uint32_t p = offsets[i]; p < offsets[i + 1]; ++p)
            worst = geo::greater(worst, polygon_statuses[p]);
        statuses[i] = worst;
    }
};

// A gcdt_polygons as C++ takes it, which knows of no items.
struct Layer {
    PolygonArray array;
    size_t item_count = 0;
    Buffer<uint32_t> offsets, groups;

    // With a `first_item`, each item that has no group is one, and they are counted from there.
    Layer(geo::Context& context, const gcdt_polygons* given, uint32_t first_item = none) {
        if (given == nullptr) return;
        array = {as<Point>(given->points), given->point_count,     given->ring_offsets,
                 given->ring_count,        given->polygon_offsets, given->polygon_count,
                 as<Fill>(given->fills),   given->groups};
        item_count = given->offsets != nullptr ? given->item_count : given->polygon_count;
        geo::refuse_bad_array(array.polygon_offsets, array.polygon_count, max_points,
                              "polygon offsets");
        context.run([&](auto& backend) {
            offsets = given->offsets != nullptr
                          ? upload_offsets(backend, given->offsets, item_count, array.polygon_count,
                                           "item")
                          : geo::indices(backend, item_count + 1);
            if (given->offsets != nullptr &&
                (geo::read(backend, offsets.data()) != 0 ||
                 geo::read(backend, offsets.data() + item_count) != array.polygon_count))
                throw geo::Error(
                    geo::join("the item offsets must run from 0 to ", array.polygon_count));
            if (given->groups == nullptr && first_item == none) return;
            groups = {backend, array.polygon_count};
            backend.for_each(groups.size(),
                             GroupByItem{offsets,
                                         geo::upload(backend, given->groups,
                                                     given->groups != nullptr ? item_count : 0),
                                         first_item, groups});
            array.groups = groups.data();
        });
    }
};

inline size_t point_count_of(const gcdt_polygons* given) {
    return given != nullptr ? given->point_count : 0;
}

inline Input input_of(const gcdt_input& given) {
    if (given.layer != nullptr) return {as<Point>(given.layer->points), given.layer->point_count};
    return {
        as<Point>(given.points),
        given.point_count,
        as<Segment>(given.segments),
        given.segment_count,
        as<Point>(given.holes),
        given.hole_count,
        as<Point>(given.region_seeds),
        given.region_seed_count,
        given.polygons,
        as<Fill>(given.fills),
        given.polygon_count,
        given.first_boundary > 0 ? uint32_t(std::min<size_t>(given.first_boundary, none)) : none,
        given.heights,
        given.groups};
}

inline SizeField size_field_of(const gcdt_options& given) {
    if (given.size_point_count == 0) return {};
    auto points = copy_of<Point>(given.size_points, given.size_point_count, "size points");
    if (given.size_triangles == nullptr)
        return SizeField::at_points(std::move(points),
                                    copy_of<double>(given.sizes, given.size_point_count, "sizes"));
    return SizeField::in_triangles(
        std::move(points),
        copy_of<Triangle>(given.size_triangles, given.size_triangle_count, "size triangles"),
        copy_of<double>(given.sizes, given.size_triangle_count, "sizes"));
}

inline Options options_of(const gcdt_options& given) {
    if (given.flags >= 2 * gcdt_outlines_only)
        throw geo::Error(geo::join("unknown flags: ", given.flags));
    const auto has = [&](uint32_t flags) { return (given.flags & flags) != 0; };
    Options options{geo::choice(given.domain, Domain::polygons, "domain"),
                    has(gcdt_topology | gcdt_triangle_edges), has(gcdt_subsegments),
                    has(gcdt_carved),
                    has(gcdt_triangle_edges | gcdt_blends | gcdt_surface) ? geo::Memory::host
                                                                          : geo::Memory::device};
    if (given.crossings_per_batch > 0) options.crossings_per_batch = given.crossings_per_batch;
    if (!(given.max_edge >= 0))
        throw geo::Error(geo::join("the greatest edge is ", given.max_edge));
    options.max_edge = given.max_edge, options.duplicates = has(gcdt_duplicates),
    options.keep_index = has(gcdt_indexed);
    options.quality = {given.min_angle,
                       given.max_area,
                       given.region_areas,
                       given.region_area_count,
                       size_field_of(given),
                       has(gcdt_conforming),
                       geo::choice(given.splits, Splits::none, "choice of splits"),
                       has(gcdt_limit_points) ? given.max_steiner_points : SIZE_MAX};
    if (has(gcdt_simplify)) options.max_error = given.max_error;
    options.angles = has(gcdt_angles), options.removes_terraces = has(gcdt_remove_terraces);
    options.operation = geo::choice(given.operation, Operation::exclusive_or, "operation");
    options.tracing = geo::choice(given.tracing, Tracing::faces, "tracing");
    options.outlines_only = has(gcdt_outlines_only),
    options.circumcentres = has(gcdt_circumcentres);
    if (given.trace == nullptr) return options;
    options.trace = [&given](const Snapshot& seen) {
        const std::vector<uint8_t> is_crossed(seen.is_crossed.begin(), seen.is_crossed.end());
        given.trace(given.user, seen.stage, as<double>(seen.triangles.data()), is_crossed.data(),
                    is_crossed.size());
    };
    return options;
}

// What gcdt_mesh keeps. Unless a surface was asked for, that has only its mesh.
struct FullMesh : Surface {
    std::vector<Blend> blends;
    std::vector<Triangle> triangle_edges;
    std::array<uint32_t, 12> histogram{};
};

inline FullMesh make_mesh(geo::Context& context, const gcdt_input& given, const Options& options,
                          uint32_t flags) {
    const Input input = input_of(given);
    FullMesh all;
    if (given.layer != nullptr) {
        if ((flags & (gcdt_blends | gcdt_surface | gcdt_simplify)) != 0)
            throw geo::Error("a layer has no heights and no blends");
        all.mesh = triangulate_polygons(context, Layer(context, given.layer).array, options);
    } else if ((flags & gcdt_surface) != 0) {
        geo::refuse_bad_array(input.heights, input.point_count, max_points, "heights");
        static_cast<Surface&>(all) = build_surface(context, input, input.heights, options);
    } else {
        all.mesh = triangulate(context, input, options);
    }
    if ((flags & gcdt_blends) != 0 && all.mesh.steiner_points.size() > 0)
        all.blends = find_blends(context, input, options.domain, all.mesh);
    if ((flags & gcdt_triangle_edges) != 0) all.triangle_edges = edges_of_triangles(all.mesh);
    std::copy(all.mesh.angles.histogram.begin(), all.mesh.angles.histogram.end(),
              all.histogram.begin());
    return all;
}

template <class Array>
void name_new_points(gcdt_context& out, const Array& added) {
    for (const char* name : {"points", "new_points"}) out.name_array<double>(name, added, 0, 2);
}
template <class AnyMesh>
void name_triangles(gcdt_context& out, const double* points, size_t count, const AnyMesh& mesh) {
    out.name<double>("points", as<Point>(points), count);
    name_new_points(out, mesh.crossings);
    out.name_array<uint32_t>("triangles", mesh.triangles);
    out.name_array<uint32_t>("crossing_segments", mesh.crossings, offsetof(Crossing, segment), 1);
    out.name_array<double>("crossing_parameters", mesh.crossings, offsetof(Crossing, t), 1);
    out.add_figures(mesh.statistics);
}
inline void name_polygons(gcdt_context& out, const MultiPolygons& all) {
    out.name_array<double>("ring_points", all.points),
        out.name_array<uint32_t>("ring_offsets", all.ring_offsets);
    out.name_array<uint32_t>("polygon_offsets", all.polygon_offsets),
        out.name_array<uint32_t>("offsets", all.offsets);
}
inline void name_outlines(gcdt_context& out, const Outlines& all) {
    name_polygons(out, all), out.name_array<uint32_t>("corners", all.corners);
    out.name_array<uint32_t>("groups", all.groups),
        out.name_array<uint32_t>("group_offsets", all.group_offsets);
}
inline void name_details(gcdt_context& out, const FullMesh& all) {
    const Result& mesh = all.mesh;
    name_new_points(out, mesh.steiner_points), name_new_points(out, all.added),
        name_outlines(out, mesh.outlines);
    out.name_array<uint32_t>("steiner_ends", mesh.steiner_points, offsetof(SteinerPoint, a), 2);
    out.name_array<uint32_t>("regions", mesh.regions),
        out.name_array<uint32_t>("neighbours", mesh.neighbours);
    out.name_array<uint32_t>("edges", mesh.edges),
        out.name_array<uint32_t>("subsegments", mesh.subsegments);
    out.name_array<uint32_t>("carved", mesh.carved),
        out.name_array<uint32_t>("duplicates", mesh.duplicates);
    out.name_array<double>("circumcentres", mesh.circumcentres),
        out.name_array<uint32_t>("angle_histogram", all.histogram);
    out.name_array<uint32_t>("triangle_edges", all.triangle_edges);
    out.name_array<uint32_t>("blend_points", all.blends, 0, 3),
        out.name_array<double>("blend_weights", all.blends, offsetof(Blend, a), 3);
    out.name_array<double>("heights", all.heights),
        out.name_array<double>("conflicts", all.conflicts);
}
inline void add_figures(gcdt_context& out, const FullMesh& all, const Options& options) {
    const auto add = [&](std::initializer_list<std::pair<const char*, size_t>> counts) {
        for (const auto& [name, count] : counts) out.add_figure(name, double(count));
    };
    const Result& mesh = all.mesh;
    add({{"distinct_points", mesh.distinct_points},
         {"collinear", mesh.collinear},
         {"crossings", mesh.crossings.size() + all.crossings},
         {"segments_bent", mesh.segments_crossed},
         {"steiner_points", mesh.steiner_points.size() + all.steiner_points}});
    if (!all.heights.empty())
        add({{"draped", all.draped},
             {"draped_outside", all.draped_outside},
             {"terrace_points", all.terrace_points},
             {"level_triangles", all.level_triangles},
             {"in_own_planes", all.in_own_planes}});
    if (!options.angles && !options.quality.is_asked_for()) return;
    out.add_figure("least_angle", mesh.angles.least);
    out.add_figure("least_angle_x", mesh.angles.at.x),
        out.add_figure("least_angle_y", mesh.angles.at.y);
    const Shortfall& missed = mesh.shortfall;
    add({{"shortfall", missed.total()},
         {"shortfall_small_input_angle", missed.small_input_angle},
         {"shortfall_unsplit_segment", missed.unsplit_segment},
         {"shortfall_point_limit", missed.point_limit},
         {"shortfall_floor", missed.floor},
         {"shortfall_precision", missed.precision}});
}

} // namespace gcdt::c_interface

GEO_DEFINE_C_CALLS(gcdt)

int gcdt_mesh(gcdt_context* context, const gcdt_input* input, const gcdt_options* options) {
    using namespace gcdt;
    using namespace c_interface;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        const Input plain = input_of(geo::required(input, "input"));
        const gcdt_options given = options != nullptr ? *options : gcdt_options{};
        const Options own = options_of(given);
        const auto job = [&](geo::Context& device) {
            return make_mesh(device, *input, own, given.flags);
        };
        geo::Dispatcher& dispatcher = context->dispatcher;
        const FullMesh& all = context->keep(
            own.trace ? dispatcher.run_on(dispatcher.last(), job)
                      : dispatcher.run(input->layer != nullptr ? guess_time(plain.point_count)
                                                               : guess_time(plain, own),
                                       job));
        context->index = all.mesh.index;
        name_triangles(*context, as<double>(plain.points), plain.point_count, all.mesh);
        name_details(*context, all), add_figures(*context, all, own);
    });
}

int gcdt_triangulate(gcdt_context* context, const double* points, size_t point_count,
                     const uint32_t* segments, size_t segment_count, const double* holes,
                     size_t hole_count, int domain, size_t* counts) {
    gcdt_input input{};
    input.points = points, input.segments = segments, input.holes = holes;
    input.point_count = point_count, input.segment_count = segment_count,
    input.hole_count = hole_count;
    gcdt_options options{};
    options.domain = domain;
    if (gcdt_mesh(context, &input, &options) != 0) return 1;
    return geo::c_call([&] {
        geo::required(counts, "counts") = context->size_of("triangles")[0];
        counts[1] = context->size_of("new_points")[0];
    });
}

int gcdt_fetch(gcdt_context* context, uint32_t* triangles, double* new_points) {
    return int(gcdt_fetch_array(context, "triangles", triangles) != 0 ||
               gcdt_fetch_array(context, "new_points", new_points) != 0);
}

gcdt_index* gcdt_take_index(gcdt_context* context) {
    return geo::c_pointer([&] {
        gcdt::Result mesh;
        mesh.index = geo::required(context, "context").index.lock();
        if (!mesh.index) throw geo::Error("the last mesh was not made with gcdt_indexed");
        return new gcdt_index{mesh, context->device() < 0};
    });
}
void gcdt_free_index(gcdt_index* index) { delete index; }

int gcdt_locate(gcdt_context* context, const gcdt_index* index, const double* queries,
                size_t count) {
    using namespace gcdt;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        geo::Dispatcher& dispatcher = context->dispatcher;
        const bool on_cpu = geo::required(index, "index").is_on_cpu && dispatcher.chooses();
        const auto& found = context->keep(dispatcher.run_on(
            on_cpu ? dispatcher.on_cpu() : dispatcher.named(), [&](geo::Context& device) {
                return locate(device, index->mesh, c_interface::as<Point>(queries), count,
                              geo::Memory::device);
            }));
        context->name_array<uint32_t>("found", found, 0, 1);
        context->name_array<double>("weights", found, offsetof(Barycentric, a), 3);
    });
}

int gcdt_overlay(gcdt_context* context, const gcdt_polygons* a, int operation,
                 const gcdt_polygons* b, int by_faces) {
    using namespace gcdt;
    using namespace c_interface;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        const geo::Guess guess =
            guess_time(geo::required(a, "polygons").point_count + point_count_of(b));
        const Overlay& result =
            context->keep(context->dispatcher.run(guess, [&](geo::Context& device) {
                const Layer first(device, a, by_faces != 0 ? 0 : none),
                    second(device, b, by_faces != 0 ? uint32_t(first.item_count) : none);
                return overlay(device, first.array,
                               geo::choice(operation, Operation::exclusive_or, "operation"),
                               second.array, by_faces != 0 ? Tracing::faces : Tracing::groups,
                               geo::Memory::device);
            }));
        name_outlines(*context, result), context->add_figures(result.statistics);
    });
}

int gcdt_voronoi(gcdt_context* context, const double* sites, size_t site_count,
                 const gcdt_polygons* domain) {
    using namespace gcdt;
    using namespace c_interface;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        const Cells& cells = context->keep(context->dispatcher.run(
            guess_time(site_count + point_count_of(domain)), [&](geo::Context& device) {
                const Layer layer(device, domain);
                return voronoi(device, as<Point>(sites), site_count,
                               domain != nullptr ? &layer.array : nullptr, geo::Memory::device);
            }));
        name_polygons(*context, cells),
            context->name_array<uint32_t>("duplicates", cells.duplicates);
        context->name_array<double>("areas", cells.areas),
            context->name_array<double>("centroids", cells.centroids);
        context->name<double>("box", &cells.low, 1), context->name<double>("box", &cells.high, 1);
        context->add_figures(cells.statistics);
    });
}

int gcdt_triangulate_each(gcdt_context* context, const gcdt_polygons* polygons) {
    using namespace gcdt;
    using namespace c_interface;
    return geo::c_call([&] {
        geo::required(context, "context").begin_call();
        const geo::Guess guess =
            guess_time(geo::required(polygons, "polygons").point_count / 16, true);
        const Meshes& all = context->keep(context->dispatcher.run(guess, [&](geo::Context& device) {
            const Layer layer(device, polygons);
            Meshes meshes = triangulate_each(device, layer.array, geo::Memory::device);
            device.run([&](auto& backend) {
                Buffer<uint32_t> starts(backend, layer.offsets.size());
                Buffer<Status> statuses(backend, layer.item_count);
                backend.for_each(starts.size(),
                                 SumUpItems{layer.offsets, meshes.offsets.data(),
                                            meshes.statuses.data(), starts, statuses});
                meshes.offsets = {backend, std::move(starts), geo::Memory::device};
                meshes.statuses = {backend, std::move(statuses), geo::Memory::device};
            });
            return meshes;
        }));
        name_triangles(*context, polygons->points, polygons->point_count, all);
        context->name_array<uint32_t>("triangle_offsets", all.offsets),
            context->name_array<uint8_t>("statuses", all.statuses);
    });
}
#endif

namespace gcdt {

// ---- The checker -------------------------------------------------------------------------------
//
// It shares no logic with the algorithm: it has its own arithmetic, adjacency and convex hull.
// Positive triangles whose edges pair up, except along the hull, tile the hull exactly once.

namespace checking {

using Long = long double;

inline Long twice_area(Point a, Point b, Point c) {
    return (Long(b.x) - a.x) * (Long(c.y) - a.y) - (Long(b.y) - a.y) * (Long(c.x) - a.x);
}

} // namespace checking

class Checker {
    using Long = checking::Long;

public:
    // All arrays are in host memory, and the result was made with keep_carved and subsegments.
    Checker(const Input& input, const Options& options, const Result& result)
        : input_(input),
          domain_(options.domain),
          operation_(options.operation),
          tracing_(options.tracing),
          max_edge_(options.max_edge),
          is_refined_(options.quality.is_asked_for()),
          skips_points_(options.max_error.has_value()),
          result_(result),
          kept_count_(result.triangles.size()),
          point_count_(input.point_count + result.crossings.size() + result.steiner_points.size()) {
        for (const auto* list : {&result.triangles, &result.carved}) {
            for (const Triangle& t : *list) origin_.insert(origin_.end(), {t.a, t.b, t.c});
        }
    }

    // Throws a geo::Error that names the first fault.
    void run() {
        sort_points();
        check_orientation();
        const std::vector<uint32_t> hull = hull_cycle(distinct_);
        const size_t expected = hull.empty() ? 0 : 2 * distinct_.size() - 2 - hull.size();
        require(origin_.size() / 3 == expected, "Euler count: there are ", origin_.size() / 3,
                " triangles, and should be ", expected);
        if (hull.empty()) return;
        pair_edges();
        check_tiling(hull);
        check_constraints();
        if (is_refined_) check_steiner_points(), find_rim();
        check_delaunay();
        check_domain();
        check_topology();
        check_circumcentres();
    }

    static int turn(Point a, Point b, Point c) {
        return geo::exact_sign([&](auto number) {
            return (number(a.x) - number(c.x)) * (number(b.y) - number(c.y)) -
                   (number(a.y) - number(c.y)) * (number(b.x) - number(c.x));
        });
    }
    template <class... Parts>
    static void require(bool holds, const Parts&... parts) {
        if (!holds) throw geo::Error(geo::join("check failed: ", parts...));
    }

private:
    friend class BoundsChecker;
    friend class OutlineChecker;
    static constexpr uint32_t none = geo::none;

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
    Point point(uint32_t i) const { return place_of(input_, result_, i); }
    bool is_steiner(uint32_t i) const { return i >= input_.point_count + result_.crossings.size(); }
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
        if (!skips_points_ || origin_.empty()) return;
        std::vector<bool> is_used(point_count_);
        for (const uint32_t i : origin_) is_used[std::min<size_t>(i, point_count_ - 1)] = true;
        distinct_.erase(std::remove_if(distinct_.begin(), distinct_.end(),
                                       [&](uint32_t i) { return !is_used[i]; }),
                        distinct_.end());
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

    // Andrew's monotone chain: every point on the boundary of the hull, counter-clockwise; nothing
    // if all are on one line.
    std::vector<uint32_t> hull_cycle(const std::vector<uint32_t>& sorted) const {
        const auto is_on_line = [&](uint32_t i) {
            return turn(point(sorted.front()), point(sorted.back()), point(i)) == 0;
        };
        if (std::all_of(sorted.begin(), sorted.end(), is_on_line)) return {};
        std::vector<uint32_t> hull;
        for (const bool lower : {true, false}) {
            const size_t floor = hull.size() + 2;
            for (size_t k = 0; k < sorted.size(); ++k) {
                const uint32_t i = sorted[lower ? k : sorted.size() - 1 - k];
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

    // Exactly on it; or, if the mesh is refined or segments crossed, within 2^-46 of its largest
    // coordinate.
    bool is_on_segment(uint32_t i, Segment segment) const {
        const Point p = point(i), a = point(segment.a), b = point(segment.b);
        if (turn(a, b, p) == 0 && !(is_left_of(i, segment.a) && is_left_of(i, segment.b)) &&
            !(is_left_of(segment.a, i) && is_left_of(segment.b, i))) {
            return true;
        }
        const Long dx = Long(b.x) - a.x, dy = Long(b.y) - a.y, px = Long(p.x) - a.x,
                   py = Long(p.y) - a.y;
        const Long t = std::clamp<Long>((px * dx + py * dy) / (dx * dx + dy * dy), 0, 1);
        const double largest =
            std::max({std::abs(a.x), std::abs(a.y), std::abs(b.x), std::abs(b.y), DBL_MIN});
        return (result_.segments_crossed || is_refined_) &&
               std::hypot(px - t * dx, py - t * dy) <= Long(largest) * 0x1p-46;
    }

    // The edges form a path between the ends of a segment if, with one more edge back to its start,
    // as many leave every point as reach it.
    void check_constraints() {
        first_segment_.assign(origin_.size(), none);
        const Subsegment* subsegment = result_.subsegments.begin();
        std::vector<uint32_t> tails, heads, visits(result_.crossings.size());
        for (uint32_t s = 0; s < input_.segment_count; ++s) {
            const Segment segment = input_.segments[s];
            tails = {first_equal_[segment.b]}, heads = {first_equal_[segment.a]};
            for (; subsegment != result_.subsegments.end() && subsegment->segment == s;
                 ++subsegment) {
                constrain(*subsegment);
                tails.push_back(subsegment->a), heads.push_back(subsegment->b);
                for (const uint32_t i : {subsegment->a, subsegment->b}) {
                    require(is_on_segment(i, segment), "constraint: point ", i, " is off segment ",
                            s);
                    if (i >= input_.point_count && !is_steiner(i)) ++visits[i - input_.point_count];
                }
            }
            std::sort(tails.begin(), tails.end());
            std::sort(heads.begin(), heads.end());
            require(tails == heads, "constraint: segment ", s, " is no chain of edges");
        }
        require(subsegment == result_.subsegments.end(), "constraint: a subsegment has no segment");
        require(
            std::all_of(visits.begin(), visits.end(), [](uint32_t count) { return count >= 4; }),
            "constraint: a new point is not on two segments");
    }

    void check_steiner_points() const {
        for (uint32_t k = 0, i = uint32_t(point_count_ - result_.steiner_points.size());
             i < point_count_; ++i, ++k) {
            const auto [p, a, b] = result_.steiner_points[k];
            require(first_equal_[i] == i, "Steiner point ", i, " repeats an earlier point");
            require(a == none || (!is_steiner(a) && !is_steiner(b) && is_on_segment(i, {a, b})),
                    "Steiner point ", i, " is off its edge");
        }
    }

    // Where the domain reaches the hull, refinement splits that like a segment. It may bend by
    // rounding, and leave slivers outside. So the edges near the hull of the other points count as
    // constrained, if they do not have the domain on both sides.
    void find_rim() {
        is_on_rim_.resize(origin_.size());
        if (domain_ != Domain::hull) return;
        std::vector<uint32_t> given;
        std::copy_if(distinct_.begin(), distinct_.end(), std::back_inserter(given),
                     [&](uint32_t i) { return !is_steiner(i); });
        for (const uint32_t i : hull_cycle(given)) given_hull_.push_back(point(i));
        for (const Point p : given_hull_)
            rim_width_ = std::max({rim_width_, std::abs(p.x) * 0x1p-44, std::abs(p.y) * 0x1p-44});
        given_hull_.push_back(given_hull_[0]);
        rightmost_ = std::max_element(given_hull_.begin(), given_hull_.end(),
                                      [](Point p, Point q) {
                                          return std::pair(p.x, p.y) < std::pair(q.x, q.y);
                                      }) -
                     given_hull_.begin();
        for (uint32_t e = 0; e < origin_.size(); ++e) {
            const Point a = start(e), b = point(end_of(e));
            is_on_rim_[e] = std::max(e, opposite_[e]) / 3 >= kept_count_ &&
                            is_near_hull({a.x / 2 + b.x / 2, a.y / 2 + b.y / 2}, rim_width_);
        }
    }
    bool is_in_hull(Point p) const {
        const auto middle = given_hull_.begin() + rightmost_;
        const auto lower = std::partition_point(given_hull_.begin(), middle + 1,
                                                [&](Point q) { return q.x < p.x; }),
                   upper = std::partition_point(middle, given_hull_.end(),
                                                [&](Point q) { return q.x > p.x; });
        return p.x > given_hull_[0].x && p.x < middle->x && turn(lower[-1], *lower, p) > 0 &&
               turn(upper[-1], *upper, p) > 0;
    }
    bool is_near_hull(Point p, double width) const {
        int inside = 0;
        for (const double step : {-width, width})
            inside += int(is_in_hull({p.x + step, p.y})) + int(is_in_hull({p.x, p.y + step}));
        return inside < 4;
    }
    bool is_outside_rim(size_t t) const {
        const Point a = start(3 * t), b = start(3 * t + 1), c = start(3 * t + 2);
        return !given_hull_.empty() && t >= kept_count_ &&
               is_near_hull({(a.x + b.x + c.x) / 3, (a.y + b.y + c.y) / 3}, 4 * rim_width_);
    }

    void constrain(const Subsegment& subsegment) {
        require(std::max(subsegment.a, subsegment.b) < point_count_ &&
                    (find_edge(subsegment.a, subsegment.b) &
                     find_edge(subsegment.b, subsegment.a)) != none,
                "constraint: segment ", subsegment.segment, " is no chain of edges");
        for (const int turn : {1, -1}) {
            const uint32_t e = turn == 1 ? find_edge(subsegment.a, subsegment.b)
                                         : find_edge(subsegment.b, subsegment.a);
            if (e == none) continue;
            first_segment_[e] = std::min(first_segment_[e], subsegment.segment);
            if (domain_ == Domain::polygons && polygon_of(subsegment.segment) != none)
                borders_.insert({e, {subsegment.segment, turn}});
        }
    }
    uint32_t polygon_of(uint32_t s) const {
        return input_.polygons != nullptr ? input_.polygons[s] : 0;
    }
    Fill fill_of(uint32_t polygon) const {
        return input_.polygon_count > 0 ? input_.fills[polygon] : Fill::even_odd;
    }
    bool is_constrained(uint32_t e) const {
        return first_segment_[e] != none || (is_refined_ && is_on_rim_[e]);
    }

    void check_delaunay() const {
        for (uint32_t e = 0; e < origin_.size(); ++e) {
            if (opposite_[e] > e || is_constrained(e)) continue;
            require(!is_in_circle(start(e), point(end_of(e)), point(end_of(following(e))),
                                  point(end_of(following(opposite_[e])))),
                    "Delaunay: edge ", origin_[e], '-', end_of(e), " should be flipped");
        }
    }

    bool is_border(uint32_t e) const { return is_constrained(e) || opposite_[e] == none; }

    // The triangle of the region around each seed, or none outside the hull. A sweep line from left
    // to right keeps the borders that it meets in order, each by its left and right end. A seed
    // counts as moved right by a hair, and up by far less.
    std::vector<uint32_t> locate(const Point* seeds, size_t count) const {
        struct Border {
            Point left, right;
            uint32_t above;
        };
        const auto side = [](const Border& line, const Border& b) {
            return turn(line.left, line.right, b.left) + turn(line.left, line.right, b.right);
        };
        const auto is_lower = [&](const Border& a, const Border& b) {
            const int a_side = side(b, a);
            if (a.left.x == a.right.x) return a_side < 0 || (a_side == 0 && b.right.y > b.left.y);
            if (b.left.x == b.right.x)
                return side(a, b) > 0 || (side(a, b) == 0 && a.right.y <= a.left.y);
            return a_side != 0 ? a_side < 0 : side(a, b) > 0;
        };
        enum Event { leaves, enters, is_seed };
        std::vector<std::tuple<double, Event, uint32_t>> events;
        std::vector<Border> borders;
        for (uint32_t e = 0; e < origin_.size() && count > 0; ++e) {
            const Point a = start(e), b = point(end_of(e));
            if (!is_border(e) || a.x == b.x || (a.x > b.x && opposite_[e] != none)) continue;
            events.emplace_back(std::min(a.x, b.x), enters, borders.size());
            events.emplace_back(std::max(a.x, b.x), leaves, borders.size());
            borders.push_back(a.x < b.x ? Border{a, b, e / 3} : Border{b, a, none});
        }
        for (uint32_t k = 0; k < count; ++k) events.emplace_back(seeds[k].x, is_seed, k);
        std::sort(events.begin(), events.end());
        std::set<Border, decltype(is_lower)> met(is_lower);
        std::vector<uint32_t> triangles(count, none);
        for (const auto& [x, event, k] : events) {
            if (event == leaves) met.erase(borders[k]);
            if (event == enters) met.insert(borders[k]);
            if (event != is_seed) continue;
            const auto over = met.lower_bound({seeds[k], seeds[k], none});
            if (over != met.begin()) triangles[k] = std::prev(over)->above;
        }
        return triangles;
    }

    // All the triangles that reach each other without crossing a constraint.
    struct Region {
        uint32_t door;                          // the edge through which it was first entered
        std::vector<uint32_t> children{};       // the regions that were entered from it
        bool is_open = false, has_hole = false; // to the outside
        uint32_t polygon = 0, seeded = 0;       // the last of each, counted from 1
    };

    // Flood-fills region after region, each through an edge whose far side is known.
    std::vector<Region> find_regions(std::vector<uint32_t>& region_of) const {
        std::vector<Region> regions;
        std::vector<uint32_t> doors, pending;
        doors.push_back(
            uint32_t(std::find(opposite_.begin(), opposite_.end(), none) - opposite_.begin()));
        for (size_t k = 0; k < doors.size(); ++k) {
            const uint32_t door = doors[k];
            if (region_of[door / 3] != none) continue;
            if (k > 0)
                regions[region_of[opposite_[door] / 3]].children.push_back(
                    uint32_t(regions.size()));
            Region region{door};
            for (pending = {door}; !pending.empty();) {
                const uint32_t t = pending.back() / 3;
                pending.pop_back();
                if (region_of[t] != none) continue;
                region_of[t] = uint32_t(regions.size());
                for (uint32_t e = 3 * t; e < 3 * t + 3; ++e) {
                    region.is_open = region.is_open || (opposite_[e] == none && !is_constrained(e));
                    if (opposite_[e] != none)
                        (is_constrained(e) ? doors : pending).push_back(opposite_[e]);
                }
            }
            regions.push_back(region);
        }
        return regions;
    }

    // Depth first through the doors. It calls cross(segment, change of winding) for each border on
    // the way in and out, and enter(region) once for each.
    template <class Cross, class Enter>
    void tour(const std::vector<Region>& regions, const Cross& cross, const Enter& enter) const {
        for (std::vector<std::pair<uint32_t, int>> steps{{0, 1}}; !steps.empty();) {
            const auto [r, inward] = steps.back();
            steps.pop_back();
            for (auto [border, end] = borders_.equal_range(regions[r].door); border != end;
                 ++border)
                cross(border->second.first, border->second.second * inward);
            if (inward < 0) continue;
            enter(r);
            steps.emplace_back(r, -1);
            for (const uint32_t child : regions[r].children) steps.emplace_back(child, 1);
        }
    }

    // A ring of a polygon with Fill::shell_less_holes.
    struct Ring {
        uint32_t polygon, size = 0;
        std::vector<uint32_t> bounds{}; // of the runs of regions in it, in the order of the tour
        uint32_t parent = none;
        bool is_shell = false, is_filled = false, is_met = false;

        bool holds(const Ring& other) const {
            for (size_t k = 0; k < other.bounds.size(); k += 2) {
                const auto end = std::upper_bound(bounds.begin(), bounds.end(), other.bounds[k]);
                if ((end - bounds.begin()) % 2 == 0 || *end < other.bounds[k + 1]) return false;
            }
            return size > other.size && other.size > 0;
        }
    };
    struct Rings {
        using Rank = std::array<uint32_t, 3>; // polygon, size and number
        std::vector<Ring> all;
        std::vector<uint32_t> of_segment; // none for another fill
        std::set<Rank> around;

        Rank rank(uint32_t r) const {
            return {all[r].polygon, all[r].is_shell ? none : all[r].size, r};
        }
        void toggle(uint32_t r) {
            if (around.erase(rank(r)) == 0) around.insert(rank(r));
        }
    };

    Rings measure_rings(const std::vector<Region>& regions) const {
        Rings rings;
        for (uint32_t s = 0; s < input_.segment_count; ++s) {
            const uint32_t polygon = domain_ == Domain::polygons ? polygon_of(s) : none;
            const bool counts = polygon != none && fill_of(polygon) == Fill::shell_less_holes;
            if (counts && (s == 0 || polygon_of(s - 1) != polygon ||
                           input_.segments[s - 1].b != input_.segments[s].a))
                rings.all.push_back({polygon});
            rings.of_segment.push_back(counts ? uint32_t(rings.all.size() - 1) : none);
        }
        uint32_t entered = 0;
        const auto cross = [&](uint32_t s, int) {
            if (rings.of_segment[s] == none) return;
            Ring& ring = rings.all[rings.of_segment[s]];
            ring.size += ring.bounds.size() % 2 == 0 ? -entered : entered;
            !ring.bounds.empty() && ring.bounds.back() == entered ? ring.bounds.pop_back()
                                                                  : ring.bounds.push_back(entered);
        };
        tour(regions, cross, [&](uint32_t) { ++entered; });
        std::map<uint32_t, std::pair<Ring*, Ring*>> first_and_shell;
        for (Ring& ring : rings.all) {
            auto& [first, shell] =
                first_and_shell.insert({ring.polygon, {&ring, &ring}}).first->second;
            if (ring.size >= shell->size && ring.holds(*first)) shell = &ring;
        }
        for (const auto& entry : first_and_shell) entry.second.second->is_shell = true;
        return rings;
    }
    void nest_rings(const std::vector<Region>& regions, Rings& rings) const {
        std::vector<uint32_t> crossed;
        const auto cross = [&](uint32_t s, int) {
            if (rings.of_segment[s] != none)
                rings.toggle(crossed.emplace_back(rings.of_segment[s]));
        };
        tour(regions, cross, [&](uint32_t) {
            for (const uint32_t r : std::exchange(crossed, {})) {
                auto other = rings.around.find(rings.rank(r));
                Ring& ring = rings.all[r];
                if (other == rings.around.end() || std::exchange(ring.is_met, true)) continue;
                while (ring.parent == none && ++other != rings.around.end() &&
                       (*other)[0] == ring.polygon)
                    ring.parent = rings.all[(*other)[2]].holds(ring) ? (*other)[2] : none;
            }
        });
        std::set<Rings::Rank, std::greater<>> largest_first;
        for (uint32_t r = 0; r < rings.all.size(); ++r) largest_first.insert(rings.rank(r));
        for (const Rings::Rank& rank : largest_first) {
            Ring& ring = rings.all[rank[2]];
            ring.is_filled =
                ring.is_shell || (ring.parent != none && !rings.all[ring.parent].is_filled);
        }
    }

    // The last polygon that counts among those around a region, from 1; or 0 if it is carved.
    uint32_t last_kept(const std::set<uint32_t>& around) const {
        const auto boundary = around.lower_bound(input_.first_boundary);
        const bool in_first = boundary != around.begin(), in_second = boundary != around.end();
        const bool is_kept[] = {in_first && (in_second || input_.first_boundary == none),
                                in_first || in_second, in_first && !in_second,
                                in_first != in_second};
        return is_kept[int(operation_)] ? *std::prev(only_clips() ? boundary : around.end()) + 1
                                        : 0;
    }
    bool only_clips() const {
        return operation_ == Operation::intersect || operation_ == Operation::subtract;
    }
    std::optional<uint32_t> group_of(uint32_t polygon) const {
        if (tracing_ != Tracing::faces &&
            (tracing_ != Tracing::groups || (polygon >= input_.first_boundary && only_clips())))
            return {};
        return input_.groups != nullptr ? input_.groups[polygon]
                                        : (tracing_ == Tracing::faces ? polygon : 0);
    }

    void find_polygons(std::vector<Region>& regions) {
        Rings rings = measure_rings(regions);
        nest_rings(regions, rings);
        std::map<uint32_t, int> windings;
        std::set<uint32_t> around;
        std::map<uint32_t, int> groups; // of those, with how many each has
        const auto cross = [&](uint32_t s, int change) {
            const uint32_t polygon = polygon_of(s);
            const int winding = windings[polygon] += change;
            bool fills = fill_of(polygon) == Fill::even_odd
                             ? winding % 2 != 0
                             : (fill_of(polygon) == Fill::nonzero ? winding != 0 : winding > 0);
            if (rings.of_segment[s] != none) {
                rings.toggle(rings.of_segment[s]);
                const auto least = rings.around.lower_bound({polygon, 0, 0});
                fills = least != rings.around.end() && (*least)[0] == polygon &&
                        rings.all[(*least)[2]].is_filled;
            }
            const bool changes = fills ? around.insert(polygon).second : around.erase(polygon) > 0;
            if (const std::optional<uint32_t> group = group_of(polygon);
                changes && group && (groups[*group] += fills ? 1 : -1) == 0)
                groups.erase(*group);
        };
        groups_over_.resize(tracing_ != Tracing::none ? regions.size() : 0);
        tour(regions, cross, [&](uint32_t r) {
            regions[r].polygon = last_kept(around);
            for (const auto& entry : groups) groups_over_[r].push_back(entry.first);
        });
    }
    bool has_long_edge(size_t t) const {
        const auto is_long = [&](uint32_t e) {
            const double x = start(e).x - point(end_of(e)).x, y = start(e).y - point(end_of(e)).y;
            return geo::multiply(x, x) + geo::multiply(y, y) > max_edge_ * max_edge_;
        };
        return max_edge_ > 0 && (is_long(3 * t) || is_long(3 * t + 1) || is_long(3 * t + 2));
    }

    void check_domain() {
        std::vector<uint32_t>& region_of = region_of_;
        region_of.assign(origin_.size() / 3, none);
        std::vector<Region> regions = find_regions(region_of);
        find_polygons(regions);
        for (const uint32_t t : locate(input_.holes, input_.hole_count)) {
            if (t != none) regions[region_of[t]].has_hole = true;
        }
        uint32_t number = 0;
        for (const uint32_t t : locate(input_.region_seeds, input_.region_seed_count)) {
            ++number;
            if (t != none) regions[region_of[t]].seeded = number;
        }
        for (size_t t = 0; t < region_of.size(); ++t) {
            const Region& region = regions[region_of[t]];
            const bool is_carved = region.has_hole || has_long_edge(t) || is_outside_rim(t) ||
                                   (domain_ == Domain::enclosed && region.is_open) ||
                                   (domain_ == Domain::polygons && region.polygon == 0);
            require(is_carved == (t >= kept_count_), "domain: triangle ", t, " should be ",
                    is_carved ? "carved away" : "kept");
            const uint32_t wanted = input_.region_seed_count > 0 ? region.seeded : region.polygon;
            require(is_carved || (t < result_.regions.size() ? result_.regions[t] : 0) == wanted,
                    "domain: triangle ", t, " is in the wrong region");
            if (tracing_ == Tracing::regions ||
                (tracing_ != Tracing::none && domain_ != Domain::polygons))
                groups_over_[region_of[t]] = {tracing_ == Tracing::groups ? 0 : wanted - 1};
        }
    }

    // Each true coordinate lies between the means of the one given and the doubles beside it.
    void check_circumcentres() const {
        for (uint32_t t = 0; t < result_.circumcentres.size(); ++t) {
            for (const auto& axes : {std::pair(&Point::x, &Point::y), {&Point::y, &Point::x}}) {
                const auto along = axes.first, across = axes.second;
                const double given = result_.circumcentres[t].*along;
                for (const double end : {-DBL_MAX, DBL_MAX}) {
                    const int beyond = geo::exact_sign([&](auto number) {
                        const auto term = [&](uint32_t e) {
                            const auto u = number(start(e).*along), v = number(start(e).*across);
                            return (u * (u - number(given) - number(std::nextafter(given, end))) +
                                    v * v) *
                                   (number(start(following(e)).*across) -
                                    number(start(following(following(e))).*across));
                        };
                        return term(3 * t) + term(3 * t + 1) + term(3 * t + 2);
                    });
                    require(given == end || beyond * (along == &Point::x ? end : -end) <= 0,
                            "circumcentre: that of triangle ", t, " is not the nearest double");
                }
            }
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
    Operation operation_;
    Tracing tracing_;
    double max_edge_;
    bool is_refined_, skips_points_;
    const Result& result_;
    size_t kept_count_, point_count_;
    std::vector<uint32_t> first_equal_, distinct_; // by point; sorted by x and y
    std::vector<uint32_t> origin_, opposite_;      // by edge, three to a triangle
    std::vector<uint32_t> first_segment_;
    std::vector<bool> is_on_rim_;                    // by edge of a refined mesh
    std::vector<uint32_t> region_of_;                // by triangle
    std::vector<std::vector<uint32_t>> groups_over_; // by region, if outlines are traced
    std::vector<Point> given_hull_; // closed, and counter-clockwise from the least x and y
    ptrdiff_t rightmost_ = 0;
    double rim_width_ = 0;
    // An edge, a polygon's segment along it, and 1 if the two run the same way, or else -1.
    std::multimap<uint32_t, std::pair<uint32_t, int>> borders_;
    std::vector<std::pair<uint32_t, uint32_t>> leaving_; // (end, edge), grouped by origin
    std::vector<uint32_t> first_leaving_;
};

// ---- The checker: bounds -----------------------------------------------------------------------
//
// On a mesh that has passed the checker. Angles and areas are in long doubles. A triangle that
// misses a bound must be counted in the shortfall, and one of the reasons given there must be true
// of it.

class BoundsChecker {
    using Long = checking::Long;
    static constexpr auto twice_area = checking::twice_area;

public:
    BoundsChecker(const Checker& mesh, const Options& options)
        : mesh_(mesh),
          input_(mesh.input_),
          result_(mesh.result_),
          options_(options),
          quality_(options.quality) {
        for (size_t i = 0; i < input_.point_count; ++i)
            unit_ = std::max({unit_, std::abs(input_.points[i].x), std::abs(input_.points[i].y)});
    }

    void check_quality() {
        for (uint32_t e = 0; e < 3 * result_.triangles.size() && result_.shortfall.precision > 0;
             ++e) {
            if (mesh_.is_border(e) && is_flat(e / 3)) flat_edges_.push_back(e);
        }
        const std::vector<double> field = field_areas();
        size_t missed = 0;
        Long least = 60;
        for (uint32_t t = 0; t < result_.triangles.size(); ++t) {
            const uint32_t e = shortest_edge(t), apex = Checker::following(Checker::following(e));
            const Long angle = angle_at(apex);
            least = std::min(least, angle);
            const bool is_large =
                area_of(e) >
                std::min(area_bound(t), field.empty() ? HUGE_VAL : field[t] * (1 + 1e-6));
            if (!is_large && angle >= quality_.min_angle && !is_encroached(t)) continue;
            ++missed;
            Checker::require(has_reason(e, is_large), "quality: the triangle at (",
                             mesh_.start(apex).x, ", ", mesh_.start(apex).y, ") has an angle of ",
                             double(angle), " and an area of ", double(area_of(e)));
        }
        Checker::require(missed <= result_.shortfall.total(), "quality: ", missed,
                         " triangles miss a bound, and ", result_.shortfall.total(),
                         " are reported");
        Checker::require(
            result_.triangles.size() == 0 || std::abs(least - result_.angles.least) < 1e-6,
            "quality: the least angle is ", double(least));
        check_limits();
    }

    // Each point is sought by a walk from the last. They are taken in strips, back and forth.
    void check_errors() const {
        const std::vector<double> heights = lowest_heights();
        const auto [low, high] = std::minmax_element(heights.begin(), heights.end());
        const double slack = 1e-9 * (*high - *low) + 1e-14 * std::max(-*low, *high);
        std::vector<uint32_t> order;
        for (uint32_t i = 0; i < input_.point_count; ++i) {
            if (mesh_.first_equal_[i] == i) order.push_back(i);
        }
        std::sort(order.begin(), order.end(),
                  [&](uint32_t i, uint32_t j) { return mesh_.is_left_of(i, j); });
        const auto strip =
            ptrdiff_t(order.size() / size_t(std::sqrt(double(mesh_.distinct_.size()))) + 1);
        uint32_t e = 0;
        bool rises = true;
        for (auto first = order.begin(); first != order.end(); rises = !rises) {
            const auto last = first + std::min(strip, order.end() - first);
            std::sort(first, last, [&](uint32_t i, uint32_t j) {
                return mesh_.point(rises ? i : j).y < mesh_.point(rises ? j : i).y;
            });
            for (; first != last; ++first) {
                const Point p = mesh_.point(*first);
                e = walk(e, p);
                const Long error = std::abs(height_at(e, p, heights) - heights[*first]),
                           size = length(mesh_.start(e), end(e)) + length(end(e), opposite(e));
                if (area_of(e) < size * size * 1e-9) continue; // too flat for long doubles
                Checker::require(error <= *options_.max_error + slack, "terrain: it is ",
                                 double(error), " off at (", p.x, ", ", p.y, ')');
            }
        }
    }

private:
    static constexpr uint32_t none = geo::none;

    static Long length(Point a, Point b) { return std::hypot(Long(b.x) - a.x, Long(b.y) - a.y); }
    static Long angle(Point a, Point b, Point c) { // at a
        const Long along =
            (Long(b.x) - a.x) * (Long(c.x) - a.x) + (Long(b.y) - a.y) * (Long(c.y) - a.y);
        return std::atan2(double(std::abs(twice_area(a, b, c))), double(along)) * 180 / M_PI;
    }
    Point end(uint32_t e) const { return mesh_.start(Checker::following(e)); }
    Point opposite(uint32_t e) const { return end(Checker::following(e)); }
    Long angle_at(uint32_t e) const { return angle(mesh_.start(e), end(e), opposite(e)); }
    Long area_of(uint32_t e) const { return twice_area(mesh_.start(e), end(e), opposite(e)) / 2; }
    uint32_t shortest_edge(uint32_t t) const {
        const auto square = [&](uint32_t e) {
            return std::pow(end(e).x - mesh_.start(e).x, 2) +
                   std::pow(end(e).y - mesh_.start(e).y, 2);
        };
        return std::min({3 * t, 3 * t + 1, 3 * t + 2},
                        [&](uint32_t e, uint32_t f) { return square(e) < square(f); });
    }
    double area_bound(uint32_t t) const {
        const uint32_t k = (t < result_.regions.size() ? result_.regions[t] : 0) - 1;
        const double own = k < quality_.region_area_count && quality_.region_areas[k] > 0
                               ? quality_.region_areas[k]
                               : HUGE_VAL;
        return quality_.max_area > 0 ? std::min(own, quality_.max_area) : own;
    }
    // The field is the caller's, so it is asked, on the CPU. It may jump at a centroid, so that is
    // rounded from each corner, and the most lenient counts.
    std::vector<double> field_areas() const {
        if (!quality_.size_field) return {};
        std::vector<double> greatest(result_.triangles.size()), areas(greatest.size());
        std::vector<Point> centroids(greatest.size());
        geo::Cpu backend;
        const SizeField::Areas field = quality_.size_field.on(backend);
        for (uint32_t k = 0; k < 3; ++k) {
            for (uint32_t t = 0; t < centroids.size(); ++t) {
                const Point a = mesh_.start(3 * t + k), b = end(3 * t + k), c = opposite(3 * t + k);
                centroids[t] = {a.x + geo::multiply(b.x - a.x + (c.x - a.x), 1.0 / 3),
                                a.y + geo::multiply(b.y - a.y + (c.y - a.y), 1.0 / 3)};
            }
            field({centroids.data(), uint32_t(areas.size())},
                  {areas.data(), uint32_t(areas.size())});
            for (size_t t = 0; t < areas.size(); ++t) greatest[t] = std::max(greatest[t], areas[t]);
        }
        return greatest;
    }
    bool is_encroached(uint32_t t) const {
        for (uint32_t e = 3 * t; e < 3 * t + 3 && quality_.conforming; ++e) {
            const Long excess = (angle(opposite(e), mesh_.start(e), end(e)) - 90) * M_PI / 180,
                       shorter = std::min(length(opposite(e), mesh_.start(e)),
                                          length(opposite(e), end(e)));
            if (mesh_.is_border(e) && excess > 1e-12 && excess * shorter > unit_ * 0x1p-38)
                return true;
        }
        return false;
    }
    // Whether the edge's ends are on two edges of the unrefined mesh that meet at under 60 degrees.
    bool spans_wedge(uint32_t e) const {
        const size_t first = mesh_.point_count_ - result_.steiner_points.size();
        if (std::min(mesh_.origin_[e], mesh_.end_of(e)) < first) return false;
        const SteinerPoint p = result_.steiner_points[mesh_.origin_[e] - first],
                           q = result_.steiner_points[mesh_.end_of(e) - first];
        const uint32_t apex =
            p.a == q.a || p.a == q.b ? p.a : (p.b == q.a || p.b == q.b ? p.b : none);
        return apex != none && p.a + p.b != q.a + q.b &&
               angle(mesh_.point(apex), p.point, q.point) < 60.01;
    }
    bool is_flat(uint32_t t) const {
        const Point a = mesh_.start(3 * t), b = end(3 * t), c = opposite(3 * t);
        return twice_area(a, b, c) < unit_ * 0x1p-38 *
                                         (std::abs(b.x - a.x) + std::abs(b.y - a.y) +
                                          std::abs(c.x - a.x) + std::abs(c.y - a.y));
    }
    // A flat triangle may keep a segment from being split for those whose circles come near it.
    bool is_near_flat(uint32_t e) const {
        const Point p = mesh_.start(e);
        const Long reach =
            length(p, end(e)) * length(p, opposite(e)) * length(end(e), opposite(e)) / area_of(e);
        return std::any_of(flat_edges_.begin(), flat_edges_.end(), [&](uint32_t f) {
            const Point a = mesh_.start(f), b = end(f);
            return std::abs(twice_area(a, b, p)) <= reach * length(a, b) &&
                   length(a, p) + length(b, p) <= length(a, b) + 2 * reach;
        });
    }
    bool has_reason(uint32_t e, bool is_large) const {
        const Shortfall& reported = result_.shortfall;
        const uint32_t f = Checker::following(e), g = Checker::following(f);
        if (reported.point_limit > 0 || (reported.precision > 0 && is_flat(e / 3))) return true;
        if (is_large) return false;
        const auto is_in_wedge = [&](uint32_t side) { // two may be shortest, but for rounding
            const uint32_t next = Checker::following(side);
            return length(mesh_.start(side), end(side)) <=
                       length(mesh_.start(e), end(e)) * (1 + 1e-9) &&
                   ((mesh_.is_border(next) && mesh_.is_border(Checker::following(next))) ||
                    spans_wedge(side));
        };
        return reported.unsplit_segment > 0 || (reported.floor > 0 && angle_at(g) >= 30) ||
               (reported.small_input_angle > 0 &&
                (is_in_wedge(e) || is_in_wedge(f) || is_in_wedge(g))) ||
               (reported.precision > 0 && is_near_flat(e));
    }
    void check_limits() const {
        const size_t count = result_.steiner_points.size();
        Checker::require(
            count <= quality_.max_steiner_points &&
                (result_.shortfall.point_limit == 0 || count == quality_.max_steiner_points),
            "quality: there are ", count, " Steiner points");
        Checker::require(result_.shortfall.unsplit_segment == 0 || quality_.splits != Splits::all,
                         "quality: a segment was not split");
        for (uint32_t e = 0; e < 3 * result_.triangles.size() && quality_.splits != Splits::all;
             ++e) {
            const bool is_boundary = mesh_.opposite_[e] / 3 >= result_.triangles.size();
            Checker::require(
                !mesh_.is_steiner(mesh_.origin_[e]) ||
                    !(quality_.splits == Splits::none ? mesh_.is_border(e) : is_boundary),
                "quality: Steiner point ", mesh_.origin_[e], " splits a segment");
        }
    }

    // Of the points at each place, and of the segments through each crossing.
    std::vector<double> lowest_heights() const {
        std::vector<double> heights(input_.heights, input_.heights + input_.point_count);
        heights.resize(mesh_.point_count_, HUGE_VAL);
        for (uint32_t i = 0; i < input_.point_count; ++i)
            heights[mesh_.first_equal_[i]] =
                std::min(heights[mesh_.first_equal_[i]], input_.heights[i]);
        for (const Subsegment& part : result_.subsegments) {
            if (part.a < input_.point_count) continue;
            const auto [a, b] = input_.segments[part.segment];
            const Long t = length(mesh_.point(a), mesh_.point(part.a)) /
                           length(mesh_.point(a), mesh_.point(b));
            heights[part.a] = std::min(heights[part.a],
                                       double((1 - t) * input_.heights[a] + t * input_.heights[b]));
        }
        return heights;
    }
    // Returns an edge of the triangle that holds p.
    uint32_t walk(uint32_t e, Point p) const {
        for (uint32_t passed = 0, step = 0; passed < 3; ++step) {
            if (Checker::turn(mesh_.start(e), end(e), p) >= 0) {
                e = Checker::following(e), ++passed;
                continue;
            }
            Checker::require(mesh_.opposite_[e] != none, "terrain: (", p.x, ", ", p.y,
                             ") is outside the mesh");
            e = mesh_.opposite_[e] / 3 * 3 + geo::scramble(step) % 3, passed = 0;
        }
        return e;
    }
    Long height_at(uint32_t e, Point p, const std::vector<double>& heights) const {
        Long sum = 0, weights = 0;
        for (int k = 0; k < 3; ++k, e = Checker::following(e)) {
            const Long weight = std::max<Long>(twice_area(p, end(e), opposite(e)), 0);
            sum += weight * heights[mesh_.origin_[e]], weights += weight;
        }
        return sum / weights;
    }

    const Checker& mesh_;
    const Input& input_;
    const Result& result_;
    const Options& options_;
    const Quality& quality_;
    double unit_ = 0; // the largest coordinate
    std::vector<uint32_t> flat_edges_;
};

// ---- The checker: polygons ---------------------------------------------------------------------

// Calls visit(first point, end, is the shell) for each ring of a polygon in host memory.
template <class Visit>
void for_each_ring(const MultiPolygons& all, size_t polygon, const Visit& visit) {
    for (uint32_t r = all.polygon_offsets[polygon]; r < all.polygon_offsets[polygon + 1]; ++r)
        visit(all.ring_offsets[r], all.ring_offsets[r + 1], r == all.polygon_offsets[polygon]);
}

// The offsets span their arrays. Rings are closed and visit no point twice; shells run
// counter-clockwise, and holes clockwise.
inline void check_rings(const MultiPolygons& all) {
    const auto spans = [](const geo::Output<uint32_t>& offsets, size_t end) {
        return offsets.size() > 0 && offsets[0] == 0 && offsets.end()[-1] == end &&
               std::is_sorted(offsets.begin(), offsets.end());
    };
    Checker::require(spans(all.ring_offsets, all.points.size()) &&
                         spans(all.polygon_offsets, all.ring_offsets.size() - 1) &&
                         spans(all.offsets, all.polygon_offsets.size() - 1),
                     "rings: the offsets are wrong");
    std::vector<std::tuple<double, double, uint32_t>> sorted;
    for (size_t polygon = 0; polygon + 1 < all.polygon_offsets.size(); ++polygon) {
        for_each_ring(all, polygon, [&](uint32_t first, uint32_t end, bool is_shell) {
            const Point* p = all.points.data();
            Checker::require(
                end - first >= 4 && p[first].x == p[end - 1].x && p[first].y == p[end - 1].y,
                "rings: one of polygon ", polygon, " is not closed");
            sorted.clear();
            for (uint32_t i = first; i + 1 < end; ++i) sorted.emplace_back(p[i].x, p[i].y, i);
            std::sort(sorted.begin(), sorted.end());
            for (size_t k = 1; k < sorted.size(); ++k) {
                const auto [x, y, i] = sorted[k - 1];
                Checker::require(x != std::get<0>(sorted[k]) || y != std::get<1>(sorted[k]),
                                 "rings: one touches itself at (", x, ", ", y, ')');
            }
            const uint32_t least = std::get<2>(sorted[0]);
            Checker::require(Checker::turn(p[least == first ? end - 2 : least - 1], p[least],
                                           p[least + 1]) == (is_shell ? 1 : -1),
                             "rings: one of polygon ", polygon, " runs the wrong way");
        });
    }
}

// On a mesh that has passed the checker, which has found the polygons over each triangle. A polygon
// is valid if its rings are edges of the mesh, and the whole rim of triangles that hang together.
class OutlineChecker {
public:
    explicit OutlineChecker(const Checker& mesh)
        : mesh_(mesh),
          outlines_(mesh.result_.outlines),
          rim_of_(mesh.origin_.size(), none),
          last_owner_(mesh.origin_.size() / 3, none) {}

    void run() {
        check_rings(outlines_);
        Checker::require(outlines_.corners.size() == outlines_.points.size() &&
                             outlines_.group_offsets.size() == outlines_.offsets.size(),
                         "outlines: an array has the wrong length");
        for (uint32_t f = 0; f < outlines_.size(); ++f) {
            const std::vector<uint32_t> before =
                std::exchange(groups_, {outlines_.groups.begin() + outlines_.group_offsets[f],
                                        outlines_.groups.begin() + outlines_.group_offsets[f + 1]});
            Checker::require(by_faces() || (groups_.size() == 1 && before < groups_),
                             "outlines: the groups are out of order");
            for (uint32_t p = outlines_.offsets[f]; p < outlines_.offsets[f + 1]; ++p)
                check_polygon(p, by_faces() ? 0 : f);
        }
        size_t wanted = 0;
        for (uint32_t t = 0; t < mesh_.kept_count_; ++t)
            wanted += by_faces() ? 1 : groups_over(t).size();
        Checker::require(flooded_ == wanted, "outlines: a polygon is missing");
    }

private:
    static constexpr uint32_t none = geo::none;

    bool by_faces() const { return mesh_.tracing_ == Tracing::faces; }
    const std::vector<uint32_t>& groups_over(uint32_t t) const {
        return mesh_.groups_over_[mesh_.region_of_[t]];
    }
    bool belongs(uint32_t t) const {
        if (t >= mesh_.kept_count_) return false;
        const std::vector<uint32_t>& over = groups_over(t);
        return by_faces() ? over == groups_
                          : std::binary_search(over.begin(), over.end(), groups_[0]);
    }
    void check_polygon(uint32_t polygon, uint32_t owner) {
        size_t rim_left = 0;
        std::vector<uint32_t> pending(1);
        for_each_ring(outlines_, polygon, [&](uint32_t first, uint32_t end, bool) {
            for (uint32_t i = first; i + 1 < end; ++i, ++rim_left) {
                const Point p = outlines_.points[i];
                const uint32_t e =
                    outlines_.corners[i] < mesh_.point_count_
                        ? mesh_.find_edge(outlines_.corners[i], outlines_.corners[i + 1])
                        : none;
                Checker::require(e != none && mesh_.start(e).x == p.x && mesh_.start(e).y == p.y &&
                                     !belongs(mesh_.opposite_[e] / 3),
                                 "outlines: the edge from (", p.x, ", ", p.y, ") is no boundary");
                rim_of_[e] = polygon, pending[0] = e;
            }
        });
        while (!pending.empty()) {
            const uint32_t t = pending.back() / 3;
            pending.pop_back();
            Checker::require(belongs(t), "outlines: polygon ", polygon, " holds too much");
            if (std::exchange(last_owner_[t], owner) == owner) continue;
            ++flooded_;
            for (uint32_t e = 3 * t; e < 3 * t + 3; ++e)
                rim_of_[e] == polygon ? void(--rim_left) : pending.push_back(mesh_.opposite_[e]);
        }
        Checker::require(rim_left == 0, "outlines: polygon ", polygon, " is not in one piece");
    }

    const Checker& mesh_;
    const Outlines& outlines_;
    std::vector<uint32_t> rim_of_, last_owner_; // by edge: a polygon; by triangle: a multipolygon
    std::vector<uint32_t> groups_;              // of the current multipolygon
    size_t flooded_ = 0;
};

inline void check(const Input& input, const Options& options, const Result& result) {
    const geo::IeeeScope arithmetic;
    Checker checker(input, options, result);
    checker.run();
    if (options.quality.is_asked_for()) BoundsChecker(checker, options).check_quality();
    if (options.max_error && !result.collinear) BoundsChecker(checker, options).check_errors();
    // Refinement splits the edges of the outlines, so that the mesh no longer shows them.
    if (options.tracing != Tracing::none && !options.quality.is_asked_for())
        OutlineChecker(checker).run();
}
inline void check(const Input& input, Domain domain, const Result& result) {
    check(input, Options{domain}, result);
}

// For the heights of a surface; check() is for the triangulations that its inspector is shown. A
// corner has a height that the input gives at its place, and its own polygon's if that has one
// there. Where none is given, it lies between the least and the greatest.
inline void check_heights(const Input& input, const double* heights, const Surface& surface) {
    using Given = std::tuple<double, double, uint32_t, double>; // x, y, polygon, z
    std::vector<uint32_t> polygon_of(input.point_count, geo::none);
    std::set<uint32_t> incomplete;
    for (size_t s = 0; s < input.segment_count && input.polygons != nullptr; ++s) {
        polygon_of[input.segments[s].a] = input.polygons[s];
        if (std::isnan(heights[input.segments[s].a])) incomplete.insert(input.polygons[s]);
    }
    std::vector<Given> given;
    double least = HUGE_VAL, greatest = -HUGE_VAL;
    for (size_t i = 0; i < input.point_count; ++i) {
        if (std::isnan(heights[i])) continue;
        given.emplace_back(input.points[i].x, input.points[i].y,
                           incomplete.count(polygon_of[i]) > 0 ? geo::none : polygon_of[i],
                           heights[i]);
        least = std::min(least, heights[i]), greatest = std::max(greatest, heights[i]);
    }
    const double overshoot =
        surface.terrace_points > 0 ? greatest - least : 0; // of summits and pits
    std::sort(given.begin(), given.end());
    const auto between = [&](const Given& from, const Given& to) {
        return std::pair(std::lower_bound(given.begin(), given.end(), from),
                         std::upper_bound(given.begin(), given.end(), to));
    };
    const Result& mesh = surface.mesh;
    std::vector<uint64_t> checked_for(surface.heights.size(), UINT64_MAX);
    for (size_t t = 0; t < mesh.triangles.size(); ++t) {
        const uint32_t polygon = t < mesh.regions.size() && input.region_seed_count == 0
                                     ? mesh.regions[t] - 1
                                     : geo::none;
        for (const uint32_t i : {mesh.triangles[t].a, mesh.triangles[t].b, mesh.triangles[t].c}) {
            if (std::exchange(checked_for.at(i), polygon) == polygon) continue;
            const auto [x, y] = place_of(input, surface, i);
            const double z = surface.heights[i];
            auto range = between({x, y, polygon, -HUGE_VAL}, {x, y, polygon, HUGE_VAL});
            if (polygon == geo::none && i < input.point_count && !std::isnan(heights[i]))
                range = between({x, y, 0, -HUGE_VAL}, {x, y, geo::none, HUGE_VAL});
            const auto is_same = [&](const Given& g) {
                return std::abs(std::get<3>(g) - z) <=
                       1e-6 * (greatest - least) + 1e-14 * std::abs(z);
            };
            if (!(z >= least - overshoot && z <= greatest + overshoot) ||
                (range.first != range.second && std::none_of(range.first, range.second, is_same)))
                throw geo::Error(geo::join("check failed: height: triangle ", t, " is at ", z,
                                           " over (", x, ", ", y, ')'));
        }
    }
}

// For the result of locate(), given the points with the crossings after them: each query is exactly
// in its triangle, and its weights lead to it. That one is in no triangle is not checked.
inline void check_located(const Point* points, const Result& mesh, const Point* queries,
                          const geo::Output<Barycentric>& found) {
    const geo::IeeeScope arithmetic;
    for (size_t k = 0; k < found.size(); ++k) {
        const Barycentric at = found[k];
        if (at.triangle == geo::none) continue;
        const Triangle t = mesh.triangles[at.triangle];
        const Point p = queries[k], a = points[t.a], b = points[t.b], c = points[t.c];
        const auto is_mean = [&](double Point::*axis) {
            const long double u = (long double)(a.*axis) - p.*axis,
                              v = (long double)(b.*axis) - p.*axis,
                              w = (long double)(c.*axis) - p.*axis;
            return std::abs(at.a * u + at.b * v + at.c * w) <=
                   1e-9 * (std::abs(u) + std::abs(v) + std::abs(w));
        };
        if (std::min({Checker::turn(a, b, p), Checker::turn(b, c, p), Checker::turn(c, a, p)}) <
                0 ||
            !is_mean(&Point::x) || !is_mean(&Point::y) || std::abs(at.a + at.b + at.c - 1) > 1e-9)
            throw geo::Error(geo::join("check failed: location: query ", k,
                                       " is not there in triangle ", at.triangle));
    }
}

// ---- The checker: cells and many polygons ------------------------------------------------------

// Each corner of a cell is as near to its site as to any, and a true cell is convex, so it holds
// the whole cell. If the cells also cover the domain once, each is all that it should be.
class CellChecker {
    using Long = checking::Long;

public:
    CellChecker(const Point* sites, size_t count, const Cells& cells)
        : sites_(sites), count_(count), cells_(cells) {}

    void run(geo::Context& context, const PolygonArray& domain) {
        Checker::require(cells_.size() == count_ && cells_.areas.size() == count_ &&
                             cells_.centroids.size() == count_,
                         "cells: there are ", cells_.size());
        check_rings(cells_);
        for (const auto& [points, count] :
             {std::pair(sites_, count_), {domain.points, domain.point_count}}) {
            for (size_t i = 0; i < count; ++i)
                slack_ = std::max({slack_, std::abs(Long(points[i].x)) * 0x1p-42,
                                   std::abs(Long(points[i].y)) * 0x1p-42});
        }
        const std::vector<bool> is_first = check_duplicates();
        split(0, tree_.size(), true);
        Long covered = 0;
        for (uint32_t i = 0; i < count_; ++i) {
            if (is_first[i]) covered += check_cell(i);
        }
        if (count_ > 0) check_cover(context, domain, covered);
    }

private:
    using Edge = std::tuple<double, double, double, double, int>; // its ends in order, and its way

    static Long distance(Point a, Point b) {
        return std::sqrt(std::pow(Long(a.x) - b.x, 2) + std::pow(Long(a.y) - b.y, 2));
    }
    uint32_t first_point(uint32_t i) const {
        return cells_.ring_offsets[cells_.polygon_offsets[cells_.offsets[i]]];
    }

    std::vector<bool> check_duplicates() {
        std::vector<std::tuple<double, double, uint32_t>> sorted;
        for (uint32_t i = 0; i < count_; ++i) sorted.emplace_back(sites_[i].x, sites_[i].y, i);
        std::sort(sorted.begin(), sorted.end());
        std::vector<bool> is_first(count_);
        uint32_t first = 0;
        for (const auto& [x, y, i] : sorted) {
            is_first[i] = tree_.empty() || tree_.back().x != x || tree_.back().y != y;
            if (is_first[i]) tree_.push_back({x, y}), first = i;
            const Point* p = cells_.points.data();
            Checker::require(std::equal(p + first_point(i), p + first_point(i + 1),
                                        p + first_point(first), p + first_point(first + 1),
                                        [](Point a, Point b) { return a.x == b.x && a.y == b.y; }),
                             "cells: points ", first, " and ", i, " share none");
        }
        Checker::require(cells_.duplicates.size() == count_ - tree_.size(),
                         "cells: the duplicates are wrong");
        return is_first;
    }

    // A k-d tree in an array: the median of a range parts it.
    void split(size_t first, size_t end, bool by_x) {
        if (end - first < 2) return;
        const size_t middle = (first + end) / 2;
        std::nth_element(tree_.data() + first, tree_.data() + middle, tree_.data() + end,
                         [&](Point a, Point b) { return by_x ? a.x < b.x : a.y < b.y; });
        split(first, middle, !by_x), split(middle + 1, end, !by_x);
    }
    // `gap` is from p to the box of the range, as far as the medians above it tell.
    bool has_site_within(Point p, Long reach, size_t first, size_t end, bool by_x,
                         Point gap) const {
        if (first == end || distance(gap, {0, 0}) >= reach) return false;
        const size_t middle = (first + end) / 2;
        const double beyond = by_x ? p.x - tree_[middle].x : p.y - tree_[middle].y;
        const Point far = by_x ? Point{beyond, gap.y} : Point{gap.x, beyond};
        return distance(p, tree_[middle]) < reach ||
               has_site_within(p, reach, first, middle, !by_x, beyond > 0 ? far : gap) ||
               has_site_within(p, reach, middle + 1, end, !by_x, beyond < 0 ? far : gap);
    }

    // Returns its area.
    Long check_cell(uint32_t i) {
        const size_t first_edge = edges_.size();
        const Point origin =
            first_point(i) < first_point(i + 1) ? cells_.points[first_point(i)] : sites_[i];
        Long area = 0, moment_x = 0, moment_y = 0, length = 0;
        for (uint32_t polygon = cells_.offsets[i]; polygon < cells_.offsets[i + 1]; ++polygon) {
            for_each_ring(cells_, polygon, [&](uint32_t first, uint32_t end, bool) {
                for (uint32_t k = first; k + 1 < end; ++k) {
                    const Point a = cells_.points[k], b = cells_.points[k + 1];
                    Checker::require(!has_site_within(a, distance(a, sites_[i]) - slack_, 0,
                                                      tree_.size(), true, {0, 0}),
                                     "cells: (", a.x, ", ", a.y, ") is not nearest to point ", i);
                    edges_.push_back(
                        std::min(Edge{a.x, a.y, b.x, b.y, 1}, Edge{b.x, b.y, a.x, a.y, -1}));
                    const Long part = checking::twice_area(origin, a, b) / 2;
                    area += part, length += distance(a, b) + distance(origin, a);
                    moment_x += part * (Long(a.x) - origin.x + (Long(b.x) - origin.x)) / 3;
                    moment_y += part * (Long(a.y) - origin.y + (Long(b.y) - origin.y)) / 3;
                }
            });
        }
        refuse_crossings(first_edge, i);
        const Point centroid = cells_.centroids[i];
        Checker::require(std::abs(area - cells_.areas[i]) <= slack_ * length + DBL_MIN &&
                             std::hypot(moment_x - area * (Long(centroid.x) - origin.x),
                                        moment_y - area * (Long(centroid.y) - origin.y)) <=
                                 slack_ * length * length + DBL_MIN,
                         "cells: the area or the centroid of ", i, " is wrong");
        return area;
    }
    void refuse_crossings(size_t first_edge, uint32_t i) {
        const auto straddles = [](const Edge& line, const Edge& other) {
            const Point a{std::get<0>(line), std::get<1>(line)},
                b{std::get<2>(line), std::get<3>(line)};
            return Checker::turn(a, b, {std::get<0>(other), std::get<1>(other)}) *
                       Checker::turn(a, b, {std::get<2>(other), std::get<3>(other)}) <
                   0;
        };
        std::sort(edges_.begin() + ptrdiff_t(first_edge), edges_.end());
        for (size_t e = first_edge; e < edges_.size(); ++e) {
            for (size_t f = e + 1;
                 f < edges_.size() && std::get<0>(edges_[f]) < std::get<2>(edges_[e]); ++f)
                Checker::require(
                    !straddles(edges_[e], edges_[f]) || !straddles(edges_[f], edges_[e]),
                    "cells: the edges of ", i, " cross");
        }
    }

    // Edges that two cells share cancel. Those that are left wind as all cells do together. They
    // are overlaid with the domain, and that triangulation is checked in its turn.
    void check_cover(geo::Context& context, const PolygonArray& domain, Long covered) {
        Layers given, both;
        given.add(domain);
        both.fills = {Fill::nonzero};
        std::sort(edges_.begin(), edges_.end());
        for (size_t e = 0; e < edges_.size(); ++e) {
            const auto [ax, ay, bx, by, way] = edges_[e];
            if (e + 1 < edges_.size() && edges_[e + 1] == Edge{ax, ay, bx, by, -way}) {
                ++e;
                continue;
            }
            const auto a = uint32_t(both.points.size());
            both.points.insert(both.points.end(), {{ax, ay}, {bx, by}});
            both.segments.push_back(way > 0 ? Segment{a, a + 1} : Segment{a + 1, a}),
                both.polygons.push_back(0);
        }
        const Outlines inside = given.checked(context, Operation::unite);
        both.add(inside.polygons());
        Long allowed = 0;
        for (const auto [a, b] : both.segments)
            allowed += slack_ * distance(both.points[a], both.points[b]);
        const Long apart = area_of(both.checked(context, Operation::exclusive_or)),
                   wanted = area_of(inside);
        Checker::require(apart <= allowed && std::abs(wanted - covered) <= allowed,
                         "cells: they cover ", double(covered), " of ", double(wanted),
                         ", and differ from the domain by ", double(apart));
    }
    // Polygon 0 is the first layer.
    struct Layers {
        std::vector<Point> points;
        std::vector<Segment> segments;
        std::vector<uint32_t> polygons;
        std::vector<Fill> fills;

        void add(const PolygonArray& more) {
            for (uint32_t p = 0; p < more.polygon_count; ++p) {
                const detail::LonePolygon lone = detail::LonePolygon::of(more, p);
                const auto first = uint32_t(points.size());
                points.insert(points.end(), lone.points, lone.points + lone.segments.size());
                for (const auto [a, b] : lone.segments) segments.push_back({first + a, first + b});
                polygons.resize(segments.size(), uint32_t(fills.size())),
                    fills.push_back(lone.fill);
            }
        }
        Outlines checked(geo::Context& context, Operation operation) const {
            const Input input{points.data(),   points.size(),
                              segments.data(), segments.size(),
                              nullptr,         0,
                              nullptr,         0,
                              polygons.data(), fills.data(),
                              fills.size(),    1};
            Options options{Domain::polygons};
            options.operation = operation, options.tracing = Tracing::groups;
            options.subsegments = options.keep_carved = true;
            Result mesh = triangulate(context, input, options);
            check(input, options, mesh);
            return std::move(mesh.outlines);
        }
    };
    static Long area_of(const MultiPolygons& all) {
        Long area = 0;
        for (size_t r = 0; r + 1 < all.ring_offsets.size(); ++r) {
            for (uint32_t first = all.ring_offsets[r], k = first + 1;
                 k + 1 < all.ring_offsets[r + 1]; ++k)
                area +=
                    checking::twice_area(all.points[first], all.points[k], all.points[k + 1]) / 2;
        }
        return area;
    }

    const Point* sites_;
    size_t count_;
    const Cells& cells_;
    Long slack_ = 16 * DBL_TRUE_MIN; // a length that rounding explains
    std::vector<Point> tree_;        // the distinct sites
    std::vector<Edge> edges_;
};

// For the result of voronoi(). All arrays are in host memory.
inline void check_cells(geo::Context& context, const Point* sites, size_t count,
                        const PolygonArray* domain, const Cells& cells) {
    const geo::IeeeScope arithmetic;
    const Point corners[] = {
        cells.low, {cells.high.x, cells.low.y}, cells.high, {cells.low.x, cells.high.y}};
    const uint32_t ring_offsets[] = {0, 4}, polygon_offsets[] = {0, 1};
    for (size_t i = 0; i < count && domain == nullptr; ++i)
        Checker::require(std::min({sites[i].x - cells.low.x, sites[i].y - cells.low.y,
                                   cells.high.x - sites[i].x, cells.high.y - sites[i].y}) > 0,
                         "cells: point ", i, " is not in the box");
    CellChecker(sites, count, cells)
        .run(context, domain != nullptr
                          ? *domain
                          : PolygonArray{corners, 4, ring_offsets, 1, polygon_offsets, 1});
}

// For the result of triangulate_each(): each polygon has the triangles of a single call, which is
// checked in its turn. All arrays are in host memory.
inline void check_each(const PolygonArray& polygons, const Meshes& meshes) {
    const geo::IeeeScope arithmetic;
    const size_t count = polygons.polygon_count;
    Checker::require(meshes.statuses.size() == count && meshes.offsets.size() == count + 1 &&
                         meshes.offsets[0] == 0 &&
                         meshes.offsets[count] == meshes.triangles.size() &&
                         std::is_sorted(meshes.offsets.begin(), meshes.offsets.end()),
                     "polygons: the offsets are wrong");
    geo::Watch nobody;
    detail::for_each_on_host(
        geo::Cpu::core_count(), nobody, uint32_t(count), [&](geo::Cpu& backend, uint32_t p) {
            const detail::LonePolygon lone = detail::LonePolygon::of(polygons, p);
            const auto first = size_t(lone.points - polygons.points);
            using Corner =
                std::tuple<size_t, double, double>; // a new point has no number to compare
            std::multiset<std::array<Corner, 3>> found, wanted;
            const auto found_corner = [&](size_t i) {
                if (i < polygons.point_count) return Corner{i, 0, 0};
                Checker::require(i - polygons.point_count < meshes.crossings.size(),
                                 "polygons: point ", i, " does not exist");
                return Corner{SIZE_MAX, meshes.crossings[i - polygons.point_count].point.x,
                              meshes.crossings[i - polygons.point_count].point.y};
            };
            for (uint32_t t = meshes.offsets[p]; t < meshes.offsets[p + 1]; ++t)
                found.insert({found_corner(meshes.triangles[t].a),
                              found_corner(meshes.triangles[t].b),
                              found_corner(meshes.triangles[t].c)});
            Status status = lone.has_finite_points() ? Status::failed : Status::not_finite;
            if (status == Status::failed && meshes.statuses[p] != Status::failed) {
                Options options{Domain::polygons};
                options.subsegments = options.keep_carved = true;
                const Result single = detail::triangulate_on(backend, lone.input(), options);
                check(lone.input(), options, single);
                const auto corner = [&](size_t i) {
                    const Point at = place_of(lone.input(), single, i);
                    return i < lone.segments.size() ? Corner{first + i, 0, 0}
                                                    : Corner{SIZE_MAX, at.x, at.y};
                };
                for (const auto [a, b, c] : single.triangles)
                    wanted.insert({corner(a), corner(b), corner(c)});
                status = wanted.empty() ? Status::empty
                                        : (single.segments_crossed ? Status::crossed : Status::ok);
            }
            Checker::require(found == wanted && status == meshes.statuses[p],
                             "polygons: the triangles or the status of ", p, " are wrong");
        });
}

} // namespace gcdt

// ---- The program -------------------------------------------------------------------------------

#if !defined(GCDT_NO_MAIN) && \
    !defined(__CUDA_ARCH__) // nvcc's pass for the device has no use for it
#include "io/gcdt_command.h"

int main(int argc, char** argv) {
    return io::run_program("gcdt", [&] { io::GcdtCommand({argc, argv}).run(); });
}
#endif
