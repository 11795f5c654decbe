// The switches of Shewchuk's Triangle, as in -pq30a0.1. Include gcdt.cu first.
#pragma once

#include "command.h"

namespace io {

struct Switches {
    static constexpr const char* help =
        "Triangle's switches:\n"
        "  -p  read the .poly       -c  keep the convex hull  -A  write regions in the .ele\n"
        "  -e  write the .edge      -n  write the .neigh      -z  count from 0\n"
        "  -j  drop unused points   -I  no iteration number   -O  ignore hole seeds\n"
        "  -B  write no markers     -N, -E, -P  write no .node, .ele, .poly\n"
        "  -v  write the Voronoi diagram, unclipped, as .v.node and .v.edge\n"
        "  -Q  print errors only    -V  print the time of each phase\n"
        "  -q[ANGLE]  as --min-angle, by default 20           -r  refine the mesh in the .ele\n"
        "  -a[AREA]   as --max-area; alone, the areas of the .poly's regions, or with -r of the "
        ".area\n"
        "  -D  make every edge Delaunay      -Y, -YY  split no boundary segment, or none at all\n"
        "  -S[N]  add at most N points       -o2  six-node triangles in .ele, .msh and .vtk\n";

    std::string letters; // an 'a' only if it has no number
    gcdt::Quality quality;

    bool operator[](char letter) const { return letters.find(letter) != std::string::npos; }

    // `word` is what follows the dash.
    void take(std::string_view word) {
        while (!word.empty()) {
            const char letter = word[0];
            word.remove_prefix(1);
            const std::string number =
                std::strchr("qaSo", letter) != nullptr ? take_number(word) : "";
            if (letter == 'a' && !number.empty()) {
                take_area("-a", number);
                continue;
            }
            refuse_unknown(letter, number);
            if (letter == 'q') take_angle("-q", number.empty() ? "20" : number);
            if (letter == 'S')
                quality.max_steiner_points =
                    number.empty() ? 0
                                   : Arguments::number("-S", number, size_t(0), size_t(INT32_MAX));
            if (letter == 'Y')
                quality.splits = (*this)['Y'] ? gcdt::Splits::none : gcdt::Splits::interior;
            quality.conforming = quality.conforming || letter == 'D';
            letters += letter;
        }
    }
    void take_angle(const std::string& option, const std::string& number) {
        quality.min_angle = Arguments::number(option, number, 0.0, 180.0);
        if (quality.min_angle > gcdt::Quality::greatest_angle)
            throw UsageError(join("a least angle of ", number,
                                  " degrees cannot be met; refinement ends only up to ",
                                  gcdt::Quality::greatest_angle));
    }
    void take_area(const std::string& option, const std::string& number) {
        quality.max_area = Arguments::number(option, number, 1e-300, 1e300);
    }

private:
    // An e is an exponent if digits follow it, and otherwise the next switch.
    static std::string take_number(std::string_view& word) {
        double value = 0;
        const bool starts =
            !word.empty() &&
            (word[0] == '.' || std::isdigit(static_cast<unsigned char>(word[0])) != 0);
        std::string number(
            word.data(), starts ? std::from_chars(word.data(), word.data() + word.size(), value).ptr
                                : word.data());
        word.remove_prefix(number.size());
        return number;
    }
    static void refuse_unknown(char letter, const std::string& number) {
        const std::pair<const char*, const char*> refused[] = {
            {"u", "a size function; use --sizes FILE"},
            {"s", "splitting segments until they are edges; use -D"},
            {"g", "an OFF file; use -o FILE.off"},
            {"C", "a self-check; use --check"},
            {"X", "inexact arithmetic"},
            {"iFl", "a choice of algorithm"}};
        for (const auto& [letters, meaning] : refused) {
            if (std::strchr(letters, letter) != nullptr)
                throw UsageError(
                    join("gcdt does not have -", letter, ", Triangle's switch for ", meaning));
        }
        if (letter == 'o' && number != "2")
            throw UsageError("-o FILE takes a blank, and -o2 is the only higher order");
        if (std::strchr("pcAenvzjIOBNEPQVqarDYSo", letter) == nullptr)
            throw UsageError(join("unknown switch -", letter));
    }
};

} // namespace io
