// Labels (images, z, y, x) by union-find on the runs of runs.cuh. A thread takes a word, and a block a
// group of words. Only the first phase reads the samples, and only the last writes them.
//
// PHASE 0 notes the runs, and joins those of each group in shared memory. 1 joins the groups. 2 finds
// the roots, and notes them as bits. 3 counts the roots in the words of each group, into `before`, and
// 4 those in the earlier groups. 5 numbers each run by the roots before its own, in its image.
//
// With SIFTS, phase 2 also notes at each root in `out` the object's size, and in the sign whether
// it touches the border. Phase 3 then clears the roots of the objects that are dropped.
//
// Integers join only where they are equal.
//
// Macros: PHASE, VALUE, IS_MASK, CONNECTIVITY, SIFTS, THREADS.

#include "runs.cuh"

#define ANY_SIZE 0x7fffffffu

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

// A warp reads its 32 words together. `follows` marks the samples that equal the one before them.
__device__ __forceinline__ void read_word(const VALUE* values, unsigned count, unsigned word, unsigned& own, unsigned& follows) {
    const unsigned lane = word % 32, first = 32 * (word - lane) + lane;
    constexpr int BATCH = sizeof(VALUE) > 4 ? 8 : 16;
#pragma unroll 1
    for (int done = 0; done < 32; done += BATCH) {
        VALUE held[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; ++k) held[k] = first + 32 * (done + k) < count ? values[first + 32 * (done + k)] : 0;
#pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            const unsigned inside = __ballot_sync(~0u, held[k] != 0);
            unsigned equal = ~0u;
            if constexpr (!IS_MASK) equal = __ballot_sync(~0u, __shfl_up_sync(~0u, held[k] + 0u, 1) == held[k]);
            if (lane == done + k) own = inside, follows = inside & inside << 1 & equal;
        }
    }
}

// `tables` has five rows, each with room for whole groups and 32 more words.
extern "C" __global__ void __launch_bounds__(THREADS)
forest(const VALUE* __restrict__ values, int* parents, unsigned* tables, int* out, const Size size) {
    const unsigned row = (size.words() + THREADS - 1) / THREADS * THREADS + 32;
    unsigned *bits = tables, *starts = tables + row, *roots = tables + 2 * row;
    int *before = (int*)tables + 3 * row, *groups = (int*)tables + 4 * row;
    const unsigned group = blockIdx.x * THREADS, word = group + threadIdx.x;
    const Forest<false> all = {parents, size.words(), 0};
    if constexpr (PHASE == 0) {
        __shared__ int own_parents[32 * THREADS];
        __shared__ unsigned own_bits[THREADS + 1], own_starts[THREADS + 1];
        const Forest<true> near = {own_parents, THREADS, group};
        unsigned own = 0, follows = 0;
        read_word(values, size.count, word, own, follows);
        const unsigned firsts = own ? own & (~follows | Edges(word, size).left) : 0;
        const int stop = 32 * word + __popc(firsts);
        bits[word] = own_bits[threadIdx.x] = own;
        starts[word] = own_starts[threadIdx.x] = firsts;
        for (int run = 32 * word; run < stop; ++run) near.entry(run) = run;
        __syncthreads();
        Runs{own_bits, own_starts, (int)group}.touching(word, size.count, values, size, [&](int a, int b) { near.join(a, b); });
        __syncthreads();
        for (int run = 32 * word; run < stop; ++run) {
            const int root = all.entry(run) = near.root(run);
            if (SIFTS && root == run) out[run] = 0;
        }
    } else if constexpr (PHASE == 1) {
        Runs{bits, starts, 0}.touching(word, 32ll * group, values, size, [&](int a, int b) { all.join(a, b); });
    } else if constexpr (PHASE == 2) {
        const unsigned own = SIFTS ? bits[word] : 0;
        const unsigned border = own && size.clears_border ? Edges(word, size).border(size) : 0;
        // Counting can stop once the object is large enough, or is dropped anyway.
        const unsigned enough = size.max_size < ANY_SIZE ? size.max_size + 1 : size.min_size;
        unsigned found = 0;
        int run = 32 * word;
        for (unsigned rest = starts[word]; rest; ++run) {
            const int above = all.parent(run), root = above == run ? run : all.root(above);
            if (root != above) atomicMin(&all.entry(run), root);
            found |= (root == run) << run % 32;
            const unsigned first = rest & -rest;
            rest -= first;
            if constexpr (SIFTS) {
                const unsigned samples = own & ((rest & -rest) - first);
                unsigned* known = (unsigned*)out + root;
                // The cache answers most threads of a large object.
                const unsigned limit = samples & border ? 1u << 31 : enough;
                if (*known >= limit || *(volatile unsigned*)known >= limit) continue;
                if (samples & border) atomicOr(known, 1u << 31);
                else atomicAdd(known, __popc(samples));
            }
        }
        roots[word] = found;
    } else if constexpr (PHASE == 3) {
        unsigned kept = roots[word];
        if constexpr (SIFTS) {
            for (unsigned rest = kept; rest; rest &= rest - 1) {
                const unsigned known = out[32 * word + __ffs(rest) - 1];
                if (known < size.min_size || known > size.max_size) kept &= ~(rest & -rest);
            }
            roots[word] = kept;
        }
        const int count = running_sum(__popc(kept));
        before[word] = count;
        if (threadIdx.x == THREADS - 1) groups[blockIdx.x] = count;
    } else if constexpr (PHASE == 4) {
        // One block does it all, each thread a stretch of the groups.
        const unsigned count = (size.words() + THREADS - 1) / THREADS;
        const unsigned each = (count + THREADS - 1) / THREADS;
        const unsigned start = min(threadIdx.x * each, count), stop = min(start + each, count);
        int own = 0;
#pragma unroll 8
        for (unsigned one = start; one < stop; ++one) own += groups[one];
        int earlier = running_sum(own) - own;
#pragma unroll 8
        for (unsigned one = start; one < stop; ++one) {
            const int here = groups[one];
            groups[one] = earlier, earlier += here;
        }
    } else {
        // The odd length spreads a word's runs over the banks.
        __shared__ int numbers[32][THREADS + 1];
        const auto roots_before = [&](unsigned run) {
            return groups[run / 32 / THREADS] + before[run / 32] - __popc(roots[run / 32] >> run % 32);
        };
        const unsigned own = bits[word], firsts = starts[word], image = size.depth * size.height * size.width;
        int run = 32 * word;
        for (unsigned rest = firsts; rest; rest &= rest - 1, ++run) {
            const int root = all.parent(run);
            int number = 1 + roots_before(root);
            if (image != size.count) {
                const unsigned first = (32 * word + __ffs(rest) - 1) / image * image;
                number -= roots_before(first / 32 * 32 + __popc(starts[first / 32] & ~(~0u << first % 32)));
            }
            numbers[run % 32][threadIdx.x] = !SIFTS || roots[root / 32] >> root % 32 & 1 ? number : 0;
        }
        __syncwarp();
        const unsigned lane = threadIdx.x % 32;
#pragma unroll 8
        for (unsigned k = 0; k < 32; ++k) {
            const unsigned at = 32 * (word - lane + k) + lane;
            const bool is_inside = __shfl_sync(~0u, own, k) >> lane & 1;
            const int place = __popc(__shfl_sync(~0u, firsts, k) << (31 - lane)) - 1;
            if (at < size.count) out[at] = is_inside ? numbers[place][threadIdx.x - lane + k] : 0;
        }
    }
}
