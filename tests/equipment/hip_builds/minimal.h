// As much of HIP as the fixtures use, for compilers without its headers.
#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime.h>
#else
#include <stddef.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))

struct dim3 {
    unsigned x, y, z;
    __host__ __device__ dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
typedef struct ihipStream_t *hipStream_t;
enum { hipMemcpyHostToDevice = 1, hipMemcpyDeviceToHost = 2 };

extern "C" {
int __hipPushCallConfiguration(dim3, dim3, size_t = 0, hipStream_t = 0);
int hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t);
int hipMemcpyFromSymbol(void *, const void *, size_t, size_t, int);
int hipMemcpyToSymbol(const void *, const void *, size_t, size_t, int);
__device__ size_t __ockl_get_local_id(unsigned), __ockl_get_group_id(unsigned), __ockl_get_local_size(unsigned);
__device__ unsigned long __ockl_steadyctr_u64();
__device__ float __ocml_sin_f32(float), __ocml_sqrt_f32(float);
}
#endif

__device__ inline void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
