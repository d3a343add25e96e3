// One Stockham stage through device memory, for a given plan on a line too long for tile.cu.
// With RADIX = 1 it is a copy that does the work of the two ends, before and after cuFFT.
//
// A thread does REPEATS butterflies of `count` a line. Threads run along whichever is contiguous,
// the lines or their values. Twiddles are worked out in double, since a table would be as large
// as the data.
//
// Macros: RADIX, REPEATS, THREADS.

#include "ends.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
stage(const Given* source, Stored* target, const double2* means, unsigned long long* overflows,
      const Geometry size, const long long count, const long long span) {
    const Arrays arrays = {source, target, means};
    const long long inner = STRIDED ? size.inner : 1;
    Watch watch;
    Complex v[REPEATS][RADIX];
    long long lines[REPEATS], butterflies[REPEATS];

#pragma unroll
    for (int r = 0; r < REPEATS; ++r) {
        const long long thread = ((long long)blockIdx.x * REPEATS + r) * THREADS + threadIdx.x;
        const long long above = thread / inner, row = above / count;
        const long long j = butterflies[r] = above - row * count;
        lines[r] = row * inner + (thread - above * inner);
        if (lines[r] >= size.lines) continue;
        const Line<long long> line(size, arrays, lines[r], 0);
#pragma unroll
        for (int q = 0; q < RADIX; ++q) {
            const long long at = j + q * count, from = HALF_IN ? min(at, size.length - at) : at;
            v[r][q] = line.value(line.fetch(from), from);
            if (from != at) v[r][q] = conjugate(v[r][q]);
        }
    }
#pragma unroll
    for (int r = 0; r < REPEATS; ++r) {
        if (lines[r] >= size.lines) continue;
        const long long j = butterflies[r], k = RADIX > 1 ? j % span : 0;
        double2 step = {1, 0}, root = {1, 0};
#pragma unroll
        for (int q = 1; q < RADIX; ++q) {
            if (k == 0) break;
            // Powers taken in double are still exact to a float.
            if (q == 1 || sizeof(Real) == 8) {
                const long long whole = span * RADIX, turns = 2 * q * k > whole ? q * k - whole : q * k;
                sincospi(-2.0 * turns / whole, &root.y, &root.x);
                step = root;
            } else {
                root = {root.x * step.x - root.y * step.y, root.x * step.y + root.y * step.x};
            }
            v[r][q] = v[r][q] * Complex{Real(root.x), Real(root.y)};
        }
        butterfly(v[r]);
        const Line<long long> line(size, arrays, lines[r], 0);
#pragma unroll
        for (int p = 0; p < RADIX; ++p) {
            const long long at = (j - k) * RADIX + k + p * span;
            if (at < size.results) line.write(line.place(at), v[r][p], watch);
        }
    }
    watch.report(overflows);
}
