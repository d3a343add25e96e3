// One axis of an expansion: the least pair of squared distance and label within reach on a line.
// Macros: LABEL, INDEX, EACH, IS_FIRST, IS_LAST, THREADS.
//
// A thread takes EACH samples of a line, and reads every candidate for them once. Its neighbours take
// the lines beside it. A label is read only where there is one. No operation is fused, so that
// expanding_cpu.py settles every tie alike.

#define ENDLESS __int_as_float(0x7f800000)

__device__ __forceinline__ bool is_label(LABEL value) { return value != 0 && value == value; }

extern "C" __global__ void __launch_bounds__(THREADS)
nearest_label(const LABEL* __restrict__ labels, const float* __restrict__ squares, LABEL* nearest, float* least,
              INDEX threads, INDEX length, INDEX inner, INDEX reach, float weight, float limit, int is_ring) {
    const INDEX number = blockIdx.x * (INDEX)THREADS + threadIdx.x;
    if (number >= threads) return;
    const INDEX parts = (length + EACH - 1) / EACH, part = number / inner;
    const INDEX start = part / parts * length * inner + number % inner, first = part % parts * EACH;

    float best[EACH];
    LABEL name[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) best[k] = ENDLESS, name[k] = 0;

    const INDEX stop = min(first + EACH + reach, length);
    for (INDEX batch = max(first - reach, (INDEX)0); batch < stop; batch += 4) {
        float square[4];
        LABEL label[4];
        // Reading the last candidate again changes nothing.
#pragma unroll
        for (int n = 0; n < 4; n++) {
            const INDEX at = start + min(batch + n, stop - 1) * inner;
            if (IS_FIRST) label[n] = labels[at], square[n] = is_label(label[n]) ? 0 : ENDLESS;
            else square[n] = squares[at];
        }
#pragma unroll
        for (int n = 0; n < 4; n++)
            if (!IS_FIRST) label[n] = square[n] < ENDLESS ? labels[start + min(batch + n, stop - 1) * inner] : 0;
#pragma unroll
        for (int n = 0; n < 4; n++) {
            if (!(square[n] < ENDLESS)) continue;
            const float from_first = min(batch + n, stop - 1) - first;
#pragma unroll
            for (int k = 0; k < EACH; k++) {
                const float offset = from_first - k;
                const float sum = __fadd_rn(square[n], __fmul_rn(weight, __fmul_rn(offset, offset)));
                if (sum < best[k] || (sum == best[k] && label[n] < name[k])) best[k] = sum, name[k] = label[n];
            }
        }
    }

#pragma unroll
    for (int k = 0; k < EACH; k++) {
        if (first + k >= length) break;
        const INDEX at = start + (first + k) * inner;
        const bool is_reached = best[k] <= limit;
        if (IS_LAST) {
            nearest[at] = is_reached && !(is_ring && best[k] == 0) ? name[k] : 0;
        } else {
            least[at] = is_reached ? best[k] : ENDLESS;
            nearest[at] = name[k];
        }
    }
}
