// A stand-in for the amdgpu kernel driver, preloaded under AMD's unmodified runtime.
// It answers the driver's calls and hands each kernel dispatch to the test that started the program.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hsa/amd_hsa_signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
// RTLD_NEXT does not reach a runtime that the program opened for itself.
#define OPENED_RUNTIME dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD)
// The answer is kept, since a thread in dlclose holds the loader's lock while it waits for the runtime's threads.
#define NEXT(function)                                                                                         \
    ({                                                                                                         \
        static __typeof__(&function) next;                                                                     \
        next ?: (next = dlsym(RTLD_NEXT, #function) ?: dlsym(OPENED_RUNTIME, #function));                      \
    })

// devices.c
const char *setting(const char *name);
long number_setting(const char *name);
_Noreturn void fail(const char *what);

// kfd.c
int kfd_ioctl(unsigned long request, void *arguments);

// queue.c
uint32_t queue_start(void *ring, uint64_t *read_index, uint64_t *write_index);
void queue_stop(uint32_t id);

// scratch.c
bool scratch_ready(const volatile amd_queue_t *queue, const hsa_kernel_dispatch_packet_t *dispatch);

// link.c; link.py is the other end.
enum message_kind { ALLOCATED, PINNED, FREED, LOADED, DISPATCH, READ, WRITE, UPDATE, DONE };

struct message {
    uint64_t kind, address, size, detail;
};

// Tells the test of an event, and goes on. The test learns of events in order.
void notify(struct message event);

// Tells the test of an event, then serves its reads and writes of this process's memory until it is done.
void report(struct message event);
