// The sum or the extreme of each run of an array. A warp takes a run, in an order that never changes.
//
// Macros: VALUE; JOIN, one of the functions below.

typedef VALUE Value;

// A NaN wins.
__device__ __forceinline__ Value add(Value a, Value b) { return a + b; }
__device__ __forceinline__ Value minimum(Value a, Value b) { return a < b || a != a ? a : b; }
__device__ __forceinline__ Value maximum(Value a, Value b) { return a > b || a != a ? a : b; }

extern "C" __global__ void runs(const Value* __restrict__ values, const long long* __restrict__ starts,
                                Value* __restrict__ out, const long long count, const long long size) {
    const long long run = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
    if (run >= count) return;
    const long long start = starts[run], length = (run + 1 < count ? starts[run + 1] : size) - start;
    const int lane = threadIdx.x % 32;
    Value own = values[start + min((long long)lane, length - 1)];
#pragma unroll 4
    for (long long i = lane + 32; i < length; i += 32) own = JOIN(own, values[start + i]);
    for (int step = 16; step; step /= 2) {
        const Value other = __shfl_down_sync(0xffffffff, own, step);
        if (lane + step < length) own = JOIN(own, other);
    }
    if (!lane) out[run] = own;
}
