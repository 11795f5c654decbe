// Refinement and terrain from the command line.
#pragma once

#include "gis_files.h"

namespace tests {

// The rows of one of Triangle's files, without its header.
inline std::vector<std::vector<double>> rows_of(const Desk& desk, const std::string& name) {
    std::vector<std::vector<double>> rows;
    std::istringstream lines(table_of(desk, name));
    for (std::string line; std::getline(lines, line);) {
        std::istringstream fields(line);
        rows.emplace_back(std::istream_iterator<double>(fields), std::istream_iterator<double>());
    }
    rows.erase(rows.begin());
    return rows;
}

// The total and the greatest area of the triangles with each first attribute.
inline std::map<double, std::pair<double, double>> areas_in(const Desk& desk,
                                                            const std::string& stem) {
    const auto points = rows_of(desk, stem + ".node");
    std::map<double, std::pair<double, double>> areas;
    for (const std::vector<double>& row : rows_of(desk, stem + ".ele")) {
        const auto &a = points[size_t(row[1]) - 1], &b = points[size_t(row[2]) - 1],
                   &c = points[size_t(row[3]) - 1];
        const double area = ((b[1] - a[1]) * (c[2] - a[2]) - (b[2] - a[2]) * (c[1] - a[1])) / 2;
        auto& [total, greatest] = areas[row.size() > 4 ? row[4] : 0];
        total += area, greatest = std::max(greatest, area);
    }
    return areas;
}

const Group quality_file_tests([] {
    // Two squares. The attribute is x + 10 y, the bottom has marker 7, and the left half wants
    // 0.002.
    const std::string halves =
        "6 2 1 0\n1 0 0 0\n2 1 0 1\n3 2 0 2\n4 2 1 12\n5 1 1 11\n6 0 1 10\n"
        "7 1\n1 1 2 7\n2 2 3 7\n3 3 4 0\n4 4 5 0\n5 5 6 0\n6 6 1 0\n7 2 5 0\n0\n"
        "2\n1 0.5 0.5 3 0.002\n2 1.5 0.5 4 -1\n";
    add("gcdt refinement: Triangle's switches, markers and attributes", [=] {
        Desk desk;
        desk.write("a.poly", halves);
        EXPECT(desk.run("gcdt -pq30a5e-2aAe a") == 0);
        auto areas = areas_in(desk, "a.1");
        EXPECT(is_near(areas[3].first, 1, 1e-12));
        EXPECT(areas[3].second <= 0.002);
        EXPECT(areas[4].second <= 0.05);
        EXPECT(areas[4].second > 0.01);
        for (const std::vector<double>& row : rows_of(desk, "a.1.node")) {
            const double x = row[1], y = row[2];
            EXPECT(std::abs(row[3] - x - 10 * y) < 1e-12);
            EXPECT(row[4] == (y == 0 ? 7 : int(y == 1 || x == 0 || x == 2)));
        }
        EXPECT(desk.has("a.1.edge"));
        EXPECT(desk.run("gcdt -pq30a0.01S5 a --json --check") == 0);
        EXPECT(contains(desk.out, "\"steiner_points\":5,"));
        EXPECT(contains(desk.err, "-S denies"));
        EXPECT(desk.run("gcdt -pqDYYa0.1 a --json --check -o a.poly.poly") == 0);
        EXPECT(contains(desk.read("a.poly.poly"), "\n7 1\n"));
        for (const char* options :
             {"-q45", "-a0", "-o3", "-u", "-q --max-edge 3", "-o2 -o a.obj", "--colour area"})
            EXPECT(desk.run(geo::join("gcdt a.poly ", options)) == 2);
    });
    add("gcdt refinement: -r refines a mesh by its .area", [=] {
        Desk desk;
        desk.write("a.poly", halves);
        EXPECT(desk.run("gcdt -pAo2 a") == 0);
        std::string bounds = "4\n";
        for (const std::vector<double>& row : rows_of(desk, "a.1.ele"))
            bounds += geo::join(row[0], row[7] == 4 ? " 0.01\n" : " -1\n");
        desk.write("a.1.area", bounds);
        for (const char* arguments : {"-raq a.1", "-rpaq a.1.ele"}) {
            EXPECT(desk.run(geo::join("gcdt ", arguments)) == 0);
            EXPECT(contains(desk.err, "left out 9 points"));
            auto areas = areas_in(desk, "a.2");
            EXPECT(is_near(areas[3].first, 1, 1e-12));
            EXPECT(is_near(areas[4].first, 1, 1e-12));
            EXPECT(areas[3].second > 0.05);
            EXPECT(areas[4].second <= 0.01);
        }
        EXPECT(desk.run("gcdt -raq a.1 --check") == 0);
        desk.write("b.node", "4\n1 0 0\n2 1 0\n3 0 1\n4 1 1\n");
        for (const auto& [text, message] : Pairs<const char*, const char*>{
                 {"1 3\n1 1 2 5\n", "b.ele:2: triangle 1 names point 5; the points are 1 to 4"},
                 {"2 3\n1 1 2 3\n", "b.ele:2: the file ends after 1 of 2 triangles"},
                 {"1 3\n1 1 2 2\n", "b.ele:2: triangle 1 has no area"},
                 {"2 3\n1 1 2 3\n2 1 2 4\n", "b.ele: two of its triangles overlap at (0, 0)"}}) {
            desk.write("b.ele", text);
            EXPECT(desk.refuses("gcdt -rq b", message));
        }
        desk.write("b.ele", "1 3\n1 1 3 2\n"), desk.write("b.area", "2\n1 1\n2 1\n");
        EXPECT(desk.refuses("gcdt -ra b", "b.area:1: it has 2 triangles, and the .ele has 1"));
    });
    add("gcdt refinement: six-node triangles", [] {
        Desk desk;
        desk.write("a.poly",
                   "3 2 1 0\n1 0 0 0\n2 2 0 4\n3 0 2 8\n3 1\n1 1 2 5\n2 2 3 0\n3 3 1 0\n0\n");
        EXPECT(desk.run("gcdt -o2 a.poly -o b.node -o b.ele -o b.msh -o b.vtk") == 0);
        EXPECT(table_of(desk, "b.node") ==
               "6 2 1 1\n1 0 0 0 5\n2 2 0 4 5\n3 0 2 8 1\n4 0 1 4 1\n5 1 0 2 5\n6 1 1 6 1\n");
        EXPECT(table_of(desk, "b.ele") == "1 6 0\n1 3 1 2 5 6 4\n");
        EXPECT(contains(desk.read("b.msh"), " 8 2 5 5 1 2 5\n4 9 2 1 1 3 1 2 4 5 6\n"));
        EXPECT(contains(desk.read("b.vtk"), "CELLS 4 19\n6 2 0 1 3 4 5\n"));
    });
    add("gcdt refinement: any input, with heights, sizes, figures and pictures", [] {
        Desk desk;
        desk.write("a.wkt", "POLYGON Z ((0 0 1, 8 0 9, 8 1 9, 0 1 1, 0 0 1))");
        const Outcome plain = outcome_in(
            desk, "a.wkt --min-angle 35 --max-area 0.1 -o a.svg --colour angle --trace frames");
        EXPECT(is_near(plain.volume, 40, 1e-12));
        EXPECT(plain.triangles >= 80);
        EXPECT(contains(*desk.names_in("frames").rbegin(), "thin"));
        desk.write("sizes.csv", "x,y,size\n0,0,0.05\n0,1,0.05\n8,0,2\n8,1,2\n");
        const size_t graded = outcome_in(desk, "a.wkt --sizes sizes.csv").triangles;
        EXPECT(graded > 180); // the integral of 1 over the bound
        EXPECT(graded < 330);
        desk.write("sizes.csv", "x,y,size\n0,0,0\n");
        EXPECT(desk.refuses("gcdt a.wkt --sizes sizes.csv",
                            "sizes.csv: the size at (0, 0) is 0; it must be positive"));
        EXPECT(desk.run("gcdt a.wkt --json") == 0);
        EXPECT(contains(desk.out, R"("least_angle":7.125,)"));
        EXPECT(contains(desk.out, R"("angle_histogram":[0,2,0,0,0,0,0,0,0,0,0,0])"));
    });
    add("gcdt terrain: --max-error and --no-terraces", [] {
        Desk desk;
        std::string grid = "ncols 9\nnrows 9\nxllcenter 0\nyllcenter 0\ncellsize 1\n";
        for (int k = 0; k < 81; ++k)
            grid += geo::join(4 - std::max(std::abs(k % 9 - 4), std::abs(k / 9 - 4)), ' ');
        desk.write("a.asc", grid);
        const Outcome pyramid = outcome_in(desk, "a.asc --max-error 0.1");
        EXPECT(pyramid.vertices == 5);
        EXPECT(is_near(pyramid.volume, 256.0 / 3, 1e-12));
        desk.write("clip.wkt", "POLYGON ((1 1, 7 1, 4 4, 1 1))");
        EXPECT(
            is_near(outcome_in(desk, "a.asc --with clip.wkt --max-error 0.1").volume, 18, 1e-12));
        desk.write("b.wkt",
                   "LINESTRING Z (0 0 10, 6 1 10, 0 2 10, 0 0 10)\nLINESTRING Z (-2 -2 0, 9 1 0, "
                   "-2 4 0, -2 -2 0)\n"
                   "LINESTRING Z (20 0 5, 26 0 5, 26 1 5, 20 1 5, 20 0 5)");
        const Outcome hills = outcome_in(desk, "b.wkt --no-terraces");
        EXPECT(contains(
            hills.err,
            "added 1 point on terraces; still level, with no slope to follow: 1 triangle"));
        desk.write("flat.wkt", "MULTIPOINT (0 0, 1 0, 0 1)");
        EXPECT(
            desk.refuses("gcdt flat.wkt --max-error 1",
                         "flat.wkt: --max-error and --no-terraces need one height for each point"));
    });
});

} // namespace tests
