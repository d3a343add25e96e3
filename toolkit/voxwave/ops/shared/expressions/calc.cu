// Works out one expression. Each value is read once, and each result written once.
//
// The arrays have strides over DIMENSIONS axes, the last one first, and 0 where they are
// broadcast. A thread has ROWS loads of WIDTH values in flight for each array. With several axes
// they lie along the first, so that a plane that is broadcast along it is loaded once for all.
//
// Macros: EXPRESSION, RESULT, EACH_ARRAY, ARRAYS, NUMBER_BYTES, DIMENSIONS, WIDTH, ROWS, THREADS,
// INDEX.

#include "counter.cuh"
#include "elements.cuh"
#include "order.cuh"
#include "functions.cuh"

typedef RESULT Result;
typedef INDEX Index;

struct Arrays {
    // Along the last axis, both count packs.
    struct { long long length, stride[ARRAYS]; } axis[DIMENSIONS];
};

struct alignas(16) Numbers {
    unsigned char bytes[NUMBER_BYTES];
};

#define NUMBER(Type, offset) (*(const Type*)(numbers.bytes + offset))

// What a thread holds of an array that may or may not change along the last and the first axis.
template <typename T, bool ALONG_LAST, bool ALONG_FIRST>
struct Loaded {
    typedef Pack<T, ALONG_LAST ? WIDTH : 1> Packed;
    Packed rows[ALONG_FIRST ? ROWS : 1];

    __device__ __forceinline__ void load(int row, const T* first, long long step) {
        if constexpr (ALONG_FIRST) rows[row] = load_pack((const Packed*)(first + row * step));
        else if (!row) rows[0] = load_pack((const Packed*)first);
    }
    __device__ __forceinline__ T at(int row, int i) const { return rows[ALONG_FIRST ? row : 0].at[ALONG_LAST ? i : 0]; }
};

#define PARAMETER(n, Type, ...) const Type* start##n,

extern "C" __global__ void __launch_bounds__(THREADS)
calc(EACH_ARRAY(PARAMETER) Result* __restrict__ out, const Arrays arrays, const Numbers numbers, const Counter spoiled) {
    constexpr int FIRST = DIMENSIONS - 1, STEP = FIRST ? 1 : THREADS;
    long long offsets[ARRAYS] = {};
    Index rest = (Index)blockIdx.x * THREADS + threadIdx.x, place = 0, packs = 1;
#pragma unroll
    for (int a = 0; a < FIRST; ++a) {
        const Index length = arrays.axis[a].length, above = rest / length, index = rest - above * length;
#pragma unroll
        for (int n = 0; n < ARRAYS; ++n) offsets[n] += index * arrays.axis[a].stride[n];
        place += index * packs, packs *= length, rest = above;
    }
    const long long top = FIRST ? (long long)rest * ROWS : (long long)blockIdx.x * THREADS * ROWS + threadIdx.x;
    const long long left = arrays.axis[FIRST].length - top;

#define DECLARE(n, Type, along_last, along_first) Loaded<Type, along_last, along_first> loaded##n;
#define LOAD(n, Type, ...) \
    loaded##n.load(row, start##n + offsets[n] + top * arrays.axis[FIRST].stride[n], \
                   STEP * arrays.axis[FIRST].stride[n]);
#define TAKE(n, Type, ...) const Type value##n = loaded##n.at(row, i);
#define IS_FINITE(n, ...) && is_finite(value##n)

    EACH_ARRAY(DECLARE)
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
        if (row * STEP < left) { EACH_ARRAY(LOAD) }

    unsigned count = 0;
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
        if (row * STEP >= left) break;
        Pack<Result, WIDTH> results;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) {
            EACH_ARRAY(TAKE)
            results.at[i] = EXPRESSION;
            count += !is_finite(results.at[i]) EACH_ARRAY(IS_FINITE);
        }
        store_once((Pack<Result, WIDTH>*)out + (top + row * STEP) * packs + place, results);
    }
    spoiled.add(count);
}
