// Shared by the reductions: the type that samples are held in, and their keys as in ranks.py.
//
// Macros: INPUT; IS_FLOAT; IS_SIGNED, for an integer; IGNORES, to leave out NaN and Inf.

#include "elements.cuh"

typedef INPUT Input;
typedef long long Long;
typedef unsigned long long Unsigned;

template <typename T> struct Held { typedef T type; };
template <> struct Held<Half> { typedef float type; };
template <> struct Held<bool> { typedef unsigned char type; };
typedef Held<Input>::type Value;

template <int BYTES> struct Bits;
template <> struct Bits<1> { typedef unsigned char type; typedef unsigned wide; };
template <> struct Bits<2> { typedef unsigned short type; typedef unsigned wide; };
template <> struct Bits<4> { typedef unsigned type; typedef unsigned wide; };
template <> struct Bits<8> { typedef Unsigned type; typedef Unsigned wide; };
typedef Bits<sizeof(Input)>::wide Key;
constexpr int KEY_BITS = 8 * sizeof(Input);
constexpr Key SIGN = (Key)1 << (KEY_BITS - 1), ALL = SIGN | (SIGN - 1);

__device__ __forceinline__ double not_a_number() { return __longlong_as_double(0x7ff8000000000000ll); }
__device__ __forceinline__ bool is_nan(Value value) { return value != value; }
__device__ __forceinline__ bool is_finite(Value value) {
#if IS_FLOAT
    return isfinite(value);
#else
    return true;
#endif
}
__device__ __forceinline__ bool is_valid(Value value) { return !IGNORES || is_finite(value); }

union Keyed {
    Input value;
    Bits<sizeof(Input)>::type bits;
};

__device__ __forceinline__ Key key_of(Input value) {
    Keyed both;
    both.value = value;
    const Key bits = both.bits;
    return IS_FLOAT ? bits ^ (bits & SIGN ? ALL : SIGN) : IS_SIGNED ? bits ^ SIGN : bits;
}

__device__ __forceinline__ double value_of(Key key) {
    Keyed both;
    both.bits = IS_FLOAT ? key ^ (key & SIGN ? SIGN : ALL) : IS_SIGNED ? key ^ SIGN : key;
    return (double)(Value)both.value;
}

// As ranks.between.
__device__ __forceinline__ double between(double a, double b, double fraction) {
    if (fraction == 0 || a == b) return a;
    if (fraction == 0.5) return a / 2 + b / 2;
    return fraction < 0.5 ? a + __dmul_rn(b - a, fraction) : b - __dmul_rn(b - a, 1 - fraction);
}
