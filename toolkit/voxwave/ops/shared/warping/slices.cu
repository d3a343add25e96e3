// Warps many slices alike, where one of the two axes is the last: the array is (outer, rows,
// middle, columns), and there is a slice for each index of outer and middle.
//
// A block takes a tile of SIDE x SIDE results in up to `depth` slices. It works out its weights and
// addresses once. For each slice, it reads the samples under the tile row by row into shared
// memory, while it mixes those of the slice before.
//
// Macros: those of taps.cuh, INDEX (for offsets within a slice), LOADS, SIDE, THREADS.

#include "taps.cuh"

constexpr int EACH = SIDE * SIDE / THREADS, ROW_STEP = THREADS / SIDE;

struct Geometry {
    long long length[2], start[2], tiles[2], slices, middle, depth;
    // From one index of outer to the next, and the same for middle and for rows.
    long long source_stride[2], target_stride[3];
    // The samples under a tile lie within so many rows and columns.
    long long box[2];
    Side sides[2];
    double matrix[2][2], offset[2], inverse[2][2];
};

extern "C" __global__ void __launch_bounds__(THREADS, ORDER == 3 || sizeof(Output) > 4 ? 2 : 4)
slices(const Input* __restrict__ source, Output* __restrict__ target, Geometry size, int mode, Output fill) {
    __shared__ Output boxes[2][LOADS * THREADS];
    const unsigned across = size.tiles[1], down = size.tiles[0], above = blockIdx.x / across;
    const long long top = (long long)(above % down) * SIDE, left = (long long)(blockIdx.x % across) * SIDE;
    const long long first_slice = above / down * size.depth;
    const int depth = min(size.depth, size.slices - first_slice), pitch = size.box[1];
    const auto position = [&](int d, long long row, long long column) {
        return fma(size.matrix[d][1], double(size.start[1] + column),
                   fma(size.matrix[d][0], double(size.start[0] + row), size.offset[d]));
    };

    long long corner[2];
    float from_tile[2], inverse[2][2], margin[2];
#pragma unroll
    for (int d = 0; d < 2; ++d) {
        const double origin = position(d, top, left);
        const double least = origin + (SIDE - 1) * (fmin(size.matrix[d][0], 0.0) + fmin(size.matrix[d][1], 0.0));
        corner[d] = first_tap(least - 1e-3);
        from_tile[d] = double(corner[d]) - origin;
        inverse[d][0] = size.inverse[d][0], inverse[d][1] = size.inverse[d][1];
        margin[d] = (SIDE - 1) * 0.5f + (TAPS * 0.5f + 0.01f) * (fabsf(inverse[d][0]) + fabsf(inverse[d][1])) + 0.01f;
    }

    // A turned tile covers only a part of its box. The rest is not read.
    INDEX reads[LOADS];
#pragma unroll
    for (int load = 0; load < LOADS; ++load) {
        const unsigned slot = load * THREADS + threadIdx.x;
        const int row = slot / (unsigned)pitch, column = slot - row * pitch;
        const float y = row + from_tile[0], x = column + from_tile[1];
        const long long at[2] = {corner[0] + row, corner[1] + column};
        bool is_used = row < size.box[0];
#pragma unroll
        for (int d = 0; d < 2; ++d) {
            is_used &= fabsf(inverse[d][0] * y + inverse[d][1] * x - (SIDE - 1) * 0.5f) <= margin[d];
            is_used &= mode != CONSTANT || (at[d] >= -2 && at[d] <= size.sides[d].length + 1);
        }
        reads[load] = is_used ? size.sides[0].place(at[0], mode) + size.sides[1].place(at[1], mode) : -1;
    }

    const long long row = top + threadIdx.x / SIDE, column = left + threadIdx.x % SIDE;
    const int results = column < size.length[1] ? min((size.length[0] - row + ROW_STEP - 1) / ROW_STEP, (long long)EACH) : 0;
    Weights weights[EACH][2];
    int slots[EACH];
#pragma unroll
    for (int each = 0; each < EACH; ++each) {
        const double y = position(0, row + each * ROW_STEP, column), x = position(1, row + each * ROW_STEP, column);
        weights[each][0].set(y);
        weights[each][1].set(x);
        const bool is_outside = mode == CONSTANT && (size.sides[0].excludes(y) || size.sides[1].excludes(x));
        slots[each] = is_outside ? -1 : int(first_tap(y) - corner[0]) * pitch + int(first_tap(x) - corner[1]);
    }

    const long long outer = first_slice / size.middle;
    long long middle = first_slice - outer * size.middle;
    source += outer * size.source_stride[0] + middle * size.source_stride[1];
    target += outer * size.target_stride[0] + middle * size.target_stride[1] + row * size.target_stride[2] + column;
    Input fetched[LOADS] = {};
    const auto fetch = [&] {
#pragma unroll
        for (int load = 0; load < LOADS; ++load)
            if (reads[load] >= 0) fetched[load] = source[reads[load]];
    };

    fetch();
    for (int slice = 0; slice < depth; ++slice) {
        Output* box = boxes[slice & 1];
#pragma unroll
        for (int load = 0; load < LOADS; ++load) box[load * THREADS + threadIdx.x] = Output(fetched[load]);
        const bool carries = ++middle == size.middle;
        if (carries) middle = 0;
        source += carries ? size.source_stride[0] - (size.middle - 1) * size.source_stride[1] : size.source_stride[1];
        if (slice + 1 < depth) fetch();
        __syncthreads();
#pragma unroll
        for (int each = 0; each < EACH; ++each) {
            const Output* own = box + max(slots[each], 0);
            const Output value = weights[each][0].mix([&](int y) {
                return weights[each][1].mix([&](int x) { return own[y * pitch + x]; });
            });
            if (each < results) target[each * ROW_STEP * size.target_stride[2]] = slots[each] < 0 ? fill : value;
        }
        target += carries ? size.target_stride[0] - (size.middle - 1) * size.target_stride[1] : size.target_stride[1];
    }
}
