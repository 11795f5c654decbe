// The tests of both algorithms. Those of the formats and the command lines are in dev/tests/.
//
//     tests [FILTER]      FILTER keeps the tests whose names contain it
//
// Results are judged by the checkers, which share no logic with the algorithms, and by values
// worked out from the geometry. A test on "every back end" runs on the CPU and in lock step, and
// again on the GPU, where it also compares the bytes; without a GPU that run counts as skipped.
//
// Contents
//   The lock-step back end
//   The harness
//   common.cuh
//   gcdt: predicates
//   gcdt: the checker
//   gcdt: triangulations
//   gcdt: fills, queries and surfaces
//   gcdt: refinement
//   gcdt: terrain
//   gcdt: booleans, cells and many polygons
//   cuacd: components
//   cuacd: the checker
//   cuacd: decompositions
//   cuacd: real assets
//   cuacd: fewer hulls
//   Failures

#define GCDT_NO_MAIN
#define CUACD_NO_MAIN
#include "cuacd.cu"
#include "gcdt.cu"

#include "dev/shapes/drawings.h"
#include "dev/shapes/meshes.h"
#include "dev/shapes/polygons.h"
#include "dev/tests/measures.h"
#include "io/triangulation.h"

#include <ucontext.h>
#include <csetjmp>
#include <future>
#include <typeindex>

namespace tests {

using geo::Buffer;
using geo::Span;
using namespace shapes;
using namespace geo::vectors;

// ---- The lock-step back end --------------------------------------------------------------------
//
// It runs the GPU's 32-lane logic on any machine. A lane is a fibre. Between two meetings they run
// one after another in a shuffled order, and one warp runs on until the whole block is at a
// barrier, so code that lacks a sync reads what is not yet written.

class Fibres {
public:
    static constexpr uint32_t width = 32, most_warps = geo::max_block_warps;
    enum class Meeting { ballot, shuffle, sync, barrier, end };
    using Offers = std::array<std::array<char, 32>, width>;

    uint32_t votes = 0, last_votes = 0; // at the next meeting of the block, and at the last

    void run(Random& random, uint32_t warps, const std::function<void(uint32_t)>& body) {
        body_ = &body;
        starting = this;
        for (; started_ < warps * width; ++started_) start_fibre();
        do {
            for (uint32_t k = 0, first = random.below(warps); k < warps; ++k)
                run_warp(random, (first + k) % warps);
            require_agreement(0, warps * width);
            last_votes = std::exchange(votes, 0);
        } while (meeting_[0] != Meeting::end);
    }

    // Returns when all lanes have come, with what each of this warp offered.
    const Offers& meet(Meeting meeting, const void* offer, size_t bytes) {
        meeting_[lane_] = meeting;
        std::memcpy(offers_[turn_][lane_ % width].data(), offer, bytes);
        if (_setjmp(lanes_[lane_]) == 0) _longjmp(scheduler_, 1);
        return offers_[turn_ ^ 1];
    }

private:
    static constexpr uint32_t count = width * most_warps;
    static constexpr size_t stack_bytes = size_t(256) << 10;
    static inline Fibres* starting = nullptr;

    void run_warp(Random& random, uint32_t warp) {
        do {
            const uint32_t stride = 2 * random.below(width / 2) + 1, first = random.below(width);
            for (uint32_t k = 0; k < width; ++k)
                resume(warp * width + (first + k * stride) % width);
            require_agreement(warp * width, width);
            turn_ ^= 1;
        } while (meeting_[size_t(warp) * width] < Meeting::barrier);
    }
    void require_agreement(uint32_t first, uint32_t lanes) const {
        if (std::count(&meeting_[first], &meeting_[first] + lanes, meeting_[first]) != lanes)
            throw std::logic_error("the lanes went different ways");
    }
    static void serve() {
        Fibres& self = *starting;
        for (const char nothing = 0;; (*self.body_)(self.lane_))
            self.meet(Meeting::end, &nothing, 1);
    }
    // ucontext makes the stacks; the switches are jumps, which need no system call.
    __attribute__((noinline)) void start_fibre() {
        lane_ = started_;
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {&stacks_[lane_ * stack_bytes], 0, stack_bytes};
        makecontext(&context, serve, 0);
        if (_setjmp(scheduler_) == 0) setcontext(&context);
    }
    __attribute__((noinline)) void resume(uint32_t lane) {
        lane_ = lane;
        if (_setjmp(scheduler_) == 0) _longjmp(lanes_[lane_], 1);
    }

    std::unique_ptr<char[]> stacks_{new char[count * stack_bytes]};
    std::jmp_buf scheduler_, lanes_[count];
    std::array<Meeting, count> meeting_{};
    Offers offers_[2]{};
    const std::function<void(uint32_t)>* body_ = nullptr;
    uint32_t lane_ = 0, turn_ = 0, started_ = 0;
};

struct LockStepBlock {
    static constexpr uint32_t width = Fibres::width;
    Fibres* fibres;
    uint32_t fibre, warps;
    char* memory;

    GEO_HD uint32_t lane() const { return fibre % width; }
    GEO_HD uint32_t warp_index() const { return fibre / width; }
    GEO_HD uint32_t warp_count() const { return warps; }
    GEO_HD Span<char> shared_memory() const { return {memory, geo::shared_memory_bytes(warps)}; }
    GEO_HD uint32_t ballot([[maybe_unused]] bool vote) const {
        uint32_t votes = 0;
#ifndef __CUDA_ARCH__
        const Fibres::Offers& offers = fibres->meet(Fibres::Meeting::ballot, &vote, 1);
        for (uint32_t k = 0; k < width; ++k) votes |= uint32_t(offers[k][0]) << k;
#endif
        return votes;
    }
    template <class T>
    GEO_HD T shuffle(T value, [[maybe_unused]] uint32_t lane) const {
        static_assert(sizeof value <= 32);
#ifndef __CUDA_ARCH__
        std::memcpy(&value,
                    fibres->meet(Fibres::Meeting::shuffle, &value, sizeof value).at(lane).data(),
                    sizeof value);
#endif
        return value;
    }
    GEO_HD void sync([[maybe_unused]] Fibres::Meeting meeting = Fibres::Meeting::sync) const {
#ifndef __CUDA_ARCH__
        fibres->meet(meeting, &fibre, 1);
#endif
    }
    GEO_HD bool barrier(bool vote = false) const {
        fibres->votes += uint32_t(vote);
        sync(Fibres::Meeting::barrier);
        return fibres->last_votes > 0;
    }
};

class LockStep : public geo::Cpu {
public:
    static std::string name() { return "lock-step"; }

    // Work counters: how often each kind of step was launched, and on how many items.
    struct Work {
        size_t launches = 0, items = 0;
    };
    std::map<std::type_index, Work> work;
    uint32_t widest_block = 0;

    template <class Step>
    void for_each(uint32_t count, const Step& step) {
        count_work<Step>(count);
        shuffled(count, step);
    }
    template <class Job>
    void for_each_warp(uint32_t count, const Job& job) {
        count_work<Job>(count);
        shuffled(count, [&](uint32_t i) { run(1, job, i); });
    }
    template <class Job>
    void for_each_block(uint32_t count, const Job& job, uint32_t /*waves*/ = 1) {
        // As on a GPU, the fewer the jobs, the more warps they may get.
        const auto sizes = uint32_t(geo::highest_bit(Fibres::most_warps * 2 / (count + 1) | 2)) + 1;
        shuffled(count, [&](uint32_t i) {
            run(random_.below(count / 16 + 2) == 0 || count <= 4 ? 1U << random_.below(sizes) : 1,
                job, i);
        });
    }
    template <class Job>
    void for_each_tile(uint32_t count, const Job& job) {
        count_work<Job>(count);
        shuffled(count, [&](uint32_t i) { run(1 + random_.below(2), job, i); });
    }
    static uint32_t resident_tiles() { return 5; }
    template <class Rounds>
    void run_rounds(uint32_t /*count*/, const Rounds& rounds) {
        rounds(geo::HostGrid<LockStep>{this});
    }

private:
    template <class Step>
    void count_work(uint32_t count) {
        Work& done = work[typeid(Step)];
        ++done.launches, done.items += count;
    }
    template <class Step>
    void shuffled(uint32_t count, const Step& step) {
        std::vector<uint32_t> order(count);
        std::iota(order.begin(), order.end(), 0);
        for (uint32_t i = count; i > 1; --i) std::swap(order[i - 1], order[random_.below(i)]);
        for (const uint32_t i : order) step(i);
    }
    template <class Job>
    void run(uint32_t warps, const Job& job, uint32_t i) {
        widest_block = std::max(widest_block, warps);
        std::vector<char> scratch(geo::shared_memory_bytes(warps), char(0xa5));
        fibres_.run(random_, warps, [&](uint32_t fibre) {
            job(LockStepBlock{&fibres_, fibre, warps, scratch.data()}, i);
        });
    }

    Random random_{7};
    Fibres fibres_;
};

// ---- The harness -------------------------------------------------------------------------------

// body(backend)
template <class Body>
void add_in_lock_step([[maybe_unused]] const std::string& name, [[maybe_unused]] const Body& body) {
    if constexpr (!is_sanitized) { // a sanitizer cannot follow the jumps between stacks
        add(name + " (lock-step)", [=] {
            LockStep backend;
            body(backend);
        });
    }
}

template <class Body>
void add_on_every_back_end(const std::string& name, const Body& body) {
    add(name + " (cpu)", [=] {
        geo::Cpu backend;
        body(backend);
    });
    add_in_lock_step(name, body);
    add(name + " (gpu)", [=] {
        if (geo::gpu_count() == 0) throw Skip();
#ifdef __CUDACC__
        geo::Gpu backend(0, nullptr, SIZE_MAX);
        body(backend);
#endif
    });
}

// A result does not show which mechanism made it. In lock step, this expects that the step has run
// on so many items since the last such expectation; the other back ends do not count.
template <class Step, class Backend>
void expect_work([[maybe_unused]] Backend& backend, [[maybe_unused]] size_t least,
                 [[maybe_unused]] size_t most = SIZE_MAX) {
    if constexpr (std::is_same_v<Backend, LockStep>) {
        const size_t items = std::exchange(backend.work[typeid(Step)], {}).items;
        EXPECT(items >= least);
        EXPECT(items <= most);
    }
}

template <class T>
std::vector<T> items_of(const geo::Output<T>& output) {
    return {output.begin(), output.end()};
}

template <class T>
bool same_bytes(const geo::Output<T>& a, const geo::Output<T>& b) {
    const auto bytes = [](const geo::Output<T>& items) {
        return std::string_view(reinterpret_cast<const char*>(items.data()),
                                items.size() * sizeof(T));
    };
    return bytes(a) == bytes(b);
}

geo::Context& cpu_context() {
    static geo::Context context(geo::cpu());
    return context;
}

// ---- common.cuh --------------------------------------------------------------------------------

const Group common_tests([] {
    add("pool: holes merge, and a limit is kept", [] {
        geo::Cpu backend(size_t(1) << 20);
        {
            Buffer<char> a(backend, 300000), b(backend, 300000), c(backend, 300000);
            EXPECT(
                contains(error_of([&] { Buffer<char>(backend, 300000); }), "out of device memory"));
            a = {};
            c = {};
        }
        EXPECT(backend.pool->used() == 0);
        EXPECT(Buffer<char>(backend, 1000000).size() == 1000000);
    });
    add("cpu: sorts, scans and selections agree with the standard library's", [] {
        geo::Cpu backend;
        Random random(1);
        for (const uint32_t count : {0U, 1U, 5U, 300U, 150000U}) {
            std::vector<uint64_t> keys(count);
            for (uint64_t& key : keys)
                key = geo::pack(random.below(9) << 28, random.below(5000) << 3);
            Buffer<uint64_t> sorted = geo::upload(backend, keys);
            Buffer<uint32_t> order = geo::indices(backend, count),
                             sums = geo::indices(backend, count);
            std::vector<uint32_t> expected = download(backend, order), expected_sums(count);
            std::exclusive_scan(expected.begin(), expected.end(), expected_sums.begin(), 0U);
            std::stable_sort(expected.begin(), expected.end(),
                             [&](uint32_t i, uint32_t j) { return keys[i] < keys[j]; });
            backend.sort_by_key(sorted, order, 64);
            backend.exclusive_scan(sums);
            EXPECT(download(backend, order) == expected);
            EXPECT(download(backend, sums) == expected_sums);
            const std::set<uint64_t> distinct(keys.begin(), keys.end());
            EXPECT(
                download(backend, geo::pick(backend, sorted,
                                            geo::select(backend, count, geo::StartsRun{sorted}))) ==
                std::vector<uint64_t>(distinct.begin(), distinct.end()));
        }
    });
    add("exact numbers: carries, borrows and far exponents", [] {
        using geo::Exact;
        EXPECT((Exact(1e300) + Exact(5e-324) - Exact(1e300)).sign() == 1);
        EXPECT((Exact(0.1) * Exact(3) - Exact(0.30000000000000004)).sign() == -1);
        const Exact big = Exact(DBL_MAX) - Exact(-5e-324);
        EXPECT((big * big * big * big - (big * big) * (big * big)).sign() == 0);
        EXPECT((Exact(-4294967296.0) + Exact(4294967295.0) + Exact(1)).sign() == 0);
    });
});

#ifdef __CUDACC__
// body() runs on a thread of its own, which has no CUDA context yet.
void add_on_gpu(const std::string& name, const std::function<void()>& body) {
    add(name + " (gpu)", [=] {
        if (geo::gpu_count() == 0) throw Skip();
        std::async(std::launch::async, body).get();
    });
}

size_t grid_triangles(geo::Context& context) {
    return gcdt::triangulate(context, grid(30).input()).triangles.size();
}

const Group cuda_tests([] {
    add_on_gpu("context: it leaves the thread's current context as it was", [] {
        {
            geo::Context context(geo::gpu(geo::gpu_count() - 1));
            EXPECT(grid_triangles(context) == 2 * 29 * 29);
            EXPECT(context.device().number == geo::gpu_count() - 1);
        }
        CUcontext current = nullptr;
        EXPECT(geo::Driver().pop_context(&current) == CUDA_ERROR_INVALID_CONTEXT);
    });
    add_on_gpu("context: the caller's old error is not its own", [] {
        geo::Context context(geo::gpu());
        void* memory = nullptr;
        EXPECT(cudaMalloc(&memory, size_t(1) << 50) == cudaErrorMemoryAllocation);
        EXPECT(grid_triangles(context) == 2 * 29 * 29);
    });
    add_on_gpu("context: it runs on the caller's stream, and refuses a graph", [] {
        cudaStream_t stream = nullptr;
        geo::check_cuda(cudaStreamCreate(&stream));
        geo::Context context({}, stream);
        geo::check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
        EXPECT(contains(error_of([&] { grid_triangles(context); }), "graph"));
        cudaGraph_t graph = nullptr;
        geo::check_cuda(cudaStreamEndCapture(stream, &graph));
        geo::check_cuda(cudaGraphDestroy(graph));
        EXPECT(grid_triangles(context) == 2 * 29 * 29);
        geo::check_cuda(cudaStreamDestroy(stream));
    });
    add_on_gpu("context: after a fork it gives an error, and closes", [] {
        auto context = std::make_unique<geo::Context>(geo::gpu());
        grid_triangles(*context);
        EXPECT(passes_in_a_fork([&] {
            EXPECT(contains(error_of([&] { grid_triangles(*context); }), "fork"));
            context.reset();
        }));
        EXPECT(grid_triangles(*context) == 2 * 29 * 29);
    });
});
#endif

// ---- gcdt: predicates --------------------------------------------------------------------------

template <class Number>
auto twice_area(const Number& n, Point a, Point b, Point c) {
    return (n(b.x) - n(a.x)) * (n(c.y) - n(a.y)) - (n(b.y) - n(a.y)) * (n(c.x) - n(a.x));
}

int turn_sign(Point a, Point b, Point c) {
    return geo::exact_sign([&](auto n) { return twice_area(n, a, b, c); });
}

// Small whole numbers make ties; the scales and the nudges send them through every tier.
Point awkward_point(Random& random, double scale, bool mixed) {
    const auto coordinate = [&] {
        const double x = (double(random.below(5)) - 2) * scale;
        if (mixed && random.below(4) == 0)
            return std::ldexp(random.unit() - 0.5, int(random.below(2090)) - 1070);
        return random.below(6) == 0 ? std::nextafter(x, 1.0) : x;
    };
    return {coordinate(), coordinate()};
}

int side_of_circle(Point a, Point b, Point c, Point d) {
    return geo::exact_sign([&](auto n) {
        const auto lift = [&](Point p) { return n(p.x) * n(p.x) + n(p.y) * n(p.y); };
        return lift(a) * twice_area(n, b, c, d) - lift(b) * twice_area(n, a, c, d) +
               lift(c) * twice_area(n, a, b, d) - lift(d) * twice_area(n, a, b, c);
    });
}

const Group predicate_tests([] {
    add("gcdt predicates: all tiers agree with long arithmetic", [] {
        Random random(1);
        int ties = 0;
        for (int trial = 0; trial < 60000; ++trial) {
            const double scale = std::array{1.0, 0.1, 1e-300, 1e300, 5e-324, 8e307}[trial % 6];
            const auto draw = [&] { return awkward_point(random, scale, trial % 5 == 0); };
            const Point a = draw(), b = draw(), c = draw(), d = draw();
            EXPECT(gcdt::detail::cross_sign(a, b, a, c) == turn_sign(a, b, c));
            const int inside = side_of_circle(a, b, c, d);
            EXPECT(gcdt::detail::incircle_sign(a, b, c, d) == inside);
            EXPECT(gcdt::detail::dividing_point_side(a, b, c, 1, d, 3) ==
                   geo::exact_sign([&](auto n) {
                       return twice_area(n, a, b, c) + n(3) * twice_area(n, a, b, d);
                   }));
            ties += int(inside == 0);
        }
        EXPECT(ties > 1000);
    });
    add("gcdt predicates: points rounded from a circle, and their mirror images", [] {
        Random random(2);
        for (int trial = 0; trial < 40000; ++trial) {
            const double radius = std::array{1.0, 0.3, 1e-76, 1e-150, 1e77}[trial % 5];
            const auto draw = [&] { // at angles of all magnitudes, so that differences are rounded
                const double angle = std::ldexp(2 * M_PI * random.unit(), -int(random.below(70)));
                return Point{radius * std::cos(angle), radius * std::sin(angle)};
            };
            const Point a = draw(), b = draw(), c = trial % 2 == 0 ? draw() : Point{-a.x, a.y};
            const Point d{-b.x, trial % 3 == 0 ? b.y : std::nextafter(b.y, 0.0)};
            EXPECT(gcdt::detail::incircle_sign(a, b, c, d) == side_of_circle(a, b, c, d));
        }
    });
});

// ---- gcdt: the checker -------------------------------------------------------------------------

gcdt::Options with_everything(gcdt::Domain domain) {
    gcdt::Options options{domain};
    options.topology = options.subsegments = options.keep_carved = true;
    return options;
}

const Group gcdt_checker_tests([] {
    using Triangles = std::vector<gcdt::Triangle>;
    const auto verdict = [](const Drawing& drawing, const Triangles& kept,
                            const Triangles& carved = {},
                            gcdt::Domain domain = gcdt::Domain::hull) {
        gcdt::Result result;
        result.triangles = kept;
        result.carved = carved;
        std::vector<gcdt::Subsegment> whole_segments;
        for (const auto [a, b] : drawing.segments)
            whole_segments.push_back({a, b, uint32_t(whole_segments.size()), geo::none});
        result.subsegments = whole_segments;
        return error_of([&] { gcdt::check(drawing.input(), domain, result); });
    };
    const std::vector<Point> kite = {{0, 0}, {4, -1}, {8, 0}, {4, 1}};
    const Triangles delaunay = {{0, 1, 3}, {1, 2, 3}}, flipped = {{0, 1, 2}, {0, 2, 3}};
    add("gcdt checker: rejects an illegal edge, unless it is a segment", [=] {
        EXPECT(verdict(drawing_of(kite), delaunay).empty());
        EXPECT(contains(verdict(drawing_of(kite), flipped), "Delaunay"));
        EXPECT(verdict(drawing_of(kite, {{0, 2}}), flipped).empty());
    });
    add("gcdt checker: rejects a missing constraint", [=] {
        EXPECT(contains(verdict(drawing_of(kite, {{0, 2}}), delaunay), "constraint"));
    });
    add("gcdt checker: rejects a wrong count", [=] {
        EXPECT(contains(verdict(drawing_of(kite), {{0, 1, 3}}), "Euler"));
    });
    add("gcdt checker: rejects a clockwise triangle", [=] {
        EXPECT(contains(verdict(drawing_of(kite), {{0, 3, 1}, {1, 2, 3}}), "orientation"));
    });
    add("gcdt checker: rejects an overlap and a bad corner", [=] {
        EXPECT(contains(verdict(drawing_of(kite), {{0, 1, 3}, {0, 1, 2}}), "tiling"));
        EXPECT(contains(verdict(drawing_of(kite), {{0, 1, 3}, {1, 2, 4}}), "corner"));
    });
    add("gcdt checker: rejects a wrong domain", [=] {
        const Drawing half = drawing_of(kite, {{0, 1}, {1, 3}, {3, 0}});
        EXPECT(verdict(half, {{0, 1, 3}}, {{1, 2, 3}}, gcdt::Domain::enclosed).empty());
        EXPECT(contains(verdict(half, delaunay, {}, gcdt::Domain::enclosed), "domain"));
        EXPECT(contains(verdict(half, {{0, 1, 3}}, {{1, 2, 3}}), "domain"));
    });
    add("gcdt checker: rejects wrong crossings, regions, neighbours and edges", [] {
        Drawing bow;
        add_ring(bow, {{0, 0}, {6, 4}, {6, 0}, {0, 4}});
        const auto corrupted = [&](auto member, const auto& corrupt) {
            gcdt::Result result = gcdt::triangulate(cpu_context(), bow.input(),
                                                    with_everything(gcdt::Domain::polygons));
            auto items = items_of(result.*member);
            corrupt(items);
            result.*member = items;
            return error_of([&] { gcdt::check(bow.input(), gcdt::Domain::polygons, result); });
        };
        using gcdt::Result;
        EXPECT(corrupted(&Result::edges, [](auto&) {}).empty());
        EXPECT(contains(corrupted(&Result::crossings, [](auto& c) { c[0].point.x += 1e-11; }),
                        "off segment"));
        EXPECT(contains(corrupted(&Result::subsegments, [](auto& s) { s.erase(s.begin()); }),
                        "no chain"));
        EXPECT(contains(corrupted(&Result::regions, [](auto& r) { r[1] = 2; }), "wrong region"));
        EXPECT(contains(corrupted(&Result::neighbours, [](auto& n) { n[0].a = 1; }), "neighbours"));
        EXPECT(contains(corrupted(&Result::edges, [](auto& e) { e[0].segment = geo::none; }),
                        "is wrong"));
    });
});

// ---- gcdt: triangulations ----------------------------------------------------------------------

// Triangulates, checks, and compares the bytes with the CPU's.
template <class Backend>
gcdt::Result triangulated(Backend& backend, const Drawing& drawing, gcdt::Options options = {}) {
    options.keep_carved = options.topology = options.subsegments = true;
    gcdt::Result result = gcdt::detail::triangulate_on(backend, drawing.input(), options);
    gcdt::check(drawing.input(), options, result);
    const gcdt::Result reference = gcdt::triangulate(cpu_context(), drawing.input(), options);
    EXPECT(same_bytes(result.triangles, reference.triangles));
    EXPECT(same_bytes(result.crossings, reference.crossings));
    EXPECT(same_bytes(result.steiner_points, reference.steiner_points));
    EXPECT(same_bytes(result.regions, reference.regions));
    EXPECT(same_bytes(result.edges, reference.edges));
    EXPECT(same_bytes(result.subsegments, reference.subsegments));
    return result;
}

using TriangleSet = std::set<std::array<uint32_t, 3>>;

TriangleSet set_of(const gcdt::Result& result) {
    TriangleSet set;
    for (const auto [a, b, c] : result.triangles)
        set.insert(std::min({std::array{a, b, c}, {b, c, a}, {c, a, b}}));
    return set;
}

// Of one region, or of all.
double area_of(Drawing drawing, const gcdt::Result& result, uint32_t region = geo::none) {
    drawing.attribute_count = 0;
    io::adopt(drawing, result);
    double area = 0;
    for (size_t t = 0; t < result.triangles.size(); ++t) {
        if (region != geo::none && result.regions[t] != region) continue;
        const auto [a, b, c] = result.triangles[t];
        area += twice_area([](double x) { return x; }, drawing.points[a], drawing.points[b],
                           drawing.points[c]) /
                2;
    }
    return area;
}

bool cross(const Drawing& drawing, gcdt::Segment s, gcdt::Segment t) {
    const auto straddles = [&p = drawing.points](gcdt::Segment line, gcdt::Segment other) {
        return turn_sign(p[line.a], p[line.b], p[other.a]) *
                   turn_sign(p[line.a], p[line.b], p[other.b]) <
               0;
    };
    return straddles(s, t) && straddles(t, s);
}

// One of several awkward families, with as many random segments as fit without crossing.
Drawing random_drawing(uint32_t seed) {
    Random random(seed);
    const uint32_t side = 2 + random.below(14);
    const auto whole = [&] { return double(random.below(side)); };
    Drawing drawing =
        shapes::points(3 + random.below(seed % 5 == 0 ? 1500 : 120), [&](size_t) -> Point {
            const double x = whole(), y = whole(), u = random.unit(), v = random.unit();
            const Point families[] = {
                {x, y},
                {0.8 * x - 0.6 * y, 0.6 * x + 0.8 * y},
                {612345 + x / 1000, 5432109 + y / 1000},
                {u, v},
                {std::cos(7 * u), std::sin(7 * u)},
                {u, y},
                {std::ldexp(u - 0.5, 40 * int(x)), std::ldexp(v - 0.5, -70 * int(y))},
                {(1 + u / 50) * std::cos(7 * v), (1 + u / 50) * std::sin(7 * v)},
                {x + u * 1e-12, y + v * 1e-12}};
            return families[seed % std::size(families)];
        });
    for (uint32_t tries = random.below(300); tries > 0; --tries) {
        const gcdt::Segment s{random.below(drawing.points.size()),
                              random.below(drawing.points.size())};
        const auto crosses = [&](gcdt::Segment t) { return cross(drawing, s, t); };
        if (std::none_of(drawing.segments.begin(), drawing.segments.end(), crosses))
            drawing.segments.push_back(s);
    }
    return drawing;
}

const Group exactness_tests([] {
    add_on_every_back_end("gcdt: flat hulls and lines", [](auto& backend) {
        EXPECT(set_of(triangulated(
                   backend, drawing_of({{0, 0}, {2000000, 0}, {1000000, 1}, {500000, 0.25}}))) ==
               TriangleSet({{0, 1, 3}, {0, 3, 2}, {1, 2, 3}}));
        for (const Drawing& line : {drawing_of({{0, 0}, {1, 2}, {3, 6}, {2, 4}}, {{0, 2}}),
                                    drawing_of({{1, 1}, {1, 1}, {1, 1}}), drawing_of({})}) {
            const gcdt::Result result = triangulated(backend, line);
            EXPECT(result.collinear);
            EXPECT(result.triangles.size() == 0);
        }
    });
    add_on_every_back_end("gcdt: a turned grid keeps its slivers", [](auto& backend) {
        const Drawing grid = shapes::points(16, [](size_t i) {
            const int x = int(i % 4), y = int(i / 4);
            return Point{(8 * x - 6 * y) / 10.0, (6 * x + 8 * y) / 10.0};
        });
        EXPECT(triangulated(backend, grid).triangles.size() == 23);
        EXPECT(set_of(triangulated(backend, drawing_of({{0.1, 0.3}, {0.2, 0.6}, {0.3, 0.9}}))) ==
               TriangleSet({{0, 1, 2}}));
    });
    add_on_every_back_end("gcdt: millimetres at a map offset", [](auto& backend) {
        const Drawing survey = drawing_of({{612345.001, 5432109.001},
                                           {612345.009, 5432109.002},
                                           {612345.008, 5432109.009},
                                           {612345.002, 5432109.007},
                                           {612345.004, 5432109.004},
                                           {612345.006, 5432109.005}});
        EXPECT(set_of(triangulated(backend, survey)) ==
               TriangleSet({{0, 1, 4}, {0, 4, 3}, {1, 2, 5}, {1, 5, 4}, {2, 3, 5}, {3, 4, 5}}));
    });
    add_on_every_back_end("gcdt: close points and extreme scales", [](auto& backend) {
        EXPECT(
            set_of(triangulated(
                backend,
                drawing_of({{0, 0}, {1, 0}, {0, 1}, {0.25, 0.25}, {0.25000000000000006, 0.25}}))) ==
            TriangleSet({{0, 1, 4}, {0, 3, 2}, {0, 4, 3}, {1, 2, 4}, {2, 3, 4}}));
        for (const double s : {1e-300, 1e300, 5e-324, 4e307}) {
            EXPECT(set_of(triangulated(backend,
                                       drawing_of({{-4 * s, 0}, {0, -s}, {4 * s, 0}, {0, s}}))) ==
                   TriangleSet({{0, 1, 3}, {1, 2, 3}}));
        }
    });
    add_on_every_back_end("gcdt: repeated points among those that share cells", [](auto& backend) {
        Random random(3);
        const Drawing specks = shapes::points(6000, [&](size_t i) {
            return Point{double(i % 5) + 1e-12 * random.below(6),
                         double(i % 4) + 1e-12 * random.below(5)};
        });
        EXPECT(triangulated(backend, specks).distinct_points == 20 * 6 * 5);
    });
    add_on_every_back_end("gcdt: ties do not depend on the order of the points", [](auto& backend) {
        Drawing grid = shapes::grid(9, 0.1);
        const TriangleSet forward = set_of(triangulated(backend, grid));
        std::reverse(grid.points.begin(), grid.points.end());
        gcdt::Result backward = triangulated(backend, grid);
        std::vector<gcdt::Triangle> renumbered = items_of(backward.triangles);
        for (gcdt::Triangle& t : renumbered) t = {80 - t.a, 80 - t.b, 80 - t.c};
        backward.triangles = renumbered;
        EXPECT(forward.size() == 128);
        EXPECT(set_of(backward) == forward);
    });
});

namespace cdt = gcdt::detail;

template <class Backend>
Buffer<cdt::VertexPair> ends_of(Backend& backend, const Drawing& drawing,
                                const cdt::Vertices& vertices) {
    Buffer<cdt::VertexPair> ends(backend, drawing.segments.size());
    backend.for_each(ends.size(), cdt::FindEnds{geo::upload(backend, drawing.segments),
                                                vertices.vertex_of, ends});
    return ends;
}

const Group family_tests([] {
    add_on_every_back_end("gcdt: every family of the benchmark", [](auto& backend) {
        for (const shapes::Family& family : shapes::families)
            EXPECT(triangulated(backend, family.make(4000)).triangles.size() > 3000);
    });
    add_on_every_back_end("gcdt: fans that one point takes over", [](auto& backend) {
        const Drawing tee = shapes::points(20000, [](size_t i) {
            return i % 2 == 0 ? Point{double(i), 0} : Point{10001, 9000 + double(i)};
        });
        EXPECT(triangulated(backend, tee).triangles.size() == 29997);
        expect_work<cdt::FillFans>(backend, 5000);
        EXPECT(triangulated(backend, shapes::lines(30000)).distinct_points == 30000);
        expect_work<cdt::FillFans>(backend, 1000);
    });
    add_on_every_back_end("gcdt: a large level is flipped within tiles", [](auto& backend) {
        EXPECT(triangulated(backend, shapes::uniform(12000)).distinct_points == 12000);
        expect_work<cdt::FlipTile>(backend, 5);
    });
    add_on_every_back_end("gcdt: an arc is refilled without a zigzag", [](auto& backend) {
        for (const double flip : {1.0, -1.0}) {
            Drawing drawing = shapes::arch(4000);
            for (Point& p : drawing.points) p.y *= flip;
            // A zigzag gives most triangles an edge across the arch; nested ones are mostly small.
            size_t wide = 0, frames = 0;
            gcdt::Options options;
            options.trace = [&](const gcdt::Snapshot& frame) {
                if (std::string(frame.stage) == "strips") wide = 0;
                if (std::string(frame.stage) != "refill") return;
                ++frames;
                for (const auto& [a, b, c] : frame.triangles)
                    wide += size_t(std::max({a.x, b.x, c.x}) - std::min({a.x, b.x, c.x}) > 300);
            };
            triangulated(backend, drawing, options);
            EXPECT(frames > 0);
            EXPECT(wide < 100);
            expect_work<cdt::ClipArcs>(backend, 2000);
        }
    });
    add_in_lock_step("gcdt: the flips after a refill form no long chain", [](auto& backend) {
        for (const Drawing& drawing : {shapes::arch(20000), shapes::box(20000)}) {
            size_t& rounds = backend.work[typeid(cdt::Propagate<>)].launches;
            gcdt::Options options;
            options.trace = [&](const gcdt::Snapshot& frame) {
                if (std::string(frame.stage) == "refill") rounds = 0;
            };
            gcdt::detail::triangulate_on(backend, drawing.input(), options);
            EXPECT(rounds > 0);
            EXPECT(rounds < 50);
        }
    });
    add_on_every_back_end(
        "gcdt: large side polygons, with islands and crossings", [](auto& backend) {
            Drawing box = shapes::box(8000);
            add_ring(box, rectangle(2, 0.3, 2.01, 0.31));
            box.points.insert(box.points.end(), {{0.5, 0.6}, {0.6, 0.5}, {1, 0.7}});
            box.segments.push_back({8004, 8005});
            EXPECT(triangulated(backend, box).triangles.size() == 7998 + 2 * 7);
            expect_work<cdt::TakeOutline>(backend, 3000, 9000);
            box.segments.push_back({2000, 6000});
            EXPECT(triangulated(backend, box).crossings.size() == 1);
        });
    add("gcdt: the levels take every vertex once, and sample every row", [] {
        for (const uint32_t count : {1U, 3U, 4U, 17U, 4096U, 70001U}) {
            std::set<cdt::VertexId> taken;
            for (cdt::Level level{5, count, 6, 6}; level.depth <= 6; --level.depth) {
                for (uint32_t k = 0; k < level.new_vertex_count(); ++k)
                    EXPECT(taken.insert(level.new_vertex(k)).second);
                for (uint32_t i = 0; i < level.triangle_count(); ++i)
                    EXPECT(level.index_of(level.triangle(i)) == i);
                // Two rows take turns in Morton order, in runs as long as the gap between them.
                for (uint32_t run = 1; run <= 1U << 2 * level.depth && taken.size() > 200;
                     run *= 2) {
                    uint32_t in_row[2] = {};
                    for (const cdt::VertexId v : taken) ++in_row[uint32_t(v) / run % 2];
                    EXPECT(std::max(in_row[0], in_row[1]) < 2 * std::min(in_row[0], in_row[1]));
                }
            }
            EXPECT(taken.size() == count);
            EXPECT(uint32_t(*taken.begin()) == 5);
            EXPECT(uint32_t(*taken.rbegin()) == 4 + count);
        }
    });
    add_on_every_back_end("gcdt: two rows, of which a regular sample misses one",
                          [](auto& backend) {
                              for (const double direction : {1.0, -1.0}) {
                                  Drawing drawing = shapes::points(12000, [&](size_t i) {
                                      const size_t column = i / 2;
                                      return Point{direction * double(column), 0.5 * double(i % 2)};
                                  });
                                  drawing.segments = {{0, 11999}};
                                  EXPECT(triangulated(backend, drawing).triangles.size() == 11998);
                              }
                          });
});

const Group constraint_tests([] {
    gcdt::Options enclosed;
    enclosed.domain = gcdt::Domain::enclosed;
    add_on_every_back_end("gcdt: repeated points map to the first", [=](auto& backend) {
        Drawing ring;
        add_ring(ring, {{0, 0}, {6, 0}, {6, 0}, {6, 4}, {3, 1}, {0, 4}, {-0.0, 0}});
        const gcdt::Result result = triangulated(backend, ring, enclosed);
        EXPECT(result.distinct_points == 5);
        EXPECT(set_of(result) == TriangleSet({{0, 1, 4}, {0, 4, 5}, {1, 3, 4}}));
    });
    add_on_every_back_end("gcdt: holes that touch each other and the outline", [=](auto& backend) {
        Drawing plate;
        add_ring(plate, rectangle(0, 0, 12, 10));
        add_ring(plate, {{0, 0}, {5, 2}, {2, 5}});
        add_ring(plate, {{5, 2}, {9, 3}, {8, 6}});
        add_ring(plate, {{6, 10}, {4, 7}, {8, 7}});
        plate.holes = {{2, 2}, {8, 4}, {6, 8}, {-50, 3}};
        const gcdt::Result result = triangulated(backend, plate, enclosed);
        EXPECT(result.triangles.size() == 12);
        EXPECT(area_of(plate, result) == 97);
    });
    add_on_every_back_end("gcdt: seeded drawings", [](auto& backend) {
        for (uint32_t seed = 0; seed < 300; ++seed) {
            Drawing drawing = random_drawing(seed);
            gcdt::Options options;
            if (seed % 4 == 1) options.crossings_per_batch = 20;
            if (seed % 4 == 2) options.domain = gcdt::Domain::enclosed;
            if (seed % 7 == 0)
                drawing.holes = {drawing.points[0], {drawing.points[1].x, drawing.points[2].y}};
            EXPECT(triangulated(backend, drawing, options).distinct_points > 0);
        }
    });
    add_on_every_back_end("gcdt: long segments are shared among threads", [](auto& backend) {
        EXPECT(triangulated(backend, shapes::with_segments(shapes::uniform(20000), 600, 1))
                   .distinct_points == 21200);
        expect_work<cdt::StartWalks>(backend, 8 * 600);
        for (const double spacing : {1.0, 0.1}) { // along edges and the hull, and through vertices
            Drawing grid = shapes::grid(129, spacing);
            grid.segments = {{0, 128},   {0, 16640}, {0, 8384},     {0, 8384},
                             {0, 16576}, {16512, 0}, {0, 8384 - 1}, {5, 100}};
            EXPECT(triangulated(backend, grid).triangles.size() == 32768);
        }
    });
    add_on_every_back_end("gcdt: long walks through fans get sampled starts", [](auto& backend) {
        Drawing combs =
            drawing_of({{-1e7, 0}, {1e7, 0}, {-1e7, 3}, {1e7, 9}}, {{0, 1}, {1, 0}, {3, 2}});
        for (const double x : {-1e6, -3e4, 0.0, 4e6}) {
            combs.points.insert(combs.points.end(), {{x, -500}, {x + 9000, 0}, {x + 9001, 0}});
            for (int i = -700; i < 700; ++i) combs.points.push_back({x + i, 500});
        }
        EXPECT(triangulated(backend, combs).subsegments.size() == 9 + 9 + 1);
        expect_work<geo::CountOrFill<cdt::StripEntry, cdt::SampleWalkStarts>>(backend, 1);
        combs.segments.push_back({0, 3});
        combs.segments.push_back({1, 2});
        EXPECT(triangulated(backend, combs).crossings.size() == 1);
    });
    add_on_every_back_end("gcdt: segments between hubs", [](auto& backend) {
        Drawing hubs = drawing_of({{0, 0}, {10, 0}, {5, 8}}, {{0, 1}, {1, 2}, {2, 0}, {1, 0}});
        for (uint32_t hub = 0; hub < 3; ++hub) {
            const Point centre = hubs.points[hub];
            for (const Point p : shapes::circle(301).points)
                hubs.points.push_back({centre.x + p.y, centre.y + p.x});
        }
        EXPECT(triangulated(backend, hubs).subsegments.size() == 4);
        cdt::Triangulation all{
            cdt::sort_vertices(backend, geo::upload(backend, hubs.points), true), {}, 0};
        const gcdt::Options options;
        cdt::StageMonitor monitor(backend, options);
        cdt::build_delaunay(backend, all, monitor);
        Buffer<cdt::Part> parts(backend, 4);
        backend.for_each(4, cdt::MakeParts{ends_of(backend, hubs, all.vertices), parts});
        const cdt::Directions found =
            cdt::direct_segments(backend, all.mesh(), all.geometry(), {parts, 0, 4, 1});
        for (const cdt::HalfEdge h : download(backend, found.first_edges))
            EXPECT(uint32_t(h) != geo::none);
    });
    add_on_every_back_end("gcdt: the spokes of a wheel", [](auto& backend) {
        Drawing wheel = shapes::circle(3000);
        wheel.points.push_back({0.9, 0});
        for (uint32_t i = 0; i < 3000; ++i) wheel.segments.push_back({3000, i});
        EXPECT(triangulated(backend, wheel).triangles.size() == 3000);
    });
});

template <class Backend>
gcdt::Result filled(Backend& backend, const Drawing& drawing, size_t triangles, double area,
                    size_t crossings = 0) {
    gcdt::Result result = triangulated(backend, drawing, {gcdt::Domain::polygons});
    EXPECT(result.triangles.size() == triangles);
    EXPECT(is_near(area_of(drawing, result), area, 1e-12));
    EXPECT(result.crossings.size() == crossings);
    return result;
}

const Group domain_tests([] {
    add_on_every_back_end("gcdt: rings fill by even-odd depth", [](auto& backend) {
        filled(backend,
               features({{rectangle(0, 0, 12, 10),
                          {{0, 0}, {5, 2}, {2, 5}},
                          {{5, 2}, {9, 3}, {8, 6}},
                          {{6, 10}, {4, 7}, {8, 7}}}}),
               12, 97);
        filled(backend, features({{rectangle(0, 0, 9, 6), rectangle(3, 0, 5, 2)}}), 6, 50);
        for (int turn = 0; turn < 16; ++turn) {
            Rings rings;
            for (int k = 0; k < 4; ++k) {
                const double inset = 2 * ((k + turn) % 4);
                rings.push_back(rectangle(inset, inset, 14 - inset, 14 - inset));
                if ((turn >> k & 1) != 0) std::reverse(rings.back().begin(), rings.back().end());
            }
            filled(backend, features({rings}), 16, 128);
        }
    });
    add_on_every_back_end(
        "gcdt: polygons that share borders keep their numbers", [](auto& backend) {
            const Drawing map = features(
                {{rectangle(0, 0, 4, 6)}, {rectangle(4, 0, 9, 2)}, {rectangle(4, 2, 7, 6)}});
            const gcdt::Result result = filled(backend, map, 8, 46);
            const auto count = [&](uint32_t region) {
                return std::count(result.regions.begin(), result.regions.end(), region);
            };
            EXPECT(count(1) == 3);
            EXPECT(count(2) == 3);
            EXPECT(count(3) == 2);
            EXPECT(area_of(map, result, 1) == 24);
            EXPECT(area_of(map, result, 2) == 10);
            EXPECT(area_of(map, result, 3) == 12);
            const Drawing lake =
                features({{rectangle(0, 0, 4, 4), rectangle(1, 1, 3, 3)}, {rectangle(1, 1, 3, 3)}});
            EXPECT(area_of(lake, filled(backend, lake, 10, 16), 2) == 4);
        });
    add_on_every_back_end("gcdt: an edge is traced to all its segments", [](auto& backend) {
        const Drawing drawing =
            features({{rectangle(0, 0, 10, 4)}},
                     {{{{1, 2}, {6, 2}}}, {{{4, 2}, {9, 2}}}, {{{6, 2}, {1, 2}}}});
        const gcdt::Result result = filled(backend, drawing, 10, 40);
        EXPECT(std::count_if(result.edges.begin(), result.edges.end(),
                             [](gcdt::Edge e) { return e.segment != geo::none; }) == 7);
        std::vector<uint32_t> sources;
        for (const gcdt::Subsegment& piece : result.subsegments) {
            const gcdt::Edge edge = result.edges[piece.edge];
            if (std::min(edge.a, edge.b) == 5 && std::max(edge.a, edge.b) == 6)
                sources.push_back(piece.segment);
        }
        EXPECT(sources == std::vector<uint32_t>({4, 5, 6}));
    });
    add_on_every_back_end(
        "gcdt: seeds among thin strips are found by ray shooting", [](auto& backend) {
            for (const double slant : {0.0, 0.3}) {
                Drawing strips = seeded_strips(3000, slant);
                for (uint32_t k = 0; k < 3000; k += 7) // on borders, at corners, and outside
                    strips.holes.push_back({500.0 * (k % 8), k + slant * 500 * (k % 8)});
                const gcdt::Result result = triangulated(backend, strips);
                EXPECT(std::set<uint32_t>(result.regions.begin(), result.regions.end()).size() >
                       2500);
                expect_work<cdt::ShootRays>(backend, 1000);
            }
        });
    add_on_every_back_end("gcdt: open lines bound nothing", [](auto& backend) {
        Drawing field = features({{rectangle(0, 0, 10, 6)}}, {{{{1, 3}, {9, 3}}}});
        field.points.insert(field.points.end(), {{5, 2}, {5, 4}});
        filled(backend, field, 10, 60);
        const Drawing fence = drawing_of(rectangle(0, 0, 10, 6), {{0, 1}, {1, 2}, {2, 3}});
        EXPECT(triangulated(backend, fence, {gcdt::Domain::enclosed}).triangles.size() == 0);
        EXPECT(area_of(fence, triangulated(backend, fence)) == 60);
        EXPECT(contains(error_of([&] { triangulated(backend, fence, {gcdt::Domain::polygons}); }),
                        "not closed"));
    });
    add_on_every_back_end("gcdt: seeded polygons that overlap and cross", [](auto& backend) {
        for (uint32_t seed = 0; seed < 60; ++seed) {
            Random random(seed);
            const std::vector<Point> pool = random_drawing(seed).points;
            std::vector<Rings> polygons(1 + seed % 4,
                                        Rings(1 + seed % 3, std::vector<Point>(3 + seed % 5)));
            for (Rings& rings : polygons) {
                for (std::vector<Point>& ring : rings)
                    std::generate(ring.begin(), ring.end(),
                                  [&] { return pool[random.below(pool.size())]; });
            }
            Drawing drawing = features(polygons, {{pool[0], pool[1]}});
            if (seed % 3 == 0)
                drawing.region_seeds = {{pool[0].x, pool[1].y}, pool[2], {pool[1].x, pool[2].y}};
            const gcdt::Result result = triangulated(backend, drawing, {gcdt::Domain::polygons});
            EXPECT(result.regions.size() == result.triangles.size());
        }
    });
});

// Whether no double is nearer than p to the crossing of ab and cd, on either axis.
bool is_nearest_to_crossing(Point p, Point a, Point b, Point c, Point d) {
    const auto passes_midway = [&](double Point::*axis, double towards) {
        return turn_sign(c, d, a) * geo::sign(towards) * geo::exact_sign([&](auto n) {
                   const auto twice_midway = n(p.*axis) + n(std::nextafter(p.*axis, towards));
                   return twice_area(n, c, d, a) * (n(2) * n(b.*axis) - twice_midway) -
                          twice_area(n, c, d, b) * (n(2) * n(a.*axis) - twice_midway);
               }) >
               0;
    };
    return !passes_midway(&Point::x, DBL_MAX) && !passes_midway(&Point::x, -DBL_MAX) &&
           !passes_midway(&Point::y, DBL_MAX) && !passes_midway(&Point::y, -DBL_MAX);
}

// Segments through one point, as nearly as their rounded ends allow, and within `spread` radians.
Drawing pencil(uint32_t count, Point centre, double spread) {
    Random random(count);
    std::vector<std::array<Point, 2>> lines(count);
    for (std::array<Point, 2>& line : lines) {
        const double angle = 0.5 + spread * random.unit();
        const auto at = [&](double r) {
            return Point{centre.x + r * std::cos(angle), centre.y + r * std::sin(angle)};
        };
        line = {at(1 + random.unit()), at(-1 - random.unit())};
    }
    return features({}, lines);
}

const Group crossing_tests([] {
    add("gcdt crossings: the new point is the nearest double", [] {
        Random random(5);
        int crossings = 0;
        for (int trial = 0; trial < 40000; ++trial) {
            const double scale = std::array{1.0, 0.1, 1e-300, 1e300, 5e-324, 8e307}[trial % 6];
            const Drawing d = shapes::points(
                4, [&](size_t) { return awkward_point(random, scale, trial % 5 == 0); });
            if (!cross(d, {0, 1}, {2, 3})) continue;
            const Point p = gcdt::detail::nearest_to_crossing(d.points[0], d.points[1], d.points[2],
                                                              d.points[3]);
            const Point q = gcdt::detail::nearest_to_crossing(d.points[3], d.points[2], d.points[0],
                                                              d.points[1]);
            EXPECT(is_nearest_to_crossing(p, d.points[0], d.points[1], d.points[2], d.points[3]));
            EXPECT(p.x == q.x);
            EXPECT(p.y == q.y);
            ++crossings;
        }
        EXPECT(crossings > 3000);
    });
    add_on_every_back_end(
        "gcdt crossings: a bow tie, and three lines through no double", [](auto& backend) {
            const gcdt::Result bow =
                filled(backend, features({{{{0, 0}, {6, 4}, {6, 0}, {0, 4}}}}), 2, 12, 1);
            const gcdt::Crossing middle = bow.crossings[0];
            EXPECT(middle.point.x == 3);
            EXPECT(middle.point.y == 2);
            EXPECT(middle.segment == 0);
            EXPECT(middle.t == 0.5);
            EXPECT(set_of(bow) == TriangleSet({{0, 4, 3}, {1, 4, 2}}));
            const Drawing star =
                features({{rectangle(-3, -3, 4, 4)}},
                         {{{{0, 0}, {1, 1}}}, {{{1, 0}, {-1, 1}}}, {{{0, 1}, {1, -1}}}});
            EXPECT(filled(backend, star, 16, 49, 1).crossings[0].point.x == 1.0 / 3);
        });
    add_on_every_back_end(
        "gcdt crossings: nearly parallel, and rounded onto an end", [](auto& backend) {
            const Rings outline = {rectangle(-1, -1, 11, 5)};
            const Drawing close = features(
                {outline},
                {{{{0, 1}, {10, 3}}}, {{{0, 1.0000000000000002}, {10, 2.9999999999999996}}}});
            const Point p = filled(backend, close, 12, 72, 1).crossings[0].point;
            EXPECT(p.x == 10.0 / 3);
            EXPECT(p.y == 5.0 / 3);
            const gcdt::Result touch =
                filled(backend, features({outline}, {{{{0, 0}, {9, 3}}}, {{{0.9, 4}, {0.9, 0.3}}}}),
                       10, 72);
            EXPECT(touch.subsegments.size() == 7);
        });
    add_on_every_back_end("gcdt crossings: many at or near one point", [](auto& backend) {
        for (const Point centre :
             std::vector<Point>{{0, 0}, {1.0 / 3, 0.7}, {1, 1}, {612345.678, 5432109.1}}) {
            for (const double spread : {3.0, 1e-7, 1e-14})
                EXPECT(triangulated(backend, pencil(40, centre, spread)).segments_crossed);
        }
    });
    add_on_every_back_end(
        "gcdt crossings: the mesh grows, and is not built again", [](auto& backend) {
            Drawing drawing = with_segments(uniform(5000), 200, 0.1);
            drawing.segments.insert(drawing.segments.end(), {{0, 1}, {2, 3}});
            const size_t crossings =
                gcdt::detail::triangulate_on(backend, drawing.input(), {}).crossings.size();
            EXPECT(crossings > 5);
            expect_work<cdt::ListByRoot>(backend, 5400 + crossings, 5400 + crossings);
            expect_work<cdt::DirectSegments>(backend, 202, 202 + 4 * crossings);
        });
    add_on_every_back_end("gcdt crossings: a wide cavity ends at constraints", [](auto& backend) {
        Drawing disc = circle(2000);
        disc.segments = {{0, 1007}, {500, 1600}, {100, 400}, {1100, 1500}};
        EXPECT(triangulated(backend, disc).crossings.size() == 1);
        expect_work<cdt::DisownHidden>(backend, 4000);
        disc.points.insert(disc.points.end(), {{0.1, 0.4}, {0.3, 0.01}, {-0.01, -0.3}});
        disc.segments.insert(disc.segments.end(),
                             {{2000, 2001}, {2002, 1900}, {1800, 200}, {1700, 50}});
        EXPECT(triangulated(backend, disc).crossings.size() > 3);
    });
    add_on_every_back_end("gcdt crossings: a fan takes no quadratic work", [](auto& backend) {
        EXPECT(triangulated(backend, fan(3000)).crossings.size() == 1);
        expect_work<cdt::RankEntries>(backend, 3000, 50 * 3000);
    });
    add_on_every_back_end("gcdt crossings: overlaps are walked once", [](auto& backend) {
        const Drawing street = overlaps(600);
        const gcdt::Result bare = gcdt::detail::triangulate_on(backend, street.input(), {});
        expect_work<cdt::MakeSubsegments>(backend, 1199, 3 * 1199);
        EXPECT(bare.crossings[0].segment == 0);
        EXPECT(triangulated(backend, street).subsegments.size() == 600 * 600 + 499 + 2);
    });
    add_on_every_back_end("gcdt crossings: one street drawn many times gets no new point",
                          [](auto& backend) {
                              const gcdt::Result result = triangulated(backend, street(150));
                              EXPECT(result.segments_crossed);
                              EXPECT(result.crossings.size() == 0);
                          });
    add_on_every_back_end(
        "gcdt crossings: a new point on a constrained edge splits it", [](auto& backend) {
            Drawing star =
                lattice_of_lines(90, 90); // in several batches, so that some are in before
            for (uint32_t k = 0; k < 40; ++k) {
                star.points.insert(star.points.end(),
                                   {{2.0 * k - 0.5, -0.5}, {89.5, 89.5 - 2.0 * k}});
                star.segments.push_back({360 + 2 * k, 361 + 2 * k});
            }
            for (const uint32_t most : {1U << 25, 200U}) {
                gcdt::Options options;
                options.crossings_per_batch = most;
                EXPECT(triangulated(backend, star, options).crossings.size() == 90 * 90);
            }
        });
    add_on_every_back_end("gcdt crossings: the limit holds to the pair", [](auto& backend) {
        using namespace gcdt::detail;
        for (const auto& [columns, rows] : {std::pair{5, 6}, {6, 6}, {700, 800}}) {
            const Drawing drawing = lattice_of_lines(columns, rows);
            const Vertices vertices =
                sort_vertices(backend, geo::upload(backend, drawing.points), true);
            const Buffer<VertexPair> lines = ends_of(backend, drawing, vertices);
            const auto refusal = [&](size_t limit) {
                return error_of(
                    [&] { validate_crossing_count(backend, vertices.geometry(), lines, limit); });
            };
            const size_t count = size_t(columns) * rows;
            EXPECT(refusal(count).empty());
            EXPECT(contains(refusal(count - 1), "cross more than"));
            EXPECT(contains(refusal(count / 2), "cross more than"));
        }
    });
    add_on_every_back_end("gcdt crossings: seeded drawings", [](auto& backend) {
        for (uint32_t seed = 0; seed < 120; ++seed) {
            Drawing drawing = random_drawing(seed);
            Random random(seed);
            for (uint32_t k = 0; k <= seed % 4 * 5; ++k) {
                drawing.segments.push_back(
                    {random.below(drawing.points.size()), random.below(drawing.points.size())});
            }
            gcdt::Options options;
            if (seed % 4 == 1) options.crossings_per_batch = 20;
            const gcdt::Result result = triangulated(backend, drawing, options);
            size_t pairs = 0;
            for (size_t s = 0; s < drawing.segments.size(); ++s) {
                for (size_t t = 0; t < s; ++t)
                    pairs += size_t(cross(drawing, drawing.segments[s], drawing.segments[t]));
            }
            const bool is_general = seed % 9 == 3;
            EXPECT(result.crossings.size() <= pairs);
            EXPECT(!is_general || result.segments_crossed == (pairs > 0));
        }
        EXPECT(triangulated(backend, shapes::sticks(3000, 0.1)).crossings.size() > 20000);
    });
});

const Group gcdt_library_tests([] {
    add_on_every_back_end("gcdt: bad input is named, and the context lives on", [](auto& backend) {
        const auto failure = [&](const Drawing& drawing) {
            return error_of([&] { triangulated(backend, drawing); });
        };
        EXPECT(failure(drawing_of({{0, 0}, {1, NAN}, {2, 1}})) ==
               "point 1 is (1, nan), which is not finite");
        EXPECT(failure(drawing_of({{0, 0}, {1, 0}, {2, 1}}, {{0, 1}, {1, 90}})) ==
               "segment 1 names point 90; there are 3");
        EXPECT(backend.pool->used() == 0);
        EXPECT(failure(shapes::uniform(100)).empty());
    });
    add_on_every_back_end("gcdt: a second call allocates nothing", [](auto& backend) {
        const Drawing drawing = shapes::with_segments(shapes::uniform(30000), 100, 0.5);
        triangulated(backend, drawing);
        const size_t held = backend.pool->held();
        triangulated(backend, drawing);
        EXPECT(backend.pool->held() == held);
    });
    add_on_every_back_end("gcdt: growing calls hold what the largest needs", [](auto& backend) {
        size_t peak = 0;
        for (size_t count = 2000; count <= 40000; count += 2000) {
            backend.pool->start_call();
            peak = gcdt::detail::triangulate_on(backend, uniform(count).input(), {})
                       .statistics.peak_bytes;
        }
        EXPECT(backend.pool->held() < 2 * peak);
    });
    add_on_every_back_end("gcdt: device memory in and out", [](auto& backend) {
        const Drawing drawing = shapes::uniform(1000);
        const Buffer<Point> points = geo::upload(backend, drawing.points.data(), 1000);
        gcdt::Options options;
        options.output = geo::Memory::device;
        const gcdt::Result result =
            gcdt::detail::triangulate_on(backend, {points.data(), 1000}, options);
        const geo::Output<gcdt::Triangle> copied = download(
            backend, geo::upload(backend, result.triangles.data(), result.triangles.size()));
        EXPECT(same_bytes(copied, triangulated(backend, drawing).triangles));
    });
    add("gcdt: contexts on two threads", [] {
        const Drawing drawing = shapes::uniform(50000);
        const auto run = [&] {
            geo::Context context;
            return gcdt::triangulate(context, drawing.input());
        };
        gcdt::Result other;
        std::thread thread([&] { other = run(); });
        const gcdt::Result own = run();
        thread.join();
        EXPECT(own.triangles.size() > 99000);
        EXPECT(same_bytes(own.triangles, other.triangles));
    });
});

// ---- gcdt: fills, queries and surfaces ---------------------------------------------------------

using gcdt::Fill;

template <class Backend>
double filled_area(Backend& backend, const Rings& rings, Fill fill) {
    Drawing drawing = features({rings});
    drawing.fills = {fill};
    return area_of(drawing, triangulated(backend, drawing, {gcdt::Domain::polygons}));
}

const Group fill_tests([] {
    add_on_every_back_end("gcdt fill: a shell less its holes, in any order", [](auto& backend) {
        const auto shell = rectangle(0, 0, 20, 20), hole = rectangle(2, 2, 12, 12);
        const auto area = [&](const Rings& rings) {
            return filled_area(backend, rings, Fill::shell_less_holes);
        };
        EXPECT(area({shell, hole, rectangle(10, 10, 14, 14)}) == 288);
        EXPECT(area({shell, hole, hole}) == 300);
        EXPECT(area({shell, rectangle(15, 0, 90, 10), rectangle(30, 30, 31, 31)}) == 350);
        EXPECT(area({shell, rectangle(2, 2, 7, 12), rectangle(7, 2, 12, 12),
                     rectangle(5, 5, 9, 9)}) == 300);
        Rings nested{shell, hole, rectangle(2, 4, 10, 10), rectangle(5, 5, 6, 6)};
        for (int turn = 0; turn < 6; ++turn) {
            EXPECT(area(nested) == 347);
            std::swap(nested[turn % 4], nested[(turn * 2 + 1) % 4]);
        }
    });
    add_on_every_back_end("gcdt fill: seeded rings, against winding numbers", [](auto& backend) {
        for (uint32_t seed = 0; seed < 12; ++seed) {
            Random random(seed);
            Rings rings;
            std::array<int, 81> windings{};
            for (int k = 0; k < 6; ++k) {
                const uint32_t x = random.below(6), y = random.below(6),
                               width = 1 + random.below(4), height = 1 + random.below(4),
                               turns = random.below(2);
                rings.push_back(turns == 0 ? rectangle(x, y, x + width, y + height)
                                           : rectangle(x + width, y, x, y + height));
                for (uint32_t cell = 0; cell < width * height; ++cell)
                    windings[9 * (x + cell % width) + y + cell / width] += turns == 0 ? 1 : -1;
            }
            for (auto& ring : rings) {
                for (Point& p : ring) p = {0.8 * p.x - 0.6 * p.y, 0.6 * p.x + 0.8 * p.y};
            }
            const auto cells = [&](const auto& is_filled) {
                return double(std::count_if(windings.begin(), windings.end(), is_filled));
            };
            EXPECT(is_near(filled_area(backend, rings, Fill::nonzero),
                           cells([](int w) { return w != 0; }), 1e-9));
            EXPECT(is_near(filled_area(backend, rings, Fill::positive),
                           cells([](int w) { return w > 0; }), 1e-9));
            EXPECT(filled_area(backend, rings, Fill::shell_less_holes) <= 32);
        }
    });
    add_on_every_back_end(
        "gcdt fill: a boundary clips, and long edges are carved", [](auto& backend) {
            Drawing drawing = features(
                {{rectangle(0, 0, 2, 2)}, {rectangle(2, 0, 4, 2)}, {rectangle(1, 1, 9, 9)}});
            drawing.first_boundary = 2;
            gcdt::Options options{gcdt::Domain::polygons};
            EXPECT(area_of(drawing, triangulated(backend, drawing, options), 1) == 1);
            EXPECT(area_of(drawing, triangulated(backend, drawing, options)) == 3);
            options.max_edge = 2;
            EXPECT(area_of(drawing, triangulated(backend, drawing, options)) == 1);
        });
    add("gcdt fill: a rule needs rings that run one way, and a fill for each polygon", [] {
        Drawing drawing = features({{rectangle(0, 0, 1, 1)}});
        const auto failure = [&] {
            return error_of([&] {
                gcdt::triangulate(cpu_context(), drawing.input(), {gcdt::Domain::polygons});
            });
        };
        std::swap(drawing.segments[1].a, drawing.segments[1].b);
        EXPECT(failure().empty());
        drawing.fills = {Fill::nonzero};
        EXPECT(contains(failure(), "not closed at (1, 0)"));
        drawing.polygons[3] = 1;
        EXPECT(contains(failure(), "segment 3 has no fill"));
    });
});

// Locates the queries, and compares each triangle with the first that holds it, of all.
template <class Backend>
void expect_located(Backend& backend, Drawing drawing, gcdt::Domain domain,
                    const std::vector<Point>& queries, size_t stride = 1) {
    gcdt::Options options{domain};
    options.keep_index = true;
    const gcdt::Result mesh = triangulated(backend, drawing, options),
                       reference = gcdt::triangulate(cpu_context(), drawing.input(), options);
    const auto found =
        gcdt::detail::locate_on(backend, mesh, queries.data(), queries.size(), geo::Memory::host);
    for (const gcdt::Crossing& crossing : mesh.crossings) drawing.points.push_back(crossing.point);
    check_located(drawing.points.data(), mesh, queries.data(), found);
    EXPECT(same_bytes(found, locate(cpu_context(), reference, queries.data(), queries.size())));
    for (size_t k = 0; k < queries.size(); k += stride) {
        const auto holds = [&, &p = drawing.points](gcdt::Triangle t) {
            return turn_sign(p[t.a], p[t.b], queries[k]) >= 0 &&
                   turn_sign(p[t.b], p[t.c], queries[k]) >= 0 &&
                   turn_sign(p[t.c], p[t.a], queries[k]) >= 0;
        };
        const auto first = std::find_if(mesh.triangles.begin(), mesh.triangles.end(), holds);
        EXPECT(found[k].triangle ==
               (first == mesh.triangles.end() ? geo::none : first - mesh.triangles.begin()));
    }
}

const Group query_tests([] {
    add_on_every_back_end(
        "gcdt queries: on vertices, on edges, in holes and outside", [](auto& backend) {
            const Drawing lattice = shapes::points(529, [](size_t i) {
                return Point{double(i % 23) / 2 - 1, std::floor(double(i) / 23) / 2 - 1};
            });
            expect_located(
                backend,
                features({{rectangle(0, 0, 9, 9), rectangle(2, 2, 5, 5)}}, {{{{0, 0}, {9, 9}}}}),
                gcdt::Domain::polygons, lattice.points);
            expect_located(backend, drawing_of({{0, 0}, {1, 1}}), gcdt::Domain::hull, {{0, 0}});
            for (uint32_t seed = 1; seed < 10; ++seed) {
                const Drawing drawing = random_drawing(seed + seed / 5 * 9);
                std::vector<Point> queries(
                    drawing.points.begin(),
                    drawing.points.begin() + std::min<int>(drawing.points.size(), 20));
                for (size_t k = queries.size(); k-- > 1;)
                    queries.push_back({queries[k].x / 2 + queries[k - 1].x / 2,
                                       queries[k].y / 2 + queries[k - 1].y / 2});
                expect_located(backend, drawing, gcdt::Domain::hull, queries);
            }
        });
    add_on_every_back_end("gcdt queries: among thin strips they shoot rays", [](auto& backend) {
        Drawing strips = seeded_strips(1500, 0.9);
        std::vector<Point> queries = std::exchange(strips.region_seeds, {});
        queries.insert(queries.end(), strips.holes.begin(), strips.holes.end());
        for (const auto [a, b] : strips.segments)
            queries.push_back({(strips.points[a].x + strips.points[b].x) / 2,
                               (strips.points[a].y + strips.points[b].y) / 2});
        strips.holes.clear();
        expect_located(backend, strips, gcdt::Domain::hull, queries, 97);
        expect_work<gcdt::detail::ShootRays>(backend, 100);
    });
    add("gcdt queries: they need the index, its device, and finite points", [] {
        gcdt::Options options;
        const Drawing square = drawing_of(rectangle(0, 0, 1, 1));
        const auto failure = [&](geo::Context& context, Point query) {
            return error_of([&] {
                locate(context, gcdt::triangulate(cpu_context(), square.input(), options), &query,
                       1);
            });
        };
        EXPECT(contains(failure(cpu_context(), {0, 0}), "keep_index"));
        options.keep_index = true;
        geo::Context other(geo::cpu());
        EXPECT(failure(other, {0, 0}).empty());
        if (geo::Context best; best.device_name() != "cpu")
            EXPECT(contains(failure(best, {0, 0}), "device"));
        EXPECT(contains(failure(cpu_context(), {0, NAN}), "query 0"));
    });
});

// Points, lines and polygons in space. A polygon is its corners, in turn.
struct Scene {
    Drawing drawing;

    Scene& with_points(const std::vector<Vertex>& points) {
        for (const Vertex p : points)
            drawing.points.push_back({p.x, p.y}), drawing.attributes.push_back(p.z);
        return *this;
    }
    Scene& with_path(const std::vector<Vertex>& corners, bool is_polygon = true) {
        const auto first = uint32_t(drawing.points.size()), size = uint32_t(corners.size());
        for (uint32_t k = 0; k + uint32_t(!is_polygon) < size; ++k)
            drawing.segments.push_back({first + k, first + (k + 1) % size});
        drawing.polygons.resize(drawing.segments.size(),
                                is_polygon ? uint32_t(drawing.fills.size()) : geo::none);
        if (is_polygon)
            drawing.fills.push_back(Fill::shell_less_holes),
                drawing.domain = gcdt::Domain::polygons;
        return with_points(corners);
    }
    // Builds it on the best device, checks it, and compares the bytes with the CPU's.
    gcdt::Surface built() const {
        const gcdt::Options options = with_everything(drawing.domain);
        geo::Context context;
        gcdt::Surface surface =
            build_surface(context, drawing.input(), drawing.attributes.data(), options,
                          [](const auto&... parts) { gcdt::check(parts...); });
        check_heights(drawing.input(), drawing.attributes.data(), surface);
        const gcdt::Surface reference =
            build_surface(cpu_context(), drawing.input(), drawing.attributes.data(), options);
        EXPECT(same_bytes(surface.mesh.triangles, reference.mesh.triangles));
        EXPECT(surface.heights == reference.heights);
        return surface;
    }
    cuacd::checking::Soup soup_of(const gcdt::Surface& surface) const {
        std::vector<Point> points = drawing.points;
        points.insert(points.end(), surface.added.begin(), surface.added.end());
        const auto at = [&](uint32_t i) {
            return Vertex{points[i].x, points[i].y, surface.heights[i]};
        };
        cuacd::checking::Soup soup;
        for (const auto [a, b, c] : surface.mesh.triangles) soup.push_back({at(a), at(b), at(c)});
        return soup;
    }
};

std::vector<Vertex> level(const std::vector<Point>& ring, double z) {
    std::vector<Vertex> corners(ring.size());
    std::transform(ring.begin(), ring.end(), corners.begin(), [&](Point p) {
        return Vertex{p.x, p.y, z};
    });
    return corners;
}

const Group surface_tests([] {
    add("gcdt surfaces: a missing height is draped, or taken from the nearest edge", [] {
        Scene scene;
        scene.with_points({{0, 0, 0},
                           {8, 0, 8},
                           {0, 8, 16},
                           {2, 2, NAN},
                           {4, -3, NAN},
                           {-1, 9, NAN},
                           {8, 0, NAN}});
        EXPECT(scene.built().heights == std::vector<double>{0, 8, 16, 6, 4, 16, 8});
        EXPECT(scene.built().draped_outside == 2);
        Scene square; // with points along its sides, and one beyond each
        for (int k = 0; k < 9; ++k)
            square.with_points({{double(k % 3), std::floor(k / 3.0), double(k * k)}});
        const std::vector<double> beyond =
            square.with_points({{0.5, -1, NAN}, {3, 0.5, NAN}, {1.5, 3, NAN}, {-1, 1.5, NAN}})
                .built()
                .heights;
        EXPECT(std::vector(beyond.begin() + 9, beyond.end()) == std::vector{0.5, 14.5, 56.5, 22.5});
        EXPECT(Scene().with_points({{0, 0, 2}, {4, 0, 6}, {1, 5, NAN}}).built().heights[2] == 3);
        EXPECT(Scene().with_points({{0, 0, 2}, {4, 0, NAN}, {1, 5, NAN}}).built().heights[2] == 2);
        scene.with_path({{1, 3, NAN}, {5, 3, NAN}}, false)
            .with_path({{3, 1, 50}, {3, 4, 50}}, false);
        EXPECT(scene.built().heights.back() == 50);
        EXPECT(scene.built().conflicts.empty());
    });
    add("gcdt surfaces: lines that cross at two heights are reported", [] {
        const gcdt::Surface surface = Scene()
                                          .with_path({{5, 1, 8}, {5, 9, 8}}, false)
                                          .with_path({{1, 5, 2}, {9, 5, 2}}, false)
                                          .built();
        EXPECT(surface.conflicts.size() == 1);
        EXPECT(surface.conflicts[0].at.x == 5);
        EXPECT(surface.conflicts[0].high == 8);
        EXPECT(surface.heights[4] == 2);
    });
    add("gcdt surfaces: roofs stay level where they meet, overlap or stack", [] {
        for (uint32_t seed = 0; seed < 40; ++seed) {
            Random random(seed);
            Scene scene;
            std::vector<double> areas;
            for (int k = 0; k < 4; ++k) {
                const double x = random.below(5), y = random.below(5), width = 1 + random.below(3),
                             height = 1 + random.below(3);
                scene.with_path(level(rectangle(x, y, x + width, y + height), k));
                areas.push_back(width * height);
            }
            const gcdt::Surface surface = scene.built();
            size_t t = 0;
            for (const auto& facet : scene.soup_of(surface)) {
                const uint32_t k = surface.mesh.regions[t++] - 1;
                for (const Vertex& corner : facet) EXPECT(corner.z == k);
                areas[k] -= cuacd::checking::area_vector(facet).z;
            }
            EXPECT(areas == std::vector<double>(4));
            EXPECT(surface.conflicts.empty());
        }
    });
    add("gcdt surfaces: a building comes out closed, however it is turned", [] {
        for (const double degrees : {0.0, 0.1, 33.0}) {
            const shapes::Mesh house = turned(l_prism(), {1, 2, 0}, degrees);
            Scene scene;
            for (auto quad = house.vertices.begin(); quad != house.vertices.end(); quad += 4)
                scene.with_path({quad, quad + 4});
            const cuacd::checking::Soup soup = scene.soup_of(scene.built());
            EXPECT(is_near(cuacd::checking::volume(soup), 3, 1e-9));
            EXPECT(degrees > 0 || soup.size() == house.triangles.size());
        }
    });
    add("gcdt surfaces: the checker rejects a ramp and a trench", [] {
        Scene scene;
        scene.with_path(level(rectangle(0, 0, 1, 1), 3)).with_path(level(rectangle(1, 0, 2, 1), 9));
        for (const double z : {3.0, 0.0}) {
            gcdt::Surface surface = scene.built();
            surface.heights[4] = z;
            EXPECT(contains(error_of([&] {
                                check_heights(scene.drawing.input(),
                                              scene.drawing.attributes.data(), surface);
                            }),
                            "height"));
        }
    });
});

// ---- gcdt: refinement --------------------------------------------------------------------------

gcdt::Options refining(double min_angle, double max_area = 0,
                       gcdt::Domain domain = gcdt::Domain::polygons) {
    gcdt::Options options{domain};
    options.quality = {min_angle, max_area};
    return options;
}

// The checked mesh is built anew around its carved triangles, so the one without is compared with
// it.
template <class Backend>
gcdt::Result refined(Backend& backend, const Drawing& drawing, gcdt::Options options) {
    gcdt::Result result = triangulated(backend, drawing, options);
    options.topology = options.subsegments = true;
    const gcdt::Result bare = gcdt::detail::triangulate_on(backend, drawing.input(), options);
    EXPECT(same_bytes(bare.triangles, result.triangles));
    EXPECT(same_bytes(bare.regions, result.regions));
    EXPECT(same_bytes(bare.edges, result.edges));
    EXPECT(same_bytes(bare.subsegments, result.subsegments));
    return result;
}

Drawing l_shape() { return features({{{{-1, -1}, {0, -1}, {0, 0}, {1, 0}, {1, 1}, {-1, 1}}}}); }

struct SizeFromCorner {
    GEO_HD double operator()(Point p) const { return 0.004 + (fabs(p.x) + fabs(p.y)) / 8; }
};

const Group refinement_tests([] {
    add_on_every_back_end("gcdt refinement: angles up to 40 degrees are met", [](auto& backend) {
        const Drawing plate = features({{rectangle(0, 0, 9, 5),
                                         {{1, 1}, {1.1, 4}, {0.9, 4.02}, {0.8, 1.01}},
                                         circle(40).points}},
                                       {{{{3, 2}, {8, 2.2}}}, {{{5, 0.3}, {5.4, 4}}}});
        const double area = area_of(plate, triangulated(backend, plate, {gcdt::Domain::polygons}));
        for (const double angle : {20.0, 33.0, 40.0}) {
            const gcdt::Result result = refined(backend, plate, refining(angle));
            EXPECT(result.angles.least >= angle);
            EXPECT(result.shortfall.total() == 0);
            EXPECT(is_near(area_of(plate, result), area, 1e-12));
        }
    });
    add_on_every_back_end(
        "gcdt refinement: random points take under two triangles for each", [](auto& backend) {
            const gcdt::Result result =
                refined(backend, uniform(3000), refining(30, 0, gcdt::Domain::hull));
            EXPECT(result.angles.least >= 30);
            EXPECT(result.triangles.size() < 2.2 * 6000);
            const auto& bins = result.angles.histogram;
            EXPECT(std::accumulate(bins.begin() + 6, bins.end(), size_t(0)) ==
                   result.triangles.size());
            expect_work<cdt::Smooth>(backend, 3000);
        });
    add_on_every_back_end(
        "gcdt refinement: a bound on the area takes nearly the fewest", [](auto& backend) {
            for (const double angle : {0.0, 33.0}) {
                const gcdt::Result result =
                    refined(backend, l_shape(), refining(angle, 3.0 / 5000));
                EXPECT(result.triangles.size() >= 5000);
                EXPECT(result.triangles.size() < 5250);
            }
            const Drawing halves = features(
                {{rectangle(0, 0, 1, 1)}, {rectangle(1, 0, 2, 1)}, {rectangle(2, 0, 3, 1)}});
            const double areas[] = {0.001, 0.05, -1};
            gcdt::Options options = refining(30);
            options.quality.region_areas = areas, options.quality.region_area_count = 3;
            const gcdt::Result result = refined(backend, halves, options);
            const auto count = [&](uint32_t region) {
                return std::count(result.regions.begin(), result.regions.end(), region);
            };
            EXPECT(count(1) < 1100);
            EXPECT(count(2) < 150);
            EXPECT(count(3) < 15);
            EXPECT(is_near(area_of(halves, result, 2), 1, 1e-12));
        });
    add_on_every_back_end("gcdt refinement: size fields", [](auto& backend) {
        const std::vector<Point> corners = rectangle(-0.5, -0.5, 0.5, 0.5);
        for (const auto& [field, least, most] :
             {std::tuple(gcdt::SizeField::of(SizeFromCorner{}), 1000, 2600),
              {gcdt::SizeField::at_points(corners, {0.1, 0.1, 0.1, 0.1}), 693, 1100},
              {gcdt::SizeField::at_points({{0, 0}, {1, 1}, {0, 0}}, {0.1, 0.1, 0.1}), 693, 1100},
              {gcdt::SizeField::in_triangles(rectangle(-1, -1, 1, 1), {{0, 1, 2}, {0, 2, 3}},
                                             {0, 0.01}),
               190, 380}}) {
            gcdt::Options options = refining(25);
            options.quality.size_field = field;
            const auto count = int(refined(backend, l_shape(), options).triangles.size());
            EXPECT(count >= least);
            EXPECT(count <= most);
        }
    });
    add_on_every_back_end(
        "gcdt refinement: small input angles are excused, and no more", [](auto& backend) {
            for (const double degrees : {1e-5, 1.0, 12.0}) {
                const double turn = degrees * M_PI / 180;
                const Drawing wedge = features(
                    {{rectangle(-2, -2, 12, 6)}},
                    {{{{0, 0}, {10, 0}}}, {{{0, 0}, {7 * std::cos(turn), 7 * std::sin(turn)}}}});
                const gcdt::Result result = refined(backend, wedge, refining(30));
                EXPECT(result.shortfall.small_input_angle == result.shortfall.total());
                EXPECT(result.shortfall.total() > 0);
                EXPECT(result.angles.least > degrees / 2);
                EXPECT(result.triangles.size() < 1500);
            }
        });
    add_on_every_back_end(
        "gcdt refinement: no point slides past the end of its segment", [](auto& backend) {
            for (uint32_t seed = 0; seed < 3; ++seed) {
                Random random(seed);
                std::vector<Point> spikes = circle(400).points;
                for (Point& p : spikes) {
                    const double radius = 1 + random.unit();
                    p = {radius * p.x, radius * p.y};
                }
                const gcdt::Result result = refined(backend, features({{spikes}}), refining(12));
                EXPECT(result.shortfall.total() == result.shortfall.small_input_angle);
            }
        });
    add_on_every_back_end(
        "gcdt refinement: a point on a segment but for rounding leaves no flat triangle",
        [](auto& backend) {
            const Drawing junction =
                features({{{{5e5, 54e5}, {500090, 5400030}, {500090, 5400080}, {5e5, 5400080}}}},
                         {{{{500031, 5400080}, {500031, 5400010.333333334}}}});
            Drawing turned = grid(12);
            for (Point& p : turned.points) p = {0.8 * p.x - 0.6 * p.y, 0.6 * p.x + 0.8 * p.y};
            EXPECT(refined(backend, junction, refining(30)).angles.least >= 30);
            const gcdt::Result result =
                refined(backend, turned, refining(30, 0, gcdt::Domain::hull));
            EXPECT(result.triangles.size() == 2 * 11 * 11);
            EXPECT(result.angles.least > 44.99);
        });
    add_on_every_back_end("gcdt refinement: conforming, unsplit and limited", [](auto& backend) {
        const Drawing strip = features({{rectangle(0, 0, 10, 0.5)}}, {{{{1, 0.2}, {9, 0.3}}}});
        gcdt::Options options = refining(0);
        options.quality.conforming = true;
        Drawing points = strip;
        const gcdt::Result conforming = refined(backend, strip, options);
        io::adopt(points, conforming), points.segments.clear();
        EXPECT(set_of(triangulated(backend, points)) == set_of(conforming));

        options = refining(30, 0.05);
        for (const gcdt::Splits splits : {gcdt::Splits::interior, gcdt::Splits::none}) {
            options.quality.splits = splits;
            const gcdt::Result result = refined(backend, strip, options);
            EXPECT((result.subsegments.size() == 5) == (splits == gcdt::Splits::none));
            EXPECT(result.shortfall.unsplit_segment > 0);
        }
        options.quality.splits = gcdt::Splits::all;
        for (const size_t most : {0, 1, 30}) {
            options.quality.max_steiner_points = most;
            const gcdt::Result result = refined(backend, strip, options);
            EXPECT(result.steiner_points.size() == most);
            EXPECT(result.shortfall.point_limit > 0);
        }
    });
    add_on_every_back_end(
        "gcdt refinement: what cannot be met is refused, with its place", [](auto& backend) {
            const auto failure = [&](const Drawing& drawing, const gcdt::Options& options) {
                return error_of(
                    [&] { gcdt::detail::triangulate_on(backend, drawing.input(), options); });
            };
            const Drawing gap = features(
                {{rectangle(0, 0, 1, 1)}},
                {{{{0.25, 0.5}, {0.75, 0.5}}}, {{{0.25, 0.500000001}, {0.75, 0.500000001}}}});
            EXPECT(contains(failure(gap, refining(20)), "(0.25, 0.5"));
            EXPECT(contains(failure(gap, refining(0, 1e-12)), "would need"));
            EXPECT(contains(failure(gap, refining(45)), "0 to 42"));
            EXPECT(contains(failure(gap, refining(20, NAN)), "area"));
            EXPECT(contains(failure(features({{rectangle(0, 0, 1e60, 1)}}), refining(20)),
                            "largest coordinate"));
            gcdt::Options options = refining(0);
            options.quality.size_field = gcdt::SizeField::at_points({{0, 0}}, {1e-7});
            EXPECT(contains(failure(gap, options), "would need"));
            EXPECT(backend.pool->used() == 0);
        });
    add_on_every_back_end("gcdt refinement: seeded drawings", [](auto& backend) {
        size_t finished = 0;
        for (uint32_t seed = 0; seed < 72; ++seed) {
            Drawing drawing = random_drawing(seed * 5 + 1);
            drawing.segments.resize(std::min<size_t>(drawing.segments.size(), seed % 7));
            drawing.segments.push_back({0, 2}),
                drawing.segments.push_back({1, uint32_t(drawing.points.size() - 1)});
            gcdt::Options options =
                refining(std::array{0, 10, 20, 28, 34}[seed % 5], 0, gcdt::Domain::hull);
            options.quality.conforming = seed % 4 == 0,
            options.quality.splits = gcdt::Splits(seed % 6 % 4 % 3);
            options.quality.max_steiner_points = 1500;
            if (seed % 2 == 1)
                options.quality.max_area = area_of(drawing, triangulated(backend, drawing)) / 300;
            if (seed % 3 == 0) drawing.holes = {drawing.points[1]};
            const std::string error = error_of([&] {
                finished += size_t(refined(backend, drawing, options).shortfall.point_limit == 0);
            });
            EXPECT(error == (contains(error, "largest coordinate") ? error : ""));
        }
        EXPECT(finished > 40);
    });
    add_on_every_back_end("gcdt refinement: angles are measured at any scale", [](auto& backend) {
        gcdt::Options options;
        options.angles = true;
        for (const double s : {1.0, 5e-324, 1e-200, 1e200, 4e307}) {
            const gcdt::Angles angles =
                triangulated(backend, drawing_of({{-4 * s, 0}, {4 * s, 0}, {4 * s, s}}), options)
                    .angles;
            EXPECT(is_near(angles.least, std::atan(1.0 / 8) * 180 / M_PI, 1e-12));
            EXPECT(angles.at.x == -4 * s);
            EXPECT(angles.histogram[1] == 1);
        }
    });
    add("gcdt refinement: the checker rejects what misses a bound", [] {
        const Drawing drawing = features({{rectangle(0, 0, 10, 1)}});
        gcdt::Options options = with_everything(gcdt::Domain::polygons);
        options.quality = {20, 0.5};
        gcdt::Result result = triangulate(cpu_context(), drawing.input(), options);
        const auto verdict = [&](const gcdt::Quality& quality) {
            options.quality = quality;
            return error_of([&] { gcdt::check(drawing.input(), options, result); });
        };
        EXPECT(verdict({20, 0.5}).empty());
        EXPECT(contains(verdict({20, 0.3}), "has an angle"));
        EXPECT(contains(verdict({20, 0.5, nullptr, 0, gcdt::SizeField::of(SizeFromCorner{})}),
                        "has an angle"));
        EXPECT(contains(verdict({20, 0.5, nullptr, 0, {}, false, gcdt::Splits::interior}),
                        "splits a segment"));
        result.shortfall.small_input_angle = 1000;
        EXPECT(contains(verdict({50, 0.5}), "has an angle"));
        auto points = items_of(result.steiner_points);
        std::find_if(points.begin(), points.end(), [](auto p) { return p.point.y == 0; })->point.y =
            -1e-9;
        result.steiner_points = points;
        EXPECT(contains(verdict({20, 0.5}), "check failed"));
    });
    add("gcdt refinement: Steiner points lie on the unrefined surface", [] {
        Drawing roofs = features({{rectangle(0, 0, 4, 3)}, {rectangle(4, 0, 9, 3)}});
        roofs.points.push_back({1, 1});
        std::vector<double> heights;
        const auto height = [](Point p, bool is_first) {
            return is_first ? p.x + 2 * p.y : 30 - p.y;
        };
        for (size_t i = 0; i < 9; ++i) heights.push_back(height(roofs.points[i], i % 8 < 4));
        const gcdt::Surface surface =
            build_surface(cpu_context(), roofs.input(), heights.data(), refining(30, 0.1));
        EXPECT(surface.steiner_points > 100);
        for (size_t t = 0; t < surface.mesh.triangles.size(); ++t) {
            const auto [a, b, c] = surface.mesh.triangles[t];
            for (const uint32_t i : {a, b, c})
                EXPECT(std::abs(surface.heights[i] - height(place_of(roofs.input(), surface, i),
                                                            surface.mesh.regions[t] == 1)) < 1e-12);
        }
    });
});

// ---- gcdt: terrain -----------------------------------------------------------------------------

template <class Backend, class Height>
gcdt::Result simplified(Backend& backend, const Drawing& drawing, const Height& height,
                        double max_error) {
    std::vector<double> heights(drawing.points.size());
    std::transform(drawing.points.begin(), drawing.points.end(), heights.begin(), height);
    gcdt::Input input = drawing.input();
    input.heights = heights.data();
    gcdt::Options options = with_everything(gcdt::Domain::hull);
    options.max_error = max_error;
    gcdt::Result result = gcdt::detail::triangulate_on(backend, input, options);
    gcdt::check(input, options, result);
    EXPECT(same_bytes(result.edges, triangulate(cpu_context(), input, options).edges));
    if (max_error > 0 && result.triangles.size() > 1000) {
        options.max_error = max_error * 0.9;
        EXPECT(contains(error_of([&] { gcdt::check(input, options, result); }), "terrain"));
    }
    return result;
}

const Group terrain_tests([] {
    add_on_every_back_end("gcdt terrain: planes need only their corners", [](auto& backend) {
        EXPECT(simplified(
                   backend, grid(40), [](Point p) { return 3 * p.x - p.y; }, 0)
                   .triangles.size() == 2);
        EXPECT(simplified(
                   backend, grid(41),
                   [](Point p) { return std::max(std::abs(p.x - 20), std::abs(p.y - 20)); }, 0.01)
                   .triangles.size() == 4);
    });
    add_on_every_back_end("gcdt terrain: hills stay within the error", [](auto& backend) {
        const auto hills = [](Point p) { return std::sin(9 * p.x) * std::cos(7 * p.y); };
        for (const Drawing& drawing : {grid(120, 1.0 / 119), uniform(14000)}) {
            const size_t coarse = simplified(backend, drawing, hills, 0.04).triangles.size(),
                         fine = simplified(backend, drawing, hills, 0.01).triangles.size();
            EXPECT(fine < 2500);
            EXPECT(fine > 3 * coarse);
        }
    });
    add_on_every_back_end(
        "gcdt terrain: breaklines stay, and may cross on a sample", [](auto& backend) {
            Drawing field = grid(21);
            field.segments = {{0, 440}, {20, 420}, {2, 431}};
            const gcdt::Result result = simplified(
                backend, field, [](Point p) { return std::sin(p.x * p.y / 40); }, 0.05);
            EXPECT(result.crossings.size() == 2);
            EXPECT(result.subsegments.size() > 12);
        });
    add_on_every_back_end("gcdt terrain: seeded drawings", [](auto& backend) {
        for (uint32_t seed = 0; seed < 60; ++seed) {
            if (seed % 9 == 6) continue; // areas of its triangles underflow
            Drawing drawing = random_drawing(seed);
            drawing.segments.resize(std::min<size_t>(drawing.segments.size(), seed % 4));
            if (seed % 2 == 0) drawing.segments.push_back({0, 2});
            Random random(seed);
            EXPECT(simplified(
                       backend, drawing, [&](Point) { return random.unit(); }, 0.2 * (seed % 4))
                       .distinct_points > 0);
        }
    });
    add("gcdt terrain: a spur rises to the next contour, and a summit beyond it", [] {
        const Drawing contours = features({{rectangle(-20, -20, 60, 20)},
                                           {{{-10, -10},
                                             {10, -10},
                                             {14, -3},
                                             {30, -2},
                                             {45, 0},
                                             {30, 2},
                                             {14, 3},
                                             {10, 10},
                                             {-10, 10}}},
                                           {rectangle(-4, -4, 4, 4)}});
        std::vector<double> heights(17, 110);
        std::fill_n(heights.begin(), 4, 100), std::fill_n(heights.begin() + 13, 4, 120);
        gcdt::Options options;
        options.removes_terraces = true;
        const gcdt::Surface surface =
            build_surface(cpu_context(), contours.input(), heights.data(), options);
        check_heights(contours.input(), heights.data(), surface);
        EXPECT(surface.level_triangles == 0);
        EXPECT(surface.terrace_points == surface.added.size());
        size_t in_spur = 0;
        for (size_t k = 0; k < surface.added.size(); ++k) {
            const auto [x, y] = surface.added[k];
            const double contour = std::abs(y) > 3 ? 100 : (x < 4 ? 120 : 110);
            EXPECT(surface.heights[17 + k] > contour);
            EXPECT(surface.heights[17 + k] < contour + 10);
            in_spur += size_t(contour == 110);
        }
        EXPECT(in_spur >= 3);
    });
});

// ---- gcdt: booleans, cells and many polygons ---------------------------------------------------

using gcdt::Operation;
using gcdt::Status;
using gcdt::Tracing;

void expect_same(const gcdt::MultiPolygons& a, const gcdt::MultiPolygons& b) {
    EXPECT(same_bytes(a.points, b.points));
    EXPECT(same_bytes(a.ring_offsets, b.ring_offsets));
    EXPECT(same_bytes(a.polygon_offsets, b.polygon_offsets));
    EXPECT(same_bytes(a.offsets, b.offsets));
}

double area_of(const gcdt::MultiPolygons& all) {
    long double area = 0;
    for (size_t r = 0; r + 1 < all.ring_offsets.size(); ++r) {
        for (uint32_t first = all.ring_offsets[r], i = first + 1; i + 1 < all.ring_offsets[r + 1];
             ++i)
            area += twice_area([](long double x) { return x; }, all.points[first], all.points[i],
                               all.points[i + 1]) /
                    2;
    }
    return double(area);
}

// The two layers as one drawing.
Drawing layers_of(const PolygonList& a, const PolygonList& b) {
    Drawing drawing;
    drawing.first_boundary = a.size();
    for (const PolygonList* list : {&a, &b}) {
        for (uint32_t p = 0; p < list->size(); ++p) {
            for (uint32_t r = list->polygon_offsets[p]; r < list->polygon_offsets[p + 1]; ++r)
                add_ring(drawing, {list->points.begin() + list->ring_offsets[r],
                                   list->points.begin() + list->ring_offsets[r + 1]});
            drawing.polygons.resize(drawing.segments.size(), uint32_t(drawing.fills.size()));
            drawing.fills.push_back(list->fills.empty() ? gcdt::Fill::shell_less_holes
                                                        : list->fills[p]);
        }
    }
    return drawing;
}

// Overlays, and compares the bytes with the outlines of a checked mesh from the CPU. Either both
// layers have groups, or neither.
template <class Backend>
gcdt::Overlay overlaid(Backend& backend, const PolygonList& a, Operation operation,
                       const PolygonList& b = {}, Tracing tracing = Tracing::groups) {
    gcdt::Overlay result = gcdt::detail::overlay_on(backend, a.array(), operation, b.array(),
                                                    tracing, geo::Memory::host);
    const Drawing drawing = layers_of(a, b);
    std::vector<uint32_t> groups = a.groups;
    groups.insert(groups.end(), b.groups.begin(), b.groups.end());
    gcdt::Input input = drawing.input();
    if (!groups.empty()) input.groups = groups.data();
    gcdt::Options options{gcdt::Domain::polygons, false, true, true};
    options.operation = operation, options.tracing = tracing;
    const gcdt::Result reference = gcdt::triangulate(cpu_context(), input, options);
    gcdt::check(input, options, reference);
    expect_same(result, reference.outlines);
    EXPECT(same_bytes(result.groups, reference.outlines.groups));
    EXPECT(same_bytes(result.corners, reference.outlines.corners));
    return result;
}

const Group boolean_tests([] {
    add_on_every_back_end(
        "gcdt booleans: seeded tangles keep their areas, and a second union changes nothing",
        [](auto& backend) {
            for (uint32_t seed = 0; seed < (backend.name() == LockStep::name() ? 6U : 42U);
                 ++seed) {
                Random random(seed);
                const PolygonList a = tangled_polygons(random, seed, 1 + seed % 6),
                                  b = tangled_polygons(random, seed, 3);
                const gcdt::Overlay both = overlaid(backend, a, Operation::unite, b);
                const auto area = [&](Operation operation) {
                    return area_of(overlaid(backend, a, operation, b));
                };
                const double in_a = area_of(overlaid(backend, a, Operation::unite)),
                             in_b = area_of(overlaid(backend, b, Operation::unite)),
                             shared = area(Operation::intersect);
                EXPECT(is_near(area_of(both) + shared, in_a + in_b, 1e-8));
                EXPECT(is_near(area(Operation::subtract), in_a - shared, 1e-8));
                EXPECT(is_near(area(Operation::exclusive_or), area_of(both) - shared, 1e-8));
                EXPECT(is_near(area_of(overlaid(backend, a, Operation::unite, b, Tracing::faces)),
                               area_of(both), 1e-8));
                expect_same(gcdt::overlay(cpu_context(), both.polygons(), Operation::unite), both);
            }
        });
    add_on_every_back_end("gcdt booleans: seeded groups overlap", [](auto& backend) {
        for (uint32_t seed = 0; seed < 24; ++seed) {
            Random random(seed);
            PolygonList a = tangled_polygons(random, seed, 6),
                        b = tangled_polygons(random, seed, 2);
            const double as_one =
                area_of(gcdt::overlay(cpu_context(), a.array(), Operation(seed % 4), b.array()));
            a.groups = {7, 0, 7, geo::none, 0, 3}, b.groups = {3, 9};
            const gcdt::Overlay result =
                overlaid(backend, a, Operation(seed % 4), b, Tracing(1 + seed % 3));
            EXPECT(area_of(result) >= as_one - 1e-8);
            EXPECT(area_of(result) <= as_one + 1e-8 || Tracing(1 + seed % 3) == Tracing::groups);
        }
    });
    add_on_every_back_end("gcdt booleans: rings that touch stay apart", [](auto& backend) {
        // One ring that pinches off a hole at (2, 4), and an island that touches that hole there.
        const gcdt::Overlay result =
            overlaid(backend,
                     {{{{0, 0}, {4, 0}, {4, 4}, {2, 4}, {3, 1}, {1, 1}, {2, 4}, {0, 4}}},
                      {{{2, 4}, {1.9, 2}, {2.1, 2}}}},
                     Operation::unite);
        EXPECT(items_of(result.polygon_offsets) == std::vector<uint32_t>{0, 2, 3});
        EXPECT(items_of(result.ring_offsets) == std::vector<uint32_t>{0, 6, 10, 14});
        const gcdt::Overlay board =
            overlaid(backend, checkerboard(6, 0), Operation::exclusive_or, checkerboard(5, 15));
        EXPECT(board.polygons().polygon_count == 36 + 25);
        EXPECT(area_of(board) == 61 * 400 - 25 * 4 * 2 * 25);
        EXPECT(overlaid(backend, {{{{0, 0}, {1, 1}, {2, 2}}}}, Operation::unite).size() == 0);
        EXPECT(overlaid(backend, {}, Operation::unite).size() == 0);
    });
    add("gcdt booleans: many at once, with long rings", [] {
        const PolygonList stars = scattered_stars(is_sanitized ? 500 : 5000, 16, 1);
        const gcdt::Overlay result = geo::Context().run(
            [&](auto& backend) { return overlaid(backend, stars, Operation::unite); });
        EXPECT(is_near(area_of(result) / (M_PI * stars.size()), 1 - std::exp(-0.974), 0.05));
    });
    add("gcdt booleans: bad offsets are refused", [] {
        PolygonList list{{rectangle(0, 0, 1, 1)}};
        list.ring_offsets[1] = 5;
        EXPECT(error_of([&] { gcdt::overlay(cpu_context(), list.array(), Operation::unite); }) ==
               "ring offset 1 is 5; they must rise, up to at most 4");
        list.ring_offsets[1] = 4, list.polygon_offsets = {1, 0};
        EXPECT(contains(error_of([&] { gcdt::triangulate_each(cpu_context(), list.array()); }),
                        "polygon offset 1 is 0"));
    });
    add("gcdt checker: rejects the outlines of another operation, and a hole that is left out", [] {
        const PolygonList a{{rectangle(0, 0, 4, 4), rectangle(1, 1, 2, 2)}},
            b{{rectangle(3, 3, 5, 5)}};
        const Drawing drawing = layers_of(a, b);
        const auto verdict = [&](const PolygonList& first, Operation operation) {
            gcdt::Options options{gcdt::Domain::polygons, false, true, true};
            options.operation = Operation::unite, options.tracing = Tracing::groups;
            gcdt::Result result = gcdt::triangulate(cpu_context(), drawing.input(), options);
            result.outlines = gcdt::overlay(cpu_context(), first.array(), operation, b.array());
            return error_of([&] { gcdt::check(drawing.input(), options, result); });
        };
        PolygonList filled = a;
        filled.polygon_offsets = {0, 1};
        EXPECT(verdict(a, Operation::unite).empty());
        EXPECT(contains(verdict(a, Operation::subtract), "is no boundary"));
        EXPECT(contains(verdict(filled, Operation::unite), "holds too much"));
    });
});

// Finds the cells, checks, and compares the bytes with the CPU's.
template <class Backend>
gcdt::Cells cells_of(Backend& backend, const std::vector<Point>& sites,
                     const PolygonList* list = nullptr) {
    const gcdt::PolygonArray polygons = list != nullptr ? list->array() : gcdt::PolygonArray{};
    const gcdt::PolygonArray* domain = list != nullptr ? &polygons : nullptr;
    gcdt::Cells cells = gcdt::detail::VoronoiBuilder(backend, geo::Memory::host)
                            .run(sites.data(), sites.size(), domain);
    gcdt::check_cells(cpu_context(), sites.data(), sites.size(), domain, cells);
    const gcdt::Cells reference = gcdt::voronoi(cpu_context(), sites.data(), sites.size(), domain);
    expect_same(cells, reference);
    EXPECT(same_bytes(cells.areas, reference.areas));
    EXPECT(same_bytes(cells.centroids, reference.centroids));
    return cells;
}

const Group cell_tests([] {
    add_on_every_back_end(
        "gcdt cells: a grid gives squares, a line strips, and one point the box",
        [](auto& backend) {
            const PolygonList square{{rectangle(-0.5, -0.5, 7.5, 7.5)}};
            const gcdt::Cells squares = cells_of(backend, grid(8).points, &square);
            EXPECT(squares.points.size() == 64 * 5);
            EXPECT(items_of(squares.areas) == std::vector<double>(64, 1));
            EXPECT(same_bytes(squares.centroids, geo::Output<Point>(grid(8).points)));
            const gcdt::Cells strips =
                cells_of(backend, {{0, 3}, {2, 3}, {0, 3}, {6, 3}, {20, 3}}, &square);
            EXPECT(items_of(strips.areas) == std::vector<double>{12, 24, 12, 28, 0});
            EXPECT(strips.duplicates[0].point == 2);
            EXPECT(cells_of(backend, {{5, 5}}).areas[0] == 4);
            EXPECT(cells_of(backend, {}).size() == 0);
        });
    add_on_every_back_end("gcdt cells: seeded near ties tile tangled domains", [](auto& backend) {
        for (uint32_t seed = 0; seed < (backend.name() == LockStep::name() ? 6U : 30U); ++seed) {
            Random random(seed);
            const PolygonList domain = tangled_polygons(random, seed, 4);
            std::vector<Point> sites = tangled_polygons(random, seed, 12).points;
            for (const Point p : star(random, sites[0], 0.07, 40, 1)) sites.push_back(p);
            for (int k = 0; k < 12; ++k) { // a cluster as wide as a few roundings
                const auto nudged = [&](double x) { return x + x * DBL_EPSILON * random.below(4); };
                sites.push_back({nudged(sites[1].x), nudged(sites[1].y)});
            }
            EXPECT(cells_of(backend, sites, seed % 4 == 3 ? nullptr : &domain).size() ==
                   sites.size());
        }
    });
    add("gcdt cells: many at once, and at any scale", [] {
        geo::Context().run([](auto& backend) {
            const gcdt::Cells cells = cells_of(backend, uniform(5000).points);
            EXPECT(is_near(area_of(cells),
                           (cells.high.x - cells.low.x) * (cells.high.y - cells.low.y), 1e-12));
            for (const double scale : {5e-324, 1e-200, 1e90}) {
                const std::vector<Point> sites{{0, 0},
                                               {80 * scale, 10 * scale},
                                               {30 * scale, 70 * scale},
                                               {35 * scale, 30 * scale}};
                EXPECT(cells_of(backend, sites).offsets[4] == 4);
            }
            EXPECT(contains(error_of([&] {
                                cells_of(backend, {{0, 0}, {1e200, 0}});
                            }),
                            "the limit is"));
            EXPECT(contains(error_of([&] {
                                cells_of(backend, {{0, 0}, {NAN, 0}});
                            }),
                            "point 1 is"));
        });
    });
    add_on_every_back_end("gcdt circumcentres: they are the nearest doubles", [](auto& backend) {
        gcdt::Options options;
        options.circumcentres = true;
        const gcdt::Result round = triangulated(
            backend, drawing_of({{3, 4}, {5, 0}, {-4, 3}, {-3, -4}, {0, -5}}), options);
        EXPECT(same_bytes(round.circumcentres, geo::Output<Point>(std::vector<Point>(3, {0, 0}))));
        for (const Drawing& drawing : {circle(300), grid(9, 0.1),
                                       drawing_of({{0, 0}, {1, 1e-300}, {2, 3e-300}, {1e300, 7}})})
            EXPECT(triangulated(backend, drawing, options).circumcentres.size() > 0);
    });
    add("gcdt checker: rejects the cells of other points, or in another domain", [] {
        const PolygonList square{{rectangle(0, 0, 4, 4)}},
            ring{{rectangle(0, 0, 4, 4), rectangle(1, 1, 1.01, 1.01)}};
        const gcdt::PolygonArray whole = square.array(), holed = ring.array();
        const Point sites[] = {{1, 2}, {3, 2}}, moved_sites[] = {{1, 2}, {3.000001, 2}};
        const gcdt::Cells cells = gcdt::voronoi(cpu_context(), sites, 2, &whole);
        EXPECT(contains(
            error_of([&] { gcdt::check_cells(cpu_context(), moved_sites, 2, &whole, cells); }),
            "is not nearest"));
        EXPECT(
            contains(error_of([&] { gcdt::check_cells(cpu_context(), sites, 2, &holed, cells); }),
                     "differ from the domain"));
    });
});

// Triangulates each, checks that against single calls, and compares the bytes with the CPU's.
template <class Backend>
gcdt::Meshes each_triangulated(Backend& backend, const PolygonList& list) {
    gcdt::Meshes meshes =
        gcdt::detail::EachTriangulator(backend, list.array()).run(geo::Memory::host);
    gcdt::check_each(list.array(), meshes);
    const gcdt::Meshes reference = gcdt::triangulate_each(cpu_context(), list.array());
    EXPECT(same_bytes(meshes.triangles, reference.triangles));
    EXPECT(same_bytes(meshes.crossings, reference.crossings));
    return meshes;
}

const Group each_tests([] {
    add_on_every_back_end("gcdt each: a bad polygon fails no other", [](auto& backend) {
        const PolygonList list{{rectangle(0, 0, 1, 1)},
                               {{{0, 0}, {6, 4}, {6, 0}, {0, 4}}},
                               {},
                               {{{0, 0}, {NAN, 0}, {1, 1}}},
                               {{{0, 0}, {1, 1}, {2, 2}}},
                               {{{0, 0}, {0, 0}, {4, 0}, {4, 4}, {4, 4}, {0, 0}}, {}},
                               {rectangle(0, 0, 4, 4), {{0, 0}, {2, 1}, {1, 2}}},
                               {{{1, 1}, {INFINITY, 1}, {1, 1}}}};
        const gcdt::Meshes meshes = each_triangulated(backend, list);
        EXPECT(items_of(meshes.statuses) ==
               std::vector{Status::ok, Status::crossed, Status::empty, Status::not_finite,
                           Status::empty, Status::ok, Status::ok, Status::not_finite});
        EXPECT(items_of(meshes.offsets) == std::vector<uint32_t>{0, 2, 4, 4, 4, 4, 5, 10, 10});
        EXPECT(meshes.crossings[0].point.x == 3);
        EXPECT(meshes.crossings[0].segment == 4);
        EXPECT(each_triangulated(backend, {}).offsets.size() == 1);
    });
    add_on_every_back_end(
        "gcdt each: seeded tangles get the triangles of single calls", [](auto& backend) {
            for (uint32_t seed = 0; seed < 8; ++seed) {
                Random random(seed);
                EXPECT(each_triangulated(backend, tangled_polygons(random, seed, 150))
                           .triangles.size() > 150);
            }
        });
    add_on_every_back_end(
        "gcdt each: the sweep takes valid polygons, with their holes and ties", [](auto& backend) {
            PolygonList list;
            for (uint32_t seed = 0; seed < 60;
                 ++seed) { // the outlines of random cells, and stars in stars
                Random random(seed);
                PolygonList cells;
                for (uint32_t k = 0; k < 3 + seed; ++k) {
                    const double x = 2 * random.below(2 + seed / 8),
                                 y = 2 * random.below(2 + seed / 8);
                    cells.add({rectangle(x, y, x + 3, y + 1)}),
                        cells.add({rectangle(x, y, x + 1, y + 3)});
                }
                const gcdt::Overlay blob =
                    gcdt::overlay(cpu_context(), cells.array(), Operation::unite);
                Rings rings;
                for (uint32_t r = 0; r < blob.polygon_offsets[1]; ++r)
                    rings.emplace_back(&blob.points[blob.ring_offsets[r]],
                                       blob.points.data() + blob.ring_offsets[r + 1]);
                list.add(rings);
                list.add({star(random, {0, 0}, 9, 8 + 3 * seed, seed % 2 == 0 ? 1 : 0.5),
                          star(random, {-2, 0}, 1, 3 + seed, 0.2), star(random, {2, 0}, 1, 5, 1)});
            }
            const gcdt::Meshes meshes = each_triangulated(backend, list);
            expect_work<gcdt::detail::GatherPoints>(backend, 0, 0);
            EXPECT(items_of(meshes.statuses) == std::vector(list.size(), Status::ok));
        });
    add("gcdt each: large polygons go through the pipeline", [] {
        Random random(1);
        const PolygonList list{{star(random, {0, 0}, 1, 17000, 0.99)},
                               {rectangle(0, 0, 1, 1)},
                               {star(random, {0, 0}, 1, 2000, 0.1)}};
        const gcdt::Meshes meshes =
            geo::Context().run([&](auto& backend) { return each_triangulated(backend, list); });
        EXPECT(items_of(meshes.offsets) == std::vector<uint32_t>{0, 16998, 17000, 18998});
    });
    add("gcdt checker: rejects the triangles of other polygons", [] {
        const PolygonList kite{{{{0, 0}, {4, -1}, {8, 0}, {4, 1}}}},
            other{{{{3, 0}, {4, -4}, {5, 0}, {4, 4}}}};
        const gcdt::Meshes meshes = gcdt::triangulate_each(cpu_context(), other.array());
        EXPECT(contains(error_of([&] { gcdt::check_each(kite.array(), meshes); }),
                        "the triangles or the status of 0"));
    });
});

// ---- cuacd: components -------------------------------------------------------------------------

namespace acd = cuacd::detail;
using shapes::Mesh;

constexpr size_t test_heap_bytes = size_t(64) << 20;

// Takes and frees blocks of many sizes, and sees that no other job wrote to them.
struct ChurnHeap {
    Span<uint32_t> faults;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t job) const {
        Span<uint32_t> held[6];
        for (uint32_t turn = 0; turn < 60; ++turn) {
            const uint32_t dice = geo::scramble(job * 64 + turn);
            Span<uint32_t>& block = held[dice % 6];
            if (ctx.any_of(block.size, [&](uint32_t i) { return block[i] != job + i; }))
                geo::store(faults[job], 1U);
            ctx.free(block);
            block = ctx.template allocate<uint32_t>((dice >> 8) % (1U << (dice >> 28) % 12));
            ctx.for_each(block.size, [&](uint32_t i) { block[i] = job + i; });
        }
        for (const Span<uint32_t>& block : held) ctx.free(block);
    }
};

struct SortRun {
    Span<uint64_t> keys;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t /*only*/) const {
        acd::warp_sort(ctx, keys);
    }
};

// Runs work(ctx, solid, out) on one warp, for a mesh with whole coordinates, and returns `out`.
template <class Work>
struct OnSolid {
    acd::Solid solid;
    Span<double> out;
    Work work;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t /*only*/) const {
        double values[8] = {};
        work(ctx, solid, values);
        ctx.for_each(8, [&](uint32_t i) { out[i] = values[i]; });
    }
};

constexpr int32_t cells_per_unit = 1 << 24;

template <class Backend, class Work>
std::vector<double> on_solid(Backend& backend, const Mesh& mesh, const Work& work) {
    std::map<std::array<int32_t, 3>, uint32_t> known;
    std::vector<acd::Point> points;
    const auto index_of = [&](uint32_t v) {
        const auto snap = [](double x) { return int32_t(std::lround(x * cells_per_unit)); };
        const acd::Point p{snap(mesh.vertices[v].x), snap(mesh.vertices[v].y),
                           snap(mesh.vertices[v].z), 0};
        const auto [entry, is_new] = known.insert({{p.x, p.y, p.z}, uint32_t(points.size())});
        if (is_new) points.push_back(p);
        return entry->second;
    };
    std::vector<acd::Face> faces;
    for (const auto [a, b, c] : mesh.triangles)
        faces.push_back({{index_of(a), index_of(b), index_of(c)}, geo::none});
    Buffer<acd::Point> device_points = geo::upload(backend, points.data(), points.size());
    Buffer<acd::Face> device_faces = geo::upload(backend, faces.data(), faces.size());
    Buffer<double> out(backend, 8);
    acd::JobLauncher<Backend>(backend, test_heap_bytes)
        .run(1, OnSolid<Work>{{device_points, device_faces}, out, work});
    return download(backend, out);
}

GEO_HD double in_units(acd::Volume volume) { return double(volume) * 0x1p32 / 6 * 0x1p-72; }

struct HullOfSolid {
    enum Figure { volume, vertices, faces, distance, within_49, within_52 };

    template <class Context>
    GEO_HD void operator()(Context& ctx, const acd::Solid& solid, double* out) const {
        const acd::Group group =
            acd::rough_hull(ctx, solid.points, {}, {0, acd::max_hull_vertices, 512});
        out[volume] = in_units(group.hull_volume);
        out[vertices] = group.hull.points.size;
        out[faces] = group.hull.faces.size;
        const acd::Bvh surface = acd::build_bvh(ctx, solid);
        out[distance] =
            acd::hausdorff_distance(ctx, solid, group.hull, cells_per_unit / 25.0) / cells_per_unit;
        out[within_49] = acd::is_within(ctx, group.hull, {surface, true}, 0.49 * cells_per_unit);
        out[within_52] = acd::is_within(ctx, group.hull, {surface, true}, 0.52 * cells_per_unit);
    }
};

// The costs of trial cuts through the faces, taken as a sheet.
struct TrySheet {
    template <class Context>
    GEO_HD void operator()(Context& ctx, acd::Solid solid, double* out) const {
        acd::TryCut trial{};
        trial.tolerances.on_plane = 512, trial.tolerances.trial_hull = 4096, solid.is_sheet = true;
        const acd::Box box = acd::box_of(ctx, solid.points);
        for (uint32_t k = 0; k < 8; ++k)
            out[k] = double(
                trial.try_side(ctx, solid, acd::axis_plane(box, k % 3, 0.11 * (k + 1)), k % 2));
    }
};

// By side: the number of pieces, their volume and their area.
struct CutSolid {
    acd::Plane plane;

    template <class Context>
    GEO_HD void operator()(Context& ctx, const acd::Solid& solid, double* out) const {
        for (uint32_t side = 0; side < 2; ++side, out += 3) {
            const acd::Clipper<Context> clipper(ctx, solid, plane, side, 512);
            const Span<acd::Piece> pieces =
                acd::ComponentSplitter<Context>(ctx, clipper.solid()).split();
            out[0] = pieces.size;
            for (uint32_t k = 0; k < pieces.size; ++k) {
                out[1] += in_units(pieces[k].volume);
                const Span<acd::Point> p = pieces[k].solid.points;
                for (uint32_t f = 0; f < pieces[k].solid.faces.size; ++f) {
                    const uint32_t* v = pieces[k].solid.faces[f].v;
                    out[2] += acd::length(acd::normal_of(p[v[0]], p[v[1]], p[v[2]])) * 0x1p-49;
                }
            }
        }
    }
};

// Cuts at z, and compares with CutSolid's six figures. A cap that overlaps itself has too much
// area.
template <class Backend>
bool cuts_into(Backend& backend, const Mesh& mesh, double z, const std::vector<double>& wanted) {
    const acd::Plane plane{{0, 0, int32_t(z * cells_per_unit), 0}, {0, 0, 1 << acd::unit_bits}};
    const std::vector<double> got = on_solid(backend, mesh, CutSolid{plane});
    return std::equal(wanted.begin(), wanted.end(), got.begin(),
                      [](double a, double b) { return is_near(a, b, 1e-4); });
}

const Group memory_and_sort_tests([] {
    add_on_every_back_end(
        "cuacd: ties in a sheet's trial hull go alike in any block", [](auto& backend) {
            geo::Cpu one_lane;
            const Mesh drum = shapes::cylinder(40);
            EXPECT(on_solid(backend, drum, TrySheet{}) == on_solid(one_lane, drum, TrySheet{}));
        });
    add_on_every_back_end("cuacd heap: blocks stay apart, and all merge again", [](auto& backend) {
        acd::JobLauncher launcher(backend, test_heap_bytes);
        Buffer<uint32_t> faults(backend, 300, 0);
        launcher.run(300, ChurnHeap{faults});
        EXPECT(download(backend, faults) == std::vector<uint32_t>(300));
        EXPECT(launcher.is_empty());
    });
    add_on_every_back_end(
        "cuacd heap: a small one has few pools, not small ones", [](auto& backend) {
            acd::JobLauncher launcher(backend, size_t(4) << 20);
            Buffer<uint64_t> keys(backend, 90000, 0); // the sort takes as much again from the heap
            launcher.run(1, SortRun{keys});
            EXPECT(launcher.is_empty());
        });
    add_on_every_back_end("cuacd warp sort: any length, equal and sorted keys", [](auto& backend) {
        acd::JobLauncher launcher(backend, test_heap_bytes);
        Random random(3);
        for (const size_t size : {0, 1, 2, 31, 32, 33, 100, 5000}) {
            for (int pattern = 0; pattern < 4; ++pattern) {
                std::vector<uint64_t> keys(size);
                for (size_t i = 0; i < size; ++i)
                    keys[i] = std::array<uint64_t, 4>{random.below(1 << 30), random.below(3), i,
                                                      ~i}[pattern];
                Buffer<uint64_t> device_keys = geo::upload(backend, keys.data(), size);
                launcher.run(1, SortRun{device_keys});
                std::sort(keys.begin(), keys.end());
                EXPECT(download(backend, device_keys) == keys);
            }
        }
    });
});

const Group geometry_component_tests([] {
    using shapes::Cell;
    add_on_every_back_end("cuacd hull: coplanar, round and flat points", [](auto& backend) {
        const Mesh cube = shapes::blocks({whole_numbers(5), whole_numbers(4), whole_numbers(3)},
                                         [](Cell) { return true; });
        const std::vector<double> flat_faces = on_solid(backend, cube, HullOfSolid{});
        EXPECT(is_near(flat_faces[HullOfSolid::volume], 60, 1e-9));
        EXPECT(flat_faces[HullOfSolid::faces] == 2 * flat_faces[HullOfSolid::vertices] - 4);
        EXPECT(flat_faces[HullOfSolid::distance] < 1e-6);
        const std::vector<double> round =
            on_solid(backend, shapes::tube(1, 0.5, 1, 200), HullOfSolid{});
        EXPECT(is_near(round[HullOfSolid::volume], 100 * std::sin(M_PI / 100), 1e-5));
        EXPECT(round[HullOfSolid::vertices] >= 400);
        const std::vector<double> sheet =
            on_solid(backend, shapes::box({0, 0, 0}, {1, 1, 0}), HullOfSolid{});
        EXPECT(sheet[HullOfSolid::volume] > 0);
        EXPECT(sheet[HullOfSolid::volume] < 1e-4);
    });
    add_on_every_back_end(
        "cuacd Hausdorff: the notch of an L is half a unit deep", [](auto& backend) {
            const std::vector<double> got = on_solid(backend, shapes::l_prism(), HullOfSolid{});
            EXPECT(got[HullOfSolid::distance] > 0.46);
            EXPECT(got[HullOfSolid::distance] < 0.500001);
            EXPECT(got[HullOfSolid::within_49] == 0);
            EXPECT(got[HullOfSolid::within_52] == 1);
        });
    add_on_every_back_end(
        "cuacd clipper: through faces, along edges and in a face", [](auto& backend) {
            const Mesh step = shapes::blocks({whole_numbers(2), {0, 1}, whole_numbers(2)},
                                             [](Cell c) { return c[0] + c[2] < 2; });
            EXPECT(cuts_into(backend, step, 0.25, {1, 0.5, 5.5, 1, 2.5, 12.5}));
            EXPECT(cuts_into(backend, step, 1, {1, 2, 10, 1, 1, 6}));
            EXPECT(cuts_into(backend, step, 2, {1, 3, 14, 0, 0, 0}));
        });
    add_on_every_back_end("cuacd clipper: caps with holes, islands and pinches", [](auto& backend) {
        for (uint32_t seed = 0; seed < 12; ++seed) {
            Random random(seed);
            std::array<std::array<bool, 11>, 11> filled{};
            double area = 0, rim = 0;
            for (int i = 0; i < 81; ++i)
                area += filled[1 + i / 9][1 + i % 9] = random.below(10) < 5 + seed % 4;
            for (int i = 0; i < 100; ++i) {
                rim += int(filled[i / 10][i % 10] != filled[i / 10 + 1][i % 10]) +
                       int(filled[i / 10][i % 10] != filled[i / 10][i % 10 + 1]);
            }
            const Mesh maze = shapes::blocks({whole_numbers(9), whole_numbers(9), {0, 1}},
                                             [&](Cell c) { return filled[c[0] + 1][c[1] + 1]; });
            const acd::Plane plane{{0, 0, cells_per_unit / 4, 0}, {0, 0, 1 << acd::unit_bits}};
            const std::vector<double> got =
                on_solid(backend, shapes::turned(maze, {0, 0, 1}, seed % 3 * 17), CutSolid{plane});
            EXPECT(is_near(got[1], area / 4, 1e-4));
            EXPECT(is_near(got[2], 2 * area + rim / 4, 1e-3));
        }
    });
    add_on_every_back_end(
        "cuacd components: parts fall apart, and a cavity stays", [](auto& backend) {
            const Mesh fork = shapes::blocks({whole_numbers(5), {0, 1}, whole_numbers(2)},
                                             [](Cell c) { return c[2] == 0 || c[0] % 2 == 0; });
            EXPECT(cuts_into(backend, fork, 1, {1, 5, 22, 3, 3, 18}));
            const Mesh hollow =
                shapes::together(shapes::box({0, 0, 0}, {3, 3, 5}),
                                 shapes::inside_out(shapes::box({1, 1, 1}, {2, 2, 2})));
            EXPECT(cuts_into(backend, hollow, 3, {1, 26, 60, 1, 18, 42}));
        });
});

// ---- cuacd: the checker ------------------------------------------------------------------------

cuacd::Result decomposed_on_cpu(const Mesh& mesh, double threshold = 0.05) {
    return cuacd::decompose(cpu_context(), mesh.input(), {threshold, true, true});
}

const Group cuacd_checker_tests([] {
    const auto verdict = [](const Mesh& mesh, const cuacd::Result& result) {
        return error_of([&] { cuacd::check(mesh.input(), {}, result); });
    };
    add("cuacd checker: rejects an open hull", [=] {
        cuacd::Result result = decomposed_on_cpu(shapes::l_prism());
        EXPECT(verdict(shapes::l_prism(), result).empty());
        std::vector<cuacd::Triangle> triangles = items_of(result.hulls.triangles);
        std::swap(triangles[0].a, triangles[0].b);
        result.hulls.triangles = triangles;
        EXPECT(contains(verdict(shapes::l_prism(), result), "closure"));
    });
    add("cuacd checker: rejects a dent of one unit in the last place", [=] {
        const Mesh cube = shapes::box({1, 1, 1}, {2, 2, 2});
        int rejected = 0;
        for (size_t v = 0; v < 8; ++v) {
            cuacd::Result result = decomposed_on_cpu(cube);
            std::vector<cuacd::Vertex> vertices = items_of(result.hulls.vertices);
            vertices[v].z = std::nextafter(vertices[v].z, 1.5);
            result.hulls.vertices = vertices;
            rejected += int(contains(verdict(cube, result), "convexity"));
        }
        EXPECT(rejected == 4); // the ends of the diagonals of the top and the bottom
    });
    add("cuacd checker: rejects what is not covered", [=] {
        const Mesh cube = shapes::box({0, 0, 0}, {1, 1, 1}),
                   lower = shapes::box({0, 0, 0}, {1, 1, 0.99999});
        cuacd::Result result = decomposed_on_cpu(lower);
        EXPECT(contains(verdict(cube, result), "coverage"));
        const Mesh hollow = together(cube, inside_out(box({0.2, 0.2, 0.2}, {0.8, 0.8, 0.8})));
        result.hulls = decomposed_on_cpu(hollow).hulls;
        result.solid = decomposed_on_cpu(cube).solid;
        EXPECT(contains(verdict(cube, result), "part of the inside"));
    });
    add("cuacd checker: rejects stand-off, burial and a tent, whatever is reported", [=] {
        const auto of_one_hull = [&](const Mesh& mesh) {
            cuacd::Result result = decomposed_on_cpu(mesh, 1);
            cuacd::Options one;
            one.max_hulls = 1;
            result.hulls = cuacd::decompose(cpu_context(), mesh.input(), one).hulls;
            result.concavity = result.stand_off = result.burial = 0;
            return verdict(mesh, result);
        };
        EXPECT(contains(of_one_hull(l_prism()), "stand-off"));
        EXPECT(contains(of_one_hull(tube(1, 0.03, 1, 12)), "burial"));
        EXPECT(contains(of_one_hull(together(box({0, 0, 0}, {1, 1, 0.1}),
                                             box({0.4, 0.4, 0}, {0.5, 0.5, 0.11}))),
                        "flatness"));
    });
    add("cuacd checker: rejects a broken limit, and a sheet that is left out", [=] {
        const Mesh l = shapes::l_prism();
        cuacd::Options one_hull, few_vertices;
        one_hull.max_hulls = 1;
        few_vertices.max_vertices = 7;
        for (const cuacd::Options& options : {one_hull, few_vertices}) {
            EXPECT(
                contains(error_of([&] { cuacd::check(l.input(), options, decomposed_on_cpu(l)); }),
                         "limit"));
        }
        Mesh sheet;
        shapes::add_quad(sheet, {{{0, 0, 0}, {1, 0, 0}, {1, 0.1, 0}, {0, 0.1, 0}}});
        const cuacd::Result result = decomposed_on_cpu(sheet);
        sheet.vertices[2].z = 0.001;
        EXPECT(contains(verdict(sheet, result), "coverage"));
    });
});

// ---- cuacd: decompositions ---------------------------------------------------------------------

// Decomposes, checks, and compares the bytes with the CPU's.
template <class Backend>
cuacd::Result decomposed(Backend& backend, const Mesh& mesh, cuacd::Options options = {},
                         size_t heap_bytes = 0) {
    options.keep_solid = true;
    if (is_sanitized) options.effort = std::min(options.effort, 0.05); // which reaches all the code
    cuacd::Result result = acd::decompose_on(backend, mesh.input(), options, heap_bytes);
    cuacd::check(mesh.input(), options, result);
    EXPECT(result.concavity <= result.threshold || options.max_hulls + options.max_vertices > 0);
    if (is_sanitized) return result; // a second run takes too long there
    const cuacd::Result reference = cuacd::decompose(cpu_context(), mesh.input(), options);
    EXPECT(same_bytes(result.hulls.vertices, reference.hulls.vertices));
    EXPECT(same_bytes(result.hulls.triangles, reference.hulls.triangles));
    EXPECT(same_bytes(result.hulls.parts, reference.hulls.parts));
    EXPECT(same_bytes(result.primitives, reference.primitives));
    return result;
}

cuacd::Result decomposed(const Mesh& mesh, const cuacd::Options& options = {}) {
    return geo::Context().run([&](auto& backend) { return decomposed(backend, mesh, options); });
}

// Checked, and the same on the CPU with one mesh at a time.
cuacd::SceneResult decomposed(cuacd::Scene scene, const cuacd::Options& options) {
    geo::Context context;
    scene.jobs = 2;
    cuacd::SceneResult result = cuacd::decompose_scene(context, scene, options);
    cuacd::check_scene(scene, options, result);
    if (is_sanitized) return result;
    scene.jobs = 1;
    const cuacd::SceneResult reference = cuacd::decompose_scene(cpu_context(), scene, options);
    for (size_t m = 0; m < scene.meshes.size(); ++m) {
        EXPECT(same_bytes(result.meshes[m].hulls.vertices, reference.meshes[m].hulls.vertices));
        EXPECT(same_bytes(result.meshes[m].hulls.triangles, reference.meshes[m].hulls.triangles));
    }
    return result;
}

const Group link_tests([] {
    using cuacd::Transform;
    add("cuacd scenes: a pin in its bearing, and two links of a chain, stay apart", [] {
        const Mesh ring = shapes::tube(1.4, 1.02, 1, 8),
                   pin = shapes::moved(shapes::cylinder(8), 1, {0, 0, 0.3}),
                   link = shapes::torus(8, 4);
        const Transform turned{{{{0, 0.6, 0.8}, {0, -0.8, 0.6}, {1, 0, 0}}}, {5, 6, 7}},
            across{{{{1, 0, 0}, {0, 0, 1}, {0, -1, 0}}}, {1, 0, 0}};
        for (const bool is_kept : {false, true}) {
            const cuacd::Scene scene{{{ring.input()}, {pin.input(), "pin", {}, is_kept}},
                                     {{0, 0, turned}, {1, 1, turned}}};
            const cuacd::SceneResult result = decomposed(scene, {1});
            EXPECT(result.touching.empty());
            EXPECT(result.meshes[0].hulls.parts.size() == 8);
        }
        const cuacd::SceneResult chain =
            decomposed({{{link.input()}}, {{0, 0}, {0, 1, across}}}, {1});
        EXPECT(chain.touching.empty() && chain.meshes[0].hulls.parts.size() >= 3);
    });
    add("cuacd scenes: a trimmed hull with too many vertices is halved, and does not grow", [] {
        if (is_sanitized) throw Skip(); // it takes minutes there
        const Mesh ring = shapes::tube(1.4, 1.004, 1, 64),
                   pin = shapes::moved(shapes::cylinder(64), 1, {0, 0, 0.3});
        cuacd::Options options;
        options.effort = 0;
        const cuacd::SceneResult result =
            decomposed({{{ring.input()}, {pin.input()}}, {{0, 0}, {1, 1}}}, options);
        EXPECT(result.touching.empty() && result.meshes[0].hulls.parts.size() > 30);
    });
    add("cuacd scenes: seeded blocks in each other's hollows stay apart", [] {
        for (uint32_t seed = 0; seed < (is_sanitized ? 1 : 6); ++seed) {
            const auto is_first = [&](shapes::Cell c) {
                return geo::scramble(seed * 99 + uint32_t(c[0] + 3 * c[1] + 9 * c[2])) % 2 == 0;
            };
            Mesh halves[2];
            for (int k = 0; k < 18; ++k) {
                const shapes::Cell cell{k % 3, k / 3 % 3, k / 9};
                const Vertex low{double(cell[0]), double(cell[1]), double(cell[2])};
                Mesh& half = halves[size_t(is_first(cell))];
                half = shapes::together(
                    half,
                    shapes::turned(shapes::box(low, {low.x + 0.999, low.y + 0.99, low.z + 0.9}),
                                   {1, 2, 3}, seed * 10));
            }
            EXPECT(decomposed({{{halves[0].input()}, {halves[1].input()}}, {{0, 0}, {1, 1}}}, {1})
                       .touching.empty());
        }
    });
    add("cuacd scenes: links that touch are left alone, and the checker knows the others", [] {
        const Mesh l = shapes::l_prism(), cube = shapes::box({1, 1, 0}, {2, 2, 1});
        cuacd::Scene scene{{{l.input()}, {cube.input()}}, {{0, 0}, {1, 1}}};
        const cuacd::SceneResult result = decomposed(scene, {1});
        EXPECT(result.meshes[0].hulls.parts.size() == 1);
        scene.instances[1].place.origin = {0.01, 0.01, 0};
        EXPECT(contains(error_of([&] { cuacd::check_scene(scene, {1}, result); }),
                        "links 0 and 1 are apart"));
        EXPECT(decomposed(scene, {1}).meshes[0].hulls.parts.size() == 2);
        cuacd::Options limited{1};
        limited.max_hulls = 1;
        EXPECT(decomposed(scene, limited).touching == std::vector<cuacd::LinkPair>{{0, 1}});
    });
    add("cuacd scenes: hulls go where the error is greatest", [] {
        const Mesh small = shapes::l_prism(), large = shapes::moved(small, 10, {5, 0, 0}),
                   cube = shapes::box({-3, 0, 0}, {-2, 1, 1});
        cuacd::Scene scene{{{small.input()}, {large.input()}, {cube.input()}},
                           {{0, 0}, {1, 0}, {2, 0}}};
        cuacd::Options options;
        for (const bool is_budget : {false, true}) {
            options.max_hulls = is_budget ? 0 : 4, scene.budget = is_budget ? 4 : 0;
            const cuacd::SceneResult result = decomposed(scene, options);
            for (const size_t m : {0, 1, 2})
                EXPECT(result.meshes[m].hulls.parts.size() == 1 + m % 2);
        }
    });
    add_on_every_back_end(
        "cuacd scenes: extruded hulls reach into each other, and a box goes around any hull",
        [](auto& backend) {
            cuacd::Options options;
            options.overlap = false, options.extrusion = 0.02;
            const double added =
                volume_of(decomposed(backend, shapes::l_prism(), options).hulls) - 3;
            EXPECT(added > 0.02 && added < 0.1);
            options.extrusion = 0, options.max_hulls = 1,
            options.primitives = options.only_boxes = true, options.threshold = 1;
            const cuacd::Result box = decomposed(backend, shapes::l_prism(), options);
            EXPECT(box.primitives[0].shape == cuacd::Shape::box &&
                   is_near(volume_of(box.hulls), 4, 1e-3));
        });
});

const Group decomposition_tests([] {
    add_on_every_back_end("cuacd: a cube is one hull, and an L is two", [](auto& backend) {
        const cuacd::Result cube = decomposed(backend, shapes::box({0, 0, 0}, {1, 1, 1}));
        EXPECT(cube.hulls.parts.size() == 1);
        EXPECT(cube.hulls.vertices.size() == 8);
        EXPECT(is_near(volume_of(cube.hulls), 1, 1e-12));
        const cuacd::Result l =
            decomposed(backend, shapes::turned(shapes::l_prism(), {1, 2, 3}, 30));
        EXPECT(l.hulls.parts.size() == 2);
        EXPECT(is_near(volume_of(l.hulls), 3, 1e-4));
    });
    add_on_every_back_end("cuacd: seeded solids", [](auto& backend) {
        EXPECT(decomposed(backend, shapes::torus(8, 4), {0.2}).hulls.parts.size() >= 3);
        for (uint32_t seed = 0; seed < 2; ++seed)
            EXPECT(decomposed(backend, random_blocks(seed, 2), {0.2}).hulls.parts.size() >= 2);
    });
    add_on_every_back_end("cuacd: the merge joins two halves at no cost", [](auto& backend) {
        const Mesh halves = shapes::together(shapes::box({0, 0, 0}, {1, 1, 1}),
                                             shapes::box({1.000001, 0, 0}, {2, 1, 1}));
        const cuacd::Result merged = decomposed(backend, halves, {0.05, true, true});
        EXPECT(merged.hulls.parts.size() == 1);
        EXPECT(merged.pieces.parts.size() == 2);
        EXPECT(merged.concavity < 0.003);
        EXPECT(decomposed(backend, halves, {0.05, false}).hulls.parts.size() == 2);
    });
    add_on_every_back_end("cuacd: a heap that runs out grows", [](auto& backend) {
        EXPECT(decomposed(backend, l_prism(), {0.2}, size_t(1) << 12).hulls.parts.size() == 2);
        EXPECT(backend.pool->used() == 0);
    });
    add_in_lock_step("cuacd: blocks of 16 warps give the same bytes", [](auto& backend) {
        for (int run = 0; run < 8 && backend.widest_block < geo::max_block_warps; ++run)
            decomposed(backend, l_prism(), {0.2});
        EXPECT(backend.widest_block == geo::max_block_warps);
    });
    add_on_every_back_end("cuacd: many tiles merge", [](auto& backend) {
        EXPECT(decomposed(backend, tiles(5, 0.99), {0.2}).hulls.parts.size() == 1);
    });
    add("cuacd: a convex shape is one hull, also with fans or a fine mesh", [] {
        for (const Mesh& mesh :
             {turned(cylinder(400), {1, 2, 3}, 40), globe(160), Icosphere(2).mesh})
            EXPECT(decomposed(mesh, {0.1}).hulls.parts.size() == 1);
    });
    add("cuacd: more seeded solids", [] {
        cuacd::Options options;
        for (uint32_t seed = 0; seed < 16; ++seed) {
            options.effort = seed % 8 == 0 ? 0.1 : 0;
            EXPECT(decomposed(random_blocks(seed, 3 + seed / 8), options).hulls.parts.size() > 2);
        }
        EXPECT(decomposed(shapes::torus(32, 16)).hulls.parts.size() <= 16);
    });
    add("cuacd: a plate with a hole is not sliced",
        [] { EXPECT(decomposed(shapes::tube(1, 0.15, 0.1, 24)).hulls.parts.size() <= 8); });
    add("cuacd: scale, place and winding change nothing", [] {
        const Mesh l = shapes::turned(shapes::l_prism(), {0, 0, 1}, 30);
        for (const double scale : {1e-3, 1.0, 1e3, -1.0}) {
            const cuacd::Result result = decomposed(shapes::moved(l, scale, {1000, -2000, 500}));
            EXPECT(result.hulls.parts.size() == 2);
            EXPECT(is_near(volume_of(result.hulls) / std::pow(std::abs(scale), 3), 3, 1e-3));
        }
    });
    add("cuacd: a cavity stays empty, and a flat mesh gets a volume", [] {
        const Mesh hollow = shapes::together(shapes::box({0, 0, 0}, {3, 3, 3}),
                                             shapes::inside_out(shapes::box({1, 1, 1}, {2, 2, 2})));
        EXPECT(is_near(volume_of(decomposed(hollow).hulls), 26, 0.05));
        EXPECT(decomposed(hollow).hulls.parts.size() == 6);
        EXPECT(decomposed(shapes::box({0, 0, 0}, {1, 1, 0})).hulls.parts.size() == 1);
    });
    add("cuacd: bad input is named", [] {
        const auto failure = [](const Mesh& mesh) { return error_of([&] { decomposed(mesh); }); };
        const Mesh cube = shapes::box({0, 0, 0}, {1, 1, 1});
        Mesh open = cube, wild = cube, broken = cube;
        open.triangles.pop_back();
        wild.vertices[5].y = INFINITY;
        broken.triangles[3].b = 99;
        cuacd::Options as_it_is;
        as_it_is.remesh = cuacd::Remesh::never;
        EXPECT(contains(error_of([&] { decomposed(open, as_it_is); }), "not closed"));
        EXPECT(contains(failure(wild), "triangle 2 has a corner that is not finite"));
        EXPECT(failure(broken) == "triangle 3 names vertex 99; there are 24");
        EXPECT(contains(failure({}), "no triangles"));
        EXPECT(contains(failure(shapes::moved(cube, 1, {1e12, 0, 0})), "too far"));
        EXPECT(contains(error_of([&] { decomposed(cube, {0}); }), "threshold"));
    });
});

// ---- cuacd: real assets ------------------------------------------------------------------------

using cuacd::Vertex;

bool is_in_a_hull(const cuacd::Shapes& hulls, Vertex p) {
    using namespace cuacd::checking;
    return std::any_of(hulls.parts.begin(), hulls.parts.end(), [&](const cuacd::Part& part) {
        const cuacd::Input hull = hulls.mesh_of(part);
        return std::all_of(
            hull.triangles, hull.triangles + hull.triangle_count, [&](cuacd::Triangle t) {
                return inner(area_vector(
                                 {hull.vertices[t.a], hull.vertices[t.b], hull.vertices[t.c]}),
                             p - hull.vertices[t.a]) <= 0;
            });
    });
}

// Whether no hull meets a lattice of points over the box. A convex hull that entered it would.
bool is_free(const cuacd::Shapes& hulls, Vertex low, Vertex high) {
    const auto along = [](double from, double to, int k) {
        return from + (to - from) * (k % 21) / 20;
    };
    for (int k = 0; k < 21 * 21 * 21; ++k) {
        if (is_in_a_hull(hulls, {along(low.x, high.x, k), along(low.y, high.y, k / 21),
                                 along(low.z, high.z, k / 441)}))
            return false;
    }
    return true;
}

cuacd::Input all_vertices(const cuacd::Result& result) {
    return {result.hulls.vertices.data(), result.hulls.vertices.size()};
}

const Group container_tests([] {
    using shapes::Cell;
    add("cuacd assets: a container stays empty, closed or open", [] {
        const shapes::Ticks walls = {0, 0.02, 0.98, 1};
        const cuacd::Result thick =
            decomposed(shapes::blocks({walls, walls, {0, 0.02, 1}}, [](Cell c) {
                return c != Cell{1, 1, 1};
            }));
        EXPECT(thick.openings_kept == 0);
        EXPECT(thick.hulls.parts.size() <= 8);
        EXPECT(is_free(thick.hulls, {0.06, 0.06, 0.06}, {0.94, 0.94, 1}));
        const cuacd::Result thin = decomposed(
            without(shapes::box({0, 0, 0}, {1, 1, 1}), [](Vertex c) { return c.z == 1; }));
        EXPECT(thin.openings_kept == 1);
        EXPECT(thin.hulls.parts.size() == 5);
        EXPECT(has_box(all_vertices(thin), {0, 0, 0}, {1, 1, 1}, 0.002));
        EXPECT(is_free(thin.hulls, {0.06, 0.06, 0.06}, {0.94, 0.94, 1}));
    });
    add("cuacd assets: through-holes stay open, in a plate and in a sheet", [] {
        const Mesh plate = shapes::blocks(
            {shapes::Ticks{0, 0.35, 0.65, 1.35, 1.65, 2}, {0, 0.35, 0.65, 1}, {0, 0.1}},
            [](Cell c) { return c[0] % 2 == 0 || c[1] != 1; });
        for (const Mesh& mesh : {plate, without(plate, [](Vertex c) { return c.z > 0; })}) {
            const cuacd::Result result = decomposed(mesh);
            EXPECT(is_free(result.hulls, {0.41, 0.41, -0.1}, {0.59, 0.59, 0.1}));
            EXPECT(is_free(result.hulls, {1.41, 0.41, -0.1}, {1.59, 0.59, 0.1}));
        }
    });
    add("cuacd assets: a scan with small holes stays a solid", [] {
        const Mesh scan =
            without(Icosphere(3).mesh, [](Vertex c) { return c.z > 0.96 || c.x < -0.95; });
        const cuacd::Result result = decomposed(scan);
        EXPECT(result.openings_closed == 2);
        EXPECT(result.hulls.parts.size() == 1);
        EXPECT(volume_of(result.hulls) > 4);
    });
});

const Group opening_tests([] {
    add("cuacd openings: a door stays open, in any place and winding", [] {
        const Mesh room =
            without(blocks({Ticks{0, 1.5, 2.5, 4}, {0, 3}, {0, 2, 2.5}}, [](Cell) { return true; }),
                    [](Vertex c) { return c.y == 0 && std::abs(c.x - 2) < 0.5 && c.z < 2; });
        for (const Mesh& mesh : {room, inside_out(room), turned(room, {1, 2, 3}, 25)}) {
            const cuacd::Result result = decomposed(mesh);
            EXPECT(result.openings_kept == 1);
            EXPECT(result.hulls.parts.size() <= 10);
            EXPECT(volume_of(result.hulls) < 1);
        }
        EXPECT(is_free(decomposed(room).hulls, {1.62, -1, 0.12}, {2.38, 2.8, 1.88}));
    });
    add("cuacd openings: a pipe and a cup stay hollow", [] {
        const Mesh pipe = turned(swept({{0.3, -1}, {0.3, 1}}, 16), {1, 0, 1}, 180);
        EXPECT(is_free(decomposed(pipe).hulls, {-1, -0.15, -0.15}, {1, 0.15, 0.15}));
        const cuacd::Result cup = decomposed(swept({{0, 0}, {0.35, 0}, {0.4, 0.9}}, 16));
        EXPECT(cup.hulls.parts.size() <= 20);
        EXPECT(is_free(cup.hulls, {-0.2, -0.2, 0.05}, {0.2, 0.2, 1}));
    });
    add_on_every_back_end("cuacd openings: an underside is closed", [](auto& backend) {
        const Mesh prop =
            without(turned(l_prism(), {0, 0, 1}, 20), [](Vertex c) { return c.z == 0; });
        const cuacd::Result result = decomposed(backend, prop, {0.2});
        EXPECT(result.openings_closed == 1);
        EXPECT(result.hulls.parts.size() == 2);
        EXPECT(is_near(result.inertia.volume, 3, 1e-5));
    });
    add("cuacd openings: a lid closes a drum", [] {
        const Mesh lid = box({-0.6, -0.6, 0.98}, {0.6, 0.6, 1.05});
        const cuacd::Result result =
            decomposed(together(swept({{0, 0}, {0.5, 0}, {0.5, 1}}, 16), lid));
        EXPECT(result.openings_closed == 1);
        EXPECT(result.hulls.parts.size() == 2);
    });
    add("cuacd openings: a crack between patches is sewn", [] {
        Mesh cracked = box({0, 0, 0}, {1, 1, 1});
        for (size_t v = 0; v < cracked.vertices.size(); ++v)
            cracked.vertices[v].z += v / 4 == 5 ? 1e-3 : 0;
        const cuacd::Result result = decomposed(cracked);
        EXPECT(result.hulls.parts.size() == 1);
        EXPECT(is_near(result.inertia.volume, 1, 0.002));
    });
});

const Group promise_tests([] {
    add("cuacd promise: a slot stays open at a fine tolerance, and is filled by a coarse one", [] {
        const Mesh slotted =
            together(together(box({0, 0, 0}, {1, 0.2, 0.05}), box({0, 0, 0}, {0.497, 0.2, 0.2})),
                     box({0.503, 0, 0}, {1, 0.2, 0.2}));
        cuacd::Options options;
        options.tolerance = 0.001;
        EXPECT(is_free(decomposed(slotted, options).hulls, {0.4985, 0, 0.052}, {0.5015, 0.2, 0.2}));
        EXPECT(decomposed(slotted).hulls.parts.size() == 1);
    });
    add("cuacd promise: a floor stays flat around what stands on it", [] {
        const Mesh scene =
            together(together(box({0, 0, -0.2}, {10, 10, 0}), box({2, 2, -0.1}, {3, 3, 0.2})),
                     box({7, 6, -0.1}, {8, 7, 0.15}));
        const cuacd::Result result = decomposed(scene);
        EXPECT(result.hulls.parts.size() == 3);
        EXPECT(is_free(result.hulls, {3.01, 0, 0.001}, {6.99, 10, 1}));
    });
    add("cuacd promise: a pocket inside a hull counts as stand-off", [] {
        cuacd::Options options{0.5};
        options.reading = cuacd::Reading::shell;
        const Mesh cube = box({0, 0, 0}, {1, 1, 1});
        EXPECT(!is_in_a_hull(decomposed(cube, options).hulls, {0.5, 0.5, 0.5}));
        options.max_hulls = 1;
        EXPECT(is_near(decomposed(cube, options).stand_off, 1, 0.04));
    });
    add("cuacd promise: a two-sided card that passes through a body is covered", [] {
        const Mesh both =
            together(box({0, 0, 0}, {1, 1, 1}), box({0.1, 0.1, 0.5}, {1.2, 0.9, 0.5}));
        EXPECT(is_in_a_hull(decomposed(both).hulls, {1.19, 0.89, 0.5}));
    });
    add("cuacd promise: a shell that faces in and sticks out is a body, not a cavity", [] {
        const Mesh both = together(l_prism(), inside_out(box({0.1, 0.1, 0.2}, {1.4, 1.4, 0.8})));
        const cuacd::Result result = decomposed(both);
        EXPECT(is_in_a_hull(result.hulls, {0.5, 0.5, 0.5}));
        EXPECT(is_near(result.inertia.volume, 3.096, 0.005));
    });
    add("cuacd promise: convex bodies that overlap are their own hulls", [] {
        for (uint32_t seed = 0; seed < 6; ++seed) {
            Random random(seed);
            Mesh heap;
            for (int k = 0; k < 8; ++k) {
                const Mesh plank =
                    turned(box({-1, -0.2, -0.1}, {1, 0.2, 0.1}),
                           {random.unit(), random.unit(), random.unit()}, 360 * random.unit());
                heap = together(heap, moved(plank, 1, {random.unit(), random.unit(), 0}));
            }
            cuacd::Options options;
            options.effort = seed == 0 ? 1 : 0;
            const cuacd::Result result = decomposed(heap, options);
            EXPECT(result.hulls.parts.size() <= 8);
            EXPECT(result.added_volume < 0.05 * result.inertia.volume);
        }
    });
    add_on_every_back_end(
        "cuacd promise: the errors and the mass are the input's", [](auto& backend) {
            cuacd::Options options{0.2};
            options.max_hulls = 1;
            const cuacd::Result l = decomposed(
                backend, together(box({0, 0, 0}, {2, 1, 1}), box({0, 0, 0}, {1, 2, 1})), options);
            EXPECT(is_near(l.stand_off, 0.5, 0.02));
            EXPECT(is_near(l.burial, 0.5, 0.06));
            EXPECT(l.concavity == std::max(l.stand_off, l.burial));
            EXPECT(is_near(l.added_volume, 0.5, 0.005));
            EXPECT(is_near(l.inertia.volume, 3, 0.003));
            EXPECT(is_near(l.inertia.centre.y, 5.0 / 6, 0.002));
            EXPECT(is_near(l.inertia.moments.z, 11.0 / 6, 0.005));
            EXPECT(is_near(l.inertia.products.z, 1.0 / 3, 0.003));
        });
});

const Group flaw_tests([] {
    add_on_every_back_end("cuacd assets: an open, bent strip is a skin", [](auto& backend) {
        Mesh strip;
        shapes::add_quad(strip, {{{0, 0, 0}, {1, 0, 0}, {1, 0.02, 0}, {0, 0.02, 0}}});
        shapes::add_quad(strip, {{{0, 0, 0}, {0, 0.02, 0}, {0, 0.02, 0.1}, {0, 0, 0.1}}});
        const cuacd::Result result = decomposed(backend, strip);
        EXPECT(result.hulls.parts.size() == 2);
        EXPECT(has_box(all_vertices(result), {0, 0, 0}, {1, 0.02, 0.1}, 0.002));
    });
    add("cuacd assets: a flat mesh gives one thin hull", [] {
        Mesh square;
        shapes::add_quad(square, {{{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0}}});
        shapes::Ticks fine = whole_numbers(40);
        for (double& tick : fine) tick /= 40;
        const Mesh plate =
            shapes::blocks({fine, fine, {0, 0.0001}}, [](shapes::Cell) { return true; });
        for (const Mesh& mesh : {square, shapes::turned(square, {1, 1, 0}, 30), plate}) {
            const cuacd::Result result = decomposed(mesh);
            EXPECT(result.hulls.parts.size() == 1);
            EXPECT(volume_of(result.hulls) > 0.0005);
            EXPECT(volume_of(result.hulls) < 0.002);
        }
    });
    add("cuacd assets: shells that overlap, nest, double or disagree", [] {
        const Mesh bar = shapes::box({0, 0, 0}, {2, 0.3, 0.3}),
                   post = shapes::box({0.8, 0.1, -0.4}, {1.1, 0.2, 0.7});
        const cuacd::Result crossed = decomposed(shapes::together(bar, post));
        EXPECT(crossed.hulls.parts.size() == 2);
        EXPECT(is_near(volume_of(crossed.hulls), 0.21, 0.025));
        EXPECT(is_in_a_hull(
            decomposed(shapes::together(bar, shapes::box({0.5, 0.1, 0.1}, {0.6, 0.2, 0.2}))).hulls,
            {1, 0.15, 0.15}));
        cuacd::Options solid;
        solid.reading = cuacd::Reading::solid;
        EXPECT(decomposed(together(bar, inside_out(bar))).inertia.volume < 0.01);
        const cuacd::Result doubled = decomposed(together(bar, inside_out(bar)), solid);
        EXPECT(doubled.hulls.parts.size() == 1);
        EXPECT(is_near(volume_of(doubled.hulls), 0.18, 1e-5));
        Mesh shuffled = shapes::l_prism();
        for (size_t t = 0; t < shuffled.triangles.size(); t += 3)
            std::swap(shuffled.triangles[t].a, shuffled.triangles[t].b);
        shuffled = shapes::moved(shuffled, 1, {9, 9, 9});
        const cuacd::Result oriented = decomposed(shuffled);
        EXPECT(oriented.hulls.parts.size() == 2);
        EXPECT(is_near(volume_of(oriented.hulls), 3, 1e-5));
    });
    add("cuacd assets: faces with no area are covered too", [] {
        Mesh needle;
        shapes::add_quad(needle, {{{0, 0, 0}, {0, 0, 0}, {1, 1, 0}, {1, 1, 0}}});
        EXPECT(decomposed(needle).hulls.parts.size() == 1);
        const cuacd::Result both =
            decomposed(shapes::together(shapes::box({-0.2, -0.2, -0.2}, {0, 0, 0}), needle));
        EXPECT(both.hulls.parts.size() >= 2);
        EXPECT(is_in_a_hull(both.hulls, {0.9, 0.9, 0}));
    });
});

const Group limit_tests([] {
    add_on_every_back_end("cuacd limits: hulls, also where nothing touches", [](auto& backend) {
        const shapes::Ticks ticks = {0, 0.2, 0.4, 0.6, 0.8, 1};
        const Mesh cubes = shapes::blocks({ticks, ticks, {0, 0.2}},
                                          [](shapes::Cell c) { return c[0] % 2 + c[1] % 2 == 0; });
        cuacd::Options options;
        for (const uint32_t limit : {20, 4, 2, 1}) {
            options.max_hulls = limit;
            const cuacd::Result result = decomposed(backend, cubes, options);
            // Of 2 hulls one lies over a crossroads of the gaps, and so errs as much as 1 does.
            EXPECT(result.hulls.parts.size() == std::min(limit, 9U) ||
                   (limit == 2 && result.hulls.parts.size() == 1));
            EXPECT((result.concavity > 0.05) == (limit < 9));
            EXPECT(limit > 1 || is_near(volume_of(result.hulls), 0.2, 0.0002));
        }
    });
    add_on_every_back_end(
        "cuacd limits: vertices, with the sphere still covered", [](auto& backend) {
            cuacd::Options options;
            for (const auto& [limit, radius] :
                 Pairs<uint32_t, double>{{8U, 2.3}, {16U, 1.4}, {64U, 1.15}}) {
                options.max_vertices = limit;
                const cuacd::Result result = decomposed(backend, Icosphere(3).mesh, options);
                for (const Vertex& v : result.hulls.vertices)
                    EXPECT(cuacd::checking::norm(v) <= radius);
                EXPECT(result.hulls.parts.size() == 1);
                EXPECT(result.stand_off >= std::cbrt(volume_of(result.hulls) / (4 * M_PI / 3)) - 1);
            }
        });
    add("cuacd limits: a limit is no target, and a tolerance is a length", [] {
        cuacd::Options options;
        options.max_hulls = 20;
        for (const Mesh& l :
             {shapes::l_prism(), shapes::turned(shapes::l_prism(), {1, 2, 3}, 30)}) {
            const cuacd::Result result = decomposed(l, options);
            EXPECT(result.hulls.parts.size() == 2);
            EXPECT(is_near(volume_of(result.hulls), 3, 0.06));
        }
        options.tolerance = 100;
        const cuacd::Result loose = decomposed(tube(1000, 40, 100, 16), options);
        EXPECT(loose.hulls.parts.size() == 1);
        EXPECT(is_near(loose.threshold, 0.1, 1e-9));
    });
    add("cuacd limits: a thin plate is thickened for PhysX on the GPU", [] {
        cuacd::Options options;
        options.max_vertices = 33;
        options.max_slenderness = 100;
        const cuacd::Result result = decomposed(shapes::box({0, 0, 0}, {1, 1, 0.001}), options);
        EXPECT(is_in_a_hull(result.hulls, {0.5, 0.5, 0.0005 + 0.0145}));
        EXPECT(is_in_a_hull(result.hulls, {0.5, 0.5, 0.0005 - 0.0145}));
    });
    add("cuacd limits: no sliver is too small for an engine", [] {
        cuacd::Options options{0.01};
        options.effort = 0.01;
        cuacd::Result result = decomposed(shapes::tube(0.005, 0.0048, 0.01, 64), options);
        std::vector<Vertex> as_floats = items_of(result.hulls.vertices);
        for (Vertex& v : as_floats) v = {float(v.x), float(v.y), float(v.z)};
        result.hulls.vertices = as_floats;
        for (const cuacd::Part& part : items_of(result.hulls.parts)) {
            result.hulls.parts = std::vector{part};
            EXPECT(volume_of(result.hulls) >= 1e-14);
        }
    });
});

// ---- cuacd: fewer hulls ------------------------------------------------------------------------

using cuacd::Shape;

Mesh bowl(size_t segments) {
    return swept({{0, 0}, {0.4, 0.08}, {0.7, 0.3}, {0.92, 0.62}, {1, 1}}, segments);
}

Mesh table() {
    Mesh mesh = box({0, 0, 0.7}, {1.2, 0.8, 0.74});
    for (const double x : {0.05, 1.09}) {
        for (const double y : {0.05, 0.69})
            mesh = together(mesh, box({x, y, 0}, {x + 0.06, y + 0.06, 0.7}));
    }
    return mesh;
}

size_t count_of(const cuacd::Result& result, Shape shape) {
    return std::count_if(result.primitives.begin(), result.primitives.end(),
                         [&](const cuacd::Primitive& p) { return p.shape == shape; });
}

const Group overlap_tests([] {
    add_on_every_back_end("cuacd overlap: a hull is dropped", [](auto& backend) {
        cuacd::Options options{0.25};
        options.effort = 0.05;
        const Mesh mesh = bowl(9);
        const size_t count = decomposed(backend, mesh, options).hulls.parts.size();
        options.overlap = false;
        EXPECT(count < decomposed(mesh, options).hulls.parts.size());
    });
    add("cuacd overlap: fewer hulls for curved shapes, and never more", [] {
        if (is_sanitized) throw Skip(); // it takes the whole effort
        cuacd::Options disjoint{0.08};
        disjoint.overlap = false;
        size_t before = 0, after = 0;
        for (const Mesh& mesh :
             {bowl(24), globe(24, 0.2), tube(1, 0.8, 0.6, 24), random_blocks(3, 3)}) {
            const size_t most = decomposed(mesh, disjoint).hulls.parts.size(),
                         count = decomposed(mesh, {0.08}).hulls.parts.size();
            EXPECT(count <= most);
            before += most, after += count;
        }
        EXPECT(10 * after <= 9 * before);
    });
    add("cuacd overlap: pieces, no merge and no effort leave the hulls disjoint", [] {
        cuacd::Options disjoint{0.15}, idle{0.15};
        disjoint.overlap = false, idle.effort = 0;
        const cuacd::Result plain = decomposed(bowl(12), disjoint);
        EXPECT(same_bytes(decomposed(bowl(12), {0.15, true, true}).hulls.vertices,
                          plain.hulls.vertices));
        EXPECT(decomposed(bowl(12), idle).hulls.parts.size() == plain.hulls.parts.size());
        disjoint.merge = false;
        EXPECT(same_bytes(decomposed(bowl(12), {0.15, false}).hulls.vertices,
                          decomposed(bowl(12), disjoint).hulls.vertices));
        idle.effort = -1;
        EXPECT(contains(error_of([&] { decomposed(bowl(12), idle); }), "effort"));
    });
    add_on_every_back_end(
        "cuacd vertices: a dome has few, and stands on its base", [](auto& backend) {
            const Mesh dome = swept({{0, 0}, {1, 0}, {0.9, 0.4}, {0.55, 0.8}, {0, 1}}, 16);
            const cuacd::Result result = decomposed(backend, dome, {0.2});
            EXPECT(result.hulls.parts.size() == 1);
            EXPECT(result.hulls.vertices.size() <= 32);
            size_t on_base = 0;
            for (const Vertex& v : result.hulls.vertices)
                EXPECT(v.z > -1e-4), on_base += size_t(v.z < 1e-4);
            EXPECT(on_base >= 5);
        });
    add("cuacd limits: N hulls are as tight as the threshold that gives N", [] {
        if (is_sanitized) throw Skip(); // it takes the whole effort
        const Mesh mesh = bowl(12);
        const cuacd::Result by_threshold = decomposed(mesh, {0.15});
        cuacd::Options options{0.1};
        options.max_hulls = uint32_t(by_threshold.hulls.parts.size());
        EXPECT(decomposed(mesh, options).concavity <= 0.15);
        options.threshold = 0.4, options.use_all_hulls = true;
        EXPECT(decomposed(mesh, options).concavity <= 0.15);
    });
});

const Group primitive_tests([] {
    cuacd::Options options;
    options.primitives = true;
    add("cuacd primitives: a table is five boxes, in any position", [=] {
        for (const Mesh& mesh : {table(), turned(table(), {1, 2, 3}, 40)}) {
            const cuacd::Result result = decomposed(mesh, options);
            EXPECT(result.hulls.parts.size() == 5);
            EXPECT(count_of(result, Shape::box) == 5);
            double volume = 0;
            for (const auto& p : result.primitives)
                volume += 8 * p.half_size.x * p.half_size.y * p.half_size.z;
            EXPECT(is_near(volume, 1.2 * 0.8 * 0.04 + 4 * 0.06 * 0.06 * 0.7, 1e-5));
        }
    });
    add_on_every_back_end("cuacd primitives: a rod is a cylinder", [=](auto& backend) {
        cuacd::Options coarse = options;
        coarse.threshold = 0.2;
        const cuacd::Result result =
            decomposed(backend, turned(cylinder(24), {1, 2, 3}, 40), coarse);
        EXPECT(count_of(result, Shape::cylinder) == 1);
        EXPECT(is_near(result.primitives[0].half_size.x, 1, 1e-3));
        EXPECT(is_near(result.primitives[0].half_size.z, 0.5, 1e-3));
    });
    add("cuacd primitives: a ball is a sphere, a pill a capsule, and a wedge a hull", [=] {
        for (const int level : {2, 3}) {
            const cuacd::Result ball =
                decomposed(moved(Icosphere(level).mesh, 2, {5, 6, 7}), options);
            EXPECT(ball.hulls.parts.size() == 1);
            EXPECT(count_of(ball, Shape::sphere) == 1);
            EXPECT(is_near(ball.primitives[0].half_size.x, 2, 0.01));
            EXPECT(is_near(ball.primitives[0].centre.y, 6, 0.01));
        }
        Mesh pill = Icosphere(3).mesh;
        for (Vertex& v : pill.vertices) v.z += v.z > 0 ? 2 : 0;
        EXPECT(count_of(decomposed(turned(pill, {1, 2, 3}, 40), options), Shape::capsule) == 1);
        EXPECT(count_of(decomposed(cylinder(3), options), Shape::hull) == 1);
    });
    add("cuacd checker: rejects a primitive that is too small or too large", [=] {
        const Mesh cube = box({0, 0, 0}, {1, 1, 1});
        for (const auto& [side, fault] :
             Pairs<double, std::string>{{0.49, "coverage"}, {0.51, "sticks out"}}) {
            cuacd::Result result = decomposed(cube, options);
            std::vector<cuacd::Primitive> primitives = items_of(result.primitives);
            primitives[0].half_size.y = side;
            result.primitives = primitives;
            EXPECT(contains(error_of([&] { cuacd::check(cube.input(), options, result); }), fault));
        }
    });
});

const Group least_radius_tests([] {
    const Mesh jar = swept({{0, 0}, {0.5, 0}, {0.5, 0.8}, {0.2, 1}}, 8);
    add_on_every_back_end("cuacd least radius: a jar is solid to a ball that its neck stops",
                          [=](auto& backend) {
                              cuacd::Options options{0.3};
                              options.min_radius = 0.3;
                              const cuacd::Result result = decomposed(backend, jar, options);
                              EXPECT(result.hulls.parts.size() == 1);
                              EXPECT(result.inertia.volume < 0.01); // the mass is still the skin's
                          });
    add("cuacd least radius: it stays hollow for a smaller ball, and a cavity is filled", [=] {
        cuacd::Options options{0.1};
        options.min_radius = 0.15;
        const cuacd::Result result = decomposed(jar, options);
        EXPECT(is_free(result.hulls, {-0.08, -0.08, 0.1}, {0.08, 0.08, 1}));
        const Mesh hollow =
            together(box({0, 0, 0}, {3, 3, 3}), inside_out(box({1, 1, 1}, {2, 2, 2})));
        const cuacd::Result filled = decomposed(hollow, options);
        EXPECT(filled.hulls.parts.size() == 1);
        EXPECT(is_near(filled.inertia.volume, 26, 1e-3));
        options.min_radius = 0.001;
        EXPECT(contains(error_of([&] { decomposed(hollow, options); }), "at least 0.03"));
    });
    add("cuacd checker: rejects a filled space that the ball can reach", [=] {
        cuacd::Options options{0.1};
        options.min_radius = 0.3;
        const cuacd::Result filled = decomposed(jar, options);
        options.min_radius = 0.1;
        EXPECT(
            contains(error_of([&] { cuacd::check(jar.input(), options, filled); }), "stand-off"));
    });
});

// ---- Failures ----------------------------------------------------------------------------------

struct FailingPool : geo::Pool {
    int successes = -1; // before the one failure

    using Pool::Pool;
    char* take(size_t bytes) override {
        if (successes-- == 0) throw geo::Error("out of device memory");
        return Pool::take(bytes);
    }
};

// Fails the first allocation of work(), then the second, and so on, and returns how many there are.
template <class Backend, class Work>
int fail_each_allocation(Backend& backend, const Work& work) {
    const auto pool = std::make_shared<FailingPool>(backend.allocator(), SIZE_MAX);
    backend.pool = pool;
    for (int count = 0;; ++count) {
        pool->successes = count;
        const std::string error = error_of(work);
        EXPECT(pool->used() == 0);
        EXPECT(error == (pool->successes < 0 ? "out of device memory" : ""));
        if (error.empty()) return count;
    }
}

const Group allocation_tests([] {
    add_on_every_back_end("gcdt: any allocation may fail", [](auto& backend) {
        Drawing drawing = features({{{{0, 0}, {6, 4}, {6, 0}, {0, 4}}}}, {{{{1, 0}, {5, 5}}}});
        drawing.holes = {{5, 2}};
        EXPECT(fail_each_allocation(backend, [&] {
                   triangulated(backend, drawing, {gcdt::Domain::polygons});
               }) > 100);
    });
    add_on_every_back_end("gcdt cells: any allocation may fail", [](auto& backend) {
        if (backend.name() == LockStep::name()) throw Skip(); // it allocates as the CPU does
        const Point sites[] = {{0, 0}, {1, 2}};
        EXPECT(fail_each_allocation(backend, [&] {
                   gcdt::detail::VoronoiBuilder(backend, geo::Memory::host).run(sites, 2, nullptr);
               }) > 100);
    });
    add_on_every_back_end("cuacd: any allocation may fail", [](auto& backend) {
        if (backend.name() == LockStep::name())
            throw Skip();          // it allocates as the CPU does, and is slow
        cuacd::Options options{1}; // so that the limit is met at the first try
        options.max_hulls = 1;
        EXPECT(fail_each_allocation(backend, [&] {
                   decomposed(backend, shapes::l_prism(), options, size_t(4) << 20);
               }) > 50);
    });
});

} // namespace tests

#ifndef WITH_ALGORITHM_TESTS // see dev/tests/main.cpp
int main(int argc, char** argv) { return tests::run_tests(argc > 1 ? argv[1] : ""); }
#endif
