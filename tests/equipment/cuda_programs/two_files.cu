// Compiled twice by nvcc, once with NEWER, and linked. It prints the architecture that each file's kernel reports.
// Each file registers the one address of each inline variable of these headers, under a name of its own.
#include <cstdio>
#include <cuda/std/utility>
#include <thrust/detail/seq.h>

#ifdef NEWER
#define OWN(name) newer_##name
#else
#define OWN(name) older_##name
#endif

__global__ void OWN(kernel)() {}

int OWN(architecture)() {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, OWN(kernel)) ?: attributes.ptxVersion;
}

#ifdef NEWER
int older_architecture();
int main() { printf("%d %d", older_architecture(), newer_architecture()); }
#endif
