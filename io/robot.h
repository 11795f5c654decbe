// What URDF and MJCF robots share. A robot is written by editing its own text, so that all that
// cuacd does not know stays as it is.
#pragma once

#include "assembly.h"

namespace io {

inline bool is_robot(const std::string& path) {
    return is_one_of(extension_of(path), {".urdf", ".xml", ".mjcf", ".xacro"});
}

// Rings of points around a sphere, a capsule, a cylinder or a box, joined by triangles.
inline Mesh mesh_around(cuacd::Shape shape, Vec3 half) {
    const bool is_round = shape == cuacd::Shape::sphere || shape == cuacd::Shape::capsule;
    const uint32_t sides = shape == cuacd::Shape::box ? 4 : 32, rings = is_round ? sides / 2 : 2;
    const double step = M_PI / sides, stretch = 1 / std::cos(step);
    Mesh mesh;
    for (uint32_t k = 0; k < sides * rings; ++k) {
        const uint32_t ring = k / sides, next = ring * sides + (k + 1) % sides;
        const double around = (2 * k + 1) * step, up = (2 * ring + 1) * step - M_PI / 2,
                     radius = is_round ? stretch * stretch * std::cos(up) : stretch,
                     cap = is_round ? half.x * stretch * std::sin(up) : 0;
        mesh.vertices.push_back({half.x * radius * std::cos(around),
                                 half.y * radius * std::sin(around),
                                 cap + (2 * ring < rings ? -half.z : half.z)});
        if (ring + 1 < rings)
            mesh.triangles.insert(mesh.triangles.end(),
                                  {{k, next, next + sides}, {k, next + sides, k + sides}});
        if (ring == 0) mesh.triangles.push_back({0, next, k});
        if (ring + 1 == rings) mesh.triangles.push_back({ring * sides, k, next});
    }
    return mesh;
}

class Robot {
public:
    struct Options {
        Choice choice;
        bool from_visual = false;
        double density = 1000; // of a URDF link with no inertial
    };
    Assembly assembly{true};
    std::vector<std::string> remarks;
    std::vector<std::string> files; // that it names, and so no output may replace

    Robot(const Source& source, Options options) : source_(source), options_(std::move(options)) {}
    Robot(const Robot&) = delete;
    Robot& operator=(const Robot&) = delete;
    virtual ~Robot() = default;

    // The robot for that path. `bodies` are by prop, and have their files.
    virtual std::string text(const std::vector<HullSet>& bodies,
                             const std::string& output) const = 0;

protected:
    fs::path folder() const { return fs::path(source_.path()).parent_path(); }
    static bool is_file(const fs::path& path) {
        std::error_code missing;
        return fs::is_regular_file(path, missing);
    }
    static std::string with_slashes(std::string path) {
        std::replace(path.begin(), path.end(), '\\', '/');
        return path;
    }

    uint32_t add_link(const std::string& name) {
        assembly.links.push_back(name);
        return uint32_t(assembly.links.size() - 1);
    }
    bool is_chosen(uint32_t link) const { return options_.choice.takes(assembly.links[link]); }
    // Whether a link that has visual meshes, and nothing that collides, gets hulls for those.
    bool takes_visuals(uint32_t link) {
        if (is_chosen(link) && !options_.from_visual)
            remarks.push_back(assembly.links[link] +
                              " has only visual meshes; --from-visual gives it hulls");
        return is_chosen(link) && options_.from_visual;
    }
    // Null if the link is left as it is, and the file is none that can be read.
    const Mesh* mesh_in(const fs::path& file, uint32_t link) {
        if (!is_chosen(link) &&
            (!is_file(file) || cuacd_formats().reader(extension_of(file)) == nullptr))
            return nullptr;
        const std::string key = file.lexically_normal();
        if (meshes_.count(key) == 0) meshes_[key] = read_mesh(Source(key));
        return &meshes_[key];
    }
    // Returns the prop's number, or none if it gets no hulls.
    uint32_t add_mesh(const Mesh& mesh, const std::string& name, uint32_t link,
                      const Transform& frame, const Transform& shaping) {
        const uint32_t prop = assembly.add(mesh.object(), {names_.take(name), link, frame, shaping,
                                                           up_of(mesh), !is_chosen(link)});
        return is_chosen(link) ? prop : none;
    }
    // Other links' hulls stay off it.
    void add_obstacle(const Mesh& mesh, uint32_t link, const Transform& frame) {
        if (mesh.object().extent().size() > 0)
            assembly.add(mesh.object(),
                         {assembly.links[link], link, frame, {}, cuacd::Up::unknown, true});
    }

    const Source& source_;
    Options options_;

private:
    std::map<std::string, Mesh> meshes_;
    UniqueNames names_;
};

} // namespace io
