// A robot in MJCF. Each body is a link, and the rest pose is the one that the file gives.
#pragma once

#include "mjcf_document.h"
#include "robot.h"

namespace io {

class MjcfRobot : public Robot {
public:
    MjcfRobot(const Source& source, const Options& options)
        : Robot(source, options), mjcf_(source), xml_(mjcf_.xml) {
        files = mjcf_.included;
        for (const XmlElement& element : xml_.elements) {
            const bool is_asset = xml_.parent(element).name == "asset";
            if (element.name == "pair") paired_.insert({element["geom1"], element["geom2"]});
            if (element.name == "geom") geom_names_.take(element["name"]);
            if (is_asset && element.name == "mesh")
                assets_[mesh_names_.take(name_of(element))] = &element;
            if (is_asset && element.name == "model")
                remarks.push_back("the model " + name_of(element) +
                                  " is left as it is; give its file to cuacd too");
            for (const std::string& key : file_keys(element))
                files.push_back(mjcf_.find(element, element[key]));
        }
        for (const XmlElement* world : xml_.children(xml_.root(), "worldbody"))
            read_body(*world, {}, "main");
    }

    std::string text(const std::vector<HullSet>& bodies, const std::string& output) const override {
        XmlEdits edits(xml_);
        Hulls hulls{mesh_names_, geom_names_};
        for (const Geom& geom : geoms_) rewrite(geom, bodies[geom.prop], hulls, edits);
        for (const XmlElement& element : xml_.elements) {
            if (element.name == "pair") rewrite_pair(element, hulls, edits);
            for (const char* key : {"meshdir", "texturedir", "assetdir", "strippath"})
                if (element.name == "compiler") edits.remove(element, key);
            for (const std::string& key : file_keys(element))
                edits.set(element, key, path_from(output, mjcf_.find(element, element[key])));
        }
        return edits.text();
    }

private:
    struct Geom {
        const XmlElement* element;
        XmlElement full; // with its class's attributes
        Transform frame; // that it stands in
        bool gives_mass; // to its body
        uint32_t prop = none;
    };
    // What has been written so far.
    struct Hulls {
        UniqueNames mesh_names, geom_names;
        std::map<std::string, std::string> meshes{};             // by their files
        std::map<std::string, std::vector<std::string>> geoms{}; // by the name of the old one
    };

    static std::string name_of(const XmlElement& asset) {
        return asset.has("name") ? asset["name"]
                                 : fs::path(with_slashes(asset["file"])).stem().string();
    }
    static std::vector<std::string> file_keys(const XmlElement& element) {
        std::vector<std::string> keys;
        for (const auto& [key, value] : element.attributes) {
            if (starts_with(key, "file") && !value.empty() &&
                is_one_of(element.name, {"mesh", "texture", "hfield", "skin", "flexcomp", "model"}))
                keys.push_back(key);
        }
        return keys;
    }
    bool has_masks(const Geom& geom) const {
        return xml_.reals(geom.full, "contype", {1})[0] != 0 ||
               xml_.reals(geom.full, "conaffinity", {1})[0] != 0;
    }
    bool collides(const Geom& geom) const {
        return has_masks(geom) || (geom.full.has("name") && paired_.count(geom.full["name"]) > 0);
    }
    static bool is_mesh(const Geom& geom) { return geom.full["type"] == "mesh"; }

    // Lists the geoms of a body and of the frames in it, and reads the bodies below.
    void gather(const XmlElement& parent, const Transform& frame, std::string inherited,
                std::vector<Geom>& geoms) {
        if (parent.has("childclass")) inherited = parent["childclass"];
        for (const uint32_t child : parent.children) {
            const XmlElement& part = xml_.elements[child];
            if (part.name == "geom")
                geoms.push_back({&part, mjcf_.with_defaults(part, inherited), frame, false});
            if (is_one_of(part.name, {"frame", "replicate"}))
                gather(part, part.name == "frame" ? frame.after(mjcf_.pose_of(part)) : frame,
                       inherited, geoms);
            if (part.name == "body") read_body(part, frame.after(mjcf_.pose_of(part)), inherited);
        }
    }
    void read_body(const XmlElement& body, const Transform& frame, const std::string& inherited) {
        const bool is_world = body.name == "worldbody";
        const uint32_t link =
            is_world && !assembly.links.empty()
                ? 0
                : add_link(is_world ? "world"
                                    : (body.has("name") ? body["name"]
                                                        : join("body_", assembly.links.size())));
        std::vector<Geom> geoms;
        gather(body, frame, inherited, geoms);
        const bool from_visual = std::none_of(geoms.begin(), geoms.end(),
                                              [&](const Geom& geom) { return collides(geom); }) &&
                                 std::any_of(geoms.begin(), geoms.end(), is_mesh) &&
                                 takes_visuals(link);
        for (Geom& geom : geoms) {
            geom.gives_mass = !is_world && (xml_.children(body, "inertial").empty() ||
                                            mjcf_.setting("inertiafromgeom") == "true");
            if (!is_mesh(geom) && collides(geom)) read_primitive(geom, link);
            if (is_mesh(geom) && (collides(geom) || from_visual)) read_mesh_geom(geom, link);
            if (geom.prop != none) geoms_.push_back(geom);
        }
    }
    // A mesh that is given by its points alone is convex already.
    void read_mesh_geom(Geom& geom, uint32_t link) {
        if (assets_.count(geom.full["mesh"]) == 0)
            throw xml_.error(*geom.element,
                             join("there is no mesh called '", geom.full["mesh"], '\''));
        const XmlElement asset = mjcf_.with_defaults(*assets_[geom.full["mesh"]], "main");
        if (!asset.has("file") && !asset.has("face")) return;
        const fs::path file = mjcf_.find(asset, asset["file"]);
        if (asset.has("file") && is_chosen(link) && !is_file(file))
            throw xml_.error(asset, join("the mesh ", file.string(), " was not found"));
        const Mesh own = asset.has("file") ? Mesh() : inline_mesh(asset);
        const Mesh* mesh = asset.has("file") ? mesh_in(file, link) : &own;
        const Transform shaping = scaling(xml_.vector(asset, "scale", {1, 1, 1}))
                                      .after(mjcf_.quaternion(asset, "refquat").inverse())
                                      .after(shift(xml_.vector(asset, "refpos", {}) * -1));
        if (mesh != nullptr)
            geom.prop = add_mesh(*mesh, assembly.links[link], link,
                                 geom.frame.after(mjcf_.pose_of(geom.full)), shaping);
    }
    Mesh inline_mesh(const XmlElement& asset) const {
        MeshBuilder builder(xml_.source);
        const std::vector<double> xyz = xml_.numbers<double>(asset, asset["vertex"]);
        const std::vector<uint32_t> corners = xml_.numbers<uint32_t>(asset, asset["face"]);
        for (size_t k = 0; k + 2 < xyz.size(); k += 3)
            builder.add_vertex({xyz[k], xyz[k + 1], xyz[k + 2]});
        for (size_t k = 0; k + 2 < corners.size(); k += 3)
            builder.add_triangle(corners[k], corners[k + 1], corners[k + 2]);
        return builder.finish();
    }
    void read_primitive(const Geom& geom, uint32_t link) {
        const std::string type = geom.full.has("type") ? geom.full["type"] : "sphere";
        if (geom.full.has("mesh") ||
            !is_one_of(type, {"sphere", "ellipsoid", "box", "capsule", "cylinder"}))
            return;
        std::vector<double> size = xml_.numbers<double>(geom.full, geom.full["size"]);
        size.resize(3);
        const bool has_three = type == "box" || type == "ellipsoid";
        Vec3 half = has_three ? Vec3{size[0], size[1], size[2]}
                              : Vec3{size[0], size[0], type == "sphere" ? 0 : size[1]};
        Transform pose = mjcf_.pose_of(geom.full);
        if (geom.full.has("fromto")) {
            const std::vector<double> n = xml_.numbers<double>(geom.full, geom.full["fromto"], 6);
            const Vec3 from{n[0], n[1], n[2]}, to{n[3], n[4], n[5]};
            pose = shift((from + to) * 0.5).after(MjcfDocument::z_along(from - to));
            half = {size[0], size[0], norm(to - from) / 2};
        }
        const cuacd::Shape shape =
            type == "box" ? cuacd::Shape::box
                          : (type == "cylinder" ? cuacd::Shape::cylinder : cuacd::Shape::capsule);
        add_obstacle(type == "ellipsoid"
                         ? placed(mesh_around(shape, {1, 1, 0}).object(), scaling(half))
                         : mesh_around(shape, half),
                     link, geom.frame.after(pose));
    }

    // The attributes that give hull h its shape. Its asset is added at its first use.
    std::string shape_of(const Geom& geom, const HullSet& body, size_t h, Hulls& hulls,
                         XmlEdits& edits) const {
        const Transform pose = mjcf_.pose_of(geom.full);
        if (body.shape(h) != cuacd::Shape::hull) return mjcf_primitive(body.primitives[h], pose);
        std::string& name = hulls.meshes[body.files[h]];
        if (name.empty()) {
            name = hulls.mesh_names.take(join(geom.full["mesh"], "_hull_", h));
            edits.add_after(*assets_.at(geom.full["mesh"]),
                            join("<mesh", attribute("name", name), attribute("file", body.files[h]),
                                 R"( scale="1 1 1"/>)"));
        }
        return R"( type="mesh")" + attribute("mesh", name) +
               pose_over(geom.full, pose.after(shift(body.origin)));
    }
    // The pose of a hull, with nothing left for the old geom's class to fill in.
    static std::string pose_over(const XmlElement& old, const Transform& pose) {
        const bool was_turned =
            std::any_of(old.attributes.begin(), old.attributes.end(),
                        [](const auto& own) { return MjcfDocument::is_rotation(own.first); });
        return join(old.has("pos") && is_zero(pose.origin) ? R"( pos="0 0 0")" : "",
                    was_turned && is_unturned(pose) ? R"( xyaxes="1 0 0 0 1 0")" : "",
                    mjcf_pose(pose));
    }
    // The hulls weigh nothing. The old geom stays, without contacts, if it is seen or named, or if
    // its body has its mass from it.
    void rewrite(const Geom& geom, const HullSet& body, Hulls& hulls, XmlEdits& edits) const {
        const XmlElement& old = *geom.element;
        const bool is_seen = xml_.reals(geom.full, "group", {0})[0] < 3,
                   stays = is_seen || geom.gives_mass || old.has("name") || !collides(geom);
        const std::string rest =
            old.attributes_but({"name", "type", "mesh", "size", "fitscale", "mass", "density",
                                "shellinertia", "fluidshape", "group", "contype", "conaffinity",
                                "pos", "quat", "axisangle", "euler", "xyaxes", "zaxis"});
        std::string all,
            own = attribute("group", is_seen ? "3" : geom.full["group"]) + R"( mass="0")";
        for (const char* key : {"contype", "conaffinity"})
            if (old.has(key) || !collides(geom))
                own += attribute(key, collides(geom) ? old[key] : "1");
        for (size_t h = 0; h < body.hulls.size(); ++h) {
            std::string name;
            if (old.has("name"))
                name =
                    attribute("name", hulls.geoms[old["name"]].emplace_back(
                                          hulls.geom_names.take(join(old["name"], "_hull_", h))));
            all += join(h > 0 ? xml_.line_break(old) : "", "<geom", name, rest,
                        shape_of(geom, body, h, hulls, edits), own, "/>");
        }
        if (!stays) return edits.replace(old, all);
        if (has_masks(geom)) edits.set(old, "contype", "0"), edits.set(old, "conaffinity", "0");
        edits.add_after(old, all);
    }
    void rewrite_pair(const XmlElement& pair, const Hulls& hulls, XmlEdits& edits) const {
        if (hulls.geoms.count(pair["geom1"]) + hulls.geoms.count(pair["geom2"]) == 0) return;
        const auto geoms_of = [&](const char* key) {
            return hulls.geoms.count(pair[key]) > 0 ? hulls.geoms.at(pair[key])
                                                    : std::vector{pair[key]};
        };
        std::string all;
        size_t count = 0;
        for (const std::string& one : geoms_of("geom1")) {
            for (const std::string& other : geoms_of("geom2")) {
                all += join(count > 0 ? xml_.line_break(pair) : "", "<pair",
                            pair.has("name")
                                ? attribute("name", count > 0 ? join(pair["name"], "_hull_", count)
                                                              : pair["name"])
                                : "",
                            attribute("geom1", one), attribute("geom2", other),
                            pair.attributes_but({"name", "geom1", "geom2"}), "/>");
                ++count;
            }
        }
        edits.replace(pair, all);
    }

    MjcfDocument mjcf_;
    const XmlDocument& xml_;
    std::map<std::string, const XmlElement*> assets_; // the meshes, by name
    std::set<std::string> paired_;                    // the geoms that a <pair> names
    UniqueNames mesh_names_, geom_names_;
    std::vector<Geom> geoms_; // that get hulls
};

// Whichever kind its root says.
inline bool is_mjcf(const Source& source) {
    const XmlDocument xml(source);
    if (!is_one_of(xml.root().name, {"mujoco", "robot"}))
        throw xml.error(xml.root(), "the root is neither <robot> nor <mujoco>");
    return xml.root().name == "mujoco";
}

} // namespace io
