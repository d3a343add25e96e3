// Shared by the kernels that select among a window's samples. Macros: VALUE.

#include "edges.cuh"
#include "elements.cuh"
#include "order.cuh"

typedef VALUE Value;

// A NaN wins.
template <bool HIGHEST, typename T>
__device__ __forceinline__ T extreme(T a, T b) { return (HIGHEST ? a > b : a < b) || a != a ? a : b; }

// The compiler would flush subnormal floats in a comparison; assembly escapes that.
template <bool HIGHEST>
__device__ __forceinline__ float extreme(float a, float b) {
    float found;
#if __CUDA_ARCH__ >= 800
    if (HIGHEST) asm("max.NaN.f32 %0, %1, %2;" : "=f"(found) : "f"(a), "f"(b));
    else asm("min.NaN.f32 %0, %1, %2;" : "=f"(found) : "f"(a), "f"(b));
#else
    found = (HIGHEST ? at_most(b, a) : at_most(a, b)) || a != a ? a : b;
#endif
    return found;
}

// With PAIRED, values have at most 16 bits, and one register holds and compares two of them.
#if PAIRED
struct Wire {
    unsigned bits;
};
template <bool HIGHEST>
__device__ __forceinline__ Wire extreme(Wire a, Wire b) { return {HIGHEST ? __vmaxu2(a.bits, b.bits) : __vminu2(a.bits, b.bits)}; }
__device__ __forceinline__ Wire wire_of(Value first, Value second) { return {first + second * 0x10000u}; }
__device__ __forceinline__ Value value_of(Wire wire, int which) { return wire.bits >> 16 * which; }
#else
typedef Value Wire;
__device__ __forceinline__ Wire wire_of(Value first, Value) { return first; }
__device__ __forceinline__ Value value_of(Wire wire, int) { return wire; }
#endif
