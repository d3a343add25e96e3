// One axis of a distance map, where edges are near: each sample tries the parabolas around it.
// Macros: OBJECT, HAS_OBJECTS, HAS_SQUARES, EACH, THREADS.
//
// A thread takes EACH samples of a line, and a warp 32 lines side by side. Blocks follow each other along
// the lines, so the candidates come from the cache, and the data cross memory once. The search widens
// until no farther candidate can win. A line that needs more than `reach` is left to envelope.cu.
// The threads of a line start `apart` samples apart. A launch that leaves gaps finds most such lines cheaply.

#include "squares.cuh"

#define BATCH 4

struct Candidate {
    OBJECT object;
    float height;

    // Another object is as good an edge as the background.
    __device__ float height_for(Candidate own) const { return HAS_OBJECTS && object != own.object ? 0.f : height; }
};

struct Line {
    const OBJECT* __restrict__ objects;
    const float* __restrict__ squares;
    long long stride;
    int last;

    // Beyond an end it gives the last sample again, which cannot win from farther away.
    __device__ Candidate at(int i) const {
        const long long place = min(max(i, 0), last) * stride;
        const OBJECT object = HAS_OBJECTS ? objects[place] : 0;
        return {object, HAS_SQUARES ? squares[place] : object != 0 ? ENDLESS : 0.f};
    }
};

// Floats that are not negative have the order of their bits, and some cards compare three integers at once.
__device__ __forceinline__ float least(float a, float b, float c) {
    return __int_as_float(min(min(__float_as_int(a), __float_as_int(b)), __float_as_int(c)));
}

__device__ __forceinline__ float highest(const float (&values)[EACH]) {
    float most = values[0];
#pragma unroll
    for (int k = 1; k < EACH; k++) most = fmaxf(most, values[k]);
    return most;
}

extern "C" __global__ void __launch_bounds__(THREADS)
search_nearby(const OBJECT* __restrict__ objects, const float* __restrict__ squares, unsigned char* is_far,
              float* __restrict__ out, long long lines, long long inner, int length, int apart, int reach,
              float weight, double scale) {
    constexpr int WARPS = THREADS / 32;
    const unsigned parts = (length + WARPS * apart - 1) / (WARPS * apart);
    const long long number = blockIdx.x / parts * 32LL + threadIdx.x % 32;
    const int first = (blockIdx.x % parts * WARPS + threadIdx.x / 32) * apart + (apart - EACH) / 2;
    if (number >= lines || first >= length) return;
    const long long start = number / inner * inner * (length - 1) + number;
    const Line line = {objects + start, squares + start, inner, length - 1};

    Candidate own[EACH];
    float best[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) own[k] = line.at(first + k), best[k] = first + k < length ? own[k].height : 0.f;

    if (highest(best) > weight) {
        if (is_far[number]) return;
#pragma unroll
        for (int k = 0; k < EACH; k++)
#pragma unroll
            for (int n = 0; n < EACH; n++)
                if (n != k) best[k] = fminf(best[k], __fmaf_rn(weight, (n - k) * (n - k), own[n].height_for(own[k])));

        const int farthest = max(first, length - first - EACH);
        for (int gap = 1; gap <= farthest && weight * (float)(gap * gap) < highest(best); gap += BATCH) {
            if (gap > reach) {
                is_far[number] = 1;
                return;
            }
            Candidate before[BATCH], after[BATCH];
#pragma unroll
            for (int n = 0; n < BATCH; n++) before[n] = line.at(first - gap - n), after[n] = line.at(first + EACH - 1 + gap + n);
#pragma unroll
            for (int n = 0; n < BATCH; n++)
#pragma unroll
                for (int k = 0; k < EACH; k++) {
                    const float back = (float)gap + (n + k), on = (float)gap + (n + EACH - 1 - k);
                    best[k] = least(best[k], __fmaf_rn(weight, back * back, before[n].height_for(own[k])),
                                    __fmaf_rn(weight, on * on, after[n].height_for(own[k])));
                }
        }
    }

    out += start + first * inner;
#pragma unroll
    for (int k = 0; k < EACH; k++)
        if (first + k < length) out[k * inner] = finished(best[k], scale);
}
