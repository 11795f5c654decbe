// The geometry of SVG: transforms, path data and curves.
#pragma once

#include "drawing.h"

namespace io::svg {

inline Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
inline Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
inline Point operator*(Point a, double factor) { return {a.x * factor, a.y * factor}; }
inline double length(Point a) { return std::hypot(a.x, a.y); }

// Where the two unit vectors and the origin go.
struct Transform {
    Point u{1, 0}, v{0, 1}, origin{0, 0};

    static Transform shift(Point by) { return {{1, 0}, {0, 1}, by}; }
    static Transform turn(double degrees) {
        const double c = std::cos(degrees * M_PI / 180), s = std::sin(degrees * M_PI / 180);
        return {{c, s}, {-s, c}};
    }
    Point of_vector(Point p) const { return u * p.x + v * p.y; }
    Point operator()(Point p) const { return of_vector(p) + origin; }
    Transform operator*(const Transform& inner) const {
        return {of_vector(inner.u), of_vector(inner.v), (*this)(inner.origin)};
    }
};

// Numbers as SVG writes them, where "1-2.5.5" is three.
class Numbers {
public:
    // `place` is for errors.
    Numbers(const Source& source, std::string_view text, const char* place)
        : source_(source), rest_(text), place_(place) {}

    // The next character that is no blank or comma, or 0 at the end.
    char peek() {
        while (!rest_.empty() && (is_blank(rest_[0]) || rest_[0] == ',')) rest_.remove_prefix(1);
        return rest_.empty() ? '\0' : rest_[0];
    }
    bool has_number() { return peek() != '\0' && Scanner::starts_as_number(rest_); }
    std::string_view rest() { return peek(), rest_; }
    std::string_view take(size_t count) {
        const std::string_view taken = rest().substr(0, count);
        rest_.remove_prefix(taken.size());
        return taken;
    }
    double number() {
        if (peek() == '+') take(1);
        double value = 0;
        const auto [end, status] =
            std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
        if (status != std::errc() || !std::isfinite(value)) throw unexpected("a number");
        rest_.remove_prefix(size_t(end - rest_.data()));
        return value;
    }
    Point point() { return {number(), number()}; }
    bool flag() {
        return peek() == '0' || peek() == '1' ? take(1) == "1" : throw unexpected("0 or 1");
    }
    Error unexpected(const char* wanted) {
        return source_.error(
            join("there should be ", wanted, " in place of ", json_text(rest().substr(0, 20))),
            place_);
    }

private:
    const Source& source_;
    std::string_view rest_;
    const char* place_;
};

inline Transform read_transform(Numbers in) {
    Transform all;
    while (in.peek() != '\0' && in.rest() != "none") {
        const Numbers start = in;
        const std::string_view name = trimmed(in.take(in.rest().find('(')));
        std::vector<double> a;
        for (in.take(1); in.peek() != ')';) {
            a.push_back(in.number());
            if (starts_with(in.rest(), "px") || starts_with(in.rest(), "deg"))
                in.take(in.peek() == 'p' ? 2 : 3); // as CSS has it
        }
        in.take(1);
        const size_t count = a.size();
        a.resize(6);
        const double slant = std::tan(a[0] * M_PI / 180);
        const std::map<std::string_view, Transform> kinds = {
            {"matrix", {{a[0], a[1]}, {a[2], a[3]}, {a[4], a[5]}}},
            {"translate", Transform::shift({a[0], a[1]})},
            {"scale", {{a[0], 0}, {0, count > 1 ? a[1] : a[0]}}},
            {"rotate", Transform::shift({a[1], a[2]}) * Transform::turn(a[0]) *
                           Transform::shift({-a[1], -a[2]})},
            {"skewX", {{1, 0}, {slant, 1}}},
            {"skewY", {{1, slant}, {0, 1}}}};
        if (kinds.count(name) == 0) throw Numbers(start).unexpected("a transform");
        all = all * kinds.at(name);
    }
    return all;
}

// A piece of a path, from the end of the one before.
struct Curve {
    enum Kind { move, line, close, cubic, arc } kind;
    Point end;
    Point a{}, b{};             // a cubic's control points, or an ellipse's conjugate half axes
    double from = 0, sweep = 0; // an arc's angles

    Point at(Point start, double t) const {
        const double s = 1 - t, angle = from + sweep * t;
        if (kind == arc)
            return start + a * (std::cos(angle) - std::cos(from)) +
                   b * (std::sin(angle) - std::sin(from));
        return start * (s * s * s) + a * (3 * s * s * t) + b * (3 * s * t * t) + end * (t * t * t);
    }
    // Over a step h, a chord is within h^2 / 8 of the greatest second derivative.
    double steps(Point start, double tolerance) const {
        if (kind < cubic) return 1;
        const double bend = kind == arc
                                ? sweep * sweep * std::hypot(length(a), length(b))
                                : 6 * std::max(length(start - a * 2 + b), length(a - b * 2 + end));
        return std::max(std::ceil(std::sqrt(bend / 8 / tolerance)), 2.0);
    }
};

// Collects curves in the drawing's own coordinates.
class Path {
public:
    std::vector<Curve> curves;

    explicit Path(const Transform& transform) : transform_(transform) {}

    void move(Point to) { add({Curve::move, start_ = to}); }
    void line(Point to) { add({Curve::line, to}); }
    void close() { add({Curve::close, start_}); }
    // From its ends to its centre, as in appendix B.2 of SVG 2.
    void arc(Point radii, double degrees, bool is_large, bool sweeps_up, Point to) {
        const Point half = Transform::turn(-degrees)((at_ - to) * 0.5);
        if (radii.x == 0 || radii.y == 0 || length(half) == 0) return line(to);
        radii = {std::abs(radii.x), std::abs(radii.y)};
        const double reach = length({half.x / radii.x, half.y / radii.y}),
                     sine = std::min(reach, 1.0);
        radii = radii * std::max(reach, 1.0);
        const Point unit{half.x / radii.x, half.y / radii.y};
        const Point centre = Point{unit.y, -unit.x} *
                             (std::sqrt(1 - sine * sine) / sine * (is_large != sweeps_up ? 1 : -1));
        const double angle = is_large ? 2 * M_PI - 2 * std::asin(sine) : 2 * std::asin(sine);
        const Transform axes = transform_ * Transform::turn(degrees);
        add({Curve::arc, to, axes.u * radii.x, axes.v * radii.y,
             std::atan2(unit.y - centre.y, unit.x - centre.x), sweeps_up ? angle : -angle});
    }
    void rounded_box(Point low, Point size, Point radii) {
        const Point high = low + size;
        const auto side = [&](Point to, Point corner_end) {
            line(to), arc(radii, 0, false, true, corner_end);
        };
        move({low.x + radii.x, low.y});
        side({std::max(high.x - radii.x, at_.x), low.y}, {high.x, low.y + radii.y});
        side({high.x, std::max(high.y - radii.y, at_.y)}, {high.x - radii.x, high.y});
        side({std::min(low.x + radii.x, at_.x), high.y}, {low.x, high.y - radii.y});
        side({low.x, std::min(low.y + radii.y, at_.y)}, start_);
        close();
    }
    void ellipse(Point centre, Point radii) {
        move({centre.x + radii.x, centre.y});
        for (const Point to : {Point{0, radii.y}, {-radii.x, 0}, {0, -radii.y}, {radii.x, 0}})
            arc(radii, 0, false, true, centre + to);
        close();
    }

    void read(Numbers in) {
        for (char command = '\0', before = '\0'; in.peek() != '\0';
             before = char(std::toupper(command))) {
            if (!in.has_number()) {
                if (!contains(curves.empty() ? "Mm" : "MmLlHhVvCcSsQqTtAaZz",
                              in.rest().substr(0, 1)))
                    throw in.unexpected("a command");
                command = in.take(1)[0];
            } else if (before == '\0' || before == 'Z') {
                throw in.unexpected("a command");
            } else if (before == 'M') {
                command = command == 'M' ? 'L' : 'l';
            }
            read_command(in, char(std::toupper(command)), before,
                         std::islower(command) != 0 ? at_ : Point{0, 0});
        }
    }

private:
    void add(Curve curve) {
        at_ = curve.end;
        curve.end = transform_(curve.end);
        curves.push_back(curve);
    }
    void read_command(Numbers& in, char command, char before, Point base) {
        if (command == 'Z') return close();
        if (command == 'M') return move(base + in.point());
        if (command == 'L') return line(base + in.point());
        if (command == 'H') return line({base.x + in.number(), at_.y});
        if (command == 'V') return line({at_.x, base.y + in.number()});
        if (command == 'A') {
            const Point radii = in.point();
            const double degrees = in.number();
            const bool is_large = in.flag(), sweeps_up = in.flag();
            return arc(radii, degrees, is_large, sweeps_up, base + in.point());
        }
        const bool is_cubic = command == 'C' || command == 'S',
                   mirrors =
                       is_cubic ? before == 'C' || before == 'S' : before == 'Q' || before == 'T';
        const Point first = command == 'C' || command == 'Q' ? base + in.point()
                                                             : (mirrors ? at_ * 2 - control_ : at_);
        control_ = is_cubic ? base + in.point() : first;
        const Point to = base + in.point();
        const double pull = is_cubic ? 1 : 2.0 / 3; // raises a quadratic to a cubic
        add({Curve::cubic, to, transform_(at_ + (first - at_) * pull),
             transform_(to + (control_ - to) * pull)});
    }

    Transform transform_;
    Point at_{0, 0}, start_{0, 0}, control_{0, 0};
};

} // namespace io::svg
