// Shared by the sparse kernels: a tile, and where the sum of a row goes.
// tiles.py makes the tiles.
//
// Macros: REAL; COMPLEX_MATRIX and COMPLEX_RESULT; OFFSET and COLUMN, the types of the indices.

#include "numbers.cuh"

typedef OFFSET Offset;
typedef COLUMN Column;

#if COMPLEX_MATRIX
typedef Complex Entry;
#else
typedef Real Entry;
#endif

// See pages.cu.
constexpr int PAGE = 2048;
// See stripes.cu. Mirrored in gpu.py.
constexpr int RUN_PAGE = 512, RUN_PAGES = 128;

// Where a stripe holds its column in shared memory. Hot columns often share their low bits, and
// would all lie in one bank.
__device__ __forceinline__ unsigned stripe_slot(unsigned i) { return i ^ i / 32 * 2654435761u >> 27; }

struct Result {
    // `y` is null where there is none. `parts` has two rows for each tile: its share of a row that
    // began before it, and of one that it begins but does not finish.
    const Value* y;
    Value* out;
    Value* parts;
    long long width;
    Value alpha, beta;

    template <int COUNT>
    __device__ __forceinline__ void finish(long long at, Pack<Value, COUNT> sums) const {
        Pack<Value, COUNT> given = {};
        if (y) given = load_once((const Pack<Value, COUNT>*)(y + at));
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            sums.at[i] = scaled(alpha, sums.at[i]);
            if (y) sums.at[i] = sums.at[i] + scaled(beta, given.at[i]);
        }
        store_once((Pack<Value, COUNT>*)(out + at), sums);
    }
};

struct Edge {
    long long entry, row;
};

// A row's entries within a tile, counted from the tile's first.
struct Run {
    int start, stop;
    enum Kind { NOTHING, WHOLE, HEAD, TAIL } kind;
};

struct Tile {
    long long number, first_entry, first_row;
    // The last of the rows is that of the next tile's first entry, and may have none in this one.
    int entries, rows;

    __device__ __forceinline__ Tile(const Edge* edges, long long number, long long all_rows) : number(number) {
        const Edge from = edges[number], to = edges[number + 1];
        first_entry = from.entry, first_row = from.row;
        entries = to.entry - from.entry;
        rows = to.row - from.row + (to.row < all_rows);
        has_next = to.row < all_rows;
    }

    __device__ __forceinline__ Run run(const Offset* offsets, int row) const {
        if (row >= rows) return {0, 0, Run::NOTHING};
        const Offset start = offsets[first_row + row] - (Offset)first_entry;
        const Offset stop = offsets[first_row + row + 1] - (Offset)first_entry;
        const bool goes_on = has_next && row == rows - 1;
        return {(int)max(start, (Offset)0), (int)min(stop, (Offset)entries),
                start < 0 ? Run::HEAD : !goes_on ? Run::WHOLE : start < entries ? Run::TAIL : Run::NOTHING};
    }

    template <int COUNT>
    __device__ __forceinline__ void store(const Result& result, Run run, int row, long long column,
                                          Pack<Value, COUNT> sums) const {
        if (run.kind == Run::WHOLE) {
            result.finish((first_row + row) * result.width + column, sums);
        } else if (run.kind != Run::NOTHING) {
            Value* part = result.parts + (2 * number + (run.kind == Run::TAIL)) * result.width;
            store_pack((Pack<Value, COUNT>*)(part + column), sums);
        }
    }

private:
    bool has_next;
};
