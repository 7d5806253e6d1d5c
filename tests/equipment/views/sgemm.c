// sgemm LIBRARY: multiplies two matrices with that rocBLAS, and prints its status.
#include <dlfcn.h>
#include <stdio.h>

enum { SIZE = 128, NOT_TRANSPOSED = 111 };

int hipMalloc(void **, size_t);
int hipDeviceSynchronize(void);

int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_LAZY), *handle, *matrices[3];
    if (!library) return puts(dlerror()), 1;
    int (*create)(void **) = dlsym(library, "rocblas_create_handle");
    int (*sgemm)(void *, int, int, int, int, int, float *, void *, int, void *, int, float *, void *, int) =
        dlsym(library, "rocblas_sgemm");
    float alpha = 1, beta = 0;
    for (int i = 0; i < 3; i++)
        hipMalloc(&matrices[i], SIZE * SIZE * sizeof(float));
    create(&handle);
    printf("%d\n", sgemm(handle, NOT_TRANSPOSED, NOT_TRANSPOSED, SIZE, SIZE, SIZE, &alpha, matrices[0], SIZE, matrices[1],
                         SIZE, &beta, matrices[2], SIZE));
    return hipDeviceSynchronize();
}
