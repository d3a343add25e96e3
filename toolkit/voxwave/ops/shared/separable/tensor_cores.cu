// Wide filters on the tensor cores (see tensor.cuh): y, x or both of [planes][y][x].
//
// A block owns WIDTH columns, and walks down y by 16 rows at a time, which it stages in shared memory.
// A warp owns PATCHES x 16 of those columns. At each step:
//   1. It filters the new rows across x.
//   2. It adds them to the sums of all the rows that they reach, which stay in its registers. The
//      oldest 16 are then complete, and are written.
// Device memory sees one read and one write of each sample; the x halo comes from L2.
//
// With JOINS, the warps that the rows of one plane leave over start on the next plane. Their columns
// follow in the tile, after a gap for the two halos.
//
// With WEIGHS, total_in holds weights (see weighted.py). Both are filtered, and then divided.
//
// A sum rounds by how its window is cut into chunks. Tiles therefore start at multiples of 16 of the
// whole array, wherever the block of data starts.
//
// Macros: REACH_DOWN and REACH_ACROSS, 0 for an axis that is left as it is; LAPLACIAN, whether to write
// a stage's total, and READS_TOTAL; TWINS, for the first stage of a Laplacian, where neighbouring warps
// read the same columns, and one writes the total and the other the smooth; PATCHES, WARPS, MIN_BLOCKS;
// STAGES, the tiles in shared memory; READ_UNIT and WRITE_UNIT, the samples that one access moves where
// they are aligned; JOINS; WEIGHS.

#include "common.cuh"
#include "staging.cuh"
#include "tensor.cuh"

constexpr bool DOWN = REACH_DOWN > 0, ACROSS = REACH_ACROSS > 0;
constexpr int ROWS = 16, THREADS = 32 * WARPS, OWN = 16 * PATCHES, OWNERS = WARPS >> TWINS;
constexpr int HALOS = 2 * REACH_ACROSS, SPAN = OWN * OWNERS + (1 + JOINS) * HALOS;
// These pitches keep the lanes in different banks.
constexpr int PITCH = ACROSS ? SPAN | 8 : SPAN + 4, TILE = ROWS * PITCH, OUT_PITCH = OWN + 4;
// Between the two axes a Laplacian has a smooth and a total.
constexpr int KINDS = 1 + LAPLACIAN, CARRIED = KINDS + WEIGHS;
// The chunks across that the tensor cores add up by themselves. More would take more registers.
constexpr int CHAIN = REACH_ACROSS <= 16 ? 3 : 4;

typedef TapMatrix<REACH_DOWN, false> DownMatrix;
typedef TapMatrix<REACH_ACROSS, true> AcrossMatrix;
typedef Patch Step[2][PATCHES];
template <bool IS_SET> struct Flag { static constexpr bool VALUE = IS_SET; };

// Mirrored in tensor_cores.py. `phase` is how far the first output lies into its tile.
template <int REACH>
struct Side {
    float taps[KINDS + TWINS][2 * REACH + 1];
    int radius, mode, length, offset, outputs, phase;
};
struct Walk {
    Side<REACH_DOWN> y;
    Side<REACH_ACROSS> x;
    float fills[2];
    // Under WEIGHS: the sum of all taps, and whether missing samples stay missing.
    float gain;
    int keeps_gaps;
    // The samples from one row of the sources to the next.
    int pitch, planes;
    // Only without ACROSS, where x stands for all later axes.
    Padding padding;
    Divisor warps_across;
    Schedule schedule;
};

// Step 1 for one source and one set of taps. Both forms round alike.
template <bool MEETS_WILD>
__device__ __forceinline__ void filter_across(Step& sums, const float* tile, const AcrossMatrix& matrix) {
    const auto tame = [](float value) { return MEETS_WILD && is_wild(value) ? 0 : value; };
    tile += threadIdx.x % 32 / 4 * PITCH + threadIdx.x % 4 * 2;
    Step corrections = {};
#pragma unroll(MEETS_WILD ? 1 : AcrossMatrix::CHUNKS)
    for (int first = 0; first < AcrossMatrix::CHUNKS; first += CHAIN) {
#pragma unroll
        for (int n = 0; n < 2 * PATCHES; ++n) {
            Patch part = {};
#pragma unroll
            for (int chunk = first; chunk < first + CHAIN; ++chunk) {
                if (chunk == AcrossMatrix::CHUNKS) break;
                const float2 two = *(const float2*)(tile + n % 2 * 8 * PITCH + n / 2 * 16 + 8 * chunk);
                matrix.add_across(part, corrections[n % 2][n / 2], chunk, tame(two.x), tame(two.y));
            }
            sums[n % 2][n / 2] += part;
        }
    }
#pragma unroll
    for (int n = 0; n < 2 * PATCHES; ++n) sums[n % 2][n / 2] += corrections[n % 2][n / 2];
}

__device__ __forceinline__ void add_wild_across(Step& sums, const float* tile, const AcrossMatrix& matrix, int radius) {
    const int lane = threadIdx.x % 32;
    Step marks = {};
    bool meets_huge = false;
#pragma unroll 1
    for (int chunk = 0; chunk < AcrossMatrix::CHUNKS; ++chunk)
#pragma unroll
        for (int n = 0; n < 2 * PATCHES; ++n) {
            const float2 two = *(const float2*)(tile + (n % 2 * 8 + lane / 4) * PITCH + n / 2 * 16 + 8 * chunk + lane % 4 * 2);
            matrix.mark_across(marks[n % 2][n / 2], chunk, two.x, two.y);
            meets_huge |= is_huge(two.x) || is_huge(two.y);
        }
#pragma unroll
    for (int n = 0; n < 2 * PATCHES; ++n) spoil(sums[n % 2][n / 2], marks[n % 2][n / 2]);
    if (!__any_sync(~0u, meets_huge)) return;
#pragma unroll 1
    for (int first = 0; first < OWN + 2 * REACH_ACROSS; first += 32) {
        bool has_huge = false;
        for (int row = 0; row < ROWS && first + lane < OWN + 2 * REACH_ACROSS; ++row)
            has_huge |= is_huge(tile[row * PITCH + first + lane]);
        for (unsigned left = __ballot_sync(~0u, has_huge); left; left &= left - 1) {
            const int column = first + __ffs(left) - 1;
#pragma unroll
            for (int n = 0; n < 2 * PATCHES; ++n)
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    matrix.add_huge(sums[n % 2][n / 2].at[i], column - n / 2 * 16 - lane / 4 * 2 - i / 2, radius,
                                  tile[(n % 2 * 8 + lane % 4 * 2 + i % 2) * PITCH + column]);
        }
    }
}

// Slot s of the sums is the patch whose window has the first new rows as its chunk CHUNKS - 1 - s.
constexpr int SLOTS = DownMatrix::CHUNKS + 1;
typedef Patch Sums[SLOTS][PATCHES];

// Step 2. Slots `lowest` to `highest` hold outputs; at the ends of a walk, whole groups do not.
template <int COUNT>
__device__ __forceinline__ void filter_down(Sums& sums, Step& done, const Step* rows, const DownMatrix* matrices,
                                            int lowest, int highest) {
    constexpr int GROUP = PATCHES == 1 ? 9 : 6;
    SplitPatch samples[2 * COUNT][PATCHES];
#pragma unroll
    for (int n = 0; n < 2 * COUNT * PATCHES; ++n) samples[n / PATCHES][n % PATCHES] = rows[n / PATCHES / 2][n / PATCHES % 2][n % PATCHES];
#pragma unroll
    for (int first = 0; first < SLOTS; first += GROUP) {
        if (SLOTS > 2 * GROUP && (first + GROUP <= lowest || first > highest)) continue;
#pragma unroll
        for (int n = first * PATCHES; n < min(first + GROUP, SLOTS) * PATCHES; ++n) {
            const int s = n / PATCHES, patch = n % PATCHES;
            Patch part = {};
#pragma unroll
            for (int j = 0; j < 4 * COUNT; ++j) {
                const int k = j % (2 * COUNT), chunk = SLOTS - 2 - s + k % 2;
                if (chunk >= 0 && chunk < DownMatrix::CHUNKS)
                    matrices[KINDS - 1 - k / 2].add_down(j == k ? CORRECTIONS : LEADING, part, chunk, samples[k][patch]);
            }
            part += sums[s][patch];
            (s < 2 ? done[s] : sums[s - 2])[patch] = part;
        }
    }
}

// Takes the wild values out of the new rows.
__device__ __forceinline__ void add_wild_down(Sums& sums, Step& rows, const DownMatrix& matrix, int radius) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int n = 0; n < SLOTS * PATCHES; ++n) {
        Patch marks = {};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int chunk = SLOTS - 2 - n / PATCHES + half;
            if (chunk >= 0 && chunk < DownMatrix::CHUNKS) matrix.mark_down(marks, chunk, rows[half][n % PATCHES]);
        }
        spoil(sums[n / PATCHES][n % PATCHES], marks);
    }
    bool meets_huge = false;
#pragma unroll
    for (int n = 0; n < 8 * PATCHES; ++n) meets_huge |= is_huge(rows[n / 4 % 2][n / 8].at[n % 4]);
#pragma unroll 1
    for (int row = __any_sync(~0u, meets_huge) ? 0 : ROWS; row < ROWS; ++row) {
#pragma unroll
        for (int n = 0; n < PATCHES; ++n) {
            const Patch patch = row < 8 ? rows[0][n] : rows[1][n];
            const float first = __shfl_sync(~0u, row % 2 ? patch.at[1] : patch.at[0], row % 8 / 2, 4);
            const float second = __shfl_sync(~0u, row % 2 ? patch.at[3] : patch.at[2], row % 8 / 2, 4);
            if (!is_huge(first) && !is_huge(second)) continue;
#pragma unroll
            for (int s = 0; s < SLOTS; ++s)
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    matrix.add_huge(sums[s][n].at[i], 8 * (SLOTS - 2 - s) + row - lane % 4 * 2 - i % 2, radius, i < 2 ? first : second);
        }
    }
#pragma unroll
    for (int n = 0; n < 8 * PATCHES; ++n) {
        float& value = rows[n / 4 % 2][n / 8].at[n % 4];
        if (is_wild(value)) value = 0;
    }
}

// Reads the weights at a warp's outputs. columns.cu has set their lowest bit where a sample is missing.
__device__ __forceinline__ void read_gaps(Step& gaps, const float* weights, const Walk& given, int top, int left) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int n = 0; n < 8 * PATCHES; ++n) {
        const int row = min(max(top + n / 4 % 2 * 8 + lane % 4 * 2 + n % 2, 0), given.y.outputs - 1);
        const int column = min(max(left + n / 8 * 16 + lane / 4 * 2 + n / 2 % 2, 0), given.x.outputs - 1);
        const float* const from = pinned(weights + (long long)(given.y.offset + row) * given.pitch + given.x.offset);
        gaps[n / 4 % 2][n / 8].at[n % 4] = from[(unsigned)column];
    }
}

__device__ __forceinline__ void divide(Step& sums, const Step& weights, const Step& gaps, float gain) {
#pragma unroll
    for (int n = 0; n < 8 * PATCHES; ++n) {
        const int half = n / 4 % 2, patch = n / 8, i = n % 4;
        const float mean = product(__fdividef(sums[half][patch].at[i], weights[half][patch].at[i]), gain);
        sums[half][patch].at[i] = __float_as_uint(gaps[half][patch].at[i]) & 1 ? __uint_as_float(0x7fffffff) : mean;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
tensor_cores(const Input* __restrict__ smooth_in, const float* total_in, float* result, float* twin_result,
             const __grid_constant__ Walk given) {
    const int twin = TWINS ? threadIdx.x / 32 % 2 : 0;
    float* out = twin ? twin_result : result;
    const auto& y = given.y;
    const auto& x = given.x;
    extern __shared__ float4 shared[];
    __shared__ __align__(16) int columns[SPAN];
    __shared__ DownMatrix down[KINDS + TWINS];
    __shared__ AcrossMatrix across[KINDS];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 >> TWINS;
    const DownMatrix* const own_down = down + twin;
    const auto tile = [&](int step) { return (float*)shared + step % STAGES * (1 + READS_TOTAL) * TILE; };
    float* const passing = (float*)shared + STAGES * (1 + READS_TOTAL) * TILE + threadIdx.x / 32 * ROWS * OUT_PITCH;

    const auto stretch = given.schedule.of(blockIdx.x);
    const int top = stretch.start * ROWS - y.phase;
    const int bottom = min(top + stretch.depth * ROWS, y.outputs), steps = (bottom - top + 2 * REACH_DOWN + ROWS - 1) / ROWS;
    unsigned first_plane = stretch.walk * OWNERS;
    const int first_warp = given.warps_across.split(first_plane);
    const long long plane = first_plane;
    // The warps from `seam` on are in the next plane.
    const int seam = JOINS ? min(OWNERS, (int)given.warps_across.value - first_warp) : OWNERS;
    const bool is_joined = JOINS && warp >= seam;
    const int left = (is_joined ? warp - seam : first_warp + warp) * OWN - x.phase;
    const bool has_work = left < x.outputs && plane + is_joined < given.planes;
    out += (plane + is_joined) * y.outputs * x.outputs;

    for (int j = threadIdx.x; j < SPAN; j += THREADS) {
        const int beyond = j - seam * OWN - HALOS, output = (beyond < 0 ? first_warp * OWN + j : beyond) - x.phase;
        const int source = ACROSS ? source_index(x.offset + output - REACH_ACROSS, x.length, x.mode)
                                  : given.padding.source_of(min(output, x.outputs - 1));
        if (beyond >= 0 && (seam == OWNERS || plane + 1 == given.planes)) columns[j] = UNUSED;
        else columns[j] = beyond < 0 || source < 0 ? source : source + y.length * given.pitch;
    }
    __syncthreads();
    constexpr int EACH = GOES_DIRECTLY<Input> ? READ_UNIT : 1;
    // Single samples are quicker by way of registers, where those can be spared and the work hides them.
    constexpr bool IS_DIRECT = READ_UNIT > 1 || !DOWN || !ACROSS || CARRIED > 1;
    Staging<Input, ROWS, SPAN, PITCH, THREADS, 32 / EACH, EACH, IS_DIRECT> smooths(threadIdx.x, smooth_in, given.pitch, columns, given.fills[0]);
    Staging<float, ROWS, SPAN, PITCH, THREADS, 32 / EACH, EACH, IS_DIRECT> totals(threadIdx.x, total_in, given.pitch, columns, given.fills[1]);
    const auto start = [&](int step) {
        const auto row_start = [&](int row) {
            const int source = source_index(y.offset + top - REACH_DOWN + step * ROWS + row, y.length, y.mode);
            return FILLED && source < 0 ? -1 : (plane * y.length + source) * given.pitch;
        };
        smooths.start(tile(step), smooth_in, row_start);
        if (READS_TOTAL) totals.start(tile(step) + TILE, total_in, row_start);
    };
    const auto finish = [&](int step) {
        smooths.finish(tile(step));
        if (READS_TOTAL) totals.finish(tile(step) + TILE);
    };

    // Step 1, or only the reading of the new rows. False if they may hold a wild value.
    Step rows[CARRIED];
    const auto take = [&](const float* from, auto meets_wild) {
        constexpr bool MEETS_WILD = decltype(meets_wild)::VALUE;
        const auto add = [&](Step& sums, const float* source, const AcrossMatrix& matrix) {
            filter_across<MEETS_WILD>(sums, source, matrix);
            if (MEETS_WILD) add_wild_across(sums, source, matrix, x.radius);
        };
        float size = 0;
#pragma unroll
        for (int n = 0; n < 2 * PATCHES * CARRIED; ++n) {
            Patch& patch = rows[n / (2 * PATCHES)][n % 2][n / 2 % PATCHES];
            patch = NOTHING;
            if (ACROSS || n / (2 * PATCHES) > READS_TOTAL) continue;
            const float* const at = from + n / (2 * PATCHES) * TILE + (n % 2 * 8 + lane % 4 * 2) * PITCH + n / 2 % PATCHES * 16 + lane / 4 * 2;
            const float2 upper = *(const float2*)at, lower = *(const float2*)(at + PITCH);
            patch = {upper.x, lower.x, upper.y, lower.y};
        }
        if constexpr (ACROSS) {
            if (DOWN || !LAPLACIAN) add(rows[0], from, across[0]);
            if (LAPLACIAN) add(rows[KINDS - 1], from, across[KINDS - 1]);
            if (READS_TOTAL) add(rows[CARRIED - 1], from + TILE, across[0]);
        }
#pragma unroll
        for (int n = 0; n < 8 * PATCHES * CARRIED; ++n) size += fabsf(rows[n / (8 * PATCHES)][n / 4 % 2][n / 8 % PATCHES].at[n % 4]);
        return __all_sync(~0u, size < WILD);
    };

    // Through shared memory, so that a warp writes whole pieces of rows.
    const auto write = [&](const Patch (&upper)[PATCHES], const Patch (&lower)[PATCHES], int first_row) {
        __syncwarp();
#pragma unroll
        for (int n = 0; n < 4 * PATCHES; ++n) {
            const Patch& patch = (n / 2 % 2 ? lower : upper)[n / 4];
            float* const to = passing + (n / 2 % 2 * 8 + lane % 4 * 2 + n % 2) * OUT_PITCH + n / 4 * 16 + lane / 4 * 2;
            *(float2*)to = {patch.at[n % 2], patch.at[2 + n % 2]};
        }
        __syncwarp();
        constexpr int UNIT = WRITE_UNIT;
        typedef Pack<float, UNIT> Unit;
        constexpr int ALONG = OWN / UNIT < 32 ? OWN / UNIT : 32, APART = 32 / ALONG;
        const bool is_aligned = ((unsigned long long)out / sizeof(float) | left | x.outputs) % UNIT == 0;
        const int row = first_row + lane / ALONG, highest = max(top, 0);
#pragma unroll
        for (int along = 0; along < OWN; along += ALONG * UNIT) {
            const int own = along + lane % ALONG * UNIT, column = left + own;
            const float* const from = passing + lane / ALONG * OUT_PITCH + own;
            char* const to = (char*)(out + (long long)row * x.outputs + column);
            const auto place = [&](unsigned n) { return (float*)(to + (unsigned long long)n * (x.outputs * 4u)); };
            const auto is_kept = [&](int n, int i) {
                return (unsigned)(row + n - highest) < bottom - highest && (unsigned)(column + i) < x.outputs;
            };
            if (is_aligned) {
#pragma unroll
                for (int n = 0; n < ROWS; n += APART) {
                    const Unit values = load_pack((const Unit*)(from + n * OUT_PITCH));
                    if (is_kept(n, 0)) store_pack((Unit*)place(n), values);
                }
            } else {
#pragma unroll 1
                for (int n = 0; n < ROWS; n += APART)
                    for (int i = 0; i < UNIT; ++i)
                        if (is_kept(n, i)) place(n)[i] = from[n * OUT_PITCH + i];
            }
        }
    };

    start(0);
#pragma unroll
    for (int kind = 0; kind < KINDS + TWINS; ++kind) {
        if constexpr (DOWN) down[kind].set(y.taps[kind], y.radius);
        if constexpr (ACROSS) across[kind].set(x.taps[kind], x.radius);
    }
    finish(0);

    Sums sums[1 + WEIGHS] = {};
    const auto rows_of = [&](int step) { return tile(step) + warp * OWN + is_joined * HALOS; };
    const auto tame = [&](int step) {
        if constexpr (ACROSS) take(rows_of(step), Flag<true>());
#pragma unroll
        for (int kind = 0; DOWN && kind < CARRIED; ++kind)
            add_wild_down(sums[WEIGHS ? kind : 0], rows[kind], own_down[WEIGHS ? 0 : KINDS - 1 - kind], y.radius);
    };
    // Step 2.
    const auto give = [&](int step) {
        if constexpr (DOWN) {
            const int row = top + step * ROWS - 2 * REACH_DOWN, lowest = (top - row) / 8, highest = (bottom - 1 - row) / 8;
            Step done, weights, gaps = {};
            if (WEIGHS && given.keeps_gaps) read_gaps(gaps, total_in + (plane + is_joined) * y.length * given.pitch, given, row, left);
            filter_down<ACROSS ? KINDS : 1 + READS_TOTAL>(sums[0], done, rows, own_down, lowest, highest);
            if constexpr (WEIGHS) {
                filter_down<1>(sums[WEIGHS], weights, rows + 1, own_down, lowest, highest);
                divide(done, weights, gaps, given.gain);
            }
            if (row + ROWS > top) write(done[0], done[1], row);
        } else {
            write(rows[KINDS - 1][0], rows[KINDS - 1][1], top + step * ROWS);
        }
    };

    // A step with wild values leaves the inner loop. With their code in its midst, a loop over two
    // arrays would no longer stay in the instruction cache. At a longer reach it never does.
    constexpr bool LEAVES_LOOP = DOWN && ACROSS && CARRIED > 1 && REACH_DOWN + REACH_ACROSS <= 32;
#pragma unroll 1
    for (int step = 2 - STAGES; step < steps; ++step) {
#pragma unroll 1
        for (; step < steps; ++step) {
            await_copies<STAGES - 2>();
            const int later = step + STAGES - 1;
            if (later < steps) start(later);
            if (step >= 0 && has_work) {
#pragma unroll
                for (int n = 0; n < 2 * PATCHES * (1 + WEIGHS); ++n) sums[n / (2 * PATCHES)][SLOTS - 1 - n % 2][n / 2 % PATCHES] = NOTHING;
                if (!take(rows_of(step), Flag<false>())) {
                    if (LEAVES_LOOP) break;
                    tame(step);
                }
                give(step);
            }
            if (later < steps) finish(later);
        }
        if (LEAVES_LOOP && step < steps) {
            tame(step);
            give(step);
            if (step + STAGES - 1 < steps) finish(step + STAGES - 1);
        }
    }
}
