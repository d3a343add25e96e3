// The functions of functions.py, with NumPy's answers for NaN, infinities and signs.

#define FUNCTION template <typename T> __device__ __forceinline__

template <typename T>
struct Complex {
    T re, im;
    Complex() = default;
    __device__ __forceinline__ Complex(T re, T im) : re(re), im(im) {}
    template <typename From>
    __device__ __forceinline__ explicit Complex(From value) : re(value), im(0) {}
    template <typename From>
    __device__ __forceinline__ explicit Complex(Complex<From> value) : re(value.re), im(value.im) {}
};
typedef Complex<float> Complex64;
typedef Complex<double> Complex128;

FUNCTION bool is_finite(T) { return true; }
__device__ __forceinline__ bool is_finite(float a) { return isfinite(a); }
__device__ __forceinline__ bool is_finite(double a) { return isfinite(a); }
__device__ __forceinline__ bool is_finite(Half a) { return isfinite((float)a); }
FUNCTION bool is_finite(Complex<T> a) { return isfinite(a.re) && isfinite(a.im); }

#define SAME_AS(name, own) FUNCTION T f_##name(T a) { return own(a); }
SAME_AS(sqrt, sqrt) SAME_AS(cbrt, cbrt) SAME_AS(abs, fabs) SAME_AS(rint, rint)
SAME_AS(exp, exp) SAME_AS(exp2, exp2) SAME_AS(expm1, expm1)
SAME_AS(log, log) SAME_AS(log2, log2) SAME_AS(log10, log10) SAME_AS(log1p, log1p)
SAME_AS(sin, sin) SAME_AS(cos, cos) SAME_AS(tan, tan)
SAME_AS(sinh, sinh) SAME_AS(cosh, cosh) SAME_AS(tanh, tanh)
SAME_AS(arcsin, asin) SAME_AS(arccos, acos) SAME_AS(arctan, atan)
SAME_AS(arcsinh, asinh) SAME_AS(arccosh, acosh) SAME_AS(arctanh, atanh)
SAME_AS(floor, floor) SAME_AS(ceil, ceil) SAME_AS(trunc, trunc)
SAME_AS(positive, ) SAME_AS(negative, -) SAME_AS(real, ) SAME_AS(conj, )

// These products are never fused with a sum, so that both devices round alike.
__device__ __forceinline__ float f_multiply(float a, float b) { return __fmul_rn(a, b); }
__device__ __forceinline__ double f_multiply(double a, double b) { return __dmul_rn(a, b); }
FUNCTION T f_add(T a, T b) { return a + b; }
FUNCTION T f_subtract(T a, T b) { return a - b; }
FUNCTION T f_divide(T a, T b) { return a / b; }
FUNCTION T f_square(T a) { return f_multiply(a, a); }
FUNCTION T f_power(T a, T b) { return b == 2 ? f_square(a) : b == T(0.5) && a > 0 ? sqrt(a) : pow(a, b); }
FUNCTION T f_hypot(T a, T b) { return hypot(a, b); }
FUNCTION T f_arctan2(T a, T b) { return atan2(a, b); }
FUNCTION T f_degrees(T a) { return a * T(57.29577951308232); }
FUNCTION T f_radians(T a) { return a * T(0.017453292519943295); }
FUNCTION T f_sign(T a) { return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a; }
FUNCTION T f_minimum(T a, T b) { return a < b || a != a ? a : b; }
FUNCTION T f_maximum(T a, T b) { return a > b || a != a ? a : b; }
FUNCTION T f_fmin(T a, T b) { return fmin(a, b); }
FUNCTION T f_fmax(T a, T b) { return fmax(a, b); }
FUNCTION T f_imag(T) { return 0; }
FUNCTION T f_angle(T a) { return atan2(T(0), a); }
FUNCTION T f_where(bool condition, T a, T b) { return condition ? a : b; }
FUNCTION bool f_isnan(T a) { return a != a; }
FUNCTION bool f_isinf(T a) { return isinf(a); }
FUNCTION bool f_isfinite(T a) { return is_finite(a); }
FUNCTION bool f_logical_and(T a, T b) { return a && b; }
FUNCTION bool f_logical_or(T a, T b) { return a || b; }
FUNCTION bool f_logical_xor(T a, T b) { return a != b; }
FUNCTION bool f_logical_not(T a) { return !a; }

// As in Python, it has the divisor's sign.
FUNCTION T f_remainder(T a, T b) {
    const T rest = fmod(a, b);
    return rest == 0 ? copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// The floor of a rounded quotient would make 1 // 0.1 ten.
FUNCTION T f_floor_divide(T a, T b) {
    if (b == 0) return a / b;
    const T rest = fmod(a, b), whole = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? copysign(T(0), a / b) : whole;
}

#define Z Complex<T>
FUNCTION T f_real(Z a) { return a.re; }
FUNCTION T f_imag(Z a) { return a.im; }
FUNCTION T f_abs(Z a) { return hypot(a.re, a.im); }
FUNCTION T f_angle(Z a) { return atan2(a.im, a.re); }
FUNCTION bool f_isnan(Z a) { return a.re != a.re || a.im != a.im; }
FUNCTION bool f_isinf(Z a) { return isinf(a.re) || isinf(a.im); }
FUNCTION Z f_conj(Z a) { return {a.re, -a.im}; }
FUNCTION Z f_negative(Z a) { return {-a.re, -a.im}; }
FUNCTION Z f_rint(Z a) { return {rint(a.re), rint(a.im)}; }
FUNCTION Z f_add(Z a, Z b) { return {a.re + b.re, a.im + b.im}; }
FUNCTION Z f_subtract(Z a, Z b) { return {a.re - b.re, a.im - b.im}; }
FUNCTION Z f_multiply(Z a, Z b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
FUNCTION Z f_square(Z a) { return f_multiply(a, a); }
FUNCTION Z scaled(Z a, T factor) { return {a.re * factor, a.im * factor}; }
FUNCTION Z times_i(Z a) { return {-a.im, a.re}; }

// Smith's method, in which no square leaves the type's range.
FUNCTION Z f_divide(Z a, Z b) {
    if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.re)};
    if (fabs(b.re) < fabs(b.im)) a = times_i(a), b = times_i(b);
    const T ratio = b.im / b.re, size = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / size, (a.im - a.re * ratio) / size};
}

FUNCTION Z f_sqrt(Z a) {
    const T large = sqrt(fabs(a.re) / 2 + f_abs(a) / 2), small = large == 0 ? T(0) : fabs(a.im) / (2 * large);
    return a.re < 0 ? Z(small, copysign(large, a.im)) : Z(large, copysign(small, a.im));
}

FUNCTION Z f_exp(Z a) { return a.im == 0 ? Z(exp(a.re), a.im) : scaled(Z(cos(a.im), sin(a.im)), exp(a.re)); }
FUNCTION Z f_log(Z a) { return {log(f_abs(a)), f_angle(a)}; }
FUNCTION Z f_log2(Z a) { return scaled(f_log(a), T(1.4426950408889634)); }
FUNCTION Z f_log10(Z a) { return scaled(f_log(a), T(0.4342944819032518)); }
FUNCTION Z f_sinh(Z a) { return {sinh(a.re) * cos(a.im), cosh(a.re) * sin(a.im)}; }
FUNCTION Z f_cosh(Z a) { return {cosh(a.re) * cos(a.im), sinh(a.re) * sin(a.im)}; }
FUNCTION Z f_tanh(Z a) { return fabs(a.re) > 20 ? Z(copysign(T(1), a.re), T(0)) : f_divide(f_sinh(a), f_cosh(a)); }
FUNCTION Z f_sin(Z a) { return f_negative(times_i(f_sinh(times_i(a)))); }
FUNCTION Z f_cos(Z a) { return f_cosh(times_i(a)); }
FUNCTION Z f_tan(Z a) { return f_negative(times_i(f_tanh(times_i(a)))); }

FUNCTION Z f_power(Z a, Z b) {
    if (b.im == 0 && (b.re == 0 || b.re == 2)) return b.re == 0 ? Z(1) : f_square(a);
    if (a.re == 0 && a.im == 0 && b.re > 0) return Z(0);
    return f_exp(f_multiply(b, f_log(a)));
}
#undef Z
