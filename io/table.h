// Tables of points or of geometries: CSV, TSV and XYZ.
#pragma once

#include "table_header.h"

namespace io {

// The columns are those asked for, or else those that a header names, or else the first two or
// three of numbers. What could be read in two ways is refused.
class TableReader {
public:
    TableReader(const Source& source, const ReadOptions& options)
        : source_(source), options_(options), separator_(separator_of(source.text())) {
        RowSplitter in(source.text(), separator_);
        for (Fields fields; data_.size() < 40 && heading_.size() < 10000 && in.take(fields);) {
            if (data_.size() < 2) heading_.push_back(in.row());
            if (holds_data(fields))
                data_.push_back(fields), first_row_ = data_.size() == 1 ? in.row() : first_row_;
        }
    }

    // Whether a row has a geometry and something else.
    bool has_properties() const {
        if (data_.empty() || separator_ == ' ') return false;
        const auto is_whole = [](std::string_view field) {
            return starts_as_geometry(field) && std::count(field.begin(), field.end(), '(') ==
                                                    std::count(field.begin(), field.end(), ')');
        };
        const auto geometries = size_t(std::count_if(data_[0].begin(), data_[0].end(), is_whole));
        return geometries > 0 && size_t(std::count_if(data_[0].begin(), data_[0].end(),
                                                      starts_as_geometry)) < data_[0].size();
    }

    Drawing read() {
        if (data_.empty())
            throw source_.error("there is no row with two numbers or a geometry",
                                source_.text().data());
        const auto geometry = std::find_if(data_[0].begin(), data_[0].end(), starts_as_geometry);
        if (geometry != data_[0].end() && options_.columns.empty())
            return read_features(size_t(geometry - data_[0].begin()));
        const std::string_view rows = choose_columns();
        drawing_.attribute_count = columns_.size() - 2;
        const std::string_view body = without_total(rows);
        const auto read = [&](std::string_view text) { return read_block(text); };
        drawing_.add_points(contains(body, "\"")
                                ? std::vector{read(body)}
                                : read_in_blocks(body, read)); // a quoted field may span lines
        if (seen_.comma != nullptr && (!seen_.comma_is_decimal || seen_.has_point))
            throw source_.error(
                "a comma in a number may be a decimal or a thousands separator here; write numbers "
                "like 1234.5",
                seen_.comma);
        if (is_guessed_) refuse_point_numbers();
        if (has_unknown_names_ && holds_numbers(columns_[0] + 3))
            throw ambiguity("the header names no x and y among its four or more columns of numbers",
                            heading_[0].data());
        if (seen_.comments > 0)
            drawing_.remarks.push_back(
                join("left out ", counted(seen_.comments, "row"), " of numbers marked with #"));
        drawing_.drop_missing_heights();
        return std::move(drawing_);
    }

private:
    Error ambiguity(const std::string& cause, const char* place) const {
        return source_.error(cause + "; say which with --columns X,Y,Z", place);
    }
    std::string_view from(const char* place) const {
        return source_.text().substr(size_t(place - source_.text().data()));
    }
    size_t width() const {
        return std::max_element(
                   data_.begin(), data_.end(),
                   [](const Fields& a, const Fields& b) { return a.size() < b.size(); })
            ->size();
    }
    bool holds_numbers(size_t column) const {
        const auto has_one = [&](const Fields& row) {
            return column < row.size() && is_number(row[column]);
        };
        const auto has_text = [&](const Fields& row) {
            return column < row.size() && !is_missing(row[column]) && !has_one(row);
        };
        return std::count_if(data_.begin(), data_.end(), has_one) >
               std::count_if(data_.begin(), data_.end(), has_text);
    }

    Header header_of(std::string_view line, const std::array<std::string, 3>& wanted) const {
        line.remove_prefix(starts_with(line, "# ") ||
                                   !contains(line.substr(0, 2), std::string(1, separator_))
                               ? std::min(line.size(), line.find_first_not_of("#/% "))
                               : 0);
        if (separator_ != ' ' && contains(line, std::string(1, separator_)))
            return {fields_of(line, separator_), wanted};
        const Header by_one(names_between_blanks(line, false), wanted),
            by_two(names_between_blanks(line, true), wanted);
        const bool parts_better =
            by_one.names.size() > width() ? by_two.fit > 0 : by_two.fit >= by_one.fit;
        return parts_better && by_two.names.size() == width() ? by_two : by_one;
    }
    // R and pandas write a label before each row, and no name for it.
    void align(Header& header, const char* place) const {
        const size_t last = std::max(header.columns[0], header.columns[1]);
        if (separator_ == ' ' && header.names.size() > width() && last > 1)
            throw ambiguity("the header has more names than the rows have fields", place);
        if (header.names.size() + 1 != width()) return;
        std::set<std::string_view> labels;
        size_t whole = 0, counting = 0;
        for (size_t k = 0; k < data_.size(); ++k) {
            int64_t number = 0;
            labels.insert(data_[k][0]);
            if (Source::parse(data_[k][0], number) == std::errc())
                ++whole, counting += size_t(uint64_t(number) - k <= 1);
        }
        const bool is_quoted =
            starts_with(trimmed(first_row_), "\"") &&
            !contains(trimmed(first_row_).substr(trimmed(first_row_).size() - 1), "\"");
        if (labels.size() < data_.size() || (holds_numbers(0) && whole < data_.size()) ||
            (names_row_numbers(header.names[0]) && !(is_quoted && holds_numbers(0))))
            return;
        if (!is_quoted && holds_numbers(0) && counting < data_.size())
            throw ambiguity(
                "the rows have one field more than the header, which may be their first or their "
                "last",
                place);
        if (!holds_numbers(0) && std::min(header.columns[0], header.columns[1]) > 0 &&
            holds_numbers(std::min(header.columns[0], header.columns[1])))
            return;
        header.names.insert(header.names.begin(), "");
        for (size_t& column : header.columns) column += size_t(column != SIZE_MAX);
    }

    // Returns the text from the first row of data on.
    std::string_view choose_columns() {
        const auto has_height = [&](std::string_view row) {
            return header_of(row, {"", "", options_.height}).columns[2] != SIZE_MAX;
        };
        drawing_.has_named_height =
            !options_.height.empty() &&
            (options_.needs_height || std::any_of(heading_.begin(), heading_.end(), has_height));
        std::array<std::string, 3> wanted{"", "", drawing_.has_named_height ? options_.height : ""};
        std::array<size_t, 3> numbered{}; // from 1
        for (size_t axis = 0; axis < options_.columns.size(); ++axis) {
            if (Source::parse(options_.columns[axis], numbered[axis]) != std::errc())
                wanted[axis] = options_.columns[axis];
        }
        Header header;
        std::string_view line;
        for (const std::string_view row : heading_) {
            if (count_numbers(fields_of(row, separator_)) >= 2) continue;
            const Header other = header_of(row, wanted);
            const bool is_above = row.data() < first_row_.data(),
                       is_row_wide = other.names.size() == width();
            const auto rank = [&](const Header& h) {
                return std::tuple(h.fit > 0, h.names.size() == width(), h.fit);
            };
            if (other.fit > 0 ? rank(other) >= rank(header)
                              : header.fit == 0 && header.names.empty() && is_above && is_row_wide)
                header = other, line = row;
        }
        if (header.fit > 0 && (numbered[0] == 0 || numbered[1] == 0)) align(header, line.data());
        for (size_t axis = 0; axis < 3; ++axis) {
            if (!wanted[axis].empty() && header.columns[axis] == SIZE_MAX)
                throw source_.error(join("no column is named ", json_text(wanted[axis])),
                                    heading_[0].data());
            if (axis < options_.columns.size() ||
                (axis == 2 && !options_.columns.empty() && !wanted[2].empty()))
                columns_.push_back(numbered[axis] > 0 ? numbered[axis] - 1 : header.columns[axis]);
        }
        if (columns_.empty())
            header.fit > 0 ? take_named_columns(header, line.data()) : take_first_columns(header);
        for (size_t axis = 0; axis < columns_.size(); ++axis) {
            const size_t k = columns_[axis];
            drawing_.columns +=
                join(axis > 0 ? "," : "", k < header.names.size() && !header.names[k].empty()
                                              ? std::string(header.names[k])
                                              : join(k + 1));
        }
        names_ = header.names;
        keeps_fields_ = drawing_.has_height_property =
            options_.keeps_point_features && (names_.size() > 2 || width() > columns_.size());
        for (const Property& property : keeps_fields_
                                            ? properties_of({}, names_, columns_[0], columns_[1])
                                            : std::vector<Property>())
            drawing_.property_names.insert(property.name);
        return from(start_of_rows(header.fit > 0 ? line.data() : nullptr));
    }
    void take_named_columns(const Header& header, const char* place) {
        if (header.rival != SIZE_MAX)
            throw ambiguity(join("two names in the header may be ", "xyz"[header.rival]), place);
        columns_ = {header.columns[0], header.columns[1]};
        if (header.columns[2] != SIZE_MAX) return columns_.push_back(header.columns[2]);
        std::vector<size_t> others;
        for (size_t k = 0; k < header.names.size(); ++k) {
            if (k != columns_[0] && k != columns_[1] && holds_numbers(k) &&
                !names_row_numbers(header.names[k]))
                others.push_back(k);
        }
        if (!others.empty() && others.back() == std::max(columns_[0], columns_[1]) + 1)
            return columns_.push_back(others.back());
        if (!others.empty())
            drawing_.remarks.push_back(join("no column is taken as the height; --height ",
                                            shell_word(header.names[others.back()]),
                                            " would take that one"));
    }
    void take_first_columns(const Header& header) {
        size_t first = 0;
        while (first + 2 < width() && !holds_numbers(first)) ++first;
        columns_ = {first, first + 1};
        if (header.columns[2] != SIZE_MAX || holds_numbers(first + 2))
            columns_.push_back(first + 2);
        if (drawing_.has_named_height) columns_[2] = header.columns[2];
        for (size_t axis = 0; axis < columns_.size(); ++axis) {
            if (!holds_numbers(columns_[axis]) ||
                (header.columns[axis] != SIZE_MAX && header.columns[axis] != columns_[axis]))
                throw ambiguity(
                    "no header names x and y, and they are not the first columns of numbers",
                    first_row_.data());
        }
        if (separator_ == ' ' && data_[0].size() <= columns_.back())
            throw ambiguity(
                "the first row is shorter than the others, and may be a point or a count",
                first_row_.data());
        is_guessed_ = columns_.size() == 3;
        has_unknown_names_ = is_guessed_ && separator_ != ' ' && !header.names.empty();
    }
    // Above a header all is a title. Below it only comments and a row of units are not data. With
    // no header, a row is data if it has a number, or a mark for none, where x or y belongs.
    const char* start_of_rows(const char* header) {
        size_t numbers_above = 0;
        const char* start = source_.text().data() + source_.text().size();
        for (const std::string_view line : heading_) {
            const Fields row = fields_of(line, separator_);
            if (line.data() <= header) {
                numbers_above += size_t(holds_data(row));
                start = line.data() + line.size();
                continue;
            }
            const auto any_of_xy = [&](const auto& test) {
                return (columns_[0] < row.size() && test(row[columns_[0]])) ||
                       (columns_[1] < row.size() && test(row[columns_[1]]));
            };
            const auto is_value = [](std::string_view cell) {
                return is_number(cell) || is_cell_error(cell) ||
                       (is_missing(cell) && !cell.empty());
            };
            const bool is_wide = header != nullptr || row.size() == data_[0].size();
            if (holds_data(row) || (is_wide && any_of_xy(is_value)) ||
                (starts_with(row[0], "#") && count_numbers(row) >= 2)) {
                start = line.data();
                break;
            }
            if (header != nullptr && !starts_with(row[0], "#") && !is_units_row(row))
                drawing_.remarks.push_back(
                    join("left out line ", source_.line_at(line.data()), ", which has no numbers"));
        }
        if (numbers_above > 0)
            drawing_.remarks.push_back(
                join("left out ", counted(numbers_above, "line"), " of numbers above the header"));
        return start;
    }
    static bool is_units_row(const Fields& row) {
        return std::all_of(row.begin(), row.end(),
                           [](std::string_view cell) { return words_of_name(cell).empty(); });
    }
    std::string_view without_total(std::string_view rows) {
        const size_t start =
            rows.substr(0, rows.find_last_not_of(" \t\r\n,;")).find_last_of("\r\n") + 1;
        const Fields last = fields_of(rows.substr(start), separator_);
        for (size_t k = 0; k < last.size(); ++k) {
            if (k == columns_[0] || k == columns_[1]) continue;
            if (!is_one_of(lower_case(last[k].substr(0, last[k].find(':'))),
                           {"total", "totals", "grand total", "sum", "mean", "average"}))
                continue;
            drawing_.remarks.push_back(
                join("left out the last row, which is a ", json_text(last[k])));
            return rows.substr(0, start);
        }
        return rows;
    }
    // A first column of whole numbers may number the points, if two of four signs are there.
    void refuse_point_numbers() const {
        std::vector<double> first;
        for (const Point& p : drawing_.points) {
            if (p.x != std::floor(p.x)) return;
            first.push_back(p.x);
        }
        const bool rises = std::is_sorted(first.begin(), first.end());
        std::sort(first.begin(), first.end());
        const bool all_differ = std::adjacent_find(first.begin(), first.end()) == first.end();
        const bool y_is_whole = std::all_of(drawing_.points.begin(), drawing_.points.end(),
                                            [](Point p) { return p.y == std::floor(p.y); });
        const bool has_more = holds_numbers(columns_[0] + 3);
        if (int(all_differ) + int(all_differ && rises) + int(!y_is_whole) + int(has_more) < 2)
            return;
        const size_t x = columns_[0] + 1;
        throw source_.error(
            join(
                "column ", x,
                " may be x or the points' numbers; name the columns in a header, or say --columns ",
                x + 1, ',', x + 2, has_more ? join(',', x + 3) : "", " or --columns ", x, ',',
                x + 1, ',', x + 2),
            first_row_.data());
    }

    struct Seen {
        const char* comma = nullptr; // the first that was taken for a decimal one
        bool comma_is_decimal = false, has_point = false;
        size_t comments = 0;
    };
    double number(const Fields& fields, size_t axis, Seen& seen) const {
        const char* what = std::array{"x", "y", "z"}[axis];
        const bool is_there = columns_[axis] < fields.size();
        std::string_view cell = is_there ? fields[columns_[axis]] : "";
        if (double value = 0; Source::parse(cell, value) == std::errc() && std::isfinite(value)) {
            seen.has_point = seen.has_point || contains(cell, ".");
            return value;
        }
        cell = without_remark(cell);
        // Between blanks, nothing shows which field of a short row is the missing one.
        if (axis == 2 && is_missing(cell) && (is_there || separator_ != ' ' || columns_[2] == 2))
            return missing_height;
        if (!is_there) throw source_.error(join("the line ends before ", what), fields[0].data());
        if (!is_number(cell)) return source_.number<double>(cell, what);
        const CellNumber number(cell);
        if (number.has_decimal_comma && seen.comma == nullptr) seen.comma = cell.data();
        seen.comma_is_decimal =
            seen.comma_is_decimal || (number.has_decimal_comma && !number.may_be_thousands);
        seen.has_point = seen.has_point || (!number.has_decimal_comma && contains(cell, "."));
        return source_.number<double>(number.text, what, cell.data());
    }
    // A row that starts with # is a comment, unless that is part of a label such as "#2".
    bool is_comment(const Fields& row) const {
        if (!starts_with(row[0], "#") || is_cell_error(row[0])) return false;
        const size_t x = columns_[0], y = columns_[1];
        return row[0] == "#" || row[0][1] == ' ' || std::min(x, y) == 0 ||
               std::max(x, y) >= row.size() || !is_number(row[x]) || !is_number(row[y]);
    }
    Drawing read_block(std::string_view text) {
        Drawing block;
        const auto lines = size_t(std::count(text.begin(), text.end(), '\n')) + 1,
                   rows = std::min(lines, text.size() / 4);
        geo::reserve(block.points, rows),
            geo::reserve(block.attributes, rows * (columns_.size() - 2));
        Seen seen;
        const bool has_labels = separator_ == ' ' && !holds_numbers(0);
        RowSplitter in(text, separator_, false);
        for (Fields fields; in.take(fields);) {
            if (is_comment(fields)) {
                seen.comments += size_t(count_numbers(fields) >= (separator_ == ' ' ? 2 : 1));
                continue;
            }
            if (has_labels && count_numbers(fields) > count_numbers(data_[0]) &&
                fields.size() > data_[0].size())
                throw source_.error(
                    "this row has more fields than the first; put a label with a blank in quotes",
                    fields[0].data());
            block.points.push_back({number(fields, 0, seen), number(fields, 1, seen)});
            if (columns_.size() > 2) block.attributes.push_back(number(fields, 2, seen));
            if (keeps_fields_) add_point_feature(block, fields);
        }
        const std::lock_guard<std::mutex> guard(mutex_);
        if (seen_.comma == nullptr || (seen.comma != nullptr && seen.comma < seen_.comma))
            seen_.comma = seen.comma;
        seen_ = {seen_.comma, seen_.comma_is_decimal || seen.comma_is_decimal,
                 seen_.has_point || seen.has_point, seen_.comments + seen.comments};
        return block;
    }

    // The fields of a row, but for two that hold its geometry.
    static std::vector<Property> properties_of(const Fields& row, const Fields& names,
                                               size_t skipped, size_t also_skipped) {
        std::vector<Property> properties;
        for (size_t k = 0; k < std::max(row.size(), names.size()); ++k) {
            std::string cell(k < row.size() ? row[k] : "");
            for (size_t at = 0; (at = cell.find("\"\"", at)) != std::string::npos;)
                cell.erase(at++, 1);
            if (k != skipped && k != also_skipped)
                properties.push_back(Property::of_cell(k < names.size() && !names[k].empty()
                                                           ? std::string(names[k])
                                                           : join("field_", k + 1),
                                                       cell));
        }
        return properties;
    }
    // Its height is the number that was read, whichever way the table writes it.
    void add_point_feature(Drawing& block, const Fields& row) const {
        std::vector<Property> properties = properties_of(row, names_, columns_[0], columns_[1]);
        if (columns_.size() > 2 && !std::isnan(block.attributes.back()) &&
            columns_[2] != columns_[0] && columns_[2] != columns_[1])
            properties[columns_[2] - size_t(columns_[0] < columns_[2]) -
                       size_t(columns_[1] < columns_[2] && columns_[1] != columns_[0])]
                .value = join(block.attributes.back());
        block.feature_of_point.push_back(uint32_t(block.point_features.size()));
        block.point_features.push_back({0, "", json_members(properties), ""});
    }

    // Each row is a feature, and its other fields are properties.
    Drawing read_features(size_t column) {
        Fields names;
        const char* start = first_row_.data();
        for (const std::string_view line : heading_) {
            const Fields row = fields_of(line, separator_);
            if (line.data() >= start) break;
            if (column < row.size() && !is_missing(row[column]) && !is_units_row(row)) {
                names = row;
            } else if (!names.empty() && !is_units_row(row) && !starts_with(row[0], "#")) {
                start = line.data(); // a feature with no geometry
            }
        }
        FeatureBuilder builder(source_, options_);
        RowSplitter in(from(start), separator_);
        for (Fields row; in.take(row);) {
            if (row.size() == 1 && (starts_with(row[0], "#") || is_row_count(row[0]))) continue;
            if (column < row.size() && !is_missing(row[column]))
                WktReader(builder, row[column]).read_one();
            builder.end_feature("", properties_of(row, names, column, column));
        }
        builder.drawing.columns =
            column < names.size() ? std::string(names[column]) : join(column + 1);
        return builder.finish();
    }

    const Source& source_;
    const ReadOptions& options_;
    char separator_;
    std::vector<std::string_view> heading_; // the rows up to the second of data
    std::vector<Fields> data_;              // the first rows of data
    std::string_view first_row_;
    std::vector<size_t> columns_; // of x, y and perhaps z, from 0
    Fields names_;
    bool keeps_fields_ = false, is_guessed_ = false, has_unknown_names_ = false;
    Drawing drawing_;
    std::mutex mutex_; // guards what the blocks have seen
    Seen seen_;
};

} // namespace io
