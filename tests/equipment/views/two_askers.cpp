// One function compares GPU names and one compiles. A third asks for no clear purpose, and reads FIELD.
#include <stdio.h>
#include <string.h>

#include "hip.h"

#include "bundle.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED void report(void) {
    char properties[ROOM];
    hipGetDevicePropertiesR0600(properties, 0);
    const char *volatile known = "gfx1030";
    printf("%d\n", strncmp(properties + NEW_NAME, known, 7) == 0);
}

EXPORTED void other(void) {
    char properties[ROOM];
    hipGetDevicePropertiesR0600(properties, 0);
    puts(properties + FIELD);
}

EXPORTED void compile(void) { hiprtcCompileProgram(nullptr, 0, nullptr); }
