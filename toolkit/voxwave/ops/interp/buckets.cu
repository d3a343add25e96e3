// The table of pieces.cuh: for each bucket, and for the end, the number of knots below it.
// A thread bisects for one entry. Its neighbours take nearly the same path, so reads coalesce.

#include "pieces.cuh"

extern "C" __global__ void buckets(const double* __restrict__ x, Index* __restrict__ table,
                                   const Index knots, const int count) {
    const int bucket = blockIdx.x * blockDim.x + threadIdx.x;
    if (bucket > count) return;
    const Buckets buckets(x, knots, count);
    Index low = 0, high = knots;
    while (low < high) {
        const Index middle = low + (high - low) / 2;
        if (buckets.of(x[middle]) < bucket) low = middle + 1; else high = middle;
    }
    table[bucket] = low;
}
