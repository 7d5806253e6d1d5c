// One kernel that FILLED decides on, and one that every GPU has. STUB says what is left of the first.
#include "../equipment/hip_builds/minimal.h"
#define LANE __builtin_amdgcn_workitem_id_x()

extern "C" __device__ int printf(const char *, ...);
[[noreturn]] __device__ __attribute__((noinline)) static void fail(int line) {
    printf("failed at %d\n", line);
    __builtin_trap();
}

extern "C" __global__ void guarded(float *values, int count) {
#if FILLED
    values[LANE] = 2 * values[LANE] + 1;
#elif STUB == 1
    __builtin_trap();
#elif STUB == 2
    fail(__LINE__);
#elif STUB == 3
    if (LANE == 0) printf("no code for %d values\n", count);
#endif
}

extern "C" __global__ void plain(float *values) { values[LANE] = 7; }

#ifdef ASKS
extern "C" int hipGetDevicePropertiesR0600(void *, int);
extern "C" int ask() {
    char properties[1472];
    hipGetDevicePropertiesR0600(properties, 0);
    return properties[ASKS];
}
#endif
#ifdef SIGN
const char *sign = SIGN;
#endif
