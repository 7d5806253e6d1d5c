// What drawn kernels are written in. It means the same on the GPU and on the CPU.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
#define VECTORS(T)                                                                                           \
    typedef T T##x2 __attribute__((ext_vector_type(2)));                                                     \
    typedef T T##x4 __attribute__((ext_vector_type(4)));
VECTORS(u8) VECTORS(i8) VECTORS(u16) VECTORS(i16) VECTORS(u32) VECTORS(f16) VECTORS(f32)
typedef u32 u32x16 __attribute__((ext_vector_type(16)));
typedef u64 u64x16 __attribute__((ext_vector_type(16)));

constexpr u32 GROUP_SIZE = SIZE_X * SIZE_Y * SIZE_Z, GROUPS = GROUPS_X * GROUPS_Y * GROUPS_Z;
constexpr u32 ITEMS = GROUPS * GROUP_SIZE;

#ifdef __HIP_DEVICE_COMPILE__
#include "device.h"
#else
#include "host.h"
#endif

// An axis of size 1 is not read, so that kernels differ in the IDs that they ask for.
#define ITEM (ITEM_X + (SIZE_Y > 1 ? ITEM_Y * SIZE_X : 0) + (SIZE_Z > 1 ? ITEM_Z * SIZE_X * SIZE_Y : 0))
#define GROUP (GROUPS_X > 1 ? GROUP_X : GROUPS_Y > 1 ? GROUP_Y : GROUPS_Z > 1 ? GROUP_Z : 0u)

CONSTANT u32 TABLE[] = {TABLE_VALUES};

template <int count, class T> INLINE void copy(T *to, const T *from) {
    __builtin_memcpy(to, from, count * sizeof(T));
}

template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);
template <class T> constexpr int BITS = 8 * sizeof(T);
template <class T> constexpr T HIGHEST = T(~0ull >> (64 - BITS<T> + IS_SIGNED<T>));

template <class T> INLINE T least(T a, T b) { return (T)__builtin_elementwise_min(a, b); }
template <class T> INLINE T most(T a, T b) { return (T)__builtin_elementwise_max(a, b); }
INLINE u32 leading_zeros(u32 a) { return a ? __builtin_clz(a) : 32; }
INLINE u32 leading_zeros(u64 a) { return a ? __builtin_clzll(a) : 64; }
INLINE u32 trailing_zeros(u32 a) { return a ? __builtin_ctz(a) : -1; }
INLINE u32 trailing_zeros(u64 a) { return a ? __builtin_ctzll(a) : -1; }
INLINE u32 folded(u64 a) { return (u32)a + 3 * (u32)(a >> 32); }
INLINE u32 digest(u32x4 a) { return (a.x - a.y) ^ (a.z + a.w); }

template <class T> INLINE T high_product(T a, T b) {
    if constexpr (BITS<T> == 64)
        return (unsigned __int128)a * (unsigned __int128)b >> 64;
    else
        return (u64)a * (u64)b >> BITS<T>;
}

template <class T> INLINE T saturated_sum(T a, T b) {
    T sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : b < 0 ? T(~HIGHEST<T>) : HIGHEST<T>;
}

template <class T> INLINE T rotated(T a, u32 count) {
    if constexpr (BITS<T> == 64)
        return __builtin_rotateleft64(a, count);
    else if constexpr (BITS<T> == 32)
        return __builtin_rotateleft32(a, count);
    else
        return BITS<T> == 16 ? __builtin_rotateleft16(a, count) : __builtin_rotateleft8(a, count);
}

// The compiler may see a dot product in this.
template <class T> INLINE T byte_products(T a, T b, T sum) {
#define BYTE(word, n) (IS_SIGNED<T> ? (i32)(i8)(word >> 8 * n) : (i32)(u8)(word >> 8 * n))
#define PRODUCT(n) (u32)(BYTE(a, n) * BYTE(b, n))
    return (u32)sum + PRODUCT(0) + PRODUCT(1) + PRODUCT(2) + PRODUCT(3);
}

#define OVERLOADS(name, builtin, parameters, ...)                                                            \
    INLINE f16 name parameters(f16) { return HALF_BUILTIN(builtin, __VA_ARGS__); }                           \
    INLINE f32 name parameters(f32) { return __builtin_##builtin##f(__VA_ARGS__); }                          \
    INLINE f64 name parameters(f64) { return __builtin_##builtin(__VA_ARGS__); }
#define ONE(T) (T a)
#define TWO(T) (T a, T b)
#define THREE(T) (T a, T b, T c)
OVERLOADS(magnitude, fabs, ONE, a)
OVERLOADS(rounded_down, floor, ONE, a)
OVERLOADS(rounded_to_even, rint, ONE, a)
OVERLOADS(truncated, trunc, ONE, a)
OVERLOADS(root, sqrt, ONE, a)
OVERLOADS(smaller, fmin, TWO, a, b)
OVERLOADS(larger, fmax, TWO, a, b)
OVERLOADS(fused, fma, THREE, a, b, c)

template <class T> INLINE T fused(T a, T b, T c) {
    if constexpr (sizeof(T) == 2 * sizeof(a.x))
        return {fused(a.x, b.x, c.x), fused(a.y, b.y, c.y)};
    else
        return {fused(a.x, b.x, c.x), fused(a.y, b.y, c.y), fused(a.z, b.z, c.z), fused(a.w, b.w, c.w)};
}

// Zero where the conversion would be undefined.
template <class T, class Float> INLINE T integer_part(Float a) {
    constexpr Float limit = (f64)HIGHEST<T> < 6e4 || sizeof(Float) > 2 ? (f64)HIGHEST<T> / 2 : 6e4;
    return a < limit && a > (IS_SIGNED<T> ? -limit : Float(0)) ? (T)a : T(0);
}

// The bits of a NaN differ between machines.
template <class T> INLINE T bits_of(f16 a) { return a == a ? __builtin_bit_cast(u16, a) : 1; }
template <class T> INLINE T bits_of(f32 a) { return a == a ? __builtin_bit_cast(u32, a) : 1; }
template <class T> INLINE T bits_of(f64 a) { return a == a ? folded(__builtin_bit_cast(u64, a)) : 1; }
INLINE f32 ordinary_float(u32 bits) { return __builtin_bit_cast(f32, bits & 0xbfffffff); }

#define ATOMIC(operation, ...) __hip_atomic_##operation(__VA_ARGS__)
enum { WORKGROUP = 3, AGENT, SYSTEM }; // As clang numbers HIP's scopes.

template <class T> INLINE T compare_and_swap(T *cell, T expected, T wanted) {
    ATOMIC(compare_exchange_strong, cell, &expected, wanted, __ATOMIC_RELAXED, __ATOMIC_RELAXED, AGENT);
    return expected;
}
