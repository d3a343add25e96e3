// Brings tiles of an array into shared memory while a block works on earlier ones.
//
// Macros: FILLED, whether a constant stands outside the array.

template <typename A, typename B> constexpr bool IS_SAME = false;
template <typename A> constexpr bool IS_SAME<A, A> = true;

// Whether a value can go there without waiting and without a register.
#if __CUDA_ARCH__ >= 800
template <typename T> constexpr bool GOES_AS_IT_IS = sizeof(T) >= 4;
#else
template <typename T> constexpr bool GOES_AS_IT_IS = false;
#endif
template <typename T> constexpr bool GOES_DIRECTLY = GOES_AS_IT_IS<T> && IS_SAME<T, Real>;

// With GREEDY, L2 fetches the neighbouring bytes too.
template <int COUNT, bool GREEDY = false, typename To, typename T>
__device__ __forceinline__ void start_copy(To* to, const T* from) {
    if constexpr (IS_SAME<To, T> && GOES_AS_IT_IS<Pack<T, COUNT>>) {
        const unsigned address = __cvta_generic_to_shared(to);
        constexpr int BYTES = COUNT * sizeof(T);
#define COPY(kind) asm volatile("cp.async." kind " [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(BYTES))
        if constexpr (BYTES < 16) COPY("ca.shared.global");
        else if constexpr (GREEDY) COPY("cg.shared.global.L2::256B");
        else COPY("cg.shared.global");
    } else {
        static_assert(COUNT == 1);
        *to = (To)*from;
    }
}

// Closes a batch of copies, and waits until the block has all but the newest PENDING batches.
template <int PENDING>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
    __syncthreads();
}

__device__ __forceinline__ void call_into_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Or the compiler takes the sum that made it apart, and spends four instructions on every address.
template <typename T>
__device__ __forceinline__ T* pinned(T* address) {
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
}

// In place of a source_index: a column of a tile that nobody reads.
constexpr int UNUSED = -2;

// One thread's share of tiles of TILE_ROWS x SPAN, as Real. A TEAM of threads takes part, ABREAST of them in each
// row, and copies EACH samples at a time where those are aligned. What does not go directly waits in
// registers from `start` to `finish`.
template <typename T, int TILE_ROWS, int SPAN, int PITCH, int TEAM, int ABREAST, int EACH, bool MAY_GO_DIRECTLY>
struct Staging {
    static constexpr int STRIDE = ABREAST * EACH, DOWN = TEAM / ABREAST;
    static constexpr int PASSES = (TILE_ROWS + DOWN - 1) / DOWN, UNITS = (SPAN + STRIDE - 1) / STRIDE;
    static constexpr bool IS_DIRECT = MAY_GO_DIRECTLY && GOES_DIRECTLY<T>;
    static_assert(TEAM % ABREAST == 0 && UNITS <= 32 && (EACH == 1 || IS_DIRECT));

    const int* sources;
    int row, column;
    // Where in a row each unit starts. Only single copies are so many that this pays for its registers.
    unsigned starts[UNITS];
    // A bit for each unit: those that are one copy, and those that go by `sources`.
    unsigned whole = 0, scattered = 0;
    unsigned filled_rows = 0;
    Real fill;
    T held[PASSES][UNITS];

    // Rows lie `pitch` samples apart, and `columns` says where in a row each column of a tile comes from.
    __device__ __forceinline__ Staging(int thread, const T* array, int pitch, const int* columns, Real fill)
        : row(thread / ABREAST), column(thread % ABREAST * EACH), fill(fill) {
        sources = columns + column;
#pragma unroll
        for (int j = 0; j < UNITS; ++j) {
            const int start = has_unit(j) ? sources[j * STRIDE] : UNUSED;
            bool is_whole = start >= 0 && ((unsigned long long)array / sizeof(T) | pitch | start) % EACH == 0;
#pragma unroll
            for (int i = 1; i < EACH; ++i) is_whole = is_whole && sources[j * STRIDE + i] == start + i;
            whole |= is_whole << j, scattered |= (start != UNUSED && !is_whole) << j;
            starts[j] = start;
        }
    }

    __device__ __forceinline__ bool has_row(int p) const { return (p + 1) * DOWN <= TILE_ROWS || row + p * DOWN < TILE_ROWS; }
    __device__ __forceinline__ bool has_unit(int j) const { return (j + 1) * STRIDE <= SPAN || column + j * STRIDE < SPAN; }

    // `row_start(r)` counts samples from `array` to row r of this tile, and is negative for a filled row.
    template <typename RowStart>
    __device__ __forceinline__ void start(Real* tile, const T* array, RowStart row_start) {
        tile += row * PITCH + column;
        filled_rows = 0;
#pragma unroll
        for (int p = 0; p < PASSES; ++p, tile += DOWN * PITCH) {
            if (!has_row(p)) break;
            const auto at = row_start(row + p * DOWN);
            const bool is_filled = FILLED && at < 0;
            const T* const from = pinned(array + (is_filled ? 0 : at));
            if constexpr (IS_DIRECT) {
                copy_row(tile, from, is_filled);
            } else {
                filled_rows |= is_filled << p;
#pragma unroll
                for (int j = 0; j < UNITS; ++j)
                    if (has_unit(j)) held[p][j] = from[(unsigned)max(sources[j * STRIDE], 0)];
            }
        }
    }

    __device__ __forceinline__ void copy_row(Real* to, const T* from, bool is_filled) const {
#pragma unroll
        for (int j = 0; j < UNITS; ++j)
            if (!is_filled && whole >> j & 1) start_copy<EACH, true>(to + j * STRIDE, from + (EACH == 1 ? starts[j] : sources[j * STRIDE]));
        if (EACH == 1 && !FILLED) return;
#pragma unroll 1
        for (unsigned rest = scattered | (is_filled ? whole : 0); rest; rest &= rest - 1) {
            const int first = (__ffs(rest) - 1) * STRIDE;
            const auto at = load_pack((const Pack<int, EACH>*)(sources + first));
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
                if (is_filled || (FILLED && at.at[i] < 0)) to[first + i] = fill;
                else start_copy<1>(to + first + i, from + (unsigned)at.at[i]);
            }
        }
    }

    __device__ __forceinline__ void finish(Real* tile) const {
        tile += row * PITCH + column;
#pragma unroll
        for (int n = 0; !IS_DIRECT && n < PASSES * UNITS; ++n) {
            const int p = n / UNITS, j = n % UNITS;
            const bool is_filled = FILLED && (filled_rows >> p & 1 || scattered >> j & 1);
            if (has_row(p) && has_unit(j)) tile[p * DOWN * PITCH + j * STRIDE] = is_filled ? fill : (Real)held[p][j];
        }
    }
};
