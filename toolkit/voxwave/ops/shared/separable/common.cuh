// Shared by the filter kernels: element types. Taps are folded onto their axis, so source_index
// is enough at its ends.
//
// Macros: INPUT, the type that is read; REAL, the type that is computed in and written.

#include "edges.cuh"
#include "elements.cuh"

typedef INPUT Input;
typedef REAL Real;

// Products and sums that the compiler may not fuse, so that every kernel rounds alike.
__device__ __forceinline__ float product(float a, float b) { return __fmul_rn(a, b); }
__device__ __forceinline__ double product(double a, double b) { return __dmul_rn(a, b); }
__device__ __forceinline__ float sum(float a, float b) { return __fadd_rn(a, b); }
__device__ __forceinline__ double sum(double a, double b) { return __dadd_rn(a, b); }

// Division by a number known at launch, as one multiplication. Mirrored in kernel_parameters.py.
struct Divisor {
    unsigned value, multiplier, shift;

    // Returns n % value, and leaves n / value in n. For n < 2^31.
    __device__ __forceinline__ unsigned split(unsigned& n) const {
        const unsigned whole = n;
        n = (unsigned long long)n * multiplier >> shift;
        return whole - n * value;
    }
};
