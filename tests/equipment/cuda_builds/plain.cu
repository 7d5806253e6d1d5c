// Each fixture's `run` fills 256 floats, and returns CUDA's status.
#ifdef RELOCATABLE
extern __device__ float scaled(float);
#else
#include "scaled.cu"
#endif

__global__ void fill(float *values) { values[threadIdx.x] = scaled(sinf(threadIdx.x)) * threadIdx.x + 1; }

extern "C" int run(float *results) {
    float *values;
    cudaMalloc(&values, 256 * sizeof(float));
    fill<<<1, 256>>>(values);
    int status = cudaGetLastError();
    return status ? status : cudaMemcpy(results, values, 256 * sizeof(float), cudaMemcpyDeviceToHost);
}
