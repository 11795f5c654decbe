// Runs cuacd and the peers that are installed on the meshes of a directory, each at several
// settings, and scores all their hulls alike. cuacd's results are checked too.
//
//     bench acd DIRECTORY MESHES      DIRECTORY gets the plot, and keeps the peers' hulls for later
//     runs
//
// CoACD takes a minute a mesh, so it has one setting. Each peer's parts are compared with cuacd's
// at the same measured concavity, between the two nearest of cuacd's thresholds.
#pragma once

#include "../../io/cuacd_formats.h"
#include "bench.h"
#include "score.h"

namespace bench::acd {

struct Setting {
    const char *tool, *peer; // null for cuacd
    double value;            // a threshold, or V-HACD's number of hulls
    double effort = 1;       // or negative, for no overlap
};

constexpr Setting settings[] = {{"cuacd", nullptr, 0.03},
                                {"cuacd", nullptr, 0.04},
                                {"cuacd", nullptr, 0.05},
                                {"cuacd", nullptr, 0.07},
                                {"cuacd", nullptr, 0.1},
                                {"cuacd", nullptr, 0.15},
                                {"CoACD", "coacd", 0.05},
                                {"the paper's", "cuacd", 0.05},
                                {"the paper's", "cuacd", 0.07},
                                {"V-HACD", "vhacdx", 64},
                                {"V-HACD", "vhacdx", 128},
                                {"no overlap", nullptr, 0.05, -1},
                                {"effort 0.1", nullptr, 0.05, 0.1},
                                {"effort 4", nullptr, 0.05, 4}};
constexpr size_t default_setting = 2;

struct Subject {
    std::string name;
    fs::path record;
    shapes::Mesh mesh;
    std::map<size_t, cuacd::Result> own;      // by setting
    std::vector<std::optional<Score>> scores; // by setting

    fs::path hulls_of(const Setting& setting) const {
        return join(record.string(), '.', setting.peer, '-', setting.value);
    }
};

inline std::vector<Subject> read_subjects(const fs::path& directory, const fs::path& meshes) {
    std::set<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(meshes)) {
        if (io::cuacd_formats().reader(io::extension_of(entry.path().string())) != nullptr)
            paths.insert(entry.path());
    }
    if (paths.empty()) throw geo::Error(meshes.string() + " holds no meshes");
    std::vector<Subject> subjects;
    for (const fs::path& path : paths) {
        const io::Mesh read = io::read_mesh(io::Source(path.string()));
        const shapes::Mesh mesh = normalised({read.vertices, read.triangles});
        const std::string name = path.filename().string();
        subjects.push_back(
            {name, directory / join(name, '-', mesh.triangles.size()), mesh, {}, {}});
        write_record(subjects.back().record, mesh.vertices, mesh.triangles);
    }
    return subjects;
}

inline cuacd::Options options_for(const Setting& setting, bool keep_solid) {
    cuacd::Options options;
    options.threshold = setting.value;
    options.keep_solid = keep_solid;
    options.overlap = setting.effort >= 0, options.effort = std::abs(setting.effort);
    return options;
}

inline void run_own(geo::Context& context, std::vector<Subject>& subjects, const Setting& setting) {
    for (Subject& subject : subjects) {
        const auto run = [&](bool keep_solid) {
            return cuacd::decompose(context, subject.mesh.input(),
                                    options_for(setting, keep_solid));
        };
        const bool is_default = &setting == &settings[default_setting];
        cuacd::Result& own = subject.own[&setting - settings] =
            run(is_default); // the checker needs the solid
        if (is_default) own.statistics = median_run([&] { return run(false); });
    }
}

// The peer marks each mesh before it starts on it, so after a crash it goes on with the next.
inline void run_peer(const std::vector<Subject>& subjects, const Setting& setting) {
    for (size_t tries = 0; tries < subjects.size(); ++tries) {
        std::string files;
        for (const Subject& subject : subjects) {
            if (!fs::exists(subject.hulls_of(setting)))
                files += join(' ', quoted(subject.record), ' ', quoted(subject.hulls_of(setting)));
        }
        if (files.empty() || !is_installed(python_peer(setting.peer))) return;
        output_of(join(python_peer(setting.peer), ' ', setting.value, files));
    }
}

// The file holds the seconds, and then a record for each hull.
inline std::optional<Score> score_peer(const Scorer& scorer, const fs::path& path) {
    std::ifstream in(path, std::ios::binary);
    const double seconds = read_array<double>(in, 1)[0];
    std::vector<shapes::Mesh> hulls;
    for (auto counts = read_array<uint64_t>(in, 2); in; counts = read_array<uint64_t>(in, 2))
        hulls.push_back(
            {read_array<Vertex>(in, counts[0]), read_array<cuacd::Triangle>(in, counts[1])});
    if (hulls.empty()) return std::nullopt;
    std::vector<cuacd::Input> views(hulls.size());
    std::transform(hulls.begin(), hulls.end(), views.begin(), std::mem_fn(&shapes::Mesh::input));
    Score score = scorer.score(views);
    score.seconds = seconds;
    return score;
}

inline Score score_own(const Scorer& scorer, const cuacd::Result& result) {
    std::vector<cuacd::Input> views;
    for (const cuacd::Part& part : result.hulls.parts) views.push_back(result.hulls.mesh_of(part));
    Score score = scorer.score(views);
    score.seconds = (result.statistics.ms_compute + result.statistics.ms_transfer) / 1000;
    return score;
}

inline void score_all(Subject& subject) {
    const Scorer scorer(subject.mesh.input());
    cuacd::check(subject.mesh.input(), options_for(settings[default_setting], true),
                 subject.own[default_setting]);
    for (const Setting& setting : settings) {
        subject.scores.push_back(setting.peer != nullptr
                                     ? score_peer(scorer, subject.hulls_of(setting))
                                     : score_own(scorer, subject.own[subject.scores.size()]));
    }
}

// The scores of setting s over the meshes that setting `among` finished, and their number. They are
// means, but for concavity and added volume medians: the tools disagree on what is inside a mesh
// with holes, and a few such meshes would outweigh the rest.
inline std::pair<Score, int> mean_score(const std::vector<Subject>& subjects, size_t s,
                                        size_t among) {
    Score whole;
    std::vector<double> values;
    for (const auto figure : {&Score::parts, &Score::concavity, &Score::coverage,
                              &Score::added_volume, &Score::vertices, &Score::seconds}) {
        values.clear();
        for (const Subject& subject : subjects) {
            if (subject.scores[among])
                values.push_back(subject.scores[s].value_or(Score{}).*figure);
        }
        if (values.empty()) break;
        std::sort(values.begin(), values.end());
        const bool is_median = figure == &Score::concavity || figure == &Score::added_volume;
        whole.*figure =
            is_median ? values[values.size() / 2]
                      : std::accumulate(values.begin(), values.end(), 0.0) / double(values.size());
    }
    return {whole, int(values.size())};
}

// Parts go with a power of the concavity. Beyond cuacd's last threshold its parts there count.
inline double own_parts_at(const std::vector<Subject>& subjects, size_t s, double concavity) {
    Score finer = mean_score(subjects, 0, s).first;
    for (size_t own = 1; settings[own].peer == nullptr; ++own) {
        const Score coarser = mean_score(subjects, own, s).first;
        const double share =
            std::log(concavity / finer.concavity) / std::log(coarser.concavity / finer.concavity);
        if (concavity <= coarser.concavity)
            return finer.parts * std::pow(coarser.parts / finer.parts, share);
        finer = coarser;
    }
    return finer.parts;
}

inline void print_meshes(const std::vector<Subject>& subjects) {
    std::printf("cuacd on %s at threshold 0.05, median of %d runs\n%-26s %6s %9s %8s %6s\n",
                subjects[0].own.at(0).statistics.device.c_str(), runs, "", "parts", "concavity",
                "ms", "MiB");
    for (const Subject& subject : subjects) {
        const cuacd::Result& result = subject.own.at(default_setting);
        const geo::Statistics& statistics = result.statistics;
        std::printf("%-26s %6zu %9.4f %8.1f %6zu |", subject.name.c_str(),
                    result.hulls.parts.size(), result.concavity,
                    statistics.ms_compute + statistics.ms_transfer, statistics.peak_bytes >> 20);
        for (const auto& [phase, ms] : statistics.ms_phases)
            std::printf(" %s %.1f", phase.c_str(), ms);
        std::printf("\n");
    }
    std::fflush(stdout);
}

inline void print_means(const std::vector<Subject>& subjects, const fs::path& plot_path) {
    std::map<std::string, std::vector<std::array<double, 2>>> curves;
    std::printf(
        "\ntool        setting meshes  parts concavity coverage added volume vertices  seconds  "
        "cuacd's parts at that concavity\n");
    for (size_t s = 0; s < std::size(settings); ++s) {
        const auto [mean, count] = mean_score(subjects, s, s);
        if (count == 0) continue;
        std::printf("%-11s %7g %6d %6.1f %9.4f %7.2f%% %11.1f%% %8.0f %8.3f", settings[s].tool,
                    settings[s].value, count, mean.parts, mean.concavity, 100 * mean.coverage,
                    100 * mean.added_volume, mean.vertices, mean.seconds);
        const double own = own_parts_at(subjects, s, mean.concavity);
        if (settings[s].peer != nullptr)
            std::printf("  %.1f (%+.0f%%)", own, 100 * (own / mean.parts - 1));
        std::printf("\n");
        curves[settings[s].tool].push_back({mean.concavity, mean.parts});
    }
    Plot::Axis concavity{"median measured concavity", {}}, parts{"mean parts", {}};
    for (int k = 0; k <= 7; ++k) {
        concavity.ticks.emplace_back((k + 1) / 50.0, join((k + 1) / 50.0));
        parts.ticks.emplace_back(20 * k, join(20 * k));
    }
    Plot plot(concavity, parts);
    for (const Setting& setting : settings) {
        if (const auto curve = curves.extract(setting.tool))
            plot.add_series(setting.tool, curve.mapped(), true);
    }
    plot.write(plot_path);
}

inline void run(const fs::path& directory, const fs::path& meshes) {
    fs::create_directories(directory / "hulls");
    std::vector<Subject> subjects = read_subjects(directory / "hulls", meshes);
    for (const Setting& setting : settings) {
        std::fprintf(stderr, "running %s at %g\n", setting.tool, setting.value);
        geo::Context context; // leaves the card to the peers afterwards
        setting.peer == nullptr ? run_own(context, subjects, setting) : run_peer(subjects, setting);
        if (&setting == &settings[default_setting]) print_meshes(subjects);
    }
    std::vector<std::function<void()>> jobs;
    jobs.reserve(subjects.size());
    for (Subject& subject : subjects) jobs.emplace_back([&] { score_all(subject); });
    run_side_by_side(jobs, std::thread::hardware_concurrency());
    print_means(subjects, directory / "cuacd.svg");
}

} // namespace bench::acd
