// gcdt's booleans, Voronoi cells and separate polygons, from the command line and from C.
#pragma once

#include "desk.h"

namespace tests {

// Two squares side by side, and a third over both.
constexpr const char* plots_csv =
    "name,zone,wkt\n"
    "Ash,1,\"POLYGON ((0 0, 2 0, 2 2, 0 2, 0 0))\"\n"
    "Elm,1.0,\"POLYGON ((2 0, 4 0, 4 2, 2 2, 2 0))\"\n"
    "Oak,2,\"POLYGON ((1 1, 3 1, 3 3, 1 3, 1 1))\"\n";

const Group boolean_file_tests([] {
    add("gcdt booleans: each operation, as polygons and as triangles", [] {
        Desk desk;
        desk.write("a.wkt", "POLYGON ((0 0, 2 0, 2 2, 0 2, 0 0))");
        desk.write("b.geojson",
                   R"({"type":"Polygon","coordinates":[[[1,1],[3,1],[3,3],[1,3],[1,1]]]})");
        for (const auto& [operation, wanted] : Pairs<std::string, std::string>{
                 {"union", "POLYGON ((0 0, 2 0, 2 1, 3 1, 3 3, 1 3, 1 2, 0 2, 0 0))\n"},
                 {"intersection", "POLYGON ((1 1, 2 1, 2 2, 1 2, 1 1))\n"},
                 {"difference", "POLYGON ((0 0, 2 0, 2 1, 1 1, 1 2, 0 2, 0 0))\n"},
                 {"xor",
                  "MULTIPOLYGON (((0 0, 2 0, 2 1, 1 1, 1 2, 0 2, 0 0)), ((1 2, 2 2, 2 1, 3 1, 3 3, "
                  "1 3, 1 2)))\n"}}) {
            EXPECT(desk.run("gcdt a.wkt --with b.geojson --check -o c.wkt -o c.svg -o c.obj --op " +
                            operation) == 0);
            EXPECT(desk.read("c.wkt") == wanted);
            EXPECT(occurrences(desk.read("c.svg"), "Z") == occurrences(wanted, "(("));
            EXPECT(mesh_in(desk, "c.obj").triangles.size() ==
                   occurrences(wanted, ",") + 1 - 3 * occurrences(wanted, "(("));
        }
        EXPECT(desk.run("gcdt a.wkt --op union") == 0);
        EXPECT(contains(desk.read("a.1.geojson"),
                        R"("Polygon","coordinates":[[[0,0],[2,0],[2,2],[0,2],[0,0]]])"));
        EXPECT(desk.run("gcdt a.wkt --op union --max-area 0.1 --check --json") == 0);
        EXPECT(contains(desk.out, "steiner_points"));
    });
    add("gcdt booleans: an empty layer or result, lines, heights and Triangle's files", [] {
        Desk desk;
        desk.write("a.wkt",
                   "POLYGON Z ((0 0 0, 6 4 6, 6 0 6, 0 4 0, 0 0 0))\nLINESTRING (0 1, 9 1)");
        desk.write("none.wkt", "POLYGON EMPTY");
        EXPECT(desk.run("gcdt a.wkt --op difference --with none.wkt --check --to wkt -o -") == 0);
        EXPECT(desk.out ==
               "MULTIPOLYGON Z (((0 0 0, 3 2 3, 0 4 0, 0 0 0)), ((3 2 3, 6 0 6, 6 4 6, 3 2 3)))\n");
        EXPECT(contains(desk.err, "left out 2 points"));
        for (const char* layers :
             {"a.wkt --with none.wkt", "none.wkt --with a.wkt", "none.wkt --with none.wkt"}) {
            EXPECT(desk.run(geo::join("gcdt --op intersection --check --to wkt -o - -o b.ply ",
                                      layers)) == 0);
            EXPECT(desk.out == "MULTIPOLYGON EMPTY\n");
        }
        desk.write("t.poly", "3 2 0 0\n1 0 0\n2 4 0\n3 0 4\n3 0\n1 1 2\n2 2 3\n3 3 1\n0\n");
        EXPECT(desk.run("gcdt t.poly --op union --with none.wkt --check --to wkt -o -") == 0);
        EXPECT(desk.out == "POLYGON ((0 0, 4 0, 0 4, 0 0))\n");
        desk.write("p.wkt", "POINT (1 1)");
        EXPECT(
            desk.refuses("gcdt a.wkt --op xor --with p.wkt -o c.wkt", "p.wkt: it has no polygons"));
        for (const char* wrong :
             {"--op xor", "--op nand", "--by name", "--op overlay --by name",
              "--op union --voronoi", "--box 0,0,1,1", "--voronoi --box 1,0,0,1", "--separate -q",
              "--separate -o a.neigh"})
            EXPECT(desk.run(geo::join("gcdt a.wkt ", wrong)) == 2);
    });
    add("gcdt booleans: groups keep what their features agree on, and may overlap", [] {
        Desk desk;
        desk.write("a.csv", plots_csv);
        EXPECT(desk.run("gcdt a.csv --op union --by ZONE --check -o -") == 0);
        EXPECT(occurrences(desk.out, R"("Feature")") == 2);
        EXPECT(contains(
            desk.out,
            R"({"zone":1},"geometry":{"type":"Polygon","coordinates":[[[0,0],[2,0],[4,0],[4,2],[3,2],[2,2],[1,2],[0,2],[0,0]]])"));
        EXPECT(contains(
            desk.out,
            R"({"name":"Oak","zone":2},"geometry":{"type":"Polygon","coordinates":[[[1,1],[2,1],[3,1],)"));
        EXPECT(desk.run("gcdt a.csv --op union --by feature --check -o -") == 0);
        EXPECT(occurrences(desk.out, R"("name")") == 3);
        desk.write("b.wkt", "POLYGON ((0 0, 1 0, 0 1, 0 0))");
        EXPECT(desk.run("gcdt a.csv --op intersection --with b.wkt --by name --check -o -") == 0);
        EXPECT(contains(desk.out, R"({"name":"Ash","zone":1})"));
        EXPECT(contains(desk.err, "nothing is left of 2 groups"));
        EXPECT(desk.refuses(
            "gcdt a.csv --op union --by owner",
            R"(a.csv: no feature has the property "owner"; the properties are "name" "zone")"));
    });
    add("gcdt booleans: an overlay's faces have the features over them", [] {
        Desk desk;
        desk.write("a.csv", plots_csv);
        desk.write("b.csv", "name,wkt\n\"a \"\"flood\"\"\",\"POLYGON ((0 0, 1 0, 0 1, 0 0))\"\n");
        EXPECT(desk.run("gcdt a.csv --op overlay --with b.csv --check -o -") == 0);
        EXPECT(occurrences(desk.out, R"("Feature")") == 6);
        EXPECT(contains(
            desk.out,
            R"({"features":[1],"name":["Ash"],"zone":[1],"with_features":[1],"name_2":"a \"flood\""})"));
        EXPECT(contains(
            desk.out,
            R"({"features":[2,3],"name":["Elm","Oak"],"zone":[1.0,2],"with_features":[],"name_2":null})"));
    });
});

const Group cell_file_tests([] {
    add("gcdt cells: each has its point's properties, in a box or a domain", [] {
        Desk desk;
        desk.write("a.csv", "well,x,y,elev\nW1,1,1,7\nW2,3,1,8\nW3,1,1,9\nW4,90,1,\n");
        EXPECT(desk.run("gcdt a.csv --voronoi --box 0,0,4,2 --check -o - -o b.svg -o b.ply") == 0);
        EXPECT(contains(
            desk.out,
            R"({"point":2,"well":"W2","elev":8},"geometry":{"type":"Polygon","coordinates":[[[2,0],[4,0],[4,2],[2,2],[2,0]]])"));
        EXPECT(contains(
            desk.out,
            R"({"point":3,"duplicate_of":1,"well":"W3","elev":9},"geometry":{"type":"Polygon","coordinates":[[[0,0],[2,0],)"));
        EXPECT(contains(
            desk.out, R"("W4","elev":null},"geometry":{"type":"MultiPolygon","coordinates":[]})"));
        desk.write(
            "p.geojson",
            R"({"type":"Feature","id":"p","properties":{"point":"x"},"geometry":{"type":"MultiPoint","coordinates":[[1,0,5],[1,4,6]]}})");
        desk.write("u.wkt", "POLYGON ((0 0, 3 0, 3 3, 2 3, 2 1, 1 1, 1 3, 0 3, 0 0))");
        EXPECT(desk.run("gcdt p.geojson --voronoi --with u.wkt --check -o -") == 0);
        EXPECT(contains(
            desk.out,
            R"("id":"p","properties":{"point_":2,"z":6,"point":"x"},"geometry":{"type":"MultiPolygon","coordinates":[[[[0,2],[1,2],[1,3],[0,3],[0,2]]],[[[2,2],)"));
    });
    add("gcdt cells: Triangle's -v", [] {
        Desk desk;
        desk.write("a.node", "3 2 1 0\n1 0 0 0\n2 4 0 8\n3 0 2 2\n");
        EXPECT(desk.run("gcdt -v a --check -o a.1.ele") == 0);
        EXPECT(table_of(desk, "a.1.v.node") == "1 2 1 0\n1 2 1 5\n");
        for (const char* ray : {" 1 -1 0 -4\n", " 1 -1 2 4\n", " 1 -1 -2 0\n"})
            EXPECT(contains(desk.read("a.1.v.edge"), ray));
    });
});

const Group separate_file_tests([] {
    add("gcdt separate: polygons overlap, cross and stand upright", [] {
        Desk desk;
        desk.write("a.csv", plots_csv);
        EXPECT(desk.run("gcdt a.csv --separate --check -o b.geojson -o b.node -o b.ele -o b.msh") ==
               0);
        for (const char* name : {"Ash", "Elm", "Oak"})
            EXPECT(occurrences(desk.read("b.geojson"), name) == 2);
        desk.write("wall.wkt",
                   "POLYGON Z ((0 0 0, 6 6 4, 6 6 0, 0 0 3, 0 0 0))\nPOLYGON Z ((0 0 1, 1 0 1, 0 1 "
                   "1, 0 0 1))");
        EXPECT(desk.run("gcdt wall.wkt --separate --check -o b.obj") == 0);
        const Mesh mesh = mesh_in(desk, "b.obj");
        EXPECT(mesh.triangles.size() == 3);
        EXPECT(is_near(mesh.vertices.back().y, 18.0 / 7, 1e-14));
        EXPECT(is_near(mesh.vertices.back().z, 12.0 / 7, 1e-14));
    });
});

} // namespace tests
