// The mean of the finite samples in each bin, over all layers of an image: one thread a bin.
//
// Macros: INPUT, THREADS.

#include "elements.cuh"
#include "frames.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
bins(const INPUT* __restrict__ source, float* __restrict__ target, long long depth, long long height, long long width,
     Extent result, Extent bin, int layers) {
    const unsigned tiles = (result.size() + THREADS - 1) / THREADS, image = blockIdx.x / tiles;
    const int index = (blockIdx.x - image * tiles) * THREADS + threadIdx.x;
    if (index >= result.size()) return;
    int at[3];
    result.split(index, at);
    source += (((long long)image * layers * depth + at[0] * bin.n[0]) * height + at[1] * bin.n[1]) * width + (long long)at[2] * bin.n[2];
    double total = 0;
    int count = 0;
    for (int layer = 0; layer < layers; ++layer, source += depth * height * width)
        for (int z = 0; z < bin.n[0]; ++z) {
            float sum = 0;
#pragma unroll 4
            for (int y = 0; y < bin.n[1]; ++y) {
                const INPUT* row = source + (z * height + y) * width;
#pragma unroll 4
                for (int x = 0; x < bin.n[2]; ++x) {
                    const float value = float(row[x]);
                    if (isfinite(value)) sum += value, ++count;
                }
            }
            total += sum;
        }
    target[(long long)image * result.size() + index] = float(total) / count;
}
