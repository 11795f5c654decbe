// What gcdt reads and writes.
#pragma once

#include "desk.h"

namespace tests {

// The mesh of a file, as OBJ.
inline std::string mesh_of_file(const std::string& name, const std::string& text,
                                const std::string& options = "") {
    Desk desk;
    desk.write(name, text);
    return desk.run(geo::join("gcdt --device cpu --check -o - ", options, ' ', name)) == 0
               ? desk.out
               : desk.err;
}

const Group triangle_file_tests([] {
    const std::string kite_poly = std::string(kite_node) + kite_segments;
    add("gcdt Triangle files: names, numbering and round trip", [=] {
        Desk desk;
        desk.write("a.009.POLY", kite_poly);
        EXPECT(desk.run("gcdt a.009.POLY") == 0);
        EXPECT(table_of(desk, "a.10.ele") == "1 3 0\n1 2 3 1\n");
        EXPECT(table_of(desk, "a.10.node") ==
               "4 2 1 1\n1 0 0 0.1 7\n2 4 -1 2 1\n3 8 0 1e+300 1\n4 4 1.0000000000000002 4 0\n");
        EXPECT(table_of(desk, "a.10.poly") == "0 2 1 1\n3 1\n1 2 3 1\n2 3 1 1\n3 1 2 1\n0\n");
        EXPECT(desk.run("gcdt -pczj a.10") == 0);
        EXPECT(contains(desk.read("a.11.ele"), "2 3 0\n1 "));
        EXPECT(desk.run("gcdt -pjBP a.10.node -V") == 0);
        EXPECT(contains(desk.err, "flip"));
        EXPECT(contains(desk.read("a.11.node"), "3 2 1 0\n"));
        desk.write("b.v2.node", "3\n5 0 0\n6 1 0\n7 0 1\n");
        EXPECT(desk.run("gcdt -zQ b.v2") == 0);
        EXPECT(desk.err.empty());
        EXPECT(table_of(desk, "b.v2.1.ele") == "1 3 0\n0 2 0 1\n");
        const size_t files = desk.file_count();
        EXPECT(desk.run("gcdt -I b.v2.node") == 0);
        EXPECT(contains(desk.read("b.v2.ele"), "1 3 1 2"));
        EXPECT(desk.file_count() == files + 1);
    });
    add("gcdt Triangle files: regions, holes, markers, edges and neighbours", [] {
        Desk desk;
        desk.write("a.poly",
                   "4 2 1 0\n0 0 0 0\n1 6 0 2\n2 6 4 10\n3 0 4 8\n5 1\n0 0 1 0\n1 1 2 0\n2 2 3 "
                   "0\n3 0 2 5\n4 1 3 0\n"
                   "1\n0 3 3.5\n2\n0 3 0.5 1.5\n1 3 1 -2.5 9\n");
        EXPECT(desk.run("gcdt -pAenQ a.poly") == 0);
        EXPECT(desk.err.empty());
        EXPECT(table_of(desk, "a.1.node") ==
               "5 2 1 1\n0 0 0 0 5\n1 6 0 2 1\n2 6 4 10 5\n3 0 4 8 0\n4 3 2 5 5\n");
        EXPECT(table_of(desk, "a.1.ele") == "2 3 1\n0 1 2 4 0\n1 4 0 1 -2.5\n");
        EXPECT(table_of(desk, "a.1.neigh") == "2 3\n0 -1 1 -1\n1 -1 0 -1\n");
        EXPECT(table_of(desk, "a.1.edge") == "5 1\n0 1 2 1\n1 2 4 5\n2 4 1 0\n3 4 0 5\n4 0 1 1\n");
        EXPECT(contains(desk.read("a.1.poly"), "1\n0 3 3.5\n2\n0 3 0.5 1.5 1.5\n1 3 1 -2.5 9\n"));
        for (const auto& [switches, count] :
             Pairs<const char*, const char*>{{"-O", "3,"}, {"-c", "3,"}, {"-cO", "4,"}}) {
            EXPECT(desk.run(geo::join("gcdt a.poly --json --check ", switches)) == 0);
            EXPECT(contains(desk.out, geo::join("\"triangles\":", count)));
        }
        EXPECT(desk.run("gcdt -pu a.poly") == 2);
        EXPECT(contains(desk.err, "-u, Triangle's switch for a size function"));
        EXPECT(desk.refuses("gcdt a.poly --even-odd", "a.poly:11: a ring is not closed at (6, 0)"));
    });
    add("gcdt Triangle files: as people save them", [=] {
        const std::string clean = mesh_of_file("a.poly", kite_poly);
        EXPECT(contains(clean, "\nf 2 3 1\n"));
        EXPECT(mesh_of_file("a.poly", kite_poly, "- <") == clean);
        EXPECT(mesh_of_file("a.poly", "Kite, 2nd draft\n" + replaced(kite_poly, "\n3 8 0",
                                                                     "\n3 +0.8E+1 0")) == clean);
        for (const std::string& text : as_people_save(kite_poly))
            EXPECT(mesh_of_file("a.poly", text) == clean);
        EXPECT(contains(mesh_of_file("a.poly", "3\n1 0 0\n2 1 0\n3 0 1\n1\n1 1 2\n0\n", "--json"),
                        "standard output"));
    });
    add("gcdt Triangle files: the spellings that Triangle takes", [=] {
        const std::string clean = mesh_of_file("a.poly", kite_poly, "--to poly");
        for (const auto& [part, by] :
             Pairs<const char*, const char*>{{"4 2 1 1", "4 vertices 2 dimensions 1 1"},
                                             {"\n4 0\n", "\n4 segments\n"},
                                             {"0.1 7", "0.1 7.0"},
                                             {"\n2 4 -1", "\n2.000e+00 4 -1"}})
            EXPECT(mesh_of_file("a.poly", replaced(kite_poly, part, by), "--to poly") == clean);
        EXPECT(contains(mesh_of_file("a.node", kite_node, "-A --to ele"), "2 3 0\n"));
        EXPECT(contains(mesh_of_file("a.poly", kite_poly + "1\n1 4 -0.5 100000\n", "-A --to ele"),
                        " 100000\n"));
        EXPECT(contains(
            mesh_of_file("a.poly", "3\n1 0 0\n2 1 0\n3 0 1\n1 1\n1 1 2 5\n0\n", "--to node"),
            "1 0 0 5\n2 1 0 5\n3 0 1 0\n"));
        expect_refusals("gcdt", "a.node", {{"3\n,1,2\n", "2: the first field is empty"}});
    });
    add("gcdt Triangle files: bad input gets one line and leaves nothing", [=] {
        EXPECT(Desk().refuses("gcdt a.poly", "a.poly: cannot read: No such file or directory"));
        expect_refusals(
            "gcdt", "a.poly",
            {{"", "1: the file is empty"},
             {kite_poly.substr(0, 31), "3: the file ends after 2 of 4 points"},
             {"4 2 0 0\n1 0\n", "2: the line ends before y"},
             {replaced(kite_poly, "4 -1", "4 nan"), "3: y is 'nan', which is not finite"},
             {replaced(kite_poly, "4 -1", "4,5 -1"), "3: x is '4,5', which is not a number"},
             {replaced(kite_poly, "2 2 3", "2 2 9"),
              "8: segment 2 names point 9; the points are 1 to 4"},
             {replaced(kite_poly, "4 0\n1 1 2", "3 0\n1 1 2"),
              "10: there are more segments than their number says"}});
        expect_refusals(
            "gcdt", "a.node",
            {{"200000000 2 0 0\n1 0 0\n", "2: the file ends after 1 of 200000000 points"},
             {replaced(kite_node, "4 2 1 1", "3 2 1 1"),
              "5: there are more points than their number says"}});
    });
});

const Group table_tests([] {
    const std::string clean = "0.5 0 1\n4 -1.25 2\n8 0 3\n4 1000 4\n";
    add("gcdt tables: as people and spreadsheets save them", [=] {
        const std::string wanted = mesh_of_file("a.xyz", clean);
        EXPECT(wanted.rfind("v 0.5 0 1\nv 4 -1.25 2\nv 8 0 3\nv 4 1000 4\nf ", 0) == 0);
        EXPECT(mesh_of_file("a", clean, "- <") == wanted);
        std::vector<std::string> texts = as_people_save(clean);
        texts.insert(texts.end(),
                     {"Survey 2024, plot 7\n\nx,y,z\n" + replaced(clean, " ", ",") + ",,\n",
                      "4\n" + replaced(clean, "1000", "1E+3"),
                      replaced(replaced(clean, " ", ";"), ".", ","), replaced(clean, ".", ","),
                      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): one text on two lines
                      "Id;Northing (m);Easting (m);Note;Elevation\n1;0;0.5;;1\n2;-1.25;4;a "
                      "b;2\n3;0;8;\"c;d\";3\n4;1000;4;#9;4\n",
                      "# id x y z\n1 0.5 0 1\n2 4 -1.25 2\n3 8 0 3\n4 4 1000 4\n",
                      "old oak\t0.5\t0\t1\nwell\t4\t-1.25\t2\ngate 2\t8\t0\t3\npost\t4\t1000\t4\n",
                      "\"0.5\",\"0\",\"1\",255\n\"4\",\"-1.25\",\"2\",0\n\"8\",\"0\",\"3\","
                      "9\n\"4\",\"1000\",\"4\",7\n"});
        for (const std::string& text : texts) EXPECT(mesh_of_file("a.CSV", text) == wanted);
        EXPECT(mesh_of_file("a.txt", "1 0.5 0 1\n2 4 -1.25 2\n3 8 0 3\n4 4 1000 4\n",
                            "--columns 2,3,4") == wanted);
    });
    add("gcdt tables: what is ambiguous or broken is named", [] {
        expect_refusals("gcdt", "a.csv",
                        {{"1,0,0\n2,4,1\n3,8,0\n",
                          "1: column 1 may be x or the points' numbers; name the columns in a "
                          "header, or say --columns 2,3 or --columns 1,2,3"},
                         {"5;0\n1,250;3\n7;9\n",
                          "2: a comma in a number may be a decimal or a thousands separator here; "
                          "write numbers like 1234.5"},
                         {"0.5,O\n4,1\n8,0\n", "1: y is 'O', which is not a number"},
                         {"x,y,z\n0,0,1\n4,1,?\n8,0,2\n", "3: z is '?', which is not a number"},
                         {"x,y\n#DIV/0!,0\n4,1\n8,0\n", "2: x is '#DIV/0!', which is not a number"},
                         {"x,y\n", "1: there is no row with two numbers or a geometry"}});
    });
    add("gcdt tables: a long one is read in blocks", [] {
        std::string text;
        for (int i = 0; i < 160000; ++i) text += geo::join(i % 400, ".125,", i / 400, ".625\r\n");
        Desk desk;
        desk.write("a.csv", text);
        EXPECT(desk.run("gcdt a.csv --json") == 0);
        EXPECT(contains(desk.out, "\"triangles\":318402,"));
        expect_refusals("gcdt", "a.csv",
                        {{text + "Total,7\n", "160001: x is 'Total', which is not a number"}});
    });
});

const Group feature_file_tests([] {
    const std::string bow = "POLYGON Z ((0 0 0, 6 4 10, 6 0 2, 0 4 8, 0 0 0))";
    add("gcdt GeoJSON and WKT: a crossing gets a height", [=] {
        const std::string wanted =
            "v 0 0 0\nv 6 4 10\nv 6 0 2\nv 0 4 8\nv 3 2 5\nf 3 2 5\nf 4 1 5\n";
        for (const std::string& text : std::vector<std::string>{
                 bow, "geom\r\n\"SRID=4326;" + replaced(bow, "POLYGON Z ", "polygon") + "\"\r\n",
                 "GeometryCollection(POINT EMPTY, MultiPolygon ZM (EMPTY, ((0 0 0 1,6 4 10 1,6 0 2 "
                 "1,0 4 8 1))))"}) {
            EXPECT(mesh_of_file("a.wkt", text) == wanted);
            EXPECT(mesh_of_file("a", text, "- <") == wanted);
        }
        const std::string json =
            R"({"features": [{"geometry": null, "type": "Feature"}, {"type": "Feature", "bbox": [0, 0, 6, 4],
            "properties": {"name": "a \"]\" b", "type": "Point", "coordinates": [9, 9]}, "geometry": {"coordinates":
            [[[0, 0, 0], [6, 4, 1E+1, 7], [6, 0, 2], [0, 4, 8], [0, 0, 0]]], "type": "Polygon"}}], "type": "FeatureCollection"})";
        EXPECT(mesh_of_file("a.GeoJSON", "\xef\xbb\xbf" + json) == wanted);
        EXPECT(mesh_of_file("a", json, "- <") == wanted);
        const std::string flat = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 3 1 2\n";
        EXPECT(mesh_of_file("a.wkt", "MULTIPOINT (0 0, (1 0))\nPOINTM(0 1 5)") == flat);
        EXPECT(mesh_of_file("a.wkt", "POINT EMPTY\nLINESTRING M (0 0 3, 1 0 4, 0 1 5)") == flat);
    });
    add("gcdt GeoJSON and WKT: bad input is named", [=] {
        expect_refusals("gcdt", "a.wkt",
                        {{bow.substr(0, 20), "1: the file ends where there should be y"},
                         {"POINT (0 0)\nCIRCULARSTRING (0 0, 1 1, 2 0)",
                          "2: CIRCULARSTRING is not read; only points, lines and polygons with "
                          "straight edges are"}});
        expect_refusals(
            "gcdt", "a.json",
            {{"{\"type\": \"Point\",\n\"coordinates\": [1, 2",
              "2: the file ends where there should be ']'"},
             {R"({"type": "Point", "coordinates": [1, NaN]})",
              "1: y is 'NaN', which is not finite"},
             {R"({"type": "Topology"})", "1: the type Topology is not one of GeoJSON's"},
             {std::string(100000, '['), "1: brackets nest more than 100 deep"}});
    });
    add("gcdt images: a picture is drawn, and its silhouette traced", [] {
        Desk desk;
        desk.write("a.wkt", "POLYGON ((0 0, 10 0, 10 5, 0 5), (1 1, 3 1, 3 2, 1 2))");
        if (desk.run("gcdt a.wkt -o a.png") != 0 && contains(desk.err, "without stb")) throw Skip();
        EXPECT(desk.run("gcdt a.png --check --json -o a.poly") == 0);
        EXPECT(!contains(desk.out, "\"triangles\":0,"));
        // A dark pixel at (1, 2), counted from the bottom left of a white 3 x 4 image.
        const char dot[] =
            "\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x03\x00"
            "\x00\x00\x04\x08\x00\x00\x00\x00\x6e\x46\xda\xdb\x00\x00\x00\x11\x49\x44\x41\x54\x78"
            "\x9c\x63\xf8\xff\xff\x3f\x03\x18\xfe\x07\x63\x00\x55\xba\x0a\xf6\x90\xa9\x55\x13\x00"
            "\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82";
        desk.write("dot.png", std::string(dot, sizeof dot - 1));
        EXPECT(desk.run("gcdt dot.png -o -") == 0);
        EXPECT(desk.out.rfind("v 1.5 2 0\nv 1 2.5 0\nv 2 2.5 0\nv 1.5 3 0\nf ", 0) == 0);
        desk.write("cut.png", std::string(dot, 40));
        EXPECT(desk.run("gcdt cut.png") == 1);
        EXPECT(contains(desk.err, "cut.png: cannot read the image"));
        desk.write("a.jpg", std::string(io::Source("dev/fuzz/inputs/png-jpeg-long-table").bytes()));
        EXPECT(desk.refuses("gcdt a.jpg",
                            "a.jpg: cannot read the image: a Huffman table is too long"));
    });
});

// The area of the shape in a 20 x 10 image with two squares of 4 x 4 pixels, and its box's far
// corner.
using Paint = std::array<uint16_t, 3>;
inline std::array<double, 3> traced(Paint paper, Paint first, Paint second, int orientation = 1) {
    io::Image image{20, 10, 3};
    image.samples.reset(static_cast<uint16_t*>(std::calloc(600, sizeof(uint16_t))));
    for (int k = 0; k < 600; ++k) {
        const int x = k / 3 % 20, y = k / 60;
        const bool is_painted = y >= 1 && y < 5 && x % 10 >= 2 && x % 10 < 6;
        image.samples[k] = (is_painted ? (x < 10 ? first : second) : paper)[k % 3];
    }
    const Drawing drawing = io::outline_of({std::move(image), orientation});
    geo::Context context(geo::cpu());
    std::array<double, 3> found{};
    for (const auto [i, j, k] :
         gcdt::triangulate(context, drawing.input(), {drawing.domain}).triangles) {
        const Point a = drawing.points[i], b = drawing.points[j], c = drawing.points[k];
        found = {found[0] + ((b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)) / 2,
                 std::max({found[1], a.x, b.x, c.x}), std::max({found[2], a.y, b.y, c.y})};
    }
    return found;
}

const Group mask_tests([] {
    add("gcdt images: pale colours, 16-bit labels and a camera's turn", [] {
        const Paint white{65535, 65535, 65535}, black{}, yellow{65535, 65535, 0},
            pale{60000, 60000, 65535};
        const std::array<double, 3> both{31, 16, 9}; // marching squares cut 1/8 off each corner
        EXPECT(traced(white, black, yellow) == both);
        EXPECT(traced(white, black, pale) == both);
        EXPECT(traced(black, {1, 1, 1}, {2, 2, 2}) == both);
        EXPECT(traced(white, black, black, 6) == std::array<double, 3>{31, 9, 18});
        const std::string tiff =
            "MM" + bytes_of<uint16_t>({42, 0, 8, 1, 0x112, 3, 0, 1, 6, 0}, true);
        EXPECT(io::exif_orientation("\xff\xd8" + std::string("Exif\0\0", 6) + tiff) == 6);
    });
});

const Group gcdt_output_tests([] {
    add("gcdt output: every format", [] {
        const auto as = [](const char* format) {
            return mesh_of_file("a.wkt", "POLYGON ((0 0 7, 0.1 0 8, 0 1e-300 9))",
                                geo::join("--to ", format));
        };
        const std::string points = "0 0 7\n0.1 0 8\n0 1e-300 9\n";
        EXPECT(as("off") == "OFF\n3 1 0\n" + points + "3 2 0 1\n");
        EXPECT(contains(as("vtk"), "POINTS 3 double\n" + points +
                                       "CELLS 1 4\n3 2 0 1\nCELL_TYPES 1\n5\nCELL_DATA 1\n"));
        EXPECT(contains(
            as("geojson"),
            R"({"region":1},"geometry":{"type":"Polygon","coordinates":[[[0,1e-300,9],[0,0,7],[0.1,0,8],[0,1e-300,9]]]})"));
        EXPECT(contains(as("svg"), "<path d=\"M10 10L10 10L1010 10Z\""));
        EXPECT(mesh_of_file("b.poly", as("poly"), "-B") == as("obj"));
        const std::string ply = as("ply"), body = ply.substr(ply.find("end_header\n") + 11);
        double x = 0;
        std::memcpy(&x, &body.at(24), sizeof x);
        EXPECT(body.size() == 3 * 24 + 13 + 8);
        EXPECT(x == 0.1);
        EXPECT(body[72] == 3);
        EXPECT(body[73] == 2);
    });
    add("gcdt output: all or nothing, and never over the input", [] {
        Desk desk;
        desk.write("a.node", kite_node);
        desk.write("a.poly", geo::join("0 2 0 0\n", kite_segments));
        EXPECT(desk.refuses("gcdt a.poly -o ./a.node",
                            "./a.node: the output would replace the input"));
        EXPECT(desk.refuses("gcdt a.node -o a.ele -o nowhere/a.svg",
                            "nowhere/a.svg: cannot write: No such file or directory"));
        EXPECT(desk.refuses("gcdt a.node -o a.ele -o /dev/full",
                            "/dev/full: cannot write: No space left on device"));
        for (const char* misuse :
             {"", "a.node -o a.doc", "a.node --fast", "a.node --repeat x", "a.node -o"}) {
            EXPECT(desk.run(geo::join("gcdt ", misuse)) == 2);
        }
        EXPECT(desk.run("gcdt --help") == 0);
        EXPECT(contains(desk.out, "--device"));
        desk.write("c.node", "3\n0 0 0\n1 1 1\n2 2 2\n");
        EXPECT(desk.run("gcdt c.node --check --repeat 2") == 0);
        EXPECT(contains(desk.err, "no triangles: there are no three points"));
        desk.write("d.poly", "4\n0 0 0\n1 10 0\n2 10 6\n3 0 6\n3\n0 0 1\n1 1 2\n2 2 3\n0\n");
        EXPECT(desk.run("gcdt d.poly") == 0);
        EXPECT(contains(desk.err, "no triangles: the segments enclose nothing"));
    });
});

} // namespace tests
