// Enough of a HIP source file for clang to emit its own wrapper and constructor.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
__attribute__((global)) void kernel(int *out) { *out = 1; }
