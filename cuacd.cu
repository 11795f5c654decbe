// cuacd: approximate convex decomposition of a triangle mesh, on the GPU.
//
// In:   a triangle mesh, and a threshold.
// Out:  convex hulls in the mesh's own units and place. Each is closed, exactly convex, faces
//       outward and has volume. Together they cover the mesh, to 10^-6 of its size, and the
//       concavity of each is within the threshold, unless a limit in the options prevents it. The
//       result is the same on every run and on every back end.
// Concavity is CoACD's. With the mesh scaled so that the longest side of its box is 2, it is the
// greater of Rv, 0.3 times the radius of a ball with the volume that the hull adds, and Hb, the
// Hausdorff distance between the surfaces of the hull and of the solid that it stands for.
// Vertices at one place count as one, and faces may wind either way. If the mesh is then open or
// passes through itself, that solid is a remesh of it. A bad index or a coordinate that is not
// finite is a geo::Error.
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
// the device. The host only launches the rounds. docs/cuacd-algorithm.md walks through it.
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
//   Self-intersection
//   Remesh
//   Hulls that engines accept
//   Look-ahead search
//   Merge
//   Output
//   The pipeline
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

enum class Remesh { if_needed, always, never };

// One closed mesh among Shapes. Its triangles count vertices from its own first.
struct Part {
    uint32_t first_vertex, vertex_count, first_triangle, triangle_count;
    uint64_t hull;    // of a hull, its own number; of a piece, the hull that covers it
    double concavity; // of that hull
};

struct Shapes {
    geo::Output<Vertex> vertices;
    geo::Output<Triangle> triangles;
    geo::Output<Part> parts;
};

struct Options {
    double threshold = 0.05;
    bool merge = true;        // join neighbouring hulls where the threshold allows
    bool keep_pieces = false; // also return the solids that the hulls stand for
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
};

struct Result {
    Shapes hulls, pieces;
    double concavity = 0;     // the greatest of any hull
    double threshold = 0;     // as given, or as the tolerance came to
    double remesh_offset = 0; // of the pieces from the mesh, scaled like concavity; 0 if no remesh
    geo::Statistics statistics;
};

// When an error blames a triangle, Error::item() is its number.
inline Result decompose(geo::Context& context, const Input& input, const Options& options = {});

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
constexpr double crease_cosine = 0.97;   // faces that turn by more than 14 degrees form a crease

constexpr uint32_t small_hole_ratio = 16; // a shell's area over that of a hole that is patched
constexpr uint32_t most_searched_triangles = 200'000; // a finer mesh is searched through its remesh
constexpr uint32_t trial_vertices = 64; // of a trial hull; measured: more save few parts
constexpr uint32_t trial_points = 512;  // of a remesh, at least, that a trial looks at; measured
constexpr uint32_t max_hull_vertices = 2048; // of any hull, since the time goes with their square
constexpr uint32_t forced_neighbours = 6;    // the groups that one may join to meet a hull limit

constexpr size_t heap_bytes_per_warp = size_t(128) << 10; // the heap grows if these fall short
constexpr size_t heap_bytes_per_triangle = 4096;
constexpr size_t pool_bytes_per_triangle = 160, least_pool_bytes = size_t(1) << 20;

// Lengths in cells and volumes as in Volume, all derived from the mesh's size and the threshold.
struct Tolerances {
    int64_t threshold;       // the greatest Hb
    int64_t excess;          // the greatest volume that a hull may add: Rv as a volume
    int64_t on_plane;        // a vertex this near a plane is on it; files round their flat faces
    int64_t trial_hull;      // the hull of a trial cut leaves out points this near to it
    int64_t contact;         // pieces this near touch: CoACD's 0.01
    int64_t sample_reach;    // a measured Hb has a sample this near to every point: CoACD's density
    int64_t lattice_spacing; // of the remesh
    int64_t thickening;      // what a flat hull gains on each side
    int64_t least_half_side; // a hull has at least the volume of such a cube
    int64_t quantum;         // a power of two; hull vertices are multiples of it, and so fit floats
    bool for_remesh, has_own_limits;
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
template <class V>
GEO_HD uint32_t longest_axis(V v) {
    const uint32_t axis = geo::magnitude(v.y) > geo::magnitude(v.x) ? 1 : 0;
    return geo::magnitude(v.z) > geo::magnitude(v[axis]) ? 2 : axis;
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
    uint32_t unused = 0; // leaves no padding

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
    GEO_HD int64_t squared_gap(const Box& b) const {
        const Vec3i before = low - b.high, after = b.low - high;
        const Vec3i gap{geo::greater(0, geo::greater(before.x, after.x)),
                        geo::greater(0, geo::greater(before.y, after.y)),
                        geo::greater(0, geo::greater(before.z, after.z))};
        return dot(gap, gap);
    }
};

// Neighbouring items of an array.
struct Run {
    uint32_t first, count;
};

// A triangle, counter-clockwise from outside.
struct alignas(16) Face {
    uint32_t v[3];
    uint32_t crease; // the crease that runs from v[0] to v[1], or none
};

// A closed mesh: every edge is used as often in one direction as in the other. It need not be a
// manifold, and faces may have no area.
struct Solid {
    Span<Point> points;
    Span<Face> faces;
};

struct GridTriangle {
    Point a, b, c;

    GEO_HD Box box() const { return Box{a, a}.with(b).with(c); }
};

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
// The paper takes most of the card; we size the heap to the job, and if it runs out the call is
// done again with more.

// A chunk's header, and the unit of sizes and offsets.
struct alignas(16) Chunk {
    uint32_t size;          // with the header; the top bit is set while the chunk is free
    uint32_t previous_size; // of the chunk before it in memory, or 0
    uint32_t next_free, previous_free;
};

struct PoolState {
    uint64_t used_bins;
    uint32_t lock;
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
    static constexpr uint32_t most_pools = 256;
    Span<PoolState> states; // by pool
    Span<Chunk> chunks;
    uint32_t* exhausted;

    GEO_HD uint32_t pool_size() const { return chunks.size / states.size; }
    GEO_HD HeapPool pool(uint32_t p) const { return {states[p], &chunks[p * pool_size()]}; }

    // Returns null, and marks the heap as exhausted, if no pool has room.
    GEO_OUT_OF_LINE void* allocate(size_t bytes, uint32_t first_pool) const {
        const size_t size = geo::greater(size_t(3), bytes / sizeof(Chunk) + 2);
        for (uint32_t k = 0; k < states.size && size < pool_size(); ++k) {
            Chunk* payload = nullptr;
            locked((first_pool + k) % states.size,
                   [&](HeapPool p) { payload = p.take(uint32_t(size)); });
            if (payload != nullptr) return payload;
        }
        geo::store(*exhausted, 1U);
        return nullptr;
    }
    GEO_OUT_OF_LINE void free(const void* payload) const {
        const auto at = uint32_t(static_cast<const Chunk*>(payload) - 1 - chunks.data);
        locked(at / pool_size(), [&](HeapPool p) { p.give_back(at % pool_size()); });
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

// One thread per pool. A pool starts as one free chunk, and a header that ends it.
struct FormatPools {
    Heap heap;

    GEO_HD void operator()(uint32_t p) const {
        const HeapPool pool = heap.pool(p);
        pool.chunks[0] = pool.chunks[heap.pool_size() - 1] = Chunk{};
        pool.list(0, heap.pool_size() - 1);
    }
};

struct IsPoolInUse {
    Heap heap;

    GEO_HD bool operator()(uint32_t p) const {
        return heap.pool(p).chunks[0].size != ((heap.pool_size() - 1) | HeapPool::free_bit);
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
    bool failed = false; // the heap ran out: the job must return, and what it has made is void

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
    // Each turn takes items from all over, since those that pass tend to lie together.
    template <class Test>
    GEO_HD bool any_of(uint32_t count, const Test& test) const {
        const uint32_t turns = (count + thread_count() - 1) / thread_count();
        for (uint32_t i = thread() * turns, end = i + turns; i < end; ++i) {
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

    template <class Block>
    GEO_HD void operator()(Block block, uint32_t i) const {
        BlockContext<Block> ctx{block, heap, i};
        if (!ctx.any(geo::load(*heap.exhausted) != 0)) job(ctx, i);
    }
};

struct HeapExhausted : std::bad_alloc {};

// Owns a heap, and runs jobs on it.
template <class Backend>
class JobLauncher {
public:
    Backend& backend;

    // No array can be larger than a pool, so `pool_bytes` is the least that each gets.
    JobLauncher(Backend& backend, size_t bytes, size_t pool_bytes = least_pool_bytes)
        : backend(backend),
          states_(backend, std::clamp<size_t>(bytes / pool_bytes, 1, Heap::most_pools), 0),
          chunks_(backend, bytes / sizeof(Chunk), 0), // records are copied with their padding
          exhausted_(backend, 1, 0) {
        backend.for_each(states_.size(), FormatPools{heap()});
    }

    // Runs job(ctx, i) for every i < count.
    template <class Job>
    void run(uint32_t count, const Job& job) {
        start(count, job);
        if (geo::read(backend, exhausted_.data()) != 0) throw HeapExhausted();
    }
    // The same without waiting. If the heap runs out, later jobs do nothing and the next run
    // throws.
    template <class Job>
    void start(uint32_t count, const Job& job) {
        backend.for_each_block(count, WithContext<Job>{heap(), job});
    }
    bool is_empty() {
        return geo::select(backend, states_.size(), IsPoolInUse{heap()}).size() == 0;
    }

private:
    Heap heap() { return {states_, chunks_, exhausted_.data()}; }

    Buffer<PoolState> states_;
    Buffer<Chunk> chunks_;
    Buffer<uint32_t> exhausted_;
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
    GEO_HD bool reserve(uint32_t count) {
        if (count > capacity_ || this->data == nullptr) grow(count);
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
        T* larger = moved(ctx_, span(), is_on_heap_, capacity_);
        is_on_heap_ = is_on_heap_ || larger != this->data;
        this->data = larger;
    }
    GEO_OUT_OF_LINE static T* moved(Context& ctx, Span<T> items, bool is_on_heap,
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
                faces[walk.face_count++] = {{reversed ? c : a, ear.vertex, reversed ? a : c}, none};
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
// edge that crosses gets one new vertex. A face in the plane goes with the solid behind it. Edges
// in the plane whose reverse is on no kept face form the rim. Both sides of a cut number their
// vertices alike and build the same cap, so two blocks can do them apart and the halves still fit
// exactly.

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
        close_rim();
    }

    GEO_HD Solid solid() const { return {points_.span(), faces_.span()}; }

private:
    GEO_HD int kept(uint32_t v) const { return int(points_[v].tag); }
    template <class Work>
    GEO_HD void for_each_face(const Work& work) const {
        const Span<Face> faces = solid_.faces;
        ctx_.for_each_fetched(
            faces.size, [&](uint32_t f) { return faces[f]; }, work);
    }

    // A face has at most one edge that leaves the kept side, and every crossing edge is such a one.
    GEO_OUT_OF_LINE void split_edges() {
        for_each_face([&](const Face& face, bool live) {
            uint64_t key = 0;
            for (int k = 0; k < 3; ++k) {
                const uint32_t a = face.v[k], b = face.v[(k + 1) % 3];
                if (kept(a) > 0 && kept(b) < 0) key = geo::pack_unordered(a, b);
            }
            cut_edges_.push_if(live && key != 0, key);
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
    // or 4.
    GEO_HD uint32_t clip_face(const Face& face, uint32_t (&corners)[4]) const {
        const int sides[3] = {kept(face.v[0]), kept(face.v[1]), kept(face.v[2])};
        if (sides[0] <= 0 && sides[1] <= 0 && sides[2] <= 0) {
            if (sides[0] + sides[1] + sides[2] < 0) return 0;
            const Vec3l normal =
                normal_of(points_[face.v[0]], points_[face.v[1]], points_[face.v[2]]);
            if ((dot(normal, plane_.normal) > 0) != (side_ == 0)) return 0;
        }
        uint32_t count = 0;
        for (int k = 0; k < 3; ++k) {
            if (sides[k] >= 0) corners[count++] = face.v[k];
            if (sides[k] * sides[(k + 1) % 3] >= 0) continue;
            corners[count++] =
                solid_.points.size +
                lower_bound(cut_edges_, geo::pack_unordered(face.v[k], face.v[(k + 1) % 3]));
        }
        return count;
    }

    GEO_OUT_OF_LINE void split_faces() {
        for_each_face([&](const Face& face, bool live) {
            uint32_t c[4] = {};
            const uint32_t count = live ? clip_face(face, c) : 0;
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
            // A crease lives on unless the cut took it away, or ran along it.
            const bool has_crease = kept(face.v[0]) > 0 || kept(face.v[1]) > 0;
            parts[0] = {{c[0], c[1], c[2]}, has_crease ? face.crease : none};
            if (count == 4) parts[1] = {{c[0], c[2], c[3]}, none};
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
// is a cavity, and stays with the smallest shell around it; if there is none, it is inside out.

struct Piece {
    Solid solid;
    Volume volume;
    Volume hull_volume; // a slight underestimate, from a trial hull
    int64_t cost;       // how badly it needs cutting; see Estimate
    Box box;
    uint32_t stalls;            // cuts in a row that left it almost as it was
    Span<GridTriangle> sources; // of a remesh: the parts of the input that it holds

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
        List<Piece, Context> pieces(ctx_, 0, shells_.size);
        for (uint32_t s = 0; s < shells_.size && !ctx_.failed; ++s) {
            const Shell shell = shells_[s];
            if (shell.owner != s) continue;
            const Solid solid{ctx_.template allocate<Point>(shell.point_count),
                              ctx_.template allocate<Face>(shell.face_count)};
            ctx_.on_leader([&] {
                shells_[s].root = pieces.size, shells_[s].point_count = shells_[s].face_count = 0;
            });
            pieces.push({solid, geo::magnitude(shell.volume()), 0, 0, {}, 0, {}});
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
            Shell& inner = shells_[cavity];
            inner.inside_out = owner == none;
            if (owner == none) return;
            inner.owner = owner;
            shells_[owner].volume_high += inner.volume();
            shells_[owner].point_count += inner.point_count;
            shells_[owner].face_count += inner.face_count;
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
            if (shells_[shell].inside_out) geo::swap_values(face.v[0], face.v[1]);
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
// A BVH finds the triangles near a point or a box. Ours is built by one sort: the triangles go in
// Morton order, under a complete binary tree of boxes that needs no pointers.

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
    Span<Box> boxes; // [a power of two] the second half are the leaves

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
    // For one thread: depth first, the nearer child first. It calls visit(triangle) in each leaf
    // whose gap(box) is under bound(), which may fall meanwhile, until a call returns true.
    template <class Gap, class Bound, class Visit>
    GEO_HD void search(const Gap& gap, const Bound& bound, const Visit& visit) const {
        uint32_t waiting[32];
        int depth = 0;
        for (waiting[depth++] = 1; depth > 0;) {
            uint32_t node = waiting[--depth];
            double node_gap = gap(boxes[node]);
            while (node_gap < bound() && !is_leaf(node)) {
                const double left = gap(boxes[2 * node]), right = gap(boxes[2 * node + 1]);
                node = 2 * node + uint32_t(right < left);
                node_gap = geo::lesser(left, right);
                if (geo::greater(left, right) < bound()) waiting[depth++] = node ^ 1;
            }
            if (node_gap >= bound()) continue;
            const Run run = under(node);
            for (uint32_t k = 0; k < run.count; ++k) {
                if (visit(triangles[run.first + k])) return;
            }
        }
    }
    // The same around a point, within the squared distance of `nearest`.
    template <class Visit>
    GEO_HD void search(Point p, const Nearest& nearest, const Visit& visit) const {
        search(
            [&](const Box& box) {
                return double(box.squared_gap({p, p}));
            },
            [&] { return nearest.squared; }, visit);
    }

    // For one thread: improves on `nearest`, until the squared distance is within `enough`.
    GEO_OUT_OF_LINE Nearest approach(Point p, Nearest nearest, double enough) const {
        const Bvh own = *this; // in registers
        if (nearest.squared <= enough) return nearest;
        own.search(p, nearest, [&](const GridTriangle& t) {
            nearest.consider(p, t);
            return nearest.squared <= enough;
        });
        return nearest;
    }
    GEO_HD bool is_within(Point p, double distance) const {
        const double limit = distance * distance;
        return approach(p, {limit}, just_under(limit)).triangle != nullptr;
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

// The first 10 bits of each coordinate of the triangle's middle within the box, interleaved.
GEO_HD uint32_t morton_key(const GridTriangle& t, const Box& box) {
    const Point p = midpoint(t.box().low, t.box().high);
    const Vec3i extent = box.high - box.low, offset = p - box.low;
    const int top = geo::greater(geo::highest_bit(extent[longest_axis(extent)] | 1), 9);
    uint32_t key = 0;
    for (int bit = top; bit > top - 10; --bit) {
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
        order[f] = geo::pack(morton_key(corners_of(solid, f), box), f);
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
// halved, first along the BVH and then within triangles, until the bound decides. So a piece is not
// accepted until all of it is known to pass. The distance to one triangle is also convex, so no
// point of a flat cell is farther from it than a corner is; that settles flat faces whole.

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
    uint32_t node;   // or one of the two above
    uint32_t member; // of the body that it is on; none on the hull
    // The parent cell's nearest triangles, which warm-start the BVH queries: on the other surface,
    // and on another member that covers it.
    const GridTriangle *target = nullptr, *cover = nullptr;
    uint64_t unused = 0; // leaves no padding

    GEO_HD bool is_node() const { return node != whole_triangle && node != part_of_triangle; }
    // Its centre is on the surface.
    GEO_HD Point centre(const Bvh& surface) const {
        if (!is_node()) return quad.centre();
        const Run run = surface.under(node);
        const GridTriangle t = surface.triangles[run.first + run.count / 2];
        return midpoint(t.a, midpoint(t.b, t.c));
    }
    GEO_HD double radius(const Bvh& surface, Point centre) const {
        if (!is_node()) return quad.radius();
        const Vec3i down = centre - surface.boxes[node].low, up = surface.boxes[node].high - centre;
        return length(Vec3i{geo::greater(down.x, up.x), geo::greater(down.y, up.y),
                            geo::greater(down.z, up.z)});
    }
    GEO_HD uint32_t part_count(const Bvh& surface) const {
        if (!is_node()) return 2;
        return surface.is_leaf(node) ? surface.under(node).count
                                     : 1 + uint32_t(surface.under(2 * node + 1).count > 0);
    }
    GEO_HD SurfaceCell part(const Bvh& surface, uint32_t k) const {
        const auto child = [&](const Quad& own_quad, uint32_t own_node) {
            return SurfaceCell{own_quad, own_node, member, target, cover};
        };
        if (!is_node()) return child(quad.half(node == whole_triangle, k), part_of_triangle);
        if (!surface.is_leaf(node)) return child({}, 2 * node + k);
        const GridTriangle t = surface.triangles[surface.under(node).first + k];
        return child({t.a, t.b, t.c, t.a}, whole_triangle);
    }
};

// One or more pieces under one hull. Where two of them meet, their faces are buried: they are
// inside the union, and are not sampled. As targets they are harmless, since nothing outside is
// nearest to them.
struct PieceUnion {
    Span<const Bvh> members;
    double touching; // the distance within which faces meet
    Bvh index{};     // of the members' boxes, if there are too many to try them all

    // For one thread: Bvh::approach() on all members but one.
    GEO_HD Nearest approach(Point p, Nearest nearest, double enough, uint32_t skipped) const {
        const auto visit = [&](uint32_t m) {
            if (m != skipped) nearest = members[m].approach(p, nearest, enough);
            return nearest.squared <= enough;
        };
        if (index.triangles.size > 0 && nearest.squared > enough)
            index.search(p, nearest,
                         [&](const GridTriangle& boxed) { return visit(number_of(boxed)); });
        for (uint32_t m = 0; index.triangles.size == 0 && m < members.size && !visit(m);) ++m;
        return nearest;
    }
};

template <class Context>
GEO_HD Bvh index_members(Context& ctx, Span<const Bvh> members) {
    constexpr uint32_t few = 8;
    if (members.size <= few) return {};
    const List<Point, Context> points(ctx, 2 * members.size);
    const List<Face, Context> faces(ctx, members.size);
    if (ctx.failed) return {};
    ctx.for_each(members.size, [&](uint32_t m) {
        const GridTriangle boxed = boxed_item(members[m].boxes[1], m);
        points[2 * m] = boxed.a, points[2 * m + 1] = boxed.b;
        faces[m] = {{2 * m, 2 * m + 1, 2 * m + 1}, none};
    });
    return build_bvh(ctx, {points.span(), faces.span()});
}

constexpr double midpoint_rounding = 32; // in cells, over all the halvings of a triangle

// What is asked of the samples.
struct SampleGoal {
    double bar;      // the squared distance that they should be within
    double limit;    // the squared distance at which a search gives up; above the bar
    double coarsest; // the radius from which a node is halved unseen
    double finest;   // the radius at which a cell ends that is buried or over the bar
};

// A cell while one thread judges it. A cell of the hull is measured against the body, and one of
// the body against the hull.
struct Sample {
    SurfaceCell cell;
    Point centre;
    double radius;
    PieceUnion body;
    PieceUnion targets;
    double excess = 0; // the squared distance, if the centre is exposed and over the bar

    // Returns whether the cell needs no closer look, as when its centre is within `safe`, squared.
    // The lanes of a warp sync after each search, or else they would drift apart and take turns.
    template <class Warp>
    GEO_HD bool settles(const Warp& warp, bool live, const SampleGoal& goal, double safe) {
        live = live && (!cell.is_node() || radius < goal.coarsest);
        const bool is_still_buried = live && cell.cover != nullptr && is_centre_buried();
        warp.sync();
        const double enough = safe < 0 ? goal.bar : geo::lesser(safe, goal.bar);
        const double distance = live && !is_still_buried
                                    ? search(targets, none, cell.target, goal.limit, enough)
                                    : DBL_MAX;
        warp.sync();
        const bool is_near = distance <= goal.bar;
        if (live && !is_still_buried && !is_near && !is_centre_buried()) excess = distance;
        warp.sync();
        return live && ((is_near ? distance <= safe : radius <= goal.finest) ||
                        is_within(is_near ? cell.target : cell.cover,
                                  is_near ? sqrt(goal.bar) : body.touching));
    }

private:
    GEO_HD double search(const PieceUnion& surfaces, uint32_t skipped, const GridTriangle*& found,
                         double limit, double enough) const {
        Nearest nearest{limit};
        if (found != nullptr) nearest.consider(centre, *found);
        nearest = surfaces.approach(centre, nearest, enough, skipped);
        found = nearest.triangle;
        return nearest.squared;
    }
    GEO_HD bool is_centre_buried() {
        if (cell.member == none) return false;
        const double limit = body.touching * body.touching;
        search(body, cell.member, cell.cover, limit, just_under(limit));
        return cell.cover != nullptr;
    }
    // Whether the cell is flat, and all of it is within that distance of the triangle.
    GEO_HD bool is_within(const GridTriangle* triangle, double distance) const {
        if (triangle == nullptr || cell.is_node() || distance <= midpoint_rounding) return false;
        const double limit = (distance - midpoint_rounding) * (distance - midpoint_rounding);
        const Quad& quad = cell.quad;
        for (const Point corner : {quad.a, quad.b, quad.c, quad.d}) {
            if (squared_distance(corner, *triangle, limit) >= limit) return false;
        }
        return true;
    }
};

// Threads take a cell each, of the hull or of the first `sampled_members`. safe(radius) is as in
// Sample::settles, and reaches the bar at some radius, so the halving ends. After each turn all
// threads call goes_on(sample), which may change the goal. Returns false if that does.
template <class Context, class Safe, class GoesOn>
GEO_HD bool sample_surfaces(Context& ctx, PieceUnion body, uint32_t sampled_members,
                            const Solid& hull, const SampleGoal& goal, const Safe& safe,
                            const GoesOn& goes_on) {
    const Bvh hull_bvh = build_bvh(ctx, hull);
    const PieceUnion hull_alone{{&hull_bvh, 1}, 0};
    body.index = index_members(ctx, body.members);
    // After it has doubled, the widest block's list still fits a pool of the least size.
    List<SurfaceCell, Context> waiting(ctx, sampled_members + 1, 7 * ctx.thread_count());
    ctx.for_each(waiting.size, [&](uint32_t m) {
        waiting[m] = {{}, 1, m < sampled_members ? m : none};
    });
    bool passes = true;
    while (passes && !ctx.failed && waiting.size > 0) {
        const uint32_t taken = geo::lesser(waiting.size, ctx.thread_count()),
                       own = ctx.assign(taken);
        const SurfaceCell cell = waiting[waiting.size - 1 - (own == none ? 0 : own)];
        waiting.size -= taken;
        const Bvh surface = cell.member == none ? hull_bvh : body.members[cell.member];
        const Point centre = cell.centre(surface);
        Sample sample{cell, centre, cell.radius(surface, centre), body,
                      cell.member == none ? body : hull_alone};
        const bool settles = sample.settles(ctx.block, own != none, goal, safe(sample.radius));
        passes = goes_on(sample);
        ctx.sync(); // the parts go where the cells were
        const uint32_t count = own == none || settles ? 0 : cell.part_count(surface);
        SurfaceCell* parts = waiting.append(count);
        for (uint32_t k = 0; k < count && !ctx.failed; ++k) parts[k] = sample.cell.part(surface, k);
        ctx.sync();
    }
    free_bvh(ctx, hull_bvh);
    free_bvh(ctx, body.index);
    return passes;
}

// The squared distance of a centre that leaves all within its radius within `bound`, or -1.
GEO_HD double room_left(double bound, double radius) {
    return bound > radius ? geo::multiply(bound - radius, bound - radius) : -1;
}

// True only if Hb is within the threshold. It may be false from 31/32 of it on, which spares the
// finest cells. Buried cells are searched for exposed parts down to an eighth of the threshold.
template <class Context>
GEO_OUT_OF_LINE bool is_hausdorff_within(Context& ctx, const PieceUnion& body, const Solid& hull,
                                         double threshold) {
    const double refused = room_left(threshold, threshold / 32);
    return sample_surfaces(
        ctx, body, body.members.size, hull,
        {just_under(refused), refused, threshold, threshold / 8},
        [&](double radius) { return room_left(threshold, radius); },
        [&](const Sample& s) { return !ctx.any(s.excess > 0 && s.radius < threshold); });
}

// The greater of `least` and Hb, from samples that are within `reach` of every point. A cell is
// left out only if none of its samples can raise that, so their order does not matter. Surfaces
// that touch are no distance apart. `both_ways` false samples the hull alone.
template <class Context>
GEO_OUT_OF_LINE double hausdorff_distance(Context& ctx, const PieceUnion& body, const Solid& hull,
                                          double reach, double least, bool both_ways = true) {
    const double first_bar = geo::greater(least * least, body.touching * body.touching);
    SampleGoal goal{first_bar, DBL_MAX, 4 * reach, reach}; // the bar is the farthest so far
    sample_surfaces(
        ctx, body, both_ways ? body.members.size : 0, hull, goal,
        [&](double radius) {
            return radius <= reach ? goal.bar
                                   : room_left(sqrt(goal.bar), radius + midpoint_rounding);
        },
        [&](const Sample& s) {
            if (ctx.any(s.excess > 0)) goal.bar = ctx.maximum(s.excess);
            return true;
        });
    // In whole cells, as the last bits depend on which of two equally near triangles came first.
    return goal.bar > first_bar ? geo::greater(rint(sqrt(goal.bar)), least) : least;
}

// The same between two meshes, in cells.
template <class Context>
GEO_HD double hausdorff_distance(Context& ctx, const Solid& a, const Solid& b, double reach) {
    if (ctx.failed) return 0;
    const Bvh bvh = build_bvh(ctx, a);
    const double distance = hausdorff_distance(ctx, PieceUnion{{&bvh, 1}, 0}, b, reach, 0);
    free_bvh(ctx, bvh);
    return distance;
}

} // namespace blocks

namespace detail {

using namespace blocks;

// ---- Preparing the mesh ------------------------------------------------------------------------
//
// Before: the caller's arrays.
// After:  the mesh is on the grid, welded and wound alike, and it is known whether it bounds a
//         solid. Its sharp concave edges are noted as creases.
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

// Rv in cells is this times the cube root of a Volume: 0.3 (3 / (4 pi) x 2^32 / 6)^(1/3).
constexpr double rv_per_root = 166.47968874678952;

inline double threshold_for(const Frame& frame, const Options& options) {
    const double half_side = frame.unit * frame.cell;
    if (options.tolerance == 0) return options.threshold;
    if (options.tolerance / half_side >= least_threshold)
        return std::min(options.tolerance / half_side, greatest_threshold);
    throw geo::Error(geo::join("the tolerance is ", options.tolerance,
                               "; for a mesh of this size it must be at least ",
                               least_threshold * half_side));
}

inline Tolerances tolerances_for(const Frame& frame, const Options& options) {
    const double threshold = threshold_for(frame, options),
                 root = threshold * frame.unit / rv_per_root;
    const auto scaled = [&](double length) { return int64_t(length * frame.unit); };
    Tolerances t{};
    t.threshold = scaled(threshold);
    t.excess = int64_t(root * root * root);
    t.on_plane = scaled(0x1p-15);
    t.trial_hull = scaled(std::min(threshold, 0.05) / 32);
    t.contact = scaled(0.01);
    t.sample_reach = scaled(std::clamp(threshold / 3, 0.004, 0.016));
    t.lattice_spacing = scaled(std::clamp(threshold / 2, 0.01, 0.025));
    t.thickening = scaled(std::clamp(9 * threshold * threshold * threshold, 0x1p-16,
                                     0.001)); // Rv allows a full plate
    t.least_half_side = scaled(std::min(0.0024, threshold / 4));
    t.quantum = int64_t(1) << (std::ilogb(frame.unit) - 21);
    t.has_own_limits = options.max_vertices > 0 || options.max_slenderness > 0;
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

// The first half-edge with each kind of flaw, or none.
struct Flaws {
    uint32_t open;    // its edge is not used equally often in both directions
    uint32_t doubled; // another face on its edge lies flat on its own
};

// One thread per sorted half-edge; the first on each edge does the work.
struct PairEdges {
    static constexpr uint32_t most_faces = 16; // on one edge of a sound mesh
    HalfEdges edges;
    Span<const uint64_t> keys;
    Span<const uint32_t> order;
    int64_t on_plane;
    Span<uint32_t> twin; // itself if it is alone on its edge; none if there are over two
    Flaws* flaws;

    // The normals of slivers mean little, so they do not count.
    GEO_HD bool lie_flat(uint32_t h, uint32_t g) const {
        const double cosine =
            double(dot(direction_of(edges.normal(h)), direction_of(edges.normal(g)))) * 0x1p-60;
        return (edges.rises(h) == edges.rises(g) ? cosine : -cosine) > 1 - 1e-8 &&
               geo::lesser(length(edges.normal(h)), length(edges.normal(g))) >
                   double(on_plane) * length(edges.point(h, 1) - edges.point(h));
    }
    GEO_HD void operator()(uint32_t i) const {
        if (i > 0 && keys[i - 1] == keys[i]) return;
        int balance = 0;
        uint32_t end = i;
        for (; end < keys.size && keys[end] == keys[i]; ++end) {
            balance += edges.rises(order[end]) ? 1 : -1;
            bool is_doubled = end - i >= most_faces;
            for (uint32_t j = i; j < end && !is_doubled; ++j)
                is_doubled = lie_flat(order[j], order[end]);
            if (is_doubled) geo::atomic_min(flaws->doubled, order[i]);
        }
        if (balance != 0) geo::atomic_min(flaws->open, order[i]);
        if (end - i > 2) return;
        twin[order[i]] = order[end - 1];
        twin[order[end - 1]] = order[i];
    }
};

struct Adjacency {
    Buffer<uint64_t> keys; // of all half-edges, sorted
    Buffer<uint32_t> twin;
    Flaws flaws;
};

template <class Backend>
Adjacency pair_edges(Backend& backend, const HalfEdges& edges, int64_t on_plane) {
    const uint32_t count = 3 * edges.triangles.size;
    Adjacency adjacency{{backend, count}, {backend, count, 0xff}, {}};
    Buffer<uint32_t> order = geo::indices(backend, count);
    Buffer<Flaws> flaws(backend, 1, 0xff);
    backend.for_each(count, KeyEdges{edges, adjacency.keys});
    backend.sort_by_key(adjacency.keys, order, 64);
    backend.for_each(
        count, PairEdges{edges, adjacency.keys, order, on_plane, adjacency.twin, flaws.data()});
    adjacency.flaws = geo::read(backend, flaws.data());
    return adjacency;
}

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

// Each triangle comes to agree with the first of its shell.
struct TurnTriangles {
    geo::DisjointSets windings;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t t) const {
        if (windings.find(2 * t) % 2 == 1) geo::swap_values(triangles[t].a, triangles[t].b);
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

struct KeyCorners {
    HalfEdges edges;
    Box box;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t t) const { keys[t] = morton_key(edges.corners(t), box); }
};

template <class Backend>
Buffer<uint32_t> morton_order(Backend& backend, const HalfEdges& edges, const Box& box) {
    Buffer<uint64_t> keys(backend, edges.triangles.size);
    Buffer<uint32_t> order = geo::indices(backend, keys.size());
    backend.for_each(keys.size(), KeyCorners{edges, box, keys});
    backend.sort_by_key(keys, order, 32);
    return order;
}

struct SumVolume {
    HalfEdges edges;

    GEO_HD Volume operator()(uint32_t t) const {
        return Volume(
            cone_volume({}, edges.point(3 * t), edges.point(3 * t, 1), edges.point(3 * t, 2)) /
            (int64_t(1) << volume_shift));
    }
    GEO_HD static Volume combine(Volume a, Volume b) { return Volume(uint64_t(a) + uint64_t(b)); }
};

// A sharp concave edge, by the directions in which its two faces look.
struct Crease {
    Vec3i own, other;

    GEO_HD double cosine() const { return double(dot(own, other)) * 0x1p-60; }
    GEO_HD int64_t weight(Point a, Point b) const {
        return int64_t(length(b - a) * (1 - cosine()));
    }
};

// One thread per face. It is turned so that its weightiest crease is its first edge.
struct MakeFaces {
    HalfEdges edges;
    Span<const uint32_t> twin;
    bool inside_out;
    Span<Face> faces;
    Span<Crease> creases; // [face count]

    GEO_HD void operator()(uint32_t f) const {
        uint32_t first = 3 * f;
        int64_t heaviest = 0;
        for (uint32_t h = 3 * f; h < 3 * f + 3; ++h) {
            if (twin[h] == none) continue;
            const int128 rise = dot(edges.normal(h), edges.point(twin[h], 2) - edges.point(h));
            const Crease crease{direction_of(edges.normal(h)), direction_of(edges.normal(twin[h]))};
            const int64_t weight = crease.weight(edges.point(h), edges.point(h, 1));
            if ((inside_out ? -rise : rise) <= 0 || crease.cosine() > crease_cosine ||
                weight <= heaviest)
                continue;
            heaviest = weight;
            first = h;
            creases[f] = crease;
        }
        faces[f] = {{edges.vertex(first, inside_out ? 1 : 0),
                     edges.vertex(first, inside_out ? 0 : 1), edges.vertex(first, 2)},
                    heaviest > 0 ? f : none};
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

template <class Backend>
Adjacency orient(Backend& backend, const Buffer<Point>& points, Buffer<Triangle>& triangles,
                 int64_t on_plane) {
    const HalfEdges edges{points, triangles};
    Adjacency adjacency = pair_edges(backend, edges, on_plane);
    if (adjacency.flaws.open == none) return adjacency;
    Buffer<uint32_t> windings = geo::indices(backend, 2 * size_t(triangles.size()));
    backend.for_each(3 * triangles.size(), UniteWindings{edges, adjacency.twin, {windings}});
    backend.for_each(triangles.size(), TurnTriangles{{windings}, triangles});
    return pair_edges(backend, edges, on_plane);
}

template <class Backend>
bool has_strays(Backend& backend, const HalfEdges& all, const HalfEdges& proper,
                const Adjacency& adjacency) {
    if (all.triangles.size == proper.triangles.size) return false;
    Buffer<uint32_t> is_used(backend, all.points.size, 0);
    backend.for_each(3 * proper.triangles.size, MarkUsed{proper, is_used});
    return geo::find_first(backend, all.triangles.size, IsStray{all, adjacency.keys, is_used}) !=
           none;
}

// ---- Self-intersection -------------------------------------------------------------------------
//
// A closed mesh passes through itself if an edge pierces a triangle. Boxes around long, thin
// triangles all overlap, as in the fan that caps a cylinder, and a plain BVH then tests every pair.
// So this tree holds the edges in the Morton order of both their ends, and each node has one box
// around their starts and one around their ends. The convex hull of the two fits a bundle or a fan
// closely, and a triangle is tested against it by separating axes.

struct EdgeBounds {
    Box from, to;

    GEO_HD EdgeBounds with(const EdgeBounds& other) const {
        return {from.with(other.from), to.with(other.to)};
    }
};

// The least and the greatest height of a box along an axis.
struct Interval {
    int64_t low, high;

    GEO_HD static Interval of(const Box& box, const Plane& axis) {
        const Vec3i n = axis.normal, side = box.high - box.low;
        const int64_t start = axis.height(box.low);
        return {
            start + dot(Vec3i{geo::lesser(n.x, 0), geo::lesser(n.y, 0), geo::lesser(n.z, 0)}, side),
            start +
                dot(Vec3i{geo::greater(n.x, 0), geo::greater(n.y, 0), geo::greater(n.z, 0)}, side)};
    }
};

// In a closed mesh, each edge has a half-edge that rises.
struct Rises {
    HalfEdges edges;

    GEO_HD bool operator()(uint32_t h) const { return edges.rises(h); }
};

// Directed along its longest axis, so that parallel edges point the same way.
GEO_HD EdgeBounds bounds_of(const HalfEdges& edges, uint32_t h) {
    Point a = edges.point(h), b = edges.point(h, 1);
    if ((b - a)[longest_axis(b - a)] < 0) geo::swap_values(a, b);
    return {{a, a}, {b, b}};
}

// One thread per edge. Its key takes three bits from each end in turn.
struct KeyByEnds {
    HalfEdges edges;
    Span<const uint32_t> half_edges;
    Box box;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        const EdgeBounds edge = bounds_of(edges, half_edges[i]);
        const Point a = edge.from.low, b = edge.to.low;
        const uint32_t from = morton_key({a, a, a}, box), to = morton_key({b, b, b}, box);
        keys[i] = 0;
        for (int bit = 27; bit >= 0; bit -= 3)
            keys[i] = keys[i] << 6 | (from >> bit & 7) << 3 | (to >> bit & 7);
    }
};

// One thread per node of one row, from the leaves up. A leaf is one edge, or none.
struct FitEdgeBounds {
    HalfEdges edges;
    Span<const uint32_t> half_edges; // sorted
    uint32_t first_node;
    Span<EdgeBounds> nodes;

    GEO_HD void operator()(uint32_t k) const {
        const uint32_t node = first_node + k;
        if (first_node < nodes.size / 2) {
            nodes[node] = nodes[2 * node].with(nodes[2 * node + 1]);
        } else {
            nodes[node] = k < half_edges.size ? bounds_of(edges, half_edges[k])
                                              : EdgeBounds{Box::empty(), Box::empty()};
        }
    }
};

// Whether an edge passes through a triangle, by more than rounding.
struct IsPierced {
    HalfEdges edges;
    Span<const EdgeBounds> nodes;
    int64_t on_plane;

    // Whether a line through the plane meets the triangle: inside, or in an edge.
    GEO_HD static bool meets(Point p, Point q, const GridTriangle& t) {
        return geo::magnitude(geo::sign(cone_volume(p, q, t.a, t.b)) +
                              geo::sign(cone_volume(p, q, t.b, t.c)) +
                              geo::sign(cone_volume(p, q, t.c, t.a))) >= 2;
    }
    // Whether some edge within the bounds may have its ends on different sides of the plane.
    GEO_HD bool may_cross(const EdgeBounds& bounds, const Plane& plane) const {
        const Interval from = Interval::of(bounds.from, plane), to = Interval::of(bounds.to, plane);
        const int64_t margin = on_plane << unit_bits;
        return (from.high > margin && to.low < -margin) || (from.low < -margin && to.high > margin);
    }
    // Whether the bounds are wholly beyond a side of the triangle. The side's direction is rounded,
    // so its far end may be a little beyond it too.
    GEO_HD static bool is_beyond(const EdgeBounds& bounds, const Plane& side) {
        return geo::lesser(Interval::of(bounds.from, side).low, Interval::of(bounds.to, side).low) >
               int64_t(2) << unit_bits;
    }
    GEO_HD bool operator()(uint32_t i) const {
        const GridTriangle t = edges.corners(i);
        const Box box = t.box();
        const Plane plane{t.a, direction_of(normal_of(t.a, t.b, t.c))};
        const auto side = [&](Point a, Point b) {
            return Plane{a, direction_of(cross(b - a, plane.normal))};
        };
        const Plane sides[3] = {side(t.a, t.b), side(t.b, t.c), side(t.c, t.a)};
        for (uint32_t node = 1;;) {
            const EdgeBounds bounds = nodes[node];
            const bool is_near = bounds.from.with(bounds.to).squared_gap(box) == 0 &&
                                 may_cross(bounds, plane) && !is_beyond(bounds, sides[0]) &&
                                 !is_beyond(bounds, sides[1]) && !is_beyond(bounds, sides[2]);
            if (is_near && node < nodes.size / 2) {
                node *= 2;
                continue;
            }
            if (is_near && meets(bounds.from.low, bounds.to.low, t)) return true;
            node = (node + 1) >> geo::lowest_bit(node + 1); // the next subtree on the right
            if (node == 1) return false;
        }
    }
};

template <class Backend>
bool passes_through_itself(Backend& backend, const HalfEdges& edges, const Box& box,
                           int64_t on_plane) {
    Buffer<uint32_t> half_edges = geo::select(backend, 3 * edges.triangles.size, Rises{edges});
    Buffer<uint64_t> keys(backend, half_edges.size());
    backend.for_each(keys.size(), KeyByEnds{edges, half_edges, box, keys});
    backend.sort_by_key(keys, half_edges, 60);
    Buffer<EdgeBounds> nodes(backend, size_t(4) << geo::highest_bit(keys.size() | 1));
    for (uint32_t row = nodes.size() / 2; row > 0; row /= 2)
        backend.for_each(row, FitEdgeBounds{edges, half_edges, row, nodes});
    return geo::find_first(backend, edges.triangles.size, IsPierced{edges, nodes, on_plane}) !=
           none;
}

// ---- Remesh ------------------------------------------------------------------------------------
//
//     . . o o o o . .     The nodes of a lattice are walls (o) if the input is within an offset of
//     . o-o-o-o-o-o .     them, outside (.) if they can be reached from afar past the walls, and
//     . o | # # | o .     else core (#). The remesh runs between the outside and the rest, at the
//     . o-o-o-o-o-o .     offset. So a sheet gets two sides, and an open box stays hollow.
//
// The paper takes closed meshes only; this stage is ours.
//
// The remesh only tells the search what is inside. The input's own triangles, and the patches,
// travel with the pieces as their source triangles, and each hull is fitted to those in the end, so
// nothing comes out fatter.
//
// A hole that is small for its shell gets a patch, so that a scan stays a solid. A patch that turns
// out to seal nothing in, as in a sheet, is taken away again.

enum class NodeKind : uint32_t { free, wall, outside, core };

struct Lattice {
    Point corner;
    int32_t spacing;
    Vec3i size;
    Span<NodeKind> nodes; // empty if there is no remesh

    // Above sqrt(3) / 2 of the spacing, so that every point of the input has a wall.
    GEO_HD double offset() const { return 0.9 * spacing; }
    GEO_HD uint32_t stride(uint32_t axis) const {
        return axis == 0 ? 1 : (axis == 1 ? size.x : size.x * size.y);
    }
    GEO_HD int32_t coordinate(uint32_t node, uint32_t axis) const {
        return int32_t(node / stride(axis)) % size[axis];
    }
    GEO_HD Point point(uint32_t node) const {
        return {corner.x + coordinate(node, 0) * spacing, corner.y + coordinate(node, 1) * spacing,
                corner.z + coordinate(node, 2) * spacing, 0};
    }
    GEO_HD bool is_outside(uint32_t node) const { return nodes[node] == NodeKind::outside; }
    GEO_HD bool has_next(uint32_t node, uint32_t axis) const {
        return coordinate(node, axis) + 1 < size[axis];
    }
    GEO_HD bool is_crossed(uint32_t node, uint32_t axis) const {
        return has_next(node, axis) && is_outside(node) != is_outside(node + stride(axis));
    }
    // Whether the nearest node is core, which proves p inside the input.
    GEO_HD bool is_deep(Point p) const {
        uint32_t node = 0;
        for (uint32_t axis = 0; axis < 3; ++axis)
            node += (p[axis] - corner[axis] + spacing / 2) / spacing * stride(axis);
        return nodes[node] == NodeKind::core;
    }

    // Lanes share the nodes within `reach` of a triangle: visit(node). They stride over its shadow
    // along its normal's longest axis, and each goes through the few nodes near its plane.
    template <class Warp, class Visit>
    GEO_HD void for_each_near(const Warp& warp, const GridTriangle& t, double reach,
                              const Visit& visit) const {
        const Vec3l normal = normal_of(t.a, t.b, t.c);
        const Box box = t.box();
        const uint32_t w = longest_axis(normal), u = (w + 1) % 3, v = (w + 2) % 3;
        const auto first = [&](uint32_t axis, double low) {
            return geo::greater(0, int32_t(ceil((low - corner[axis]) / spacing)));
        };
        const auto end = [&](uint32_t axis, double high) {
            return geo::lesser(size[axis], int32_t(floor((high - corner[axis]) / spacing)) + 1);
        };
        const int32_t u0 = first(u, box.low[u] - reach - 1),
                      across = end(u, box.high[u] + reach + 1) - u0;
        const int32_t v0 = first(v, box.low[v] - reach - 1),
                      along = end(v, box.high[v] + reach + 1) - v0;
        for (int32_t k = int32_t(warp.lane()); k < across * along; k += Warp::width) {
            const uint32_t column = (u0 + k % across) * stride(u) + (v0 + k / across) * stride(v);
            double low = box.low[w] - reach - 1, high = box.high[w] + reach + 1;
            if (normal[w] != 0) {
                const Vec3i s = point(column) - t.a;
                const double level =
                    t.a[w] -
                    (double(normal[u]) * s[u] + double(normal[v]) * s[v]) / double(normal[w]);
                low = geo::greater(low, level - 1.75 * reach);
                high = geo::lesser(high, level + 1.75 * reach);
            }
            for (int32_t i = first(w, low); i < end(w, high); ++i) {
                if (squared_distance(point(column + i * stride(w)), t) <= reach * reach)
                    visit(column + i * stride(w));
            }
        }
    }
};

// The input's triangles, and then the patches: one triangle for each edge of a hole.
struct Walls {
    Lattice lattice;
    Span<const GridTriangle> triangles;
    Span<const uint32_t> hole_of; // by patch
    Span<const uint32_t> seals;   // by hole: whether its patch stands

    GEO_HD uint32_t first_patch() const { return triangles.size - hole_of.size; }
    GEO_HD bool stands(uint32_t t) const {
        return t < first_patch() || seals[hole_of[t - first_patch()]] != 0;
    }
    // As a selection.
    GEO_HD bool operator()(uint32_t t) const { return stands(t); }
};

// One warp per triangle.
struct RaiseWalls {
    Walls walls; // its lattice's nodes are written

    template <class Warp>
    GEO_HD void operator()(Warp warp, uint32_t t) const {
        if (!walls.stands(t)) return;
        walls.lattice.for_each_near(
            warp, walls.triangles[t], walls.lattice.offset(),
            [&](uint32_t node) { geo::store(walls.lattice.nodes[node], NodeKind::wall); });
    }
};

// One thread per node.
struct UniteFreeNodes {
    Lattice lattice;
    geo::DisjointSets spaces;

    GEO_HD void operator()(uint32_t node) const {
        for (uint32_t axis = 0; axis < 3 && lattice.nodes[node] == NodeKind::free; ++axis) {
            const uint32_t next = node + lattice.stride(axis);
            if (lattice.has_next(node, axis) && lattice.nodes[next] == NodeKind::free)
                spaces.unite(node, next);
        }
    }
};

// One thread per node. Node 0 is outside.
struct ClassifyNodes {
    geo::DisjointSets spaces;
    Lattice lattice; // its nodes are written

    GEO_HD void operator()(uint32_t node) const {
        if (lattice.nodes[node] == NodeKind::free)
            lattice.nodes[node] = spaces.find(node) == 0 ? NodeKind::outside : NodeKind::core;
    }
};

// One warp per patch.
struct FindSeals {
    Walls walls;
    Span<uint32_t> seals;

    template <class Warp>
    GEO_HD void operator()(Warp warp, uint32_t patch) const {
        walls.lattice.for_each_near(warp, walls.triangles[walls.first_patch() + patch],
                                    2.0 * walls.lattice.spacing, [&](uint32_t node) {
                                        if (walls.lattice.nodes[node] == NodeKind::core)
                                            geo::store(seals[walls.hole_of[patch]], 1U);
                                    });
    }
};

// One warp per triangle. On each lattice edge from an outside node it finds where the distance to
// the triangle falls to the offset; the least over all triangles is where the remesh crosses.
struct LocateCrossings {
    Walls walls;
    Span<uint32_t> reach; // [3 x nodes] by lower node and axis: cells from the outside end

    GEO_HD void bisect(const GridTriangle& t, uint32_t from, uint32_t to, uint32_t edge) const {
        const Point a = walls.lattice.point(from), b = walls.lattice.point(to);
        const auto excess = [&](double at) {
            return sqrt(squared_distance(between(a, b, at), t)) - walls.lattice.offset();
        };
        double low = 0, high = 1, low_excess = 1, high_excess = excess(1);
        if (high_excess > 1) return;
        low_excess = geo::greater(excess(0), 1.0);
        for (int step = 0; step < 4; ++step) {
            const double middle = (low + high) / 2, middle_excess = excess(middle);
            (middle_excess > 1 ? low : high) = middle;
            (middle_excess > 1 ? low_excess : high_excess) = middle_excess;
        }
        const double at =
            low + (high - low) * low_excess / geo::greater(low_excess - high_excess, low_excess);
        geo::atomic_min(reach[edge], uint32_t(at * walls.lattice.spacing));
    }
    template <class Warp>
    GEO_HD void operator()(Warp warp, uint32_t t) const {
        if (!walls.stands(t)) return;
        walls.lattice.for_each_near(
            warp, walls.triangles[t], walls.lattice.offset(), [&](uint32_t wall) {
                for (uint32_t axis = 0; axis < 3; ++axis) {
                    const uint32_t before = wall - walls.lattice.stride(axis),
                                   after = wall + walls.lattice.stride(axis);
                    if (walls.lattice.is_outside(before))
                        bisect(walls.triangles[t], before, wall, 3 * before + axis);
                    if (walls.lattice.is_outside(after))
                        bisect(walls.triangles[t], after, wall, 3 * wall + axis);
                }
            });
    }
};

// Edge 3 node + axis.
struct IsCrossedEdge {
    Lattice lattice;

    GEO_HD bool operator()(uint32_t edge) const { return lattice.is_crossed(edge / 3, edge % 3); }
};

// A cube goes by its lowest node.
struct IsCrossedCube {
    Lattice lattice;

    GEO_HD bool operator()(uint32_t node) const {
        if (!lattice.has_next(node, 0) || !lattice.has_next(node, 1) || !lattice.has_next(node, 2))
            return false;
        uint32_t outside = 0;
        for (uint32_t k = 0; k < 8; ++k) {
            outside += uint32_t(lattice.is_outside(node + k % 2 + k / 2 % 2 * lattice.stride(1) +
                                                   k / 4 * lattice.stride(2)));
        }
        return outside % 8 != 0;
    }
};

// Bvh nets (Gibson 1998): each crossed cube has a vertex, and each crossed edge a quad between its
// four cubes.
struct Net {
    Lattice lattice;
    Span<const uint32_t> cubes, edges, reach;
};

// One thread per crossed cube. Its vertex is the mean of its crossings, so a plane stays flat.
struct PlaceNetPoints {
    Net net;
    Span<Point> points;

    GEO_HD void operator()(uint32_t i) const {
        const Point origin = net.lattice.point(net.cubes[i]);
        int32_t sum[3] = {}, count = 0;
        for (uint32_t k = 0; k < 12; ++k) {
            const uint32_t axis = k / 4, u = (axis + 1) % 3, v = (axis + 2) % 3;
            const uint32_t node =
                net.cubes[i] + k % 2 * net.lattice.stride(u) + k / 2 % 2 * net.lattice.stride(v);
            if (!net.lattice.is_crossed(node, axis)) continue;
            const auto from_outside =
                int32_t(geo::lesser(net.reach[3 * node + axis], uint32_t(net.lattice.spacing)));
            sum[axis] +=
                net.lattice.is_outside(node) ? from_outside : net.lattice.spacing - from_outside;
            sum[u] += int32_t(k % 2) * net.lattice.spacing;
            sum[v] += int32_t(k / 2 % 2) * net.lattice.spacing;
            ++count;
        }
        points[i] = {origin.x + sum[0] / count, origin.y + sum[1] / count,
                     origin.z + sum[2] / count, 0};
    }
};

// One thread per crossed edge.
struct MakeNetTriangles {
    Net net;
    Span<Triangle> triangles;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t node = net.edges[i] / 3, axis = net.edges[i] % 3;
        uint32_t u = net.lattice.stride((axis + 1) % 3), v = net.lattice.stride((axis + 2) % 3);
        if (net.lattice.is_outside(node)) geo::swap_values(u, v);
        const auto vertex = [&](uint32_t cube) {
            return geo::partition_point(net.cubes.size,
                                        [&](uint32_t j) { return net.cubes[j] < cube; });
        };
        triangles[2 * i] = {vertex(node - u - v), vertex(node - v), vertex(node)};
        triangles[2 * i + 1] = {vertex(node - u - v), vertex(node), vertex(node - u)};
    }
};

struct IsAlone {
    Span<const uint32_t> twin;

    GEO_HD bool operator()(uint32_t h) const { return twin[h] == h; }
};

// Sums by the first vertex of a shell or of a hole. Areas are doubled, and in units of 2^16 cells.
struct Tally {
    uint64_t x, y, z, edge_count, patch_area, shell_area;
};

struct Holes {
    HalfEdges edges;
    Span<const uint32_t> rim; // the half-edges that are alone on their edges
    geo::DisjointSets shells, holes;
    Span<const Tally> tallies;

    GEO_HD static uint64_t area_of(const GridTriangle& t) {
        return uint64_t(length(normal_of(t.a, t.b, t.c)) * 0x1p-16);
    }
    GEO_HD uint32_t hole(uint32_t i) const { return holes.find(edges.vertex(rim[i])); }
    GEO_HD GridTriangle patch(uint32_t i) const {
        const Tally& sum = tallies[hole(i)];
        const auto mean = [&](uint64_t total) {
            return int32_t(int64_t(total) / int64_t(sum.edge_count));
        };
        return {edges.point(rim[i], 1),
                edges.point(rim[i]),
                {mean(sum.x), mean(sum.y), mean(sum.z), 0}};
    }
    // As a selection.
    GEO_HD bool operator()(uint32_t i) const {
        return tallies[hole(i)].patch_area * small_hole_ratio <=
               tallies[shells.find(edges.vertex(rim[i]))].shell_area;
    }
};

// One thread per half-edge; three steps, in this order.
struct UniteHoles {
    HalfEdges edges;
    Span<const uint32_t> rim;
    geo::DisjointSets shells, holes;

    GEO_HD void operator()(uint32_t h) const {
        shells.unite(edges.vertex(h), edges.vertex(h, 1));
        if (h < rim.size) holes.unite(edges.vertex(rim[h]), edges.vertex(rim[h], 1));
    }
};
struct TallyRims {
    Holes holes;
    Span<Tally> tallies;

    GEO_HD void operator()(uint32_t h) const {
        const HalfEdges& edges = holes.edges;
        if (h % 3 == 0)
            geo::atomic_add(tallies[holes.shells.find(edges.vertex(h))].shell_area,
                            Holes::area_of(edges.corners(h / 3)));
        if (h >= holes.rim.size) return;
        const Point middle = midpoint(edges.point(holes.rim[h]), edges.point(holes.rim[h], 1));
        Tally& sum = tallies[holes.hole(h)];
        geo::atomic_add(sum.x, uint64_t(middle.x));
        geo::atomic_add(sum.y, uint64_t(middle.y));
        geo::atomic_add(sum.z, uint64_t(middle.z));
        geo::atomic_add(sum.edge_count, uint64_t(1));
    }
};
struct TallyPatches {
    Holes holes;
    Span<Tally> tallies;

    GEO_HD void operator()(uint32_t i) const {
        geo::atomic_add(tallies[holes.hole(i)].patch_area, Holes::area_of(holes.patch(i)));
    }
};

// One thread per wall.
struct ListWalls {
    Holes holes;
    HalfEdges all;
    Span<const uint32_t> order;   // of all
    Span<const uint32_t> patched; // positions in the rim
    Span<GridTriangle> walls;
    Span<uint32_t> hole_of;

    GEO_HD void operator()(uint32_t t) const {
        const uint32_t k = t - all.triangles.size;
        walls[t] = t < all.triangles.size ? all.corners(order[t]) : holes.patch(patched[k]);
        if (t >= all.triangles.size) hole_of[k] = holes.hole(patched[k]);
    }
};

// What the search works on.
struct Model {
    Frame frame;
    Tolerances tolerances;
    Buffer<Point> points;
    Buffer<Face> faces;
    Buffer<Crease> creases;
    Buffer<GridTriangle> sources; // empty unless the faces are a remesh
    Buffer<NodeKind> nodes;
    Lattice lattice;
};

// Fills the source triangles, in Morton order and with the patches after them, and returns the hole
// of each patch.
template <class Backend>
Buffer<uint32_t> list_walls(Backend& backend, Model& model, const HalfEdges& all,
                            const HalfEdges& proper, const Adjacency& adjacency) {
    const Buffer<uint32_t> rim =
        geo::select(backend, adjacency.twin.size(), IsAlone{adjacency.twin});
    const uint32_t vertex_count = rim.size() > 0 ? all.points.size : 0,
                   edge_count = rim.size() > 0 ? adjacency.twin.size() : 0;
    Buffer<uint32_t> shell_sets = geo::indices(backend, vertex_count),
                     hole_sets = geo::indices(backend, vertex_count);
    Buffer<Tally> tallies(backend, vertex_count, 0);
    const Holes holes{proper, rim, {shell_sets}, {hole_sets}, tallies};
    backend.for_each(edge_count, UniteHoles{proper, rim, holes.shells, holes.holes});
    backend.for_each(edge_count, TallyRims{holes, tallies});
    backend.for_each(rim.size(), TallyPatches{holes, tallies});
    const Buffer<uint32_t> patched = geo::select(backend, rim.size(), holes);
    Buffer<uint32_t> hole_of(backend, patched.size());
    model.sources = {backend, size_t(all.triangles.size) + patched.size()};
    const Buffer<uint32_t> order = morton_order(backend, all, model.frame.box);
    backend.for_each(model.sources.size(),
                     ListWalls{holes, all, order, patched, model.sources, hole_of});
    return hole_of;
}

template <class Backend>
void flood_outside(Backend& backend, const Walls& walls) {
    const Span<NodeKind> nodes = walls.lattice.nodes;
    Buffer<uint32_t> spaces = geo::indices(backend, nodes.size);
    backend.fill(nodes.data, 0, nodes.size * sizeof(NodeKind));
    backend.for_each_warp(walls.triangles.size, RaiseWalls{walls});
    backend.for_each(nodes.size, UniteFreeNodes{walls.lattice, {spaces}});
    backend.for_each(nodes.size, ClassifyNodes{{spaces}, walls.lattice});
}

// Replaces the model's points, and returns the triangles over them.
template <class Backend>
Buffer<Triangle> remesh(Backend& backend, Model& model, const HalfEdges& all,
                        const HalfEdges& proper, const Adjacency& adjacency) {
    const Buffer<uint32_t> hole_of = list_walls(backend, model, all, proper, adjacency);
    const auto spacing = int32_t(model.tolerances.lattice_spacing),
               margin = 2 * spacing + spacing / 3;
    const Box box = model.frame.box;
    const auto nodes_along = [&](uint32_t axis) {
        return (box.high[axis] - box.low[axis]) / spacing + 6;
    };
    const Vec3i size{nodes_along(0), nodes_along(1), nodes_along(2)};
    model.nodes = {backend, size_t(size.x) * size.y * size.z};
    model.lattice = {{box.low.x - margin, box.low.y - margin, box.low.z - margin, 0},
                     spacing,
                     size,
                     model.nodes};

    Buffer<uint32_t> seals(backend, hole_of.size() > 0 ? all.points.size : 0, 1);
    const Walls walls{model.lattice, model.sources, hole_of, seals};
    flood_outside(backend, walls);
    if (hole_of.size() > 0) {
        backend.fill(seals.data(), 0, seals.size() * sizeof(uint32_t));
        backend.for_each_warp(hole_of.size(), FindSeals{walls, seals});
        flood_outside(backend, walls);
    }
    Buffer<uint32_t> reach(backend, 3 * size_t(model.nodes.size()), 0xff);
    backend.for_each_warp(model.sources.size(), LocateCrossings{walls, reach});
    if (hole_of.size() > 0)
        model.sources =
            geo::pick(backend, model.sources, geo::select(backend, model.sources.size(), walls));

    const Buffer<uint32_t> cubes =
        geo::select(backend, model.nodes.size(), IsCrossedCube{model.lattice});
    const Buffer<uint32_t> edges = geo::select(backend, reach.size(), IsCrossedEdge{model.lattice});
    const Net net{model.lattice, cubes, edges, reach};
    model.points = {backend, cubes.size()};
    Buffer<Triangle> triangles(backend, 2 * size_t(edges.size()));
    backend.for_each(cubes.size(), PlaceNetPoints{net, model.points});
    backend.for_each(edges.size(), MakeNetTriangles{net, triangles});
    return triangles;
}

// Uses the input as it is if it can, and else its remesh.
template <class Backend>
Model prepare(Backend& backend, const Buffer<Vertex>& vertices, Buffer<Triangle>& input,
              const Options& options) {
    Model model{};
    model.frame = frame_of(backend, vertices, input);
    model.tolerances = tolerances_for(model.frame, options);
    const int64_t on_plane = model.tolerances.on_plane;
    model.points = {backend, vertices.size()};
    backend.for_each(vertices.size(), SnapVertices{vertices, model.frame, model.points});
    weld(backend, model.points, input);
    const Buffer<uint32_t> kept = geo::select(backend, input.size(), HasThreeCorners{input});
    Buffer<Triangle> triangles = geo::pick(backend, input, kept);
    Adjacency adjacency = orient(backend, model.points, triangles, on_plane);

    const HalfEdges all{model.points, input}, proper{model.points, triangles};
    const bool is_closed =
        adjacency.flaws.open == none && !has_strays(backend, all, proper, adjacency);
    if (options.remesh == Remesh::never && !is_closed) {
        const uint32_t open = adjacency.flaws.open;
        throw geo::Error("the mesh is not closed, and the remesh is turned off",
                         open == none ? none : geo::read(backend, kept.data() + open / 3));
    }
    if (options.remesh == Remesh::always ||
        (options.remesh == Remesh::if_needed &&
         (!is_closed || adjacency.flaws.doubled != none ||
          triangles.size() > most_searched_triangles ||
          passes_through_itself(backend, proper, model.frame.box, on_plane)))) {
        triangles = remesh(backend, model, all, proper, adjacency);
        adjacency = pair_edges(backend, {model.points, triangles}, on_plane);
        model.tolerances.for_remesh = true;
    }
    const HalfEdges edges{model.points, triangles};
    const bool inside_out = backend.reduce(triangles.size(), SumVolume{edges}, Volume(0)) < 0;
    model.faces = {backend, triangles.size()};
    model.creases = {backend, triangles.size()};
    backend.for_each(triangles.size(),
                     MakeFaces{edges, adjacency.twin, inside_out, model.faces, model.creases});
    return model;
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

// The hull by which the search and the merge judge; an empty group if it adds more than
// `most_excess`. The threshold must hold for it as it goes out under the default limits. Other
// limits go before the threshold, and the hull of a remesh only stands in for the fitted one.
template <class Context>
GEO_OUT_OF_LINE Group group_around(Context& ctx, Span<const Point> first, Span<const Point> second,
                                   Volume volume, Volume most_excess,
                                   const Tolerances& tolerances) {
    Group group = rough_hull(
        ctx, first, second,
        goal_for(tolerances, tolerances.has_own_limits ? max_hull_vertices : default_max_vertices,
                 tolerances.for_remesh ? tolerances.trial_hull : 0));
    group.volume = volume;
    const auto adds_little = [&] {
        return !ctx.failed && group.hull_volume - volume <= most_excess;
    };
    if (adds_little() && !tolerances.has_own_limits)
        group = finish_hull(ctx, group, tolerances, {});
    if (adds_little()) return group;
    free_group(ctx, group);
    return {};
}

template <class Context>
GEO_HD bool is_near_enough(Context& ctx, const Group& group, Span<const Bvh> members,
                           const Tolerances& tolerances) {
    return group.hull.faces.size > 0 &&
           is_hausdorff_within(ctx, {members, double(tolerances.on_plane)}, group.hull,
                               double(tolerances.threshold));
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
// In the paper a path costs the mean, over its levels, of its worst piece's Rv. That rewards
// slicing a plate with a hole into thinner plates for ever, as each has half the excess and the
// same Hb. We sum over its pieces and weigh each by its thinness, so slicing only loses. And the
// first level counts most: it is the best of 94, and the others only of 5.
//
// Before: the model.
// After:  its pieces, each within the threshold, with their hulls.

// What the search knows of a piece that it will not cut again.
struct Settled {
    Group group;
    Bvh bvh;
    bool is_void; // a sliver of a remesh with nothing of the input in it
};

struct Estimate {
    Volume hull_volume; // never too high
    int64_t cost;       // the volume that the hull adds, times the root of its area^(3/2) / volume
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
            int64_t(double(geo::greater(inner + missed - volume, Volume(0))) * sqrt(thinness))};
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
            pieces[k].cost = hull.cost;
        });
    }
    return pieces;
}

// Gives each triangle to the piece whose surface is nearest, which is the one that it is in.
template <class Context>
GEO_OUT_OF_LINE void share_sources(Context& ctx, Span<const GridTriangle> sources,
                                   Span<Piece> pieces) {
    List<Bvh, Context> surfaces(ctx, 0, pieces.size);
    List<uint32_t, Context> owners(ctx, sources.size);
    for (uint32_t k = 0; k < pieces.size && pieces.size > 1 && !ctx.failed; ++k)
        surfaces.push(build_bvh(ctx, pieces[k].solid));
    ctx.sync();
    ctx.for_each(ctx.failed ? 0 : sources.size, [&](uint32_t t) {
        const Point p = midpoint(sources[t].a, midpoint(sources[t].b, sources[t].c));
        uint32_t boxes = 0;
        for (uint32_t k = 0; k < pieces.size; ++k) {
            if (k == 0 || pieces[k].box.squared_gap({p, p}) == 0) owners[t] = k;
            boxes += uint32_t(pieces[k].box.squared_gap({p, p}) == 0);
        }
        double nearest = DBL_MAX;
        for (uint32_t k = 0; k < surfaces.size && boxes != 1; ++k) {
            const double distance = surfaces[k].approach(p, {nearest}, 0).squared;
            if (distance < nearest) owners[t] = k;
            nearest = distance;
        }
    });
    for (uint32_t k = 0; k < pieces.size && !ctx.failed; ++k) {
        uint32_t count = 0;
        ctx.for_each(sources.size, [&](uint32_t t) { count += uint32_t(owners[t] == k); });
        List<GridTriangle, Context> own(ctx, 0, ctx.sum(count));
        ctx.for_each_together(sources.size, [&](uint32_t t, bool live) {
            live = live && owners[t] == k;
            own.push_if(live, live ? sources[t] : GridTriangle{});
        });
        const Span<GridTriangle> kept = own.release();
        ctx.on_leader([&] { pieces[k].sources = kept; });
        if (k < surfaces.size) free_bvh(ctx, surfaces[k]);
    }
}

// One block.
struct SplitModel {
    Solid solid;
    Span<const GridTriangle> sources;
    Tolerances tolerances;
    Span<Span<Piece>> lists; // [1]

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t /*only*/) const {
        const Span<Piece> pieces = make_pieces(ctx, solid, tolerances);
        if (sources.size > 0 && !ctx.failed) share_sources(ctx, sources, pieces);
        if (ctx.leads()) lists[0] = pieces;
    }
};

// One block per new piece. The estimate of its hull spares most pieces the exact test.
struct Assess {
    Span<const Piece> pieces;
    Tolerances tolerances;
    Lattice lattice;
    Span<Settled> verdicts;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Piece piece = pieces[i];
        Settled verdict{};
        verdict.is_void = tolerances.for_remesh && piece.sources.size == 0 &&
                          !ctx.any_of(piece.solid.points.size, [&](uint32_t v) {
                              return lattice.is_deep(piece.solid.points[v]);
                          });
        if (verdict.is_void) {
            ctx.free(piece.solid);
            ctx.free(piece.sources);
        } else if (piece.excess() <= tolerances.excess) {
            verdict.group = group_around(ctx, piece.solid.points, {}, piece.volume,
                                         tolerances.excess, tolerances);
            if (verdict.group.hull.faces.size > 0) verdict.bvh = build_bvh(ctx, piece.solid);
            if (!is_near_enough(ctx, verdict.group, {&verdict.bvh, 1}, tolerances)) {
                free_group(ctx, verdict.group);
                free_bvh(ctx, verdict.bvh);
                verdict = {};
            }
        }
        if (ctx.leads()) verdicts[i] = verdict;
    }
};

GEO_HD Plane axis_plane(const Box& box, uint32_t axis, double fraction) {
    const int32_t unit = 1 << unit_bits;
    return {between(box.low, box.high, fraction),
            {axis == 0 ? unit : 0, axis == 1 ? unit : 0, axis == 2 ? unit : 0}};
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
        return a == no_cut || b == no_cut ? no_cut : a + b;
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
    Span<Plane> planes;

    struct Mark {
        int64_t weight_so_far;
        uint32_t face;
    };

    GEO_HD Plane crease_plane(const Solid& solid, uint32_t f, uint32_t kind) const {
        const auto [own, other] = creases[solid.faces[f].crease];
        const Vec3l halving{int64_t(own.x) - other.x, int64_t(own.y) - other.y,
                            int64_t(own.z) - other.z};
        return {solid.points[solid.faces[f].v[0]],
                kind == 0 ? direction_of(halving) : (kind == 1 ? own : other)};
    }
    template <class Context>
    GEO_HD void weigh_creases(Context& ctx, const Solid& solid, List<Mark, Context>& marks) const {
        int64_t total = 0;
        ctx.for_each_together(solid.faces.size, [&](uint32_t f, bool live) {
            const Face face = solid.faces[live ? f : 0];
            const bool marked = live && face.crease != none;
            const int64_t weight = marked ? creases[face.crease].weight(solid.points[face.v[0]],
                                                                        solid.points[face.v[1]]) +
                                                1
                                          : 0;
            if (!ctx.any(marked)) return;
            const Sums<int64_t> sums = ctx.scan(weight);
            marks.push_if(marked, {total + sums.before + weight, f});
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
                const int64_t drawn = marks[marks.size - 1].weight_so_far *
                                      (2 * (k - on_axes) + 1) / (2 * through_creases);
                const auto is_before = [&](uint32_t m) { return marks[m].weight_so_far <= drawn; };
                plane = crease_plane(
                    piece.solid, marks[geo::partition_point(marks.size, is_before)].face, k % 3);
            }
        });
    }
};

// A remesh is even and has no corners, so one in this many of its points gives nearly its hull.
GEO_HD uint32_t trial_stride(const Solid& solid, const Tolerances& tolerances) {
    return tolerances.for_remesh ? 1U << geo::highest_bit(solid.points.size / trial_points | 1) : 1;
}

// One block per side of a plane. The hull of that side is the hull of its vertices and cut points.
// Its volume is a sum of cones over the clipped faces from a point in the plane, where the cap adds
// none.
struct TryCut {
    Trials trials;
    Tolerances tolerances;
    Span<int64_t> costs;

    // For one thread. Returns the face's cone, and the point in the plane that it contributes. The
    // tags say whether the corners are kept.
    GEO_HD static int128 clip(const Plane& plane, GridTriangle t, Point& in_plane, bool& has_one) {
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
        const Point leaving = meet(is_quad ? t.c : t.b, is_quad ? t.a : t.c);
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
        if (!reaches(1) || !reaches(-1)) return Trials::no_cut;
        const uint32_t stride = trial_stride(solid, tolerances), count = solid.points.size / stride;
        List<Point, Context> points(ctx, InShared{hull_shared_bytes}, 0, count + 256);
        const auto draw = [&](uint32_t k) {
            return solid.points[k * stride + (geo::scramble(k) & (stride - 1))];
        };
        ctx.for_each_fetched(count, draw,
                             [&](Point p, bool live) { points.push_if(live && holds(p) > 0, p); });
        int128 volume = 0;
        const auto fetch = [&](uint32_t f) { return corners_of(solid, f); };
        ctx.for_each_fetched(solid.faces.size, fetch, [&](GridTriangle t, bool live) {
            t.a.tag = holds(t.a), t.b.tag = holds(t.b), t.c.tag = holds(t.c);
            Point in_plane{};
            bool has_one = false;
            if (live) volume += clip(plane, t, in_plane, has_one);
            points.push_if(has_one, in_plane);
        });
        if (points.size == 0) return Trials::no_cut;
        return estimate(ctx, points, Volume(ctx.sum(volume) >> volume_shift), tolerances).cost;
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
        const Clipper<Context> clipper(ctx, trials.subjects[path / per_piece].solid,
                                       trials.planes[plane], side, tolerances.on_plane);
        const Span<Piece> pieces = make_pieces(ctx, clipper.solid(), tolerances);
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
        path.cost += level == 0 ? first_cut_weight * total : total;
        path.rest = total - subjects[i].cost;
    }
};

// One block per open piece. It keeps the first cut of its cheapest path, and frees all the rest.
struct ChoosePath {
    Trials trials;
    Span<const Piece> open;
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
        const uint32_t first = i * paths_per_piece;
        const uint32_t best = ctx.argmax(paths_per_piece, [&](uint32_t k) {
            return paths[first + k].made[0].size > 0 ? INT64_MAX - whole_cost(first + k) : -1;
        });
        // A piece too small for an axis plane to cut is within the threshold.
        GEO_ASSERT(best != none);
        ctx.for_each(paths_per_piece * Path::list_count,
                     [&](uint32_t n) { // threads free side by side
                         const uint32_t k = n / Path::list_count;
                         const Span<Piece> list = paths[first + k].made[n % Path::list_count];
                         if (list.data == nullptr || (k == best && n % Path::list_count < 2))
                             return;
                         for (uint32_t j = 0; j < list.size; ++j) {
                             ctx.heap.free(list[j].solid.points.data);
                             ctx.heap.free(list[j].solid.faces.data);
                         }
                         ctx.heap.free(list.data);
                     });
        ctx.free(open[i].solid);
        if (ctx.leads()) cuts[i] = paths[first + best].first_cut;
        for (uint32_t side = 0; side < 2; ++side) {
            const Span<Piece> list = paths[first + best].made[side];
            ctx.for_each(list.size, [&](uint32_t j) {
                list[j].stalls = has_stalled(open[i], list[j]) ? open[i].stalls + 1 : 0;
            });
            if (ctx.leads()) children[2 * i + side] = list;
        }
    }
};

// One block per side of a cut through a remesh. Nothing is snapped to the plane, so that the parts
// of a triangle stay within their pieces.
struct CutSources {
    Span<const Piece> open;
    Span<const Plane> cuts;
    Span<const Span<Piece>> children;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const Span<const GridTriangle> sources = open[i / 2].sources;
        const Plane plane = cuts[i / 2];
        List<GridTriangle, Context> kept(ctx, 0, sources.size / 2 + 256);
        ctx.for_each_together(sources.size, [&](uint32_t t, bool live) {
            const GridTriangle whole = sources[live ? t : 0];
            const Point p[3] = {whole.a, whole.b, whole.c};
            const auto holds = [&](Point q) { return (plane.height(q) > 0) == (i % 2 == 1); };
            Point part[4] = {};
            uint32_t count = 0;
            for (int k = 0; k < 3 && live; ++k) {
                if (holds(p[k])) part[count++] = p[k];
                if (holds(p[k]) != holds(p[(k + 1) % 3]))
                    part[count++] = plane.crossing(p[k], p[(k + 1) % 3]);
            }
            GridTriangle* parts = kept.append(count == 0 ? 0 : count - 2);
            for (uint32_t k = 2; k < count && !ctx.failed; ++k)
                parts[k - 2] = {part[0], part[k - 1], part[k]};
        });
        if (!ctx.failed) share_sources(ctx, kept, children[i]);
    }
};

// One block per piece.
struct FreeSources {
    Span<const Piece> pieces;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        ctx.free(pieces[i].sources);
    }
};

struct CountPieces {
    Span<const Span<Piece>> lists;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const { counts[i] = lists[i].size; }
};

// One block per list.
struct GatherPieces {
    Span<const Span<Piece>> lists;
    Span<const uint32_t> offsets;
    Span<Piece> pieces;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        ctx.for_each(lists[i].size, [&](uint32_t j) { pieces[offsets[i] + j] = lists[i][j]; });
        ctx.free(lists[i]);
    }
};

struct IsSettled {
    Span<const Settled> verdicts;
    bool wanted;

    GEO_HD bool operator()(uint32_t i) const {
        return !verdicts[i].is_void && (verdicts[i].group.hull.faces.size > 0) == wanted;
    }
};

// The pieces that are within the threshold. Hull i stands for piece i until the merge.
struct Decomposition {
    Buffer<Piece> pieces;
    Buffer<Settled> settled;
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

    // It ends: from some round on pieces are halved, and one smaller than the threshold passes.
    // show(settled, open) is called with the pieces before each round.
    template <class Show>
    Decomposition run(const Show& show) {
        Decomposition done;
        Buffer<Span<Piece>> lists(backend_, 1, 0);
        launcher_.run(
            1, SplitModel{{model_.points, model_.faces}, model_.sources, tolerances_, lists});
        for (uint32_t round = 0;; ++round) {
            const Buffer<Piece> pieces = gather(lists);
            show(done.pieces, pieces);
            stopwatch_.record("cut");
            Buffer<Settled> verdicts(backend_, pieces.size(), 0);
            launcher_.run(pieces.size(), Assess{pieces, tolerances_, model_.lattice, verdicts});
            const Buffer<uint32_t> passed =
                geo::select(backend_, pieces.size(), IsSettled{verdicts, true});
            done = {geo::pick(backend_, pieces, passed, done.pieces),
                    geo::pick(backend_, verdicts, passed, done.settled)};
            stopwatch_.record("assess");

            const Buffer<uint32_t> failed =
                geo::select(backend_, pieces.size(), IsSettled{verdicts, false});
            if (failed.size() == 0) return done;
            lists = cut(geo::pick(backend_, pieces, failed), round >= search_rounds);
        }
    }

private:
    Buffer<Piece> gather(const Buffer<Span<Piece>>& lists) {
        Buffer<uint32_t> offsets(backend_, lists.size() + 1, 0);
        backend_.for_each(lists.size(), CountPieces{lists, offsets});
        Buffer<Piece> pieces(backend_, geo::counts_to_offsets(backend_, offsets), 0);
        launcher_.start(lists.size(), GatherPieces{lists, offsets, pieces});
        return pieces;
    }

    Buffer<Span<Piece>> cut(const Buffer<Piece>& open, bool must_halve) {
        Buffer<Path> paths(backend_, size_t(open.size()) * paths_per_piece, 0);
        Buffer<Piece> worst(backend_, paths.size(), 0);
        const size_t most_planes = open.size() * size_t(std::max(axis_planes + crease_planes,
                                                                 paths_per_piece * later_planes));
        Buffer<Plane> planes(backend_, most_planes, 0);
        Buffer<int64_t> costs(backend_, 2 * most_planes);
        Trials trials{open, axis_planes + crease_planes, planes, costs};
        for (uint32_t level = 0; level < path_cuts; ++level) {
            const uint32_t through_creases = level == 0 ? crease_planes : later_planes - 3;
            launcher_.start(trials.subjects.size, Propose{trials, model_.creases, through_creases,
                                                          level == 0, must_halve, planes});
            launcher_.start(2 * trials.subjects.size * trials.per_subject,
                            TryCut{trials, tolerances_, costs});
            stopwatch_.record("try");
            if (level + 1 == path_cuts) break;
            launcher_.start(2 * paths.size(), MakeCut{trials, tolerances_, level, paths});
            backend_.for_each(paths.size(), PickWorst{level, paths, worst});
            stopwatch_.record("cut");
            trials = {worst, later_planes, planes, costs};
        }
        Buffer<Span<Piece>> children(backend_, 2 * size_t(open.size()), 0);
        Buffer<Plane> cuts(backend_, open.size(), 0);
        launcher_.start(open.size(), ChoosePath{trials, open, paths, children, cuts});
        if (tolerances_.for_remesh) {
            launcher_.start(children.size(), CutSources{open, cuts, children});
            launcher_.start(open.size(), FreeSources{open});
        }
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
// the threshold, measured against the real pieces. We join, in one round, every pair that is the
// cheapest for both of its groups. A group goes by the number of its first piece.
//
// Before: every piece is a group of its own.
// After:  every group is still within the threshold, unless a limit on hulls forced it.

struct Groups {
    Span<const Piece> pieces;
    Span<Settled> settled;
    Span<uint32_t> leader;      // by piece: its group
    Span<uint32_t> next_member; // by piece: the members of a group form a ring
    Tolerances tolerances;

    GEO_HD Group& group(uint32_t g) const { return settled[g].group; }
    template <class Visit>
    GEO_HD void for_each_member(uint32_t g, const Visit& visit) const {
        visit(g);
        for (uint32_t m = next_member[g]; m != g; m = next_member[m]) visit(m);
    }
    template <class Context>
    GEO_HD void list_members(Context& ctx, uint32_t g, List<Bvh, Context>& members) const {
        for_each_member(g, [&](uint32_t m) { members.push(settled[m].bvh); });
        ctx.sync();
    }
    template <class Context>
    GEO_HD Group joined(Context& ctx, uint64_t pair, Volume most_excess) const {
        const Group a = group(geo::high_half(pair)), b = group(geo::low_half(pair));
        return group_around(ctx, a.extremes, b.extremes, a.volume + b.volume, most_excess,
                            tolerances);
    }
};

constexpr uint32_t cost_unknown = none, cost_too_high = none - 1;
constexpr uint64_t has_joined = UINT64_MAX - 1; // in place of a group's best offer

// One thread per group.
struct BoxGroups {
    Groups groups;
    Span<const uint32_t> leaders;
    Box whole;
    Span<GridTriangle> boxed;
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t i) const {
        Box box = Box::empty();
        groups.for_each_member(leaders[i],
                               [&](uint32_t m) { box = box.with(groups.pieces[m].box); });
        boxed[i] = boxed_item(box, leaders[i]);
        keys[i] = morton_key(boxed[i], whole);
    }
};

// One thread per node of one row, from the leaves up.
struct FitBoxes {
    Bvh bvh;
    uint32_t first_node;

    GEO_HD void operator()(uint32_t k) const { bvh.fit_box(first_node + k); }
};

// A BVH of the groups' boxes.
struct GroupIndex {
    Buffer<GridTriangle> boxed;
    Buffer<Box> boxes;

    template <class Backend>
    GroupIndex(Backend& backend, const Groups& groups, const Buffer<uint32_t>& leaders)
        : boxed(backend, leaders.size()), boxes(backend, Bvh::node_count(leaders.size())) {
        const int32_t reach = greatest_coordinate;
        const Box whole{{-reach, -reach, -reach, 0}, {reach, reach, reach, 0}};
        Buffer<uint64_t> keys(backend, leaders.size());
        Buffer<uint32_t> order = geo::indices(backend, leaders.size());
        backend.for_each(leaders.size(), BoxGroups{groups, leaders, whole, boxed, keys});
        backend.sort_by_key(keys, order, 32);
        boxed = geo::pick(backend, boxed, order);
        for (uint32_t row = boxes.size() / 2; row > 0; row /= 2)
            backend.for_each(row, FitBoxes{bvh(), row});
    }
    Bvh bvh() { return {boxed, boxes}; }
};

// One thread per group. It emits a pair for each later group whose box is within `reach`.
struct FindNeighbours {
    Bvh index;
    int64_t reach;

    GEO_HD void operator()(uint32_t i, geo::Emitter<uint64_t>& emit) const {
        const Box own = index.triangles[i].box();
        const uint32_t g = number_of(index.triangles[i]);
        const auto gap = [&](const Box& box) {
            return double(own.squared_gap(box) - reach * reach);
        };
        index.search(
            gap, [] { return 1.0; },
            [&](const GridTriangle& other) {
                if (g < number_of(other) && gap(other.box()) <= 0)
                    emit(geo::pack(g, number_of(other)));
                return false;
            });
    }
};

// One block per pair. Two pieces touch if a vertex of one is near the surface of the other.
struct TestContact {
    Groups groups;
    Span<uint64_t> pairs; // those that do not touch become a group paired with itself

    template <class Context>
    GEO_HD bool reaches(Context& ctx, uint32_t from, uint32_t to) const {
        const Span<Point> points = groups.pieces[from].solid.points;
        return ctx.any_of(points.size, [&](uint32_t v) {
            return groups.settled[to].bvh.is_within(points[v], double(groups.tolerances.contact));
        });
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const uint32_t a = geo::high_half(pairs[i]), b = geo::low_half(pairs[i]);
        if (!reaches(ctx, a, b) && !reaches(ctx, b, a)) ctx.on_leader([&] { pairs[i] = 0; });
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

// One block per pair. A cost is the union's Rv, and holds until one of the groups changes. To meet
// a hull limit the threshold is set aside, and the cost is the volume that the union adds to the
// hulls.
struct PriceUnions {
    Groups groups;
    Span<const uint64_t> pairs;
    bool is_forced;
    Span<uint32_t> costs;
    Span<uint64_t> best; // by group: the least offer of a pair with it
    Span<Group> unions;  // by pair: those that passed in this round, to spare the join their making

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
        const Group both = groups.joined(ctx, pair, groups.tolerances.excess);
        List<Bvh, Context> members(ctx, InShared{}, 0, 16);
        groups.list_members(ctx, geo::high_half(pair), members);
        groups.list_members(ctx, geo::low_half(pair), members);
        if (!is_near_enough(ctx, both, members, groups.tolerances)) {
            free_group(ctx, both);
            return cost_too_high;
        }
        if (ctx.leads()) unions[i] = both;
        return cube_root(both.hull_volume - both.volume);
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const uint32_t cost = costs[i] == cost_unknown ? price(ctx, i) : costs[i];
        ctx.on_leader([&] {
            costs[i] = cost;
            if (cost == cost_too_high) return;
            geo::atomic_min(best[geo::high_half(pairs[i])], offer_of(cost, i));
            geo::atomic_min(best[geo::low_half(pairs[i])], offer_of(cost, i));
        });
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
        if (both.hull.faces.size == 0) both = groups.joined(ctx, pairs[chosen[i]], INT64_MAX);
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

// One block per pair.
struct FreeUnions {
    Span<const Group> unions;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        free_group(ctx, unions[i]);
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
        launcher.run(pairs.size(), PriceUnions{groups, pairs, is_forced, costs, best, unions});
        return geo::select(backend, pairs.size(), IsChosen{pairs, best, costs});
    }
    template <class Backend>
    void join(JobLauncher<Backend>& launcher, const Groups& groups,
              const Buffer<uint32_t>& chosen) {
        launcher.run(chosen.size(), JoinGroups{groups, pairs, chosen, unions, best});
        launcher.start(pairs.size(), FreeUnions{unions});
        launcher.backend.for_each(pairs.size(), RenamePairs{groups.leader, best, pairs, costs});
    }
};

// The cheapest pair of all is always chosen, so every round but the last leaves fewer groups.
template <class Backend>
void merge(JobLauncher<Backend>& launcher, const Groups& groups) {
    Backend& backend = launcher.backend;
    const uint32_t count = groups.pieces.size;
    GroupIndex index(backend, groups, geo::indices(backend, count));
    Buffer<uint64_t> pairs =
        std::move(geo::count_scan_fill<uint64_t>(
                      backend, count, FindNeighbours{index.bvh(), groups.tolerances.contact})
                      ->items);
    launcher.run(pairs.size(), TestContact{groups, pairs});
    Buffer<uint32_t> costs(backend, pairs.size(), 0xff);
    for (Candidates candidates{std::move(pairs), std::move(costs)}; candidates.pairs.size() > 0;) {
        const Buffer<uint32_t> chosen = candidates.choose(launcher, groups, false);
        if (chosen.size() == 0) return;
        candidates.join(launcher, groups, chosen);
    }
}

struct IsLeader {
    Span<const uint32_t> leader;

    GEO_HD bool operator()(uint32_t i) const { return leader[i] == i; }
};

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
        index.search([&](const Box& box) { return distance(box, box); },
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
void meet_hull_limit(JobLauncher<Backend>& launcher, const Groups& groups, uint32_t limit) {
    Backend& backend = launcher.backend;
    while (true) {
        const Buffer<uint32_t> leaders =
            geo::select(backend, groups.pieces.size, IsLeader{groups.leader});
        if (leaders.size() <= limit) return;
        const size_t count = size_t(leaders.size()) * forced_neighbours;
        Candidates candidates{{backend, count}, {backend, count, 0xff}};
        GroupIndex index(backend, groups, leaders);
        backend.for_each(leaders.size(), PairNearest{index.bvh(), candidates.pairs});
        Buffer<uint32_t> chosen = candidates.choose(launcher, groups, true);
        Buffer<uint64_t> keys(backend, chosen.size());
        backend.for_each(chosen.size(), KeyByCost{candidates.costs, chosen, keys});
        backend.sort_by_key(keys, chosen, 32);
        chosen.shrink(std::min((leaders.size() - limit + 3) / 4, (chosen.size() + 1) / 2));
        candidates.join(launcher, groups, chosen);
    }
}

// ---- Output ------------------------------------------------------------------------------------
//
// Each group gets its final hull and its measured concavity, and the solids leave the heap for
// plain arrays in the caller's units.

// One block per group. It replaces the group's hull by the one that goes out, and measures that. A
// remesh stands off a hull that is fitted to the input, so it is measured against its own hull, and
// against the fitted one only for what a limit of the caller's has added.
struct FinishHulls {
    Groups groups; // their hulls are written
    Span<const uint32_t> leaders;
    Lattice lattice;
    Limits limits;
    double unit;
    Span<double> concavities;

    // The source triangles, and those corners of the pieces that are deep inside the input.
    template <class Context>
    GEO_HD void gather_fitted(Context& ctx, uint32_t g, List<Point, Context>& points) const {
        groups.for_each_member(g, [&](uint32_t m) {
            const Piece piece = groups.pieces[m];
            if (piece.sources.size > 0)
                points.push_all({&piece.sources[0].a, 3 * piece.sources.size});
            ctx.for_each_together(piece.solid.points.size, [&](uint32_t v, bool live) {
                const Point p = piece.solid.points[live ? v : 0];
                points.push_if(live && lattice.is_deep(p), p);
            });
        });
    }
    template <class Context>
    GEO_HD Group redo(Context& ctx, uint32_t g) const {
        List<Point, Context> points(ctx, 0, 256);
        groups.tolerances.for_remesh ? gather_fitted(ctx, g, points)
                                     : points.push_all(groups.group(g).extremes);
        return finish_hull(ctx,
                           rough_hull(ctx, points, goal_for(groups.tolerances, limits.vertices)),
                           groups.tolerances, limits);
    }
    template <class Context>
    GEO_HD double measure(Context& ctx, uint32_t g, const Group& around, bool both_ways) const {
        List<Bvh, Context> members(ctx, InShared{}, 0, 16);
        groups.list_members(ctx, g, members);
        if (ctx.failed) return 0;
        const double rv = rv_per_root * cube_root(around.hull_volume - groups.group(g).volume);
        return hausdorff_distance(ctx, {members, double(groups.tolerances.on_plane)}, around.hull,
                                  double(groups.tolerances.sample_reach), rv, both_ways) /
               unit;
    }
    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        const uint32_t g = leaders[i];
        const bool is_redone = groups.tolerances.for_remesh || groups.tolerances.has_own_limits;
        const Group finished = is_redone ? redo(ctx, g) : groups.group(g);
        double concavity =
            measure(ctx, g, groups.tolerances.for_remesh ? groups.group(g) : finished, true);
        if (groups.tolerances.for_remesh && groups.tolerances.has_own_limits)
            concavity = geo::greater(concavity, measure(ctx, g, finished, false));
        if (is_redone) free_group(ctx, groups.group(g));
        ctx.on_leader([&] { groups.group(g) = finished, concavities[i] = concavity; });
    }
};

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
    Span<Export> exports;

    GEO_HD void operator()(uint32_t h) const {
        exports[h] = {groups.group(leaders[h]).hull, h, concavities[h]};
    }
};

// One thread per piece.
struct ListPieces {
    Groups groups;
    Span<const uint32_t> leaders; // sorted
    Span<const double> concavities;
    Span<Export> exports;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t h = geo::partition_point(
            leaders.size, [&](uint32_t k) { return leaders[k] < groups.leader[i]; });
        exports[i] = {groups.pieces[i].solid, h, concavities[h]};
    }
};

// One thread per piece, while the search is on and there are no hulls.
struct ListBarePieces {
    Span<const Piece> settled, open;
    Span<Export> exports;

    GEO_HD void operator()(uint32_t i) const {
        exports[i] = {(i < settled.size ? settled[i] : open[i - settled.size]).solid, i, 0};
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
Shapes export_solids(JobLauncher<Backend>& launcher, uint32_t count, ListStep list,
                     const Frame& frame, geo::Memory memory) {
    Backend& backend = launcher.backend;
    Buffer<Export> exports(backend, count);
    list.exports = exports;
    backend.for_each(count, list);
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

// One block per piece.
struct FreePieces {
    Groups groups;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t i) const {
        ctx.free(groups.pieces[i].solid);
        ctx.free(groups.pieces[i].sources);
        free_group(ctx, groups.group(i));
        free_bvh(ctx, groups.settled[i].bvh);
    }
};

// ---- The pipeline ------------------------------------------------------------------------------

template <class Backend>
Result write_result(JobLauncher<Backend>& launcher, const Model& model, const Groups& groups,
                    const Options& options) {
    Backend& backend = launcher.backend;
    const Buffer<uint32_t> leaders =
        geo::select(backend, groups.pieces.size, IsLeader{groups.leader});
    Buffer<double> concavities(backend, leaders.size());
    Limits limits;
    if (options.max_vertices > 0)
        limits.vertices = std::min(options.max_vertices, max_hull_vertices);
    if (options.max_slenderness > 0) limits.slenderness = options.max_slenderness;
    launcher.run(leaders.size(), FinishHulls{groups, leaders, model.lattice, limits,
                                             model.frame.unit, concavities});
    Result result;
    result.threshold = threshold_for(model.frame, options);
    result.remesh_offset = model.lattice.offset() / model.frame.unit;
    for (const double concavity : geo::download(backend, concavities.data(), concavities.size()))
        result.concavity = std::max(result.concavity, concavity);
    const ListHulls hulls{groups, leaders, concavities, {}};
    result.hulls = export_solids(launcher, leaders.size(), hulls, model.frame, options.output);
    if (options.keep_pieces)
        result.pieces = export_solids(launcher, groups.pieces.size,
                                      ListPieces{groups, leaders, concavities, {}}, model.frame,
                                      options.output);
    return result;
}

template <class Backend>
Result decompose_model(JobLauncher<Backend>& launcher, Model& model, const Options& options,
                       geo::Stopwatch<Backend>& stopwatch) {
    const auto show = [&](const Buffer<Piece>& settled, const Buffer<Piece>& open) {
        if (options.trace)
            options.trace(export_solids(launcher, settled.size() + open.size(),
                                        ListBarePieces{settled, open, {}}, model.frame,
                                        geo::Memory::host));
    };
    Decomposition done = Search<Backend>(launcher, model, stopwatch).run(show);

    Buffer<uint32_t> leader = geo::indices(launcher.backend, done.pieces.size());
    Buffer<uint32_t> next_member = geo::indices(launcher.backend, done.pieces.size());
    const Groups groups{done.pieces, done.settled, leader, next_member, model.tolerances};
    if (options.merge) merge(launcher, groups);
    if (options.max_hulls > 0) meet_hull_limit(launcher, groups, options.max_hulls);
    stopwatch.record("merge");

    Result result = write_result(launcher, model, groups, options);
    if constexpr (geo::checked_build) { // finds leaks; otherwise the heap just goes as a whole
        launcher.run(done.pieces.size(), FreePieces{groups});
        const bool is_empty = launcher.is_empty();
        GEO_ASSERT(is_empty);
    }
    stopwatch.record("finish");
    return result;
}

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
    Model model = prepare(backend, vertices, triangles, options);
    vertices = {};
    triangles = {};
    size_t least_pool =
        std::max(std::max(model.sources.size(), model.faces.size() / 2) * pool_bytes_per_triangle,
                 least_pool_bytes);
    if (heap_bytes == 0) {
        heap_bytes = std::max(backend.resident_warps(), Heap::most_pools) * heap_bytes_per_warp +
                     model.faces.size() * heap_bytes_per_triangle + 8 * least_pool;
    }
    // Until it fits, or the back end refuses the memory.
    for (;; heap_bytes += heap_bytes / 2, least_pool += least_pool / 2) {
        try {
            JobLauncher<Backend> launcher(backend, heap_bytes, least_pool);
            stopwatch.record("prepare");
            Result result = decompose_model(launcher, model, options, stopwatch);
            result.statistics = stopwatch.finish();
            return result;
        } catch (const HeapExhausted&) {
            backend.pool->trim();
            stopwatch.record("regrow");
        }
    }
}

} // namespace detail

inline Result decompose(geo::Context& context, const Input& input, const Options& options) {
    return context.run(
        [&](auto& backend) { return detail::decompose_on(backend, input, options); });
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
 * current GPU if there is one. `stream` is a cudaStream_t, or null for the default one. */
struct cuacd_context* cuacd_open(int device, void* stream);
void cuacd_close(struct cuacd_context* context);
/* The GPU's number, or -2 for the CPU, which takes no pointers to a GPU's memory; -1 for null. */
int cuacd_device(const struct cuacd_context* context);
/* The cause of this thread's last failure. */
const char* cuacd_error(void);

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
// End of declarations
}
#pragma GCC visibility pop

struct cuacd_context : geo::CContext<cuacd::Result> {
    using CContext::CContext;
};

cuacd_context* cuacd_open(int device, void* stream) {
    cuacd_context* context = nullptr;
    geo::c_call([&] { context = new cuacd_context(device, stream); });
    return context;
}
void cuacd_close(cuacd_context* context) { delete context; }
int cuacd_device(const cuacd_context* context) {
    return context != nullptr ? context->device() : -1;
}
const char* cuacd_error() { return geo::c_error.c_str(); }

int cuacd_decompose(cuacd_context* context, const double* vertices, size_t vertex_count,
                    const uint32_t* triangles, size_t triangle_count, double threshold,
                    uint32_t max_hulls, uint32_t max_vertices, size_t* counts) {
    using namespace cuacd;
    return geo::c_call([&] {
        geo::required(context, "context").last.reset();
        geo::required(counts, "counts");
        Options options{threshold};
        options.max_hulls = max_hulls;
        options.max_vertices = max_vertices;
        options.output = geo::Memory::device;
        context->last = decompose(context->context,
                                  {reinterpret_cast<const Vertex*>(vertices), vertex_count,
                                   reinterpret_cast<const Triangle*>(triangles), triangle_count},
                                  options);
        counts[0] = context->last->hulls.parts.size();
        counts[1] = context->last->hulls.vertices.size();
        counts[2] = context->last->hulls.triangles.size();
    });
}

int cuacd_fetch(cuacd_context* context, uint32_t* sizes, double* vertices, uint32_t* triangles) {
    return geo::c_call([&] {
        const cuacd::Shapes& hulls = geo::required(context, "context").result().hulls;
        std::vector<uint32_t> pairs;
        for (const cuacd::Part& part : context->on_host(hulls.parts))
            pairs.insert(pairs.end(), {part.vertex_count, part.triangle_count});
        context->copy(sizes, pairs.data(), pairs.size() * sizeof(uint32_t));
        context->copy(vertices, hulls.vertices.data(),
                      hulls.vertices.size() * sizeof(cuacd::Vertex));
        context->copy(triangles, hulls.triangles.data(),
                      hulls.triangles.size() * sizeof(cuacd::Triangle));
    });
}
#endif

namespace cuacd {

// ---- The checker -------------------------------------------------------------------------------
//
// It shares no logic with the algorithm. It works on the result's doubles, with its own exact
// signs, its own search tree, and random samples.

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
    explicit Tree(Soup soup) : soup_(std::move(soup)), nodes_(2 * soup_.size() + 1) {
        build(0, 0, soup_.size());
    }

    const Soup& soup() const { return soup_; }
    bool reaches(Vertex p, double distance) const {
        return reaches(p, distance, 0, 0, soup_.size());
    }
    bool box_reaches(Vertex p, double distance, size_t node = 0) const {
        return norm(p - highest(nodes_[node].low, lowest(p, nodes_[node].high))) <= distance;
    }
    Vertex low() const { return nodes_[0].low; }
    Vertex high() const { return nodes_[0].high; }

private:
    struct Node {
        Vertex low{DBL_MAX, DBL_MAX, DBL_MAX}, high{-DBL_MAX, -DBL_MAX, -DBL_MAX};
        double spread = HUGE_VAL; // infinite where the box is as good

        void add(Vertex v) { low = lowest(low, v), high = highest(high, v); }
    };

    void build(size_t number, size_t first, size_t end) {
        Node &node = nodes_[number], centres;
        for (size_t i = first; i < end; ++i) {
            for (const Vertex& v : soup_[i]) node.add(v);
            centres.add(centroid(soup_[i]));
        }
        if (end - first <= 2) return;
        const Vertex side = centres.high - centres.low;
        const double longest = std::max({side.x, side.y, side.z});
        const Vertex axis{double(side.x == longest), double(side.y == longest),
                          double(side.z == longest)};
        const size_t middle = (first + end) / 2;
        std::nth_element(soup_.data() + first, soup_.data() + middle, soup_.data() + end,
                         [&](const Facet& a, const Facet& b) {
                             return inner(centroid(a) - centroid(b), axis) < 0;
                         });
        build(2 * number + 1, first, middle);
        build(2 * number + 2, middle, end);
        if (norm(side) > norm(node.high - node.low) / 4) return;
        node.spread = 0;
        for (size_t i = first; i < end; ++i) {
            for (const Vertex& v : soup_[i])
                node.spread = std::max(node.spread, distance_to(soup_[middle], v));
        }
    }
    bool reaches(Vertex p, double distance, size_t node, size_t first, size_t end) const {
        if (!box_reaches(p, distance, node)) return false;
        if (end - first <= 2) {
            return std::any_of(soup_.data() + first, soup_.data() + end,
                               [&](const Facet& f) { return distance_to(f, p) <= distance; });
        }
        const size_t middle = (first + end) / 2;
        const double spread = nodes_[node].spread;
        if (spread < HUGE_VAL && distance_to(soup_[middle], p) > (distance + spread) * (1 + 1e-9))
            return false;
        return reaches(p, distance, 2 * node + 1, first, middle) ||
               reaches(p, distance, 2 * node + 2, middle, end);
    }

    Soup soup_;
    std::vector<Node> nodes_;
};

template <class... Parts>
void require(bool holds, const Parts&... parts) {
    if (!holds) throw geo::Error(geo::join("check failed: ", parts...));
}

inline Input mesh_of(const Shapes& shapes, const Part& part) {
    return {shapes.vertices.data() + part.first_vertex, part.vertex_count,
            shapes.triangles.data() + part.first_triangle, part.triangle_count};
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

// Only then does the soup have a volume.
inline bool is_wound_alike(const Soup& soup) {
    std::map<std::array<double, 3>, uint32_t> numbers;
    const auto number = [&](Vertex v) {
        return numbers.insert({{v.x, v.y, v.z}, uint32_t(numbers.size())}).first->second;
    };
    std::vector<Triangle> triangles;
    for (const Facet& f : soup) triangles.push_back({number(f[0]), number(f[1]), number(f[2])});
    return is_closed({nullptr, numbers.size(), triangles.data(), triangles.size()});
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

class Checker {
public:
    // All arrays are in host memory, and the result was made with Options::keep_pieces.
    Checker(const Input& input, const Options& options, const Result& result)
        : offset_(result.remesh_offset) {
        const bool is_limited =
            options.max_hulls > 0 || options.max_vertices > 0 || options.max_slenderness > 0;
        require(options.max_hulls == 0 || result.hulls.parts.size() <= options.max_hulls,
                "limit: there are too many hulls");
        const Tree world(soup_of(input));
        const Vertex side = world.high() - world.low();
        origin_ = world.low();
        scale_ = 2 / std::max({side.x, side.y, side.z});
        mesh_ = scaled_soup(input);
        const double threshold =
            options.tolerance > 0 ? options.tolerance * scale_ : options.threshold;
        for (const Part& part : result.hulls.parts) {
            check_convex(mesh_of(result.hulls, part), hulls_.size());
            require(part.vertex_count <=
                        (options.max_vertices > 0 ? options.max_vertices : default_max_vertices),
                    "limit: hull ", hulls_.size(), " has too many vertices");
            hulls_.emplace_back(scaled_soup(mesh_of(result.hulls, part)));
            allowed_.push_back(is_limited ? std::max(threshold, part.concavity) : threshold);
        }
        pieces_.resize(hulls_.size());
        for (const Part& part : result.pieces.parts) {
            require(part.hull < hulls_.size() && is_closed(mesh_of(result.pieces, part)),
                    "closure: a piece is open, or has no hull");
            pieces_[part.hull].emplace_back(scaled_soup(mesh_of(result.pieces, part)));
        }
    }

    void run() {
        offset_ > 0 ? check_remesh_coverage() : check_coverage();
        for (size_t h = 0; h < hulls_.size(); ++h) check_concavity(h);
    }

private:
    // In units of concavity, where the longest side is 2.
    static constexpr double coverage = 2e-6, meeting = 4e-5, samples_per_area = 2000, slack = 1.1;

    Soup scaled_soup(const Input& mesh) const {
        Soup soup = soup_of(mesh);
        for (Facet& f : soup) {
            for (Vertex& v : f) v = (v - origin_) * scale_;
        }
        return soup;
    }
    static bool covers(const Tree& hull, Vertex p) {
        const auto is_below = [&](const Facet& f) { return inner(area_vector(f), p - f[0]) <= 0; };
        return hull.box_reaches(p, coverage) &&
               (std::all_of(hull.soup().begin(), hull.soup().end(), is_below) ||
                hull.reaches(p, coverage));
    }

    // A remesh is not the mesh, so the hulls are tested against the mesh itself.
    void check_remesh_coverage() {
        size_t last = 0;
        const auto is_covered = [&](Vertex p) {
            for (size_t k = 0; k < hulls_.size(); ++k, last = (last + 1) % hulls_.size()) {
                if (covers(hulls_[last], p)) return true;
            }
            return false;
        };
        for (size_t i = 0; i < mesh_.size(); ++i) {
            const Facet& f = mesh_[i];
            require(
                is_covered(f[0]) && is_covered(f[1]) && is_covered(f[2]) && is_covered(centroid(f)),
                "coverage: triangle ", i, " is in no hull");
        }
        require(all_samples_pass(mesh_, is_covered), "coverage: part of a triangle is in no hull");
    }

    // The pieces must be the mesh, or their concavity would prove nothing: they have its surface
    // and its volume. Then it is enough that each hull covers its own pieces.
    void check_coverage() const {
        Soup all_pieces;
        for (size_t h = 0; h < hulls_.size(); ++h) {
            for (const Tree& piece : pieces_[h])
                all_pieces.insert(all_pieces.end(), piece.soup().begin(), piece.soup().end());
        }
        require(!is_wound_alike(mesh_) || volume(all_pieces) >= std::abs(volume(mesh_)) - 1e-4,
                "coverage: the pieces have less volume than the mesh");
        const Tree surface(std::move(all_pieces));
        for (size_t i = 0; i < mesh_.size(); ++i) {
            const Facet& f = mesh_[i];
            for (const Vertex& p : {f[0], f[1], f[2], centroid(f)}) {
                require(surface.reaches(p, coverage), "coverage: triangle ", i, " is in no piece");
            }
        }
        for (size_t h = 0; h < hulls_.size(); ++h) {
            for (const Tree& piece : pieces_[h]) {
                for (const Facet& f : piece.soup()) {
                    require(covers(hulls_[h], f[0]) && covers(hulls_[h], f[1]) &&
                                covers(hulls_[h], f[2]),
                            "coverage: a piece sticks out of hull ", h);
                }
            }
        }
    }

    template <class Test>
    bool all_samples_pass(const Soup& soup, const Test& passes) {
        double area = 0;
        for (const Facet& f : soup) area += norm(area_vector(f));
        const double density = std::max(samples_per_area, 1000 / std::max(area, 1e-30));
        std::uniform_real_distribution<double> uniform;
        for (const Facet& f : soup) {
            for (auto n = size_t(norm(area_vector(f)) * density + uniform(random_)); n > 0; --n) {
                const double out = std::sqrt(uniform(random_)), across = uniform(random_);
                if (!passes(f[0] + (f[1] - f[0] + (f[2] - f[1]) * across) * out)) return false;
            }
        }
        return true;
    }

    void check_concavity(size_t h) {
        const std::vector<Tree>& pieces = pieces_[h];
        const double limit = slack * allowed_[h];
        double added = volume(hulls_[h].soup());
        for (const Tree& piece : pieces) added -= volume(piece.soup());
        const double rv = 0.3 * std::cbrt(3 * added / (4 * M_PI));
        require(rv <= limit, "concavity: hull ", h, " has Rv ", rv);
        const auto near_piece = [&](Vertex p, double distance, const Tree* except) {
            return std::any_of(pieces.begin(), pieces.end(), [&](const Tree& piece) {
                return &piece != except && piece.reaches(p, distance);
            });
        };
        require(all_samples_pass(hulls_[h].soup(),
                                 [&](Vertex p) { return near_piece(p, limit + offset_, nullptr); }),
                "concavity: hull ", h, " stands too far off its pieces");
        for (const Tree& piece : pieces) {
            const auto passes = [&](Vertex p) {
                return hulls_[h].reaches(p, limit) || near_piece(p, meeting, &piece) ||
                       (offset_ > 0 && !covers(hulls_[h], p));
            };
            require(all_samples_pass(piece.soup(), passes),
                    "concavity: a surface lies too deep in hull ", h);
        }
    }

    double offset_;               // a remesh stands this far off the mesh, and so off the hulls
    std::vector<double> allowed_; // by hull
    Vertex origin_{};
    double scale_ = 1;
    Soup mesh_;
    std::vector<Tree> hulls_;
    std::vector<std::vector<Tree>> pieces_; // by hull
    std::mt19937_64 random_;
};

} // namespace checking

// Throws a geo::Error that names the first fault.
inline void check(const Input& input, const Options& options, const Result& result) {
    const geo::IeeeScope arithmetic;
    checking::Checker(input, options, result).run();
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
