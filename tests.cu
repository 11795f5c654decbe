// The tests of both programs.
//
//     tests BUILD_DIRECTORY [FILTER]      FILTER keeps the tests whose names contain it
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
//   cuacd: components
//   cuacd: the checker
//   cuacd: decompositions
//   Files and command lines

#define GCDT_NO_MAIN
#define CUACD_NO_MAIN
#include "cuacd.cu"
#include "gcdt.cu"

#include "data/shapes.cuh"

#include <sys/wait.h>
#include <ucontext.h>
#include <csetjmp>
#include <fstream>
#include <set>

namespace tests {

using geo::Buffer;
using geo::Span;
using shapes::Random;

// ---- The lock-step back end --------------------------------------------------------------------
//
// It runs the GPU's 32-lane logic on any machine. A warp is 32 fibres. Between two meetings they
// run one after another in a shuffled order, so code that lacks a sync reads what is not yet
// written.

class Fibres {
public:
    static constexpr uint32_t count = 32;
    enum class Meeting { ballot, shuffle, sync, end };
    using Offers = std::array<std::array<char, 32>, count>;

    Fibres() : stacks_(count * stack_bytes) {
        starting = this;
        for (lane_ = 0; lane_ < count; ++lane_) start_fibre();
    }

    void run(Random& random, const std::function<void(uint32_t)>& body) {
        body_ = &body;
        do {
            const uint32_t stride = 2 * random.below(count / 2) + 1, first = random.below(count);
            for (uint32_t k = 0; k < count; ++k) resume((first + k * stride) % count);
            if (std::count(meeting_.begin(), meeting_.end(), meeting_[0]) != count) {
                throw std::logic_error("the lanes of a warp went different ways");
            }
            turn_ ^= 1;
        } while (meeting_[0] != Meeting::end);
    }

    // Returns when all lanes have come, with what each offered.
    const Offers& meet(Meeting meeting, const void* offer, size_t bytes) {
        meeting_[lane_] = meeting;
        std::memcpy(offers_[turn_][lane_].data(), offer, bytes);
        if (_setjmp(lanes_[lane_]) == 0) _longjmp(scheduler_, 1);
        return offers_[turn_ ^ 1];
    }

private:
    static constexpr size_t stack_bytes = size_t(256) << 10;
    static inline Fibres* starting = nullptr;

    static void serve() {
        Fibres& self = *starting;
        for (const char nothing = 0;; (*self.body_)(self.lane_))
            self.meet(Meeting::end, &nothing, 1);
    }
    // ucontext makes the stacks; the switches are jumps, which need no system call.
    __attribute__((noinline)) void start_fibre() {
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

    std::vector<char> stacks_;
    std::jmp_buf scheduler_, lanes_[count];
    std::array<Meeting, count> meeting_{};
    Offers offers_[2]{};
    const std::function<void(uint32_t)>* body_ = nullptr;
    uint32_t lane_ = 0, turn_ = 0;
};

struct LockStepWarp {
    static constexpr uint32_t width = Fibres::count;
    Fibres* fibres;
    uint32_t own_lane;

    GEO_HD uint32_t lane() const { return own_lane; }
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
    GEO_HD void sync() const {
#ifndef __CUDA_ARCH__
        fibres->meet(Fibres::Meeting::sync, &own_lane, 1);
#endif
    }
};

class LockStep : public geo::Cpu {
public:
    static std::string name() { return "lock-step"; }

    template <class Step>
    void for_each(uint32_t count, const Step& step) {
        std::vector<uint32_t> order(count);
        std::iota(order.begin(), order.end(), 0);
        for (uint32_t i = count; i > 1; --i) std::swap(order[i - 1], order[random_.below(i)]);
        for (const uint32_t i : order) step(i);
    }
    template <class Job>
    void for_each_warp(uint32_t count, const Job& job) {
        for_each(count, [&](uint32_t i) {
            fibres_.run(random_, [&](uint32_t lane) { job(LockStepWarp{&fibres_, lane}, i); });
        });
    }
    template <class Rounds>
    void run_rounds(uint32_t /*count*/, const Rounds& rounds) {
        rounds(geo::HostTeam<LockStep>{this});
    }

private:
    Random random_{7};
    Fibres fibres_;
};

// ---- The harness -------------------------------------------------------------------------------

struct Test {
    std::string name;
    std::function<void()> body;
    bool needs_gpu;
};

std::vector<Test> all_tests;
std::filesystem::path build_directory;

void add(const std::string& name, const std::function<void()>& body, bool needs_gpu = false) {
    all_tests.push_back({name, body, needs_gpu});
}

// body(backend)
template <class Body>
void add_on_every_back_end(const std::string& name, const Body& body) {
    add(name + " (cpu)", [=] {
        geo::Cpu backend;
        body(backend);
    });
    add(name + " (lock-step)", [=] {
        LockStep backend;
        body(backend);
    });
    const auto on_gpu = [=] {
#ifdef __CUDACC__
        geo::Gpu backend(0, nullptr, SIZE_MAX);
        body(backend);
#endif
    };
    add(name + " (gpu)", on_gpu, true);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)

void expect(bool holds, const std::string& claim, int line) {
    if (!holds) throw std::logic_error(geo::join("tests.cu:", line, ": expected ", claim));
}

bool contains(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
}

bool is_near(double value, double wanted, double tolerance) {
    return std::abs(value - wanted) <= tolerance;
}

// The text of the geo::Error that `work` throws, or nothing.
std::string error_of(const std::function<void()>& work) {
    try {
        work();
    } catch (const geo::Error& error) {
        return error.what();
    }
    return "";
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

template <class T, class Backend>
std::vector<T> download(Backend& backend, Buffer<T> buffer) {
    return items_of(geo::Output<T>(backend, std::move(buffer), geo::Memory::host));
}

geo::Context& cpu_context() {
    static geo::Context context(geo::cpu());
    return context;
}

// ---- common.cuh --------------------------------------------------------------------------------

void add_common_tests() {
    add("pool: holes merge, and a limit is kept", [] {
        geo::Cpu backend(size_t(1) << 20);
        {
            Buffer<char> a(backend, 300000), b(backend, 300000), c(backend, 300000);
            EXPECT(
                contains(error_of([&] { Buffer<char>(backend, 300000); }), "out of device memory"));
            a = {};
            c = {};
        }
        EXPECT(backend.pool->used() == 0 && Buffer<char>(backend, 1000000).size() == 1000000);
    });
    add("exact numbers: carries, borrows and far exponents", [] {
        using geo::Exact;
        EXPECT((Exact(1e300) + Exact(5e-324) - Exact(1e300)).sign() == 1);
        EXPECT((Exact(0.1) * Exact(3) - Exact(0.30000000000000004)).sign() == -1);
        const Exact big = Exact(DBL_MAX) - Exact(-5e-324);
        EXPECT((big * big * big * big - (big * big) * (big * big)).sign() == 0);
        EXPECT((Exact(-4294967296.0) + Exact(4294967295.0) + Exact(1)).sign() == 0);
    });
}

// ---- gcdt: predicates --------------------------------------------------------------------------

using gcdt::Drawing;
using gcdt::Point;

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

void add_predicate_tests() {
    add("gcdt predicates: all tiers agree with long arithmetic", [] {
        Random random(1);
        int ties = 0;
        for (int trial = 0; trial < 60000; ++trial) {
            const double scale = std::array{1.0, 0.1, 1e-300, 1e300, 5e-324, 8e307}[trial % 6];
            const auto draw = [&] { return awkward_point(random, scale, trial % 5 == 0); };
            const Point a = draw(), b = draw(), c = draw(), d = draw();
            EXPECT(gcdt::detail::cross_sign(a, b, a, c) == turn_sign(a, b, c));
            const int inside = geo::exact_sign([&](auto n) {
                const auto lift = [&](Point p) { return n(p.x) * n(p.x) + n(p.y) * n(p.y); };
                return lift(a) * twice_area(n, b, c, d) - lift(b) * twice_area(n, a, c, d) +
                       lift(c) * twice_area(n, a, b, d) - lift(d) * twice_area(n, a, b, c);
            });
            EXPECT(gcdt::detail::circle_sign(a, b, c, d) == inside);
            EXPECT(gcdt::detail::dividing_point_side(a, b, c, 1, d, 3) ==
                   geo::exact_sign([&](auto n) {
                       return twice_area(n, a, b, c) + n(3) * twice_area(n, a, b, d);
                   }));
            ties += int(inside == 0);
        }
        EXPECT(ties > 1000);
    });
}

// ---- gcdt: the checker -------------------------------------------------------------------------

Drawing drawing_of(const std::vector<Point>& points,
                   const std::vector<gcdt::Segment>& segments = {}) {
    Drawing drawing;
    drawing.points = points;
    drawing.segments = segments;
    return drawing;
}

void add_ring(Drawing& drawing, const std::vector<Point>& ring) {
    const auto first = uint32_t(drawing.points.size()), size = uint32_t(ring.size());
    drawing.points.insert(drawing.points.end(), ring.begin(), ring.end());
    for (uint32_t k = 0; k < size; ++k)
        drawing.segments.push_back({first + k, first + (k + 1) % size});
}

std::vector<Point> rectangle(double a, double b, double c, double d) {
    return {{a, b}, {c, b}, {c, d}, {a, d}};
}

void add_gcdt_checker_tests() {
    using Triangles = std::vector<gcdt::Triangle>;
    const auto verdict = [](const Drawing& drawing, const Triangles& kept,
                            const Triangles& carved = {},
                            gcdt::Domain domain = gcdt::Domain::hull) {
        gcdt::Result result;
        result.triangles = kept;
        result.carved = carved;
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
}

// ---- gcdt: triangulations ----------------------------------------------------------------------

// Triangulates, checks, and compares the bytes with the CPU's.
template <class Backend>
gcdt::Result triangulated(Backend& backend, const Drawing& drawing, gcdt::Options options = {}) {
    options.keep_carved = true;
    gcdt::Result result = gcdt::detail::triangulate_on(backend, drawing.input(), options);
    gcdt::check(drawing.input(), options.domain, result);
    EXPECT(same_bytes(result.triangles,
                      gcdt::triangulate(cpu_context(), drawing.input(), options).triangles));
    return result;
}

using TriangleSet = std::set<std::array<uint32_t, 3>>;

TriangleSet set_of(const gcdt::Result& result) {
    TriangleSet set;
    for (const auto [a, b, c] : result.triangles)
        set.insert(std::min({std::array{a, b, c}, {b, c, a}, {c, a, b}}));
    return set;
}

double area_of(const Drawing& drawing, const gcdt::Result& result) {
    double area = 0;
    for (const auto [a, b, c] : result.triangles) {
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

void add_exactness_tests() {
    add_on_every_back_end("gcdt: flat hulls and lines", [](auto& backend) {
        EXPECT(set_of(triangulated(
                   backend, drawing_of({{0, 0}, {2000000, 0}, {1000000, 1}, {500000, 0.25}}))) ==
               TriangleSet({{0, 1, 3}, {0, 3, 2}, {1, 2, 3}}));
        for (const Drawing& line : {drawing_of({{0, 0}, {1, 2}, {3, 6}, {2, 4}}, {{0, 2}}),
                                    drawing_of({{1, 1}, {1, 1}, {1, 1}}), drawing_of({})}) {
            const gcdt::Result result = triangulated(backend, line);
            EXPECT(result.collinear && result.triangles.size() == 0);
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
    add_on_every_back_end("gcdt: ties do not depend on the order of the points", [](auto& backend) {
        Drawing grid = shapes::grid(9, 0.1);
        const TriangleSet forward = set_of(triangulated(backend, grid));
        std::reverse(grid.points.begin(), grid.points.end());
        gcdt::Result backward = triangulated(backend, grid);
        std::vector<gcdt::Triangle> renumbered = items_of(backward.triangles);
        for (gcdt::Triangle& t : renumbered) t = {80 - t.a, 80 - t.b, 80 - t.c};
        backward.triangles = renumbered;
        EXPECT(forward.size() == 128 && set_of(backward) == forward);
    });
}

void add_constraint_tests() {
    gcdt::Options enclosed;
    enclosed.domain = gcdt::Domain::enclosed;
    add_on_every_back_end("gcdt: repeated points map to the first", [=](auto& backend) {
        Drawing ring;
        add_ring(ring, {{0, 0}, {6, 0}, {6, 0}, {6, 4}, {3, 1}, {0, 4}, {-0.0, 0}});
        const gcdt::Result result = triangulated(backend, ring, enclosed);
        EXPECT(result.distinct_points == 5 &&
               set_of(result) == TriangleSet({{0, 1, 4}, {0, 4, 5}, {1, 3, 4}}));
    });
    add_on_every_back_end("gcdt: holes that touch each other and the outline", [=](auto& backend) {
        Drawing plate;
        add_ring(plate, rectangle(0, 0, 12, 10));
        add_ring(plate, {{0, 0}, {5, 2}, {2, 5}});
        add_ring(plate, {{5, 2}, {9, 3}, {8, 6}});
        add_ring(plate, {{6, 10}, {4, 7}, {8, 7}});
        plate.holes = {{2, 2}, {8, 4}, {6, 8}, {-50, 3}};
        const gcdt::Result result = triangulated(backend, plate, enclosed);
        EXPECT(result.triangles.size() == 12 && area_of(plate, result) == 97);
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
        for (const double spacing : {1.0, 0.1}) { // along edges and the hull, and through vertices
            Drawing grid = shapes::grid(129, spacing);
            grid.segments = {{0, 128},   {0, 16640}, {0, 8384},     {0, 8384},
                             {0, 16576}, {16512, 0}, {0, 8384 - 1}, {5, 100}};
            EXPECT(triangulated(backend, grid).triangles.size() == 32768);
        }
    });
    add_on_every_back_end("gcdt: the spokes of a wheel", [](auto& backend) {
        Drawing wheel = shapes::circle(3000);
        wheel.points.push_back({0.9, 0});
        for (uint32_t i = 0; i < 3000; ++i) wheel.segments.push_back({3000, i});
        EXPECT(triangulated(backend, wheel).triangles.size() == 3000);
    });
    add_on_every_back_end("gcdt: crossing segments are named", [](auto& backend) {
        int named = 0;
        for (uint32_t seed = 0; seed < 200; ++seed) {
            Drawing drawing = random_drawing(seed);
            Random random(seed);
            for (uint32_t k = 0; k <= seed % 3 * 5; ++k) {
                drawing.segments.push_back(
                    {random.below(drawing.points.size()), random.below(drawing.points.size())});
            }
            gcdt::Options options;
            if (seed % 4 == 1) options.crossings_per_batch = 20;
            try {
                triangulated(backend, drawing, options);
            } catch (const gcdt::CrossingError& error) {
                EXPECT(
                    cross(drawing, drawing.segments[error.first], drawing.segments[error.second]));
                ++named;
            }
        }
        EXPECT(named > 100);
    });
}

void add_gcdt_library_tests() {
    add_on_every_back_end("gcdt: bad input is named, and the context lives on", [](auto& backend) {
        const auto failure = [&](const Drawing& drawing) {
            return error_of([&] { triangulated(backend, drawing); });
        };
        EXPECT(failure(drawing_of({{0, 0}, {1, NAN}, {2, 1}})) ==
               "point 1 is (1, nan), which is not finite");
        EXPECT(failure(drawing_of({{0, 0}, {1, 0}, {2, 1}}, {{0, 1}, {1, 90}})) ==
               "segment 1 names point 90; there are 3");
        EXPECT(backend.pool->used() == 0 && failure(shapes::uniform(100)).empty());
    });
    add_on_every_back_end("gcdt: a second call allocates nothing", [](auto& backend) {
        const Drawing drawing = shapes::with_segments(shapes::uniform(30000), 100, 0.5);
        triangulated(backend, drawing);
        const size_t held = backend.pool->held();
        triangulated(backend, drawing);
        EXPECT(backend.pool->held() == held);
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
        EXPECT(own.triangles.size() > 99000 && same_bytes(own.triangles, other.triangles));
    });
}

// ---- cuacd: components -------------------------------------------------------------------------

namespace acd = cuacd::detail;
using cuacd::Mesh;

constexpr size_t test_heap_bytes = size_t(64) << 20;

// Takes and frees blocks of many sizes, and sees that no other job wrote to them.
struct ChurnHeap {
    Span<uint32_t> faults;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t job) const {
        Span<uint32_t> held[6];
        for (uint32_t turn = 0; turn < 60; ++turn) {
            const uint32_t dice = geo::scramble(job * 64 + turn);
            Span<uint32_t>& block = held[dice % 6];
            if (crew.any_of(block.size, [&](uint32_t i) { return block[i] != job + i; }))
                geo::store(faults[job], 1U);
            crew.free(block);
            block = crew.template allocate<uint32_t>((dice >> 8) % (1U << (dice >> 28) % 12));
            crew.for_each(block.size, [&](uint32_t i) { block[i] = job + i; });
        }
        for (const Span<uint32_t>& block : held) crew.free(block);
    }
};

struct SortRun {
    Span<uint64_t> keys;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t /*only*/) const {
        acd::warp_sort(crew, keys);
    }
};

// Runs work(crew, solid, out) on one warp, for a mesh with whole coordinates, and returns `out`.
template <class Work>
struct OnSolid {
    acd::Solid solid;
    Span<double> out;
    Work work;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, uint32_t /*only*/) const {
        double values[8] = {};
        work(crew, solid, values);
        crew.for_each(8, [&](uint32_t i) { out[i] = values[i]; });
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
    const Buffer<acd::Point> device_points = geo::upload(backend, points.data(), points.size());
    const Buffer<acd::Face> device_faces = geo::upload(backend, faces.data(), faces.size());
    Buffer<double> out(backend, 8);
    acd::Workshop<Backend>(backend, test_heap_bytes)
        .run(1, OnSolid<Work>{{device_points, device_faces}, out, work});
    return download(backend, std::move(out));
}

GEO_HD double in_units(acd::Volume volume) { return double(volume) * 0x1p32 / 6 * 0x1p-72; }

struct HullOfSolid {
    template <class Crew>
    GEO_HD void operator()(Crew& crew, const acd::Solid& solid, double* out) const {
        const acd::Group group = acd::wrap(crew, solid.points, {}, 0, {0, 0, 512, 0, 0, 0});
        out[0] = in_units(group.hull_volume);
        out[1] = group.hull.points.size;
        out[2] = group.hull.faces.size;
        const acd::Surface surface = acd::build_surface(crew, solid);
        const acd::Body body{{&surface, 1}, 0};
        out[3] =
            acd::hausdorff_distance(crew, body, group.hull, cells_per_unit / 25.0) / cells_per_unit;
        out[4] = acd::is_hausdorff_within(crew, body, group.hull, 0.49 * cells_per_unit);
        out[5] = acd::is_hausdorff_within(crew, body, group.hull, 0.52 * cells_per_unit);
    }
};

// By side: the number of pieces, their volume and their area.
struct CutSolid {
    acd::Plane plane;

    template <class Crew>
    GEO_HD void operator()(Crew& crew, const acd::Solid& solid, double* out) const {
        for (uint32_t side = 0; side < 2; ++side, out += 3) {
            const acd::Clipper<Crew> clipper(crew, solid, plane, side, 512);
            const Span<acd::Piece> pieces =
                acd::ComponentSplitter<Crew>(crew, clipper.solid()).split();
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

shapes::Ticks whole_numbers(int last) {
    shapes::Ticks ticks(last + 1);
    std::iota(ticks.begin(), ticks.end(), 0);
    return ticks;
}

// Cuts at z, and compares with CutSolid's six figures. A cap that overlaps itself has too much
// area.
template <class Backend>
bool cuts_into(Backend& backend, const Mesh& mesh, double z, const std::vector<double>& wanted) {
    const acd::Plane plane{{0, 0, int32_t(z * cells_per_unit), 0}, {0, 0, 1 << acd::unit_bits}};
    const std::vector<double> got = on_solid(backend, mesh, CutSolid{plane});
    return std::equal(wanted.begin(), wanted.end(), got.begin(),
                      [](double a, double b) { return is_near(a, b, 1e-4); });
}

void add_memory_and_sort_tests() {
    add_on_every_back_end("cuacd heap: blocks stay apart, and all merge again", [](auto& backend) {
        acd::Workshop workshop(backend, test_heap_bytes);
        Buffer<uint32_t> faults(backend, 300, 0);
        workshop.run(300, ChurnHeap{faults});
        EXPECT(download(backend, std::move(faults)) == std::vector<uint32_t>(300) &&
               workshop.is_empty());
    });
    add_on_every_back_end("cuacd warp sort: any length, equal and sorted keys", [](auto& backend) {
        acd::Workshop workshop(backend, test_heap_bytes);
        Random random(3);
        for (const size_t size : {0, 1, 2, 31, 32, 33, 100, 5000}) {
            for (int pattern = 0; pattern < 4; ++pattern) {
                std::vector<uint64_t> keys(size);
                for (size_t i = 0; i < size; ++i)
                    keys[i] = std::array<uint64_t, 4>{random.below(1 << 30), random.below(3), i,
                                                      ~i}[pattern];
                Buffer<uint64_t> device_keys = geo::upload(backend, keys.data(), size);
                workshop.run(1, SortRun{device_keys});
                std::sort(keys.begin(), keys.end());
                EXPECT(download(backend, std::move(device_keys)) == keys);
            }
        }
    });
}

void add_geometry_component_tests() {
    using shapes::Cell;
    add_on_every_back_end("cuacd hull: coplanar, round and flat points", [](auto& backend) {
        const Mesh cube = shapes::blocks({whole_numbers(5), whole_numbers(4), whole_numbers(3)},
                                         [](Cell) { return true; });
        const std::vector<double> flat_faces = on_solid(backend, cube, HullOfSolid{});
        EXPECT(is_near(flat_faces[0], 60, 1e-9) && flat_faces[2] == 2 * flat_faces[1] - 4 &&
               flat_faces[3] < 1e-6);
        const std::vector<double> round =
            on_solid(backend, shapes::tube(1, 0.5, 1, 200), HullOfSolid{});
        EXPECT(is_near(round[0], 100 * std::sin(M_PI / 100), 1e-5) && round[1] >= 400);
        const std::vector<double> sheet =
            on_solid(backend, shapes::box({0, 0, 0}, {1, 1, 0}), HullOfSolid{});
        EXPECT(sheet[0] > 0 && sheet[0] < 1e-4);
    });
    add_on_every_back_end(
        "cuacd Hausdorff: the notch of an L is half a unit deep", [](auto& backend) {
            const std::vector<double> got = on_solid(backend, shapes::l_prism(), HullOfSolid{});
            EXPECT(got[3] > 0.46 && got[3] < 0.500001 && got[4] == 0 && got[5] == 1);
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
                on_solid(backend, shapes::turned(maze, {0, 0, 1}, seed / 4 * 17), CutSolid{plane});
            EXPECT(is_near(got[1], area / 4, 1e-4) && is_near(got[2], 2 * area + rim / 4, 1e-3));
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
}

// ---- cuacd: the checker ------------------------------------------------------------------------

cuacd::Result decomposed_on_cpu(const Mesh& mesh, double threshold = 0.05) {
    return cuacd::decompose(cpu_context(), mesh.input(), {threshold, true, true});
}

void add_cuacd_checker_tests() {
    const auto verdict = [](const Mesh& mesh, const cuacd::Result& result) {
        return error_of([&] { cuacd::check(mesh.input(), 0.05, result); });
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
        result.pieces = decomposed_on_cpu(cube).pieces;
        EXPECT(contains(verdict(cube, result), "sticks out"));
    });
    add("cuacd checker: rejects too much concavity, by Rv and by Hb", [=] {
        EXPECT(contains(verdict(shapes::l_prism(), decomposed_on_cpu(shapes::l_prism(), 1)),
                        "has Rv"));
        const Mesh washer = shapes::tube(1, 0.15, 0.02, 16), bored = shapes::tube(1, 0.02, 1, 16);
        EXPECT(contains(verdict(washer, decomposed_on_cpu(washer, 1)), "too far off"));
        EXPECT(contains(verdict(bored, decomposed_on_cpu(bored, 1)), "too deep"));
    });
}

// ---- cuacd: decompositions ---------------------------------------------------------------------

// Decomposes, checks, and compares the bytes with the CPU's.
template <class Backend>
cuacd::Result decomposed(Backend& backend, const Mesh& mesh, cuacd::Options options = {},
                         size_t heap_bytes = 0) {
    options.keep_pieces = true;
    cuacd::Result result = acd::decompose_on(backend, mesh.input(), options, heap_bytes);
    cuacd::check(mesh.input(), options.threshold, result);
    const cuacd::Result reference = cuacd::decompose(cpu_context(), mesh.input(), options);
    EXPECT(same_bytes(result.hulls.vertices, reference.hulls.vertices) &&
           same_bytes(result.hulls.triangles, reference.hulls.triangles) &&
           same_bytes(result.hulls.parts, reference.hulls.parts) &&
           result.concavity <= options.threshold);
    return result;
}

cuacd::Result decomposed(const Mesh& mesh, const cuacd::Options& options = {}) {
    return geo::Context().run([&](auto& backend) { return decomposed(backend, mesh, options); });
}

double volume_of(const cuacd::Shapes& hulls) {
    double sum = 0;
    for (const cuacd::Part& part : hulls.parts) {
        const cuacd::Input hull = cuacd::checking::mesh_of(hulls, part);
        const auto at = [&](uint32_t v) {
            return cuacd::checking::operator-(hull.vertices[v], hull.vertices[0]);
        };
        for (size_t t = 0; t < hull.triangle_count; ++t) {
            sum += cuacd::checking::volume(
                {{at(hull.triangles[t].a), at(hull.triangles[t].b), at(hull.triangles[t].c)}});
        }
    }
    return sum;
}

Mesh random_blocks(uint32_t seed, int side) {
    Random random(seed);
    std::vector<bool> filled(size_t(side) * side * side);
    for (size_t i = 0; i < filled.size(); ++i) filled[i] = i == 0 || random.below(10) < 6;
    const shapes::Ticks ticks = whole_numbers(side);
    const Mesh mesh = shapes::blocks({ticks, ticks, ticks}, [&](shapes::Cell c) {
        return bool(filled[(c[0] * side + c[1]) * side + c[2]]);
    });
    return seed % 2 == 0
               ? mesh
               : shapes::turned(mesh, {random.unit(), random.unit(), 0.3}, 90 * random.unit());
}

void add_decomposition_tests() {
    add_on_every_back_end("cuacd: a cube is one hull, and an L is two", [](auto& backend) {
        const cuacd::Result cube = decomposed(backend, shapes::box({0, 0, 0}, {1, 1, 1}));
        EXPECT(cube.hulls.parts.size() == 1 && cube.hulls.vertices.size() == 8 &&
               is_near(volume_of(cube.hulls), 1, 1e-12));
        const cuacd::Result l =
            decomposed(backend, shapes::turned(shapes::l_prism(), {1, 2, 3}, 30));
        EXPECT(l.hulls.parts.size() == 2 && is_near(volume_of(l.hulls), 3, 1e-4));
    });
    add_on_every_back_end("cuacd: seeded solids", [](auto& backend) {
        EXPECT(decomposed(backend, shapes::torus(8, 4), {0.2}).hulls.parts.size() >= 3);
        for (uint32_t seed = 0; seed < 2; ++seed)
            EXPECT(decomposed(backend, random_blocks(seed, 2)).hulls.parts.size() >= 2);
    });
    add_on_every_back_end("cuacd: the merge joins two halves at no cost", [](auto& backend) {
        const Mesh halves = shapes::together(shapes::box({0, 0, 0}, {1, 1, 1}),
                                             shapes::box({1.000001, 0, 0}, {2, 1, 1}));
        const cuacd::Result merged = decomposed(backend, halves);
        EXPECT(merged.hulls.parts.size() == 1 && merged.pieces.parts.size() == 2 &&
               merged.concavity < 0.003);
        EXPECT(decomposed(backend, halves, {0.05, false}).hulls.parts.size() == 2);
    });
    add_on_every_back_end("cuacd: a heap that runs out grows", [](auto& backend) {
        const cuacd::Result result = decomposed(backend, shapes::l_prism(), {}, size_t(1) << 16);
        const auto& phases = result.statistics.ms_phases;
        EXPECT(result.hulls.parts.size() == 2 && backend.pool->used() == 0);
        EXPECT(std::any_of(phases.begin(), phases.end(),
                           [](const auto& phase) { return phase.first == "regrow"; }));
    });
    add("cuacd: more seeded solids", [] {
        for (uint32_t seed = 0; seed < 16; ++seed)
            EXPECT(decomposed(random_blocks(seed, 3 + seed / 8)).hulls.parts.size() > 2);
        EXPECT(decomposed(shapes::torus(32, 16)).hulls.parts.size() <= 16);
    });
    add("cuacd: a plate with a hole is not sliced",
        [] { EXPECT(decomposed(shapes::tube(1, 0.15, 0.1, 24)).hulls.parts.size() <= 8); });
    add("cuacd: scale, place and winding change nothing", [] {
        const Mesh l = shapes::turned(shapes::l_prism(), {0, 0, 1}, 30);
        for (const double scale : {1e-3, 1.0, 1e3, -1.0}) {
            const cuacd::Result result = decomposed(shapes::moved(l, scale, {1000, -2000, 500}));
            EXPECT(result.hulls.parts.size() == 2 &&
                   is_near(volume_of(result.hulls) / std::pow(std::abs(scale), 3), 3, 1e-3));
        }
    });
    add("cuacd: a cavity stays empty, and a flat mesh gets a volume", [] {
        const Mesh hollow = shapes::together(shapes::box({0, 0, 0}, {3, 3, 3}),
                                             shapes::inside_out(shapes::box({1, 1, 1}, {2, 2, 2})));
        EXPECT(is_near(volume_of(decomposed(hollow).hulls), 26, 0.05));
        EXPECT(decomposed(shapes::box({0, 0, 0}, {1, 1, 0})).hulls.parts.size() == 1);
    });
    add("cuacd: bad input is named", [] {
        const auto failure = [](const Mesh& mesh) { return error_of([&] { decomposed(mesh); }); };
        const Mesh cube = shapes::box({0, 0, 0}, {1, 1, 1});
        Mesh open = cube, wild = cube, broken = cube;
        open.triangles.pop_back();
        wild.vertices[5].y = INFINITY;
        broken.triangles[3].b = 99;
        EXPECT(contains(failure(open), "not closed") &&
               contains(failure(wild), "triangle 2 has a corner that is not finite"));
        EXPECT(failure(broken) == "triangle 3 names vertex 99; there are 24" &&
               contains(failure({}), "no triangles"));
        EXPECT(contains(failure(shapes::moved(cube, 1, {1e12, 0, 0})), "too far"));
        EXPECT(contains(error_of([&] { decomposed(cube, {0}); }), "threshold"));
    });
}

// ---- Files and command lines -------------------------------------------------------------------

// A scratch directory, in which the programs run as a user would run them.
class Desk {
public:
    std::string out, err;

    Desk() : path_(std::filesystem::temp_directory_path() / geo::join("geo-tests-", getpid())) {
        std::filesystem::create_directory(path_);
    }
    Desk(const Desk&) = delete;
    Desk& operator=(const Desk&) = delete;
    ~Desk() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    void write(const std::string& name, const std::string& text) const {
        std::ofstream(path_ / name, std::ios::binary) << text;
    }
    std::string read(const std::string& name) const {
        return geo::read_file((path_ / name).string());
    }
    size_t file_count() const {
        return size_t(std::distance(std::filesystem::directory_iterator(path_),
                                    std::filesystem::directory_iterator()));
    }
    // Returns the exit status.
    int run(const std::string& command) {
        const int status =
            std::system(geo::join("cd '", path_.string(), "' && '", build_directory.string(), "'/",
                                  command, " >.out 2>.err")
                            .c_str());
        out = read(".out");
        err = read(".err");
        std::filesystem::remove(path_ / ".out");
        std::filesystem::remove(path_ / ".err");
        return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    }
    // Whether the command fails with exactly this line, and leaves no file behind.
    bool refuses(const std::string& command, const std::string& line) {
        const size_t files = file_count();
        const int status = run(command);
        if (err != line + '\n') std::printf("  it said: %s", err.c_str());
        return status == 1 && err == line + '\n' && out.empty() && file_count() == files;
    }

private:
    std::filesystem::path path_;
};

std::string replaced(std::string text, const std::string& part, const std::string& by) {
    for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
        text.replace(at, part.size(), by);
    return text;
}

// The ways in which editors and spreadsheets save a file.
std::vector<std::string> as_people_save(const std::string& text) {
    return {replaced(text, "\n", "\r\n"),   replaced(text, "\n", "\r"),
            "\xef\xbb\xbf" + text,          replaced(text, " ", "\t"),
            replaced(text, " ", ", "),      replaced(text, " ", ";"),
            replaced(text, " ", ","),       replaced(text, "\n", " # note\n\n"),
            text.substr(0, text.size() - 1)};
}

constexpr const char* kite_node =
    "4 2 1 1\n1 0 0 0.1 7\n2 4 -1 2 0\n3 8 0 1e+300 0\n4 4 1.0000000000000002 4 0\n";
constexpr const char* kite_segments = "4 0\n1 1 2\n2 2 3\n3 3 1\n4 1 4\n0\n";
constexpr const char* tetrahedron_obj =
    "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n";

void add_gcdt_file_tests() {
    const std::string kite_poly = std::string(kite_node) + kite_segments;
    add("gcdt files: names, numbering, domain and round trip", [=] {
        Desk desk;
        desk.write("a.7.POLY", kite_poly);
        EXPECT(desk.run("gcdt a.7.POLY --device cpu") == 0 && desk.read("a.8.node") == kite_node);
        EXPECT(desk.read("a.8.ele") == "1 3 0\n1 2 3 1\n");
        desk.write("b.poly", std::string("0 2 0 0\n") + kite_segments);
        desk.write("b.node", kite_node);
        EXPECT(desk.run("gcdt b.poly -c --check --json --repeat 2 -o b.svg -o b.ele") == 0);
        EXPECT(contains(desk.out, "\"triangles\":2,") && contains(desk.out, "\"ms_compute\":") &&
               contains(desk.read("b.svg"), "</svg>"));
        desk.write("c.node", "3\n0 0 0\n1 1 1\n2 2 2\n");
        EXPECT(desk.run("gcdt c.node --check") == 0 && contains(desk.err, "no triangles"));
    });
    add("gcdt files: as people save them", [=] {
        Desk desk;
        for (const std::string& text : as_people_save(kite_poly)) {
            desk.write("a.poly", text);
            EXPECT(desk.run("gcdt a.poly --device cpu") == 0 &&
                   desk.read("a.1.node") == kite_node &&
                   desk.read("a.1.ele") == "1 3 0\n1 2 3 1\n");
        }
    });
    add("gcdt files: bad input gets one line and leaves nothing", [=] {
        Desk desk;
        EXPECT(desk.refuses("gcdt a.poly", "a.poly: cannot read: No such file or directory"));
        const std::pair<std::string, std::string> cases[] = {
            {"", "1: the file is empty"},
            {kite_poly.substr(0, 31), "3: the file ends after 2 of 4 points"},
            {"200000000 2 0 0\n1 0 0\n", "2: the file ends after 1 of 200000000 points"},
            {"4 2 0 0\n1 0\n", "2: the line ends before y"},
            {replaced(kite_poly, "4 -1", "4 nan"), "3: y is nan, not a finite number"},
            {replaced(kite_poly, "4 -1", "4,5 -1"), "3: x is '4,5', which is not a number"},
            {replaced(kite_poly, "2 2 3", "2 2 9"),
             "8: segment 2 names point 9; the points are 1 to 4"},
            {replaced(kite_poly, "4 0\n1 1 2", "3 0\n1 1 2"),
             "10: there are more segments than their number says"},
            {replaced(kite_poly, "4 1 4", "4 2 4"),
             "10: segments 3 and 4 cross; add a point where they meet"}};
        for (const auto& [text, message] : cases) {
            desk.write("a.poly", text);
            EXPECT(desk.refuses("gcdt a.poly", "a.poly:" + message));
        }
    });
    add("gcdt files: outputs are all or nothing, and spare the input", [] {
        Desk desk;
        desk.write("a.node", kite_node);
        EXPECT(desk.refuses("gcdt a.node -o ./a.node",
                            "./a.node: the output would replace the input"));
        EXPECT(desk.refuses("gcdt a.node -o a.ele -o nowhere/a.svg",
                            "nowhere/a.svg: cannot write: No such file or directory"));
        for (const char* misuse :
             {"", "a.node -o a.doc", "a.node --fast", "a.node --repeat x", "a.node -o"}) {
            EXPECT(desk.run(geo::join("gcdt ", misuse)) == 2);
        }
        EXPECT(desk.run("gcdt --help") == 0 && contains(desk.out, "--device"));
    });
}

void add_cuacd_file_tests() {
    add("cuacd files: as people save them", [] {
        Desk desk;
        desk.write("a.obj", tetrahedron_obj);
        EXPECT(desk.run("cuacd a.obj") == 0 && contains(desk.err, "hulls 1,"));
        const std::string clean = desk.read("a.hulls.obj");
        EXPECT(clean.rfind("o hull_0\n", 0) == 0 && contains(clean, "v 0 0 1\n"));
        std::vector<std::string> texts = as_people_save(tetrahedron_obj);
        texts.push_back(replaced(tetrahedron_obj, "f 1 3 2",
                                 "vt 0 0\nvn 0 0 1\ng base\nf -4/1 3//1 \\\n 2/1/1"));
        for (const std::string& text : texts) {
            desk.write("b.OBJ", text);
            EXPECT(desk.run("cuacd b.OBJ --device cpu --check -o c.obj") == 0 &&
                   desk.read("c.obj") == clean);
        }
    });
    add("cuacd files: a concave polygon is not folded", [] {
        Desk desk;
        desk.write(
            "l.obj",
            "v 2 0 0\nv 2 1 0\nv 1 1 0\nv 1 2 0\nv 0 2 0\nv 0 0 0\nv 2 0 1\nv 2 1 1\nv 1 1 1\nv 1 "
            "2 1\n"
            "v 0 2 1\nv 0 0 1\nf 2 1 6 5 4 3\nf 8 9 10 11 12 7\nf 1 2 8 7\nf 2 3 9 8\nf 3 4 10 9\n"
            "f 4 5 11 10\nf 5 6 12 11\nf 6 1 7 12\n");
        EXPECT(desk.run("cuacd l.obj --check --json") == 0 && contains(desk.out, "\"hulls\":2,"));
    });
    add("cuacd files: bad input gets one line and leaves nothing", [] {
        Desk desk;
        const std::string good = tetrahedron_obj;
        const std::pair<std::string, std::string> cases[] = {
            {"", "1: the file is empty"},
            {good.substr(0, 32), "4: the file ends without a face"},
            {good.substr(0, 61), "8: the face has 2 corners; it needs from 3 to 10000"},
            {good.substr(0, 56),
             "5: the mesh is not closed: an edge of this face has no neighbour, or one that is "
             "wound the other way"},
            {replaced(good, "v 1 0 0", "v inf 0 0"), "2: x is inf, not a finite number"},
            {replaced(good, "f 2 3 4", "f 2 3 5"),
             "7: the face names vertex 5; there are 4, counted from 1"}};
        for (const auto& [text, message] : cases) {
            desk.write("a.obj", text);
            EXPECT(desk.refuses("cuacd a.obj", "a.obj:" + message));
        }
    });
    add("both programs: too little device memory", [] {
        Desk desk;
        std::string many = "20000\n";
        for (int i = 0; i < 20000; ++i) many += geo::join(i, ' ', i % 141, ' ', i / 141, '\n');
        desk.write("a.node", many);
        desk.write("a.obj", tetrahedron_obj);
        for (const char* command : {"gcdt a.node", "cuacd a.obj"}) {
            EXPECT(desk.run(geo::join(command, " --memory-limit 1")) == 1 &&
                   contains(desk.err, ": out of device memory: "));
            EXPECT(std::count(desk.err.begin(), desk.err.end(), '\n') == 1 &&
                   desk.file_count() == 2);
        }
    });
}

int run_tests(const std::string& filter) {
    int passed = 0, failed = 0, skipped = 0;
    for (const Test& test : all_tests) {
        if (!contains(test.name, filter)) continue;
        if (test.needs_gpu && geo::gpu_count() == 0) {
            ++skipped;
            continue;
        }
        try {
            test.body();
            std::printf("ok    %s\n", test.name.c_str());
            ++passed;
        } catch (const std::exception& error) {
            std::printf("FAIL  %s\n      %s\n", test.name.c_str(), error.what());
            ++failed;
        }
        std::fflush(stdout);
    }
    std::printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed == 0 && passed > 0 ? 0 : 1;
}

} // namespace tests

int main(int argc, char** argv) {
    using namespace tests;
    build_directory = std::filesystem::absolute(argc > 1 ? argv[1] : "build");
    for (const auto add_tests :
         {add_common_tests, add_predicate_tests, add_gcdt_checker_tests, add_exactness_tests,
          add_constraint_tests, add_gcdt_library_tests, add_memory_and_sort_tests,
          add_geometry_component_tests, add_cuacd_checker_tests, add_decomposition_tests,
          add_gcdt_file_tests, add_cuacd_file_tests}) {
        add_tests();
    }
    return run_tests(argc > 2 ? argv[2] : "");
}
