// The files of Shewchuk's Triangle: .node, .poly, .ele, .neigh, .edge, .v.node and .v.edge.
#pragma once

#include "triangulation.h"

namespace io {

// Triangle's .node and .poly. Arrays grow with the rows that are really there, so a wrong count in
// a header allocates nothing.
class TriangleReader {
public:
    // `base` holds unless the first point's number is 0 or 1.
    TriangleReader(const Source& source, uint32_t base) : in_(source) { drawing_.base = base; }

    Drawing read_node() {
        const size_t count = read_header();
        drawing_.add_points(read_in_blocks(in_.rest(), [&](std::string_view text) {
            Drawing block;
            for (Scanner in(in_.source, text); next_row(in);) read_point(in, block);
            return block;
        }));
        if (drawing_.points.size() != count)
            read_last_rows(in_, count, "points", [] {}); // names the line
        return std::move(drawing_);
    }

    Drawing read_poly() {
        const size_t count = read_header();
        read_rows(in_, count, "points", [&] { read_point(in_, drawing_); });
        if (count == 0) {
            const std::string path = sibling(in_.source.path(), ".node");
            drawing_ = TriangleReader(Source(path), drawing_.base).read_node();
            drawing_.node_path = path;
        }
        drawing_.domain = Domain::enclosed;
        read_segments();
        if (!next_counts(in_))
            throw in_.error("the file ends before the number of holes (0 if there are none)");
        read_rows(in_, seed_count("segments"), "holes",
                  [&] { drawing_.holes.push_back(read_seed()); });
        if (!next_counts(in_)) return std::move(drawing_);
        read_rows(in_, seed_count("holes"), "regions", [&] {
            const Point seed = read_seed();
            const double attribute = in_.real("the region's attribute");
            drawing_.region_values.push_back(
                {attribute, in_.fields_left() > 0 ? in_.real("the area") : attribute});
            drawing_.region_seeds.push_back(seed);
        });

        return std::move(drawing_);
    }

    // Moves to the next line that is not a title or a row of names.
    static bool next_row(Scanner& in) {
        while (in.next_line()) {
            if (Scanner::starts_as_number(in.peek())) return true;
            if (in.peek().empty() && in.fields_left() > 1)
                throw in.error("the first field is empty");
        }
        return false;
    }

    // A row of counts may have words among them, as in "4 vertices".
    static bool next_counts(Scanner& in) {
        const bool is_there = next_row(in);
        in.drop_words();
        return is_there;
    }
    template <class ReadRow>
    static void read_rows(Scanner& in, size_t count, const char* kind, const ReadRow& read_row) {
        for (size_t row = 0; row < count; ++row) {
            if (!next_row(in))
                throw in.error(join("the file ends after ", row, " of ", count, ' ', kind));
            read_row();
        }
    }
    template <class ReadRow>
    static void read_last_rows(Scanner& in, size_t count, const char* kind,
                               const ReadRow& read_row) {
        read_rows(in, count, kind, read_row);
        if (next_row(in)) throw in.error(join("there are more ", kind, " than their number says"));
    }

    // One of those in a row that describes the `kind` with the number `row`.
    static uint32_t read_point_number(Scanner& in, const Drawing& drawing, const char* name,
                                      const char* kind, int64_t row) {
        const int64_t number = in.integer(name), base = drawing.base,
                      last = int64_t(drawing.points.size()) + base - 1;
        if (number >= base && number <= last) return uint32_t(number - base);
        throw in.error(
            join(kind, ' ', row, " names point ", number, "; the points are ", base, " to ", last));
    }

    // The file with another extension, in the case of the one that it has.
    static std::string sibling(const std::string& path, std::string extension) {
        const bool is_upper =
            path.size() > 1 && std::isupper(static_cast<unsigned char>(path.back())) != 0;
        for (char& c : extension) c = is_upper ? char(std::toupper(c)) : c;
        return fs::path(path).replace_extension(extension).string();
    }

private:
    size_t read_header() {
        if (!next_counts(in_)) throw in_.error("the file ends before the number of points");
        const size_t count = in_.count("the number of points", gcdt::detail::max_points);
        if (in_.fields_left() > 0 && in_.integer("the dimension") != 2)
            throw in_.error("the dimension must be 2");
        if (in_.fields_left() > 0)
            drawing_.attribute_count = in_.count("the number of attributes", 1024);
        has_markers_ = in_.fields_left() > 0 && in_.count("the number of markers", 1) > 0;
        if (Scanner ahead = in_; count > 0 && next_row(ahead)) {
            const int64_t first = ahead.integer("the point's number");
            if (first == 0 || first == 1) drawing_.base = uint32_t(first);
        }
        return count;
    }

    void read_point(Scanner& in, Drawing& into) const {
        in.integer("the point's number");
        into.points.push_back({in.real("x"), in.real("y")});
        for (size_t k = 0; k < drawing_.attribute_count; ++k) {
            into.attributes.push_back(in.fields_left() > 0 ? in.real("an attribute") : 0);
        }
        if (has_markers_)
            into.point_markers.push_back(in.fields_left() > 0 ? in.integer("the marker") : 0);
    }

    void read_segments() {
        if (!next_counts(in_)) throw in_.error("the file ends before the number of segments");
        const size_t count = in_.count("the number of segments", gcdt::detail::max_segments);
        const bool has_markers = in_.fields_left() > 0 && in_.count("the number of markers", 1) > 0;
        read_rows(in_, count, "segments", [&] {
            const int64_t segment = in_.integer("the segment's number");
            const auto read_end = [&] {
                return read_point_number(in_, drawing_, "the segment's end", "segment", segment);
            };
            drawing_.segments.push_back({read_end(), read_end()});
            drawing_.segment_places.push_back(in_.place());
            if (has_markers)
                drawing_.segment_markers.push_back(in_.fields_left() > 0 ? in_.integer("the marker")
                                                                         : 0);
        });
    }

    size_t seed_count(const char* rows_before) {
        if (in_.fields_left() >= 3)
            throw in_.error(join("there are more ", rows_before, " than their number says"));
        return in_.count("the number of seeds", gcdt::detail::max_points);
    }
    Point read_seed() {
        in_.integer("the seed's number");
        return {in_.real("x"), in_.real("y")};
    }

    Scanner in_;
    Drawing drawing_;
    bool has_markers_ = false;
};

// One file of a triangulation.
class TriangleWriter {
public:
    TriangleWriter(Writer& out, const Triangulation& mesh)
        : out_(out), mesh_(mesh), drawing_(mesh.drawing), base_(mesh.drawing.base) {}

    void write_node() const { put_points(), put_credit(); }
    void write_ele() const {
        const auto& old_attributes = drawing_.polygon_attributes;
        const bool has_region = mesh_.style.writes_regions && old_attributes.empty();
        out_.put(mesh_.triangle_count(), mesh_.style.has_six_nodes ? " 6 " : " 3 ",
                 old_attributes.empty() ? size_t(has_region) : old_attributes[0].size(), '\n');
        out_.put_each(mesh_.triangle_count(), [&](Writer& to, uint32_t t) {
            const auto [a, b, c] = mesh_.result.triangles[t];
            to.put(t + base_, ' ', number(a), ' ', number(b), ' ', number(c));
            if (mesh_.style.has_six_nodes) {
                const auto [bc, ca, ab] = mesh_.middles(t);
                to.put(' ', number(bc), ' ', number(ca), ' ', number(ab));
            }
            if (has_region) to.put(' ', mesh_.region_value(t));
            for (size_t k = 0; !old_attributes.empty() && k < old_attributes[0].size(); ++k)
                to.put(' ', old_attributes[mesh_.result.regions[t] - 1][k]);
            to.put('\n');
        });
        put_credit();
    }
    void write_neigh() const {
        const auto name = [&](uint32_t t) { return t == none ? -1 : int64_t(t) + base_; };
        out_.put(mesh_.triangle_count(), " 3\n");
        out_.put_each(mesh_.triangle_count(), [&](Writer& to, uint32_t t) {
            const auto [a, b, c] = mesh_.result.neighbours[t];
            to.put(t + base_, ' ', name(a), ' ', name(b), ' ', name(c), '\n');
        });
        put_credit();
    }
    void write_edge() const {
        put_edges([](const gcdt::Edge&) { return true; });
        put_credit();
    }
    // The Voronoi diagram has a vertex for each triangle. Its attributes go on linearly from those
    // of the corners, also outside the triangle.
    void write_voronoi_node() const {
        const size_t width = drawing_.attribute_count;
        if (mesh_.result.circumcentres.size() != mesh_.triangle_count())
            throw file_error(out_.path(), 0, "a surface with walls has no Voronoi diagram");
        out_.put(mesh_.triangle_count(), " 2 ", width, " 0\n");
        out_.put_each(mesh_.triangle_count(), [&](Writer& to, uint32_t t) {
            const Point centre = mesh_.result.circumcentres[t];
            const gcdt::Triangle corners = mesh_.result.triangles[t];
            const Point a = drawing_.points[corners.a], b = drawing_.points[corners.b],
                        c = drawing_.points[corners.c];
            const auto share = [&](Point u, Point v) {
                return gcdt::detail::precise_cross(a, u, v).head /
                       gcdt::detail::precise_cross(a, b, c).head;
            };
            to.put(t + base_, ' ', centre.x, ' ', centre.y);
            for (size_t k = 0; k < width; ++k) {
                const auto at = [&](uint32_t i) { return drawing_.attributes[i * width + k]; };
                to.put(' ', at(corners.a) +
                                geo::multiply(share(centre, c), at(corners.b) - at(corners.a)) +
                                geo::multiply(share(b, centre), at(corners.c) - at(corners.a)));
            }
            to.put('\n');
        });
        put_credit();
    }
    // Across an edge of the boundary goes a ray: it has no second vertex, but a direction.
    void write_voronoi_edge() const {
        out_.put(mesh_.result.edges.size(), " 0\n");
        size_t row = base_;
        for (const gcdt::Edge& edge : mesh_.result.edges) {
            const Point a = drawing_.points[edge.a], b = drawing_.points[edge.b];
            out_.put(row++, ' ', edge.left + base_, ' ');
            edge.right != none ? out_.put(edge.right + base_, '\n')
                               : out_.put("-1 ", b.y - a.y, ' ', a.x - b.x, '\n');
        }
        put_credit();
    }
    // It holds its points only if no .node goes with it.
    void write_poly() const {
        const bool has_node_file = mesh_.style.with_node_files.count(out_.path()) > 0;
        has_node_file ? out_.put("0 2 ", drawing_.attribute_count, ' ', marker_count(), '\n')
                      : put_points();
        put_edges([](const gcdt::Edge& e) { return e.segment != none || e.right == none; });
        out_.put(drawing_.holes.size(), '\n');
        for (size_t k = 0; k < drawing_.holes.size(); ++k)
            out_.put(k + base_, ' ', drawing_.holes[k].x, ' ', drawing_.holes[k].y, '\n');
        const size_t regions = mesh_.style.writes_region_seeds ? drawing_.region_seeds.size() : 0;
        if (regions > 0) out_.put(regions, '\n');
        for (size_t k = 0; k < regions; ++k) {
            out_.put(k + base_, ' ', drawing_.region_seeds[k].x, ' ', drawing_.region_seeds[k].y,
                     ' ', drawing_.region_values[k][0], ' ', drawing_.region_values[k][1], '\n');
        }
        put_credit();
    }

private:
    uint32_t number(uint32_t point) const { return mesh_.number(point) + base_; }
    int marker_count() const { return int(mesh_.style.writes_markers); }
    void put_credit() const { out_.put("# Generated by gcdt\n"); }

    void put_points() const {
        const size_t width = drawing_.attribute_count;
        out_.put(mesh_.point_count(), " 2 ", width, ' ', marker_count(), '\n');
        out_.put_each(drawing_.points.size(), [&](Writer& to, uint32_t i) {
            if (mesh_.number(i) == none) return;
            to.put(number(i), ' ', drawing_.points[i].x, ' ', drawing_.points[i].y);
            for (size_t k = 0; k < width; ++k) to.put(' ', drawing_.attributes[i * width + k]);
            if (marker_count() > 0) to.put(' ', drawing_.point_markers[i]);
            to.put('\n');
        });
    }
    template <class IsWanted>
    void put_edges(const IsWanted& is_wanted) const {
        const geo::Output<gcdt::Edge>& edges = mesh_.result.edges;
        out_.put(std::count_if(edges.begin(), edges.end(), is_wanted), ' ', marker_count(), '\n');
        for (size_t e = 0, row = base_; e < edges.size(); ++e) {
            if (!is_wanted(edges[e])) continue;
            out_.put(row++, ' ', number(edges[e].a), ' ', number(edges[e].b));
            if (marker_count() > 0) out_.put(' ', mesh_.edge_marker(e));
            out_.put('\n');
        }
    }

    Writer& out_;
    const Triangulation& mesh_;
    const Drawing& drawing_;
    uint32_t base_;
};

} // namespace io
