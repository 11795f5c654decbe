// Times what is built on the triangulation: locating queries, fill rules, heights, and whole jobs
// from a file to a file.
//
//     bench gis DIRECTORY SIZE...      DIRECTORY holds the files meanwhile
#pragma once

#include "../../io/gcdt_command.h"
#include "../shapes/drawings.h"
#include "bench.h"

namespace bench::gis {

using io::Drawing;

template <class Work>
double median_ms(const Work& work, int count = runs) {
    std::vector<double> all(count);
    for (double& ms : all) ms = 1000 * seconds_of(work);
    std::sort(all.begin(), all.end());
    return all[count / 2];
}

inline void print_row(const std::string& name, size_t size, double ms,
                      const std::string& beside = "") {
    std::printf("%-44s %9zu %9.2f  %s\n", name.c_str(), size, ms, beside.c_str());
    std::fflush(stdout);
}

// From the device to the device. The peer has a mesh of the same points, and as many queries.
inline void time_locate(geo::Context& context, const char* name, const Drawing& drawing,
                        const std::string& peer, const fs::path& directory) {
    const size_t size = drawing.points.size();
    gcdt::Options options;
    options.keep_index = true;
    const gcdt::Result mesh = triangulate(context, drawing.input(), options);
    std::vector<gcdt::Point> queries = drawing.points;
    for (size_t k = 0; k < size; ++k) { // between two points, and so in the hull
        const gcdt::Point a = drawing.points[k],
                          b = drawing.points[geo::scramble(uint32_t(k)) % size];
        queries[k] = {0.7 * a.x + 0.3 * b.x, 0.7 * a.y + 0.3 * b.y};
    }
    check_located(drawing.points.data(), mesh, queries.data(),
                  locate(context, mesh, queries.data(), size));
    const auto on_device =
        context.run([&](auto& backend) { return geo::upload(backend, queries); });
    const double ms = median_ms([&] {
        locate(context, mesh, on_device.data(), size, geo::Memory::device);
        context.run([](auto& backend) { return backend.wait(), 0; });
    });
    std::string beside =
        join("from and to the host ",
             io::rounded(median_ms([&] { locate(context, mesh, queries.data(), size); }), 10));
    if (!peer.empty() && is_installed(python_peer(peer.c_str()))) {
        write_record(directory / "queries", drawing.points, std::vector<gcdt::Segment>());
        std::istringstream answer(output_of(join("timeout 100 ", "env ", python_peer(peer.c_str()),
                                                 ' ', quoted(directory / "queries")))
                                      .value_or(""));
        if (double count = 0, peer_ms = 0; answer >> count >> peer_ms)
            beside += join("; ", peer, ' ', io::rounded(peer_ms, 10));
        fs::remove(directory / "queries");
    }
    print_row(join("locate: ", name), size, ms, beside);
}

// Squares with a hole and an island in each.
inline Drawing parcels(size_t size) {
    const auto side = int(std::sqrt(double(size) / 12));
    std::vector<shapes::Rings> polygons;
    for (int k = 0; k < side * side; ++k) {
        const int column = k % side, row = k / side;
        shapes::Rings& rings = polygons.emplace_back();
        for (const double inset : {0.1, 0.25, 0.4})
            rings.push_back(shapes::rectangle(column + inset, row + inset, column + 1 - inset,
                                              row + 1 - inset));
    }
    return shapes::features(polygons);
}

inline void time_fills(geo::Context& context, size_t size) {
    Drawing drawing = parcels(size);
    for (const auto& [name, fill] : {std::pair("even-odd", gcdt::Fill::even_odd),
                                     {"nonzero", gcdt::Fill::nonzero},
                                     {"shell less holes", gcdt::Fill::shell_less_holes}}) {
        drawing.fills.assign(drawing.polygons.back() + 1, fill);
        print_row(join("fill: ", name), size, median_run([&] {
                                                  return triangulate(context, drawing.input(),
                                                                     {gcdt::Domain::polygons});
                                              }).ms_compute);
    }
}

inline void time_heights(geo::Context& context, const Drawing& drawing) {
    std::vector<double> heights(drawing.points.size(), 1);
    for (const char* name : {"heights: all given", "heights: one in a hundred missing"}) {
        print_row(
            name, heights.size(),
            median_ms([&] { build_surface(context, drawing.input(), heights.data()); }, 3),
            join("without heights ",
                 io::rounded(median_ms([&] { triangulate(context, drawing.input()); }, 3), 10),
                 "; both from and to the host"));
        for (size_t k = 0; k < heights.size(); k += 100) heights[k] = NAN;
    }
}

// The program's own work, in this process, so without the start of CUDA.
inline void time_files(const Drawing& drawing, const fs::path& directory) {
    const std::string table = directory / "points.csv", grid = directory / "dem.asc",
                      mesh = directory / "mesh.ply";
    io::Delivery::single(table, [&](io::Writer& out) {
        out.put("x,y,z\n");
        for (const auto [x, y] : drawing.points)
            out.put(io::rounded(x * 1e4, 1000), ',', io::rounded(y * 1e4, 1000), ',',
                    io::rounded(x * y * 100, 100), '\n');
    });
    const std::string cell = join(1e4 / std::sqrt(double(drawing.points.size())));
    const auto time = [&](const char* name, std::vector<const char*> words) {
        words.insert(words.begin(), {"gcdt", "--quiet"});
        print_row(name, drawing.points.size(),
                  median_ms(
                      [&] {
                          io::GcdtCommand({int(words.size()), words.data()}).run();
                      },
                      3));
    };
    time("files: CSV to PLY", {table.c_str(), "-o", mesh.c_str()});
    time("files: CSV to a grid of as many cells",
         {table.c_str(), "-o", grid.c_str(), "--cell", cell.c_str()});
    time("files: that grid to PLY", {grid.c_str(), "-o", mesh.c_str()});
    for (const std::string& path : {table, grid, mesh}) fs::remove(path);
}

inline void run(const fs::path& directory, io::Arguments& arguments) {
    geo::Context context;
    std::printf("%-44s %9s %9s\n", "", "points", "ms");
    while (!arguments.empty()) {
        const auto size = size_t(io::Arguments::number("SIZE", arguments.take(), 1e3, 1e8));
        const Drawing uniform = shapes::uniform(size);
        time_locate(context, "uniform", uniform, size <= 1'000'000 ? "find_simplex" : "",
                    directory);
        time_locate(context, "clustered", shapes::clustered(size), "", directory);
        time_locate(context, "circle", shapes::circle(size), "", directory);
        time_fills(context, size);
        time_heights(context, uniform);
        time_files(uniform, directory);
    }
}

} // namespace bench::gis
