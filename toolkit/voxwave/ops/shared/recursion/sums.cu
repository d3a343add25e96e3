// What sweep.cu does for a running sum, where the lines are long and lie whole in memory.
//
// A warp takes a chunk, so that it reads and writes long runs. In each round, a thread sums its
// own 16 samples, and the warp adds up the threads' sums.
//
// Macros: INPUT, REAL, WARPS; SKIPS, to pass over NaN and Inf.

#include "elements.cuh"

typedef INPUT Input;
typedef REAL Real;
typedef long long Long;
constexpr int STEPS = 16;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

struct Layout {
    Long outers, length, inner, first, count, chunk, chunks, padding;
};

struct States {
    const double* entries;
    double *chunks, *exits;
};

__device__ __forceinline__ bool is_gap(Real value) { return SKIPS && !isfinite(value); }

extern "C" __global__ void __launch_bounds__(32 * WARPS)
sums(const Input* __restrict__ source, Real* __restrict__ out, const States states, const Layout layout, int writes) {
    __shared__ Real tiles[WARPS][32 * (STEPS + 1)];
    Real* tile = tiles[threadIdx.x >> 5];
    const int lane = threadIdx.x & 31;
    const Long warp = (Long)blockIdx.x * WARPS + (threadIdx.x >> 5);
    const Long line = warp / layout.chunks, turn = warp - line * layout.chunks;
    if (line >= layout.outers) return;
    const Long start = turn * layout.chunk;
    const int count = min(layout.chunk, layout.count - start);
    source += line * layout.length + layout.first + start + lane;
    out += line * layout.count + start + lane;

    double total = turn ? (writes ? states.chunks[2 * (warp - 1)] : 0) : states.entries ? states.entries[2 * line] : 0;
    double own = 0;
    for (int at = 0; at < count; at += 32 * STEPS) {
        const int left = count - at - lane;
        Real values[STEPS];
#pragma unroll
        for (int i = 0; i < STEPS; ++i) values[i] = 32 * i < left ? (Real)source[at + 32 * i] : 0;
        if (!writes) {
#pragma unroll
            for (int i = 0; i < STEPS; ++i) own += is_gap(values[i]) ? 0 : values[i];
            continue;
        }
        Real* moved = tile + lane + lane / STEPS;
        Real* mine = tile + lane * (STEPS + 1);
#pragma unroll
        for (int i = 0; i < STEPS; ++i) moved[34 * i] = values[i];
        __syncwarp();
        double sum = 0;
#pragma unroll
        for (int i = 0; i < STEPS; ++i) values[i] = mine[i], sum += is_gap(values[i]) ? 0 : values[i];
#pragma unroll
        for (int reach = 1; reach < 32; reach *= 2) {
            const double lower = __shfl_up_sync(WHOLE_WARP, sum, reach);
            if (lane >= reach) sum += lower;
        }
        const double lower = __shfl_up_sync(WHOLE_WARP, sum, 1);
        double running = lane ? total + lower : total;
        total += __shfl_sync(WHOLE_WARP, sum, 31);
#pragma unroll
        for (int i = 0; i < STEPS; ++i)
            mine[i] = is_gap(values[i]) ? __longlong_as_double(0x7ff8000000000000ll) : running += values[i];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < STEPS; ++i)
            if (32 * i < left) out[at + 32 * i] = moved[34 * i];
    }

#pragma unroll
    for (int reach = 1; reach < 32; reach *= 2) own += __shfl_xor_sync(WHOLE_WARP, own, reach);
    if (lane || (writes && turn + 1 < layout.chunks)) return;
    double* end = writes ? states.exits + 2 * line : states.chunks + 2 * warp;
    end[0] = total + own;
    end[1] = 0;
}
