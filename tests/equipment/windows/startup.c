// What Microsoft's C runtime would add to a DLL or a program.
#include <stdio.h>

__declspec(dllimport) void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
extern char __ImageBase[];
int _fltused;

#ifdef PROGRAM
int main(void);
void start(void) { main(), exit(0); }
#else
int start(void *module, unsigned reason, void *reserved) { return 1; }
#endif

struct delayed {
    unsigned attributes, library, handle, slots, names;
};

void *__delayLoadHelper2(const struct delayed *from, void **slot) {
    size_t name = ((size_t *)(__ImageBase + from->names))[slot - (void **)(__ImageBase + from->slots)];
    return *slot = GetProcAddress(LoadLibraryA(__ImageBase + from->library), __ImageBase + name + sizeof(short));
}

// The linker fills in the guard's table. Wine does not enforce it, so the dispatcher stays a bare jump.
__asm__(".section .rdata,\"dr\"\n.balign 8\n"
        ".globl \"??_7type_info@@6B@\", __guard_dispatch_icall_fptr, _load_config_used\n"
        "\"??_7type_info@@6B@\": .quad 0\n"
        "__guard_dispatch_icall_fptr: .quad dispatch\n"
        "_load_config_used: .long 0x140\n.fill 0x74\n"
        ".quad __guard_dispatch_icall_fptr, __guard_fids_table, __guard_fids_count\n.long __guard_flags\n.fill 0xc\n"
        ".quad __guard_iat_table, __guard_iat_count, __guard_longjmp_table, __guard_longjmp_count\n.fill 0x48\n"
        ".quad __guard_eh_cont_table, __guard_eh_cont_count\n.fill 0x28\n"
        ".text\ndispatch: jmp *%rax");
