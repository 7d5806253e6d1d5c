// Each work-item adds to its number the one at the other end of the grid, so all must keep in step.
#include "../hip_builds/minimal.h"

extern "C" __device__ void __ockl_grid_sync();
extern "C" __device__ size_t __ockl_get_global_linear_id(), __ockl_get_global_size(unsigned);

enum { ROUNDS = 3 };

extern "C" __global__ void rounds(unsigned *numbers) {
    unsigned count = __ockl_get_global_size(0) * __ockl_get_global_size(1) * __ockl_get_global_size(2);
    unsigned own = __ockl_get_global_linear_id();
    for (unsigned round = 1; round <= ROUNDS; round++) {
        unsigned opposite = numbers[count - 1 - own];
        __ockl_grid_sync();
        numbers[own] += opposite * round + own;
        __ockl_grid_sync();
    }
}
