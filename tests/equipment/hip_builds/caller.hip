// With callee.hip, device code that only an -fgpu-rdc link can put together.
#include "minimal.h"

extern __device__ int launched;
__device__ float transformed(float);

extern "C" __global__ void apply(float *values) {
    unsigned index = __ockl_get_group_id(0) * __ockl_get_local_size(0) + __ockl_get_local_id(0);
    values[index] = transformed(values[index]);
}

extern "C" int run(float *values) {
    int count = -1;
    apply<<<2, 64>>>(values);
    (void)hipMemcpyFromSymbol(&count, (const void *)&launched, sizeof count, 0, hipMemcpyDeviceToHost);
    return count;
}
