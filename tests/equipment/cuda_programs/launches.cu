// Prints the nanoseconds of CPU that a launch takes its thread, through CUDA and straight through HIP.
// Each line is one batch: whether it was queued or captured, its dynamic shared memory, and the two times.
#include <cstdio>
#include <ctime>
#include <dlfcn.h>
#include <initializer_list>

constexpr int BATCHES = 400, LAUNCHES = 50;

__global__ void kernel(int *data, int value) { *data = value; }

void *opened(const char *name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }
void *hip = opened("libamdhip64.so.7") ?: opened("libamdhip64.so.6");
template <class Function> Function *of_hip(const char *name) { return (Function *)dlsym(hip, name); }

auto push = of_hip<int(dim3, dim3, size_t, cudaStream_t)>("__hipPushCallConfiguration");
auto pop = of_hip<int(dim3 *, dim3 *, size_t *, cudaStream_t *)>("__hipPopCallConfiguration");
auto launch = of_hip<int(void *, dim3, dim3, void **, size_t, cudaStream_t)>("hipLaunchKernel");
auto last_error = of_hip<int()>("hipGetLastError");

void through_cuda(size_t shared, cudaStream_t stream) { kernel<<<1, 32, shared, stream>>>(nullptr, 0); }

// These two are what a HIP compiler makes of the kernel and of the line above.
__attribute__((noinline)) void stub(int *data, int value) {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    void *arguments[] = {&data, &value};
    pop(&grid, &block, &shared, &stream);
    launch((void *)kernel, grid, block, arguments, shared, stream);
}

void through_hip(size_t shared, cudaStream_t stream) {
    if (!push(1, 32, shared, stream))
        stub(nullptr, 0);
}

double now() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main() {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    for (int batch = 0; batch < 4 * BATCHES; batch++) {
        bool is_captured = batch & 1, hip_goes_first = batch & 4;
        size_t shared = batch & 2 ? 1024 : 0;
        double times[2];
        for (bool is_hip : {hip_goes_first, !hip_goes_first}) {
            if (is_captured)
                cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
            double start = now();
            for (int i = 0; i < LAUNCHES; i++)
                (is_hip ? through_hip : through_cuda)(shared, stream);
            times[is_hip] = (now() - start) / LAUNCHES;
            if (last_error())
                return 1;
            if (is_captured)
                cudaStreamEndCapture(stream, &graph), cudaGraphDestroy(graph);
            cudaStreamSynchronize(stream);
        }
        printf("%s %zu %f %f\n", is_captured ? "captured" : "queued", shared, times[0], times[1]);
    }
    return cudaGetLastError();
}
