// Stands in for HIP on Windows: appends each registered bundle to the file `bundles`, after its size.
// Every other import is an alias of `nothing`.
typedef unsigned long long u64;
__declspec(dllimport) void *CreateFileA(const char *, unsigned, unsigned, void *, unsigned, unsigned, void *);
__declspec(dllimport) int WriteFile(void *, const void *, unsigned, unsigned *, void *), CloseHandle(void *);
enum { APPEND = 4, OPEN_ALWAYS = 4, MAGIC_SIZE = 24 };

struct wrapper {
    unsigned magic, version;
    const char *bundle;
};

static u64 size_of(const char *bundle) {
    const char *row = bundle + MAGIC_SIZE + sizeof(u64);
    u64 size = 0;
    for (u64 left = *(u64 *)(bundle + MAGIC_SIZE); left; left--) {
        const u64 *fields = (const u64 *)row; // Offset, size, length of the id.
        if (fields[0] + fields[1] > size) size = fields[0] + fields[1];
        row += 3 * sizeof(u64) + fields[2];
    }
    return size;
}

__declspec(dllexport) void *__hipRegisterFatBinary(const struct wrapper *wrapper) {
    void *file = CreateFileA("bundles", APPEND, 0, 0, OPEN_ALWAYS, 0, 0);
    u64 size = size_of(wrapper->bundle);
    unsigned written;
    WriteFile(file, &size, sizeof size, &written, 0);
    WriteFile(file, wrapper->bundle, size, &written, 0);
    CloseHandle(file);
    return (void *)wrapper;
}

int nothing(void) { return 0; }
