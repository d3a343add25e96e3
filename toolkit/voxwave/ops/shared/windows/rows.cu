// The extreme of `size` neighbours along the last axis. A warp takes a piece of a row, or with
// PAIRED of two, into shared memory, and there doubles the reach of every sample until it is `size`.
//
// Macros: VALUE, IS_MAXIMUM, PAIRED, WARPS; ROUNDS, the samples of a thread in a piece with its halo.

#include "common.cuh"

extern "C" __global__ void __launch_bounds__(32 * WARPS)
rows(const Value* __restrict__ source, Value* __restrict__ out, Value fill, long long pieces, long long row_count,
     long long length, long long outputs, long long offset, int piece_outputs, int size, int mode) {
    __shared__ Wire pieces_held[WARPS][32 * ROUNDS * 3 / 2];
    const long long piece = (long long)blockIdx.x * WARPS + threadIdx.x / 32;
    if (piece >= pieces) return;
    const long long each = (outputs + piece_outputs - 1) / piece_outputs, row = piece / each * (1 + PAIRED);
    const long long first = piece % each * piece_outputs, start = first + offset;
    const int lane = threadIdx.x % 32, count = min(outputs - first, (long long)piece_outputs);
    const int low = max(-start, 0LL), high = min(length - start, 32LL * ROUNDS);
    const bool has_second = PAIRED && row + 1 < row_count;
    Wire* held = pieces_held[threadIdx.x / 32] + lane;
    source += row * length, out += row * outputs + first + lane;
    const Value* const second = source + has_second * length;

    Wire own[ROUNDS];
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k) {
        const bool is_inside = lane + 32 * k >= low && lane + 32 * k < high;
        own[k] = wire_of(is_inside ? source[start + lane + 32 * k] : fill, is_inside ? second[start + lane + 32 * k] : fill);
    }
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k) held[32 * k] = own[k];
    __syncwarp();
    const int needed = count + size - 1;
    if (mode != CONSTANT)
        for (int n = lane; n < low + needed - high || n < low; n += 32) {
            const int place = n < low ? n : high + n - low;
            const long long at = length > size ? source_index(start + place, length, mode) : outside(start + place, length, mode);
            held[place - lane] = wire_of(source[at], second[at]);
        }
    __syncwarp();
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k) own[k] = held[32 * k];
    for (int reach = 1;; reach *= 2) {
        const int step = min(reach, size - reach);
#pragma unroll
        for (int k = 0; k < ROUNDS; ++k) own[k] = extreme<IS_MAXIMUM>(own[k], held[32 * k + step]);
        if (2 * reach >= size) break;
        __syncwarp();
#pragma unroll
        for (int k = 0; k < ROUNDS; ++k) held[32 * k] = own[k];
        __syncwarp();
    }
#pragma unroll
    for (int k = 0; k < ROUNDS; ++k) {
        if (lane + 32 * k < count) out[32 * k] = value_of(own[k], 0);
        if (lane + 32 * k < count && has_second) out[outputs + 32 * k] = value_of(own[k], 1);
    }
}
