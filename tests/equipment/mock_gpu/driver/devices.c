// Points the runtime's device files, topology and libdrm queries at the mock.
#include "mock.h"

#include <amdgpu.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char TOPOLOGY[] = "/sys/devices/virtual/kfd/kfd/topology";
static const char RENDER_NODE[] = "/dev/dri/renderD";
enum { DRM_MAJOR = 3, DRM_MINOR = 57, COUNTER_KHZ = 100000 };

static int kfd = -1;

_Noreturn void fail(const char *what) {
    fprintf(stderr, "mock GPU: %s\n", what);
    _exit(EXIT_FAILURE);
}

const char *setting(const char *name) {
    const char *value = getenv(name);
    if (!value)
        fail("start the program with tests.equipment.mock_gpu.run");
    return value;
}

long number_setting(const char *name) { return strtol(setting(name), NULL, 0); }

// Every device file is the same sparse memory file, so the offsets that kfd.c hands out can be mapped.
static int open_device(void) { return dup(number_setting("MOCK_GPU_MEMORY")); }

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *redirect(const char *path, char buffer[PATH_MAX]) {
    if (!starts_with(path, TOPOLOGY))
        return path;
    snprintf(buffer, PATH_MAX, "%s%s", setting("MOCK_GPU_TOPOLOGY"), path + strlen(TOPOLOGY));
    return buffer;
}

EXPORT FILE *fopen(const char *path, const char *mode) {
    char buffer[PATH_MAX];
    return NEXT(fopen)(redirect(path, buffer), mode);
}

EXPORT DIR *opendir(const char *path) {
    char buffer[PATH_MAX];
    return NEXT(opendir)(redirect(path, buffer));
}

EXPORT int open(const char *path, int flags, ...) {
    if (strcmp(path, "/dev/kfd") == 0)
        return kfd = open_device();
    if (starts_with(path, RENDER_NODE))
        return open_device();
    va_list rest;
    va_start(rest, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    char buffer[PATH_MAX];
    return NEXT(open)(redirect(path, buffer), flags, mode);
}

EXPORT int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *arguments = va_arg(rest, void *);
    va_end(rest);
    return kfd >= 0 && file == kfd ? kfd_ioctl(request, arguments) : NEXT(ioctl)(file, request, arguments);
}

// Containers forbid NUMA binding, and the runtime takes that for a lack of memory.
EXPORT long mbind(void) { return 0; }

EXPORT int drmOpenRender(int minor) { return open_device(); }

EXPORT int drmClose(int file) { return close(file); }

EXPORT int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device) {
    *major = DRM_MAJOR;
    *minor = DRM_MINOR;
    *device = (amdgpu_device_handle)&kfd;
    return 0;
}

EXPORT int amdgpu_device_deinitialize(amdgpu_device_handle device) { return 0; }

EXPORT int amdgpu_device_get_fd(amdgpu_device_handle device) { return number_setting("MOCK_GPU_MEMORY"); }

EXPORT const char *amdgpu_get_marketing_name(amdgpu_device_handle device) { return "Mock GPU"; }

EXPORT int amdgpu_query_gpu_info(amdgpu_device_handle device, struct amdgpu_gpu_info *info) {
    *info = (struct amdgpu_gpu_info){
        .family_id = number_setting("MOCK_GPU_FAMILY"),
        .gpu_counter_freq = COUNTER_KHZ,
    };
    return 0;
}
