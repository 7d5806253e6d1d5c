#include "minimal.h"

__device__ int launched = 7;

__device__ float transformed(float value) {
    __atomic_fetch_add(&launched, 1, __ATOMIC_RELAXED);
    return __ocml_sin_f32(value);
}
