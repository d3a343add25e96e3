// What rolling.cu does, for a window whose SIZE is compiled in, so that its samples fit in registers.
//
// A thread gives SPAN results in a row. It cuts their samples into cells of SIZE, and a window is the
// end of one cell with the start of the next (van Herk, 1992). Memory is read about once:
// - With WIDTH 0, neighbouring threads take neighbouring lines, and each marches along its own.
// - Otherwise WIDTH is the inner size. A block stages some whole lines, or a part of one, in shared
//   memory. SPAN is odd, so its threads meet no conflicts there.
//
// Macros: those of states.cuh; INPUT, SIZE, SPAN, WIDTH, THREADS.

#include "elements.cuh"
#include "states.cuh"

typedef long long Long;
constexpr int HALO = SIZE - 1, HELD = SPAN + HALO;
constexpr bool IS_PLAIN_MEAN = OP == MEAN && !COUNTS;

struct Layout {
    // Result i has the window from `first + i` on, as far as the line reaches.
    Long outers, length, inner, first, count;
    // A line is cut into `parts` of `spans` each. When staged, a block takes `lines` of one part.
    Long parts, spans, lines;
    // Its product with a place in the tile has that place's line in the upper half.
    Long reciprocal;
    Real nothing;
};

__device__ __forceinline__ int clamped(Long value, int most) {
    return value < 0 ? 0 : value > most ? most : (int)value;
}

// Calls `give` with each result. Of the values, those from `from` to before `to` exist; the rest are 0.
template <typename Give>
__device__ __forceinline__ void windows(
    const Real (&values)[HELD], int from, int to, Real nothing, const double* shares, Give give) {
    const auto sample = [&](int i) {
        if (OP <= MEAN && !COUNTS) return single(values[i]);
        const bool is_left_out = i < from || i >= to || (IGNORES && !isfinite((double)values[i]));
        return is_left_out ? empty(nothing) : single(values[i]);
    };
#pragma unroll
    for (int cell = 0; cell < SPAN; cell += SIZE) {
        State ends[SIZE];
        ends[HALO] = sample(cell + HALO);
#pragma unroll
        for (int i = HALO - 1; i >= 0; --i) ends[i] = joined(sample(cell + i), ends[i + 1]);
        State start = empty(nothing);
#pragma unroll
        for (int i = 0; i < SIZE; ++i) {
            const int own = cell + i;
            if (own >= SPAN) break;
            if (i) start = i == 1 ? sample(own + HALO) : joined(start, sample(own + HALO));
            const double share = IS_PLAIN_MEAN ? shares[max(min(own + SIZE, to) - max(own, from), 0)] : 0;
            give(own, finished(i ? joined(ends[i], start) : ends[0], share));
        }
    }
}

#if WIDTH
constexpr int GROUPS = THREADS / WIDTH, TILE = (GROUPS * SPAN + HALO) * WIDTH;
constexpr int ROUNDS = (TILE + THREADS - 1) / THREADS;

__device__ __forceinline__ void run(const INPUT* source, Real* out, const Layout& layout, const double* shares) {
    __shared__ Real tile[ROUNDS * THREADS];
    const unsigned group = blockIdx.x / (unsigned)layout.parts, part = blockIdx.x - group * (unsigned)layout.parts;
    const Long outer = group * layout.lines, start = part * layout.spans * SPAN, first = layout.first + start;
    const unsigned lines = min(layout.lines, layout.outers - outer), reciprocal = layout.reciprocal;
    // These count elements. The steps from line to line only matter where lines are short.
    const int pitch = layout.spans * SPAN * WIDTH, source_step = layout.length * WIDTH, out_step = layout.count * WIDTH;
    const int from = clamped(-first * WIDTH, TILE), to = clamped((layout.length - first) * WIDTH, TILE);
    const int wanted = clamped((layout.count - start) * WIDTH, pitch);
    source += (outer * layout.length + first) * WIDTH;
    out += (outer * layout.count + start) * WIDTH;

    Real staged[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const int place = round * THREADS + threadIdx.x, line = __umulhi(place, reciprocal), at = place - line * pitch;
        staged[round] = line < lines && at >= from && at < to ? (Real)source[line * source_step + at] : Real();
    }
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) tile[round * THREADS + threadIdx.x] = staged[round];
    __syncthreads();

    const bool is_working = threadIdx.x < GROUPS * WIDTH;
    const int corner = is_working ? threadIdx.x / WIDTH * SPAN * WIDTH : 0;
    Real* own = tile + corner + threadIdx.x % WIDTH;
    Real values[HELD];
#pragma unroll
    for (int i = 0; i < HELD; ++i) values[i] = own[i * WIDTH];
    __syncthreads();
    const int before = corner - __umulhi(corner, reciprocal) * pitch;
    if (is_working)
        windows(values, (from - before) / WIDTH, (to - before) / WIDTH, layout.nothing, shares,
                [&](int i, Real result) { own[i * WIDTH] = result; });
    __syncthreads();

    // Unrolled in full, it would keep the loads' indices in registers all the while.
#pragma unroll 4
    for (int round = 0; round < ROUNDS; ++round) {
        const int place = round * THREADS + threadIdx.x, line = __umulhi(place, reciprocal), at = place - line * pitch;
        if (line < lines && at < wanted) out[line * out_step + at] = tile[place];
    }
}

#else
__device__ __forceinline__ void run(const INPUT* source, Real* out, const Layout& layout, const double* shares) {
    __syncthreads();
    const Long inner = layout.inner, thread = (Long)blockIdx.x * THREADS + threadIdx.x;
    const Long row = thread / inner, column = thread - row * inner, outer = row / layout.parts;
    if (outer >= layout.outers) return;
    const Long start = (row - outer * layout.parts) * layout.spans * SPAN, first = layout.first + start;
    const int most = layout.spans * SPAN;
    int from = clamped(-first, HALO), to = clamped(layout.length - first, most + HALO);
    source += (outer * layout.length + first) * inner + column;
    out += (outer * layout.count + start) * inner + column;

    Real values[HELD];
    const auto load = [&](int i) {
        values[i] = i >= from && i < to ? (Real)*source : Real();
        source += inner;
    };
#pragma unroll
    for (int i = 0; i < HALO; ++i) load(i);
    for (int left = clamped(layout.count - start, most); left > 0; left -= SPAN, from -= SPAN, to -= SPAN) {
#pragma unroll
        for (int i = HALO; i < HELD; ++i) load(i);
        windows(values, from, to, layout.nothing, shares, [&](int i, Real result) {
            if (i < left) *out = result;
            out += inner;
        });
#pragma unroll
        for (int i = 0; i < HALO; ++i) values[i] = values[SPAN + i];
    }
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS)
short_windows(const INPUT* __restrict__ source, Real* __restrict__ out, const Layout layout) {
    // One over each number of samples that a window at an end may hold. `run` has the barrier.
    __shared__ double shares[SIZE + 1];
    if (IS_PLAIN_MEAN && threadIdx.x <= SIZE) shares[threadIdx.x] = 1.0 / threadIdx.x;
    run(source, out, layout, shares);
}
