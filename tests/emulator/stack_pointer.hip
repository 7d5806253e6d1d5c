// A 64-bit load in a function that cannot tell whether its pointer leads to the stack.
#include "../equipment/hip_builds/minimal.h"

static __device__ __attribute__((noinline)) size_t fetch(const size_t *from) { return *from; }

extern "C" __global__ void pick(size_t *out, unsigned index) {
    size_t lane = __builtin_amdgcn_workitem_id_x(), own[4];
    for (size_t i = 0; i < 4; i++)
        own[i] = (lane + i) << 32 | lane;
    out[lane] = fetch(index < 4 ? own + index : out);
}
