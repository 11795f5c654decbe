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
            return runner.run({}, {}, job, [](uint32_t) { return 0; }).statistics.peak_bytes;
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
    add("context: a listener is told the stages, and can cancel", [] {
        geo::Context context;
        const Drawing drawing = uniform(20000);
        gcdt::Options options;
        options.quality.min_angle = 25;
        std::set<std::string> stages;
        context.watch().listener = [&](const geo::Progress& progress) {
            return stages.insert(progress.stage), stages.size() < 2;
        };
        EXPECT(error_of([&] { gcdt::triangulate(context, drawing.input(), options); }) ==
               "the call was cancelled");
        context.watch().listener = [](const geo::Progress&) -> bool { throw geo::Error("mine"); };
        const Mesh ring = shapes::torus(16, 8);
        const cuacd::Scene scene{{{ring.input()}, {ring.input()}}, {{0, 0}, {1, 1}}};
        EXPECT(error_of([&] { cuacd::decompose_scene(context, scene); }) == "mine");
        context.watch().listener = nullptr;
        EXPECT(gcdt::triangulate(context, grid(80).input()).triangles.size() == 2 * 79 * 79);
    });
    add("dispatcher: a short job stays on the CPU, and a long one moves to a GPU", [] {
        geo::Dispatcher dispatcher({}, nullptr, true);
        const auto device_after = [&](int ms, geo::Guess guess) {
            return dispatcher.run(guess, [&](geo::Context& context) {
                std::this_thread::sleep_for(std::chrono::milliseconds(ms));
                return gcdt::triangulate(context, grid(8).input()).statistics.device;
            });
        };
        const std::string best = geo::Context().device_name();
        EXPECT(device_after(0, {0, 1e6}) == "cpu");
        EXPECT(device_after(350, {0, 1}) == best);
        EXPECT(device_after(0, {1e6, 1}) == best);
    });
});

} // namespace tests
