// A copy that does the work of the two ends, before and after cuFFT.
//
// Threads run along whichever is contiguous, the lines or their values.
//
// Macros: REPEATS, the loads that a thread has in flight; THREADS.

#include "ends.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
copy(const Given* source, Stored* target, const double2* means, unsigned long long* overflows,
     const Geometry size) {
    const Arrays arrays = {source, target, means};
    const long long inner = STRIDED ? size.inner : 1;
    Watch watch;
    Complex v[REPEATS];
    long long lines[REPEATS], places[REPEATS];

#pragma unroll
    for (int r = 0; r < REPEATS; ++r) {
        const long long thread = ((long long)blockIdx.x * REPEATS + r) * THREADS + threadIdx.x;
        const long long above = thread / inner, row = above / size.results;
        const long long at = places[r] = above - row * size.results;
        lines[r] = row * inner + (thread - above * inner);
        if (lines[r] >= size.lines) continue;
        const Line<long long> line(size, arrays, lines[r], 0);
        const long long from = HALF_IN ? min(at, size.length - at) : at;
        v[r] = line.value(line.fetch(from), from);
        if (from != at) v[r] = conjugate(v[r]);
    }
#pragma unroll
    for (int r = 0; r < REPEATS; ++r) {
        if (lines[r] >= size.lines) continue;
        const Line<long long> line(size, arrays, lines[r], 0);
        line.write(line.place(places[r]), v[r], watch);
    }
    watch.report(overflows);
}
