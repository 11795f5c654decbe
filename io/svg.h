// SVG drawings as input: the filled paths and shapes, in the order in which they are painted.
#pragma once

#include "features.h"
#include "mesh.h"
#include "svg_path.h"
#include "xml.h"

namespace io::svg {

using Style = std::map<std::string, std::string>;

inline void add_declarations(Style& style, std::string_view text) {
    while (!text.empty()) {
        const std::string_view one = text.substr(0, text.find(';'));
        text.remove_prefix(std::min(text.size(), one.size() + 1));
        if (const size_t colon = one.find(':'); colon != std::string_view::npos)
            style[std::string(trimmed(one.substr(0, colon)))] =
                trimmed(one.substr(colon + 1, one.find('!', colon) - colon - 1));
    }
}

// The rules of <style> elements that select by one name, class or id, as editors write them.
class StyleSheet {
public:
    bool has_other_selectors = false;

    void add(std::string text) {
        for (size_t at = 0; (at = text.find("/*", at)) != std::string::npos;)
            text.erase(at, std::min(text.find("*/", at + 2), text.size()) + 2 - at);
        for (size_t at = 0, open = 0; (open = text.find('{', at)) != std::string::npos;
             at = std::min(text.find('}', open), text.size() - 1) + 1) {
            const std::string body = text.substr(open + 1, text.find('}', open) - open - 1);
            std::istringstream selectors(text.substr(at, open - at));
            for (std::string selector; std::getline(selectors, selector, ',');) {
                const std::string_view name = trimmed(selector);
                has_other_selectors =
                    has_other_selectors || (name.find_first_of(" >[:") != std::string_view::npos &&
                                            (contains(body, "fill") || contains(body, "display")));
                rules_.insert({std::string(name), {rules_.size(), body}});
            }
        }
    }
    // Attributes give way to rules, by their specificity and order, and those to the element's own
    // style.
    Style of(const XmlElement& element) const {
        Style style(element.attributes.begin(), element.attributes.end());
        std::map<std::pair<int, size_t>, std::string_view> matches;
        const auto match = [&](int specificity, const std::string& selector) {
            for (auto [rule, end] = rules_.equal_range(selector); rule != end; ++rule)
                matches[{specificity, rule->second.first}] = rule->second.second;
        };
        match(0, "*"), match(1, element.name), match(4, '#' + element["id"]);
        std::istringstream classes(element["class"]);
        for (std::string name; classes >> name;)
            match(2, '.' + name), match(3, join(element.name, '.', name));
        for (const auto& entry : matches) add_declarations(style, entry.second);
        add_declarations(style, element["style"]);
        return style;
    }

private:
    std::multimap<std::string, std::pair<size_t, std::string>> rules_;
};

class Reader : FeatureBuilder {
public:
    Reader(const Source& source, const ReadOptions& options)
        : FeatureBuilder(source, options),
          elements_(XmlReader(source).read()),
          tolerance_(options.tolerance) {}

    Drawing read() {
        if (elements_.empty() || elements_[0].name != "svg")
            throw source.error("its first element is not <svg>");
        for (const XmlElement& element : elements_) {
            if (element.name == "style") sheet_.add(element.text);
            by_id_.insert({'#' + element["id"], &element});
        }
        const Box view = view_box(elements_[0])
                             .value_or(Box{{0, 0},
                                           {length_of(elements_[0], "width", 0),
                                            length_of(elements_[0], "height", 0)}});
        const Transform upright{{1, 0}, {0, -1}, {0, 2 * view.low.y + view.size.y}};
        visit(elements_[0], {{{"fill", "black"}, {"stroke", "none"}}, upright, view.size}, 0);
        flatten();
        for (const auto& [what, count] : left_out_)
            drawing.remarks.push_back(join(what, ": ", count));
        if (sheet_.has_other_selectors)
            drawing.remarks.emplace_back(
                "style rules that select by more than a name, class or id are not applied");
        return finish();
    }

private:
    static constexpr size_t max_visits = 10'000'000; // <use> can multiply a small file
    struct Box {
        Point low, size;
    };
    struct State {
        Style inherited;
        Transform transform;
        Point viewport;
    };
    struct Shape {
        const XmlElement* element;
        std::vector<Curve> curves;
        std::string fill; // empty if it is only stroked
        Fill rule;
    };

    Numbers numbers(const XmlElement& element, std::string_view text) const {
        return {source, text, element.place};
    }
    std::optional<Box> view_box(const XmlElement& element) const {
        Numbers in = numbers(element, element["viewBox"]);
        return in.has_number() ? std::optional(Box{in.point(), in.point()}) : std::nullopt;
    }
    double length_of(const XmlElement& element, const char* name, double whole,
                     double otherwise = 0) const {
        Numbers in = numbers(element, element[name]);
        if (in.peek() == '\0' || in.rest() == "auto") return otherwise;
        const double value = in.number();
        const std::map<std::string_view, double> units = {
            {"", 1},           {"px", 1},         {"pt", 96 / 72.0}, {"pc", 16},        {"in", 96},
            {"cm", 96 / 2.54}, {"mm", 96 / 25.4}, {"em", 16},        {"%", whole / 100}};
        const auto unit = units.find(trimmed(in.rest()));
        return unit != units.end() ? value * unit->second : throw in.unexpected("a unit");
    }
    Point pair_of(const XmlElement& element, const char* x, const char* y, Point whole,
                  Point otherwise = {0, 0}) const {
        return {length_of(element, x, whole.x, otherwise.x),
                length_of(element, y, whole.y, otherwise.y)};
    }
    // A nested <svg> or a <symbol> fits its view box into the size that `frame` gives it.
    void enter_viewport(const XmlElement& element, const XmlElement& frame, State& state) const {
        const Point size =
            pair_of(frame, "width", "height", state.viewport,
                    pair_of(element, "width", "height", state.viewport, state.viewport));
        state.transform =
            state.transform * Transform::shift(pair_of(element, "x", "y", state.viewport));
        const Box view = view_box(element).value_or(Box{{0, 0}, size});
        if (!(view.size.x > 0 && view.size.y > 0)) return;
        const std::string& aspect = element["preserveAspectRatio"];
        Point scale{size.x / view.size.x, size.y / view.size.y};
        if (!contains(aspect, "none"))
            scale.x = scale.y =
                contains(aspect, "slice") ? std::max(scale.x, scale.y) : std::min(scale.x, scale.y);
        const auto share = [&](const std::string& axis) {
            return contains(aspect, axis + "Min") ? 0 : (contains(aspect, axis + "Max") ? 1 : 0.5);
        };
        const Point slack{(size.x - view.size.x * scale.x) * share("x"),
                          (size.y - view.size.y * scale.y) * share("Y")};
        state.transform = state.transform * Transform{{scale.x, 0}, {0, scale.y}, slack} *
                          Transform::shift(view.low * -1);
        state.viewport = view.size;
    }

    void visit(const XmlElement& element, State state, int depth,
               const XmlElement* user = nullptr) {
        if (depth > Tokens::max_depth || ++visits_ > max_visits)
            throw source.error("its elements nest or repeat without end", element.place);
        Style style = sheet_.of(element);
        const std::string& name = element.name;
        if (style["display"] == "none" || is_zero(style["opacity"]) ||
            (name == "symbol" && user == nullptr))
            return;
        for (const char* key : {"fill", "fill-rule", "fill-opacity", "stroke", "visibility"}) {
            if (!is_one_of(style[key], {"", "inherit"})) state.inherited[key] = style[key];
        }
        state.transform = state.transform * read_transform(numbers(element, style["transform"]));
        const bool is_group = is_one_of(name, {"svg", "g", "a", "switch", "symbol"});
        if (!is_one_of(style["clip-path"] + style["mask"], {"", "none", "nonenone"}))
            ++left_out_["clips and masks that are not applied"];
        if (is_one_of(name, {"text", "image"}))
            ++left_out_["texts and images left out (convert them to paths)"];
        if (depth > 0 && is_one_of(name, {"svg", "symbol"}))
            enter_viewport(element, user != nullptr ? *user : element, state);
        for (size_t k = 0; is_group && k < element.children.size(); ++k)
            visit(elements_[element.children[k]], state, depth + 1);
        if (name == "use") {
            const auto used = by_id_.find(element["href"]);
            if (used == by_id_.end())
                throw source.error(join("it uses ", json_text(element["href"].substr(0, 40)),
                                        ", which is not in the file"),
                                   element.place);
            state.transform =
                state.transform * Transform::shift(pair_of(element, "x", "y", state.viewport));
            return visit(*used->second, state, depth + 1, &element);
        }
        Style& paint = state.inherited;
        const bool is_filled = !is_one_of(paint["fill"], {"none", "transparent"}) &&
                               !is_zero(paint["fill-opacity"]) && name != "line";
        if (is_one_of(paint["visibility"], {"hidden", "collapse"}) ||
            (!is_filled && paint["stroke"] == "none"))
            return;
        Shape shape{&element, curves_of(element, state), is_filled ? paint["fill"] : "",
                    paint["fill-rule"] == "evenodd" ? Fill::even_odd : Fill::nonzero};
        visits_ += shape.curves.size();
        if (!shape.curves.empty()) shapes_.push_back(std::move(shape));
    }
    static bool is_zero(const std::string& text) {
        double value = 1;
        return Source::parse(text, value) == std::errc() && value == 0;
    }

    std::vector<Curve> curves_of(const XmlElement& element, const State& state) const {
        Path path(state.transform);
        const std::string& name = element.name;
        const auto pair = [&](const char* x, const char* y, Point otherwise = {0, 0}) {
            return pair_of(element, x, y, state.viewport, otherwise);
        };
        const auto radii = [&] {
            return pair("rx", "ry", {pair("rx", "ry").y, pair("rx", "ry").x});
        };
        if (name == "path") path.read(numbers(element, element["d"]));
        if (name == "line") path.move(pair("x1", "y1")), path.line(pair("x2", "y2"));
        if (is_one_of(name, {"polygon", "polyline"}) && !trimmed(element["points"]).empty())
            path.read(numbers(element, join('M', element["points"], name == "polygon" ? "Z" : "")));
        if (is_one_of(name, {"circle", "ellipse"})) {
            const double r = length_of(element, "r", length(state.viewport) / std::sqrt(2.0));
            const Point both = name == "circle" ? Point{r, r} : radii();
            if (both.x > 0 && both.y > 0) path.ellipse(pair("cx", "cy"), both);
        }
        if (const Point size = name == "rect" ? pair("width", "height") : Point{0, 0};
            size.x > 0 && size.y > 0) {
            const Point corner{std::clamp(radii().x, 0.0, size.x / 2),
                               std::clamp(radii().y, 0.0, size.y / 2)};
            path.rounded_box(pair("x", "y"), size, corner.x * corner.y > 0 ? corner : Point{0, 0});
        }
        return std::move(path.curves);
    }

    // Strokes have no area here. They are lines only in a drawing that fills nothing.
    void flatten() {
        const bool has_fills = std::any_of(shapes_.begin(), shapes_.end(),
                                           [](const Shape& shape) { return !shape.fill.empty(); });
        Extent extent;
        for (const Shape& shape : shapes_) {
            for (size_t k = 0; k < shape.curves.size(); ++k) {
                const Curve& curve = shape.curves[k];
                for (const Point p : {curve.end, curve.kind < Curve::cubic
                                                     ? curve.end
                                                     : curve.at(shape.curves[k - 1].end, 0.5)}) {
                    if (!(length(p) + length(curve.a) + length(curve.b) < 1e100))
                        throw source.error("a coordinate is out of range", shape.element->place);
                    extent.add({p.x, p.y, 0});
                }
            }
        }
        if (tolerance_ == 0) tolerance_ = std::max(extent.size() / 10000, DBL_MIN);
        for (const Shape& shape : shapes_) {
            if (has_fills && shape.fill.empty()) {
                ++left_out_["shapes left out that are stroked and not filled"];
                continue;
            }
            add_shape(shape);
            const std::string& id = (*shape.element)["id"];
            end_feature(id.empty() ? "" : json_text(id), {{"fill", json_text(shape.fill)}});
        }
    }
    void add_shape(const Shape& shape) {
        uint32_t first = mark();
        Point at{0, 0};
        const auto end_contour = [&] {
            shape.fill.empty() ? end_line(first) : end_ring(first, shape.rule);
            first = mark();
        };
        for (const Curve& curve : shape.curves) {
            if (curve.kind == Curve::move) end_contour();
            if (curve.kind != Curve::move &&
                (curve.kind >= Curve::cubic || length(curve.end - at) > 0)) {
                const double steps = curve.steps(at, tolerance_);
                if (!(steps + mark() < gcdt::detail::max_points / 10.0))
                    throw source.error(
                        "its curves would take over 25 million points; raise --tolerance",
                        shape.element->place);
                if (mark() == first) add_position(at);
                for (int k = 1; k < int(steps); ++k) add_position(curve.at(at, k / steps));
                add_position(curve.end);
            }
            if (curve.kind == Curve::close) end_contour();
            at = curve.end;
        }
        end_contour();
        if (!shape.fill.empty()) end_polygon(shape.rule);
    }

    std::vector<XmlElement> elements_;
    double tolerance_;
    StyleSheet sheet_;
    std::map<std::string, const XmlElement*> by_id_;
    std::vector<Shape> shapes_;
    std::map<std::string, size_t> left_out_;
    size_t visits_ = 0;
};

} // namespace io::svg
