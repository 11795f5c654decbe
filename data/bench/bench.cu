// Times gcdt on generated inputs, and cuacd on the meshes of a directory. Every result is checked.
//
//     bench [DIRECTORY [FILTER]]      FILTER keeps the rows whose names contain it

#define GCDT_NO_MAIN
#define CUACD_NO_MAIN
#include "../../cuacd.cu"
#include "../../gcdt.cu"
#include "../shapes.cuh"

namespace {

constexpr int runs = 3;

class Bench {
public:
    explicit Bench(std::string filter) : filter_(std::move(filter)) { command_.repeat = runs; }

    void triangulate(const std::string& name, const std::function<gcdt::Drawing()>& make) {
        if (!begin_row("gcdt " + name)) return;
        const auto drawing = std::make_shared<gcdt::Drawing>(make());
        const auto result = median(
            [&](geo::Context& context) { return gcdt::triangulate(context, drawing->input()); });
        print(result->statistics, result->triangles.size(), "triangles");
        gcdt::Options options;
        options.subsegments = true; // for the checker only, so it is not in the timed runs
        const auto traced = drawing->segments.empty() ? result : median([&](geo::Context& context) {
            return gcdt::triangulate(context, drawing->input(), options);
        });
        check_later([=] { gcdt::check(drawing->input(), gcdt::Domain::hull, *traced); });
    }

    void decompose(const std::string& name, const std::function<cuacd::Mesh()>& make) {
        if (!begin_row(name)) return;
        const auto mesh = std::make_shared<cuacd::Mesh>(make());
        cuacd::Options options;
        options.keep_pieces = true;
        const auto result = median([&](geo::Context& context) {
            return cuacd::decompose(context, mesh->input(), options);
        });
        print(result->statistics, result->hulls.parts.size(), "hulls");
        check_later([=] { cuacd::check(mesh->input(), options, *result); });
        if (name.rfind("cuacd", 0) != 0) return;
        ++meshes_;
        hulls_ += double(result->hulls.parts.size());
        mesh_ms_ += result->statistics.ms_compute;
    }

    void finish() {
        if (meshes_ > 0)
            std::printf("cuacd mean: %.1f ms, %.1f hulls\n", mesh_ms_ / meshes_, hulls_ / meshes_);
        std::vector<std::future<void>> running;
        for (const auto& check : checks_) running.push_back(std::async(std::launch::async, check));
        for (auto& check : running) check.get();
        std::printf("%s, median of %d runs; %zu results checked\n", device_.c_str(), runs,
                    checks_.size());
    }

private:
    bool begin_row(const std::string& name) {
        command_.input = name;
        return name.find(filter_) != std::string::npos;
    }
    template <class Compute>
    std::shared_ptr<std::invoke_result_t<Compute, geo::Context&>> median(const Compute& compute) {
        auto result = runner_.run(command_, compute, [](uint32_t) { return 0; });
        return std::make_shared<decltype(result)>(std::move(result));
    }
    // The checks take far longer than the runs, so they all run at the end, side by side.
    void check_later(std::function<void()> check) { checks_.push_back(std::move(check)); }
    void print(const geo::Statistics& statistics, size_t count, const char* what) {
        device_ = statistics.device;
        std::printf("%-34s %8.1f ms %9zu %-9s %5zu MiB ", command_.input.c_str(),
                    statistics.ms_compute, count, what, statistics.peak_bytes >> 20);
        for (const auto& [phase, ms] : statistics.ms_phases)
            std::printf(" %s %.1f", phase.c_str(), ms);
        std::printf("\n");
        std::fflush(stdout);
    }

    std::string filter_, device_;
    geo::Command command_;
    geo::Runner runner_{command_.device};
    std::vector<std::function<void()>> checks_;
    int meshes_ = 0;
    double hulls_ = 0, mesh_ms_ = 0;
};

void run(const std::string& directory, const std::string& filter) {
    using namespace shapes;
    Bench bench(filter);
    bench.triangulate("10K uniform", [] { return uniform(10'000); });
    bench.triangulate("1M uniform", [] { return uniform(1'000'000); });
    bench.triangulate("10M uniform", [] { return uniform(10'000'000); });
    bench.triangulate("2000 x 2000 grid", [] { return grid(2000); });
    bench.triangulate("2000 x 2000 grid, 0.1 apart", [] { return grid(2000, 0.1); });
    bench.triangulate("1M on a circle", [] { return circle(1'000'000); });
    bench.triangulate("1M, 100K short segments",
                      [] { return with_segments(uniform(800'000), 100'000, 0.01); });
    bench.triangulate("1M, 1K long segments",
                      [] { return with_segments(uniform(998'000), 1000, 1); });
    bench.triangulate("100K segments that cross", [] { return sticks(100'000, 0.018); });
    std::vector<std::filesystem::path> meshes;
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
        if (geo::lists(cuacd::input_formats, geo::extension_of(entry.path().string())))
            meshes.push_back(entry.path());
    }
    std::sort(meshes.begin(), meshes.end());
    for (const auto& path : meshes) {
        bench.decompose("cuacd " + path.filename().string(),
                        [&] { return cuacd::read_mesh(geo::Source(path.string())); });
    }
    bench.decompose("large: 1M-triangle sphere", [] { return globe(1000); });
    bench.decompose("large: 1M-triangle wavy sphere", [] { return globe(1000, 0.3); });
    bench.decompose("large: 1M-triangle torus", [] { return torus(1000, 500); });
    bench.decompose("large: 195K-triangle wavy sphere", [] { return globe(442, 0.3); });
    bench.finish();
}

} // namespace

int main(int argc, char** argv) {
    return geo::run_program("bench",
                            [&] { run(argc > 1 ? argv[1] : "data", argc > 2 ? argv[2] : ""); });
}
