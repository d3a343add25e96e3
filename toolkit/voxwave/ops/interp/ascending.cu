// Sets `faults` unless the knots are finite and rise strictly. One read of each.

extern "C" __global__ void ascending(const double* __restrict__ x, unsigned long long* faults,
                                     const long long knots) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < knots && !(isfinite(x[i]) && (i == 0 || x[i - 1] < x[i]))) *faults = 1;
}
