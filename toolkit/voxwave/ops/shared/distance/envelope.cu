// One axis of a distance map, where edges are far: the lower envelope of the parabolas on a line's squares.
// Macros: OBJECT, HAS_OBJECTS, HAS_SQUARES, THREADS.
//
// A thread takes a line, and its neighbours take the lines beside it. Going forwards, it stacks the
// parabolas of each run of one object; going backwards, it reads them off. The stack is a list in
// `links`, which the background never touches. cpu.py does the same operations.

#include "squares.cuh"

#define BATCH 4
// A link is a place in the run, or EMPTY, or -2 - place for the sample before the run.
#define EMPTY (-1)

struct Parabola {
    int link;
    float height;
    __device__ int place() const { return link < 0 ? -2 - link : link; }
    __device__ double at(int i, double weight) const { return parabola(height, i - place(), weight); }
};

struct Line {
    const OBJECT* __restrict__ objects;
    const float* __restrict__ squares;
    int* links;
    long long stride;

    __device__ float height(int i) const { return HAS_SQUARES ? squares[i * stride] : ENDLESS; }
    __device__ OBJECT object(int i, float height) const { return HAS_OBJECTS ? objects[i * stride] : height != 0; }
    __device__ Parabola linked(int link) const { return {link, link < 0 ? 0.f : height(link)}; }
    __device__ Parabola under(Parabola one) const { return linked(one.link < 0 ? EMPTY : links[one.link * stride]); }
};

// Whether the middle one is nowhere the lowest.
__device__ __forceinline__ bool is_hidden(Parabola a, Parabola b, Parabola c, double weight) {
    const double left = b.place() - a.place(), right = c.place() - b.place();
    const double rise = __dmul_rn((double)b.height - a.height, right), fall = __dmul_rn((double)b.height - c.height, left);
    return __dadd_rn(rise, fall) >= __dmul_rn(__dmul_rn(weight, left + right), __dmul_rn(left, right));
}

extern "C" __global__ void __launch_bounds__(THREADS)
envelope(const OBJECT* __restrict__ objects, const float* __restrict__ squares, const unsigned char* is_far,
         int* links, float* __restrict__ out, long long lines, long long inner, int length, double weight, double scale) {
    const long long number = blockIdx.x * (long long)THREADS + threadIdx.x;
    if (number >= lines || !is_far[number]) return;
    const long long start = number / inner * inner * length + number % inner;
    const Line line = {objects + start, squares + start, links + start, inner};
    out += start;

    Parabola top = {EMPTY, 0}, below = top;
    OBJECT current = 0, object[BATCH];
    float height[BATCH];
    for (int first = 0; first < length; first += BATCH) {
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const int i = min(first + k, length - 1);
            height[k] = line.height(i), object[k] = line.object(i, height[k]);
        }
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const int i = first + k;
            if (object[k] != 0 && i < length) {
                if (object[k] != current) top = {-1 - i, 0}, below = {EMPTY, 0};
                const Parabola own = {i, height[k]};
                const bool is_finite = own.height < ENDLESS;
                while (is_finite && below.link != EMPTY && is_hidden(below, top, own, weight))
                    top = below, below = line.under(top);
                line.links[i * inner] = top.link;
                if (is_finite) below = top, top = own;
            }
            current = object[k];
        }
    }

    current = 0;
    int end = length;
    for (int first = length - 1; first >= 0; first -= BATCH) {
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const int i = max(first - k, 0);
            height[k] = line.height(i), object[k] = line.object(i, height[k]);
        }
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const int i = first - k;
            if (i < 0) break;
            float result = 0;
            if (object[k] != 0) {
                if (object[k] != current) {
                    end = i + 1, top = {i, height[k]};
                    if (!(top.height < ENDLESS)) top = line.under(top);
                    below = line.under(top);
                }
                double least = top.link == EMPTY ? (double)ENDLESS : top.at(i, weight);
                while (below.link != EMPTY) {
                    const double other = below.at(i, weight);
                    if (other > least) break;
                    least = other, top = below, below = line.under(top);
                }
                if (end < length) least = fmin(least, parabola(0, end - i, weight));
                result = finished(least, scale);
            }
            current = object[k];
            out[i * inner] = result;
        }
    }
}
