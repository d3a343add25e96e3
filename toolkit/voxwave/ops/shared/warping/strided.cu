// Copies one strided view into another, or fills it: one read and one write of each element.
//
// A block takes a tile of DOWN x ACROSS elements on the last two of RANK axes. The target runs
// along the last. With TURNED the source runs along the one before, so the tile passes through
// shared memory, and both sides are met in their own order.
//
// Macros: ITEM_SIZE, RANK, DOWN, ACROSS, TURNED, THREADS.

#include "elements.cuh"

typedef Word<ITEM_SIZE>::type Element;
constexpr int ROUNDS = DOWN * ACROSS / THREADS, ROW = RANK - 2, COLUMN = RANK - 1;

struct Geometry {
    long long length[RANK], tiles[RANK], source_stride[RANK], target_stride[RANK];
};

struct Fill {
    unsigned char bytes[16];
};

// A thread's element in one round, where neighbouring threads lie along an axis of FAST.
template <int FAST>
struct Share {
    int slow, fast;
    __device__ __forceinline__ Share(int round) {
        if constexpr (FAST <= THREADS) slow = threadIdx.x / FAST + round * (THREADS / FAST), fast = threadIdx.x % FAST;
        else slow = round / (FAST / THREADS), fast = threadIdx.x + round % (FAST / THREADS) * THREADS;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
strided(const Element* __restrict__ source, Element* __restrict__ target, Geometry size, Fill fill) {
    const bool fills = source == nullptr;
    unsigned rest = blockIdx.x;
    int rows = 0, columns = 0;
#pragma unroll
    for (int axis = COLUMN; axis >= 0; --axis) {
        const unsigned tiles = size.tiles[axis], above = axis ? rest / tiles : 0;
        const int extent = axis == COLUMN ? ACROSS : axis == ROW ? DOWN : 1;
        const long long first = (long long)(rest - above * tiles) * extent;
        if (axis == COLUMN) columns = min(size.length[axis] - first, (long long)ACROSS);
        if (axis == ROW) rows = min(size.length[axis] - first, (long long)DOWN);
        source += first * size.source_stride[axis];
        target += first * size.target_stride[axis];
        rest = above;
    }

    Element filler;
    memcpy(&filler, fill.bytes, ITEM_SIZE);
    Element values[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const Share<TURNED ? DOWN : ACROSS> own(round);
        const int row = TURNED ? own.fast : own.slow, column = TURNED ? own.slow : own.fast;
        values[round] = filler;
        if (!fills && row < rows && column < columns)
            values[round] = source[row * size.source_stride[ROW] + column * size.source_stride[COLUMN]];
    }
#if TURNED
    __shared__ Element tile[DOWN][ACROSS + (ITEM_SIZE < 4 ? 4 / ITEM_SIZE : 1)];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const Share<DOWN> own(round);
        tile[own.fast][own.slow] = values[round];
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const Share<ACROSS> own(round);
        values[round] = tile[own.slow][own.fast];
    }
#endif
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const Share<ACROSS> own(round);
        if (own.slow < rows && own.fast < columns)
            target[own.slow * size.target_stride[ROW] + own.fast * size.target_stride[COLUMN]] = values[round];
    }
}
