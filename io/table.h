// Tables of points: CSV, TSV and XYZ.
#pragma once

#include "drawing.h"

namespace io {

// A table of points, one to a row. Its layout is the one that most of its first rows have; what
// comes before is a title or a header. The columns are those asked for, or those that the header
// names, or else the first two or three that hold numbers.
class TableReader {
public:
    TableReader(const Source& source, std::vector<size_t> columns)
        : source_(source), columns_(std::move(columns)) {}

    Drawing read() {
        const std::string_view rows = skip_heading();
        Drawing drawing;
        drawing.attribute_count = columns_.size() - 2;
        drawing.add_points(
            read_in_blocks(rows, [&](std::string_view text) { return read_block(text); }));
        if (comma_ != nullptr && (!comma_is_decimal_ || has_point_)) {
            throw source_.error(
                "a comma in a number may be a decimal or a thousands separator here; write numbers "
                "like 1234.5",
                comma_);
        }
        return drawing;
    }

private:
    using Fields = std::vector<std::string_view>;
    using Layout = std::pair<char, size_t>; // the separator, and the first column of numbers
    static constexpr size_t sample_rows = 40;

    static std::string_view trimmed(std::string_view text) {
        const auto is_padding = [](char c) { return is_blank(c) || c == '"' || c == '\''; };
        while (!text.empty() && is_padding(text.front())) text.remove_prefix(1);
        while (!text.empty() && is_padding(text.back())) text.remove_suffix(1);
        return text;
    }
    // What a spreadsheet leaves in place of a number; as a comment it would drop the row unseen.
    static bool is_cell_error(std::string_view text) {
        const std::string_view word = text.substr(0, text.find_first_of(" \t,;"));
        return word == "#N/A" || (word.size() > 3 && (word.back() == '!' || word.back() == '?')) ||
               (word.size() < text.size() && text[word.size()] != ' ' &&
                word.substr(0, 3) == "###");
    }
    // ' ' stands for any run of blanks. A row of empty fields, or a comment, has none.
    static void split(std::string_view line, char separator, Fields& fields) {
        fields.clear();
        bool is_quoted = false, is_empty = true;
        for (size_t at = 0, start = 0; at <= line.size(); ++at) {
            const char c = at < line.size() ? line[at] : '\n';
            if (c == '"') is_quoted = !is_quoted;
            const bool is_comment = c == '#' && !is_quoted && !is_cell_error(line.substr(at)) &&
                                    (separator == ' ' || (at == 0 || line[at - 1] == ' '));
            if (c != '\n' && !is_comment &&
                (is_quoted || (separator == ' ' ? !is_blank(c) : c != separator)))
                continue;
            if (separator != ' ' || at > start)
                fields.push_back(trimmed(line.substr(start, at - start)));
            is_empty = is_empty && (fields.empty() || fields.back().empty());
            start = at + 1;
            if (is_comment) break;
        }
        if (is_empty) fields.clear();
    }
    static std::string with_point(std::string_view field) {
        std::string copy(field);
        std::replace(copy.begin(), copy.end(), ',', '.');
        return copy;
    }
    static bool is_number(std::string_view field) {
        double value = 0;
        return Source::parse(with_point(field), value) != std::errc::invalid_argument;
    }
    static std::optional<Layout> layout_of(std::string_view line) {
        Fields fields;
        split(line, ' ', fields);
        if (fields.size() >= 2 && std::all_of(fields.begin(), fields.end(), is_number) &&
            std::none_of(fields.begin(), fields.end(),
                         [](std::string_view field) { return field.back() == ','; })) {
            return Layout{line.find("\t\t") == std::string_view::npos &&
                                  line.find(' ') == std::string_view::npos
                              ? '\t'
                              : ' ',
                          0};
        }
        for (const char separator : {';', '\t', ',', ' '}) {
            split(line, separator, fields);
            const auto pair = std::adjacent_find(fields.begin(), fields.end(), [](auto a, auto b) {
                return is_number(a) && is_number(b);
            });
            if (pair != fields.end()) return Layout{separator, pair - fields.begin()};
        }
        return std::nullopt;
    }

    // Returns the text from the first row of data on.
    std::string_view skip_heading() {
        const std::string_view text = source_.text();
        std::vector<std::pair<std::string_view, std::optional<Layout>>> lines;
        std::map<char, size_t> votes;
        for (auto [rest, found] = std::pair(text, size_t(0));
             !rest.empty() && found < sample_rows && lines.size() < 10000;) {
            const std::string_view line = take_line(rest);
            lines.emplace_back(line, layout_of(line));
            if (!lines.back().second) continue;
            ++found;
            const char separator = lines.back().second->first;
            if (++votes[separator] >= votes[separator_]) separator_ = separator;
        }
        if (votes[' '] > 0 && separator_ == '\t') separator_ = ' ';
        std::vector<Fields> rows;
        std::string_view header, first_row;
        for (const auto& [line, layout] : lines) {
            Fields fields;
            split(line, separator_, fields);
            if (layout && std::count_if(fields.begin(), fields.end(), is_number) >= 2) {
                if (rows.empty()) first_row = line;
                rows.push_back(fields);
            } else if (rows.empty() && line.find_first_not_of(" \t,;") != std::string_view::npos) {
                header = line;
            }
        }
        if (rows.empty())
            throw source_.error("there is no row with two numbers side by side", text.data());
        if (columns_.empty() && !name_columns(header)) count_columns(rows, first_row);
        // A line with a number where x or y belongs is a broken first row, not a header.
        Fields fields;
        split(header, separator_, fields);
        const bool is_broken = fields.size() > std::max(columns_[0], columns_[1]) &&
                               fields.size() == rows[0].size() &&
                               (is_number(fields[columns_[0]]) || is_number(fields[columns_[1]]));
        return text.substr(size_t((is_broken ? header : first_row).data() - text.data()));
    }

    // "Easting (m)" is an easting, and "POINT_X" an x.
    static int axis_named(std::string_view field) {
        std::string name = lower_case(trimmed(field.substr(0, field.find_first_of("(["))));
        const std::set<std::string> fillers = {
            "point", "pos", "position", "coord", "coordinate", "m", "mm", "ft", "deg", "dd", ""};
        std::replace_if(
            name.begin(), name.end(), [](char c) { return std::strchr("_-./", c) != nullptr; },
            ' ');
        Fields words;
        split(name, ' ', words);
        words.erase(std::remove_if(words.begin(), words.end(),
                                   [&](auto word) { return fillers.count(std::string(word)) > 0; }),
                    words.end());
        if (words.size() != 1) return -1;
        if (is_one_of(words[0], {"x", "lon", "lng", "long", "longitude", "e", "east", "easting"}))
            return 0;
        if (is_one_of(words[0], {"y", "lat", "latitude", "n", "north", "northing"})) return 1;
        return is_one_of(words[0],
                         {"z", "h", "height", "ele", "elev", "elevation", "alt", "altitude"})
                   ? 2
                   : -1;
    }
    bool name_columns(std::string_view header) {
        header.remove_prefix(std::min(header.size(), header.find_first_not_of("#/ ")));
        Fields names;
        split(header,
              separator_ == ' ' && header.find('\t') != std::string_view::npos ? '\t' : separator_,
              names);
        for (int axis = 0; axis < 3; ++axis) {
            const std::string letter(1, "xyz"[axis]);
            auto name = std::find_if(names.begin(), names.end(),
                                     [&](auto n) { return lower_case(n) == letter; });
            if (name == names.end())
                name = std::find_if(names.begin(), names.end(),
                                    [&](auto n) { return axis_named(n) == axis; });
            if (name == names.end()) break;
            columns_.push_back(size_t(name - names.begin()));
        }
        if (columns_.size() < 2) columns_.clear();
        return !columns_.empty();
    }
    void count_columns(const std::vector<Fields>& rows, std::string_view first_row) {
        const auto holds_numbers = [&](size_t column) {
            const auto has_one = [&](const Fields& row) {
                return column < row.size() && is_number(row[column]);
            };
            return 2 * size_t(std::count_if(rows.begin(), rows.end(), has_one)) > rows.size();
        };
        size_t first = 0;
        while (first + 2 < rows.back().size() &&
               !(holds_numbers(first) && holds_numbers(first + 1)))
            ++first;
        columns_ = {first, first + 1};
        if (!holds_numbers(first + 2)) return;
        columns_.push_back(first + 2);
        // Rows of a grid count up too, but their y stays the same.
        bool counts_up = rows.size() >= 3, y_varies = false;
        int64_t start = 0;
        for (size_t k = 0; k < rows.size() && counts_up; ++k) {
            int64_t number = 0;
            counts_up = rows[k].size() > first + 1 &&
                        Source::parse(rows[k][first], number) == std::errc() &&
                        (k == 0 || number - int64_t(k) == start);
            if (k == 0) start = number;
            y_varies = y_varies || (counts_up && rows[k][first + 1] != rows[0][first + 1]);
        }
        if (counts_up && y_varies) {
            throw source_.error(join("column ", first + 1,
                                     " counts up, and may be x or a row number; name the "
                                     "columns in a header, or say --columns ",
                                     first + 2, ',', first + 3),
                                first_row.data());
        }
    }

    struct Separators {
        const char* comma = nullptr; // the first in a number
        bool comma_is_decimal = false, has_point = false;
    };
    double number(const Fields& fields, size_t axis, Separators& seen) const {
        const char* what = std::array{"x", "y", "z"}[axis];
        if (columns_[axis] >= fields.size())
            throw source_.error(join("the line ends before ", what), fields[0].data());
        const std::string_view field = fields[columns_[axis]];
        const size_t comma = field.find(',');
        seen.has_point = seen.has_point || field.find('.') != std::string_view::npos;
        if (comma == std::string_view::npos || !is_number(field))
            return source_.number<double>(field, what);
        const std::string_view whole = field.substr(0, comma).substr(field[0] == '-' ? 1 : 0);
        const bool may_be_thousands =
            field.size() - comma == 4 && !whole.empty() && whole.size() <= 3 && whole[0] != '0';
        if (seen.comma == nullptr) seen.comma = field.data();
        seen.comma_is_decimal = seen.comma_is_decimal || !may_be_thousands;
        return source_.number<double>(with_point(field), what, field.data());
    }
    Drawing read_block(std::string_view text) {
        Drawing block;
        Separators seen;
        for (Fields fields; !text.empty();) {
            split(take_line(text), separator_, fields);
            if (fields.empty()) continue;
            block.points.push_back({number(fields, 0, seen), number(fields, 1, seen)});
            if (columns_.size() > 2) block.attributes.push_back(number(fields, 2, seen));
        }
        const std::lock_guard<std::mutex> guard(mutex_);
        if (comma_ == nullptr || (seen.comma != nullptr && seen.comma < comma_))
            comma_ = seen.comma;
        comma_is_decimal_ = comma_is_decimal_ || seen.comma_is_decimal;
        has_point_ = has_point_ || seen.has_point;
        return block;
    }

    const Source& source_;
    std::vector<size_t> columns_; // of x, y and perhaps z, from 0
    char separator_ = ' ';
    std::mutex mutex_; // guards what the blocks have seen:
    const char* comma_ = nullptr;
    bool comma_is_decimal_ = false, has_point_ = false;
};

} // namespace io
