// What the fuzzer calls, and the tests on the inputs that it has kept. Include both programs first.
// A target is a format, or "plane", "layers" or "solid" for geometry; the names of its inputs start
// with it. Bad input must be a geo::Error, and whatever is accepted must pass its checker; any
// other outcome is a std::logic_error.
#pragma once

#include "../../io/gcdt_formats.h"
#include "../../io/mjcf.h"
#include "../../io/old_mesh.h"
#include "../../io/urdf.h"
#include "../shapes/meshes.h"
#include "../shapes/polygons.h"

namespace fuzz {

// Hands out the input's bytes, and then zeros.
class Dice {
public:
    explicit Dice(std::string_view bytes) : rest_(bytes) {}

    bool empty() const { return rest_.empty(); }
    uint32_t below(size_t count) {
        if (rest_.empty()) return 0;
        const auto byte = uint8_t(rest_[0]);
        rest_.remove_prefix(1);
        return uint32_t(byte % count);
    }
    template <class T>
    T one_of(std::initializer_list<T> values) {
        return values.begin()[below(values.size())];
    }

private:
    std::string_view rest_;
};

inline geo::Context& context() {
    static geo::Context context(geo::cpu());
    return context;
}

template <class Work>
void must_succeed(const Work& work) {
    try {
        work();
    } catch (const geo::Error& error) {
        throw std::logic_error(error.what());
    }
}

// Small whole numbers, scaled and moved so that they round, and some nudged or far away.
inline void triangulate(Dice dice) {
    const double scale = dice.one_of({1.0, 0.1, 1e-300, 1e300, 5e-324, 1e307, 1.0 / 3});
    const double offset = dice.one_of({0.0, 0.0, 612345.678, -1.0}),
                 slant = dice.one_of({0.0, 0.6, 1e-9});
    gcdt::Options options{
        dice.one_of({gcdt::Domain::hull, gcdt::Domain::enclosed, gcdt::Domain::polygons}), true,
        true, true};
    options.crossings_per_batch = dice.one_of({1U << 25, 8U});
    const uint32_t rules = dice.below(256), bounds = dice.below(256);
    io::Drawing drawing;
    for (uint32_t ring = 0; !dice.empty() && drawing.points.size() < 100;) {
        const uint32_t cell = dice.below(256), action = dice.below(256), row = cell / 16;
        gcdt::Point p{offset + scale * (cell % 16 - 8.0),
                      scale * (row - 8.0 + slant * (cell % 16))};
        if (action / 8 % 8 == 1) p.x = std::nextafter(p.x, 1);
        if (action / 8 % 8 == 2) p.y = std::ldexp(p.y, -int(dice.below(256)) * 4);
        if (action % 8 < 2) (action % 8 == 0 ? drawing.holes : drawing.region_seeds).push_back(p);
        if (action % 8 < 2) continue;
        const auto last = uint32_t(drawing.points.size());
        drawing.points.push_back(p);
        if (action % 8 == 2) drawing.segments.push_back({last, dice.below(last + 1)});
        drawing.polygons.resize(drawing.segments.size(), geo::none);
        for (uint32_t i = ring; i <= last && action % 8 == 3; ++i)
            drawing.segments.push_back({i, i == last ? ring : i + 1});
        drawing.polygons.resize(drawing.segments.size(), action / 64);
        if (action % 8 <= 4) ring = last + 1;
    }
    for (uint32_t p = 0; p < 4; ++p) drawing.fills.push_back(gcdt::Fill(rules >> 2 * p & 3));
    must_succeed([&] {
        options.keep_index = true;
        const gcdt::Result result = gcdt::triangulate(context(), drawing.input(), options);
        gcdt::check(drawing.input(), options, result);
        io::Drawing all = drawing;
        io::adopt(all, result);
        const std::vector<gcdt::Point>& queries = drawing.holes;
        check_located(all.points.data(), result, queries.data(),
                      locate(context(), result, queries.data(), queries.size()));
    });
    if (scale < 1e-9 || scale > 1e9) return;
    options.quality = {bounds % 4 * 11.0,   bounds / 4 % 2 * scale * scale, nullptr, 0, {},
                       bounds / 8 % 4 == 0, gcdt::Splits(bounds / 32 % 3),  300};
    std::vector<double> heights(drawing.points.size());
    for (uint32_t i = 0; i < heights.size(); ++i) heights[i] = geo::scramble(i) % 8;
    gcdt::Input input = drawing.input();
    input.heights = heights.data();
    if (!options.quality.is_asked_for()) options.max_error = 1;
    const gcdt::Result result = gcdt::triangulate(context(), input, options); // may be refused
    must_succeed([&] { gcdt::check(input, options, result); });
}

// Rings of such points, in two layers. All their points are sites, too.
inline void combine_layers(Dice dice) {
    const double scale = dice.one_of({1.0, 0.1, 1e-300, 1e90, 5e-324, 1.0 / 3}),
                 offset = dice.one_of({0.0, 0.0, 612345.678, -1.0}),
                 slant = dice.one_of({0.0, 0.6, 1e-9});
    gcdt::Options options{gcdt::Domain::polygons, false, true, true};
    options.operation = gcdt::Operation(dice.below(4)),
    options.tracing = gcdt::Tracing(1 + dice.below(3));
    shapes::PolygonList list;
    std::vector<shapes::Rings> polygons{{{}}};
    for (int count = 0; !dice.empty() && count < 80; ++count) {
        const uint32_t cell = dice.below(256), action = dice.below(256), row = cell / 16;
        gcdt::Point p{offset + scale * (cell % 16 - 8.0),
                      scale * (row - 8.0 + slant * (cell % 16))};
        if (action / 16 == 1) p.x = std::nextafter(p.x, 1);
        if (action / 16 == 2) p.y = std::ldexp(p.y, -int(dice.below(256)) * 4);
        if (action % 16 == 1) polygons.emplace_back();
        if (action % 16 == 1 || action % 16 == 2) polygons.back().emplace_back();
        polygons.back().back().push_back(p);
    }
    for (const shapes::Rings& rings : polygons) {
        const uint32_t hash = geo::scramble(uint32_t(list.points.size() + polygons.size()));
        list.add(rings), list.fills.push_back(gcdt::Fill(hash % 4)),
            list.groups.push_back(hash / 4 % 3);
    }
    io::Drawing drawing = shapes::features(polygons);
    drawing.fills = list.fills, drawing.first_boundary = (list.size() + 1) / 2;
    gcdt::Input input = drawing.input();
    input.groups = list.groups.data();
    const gcdt::PolygonArray all = list.array();
    must_succeed([&] {
        gcdt::check(input, options, gcdt::triangulate(context(), input, options));
        gcdt::check_each(all, gcdt::triangulate_each(context(), all));
        const gcdt::PolygonArray* domain = list.size() % 2 == 0 ? nullptr : &all;
        gcdt::check_cells(context(), all.points, all.point_count, domain,
                          gcdt::voronoi(context(), all.points, all.point_count, domain));
    });
}

// Blocks of a grid with thin and empty layers, sheared and turned, and now and then with flaws.
inline void decompose(Dice dice) {
    cuacd::Options options{dice.one_of({0.3, 0.1, 0.05, 1.0})};
    options.keep_solid = true;
    options.max_hulls = dice.one_of({0U, 0U, 0U, 1U, 3U});
    options.max_vertices = dice.one_of({0U, 0U, 0U, 8U, 12U});
    options.max_slenderness = dice.one_of({0.0, 0.0, 0.0, 100.0});
    std::array<shapes::Ticks, 3> ticks;
    for (shapes::Ticks& axis : ticks) {
        axis = {0, 1};
        for (int k = 0; k < 2; ++k)
            axis.push_back(axis.back() + dice.one_of({1.0, 0.1, 1e-3, 3e-5, 1e-8, 0.0}));
    }
    std::array<bool, 27> is_filled{true};
    for (size_t k = 1; k < is_filled.size(); ++k) is_filled[k] = dice.below(2) == 1;
    shapes::Mesh mesh = shapes::blocks(
        ticks, [&](shapes::Cell c) { return is_filled[9 * c[0] + 3 * c[1] + c[2]]; });
    const double shear = dice.one_of({0.0, 1.0, 1e-5, 30.0}),
                 flatten = dice.one_of({1.0, 1.0, 1e-2, 1e-5, 0.0});
    for (cuacd::Vertex& v : mesh.vertices) v = {v.x + shear * v.y, v.y, v.z * flatten};
    mesh = shapes::turned(mesh, {1, double(dice.below(3)), double(dice.below(3))},
                          dice.one_of({0.0, 45.0, 1e-4, 33.0}));
    mesh = shapes::moved(mesh, dice.one_of({1.0, -1e-30, 1e30}), {});
    for (int flaw = 0; flaw < 4 && dice.below(256) >= 250; ++flaw)
        mesh.triangles[dice.below(mesh.triangles.size())].a = dice.below(mesh.vertices.size());
    for (uint32_t gaps = dice.one_of({0U, 0U, 1U, 3U}); gaps > 0 && mesh.triangles.size() > 2;
         --gaps) {
        const auto quad =
            mesh.triangles.begin() + ptrdiff_t(dice.below(mesh.triangles.size() / 2)) * 2;
        mesh.triangles.erase(quad, quad + 2);
    }
    using cuacd::Reading;
    options.reading =
        dice.one_of({Reading::likeliest, Reading::likeliest, Reading::solid, Reading::shell});
    options.keep_pieces = dice.below(4) == 0;
    options.effort = dice.one_of({0.02, 0.02, 0.0, 0.2});
    options.primitives = dice.below(4) == 3;
    must_succeed([&] {
        cuacd::check(mesh.input(), options, cuacd::decompose(context(), mesh.input(), options));
    });
}

inline void try_drawing(const io::Source& source, const std::string& format) {
    io::Drawing drawing =
        io::read_drawing(source, format == ".stdin" ? io::guess_format(source) : format);
    if (drawing.points.size() > 100) return;
    const gcdt::Options options{drawing.domain, true, true, true};
    const auto inspect = [](const auto&... parts) { must_succeed([&] { gcdt::check(parts...); }); };
    if (drawing.attribute_count != 1)
        return inspect(drawing.input(), options,
                       gcdt::triangulate(context(), drawing.input(), options));
    const gcdt::Surface surface =
        build_surface(context(), drawing.input(), drawing.attributes.data(), options, inspect);
    must_succeed([&] { check_heights(drawing.input(), drawing.attributes.data(), surface); });
}

// An .ele over a grid of 16 points, and after an @ its .area.
inline void try_old_mesh(std::string_view bytes) {
    io::Drawing drawing;
    for (int k = 0; k < 16; ++k) drawing.points.push_back({double(k & 3), double(k >> 2)});
    const size_t at = bytes.find('@');
    const io::OldMesh old(drawing, {"input.ele", bytes.substr(0, at)});
    gcdt::Options options{drawing.domain, true, true, true};
    options.quality.max_steiner_points = 200;
    if (at != std::string_view::npos)
        options.quality.size_field = old.read_areas({"input.area", bytes.substr(at + 1)});
    const gcdt::Result result = gcdt::triangulate(context(), drawing.input(), options);
    must_succeed([&] { gcdt::check(drawing.input(), options, result); });
}

inline void try_mesh(const io::Source& source) {
    const io::Mesh mesh = io::read_mesh(source);
    for (const auto [a, b, c] : mesh.triangles) {
        if (std::max({a, b, c}) >= mesh.vertices.size())
            throw std::logic_error("a triangle names no vertex");
    }
    size_t count = 0;
    for (const io::Mesh& part : mesh.by_node()) count += part.triangles.size();
    if (count != mesh.triangles.size()) throw std::logic_error("the objects lose triangles");
}

// Each mesh gets two hulls. What is written must read again.
template <class Kind>
void try_robot(const io::Source& source) {
    Kind robot(source, {});
    std::vector<io::HullSet> bodies(robot.assembly.props.size());
    for (io::HullSet& body : bodies) body.hulls.resize(2), body.files = {"a.obj", "b.obj"};
    const std::string text = '\n' + robot.text(bodies, "output"); // with no byte-order mark
    must_succeed([&] { io::XmlDocument(io::Source("output", text)).root(); });
}

// Returns whether the input was accepted.
inline bool run(const std::string& target, std::string_view bytes) {
    try {
        const io::Source source("input" + target, bytes);
        if (target == ".plane") {
            triangulate(Dice(bytes));
        } else if (target == ".layers") {
            combine_layers(Dice(bytes));
        } else if (target == ".dbf") {
            const io::DbfTable table({"input.dbf", bytes}, "");
            for (size_t k = 0; k < std::min<size_t>(table.size(), 100); ++k) table.row(k);
        } else if (target == ".ele") {
            try_old_mesh(bytes);
        } else if (target == ".urdf" || target == ".mjcf") {
            target == ".urdf" ? try_robot<io::UrdfRobot>(source) : try_robot<io::MjcfRobot>(source);
        } else if (target == ".solid") {
            decompose(Dice(bytes));
        } else {
            io::cuacd_formats().reader(target) != nullptr ? try_mesh(source)
                                                          : try_drawing(source, target);
        }
        return true;
    } catch (const geo::Error&) {
        return false;
    }
}

} // namespace fuzz
