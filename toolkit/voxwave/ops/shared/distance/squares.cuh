// The arithmetic of a distance map, in which cpu.py gives the same bits.
//
// Heights and weights are float32 and at least 1, so a parabola below 2^30 is exact in float64. Rounding
// that to float32 gives what one fused multiply-add does.

#define ENDLESS __int_as_float(0x7f800000)

__device__ __forceinline__ double parabola(double height, int offset, double weight) {
    return __dadd_rn(height, __dmul_rn(weight, __dmul_rn(offset, offset)));
}

// With a scale of 0, the result stays squared.
__device__ __forceinline__ float finished(float square, double scale) {
    if (scale == 0 || square == 0) return square;
    const float root = __fsqrt_rn(square);
    return scale == 1 ? root : (float)__dmul_rn(root, scale);
}
