// A library, or one of a program's two files. Both have a static kernel called fill.
#include <cuda_runtime.h>

__constant__ int factor;
__device__ int OFFSET = 100;

__device__ int tripled(int value) { return 3 * value; }

static __global__ void fill(int *out) { out[threadIdx.x] = threadIdx.x * factor + OFFSET; }

__global__ void architecture(int *out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
#if __CUDA_ARCH__ >= UNTRANSLATABLE_FROM && defined(UNTRANSLATABLE_FROM)
  asm volatile("mov.u32 %0, %%nwarpid;" : "=r"(out[1]));
#endif
}

#ifdef HOLLOW
__global__ void left_empty(int *out) {
#if __CUDA_ARCH__ >= 1000
  *out = 1;
#endif
}

__global__ void left_to_trap(int *out) {
#if __CUDA_ARCH__ >= 1000
  *out = 1;
#else
  __trap();
#endif
}

__global__ void meant_to_be_empty() {}
#endif

#ifdef GREEDY
extern "C" int raise_limit(int size) {
  return cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, size);
}
#endif

static int fetched(int *device, int index) {
  int value = -1;
  return cudaMemcpy(&value, device + index, sizeof value, cudaMemcpyDeviceToHost) ? -2 : value;
}

extern "C" int scaled(int by) {
  int *out;
  cudaMalloc(&out, 32 * sizeof(int));
  cudaMemcpyToSymbol(factor, &by, sizeof by);
  fill<<<1, 32>>>(out);
  return fetched(out, 7);
}

extern "C" int device_sees() {
  int *out;
  cudaMalloc(&out, 2 * sizeof(int));
  architecture<<<1, 1>>>(out);
  return fetched(out, 0);
}

extern "C" int host_sees() {
  int major = 0, minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0);
  return 10 * major + minor;
}
