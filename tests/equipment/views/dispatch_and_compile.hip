// On AMD's own runtime: launches the instance for the GPU's name, and a kernel that it compiles for the GPU.
#include "../hip_builds/minimal.h"
#include "hip.h"

extern "C" {
int snprintf(char *, unsigned long, const char *, ...);
int strncmp(const char *, const char *, unsigned long);
int hiprtcCreateProgram(void **program, const char *source, const char *name, int, const char **, const char **);
int hiprtcGetCode(void *program, char *code);
int hipModuleLoadData(void **module, const void *image);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned lds,
                          void *stream, void **arguments, void **extra);
}

namespace rocprim {
enum class target_arch { unknown, gfx1030 = 1030 };

template <target_arch built_for> __global__ void instance(float *values) {
#ifdef __gfx1030__
    if (built_for == target_arch::gfx1030) values[0] = values[1];
#endif
}

inline target_arch get_device_arch() {
    static target_arch arch_cache;
    char properties[ROOM];
    if (arch_cache == target_arch::unknown && hipGetDevicePropertiesR0600(properties, 0) == 0)
        arch_cache = strncmp(properties + NEW_NAME, "gfx1030", 7) ? target_arch::unknown : target_arch::gfx1030;
    return arch_cache;
}
} // namespace rocprim

static char kept[ROOM], code[1 << 20];

__attribute__((noinline)) static int compile_and_launch() {
    char option[300];
    void *program, *module, *function, *arguments[] = {nullptr};
    hipGetDevicePropertiesR0600(kept, 0);
    snprintf(option, sizeof option, "--offload-arch=%s", kept + NEW_NAME);
    const char *options[] = {option};
    return hiprtcCreateProgram(&program, "extern \"C\" __global__ void compiled() {}", "k.hip", 0, nullptr, nullptr) ||
           hiprtcCompileProgram(program, 1, options) || hiprtcGetCode(program, code) || hipModuleLoadData(&module, code) ||
           hipModuleGetFunction(&function, module, "compiled") ||
           hipModuleLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr);
}

extern "C" int run(float *values) {
    using rocprim::target_arch;
    if (rocprim::get_device_arch() == target_arch::gfx1030)
        rocprim::instance<target_arch::gfx1030><<<1, 32>>>(values);
    else
        rocprim::instance<target_arch::unknown><<<1, 32>>>(values);
    return compile_and_launch();
}
