// The container of glTF 2.0, as .gltf or .glb: its JSON tables, buffers and accessors.
#pragma once

#include "json.h"
#include "mesh.h"

namespace io {

constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline bool is_gltf(const std::string& path) {
    return is_one_of(extension_of(path), {".glb", ".gltf"});
}

inline std::string from_base64(std::string_view text) {
    std::string bytes;
    uint32_t bits = 0, count = 0;
    for (const char c : text) {
        const size_t digit = base64_digits.find(c == '-' ? '+' : (c == '_' ? '/' : c));
        if (digit == std::string_view::npos) continue;
        bits = bits << 6 | uint32_t(digit);
        if ((count += 6) >= 8) bytes += char(bits >> (count -= 8));
    }
    return bytes;
}

inline std::string from_percent(std::string_view text) {
    std::string bytes;
    for (size_t at = 0; at < text.size(); ++at) {
        uint8_t byte = 0;
        const char* digits = text.data() + at + 1;
        const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                               std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
        bytes += is_escape ? char(byte) : text[at];
        at += is_escape ? 2 : 0;
    }
    return bytes;
}

inline std::string to_percent(std::string_view bytes) {
    std::string text;
    for (const char c : bytes)
        text += c > 0 && (std::isalnum(c) != 0 || contains("-._~/", {&c, 1}))
                    ? std::string(1, c)
                    : '%' + hex_text(uint8_t(c), 2);
    return text;
}

class GltfDocument {
public:
    using Fields = std::map<std::string_view, Json>;
    static constexpr size_t required = SIZE_MAX;
    const Source& source;
    Fields root;

    explicit GltfDocument(const Source& source) : source(source) {
        Tokens tokens(source, unpack());
        root = Json(tokens).members("the document");
        const Fields asset = fields(root, "asset");
        if (asset.count("version") > 0 &&
            !starts_with(asset.at("version").string("the version"), "2"))
            throw source.error(only_version_2);
        for (const char* name :
             {"scenes", "nodes", "meshes", "skins", "accessors", "bufferViews", "buffers"})
            tables_[name] = list(root, name);
    }

    // What is absent is empty.
    static std::vector<Json> list(const Fields& object, const char* name) {
        return object.count(name) > 0 ? object.at(name).elements(name) : std::vector<Json>();
    }
    static Fields fields(const Fields& object, const char* name) {
        return object.count(name) > 0 ? object.at(name).members(name) : Fields();
    }
    static std::vector<double> reals(const Fields& object, const char* name) {
        std::vector<double> values;
        for (const Json& value : list(object, name)) values.push_back(value.real(name));
        return values;
    }
    size_t number(const Fields& object, const std::string& name, size_t absent = required) const {
        if (object.count(name) > 0) return object.at(name).index(name.c_str());
        if (absent == required) throw source.error(join('"', name, "\" is missing"));
        return absent;
    }

    size_t size_of(const char* table) const { return tables_.at(table).size(); }
    size_t checked(const char* table, size_t index) const {
        if (index < size_of(table)) return index;
        throw source.error(
            join("entry ", index, " of \"", table, "\" is named; there are ", size_of(table)));
    }
    Fields entry(const char* table, size_t index) const {
        return tables_.at(table)[checked(table, index)].members(table);
    }
    size_t length_of(size_t accessor) const {
        return number(entry("accessors", accessor), "count");
    }

    // The first `count` items of an accessor, of `width` numbers each. It starts as a view of a
    // buffer, or as zeros, and a sparse one then has some items replaced.
    std::vector<double> values(size_t index, size_t width, size_t count) {
        const Fields accessor = entry("accessors", index);
        if (number(accessor, "count") < count)
            throw source.error(join("accessor ", index, " has fewer than ", count, " items"));
        const Scalar type = scalar_of(accessor);
        std::vector<double> values = accessor.count("bufferView") > 0
                                         ? read(index, accessor, type, width, count)
                                         : zeros(width * count);
        if (accessor.count("sparse") > 0)
            replace_sparse(index, fields(accessor, "sparse"), type, width, values);
        if (accessor.count("normalized") > 0 && accessor.at("normalized").is_true() &&
            type.kind != 'f') {
            const double one = std::ldexp(1.0, int(8 * type.bytes) - int(type.kind == 'i')) - 1;
            for (double& value : values) value = std::max(value / one, -1.0);
        }
        return values;
    }

    std::string_view buffer(size_t index) {
        if (buffers_.count(index) > 0) return buffers_[index];
        const Fields description = entry("buffers", index);
        if (description.count("uri") == 0) return binary_chunk_;
        return buffers_[index] = load(description.at("uri").unescaped("the uri"));
    }

private:
    static constexpr const char* only_version_2 = "only version 2 of glTF is read";

    // Returns the JSON.
    std::string_view unpack() {
        const std::string_view bytes = source.bytes();
        if (!starts_with(bytes, "glTF")) return source.text();
        if (bytes.size() < 20 || bytes.size() < 20 + word_at(bytes, 12))
            throw source.error("the file ends inside its JSON");
        if (word_at(bytes, 4) != 2) throw source.error(only_version_2);
        binary_chunk_ = bytes.substr(std::min(bytes.size(), 28 + word_at(bytes, 12)));
        return bytes.substr(20, word_at(bytes, 12));
    }

    Scalar scalar_of(const Fields& object) const {
        const std::map<size_t, Scalar> types = {{5120, {1, 'i'}}, {5121, {1, 'u'}},
                                                {5122, {2, 'i'}}, {5123, {2, 'u'}},
                                                {5125, {4, 'u'}}, {5126, {4, 'f'}}};
        const size_t code = number(object, "componentType");
        if (types.count(code) > 0) return types.at(code);
        throw source.error(join("the componentType ", code, " is not one of glTF's"));
    }
    // They take no room in the file, so its size must bound them.
    std::vector<double> zeros(size_t count) const {
        size_t bytes = source.bytes().size();
        for (const auto& [index, buffer] : buffers_) bytes += buffer.size();
        if (count > 1000 * bytes)
            throw source.error(join("an accessor with no data has ", count, " numbers"));
        return std::vector<double>(count);
    }
    // `where` has a bufferView and perhaps a byteOffset.
    std::vector<double> read(size_t accessor, const Fields& where, Scalar type, size_t width,
                             size_t count) {
        const Fields view = entry("bufferViews", number(where, "bufferView"));
        const std::string_view bytes = buffer(number(view, "buffer"));
        const size_t start = number(view, "byteOffset", 0) + number(where, "byteOffset", 0);
        const size_t stride =
            std::clamp<size_t>(number(view, "byteStride", 0), width * type.bytes, 4096);
        if (count > 0 && start + (count - 1) * stride + width * type.bytes > bytes.size())
            throw source.error(join("the data ends inside accessor ", accessor));
        std::vector<double> values(count * width);
        for (size_t k = 0; k < values.size(); ++k)
            values[k] = type.read(&bytes[start + k / width * stride + k % width * type.bytes]);
        return values;
    }
    void replace_sparse(size_t accessor, const Fields& sparse, Scalar type, size_t width,
                        std::vector<double>& values) {
        const size_t count = number(sparse, "count");
        const Fields indices = fields(sparse, "indices");
        const std::vector<double> items = read(accessor, indices, scalar_of(indices), 1, count),
                                  news =
                                      read(accessor, fields(sparse, "values"), type, width, count);
        for (size_t k = 0; k < count; ++k) {
            if (!(items[k] >= 0 && items[k] < double(length_of(accessor))))
                throw source.error(join("sparse accessor ", accessor, " names item ", items[k]));
            if (const size_t first = size_t(items[k]) * width; first < values.size())
                std::copy_n(&news[k * width], width, &values[first]);
        }
    }

    std::string load(std::string uri) const {
        if (starts_with(uri, "data:")) {
            const size_t comma = uri.find(',');
            const std::string data = from_percent(std::string_view(uri).substr(comma + 1));
            return contains(lower_case(uri.substr(0, comma)), ";base64") ? from_base64(data) : data;
        }
        std::replace(uri.begin(), uri.end(), '\\', '/');
        const fs::path path = fs::path(source.path()).parent_path() / from_percent(uri);
        std::error_code missing;
        if (!fs::is_regular_file(path, missing))
            throw source.error(join("its buffer ", path.string(), " is not a file"));
        return std::string(Source(path.string()).bytes());
    }

    std::string_view binary_chunk_;
    std::map<std::string_view, std::vector<Json>> tables_;
    std::map<size_t, std::string> buffers_;
};

} // namespace io
