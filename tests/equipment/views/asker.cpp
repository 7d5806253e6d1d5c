// Prints all that it is told about the GPU.
#include <stdio.h>
#include <string.h>

#include "hip.h"

#ifndef NO_BUNDLE
#include "bundle.h"
#endif

#if defined POINTER
int (*volatile query)(char *, int) = hipGetDevicePropertiesR0600;
#elif defined ADDRESS
static int query(char *properties, int device) {
    int (*volatile function)(char *, int) = hipGetDevicePropertiesR0600;
    return function(properties, device);
}
#else
__attribute__((noinline)) static int query(char *properties, int device) { return hipGetDevicePropertiesR0600(properties, device); }
#endif

#ifdef GGML
const char *sign = "ggml_cuda_init";
#elif defined ROCBLAS
const char *sign = "ROCBLAS_TENSILE_LIBPATH";
#elif defined HIPBLASLT
const char *sign = "HIPBLASLT_TENSILE_LIBPATH";
#endif

static int number(const char *at) { return *(const int *)at; }

static int attribute(int which) {
    int value;
    return hipDeviceGetAttribute(&value, which, 0) ? -1 : value;
}

extern "C" void report(void) {
    char properties[ROOM] = "", name[8];
    int major, minor;
    query(properties, 0);
    printf("%s|%s|%d.%d\n", properties + NEW_NAME, properties, number(properties + NEW_MAJOR), number(properties + NEW_MAJOR + 4));
    printf("chose %d\n", strncmp(properties + NEW_NAME, "gfx1030", 7) == 0);
    hipGetDeviceProperties(properties, 0);
#ifdef COMPILES
    const char *options[] = {properties + OLD_NAME};
    hiprtcCompileProgram(nullptr, 1, options);
#endif
    printf("%s|%d.%d|%d\n", properties + OLD_NAME, number(properties + OLD_MAJOR), number(properties + OLD_MAJOR + 4), number(properties + OLD_ARCHITECTURE));
    hipDeviceGetName(name, sizeof name, 0);
    hipDeviceComputeCapability(&major, &minor, 0);
    printf("%d.%d|%d.%d|%s|wave %d\n", attribute(MAJOR_ATTRIBUTE), attribute(MINOR_ATTRIBUTE), major, minor, name, attribute(WAVE_SIZE_ATTRIBUTE));
    printf("status %d\n", query(properties, 5));
#ifndef REAL_RUNTIME
    on_query = [] { throw 7; };
    try {
        query(properties, 0);
    } catch (int) {
        try {
            attribute(MAJOR_ATTRIBUTE);
        } catch (int) {
        }
        puts("caught");
    }
#endif
}

#ifdef PROGRAM
int main() { report(); }
#endif
