// One round of spreading keys: each block settles its tile in shared memory. Macros: those of keys.cuh.
//
// `rounds` has, after one entry for the last round that any tile asks for, the round in which each
// tile is due; 0 is for a tile without links. A tile that changes its rim calls its neighbours to the
// next round. A neighbour's rim may be read while it changes, since either value is a bound, and
// the neighbour then calls again.

#include "keys.cuh"

#define RIM (DEPTH > 1)
#define ROW (WIDTH + 2)
#define PLANE (ROW * (HEIGHT + 2))
#define HELD (PLANE * (DEPTH + 2 * RIM))

__device__ __forceinline__ int held_at(int i) {
    return (i / WIDTH / HEIGHT + RIM) * PLANE + (i / WIDTH % HEIGHT + 1) * ROW + i % WIDTH + 1;
}

// The moves that leave a tile from this place along one axis, with those that stay.
__device__ __forceinline__ unsigned moves_from(int at, int length, unsigned lower, int shift) {
    return (at == 0 ? lower : 0) | lower << shift | (at == length - 1 ? lower << 2 * shift : 0);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
spread(Key* keys, const unsigned* __restrict__ links, const float* __restrict__ heights, int* rounds,
       const int round, const Terrain terrain) {
    __shared__ Key held[HELD];
    __shared__ unsigned short listed[TILE];
    __shared__ int offsets[27];
    __shared__ unsigned steps[27], count, called;
    // Another block may raise this number meanwhile, so only one thread reads it.
    if (!__syncthreads_or(!threadIdx.x && *(volatile int*)(rounds + 1 + blockIdx.x) >= round)) return;

    const Tile tile(terrain);
    if (threadIdx.x < 27) {
        const int n = threadIdx.x;
        offsets[n] = (n / 9 - 1) * PLANE + (n / 3 % 3 - 1) * ROW + n % 3 - 1;
    }
    if (!threadIdx.x) {
        count = called = 0;
#pragma unroll
        for (int n = 0; n < 27; ++n) steps[n] = terrain.steps[n];
    }
#pragma unroll
    for (int i = threadIdx.x; i < HELD; i += THREADS) {
        const int z = i / PLANE - RIM, y = i % PLANE / ROW - 1, x = i % ROW - 1;
        if (z < tile.depth && y < tile.height && x < tile.width && tile.z + z >= 0 && tile.y + y >= 0 && tile.x + x >= 0)
            held[i] = keys[tile.first + z * tile.plane + y * tile.row + x];
    }
    unsigned has_links = 0;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const int i = k * THREADS + threadIdx.x;
        has_links |= ((tile.has(i) ? links[tile.at(i)] : 0) != 0) << k;
    }
    __syncthreads();
    list_samples(has_links, listed, count);
    __syncthreads();

    int places[EACH];
    unsigned linked[EACH], levels[EACH], changed = 0;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        linked[k] = 0;
        if (k * THREADS + threadIdx.x >= count) continue;
        const int i = listed[k * THREADS + threadIdx.x];
        places[k] = held_at(i);
        levels[k] = __float_as_uint(heights[tile.at(i)]);
        linked[k] = links[tile.at(i)];
    }
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        if (!linked[k]) continue;
        levels[k] = floor_of(signed_height(__uint_as_float(levels[k]), terrain.sign)) >> 32;
        // A key on its floor is final.
        if (held[places[k]] == Key(levels[k]) << 32) linked[k] = 0;
    }
    for (;;) {
        Key lower[EACH];
        unsigned falls = 0;
#pragma unroll
        for (int k = 0; k < EACH; ++k) {
            if (!linked[k]) continue;
            const Key floor = Key(levels[k]) << 32, own = held[places[k]];
            Key least = own;
            for (unsigned rest = linked[k]; rest && least > floor; rest &= rest - 1) {
                const int n = __ffs(rest) - 1;
                least = min(least, after_step(held[places[k] + offsets[n]], steps[n]));
            }
            lower[k] = max(least, floor);
            falls |= (lower[k] < own) << k;
            if (least <= floor) linked[k] = 0;
        }
        if (!__syncthreads_or(falls)) break;
#pragma unroll
        for (int k = 0; k < EACH; ++k)
            if (falls >> k & 1) held[places[k]] = lower[k];
        changed |= falls;
        __syncthreads();
    }

    unsigned calls = 0;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        if (!(changed >> k & 1)) continue;
        const int i = listed[k * THREADS + threadIdx.x];
        keys[tile.at(i)] = held[places[k]];
        calls |= moves_from(i / WIDTH / HEIGHT, DEPTH, 0x1ff, 9) & moves_from(i / WIDTH % HEIGHT, HEIGHT, 0x1c0e07, 3) &
                 moves_from(i % WIDTH, WIDTH, 0x1249249, 1);
    }
    if (calls) atomicOr(&called, calls);
    __syncthreads();
    const int n = threadIdx.x;
    if (n >= 27 || n == 13 || !(called >> n & 1)) return;
    const int z = n / 9 - 1, y = n / 3 % 3 - 1, x = n % 3 - 1;
    const auto is_within = [](long long at, long long length) { return at >= 0 && at < length; };
    if (!is_within(tile.z + z * DEPTH, terrain.size[0]) || !is_within(tile.y + y * HEIGHT, terrain.size[1]) ||
        !is_within(tile.x + x * WIDTH, tile.row))
        return;
    volatile int* due = rounds + 1 + blockIdx.x + (z * terrain.tiles[1] + y) * terrain.tiles[2] + x;
    if (*due) *due = *rounds = round + 1;
}
