// Sums the power spectra of a real signal's frames, none of which is stored.
//
// The signal is (outer, length, inner). A block takes a run of one line's frames, two at a time as
// the parts of one complex frame: the powers at k and -k then add up to twice those of both.
// A frame that is not finite is taken as zeros. `sums` is (line, run, SIZE + 1), and its last
// entry counts the frames that were used.
//
// Macros: INPUT, REAL, SIZE (from 512), DETRENDED, STRIDED, RESIDENT (threads a multiprocessor).

#include "elements.cuh"
#include "../shared/fourier/lines.cuh"

extern "C" __global__ void __launch_bounds__(WORKERS, RESIDENT / WORKERS)
welch(const INPUT* __restrict__ signal, Real* __restrict__ sums, const Complex* __restrict__ roots,
      const Real* __restrict__ window, long long length, long long inner, long long frames,
      long long hop, int runs, int frames_a_run) {
    __shared__ Complex slots[SLOTS], totals[WORKERS / 32];
    const int worker = threadIdx.x;
    const long long column = blockIdx.x % inner, run = blockIdx.x / inner % runs, row = blockIdx.x / inner / runs;
    const long long stride = STRIDED ? inner : 1, stop = min(frames, (run + 1) * frames_a_run);
    Real power[16] = {};
    int used = 0;
    for (long long frame = run * frames_a_run; frame < stop; frame += 2) {
        const INPUT* first = signal + (row * length + frame * hop) * stride + column;
        const INPUT* second = frame + 1 < stop ? first + hop * stride : first;
        // Counted from the frame's first sample, a large offset costs the mean no digits.
        const Complex origin = {DETRENDED ? Real(first[0]) : 0, DETRENDED ? Real(second[0]) : 0};
        Complex v[16], total = {0, 0};
#pragma unroll
        for (int q = 0; q < 16; ++q) {
            const long long at = (worker + q * WORKERS) * stride;
            v[q] = Complex{Real(first[at]), Real(second[at])} - origin;
            total = total + v[q] * Real(1.0 / SIZE);
        }
#pragma unroll
        for (int lane = 16; lane; lane /= 2)
            total = total + Complex{__shfl_xor_sync(~0u, total.re, lane), __shfl_xor_sync(~0u, total.im, lane)};
        if (worker % 32 == 0) totals[worker / 32] = total;
        __syncthreads();
        Complex mean = {0, 0};
#pragma unroll
        for (int warp = 0; warp < WORKERS / 32; ++warp) mean = mean + totals[warp];
        const bool uses_first = isfinite(mean.re), uses_second = isfinite(mean.im) && frame + 1 < stop;
        used += uses_first + uses_second;
#pragma unroll
        for (int q = 0; q < 16; ++q) {
            const Complex value = (DETRENDED ? v[q] - mean : v[q]) * window[worker + q * WORKERS];
            v[q] = {uses_first ? value.re : 0, uses_second ? value.im : 0};
        }
        transform(v, slots, roots, worker);
#pragma unroll
        for (int q = 0; q < 16; ++q) power[q] += v[q].re * v[q].re + v[q].im * v[q].im;
    }
    sums += ((row * inner + column) * runs + run) * (SIZE + 1);
#pragma unroll
    for (int q = 0; q < 16; ++q) sums[worker + q * WORKERS] = power[q];
    if (!worker) sums[SIZE] = used;
}
