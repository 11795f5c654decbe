// What both programs promise: they lose nothing, and refuse early.
#pragma once

#include "../fuzz/targets.h"
#include "desk.h"

namespace tests {

const Group trace_tests([] {
    add("gcdt trace: a frame for each stage", [] {
        Desk desk;
        desk.write("a.poly", "4\n0 0 0\n1 4 -1\n2 8 0\n3 4 1\n1\n0 0 2\n0\n");
        EXPECT(desk.run("gcdt -c a.poly --trace t/1") == 0);
        EXPECT(desk.file_count() == 2);
        const std::string red = "rgb(245,170,160)", yellow = "rgb(250,230,150)";
        EXPECT(contains(desk.read("t/1/001-insert.svg"), yellow));
        EXPECT(occurrences(desk.read("t/1/002-flip.svg"), "fill=") == 2);
        EXPECT(occurrences(desk.read("t/1/003-strips.svg"), red) == 2);
        EXPECT(occurrences(desk.read("t/1/004-refill.svg"), yellow) == 2);
        EXPECT(!contains(desk.read("t/1/005-flip.svg"), yellow));
    });
    add("cuacd trace: the pieces after each round", [] {
        Desk desk;
        desk.write("a.obj", obj_of(shapes::l_prism()));
        EXPECT(desk.run("cuacd a.obj --trace t") == 0);
        EXPECT(desk.file_count() == 2);
        EXPECT(occurrences(desk.read("t/001-pieces.obj"), "o ") == 1);
        EXPECT(occurrences(desk.read("t/002-pieces.obj"), "o ") == 2);
    });
});

// Their picture is more than a pipe holds.
inline std::string many_points() {
    std::string text;
    for (const Point p : uniform(1000).points) text += geo::join(p.x, ',', p.y, '\n');
    return text;
}

// Adds a pipe as the last output, and sends the signal once the first byte has come through it. All
// the other outputs are then written, and none is delivered.
inline std::string stopped_by(const char* signal, const std::string& command) {
    return geo::join(command, " -o pipe.svg --device cpu & { head -c 1 >/dev/null; kill -", signal,
                     " $!; wait $!; } <pipe.svg");
}

const Group output_tests([] {
    add("both programs: a report that is lost is a failure", [] {
        Desk desk;
        desk.write("a.node", kite_node);
        desk.write("in/a.obj", tetrahedron_obj);
        const std::string full = "standard output: cannot write: No space left on device";
        for (const char* command :
             {"gcdt a.node --json -o a.ele", "cuacd in/a.obj --json -o b.obj", "gcdt --help"})
            EXPECT(desk.refuses(geo::join(command, " >/dev/full"), full));
        EXPECT(desk.run("cuacd in -o out >/dev/full") == 1);
        EXPECT(contains(desk.err, full));
        EXPECT(desk.refuses("gcdt a.node -o a.ele -o - >&-",
                            "standard output: cannot write: Bad file descriptor"));
    });
    add("both programs: a replaced file keeps its mode, and a link is followed", [] {
        namespace fs = std::filesystem;
        Desk desk;
        desk.write("a.node", kite_node);
        desk.write("deep/real.obj", "old");
        fs::permissions(desk.path("deep/real.obj"), fs::perms(0640));
        fs::create_symlink("deep/real.obj", desk.path("link.obj"));
        EXPECT(desk.run("gcdt a.node -o link.obj") == 0);
        EXPECT(fs::is_symlink(desk.path("link.obj")));
        EXPECT(contains(desk.read("deep/real.obj"), "\nf "));
        EXPECT(int(fs::status(desk.path("deep/real.obj")).permissions()) == 0640);
        EXPECT(desk.run("gcdt a.node -o link.obj -o deep/../deep/real.obj") == 2);
        fs::create_symlink("a.node", desk.path("soft.node"));
        fs::create_hard_link(desk.path("a.node"), desk.path("hard.node"));
        for (const std::string name : {"soft.node", "hard.node"})
            EXPECT(desk.refuses("gcdt a.node -o " + name,
                                name + ": the output would replace the input"));
        EXPECT(
            desk.refuses("gcdt - -o a.node <a.node", "a.node: the output would replace the input"));
    });
    add("both programs: a missing folder is found before the input is read", [] {
        for (const char* command : {"gcdt none.node", "cuacd none.obj"}) {
            EXPECT(Desk().refuses(geo::join(command, " -o nowhere/a.obj"),
                                  "nowhere/a.obj: cannot write: No such file or directory"));
        }
    });
    add("both programs: they work with no thread but their own", [] {
        if (is_sanitized) throw Skip();
        Desk desk;
        desk.write("many.csv", many_points());
        EXPECT(desk.run("gcdt many.csv --check --device cpu",
                        "ulimit -s 4000000; ulimit -v 2000000; ") == 0);
    });
    add("both programs: a second trace leaves no frame of the first", [] {
        Desk desk;
        desk.write("many.csv", many_points());
        desk.write("a.node", kite_node);
        desk.write("t/notes.svg", "mine");
        EXPECT(desk.run("gcdt many.csv --trace t") == 0);
        EXPECT(desk.run("gcdt a.node --trace t") == 0);
        EXPECT(desk.names_in("t") ==
               std::set<std::string>{"001-insert.svg", "002-flip.svg", "notes.svg"});
    });
});

const Group refusal_tests([] {
    add("limits: refusals need less than 1 GiB", [] {
        if (is_sanitized) throw Skip();
        const std::string huge_png =
            "\x89PNG\r\n\x1a\n" + bytes_of({13}, true) + "IHDR" + bytes_of({20000, 20000}, true) +
            bytes_of<char>({8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}) + "IDAT0";
        const std::string copies =
            R"({"scenes":[{"nodes":[0)" + repeated(",0", 999) +
            R"(]}],"nodes":[{"mesh":0}],"meshes":[{"primitives":[{"attributes":{"POSITION":0},"mode":5}]}],"accessors":[{"count":30000}]})";
        const Drawing lines = lattice_of_lines(10000, 10001);
        std::string lattice;
        for (const auto& [from, to] : lines.segments) {
            const Point a = lines.points[from], b = lines.points[to];
            lattice += geo::join("LINESTRING (", a.x, ' ', a.y, ", ", b.x, ' ', b.y, ")\n");
        }
        const std::vector<std::array<std::string, 3>> cases = {
            {"gcdt a.wkt", lattice, "cross more than 100000000 times"},
            {"gcdt a.node", "250000001 2 0 0\n", "from 0 to 250000000"},
            {"gcdt a.wkt", repeated("GEOMETRYCOLLECTION(", 1000000), "nest more than 100"},
            {"gcdt a.png", huge_png, "pixels, which is the limit"},
            {"cuacd a.obj", "v 0 0 0\n" + repeated("f 1 1 1\n", 20000001),
             "more than 20000000 triangles"},
            {"cuacd a.ply", "ply\nformat ascii 1.0\nelement face 20000001\nend_header\n",
             "more than 20000000 triangles"},
            {"cuacd a.off", "OFF\n3 20000001 0\n", "from 0 to 20000000"},
            {"cuacd a.gltf", copies, "more than 20000000 triangles"}};
        for (const auto& [command, text, cause] : cases) {
            Desk desk;
            desk.write(command.substr(command.find(' ') + 1), text);
            EXPECT(desk.run(command + " --device cpu", "ulimit -d 1048576 && ") == 1);
            EXPECT(contains(desk.err, cause) || contains(desk.err, "without stb"));
        }
    });
    add("both programs: a full disk or a kill leaves no part of a file", [] {
        Desk desk;
        desk.write("a.obj", obj_of(shapes::globe(12)));
        desk.write("many.csv", many_points());
        desk.write("b.obj", "as it was");
        EXPECT(desk.run("cuacd a.obj -t 1 -o b.obj --device cpu", "ulimit -f 1 && ") == 1);
        EXPECT(contains(desk.err, "b.obj: cannot write: File too large"));
        EXPECT(desk.run(stopped_by("KILL", "gcdt many.csv -o b.obj"), "mkfifo pipe.svg; ") ==
               128 + SIGKILL);
        EXPECT(desk.read("b.obj") == "as it was");
        EXPECT(desk.file_count() == 4);
    });
    add("both programs: many outputs appear together or not at all", [] {
        Desk desk;
        desk.write("many.csv", many_points());
        std::string command = "gcdt many.csv --device cpu"; // CUDA takes many descriptors
        for (int k = 0; k < 100; ++k) command += geo::join(" -o ", k, ".obj");
        EXPECT(desk.run(stopped_by("KILL", command), "mkfifo pipe.svg; ulimit -Sn 32; ") ==
               128 + SIGKILL);
        EXPECT(desk.file_count() == 2);
        // With so few descriptors the files need temporary names.
        EXPECT(desk.run(stopped_by("TERM", command), "ulimit -n 32; ") == 128 + SIGTERM);
        EXPECT(desk.file_count() == 2);
        EXPECT(desk.run(command, "ulimit -n 32 && ") == 0);
        EXPECT(desk.file_count() == 102);
        EXPECT(desk.read("99.obj") == desk.read("0.obj"));
    });
    add("fuzzing: the inputs that are kept", [] {
        std::set<std::string> refused;
        for (const auto& entry : std::filesystem::directory_iterator("dev/fuzz/inputs")) {
            const std::string name = entry.path().filename().string(),
                              target = name.substr(0, name.find('-'));
            if (target == "png" && !io::has_stb) continue;
            if (!fuzz::run('.' + target, io::Source(entry.path().string()).bytes()))
                refused.insert(name);
        }
        refused.erase("png-jpeg-long-table");
        EXPECT(refused == std::set<std::string>{"csv-mixed-separators", "stdin-open-quote"});
    });
});

} // namespace tests
