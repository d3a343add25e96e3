// Checks the knots, and makes the table of pieces.cuh from them, in one read. With `paired`, it also
// lays each beside its sample there.

#include "pieces.cuh"

extern "C" __global__ void buckets(const double* __restrict__ x, const Real* __restrict__ y, Index* __restrict__ table,
                                   Knot* __restrict__ paired, const Strays strays, const Index knots, const int count) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (paired && i < knots) store_pack(paired + i, Knot{x[i], y[i]});
    if (!Buckets(x, knots, count).enter(i, x, knots, table, strays)) strays.report_disorder();
}
