// Output files that appear whole or not at all.
#pragma once

#include "text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <csignal>
#include <deque>

namespace io {

inline Error write_error(const std::string& path, int cause = errno) {
    return file_error(path == "-" ? "standard output" : path, 0,
                      join("cannot write: ", std::strerror(cause)));
}

// Where writing to a path leads.
struct Destination {
    fs::path file;  // after following symbolic links; it need not exist
    bool is_stream; // a device, a pipe or an open descriptor, which cannot be replaced

    explicit Destination(const std::string& path) : file(path), is_stream(path == "-") {
        std::error_code missing;
        for (int links = 0; !is_stream && fs::is_symlink(file, missing); ++links) {
            if (links == 40) throw write_error(path, ELOOP);
            is_stream = starts_with(fs::canonical(folder(), missing).string(), "/proc/");
            if (!is_stream) file = file.parent_path() / fs::read_symlink(file, missing);
        }
        is_stream = is_stream || fs::is_other(file, missing);
    }
    fs::path folder() const { return file.has_parent_path() ? file.parent_path() : "."; }
};

// While one of these lives, a signal that ends the program waits, so that temporary files can be
// removed first.
class SignalDelay {
public:
    static void install() {
        for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
            struct sigaction action {};
            sigaction(signal, nullptr, &action);
            if (action.sa_handler == SIG_IGN) continue; // as under nohup
            action.sa_handler = on_signal;
            sigaction(signal, &action, nullptr);
        }
    }
    static void throw_if_pending() {
        if (pending_ != 0) throw Error("interrupted");
    }

    SignalDelay() { ++holders_; }
    SignalDelay(const SignalDelay&) = delete;
    SignalDelay& operator=(const SignalDelay&) = delete;
    ~SignalDelay() {
        if (--holders_ == 0 && pending_ != 0) end_by(pending_);
    }

private:
    static void on_signal(int signal) {
        pending_ = signal;
        if (holders_ == 0) end_by(signal);
    }
    static void end_by(int signal) {
        std::signal(signal, SIG_DFL);
        std::raise(signal);
    }

    static inline std::atomic<int> holders_{0}, pending_{0};
};

// A file that takes its name only at commit(). Until it is closed it has none, so not even a kill
// leaves a part of it; where the file system cannot do that, as on NFS, it has a temporary one.
// "-" is standard output; it and other streams are written directly.
class Writer {
public:
    explicit Writer(const std::string& path) : path_(path), destination_(path) {
        if (path == "-") {
            file_ = dup(STDOUT_FILENO);
        } else if (destination_.is_stream) {
            file_ = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
        } else {
            file_ = open(destination_.folder().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
            if (file_ < 0) file_ = open(name_temporary(), O_CREAT | O_EXCL | O_WRONLY, 0666);
            keep_owner_and_mode();
        }
        require(file_ >= 0);
    }
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer() {
        if (file_ >= 0) ::close(file_);
        if (!temporary_.empty()) std::remove(temporary_.c_str());
    }

    const std::string& path() const { return path_; }

    template <class... Parts>
    void put(const Parts&... parts) {
        (append(parts), ...);
        if (pending_.size() > (size_t(1) << 20) && file_ >= 0) flush();
    }
    // Calls put_item(writer, i) for each i < count. Runs of items are turned into text side by
    // side.
    template <class PutItem>
    void put_each(size_t count, const PutItem& put_item) {
        constexpr size_t run = 4096;
        const auto put_run = [&](Writer& to, size_t first, size_t end) {
            for (size_t i = first; i < end; ++i) put_item(to, uint32_t(i));
        };
        if (count <= run || text_threads == 1 || file_ < 0) return put_run(*this, 0, count);
        std::deque<std::future<std::string>> texts;
        for (size_t first = 0; first < count || !texts.empty(); texts.pop_front()) {
            for (; first < count && texts.size() < text_threads; first += run) {
                texts.push_back(in_background([&, first] {
                    Writer part(this);
                    put_run(part, first, std::min(first + run, count));
                    return std::move(part.pending_);
                }));
            }
            flush(), pending_ = texts.front().get();
        }
    }
    // The bytes of a value, which are little-endian wherever CUDA runs.
    template <class T>
    void put_bytes(const T& value) {
        put(std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
    }
    // The same for many rows of one size. fill(i, put) calls put(value) for the values of row i.
    template <class Fill>
    void put_rows(size_t count, size_t row_bytes, const Fill& fill) {
        for (size_t i = 0; i < count; put()) {
            const size_t end = std::min(count, i + 16384), before = pending_.size();
            pending_.resize(before + (end - i) * row_bytes);
            for (char* to = &pending_[before]; i < end; ++i)
                fill(i, [&to](const auto& value) {
                    std::memcpy(to, &value, sizeof value), to += sizeof value;
                });
        }
    }
    void flush() {
        for (std::string_view rest = pending_; !rest.empty();) {
            SignalDelay::throw_if_pending();
            const ssize_t count = write(file_, rest.data(), rest.size());
            require(count >= 0);
            rest.remove_prefix(size_t(count));
        }
        pending_.clear();
    }

    // Writes out the rest. The file stays open, and so nameless, until half of the descriptors
    // that the process may have are in use; they are given out from the lowest.
    void finish() {
        flush();
        pending_.shrink_to_fit();
        if (file_ > sysconf(_SC_OPEN_MAX) / 2) close();
    }
    void close() {
        if (file_ < 0) return;
        if (!destination_.is_stream && temporary_.empty()) {
            require(linkat(AT_FDCWD, join("/proc/self/fd/", file_).c_str(), AT_FDCWD,
                           name_temporary(), AT_SYMLINK_FOLLOW) == 0);
        }
        require(::close(std::exchange(file_, -1)) == 0);
    }
    void commit() {
        if (temporary_.empty()) return;
        require(std::rename(temporary_.c_str(), destination_.file.c_str()) == 0);
        temporary_.clear();
    }

private:
    // Keeps a part of the text of another, and has no file.
    explicit Writer(const Writer* whole) : path_(whole->path_), destination_("-") {}

    void require(bool success) const {
        if (!success) throw write_error(path_);
    }
    template <class T>
    void append(const T& part) {
        if constexpr (std::is_floating_point_v<T>) {
            if (!std::isfinite(part))
                throw file_error(path_, 0, "cannot write: a number is too large for a double");
        }
        geo::append(pending_, part);
    }
    // Hidden from a glob, and short whatever the file's own name.
    const char* name_temporary() {
        static const uint32_t process = std::random_device()(); // hosts may share the folder
        static std::atomic<uint64_t> count{0};
        delay_.emplace();
        temporary_ = destination_.folder() / join('.', hex_text(process, 8), '-', ++count, ".part");
        return temporary_.c_str();
    }
    // Only root may give a file away, so the owner and the group are tried one by one.
    void keep_owner_and_mode() const {
        struct stat old {};
        if (file_ < 0 || stat(destination_.file.c_str(), &old) != 0) return;
        std::ignore = fchown(file_, old.st_uid, gid_t(-1));
        std::ignore = fchown(file_, uid_t(-1), old.st_gid);
        fchmod(file_, old.st_mode & 0777);
    }

    std::string path_, pending_;
    Destination destination_;
    std::optional<SignalDelay> delay_; // from the time that there is a temporary name
    fs::path temporary_;
    int file_ = -1;
};

// Files of which none appears until all are whole.
class Delivery {
public:
    template <class Write>
    static void single(const std::string& path, const Write& write) {
        Delivery delivery;
        delivery.add(path, write);
        delivery.commit();
    }

    // Calls write(writer).
    template <class Write>
    void add(const std::string& path, const Write& write) {
        writers_.push_back(std::make_unique<Writer>(path));
        write(*writers_.back());
        writers_.back()->finish();
    }
    // A file of an earlier run, which goes when the new ones appear.
    void remove(const std::string& path) { stale_.push_back(path); }

    void commit() {
        for (const auto& writer : writers_) writer->close();
        for (const auto& writer : writers_) writer->commit();
        for (const std::string& path : stale_) {
            if (std::remove(path.c_str()) != 0 && errno != ENOENT)
                throw file_error(path, 0, join("cannot remove: ", std::strerror(errno)));
        }
    }

private:
    std::vector<std::unique_ptr<Writer>> writers_;
    std::vector<std::string> stale_;
};

// On standard output, whole even if other threads print too.
inline void print(const std::string& text) {
    static std::mutex mutex;
    const std::lock_guard<std::mutex> guard(mutex);
    Delivery::single("-", [&](Writer& out) { out.put(text); });
}

} // namespace io
