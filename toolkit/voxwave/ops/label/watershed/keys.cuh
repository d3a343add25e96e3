// What the watershed's kernels share. terrain.py explains keys, floors and links.
// Macros: DEPTH, HEIGHT, WIDTH, which are the sides of a tile, and THREADS.

typedef unsigned long long Key;

#define UNREACHED (~0ull)
#define TILE (DEPTH * HEIGHT * WIDTH)

struct Terrain {
    // The block's size and place within a whole image, that image's size, and the block's tiles.
    long long size[3], origin[3], whole[3], tiles[3];
    unsigned steps[27], corners[27];
    unsigned linked, linked_if_flat;
    float sign, depth;
};

struct Tile {
    long long image, z, y, x;

    __device__ Tile(const Terrain& terrain) {
        const unsigned across = terrain.tiles[2], down = terrain.tiles[1], deep = terrain.tiles[0];
        x = (long long)(blockIdx.x % across) * WIDTH;
        y = (long long)(blockIdx.x / across % down) * HEIGHT;
        z = (long long)(blockIdx.x / across / down % deep) * DEPTH;
        image = blockIdx.x / across / down / deep;
    }

    __device__ long long first(const Terrain& terrain) const {
        return ((image * terrain.size[0] + z) * terrain.size[1] + y) * terrain.size[2] + x;
    }
};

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
