// Times gcdt with one idea off, for dev/bench/ablation.py. It prints the milliseconds, with and
// without transfers, and a hash of the triangles.
//
//     ablate_gcdt IDEA FAMILY SIZE

#define GCDT_NO_MAIN
#include "../../gcdt.cu"

#include "../shapes/drawings.h"
#include "bench.h"

namespace bench {

// Before the last flips the finite triangles do not yet fill the hull, and a strip needs them.
inline void move_off_the_hull(io::Drawing& drawing) {
    for (const gcdt::Segment s : drawing.segments) {
        for (gcdt::Point* p : {&drawing.points[s.a], &drawing.points[s.b]})
            *p = {0.02 + 0.96 * p->x, 0.02 + 0.96 * p->y};
    }
}

} // namespace bench

int main(int argc, char** argv) {
    return io::run_program("ablate_gcdt", [&] {
        io::Arguments arguments(argc, argv);
        geo::set_idea_off(std::stoi(arguments.value_of("IDEA")));
        const std::string name = arguments.value_of("FAMILY");
        const auto* family = std::find_if(std::begin(shapes::families), std::end(shapes::families),
                                          [&](const shapes::Family& f) { return f.name == name; });
        if (family == std::end(shapes::families)) throw io::Error("there is no family " + name);
        io::Drawing drawing = family->make(std::stoul(arguments.value_of("SIZE")));
        if (name.find("segments") != std::string::npos) bench::move_off_the_hull(drawing);
        geo::Context context;
        uint32_t hash = 0; // of any order
        for (const auto [a, b, c] : gcdt::triangulate(context, drawing.input()).triangles)
            hash += geo::scramble(a + geo::scramble(b + geo::scramble(c)));
        const geo::Statistics run =
            bench::median_run([&] { return gcdt::triangulate(context, drawing.input()); });
        std::printf("%g %g %u\n", run.ms_compute, run.ms_compute + run.ms_transfer, hash);
    });
}
