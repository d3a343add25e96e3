// A matrix times a dense one in C order. Each entry reads a piece of a row of x, which is what
// costs, so a lane reads WIDTH values at once and has DEPTH such reads in flight.
//
// A warp takes a tile, and a panel of LANES * WIDTH columns. LANES lanes share a row of the matrix;
// a long row is shared by the whole warp instead. The panels of a tile run together, so its
// entries come from device memory once.
//
// Macros: THREADS, MIN_BLOCKS, LANES, WIDTH, DEPTH, LONG_ROW.

#include "tiles.cuh"

typedef Pack<Value, WIDTH> Piece;
constexpr int GROUPS = 32 / LANES, CHUNK = LANES < DEPTH ? DEPTH : LANES;

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
panel(const Value* __restrict__ x, const Result result, const Edge* __restrict__ edges,
      const Offset* __restrict__ offsets, const Column* __restrict__ columns,
      const Entry* __restrict__ entries, const long long rows,
      const long long tiles, const long long panels) {
    const long long warp = (long long)blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (warp >= tiles * panels) return;
    const Tile tile(edges, warp / panels, rows);
    const int lane = threadIdx.x % LANES, group = threadIdx.x % 32 / LANES;
    const long long first = ((warp - tile.number * panels) * LANES + lane) * WIDTH;
    const bool has_columns = first < result.width;
    const int pitch = result.width;
    columns += tile.first_entry, entries += tile.first_entry, x += has_columns ? first : 0;

    // Otherwise each row would wait for device memory twice: for its entries, and then for x.
    for (int at = threadIdx.x % 32 * 8; at < tile.entries; at += 32 * 8) {
        asm volatile("prefetch.global.L1 [%0];" ::"l"(columns + at));
        asm volatile("prefetch.global.L1 [%0];" ::"l"(entries + at));
    }

    // The whole warp calls this together, each group with its own range.
    const auto sums_from = [&](int start, int stop, int step) {
        Piece sums = {};
        for (; __any_sync(WHOLE_WARP, start < stop); start += step) {
            // The lanes of a group fetch different entries, and hand them round.
            Column column[CHUNK / LANES] = {};
            Entry entry[CHUNK / LANES] = {};
#pragma unroll
            for (int k = 0; k < CHUNK / LANES; ++k) {
                const int at = start + k * LANES + lane;
                if (at < stop) column[k] = columns[at], entry[k] = entries[at];
            }
#pragma unroll 1
            for (int done = 0; done < CHUNK; done += DEPTH) {
                if (done && !__any_sync(WHOLE_WARP, start + done < stop)) break;
                const auto handed = [&](const auto& all, int k) {
                    return from_lane(all[LANES < DEPTH ? k / LANES : 0], group * LANES + (done + k) % LANES);
                };
                Piece pieces[DEPTH] = {};
#pragma unroll
                for (int k = 0; k < DEPTH; ++k) {
                    const Value* row = x + (long long)handed(column, k) * pitch;
                    if (start + done + k < stop) pieces[k] = load_pack((const Piece*)row);
                }
#pragma unroll
                for (int k = 0; k < DEPTH; ++k) {
                    const Entry factor = handed(entry, k);
#pragma unroll
                    for (int j = 0; j < WIDTH; ++j) sums.at[j] = sums.at[j] + factor * pieces[k].at[j];
                }
            }
        }
        return sums;
    };
    Run next = tile.run(offsets, group);
    for (int row = group; row - group < tile.rows; row += GROUPS) {
        const Run run = next;
        next = tile.run(offsets, row + GROUPS);
        const bool is_long = GROUPS > 1 && run.stop - run.start > LONG_ROW;
        Piece sums = sums_from(run.start, is_long ? 0 : run.stop, CHUNK);
        for (unsigned owners = __ballot_sync(WHOLE_WARP, is_long && !lane); owners; owners &= owners - 1) {
            const int owner = __ffs(owners) - 1;
            const int start = __shfl_sync(WHOLE_WARP, run.start, owner);
            const Piece shares = sums_from(start + group * CHUNK, __shfl_sync(WHOLE_WARP, run.stop, owner), GROUPS * CHUNK);
#pragma unroll
            for (int j = 0; j < WIDTH; ++j) {
                const Value total = across_lanes(shares.at[j], LANES, 32);
                if (group == owner / LANES) sums.at[j] = total;
            }
        }
        if (has_columns) tile.store(result, run, row, first, sums);
    }
}
