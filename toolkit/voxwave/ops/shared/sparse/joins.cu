// Finishes the rows that tiles have split: LANES lanes add up the parts of one value, in an order
// that never changes.
//
// Macros: LANES.

#include "tiles.cuh"

struct Join {
    long long row, first_tile, last_tile;
};

extern "C" __global__ void joins(const Result result, const Join* __restrict__ all, const long long count) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const long long value = min(thread / LANES, count * result.width - 1), column = value % result.width;
    const Join join = all[value / result.width];
    Value sum = {};
    for (long long tile = join.first_tile + thread % LANES; tile <= join.last_tile; tile += LANES)
        sum = sum + result.parts[(2 * tile + (tile == join.first_tile)) * result.width + column];
    sum = across_lanes(sum, 1, LANES);
    if (thread == value * LANES) result.finish(join.row * result.width + column, Pack<Value, 1>{sum});
}
