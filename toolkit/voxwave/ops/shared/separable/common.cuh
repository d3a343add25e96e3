// Shared by the filter kernels: element types. Taps are folded onto their axis, so source_index
// is enough at its ends.
//
// Macros: INPUT, the type that is read; REAL, the type that is computed in and written.

#include "edges.cuh"
#include "elements.cuh"

typedef INPUT Input;
typedef REAL Real;

// Products and sums that the compiler may not fuse, so that every kernel rounds alike.
__device__ __forceinline__ float product(float a, float b) { return __fmul_rn(a, b); }
__device__ __forceinline__ double product(double a, double b) { return __dmul_rn(a, b); }
__device__ __forceinline__ float sum(float a, float b) { return __fadd_rn(a, b); }
__device__ __forceinline__ double sum(double a, double b) { return __dadd_rn(a, b); }

// Division by a number known at launch, as one multiplication. Mirrored in kernel_parameters.py.
struct Divisor {
    unsigned value, multiplier, shift;

    // Returns n % value, and leaves n / value in n. For n < 2^31.
    __device__ __forceinline__ unsigned split(unsigned& n) const {
        const unsigned whole = n;
        n = (unsigned long long)n * multiplier >> shift;
        return whole - n * value;
    }
};

// Rows that are written further apart than they are read, so that each starts on a sector.
struct Padding {
    Divisor pitch;
    unsigned length;

    // The padding repeats the last sample of its row.
    __device__ __forceinline__ unsigned source_of(unsigned written) const {
        const unsigned column = pitch.split(written);
        return written * length + min(column, length - 1);
    }
};

// Which stretch of which walk a block takes. Made by schedule.py.
struct Schedule {
    static constexpr int ROUNDS = 4;
    struct Round {
        unsigned first_block, first_walk, depth;
        Divisor walks;
    } rounds[ROUNDS];
    struct Stretch {
        unsigned walk;
        int start, depth;
    };

    __device__ __forceinline__ Stretch of(unsigned block) const {
        Round round = rounds[0];
#pragma unroll
        for (int n = 1; n < ROUNDS; ++n)
            if (block >= rounds[n].first_block) round = rounds[n];
        block -= round.first_block;
        const unsigned walk = round.first_walk + round.walks.split(block);
        return {walk, (int)(block * round.depth), (int)round.depth};
    }
};
