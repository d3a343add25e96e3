// Copies of x, in the order that stripes.cu chose. Device memory sees 2 bytes read and one value
// written for each, both in order; the scattered reads go to a stripe of x in shared memory.
//
// Each block takes an equal share of the work, and loads the few stripes that its copies come from.
//
// Macros: THREADS; DEPTH, the loads that a thread has in flight; TOLL, the copies that loading 100
// values of a stripe counts as.

#include "tiles.cuh"

constexpr int LANES = 16 / sizeof(Value);
typedef Pack<unsigned short, LANES> Places;
typedef Pack<Value, LANES> Copies;

extern "C" __global__ void __launch_bounds__(THREADS, 1)
spread(const Value* __restrict__ x, Copies* __restrict__ out, const Places* __restrict__ copied,
       const int* __restrict__ stripe_starts, const long long columns, const int stripe_length, const int count) {
    extern __shared__ Copies shared[];
    Value* const stripe = (Value*)shared;
    __shared__ int starts[RUN_PAGES + 1];
    if (threadIdx.x <= count) starts[threadIdx.x] = stripe_starts[threadIdx.x] / LANES;
    __syncthreads();
    const int toll = stripe_length * TOLL / 100 / LANES;
    const long long total = starts[count] + count * toll;
    int from = total * blockIdx.x / gridDim.x, to = total * (blockIdx.x + 1) / gridDim.x;

    for (int number = 0; number < count && starts[number] < to; ++number) {
        from -= toll, to -= toll;
        const int start = max(starts[number], from), stop = min(starts[number + 1], to);
        if (start >= stop) continue;
        const Value* const source = x + (long long)number * stripe_length;
        const int length = min((long long)stripe_length, columns - (long long)number * stripe_length);
        __syncthreads();
#pragma unroll 8
        for (int i = threadIdx.x; i < length; i += THREADS) stripe[stripe_slot(i)] = source[i];
        __syncthreads();

        // Whole warps write whole lines, wherever the share starts.
        for (int first = start / 32 * 32 + threadIdx.x; first < stop; first += THREADS * DEPTH) {
            Places places[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) places[k] = load_once(copied + min(first + k * THREADS, stop - 1));
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) {
                const int at = first + k * THREADS;
                if (at < start || at >= stop) continue;
                Copies copies;
#pragma unroll
                for (int i = 0; i < LANES; ++i) copies.at[i] = stripe[places[k].at[i]];
                store_pack(out + at, copies);
            }
        }
    }
}
