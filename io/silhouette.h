// The outline of the shape in an image.
#pragma once

#include "drawing.h"
#include "stb.h"

namespace io {

// How a camera says that its picture is to be turned: 1 to 8, as in the Exif standard. The tags are
// a TIFF directory, in a JPEG's APP1 segment or a PNG's eXIf chunk.
inline int exif_orientation(std::string_view file) {
    using namespace std::string_view_literals;
    const bool is_jpeg = starts_with(file, "\xff");
    const std::string_view marker = is_jpeg ? "Exif\0\0"sv : "eXIf"sv;
    const size_t start = file.find(marker);
    if (start == std::string_view::npos) return 1;
    const std::string_view tiff = file.substr(start + marker.size());
    const auto number = [&](size_t at, size_t bytes) {
        return at + bytes > tiff.size()
                   ? 0
                   : size_t(Scalar{bytes, 'u'}.read(&tiff[at], tiff[0] == 'M'));
    };
    if (number(2, 2) != 42) return 1;
    const size_t directory = number(4, 4);
    for (size_t k = 0; k < number(directory, 2); ++k) {
        const size_t entry = directory + 2 + 12 * k, value = number(entry + 8, 2);
        if (number(entry, 2) == 0x112 && value >= 1 && value <= 8) return int(value);
    }
    return 1;
}

// The shape is what is opaque, or in an opaque image what differs from the colour of the border. A
// pixel's contrast is its opacity, or its greatest difference from that colour in any channel.
class Silhouette {
public:
    Silhouette(Image image, int orientation) : image_(std::move(image)), orientation_(orientation) {
        const bool is_cut_out = keep_opacity();
        if (!is_cut_out) keep_difference_from(border_colour());
        const uint16_t* contrast = image_.samples.get();
        const uint16_t greatest = *std::max_element(contrast, contrast + pixel_count());
        level_ = (is_cut_out ? greatest : palest_flat_colour(greatest)) / 2.0;
    }

    int width() const { return orientation_ > 4 ? image_.height : image_.width; }
    int height() const { return orientation_ > 4 ? image_.width : image_.height; }
    // y counts up from the bottom row.
    bool holds(int x, int y) const { return contrast(x, y) > level_; }

    // How far the outline is along the way from a pixel to its neighbour, of which one is held.
    double crossing(int x, int y, int next_x, int next_y) const {
        if (!is_in_image(x, y) || !is_in_image(next_x, next_y)) return 0.5;
        const double from = contrast(x, y), to = contrast(next_x, next_y);
        const double level = std::max(level_, std::max(from, to) / 2);
        return std::clamp((level - from) / (to - from), 1.0 / 256, 255.0 / 256);
    }

private:
    using Samples = std::array<uint16_t, 3>;

    size_t pixel_count() const { return size_t(image_.width) * image_.height; }
    int colour_channels() const { return image_.channels < 3 ? 1 : 3; }
    uint16_t sample(size_t pixel, int channel) const {
        return image_.samples[pixel * image_.channels + channel];
    }
    bool is_in_image(int x, int y) const { return x >= 0 && y >= 0 && x < width() && y < height(); }
    uint16_t contrast(int x, int y) const {
        if (!is_in_image(x, y)) return 0;
        int column = x, row = height() - 1 - y;
        if (orientation_ > 4) std::swap(column, row);
        constexpr bool mirrors_columns[] = {false, true, true, false, false, false, true, true},
                       mirrors_rows[] = {false, false, true, true, false, true, true, false};
        if (mirrors_columns[orientation_ - 1]) column = image_.width - 1 - column;
        if (mirrors_rows[orientation_ - 1]) row = image_.height - 1 - row;
        return image_.samples[size_t(row) * image_.width + column];
    }

    // These two put the contrasts in the place of the samples, one for each pixel.
    bool keep_opacity() {
        if (image_.channels % 2 != 0) return false;
        uint16_t low = UINT16_MAX, high = 0;
        for (size_t i = 0; i < pixel_count(); ++i) {
            low = std::min(low, sample(i, image_.channels - 1));
            high = std::max(high, sample(i, image_.channels - 1));
        }
        if (low > UINT16_MAX / 2 || low == high) return false;
        for (size_t i = 0; i < pixel_count(); ++i)
            image_.samples[i] = sample(i, image_.channels - 1) - low;
        return true;
    }
    void keep_difference_from(Samples colour) {
        for (size_t i = 0; i < pixel_count(); ++i) {
            int difference = 0;
            for (int k = 0; k < colour_channels(); ++k)
                difference = std::max(difference, std::abs(sample(i, k) - colour[k]));
            image_.samples[i] = uint16_t(difference);
        }
    }

    // The median of each channel.
    Samples border_colour() const {
        const size_t row = image_.width;
        Samples colour{};
        for (int k = 0; k < colour_channels(); ++k) {
            std::vector<uint16_t> border;
            for (size_t x = 0; x < row; ++x)
                border.insert(border.end(), {sample(x, k), sample(pixel_count() - row + x, k)});
            for (size_t i = 0; i < pixel_count(); i += row)
                border.insert(border.end(), {sample(i, k), sample(i + row - 1, k)});
            const auto middle = border.begin() + ptrdiff_t(border.size() / 2);
            std::nth_element(border.begin(), middle, border.end());
            colour[k] = *middle;
        }
        return colour;
    }

    // The least contrast that a shape is painted in, so that a pale shape is not lost beside a dark
    // one. Paint is flat: most of its pixels equal a neighbour in their row and one in their
    // column, which blurred edges and noise do not. Very faint paint counts only if all that is so
    // faint is flat, as in a mask of labels; in a JPEG it is not.
    uint16_t palest_flat_colour(uint16_t greatest) const {
        std::vector<size_t> all(greatest + 1), flat(greatest + 1);
        for (int y = 0; y < height(); ++y) {
            for (int x = 0; x < width(); ++x) {
                const uint16_t c = contrast(x, y);
                if (c == 0) continue;
                ++all[c];
                flat[c] += size_t((contrast(x - 1, y) == c || contrast(x + 1, y) == c) &&
                                  (contrast(x, y - 1) == c || contrast(x, y + 1) == c));
            }
        }
        const int faint = greatest / 16 + 1;
        const auto faint_count = [&](const std::vector<size_t>& counts) {
            return double(std::accumulate(counts.begin(), counts.begin() + faint, size_t(0)));
        };
        for (int c = faint_count(flat) > 0.98 * faint_count(all) ? 1 : faint; c < greatest; ++c) {
            if (double(flat[c]) > 0.75 * double(all[c]) && flat[c] >= 9) return uint16_t(c);
        }
        return greatest;
    }

    Image image_;
    int orientation_;
    double level_ = 0; // the contrast that the shape is above
};

// Marching squares between the pixels' centres. A pixel is one unit, and the origin is at the
// bottom left.
inline Drawing outline_of(const Silhouette& shape) {
    Drawing drawing;
    drawing.domain = Domain::polygons;
    const auto crossing = [&](int x, int y, int dx, int dy) {
        if (shape.holds(x, y) == shape.holds(x + dx, y + dy)) return none;
        const double t = shape.crossing(x, y, x + dx, y + dy);
        drawing.points.push_back({x + 0.5 + t * dx, y + 0.5 + t * dy});
        return uint32_t(drawing.points.size() - 1);
    };
    std::vector<uint32_t> below(shape.width() + 1, none);
    for (int y = -1; y < shape.height(); ++y) {
        uint32_t left = none;
        for (int x = -1; x < shape.width(); ++x) {
            const uint32_t right = crossing(x + 1, y, 0, 1), top = crossing(x, y + 1, 1, 0);
            std::array<uint32_t, 4> around{below[x + 1], right, top, left};
            // At a saddle, the two corners of the shape stay joined.
            if (!shape.holds(x, y)) std::rotate(around.begin(), around.begin() + 1, around.end());
            const auto count = std::remove(around.begin(), around.end(), none) - around.begin();
            for (int k = 0; k < count; k += 2)
                drawing.segments.push_back({around[k], around[k + 1]});
            below[x + 1] = top;
            left = right;
        }
    }
    return drawing;
}

inline Drawing read_silhouette(const Source& source) {
    return outline_of({read_image(source), exif_orientation(source.bytes())});
}

} // namespace io
