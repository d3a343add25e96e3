// Turns the states that chunks reach from rest into their true states. A thread takes FAN chunks.
//
// On the way up, it leaves the state that its chunks reach together in `groups`, which are then
// treated as chunks themselves. On the way down, it starts from the true state of the group before.
// `passing` is the matrix that takes a state through one chunk of zeros.
//
// Macros: ORDER, FAN, THREADS.

typedef long long Long;
constexpr int SIZE = ORDER + 1, UNROLLED = ORDER <= 16 ? ORDER : 1, AHEAD = ORDER <= 2 ? FAN : ORDER <= 8 ? 4 : 1;

extern "C" __global__ void __launch_bounds__(THREADS)
carries(double* __restrict__ states, double* __restrict__ groups, const double* __restrict__ passing,
        Long outers, Long chunks, Long inner, int is_down) {
    const Long thread = (Long)blockIdx.x * THREADS + threadIdx.x, count = (chunks + FAN - 1) / FAN;
    const Long column = thread % inner, group = thread / inner % count, outer = thread / inner / count;
    if (outer >= outers) return;
    states += ((outer * chunks + group * FAN) * inner + column) * SIZE;
    const int own = min((Long)FAN, chunks - group * FAN);

    double state[SIZE];
#pragma unroll
    for (int i = 0; i < SIZE; ++i) state[i] = is_down && group ? groups[(thread - inner) * SIZE + i] : 0;
    for (int first = 0; first < own; first += AHEAD) {
        // Several chunks are fetched at once, so that the thread waits for memory less often.
        double next[AHEAD][SIZE];
#pragma unroll
        for (int k = 0; k < AHEAD; ++k)
#pragma unroll
            for (int i = 0; i < SIZE; ++i) next[k][i] = first + k < own ? states[(first + k) * inner * SIZE + i] : 0;
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            if (first + k >= own) break;
            if (next[k][ORDER] == 0) {
#pragma unroll UNROLLED
                for (int i = 0; i < ORDER; ++i)
#pragma unroll
                    for (int j = 0; j < ORDER; ++j) next[k][i] = fma(passing[i * ORDER + j], state[j], next[k][i]);
                next[k][ORDER] = state[ORDER];
            }
#pragma unroll
            for (int i = 0; i < SIZE; ++i) {
                state[i] = next[k][i];
                if (is_down) states[(first + k) * inner * SIZE + i] = state[i];
            }
        }
    }
    if (is_down) return;
#pragma unroll
    for (int i = 0; i < SIZE; ++i) groups[thread * SIZE + i] = state[i];
}
