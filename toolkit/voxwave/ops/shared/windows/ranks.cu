// The median of any window, at a cost that grows with its side and not with its area.
//
// A block sorts the samples of its tile and halo once, by a radix sort. It then goes through them
// from the lowest, a stage of STAGE words of 32 at a time. For each axis and each output position on
// it, a row of `masks` has a bit for each sample within reach. The AND of one row an axis marks the
// samples of a window, so its median is where the count of those bits passes half.
//
// A thread makes EACH outputs, which are neighbours along the axis LEAD and share their other rows.
//
// Macros: those of tiling.cuh; THREADS, EACH, LEAD, STAGE; PLACE, a type that numbers the samples;
// TABLE_BYTES, for the masks or the sort's counts; IS_SHARED, whether the samples fit beside them.

#include "tiling.cuh"

typedef PLACE Place;
typedef Pack<unsigned, 4> Quad;

__device__ constexpr int extent_along(int axis) { return tile_along(axis) + size_along(axis) - 1; }
__device__ constexpr int rows_along(int axis) { return size_along(axis) > 1 ? tile_along(axis) : 0; }

template <int (*along)(int)>
__device__ constexpr int product() {
    int total = 1;
    for (int axis = 0; axis < DIMENSIONS; ++axis) total *= along(axis);
    return total;
}

__device__ constexpr int first_row(int axis) {
    int total = 0;
    // With a fixed count the loop is unrolled, and the sizes stay out of local memory.
#pragma unroll
    for (int other = 0; other < DIMENSIONS; ++other) total += other < axis ? rows_along(other) : 0;
    return total;
}

constexpr unsigned WARP = 0xffffffff;
constexpr int WARPS = THREADS / 32, DIGITS = 256;
constexpr int COUNT = product<extent_along>(), PADDED = (COUNT + 127) / 128 * 128, HALF = product<size_along>() / 2;
constexpr int ROWS = first_row(DIMENSIONS), GROUPS = (ROWS + 31) / 32;
// In quads. It is odd, so that neighbouring rows lie in different banks.
constexpr int PITCH = STAGE / 4 + 1;
static_assert(TABLE_BYTES >= 16 * PITCH * ROWS && TABLE_BYTES >= 4 * DIGITS * (WARPS + 1), "");

// As `folded`, for a position that is less than `reach` outside. It seldom needs a division.
__device__ __forceinline__ long long folded_near(long long i, long long n, int reach, int mode) {
    return n > reach ? source_index(i, n, mode) : folded(i, n, mode);
}

__device__ __forceinline__ unsigned digit_of(Key key, int shift) { return key >> shift & DIGITS - 1; }

// The lanes that have the same digit.
__device__ __forceinline__ unsigned peers_of(unsigned digit) {
    unsigned peers = WARP;
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
        const int spread = int(digit * (0x80000000u >> bit)) >> 31;
        peers &= ~(__ballot_sync(WARP, spread) ^ spread);
    }
    return peers;
}

// One pass of the sort. Each warp has a run of `from`, and its own row of `counts`.
__device__ __forceinline__ void sort_by_digit(const Key* keys, const Place* from, Place* to, int shift, bool is_first, unsigned* counts) {
    constexpr int RUN = (PADDED / 32 + WARPS - 1) / WARPS * 32;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, start = warp * RUN + lane, stop = min((warp + 1) * RUN, PADDED);
    unsigned *const own = counts + warp * DIGITS, *const totals = counts + WARPS * DIGITS;
    for (int digit = lane; digit < DIGITS; digit += 32) own[digit] = 0;
    __syncwarp();
#pragma unroll 4
    for (int i = start; i < stop; i += 32) atomicAdd(own + digit_of(keys[from[i]], shift), 1u);
    __syncthreads();
    for (int digit = threadIdx.x; digit < DIGITS; digit += THREADS) {
        unsigned total = 0;
#pragma unroll 8
        for (int other = 0; other < WARPS; ++other) {
            const unsigned count = counts[other * DIGITS + digit];
            counts[other * DIGITS + digit] = total, total += count;
        }
        totals[digit] = total;
    }
    __syncthreads();
    unsigned below = 0;
#pragma unroll
    for (int quad = lane; quad < DIGITS / 4; quad += 32) {
        const Quad total = ((const Quad*)totals)[quad];
        Quad next = ((Quad*)own)[quad];
        const unsigned sum = total.at[0] + total.at[1] + total.at[2] + total.at[3];
        unsigned through = sum;
#pragma unroll
        for (int step = 1; step < 32; step *= 2) {
            const unsigned other = __shfl_up_sync(WARP, through, step);
            if (lane >= step) through += other;
        }
        unsigned before = below + through - sum;
#pragma unroll
        for (int i = 0; i < 4; ++i) next.at[i] += before, before += total.at[i];
        ((Quad*)own)[quad] = next;
        below += __shfl_sync(WARP, through, 31);
    }
    __syncwarp();
    // The first pass has no order to keep among equal digits.
    if (is_first) {
#pragma unroll 4
        for (int i = start; i < stop; i += 32) to[atomicAdd(own + digit_of(keys[i], shift), 1u)] = i;
        return;
    }
#pragma unroll 2
    for (int i = start; i < stop; i += 32) {
        const Place place = from[i];
        const unsigned digit = digit_of(keys[place], shift), peers = peers_of(digit);
        const unsigned target = own[digit] + __popc(peers & (1u << lane) - 1);
        __syncwarp();
        if (peers >> lane == 1) own[digit] = target + 1;
        __syncwarp();
        to[target] = place;
    }
}

// Bit j of lane i becomes bit i of lane j.
__device__ __forceinline__ unsigned transposed(unsigned bits) {
    unsigned low = 0xffff;
#pragma unroll
    for (int step = 16; step; step /= 2, low ^= low << step) {
        const unsigned upper = threadIdx.x & step, kept = __funnelshift_l(low, low, upper);
        const unsigned other = __shfl_xor_sync(WARP, bits, step);
        bits = bits & kept | __funnelshift_l(other, other, step - 2 * upper) & ~kept;
    }
    return bits;
}

__device__ __forceinline__ unsigned bits_below(int count) { return __funnelshift_lc(WARP, 0, max(count, 0)); }

// Which of the 32 rows from `top` have this sample within reach.
__device__ __forceinline__ unsigned rows_reaching(unsigned place, int top) {
    unsigned rows = 0;
    const bool is_padding = place >= COUNT;
#pragma unroll
    for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
        const int at = place % extent_along(axis), first = first_row(axis) - top;
        place /= extent_along(axis);
        if (rows_along(axis) && first < 32 && first + rows_along(axis) > 0)
            rows |= bits_below(first + min(at + 1, rows_along(axis))) & ~bits_below(first + max(at + 1 - size_along(axis), 0));
    }
    return is_padding ? 0 : rows;
}

__device__ __forceinline__ Quad both(Quad a, Quad b) {
#pragma unroll
    for (int i = 0; i < 4; ++i) a.at[i] &= b.at[i];
    return a;
}

// Counting bits is the slowest step, so three words are first added into two.
__device__ __forceinline__ int bit_count(Quad quad) {
    const unsigned a = quad.at[0], b = quad.at[1], c = quad.at[2];
    return __popc(a ^ b ^ c) + 2 * __popc(a & b | c & (a | b)) + __popc(quad.at[3]);
}

// The place of the set bit that has `skipped` others before it.
__device__ __forceinline__ int nth_bit(Quad quad, int skipped) {
    int place = 0;
    unsigned word = quad.at[0];
#pragma unroll
    for (int i = 1; i < 4; ++i)
        if (const int count = __popc(word); count <= skipped) skipped -= count, place += 32, word = quad.at[i];
#pragma unroll
    for (int width = 16; width; width /= 2)
        if (const int count = __popc(word & (1u << width) - 1); count <= skipped) skipped -= count, place += width, word >>= width;
    return place;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
ranks(const Value* __restrict__ source, Value* __restrict__ out, char* scratch, Value fill, const Layout at, unsigned tile_count) {
    extern __shared__ Quad masks[];
    constexpr long long SAMPLE_BYTES = (long long)PADDED * (sizeof(Key) + 2 * sizeof(Place));
    Key* const keys = (Key*)(IS_SHARED ? (char*)masks + TABLE_BYTES : scratch + blockIdx.x * SAMPLE_BYTES);
    const int lane = threadIdx.x % 32;

    int own[DIMENSIONS];
    unsigned rest = threadIdx.x;
#pragma unroll
    for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
        const int each = axis == LEAD ? EACH : 1;
        own[axis] = rest % (tile_along(axis) / each) * each, rest /= tile_along(axis) / each;
    }
    const auto members = [&](int k, int quad) {
        Quad found = masks[(first_row(LEAD) + own[LEAD] + k) * PITCH + quad];
#pragma unroll
        for (int axis = 0; axis < DIMENSIONS; ++axis)
            if (axis != LEAD && rows_along(axis)) found = both(found, masks[(first_row(axis) + own[axis]) * PITCH + quad]);
        return found;
    };

    for (unsigned tile = blockIdx.x; tile < tile_count; tile += gridDim.x) {
        long long starts[DIMENSIONS], corner = 0, target = 0;
        bool is_inside = true;
        int wanted = EACH;
        rest = tile;
#pragma unroll
        for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
            const long long first = (long long)(rest % (unsigned)at.tiles[axis]) * tile_along(axis);
            const long long left = at.outputs[axis] - first - own[axis];
            rest /= (unsigned)at.tiles[axis];
            starts[axis] = first + at.offsets[axis];
            corner += starts[axis] * at.strides[axis], target += (first + own[axis]) * at.steps[axis];
            is_inside &= starts[axis] >= 0 && starts[axis] + extent_along(axis) <= at.lengths[axis];
            if (axis == LEAD || left <= 0) wanted = min(left, (long long)wanted);
        }
        const auto inner_key = [&](unsigned place) {
            long long index = corner;
#pragma unroll
            for (int axis = DIMENSIONS - 1; axis >= 0; --axis)
                index += place % extent_along(axis) * at.strides[axis], place /= extent_along(axis);
            return key_of(source[index]);
        };
        const auto any_key = [&](unsigned place) {
            long long index = 0;
            bool is_filled = false;
#pragma unroll
            for (int axis = DIMENSIONS - 1; axis >= 0; --axis) {
                long long i = starts[axis] + place % extent_along(axis);
                if (size_along(axis) > 1) i = folded_near(i, at.lengths[axis], extent_along(axis), at.mode);
                index += i * at.strides[axis], is_filled |= i < 0, place /= extent_along(axis);
            }
            return key_of(is_filled ? fill : source[index]);
        };

        Place *sorted = (Place*)(keys + PADDED), *spare = sorted + PADDED;
        Key varying = 0;
        const auto load = [&](auto key_at) {
            const Key first = key_at(0);
#pragma unroll 4
            for (int place = threadIdx.x; place < PADDED; place += THREADS) {
                const Key key = key_at(min(place, COUNT - 1));
                varying |= key ^ first;
                keys[place] = key, sorted[place] = place;
            }
        };
        if (is_inside) load(inner_key);
        else load(any_key);
        bool is_first = true;
#pragma unroll 1
        for (int shift = 0; shift < 8 * sizeof(Key); shift += 8) {
            if (!__syncthreads_or(digit_of(varying, shift))) continue;
            sort_by_digit(keys, sorted, spare, shift, is_first, (unsigned*)masks);
            Place* const filled = spare;
            spare = sorted, sorted = filled, is_first = false;
        }

        // How many more of its samples lie before each median. It is negative once that is found.
        int skipped[EACH];
#pragma unroll
        for (int k = 0; k < EACH; ++k) skipped[k] = k < wanted ? HALF : -1;
        const auto is_done = [&] {
            bool all = true;
#pragma unroll
            for (int k = 0; k < EACH; ++k) all &= skipped[k] < 0;
            return all;
        };
        for (int base = 0; !__syncthreads_and(is_done()); base += 32 * STAGE) {
            const int quads = min(STAGE / 4, (PADDED - base) / 128);
            for (int item = threadIdx.x / 32; item < quads * GROUPS; item += WARPS) {
                const int quad = item / GROUPS, top = item % GROUPS * 32;
                Quad row;
#pragma unroll
                for (int i = 0; i < 4; ++i) row.at[i] = rows_reaching(sorted[base + 128 * quad + 32 * i + lane], top);
#pragma unroll
                for (int i = 0; i < 4; ++i) row.at[i] = transposed(row.at[i]);
                if (top + lane < ROWS) masks[(top + lane) * PITCH + quad] = row;
            }
            __syncthreads();
            if (is_done()) continue;
            // NaN sorts first, so a window holds one if its lowest sample is one.
            for (int quad = 0; IS_FLOAT && quad < quads && !keys[sorted[base + 128 * quad]]; ++quad)
#pragma unroll
                for (int k = 0; k < EACH; ++k) {
                    const Quad found = members(k, quad);
                    if (skipped[k] >= 0 && bit_count(found) && !keys[sorted[base + 128 * quad + nth_bit(found, 0)]])
                        out[target + k * at.steps[LEAD]] = value_of_key(0), skipped[k] = -1;
                }
            // The quads that lie wholly before each median, and what is left to skip after them.
            int passed[EACH], left[EACH];
#pragma unroll
            for (int k = 0; k < EACH; ++k) passed[k] = 0, left[k] = skipped[k];
#pragma unroll 2
            for (int quad = 0; quad < quads; ++quad)
#pragma unroll
                for (int k = 0; k < EACH; ++k) {
                    skipped[k] -= bit_count(members(k, quad));
                    if (skipped[k] >= 0) passed[k] = quad + 1, left[k] = skipped[k];
                }
#pragma unroll
            for (int k = 0; k < EACH; ++k) {
                if (left[k] < 0 || skipped[k] >= 0) continue;
                const int rank = base + 128 * passed[k] + nth_bit(members(k, passed[k]), left[k]);
                out[target + k * at.steps[LEAD]] = value_of_key(keys[sorted[rank]]);
            }
        }
        if (IS_SHARED) break;  // each tile then has a block of its own
    }
}
