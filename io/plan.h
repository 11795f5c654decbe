// The paths of a run, checked against each other and against the disk before any work is done.
#pragma once

#include "writer.h"

namespace io {

struct UsageError : Error {
    using Error::Error;
};

// Numbered files, of which it is not known beforehand how many there will be.
struct Series {
    std::string before, after; // the path before the number, and after it

    std::string path(const std::string& number) const { return before + number + after; }
    bool operator<(const Series& other) const {
        return std::tie(before, after) < std::tie(other.before, other.after);
    }
};

inline void make_folder(const fs::path& folder) {
    std::error_code cause;
    fs::create_directories(folder, cause);
    if (cause) throw write_error(folder.string(), cause.value());
}

class Plan {
public:
    void add_input(const std::string& path) {
        if (const auto file = identity(path == "-" ? "/dev/stdin" : path)) inputs_[*file] = path;
    }
    // `writer` is the input that the output is made from.
    void add_output(const std::string& path, const std::string& writer) {
        outputs_.push_back({path, writer});
    }
    void add_series(const Series& series, const std::string& writer) {
        const fs::path before = series.before;
        const Series key{whole_path(before), series.after};
        const auto [entry, is_new] = series_.insert({key, {series, writer}});
        if (!is_new && entry->second.writer != writer)
            refuse_clash(series.path("0"), entry->second.writer, writer);
        if (is_new) series_folders_.insert(fs::path(key.before).parent_path());
    }

    // Throws unless every output has a file of its own, which is no input.
    void refuse_clashes() {
        for (const fs::path& folder : series_folders_) find_earlier_files(folder);
        std::map<std::string, const Output*> taken;
        for (const Output& output : outputs_) {
            const Destination destination(output.path);
            const auto input = inputs_.find(identity(output.path).value_or(Identity{}));
            if (input != inputs_.end()) refuse_replacing(output, input->second);
            const std::string file = whole_path(destination.file);
            const auto [entry, is_new] = taken.insert({file, &output});
            if (!is_new) refuse_clash(output.path, entry->second->writer, output.writer);
            const Member member = member_at(file);
            if (member.claim != nullptr && member.claim != output.claim)
                refuse_clash(output.path, member.claim->writer, output.writer);
        }
    }

    // The numbers of the files that the series has on disk, as refuse_clashes() found them.
    std::vector<std::string> earlier_numbers(const Series& series) const {
        const auto entry = earlier_.find(series);
        return entry == earlier_.end() ? std::vector<std::string>() : entry->second;
    }

    static void refuse_unwritable(const std::string& path) {
        if (path == "-") {
            if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY)
                throw write_error(path, EBADF);
            return;
        }
        const Destination destination(path);
        std::error_code missing;
        if (fs::is_directory(path, missing)) throw file_error(path, 0, "is a directory");
        if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw write_error(path);
        if (!destination.is_stream && access(destination.folder().c_str(), W_OK | X_OK) != 0)
            throw write_error(path);
    }

private:
    using Identity = std::pair<dev_t, ino_t>;
    struct Claim {
        Series series; // as the user would name it
        std::string writer;
    };
    struct Output {
        std::string path, writer;
        const Claim* claim = nullptr; // if it is an earlier file of that series
    };
    struct Member {
        const Claim* claim = nullptr;
        std::string number;
    };

    // Only a regular file can be lost.
    static std::optional<Identity> identity(const std::string& path) {
        struct stat status {};
        if (path == "-" || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
        return Identity{status.st_dev, status.st_ino};
    }
    // One spelling for all the ways to the file's folder.
    std::string whole_path(const fs::path& file) {
        const auto [entry, is_new] = folders_.try_emplace(file.parent_path());
        std::error_code reported_later;
        if (is_new)
            entry->second = fs::weakly_canonical(fs::absolute(entry->first / "."), reported_later);
        return (entry->second / file.filename()).string();
    }
    // Any run of digits in the file's name may be its number in a series.
    Member member_at(const std::string& file) const {
        constexpr const char* digits = "0123456789";
        for (size_t end = file.rfind('/'), start = 0;
             (start = file.find_first_of(digits, end)) != std::string::npos;) {
            end = std::min(file.find_first_not_of(digits, start), file.size());
            const auto entry = series_.find({file.substr(0, start), file.substr(end)});
            if (entry != series_.end()) return {&entry->second, file.substr(start, end - start)};
        }
        return {};
    }
    // They will be replaced or removed, and so count as outputs.
    void find_earlier_files(const fs::path& folder) {
        std::error_code missing;
        for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
            const auto [claim, number] = member_at(entry.path().string());
            if (claim == nullptr) continue;
            earlier_[claim->series].push_back(number);
            outputs_.push_back({claim->series.path(number), claim->writer, claim});
        }
    }

    [[noreturn]] static void refuse_replacing(const Output& output, const std::string& input) {
        throw file_error(output.path, 0,
                         inputs_differ(output.writer, input)
                             ? join("the output of ", output.writer, " would replace this input")
                             : "the output would replace the input");
    }
    static bool inputs_differ(const std::string& a, const std::string& b) {
        return fs::path(a).replace_extension() != fs::path(b).replace_extension();
    }
    [[noreturn]] static void refuse_clash(const std::string& path, const std::string& first,
                                          const std::string& second) {
        if (first == second) throw UsageError(path + " is named twice as an output");
        throw file_error(path, 0, join("both ", first, " and ", second, " would write it"));
    }

    std::map<Identity, std::string> inputs_;
    std::vector<Output> outputs_;
    std::map<Series, Claim> series_; // by their whole paths
    std::set<fs::path> series_folders_;
    std::map<Series, std::vector<std::string>> earlier_;
    std::map<fs::path, fs::path> folders_; // as given, and whole
};

} // namespace io
