// The GPU's side of drawn.h.
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, LAUNCH_BOUND)))
#define FUNCTION static __attribute__((device, noinline))
#define INLINE static inline __attribute__((device, always_inline))
#define SHARED static __attribute__((shared))
#define GLOBAL __attribute__((device))
#define CONSTANT __attribute__((constant))

#define ITEM_X ((u32)__builtin_amdgcn_workitem_id_x())
#define ITEM_Y ((u32)__builtin_amdgcn_workitem_id_y())
#define ITEM_Z ((u32)__builtin_amdgcn_workitem_id_z())
#define GROUP_X ((u32)__builtin_amdgcn_workgroup_id_x())
#define GROUP_Y ((u32)__builtin_amdgcn_workgroup_id_y())
#define GROUP_Z ((u32)__builtin_amdgcn_workgroup_id_z())
#define LAUNCHED_SIZE_X ((u32)__builtin_amdgcn_workgroup_size_x())
#define LAUNCHED_ITEMS_Y ((u32)__builtin_amdgcn_grid_size_y())
#if WAVE == 32
#define LANE __builtin_amdgcn_mbcnt_lo(~0u, 0)
#else
#define LANE __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0))
#endif

#define HALF_BUILTIN(name, ...) __builtin_##name##f16(__VA_ARGS__)
#define APPROXIMATE(name, ...) __builtin_amdgcn_##name(__VA_ARGS__)
#define PIN(constraint, value) asm volatile("" : constraint(value))
#define FENCE __builtin_amdgcn_fence

// Loads through this are scalar, whatever the kernel stores.
template <class T> INLINE auto uniformly(const T *address) {
    return (const __attribute__((address_space(4))) T *)address;
}

INLINE void barrier() {
    FENCE(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    FENCE(__ATOMIC_ACQUIRE, "workgroup");
}

#define DOT_U8X4 __builtin_amdgcn_udot4
#define DOT_U4X8 __builtin_amdgcn_udot8
#define DOT_U16X2(a, b, ...)                                                                                 \
    __builtin_amdgcn_udot2(__builtin_bit_cast(u16x2, a), __builtin_bit_cast(u16x2, b), __VA_ARGS__)
#define DOT_I16X2(a, b, ...)                                                                                 \
    __builtin_amdgcn_sdot2(__builtin_bit_cast(i16x2, a), __builtin_bit_cast(i16x2, b), __VA_ARGS__)
#if GENERATION >= 11
#define DOT_I8X4(a, b, ...) __builtin_amdgcn_sudot4(true, a, true, b, __VA_ARGS__)
#define DOT_I4X8(a, b, ...) __builtin_amdgcn_sudot8(true, a, true, b, __VA_ARGS__)
#else
#define DOT_I8X4 __builtin_amdgcn_sdot4
#define DOT_I4X8 __builtin_amdgcn_sdot8
#endif

#define WHERE(condition, result, operation)                                                                  \
    if (condition)                                                                                           \
    result = operation
#define DPP(old, value, ...) ((u32)__builtin_amdgcn_update_dpp((i32)(old), (i32)(value), __VA_ARGS__))
#define DPP8 (u32) __builtin_amdgcn_mov_dpp8
#define SWIZZLE (u32) __builtin_amdgcn_ds_swizzle
#define PERMLANE16 (u32) __builtin_amdgcn_permlane16
#define PERMLANEX16 (u32) __builtin_amdgcn_permlanex16
#define first_lane (u32) __builtin_amdgcn_readfirstlane
#define read_lane (u32) __builtin_amdgcn_readlane
#define pull(value, lane) ((u32)__builtin_amdgcn_ds_bpermute(4 * (lane), value))
#define push(value, lane) ((u32)__builtin_amdgcn_ds_permute(4 * (lane), value))

#if __clang_major__ < 16
#define __hip_atomic_fetch_sub(cell, a, ...)                                                                 \
    __hip_atomic_fetch_add(cell, (__typeof__(a))-(u64)(a), __VA_ARGS__)
constexpr int NOT_EQUAL = 33;
#define ballot(condition) __builtin_amdgcn_uicmp(condition, 0, NOT_EQUAL)
extern "C" __attribute__((device, convergent)) u32 other_half(u32) __asm("llvm.amdgcn.permlane64");
#else
#define other_half (u32) __builtin_amdgcn_permlane64
#if WAVE == 32
#define ballot __builtin_amdgcn_ballot_w32
#else
#define ballot __builtin_amdgcn_ballot_w64
#endif
#endif
