// The diagonal, and the squared length of each row. It runs once a matrix, so it is kept simple:
// LANES lanes share a row, and add it up in a fixed order.

#include "tiles.cuh"

constexpr int LANES = 8;

extern "C" __global__ void rows(const Offset* __restrict__ offsets, const Column* __restrict__ columns,
                                const Entry* __restrict__ entries, Entry* __restrict__ diagonal,
                                double* __restrict__ squares, const long long count) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const long long row = min(thread / LANES, count - 1), stop = offsets[row + 1];
    Entry own = {};
    double square = 0;
    for (long long at = offsets[row] + thread % LANES; at < stop; at += LANES) {
        const Entry entry = entries[at];
        if (columns[at] == row) own = own + entry;
        square += real_dot(entry, entry);
    }
    own = across_lanes(own, 1, LANES);
    for (int mask = 1; mask < LANES; mask *= 2) square += __shfl_xor_sync(WHOLE_WARP, square, mask);
    if (thread == row * LANES) diagonal[row] = own, squares[row] = square;
}
