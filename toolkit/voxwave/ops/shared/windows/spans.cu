// The extreme of `size` neighbours along a strided axis of (outer, length, inner), in three
// comparisons a sample whatever the size (van Herk; Gil and Werman).
//
// A thread makes `size` outputs of WIDTH neighbouring lines. Their windows all hold one middle
// sample, so each is the extreme of a run back from there and of a run onwards.
//
// Macros: VALUE, IS_MAXIMUM, WIDTH, THREADS; STAGED, whether the first run waits for the second in
// shared memory, and not in `out`.

#include "common.cuh"

typedef Pack<Value, WIDTH> Values;

__device__ __forceinline__ Values extremes(Values a, Values b) {
    if constexpr (sizeof(Value) == 2 && Value(-1) > Value(0) && WIDTH > 1) {
#pragma unroll
        for (int i = 0; i < WIDTH / 2; ++i) {
            unsigned &own = ((unsigned*)a.at)[i], other = ((unsigned*)b.at)[i];
            own = IS_MAXIMUM ? __vmaxu2(own, other) : __vminu2(own, other);
        }
    } else {
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) a.at[i] = extreme<IS_MAXIMUM>(a.at[i], b.at[i]);
    }
    return a;
}

extern "C" __global__ void __launch_bounds__(THREADS)
spans(const Values* __restrict__ source, Values* __restrict__ out, Value fill, long long threads, long long length,
      long long inner, long long outputs, long long offset, long long size, int mode) {
    const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x, groups = (outputs + size - 1) / size;
    if (thread >= threads) return;
    const long long column = thread % inner, first = thread / inner % groups * size, row = thread / inner / groups;
    const long long middle = first + offset + size - 1, count = min(size, outputs - first);
    source += row * length * inner + column, out += (row * outputs + first) * inner + column;
    Values filled;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) filled.at[i] = fill;
    extern __shared__ Values staged[];
    const auto waiting = [&](long long k) { return STAGED ? staged + (int)k * THREADS + threadIdx.x : out + k * inner; };
    const auto sweep = [&](auto sample) {
        Values run = sample(middle);
#pragma unroll 8
        for (long long k = size - 1; k >= 0; --k) {
            run = extremes(run, sample(middle - (size - 1 - k)));
            if (STAGED || k < count) ((Word<sizeof(Values)>::type*)waiting(k))[0] = *(Word<sizeof(Values)>::type*)&run;
        }
        store_pack(out, run);
        run = sample(middle);
#pragma unroll 8
        for (long long k = 1; k < count; ++k) {
            run = extremes(run, sample(middle + k));
            store_pack(out + k * inner, extremes(run, load_pack(waiting(k))));
        }
    };
    if (middle >= size - 1 && middle + count <= length) sweep([&](long long at) { return load_pack(source + at * inner); });
    else sweep([&](long long at) { return (at = folded(at, length, mode)) < 0 ? filled : load_pack(source + at * inner); });
}
