// A statistic of each window along one axis. A thread gives STEPS results in a row.
//
// Their windows share a core. Each adds the end of the STEPS samples before the core, and the start
// of those after it. Nothing is ever subtracted, so a NaN or a spike leaves no trace beyond its
// windows. A long core is not read: its whole chunks come summed in `cores`, from this same kernel
// run on the chunks' totals. So a sample is read at most four times, and mostly from the cache.
//
// Macros: those of states.cuh; INPUT; IGNORES, to leave out NaN and Inf;
// FROM_STATES and TO_STATES, for partial results; TOTALS, to give only each chunk's total; STEPS.

#include "chunks.cuh"
#include "states.cuh"

struct Layout {
    // Result i has the window of `size` samples from `first + i` on, as far as the line reaches.
    Long outers, length, inner, first, size, count, chunks;
    // What any sample beats, for an extreme.
    Real nothing;
};

#if FROM_STATES
typedef State Source;
#else
typedef INPUT Source;
#endif
#if TO_STATES
typedef State Target;
#else
typedef Real Target;
#endif
// The type that samples are held in. A count's own would not show what is missing.
#if OP == COUNT
typedef double Value;
#else
typedef Real Value;
#endif

// Up to STEPS samples of this thread's line. All of a warp must make one together.
struct Samples {
    const Layout& layout;
    Stretch stretch;
#if FROM_STATES
    const State* source;

    __device__ __forceinline__ void load(const Source* from, Tile<Value, STEPS>&) { source = from; }
    __device__ __forceinline__ State operator[](int step) const {
        return stretch.has(step) ? source[stretch.at + step * layout.inner] : empty(layout.nothing);
    }
#else
    Value values[STEPS];

    __device__ __forceinline__ void load(const Source* from, Tile<Value, STEPS>& tile) {
        if (WIDTH) tile.load(from, stretch, layout.inner);
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            values[step] = WIDTH ? tile[step] : stretch.has(step) ? (Value)from[stretch.at + step * layout.inner] : 0;
    }
    __device__ __forceinline__ State operator[](int step) const {
        // What does not exist was loaded as 0, which a plain sum can take.
        if (OP <= MEAN && !COUNTS) return single(values[step]);
        const bool is_left_out = !stretch.has(step) || (IGNORES && !isfinite((double)values[step]));
        return is_left_out ? empty(layout.nothing) : single(values[step]);
    }
#endif
};

extern "C" __global__ void __launch_bounds__(32 * WARPS)
rolling(const Source* __restrict__ source, Target* __restrict__ out, const State* __restrict__ cores,
        const Layout layout, int has_cores) {
    __shared__ Tile<Value, STEPS> tiles[WIDTH ? WARPS : 1];
    Tile<Value, STEPS>& tile = tiles[WIDTH ? threadIdx.x >> 5 : 0];
    const Long inner = layout.inner;
    const Place place = own_place(layout.outers, layout.chunks, inner);
    const Long first = layout.first + place.chunk * STEPS;
    const Long own = (place.outer * layout.chunks + place.chunk) * inner + place.column;
    Samples samples = {layout};
    const auto fetch = [&](Long offset, int steps) {
        samples.stretch = stretch_of(place, first + offset, steps, layout.length, inner);
        samples.load(source, tile);
    };

    State core = has_cores && place.exists ? cores[own] : empty(layout.nothing);
    const Long start = TOTALS ? 0 : has_cores ? layout.size / STEPS * STEPS : STEPS;
    for (Long offset = start; offset < layout.size; offset += STEPS) {
        fetch(offset, clamped(layout.size - offset, STEPS));
#pragma unroll
        for (int step = 0; step < STEPS; ++step) core = joined(core, samples[step]);
    }
#if TOTALS
    if (place.exists) out[own] = core;
#else
    State results[STEPS];
    fetch(0, STEPS);
#pragma unroll
    for (int step = STEPS - 1; step >= 0; --step) results[step] = core = joined(samples[step], core);
    fetch(layout.size, STEPS - 1);
    State after = empty(layout.nothing);
#pragma unroll
    for (int step = 1; step < STEPS; ++step) {
        after = joined(after, samples[step - 1]);
        results[step] = joined(results[step], after);
    }

    const Stretch target = stretch_of(place, place.chunk * STEPS, STEPS, layout.count, inner);
#if TO_STATES
#pragma unroll
    for (int step = 0; step < STEPS; ++step)
        if (step < target.to) out[target.at + step * inner] = results[step];
#else
    const bool is_cut = OP == MEAN && !COUNTS && (first < 0 || first + STEPS + layout.size > layout.length);
    const double whole_share = 1.0 / layout.size;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
        double share = whole_share;
        if (is_cut) share = __drcp_rn(min(first + step + layout.size, layout.length) - max(first + step, 0LL));
        const Real result = finished(results[step], share);
        if (WIDTH) tile[step] = result;
        else if (step < target.to) out[target.at + step * inner] = result;
    }
    if (WIDTH) tile.store(out, target, inner);
#endif
#endif
}
