// Values that are real or complex, and their sums over a warp.
//
// Macros: REAL; COMPLEX_RESULT.

#include "elements.cuh"

typedef REAL Real;

struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

#if COMPLEX_RESULT
typedef Complex Value;
#else
typedef Real Value;
#endif

constexpr unsigned WHOLE_WARP = 0xffffffff;

__device__ __forceinline__ Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
__device__ __forceinline__ Complex operator*(Real a, Complex b) { return {a * b.re, a * b.im}; }
__device__ __forceinline__ Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// A real factor is applied as one, so that it turns no infinity into NaN.
__device__ __forceinline__ Real scaled(Real factor, Real v) { return factor * v; }
__device__ __forceinline__ Complex scaled(Complex factor, Complex v) {
    return factor.im == 0 ? factor.re * v : factor * v;
}

template <typename T>
__device__ __forceinline__ T from_lane(T v, int lane) { return __shfl_sync(WHOLE_WARP, v, lane); }
__device__ __forceinline__ Complex from_lane(Complex v, int lane) {
    return {from_lane(v.re, lane), from_lane(v.im, lane)};
}

// The sum over the lanes that differ in the bits from `low` up to `high`, in every one of them.
__device__ __forceinline__ Value across_lanes(Value v, int low, int high) {
    for (int mask = low; mask < high; mask *= 2) v = v + from_lane(v, threadIdx.x % 32 ^ mask);
    return v;
}

// The parts of conj(a) * b, in float64.
__device__ __forceinline__ double real_dot(Real a, Real b) { return (double)a * b; }
__device__ __forceinline__ double real_dot(Complex a, Complex b) { return (double)a.re * b.re + (double)a.im * b.im; }
__device__ __forceinline__ double imaginary_dot(Real, Real) { return 0; }
__device__ __forceinline__ double imaginary_dot(Complex a, Complex b) { return (double)a.re * b.im - (double)a.im * b.re; }

__device__ __forceinline__ double warp_sum(double v) {
#pragma unroll
    for (int mask = 16; mask; mask /= 2) v += __shfl_xor_sync(WHOLE_WARP, v, mask);
    return v;
}
