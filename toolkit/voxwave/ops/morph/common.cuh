// Shared by the kernels that select among a window's samples. Macros: VALUE.

#include "elements.cuh"

typedef VALUE Value;

// In the order of voxwave.core.choices.MODES.
enum Mode { REFLECT, MIRROR, NEAREST, WRAP, CONSTANT };

// The sample that stands at position i of an axis of n, however far outside; -1 for the fill.
__device__ __noinline__ long long outside(long long i, long long n, int mode) {
    if (mode == CONSTANT) return -1;
    if (mode == NEAREST) return i < 0 ? 0 : n - 1;
    const long long period = mode == WRAP ? n : mode == REFLECT ? 2 * n : max(2 * n - 2, 1LL);
    i = (i % period + period) % period;
    return i < n ? i : period - (mode == REFLECT) - i;
}

__device__ __forceinline__ long long folded(long long i, long long n, int mode) {
    return i >= 0 && i < n ? i : outside(i, n, mode);
}

// A NaN wins.
template <bool HIGHEST, typename T>
__device__ __forceinline__ T extreme(T a, T b) { return (HIGHEST ? a > b : a < b) || a != a ? a : b; }
