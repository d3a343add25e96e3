// One stage of a filter along a strided axis, such as z: [outer][length][inner].
//
// A thread owns one column and ROWS outputs. It reads ROWS + 2 * REACH_DOWN samples into registers,
// coalesced across the warp, and uses no shared memory for data. Blocks that follow each other
// along the axis are launched together, so the halo comes from L2 and device memory sees one
// read and one write of each sample (two writes for a Laplacian).
//
// Macros: REACH_DOWN, ROWS, THREADS, MIN_BLOCKS; ADDS_TOTAL, for a later stage of a Laplacian, where
// `total_out` holds the earlier total, filtered along this axis already.

#include "common.cuh"
#include "registers.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
columns(const Input* __restrict__ source, Real* __restrict__ smooth_out, Real* __restrict__ total_out,
        const __grid_constant__ Axis<REACH_DOWN> axis, const unsigned inner,
        const Divisor runs, const Divisor strips) {
    constexpr int WINDOW = ROWS + 2 * REACH_DOWN;
    unsigned outer = blockIdx.x;
    const int first = runs.split(outer) * ROWS;
    const unsigned column = strips.split(outer) * blockDim.x + threadIdx.x;

    const Rows<WINDOW> rows(axis, first, LAPLACIAN);
    if (column >= inner) return;

    const long long start = ((long long)outer * axis.outputs + first) * inner + column;
    const unsigned pitch = inner * sizeof(Real);
    const auto at = [&](Real* out, int i) { return (Real*)((char*)(out + start) + (unsigned long long)i * pitch); };

    const Input* top = source + (long long)outer * axis.length * inner + column;
    const auto read = [&](Real(&window)[WINDOW]) { rows.read(window, top, inner, axis.smooth_fill); };
    Real smooth[ROWS], total[ROWS];
    filter_run<false, true, LAPLACIAN>(axis, first, read, read, smooth, total);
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
    if constexpr (LAPLACIAN) write(total_out, total);
}
