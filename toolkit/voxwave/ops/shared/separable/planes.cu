// The last two stages of a filter, fused: y and x of [planes][y][x].
//
// A block owns ROWS rows and up to `tile_width` columns of one plane.
//   1. A thread takes one column of the tile or of its x halo, filters it down y in registers,
//      and leaves the ROWS results in shared memory.
//   2. A thread takes RUN neighbouring outputs of one row, and filters them across x, with
//      16-byte reads of shared memory and 16-byte writes of the result.
// Halos come from L2, so device memory sees one read and one write of each sample (two reads for
// a Laplacian that has a total from earlier axes).
//
// Each row is shifted in shared memory by as much as its output is off a 16-byte boundary. That
// keeps both kinds of access aligned at any width of the image.
//
// Macros: REACH_DOWN, REACH_ACROSS, ROWS, RUN, PITCH, THREADS, MIN_BLOCKS, READS_TOTAL.

#include "common.cuh"
#include "registers.cuh"

// Runs of two vectors would collide in the banks. Neighbouring threads therefore take
// neighbouring rows, which PITCH sets an odd number of vectors apart. Under `normalize` a warp
// takes more rows and fewer columns, so that few warps meet the extra work at the edges.
constexpr int INTERLEAVE = NORMALIZED && RUN > LANES ? 8 : RUN / LANES;

// Writes those values of a run whose columns, counted from `first`, are in [0, width).
__device__ __forceinline__ void write_run(Real* start, const Real (&values)[RUN], int first, int width) {
    if (first >= 0 && first + RUN <= width) {
#pragma unroll
        for (int i = 0; i < RUN; i += LANES) write_vector(start + i, values + i);
    } else {
#pragma unroll
        for (int i = 0; i < RUN; ++i)
            if (first + i >= 0 && first + i < width) start[i] = values[i];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
planes(const Input* __restrict__ smooth_in, const Real* __restrict__ total_in, Real* __restrict__ out,
       const __grid_constant__ Axis<REACH_DOWN> y, const __grid_constant__ Axis<REACH_ACROSS> x,
       const int tile_width, const Divisor tiles_across, const Divisor tiles_down) {
    constexpr int WINDOW = ROWS + 2 * REACH_DOWN;
    extern __shared__ Vector shared[];
    Real* const smooth_tile = (Real*)shared;
    Real* const total_tile = smooth_tile + ROWS * PITCH;

    unsigned block = blockIdx.x;
    const int left = tiles_across.split(block) * tile_width;
    const int top = tiles_down.split(block) * ROWS;
    const long long plane = block;
    const int width = min(tile_width, x.outputs - left), height = min(ROWS, y.outputs - top);

    Real* const corner = out + (plane * y.outputs + top) * x.outputs + left;
    const unsigned corner_shift = (unsigned long long)corner / sizeof(Real) % LANES;
    const unsigned row_shift = x.outputs % LANES;
    const auto shift = [&](unsigned row) -> int { return (corner_shift + row * row_shift) % LANES; };

    const Rows<WINDOW> rows(y, top, false);

    const int columns = width + 2 * x.radius();
    if (threadIdx.x < columns) {
        // The left halo goes to the last threads, so that the other warps read aligned lines.
        int column = threadIdx.x + x.radius();
        if (column >= columns) column -= columns;
        const int source = source_index(x.offset + left - x.radius() + column, x.length, x.mode);

        Real smooth[ROWS], total[ROWS];
        if (FILLED && source < 0) {
#pragma unroll
            for (int i = 0; i < ROWS; ++i) smooth[i] = x.smooth_fill, total[i] = x.total_fill;
        } else {
            const long long start = plane * y.length * x.length + source;
            filter_run<READS_TOTAL, true, false>(
                y, top,
                [&](Real(&w)[WINDOW]) { rows.read(w, smooth_in + start, x.length, y.smooth_fill); },
                [&](Real(&w)[WINDOW]) { rows.read(w, total_in + start, x.length, y.total_fill); },
                smooth, total);
        }
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            smooth_tile[i * PITCH + shift(i) + column] = smooth[i];
            if constexpr (LAPLACIAN) total_tile[i * PITCH + shift(i) + column] = total[i];
        }
    }
    __syncthreads();

    const unsigned runs = (width + (corner_shift | row_shift ? LANES - 1u : 0u) + RUN - 1) / RUN;
    // Exact for numbers this small, and far quicker than an integer division.
    const float per_run = __fdividef(1, runs);
    const auto row_of = [&](unsigned slot) -> unsigned { return (slot + 0.5f) * per_run; };
    const unsigned slot = threadIdx.x / INTERLEAVE, slots = blockDim.x / INTERLEAVE;
    const unsigned row_step = row_of(slots) * INTERLEAVE, run_step = slots - row_of(slots) * runs;
    unsigned row = row_of(slot) * INTERLEAVE + threadIdx.x % INTERLEAVE;
    unsigned run = slot - row_of(slot) * runs;
    while (row < height) {
        constexpr int SPAN = RUN + 2 * REACH_ACROSS;
        const int first = run * RUN - shift(row), start = row * PITCH + run * RUN;
        Real smooth[RUN], total[RUN];
        filter_run<LAPLACIAN, !LAPLACIAN, false>(
            x, left + first, [&](Real(&w)[SPAN]) { read_row(w, smooth_tile + start); },
            [&](Real(&w)[SPAN]) { read_row(w, total_tile + start); }, smooth, total);
        write_run(corner + first + (unsigned long long)row * (unsigned)x.outputs, LAPLACIAN ? total : smooth, first, width);

        row += row_step, run += run_step;
        if (run >= runs) run -= runs, row += INTERLEAVE;
    }
}
