// A DLL that registers the file `bundle` as it loads, and asks for the GPU's properties.
#include "settings.h"

__declspec(dllimport) void *__hipRegisterFatBinary(const void *);
__declspec(dllimport) int hipGetDevicePropertiesR0600(void *, int);
enum { PROCESS_ATTACH = 1 };

__asm__(".section .hip_fatbin,\"dr\"\n.balign 4096\nbundle: .incbin \"bundle\"\n"
        ".section .hipFatBinSegment,\"dw\"\n.globl wrapper\nwrapper: .long 0x48495046, 1\n.quad bundle, 0\n"
        EXTRA ".text");
extern char wrapper[];

__declspec(dllexport) const char *ask(void *properties) { return hipGetDevicePropertiesR0600(properties, 0), TEXT; }

int start(void *module, unsigned reason, void *reserved) {
    return reason != PROCESS_ATTACH || __hipRegisterFatBinary(wrapper);
}
