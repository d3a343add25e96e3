// One sweep of a recursive filter, or of a running sum, in float64. A thread runs one chunk.
//
// It is launched twice. The first time, each chunk starts at rest, and leaves its last state in
// `states`. carries.cu turns those into the true states. The second time, each chunk starts from
// the true state of the one before it, and writes. So the input is read twice.
//
// A state ends with one more number, which is 1 if a gap has cut it off from what came before.
//
// Macros: INPUT, REAL; SECTIONS, or 0 for a sum; PHASE; SKIPS, for a sum that passes over gaps.

#include "chunks.cuh"

typedef INPUT Input;
typedef REAL Real;

// A causal filter starts at rest. The two sweeps of a zero-phase one start as SciPy's do.
enum Phase { CAUSAL, FORWARD, BACKWARD };
constexpr int ORDER = SECTIONS ? 2 * SECTIONS : 1, STEPS = 32, MOST_PADDING = 3 * (ORDER + 1);

struct Filter {
    // b0, b1, b2, a1 and a2; and the state under a constant input of 1.
    double sections[SECTIONS ? SECTIONS : 1][5], steady[ORDER];
};

struct Layout {
    // The block holds `length` samples of each line, of which `count` from `first` on are wanted.
    Long outers, length, inner, first, count, chunk, chunks, padding;
};

struct State {
    double at[ORDER];
};

__device__ __forceinline__ double advance(const Filter& filter, State& state, double value) {
#if SECTIONS
#pragma unroll
    for (int section = 0; section < SECTIONS; ++section) {
        const double* c = filter.sections[section];
        const double result = fma(c[0], value, state.at[2 * section]);
        state.at[2 * section] = fma(-c[3], result, fma(c[1], value, state.at[2 * section + 1]));
        state.at[2 * section + 1] = fma(-c[4], result, c[2] * value);
        value = result;
    }
    return value;
#else
    return state.at[0] += value;
#endif
}

__device__ __forceinline__ State steady(const Filter& filter, double value) {
    State state;
#pragma unroll
    for (int i = 0; i < ORDER; ++i) state.at[i] = filter.steady[i] * value;
    return state;
}

__device__ __forceinline__ State loaded(const double* from) {
    State state;
#pragma unroll
    for (int i = 0; i < ORDER; ++i) state.at[i] = from ? from[i] : 0;
    return state;
}

// One line of the input, for the ends of its stretches between gaps.
struct Line {
    const Input* samples;
    Long length, inner;

    __device__ __forceinline__ double operator[](Long i) const { return (Real)samples[i * inner]; }
    __device__ __forceinline__ bool has(Long i) const { return i >= 0 && i < length && isfinite((*this)[i]); }

    // Returns how many neighbours of an end are mirrored beyond it.
    __device__ __forceinline__ int mirrored(Long end, int direction, int most) const {
        int count = 0;
        while (count < most && has(end + direction * (count + 1))) ++count;
        return count;
    }
};

// Returns the state in front of a stretch, after its odd extension.
__device__ __forceinline__ State opening(const Filter& filter, const Line& line, Long start, int padding) {
    const int count = line.mirrored(start, 1, padding);
    const double twice = 2 * line[start];
    State state = steady(filter, twice - line[start + count]);
    for (int i = count; i > 0; --i) advance(filter, state, twice - line[start + i]);
    return state;
}

// Returns the forward state after a sample, given that at the start of its chunk.
__device__ __forceinline__ State replayed(
    const Filter& filter, const Line& line, Long start, Long end, const double* entry, int padding) {
    Long i = end;
    while (i > start && line.has(i - 1)) --i;
    State state = line.has(i - 1) ? loaded(entry) : opening(filter, line, i, padding);
    for (; i <= end; ++i) advance(filter, state, line[i]);
    return state;
}

// Returns the backward state behind a stretch, from the forward state and result at its end.
__device__ __forceinline__ State closing(
    const Filter& filter, const Line& line, Long end, State state, double result, int padding) {
    const int count = line.mirrored(end, -1, padding);
    const double twice = 2 * line[end];
    double tail[MOST_PADDING + 1];
    tail[0] = result;
    for (int i = 1; i <= count; ++i) tail[i] = advance(filter, state, twice - line[end - i]);
    state = steady(filter, tail[count]);
    for (int i = count; i > 0; --i) advance(filter, state, tail[i]);
    return state;
}

// The states of one sweep. Those of the chunks are (outer, chunk in the order of the sweep, inner).
struct States {
    const double* entries;
    double *chunks, *exits;

    __device__ __forceinline__ const double* before(const Place& place, Long turn, const Layout& layout) const {
        if (turn) return after(place, turn - 1, layout);
        return entries ? entries + (place.outer * layout.inner + place.column) * (ORDER + 1) : nullptr;
    }
    __device__ __forceinline__ double* after(const Place& place, Long turn, const Layout& layout) const {
        return chunks + ((place.outer * layout.chunks + turn) * layout.inner + place.column) * (ORDER + 1);
    }
    __device__ __forceinline__ double* last(const Place& place, const Layout& layout) const {
        return exits + (place.outer * layout.inner + place.column) * (ORDER + 1);
    }
};

// The backward sweep reads the forward one's result from `out`, and replaces it.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
sweep(const Input* source, Real* out, const States states, const States forward, const Filter filter,
      const Layout layout, int writes) {
    __shared__ Tile<Real, STEPS> tiles[WARPS];
    Tile<Real, STEPS>& tile = tiles[threadIdx.x >> 5];
    const Place place = own_place(layout.outers, layout.chunks, layout.inner);
    const Long inner = layout.inner, start = place.chunk * layout.chunk;
    const Long turn = PHASE == BACKWARD ? layout.chunks - 1 - place.chunk : place.chunk;
    const Line line = {source + place.outer * layout.length * inner + place.column, layout.length, inner};

    const double* entry = place.exists && (writes || !turn) ? states.before(place, turn, layout) : nullptr;
    State state = loaded(entry);
    bool is_cut = entry && entry[ORDER] != 0;
    const Long neighbour = PHASE == BACKWARD ? min(start + layout.chunk, layout.count) : start - 1;
    bool is_open = PHASE == CAUSAL || (place.exists && line.has(layout.first + neighbour));

    const int rounds = layout.chunk / STEPS;
    for (int round = 0; round < rounds; ++round) {
        const Long at = start + (PHASE == BACKWARD ? rounds - 1 - round : round) * STEPS;
        const Stretch results = stretch_of(place, at, STEPS, layout.count, inner);
        if (PHASE == BACKWARD) tile.load(out, results, inner);
        else tile.load(source, stretch_of(place, layout.first + at, results.to, layout.length, inner), inner);

        for (int done = 0; done < results.to; ++done) {
            // The usual samples have a loop of their own, which the code for the ends would slow down.
            if (PHASE != CAUSAL && is_open) {
                for (; done < results.to; ++done) {
                    Real& sample = tile[PHASE == BACKWARD ? results.to - 1 - done : done];
                    if (!isfinite(sample)) break;
                    sample = advance(filter, state, sample);
                }
                if (done == results.to) break;
            }
            const int step = PHASE == BACKWARD ? results.to - 1 - done : done;
            const Real value = tile[step];
            if ((SECTIONS || SKIPS) && !isfinite(value)) {
                if (SECTIONS) state = loaded(nullptr), is_cut = true, is_open = false;
                tile[step] = __longlong_as_double(0x7ff8000000000000ll);
                continue;
            }
            if (PHASE != CAUSAL && !is_open) {
                const Long i = layout.first + at + step;
                if (PHASE == FORWARD) {
                    state = opening(filter, line, i, layout.padding);
                } else {
                    state = at + step == layout.count - 1
                        ? loaded(forward.last(place, layout))
                        : replayed(filter, line, layout.first + start, i,
                                   forward.before(place, place.chunk, layout), layout.padding);
                    state = closing(filter, line, i, state, value, layout.padding);
                }
                is_cut = is_open = true;
            }
            tile[step] = advance(filter, state, value);
        }
        if (writes) tile.store(out, results, inner);
    }

    if (!place.exists || (writes && turn + 1 < layout.chunks)) return;
    double* end = writes ? states.last(place, layout) : states.after(place, turn, layout);
#pragma unroll
    for (int i = 0; i < ORDER; ++i) end[i] = state.at[i];
    end[ORDER] = is_cut;
}
