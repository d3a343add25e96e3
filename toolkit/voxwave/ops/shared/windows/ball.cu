// The extreme over a ball, in one pass over memory.
//
// A block marches along the axis MARCH, and holds one slice of its tile and halo in shared memory.
// The ball's own slices are nested, so a thread gets the extremes of them all by reading the widest
// once, from its middle outwards. Each goes to one of the outputs that are under way in registers.
// With PAIRED, a thread makes two runs at once, the second further along.
//
// Macros: those of tiling.cuh; THREADS, MARCH, PAIRED; PLACES, those of the widest slice from its
// middle outwards; ENDS, how many of them each slice has, from the tip, after a 0.

#include "tiling.cuh"

#if PAIRED
typedef unsigned Keys;
__device__ __forceinline__ Keys least(Keys a, Keys b) { return __vminu2(a, b); }
#else
typedef Key Keys;
__device__ __forceinline__ Keys least(Keys a, Keys b) { return a < b ? a : b; }
#endif

__device__ constexpr int extent_along(int axis) { return axis == MARCH ? 1 : tile_along(axis) + size_along(axis) - 1; }

__device__ constexpr int slice_count() {
    int total = 1;
    for (int axis = 0; axis < DIMENSIONS; ++axis) total *= extent_along(axis);
    return total;
}

constexpr int DEPTH = size_along(MARCH), COUNT = slice_count(), LOADS = (COUNT + THREADS - 1) / THREADS;

__constant__ constexpr int PLACE_LIST[] = {PLACES};
// Unrolled, the places are part of the instructions. With many, that would compile for minutes.
constexpr int UNROLLED = sizeof(PLACE_LIST) / sizeof(int) <= 256 ? 256 : 4;

__device__ constexpr int end_of(int level) {
    constexpr int ends[] = {ENDS};
    return ends[level];
}

template <int LEVEL = 0>
__device__ __forceinline__ void find_nested(const Keys* slice, Keys run, Keys* extremes) {
    constexpr int START = end_of(LEVEL), STOP = end_of(LEVEL + 1);
#pragma unroll UNROLLED
    for (int i = START; i < STOP; ++i) run = least(run, slice[PLACE_LIST[i]]);
    extremes[LEVEL] = run;
    if constexpr (LEVEL < DEPTH / 2) find_nested<LEVEL + 1>(slice, run, extremes);
}

extern "C" __global__ void __launch_bounds__(THREADS)
ball(const Value* __restrict__ source, Value* __restrict__ out, Value fill, const Layout at, int run_length, Key flip) {
    extern __shared__ Keys slices[];

    long long firsts[DIMENSIONS];
    unsigned tile = blockIdx.x, rest = threadIdx.x;
    int own = 0, pitch = 1;
    bool is_wanted = true;
#pragma unroll
    for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
        const int within = rest % tile_along(axis);
        firsts[axis] = (long long)(tile % (unsigned)at.tiles[axis]) * (axis == MARCH ? run_length * (1 + PAIRED) : tile_along(axis));
        tile /= (unsigned)at.tiles[axis], rest /= tile_along(axis);
        own += within * pitch, pitch *= extent_along(axis);
        out += (firsts[axis] + within) * at.steps[axis], is_wanted &= firsts[axis] + within < at.outputs[axis];
    }
    // Where in each slice this thread loads from. It is negative for the fill.
    long long places[LOADS];
#pragma unroll
    for (int n = 0; n < LOADS; ++n) {
        unsigned place = threadIdx.x + n * THREADS;
        bool is_filled = place >= COUNT;
        places[n] = 0;
#pragma unroll
        for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
            if (axis == MARCH) continue;
            const long long i = folded(firsts[axis] + at.offsets[axis] + place % extent_along(axis), at.lengths[axis], at.mode);
            places[n] += i * at.strides[axis], is_filled |= i < 0, place /= extent_along(axis);
        }
        if (is_filled) places[n] = -1;
    }

    // Each lane finds where one of the next 32 slices starts, so the edges cost little.
    long long starts[1 + PAIRED];
    Value ahead[1 + PAIRED][LOADS];
    const auto load = [&](int step) {
#pragma unroll
        for (int half = 0; half <= PAIRED; ++half) {
            if (step % 32 == 0) {
                const long long along = firsts[MARCH] + at.offsets[MARCH] + half * run_length + step + threadIdx.x % 32;
                starts[half] = folded(along, at.lengths[MARCH], at.mode) * at.strides[MARCH];
            }
            const long long start = __shfl_sync(0xffffffff, starts[half], step % 32);
#pragma unroll
            for (int n = 0; n < LOADS; ++n) ahead[half][n] = (start | places[n]) < 0 ? fill : source[start + places[n]];
        }
    };
    const int left = min(at.outputs[MARCH] - firsts[MARCH], 2LL * run_length), steps = min(left, run_length) + DEPTH - 1;
    Keys under_way[DEPTH] = {};
    load(0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        // Two slices take turns, so that one barrier a step is enough.
        Keys* slice = slices + step % 2 * COUNT;
#pragma unroll
        for (int n = 0; n < LOADS; ++n) {
            Keys keys = key_of(ahead[0][n], flip);
            if (PAIRED) keys += Keys(key_of(ahead[PAIRED][n], flip)) << 16 * PAIRED;
            if (threadIdx.x + n * THREADS < COUNT) slice[threadIdx.x + n * THREADS] = keys;
        }
        __syncthreads();
        if (step + 1 < steps) load(step + 1);
        if (!is_wanted) continue;

        Keys extremes[DEPTH / 2 + 1];
        find_nested(slice + own, ~Keys(0), extremes);
#pragma unroll
        for (int i = 0; i < DEPTH - 1; ++i) under_way[i] = least(under_way[i + 1], extremes[i <= DEPTH / 2 ? i : DEPTH - 1 - i]);
        under_way[DEPTH - 1] = extremes[0];
        const int done = step - (DEPTH - 1);
        if (done < 0) continue;
        out[done * at.steps[MARCH]] = value_of_key(under_way[0], flip);
        if (PAIRED && done + run_length < left) out[(done + run_length) * at.steps[MARCH]] = value_of_key(under_way[0] >> 16 * PAIRED, flip);
    }
}
