// What both programs' command lines share: arguments, progress, reports and exit statuses.
#pragma once

#include "json.h"
#include "plan.h"

#include <sys/resource.h>

namespace io {

// The arguments that are still to be read.
class Arguments {
public:
    Arguments(int argc, const char* const* argv) : words_(argv + 1, argv + argc) {}

    bool empty() const { return next_ == words_.size(); }
    std::string take() { return words_[next_++]; }
    // --name=value counts as two words.
    std::string take_option() {
        std::string& word = words_[next_];
        const size_t sign = word.find('=');
        if (!starts_with(word, "--") || sign == std::string::npos) return take();
        attached_ = next_;
        return std::exchange(word, word.substr(sign + 1)).substr(0, sign);
    }
    bool has_value_left() const { return attached_ == next_; }
    std::string value_of(const std::string& option) {
        if (empty() || words_[next_].empty()) throw UsageError(option + " needs a value");
        return take();
    }
    // The value's items, which have commas between them.
    std::vector<std::string> list_of(const std::string& option) {
        std::vector<std::string> items;
        std::istringstream list(value_of(option));
        for (std::string item; std::getline(list, item, ',');) items.push_back(item);
        return items;
    }
    template <class T>
    static T number(const std::string& option, const std::string& word, T least, T most) {
        T value{};
        const auto [stop, status] = std::from_chars(word.data(), word.data() + word.size(), value);
        if (status == std::errc() && *stop == '\0' && value >= least && value <= most) return value;
        throw UsageError(
            join(option, " takes a number from ", least, " to ", most, ", not '", word, "'"));
    }

private:
    std::vector<std::string> words_;
    size_t next_ = 0, attached_ = SIZE_MAX; // the latter is the last value after a =
};

// The options that both programs have.
struct Command {
    std::string input, trace;
    std::vector<std::string> outputs;
    geo::Device device;
    int repeat = 1;
    bool check = false, quiet = false, json = false, help = false, version = false;

    static constexpr const char* options_help =
        "  --check             verify the result with independent code\n"
        "  --device gpu|cpu|N  where to run (default: GPU 0, if the job repays starting it)\n"
        "  --threads N         of the CPU (default: one for each core)\n"
        "  --memory-limit MIB  hold no more device memory than this\n"
        "  --json              print counts, times and memory as one line of JSON\n"
        "  --repeat N          run N times and report the median run\n"
        "  --trace DIRECTORY   draw the stages of a small input there\n"
        "  --quiet             print errors only\n"
        "  --help, --version\n";

    Command() = default;
    // own_option(word, arguments) takes the program's own options, and says whether it knew one.
    template <class OwnOption>
    Command(Arguments arguments, const OwnOption& own_option) {
        while (!arguments.empty()) {
            const std::string word = arguments.take_option();
            if (word == "-i" && own_option(word, arguments)) continue;
            if (take_option(word, arguments) || own_option(word, arguments)) {
                if (arguments.has_value_left()) throw UsageError(word + " takes no value");
                continue;
            }
            if (word.size() > 1 && word[0] == '-') throw UsageError("unknown option " + word);
            set_input(word);
        }
        if (input.empty() && !help && !version) throw UsageError("no input file");
        if (!trace.empty() && repeat > 1) throw UsageError("--trace takes no --repeat");
    }

    // Prints the answer to --help or --version, if either was given.
    bool answers(const char* program, const std::string& usage) const {
        if (help) print(usage + options_help);
        if (version) print(join(program, ' ', geo::version, '\n'));
        return help || version;
    }
    bool wants_default_outputs() const {
        return outputs.empty() && !check && !json && trace.empty();
    }
    // On standard error, about the input.
    void say(const std::string& text) const {
        if (!quiet) std::fprintf(stderr, "%s: %s\n", input.c_str(), text.c_str());
    }

private:
    void set_input(const std::string& path) {
        if (!input.empty()) throw UsageError("a second input, " + path + "; outputs need -o");
        input = path;
    }
    bool take_option(const std::string& word, Arguments& arguments) {
        const std::map<std::string, bool*> flags = {{"--check", &check}, {"--quiet", &quiet},
                                                    {"--json", &json},   {"--help", &help},
                                                    {"-h", &help},       {"--version", &version}};
        if (flags.count(word) != 0) {
            *flags.at(word) = true;
        } else if (word == "-i" || word == "--input") {
            set_input(arguments.value_of(word));
        } else if (word == "-o" || word == "--output") {
            outputs.push_back(arguments.value_of(word));
        } else if (word == "--trace") {
            trace = arguments.value_of(word);
        } else if (word == "--repeat") {
            repeat = Arguments::number(word, arguments.value_of(word), 1, 1000000);
        } else if (word == "--memory-limit") {
            device.memory_limit =
                size_t(Arguments::number(word, arguments.value_of(word), 1, 1 << 30)) << 20;
        } else if (word == "--threads") {
            text_threads = device.threads =
                Arguments::number(word, arguments.value_of(word), 1U, geo::Device::most_threads);
        } else if (word == "--device") {
            const std::string name = arguments.value_of(word);
            device.kind = name == "cpu" ? geo::Device::Kind::cpu : geo::Device::Kind::gpu;
            if (name != "cpu" && name != "gpu")
                device.number = Arguments::number("--device, besides gpu and cpu,", name, 0, 1023);
        } else {
            return false;
        }
        return true;
    }
};

// The frames of --trace, which sort by name: 001-KIND, 002-KIND, ...
class Frames {
public:
    Frames(const Command& command, std::vector<std::string> kinds)
        : command_(command), kinds_(command.trace.empty() ? decltype(kinds)() : std::move(kinds)) {}

    void add_to(Plan& plan) const {
        for (const std::string& kind : kinds_) plan.add_series(series(kind), command_.input);
    }
    // Makes the folder, and takes an earlier run's frames out of it.
    void make_room(const Plan& plan) const {
        Delivery delivery;
        for (const std::string& kind : kinds_) {
            make_folder(command_.trace);
            Plan::refuse_unwritable(path(1, kind));
            for (const std::string& number : plan.earlier_numbers(series(kind)))
                if (number.size() >= 3) delivery.remove(series(kind).path(number));
        }
        delivery.commit();
    }
    std::string path(int number, const std::string& kind) const {
        return series(kind).path(join(number < 100 ? "0" : "", number < 10 ? "0" : "", number));
    }

private:
    Series series(const std::string& kind) const { return {command_.trace + '/', '-' + kind}; }

    const Command& command_;
    std::vector<std::string> kinds_;
};

// On a terminal, shows what the program is doing once it has run for a second.
class Progress {
public:
    explicit Progress(bool is_wanted) {
        if (is_wanted && isatty(STDERR_FILENO) != 0) shown_ = in_background([this] { show(); });
    }
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { end(); }

    void begin(std::string activity) {
        const std::lock_guard<std::mutex> guard(mutex_);
        activity_ = std::move(activity);
        changed_.notify_one();
    }
    // From now on the line shows the count, and the time left.
    void count(size_t done, size_t total) {
        const std::lock_guard<std::mutex> guard(mutex_);
        done_ = done;
        total_ = total;
    }
    void end() {
        begin("");
        if (shown_.valid()) shown_.wait();
    }

private:
    void show() {
        std::unique_lock<std::mutex> guard(mutex_);
        const auto ended = [&] { return activity_.empty(); };
        int seconds = 0;
        while (!changed_.wait_for(guard, std::chrono::seconds(1), ended)) {
            ++seconds;
            const std::string state = done_ == 0
                                          ? activity_
                                          : join(done_, " of ", total_, ", ",
                                                 seconds * (total_ - done_) / done_, " s left");
            std::fprintf(stderr, "%s, %d s so far\033[K\r", state.c_str(), seconds);
        }
        if (seconds > 0) std::fputs("\r\033[K", stderr);
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::string activity_ = "reading"; // nothing at the end
    size_t done_ = 0, total_ = 0;
    std::future<void> shown_;
};

// The run of median compute time.
inline geo::Statistics median_of(std::vector<geo::Statistics> runs) {
    const auto middle = runs.begin() + ptrdiff_t(runs.size() / 2);
    std::nth_element(runs.begin(), middle, runs.end(),
                     [](const auto& a, const auto& b) { return a.ms_compute < b.ms_compute; });
    return *middle;
}

// Runs a program's jobs. A device that is sure to be needed is started at once, since that can take
// as long as reading a large file.
class Runner {
public:
    explicit Runner(geo::Device device, bool chooses = false, bool starts_now = true)
        : dispatcher_(device, geo::thread_stream(), chooses) {
        if (starts_now) started_ = in_background([this] { dispatcher_.named(); });
    }
    explicit Runner(const Command& command)
        : Runner(command.device, may_choose(command),
                 !may_choose(command) || is_large(command.input)) {}

    // That of the last job.
    geo::Context& context() { return dispatcher().last(); }

    // Between jobs of different sizes: trades the slabs for one that would have held the largest so
    // far.
    void tidy(size_t most_bytes) {
        const size_t kept_bytes = std::min(most_bytes, highest_peak_ / 8 * 9);
        context().run([&](auto& backend) {
            if (backend.pool->held() <= kept_bytes / 8 * 9) return;
            backend.pool->trim();
            backend.pool->reserve(kept_bytes);
        });
    }

    void watch(geo::Watch::Listener listener) { dispatcher_.listener = std::move(listener); }

    // Runs compute(context) as often as asked, and returns the result with the median run's times.
    // line_of(item) is the line of the input that holds the item which an error blames, or 0.
    template <class Compute, class LineOf>
    auto run(const Command& command, geo::Guess guess, const Compute& compute,
             const LineOf& line_of) {
        try {
            std::vector<geo::Statistics> runs;
            for (int run = 1; run < command.repeat; ++run)
                runs.push_back(dispatcher().run(guess, compute).statistics);
            auto result = dispatcher().run(guess, compute);
            runs.push_back(result.statistics);
            result.statistics = median_of(runs);
            highest_peak_ = std::max(highest_peak_, result.statistics.peak_bytes);
            return result;
        } catch (const Error& error) {
            throw file_error(command.input, error.item() == none ? 0 : line_of(error.item()),
                             error.what());
        }
    }

private:
    // A job that changes its device starts again, which a trace or a timing would show.
    static bool may_choose(const Command& command) {
        return command.device.kind == geo::Device::Kind::best && command.repeat == 1 &&
               command.trace.empty();
    }
    static bool is_large(const std::string& path) {
        std::error_code unknown;
        return fs::file_size(path, unknown) > (32 << 20) && !unknown;
    }
    geo::Dispatcher& dispatcher() {
        if (started_.valid()) started_.get();
        return dispatcher_;
    }

    geo::Dispatcher dispatcher_;
    std::shared_future<void> started_;
    size_t highest_peak_ = 0;
};

using Figures = std::vector<std::pair<const char*, std::string>>;

inline std::string summary_of(const Command& command, const geo::Statistics& statistics,
                              const Figures& figures) {
    std::string text;
    for (const auto& [name, value] : figures) text += join(name, ' ', value, ", ");
    text += join(rounded(statistics.ms_compute, 10), " ms on ", statistics.device,
                 command.check ? ", check passed" : "");
    for (const std::string& path : command.outputs) text += ", wrote " + path;
    return text;
}

// The summary's figures and more, as one line.
inline std::string json_of(const Command& command, const geo::Statistics& statistics,
                           const Figures& figures) {
    std::string json = join("{\"input\":", json_text(command.input), ',');
    for (const auto& [name, value] : figures) json += join('"', name, "\":", value, ',');
    json += join("\"device\":", json_text(statistics.device),
                 ",\"checked\":", command.check ? "true" : "false",
                 ",\"ms_compute\":", rounded(statistics.ms_compute, 1000),
                 ",\"ms_transfer\":", rounded(statistics.ms_transfer, 1000), ",\"ms_phases\":{");
    for (const auto& [phase, ms] : statistics.ms_phases)
        json += join(json.back() == '{' ? "\"" : ",\"", phase, "\":", rounded(ms, 1000));
    return join(json, "},\"held_device_bytes\":", statistics.held_bytes,
                ",\"peak_device_bytes\":", statistics.peak_bytes, "}\n");
}

inline void prepare_process() {
    setenv("CUDA_MODULE_LOADING", "EAGER", 0); // or loading kernels would count as compute time
    std::signal(SIGXFSZ, SIG_IGN); // a file over its size limit is then an error like a full disk
    SignalDelay::install();
    // The number of a closed standard stream would go to the next file that is opened. It is taken
    // by a descriptor that fails at the first use.
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == 0 ? O_WRONLY : O_RDONLY);
    }
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) { // for a Delivery of many files
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

// Runs a program's body, and turns what it throws into one line and an exit status.
template <class Body>
int run_program(const char* program, const Body& body) {
    prepare_process();
    try {
        body();
        return 0;
    } catch (const UsageError& error) {
        std::fprintf(stderr, "%s: %s (see %s --help)\n", program, error.what(), program);
        return 2;
    } catch (const Error& error) {
        std::fprintf(stderr, "%s\n", error.what());
    } catch (const std::bad_alloc&) {
        std::fprintf(stderr, "%s: out of host memory\n", program);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", program, error.what());
    }
    return 1;
}

} // namespace io
