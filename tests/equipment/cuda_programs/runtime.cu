// Calls every function of the stand-ins for CUDA's runtime and driver, and compares the results with the CPU's.
#include "expect.h"
#include <algorithm>
#include <cuda.h>
#include <numeric>
#include <string>
#include <thread>

// What nvcc's own host code calls, and clang's does not.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define OF_THREAD "_ptsz"
#else
#define OF_THREAD ""
#endif
cudaError_t get_kernel(cudaKernel_t *, const void *) asm("__cudaGetKernel");
cudaError_t launch_by_handle(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t) asm("__cudaLaunchKernel" OF_THREAD);
cudaError_t pop_configuration(void *, void *, void *, void *) asm("__cudaPopCallConfiguration");
char initialise_module(void **) asm("__cudaInitModule");
void **register_binary(void *) asm("__cudaRegisterFatBinary");
void end_binary(void **) asm("__cudaRegisterFatBinaryEnd");
void unregister_binary(void **) asm("__cudaUnregisterFatBinary");

using Numbers = std::vector<int>;
constexpr int N = 64, BYTES = N * sizeof(int), STATIC_WORDS = 8192;

__constant__ int weights[4];
__device__ int total = 7;

__global__ void affine(int *data, int factor, int term) {
    int i = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x * blockDim.x + blockIdx.x * blockDim.x + threadIdx.x;
    data[i] = data[i] * factor + term;
}

__global__ void weigh(const int *data) { atomicAdd(&total, data[threadIdx.x] * weights[threadIdx.x % 4]); }

__global__ void reverse(int *data) {
    extern __shared__ int row[];
    __shared__ int spread[STATIC_WORDS];
    row[threadIdx.x] = data[threadIdx.x];
    spread[threadIdx.x * (STATIC_WORDS / N)] = threadIdx.x;
    __syncthreads();
    data[threadIdx.x] = row[spread[(N - 1 - threadIdx.x) * (STATIC_WORDS / N)]];
}

__global__ void greet(const int *data) { printf("the GPU has %d and %s\n", data[5], "a word"); }

Numbers counting(int factor = 1, int term = 0) {
    Numbers numbers(N);
    for (int i = 0; i < N; i++)
        numbers[i] = i * factor + term;
    return numbers;
}

void launches() {
    int *data = on_device(counting()), factor = 2, term = 1;
    void *arguments[] = {&data, &factor, &term};
    std::thread([&] {
        affine<<<dim3(2, 2, 2), 8>>>((affine<<<1, N>>>(data, 1, 1), data), 2, -1);
        OK(cudaDeviceSynchronize());
    }).join();
    OK(cudaLaunchKernel((void *)affine, 2, 32, arguments, 0, cudaStreamLegacy));
    OK(cudaDeviceSynchronize());
    OK(cudaLaunchCooperativeKernel((void *)affine, 2, 32, arguments, 0, 0));
    cudaKernel_t handle;
    OK(get_kernel(&handle, (void *)affine));
    OK(launch_by_handle(handle, dim3(1, 1, 2), 32, arguments, 0, 0));

    cudaLaunchAttribute wishes[3] = {};
    wishes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    wishes[0].val.programmaticStreamSerializationAllowed = 1;
    wishes[1].id = cudaLaunchAttributeClusterDimension;
    wishes[1].val.clusterDim = {1, 1, 1};
    wishes[2].id = cudaLaunchAttributeCooperative;
    wishes[2].val.cooperative = 1;
    cudaLaunchConfig_t configuration = {dim3(1, 2, 2), 16, 0, 0, wishes, 2};
    OK(cudaLaunchKernelEx(&configuration, affine, data, 2, 1));
    configuration.numAttrs = 3;
    OK(cudaLaunchKernelEx(&configuration, affine, data, 2, 1));
    configuration.gridDim = 1 << 20;
    FAILS(cudaLaunchKernelEx(&configuration, affine, data, 2, 1), cudaErrorCooperativeLaunchTooLarge);
    configuration.gridDim = dim3(1, 2, 2);
    wishes[1].val.clusterDim.z = 2;
    FAILS(cudaLaunchKernelEx(&configuration, affine, data, 2, 1), cudaErrorNotSupported);
    wishes[1].id = cudaLaunchAttributeLaunchCompletionEvent;
    FAILS(cudaLaunchKernelEx(&configuration, affine, data, 2, 1), cudaErrorNotSupported);
    for (dim3 grid : {dim3(1u << 31), dim3(1, 1 << 16), dim3(1, 1, (1 << 26) + 1)})
        FAILS(cudaLaunchKernel((void *)affine, grid, dim3(2, 1, 64), arguments, 0, 0), cudaErrorInvalidConfiguration);
    if (getenv("TOO_MANY_THREADS"))
        affine<<<(1 << 26) + 1, N>>>(data, 1, 0);
    TRUE(on_host(data, N) == counting(64, 63));
    OK(cudaFree(data));
}

void shared_memory() {
    int *data = on_device(counting()), rest = (64 << 10) - sizeof(int) * STATIC_WORDS;
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, reverse));
    EQUAL(attributes.maxDynamicSharedSizeBytes, rest);
    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, rest));
    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
    OK(cudaFuncSetCacheConfig(reverse, cudaFuncCachePreferShared));
    reverse<<<1, N, rest>>>(data);
    OK(cudaGetLastError());
    for (size_t too_much : {size_t(rest + 4), size_t(72 << 10), (size_t(1) << 32) + BYTES}) {
        reverse<<<1, N, too_much>>>(data);
        EQUAL(cudaGetLastError(), cudaErrorInvalidValue);
    }
    FAILS(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, rest + 4), cudaErrorInvalidValue);
    if (getenv("IGNORE_THAT"))
        reverse<<<1, N, rest + 4>>>(data);
    TRUE(on_host(data, N) == counting(-1, N - 1));

    memset(&attributes, 0xff, sizeof attributes);
    OK(cudaFuncGetAttributes(&attributes, reverse));
    EQUAL(attributes.sharedSizeBytes, sizeof(int) * STATIC_WORDS);
    EQUAL(attributes.maxDynamicSharedSizeBytes, rest);
    EQUAL(attributes.maxThreadsPerBlock, 1024);
    EQUAL(attributes.ptxVersion, 75);
    EQUAL(attributes.requiredClusterWidth, 0);
    TRUE(attributes.numRegs > 0 && attributes.numRegs <= 256);
    int blocks = 0;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, (const void *)reverse, N, rest, 1));
    EQUAL(blocks, 1);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, (const void *)affine, N, 0));
    TRUE(blocks > 2);
}

void symbols() {
    Numbers chosen = {3, -1, 4, 2}, numbers = counting();
    int *data = on_device(numbers), wanted = 7, found = 0, *address = nullptr;
    for (int i = 0; i < N; i++)
        wanted += numbers[i] * chosen[i % 4];
    OK(cudaMemcpyToSymbol(weights, &chosen[0], 8));
    OK(cudaMemcpyToSymbolAsync(weights, &chosen[2], 8, 8));
    weigh<<<1, N>>>(data);
    OK(cudaMemcpyFromSymbol(&found, total, 4));
    EQUAL(found, wanted);
    OK(cudaMemcpyFromSymbolAsync(&found, weights, 4, 8));
    OK(cudaStreamSynchronize(0));
    EQUAL(found, 4);
    size_t size = 0;
    OK(cudaGetSymbolSize(&size, weights));
    EQUAL(size, 16);
    OK(cudaGetSymbolAddress((void **)&address, weights));
    TRUE(on_host(address, 4) == chosen);
    OK(cudaMemcpyToSymbol(total, address + 1, 4, 0, cudaMemcpyDefault));
    OK(cudaMemcpyFromSymbolAsync(address, total, 4, 0, cudaMemcpyDefault));
    OK(cudaMemcpyFromSymbol(&found, weights, 4, 0, cudaMemcpyDefault));
    EQUAL(found, -1);
    for (size_t offset : {size_t(12), size_t(-4)})
        FAILS(cudaMemcpyToSymbol(weights, &chosen[0], 8, offset), cudaErrorInvalidValue);
    FAILS(cudaMemcpyFromSymbol(&found, total, 4, 0, cudaMemcpyHostToDevice), cudaErrorInvalidMemcpyDirection);
    FAILS(cudaGetSymbolSize(&size, found), cudaErrorInvalidSymbol);
}

void copies() {
    Numbers numbers = counting(), wanted = numbers, found(N);
    int *plain = on_device(numbers), *pitched, *brief;
    size_t pitch, row = BYTES / 4;
    OK(cudaMallocPitch(&pitched, &pitch, row, 4));
    OK(cudaMallocAsync(&brief, BYTES, 0));
    OK(cudaMemcpy2D(pitched, pitch, plain, row, row, 4, cudaMemcpyDeviceToDevice));
    OK(cudaMemset2D(pitched, pitch, 0, 4, 4));
    OK(cudaMemset2DAsync(pitched + 1, pitch, 0xff, 4, 4));
    OK(cudaMemcpy2DAsync(plain, row, pitched, pitch, row, 4, cudaMemcpyDefault));
    OK(cudaMemset(plain + 2, 1, 4));
    OK(cudaMemsetAsync(plain + 3, 2, 4));
    for (int i = 0; i < N; i += N / 4)
        wanted[i] = 0, wanted[i + 1] = -1;
    wanted[2] = 0x01010101, wanted[3] = 0x02020202;
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpyPeer(brief, 0, plain, 0, BYTES / 2));
    OK(cudaMemcpyPeerAsync(brief + N / 2, 0, plain + N / 2, 0, BYTES / 2));
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpyAsync(found.data(), brief, BYTES, cudaMemcpyDeviceToHost));
    OK(cudaFreeAsync(brief, 0));
    OK(cudaStreamSynchronize(0));
    TRUE(found == wanted);
    size_t free, all;
    OK(cudaMemGetInfo(&free, &all));
    TRUE(all == size_t(8) << 30 && free <= all);
}

void hold_up() {
    OK(cudaLaunchHostFunc(0, [](void *) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }, nullptr));
}

// Such memory may be used again at once, even while the stream is held up.
void pageable() {
    for (int count : {N, 300000}) {  // HIP stages a small copy, and pins the memory of a large one.
        Numbers given(count, 1), found(count);
        int *data = on_device(found);
        hold_up();
        OK(cudaMemcpyAsync(data, given.data(), count * sizeof(int), cudaMemcpyDefault));
        given.back() = 2;
        hold_up();
        OK(cudaMemcpyAsync(found.data(), data, count * sizeof(int), cudaMemcpyDefault));
        EQUAL(found.back(), 1);
    }
}

void volumes() {
    char source[3][4][5], found[3][4][5], wanted[3][4][5];
    std::iota(&source[0][0][0], &source[0][0][0] + sizeof source, 10);
    cudaPitchedPtr volume;
    OK(cudaMalloc3D(&volume, {5, 4, 3}));
    TRUE(volume.pitch >= 5 && volume.xsize == 5 && volume.ysize == 4);
    OK(cudaMemset3D(volume, 1, {5, 4, 3}));
    OK(cudaMemset3DAsync(volume, 2, {2, 3, 2}));
    for (int z = 0; z < 3; z++)
        for (int y = 0; y < 4; y++)
            for (int x = 0; x < 5; x++)
                wanted[z][y][x] = x >= 2 && y >= 1 && y < 3 && z < 2 ? source[z + 1][y + 1][x - 1] : x < 2 && y < 3 && z < 2 ? 2 : 1;

    cudaMemcpy3DParms in = {nullptr, {1, 2, 1}, {source, 5, 5, 4}, nullptr, {2, 1, 0}, volume, {3, 2, 2}, cudaMemcpyHostToDevice};
    hold_up();
    OK(cudaMemcpy3DAsync(&in));
    memset(source, 0, sizeof source);
    cudaMemcpy3DParms out = {nullptr, {}, volume, nullptr, {}, {found, 5, 5, 4}, {5, 4, 3}, cudaMemcpyDefault};
    OK(cudaMemcpy3D(&out));
    TRUE(!memcmp(found, wanted, sizeof found));
}

cudaMemoryType type_of(const void *pointer) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
}

void host_memory() {
    alignas(4096) static int own[1024];
    int *pinned, *mapped, *managed, *seen;
    EQUAL(type_of(own), cudaMemoryTypeUnregistered);
    EQUAL(type_of(nullptr), cudaMemoryTypeUnregistered);
    EQUAL(type_of(on_device(counting())), cudaMemoryTypeDevice);
    OK(cudaMallocHost((void **)&pinned, BYTES));
    OK(cudaHostAlloc(&mapped, BYTES, cudaHostAllocMapped | cudaHostAllocPortable));
    OK(cudaMallocManaged(&managed, BYTES));
    OK(cudaHostRegister(own, sizeof own, cudaHostRegisterMapped));
    EQUAL(type_of(pinned), cudaMemoryTypeHost);
    EQUAL(type_of(managed), cudaMemoryTypeManaged);
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, host = {cudaMemLocationTypeHost, 0};
    cudaMemLocation absent = {cudaMemLocationTypeDevice, 5};
#if CUDART_VERSION < 13000
    OK(cudaMemAdvise(managed, BYTES, cudaMemAdviseSetAccessedBy, 0));
    OK(cudaMemPrefetchAsync(managed, BYTES, 0));
#endif
    OK(cudaMemAdvise(managed, BYTES, cudaMemAdviseSetPreferredLocation, host));
    OK(cudaMemPrefetchAsync(managed, BYTES, gpu, 0));
    FAILS(cudaMemPrefetchAsync(managed, BYTES, absent, 0), cudaErrorInvalidDevice);
    for (int *data : {pinned, mapped, managed, own}) {
        std::iota(data, data + N, 0);
        seen = data;
        if (data != managed)
            OK(cudaHostGetDevicePointer(&seen, data, 0));
        affine<<<1, N>>>(seen, 3, 4);
        OK(cudaDeviceSynchronize());
        TRUE(Numbers(data, data + N) == counting(3, 4));
    }
    OK(cudaHostUnregister(own));
    OK(cudaFreeHost(pinned));
}

void streams() {
    cudaStream_t first, second, third;
    cudaEvent_t start, middle, end;
    int least, greatest, priority, *data = on_device(counting());
    unsigned flags;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, greatest));
    OK(cudaStreamCreate(&third));
    OK(cudaStreamGetFlags(0, &(flags = 9)));
    EQUAL(flags, cudaStreamDefault);
    OK(cudaStreamGetFlags(first, &flags));
    OK(cudaStreamGetPriority(second, &priority));
    TRUE(flags == cudaStreamNonBlocking && priority == greatest && greatest < least);
    OK(cudaEventCreate(&start));
    OK(cudaEventCreateWithFlags(&middle, cudaEventDisableTiming));
    OK(cudaEventCreateWithFlags(&end, cudaEventBlockingSync));

    // The first stream is held up, so only the event keeps the second from overtaking it.
    static volatile bool may_go;
    static std::string calls;
    OK(cudaEventRecord(start, first));
    OK(cudaLaunchHostFunc(first, [](void *mark) { while (!may_go) std::this_thread::yield(); calls += (char *)mark; }, (void *)"a"));
    affine<<<1, N, 0, first>>>(data, 2, 0);
    OK(cudaEventRecordWithFlags(middle, first, cudaEventRecordDefault));
    OK(cudaStreamWaitEvent(second, middle));
    affine<<<1, N, 0, second>>>(data, 1, 5);
    OK(cudaStreamAddCallback(second, [](cudaStream_t, cudaError_t error, void *) { calls += error ? "?" : "b"; }, nullptr, 0));
    OK(cudaEventRecord(end, second));
    EQUAL(cudaStreamQuery(second), cudaErrorNotReady);
    EQUAL(cudaEventQuery(end), cudaErrorNotReady);
    OK(cudaPeekAtLastError());
    may_go = true;
    OK(cudaEventSynchronize(end));
    TRUE(calls == "ab" && on_host(data, N) == counting(2, 5));
    float milliseconds = -1;
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    TRUE(milliseconds != -1);
#if CUDART_VERSION < 13000
    OK(cudaEventElapsedTime_v2(&milliseconds, start, end));
#endif
    affine<<<1, N, 0, cudaStreamPerThread>>>(data, 1, 1);
    OK(cudaStreamSynchronize(cudaStreamPerThread));
    TRUE(on_host(data, N) == counting(2, 6));
    OK(cudaEventDestroy(start));
    OK(cudaStreamDestroy(third));
}

cudaGraph_t captured(cudaStream_t stream, int *data, int term, int launches = 1) {
    cudaGraph_t graph;
    cudaStreamCaptureStatus status;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    while (launches--)
        affine<<<1, N, 0, stream>>>(data, 2, term);
    OK(cudaStreamIsCapturing(stream, &status));
    EQUAL(status, cudaStreamCaptureStatusActive);
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

void graphs() {
    cudaStream_t stream;
    cudaGraphExec_t once, twice;
    cudaGraphExecUpdateResultInfo outcome;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal;
    int *data = on_device(counting());
    OK(cudaStreamCreate(&stream));
    OK(cudaThreadExchangeStreamCaptureMode(&mode));
    EQUAL(mode, cudaStreamCaptureModeGlobal);
    cudaGraph_t first = captured(stream, data, 1), other = captured(stream, data, 3), longer = captured(stream, data, 0, 2);
    OK(cudaGraphInstantiate(&once, first, 0));
    OK(cudaGraphLaunch(once, stream));
    OK(cudaStreamSynchronize(stream));
    OK(cudaGraphExecUpdate(once, other, &outcome));
    EQUAL(outcome.result, cudaGraphExecUpdateSuccess);
    OK(cudaGraphLaunch(once, stream));
    OK(cudaStreamSynchronize(stream));
    FAILS(cudaGraphExecUpdate(once, longer, &outcome), cudaErrorGraphExecUpdateFailure);
    EQUAL(outcome.result, cudaGraphExecUpdateErrorTopologyChanged);
    FAILS(cudaGraphInstantiateWithFlags(&twice, longer, cudaGraphInstantiateFlagDeviceLaunch), cudaErrorInvalidValue);
    OK(cudaGraphInstantiateWithFlags(&twice, longer, 0));
    OK(cudaGraphLaunch(twice, stream));
    OK(cudaStreamSynchronize(stream));
    TRUE(on_host(data, N) == counting(16, 20));
    OK(cudaGraphExecDestroy(once));
    OK(cudaGraphDestroy(first));
}

// A stream that is being captured runs nothing, which shows whether a launch on the default stream went to it.
void default_stream() {
    int *data = on_device(counting());
    cudaGraph_t graph;
    cudaStreamCaptureStatus status;
    OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeRelaxed));
    if (*OF_THREAD) {
        OK(cudaStreamIsCapturing(0, &status));
        EQUAL(status, cudaStreamCaptureStatusActive);
        affine<<<1, N>>>(data, 0, 0);
    } else
        FAILS(cudaStreamIsCapturing(0, &status), cudaErrorStreamCaptureImplicit);
    OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    TRUE(on_host(data, N) == counting());
}

void errors() {
    void *memory;
    int device;
    EQUAL(cudaMalloc(&memory, size_t(1) << 50), cudaErrorMemoryAllocation);
    OK(cudaGetDevice(&device));
    EQUAL(cudaPeekAtLastError(), cudaErrorMemoryAllocation);
    std::thread([] {
        OK(cudaPeekAtLastError());
        EQUAL(cudaSetDevice(9), cudaErrorInvalidDevice);
    }).join();
    EQUAL(cudaGetLastError(), cudaErrorMemoryAllocation);
    OK(cudaGetLastError());
    int sizes[8];
    FAILS(pop_configuration(sizes, sizes, sizes, sizes), cudaErrorMissingConfiguration);
    affine<<<1, 2048>>>(nullptr, 0, 0);
    TRUE(cudaGetLastError() != cudaSuccess);
    TRUE(!strcmp(cudaGetErrorName(cudaErrorNoKernelImageForDevice), "cudaErrorNoKernelImageForDevice"));
    TRUE(!strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory"));
    TRUE(!strcmp(cudaGetErrorString(cudaError_t(998)), "unrecognized error code"));

    // Each of these numbers means something to HIP, or to CUDA alone.
    cudaEvent_t event;
    int *data = on_device(counting());
    FAILS(cudaMemcpy(data, data + 1, 4, cudaMemcpyKind(1024)), cudaErrorInvalidValue);
    FAILS(cudaEventCreateWithFlags(&event, 0x40000000), cudaErrorInvalidValue);
    FAILS(cudaHostAlloc(&memory, 4, 0x80000000), cudaErrorInvalidValue);
    FAILS(cudaEventRecordWithFlags(nullptr, 0, cudaEventRecordExternal), cudaErrorInvalidValue);
    FAILS(cudaFuncSetAttribute(affine, cudaFuncAttributeRequiredClusterWidth, 2), cudaErrorInvalidValue);
    FAILS(cudaDeviceGetAttribute(&device, cudaDevAttrMaxTexture1DWidth, 0), cudaErrorInvalidValue);
    FAILS(cudaGetDeviceProperties(nullptr, 0), cudaErrorInvalidValue);
}

int attribute(cudaDeviceAttr which) {
    int value = -1;
    OK(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

void devices() {
    int number = -1;
    OK(cudaGetDeviceCount(&number));
    EQUAL(number, 1);
    OK(cudaSetDevice(0));
    OK(cudaRuntimeGetVersion(&number));
    EQUAL(number / 1000, CUDART_VERSION / 1000);
    OK(cudaDriverGetVersion(&number));
    EQUAL(number / 1000, CUDART_VERSION / 1000);
    struct {
        cudaDeviceProp it;
        int after;
    } room;
    memset(&room, 0x55, sizeof room);
    const cudaDeviceProp &it = room.it;
    OK(cudaGetDeviceProperties(&room.it, 0));
    EQUAL(room.after, 0x55555555);
    TRUE(it.major == 7 && it.minor == 5 && it.warpSize == 32 && it.maxThreadsDim[2] == 1024 && it.maxTexture1D == 0);
    TRUE(it.totalGlobalMem == size_t(8) << 30 && it.multiProcessorCount == 4 && it.pciBusID == 3 && it.unifiedAddressing);
    TRUE(it.sharedMemPerBlockOptin == 64 << 10 && it.sharedMemPerMultiprocessor == 64 << 10);
    EQUAL(attribute(cudaDevAttrComputeCapabilityMinor), 5);
    EQUAL(attribute(cudaDevAttrMultiProcessorCount), it.multiProcessorCount);
    EQUAL(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), 64 << 10);
    EQUAL(attribute(cudaDevAttrCooperativeLaunch), 1);
    EQUAL(attribute(cudaDevAttrClockRate), 2000000);
    FAILS(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 1), cudaErrorInvalidDevice);

    char bus[16];
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    OK(cudaDeviceGetByPCIBusId(&number, bus));
    TRUE(!strcmp(bus, "0000:03:00.0") && number == 0);
    unsigned flags;
    OK(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    OK(cudaGetDeviceFlags(&flags));
    EQUAL(flags & cudaDeviceScheduleMask, cudaDeviceScheduleYield);
    size_t stack;
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    OK(cudaDeviceGetLimit(&stack, cudaLimitStackSize));
    EQUAL(stack, 2048);
    OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
    OK(cudaDeviceCanAccessPeer(&(number = -1), 0, 0));
    EQUAL(number, 0);
    FAILS(cudaDeviceEnablePeerAccess(1, 0), cudaErrorInvalidDevice);
    FAILS(cudaDeviceDisablePeerAccess(1), cudaErrorInvalidDevice);
}

void driver() {
    CUdevice device = -1;
    int number = -1;
    char name[256];
    const char *text;
    cudaDeviceProp properties;
    OK(cuInit(0));
    OK(cuDeviceGetCount(&number));
    OK(cuDeviceGet(&device, number - 1));
    OK(cuDeviceGetName(name, sizeof name, device));
    OK(cudaGetDeviceProperties(&properties, 0));
    TRUE(!strcmp(name, properties.name));
    OK(cuDeviceGetAttribute(&number, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    EQUAL(number, 7);
    OK(cuDeviceGetAttribute(&number, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device));
    EQUAL(number, 0);
    EQUAL(cuDeviceGet(&device, 1), CUDA_ERROR_INVALID_DEVICE);
    OK(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
    TRUE(!strcmp(text, "out of memory"));
    size_t size;
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp kind = {};
    CUmemAccessDesc access = {};
    for (CUresult result : {cuMemGetAllocationGranularity(&size, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
                            cuMemAddressReserve(&address, 4096, 0, 0, 0), cuMemCreate(&handle, 4096, &kind, 0),
                            cuMemMap(0, 4096, 0, 0, 0), cuMemSetAccess(0, 4096, &access, 1), cuMemUnmap(0, 4096),
                            cuMemRelease(0), cuMemAddressFree(0, 4096)})
        EQUAL(result, CUDA_ERROR_NOT_SUPPORTED);
}

void empty_registration() {
    static long wrapper[3];
    void **handle = register_binary(wrapper);
    end_binary(handle);
    TRUE(initialise_module(handle));
    unregister_binary(handle);
}

void printing() {
    greet<<<1, 1>>>(on_device(counting(8, 2)));
    OK(cudaDeviceSynchronize());
}

void reset() {
    int value = 9;
    OK(cudaMemcpyToSymbol(total, &value, 4));
    OK(cudaDeviceReset());
    weigh<<<1, N>>>(on_device(counting()));
    OK(cudaMemcpyFromSymbol(&value, total, 4));
    EQUAL(value, 7);
}

int main(int count, char **words) {
    return run_parts(count, words, {PART(launches), PART(shared_memory), PART(symbols), PART(copies), PART(volumes),
                                    PART(pageable), PART(host_memory), PART(streams), PART(graphs), PART(default_stream),
                                    PART(errors), PART(devices), PART(driver), PART(empty_registration), PART(printing), PART(reset)});
}
