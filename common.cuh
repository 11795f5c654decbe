// common.cuh: what gcdt.cu and cuacd.cu both stand on.
//
// An algorithm is written once, as steps that compile for the host and for the device, and is
// run by a back end: Gpu or Cpu. Compiled as plain C++, the files hold the Cpu alone.
//
//     geo::Context context;                          // the GPU if there is one, else the CPU
//     geo::Context second(geo::gpu(1), my_stream);   // GPU 1, on the caller's stream
//
// A context keeps its memory between calls and serves one thread at a time. Every failure is a
// geo::Error, after which the context is still good, unless the error says to start the process
// again. Define GEO_CHECKED to turn assertions on.
//
// Contents
//   Errors
//   Scalars and atomics
//   Arrays and memory
//   Warps
//   Progress
//   The CPU back end
//   The GPU back end
//   Contexts and results
//   Points in space
//   C interfaces
//   Exact signs for the checkers
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cfenv>
#include <cfloat>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <sys/mman.h> // madvise() asks for huge pages
#include <unistd.h>   // getpid() tells that the process has forked, and sysconf() the memory's size

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    __FINITE_MATH_ONLY__ > 0 || FLT_EVAL_METHOD == 2
#error "exact geometry needs IEEE arithmetic: compile this file without -ffast-math or -Ofast"
#endif
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 11
#error "the standard library of GCC 11 or later is needed"
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "a GPU of sm_70 or later is needed: give nvcc -arch=sm_75, or your own GPU's"
#endif

#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cuda.h>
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
#define GEO_FLATTENED GEO_HD
#else
#define GEO_UNROLL
#define GEO_UNROLL_BY_4
#define GEO_FLATTENED GEO_HD __attribute__((flatten)) // inlines its calls, as nvcc does unasked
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

// Appends a string as it is, or a number in the fewest digits that read back to the same value. A
// whole number gets no exponent, which would stop a reader of integers.
template <class T>
void append(std::string& text, const T& part) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, char>) {
        char digits[32];
        const bool is_whole = std::is_floating_point_v<T> && std::abs(double(part)) < 1e15 &&
                              part != 0 && part == T(int64_t(part));
        text.append(digits, is_whole ? std::to_chars(digits, std::end(digits), int64_t(part)).ptr
                                     : std::to_chars(digits, std::end(digits), part).ptr);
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
//   divide, square_root  correctly rounded, also for floats under nvcc's --use_fast_math
//   wide_product  of two ints, in one instruction; in a loop, nvcc widens first and then needs four
//   one_of  at[k]; a GPU selects, so that the array can stay in registers
//   take_number  adds 1 and returns the old count, with one atomic for all lanes that call it
//   try_lock, unlock  the lowest bit of a word; the holder first calls fence() if it has written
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
GEO_HD float multiply(float a, float b) { return __fmul_rn(a, b); }
GEO_HD float divide(float a, float b) { return __fdiv_rn(a, b); }
GEO_HD float square_root(float a) { return __fsqrt_rn(a); }
GEO_HD void fence() { __threadfence(); }
GEO_HD void back_off() { __nanosleep(200); }
template <class T> GEO_HD T one_of(const T (&at)[3], uint32_t k) { return k == 0 ? at[0] : (k == 1 ? at[1] : at[2]); }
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
GEO_HD void unlock(uint32_t& lock) { atomic_and(lock, ~1U); }
// clang-format on
GEO_HD uint32_t take_number(uint32_t& count) {
    const uint32_t peers = __match_any_sync(__activemask(), reinterpret_cast<uintptr_t>(&count)),
                   lane = threadIdx.x % 32;
    const int leader = lowest_bit(peers);
    const uint32_t first = int(lane) == leader ? atomic_add(count, uint32_t(count_bits(peers))) : 0;
    return __shfl_sync(peers, first, leader) + count_bits(peers & ((1U << lane) - 1));
}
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
GEO_HD float divide(float a, float b) { return a / b; }
GEO_HD float square_root(float a) { return std::sqrt(a); }
GEO_HD void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
GEO_HD void back_off() { std::this_thread::yield(); }
template <class T> GEO_HD T one_of(const T (&at)[3], uint32_t k) { return at[k]; }
template <class T> GEO_HD T load(const T& x) { T value; __atomic_load(&x, &value, __ATOMIC_RELAXED); return value; }
template <class T> GEO_HD void store(T& x, T value) { __atomic_store(&x, &value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_add(T& x, T value) { return __atomic_fetch_add(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_or(T& x, T value) { return __atomic_fetch_or(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_and(T& x, T value) { return __atomic_fetch_and(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_swap(T& x, T value) { return __atomic_exchange_n(&x, value, __ATOMIC_RELAXED); }
GEO_HD uint32_t take_number(uint32_t& count) { return atomic_add(count, 1U); }
GEO_HD bool try_lock(uint32_t& lock) { return (__atomic_fetch_or(&lock, 1, __ATOMIC_ACQUIRE) & 1) == 0; }
GEO_HD void unlock(uint32_t& lock) { __atomic_fetch_and(&lock, ~1U, __ATOMIC_RELEASE); }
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
template <class Float>
GEO_HD Float unfused_product(Float a, Float b) {
#if defined(__x86_64__) && !defined(__FMA__) && !defined(__FMA4__) && !defined(__AVX512F__)
    return a * b; // the target has no fused instruction
#else
    const volatile Float product = a * b;
    return product;
#endif
}
GEO_HD double multiply(double a, double b) { return unfused_product(a, b); }
GEO_HD float multiply(float a, float b) { return unfused_product(a, b); }
#endif
GEO_HD double divide(double a, double b) { return a / b; }
GEO_HD double square_root(double a) { return sqrt(a); }

// Gives this thread IEEE arithmetic for a scope. The process may have turned on flush-to-zero, as
// any library linked with -ffast-math does, or another rounding, or traps.
class IeeeScope {
public:
    IeeeScope() {
        std::fegetenv(&callers_);
        std::fesetenv(FE_DFL_ENV);
        if (is_compiled_faithfully()) return;
        std::fesetenv(&callers_);
        throw Error("exact geometry needs IEEE arithmetic: compile without unsafe math flags");
    }
    IeeeScope(const IeeeScope&) = delete;
    IeeeScope& operator=(const IeeeScope&) = delete;
    ~IeeeScope() { std::fesetenv(&callers_); }

private:
    // Clang sets no macro for some of the flags that let it reorder sums or forget NaN.
    static bool is_compiled_faithfully() {
        const volatile double unknown[] = {1, 1e-20, bit_cast<double>(UINT64_MAX)};
        const double one = unknown[0], tiny = unknown[1], nan = unknown[2];
        return (one + tiny) - one == 0 && std::isnan(nan);
    }

    std::fenv_t callers_{};
};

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
    GEO_HD T* begin() const { return data; }
    GEO_HD T* end() const { return data + size; }
    template <class U, class = std::enable_if_t<std::is_same_v<U, const T>>>
    GEO_HD operator Span<U, Index>() const {
        return {data, size};
    }
};

template <class Index, class T>
using Table = Span<T, Index>;

// Lock-free union-find. A link always leads to a lower index, so there are no cycles and the
// root of a set is its least member, whatever the order of the calls.
struct DisjointSets {
    Span<uint32_t> parent; // starts as the identity

    GEO_HD uint32_t find(uint32_t i) const {
        for (uint32_t up = load(parent[i]); up != i; up = load(parent[i])) {
            const uint32_t above = load(parent[up]);
            if (above != up) atomic_min(parent[i], above); // path halving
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

constexpr size_t huge_page_bytes = size_t(2) << 20;

// To touch a large array first takes longer than to fill it, unless it has huge pages.
inline void prefer_huge_pages(void* memory, size_t bytes) {
    if (bytes >= 4 * huge_page_bytes && std::align(huge_page_bytes, 1, memory, bytes) != nullptr)
        madvise(memory, bytes / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
}
template <class T>
void reserve(std::vector<T>& items, size_t count) {
    items.reserve(count);
    prefer_huge_pages(items.data(), items.capacity() * sizeof(T));
}
// For std::free; null if there is no room.
inline void* allocate_on_host(size_t bytes) {
    const size_t alignment = bytes >= 4 * huge_page_bytes ? huge_page_bytes : 256;
    bytes = (bytes + alignment - 1) / alignment * alignment;
    void* memory = std::aligned_alloc(alignment, bytes);
    if (memory != nullptr) prefer_huge_pages(memory, bytes);
    return memory;
}

// Hands out pieces of a few large slabs, and keeps the slabs between calls. It takes the first hole
// that fits, oldest slab first, so a call that is repeated finds room without a new slab. A call
// that needs a new one first frees those that it has had no use for, so calls of growing size leave
// no trail of slabs that are too small.
class Pool {
public:
    using Memory = std::unique_ptr<char, std::function<void(void*)>>;

    // allocate(bytes) returns null if the device has no room.
    Pool(std::function<Memory(size_t)> allocate, size_t limit)
        : allocate_(std::move(allocate)),
          limit_(limit),
          least_slab_(std::min(size_t(2) << 20, limit / 64)) {}

    virtual ~Pool() = default;

    virtual char* take(size_t bytes) {
        bytes = padded(bytes);
        const std::lock_guard<std::mutex> guard(mutex_);
        const auto hole = find_hole(bytes);
        const auto [address, size] = *hole;
        holes_.erase(hole);
        if (size > bytes) holes_[{address.first, address.second + bytes}] = size - bytes;
        char* block = slabs_.at(address.first).memory.get() + address.second;
        taken_[block] = {address, bytes};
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
        free_idle_slabs(UINT64_MAX);
    }

    void start_call() {
        const std::lock_guard<std::mutex> guard(mutex_);
        peak_ = used_;
        ++call_;
    }
    size_t limit() const { return limit_; }
    size_t peak() const { return locked(peak_); }
    size_t used() const { return locked(used_); }
    size_t held() const { return locked(held_); }

private:
    struct Slab {
        Memory memory;
        size_t size;
        uint64_t last_call; // that used it
    };
    using Address = std::pair<uint64_t, size_t>; // a slab's number, and an offset
    using Holes = std::map<Address, size_t>;
    static constexpr size_t alignment = 256;

    static size_t padded(size_t bytes) { return (bytes / alignment + 1) * alignment; }
    size_t locked(const size_t& counter) const {
        const std::lock_guard<std::mutex> guard(mutex_);
        return counter;
    }

    // Under a limit, a block takes no slab that is larger than a new one would be. It would pin
    // that slab, and a job could then fail although its peak is within the limit.
    Holes::iterator find_hole(size_t bytes) {
        const size_t new_size = std::max(bytes, least_slab_);
        auto hole = std::find_if(holes_.begin(), holes_.end(), [&](const Holes::value_type& h) {
            return h.second >= bytes &&
                   (limit_ == SIZE_MAX || slabs_.at(h.first.first).size <= new_size);
        });
        if (hole == holes_.end()) hole = add_slab(new_size);
        slabs_.at(hole->first.first).last_call = call_;
        return hole;
    }

    Holes::iterator add_slab(size_t size) {
        for (const uint64_t spared_from : {call_, UINT64_MAX}) {
            free_idle_slabs(spared_from);
            Memory memory = size <= limit_ - held_ ? allocate_(size) : nullptr;
            if (!memory) continue;
            slabs_[++slab_count_] = {std::move(memory), size, call_};
            held_ += size;
            return holes_.insert({{slab_count_, 0}, size}).first;
        }
        throw Error(join("out of device memory: ", (size >> 20) + 1, " MiB more are needed, ",
                         held_ >> 20, " MiB are held; ",
                         size <= limit_ - held_ ? "free some, or choose another device"
                                                : "raise the memory limit"));
    }

    // Spares those that were used in the call `spared_from` or later.
    void free_idle_slabs(uint64_t spared_from) {
        for (auto slab = slabs_.begin(); slab != slabs_.end();) {
            const auto hole = holes_.find({slab->first, 0});
            const bool is_idle = hole != holes_.end() && hole->second == slab->second.size;
            if (is_idle && slab->second.last_call < spared_from) {
                held_ -= hole->second;
                holes_.erase(hole);
                slab = slabs_.erase(slab);
            } else {
                ++slab;
            }
        }
    }

    void absorb_next(Holes::iterator hole) {
        const auto next = holes_.find({hole->first.first, hole->first.second + hole->second});
        if (next == holes_.end()) return;
        hole->second += next->second;
        holes_.erase(next);
    }

    std::function<Memory(size_t)> allocate_;
    std::map<uint64_t, Slab> slabs_;
    Holes holes_;
    std::map<char*, std::pair<Address, size_t>> taken_;
    mutable std::mutex mutex_; // a result may be dropped on another thread than its context's
    size_t limit_, least_slab_, held_ = 0, used_ = 0, peak_ = 0;
    uint64_t slab_count_ = 0, call_ = 0;
};

// An array in a back end's memory. It starts uninitialised and frees itself. It converts to a span
// with its own kind of index only, and a const one only to a span that cannot write.
template <class T, class Index = uint32_t>
class Buffer {
public:
    Buffer() = default;
    template <class Backend>
    Buffer(Backend& backend, size_t size)
        : data_(reinterpret_cast<T*>(backend.pool->take(checked(size) * sizeof(T))),
                Release{backend.pool}),
          size_(uint32_t(size)),
          capacity_(size_) {}
    // Every byte starts as `byte`: 0 for zeros, 0xff for `none` and for maxima.
    template <class Backend>
    Buffer(Backend& backend, size_t size, int byte) : Buffer(backend, size) {
        backend.fill(data(), byte, size * sizeof(T));
    }

    T* data() { return data_.get(); }
    const T* data() const { return data_.get(); }
    uint32_t size() const { return size_; }
    void shrink(uint32_t size) { size_ = std::min(size, size_); }
    // Keeps the items. It moves, and gets some room to spare, if it has never been that long.
    template <class Backend>
    void grow(Backend& backend, size_t size) {
        if (size > capacity_ || data() == nullptr) {
            Buffer larger(backend, size + std::min<size_t>(size / 8, INT32_MAX - checked(size)));
            backend.copy(larger.data(), data(), size_ * sizeof(T));
            *this = std::move(larger);
        }
        size_ = uint32_t(size);
    }
    template <class Backend>
    void append(Backend& backend, const Buffer& more) {
        const size_t start = size_;
        grow(backend, start + more.size());
        backend.copy(data() + start, more.data(), more.size() * sizeof(T));
    }
    operator Span<T, Index>() { return {data(), size_}; }
    operator Span<const T, Index>() const { return {data(), size_}; }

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
    uint32_t size_ = 0, capacity_ = 0;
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
    backend.fetch(&value, item, sizeof value);
    return value;
}

// Waits for the back end, and returns an array of its memory.
template <class T, class Backend>
std::vector<T> download(Backend& backend, const T* items, size_t size) {
    std::vector<T> copy(size);
    backend.fetch(copy.data(), items, size * sizeof(T));
    return copy;
}

template <class T, class Backend>
Buffer<T> upload(Backend& backend, const std::vector<T>& items) {
    Buffer<T> buffer = geo::upload(backend, items.data(), items.size());
    backend.wait(); // the vector may go
    return buffer;
}

template <class T, class Backend>
std::vector<T> download(Backend& backend, const Buffer<T>& items) {
    return geo::download(backend, items.data(), items.size());
}

template <class T>
struct Pick {
    Span<const T> items;
    Span<const uint32_t> chosen;
    T* picked;

    GEO_HD void operator()(uint32_t i) const { picked[i] = items[chosen[i]]; }
};

// The items of `before`, and then the chosen ones of `items`.
template <class T, class Index, class Backend>
Buffer<T> pick(Backend& backend, const Buffer<T, Index>& items, const Buffer<uint32_t>& chosen,
               const Buffer<T>& before = {}) {
    Buffer<T> all(backend, size_t(before.size()) + chosen.size());
    backend.copy(all.data(), before.data(), before.size() * sizeof(T));
    backend.for_each(chosen.size(),
                     Pick<T>{{items.data(), items.size()}, chosen, all.data() + before.size()});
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
struct FlagPassing {
    Test test;
    Span<uint8_t> flags;

    GEO_HD void operator()(uint32_t i) const { flags[i] = test(i) ? 1 : 0; }
};

// Stream compaction: the i < count that pass `test`, in order. The tests run in a kernel of their
// own, where each has a thread, and CUB's part is compiled once for all of them.
template <class Test, class Backend>
Buffer<uint32_t> select(Backend& backend, uint32_t count, const Test& test) {
    Buffer<uint8_t> flags(backend, count);
    backend.for_each(count, FlagPassing<Test>{test, flags});
    return backend.select_flagged(flags);
}

template <class Test>
struct FindFirst {
    Test test;
    uint32_t* first;

    GEO_HD void operator()(uint32_t i) const {
        if (i < load(*first) && test(i)) atomic_min(*first, i);
    }
};

// The least i < count that passes `test`, or none.
template <class Test, class Backend>
uint32_t find_first(Backend& backend, uint32_t count, const Test& test) {
    if (count == 0) return none;
    Buffer<uint32_t> first(backend, 1, 0xff);
    backend.for_each(count, FindFirst<Test>{test, first.data()});
    return read(backend, first.data());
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

template <class Backend>
uint64_t sum(Backend& backend, const Buffer<uint32_t>& counts) {
    return backend.reduce(counts.size(), SumCounts{counts}, uint64_t(0));
}

// Takes the items that one thread of count_scan_fill makes.
template <class T>
struct Emitter {
    Span<T> items; // empty while they are only counted
    uint32_t next;

    // Returns the item's index among those of all threads, or none while counting.
    GEO_HD uint32_t operator()(const T& item) {
        ++next;
        if (items.size == 0) return none;
        items[next - 1] = item;
        return next - 1;
    }
};

template <class T, class Step>
struct CountOrFill {
    Step step;
    uint64_t limit;
    uint64_t share;  // of the limit, for each thread
    uint64_t* total; // so far, of the threads that made more than that; null if there is no limit
    Span<uint32_t> offsets;
    Span<T> items;

    GEO_HD void operator()(uint32_t i) const {
        const bool is_counting = items.size == 0;
        if (is_counting && total != nullptr && load(*total) > limit) return;
        Emitter<T> emit{items, is_counting ? 0 : offsets[i]};
        step(i, emit);
        GEO_ASSERT(is_counting || emit.next == offsets[i + 1]);
        if (!is_counting || emit.next == 0) return;
        offsets[i] = emit.next;
        if (emit.next > share) atomic_add(*total, uint64_t(emit.next));
    }
};

// The items of thread i are those from offsets[i] up to offsets[i + 1].
template <class T>
struct Emitted {
    Buffer<T> items;
    Buffer<uint32_t> offsets;
};

// For threads that each make any number of items: step(i, emit) calls emit(item) for each. It runs
// twice, first to count them, and after a prefix sum of the counts to put them in place. Returns
// nothing, and stops early, if there are more than `limit`.
template <class T, class Step, class Backend>
std::optional<Emitted<T>> count_scan_fill(Backend& backend, uint32_t count, const Step& step,
                                          uint64_t limit = UINT64_MAX) {
    const bool has_limit = limit != UINT64_MAX;
    Buffer<uint32_t> offsets(backend, size_t(count) + 1, 0);
    Buffer<uint64_t> running(backend, 1, 0);
    CountOrFill<T, Step> pass{step,
                              limit,
                              has_limit ? limit / std::max(count, 1U) : limit,
                              has_limit ? running.data() : nullptr,
                              offsets,
                              {}};
    backend.for_each(count, pass);
    const uint64_t total = sum(backend, offsets);
    if (total > limit) return std::nullopt;
    Buffer<T> items(backend, total);
    backend.exclusive_scan(offsets);
    pass.items = items;
    if (total > 0) backend.for_each(count, pass);
    return Emitted<T>{std::move(items), std::move(offsets)};
}

// The same, where only the items are wanted.
template <class T, class Step, class Backend>
Buffer<T> collect(Backend& backend, uint32_t count, const Step& step) {
    return std::move(count_scan_fill<T>(backend, count, step)->items);
}

// ---- Warps -------------------------------------------------------------------------------------
//
// A warp is the 32 threads, or lanes, that a GPU runs together. Warp code is written against a type
// with `width`, `lane()` and three collective calls, which every lane must reach:
//   ballot(vote)          bit k is the vote of lane k
//   shuffle(value, lane)  that lane's value
//   sync()                what any lane wrote before, every lane may read after
// warp_shared<T>() is one T in shared memory for each warp. It starts uninitialised.
//
// A thread block is 1, 2, 4 or more warps on one job. Its type is that of a warp, with these calls
// more:
//   warp_count(), warp_index()
//   barrier(vote)         a sync of all its warps, which returns whether any thread voted
//   shared_memory()       the block's fast memory, aligned to 16 bytes and uninitialised
//
// On the CPU a warp has one lane and a block one warp, so the same code runs there as plain loops.

constexpr uint32_t block_threads = 256;
constexpr uint32_t max_block_warps = 16;
constexpr uint32_t tile_warps = 8, tiles_per_multiprocessor = 2; // measured

GEO_HD constexpr uint32_t shared_memory_bytes(uint32_t warps) {
    return warps < 5 ? 9984 * warps : 48 << 10; // a block gets no more without asking
}

template <class T>
GEO_HD T& warp_shared() {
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

struct SoloBlock : SoloWarp {
    char* memory; // [shared_memory_bytes(max_block_warps)]

    GEO_HD uint32_t warp_count() const { return 1; }
    GEO_HD uint32_t warp_index() const { return 0; }
    GEO_HD bool barrier(bool vote = false) const { return vote; }
    GEO_HD Span<char> shared_memory() const {
        return {memory, shared_memory_bytes(max_block_warps)};
    }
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

// ---- Progress ----------------------------------------------------------------------------------

struct Progress {
    const char* stage = "";    // the last one that has ended
    size_t done = 0, left = 0; // points added and triangles with work, or meshes; else zeros
};

// Tells a listener how a call is getting on: on the calling thread, between two steps, and at most
// once a millisecond. If the listener returns false, the call ends with an Error.
class Watch {
public:
    using Listener = std::function<bool(const Progress&)>;
    Listener listener;
    Progress progress;

    void begin_call() { progress.stage = "", stop_ = nullptr; }
    // Never throws, so other threads may be at work meanwhile.
    bool is_stopped() {
        if (!listener || stop_) return bool(stop_);
        if (const auto now = std::chrono::steady_clock::now(); now >= next_) {
            next_ = now + std::chrono::milliseconds(1);
            try {
                if (!listener(progress)) throw Error("the call was cancelled");
            } catch (...) {
                stop_ = std::current_exception();
            }
        }
        return bool(stop_);
    }
    void throw_if_stopped() {
        if (is_stopped()) std::rethrow_exception(stop_);
    }

private:
    std::chrono::steady_clock::time_point next_;
    std::exception_ptr stop_;
};

// ---- The CPU back end --------------------------------------------------------------------------
//
// A back end has a `pool`, a `watch` and these calls. They run in order, and need not have finished
// on return.
//   for_each(n, step)        step(i) for every i < n, in any order or all at once
//   for_each_warp(n, job)    job(warp, i), on all lanes of one warp
//   for_each_block(n, job, waves)  job(block, i), with so many warps each that all jobs together
//                            fill the device `waves` times at most, or else with one
//   for_each_tile(n, job)    the same for blocks of one size, of which resident_tiles() run at once
//   run_rounds(n, rounds)    rounds(grid): a loop of grid.for_each calls, on about n items at most,
//                            that never leaves the device: a cooperative launch with a grid-wide
//                            barrier after each. Every thread runs the loop, and grid.leads() is
//                            true in one of them.
//   fetch(to, from, bytes)   a copy to the host, and a wait
//   sort_by_key, sort, exclusive_scan, select_flagged, reduce, copy, fill, wait

// Host threads that help with loops. They start with the first loop that is long enough. The next
// loop mostly follows at once, so they spin for a moment before they sleep, and a loop waits only
// for those that have joined it.
class Workers {
public:
    explicit Workers(unsigned count) : unstarted_(count - 1) {}
    Workers(const Workers&) = delete;
    Workers& operator=(const Workers&) = delete;
    ~Workers() {
        are_ending_ = true;
        announce(nullptr);
        for (std::thread& thread : threads_) thread.join();
    }

    // The threads do not follow into the child of a fork.
    bool are_gone() const { return !threads_.empty() && process_ != getpid(); }

    // Calls work(first, end) for the chunks of [0, count). A watch may end the loop early.
    template <class Work>
    void for_chunks(uint32_t count, uint32_t chunk, const Work& work, Watch* watch = nullptr) {
        if (count <= chunk) return work(0, count);
        for (; unstarted_ > 0; --unstarted_) start_thread();
        std::atomic<uint64_t> next{0};
        const auto take_chunks = [&](Watch* own) {
            for (uint64_t first = 0; (first = next.fetch_add(chunk)) < count;) {
                work(uint32_t(first), uint32_t(std::min<uint64_t>(first + chunk, count)));
                if (own != nullptr && own->is_stopped()) next = count;
            }
        };
        const Task task = [&] { take_chunks(nullptr); };
        announce(&task);
        take_chunks(watch);
        task_ = nullptr;
        await(finished_, [&] { return busy_ == 0; });
    }
    template <class Step>
    void for_each(uint32_t count, uint32_t chunk, const Step& step, Watch* watch = nullptr) {
        const auto work = [&](uint32_t first, uint32_t end) {
            for (uint32_t i = first; i < end; ++i) step(i);
        };
        for_chunks(count, chunk, work, watch);
    }

private:
    using Task = std::function<void()>;
    struct Signal {
        std::condition_variable changed;
        std::atomic<uint32_t> sleepers{0};
    };

    void start_thread() {
        process_ = getpid();
        try {
            threads_.emplace_back([this] { serve(); });
        } catch (const std::system_error&) { // the process may have no more; fewer will do
        }
    }
    template <class IsReady>
    void await(Signal& signal, const IsReady& is_ready) {
        using Clock = std::chrono::steady_clock;
        for (const auto end = Clock::now() + std::chrono::microseconds(200); Clock::now() < end;
             back_off())
            if (is_ready()) return;
        std::unique_lock<std::mutex> guard(mutex_);
        ++signal.sleepers;
        signal.changed.wait(guard, is_ready);
        --signal.sleepers;
    }
    void wake(Signal& signal) {
        if (signal.sleepers == 0) return;
        const std::lock_guard<std::mutex> guard(mutex_);
        signal.changed.notify_all();
    }
    void announce(const Task* task) { task_ = task, ++announced_, wake(started_); }
    // A thread counts itself as busy before it looks at the task, so the task outlives that look.
    void serve() {
        std::fesetenv(FE_DFL_ENV); // see IeeeScope
        for (uint64_t served = 0;;) {
            await(started_, [&] { return announced_ != served; });
            served = announced_;
            if (are_ending_) return;
            ++busy_;
            if (const Task* task = task_) (*task)();
            if (--busy_ == 0) wake(finished_);
        }
    }

    std::mutex mutex_;
    Signal started_, finished_;
    std::atomic<const Task*> task_{nullptr};
    std::atomic<uint64_t> announced_{0}, busy_{0};
    std::atomic<bool> are_ending_{false};
    unsigned unstarted_;
    std::vector<std::thread> threads_;
    pid_t process_ = 0;
};

// The grid of a back end that runs on the host: the calling thread alone runs the loop.
template <class Backend>
struct HostGrid {
    static constexpr uint32_t run_length = 128; // of items that one thread had best take in a row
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

// How many items of a step a host thread takes at a time. A step with much work in each says so.
template <class Step, class = void>
constexpr uint32_t host_chunk = 1024;
template <class Step>
constexpr uint32_t host_chunk<Step, std::void_t<decltype(Step::host_chunk)>> = Step::host_chunk;

class Cpu {
public:
    std::shared_ptr<Pool> pool;
    Watch watch;

    explicit Cpu(size_t memory_limit = SIZE_MAX, uint32_t threads = core_count())
        : pool(std::make_shared<Pool>(allocator(), memory_limit)), threads_(threads) {
        begin_call();
    }

    void begin_call() {
        if (!workers_ || workers_->are_gone()) workers_.reset(new Workers(threads_));
    }

    static std::string name() { return "cpu"; }
    static const void* address_space() { return nullptr; } // back ends with the same share arrays
    uint32_t threads() const { return threads_; }
    // The most that a job could get.
    size_t memory_bytes() const {
        return std::min(pool->limit(),
                        size_t(sysconf(_SC_PHYS_PAGES)) * size_t(sysconf(_SC_PAGESIZE)));
    }
    size_t free_bytes() const { return memory_bytes(); } // the system makes room as it can
    static uint32_t core_count() {
        static const uint32_t count = std::max(1U, std::thread::hardware_concurrency());
        return count;
    }
    uint32_t resident_warps() const { return threads_; }

    template <class Step>
    void for_each(uint32_t count, const Step& step) {
        run(count, host_chunk<Step>, step);
    }
    template <class Job>
    void for_each_warp(uint32_t count, const Job& job) {
        run(count, 1, [&](uint32_t i) { job(SoloWarp{}, i); });
    }
    template <class Job>
    void for_each_block(uint32_t count, const Job& job, uint32_t /*waves*/ = 1) {
        run(count, 1, [&](uint32_t i) {
            alignas(16) char memory[shared_memory_bytes(max_block_warps)];
            job(SoloBlock{{}, memory}, i);
        });
    }
    template <class Job>
    void for_each_tile(uint32_t count, const Job& job) {
        for_each_block(count, job);
    }
    uint32_t resident_tiles() const { return threads_; }
    template <class Rounds>
    void run_rounds(uint32_t /*count*/, const Rounds& rounds) {
        rounds(HostGrid<Cpu>{this});
    }

    // Stable. Keys are below 2^bits. It is a radix sort, which skips the bits that all keys share.
    void sort_by_key(Buffer<uint64_t>& keys, Buffer<uint32_t>& values, int /*bits*/) {
        if (keys.size() < 2) return;
        Buffer<uint64_t> other_keys(*this, keys.size());
        Buffer<uint32_t> other_values(*this, keys.size());
        const int digit_bits = std::clamp(highest_bit(keys.size()) - 1, 3, 11);
        for (uint64_t left = reduce(keys.size(), DifferingBits{keys.data()}, uint64_t(0));
             left != 0;) {
            const int shift = lowest_bit(left);
            sort_by_digit(keys, values, shift, 1U << digit_bits, other_keys.data(),
                          other_values.data());
            std::swap(keys, other_keys), std::swap(values, other_values);
            left &= ~(((uint64_t(1) << digit_bits) - 1) << shift);
        }
    }
    // Stable. The threads sort parts, and merge them in pairs.
    template <class T, class Less>
    void sort(Buffer<T>& items, const Less& less) {
        const auto at = [&](size_t i) { return items.data() + std::min<size_t>(i, items.size()); };
        for_each_part(items.size(), [&](uint32_t, uint32_t first, uint32_t end) {
            std::stable_sort(at(first), at(end), less);
        });
        for (size_t width = part_size(items.size()); width < items.size(); width *= 2) {
            workers_->for_each(uint32_t(items.size() / (2 * width) + 1), 1, [&](size_t k) {
                std::inplace_merge(at(2 * k * width), at((2 * k + 1) * width),
                                   at((2 * k + 2) * width), less);
            });
        }
    }
    void exclusive_scan(Buffer<uint32_t>& items) {
        uint32_t* item = items.data();
        const std::vector<uint32_t> before = sums_before_parts(item, items.size());
        for_each_part(items.size(), [&](uint32_t part, uint32_t first, uint32_t end) {
            for (uint32_t i = first, total = before[part]; i < end; ++i)
                total += std::exchange(item[i], total);
        });
    }
    Buffer<uint32_t> select_flagged(const Buffer<uint8_t>& flags) {
        const uint8_t* flag = flags.data();
        const std::vector<uint32_t> before = sums_before_parts(flag, flags.size());
        Buffer<uint32_t> chosen(*this, before.back());
        for_each_part(flags.size(), [&, to = chosen.data()](uint32_t part, uint32_t i, uint32_t) {
            for (uint32_t k = before[part], end = before[part + 1]; k < end; k += flag[i++])
                to[k] = i;
        });
        return chosen;
    }
    // Combines fold(i) for all i < count with Fold::combine, which ignores order and grouping.
    template <class Fold, class T>
    T reduce(uint32_t count, const Fold& fold, T total) {
        std::mutex mutex;
        for_each_part(count, [&](uint32_t, uint32_t first, uint32_t end) {
            T own = fold(first);
            for (uint32_t i = first + 1; i < end; ++i) own = Fold::combine(own, fold(i));
            const std::lock_guard<std::mutex> guard(mutex);
            total = Fold::combine(total, own);
        });
        return total;
    }
    void copy(void* to, const void* from, size_t bytes) {
        for_each_page(bytes, [&](size_t first, size_t size) {
            std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                        size);
        });
    }
    void fill(void* to, int byte, size_t bytes) {
        for_each_page(bytes, [&](size_t first, size_t size) {
            std::memset(static_cast<char*>(to) + first, byte, size);
        });
    }
    void wait() { watch.throw_if_stopped(); }
    void fetch(void* to, const void* from, size_t bytes) { copy(to, from, bytes), wait(); }
    // Has the system provide the pages of new memory, each huge one on one thread. It writes zeros.
    void touch(char* memory, size_t bytes) {
        workers_->for_each(uint32_t(bytes / huge_page_bytes), 1, [&](size_t k) {
            for (size_t i = 0; i < huge_page_bytes; i += 4096) memory[k * huge_page_bytes + i] = 0;
        });
    }

    static std::function<Pool::Memory(size_t)> allocator() {
        return [](size_t bytes) -> Pool::Memory {
            return {static_cast<char*>(allocate_on_host(bytes)), std::free};
        };
    }

private:
    template <class Step>
    void run(uint32_t count, uint32_t chunk, const Step& step) {
        workers_->for_each(count, chunk, step, &watch);
        if (count > 0) watch.throw_if_stopped();
    }
    // A sort, scan or sum gives a thread that many of `count` items.
    uint32_t part_size(uint32_t count) const {
        return std::max(count / (2 * threads_) + 1, 1U << 14);
    }
    uint32_t part_count(uint32_t count) const {
        return (count + part_size(count) - 1) / part_size(count);
    }
    void for_each_part(
        uint32_t count,
        const std::function<void(uint32_t part, uint32_t first, uint32_t end)>& work) {
        workers_->for_each(part_count(count), 1, [&, size = part_size(count)](uint32_t part) {
            work(part, part * size, std::min(count, (part + 1) * size));
        });
    }
    template <class Work>
    void for_each_page(size_t bytes, const Work& work) {
        const size_t page = bytes < 16 * huge_page_bytes ? huge_page_bytes / 4 : huge_page_bytes;
        if (bytes <= page) return bytes > 0 ? work(0, bytes) : void();
        workers_->for_each(uint32_t((bytes + page - 1) / page), 1,
                           [&](size_t k) { work(k * page, std::min(page, bytes - k * page)); });
    }
    template <class T>
    std::vector<uint32_t> sums_before_parts(const T* items, uint32_t count) {
        std::vector<uint32_t> sums(part_count(count) + 1);
        for_each_part(count, [&](uint32_t part, uint32_t first, uint32_t end) {
            sums[part + 1] = std::accumulate(items + first, items + end, 0U);
        });
        std::partial_sum(sums.begin(), sums.end(), sums.begin());
        return sums;
    }
    struct DifferingBits {
        const uint64_t* keys;

        uint64_t operator()(uint32_t i) const { return keys[i] ^ keys[0]; }
        static uint64_t combine(uint64_t a, uint64_t b) { return a | b; }
    };
    void sort_by_digit(const Buffer<uint64_t>& keys, const Buffer<uint32_t>& values, int shift,
                       uint32_t digits, uint64_t* sorted_keys, uint32_t* sorted_values) {
        std::vector<uint32_t> places(size_t(part_count(keys.size())) * digits); // by part and digit
        const uint64_t* key = keys.data();
        for_each_part(keys.size(), [&](uint32_t part, uint32_t first, uint32_t end) {
            uint32_t* count = &places[size_t(part) * digits];
            for (uint32_t i = first, mask = digits - 1, low = shift; i < end; ++i)
                ++count[key[i] >> low & mask];
        });
        for (uint32_t digit = 0, total = 0; digit < digits; ++digit) {
            for (size_t k = digit; k < places.size(); k += digits)
                total += std::exchange(places[k], total);
        }
        for_each_part(keys.size(), [&](uint32_t part, uint32_t first, uint32_t end) {
            uint32_t* place = &places[size_t(part) * digits];
            for (uint32_t i = first, mask = digits - 1, low = shift; i < end; ++i) {
                const uint32_t k = place[key[i] >> low & mask]++;
                sorted_keys[k] = key[i], sorted_values[k] = values.data()[i];
            }
        });
    }

    // To end threads that are gone would wait for ever, so their record is left as it is.
    struct EndWorkers {
        void operator()(Workers* workers) const {
            if (!workers->are_gone()) delete workers;
        }
    };
    uint32_t threads_;
    std::unique_ptr<Workers, EndWorkers> workers_;
};

// ---- The GPU back end --------------------------------------------------------------------------

#ifdef __CUDACC__
using Stream = cudaStream_t;

inline const char* remedy_for(cudaError_t status) {
    switch (status) {
        case cudaErrorMemoryAllocation:
            return "; free some device memory, or choose another device";
        case cudaErrorNoKernelImageForDevice:
        case cudaErrorUnsupportedPtxVersion:
            return "; build with ARCH= set to this GPU's (sm_70 needs CUDA 12), or choose the CPU";
        case cudaErrorInsufficientDriver:
            return "; update the driver, or choose the CPU";
        case cudaErrorInitializationError:
            return "; CUDA does not work in the child of a fork: spawn it, or choose the CPU";
        case cudaErrorLaunchTimeout:
            return "; start the process again, on a GPU that drives no display or on the CPU";
        case cudaErrorIllegalAddress:
        case cudaErrorLaunchFailure:
            return "; start the process again";
        default:
            return "";
    }
}

inline void check_cuda(cudaError_t status) {
    if (status == cudaSuccess) return;
    cudaGetLastError(); // clears it, so that the caller does not take it for its own
    throw Error(join("the GPU failed: ", cudaGetErrorString(status), remedy_for(status)));
}
// The runtime numbers its errors as the driver does.
inline void check_cuda(CUresult status) { check_cuda(static_cast<cudaError_t>(status)); }

// The few calls of the driver that the runtime has no counterpart of. They are looked up, so that
// a program needs no driver to start.
struct Driver {
    decltype(&cuDeviceGet) device_with_number;
    decltype(&cuDevicePrimaryCtxRetain) primary_context;
    decltype(&cuStreamGetCtx) context_of_stream;
    decltype(&cuCtxPushCurrent) push_context;
    decltype(&cuCtxPopCurrent) pop_context;

    Driver() {
        find(device_with_number, "cuDeviceGet");
        find(primary_context, "cuDevicePrimaryCtxRetain");
        find(context_of_stream, "cuStreamGetCtx");
        find(push_context, "cuCtxPushCurrent");
        find(pop_context, "cuCtxPopCurrent");
    }

private:
    template <class Function>
    static void find(Function& function, const char* name) {
        void* address = nullptr;
#if CUDART_VERSION >= 12050
        check_cuda(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
#else
        check_cuda(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
        if (address == nullptr) check_cuda(cudaErrorInsufficientDriver);
        function = reinterpret_cast<Function>(address);
    }
};

// CUDA's context on one GPU: that of the caller's stream, or else the one that all users of the
// runtime share.
struct CudaContext {
    Driver driver;
    CUcontext handle = nullptr;
    pid_t process = getpid();

    // Makes it the thread's current one for a scope. To switch back with cudaSetDevice would start
    // a context on GPU 0 for a thread that had none.
    class Scope {
    public:
        explicit Scope(const CudaContext& context) : pop_(context.driver.pop_context) {
            if (context.process != getpid())
                throw Error(join("this context was opened before a fork",
                                 remedy_for(cudaErrorInitializationError)));
            check_cuda(context.driver.push_context(context.handle));
        }
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;
        ~Scope() {
            CUcontext own = nullptr;
            pop_(&own);
        }

    private:
        decltype(&cuCtxPopCurrent) pop_;
    };

    // A negative `number` stands for the thread's current GPU.
    CudaContext(int number, Stream stream) {
        if (stream != nullptr && stream != cudaStreamLegacy && stream != cudaStreamPerThread) {
            check_cuda(driver.context_of_stream(stream, &handle));
            return;
        }
        if (number < 0) check_cuda(cudaGetDevice(&number));
        CUdevice device = 0;
        check_cuda(driver.device_with_number(&device, number));
        check_cuda(driver.primary_context(&handle, device));
    }

    Pool::Memory allocate(size_t bytes) const {
        void* memory = nullptr;
        const cudaError_t status = cudaMalloc(&memory, bytes);
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError(); // the pool reports this one, with the sizes
            return nullptr;
        }
        check_cuda(status);
        return own(static_cast<char*>(memory), cudaFree);
    }
    Pool::Memory allocate_pinned(size_t bytes) const {
        void* memory = nullptr;
        check_cuda(cudaMallocHost(&memory, bytes));
        return own(static_cast<char*>(memory), cudaFreeHost);
    }

    // Owns a thing of CUDA's. After a fork, or while the process ends, that is gone already.
    template <class T, class Free>
    std::unique_ptr<T, std::function<void(void*)>> own(T* thing, Free* free) const {
        return {thing, [context = *this, free](void* same) {
                    try {
                        const Scope scope(context);
                        check_cuda(free(static_cast<T*>(same)));
                    } catch (const Error&) {
                    }
                }};
    }
};

// Copies between a GPU and pageable memory. The driver would do that on one thread, at a fraction
// of the bus's speed. Here all threads fill or drain one pinned buffer while the GPU has the other.
class Staging {
public:
    static constexpr size_t buffer_bytes = size_t(8) << 20;

    Staging(const CudaContext& context, Stream stream) : stream_(stream) {
        for (int k = 0; k < 2; ++k) {
            buffers_[k] = context.allocate_pinned(buffer_bytes);
            cudaEvent_t event = nullptr;
            check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
            copied_[k] = context.own(event, cudaEventDestroy);
        }
    }

    void upload(Cpu& host, char* to, const char* from, size_t bytes) {
        for (size_t first = 0, k = 0; first < bytes; first += buffer_bytes, k ^= 1) {
            const size_t size = std::min(buffer_bytes, bytes - first);
            host.copy(ready(k), from + first, size);
            start(k, to + first, buffers_[k].get(), size);
        }
    }
    void download(Cpu& host, char* to, const char* from, size_t bytes) {
        const auto size_at = [&](size_t first) { return std::min(buffer_bytes, bytes - first); };
        start(0, buffers_[0].get(), from, size_at(0));
        host.touch(to, bytes);
        for (size_t first = 0, k = 0; first < bytes; first += buffer_bytes, k ^= 1) {
            if (const size_t next = first + buffer_bytes; next < bytes)
                start(k ^ 1, buffers_[k ^ 1].get(), from + next, size_at(next));
            host.copy(to + first, ready(k), size_at(first));
        }
    }

private:
    void start(size_t k, char* to, const char* from, size_t bytes) {
        check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
        check_cuda(cudaEventRecord(copied_[k].get(), stream_));
    }
    char* ready(size_t k) {
        check_cuda(cudaEventSynchronize(copied_[k].get()));
        return buffers_[k].get();
    }

    Stream stream_;
    Pool::Memory buffers_[2];
    std::unique_ptr<CUevent_st, std::function<void(void*)>> copied_[2];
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

struct GpuBlock : GpuWarp {
    __device__ uint32_t warp_count() const { return blockDim.x / width; }
    __device__ uint32_t warp_index() const { return threadIdx.x / width; }
    __device__ bool barrier(bool vote = false) const { return __syncthreads_or(int(vote)) != 0; }
    __device__ Span<char> shared_memory() const {
        extern __shared__ uint4 dynamic_memory[];
        return {reinterpret_cast<char*>(dynamic_memory), shared_memory_bytes(warp_count())};
    }
};

struct GpuGrid {
    static constexpr uint32_t run_length = 1;

    __device__ bool leads() const { return blockIdx.x == 0 && threadIdx.x == 0; }
    template <class Step>
    __device__ void for_each(uint32_t count, const Step& step) const {
        const uint32_t threads = gridDim.x * blockDim.x;
        for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) step(i);
        barrier();
    }
    __device__ uint32_t warps() const { return gridDim.x * blockDim.x / GpuWarp::width; }
    template <class Job>
    __device__ void for_each_warp(uint32_t count, const Job& job) const {
        const uint32_t first = (blockIdx.x * blockDim.x + threadIdx.x) / GpuWarp::width;
        for (uint32_t i = first; i < count; i += warps()) job(GpuWarp{}, i);
        barrier();
    }
    __device__ static void barrier() {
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
__global__ void __launch_bounds__(GpuWarp::width* max_block_warps, 1) block_kernel(const Job job) {
    job(GpuBlock{}, blockIdx.x);
}

template <class Job>
__global__ void __launch_bounds__(GpuWarp::width* tile_warps, tiles_per_multiprocessor)
    tile_kernel(const Job job) {
    job(GpuBlock{}, blockIdx.x);
}

template <class Rounds>
__global__ void __launch_bounds__(block_threads, Rounds::blocks_per_multiprocessor)
    rounds_kernel(const Rounds rounds) {
    rounds(GpuGrid{});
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
    Watch watch;

    // A negative `device` stands for the stream's, or else for the thread's current one.
    Gpu(int device, Stream stream, size_t memory_limit, uint32_t threads = Cpu::core_count())
        : context_(device, stream), stream_(stream), host_(SIZE_MAX, threads) {
        const CudaContext::Scope scope(context_);
        check_cuda(cudaGetDevice(&device_));
        if (device >= 0 && device != device_)
            throw Error(join("the stream is of GPU ", device_, ", not of GPU ", device));
        cudaDeviceProp properties{};
        check_cuda(cudaGetDeviceProperties(&properties, device_));
        name_ = properties.name, memory_bytes_ = properties.totalGlobalMem;
        if (properties.cooperativeLaunch == 0)
            throw Error(name_ + " has no cooperative launch on this system; choose the CPU");
        multiprocessors_ = uint32_t(properties.multiProcessorCount);
        inbox_ = context_.allocate_pinned(inbox_bytes);
        pool = std::make_shared<Pool>(allocator(), memory_limit);
    }

    std::function<Pool::Memory(size_t)> allocator() const {
        return [context = context_](size_t bytes) { return context.allocate(bytes); };
    }
    const CudaContext& cuda_context() const { return context_; }

    // Within the context's scope. CUB reads and clears the thread's last error after each launch,
    // so one that the caller has left there must go first.
    void begin_call() const {
        cudaGetLastError();
        cudaStreamCaptureStatus capture{};
        check_cuda(cudaStreamIsCapturing(stream_, &capture));
        if (capture != cudaStreamCaptureStatusNone)
            throw Error("a call cannot be captured in a graph: it allocates and waits");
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
    const void* address_space() const { return context_.handle; }
    uint32_t threads() const { return host_.threads(); }
    size_t memory_bytes() const { return std::min(pool->limit(), memory_bytes_); }
    // What other programs leave of the card, and what the pool holds.
    size_t free_bytes() const {
        size_t free = 0, total = 0;
        check_cuda(cudaMemGetInfo(&free, &total));
        return free + pool->held();
    }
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
    void for_each_block(uint32_t count, const Job& job, uint32_t waves = 1) {
        if (count == 0) return;
        const uint32_t warps =
            1U << highest_bit(std::clamp(waves * resident_warps() / count, 1U, max_block_warps));
        block_kernel<<<count, warps * GpuWarp::width, shared_memory_bytes(warps), stream_>>>(job);
        check_cuda(cudaGetLastError());
    }
    // What the job leaves of the shared memory is cache.
    template <class Job>
    void for_each_tile(uint32_t count, const Job& job) {
        constexpr uint32_t threads = tile_warps * GpuWarp::width;
        tile_kernel<<<count, threads, Job::shared_bytes(threads), stream_>>>(job);
        check_cuda(cudaGetLastError());
    }
    uint32_t resident_tiles() const { return multiprocessors_ * tiles_per_multiprocessor; }
    template <class Rounds>
    void run_rounds(uint32_t count, Rounds rounds) {
        int& resident = resident_blocks_[reinterpret_cast<void*>(&rounds_kernel<Rounds>)];
        if (resident == 0)
            check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                &resident, rounds_kernel<Rounds>, block_threads, 0));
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
    Buffer<uint32_t> select_flagged(const Buffer<uint8_t>& flags) {
        Buffer<uint32_t> chosen(*this, flags.size()), total(*this, 1);
        with_scratch([&](void* scratch, size_t& bytes) {
            return cub::DeviceSelect::Flagged(scratch, bytes, Indices(0), flags.data(),
                                              chosen.data(), total.data(), int(flags.size()),
                                              stream_);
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
        const bool is_large = bytes >= Staging::buffer_bytes;
        if (is_large && kind_of(to) == cudaMemoryTypeDevice &&
            kind_of(from) == cudaMemoryTypeUnregistered) {
            staging().upload(host_, static_cast<char*>(to), static_cast<const char*>(from), bytes);
        } else if (is_large && kind_of(from) == cudaMemoryTypeDevice &&
                   kind_of(to) == cudaMemoryTypeUnregistered) {
            staging().download(host_, static_cast<char*>(to), static_cast<const char*>(from),
                               bytes);
        } else if (bytes > 0) {
            check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
        }
    }
    void fill(void* to, int byte, size_t bytes) {
        check_cuda(cudaMemsetAsync(to, byte, bytes, stream_));
    }
    void wait() {
        check_cuda(cudaStreamSynchronize(stream_));
        watch.throw_if_stopped();
    }
    // A copy to pageable memory waits for its stream under a lock, and so holds up the copies of
    // all other threads.
    void fetch(void* to, const void* from, size_t bytes) {
        if (bytes == 0 || bytes > inbox_bytes) return wait(), copy(to, from, bytes), wait();
        copy(inbox_.get(), from, bytes), wait();
        std::memcpy(to, inbox_.get(), bytes);
    }

private:
    using Indices = thrust::counting_iterator<uint32_t>;
    static constexpr size_t inbox_bytes = size_t(1) << 16;

    static uint32_t blocks_for(uint32_t count) {
        return (count + block_threads - 1) / block_threads;
    }
    static cudaMemoryType kind_of(const void* memory) {
        cudaPointerAttributes attributes{};
        check_cuda(cudaPointerGetAttributes(&attributes, memory));
        return attributes.type;
    }
    Staging& staging() { return staging_ ? *staging_ : staging_.emplace(context_, stream_); }
    // CUB is called twice: to ask how much scratch memory it needs, and to run.
    template <class Call>
    void with_scratch(const Call& call) {
        size_t bytes = 0;
        check_cuda(call(nullptr, bytes));
        Buffer<uint64_t> scratch(*this, bytes / sizeof(uint64_t) + 1);
        check_cuda(call(scratch.data(), bytes));
    }

    CudaContext context_;
    int device_ = 0;
    Stream stream_;
    Cpu host_;
    std::optional<Staging> staging_;
    Pool::Memory inbox_;                         // pinned
    std::map<const void*, int> resident_blocks_; // by kernel
    std::string name_;
    size_t memory_bytes_ = 0;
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
    Kind kind = Kind::best;         // best: the stream's or the current GPU if any, else the CPU
    int number = 0;                 // which GPU
    size_t memory_limit = SIZE_MAX; // bytes that the context may hold
    uint32_t threads = 0;           // of the CPU; 0 is one for each core
    static constexpr uint32_t most_threads = 4096;
};

inline Device cpu() { return {Device::Kind::cpu}; }
inline Device gpu(int number = 0) { return {Device::Kind::gpu, number}; }

// In the child of a fork a CPU context works on, and a GPU context gives an error.
class Context {
public:
    explicit Context(Device device = {}, [[maybe_unused]] Stream stream = nullptr) {
        if (device.threads > Device::most_threads)
            throw Error(
                join(device.threads, " threads are over the limit of ", Device::most_threads));
        const uint32_t threads = device.threads > 0 ? device.threads : Cpu::core_count();
        if (device.kind == Device::Kind::cpu ||
            (device.kind == Device::Kind::best && gpu_count() == 0)) {
            cpu_ = std::make_unique<Cpu>(device.memory_limit, threads);
            pool_ = cpu_->pool, watch_ = &cpu_->watch, name_ = Cpu::name();
            return;
        }
        if (device.number < 0 || device.number >= gpu_count()) {
            throw Error(join("there is no GPU ", device.number, "; this program finds ",
                             gpu_count(), " and can run on the CPU"));
        }
#ifdef __CUDACC__
        const bool is_named = device.kind == Device::Kind::gpu || device.number > 0;
        gpu_ = std::make_unique<Gpu>(is_named ? device.number : -1, stream, device.memory_limit,
                                     threads);
        pool_ = gpu_->pool, watch_ = &gpu_->watch, name_ = gpu_->name();
        gpu_number_ = gpu_->device();
#endif
    }

    // Where it runs: the CPU, or a GPU with its number.
    Device device() const { return cpu_ ? cpu() : gpu(gpu_number_); }
    const std::string& device_name() const { return name_; }
    // Set its `listener` to follow the calls, or to cancel one.
    Watch& watch() { return *watch_; }
    size_t held_bytes() const { return pool_->held(); }
    // Frees the memory that it keeps between calls.
    void trim() { pool_->trim(); }

    // Returns work(backend).
    template <class Work>
    auto run(const Work& work) {
        const auto run_on = [&](auto& backend) {
            backend.begin_call(), backend.watch.begin_call();
            backend.pool->start_call();
            return work(backend);
        };
        const IeeeScope arithmetic;
        try {
#ifdef __CUDACC__
            if (gpu_) {
                const CudaContext::Scope scope(gpu_->cuda_context());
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
    std::shared_ptr<Pool> pool_;
    Watch* watch_ = nullptr;
    std::string name_;
    int gpu_number_ = 0;
};

// What a job may take, in milliseconds: about the least on one core, and on a GPU.
struct Guess {
    double cpu = 0, gpu = 0;
};

// Runs jobs on the device that was named, or chooses one for each; their arrays are then in host
// memory. All devices give the same result, so the choice is that of renting or buying: a job that
// may be short starts on the CPU, and starts again on the GPU once it has taken about as long as
// the GPU's own overhead. What earlier jobs have lost on the CPU counts towards starting the GPU.
class Dispatcher {
public:
    Watch::Listener listener; // of all jobs

    Dispatcher(Device device, Stream stream, bool chooses)
        : device_(device), stream_(stream), chooses_(chooses) {}

    Context& named() {
        if (!named_) named_.emplace(device_, stream_);
        if (named_->device().kind == Device::Kind::gpu) us_until_gpu_pays = 0;
        return *(last_ = &*named_);
    }
    Context& on_cpu() {
        if (named_ && named_->device().kind == Device::Kind::cpu) return named();
        if (!cpu_)
            cpu_.emplace(Device{Device::Kind::cpu, 0, device_.memory_limit, device_.threads});
        return *(last_ = &*cpu_);
    }
    Context& last() { return last_ != nullptr ? *last_ : (chooses_ ? on_cpu() : named()); }
    bool chooses() const { return chooses_; }
    void trim() {
        if (named_) named_->trim();
        if (cpu_) cpu_->trim();
    }

    // Returns job(context).
    template <class Job>
    auto run(Guess guess, const Job& job) {
        const double start = std::max(double(us_until_gpu_pays) / 1000, 0.0),
                     cores = device_.threads > 0 ? device_.threads : Cpu::core_count();
        if (!chooses_ || (guess.cpu > guess.gpu + start * (1 + cores) / 2 && has_gpu()))
            return run_on(named(), job);
        const auto begun = std::chrono::steady_clock::now();
        const auto ms_lost = [&] {
            return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() -
                                                             begun)
                       .count() -
                   2 * guess.gpu;
        };
        bool moves = false;
        const auto stays = [&](const Progress& progress) {
            if (listener && !listener(progress)) return false;
            moves = ms_lost() > start && has_gpu();
            return !moves;
        };
        try {
            auto result = run_on(on_cpu(), job, std::cref(stays));
            us_until_gpu_pays -= int64_t(1000 * std::max(ms_lost(), 0.0));
            return result;
        } catch (const Error&) {
            if (!moves) throw;
        }
        cpu_->trim();
        return run_on(named(), job);
    }
    template <class Job>
    auto run_on(Context& context, const Job& job, Watch::Listener own = nullptr) {
        struct Listening {
            Watch& watch;
            ~Listening() { watch.listener = nullptr; }
        } const scope{context.watch()};
        if (!own && listener) own = std::cref(listener);
        scope.watch.listener = std::move(own), scope.watch.progress = {};
        return job(context);
    }

private:
    // At first the time that CUDA takes to start, as measured on an H100.
    static inline std::atomic<int64_t> us_until_gpu_pays{300'000};

    bool has_gpu() {
        if (!gpu_count_) gpu_count_ = gpu_count();
        return *gpu_count_ > 0;
    }

    Device device_;
    Stream stream_;
    bool chooses_;
    std::optional<Context> named_, cpu_;
    Context* last_ = nullptr;
    std::optional<int> gpu_count_;
};

// On a thread of its own, or, if the process may have no more threads, when the result is wanted.
template <class Work>
auto in_background(Work work) {
    return std::async(std::launch::async | std::launch::deferred, std::move(work));
}

// One thread's share of the jobs of share_out.
struct Turns {
    std::atomic<size_t>& taken;
    size_t count;
    std::atomic<bool>& are_stopped; // by the watch
    Watch* watch;                   // null but on the calling thread

    // The number of a job, or none.
    uint32_t next() const {
        if (watch != nullptr && watch->is_stopped()) are_stopped = true;
        const size_t k = are_stopped ? count : taken++;
        return k < count ? uint32_t(k) : none;
    }
    void give_up() const { taken = count; }
};

// For jobs that each need a context or a back end: serve(turns) runs on this thread and on up to
// `threads` in all, and takes jobs until there are none. What one throws ends them, and is thrown.
template <class Serve>
void share_out(size_t threads, size_t count, Watch& watch, const Serve& serve) {
    std::atomic<size_t> taken{0};
    std::atomic<bool> are_stopped{false};
    const auto take_turns = [&](Watch* own) -> std::exception_ptr {
        const Turns turns{taken, count, are_stopped, own};
        try {
            const IeeeScope arithmetic;
            return serve(turns), nullptr;
        } catch (...) {
            return turns.give_up(), std::current_exception();
        }
    };
    if (count == 0) return;
    std::vector<std::future<std::exception_ptr>> helpers(std::min(threads, count) - 1);
    for (auto& helper : helpers) helper = in_background([&] { return take_turns(nullptr); });
    std::exception_ptr error = take_turns(&watch);
    for (auto& helper : helpers) {
        do {
            are_stopped = watch.is_stopped();
        } while (helper.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout);
        if (const std::exception_ptr own = helper.get()) error = error ? error : own;
    }
    watch.throw_if_stopped();
    if (error) std::rethrow_exception(error);
}

enum class Memory { host, device };

// An array that a call returns, in the memory that the caller asked for. It owns its items and
// may outlive the context. Device memory goes back to the context at once, without the wait that
// cudaFree has, so work on another stream must have finished reading it.
template <class T>
class Output {
public:
    Output() = default;
    Output(std::vector<T> items) { own(std::move(items)); }
    template <class Backend>
    Output(Backend& backend, Buffer<T> items, Memory memory) {
        if (memory == Memory::device) {
            own(std::move(items));
        } else if (size_ = items.size(); size_ > 0) {
            T* copy = static_cast<T*>(allocate_on_host(size_ * sizeof(T)));
            if (copy == nullptr) throw std::bad_alloc();
            items_ = {copy, std::free};
            backend.copy(copy, items.data(), size_ * sizeof(T));
            backend.wait();
        }
    }

    const T* data() const { return items_.get(); }
    size_t size() const { return items_ ? size_ : 0; }
    const T& operator[](size_t i) const { return data()[i]; }
    const T* begin() const { return data(); }
    const T* end() const { return data() + size(); }

private:
    template <class Array>
    void own(Array array) {
        const auto owner = std::make_shared<Array>(std::move(array));
        items_ = {owner, owner->data()}, size_ = owner->size();
    }

    std::shared_ptr<const T> items_;
    size_t size_ = 0;
};

struct Statistics {
    std::string device;
    double ms_compute = 0;  // from input on the device to output on the device
    double ms_transfer = 0; // copying in and out
    size_t peak_bytes = 0;  // the most device memory in use at one time
    std::vector<std::pair<std::string, double>> ms_phases; // they sum to ms_compute
    size_t held_bytes = 0;                                 // what the context keeps for later calls

    // Counts earlier work as the first phase.
    void add(const char* phase, const Statistics& earlier) {
        ms_phases.insert(ms_phases.begin(), {phase, earlier.ms_compute});
        ms_compute += earlier.ms_compute, ms_transfer += earlier.ms_transfer;
        peak_bytes = std::max(peak_bytes, earlier.peak_bytes);
    }
};

// Each call waits for the back end and records the time since the call before.
template <class Backend>
class Stopwatch {
public:
    explicit Stopwatch(Backend& backend) : backend_(backend) {
        statistics_.device = backend.name();
    }

    void record_transfer() { statistics_.ms_transfer += lap(); }
    void record(const char* phase) {
        auto& phases = statistics_.ms_phases;
        auto entry = std::find_if(phases.begin(), phases.end(),
                                  [&](const auto& known) { return known.first == phase; });
        if (entry == phases.end()) entry = phases.insert(entry, {phase, 0});
        backend_.watch.progress.stage = phase;
        const double ms = lap();
        entry->second += ms;
        statistics_.ms_compute += ms;
    }
    Statistics finish() {
        record_transfer();
        statistics_.peak_bytes = backend_.pool->peak();
        statistics_.held_bytes = backend_.pool->held();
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

// ---- Points in space ---------------------------------------------------------------------------

struct Vec3 {
    double x, y, z;
};
struct Triangle {
    uint32_t a, b, c;
};

// Rounded arithmetic, for checkers and file formats. Its own namespace keeps these operators from
// meeting those that a caller has defined.
namespace vectors {
inline Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vec3 operator*(Vec3 a, double f) { return {a.x * f, a.y * f, a.z * f}; }
inline double inner(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vec3 outer(Vec3 a, Vec3 b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
inline double norm(Vec3 a) { return std::sqrt(inner(a, a)); }

inline Vec3 lowest(Vec3 a, Vec3 b) {
    return {std::min(a.x, b.x), std::min(a.y, b.y), std::min(a.z, b.z)};
}
inline Vec3 highest(Vec3 a, Vec3 b) { return lowest(a * -1, b * -1) * -1; }

// An affine map, by the images of the three axes and of the origin.
struct Transform {
    std::array<Vec3, 3> axes{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    Vec3 origin{};

    Vec3 turned(Vec3 v) const { return axes[0] * v.x + axes[1] * v.y + axes[2] * v.z; }
    Vec3 operator()(Vec3 p) const { return turned(p) + origin; }
    // The other one first, and then this.
    Transform after(const Transform& other) const {
        return {{turned(other.axes[0]), turned(other.axes[1]), turned(other.axes[2])},
                (*this)(other.origin)};
    }
    double determinant() const { return inner(outer(axes[0], axes[1]), axes[2]); }
    bool mirrors() const { return determinant() < 0; }
    double greatest_scale() const {
        return std::max({norm(axes[0]), norm(axes[1]), norm(axes[2])});
    }
    bool has_inverse() const { return std::isnormal(determinant()) && std::isfinite(norm(origin)); }
    Transform inverse() const {
        const double scale = 1 / determinant();
        const Vec3 x = outer(axes[1], axes[2]) * scale, y = outer(axes[2], axes[0]) * scale,
                   z = outer(axes[0], axes[1]) * scale;
        Transform back{{{{x.x, y.x, z.x}, {x.y, y.y, z.y}, {x.z, y.z, z.z}}}};
        back.origin = back.turned(origin) * -1;
        return back;
    }
};

// A box along the axes. It starts empty.
struct Extent {
    Vec3 low{DBL_MAX, DBL_MAX, DBL_MAX}, high{-DBL_MAX, -DBL_MAX, -DBL_MAX};

    void add(Vec3 p) { low = lowest(low, p), high = highest(high, p); }
    Vec3 centre() const { return (low + high) * 0.5; }
    double size() const { return std::max({high.x - low.x, high.y - low.y, high.z - low.z}); }
    Vec3 longest_axis() const {
        if (high.x - low.x == size()) return {1, 0, 0};
        return high.y - low.y == size() ? Vec3{0, 1, 0} : Vec3{0, 0, 1};
    }
    // Along the axis where it is the widest; not positive if the boxes meet.
    double gap_to(const Extent& other) const {
        const Vec3 gaps = highest(low - other.high, other.low - high);
        return std::max({gaps.x, gaps.y, gaps.z});
    }
    Extent placed(const Transform& place) const {
        Extent all;
        for (int k = 0; k < 8; ++k)
            all.add(place({(k & 1) != 0 ? high.x : low.x, (k & 2) != 0 ? high.y : low.y,
                           (k & 4) != 0 ? high.z : low.z}));
        return all;
    }
    // From the origin.
    double reach() const { return std::max({-low.x, -low.y, -low.z, high.x, high.y, high.z}); }
    // Floats would then lose more than four bits of the shape.
    bool is_far_for_floats() const { return reach() > 16 * size(); }
};

// A direction at right angles to v.
inline Vec3 any_across(Vec3 v) {
    const Vec3 across = outer(v, std::abs(v.x) > std::abs(v.y) ? Vec3{0, 1, 0} : Vec3{1, 0, 0});
    return across * (1 / norm(across));
}

} // namespace vectors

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

template <class T>
T& required(T* pointer, const char* name) {
    refuse_bad_array(pointer, 1, 1, name);
    return *pointer;
}

// An enum from its number in C.
template <class Enum>
Enum choice(int number, Enum last, const char* name) {
    if (number >= 0 && number <= int(last)) return Enum(number);
    throw Error(join("the ", name, " is ", number, "; it must be from 0 to ", int(last)));
}

// An array as DLPack describes it: its DLTensor, and after that the rest of a DLManagedTensor.
struct Tensor {
    enum Device : int32_t { host = 1, cuda = 2 };
    enum Kind : uint8_t { integer = 0, natural = 1, real = 2, brain_float = 4 };
    void* data;
    Device device;
    int32_t device_number, rank;
    Kind kind;
    uint8_t bits;
    uint16_t lanes;
    const int64_t *shape, *strides; // in numbers; without strides the rows follow each other
    uint64_t byte_offset;
};
struct ManagedTensor {
    Tensor tensor;
    void* owner;
    void (*release)(ManagedTensor*);
};

// One thread per number of a tensor, which it writes as a double or as an index. It says whether
// that has changed the value.
struct ConvertNumbers {
    const char* first;
    Tensor::Kind kind;
    uint32_t bytes, columns;
    int64_t row_stride, column_stride;
    Span<double> reals;
    Span<uint32_t> indices; // if not empty

    template <class T>
    GEO_HD static T at(const char* place) {
        T value;
        memcpy(&value, place, sizeof value);
        return value;
    }
    GEO_HD static double from_half(uint16_t word) {
        const int exponent = word >> 10 & 31, fraction = word & 1023;
        if (exponent == 31) return bit_cast<double>(UINT64_MAX);
        return ldexp(double(exponent > 0 ? fraction + 1024 : fraction), greater(exponent, 1) - 25) *
               (word >> 15 != 0 ? -1 : 1);
    }
    GEO_HD double real_at(const char* place) const {
        if (bytes > 2) return bytes == 8 ? at<double>(place) : at<float>(place);
        const auto word = at<uint16_t>(place);
        return kind == Tensor::real ? from_half(word) : bit_cast<float>(uint32_t(word) << 16);
    }
    GEO_HD int128 whole_at(const char* place) const {
        uint64_t word = 0;
        for (uint32_t k = 0; k < bytes; ++k) word |= uint64_t(uint8_t(place[k])) << 8 * k;
        const bool is_negative = kind == Tensor::integer && word >> (8 * bytes - 1) != 0;
        return int128(word) - (int128(is_negative) << 8 * bytes);
    }
    GEO_HD bool operator()(uint32_t i) const {
        const char* place =
            first + (i / columns * row_stride + i % columns * column_stride) * bytes;
        const bool is_whole = kind < Tensor::real;
        const double value = is_whole ? double(whole_at(place)) : real_at(place);
        if (indices.size == 0)
            return reals[i] = value, is_whole && int128(value) != whole_at(place);
        if (!(value >= 0 && value <= INT32_MAX)) return true;
        return (indices[i] = uint32_t(value)) != value;
    }
};

// One thread per word of a column of a table.
struct CopyColumn {
    const uint32_t* first;
    uint32_t row_words, column_words;
    Span<uint32_t> column;

    GEO_HD void operator()(uint32_t i) const {
        column[i] = first[size_t(i / column_words) * row_words + i % column_words];
    }
};

// A context and its last result, whose arrays stay where they are until they are fetched by name.
class CContext {
public:
    Dispatcher dispatcher;

    // `device` is a GPU's number, -1 for the best device, -2 for the CPU, or -3 for the quicker.
    CContext(int device, void* stream, uint32_t threads, size_t memory_limit)
        : dispatcher({device == -1 || device == -3
                          ? Device::Kind::best
                          : (device == -2 ? Device::Kind::cpu : Device::Kind::gpu),
                      device >= -3 ? std::max(device, 0) : device,
                      memory_limit > 0 ? memory_limit : SIZE_MAX, threads},
                     static_cast<Stream>(stream), device == -3) {
        dispatcher.last();
    }

    int device() {
        const Device last = dispatcher.last().device();
        return last.kind == Device::Kind::cpu ? -2 : last.number;
    }
    // A call that is shorter than the interval is not reported.
    template <class Report>
    void watch(int (*report)(const Report*), void* user) {
        dispatcher.listener = [this, report, user](const Progress& progress) {
            if (Clock::now() < reported_ + std::chrono::milliseconds(50)) return true;
            const Report state{user, progress.stage, progress.done, progress.left};
            const bool goes_on = report(&state) == 0;
            reported_ = Clock::now();
            return goes_on;
        };
        if (report == nullptr) dispatcher.listener = nullptr;
    }

    // Forgets the last result.
    void begin_call() {
        result_.reset(), parts_.clear(), figures_.clear();
        reported_ = Clock::now();
    }
    template <class Result>
    const Result& keep(Result result) {
        const auto kept = std::make_shared<Result>(std::move(result));
        return result_ = kept, *kept;
    }
    // Names `columns` numbers of each item, from a byte of it on. Those of one name are joined.
    template <class Number, class T>
    void name(const char* name, const T* items, size_t count, size_t offset = 0,
              size_t columns = sizeof(T) / size_t{sizeof(Number)}) {
        parts_.push_back({name, reinterpret_cast<const char*>(items), count, sizeof(T), offset,
                          columns, sizeof(Number)});
    }
    template <class Number, class Array, class... Column>
    void name_array(const char* word, const Array& items, Column... column) {
        name<Number>(word, items.data(), items.size(), column...);
    }
    void add_figure(std::string name, double value) {
        figures_.emplace_back(std::move(name), value);
    }
    void add_figures(const Statistics& statistics) {
        add_figure("ms_compute", statistics.ms_compute),
            add_figure("ms_transfer", statistics.ms_transfer);
        add_figure("peak_bytes", double(statistics.peak_bytes)),
            add_figure("held_bytes", double(statistics.held_bytes));
        for (const auto& [phase, ms] : statistics.ms_phases) add_figure("ms_" + phase, ms);
    }
    const char* figure(size_t number, double* value) const {
        if (number >= figures_.size()) return nullptr;
        if (value != nullptr) *value = figures_[number].second;
        return figures_[number].first.c_str();
    }

    // Rows, numbers a row, and bytes a number.
    std::array<size_t, 3> size_of(std::string_view name) const {
        if (!result_)
            throw Error("there is no result to fetch: the last call failed, or none was made");
        std::array<size_t, 3> size{};
        for (const Part& part : parts_)
            if (part.name == name) size = {size[0] + part.rows, part.columns, part.bytes};
        if (size[1] == 0) throw Error(join("the last result has no array '", name, '\''));
        return size;
    }
    // A null target is skipped.
    void fetch(std::string_view name, void* to) {
        if (size_of(name)[0] == 0 || to == nullptr) return;
        dispatcher.last().run(
            [&](auto& backend) { copy_out(backend, name, static_cast<char*>(to)); });
    }
    ManagedTensor* share(std::string_view name) {
        const std::array<size_t, 3> size = size_of(name);
        return dispatcher.last().run([&](auto& backend) {
            auto shared = std::make_unique<Shared>(backend, size, device());
            copy_out(backend, name, reinterpret_cast<char*>(shared->words.data()));
            return &shared.release()->managed;
        });
    }
    ManagedTensor* convert(const Tensor& given, size_t bytes) {
        refuse_bad_tensor(given, bytes);
        const size_t rows = given.shape[0], columns = given.rank == 2 ? given.shape[1] : 1;
        refuse_bad_array(given.data, std::max({rows, columns, rows * columns}), INT32_MAX,
                         "numbers");
        return dispatcher.last().run([&](auto& backend) {
            auto shared =
                std::make_unique<Shared>(backend, std::array{rows, columns, bytes}, device());
            const auto count = uint32_t(rows * columns);
            const ConvertNumbers step{
                static_cast<const char*>(given.data) + given.byte_offset,
                given.kind,
                given.bits / 8U,
                uint32_t(columns),
                given.strides != nullptr ? given.strides[0] : int64_t(columns),
                given.strides != nullptr ? given.strides[given.rank - 1] : 1,
                {reinterpret_cast<double*>(shared->words.data()), bytes == 8 ? count : 0},
                {shared->words.data(), bytes == 4 ? count : 0}};
            if (const uint32_t i = find_first(backend, count, step); i != none)
                throw Error(join("row ", i / columns,
                                 bytes == 8 ? " has a value that doubles cannot hold"
                                            : " is not of whole numbers from 0 to 2^31 - 1"));
            return &shared.release()->managed;
        });
    }

private:
    using Clock = std::chrono::steady_clock;
    struct Part {
        std::string_view name;
        const char* items;
        size_t rows, row_bytes, offset, columns, bytes;
    };
    struct Shared {
        Buffer<uint32_t> words;
        int64_t shape[2], strides[2];
        ManagedTensor managed;

        template <class Backend>
        Shared(Backend& backend, std::array<size_t, 3> size, int device)
            : words(backend, (size[0] * size[1] * size[2] + 3) / 4),
              shape{int64_t(size[0]), int64_t(size[1])},
              strides{shape[1], 1},
              managed{
                  {words.data(), device < 0 ? Tensor::host : Tensor::cuda, std::max(device, 0),
                   size[1] == 1 ? 1 : 2,
                   size[2] == 8 ? Tensor::real : (size[2] == 4 ? Tensor::integer : Tensor::natural),
                   uint8_t(8 * size[2]), 1, shape, strides, 0},
                  this,
                  [](ManagedTensor* self) { delete static_cast<Shared*>(self->owner); }} {}
    };

    template <class Backend>
    void copy_out(Backend& backend, std::string_view name, char* to) const {
        for (const Part& part : parts_) {
            if (part.name != name || part.rows == 0) continue;
            const size_t width = part.columns * part.bytes;
            if (width == part.row_bytes) {
                backend.copy(to, part.items, part.rows * width);
            } else {
                const Buffer<uint32_t> table =
                    upload(backend, reinterpret_cast<const uint32_t*>(part.items),
                           part.rows * part.row_bytes / 4);
                Buffer<uint32_t> column(backend, part.rows * width / 4);
                backend.for_each(column.size(), CopyColumn{table.data() + part.offset / 4,
                                                           uint32_t(part.row_bytes / 4),
                                                           uint32_t(width / 4), column});
                backend.copy(to, column.data(), part.rows * width);
            }
            to += part.rows * width;
        }
        backend.wait();
    }
    void refuse_bad_tensor(const Tensor& given, size_t bytes) {
        if (bytes != 4 && bytes != 8) throw Error(join("a number has 4 or 8 bytes, not ", bytes));
        if (given.rank != 1 && given.rank != 2)
            throw Error(join("the array has ", given.rank, " dimensions, not 1 or 2"));
        const int least_bits = given.kind < Tensor::real ? 8 : 16,
                  most_bits = given.kind <= Tensor::real
                                  ? 64
                                  : (given.kind == Tensor::brain_float ? 16 : 0);
        if (given.lanes != 1 || count_bits(given.bits) != 1 || given.bits < least_bits ||
            given.bits > most_bits)
            throw Error("the array is not of real numbers");
        if (dispatcher.chooses() ||
            (given.device == Tensor::host ? -2 : given.device_number) != device())
            throw Error("the array is on another device than the context");
    }

    std::shared_ptr<void> result_; // nothing after a call that failed
    std::vector<Part> parts_;
    std::vector<std::pair<std::string, double>> figures_;
    Clock::time_point reported_;
};

// Returns what make() does, or null with the cause in c_error.
template <class Make>
auto c_pointer(const Make& make) {
    decltype(make()) pointer = nullptr;
    c_call([&] { pointer = make(); });
    return pointer;
}

// Defines the calls that both C interfaces have. Their declarations say what they do.
#define GEO_DEFINE_C_CALLS(p)                                                                      \
    p##_context* p##_open_with(int device, void* stream, uint32_t threads, size_t memory_limit) {  \
        return geo::c_pointer(                                                                     \
            [&] { return new p##_context(device, stream, threads, memory_limit); });               \
    }                                                                                              \
    p##_context* p##_open(int device, void* stream) {                                              \
        return p##_open_with(device, stream, 0, 0);                                                \
    }                                                                                              \
    void p##_close(p##_context* context) { delete context; }                                       \
    const char* p##_error() { return geo::c_error.c_str(); }                                       \
    int p##_device(p##_context* context) { return context != nullptr ? context->device() : -1; }   \
    const char* p##_device_name(p##_context* context) {                                            \
        return context != nullptr ? context->dispatcher.last().device_name().c_str() : "";         \
    }                                                                                              \
    int p##_watch(p##_context* context, int (*report)(const p##_progress*), void* user) {          \
        return geo::c_call([&] { geo::required(context, "context").watch(report, user); });        \
    }                                                                                              \
    int p##_trim(p##_context* context) {                                                           \
        return geo::c_call(                                                                        \
            [&] { geo::required(context, "context").begin_call(), context->dispatcher.trim(); });  \
    }                                                                                              \
    int p##_array_size(p##_context* context, const char* name, size_t* size) {                     \
        return geo::c_call([&] {                                                                   \
            const auto all =                                                                       \
                geo::required(context, "context").size_of(&geo::required(name, "name"));           \
            std::copy(all.begin(), all.end(), &geo::required(size, "size"));                       \
        });                                                                                        \
    }                                                                                              \
    int p##_fetch_array(p##_context* context, const char* name, void* to) {                        \
        return geo::c_call(                                                                        \
            [&] { geo::required(context, "context").fetch(&geo::required(name, "name"), to); });   \
    }                                                                                              \
    const char* p##_figure(p##_context* context, size_t number, double* value) {                   \
        return context != nullptr ? context->figure(number, value) : nullptr;                      \
    }                                                                                              \
    void* p##_share_array(p##_context* context, const char* name) {                                \
        return geo::c_pointer([&] {                                                                \
            return geo::required(context, "context").share(&geo::required(name, "name"));          \
        });                                                                                        \
    }                                                                                              \
    void* p##_convert_array(p##_context* context, const void* tensor, size_t bytes) {              \
        return geo::c_pointer([&] {                                                                \
            return geo::required(context, "context")                                               \
                .convert(geo::required(static_cast<const geo::Tensor*>(tensor), "tensor"), bytes); \
        });                                                                                        \
    }                                                                                              \
    void p##_release_array(void* tensor) {                                                         \
        if (auto* managed = static_cast<geo::ManagedTensor*>(tensor)) managed->release(managed);   \
    }

// ---- Exact signs for the checkers --------------------------------------------------------------
//
// The algorithms use nothing from here on. The checkers do their arithmetic in another way than
// the algorithms, so that one slip cannot hide in both.

// A floating-point filter: a double, and a bound on how far it is from the true value.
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

} // namespace geo
