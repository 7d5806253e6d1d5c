// Compiled twice, once as a LIBRARY. The program uses the library's kernel and variable, and takes its error.
#include <cstdio>

#ifdef LIBRARY
__device__ int factor;
__global__ void scale(int *value) { *value *= factor; }
const void *the_factor() { return &factor; }
void fail() { cudaSetDevice(9); }
#else
__global__ void scale(int *value);
const void *the_factor();
void fail();

int main() {
    int *value, seven = 7;
    cudaMallocHost(&value, sizeof *value);
    *value = 6;
    cudaMemcpyToSymbol(the_factor(), &seven, sizeof seven);
    scale<<<1, 1>>>(value);
    cudaDeviceSynchronize();
    fail();
    printf("%d %s", *value, cudaGetErrorName(cudaGetLastError()));
}
#endif
