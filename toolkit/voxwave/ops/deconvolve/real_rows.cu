// A round's work on rows: it ends one convolution, does the arithmetic between two, and begins the
// next, in one trip through memory. rounds.py has the same arithmetic for whole arrays.
//
// Two real rows are the parts of one complex line, and a block takes LINES such pairs. The spectrum
// has the bins 0 to SIZE / 2 of each row, in rows of `pitch`. The image lies at the start of each
// padded axis, and the estimate at the start of arrays whose rows have SIZE values.
//
// Macros: those of in_place.cuh, INPUT, WORK, LINES, MIN_BLOCKS, TRACED.

#include "elements.cuh"
#include "../shared/fourier/in_place.cuh"

// LOAD has no convolution before it. The others take its result as:
enum Work {
    LOAD,     // nothing; it gives the PSF, the mask of valid samples, or the data
    WEIGHTS,  // the part of each place's light that falls on valid samples; it gives nothing
    RATIO,    // the blurred guess; it gives the data over that
    UPDATE,   // the factor for the guess; it gives the next guess, or in the last round the result
};
enum Loaded { AS_IT_IS, MASK, DATA };
constexpr int BINS = SIZE / 2 + 1;

struct Geometry {
    // The planes and rows that are worked on, those of the spectrum, and the image's shape.
    long long lines, planes, rows, all_planes, all_rows, pitch, image[3];
    // The part of the image that the result holds, and how far on it lies in the estimate.
    long long first[3], count[3], centre[3];
    long long loaded, round, is_last;
    // The momenta that made this round's guess, and that make the next.
    Real background, old_momentum, momentum, least_weight, least_share, largest_ratio;
};

__device__ __forceinline__ Real guess(Real now, Real before, Real momentum, Real least_share) {
    return fmaxf(fmaf(momentum, now - before, now), least_share * now);
}

// Where one row lies in each array. It is -1 in those that lack it.
struct Row {
    long long in_spectrum = -1, in_estimate = -1, in_image = -1, in_result = -1, under_result = 0;

    __device__ __forceinline__ Row(const Geometry& size, unsigned line, int part) {
        const unsigned pairs = (size.rows + 1) / 2, above = line / pairs, number = above / (unsigned)size.planes;
        const int y = 2 * (line - above * pairs) + part, z = above - number * (unsigned)size.planes;
        if (line >= size.lines || y >= size.rows) return;
        in_spectrum = ((number * size.all_planes + z) * size.all_rows + y) * size.pitch;
        in_estimate = ((long long)above * size.rows + y) * SIZE;
        if (z < size.image[0] && y < size.image[1]) in_image = ((number * size.image[0] + z) * size.image[1] + y) * size.image[2];
        const long long plane = z - size.centre[0] - size.first[0], row = y - size.centre[1] - size.first[1];
        if (WORK == UPDATE && size.is_last && plane >= 0 && plane < size.count[0] && row >= 0 && row < size.count[1]) {
            in_result = ((number * size.count[0] + plane) * size.count[1] + row) * size.count[2];
            under_result = ((number * size.image[0] + z - size.centre[0]) * size.image[1] + y - size.centre[1]) * size.image[2];
        }
    }
};

// `notes` has a flag for negative data, and then each round's divergence. `older` is the estimate
// of two rounds ago, which the new one replaces.
extern "C" __global__ void __launch_bounds__(LINES * WORKERS, MIN_BLOCKS)
real_rows(Complex* spectrum, const INPUT* __restrict__ image, Real* weights, const Real* __restrict__ newer, Real* older,
          Real* __restrict__ result, double* notes, const Complex* __restrict__ twiddles, Geometry size) {
    extern __shared__ Complex slots[];
    constexpr int ROUNDS = (BINS + WORKERS - 1) / WORKERS, RADIX = Plan::at(0);
    const int worker = threadIdx.x % WORKERS, width = size.image[2];
    const unsigned number = blockIdx.x * LINES + threadIdx.x / WORKERS;
    Complex* line = slots + threadIdx.x / WORKERS * SIZE;
    const Row rows[2] = {Row(size, number, 0), Row(size, number, 1)};

    if constexpr (WORK != LOAD) {
        Complex bins[ROUNDS][2] = {};
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round)
#pragma unroll
            for (int part = 0; part < 2; ++part)
                if (const int k = round * WORKERS + worker; k < BINS && rows[part].in_spectrum >= 0)
                    bins[round][part] = spectrum[rows[part].in_spectrum + k];
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const int k = round * WORKERS + worker;
            const Complex a = bins[round][0], b = bins[round][1];
            if (k == 0 || 2 * k == SIZE) {
                line[scrambled(k)] = {a.re, b.re};
            } else if (k < BINS) {
                line[scrambled(k)] = a + times_i(b);
                line[scrambled(SIZE - k)] = conjugate(a) + times_i(conjugate(b));
            }
        }
        __syncthreads();
        run_stages<1, LAST + 1, 1, true>(line, twiddles, worker);
    }

    float divergence = 0;
    for_butterflies<0>(worker, [&](auto& own) {
        if constexpr (WORK != LOAD) {
            own.each([&](Complex& v, int slot, int) { v = line[slot]; });
            own.backward(twiddles);
        }
#pragma unroll
        for (int part = 0; part < 2; ++part) {
            const Row& row = rows[part];
            const auto of = [&](Complex& v) -> Real& { return part ? v.im : v.re; };
            if constexpr (WORK == LOAD || WORK == RATIO) {
                Real samples[RADIX];
                own.each([&](Complex&, int x, int q) {
                    samples[q] = row.in_image >= 0 && x < width ? Real(image[row.in_image + x]) : __int_as_float(0x7fc00000);
                });
                own.each([&](Complex& v, int, int q) {
                    const bool is_valid = isfinite(samples[q]);
                    const Real data = is_valid ? fmaxf(samples[q] - size.background, 0) : 0;
                    if constexpr (WORK == LOAD) {
                        if (size.loaded == DATA && is_valid && samples[q] < 0) notes[0] = 1;
                        of(v) = size.loaded == MASK ? is_valid : data;
                    } else {
                        const Real blurred = fmaxf(of(v), 0);
                        of(v) = data > 0 ? fminf(__fdividef(data, blurred), size.largest_ratio) : 0;
                        if (TRACED && is_valid) divergence += blurred - data + (data > 0 ? data * logf(of(v)) : 0);
                    }
                });
            } else if (row.in_estimate < 0) {
                own.each([&](Complex& v, int, int) { of(v) = 0; });
            } else if constexpr (WORK == WEIGHTS) {
                own.each([&](Complex& v, int x, int) { weights[row.in_estimate + x] = of(v) > size.least_weight ? 1 / of(v) : 0; });
            } else {
                // All loads come first, so that they are under way together.
                Real gains[RADIX], now[RADIX], before[RADIX];
                own.each([&](Complex&, int x, int q) {
                    gains[q] = weights[row.in_estimate + x];
                    now[q] = size.round > 0 ? newer[row.in_estimate + x] : 1;
                    before[q] = size.old_momentum > 0 ? older[row.in_estimate + x] : 0;
                });
                own.each([&](Complex& v, int x, int q) {
                    const Real next = guess(now[q], before[q], size.old_momentum, size.least_share) * (of(v) < 0 ? 0 : of(v)) * gains[q];
                    if (!size.is_last) older[row.in_estimate + x] = next;
                    of(v) = guess(next, now[q], size.momentum, size.least_share);
                });
                if (row.in_result >= 0) {
                    const int skipped = size.centre[2] + size.first[2];
                    own.each([&](Complex& v, int x, int) {
                        if (x < skipped || x - skipped >= size.count[2]) return;
                        const bool is_valid = isfinite(Real(image[row.under_result + x - size.centre[2]]));
                        result[row.in_result + x - skipped] = is_valid ? of(v) : __int_as_float(0x7fc00000);
                    });
                }
            }
        }
        if constexpr (WORK != WEIGHTS) {
            own.forward(twiddles);
            own.each([&](Complex& v, int slot, int) { line[slot] = v; });
        }
    });
    if constexpr (TRACED) {
        for (int distance = 16; distance; distance /= 2) divergence += __shfl_xor_sync(0xffffffff, divergence, distance);
        if (threadIdx.x % 32 == 0) atomicAdd(notes + size.round, double(divergence));
    }
    if (WORK == WEIGHTS || size.is_last) return;

    __syncthreads();
    run_stages<1, LAST + 1, 1, false>(line, twiddles, worker);
    // The bins that pad a row are written too, so that they hold nothing that is not finite.
    for (int k = worker; k < size.pitch; k += WORKERS) {
        Complex a = {0, 0}, b = {0, 0};
        if (k < BINS) a = line[scrambled(k)] * Real(0.5), b = conjugate(line[scrambled(k ? SIZE - k : 0)]) * Real(0.5);
        if (rows[0].in_spectrum >= 0) spectrum[rows[0].in_spectrum + k] = a + b;
        if (rows[1].in_spectrum >= 0) spectrum[rows[1].in_spectrum + k] = times_i(b - a);
    }
}
