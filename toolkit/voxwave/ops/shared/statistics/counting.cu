// Histograms of the rows of (places, length), with one read of each sample.
//
// `parts` blocks share a row. Each counts in shared memory, and then adds what it found to `counts`.
// Integer sums do not depend on their order.
//
// With DIGITS, it counts one digit of the keys for two entries of a search, as ranks.py describes.
// Otherwise it counts the finite values between even edges; in device memory, if there are over BINS.
//
// Macros: those of values.cuh; DIGITS, BINS, WIDTH, THREADS.

#include "values.cuh"

struct Search {
    Unsigned prefix;
    Long rank, count;
};

template <typename Visit>
__device__ __forceinline__ void for_each(const Input* __restrict__ row, Long length, int parts, Visit visit) {
    typedef Pack<Input, WIDTH> Loaded;
    constexpr int DEPTH = 4;
    const Long steps = length / WIDTH, stride = (Long)parts * THREADS;
    const auto take = [&](const Loaded& loaded) {
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) visit(loaded.at[i]);
    };
    Long step = (Long)(blockIdx.x % parts) * THREADS + threadIdx.x;
    for (; step + (DEPTH - 1) * stride < steps; step += DEPTH * stride) {
        Loaded loaded[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) loaded[k] = load_once((const Loaded*)row + step + k * stride);
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) take(loaded[k]);
    }
    for (; step < steps; step += stride) take(load_once((const Loaded*)row + step));
}

#if DIGITS
// `above` is where the digit before ends. The last count of an entry is that of NaNs.
extern "C" __global__ void __launch_bounds__(THREADS)
counting(const Input* __restrict__ data, Unsigned* counts, const Search* __restrict__ search,
         const Long length, const int parts, const int shift, const int above, const int entry, const int entries) {
    __shared__ unsigned own[2][BINS + 1];
    const Long place = blockIdx.x / parts, first = place * entries + entry;
    const Key known = search ? ALL >> above << above : 0, digits = ALL & ~known;
    const Key low = search ? search[first].prefix : 0, high = search ? search[first + 1].prefix : 0;
    for (int bin = threadIdx.x; bin <= BINS; bin += THREADS) own[0][bin] = own[1][bin] = 0;
    __syncthreads();
    for_each(data + place * length, length, parts, [&](Input value) {
        const Key key = key_of(value), start = key & known;
        if (!is_valid(value) || (start != low && start != high)) return;
        atomicAdd(&own[start != low][is_nan(value) ? BINS : (key & digits) >> shift], 1);
    });
    __syncthreads();
    for (int bin = threadIdx.x; bin <= BINS; bin += THREADS)
        for (int side = 0; side < 2; ++side)
            if (const unsigned count = own[side && low != high][bin])
                atomicAdd(counts + (first + side) * (BINS + 1) + bin, count);
}
#else
extern "C" __global__ void __launch_bounds__(THREADS)
counting(const Input* __restrict__ data, Unsigned* counts, const double* __restrict__ edges,
         const Long length, const int parts, const int bins) {
    __shared__ unsigned own[BINS];
    const Long place = blockIdx.x / parts;
    edges += place * (bins + 1), counts += place * bins;
    const double least = edges[0], scale = bins / (edges[bins] - least);
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) own[bin] = 0;
    __syncthreads();
    for_each(data + place * length, length, parts, [&](Input sample) {
        if (!is_finite(sample)) return;
        const double value = (Value)sample;
        int bin = min(max((int)((value - least) * scale), 0), bins - 1);
        bin -= bin > 0 && value < edges[bin];
        bin += bin < bins - 1 && value >= edges[bin + 1];
        if (bin < BINS) atomicAdd(own + bin, 1);
        else atomicAdd(counts + bin, 1);
    });
    __syncthreads();
    for (int bin = threadIdx.x; bin < min(bins, BINS); bin += THREADS)
        if (own[bin]) atomicAdd(counts + bin, own[bin]);
}
#endif
