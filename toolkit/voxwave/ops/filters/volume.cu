// All three stages of a filter in one pass over [outer][z][middle][y][x], so that device memory
// sees one read and one write of each sample. Halos come from L2.
//
// A block owns a tile of HEIGHT x WIDTH and walks along z. For each plane:
//   1. A thread takes ROWS outputs of one column of the tile or of its x halo, filters them down y
//      in registers, and leaves them in shared memory. Then it starts loading the next plane.
//   2. A thread takes RUN neighbours of one row and filters them across x.
//   3. It adds them to the sums of all the planes that they reach, which stay in its registers.
//      The oldest sum is then complete, and is written.
// Two tiles in shared memory take turns, so a plane needs one barrier.
//
// Macros: REACH_DEEP, REACH_DOWN, REACH_ACROSS, HEIGHT, WIDTH, ROWS, MIN_BLOCKS; AHEAD, how many
// planes early a tile is called into L2.

#include "common.cuh"
#include "registers.cuh"

constexpr int RUN = LANES, THREADS = HEIGHT * WIDTH / RUN;
constexpr int PITCH = WIDTH + 2 * REACH_ACROSS, TILE = HEIGHT * PITCH;
constexpr int WINDOW = ROWS + 2 * REACH_DOWN, SPAN = RUN + 2 * REACH_ACROSS, LAST = 2 * REACH_DEEP;
static_assert(HEIGHT % ROWS == 0 && HEIGHT / ROWS * PITCH <= THREADS && WINDOW <= 64);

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
    __shared__ __align__(16) unsigned row_starts[HEIGHT + 2 * REACH_DOWN];

    unsigned block = blockIdx.x;
    const int left = tiles_across.split(block) * WIDTH, top = tiles_down.split(block) * HEIGHT;
    const int front = tiles_deep.split(block) * depth, planes = min(depth, z.outputs - front);
    const long long middle = middles.split(block), outer = block;
    const long long area = (long long)y.length * x.length, step = area * middles.value;
    const long long out_area = (long long)y.outputs * x.outputs, out_step = out_area * middles.value;
    source += outer * z.length * step + middle * area;

    const int highest = y.offset + top - (LAPLACIAN ? REACH_DOWN : y.radius);
    const auto source_row = [&](int j) { return source_index(highest + j, y.length, y.mode); };
    for (int j = threadIdx.x; j < HEIGHT + 2 * REACH_DOWN; j += THREADS)
        row_starts[j] = max(source_row(j), 0) * x.length;
    __syncthreads();

    // This thread's part in step 1.
    const int column = threadIdx.x % PITCH, first_row = threadIdx.x / PITCH * ROWS;
    const bool goes_down = first_row < HEIGHT && top + first_row < y.outputs &&
                           column < min(WIDTH, x.outputs - left) + 2 * x.radius;
    const int source_column = source_index(x.offset + left - x.radius + column, x.length, x.mode);
    unsigned long long outside = 0;
    for (int j = 0; FILLED && j < WINDOW; ++j)
        if (source_column < 0 || source_row(first_row + j) < 0) outside |= 1ull << j;

    // And in steps 2 and 3.
    const int row = threadIdx.x / (WIDTH / RUN), first = threadIdx.x % (WIDTH / RUN) * RUN;
    const int count = top + row < y.outputs ? x.outputs - left - first : 0;
    const unsigned own = (y.offset + top + row) * x.length + x.offset + left + first;
    out += (outer * z.outputs + front - 2 * z.radius) * out_step + middle * out_area +
           (long long)(top + row) * x.outputs + left + first;

    const int walk = planes + 2 * z.radius, start = z.offset + front - z.radius;
    Input loaded[WINDOW];
    bool is_beyond;
    const auto load = [&](int turn) {
        const int plane = source_index(start + turn, z.length, z.mode);
        const Input* from = source + max(plane, 0) * step + max(source_column, 0);
        // Or the compiler takes this sum apart, and spends four instructions on every address.
        asm("" : "+l"(from));
        __builtin_assume(__isGlobal(from));
        is_beyond = plane < 0;
#pragma unroll
        for (int j = 0; j < WINDOW; j += 4) {
            const uint4 at = *(const uint4*)(row_starts + first_row + j);
            loaded[j] = from[at.x], loaded[j + 1] = from[at.y];
            loaded[j + 2] = from[at.z], loaded[j + 3] = from[at.w];
        }
    };
    if (goes_down) load(0);

    // The z taps end at LAST, so a radius under the reach starts its sums in a later slot.
    Real sums[LAST + 1][RUN] = {};
    const int first_slot = LAST - 2 * z.radius;
    for (int turn = 0; turn < walk; ++turn, out += out_step) {
        Real* const smooth_tile = (Real*)shared + turn % 2 * (1 + LAPLACIAN) * TILE;
        Real* const total_tile = smooth_tile + TILE;
        if (goes_down) {
            const auto read = [&](Real(&window)[WINDOW]) {
#pragma unroll
                for (int j = 0; j < WINDOW; ++j)
                    window[j] = FILLED && (is_beyond || outside >> j & 1) ? z.smooth_fill : (Real)loaded[j];
            };
            Real smooth[ROWS], total[ROWS];
            filter_run<false, true, LAPLACIAN>(y, 0, read, read, smooth, total);
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                smooth_tile[(first_row + i) * PITCH + column] = smooth[i];
                if constexpr (LAPLACIAN) total_tile[(first_row + i) * PITCH + column] = total[i];
            }
            load(min(turn + 1, walk - 1));
        }
        if (const int later = start + turn + AHEAD; AHEAD && count > 0 && later >= 0 && later < z.length)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(source + later * step + own));
        __syncthreads();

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
        if (turn < 2 * z.radius) continue;
        if (count >= RUN && (unsigned long long)out % sizeof(Vector) == 0) {
            write_vector(out, sums[LAST]);
        } else {
#pragma unroll
            for (int i = 0; i < RUN; ++i)
                if (i < count) out[i] = sums[LAST][i];
        }
    }
}
