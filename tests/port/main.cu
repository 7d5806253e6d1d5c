// With part.cu, it prints "121 21" and then the architectures that its host code and its kernels see.
#include <cstdio>

extern "C" {
int scaled(int by);
int device_sees();
int host_sees();
}

#ifdef RELOCATABLE
extern __device__ int tripled(int value);
#else
static __device__ int tripled(int value) { return value + value + value; }
#endif

static __global__ void fill(int *out) { out[threadIdx.x] = tripled(threadIdx.x); }

int main() {
  int *out, values[32] = {};
  cudaMalloc(&out, sizeof values);
  fill<<<1, 32>>>(out);
  cudaMemcpy(values, out, sizeof values, cudaMemcpyDeviceToHost);
  printf("%d %d %d %d\n", scaled(3), values[7], host_sees(), device_sees());
  return cudaGetLastError();
}
