// Triangle meshes in space, as the readers build them and the writers take them.
#pragma once

#include "transform.h"

namespace io {

using geo::Triangle;

using Colour = std::array<uint8_t, 3>;

// Light colours that differ clearly from one number to the next.
inline Colour colour_of(uint32_t number) {
    const auto channel = [&](uint32_t phase) {
        const int hue = int((number * 587 + phase) % 1536); // steps by the golden angle
        return uint8_t(110 + std::clamp(std::abs(hue - 768) - 256, 0, 256) * 125 / 256);
    };
    return {channel(896), channel(384), channel(1408)};
}

// Its channels from 0 to 1.
inline std::string colour_text(Colour colour, char between) {
    const auto share = [&](int k) { return rounded(colour[k] / 255.0, 1000); };
    return join(share(0), between, share(1), between, share(2));
}

template <class T>
Span<const T> span_of(const std::vector<T>& items) {
    return {items.data(), uint32_t(items.size())};
}

inline void refuse_beyond_floats(const std::string& path, const Extent& extent) {
    if (extent.reach() < 1e30 && extent.size() > 1e-30) return;
    throw file_error(path, 0,
                     "this format is read as floats, which cannot hold these coordinates; "
                     "scale the mesh, or write OBJ");
}

// A view of one mesh in a file.
struct Object {
    Span<const Vec3> vertices;
    Span<const Triangle> triangles;
    std::string name{}; // may be empty
    std::optional<Colour> colour{};

    std::array<Vec3, 3> corners(Triangle t) const {
        return {vertices[t.a], vertices[t.b], vertices[t.c]};
    }
    // Of the vertices that are in use.
    Extent extent(Extent extent = {}) const {
        for (const Triangle t : triangles) {
            for (const Vec3 p : corners(t)) extent.add(p);
        }
        return extent;
    }
};

struct MarkedEdge {
    uint32_t a, b;
    int64_t marker;
    uint32_t middle = none; // among six-node triangles
};

// One object of a file.
struct Node {
    std::string name;
    Transform place{};
    uint32_t number = none; // in a glTF file, if that node alone places it
};

struct Mesh {
    std::vector<Vec3> vertices;
    std::vector<Triangle> triangles;
    std::vector<double> regions{};              // by triangle, or empty
    std::vector<const char*> triangle_places{}; // in the source, if it is text
    size_t skipped = 0;                         // points and lines, which have no surface
    std::vector<int64_t> markers{};             // by vertex, or empty
    std::vector<MarkedEdge> edges{};
    std::vector<Triangle> middles{}; // of the edges ab, bc and ca, if triangles have six nodes
    std::vector<Node> nodes{};
    std::vector<uint32_t> owners{}; // by triangle: its node, if there are any
    std::vector<Vec3> unplaced{};   // by vertex: within its node, if nodes have places
    char up_axis = 0;               // 'y' or 'z', if the file says

    Object object() const { return {span_of(vertices), span_of(triangles)}; }
    // Each node's triangles in its own frame, with the vertices that they use.
    std::vector<Mesh> by_node() const {
        std::vector<Mesh> parts(std::max<size_t>(nodes.size(), 1));
        std::vector<uint32_t> order(triangles.size());
        std::iota(order.begin(), order.end(), 0);
        const auto owner = [&](uint32_t t) { return owners.empty() ? 0 : owners[t]; };
        std::stable_sort(order.begin(), order.end(),
                         [&](uint32_t a, uint32_t b) { return owner(a) < owner(b); });
        std::vector<std::pair<uint32_t, uint32_t>> seen(
            vertices.size(), {none, 0}); // the last part, and the number there
        for (const uint32_t t : order) {
            Mesh& part = parts[owner(t)];
            const auto number = [&](uint32_t v) {
                if (seen[v].first == owner(t)) return seen[v].second;
                seen[v] = {owner(t), uint32_t(part.vertices.size())};
                part.vertices.push_back(unplaced.empty() ? vertices[v] : unplaced[v]);
                return seen[v].second;
            };
            const auto [a, b, c] =
                wound(triangles[t], !nodes.empty() && nodes[owner(t)].place.mirrors());
            part.triangles.push_back({number(a), number(b), number(c)});
        }
        return parts;
    }
    static Triangle wound(Triangle t, bool is_mirrored) {
        return is_mirrored ? Triangle{t.a, t.c, t.b} : t;
    }
};

// Adds a copy of the object to `all`.
inline Mesh placed(const Object& object, const Transform& place, Mesh all = {}) {
    const auto first = uint32_t(all.vertices.size());
    const bool is_mirrored = place.mirrors();
    for (const Vec3 v : object.vertices) all.vertices.push_back(place(v));
    for (const auto [a, b, c] : object.triangles)
        all.triangles.push_back(Mesh::wound({first + a, first + b, first + c}, is_mirrored));
    return all;
}

// Collects polygons, which may come before their vertices, and then cuts them into triangles.
class MeshBuilder {
public:
    static constexpr size_t max_triangles = 20'000'000, max_vertices = 3 * max_triangles;
    static constexpr size_t max_corners = 10000; // of a face
    Mesh mesh;

    // `base` is the number that the file gives its first vertex.
    explicit MeshBuilder(const Source& source, int64_t base = 0) : source_(source), base_(base) {}

    // Readers call it as soon as they know how much is coming.
    void check_counts(size_t vertices, size_t triangles) const {
        if (vertices > max_vertices)
            throw source_.error(
                join("there are more than ", max_vertices, " vertices, which is the limit"));
        if (triangles > max_triangles)
            throw source_.error(
                join("there are more than ", max_triangles, " triangles, which is the limit"));
    }
    // One that is not finite does no harm until a face uses it.
    void add_vertex(Vec3 v) {
        check_counts(mesh.vertices.size() + 1, 0);
        mesh.vertices.push_back(v);
    }
    // Returns the number of the first.
    int64_t add_placed(const std::vector<Vec3>& points, const Transform& place) {
        for (const Vec3 p : points) add_vertex(place(p));
        mesh.unplaced.insert(mesh.unplaced.end(), points.begin(), points.end());
        return int64_t(mesh.vertices.size() - points.size());
    }
    // The polygons from now on are that node's.
    void resume_node(uint32_t node) { owners_from_[ends_.size()] = node; }
    uint32_t begin_node(Node node) {
        resume_node(uint32_t(mesh.nodes.size()));
        mesh.nodes.push_back(std::move(node));
        return uint32_t(mesh.nodes.size() - 1);
    }
    // A coordinate of the next vertex.
    double coordinate(std::string_view word, const char* axis) {
        double value = NAN;
        const bool is_read = Source::parse(word, value) == std::errc();
        if (is_read && std::isfinite(value)) return value;
        if (!is_read && !is_microsoft_non_finite(word)) return source_.number<double>(word, axis);
        not_finite_.try_emplace(mesh.vertices.size(), axis, word);
        return NAN;
    }
    void read_vertex(Scanner& in) {
        const auto read = [&](const char* axis) { return coordinate(in.field(axis), axis); };
        add_vertex({read("x"), read("y"), read("z")});
    }

    // `number` is as the file has it.
    void add_corner(int64_t number) { corners_.push_back(number); }
    size_t open_corners() const {
        return corners_.size() - (ends_.empty() ? 0 : ends_.back().first);
    }
    // One of fewer than three corners is a point or a line.
    void end_polygon(const char* place = nullptr) {
        const size_t count = open_corners();
        if (count > max_corners)
            throw source_.error(join("a face has ", count, " corners; the limit is ", max_corners),
                                place);
        if (count < 3) {
            corners_.resize(corners_.size() - count);
            ++mesh.skipped;
            return;
        }
        ends_.emplace_back(corners_.size(), place);
        check_counts(0, corners_.size() - 2 * ends_.size());
    }
    void add_triangle(int64_t a, int64_t b, int64_t c) {
        corners_.insert(corners_.end(), {a, b, c});
        end_polygon();
    }

    Mesh finish() {
        if (ends_.empty()) throw source_.error("the file has no faces");
        std::vector<uint32_t> ring;
        size_t k = 0, polygon = 0;
        for (const auto& [end, place] : ends_) {
            for (ring.clear(); k < end; ++k) ring.push_back(vertex_named(corners_[k], place));
            clip_ears(ring);
            mesh.triangle_places.resize(mesh.triangles.size(), place);
            if (!mesh.nodes.empty())
                mesh.owners.resize(mesh.triangles.size(),
                                   std::prev(owners_from_.upper_bound(polygon++))->second);
        }
        return std::move(mesh);
    }

private:
    uint32_t vertex_named(int64_t number, const char* place) const {
        if (number < base_ || size_t(number - base_) >= mesh.vertices.size()) {
            throw source_.error(join("a face names vertex ", number, "; there are ",
                                     mesh.vertices.size(), ", counted from ", base_),
                                place);
        }
        const auto v = uint32_t(number - base_);
        const Vec3 p = mesh.vertices[v];
        if (std::isfinite(p.x) && std::isfinite(p.y) && std::isfinite(p.z)) return v;
        if (not_finite_.count(v) == 0)
            throw source_.error(join("vertex ", number, " is not finite"));
        const auto [axis, word] = not_finite_.at(v);
        throw source_.error(join(axis, " is '", word.substr(0, 40), "', which is not finite"),
                            word.data());
    }

    // In the polygon's own plane: a fan would fold over where the polygon is concave.
    void clip_ears(std::vector<uint32_t>& ring) {
        const auto at = [&](size_t k) { return mesh.vertices[ring[k % ring.size()]]; };
        Vec3 normal{};
        for (size_t k = 1; k + 1 < ring.size(); ++k)
            normal = normal + outer(at(k) - at(0), at(k + 1) - at(0));
        const auto turn = [&](Vec3 a, Vec3 b, Vec3 c) {
            return inner(outer(b - a, c - a), normal);
        };
        const auto is_ear = [&](size_t k) {
            const Vec3 a = at(k), b = at(k + 1), c = at(k + 2);
            for (size_t j = k + 3; j < k + ring.size(); ++j) {
                const Vec3 p = at(j);
                if (turn(c, a, p) >= 0 && turn(a, b, p) > 0 && turn(b, c, p) > 0) return false;
            }
            return turn(a, b, c) > 0;
        };
        bool has_ears = true; // one that crosses itself may run out, and is then closed anyhow
        for (size_t k = 0; ring.size() >= 3; ++k) {
            size_t misses = 0;
            for (; has_ears && ring.size() > 3 && misses < ring.size() && !is_ear(k); ++misses) ++k;
            has_ears = has_ears && misses < ring.size();
            k = ring.size() == 3 ? 0 : k % ring.size();
            mesh.triangles.push_back(
                {ring[k], ring[(k + 1) % ring.size()], ring[(k + 2) % ring.size()]});
            ring.erase(ring.begin() + ptrdiff_t((k + 1) % ring.size()));
        }
    }

    const Source& source_;
    int64_t base_;
    std::vector<int64_t> corners_;
    std::map<size_t, uint32_t> owners_from_;           // a polygon, and the node from there on
    std::vector<std::pair<size_t, const char*>> ends_; // of each polygon, with its place
    std::map<size_t, std::pair<const char*, std::string_view>> not_finite_; // an axis and its text
};

// A binary number of PLY, STL or glTF.
struct Scalar {
    size_t bytes;
    char kind; // 'i', 'u' or 'f'

    double read(const char* from, bool is_big_endian = false) const {
        uint64_t bits = 0;
        for (size_t k = 0; k < bytes; ++k)
            bits |= uint64_t(uint8_t(from[is_big_endian ? bytes - 1 - k : k])) << 8 * k;
        if (kind == 'f')
            return bytes == 4 ? geo::bit_cast<float>(uint32_t(bits)) : geo::bit_cast<double>(bits);
        return kind == 'u' ? double(bits)
                           : double(int64_t(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes));
    }
};

inline size_t word_at(std::string_view bytes, size_t at) {
    return size_t(Scalar{4, 'u'}.read(&bytes[at]));
}

} // namespace io
