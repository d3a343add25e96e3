// A convolution's pass along a strided axis of the spectrum, in place: (outer, SIZE, inner).
//
// A block takes LINES neighbouring lines. Only the slots before `taken` are read, since the rest is
// padding, and only those before `kept` are written. PRODUCT transforms, multiplies by the transfer
// function, and transforms back, so the axis costs one trip through memory. From there on the
// spectrum is conjugated, as in_place.cuh wants it.
//
// Macros: those of in_place.cuh, WORK, LINES, MIN_BLOCKS.

#include "../shared/fourier/in_place.cuh"

enum Work { FORWARD, BACKWARD, PRODUCT };

struct Geometry {
    // The lines lie in (images, planes), of which only the first planes are transformed.
    long long inner, planes, all_planes, taken, kept;
    // It is -1 to correlate instead.
    Real sign, unused;
};

extern "C" __global__ void __launch_bounds__(LINES * WORKERS, MIN_BLOCKS)
strided_lines(Complex* spectrum, const Complex* __restrict__ transfer, const Complex* __restrict__ twiddles, Geometry size) {
    extern __shared__ Complex slots[];
    const unsigned tiles = size.inner / LINES, outer = blockIdx.x / tiles, image = outer / (unsigned)size.planes;
    const unsigned inner = size.inner, column = (blockIdx.x - outer * tiles) * LINES + threadIdx.x % LINES;
    const int worker = threadIdx.x / LINES, taken = size.taken, kept = size.kept;
    spectrum += (outer + image * (size.all_planes - size.planes)) * SIZE * size.inner + column;
    Complex* line = slots + threadIdx.x % LINES;

    const auto read = [&](Complex& v, int slot, int) {
        v = {0, 0};
        if (WORK == BACKWARD || slot < taken) v = spectrum[(unsigned long long)(unsigned)slot * inner];
    };
    const auto write = [&](Complex& v, int slot, int) {
        if (WORK == FORWARD || slot < kept) spectrum[(unsigned long long)(unsigned)slot * inner] = v;
    };
    const auto recall = [&](Complex& v, int slot, int) { v = line[slot * LINES]; };
    const auto hold = [&](Complex& v, int slot, int) { line[slot * LINES] = v; };

    if constexpr (WORK != BACKWARD) {
        for_butterflies<0>(worker, [&](auto& own) {
            own.each(read);
            own.forward(twiddles);
            own.each(hold);
        });
        __syncthreads();
        run_stages<1, LAST, LINES, false>(line, twiddles, worker);
    }
    for_butterflies<LAST>(worker, [&](auto& own) {
        if constexpr (WORK == FORWARD) {
            own.each(recall);
            own.forward(twiddles);
            own.each(write);
        } else {
            if constexpr (WORK == PRODUCT) {
                Complex gains[Plan::at(LAST)];
                own.each([&](Complex&, int slot, int q) { gains[q] = transfer[(unsigned long long)(unsigned)slot * inner + column]; });
                own.each(recall);
                own.forward(twiddles);
                own.each([&](Complex& v, int, int q) { v = conjugate(v * Complex{gains[q].re, gains[q].im * size.sign}); });
            } else {
                own.each(read);
            }
            own.backward(twiddles);
            own.each(hold);
        }
    });
    if constexpr (WORK != FORWARD) {
        __syncthreads();
        run_stages<1, LAST, LINES, true>(line, twiddles, worker);
        for_butterflies<0>(worker, [&](auto& own) {
            own.each(recall);
            own.backward(twiddles);
            own.each(write);
        });
    }
}
