// Correlates lines with many taps by overlap-save, in one read and one write of each sample.
//
// The block is (outer, length, inner). A thread block takes two neighbouring segments of a line
// as the parts of one complex one, which a real kernel keeps apart. A pair that is not finite is
// summed directly instead, so that a NaN reaches only as far as the taps.
//
// Macros: INPUT, REAL, SIZE, STRIDED.

#include "../shared/separable/common.cuh"
#include "../shared/fourier/lines.cuh"

extern "C" __global__ void __launch_bounds__(WORKERS, 3)
segments(const Input* __restrict__ source, Real* __restrict__ out, const Complex* __restrict__ roots,
         const Complex* __restrict__ spectrum, const Real* __restrict__ weights, long long length,
         long long inner, long long outputs, long long offset, long long pairs, int taps, int mode, Real fill) {
    __shared__ Complex slots[SLOTS];
    const int worker = threadIdx.x, valid = SIZE - taps + 1;
    const long long stride = STRIDED ? inner : 1, column = blockIdx.x % stride;
    const long long row = blockIdx.x / stride / pairs, first = blockIdx.x / stride % pairs * 2 * valid;
    const long long start = first + offset;
    source += row * length * stride + column;
    out += (row * outputs + first) * stride + column;
    const int count = min(outputs - first, 2LL * valid);
    const auto sample = [&](long long at) {
        at = source_index(at, length, mode);
        return at < 0 ? fill : Real(source[at * stride]);
    };

    Complex v[16];
    if (start >= 0 && start + valid + SIZE <= length) {
        const Input* own = source + (start + worker) * stride;
#pragma unroll
        for (int q = 0; q < 16; ++q) v[q] = {Real(own[q * WORKERS * stride]), Real(own[(valid + q * WORKERS) * stride])};
    } else {
#pragma unroll 1
        for (int at = worker; at < SIZE; at += WORKERS) slots[at] = {sample(start + at), sample(start + valid + at)};
#pragma unroll
        for (int q = 0; q < 16; ++q) v[q] = slots[worker + q * WORKERS];
    }
    transform(v, slots, roots, worker);
    // Every bin depends on every sample.
    if (__syncthreads_or(!isfinite(v[0].re + v[0].im))) {
        for (int place = worker; place < count; place += WORKERS) {
            Real total = 0;
            for (int tap = 0; tap < taps; ++tap)
                if (weights[tap] != 0) total += sample(start + place + tap) * weights[tap];
            out[place * stride] = total;
        }
        return;
    }
    // An inverse is a forward transform between two conjugations.
#pragma unroll
    for (int q = 0; q < 16; ++q) v[q] = conjugate(v[q] * spectrum[worker + q * WORKERS]);
    transform(v, slots, roots, worker);
#pragma unroll
    for (int q = 0; q < 16; ++q) {
        const int place = worker + q * WORKERS;
        if (place < min(valid, count)) out[place * stride] = v[q].re;
        if (place < count - valid) out[(place + valid) * stride] = -v[q].im;
    }
}
