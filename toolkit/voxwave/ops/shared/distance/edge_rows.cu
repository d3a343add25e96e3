// The first axis of a distance map, where it is contiguous: the way to the nearest change of value.
// Macros: OBJECT, THREADS.
//
// A warp takes a row in pieces of 32 words of 32 samples. A bit marks each sample that differs from
// the one before it, and each lane holds one word of the piece. A row of several pieces is read
// backwards first, to note the first change after each piece.

#include "squares.cuh"

#define ALL 0xffffffffu
#define NONE 0x7fffffff

struct Word {
    unsigned changes, inside;
};

__device__ __forceinline__ Word own_word(const OBJECT* __restrict__ row, int start, int length, int lane) {
    Word own = {0, 0};
    const int words = min(32, (length - start + 31) / 32);
    for (int first = 0; first < words; first += 4) {
        OBJECT value[4], before[4];
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const int at = start + 32 * (first + k) + lane;
            value[k] = at < length ? row[at] : 0;
            before[k] = at < length ? row[max(at - 1, 0)] : 0;
        }
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const Word word = {__ballot_sync(ALL, value[k] != before[k]), __ballot_sync(ALL, value[k] != 0)};
            if (lane == first + k) own = word;
        }
    }
    return own;
}

// The place of the first change in the words of these lanes, or else `otherwise`.
__device__ __forceinline__ int first_change(unsigned lanes, unsigned changes, int start, int otherwise) {
    const int word = lanes ? __ffs(lanes) - 1 : 0;
    const unsigned bits = __shfl_sync(ALL, changes, word);
    return lanes ? start + 32 * word + __ffs(bits) - 1 : otherwise;
}

__device__ __forceinline__ int last_change(unsigned lanes, unsigned changes, int start, int otherwise) {
    const int word = lanes ? 31 - __clz(lanes) : 0;
    const unsigned bits = __shfl_sync(ALL, changes, word);
    return lanes ? start + 32 * word + 31 - __clz(bits) : otherwise;
}

extern "C" __global__ void __launch_bounds__(THREADS)
edge_rows(const OBJECT* __restrict__ objects, int* ahead, float* __restrict__ out, long long rows, int length,
          double weight, double scale) {
    const long long row = blockIdx.x * (long long)(THREADS / 32) + threadIdx.x / 32;
    if (row >= rows) return;
    const int lane = threadIdx.x % 32, pieces = (length + 1023) / 1024;
    const unsigned up_to_lane = ALL >> (31 - lane);
    objects += row * length, out += row * length, ahead += row * pieces;

    for (int piece = pieces - 1, next = NONE; piece > 0; piece--) {
        const unsigned changes = own_word(objects, 1024 * piece, length, lane).changes;
        next = first_change(__ballot_sync(ALL, changes != 0), changes, 1024 * piece, next);
        if (lane == 0) ahead[piece - 1] = next;
    }
    __syncwarp();

    for (int piece = 0, behind = -1; piece < pieces; piece++) {
        const int start = 1024 * piece, words = min(32, (length - start + 31) / 32);
        const Word own = own_word(objects, start, length, lane);
        const unsigned lanes = __ballot_sync(ALL, own.changes != 0);
        const int before = last_change(lanes & (up_to_lane >> 1), own.changes, start, behind);
        const int after = first_change(lanes & ~up_to_lane, own.changes, start, piece + 1 < pieces ? ahead[piece] : NONE);
        behind = last_change(lanes, own.changes, start, behind);
        for (int word = 0; word < words; word++) {
            const int first = start + 32 * word, at = first + lane;
            const unsigned inside = __shfl_sync(ALL, own.inside, word);
            float result = 0;
            if (inside) {
                const unsigned changes = __shfl_sync(ALL, own.changes, word);
                int left = __shfl_sync(ALL, before, word), right = __shfl_sync(ALL, after, word);
                if (changes & up_to_lane) left = first + 31 - __clz(changes & up_to_lane);
                if (changes & ~up_to_lane) right = first + __ffs(changes & ~up_to_lane) - 1;
                const int way = min(left < 0 ? NONE : at - left + 1, right == NONE ? NONE : right - at);
                if (inside >> lane & 1) result = way == NONE ? ENDLESS : finished(parabola(0, way, weight), scale);
            }
            if (at < length) out[at] = result;
        }
    }
}
