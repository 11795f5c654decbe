// MJCF as MuJoCo reads it: with its includes, its compiler's settings and its default classes.
#pragma once

#include "xml.h"

namespace io {

class MjcfDocument {
public:
    std::vector<std::string> included; // the paths of the files

private:
    fs::path folder_;
    Source whole_; // with each include replaced by what it holds

public:
    XmlDocument xml;

    explicit MjcfDocument(const Source& source)
        : folder_(fs::path(source.path()).parent_path()),
          whole_(source.path(), inlined(source, true)),
          xml(whole_) {
        for (const XmlElement* compiler : xml.children(xml.root(), "compiler")) {
            for (const auto& [key, value] : compiler->attributes) settings_[key] = value;
        }
        for (const XmlElement& element : xml.elements) {
            if (element.name != "default") continue;
            const bool is_main = &xml.parent(element) == &xml.root();
            classes_.emplace(is_main ? "main" : element["class"], &element);
        }
    }

    std::string setting(const char* key, const std::string& usual = "") const {
        return settings_.count(key) > 0 ? settings_.at(key) : usual;
    }
    // The element with the attributes that it has from its class.
    XmlElement with_defaults(XmlElement element, const std::string& inherited) const {
        for (std::string name = element.has("class") ? element["class"] : inherited;
             !name.empty();) {
            const auto [first, end] = classes_.equal_range(name);
            for (auto entry = first; entry != end; ++entry) {
                for (const XmlElement* usual : xml.children(*entry->second, element.name))
                    take_missing(element, *usual);
            }
            const XmlElement* above =
                first == end || name == "main" ? nullptr : &xml.parent(*first->second);
            name = above == nullptr
                       ? ""
                       : (&xml.parent(*above) == &xml.root() ? "main" : (*above)["class"]);
            if (above != nullptr && classes_.count(name) > 0 &&
                classes_.lower_bound(name)->second >= first->second)
                break; // named twice
        }
        return element;
    }

    // Of a body, a frame or a geom, within its parent.
    Transform pose_of(const XmlElement& element) const {
        const Transform pose = shift(xml.vector(element, "pos", {})).after(rotation_of(element));
        if (!pose.has_inverse()) throw xml.error(element, "its axes give no rotation");
        return pose;
    }
    Transform quaternion(const XmlElement& element, const char* key) const {
        const std::vector<double> q = xml.reals(element, key, {1, 0, 0, 0});
        return rotation(q[0], {q[1], q[2], q[3]});
    }
    static bool is_rotation(const std::string& key) {
        return is_one_of(key, {"quat", "axisangle", "euler", "xyaxes", "zaxis"});
    }
    // The least rotation that takes the z axis there.
    static Transform z_along(Vec3 way) {
        const Vec3 axis = outer({0, 0, 1}, way);
        return turn_about(is_zero(axis) ? Vec3{1, 0, 0} : axis, std::atan2(norm(axis), way.z));
    }

    // An asset's file is in the compiler's folder for its kind, or else beside an included file.
    fs::path find(const XmlElement& asset, std::string name) const {
        std::replace(name.begin(), name.end(), '\\', '/');
        const std::string below =
            asset.name == "model"
                ? ""
                : setting(asset.name == "texture" ? "texturedir" : "meshdir", setting("assetdir"));
        const fs::path file =
            setting("strippath") == "true" ? fs::path(name).filename() : fs::path(name);
        fs::path usual = folder_ / below / file;
        std::error_code missing;
        for (const fs::path other : included) {
            for (const fs::path& path :
                 {other.parent_path() / file, other.parent_path() / below / file})
                if (!fs::exists(usual, missing) && fs::exists(path, missing)) return path;
        }
        return usual;
    }

private:
    // Any other rotation goes before a quaternion, also one from a class.
    static void take_missing(XmlElement& element, const XmlElement& usual) {
        const bool has_other = std::any_of(
            element.attributes.begin(), element.attributes.end(),
            [](const auto& own) { return is_rotation(own.first) && own.first != "quat"; });
        for (const auto& [key, value] : usual.attributes)
            if (!(has_other && is_rotation(key))) element.attributes.try_emplace(key, value);
    }
    Transform rotation_of(const XmlElement& element) const {
        const double unit_angle = setting("angle") == "radian" ? 1 : M_PI / 180;
        if (element.has("zaxis")) return z_along(xml.vector(element, "zaxis", {}));
        if (element.has("xyaxes")) {
            const std::vector<double> n = xml.numbers<double>(element, element["xyaxes"], 6);
            return turn_to({n[0], n[1], n[2]}, {n[3], n[4], n[5]});
        }
        if (element.has("axisangle")) {
            const std::vector<double> n = xml.numbers<double>(element, element["axisangle"], 4);
            return turn_about({n[0], n[1], n[2]}, n[3] * unit_angle);
        }
        if (!element.has("euler")) return quaternion(element, "quat");
        const std::string order = setting("eulerseq", "xyz");
        if (order.size() != 3 || order.find_first_not_of("xyzXYZ") != std::string::npos)
            throw xml.error(element, "the compiler's eulerseq is not three of x, y and z");
        const std::vector<double> angles = xml.numbers<double>(element, element["euler"], 3);
        Transform whole;
        for (size_t k = 0; k < 3; ++k) { // small letters are axes that turn along
            const Transform turn =
                turn_about(Transform().axes[size_t((order[k] | 32) - 'x')], angles[k] * unit_angle);
            whole = order[k] >= 'x' ? whole.after(turn) : turn.after(whole);
        }
        return whole;
    }

    // As in MuJoCo, no file may be included twice, so the size cannot multiply.
    std::string inlined(const Source& source, bool is_main) {
        const XmlDocument document(source);
        XmlEdits edits(document);
        for (const XmlElement& element : document.elements) {
            if (element.name != "include") continue;
            std::error_code missing;
            fs::path file = folder_ / element["file"];
            if (!fs::exists(file, missing))
                file = fs::path(source.path()).parent_path() / element["file"];
            if (!fs::is_regular_file(file, missing))
                throw document.error(element,
                                     join("the included ", element["file"], " was not found"));
            const std::string path = fs::weakly_canonical(file, missing);
            if (std::count(included.begin(), included.end(), path) > 0)
                throw document.error(element, element["file"] + " is included twice");
            if (included.size() == XmlReader::max_depth)
                throw document.error(element,
                                     join("there are more than ", included.size(), " includes"));
            included.push_back(path);
            edits.replace(element, std::string(trimmed(inlined(Source(path), false))));
        }
        return is_main ? edits.text() : edits.text(document.root().content());
    }

    std::map<std::string, std::string> settings_;
    std::multimap<std::string, const XmlElement*> classes_;
};

} // namespace io
