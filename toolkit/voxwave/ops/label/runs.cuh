// The runs of a mask, and which of them touch. Macros: VALUE, IS_MASK, CONNECTIVITY, THREADS.
//
// The samples are bits in words of 32, whatever the rows' length. A run ends with its word and its
// row. Its name is 32 times its word, plus the number of runs before it in that word, so names
// follow the scan order.

struct Size {
    unsigned count, depth, height, width, min_size, max_size, clears_border;

    __device__ unsigned words() const { return (count + 31) / 32; }
};

// The samples of a word that lie on each side of their image.
struct Edges {
    unsigned left = 0, right = 0, top = 0, bottom = 0, front = 0, back = 0;

    __device__ Edges(unsigned word, const Size& size) {
        unsigned x = 32 * word % size.width, y = 32 * word / size.width, z = y / size.height % size.depth;
        y %= size.height;
        for (unsigned i = 0; i < 32; x = 0) {
            const unsigned length = min(size.width - x, 32 - i), span = (~0u >> (32 - length)) << i;
            left |= (x == 0) << i, right |= (x + length == size.width) << (i + length - 1);
            top |= y ? 0 : span, bottom |= y + 1 < size.height ? 0 : span;
            front |= z ? 0 : span, back |= z + 1 < size.depth ? 0 : span;
            i += length;
            if (++y == size.height) y = 0, z = z + 1 < size.depth ? z + 1 : 0;
        }
    }

    // An axis of one sample has no border.
    __device__ unsigned border(const Size& size) const {
        return (size.width > 1 ? left | right : 0) | (size.height > 1 ? top | bottom : 0) | (size.depth > 1 ? front | back : 0);
    }
};

// The words from `first` on: which samples are in the mask, and which of those start a run.
struct Runs {
    const unsigned *bits, *starts;
    int first;

    // The 32 samples from `at`. Those before the first word count as 0.
    __device__ unsigned from(const unsigned* words, long long at) const {
        const long long word = (at >> 5) - first;
        return __funnelshift_r(word < 0 ? 0 : words[word], word < -1 || at % 32 == 0 ? 0 : words[word + 1], at & 31);
    }

    __device__ int name_at(unsigned at) const {
        return at / 32 * 32 + __popc(starts[at / 32 - first] << (31 - at % 32)) - 1;
    }

    // Calls `join` with the names of enough pairs of runs to join this word to its neighbours before `limit`.
    template <typename Join>
    __device__ void touching(unsigned word, long long limit, const VALUE* values, const Size& size, Join join) const {
        const unsigned own = bits[word - first], follows = own & ~starts[word - first];
        if (!own) return;
        const long long start = 32ll * word;
        const Edges edges(word, size);
#pragma unroll 1
        for (int n = size.depth > 1 ? 0 : 9; n < 13; ++n) {
            const int dz = n / 9 - 1, dy = n / 3 % 3 - 1, dx = n % 3 - 1;
            if (abs(dz) + abs(dy) + abs(dx) > CONNECTIVITY) continue;
            const long long other = start + ((long long)dz * size.height + dy) * size.width + dx;
            const unsigned inside = own & ~(dz ? edges.front : 0) & ~(dy < 0 ? edges.top : dy ? edges.bottom : 0) &
                                    ~(dx < 0 ? edges.left : dx ? edges.right : 0);
            if (!inside || other >= limit) continue;
            unsigned pairs = inside & from(bits, other);
            // Along two runs, the first pair is enough.
            pairs &= n == 12 ? 1 : ~(pairs << 1 & follows & (IS_MASK ? ~0u : ~from(starts, other)));
            // Between two planes, so is the pair in the row above.
            if (IS_MASK && dz && dy >= 0 && pairs)
                pairs &= edges.top | ~(from(bits, start - size.width) & from(bits, other - size.width));
            for (; pairs; pairs &= pairs - 1) {
                const int i = __ffs(pairs) - 1;
                if (other + i < limit && (IS_MASK || values[start + i] == values[other + i]))
                    join(name_at(start + i), name_at(other + i));
            }
        }
    }
};

// Each run points to an earlier run of its object, so a root is its object's first run. The first
// runs of all words lie together, then all second ones, which keeps the memory in use dense.
template <bool IS_SHARED>
struct Forest {
    int* parents;
    unsigned words, first;

    __device__ int& entry(int run) const { return parents[run % 32u * words + (run / 32u - first)]; }

    // A value from the cache may be out of date, but still is a run of the same object.
    __device__ int parent(int run) const { return IS_SHARED ? atomicOr(&entry(run), 0) : entry(run); }

    // Pointing every other run on the way to its grandparent keeps the trees flat.
    __device__ int climb(int run, int above) const {
        const int next = parent(above);
        if (next != above) atomicMin(&entry(run), next);
        return next;
    }

    __device__ int root(int run) const {
        for (int above; (above = parent(run)) != run;) run = climb(run, above);
        return run;
    }

    // Only the later run climbs, so the walks end where they meet, and not at one busy root.
    __device__ void join(int a, int b) const {
        a = parent(a), b = parent(b);
        while (a != b) {
            const int later = max(a, b);
            b = min(a, b), a = parent(later);
            if (a == later) {
                a = atomicCAS(&entry(later), later, b);
                if (a == later) return;
            } else if (a != b) {
                a = climb(later, a);
            }
        }
    }
};
