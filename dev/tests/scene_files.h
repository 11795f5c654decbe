// Levels and robots, through cuacd's command line.
#pragma once

#include "desk.h"

namespace tests {

// Its faces count back from its last vertex, so that several can stand in one file.
inline std::string obj_object(const std::string& header, const Mesh& mesh) {
    const auto back = [&](uint32_t v) { return int64_t(v) - int64_t(mesh.vertices.size()); };
    std::string text = header + '\n' + obj_of({mesh.vertices, {}});
    for (const auto [a, b, c] : mesh.triangles)
        text += geo::join("f ", back(a), ' ', back(b), ' ', back(c), '\n');
    return text;
}

inline std::string urdf_link(const std::string& name, const std::string& kind,
                             const std::string& mesh) {
    return geo::join("<link name='", name, "'><", kind, "><geometry><mesh ", mesh,
                     "/></geometry></", kind, "></link>\n");
}

const Group level_file_tests([] {
    add("cuacd scenes: a rerun removes its own split files, and no others", [] {
        Desk desk;
        const Mesh crate = shapes::box({0, 0, 0}, {1, 1, 1});
        desk.write("a.obj", obj_object("o a", crate) +
                                obj_object("o b", shapes::moved(crate, 1, {2, 0, 0})));
        desk.write("s/a_hull_7.obj", obj_object("o ship_hull_7", crate));
        EXPECT(desk.run("cuacd a.obj --by-object --split -o s/a.obj") == 0);
        EXPECT(desk.has("s/a_hull_1.obj"));
        EXPECT(desk.run("cuacd a.obj --by-object --only a --split -o s/a.obj") == 0);
        EXPECT(desk.names_in("s") == std::set<std::string>{"a_hull_0.obj", "a_hull_7.obj"});
        EXPECT(desk.run("cuacd a.obj --check=no") == 2);
        EXPECT(contains(desk.err, "--check takes no value"));
    });
    add("cuacd scenes: each OBJ object has its own hulls, under its name", [] {
        Desk desk;
        const Mesh crate = shapes::box({0, 0, 0}, {1, 1, 1});
        for (const std::string key : {"o ", "g "}) {
            desk.write("a.obj", geo::join(obj_object(key + "a <\"#1\">", crate),
                                          obj_object(key + "b", shapes::moved(crate, 1, {1, 0, 0})),
                                          key, "dot\nf 1 1 1\n"));
            EXPECT(desk.run("cuacd a.obj -o b.obj") == 0);
            EXPECT(contains(desk.err, "3 objects were taken as one; --by-object"));
            EXPECT(desk.run("cuacd a.obj --by-object --check -o b.obj -o b.xml -o b.usda -o b.stl "
                            "-o b.gltf") == 0);
            EXPECT(contains(desk.err, "left out dot, which has no area"));
            EXPECT(io::starts_with(desk.read("b.obj"), "o a <\"#1\">_hull_0\n") &&
                   contains(desk.read("b.obj"), "o b_hull_0\n"));
            EXPECT(contains(desk.read("b.xml"), "<body name=\"a &lt;&quot;#1&quot;&gt;\">"));
            EXPECT(contains(desk.read("b.usda"), "displayName = \"a <\\\"#1\\\">\""));
            for (const char* name : {"b.stl", "b.gltf"})
                EXPECT(has_box(mesh_in(desk, name).input(), {0, 0, 0}, {2, 1, 1}, 0));
        }
        EXPECT(desk.run("cuacd a.obj --by-object --skip 'a*' -o b.obj") == 0);
        EXPECT(occurrences(desk.read("b.obj"), "o ") == 1);
        EXPECT(desk.refuses("cuacd a.obj --by-object --only c",
                            "a.obj: no link or object is called 'c'"));
        EXPECT(desk.refuses("cuacd a.obj --by-object --skip dot --budget 1",
                            "a.obj: the budget is 1 hulls, and 2 meshes need one each"));
    });
    add("cuacd scenes: instances share their hulls, and an engine's level keeps its materials", [] {
        Desk desk;
        desk.write("in/t.bin", bytes_of<float>({0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1}) +
                                   bytes_of<uint8_t>({0, 2, 1, 0, 1, 3, 1, 2, 3, 2, 0, 3}));
        desk.write(
            "in/a.gltf",
            R"({"scenes":[{"nodes":[0,1]}],"images":[{"uri":"a%20b.png"}],"materials":[{"name":"oak"}],
            "nodes":[{"name":"rock","mesh":0},{"name":"rock","mesh":0,"translation":[5,0,0],"rotation":[0,0,0.70710678,0.70710678],"scale":[2,2,-2]}],
            "meshes":[{"primitives":[{"attributes":{"POSITION":0},"indices":1,"material":0}]}],
            "accessors":[{"bufferView":0,"componentType":5126,"count":4},{"bufferView":0,"byteOffset":48,"componentType":5121,"count":12}],
            "bufferViews":[{"buffer":0,"byteLength":60}],"buffers":[{"uri":"t.bin"}]})");
        EXPECT(desk.run("cuacd in/a.gltf --engine unreal -o u.glb -o u.obj --check --json") == 0);
        EXPECT(contains(desk.out, "\"instances\":2,\"meshes\":1,"));
        for (const char* text :
             {"\"UCX_rock_00\"", "\"UCX_rock_2_00\"", "\"oak\"", "\"in/a%20b.png\""})
            EXPECT(contains(desk.read("u.glb"), text));
        EXPECT(mesh_in(desk, "u.glb").triangles.size() == 16);
        EXPECT(desk.run("cuacd in/a.gltf --by-object -o plain.glb") == 0);
        for (const char* name : {"u.glb", "u.obj", "plain.glb"})
            EXPECT(has_box(mesh_in(desk, name).input(), {0, 0, -2}, {5, 2, 1}, 1e-6));
        EXPECT(desk.run("cuacd u.obj --engine godot") == 0);
        EXPECT(contains(desk.read("u.hulls.glb"), "\"rock_hull_0_hull_0-convcolonly\""));
    });
    add("cuacd scenes: one object may be free and seen", [] {
        Desk desk;
        desk.write("a.obj", tetrahedron_obj);
        EXPECT(desk.run("cuacd a.obj --free --visual -o b.xml -o b.usda") == 0);
        EXPECT(contains(desk.read("b.xml"), "<freejoint/>") &&
               contains(desk.read("b.xml"), "\"b_visual_0.obj\""));
        EXPECT(corners_in("c.obj", desk.read("b_visual_0.obj")) ==
               corners_in("c.obj", tetrahedron_obj));
        EXPECT(contains(desk.read("b.usda"), "PhysicsRigidBodyAPI"));
    });
    add("cuacd scenes: CoACD's options", [] {
        Desk desk;
        desk.write("a.obj", obj_of(shapes::l_prism()));
        EXPECT(desk.run("cuacd -i a.obj -o b.ply -rm -t 2 -r 2000 -mi 9 -md 2 -mn 9 -pr 50 --pca "
                        "--seed=4 -d --max-ch-vertex=8 --json") == 0);
        EXPECT(contains(desk.err, "own search: -r 2000 -mi 9 -md 2 -mn 9 -pr 50 --pca --seed 4\n"));
        EXPECT(contains(desk.out, "\"hulls\":1,") && contains(desk.out, "\"most_vertices\":8,"));
        EXPECT(desk.run("cuacd a.obj -am box -t 1 --check -o b.off") == 0);
        EXPECT(mesh_in(desk, "b.off").triangles.size() == 12);
    });
    add("cuacd formats: COLLADA's units, nodes and faces", [] {
        Desk desk;
        const std::string dae(io::Source("dev/fuzz/inputs/dae-nodes").bytes());
        desk.write("a.dae", dae);
        EXPECT(has_box(mesh_in(desk, "a.dae").input(), {3, 0, 0}, {5, 1, 3}, 1e-14));
        EXPECT(is_near(
            cuacd::checking::volume(cuacd::checking::soup_of(mesh_in(desk, "a.dae").input())), 1,
            1e-12));
        expect_refusals(
            "cuacd", "a.dae",
            {{replaced(dae, "1 2 3 0", "1 2 3 4"), "8: a face names vertex 4; there are 4"},
             {replaced(dae, "<instance_geometry url=\"#g\"", "<instance_node url=\"#n\""),
              "10: its nodes nest or repeat without end"},
             {replaced(dae, "url=\"#g\"", "url=\"b.dae#g\""),
              "10: <instance_geometry> names 'b.dae#g', which is not in the file"}});
    });
});

const Group robot_file_tests([] {
    add("cuacd robots: a URDF keeps all but its colliding meshes", [] {
        Desk desk;
        desk.write("src/arm/l.obj", obj_of(shapes::l_prism()));
        desk.write("src/arm/package.xml", "<package><name>my_arm</name></package>");
        const std::string start = "<robot name='r'>\r\n<!-- mine --><gazebo a='&lt;'/>\n",
                          joint =
                              "<joint name='j' type='fixed'><parent link='a'/><child "
                              "link='b'/><origin xyz='9 0 0'/></joint>";
        desk.write(
            "src/arm/urdf/r.urdf",
            start + urdf_link("a", "collision", "filename='package://my_arm/l.obj' scale='2 2 2'") +
                urdf_link("b", "collision", "filename='..\\l.obj' scale='2 -2 2'") +
                urdf_link("c", "visual", "filename='../l.obj'") + joint + "</robot>");
        EXPECT(desk.run("cuacd src/arm/urdf/r.urdf -o out/r.urdf -o r.obj --check --json") == 0);
        EXPECT(contains(desk.out, "\"instances\":2,\"meshes\":1,") &&
               contains(desk.err, "c has only visual meshes"));
        const std::string robot = desk.read("out/r.urdf");
        EXPECT(io::starts_with(robot, start) && contains(robot, joint) &&
               occurrences(robot, "<collision>") == 4);
        EXPECT(contains(robot, "filename=\"../src/arm/l.obj\"") &&
               occurrences(robot, "<mass value=\"24000") +
                       occurrences(robot, "<mass value=\"23999.99") ==
                   2);
        EXPECT(has_box(mesh_in(desk, "r.obj").input(), {0, -4, 0}, {13, 4, 2}, 1e-5));
        EXPECT(desk.run("cuacd src/arm/urdf/r.urdf -o out/r.urdf --only c --from-visual "
                        "--primitives -c 1") == 0);
        EXPECT(occurrences(desk.read("out/r.urdf"), "<collision>") == 3 &&
               desk.names_in("out").size() == 2);
        EXPECT(desk.refuses(
            "cuacd src/arm/urdf/r.urdf -o src/arm/l.obj",
            "src/arm/l.obj: the output of src/arm/urdf/r.urdf would replace this input"));
    });
    add("cuacd robots: an MJCF keeps its classes, masses and pairs", [] {
        Desk desk;
        desk.write("in/m/l.obj", obj_of(shapes::l_prism()));
        desk.write("in/parts.xml",
                   "<mujoco><asset><mesh class='k' file='l.obj'/></asset></mujoco>");
        desk.write(
            "in/r.xml",
            "<mujoco><compiler meshdir='m'/><include file='parts.xml'/>"
            "<default><default class='k'><mesh scale='2 2 2'/><geom type='mesh' "
            "group='3'/></default></default>"
            "<worldbody><geom name='floor' type='plane'/><body childclass='k' euler='0 0 90'><geom "
            "name='g' mesh='l' friction='2'/>"
            "<body pos='9 0 0'><inertial mass='1'/><geom mesh='l'/></body></body></worldbody>"
            "<contact><pair geom1='g' geom2='floor' condim='6'/></contact></mujoco>");
        EXPECT(desk.run("cuacd in/r.xml -o r.xml -o r.obj --check") == 0);
        const std::string robot = desk.read("r.xml");
        EXPECT(contains(robot, "<compiler/><asset><mesh class='k' file=\"in/m/l.obj\"/>") &&
               occurrences(robot, "<mesh name") == 2);
        EXPECT(contains(robot,
                        "<geom name='g' mesh='l' friction='2' contype=\"0\" conaffinity=\"0\"/>"));
        EXPECT(occurrences(robot, "mesh='l'") == 1 && occurrences(robot, "friction='2'") == 3 &&
               occurrences(robot, "mass=\"0\"") == 4);
        EXPECT(contains(robot, "<pair geom1=\"g_hull_1\" geom2=\"floor\" condim='6'/>"));
        EXPECT(has_box(mesh_in(desk, "r.obj").input(), {-4, 0, 0}, {0, 13, 2}, 1e-5));
    });
    add("cuacd robots: refusals", [] {
        const std::string loop = "<joint><parent link='a'/><child link='a'/></joint>";
        expect_refusals(
            "cuacd", "a.urdf",
            {{"<robot>\n" + urdf_link("a", "collision", "filename='b.stl'") + "</robot>",
              "2: the mesh b.stl was not found"},
             {"<robot><link name='a'/>" + loop + "</robot>",
              "1: the joints form a loop, or a chain of more than 1000"},
             {"<robot><xacro:arm/></robot>",
              "1: this is a xacro macro; run xacro on the file first"},
             {"<sdf/>", "1: the root is neither <robot> nor <mujoco>"},
             {repeated("<a>", 100000), "1: elements nest more than 1000 deep"},
             {"<!DOCTYPE a [<!ENTITY a '&a;'>]><robot name='&a;'/>",
              "1: its entities nest more than 100 deep"},
             {"<!DOCTYPE a [<!ENTITY a '" + repeated("x", 9000) + "'>]><robot>" +
                  repeated("&a;", 9000) + "</robot>",
              "1: its entities expand to over 100 times its size"}});
    });
});

} // namespace tests
