// Transforms for a convolution, which does not care in what order the spectrum lies.
//
// Each stage writes its butterflies where it read them, so one barrier a stage is enough. `forward`
// takes values in order and leaves them scrambled: result k lies at `scrambled(k)`. `backward` is
// its transpose: the same transform, from scrambled values to results in order. On a conjugated
// spectrum, that gives the conjugate of the inverse, times SIZE.
//
// WORKERS threads share a line. A kernel runs the first and the last stage itself, so that they
// can read and write device memory, or hand their butterflies to the next transform in registers.
//
// `twiddles` holds [q - 1][slot % stride] for each stage but the last. Macros: REAL, RADICES, WORKERS.

#include "butterflies.cuh"

template <int... ALL>
struct Radices {
    static constexpr int COUNT = sizeof...(ALL), SIZE = (ALL * ...);
    __device__ static constexpr int at(int stage) {
        constexpr int all[] = {ALL...};
        return all[stage];
    }
    __device__ static constexpr int stride(int stage) { return (stage ? stride(stage - 1) : SIZE) / at(stage); }
};
typedef Radices<RADICES> Plan;
constexpr int SIZE = Plan::SIZE, LAST = Plan::COUNT - 1;

__device__ __forceinline__ int scrambled(unsigned k) {
    int slot = 0;
    repeat<Plan::COUNT>([&](auto stage) {
        constexpr unsigned RADIX = Plan::at(decltype(stage)::value), STRIDE = Plan::stride(decltype(stage)::value);
        slot += k % RADIX * STRIDE;
        k /= RADIX;
    });
    return slot;
}

// Value q of a butterfly lies at `first + q * STRIDE`.
template <int STAGE>
struct Butterfly {
    static constexpr int RADIX = Plan::at(STAGE), STRIDE = Plan::stride(STAGE), COUNT = SIZE / RADIX;
    Complex v[RADIX];
    int first, offset;

    __device__ __forceinline__ Butterfly(unsigned number) {
        offset = STAGE ? number % STRIDE : number;
        first = (number - offset) * RADIX + offset;
    }
    template <typename Visit>
    __device__ __forceinline__ void each(Visit&& visit) {
#pragma unroll
        for (int q = 0; q < RADIX; ++q) visit(v[q], first + q * STRIDE, q);
    }
    __device__ __forceinline__ void turn(const Complex* __restrict__ twiddles) {
        if constexpr (STAGE < LAST) {
            // The earlier stages have so many twiddles together.
            twiddles += SIZE - RADIX * STRIDE + offset;
#pragma unroll
            for (int q = 1; q < RADIX; ++q) v[q] = v[q] * twiddles[(q - 1) * STRIDE];
        }
    }
    __device__ __forceinline__ void forward(const Complex* __restrict__ twiddles) {
        butterfly(v);
        turn(twiddles);
    }
    __device__ __forceinline__ void backward(const Complex* __restrict__ twiddles) {
        turn(twiddles);
        butterfly(v);
    }
};

template <int STAGE, typename Body>
__device__ __forceinline__ void for_butterflies(int worker, Body&& body) {
#pragma unroll 1
    for (int number = worker; number < Butterfly<STAGE>::COUNT; number += WORKERS) {
        Butterfly<STAGE> own(number);
        body(own);
    }
}

// Runs the stages from FIRST to before STOP on a line in shared memory, whose slots are PITCH
// apart. Each ends in a barrier.
template <int FIRST, int STOP, int PITCH, bool IS_BACKWARD>
__device__ __forceinline__ void run_stages(Complex* line, const Complex* __restrict__ twiddles, int worker) {
    repeat<STOP - FIRST>([&](auto count) {
        constexpr int STAGE = IS_BACKWARD ? STOP - 1 - decltype(count)::value : FIRST + decltype(count)::value;
        for_butterflies<STAGE>(worker, [&](auto& own) {
            own.each([&](Complex& v, int slot, int) { v = line[slot * PITCH]; });
            if constexpr (IS_BACKWARD) own.backward(twiddles);
            else own.forward(twiddles);
            own.each([&](Complex& v, int slot, int) { line[slot * PITCH] = v; });
        });
        __syncthreads();
    });
}
