// All stages of a transform of up to 4096 values in one kernel: one read and one write of each.
//
// A block takes LINES lines and gives each WORKERS threads. A stage is Stockham's: butterfly j
// reads values j + q * SIZE / radix, and writes them a span apart, so that the results end in
// order. Butterflies are in registers, and shared memory carries the values between stages.
//
// With ACROSS, neighbouring threads work on neighbouring lines. That suits a strided axis as it
// lies, and short lines once they are STAGED: copied to or from shared memory in the order of
// device memory. It is free of bank conflicts for any plan, and a warp shares its twiddles.
// Long contiguous lines are read by the first stage and written by the last.
//
// With PACKED, a real line's even and odd samples are the parts of SIZE = LENGTH / 2 complex
// values, and the stage of radix 2 that joins them is fused into the end with the spectrum.
// Lines are never packed with each other, so none can spoil its neighbour.
//
// With PART, the stages are some of those of a longer line, and together one Stockham stage of
// radix LENGTH there. A "line" is then one butterfly of that stage: see part.cuh.
//
// TWIDDLES holds [q - 1][j % span] for each stage but the first, then the roots of that join.

#include "ends.cuh"
#include "part.cuh"

constexpr int SIZE = PACKED ? LENGTH / 2 : LENGTH, THREADS = LINES * WORKERS;
constexpr int BINS = LENGTH / 2 + 1;
// A part unfolds half a spectrum itself.
constexpr bool UNFOLDS = HALF_IN && !PART;
constexpr bool PACKED_IN = PACKED && !HALF_IN, PACKED_OUT = PACKED && HALF_IN;
// Whether the lines of a tile are read as one run.
constexpr bool IS_DENSE = PLAIN && !STRIDED && !SHIFTED_IN;
// How many complex values of a line are read, and how many writes it takes.
constexpr int READS = UNFOLDS ? BINS : SIZE, WRITES = PACKED_OUT ? SIZE : RESULTS;

__device__ const Real __align__(16) twiddle_parts[] = {TWIDDLES};

__device__ __forceinline__ Complex twiddle(int i) { return load_pack((const Complex*)twiddle_parts + i); }

template <int... ALL>
struct Radices {
    static constexpr int COUNT = sizeof...(ALL);
    __device__ static constexpr int at(int stage) {
        constexpr int all[] = {ALL...};
        return all[stage];
    }
    __device__ static constexpr int span(int stage) { return stage ? span(stage - 1) * at(stage - 1) : 1; }
    // Each stage but the first has (radix - 1) * span twiddles, which adds up to this.
    __device__ static constexpr int twiddles_before(int stage) { return span(stage) - at(0); }
};
typedef Radices<RADICES> Plan;

#if PART
typedef Part Own;
#else
typedef Line<int> Own;
#endif

struct Tile {
    Complex* slots;
    const Geometry& size;
    const Arrays& arrays;
    long long first;
    int live;
    Watch watch;

    // `offset` is a constant. Where adding it cannot carry into the padding, it stays one.
    __device__ __forceinline__ Complex& slot(int line, unsigned at, int offset = 0, bool aligned = false) const {
        if constexpr (!PADDED) at += offset;
        else if (aligned || offset % 16 == 0) at += at / 16 + (offset + offset / 16);
        else at += offset + (at + offset) / 16;
        return slots[STRIDED ? (int)at * LINES + line : line * PITCH + (int)at];
    }
    __device__ __forceinline__ Own line(int number) const { return {size, arrays, first, number}; }

    template <typename Any>
    __device__ __forceinline__ static auto fetch(const Any& line, int at) {
        if constexpr (PACKED_IN) return line.fetch_two(2 * at);
        else return line.fetch(at);
    }
    template <typename Any, typename Fetched>
    __device__ __forceinline__ static Complex value(const Any& line, Fetched fetched, int at) {
        if constexpr (PACKED_IN) return line.two_values(fetched, 2 * at);
        else return line.value(fetched, at);
    }

    // A thread's share of COUNT values a line, in the order of device memory. All but the last
    // tile are FULL, which leaves no branch between the rounds, so that their waits overlap.
    template <int COUNT, bool FULL>
    struct Share {
        static constexpr int ROUNDS = (COUNT + WORKERS - 1) / WORKERS;
        int line, at, index;
        bool exists;

        __device__ __forceinline__ Share(int round, int live) {
            const unsigned i = index = round * THREADS + threadIdx.x;
            line = STRIDED ? threadIdx.x % LINES : i / COUNT;
            at = STRIDED ? round * WORKERS + threadIdx.x / LINES : i % COUNT;
            exists = ((round + 1) * WORKERS <= COUNT || (STRIDED ? at < COUNT : line < LINES)) && (FULL || line < live);
        }
    };

    template <bool FULL>
    __device__ __forceinline__ void stage_in() {
        typedef Share<READS, FULL> Mine;
        decltype(fetch(line(0), 0)) fetched[Mine::ROUNDS] = {};
#pragma unroll
        for (int round = 0; round < Mine::ROUNDS; ++round) {
            const Mine mine(round, live);
            if (mine.exists) fetched[round] = IS_DENSE ? fetch(line(0), mine.index) : fetch(line(mine.line), mine.at);
        }
#pragma unroll
        for (int round = 0; round < Mine::ROUNDS; ++round) {
            const Mine mine(round, live);
            if (mine.exists) slot(mine.line, mine.at) = value(line(mine.line), fetched[round], mine.at);
        }
    }

    // Value `at` of the line that the stages transform.
    __device__ __forceinline__ Complex input(const Own& own, int l, int at) const {
        const auto read = [&](int i) { return STAGED_IN ? slot(l, i) : value(own, fetch(own, i), i); };
        if constexpr (PACKED_OUT) {
            const Complex a = read(at), b = conjugate(read(SIZE - at));
            return a + b - times_i((a - b) * twiddle(Plan::twiddles_before(Plan::COUNT) + at));
        } else if constexpr (UNFOLDS) {
            const Complex v = read(min(at, LENGTH - at));
            return at < BINS ? v : conjugate(v);
        } else {
            return read(at);
        }
    }

    template <typename Any>
    __device__ __forceinline__ void output(const Any& own, int k, Complex v) {
        if constexpr (PACKED_OUT) own.write_two(2 * k, v, watch);
        else if (RESULTS == SIZE || k < RESULTS) own.write(own.place(k), v, watch);
    }

    template <bool FULL>
    __device__ __forceinline__ void stage_out() {
#pragma unroll
        for (int round = 0; round < Share<WRITES, FULL>::ROUNDS; ++round) {
            const Share<WRITES, FULL> mine(round, live);
            if (!mine.exists) continue;
            const int l = mine.line, at = mine.at;
            // Contiguous results lie end to end, so the first line can stand for all.
            const Own own = line(STRIDED ? l : 0);
            const int place = STRIDED ? at : mine.index;
            if constexpr (PACKED_IN) {
                const Complex a = slot(l, at < SIZE ? at : 0), b = conjugate(slot(l, at ? SIZE - at : 0));
                const Complex root = twiddle(Plan::twiddles_before(Plan::COUNT) + at);
                own.write(place, (a + b - times_i((a - b) * root)) * Real(0.5), watch);
            } else if constexpr (PACKED_OUT) {
                output(own, place, slot(l, at));
            } else {
                own.write(place, slot(l, own.result_at(at)), watch);
            }
        }
    }

    template <int STAGE>
    __device__ __forceinline__ void stage(const Own& own, int l, int worker) {
        constexpr int RADIX = Plan::at(STAGE), SPAN = Plan::span(STAGE), COUNT = SIZE / RADIX;
        constexpr int ROUNDS = (COUNT + WORKERS - 1) / WORKERS;
        constexpr bool READS_TILE = STAGE > 0 || STAGED_IN;
        constexpr bool WRITES_TILE = STAGE + 1 < Plan::COUNT || STAGED_OUT;
        // A thread with nothing to do repeats the last butterfly, and drops the result.
        const auto butterfly_of = [&](int round) -> unsigned {
            const int j = round * WORKERS + worker;
            return (round + 1) * WORKERS <= COUNT ? j : min(j, COUNT - 1);
        };

        Complex v[ROUNDS][RADIX];
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const int j = butterfly_of(round);
#pragma unroll
            for (int q = 0; q < RADIX; ++q)
                v[round][q] = STAGE ? slot(l, j, q * COUNT) : input(own, l, j + q * COUNT);
        }
        if (READS_TILE && WRITES_TILE && WORKERS > 1) __syncthreads();
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const unsigned j = butterfly_of(round), k = SPAN == COUNT ? j : j % SPAN;
            if constexpr (!STAGE) turn(own, v[round], j, COUNT);
#pragma unroll
            for (int q = 1; q < RADIX && STAGE; ++q)
                v[round][q] = v[round][q] * twiddle(Plan::twiddles_before(STAGE) + (q - 1) * SPAN + k);
            butterfly(v[round]);
            if (j != round * WORKERS + worker || (!WRITES_TILE && l >= live)) continue;
#pragma unroll
            for (int p = 0; p < RADIX; ++p) {
                const int start = (j - k) * RADIX + k;
                if constexpr (WRITES_TILE) slot(l, start, p * SPAN, !STAGE && 16 % RADIX == 0) = v[round][p];
                else output(own, start + p * SPAN, v[round][p]);
            }
        }
        if (WRITES_TILE) __syncthreads();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
tile(const Given* source, Stored* target, const double2* means, unsigned long long* overflows,
     Geometry size) {
    extern __shared__ Complex slots[];
    // What is known here folds into the addresses.
    if constexpr (!PART) size.length = LENGTH, size.results = RESULTS;
    if constexpr (PLAIN && !PART) size.present = size.taken = HALF_IN ? BINS : LENGTH;
    if constexpr (UNFOLDS) size.sign = -1;
    const Arrays arrays = {source, target, means};
    const long long first = (long long)blockIdx.x * LINES;
    Tile tile = {slots, size, arrays, first, (int)min(size.lines * (PART ? size.butterflies : 1) - first, (long long)LINES)};

    const int line = ACROSS ? threadIdx.x % LINES : threadIdx.x / WORKERS;
    const int worker = ACROSS ? threadIdx.x / LINES : threadIdx.x % WORKERS;
    const Own own = tile.line(min(line, tile.live - 1));
    if constexpr (STAGED_IN) {
        if (tile.live == LINES) tile.stage_in<true>(); else tile.stage_in<false>();
        __syncthreads();
    }
    repeat<Plan::COUNT>([&](auto stage) { tile.template stage<decltype(stage)::value>(own, line, worker); });
    if constexpr (STAGED_OUT) {
        if (tile.live == LINES) tile.stage_out<true>(); else tile.stage_out<false>();
    }
    tile.watch.report(overflows);
}
