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
// So that rows of any length fill their tiles, the strips of HEIGHT rows that make up a plane can be
// joined end to end, `period` columns apart, which leaves room for both halos. A tile may then hold
// the end of one strip and the start of the next.
//
// Macros: REACH_DEEP, REACH_DOWN, REACH_ACROSS, HEIGHT, WIDTH, ROWS, MIN_BLOCKS; STAGES, the planes in
// shared memory; AHEAD, how many planes before that a tile is called into L2; UNIT, the samples of one
// copy; SHIFTS, to copy units from rows that are not aligned; WRITES_VECTORS, if the result's rows are.

#include "common.cuh"
#include "registers.cuh"
#include "staging.cuh"

constexpr int RUN = LANES, ABREAST = WIDTH / RUN, THREADS = HEIGHT * ABREAST;
constexpr int PITCH = WIDTH + 2 * REACH_ACROSS, TILE = HEIGHT * PITCH;
constexpr int STAGED_ROWS = HEIGHT + 2 * REACH_DOWN, STAGED_PITCH = PITCH + SHIFTS * UNIT, STAGED = STAGED_ROWS * STAGED_PITCH;
constexpr int WINDOW = ROWS + 2 * REACH_DOWN, SPAN = RUN + 2 * REACH_ACROSS, LAST = 2 * REACH_DEEP;
static_assert(HEIGHT % ROWS == 0 && HEIGHT / ROWS * PITCH <= THREADS && WINDOW <= 64 && ABREAST <= 32);

// Mirrored in launches.py.
struct Walk {
    Axis<REACH_DEEP> z;
    Axis<REACH_DOWN> y;
    Axis<REACH_ACROSS> x;
    Divisor period, tiles_across, tiles_down, middles;
    Schedule schedule;
};

// An output of a plane.
struct Place {
    int row, column;
};

// A tile, by its first strip, and its first column in that strip or in those that are joined to it.
struct Tile {
    unsigned strip, left;

    __device__ __forceinline__ Place at(const Walk& given, int row, int column) const {
        unsigned later = left + column;
        const int within = given.period.split(later);
        return {(int)(strip + later) * HEIGHT + row, within};
    }
};

// One thread's share of step 1. Only `wrap` needs columns from beyond the tile: in the other modes,
// step 2 finds the source of a column in its own place.
//
// With SHIFTS, each copy starts at the aligned address before its place, so a row lies as far to the right in
// shared memory as it is off that alignment. The shifts repeat every UNIT rows. A row from beyond the edge
// would break that pattern, so it is `twisted` into it, sample by sample.
struct Share {
    typedef Pack<Input, UNIT> Unit;
    static constexpr int COUNT = (STAGED + THREADS * UNIT - 1) / (THREADS * UNIT);
    // Single samples are quicker by way of registers.
    static constexpr bool IS_DIRECT = UNIT > 1 && GOES_AS_IT_IS<Unit>;
    static_assert(!SHIFTS || (IS_DIRECT && UNIT == 4 && COUNT <= 8));
    int places[COUNT];
    // Four bits a unit: 0 for one copy, or else UNIT plus the shift to add.
    unsigned twists = 0;
    int area;
    // What cannot go directly waits here from `start` to `finish`.
    Unit held[COUNT];

    __device__ __forceinline__ Share(const Walk& given, Tile tile, int highest, int leftmost) {
        const auto& y = given.y;
        const auto& x = given.x;
        area = y.length * x.length;
#pragma unroll
        for (int n = 0; n < COUNT; ++n) {
            const int at = (n * THREADS + threadIdx.x) * UNIT;
            const Place place = tile.at(given, at / STAGED_PITCH, at % STAGED_PITCH);
            const int wanted = highest + place.row, row = max(source_index(wanted, y.length, y.mode), 0);
            if constexpr (SHIFTS) {
                const unsigned twist = (unsigned)(wanted - row) * x.length % UNIT;
                places[n] = row * x.length + leftmost + place.column;
                const bool is_inside = places[n] >= UNIT - 1 && places[n] <= area - UNIT;
                const bool is_read = wanted < y.length + REACH_DOWN && !(FILLED && wanted != row);
                if (!is_read) places[n] = min(max(places[n], UNIT - 1), area - UNIT);
                else if (twist || !is_inside) twists |= (UNIT + twist) << 4 * n;
            } else {
                const int column = source_index(leftmost + place.column, x.length, x.mode == WRAP ? WRAP : NEAREST);
                places[n] = row * x.length + column / UNIT * UNIT;
            }
        }
    }

    static __device__ __forceinline__ unsigned shift_of(const Input* address) { return (unsigned long long)address / sizeof(Input) % UNIT; }

    static __device__ __forceinline__ bool has(int n) {
        return (n + 1) * THREADS * UNIT <= STAGED || (n * THREADS + threadIdx.x) * UNIT < STAGED;
    }

    __device__ __forceinline__ void start(Input* tile, const Input* plane) {
#pragma unroll
        for (int n = 0; n < COUNT && has(n); ++n) {
            Input* const to = tile + (n * THREADS + threadIdx.x) * UNIT;
            const Input* from = plane + (unsigned)places[n];
            if constexpr (SHIFTS) from = (const Input*)((unsigned long long)from / sizeof(Unit) * sizeof(Unit));
            if constexpr (!IS_DIRECT) held[n] = load_pack((const Unit*)from);
            else if (!(twists >> 4 * n & UNIT)) start_copy<UNIT>(to, from);
        }
        if (SHIFTS && twists) start_twisted(tile, plane);
    }

    __device__ __forceinline__ void start_twisted(Input* tile, const Input* plane) const {
#pragma unroll
        for (int n = 0; n < COUNT && has(n); ++n) {
            if (!(twists >> 4 * n & UNIT)) continue;
            const int first = places[n] - (shift_of(plane) + places[n] + (twists >> 4 * n)) % UNIT;
#pragma unroll
            for (int i = 0; i < UNIT; ++i)
                start_copy<1>(tile + (n * THREADS + threadIdx.x) * UNIT + i, plane + min((unsigned)(first + i), area - 1u));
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
    Real *halfway = (Real*)(shared + !WRITES_VECTORS * THREADS), *next_halfway = halfway + HALFWAY;
    Input* const ring = (Input*)(next_halfway + HALFWAY);

    const auto stretch = given.schedule.of(blockIdx.x);
    unsigned block = stretch.walk;
    const unsigned left = given.tiles_across.split(block) * WIDTH;
    const Tile tile = {given.tiles_down.split(block), left};
    const int front = stretch.start, planes = min(stretch.depth, z.outputs - front);
    const long long middle = given.middles.split(block), outer = block;
    const long long area = (long long)y.length * x.length, step = area * given.middles.value;
    const long long out_area = (long long)y.outputs * x.outputs, out_step = out_area * given.middles.value;
    source += outer * z.length * step + middle * area;

    const int highest = y.offset - (LAPLACIAN ? REACH_DOWN : y.radius()), leftmost = x.offset - REACH_ACROSS;
    Share share(given, tile, highest, leftmost);

    // This thread's part in step 2.
    const int column = threadIdx.x % PITCH, first_row = threadIdx.x / PITCH * ROWS;
    const int margin = LAPLACIAN ? REACH_ACROSS - x.radius() : 0;
    const Place down = tile.at(given, first_row, column);
    const int wanted = x.offset + down.column - x.radius() - margin, found = source_index(wanted, x.length, x.mode);
    const int staged_at = column + (x.mode == WRAP || found < 0 ? wanted : found) - (leftmost + down.column);
    const bool goes_down = first_row < HEIGHT && down.row < y.outputs && (unsigned)staged_at < PITCH &&
                           (unsigned)(down.column - margin) < x.outputs + 2 * x.radius();
    const int read_at = first_row * STAGED_PITCH + staged_at;
    unsigned long long outside = 0;
    for (int j = 0; FILLED && j < WINDOW; ++j)
        if (found < 0 || source_index(highest + down.row + j, y.length, y.mode) < 0) outside |= 1ull << j;

    // And in steps 3 and 4. Single samples change hands within the warp, so that neighbours write neighbours.
    const int row = threadIdx.x / ABREAST, first = threadIdx.x % ABREAST * RUN;
    const int handed = threadIdx.x / 32 * 32 * RUN + threadIdx.x % 32;
    constexpr int WRITES = WRITES_VECTORS ? 1 : RUN;
    constexpr unsigned NOWHERE = ~0u;
    unsigned written[WRITES];
#pragma unroll
    for (int i = 0; i < WRITES; ++i) {
        const int at = WRITES_VECTORS ? threadIdx.x * RUN : handed + 32 * i;
        const Place place = tile.at(given, at / WIDTH, at % WIDTH);
        written[i] = place.row < y.outputs && place.column < x.outputs ? place.row * x.outputs + place.column : NOWHERE;
    }
    out += (outer * z.outputs + front - 2 * z.radius() - STAGES) * out_step + middle * out_area;

    const int walk = planes + 2 * z.radius(), start = z.offset + front - z.radius();
    // The z taps end at LAST, so a radius under the reach starts its sums in a later slot. What the turns
    // before the first plane leave in them is never written.
    Real sums[LAST + 1][RUN] = {};
    const int first_slot = LAST - 2 * z.radius();
    const auto plane_at = [&](int index) { return source + max(source_index(index, z.length, z.mode), 0) * step; };
    const Input* plane = plane_at(start - 1);
    // Only its own samples are called ahead, so a block waits for its neighbours, and finds its halo in L2.
    const Place across = tile.at(given, row, first);
    const unsigned own = (y.offset + across.row) * x.length + x.offset + across.column;
    const bool calls = across.row < y.outputs && across.column < x.outputs;
    const unsigned last_called = calls ? max(min(start + walk, z.length) - AHEAD, 0) : 0;
    // Two bits for each of the last planes: the shift of the tile's first row.
    unsigned shifts = 0;
    int slot = 0;
#pragma unroll 1
    for (int turn = -STAGES; turn < walk; ++turn, out += out_step) {
        await_copies<STAGES - 2>();
        const int index = start + turn + STAGES;
        plane += step;
        if (__builtin_expect(index - 1u >= z.length - 1u, false)) plane = plane_at(index);
        if (SHIFTS) shifts = shifts << 2 | Share::shift_of(plane + highest * x.length + leftmost);
        Input* const filling = ring + slot;
        if (turn + STAGES < walk) share.start(filling, pinned(plane));
        if (AHEAD && (unsigned)index < last_called) call_into_l2(plane + AHEAD * step + own);
        slot = slot == (STAGES - 1) * STAGED ? 0 : slot + STAGED;
        if (goes_down) {
            const Input* const from = ring + slot + read_at;
            const bool is_beyond = (unsigned)(start + turn + 1) >= z.length;
            const auto read = [&](Real(&window)[WINDOW]) {
#pragma unroll
                for (int j = 0; j < WINDOW; ++j) {
                    const unsigned shift = SHIFTS ? ((shifts >> 2 * (STAGES - 1)) + j % UNIT * x.length) % UNIT : 0;
                    window[j] = FILLED && (is_beyond || outside >> j & 1) ? z.smooth_fill : (Real)(from + shift)[j * STAGED_PITCH];
                }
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
        const bool is_complete = turn >= 2 * z.radius();
        if constexpr (WRITES_VECTORS) {
            if (is_complete && written[0] != NOWHERE) write_vector(out + written[0], sums[LAST]);
        } else {
            shared[threadIdx.x] = {sums[LAST][0], sums[LAST][1], sums[LAST][2], sums[LAST][3]};
            __syncwarp();
            Real* const to = pinned(out);
#pragma unroll
            for (int i = 0; i < WRITES; ++i) {
                const Real value = ((Real*)shared)[handed + 32 * i];
                if (is_complete && written[i] != NOWHERE) to[written[i]] = value;
            }
        }
        if (turn + STAGES < walk) share.finish(filling);
        Real* const spent = halfway;
        halfway = next_halfway, next_halfway = spent;
    }
}
