// For columns that are scattered, so that every read of x would miss the cache. The columns are cut
// into stripes that fit shared memory, and spread.cu writes a copy of x[column] for each entry: stripe
// by stripe, and within a stripe tile by tile. A tile then finds its factors in a few runs.
//
// A block takes a tile.
//   PHASE 0 counts its entries in each stripe, and adds to `misses` those whose 32 bytes of x no
//           other entry of the tile has read.
//   PHASE 1 is given where each run starts. It writes each copy's slot within its stripe, and each
//           entry's code: a page of the tile's runs, and a place in that page.
// The order within a run varies between runs of this kernel, and changes no result.
//
// Macros: PHASE, THREADS.

#include "counter.cuh"
#include "tiles.cuh"

constexpr unsigned SECTOR = 32 / sizeof(Value), SEEN_WORDS = 2048;

extern "C" __global__ void __launch_bounds__(THREADS)
stripes(const Edge* __restrict__ edges, const Column* __restrict__ columns, int* runs,
      unsigned short* __restrict__ copied, unsigned short* __restrict__ codes, int* __restrict__ pages,
      const Counter misses, const int stripe_length, const int count) {
    __shared__ int taken[RUN_PAGES], first_page[RUN_PAGES], starts[RUN_PAGES];
    __shared__ unsigned seen[PHASE ? 1 : SEEN_WORDS];
    const long long first = edges[blockIdx.x].entry, stop = edges[blockIdx.x + 1].entry;
    // A stripe's row of `runs` has one more column, which pads it.
    int* const own = runs + threadIdx.x * (gridDim.x + 1ll) + blockIdx.x;
    if (threadIdx.x < RUN_PAGES) taken[threadIdx.x] = 0;

    if constexpr (PHASE == 0) {
        for (int i = threadIdx.x; i < SEEN_WORDS; i += THREADS) seen[i] = 0;
        __syncthreads();
        int missed = 0;
        for (long long entry = first + threadIdx.x; entry < stop; entry += THREADS) {
            const unsigned column = columns[entry], hash = column / SECTOR * 2654435761u >> 16;
            atomicAdd(taken + column / stripe_length, 1);
            missed += !(atomicOr(seen + hash / 32, 1u << hash % 32) >> hash % 32 & 1);
        }
        for (int mask = 16; mask; mask /= 2) missed += __shfl_xor_sync(WHOLE_WARP, missed, mask);
        if (threadIdx.x % 32 == 0) misses.add(missed);
        __syncthreads();
        if (threadIdx.x < count) *own = taken[threadIdx.x];
    } else {
        int length = 0;
        if (threadIdx.x < count) {
            starts[threadIdx.x] = own[0], length = own[1] - own[0];
            first_page[threadIdx.x] = (length + RUN_PAGE - 1) / RUN_PAGE;
        }
        __syncthreads();
        int before = 0;
        for (int stripe = 0; stripe < threadIdx.x && threadIdx.x < count; ++stripe) before += first_page[stripe];
        __syncthreads();
        if (threadIdx.x < count) first_page[threadIdx.x] = before;
        for (int page = 0; page * RUN_PAGE < length; ++page)
            pages[blockIdx.x * (long long)RUN_PAGES + before + page] = own[0] + page * RUN_PAGE;
        __syncthreads();
        for (long long entry = first + threadIdx.x; entry < stop; entry += THREADS) {
            const unsigned column = columns[entry], stripe = column / stripe_length;
            const int rank = atomicAdd(taken + stripe, 1);
            copied[starts[stripe] + rank] = stripe_slot(column - stripe * stripe_length);
            codes[entry] = first_page[stripe] * RUN_PAGE + rank;
        }
    }
}
