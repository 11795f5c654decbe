// Seeded numbers that are the same with every standard library.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>

namespace shapes {

class Random {
public:
    explicit Random(uint64_t seed) : engine_(seed) {}
    double unit() { return double(engine_() >> 11) * 0x1p-53; }
    double normal() { return std::sqrt(-2 * std::log(1 - unit())) * std::cos(2 * M_PI * unit()); }
    uint32_t below(size_t count) { return uint32_t(engine_() % count); }

private:
    std::mt19937_64 engine_;
};

} // namespace shapes
