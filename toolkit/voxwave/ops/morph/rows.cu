// The extreme of `size` neighbours along the last axis. A warp takes a piece of a row into
// shared memory, and there doubles the reach of every sample until it is `size`.
//
// Macros: VALUE, IS_MAXIMUM, ROUNDS (a piece with its halo is so many samples a thread), WARPS.

#include "common.cuh"

extern "C" __global__ void __launch_bounds__(32 * WARPS)
rows(const Value* __restrict__ source, Value* __restrict__ out, long long pieces, long long length,
     long long outputs, long long offset, int piece_outputs, int size, int mode, Value fill) {
    __shared__ Value pieces_held[WARPS][32 * ROUNDS * 3 / 2];
    const long long piece = (long long)blockIdx.x * WARPS + threadIdx.x / 32;
    if (piece >= pieces) return;
    const long long each = (outputs + piece_outputs - 1) / piece_outputs, row = piece / each;
    const long long first = (piece - row * each) * piece_outputs, start = first + offset;
    const int lane = threadIdx.x % 32, count = min(outputs - first, (long long)piece_outputs);
    const int low = max(-start, 0LL), high = min(length - start, 32LL * ROUNDS);
    Value* held = pieces_held[threadIdx.x / 32] + lane;
    source += row * length, out += row * outputs + first + lane;

    Value own[ROUNDS];
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k) own[k] = lane + 32 * k >= low && lane + 32 * k < high ? source[start + lane + 32 * k] : fill;
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k) {
        const int place = lane + 32 * k;
        if ((place < low || place >= high) && place < count + size - 1 && mode != CONSTANT) own[k] = source[outside(start + place, length, mode)];
    }
    for (int reach = 1; reach < size; reach *= 2) {
        const int step = min(reach, size - reach);
#pragma unroll
        for (int k = 0; k < ROUNDS; ++k) held[32 * k] = own[k];
        __syncwarp();
#pragma unroll
        for (int k = 0; k < ROUNDS; ++k) own[k] = extreme<IS_MAXIMUM>(own[k], held[32 * k + step]);
        __syncwarp();
    }
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k)
        if (lane + 32 * k < count) out[32 * k] = own[k];
}
