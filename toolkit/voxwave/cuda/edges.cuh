// Which sample stands beyond the end of an axis.

// In the order of voxwave.core.choices.MODES.
enum Mode { REFLECT, MIRROR, NEAREST, WRAP, CONSTANT, NORMALIZE };

__device__ __noinline__ long long outside(long long i, long long n, int mode) {
    if (mode >= CONSTANT) return -1;
    if (mode == NEAREST) return i < 0 ? 0 : n - 1;
    const long long period = mode == WRAP ? n : mode == REFLECT ? 2 * n : max(2 * n - 2, 1LL);
    i = (i % period + period) % period;
    return i < n ? i : period - (mode == REFLECT) - i;
}

// The sample at position i of an axis of n, however far outside; -1 where the fill value stands.
__device__ __forceinline__ long long folded(long long i, long long n, int mode) {
    return i >= 0 && i < n ? i : outside(i, n, mode);
}

// The same without a division, for positions within one length of the axis. Those beyond it are
// only kept in bounds.
template <typename Index>
__device__ __forceinline__ Index source_index(Index i, Index n, int mode) {
    if (i >= 0 && i < n) return i;
    if (mode >= CONSTANT) return -1;
    if (mode == REFLECT) i = i < 0 ? -1 - i : 2 * n - 1 - i;
    if (mode == MIRROR) i = i < 0 ? -i : 2 * n - 2 - i;
    if (mode == WRAP) i = i < 0 ? i + n : i - n;
    return i < 0 ? 0 : i < n ? i : n - 1;
}
