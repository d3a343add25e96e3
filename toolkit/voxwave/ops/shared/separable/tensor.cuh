// Correlation as a product with a Toeplitz matrix of taps, on the tensor cores, to float32's accuracy.
//
// A float is its leading 11 bits, which TF32 holds, and a rest. One TF32 product takes the leading
// parts. One bfloat16 product of the same cost takes both corrections: each sample by the rest of its
// tap, and its rest by the tap. That leaves an error near 2^-21. The tensor cores cut their sums off
// instead of rounding them, so each sum is only a few chunks of 8 long, and is then added in float32.
//
// The matrix is padded with zeros, and 0 times NaN would spread a NaN too far. So `wild` samples, which
// bfloat16 cannot hold, are kept off the tensor cores. Masks have many NaN or Inf, so another product
// counts those in each window, with their signs. The finite wild samples are added one by one.

// A warp's patch of 16 columns and 8 rows. Lane 4 * g + t holds columns 2 * g and 2 * g + 1 of rows
// 2 * t and 2 * t + 1. The second column is in the second half.
struct Patch {
    float at[4];

    __device__ __forceinline__ void operator+=(const Patch& other) {
#pragma unroll
        for (int i = 0; i < 4; ++i) at[i] = sum(at[i], other.at[i]);
    }
};

// Unlike +0, adding it takes no instruction.
#define NOTHING (Patch{{-0.f, -0.f, -0.f, -0.f}})

// From here on bfloat16 rounds to infinity, so a wild sample always shows in the sums.
constexpr float WILD = 0x1.ffp127f;
__device__ __forceinline__ bool is_wild(float value) { return !(fabsf(value) < WILD); }
__device__ __forceinline__ bool is_huge(float value) { return fabsf(value) >= WILD && isfinite(value); }

struct Split {
    unsigned leading, pair;
};

template <bool IS_TAP>
__device__ __forceinline__ Split split(float value) {
    Split parts = {(__float_as_uint(value) + 0x1000) & ~0x1fffu};
    const float rest = value - __uint_as_float(parts.leading);
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(parts.pair) : "f"(IS_TAP ? rest : value), "f"(IS_TAP ? value : rest));
#endif
    return parts;
}

// A patch of samples, as the left factor of a product.
struct SplitPatch {
    Split at[4];

    SplitPatch() = default;
    __device__ __forceinline__ SplitPatch(const Patch& p)
        : at{split<false>(p.at[0]), split<false>(p.at[2]), split<false>(p.at[1]), split<false>(p.at[3])} {}
};

enum Part { CORRECTIONS, LEADING };

// sums += one part of a b, for a of 16 x 8 and b of 8 x 8.
__device__ __forceinline__ void multiply(Part part, Patch& sums, const Split (&a)[4], const Split (&b)[2]) {
#if __CUDA_ARCH__ >= 800
#define PRODUCT(shape, type, field)                                                                     \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                 \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                               \
        : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])                        \
        : "r"(a[0].field), "r"(a[1].field), "r"(a[2].field), "r"(a[3].field), "r"(b[0].field), "r"(b[1].field))
    if (part == CORRECTIONS) PRODUCT("m16n8k16", "bf16", pair);
    else PRODUCT("m16n8k8", "tf32", leading);
#else
    __trap();  // never chosen for such a card
#endif
}

// A mark is a pair of bfloat16: a weight and a sign. A tap's weight is MARKED, so the product of the marks
// is MARKED times the samples that are not finite, plus the signs of the infinities that they give.
constexpr float MARKED = 1024;
__device__ __forceinline__ unsigned mark(float weight, float sign) { return __float_as_uint(weight) | __float_as_uint(sign) >> 16; }
__device__ __forceinline__ Split mark_of(float sample) {
    const unsigned infinite = mark(1, 1) | (__float_as_uint(sample) >> 16 & 0x8000), other = isnan(sample) ? mark(1, 0) : 0;
    return {0, isinf(sample) ? infinite : other};
}

// Adds Inf where all those signs agree, and NaN where they do not.
__device__ __forceinline__ void spoil(Patch& sums, const Patch& marks) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const float count = rintf(marks.at[i] / MARKED), signs = marks.at[i] - count * MARKED;
        const float overflowing = product(product(signs, 0x1p127f), 2.f);  // and 0 stays 0
        sums.at[i] = sum(sums.at[i], fabsf(signs) == count ? overflowing : __uint_as_float(0x7fffffff));
    }
}

// Centred taps in shared memory: as they are, and split in the order that the lanes need.
template <int REACH, bool IS_ACROSS>
struct TapMatrix {
    static constexpr int CHUNKS = REACH / 4 + 1 + IS_ACROSS, ENTRIES = (IS_ACROSS ? 4 : 8) * CHUNKS + 7;
    uint4 entries[1 + IS_ACROSS][ENTRIES];
    float taps[2 * REACH + 1];
    static constexpr int MARGIN = 16;
    unsigned marks[MARGIN + 8 * CHUNKS];

    // Every thread of the block must call it.
    __device__ __forceinline__ void set(const float (&given)[2 * REACH + 1], int radius) {
        for (int k = threadIdx.x; k <= 2 * REACH; k += blockDim.x) taps[k] = given[k];
        __syncthreads();
        for (int k = (int)threadIdx.x - MARGIN; k < 8 * CHUNKS; k += blockDim.x)
            marks[MARGIN + k] = reaches(k, radius) ? mark(MARKED, (taps[k] > 0) - (taps[k] < 0)) : 0;
        const auto tap = [&](int k) { return split<true>(k >= 0 && k <= 2 * REACH ? taps[k] : 0); };
        for (int e = threadIdx.x; e < ENTRIES; e += blockDim.x) {
            const int k = (1 + IS_ACROSS) * (e - 7);
            const Split before = tap(k - 1), own = tap(k), after = tap(k + 1);
            if constexpr (IS_ACROSS) {
                entries[0][e] = {own.leading, before.leading, after.leading, own.leading};
                entries[1][e] = {own.pair, before.pair, after.pair, own.pair};
            } else {
                entries[0][e] = {own.leading, after.leading, own.pair, after.pair};
            }
        }
    }

    // Adds to a patch what the samples in columns 8 * chunk + 2 * t and the next, of row g, give it.
    __device__ __forceinline__ void add_across(Patch& sums, Patch& corrections, int chunk, float first, float second) const {
        const int e = 4 * chunk + 7 + threadIdx.x % 4 - threadIdx.x % 32 / 4;
        const uint4 leading = entries[0][e], pair = entries[IS_ACROSS][e];
        const Split a[] = {{leading.x, pair.x}, {leading.y, pair.y}, {leading.z, pair.z}, {leading.w, pair.w}};
        const Split b[] = {split<false>(first), split<false>(second)};
        multiply(CORRECTIONS, corrections, a, b);
        multiply(LEADING, sums, a, b);
    }

    // Adds to a patch what a patch of samples gives it that lies `chunk` patches down its window.
    __device__ __forceinline__ void add_down(Part part, Patch& sums, int chunk, const SplitPatch& samples) const {
        const uint4 entry = entries[0][8 * chunk + 7 + threadIdx.x % 4 * 2 - threadIdx.x % 32 / 4];
        const Split b[] = {{entry.x, entry.z}, {entry.y, entry.w}};
        multiply(part, sums, samples.at, b);
    }

    // The same two, for the marks.
    __device__ __forceinline__ void mark_across(Patch& found, int chunk, float first, float second) const {
        const unsigned* const own = marks + (MARGIN + 8 * chunk + 2 * (threadIdx.x % 4) - 2 * (threadIdx.x % 32 / 4));
        const Split a[] = {{0, own[0]}, {0, own[-1]}, {0, own[1]}, {0, own[0]}};
        const Split b[] = {mark_of(first), mark_of(second)};
        multiply(CORRECTIONS, found, a, b);
    }
    __device__ __forceinline__ void mark_down(Patch& found, int chunk, const Patch& samples) const {
        const unsigned* const own = marks + (MARGIN + 8 * chunk + threadIdx.x % 4 * 2 - threadIdx.x % 32 / 4);
        const float(&at)[4] = samples.at;
        const Split a[] = {mark_of(at[0]), mark_of(at[2]), mark_of(at[1]), mark_of(at[3])};
        const Split b[] = {{0, own[0]}, {0, own[1]}};
        multiply(CORRECTIONS, found, a, b);
    }

    // For a sample this far from the start of the window.
    static __device__ __forceinline__ bool reaches(int k, int radius) { return abs(k - REACH) <= radius; }
    __device__ __forceinline__ void add_huge(float& total, int k, int radius, float sample) const {
        if (reaches(k, radius) && is_huge(sample)) total = fma(taps[k], sample, total);
    }
};
