/* A wrapper and its bundle with no C library, so that it builds for any processor. */
#ifndef FATBIN
#define FATBIN ".hip_fatbin"
#endif
#ifndef WRAPPERS
#define WRAPPERS ".hipFatBinSegment"
#endif
#ifndef MAGIC
#define MAGIC 0x48495046
#endif

void **__hipRegisterFatBinary(const void *wrapper);

#ifdef IMPORTED
extern const char bundle[];
#else
__attribute__((section(FATBIN), aligned(4096))) static const char bundle[200000] = "first\0gfx1030";
#endif

__attribute__((section(WRAPPERS))) struct {
    unsigned magic, version;
    const char *bundle, *unused;
} wrapper = {MAGIC, 1, bundle, 0};

__attribute__((constructor)) static void register_bundle(void) { __hipRegisterFatBinary(&wrapper); }
