// Esri's ASCII grid of heights.
#pragma once

#include "drawing.h"
#include "writer.h"

namespace io {

inline bool is_esri_grid(const Source& source) {
    Tokens in(source, source.text());
    return is_one_of(lower_case(in.field()), {"ncols", "nrows"}) &&
           Scanner::starts_as_number(in.field());
}

// A point at the centre of each cell that has a value. Rows go from north to south, and may be
// broken into lines anywhere.
inline Drawing read_esri_grid(const Source& source) {
    Tokens in(source, source.text());
    const auto parse = [&](std::string_view word, const char* what) {
        if (lower_case(word) == "nan" || word == "-nan") return missing_height;
        std::string copy(word); // some locales write a decimal comma
        std::replace(copy.begin(), copy.end(), ',', '.');
        return source.number<double>(copy, what, word.data());
    };
    std::map<std::string, double> header;
    while (std::isalpha(uint8_t(in.peek())) != 0 && lower_case(Tokens(in).field()) != "nan") {
        const std::string key = lower_case(in.field());
        header[key] = parse(in.field(), key.substr(0, 40).c_str());
    }
    const auto value = [&](const std::string& key, const std::string& other) {
        const double found =
            header.count(key) > 0 ? header[key] : (header.count(other) > 0 ? header[other] : NAN);
        return !std::isnan(found) ? found : throw in.error("the header has no " + key);
    };
    const double columns = value("ncols", ""), rows = value("nrows", ""),
                 dx = value("cellsize", "dx"), dy = value("cellsize", "dy"),
                 west = value("xllcorner", "xllcenter"), south = value("yllcorner", "yllcenter");
    if (columns < 1 || rows < 1 || columns != std::floor(columns) || rows != std::floor(rows) ||
        dx <= 0 || dy <= 0)
        throw in.error(
            "the numbers of rows and columns must be whole, and they and the cell size positive");
    if (columns * rows > gcdt::detail::max_points)
        throw in.error(
            join("it has more than ", gcdt::detail::max_points, " cells, which is the limit"));
    const double nodata = header.count("nodata_value") > 0 ? header["nodata_value"] : -9999,
                 x_shift = header.count("xllcorner") > 0 ? 0.5 : 0,
                 y_shift = header.count("yllcorner") > 0 ? 0.5 : 0;
    Drawing drawing;
    drawing.attribute_count = 1;
    drawing.crs = crs_beside(source);
    const auto count = size_t(columns * rows), width = size_t(columns);
    for (size_t k = 0; k < count; ++k) {
        if (in.peek() == '\0')
            throw in.error(join("the file ends after ", k, " of ", count, " cells"));
        const double z = parse(in.field(), "a cell");
        const size_t row = k / width;
        if (std::isnan(z) || z == nodata || (nodata < -1e38 && z < -1e38))
            continue; // the least float is rounded in many ways
        drawing.points.push_back({west + geo::multiply(double(k % width) + x_shift, dx),
                                  south + geo::multiply(rows - 1 - double(row) + y_shift, dy)});
        drawing.attributes.push_back(z);
    }
    if (in.peek() != '\0') throw in.error("there are more cells than the header says");
    if (drawing.points.size() < count)
        drawing.remarks.push_back(
            join("left out ", counted(count - drawing.points.size(), "cell"), " with no data"));
    return drawing;
}

// The cells of a terrain model. The first centre is at the box's lowest corner, so a grid that is
// read and written at its own cell size keeps its cells.
struct Raster {
    static constexpr double max_cells = 2e9;
    Point low, high;
    double cell;

    double steps(double from, double to) const { return std::floor((to - from) / cell + 1e-6) + 1; }
    double columns() const { return steps(low.x, high.x); }
    double rows() const { return steps(low.y, high.y); }
    // Of cell k, counted as in the file. Rounding does not take it past the box.
    Point centre(size_t k) const {
        const size_t row = k / size_t(columns());
        return {std::min(low.x + geo::multiply(double(k % size_t(columns())), cell), high.x),
                std::min(low.y + geo::multiply(rows() - 1 - double(row), cell), high.y)};
    }
};

// sample(points) returns their heights, or NaN off the surface. `nodata` is below all of them.
template <class Sample>
void write_esri_grid(Writer& out, const Raster& raster, double nodata, const Sample& sample) {
    constexpr size_t batch = size_t(1) << 22;
    const auto columns = size_t(raster.columns()), count = columns * size_t(raster.rows());
    out.put("ncols ", columns, "\nnrows ", count / columns, "\nxllcenter ", raster.low.x,
            "\nyllcenter ", raster.low.y, "\ncellsize ", raster.cell, "\nNODATA_value ",
            significant(nodata, 12), '\n');
    for (size_t k = 0; k < count;) {
        std::vector<Point> centres(std::min(batch, count - k));
        for (size_t j = 0; j < centres.size(); ++j) centres[j] = raster.centre(k + j);
        for (const double z : sample(centres))
            out.put(significant(std::isnan(z) ? nodata : z, 12), ++k % columns == 0 ? '\n' : ' ');
    }
}

} // namespace io
