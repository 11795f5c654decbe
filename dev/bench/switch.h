// Which idea of dev/bench/ablation.py is off, or 0. It is included inside the namespace geo.
#pragma once

// A value that the host sets, and that steps on any back end read.
#ifdef __CUDACC__
#define BENCH_GLOBAL(Type, name)                                                         \
    inline Type name##_on_host{};                                                        \
    __constant__ uint64_t name##_on_gpu[sizeof(Type) / 8 + 1];                           \
    inline void set_##name(const Type& value) {                                          \
        name##_on_host = value, cudaMemcpyToSymbol(name##_on_gpu, &value, sizeof value); \
    }
#else
#define BENCH_GLOBAL(Type, name)  \
    inline Type name##_on_host{}; \
    inline void set_##name(const Type& value) { name##_on_host = value; }
#endif
#ifdef __CUDA_ARCH__
#define BENCH_READ(name) (*reinterpret_cast<const decltype(name##_on_host)*>(name##_on_gpu))
#else
#define BENCH_READ(name) name##_on_host
#endif

BENCH_GLOBAL(int, idea_off)
GEO_HD bool is_off(int idea) { return BENCH_READ(idea_off) == idea; }
