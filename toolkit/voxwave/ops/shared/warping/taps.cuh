// The samples that a position weighs on one axis, and their weights. sides.py and warp.py are the
// other half of this file.
//
// Macros: INPUT, OUTPUT, ORDER (0, 1 or 3). With ORDER 0, values are only copied.

#include "elements.cuh"
#include "edges.cuh"

typedef INPUT Input;
typedef OUTPUT Output;
constexpr int TAPS = ORDER + 1;
constexpr double EDGE_TOLERANCE = 1e-9;

struct Side {
    long long length, origin, held, stride;

    // Where the sample at a position lies in the block. One that the block lacks stays in bounds.
    __device__ __forceinline__ long long place(long long position, int mode) const {
        long long at = folded(position, length, mode == CONSTANT ? MIRROR : mode) - origin;
        if (at < 0) at += length;
        return min(at, held - 1) * stride;
    }
    __device__ __forceinline__ bool excludes(double position) const {
        return position < -EDGE_TOLERANCE || position > double(length - 1) + EDGE_TOLERANCE;
    }
};

__device__ __forceinline__ long long first_tap(double position) {
    return (long long)floor(ORDER ? position : position + 0.5) - (ORDER == 3);
}

struct Weights {
    Output of[ORDER == 3 ? 4 : 1];

    __device__ __forceinline__ void set(double position) {
#if ORDER
        const Output t = Output(position - floor(position));
        of[0] = t;
#endif
#if ORDER == 3
        const Output rest = 1 - t, sixth = Output(1) / 6;
        of[0] = rest * rest * rest * sixth;
        of[1] = fma(t * t, fma(t, Output(0.5), Output(-1)), 4 * sixth);
        of[2] = fma(rest * rest, fma(rest, Output(0.5), Output(-1)), 4 * sixth);
        of[3] = t * t * t * sixth;
#endif
    }

    template <typename Sample>
    __device__ __forceinline__ Output mix(Sample&& sample) const {
        Output total = sample(0);
#if ORDER == 1
        // A position on a sample ignores a NaN beside it.
        const Output mixed = fma(of[0], sample(1) - total, total);
        total = of[0] == 0 ? total : mixed;
#elif ORDER == 3
        total *= of[0];
#pragma unroll
        for (int tap = 1; tap < 4; ++tap) total = fma(of[tap], sample(tap), total);
#endif
        return total;
    }
};
