// The slopes of splines whose series are contiguous, [outer][knots], and share their knots.
//
// With the factors of slopes.cu, elimination and substitution are each a recurrence
// v[i] = own[i] + factor[i] * v[i -+ 1], which a warp solves for 32 knots at a time by a scan. It
// takes RUN knots of SERIES series, with REACH more on each side, and keeps them in registers
// between the two: device memory sees one read of each sample and one write of each slope.
//
// Macros: REAL, RUN, REACH, SERIES, THREADS.

typedef REAL Real;
constexpr unsigned WHOLE_WARP = 0xffffffff;
constexpr int EARLY = REACH / 32, CHUNKS = RUN / 32 + 2 * EARLY;

template <bool FORWARD>
__device__ __forceinline__ void scan(double (&values)[SERIES], double factor, double (&carried)[SERIES]) {
    const int place = FORWARD ? threadIdx.x % 32 : 31 - threadIdx.x % 32;
    const auto earlier = [](double v, int step) { return FORWARD ? __shfl_up_sync(WHOLE_WARP, v, step) : __shfl_down_sync(WHOLE_WARP, v, step); };
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const double used = place >= step ? factor : 0, before = earlier(factor, step);
#pragma unroll
        for (double& value : values) value = fma(used, earlier(value, step), value);
        if (place >= step) factor *= before;
    }
#pragma unroll
    for (int s = 0; s < SERIES; ++s) {
        values[s] = fma(factor, carried[s], values[s]);
        carried[s] = __shfl_sync(WHOLE_WARP, values[s], FORWARD ? 31 : 0);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
rows(const Real* __restrict__ y, const double* __restrict__ factors, double* __restrict__ out,
     const long long outer, const long long knots) {
    const long long warp = ((long long)blockIdx.x * THREADS + threadIdx.x) / 32, runs = (knots + RUN - 1) / RUN;
    const long long row = warp / runs * SERIES, start = warp % runs * RUN - REACH + threadIdx.x % 32;
    if (row >= outer) return;
    const auto series = [&](int s) { return min(row + s, outer - 1) * knots; };

    double values[CHUNKS][SERIES], carried[SERIES] = {};
    bool is_spoiled = false;
#pragma unroll
    for (int c = 0; c < CHUNKS; ++c) {
        const long long i = start + 32 * c, at = min(max(i, 0LL), knots - 1), piece = min(max(i - 1, 0LL), knots - 3);
        const double of_first = i == at ? factors[at] : 0, of_second = i == at ? factors[knots + at] : 0;
#pragma unroll
        for (int s = 0; s < SERIES; ++s) {
            double near[3];
#pragma unroll
            for (int k = 0; k < 3; ++k) {
                const Real sample = y[series(s) + piece + k];
                is_spoiled |= !isfinite(sample), near[k] = isfinite(sample) ? sample : 0;
            }
            values[c][s] = of_first * (near[1] - near[0]) + of_second * (near[2] - near[1]);
        }
    }
    const auto factor = [&](int which, long long i) { return i >= 0 && i < knots ? factors[which * knots + i] : 0; };
#pragma unroll
    for (int c = 0; c < CHUNKS; ++c) scan<true>(values[c], factor(2, start + 32 * c), carried);
    for (double& one : carried) one = 0;
#pragma unroll
    for (int c = CHUNKS - 1; c >= EARLY; --c) {
        const long long i = start + 32 * c;
        scan<false>(values[c], factor(3, i), carried);
#pragma unroll
        for (int s = 0; s < SERIES; ++s)
            if (c < CHUNKS - EARLY && i < knots && row + s < outer) out[series(s) + i] = values[c][s];
    }
    if (!__any_sync(WHOLE_WARP, is_spoiled)) return;
    for (int s = 0; s < SERIES; ++s)
        for (long long i = start + REACH; i < min(start + REACH + RUN, knots); i += 32) {
            bool is_near = false;
            for (long long k = max(i - REACH, 0LL); k <= min(i + REACH, knots - 1); ++k) is_near |= !isfinite(y[series(s) + k]);
            if (is_near) out[series(s) + i] = nan("");
        }
}
