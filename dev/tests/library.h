// The libraries in someone else's process.
#pragma once

#include "desk.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tests {

const Group library_tests([] {
    add("pool: a batch keeps one slab for its largest job, up to a limit", [] {
        io::Runner runner(geo::cpu());
        size_t held_before = 0;
        const auto peak_of = [&](const shapes::Mesh& mesh, size_t most_bytes) {
            const auto job = [&](geo::Context& context) {
                held_before = context.run([](auto& backend) { return backend.pool->held(); });
                return cuacd::decompose(context, mesh.input());
            };
            runner.tidy(most_bytes);
            return runner.run({}, job, [](uint32_t) { return 0; }).statistics.peak_bytes;
        };
        const shapes::Mesh mesh = shapes::torus(8, 4);
        const size_t peak = peak_of(mesh, SIZE_MAX);
        for (int k = 0; k < 2; ++k) {
            EXPECT(peak_of(mesh, SIZE_MAX) == peak);
            EXPECT(held_before >= peak);
            EXPECT(held_before < 2 * peak);
        }
        EXPECT(peak_of(mesh, peak / 2) == peak);
        EXPECT(held_before < peak);
    });
    add("pool: a limit a little over the reported peak is enough", [] {
        const Drawing drawing = with_segments(uniform(60000), 200, 0.5);
        const auto run = [&](size_t limit) {
            geo::Context context({geo::Device::Kind::cpu, 0, limit});
            return gcdt::triangulate(context, drawing.input()).statistics;
        };
        const size_t limit = run(SIZE_MAX).peak_bytes / 10 * 11;
        EXPECT(run(limit).held_bytes <= limit);
    });
    add("context: on the CPU it works on after a fork", [] {
        if (is_sanitized) throw Skip();
        auto context = std::make_unique<geo::Context>(geo::cpu());
        const auto triangles = [&] {
            return gcdt::triangulate(*context, grid(80).input()).triangles.size();
        };
        EXPECT(triangles() == 2 * 79 * 79);
        EXPECT(passes_in_a_fork([&] { context.reset(); }));
        EXPECT(passes_in_a_fork([&] {
            EXPECT(triangles() == 2 * 79 * 79);
            context.reset();
        }));
        EXPECT(triangles() == 2 * 79 * 79);
    });
    add("context: the caller's rounding and flush-to-zero change nothing, and stay", [] {
        Drawing tiny = uniform(5000);
        for (Point& p : tiny.points) p = {p.x * 1e-310, p.y * 1e-310};
        const auto run = [&] {
            geo::Context context(geo::cpu());
            const gcdt::Result result = gcdt::triangulate(context, tiny.input());
            gcdt::check(tiny.input(), gcdt::Domain::hull, result);
            return result.triangles.size();
        };
        const size_t wanted = run();
        const geo::IeeeScope restores;
        std::fesetround(FE_UPWARD);
#ifdef __x86_64__
        _mm_setcsr(_mm_getcsr() | 0x8040); // results and operands below DBL_MIN are 0
#endif
        EXPECT(wanted > 9900);
        EXPECT(run() == wanted);
        EXPECT(std::fegetround() == FE_UPWARD);
    });
});

const Group c_interface_tests([] {
    add("C interface: gcdt", [] {
        const double bow[] = {0, 0, 6, 4, 6, 0, 0, 4};
        const uint32_t ring[] = {0, 1, 1, 2, 2, 3, 3, 0};
        std::vector<size_t> counts(2);
        std::vector<uint32_t> triangles(6);
        std::vector<double> crossing(2);
        gcdt_context* context = gcdt_open(-2, nullptr);
        EXPECT(gcdt_device(context) == -2);
        EXPECT(gcdt_triangulate(context, bow, 4, ring, 4, nullptr, 0, 2, counts.data()) == 0);
        EXPECT(counts == std::vector<size_t>{2, 1});
        EXPECT(gcdt_fetch(context, triangles.data(), crossing.data()) == 0);
        EXPECT(crossing == std::vector<double>{3, 2});
        EXPECT(std::count(triangles.begin(), triangles.end(), 4) == 2);
        EXPECT(gcdt_triangulate(context, bow, 3, ring, 4, nullptr, 0, 2, counts.data()) == 1);
        EXPECT(contains(gcdt_error(), "segment 2 names point 3"));
        EXPECT(gcdt_fetch(context, triangles.data(), nullptr) == 1);
        EXPECT(contains(gcdt_error(), "no result"));
        gcdt_close(context);
        EXPECT(gcdt_open(1000, nullptr) == nullptr);
        EXPECT(gcdt_fetch(nullptr, nullptr, nullptr) == 1);
    });
    add("C interface: bounds for gcdt", [] {
        const double points[] = {0, 0, 8, 0, 8, 1, 0, 1, 4, 0.5}, heights[] = {0, 8, 8, 0, 4},
                     sizes[] = {0, 0, 0.25};
        size_t counts[2] = {};
        gcdt_context* context = gcdt_open(-2, nullptr);
        const auto triangles_with = [&](const gcdt_bounds* bounds) {
            EXPECT(gcdt_set_bounds(context, bounds) == 0);
            EXPECT(gcdt_triangulate(context, points, 5, nullptr, 0, nullptr, 0, 0, counts) == 0);
            return counts[0];
        };
        gcdt_bounds bounds{};
        bounds.heights = heights;
        EXPECT(triangles_with(&bounds) == 2);
        EXPECT(triangles_with(nullptr) == 4);
        bounds = {30, 0, sizes, 1, 0, 0, 0, nullptr, 0};
        EXPECT(triangles_with(&bounds) > 8 / 0.0271);
        std::vector<double> added(2 * counts[1], -1);
        EXPECT(gcdt_fetch(context, nullptr, added.data()) == 0);
        EXPECT(*std::min_element(added.begin(), added.end()) == 0);
        bounds.min_angle = 45;
        EXPECT(gcdt_set_bounds(context, &bounds) == 1);
        gcdt_close(context);
    });
    add("C interface: cuacd", [] {
        Mesh l = l_prism();
        std::vector<size_t> counts(3);
        cuacd_context* context = cuacd_open(-2, nullptr);
        const auto decompose = [&](double threshold) {
            return cuacd_decompose(context, &l.vertices[0].x, l.vertices.size(), &l.triangles[0].a,
                                   l.triangles.size(), threshold, 0, 0, counts.data());
        };
        EXPECT(cuacd_fetch(context, nullptr, nullptr, nullptr) == 1);
        EXPECT(decompose(0.05) == 0);
        EXPECT(counts[0] == 2);
        std::vector<uint32_t> sizes(4), triangles(3 * counts[2]);
        std::vector<double> vertices(3 * counts[1]);
        EXPECT(cuacd_fetch(context, sizes.data(), vertices.data(), triangles.data()) == 0);
        EXPECT(sizes[0] + sizes[2] == counts[1]);
        EXPECT(sizes[1] + sizes[3] == counts[2]);
        EXPECT(*std::max_element(vertices.begin(), vertices.end()) == 2);
        EXPECT(decompose(7) == 1);
        EXPECT(contains(cuacd_error(), "threshold"));
        EXPECT(cuacd_set_fit(context, 64, 1, 0) == 1);
        EXPECT(cuacd_set_fit(context, cuacd_primitives, 1, 0) == 0);
        l = shapes::box({0, 0, 0}, {2, 4, 6});
        EXPECT(decompose(0.05) == 0);
        uint32_t shape = 0;
        std::vector<double> numbers(15);
        EXPECT(cuacd_fetch_primitives(context, &shape, numbers.data()) == 0);
        EXPECT(shape == 1);
        EXPECT(numbers == std::vector<double>{1, 2, 3, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 2, 3});
        cuacd_close(context);
    });
    add("C interface: a scene of cuacd", [] {
        cuacd_context* context = cuacd_open(-1, nullptr);
        const Mesh both =
            shapes::together(shapes::l_prism(), {shapes::box({0, 0, 0}, {1, 1, 1}).vertices, {}});
        std::vector<cuacd::Triangle> triangles = both.triangles;
        for (const cuacd::Triangle t : shapes::box({0, 0, 0}, {1, 1, 1}).triangles)
            triangles.push_back(t);
        const auto first = uint32_t(shapes::l_prism().vertices.size()),
                   faces = uint32_t(both.triangles.size());
        const uint32_t sizes[] = {first, faces, uint32_t(both.vertices.size()) - first, 12},
                       instances[] = {0, 7, 1, 3};
        const double places[] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 0,   0,   0,
                                 1, 0, 0, 0, 1, 0, 0, 0, 1, 1.1, 1.1, 0};
        for (const uint32_t budget : {0U, 2U}) { // the cube is in the corner of the L
            size_t touching = 9, counts[3];
            EXPECT(cuacd_decompose_scene(context, sizes, 2, &both.vertices[0].x, &triangles[0].a,
                                         instances, places, 2, 0.05, 0, 0, budget, &touching) == 0);
            EXPECT(touching == budget / 2);
            EXPECT(cuacd_select_mesh(context, 0, counts) == 0 && counts[0] == 2 - touching);
            EXPECT(cuacd_select_mesh(context, 2, counts) == 1);
        }
        std::array<uint32_t, 2> pair{};
        EXPECT(cuacd_fetch_touching(context, pair.data()) == 0 && pair == std::array{3U, 7U});
        cuacd_close(context);
    });
});

} // namespace tests
