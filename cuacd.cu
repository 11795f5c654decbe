// cuacd: approximate convex decomposition of a triangle mesh, on the GPU.
//
// In:   a closed triangle mesh, and a threshold.
// Out:  convex hulls in the mesh's own units and place. Each is closed, exactly convex, faces
//       outward and has volume. Together they cover the mesh, to 10^-6 of its size, and the
//       concavity of each is within the threshold. The result is the same on every run and on
//       every back end.
// Concavity is CoACD's. With the mesh scaled so that the longest side of its box is 2, it is the
// greater of Rv, 0.3 times the radius of a ball with the volume that the hull adds, and Hb, the
// Hausdorff distance between the surfaces of the hull and of the solid that it stands for.
// Vertices at one place count as one, and a mesh may be inside out or have cavities and several
// shells. An open edge, a bad index or a coordinate that is not finite is a geo::Error.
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
// (Wei et al. 2022) onto the GPU: one warp does a whole job, and takes its memory from a heap on
// the device. The host only launches the rounds.
//
// Contents
//   Public interface
//   Limits and tuning
//   Integer geometry
//   Device heap
//   Lists
//   Warp sort
//   Convex hull
//   Caps
//   Plane clipping
//   Connected components
//   Hausdorff distance
//   Preparing the mesh
//   Look-ahead search
//   Merge
//   Output
//   The pipeline
//   The checker
//   File formats
//   The program

#include "common.cuh"

namespace cuacd {

// ---- Public interface --------------------------------------------------------------------------

struct Vertex {
    double x, y, z;
};
struct Triangle {
    uint32_t a, b, c;
};

struct Input {
    const Vertex* vertices = nullptr;
    size_t vertex_count = 0;
    const Triangle* triangles = nullptr;
    size_t triangle_count = 0;
};

constexpr double least_threshold = 0.001, greatest_threshold = 1;

struct Options {
    double threshold = 0.05;
    bool merge = true;                      // join neighbouring hulls where the threshold allows
    bool keep_pieces = false;               // also return the solids that the hulls stand for
    geo::Memory output = geo::Memory::host; // where the result's arrays go
};

// One closed mesh among Shapes. Its triangles count vertices from its own first.
struct Part {
    uint32_t first_vertex, vertex_count, first_triangle, triangle_count;
    uint32_t hull;    // of a hull, its own number; of a piece, the hull that covers it
    double concavity; // of that hull
};

struct Shapes {
    geo::Output<Vertex> vertices;
    geo::Output<Triangle> triangles;
    geo::Output<Part> parts;
};

struct Result {
    Shapes hulls, pieces;
    double concavity = 0; // the greatest of any hull
    geo::Statistics statistics;
};

// When an error blames a triangle, Error::item() is its number.
inline Result decompose(geo::Context& context, const Input& input, const Options& options = {});

namespace detail {

using geo::Buffer;
using geo::int128;
using geo::lower_bound;
using geo::none;
using geo::Span;

// ---- Limits and tuning -------------------------------------------------------------------------

constexpr size_t max_triangles = 20'000'000;
constexpr size_t max_vertices = 3 * max_triangles;
constexpr int grid_bits = 28;       // derived: the longest side is at most 2^28 cells; see Vec
constexpr int least_grid_bits = 23; // derived: keeps the rounding of cuts within the coverage
constexpr int unit_bits = 30;       // the length of a plane's normal is 2^30

constexpr uint32_t axis_planes = 60;    // the paper's pool: 20 along each axis,
constexpr uint32_t crease_planes = 34;  // and these through concave edges
constexpr uint32_t later_planes = 5;    // the paper's options for each cut of the look-ahead
constexpr uint32_t path_cuts = 3;       // the first cut, and two more
constexpr uint32_t paths_per_piece = 8; // first cuts that are followed
constexpr uint32_t stall_limit = 3;     // cuts in a row that may leave a piece almost as it was
constexpr uint32_t search_rounds = 48;  // after these, pieces are only halved
constexpr double crease_cosine = 0.97;  // faces that turn by more than 14 degrees form a crease

constexpr size_t heap_bytes_per_warp = size_t(192) << 10; // the heap doubles if these fall short
constexpr size_t heap_bytes_per_triangle = 4096;

// Lengths in cells and volumes as in Volume, all derived from the mesh's size and the threshold.
struct Tolerances {
    int64_t threshold;    // the greatest Hb
    int64_t excess;       // the greatest volume that a hull may add: Rv as a volume
    int64_t on_plane;     // a vertex this near a plane is on it; files round their flat faces
    int64_t trial_hull;   // the hull of a trial cut leaves out points this near to it
    int64_t contact;      // pieces this near touch: CoACD's 0.01
    int64_t sample_reach; // a measured Hb has a sample this near to every point: CoACD's density
};

// ---- Integer geometry --------------------------------------------------------------------------
//
// The mesh is snapped to a grid whose cell is a power of two, and cut points are rounded to it.
// Hulls are then exact, also as doubles in the caller's units, and sums do not depend on their
// order. Where doubles are used, each operation rounds once, alike on every back end.

// A difference of points has 28 bits, a cross product 57, and a triple product 86.
struct Vec {
    int64_t x, y, z;

    GEO_HD int64_t operator[](uint32_t axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
};

struct alignas(16) Point {
    int32_t x, y, z;
    uint32_t tag; // for the use of whoever holds the point

    GEO_HD int32_t operator[](uint32_t axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
};

// A difference of points, or a direction of length 2^unit_bits.
struct Step {
    int32_t x, y, z;

    GEO_HD int32_t operator[](uint32_t axis) const { return axis == 0 ? x : (axis == 1 ? y : z); }
};

GEO_HD Step operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
GEO_HD int64_t dot(Step a, Step b) {
    return int64_t(a.x) * b.x + int64_t(a.y) * b.y + int64_t(a.z) * b.z;
}
GEO_HD int128 dot(Vec a, Step b) {
    return int128(a.x) * b.x + int128(a.y) * b.y + int128(a.z) * b.z;
}
GEO_HD Vec cross(Step a, Step b) {
    return {int64_t(a.y) * b.z - int64_t(a.z) * b.y, int64_t(a.z) * b.x - int64_t(a.x) * b.z,
            int64_t(a.x) * b.y - int64_t(a.y) * b.x};
}
GEO_HD Vec normal_of(Point a, Point b, Point c) { return cross(b - a, c - a); }
GEO_HD double rounded_dot(Vec a, Vec b) {
    return geo::multiply(double(a.x), double(b.x)) + geo::multiply(double(a.y), double(b.y)) +
           geo::multiply(double(a.z), double(b.z));
}
GEO_HD double length(Vec v) { return sqrt(rounded_dot(v, v)); }
GEO_HD double length(Step s) { return sqrt(double(dot(s, s))); }

// The zero vector stays zero.
GEO_HD Step direction_of(Vec v) {
    const double scale = double(1 << unit_bits) / geo::greater(length(v), 1.0);
    return {int32_t(rint(double(v.x) * scale)), int32_t(rint(double(v.y) * scale)),
            int32_t(rint(double(v.z) * scale))};
}
GEO_HD Point midpoint(Point a, Point b) {
    return {(a.x + b.x) >> 1, (a.y + b.y) >> 1, (a.z + b.z) >> 1, 0};
}
GEO_HD Point between(Point a, Point b, double t) {
    const Step s = b - a;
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
    Step normal;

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
        const Step before = low - b.high, after = b.low - high;
        const Step gap{geo::greater(0, geo::greater(before.x, after.x)),
                       geo::greater(0, geo::greater(before.y, after.y)),
                       geo::greater(0, geo::greater(before.z, after.z))};
        return dot(gap, gap);
    }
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

// ---- Device heap -------------------------------------------------------------------------------
//
//   pool:  | header  payload | header  (free) | header  payload | ... | end |
//
// As in the paper, one block is split into 64 pools, and a warp starts at the pool that its job
// number picks. Free blocks sit in bins by size, a mask marks the bins in use, and freed neighbours
// merge. The paper takes most of the card; we size the heap to the job, and if it runs out the call
// is done again with twice as much.

// A block's header, and the unit of sizes and offsets.
struct alignas(16) Block {
    uint32_t size;          // with the header; the top bit is set while the block is free
    uint32_t previous_size; // of the block before it in memory, or 0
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
    Block* blocks;

    // Two bins for each power of two.
    GEO_HD static int bin_of(uint32_t size) {
        const int power = geo::highest_bit(size | 2);
        return 2 * power + int(size >> (power - 1) & 1);
    }
    GEO_HD void list(uint32_t at, uint32_t size) const {
        const int bin = bin_of(size);
        const uint32_t first = (state.used_bins >> bin & 1) != 0 ? state.first_free[bin] : none;
        blocks[at] = {size | free_bit, blocks[at].previous_size, first, none};
        blocks[at + size].previous_size = size;
        if (first != none) blocks[first].previous_free = at;
        state.first_free[bin] = at;
        state.used_bins |= uint64_t(1) << bin;
    }
    GEO_HD uint32_t unlist(uint32_t at) const {
        const Block block = blocks[at];
        const int bin = bin_of(block.size & ~free_bit);
        if (block.next_free != none) blocks[block.next_free].previous_free = block.previous_free;
        if (block.previous_free != none) {
            blocks[block.previous_free].next_free = block.next_free;
        } else {
            state.first_free[bin] = block.next_free;
            if (block.next_free == none) state.used_bins &= ~(uint64_t(1) << bin);
        }
        return block.size & ~free_bit;
    }
    // Any block in a bin above that of size - 1 is large enough, so nothing is searched.
    GEO_HD Block* take(uint32_t size) const {
        const uint64_t bins = state.used_bins >> (bin_of(size - 1) + 1) << (bin_of(size - 1) + 1);
        if (bins == 0) return nullptr;
        const uint32_t at = state.first_free[geo::lowest_bit(bins)], found = unlist(at);
        if (found - size < 2) size = found;
        blocks[at].size = size;
        blocks[at + size].previous_size = size;
        if (found > size) list(at + size, found - size);
        return blocks + at + 1;
    }
    GEO_HD void give_back(uint32_t at) const {
        uint32_t size = blocks[at].size;
        if ((blocks[at + size].size & free_bit) != 0) size += unlist(at + size);
        const uint32_t before = blocks[at].previous_size;
        if (before != 0 && (blocks[at - before].size & free_bit) != 0) {
            at -= before;
            size += unlist(at);
        }
        list(at, size);
    }
};

struct Heap {
    static constexpr uint32_t pool_count = 64;
    Span<PoolState> states; // [pool_count]
    Span<Block> blocks;
    uint32_t* exhausted;

    GEO_HD uint32_t pool_size() const { return blocks.size / pool_count; }
    GEO_HD HeapPool pool(uint32_t p) const { return {states[p], &blocks[p * pool_size()]}; }

    // Returns null, and marks the heap as exhausted, if no pool has room.
    GEO_OUT_OF_LINE void* allocate(size_t bytes, uint32_t first_pool) const {
        const size_t size = geo::greater(size_t(3), bytes / sizeof(Block) + 2);
        for (uint32_t k = 0; k < pool_count && size < pool_size(); ++k) {
            Block* payload = nullptr;
            locked((first_pool + k) % pool_count,
                   [&](HeapPool p) { payload = p.take(uint32_t(size)); });
            if (payload != nullptr) return payload;
        }
        geo::store(*exhausted, 1U);
        return nullptr;
    }
    GEO_OUT_OF_LINE void free(const void* payload) const {
        const auto at = uint32_t(static_cast<const Block*>(payload) - 1 - blocks.data);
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

// One thread per pool. A pool starts as one free block, and a header that ends it.
struct FormatPools {
    Heap heap;

    GEO_HD void operator()(uint32_t p) const {
        const HeapPool pool = heap.pool(p);
        pool.blocks[0] = pool.blocks[heap.pool_size() - 1] = Block{};
        pool.list(0, heap.pool_size() - 1);
    }
};

struct IsPoolInUse {
    Heap heap;

    GEO_HD bool operator()(uint32_t p) const {
        return heap.pool(p).blocks[0].size != ((heap.pool_size() - 1) | HeapPool::free_bit);
    }
};

// A warp and its heap. Unless a comment says otherwise, all lanes make each call of this file's
// warp code together and with the same arguments, and all get the same result.
template <class Warp>
struct Crew : Warp {
    Heap heap;
    uint32_t home_pool;
    bool failed = false; // the heap ran out: the job must return, and what it has made is void

    GEO_HD bool leads() const { return this->lane() == 0; }
    // How many of the lanes in a ballot come before this one.
    GEO_HD uint32_t rank_in(uint32_t ballot) const {
        return geo::count_bits(ballot & ((1U << this->lane()) - 1));
    }
    // Lanes stride over [0, count); afterwards each may read what any wrote.
    template <class Work>
    GEO_HD void for_each(uint32_t count, const Work& work) const {
        for (uint32_t i = this->lane(); i < count; i += Warp::width) work(i);
        this->sync();
    }
    // The same, but every lane takes every turn, as a ballot needs: work(i, i < count).
    template <class Work>
    GEO_HD void for_each_together(uint32_t count, const Work& work) const {
        for (uint32_t base = 0; base < count && !failed; base += Warp::width) {
            work(base + this->lane(), base + this->lane() < count);
        }
        this->sync();
    }
    // Lane 0 does the bookkeeping, between two syncs.
    template <class Work>
    GEO_HD void once(const Work& work) const {
        this->sync();
        if (leads()) work();
        this->sync();
    }
    // The i < count of greatest score(i), and the first of equals; none if all are negative.
    template <class Score>
    GEO_HD uint32_t best_of(uint32_t count, const Score& score) const {
        int64_t best = -1;
        uint32_t best_i = none;
        for (uint32_t i = this->lane(); i < count; i += Warp::width) {
            const int64_t value = score(i);
            if (value <= best) continue;
            best = value;
            best_i = i;
        }
        return geo::minimum(*this, best == geo::maximum(*this, best) ? best_i : none);
    }
    template <class Test>
    GEO_HD bool any_of(uint32_t count, const Test& test) const {
        for (uint32_t base = 0; base < count; base += Warp::width) {
            if (this->ballot(base + this->lane() < count && test(base + this->lane())) != 0)
                return true;
        }
        return false;
    }

    template <class T>
    GEO_HD Span<T> allocate(uint32_t count) {
        void* memory = leads() && !failed ? heap.allocate(count * sizeof(T), home_pool) : nullptr;
        memory = this->shuffle(memory, 0);
        this->sync();
        failed = memory == nullptr;
        return {static_cast<T*>(memory), failed ? 0 : count};
    }
    template <class T>
    GEO_HD void free(Span<T> items) const {
        if (items.data != nullptr) once([&] { heap.free(items.data); });
    }
    GEO_HD void free(const Solid& solid) const {
        free(solid.points);
        free(solid.faces);
    }
};

template <class Job>
struct WithCrew {
    Heap heap;
    Job job;

    template <class Warp>
    GEO_HD void operator()(Warp warp, uint32_t i) const {
        if (warp.ballot(geo::load(*heap.exhausted) != 0) != 0) return;
        Crew<Warp> crew{warp, heap, i};
        job(crew, i);
    }
};

struct HeapExhausted {};

// Owns a heap, and runs warp jobs on it.
template <class Backend>
class Workshop {
public:
    Backend& backend;

    Workshop(Backend& backend, size_t bytes)
        : backend(backend),
          states_(backend, Heap::pool_count, 0),
          blocks_(backend, bytes / sizeof(Block)),
          exhausted_(backend, 1, 0) {
        backend.for_each(Heap::pool_count, FormatPools{heap()});
    }

    // Runs job(crew, i) for every i < count.
    template <class Job>
    void run(uint32_t count, const Job& job) {
        backend.for_each_warp(count, WithCrew<Job>{heap(), job});
        if (geo::read(backend, exhausted_.data()) != 0) throw HeapExhausted();
    }
    bool is_empty() { return backend.select(Heap::pool_count, IsPoolInUse{heap()}).size() == 0; }

private:
    Heap heap() const { return {states_, blocks_, exhausted_.data()}; }

    Buffer<PoolState> states_;
    Buffer<Block> blocks_;
    Buffer<uint32_t> exhausted_;
};

// ---- Lists -------------------------------------------------------------------------------------

// An array on the heap that grows by ballot, and frees itself. Items go in by lane, so a loop over
// for_each_together gives the same list at any width. A lane reads another's item only after a
// sync.
template <class T, class Crew>
class List : public Span<T> {
public:
    // `size` items that are not yet written, and room for `room` more.
    GEO_HD List(Crew& crew, uint32_t size, uint32_t room = 0) : crew_(crew) {
        if (reserve(size + room)) this->size = size;
    }
    List(const List&) = delete;
    List& operator=(const List&) = delete;
    GEO_HD ~List() { crew_.free(span()); }

    GEO_HD Span<T> span() const { return *this; }
    // Hands the memory over to the caller.
    GEO_HD Span<T> release() {
        const Span<T> items = span();
        this->data = nullptr;
        return items;
    }
    GEO_HD bool reserve(uint32_t count) {
        if (count > capacity_ || this->data == nullptr) grow(count);
        return !crew_.failed;
    }
    // Each lane asks for a count of its own, up to 3, and gets its place; null if the heap is full.
    GEO_HD T* append(uint32_t count) {
        const uint32_t ones = crew_.ballot((count & 1) != 0), twos = crew_.ballot((count & 2) != 0);
        const uint32_t total = geo::count_bits(ones) + 2 * geo::count_bits(twos);
        if (!reserve(this->size + total)) return nullptr;
        this->size += total;
        return this->data + (this->size - total) + crew_.rank_in(ones) + 2 * crew_.rank_in(twos);
    }
    // Each lane has a flag and an item of its own. Returns the item's index.
    GEO_HD uint32_t push_if(bool flag, const T& item) {
        const uint32_t flags = crew_.ballot(flag), index = this->size + crew_.rank_in(flags);
        if (!reserve(this->size + geo::count_bits(flags))) return none;
        this->size += geo::count_bits(flags);
        if (flag) this->data[index] = item;
        return index;
    }
    GEO_HD void push(const T& item) { push_if(crew_.leads(), item); }

private:
    GEO_HD void grow(uint32_t count) {
        capacity_ = geo::greater(count, 2 * capacity_);
        this->data = moved(crew_, span(), capacity_);
    }
    GEO_OUT_OF_LINE static T* moved(Crew& crew, Span<T> items, uint32_t capacity) {
        const Span<T> larger = crew.template allocate<T>(capacity);
        if (crew.failed) return items.data;
        crew.for_each(items.size, [&](uint32_t i) { larger[i] = items[i]; });
        crew.free(items);
        return larger.data;
    }

    Crew& crew_;
    uint32_t capacity_ = 0;
};

// ---- Warp sort ---------------------------------------------------------------------------------
//
// The paper's quicksort: a partition is two ballot filters, and what fits the lanes is sorted in
// registers. Keys equal to the pivot are done at once, and the pivot is the median of three keys
// from hashed places, so neither equal nor sorted keys make it quadratic.

// Each lane counts the keys that go before its own.
template <class Crew>
GEO_HD void sort_in_registers(Crew& crew, uint64_t* keys, uint32_t count) {
    const uint64_t mine = crew.lane() < count ? keys[crew.lane()] : 0;
    uint32_t rank = 0;
    for (uint32_t lane = 0; lane < count; ++lane) {
        const uint64_t other = crew.shuffle(mine, lane);
        rank += uint32_t(other < mine || (other == mine && lane < crew.lane()));
    }
    crew.sync();
    if (crew.lane() < count) keys[rank] = mine;
}

struct Run {
    uint32_t first, count;
};

// Leaves the run as lower, equal and higher keys; returns the higher, and shrinks `run` to the
// lower.
template <class Crew>
GEO_HD Run partition(Crew& crew, uint64_t* keys, uint64_t* spare, Run& run) {
    keys += run.first;
    const auto sample = [&](uint32_t k) {
        return keys[geo::scramble(geo::scramble(run.first) + 3 * run.count + k) % run.count];
    };
    const uint64_t a = sample(0), b = sample(1), c = sample(2);
    const uint64_t pivot = geo::greater(geo::lesser(a, b), geo::lesser(geo::greater(a, b), c));
    uint32_t lower = 0, higher = 0;
    crew.for_each_together(run.count, [&](uint32_t i, bool live) {
        const uint64_t key = live ? keys[i] : pivot;
        crew.sync(); // the lower keys are packed in place, behind the reads
        const uint32_t lows = crew.ballot(key < pivot), highs = crew.ballot(key > pivot);
        if (key < pivot) keys[lower + crew.rank_in(lows)] = key;
        if (key > pivot) spare[higher + crew.rank_in(highs)] = key;
        lower += geo::count_bits(lows);
        higher += geo::count_bits(highs);
    });
    const uint32_t rest = run.count - lower;
    crew.for_each(rest, [&](uint32_t i) {
        keys[lower + i] = i < rest - higher ? pivot : spare[rest - 1 - i];
    });
    const Run high{run.first + run.count - higher, higher};
    run.count = lower;
    return high;
}

template <class Crew>
GEO_OUT_OF_LINE void warp_sort(Crew& crew, Span<uint64_t> keys) {
    List<uint64_t, Crew> spare(crew, keys.size);
    if (crew.failed) return;
    Run waiting[32]; // the longer run waits, so there are at most log2(size)
    int depth = 0;
    for (waiting[depth++] = {0, keys.size}; depth > 0;) {
        Run run = waiting[--depth];
        while (run.count > Crew::width) {
            waiting[depth] = partition(crew, keys.data, spare.data, run);
            if (waiting[depth].count < run.count) geo::swap_values(waiting[depth], run);
            ++depth;
        }
        if (run.count > 1) sort_in_registers(crew, keys.data + run.first, run.count);
    }
    crew.sync();
}

// ---- Convex hull -------------------------------------------------------------------------------
//
// Quickhull with exact integer signs, in generations. In each, all lanes sort the points to the
// facets that they see and drop the rest, and then every facet's farthest point is added. A dead
// facet links to those that replaced it, so a point finds its way however many have.
//
// The first generations are the paper's filter, which drops what is inside the hull of a few
// extreme points. The paper then divides the rest among 16 lane pairs and merges their hulls. We go
// on filtering instead, because that can stop at a tolerance: a trial cut needs only a volume, and
// most vertices of a fine mesh's hull add almost none.

struct alignas(16) Facet {
    Vec normal;
    int64_t margin; // the least height, scaled as in rise(), at which a point counts as outside
    Point anchor;   // its tag is the first facet that replaced this one, or none while it lives
    uint64_t eye;   // the rise and the index of the farthest point outside, or 0
    uint32_t family_end; // one past the last facet that was made with this one
    uint32_t entry;      // the half-edge through which the search for the horizon came in
    uint32_t v[3];
    uint32_t twin[3]; // half-edge 4f + k runs from v[k] to v[k + 1] of facet f

    static constexpr int rise_shift = 24;
    GEO_HD bool is_live() const { return anchor.tag == none; }
    // The height above the facet, rounded up, so it is positive exactly if the point is outside.
    GEO_HD int64_t rise(Point p) const { return -int64_t(dot(normal, anchor - p) >> rise_shift); }
};

template <class Crew>
class HullBuilder {
public:
    // Uses up `points`, of which there is one or more. The hull may leave out points that are
    // within `tolerance` of it. Points that span no volume are given `thickness`.
    GEO_HD HullBuilder(Crew& crew, List<Point, Crew>& points, int64_t tolerance, int64_t thickness)
        : crew_(crew),
          points_(points),
          corners_(crew, 0, 256),
          facets_(crew, 0, 768),
          tolerance_(tolerance) {
        if (!crew.failed) build(int32_t(thickness));
    }

    GEO_HD Volume volume() const {
        int128 sum = 0;
        crew_.for_each(facets_.size, [&](uint32_t f) {
            if (facets_[f].is_live())
                sum += dot(facets_[f].normal, facets_[f].anchor - corners_[0]);
        });
        return Volume(geo::sum(crew_, sum) >> volume_shift);
    }

    GEO_HD double area() const {
        int64_t twice = 0;
        crew_.for_each(facets_.size, [&](uint32_t f) {
            if (facets_[f].is_live()) twice += int64_t(length(facets_[f].normal));
        });
        return double(geo::sum(crew_, twice)) / 2;
    }

    // Later points may have buried earlier ones; the solid has only those that are still corners.
    GEO_OUT_OF_LINE Solid solid() {
        List<Point, Crew> points(crew_, 0, corners_.size);
        List<Face, Crew> faces(crew_, 0, 2 * corners_.size);
        crew_.for_each(corners_.size, [&](uint32_t v) { corners_[v].tag = none; });
        crew_.for_each_together(facets_.size, [&](uint32_t f, bool live) {
            const uint32_t* v = facets_[live ? f : 0].v;
            live = live && facets_[f].is_live();
            faces.push_if(live, {{v[0], v[1], v[2]}, none});
            for (int k = 0; k < 3 && live; ++k) geo::store(corners_[v[k]].tag, 0U);
        });
        crew_.for_each_together(corners_.size, [&](uint32_t v, bool live) {
            const Point p = live ? corners_[v] : Point{0, 0, 0, none};
            const uint32_t index = points.push_if(p.tag != none, p);
            if (live) corners_[v].tag = index;
        });
        crew_.for_each(faces.size, [&](uint32_t f) {
            for (uint32_t& v : faces[f].v) v = corners_[v].tag;
        });
        return {points.release(), faces.release()};
    }

private:
    GEO_HD static uint32_t next(uint32_t h) { return h % 4 == 2 ? h - 2 : h + 1; }
    GEO_HD uint32_t& twin(uint32_t h) const { return facets_[h / 4].twin[h % 4]; }
    GEO_HD uint32_t origin(uint32_t h) const { return facets_[h / 4].v[h % 4]; }

    // Every generation kills all facets that have points, and adds one or more of those for good.
    GEO_OUT_OF_LINE void build(int32_t thickness) {
        if (!start()) {
            const Point p = points_[0];
            points_.push({p.x + thickness, p.y, p.z, 0});
            points_.push({p.x, p.y + thickness, p.z, 0});
            points_.push({p.x, p.y, p.z + thickness, 0});
            crew_.sync();
            if (crew_.failed || !start()) return;
        }
        for (uint32_t first = 0; points_.size > 0 && !crew_.failed;) {
            assign_points(first == 0);
            const uint32_t end = facets_.size;
            for (; first < end && !crew_.failed; first += geo::lesser(Crew::width, end - first)) {
                const uint32_t f = first + crew_.lane();
                uint32_t with_eyes = crew_.ballot(f < end && facets_[f].eye != 0);
                for (; with_eyes != 0; with_eyes &= with_eyes - 1) {
                    add_eye_of(first + geo::lowest_bit(with_eyes));
                }
            }
        }
    }

    // Called by one lane for each new facet. The facets of a family form a ring around the eye.
    GEO_HD void make_facet(uint32_t f, Run family, uint32_t a, uint32_t b, uint32_t eye,
                           uint32_t outer) const {
        const Vec normal = normal_of(corners_[a], corners_[b], corners_[eye]);
        const double margin = length(normal) * (double(tolerance_) / (1 << Facet::rise_shift));
        const uint32_t end = family.first + family.count;
        const uint32_t after = f + 1 == end ? family.first : f + 1,
                       before = (f == family.first ? end : f) - 1;
        facets_[f] = {normal,
                      int64_t(margin),
                      {corners_[a].x, corners_[a].y, corners_[a].z, none},
                      0,
                      end,
                      none,
                      {a, b, eye},
                      {outer, 4 * after + 2, 4 * before + 1}};
    }

    // Makes a large tetrahedron, facets 0 to 3, unless the points lie in a plane.
    GEO_HD bool start() {
        const auto farthest = [&](const auto& distance) {
            return points_[crew_.best_of(points_.size,
                                         [&](uint32_t i) { return distance(points_[i]); })];
        };
        const Point a = farthest([&](Point p) { return dot(p - points_[0], p - points_[0]); });
        Point b = farthest([&](Point p) { return dot(p - a, p - a); });
        Point c = farthest([&](Point p) {
            const Vec n = normal_of(a, b, p);
            return geo::magnitude(n.x) + geo::magnitude(n.y) + geo::magnitude(n.z);
        });
        const Vec normal = normal_of(a, b, c);
        const Point d = farthest([&](Point p) {
            return -int64_t(-geo::magnitude(dot(normal, p - a)) >> Facet::rise_shift);
        });
        if (dot(normal, d - a) == 0) return false;
        if (dot(normal, d - a) < 0) geo::swap_values(b, c);
        corners_.size = facets_.size = 4;
        crew_.once([&] {
            corners_[0] = a, corners_[1] = b, corners_[2] = c, corners_[3] = d;
            for (uint32_t f = 0; f < 3; ++f)
                make_facet(f, {0, 3}, f, (f + 1) % 3, 3, 4 * 3 + 2 - f);
            make_facet(3, {3, 1}, 0, 2, 1, 4 * 2);
            twin(4 * 3 + 1) = 4 * 1, twin(4 * 3 + 2) = 4 * 0;
        });
        return true;
    }

    // Called by each lane for a point of its own: a live facet that it is outside of, or none. A
    // point outside a dead facet is outside one that replaced it, or else inside the hull.
    GEO_HD uint32_t locate(Point p, uint32_t first, uint32_t end) const {
        for (uint32_t f = first; f < end;) {
            const Facet& facet = facets_[f];
            if (facet.rise(p) <= facet.margin) {
                ++f;
            } else if (facet.is_live()) {
                return f;
            } else {
                f = facet.anchor.tag;
                end = facets_[f].family_end;
            }
        }
        return none;
    }

    GEO_HD void assign_points(bool first_time) {
        uint32_t kept = 0;
        crew_.for_each_together(points_.size, [&](uint32_t i, bool live) {
            Point p = live ? points_[i] : Point{0, 0, 0, none};
            if (live) {
                const uint32_t first = first_time ? 0 : facets_[p.tag].anchor.tag;
                p.tag = locate(p, first, first_time ? 4 : facets_[first].family_end);
            }
            crew_.sync(); // the points are packed in place, behind the reads
            const uint32_t outside = crew_.ballot(p.tag != none),
                           at = kept + crew_.rank_in(outside);
            kept += geo::count_bits(outside);
            if (p.tag == none) return;
            points_[at] = p;
            const auto rise = geo::bit_cast<uint32_t>(float(facets_[p.tag].rise(p)));
            geo::atomic_max(facets_[p.tag].eye, geo::pack(rise, at));
        });
        points_.size = kept;
    }

    // For one lane. It tours a spanning tree of the facets that see the eye, and kills them. The
    // horizon's outer half-edges come up in order, and are left in the new facets' places.
    GEO_HD uint32_t find_horizon(Point eye, uint32_t root) const {
        const uint32_t first = facets_.size;
        uint32_t count = 0, root_edges = 3;
        facets_[root].anchor.tag = first;
        for (uint32_t h = 4 * root; h / 4 != root || root_edges-- > 0;) {
            const uint32_t g = twin(h);
            Facet& neighbour = facets_[g / 4];
            if (h == facets_[h / 4].entry) {
                h = next(g);
            } else if (neighbour.is_live() && neighbour.rise(eye) > 0) {
                neighbour.anchor.tag = first;
                neighbour.entry = g;
                h = next(g);
            } else {
                if (neighbour.is_live()) facets_.data[first + count++].entry = g;
                h = next(h);
            }
        }
        return count;
    }

    GEO_HD void add_eye_of(uint32_t f) {
        if (!facets_.reserve(facets_.size + corners_.size) || !corners_.reserve(corners_.size + 1))
            return;
        const uint32_t corner = corners_.size++;
        uint32_t count = 0;
        crew_.once([&] {
            const Point eye = points_[geo::low_half(facets_[f].eye)];
            corners_[corner] = eye;
            const uint32_t root = locate(eye, f, f + 1);
            if (root != none) count = find_horizon(eye, root);
        });
        const Run family{facets_.size, crew_.shuffle(count, 0)};
        facets_.size += family.count;
        if (family.count == 0) --corners_.size;
        crew_.for_each(family.count, [&](uint32_t k) {
            const uint32_t outer = facets_[family.first + k].entry;
            make_facet(family.first + k, family, origin(next(outer)), origin(outer), corner, outer);
            twin(outer) = 4 * (family.first + k);
        });
    }

    Crew& crew_;
    List<Point, Crew>& points_; // those still outside; a tag is the facet that the point sees
    List<Point, Crew> corners_;
    List<Facet, Crew> facets_;
    int64_t tolerance_;
};

template <class Crew>
GEO_HD void append_points(Crew& crew, List<Point, Crew>& list, Span<const Point> points) {
    const uint32_t first = list.size;
    if (!list.reserve(first + points.size)) return;
    list.size += points.size;
    crew.for_each(points.size, [&](uint32_t i) { list[first + i] = points[i]; });
}

// ---- Caps --------------------------------------------------------------------------------------
//
//     +--------------+        A cut leaves a rim of directed edges, with the cap on their left.
//     They |   +---m======v        are chained into loops. Each hole is joined, by a bridge from
//     its |   +---+      |        rightmost node m, to a node v that m can see. Whatever m sees
//     bounds
//     +--------------+        the same region, so this also nests the loops. Then ears are clipped.
//
// Rounding, or a mesh that passes through itself, can make loops cross. Then no ear may be left,
// and the flattest corner is clipped instead. The cap closes the solid in every case.

struct Node {
    int32_t x, y; // seen along the axis nearest to the plane's normal
    uint32_t vertex, next, previous;
    uint32_t loop; // none once the node is clipped
};

struct Loop {
    int64_t area;
    uint32_t rightmost, size;
    uint32_t joined_to; // the loop itself, unless a bridge made it part of another
};

GEO_HD int64_t turn(const Node& a, const Node& b, const Node& c) {
    return int64_t(b.x - a.x) * (c.y - a.y) - int64_t(b.y - a.y) * (c.x - a.x);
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

template <class Crew>
class CapBuilder {
public:
    // `rim` holds the edges as sorted pairs of vertices.
    GEO_HD CapBuilder(Crew& crew, Span<const uint64_t> rim, Span<const Point> points, Step normal)
        : crew_(crew), nodes_(crew, rim.size, 16), loops_(crew, 0, rim.size) {
        if (crew.failed) return;
        const uint32_t axis = longest_axis(normal);
        const uint32_t x = (axis + (normal[axis] > 0 ? 1 : 2)) % 3, y = 3 - axis - x;
        crew.for_each(rim.size, [&](uint32_t i) {
            const uint32_t v = geo::high_half(rim[i]);
            nodes_[i] = {points[v][x], points[v][y], v, none, none, none};
        });
        chain(rim);
        trace_loops();
        bridge_holes();
    }

    GEO_HD void clip_ears(List<Face, Crew>& faces, bool reversed) {
        for (uint32_t loop = 0; loop < loops_.size && !crew_.failed; ++loop) {
            if (loops_[loop].joined_to == loop) clip_loop(loop, faces, reversed);
        }
    }

private:
    GEO_HD void link(uint32_t i, uint32_t j) const {
        nodes_[i].next = j;
        nodes_[j].previous = i;
    }

    // As many edges leave a vertex as reach it. Where that is several, lane 0 pairs them off, each
    // with the sharpest left turn that is still free.
    GEO_HD void chain(Span<const uint64_t> rim) {
        const auto leaving = [&](uint32_t v) {
            const uint32_t first = lower_bound(rim, geo::pack(v, 0));
            return Run{first, lower_bound(rim, geo::pack(v + 1, 0)) - first};
        };
        bool forks = false;
        crew_.for_each(rim.size, [&](uint32_t i) {
            const Run ways = leaving(geo::low_half(rim[i]));
            if (ways.count == 1) link(i, ways.first);
            forks = forks || ways.count > 1;
        });
        if (crew_.ballot(forks) == 0) return;
        const auto end_of = [&](uint32_t i) {
            return nodes_[leaving(geo::low_half(rim[i])).first];
        };
        crew_.once([&] {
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
        crew_.once([&] {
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
        loops_.size = crew_.shuffle(count, 0);
    }

    GEO_HD bool faces_towards(uint32_t i, const Node& p) const {
        return is_in_wedge(nodes_[nodes_[i].previous], nodes_[i], nodes_[nodes_[i].next], p);
    }
    GEO_HD bool is_blocked(const Node& m, const Node& v) const {
        return crew_.any_of(nodes_.size, [&](uint32_t i) {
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
            const uint32_t v = crew_.best_of(nodes_.size, [&](uint32_t i) {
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
        if (!crew_.any_of(loops_.size, [&](uint32_t k) { return loops_[k].area < 0; })) return;
        List<uint64_t, Crew> holes(crew_, 0, loops_.size);
        crew_.for_each_together(loops_.size, [&](uint32_t k, bool live) {
            const int32_t x = live ? nodes_[loops_[k].rightmost].x : 0;
            holes.push_if(live && loops_[k].area < 0, geo::pack((1 << grid_bits) - x, k));
        });
        warp_sort(crew_, holes.span());
        if (!nodes_.reserve(nodes_.size + 2 * holes.size)) return;
        for (uint32_t k = 0; k < holes.size; ++k) {
            Loop& hole = loops_[geo::low_half(holes[k])];
            const uint32_t m = hole.rightmost, v = find_bridge(m);
            if (v == none) continue; // an inside-out region: it gets a cap of its own
            const uint32_t m_copy = nodes_.size, v_copy = m_copy + 1;
            nodes_.size += 2;
            crew_.once([&] {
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

    // All lanes test one ear against the reflex nodes. One that is no larger than rounding is safe.
    GEO_HD bool is_ear(uint32_t i, int winding, Span<const uint32_t> reflex) const {
        const Node b = nodes_[i], a = nodes_[b.previous], c = nodes_[b.next];
        const int64_t area = winding * turn(a, b, c);
        if (area == 0 || geo::lesser(squared_distance(a, b), squared_distance(b, c)) <= 16)
            return true;
        return area > 0 && !crew_.any_of(reflex.size, [&](uint32_t k) {
            const Node p = nodes_[reflex[k]];
            return p.loop != none && winding * turn(c, a, p) >= 0 && winding * turn(a, b, p) >= 0 &&
                   winding * turn(b, c, p) >= 0 && !coincide(p, a) && !coincide(p, b) &&
                   !coincide(p, c);
        });
    }

    // Skips a node after each ear, which gives compact triangles rather than a fan.
    GEO_HD void clip_loop(uint32_t loop, List<Face, Crew>& faces, bool reversed) {
        const int winding = loops_[loop].area < 0 ? -1 : 1;
        List<uint32_t, Crew> reflex(crew_, 0, loops_[loop].size);
        crew_.for_each_together(nodes_.size, [&](uint32_t i, bool live) {
            reflex.push_if(live && belongs(i, loop) && winding * corner_turn(i) <= 0, i);
        });
        uint32_t i = loops_[loop].rightmost;
        for (uint32_t left = loops_[loop].size; left >= 3 && !crew_.failed; --left) {
            uint32_t misses = 0;
            for (; misses < left && left > 3 && !is_ear(i, winding, reflex); ++misses)
                i = nodes_[i].next;
            if (misses == left) {
                i = crew_.best_of(nodes_.size, [&](uint32_t j) {
                    return belongs(j, loop) ? INT64_MAX - geo::magnitude(corner_turn(j)) : -1;
                });
            }
            const Node ear = nodes_[i];
            const uint32_t a = nodes_[ear.previous].vertex, c = nodes_[ear.next].vertex;
            if (a != c && a != ear.vertex && c != ear.vertex) {
                faces.push({{reversed ? c : a, ear.vertex, reversed ? a : c}, none});
            }
            crew_.once([&] {
                link(ear.previous, ear.next);
                nodes_[i].loop = none;
            });
            i = nodes_[ear.next].next;
        }
    }

    Crew& crew_;
    List<Node, Crew> nodes_;
    List<Loop, Crew> loops_;
};

// ---- Plane clipping ----------------------------------------------------------------------------
//
// Vertices are on the kept side, off it, or on the plane, and those on the plane do not move. An
// edge that crosses gets one new vertex. A face in the plane goes with the solid behind it. Edges
// in the plane that no kept face answers form the rim. Both sides of a cut number their vertices
// alike and build the same cap, so two warps can do them apart and the halves still fit exactly.

template <class Crew>
class Clipper {
public:
    // Makes the part of `solid` on one side of the plane. It may have points that no face uses.
    GEO_HD Clipper(Crew& crew, const Solid& solid, const Plane& plane, uint32_t side,
                   int64_t on_plane)
        : crew_(crew),
          solid_(solid),
          plane_(plane),
          side_(side),
          points_(crew, solid.points.size, 256),
          faces_(crew, 0, solid.faces.size / 2 + 256),
          cut_edges_(crew, 0, 256),
          rim_(crew, 0, 256) {
        if (crew.failed) return;
        crew.for_each(points_.size, [&](uint32_t v) {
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
    GEO_HD static uint64_t edge_key(uint32_t a, uint32_t b) {
        return geo::pack(geo::lesser(a, b), geo::greater(a, b));
    }
    GEO_HD Face face_or_nothing(uint32_t f, bool live) const {
        return live ? solid_.faces[f] : Face{};
    }

    // A face has at most one edge that leaves the kept side, and every crossing edge is such a one.
    GEO_OUT_OF_LINE void split_edges() {
        crew_.for_each_together(solid_.faces.size, [&](uint32_t f, bool live) {
            const Face face = face_or_nothing(f, live);
            uint64_t key = 0;
            for (int k = 0; k < 3; ++k) {
                const uint32_t a = face.v[k], b = face.v[(k + 1) % 3];
                if (kept(a) > 0 && kept(b) < 0) key = edge_key(a, b);
            }
            cut_edges_.push_if(key != 0, key);
        });
        warp_sort(crew_, cut_edges_.span());
        // A repeated key leaves an unused point, as the lookup finds the first.
        crew_.for_each_together(cut_edges_.size, [&](uint32_t i, bool live) {
            const uint64_t key = cut_edges_[live ? i : 0];
            const Span<Point> old = solid_.points;
            points_.push_if(live,
                            plane_.crossing(old[geo::high_half(key)], old[geo::low_half(key)]));
        });
    }

    // For one lane: the corners of the face's part on the kept side, of which there are 0, 3 or 4.
    GEO_HD uint32_t clip_face(const Face& face, uint32_t (&corners)[4]) const {
        const int sides[3] = {kept(face.v[0]), kept(face.v[1]), kept(face.v[2])};
        if (sides[0] <= 0 && sides[1] <= 0 && sides[2] <= 0) {
            if (sides[0] + sides[1] + sides[2] < 0) return 0;
            const Vec normal =
                normal_of(points_[face.v[0]], points_[face.v[1]], points_[face.v[2]]);
            if ((dot(normal, plane_.normal) > 0) != (side_ == 0)) return 0;
        }
        uint32_t count = 0;
        for (int k = 0; k < 3; ++k) {
            if (sides[k] >= 0) corners[count++] = face.v[k];
            if (sides[k] * sides[(k + 1) % 3] >= 0) continue;
            corners[count++] = solid_.points.size +
                               lower_bound(cut_edges_, edge_key(face.v[k], face.v[(k + 1) % 3]));
        }
        return count;
    }

    GEO_OUT_OF_LINE void split_faces() {
        crew_.for_each_together(solid_.faces.size, [&](uint32_t f, bool live) {
            const Face face = face_or_nothing(f, live);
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
            uint64_t* rim = rim_.append(in_plane_count);
            if (crew_.failed || count == 0) return;
            // A crease lives on unless the cut took it away, or ran along it.
            const bool has_crease = kept(face.v[0]) > 0 || kept(face.v[1]) > 0;
            parts[0] = {{c[0], c[1], c[2]}, has_crease ? face.crease : none};
            if (count == 4) parts[1] = {{c[0], c[2], c[3]}, none};
            for (uint32_t k = 0; k < in_plane_count; ++k) rim[k] = in_plane[k];
        });
    }

    // An edge and its reverse cancel, one for one.
    GEO_OUT_OF_LINE void close_rim() {
        warp_sort(crew_, rim_.span());
        List<uint64_t, Crew> open(crew_, 0, rim_.size);
        crew_.for_each_together(rim_.size, [&](uint32_t i, bool live) {
            const uint64_t key = rim_[live ? i : 0];
            const uint64_t reverse = geo::pack(geo::low_half(key), geo::high_half(key));
            const uint32_t answers = lower_bound(rim_, reverse + 1) - lower_bound(rim_, reverse);
            open.push_if(live && i - lower_bound(rim_, key) >= answers, key);
        });
        if (crew_.failed || open.size == 0) return;
        CapBuilder<Crew>(crew_, open, points_, plane_.normal).clip_ears(faces_, side_ == 1);
        crew_.sync();
    }

    Crew& crew_;
    Solid solid_;
    Plane plane_;
    uint32_t side_;
    List<Point, Crew> points_; // a tag is 1 on the kept side, 0 on the plane and -1 beyond
    List<Face, Crew> faces_;
    List<uint64_t, Crew> cut_edges_; // sorted; edge i has the point after the old ones and i more
    List<uint64_t, Crew> rim_;       // counter-clockwise around the cap, seen from above
};

// ---- Connected components ----------------------------------------------------------------------
//
// Lock-free union-find joins the faces that share a vertex into shells. A shell of negative volume
// is a cavity, and stays with the smallest shell around it; if there is none, it is inside out.

struct Piece {
    Solid solid;
    Volume volume;
    Volume hull_volume; // a slight underestimate, from a trial hull
    int64_t cost;       // how badly it needs cutting; see cost_of
    Box box;
    uint32_t stalls; // cuts in a row that left it almost as it was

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

// 1 or -1 if a ray from p along x leaves or enters through the triangle, else 0. The ray is moved
// aside by a hair, so that it meets no edge.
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

template <class Crew>
class ComponentSplitter {
public:
    GEO_HD ComponentSplitter(Crew& crew, const Solid& solid)
        : crew_(crew),
          solid_(solid),
          shell_of_(crew, solid.points.size),
          index_of_(crew, solid.points.size),
          shells_(crew, 0, 16) {}

    // The pieces have their solids and volumes. The caller frees the solids and the list.
    GEO_OUT_OF_LINE Span<Piece> split() {
        if (!crew_.failed) find_shells();
        if (crew_.failed) return {};
        for (uint32_t s = 0; s < shells_.size; ++s) {
            if (shells_[s].volume() < 0) house_cavity(s);
        }
        List<Piece, Crew> pieces(crew_, 0, shells_.size);
        for (uint32_t s = 0; s < shells_.size && !crew_.failed; ++s) {
            const Shell shell = shells_[s];
            if (shell.owner != s) continue;
            const Solid solid{crew_.template allocate<Point>(shell.point_count),
                              crew_.template allocate<Face>(shell.face_count)};
            crew_.once([&] {
                shells_[s].root = pieces.size, shells_[s].point_count = shells_[s].face_count = 0;
            });
            pieces.push({solid, geo::magnitude(shell.volume()), 0, 0, {}, 0});
        }
        crew_.sync();
        distribute(pieces);
        return pieces.release();
    }

private:
    GEO_HD Point corner(uint32_t f, int k) const { return solid_.points[solid_.faces[f].v[k]]; }

    GEO_HD void find_shells() {
        const geo::DisjointSets sets{index_of_.span()};
        crew_.for_each(solid_.points.size,
                       [&](uint32_t v) { sets.parent[v] = v, shell_of_[v] = none; });
        crew_.for_each(solid_.faces.size, [&](uint32_t f) {
            const Face face = solid_.faces[f];
            for (const uint32_t v : face.v) geo::store(shell_of_[v], 0U);
            sets.unite(face.v[0], face.v[1]);
            sets.unite(face.v[0], face.v[2]);
        });
        crew_.for_each_together(solid_.points.size, [&](uint32_t v, bool live) {
            const bool is_root = live && shell_of_[v] != none && geo::load(sets.parent[v]) == v;
            const uint32_t s = shells_.push_if(is_root, {0, 0, v, 0, 0, 0, 0, false});
            if (is_root && !crew_.failed) shell_of_[v] = shells_[s].owner = s;
        });
        if (crew_.failed) return;
        crew_.for_each(solid_.points.size, [&](uint32_t v) {
            if (shell_of_[v] == none) return;
            if (const uint32_t root = sets.find(v); root != v) shell_of_[v] = shell_of_[root];
            geo::atomic_add(shells_[shell_of_[v]].point_count, 1U);
        });
        crew_.for_each(solid_.faces.size, [&](uint32_t f) {
            Shell& shell = shells_[shell_of_[solid_.faces[f].v[0]]];
            const int128 volume = cone_volume({}, corner(f, 0), corner(f, 1), corner(f, 2));
            geo::atomic_add(shell.volume_high, uint64_t(volume >> volume_shift));
            geo::atomic_add(shell.volume_low, uint64_t(uint32_t(volume)));
            geo::atomic_add(shell.face_count, 1U);
        });
    }

    GEO_HD void house_cavity(uint32_t cavity) {
        const Point p = solid_.points[shells_[cavity].root];
        crew_.for_each(shells_.size, [&](uint32_t s) { shells_[s].winding = 0; });
        crew_.for_each(solid_.faces.size, [&](uint32_t f) {
            const int crossing = ray_crossing(p, corner(f, 0), corner(f, 1), corner(f, 2));
            if (crossing != 0)
                geo::atomic_add(shells_[shell_of_[solid_.faces[f].v[0]]].winding,
                                uint32_t(crossing));
        });
        const uint32_t owner = crew_.best_of(shells_.size, [&](uint32_t s) {
            const bool surrounds =
                shells_[s].winding != 0 && shells_[s].volume() + shells_[cavity].volume() >= 0;
            return surrounds ? INT64_MAX - shells_[s].volume() : -1;
        });
        crew_.once([&] {
            Shell& inner = shells_[cavity];
            inner.inside_out = owner == none;
            if (owner == none) return;
            inner.owner = owner;
            shells_[owner].volume_high += inner.volume();
            shells_[owner].point_count += inner.point_count;
            shells_[owner].face_count += inner.face_count;
        });
    }

    // Each lane has a shell of its own, or none, and gets the next free place in its owner. Lanes
    // with one owner are served together and in order, so the piece is the same at any width.
    GEO_HD uint32_t next_place(uint32_t shell, uint32_t Shell::*placed) const {
        const uint32_t owner = shell == none ? none : shells_[shell].owner;
        uint32_t place = none;
        for (uint32_t waiting = crew_.ballot(owner != none); waiting != 0;) {
            const uint32_t served = crew_.shuffle(owner, geo::lowest_bit(waiting));
            const uint32_t lanes = crew_.ballot(owner == served);
            if (owner == served) place = shells_[served].*placed + crew_.rank_in(lanes);
            crew_.once([&] { shells_[served].*placed += geo::count_bits(lanes); });
            waiting &= ~lanes;
        }
        return place;
    }

    GEO_HD void distribute(Span<const Piece> pieces) {
        const auto solid_of = [&](uint32_t shell) {
            return pieces[shells_[shells_[shell].owner].root].solid;
        };
        crew_.for_each_together(solid_.points.size, [&](uint32_t v, bool live) {
            const uint32_t place = next_place(live ? shell_of_[v] : none, &Shell::point_count);
            if (place == none) return;
            index_of_[v] = place;
            solid_of(shell_of_[v]).points[place] = solid_.points[v];
        });
        crew_.for_each_together(solid_.faces.size, [&](uint32_t f, bool live) {
            Face face = solid_.faces[live ? f : 0];
            const uint32_t shell = shell_of_[face.v[0]];
            const uint32_t place = next_place(live ? shell : none, &Shell::face_count);
            if (place == none) return;
            for (uint32_t& v : face.v) v = index_of_[v];
            if (shells_[shell].inside_out) geo::swap_values(face.v[0], face.v[1]);
            solid_of(shell).faces[place] = face;
        });
    }

    Crew& crew_;
    Solid solid_;
    List<uint32_t, Crew> shell_of_; // by vertex; none if no face uses it
    List<uint32_t, Crew> index_of_; // by vertex: its parent in the sets, and later its new number
    List<Shell, Crew> shells_;
};

// ---- Hausdorff distance ------------------------------------------------------------------------
//
// One surface is sampled, and each sample finds its nearest triangle on the other in a small BVH.
// The paper draws its samples by area. We halve patches of the surface and sample their centres.
// That spreads samples by area too, and it bounds what lies between them: no point of a patch is
// farther away than its centre plus its radius. So a piece is not accepted until all of it is known
// to pass.

struct Corners {
    Point a, b, c;
};

GEO_HD double squared_distance(Point p, Point a, Point b) {
    const Step edge = b - a;
    const int64_t along = dot(edge, p - a);
    if (along <= 0) return double(dot(p - a, p - a));
    if (along >= dot(edge, edge)) return double(dot(p - b, p - b));
    const Vec off = cross(edge, p - a);
    return rounded_dot(off, off) / double(dot(edge, edge));
}

GEO_HD double squared_distance(Point p, const Corners& t) {
    const Vec normal = normal_of(t.a, t.b, t.c);
    double nearest = DBL_MAX;
    const auto try_edge = [&](Point from, Point to) {
        if (rounded_dot(cross(to - from, p - from), normal) > 0) return;
        nearest = geo::lesser(nearest, squared_distance(p, from, to));
    };
    try_edge(t.a, t.b);
    try_edge(t.b, t.c);
    try_edge(t.c, t.a);
    if (nearest < DBL_MAX) return nearest;
    const Step offset = p - t.a;
    const double height = rounded_dot(normal, {offset.x, offset.y, offset.z});
    return height * height / rounded_dot(normal, normal);
}

// Triangles in Morton order, under a complete binary tree of boxes whose root is node 1.
struct Surface {
    static constexpr uint32_t leaf_size = 2;
    Span<Corners> triangles;
    Span<Box> boxes; // [a power of two] the second half are the leaves

    // For one lane: the least of `nearest` and the squared distance, or any that is within
    // `enough`.
    GEO_OUT_OF_LINE double approach(Point p, double nearest, double enough) const {
        const auto gap = [&](uint32_t node) { return double(boxes[node].squared_gap({p, p})); };
        uint32_t waiting[32];
        int depth = 0;
        for (waiting[depth++] = 1; depth > 0 && nearest > enough;) {
            uint32_t node = waiting[--depth];
            double node_gap = gap(node);
            while (node_gap < nearest && node < boxes.size / 2) {
                const double left = gap(2 * node), right = gap(2 * node + 1);
                node = 2 * node + uint32_t(right < left);
                node_gap = geo::lesser(left, right);
                if (geo::greater(left, right) < nearest) waiting[depth++] = node ^ 1;
            }
            if (node_gap >= nearest) continue;
            const uint32_t first = (node - boxes.size / 2) * leaf_size;
            for (uint32_t t = first; t < geo::lesser(first + leaf_size, triangles.size); ++t) {
                nearest = geo::lesser(nearest, squared_distance(p, triangles[t]));
            }
        }
        return nearest;
    }
    GEO_HD bool is_within(Point p, double distance) const {
        const double limit = distance * distance;
        return approach(p, limit, limit * (1 - DBL_EPSILON)) < limit;
    }
};

template <class Crew>
GEO_HD void free_surface(Crew& crew, const Surface& surface) {
    crew.free(surface.triangles);
    crew.free(surface.boxes);
}

template <class Crew>
GEO_HD Box box_of(Crew& crew, Span<const Point> points) {
    Box box = Box::empty();
    crew.for_each(points.size, [&](uint32_t v) { box = box.with(points[v]); });
    return geo::reduce(crew, box, [](const Box& a, const Box& b) { return a.with(b); });
}

// The first 10 bits of each coordinate within the box, interleaved.
GEO_HD uint32_t morton_key(Point p, const Box& box) {
    const Step extent = box.high - box.low, offset = p - box.low;
    const int top = geo::greater(geo::highest_bit(extent[longest_axis(extent)] | 1), 9);
    uint32_t key = 0;
    for (int bit = top; bit > top - 10; --bit) {
        key = key << 3 | (offset.x >> bit & 1) << 2 | (offset.y >> bit & 1) << 1 |
              (offset.z >> bit & 1);
    }
    return key;
}

template <class Crew>
GEO_OUT_OF_LINE Surface build_surface(Crew& crew, const Solid& solid) {
    const auto corners_of = [&](uint32_t f) {
        const Face face = solid.faces[f];
        return Corners{solid.points[face.v[0]], solid.points[face.v[1]], solid.points[face.v[2]]};
    };
    const uint32_t count = solid.faces.size;
    const uint32_t leaves = 2U << geo::highest_bit((count - 1) / Surface::leaf_size | 1);
    const Surface surface{crew.template allocate<Corners>(count),
                          crew.template allocate<Box>(2 * leaves)};
    List<uint64_t, Crew> order(crew, count);
    const Box box = box_of(crew, solid.points);
    crew.for_each(order.size, [&](uint32_t f) {
        const Corners t = corners_of(f);
        const Box own = Box{t.a, t.a}.with(t.b).with(t.c);
        order[f] = geo::pack(morton_key(midpoint(own.low, own.high), box), f);
    });
    warp_sort(crew, order.span());
    if (crew.failed) return {};
    crew.for_each(leaves, [&](uint32_t leaf) {
        Box own = Box::empty();
        for (uint32_t t = leaf * Surface::leaf_size;
             t < geo::lesser((leaf + 1) * Surface::leaf_size, count); ++t) {
            const Corners corners = surface.triangles[t] = corners_of(geo::low_half(order[t]));
            own = own.with(corners.a).with(corners.b).with(corners.c);
        }
        surface.boxes[leaves + leaf] = own;
    });
    for (uint32_t row = leaves / 2; row > 0; row /= 2) {
        crew.for_each(row, [&](uint32_t k) {
            surface.boxes[row + k] =
                surface.boxes[2 * (row + k)].with(surface.boxes[2 * (row + k) + 1]);
        });
    }
    return surface;
}

// A flat quadrilateral. A triangle is one with two equal corners.
struct Patch {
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
    GEO_HD void split(bool whole_triangle, Patch* parts) const {
        Point p = a, q = b, r = c;
        if (whole_triangle) {
            while (dot(q - p, q - p) < geo::greater(dot(r - q, r - q), dot(p - r, p - r))) {
                geo::swap_values(p, q);
                geo::swap_values(q, r);
            }
            const Point foot = between(p, q, double(dot(r - p, q - p)) / double(dot(q - p, q - p)));
            parts[0] = {p, foot, r, p};
            parts[1] = {q, foot, r, q};
        } else if (dot(b - a, b - a) + dot(c - d, c - d) >= dot(c - b, c - b) + dot(d - a, d - a)) {
            parts[0] = {a, midpoint(a, b), midpoint(c, d), d};
            parts[1] = {midpoint(a, b), b, c, midpoint(c, d)};
        } else {
            parts[0] = {a, b, midpoint(b, c), midpoint(a, d)};
            parts[1] = {midpoint(a, d), midpoint(b, c), c, d};
        }
    }
};

enum class Verdict { settled, look_closer, too_far };

// Lanes take a patch each, and call judge(centre, radius) on it. Returns false at the first that is
// too far. `judge` settles every patch below some radius, so the halving ends.
template <class Crew, class Judge>
GEO_HD bool sample_surface(Crew& crew, const Surface& surface, const Judge& judge) {
    List<Patch, Crew> waiting(crew, 0, 256);
    uint32_t started = 0;
    while (!crew.failed && (waiting.size > 0 || started < surface.triangles.size)) {
        const uint32_t popped = geo::lesser(waiting.size, Crew::width);
        const uint32_t fresh = geo::lesser(surface.triangles.size - started, Crew::width - popped);
        const bool whole_triangle = crew.lane() >= popped;
        Patch patch{};
        if (!whole_triangle) {
            patch = waiting[waiting.size - 1 - crew.lane()];
        } else if (crew.lane() < popped + fresh) {
            const Corners t = surface.triangles[started + crew.lane() - popped];
            patch = {t.a, t.b, t.c, t.a};
        }
        waiting.size -= popped;
        started += fresh;
        const Verdict verdict =
            crew.lane() < popped + fresh ? judge(patch.centre(), patch.radius()) : Verdict::settled;
        if (crew.ballot(verdict == Verdict::too_far) != 0) return false;
        crew.sync(); // the parts go where the patches were
        Patch* parts = waiting.append(verdict == Verdict::look_closer ? 2 : 0);
        if (verdict == Verdict::look_closer && !crew.failed) patch.split(whole_triangle, parts);
        crew.sync();
    }
    return true;
}

// One or more pieces under one hull. Where two of them meet, their faces are buried: they are
// inside the union, and are not sampled. As targets they are harmless, since nothing outside is
// nearest to them.
struct Body {
    Span<const Surface> members;
    double touching; // the distance within which faces meet

    GEO_HD double approach(Point p, double nearest, double enough) const {
        for (uint32_t m = 0; m < members.size && nearest > enough; ++m) {
            nearest = members[m].approach(p, nearest, enough);
        }
        return nearest;
    }
    // `own` is the member that p is on, or none for a point of the hull.
    GEO_HD bool buries(Point p, uint32_t own) const {
        for (uint32_t m = 0; m < members.size && own != none; ++m) {
            if (m != own && members[m].is_within(p, touching)) return true;
        }
        return false;
    }
};

// Samples the hull against the body, and each member against the hull:
// judge(centre, radius, target, member or none).
template <class Crew, class Judge>
GEO_HD bool sample_both_ways(Crew& crew, const Body& body, const Solid& hull, const Judge& judge) {
    const Surface skin = build_surface(crew, hull);
    const Body shell{{&skin, 1}, 0};
    bool passes = true;
    for (uint32_t k = 0; k <= body.members.size && passes; ++k) {
        const uint32_t own = k == 0 ? none : k - 1;
        passes = sample_surface(crew, k == 0 ? skin : body.members[own],
                                [&](Point centre, double radius) {
                                    return judge(centre, radius, k == 0 ? body : shell, own);
                                });
    }
    free_surface(crew, skin);
    return passes;
}

// True only if Hb is within the threshold. It may be false from 31/32 of it on, which spares the
// finest patches. Buried patches are searched for bare parts down to an eighth of the threshold.
template <class Crew>
GEO_OUT_OF_LINE bool is_hausdorff_within(Crew& crew, const Body& body, const Solid& hull,
                                         double threshold) {
    const double refused = geo::multiply(threshold * (31.0 / 32), threshold * (31.0 / 32));
    return sample_both_ways(
        crew, body, hull, [&](Point centre, double radius, const Body& target, uint32_t own) {
            if (radius >= threshold) return Verdict::look_closer;
            const double safe = geo::multiply(threshold - radius, threshold - radius);
            const double distance =
                target.approach(centre, refused, geo::lesser(safe, refused * (1 - DBL_EPSILON)));
            if (distance < refused)
                return distance <= safe ? Verdict::settled : Verdict::look_closer;
            if (!body.buries(centre, own)) return Verdict::too_far;
            return radius > threshold / 8 ? Verdict::look_closer : Verdict::settled;
        });
}

// Hb, from samples that are within `reach` of every point.
template <class Crew>
GEO_OUT_OF_LINE double hausdorff_distance(Crew& crew, const Body& body, const Solid& hull,
                                          double reach) {
    double farthest = 0; // of this lane; a search stops once it cannot raise it
    sample_both_ways(crew, body, hull,
                     [&](Point centre, double radius, const Body& target, uint32_t own) {
                         if (radius > reach) return Verdict::look_closer;
                         const double distance = target.approach(centre, DBL_MAX, farthest);
                         if (distance > farthest && !body.buries(centre, own)) farthest = distance;
                         return Verdict::settled;
                     });
    return sqrt(geo::maximum(crew, farthest));
}

// ---- Preparing the mesh ------------------------------------------------------------------------
//
// Before: the caller's arrays.
// After:  one closed solid on the grid, facing outward, with vertices at one place welded, and the
//         sharp concave edges noted as creases. These steps are one thread per element.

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
        return {{middle(low.x, high.x), middle(low.y, high.y), middle(low.z, high.z)},
                cell,
                side / cell / 2};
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

inline Tolerances tolerances_for(const Frame& frame, double threshold) {
    const double cells = threshold * frame.unit, root = cells / rv_per_root;
    const auto scaled = [&](double length) { return int64_t(length * frame.unit); };
    return {int64_t(cells),  int64_t(root * root * root),
            scaled(0x1p-15), scaled(std::min(threshold, 0.05) / 32),
            scaled(0.01),    scaled(std::clamp(threshold / 3, 0.004, 0.016))};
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
            const Step s = points[order[i]] - points[order[j]];
            return (s.x | s.y | s.z) != 0;
        };
        first_equal[order[i]] =
            order[i > 0 && !differs(i - 1) ? geo::partition_point(i, differs) : i];
    }
};

// Half-edge 3t + k runs from corner k of triangle t to the next.
struct HalfEdges {
    Span<const Point> points;
    Span<const Triangle> triangles;
    Span<const uint32_t> first_equal;

    GEO_HD uint32_t vertex(uint32_t h, uint32_t ahead = 0) const {
        const Triangle t = triangles[h / 3];
        const uint32_t k = (h + ahead) % 3;
        return first_equal[k == 0 ? t.a : (k == 1 ? t.b : t.c)];
    }
    GEO_HD Point point(uint32_t h, uint32_t ahead = 0) const { return points[vertex(h, ahead)]; }
    GEO_HD Vec normal(uint32_t h) const { return normal_of(point(h), point(h, 1), point(h, 2)); }
    // As a selection: whether triangle t has three different corners.
    GEO_HD bool operator()(uint32_t t) const {
        return vertex(3 * t) != vertex(3 * t, 1) && vertex(3 * t, 1) != vertex(3 * t, 2) &&
               vertex(3 * t, 2) != vertex(3 * t);
    }
};

struct KeyEdges : HalfEdges {
    Span<uint64_t> keys;

    GEO_HD void operator()(uint32_t h) const {
        keys[h] =
            geo::pack(geo::lesser(vertex(h), vertex(h, 1)), geo::greater(vertex(h), vertex(h, 1)));
    }
};

// One thread per sorted half-edge; the first on each edge does the work.
struct PairEdges : HalfEdges {
    Span<const uint64_t> keys;
    Span<const uint32_t> order;
    Span<uint32_t> twin; // stays none unless exactly two half-edges share the edge
    uint32_t* first_open;

    GEO_HD void operator()(uint32_t i) const {
        if (i > 0 && keys[i - 1] == keys[i]) return;
        int balance = 0;
        uint32_t end = i;
        for (; end < keys.size && keys[end] == keys[i]; ++end) {
            balance += geo::compare(vertex(order[end]), vertex(order[end], 1));
        }
        if (balance != 0) geo::atomic_min(*first_open, order[i]);
        if (end - i != 2) return;
        twin[order[i]] = order[i + 1];
        twin[order[i + 1]] = order[i];
    }
};

struct SumVolume : HalfEdges {
    GEO_HD Volume operator()(uint32_t t) const {
        return Volume(cone_volume({}, point(3 * t), point(3 * t, 1), point(3 * t, 2)) /
                      (int64_t(1) << volume_shift));
    }
    GEO_HD static Volume combine(Volume a, Volume b) { return Volume(uint64_t(a) + uint64_t(b)); }
};

// A sharp concave edge, by the directions in which its two faces look.
struct Crease {
    Step own, other;

    GEO_HD double cosine() const { return double(dot(own, other)) * 0x1p-60; }
    GEO_HD int64_t weight(Point a, Point b) const {
        return int64_t(length(b - a) * (1 - cosine()));
    }
};

// One thread per face. It is turned so that its weightiest crease is its first edge.
struct MakeFaces : HalfEdges {
    Span<const uint32_t> kept; // the triangles that have three different corners
    Span<const uint32_t> twin;
    bool inside_out;
    Span<Face> faces;
    Span<Crease> creases; // [face count]

    GEO_HD void operator()(uint32_t f) const {
        uint32_t first = 3 * kept[f];
        int64_t heaviest = 0;
        for (uint32_t h = 3 * kept[f]; h < 3 * kept[f] + 3; ++h) {
            if (twin[h] == none) continue;
            const int128 rise = dot(normal(h), point(twin[h], 2) - point(h));
            const Crease crease{direction_of(normal(h)), direction_of(normal(twin[h]))};
            const int64_t weight = crease.weight(point(h), point(h, 1));
            if ((inside_out ? -rise : rise) <= 0 || crease.cosine() > crease_cosine ||
                weight <= heaviest)
                continue;
            heaviest = weight;
            first = h;
            creases[f] = crease;
        }
        faces[f] = {{vertex(first, inside_out ? 1 : 0), vertex(first, inside_out ? 0 : 1),
                     vertex(first, 2)},
                    heaviest > 0 ? f : none};
    }
};

struct Model {
    Frame frame;
    Buffer<Point> points;
    Buffer<Face> faces;
    Buffer<Crease> creases;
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
Buffer<uint32_t> weld(Backend& backend, const Buffer<Point>& points) {
    Buffer<uint32_t> order = geo::indices(backend, points.size()),
                     first_equal(backend, points.size());
    Buffer<uint64_t> keys(backend, points.size());
    for (const bool by_z : {true, false}) {
        backend.for_each(points.size(), KeyPoints{points, order, by_z, keys});
        backend.sort_by_key(keys, order, by_z ? 32 : 64);
    }
    backend.for_each(points.size(), WeldPoints{points, order, first_equal});
    return first_equal;
}

template <class Backend>
Buffer<uint32_t> pair_edges(Backend& backend, const HalfEdges& edges) {
    const uint32_t count = 3 * edges.triangles.size;
    Buffer<uint32_t> order = geo::indices(backend, count), twin(backend, count, 0xff);
    Buffer<uint64_t> keys(backend, count);
    const Buffer<uint32_t> first_open(backend, 1, 0xff);
    backend.for_each(count, KeyEdges{edges, keys});
    backend.sort_by_key(keys, order, 64);
    backend.for_each(count, PairEdges{edges, keys, order, twin, first_open.data()});
    const uint32_t open = geo::read(backend, first_open.data());
    if (open == none) return twin;
    throw geo::Error(
        "the mesh is not closed: an edge of this face has no neighbour, or one that is wound "
        "the other way",
        open / 3);
}

template <class Backend>
Model prepare(Backend& backend, const Buffer<Vertex>& vertices, const Buffer<Triangle>& triangles) {
    Model model{frame_of(backend, vertices, triangles), {backend, vertices.size()}, {}, {}};
    backend.for_each(vertices.size(), SnapVertices{vertices, model.frame, model.points});
    const Buffer<uint32_t> first_equal = weld(backend, model.points);
    const HalfEdges edges{model.points, triangles, first_equal};
    const Buffer<uint32_t> twin = pair_edges(backend, edges);
    const Buffer<uint32_t> kept = backend.select(triangles.size(), edges);
    if (kept.size() == 0) throw geo::Error("no triangle has three different corners");
    const bool inside_out = backend.reduce(triangles.size(), SumVolume{edges}, Volume(0)) < 0;
    model.faces = {backend, kept.size()};
    model.creases = {backend, kept.size()};
    backend.for_each(kept.size(),
                     MakeFaces{edges, kept, twin, inside_out, model.faces, model.creases});
    return model;
}

// ---- Look-ahead search -------------------------------------------------------------------------
//
//   piece --+-- 94 trial cuts -- the best 8 are made -- worst piece -- 5 trials -- the best is made
//           |                                                                           |
//           +-- takes the first cut of the cheapest path <-- 5 trials -- worst piece ---+
//
// Each round does this for all open pieces at once, one warp for each side of each cut. The paper
// follows every first cut. A trial needs no cap and no mesh, so we try them all and build few.
//
// In the paper a path costs the mean, over its levels, of its worst piece's Rv. That rewards
// slicing a plate with a hole into thinner plates for ever, as each has half the excess and the
// same Hb. We take the mean of the sum over its pieces, and weigh each by its thinness, so slicing
// only loses.

// A piece, or several, that one hull stands for.
struct Group {
    Solid hull; // empty while the piece is still to be cut, and once it has joined another group
    Volume volume, hull_volume;
};

// What the search knows of a piece that it will not cut again.
struct Settled {
    Group group;
    Surface surface;
};

// The volume that the hull adds, times the square root of area^(3/2) / volume of the hull.
template <class Crew>
GEO_HD int64_t cost_of(const HullBuilder<Crew>& hull, Volume hull_volume, Volume volume) {
    const double area = hull.area();
    const double thinness = area * sqrt(area) * 0x1p-40 / double(hull_volume + 1);
    return int64_t(double(geo::greater(hull_volume - volume, Volume(0))) * sqrt(thinness));
}

// Splits a solid into pieces, and estimates the hull of each.
template <class Crew>
GEO_OUT_OF_LINE Span<Piece> make_pieces(Crew& crew, const Solid& solid,
                                        const Tolerances& tolerances) {
    const Span<Piece> pieces = ComponentSplitter<Crew>(crew, solid).split();
    for (uint32_t k = 0; k < pieces.size && !crew.failed; ++k) {
        List<Point, Crew> points(crew, 0, pieces[k].solid.points.size);
        append_points(crew, points, pieces[k].solid.points);
        const Box box = box_of(crew, points);
        const HullBuilder<Crew> hull(crew, points, tolerances.trial_hull, tolerances.on_plane);
        const Volume volume = hull.volume();
        const int64_t cost = cost_of(hull, volume, pieces[k].volume);
        crew.once(
            [&] { pieces[k].box = box, pieces[k].hull_volume = volume, pieces[k].cost = cost; });
    }
    return pieces;
}

// One warp.
struct SplitModel {
    Solid solid;
    Tolerances tolerances;
    Span<Span<Piece>> lists; // [1]

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t /*only*/) const {
        const Span<Piece> pieces = make_pieces(crew, solid, tolerances);
        if (crew.leads()) lists[0] = pieces;
    }
};

// The exact hull of two sets of points.
template <class Crew>
GEO_OUT_OF_LINE Group wrap(Crew& crew, Span<const Point> first, Span<const Point> second,
                           Volume volume, const Tolerances& tolerances) {
    List<Point, Crew> points(crew, 0, first.size + second.size);
    append_points(crew, points, first);
    append_points(crew, points, second);
    HullBuilder<Crew> builder(crew, points, 0, tolerances.on_plane);
    return {builder.solid(), volume, builder.volume()};
}

template <class Crew>
GEO_HD bool is_concavity_within(Crew& crew, const Group& group, Span<const Surface> members,
                                const Tolerances& tolerances) {
    return !crew.failed && geo::magnitude(group.hull_volume - group.volume) <= tolerances.excess &&
           is_hausdorff_within(crew, {members, double(tolerances.on_plane)}, group.hull,
                               double(tolerances.threshold));
}

// One warp per new piece. The estimate of its hull spares most pieces the exact test.
struct Assess {
    Span<const Piece> pieces;
    Tolerances tolerances;
    Span<Settled> verdicts;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const Piece piece = pieces[i];
        Settled verdict{};
        if (piece.excess() <= tolerances.excess) {
            verdict = {wrap(crew, piece.solid.points, {}, piece.volume, tolerances),
                       build_surface(crew, piece.solid)};
            if (!is_concavity_within(crew, verdict.group, {&verdict.surface, 1}, tolerances)) {
                crew.free(verdict.group.hull);
                free_surface(crew, verdict.surface);
                verdict = {};
            }
        }
        if (crew.leads()) verdicts[i] = verdict;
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
    Span<Plane> planes;  // [subjects x per_subject]
    Span<int64_t> costs; // [2 x planes] by side; no_cut if the plane leaves a side empty

    static constexpr int64_t no_cut = -1;
    GEO_HD int64_t score(uint32_t plane) const {
        const int64_t a = costs[2 * plane], b = costs[2 * plane + 1];
        return a == no_cut || b == no_cut ? no_cut : a + b;
    }
    // The subject's plane that comes at `rank` by score, or none. Planes that score alike are
    // nearly always one plane, or mirror images, and count once.
    template <class Crew>
    GEO_HD uint32_t ranked(Crew& crew, uint32_t subject, uint32_t rank) const {
        const uint32_t first = subject * per_subject;
        for (int64_t passed = -1;; --rank) {
            const uint32_t k = crew.best_of(per_subject, [&](uint32_t j) {
                return score(first + j) > passed ? INT64_MAX - score(first + j) : -1;
            });
            if (k == none || rank == 0) return k == none ? none : first + k;
            passed = score(first + k);
        }
    }
};

// One warp per subject. Planes through creases follow Thul et al. 2018: along either face, or
// halving the angle. The creases are drawn evenly by weight, so that long and sharp ones are sure
// to come up. Axis planes take the other places.
struct Propose : Trials {
    Span<const Crease> creases;
    uint32_t through_creases;
    bool may_halve, must_halve;

    struct Mark {
        int64_t weight_so_far;
        uint32_t face;
    };

    GEO_HD Plane crease_plane(const Solid& solid, uint32_t f, uint32_t kind) const {
        const auto [own, other] = creases[solid.faces[f].crease];
        const Vec halving{int64_t(own.x) - other.x, int64_t(own.y) - other.y,
                          int64_t(own.z) - other.z};
        return {solid.points[solid.faces[f].v[0]],
                kind == 0 ? direction_of(halving) : (kind == 1 ? own : other)};
    }
    template <class Crew>
    GEO_HD void weigh_creases(Crew& crew, const Solid& solid, List<Mark, Crew>& marks) const {
        int64_t total = 0;
        crew.for_each_together(solid.faces.size, [&](uint32_t f, bool live) {
            const Face face = solid.faces[live ? f : 0];
            const bool marked = live && face.crease != none;
            int64_t sum = marked ? creases[face.crease].weight(solid.points[face.v[0]],
                                                               solid.points[face.v[1]]) +
                                       1
                                 : 0;
            for (uint32_t step = 1; step < Crew::width; step *= 2) { // a running sum over the lanes
                const int64_t earlier = crew.shuffle(sum, (crew.lane() - step) % Crew::width);
                if (crew.lane() >= step) sum += earlier;
            }
            marks.push_if(marked, {total + sum, f});
            total += crew.shuffle(sum, Crew::width - 1);
        });
    }
    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t s) const {
        const Piece piece = subjects[s];
        const bool halves = may_halve && (must_halve || piece.stalls >= stall_limit);
        List<Mark, Crew> marks(crew, 0, 256);
        weigh_creases(crew, piece.solid, marks);
        const uint32_t on_axes = per_subject - (marks.size > 0 ? through_creases : 0);
        const uint32_t longest = longest_axis(piece.box.high - piece.box.low);
        crew.for_each(per_subject, [&](uint32_t k) {
            Plane& plane = planes[s * per_subject + k];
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

// One warp per side of a plane. The hull of that side is the hull of its vertices and cut points.
// Its volume is a sum of cones over the clipped faces from a point in the plane, where the cap adds
// none.
struct TryCut : Trials {
    Tolerances tolerances;

    // For one lane. Returns the face's cone, and the points in the plane that it contributes.
    GEO_HD int128 clip(const Plane& plane, const Point (&p)[3], const int (&kept)[3],
                       Point* in_plane, bool& has_one) const {
        if (kept[0] + kept[1] + kept[2] == 3) return cone_volume(plane.origin, p[0], p[1], p[2]);
        if (kept[0] <= 0 && kept[1] <= 0 && kept[2] <= 0) return 0;
        // Turned so that the face enters the kept side from a to b.
        const int first = kept[0] <= 0 && kept[1] > 0 ? 0 : (kept[1] <= 0 && kept[2] > 0 ? 1 : 2);
        const Point a = p[first], b = p[(first + 1) % 3], c = p[(first + 2) % 3];
        const auto leave = [&](Point from, int to) {
            return kept[to] == 0 ? p[to] : plane.crossing(from, p[to]);
        };
        *in_plane = kept[first] == 0 ? a : plane.crossing(b, a);
        has_one = true;
        if (kept[(first + 2) % 3] <= 0)
            return cone_volume(plane.origin, *in_plane, b, leave(b, (first + 2) % 3));
        return cone_volume(plane.origin, *in_plane, b, c) +
               cone_volume(plane.origin, *in_plane, c, leave(c, first));
    }
    template <class Crew>
    GEO_HD int64_t try_side(Crew& crew, const Solid& solid, const Plane& plane,
                            uint32_t side) const {
        const auto holds = [&](Point p) { return plane.holds(side, p, tolerances.on_plane); };
        if (!crew.any_of(solid.points.size, [&](uint32_t v) { return holds(solid.points[v]) < 0; }))
            return no_cut;
        List<Point, Crew> points(crew, 0, solid.points.size / 2 + 256);
        crew.for_each_together(solid.points.size, [&](uint32_t v, bool live) {
            const Point p = solid.points[live ? v : 0];
            points.push_if(live && holds(p) > 0, p);
        });
        if (points.size == 0) return no_cut;
        int128 volume = 0;
        crew.for_each_together(solid.faces.size, [&](uint32_t f, bool live) {
            const Face face = solid.faces[live ? f : 0];
            const Point p[3] = {solid.points[face.v[0]], solid.points[face.v[1]],
                                solid.points[face.v[2]]};
            const int kept[3] = {holds(p[0]), holds(p[1]), holds(p[2])};
            Point in_plane{};
            bool has_one = false;
            if (live) volume += clip(plane, p, kept, &in_plane, has_one);
            points.push_if(has_one, in_plane);
        });
        const HullBuilder<Crew> hull(crew, points, tolerances.trial_hull, tolerances.on_plane);
        return cost_of(hull, hull.volume(), Volume(geo::sum(crew, volume) >> volume_shift));
    }
    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const Plane plane = planes[i / 2];
        const int64_t result =
            plane.exists() ? try_side(crew, subjects[i / 2 / per_subject].solid, plane, i % 2)
                           : no_cut;
        if (crew.leads()) costs[i] = result;
    }
};

// A first cut and the cuts that follow it. The last is only tried.
struct Path {
    static constexpr uint32_t list_count = 2 * (path_cuts - 1);
    Span<Piece> made[list_count]; // by cut and side
    int64_t cost;                 // summed over the levels so far
    int64_t rest;                 // of the pieces that the cut being tried leaves as they are
    const Piece* cut_again[path_cuts - 1];
};

// One warp per side of a path's next cut.
struct MakeCut : Trials {
    Tolerances tolerances;
    uint32_t level;
    Span<Path> paths;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const uint32_t path = i / 2, side = i % 2, per_piece = level == 0 ? paths_per_piece : 1;
        const uint32_t plane = ranked(crew, path / per_piece, path % per_piece);
        if (plane == none) return;
        const Clipper<Crew> clipper(crew, subjects[path / per_piece].solid, planes[plane], side,
                                    tolerances.on_plane);
        const Span<Piece> pieces = make_pieces(crew, clipper.solid(), tolerances);
        if (crew.leads()) paths[path].made[2 * level + side] = pieces;
    }
};

// One thread per path. It books the level just cut, and names the worst piece as the next subject.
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
        path.cost += total;
        path.rest = total - subjects[i].cost;
    }
};

// One warp per open piece. It keeps the first cut of its cheapest path, and frees all the rest.
struct ChoosePath : Trials {
    Span<const Piece> open;
    Span<const Path> paths;
    Span<Span<Piece>> children; // [2 x open]

    GEO_HD int64_t whole_cost(uint32_t p) const {
        int64_t last = subjects[p].cost;
        for (uint32_t plane = p * per_subject; plane < (p + 1) * per_subject; ++plane) {
            if (score(plane) != no_cut) last = geo::lesser(last, score(plane));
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
    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const uint32_t first = i * paths_per_piece;
        const uint32_t best = crew.best_of(paths_per_piece, [&](uint32_t k) {
            return paths[first + k].made[0].size > 0 ? INT64_MAX - whole_cost(first + k) : -1;
        });
        GEO_ASSERT(best !=
                   none); // a piece too small for an axis plane to cut is within the threshold
        for (uint32_t k = 0; k < paths_per_piece; ++k) {
            for (uint32_t n = k == best ? 2 : 0; n < Path::list_count; ++n) {
                const Span<Piece> list = paths[first + k].made[n];
                for (uint32_t j = 0; j < list.size; ++j) crew.free(list[j].solid);
                crew.free(list);
            }
        }
        crew.free(open[i].solid);
        for (uint32_t side = 0; side < 2; ++side) {
            const Span<Piece> list = paths[first + best].made[side];
            crew.for_each(list.size, [&](uint32_t j) {
                list[j].stalls = has_stalled(open[i], list[j]) ? open[i].stalls + 1 : 0;
            });
            if (crew.leads()) children[2 * i + side] = list;
        }
    }
};

struct CountPieces {
    Span<const Span<Piece>> lists;
    Span<uint32_t> counts;

    GEO_HD void operator()(uint32_t i) const { counts[i] = lists[i].size; }
};

// One warp per list.
struct GatherPieces {
    Span<const Span<Piece>> lists;
    Span<const uint32_t> offsets;
    Span<Piece> pieces;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        crew.for_each(lists[i].size, [&](uint32_t j) { pieces[offsets[i] + j] = lists[i][j]; });
        crew.free(lists[i]);
    }
};

struct IsSettled {
    Span<const Settled> verdicts;
    bool wanted;

    GEO_HD bool operator()(uint32_t i) const {
        return (verdicts[i].group.hull.faces.size > 0) == wanted;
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
    Search(Workshop<Backend>& workshop, const Model& model, const Tolerances& tolerances,
           geo::Stopwatch<Backend>& stopwatch)
        : workshop_(workshop),
          backend_(workshop.backend),
          model_(model),
          tolerances_(tolerances),
          stopwatch_(stopwatch) {}

    // It ends: from some round on pieces are halved, and one smaller than the threshold passes.
    Decomposition run() {
        Decomposition done;
        Buffer<Span<Piece>> lists(backend_, 1);
        workshop_.run(1, SplitModel{{model_.points, model_.faces}, tolerances_, lists});
        for (uint32_t round = 0;; ++round) {
            const Buffer<Piece> pieces = gather(lists);
            stopwatch_.book("cut");
            const Buffer<Settled> verdicts(backend_, pieces.size());
            workshop_.run(pieces.size(), Assess{pieces, tolerances_, verdicts});
            const Buffer<uint32_t> passed =
                backend_.select(pieces.size(), IsSettled{verdicts, true});
            done = {geo::pick(backend_, pieces, passed, done.pieces),
                    geo::pick(backend_, verdicts, passed, done.settled)};
            stopwatch_.book("assess");
            if (passed.size() == pieces.size()) return done;
            const Buffer<uint32_t> failed =
                backend_.select(pieces.size(), IsSettled{verdicts, false});
            lists = cut(geo::pick(backend_, pieces, failed), round >= search_rounds);
        }
    }

private:
    Buffer<Piece> gather(const Buffer<Span<Piece>>& lists) {
        Buffer<uint32_t> offsets(backend_, lists.size() + 1, 0);
        backend_.for_each(lists.size(), CountPieces{lists, offsets});
        Buffer<Piece> pieces(backend_, geo::counts_to_offsets(backend_, offsets));
        workshop_.run(lists.size(), GatherPieces{lists, offsets, pieces});
        return pieces;
    }

    Buffer<Span<Piece>> cut(const Buffer<Piece>& open, bool must_halve) {
        const Buffer<Path> paths(backend_, size_t(open.size()) * paths_per_piece, 0);
        const Buffer<Piece> worst(backend_, paths.size());
        const size_t most_planes = open.size() * size_t(std::max(axis_planes + crease_planes,
                                                                 paths_per_piece * later_planes));
        const Buffer<Plane> planes(backend_, most_planes);
        const Buffer<int64_t> costs(backend_, 2 * most_planes);
        Trials trials{open, axis_planes + crease_planes, planes, costs};
        for (uint32_t level = 0; level < path_cuts; ++level) {
            const uint32_t through_creases = level == 0 ? crease_planes : later_planes - 3;
            workshop_.run(trials.subjects.size,
                          Propose{trials, model_.creases, through_creases, level == 0, must_halve});
            workshop_.run(2 * trials.subjects.size * trials.per_subject,
                          TryCut{trials, tolerances_});
            stopwatch_.book("try");
            if (level + 1 == path_cuts) break;
            workshop_.run(2 * paths.size(), MakeCut{trials, tolerances_, level, paths});
            backend_.for_each(paths.size(), PickWorst{level, paths, worst});
            stopwatch_.book("cut");
            trials = {worst, later_planes, planes, costs};
        }
        Buffer<Span<Piece>> children(backend_, 2 * size_t(open.size()));
        workshop_.run(open.size(), ChoosePath{trials, open, paths, children});
        return children;
    }

    Workshop<Backend>& workshop_;
    Backend& backend_;
    const Model& model_;
    Tolerances tolerances_;
    geo::Stopwatch<Backend>& stopwatch_;
};

// ---- Merge -------------------------------------------------------------------------------------
//
// CoACD joins the touching pair whose union costs least, again and again, while the union is within
// the threshold, measured against the real pieces. We join, in one round, every pair that is the
// cheapest for both of its groups. A group goes by the number of its first piece.

struct Groups {
    Span<const Piece> pieces;
    Span<Settled> settled;
    Span<uint32_t> leader;      // by piece: its group
    Span<uint32_t> next_member; // by piece: the members of a group form a ring
    Tolerances tolerances;

    GEO_HD Group& group(uint32_t g) const { return settled[g].group; }
    template <class Crew>
    GEO_HD void list_members(Crew& crew, uint32_t g, List<Surface, Crew>& members) const {
        members.push(settled[g].surface);
        for (uint32_t m = next_member[g]; m != g; m = next_member[m])
            members.push(settled[m].surface);
        crew.sync();
    }
    template <class Crew>
    GEO_HD Group joined(Crew& crew, uint64_t pair) const {
        const Group a = group(geo::high_half(pair)), b = group(geo::low_half(pair));
        return wrap(crew, a.hull.points, b.hull.points, a.volume + b.volume, tolerances);
    }
};

constexpr uint32_t cost_unknown = none, cost_too_high = none - 1;

// One thread per piece. It runs twice, to count and then to list the later pieces whose boxes are
// near.
struct FindNeighbours : Groups {
    Span<uint32_t> offsets;
    Span<uint64_t> pairs; // empty in the first run

    GEO_HD void operator()(uint32_t i) const {
        uint32_t count = 0;
        for (uint32_t j = i + 1; j < pieces.size; ++j) {
            if (pieces[i].box.squared_gap(pieces[j].box) > tolerances.contact * tolerances.contact)
                continue;
            if (pairs.size > 0) pairs[offsets[i] + count] = geo::pack(i, j);
            ++count;
        }
        if (pairs.size == 0) offsets[i] = count;
    }
};

// One warp per pair. Two pieces touch if a vertex of one is near the surface of the other.
struct TestContact : Groups {
    Span<uint64_t> pairs; // those that do not touch become a group paired with itself

    template <class Crew>
    GEO_HD bool reaches(Crew& crew, uint32_t from, uint32_t to) const {
        const Span<Point> points = pieces[from].solid.points;
        return crew.any_of(points.size, [&](uint32_t v) {
            return settled[to].surface.is_within(points[v], double(tolerances.contact));
        });
    }
    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const uint32_t a = geo::high_half(pairs[i]), b = geo::low_half(pairs[i]);
        if (!reaches(crew, a, b) && !reaches(crew, b, a)) crew.once([&] { pairs[i] = 0; });
    }
};

struct IsNewPair {
    Span<const uint64_t> pairs; // sorted

    GEO_HD bool operator()(uint32_t i) const {
        return geo::high_half(pairs[i]) != geo::low_half(pairs[i]) &&
               (i == 0 || pairs[i] != pairs[i - 1]);
    }
};

struct Candidates : Groups {
    Span<uint64_t> pairs;
    Span<uint32_t> costs;
    Span<uint64_t> best; // by group: the least cost of a pair with it, and that pair

    GEO_HD bool is_chosen(uint32_t i) const {
        const uint64_t offer = geo::pack(costs[i], i);
        return best[geo::high_half(pairs[i])] == offer && best[geo::low_half(pairs[i])] == offer;
    }
    GEO_HD bool has_joined(uint32_t g) const {
        return best[g] != UINT64_MAX && is_chosen(geo::low_half(best[g]));
    }
};

// One warp per pair. A cost is the union's Rv, and holds until one of the groups changes.
struct PriceUnions : Candidates {
    template <class Crew>
    GEO_HD uint32_t price(Crew& crew, uint64_t pair) const {
        const Group both = joined(crew, pair);
        List<Surface, Crew> members(crew, 0, 16);
        list_members(crew, geo::high_half(pair), members);
        list_members(crew, geo::low_half(pair), members);
        const bool passes = is_concavity_within(crew, both, members, tolerances);
        crew.free(both.hull);
        return passes ? cube_root(both.hull_volume - both.volume) : cost_too_high;
    }
    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const uint32_t cost = costs[i] == cost_unknown ? price(crew, pairs[i]) : costs[i];
        crew.once([&] {
            costs[i] = cost;
            if (cost == cost_too_high) return;
            geo::atomic_min(best[geo::high_half(pairs[i])], geo::pack(cost, i));
            geo::atomic_min(best[geo::low_half(pairs[i])], geo::pack(cost, i));
        });
    }
};

struct IsChosen : Candidates {
    GEO_HD bool operator()(uint32_t i) const { return is_chosen(i); }
};

// One warp per chosen pair. No two share a group.
struct JoinGroups : Groups {
    Span<const uint64_t> pairs;
    Span<const uint32_t> chosen;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const uint32_t a = geo::high_half(pairs[chosen[i]]), b = geo::low_half(pairs[chosen[i]]);
        const Group both = joined(crew, pairs[chosen[i]]);
        crew.free(group(a).hull);
        crew.free(group(b).hull);
        crew.once([&] {
            group(a) = both;
            group(b) = {};
            for (uint32_t m = b; leader[m] != a; m = next_member[m]) leader[m] = a;
            geo::swap_values(next_member[a], next_member[b]); // splices the two rings
        });
    }
};

// One thread per pair.
struct RenamePairs : Candidates {
    Span<uint64_t> new_pairs;
    Span<uint32_t> new_costs;

    GEO_HD void operator()(uint32_t i) const {
        const uint32_t a = geo::high_half(pairs[i]), b = geo::low_half(pairs[i]);
        new_pairs[i] =
            geo::pack(geo::lesser(leader[a], leader[b]), geo::greater(leader[a], leader[b]));
        new_costs[i] = has_joined(a) || has_joined(b) ? cost_unknown : costs[i];
    }
};

template <class Backend>
Buffer<uint64_t> find_touching(Workshop<Backend>& workshop, const Groups& groups) {
    Backend& backend = workshop.backend;
    Buffer<uint32_t> offsets(backend, groups.pieces.size + 1, 0);
    backend.for_each(groups.pieces.size, FindNeighbours{groups, offsets, {}});
    Buffer<uint64_t> pairs(backend, geo::counts_to_offsets(backend, offsets));
    if (pairs.size() > 0)
        backend.for_each(groups.pieces.size, FindNeighbours{groups, offsets, pairs});
    workshop.run(pairs.size(), TestContact{groups, pairs});
    return pairs;
}

// The cheapest pair of all is always chosen, so every round but the last leaves fewer groups.
template <class Backend>
void merge(Workshop<Backend>& workshop, const Groups& groups) {
    Backend& backend = workshop.backend;
    Buffer<uint64_t> all_pairs = find_touching(workshop, groups);
    Buffer<uint32_t> all_costs(backend, all_pairs.size(), 0xff);
    while (all_pairs.size() > 0) {
        backend.sort_by_key(all_pairs, all_costs, 64);
        const Buffer<uint32_t> distinct = backend.select(all_pairs.size(), IsNewPair{all_pairs});
        const Buffer<uint64_t> pairs = geo::pick(backend, all_pairs, distinct);
        const Buffer<uint32_t> costs = geo::pick(backend, all_costs, distinct);
        const Buffer<uint64_t> best(backend, groups.pieces.size, 0xff);
        const Candidates candidates{groups, pairs, costs, best};
        workshop.run(pairs.size(), PriceUnions{candidates});
        const Buffer<uint32_t> chosen = backend.select(pairs.size(), IsChosen{candidates});
        if (chosen.size() == 0) return;
        workshop.run(chosen.size(), JoinGroups{groups, pairs, chosen});
        all_pairs.shrink(pairs.size());
        all_costs.shrink(pairs.size());
        backend.for_each(pairs.size(), RenamePairs{candidates, all_pairs, all_costs});
    }
}

// ---- Output ------------------------------------------------------------------------------------

struct IsLeader {
    Span<const uint32_t> leader;

    GEO_HD bool operator()(uint32_t i) const { return leader[i] == i; }
};

// One warp per hull.
struct MeasureHulls : Groups {
    Span<const uint32_t> leaders;
    double unit;
    Span<double> concavities;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const Group own = group(leaders[i]);
        List<Surface, Crew> members(crew, 0, 16);
        list_members(crew, leaders[i], members);
        const double hb = hausdorff_distance(crew, {members, double(tolerances.on_plane)}, own.hull,
                                             double(tolerances.sample_reach));
        const double rv = rv_per_root * cube_root(geo::magnitude(own.hull_volume - own.volume));
        if (crew.leads()) concavities[i] = geo::greater(hb, rv) / unit;
    }
};

struct GreatestConcavity {
    Span<const double> concavities;

    GEO_HD double operator()(uint32_t i) const { return concavities[i]; }
    GEO_HD static double combine(double a, double b) { return geo::greater(a, b); }
};

// The solids that go out: the hulls, or the pieces.
struct Exports : Groups {
    Span<const uint32_t> leaders; // sorted
    bool of_pieces;
    Span<uint32_t> first_vertex, first_triangle;

    GEO_HD Solid solid(uint32_t i) const {
        return of_pieces ? pieces[i].solid : group(leaders[i]).hull;
    }
};

struct CountExports : Exports {
    GEO_HD void operator()(uint32_t i) const {
        first_vertex[i] = solid(i).points.size;
        first_triangle[i] = solid(i).faces.size;
    }
};

// One warp per solid.
struct WriteExports : Exports {
    Frame frame;
    Span<const double> concavities;
    Span<Vertex> vertices;
    Span<Triangle> triangles;
    Span<Part> parts;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        const Solid s = solid(i);
        crew.for_each(s.points.size, [&](uint32_t v) {
            vertices[first_vertex[i] + v] = frame.world(s.points[v]);
        });
        crew.for_each(s.faces.size, [&](uint32_t f) {
            triangles[first_triangle[i] + f] = {s.faces[f].v[0], s.faces[f].v[1], s.faces[f].v[2]};
        });
        const auto is_earlier = [&](uint32_t h) { return leaders[h] < leader[i]; };
        const uint32_t hull = of_pieces ? geo::partition_point(leaders.size, is_earlier) : i;
        if (crew.leads())
            parts[i] = {first_vertex[i], s.points.size, first_triangle[i],
                        s.faces.size,    hull,          concavities[hull]};
    }
};

template <class Backend>
Shapes export_solids(Workshop<Backend>& workshop, Exports exports, const Frame& frame,
                     Span<const double> concavities, geo::Memory memory) {
    Backend& backend = workshop.backend;
    const uint32_t count = exports.of_pieces ? exports.pieces.size : exports.leaders.size;
    Buffer<uint32_t> first_vertex(backend, count + 1, 0), first_triangle(backend, count + 1, 0);
    exports.first_vertex = first_vertex;
    exports.first_triangle = first_triangle;
    backend.for_each(count, CountExports{exports});
    Buffer<Vertex> vertices(backend, geo::counts_to_offsets(backend, first_vertex));
    Buffer<Triangle> triangles(backend, geo::counts_to_offsets(backend, first_triangle));
    Buffer<Part> parts(backend, count, 0);
    workshop.run(count, WriteExports{exports, frame, concavities, vertices, triangles, parts});
    return {{backend, std::move(vertices), memory},
            {backend, std::move(triangles), memory},
            {backend, std::move(parts), memory}};
}

// One warp per piece.
struct FreePieces : Groups {
    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t i) const {
        crew.free(pieces[i].solid);
        crew.free(group(i).hull);
        free_surface(crew, settled[i].surface);
    }
};

// ---- The pipeline ------------------------------------------------------------------------------

template <class Backend>
Result decompose_model(Workshop<Backend>& workshop, const Model& model, const Options& options,
                       geo::Stopwatch<Backend>& stopwatch) {
    Backend& backend = workshop.backend;
    const Tolerances tolerances = tolerances_for(model.frame, options.threshold);
    const Decomposition done = Search<Backend>(workshop, model, tolerances, stopwatch).run();

    const uint32_t count = done.pieces.size();
    const Buffer<uint32_t> leader = geo::indices(backend, count),
                           next_member = geo::indices(backend, count);
    const Groups groups{done.pieces, done.settled, leader, next_member, tolerances};
    if (options.merge) merge(workshop, groups);
    stopwatch.book("merge");

    const Buffer<uint32_t> leaders = backend.select(count, IsLeader{leader});
    const Buffer<double> concavities(backend, leaders.size());
    workshop.run(leaders.size(), MeasureHulls{groups, leaders, model.frame.unit, concavities});
    Result result;
    result.concavity = backend.reduce(leaders.size(), GreatestConcavity{concavities}, 0.0);
    result.hulls = export_solids(workshop, {groups, leaders, false, {}, {}}, model.frame,
                                 concavities, options.output);
    if (options.keep_pieces) {
        result.pieces = export_solids(workshop, {groups, leaders, true, {}, {}}, model.frame,
                                      concavities, options.output);
    }
    workshop.run(count, FreePieces{groups});
    if constexpr (geo::checked_build) {
        const bool is_empty = workshop.is_empty();
        GEO_ASSERT(is_empty);
    }
    stopwatch.book("measure");
    return result;
}

inline void refuse_bad_call(const Input& input, const Options& options) {
    if (!(options.threshold >= least_threshold && options.threshold <= greatest_threshold)) {
        throw geo::Error(geo::join("the threshold is ", options.threshold, "; it must be from ",
                                   least_threshold, " to ", greatest_threshold));
    }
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
    const Buffer<Vertex> vertices = geo::upload(backend, input.vertices, input.vertex_count);
    const Buffer<Triangle> triangles = geo::upload(backend, input.triangles, input.triangle_count);
    stopwatch.book_transfer();
    const Model model = prepare(backend, vertices, triangles);
    if (heap_bytes == 0) {
        heap_bytes =
            std::max(backend.resident_warps(), 4 * Heap::pool_count) * heap_bytes_per_warp +
            model.faces.size() * heap_bytes_per_triangle;
    }
    for (;; heap_bytes *= 2) { // until it fits, or the back end refuses the memory
        try {
            Workshop<Backend> workshop(backend, heap_bytes);
            stopwatch.book("prepare");
            Result result = decompose_model(workshop, model, options, stopwatch);
            result.statistics = stopwatch.finish();
            return result;
        } catch (const HeapExhausted&) {
            stopwatch.book("regrow");
        }
    }
}

} // namespace detail

inline Result decompose(geo::Context& context, const Input& input, const Options& options) {
    return context.run(
        [&](auto& backend) { return detail::decompose_on(backend, input, options); });
}

// ---- The checker -------------------------------------------------------------------------------
//
// It shares no logic with the algorithm. It works on the result's doubles, with its own exact
// signs, its own search tree, and random samples.

namespace checking {

inline Vertex operator+(Vertex a, Vertex b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vertex operator-(Vertex a, Vertex b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vertex operator*(Vertex a, double f) { return {a.x * f, a.y * f, a.z * f}; }
inline double inner(Vertex a, Vertex b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vertex outer(Vertex a, Vertex b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
inline double norm(Vertex a) { return std::sqrt(inner(a, a)); }

using Facet = std::array<Vertex, 3>;
using Soup = std::vector<Facet>;

inline Vertex area_vector(const Facet& f) { return outer(f[1] - f[0], f[2] - f[0]) * 0.5; }
inline Vertex centroid(const Facet& f) { return (f[0] + f[1] + f[2]) * (1.0 / 3); }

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

// A tree of boxes, split at the median of the longest side.
class Tree {
public:
    explicit Tree(Soup soup) : soup_(std::move(soup)), boxes_(4 * soup_.size() + 1) {
        build(0, 0, soup_.size());
    }

    const Soup& soup() const { return soup_; }
    bool reaches(Vertex p, double distance) const {
        return reaches(p, distance, 0, 0, soup_.size());
    }
    bool box_reaches(Vertex p, double distance, size_t node = 0) const {
        const auto [low, high] = boxes_[node];
        return norm(p - highest(low, lowest(p, high))) <= distance;
    }
    Vertex low() const { return boxes_[0].first; }
    Vertex high() const { return boxes_[0].second; }

private:
    static Vertex lowest(Vertex a, Vertex b) {
        return {std::min(a.x, b.x), std::min(a.y, b.y), std::min(a.z, b.z)};
    }
    static Vertex highest(Vertex a, Vertex b) { return lowest(a * -1, b * -1) * -1; }

    void build(size_t node, size_t first, size_t end) {
        Vertex low{DBL_MAX, DBL_MAX, DBL_MAX}, high = low * -1;
        for (size_t i = first; i < end; ++i) {
            for (const Vertex& v : soup_[i]) low = lowest(low, v), high = highest(high, v);
        }
        boxes_[node] = {low, high};
        if (end - first <= 2) return;
        const Vertex side = high - low;
        const double longest = std::max({side.x, side.y, side.z});
        const Vertex axis{double(side.x == longest), double(side.y == longest),
                          double(side.z == longest)};
        const size_t middle = (first + end) / 2;
        std::nth_element(soup_.data() + first, soup_.data() + middle, soup_.data() + end,
                         [&](const Facet& a, const Facet& b) {
                             return inner(centroid(a) - centroid(b), axis) < 0;
                         });
        build(2 * node + 1, first, middle);
        build(2 * node + 2, middle, end);
    }
    bool reaches(Vertex p, double distance, size_t node, size_t first, size_t end) const {
        if (!box_reaches(p, distance, node)) return false;
        if (end - first <= 2) {
            return std::any_of(soup_.data() + first, soup_.data() + end,
                               [&](const Facet& f) { return distance_to(f, p) <= distance; });
        }
        const size_t middle = (first + end) / 2;
        return reaches(p, distance, 2 * node + 1, first, middle) ||
               reaches(p, distance, 2 * node + 2, middle, end);
    }

    Soup soup_;
    std::vector<std::pair<Vertex, Vertex>> boxes_;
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

// A sphere that bends inward at no edge, and has a point strictly below all its faces, is convex,
// provided that it goes around that point once.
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
    size_t over_first_face =
        0; // faces that the ray from there through the first face's centre meets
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
    Checker(const Input& input, double threshold, const Result& result) : threshold_(threshold) {
        const Tree world(soup_of(input));
        const Vertex side = world.high() - world.low();
        origin_ = world.low();
        scale_ = 2 / std::max({side.x, side.y, side.z});
        mesh_ = soup_of(input);
        for (const Part& part : result.hulls.parts) {
            check_convex(mesh_of(result.hulls, part), hulls_.size());
            hulls_.emplace_back(soup_of(mesh_of(result.hulls, part)));
        }
        pieces_.resize(hulls_.size());
        for (const Part& part : result.pieces.parts) {
            require(part.hull < hulls_.size() && is_closed(mesh_of(result.pieces, part)),
                    "closure: a piece is open, or has no hull");
            pieces_[part.hull].emplace_back(soup_of(mesh_of(result.pieces, part)));
        }
    }

    void run() {
        check_coverage();
        for (size_t h = 0; h < hulls_.size(); ++h) check_concavity(h);
    }

private:
    // In units of concavity, where the longest side is 2.
    static constexpr double coverage = 2e-6, meeting = 4e-5, samples_per_area = 2000, slack = 1.1;

    Soup soup_of(const Input& mesh) const {
        Soup soup;
        const auto place = [&](uint32_t v) { return (mesh.vertices[v] - origin_) * scale_; };
        for (size_t i = 0; i < mesh.triangle_count; ++i) {
            soup.push_back({place(mesh.triangles[i].a), place(mesh.triangles[i].b),
                            place(mesh.triangles[i].c)});
        }
        return soup;
    }
    static bool covers(const Tree& hull, Vertex p) {
        const auto is_below = [&](const Facet& f) { return inner(area_vector(f), p - f[0]) <= 0; };
        return hull.box_reaches(p, coverage) &&
               (hull.reaches(p, coverage) ||
                std::all_of(hull.soup().begin(), hull.soup().end(), is_below));
    }

    // The pieces must be the mesh, or their concavity would prove nothing: they have its surface
    // and its volume. Then it is enough that each hull covers its own pieces.
    void check_coverage() const {
        Soup all_pieces;
        for (size_t h = 0; h < hulls_.size(); ++h) {
            for (const Tree& piece : pieces_[h])
                all_pieces.insert(all_pieces.end(), piece.soup().begin(), piece.soup().end());
        }
        require(volume(all_pieces) >= std::abs(volume(mesh_)) - 1e-4,
                "coverage: the pieces have less volume than the mesh");
        const Tree surface(std::move(all_pieces));
        for (size_t i = 0; i < mesh_.size(); ++i) {
            const Facet& f = mesh_[i];
            for (const Vertex& p : {f[0], f[1], f[2], centroid(f)}) {
                require(surface.reaches(p, coverage) || norm(area_vector(f)) == 0,
                        "coverage: triangle ", i, " is in no piece");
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
        const double limit = slack * threshold_;
        double added = volume(hulls_[h].soup());
        for (const Tree& piece : pieces) added -= volume(piece.soup());
        const double rv = 0.3 * std::cbrt(3 * std::abs(added) / (4 * M_PI));
        require(rv <= limit, "concavity: hull ", h, " has Rv ", rv);
        const auto near_piece = [&](Vertex p, double distance, const Tree* except) {
            return std::any_of(pieces.begin(), pieces.end(), [&](const Tree& piece) {
                return &piece != except && piece.reaches(p, distance);
            });
        };
        require(all_samples_pass(hulls_[h].soup(),
                                 [&](Vertex p) { return near_piece(p, limit, nullptr); }),
                "concavity: hull ", h, " stands too far off its pieces");
        for (const Tree& piece : pieces) {
            const auto passes = [&](Vertex p) {
                return hulls_[h].reaches(p, limit) || near_piece(p, meeting, &piece);
            };
            require(all_samples_pass(piece.soup(), passes),
                    "concavity: a surface lies too deep in hull ", h);
        }
    }

    double threshold_;
    Vertex origin_{};
    double scale_ = 1;
    Soup mesh_;
    std::vector<Tree> hulls_;
    std::vector<std::vector<Tree>> pieces_; // by hull
    std::mt19937_64 random_;
};

} // namespace checking

// Throws a geo::Error that names the first fault.
inline void check(const Input& input, double threshold, const Result& result) {
    checking::Checker(input, threshold, result).run();
}

// ---- File formats ------------------------------------------------------------------------------

struct Mesh {
    std::vector<Vertex> vertices;
    std::vector<Triangle> triangles;
    std::vector<const char*> triangle_places; // in the source

    Input input() const {
        return {vertices.data(), vertices.size(), triangles.data(), triangles.size()};
    }
};

// Ear clipping in the polygon's own plane: a fan would fold over where the polygon is concave.
inline void add_polygon(Mesh& mesh, std::vector<uint32_t>& ring) {
    using namespace checking;
    const auto at = [&](size_t k) { return mesh.vertices[ring[k % ring.size()]]; };
    Vertex normal{};
    for (size_t k = 1; k + 1 < ring.size(); ++k)
        normal = normal + area_vector({at(0), at(k), at(k + 1)});
    const auto turn = [&](Vertex a, Vertex b, Vertex c) {
        return inner(area_vector({a, b, c}), normal);
    };
    const auto is_ear = [&](size_t k) {
        const Vertex a = at(k), b = at(k + 1), c = at(k + 2);
        for (size_t j = k + 3; j < k + ring.size(); ++j) {
            const Vertex p = at(j);
            if (turn(c, a, p) >= 0 && turn(a, b, p) > 0 && turn(b, c, p) > 0) return false;
        }
        return turn(a, b, c) > 0;
    };
    bool has_ears =
        true; // a polygon that crosses itself may run out; the rest is then closed anyhow
    for (size_t k = 0; ring.size() >= 3; ++k) {
        size_t misses = 0;
        for (; has_ears && ring.size() > 3 && misses < ring.size() && !is_ear(k); ++misses) ++k;
        has_ears = has_ears && misses < ring.size();
        k = ring.size() == 3 ? 0 : k % ring.size();
        mesh.triangles.push_back(
            {ring[k], ring[(k + 1) % ring.size()], ring[(k + 2) % ring.size()]});
        ring.erase(ring.begin() + ptrdiff_t((k + 1) % ring.size()));
    }
}

// A corner is v, v/vt, v//vn or v/vt/vn. A negative v counts back from the latest vertex.
inline void read_obj_face(geo::Scanner& in, Mesh& mesh, std::vector<uint32_t>& ring) {
    constexpr size_t max_corners = 10000;
    const auto count = int64_t(mesh.vertices.size());
    if (in.fields_left() < 3 || in.fields_left() > max_corners) {
        throw in.error(geo::join("the face has ", in.fields_left(), " corners; it needs from 3 to ",
                                 max_corners));
    }
    for (ring.clear(); in.fields_left() > 0;) {
        const std::string_view corner = in.field("a corner");
        const auto number =
            in.source.number<int64_t>(corner.substr(0, corner.find('/')), "a corner");
        if (number == 0 || number > count || number < -count) {
            throw in.error(geo::join("the face names vertex ", number, "; there are ", count,
                                     ", counted from 1"));
        }
        ring.push_back(uint32_t(number < 0 ? count + number : number - 1));
    }
    add_polygon(mesh, ring);
    mesh.triangle_places.resize(mesh.triangles.size(), in.place());
}

inline Mesh read_mesh(const geo::Source& source) {
    if (geo::extension_of(source.path()) != ".obj")
        throw source.error("unknown format; the input must be an .obj file");
    geo::Scanner in(source);
    Mesh mesh;
    std::vector<uint32_t> ring;
    while (in.next_line()) {
        const std::string_view keyword = in.field("a keyword");
        if (keyword == "v") mesh.vertices.push_back({in.real("x"), in.real("y"), in.real("z")});
        if (keyword == "f") read_obj_face(in, mesh, ring);
    }
    if (mesh.triangles.empty()) throw in.error("the file ends without a face");
    return mesh;
}

inline void write_obj(geo::Writer& out, const Shapes& hulls) {
    for (const Part& part : hulls.parts) {
        const Input hull = checking::mesh_of(hulls, part);
        out.put("o hull_", part.hull, '\n');
        for (size_t v = 0; v < hull.vertex_count; ++v) {
            out.put("v ", hull.vertices[v].x, ' ', hull.vertices[v].y, ' ', hull.vertices[v].z,
                    '\n');
        }
        const uint32_t base = part.first_vertex + 1;
        for (size_t t = 0; t < hull.triangle_count; ++t) {
            out.put("f ", base + hull.triangles[t].a, ' ', base + hull.triangles[t].b, ' ',
                    base + hull.triangles[t].c, '\n');
        }
    }
}

// ---- The program -------------------------------------------------------------------------------

constexpr const char* usage =
    "usage: cuacd INPUT.obj [-o OUTPUT.obj]... [options]\n"
    "Covers a closed mesh with convex hulls.\n\n"
    "  -o FILE             write an .obj with one object for each hull. Without -o, --check\n"
    "                      or --json, a.obj gives a.hulls.obj\n"
    "  -t, --threshold T   the greatest concavity, from 0.001 to 1 (default 0.05)\n"
    "  --no-merge          do not join hulls after cutting\n";

inline void run_command(const geo::Arguments& arguments) {
    Options options;
    geo::Command command(arguments, [&](const std::string& word, geo::Arguments& rest) {
        if (word == "-t" || word == "--threshold") {
            options.threshold = geo::Arguments::number(word, rest.value_of(word), least_threshold,
                                                       greatest_threshold);
            return true;
        }
        options.merge = options.merge && word != "--no-merge";
        return word == "--no-merge";
    });
    if (command.answers("cuacd", usage)) return;
    if (command.wants_default_outputs()) {
        command.outputs = {
            std::filesystem::path(command.input).replace_extension(".hulls.obj").string()};
    }
    for (const std::string& path : command.outputs)
        geo::vet_format(path, geo::extension_of(path), ".obj");
    geo::vet_outputs(command.outputs, {command.input});
    options.keep_pieces = command.check;

    geo::Progress progress(command);
    geo::Runner runner(command);
    const geo::Source source(command.input);
    const Mesh mesh = read_mesh(source);
    progress.begin("decomposing");
    const Result result =
        runner.run([&](geo::Context& context) { return decompose(context, mesh.input(), options); },
                   [&](uint32_t t) { return source.line_at(mesh.triangle_places[t]); });
    progress.begin("checking");
    if (command.check) check(mesh.input(), options.threshold, result);
    progress.begin("writing");
    geo::Delivery delivery;
    for (const std::string& path : command.outputs)
        delivery.add(path, [&](geo::Writer& out) { write_obj(out, result.hulls); });
    delivery.commit();
    progress.end();
    geo::report(command, result.statistics,
                {{"triangles", geo::join(mesh.triangles.size())},
                 {"hulls", geo::join(result.hulls.parts.size())},
                 {"concavity", geo::join(geo::rounded(result.concavity, 1e5))}});
}

} // namespace cuacd

#ifndef CUACD_NO_MAIN
int main(int argc, char** argv) {
    return geo::run_program("cuacd", [&] { cuacd::run_command({argc, argv}); });
}
#endif
