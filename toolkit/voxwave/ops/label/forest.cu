// Labels (images, z, y, x) by union-find. `parents` holds the index of an earlier sample of the
// same object, so each root is its object's first sample.
//
// PHASE 0 notes the mask as bits, and joins the runs within each word of 32 samples. 1 joins them
// to their earlier neighbours. 2 finds the roots, and notes them as bits. 3 numbers each sample by
// the roots before its own, in its image. `before` counts those in the words up to each.
//
// Macros: PHASE, CONNECTIVITY, THREADS.

struct Size {
    unsigned count, depth, height, width;
};

__device__ __forceinline__ int root_of(const volatile int* parents, int at) {
    for (int above; (above = parents[at]) != at;) at = above;
    return at;
}

// Pointing every other sample on the way to its grandparent keeps the trees flat.
__device__ __forceinline__ int halving_root(volatile int* parents, int at) {
    for (int above; (above = parents[at]) != at;) {
        const int next = parents[above];
        if (next != above) atomicMin((int*)parents + at, next);
        at = next;
    }
    return at;
}

__device__ void join(int* parents, int a, int b) {
    while ((a = halving_root(parents, a)) != (b = halving_root(parents, b))) {
        const int later = max(a, b);
        b = min(a, b), a = atomicMin(parents + later, b);
        if (a == later) return;
    }
}

// The bits of the 32 samples from `first`, which may lie before the array.
__device__ __forceinline__ unsigned bits_from(const unsigned* __restrict__ bits, long long first) {
    const long long word = first >> 5;
    return __funnelshift_r(word < 0 ? 0 : bits[word], word < -1 ? 0 : bits[word + 1], first & 31);
}

__device__ __forceinline__ int roots_before(const unsigned* roots, const int* before, unsigned at) {
    return before[at / 32] - __popc(roots[at / 32] >> at % 32);
}

// `bits` has an empty word after the last.
extern "C" __global__ void __launch_bounds__(THREADS)
forest(const bool* __restrict__ mask, int* parents, unsigned* bits, unsigned* roots, int* before,
       int* __restrict__ out, const Size size) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, lane = thread % 32;
    if constexpr (PHASE == 0) {
        // A warp takes 8 words, so that as many loads are in flight.
        const unsigned first = (thread - lane) * 8 + lane;
        bool inside[8];
#pragma unroll
        for (int k = 0; k < 8; ++k) inside[k] = first + 32 * k < size.count && mask[first + 32 * k];
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const unsigned at = first + 32 * k, word = __ballot_sync(~0u, inside[k]);
            if (!lane && at < size.count + 32) bits[at / 32] = word;
            if (!inside[k]) continue;
            const unsigned run = __clz(~(word << (31 - lane))) - 1;
            parents[at] = at - min(run, at % size.width);
        }
    } else if constexpr (PHASE == 1) {
        if (thread >= (size.count + 31) / 32 || !bits[thread]) return;
        const unsigned own = bits[thread], start = 32 * thread;
        // The samples of this word at which a row starts or ends, and so on.
        unsigned left = 0, right = 0, top = 0, bottom = 0, front = 0;
        for (unsigned i = 0, x = start % size.width, row = start / size.width; i < 32; x = 0, ++row) {
            const unsigned length = min(size.width - x, 32 - i), span = (~0u >> (32 - length)) << i;
            const unsigned y = row % size.height;
            left |= (x == 0) << i, right |= (x + length == size.width) << (i + length - 1);
            top |= y ? 0 : span, bottom |= y + 1 < size.height ? 0 : span;
            front |= row / size.height % size.depth ? 0 : span, i += length;
        }
        const unsigned follows = own & own << 1 & ~left;
#pragma unroll 1
        for (int n = 0; n < 13; ++n) {
            const int dz = n / 9 - 1, dy = n / 3 % 3 - 1, dx = n % 3 - 1;
            if (abs(dz) + abs(dy) + abs(dx) > CONNECTIVITY) continue;
            const long long step = ((long long)dz * size.height + dy) * size.width + dx;
            const unsigned edges = (dz ? front : 0) | (dy < 0 ? top : dy ? bottom : 0) | (dx < 0 ? left : dx ? right : 0);
            const unsigned pairs = own & ~edges & bits_from(bits, start + step);
            // Along two runs, the first pair is enough.
            for (unsigned rest = n == 12 ? pairs & 1 : pairs & ~(pairs << 1 & follows); rest; rest &= rest - 1) {
                const int at = start + __ffs(rest) - 1;
                join(parents, at, at + step);
            }
        }
    } else {
        const unsigned first = (thread - lane) * 8 + lane;
        int found[8];
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const unsigned at = first + 32 * k;
            found[k] = at < size.count && bits[at / 32] >> lane & 1 ? parents[at] : -1;
        }
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const unsigned at = first + 32 * k;
            if constexpr (PHASE == 2) {
                const int root = found[k] < 0 ? -1 : root_of(parents, found[k]);
                if (root != found[k]) parents[at] = root;
                const unsigned word = __ballot_sync(~0u, root == (int)at);
                if (!lane && at < size.count) roots[at / 32] = word, before[at / 32] = __popc(word);
            } else if (at < size.count) {
                const unsigned image = size.depth * size.height * size.width;
                out[at] = found[k] < 0 ? 0 : 1 + roots_before(roots, before, found[k]) - (image == size.count ? 0 : roots_before(roots, before, at - at % image));
            }
        }
    }
}
