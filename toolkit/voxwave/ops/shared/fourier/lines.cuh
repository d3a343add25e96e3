// A forward transform of SIZE complex values, a power of two from 256 to 4096, for kernels that
// use the spectrum where it is. WORKERS threads hold 16 values each: v[q] is number
// worker + q * WORKERS, before and after. All threads of the block must call it.
//
// `roots` holds exp(-2 pi i k / SIZE). Macros: REAL, SIZE.

#include "butterflies.cuh"

constexpr int WORKERS = SIZE / 16, SLOTS = SIZE + SIZE / 16, LAST_RADIX = SIZE / 256;

// A slot is left empty after every 16, which keeps the banks apart.
__device__ __forceinline__ int padded(int at) { return at + at / 16; }

// One load and a few products are quicker than scattered loads.
template <int RADIX>
__device__ __forceinline__ void twiddle(Complex (&v)[RADIX], const Complex* __restrict__ roots, int k) {
    Complex powers[RADIX];
    repeat<RADIX, 1>([&](auto q) {
        constexpr int Q = decltype(q)::value;
        if constexpr (Q == 1 || Q == 4) powers[Q] = roots[Q * k];
        else if constexpr (Q == 2 || Q == 8) powers[Q] = powers[Q / 2] * powers[Q / 2];
        else powers[Q] = powers[Q & (Q - 1)] * powers[Q & -Q];
        v[Q] = v[Q] * powers[Q];
    });
}

__device__ __forceinline__ void exchange(Complex (&v)[16], Complex* slots, int worker, int start, int span) {
    __syncthreads();
#pragma unroll
    for (int p = 0; p < 16; ++p) slots[padded(start) + p * span + p * span / 16] = v[p];
    __syncthreads();
#pragma unroll
    for (int q = 0; q < 16; ++q) v[q] = slots[padded(worker) + q * (WORKERS + WORKERS / 16)];
}

__device__ __forceinline__ void transform(Complex (&v)[16], Complex* slots, const Complex* __restrict__ roots, int worker) {
    butterfly(v);
    exchange(v, slots, worker, 16 * worker, 1);
    const int k = worker % 16;
    twiddle(v, roots, k * LAST_RADIX);
    butterfly(v);
    if constexpr (LAST_RADIX > 1) {
        exchange(v, slots, worker, 16 * (worker - k) + k, 16);
        constexpr int ROUNDS = 16 / LAST_RADIX;
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            Complex some[LAST_RADIX];
#pragma unroll
            for (int q = 0; q < LAST_RADIX; ++q) some[q] = v[round + q * ROUNDS];
            twiddle(some, roots, worker + round * WORKERS);
            butterfly(some);
#pragma unroll
            for (int q = 0; q < LAST_RADIX; ++q) v[round + q * ROUNDS] = some[q];
        }
    }
}
