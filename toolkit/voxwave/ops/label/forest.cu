// Labels (images, z, y, x) by union-find. `parents` holds the index of an earlier sample of the
// same object, so each root is its object's first sample.
//
// PHASE 0 notes the mask as bits, and joins the runs within each word of 32 samples. 1 joins them
// to their earlier neighbours. 2 finds the roots, and notes them as bits. 3 counts the roots in the
// words of each group of THREADS, into `before`, and 4 those in the earlier groups. 5 numbers each
// sample by the roots before its own, in its image.
//
// With SIFTS, phase 2 also notes at each root in `out` the object's size, and in the sign whether
// it touches the border. Phase 3 then clears the roots of the objects that are dropped.
//
// Integers join only where they are equal. Phase 0 then notes in `roots` which samples continue a run.
//
// Macros: PHASE, VALUE, IS_MASK, CONNECTIVITY, SIFTS, THREADS.

struct Size {
    unsigned count, depth, height, width, min_size, clears_border;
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
__device__ __forceinline__ unsigned bits_from(const unsigned* bits, long long first) {
    const long long word = first >> 5;
    return __funnelshift_r(word < 0 ? 0 : bits[word], word < -1 ? 0 : bits[word + 1], first & 31);
}

__device__ __forceinline__ bool is_at_end(unsigned index, unsigned length) {
    return length > 1 && (index == 0 || index == length - 1);
}

__device__ __forceinline__ bool is_on_border(unsigned at, const Size& size) {
    const unsigned row = at / size.width;
    return is_at_end(at % size.width, size.width) || is_at_end(row % size.height, size.height) ||
           is_at_end(row / size.height % size.depth, size.depth);
}

// The sum over the block's threads up to and including this one.
__device__ __forceinline__ int running_sum(int value) {
    __shared__ int of_warps[THREADS / 32];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
#pragma unroll
    for (unsigned step = 1; step < 32; step *= 2) {
        const int other = __shfl_up_sync(~0u, value, step);
        if (lane >= step) value += other;
    }
    if (lane == 31) of_warps[warp] = value;
    __syncthreads();
    for (unsigned earlier = 0; earlier < warp; ++earlier) value += of_warps[earlier];
    return value;
}

// `bits` has an empty word after the last.
extern "C" __global__ void __launch_bounds__(THREADS)
forest(const VALUE* __restrict__ values, int* parents, unsigned* bits, unsigned* roots, int* before,
       int* groups, int* out, const Size size) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, lane = thread % 32;
    if constexpr (PHASE == 0) {
        // A warp takes 8 words, so that as many loads are in flight.
        const unsigned first = (thread - lane) * 8 + lane;
        VALUE own[8];
#pragma unroll
        for (int k = 0; k < 8; ++k) own[k] = first + 32 * k < size.count ? values[first + 32 * k] : 0;
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const unsigned at = first + 32 * k, word = __ballot_sync(~0u, own[k] != 0);
            unsigned continues = word & word << 1;
            if constexpr (!IS_MASK) {
                const long long value = own[k];
                continues &= __ballot_sync(~0u, __shfl_up_sync(~0u, value, 1) == value);
                if (!lane && at < size.count + 32) roots[at / 32] = continues;
            }
            if (!lane && at < size.count + 32) bits[at / 32] = word;
            if (!own[k]) continue;
            const unsigned run = __clz(~(continues << (31 - lane)));
            const unsigned back = min(run, at % size.width);
            parents[at] = at - back;
            if (SIFTS && !back) out[at] = 0;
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
        const unsigned follows = (IS_MASK ? own & own << 1 : roots[thread]) & ~left;
#pragma unroll 1
        for (int n = 0; n < 13; ++n) {
            const int dz = n / 9 - 1, dy = n / 3 % 3 - 1, dx = n % 3 - 1;
            if (abs(dz) + abs(dy) + abs(dx) > CONNECTIVITY) continue;
            const long long step = ((long long)dz * size.height + dy) * size.width + dx;
            const unsigned edges = (dz ? front : 0) | (dy < 0 ? top : dy ? bottom : 0) | (dx < 0 ? left : dx ? right : 0);
            const unsigned pairs = own & ~edges & bits_from(bits, start + step);
            // Along two runs, the first pair is enough.
            const unsigned both_follow = IS_MASK ? follows : follows & bits_from(roots, start + step);
            for (unsigned rest = n == 12 ? pairs & 1 : pairs & ~(pairs << 1 & both_follow); rest; rest &= rest - 1) {
                const int at = start + __ffs(rest) - 1;
                if (IS_MASK || values[at] == values[at + step]) join(parents, at, at + step);
            }
        }
    } else if constexpr (PHASE == 3) {
        const bool is_word = thread < (size.count + 31) / 32;
        unsigned kept = is_word ? roots[thread] : 0;
        if constexpr (SIFTS) {
            for (unsigned rest = kept; rest; rest &= rest - 1)
                if (out[32 * thread + __ffs(rest) - 1] < (int)size.min_size) kept &= ~(rest & -rest);
            if (is_word) roots[thread] = kept;
        }
        const int count = running_sum(__popc(kept));
        if (is_word) before[thread] = count;
        if (threadIdx.x == THREADS - 1) groups[blockIdx.x] = count;
    } else if constexpr (PHASE == 4) {
        // One block does it all, each thread a stretch of the groups.
        const unsigned count = ((size.count + 31) / 32 + THREADS - 1) / THREADS;
        const unsigned each = (count + THREADS - 1) / THREADS;
        const unsigned start = min(thread * each, count), stop = min(start + each, count);
        int own = 0;
#pragma unroll 8
        for (unsigned group = start; group < stop; ++group) own += groups[group];
        int earlier = running_sum(own) - own;
#pragma unroll 8
        for (unsigned group = start; group < stop; ++group) {
            const int here = groups[group];
            groups[group] = earlier, earlier += here;
        }
    } else {
        const auto roots_before = [&](unsigned at) {
            return groups[at / 32 / THREADS] + before[at / 32] - __popc(roots[at / 32] >> at % 32);
        };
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
                if (!lane && at < size.count) roots[at / 32] = word;
                if constexpr (SIFTS) {
                    if (!__any_sync(~0u, root >= 0)) continue;
                    const unsigned alike = __match_any_sync(~0u, root);
                    if (root < 0) continue;
                    // Counting can stop once the object is large enough, or is dropped anyway.
                    const bool counts = lane == __ffs(alike) - 1;
                    if (counts && *(volatile unsigned*)(out + root) < size.min_size)
                        atomicAdd(out + root, __popc(alike));
                    if (size.clears_border && is_on_border(at, size)) atomicOr(out + root, 1 << 31);
                }
            } else if (at < size.count) {
                const unsigned image = size.depth * size.height * size.width;
                const int root = found[k];
                const bool is_kept = root >= 0 && (!SIFTS || roots[root / 32] >> root % 32 & 1);
                const auto earlier = [&] { return image == size.count ? 0 : roots_before(at - at % image); };
                out[at] = is_kept ? 1 + roots_before(root) - earlier() : 0;
            }
        }
    }
}
