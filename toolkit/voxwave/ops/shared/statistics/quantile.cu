// A quantile of each column of (outer, length, inner), by one thread.
//
// It finds the key four bits at a time, with a histogram of its own in shared memory. So a float32
// column is read nine times, coalesced, and nothing is sorted or written.
//
// Macros: those of values.cuh; OUTPUT, THREADS.

#include "values.cuh"

template <typename Visit>
__device__ __forceinline__ void for_each(const Input* __restrict__ column, Long length, Long inner, Visit visit) {
    constexpr int DEPTH = 8;
    Long step = 0;
    for (; step + DEPTH <= length; step += DEPTH) {
        Input loaded[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) loaded[k] = column[(step + k) * inner];
#pragma unroll
        for (int k = 0; k < DEPTH; ++k)
            if (is_valid(loaded[k])) visit(loaded[k]);
    }
    for (; step < length; ++step)
        if (is_valid(column[step * inner])) visit(column[step * inner]);
}

extern "C" __global__ void __launch_bounds__(THREADS)
quantile(const Input* __restrict__ data, OUTPUT* __restrict__ out, const Long outer, const Long length,
       const Long inner, const double wanted, const Long entry, const Long entries) {
    __shared__ unsigned counts[16][THREADS];
    const Long place = (Long)blockIdx.x * THREADS + threadIdx.x, plane = place / inner;
    if (plane >= outer) return;
    const Input* const column = data + plane * length * inner + place % inner;
    Key prefix = 0, known = 0;
    Long rank = 0, equals = 0;
    double fraction = 0;
    for (int shift = KEY_BITS - 4; shift >= 0; shift -= 4) {
        for (int digit = 0; digit < 16; ++digit) counts[digit][threadIdx.x] = 0;
        bool has_nan = false;
        for_each(column, length, inner, [&](Input value) {
            const Key key = key_of(value);
            has_nan |= is_nan(value);
            if ((key & known) == prefix) ++counts[key >> shift & 15][threadIdx.x];
        });
        if (!known) {
            Long count = 0;
            for (int digit = 0; digit < 16; ++digit) count += counts[digit][threadIdx.x];
            if (has_nan || !count) {
                out[place * entries + entry] = not_a_number();
                return;
            }
            const double position = __dmul_rn(count - 1, wanted);
            rank = (Long)position, fraction = position - rank;
        }
        int digit = 0;
        for (; digit < 15 && rank >= counts[digit][threadIdx.x]; ++digit) rank -= counts[digit][threadIdx.x];
        equals = counts[digit][threadIdx.x], prefix |= (Key)digit << shift, known |= (Key)15 << shift;
    }
    Key next = prefix;
    if (fraction > 0 && rank + 1 == equals) {
        next = ALL;
        for_each(column, length, inner, [&](Input value) {
            const Key key = key_of(value);
            if (key > prefix && key < next) next = key;
        });
    }
    out[place * entries + entry] = between(value_of(prefix), value_of(next), fraction);
}
