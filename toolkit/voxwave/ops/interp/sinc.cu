// Resamples (outer, length, inner) by weights that repeat every `period` outputs, which is every
// `advance` samples. A thread makes PERIODS outputs that lie a period apart, and so share their
// weights. `weights` is (tap, period). Beyond its ends, the axis is mirrored.
//
// Macros: REAL, PERIODS, THREADS.

#include "edges.cuh"

typedef REAL Real;

extern "C" __global__ void __launch_bounds__(THREADS)
sinc(const Real* __restrict__ source, Real* __restrict__ out, const long long* __restrict__ firsts,
     const Real* __restrict__ weights, long long threads, long long length, long long inner,
     long long outputs, long long groups, long long period, long long advance, long long offset, int taps) {
    const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (thread >= threads) return;
    const long long column = thread % inner, phase = thread / inner % period;
    const long long group = thread / inner / period % groups, row = thread / inner / period / groups;
    const long long start = offset + firsts[phase] + group * PERIODS * advance;
    source += row * length * inner + column, weights += phase;

    Real totals[PERIODS] = {};
    if (inner == 1 && start >= 0 && start + (PERIODS - 1) * advance + taps <= length) {
        const Real* own[PERIODS];
#pragma unroll
        for (int k = 0; k < PERIODS; ++k) own[k] = source + start + k * advance;
#pragma unroll 8
        for (int tap = 0; tap < taps; ++tap, weights += period) {
            const Real weight = *weights;
#pragma unroll
            for (int k = 0; k < PERIODS; ++k) totals[k] = fma(own[k][tap], weight, totals[k]);
        }
    } else {
        const int live = min((outputs - phase + period - 1) / period - group * PERIODS, (long long)PERIODS);
        for (int tap = 0; tap < taps; ++tap, weights += period) {
#pragma unroll
            for (int k = 0; k < PERIODS; ++k) {
                if (k >= live) continue;
                const long long at = folded(start + k * advance + tap, length, MIRROR);
                totals[k] = fma(source[at * inner], *weights, totals[k]);
            }
        }
    }
#pragma unroll
    for (int k = 0; k < PERIODS; ++k) {
        const long long place = (group * PERIODS + k) * period + phase;
        if (place < outputs) out[(row * outputs + place) * inner + column] = totals[k];
    }
}
