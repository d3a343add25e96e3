// Comparing values of any two real types exactly. It needs elements.cuh.

typedef long long Signed;
typedef unsigned long long Unsigned;

// As in outcomes.py.
enum Outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

// Each type is widened to one of four, exactly.
template <typename T>
__device__ __forceinline__ float widened(T value) { return value; }
__device__ __forceinline__ double widened(int value) { return value; }
__device__ __forceinline__ double widened(unsigned value) { return value; }
__device__ __forceinline__ double widened(double value) { return value; }
__device__ __forceinline__ Signed widened(Signed value) { return value; }
__device__ __forceinline__ Unsigned widened(Unsigned value) { return value; }

// CuPy has the compiler flush subnormal floats, in comparisons and conversions too; assembly
// escapes that.
__device__ __forceinline__ double promoted(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}
template <typename T>
__device__ __forceinline__ T promoted(T value) { return value; }

__device__ __forceinline__ bool at_most(float a, float b) {
    unsigned holds;
    asm("set.le.u32.f32 %0, %1, %2;" : "=r"(holds) : "f"(a), "f"(b));
    return holds;
}
template <typename T>
__device__ __forceinline__ bool at_most(T a, T b) { return a <= b; }

template <typename T>
__device__ __forceinline__ int order(T a, T b) {
    const bool below = at_most(a, b), above = at_most(b, a);
    return below ? above ? EQUAL : LESS : above ? GREATER : UNORDERED;
}

__device__ __forceinline__ int mirrored(int outcome) {
    return outcome == LESS ? GREATER : outcome == GREATER ? LESS : outcome;
}

// Rounding keeps the order, so only a tie is in doubt. Then `b` is whole, and in the integer's
// range unless it is the power of two just above.
template <typename Integer>
__device__ __forceinline__ int integer_order(Integer a, double b, double beyond) {
    const int rounded = order((double)a, b);
    return rounded != EQUAL ? rounded : b == beyond ? LESS : order(a, (Integer)b);
}

__device__ __forceinline__ int order(Signed a, double b) { return integer_order(a, b, 0x1p63); }
__device__ __forceinline__ int order(Unsigned a, double b) { return integer_order(a, b, 0x1p64); }
__device__ __forceinline__ int order(Signed a, Unsigned b) { return a < 0 ? LESS : order((Unsigned)a, b); }
__device__ __forceinline__ int order(double a, Signed b) { return mirrored(order(b, a)); }
__device__ __forceinline__ int order(double a, Unsigned b) { return mirrored(order(b, a)); }
__device__ __forceinline__ int order(Unsigned a, Signed b) { return mirrored(order(b, a)); }

template <typename A, typename B>
__device__ __forceinline__ bool holds(A first, B second, int outcomes) {
    const auto a = widened(first);
    const auto b = widened(second);
    if constexpr (sizeof(a) == 4 && sizeof(b) == 4) return order(a, b) & outcomes;
    else return order(promoted(a), promoted(b)) & outcomes;
}
