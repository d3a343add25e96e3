// One stage of a filter along a strided axis, such as z: [outer][length][inner].
//
// A thread owns one column and ROWS outputs. It reads ROWS + 2 * REACH_DOWN samples into registers,
// coalesced across the warp, and uses no shared memory for data. Blocks that follow each other
// along the axis are launched together, so the halo comes from L2 and device memory sees one
// read and one write of each sample (two writes for a Laplacian).
//
// Macros: REACH_DOWN, ROWS, THREADS, MIN_BLOCKS; ADDS_TOTAL, for a later stage of a Laplacian, where
// `total_out` holds the earlier total, filtered along this axis already; WEIGHS, to leave out NaN and Inf and
// give the weight of the other samples as the total (see weighted.py); MARKS_GAPS, to set the lowest bit
// of a weight where the sample at its place is left out, and clear it elsewhere.

#include "common.cuh"
#include "registers.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
columns(const Input* __restrict__ source, Real* __restrict__ smooth_out, Real* __restrict__ total_out,
        const __grid_constant__ Axis<REACH_DOWN> axis, const unsigned source_inner, const unsigned inner,
        const Padding padding, const Divisor runs, const Divisor strips) {
    constexpr int WINDOW = ROWS + 2 * REACH_DOWN;
    unsigned outer = blockIdx.x;
    const int first = runs.split(outer) * ROWS;
    const unsigned column = strips.split(outer) * blockDim.x + threadIdx.x;

    const Rows<WINDOW> rows(axis, first, LAPLACIAN);
    if (column >= inner) return;

    const long long start = ((long long)outer * axis.outputs + first) * inner + column;
    const unsigned pitch = inner * sizeof(Real);
    const auto at = [&](Real* out, int i) { return (Real*)((char*)(out + start) + (unsigned long long)i * pitch); };

    const Input* top = source + (long long)outer * axis.length * source_inner + padding.source_of(column);
    const auto read = [&](Real(&window)[WINDOW]) { rows.read(window, top, source_inner, axis.smooth_fill); };
    Real smooth[ROWS], total[ROWS];
    if constexpr (WEIGHS) {
        Real samples[WINDOW], unused[ROWS];
        read(samples);
        const auto values = [&](Real(&window)[WINDOW]) {
#pragma unroll
            for (int j = 0; j < WINDOW; ++j) window[j] = isfinite(samples[j]) ? samples[j] : 0;
        };
        const auto weights = [&](Real(&window)[WINDOW]) {
#pragma unroll
            for (int j = 0; j < WINDOW; ++j) window[j] = isfinite(samples[j]);
        };
        filter_run<false, true, false>(axis, first, values, values, smooth, unused);
        filter_run<false, true, false>(axis, first, weights, weights, total, unused);
        if constexpr (MARKS_GAPS) {
            // A bit for each sample that can be at an output's place, whatever the radius is.
            constexpr int NEAREST_CENTRE = REACH_DOWN - REACH_STEP;
            unsigned gaps = 0;
#pragma unroll
            for (int j = 0; j < ROWS + REACH_STEP; ++j) gaps |= !isfinite(samples[NEAREST_CENTRE + j]) << j;
            gaps >>= axis.radius() - NEAREST_CENTRE;
#pragma unroll
            for (int i = 0; i < ROWS; ++i) total[i] = __uint_as_float((__float_as_uint(total[i]) & ~1u) | (gaps >> i & 1));
        }
    } else {
        filter_run<false, true, LAPLACIAN>(axis, first, read, read, smooth, total);
    }
    if constexpr (ADDS_TOTAL) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i) total[i] = sum(total[i], *at(total_out, min(i, axis.outputs - first - 1)));
    }
    const auto write = [&](Real* out, const Real(&values)[ROWS]) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (i < axis.outputs - first) *at(out, i) = values[i];
    };
    write(smooth_out, smooth);
    if constexpr (LAPLACIAN || WEIGHS) write(total_out, total);
}
