"""Runs the manual's examples, and a C program against an installed copy, outside the checkout.

    examples.py BUILD_DIRECTORY

An example must print what its "prints:" comments say, and nothing else. C++ is saved as app.cu
and C as app.c. Each is compiled by the commands that follow it, exactly as they are printed.
"""

import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = f"PYTHONPATH=site:$PYTHONPATH {sys.executable}"  # with the package, once it is installed
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A project with its own stb and with common names in use, in two files that both include gcdt.
NEIGHBOUR = """
#if __has_include(<stb/stb_image.h>)
#define STB_IMAGE_IMPLEMENTATION
#define STBI_NO_SIMD
#include <stb/stb_image.h>
#endif
#define HD "mine"
#define CHECK "mine"
struct Point {};
struct Mesh {};
namespace detail { int none, version; }
#define GCDT_NO_MAIN
#include "gcdt.cu"
size_t count(geo::Context& context);
int main() { geo::Context context; return int(count(context)); }
"""
SECOND_FILE = """
#define GCDT_NO_MAIN
#include "gcdt.cu"
size_t count(geo::Context& context) { return gcdt::triangulate(context, {}).triangles.size(); }
"""

C_PROGRAM = r"""
#include <cuacd.h>
#include <gcdt.h>
#include <stdio.h>

int main(void) {
    const double bow[] = {0, 0, 6, 4, 6, 0, 0, 4};
    const uint32_t ring[] = {0, 1, 1, 2, 2, 3, 3, 0};
    size_t counts[3];
    double crossing[2];
    struct gcdt_context* flat = gcdt_open(-1, NULL);
    struct cuacd_context* solid = cuacd_open(-2, NULL);
    if (gcdt_triangulate(flat, bow, 3, ring, 4, NULL, 0, 2, counts)) puts(gcdt_error());
    if (gcdt_triangulate(flat, bow, 4, ring, 4, NULL, 0, 2, counts)) return 1;
    if (gcdt_fetch(flat, NULL, crossing)) return 1;
    printf("%zu %zu %g %g\n", counts[0], counts[1], crossing[0], crossing[1]);
    if (cuacd_decompose(solid, NULL, 0, NULL, 0, 0.05, 0, 0, counts)) puts(cuacd_error());
    if (cuacd_fetch(NULL, NULL, NULL, NULL)) puts(cuacd_error());
    gcdt_close(flat);
    cuacd_close(solid);
    return gcdt_open(1000, NULL) != NULL;
}
// prints: segment 2 names point 3; there are 3
// prints: 2 1 3 2
// prints: the mesh has no triangles
// prints: the pointer to the context is null
"""

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(app C)
find_package(gcdt REQUIRED)
find_package(cuacd REQUIRED)
add_executable(app app.c)
target_link_libraries(app gcdt::gcdt cuacd::cuacd)
"""


def run(command: str, place: Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command, shell=True, cwd=place, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"FAIL  {command}\n{done.stdout}{done.stderr}")
    return done


def expect_prints(command: str, source: str, place: Path) -> None:
    done = run(command, place)
    wanted = re.findall(r"prints: (.*)", source)
    if not wanted or done.stdout.splitlines() != wanted or done.stderr:
        sys.exit(f"FAIL  {command}\nexpected {wanted}, and got:\n{done.stdout}{done.stderr}")
    print("ok   ", command)


def run_shell(source: str, place: Path) -> None:
    for line in filter(None, source.splitlines()):
        program = line.split()[0]
        is_missing = program in ("parallel", "nvcc") and shutil.which(program) is None
        if program in ("make", "sbatch") or is_missing:  # our caller, and a cluster's queue
            print("skip ", line)
        elif saved := re.search(r"app\.cu?", line):
            expect_prints(line, (place / saved[0]).read_text(), place)
        else:
            run(line, place)
            print("ok   ", line)


def save_cpp(source: str, place: Path) -> None:
    (place / "app.cu").write_text(source)


def save_c(source: str, place: Path) -> None:
    (place / "app.c").write_text(source)


def run_neighbours(place: Path) -> None:
    (place / "first.cpp").write_text(NEIGHBOUR)
    (place / "second.cpp").write_text(SECOND_FILE)
    run("g++ -std=c++17 -pthread -w first.cpp second.cpp -o both && ./both", place)
    run("g++ -std=c++17 -ffast-math -E second.cpp 2>&1 >/dev/null | grep -q 'needs IEEE'", place)
    print("ok    two files beside common names, and -ffast-math is refused")


def run_python(source: str, place: Path) -> None:
    for module in re.findall(r"^import (torch|cupy|jax|shapely)", source, re.MULTILINE):
        needs_gpu = module != "shapely" and shutil.which("nvidia-smi") is None
        if needs_gpu or importlib.util.find_spec(module) is None:
            print("skip  the example that needs", module)
            return
    (place / "app.py").write_text(source)
    expect_prints(f"{PYTHON} app.py", source, place)


def install_package(place: Path) -> None:
    run(f"{sys.executable} -m pip install --no-deps --target site {ROOT}", place)
    run("site/bin/gcdt --version && site/bin/cuacd --version", place)
    run(f"{PYTHON} -B {ROOT}/dev/tests/python_package.py", place)
    print("ok    the Python package installs, and passes its tests")


def run_installed(place: Path) -> None:
    run(f"make install DESTDIR={place}/stage PREFIX=/opt/geo", ROOT)
    (place / "app.c").write_text(C_PROGRAM)
    prefix = place / "stage/opt/geo"
    flags = f"-std=c99 -Wall -Wextra -Werror -I{prefix}/include -L{prefix}/lib"
    run(f"cc {flags} app.c -lgcdt -lcuacd -Wl,-rpath,{prefix}/lib -o c-app", place)
    run(f"{prefix}/bin/gcdt --version && {prefix}/bin/cuacd --version", place)
    expect_prints("./c-app", C_PROGRAM, place)
    (place / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    found = f"$(PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs gcdt cuacd)"
    found += f" -Wl,-rpath,{prefix}/lib"
    builds = {
        "pkg-config": f"mkdir pkg-config && cc app.c {found} -o pkg-config/app",
        "cmake": f"cmake -B cmake -DCMAKE_PREFIX_PATH={prefix} && cmake --build cmake",
    }
    for tool, command in builds.items():
        if shutil.which(tool) is None:
            print("skip  the build with", tool)
            continue
        run(command, place)
        expect_prints(f"{tool}/app", C_PROGRAM, place)


def main(build: Path) -> None:
    runners = {"sh": run_shell, "cpp": save_cpp, "c": save_c, "python": run_python}
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    with tempfile.TemporaryDirectory() as directory:
        place = Path(directory)
        shutil.copytree(ROOT / "data", place / "data")
        (place / "build").mkdir()
        for name in ("gcdt", "cuacd", "libgcdt.so", "libcuacd.so", "gcdt.h"):
            shutil.copy(build / name, place / "build")
        install_package(place)
        for name in ("common.cuh", "gcdt.cu", "cuacd.cu"):
            shutil.copy(ROOT / name, place)
        for page in pages:
            for language, source in BLOCK.findall(page.read_text()):
                runners[language](source, place)
        run_neighbours(place)
        run_installed(place)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
