// The objects of a level or the shapes of a robot, on their way into a scene and back out of it.
#pragma once

#include "cuacd_formats.h"

#include <fnmatch.h>

namespace io {

// Of the shape after a rotation, a mirroring or a uniform scaling, at `density` times its own.
inline cuacd::Inertia placed(const cuacd::Inertia& own, const Transform& place, double density) {
    const Vec3 m = own.moments, p = own.products;
    const Transform tensor{{{{m.x, p.z, p.y}, {p.z, m.y, p.x}, {p.y, p.x, m.z}}}};
    const auto [x, y, z] = place.after(tensor).after(place.inverse()).axes;
    const double mass = density * std::abs(place.determinant()),
                 moment = mass * inner(place.axes[0], place.axes[0]);
    return {own.volume * mass, place(own.centre), Vec3{x.x, y.y, z.z} * moment,
            Vec3{y.z, z.x, x.y} * moment};
}

// By the parallel axis theorem.
inline cuacd::Inertia together(const cuacd::Inertia& a, const cuacd::Inertia& b) {
    const double mass = a.volume + b.volume, share = b.volume / std::max(mass, DBL_MIN),
                 reduced = a.volume * share;
    const Vec3 d = b.centre - a.centre, squares{d.x * d.x, d.y * d.y, d.z * d.z};
    return {mass, a.centre + d * share,
            a.moments + b.moments + (Vec3{1, 1, 1} * inner(d, d) - squares) * reduced,
            a.products + b.products - Vec3{d.y * d.z, d.z * d.x, d.x * d.y} * reduced};
}

// The links or objects that --only and --skip leave.
struct Choice {
    std::vector<std::string> only, skipped; // names, or patterns as in the shell

    bool takes(const std::string& name) const {
        const auto is_in = [&](const std::vector<std::string>& patterns) {
            return std::any_of(patterns.begin(), patterns.end(),
                               [&](const auto& p) { return matches(p, name); });
        };
        return (only.empty() || is_in(only)) && !is_in(skipped);
    }
    void refuse_unknown(const std::vector<std::string>& names, const Source& source) const {
        for (const auto* patterns : {&only, &skipped}) {
            for (const std::string& pattern : *patterns) {
                if (std::none_of(names.begin(), names.end(),
                                 [&](const auto& name) { return matches(pattern, name); }))
                    throw source.error(join("no link or object is called '", pattern, '\''));
            }
        }
    }
    static bool matches(const std::string& pattern, const std::string& name) {
        return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    }
};

class Assembly {
public:
    // A mesh is shaped, and then stands in a rigid frame.
    struct Prop {
        std::string name;
        uint32_t link;
        Transform frame, shaping;
        cuacd::Up up = cuacd::Up::unknown; // in that frame
        bool is_kept = false;
        uint32_t node = none; // in a glTF file
    };
    std::vector<std::string> links; // their names
    std::vector<Prop> props;        // as the scene's instances
    cuacd::Scene scene;

    // Meshes that differ only in their size share a decomposition, unless lengths matter.
    explicit Assembly(bool lengths_matter) : lengths_matter_(lengths_matter) {}

    // Returns the prop's number. Equal meshes become one, also where one is a mirror image.
    uint32_t add(const Object& mesh, const Prop& prop) {
        const Vec3 x = prop.shaping.axes[0], y = prop.shaping.axes[1], z = prop.shaping.axes[2];
        const auto signed_size = [&](double like) {
            return std::copysign(lengths_matter_ ? 1 : std::abs(x.x), like);
        };
        const Vec3 size{signed_size(x.x), signed_size(y.y), signed_size(z.z)};
        Transform rest = prop.shaping;
        for (Vec3* v : {&rest.axes[0], &rest.axes[1], &rest.axes[2], &rest.origin})
            *v = Vec3{v->x / size.x, v->y / size.y, v->z / size.z} + Vec3{};
        Shape shape{placed(mesh, rest), prop.is_kept};
        const auto [entry, is_new] =
            shapes_.try_emplace(std::move(shape), uint32_t(shapes_.size()));
        if (is_new)
            scene.meshes.push_back({input_of(entry->first.mesh), prop.name, prop.up, prop.is_kept});
        cuacd::Up& up = scene.meshes[entry->second].up; // an instance that stands upright tells
        if (up == cuacd::Up::unknown) up = prop.up;
        scene.instances.push_back({entry->second, prop.link, prop.frame.after(scaling(size))});
        sizes_.push_back(size), props.push_back(prop);
        return uint32_t(props.size() - 1);
    }

    // Each node of the file becomes a link. Returns the names of those that have no area.
    std::vector<std::string> add_objects(const Mesh& mesh, const std::string& unnamed, double scale,
                                         cuacd::Up up, const Choice& choice) {
        std::vector<std::string> flat;
        UniqueNames names;
        std::vector<Mesh> parts = mesh.by_node();
        for (size_t n = 0; n < parts.size(); ++n) {
            if (parts[n].triangles.empty()) continue;
            const Node node = mesh.nodes.empty() ? Node{} : mesh.nodes[n];
            links.push_back(names.take(node.name.empty() ? unnamed : node.name));
            if (!choice.takes(links.back())) continue;
            Prop prop{links.back(),
                      uint32_t(links.size() - 1),
                      {},
                      scaling({scale, scale, scale}).after(node.place)};
            if (!has_area(placed(parts[n].object(), prop.shaping))) {
                flat.push_back(prop.name);
                continue;
            }
            if (prop.shaping.has_inverse())
                take_out_frame(prop), prop.node = node.number;
            else
                parts[n] = placed(parts[n].object(), std::exchange(prop.shaping, {}));
            prop.up = up_in(prop.frame, up);
            add(parts[n].object(), prop);
        }
        return flat;
    }

    // The hulls of each prop in its frame, at a density of 1; those that are kept have none. The
    // bodies view this assembly's arrays.
    std::vector<HullSet> bodies(const cuacd::SceneResult& result) {
        std::vector<HullSet> all;
        std::map<std::array<double, 4>, uint32_t> twins;
        for (uint32_t i = 0; i < props.size(); ++i) {
            const uint32_t m = scene.instances[i].mesh;
            const uint32_t twin =
                twins.try_emplace({double(m), sizes_[i].x, sizes_[i].y, sizes_[i].z}, i)
                    .first->second;
            HullSet body =
                twin < i ? all[twin] : sized(scene.meshes[m].input, result.meshes[m], sizes_[i]);
            body.name = props[i].name, body.frame = props[i].frame, body.twin = twin,
            body.node = props[i].node;
            body.within_node = props[i].shaping.inverse();
            for (size_t h = 0; h < body.hulls.size(); ++h)
                body.hulls[h].name = join(body.name, "_hull_", h);
            all.push_back(std::move(body));
        }
        return all;
    }
    // The bodies that have hulls, as one scene.
    HullSet whole(const std::vector<HullSet>& bodies) {
        HullSet set{};
        Mesh inputs;
        std::map<uint32_t, uint32_t> twins;
        for (const HullSet& body : bodies) {
            if (body.hulls.empty()) continue;
            set.bodies.push_back(body);
            set.bodies.back().twin =
                twins.try_emplace(body.twin, uint32_t(set.bodies.size() - 1)).first->second;
            inputs = placed(body.input, body.frame, std::move(inputs));
            for (const Object& hull : body.hulls)
                set.hulls.push_back(
                    held(placed(hull, body.frame), hull.name, uint32_t(set.hulls.size())));
        }
        set.input = held(std::move(inputs));
        return set;
    }

private:
    struct Shape {
        Mesh mesh;
        bool is_kept;

        template <class T>
        static std::string_view bytes_of(const std::vector<T>& items) {
            return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
        }
        auto key() const {
            return std::tuple(is_kept, bytes_of(mesh.vertices), bytes_of(mesh.triangles));
        }
        bool operator<(const Shape& other) const { return key() < other.key(); }
    };

    static bool has_area(const Mesh& mesh) {
        return std::any_of(mesh.triangles.begin(), mesh.triangles.end(), [&](Triangle t) {
            const auto [a, b, c] = mesh.object().corners(t);
            return !is_zero(outer(b - a, c - a));
        });
    }
    // Leaves a triangular matrix as the shaping. Files give transforms as floats, so it is rounded
    // until instances of one size agree on it, and the frame makes up for that.
    static void take_out_frame(Prop& prop) {
        const Transform whole = prop.shaping, turn = turn_to(whole.axes[0], whole.axes[1]);
        const auto rounded_to = [](double value, double size) {
            const double step = std::pow(10, std::ceil(std::log10(size) - 1e-3) - 5);
            return std::abs(value) < step
                       ? 0
                       : std::stod(significant(std::round(value / step) * step, 6));
        };
        prop.shaping = turn.inverse().after({whole.axes});
        for (Vec3& v : prop.shaping.axes)
            v = {rounded_to(v.x, norm(v)), rounded_to(v.y, norm(v)), rounded_to(v.z, norm(v))};
        if (!prop.shaping.has_inverse()) prop.shaping = turn.inverse().after({whole.axes});
        prop.frame = whole.after(prop.shaping.inverse());
    }
    static cuacd::Up up_in(const Transform& frame, cuacd::Up up) {
        const Vec3 way{0, double(up == cuacd::Up::y), double(up == cuacd::Up::z)};
        if (inner(frame.axes[1], way) > 0.99) return cuacd::Up::y;
        return inner(frame.axes[2], way) > 0.99 ? cuacd::Up::z : cuacd::Up::unknown;
    }

    Object held(Mesh mesh, std::string name = "", uint32_t colour = none) {
        Object object = held_.emplace_back(std::move(mesh)).object();
        object.name = std::move(name);
        if (colour != none) object.colour = colour_of(colour);
        return object;
    }
    HullSet sized(const cuacd::Input& mesh, const cuacd::Result& result, Vec3 size) {
        const Transform place = scaling(size), mirror = scaling(size * (1 / std::abs(size.x)));
        HullSet body{held(placed(object_of(mesh), place)), {}, "", ""};
        for (const cuacd::Part& part : result.hulls.parts)
            body.hulls.push_back(held(placed(object_of(result.hulls.mesh_of(part)), place), "",
                                      uint32_t(part.hull)));
        for (const cuacd::Primitive& p : result.primitives) {
            const Vec3 x = mirror(p.axes[0]), z = mirror(p.axes[2]);
            body.primitives.push_back(
                {p.shape, 0, place(p.centre), {x, outer(z, x), z}, p.half_size * std::abs(size.x)});
        }
        body.inertia = placed(result.inertia, place, 1);
        return body;
    }

    bool lengths_matter_;
    std::map<Shape, uint32_t> shapes_; // with their numbers in the scene
    std::vector<Vec3> sizes_;          // by prop: from the scene's mesh to the prop's frame
    std::deque<Mesh> held_;
};

} // namespace io
