// The order statistics of each tile of each image, as `tiles_of` in noise.py defines them.
//
// A block takes a tile. It gathers the response, its size and the grain into shared memory, and
// sorts the three side by side in one bitonic network.
//
// Macros: REAL; INPUT, the type of the image; THREADS; SLOTS, a power of two that holds a tile;
// RANKS.

#include "elements.cuh"

typedef INPUT Input;
typedef REAL Real;
typedef long long Index;

extern "C" __global__ void __launch_bounds__(THREADS)
noise(const Real* __restrict__ response, const Input* __restrict__ pixels,
      const Index* __restrict__ lattice, double* found, const int tiles, const int samples,
      const Index size, const Index height, const Index width, const double sign) {
    extern __shared__ __align__(8) char memory[];
    Real (*const kept)[SLOTS] = (Real(*)[SLOTS])memory;
    enum { SIZE, GRAIN, SIGNED };
    const Real none = __int_as_float(0x7f800000);
    const Index image = blockIdx.x / tiles;
    response += image * size, pixels += image * size, lattice += blockIdx.x % tiles * samples;

    int varying = 0, flat = 0, has_fractions = 0;
    for (int start = 0; start < SLOTS; start += THREADS) {
        const int slot = start + threadIdx.x;
        const Index entry = slot < samples ? lattice[slot] : -1, at = max(entry, 0LL);
        const Index x = at % width, y = at / width % height;
        const Index left = -(x > 0), right = x + 1 < width;
        const Real value = response[at], beside = response[at + (right ? right : left)];
        const bool counts = entry >= 0 && isfinite(value), varies = counts && value != beside;
        const auto bend = [&](Index column) {
            const double own = (double)pixels[column];
            return ((double)pixels[column - width * (y > 0)] - own) + ((double)pixels[column + width * (y + 1 < height)] - own);
        };
        const double pixel = (double)pixels[at], middle = bend(at);
        const Real grain = abs(((bend(at + left) - middle) + (bend(at + right) - middle)) / 6);
        kept[SIZE][slot] = varies ? abs(value) : none;
        kept[GRAIN][slot] = varies && isfinite(grain) ? grain : none;
        kept[SIGNED][slot] = varies ? (Real)sign * value : none;
        varying += __syncthreads_count(varies), flat += __syncthreads_count(counts && !varies);
        has_fractions |= __syncthreads_or(varies && pixel != rint(pixel));
    }
    for (int run = 2; run <= SLOTS; run *= 2)
        for (int step = run / 2; step; step /= 2) {
            for (int pair = threadIdx.x; pair < SLOTS / 2; pair += THREADS) {
                const int first = 2 * pair - (pair & step - 1);
#pragma unroll
                for (int k = 0; k < 3; ++k) {
                    const Real a = kept[k][first], b = kept[k][first + step];
                    if ((a > b) == !(first & run)) kept[k][first] = b, kept[k][first + step] = a;
                }
            }
            __syncthreads();
        }
    if (threadIdx.x) return;
    const auto put = [&](double value) { found[blockIdx.x] = value, found += gridDim.x; };
    put(varying), put(flat), put(has_fractions != 0);
    put(kept[SIZE][varying / 4]), put(kept[SIZE][varying / 2]), put(kept[GRAIN][varying / 2]);
    const int ranks[] = {RANKS};
    for (const int rank : ranks) put(kept[SIGNED][varying * rank / 100]);
}
