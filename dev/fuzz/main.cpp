// The entry for libFuzzer. FUZZ_TARGET names the target; see targets.h.

#define GCDT_NO_MAIN
#define CUACD_NO_MAIN
#include "../../cuacd.cu"
#include "../../gcdt.cu"
#include "targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
    static const char* const target = std::getenv("FUZZ_TARGET");
    fuzz::run(geo::join('.', target != nullptr ? target : "plane"),
              {reinterpret_cast<const char*>(bytes), size});
    return 0;
}
