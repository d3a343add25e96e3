// Each sample less the mean of the pairs that lie opposite each other around it, on each axis. A
// block takes EACH * THREADS samples, and writes their count, their sum, and the relief's sizes.
//
// Macros: ARMS, EACH, THREADS.

#include "frames.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
relief(const float* __restrict__ source, float* __restrict__ target, double* sums, Extent size, int step) {
    const unsigned tiles = (size.size() + EACH * THREADS - 1) / (EACH * THREADS), image = blockIdx.x / tiles;
    source += (long long)image * size.size();
    target += (long long)image * size.size();
    float own[3] = {};
#pragma unroll 2
    for (int round = 0; round < EACH; ++round) {
        const int index = ((blockIdx.x - image * tiles) * EACH + round) * THREADS + threadIdx.x;
        if (index >= size.size()) break;
        int at[3];
        size.split(index, at);
        const float value = source[index];
        float total = 0;
        int pairs = 0;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis)
#pragma unroll
            for (int arm = 1; arm <= ARMS; ++arm) {
                const int reach = arm * step, distance = reach * size.stride(axis);
                if (at[axis] < reach || at[axis] + reach >= size.n[axis]) continue;
                const float rise = (value - source[index - distance]) + (value - source[index + distance]);
                if (isfinite(rise)) total += rise, ++pairs;
            }
        const float height = pairs ? total / (2 * pairs) : 0;
        target[index] = height;
        if (isfinite(value)) own[0] += 1, own[1] += value, own[2] += fabsf(height);
    }
    write_sums(own, sums + 3LL * blockIdx.x);
}
