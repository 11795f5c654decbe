// common.cuh: what gcdt.cu and cuacd.cu both stand on.
//
// An algorithm is written once, as steps that compile for the host and for the device, and is
// run by a back end: Gpu or Cpu. Compiled as plain C++, the files hold the Cpu alone.
//
//     geo::Context context;                          // the GPU if there is one, else the CPU
//     geo::Context second(geo::gpu(1), my_stream);   // GPU 1, on the caller's stream
//
// A context keeps its memory between calls and serves one thread at a time. Every failure is a
// geo::Error, after which the context is still good. Define GEO_CHECKED to turn assertions on.
//
// Contents
//   Errors
//   Scalars and atomics
//   Arrays and memory
//   Warps
//   The CPU back end
//   The GPU back end
//   Contexts and results
//   C interfaces
//   Exact signs for the checkers
//   Reading text
//   Writing files
//   Pictures
//   Command lines
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cerrno>
#include <cfloat>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef GEO_STB
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_SIMD
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#include <stb_image.h>
#include <stb_image_write.h>
#endif

#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cuda_runtime.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cuda/atomic>
#define GEO_HD __host__ __device__ inline
#define GEO_OUT_OF_LINE __host__ __device__ inline __attribute__((noinline))
#else
#define GEO_HD inline
#define GEO_OUT_OF_LINE inline __attribute__((noinline))
#endif

#ifdef __CUDA_ARCH__
#define GEO_UNROLL _Pragma("unroll")
#define GEO_UNROLL_BY_4 _Pragma("unroll 4")
#else
#define GEO_UNROLL
#define GEO_UNROLL_BY_4
#endif

#ifdef GEO_CHECKED
#define GEO_ASSERT(condition) assert(condition)
#else
#define GEO_ASSERT(condition) static_cast<void>(sizeof(condition))
#endif

namespace geo {

constexpr const char* version = "0.1.0";

#ifdef GEO_CHECKED
constexpr bool checked_build = true;
#else
constexpr bool checked_build = false;
#endif

// ---- Errors ------------------------------------------------------------------------------------

constexpr uint32_t none = UINT32_MAX; // no index

// The one error type. Where one element of the input is to blame, item() is its index, so that a
// caller who read the input from a file can name the line.
class Error : public std::runtime_error {
public:
    explicit Error(const std::string& cause, uint32_t item = none)
        : std::runtime_error(cause), item_(item) {}
    uint32_t item() const { return item_; }

private:
    uint32_t item_;
};

// Appends a string as it is, or a number in the fewest digits that read back to the same value.
template <class T>
void append(std::string& text, const T& part) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, char>) {
        char digits[32];
        text.append(digits, std::to_chars(digits, digits + sizeof digits, part).ptr);
    } else {
        text += part;
    }
}

template <class... Parts>
std::string join(const Parts&... parts) {
    std::string text;
    (append(text, parts), ...);
    return text;
}

// `kind` names the items of an array that a caller passed.
inline void refuse_bad_array(const void* items, size_t count, size_t most, const char* kind) {
    if (count > most) throw Error(join(count, ' ', kind, " are over the limit of ", most));
    if (count > 0 && items == nullptr) throw Error(join("the pointer to the ", kind, " is null"));
}

// ---- Scalars and atomics -----------------------------------------------------------------------

using int128 = __int128;
using uint128 = unsigned __int128;

template <class T>
GEO_HD T lesser(T a, T b) {
    return b < a ? b : a;
}
template <class T>
GEO_HD T greater(T a, T b) {
    return a < b ? b : a;
}
template <class T>
GEO_HD T magnitude(T a) {
    return a < 0 ? -a : a;
}
template <class T>
GEO_HD int compare(T a, T b) {
    return int(b < a) - int(a < b);
}
template <class T>
GEO_HD int sign(T a) {
    return compare(a, T(0));
}
template <class T>
GEO_HD void swap_values(T& a, T& b) {
    const T old_a = a;
    a = b;
    b = old_a;
}
template <class To, class From>
GEO_HD To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// A permutation of the 32-bit integers that looks random: every step can be undone.
GEO_HD uint32_t scramble(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x9e3779b1U;
    x = (x ^ (x >> 15)) * 0x85ebca6bU;
    return x ^ (x >> 16);
}

GEO_HD uint64_t pack(uint32_t high, uint32_t low) { return uint64_t(high) << 32 | low; }
GEO_HD uint32_t high_half(uint64_t key) { return uint32_t(key >> 32); }
GEO_HD uint32_t low_half(uint64_t key) { return uint32_t(key); }

// The same for a, b as for b, a.
GEO_HD uint64_t pack_unordered(uint32_t a, uint32_t b) { return pack(lesser(a, b), greater(a, b)); }

// The first i in [0, count) at which `before(i)` is false; it must be true up to there only.
template <class Before>
GEO_HD uint32_t partition_point(uint32_t count, const Before& before) {
    uint32_t low = 0;
    while (low < count) {
        const uint32_t middle = low + (count - low) / 2;
        if (before(middle)) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

// The device's and the host's spelling of each primitive. Atomics are relaxed unless they say so.
//   multiply  a product that no compiler flag can fuse into a sum, so it rounds alike everywhere
//   wide_product  of two ints, in one instruction; in a loop, nvcc widens first and then needs four
//   load16, store16  16 bytes that others may be using; each word is whole, the record may tear
#ifdef __CUDA_ARCH__
template <class T>
GEO_HD cuda::atomic_ref<T, cuda::thread_scope_device> shared_word(T& word) {
    return cuda::atomic_ref<T, cuda::thread_scope_device>(word);
}
template <class T>
GEO_HD auto* native(T& word) {
    return reinterpret_cast<std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>*>(
        &word);
}
// clang-format off
GEO_HD int count_bits(uint32_t x) { return __popc(x); }
GEO_HD int lowest_bit(uint64_t x) { return __ffsll(static_cast<long long>(x)) - 1; }
GEO_HD int highest_bit(uint64_t x) { return 63 - __clzll(static_cast<long long>(x)); }
GEO_HD double multiply(double a, double b) { return __dmul_rn(a, b); }
GEO_HD void fence() { __threadfence(); }
GEO_HD void back_off() { __nanosleep(200); }
template <class T> GEO_HD T load(const T& x) { return *static_cast<const volatile T*>(&x); }
template <class T> GEO_HD void store(T& x, T value) { *static_cast<volatile T*>(&x) = value; }
template <class T> GEO_HD T atomic_add(T& x, T value) { return atomicAdd(native(x), value); }
template <class T> GEO_HD T atomic_or(T& x, T value) { return atomicOr(native(x), value); }
template <class T> GEO_HD T atomic_and(T& x, T value) { return atomicAnd(native(x), value); }
template <class T> GEO_HD T atomic_swap(T& x, T value) { return atomicExch(native(x), value); }
template <class T> GEO_HD T atomic_cas(T& x, T old, T value) { using Word = std::remove_pointer_t<decltype(native(x))>; return T(atomicCAS(native(x), Word(old), Word(value))); }
template <class T> GEO_HD void atomic_min(T& x, T value) { atomicMin(native(x), value); }
template <class T> GEO_HD void atomic_max(T& x, T value) { atomicMax(native(x), value); }
GEO_HD bool try_lock(uint32_t& lock) { return (shared_word(lock).fetch_or(1, cuda::memory_order_acquire) & 1) == 0; }
// clang-format on
GEO_HD int64_t wide_product(int32_t a, int32_t b) {
    int64_t product;
    asm("mul.wide.s32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
    return product;
}
template <class T>
GEO_HD T load16(const T& record) {
    uint4 w;
    asm volatile("ld.relaxed.gpu.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                 : "l"(&record)
                 : "memory");
    return bit_cast<T>(w);
}
template <class T>
GEO_HD void store16(T& record, const T& value) {
    const auto w = bit_cast<uint4>(value);
    asm volatile("st.relaxed.gpu.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(&record), "r"(w.x), "r"(w.y),
                 "r"(w.z), "r"(w.w)
                 : "memory");
}
#else
// clang-format off
GEO_HD int count_bits(uint32_t x) { return __builtin_popcount(x); }
GEO_HD int lowest_bit(uint64_t x) { return __builtin_ctzll(x); }
GEO_HD int highest_bit(uint64_t x) { return 63 - __builtin_clzll(x); }
GEO_HD int64_t wide_product(int32_t a, int32_t b) { return int64_t(a) * b; }
GEO_HD void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
GEO_HD void back_off() { std::this_thread::yield(); }
template <class T> GEO_HD T load(const T& x) { T value; __atomic_load(&x, &value, __ATOMIC_RELAXED); return value; }
template <class T> GEO_HD void store(T& x, T value) { __atomic_store(&x, &value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_add(T& x, T value) { return __atomic_fetch_add(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_or(T& x, T value) { return __atomic_fetch_or(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_and(T& x, T value) { return __atomic_fetch_and(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_swap(T& x, T value) { return __atomic_exchange_n(&x, value, __ATOMIC_RELAXED); }
GEO_HD bool try_lock(uint32_t& lock) { return (__atomic_fetch_or(&lock, 1, __ATOMIC_ACQUIRE) & 1) == 0; }
// clang-format on
template <class T>
GEO_HD T atomic_cas(T& x, T old, T value) {
    __atomic_compare_exchange(&x, &old, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return old;
}
template <class T>
GEO_HD void atomic_min(T& x, T value) {
    for (T old = load(x); value < old;) old = atomic_cas(x, old, value);
}
template <class T>
GEO_HD void atomic_max(T& x, T value) {
    for (T old = load(x); old < value;) old = atomic_cas(x, old, value);
}
template <class T>
GEO_HD T load16(const T& record) {
    using Word __attribute__((may_alias)) = uint32_t;
    const auto* from = reinterpret_cast<const Word*>(&record);
    uint32_t words[4];
    for (int k = 0; k < 4; ++k) words[k] = __atomic_load_n(from + k, __ATOMIC_RELAXED);
    return bit_cast<T>(words);
}
template <class T>
GEO_HD void store16(T& record, const T& value) {
    using Word __attribute__((may_alias)) = uint32_t;
    auto* to = reinterpret_cast<Word*>(&record);
    const auto words = bit_cast<std::array<uint32_t, 4>>(value);
    for (int k = 0; k < 4; ++k) __atomic_store_n(to + k, words[k], __ATOMIC_RELAXED);
}
GEO_HD double multiply(double a, double b) {
#if defined(__x86_64__) && !defined(__FMA__)
    return a * b; // the target has no fused instruction
#else
    const volatile double product = a * b;
    return product;
#endif
}
#endif

// A lock is the lowest bit of its word. The holder calls fence() first if it wrote what that
// guards.
GEO_HD void unlock(uint32_t& lock) { atomic_and(lock, ~1U); }

// ---- Arrays and memory -------------------------------------------------------------------------

// A view of an array. `Index` may be an enum, so that an index of the wrong kind does not compile.
template <class T, class Index = uint32_t>
struct Span {
    T* data = nullptr;
    uint32_t size = 0;
    uint32_t unused = 0; // leaves no padding, which a copy would read uninitialised

    GEO_HD T& operator[](Index i) const {
        GEO_ASSERT(data != nullptr && uint32_t(i) < size);
        return data[uint32_t(i)];
    }
    template <class U, class = std::enable_if_t<std::is_same_v<U, const T>>>
    GEO_HD operator Span<U, Index>() const {
        return {data, size};
    }
};

template <class Index, class T>
using Table = Span<T, Index>;

// Lock-free disjoint sets. A link always leads to a lower index, so there are no cycles and the
// root of a set is its least member, whatever the order of the calls.
struct DisjointSets {
    Span<uint32_t> parent; // starts as the identity

    GEO_HD uint32_t find(uint32_t i) const {
        for (uint32_t up = load(parent[i]); up != i; up = load(parent[i])) {
            const uint32_t above = load(parent[up]);
            if (above != up) atomic_min(parent[i], above); // halves the path
            i = above;
        }
        return i;
    }
    // Returns whether this call was the one that joined them.
    GEO_HD bool unite(uint32_t a, uint32_t b) const {
        while ((a = find(a)) != (b = find(b))) {
            const uint32_t high = greater(a, b);
            // Fails only if another thread has just linked that root, which is progress too.
            if (atomic_cas(parent[high], high, lesser(a, b)) == high) return true;
        }
        return false;
    }
};

struct Enumerate {
    Span<uint32_t> items;
    GEO_HD void operator()(uint32_t i) const { items[i] = i; }
};

// Hands out pieces of a few large slabs, which it keeps until it dies. It takes the first hole
// that fits, oldest slab first, so a call that is repeated finds room without a new slab.
class Pool {
public:
    using Slab = std::unique_ptr<char, void (*)(void*)>;

    Pool(std::function<Slab(size_t)> new_slab, size_t limit)
        : new_slab_(std::move(new_slab)), limit_(limit) {}

    virtual ~Pool() = default;

    virtual char* take(size_t bytes) {
        bytes = padded(bytes);
        const std::lock_guard<std::mutex> guard(mutex_);
        const auto hole = find_hole(bytes);
        const auto [place, size] = *hole;
        holes_.erase(hole);
        if (size > bytes) holes_[{place.first, place.second + bytes}] = size - bytes;
        char* block = slabs_[place.first].get() + place.second;
        taken_[block] = {place, bytes};
        used_ += bytes;
        peak_ = std::max(peak_, used_);
        return block;
    }

    void give_back(char* block) {
        const std::lock_guard<std::mutex> guard(mutex_);
        const auto entry = taken_.extract(block);
        used_ -= entry.mapped().second;
        const auto hole = holes_.insert(entry.mapped()).first;
        absorb_next(hole);
        if (hole != holes_.begin()) absorb_next(std::prev(hole));
    }

    // Makes room for `bytes` in one slab, since every slab costs a call to the driver.
    void reserve(size_t bytes) {
        const std::lock_guard<std::mutex> guard(mutex_);
        if (limit_ == SIZE_MAX) find_hole(padded(bytes));
    }

    // Frees the slabs that are wholly unused.
    void trim() {
        const std::lock_guard<std::mutex> guard(mutex_);
        for (size_t k = 0; k < slabs_.size(); ++k) {
            const auto hole = holes_.find({k, 0});
            if (hole == holes_.end() || hole->second != slab_sizes_[k]) continue;
            held_ -= hole->second;
            holes_.erase(hole);
            slabs_[k].reset();
        }
    }

    void restart_peak() { peak_ = used_; }
    size_t peak() const { return peak_; }
    size_t used() const { return used_; }
    size_t held() const { return held_; }

private:
    using Place = std::pair<size_t, size_t>; // slab, offset
    using Holes = std::map<Place, size_t>;
    static constexpr size_t alignment = 256;
    static constexpr size_t least_slab = size_t(2) << 20;

    static size_t padded(size_t bytes) { return (bytes / alignment + 1) * alignment; }

    Holes::iterator find_hole(size_t bytes) {
        const auto fits = [&](const Holes::value_type& hole) { return hole.second >= bytes; };
        const auto hole = std::find_if(holes_.begin(), holes_.end(), fits);
        if (hole != holes_.end()) return hole;
        const size_t size = std::max(bytes, std::min(least_slab, limit_ - held_));
        const bool allowed = size <= limit_ - held_;
        Slab slab = allowed ? new_slab_(size) : Slab(nullptr, std::free);
        if (!slab) {
            throw Error(
                join("out of device memory: ", (size >> 20) + 1, " MiB more are needed, ",
                     held_ >> 20, " MiB are held; ",
                     allowed ? "free some, or choose another device" : "raise the memory limit"));
        }
        slabs_.push_back(std::move(slab));
        slab_sizes_.push_back(size);
        held_ += size;
        return holes_.insert({{slabs_.size() - 1, 0}, size}).first;
    }

    void absorb_next(Holes::iterator hole) {
        const auto next = holes_.find({hole->first.first, hole->first.second + hole->second});
        if (next == holes_.end()) return;
        hole->second += next->second;
        holes_.erase(next);
    }

    std::function<Slab(size_t)> new_slab_;
    std::vector<Slab> slabs_;
    std::vector<size_t> slab_sizes_;
    Holes holes_;
    std::map<char*, std::pair<Place, size_t>> taken_;
    std::mutex mutex_; // a result may be dropped on another thread than its context's
    size_t limit_, held_ = 0, used_ = 0, peak_ = 0;
};

// An array in a back end's memory. It starts uninitialised and frees itself.
template <class T>
class Buffer {
public:
    Buffer() = default;
    template <class Backend>
    Buffer(Backend& backend, size_t size)
        : data_(reinterpret_cast<T*>(backend.pool->take(checked(size) * sizeof(T))),
                Release{backend.pool}),
          size_(uint32_t(size)) {}
    // Every byte starts as `byte`: 0 for zeros, 0xff for `none` and for maxima.
    template <class Backend>
    Buffer(Backend& backend, size_t size, int byte) : Buffer(backend, size) {
        backend.fill(data(), byte, size * sizeof(T));
    }

    T* data() const { return data_.get(); }
    uint32_t size() const { return size_; }
    void shrink(uint32_t size) { size_ = std::min(size, size_); }
    template <class U, class Index>
    operator Span<U, Index>() const {
        return {data(), size_};
    }

private:
    struct Release {
        std::shared_ptr<Pool> pool;
        void operator()(T* data) const { pool->give_back(reinterpret_cast<char*>(data)); }
    };
    static size_t checked(size_t size) {
        if (size > INT32_MAX) throw Error(join("the job needs an array of ", size, " items"));
        return size;
    }

    std::unique_ptr<T, Release> data_;
    uint32_t size_ = 0;
};

// `source` may be host memory, or memory of the back end's device.
template <class T, class Backend>
Buffer<T> upload(Backend& backend, const T* source, size_t size) {
    Buffer<T> buffer(backend, size);
    backend.copy(buffer.data(), source, size * sizeof(T));
    return buffer;
}

// 0, 1, ..., size - 1
template <class Backend>
Buffer<uint32_t> indices(Backend& backend, size_t size) {
    Buffer<uint32_t> buffer(backend, size);
    backend.for_each(buffer.size(), Enumerate{buffer});
    return buffer;
}

// Waits for the back end, and returns one item of its memory.
template <class T, class Backend>
T read(Backend& backend, const T* item) {
    T value;
    backend.copy(&value, item, sizeof value);
    backend.wait();
    return value;
}

// Waits for the back end, and returns an array of its memory.
template <class T, class Backend>
std::vector<T> download(Backend& backend, const T* items, size_t size) {
    std::vector<T> copy(size);
    backend.copy(copy.data(), items, size * sizeof(T));
    backend.wait();
    return copy;
}

template <class T>
struct Pick {
    Span<const T> items;
    Span<const uint32_t> chosen;
    T* picked;

    GEO_HD void operator()(uint32_t i) const { picked[i] = items[chosen[i]]; }
};

// The items of `before`, and then the chosen ones of `items`.
template <class T, class Backend>
Buffer<T> pick(Backend& backend, const Buffer<T>& items, const Buffer<uint32_t>& chosen,
               const Buffer<T>& before = {}) {
    Buffer<T> all(backend, size_t(before.size()) + chosen.size());
    backend.copy(all.data(), before.data(), before.size() * sizeof(T));
    backend.for_each(chosen.size(), Pick<T>{items, chosen, all.data() + before.size()});
    return all;
}

// As a selection: the first of each run of equal keys.
struct StartsRun {
    Span<const uint64_t> keys;

    GEO_HD bool operator()(uint32_t i) const { return i == 0 || keys[i] != keys[i - 1]; }
};

GEO_HD uint32_t lower_bound(Span<const uint64_t> sorted, uint64_t key) {
    return partition_point(sorted.size, [&](uint32_t i) { return sorted[i] < key; });
}

template <class Test>
struct NoteVerdicts {
    Test test;
    Span<uint8_t> verdicts;

    GEO_HD void operator()(uint32_t i) const { verdicts[i] = test(i) ? 1 : 0; }
};
struct HasPassed {
    Span<const uint8_t> verdicts;

    GEO_HD bool operator()(uint32_t i) const { return verdicts[i] != 0; }
};

// select() for a slow test, which gets a thread for each item; CUB gives a thread many in a row.
template <class Test, class Backend>
Buffer<uint32_t> select_by_slow_test(Backend& backend, uint32_t count, const Test& test) {
    const Buffer<uint8_t> verdicts(backend, count);
    backend.for_each(count, NoteVerdicts<Test>{test, verdicts});
    return backend.select(count, HasPassed{verdicts});
}

template <class Test>
struct FirstPassing {
    Test test;

    GEO_HD uint32_t operator()(uint32_t i) const { return test(i) ? i : none; }
    GEO_HD static uint32_t combine(uint32_t a, uint32_t b) { return lesser(a, b); }
};

// The least i < count that passes `test`, or none.
template <class Test, class Backend>
uint32_t find_first(Backend& backend, uint32_t count, const Test& test) {
    return count == 0 ? none : backend.reduce(count, FirstPassing<Test>{test}, none);
}

struct SumCounts {
    Span<const uint32_t> counts;

    GEO_HD uint64_t operator()(uint32_t i) const { return counts[i]; }
    GEO_HD static uint64_t combine(uint64_t a, uint64_t b) { return a + b; }
};

// Turns n counts and one last zero into n + 1 offsets, and returns the total.
template <class Backend>
uint32_t counts_to_offsets(Backend& backend, Buffer<uint32_t>& counts) {
    backend.exclusive_scan(counts);
    return read(backend, counts.data() + counts.size() - 1);
}

// ---- Warps -------------------------------------------------------------------------------------
//
// Warp code is written against a type with `width`, `lane()` and three meetings, which every lane
// must reach:
//   ballot(vote)          bit k is the vote of lane k
//   shuffle(value, lane)  that lane's value
//   sync()                what any lane wrote before, every lane may read after
// warp_scratch<T>() is a small, fast T that the lanes share. It starts uninitialised.
//
// A gang is 1, 2, 4 or more warps on one job. It is a warp with these calls more:
//   warp_count(), warp_index()
//   meet(vote)            a sync of all its warps, which returns whether any lane voted
//   scratch()             fast memory that they share, aligned to 16 bytes and uninitialised

constexpr uint32_t block_threads = 256;
constexpr uint32_t most_gang_warps = 16;

GEO_HD constexpr uint32_t gang_scratch_bytes(uint32_t warps) {
    return warps < 5 ? 9984 * warps : 48 << 10; // a block gets no more without asking
}

template <class T>
GEO_HD T& warp_scratch() {
#ifdef __CUDA_ARCH__
    __shared__ T items[block_threads / 32];
    return items[threadIdx.x / 32];
#else
    static thread_local T item;
    return item;
#endif
}

struct SoloWarp {
    static constexpr uint32_t width = 1;
    GEO_HD uint32_t lane() const { return 0; }
    GEO_HD uint32_t ballot(bool vote) const { return vote ? 1 : 0; }
    template <class T>
    GEO_HD T shuffle(const T& value, uint32_t /*lane*/) const {
        return value;
    }
    GEO_HD void sync() const {}
};

struct SoloGang : SoloWarp {
    char* memory; // [gang_scratch_bytes(most_gang_warps)]

    GEO_HD uint32_t warp_count() const { return 1; }
    GEO_HD uint32_t warp_index() const { return 0; }
    GEO_HD bool meet(bool vote = false) const { return vote; }
    GEO_HD Span<char> scratch() const { return {memory, gang_scratch_bytes(most_gang_warps)}; }
};

// Every lane gets the combination of the values in its group of `lanes`, a power of two. `combine`
// must ignore order and grouping, or the result would depend on the warp's width.
template <class Warp, class T, class Combine>
GEO_HD T reduce(const Warp& warp, T value, const Combine& combine, uint32_t lanes = Warp::width) {
    for (uint32_t step = lanes / 2; step > 0; step /= 2) {
        value = combine(value, warp.shuffle(value, warp.lane() ^ step));
    }
    return value;
}

// ---- The CPU back end --------------------------------------------------------------------------
//
// A back end has a `pool` and these calls. They run in order, and need not have finished on return.
//   for_each(n, step)        step(i) for every i < n, in any order or all at once
//   for_each_warp(n, job)    job(warp, i), on all lanes of one warp
//   for_each_gang(n, job)    job(gang, i); the fewer the jobs, the more warps each gets
//   run_rounds(n, rounds)    rounds(team): a loop of team.for_each calls, on about n items at most,
//                            that never leaves the device. Every thread of the team runs the loop;
//                            team.leads() is true in one of them.
//   sort_by_key, sort, exclusive_scan, select, reduce, copy, fill, wait

// Host threads that sleep between loops.
class Workers {
public:
    explicit Workers(unsigned count) {
        for (unsigned k = 1; k < count; ++k) threads_.emplace_back([this] { serve(); });
    }
    Workers(const Workers&) = delete;
    Workers& operator=(const Workers&) = delete;
    ~Workers() {
        announce(nullptr);
        for (std::thread& thread : threads_) thread.join();
    }

    template <class Step>
    void for_each(uint32_t count, uint32_t chunk, const Step& step) {
        std::atomic<uint64_t> next{0};
        const std::function<void()> task = [&] {
            for (uint64_t first = 0; (first = next.fetch_add(chunk)) < count;) {
                const auto end = uint32_t(std::min<uint64_t>(first + chunk, count));
                for (auto i = uint32_t(first); i < end; ++i) step(i);
            }
        };
        if (count > chunk) announce(&task);
        task();
        std::unique_lock<std::mutex> guard(mutex_);
        finished_.wait(guard, [&] { return busy_ == 0; });
    }

private:
    void announce(const std::function<void()>* task) {
        const std::lock_guard<std::mutex> guard(mutex_);
        task_ = task;
        busy_ = threads_.size();
        ++announced_;
        started_.notify_all();
    }
    void serve() {
        std::unique_lock<std::mutex> guard(mutex_);
        for (uint64_t served = 0;; ++served) {
            started_.wait(guard, [&] { return announced_ > served; });
            if (task_ == nullptr) return;
            guard.unlock();
            (*task_)();
            guard.lock();
            if (--busy_ == 0) finished_.notify_one();
        }
    }

    std::mutex mutex_;
    std::condition_variable started_, finished_;
    const std::function<void()>* task_ = nullptr; // null tells the threads to end
    uint64_t announced_ = 0;
    size_t busy_ = 0;
    std::vector<std::thread> threads_;
};

// The team of a back end that runs on the host: the calling thread alone runs the loop.
template <class Backend>
struct HostTeam {
    Backend* backend;

    GEO_HD bool leads() const { return true; }
    template <class Step>
    GEO_HD void for_each([[maybe_unused]] uint32_t count, [[maybe_unused]] const Step& step) const {
#ifndef __CUDA_ARCH__
        backend->for_each(count, step);
#endif
    }
    GEO_HD uint32_t warps() const { return 1; } // few and long jobs suit the host
    template <class Job>
    GEO_HD void for_each_warp([[maybe_unused]] uint32_t count,
                              [[maybe_unused]] const Job& job) const {
#ifndef __CUDA_ARCH__
        backend->for_each_warp(count, job);
#endif
    }
};

class Cpu {
public:
    std::shared_ptr<Pool> pool;

    explicit Cpu(size_t memory_limit = SIZE_MAX)
        : pool(std::make_shared<Pool>(new_slab, memory_limit)),
          workers_(std::thread::hardware_concurrency()) {}

    static std::string name() { return "cpu"; }
    static uint32_t resident_warps() { return std::max(1U, std::thread::hardware_concurrency()); }

    template <class Step>
    void for_each(uint32_t count, const Step& step) {
        workers_.for_each(count, 1024, step);
    }
    template <class Job>
    void for_each_warp(uint32_t count, const Job& job) {
        workers_.for_each(count, 1, [&](uint32_t i) { job(SoloWarp{}, i); });
    }
    template <class Job>
    void for_each_gang(uint32_t count, const Job& job) {
        workers_.for_each(count, 1, [&](uint32_t i) {
            alignas(16) char memory[gang_scratch_bytes(most_gang_warps)];
            job(SoloGang{{}, memory}, i);
        });
    }
    template <class Rounds>
    void run_rounds(uint32_t /*count*/, const Rounds& rounds) {
        rounds(HostTeam<Cpu>{this});
    }

    // Stable. Keys are below 2^bits.
    static void sort_by_key(Buffer<uint64_t>& keys, Buffer<uint32_t>& values, int /*bits*/) {
        std::vector<std::pair<uint64_t, uint32_t>> pairs(keys.size());
        for (uint32_t i = 0; i < keys.size(); ++i) pairs[i] = {keys.data()[i], values.data()[i]};
        std::stable_sort(pairs.begin(), pairs.end(),
                         [](const auto& a, const auto& b) { return a.first < b.first; });
        for (uint32_t i = 0; i < keys.size(); ++i) {
            keys.data()[i] = pairs[i].first;
            values.data()[i] = pairs[i].second;
        }
    }
    template <class T, class Less>
    static void sort(Buffer<T>& items, const Less& less) {
        std::stable_sort(items.data(), items.data() + items.size(), less);
    }
    static void exclusive_scan(Buffer<uint32_t>& items) {
        uint32_t total = 0;
        for (uint32_t i = 0; i < items.size(); ++i) total += std::exchange(items.data()[i], total);
    }
    // The i < count that pass `test`, in order.
    template <class Test>
    Buffer<uint32_t> select(uint32_t count, const Test& test) {
        Buffer<uint32_t> chosen(*this, count);
        for_each(count, [&](uint32_t i) { chosen.data()[i] = test(i) ? i : none; });
        chosen.shrink(
            uint32_t(std::remove(chosen.data(), chosen.data() + count, none) - chosen.data()));
        return chosen;
    }
    // Combines fold(i) for all i < count with Fold::combine, which ignores order and grouping.
    template <class Fold, class T>
    static T reduce(uint32_t count, const Fold& fold, T total) {
        for (uint32_t i = 0; i < count; ++i) total = Fold::combine(total, fold(i));
        return total;
    }
    static void copy(void* to, const void* from, size_t bytes) {
        if (bytes > 0) std::memcpy(to, from, bytes);
    }
    static void fill(void* to, int byte, size_t bytes) { std::memset(to, byte, bytes); }
    static void wait() {}

    static Pool::Slab new_slab(size_t bytes) {
        return {static_cast<char*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256)), std::free};
    }

private:
    Workers workers_;
};

// ---- The GPU back end --------------------------------------------------------------------------

#ifdef __CUDACC__
using Stream = cudaStream_t;

inline void check_cuda(cudaError_t status) {
    if (status == cudaSuccess) return;
    cudaGetLastError(); // clears it, so that the next call starts clean
    const char* remedy = "";
    if (status == cudaErrorMemoryAllocation) {
        remedy = "; free some device memory, or choose another device";
    } else if (status == cudaErrorNoKernelImageForDevice ||
               status == cudaErrorUnsupportedPtxVersion) {
        remedy = "; build again on this machine, or with ARCH= set to this GPU's";
    } else if (status == cudaErrorInsufficientDriver) {
        remedy = "; update the driver, or choose the CPU";
    }
    throw Error(join("the GPU failed: ", cudaGetErrorString(status), remedy));
}

// Makes a GPU the thread's current one for a scope, and then puts the caller's back.
class DeviceScope {
public:
    explicit DeviceScope(int device) {
        check_cuda(cudaGetDevice(&callers_));
        check_cuda(cudaSetDevice(device));
    }
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;
    ~DeviceScope() { cudaSetDevice(callers_); }

private:
    int callers_ = 0;
};

struct GpuWarp {
    static constexpr uint32_t width = 32;
    static constexpr uint32_t all_lanes = 0xffffffffU;

    __device__ uint32_t lane() const { return threadIdx.x % width; }
    __device__ uint32_t ballot(bool vote) const { return __ballot_sync(all_lanes, vote); }
    template <class T>
    __device__ T shuffle(T value, uint32_t lane) const {
        uint32_t words[(sizeof(T) + 3) / 4] = {};
        memcpy(words, &value, sizeof value);
        for (uint32_t& word : words) word = __shfl_sync(all_lanes, word, int(lane));
        memcpy(&value, words, sizeof value);
        return value;
    }
    __device__ void sync() const { __syncwarp(); }
};

struct GpuGang : GpuWarp {
    __device__ uint32_t warp_count() const { return blockDim.x / width; }
    __device__ uint32_t warp_index() const { return threadIdx.x / width; }
    __device__ bool meet(bool vote = false) const { return __syncthreads_or(int(vote)) != 0; }
    __device__ Span<char> scratch() const {
        extern __shared__ uint4 gang_memory[];
        return {reinterpret_cast<char*>(gang_memory), gang_scratch_bytes(warp_count())};
    }
};

struct GpuTeam {
    __device__ bool leads() const { return blockIdx.x == 0 && threadIdx.x == 0; }
    template <class Step>
    __device__ void for_each(uint32_t count, const Step& step) const {
        const uint32_t threads = gridDim.x * blockDim.x;
        for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) step(i);
        meet();
    }
    __device__ uint32_t warps() const { return gridDim.x * blockDim.x / GpuWarp::width; }
    template <class Job>
    __device__ void for_each_warp(uint32_t count, const Job& job) const {
        const uint32_t first = (blockIdx.x * blockDim.x + threadIdx.x) / GpuWarp::width;
        for (uint32_t i = first; i < count; i += warps()) job(GpuWarp{}, i);
        meet();
    }
    __device__ static void meet() {
        gridDim.x == 1 ? __syncthreads() : cooperative_groups::this_grid().sync();
    }
};

constexpr uint32_t warps_per_multiprocessor = 16; // leaves a warp job 128 registers

template <class Step>
__global__ void __launch_bounds__(block_threads, 4) step_kernel(uint32_t count, const Step step) {
    const uint32_t i = blockIdx.x * block_threads + threadIdx.x;
    if (i < count) step(i);
}

// A block is one warp, so a long job holds up no other.
template <class Job>
__global__ void __launch_bounds__(GpuWarp::width, warps_per_multiprocessor)
    warp_kernel(const Job job) {
    job(GpuWarp{}, blockIdx.x);
}

template <class Job>
__global__ void __launch_bounds__(GpuWarp::width* most_gang_warps, 1) gang_kernel(const Job job) {
    job(GpuGang{}, blockIdx.x);
}

template <class Rounds>
__global__ void __launch_bounds__(block_threads, Rounds::blocks_per_multiprocessor)
    rounds_kernel(const Rounds rounds) {
    rounds(GpuTeam{});
}

template <class Fold>
struct CombineWith {
    template <class T>
    GEO_HD T operator()(const T& a, const T& b) const {
        return Fold::combine(a, b);
    }
};

class Gpu {
public:
    std::shared_ptr<Pool> pool;

    Gpu(int device, Stream stream, size_t memory_limit)
        : pool(std::make_shared<Pool>(new_slab, memory_limit)), device_(device), stream_(stream) {
        const DeviceScope scope(device);
        cudaDeviceProp properties{};
        check_cuda(cudaGetDeviceProperties(&properties, device));
        name_ = properties.name;
        multiprocessors_ = uint32_t(properties.multiProcessorCount);
    }

    // A machine with no driver or no card has none. Any other trouble is an error.
    static int count() {
        int driver = 0, count = 0;
        check_cuda(cudaDriverGetVersion(&driver));
        const cudaError_t status = cudaGetDeviceCount(&count);
        if (driver == 0 || status == cudaErrorNoDevice || status == cudaErrorStubLibrary) return 0;
        check_cuda(status);
        return count;
    }
    int device() const { return device_; }
    std::string name() const { return name_; }
    uint32_t resident_warps() const { return multiprocessors_ * warps_per_multiprocessor; }

    template <class Step>
    void for_each(uint32_t count, const Step& step) {
        if (count == 0) return;
        step_kernel<<<blocks_for(count), block_threads, 0, stream_>>>(count, step);
        check_cuda(cudaGetLastError());
    }
    template <class Job>
    void for_each_warp(uint32_t count, const Job& job) {
        if (count == 0) return;
        warp_kernel<<<count, GpuWarp::width, 0, stream_>>>(job);
        check_cuda(cudaGetLastError());
    }
    template <class Job>
    void for_each_gang(uint32_t count, const Job& job) {
        if (count == 0) return;
        const uint32_t warps =
            1U << highest_bit(std::clamp(resident_warps() / count, 1U, most_gang_warps));
        gang_kernel<<<count, warps * GpuWarp::width, gang_scratch_bytes(warps), stream_>>>(job);
        check_cuda(cudaGetLastError());
    }
    template <class Rounds>
    void run_rounds(uint32_t count, Rounds rounds) {
        int resident = 0;
        check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, rounds_kernel<Rounds>,
                                                                 block_threads, 0));
        const uint32_t blocks = std::clamp(blocks_for(count), 1U, multiprocessors_ * resident);
        void* arguments[] = {&rounds};
        check_cuda(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(&rounds_kernel<Rounds>),
                                               blocks, block_threads, arguments, 0, stream_));
    }

    void sort_by_key(Buffer<uint64_t>& keys, Buffer<uint32_t>& values, int bits) {
        Buffer<uint64_t> other_keys(*this, keys.size());
        Buffer<uint32_t> other_values(*this, keys.size());
        cub::DoubleBuffer<uint64_t> key_pair(keys.data(), other_keys.data());
        cub::DoubleBuffer<uint32_t> value_pair(values.data(), other_values.data());
        with_scratch([&](void* scratch, size_t& bytes) {
            return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_pair, value_pair,
                                                   int(keys.size()), 0, bits, stream_);
        });
        if (key_pair.selector != 0) std::swap(keys, other_keys);
        if (value_pair.selector != 0) std::swap(values, other_values);
    }
    template <class T, class Less>
    void sort(Buffer<T>& items, const Less& less) {
        with_scratch([&](void* scratch, size_t& bytes) {
            return cub::DeviceMergeSort::StableSortKeys(scratch, bytes, items.data(),
                                                        int(items.size()), less, stream_);
        });
    }
    void exclusive_scan(Buffer<uint32_t>& items) {
        with_scratch([&](void* scratch, size_t& bytes) {
            return cub::DeviceScan::ExclusiveSum(scratch, bytes, items.data(), items.data(),
                                                 int(items.size()), stream_);
        });
    }
    template <class Test>
    Buffer<uint32_t> select(uint32_t count, const Test& test) {
        Buffer<uint32_t> chosen(*this, count), total(*this, 1);
        with_scratch([&](void* scratch, size_t& bytes) {
            return cub::DeviceSelect::If(scratch, bytes, Indices(0), chosen.data(), total.data(),
                                         int(count), test, stream_);
        });
        chosen.shrink(read(*this, total.data()));
        return chosen;
    }
    template <class Fold, class T>
    T reduce(uint32_t count, const Fold& fold, T start) {
        Buffer<T> total(*this, 1, 0);
        const thrust::transform_iterator<Fold, Indices, T, T> items(Indices(0), fold);
        with_scratch([&](void* scratch, size_t& bytes) {
            return cub::DeviceReduce::Reduce(scratch, bytes, items, total.data(), int(count),
                                             CombineWith<Fold>{}, start, stream_);
        });
        return read(*this, total.data());
    }
    void copy(void* to, const void* from, size_t bytes) {
        if (bytes > 0) check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
    }
    void fill(void* to, int byte, size_t bytes) {
        check_cuda(cudaMemsetAsync(to, byte, bytes, stream_));
    }
    void wait() { check_cuda(cudaStreamSynchronize(stream_)); }

    static Pool::Slab new_slab(size_t bytes) {
        void* slab = nullptr;
        const cudaError_t status = cudaMalloc(&slab, bytes);
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError(); // the pool reports this one, with the sizes
            slab = nullptr;
        } else {
            check_cuda(status);
        }
        return {static_cast<char*>(slab), [](void* memory) { cudaFree(memory); }};
    }

private:
    using Indices = thrust::counting_iterator<uint32_t>;

    static uint32_t blocks_for(uint32_t count) {
        return (count + block_threads - 1) / block_threads;
    }
    // CUB is called twice: to ask how much scratch memory it needs, and to run.
    template <class Call>
    void with_scratch(const Call& call) {
        size_t bytes = 0;
        check_cuda(call(nullptr, bytes));
        const Buffer<uint64_t> scratch(*this, bytes / sizeof(uint64_t) + 1);
        check_cuda(call(scratch.data(), bytes));
    }

    int device_;
    Stream stream_;
    std::string name_;
    uint32_t multiprocessors_ = 0;
};

inline int gpu_count() { return Gpu::count(); }
inline Stream thread_stream() { return cudaStreamPerThread; }
#else
using Stream = void*;

inline int gpu_count() { return 0; }
inline Stream thread_stream() { return nullptr; }
#endif

// ---- Contexts and results ----------------------------------------------------------------------

struct Device {
    enum class Kind { best, cpu, gpu };
    Kind kind = Kind::best;         // best: GPU 0 if there is one, else the CPU
    int number = 0;                 // which GPU
    size_t memory_limit = SIZE_MAX; // bytes that the context may hold
};

inline Device cpu() { return {Device::Kind::cpu}; }
inline Device gpu(int number = 0) { return {Device::Kind::gpu, number}; }

class Context {
public:
    explicit Context(Device device = {}, [[maybe_unused]] Stream stream = nullptr) {
        if (device.kind == Device::Kind::cpu ||
            (device.kind == Device::Kind::best && gpu_count() == 0)) {
            cpu_ = std::make_unique<Cpu>(device.memory_limit);
            return;
        }
        if (device.number < 0 || device.number >= gpu_count()) {
            throw Error(join("there is no GPU ", device.number, "; this program finds ",
                             gpu_count(), " and can run on the CPU"));
        }
#ifdef __CUDACC__
        gpu_ = std::make_unique<Gpu>(device.number, stream, device.memory_limit);
#endif
    }

    // Returns work(backend).
    template <class Work>
    auto run(const Work& work) {
        const auto run_on = [&](auto& backend) {
            backend.pool->restart_peak();
            return work(backend);
        };
        try {
#ifdef __CUDACC__
            if (gpu_) {
                const DeviceScope scope(gpu_->device());
                return run_on(*gpu_);
            }
#endif
            return run_on(*cpu_);
        } catch (const std::bad_alloc&) {
            throw Error("out of host memory");
        }
    }

private:
    std::unique_ptr<Cpu> cpu_;
#ifdef __CUDACC__
    std::unique_ptr<Gpu> gpu_;
#endif
};

enum class Memory { host, device };

// An array that a call returns, in the memory that the caller asked for. It owns its items and
// may outlive the context.
template <class T>
class Output {
public:
    Output() = default;
    Output(std::vector<T> items) : host_(std::move(items)) {}
    template <class Backend>
    Output(Backend& backend, Buffer<T> items, Memory memory) {
        if (memory == Memory::device) {
            device_ = std::move(items);
            return;
        }
        host_ = download(backend, items.data(), items.size());
    }

    const T* data() const { return device_.data() != nullptr ? device_.data() : host_.data(); }
    size_t size() const { return device_.size() + host_.size(); }
    const T& operator[](size_t i) const { return data()[i]; }
    const T* begin() const { return data(); }
    const T* end() const { return data() + size(); }

private:
    std::vector<T> host_;
    Buffer<T> device_;
};

struct Statistics {
    std::string device;
    double ms_compute = 0;  // from input on the device to output on the device
    double ms_transfer = 0; // copying in and out
    size_t peak_bytes = 0;  // the most device memory in use at one time
    std::vector<std::pair<std::string, double>> ms_phases; // they sum to ms_compute
};

// The run of median compute time, of one or more.
inline Statistics median_of(std::vector<Statistics> runs) {
    std::sort(runs.begin(), runs.end(),
              [](const Statistics& a, const Statistics& b) { return a.ms_compute < b.ms_compute; });
    return runs[(runs.size() - 1) / 2];
}

// Each call waits for the back end and books the time since the call before.
template <class Backend>
class Stopwatch {
public:
    explicit Stopwatch(Backend& backend) : backend_(backend) {
        statistics_.device = backend.name();
    }

    void book_transfer() { statistics_.ms_transfer += lap(); }
    void book(const char* phase) {
        auto& phases = statistics_.ms_phases;
        auto entry = std::find_if(phases.begin(), phases.end(),
                                  [&](const auto& known) { return known.first == phase; });
        if (entry == phases.end()) entry = phases.insert(entry, {phase, 0});
        const double ms = lap();
        entry->second += ms;
        statistics_.ms_compute += ms;
    }
    Statistics finish() {
        book_transfer();
        statistics_.peak_bytes = backend_.pool->peak();
        return statistics_;
    }

private:
    using Clock = std::chrono::steady_clock;

    double lap() {
        backend_.wait();
        const Clock::time_point start = std::exchange(last_, Clock::now());
        return std::chrono::duration<double, std::milli>(last_ - start).count();
    }

    Backend& backend_;
    Statistics statistics_;
    Clock::time_point last_ = Clock::now();
};

// ---- C interfaces ------------------------------------------------------------------------------

inline thread_local std::string c_error; // of the thread's last failed call

// Runs work(), and returns 0, or else 1 with the cause in c_error.
template <class Work>
int c_call(const Work& work) {
    try {
        work();
        return 0;
    } catch (const std::exception& error) {
        c_error = error.what();
        return 1;
    }
}

// A context and its last result, which stays in device memory until it is fetched.
template <class Result>
struct CContext {
    Context context;
    Result result{};

    // `device` is a GPU's number, -1 for the best device, or -2 for the CPU.
    CContext(int device, void* stream)
        : context(device == -1 ? Device{} : (device == -2 ? cpu() : gpu(device)),
                  static_cast<Stream>(stream)) {}

    // A null target is skipped.
    void copy(void* to, const void* from, size_t bytes) {
        context.run([&](auto& backend) {
            backend.copy(to, from, to == nullptr ? 0 : bytes);
            backend.wait();
        });
    }
    template <class T>
    std::vector<T> on_host(const Output<T>& items) {
        return context.run(
            [&](auto& backend) { return download(backend, items.data(), items.size()); });
    }
};

template <class T>
T& required(T* pointer, const char* name) {
    refuse_bad_array(pointer, 1, 1, name);
    return *pointer;
}

// ---- Exact signs for the checkers --------------------------------------------------------------
//
// The algorithms use nothing from here on. The checkers do their arithmetic in another way than
// the algorithms, so that one slip cannot hide in both.

// A double and a bound on how far it is from the true value.
struct Estimate {
    double value, error = 0;

    friend Estimate operator+(Estimate a, Estimate b) {
        const double sum = a.value + b.value;
        return {sum, a.error + b.error + std::abs(sum) * DBL_EPSILON};
    }
    friend Estimate operator-(Estimate a, Estimate b) { return a + Estimate{-b.value, b.error}; }
    friend Estimate operator*(Estimate a, Estimate b) {
        const double product = a.value * b.value;
        const double carried =
            std::abs(a.value) * b.error + (std::abs(b.value) + b.error) * a.error;
        return {product, carried + std::abs(product) * DBL_EPSILON + 1e-140};
    }
};

// A number in base 2^32 with no rounding, long enough for a polynomial of degree 4 in any doubles.
class Exact {
public:
    explicit Exact(double value) : negative_(value < 0), length_(3) {
        int exponent = 0;
        const auto mantissa = uint64_t(std::ldexp(std::frexp(std::abs(value), &exponent), 53));
        const int shift = (exponent - 53) & 31;
        first_ = (exponent - 53 - shift) / 32;
        for (int k = 0; k < 3; ++k) digits_[k] = uint32_t(uint128(mantissa) << shift >> (32 * k));
        trim();
    }

    int sign() const { return length_ == 0 ? 0 : 1 - 2 * int(negative_); }
    friend Exact operator+(const Exact& a, const Exact& b) { return add(a, b, 1); }
    friend Exact operator-(const Exact& a, const Exact& b) { return add(a, b, -1); }
    friend Exact operator*(const Exact& a, const Exact& b) {
        Exact product(a.negative_ != b.negative_, a.first_ + b.first_, a.length_ + b.length_);
        for (int i = 0; i < a.length_; ++i) {
            uint64_t carry = 0;
            for (int j = 0; j < b.length_; ++j) {
                carry += uint64_t(a.digits_[i]) * b.digits_[j] + product.digits_[i + j];
                product.digits_[i + j] = uint32_t(carry);
                carry >>= 32;
            }
            product.digits_[i + b.length_] = uint32_t(carry);
        }
        product.trim();
        return product;
    }

private:
    Exact(bool negative, int first, int length)
        : negative_(negative), first_(first), length_(length) {
        std::fill_n(digits_, length, 0);
    }
    int64_t signed_digit(int place) const {
        const bool held = place >= first_ && place < first_ + length_;
        return held ? sign() * int64_t(digits_[place - first_]) : 0;
    }
    static Exact add(const Exact& a, const Exact& b, int b_factor) {
        const int first = std::min(a.first_, b.first_);
        Exact sum(false, first, std::max(a.first_ + a.length_, b.first_ + b.length_) + 1 - first);
        for (const int flip : {1, -1}) { // a borrow out of the top means: negate and do it again
            int64_t carry = 0;
            for (int k = 0; k < sum.length_; ++k) {
                carry += flip * (a.signed_digit(first + k) + b_factor * b.signed_digit(first + k));
                sum.digits_[k] = uint32_t(carry);
                carry >>= 32;
            }
            sum.negative_ = flip < 0;
            if (carry == 0) break;
        }
        sum.trim();
        return sum;
    }
    void trim() {
        while (length_ > 0 && digits_[length_ - 1] == 0) --length_;
    }

    bool negative_;
    int first_ = 0, length_; // digits_[k] counts 2^(32 (first_ + k))
    uint32_t digits_[288];
};

// The sign of formula(number), where number(x) turns a double into the type to compute with.
template <class Formula>
int exact_sign(const Formula& formula) {
    const Estimate estimate = formula([](double x) { return Estimate{x}; });
    if (std::abs(estimate.value) > 2 * estimate.error) return sign(estimate.value);
    return formula([](double x) { return Exact(x); }).sign();
}

// ---- Reading text ------------------------------------------------------------------------------

// An error that already names its file.
inline Error file_error(const std::string& path, size_t line, const std::string& cause) {
    return Error(line == 0 ? join(path, ": ", cause) : join(path, ':', line, ": ", cause));
}

inline std::string lower_case(std::string_view word) {
    std::string lower(word);
    for (char& c : lower) c = char(std::tolower(static_cast<unsigned char>(c)));
    return lower;
}

inline std::string extension_of(const std::string& path) {
    return lower_case(std::filesystem::path(path).extension().string());
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), word) != words.end();
}

inline bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }
inline bool ends_line(char c) { return c == '\n' || c == '\r'; }

// Standard input and output are the caller's, and stay open.
struct CloseFile {
    int operator()(std::FILE* file) const {
        return file == stdin ? 0 : (file == stdout ? std::fflush(file) : std::fclose(file));
    }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// A whole file in memory; "-" is standard input. A place in it is a pointer, and becomes a line
// number only for an error.
class Source {
public:
    explicit Source(const std::string& path) : path_(path) {
        const File file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
        std::error_code no_size;
        size_t capacity = std::filesystem::file_size(path, no_size) + 1;
        for (capacity = no_size ? 65536 : capacity; file; capacity *= 2) {
            std::unique_ptr<char[]> larger(new (std::nothrow) char[capacity]);
            if (!larger)
                throw error(join("cannot read: ", capacity >> 20, " MiB do not fit in memory"));
            std::copy_n(bytes_.get(), size_, larger.get());
            bytes_ = std::move(larger);
            size_ += std::fread(bytes_.get() + size_, 1, capacity - size_, file.get());
            if (size_ < capacity) break;
        }
        if (!file || std::ferror(file.get()) != 0)
            throw error(join("cannot read: ", std::strerror(errno)));
    }

    // The bytes of a file that is in memory already.
    Source(std::string path, std::string_view bytes)
        : path_(std::move(path)), bytes_(new char[bytes.size()]), size_(bytes.size()) {
        std::copy(bytes.begin(), bytes.end(), bytes_.get());
    }

    const std::string& path() const { return path_; }
    std::string_view bytes() const { return {bytes_.get(), size_}; }
    // Without a byte-order mark.
    std::string_view text() const {
        if (bytes().substr(0, 4096).find('\0') != std::string_view::npos) {
            throw error("the file is binary or UTF-16; save it as UTF-8 text", bytes_.get());
        }
        const std::string_view text =
            bytes().substr(bytes().substr(0, 3) == "\xef\xbb\xbf" ? 3 : 0);
        if (std::all_of(text.begin(), text.end(), is_blank))
            throw error("the file is empty", bytes_.get());
        return text;
    }

    size_t line_at(const char* place) const {
        size_t line = 1;
        for (const char* c = bytes_.get(); c < place; ++c) {
            line += size_t(*c == '\n' || (*c == '\r' && (c + 1 == place || c[1] != '\n')));
        }
        return line;
    }
    Error error(const std::string& cause, const char* place = nullptr) const {
        return file_error(path_, place == nullptr ? 0 : line_at(place), cause);
    }

    template <class T>
    static std::errc parse(std::string_view word, T& value) {
        const bool plus = word.size() > 1 && word[0] == '+' && word[1] != '-';
        const char* end = word.data() + word.size();
        const auto [stop, status] = std::from_chars(word.data() + int(plus), end, value);
        return status == std::errc() && stop != end ? std::errc::invalid_argument : status;
    }
    // `what` names the number in an error. `place` is for a word that was copied out of the file.
    template <class T>
    T number(std::string_view word, const char* what, const char* place = nullptr) const {
        T value{};
        const std::errc status = parse(word, value);
        if (status == std::errc() && std::isfinite(double(value))) return value;
        const char* fault = std::is_integral_v<T> ? "not a whole number" : "not a number";
        if (status != std::errc::invalid_argument)
            fault = status == std::errc() ? "not finite" : "out of range";
        throw error(join(what, " is '", word.substr(0, 40), "', which is ", fault),
                    place != nullptr ? place : word.data());
    }

private:
    std::string path_;
    std::unique_ptr<char[]> bytes_;
    size_t size_ = 0;
};

// Takes the first line off `text`, whichever way it ends.
inline std::string_view take_line(std::string_view& text) {
    const auto length = size_t(
        std::find_if(text.begin(), text.end(), [](char c) { return ends_line(c); }) - text.begin());
    const std::string_view line = text.substr(0, length);
    text.remove_prefix(std::min(text.size(), length + (text.substr(length, 2) == "\r\n" ? 2 : 1)));
    return line;
}

// Returns read(block) for blocks of whole lines, which are read side by side. The error of the
// first block that has one is thrown.
template <class Read>
auto read_in_blocks(std::string_view text, const Read& read) {
    const size_t length =
        std::max(size_t(1) << 20, text.size() / std::max(1U, std::thread::hardware_concurrency()));
    std::vector<std::future<decltype(read(text))>> running;
    while (!text.empty()) {
        const std::string_view whole = text;
        text.remove_prefix(std::min(length, text.size()));
        take_line(text);
        running.push_back(
            std::async(std::launch::async, read, whole.substr(0, whole.size() - text.size())));
    }
    std::vector<decltype(read(text))> results;
    results.reserve(running.size());
    for (auto& block : running) results.push_back(block.get());
    return results;
}

// Reads text line by line and field by field. `#` starts a comment, and a backslash at the end of a
// line continues it. Blanks and semicolons part the fields. So do commas, except between two digits
// on a line that also has blanks between numbers: "1,5 2,5" is refused, not misread.
class Scanner {
public:
    const Source& source;

    Scanner(const Source& source, std::string_view text)
        : source(source), rest_(text), place_(text.data()) {}
    explicit Scanner(const Source& source) : Scanner(source, source.text()) {}

    // Moves to the next line that has a field, and says whether there was one.
    bool next_line() {
        fields_.clear();
        taken_ = 0;
        while (fields_.empty() && !rest_.empty()) {
            place_ = rest_.data();
            split(take_line(rest_));
            while (!fields_.empty() && fields_.back() == "\\") {
                fields_.pop_back();
                split(take_line(rest_));
            }
        }
        if (fields_.size() == 1) split_at_commas();
        return !fields_.empty();
    }

    const char* place() const { return place_; }
    std::string_view rest() const { return rest_; }
    size_t fields_left() const { return fields_.size() - taken_; }
    std::string_view peek() const { return fields_[taken_]; }
    Error error(const std::string& cause) const { return source.error(cause, place_); }

    // `what` names the field in an error.
    std::string_view field(const char* what) {
        if (fields_left() == 0) throw error(join("the line ends before ", what));
        return fields_[taken_++];
    }
    double real(const char* what) { return source.number<double>(field(what), what); }
    int64_t integer(const char* what) { return source.number<int64_t>(field(what), what); }
    size_t count(const char* what, size_t most) {
        const int64_t count = integer(what);
        if (count >= 0 && size_t(count) <= most) return size_t(count);
        throw error(join(what, " is ", count, "; it must be from 0 to ", most));
    }

private:
    void split(std::string_view line) {
        line = line.substr(0, line.find('#'));
        for (size_t at = 0; at < line.size(); ++at) {
            const size_t start = at;
            while (at < line.size() && !is_blank(line[at]) && line[at] != ';') ++at;
            size_t end = at;
            while (end > start && line[end - 1] == ',') --end;
            if (end > start) fields_.emplace_back(line.data() + start, end - start);
        }
    }
    void split_at_commas() {
        for (size_t comma = 0; (comma = fields_.back().find(',')) != std::string_view::npos;) {
            const std::string_view rest = fields_.back().substr(comma + 1);
            fields_.back() = fields_.back().substr(0, comma);
            fields_.push_back(rest);
        }
    }

    std::string_view rest_;
    const char* place_;
    std::vector<std::string_view> fields_;
    size_t taken_ = 0;
};

// Reads text in which lines mean nothing, token by token.
class Tokens {
public:
    static constexpr int max_depth = 100; // of brackets
    const Source& source;

    Tokens(const Source& source, std::string_view text) : source(source), rest_(text) {}

    // The next character that is not blank, or 0 at the end.
    char peek() {
        while (!rest_.empty() && is_blank(rest_[0])) rest_.remove_prefix(1);
        return rest_.empty() ? '\0' : rest_[0];
    }
    const char* place() const { return rest_.data(); }
    Error error(const std::string& cause) const { return source.error(cause, place()); }
    Error unexpected(const std::string& wanted) {
        if (peek() == '\0') return error("the file ends where there should be " + wanted);
        std::string_view found = rest_.substr(0, 20);
        return error(join("there should be ", wanted, " in place of '", take_line(found), "'"));
    }

    bool take(char c) {
        const bool found = peek() == c;
        rest_.remove_prefix(size_t(found));
        return found;
    }
    void expect(char c) {
        if (!take(c)) throw unexpected(join('\'', c, '\''));
    }
    // A run of letters, digits, signs and points; it may be empty.
    std::string_view word() {
        peek();
        const auto is_inside = [](char c) {
            return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.' || c == '-' ||
                   c == '+';
        };
        return take_first(
            size_t(std::find_if_not(rest_.begin(), rest_.end(), is_inside) - rest_.begin()));
    }
    // What stands between double quotes, with its escapes as they are.
    std::string_view quoted() {
        expect('"');
        size_t length = 0;
        while (length < rest_.size() && rest_[length] != '"')
            length += rest_[length] == '\\' ? 2 : 1;
        if (length >= rest_.size()) throw error("the file ends inside a string");
        return take_first(length + 1).substr(0, length);
    }
    // Reads item() once or more, with commas between, and then the closing bracket.
    template <class Item>
    void items(char closing, const Item& item) {
        if (++depth_ > max_depth) throw error(join("brackets nest more than ", max_depth, " deep"));
        do {
            item();
        } while (take(','));
        expect(closing);
        --depth_;
    }

private:
    std::string_view take_first(size_t length) {
        const std::string_view first = rest_.substr(0, length);
        rest_.remove_prefix(length);
        return first;
    }

    std::string_view rest_;
    int depth_ = 0;
};

// A JSON value, as a view of its text. Its parts are found when they are asked for.
class Json {
public:
    using Members = std::vector<std::pair<std::string_view, Json>>;

    // Takes one value off the tokens, and checks its syntax.
    explicit Json(Tokens& in) : source_(&in.source) {
        in.peek();
        const char* start = in.place();
        read(in, nullptr);
        text_ = {start, size_t(in.place() - start)};
    }

    const char* place() const { return text_.data(); }
    Error error(const std::string& cause) const { return source_->error(cause, place()); }

    // Those that are null are left out, as if they were absent.
    std::map<std::string_view, Json> members(const char* what) const {
        std::map<std::string_view, Json> members;
        for (const auto& [name, value] : parts('{', what, "an object")) {
            if (value.text_ != "null") members.insert_or_assign(name, value);
        }
        return members;
    }
    std::vector<Json> elements(const char* what) const {
        std::vector<Json> elements;
        for (const auto& part : parts('[', what, "an array")) elements.push_back(part.second);
        return elements;
    }
    std::string_view string(const char* what) const {
        if (text_[0] != '"') throw error(join(what, " must be a string"));
        return text_.substr(1, text_.size() - 2);
    }
    // With its escapes undone. Those beyond the basic plane are not.
    std::string unescaped(const char* what) const {
        const std::string_view raw = string(what);
        std::string text;
        for (size_t k = 0; k < raw.size(); ++k) {
            uint32_t code = 0;
            if (raw.substr(k, 2) != "\\u" || k + 6 > raw.size()) {
                text += raw[k += size_t(raw[k] == '\\')];
                continue;
            }
            std::from_chars(&raw[k + 2], &raw[k + 2] + 4, code, 16);
            text +=
                std::filesystem::path(std::u32string(1, char32_t(code / 2048 == 27 ? '?' : code)))
                    .string();
            k += 5;
        }
        return text;
    }
    template <class T>
    T number(const char* what) const {
        std::string_view text = text_;
        return source_->number<T>(take_line(text), what);
    }

private:
    static void read(Tokens& in, Members* parts) {
        const bool is_object = in.take('{');
        if (is_object || in.take('[')) {
            const char closing = is_object ? '}' : ']';
            if (in.take(closing)) return;
            in.items(closing, [&] {
                const std::string_view name = is_object ? in.quoted() : "";
                if (is_object) in.expect(':');
                const Json value(in);
                if (parts != nullptr) parts->emplace_back(name, value);
            });
        } else if (in.peek() == '"') {
            in.quoted();
        } else if (in.word().empty()) {
            throw in.unexpected("a value");
        }
    }
    Members parts(char opening, const char* what, const char* kind) const {
        if (text_[0] != opening) throw error(join(what, " must be ", kind));
        Members parts;
        Tokens in(*source_, text_);
        read(in, &parts);
        return parts;
    }

    const Source* source_;
    std::string_view text_;
};

// ---- Writing files -----------------------------------------------------------------------------

// Calls escape(c) for each ASCII character. UTF-8 passes, and any other byte becomes U+FFFD.
template <class Escape>
std::string escaped(std::string_view raw, const Escape& escape) {
    std::string text;
    for (size_t k = 0; k < raw.size();) {
        const auto lead = uint8_t(raw[k]), second = uint8_t(k + 1 < raw.size() ? raw[k + 1] : 0);
        const std::string_view letter = raw.substr(k, lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4));
        const auto follows = [](char c) { return (c & 0xc0) == 0x80; };
        const bool is_utf8 = lead >= 0xc2 && lead <= 0xf4 &&
                             std::count_if(letter.begin(), letter.end(), follows) ==
                                 1 + int(lead >= 0xe0) + int(lead >= 0xf0) &&
                             !(lead == 0xe0 && second < 0xa0) && !(lead == 0xed && second > 0x9f) &&
                             !(lead == 0xf0 && second < 0x90) && !(lead == 0xf4 && second > 0x8f);
        text += lead < 0x80 ? escape(raw[k]) : std::string(is_utf8 ? letter : "\xef\xbf\xbd");
        k += is_utf8 ? letter.size() : 1;
    }
    return text;
}

// With its quotes.
inline std::string json_text(std::string_view raw) {
    const auto escape = [](char c) {
        return c < ' ' ? join("\\u00", c / 16, "0123456789abcdef"[c % 16])
                       : join(c == '"' || c == '\\' ? "\\" : "", c);
    };
    return '"' + escaped(raw, escape) + '"';
}

// For an attribute. XML has no way to write most control characters.
inline std::string xml_text(std::string_view raw) {
    return escaped(raw, [](char c) {
        const std::map<char, const char*> names = {{'&', "&amp;"},  {'<', "&lt;"},  {'>', "&gt;"},
                                                   {'"', "&quot;"}, {'\t', "&#9;"}, {'\n', "&#10;"},
                                                   {'\r', "&#13;"}};
        return names.count(c) > 0 ? std::string(names.at(c)) : std::string(1, c < ' ' ? '_' : c);
    });
}

// A file that takes its name only at commit(). Until it is closed it has none, so not even a kill
// leaves a part of it; where the file system cannot do that, as on NFS, it has a temporary one.
// "-" is standard output; it and other devices are written directly.
class Writer {
public:
    explicit Writer(const std::string& path) : path_(path) {
        std::error_code missing;
        if (path == "-" || std::filesystem::is_other(path, missing)) {
            file_.reset(path == "-" ? stdout : std::fopen(path.c_str(), "wb"));
        } else {
            temporary_ = join(path, '.', getpid(), ".part");
            const int nameless = open(std::filesystem::absolute(path).parent_path().c_str(),
                                      O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
            if (nameless >= 0) link_ = join("/proc/self/fd/", nameless);
            file_.reset(nameless >= 0 ? fdopen(nameless, "wb")
                                      : std::fopen(temporary_.c_str(), "wb"));
        }
        require(file_ != nullptr);
    }
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer() {
        if (!temporary_.empty()) std::remove(temporary_.c_str());
    }

    template <class... Parts>
    void put(const Parts&... parts) {
        (append(pending_, parts), ...);
        if (pending_.size() > (size_t(1) << 20)) flush();
    }
    // The bytes of a value, which are little-endian wherever CUDA runs.
    template <class T>
    void put_bytes(const T& value) {
        put(std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
    }
    void flush() {
        require(std::fwrite(pending_.data(), 1, pending_.size(), file_.get()) == pending_.size() &&
                std::fflush(file_.get()) == 0);
        pending_.clear();
    }
    // Descriptors are given out from the lowest, so half of all that the process may have are open.
    bool is_crowded() const { return fileno(file_.get()) > sysconf(_SC_OPEN_MAX) / 2; }
    void close() {
        if (!file_) return;
        flush();
        if (!link_.empty()) {
            std::remove(temporary_.c_str());
            require(linkat(AT_FDCWD, link_.c_str(), AT_FDCWD, temporary_.c_str(),
                           AT_SYMLINK_FOLLOW) == 0);
        }
        require(CloseFile()(file_.release()) == 0);
    }
    void commit() {
        require(temporary_.empty() || std::rename(temporary_.c_str(), path_.c_str()) == 0);
    }

private:
    void require(bool success) const {
        if (!success) throw file_error(path_, 0, join("cannot write: ", std::strerror(errno)));
    }

    std::string path_, temporary_, link_, pending_;
    File file_;
};

// Files of which none appears until all are whole. They stay open, and so nameless, as long as the
// limit of open files allows.
class Delivery {
public:
    template <class Write>
    static void single(const std::string& path, const Write& write) {
        Delivery delivery;
        delivery.add(path, write);
        delivery.commit();
    }

    // Calls write(writer).
    template <class Write>
    void add(const std::string& path, const Write& write) {
        writers_.push_back(std::make_unique<Writer>(path));
        write(*writers_.back());
        writers_.back()->flush();
        if (writers_.back()->is_crowded()) writers_.back()->close();
    }
    void commit() {
        for (const auto& writer : writers_) writer->close();
        for (const auto& writer : writers_) writer->commit();
    }

private:
    std::vector<std::unique_ptr<Writer>> writers_;
};

// ---- Pictures ----------------------------------------------------------------------------------
//
// PNG and JPEG go through stb, in a program built with GEO_STB. A library build never sees it.

using Colour = std::array<uint8_t, 3>;

// Light colours that differ clearly from one number to the next.
inline Colour colour_of(uint32_t number) {
    const auto channel = [&](uint32_t phase) {
        const int hue = int((number * 587 + phase) % 1536); // steps by the golden angle
        return uint8_t(110 + std::clamp(std::abs(hue - 768) - 256, 0, 256) * 125 / 256);
    };
    return {channel(896), channel(384), channel(1408)};
}

// Two bytes a pixel, brightness and opacity, from the top row down.
struct GreyImage {
    int width = 0, height = 0;
    std::unique_ptr<uint8_t[], void (*)(void*)> pixels{nullptr, std::free};
};

#ifdef GEO_STB

constexpr bool has_stb = true;

// A JPEG's Huffman table with over 256 codes makes stb before 2.28 write out of bounds.
inline bool has_long_huffman_table(std::string_view jpeg) {
    const auto byte = [&](size_t at) { return at < jpeg.size() ? size_t(uint8_t(jpeg[at])) : 0; };
    for (size_t at = 0; (at = jpeg.find('\xff', at)) != std::string_view::npos;) {
        const size_t marker = byte(++at), end = at + 1 + (byte(at + 1) << 8 | byte(at + 2));
        if (marker <= 1 || marker == 0xff || (marker >= 0xd0 && marker <= 0xd8))
            continue; // no segment
        if (marker == 0xd9) break;
        for (size_t table = at + 3, codes = 0; marker == 0xc4 && table < end; table += 17 + codes) {
            codes = 0;
            for (size_t length = 1; length <= 16; ++length) codes += byte(table + length);
            if (codes > 256) return true;
        }
        at = end;
    }
    return false;
}

static inline GreyImage read_image(const Source& source) {
    constexpr int64_t max_pixels = int64_t(1) << 28;
    const auto* bytes = reinterpret_cast<const uint8_t*>(source.bytes().data());
    const int size = int(std::min<size_t>(source.bytes().size(), INT32_MAX));
    if (source.bytes().substr(0, 1) == "\xff" && has_long_huffman_table(source.bytes()))
        throw source.error("cannot read the image: a Huffman table is too long");
    GreyImage image;
    int channels = 0;
    if (stbi_info_from_memory(bytes, size, &image.width, &image.height, &channels) != 0 &&
        int64_t(image.width) * image.height > max_pixels) {
        throw source.error(
            join("the image has more than ", max_pixels, " pixels, which is the limit"));
    }
    image.pixels.reset(
        stbi_load_from_memory(bytes, size, &image.width, &image.height, &channels, 2));
    if (!image.pixels) throw source.error(join("cannot read the image: ", stbi_failure_reason()));
    return image;
}

static inline void write_png(Writer& out, int width, int height,
                             const std::vector<Colour>& pixels) {
    int size = 0;
    const std::unique_ptr<uint8_t, void (*)(void*)> png(
        stbi_write_png_to_mem(pixels[0].data(), 3 * width, width, height, 3, &size), std::free);
    if (!png) throw std::bad_alloc();
    out.put(std::string_view(reinterpret_cast<const char*>(png.get()), size_t(size)));
}
#else

constexpr bool has_stb = false;
constexpr const char* without_stb = "this program was built without stb, which images need";

inline GreyImage read_image(const Source& source) { throw source.error(without_stb); }
inline void write_png(Writer&, int, int, const std::vector<Colour>&) { throw Error(without_stb); }
#endif

// A white picture with a depth buffer. It is drawn at twice the size, which smooths the edges.
class Canvas {
public:
    struct Spot {
        double x, y, depth = 0; // in pixels from the top left; the lesser depth is in front
    };

    Canvas(int width, int height)
        : width_(2 * width),
          height_(2 * height),
          colours_(size_t(width_) * height_, {255, 255, 255}),
          depths_(colours_.size(), FLT_MAX) {}

    void triangle(Spot a, Spot b, Spot c, Colour colour) {
        const auto area = [](Spot p, Spot q, Spot r) {
            return (q.x - p.x) * (r.y - p.y) - (q.y - p.y) * (r.x - p.x);
        };
        const double whole = area(a, b, c);
        if (whole == 0) return;
        const auto [left, right] = std::minmax({a.x, b.x, c.x});
        const auto [top, bottom] = std::minmax({a.y, b.y, c.y});
        for (int y = int(2 * top); y <= int(2 * bottom); ++y) {
            for (int x = int(2 * left); x <= int(2 * right); ++x) {
                const Spot p{(x + 0.5) / 2, (y + 0.5) / 2};
                const double u = area(p, b, c) / whole, v = area(a, p, c) / whole,
                             w = area(a, b, p) / whole;
                if (u >= 0 && v >= 0 && w >= 0)
                    dot(x, y, u * a.depth + v * b.depth + w * c.depth, colour);
            }
        }
    }
    // `thickness` is in half pixels.
    void line(Spot a, Spot b, Colour colour, int thickness) {
        const int steps = int(2 * std::max(std::abs(b.x - a.x), std::abs(b.y - a.y))) + 1;
        for (int step = 0; step <= steps; ++step) {
            const double t = double(step) / steps;
            const int x = int(2 * (a.x + t * (b.x - a.x))) - thickness / 2,
                      y = int(2 * (a.y + t * (b.y - a.y))) - thickness / 2;
            for (int k = 0; k < thickness * thickness; ++k)
                dot(x + k % thickness, y + k / thickness, a.depth, colour);
        }
    }
    void write(Writer& out) const {
        std::vector<Colour> pixels(colours_.size() / 4);
        for (size_t i = 0; i < pixels.size(); ++i) {
            const Colour* top = &colours_[i / (width_ / 2) * 2 * width_ + i % (width_ / 2) * 2];
            for (int k = 0; k < 3; ++k)
                pixels[i][k] =
                    uint8_t((top[0][k] + top[1][k] + top[width_][k] + top[width_ + 1][k]) / 4);
        }
        write_png(out, width_ / 2, height_ / 2, pixels);
    }

private:
    void dot(int x, int y, double depth, Colour colour) {
        const size_t i = size_t(y) * width_ + x;
        if (x < 0 || y < 0 || x >= width_ || y >= height_ || float(depth) > depths_[i]) return;
        depths_[i] = float(depth);
        colours_[i] = colour;
    }

    int width_, height_;
    std::vector<Colour> colours_;
    std::vector<float> depths_;
};

// ---- Command lines -----------------------------------------------------------------------------

struct UsageError : Error {
    using Error::Error;
};

// The arguments that are still to be read.
class Arguments {
public:
    Arguments(int argc, const char* const* argv) : words_(argv + 1, argv + argc) {}

    bool empty() const { return next_ == words_.size(); }
    std::string take() { return words_[next_++]; }
    std::string value_of(const std::string& option) {
        if (empty()) throw UsageError(option + " needs a value");
        return take();
    }
    template <class T>
    static T number(const std::string& option, const std::string& word, T least, T most) {
        T value{};
        const auto [stop, status] = std::from_chars(word.data(), word.data() + word.size(), value);
        if (status == std::errc() && *stop == '\0' && value >= least && value <= most) return value;
        throw UsageError(
            join(option, " takes a number from ", least, " to ", most, ", not '", word, "'"));
    }

private:
    std::vector<std::string> words_;
    size_t next_ = 0;
};

// The options that both programs have.
struct Command {
    std::string input, trace;
    std::vector<std::string> outputs;
    Device device;
    int repeat = 1;
    bool check = false, quiet = false, json = false, help = false, version = false;

    static constexpr const char* options_help =
        "  --check             verify the result with independent code\n"
        "  --device gpu|cpu|N  where to run (default: GPU 0 if there is one)\n"
        "  --memory-limit MIB  hold no more device memory than this\n"
        "  --json              print counts, times and memory as one line of JSON\n"
        "  --repeat N          run N times and report the median run\n"
        "  --trace DIRECTORY   draw the stages of a small input there\n"
        "  --quiet             print errors only\n"
        "  --help, --version\n";

    Command() = default;
    // own_option(word, arguments) takes the program's own options, and says whether it knew one.
    template <class OwnOption>
    Command(Arguments arguments, const OwnOption& own_option) {
        while (!arguments.empty()) {
            const std::string word = arguments.take();
            if (word == "-i" && own_option(word, arguments)) continue;
            if (take_option(word, arguments) || own_option(word, arguments)) continue;
            if (word.size() > 1 && word[0] == '-') throw UsageError("unknown option " + word);
            if (!input.empty()) throw UsageError("a second input, " + word + "; outputs need -o");
            input = word;
        }
        if (input.empty() && !help && !version) throw UsageError("no input file");
        if (!trace.empty() && repeat > 1) throw UsageError("--trace takes no --repeat");
    }

    // Prints the answer to --help or --version, if either was given.
    bool answers(const char* program, const char* usage) const {
        if (help) std::printf("%s%s", usage, options_help);
        if (version) std::printf("%s %s\n", program, geo::version);
        return help || version;
    }
    bool wants_default_outputs() const {
        return outputs.empty() && !check && !json && trace.empty();
    }
    // Frames sort by name: 001-NAME, 002-NAME, ...
    std::string frame_path(int number, const std::string& name) const {
        std::error_code reported_by_writer;
        std::filesystem::create_directories(trace, reported_by_writer);
        return join(trace, '/', number < 100 ? "0" : "", number < 10 ? "0" : "", number, '-', name);
    }

private:
    bool take_option(const std::string& word, Arguments& arguments) {
        const std::map<std::string, bool*> flags = {{"--check", &check}, {"--quiet", &quiet},
                                                    {"--json", &json},   {"--help", &help},
                                                    {"-h", &help},       {"--version", &version}};
        if (flags.count(word) != 0) {
            *flags.at(word) = true;
        } else if (word == "-i" || word == "--input") {
            input = arguments.value_of(word);
        } else if (word == "-o" || word == "--output") {
            outputs.push_back(arguments.value_of(word));
        } else if (word == "--trace") {
            trace = arguments.value_of(word);
        } else if (word == "--repeat") {
            repeat = Arguments::number(word, arguments.value_of(word), 1, 1000000);
        } else if (word == "--memory-limit") {
            device.memory_limit =
                size_t(Arguments::number(word, arguments.value_of(word), 1, 1 << 30)) << 20;
        } else if (word == "--device") {
            const std::string name = arguments.value_of(word);
            device.kind = name == "cpu" ? Device::Kind::cpu : Device::Kind::gpu;
            if (name != "cpu" && name != "gpu") {
                device.number = Arguments::number("--device, besides gpu and cpu,", name, 0, 1023);
            }
        } else {
            return false;
        }
        return true;
    }
};

// Whether `format` is in a list that has blanks between its formats.
inline bool lists(const char* formats, const std::string& format) {
    return !format.empty() && join(formats, ' ').find(format + ' ') != std::string::npos;
}

inline void vet_format(const std::string& path, const std::string& format, const char* formats) {
    if (!lists(formats, format))
        throw UsageError(join("cannot write ", path, "; the formats are ", formats));
}

// Refuses outputs that cannot or must not be written.
inline void vet_outputs(const std::vector<std::string>& outputs,
                        const std::vector<std::string>& inputs) {
    namespace fs = std::filesystem;
    std::set<fs::path> seen;
    for (const std::string& path : outputs) {
        std::error_code missing;
        for (const std::string& input : inputs) {
            if (fs::equivalent(path, input, missing))
                throw file_error(path, 0, "the output would replace the input");
        }
        if (fs::is_directory(path, missing)) throw file_error(path, 0, "is a directory");
        const fs::path whole = fs::weakly_canonical(fs::absolute(path), missing);
        if (!missing && !seen.insert(whole).second)
            throw UsageError(path + " is named twice as an output");
    }
}

// On a terminal, shows what the program is doing once it has run for a second.
class Progress {
public:
    explicit Progress(const Command& command) {
        if (!command.quiet && isatty(STDERR_FILENO) != 0) thread_ = std::thread([this] { show(); });
    }
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { end(); }

    void begin(const char* activity) {
        const std::lock_guard<std::mutex> guard(mutex_);
        activity_ = activity;
        changed_.notify_one();
    }
    // From now on the line shows the count, and the time left.
    void count(size_t done, size_t total) {
        const std::lock_guard<std::mutex> guard(mutex_);
        done_ = done;
        total_ = total;
    }
    void end() {
        begin(nullptr);
        if (thread_.joinable()) thread_.join();
    }

private:
    void show() {
        std::unique_lock<std::mutex> guard(mutex_);
        const auto ended = [&] { return activity_ == nullptr; };
        int seconds = 0;
        while (!changed_.wait_for(guard, std::chrono::seconds(1), ended)) {
            ++seconds;
            const std::string state = done_ == 0
                                          ? activity_
                                          : join(done_, " of ", total_, ", ",
                                                 seconds * (total_ - done_) / done_, " s left");
            std::fprintf(stderr, "%s, %d s so far\033[K\r", state.c_str(), seconds);
        }
        if (seconds > 0) std::fputs("\r\033[K", stderr);
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    const char* activity_ = "reading";
    size_t done_ = 0, total_ = 0;
    std::thread thread_;
};

// Starts the device at once, which can take as long as reading a large file, and later runs on it.
class Runner {
public:
    explicit Runner(Device device)
        : context_(std::async(std::launch::async, [device] {
              return std::make_shared<Context>(device, thread_stream());
          })) {}

    // Between jobs of different sizes: trades the slabs for one that would have held the largest so
    // far.
    void tidy(size_t most_bytes) {
        const size_t kept_bytes = std::min(most_bytes, highest_peak_ / 8 * 9);
        context_.get()->run([&](auto& backend) {
            if (backend.pool->held() <= kept_bytes / 8 * 9) return;
            backend.pool->trim();
            backend.pool->reserve(kept_bytes);
        });
    }

    // Runs compute(context) as often as asked, and returns the result with the median run's times.
    // line_of(item) is the line of the input that holds the item which an error blames, or 0.
    template <class Compute, class LineOf>
    auto run(const Command& command, const Compute& compute, const LineOf& line_of) {
        try {
            Context& context = *context_.get();
            std::vector<Statistics> runs;
            for (int run = 1; run < command.repeat; ++run)
                runs.push_back(compute(context).statistics);
            auto result = compute(context);
            runs.push_back(result.statistics);
            result.statistics = median_of(runs);
            highest_peak_ = std::max(highest_peak_, result.statistics.peak_bytes);
            return result;
        } catch (const Error& error) {
            throw file_error(command.input, error.item() == none ? 0 : line_of(error.item()),
                             error.what());
        }
    }

private:
    std::shared_future<std::shared_ptr<Context>> context_;
    size_t highest_peak_ = 0;
};

inline double rounded(double value, double per_unit) {
    return std::round(value * per_unit) / per_unit;
}

// Prints the summary line on stderr, and with --json the same and more on stdout.
inline void report(const Command& command, const Statistics& statistics,
                   const std::vector<std::pair<const char*, std::string>>& figures) {
    std::string summary = command.input + ": ",
                json = join("{\"input\":", json_text(command.input), ',');
    for (const auto& [name, value] : figures) {
        summary += join(name, ' ', value, ", ");
        json += join('"', name, "\":", value, ',');
    }
    summary += join(rounded(statistics.ms_compute, 10), " ms on ", statistics.device,
                    command.check ? ", check passed" : "");
    for (const std::string& path : command.outputs) summary += ", wrote " + path;
    json += join("\"device\":\"", statistics.device,
                 "\",\"checked\":", command.check ? "true" : "false",
                 ",\"ms_compute\":", rounded(statistics.ms_compute, 1000),
                 ",\"ms_transfer\":", rounded(statistics.ms_transfer, 1000), ",\"ms_phases\":{");
    for (const auto& [phase, ms] : statistics.ms_phases) {
        json += join(json.back() == '{' ? "\"" : ",\"", phase, "\":", rounded(ms, 1000));
    }
    if (!command.quiet) std::fprintf(stderr, "%s\n", summary.c_str());
    if (command.json) {
        std::printf("%s},\"peak_device_bytes\":%zu}\n", json.c_str(), statistics.peak_bytes);
        std::fflush(stdout);
    }
}

// Runs a program's body, and turns what it throws into one line and an exit status.
template <class Body>
int run_program(const char* program, const Body& body) {
    setenv("CUDA_MODULE_LOADING", "EAGER", 0); // or loading kernels would count as compute time
    std::signal(SIGXFSZ, SIG_IGN); // a file over its size limit is then an error like a full disk
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) { // for a Delivery of many files
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    try {
        body();
        return 0;
    } catch (const UsageError& error) {
        std::fprintf(stderr, "%s: %s (see %s --help)\n", program, error.what(), program);
        return 2;
    } catch (const Error& error) {
        std::fprintf(stderr, "%s\n", error.what());
    } catch (const std::bad_alloc&) {
        std::fprintf(stderr, "%s: out of host memory\n", program);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", program, error.what());
    }
    return 1;
}

} // namespace geo
