// The median of any window, on a tile that holds its halo: quickselect without moving a sample.
// Each round counts the samples below a pivot, and draws the next pivot on either side.
//
// Macros: VALUE, DIMENSIONS, THREADS.

#include "common.cuh"

struct Layout {
    long long shape[DIMENSIONS], strides[DIMENSIONS];
};

extern "C" __global__ void __launch_bounds__(THREADS)
search(const Value* __restrict__ tile, Value* __restrict__ out, const long long* __restrict__ offsets,
       const Layout layout, int size, long long count) {
    const long long place = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (place >= count) return;
    long long rest = place;
#pragma unroll
    for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
        const long long above = axis ? rest / layout.shape[axis] : 0;
        tile += (rest - above * layout.shape[axis]) * layout.strides[axis], rest = above;
    }
    Value pivot = tile[offsets[0]], low = pivot, high = pivot;
    bool has_low = false, has_high = false;
    while (true) {
        int below = 0, equal = 0;
        Value lower = pivot, higher = pivot;
        // The offsets are shuffled, so the last candidate is a random one.
        for (int i = 0; i < size; ++i) {
            const Value value = tile[offsets[i]];
            if (value != value) {
                out[place] = value;
                return;
            }
            below += value < pivot, equal += value == pivot;
            if (value < pivot && (!has_low || value > low)) lower = value;
            if (value > pivot && (!has_high || value < high)) higher = value;
        }
        if (below > size / 2) high = pivot, has_high = true, pivot = lower;
        else if (below + equal <= size / 2) low = pivot, has_low = true, pivot = higher;
        else break;
    }
    out[place] = pivot;
}
