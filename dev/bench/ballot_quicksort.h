// The CuACD paper's sort, in place of the section "Warp sort". One warp does it all. A partition is
// two ballot filters, and a run that fits the warp is sorted in registers.
#pragma once

// Each lane counts the keys that go before its own.
template <class Warp>
GEO_HD void sort_in_registers(const Warp& warp, uint64_t* keys, uint32_t count) {
    const uint64_t own = warp.lane() < count ? keys[warp.lane()] : 0;
    uint32_t place = 0;
    for (uint32_t k = 0; k < count; ++k) {
        const uint64_t other = warp.shuffle(own, k);
        place += uint32_t(other < own || (other == own && k < warp.lane()));
    }
    warp.sync();
    if (warp.lane() < count) keys[place] = own;
}

// Returns how many keys are below the pivot, and how many above. Those equal to it end up between.
template <class Warp>
GEO_HD Run partition_by_ballots(const Warp& warp, uint64_t* keys, uint64_t* spare, uint32_t count) {
    const auto drawn = [&](uint32_t k) { return keys[geo::scramble(3 * count + k) % count]; };
    const uint64_t a = drawn(0), b = drawn(1), c = drawn(2),
                   pivot = geo::greater(geo::lesser(a, b), geo::lesser(geo::greater(a, b), c));
    uint32_t below = 0, above = 0;
    for (uint32_t base = 0; base < count; base += Warp::width) {
        const uint64_t key = base + warp.lane() < count ? keys[base + warp.lane()] : pivot;
        const Sums<uint32_t> low = rank_in_warp(warp, key < pivot),
                             high = rank_in_warp(warp, key > pivot);
        if (key != pivot)
            spare[key < pivot ? below + low.before : count - 1 - above - high.before] = key;
        below += low.total, above += high.total;
    }
    warp.sync();
    for (uint32_t i = warp.lane(); i < count; i += Warp::width)
        keys[i] = i < below || i >= count - above ? spare[i] : pivot;
    warp.sync();
    return {below, above};
}

// The shorter side goes first, so the stack stays short.
template <class Context>
GEO_OUT_OF_LINE void ballot_quicksort(Context& ctx, Span<uint64_t> keys) {
    const List<uint64_t, Context> spare(ctx, InShared{}, keys.size);
    Run stack[32] = {{0, keys.size}};
    for (int depth = int(!ctx.failed && ctx.block.warp_index() == 0); depth > 0;) {
        const Run run = stack[--depth];
        if (run.count <= ctx.block.width) {
            sort_in_registers(ctx.block, keys.data + run.first, run.count);
            continue;
        }
        const auto [below, above] =
            partition_by_ballots(ctx.block, keys.data + run.first, spare.data, run.count);
        const Run low{run.first, below}, high{run.first + run.count - above, above};
        stack[depth++] = below > above ? low : high, stack[depth++] = below > above ? high : low;
    }
    ctx.sync();
}
