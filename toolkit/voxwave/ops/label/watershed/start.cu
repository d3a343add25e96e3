// The first keys and the links of a stage of the watershed. cpu.py does the same operations.
// Macros: STAGE, OBJECT, SEED, HAS_SEEDS, and those of keys.cuh.
//
// A block takes a tile, and notes in `rounds` whether it has any link. It writes zeros, and then
// comes back to the samples of objects. `earlier` holds the keys of the stage before.

#include "keys.cuh"

#define BASINS 0
#define FLOOD 1
#define NUMBERS 2

// The moves that step to the lower and to the upper side along z, y and x.
__device__ __forceinline__ unsigned moves_within(long long at, long long length, unsigned lower, int shift) {
    return ~((at == 0 ? lower : 0) | (at == length - 1 ? lower << shift : 0));
}

extern "C" __global__ void __launch_bounds__(THREADS)
start(const OBJECT* __restrict__ objects, const float* __restrict__ heights, const SEED* __restrict__ seeds,
      const Key* __restrict__ earlier, Key* __restrict__ keys, unsigned* __restrict__ links,
      int* __restrict__ rounds, const Terrain terrain) {
    const Tile tile(terrain);
    const long long row = tile.row, plane = tile.plane;
    __shared__ unsigned short listed[TILE];
    __shared__ unsigned count;
    if (!threadIdx.x) count = 0;
    unsigned is_object = 0;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const int i = k * THREADS + threadIdx.x;
        const long long at = tile.at(i);
        if (!tile.has(i)) continue;
        is_object |= (objects[at] != 0) << k;
        keys[at] = links[at] = 0;
    }
    __syncthreads();
    list_samples(is_object, listed, count);
    __syncthreads();
    bool has_links = false;
    for (int entry = threadIdx.x; entry < count; entry += THREADS) {
        const int i = listed[entry];
        const long long z = tile.z + i / WIDTH / HEIGHT, y = tile.y + i / WIDTH % HEIGHT, x = tile.x + i % WIDTH;
        const long long at = tile.at(i);
        const OBJECT own = objects[at];
        Key key;
        unsigned linked = 0;
        const unsigned inside = moves_within(z, terrain.size[0], 0x1ff, 18) &
                                moves_within(y, terrain.size[1], 0x1c0e07, 6) &
                                moves_within(x, row, 0x1249249, 2);
        const unsigned wanted = (terrain.linked | terrain.linked_if_flat) & inside;
        const float height = signed_height(heights[at], terrain.sign);
        unsigned flat = 0;
#pragma unroll
        for (int n = DEPTH > 1 ? 0 : 9; n < (DEPTH > 1 ? 27 : 18); ++n) {
            const long long other = at + (n / 9 - 1) * plane + (n / 3 % 3 - 1) * row + n % 3 - 1;
            // Without branches, all these loads are under way together.
            const bool is_wanted = wanted >> n & 1;
            linked |= ((is_wanted ? objects[other] : 0) == own) << n;
            if (HAS_SEEDS) flat |= (__float_as_uint(heights[is_wanted ? other : at]) == __float_as_uint(heights[at])) << n;
        }
        flat &= linked;
        linked &= terrain.linked;
        if constexpr (HAS_SEEDS) {
#pragma unroll
            for (int n = 0; n < 27; ++n)
                if (!(terrain.corners[n] & ~flat)) linked |= terrain.linked_if_flat & 1 << n;
        }
        const Key place = ((z + terrain.origin[0]) * terrain.whole[1] + y + terrain.origin[1]) * terrain.whole[2] +
                          x + terrain.origin[2];
        float depth = terrain.coarse_depth;
        if (STAGE != NUMBERS && depth != terrain.depth) {
#pragma unroll
            for (int n = 4; n < 23; ++n) {
                const int dz = n / 9 - 1, dy = n / 3 % 3 - 1, dx = n % 3 - 1;
                if (dz * dz + dy * dy + dx * dx != 1 || !(linked >> n & 1)) continue;
                const float beside = signed_height(heights[at + dz * plane + dy * row + dx], terrain.sign);
                if (beside - height > terrain.steep_rises[n]) depth = terrain.depth;
            }
        }
        const Key bottom = floor_of(height + depth) | 1 + place % 0xffffffffu;
        if constexpr (STAGE == BASINS) {
            key = bottom;
        } else if constexpr (STAGE == FLOOD) {
            const bool is_source = HAS_SEEDS ? seeds[at] != 0 : earlier[at] == bottom;
            key = is_source ? floor_of(height) : UNREACHED;
            if (is_source) linked = 0;
        } else {
            const Key water = earlier[at];
            Key least = UNREACHED;
            unsigned source = 0;
#pragma unroll
            for (int n = DEPTH > 1 ? 0 : 9; n < (DEPTH > 1 ? 27 : 18); ++n) {
                const long long other = at + (n / 9 - 1) * plane + (n / 3 % 3 - 1) * row + n % 3 - 1;
                const Key arrival = after_step(linked >> n & 1 ? earlier[other] : UNREACHED, terrain.steps[n]);
                if (arrival < least) least = arrival, source = 1 << n;
            }
            const bool is_source = HAS_SEEDS ? seeds[at] != 0 : least > water;
            key = !is_source ? UNREACHED : HAS_SEEDS ? Key(seeds[at]) : 1 + place;
            // A piece that no water reaches is an object of its own, unless seeds are given.
            if (water == UNREACHED) key = HAS_SEEDS ? 0 : 1ull << 63 | own;
            linked = is_source ? 0 : source;
        }
        keys[at] = key;
        links[at] = linked;
        has_links |= linked != 0;
    }
    has_links = __syncthreads_or(has_links);
    if (!threadIdx.x) rounds[1 + blockIdx.x] = has_links;
    if (!threadIdx.x && !blockIdx.x) rounds[0] = 0;
}
