// The benchmarks, as one program. Each header says what its own takes and measures.

#define GCDT_NO_MAIN
#define CUACD_NO_MAIN
#include "../../cuacd.cu"
#include "../../gcdt.cu"

#include "acd.h"
#include "cdt.h"
#include "components.h"
#include "gis.h"
#include "growth.h"
#include "overlay.h"
#include "quality.h"

int main(int argc, char** argv) {
    return io::run_program("bench", [&] {
        io::Arguments arguments(argc, argv);
        const std::string name = arguments.value_of("bench");
        if (name == "cdt") return bench::cdt::run(arguments);
        if (name == "growth") return bench::growth::run(argv[0], arguments);
        const std::string directory = arguments.value_of(name);
        if (name == "acd") return bench::acd::run(directory, arguments.value_of("DIRECTORY"));
        if (name == "gis") return bench::gis::run(directory, arguments);
        if (name == "overlay") return bench::overlay::run(directory, arguments);
        if (name == "quality") return bench::quality::run(directory, arguments);
        if (name == "components") return bench::components::run(directory);
        throw io::Error(
            "the benchmarks are cdt, gis, overlay, quality, acd, components and growth");
    });
}
