// The slopes at the knots of the two cubic methods, in double: [outer][knots][inner].
// slopes.py does the same on the CPU.
//
// A thread owns a run of RUN knots of one series, and neighbouring threads own neighbouring
// series. pchip is local. The spline's tridiagonal system is eliminated in one launch and
// substituted back in another; each thread starts REACH knots early, by when its start is
// forgotten, so that a single long series fills the card too. FACTOR does only the part of that
// which all series share, for rows.cu.
//
// Macros: REAL, PHASE, RUN, REACH.

typedef REAL Real;
enum Phase { PCHIP, ELIMINATE, SUBSTITUTE, FACTOR };

__device__ __forceinline__ double sign(double v) { return v > 0 ? 1 : v < 0 ? -1 : v; }

struct Line {
    const double* x;
    const Real* y;
    long long pitch, last;  // the index of the last knot

    __device__ double width(long long i) const { return x[i + 1] - x[i]; }
    __device__ double sample(long long i) const {
        const double value = y[i * pitch];
        return PHASE == PCHIP || isfinite(value) ? value : 0;
    }
    __device__ double rise(long long i) const { return (sample(i + 1) - sample(i)) / width(i); }

    __device__ double pchip(long long i) const {
        if (last == 1) return rise(0);
        if (i > 0 && i < last) {
            const double before = rise(i - 1), after = rise(i);
            const double left = 2 * width(i) + width(i - 1), right = width(i) + 2 * width(i - 1);
            return sign(before) * sign(after) <= 0 ? 0 : (left + right) / (left / before + right / after);
        }
        const long long end = i ? last - 1 : 0, beside = i ? last - 2 : 1;
        const double near = width(end), far = width(beside), own = rise(end), next = rise(beside);
        double slope = ((2 * near + far) * own - near * next) / (near + far);
        if (sign(own) != sign(next) && fabs(slope) > 3 * fabs(own)) slope = 3 * own;
        return sign(slope) * sign(own) <= 0 ? 0 : slope;
    }

    // The right side is a sum over the rises of pieces `piece` and `piece + 1`.
    struct Row {
        double lower, diagonal, upper, of_first, of_second;
        long long piece;
    };

    __device__ Row spline(long long i) const {
        if (i > 0 && i < last) {
            const double before = width(i - 1), after = width(i);
            return {after, 2 * (before + after), before, 3 * after, 3 * before, i - 1};
        }
        double diagonal = 1, inward = last - 1, of_near = last, of_far = 0;
        if (last > 2) {
            const double near = width(i ? last - 1 : 0), far = width(i ? last - 2 : 1);
            diagonal = far, inward = near + far;
            of_near = (near + 2 * inward) * far / inward, of_far = near * near / inward;
        }
        if (i && last > 1) return {inward, diagonal, 0, of_far, of_near, last - 2};
        return {0, diagonal, inward, of_near, of_far, 0};
    }
};

// `ranks` is null unless each series has knots of its own in `x`. `ratios` and `partial` carry
// the eliminated system from one launch to the next.
extern "C" __global__ void slopes(const double* __restrict__ x, const Real* __restrict__ y,
                                  const long long* __restrict__ ranks, double* ratios,
                                  double* partial, double* out, const long long outer,
                                  const long long knots, const long long inner) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const long long runs = (knots + RUN - 1) / RUN, row = thread / inner / runs;
    if (row >= outer) return;
    const long long origin = row * knots * inner + thread % inner;
    const long long count = ranks ? ranks[row * knots + knots - 1] : knots;
    const Line line = {ranks ? x + row * knots : x, y + origin, inner, count - 1};
    const long long start = thread / inner % runs * RUN, stop = min(start + RUN, count);
    if (count < 2 || start >= stop) return;

    if constexpr (PHASE == PCHIP) {
        for (long long i = start; i < stop; ++i) out[origin + i * inner] = line.pchip(i);
    } else if constexpr (PHASE == ELIMINATE) {
        double ratio = 0, right = 0;
        for (long long i = max(start - REACH, 0ll); i < stop; ++i) {
            const Line::Row next = line.spline(i);
            const double pivot = next.diagonal - next.lower * ratio;
            ratio = next.upper / pivot;
            const double second = line.last > 1 ? next.of_second * line.rise(next.piece + 1) : 0;
            right = (next.of_first * line.rise(next.piece) + second - next.lower * right) / pivot;
            if (i >= start) ratios[origin + i * inner] = ratio, partial[origin + i * inner] = right;
        }
    } else if constexpr (PHASE == FACTOR) {
        double ratio = 0;
        for (long long i = max(start - REACH, 0ll); i < stop; ++i) {
            const Line::Row next = line.spline(i);
            const double scale = 1 / (next.diagonal - next.lower * ratio);
            ratio = next.upper * scale;
            if (i < start) continue;
            out[i] = next.of_first * scale / line.width(next.piece);
            out[knots + i] = next.of_second * scale / line.width(next.piece + 1);
            out[2 * knots + i] = -next.lower * scale, out[3 * knots + i] = -ratio;
        }
    } else {
        const long long top = min(stop + REACH, count) - 1;
        double slope = 0;
        long long bad = top + 2 * REACH + 1;  // the lowest sample so far that is not finite
        for (long long i = top + REACH; i >= start; --i) {
            if (i - REACH >= 0 && i - REACH <= top && !isfinite(line.y[(i - REACH) * inner]))
                bad = i - REACH;
            if (i > top) continue;
            slope = partial[origin + i * inner] - ratios[origin + i * inner] * slope;
            if (i < stop) out[origin + i * inner] = bad <= i + REACH ? nan("") : slope;
        }
    }
}
