// Times refinement, terrain and crossings, and counts the triangles, beside Triangle and pydelatin.
//
//     bench quality DIRECTORY [FILE...]      the files are more inputs for the counts
#pragma once

#include "../../io/gcdt_formats.h"
#include "../shapes/drawings.h"
#include "bench.h"

namespace bench::quality {

using io::Drawing;

struct Answer {
    double triangles = 0, ms = 0; // 0 if the peer is missing or failed
};

inline Answer ask(const char* peer, const std::string& setting, const fs::path& input) {
    Answer answer;
    std::istringstream(output_of(join("timeout -s KILL 90 env SETTING=", setting, ' ',
                                      python_peer(peer), ' ', quoted(input)))
                           .value_or("")) >>
        answer.triangles >> answer.ms;
    return answer;
}

class Tables {
public:
    explicit Tables(const fs::path& directory) : record_(directory / "input") {}
    Tables(const Tables&) = delete;
    Tables& operator=(const Tables&) = delete;
    ~Tables() { fs::remove(record_); }

    // Over the convex hull, since the peer's record has no holes. Every result is checked.
    void count(const std::vector<std::pair<std::string, Drawing>>& inputs) {
        std::printf("%-34s %s\n", "triangles, and over Triangle's",
                    "at 20, 30 and 33 degrees; least angle for 40");
        std::array<std::vector<double>, 3> logs;
        for (auto [name, drawing] : inputs) {
            drawing.holes.clear(), drawing.region_seeds.clear();
            write_record(record_, drawing.points, drawing.segments);
            std::printf("%-34s", name.c_str());
            for (size_t k = 0; k < 3; ++k) {
                const double angle = std::array{20, 30, 33}[k],
                             own = double(checked(drawing, angle).triangles.size()),
                             peers = ask("triangle", join(angle, ",0"), record_).triangles;
                if (peers > 0) logs[k].push_back(std::log(own / peers));
                std::printf(" %8.0f %5.2f", own, peers > 0 ? own / peers : NAN);
            }
            const gcdt::Result steep = checked(drawing, 40);
            std::printf(" %8zu %5.1f, %zu at the floor\n", steep.triangles.size(),
                        steep.angles.least, steep.shortfall.floor);
        }
        std::printf("%-34s", "geometric mean");
        for (const std::vector<double>& all : logs)
            std::printf(" %14.3f", std::exp(std::accumulate(all.begin(), all.end(), 0.0) /
                                            double(all.size())));
        std::printf("\n\n%-34s %9s %9s %9s %9s | %9s %9s\n", "", "triangles", "ms", "+transfer",
                    "CPU ms", "peer's", "ms");
    }

    void refine(const char* name, const Drawing& drawing, const gcdt::Quality& quality) {
        gcdt::Options options;
        options.quality = quality;
        write_record(record_, drawing.points, drawing.segments);
        time(name, drawing.input(), options,
             quality.size_field
                 ? Answer{}
                 : ask("triangle", join(quality.min_angle, ',', quality.max_area), record_));
    }

    void simplify(size_t side, double max_error) {
        const Drawing grid = shapes::grid(side);
        std::vector<double> heights(grid.points.size());
        for (size_t i = 0; i < heights.size(); ++i)
            heights[i] = float(shapes::hills(grid.points[i]));
        gcdt::Input input = grid.input();
        input.heights = heights.data();
        gcdt::Options options;
        options.max_error = max_error;
        write_record(record_, heights, std::vector<int32_t>());
        time(join("terrain of ", heights.size(), " cells, ", max_error), input, options,
             ask("pydelatin", join(max_error), record_));
    }

    // Then again with three small crosses.
    void cross(const std::string& name, Drawing drawing) {
        time(name, drawing.input(), {}, {});
        for (size_t k = 0; k < 3; ++k) {
            const gcdt::Point p = drawing.points[1000 * k];
            shapes::add_ring(drawing, {{p.x + 1e-5, p.y},
                                       {p.x + 9e-5, p.y + 8e-5},
                                       {p.x + 9e-5, p.y},
                                       {p.x, p.y + 7e-5}});
        }
        time("  with three crossings", drawing.input(), {}, {});
    }

private:
    gcdt::Result checked(const Drawing& drawing, double angle) {
        gcdt::Options options{gcdt::Domain::hull, false, true, true};
        options.quality.min_angle = angle;
        gcdt::Result result = triangulate(context_, drawing.input(), options);
        check(drawing.input(), options, result);
        return result;
    }
    void time(const std::string& name, const gcdt::Input& input, const gcdt::Options& options,
              Answer peer) {
        const geo::Statistics own =
            median_run([&] { return triangulate(context_, input, options); });
        const gcdt::Result on_cpu = triangulate(cpu_, input, options);
        std::printf("%-34s %9zu %9.1f %9.1f %9.0f | %9.0f %9.0f\n", name.c_str(),
                    on_cpu.triangles.size(), own.ms_compute, own.ms_compute + own.ms_transfer,
                    on_cpu.statistics.ms_compute, peer.triangles, peer.ms);
        std::fflush(stdout);
    }

    fs::path record_;
    geo::Context context_, cpu_{geo::cpu()};
};

struct SizeFromOrigin {
    GEO_HD double operator()(gcdt::Point p) const { return 1e-4 + (p.x + p.y) / 512; }
};

inline void run(const fs::path& directory, io::Arguments& arguments) {
    std::vector<std::pair<std::string, Drawing>> inputs{
        {"uniform", shapes::uniform(20000, 11)},
        {"clustered", shapes::clustered(20000)},
        {"traced contours", shapes::contours(20000)},
        {"glyph outlines", shapes::glyphs(10000)},
        {"sticks that cross", shapes::sticks(1000, 0.05)}};
    while (!arguments.empty()) {
        const io::Source source(arguments.take());
        inputs.emplace_back(fs::path(source.path()).filename(),
                            io::read_drawing(source, io::extension_of(source.path())));
    }
    Tables tables(directory);
    tables.count(inputs);
    const Drawing square = shapes::drawing_of(shapes::rectangle(0, 0, 1, 1));
    tables.refine("1,000 points, 30 degrees", shapes::uniform(1000, 12), {30});
    tables.refine("1M points, 30 degrees", shapes::uniform(1'000'000, 12), {30});
    tables.refine("1M on contours, 30 degrees", shapes::contours(1'000'000), {30});
    tables.refine("a square, area 1e-3", square, {0, 1e-3});
    tables.refine("a square, area 1e-7", square, {0, 1e-7});
    tables.refine("a square, a size field", square,
                  {30, 0, nullptr, 0, gcdt::SizeField::of(SizeFromOrigin{})});
    for (const auto& [side, error] : {std::pair(300, 2.0), {3163, 5}, {3163, 1}})
        tables.simplify(side, error);
    tables.cross("1M points, one segment",
                 shapes::with_segments(shapes::uniform(1'000'000), 1, 0.001));
    tables.cross("1M on contours", shapes::contours(1'000'000));
    tables.cross("10M points, one segment",
                 shapes::with_segments(shapes::uniform(10'000'000), 1, 0.001));
}

} // namespace bench::quality
