// Asks for the GPU's properties in one of several ways, by the macro that is defined.
#include <stdio.h>

#include "hip.h"

#include "bundle.h"

#ifndef KEPT
#define KEPT
#endif
#ifndef READS
extern "C" __declspec(dllexport) int ggml_cuda_init(void) { return 0; }
#endif

extern "C" __declspec(dllimport) void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
typedef int Query(char *, int);

#if defined LOOKS_UP || defined LOOKS_UP_TOO
extern "C" __declspec(dllexport) Query *look_up(void) {
    return (Query *)GetProcAddress(LoadLibraryA("amdhip64_7.dll"), "hipGetDevicePropertiesR0600");
}
#elif defined PUSHES_SLOT
__asm__("pushq __imp_hipGetDevicePropertiesR0600(%rip)\nret");
#elif defined TAKES_SLOT
__asm__("leaq __imp_hipGetDevicePropertiesR0600(%rip), %rax\njmp *(%rax)");
#elif defined KEEPS_SLOT
__asm__(".data\n.quad __imp_hipGetDevicePropertiesR0600\n.text");
#elif defined ENDS_IN_A_JUMP
extern "C" __declspec(dllexport) int ask(char *properties) { return hipGetDevicePropertiesR0600(properties, puts("")); }
#elif defined SECTIONS
__asm__(".irp name,a,b,c,d,e,f,g\n.section .more\\name,\"dr\"\n.byte 1\n.endr\n.text");
#endif

extern "C" void report(void) {
#ifndef LOOKS_UP
    KEPT char properties[ROOM];
    hipGetDevicePropertiesR0600(properties, 0);
#ifdef READS
    printf("%d\n", properties[READS]);
#else
    puts(properties + NEW_NAME);
#endif
#endif
}
