// Finds the names in a table's header, and the axes that they stand for.
#pragma once

#include "table_rows.h"

namespace io {

// In lower case, without a unit and without words such as "coordinate". "utm_x", "XCOORD" and
// "decimalLatitude (deg)" each have one word left.
inline std::vector<std::string> words_of_name(std::string_view name) {
    name = name.substr(0, name.find_first_of("(["));
    std::string spaced;
    for (size_t k = 0; k < name.size(); ++k) {
        const auto c = uint8_t(name[k]);
        if (k > 0 && std::isupper(c) != 0 && std::islower(uint8_t(name[k - 1])) != 0) spaced += ' ';
        spaced += std::isalnum(c) != 0 || c >= 0x80 ? char(std::tolower(c)) : ' ';
    }
    for (const std::string_view filler :
         {"coordinate", "coord", "position", "pos", "utm", "decimal"}) {
        if (const size_t at = spaced.find(filler); at != std::string::npos)
            spaced.replace(at, filler.size(), " ");
    }
    std::vector<std::string> words;
    for (const std::string_view word : fields_of(spaced, ' ')) {
        if (!is_one_of(word, {"point", "m", "mm", "ft", "deg", "dd"})) words.emplace_back(word);
    }
    return words;
}

// How well a name stands for an axis: 3 for its letter, 2 for a word for it, 1 for that with other
// words, or 0.
inline int fit_of_name(std::string_view name, size_t axis) {
    const std::array<std::string_view, 3> known = {
        " x lon lng long longitude east easting rechtswert ",
        " y lat latitude north northing hochwert ",
        " z height ele elev elevation alt altitude rl depth level hoehe "};
    const std::vector<std::string> words = words_of_name(name);
    const auto is_known = [&](const std::string& word) {
        return contains(known[axis], ' ' + word + ' ');
    };
    if (words.size() != 1) return int(std::any_of(words.begin(), words.end(), is_known));
    if (words[0] == std::string(1, "xyz"[axis])) return lower_case(name) == words[0] ? 4 : 3;
    return is_known(words[0]) || words[0] == std::string(1, "enh"[axis]) ? 2 : 0;
}

inline bool names_row_numbers(std::string_view name) {
    const std::vector<std::string> words = words_of_name(name);
    return words.empty() || is_one_of(words.back(), {"id", "fid", "no", "nr", "num", "number",
                                                     "name", "pt", "index", "label", "code"});
}

// A row of names, and the columns that it gives x, y and z.
struct Header {
    Fields names;
    std::array<size_t, 3> columns{SIZE_MAX, SIZE_MAX, SIZE_MAX};
    int fit = 0;             // 0 unless it names x and y
    size_t rival = SIZE_MAX; // an axis that two names fit equally well

    Header() = default;
    // `wanted` has the caller's own name for each axis, or an empty one.
    Header(Fields fields, const std::array<std::string, 3>& wanted) : names(std::move(fields)) {
        std::array<int, 3> best{};
        for (size_t axis = 0; axis < 3; ++axis) {
            bool is_tied = false;
            for (size_t k = 0; k < names.size(); ++k) {
                const int own =
                    wanted[axis].empty()
                        ? fit_of_name(names[k], axis)
                        : (names[k] == wanted[axis]
                               ? 9
                               : 8 * int(lower_case(names[k]) == lower_case(wanted[axis])));
                if (own > 0 && own >= best[axis])
                    is_tied = own == best[axis], best[axis] = own, columns[axis] = k;
            }
            if (is_tied) rival = std::min(rival, axis);
        }
        if (best[0] > 0 && best[1] > 0 && columns[0] != columns[1])
            fit = best[0] + best[1] + best[2];
    }
};

// Where blanks part the columns they may also be in a name. A unit in brackets belongs to the name
// before it, and so does the "ID" of "Point ID". With `needs_two`, so does all after a single
// blank.
inline Fields names_between_blanks(std::string_view line, bool needs_two) {
    Fields names;
    for (const std::string_view word : fields_of(line, ' ')) {
        const char* end = names.empty() ? nullptr : names.back().data() + names.back().size();
        const bool continues =
            end != nullptr && end + 1 == word.data() && *end == ' ' &&
            (needs_two || contains("([", word.substr(0, 1)) ||
             (names_row_numbers(word) &&
              is_one_of(lower_case(names.back()), {"point", "pt", "station", "site"})));
        if (continues) {
            names.back() = {names.back().data(), names.back().size() + 1 + word.size()};
        } else {
            names.push_back(word);
        }
    }
    return names;
}

} // namespace io
