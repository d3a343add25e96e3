// The two ends of a pass, shared by the fft kernels: where a line lies, and all that is fused
// into reading and writing it. passes.py sets the macros and the Geometry.
//
// Reading converts the type, undoes a shift, pads, removes the mean and applies the window.
// Writing scales, takes the magnitude or the like, shifts and converts.

#include "elements.cuh"
#include "butterflies.cuh"

typedef INPUT Input;
typedef OUTPUT Output;
typedef Pack<Input, 1 + COMPLEX_IN> Given;
typedef Pack<Output, 1 + COMPLEX_OUT> Stored;

// In the order of voxwave.core.choices.SPECTRA.
enum Spectrum { AS_IT_IS, MAGNITUDE, POWER, DECIBELS, PHASE };

struct Geometry {
    long long lines, inner, frames, hop, present, taken, length, results;
    // For part.cuh.
    long long butterflies, span;
    // `sign` is -1 for an inverse, which is a forward transform between two conjugations.
    Real sign, scale, window[3], unused;
};

struct Arrays {
    const Given* source;
    Stored* target;
    const double2* means;
};

__device__ __forceinline__ Real magnitude(Complex v) {
    if constexpr (sizeof(Real) == 8) return hypot(v.re, v.im);
    // A power of two keeps the square in range. hypotf would do, but it branches.
    const float larger = fmaxf(fabsf(v.re), fabsf(v.im));
    const float scale = larger > 1e15f ? 0x1p-80f : larger < 1e-15f ? 0x1p80f : 1;
    const float re = v.re * scale, im = v.im * scale, power = re * re + im * im;
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(power));
    return root * __uint_as_float(0x7f000000 - __float_as_uint(scale));
}

__device__ __forceinline__ Real shown(Complex v) {
    if constexpr (SPECTRUM == MAGNITUDE) return magnitude(v);
    if constexpr (SPECTRUM == POWER) return v.re * v.re + v.im * v.im;
    if constexpr (SPECTRUM == DECIBELS) return 20 * log10(magnitude(v));
    // Adding 0 drops the sign of a zero.
    if constexpr (SPECTRUM == PHASE) return atan2(v.im + Real(0), v.re + Real(0));
    return v.re;
}

// Notes values that float16 cannot hold. One that was infinite before is no news.
struct Watch {
    float peak = 0;

    __device__ __forceinline__ Output stored(Real value) {
        if constexpr (WATCHED) peak = fmaxf(peak, fabsf(value));
        return Output(value);
    }
    __device__ __forceinline__ void report(unsigned long long* overflows) const {
        if (WATCHED && peak >= 65520.f && isfinite(peak)) *overflows = 1;
    }
};

// `Position` counts within a line. The line's number is `first + offset`; where lines lie end to
// end, only `first`, which a block's threads share, is multiplied in 64 bits.
template <typename Position>
struct Line {
    const Geometry& size;
    const Given* source;
    Stored* target;
    Position skipped_in = 0, skipped_out = 0;
    Complex mean, mean_rest;

    __device__ __forceinline__ Line(const Geometry& size, const Arrays& arrays, long long first,
                                    int offset)
        : size(size) {
        const long long line = first + offset;
        if constexpr (PLAIN && !STRIDED) {
            source = arrays.source + first * size.present;
            target = arrays.target + first * size.results;
            skipped_in = offset * (Position)size.present;
            skipped_out = offset * (Position)size.results;
        } else {
            const long long inner = STRIDED ? size.inner : 1, row = line / inner;
            const long long outer = FRAMED ? row / size.frames : row, column = line - row * inner;
            const long long start = outer * size.present + (row - outer * (FRAMED ? size.frames : 1)) * size.hop;
            source = arrays.source + start * inner + column;
            target = arrays.target + row * size.results * inner + column;
        }
        if constexpr (DETRENDED) {
            // In two parts, or the mean's own rounding would be left in every sample.
            const double2 wide = arrays.means[min(line, size.lines - 1)];
            mean = {Real(wide.x), Real(wide.y)};
            mean_rest = {Real(wide.x - mean.re), Real(wide.y - mean.im)};
        }
    }

    __device__ __forceinline__ Given fetch(Position at) const {
        if (!PLAIN && at >= (Position)size.taken) return {};
        if constexpr (SHIFTED_IN) at = (at + size.present / 2) % size.present;
        return load_pack(STRIDED ? source + at * size.inner : source + (skipped_in + at));
    }

    // Two neighbouring samples of a real line.
    __device__ __forceinline__ Pack<Input, 2> fetch_two(Position at) const {
        if constexpr (PLAIN && !STRIDED) return load_pack((const Pack<Input, 2>*)(source + (skipped_in + at)));
        else return {fetch(at).at[0], fetch(at + 1).at[0]};
    }

    __device__ __forceinline__ Complex prepared(Complex v, Position at) const {
        if constexpr (DETRENDED) v = v - mean - mean_rest;
        if constexpr (WINDOWED) {
            const Real c = cospi(Real(2 * (long long)at) / Real(size.taken));
            v = v * (size.window[0] + size.window[1] * c + size.window[2] * (2 * c * c - 1));
        }
        if (DETRENDED && !PLAIN && at >= (Position)size.taken) v = {0, 0};
        // A real signal has no use for the imaginary parts of its first and its middle bin.
        if (!COMPLEX_IN || (HALF_IN && (at == 0 || at == (Position)size.length - at))) v.im = 0;
        return v;
    }

    __device__ __forceinline__ Complex value(Given given, Position at) const {
        return prepared({Real(given.at[0]), COMPLEX_IN ? Real(given.at[COMPLEX_IN]) * size.sign : 0}, at);
    }

    __device__ __forceinline__ Complex two_values(Pack<Input, 2> given, Position at) const {
        return {prepared({Real(given.at[0]), 0}, at).re, prepared({Real(given.at[1]), 0}, at + 1).re};
    }

    // Where result k is stored, and the reverse.
    __device__ __forceinline__ Position place(Position k) const {
        const Position length = size.length, half = length / 2;
        return !SHIFTED_OUT ? k : k < length - half ? k + half : k - (length - half);
    }
    __device__ __forceinline__ Position result_at(Position place) const {
        const Position length = size.length, half = length / 2;
        return !SHIFTED_OUT ? place : place < half ? place + (length - half) : place - half;
    }

    __device__ __forceinline__ void write(Position place, Complex v, Watch& watch) const {
        v = {v.re * size.scale, REAL_OUT ? 0 : v.im * (size.scale * size.sign)};
        Stored stored;
        stored.at[0] = watch.stored(shown(v));
        if constexpr (COMPLEX_OUT) stored.at[COMPLEX_OUT] = watch.stored(v.im);
        store_pack(STRIDED ? target + place * size.inner : target + (skipped_out + place), stored);
    }

    // Two neighbouring results of a real inverse, which came out as the parts of one value.
    __device__ __forceinline__ void write_two(Position place, Complex v, Watch& watch) const {
        const Complex first = {v.re, 0}, second = {-v.im, 0};
        if constexpr (STRIDED) {
            write(place, first, watch);
            write(place + 1, second, watch);
        } else {
            const Pack<Output, 2> two = {watch.stored(shown(first * size.scale)), watch.stored(shown(second * size.scale))};
            store_pack((Pack<Output, 2>*)(target + (skipped_out + place)), two);
        }
    }
};
