// The grain and the shape around each spot of a list, as surroundings.py defines them.
//
// A warp takes a spot. The list's length is read here, so the host does not wait for it.
//
// Macros: REAL; INPUT, the type of the image; THREADS; GRAIN_REACH.

#include "edges.cuh"
#include "spot.cuh"

__device__ __forceinline__ double warp_sum(double value) {
    for (int mask = 16; mask; mask /= 2) value += __shfl_xor_sync(0xffffffff, value, mask);
    return value;
}

// `taps` holds, for z, y and x, three rows: for the derivatives of order 0, 1 and 2.
extern "C" __global__ void __launch_bounds__(THREADS)
surroundings(const Input* __restrict__ pixels, const double* __restrict__ taps, const int depth,
             const int height, const int width, Spot* spots, const unsigned long long* count,
             const __grid_constant__ Search search) {
    const Index* held = search.pixels_shape;
    const double *along_y = taps + 3 * depth, *along_x = along_y + 3 * height;
    const Index area = held[1] * held[2];
    const int lane = threadIdx.x % 32;
    const Index listed = min((Index)*count, search.capacity), warps = gridDim.x * (THREADS / 32);
    for (Index n = (blockIdx.x * THREADS + threadIdx.x) / 32; n < listed; n += warps) {
        Spot& spot = spots[n];
        Index at[3], rest = spot.place;
        for (int a = 2; a >= 0; rest /= search.image_shape[a--])
            at[a] = rest % search.image_shape[a] - search.corner[a] + search.origin[a];
        const Input* const image = pixels + spot.image * held[0] * area;
        const auto near = [&](int a, int step) { return folded(at[a] + step, held[a], REFLECT); };

        constexpr int SIDE = 2 * GRAIN_REACH - 1;
        double squares = 0;
        for (int k = lane; k < SIDE * SIDE; k += 32) {
            const int y = k / SIDE - SIDE / 2, x = k % SIDE - SIDE / 2;
            const auto bend = [&](int step) {
                const Input* const column = image + at[0] * area + near(2, x + step);
                const auto pixel = [&](int row) { return (double)column[near(1, y + row) * held[2]]; };
                return (pixel(-1) - pixel(0)) + (pixel(1) - pixel(0));
            };
            const double middle = bend(0), grain = ((bend(-1) - middle) + (bend(1) - middle)) / 6;
            squares += grain * grain;
        }

        double shape[5] = {};
        for (int k = lane; k < height * width; k += 32) {
            const int y = k / width, x = k % width;
            const Input* line = image + near(1, y - height / 2) * held[2] + near(2, x - width / 2);
            double value = 0;
            if (at[0] >= depth / 2 && at[0] + depth / 2 < held[0]) {
                line += (at[0] - depth / 2) * area;
#pragma unroll 8
                for (int z = 0; z < depth; ++z) value += taps[z] * (double)line[z * area];
            } else {
                for (int z = 0; z < depth; ++z) value += taps[z] * (double)line[near(0, z - depth / 2) * area];
            }
            const auto term = [&](int of_y, int of_x) { return value * along_y[of_y * height + y] * along_x[of_x * width + x]; };
            shape[0] += term(2, 0), shape[1] += term(0, 2), shape[2] += term(1, 1);
            shape[3] += term(1, 0), shape[4] += term(0, 1);
        }
        squares = warp_sum(squares);
        for (double& one : shape) one = warp_sum(one);
        if (lane) continue;
        spot.grain = sqrt(squares / (SIDE * SIDE));
        for (int k = 0; k < 5; ++k) spot.shape[k] = search.sign * shape[k];
    }
}
