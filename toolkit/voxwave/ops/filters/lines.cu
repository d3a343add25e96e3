// One correlation along any axis of [outer][length][inner], with the radius given at run time.
// It takes what the other two kernels do not: long kernels, 1-D signals, interleaved colours.
//
// A block stages a stretch of blockDim.x lines, with its halo, in shared memory. A thread slides
// a window of RUN samples along its line, so each tap costs two reads of shared memory and RUN
// multiply-adds. RUN is odd, to spread the threads of one line over the banks. Results go back
// through shared memory, to be written in order. Device memory sees one read and one write.
//
// Macros: RUN.

#include "common.cuh"

extern "C" __global__ void
lines(const Input* __restrict__ source, Real* __restrict__ out, const Real* __restrict__ all_taps,
      const long long line_count, const long long inner, const long long length,
      const long long offset, const long long outputs, const int radius, const int mode,
      const Real fill, const int add) {
    extern __shared__ Real taps[];
    const int tap_count = 2 * radius + 1, lanes = blockDim.x, stretch = blockDim.y * RUN;
    Real* const staged = taps + tap_count + threadIdx.x;  // sample j is at staged[j * lanes]

    const unsigned stretches = (outputs + stretch - 1) / stretch;
    const long long first = (long long)(blockIdx.x % stretches) * stretch;
    const long long line = (long long)(blockIdx.x / stretches) * lanes + threadIdx.x;
    const int count = line < line_count ? (int)min((long long)stretch, outputs - first) : 0;
    source += line / inner * length * inner + line % inner;
    out += (line / inner * outputs + first) * inner + line % inner;

    for (int k = threadIdx.y * lanes + threadIdx.x; k < tap_count; k += lanes * blockDim.y)
        taps[k] = all_taps[k];
    if (count) {
#pragma unroll 4
        for (int j = threadIdx.y; j < count + 2 * radius; j += blockDim.y) {
            const long long index = source_index(offset + first - radius + j, length, mode);
            staged[j * lanes] = index < 0 ? fill : (Real)source[index * inner];
        }
    }
    __syncthreads();

    const int start = threadIdx.y * RUN;
    Real sums[RUN];
    if (start < count) {
        Real window[RUN];
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
            sums[i] = add && start + i < count ? out[(start + i) * inner] : 0;
            window[i] = staged[(start + i) * lanes];
        }
        // Unrolling by RUN brings the rotating window back to where it started.
        for (int base = 0; base < tap_count; base += RUN) {
#pragma unroll
            for (int k = 0; k < RUN; ++k) {
                if (base + k >= tap_count) break;
                const Real tap = taps[base + k];
#pragma unroll
                for (int i = 0; i < RUN; ++i) sums[i] = fma(tap, window[(k + i) % RUN], sums[i]);
                window[k] = staged[(start + base + k + RUN) * lanes];
            }
        }
    }
    __syncthreads();

    if (start < count) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) staged[(start + i) * lanes] = sums[i];
    }
    __syncthreads();
    for (int j = threadIdx.y; j < count; j += blockDim.y) out[j * inner] = staged[j * lanes];
}
