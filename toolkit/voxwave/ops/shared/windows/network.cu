// The median of a small window on (outer, z, y, x, inner), by the gates of network.py.
//
// A thread makes ROWS outputs below each other, which share their loads and many gates.
// With PAIRED it makes as many again below those.
//
// Macros: VALUE, SIZE_Z, SIZE_Y, SIZE_X, GATES, MEDIANS, ROWS, PAIRED, FILLS, THREADS.

#include "common.cuh"

#define LOW(a, b) extreme<false>(a, b)
#define HIGH(a, b) extreme<true>(a, b)
#define IN(n) window[(n) / SIZE_X % SIZE_Z][(n) / (SIZE_X * SIZE_Z)][(n) % SIZE_X]

constexpr int TALL = ROWS * (1 + PAIRED), LINES = TALL + SIZE_Y - 1;

// For z, y and x. A plane has fewer than 2^31 values.
struct Layout {
    int lengths[3], outputs[3], offsets[3], inner, blocks_across, groups, mode;
};

extern "C" __global__ void __launch_bounds__(THREADS)
network(const Value* __restrict__ source, Value* __restrict__ out, Value fill, const Layout at) {
    const unsigned across = blockIdx.x % at.blocks_across * THREADS + threadIdx.x, above = blockIdx.x / at.blocks_across;
    const int top = above % at.groups * TALL, plane = above / at.groups, z = plane % at.outputs[0];
    const int pitch = at.lengths[2] * at.inner, out_pitch = at.outputs[2] * at.inner;
    if (across >= out_pitch) return;
    const int x = at.inner == 1 ? across : across / at.inner;
    const int left = x + at.offsets[2], first = top + at.offsets[1];
    source += (long long)(plane / at.outputs[0]) * at.lengths[0] * at.lengths[1] * pitch + (across - x * at.inner);
    out += ((long long)plane * at.outputs[1] + top) * out_pitch + across;

    int columns[SIZE_X];
#pragma unroll
    for (int i = 0; i < SIZE_X; ++i) columns[i] = folded(left + i, at.lengths[2], at.mode) * at.inner;
    int lines[LINES];
    if (first >= 0 && first + LINES <= at.lengths[1]) {
#pragma unroll
        for (int j = 0; j < LINES; ++j) lines[j] = (first + j) * pitch;
    } else {
#pragma unroll
        for (int j = 0; j < LINES; ++j) lines[j] = folded(first + j, at.lengths[1], at.mode) * pitch;
    }
    int planes[SIZE_Z];
#pragma unroll
    for (int k = 0; k < SIZE_Z; ++k) planes[k] = folded(z + at.offsets[0] + k, at.lengths[0], at.mode);

    Wire window[SIZE_Z][ROWS + SIZE_Y - 1][SIZE_X];
#pragma unroll
    for (int k = 0; k < SIZE_Z; ++k) {
        const Value* own = source + (long long)planes[k] * at.lengths[1] * pitch;
        const auto sample = [&](int j, int i) {
            return FILLS && (planes[k] | lines[j] | columns[i]) < 0 ? fill : own[(unsigned)(lines[j] + columns[i])];
        };
#pragma unroll
        for (int j = 0; j < ROWS + SIZE_Y - 1; ++j)
#pragma unroll
            for (int i = 0; i < SIZE_X; ++i) {
                window[k][j][i] = wire_of(sample(j, i), sample(j + PAIRED * ROWS, i));
            }
    }
    GATES
    const Wire medians[ROWS] = {MEDIANS};
#pragma unroll
    for (int row = 0; row < TALL; ++row)
        if (top + row < at.outputs[1]) out[row * out_pitch] = value_of(medians[row % ROWS], row / ROWS);
}
