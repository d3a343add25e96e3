// Compares two arrays, or an array and a scalar, by exact value. One read of each element and
// one write of each result.
//
// With DIMENSIONS = 0 the arrays are contiguous and alike in shape, and a thread has PACKS loads
// of WIDTH elements in flight. Otherwise they have strides over that many axes, 0 where they
// are broadcast.
//
// Macros: FIRST, SECOND, SCALAR, WIDTH, DIMENSIONS, THREADS, PACKS.

#include "elements.cuh"
#include "order.cuh"

typedef FIRST First;
typedef SECOND Second;

struct Axes {
    struct { long long length, first, second; } at[DIMENSIONS ? DIMENSIONS : 1];
};

#if SCALAR
typedef Second Operand;
#else
typedef const Second* __restrict__ Operand;
#endif

__device__ __forceinline__ Second element(Second scalar, long long) { return scalar; }
__device__ __forceinline__ Second element(const Second* array, long long i) { return array[i]; }

template <typename T>
__device__ __forceinline__ Pack<T, WIDTH> pack(const T* array, long long i) {
    return load_once((const Pack<T, WIDTH>*)(array + i));
}
__device__ __forceinline__ Pack<Second, WIDTH> pack(Second scalar, long long) {
    Pack<Second, WIDTH> copies;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) copies.at[i] = scalar;
    return copies;
}

extern "C" __global__ void __launch_bounds__(THREADS)
relate(const First* __restrict__ first, const Operand second, unsigned char* out,
       const long long count, const Axes axes, const int outcomes, const int narrows) {
    constexpr int TILE = THREADS * PACKS * WIDTH;
    const long long start = (long long)blockIdx.x * TILE;
    if (DIMENSIONS == 0 && start + TILE <= count) {
        Pack<First, WIDTH> a[PACKS];
        Pack<Second, WIDTH> b[PACKS];
        const auto at = [&](int k) { return start + (k * THREADS + threadIdx.x) * WIDTH; };
#pragma unroll
        for (int k = 0; k < PACKS; ++k) a[k] = pack(first, at(k)), b[k] = pack(second, at(k));
#pragma unroll
        for (int k = 0; k < PACKS; ++k) {
            Pack<unsigned char, WIDTH> result;
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) result.at[i] = holds(a[k].at[i], b[k].at[i], outcomes);
            if (narrows) {
                const auto before = pack((const unsigned char*)out, at(k));
#pragma unroll
                for (int i = 0; i < WIDTH; ++i) result.at[i] &= before.at[i];
            }
            store_once((Pack<unsigned char, WIDTH>*)(out + at(k)), result);
        }
        return;
    }
    for (long long i = start + threadIdx.x; i < min(start + TILE, count); i += THREADS) {
        long long rest = i, a = DIMENSIONS ? 0 : i, b = a;
#pragma unroll
        for (int axis = 0; axis < DIMENSIONS; ++axis) {
            const long long above = axis + 1 < DIMENSIONS ? rest / axes.at[axis].length : 0;
            const long long index = rest - above * axes.at[axis].length;
            a += index * axes.at[axis].first, b += index * axes.at[axis].second, rest = above;
        }
        out[i] = holds(first[a], element(second, b), outcomes) && (!narrows || out[i]);
    }
}
