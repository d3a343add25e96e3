// From counts of a digit to the next step of a search, as ranks.narrowed; and after the last, the
// quantile. A block takes the two entries of one quantile at one place. It zeroes the counts again.
//
// Macros: those of values.cuh; OUTPUT, BINS, THREADS.

#include "values.cuh"

struct Search {
    Unsigned prefix;
    Long rank, count;
};

extern "C" __global__ void __launch_bounds__(THREADS)
narrow(Unsigned* counts, Search* search, OUTPUT* __restrict__ out, const double wanted, const int shift,
       const int is_first, const int entry, const int entries) {
    constexpr int EACH = BINS / THREADS;
    __shared__ Long below[THREADS + 1];
    const Long first = (Long)blockIdx.x * entries + entry;
    for (int side = 0; side < 2; ++side) {
        Unsigned* const own = counts + (first + side) * (BINS + 1);
        Long mine[EACH], total = 0;
#pragma unroll
        for (int i = 0; i < EACH; ++i) total += mine[i] = own[threadIdx.x * EACH + i];
        below[threadIdx.x + 1] = total;
        if (!threadIdx.x) below[0] = 0;
        for (int distance = 1; distance < THREADS; distance *= 2) {
            __syncthreads();
            const Long more = threadIdx.x >= distance ? below[threadIdx.x + 1 - distance] : 0;
            __syncthreads();
            below[threadIdx.x + 1] += more;
        }
        __syncthreads();
        Search state = {0, 0, own[BINS] ? 0 : below[THREADS]};
        if (!is_first) state = search[first + side];
        else if (state.count) state.rank = min((Long)__dmul_rn(state.count - 1, wanted) + side, state.count - 1);
        const Long start = below[threadIdx.x];
        __syncthreads();
        if (state.count ? start <= state.rank && state.rank < start + total : !threadIdx.x) {
            int digit = 0;
            state.rank -= start;
#pragma unroll
            for (int i = 0; i < EACH - 1; ++i)
                if (digit == i && state.rank >= mine[i]) state.rank -= mine[i], ++digit;
            state.prefix |= (Unsigned)(threadIdx.x * EACH + digit) << shift;
            search[first + side] = state;
        }
        for (int bin = threadIdx.x; bin <= BINS; bin += THREADS) own[bin] = 0;
        __syncthreads();
    }
    if (shift || threadIdx.x) return;
    const Long count = search[first].count;
    const double position = __dmul_rn(count - 1, wanted);
    out[first / 2] = !count ? not_a_number()
        : between(value_of(search[first].prefix), value_of(search[first + 1].prefix), position - (Long)position);
}
