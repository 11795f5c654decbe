// Pictures of a triangulation, as SVG and PNG.
#pragma once

#include "canvas.h"
#include "triangulation.h"

namespace io {

// Pictures have coordinates of their own, 1000 along the longer side, since viewers keep floats.
class View {
public:
    static constexpr Colour edge_colour{65, 105, 143}, segment_colour{194, 54, 43};

    explicit View(const Drawing& drawing) : drawing_(drawing) {
        if (!drawing.points.empty()) low_ = high_ = drawing.points[0];
        for (const Point& p : drawing.points) {
            low_ = {std::min(low_.x, p.x), std::min(low_.y, p.y)};
            high_ = {std::max(high_.x, p.x), std::max(high_.y, p.y)};
        }
    }

    Canvas::Spot spot(Point p, double depth = 0) const {
        return {pixels(low_.x, p.x), pixels(p.y, high_.y), depth};
    }
    int width() const { return int(pixels(low_.x, high_.x)) + 11; }
    int height() const { return int(pixels(low_.y, high_.y)) + 11; }

    // Those that are in the picture.
    std::vector<Point> dots() const {
        std::vector<Point> shown;
        std::copy_if(drawing_.dots.begin(), drawing_.dots.end(), std::back_inserter(shown),
                     [&](Point p) {
                         return p.x >= low_.x && p.x <= high_.x && p.y >= low_.y && p.y <= high_.y;
                     });
        return shown;
    }

    // triangle(t) gives the corners and the colour of each. The segments go on top.
    template <class GetTriangle>
    void write_svg(Writer& out, size_t count, const GetTriangle& triangle) const {
        open_svg(out);
        for (size_t t = 0; t < count; ++t) {
            const auto [corners, colour] = triangle(t);
            out.put("<path d=\"");
            put_corners(out, corners.data(), 3);
            out.put("Z\" fill=", rgb(colour), "/>\n");
        }
        close_svg(out);
    }
    void open_svg(Writer& out) const {
        out.put(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 )", width(), ' ', height(),
                "\" stroke-linejoin=\"round\" stroke-linecap=\"round\">\n<g stroke=",
                rgb(edge_colour), " stroke-width=\"", stroke(), "\">\n");
    }
    void put_corners(Writer& out, const Point* corners, size_t count) const {
        for (size_t k = 0; k < count; ++k)
            out.put(k == 0 ? 'M' : 'L', spot(corners[k]).x, ' ', spot(corners[k]).y);
    }
    void close_svg(Writer& out) const {
        out.put("</g>\n<g stroke=", rgb(segment_colour), " stroke-width=\"", 2 * stroke(), "\">\n");
        const auto put_line = [&](const std::array<Point, 2>& ends) {
            out.put("<path d=\"");
            put_corners(out, ends.data(), 2);
            out.put("\"/>\n");
        };
        for (const auto [a, b] : drawing_.segments)
            put_line({drawing_.points[a], drawing_.points[b]});
        for (const Point p : dots()) put_line({p, p});
        out.put("</g>\n</svg>\n");
    }
    static std::string rgb(Colour c) {
        return join("\"rgb(", int(c[0]), ',', int(c[1]), ',', int(c[2]), ")\"");
    }

private:
    double pixels(double from, double to) const {
        const double half_side =
            std::max({high_.x / 2 - low_.x / 2, high_.y / 2 - low_.y / 2, DBL_MIN});
        return rounded(10 + (to / 2 - from / 2) / half_side * 1000, 1000);
    }
    double stroke() const {
        return rounded(std::min(1.0, 40 / std::sqrt(double(drawing_.points.size()) + 1)), 1000);
    }

    const Drawing& drawing_;
    Point low_{0, 0}, high_{0, 0};
};

inline std::array<Point, 3> corners_of(const Triangulation& mesh, size_t t) {
    const auto [a, b, c] = mesh.result.triangles[t];
    return {mesh.drawing.points[a], mesh.drawing.points[b], mesh.drawing.points[c]};
}

// By the least angle: red at 0 degrees, yellow at 30 and blue at 60.
inline Colour angle_colour(const std::array<Point, 3>& p) {
    double least = 1;
    for (int k = 0; k < 3; ++k) {
        const auto bearing = [&](int j) {
            return std::atan2(p[j % 3].y / 2 - p[k].y / 2, p[j % 3].x / 2 - p[k].x / 2);
        };
        least = std::min(
            least, std::abs(std::remainder(bearing(k + 1) - bearing(k + 2), 2 * M_PI)) * 3 / M_PI);
    }
    const Colour middle{255, 245, 180},
        end = least < 0.5 ? Colour{215, 48, 39} : Colour{116, 173, 209};
    Colour colour{};
    for (int k = 0; k < 3; ++k)
        colour[k] = uint8_t(middle[k] + (end[k] - middle[k]) * std::abs(2 * least - 1));
    return colour;
}

inline Colour pale_colour_of(uint32_t number) {
    Colour colour = colour_of(number);
    for (uint8_t& channel : colour) channel = uint8_t(170 + channel / 3);
    return colour;
}

inline Colour fill_colour(const Triangulation& mesh, size_t t) {
    if (mesh.style.colours_by_angle) return angle_colour(corners_of(mesh, t));
    const uint32_t region = mesh.region(t);
    return pale_colour_of(std::max(region, 1U) -
                          uint32_t(mesh.drawing.region_seeds.empty() || region == 0));
}

inline void write_svg(Writer& out, const Triangulation& mesh) {
    View(mesh.drawing).write_svg(out, mesh.triangle_count(), [&](size_t t) {
        return std::pair(corners_of(mesh, t), fill_colour(mesh, t));
    });
}

inline void write_png(Writer& out, const Triangulation& mesh) {
    const std::vector<Point>& points = mesh.drawing.points;
    const View view(mesh.drawing);
    Canvas canvas(view.width(), view.height());
    for (size_t t = 0; t < mesh.triangle_count(); ++t) {
        const std::array<Point, 3> p = corners_of(mesh, t);
        canvas.triangle(view.spot(p[0], 2), view.spot(p[1], 2), view.spot(p[2], 2),
                        fill_colour(mesh, t));
        for (int k = 0; k < 3 && mesh.style.shows_edges; ++k)
            canvas.line(view.spot(p[k], 1), view.spot(p[(k + 1) % 3], 1), View::edge_colour, 1);
    }
    for (const auto [a, b] : mesh.drawing.segments)
        canvas.line(view.spot(points[a]), view.spot(points[b]),
                    mesh.style.shows_edges ? View::segment_colour : View::edge_colour, 3);
    for (const Point p : view.dots())
        canvas.line(view.spot(p), view.spot(p), View::segment_colour, 6);
    canvas.write(out);
}

// The frames of --trace. Triangles that a stage made are yellow, and those that it found crossed
// are red.
class StageView {
public:
    explicit StageView(const Drawing& drawing) : view_(drawing) {}

    void write_svg(Writer& out, const gcdt::Snapshot& snapshot) {
        std::set<Key> keys;
        view_.write_svg(out, snapshot.triangles.size(), [&](size_t t) {
            const auto [a, b, c] = snapshot.triangles[t];
            const Key key{{a.x, a.y}, {b.x, b.y}, {c.x, c.y}};
            keys.insert(key);
            const Colour uncrossed = last_.count(key) == 0 ? yellow : white;
            return std::pair(snapshot.triangles[t], snapshot.is_crossed[t] ? red : uncrossed);
        });
        last_ = std::move(keys);
    }

private:
    using Key = std::set<std::pair<double, double>>;
    static constexpr Colour red{245, 170, 160}, yellow{250, 230, 150}, white{255, 255, 255};

    View view_;
    std::set<Key> last_; // the triangles of the frame before
};

} // namespace io
