// Walking over vectors that lie side by side as the columns of a matrix in C order, and sums over
// each column in an order that never changes.
//
// A thread stays in one column. The few threads that do not fill a row of the matrix only help to
// add up. A block leaves one term of each sum; whoever needs the sum adds those up.
//
// Macros: THREADS; MOST_COLUMNS.

#include "numbers.cuh"

// The values of each vector that a thread has in flight.
constexpr int DEPTH = sizeof(Value) > 8 ? 2 : 4;

struct Walk {
    int width, column, row, rows;

    __device__ __forceinline__ Walk(int width)
        : width(width), column(threadIdx.x % width), row(threadIdx.x / width), rows(THREADS / width) {}

    // Both get a number below DEPTH, a place and its row. All loads of a turn precede its uses,
    // which the compiler could not arrange itself, since a result may replace an input.
    template <typename Load, typename Use>
    __device__ __forceinline__ void over(long long length, Load load, Use use) const {
        if (row >= rows) return;
        const long long step = (long long)gridDim.x * rows * DEPTH;
        for (long long first = (long long)blockIdx.x * rows * DEPTH + row; first < length; first += step) {
#pragma unroll
            for (int k = 0; k < DEPTH; ++k)
                if (const long long i = first + k * rows; i < length) load(k, i * width + column, i);
#pragma unroll
            for (int k = 0; k < DEPTH; ++k)
                if (const long long i = first + k * rows; i < length) use(k, i * width + column);
        }
    }

    // Two sums over the threads of a column, in each of them. The whole block calls it.
    __device__ __forceinline__ void add_up(double& first, double& second) const {
        __shared__ double held[2][THREADS];
        int count = rows, place = threadIdx.x;
        if (width == 1) {
            first = warp_sum(first), second = warp_sum(second);
            count = THREADS / 32, place = threadIdx.x % 32 ? -1 : threadIdx.x / 32;
        }
        __syncthreads();
        if (place >= 0) held[0][place] = first, held[1][place] = second;
        __syncthreads();
        first = second = 0;
        for (int i = 0; i < count; ++i) first += held[0][i * width + column], second += held[1][i * width + column];
    }

    // This thread's share of the terms that `count` blocks have left for its column.
    __device__ __forceinline__ double share_of(const double* terms, int count) const {
        double sum = 0;
        if (row >= rows) return sum;
#pragma unroll 8
        for (int i = row; i < count; i += rows) sum += terms[i * width + column];
        return sum;
    }

    // Leaves this block's terms of two sums: those of all blocks for the first, then for the second.
    __device__ __forceinline__ void leave(double* terms, double first, double second) const {
        add_up(first, second);
        if (row) return;
        terms[blockIdx.x * width + column] = first;
        terms[(gridDim.x + blockIdx.x) * width + column] = second;
    }
};
