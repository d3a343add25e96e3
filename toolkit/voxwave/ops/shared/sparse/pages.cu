// Rewrites the columns in 16 bits, where each tile's lie in at most 32 pages of 2048: five bits
// for the page, and eleven within it. That holds for stencils, near-diagonal matrices and most meshes, and saves a
// quarter of what a product reads. Counts the tiles that need more in `failed`.
//
// A warp takes a tile, and each of its lanes keeps one page.

#include "counter.cuh"
#include "tiles.cuh"

extern "C" __global__ void pages(const Edge* __restrict__ edges, const Column* __restrict__ columns,
                                 unsigned short* __restrict__ codes, Column* __restrict__ all_pages,
                                 const Counter failed, const long long tiles) {
    const long long tile = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
    if (tile >= tiles) return;
    const int lane = threadIdx.x % 32;
    const long long stop = edges[tile + 1].entry;
    Column own = 0;
    int used = 0;
    for (long long start = edges[tile].entry; start < stop; start += 32) {
        const Column column = columns[min(start + lane, stop - 1)], page = column & -PAGE;
        int number = -1;
        while (const unsigned waiting = __ballot_sync(WHOLE_WARP, number < 0)) {
            const Column wanted = __shfl_sync(WHOLE_WARP, page, __ffs(waiting) - 1);
            int keeper = __ffs(__ballot_sync(WHOLE_WARP, lane < used && own == wanted)) - 1;
            if (keeper < 0) {
                if (used == 32) {
                    if (!lane) failed.add(1);
                    return;
                }
                keeper = used++;
                if (lane == keeper) own = wanted;
            }
            if (page == wanted) number = keeper;
        }
        if (start + lane < stop) codes[start + lane] = number * PAGE + (column - page);
    }
    all_pages[tile * 32 + lane] = own;
}
