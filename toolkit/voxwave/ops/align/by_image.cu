// Two small jobs in place, on each image. With SQUASHES, values are scaled by the image's factor
// and levelled off towards 1. Without, a spectrum is multiplied by the conjugate of its reference.
//
// Macros: SQUASHES, THREADS.

extern "C" __global__ void __launch_bounds__(THREADS)
by_image(float* values, const float* __restrict__ other, int size, int other_stride) {
    const unsigned tiles = (size + THREADS - 1) / THREADS, image = blockIdx.x / tiles;
    const int index = (blockIdx.x - image * tiles) * THREADS + threadIdx.x;
    if (index >= size) return;
    const long long at = (long long)image * size + index, theirs = (long long)image * other_stride;
    if constexpr (SQUASHES) {
        const float scaled = values[at] * other[theirs];
        values[at] = scaled / sqrtf(1 + scaled * scaled);
    } else {
        const float2 a = ((float2*)values)[at], b = ((const float2*)other)[theirs + index];
        ((float2*)values)[at] = make_float2(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y);
    }
}
