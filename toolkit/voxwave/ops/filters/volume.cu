// All three stages of a filter in one pass over [outer][z][middle][y][x], so that device memory
// sees one read and one write of each sample. Halos come from L2.
//
// A block owns a tile of HEIGHT x WIDTH and walks along z. Each plane takes four steps:
//   1. The last STAGERS threads start bringing the tile and its halo into shared memory.
//   2. Each of the first threads takes ROWS outputs of one column of the tile or of its x halo,
//      filters them down y in registers, and leaves them in shared memory.
//   3. A thread takes RUN neighbours of one row and filters them across x.
//   4. It adds them to the sums of all the planes that they reach, which stay in its registers.
//      The oldest sum is then complete, and is written.
// A turn does steps 1, 2 and 3 on three different planes, so it needs only one barrier.
//
// Macros: REACH_DEEP, REACH_DOWN, REACH_ACROSS, HEIGHT, WIDTH, ROWS, MIN_BLOCKS; STAGES, the planes in
// shared memory; STAGERS, ALONG and UNIT, for staging.cuh.

#include "common.cuh"
#include "registers.cuh"
#include "staging.cuh"

constexpr int RUN = LANES, THREADS = HEIGHT * WIDTH / RUN;
constexpr int PITCH = WIDTH + 2 * REACH_ACROSS, TILE = HEIGHT * PITCH, TALL = HEIGHT + 2 * REACH_DOWN;
constexpr int WINDOW = ROWS + 2 * REACH_DOWN, SPAN = RUN + 2 * REACH_ACROSS, LAST = 2 * REACH_DEEP;
static_assert(HEIGHT % ROWS == 0 && HEIGHT / ROWS * PITCH <= THREADS);

// Mirrored in launches.py.
struct Walk {
    Axis<REACH_DEEP> z;
    Axis<REACH_DOWN> y;
    Axis<REACH_ACROSS> x;
    int depth;
    Divisor tiles_across, tiles_down, tiles_deep, middles;
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
volume(const Input* __restrict__ source, Real* __restrict__ out, const __grid_constant__ Walk given) {
    const auto &z = given.z;
    const auto &y = given.y;
    const auto &x = given.x;
    const int depth = given.depth;
    const Divisor &tiles_across = given.tiles_across, &tiles_down = given.tiles_down;
    const Divisor &tiles_deep = given.tiles_deep, &middles = given.middles;
    extern __shared__ Vector shared[];
    __shared__ __align__(16) int row_starts[TALL], columns[PITCH];
    const auto staged = [&](int turn) { return (Real*)shared + (unsigned)turn % STAGES * TALL * PITCH; };
    const auto halfway = [&](int turn) { return (Real*)shared + STAGES * TALL * PITCH + (turn & 1) * (1 + LAPLACIAN) * TILE; };

    unsigned block = blockIdx.x;
    const int left = tiles_across.split(block) * WIDTH, top = tiles_down.split(block) * HEIGHT;
    const int front = tiles_deep.split(block) * depth, planes = min(depth, z.outputs - front);
    const long long middle = middles.split(block), outer = block;
    const long long area = (long long)y.length * x.length, step = area * middles.value;
    const long long out_area = (long long)y.outputs * x.outputs, out_step = out_area * middles.value;
    source += outer * z.length * step + middle * area;

    const int highest = y.offset + top - (LAPLACIAN ? REACH_DOWN : y.radius()), leftmost = x.offset + left - REACH_ACROSS;
    for (int j = threadIdx.x; j < TALL; j += THREADS) row_starts[j] = source_index(highest + j, y.length, y.mode) * x.length;
    for (int j = threadIdx.x; j < PITCH; j += THREADS) columns[j] = source_index(leftmost + j, x.length, x.mode);

    // This thread's part in step 1, in step 2, and in the others.
    const int stager = (int)threadIdx.x - (THREADS - STAGERS);
    Staging<Input, TALL, PITCH, PITCH, STAGERS, ALONG, UNIT> staging(stager, source, leftmost, x.length, columns, z.smooth_fill);
    const int column = threadIdx.x % PITCH, first_row = threadIdx.x / PITCH * ROWS;
    const bool goes_down = first_row < HEIGHT && top + first_row < y.outputs &&
                           column < min(WIDTH, x.outputs - left) + 2 * x.radius();
    const int row = threadIdx.x / (WIDTH / RUN), first = threadIdx.x % (WIDTH / RUN) * RUN;
    const int count = top + row < y.outputs ? x.outputs - left - first : 0;
    out += (outer * z.outputs + front - 2 * z.radius() - STAGES) * out_step + middle * out_area +
           (long long)(top + row) * x.outputs + left + first;

    const int walk = planes + 2 * z.radius(), start = z.offset + front - z.radius();
    // The z taps end at LAST, so a radius under the reach starts its sums in a later slot.
    Real sums[LAST + 1][RUN] = {};
    const int first_slot = LAST - 2 * z.radius();
#pragma unroll 1
    for (int turn = -STAGES; turn < walk; ++turn, out += out_step) {
        if (stager >= 0 && turn > -STAGES && turn + STAGES <= walk) staging.finish(staged(turn + STAGES - 1));
        await_copies<STAGES - 2>();
        if (stager >= 0 && turn + STAGES < walk) {
            const int plane = source_index(start + turn + STAGES, z.length, z.mode);
            staging.start(staged(turn + STAGES), source + max(plane, 0) * step,
                          [&](int j) { return FILLED && plane < 0 ? -1 : row_starts[j]; });
        }
        if (goes_down && turn >= -1) {
            const Real* const from = staged(turn + 1) + first_row * PITCH + column + REACH_ACROSS - x.radius();
            const auto read = [&](Real(&window)[WINDOW]) {
#pragma unroll
                for (int j = 0; j < WINDOW; ++j) window[j] = from[j * PITCH];
            };
            Real smooth[ROWS], total[ROWS];
            filter_run<false, true, LAPLACIAN>(y, 0, read, read, smooth, total);
            Real* const to = halfway(turn + 1) + first_row * PITCH + column;
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                to[i * PITCH] = smooth[i];
                if constexpr (LAPLACIAN) to[TILE + i * PITCH] = total[i];
            }
        }
        if (turn < 0) continue;

        const Real *const smooth_tile = halfway(turn), *const total_tile = smooth_tile + TILE;
        Real smooth[RUN], total[RUN];
        filter_run<LAPLACIAN, true, false>(
            x, 0, [&](Real(&w)[SPAN]) { read_row(w, smooth_tile + row * PITCH + first); },
            [&](Real(&w)[SPAN]) { read_row(w, total_tile + row * PITCH + first); }, smooth, total);
#pragma unroll
        for (int k = LAST; k >= 0; --k) {
            const bool is_first = !k || (k < 2 * REACH_STEP && k % 2 == 0 && k == first_slot);
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                Real before = is_first ? 0 : sums[max(k - 1, 0)][i];
                if constexpr (LAPLACIAN) before = fma(z.curvature[k], smooth[i], before);
                sums[k][i] = fma(z.taps[k], LAPLACIAN ? total[i] : smooth[i], before);
            }
        }
        if (turn < 2 * z.radius()) continue;
        if (count >= RUN && (unsigned long long)out % sizeof(Vector) == 0) {
            write_vector(out, sums[LAST]);
        } else {
#pragma unroll
            for (int i = 0; i < RUN; ++i)
                if (i < count) out[i] = sums[LAST][i];
        }
    }
}
