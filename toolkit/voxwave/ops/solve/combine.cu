// out = weights * (a x + b y + c z), with factors for each column and a weight for each row; and the
// terms of conj(partner) . out. Device memory sees each vector once. Any but x may be null, and a
// null partner stands for the result itself.

#include "columns.cuh"

struct Factors {
    Value of[3][MOST_COLUMNS];
};

extern "C" __global__ void __launch_bounds__(THREADS)
combine(Value* out, const Value* x, const Value* y, const Value* z, const Value* weights, const Value* partner,
        double* terms, const Factors factors, const long long length, const int width) {
    const Walk walk(width);
    const Value a = factors.of[0][walk.column], b = factors.of[1][walk.column], c = factors.of[2][walk.column];
    Value xs[DEPTH] = {}, ys[DEPTH] = {}, zs[DEPTH] = {}, ws[DEPTH] = {}, partners[DEPTH] = {};
    double real = 0, imaginary = 0;
    walk.over(
        length,
        [&](int k, long long at, long long row) {
            xs[k] = x[at];
            if (y) ys[k] = y[at];
            if (z) zs[k] = z[at];
            if (weights) ws[k] = weights[row];
            if (partner) partners[k] = partner[at];
        },
        [&](int k, long long at) {
            Value sum = a * xs[k] + b * ys[k] + c * zs[k];
            if (weights) sum = ws[k] * sum;
            if (out) out[at] = sum;
            const Value other = partner ? partners[k] : sum;
            real += real_dot(other, sum), imaginary += imaginary_dot(other, sum);
        });
    if (terms) walk.leave(terms, real, imaginary);
}
