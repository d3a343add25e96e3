// Shared by the interp kernels: finding a query's piece, and the value there. cpu.py agrees.
//
// The range of the knots is cut into equal buckets, and a table gives the number of knots below
// each. So a search starts within a knot or two of its answer, and ends by bisection, which
// keeps clustered knots at a logarithmic cost.
//
// Macros: REAL, the type of the samples; INDEX, the type of a knot's number; METHOD.

#include "counter.cuh"
#include "elements.cuh"

typedef REAL Real;
typedef INDEX Index;

// In the order of voxwave.core.choices.METHODS.
enum Method { LINEAR, NEAREST, NEAREST_UP, PREVIOUS, NEXT, PCHIP, SPLINE };
enum Beyond { FILL, EXTRAPOLATE, CLAMP };
constexpr bool IS_CUBIC = METHOD >= PCHIP, IS_STEP = METHOD != LINEAR && !IS_CUBIC;

__device__ __forceinline__ Real not_a_number() { return __uint_as_float(0x7fc00000); }

// It counts the queries outside the range of the knots.
struct Strays : Counter {
    // Mirrored in gpu.py. It stands for knots that are not finite, or do not rise strictly.
    static constexpr unsigned long long DISORDER = 1ull << 63;

    __device__ __forceinline__ void report_disorder() const {
        if (count) *count = DISORDER, *flag = 1;
    }
    __device__ __forceinline__ bool has_disorder() const { return count && *(volatile unsigned long long*)count >= DISORDER; }
    // The same for what an earlier kernel found, which may be read through the cache.
    __device__ __forceinline__ bool had_disorder() const { return count && *count >= DISORDER; }
};

// Together, so that one scattered read gets both.
struct alignas(16) Knot {
    double x;
    Real y;
};

struct Buckets {
    double first, last, density;
    int count;

    __device__ __forceinline__ Buckets(const double* x, Index knots, int count)
        : first(x[0]), last(x[knots - 1]), density(count / (last - first)), count(count) {}

    // It never falls as the position rises, whatever the rounding; the search relies on that.
    __device__ __forceinline__ int of(double position) const {
        return min(max(__double2int_rz((position - first) * density), 0), count - 1);
    }

    // A warp enters neighbouring knots in the table, and `knots` itself for the end. False for disorder.
    __device__ __forceinline__ bool enter(long long i, const double* x, Index knots, Index* table, const Strays& strays) const {
        constexpr int ALONE = 8;
        const double own = x[min(i, knots - 1ll)], before = x[min(max(i - 1, 0ll), knots - 1ll)];
        if (__any_sync(~0u, i < knots && !(isfinite(own) && (!i || before < own)))) return false;
        const int start = i ? of(before) + 1 : 0, stop = i < knots ? of(own) + 1 : i == knots ? count + 1 : 0;
        for (int bucket = start; bucket < min(stop, start + ALONE); ++bucket) table[bucket] = i;
        // After a wide gap, the warp shares the rest.
        for (unsigned owners = __ballot_sync(~0u, stop > start + ALONE); owners; owners &= owners - 1) {
            // Knots that rise again and again would fill the table as often.
            if (__any_sync(~0u, strays.has_disorder())) return false;
            const int owner = __ffs(owners) - 1, lane = threadIdx.x % 32, end = __shfl_sync(~0u, stop, owner);
            for (int bucket = __shfl_sync(~0u, start, owner) + ALONE + lane; bucket < end; bucket += 32)
                table[bucket] = i - lane + owner;
        }
        return true;
    }

    template <typename Positions>
    __device__ __forceinline__ Index piece(double q, const Positions& x, Index knots, const Index* table) const {
        const int bucket = of(q);
        Index low = table[bucket], high = table[bucket + 1];
        while (low < high) {
            const Index middle = low + (high - low) / 2;
            if (x[middle] <= q) low = middle + 1; else high = middle;
        }
        return min(max(low - 1, (Index)0), knots - 2);
    }
};

// A query within its piece: all that the series share.
struct Place {
    enum Outcome { BLEND, LOW, HIGH, CONSTANT } outcome;
    Real t, constant;
    double width;

    __device__ __forceinline__ Place(double q, double left, double right, double first,
                                     double last, int beyond, Real fill) {
        const bool is_outside = q < first || q > last;
        if (is_outside && beyond == CLAMP) q = q < first ? first : last;
        width = right - left;
        constant = not_a_number();
        if constexpr (IS_STEP) {
            const double middle = left / 2 + right / 2;
            const bool takes_high = METHOD == NEAREST      ? q > middle || q == right
                                    : METHOD == NEAREST_UP ? q >= middle && q != left
                                    : METHOD == PREVIOUS   ? q >= right
                                                           : q > left;
            outcome = takes_high ? HIGH : LOW;
            if (q != q || (METHOD == PREVIOUS && q < left) || (METHOD == NEXT && q > right))
                outcome = CONSTANT;
        } else {
            t = (q - left) / width;
            outcome = q == left ? LOW : q == right ? HIGH : BLEND;
        }
        if (is_outside && beyond == FILL) {
            outcome = CONSTANT;
            constant = fill;
        }
    }

    // `slopes` points at that of the low sample; the high one's lies `pitch` further.
    __device__ __forceinline__ Real value(Real low, Real high, const double* slopes,
                                          long long pitch) const {
        Real blend = low;
        if constexpr (IS_CUBIC) {
            const Real start = slopes[0] * width, end = slopes[pitch] * width, rise = high - low;
            const Real cubic = start + end - 2 * rise;
            blend = low + t * (start + t * (rise - start - cubic + t * cubic));
        } else if constexpr (!IS_STEP) {
            blend = low + t * (high - low);
            // That form keeps a constant exact, and this one an infinity.
            if (!isfinite(blend)) blend = (1 - t) * low + t * high;
        }
        return outcome == BLEND ? blend : outcome == LOW ? low : outcome == HIGH ? high : constant;
    }
};
