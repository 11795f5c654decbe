// Times booleans, Voronoi cells and many polygons a call, beside GEOS, manifold3d, Qhull, Triangle
// and earcut.
//
//     bench overlay DIRECTORY SIZE [FILE]...
//
// SIZE is about the most polygons of a job, and there are ten times as many sites. The polygons of
// each FILE are repeated to as many points as that many 16-gons have. DIRECTORY holds the peers'
// input.
#pragma once

#include "../shapes/polygons.h"
#include "gis.h"

namespace bench::overlay {

using gcdt::Operation;
using gcdt::PolygonArray;
using geo::Memory;
using shapes::PolygonList;

class Table {
public:
    explicit Table(fs::path directory) : directory_(std::move(directory)) {
        std::printf("%-40s %9s %9s %9s %9s\n", "ms", "result", "device", "host", "cpu");
    }

    void time_boolean(const std::string& name, const PolygonList& a, Operation operation,
                      const PolygonList& b) {
        const OnDevice first(gpu_, a), second(gpu_, b);
        time(name, [&](geo::Context& context, Memory memory) {
            const bool is_there = memory == Memory::device;
            const gcdt::Overlay result =
                gcdt::overlay(context, is_there ? first.array : a.array(), operation,
                              is_there ? second.array : b.array(), gcdt::Tracing::groups, memory);
            return std::pair(result.polygons().polygon_count, result.statistics);
        });
        add_peers(name, {"geos_boolean", "manifold3d"}, a, b);
    }
    void time_cells(const std::string& name, const std::vector<gcdt::Point>& sites) {
        PolygonList list;
        list.points = sites;
        const OnDevice there(gpu_, list);
        time(name, [&](geo::Context& context, Memory memory) {
            const gcdt::Cells cells =
                voronoi(context, memory == Memory::device ? there.array.points : sites.data(),
                        sites.size(), nullptr, memory);
            return std::pair(cells.size(), cells.statistics);
        });
        add_peers(name, {"geos_voronoi", "qhull_voronoi", "triangle_voronoi"}, list, {});
    }
    void time_each(const std::string& name, const PolygonList& list) {
        const OnDevice there(gpu_, list);
        time(name, [&](geo::Context& context, Memory memory) {
            const gcdt::Meshes meshes = triangulate_each(
                context, memory == Memory::device ? there.array : list.array(), memory);
            return std::pair(meshes.triangles.size(), meshes.statistics);
        });
        add_peers(name, {"mapbox_earcut"}, list, {});
    }

    // The program's own work, in this process, so without the start of CUDA.
    void time_program(const char* name, const PolygonList& list,
                      std::vector<const char*> words) const {
        const std::string input = directory_ / "polygons.wkt", output = directory_ / words.back();
        io::Delivery::single(input, [&](io::Writer& out) {
            for (uint32_t p = 0; p < list.size(); ++p) {
                const uint32_t first = list.ring_offsets[p], end = list.ring_offsets[p + 1];
                for (uint32_t i = first; i < end; ++i)
                    out.put(i == first ? "POLYGON ((" : ", ", list.points[i].x, ' ',
                            list.points[i].y);
                out.put("))\n");
            }
        });
        words.back() = "-o";
        words.insert(words.begin(), {"gcdt", "--quiet", input.c_str()}),
            words.push_back(output.c_str());
        const double ms = gis::median_ms(
            [&] {
                io::GcdtCommand({int(words.size()), words.data()}).run();
            },
            3);
        std::printf("%-40s %9u %19.1f\n", name, list.size(), ms);
        fs::remove(input), fs::remove(output);
    }

    // They use a core each, so they run side by side once our own times are taken.
    void run_peers() const {
        run_side_by_side(peers_, std::thread::hardware_concurrency() * 3 / 4);
        for (size_t k = 0; k < file_count_; ++k) fs::remove(directory_ / join("polygons-", k));
    }

private:
    struct OnDevice {
        geo::Buffer<gcdt::Point> points;
        geo::Buffer<uint32_t> ring_offsets, polygon_offsets;
        geo::Buffer<gcdt::Fill> fills;
        PolygonArray array;

        OnDevice(geo::Context& context, const PolygonList& list) : array(list.array()) {
            context.run([&](auto& backend) {
                points = geo::upload(backend, list.points),
                fills = geo::upload(backend, list.fills);
                ring_offsets = geo::upload(backend, list.ring_offsets),
                polygon_offsets = geo::upload(backend, list.polygon_offsets);
            });
            array.points = points.data(), array.ring_offsets = ring_offsets.data(),
            array.polygon_offsets = polygon_offsets.data();
            if (!list.fills.empty()) array.fills = fills.data();
        }
    };

    // work(context, where the arrays are) returns the size of its result, and its statistics.
    template <class Work>
    void time(const std::string& name, const Work& work) {
        std::pair<size_t, geo::Statistics> last;
        const double device = gis::median_ms([&] { last = work(gpu_, Memory::device); }),
                     host = gis::median_ms([&] { work(gpu_, Memory::host); }, 3);
        geo::Context cpu(geo::cpu());
        const double on_cpu = gis::median_ms([&] { work(cpu, Memory::host); }, device < 50 ? 3 : 1);
        std::printf("%-40s %9zu %9.2f %9.1f %9.1f  ", name.c_str(), last.first, device, host,
                    on_cpu);
        for (const auto& [phase, ms] : last.second.ms_phases)
            std::printf(" %s %.1f", phase.c_str(), ms);
        std::printf("\n"), std::fflush(stdout);
    }

    // A ring is its end, and 0 for a hole, 1 for a shell, or 2 for a shell of the second layer.
    void add_peers(const std::string& name, const std::vector<const char*>& tools,
                   const PolygonList& a, const PolygonList& b) {
        std::vector<gcdt::Point> points;
        std::vector<gcdt::Segment> rings;
        for (const PolygonList* list : {&a, &b}) {
            for (uint32_t p = 0; p < list->size(); ++p) {
                for (uint32_t r = list->polygon_offsets[p]; r < list->polygon_offsets[p + 1]; ++r)
                    rings.push_back({uint32_t(points.size()) + list->ring_offsets[r + 1],
                                     r > list->polygon_offsets[p] ? 0U : (list == &a ? 1U : 2U)});
            }
            points.insert(points.end(), list->points.begin(), list->points.end());
        }
        const fs::path path = directory_ / join("polygons-", file_count_++);
        bool is_written = false;
        for (const char* tool : tools) {
            if (!is_installed(python_peer(tool))) continue;
            if (!std::exchange(is_written, true)) write_record(path, points, rings);
            peers_.emplace_back([=] {
                std::istringstream answer(output_of(join("timeout ${PEER_SECONDS:-600} env ",
                                                         python_peer(tool), ' ', quoted(path)))
                                              .value_or(""));
                double count = 0, ms = 0;
                answer >> count >> ms
                    ? std::printf("%-40s %9.0f %19.1f   %s\n", name.c_str(), count, ms, tool)
                    : std::printf("%-40s %29s   %s\n", name.c_str(), "failed, or out of time",
                                  tool);
                std::fflush(stdout);
            });
        }
    }

    fs::path directory_;
    geo::Context gpu_;
    std::vector<std::function<void()>> peers_;
    size_t file_count_ = 0;
};

// The polygons of a file, again and again until they have that many points.
inline PolygonList repeated(const std::string& path, size_t point_count) {
    io::Drawing drawing = io::read_drawing(io::Source(path), io::extension_of(path));
    io::keep_only_polygons(drawing, path);
    const io::SeparatePolygons polygons(drawing);
    const PolygonArray once = polygons.array();
    PolygonList list;
    while (list.points.size() < point_count && once.point_count > 0) {
        const auto first_point = uint32_t(list.points.size()),
                   first_ring = uint32_t(list.ring_offsets.size() - 1);
        list.points.insert(list.points.end(), once.points, once.points + once.point_count);
        list.fills.insert(list.fills.end(), once.fills, once.fills + once.polygon_count);
        for (size_t r = 1; r <= once.ring_count; ++r)
            list.ring_offsets.push_back(first_point + once.ring_offsets[r]);
        for (size_t p = 1; p <= once.polygon_count; ++p)
            list.polygon_offsets.push_back(first_ring + once.polygon_offsets[p]);
    }
    return list;
}

inline void run(const fs::path& directory, io::Arguments& arguments) {
    const auto size = size_t(io::Arguments::number("SIZE", arguments.value_of("SIZE"), 1e4, 1e7));
    Table table(directory);
    for (const size_t count : {size_t(100), size / 50, size})
        table.time_boolean(join("union of ", count, " 16-gons"),
                           shapes::scattered_stars(count, 16, 1), Operation::unite, {});
    for (const double share : {0.256, 1.024}) {
        const int side = int(share * std::sqrt(double(size)));
        table.time_boolean(join("xor of checkerboards, ", side, " a side"),
                           shapes::checkerboard(side, 0), Operation::exclusive_or,
                           shapes::checkerboard(side - 1, 15));
    }
    for (const size_t count : {size_t(1000), size, 10 * size})
        table.time_cells(join("cells of ", count, " points"), shapes::uniform(count).points);
    table.time_cells(join("cells of ", size, " clustered points"), shapes::clustered(size).points);
    table.time_cells(join("cells of a grid of ", size),
                     shapes::grid(size_t(std::sqrt(double(size))), 0.1).points);
    for (const size_t count : {size_t(1000), size})
        table.time_each(join("each of ", count, " 16-gons"),
                        shapes::scattered_stars(count, 16, 0.5));
    table.time_each(join("each of ", size, " regular 16-gons"),
                    shapes::scattered_stars(size, 16, 1));
    while (!arguments.empty()) {
        const std::string path = arguments.take();
        const PolygonList list = repeated(path, 16 * size);
        table.time_each(join(list.size(), " of ", fs::path(path).stem().string()), list);
    }
    const PolygonList stars = shapes::scattered_stars(size / 10, 16, 0.5);
    table.time_program("program: union, WKT to GeoJSON", stars, {"--op", "union", "out.geojson"});
    table.time_program("program: cells of the corners, to WKT",
                       shapes::scattered_stars(size / 160, 16, 0.5), {"--voronoi", "out.wkt"});
    table.time_program("program: --separate, WKT to PLY", stars, {"--separate", "out.ply"});
    table.run_peers();
}

} // namespace bench::overlay
