// The file BUNDLE, as a compiler embeds and registers it.
#ifdef _WIN32
__asm__(".section .hip_fatbin,\"dr\"\n.balign 4096\nbundle: .incbin \"" BUNDLE "\"\n"
        ".section .hipFatBinSegment,\"dw\"\n.balign 8\nwrapper: .long 0x48495046, 1\n.quad bundle, 0\n.text");
#else
__asm__(".pushsection .hip_fatbin,\"a\"\n.balign 4096\nbundle: .incbin \"" BUNDLE "\"\n.popsection\n"
        ".pushsection .hipFatBinSegment,\"aw\"\n.balign 8\nwrapper: .long 0x48495046, 1\n.quad bundle, 0\n.popsection");
extern const char wrapper[] __asm__("wrapper") __attribute__((visibility("hidden")));
__attribute__((constructor)) static void register_bundle(void) { __hipRegisterFatBinary(wrapper); }
#endif
