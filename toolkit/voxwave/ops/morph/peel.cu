// One phase of thinning: marking the samples that may go from one side, or removing one subfield's.
// Macros: OBJECT, MARKS, THREADS.
//
// A thread takes a cell of 2 x 2 x 2 samples, whose marks share a byte. A sample's surroundings are
// 27 bits in C order, set where its own object lies. skeleton_cpu.py applies the same tests.

#define CUBE 0x7ffdfffu
#define FACES 0x0415410u
#define FACES_AND_EDGES 0x2ebdebau

// Each adds the neighbours along one axis.
__device__ __forceinline__ unsigned along_x(unsigned bits) { return bits | (bits & 0x36db6dbu) << 1 | (bits & 0x6db6db6u) >> 1; }
__device__ __forceinline__ unsigned along_y(unsigned bits) { return bits | (bits & 0x0fc7e3fu) << 3 | (bits & 0x7e3f1f8u) >> 3; }
__device__ __forceinline__ unsigned along_z(unsigned bits) { return bits | bits << 9 | bits >> 9; }

// Whether the object around it is one piece, and so is the background that touches its faces.
__device__ bool is_simple(unsigned object) {
    const unsigned background = ~object & FACES_AND_EDGES, open = background & FACES;
    if (!object || !open) return false;
    unsigned piece = object & -object;
    for (unsigned before = 0; piece != before;) before = piece, piece = along_z(along_y(along_x(piece))) & object;
    if (piece != object) return false;
    piece = open & -open;
    for (unsigned before = 0; piece != before;)
        before = piece, piece = (along_x(piece) | along_y(piece) | along_z(piece)) & background;
    return (piece & open) == open;
}

struct Sample {
    OBJECT* own;
    long long z, y, x, depth, height, width;

    __device__ bool is_alike(int neighbour, OBJECT value) const {
        const int dz = neighbour / 9 - 1, dy = neighbour / 3 % 3 - 1, dx = neighbour % 3 - 1;
        const bool is_inside = z + dz >= 0 && z + dz < depth && y + dy >= 0 && y + dy < height && x + dx >= 0 && x + dx < width;
        return is_inside && own[(dz * height + dy) * width + dx] == value;
    }
    __device__ unsigned surroundings(OBJECT value) const {
        unsigned bits = 0;
#pragma unroll
        for (int neighbour = 0; neighbour < 27; neighbour++) bits |= (unsigned)is_alike(neighbour, value) << neighbour;
        return bits & CUBE;
    }
};

// `which` is the neighbour on the side that is marked, or the subfield that is removed.
extern "C" __global__ void __launch_bounds__(THREADS)
peel(OBJECT* images, unsigned char* marked, int* has_changed, long long cells, long long depth, long long height,
     long long width, int which) {
    const long long cell = blockIdx.x * (long long)THREADS + threadIdx.x;
    if (cell >= cells || (!MARKS && !(marked[cell] >> which & 1))) return;
    const long long across = (width + 1) / 2, down = (height + 1) / 2, deep = (depth + 1) / 2;
    const long long row = cell / across, plane = row / down, image = plane / deep;
    unsigned marks = 0;
    for (int subfield = MARKS ? 0 : which; subfield < (MARKS ? 8 : which + 1); subfield++) {
        const long long z = 2 * (plane - image * deep) + subfield / 4, y = 2 * (row - plane * down) + subfield / 2 % 2,
                        x = 2 * (cell - row * across) + subfield % 2;
        if (z >= depth || y >= height || x >= width) continue;
        const Sample sample = {images + ((image * depth + z) * height + y) * width + x, z, y, x, depth, height, width};
        const OBJECT value = *sample.own;
        if (!value || (MARKS && sample.is_alike(which, value))) continue;
        const unsigned object = sample.surroundings(value);
        if ((MARKS && __popc(object) < 2) || !is_simple(object)) continue;
        if (MARKS) marks |= 1 << subfield;
        else *sample.own = 0, *has_changed = 1;
    }
    if (MARKS) marked[cell] = marks;
}
