// Interpolates on DIMS axes of the input, at positions that are linear in the result's indices,
// plus an entry of a table. Samples come through the caches.
//
// A block takes a compact tile of the result's RANK axes, so that its reads lie close together. A
// thread takes EACH results along the axis LOOP. Unless LOOP_MOVES, they share their weights.
//
// Macros: those of taps.cuh, DIMS, RANK, LOOP, LOOP_MOVES, EACH, THREADS.

#include "taps.cuh"

struct Geometry {
    // The threads of a block lie along an axis in 2^bits.
    long long length[RANK], start[RANK], tiles[RANK], bits[RANK];
    long long source_stride[RANK], target_stride[RANK], table_stride[RANK];
    Side sides[DIMS];
    double matrix[DIMS][RANK], offset[DIMS];
};

struct Point {
    long long places[DIMS][TAPS];
    Weights weights[DIMS];
    bool is_outside;

    __device__ __forceinline__ void set(const Geometry& size, const long long (&index)[RANK], const double* table, int mode) {
        is_outside = false;
#pragma unroll
        for (int d = 0; d < DIMS; ++d) {
            const Side& side = size.sides[d];
            double position = size.offset[d] + (table ? table[d] : 0.0);
#pragma unroll
            for (int axis = 0; axis < RANK; ++axis)
                position = fma(size.matrix[d][axis], double(size.start[axis] + index[axis]), position);
            is_outside |= mode == CONSTANT && side.excludes(position);
            weights[d].set(position);
            const long long first = first_tap(position);
            if (is_outside || (first >= side.origin && first + TAPS <= min(side.origin + side.held, side.length))) {
#pragma unroll
                for (int tap = 0; tap < TAPS; ++tap) places[d][tap] = (first - side.origin + tap) * side.stride;
            } else {
#pragma unroll
                for (int tap = 0; tap < TAPS; ++tap) places[d][tap] = side.place(first + tap, mode);
            }
        }
    }

    template <int D = 0>
    __device__ __forceinline__ Output value(const Input* __restrict__ source) const {
        if constexpr (D == DIMS) return Output(*source);
        else return weights[D].mix([&](int tap) { return value<D + 1>(source + places[D][tap]); });
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
gather(const Input* __restrict__ source, Output* __restrict__ target, const double* __restrict__ table,
       Geometry size, int mode, Output fill) {
    long long index[RANK];
    unsigned rest = blockIdx.x, thread = threadIdx.x;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
        const unsigned tiles = size.tiles[axis], above = axis ? rest / tiles : 0;
        const int bits = size.bits[axis];
        index[axis] = ((long long)(rest - above * tiles) * (axis == LOOP ? EACH : 1) << bits) + (thread & ((1 << bits) - 1));
        if (index[axis] >= size.length[axis]) return;
        source += index[axis] * size.source_stride[axis];
        target += index[axis] * size.target_stride[axis];
        if (table) table += index[axis] * size.table_stride[axis];
        thread >>= bits;
        rest = above;
    }

    const int step = 1 << size.bits[LOOP];
    Point point;
    if (!LOOP_MOVES) point.set(size, index, table, mode);
#pragma unroll(LOOP_MOVES ? 1 : ORDER == 3 ? 2 : 4)
    for (int round = 0; round < EACH; ++round) {
        if (index[LOOP] >= size.length[LOOP]) break;
        if (LOOP_MOVES) point.set(size, index, table, mode);
        *target = point.is_outside ? fill : point.value(source);
        index[LOOP] += step;
        source += step * size.source_stride[LOOP];
        target += step * size.target_stride[LOOP];
        if (table) table += step * size.table_stride[LOOP];
    }
}
