// Rounds floats to integers, half to even, and clips them: one read and one write of each element.
// It takes the place of ten CuPy kernels, which would each have to be compiled.
//
// Macros: SOURCE, TARGET, THREADS, EACH.

#include "elements.cuh"

// `counts` gets the number of clipped values, and of NaNs; and whether any rounded to more than 1,
// and had a fraction. `beyond` is the power of two above `high`.
extern "C" __global__ void __launch_bounds__(THREADS)
cast(const SOURCE* __restrict__ values, TARGET* __restrict__ out, unsigned long long* counts,
     const long long size, const SOURCE least, const SOURCE beyond, const TARGET low, const TARGET high) {
    const long long start = (long long)blockIdx.x * THREADS * EACH + threadIdx.x;
    SOURCE loaded[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k) loaded[k] = start + k * THREADS < size ? values[start + k * THREADS] : 0;
    unsigned clipped = 0, missing = 0;
    bool is_large = false, has_fraction = false;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const SOURCE whole = rint(loaded[k]);
        const bool below = whole < least, above = whole >= beyond, is_nan = whole != whole;
        clipped += below || above, missing += is_nan;
        is_large |= abs(whole) > 1, has_fraction |= abs(whole - loaded[k]) > 0;
        if (start + k * THREADS < size)
            out[start + k * THREADS] = is_nan ? (TARGET)0 : below ? low : above ? high : (TARGET)whole;
    }
    if (__any_sync(~0u, is_large) && threadIdx.x % 32 == 0 && !counts[2]) counts[2] = 1;
    if (__any_sync(~0u, has_fraction) && threadIdx.x % 32 == 0 && !counts[3]) counts[3] = 1;
    for (int distance = 16; distance; distance /= 2) {
        clipped += __shfl_down_sync(~0u, clipped, distance);
        missing += __shfl_down_sync(~0u, missing, distance);
    }
    if (threadIdx.x % 32 == 0 && clipped) atomicAdd(counts, (unsigned long long)clipped);
    if (threadIdx.x % 32 == 0 && missing) atomicAdd(counts + 1, (unsigned long long)missing);
}
