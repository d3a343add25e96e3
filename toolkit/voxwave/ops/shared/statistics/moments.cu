// Sums and extremes of (outer, length, inner) along its middle axis, with one read of each sample.
//
// `parts` threads share a place, and take its samples in turn, so that reads are coalesced whatever
// the shape. A thread loads WIDTH samples at once: neighbouring places if inner > 1, and otherwise
// samples of one place. LANES neighbours then merge by shuffles. If that leaves several states a
// place, they go to memory and a launch with STAGE = 2 merges them. The order of all sums is fixed.
//
// Macros: those of values.cuh; STAGE, ROWS (inner is 1), WIDTH, LANES, DEPTH, THREADS; SUM, SPREAD,
// MIN, MAX, ARGMIN, ARGMAX, for what a state holds; OUTPUT, and RESULT, its value for the state `s`.

#include "values.cuh"

// As gpu.py lays it out: 8 bytes a field.
struct State {
    Long count;
#if SUM
    double sum;
#endif
#if SPREAD
    double spread;
#endif
#if MIN
    alignas(8) Value min;
#endif
#if ARGMIN
    Long argmin;
#endif
#if MAX
    alignas(8) Value max;
#endif
#if ARGMAX
    Long argmax;
#endif
};

// NaN beats everything, as in NumPy.
template <bool LEAST>
__device__ __forceinline__ bool beats(Value a, Value b) {
    return (LEAST ? a < b : a > b) || (is_nan(a) && !is_nan(b));
}

template <bool LEAST>
__device__ __forceinline__ void contest(Value& best, Long& at, Value value, Long index) {
    if (beats<LEAST>(value, best) || (index < at && !beats<LEAST>(best, value))) best = value, at = index;
}

__device__ __forceinline__ void merge(State& a, const State& b) {
    if (!b.count) return;
    if (!a.count) {
        a = b;
        return;
    }
#if SPREAD
    const double step = b.sum / b.count - a.sum / a.count;
    a.spread += b.spread + step * step * ((double)a.count / (a.count + b.count) * b.count);
#endif
#if SUM
    a.sum += b.sum;
#endif
#if ARGMIN
    contest<true>(a.min, a.argmin, b.min, b.argmin);
#elif MIN
    if (beats<true>(b.min, a.min)) a.min = b.min;
#endif
#if ARGMAX
    contest<false>(a.max, a.argmax, b.max, b.argmax);
#elif MAX
    if (beats<false>(b.max, a.max)) a.max = b.max;
#endif
    a.count += b.count;
}

// One thread's samples. Sums are taken around the first, so that a large offset does not cancel.
struct Running {
    State s;
    double offset;
    unsigned count;

    __device__ __forceinline__ Running() : s(), offset(0), count(0) {
#if MIN && IS_FLOAT
        s.min = not_a_number();
#endif
#if MAX && IS_FLOAT
        s.max = not_a_number();
#endif
#if ARGMIN
        s.argmin = -1;
#endif
#if ARGMAX
        s.argmax = -1;
#endif
    }

    __device__ __forceinline__ void add(Value value, Long index) {
        if (!is_valid(value)) return;
        const bool is_first = !count++;
#if SPREAD
        if (is_first && is_finite(value)) offset = value;
        const double step = (double)value - offset;
        s.sum += step, s.spread = fma(step, step, s.spread);
#elif SUM
        s.sum += (double)value;
#endif
#if MIN
        if (is_first || beats<true>(value, s.min)) {
            s.min = value;
#if ARGMIN
            s.argmin = index;
#endif
        }
#endif
#if MAX
        if (is_first || beats<false>(value, s.max)) {
            s.max = value;
#if ARGMAX
            s.argmax = index;
#endif
        }
#endif
    }

    __device__ __forceinline__ State state() const {
        State done = s;
        done.count = count;
#if SPREAD
        const double spread = s.spread - s.sum * s.sum / count;
        if (count) done.spread = spread < 0 ? 0 : spread, done.sum = s.sum + offset * count;
#endif
        return done;
    }
};

__device__ __forceinline__ void merge_lanes(State& s) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        Long words[sizeof(State) / 8];
        memcpy(words, &s, sizeof(State));
#pragma unroll
        for (Long& word : words) word = __shfl_down_sync(~0u, word, distance, LANES);
        State other;
        memcpy(&other, words, sizeof(State));
        merge(s, other);
    }
}

// One argument, since CuPy takes a microsecond for each.
struct Sizes {
    Long outer, length, inner, parts;
};

#if STAGE == 1
extern "C" __global__ void __launch_bounds__(THREADS)
moments(const Input* __restrict__ data, OUTPUT* __restrict__ out, const Sizes sizes) {
    const auto [outer, length, inner, parts] = sizes;
    typedef Pack<Input, WIDTH> Loaded;
    constexpr int PLACES = ROWS ? 1 : WIDTH;
    const Long thread = (Long)blockIdx.x * THREADS + threadIdx.x, across = ROWS ? 1 : inner / WIDTH;
    const Long line = ROWS ? thread : thread / across, column = thread - line * across;
    const Long plane = line / parts, part = line - plane * parts;
    const Long steps = plane >= outer ? 0 : ROWS ? length / WIDTH : length;
    const Loaded* const start = (const Loaded*)(data + plane * length * inner) + column;
    Running running[PLACES];
    const auto take = [&](const Loaded& loaded, Long step) {
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) running[i % PLACES].add(loaded.at[i], ROWS ? step * WIDTH + i : step);
    };
    Long step = part;
    for (; step + (DEPTH - 1) * parts < steps; step += DEPTH * parts) {
        Loaded loaded[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) loaded[k] = load_once(start + (step + k * parts) * across);
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) take(loaded[k], step + k * parts);
    }
    for (; step < steps; step += parts) take(load_once(start + step * across), step);
#pragma unroll
    for (int i = 0; i < PLACES; ++i) {
        State s = running[i].state();
        merge_lanes(s);
        if (plane < outer && part % LANES == 0) out[line / LANES * inner + column * PLACES + i] = RESULT;
    }
}
#else
// `parts` is LANES, or else a whole block.
extern "C" __global__ void __launch_bounds__(THREADS)
moments(const State* __restrict__ states, OUTPUT* __restrict__ out, const Sizes sizes) {
    const auto [outer, length, inner, parts] = sizes;
    const Long thread = (Long)blockIdx.x * THREADS + threadIdx.x, place = thread / parts;
    const Long plane = place / inner, part = thread - place * parts;
    State s = Running().state();
    for (Long step = part; step < length && plane < outer; step += parts)
        merge(s, states[(plane * length + step) * inner + place % inner]);
    merge_lanes(s);
    if (parts == THREADS) {
        __shared__ State warps[THREADS / 32];
        if (part % 32 == 0) warps[part / 32] = s;
        __syncthreads();
        s = part < THREADS / 32 ? warps[part] : Running().state();
        merge_lanes(s);
    }
    if (plane < outer && !part) out[place] = RESULT;
}
#endif
