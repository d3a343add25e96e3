// One stage of a filter (see stage.py) on a run of samples that a thread holds in registers.
//
// Macros: LAPLACIAN, whether there is a total as well; FILLED, whether a constant stands outside
// the array; NORMALIZED, whether the mode is `normalize`; FULL, whether all taps are symmetric and
// every radius is its reach, as at a whole sigma, so that no tap needs a test.

// A kernel's REACH is the radius rounded up to a multiple of this, so that it serves several sigmas.
constexpr int REACH_STEP = 4;

// Passed by value: the taps sit in constant memory and cost no load. Mirrored in launches.py.
template <int REACH>
struct Axis {
    Real taps[2 * REACH + 1];  // 2 * radius + 1 are used: the first, unless a kernel says otherwise
    Real curvature[2 * REACH + 1];
    Real edge_scale[2 * REACH + 1];
    Real edge_curvature[2 * REACH + 1];
    Real smooth_fill, total_fill;
    int given_radius, edge_entries, mode;
    int length, offset, outputs;

    __device__ __forceinline__ int radius() const { return FULL ? REACH : given_radius; }
};

// Half of the symmetric taps are few enough to stay in the uniform registers.
template <int COUNT>
__device__ __forceinline__ Real tap(const Real (&taps)[COUNT], int k) {
    return taps[FULL ? min(k, COUNT - 1 - k) : k];
}

template <int REACH, int COUNT>
__device__ __forceinline__ void accumulate(Real (&sums)[COUNT], const Real (&window)[COUNT + 2 * REACH],
                                           const Real (&taps)[2 * REACH + 1], int radius) {
    // Sample by sample, so that each register is free again soon after its load.
    constexpr int CERTAIN = 2 * (REACH - REACH_STEP) + 1;
#pragma unroll
    for (int j = 0; j < COUNT + CERTAIN - 1; ++j) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i)
            if (j - i >= 0 && j - i < CERTAIN) sums[i] = fma(tap(taps, j - i), window[j], sums[i]);
    }
    // Taps beyond the radius are skipped, not zeroed: 0 times NaN would spread a NaN too far.
#pragma unroll
    for (int k = CERTAIN; k < 2 * REACH; k += 2) {
        if (k > 2 * radius) break;
#pragma unroll
        for (int i = 0; i < COUNT; ++i)
            sums[i] = fma(tap(taps, k + 1), window[i + k + 1], fma(tap(taps, k), window[i + k], sums[i]));
    }
}

// A Laplacian filters one window with two sets of symmetric taps. Adding the two samples at each
// distance first saves a quarter of that, but needs the whole window in registers at once, which
// planes.cu cannot spare. The window and the taps are centred, so that the distances are constants.
template <bool BOTH, int REACH, int COUNT>
__device__ __forceinline__ void accumulate_pairs(Real (&sums)[COUNT], Real (&curvatures)[COUNT],
                                                 const Real (&window)[COUNT + 2 * REACH], const Axis<REACH>& axis) {
    const auto add = [&](int i, int distance) {
        const Real centre = window[i + REACH];
        const Real pair = distance ? sum(window[i + REACH - distance], window[i + REACH + distance]) : centre;
        sums[i] = fma(axis.taps[REACH + distance], pair, sums[i]);
        if (BOTH) curvatures[i] = fma(axis.curvature[REACH + distance], pair, curvatures[i]);
    };
    // From the outside in, so that the ends of the window are free again soon.
#pragma unroll
    for (int distance = REACH; distance >= 0; --distance) {
        if (distance > REACH - REACH_STEP && distance > axis.radius()) continue;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) add(i, distance);
    }
}

template <int REACH>
__device__ __forceinline__ int edge_entry(const Axis<REACH>& axis, int output) {
    const int position = axis.offset + output, to_end = axis.length - position;
    const int entry = position < axis.radius()  ? position
                      : to_end <= axis.radius() ? axis.edge_entries - to_end
                                              : axis.radius();
    return min(max(entry, 0), 2 * REACH);
}

// Computes outputs first .. first + COUNT - 1. A reader fills a window that starts `radius` samples
// before the first of them, or REACH with PAIRS.
template <bool HAS_TOTAL, bool KEEPS_SMOOTH, bool PAIRS, int REACH, int COUNT, typename ReadSmooth, typename ReadTotal>
__device__ __forceinline__ void filter_run(const Axis<REACH>& axis, int first,
                                           ReadSmooth read_smooth, ReadTotal read_total,
                                           Real (&smooth)[COUNT], Real (&total)[COUNT]) {
    const bool at_edge = NORMALIZED && (axis.offset + first < axis.radius() ||
                                        axis.offset + first + COUNT + axis.radius() > axis.length);
    const auto normalize = [&](Real(&values)[COUNT]) {
        if (at_edge) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i)
                values[i] = product(values[i], axis.edge_scale[edge_entry(axis, first + i)]);
        } else if (NORMALIZED) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i) values[i] = product(values[i], axis.edge_scale[axis.radius()]);
        }
    };

    Real window[COUNT + 2 * REACH];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) smooth[i] = total[i] = 0;
    if constexpr (HAS_TOTAL) {
        read_total(window);
        if constexpr (PAIRS) accumulate_pairs<false>(total, total, window, axis);
        else accumulate<REACH>(total, window, axis.taps, axis.radius());
        normalize(total);
    }
    read_smooth(window);
    if constexpr (PAIRS) {
        accumulate_pairs<true>(smooth, total, window, axis);
    } else {
        if constexpr (LAPLACIAN) accumulate<REACH>(total, window, axis.curvature, axis.radius());
        if (!KEEPS_SMOOTH && !at_edge) return;
        accumulate<REACH>(smooth, window, axis.taps, axis.radius());
    }
    normalize(smooth);
    if (LAPLACIAN && at_edge) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const Real outside = axis.edge_curvature[edge_entry(axis, first + i)];
            if (outside != 0) total[i] = sum(total[i], product(outside, smooth[i]));
        }
    }
}

// The COUNT rows of the input under a block's window. Only a block at the boundary needs a table.
template <int COUNT>
struct Rows {
    // With a longer window, the branch would hold all of it in registers at once.
    static constexpr bool HAS_SHORTCUT = COUNT <= 48;
    int first;
    const int* table;

    // Every thread of the block must construct it.
    template <int REACH>
    __device__ __forceinline__ Rows(const Axis<REACH>& axis, int first_output, bool is_centred) {
        __shared__ __align__(16) int sources[COUNT];
        first = axis.offset + first_output - (is_centred ? REACH : axis.radius());
        table = sources;
        if (HAS_SHORTCUT && first >= 0 && first + COUNT <= axis.length) return;
        for (int j = threadIdx.x; j < COUNT; j += blockDim.x)
            sources[j] = source_index(first + j, axis.length, axis.mode);
        first = -1;
        __syncthreads();
    }

    // Reads down one column. All loads are independent, so they are in flight together.
    template <typename T>
    __device__ __forceinline__ void read(Real (&window)[COUNT], const T* __restrict__ top,
                                         unsigned row_length, Real fill) const {
        const unsigned pitch = row_length * sizeof(T);
        const auto at = [&](const T* start, unsigned row) {
            return (Real) * (const T*)((const char*)start + (unsigned long long)row * pitch);
        };
        if (HAS_SHORTCUT && first >= 0) {
            top += (long long)first * row_length;
#pragma unroll
            for (int j = 0; j < COUNT; ++j) window[j] = at(top, j);
            asm volatile("");  // or the compiler merges the branches and keeps every address live
        } else {
#pragma unroll
            for (int j = 0; j < COUNT; ++j)
                window[j] = FILLED && table[j] < 0 ? fill : at(top, table[j]);
        }
    }
};

constexpr int LANES = 16 / sizeof(Real);
struct __align__(16) Vector {
    Real lane[LANES];
};

template <int COUNT>
__device__ __forceinline__ void read_row(Real (&window)[COUNT], const Real* start) {
#pragma unroll
    for (int v = 0; v < COUNT / LANES; ++v) {
        const Vector vector = ((const Vector*)start)[v];
#pragma unroll
        for (int i = 0; i < LANES; ++i) window[v * LANES + i] = vector.lane[i];
    }
}

// Intrinsics, because the compiler would split a plain vector store to match the other branch.
__device__ __forceinline__ void write_vector(float* to, const float* v) {
    __stwb((float4*)to, make_float4(v[0], v[1], v[2], v[3]));
}
__device__ __forceinline__ void write_vector(double* to, const double* v) {
    __stwb((double2*)to, make_double2(v[0], v[1]));
}
