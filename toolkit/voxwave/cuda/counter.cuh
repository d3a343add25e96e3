// The Counter of counter.py. Its pointers are null where nobody asks for the count.
struct Counter {
    unsigned long long *count, *flag;

    __device__ __forceinline__ void add(unsigned long long some) const {
        if (some && count && !atomicAdd(count, some)) *flag = 1;
    }
};
