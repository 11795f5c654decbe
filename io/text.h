// Whole files in memory, and two ways to read their text: by lines and fields, or by tokens.
#pragma once

#include "../common.cuh"

#include <iconv.h>
#include <filesystem>
#include <sstream>

namespace io {

using geo::Error;
using geo::in_background;
using geo::join;
using geo::none;
using geo::Span;
namespace fs = std::filesystem;

// An error that already names its file.
inline Error file_error(const std::string& path, size_t line, const std::string& cause) {
    return Error(line == 0 ? join(path, ": ", cause) : join(path, ':', line, ": ", cause));
}

inline std::string lower_case(std::string_view word) {
    std::string lower(word);
    for (char& c : lower) c = char(std::tolower(static_cast<unsigned char>(c)));
    return lower;
}

inline std::string extension_of(const std::string& path) {
    return lower_case(fs::path(path).extension().string());
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

inline bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }
inline bool ends_line(char c) { return c == '\n' || c == '\r'; }

inline bool starts_with(std::string_view text, std::string_view start) {
    return text.substr(0, start.size()) == start;
}
inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

inline std::string_view trimmed(std::string_view text) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    return text;
}

// "1 ring", "2 rings".
inline std::string counted(size_t count, const char* noun) {
    return join(count, ' ', noun, count == 1 ? "" : "s");
}

// For a command that a message proposes.
inline std::string shell_word(std::string_view word) {
    const auto is_plain = [](char c) {
        return std::isalnum(uint8_t(c)) != 0 || contains("_./-", {&c, 1});
    };
    if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
    std::string quoted = "'";
    for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
    return quoted + '\'';
}

// Names that differ: one that is taken gets a number.
class UniqueNames {
public:
    std::string take(const std::string& wanted) {
        std::string name = wanted;
        while (!counts_.try_emplace(name, 1).second) name = join(wanted, '_', ++counts_[wanted]);
        return name;
    }

private:
    std::map<std::string, size_t> counts_;
};

// How a file names another.
inline std::string path_from(const fs::path& file, const fs::path& other) {
    std::error_code ignored;
    const auto folder_of = [&](const fs::path& path) {
        return fs::weakly_canonical(fs::absolute("." / path).parent_path(), ignored);
    };
    return (folder_of(other) / other.filename()).lexically_proximate(folder_of(file));
}

// Standard input is the caller's, and stays open.
struct CloseFile {
    void operator()(std::FILE* file) const {
        if (file != stdin) std::fclose(file);
    }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// A whole file in memory; "-" is standard input. A place in it is a pointer, and becomes a line
// number only for an error.
class Source {
public:
    explicit Source(const std::string& path) : path_(path) {
        const File file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
        std::error_code no_size;
        size_t capacity = fs::file_size(path, no_size) + 1;
        for (capacity = no_size ? 65536 : capacity; file; capacity *= 2) {
            std::unique_ptr<char[]> larger(new (std::nothrow) char[capacity]);
            if (!larger)
                throw error(join("cannot read: ", capacity >> 20, " MiB do not fit in memory"));
            geo::prefer_huge_pages(larger.get(), capacity);
            std::copy_n(bytes_.get(), size_, larger.get());
            bytes_ = std::move(larger);
            size_ += std::fread(bytes_.get() + size_, 1, capacity - size_, file.get());
            if (size_ < capacity) break;
        }
        if (!file || std::ferror(file.get()) != 0)
            throw error(join("cannot read: ", std::strerror(errno)));
        decode_utf16();
    }

    // The bytes of a file that is in memory already.
    Source(std::string path, std::string_view bytes)
        : path_(std::move(path)), bytes_(new char[bytes.size()]), size_(bytes.size()) {
        std::copy(bytes.begin(), bytes.end(), bytes_.get());
        decode_utf16();
    }

    const std::string& path() const { return path_; }
    std::string_view bytes() const { return {bytes_.get(), size_}; }
    // Without a byte-order mark.
    std::string_view text() const {
        if (bytes().substr(0, 4096).find('\0') != std::string_view::npos) {
            throw error("the file is binary; save it as UTF-8 text", bytes_.get());
        }
        const std::string_view text =
            bytes().substr(bytes().substr(0, 3) == "\xef\xbb\xbf" ? 3 : 0);
        if (std::all_of(text.begin(), text.end(), is_blank))
            throw error("the file is empty", bytes_.get());
        return text;
    }

    size_t line_at(const char* place) const {
        size_t line = 1;
        for (const char* c = bytes_.get(); c < place; ++c) {
            line += size_t(*c == '\n' || (*c == '\r' && (c + 1 == place || c[1] != '\n')));
        }
        return line;
    }
    Error error(const std::string& cause, const char* place = nullptr) const {
        return file_error(path_, place == nullptr ? 0 : line_at(place), cause);
    }

    template <class T>
    static std::errc parse(std::string_view word, T& value) {
        const bool plus = word.size() > 1 && word[0] == '+' && word[1] != '-';
        const char* end = word.data() + word.size();
        const auto [stop, status] = std::from_chars(word.data() + int(plus), end, value);
        return status == std::errc() && stop != end ? std::errc::invalid_argument : status;
    }
    // `what` names the number in an error. `place` is for a word that was copied out of the file.
    template <class T>
    T number(std::string_view word, const char* what, const char* place = nullptr) const {
        T value{};
        const std::errc status = parse(word, value);
        if (status == std::errc() && std::isfinite(double(value))) return value;
        const char* fault = std::is_integral_v<T> ? "not a whole number" : "not a number";
        if (status != std::errc::invalid_argument)
            fault = status == std::errc() ? "not finite" : "out of range";
        throw error(join(what, " is '", word.substr(0, 40), "', which is ", fault),
                    place != nullptr ? place : word.data());
    }
    // Also as 12.0 or 1.2e+01, which is how NumPy and many JSON writers put it.
    int64_t whole_number(std::string_view word, const char* what) const {
        double value = 0;
        const bool is_exact = parse(word, value) == std::errc() && std::abs(value) < 0x1p53 &&
                              value == double(int64_t(value));
        return is_exact ? int64_t(value) : number<int64_t>(word, what);
    }

private:
    // Excel and PowerShell save text so, with a byte-order mark. What does not decode stays binary.
    void decode_utf16() {
        if (!starts_with(bytes(), "\xff\xfe") && !starts_with(bytes(), "\xfe\xff")) return;
        std::unique_ptr<char[]> text(new char[2 * size_]);
        char *in = bytes_.get(), *out = text.get();
        size_t in_left = size_, out_left = 2 * size_;
        const iconv_t converter = iconv_open("UTF-8", "UTF-16");
        if (intptr_t(converter) == -1) return;
        iconv(converter, &in, &in_left, &out, &out_left);
        iconv_close(converter);
        if (in_left > 0 || std::find(text.get(), out, '\0') != out) return;
        size_ = size_t(out - text.get());
        bytes_ = std::move(text);
    }

    std::string path_;
    std::unique_ptr<char[]> bytes_;
    size_t size_ = 0;
};

// Takes the first line off `text`, whichever way it ends.
inline std::string_view take_line(std::string_view& text) {
    const auto length = size_t(
        std::find_if(text.begin(), text.end(), [](char c) { return ends_line(c); }) - text.begin());
    const std::string_view line = text.substr(0, length);
    text.remove_prefix(std::min(text.size(), length + (text.substr(length, 2) == "\r\n" ? 2 : 1)));
    return line;
}

inline uint32_t text_threads = geo::Cpu::core_count(); // that read or write one file

// Returns read(block) for blocks of whole lines, which are read side by side. The error of the
// first block that has one is thrown.
template <class Read>
auto read_in_blocks(std::string_view text, const Read& read) {
    const size_t length = std::max(size_t(1) << 20, text.size() / text_threads);
    std::vector<std::future<decltype(read(text))>> running;
    while (!text.empty()) {
        const std::string_view whole = text;
        text.remove_prefix(std::min(length, text.size()));
        take_line(text);
        const std::string_view block = whole.substr(0, whole.size() - text.size());
        running.push_back(in_background([&read, block] { return read(block); }));
    }
    std::vector<decltype(read(text))> results;
    results.reserve(running.size());
    for (auto& block : running) results.push_back(block.get());
    return results;
}

// Microsoft's C library used to print infinity as 1.#INF, and NaN as 1.#QNAN or -1.#IND.
inline bool is_microsoft_non_finite(std::string_view word) {
    return contains(word, "1.#IN") || contains(word, "1.#QN") || contains(word, "1.#SN");
}

// Reads text line by line and field by field. `#` starts a comment. Blanks and semicolons part the
// fields. So do commas, except between two digits on a line that also has blanks between numbers:
// "1,5 2,5" is refused, not misread.
class Scanner {
public:
    const Source& source;

    Scanner(const Source& source, std::string_view text)
        : source(source), rest_(text), place_(text.data()) {}
    explicit Scanner(const Source& source) : Scanner(source, source.text()) {}

    // Moves to the next line that has a field, and says whether there was one.
    bool next_line() {
        fields_.clear();
        taken_ = 0;
        while (fields_.empty() && !rest_.empty()) {
            place_ = rest_.data();
            split(take_line(rest_));
        }
        if (fields_.size() == 1) split_at_commas();
        return !fields_.empty();
    }

    // Takes in the lines that a backslash joins to this one.
    void continue_line() {
        while (fields_left() > 0 && !fields_.back().empty() && fields_.back().back() == '\\') {
            fields_.back().remove_suffix(1);
            if (fields_.back().empty()) fields_.pop_back();
            split(take_line(rest_));
        }
    }
    // Leaves only the fields that start as a number does.
    void drop_words() {
        fields_.erase(std::remove_if(fields_.begin() + ptrdiff_t(taken_), fields_.end(),
                                     std::not_fn(starts_as_number)),
                      fields_.end());
    }
    static bool starts_as_number(std::string_view field) {
        return !field.empty() && contains("0123456789+-.", field.substr(0, 1));
    }

    const char* place() const { return place_; }
    std::string_view rest() const { return rest_; }
    size_t fields_left() const { return fields_.size() - taken_; }
    std::string_view peek() const { return fields_[taken_]; }
    Error error(const std::string& cause) const { return source.error(cause, place_); }

    // `what` names the field in an error.
    std::string_view field(const char* what) {
        if (fields_left() == 0) throw error(join("the line ends before ", what));
        return fields_[taken_++];
    }
    double real(const char* what) { return source.number<double>(field(what), what); }
    int64_t integer(const char* what) { return source.whole_number(field(what), what); }
    size_t count(const char* what, size_t most) {
        const int64_t count = integer(what);
        if (count >= 0 && size_t(count) <= most) return size_t(count);
        throw error(join(what, " is ", count, "; it must be from 0 to ", most));
    }

private:
    void split(std::string_view line) {
        size_t comment = line.find('#');
        while (comment != std::string_view::npos && comment >= 2 &&
               is_microsoft_non_finite(line.substr(comment - 2, 5)))
            comment = line.find('#', comment + 1);
        line = line.substr(0, comment);
        for (size_t at = 0; at < line.size(); ++at) {
            const size_t start = at;
            while (at < line.size() && !is_blank(line[at]) && line[at] != ';') ++at;
            size_t end = at;
            while (end > start && line[end - 1] == ',') --end;
            if (end > start) fields_.emplace_back(line.data() + start, end - start);
        }
    }
    void split_at_commas() {
        for (size_t comma = 0; (comma = fields_.back().find(',')) != std::string_view::npos;) {
            const std::string_view rest = fields_.back().substr(comma + 1);
            fields_.back() = fields_.back().substr(0, comma);
            fields_.push_back(rest);
        }
    }

    std::string_view rest_;
    const char* place_;
    std::vector<std::string_view> fields_;
    size_t taken_ = 0;
};

// Reads text in which lines mean nothing, token by token.
class Tokens {
public:
    static constexpr int max_depth = 100; // of brackets
    const Source& source;

    Tokens(const Source& source, std::string_view text) : source(source), rest_(text) {}

    // The next character that is not blank, or 0 at the end.
    char peek() {
        while (!rest_.empty() && is_blank(rest_[0])) rest_.remove_prefix(1);
        return rest_.empty() ? '\0' : rest_[0];
    }
    const char* place() const { return rest_.data(); }
    Error error(const std::string& cause) const { return source.error(cause, place()); }
    Error unexpected(const std::string& wanted) {
        if (peek() == '\0') return error("the file ends where there should be " + wanted);
        std::string_view found = rest_.substr(0, 20);
        return error(join("there should be ", wanted, " in place of '", take_line(found), "'"));
    }

    bool take(char c) {
        const bool found = peek() == c;
        rest_.remove_prefix(size_t(found));
        return found;
    }
    void expect(char c) {
        if (!take(c)) refuse_lack_of(c);
    }
    // A run of letters, digits, signs and points; it may be empty.
    std::string_view word() {
        peek();
        const auto is_inside = [](char c) {
            return (c >= '0' && c <= '9') || c == '.' || ((c | 32) >= 'a' && (c | 32) <= 'z') ||
                   c == '-' || c == '+';
        };
        return take_first(
            size_t(std::find_if_not(rest_.begin(), rest_.end(), is_inside) - rest_.begin()));
    }
    // All up to the next blank.
    std::string_view field() {
        peek();
        return take_first(
            size_t(std::find_if(rest_.begin(), rest_.end(), is_blank) - rest_.begin()));
    }
    // What stands between double quotes, with its escapes as they are.
    std::string_view quoted() {
        expect('"');
        const auto is_escaped = [&](size_t at) { // by an odd number of backslashes
            return at > 0 && (at - 1 - rest_.find_last_not_of('\\', at - 1)) % 2 == 1;
        };
        size_t length = rest_.find('"');
        while (length < rest_.size() && is_escaped(length)) length = rest_.find('"', length + 1);
        if (length >= rest_.size()) throw error("the file ends inside a string");
        return take_first(length + 1).substr(0, length);
    }
    // Passes an array or an object of JSON whose syntax is known to be right.
    void skip_brackets() {
        size_t at = 0;
        for (int depth = 0; at == 0 || depth > 0; ++at) {
            const char c = rest_[at];
            depth +=
                int((c | 32) == '{') - int((c | 32) == '}'); // square brackets are one bit apart
            if (c != '"') continue;
            for (++at; rest_[at] != '"'; ++at) at += size_t(rest_[at] == '\\');
        }
        rest_.remove_prefix(at);
    }
    // Reads item() once or more, with commas between, and then the closing bracket.
    template <class Item>
    void items(char closing, const Item& item) {
        if (++depth_ > max_depth) throw error(join("brackets nest more than ", max_depth, " deep"));
        do {
            item();
        } while (take(','));
        expect(closing);
        --depth_;
    }

private:
    [[noreturn]] __attribute__((noinline)) void refuse_lack_of(char c) {
        throw unexpected(join('\'', c, '\''));
    }
    std::string_view take_first(size_t length) {
        const std::string_view first = rest_.substr(0, length);
        rest_.remove_prefix(length);
        return first;
    }

    std::string_view rest_;
    int depth_ = 0;
};

// Calls escape(c) for each ASCII character and mend(c) for each byte that is not UTF-8.
template <class Escape, class Mend>
std::string escaped(std::string_view raw, const Escape& escape, const Mend& mend) {
    std::string text;
    for (size_t k = 0; k < raw.size();) {
        const auto lead = uint8_t(raw[k]), second = uint8_t(k + 1 < raw.size() ? raw[k + 1] : 0);
        const std::string_view letter = raw.substr(k, lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4));
        const auto follows = [](char c) { return (c & 0xc0) == 0x80; };
        const bool is_utf8 = lead >= 0xc2 && lead <= 0xf4 &&
                             std::count_if(letter.begin(), letter.end(), follows) ==
                                 1 + int(lead >= 0xe0) + int(lead >= 0xf0) &&
                             !(lead == 0xe0 && second < 0xa0) && !(lead == 0xed && second > 0x9f) &&
                             !(lead == 0xf0 && second < 0x90) && !(lead == 0xf4 && second > 0x8f);
        text += lead < 0x80 ? escape(raw[k]) : (is_utf8 ? std::string(letter) : mend(raw[k]));
        k += is_utf8 ? letter.size() : 1;
    }
    return text;
}

// Bytes that are not UTF-8 become U+FFFD.
template <class Escape>
std::string escaped(std::string_view raw, const Escape& escape) {
    return escaped(raw, escape, [](char) { return std::string("\xef\xbf\xbd"); });
}

inline std::string hex_text(uint32_t value, int digits) {
    std::string text;
    while (digits-- > 0) text += "0123456789abcdef"[value >> 4 * digits & 15];
    return text;
}

// With at most that many significant digits.
inline std::string significant(double value, int count) {
    char digits[32];
    return {digits,
            std::to_chars(digits, std::end(digits), value, std::chars_format::general, count).ptr};
}

inline double rounded(double value, double per_unit) {
    return std::round(value * per_unit) / per_unit;
}

} // namespace io
