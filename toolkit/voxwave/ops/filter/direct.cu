// Correlates a tile that holds its halo with a few taps, on any number of axes.
//
// Macros: REAL, DIMENSIONS, TAPS (the room for them), THREADS.

typedef REAL Real;

struct Layout {
    long long shape[DIMENSIONS], strides[DIMENSIONS], offsets[TAPS];
    Real weights[TAPS];
};

extern "C" __global__ void __launch_bounds__(THREADS)
direct(const Real* __restrict__ tile, Real* __restrict__ out, const Layout layout, int taps, long long count) {
    const long long place = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (place >= count) return;
    long long rest = place;
#pragma unroll
    for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
        const long long above = axis ? rest / layout.shape[axis] : 0;
        tile += (rest - above * layout.shape[axis]) * layout.strides[axis], rest = above;
    }
    Real total = 0;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap)
        if (tap < taps) total += tile[layout.offsets[tap]] * layout.weights[tap];
    out[place] = total;
}
