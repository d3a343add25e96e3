// Forward transforms of 1 to 16 values in registers. Every root is a constant of the compiler's,
// and those on an axis or a diagonal cost less than a full product.
//
// Macros: REAL.

typedef REAL Real;

struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

__device__ __forceinline__ Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
__device__ __forceinline__ Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
__device__ __forceinline__ Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
__device__ __forceinline__ Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
__device__ __forceinline__ Complex conjugate(Complex a) { return {a.re, -a.im}; }
__device__ __forceinline__ Complex times_i(Complex a) { return {-a.im, a.re}; }

template <int VALUE>
struct Number {
    static constexpr int value = VALUE;
};

// A loop whose counter is a constant in each round.
template <int COUNT, int I = 0, typename Body>
__device__ __forceinline__ void repeat(Body&& body) {
    if constexpr (I < COUNT) {
        body(Number<I>{});
        repeat<COUNT, I + 1>(body);
    }
}

// cos(2 pi k / n), by its series on an angle of at most 45 degrees.
__device__ constexpr double cosine(int k, int n) {
    k = (k % n + n) % n;
    if (2 * k > n) return cosine(n - k, n);
    if (4 * k > n) return -cosine(n - 2 * k, 2 * n);
    const bool is_sine = 8 * k > n;
    const double angle = 1.5707963267948966 * (is_sine ? n - 4 * k : 4 * k) / n;
    double sum = 1;
    for (int power = 20 + is_sine; power > 1; power -= 2)
        sum = 1 - sum * angle * angle / (power * (power - 1));
    return is_sine ? angle * sum : sum;
}

__device__ constexpr double sine(int k, int n) { return cosine(4 * k - n, 4 * n); }

// a * exp(-2 pi i K / N)
template <int K, int N>
__device__ __forceinline__ Complex turned(Complex a) {
    constexpr Real c = cosine(K, N), s = -sine(K, N);
    if constexpr (K == 0) return a;
    else if constexpr (2 * K == N) return {-a.re, -a.im};
    else if constexpr (4 * K == N) return {a.im, -a.re};
    else if constexpr (4 * K == 3 * N) return times_i(a);
    else if constexpr (8 * K == N || 8 * K == 5 * N) return Complex{a.re + a.im, a.im - a.re} * c;
    else if constexpr (8 * K == 3 * N || 8 * K == 7 * N) return Complex{a.re - a.im, a.im + a.re} * c;
    else return a * Complex{c, s};
}

__device__ constexpr int first_factor(int n) {
    if (n > 4 && n % 4 == 0) return 4;
    for (int factor = 2; factor < n; ++factor)
        if (n % factor == 0) return factor;
    return n;
}

template <int N>
__device__ __forceinline__ void butterfly(Complex (&v)[N]) {
    constexpr int A = first_factor(N), B = N / A;
    if constexpr (N == 2) {
        const Complex sum = v[0] + v[1];
        v[1] = v[0] - v[1];
        v[0] = sum;
    } else if constexpr (B > 1) {
        // Cooley and Tukey: B transforms of A, twiddles, and A transforms of B.
        Complex rows[A][B];
        repeat<B>([&](auto b) {
            Complex column[A];
            repeat<A>([&](auto a) { column[a.value] = v[a.value * B + b.value]; });
            butterfly(column);
            repeat<A>([&](auto a) {
                rows[a.value][b.value] = turned<decltype(a)::value * decltype(b)::value, N>(column[a.value]);
            });
        });
        repeat<A>([&](auto a) {
            butterfly(rows[a.value]);
            repeat<B>([&](auto b) { v[a.value + A * b.value] = rows[a.value][b.value]; });
        });
    } else if constexpr (N > 2) {
        // An odd prime: results k and N - k share their products, all by real numbers.
        constexpr int HALF = N / 2;
        const Complex first = v[0];
        Complex sums[HALF], differences[HALF];
        repeat<HALF>([&](auto j) {
            sums[j.value] = v[j.value + 1] + v[N - 1 - j.value];
            differences[j.value] = v[j.value + 1] - v[N - 1 - j.value];
            v[0] = v[0] + sums[j.value];
        });
        repeat<HALF>([&](auto k) {
            Complex even = first, odd;
            repeat<HALF>([&](auto j) {
                constexpr int turns = (decltype(k)::value + 1) * (decltype(j)::value + 1);
                constexpr Real c = cosine(turns, N), s = sine(turns, N);
                even = even + sums[j.value] * c;
                odd = j.value ? odd + differences[j.value] * s : differences[0] * s;
            });
            v[k.value + 1] = even - times_i(odd);
            v[N - 1 - k.value] = even + times_i(odd);
        });
    }
}
