// Stands in for HIP, on the GPU that $GPU names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hip.h"

void (**query_hook(void))(void) {
    static void (*hook)(void);
    return &hook;
}

static int describe(char *properties, int device, int major, int name) {
    if (on_query) on_query();
    if (device) return 101;
    strcpy(properties, "Real Radeon with a long name");
    strcpy(properties + name, getenv("GPU"));
    memcpy(properties + major, (int[]){77, 88}, 2 * sizeof(int));
    return 0;
}

int hipGetDevicePropertiesR0600(char *properties, int device) { return describe(properties, device, NEW_MAJOR, NEW_NAME); }

int hipGetDeviceProperties(char *properties, int device) {
    memcpy(properties + OLD_ARCHITECTURE, (int[]){99}, sizeof(int));
    return describe(properties, device, OLD_MAJOR, OLD_NAME);
}

int hipDeviceGetAttribute(int *value, int attribute, int device) { return *value = attribute, 0; }
int hipDeviceGetName(char *name, int room, int device) { return snprintf(name, room, "Real Radeon"), 0; }
int hipDeviceComputeCapability(int *major, int *minor, int device) { return *major = 77, *minor = 88, 0; }
int hiprtcCompileProgram(void *program, int count, const char **options) { return puts(options[0]), 0; }
void **__hipRegisterFatBinary(const void *wrapper) { return NULL; }
