// COLLADA's geometry, placed by its scene's nodes and in metres. It stays in the file's own axes,
// as ROS takes it, and the up axis says where its underside is.
#pragma once

#include "mesh.h"
#include "xml.h"

namespace io {

class ColladaReader {
public:
    explicit ColladaReader(const Source& source) : xml_(source), builder_(source) {
        if (xml_.root().name != "COLLADA")
            throw xml_.error(xml_.root(), "the root is not <COLLADA>");
        for (const XmlElement& element : xml_.elements)
            if (element.has("id")) by_id_.try_emplace('#' + element["id"], &element);
    }

    Mesh read() {
        Transform world;
        for (const XmlElement* asset : xml_.children(xml_.root(), "asset")) {
            for (const XmlElement* unit : xml_.children(*asset, "unit"))
                world = scaling(Vec3{1, 1, 1} * xml_.reals(*unit, "meter", {1})[0]);
            for (const XmlElement* up : xml_.children(*asset, "up_axis"))
                builder_.mesh.up_axis = lower_case(trimmed(up->text)).c_str()[0];
        }
        const XmlElement *chosen = xml_.first("instance_visual_scene"),
                         *scene = chosen != nullptr ? &linked(*chosen, "url")
                                                    : xml_.first("visual_scene");
        if (scene != nullptr) descend(*scene, world, 0);
        for (const XmlElement& element : xml_.elements)
            if (scene == nullptr && element.name == "geometry")
                add_geometry(element, element, world);
        return builder_.finish();
    }

private:
    struct Geometry {
        std::vector<Vec3> points;
        std::vector<std::vector<int64_t>> polygons;
    };

    const XmlElement& linked(const XmlElement& from, const char* key) const {
        const auto found = by_id_.find(starts_with(from[key], "#") ? from[key] : '#' + from[key]);
        if (found != by_id_.end()) return *found->second;
        throw xml_.error(from, join('<', from.name, "> names '", from[key].substr(0, 60),
                                    "', which is not in the file"));
    }
    Transform matrix_of(const XmlElement& element) const {
        const std::vector<double> m = xml_.numbers<double>(element, element.text, 16);
        return {{{{m[0], m[4], m[8]}, {m[1], m[5], m[9]}, {m[2], m[6], m[10]}}},
                {m[3], m[7], m[11]}};
    }
    // The identity if the element is no transform.
    Transform transform_of(const XmlElement& element) const {
        if (element.name == "matrix") return matrix_of(element);
        if (is_one_of(element.name, {"lookat", "skew"}))
            throw xml_.error(element, join('<', element.name,
                                           "> is not read; export the transforms as matrices"));
        if (!is_one_of(element.name, {"translate", "scale", "rotate"})) return {};
        const std::vector<double> n =
            xml_.numbers<double>(element, element.text, element.name == "rotate" ? 4 : 3);
        const Vec3 v{n[0], n[1], n[2]};
        if (element.name == "rotate") return turn_about(v, is_zero(v) ? 0 : n[3] * M_PI / 180);
        return element.name == "scale" ? scaling(v) : shift(v);
    }
    void descend(const XmlElement& node, Transform place, size_t depth) {
        visits_ += 1 + node.children.size();
        if (depth > XmlReader::max_depth || visits_ > 1000 * xml_.elements.size())
            throw xml_.error(node, "its nodes nest or repeat without end");
        for (const uint32_t child : node.children)
            place = place.after(transform_of(xml_.elements[child]));
        for (const uint32_t child : node.children) {
            const XmlElement& part = xml_.elements[child];
            if (part.name == "node") descend(part, place, depth + 1);
            if (part.name == "instance_node") descend(linked(part, "url"), place, depth + 1);
            if (part.name == "instance_geometry") add_geometry(linked(part, "url"), node, place);
            if (part.name == "instance_controller")
                add_controlled(linked(part, "url"), node, place);
        }
    }
    // A skin is taken in its bind pose, and a morph as its base.
    void add_controlled(const XmlElement& controller, const XmlElement& node, Transform place) {
        const XmlElement* source = &controller;
        for (int depth = 0; depth < 2 && source->name == "controller"; ++depth) {
            const bool is_skin = !xml_.children(*source, "skin").empty();
            const XmlElement& control = xml_.child(*source, is_skin ? "skin" : "morph");
            for (const XmlElement* bind : xml_.children(control, "bind_shape_matrix"))
                place = place.after(matrix_of(*bind));
            source = &linked(control, "source");
        }
        add_geometry(*source, node, place);
    }

    void add_geometry(const XmlElement& element, const XmlElement& node, const Transform& place) {
        if (geometries_.count(&element) == 0) geometries_[&element] = geometry_of(element);
        const Geometry& geometry = geometries_[&element];
        copied_ += geometry.points.size() + geometry.polygons.size();
        if (copied_ > 1000 * xml_.source.bytes().size())
            throw xml_.error(node, "its nodes nest or repeat without end");
        builder_.begin_node({node.has("name") ? node["name"] : node["id"], place});
        const int64_t first = builder_.add_placed(geometry.points, place);
        for (const std::vector<int64_t>& polygon : geometry.polygons) {
            for (size_t k = 0; k < polygon.size(); ++k)
                builder_.add_corner(first + polygon[place.mirrors() ? polygon.size() - 1 - k : k]);
            builder_.end_polygon();
        }
    }
    Geometry geometry_of(const XmlElement& element) {
        Geometry geometry;
        for (const XmlElement* mesh : xml_.children(element, "mesh")) {
            geometry.points =
                points_of(linked(input_of(xml_.child(*mesh, "vertices"), "POSITION"), "source"));
            for (const uint32_t child : mesh->children) {
                const XmlElement& part = xml_.elements[child];
                builder_.mesh.skipped += size_t(is_one_of(part.name, {"lines", "linestrips"}));
                if (is_one_of(part.name,
                              {"triangles", "polylist", "polygons", "tristrips", "trifans"}))
                    add_faces(part, geometry);
            }
        }
        return geometry;
    }
    const XmlElement& input_of(const XmlElement& parent, const char* semantic) const {
        for (const XmlElement* input : xml_.children(parent, "input"))
            if ((*input)["semantic"] == semantic) return *input;
        throw xml_.error(parent, join('<', parent.name, "> has no input of ", semantic));
    }
    size_t count_in(const XmlElement& element, const char* key, uint32_t usual) const {
        return element.has(key) ? xml_.numbers<uint32_t>(element, element[key], 1)[0] : usual;
    }
    std::vector<Vec3> points_of(const XmlElement& source) const {
        const XmlElement &accessor = xml_.child(xml_.child(source, "technique_common"), "accessor"),
                         &array = xml_.child(source, "float_array");
        const std::vector<double> values = xml_.numbers<double>(array, array.text);
        const size_t stride = std::max<size_t>(count_in(accessor, "stride", 3), 3),
                     count = count_in(accessor, "count", 0);
        std::vector<Vec3> points;
        for (size_t at = count_in(accessor, "offset", 0); points.size() < count; at += stride) {
            if (at + 3 > values.size())
                throw xml_.error(array, join("the array ends before its ", count, " points do"));
            points.push_back({values[at], values[at + 1], values[at + 2]});
        }
        return points;
    }
    // A corner has an index for each offset among the inputs.
    std::vector<int64_t> corners_in(const XmlElement& part, const XmlElement& list,
                                    size_t point_count) const {
        size_t stride = 1;
        for (const XmlElement* input : xml_.children(part, "input"))
            stride = std::max(stride, count_in(*input, "offset", 0) + 1);
        const std::vector<uint32_t> indices = xml_.numbers<uint32_t>(list, list.text);
        std::vector<int64_t> corners;
        for (size_t at = count_in(input_of(part, "VERTEX"), "offset", 0); at < indices.size();
             at += stride) {
            if (indices[at] >= point_count)
                throw xml_.error(
                    list, join("a face names vertex ", indices[at], "; there are ", point_count));
            corners.push_back(indices[at]);
        }
        return corners;
    }
    void add_faces(const XmlElement& part, Geometry& geometry) const {
        for (const XmlElement* holed : xml_.children(part, "ph"))
            throw xml_.error(*holed, "a polygon with holes is not read; export triangles");
        for (const XmlElement* list : xml_.children(part, "p")) {
            const std::vector<int64_t> c = corners_in(part, *list, geometry.points.size());
            if (is_one_of(part.name, {"tristrips", "trifans"})) {
                for (size_t k = 0; k + 2 < c.size(); ++k) {
                    const size_t swapped = part.name == "tristrips" ? k % 2 : 0;
                    geometry.polygons.push_back({c[part.name == "trifans" ? 0 : k],
                                                 c[k + 1 + swapped], c[k + 2 - swapped]});
                }
                continue;
            }
            std::vector<uint32_t> sizes{uint32_t(c.size())};
            if (part.name == "triangles") sizes.assign((c.size() + 2) / 3, 3);
            if (part.name == "polylist")
                sizes = xml_.numbers<uint32_t>(part, xml_.child(part, "vcount").text);
            auto next = c.begin();
            for (const uint32_t size : sizes) {
                if (size > c.end() - next) throw xml_.error(*list, "the indices end inside a face");
                geometry.polygons.emplace_back(next, next + size);
                next += size;
            }
        }
    }

    XmlDocument xml_;
    MeshBuilder builder_;
    std::map<std::string, const XmlElement*> by_id_;
    std::map<const XmlElement*, Geometry> geometries_;
    size_t visits_ = 0, copied_ = 0;
};

} // namespace io
