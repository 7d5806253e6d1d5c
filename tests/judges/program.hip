// Uses what the mock GPU must get right: fills, copies, a global, LDS, scratch and a second stream.
#include <stddef.h>
#include <stdio.h>

struct dim3 {
    unsigned x, y = 1, z = 1;
};

extern "C" {
int __hipPushCallConfiguration(dim3, dim3, size_t = 0, void * = nullptr);
int hipLaunchKernel(const void *, dim3, dim3, void **, size_t, void *);
int hipMalloc(int **, size_t);
int hipMemsetD32(void *, int, size_t);
int hipMemcpy(void *, const void *, size_t, int);
int hipMemcpyToSymbol(const void *, const void *, size_t, size_t, int);
int hipStreamCreate(void **);
}

enum { THREADS = 64, GROUPS = 2, COUNT = THREADS * GROUPS, DEPTH = 100 };
enum { TO_DEVICE = 1, TO_HOST = 2, WITHIN_DEVICE = 3 };

__attribute__((device)) int bias;

// Each thread adds a multiple of its mirror image's index, which it finds through LDS and then scratch.
extern "C" __attribute__((global)) void mirror(int *numbers) {
    __attribute__((shared)) int indices[THREADS];
    volatile int multiples[DEPTH];
    int thread = __builtin_amdgcn_workitem_id_x(), *number = numbers + __builtin_amdgcn_workgroup_id_x() * THREADS + thread;
    for (int i = 0; i < DEPTH; i++)
        multiples[i] = i * *number;
    indices[thread] = thread;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    *number = bias + multiples[indices[THREADS - 1 - thread]];
}

int main() {
    int *numbers, *copy, results[COUNT], thousand = 1000;
    void *stream;
    if (hipMalloc(&numbers, sizeof results) || hipMalloc(&copy, sizeof results) || hipStreamCreate(&stream) ||
        hipMemsetD32(numbers, 7, COUNT) || hipMemcpyToSymbol(&bias, &thousand, sizeof thousand, 0, TO_DEVICE))
        return 1;
    mirror<<<dim3{GROUPS}, dim3{THREADS}, 0, stream>>>(numbers);
    if (hipMemcpy(copy, numbers, sizeof results, WITHIN_DEVICE) || hipMemcpy(results, copy, sizeof results, TO_HOST))
        return 1;
    for (int result : results)
        printf("%d\n", result);
}
