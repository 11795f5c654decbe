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
//   Exact signs for the checkers
//   Reading text
//   Writing files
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
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <unistd.h>

#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cuda_runtime.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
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
//   load16    a 16-byte record that others may be writing; each word is whole, the record may tear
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
template <class T> GEO_HD T atomic_cas(T& x, T old, T value) { return atomicCAS(native(x), old, value); }
template <class T> GEO_HD void atomic_min(T& x, T value) { atomicMin(native(x), value); }
template <class T> GEO_HD void atomic_max(T& x, T value) { atomicMax(native(x), value); }
GEO_HD bool try_lock(uint32_t& lock) { return shared_word(lock).exchange(1, cuda::memory_order_acquire) == 0; }
// clang-format on
template <class T>
GEO_HD T load16(const T& record) {
    uint4 w;
    asm volatile("ld.relaxed.gpu.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                 : "l"(&record)
                 : "memory");
    return bit_cast<T>(w);
}
#else
// clang-format off
GEO_HD int count_bits(uint32_t x) { return __builtin_popcount(x); }
GEO_HD int lowest_bit(uint64_t x) { return __builtin_ctzll(x); }
GEO_HD int highest_bit(uint64_t x) { return 63 - __builtin_clzll(x); }
GEO_HD void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
GEO_HD void back_off() { std::this_thread::yield(); }
template <class T> GEO_HD T load(const T& x) { T value; __atomic_load(&x, &value, __ATOMIC_RELAXED); return value; }
template <class T> GEO_HD void store(T& x, T value) { __atomic_store(&x, &value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_add(T& x, T value) { return __atomic_fetch_add(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_or(T& x, T value) { return __atomic_fetch_or(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_and(T& x, T value) { return __atomic_fetch_and(&x, value, __ATOMIC_RELAXED); }
template <class T> GEO_HD T atomic_swap(T& x, T value) { return __atomic_exchange_n(&x, value, __ATOMIC_RELAXED); }
GEO_HD bool try_lock(uint32_t& lock) { return __atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE) == 0; }
// clang-format on
template <class T>
GEO_HD T atomic_cas(T& x, T old, T value) {
    __atomic_compare_exchange_n(&x, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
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
GEO_HD double multiply(double a, double b) {
#if defined(__x86_64__) && !defined(__FMA__)
    return a * b; // the target has no fused instruction
#else
    const volatile double product = a * b;
    return product;
#endif
}
#endif

// The holder calls fence() first if it wrote anything that the lock guards.
GEO_HD void unlock(uint32_t& lock) { store(lock, 0U); }

// ---- Arrays and memory -------------------------------------------------------------------------

// A view of an array. `Index` may be an enum, so that an index of the wrong kind does not compile.
template <class T, class Index = uint32_t>
struct Span {
    T* data = nullptr;
    uint32_t size = 0;

    GEO_HD T& operator[](Index i) const {
        GEO_ASSERT(uint32_t(i) < size);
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
    GEO_HD void unite(uint32_t a, uint32_t b) const {
        while ((a = find(a)) != (b = find(b))) {
            const uint32_t high = greater(a, b);
            // Fails only if another thread has just linked that root, which is progress too.
            if (atomic_cas(parent[high], high, lesser(a, b)) == high) return;
        }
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

    char* take(size_t bytes) {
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

// Every lane gets the combination of all lanes' values. `combine` must ignore order and grouping,
// or the result would depend on the warp's width.
template <class Warp, class T, class Combine>
GEO_HD T reduce(const Warp& warp, T value, const Combine& combine) {
    for (uint32_t step = Warp::width / 2; step > 0; step /= 2) {
        value = combine(value, warp.shuffle(value, warp.lane() ^ step));
    }
    return value;
}
template <class Warp, class T>
GEO_HD T sum(const Warp& warp, T value) {
    return reduce(warp, value, [](T a, T b) { return a + b; });
}
template <class Warp, class T>
GEO_HD T minimum(const Warp& warp, T value) {
    return reduce(warp, value, [](T a, T b) { return lesser(a, b); });
}
template <class Warp, class T>
GEO_HD T maximum(const Warp& warp, T value) {
    return reduce(warp, value, [](T a, T b) { return greater(a, b); });
}

// ---- The CPU back end --------------------------------------------------------------------------
//
// A back end has a `pool` and these calls. They run in order, and need not have finished on return.
//   for_each(n, step)        step(i) for every i < n, in any order or all at once
//   for_each_warp(n, job)    job(warp, i), on all lanes of one warp
//   run_rounds(n, rounds)    rounds(team): a loop of team.for_each calls, on about n items at most,
//                            that never leaves the device. Every thread of the team runs the loop;
//                            team.leads() is true in one of them.
//   sort_by_key, exclusive_scan, select, reduce, copy, fill, wait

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

private:
    static Pool::Slab new_slab(size_t bytes) {
        return {static_cast<char*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256)), std::free};
    }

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

    __device__ uint32_t lane() const { return threadIdx.x; }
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

struct GpuTeam {
    __device__ bool leads() const { return blockIdx.x == 0 && threadIdx.x == 0; }
    template <class Step>
    __device__ void for_each(uint32_t count, const Step& step) const {
        const uint32_t threads = gridDim.x * blockDim.x;
        for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) step(i);
        cooperative_groups::this_grid().sync();
    }
};

constexpr uint32_t block_threads = 256;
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

template <class Rounds>
__global__ void __launch_bounds__(block_threads, 4) rounds_kernel(const Rounds rounds) {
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
    template <class Rounds>
    void run_rounds(uint32_t count, Rounds rounds) {
        int resident = 0;
        check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, rounds_kernel<Rounds>,
                                                                 block_threads, 0));
        const uint32_t blocks = std::clamp(blocks_for(count), 1U, multiprocessors_ * resident);
        void* arguments[] = {&rounds};
        check_cuda(cudaLaunchCooperativeKernel(rounds_kernel<Rounds>, blocks, block_threads,
                                               arguments, 0, stream_));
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

private:
    using Indices = thrust::counting_iterator<uint32_t>;

    static uint32_t blocks_for(uint32_t count) {
        return (count + block_threads - 1) / block_threads;
    }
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
#else
using Stream = void*;

inline int gpu_count() { return 0; }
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
        try {
#ifdef __CUDACC__
            if (gpu_) {
                const DeviceScope scope(gpu_->device());
                return work(*gpu_);
            }
#endif
            return work(*cpu_);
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
        host_.resize(items.size());
        backend.copy(host_.data(), items.data(), host_.size() * sizeof(T));
        backend.wait();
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

// Each call waits for the back end and books the time since the call before.
template <class Backend>
class Stopwatch {
public:
    explicit Stopwatch(Backend& backend) : backend_(backend) {
        statistics_.device = backend.name();
        backend.pool->restart_peak();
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

inline std::string extension_of(const std::string& path) {
    std::string extension = std::filesystem::path(path).extension().string();
    for (char& c : extension) c = char(std::tolower(static_cast<unsigned char>(c)));
    return extension;
}

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

inline std::string read_file(const std::string& path) {
    const File file(std::fopen(path.c_str(), "rb"), std::fclose);
    std::string text, block(size_t(1) << 20, '\0');
    while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
        text.append(block, 0, std::fread(block.data(), 1, block.size(), file.get()));
    }
    if (!file || std::ferror(file.get()) != 0) {
        throw file_error(path, 0, join("cannot read: ", std::strerror(errno)));
    }
    return text;
}

// Reads a text file line by line and field by field. `#` starts a comment, and a backslash at the
// end of a line continues it. Blanks and semicolons part the fields. So do commas, except between
// two digits on a line that also has blanks between numbers: "1,5 2,5" is refused, not misread.
class Scanner {
public:
    explicit Scanner(const std::string& path) : path_(path), text_(read_file(path)) {
        if (text_.rfind("\xef\xbb\xbf", 0) == 0) next_ = 3; // a byte-order mark
        if (text_.find('\0') != std::string::npos) {
            throw file_error(path, 1, "the file is binary or UTF-16; save it as UTF-8 text");
        }
    }

    // Moves to the next line that has a field, and says whether there was one.
    bool next_line() {
        fields_.clear();
        taken_ = 0;
        while (fields_.empty() && next_ < text_.size()) {
            split_line();
            while (!fields_.empty() && fields_.back() == "\\") {
                fields_.pop_back();
                split_line();
            }
        }
        if (fields_.size() == 1) split_at_commas();
        return !fields_.empty();
    }

    size_t line() const { return line_; }
    size_t fields_left() const { return fields_.size() - taken_; }
    Error error(const std::string& cause) const {
        return file_error(path_, std::max<size_t>(line_, 1), cause);
    }

    // `what` names the field in an error.
    std::string_view field(const char* what) {
        if (fields_left() == 0) throw error(join("the line ends before ", what));
        return fields_[taken_++];
    }
    double real(const char* what) {
        const std::string_view word = field(what);
        const auto value = parse<double>(word, what);
        if (!std::isfinite(value)) throw error(join(what, " is ", word, ", not a finite number"));
        return value;
    }
    int64_t integer(const char* what) { return parse<int64_t>(field(what), what); }

    template <class T>
    T parse(std::string_view word, const char* what) const {
        const bool plus = word.size() > 1 && word[0] == '+' && word[1] != '-';
        const char* end = word.data() + word.size();
        T value{};
        const auto [stop, status] = std::from_chars(word.data() + int(plus), end, value);
        if (status == std::errc() && stop == end) return value;
        const char* fault = std::is_integral_v<T> ? "not a whole number" : "not a number";
        if (status == std::errc::result_out_of_range) fault = "out of range";
        throw error(join(what, " is '", word.substr(0, 40), "', which is ", fault));
    }

private:
    static bool ends_line(char c) { return c == '\n' || c == '\r' || c == '\0'; }
    static bool parts_fields(char c) { return static_cast<unsigned char>(c) <= ' ' || c == ';'; }

    void split_line() {
        if (next_ >= text_.size()) return;
        const char* c = text_.c_str() + next_;
        while (!ends_line(*c) && *c != '#') {
            const char* start = c;
            while (!parts_fields(*c) && *c != '#') ++c;
            const char* end = c;
            while (end > start && end[-1] == ',') --end;
            if (end > start) fields_.emplace_back(start, size_t(end - start));
            if (c == start) ++c;
        }
        while (!ends_line(*c)) ++c;
        next_ = size_t(c - text_.c_str()) + (c[0] == '\r' && c[1] == '\n' ? 2 : 1);
        ++line_;
    }
    void split_at_commas() {
        for (size_t comma = 0; (comma = fields_.back().find(',')) != std::string_view::npos;) {
            const std::string_view rest = fields_.back().substr(comma + 1);
            fields_.back() = fields_.back().substr(0, comma);
            fields_.push_back(rest);
        }
    }

    std::string path_, text_;
    std::vector<std::string_view> fields_;
    size_t next_ = 0, line_ = 0, taken_ = 0;
};

// ---- Writing files -----------------------------------------------------------------------------

// A file that takes its name only at commit(). Until then it has a temporary one, and is removed
// if anything fails.
class Writer {
public:
    explicit Writer(const std::string& path)
        : path_(path),
          temporary_(join(path, '.', getpid(), ".part")),
          file_(std::fopen(temporary_.c_str(), "wb"), std::fclose) {
        require(file_ != nullptr);
    }
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer() { std::remove(temporary_.c_str()); }

    template <class... Parts>
    void put(const Parts&... parts) {
        (append(pending_, parts), ...);
        if (pending_.size() > (size_t(1) << 20)) flush();
    }
    void close() {
        flush();
        require(std::fclose(file_.release()) == 0);
    }
    void commit() { require(std::rename(temporary_.c_str(), path_.c_str()) == 0); }

private:
    void flush() {
        require(std::fwrite(pending_.data(), 1, pending_.size(), file_.get()) == pending_.size());
        pending_.clear();
    }
    void require(bool success) const {
        if (!success) throw file_error(path_, 0, join("cannot write: ", std::strerror(errno)));
    }

    std::string path_, temporary_, pending_;
    File file_;
};

// Calls write(writer, extension) for each path. No file appears until all are whole.
template <class Write>
void write_files(const std::vector<std::string>& paths, const Write& write) {
    std::vector<std::unique_ptr<Writer>> writers;
    for (const std::string& path : paths) {
        writers.push_back(std::make_unique<Writer>(path));
        write(*writers.back(), extension_of(path));
        writers.back()->close();
    }
    for (const auto& writer : writers) writer->commit();
}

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
    std::string input;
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
        "  --quiet             print errors only\n"
        "  --help, --version\n";

    Command() = default;
    // own_option(word, arguments) takes the program's own options, and says whether it knew one.
    template <class OwnOption>
    Command(Arguments arguments, const OwnOption& own_option) {
        while (!arguments.empty()) {
            const std::string word = arguments.take();
            if (take_option(word, arguments) || own_option(word, arguments)) continue;
            if (word.rfind('-', 0) == 0) throw UsageError("unknown option " + word);
            if (!input.empty()) throw UsageError("a second input, " + word + "; outputs need -o");
            input = word;
        }
        if (input.empty() && !help && !version) throw UsageError("no input file");
    }

    // Prints the answer to --help or --version, if either was given.
    bool answers(const char* program, const char* usage) const {
        if (help) std::printf("%s%s", usage, options_help);
        if (version) std::printf("%s %s\n", program, geo::version);
        return help || version;
    }
    bool wants_default_outputs() const { return outputs.empty() && !check && !json; }

    // Refuses, before any work is done, an output that cannot or must not be written.
    void vet_outputs(const std::vector<std::string>& formats, const std::string& source) const {
        namespace fs = std::filesystem;
        std::vector<fs::path> seen;
        for (const std::string& path : outputs) {
            if (std::count(formats.begin(), formats.end(), extension_of(path)) == 0) {
                std::string known;
                for (const std::string& format : formats) known += ' ' + format;
                throw UsageError(join("cannot write ", path, "; the formats are", known));
            }
            std::error_code missing;
            if (fs::equivalent(path, source, missing)) {
                throw file_error(path, 0, "the output would replace the input");
            }
            if (fs::is_directory(path, missing)) throw file_error(path, 0, "is a directory");
            seen.push_back(fs::weakly_canonical(fs::absolute(path), missing));
            if (!missing && std::count(seen.begin(), seen.end(), seen.back()) > 1) {
                throw UsageError(path + " is named twice as an output");
            }
        }
    }

private:
    bool take_option(const std::string& word, Arguments& arguments) {
        const std::map<std::string, bool*> flags = {{"--check", &check}, {"--quiet", &quiet},
                                                    {"--json", &json},   {"--help", &help},
                                                    {"-h", &help},       {"--version", &version}};
        if (flags.count(word) != 0) {
            *flags.at(word) = true;
        } else if (word == "-o") {
            outputs.push_back(arguments.value_of(word));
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
            std::fprintf(stderr, "\r%s, %d s\033[K", activity_, ++seconds);
        }
        if (seconds > 0) std::fputs("\r\033[K", stderr);
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    const char* activity_ = "reading";
    std::thread thread_;
};

// Runs compute(context) as often as asked, and returns the result with the median run's times.
// line_of(item) is the line of the input that holds the item which an error blames, or 0.
template <class Compute, class LineOf>
auto compute_for(const Command& command, const Compute& compute, const LineOf& line_of) {
    try {
        Context context(command.device);
        std::vector<Statistics> runs;
        for (int run = 1; run < command.repeat; ++run) runs.push_back(compute(context).statistics);
        auto result = compute(context);
        runs.push_back(result.statistics);
        std::sort(runs.begin(), runs.end(), [](const Statistics& a, const Statistics& b) {
            return a.ms_compute < b.ms_compute;
        });
        result.statistics = runs[(runs.size() - 1) / 2];
        return result;
    } catch (const Error& error) {
        const size_t line = error.item() == none ? 0 : line_of(error.item());
        throw file_error(command.input, line, error.what());
    }
}

inline double rounded(double value, double per_unit) {
    return std::round(value * per_unit) / per_unit;
}

// Prints the summary line on stderr, and with --json the same and more on stdout.
inline void report(const Command& command, const Statistics& statistics,
                   const std::vector<std::pair<const char*, std::string>>& figures) {
    std::string summary = command.input + ": ", json = "{";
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
    }
}

// Runs a program's body, and turns what it throws into one line and an exit status.
template <class Body>
int run_program(const char* program, const Body& body) {
    setenv("CUDA_MODULE_LOADING", "EAGER", 0); // or loading kernels would count as compute time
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
