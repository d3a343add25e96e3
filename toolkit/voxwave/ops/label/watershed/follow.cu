// The last stage of the watershed, in which a sample has one link at most: each thread follows the
// links from its samples to a key. Macros: those of keys.cuh.
//
// Threads that meet write the same key, so none waits for another.

#include "keys.cuh"

#define LONG_WAY 32

extern "C" __global__ void __launch_bounds__(THREADS)
follow(Key* keys, const unsigned* __restrict__ links, const long long count, const long long row, const long long plane) {
    const auto next = [&](long long at, unsigned link) {
        const int n = __ffs(link) - 1;
        return at + (n / 9 - 1) * plane + (n / 3 % 3 - 1) * row + n % 3 - 1;
    };
    const long long first = (long long)blockIdx.x * THREADS * EACH + threadIdx.x;
    unsigned own[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k) own[k] = first + k * THREADS < count ? links[first + k * THREADS] : 0;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        if (!own[k]) continue;
        long long at = first + k * THREADS, steps = 0;
        Key key = UNREACHED;
        for (unsigned link = own[k]; link && key == UNREACHED; ++steps) {
            at = next(at, link);
            key = keys[at], link = links[at];
        }
        if (key == UNREACHED) continue;
        at = first + k * THREADS;
        keys[at] = key;
        // Later threads then need not go a long way again.
        for (; steps > LONG_WAY; --steps) keys[at = next(at, links[at])] = key;
    }
}
