// A library that uses the GPU until its last destructor, and leaves a kernel running.
#include <cstdio>

static __device__ int calls;
static __global__ void step() { calls++; }

static struct Buffer {
    void *data;
    ~Buffer() {
        if (data)
            printf("freed with status %d\n", cudaFree(data));
    }
} buffer;

extern "C" void count(int keeps_memory) {
    int value = 0;
    if (keeps_memory)
        cudaMalloc(&buffer.data, 64);
    step<<<1, 1>>>();
    cudaMemcpyFromSymbol(&value, calls, sizeof value);
    printf("counted %d\n", value);
    step<<<1, 1>>>();
}
