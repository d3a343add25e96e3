// One series at many queries. Device memory sees one read of each query and one write of each
// result, both marked as passing, so that the knots stay in the caches.
//
// The grid is persistent. A thread has BATCH queries in flight, and fetches the next ones before
// it searches. What costs is each scattered read, so a search first tries the piece where its bucket
// starts, and the next few. With STAGED, a block does the work of buckets.cu for itself, in shared
// memory, where a warp's scattered reads cost a few cycles rather than one for each cache line.
//
// Macros: THREADS, MIN_BLOCKS, BATCH, STAGED; PAIRED, whether to read the knots as Knots.

#include "pieces.cuh"

constexpr int TRIES = 3;

struct Knots {
    const double* x;
    const Real* y;
    const Knot* paired;

    __device__ __forceinline__ Knot at(Index i) const { return PAIRED ? load_pack(paired + i) : Knot{x[i], y[i]}; }
    __device__ __forceinline__ double operator[](Index i) const { return PAIRED ? paired[i].x : x[i]; }
};

// Mirrored in gpu.py.
struct Job {
    long long knots, buckets, queries, beyond;
    double fill;
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
points(const double* __restrict__ x, const Real* __restrict__ y, const Index* __restrict__ table,
       const Knot* __restrict__ paired, const Strays strays, const double* __restrict__ slopes,
       const double* __restrict__ queries, Real* __restrict__ out, const Job job) {
    const Index count = job.knots;
    const Buckets buckets(x, count, job.buckets);
    const long long stride = (long long)gridDim.x * THREADS * BATCH;
    long long start = (long long)blockIdx.x * THREADS * BATCH + threadIdx.x;
    double next[BATCH];
    const auto fetch = [&](long long from) {
#pragma unroll
        for (int k = 0; k < BATCH; ++k)
            next[k] = from + k * THREADS < job.queries ? __ldcs(queries + from + k * THREADS) : buckets.first;
    };
    fetch(start);

    Knots knots = {x, y, paired};
    const Index* entries = table;
    if constexpr (STAGED) {
        extern __shared__ Knot shared[];
        bool is_in_order = true;
        for (int i = threadIdx.x; i - threadIdx.x <= count; i += THREADS) {
            if (i < count) shared[i] = {x[i], y[i]};
            is_in_order &= buckets.enter(i, x, count, (Index*)(shared + count), strays);
        }
        if (!__syncthreads_and(is_in_order)) return strays.report_disorder();
        knots.paired = shared, entries = (Index*)(shared + count);
    } else if (strays.had_disorder()) {
        return;
    }

    unsigned outside = 0;
    for (; start < job.queries; start += stride) {
        double q[BATCH];
        Index piece[BATCH];
        Knot low[BATCH], high[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; ++k) q[k] = next[k];
        fetch(start + stride);
#pragma unroll
        for (int k = 0; k < BATCH; ++k) piece[k] = min(max(entries[buckets.of(q[k])] - 1, (Index)0), count - 2);
#pragma unroll
        for (int k = 0; k < BATCH; ++k) low[k] = knots.at(piece[k]), high[k] = knots.at(piece[k] + 1);
        const auto is_later = [&](int k) { return high[k].x <= q[k] && piece[k] < count - 2; };
#pragma unroll 1
        for (int tries = 0; tries < TRIES; ++tries) {
            bool has_moved = false;
#pragma unroll
            for (int k = 0; k < BATCH; ++k)
                if (is_later(k)) low[k] = high[k], high[k] = knots.at(++piece[k] + 1), has_moved = true;
            if (!has_moved) break;
        }
#pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            if (is_later(k)) {
                piece[k] = buckets.piece(q[k], knots, count, entries);
                low[k] = knots.at(piece[k]), high[k] = knots.at(piece[k] + 1);
            }
            const Place place(q[k], low[k].x, high[k].x, buckets.first, buckets.last, job.beyond, job.fill);
            outside += q[k] < buckets.first || q[k] > buckets.last;
            const Real value = place.value(low[k].y, high[k].y, slopes + piece[k], 1);
            if (start + k * THREADS < job.queries) __stcs(out + start + k * THREADS, value);
        }
    }
    strays.add(outside);
}
