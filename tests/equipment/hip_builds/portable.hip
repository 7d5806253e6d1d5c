// What clang's SPIR-V back end can express: LDS, variables, atomics, a structure argument, device libraries.
#include "minimal.h"

#ifndef EXTRA
#define EXTRA
#endif

// The back end stops at a call to a hidden declaration.
#define IMPORTED extern "C" __attribute__((visibility("default"))) __device__
IMPORTED size_t __ockl_get_group_id(unsigned), __ockl_get_local_size(unsigned);
IMPORTED float __ocml_sin_f32(float), __ockl_get_imagined(unsigned);

struct Settings {
    char choice;
    double offset;
};

__device__ int launched = 7;
__constant__ float scales[2] = {2, 3};

extern "C" __global__ void mirror(float *values, Settings settings) {
    __shared__ float tile[64];
    unsigned item = __builtin_amdgcn_workitem_id_x(), index = __ockl_get_group_id(0) * __ockl_get_local_size(0) + item;
    tile[item] = __ocml_sin_f32(values[index]) * scales[settings.choice];
    barrier();
    float value = __builtin_fabsf(tile[63 - item]) + settings.offset;
    EXTRA;
    values[index] = value;
    __atomic_fetch_add(&launched, 1, __ATOMIC_RELAXED);
}

extern "C" int run(float *values) {
    int count = -1;
    float scale = 5;
    (void)hipMemcpyToSymbol((const void *)scales, &scale, sizeof scale, sizeof scale, hipMemcpyHostToDevice);
    mirror<<<2, 64, 256>>>(values, Settings{1, 0.25});
    (void)hipMemcpyFromSymbol(&count, (const void *)&launched, sizeof count, 0, hipMemcpyDeviceToHost);
    return count;
}
