/* Registers two bundles as a HIP translation unit does, then uses all that a rewrite could break. */
#include <execinfo.h>
#include <stdio.h>

#ifndef FLAGS
#define FLAGS "a"
#endif
#ifndef BUNDLE_SIZE
#define BUNDLE_SIZE "40000"
#endif
#ifndef EXTRA_ASSEMBLY
#define EXTRA_ASSEMBLY ""
#endif

#define BUNDLE(name)                                                                                  \
    ".balign 4096\n.type " #name ", %object\n" #name ": .asciz \"" #name "\"\n"                       \
    ".fill " BUNDLE_SIZE ", 1, 0xa5\n.size " #name ", . - " #name "\n"
#define WRAPPER(pointer) ".long 0x48495046, 1\n.quad " pointer ", 0\n"

__asm__(".pushsection .hip_fatbin, \"" FLAGS "\", %progbits\n" BUNDLE(first) BUNDLE(second) ".popsection\n"
        ".pushsection .hipFatBinSegment, \"aw\", %progbits\n.balign 8\nwrappers:\n"
        WRAPPER("first") WRAPPER("first + (second - first)") WRAPPER("second") ".popsection\n"
        EXTRA_ASSEMBLY);

extern char wrappers[3][24] __attribute__((visibility("hidden")));
void **__hipRegisterFatBinary(void *wrapper);

__attribute__((constructor)) static void register_bundles(void) {
    for (int n = 0; n < 3; n++) __hipRegisterFatBinary(wrappers[n]);
}

const char *relocated[] = {"data", "and", "constants"};
char zeros[20000];
__thread int per_thread = 7;

int exercise(void) {
    void *frames[8];
    int unwinds = backtrace(frames, 8) > 2, sum = 0;
    for (unsigned n = 0; n < sizeof zeros; n++) sum += zeros[n]++;
    printf("%s %s %s %d %d %d\n", relocated[0], relocated[1], relocated[2], sum, per_thread++, unwinds);
    return 0;
}

#ifdef PROGRAM
int main(void) { return exercise(); }
#endif
