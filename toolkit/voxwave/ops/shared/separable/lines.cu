// One correlation along any axis of [outer][length][inner], with the number of taps given at run
// time. It takes what the other kernels do not: long kernels, 1-D signals, interleaved colours.
//
// A block stages a stretch of 32 lines in shared memory, each contiguous there. A thread makes RUN
// outputs of one line: for CHUNK taps at a time it reads its window, 16 bytes a load, and does
// CHUNK * RUN multiply-adds. The taps are arguments, and so cost no load. Device memory sees one
// read and one write; halos come from L2.
//
// With TERMS = 2, the result is the sum of two correlations, each with a source and taps of its own.
//
// Macros: RUN, CHUNK, MOST_TAPS, TERMS, WARPS, MIN_BLOCKS; FILLED, whether a constant stands outside
// the array; CONTIGUOUS, whether `inner` is 1; ACROSS, whether it is so long that a warp reads across
// lines; TOGETHER, whether a block's lines start at one place. Where lines are too few for that, a
// block takes several stretches of each.

#include "common.cuh"
#include "staging.cuh"

typedef long long Index;
constexpr int LINES = 32, LANES = 16 / sizeof(Real);
typedef Pack<Real, LANES> Vector;

// Mirrored in launches.py. `offset` is where the first tap of the first output lies.
struct Correlation {
    Index lines, inner, length, offset, outputs, stretches, tap_count, pitch, mode, adds;
    Real taps[TERMS][MOST_TAPS], fills[2];
};

template <int TAPS>
__device__ __forceinline__ void accumulate(Real (&sums)[RUN], const Real* window, const Real* taps) {
#pragma unroll
    for (int start = 0; start < RUN + TAPS - 1; start += LANES) {
        const Vector samples = load_pack((const Vector*)(window + start));
#pragma unroll
        for (int j = start; j < start + LANES; ++j)
#pragma unroll
            for (int k = 0; k < TAPS; ++k)
                if (j - k >= 0 && j - k < RUN) sums[j - k] = fma(taps[k], samples.at[j - start], sums[j - k]);
    }
}

extern "C" __global__ void __launch_bounds__(LINES * WARPS, MIN_BLOCKS)
lines(const Input* __restrict__ first_source, const Input* __restrict__ second_source, Real* __restrict__ out,
      const __grid_constant__ Correlation at) {
    extern __shared__ Vector shared[];
    __shared__ __align__(16) Index starts[LINES], out_starts[LINES], firsts[LINES];
    __shared__ __align__(16) Index rows[ACROSS && TOGETHER ? (WARPS + 1) * RUN + MOST_TAPS : 1];
    __shared__ int counts[LINES];
    Real* const tile = (Real*)shared;
    const int lane = threadIdx.x % LINES, warp = threadIdx.x / LINES, stretch = blockDim.x / LINES * RUN;
    const int tap_count = at.tap_count, pitch = at.pitch, mode = at.mode;

    const unsigned stretches = at.stretches;
    const Index common = TOGETHER ? (Index)(blockIdx.x % stretches) * stretch : 0;
    const int width = TOGETHER ? min((Index)stretch, at.outputs - common) : stretch, span = width + tap_count - 1;
    if (!warp) {
        const Index number = (Index)(TOGETHER ? blockIdx.x / stretches : blockIdx.x) * LINES + lane;
        const Index first = TOGETHER ? common : number / at.lines * stretch;
        const Index line = TOGETHER ? min(number, at.lines - 1) : number % at.lines;
        const Index outer = at.inner == 1 ? line : line / at.inner, column = line - outer * at.inner;
        starts[lane] = outer * at.length * at.inner + column, firsts[lane] = at.offset + first;
        out_starts[lane] = (outer * at.outputs + first) * at.inner + column;
        counts[lane] = TOGETHER && number >= at.lines ? 0 : max(min((Index)stretch, at.outputs - first), 0LL);
    }
    const Index step = CONTIGUOUS ? 1 : at.inner;
    const auto place = [&](Index first, int j) { return source_index(first + j, at.length, mode) * step; };
    if constexpr (ACROSS && TOGETHER)
        for (int j = threadIdx.x; j < span + RUN; j += blockDim.x) rows[j] = place(at.offset + common, min(j, span - 1));

    Real* const own = tile + lane * pitch + warp * RUN;
    __align__(16) Real sums[RUN] = {};
#pragma unroll 1
    for (int term = 0; term < TERMS; ++term) {
        const Input* const source = term ? second_source : first_source;
        const Real *const taps = at.taps[term], fill = at.fills[term];
        __syncthreads();
        if constexpr (ACROSS) {
            // A thread has a whole batch of loads in flight before it stores one.
            constexpr int BATCH = RUN / TERMS;
            const Input* const line = source + starts[lane];
            for (int start = warp * BATCH; start < span; start += stretch / TERMS) {
                Vector loaded[BATCH / LANES];
#pragma unroll
                for (int j = 0; j < BATCH; ++j) {
                    const Index row = TOGETHER ? rows[start + j] : place(firsts[lane], start + j);
                    loaded[j / LANES].at[j % LANES] = FILLED && row < 0 ? fill : (Real)line[row];
                }
#pragma unroll
                for (int j = 0; j < BATCH; j += LANES)
                    if (start + j < span) ((float4*)(tile + lane * pitch + start))[j / LANES] = *(const float4*)(loaded + j / LANES);
            }
        } else {
            for (int l = warp; l < LINES; l += stretch / RUN) {
                const Index first = firsts[l];
                const Input* const line = source + starts[l];
                Real* const to = tile + l * pitch;
                const int low = min(max(-first, 0LL), (Index)span), high = max(min(at.length - first, (Index)span), (Index)low);
                const Input* from = line + (first + low + lane) * step;
#pragma unroll 4
                for (int j = low + lane; j < high; j += LINES, from += LINES * step) start_copy<1>(to + j, from);
                for (int n = lane; n < span - (high - low); n += LINES) {
                    const int j = n < low ? n : n + high - low;
                    if (FILLED) to[j] = fill;
                    else start_copy<1>(to + j, line + place(first, j));
                }
            }
        }
        await_copies<0>();
        if (warp * RUN >= width) continue;
        // Taps beyond the last are skipped, not zeroed: 0 times NaN would spread a NaN too far.
        int done = 0;
#pragma unroll 1
        for (; done + CHUNK <= tap_count; done += CHUNK) accumulate<CHUNK>(sums, own + done, taps + done);
#pragma unroll 1
        for (; done + 4 <= tap_count; done += 4) accumulate<4>(sums, own + done, taps + done);
        if (tap_count - done == 3) accumulate<3>(sums, own + done, taps + done);
        if (tap_count - done == 1) accumulate<1>(sums, own + done, taps + done);
    }

    if constexpr (ACROSS) {
        Real* const line = out + out_starts[lane] + warp * RUN * step;
        const int count = counts[lane] - warp * RUN;
        if (at.adds) {
#pragma unroll
            for (int i = 0; i < RUN; ++i) sums[i] += i < count ? line[i * step] : 0;
        }
#pragma unroll
        for (int i = 0; i < RUN; ++i)
            if (i < count) line[i * step] = sums[i];
    } else {
        // Back through shared memory, to be written in order.
        __syncthreads();
#pragma unroll
        for (int i = 0; i < RUN; i += LANES) ((float4*)own)[i / LANES] = *(const float4*)(sums + i);
        __syncthreads();
        for (int l = warp; l < LINES; l += stretch / RUN) {
            Real* const line = out + out_starts[l];
            const Real* const from = tile + l * pitch;
            const bool is_aligned = CONTIGUOUS && !at.adds && (Index)line % sizeof(Vector) == 0;
            const int count = counts[l], vectors = is_aligned ? count / LANES : 0;
#pragma unroll 2
            for (int v = lane; v < vectors; v += LINES) ((float4*)line)[v] = ((const float4*)from)[v];
#pragma unroll 4
            for (int j = vectors * LANES + lane; j < count; j += LINES) line[j * step] = at.adds ? from[j] + line[j * step] : from[j];
        }
    }
}
