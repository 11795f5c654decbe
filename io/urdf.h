// A robot in URDF. In its rest pose all joints are at 0.
#pragma once

#include "robot.h"

namespace io {

class UrdfRobot : public Robot {
public:
    UrdfRobot(const Source& source, const Options& options) : Robot(source, options), xml_(source) {
        for (const XmlElement& element : xml_.elements) {
            if (starts_with(element.whole, "<xacro:"))
                throw xml_.error(element, "this is a xacro macro; run xacro on the file first");
            if (element.name == "compiler")
                mesh_folder_ = with_slashes(element["meshdir"]),
                strips_paths_ = element["strippath"] == "true";
        }
        for (const XmlElement* joint : xml_.children(xml_.root(), "joint"))
            joints_[xml_.child(*joint, "child")["link"]] = joint;
        for (const XmlElement* link : xml_.children(xml_.root(), "link")) read_link(*link);
        for (const XmlElement& element : xml_.elements)
            if (names_file(element)) files.push_back(find(element["filename"]));
    }

    std::string text(const std::vector<HullSet>& bodies, const std::string& output) const override {
        XmlEdits edits(xml_);
        for (const Link& link : links_) rewrite(link, bodies, edits);
        for (const XmlElement& element : xml_.elements) {
            if (element.name == "compiler")
                edits.remove(element, "meshdir"), edits.set(element, "strippath", "false");
            if (!names_file(element)) continue;
            const fs::path file = find(element["filename"]);
            if (is_file(file) || !contains(element["filename"], "://"))
                edits.set(element, "filename", path_from(output, file));
        }
        return edits.text();
    }

private:
    struct Link {
        const XmlElement* element;
        std::vector<std::pair<const XmlElement*, uint32_t>>
            shapes{};            // that get hulls, with their props
        cuacd::Inertia others{}; // of its primitives, at a density of 1
    };

    static bool names_file(const XmlElement& element) {
        return is_one_of(element.name, {"mesh", "texture"}) && !element["filename"].empty();
    }
    static bool is_package(const fs::path& folder, const std::string& name) {
        if (folder.filename() == name) return true;
        if (!is_file(folder / "package.xml")) return false;
        const Source source((folder / "package.xml").string());
        const XmlDocument package(source);
        return trimmed(package.child(package.root(), "name").text) == name;
    }
    // A package is a folder above the robot or beside one, or is in ROS's paths. If it has been
    // renamed, the file is still looked for in the folders above.
    fs::path find_in_package(const std::string& name, const fs::path& file) const {
        std::vector<fs::path> above{fs::absolute(folder() / ".").lexically_normal().parent_path()},
            roots;
        while (above.back().has_relative_path()) above.push_back(above.back().parent_path());
        for (const fs::path& place : above)
            roots.push_back(is_file(place / file) && is_package(place, name) ? place
                                                                             : place / name);
        for (const auto& [variable, below] :
             {std::pair{"ROS_PACKAGE_PATH", ""}, {"AMENT_PREFIX_PATH", "share"}}) {
            const char* value = std::getenv(variable);
            std::istringstream list(value != nullptr ? value : "");
            for (std::string place; std::getline(list, place, ':');)
                roots.push_back(fs::path(place) / below / name);
        }
        roots.insert(roots.end(), above.begin(), above.end());
        const auto found = std::find_if(roots.begin(), roots.end(),
                                        [&](const fs::path& root) { return is_file(root / file); });
        return found != roots.end() ? *found / file : fs::path();
    }
    fs::path find(const std::string& name) const {
        const std::string path = with_slashes(std::string(trimmed(name)));
        const size_t start = contains(path, "://") ? path.find("://") + 3 : 0,
                     slash = path.find('/', start);
        const fs::path plain = path.substr(start),
                       for_mujoco =
                           folder() / mesh_folder_ / (strips_paths_ ? plain.filename() : plain);
        if (start == 0 || starts_with(path, "file:"))
            return is_file(for_mujoco) ? for_mujoco : folder() / plain;
        return find_in_package(path.substr(start, slash - start), path.substr(slash + 1));
    }

    Transform origin_of(const XmlElement& element) const {
        const std::vector<const XmlElement*> origins = xml_.children(element, "origin");
        if (origins.empty()) return {};
        return shift(xml_.vector(*origins[0], "xyz", {}))
            .after(from_euler_angles(xml_.vector(*origins[0], "rpy", {})));
    }
    Transform place_of(const std::string& link, size_t depth = 0) {
        if (joints_.count(link) == 0) return {};
        if (places_.count(link) > 0) return places_[link];
        const XmlElement& joint = *joints_[link];
        if (depth > XmlReader::max_depth)
            throw xml_.error(joint, join("the joints form a loop, or a chain of more than ",
                                         XmlReader::max_depth));
        return places_[link] =
                   place_of(xml_.child(joint, "parent")["link"], depth + 1).after(origin_of(joint));
    }
    // Null if it is a primitive.
    const XmlElement* mesh_of(const XmlElement& shape) const {
        const std::vector<const XmlElement*> meshes =
            xml_.children(xml_.child(shape, "geometry"), "mesh");
        return meshes.empty() ? nullptr : meshes[0];
    }

    void read_link(const XmlElement& element) {
        const uint32_t number = add_link(element["name"]);
        const Transform place = place_of(element["name"]);
        Link& link = links_.emplace_back(Link{&element});
        std::vector<const XmlElement*> shapes = xml_.children(element, "collision"), visuals;
        for (const XmlElement* visual : xml_.children(element, "visual"))
            if (shapes.empty() && mesh_of(*visual) != nullptr) visuals.push_back(visual);
        if (!visuals.empty() && takes_visuals(number)) shapes = visuals;
        for (const XmlElement* shape : shapes) {
            const XmlElement* named = mesh_of(*shape);
            if (named == nullptr) {
                read_primitive(*shape, number, place);
                continue;
            }
            const fs::path file = find((*named)["filename"]);
            if (is_chosen(number) && !is_file(file))
                throw xml_.error(*named, join("the mesh ", (*named)["filename"], " was not found"));
            const Mesh* mesh = mesh_in(file, number);
            const uint32_t prop =
                mesh == nullptr
                    ? none
                    : add_mesh(*mesh, element["name"], number, place.after(origin_of(*shape)),
                               scaling(xml_.vector(*named, "scale", {1, 1, 1})));
            if (prop != none) link.shapes.emplace_back(shape, prop);
        }
    }
    void read_primitive(const XmlElement& shape, uint32_t link, const Transform& place) {
        for (const uint32_t child : xml_.child(shape, "geometry").children) {
            const XmlElement& kind = xml_.elements[child];
            if (!is_one_of(kind.name, {"box", "sphere", "cylinder", "capsule"})) continue;
            const double r = xml_.reals(kind, "radius", {0})[0],
                         z = xml_.reals(kind, "length", {0})[0] / 2;
            const bool is_box = kind.name == "box", has_caps = !is_box && kind.name != "cylinder";
            const Vec3 half = is_box ? xml_.vector(kind, "size", {}) * 0.5 : Vec3{r, r, z};
            add_obstacle(
                mesh_around(is_box ? cuacd::Shape::box
                                   : (has_caps ? cuacd::Shape::capsule : cuacd::Shape::cylinder),
                            half),
                link, place.after(origin_of(shape)));
            // The integrals of xx, yy and zz. A capsule's caps are a ball whose halves are moved
            // apart.
            const double prism = half.x * half.y * half.z * (is_box ? 8 : 2 * M_PI),
                         ball = has_caps ? M_PI * r * r * r * 4 / 3 : 0,
                         across = prism / (is_box ? 3 : 4) + ball / 5;
            const Vec3 squares{
                half.x * half.x * across, half.y * half.y * across,
                prism * half.z * half.z / 3 + ball * (r * r / 5 + 0.75 * r * z + z * z)};
            const cuacd::Inertia own{prism + ball,
                                     {},
                                     Vec3{1, 1, 1} * (squares.x + squares.y + squares.z) - squares,
                                     {}};
            links_[link].others = together(links_[link].others, placed(own, origin_of(shape), 1));
        }
    }

    // One collision for each hull, with all else that the old one held.
    std::string collisions_for(const XmlElement& shape, const HullSet& body) const {
        const bool is_visual = shape.name == "visual";
        std::string rest, all;
        for (const uint32_t child : shape.children) {
            const XmlElement& part = xml_.elements[child];
            if (!is_visual && !is_one_of(part.name, {"origin", "geometry"})) rest += part.whole;
        }
        const std::vector<const XmlElement*> origins = xml_.children(shape, "origin");
        const std::string origin = !is_zero(body.origin)
                                       ? urdf_origin(origin_of(shape).after(shift(body.origin)))
                                       : std::string(origins.empty() ? "" : origins[0]->whole);
        size_t count = 0;
        for (size_t h = 0; h < body.hulls.size(); ++h) {
            for (const std::string& part :
                 body.shape(h) == cuacd::Shape::hull
                     ? std::vector{origin + urdf_mesh(body.files[h])}
                     : urdf_primitive(body.primitives[h], origin_of(shape))) {
                all +=
                    join(count > 0 ? xml_.line_break(shape) : "", "<collision",
                         shape.has("name") ? attribute("name", join(shape["name"], "_hull_", count))
                                           : "",
                         is_visual ? "" : shape.attributes_but({"name"}), '>', part, rest,
                         "</collision>");
                ++count;
            }
        }
        return all;
    }
    // A simulator weighs a link with no inertial by what collides, so it gets that of its meshes.
    void rewrite(const Link& link, const std::vector<HullSet>& bodies, XmlEdits& edits) const {
        if (link.shapes.empty()) return;
        cuacd::Inertia inertia = link.others;
        for (const auto& [shape, prop] : link.shapes) {
            const std::string collisions = collisions_for(*shape, bodies[prop]);
            shape->name == "visual" ? edits.add_after(*shape, collisions)
                                    : edits.replace(*shape, collisions);
            if (shape->name != "visual")
                inertia = together(inertia, placed(bodies[prop].inertia, origin_of(*shape), 1));
        }
        if (xml_.children(*link.element, "inertial").empty())
            edits.add_after(*link.shapes.back().first,
                            urdf_inertial(placed(inertia, {}, options_.density)));
    }

    XmlDocument xml_;
    std::map<std::string, const XmlElement*> joints_; // by their children
    std::map<std::string, Transform> places_;         // of links
    std::vector<Link> links_;
    std::string mesh_folder_; // these two are from a <mujoco> element
    bool strips_paths_ = false;
};

} // namespace io
