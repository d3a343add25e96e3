// Shared by the kernels that hold a tile of any number of axes, as keys: unsigned integers that
// sort as the values do.
//
// Macros: VALUE; KEY, as wide; DIMENSIONS; SIZES and TILE, the window and a block's outputs by axis.

#include "common.cuh"

typedef KEY Key;

constexpr bool IS_FLOAT = Value(0.5) != Value(0), IS_SIGNED = Value(-1) < Value(0);
constexpr Key ALL_BITS = Key(~Key(0)), SIGN = ALL_BITS - ALL_BITS / 2;
constexpr Key INFINITE = Key(sizeof(Key) == 4 ? 0x7f800000ull : 0x7ffull << 52);
constexpr Key QUIET_NAN = INFINITE | INFINITE >> 1;

union Bits {
    Value value;
    Key key;
};

// A `flip` of ALL_BITS reverses the order. In either order, NaN alone has the key 0 among floats.
__device__ __forceinline__ Key key_of(Value value, Key flip = 0) {
    Bits bits;
    bits.value = value;
    if (!IS_FLOAT) return bits.key ^ (IS_SIGNED ? SIGN : 0) ^ flip;
    return Key(bits.key & ~SIGN) > INFINITE ? 0 : bits.key ^ (bits.key & SIGN ? ALL_BITS : SIGN) ^ flip;
}

__device__ __forceinline__ Value value_of_key(Key key, Key flip = 0) {
    Bits bits;
    bits.key = key ^ flip;
    if (IS_FLOAT) bits.key = key ? bits.key ^ (bits.key & SIGN ? SIGN : ALL_BITS) : QUIET_NAN;
    else if (IS_SIGNED) bits.key ^= SIGN;
    return bits.value;
}

__device__ constexpr int size_along(int axis) {
    constexpr int sizes[] = {SIZES};
    return sizes[axis];
}

__device__ constexpr int tile_along(int axis) {
    constexpr int tile[] = {TILE};
    return tile[axis];
}

struct Layout {
    // `offsets` tell where the window of the first output starts; `steps` are strides of the result.
    long long lengths[DIMENSIONS], outputs[DIMENSIONS], offsets[DIMENSIONS];
    long long strides[DIMENSIONS], steps[DIMENSIONS], tiles[DIMENSIONS], mode;
};
