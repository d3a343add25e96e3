// The arithmetic of a distance map. No operation is fused, so that cpu.py gives the same bits.

#define ENDLESS __int_as_float(0x7f800000)

__device__ __forceinline__ double parabola(double height, int offset, double weight) {
    return __dadd_rn(height, __dmul_rn(weight, __dmul_rn(offset, offset)));
}

// With a scale of 0, the result stays squared.
__device__ __forceinline__ float finished(double square, double scale) {
    return scale == 0 ? square : __dmul_rn(sqrt(square), scale);
}
