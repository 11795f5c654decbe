// Splits the text of a table into rows and fields.
#pragma once

#include "wkt.h"

namespace io {

using Fields = std::vector<std::string_view>;

// A number as a table writes it, which may be with a decimal comma or with thousands set apart.
struct CellNumber {
    std::string text; // with a decimal point, and nothing else
    bool has_decimal_comma = false, may_be_thousands = false; // as that of "1,250" may

    explicit CellNumber(std::string_view cell) : text(cell) {
        const size_t comma = text.rfind(','), point = text.rfind('.');
        if (comma == std::string::npos) return;
        const bool comma_groups =
            point != std::string::npos ? comma < point : text.find(',') != comma;
        const char grouping = comma_groups ? ',' : '.';
        const size_t start = text.find_first_not_of("+-"),
                     end = std::min(text.size(), comma_groups ? point : comma);
        const auto is_grouped = [&](size_t until, char mark) {
            for (size_t k = start; k < until; ++k) {
                if ((text[k] == mark) != ((until - k) % 4 == 0)) return false;
            }
            return text[start] != '0' && text[start] != mark;
        };
        has_decimal_comma = !comma_groups;
        may_be_thousands = has_decimal_comma && is_grouped(text.size(), ',');
        if (text.find(grouping) < end && !is_grouped(end, grouping)) return;
        text.erase(std::remove(text.begin(), text.begin() + ptrdiff_t(end), grouping),
                   text.begin() + ptrdiff_t(end));
        std::replace(text.begin(), text.end(), ',', '.');
    }
};

// A remark may follow the last number of a row.
inline std::string_view without_remark(std::string_view cell) {
    return trimmed(cell.substr(0, cell.find(" #")));
}

inline bool is_number(std::string_view cell) {
    double value = 0;
    return Source::parse(CellNumber(without_remark(cell)).text, value) !=
           std::errc::invalid_argument;
}

inline size_t count_numbers(const Fields& fields) {
    return size_t(std::count_if(fields.begin(), fields.end(), is_number));
}

// What programs write for a value that is not there.
inline bool is_missing(std::string_view cell) {
    return cell.size() <= 4 &&
           is_one_of(lower_case(cell), {"", "na", "n/a", "#n/a", "nan", "null", "none"});
}

// What a spreadsheet leaves in place of a number; as a comment it would drop the row.
inline bool is_cell_error(std::string_view cell) {
    return starts_with(cell, "#") && !contains(cell, " ") &&
           (cell == "#N/A" || (cell.size() > 3 && contains("!?", cell.substr(cell.size() - 1))));
}

// RFC 4180, with any separator; ' ' stands for a run of blanks. A quote counts only at the start of
// a field, and a geometry needs none.
class RowSplitter {
public:
    RowSplitter(std::string_view text, char separator, bool has_geometry = true)
        : rest_(text), separator_(separator), has_geometry_(has_geometry) {}

    std::string_view rest() const { return rest_; }
    // The text of the row that was taken last.
    std::string_view row() const { return {start_, size_t(rest_.data() - start_)}; }

    // Takes the next row that is not empty, less the empty fields at its end.
    bool take(Fields& fields) {
        for (fields.clear(); fields.empty() && !rest_.empty();) {
            start_ = rest_.data();
            do {
                skip_padding();
                if (separator_ == ' ' && !fields.empty() && starts_with(rest_, "#") &&
                    !is_cell_error(rest_.substr(0, plain_length(0))))
                    break;
                fields.push_back(take_field());
            } while (takes_separator());
            take_line(rest_);
            while (!fields.empty() && fields.back().empty()) fields.pop_back();
        }
        return !fields.empty();
    }

private:
    bool is_padding(char c) const {
        return is_blank(c) && !ends_line(c) && (c != '\t' || separator_ != '\t');
    }
    bool ends_field(char c) const {
        return separator_ == ' ' ? is_blank(c) : c == separator_ || ends_line(c);
    }
    void skip_padding() {
        while (!rest_.empty() && is_padding(rest_[0])) rest_.remove_prefix(1);
    }
    bool takes_separator() {
        if (rest_.empty() || ends_line(rest_[0])) return false;
        rest_.remove_prefix(1);
        return true;
    }
    size_t plain_length(size_t from) const {
        while (from < rest_.size() && !ends_field(rest_[from])) ++from;
        return from;
    }
    // Up to and with the closing quote or bracket; 0 if the field has none.
    size_t enclosed_length() const {
        if (starts_with(rest_, "\"")) {
            size_t at = rest_.find('"', 1);
            while (at < rest_.size() - 1 && rest_[at + 1] == '"') at = rest_.find('"', at + 2);
            return at + 1;
        }
        if (!has_geometry_ || !starts_as_geometry(rest_)) return 0;
        for (size_t at = 0, depth = 0; at < rest_.size() && !ends_line(rest_[at]); ++at) {
            depth += size_t(rest_[at] == '(');
            if (rest_[at] == ')' ? --depth == 0
                                 : depth == 0 && lower_case(rest_.substr(at, 5)) == "empty")
                return at + 1;
        }
        return 0;
    }
    std::string_view take_field() {
        const size_t length = plain_length(enclosed_length());
        const std::string_view field = trimmed(rest_.substr(0, length));
        rest_.remove_prefix(length);
        const bool is_quoted =
            field.size() >= 2 && field[0] == field.back() && (field[0] == '"' || field[0] == '\'');
        return is_quoted ? trimmed(field.substr(1, field.size() - 2)) : field;
    }

    std::string_view rest_;
    const char* start_ = nullptr;
    char separator_;
    bool has_geometry_;
};

inline Fields fields_of(std::string_view line, char separator) {
    Fields fields;
    RowSplitter(line, separator).take(fields);
    return fields;
}

inline bool holds_data(const Fields& row) {
    return !row.empty() && !starts_with(row[0], "# ") && row[0] != "#" &&
           (count_numbers(row) >= 2 || std::any_of(row.begin(), row.end(), starts_as_geometry));
}

// The one that gives most of the first lines two numbers or a geometry.
inline char separator_of(std::string_view text) {
    const auto vote_of = [](std::string_view line) {
        const Fields words = fields_of(line, ' ');
        const auto is_plain = [](std::string_view word) {
            return is_number(word) && word.back() != ',';
        };
        if (words.size() >= 2 && std::all_of(words.begin(), words.end(), is_plain))
            return contains(line, " ") || contains(line, "\t\t") ? ' ' : '\t';
        for (const char separator : {';', '\t', '|', ',', ' '}) {
            const Fields fields = fields_of(line, separator);
            const auto is_geometry = [&](std::string_view field) {
                return starts_as_geometry(field) &&
                       (field.back() == ')' || field.back() == 'Y' || field.back() == 'y');
            };
            if (count_numbers(fields) >= 2 ||
                (fields.size() >= 2 && std::any_of(fields.begin(), fields.end(), is_geometry)))
                return separator;
        }
        return '\0';
    };
    std::map<char, size_t> votes;
    char best = ',';
    for (size_t lines = 0, found = 0; !text.empty() && found < 40 && lines < 10000; ++lines) {
        const std::string_view line = take_line(text);
        const char vote = starts_with(line, "# ") ? '\0' : vote_of(line);
        if (vote != '\0' && (++found, ++votes[vote] >= votes[best])) best = vote;
    }
    return best;
}

} // namespace io
