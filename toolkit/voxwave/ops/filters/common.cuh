// Shared by the filter kernels: element types and boundary modes.
//
// Macros: INPUT, the type that is read; REAL, the type that is computed in and written.

#include "elements.cuh"

typedef INPUT Input;
typedef REAL Real;

// In the order of voxwave.core.choices.MODES.
enum Mode { REFLECT, MIRROR, NEAREST, WRAP, CONSTANT, NORMALIZE };

// The sample that stands at position i of an axis of n, or -1 where the fill value does.
// Taps are folded, so one reflection is enough; positions beyond it feed no output, and are
// only kept in bounds.
template <typename Index>
__device__ __forceinline__ Index source_index(Index i, Index n, int mode) {
    if (i >= 0 && i < n) return i;
    if (mode >= CONSTANT) return -1;
    if (mode == REFLECT) i = i < 0 ? -1 - i : 2 * n - 1 - i;
    if (mode == MIRROR) i = i < 0 ? -i : 2 * n - 2 - i;
    if (mode == WRAP) i = i < 0 ? i + n : i - n;
    return i < 0 ? 0 : i < n ? i : n - 1;
}

// Products and sums that the compiler may not fuse, so that every kernel rounds alike.
__device__ __forceinline__ float product(float a, float b) { return __fmul_rn(a, b); }
__device__ __forceinline__ double product(double a, double b) { return __dmul_rn(a, b); }
__device__ __forceinline__ float sum(float a, float b) { return __fadd_rn(a, b); }
__device__ __forceinline__ double sum(double a, double b) { return __dadd_rn(a, b); }
