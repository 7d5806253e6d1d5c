// Firmware stops a queue that has too little scratch. The runtime then gives it more, or aborts.
#include "mock.h"

enum { NEEDS_SCRATCH = 0x1, IN_WAVES_OF_32 = 0x400 };
enum { KERNEL_CODE_PROPERTIES = 56, WAVEFRONT_SIZE_32 = 1 << 10 };

bool scratch_ready(const volatile amd_queue_t *queue, const hsa_kernel_dispatch_packet_t *dispatch) {
    if (dispatch->private_segment_size == 0)
        return true;
    volatile int64_t *stopped = &((amd_signal_t *)queue->queue_inactive_signal.handle)->value;
    if (__atomic_load_n(stopped, __ATOMIC_ACQUIRE))
        return false;
    bool narrow = *(uint16_t *)(dispatch->kernel_object + KERNEL_CODE_PROPERTIES) & WAVEFRONT_SIZE_32;
    if (dispatch->private_segment_size <= queue->scratch_wave64_lane_byte_size * (narrow ? 2 : 1))
        return true;
    __atomic_store_n(stopped, NEEDS_SCRATCH | (narrow ? IN_WAVES_OF_32 : 0), __ATOMIC_RELEASE);
    return false;
}
