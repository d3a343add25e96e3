// Adds each labelled sample of a (z, y, x) image to its label's entry in a table.
//
// Labels are read once, and values only where there is a label. A warp takes 32 neighbours at a
// time, and joins each run of one label within a row before it touches the table. All sums are of
// integers, so the order of the atomic operations does not change them.
//
// Entry 0 gets the highest label, by which the host learns whether the table was large enough.
//
// Macros: VALUE, LABEL; LOWEST, the least VALUE; THREADS; EACH, the samples of a thread.

typedef unsigned long long Unsigned;

struct Size {
    unsigned count, height, width;
};

struct Entry {
    Unsigned size, sum, place[3];
    // Of z, y, x and the value above LOWEST: the maximum, and that of the complement.
    unsigned high[4], low[4];
};

// Most samples move no extreme, and reading is far cheaper than an atomic operation.
template <typename T> __device__ __forceinline__ void raise(T* extreme, T value) {
    if (*(volatile T*)extreme < value) atomicMax(extreme, value);
}

extern "C" __global__ void __launch_bounds__(THREADS)
tallies(const LABEL* __restrict__ labels, const VALUE* __restrict__ values, Entry* table,
        const Size size, const Unsigned capacity) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, lane = thread % 32;
    const unsigned first = (thread - lane) * EACH + lane;
    Unsigned own[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k)
        own[k] = first + 32 * k < size.count ? (long long)labels[first + 32 * k] : 0;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const Unsigned label = own[k];
        if (!__any_sync(~0u, label != 0)) continue;
        const unsigned at = first + 32 * k, row = at / size.width, x = at - row * size.width;
        const bool starts = __shfl_up_sync(~0u, label, 1) != label || !lane || !x;
        const unsigned later_starts = __ballot_sync(~0u, starts) >> lane >> 1;
        const unsigned length = later_starts ? __ffs(later_starts) : 32 - lane;
        long long sum = label ? values[at] : 0;
        unsigned most = sum - LOWEST, least = most;
#pragma unroll
        for (unsigned step = 1; step < 32; step *= 2) {
            const long long other = __shfl_down_sync(~0u, sum, step);
            const unsigned above = __shfl_down_sync(~0u, most, step);
            const unsigned below = __shfl_down_sync(~0u, least, step);
            if (step < length) sum += other, most = max(most, above), least = min(least, below);
        }
        if (!starts || !label) continue;
        raise(&table->size, label);
        if (label >= capacity) continue;
        Entry& entry = table[label];
        const unsigned z = row / size.height, y = row - z * size.height;
        atomicAdd(&entry.size, length);
        atomicAdd(&entry.sum, sum);
        if (z) atomicAdd(entry.place, (Unsigned)z * length);
        atomicAdd(entry.place + 1, (Unsigned)y * length);
        atomicAdd(entry.place + 2, (Unsigned)x * length + length * (length - 1) / 2);
        const unsigned high[4] = {z, y, x + length - 1, most}, low[4] = {z, y, x, least};
#pragma unroll
        for (int n = 0; n < 4; ++n) raise(entry.high + n, high[n]), raise(entry.low + n, ~low[n]);
    }
}
