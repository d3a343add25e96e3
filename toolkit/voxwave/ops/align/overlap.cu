// The sums over the overlap of a shifted frame and its reference. cpu.py says which they are.
//
// A block takes 32 columns of ROWS rows for each warp, in one plane. A thread walks down its column
// and keeps the last four rows, interpolated along x and z, so each result loads one new row.
//
// Macros: DIMS (the last axes that are shifted), ROWS, THREADS.

#include "frames.cuh"

constexpr int FIRST = 3 - DIMS, PROBES = 2 + DIMS, TERMS = 3 + DIMS, SUMS = PROBES * TERMS + DIMS + 7;

struct Placing {
    // The frame's number, its first tap, and the box of the reference that it covers.
    int frame, tap[3], low[3], high[3];
    float weights[3][4], slopes[3][4], fade[3], frame_level, reference_level;
};

// A row's interpolated value, and its slopes along x and z.
struct Row {
    float value, along_x, along_z;
};

extern "C" __global__ void __launch_bounds__(THREADS)
overlap(const float* __restrict__ frames, const float* __restrict__ reference, const float* __restrict__ probe,
        const Placing* __restrict__ placings, double* sums, Extent size, Extent tiles, int reference_stride) {
    const unsigned number = blockIdx.x / (unsigned)tiles.size();
    const Placing own = placings[number];
    int at[3];
    tiles.split(blockIdx.x - number * tiles.size(), at);
    const int z = at[0], x = at[2] * 32 + threadIdx.x % 32, top = (at[1] * (THREADS / 32) + threadIdx.x / 32) * ROWS;
    frames += (long long)own.frame * size.size();
    reference += (long long)own.frame * reference_stride;
    probe += (long long)own.frame * reference_stride;
    const auto inside = [&](int axis, int index) { return min(max(index, 0), size.n[axis] - 1) * size.stride(axis); };
    const auto faded = [&](int axis, int index) {
        const int inward = min(index - own.low[axis], own.high[axis] - 1 - index);
        return own.fade[axis] ? fminf(fmaxf(inward * own.fade[axis], 0), 1) : 1;
    };

    float totals[SUMS] = {};
    if (z >= own.low[0] && z < own.high[0] && x >= own.low[2] && x < own.high[2]) {
        const auto row_at = [&](int y) {
            Row row = {};
#pragma unroll
            for (int k = 0; k < (DIMS == 3 ? 4 : 1); ++k) {
                const float* line = frames + inside(1, y) + (DIMS == 3 ? inside(0, z + own.tap[0] + k) : 0);
                float value = 0, slope = 0;
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const float sample = line[inside(2, x + own.tap[2] + i)] - own.frame_level;
                    value += own.weights[2][i] * sample, slope += own.slopes[2][i] * sample;
                }
                const float weight = DIMS == 3 ? own.weights[0][k] : 1;
                row.value += weight * value, row.along_x += weight * slope, row.along_z += own.slopes[0][k] * value;
            }
            return row;
        };
        const int first = max(top, own.low[1]), stop = min(top + ROWS, own.high[1]);
        Row rows[4];
        float value_above = 0, wanted_above = __int_as_float(0x7fc00000);
#pragma unroll
        for (int j = 1; j < 4; ++j) rows[j] = row_at(first + own.tap[1] + j - 1);
#pragma unroll 4
        for (int y = first; y < stop; ++y) {
            rows[0] = rows[1], rows[1] = rows[2], rows[2] = rows[3], rows[3] = row_at(y + own.tap[1] + 3);
            float value = 0, slopes[3] = {};
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                value += own.weights[1][j] * rows[j].value;
                slopes[0] += own.weights[1][j] * rows[j].along_z;
                slopes[1] += own.slopes[1][j] * rows[j].value;
                slopes[2] += own.weights[1][j] * rows[j].along_x;
            }
            const int place[3] = {z, y, x}, index = (z * size.n[1] + y) * size.n[2] + x;
            const float wanted = reference[index] - own.reference_level;
            const float shares[3] = {DIMS == 3 ? faded(0, z) : 1, faded(1, y), faded(2, x)};
            float probes[PROBES] = {1, probe[index] * (shares[0] * shares[2]) * shares[1]}, terms[TERMS] = {1, wanted, value};
#pragma unroll
            for (int axis = FIRST; axis < 3; ++axis) {
                const int stride = size.stride(axis);
                const float after = probe[index + (place[axis] + 1 < size.n[axis] ? stride : 0)] * faded(axis, place[axis] + 1);
                const float before = probe[index - (place[axis] ? stride : 0)] * faded(axis, place[axis] - 1);
                probes[2 + axis - FIRST] = (after - before) * (shares[(axis + 1) % 3] * shares[(axis + 2) % 3]);
                terms[3 + axis - FIRST] = slopes[axis];
            }
            const float our_rise = value - value_above, their_rise = wanted - wanted_above;
            value_above = value, wanted_above = wanted;
            if (!isfinite(value + wanted)) continue;
#pragma unroll
            for (int k = 0; k < PROBES * TERMS; ++k) totals[k] += probes[k / TERMS] * terms[k % TERMS];
            float weight = 0;
#pragma unroll
            for (int k = 0; k < DIMS; ++k) {
                const float square = probes[2 + k] * probes[2 + k];
                totals[PROBES * TERMS + k] += square, weight += square;
            }
            totals[SUMS - 7] += wanted * wanted, totals[SUMS - 6] += wanted * value, totals[SUMS - 5] += value * value;
            if (!isfinite(our_rise + their_rise)) continue;
            const float theirs = weight * their_rise;
            totals[SUMS - 4] += theirs * their_rise, totals[SUMS - 3] += theirs * our_rise;
            totals[SUMS - 2] += weight * our_rise * our_rise, totals[SUMS - 1] += weight;
        }
    }
    write_sums(totals, sums + (long long)SUMS * blockIdx.x);
}
