// Dispatches as rocPRIM does, through inline functions with a cache. With COMPILES it uses hiprtc as PyTorch does.
#include <stdio.h>
#include <string.h>

#include "hip.h"

#include "bundle.h"

namespace rocprim::detail {
inline int get_device_arch() {
    static int arch_cache;
    char properties[ROOM];
    if (!arch_cache && hipGetDevicePropertiesR0600(properties, 0) == 0)
        arch_cache = strncmp(properties + NEW_NAME, "gfx1030", 7) == 0 ? 1030 : -1;
    return arch_cache;
}
} // namespace rocprim::detail

#ifdef COMPILES
static char kept[ROOM];

__attribute__((noinline)) static void initialise() { hipGetDevicePropertiesR0600(kept, 0); }

extern "C" __attribute__((visibility("default"))) void compile(void) {
    char option[300];
    initialise();
    snprintf(option, sizeof option, "--offload-arch=%.250s", kept + NEW_NAME);
    const char *options[] = {option};
    hiprtcCompileProgram(nullptr, 1, options);
}
#endif

extern "C" __attribute__((visibility("default"))) void report(void) { printf("%d\n", rocprim::detail::get_device_arch()); }
