// What align's kernels share. Each sees its images as (count, z, y, x), of float unless it says so.
//
// Macros: THREADS.

struct Extent {
    int n[3];

    __device__ __forceinline__ int size() const { return n[0] * n[1] * n[2]; }
    __device__ __forceinline__ int stride(int axis) const { return axis == 0 ? n[1] * n[2] : axis == 1 ? n[2] : 1; }
    __device__ __forceinline__ void split(unsigned index, int (&at)[3]) const {
        const unsigned row = index / (unsigned)n[2];
        at[0] = row / (unsigned)n[1], at[1] = row - at[0] * n[1], at[2] = index - row * n[2];
    }
};

// Writes the sums of the block's values, always added in the same order. All threads must call it.
template <int COUNT>
__device__ __forceinline__ void write_sums(const float (&own)[COUNT], double* sums) {
    __shared__ float of_warps[THREADS / 32][COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        float sum = own[k];
#pragma unroll
        for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32][k] = sum;
    }
    __syncthreads();
    if (threadIdx.x < COUNT) {
        double sum = 0;
        for (int warp = 0; warp < THREADS / 32; ++warp) sum += of_warps[warp][threadIdx.x];
        sums[threadIdx.x] = sum;
    }
}
