// Times cuacd's disjoint hulls with one idea off, for dev/bench/ablation.py. For each mesh it
// prints the milliseconds and the number of hulls.
//
//     ablate_cuacd IDEA MESH...

#define CUACD_NO_MAIN
#include "../../cuacd.cu"

#include "../../io/cuacd_formats.h"
#include "bench.h"

namespace bench {

using namespace cuacd::blocks;

// One block per set. Its points are on a coarse lattice, so many are equal, or in lines and planes.
struct CompareHulls {
    uint32_t* differ;

    template <class Context>
    GEO_HD void operator()(Context& ctx, uint32_t set) const {
        const List<Point, Context> given(ctx, 4 + 3 * set);
        ctx.for_each(given.size, [&](uint32_t i) {
            const auto along = [&](uint32_t k) {
                return int32_t(geo::scramble((set << 16) + 3 * i + k) % (2 + set % 16 * (set % 16)))
                       << 18;
            };
            given[i] = {along(0), along(1), along(2), 0};
        });
        List<Point, Context> first(ctx, 0), second(ctx, 0);
        first.push_all(given), second.push_all(given);
        const HullGoal goal{0, max_hull_vertices, 1 << 18};
        const Volume volume = HullBuilder<Context>(ctx, first, goal).measure().volume;
        if (measure_divided_hull(ctx, second, goal).volume != volume && !ctx.failed)
            geo::store(*differ, 1U);
    }
};

template <class Backend>
void compare_hulls(Backend& backend) {
    Buffer<uint32_t> differ(backend, 1, 0);
    JobLauncher<Backend>(backend, size_t(256) << 20).run(256, CompareHulls{differ.data()});
    if (geo::read(backend, differ.data()) != 0)
        throw io::Error("the two ways give different hulls");
}

} // namespace bench

int main(int argc, char** argv) {
    return io::run_program("ablate_cuacd", [&] {
        if (argc < 3) throw io::Error("give an idea and some meshes");
#ifdef __CUDACC__
        cudaDeviceSetLimit(cudaLimitMallocHeapSize, size_t(8) << 30);
#endif
        geo::set_idea_off(std::stoi(argv[1]));
        geo::Context context;
        context.run([](auto& backend) { bench::compare_hulls(backend); });
        cuacd::Options options;
        options.overlap = false;
        for (int k = 2; k < argc; ++k) {
            const io::Mesh mesh = io::read_mesh(io::Source(argv[k]));
            const cuacd::Input input = io::input_of(mesh);
            if (k == 2) cuacd::decompose(context, input, options); // loads the kernels
            const cuacd::Result result = cuacd::decompose(context, input, options);
            std::printf("%g %zu\n", result.statistics.ms_compute, result.hulls.parts.size());
        }
    });
}
