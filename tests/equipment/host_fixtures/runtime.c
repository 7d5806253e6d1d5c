/* Stands in for the HIP runtime, and prints the bundle that each wrapper points at. */
#include <stdint.h>
#include <stdio.h>

struct wrapper {
    uint32_t magic, version;
    const char *bundle;
    void *unused;
};

void **__hipRegisterFatBinary(const struct wrapper *wrapper) {
    static void *handle;
    printf("%s +%u\n", wrapper->bundle, (unsigned)((uintptr_t)wrapper->bundle % 4096));
    return &handle;
}

void __hipUnregisterFatBinary(void **handle) {}
void __hipRegisterFunction(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
