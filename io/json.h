// JSON, read and written.
#pragma once

#include "text.h"

namespace io {

// A JSON value, as a view of its text. Its parts are found when they are asked for.
class Json {
public:
    using Members = std::vector<std::pair<std::string_view, Json>>;

    // Takes one value off the tokens, and checks its syntax, unless that was done with the whole.
    explicit Json(Tokens& in, bool is_checked = false) : source_(&in.source) {
        const bool has_brackets = in.peek() == '[' || in.peek() == '{';
        const char* start = in.place();
        is_checked&& has_brackets ? in.skip_brackets() : read(in, nullptr);
        text_ = {start, size_t(in.place() - start)};
    }

    const char* place() const { return text_.data(); }
    Error error(const std::string& cause) const { return source_->error(cause, place()); }

    // Those that are null are left out, as if they were absent.
    std::map<std::string_view, Json> members(const char* what) const {
        std::map<std::string_view, Json> members;
        for (const auto& [name, value] : parts('{', what, "an object")) {
            if (value.text_ != "null") members.insert_or_assign(name, value);
        }
        return members;
    }
    std::vector<Json> elements(const char* what) const {
        std::vector<Json> elements;
        for (const auto& part : parts('[', what, "an array")) elements.push_back(part.second);
        return elements;
    }
    std::string_view string(const char* what) const {
        if (text_[0] != '"') throw error(join(what, " must be a string"));
        return text_.substr(1, text_.size() - 2);
    }
    // With its escapes undone.
    std::string unescaped(const char* what) const { return unescape(string(what)); }
    static std::string unescape(std::string_view raw) {
        std::string text;
        while (!raw.empty()) {
            const size_t plain = std::min(raw.find('\\'), raw.size());
            text += raw.substr(0, plain);
            raw.remove_prefix(plain);
            if (!raw.empty()) text += take_escape(raw);
        }
        return text;
    }
    double real(const char* what) const { return source_->number<double>(first_line(), what); }
    // A count, an offset or a place in an array.
    uint32_t index(const char* what) const {
        const int64_t value = source_->whole_number(first_line(), what);
        if (value >= 0 && value <= UINT32_MAX) return uint32_t(value);
        throw error(join(what, " is ", value, ", which is out of range"));
    }
    bool is_true() const { return text_ == "true"; }
    bool is_object() const { return text_[0] == '{'; }
    std::string_view text() const { return text_; }
    // Valid JSON on one line: bytes that are not UTF-8 are replaced, and Python's NaN is null.
    std::string compact_text() const {
        if (is_one_of(text_, {"NaN", "Infinity", "-Infinity"})) return "null";
        return escaped(text_, [](char c) { return std::string(1, c < ' ' ? ' ' : c); });
    }
    // In the file's order, with the nulls.
    Members parts(char opening, const char* what, const char* kind) const {
        if (text_[0] != opening) throw error(join(what, " must be ", kind));
        Members parts;
        Tokens in(*source_, text_);
        read(in, &parts);
        return parts;
    }
    // Takes an object off the tokens. take(name) takes the value of each member.
    template <class Take>
    static void for_each_member(Tokens& in, const Take& take) {
        in.expect('{');
        if (in.take('}')) return;
        in.items('}', [&] {
            const std::string_view name = in.quoted();
            in.expect(':');
            take(name);
        });
    }

private:
    std::string_view first_line() const {
        std::string_view text = text_;
        return take_line(text);
    }
    // Takes \uXXXX off the text.
    static uint32_t take_code_unit(std::string_view& raw) {
        const std::string_view digits = raw.substr(2, 4);
        uint32_t unit = 0;
        std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16);
        raw.remove_prefix(2 + digits.size());
        return unit;
    }
    static std::string take_escape(std::string_view& raw) {
        if (!starts_with(raw, "\\u")) {
            const char letter = raw.size() > 1 ? raw[1] : '\\';
            const size_t control = std::string_view("bfnrt").find(letter);
            raw.remove_prefix(std::min<size_t>(2, raw.size()));
            return {control == std::string_view::npos ? letter : "\b\f\n\r\t"[control]};
        }
        uint32_t code = take_code_unit(raw);
        if (code >> 10 == 0x36 && starts_with(raw, "\\u")) // a surrogate pair
            code = 0x10000 + ((code & 1023) << 10) + (take_code_unit(raw) & 1023);
        return fs::path(std::u32string(1, code >> 11 == 27 ? 0xfffd : code)).string();
    }
    static void read(Tokens& in, Members* parts) {
        const auto take = [&](std::string_view name) {
            const Json value(in, parts != nullptr);
            if (parts != nullptr) parts->emplace_back(name, value);
        };
        if (in.peek() == '{') {
            for_each_member(in, take);
        } else if (in.take('[')) {
            if (!in.take(']')) in.items(']', [&] { take(""); });
        } else if (in.peek() == '"') {
            in.quoted();
        } else if (in.word().empty()) {
            throw in.unexpected("a value");
        }
    }

    const Source* source_;
    std::string_view text_;
};

// With its quotes.
inline std::string json_text(std::string_view raw) {
    const auto escape = [](char c) {
        return c < ' ' ? "\\u" + hex_text(uint8_t(c), 4)
                       : join(c == '"' || c == '\\' ? "\\" : "", c);
    };
    return '"' + escaped(raw, escape) + '"';
}

} // namespace io
