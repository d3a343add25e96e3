// All three stages of a filter in one pass over [outer][z][middle][y][x], so that device memory
// sees one read and one write of each sample. Halos come from L2.
//
// A block owns a tile of HEIGHT x WIDTH and walks along z. Each plane takes four steps:
//   1. All threads start bringing the tile and its halo into shared memory, in its own type.
//   2. Each of the first threads takes ROWS outputs of one column of the tile or of its x halo,
//      filters them down y in registers, and leaves them in shared memory.
//   3. A thread takes RUN neighbours of one row and filters them across x.
//   4. It adds them to the sums of all the planes that they reach, which stay in its registers.
//      The oldest sum is then complete, and is written.
// A turn does steps 1, 2 and 3 on three different planes, so it needs only one barrier.
//
// Macros: REACH_DEEP, REACH_DOWN, REACH_ACROSS, HEIGHT, WIDTH, ROWS, MIN_BLOCKS; STAGES, the planes in
// shared memory; AHEAD, how many planes before that a tile is called into L2, in whole lines; UNIT, the
// samples of one copy. Above 1, all rows of both arrays are aligned.

#include "common.cuh"
#include "registers.cuh"
#include "staging.cuh"

constexpr int RUN = LANES, ABREAST = WIDTH / RUN, THREADS = HEIGHT * ABREAST;
constexpr int PITCH = WIDTH + 2 * REACH_ACROSS, TILE = HEIGHT * PITCH, STAGED = (HEIGHT + 2 * REACH_DOWN) * PITCH;
constexpr int WINDOW = ROWS + 2 * REACH_DOWN, SPAN = RUN + 2 * REACH_ACROSS, LAST = 2 * REACH_DEEP;
static_assert(HEIGHT % ROWS == 0 && HEIGHT / ROWS * PITCH <= THREADS && WINDOW <= 64 && ABREAST <= 32);

// Mirrored in launches.py.
struct Walk {
    Axis<REACH_DEEP> z;
    Axis<REACH_DOWN> y;
    Axis<REACH_ACROSS> x;
    int depth;
    Divisor tiles_across, tiles_down, tiles_deep, middles;
};

// One thread's share of step 1. Only `wrap` needs columns from beyond the tile: in the other modes,
// step 2 finds the source of a column in its own place.
struct Share {
    typedef Pack<Input, UNIT> Unit;
    static constexpr int COUNT = (STAGED + THREADS * UNIT - 1) / (THREADS * UNIT);
    // Single samples are quicker by way of registers.
    static constexpr bool IS_DIRECT = UNIT > 1 && GOES_AS_IT_IS<Unit>;
    unsigned places[COUNT];
    // What cannot go directly waits here from `start` to `finish`.
    Unit held[COUNT];

    __device__ __forceinline__ Share(const Walk& given, int highest, int leftmost) {
#pragma unroll
        for (int n = 0; n < COUNT; ++n) {
            const int at = (n * THREADS + threadIdx.x) * UNIT;
            const int row = source_index(highest + at / PITCH, given.y.length, given.y.mode);
            const int column = source_index(leftmost + at % PITCH, given.x.length, given.x.mode == WRAP ? WRAP : NEAREST);
            places[n] = max(row, 0) * given.x.length + column / UNIT * UNIT;
        }
    }

    static __device__ __forceinline__ bool has(int n) {
        return (n + 1) * THREADS * UNIT <= STAGED || (n * THREADS + threadIdx.x) * UNIT < STAGED;
    }

    __device__ __forceinline__ void start(Input* tile, const Input* plane) {
#pragma unroll
        for (int n = 0; n < COUNT && has(n); ++n) {
            if constexpr (IS_DIRECT) start_copy<UNIT>(tile + (n * THREADS + threadIdx.x) * UNIT, plane + places[n]);
            else held[n] = load_pack((const Unit*)(plane + places[n]));
        }
    }

    __device__ __forceinline__ void finish(Input* tile) const {
#pragma unroll
        for (int n = 0; !IS_DIRECT && n < COUNT; ++n)
            if (has(n)) ((Unit*)tile)[n * THREADS + threadIdx.x] = held[n];
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
volume(const Input* __restrict__ source, Real* __restrict__ out, const __grid_constant__ Walk given) {
    const auto& z = given.z;
    const auto& y = given.y;
    const auto& x = given.x;
    extern __shared__ Vector shared[];
    constexpr int HALFWAY = (1 + LAPLACIAN) * TILE;
    Real *halfway = (Real*)(shared + (UNIT == 1) * THREADS), *next_halfway = halfway + HALFWAY;
    Input* const ring = (Input*)(next_halfway + HALFWAY);

    unsigned block = blockIdx.x;
    const int left = given.tiles_across.split(block) * WIDTH, top = given.tiles_down.split(block) * HEIGHT;
    const int front = given.tiles_deep.split(block) * given.depth, planes = min(given.depth, z.outputs - front);
    const long long middle = given.middles.split(block), outer = block;
    const long long area = (long long)y.length * x.length, step = area * given.middles.value;
    const long long out_area = (long long)y.outputs * x.outputs, out_step = out_area * given.middles.value;
    source += outer * z.length * step + middle * area;

    const int highest = y.offset + top - (LAPLACIAN ? REACH_DOWN : y.radius()), leftmost = x.offset + left - REACH_ACROSS;
    Share share(given, highest, leftmost);

    // This thread's part in step 2.
    const int column = threadIdx.x % PITCH, first_row = threadIdx.x / PITCH * ROWS;
    const int margin = LAPLACIAN ? REACH_ACROSS - x.radius() : 0;
    const bool goes_down = first_row < HEIGHT && top + first_row < y.outputs &&
                           (unsigned)(column - margin) < min(WIDTH, x.outputs - left) + 2 * x.radius();
    const int wanted = x.offset + left - x.radius() - margin + column, found = source_index(wanted, x.length, x.mode);
    const int read_at = first_row * PITCH + (x.mode == WRAP || found < 0 ? wanted : found) - leftmost;
    unsigned long long outside = 0;
    for (int j = 0; FILLED && j < WINDOW; ++j)
        if (found < 0 || source_index(highest + first_row + j, y.length, y.mode) < 0) outside |= 1ull << j;

    // And in steps 3 and 4.
    const int row = threadIdx.x / ABREAST, first = threadIdx.x % ABREAST * RUN;
    const int written = UNIT > 1 ? first : first / RUN, count = x.outputs - left - written;
    out += (outer * z.outputs + front - 2 * z.radius() - STAGES) * out_step + middle * out_area +
           (long long)(top + row) * x.outputs + left + written;
    const bool writes = top + row < y.outputs && count > 0;

    const int walk = planes + 2 * z.radius(), start = z.offset + front - z.radius();
    // The z taps end at LAST, so a radius under the reach starts its sums in a later slot. What the turns
    // before the first plane leave in them is never written.
    Real sums[LAST + 1][RUN] = {};
    const int first_slot = LAST - 2 * z.radius();
    const auto plane_at = [&](int index) { return source + max(source_index(index, z.length, z.mode), 0) * step; };
    const Input* plane = plane_at(start - 1);
    const unsigned own = (y.offset + top + row) * x.length + x.offset + left + first;
    const unsigned last_called = left + first < x.outputs ? max(min(start + walk, z.length) - AHEAD, 0) : 0;
    int slot = 0;
#pragma unroll 1
    for (int turn = -STAGES; turn < walk; ++turn, out += out_step) {
        await_copies<STAGES - 2>();
        const int index = start + turn + STAGES;
        plane += step;
        if (__builtin_expect(index - 1u >= z.length - 1u, false)) plane = plane_at(index);
        Input* const filling = ring + slot;
        if (turn + STAGES < walk) share.start(filling, pinned(plane));
        if (AHEAD && writes && (unsigned)index < last_called) call_into_l2(plane + AHEAD * step + own);
        slot = slot == (STAGES - 1) * STAGED ? 0 : slot + STAGED;
        if (goes_down) {
            const Input* const from = ring + slot + read_at;
            const bool is_beyond = (unsigned)(start + turn + 1) >= z.length;
            const auto read = [&](Real(&window)[WINDOW]) {
#pragma unroll
                for (int j = 0; j < WINDOW; ++j)
                    window[j] = FILLED && (is_beyond || outside >> j & 1) ? z.smooth_fill : (Real)from[j * PITCH];
            };
            Real smooth[ROWS], total[ROWS];
            filter_run<false, true, LAPLACIAN>(y, 0, read, read, smooth, total);
            Real* const to = next_halfway + first_row * PITCH + column;
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                to[i * PITCH] = smooth[i];
                if constexpr (LAPLACIAN) to[TILE + i * PITCH] = total[i];
            }
        }

        const Real* const smooth_row = halfway + row * PITCH + first;
        Real smooth[RUN], total[RUN];
        filter_run<LAPLACIAN, true, LAPLACIAN>(
            x, 0, [&](Real(&w)[SPAN]) { read_row(w, smooth_row); },
            [&](Real(&w)[SPAN]) { read_row(w, smooth_row + TILE); }, smooth, total);
#pragma unroll
        for (int k = LAST; k >= 0; --k) {
            const bool is_first = !k || (k < 2 * REACH_STEP && k % 2 == 0 && k == first_slot);
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                Real before = is_first ? 0 : sums[max(k - 1, 0)][i];
                if constexpr (LAPLACIAN) before = fma(tap(z.curvature, k), smooth[i], before);
                sums[k][i] = fma(tap(z.taps, k), LAPLACIAN ? total[i] : smooth[i], before);
            }
        }
        const bool is_complete = writes && turn >= 2 * z.radius();
        if constexpr (UNIT > 1) {
            if (is_complete) write_vector(out, sums[LAST]);
        } else {
            // Through shared memory, so that neighbouring threads write neighbouring samples.
            shared[threadIdx.x] = {sums[LAST][0], sums[LAST][1], sums[LAST][2], sums[LAST][3]};
            __syncwarp();
#pragma unroll
            for (int i = 0; i < WIDTH; i += ABREAST)
                if (is_complete && i < count) out[i] = ((Real*)shared)[row * WIDTH + written + i];
        }
        if (turn + STAGES < walk) share.finish(filling);
        Real* const spent = halfway;
        halfway = next_halfway, next_halfway = spent;
    }
}
