// The tests of the formats, the command lines and the C interfaces.
//
//     file-tests BUILD_DIRECTORY [FILTER]      FILTER keeps the tests whose names contain it
//
// Called by the name gcdt or cuacd, it is that program. With WITH_ALGORITHM_TESTS it also holds the
// tests of tests.cu. So one build under a sanitizer serves for all the tests and for the programs
// that they run.

#define GCDT_C_INTERFACE
#define CUACD_C_INTERFACE
#ifdef WITH_ALGORITHM_TESTS
#include "../../tests.cu"
#else
#define GCDT_NO_MAIN
#define CUACD_NO_MAIN
#include "../../cuacd.cu"
#include "../../gcdt.cu"
#endif

#include "c_interface.h"
#include "cuacd_files.h"
#include "cuacd_outputs.h"
#include "gcdt_files.h"
#include "gis_files.h"
#include "layer_files.h"
#include "library.h"
#include "quality_files.h"
#include "safety.h"
#include "scene_files.h"

int main(int argc, char** argv) {
    const std::string name = io::fs::path(argv[0]).filename();
    if (name == "gcdt")
        return io::run_program("gcdt", [&] { io::GcdtCommand({argc, argv}).run(); });
    if (name == "cuacd")
        return io::run_program("cuacd", [&] { io::CuacdCommand({argc, argv}).run(); });
    tests::build_directory = io::fs::absolute(argc > 1 ? argv[1] : "build");
    tests::has_gpu = tests::Desk().run("gcdt - --device gpu --json", "echo 0 0 | ") == 0;
    return tests::run_tests(argc > 2 ? argv[2] : "");
}
