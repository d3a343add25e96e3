// The peaks of a circular correlation, one block an image. cpu.py says what the results are.
//
// Macros: THREADS, APART.

#include "frames.cuh"

struct Highest {
    float score = -3e38f;
    int index = 0;

    __device__ __forceinline__ void take(float other, int its) {
        if (other > score || (other == score && its < index)) score = other, index = its;
    }
    // Afterwards every thread has the block's.
    __device__ __forceinline__ void share() {
        __shared__ float scores[THREADS / 32];
        __shared__ int indices[THREADS / 32];
        for (int distance = 16; distance; distance /= 2) {
            const float other = __shfl_xor_sync(0xffffffff, score, distance);
            take(other, __shfl_xor_sync(0xffffffff, index, distance));
        }
        __syncthreads();
        if (threadIdx.x % 32 == 0) scores[threadIdx.x / 32] = score, indices[threadIdx.x / 32] = index;
        __syncthreads();
        for (int warp = 0; warp < THREADS / 32; ++warp) take(scores[warp], indices[warp]);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
summits(const float* __restrict__ surface, double* results, Extent padded, Extent image, Extent reach, Extent limit) {
    surface += (long long)blockIdx.x * padded.size();
    results += 13LL * blockIdx.x;
    const Extent lags = {{2 * reach.n[0] + 1, 2 * reach.n[1] + 1, 2 * reach.n[2] + 1}};
    const auto lag_of = [&](int index, int (&lag)[3]) {
        lags.split(index, lag);
        bool is_allowed = true;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) lag[axis] -= reach.n[axis], is_allowed &= abs(lag[axis]) <= limit.n[axis];
        return is_allowed;
    };
    // At a lag, or at its neighbour on one axis, as far as there is one.
    const auto score = [&](const int (&lag)[3], int moved = 0, int by = 0) {
        int index = 0, overlap = 1;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const int own = min(max(lag[axis] + (axis == moved ? by : 0), -reach.n[axis]), reach.n[axis]);
            index = index * padded.n[axis] + (own < 0 ? own + padded.n[axis] : own);
            overlap *= image.n[axis] - abs(own);
        }
        return surface[index] / sqrtf(overlap);
    };

    Highest best, anywhere, second;
    float squares[1] = {};
    int lag[3], found[3];
    for (int index = threadIdx.x; index < lags.size(); index += THREADS) {
        const bool is_allowed = lag_of(index, lag);
        const float own = score(lag);
        squares[0] += own * own;
        anywhere.take(own, index);
        if (is_allowed) best.take(own, index);
    }
    best.share();
    anywhere.share();
    lag_of(best.index, found);
    second.score = 0;
    for (int index = threadIdx.x; index < lags.size(); index += THREADS) {
        if (!lag_of(index, lag)) continue;
        const float own = score(lag);
        if (own <= second.score) continue;
        bool is_apart = false, is_peak = true;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            is_apart |= abs(lag[axis] - found[axis]) > APART;
            is_peak = is_peak && own >= score(lag, axis, -1) && own >= score(lag, axis, 1);
        }
        if (is_apart && is_peak) second.take(own, index);
    }
    second.share();
    write_sums(squares, results + 3);
    if (threadIdx.x) return;
    results[0] = best.score, results[1] = second.score, results[2] = anywhere.score;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis)
        results[4 + axis] = found[axis], results[7 + axis] = score(found, axis, -1), results[10 + axis] = score(found, axis, 1);
}
