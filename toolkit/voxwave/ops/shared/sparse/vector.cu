// A matrix times one vector. Device memory sees one read of each entry and offset, coalesced
// whatever the rows' lengths, and marked as passing so that x keeps the caches.
//
// A block takes a tile. First each thread multiplies DEPTH entries into shared memory. Then the
// rows are summed from there, each by as many lanes as the tile's mean length calls for; a row
// far longer than that gets its whole warp.
//
// Macros: THREADS, DEPTH, MIN_BLOCKS; PAGED, for columns as pages.cu writes them; STRIPED, for
// those of stripes.cu, with the copies of spread.cu as x. With DOT, each tile also gives its
// share of the real part of conj(x) . (A x), which conjugate gradients need. That sum is linear in
// the rows, so split ones need no joining for it.

#include "tiles.cuh"

#ifndef DOT
#define DOT 0
#endif
#if PAGED || STRIPED
typedef unsigned short Code;
#else
typedef Column Code;
#endif

// A slot is left empty after every 32, or rows of 16 or 32 would all start in one bank.
__device__ __forceinline__ int slot(unsigned i) { return i + i / 32; }

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
vector(const Value* __restrict__ x, const Result result, const Edge* __restrict__ edges,
       const Offset* __restrict__ offsets, const Code* __restrict__ columns,
       const Entry* __restrict__ entries, const void* __restrict__ pages, const long long rows
#if DOT
       , double* __restrict__ dots
#endif
) {
    __shared__ Value products[THREADS * DEPTH / 32 * 33];
    const Column page = PAGED ? load_once((const Column*)pages + blockIdx.x * 32ll + threadIdx.x % 32) : 0;
    __shared__ int runs[STRIPED ? RUN_PAGES : 1];
    const bool fetches_run = STRIPED && threadIdx.x < RUN_PAGES;
    const int own_run = fetches_run ? load_once((const int*)pages + blockIdx.x * (long long)RUN_PAGES + threadIdx.x) : 0;
    const Tile tile(edges, blockIdx.x, rows);
    columns += tile.first_entry + threadIdx.x, entries += tile.first_entry + threadIdx.x;

    Column column[DEPTH] = {};
    Entry entry[DEPTH] = {};
    const int left = tile.entries - (int)threadIdx.x;
#pragma unroll
    for (int k = 0; k < DEPTH; ++k)
        if (k * THREADS < left) column[k] = load_once(columns + k * THREADS);
#pragma unroll
    for (int k = 0; k < DEPTH; ++k)
        if (k * THREADS < left) entry[k] = load_once(entries + k * THREADS);

    const int shift = min(max(__clz(tile.rows - 1) - __clz(THREADS - 1), 0), 5), lanes = 1 << shift;
    const int lane = threadIdx.x & (lanes - 1), groups = THREADS >> shift;
    int row = threadIdx.x >> shift;
    Run run = tile.run(offsets, row);

    if constexpr (STRIPED) {
        if (fetches_run) runs[threadIdx.x] = own_run;
        __syncthreads();
    }
    Value factor[DEPTH] = {};
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
        if constexpr (PAGED) column[k] = __shfl_sync(WHOLE_WARP, page, (unsigned)column[k] / PAGE) | (column[k] & (PAGE - 1));
        if constexpr (STRIPED) column[k] = runs[(unsigned)column[k] / RUN_PAGE] + (column[k] & (RUN_PAGE - 1));
        if (k * THREADS < left) factor[k] = x[column[k]];
    }
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) products[slot(threadIdx.x) + k * slot(THREADS)] = entry[k] * factor[k];
    __syncthreads();

    const auto sum_from = [&](int start, int stop, int step) {
        Value sum = {};
#pragma unroll 4
        for (int i = start; i < stop; i += step) sum = sum + products[slot(i)];
        return sum;
    };
    double dot = 0;
    while (__any_sync(WHOLE_WARP, row < tile.rows)) {
        const bool has_dot = DOT && !lane && run.kind != Run::NOTHING;
        const Value own = has_dot ? x[tile.first_row + row] : Value{};
        const Run next = tile.run(offsets, row + groups);
        const bool is_long = run.stop - run.start > 32 * lanes;
        Value sum = across_lanes(sum_from(run.start + lane, is_long ? 0 : run.stop, lanes), 1, lanes);
        for (unsigned owners = __ballot_sync(WHOLE_WARP, is_long && !lane); owners; owners &= owners - 1) {
            const int owner = __ffs(owners) - 1;
            const int start = __shfl_sync(WHOLE_WARP, run.start, owner);
            const int stop = __shfl_sync(WHOLE_WARP, run.stop, owner);
            const Value total = across_lanes(sum_from(start + threadIdx.x % 32, stop, 32), 1, 32);
            if (threadIdx.x % 32 == owner) sum = total;
        }
        if (!lane) tile.store(result, run, row, 0, Pack<Value, 1>{sum});
        if (has_dot) dot += real_dot(own, sum);
        row += groups, run = next;
    }
#if DOT
    __shared__ double of_warps[THREADS / 32];
    dot = warp_sum(dot);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = dot;
    __syncthreads();
    if (threadIdx.x) return;
#pragma unroll
    for (int warp = 1; warp < THREADS / 32; ++warp) dot += of_warps[warp];
    dots[blockIdx.x] = dot;
#endif
}
