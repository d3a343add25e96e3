// The 16-bit floats, without CUDA's headers, which NVRTC is slow to read and may not find.

struct Half {
    unsigned short bits;
    Half() = default;
    __device__ __forceinline__ Half(float value) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    __device__ __forceinline__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct Bfloat {
    unsigned short bits;
    Bfloat() = default;
    __device__ __forceinline__ Bfloat(float value) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        const unsigned wide = __float_as_uint(value);
        bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
#endif
    }
    __device__ __forceinline__ operator float() const { return __uint_as_float((unsigned)bits << 16); }
};

// COUNT elements that are read or written with one instruction.
template <typename T, int COUNT>
struct alignas(sizeof(T) * COUNT) Pack {
    T at[COUNT];
};

template <int BYTES> struct Word;
template <> struct Word<1> { typedef unsigned char type; };
template <> struct Word<2> { typedef unsigned short type; };
template <> struct Word<4> { typedef unsigned type; };
template <> struct Word<8> { typedef float2 type; };
template <> struct Word<16> { typedef float4 type; };

// The compiler would split a plain copy of a Pack into its elements.
template <typename T>
union Whole {
    typename Word<sizeof(T)>::type word;
    T value;
};

template <typename T>
__device__ __forceinline__ T load_pack(const T* from) {
    Whole<T> both;
    both.word = *(const typename Word<sizeof(T)>::type*)from;
    return both.value;
}

template <typename T>
__device__ __forceinline__ void store_pack(T* to, T value) {
    Whole<T> both;
    both.value = value;
    __stwb((typename Word<sizeof(T)>::type*)to, both.word);
}

// The same, for data that passes once and should leave the caches to other data.
template <typename T>
__device__ __forceinline__ T load_once(const T* from) {
    Whole<T> both;
    both.word = __ldcs((const typename Word<sizeof(T)>::type*)from);
    return both.value;
}

template <typename T>
__device__ __forceinline__ void store_once(T* to, T value) {
    Whole<T> both;
    both.value = value;
    __stcs((typename Word<sizeof(T)>::type*)to, both.word);
}
