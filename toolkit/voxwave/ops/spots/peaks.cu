// The spots in a response, [images][z][y][x], appended to a list. peaks.py has the rules, and
// cpu.py and plateaus.py do the same in NumPy.
//
// The response is read once, 16 bytes a thread. Few samples pass the threshold, and only those
// look at their neighbours, which are in the caches.
//
// Macros: REAL; INPUT, the type of the image; THREADS; DEPTH, the loads of a thread.

#include "spot.cuh"

constexpr int LANES = 16 / sizeof(Real);

enum Flatness { NONE, EXACT, ROUGH };

__device__ __noinline__ void measure_plateau(const Search& search, Flatness kind, const Input* pixel,
                                             const Index (&at)[3], const Index (&steps)[3], Spot& spot) {
    const double brink = spot.intensity + search.sign * search.roughness * spot.response;
    const auto is_on = [&](Input given) {
        const double value = (double)given;
        return kind == EXACT ? value == spot.intensity : search.sign < 0 ? value >= brink : value <= brink;
    };
    Index moved[3] = {};
    for (int turn = 0; turn < 6; ++turn) {
        const int a = turn % 3;
        const Index own = at[a] + search.origin[a];
        const Index lowest = -min(search.reach[a], own);
        const Index highest = min(search.reach[a], search.pixels_shape[a] - 1 - own);
        const Input* const line = pixel - moved[a] * steps[a];
        Index first = moved[a], last = moved[a];
        while (first > lowest && is_on(line[(first - 1) * steps[a]])) --first;
        while (last < highest && is_on(line[(last + 1) * steps[a]])) ++last;
        moved[a] = (first + last) >> 1, pixel = line + moved[a] * steps[a];
        spot.plateau[a][0] = search.corner[a] + at[a] + first, spot.plateau[a][1] = search.corner[a] + at[a] + last;
    }
    for (int a = 0; a < 3; ++a)
        if (spot.plateau[a][1] - spot.plateau[a][0] + 1 >= search.least_widths[kind - 1][a]) spot.flatness = kind;
}

__device__ __noinline__ void examine(const Search& search, Index index, Index image, double level,
                                     const Real* response, const Real* smaller, const Real* larger,
                                     const Input* pixel, Spot* spots, unsigned long long* count) {
    const Index* shape = search.shape;
    const Index strides[3] = {shape[1] * shape[2], shape[2], 1};
    const Index within = index - image * shape[0] * strides[0], row = within / shape[2];
    const Index at[3] = {row / shape[1], row % shape[1], within - row * shape[2]};
    int low[3], high[3];
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        if (at[a] < search.start[a] || at[a] >= search.stop[a]) return;
        low[a] = -(at[a] > 0), high[a] = at[a] + 1 < shape[a];
    }
    const Real sign = search.sign, own = sign * response[index];
    if (high[2] && !(own >= sign * response[index + 1])) return;
    if (low[2] && !(own > sign * response[index - 1])) return;
    bool wins = isfinite(own);
    const auto compare = [&](const Real* other, Real factor, int ties) {
#pragma unroll
        for (int n = 0; n < 27; ++n) {
            const int z = n / 9 - 1, y = n / 3 % 3 - 1, x = n % 3 - 1;
            if (z < low[0] || z > high[0] || y < low[1] || y > high[1] || x < low[2] || x > high[2]) continue;
            const Real rival = factor * other[index + z * strides[0] + y * strides[1] + x];
            wins &= n < ties ? own > rival : own >= rival;
        }
    };
    compare(response, sign, 13);
    if (wins && smaller) compare(smaller, search.factors[0], 27);
    if (wins && larger) compare(larger, search.factors[1], 0);
    if (!wins) return;

    const Index* held = search.pixels_shape;
    const Index steps[3] = {held[1] * held[2], held[2], 1};
    pixel += image * held[0] * steps[0];
#pragma unroll
    for (int a = 0; a < 3; ++a) pixel += (at[a] + search.origin[a]) * steps[a];
    Spot spot = {image, 0, search.scale};
    spot.intensity = (double)*pixel;
    double rise = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const double before = sign * response[index + low[a] * strides[a]];
        const double after = sign * response[index + high[a] * strides[a]], bend = 2.0 * own - before - after;
        const bool is_bent = low[a] && high[a] && bend > 0 && isfinite(bend);
        const double offset = is_bent ? (after - before) / (2 * bend) : 0;
        if (is_bent) rise += (after - before) * offset / 4;
        spot.place = spot.place * search.image_shape[a] + search.corner[a] + at[a];
        spot.position[a] = search.corner[a] + at[a] + offset;
    }
    const double summit = min(own + rise, own / search.margin);
    if (!(summit > level && own > search.rounding * abs(spot.intensity))) return;
    spot.response = summit / search.gain;
    const auto is_level = [&](double tolerance) {
        int sides = 0;
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            sides += low[a] && abs((double)pixel[-steps[a]] - spot.intensity) <= tolerance;
            sides += high[a] && abs((double)pixel[steps[a]] - spot.intensity) <= tolerance;
        }
        return sides >= search.axes;
    };
    if (is_level(0)) measure_plateau(search, EXACT, pixel, at, steps, spot);
    if (!spot.flatness && is_level(search.roughness * spot.response))
        measure_plateau(search, ROUGH, pixel, at, steps, spot);
    const unsigned long long slot = atomicAdd(count, 1ull);
    if (slot < search.capacity) spots[slot] = spot;
}

extern "C" __global__ void __launch_bounds__(THREADS, 4)
peaks(const Real* __restrict__ response, const Real* smaller, const Real* larger, const Input* pixels,
      const double* __restrict__ levels, Spot* spots, unsigned long long* count,
      const __grid_constant__ Search search) {
    const Index first = (Index)blockIdx.x * THREADS * DEPTH * LANES + threadIdx.x * LANES;
    Pack<Real, LANES> values[DEPTH] = {};
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
        const Index index = first + k * THREADS * LANES;
        if (index + LANES <= search.total) {
            values[k] = load_pack((const Pack<Real, LANES>*)(response + index));
        } else {
#pragma unroll
            for (int i = 0; i < LANES; ++i)
                if (index + i < search.total) values[k].at[i] = response[index + i];
        }
    }

    // A block mostly lies in one image. One that does not starts from a level of 0.
    const Index size = search.shape[0] * search.shape[1] * search.shape[2];
    const Index start = first - threadIdx.x * LANES, image = size == search.total ? 0 : start / size;
    const bool is_inside = min(start + THREADS * DEPTH * LANES, search.total) <= (image + 1) * size;
    const Real sign = search.sign, least = is_inside ? search.margin * levels[image] : 0;
    unsigned passed = 0;
#pragma unroll
    for (int n = 0; n < DEPTH * LANES; ++n) passed |= (sign * values[n / LANES].at[n % LANES] > least) << n;
    for (; passed; passed &= passed - 1) {
        const int n = __ffs(passed) - 1;
        const Index index = first + n / LANES * THREADS * LANES + n % LANES;
        const Index own = is_inside ? image : index / size;
        if (is_inside || sign * response[index] > (Real)(search.margin * levels[own]))
            examine(search, index, own, levels[own], response, smaller, larger, pixels, spots, count);
    }
}
