// Many series that share their queries: [outer][knots][inner] to [outer][queries][inner].
//
// A thread places one query, and then serves up to REPEATS packs of WIDTH series with it: along
// `inner` where that is long, and along `outer` otherwise. Threads run along a strip of `inner`
// first and along the queries next, so a strip of samples is still in the cache when the next
// query wants it, and device memory sees each sample once.
//
// With GAPS, `inner` is 1 and each series has knots of its own (see Series in rule.py); the shared
// search then only tells how many of them lie below the query.
//
// Macros: THREADS, WIDTH, REPEATS, GAPS.

#include "pieces.cuh"

struct Extents {
    // `inner` counts packs. A strip is `lanes` threads wide.
    long long outer, count, inner, lanes, strips, along_inner;
};

extern "C" __global__ void __launch_bounds__(THREADS)
series(const double* __restrict__ x, const Pack<Real, WIDTH>* __restrict__ y,
       const double* __restrict__ slopes, const Index* __restrict__ table,
       const double* __restrict__ queries, Pack<Real, WIDTH>* __restrict__ out,
       const Strays strays, const double* __restrict__ own_x,
       const long long* __restrict__ ranks, const Index knots, const int bucket_count,
       const Extents size, const int beyond, const Real fill) {
    long long rest = (long long)blockIdx.x * THREADS + threadIdx.x;
    const auto split = [&](long long length) {
        const long long whole = rest;
        rest /= length;
        return whole - rest * length;
    };
    const long long lane = split(size.lanes), query = split(size.count), strip = split(size.strips);
    const long long column = strip * size.lanes * (size.along_inner ? REPEATS : 1) + lane;
    const long long row = rest * (size.along_inner ? 1 : REPEATS);
    if (row >= size.outer || strays.had_disorder()) return;

    const double q = queries[query];
    const Buckets buckets(x, knots, bucket_count);
    Index piece = buckets.piece(q, x, knots, table);
    double first = buckets.first, last = buckets.last;
    strays.add(!row && !column && (q < first || q > last));
    if constexpr (GAPS) {
        x = own_x + row * knots, ranks += row * knots;
        const long long final = max(ranks[knots - 1] - 1, 0ll);
        piece = max(min(ranks[piece], final) - 1, 0ll);
        first = x[0], last = x[final];
    }
    const Place place(q, x[piece], x[piece + 1], first, last, beyond, fill);

    const long long from = (row * knots + piece) * size.inner + column;
    const long long to = (row * size.count + query) * size.inner + column;
    const long long from_pitch = size.along_inner ? size.lanes : knots * size.inner;
    const long long to_pitch = size.along_inner ? size.lanes : size.count * size.inner;
    const auto exists = [&](int k) {
        return size.along_inner ? column + k * size.lanes < size.inner : row + k < size.outer;
    };
    Pack<Real, WIDTH> low[REPEATS], high[REPEATS];
#pragma unroll
    for (int k = 0; k < REPEATS; ++k) {
        const long long at = exists(k) ? from + k * from_pitch : 0;
        low[k] = y[at], high[k] = y[at + size.inner];
    }
#pragma unroll
    for (int k = 0; k < REPEATS; ++k) {
        if (!exists(k)) break;
        Pack<Real, WIDTH> result;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) {
            const double* slope = slopes + (from + k * from_pitch) * WIDTH + i;
            result.at[i] = place.value(low[k].at[i], high[k].at[i], slope, size.inner * WIDTH);
        }
        store_once(out + to + k * to_pitch, result);
    }
}
