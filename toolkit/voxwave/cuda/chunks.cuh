// For kernels in which each thread walks along its own chunk of a line.
//
// The data is (outer, length, inner), and a line runs along the middle axis. Where inner is large,
// neighbouring threads take neighbouring lines, and so touch neighbouring memory by themselves.
// Where it is small, a warp moves its threads' samples together and sorts them in shared memory.
//
// Macros: WIDTH, which is inner if that is at most 16, or else 0; WARPS, those of a block.

#include "elements.cuh"

typedef long long Long;
constexpr unsigned WHOLE_WARP = 0xffffffffu;
// The threads of one chunk, which differ in their line, are a group.
constexpr int GROUP = WIDTH ? WIDTH : 1, GROUPS = 32 / GROUP;

struct Place {
    Long outer, chunk, column;
    bool exists;
};

__device__ __forceinline__ Long quotient(Long a, Long b) {
    return (a | b) >> 32 ? a / b : (unsigned)a / (unsigned)b;
}

// Returns the chunk of this thread. `chunks` is their number on a line.
__device__ __forceinline__ Place own_place(Long outers, Long chunks, Long inner) {
    const int lane = threadIdx.x & 31;
    const Long warp = (Long)blockIdx.x * WARPS + (threadIdx.x >> 5);
    const Long flat = WIDTH ? warp * GROUPS + lane / GROUP : quotient(warp * 32 + lane, inner);
    Place place;
    place.column = WIDTH ? lane % GROUP : warp * 32 + lane - flat * inner;
    place.outer = quotient(flat, chunks);
    place.chunk = flat - place.outer * chunks;
    place.exists = place.outer < outers && lane < GROUPS * GROUP;
    return place;
}

// Some neighbouring samples of a line: the element of the first, and those of them that exist.
struct alignas(16) Stretch {
    Long at;
    int from, to;
    __device__ __forceinline__ bool has(int step) const { return step >= from && step < to; }
};

__device__ __forceinline__ int clamped(Long value, int most) {
    return value < 0 ? 0 : value > most ? most : (int)value;
}

// Returns at most `steps` samples from `first` on, of a line that has `length`.
__device__ __forceinline__ Stretch stretch_of(const Place& place, Long first, int steps, Long length, Long inner) {
    Stretch stretch;
    stretch.at = (place.outer * length + first) * inner + place.column;
    stretch.from = clamped(-first, steps);
    stretch.to = place.exists ? clamped(length - first, steps) : 0;
    return stretch;
}

// SAMPLES samples for each thread of a warp, in shared memory. All of the warp must call together.
template <typename T, int SAMPLES>
struct Tile {
    Stretch stretches[32];
    T cells[32 * (SAMPLES + 1)];

    __device__ __forceinline__ T& operator[](int step) {
        const int lane = threadIdx.x & 31;
        if (!WIDTH) return cells[step * 32 + lane];
        // The lanes beyond the last group get cells that no one else uses.
        if (lane >= GROUPS * GROUP) return cells[lane * (SAMPLES + 1) + step];
        return cells[(lane / GROUP * (SAMPLES + 1) + step) * GROUP + lane % GROUP];
    }

    template <typename Source>
    __device__ __forceinline__ void load(const Source* source, const Stretch& own, Long inner) {
        announce(own);
        T values[SAMPLES];
#pragma unroll
        for (int round = 0; round < SAMPLES; ++round) {
            Long at;
            values[round] = element(round, own, inner, at) ? (T)source[at] : T();
        }
#pragma unroll
        for (int round = 0; round < SAMPLES; ++round) cells[cell(round)] = values[round];
        if (WIDTH) __syncwarp();
    }

    template <typename Target>
    __device__ __forceinline__ void store(Target* target, const Stretch& own, Long inner) {
        announce(own);
#pragma unroll
        for (int round = 0; round < SAMPLES; ++round) {
            Long at;
            if (element(round, own, inner, at)) target[at] = cells[cell(round)];
        }
    }

private:
    __device__ __forceinline__ void announce(const Stretch& own) {
        if (!WIDTH) return;
        __syncwarp();
        stretches[threadIdx.x & 31] = own;
        __syncwarp();
    }

    // The cell that this thread moves in a round.
    __device__ __forceinline__ int cell(int round) const {
        const unsigned number = round * 32 + (threadIdx.x & 31);
        return WIDTH ? number + number / (SAMPLES * GROUP) * GROUP : number;
    }

    // Gives the element of that cell, and returns whether it exists.
    __device__ __forceinline__ bool element(int round, const Stretch& own, Long inner, Long& at) const {
        if (!WIDTH) {
            at = own.at + round * inner;
            return own.has(round);
        }
        const unsigned number = round * 32 + (threadIdx.x & 31);
        const unsigned group = number / (SAMPLES * GROUP), rest = number % (SAMPLES * GROUP);
        // Beyond the last group stand lanes that have no samples.
        const Stretch theirs = stretches[group * GROUP];
        at = theirs.at + rest;
        return theirs.has(rest / GROUP);
    }
};
