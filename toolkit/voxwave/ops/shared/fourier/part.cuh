// One butterfly of a Stockham stage of radix LENGTH, on a line too long for shared memory. tile.cu
// transforms it as if it were a line of its own. It needs ends.cuh.
//
// Butterfly j of `size.butterflies` reads values j + q * butterflies, turns them, and writes them
// `size.span` apart. Neighbours in number are neighbours in memory.
//
// Macros: TURNED, whether other stages came before; STAGED_OUT, for a first stage on contiguous
// lines, whose results lie end to end.

struct Part {
    long long j, k;
    Line<long long> line;

    __device__ __forceinline__ static long long number_of_line(const Geometry& size, long long number, long long& j) {
        const long long inner = STRIDED ? size.inner : 1, above = number / inner, row = above / size.butterflies;
        j = above - row * size.butterflies;
        return row * inner + (number - above * inner);
    }
    __device__ __forceinline__ Part(const Geometry& size, const Arrays& arrays, long long first, int offset)
        : line(size, arrays, number_of_line(size, first + offset, j), 0) {
        k = TURNED ? j % size.span : 0;
    }

    __device__ __forceinline__ long long source_of(int q) const {
        const long long at = j + q * line.size.butterflies;
        return HALF_IN ? min(at, line.size.length - at) : at;
    }
    __device__ __forceinline__ Given fetch(int q) const { return line.fetch(source_of(q)); }
    __device__ __forceinline__ Complex value(Given given, int q) const {
        const Complex v = line.value(given, source_of(q));
        return source_of(q) != j + q * line.size.butterflies ? conjugate(v) : v;
    }

    __device__ __forceinline__ int place(int p) const { return p; }
    __device__ __forceinline__ int result_at(int p) const { return p; }
    __device__ __forceinline__ void write(int p, Complex v, Watch& watch) const {
        const long long at = (j - k) * LENGTH + k + p * (TURNED ? line.size.span : 1);
        if (STAGED_OUT || at < line.size.results) line.write(line.place(at), v, watch);
    }
};

template <int COUNT>
__device__ __forceinline__ void turn(const Line<int>&, Complex (&)[COUNT], int, int) {}

// The twiddles of values first, first + step and so on. They are worked out in double, since a
// table would be as large as the data; their products there are still exact to a float.
template <int COUNT>
__device__ __forceinline__ void turn(const Part& part, Complex (&v)[COUNT], int first, int step) {
    if constexpr (TURNED) {
        const long long whole = part.line.size.span * LENGTH;
        const auto root = [&](int q) {
            const long long turns = 2 * q * part.k > whole ? q * part.k - whole : q * part.k;
            double2 found;
            sincospi(-2.0 * turns / whole, &found.y, &found.x);
            return found;
        };
        const double2 ratio = root(step);
        double2 own = root(first);
#pragma unroll
        for (int q = 0; q < COUNT; ++q) {
            if (q && sizeof(Real) == 8) own = root(first + q * step);
            else if (q) own = {own.x * ratio.x - own.y * ratio.y, own.x * ratio.y + own.y * ratio.x};
            if (part.k) v[q] = v[q] * Complex{Real(own.x), Real(own.y)};
        }
    }
}
