// One series at many queries. Device memory sees one read of each query and one write of each
// result, both marked as passing, so that the knots stay in the caches.
//
// The grid is persistent. A thread has BATCH queries in flight, and fetches the next ones before
// it searches. With STAGED, knots, samples and table are first copied to shared memory, where a
// warp's scattered reads cost a few cycles rather than one for each cache line.
//
// Macros: THREADS, BATCH, STAGED.

#include "pieces.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
points(const double* __restrict__ all_x, const Real* __restrict__ all_y,
       const double* __restrict__ slopes, const Index* __restrict__ whole_table,
       const double* __restrict__ queries, Real* __restrict__ out, unsigned long long* outside,
       const Index knots, const int bucket_count, const long long count, const int beyond,
       const Real fill) {
    const double* x = all_x;
    const Real* y = all_y;
    const Index* table = whole_table;
    if constexpr (STAGED) {
        extern __shared__ double shared[];
        Real* staged_y = (Real*)(shared + knots);
        Index* staged_table = (Index*)(staged_y + knots);
        for (int i = threadIdx.x; i < knots; i += THREADS) {
            shared[i] = x[i];
            staged_y[i] = y[i];
        }
        for (int i = threadIdx.x; i <= bucket_count; i += THREADS) staged_table[i] = table[i];
        __syncthreads();
        x = shared, y = staged_y, table = staged_table;
    }
    const Buckets buckets(x, knots, bucket_count);
    const long long stride = (long long)gridDim.x * THREADS * BATCH;
    long long start = (long long)blockIdx.x * THREADS * BATCH + threadIdx.x;

    double next[BATCH];
    const auto fetch = [&](long long from) {
#pragma unroll
        for (int k = 0; k < BATCH; ++k)
            next[k] = from + k * THREADS < count ? __ldcs(queries + from + k * THREADS) : buckets.first;
    };
    unsigned long long strays = 0;
    for (fetch(start); start < count; start += stride) {
        double q[BATCH];
        Index piece[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; ++k) q[k] = next[k];
        fetch(start + stride);
#pragma unroll
        for (int k = 0; k < BATCH; ++k) piece[k] = buckets.piece(q[k], x, knots, table);
#pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            const Index i = piece[k];
            const Real low = y[i], high = y[i + 1];
            const Place place(q[k], x[i], x[i + 1], buckets.first, buckets.last, beyond, fill);
            strays += q[k] < buckets.first || q[k] > buckets.last;
            const Real value = place.value(low, high, slopes + i, 1);
            if (start + k * THREADS < count) __stcs(out + start + k * THREADS, value);
        }
    }
    if (strays && outside) atomicAdd(outside, strays);
}
