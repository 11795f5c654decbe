// The properties that the results of booleans and Voronoi cells take from the input.
#pragma once

#include "features.h"

namespace io {

using Properties = std::vector<Property>;

inline Properties properties_of(const Feature& feature) {
    const std::string object = '{' + feature.properties + '}';
    const Source source("properties", object);
    Tokens in(source, source.text());
    Properties properties;
    for (const auto& [name, value] : Json(in, true).parts('{', "", ""))
        properties.push_back({Json::unescape(name), std::string(value.text())});
    return properties;
}

inline std::string value_in(const Properties& properties, const std::string& name) {
    const auto found = std::find_if(properties.begin(), properties.end(),
                                    [&](const Property& p) { return p.name == name; });
    return found != properties.end() ? found->value : "null";
}

// One spelling of a JSON value, so that 2 is 2.0 and an escaped letter is that letter.
inline std::string canonical(const std::string& value) {
    if (starts_with(value, "\"")) return '"' + Json::unescape(Property::unquoted(value));
    double number = 0;
    return value.find_first_of(".eE") != std::string::npos &&
                   Source::parse(value, number) == std::errc()
               ? join(number)
               : value;
}

// The features that have the same value of a property. Without a property, all are one group, and
// by "feature" each is one, unless that is a property.
class Grouping {
public:
    std::vector<uint32_t> group_of; // by feature
    std::vector<Feature> features;  // by group, with the properties that all its features agree on

    // Only the first `count` features have a say.
    Grouping(const Drawing& drawing, size_t count, const std::string& asked)
        : group_of(drawing.features.size()) {
        const bool is_each = asked == "feature" && drawing.property_names.count(asked) == 0;
        const std::string by = asked.empty() || is_each ? "" : name_in(drawing, asked);
        std::map<std::string, uint32_t> groups;
        std::vector<Properties> agreed;
        for (size_t f = 0; f < count; ++f) {
            Properties own = properties_of(drawing.features[f]);
            const auto [entry, is_new] =
                groups.insert({by.empty() ? (is_each ? join(f) : "") : canonical(value_in(own, by)),
                               uint32_t(groups.size())});
            const uint32_t group = group_of[f] = entry->second;
            if (is_new) {
                features.push_back(drawing.features[f]), agreed.push_back(std::move(own));
                continue;
            }
            const auto differs = [&](const Property& p) {
                return canonical(value_in(own, p.name)) != canonical(p.value);
            };
            agreed[group].erase(std::remove_if(agreed[group].begin(), agreed[group].end(), differs),
                                agreed[group].end());
            features[group].id.clear();
            if (features[group].name != drawing.features[f].name) features[group].name.clear();
        }
        for (size_t group = 0; group < features.size(); ++group)
            features[group].properties = json_members(agreed[group]);
    }

private:
    // Its case counts only if a property has just that name.
    static std::string name_in(const Drawing& drawing, const std::string& asked) {
        if (drawing.property_names.count(asked) > 0 || drawing.features.empty()) return asked;
        for (const std::string& name : drawing.property_names) {
            if (lower_case(name) == lower_case(asked)) return name;
        }
        throw Error(
            join("no feature has the property ", json_text(asked), listed_properties(drawing)));
    }
};

// The properties of the faces of an overlay. Each has the numbers of the features over it, and
// their properties. Where features of a layer overlap, all the values of that layer are lists.
class FaceProperties {
public:
    std::set<std::string> names;

    // The features from `second` on are those of the second layer, if there is one.
    FaceProperties(const Drawing& drawing, std::optional<uint32_t> second,
                   const gcdt::Outlines& faces)
        : groups_(faces.groups.begin(), faces.groups.end()),
          offsets_(faces.group_offsets.begin(), faces.group_offsets.end()) {
        const auto count = uint32_t(drawing.features.size());
        for (const Feature& feature : drawing.features) {
            Properties& own = properties_.emplace_back(properties_of(feature));
            if (!feature.id.empty() && value_in(own, "id") == "null")
                own.insert(own.begin(), {"id", feature.id});
            numbers_.push_back(join(feature.number));
        }
        add_layer(0, second.value_or(count), "");
        if (second) add_layer(*second, count, "_2");
        for (Side& side : sides_)
            side.numbers_name =
                take_name(&side == sides_.data() ? "features" : "with_features", "_");
    }

    Feature operator()(uint32_t face) const {
        Properties all;
        for (const Side& side : sides_) {
            const std::vector<uint32_t> over = features_over(face, side);
            const auto values = [&](bool as_list, const auto& value_of) {
                std::string text;
                for (const uint32_t f : over) text += join(text.empty() ? "" : ",", value_of(f));
                return as_list ? '[' + text + ']' : (text.empty() ? "null" : text);
            };
            all.push_back(
                {side.numbers_name, values(true, [&](uint32_t f) { return numbers_[f]; })});
            for (const auto& column : side.columns)
                all.push_back({column.second, values(side.overlaps, [&](uint32_t f) {
                                   return value_in(properties_[f], column.first);
                               })});
        }
        return {face + 1, "", json_members(all), ""};
    }

private:
    struct Side {
        uint32_t first, end; // its features
        bool overlaps = false;
        std::vector<std::pair<std::string, std::string>> columns{}; // their names in and out
        std::string numbers_name{};
    };

    std::string take_name(const std::string& wanted, const char* suffix) {
        return *names.insert(free_name(wanted, names, suffix)).first;
    }
    std::vector<uint32_t> features_over(uint32_t face, const Side& side) const {
        const auto first = groups_.begin() + offsets_[face],
                   end = groups_.begin() + offsets_[face + 1];
        return {std::lower_bound(first, end, side.first), std::lower_bound(first, end, side.end)};
    }
    void add_layer(uint32_t first, uint32_t end, const std::string& suffix) {
        Side side{first, end};
        std::set<std::string> seen;
        for (uint32_t f = first; f < end; ++f) {
            for (const Property& property : properties_[f]) {
                if (seen.insert(property.name).second)
                    side.columns.emplace_back(
                        property.name,
                        take_name(property.name, suffix.empty() ? "_" : suffix.c_str()));
            }
        }
        for (uint32_t face = 0; face + 1 < offsets_.size() && !side.overlaps; ++face)
            side.overlaps = features_over(face, side).size() > 1;
        sides_.push_back(side);
    }

    std::vector<uint32_t> groups_, offsets_;
    std::vector<Properties> properties_; // by feature
    std::vector<std::string> numbers_;   // likewise: its number in its file
    std::vector<Side> sides_;
};

// A cell has the properties of its point, and that point's number and attributes. The sites must
// outlive it.
class CellProperties {
public:
    std::set<std::string> names;

    CellProperties(const Drawing& sites, const gcdt::Cells& cells)
        : names(sites.property_names), sites_(&sites) {
        const auto key = [&](const std::string& name) {
            return json_text(*names.insert(free_name(name, names)).first) + ':';
        };
        number_key_ = key("point"), duplicate_key_ = key("duplicate_of");
        for (size_t k = 0; k < sites.attribute_count && !sites.has_height_property; ++k)
            attribute_keys_.push_back(key(k == 0 ? "z" : join("attribute_", k + 1)));
        for (const auto [point, first] : cells.duplicates) first_equal_[point] = first;
    }

    Feature operator()(uint32_t i) const {
        Feature feature = i < sites_->feature_of_point.size()
                              ? sites_->point_features[sites_->feature_of_point[i]]
                              : Feature{};
        std::string own = join(number_key_, i + sites_->base);
        if (const auto first = first_equal_.find(i); first != first_equal_.end())
            own += join(',', duplicate_key_, first->second + sites_->base);
        for (size_t k = 0; k < attribute_keys_.size(); ++k) {
            const double value = sites_->attributes[i * attribute_keys_.size() + k];
            own += join(',', attribute_keys_[k], std::isnan(value) ? "null" : join(value));
        }
        feature.properties = join(own, feature.properties.empty() ? "" : ",", feature.properties);
        return feature;
    }

private:
    const Drawing* sites_;
    std::string number_key_, duplicate_key_;
    std::vector<std::string> attribute_keys_;
    std::map<uint32_t, uint32_t> first_equal_;
};

} // namespace io
