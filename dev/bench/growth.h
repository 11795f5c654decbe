// Times the inputs that could be quadratic, at one size and at ten times that, and measures the
// memory. Ten times the input should cost at most 15 times as much of either.
//
//     bench growth [FILTER]      FILTER keeps the rows whose names contain it
//
// Each run is a process of its own, so that the checker's host memory can be read off too.
#pragma once

#include "../shapes/drawings.h"
#include "../shapes/meshes.h"
#include "bench.h"

namespace bench::growth {

struct Cost {
    double ms = HUGE_VAL, mib = 0;
};

// The quickest of three runs.
template <class Compute>
Cost computing(const Compute& compute) {
    geo::Context context;
    Cost cost;
    for (int run = 0; run < 3; ++run) {
        const geo::Statistics statistics = compute(context).statistics;
        cost = {std::min(cost.ms, statistics.ms_compute),
                double(statistics.peak_bytes) / (1 << 20)};
    }
    return cost;
}

// The memory is all that the process has held.
inline Cost checking(const std::function<void()>& check) {
    Cost cost;
    for (int run = 0; run < 3; ++run) cost.ms = std::min(cost.ms, 1000 * seconds_of(check));
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return {cost.ms, double(usage.ru_maxrss) / 1024};
}

inline Cost cost_of(const io::Drawing& drawing, gcdt::Domain domain, bool checks) {
    const gcdt::Options options{domain, false, checks, checks};
    const auto run = [&](geo::Context& context) {
        return triangulate(context, drawing.input(), options);
    };
    if (!checks) return computing(run);
    geo::Context context(geo::cpu());
    const gcdt::Result result = run(context);
    return checking([&] { check(drawing.input(), domain, result); });
}

inline Cost cost_of(const shapes::Mesh& mesh, uint32_t max_hulls, bool checks) {
    cuacd::Options options;
    options.overlap = false; // its trials are bounded in number, and would hide the growth
    options.max_hulls = max_hulls;
    options.keep_pieces = checks;
    const auto run = [&](geo::Context& context) {
        return decompose(context, mesh.input(), options);
    };
    if (!checks) return computing(run);
    geo::Context context(geo::cpu());
    const cuacd::Result result = run(context);
    return checking([&] { check(mesh.input(), options, result); });
}

struct Row {
    const char* name;
    size_t size;
    Cost (*run)(size_t size);
};

inline io::Drawing islands(size_t count) {
    io::Drawing drawing = shapes::nested_squares(count);
    drawing.polygons.assign(drawing.segments.size(), 0);
    drawing.fills = {gcdt::Fill::shell_less_holes};
    return drawing;
}
inline shapes::Mesh tilted(const shapes::Mesh& mesh) { return shapes::turned(mesh, {1, 2, 3}, 40); }
inline shapes::Mesh torus_of(size_t triangles) {
    const auto across = size_t(std::sqrt(double(triangles) / 4));
    return shapes::torus(2 * across, across);
}
inline shapes::Mesh holed(const shapes::Mesh& torus) {
    return shapes::without(
        torus, [](cuacd::Vertex c) { return std::abs(c.x) > 1.298 || std::abs(c.y) > 1.299; });
}
inline shapes::Mesh cubes(size_t count) {
    const auto side = int(std::lround(std::cbrt(double(count))));
    return shapes::box_array({side, side, int(count) / side / side}, {0.4, 0.4, 0.4});
}

using gcdt::Domain;
constexpr Row rows[] = {
    {"gcdt: nested polygons", 10000,
     [](size_t n) { return cost_of(shapes::nested_squares(n), Domain::polygons, false); }},
    {"gcdt: nested polygons, --check", 10000,
     [](size_t n) { return cost_of(shapes::nested_squares(n), Domain::polygons, true); }},
    {"gcdt: islands within islands", 10000,
     [](size_t n) { return cost_of(islands(n), Domain::polygons, false); }},
    {"gcdt: islands within islands, --check", 10000,
     [](size_t n) { return cost_of(islands(n), Domain::polygons, true); }},
    {"gcdt: seeds in thin strips", 20000,
     [](size_t n) { return cost_of(shapes::seeded_strips(n), Domain::hull, false); }},
    {"gcdt: seeds in thin strips, --check", 20000,
     [](size_t n) { return cost_of(shapes::seeded_strips(n), Domain::hull, true); }},
    {"gcdt: a fan, and one crossing", 10000,
     [](size_t n) { return cost_of(shapes::fan(n), Domain::hull, false); }},
    {"gcdt: overlapping segments", 10000,
     [](size_t n) { return cost_of(shapes::overlaps(int(n)), Domain::hull, false); }},
    {"gcdt: one street, n subsegments", 30000,
     [](size_t n) {
         return cost_of(shapes::street(size_t(std::sqrt(double(n) * 1.5))), Domain::hull, false);
     }},
    {"gcdt: a lattice of n crossings", 100000,
     [](size_t n) {
         return cost_of(shapes::lattice_of_lines(int(std::sqrt(n)), int(std::sqrt(n))),
                        Domain::hull, false);
     }},
    {"cuacd: cylinder with fan caps", 4000,
     [](size_t n) { return cost_of(shapes::cylinder(n), 0, false); }},
    {"cuacd: the same, tilted", 4000,
     [](size_t n) { return cost_of(tilted(shapes::cylinder(n)), 0, false); }},
    {"cuacd: the same, tilted, --check", 4000,
     [](size_t n) { return cost_of(tilted(shapes::cylinder(n)), 0, true); }},
    {"cuacd: torus", 100000, [](size_t n) { return cost_of(torus_of(n), 0, false); }},
    {"cuacd: the same, with holes", 100000,
     [](size_t n) { return cost_of(holed(torus_of(n)), 0, false); }},
    {"cuacd: separate cubes", 1500, [](size_t n) { return cost_of(cubes(n), 0, false); }},
    {"cuacd: separate cubes, -c 8", 1500, [](size_t n) { return cost_of(cubes(n), 8, false); }},
    {"cuacd: tiles that merge", 1600,
     [](size_t n) { return cost_of(shapes::tiles(int(std::sqrt(double(n)))), 0, false); }}};

inline Cost in_own_process(const std::string& program, size_t row, size_t size) {
    Cost cost;
    const auto output =
        output_of(join(quoted(fs::path(program)), " growth --row ", row, ' ', size));
    if (!(std::istringstream(output.value_or("")) >> cost.ms >> cost.mib))
        throw geo::Error(join(rows[row].name, " failed at size ", size));
    return cost;
}

inline void print_table(const std::string& program, const std::string& filter) {
    std::printf("%-38s %6s %9s %7s | %9s %7s | %5s %6s\n", "", "n", "ms", "MiB", "10n: ms", "MiB",
                "time", "memory");
    for (size_t r = 0; r < std::size(rows); ++r) {
        if (!io::contains(rows[r].name, filter)) continue;
        const Cost small = in_own_process(program, r, rows[r].size),
                   large = in_own_process(program, r, 10 * rows[r].size);
        std::printf("%-38s %6zu %9.1f %7.1f | %9.1f %7.1f | %4.1fx %5.1fx\n", rows[r].name,
                    rows[r].size, small.ms, small.mib, large.ms, large.mib, large.ms / small.ms,
                    large.mib / small.mib);
        std::fflush(stdout);
    }
}

inline void run(const std::string& program, io::Arguments& arguments) {
    const std::string word = arguments.empty() ? "" : arguments.take();
    if (word != "--row") return print_table(program, word);
    const Row& row = rows[std::stoul(arguments.take())];
    const Cost cost = row.run(std::stoul(arguments.take()));
    std::printf("%f %f\n", cost.ms, cost.mib);
}

} // namespace bench::growth
