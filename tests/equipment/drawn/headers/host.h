// The CPU's side of drawn.h. Work-items take turns, and each runs until it must meet the others.
#define KERNEL
#define FUNCTION static
#define INLINE static inline
#define SHARED static
#define GLOBAL static
#define CONSTANT static const

static u32 item, group;
static void barrier();

#define ITEM_X (item % SIZE_X)
#define ITEM_Y (item / SIZE_X % SIZE_Y)
#define ITEM_Z (item / SIZE_X / SIZE_Y)
#define GROUP_X (group % GROUPS_X)
#define GROUP_Y (group / GROUPS_X % GROUPS_Y)
#define GROUP_Z (group / GROUPS_X / GROUPS_Y)
#define LAUNCHED_SIZE_X ((u32)SIZE_X)
#define LAUNCHED_ITEMS_Y ((u32)SIZE_Y * GROUPS_Y)
#define LANE (item % WAVE)

// A fused operation on halves is exact in a long double, and so is rounded only once.
#define HALF_BUILTIN(name, ...) (f16) __builtin_##name##l(__VA_ARGS__)
#define APPROXIMATE(name, ...) 0.0f // Only in kernels whose floats are not compared with the CPU's.
#define PIN(constraint, value)
#define FENCE(order, scope)
#define uniformly(address) (address)

template <class T, int bits> INLINE T dot(T a, T b, T start, bool clamps) {
    auto element = [](T word, int at) { return (i64)(T((u32)word << (32 - bits - at)) >> (32 - bits)); };
    i64 sum = start, lowest = T(-1) < 0 ? -(1ll << 31) : 0, highest = lowest + (1ll << 32) - 1;
    for (int at = 0; at < 32; at += bits)
        sum += element(a, at) * element(b, at);
    return !clamps ? sum : sum < lowest ? lowest : sum > highest ? highest : sum;
}
#define DOT_U4X8 dot<u32, 4>
#define DOT_U8X4 dot<u32, 8>
#define DOT_U16X2 dot<u32, 16>
#define DOT_I4X8 dot<i32, 4>
#define DOT_I8X4 dot<i32, 8>
#define DOT_I16X2 dot<i32, 16>

#include "host_lanes.h"
