// What cuacd reads.
#pragma once

#include "desk.h"

namespace tests {

const Group cuacd_file_tests([] {
    add("cuacd files: as people save them", [] {
        Desk desk;
        desk.write("a.obj", tetrahedron_obj);
        EXPECT(desk.run("cuacd a.obj") == 0);
        EXPECT(contains(desk.err, "hulls 1,"));
        const std::string clean = desk.read("a.hulls.obj");
        EXPECT(clean.rfind("o hull_0\n", 0) == 0);
        EXPECT(contains(clean, "v 0 0 1\n"));
        std::vector<std::string> texts = as_people_save(tetrahedron_obj);
        texts.push_back(replaced(tetrahedron_obj, "f 1 3 2",
                                 "vt 0 0\nvn 0 0 1\ng base\nf -4/1 3//1 \\\n 2/1/1"));
        for (const std::string& text : texts) {
            desk.write("b.OBJ", text);
            EXPECT(desk.run("cuacd b.OBJ --device cpu --check -o c.obj") == 0);
            EXPECT(desk.read("c.obj") == clean);
        }
    });
    add("cuacd files: a concave polygon is not folded", [] {
        Desk desk;
        desk.write(
            "l.obj",
            "v 2 0 0\nv 2 1 0\nv 1 1 0\nv 1 2 0\nv 0 2 0\nv 0 0 0\nv 2 0 1\nv 2 1 1\nv 1 1 1\nv 1 "
            "2 1\n"
            "v 0 2 1\nv 0 0 1\nf 2 1 6 5 4 3\nf 8 9 10 11 12 7\nf 1 2 8 7\nf 2 3 9 8\nf 3 4 10 9\n"
            "f 4 5 11 10\nf 5 6 12 11\nf 6 1 7 12\n");
        EXPECT(desk.run("cuacd l.obj --check --json") == 0);
        EXPECT(contains(desk.out, "\"hulls\":2,"));
    });
    add("cuacd files: bad input gets one line and leaves nothing", [] {
        const std::string good = tetrahedron_obj;
        expect_refusals(
            "cuacd", "a.obj",
            {{"", "1: the file is empty"},
             {good.substr(0, 32), " the file has no faces"},
             {good.substr(0, 61), "8: the file ends inside a face"},
             {replaced(good, "v 1 0 0", "v inf 0 0"), "2: x is 'inf', which is not finite"},
             {replaced(good, "f 2 3 4", "f 2 3 5"),
              "7: a face names vertex 5; there are 4, counted from 1"}});
    });
    add("cuacd files: an open mesh is an error only with --remesh off", [] {
        expect_refusals("cuacd -pm off -i", "a.obj",
                        {{std::string(tetrahedron_obj, 56),
                          "5: the mesh is not closed, and the remesh is turned off"}});
    });
    add("both programs: too little device memory", [] {
        Desk desk;
        std::string many = "20000\n";
        for (int i = 0; i < 20000; ++i) many += geo::join(i, ' ', i % 141, ' ', i / 141, '\n');
        desk.write("a.node", many);
        desk.write("a.obj", tetrahedron_obj);
        for (const char* command : {"gcdt a.node", "cuacd a.obj"}) {
            EXPECT(desk.run(geo::join(command, " --memory-limit 1")) == 1);
            EXPECT(contains(desk.err, ": out of device memory: "));
            EXPECT(std::count(desk.err.begin(), desk.err.end(), '\n') == 1);
            EXPECT(desk.file_count() == 2);
        }
    });
});

// The corners of a dodecahedron are the centres of an icosahedron's faces.
inline std::string dodecahedron_obj() {
    const Mesh mesh = Icosphere(0).mesh;
    std::string text;
    std::vector<Vertex> centres;
    for (size_t v = 0; v < mesh.vertices.size(); v += 4) {
        centres.push_back(
            Icosphere::unit(mesh.vertices[v] + mesh.vertices[v + 1] + mesh.vertices[v + 2]));
        text +=
            geo::join("v ", centres.back().x, ' ', centres.back().y, ' ', centres.back().z, '\n');
    }
    std::set<std::tuple<double, double, double>> done;
    for (const Vertex& pole : mesh.vertices) {
        if (!done.insert({pole.x, pole.y, pole.z}).second) continue;
        std::map<double, size_t> ring;
        const Vertex u = outer(pole, {1, 2, 3}), v = outer(pole, u);
        for (size_t k = 0; k < centres.size(); ++k) {
            if (inner(centres[k], pole) > 0.7)
                ring[std::atan2(inner(centres[k], v), inner(centres[k], u))] = k + 1;
        }
        text += 'f';
        for (const auto& corner : ring) text += geo::join(' ', corner.second);
        text += '\n';
    }
    return text;
}

const Group mesh_format_tests([] {
    const std::string wanted = "0 0 0;1.5 0 0;0 2 -3;";
    const std::string ply_header =
        "ply\nformat @ 1.0\ncomment made\nelement vertex 3\nproperty float x\nproperty float "
        "y\nproperty float z\n"
        "property uchar red\nelement face 1\nproperty list uchar int vertex_indices\nend_header\n";
    const std::string stl =
        "solid a\nfacet normal 0 0 0\nouter loop\nvertex 0 0 0\nvertex 1.5 0 0\nvertex 0 2 "
        "-3\nendloop\nendfacet\nendsolid a\n";
    const std::string off = "OFF\n3 1 0\n0 0 0\n1.5 0 0\n0 2 -3\n3 0 1 2\n";
    const std::string binary_stl = "solid but binary" + std::string(64, ' ') + bytes_of({1}) +
                                   bytes_of<float>({0, 0, 0, 0, 0, 0, 1.5, 0, 0, 0, 2, -3}) +
                                   std::string(2, '\0');
    add("cuacd formats: STL, PLY and OFF, as people save them", [=] {
        const std::string ply =
            replaced(ply_header, "@", "ascii") + "0 0 0 9\n1.5 0 0 9\n0 2 -3E+0 9\n3 0 1 2\n";
        for (const auto& [name, text] :
             Pairs<std::string, std::string>{{"a.STL", stl}, {"a.Off", off}, {"a.PLY", ply}}) {
            for (const std::string& saved :
                 {text, replaced(text, "\n", "\r\n"), "\xef\xbb\xbf" + replaced(text, " ", "\t")})
                EXPECT(corners_in(name, saved) == wanted);
        }
        EXPECT(corners_in("a.stl", binary_stl) == wanted);
        EXPECT(corners_in("a.off", replaced(off, "OFF\n", "# note\nCOFF ")) == wanted);
        EXPECT(corners_in("a.obj", "f 1 2 3\nv 0 0 0\nv 1.5 0 0 1\nv 0 2 -3 1 0 0\nl 1 2\n") ==
               wanted);
        for (const bool big : {false, true}) {
            const std::string body =
                bytes_of<float>({0, 0, 0}, big) + '\n' + bytes_of<float>({1.5, 0, 0}, big) + '#' +
                bytes_of<float>({0, 2, -3}, big) + "\r\3" + bytes_of({0, 1, 2}, big);
            EXPECT(
                corners_in("a.ply", replaced(ply_header, "@",
                                             big ? "binary_big_endian" : "binary_little_endian") +
                                        body) == wanted);
        }
    });
    add("cuacd formats: dialects, and what does no harm", [=] {
        const std::string obj = "v 0 0 0\nv 1.5 0 0\nv 0 2 -3\n",
                          ply = replaced(ply_header, "@", "ascii") +
                                "0 0 0 9\n1.5 0 0 9\n0 2 -3 -nan(ind)\n";
        for (const auto& [name, text] : Pairs<std::string, std::string>{
                 {"a.off", replaced(off, "OFF\n", "OFF")},
                 {"a.off", replaced(off, "3 1 0", "3 2 0") + "2 0 1\n"},
                 {"a.obj", obj + "f 1 2\nv nan 0 0\nf 1 2 3\n"},
                 {"a.obj", obj + "f 1/1 2/1\\\r\n3/1\n"},
                 {"a.obj", "mtllib C:\\\n" + replaced(obj, "2 -3", "2\\\n-3") + "f 1 2 3\n"},
                 {"a.ply", ply + "3 0 1 2\n"},
                 {"a.ply", replaced(ply, "element face", "element tristrips") + "4 0 1 2 -1\n"},
                 {"a.stl", replaced(stl, "\n", " ")},
                 {"a.stl", binary_stl + std::string(120, '\0')}})
            EXPECT(corners_in(name, text) == wanted);
        expect_refusals(
            "cuacd", "a.ply",
            {{ply + "3 0 1 2\n3 0 2 1\n", "16: there are more rows than the header counts"}});
        expect_refusals("cuacd", "a.obj",
                        {{obj + "surf 0 1 0 1 1 2 3\n",
                          "4: a free-form surface (surf) is not read; export it as polygons"}});
    });
    add("cuacd formats: a file that is cut off is refused", [=] {
        expect_refusals(
            "cuacd", "a.stl",
            {{stl.substr(0, 51), "4: the file ends before endsolid"},
             {binary_stl.substr(0, 120), " the header counts 1 triangles, and the file holds 0"}});
        expect_refusals("cuacd", "a.off",
                        {{off.substr(0, 24), "4: the file ends after 2 of 3 vertices"}});
        expect_refusals("cuacd", "a.ply",
                        {{replaced(ply_header, "@", "binary_little_endian") + "12345",
                          " the file ends before the last row that its header counts"}});
    });
    add("cuacd formats: a dodecahedron is used as it is", [] {
        Desk desk;
        desk.write("a.obj", dodecahedron_obj());
        const cuacd::Result result = checked_hulls(mesh_in(desk, "a.obj"));
        EXPECT(result.openings_closed + result.openings_kept == 0);
        EXPECT(result.hulls.parts.size() == 1);
        EXPECT(is_near(volume_of(result.hulls), 2.785164, 1e-4));
    });
});

// The corners of a glTF whose accessor k holds arrays[k] as floats, and whose last is `extra`.
inline std::string gltf_corners(const std::string& body,
                                const Pairs<size_t, std::vector<float>>& arrays,
                                const std::string& extra = "{}") {
    std::string data, views, accessors;
    for (size_t k = 0; k < arrays.size(); ++k) {
        views += geo::join(k > 0 ? "," : "", R"({"buffer":0,"byteOffset":)", data.size() / 3, '}');
        accessors += geo::join(R"({"componentType":5126,"bufferView":)", k, R"(,"count":)",
                               arrays[k].first, ".0},");
        for (const float value : arrays[k].second) {
            for (const char c : bytes_of({value})) data += '%' + io::hex_text(uint8_t(c), 2);
        }
    }
    return corners_in("a.gltf", geo::join('{', body, R"(,"accessors":[)", accessors, extra,
                                          R"(],"bufferViews":[)", views,
                                          R"(],"buffers":[{"uri":"data:,)", data, "\"}]}"));
}

const Group gltf_pose_tests([] {
    const std::pair<size_t, std::vector<float>> triangle{3, {0, 0, 0, 1, 0, 0, 0, 1, 0}};
    add("cuacd glTF: instances are placed within their node", [=] {
        EXPECT(gltf_corners(
                   R"("meshes":[{"primitives":[{"attributes":{"POSITION":0}},{"attributes":{}}]}],
            "nodes":[{"mesh":0,"scale":[2,2,2],"extensions":{"EXT_mesh_gpu_instancing":{"attributes":{"TRANSLATION":1}}}}])",
                   {triangle, {2, {10, 0, 0, 0, 0, 5}}}) ==
               "20 0 0;22 0 0;20 2 0;0 0 10;2 0 10;0 2 10;");
    });
    add("cuacd glTF: default morph weights apply, also of a sparse target", [=] {
        const std::string
            meshes =
                R"("meshes":[{"weights":[0.5],"primitives":[{"attributes":{"POSITION":0},"targets":[{"POSITION":3}]}]}])",
            sparse =
                R"({"componentType":5126,"count":3,"sparse":{"count":1,"indices":{"bufferView":1,"componentType":5125},"values":{"bufferView":2}}})";
        const Pairs<size_t, std::vector<float>> arrays = {
            triangle, {1, {geo::bit_cast<float>(2U)}}, {1, {0, 0, 4}}};
        EXPECT(gltf_corners(meshes, arrays, sparse) == "0 0 0;1 0 0;0 1 2;");
        EXPECT(gltf_corners(meshes + R"(,"nodes":[{"mesh":0,"weights":[1]}])", arrays, sparse) ==
               "0 0 0;1 0 0;0 1 4;");
    });
    add("cuacd glTF: a skinned mesh goes where its joints are, not where its node is", [=] {
        const std::vector<float> halved{0.5, 0, 0, 0, 0, 0.5, 0, 0, 0, 0, 0.5, 0, 0, 0, 0, 1};
        std::vector<float> both = halved;
        both.insert(both.end(), halved.begin(), halved.end());
        EXPECT(
            gltf_corners(
                R"("meshes":[{"primitives":[{"attributes":{"POSITION":0,"JOINTS_0":1,"WEIGHTS_0":2}}]}],
            "skins":[{"joints":[1,2],"inverseBindMatrices":3}],"scenes":[{"nodes":[0,1]}],
            "nodes":[{"mesh":0,"skin":0,"scale":[100,100,100]},{"translation":[1,0,0],"children":[2]},{"translation":[0,0,8]}])",
                {triangle,
                 {3, {0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0}},
                 {3, {1, 0, 0, 0, 1, 0, 0, 0, 0.75, 0.25, 0, 0}},
                 {2, both}}) == "1 0 0;1.5 0 8;1 0.5 2;");
    });
});

const Group gltf_tests([] {
    const std::string json =
        R"({"asset":{"version":"2.0"},"scenes":[{"nodes":[0]}],"nodes":[{"translation":[10,0,0],"scale":[2,2,2],"children":[1,2]},
        {"mesh":0,"rotation":[0,0,0.7071068,0.7071068]},{"mesh":0,"translation":[0,0,3],"scale":[-1,1,1]}],
        "meshes":[{"primitives":[{"attributes":{"POSITION":0},"indices":1,"mode":5}]}],
        "accessors":[{"bufferView":0,"componentType":5121,"count":8,"type":"VEC3"},{"bufferView":1,"componentType":5121,"count":14,"type":"SCALAR"}],
        "bufferViews":[{"buffer":0,"byteLength":32,"byteStride":4},{"buffer":0,"byteOffset":32,"byteLength":14}],"buffers":[{@"byteLength":46}]})";
    std::string cube;
    for (int k = 0; k < 8; ++k) cube += {char(k & 1), char(k >> 1 & 1), char(k >> 2), 0};
    cube += {6, 7, 2, 3, 1, 7, 5, 6, 4, 2, 0, 1, 4, 5}; // one strip
    add("cuacd glTF: nodes place, turn and mirror their meshes", [=] {
        Desk desk;
        const std::string packed = replaced(json, "@", "");
        desk.write("a.glb", "glTF" + bytes_of<uint32_t>({2, 0, uint32_t(packed.size())}) + "JSON" +
                                packed + bytes_of({46}) + std::string("BIN\0", 4) + cube);
        const Mesh mesh = mesh_in(desk, "a.glb");
        const cuacd::Result result = checked_hulls(mesh);
        EXPECT(result.openings_closed + result.openings_kept == 0);
        EXPECT(result.hulls.parts.size() == 2);
        const auto hull = [&](int h) { return result.hulls.mesh_of(result.hulls.parts[h]); };
        EXPECT(has_box(hull(0), {8, 0, 0}, {10, 2, 2}, 1e-4));
        EXPECT(has_box(hull(1), {8, 0, 6}, {10, 2, 8}, 1e-4));
        desk.write("w\xc3\xbcrfel 1.bin", cube);
        for (
            const char* uri :
            {R"("uri":"w\u00fcrfel%201.bin",)",
             R"("uri":"data:application\/octet-stream;base64,AAAAAAEAAAAAAQAAAQEAAAAAAQABAAEAAAEBAAEBAQAGBwIDAQcFBgQCAAEEBQ==",)"}) {
            desk.write("b.gltf", replaced(json, "@", uri));
            EXPECT(obj_of(mesh_in(desk, "b.gltf")) == obj_of(mesh));
        }
    });
    add("cuacd glTF: bad input is named", [=] {
        expect_refusals(
            "cuacd", "a.gltf",
            {{replaced(json, "@", ""), " the data ends inside accessor 0"},
             {replaced(replaced(json, "@", ""), "[1,2]", "[0]"),
              " the nodes form a cycle, or nest more than 1000 deep"},
             {R"({"extensionsRequired":["KHR_draco_mesh_compression"]})",
              "1: KHR_draco_mesh_compression is not read; export the mesh without it"}});
    });
});

} // namespace tests
