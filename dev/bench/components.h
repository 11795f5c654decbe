// Times cuacd's building blocks alone, each beside a library that does the same.
//
//     bench components DIRECTORY      DIRECTORY gets a file for Qhull
#pragma once

#include "../shapes/meshes.h"
#include "bench.h"

#ifdef __CUDACC__
#include <cub/device/device_segmented_sort.cuh>
#endif

namespace bench::components {

using namespace cuacd::detail;

constexpr size_t heap_bytes = size_t(1) << 30;
constexpr double cells = 1 << 26; // in a unit of length

// The median of the runs, in milliseconds. prepare() is not timed.
template <class Backend>
double time_ms(
    Backend& backend, const std::function<void()>& work,
    const std::function<void()>& prepare = [] {}) {
    std::array<double, runs> all{};
    for (double& ms : all) {
        prepare();
        backend.wait();
        ms = 1000 * seconds_of([&] { work(), backend.wait(); });
    }
    std::sort(all.begin(), all.end());
    return all[runs / 2];
}

inline void print_row(const std::string& work, double ms, const char* peer = "",
                      double peer_ms = 0) {
    std::printf("%-48s %9.3f ms", work.c_str(), ms);
    if (peer_ms > 0) std::printf("   %-20s %9.3f ms  ratio %.2f", peer, peer_ms, peer_ms / ms);
    std::printf("\n");
}

// One lane takes and frees blocks of up to 16 KiB, and holds a few at a time.
template <bool UsesMalloc>
struct Churn {
    static constexpr uint32_t turns = 64, held_count = 4;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t job) const {
        void* held[held_count] = {};
        for (uint32_t turn = 0; turn < turns + held_count && ctx.leads(); ++turn) {
            void*& block = held[turn % held_count];
            const size_t bytes = 16 + geo::scramble(job * turns + turn) % 16384;
            if (block != nullptr) UsesMalloc ? free(block) : ctx.heap.free(block);
            if (turn >= turns) continue;
            block = UsesMalloc ? malloc(bytes) : ctx.heap.allocate(bytes, job);
            if (block != nullptr) geo::store(*static_cast<uint32_t*>(block), turn);
        }
    }
};

template <class Backend>
void time_heap(JobLauncher<Backend>& launcher, uint32_t jobs) {
    print_row(join("heap: 64 blocks for each of ", jobs, " jobs"),
              time_ms(launcher.backend, [&] { launcher.run(jobs, Churn<false>{}); }), "malloc",
              time_ms(launcher.backend, [&] { launcher.run(jobs, Churn<true>{}); }));
}

struct SortSegments {
    uint64_t* keys;
    uint32_t length;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t s) const {
        warp_sort(ctx, {keys + size_t(s) * length, length});
    }
};

inline double time_cub(geo::Cpu&, const Buffer<uint64_t>&, uint32_t) { return 0; }
#ifdef __CUDACC__
inline double time_cub(geo::Gpu& gpu, const Buffer<uint64_t>& keys, uint32_t length) {
    std::vector<uint32_t> starts;
    for (uint32_t at = 0; at <= keys.size(); at += length) starts.push_back(at);
    const Buffer<uint32_t> offsets = geo::upload(gpu, starts.data(), starts.size());
    Buffer<uint64_t> sorted(gpu, keys.size()), scratch(gpu, 4 * size_t(keys.size()));
    size_t bytes = scratch.size() * sizeof(uint64_t);
    return time_ms(gpu, [&] {
        geo::check_cuda(cub::DeviceSegmentedSort::SortKeys(
            scratch.data(), bytes, keys.data(), sorted.data(), int(keys.size()),
            int(starts.size() - 1), offsets.data(), offsets.data() + 1));
    });
}
#endif

template <class Backend>
void time_sort(JobLauncher<Backend>& launcher, uint32_t segments, uint32_t length) {
    Backend& backend = launcher.backend;
    std::vector<uint64_t> random(size_t(segments) * length);
    std::generate(random.begin(), random.end(), std::mt19937_64());
    Buffer<uint64_t> keys = geo::upload(backend, random.data(), random.size());
    const double cub_ms = time_cub(backend, keys, length);
    const double ms = time_ms(
        backend,
        [&] {
            launcher.run(segments, SortSegments{keys.data(), length});
        },
        [&] { backend.copy(keys.data(), random.data(), random.size() * sizeof(uint64_t)); });
    print_row(join("warp sort: ", segments, " segments of ", length, " keys"), ms,
              "CUB segmented sort", cub_ms);
}

inline std::vector<Point> snapped(const std::vector<cuacd::Vertex>& vertices) {
    std::vector<Point> points(vertices.size());
    std::transform(vertices.begin(), vertices.end(), points.begin(), [](cuacd::Vertex v) {
        return Point{int32_t(v.x * cells), int32_t(v.y * cells), int32_t(v.z * cells), 0};
    });
    return points;
}

struct WrapSets {
    const Point* points;
    uint32_t length;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t s) const {
        free_group(ctx, rough_hull(ctx, {points + size_t(s) * length, length}, {}, {0, 512, 512}));
    }
};

// The points are uniform in a cube, so the exact hulls have far fewer corners than the limit.
template <class Backend>
void time_hulls(JobLauncher<Backend>& launcher, const fs::path& file, uint32_t sets,
                uint32_t length) {
    std::mt19937_64 engine;
    std::uniform_real_distribution<double> uniform(-1, 1);
    std::vector<cuacd::Vertex> vertices(size_t(sets) * length);
    for (cuacd::Vertex& v : vertices) v = {uniform(engine), uniform(engine), uniform(engine)};
    std::vector<cuacd::Triangle> ranges(sets);
    for (uint32_t s = 0; s < sets; ++s) ranges[s] = {s * length, (s + 1) * length, 0};
    write_record(file, vertices, ranges);
    double count = 0, qhull_ms = 0;
    std::istringstream(output_of(join(python_peer("qhull"), ' ', quoted(file))).value_or("")) >>
        count >> qhull_ms;
    fs::remove(file);
    const std::vector<Point> host = snapped(vertices);
    Buffer<Point> points = geo::upload(launcher.backend, host.data(), host.size());
    print_row(join("exact hulls: ", sets, " sets of ", length, " points"),
              time_ms(launcher.backend,
                      [&] {
                          launcher.run(sets, WrapSets{points.data(), length});
                      }),
              "Qhull, one core", qhull_ms);
}

struct MeasureHausdorff {
    Solid solid;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t /*copy*/) const {
        const Group group =
            rough_hull(ctx, solid.points, {}, {0, cuacd::default_max_vertices, 512});
        if (!ctx.failed) hausdorff_distance(ctx, solid, group.hull, 0.016 * cells);
        free_group(ctx, group);
    }
};

template <class Backend>
void time_hausdorff(JobLauncher<Backend>& launcher, uint32_t copies) {
    const shapes::Mesh torus = shapes::torus(50, 20);
    const std::vector<Point> host = snapped(torus.vertices);
    std::vector<Face> corners;
    for (const auto [a, b, c] : torus.triangles) corners.push_back({{a, b, c}, none});
    Buffer<Point> points = geo::upload(launcher.backend, host.data(), host.size());
    Buffer<Face> faces = geo::upload(launcher.backend, corners.data(), corners.size());
    print_row(join("hull and Hausdorff: ", copies, " tori of ", faces.size(), " triangles"),
              time_ms(launcher.backend, [&] {
                  launcher.run(copies, MeasureHausdorff{{points, faces}});
              }));
}

template <class Backend>
void run(Backend& backend, const fs::path& directory) {
    std::printf("\ncomponents on %s, median of %d runs\n", backend.name().c_str(), runs);
    JobLauncher<Backend> launcher(backend, heap_bytes);
    for (const uint32_t jobs : {64, 2048}) time_heap(launcher, jobs);
    for (const uint32_t length : {32, 256, 2048}) time_sort(launcher, 2048, length);
    for (const uint32_t length : {1000, 10000})
        time_hulls(launcher, directory / "sets", 256, length);
    time_hausdorff(launcher, 256);
}

inline void run(const fs::path& directory) {
#ifdef __CUDACC__
    if (geo::gpu_count() > 0)
        geo::check_cuda(cudaDeviceSetLimit(cudaLimitMallocHeapSize, heap_bytes));
#endif
    geo::Context().run([&](auto& backend) { run(backend, directory); });
}

} // namespace bench::components
