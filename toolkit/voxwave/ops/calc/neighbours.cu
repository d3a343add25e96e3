// A result from each sample and the two beside it, along the middle axis of (outer, length, inner).
//
// A block takes a run of one outer index. The neighbours come from the cache, so memory is read once.
//
// Macros: INPUT, REAL; FUNCTION; IGNORES, to bridge no gap; IS_LISTED, for uneven steps; THREADS, ITEMS.

#include "elements.cuh"

typedef REAL Real;
typedef long long Long;
// In the order of running.py.
enum Function { GRADIENT, TRAPEZOIDS, TURNS };

struct Layout {
    // The block holds `length` samples of each line, of which `count` from `first` on are wanted.
    Long length, inner, first, count, runs;
    double step;
};

// `back` and `ahead` are the steps to the neighbours.
__device__ __forceinline__ Real result(Real before, Real value, Real after, Real back, Real ahead,
                                       bool is_first, bool is_last) {
    if (FUNCTION == GRADIENT) {
        if (is_first || is_last) return is_first ? (after - value) / ahead : (value - before) / back;
        if (!IS_LISTED) return (after - before) / (2 * back);
        return ((value - before) / back * ahead + (after - value) / ahead * back) / (back + ahead);
    }
    if (IGNORES && !isfinite(value)) return value - value;
    if (is_first || (IGNORES && !isfinite(before))) return 0;
    if (FUNCTION == TRAPEZOIDS) return (value + before) * (back / 2);
    const Real turns = (before - value) / (Real)6.283185307179586;
    return copysign(ceil(fabs(turns) - (Real)0.5), turns);
}

extern "C" __global__ void __launch_bounds__(THREADS)
neighbours(const INPUT* __restrict__ source, Real* __restrict__ out, const Real* __restrict__ steps,
           const Layout layout) {
    const unsigned outer = blockIdx.x / (unsigned)layout.runs, run = blockIdx.x - outer * (unsigned)layout.runs;
    const Long inner = layout.inner, size = layout.count * inner, last = (layout.length - 1) * inner;
    source += outer * layout.length * inner;
    out += outer * size;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const Long own = ((Long)run * ITEMS + item) * THREADS + threadIdx.x;
        // The threads beyond the end read the last sample, so that no branch holds up the loads.
        const Long at = min(own, size - 1) + layout.first * inner;
        const bool is_first = at < inner, is_last = at >= last;
        Real back = layout.step, ahead = layout.step;
        if (IS_LISTED) {
            const Long row = at / inner;
            if (!is_first) back = steps[row - 1];
            if (!is_last) ahead = steps[row];
        }
        const Real before = (Real)source[is_first ? at : at - inner], value = (Real)source[at];
        const Real after = (Real)source[is_last ? at : at + inner];
        if (own < size) out[own] = result(before, value, after, back, ahead, is_first, is_last);
    }
}
