// Features, heights and the formats of surveyors, maps and drawings.
#pragma once

#include "gcdt_files.h"

namespace tests {

// What gcdt makes of a file.
struct Outcome {
    size_t vertices = 0, triangles = 0;
    double area = 0, surface = 0, volume = 0; // the first in plan, with signs
    Vertex first{};
    std::string err;
};

inline Outcome outcome_in(Desk& desk, const std::string& arguments) {
    const int status = desk.run("gcdt --check -o out.off " + arguments);
    seen = desk.err;
    expect(status == 0, arguments.c_str(), __FILE__, __LINE__);
    const Mesh mesh = mesh_in(desk, "out.off");
    Outcome outcome{
        mesh.vertices.size(), mesh.triangles.size(), 0, 0, 0, mesh.vertices[0], desk.err};
    for (const auto& facet : cuacd::checking::soup_of(mesh.input())) {
        const Vertex area = cuacd::checking::area_vector(facet);
        outcome.area += area.z, outcome.surface += norm(area),
            outcome.volume += area.z * cuacd::checking::centroid(facet).z;
    }
    return outcome;
}

inline Outcome outcome_of(const std::string& name, const std::string& text,
                          const std::string& options = "") {
    Desk desk;
    desk.write(name, text);
    return outcome_in(desk, name + ' ' + options);
}

const Group table_rule_tests([] {
    const auto table = [](const std::string& heading, const std::array<const char*, 3>& labels,
                          const std::string& between) {
        std::string text = heading;
        const std::array rows{"10.5 20.25 1", "14.5 20.25 2", "10.5 23.25 3"};
        for (size_t k = 0; k < 3; ++k)
            text += geo::join(labels[k], replaced(rows[k], " ", between), '\n');
        return text;
    };
    add("gcdt tables: a header is used past units, comments, labels and blanks", [=] {
        const std::array<const char*, 3> bare{"", "", ""}, numbered{"1,", "2,", "7,"};
        for (const std::string& text :
             {table("id,x,y,z\n,m,m,m\n", numbered, ","),
              table("id,x,y,z\n# 2024\n", numbered, ","),
              table("FID,XCOORD,YCOORD,RL\n", numbered, ","),
              table("site,utm_x,utm_y,Cota\n", numbered, ","),
              table("# x, y in metres\nid,x,y,z\n", numbered, ","),
              table(",x,y,z\n", numbered, ","), table("X [m]  Y [m]  Z [m]\n", bare, " "),
              table("Point ID X Y Z\n", {"1 ", "5 ", "9 "}, " "),
              table("Tree kind  Easting  Northing  Ground level\n", {"oak  ", "ash  ", "elm  "},
                    "  "),
              table("\"x\" \"y\" \"z\"\n", {"\"1\" ", "\"4\" ", "\"6\" "}, " "),
              table("      x  y  z\n", {"0 ", "1 ", "2 "}, " "),
              table("name,x,y,z\n", {"Well #1,", "#2,", "12\" oak,"}, ","),
              table("name,x,y,z\n", {"\"a\nb\",", "\"c,\"\"d\"\"\",", ","}, ","),
              table("name;x;y;z\n", {"a;", "b;", "c;"}, ";") + "Total;35.5;63.75;6\n",
              table("//X,Y,Z\n", bare, ","),
              table("x,y,z,name\n", bare, ",") + "35.5,63.75,6,Sum\n",
              table("name,x,y,z\n", {"Point (1),", "Tin (old),", "c,"}, ",")}) {
            const Outcome got = outcome_of("a.csv", text);
            EXPECT(got.vertices == 3);
            EXPECT(got.first.x == 10.5);
            EXPECT(got.volume == 12);
        }
        EXPECT(outcome_of("a.csv", "x,n,y\n\"1,000.5\",a,0\n\"1,002.5\",b,0\n\"1,000.5\",c,3\n")
                   .first.x == 1000.5);
        EXPECT(outcome_of("a.txt", std::string("\xff\xfe"
                                               "0\0 \0"
                                               "0\0\n\0"
                                               "2\0 \0"
                                               "0\0\n\0"
                                               "0\0 \0"
                                               "3\0",
                                               24))
                   .area == 3);
    });
    add("gcdt tables: columns go by name, and what is left out is said", [=] {
        const std::string text = table("p,q,r,s\n", {"1,", "2,", "7,"}, ",") + "# 8,1,1,1\n";
        const Outcome named = outcome_of("a.csv", text, "--columns q,R,4");
        EXPECT(named.volume == 12);
        EXPECT(contains(named.err, "columns \"q,r,s\""));
        EXPECT(contains(named.err, "left out 1 row of numbers marked with #"));
        EXPECT(contains(outcome_of("a.csv", "x,y,a,b\n0,0,1,1\n1,0,1,1\n0,1,1,1\n").err,
                        "no column is taken as the height"));
        EXPECT(outcome_of("a.csv", "x,y,a,b\n0,0,1,4\n1,0,1,4\n0,1,1,4\n", "--height b").volume ==
               2);
        expect_refusals("gcdt", "a.csv",
                        {{text,
                          "2: column 1 may be x or the points' numbers; name the columns in a "
                          "header, or say --columns 2,3,4 or --columns 1,2,3"},
                         {"2 3\n0 0 1\n1 1 1\n",
                          "1: the first row is shorter than the others, and may be a point or a "
                          "count; say which with --columns X,Y,Z"},
                         {"t,u,v,w\n0.5,0,0,1\n0.6,1,1,1\n",
                          "1: the header names no x and y among its four or more columns of "
                          "numbers; say which with --columns X,Y,Z"},
                         {"x,y\nNA,NA\n0,0\n1,0\n", "2: x is 'NA', which is not a number"},
                         {"x_1,y_1,x_2,y_2\n0,0,1,1\n",
                          "1: two names in the header may be x; say which with --columns X,Y,Z"},
                         {"x y z\n3 0 0 1\n9 1 0 1\n4 0 1 1\n",
                          "1: the rows have one field more than the header, which may be their "
                          "first or their last; say which with --columns X,Y,Z"}});
    });
    add("gcdt tables: a column of WKT is geometry, and the rest are properties", [] {
        for (const auto& [name, text] : Pairs<std::string, std::string>{
                 {"a.csv", "code,WKT,h\n007,\"POLYGON ((0 0,4 0,0 3))\",2\n\"a \"\"b\"\"\",,1\n"},
                 {"a.wkt", "code\twkt_geom\th\n007\tPolygon ((0 0,4 0,0 3))\t2\n"},
                 {"a.wkt",
                  " code | geom | h\n------+------+---\n 007 | POLYGON((0 0,4 0,0 3)) | 2\n(1 "
                  "row)\n"}}) {
            EXPECT(outcome_of(name, text, "--height h").volume == 12);
            EXPECT(contains(mesh_of_file(name, text, "--to geojson"),
                            R"({"region":1,"code":"007","h":2})"));
        }
    });
});

const Group feature_tests([] {
    const std::string parcels =
        R"({"type":"FeatureCollection","crs":{"type":"name","properties":{"name":"EPSG:25832"}},"features":[
        {"type":"Feature","id":"A","properties":{"name":"me\"adow","region":[1,
         2]},"geometry":{"type":"MultiPolygon","coordinates":[[[[0,0],[1,0],[0,1]]],[[[5,0],[6,0],[5,1]]]]}},
        {"type":"Feature","id":43,"properties":null,"geometry":null},
        {"type":"Feature","properties":{"name":"pond"},"geometry":{"type":"Polygon","coordinates":[[[2,1],[3,1],[3,2]]]}},
        {"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[1,0],[5,0],[3,4]],[[3,3],[3,3],[3,3]]]}}]})";
    add("gcdt features: numbers, ids, properties and the coordinate system are kept", [=] {
        const std::string out = mesh_of_file("a.geojson", parcels, "--to geojson");
        EXPECT(contains(out, R"("crs":{"type":"name","properties":{"name":"EPSG:25832"}})"));
        EXPECT(occurrences(
                   out, R"({"region_":1,"feature_id":"A","name":"me\"adow","region":[1,  )") == 2);
        EXPECT(occurrences(out, R"({"region_":4})") == 7);
        const Outcome got = outcome_of("a.geojson", parcels);
        EXPECT(contains(got.err, "no triangle is in feature 2 \"43\", 3 \"pond\""));
        EXPECT(contains(got.err, "left out 1 ring"));
        EXPECT(got.vertices == 10);
        EXPECT(outcome_of("a.geojson", parcels, "--keep-points").vertices == 12);
        EXPECT(contains(mesh_of_file("a.geojson", parcels, "--to obj"), "g region_1_me_adow\n"));
        EXPECT(contains(mesh_of_file("a.geojson", parcels, "--to msh"), "2 4 \"region_4\"\n"));
        EXPECT(contains(mesh_of_file("a.geojson", parcels, "--to wkt"),
                        "))), GEOMETRYCOLLECTION EMPTY, GEOMETRYCOLLECTION EMPTY, GEOM"));
    });
    add("gcdt features: the members of GeoJSON come in any order, but once", [] {
        const std::string ring = R"("coordinates":[[[0,0],[4,0],[0,3]]])",
                          type = R"("type":"Polygon")";
        EXPECT(
            outcome_of(
                "a.geojson",
                geo::join(R"({"features":[{"geometry":{)", ring, ',', type,
                          R"(},"bbox":[0,0,4,3],"type":"Feature"}],"type":"FeatureCollection"})"))
                .area == 6);
        Desk desk;
        for (const std::string& again : {ring, std::string(R"("type":"Point")")}) {
            desk.write("a.geojson", geo::join('{', type, ',', ring, ',', again, '}'));
            EXPECT(desk.run("gcdt a.geojson") == 1 && contains(desk.err, "has a second"));
        }
    });
    add("gcdt features: a string may start or end with backslashes", [] {
        const std::string members = R"("a":"\\","b":"\"\\\"","c":"","d":"x\\\\")";
        EXPECT(contains(
            mesh_of_file(
                "a.geojson",
                R"({"type":"Feature","properties":{)" + members +
                    R"(},"geometry":{"type":"Polygon","coordinates":[[[0,0],[4,0],[0,3]]]}})",
                "--to geojson"),
            members));
    });
    add("gcdt files: text that threads write in blocks is as that of one", [] {
        Desk desk;
        std::string table = "x,y\n";
        for (const gcdt::Point p : shapes::uniform(4500).points)
            table += geo::join(p.x, ',', p.y, '\n');
        desk.write("a.csv", table);
        for (const char* options : {"--to obj", "--to msh", "--to ele", "--to wkt", "--to geojson",
                                    "--voronoi --to geojson"}) {
            EXPECT(desk.run(geo::join("gcdt a.csv -o - --threads 1 ", options)) == 0);
            const std::string alone = desk.out;
            EXPECT(desk.run(geo::join("gcdt a.csv -o - --threads 2 ", options)) == 0);
            EXPECT(alone.size() > 100'000 && desk.out == alone);
        }
    });
    add("gcdt features: markers reach the formats that hold them", [] {
        const std::string poly =
            "4\n1 0 0\n2 1 0\n3 0 1\n4 9 9\n3 1\n1 1 2 10\n2 2 3 20\n3 3 1 20\n0\n";
        const auto as = [&](const char* format) {
            return mesh_of_file("a.poly", poly, geo::join("--to ", format));
        };
        EXPECT(contains(as("vtk"),
                        "5\n3\n3\n3\nCELL_DATA 4\nSCALARS marker long 1\nLOOKUP_TABLE "
                        "default\n0\n10\n20\n20\nPOINT_DATA 4"));
        EXPECT(contains(as("msh"), "$Nodes\n3\n"));
        EXPECT(contains(as("msh"), "$Elements\n4\n1 1 2 10 10 1 2\n"));
        EXPECT(contains(as("obj"), "g marker_10\nl 1 2\n"));
        EXPECT(contains(
            as("geojson"),
            R"({"marker":10},"geometry":{"type":"LineString","coordinates":[[0,0],[1,0]]})"));
        EXPECT(contains(as("ply"), "property double marker\n"));
    });
    add("gcdt features: fill rules, loose lines and a boundary", [] {
        const std::string plus = "POLYGON ((0 2, 6 2, 6 4, 0 4), (2 0, 4 0, 4 6, 2 6))";
        for (const auto& [options, area] : Pairs<const char*, double>{
                 {"", 8}, {"--fill nonzero", 20}, {"--fill evenodd", 16}, {"--fill positive", 20}})
            EXPECT(outcome_of("a.wkt", plus, options).area == area);
        EXPECT(contains(outcome_of("a.wkt", "POLYGON ((0 0, 1 0, 0 1), (5 5, 6 5, 5 6))").err,
                        "1 hole outside its shell"));
        const std::string lines =
            "MULTILINESTRING ((0 0, 4 0, 4 4), (0 0, 0 4, 4.000000000000001 4), (1 1, 2 1, 2 2, 1 "
            "1), (9 9, 9 9))";
        EXPECT(outcome_of("a.wkt", lines, "--enclosed").area == 16);
        EXPECT(outcome_of("a.wkt", lines, "--enclosed --fill evenodd").area == 15.5);
        Desk desk;
        desk.write("a.wkt", plus);
        desk.write("b.wkt", "SRID=3857;POLYGON ((1 0, 9 0, 9 9, 1 9))");
        desk.write("c.wkt", "SRID=4326;POINT (0 0)");
        EXPECT(outcome_in(desk, "a.wkt --with b.wkt").area == 6);
        EXPECT(desk.refuses(
            "gcdt c.wkt --with b.wkt",
            "b.wkt: it is in EPSG:3857 and the input in EPSG:4326; reproject one of them"));
    });
});

const Group height_tests([] {
    const std::string slope = "x,y,z\n0,0,100\n100,0,110\n100,100,130\n0,100,120\n";
    add("gcdt heights: what has none is draped, from the same file or a second", [=] {
        EXPECT(is_near(outcome_of("a.csv", slope + "30,40,\n50,50,NA\n").volume, 1150000, 1e-6));
        const Outcome holed = outcome_of("a.csv", slope + "30,40,-9999\n", "--nodata -9999");
        EXPECT(holed.vertices == 4);
        EXPECT(contains(outcome_of("a.csv", slope + "30,40,-9999\n").err, "say --nodata -9999"));
        Desk desk;
        desk.write("a.csv", slope);
        for (const char* clip : {"POLYGON ((10 10, 90 10, 90 90, 10 90))",
                                 "POLYGON Z ((10 10 0, 90 10 0, 90 90 0, 10 90 0))"}) {
            desk.write("b.wkt", clip);
            EXPECT(is_near(outcome_in(desk, "a.csv --with b.wkt").volume, 736000, 1e-6));
        }
        desk.write(
            "c.json",
            R"({"type":"Feature","properties":{"ELEV":"115"},"geometry":{"type":"LineString","coordinates":[[50,50],[70,40]]}})");
        EXPECT(
            is_near(outcome_in(desk, "a.csv --with c.json --height elev").volume, 1150000, 1e-6));
        EXPECT(
            desk.refuses("gcdt c.json --height h",
                         "c.json: no feature has a number in \"h\"; the properties are \"ELEV\""));
    });
    add("gcdt heights: conflicts are placed, and long edges go", [=] {
        const Outcome twice = outcome_of("a.csv", slope + "50,50,150\n50,50,115\n");
        EXPECT(contains(twice.err, "heights 115 and 150 meet at (50, 50), 35 apart"));
        EXPECT(is_near(twice.volume, 1150000, 1e-6));
        EXPECT(outcome_of("a.xyz", "0 0\n1 0\n0 1\n1 1\n9 0\n", "--max-edge 1.5").area == 1);
    });
    add("gcdt heights: a terrain model, and a grid that comes back as it was", [=] {
        EXPECT(mesh_of_file("a.csv", "x,y,z\n0,0,0\n4,0,4\n0,4,8\n", "--to asc --cell 2") ==
               "ncols 3\nnrows 3\nxllcenter 0\nyllcenter 0\ncellsize 2\nNODATA_value -9999\n8 "
               "-9999 -9999\n4 6 -9999\n0 2 4\n");
        const std::string cells = "1.5 2 3 4\n5 6 7 8\n9 1 2 3\n",
                          grid = "NCOLS 4\nNROWS 3\nxllcorner 0.3\nyllcorner 0.7\ncellsize 0.1\n" +
                                 cells;
        EXPECT(contains(mesh_of_file("a.txt", grid, "--to asc --cell 0.1"), "-9999\n" + cells));
        EXPECT(outcome_of("a.asc", replaced(grid, "1.5", "-9999")).triangles == 11);
        expect_refusals(
            "gcdt", "a.asc",
            {{grid + "4\n", "9: there are more cells than the header says"},
             {grid.substr(0, grid.size() - 3), "8: the file ends after 11 of 12 cells"}});
        EXPECT(contains(mesh_of_file("a.csv", slope, "--to asc --cell 1e-6"),
                        "the limit is 2000000000"));
        EXPECT(
            contains(mesh_of_file("a.xyz", "0 0\n1 0\n0 1\n", "--to asc --cell 1"), "no heights"));
    });
});

// One record of each shape's bytes.
inline std::string shapefile_of(const std::vector<std::string>& shapes) {
    std::string records;
    for (const std::string& shape : shapes)
        records += bytes_of<uint32_t>({1, uint32_t(shape.size() / 2)}, true) + shape;
    return bytes_of<uint32_t>({9994, 0, 0, 0, 0, 0, uint32_t(50 + records.size() / 2)}, true) +
           std::string(72, '\0') + records;
}

// LAS 1.2 with format 0: x, y and z in hundredths from 1000, and the class.
inline std::string las_of(const std::vector<std::array<int32_t, 4>>& points) {
    std::string bytes =
        "LASF" + std::string(20, '\0') + "\1\2" + std::string(68, '\0') +
        bytes_of<uint16_t>({227}) + bytes_of<uint32_t>({227, 0}) + '\0' + bytes_of<uint16_t>({20}) +
        bytes_of({uint32_t(points.size())}) + std::string(20, '\0') +
        bytes_of({0.01, 0.01, 0.01, 1000.0, 1000.0, 1000.0}) + std::string(48, '\0');
    for (const auto [x, y, z, kind] : points)
        bytes += bytes_of({x, y, z, int32_t(uint32_t(kind) << 24), 0});
    return bytes;
}

const Group gis_format_tests([] {
    add("gcdt formats: a shapefile with its table, its encoding and a hole first", [] {
        const std::string box(32, '\0'),
            polygon =
                bytes_of({15}) + box + bytes_of({2, 7, 0, 3}) +
                bytes_of({1.0, 1.0, 2.0, 1.0, 1.0, 2.0, 0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 4.0, 0.0}) +
                bytes_of({0.0, 0.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0});
        const auto field = [](std::string name, char type) {
            return name.resize(11), name + type + bytes_of({0, 4}) + std::string(12, '\0');
        };
        Desk desk;
        desk.write("a.shp", shapefile_of({bytes_of({0}), polygon, polygon}));
        EXPECT(outcome_in(desk, "- < a.shp").volume == 31);
        desk.write("a.DBF", bytes_of({3, 3}) + bytes_of<uint16_t>({97, 9}) + std::string(20, '\0') +
                                field("name", 'C') + field("n", 'N') +
                                "\r          C\xf4te  +7*gone   1");
        desk.write("a.prj", R"(PROJCS["x",AUTHORITY["EPSG","25832"]])");
        EXPECT(desk.run("gcdt a.shp --to geojson -o -") == 0);
        EXPECT(contains(desk.out, "EPSG::25832"));
        EXPECT(contains(desk.out, "{\"region\":2,\"name\":\"C\xc3\xb4te\",\"n\":7}"));
        desk.write("a.cpg", "1251\n");
        EXPECT(desk.run("gcdt a.shp --to geojson -o -") == 0);
        EXPECT(contains(desk.out, "C\xd1\x84te"));
        desk.write("b.shp", shapefile_of({polygon}).substr(0, 200));
        EXPECT(desk.refuses("gcdt b.shp", "b.shp: it ends before its last record"));
    });
    add("gcdt formats: LAS, by class", [] {
        const std::string las = las_of({{0, 0, 0, 2},
                                        {400, 0, 0, 2},
                                        {0, 300, 0, 2},
                                        {100, 100, 900, 5},
                                        {900, 900, 0, 128 + 2}});
        const Outcome all = outcome_of("a.las", las),
                      ground = outcome_of("a.las", las, "--class 2,9");
        EXPECT(all.triangles == 3);
        EXPECT(contains(all.err, "left out 1 point marked as withheld"));
        EXPECT(ground.volume == 6000);
        EXPECT(contains(mesh_of_file("a", las, "--class 7 - <"),
                        "no point has one of those classes; there are 2, 5"));
        expect_refusals("gcdt", "a.las", {{las.substr(0, 300), " it ends before its last point"}});
    });
    add("gcdt formats: SVG's shapes, curves, transforms and styles", [] {
        const auto area_of = [](const std::string& body, const std::string& options = "") {
            return outcome_of("a.svg",
                              "<?xml version='1.0'?><!DOCTYPE svg [<!ENTITY e 'n&o;e'><!ENTITY o "
                              "'&#111;n'>]><!-- < "
                              "-->\n<svg xmlns:xlink='x' viewBox='0 0 10 10'>" +
                                  body + "</svg>",
                              options)
                .area;
        };
        for (const auto& [body, area] : Pairs<const char*, double>{
                 {"<path d='m1 1h4v4H1zM2 2h1v1h-1z'/>", 16},
                 {"<g fill-rule='evenodd'><path d='m1 1h4v4H1zm1 1 1 0 0 1-1 0z'/></g>", 15},
                 {"<circle r='2' transform='skewX(30) scale(2,.5)rotate(10 1 1)'/>", 4 * M_PI},
                 {"<ellipse rx='2' ry='1'/>", 2 * M_PI},
                 {"<rect width='50%' height='4' rx='1'/>", 16 + M_PI},
                 {"<path d='M1 0A1 1 0 100 1L0 0'/>", 0.75 * M_PI},
                 {"<path d='M0 0a.1.1 0 012 0'/>", M_PI / 2},
                 {"<path d='M0 0Q1 2 2 0T4 0z'/>", 8 / 3.0},
                 {"<path d='M0 0C0 1 1 1 1 0s1-1 1 0z'/>", 1.2},
                 {"<polyline points='0,0 4,0 0,3'/>", 6},
                 {"<style><![CDATA[.a,#b{fill:none}]]></style><rect class='c a' width='9' "
                  "height='9'/><rect id='b' style='fill:red' width='2' height='1'/>"
                  "<rect fill='&e;' width='9' height='9'/><g display='none'><circle r='9'/></g>",
                  2},
                 {"<defs><symbol id='s' viewBox='0 0 1 1'><rect width='1' "
                  "height='1'/></symbol></defs><use xlink:href='#s' width='2' height='4'/><use "
                  "href='#s' x='5' width='1' height='1'/>",
                  5}})
            EXPECT(is_near(area_of(body), area, area / 500));
        EXPECT(is_near(area_of("<circle r='1'/>", "--tolerance 1e-7"), M_PI, 1e-6));
        EXPECT(area_of("<polygon points='0 0 4 0 1 1 0 4' fill='none' stroke='red'/>",
                       "--enclosed") == 4);
        EXPECT(outcome_of("a.svg", "<svg height='10'><path d='M1 2h1v1z'/></svg>").first.y == 8);
        expect_refusals(
            "gcdt", "a.svg",
            {{"<svg>\n<path d='M0 0L1 x'/></svg>", "2: there should be a number in place of \"x\""},
             {"<svg><g id='a'><use href='#a'/></g></svg>",
              "1: its elements nest or repeat without end"},
             {"<svg><g>", "1: the file ends inside <g>"}});
    });
    add("gcdt formats: STL and GLB keep a map's coordinates", [] {
        Desk desk;
        for (const double east : {0.0, 612345.125}) {
            desk.write("a.wkt", geo::join("POLYGON ((", east, " 0 1, ", east + 1.0 / 128, " 0 1, ",
                                          east, " 2 3))"));
            EXPECT(desk.run("gcdt a.wkt -o a.stl -o a.glb") == 0);
            EXPECT((desk.read("a.stl").size() == 134) == (east == 0));
            EXPECT(
                has_box(mesh_in(desk, "a.stl").input(), {east, 0, 1}, {east + 1.0 / 128, 2, 3}, 0));
            EXPECT(has_box(mesh_in(desk, "a.glb").input(), {east, 1, -2}, {east + 1.0 / 128, 3, 0},
                           0));
        }
    });
    add("gcdt formats: those that other programs convert are refused with the command", [] {
        Desk desk;
        for (const auto& [name, command] : Pairs<std::string, const char*>{
                 {"'a b.gpkg'", "ogr2ogr -f GeoJSON /vsistdout/ 'a b.gpkg' | gcdt - "},
                 {"a.KML", "a.KML | gcdt - "},
                 {"a.dxf", "| gcdt - --enclosed"},
                 {"a.laz", "laszip -i a.laz -olas -stdout | gcdt - "}}) {
            EXPECT(desk.run("gcdt " + name) == 1);
            EXPECT(contains(desk.err, command));
        }
    });
});

} // namespace tests
