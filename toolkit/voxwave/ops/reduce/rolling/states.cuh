// The partial result of a statistic: of no sample, of one, of two others joined; and its value.
//
// Macros: REAL, the result's type; OP; IGNORES; COUNTS, if a sum carries its count.

typedef REAL Real;
// In the order of gpu.py.
#define SUM 0
#define MEAN 1
#define RMS 2
#define COUNT 3
#define VAR 4
#define STD 5
#define MIN 6
#define MAX 7

#if OP >= MIN
struct State { Real value; };
__device__ __forceinline__ State empty(Real nothing) { return {nothing}; }
__device__ __forceinline__ State single(Real value) { return {value}; }
__device__ __forceinline__ State joined(State a, State b) {
    const bool wins = OP == MIN ? a.value < b.value : a.value > b.value;
    return wins || (IGNORES ? b.value != b.value : a.value != a.value) ? a : b;
}
__device__ __forceinline__ Real finished(State state, double) { return state.value; }

#elif OP >= VAR
struct State { double count, mean, spread; };
__device__ __forceinline__ State empty(Real) { return {0, 0, 0}; }
__device__ __forceinline__ State single(double value) { return {1, value, value - value}; }
__device__ __forceinline__ State joined(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const double apart = b.mean - a.mean, moved = apart * (b.count / (a.count + b.count));
    return {a.count + b.count, a.mean + moved, a.spread + b.spread + apart * moved * a.count};
}
__device__ __forceinline__ Real finished(State state, double) {
    const double variance = state.spread / state.count;
    return OP == STD ? sqrt(variance) : variance;
}

#else
struct State { double at[1 + COUNTS]; };
__device__ __forceinline__ State empty(Real) { return {}; }
__device__ __forceinline__ State single(double value) {
    State state;
    state.at[COUNTS] = 1;
    state.at[0] = OP == RMS ? value * value : value;
    return state;
}
__device__ __forceinline__ State joined(State a, State b) {
    a.at[0] += b.at[0];
    if (COUNTS) a.at[COUNTS] += b.at[COUNTS];
    return a;
}
// `share` is one over the samples of the window.
__device__ __forceinline__ Real finished(State state, double share) {
    if (OP == SUM || OP == COUNT) return state.at[OP == COUNT ? COUNTS : 0];
    const double mean = COUNTS ? state.at[0] / state.at[COUNTS] : state.at[0] * share;
    return OP == RMS ? sqrt(mean) : mean;
}
#endif
