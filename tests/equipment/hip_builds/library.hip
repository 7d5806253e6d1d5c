// LDS, hidden arguments, the device libraries, variables, a function pointer and scratch.
#include "minimal.h"

#ifndef EXTRA
#define EXTRA
#endif

__device__ int launched = 7;
__constant__ float scales[2] = {2, 3};

__device__ __attribute__((noinline)) float halved(float x) { return x / 2; }
__device__ __attribute__((noinline)) float rooted(float x) { return __ocml_sqrt_f32(x); }
__device__ float (*steps[2])(float) = {halved, rooted};

extern "C" __global__ void mirror(float *values, int choice) {
    __shared__ float tile[64];
    unsigned item = __ockl_get_local_id(0), index = __ockl_get_group_id(0) * __ockl_get_local_size(0) + item;
    tile[item] = __ocml_sin_f32(values[index]) * scales[choice];
#ifndef NO_BARRIER
    barrier();
#endif
    float value = tile[63 - item] + steps[choice](values[index]);
    EXTRA;
    values[index] = value;
    __atomic_fetch_add(&launched, 1, __ATOMIC_RELAXED);
}

extern "C" int run(float *values) {
    int count = -1;
    mirror<<<2, 64>>>(values, 1);
    (void)hipMemcpyFromSymbol(&count, (const void *)&launched, sizeof count, 0, hipMemcpyDeviceToHost);
    return count;
}
