// What the benchmarks share: files for the peers, calls to them, host jobs, and plots.
#pragma once

#include "../../io/command.h"
#include "../../io/xml.h"

#include <fstream>

namespace bench {

namespace fs = std::filesystem;
using geo::join;

constexpr int runs = 5;

// The run of median compute time, among `runs`.
template <class Compute>
geo::Statistics median_run(const Compute& compute) {
    std::vector<geo::Statistics> all(runs);
    for (geo::Statistics& run : all) run = compute().statistics;
    return io::median_of(all);
}

template <class Work>
double seconds_of(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// A record is two 64-bit counts and then the two arrays: points and segments, or a mesh.
template <class A, class B>
void write_record(const fs::path& path, const std::vector<A>& first, const std::vector<B>& second) {
    io::Delivery::single(path.string(), [&](io::Writer& out) {
        out.put_bytes(std::array<uint64_t, 2>{first.size(), second.size()});
        for (const A& item : first) out.put_bytes(item);
        for (const B& item : second) out.put_bytes(item);
    });
}

template <class T>
std::vector<T> read_array(std::istream& in, size_t count) {
    std::vector<T> items(count);
    in.read(reinterpret_cast<char*>(items.data()), std::streamsize(count * sizeof(T)));
    return items;
}

inline std::string quoted(const fs::path& path) { return io::shell_word(path.string()); }

// What a shell command prints, or nothing if it fails.
inline std::optional<std::string> output_of(const std::string& command) {
    std::FILE* pipe = popen((command + " 2>/dev/null").c_str(), "r");
    if (pipe == nullptr) return std::nullopt;
    std::string text;
    for (int c = 0; (c = std::fgetc(pipe)) != EOF;) text += char(c);
    return pclose(pipe) == 0 ? std::optional(text) : std::nullopt;
}

// A peer is a command. With no more arguments it only tells whether it is installed.
inline std::string python_peer(const char* tool) {
    return join(std::string_view(tool) == "cuacd" ? "${PAPER_PYTHON" : "${PYTHON",
                ":-python3} dev/bench/peers.py ", tool);
}
inline bool is_installed(const std::string& peer) { return output_of(peer).has_value(); }

// Runs the jobs on `threads` threads, and throws what any of them throws.
inline void run_side_by_side(const std::vector<std::function<void()>>& jobs, unsigned threads) {
    std::atomic<size_t> next{0};
    std::vector<std::future<void>> running;
    for (unsigned k = 0; k < std::max(threads, 1U); ++k) {
        running.push_back(std::async(std::launch::async, [&] {
            for (size_t i = 0; (i = next++) < jobs.size();) jobs[i]();
        }));
    }
    for (auto& thread : running) thread.get();
}

// Dots on a chart, as SVG.
class Plot {
public:
    struct Axis {
        std::string title;
        std::vector<std::pair<double, std::string>> ticks; // the first and last are its ends
    };

    Plot(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {
        text_ =
            "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='420' "
            "font-family='sans-serif' font-size='12'>\n<rect width='760' height='420' "
            "fill='white'/>\n";
        for (const auto& [at, name] : x_.ticks) {
            rule(join('M', across(at), " 40V370"));
            label(across(at), 387, "middle", name);
        }
        for (const auto& [at, name] : y_.ticks) {
            rule(join("M180 ", down(at), "H730"));
            label(172, down(at) + 4, "end", name);
        }
        label(455, 408, "middle", x_.title);
        label(172, 24, "end", y_.title);
    }

    void add_series(const std::string& name, const std::vector<std::array<double, 2>>& dots,
                    bool joined) {
        const char* colour = std::array{"#0072b2", "#d55e00", "#009e73", "#cc79a7"}[series_ % 4];
        const auto dot = [&](int x, int y) {
            text_ += join("<circle cx='", x, "' cy='", y, "' r='4' fill='", colour, "'/>\n");
        };
        std::string line;
        for (const auto& [x, y] : dots) {
            dot(across(x), down(y));
            line += join(across(x), ',', down(y), ' ');
        }
        if (joined)
            text_ += join("<polyline points='", line, "' fill='none' stroke='", colour, "'/>\n");
        dot(200 + 135 * series_, 20);
        label(210 + 135 * series_++, 24, "start", name);
    }
    void write(const fs::path& path) const { std::ofstream(path) << text_ << "</svg>\n"; }

private:
    static double share(const Axis& axis, double at) {
        return (at - axis.ticks.front().first) /
               (axis.ticks.back().first - axis.ticks.front().first);
    }
    int across(double x) const { return int(180 + 550 * share(x_, x)); }
    int down(double y) const { return int(360 - 310 * share(y_, y)); }
    void rule(const std::string& path) { text_ += join("<path d='", path, "' stroke='#ddd'/>\n"); }
    void label(int x, int y, const char* anchor, const std::string& words) {
        text_ += join("<text x='", x, "' y='", y, "' text-anchor='", anchor, "'>",
                      io::xml_text(words), "</text>\n");
    }

    Axis x_, y_;
    std::string text_;
    int series_ = 0;
};

} // namespace bench
