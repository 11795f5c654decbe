// What cuacd writes, for one mesh and for a directory.
#pragma once

#include "desk.h"

#include <iterator>

namespace tests {

const Group cuacd_output_tests([] {
    add("cuacd output: scale and place survive OBJ and GLB", [] {
        Desk desk;
        const Mesh l = shapes::turned(shapes::l_prism(), {0, 0, 1}, 30);
        for (const auto& [scale, offset] : Pairs<double, Vertex>{
                 {0.001, Vertex{}}, {1000.0, Vertex{}}, {1.0, Vertex{1000, -2000, 500}}}) {
            const Mesh box = shapes::moved(
                shapes::box({-1, 0, 0}, {std::sqrt(3.0), 0.5 + std::sqrt(3.0), 1}), scale, offset);
            desk.write("a.obj", obj_of(shapes::moved(l, scale, offset)));
            EXPECT(desk.run(
                       "cuacd -i a.obj -o b.obj -o b.glb -t 0.05 -c -1 -pm auto --split --json") ==
                   0);
            EXPECT(contains(desk.out, "\"hulls\":2,"));
            EXPECT(corners_in("c.glb", desk.read("b_hull_1.glb")) ==
                   corners_in("c.obj", desk.read("b_hull_1.obj")));
            const auto [low, high] =
                std::pair(std::accumulate(box.vertices.begin(), box.vertices.end(), box.vertices[0],
                                          cuacd::checking::lowest),
                          std::accumulate(box.vertices.begin(), box.vertices.end(), box.vertices[0],
                                          cuacd::checking::highest));
            EXPECT(has_box(
                shapes::together(mesh_in(desk, "b_hull_0.obj"), mesh_in(desk, "b_hull_1.obj"))
                    .input(),
                low, high, 1e-5 * scale));
        }
    });
    add("cuacd output: MJCF and URDF have a file for each hull, and names stay text", [] {
        Desk desk;
        desk.write("a<&\"\xff>.obj", obj_of(shapes::tube(0.5, 0.35, 0.4, 32)));
        EXPECT(desk.run("cuacd a*.obj -o 'x&.xml' -o 'x&.urdf' -o all.obj --json") == 0);
        EXPECT(contains(desk.out, "\"a<&\\\"\xef\xbf\xbd>.obj\""));
        const size_t hulls = occurrences(desk.read("all.obj"), "o hull_");
        const std::string mjcf = desk.read("x&.xml"), urdf = desk.read("x&.urdf");
        EXPECT(hulls > 4);
        EXPECT(occurrences(mjcf, "<mesh ") == hulls);
        EXPECT(occurrences(mjcf, "<geom ") == hulls);
        EXPECT(occurrences(urdf, "<collision>") == hulls);
        EXPECT(contains(mjcf, "model=\"a&lt;&amp;&quot;\xef\xbf\xbd&gt;\""));
        EXPECT(contains(urdf, "filename=\"x&amp;_hull_3.obj\""));
        EXPECT(desk.file_count() == hulls + 4);
        EXPECT(occurrences(desk.read("x&_hull_3.obj"), "o hull_") == 1);
        desk.write("c_hull_0.obj", tetrahedron_obj);
        EXPECT(desk.refuses("cuacd c_hull_0.obj -o c.xml",
                            "c_hull_0.obj: the output would replace the input"));
    });
    add("cuacd output: primitives are native shapes in MJCF and URDF", [] {
        Desk desk;
        Mesh pill = shapes::Icosphere(3).mesh;
        for (Vertex& v : pill.vertices) v.z += v.z > 0 ? 2 : 0;
        const Mesh crate = shapes::box({3, 0, 0}, {7, 2, 1}),
                   wedge = shapes::moved(shapes::cylinder(3), 1, {9, 0.5, 0});
        desk.write("a.obj", obj_of(shapes::together(shapes::together(pill, crate), wedge)));
        EXPECT(desk.run("cuacd a.obj --primitives -o b.xml -o b.urdf --check --json") == 0);
        EXPECT(contains(desk.out, R"("hulls":3,"primitives":2,)"));
        const std::string mjcf = desk.read("b.xml"), urdf = desk.read("b.urdf");
        EXPECT(contains(mjcf, R"(type="box" pos="5 1 0.5" size="2 1 0.5" xyaxes="1 0 0 0 1 0")"));
        EXPECT(occurrences(mjcf, "type=\"capsule\"") == 1);
        EXPECT(occurrences(mjcf, "<mesh ") == 1);
        EXPECT(contains(urdf, R"(<origin xyz="5 1 0.5"/><geometry><box size="4 2 1"/>)"));
        EXPECT(occurrences(urdf, "<cylinder ") == 1);
        EXPECT(occurrences(urdf, "<sphere ") == 2);
        EXPECT(occurrences(urdf, "<mesh ") == 1);
    });
    add("cuacd output: the least radius is in the file's units, and -c alone uses its hulls", [] {
        Desk desk;
        desk.write("a.obj", obj_of(shapes::tube(500, 100, 400, 12)));
        EXPECT(desk.run("cuacd a.obj -t 0.15 --scale 0.001 --min-radius 300 --check --json") == 0);
        EXPECT(contains(desk.out, "\"hulls\":1,"));
        desk.write("b.obj",
                   obj_of(shapes::blocks({shapes::Ticks{0, 0.1, 2}, {0, 0.09, 0.1}, {0, 0.1}},
                                         [](shapes::Cell c) { return c[0] + c[1] < 2; })));
        EXPECT(desk.run("cuacd b.obj -c 2 -t 0.05 --no-overlap --json") == 0);
        EXPECT(contains(desk.out, "\"hulls\":1,"));
        EXPECT(desk.run("cuacd b.obj -c 2 --effort 0 --json") == 0);
        EXPECT(contains(desk.out, "\"hulls\":2,"));
    });
    add("cuacd output: a preview", [] {
        Desk desk;
        desk.write("a.obj", tetrahedron_obj);
        if (desk.run("cuacd a.obj -o a.png") != 0 && contains(desk.err, "without stb"))
            throw Skip();
        EXPECT(desk.run("gcdt a.png --json") == 0);
        EXPECT(!contains(desk.out, "\"triangles\":0,"));
    });
});

// The numbers in the first attribute of that name.
inline std::vector<double> attribute_in(const std::string& xml, const std::string& name) {
    std::istringstream text(xml.substr(xml.find(name + "=\"") + name.size() + 2));
    return {std::istream_iterator<double>(text), {}};
}

const Group scene_tests([] {
    add("cuacd output: a rerun leaves no stale hull, and no file of the user's goes", [] {
        Desk desk;
        desk.write("a.obj", obj_of(torus(16, 8)));
        desk.write("s/a_hull_99.obj", "mine");
        EXPECT(desk.run("cuacd a.obj -o s/a.xml -o s/a.glb --split") == 0);
        EXPECT(desk.has("s/a_hull_4.glb"));
        EXPECT(desk.run("cuacd a.obj -o s/a.urdf -o s/a.glb --split -c 1") == 0);
        EXPECT(desk.names_in("s") == std::set<std::string>{"a.urdf", "a.xml", "a_hull_0.glb",
                                                           "a_hull_0.obj", "a_hull_99.obj"});
        EXPECT(contains(desk.err, "s/a_hull_99.obj is none of its hulls"));
        EXPECT(contains(desk.err, "s/a.xml names hull files that were replaced"));
        EXPECT(desk.run("cuacd a.obj -o s/a.xml -o s/a_hull_7.obj") == 2);
    });
    add("cuacd output: meshes of one name get bodies and assets of different names", [] {
        Desk desk;
        desk.write("1/model.obj", tetrahedron_obj);
        desk.write("2/model.obj", obj_of(box({0, 0, 0}, {1, 1, 1})));
        std::set<std::string> names;
        for (const std::string folder : {"1", "2"}) {
            EXPECT(desk.run(geo::join("cuacd ", folder, "/model.obj -o ", folder, "/model.xml")) ==
                   0);
            const std::string xml = desk.read(folder + "/model.xml");
            for (const std::string tag : {"<mesh name=", "<body name="})
                names.insert(xml.substr(xml.find(tag), 30));
        }
        EXPECT(names.size() == 4);
    });
    add("cuacd output: a scene far from the origin has hulls that floats hold", [] {
        Desk desk;
        const Vertex far{612345.5, 5432109.25, 100};
        desk.write("a.obj", obj_of(moved(box({0, 0, 0}, {1, 1, 1}), 0.25, far)));
        EXPECT(desk.run("cuacd a.obj -o b.xml -o b.urdf -o b.obj --split") == 0);
        EXPECT(contains(desk.read("b.xml"), "file=\"b.local_hull_0.obj\""));
        const std::vector<double> at = attribute_in(desk.read("b.xml"), "pos");
        const std::string urdf = desk.read("b.urdf");
        EXPECT(attribute_in(urdf.substr(urdf.find("<collision>")), "xyz") == at);
        Mesh local = mesh_in(desk, "b.local_hull_0.obj");
        for (Vertex& v : local.vertices)
            v = Vertex{float(v.x), float(v.y), float(v.z)} + Vertex{at[0], at[1], at[2]};
        EXPECT(obj_of(local) == obj_of(mesh_in(desk, "b_hull_0.obj")));
        EXPECT(has_box(local.input(), far, far + Vertex{0.25, 0.25, 0.25}, 0));
    });
    add("cuacd output: what floats cannot hold is refused", [] {
        for (const double scale : {1e50, 1e-50}) {
            Desk desk;
            desk.write("a.obj", obj_of(moved(l_prism(), scale, {})));
            for (const std::string name : {"b.glb", "b.xml", "b.urdf"}) {
                EXPECT(desk.refuses("cuacd a.obj -o b.obj -o " + name,
                                    name + ": this format is read as floats, which cannot hold "
                                           "these coordinates; scale the mesh, or write OBJ"));
            }
            EXPECT(desk.run("cuacd a.obj -o b.obj") == 0);
        }
    });
    add("cuacd output: a URDF has the inertia of water", [] {
        Desk desk;
        desk.write("a.obj", obj_of(box({1, 1, 1}, {2, 3, 5})));
        EXPECT(desk.run("cuacd a.obj -o a.urdf") == 0);
        for (const auto& [name, wanted] : Pairs<const char*, double>{{"mass value", 8000},
                                                                     {"ixx", 8000 * 20 / 12.0},
                                                                     {"iyy", 8000 * 17 / 12.0},
                                                                     {"izz", 8000 * 5 / 12.0},
                                                                     {"ixy", 0},
                                                                     {"xyz", 1.5}})
            EXPECT(is_near(attribute_in(desk.read("a.urdf"), name)[0], wanted, 1e-6));
    });
    add("cuacd output: the mass is the solid's, by density, by mass and by scale", [] {
        Desk desk;
        desk.write("a.obj", obj_of(shapes::tube(100, 99, 50, 4))); // 19,900 cubic millimetres
        const auto mass_with = [&](const std::string& options) {
            EXPECT(desk.run("cuacd a.obj -o b.urdf -o b.xml " + options) == 0);
            const double mass = attribute_in(desk.read("b.urdf"), "mass value")[0];
            EXPECT(attribute_in(desk.read("b.xml"), "mass")[0] == mass);
            return mass;
        };
        EXPECT(is_near(mass_with("-c 1"), 1.99e7, 1e3));
        EXPECT(contains(desk.err, "give --scale 0.001"));
        EXPECT(is_near(mass_with("--scale 0.001 --density 2700"), 0.05373, 1e-5));
        EXPECT(!contains(desk.err, "--scale"));
        EXPECT(is_near(attribute_in(desk.read("b.xml"), "pos")[2], 0.025, 1e-6));
        EXPECT(mass_with("--mass 2") == 2);
        EXPECT(desk.run("cuacd a.obj --mass 2 --density 3") == 2);
    });
    add("cuacd output: --solid, --shell and --up decide what a mesh is", [] {
        Desk desk;
        desk.write("a.obj",
                   obj_of(without(box({0, 0, 0}, {1, 1, 1}), [](Vertex c) { return c.y == 0; })));
        for (const auto& [options, closed] : Pairs<std::string, int>{
                 {"", 1}, {"--up y", 1}, {"--up z", 0}, {"--shell", 0}, {"--up z --solid", 1}}) {
            EXPECT(desk.run("cuacd a.obj --check --json " + options) == 0);
            EXPECT(contains(desk.out, geo::join("\"openings_closed\":", closed,
                                                ",\"openings_kept\":", 1 - closed,
                                                ",\"hulls\":", 5 - 4 * closed, ',')));
        }
        EXPECT(desk.run("cuacd a.obj --solid --shell") == 2);
    });
    add("cuacd output: a hull's file has a name that XML can hold", [] {
        Desk desk;
        desk.write("a.obj", tetrahedron_obj);
        EXPECT(desk.run("cuacd a.obj -o 'caf\xe9\\.xml'") == 0);
        EXPECT(contains(desk.read("caf\xe9\\.xml"), "file=\"caf_e9_5c_hull_0.obj\""));
        EXPECT(desk.has("caf_e9_5c_hull_0.obj"));
    });
});

const Group directory_tests([] {
    add("cuacd directories: a bad file stops nothing, and a mesh gives the same bytes as alone",
        [] {
            Desk desk;
            desk.write("in/deep/torus.obj", obj_of(shapes::torus(32, 16)));
            for (int k = 0; k < 10; ++k)
                desk.write(geo::join("in/", k, ".obj"), obj_of(random_blocks(k, 2)));
            desk.write("in/3.off", "OFF\n");
            EXPECT(desk.run("cuacd in -o in/out --to obj,mjcf --effort 0.02") == 1);
            EXPECT(occurrences(desk.out, "\n") == 12);
            EXPECT(occurrences(desk.out, "\"error\"") == 1);
            EXPECT(contains(desk.err, "1 of 12 meshes failed"));
            EXPECT(contains(desk.read("in/out/3.obj.xml"), "<geom"));
            for (int run = 0; run < 5; ++run) {
                EXPECT(desk.run("cuacd in/deep/torus.obj -o alone.obj --effort 0.02") == 0);
                EXPECT(desk.read("alone.obj") == desk.read("in/out/deep/torus.obj"));
            }
            std::filesystem::remove(desk.path("in/out/7.xml"));
            EXPECT(desk.run("cuacd in -o in/out --to obj,mjcf --skip-existing") == 1);
            EXPECT(occurrences(desk.out, "\n") == 2);
            EXPECT(contains(desk.out, "in/7.obj"));
        });
    add("cuacd directories: a clash is refused before any work, in every shard", [] {
        Desk desk;
        for (const char* name : {"e/in/g.obj", "e/in/in/g.obj", "c/a.obj", "c/a_hull_0.obj"})
            desk.write(name, tetrahedron_obj);
        EXPECT(desk.refuses("cuacd e/in -o e",
                            "e/in/g.obj: the output of e/in/in/g.obj would replace this input"));
        EXPECT(desk.names_in("e") == std::set<std::string>{"in"});
        for (const std::string shard : {"", " --shard 0/2", " --shard 1/2"}) {
            EXPECT(
                desk.refuses("cuacd c -o out --to obj,urdf" + shard,
                             "out/a_hull_0.obj: both c/a.obj and c/a_hull_0.obj would write it"));
        }
    });
    add("cuacd directories: links are followed, and what is left out is named", [] {
        Desk desk;
        for (const char* name : {"in/a.obj", "in/._a.obj", "in/b.fbx", "other/c.obj"})
            desk.write(name, tetrahedron_obj);
        std::filesystem::create_symlink("../other", desk.path("in/linked"));
        std::filesystem::create_symlink(".", desk.path("in/loop"));
        EXPECT(desk.run("cuacd in -o out", "mkfifo in/pipe.obj; ") == 0);
        EXPECT(desk.names_in("out") == std::set<std::string>{"a.obj", "linked"});
        EXPECT(desk.has("out/linked/c.obj"));
        for (const std::string name : {"._a.obj", "b.fbx", "loop", "pipe.obj"})
            EXPECT(contains(desk.err, "in: left out " + name));
        EXPECT(contains(desk.err, "2 meshes done, 4 other entries left out"));
    });
    add("cuacd directories: shards share the work", [] {
        Desk desk;
        for (int k = 0; k < 5; ++k) desk.write(geo::join("in/", k, ".obj"), tetrahedron_obj);
        EXPECT(desk.run("cuacd in -o out --shard 1/2") == 0);
        EXPECT(occurrences(desk.out, "\n") == 2);
        EXPECT(contains(desk.out, "in/3.obj"));
        EXPECT(desk.run("cuacd in -o out --skip-existing") == 0);
        EXPECT(occurrences(desk.out, "\n") == 3);
        EXPECT(!contains(desk.out, "in/3.obj"));
        EXPECT(desk.run("cuacd in -o out --shard 2/2") == 2);
        EXPECT(desk.run("cuacd in -o in") == 2);
    });
});

} // namespace tests
