// What the watershed's kernels share. terrain.py explains keys, floors and links.
// Macros: DEPTH, HEIGHT, WIDTH, which are the sides of a tile, and THREADS.

typedef unsigned long long Key;

#define UNREACHED (~0ull)
#define TILE (DEPTH * HEIGHT * WIDTH)
#define EACH (TILE / THREADS)

struct Terrain {
    // The block's size and place within a whole image, that image's size, and the block's tiles.
    long long size[3], origin[3], whole[3], tiles[3];
    unsigned steps[27], corners[27];
    unsigned linked, linked_if_flat;
    float sign, depth, coarse_depth, steep_rises[27];
};

// The tile of this block. Its samples are numbered in scan order.
struct Tile {
    long long z, y, x, row, plane, first;
    // How far the block's array reaches from the tile's corner, up to one sample beyond the tile.
    int depth, height, width;

    __device__ Tile(const Terrain& terrain) : row(terrain.size[2]), plane(terrain.size[2] * terrain.size[1]) {
        const unsigned across = terrain.tiles[2], down = terrain.tiles[1], deep = terrain.tiles[0];
        x = (long long)(blockIdx.x % across) * WIDTH;
        y = (long long)(blockIdx.x / across % down) * HEIGHT;
        z = (long long)(blockIdx.x / across / down % deep) * DEPTH;
        first = (blockIdx.x / across / down / deep * terrain.size[0] + z) * plane + y * row + x;
        depth = min(DEPTH + 1ll, terrain.size[0] - z);
        height = min(HEIGHT + 1ll, terrain.size[1] - y);
        width = min(WIDTH + 1ll, row - x);
    }

    __device__ bool has(int i) const { return i / WIDTH / HEIGHT < depth && i / WIDTH % HEIGHT < height && i % WIDTH < width; }
    __device__ long long at(int i) const { return first + i / WIDTH / HEIGHT * plane + i / WIDTH % HEIGHT * row + i % WIDTH; }
};

// Adds sample k * THREADS + threadIdx.x for each bit k. With such a list, a sparse mask leaves no thread idle.
__device__ __forceinline__ void list_samples(unsigned chosen, unsigned short* listed, unsigned& count) {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const unsigned word = __ballot_sync(~0u, chosen >> k & 1);
        if (!word) continue;
        const unsigned before = __shfl_sync(~0u, lane ? 0 : atomicAdd(&count, __popc(word)), 0);
        if (chosen >> k & 1) listed[before + __popc(word & ~(~0u << lane))] = k * THREADS + threadIdx.x;
    }
}

// NaN is the highest of all, and the two zeros are one.
__device__ __forceinline__ Key floor_of(float height) {
    unsigned bits = height == height ? __float_as_uint(height) : 0x7f800000u;
    if (bits == 0x80000000u) bits = 0;
    return Key(bits >> 31 ? ~bits : bits | 0x80000000u) << 32;
}

__device__ __forceinline__ float signed_height(float height, float sign) {
    return __uint_as_float(__float_as_uint(height) ^ (sign < 0 ? 0x80000000u : 0));
}

__device__ __forceinline__ Key after_step(Key key, unsigned step) {
    return key == UNREACHED ? key : key + step;
}
