// Times gcdt on each family of inputs, beside the peers that are installed, and checks its results.
//
//     bench cdt DIRECTORY SIZE...      DIRECTORY holds the program cgal, if any, and gets the plot
//
// The GPU runs go one at a time. Then the CPU peers and the checks share half of the cores.
#pragma once

#include "../shapes/drawings.h"
#include "bench.h"

namespace bench::cdt {

constexpr size_t least_with_peers = 100'000, most_with_peers = 10'000'000; // outside, uniform only

struct Peer {
    const char* name;
    std::string command;
    bool is_on_gpu; // and takes no segments
};

struct Timing {
    size_t triangles = 0;
    double ms = 0;       // 0 if it did not run
    bool failed = false; // or ran out of time
};

struct Row {
    const char* name;
    size_t triangles;
    geo::Statistics own;
    std::array<Timing, 3> peers;
};

inline Timing time_peer(const Peer& peer, const fs::path& input, size_t size) {
    const size_t seconds = peer.is_on_gpu ? 12 : 10 + size / 250'000;
    const auto output =
        output_of(join("timeout -s KILL ", seconds, ' ', peer.command, ' ', quoted(input)));
    Timing timing;
    timing.failed = !(std::istringstream(output.value_or("")) >> timing.triangles >> timing.ms);
    return timing;
}

class Table {
public:
    explicit Table(const fs::path& directory) : directory_(directory) {
        for (const Peer& peer : {Peer{"CGAL", quoted(directory / "cgal"), false},
                                 {"Triangle", python_peer("triangle"), false},
                                 {"CuPy", python_peer("cupy"), true}}) {
            if (is_installed(peer.command)) peers_.push_back(peer);
        }
    }

    void run(size_t size) {
        const bool is_full = size >= least_with_peers && size <= most_with_peers;
        rows_.assign(is_full ? std::size(shapes::families) : 1, {});
        for (size_t f = 0; f < rows_.size(); ++f)
            measure(shapes::families[f], size, is_full, rows_[f]);
        run_side_by_side(std::exchange(later_, {}), std::thread::hardware_concurrency() / 2);
        for (const fs::path& input : std::exchange(inputs_, {})) fs::remove(input);
        print(size);
        if (is_full) plot(size);
    }

private:
    void measure(const shapes::Family& family, size_t size, bool with_peers, Row& row) {
        const auto drawing = std::make_shared<io::Drawing>(family.make(size));
        row.name = family.name;
        row.own = median_run([&] { return gcdt::triangulate(context_, drawing->input()); });
        gcdt::Options options;
        options.subsegments = true; // for the checker only, so it is not in the timed runs
        const auto result =
            std::make_shared<gcdt::Result>(gcdt::triangulate(context_, drawing->input(), options));
        row.triangles = result->triangles.size();
        if (size <= most_with_peers)
            later_.emplace_back(
                [=] { gcdt::check(drawing->input(), gcdt::Domain::hull, *result); });
        if (!with_peers || peers_.empty()) return;
        const fs::path input = inputs_.emplace_back(directory_ / join("input-", inputs_.size()));
        write_record(input, drawing->points, drawing->segments);
        for (size_t p = 0; p < peers_.size(); ++p) {
            const auto job = [=, &row, &peer = peers_[p]] {
                row.peers[p] = time_peer(peer, input, size);
            };
            if (!peers_[p].is_on_gpu) later_.emplace_back(job);
            if (peers_[p].is_on_gpu && drawing->segments.empty()) job();
        }
    }

    void print(size_t size) const {
        std::printf("\n%zu points on %s, median of %d runs, %s\n%-26s %8s %9s %6s %10s", size,
                    rows_[0].own.device.c_str(), runs,
                    size <= most_with_peers ? "checked" : "not checked", "", "ms", "+transfer",
                    "MiB", "triangles");
        for (const Peer& peer : peers_) std::printf(" | %8s ms  ratio  triangles", peer.name);
        for (const Row& row : rows_) {
            std::printf("\n%-26s %8.2f %9.1f %6zu %10zu", row.name, row.own.ms_compute,
                        row.own.ms_compute + row.own.ms_transfer, row.own.peak_bytes >> 20,
                        row.triangles);
            for (size_t p = 0; p < peers_.size(); ++p) {
                const auto [triangles, ms, failed] = row.peers[p];
                if (ms == 0) std::printf(" | %29s", failed ? "failed or timed out" : "-");
                if (ms > 0)
                    std::printf(" | %11.0f %6.1f %10zu", ms, ms / row.own.ms_compute, triangles);
            }
            std::printf(" |");
            for (const auto& [phase, ms] : row.own.ms_phases)
                std::printf(" %s %.1f", phase.c_str(), ms);
        }
        std::printf("\n");
        std::fflush(stdout);
    }

    void plot(size_t size) const {
        Plot::Axis time{"milliseconds", {}}, families{join(size, " points"), {}};
        for (int power = 0; power <= 5; ++power)
            time.ticks.emplace_back(power, join(int(std::pow(10, power))));
        for (size_t f = rows_.size(); f-- > 0;) families.ticks.emplace_back(f, rows_[f].name);
        Plot plot(time, families);
        for (size_t tool = 0; tool <= peers_.size(); ++tool) {
            std::vector<std::array<double, 2>> dots;
            for (size_t f = 0; f < rows_.size(); ++f) {
                const double ms = tool == 0 ? rows_[f].own.ms_compute : rows_[f].peers[tool - 1].ms;
                if (ms > 0) dots.push_back({std::log10(ms), double(f)});
            }
            plot.add_series(tool == 0 ? "gcdt" : peers_[tool - 1].name, dots, false);
        }
        plot.write(directory_ / join("gcdt-", size, ".svg"));
    }

    fs::path directory_;
    geo::Context context_;
    std::vector<Peer> peers_;
    std::vector<Row> rows_;
    std::vector<std::function<void()>> later_;
    std::vector<fs::path> inputs_;
};

inline void run(io::Arguments& arguments) {
    Table table(arguments.value_of("cdt"));
    while (!arguments.empty())
        table.run(size_t(io::Arguments::number("SIZE", arguments.take(), 1e4, 2.5e8)));
}

} // namespace bench::cdt
