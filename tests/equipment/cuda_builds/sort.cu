// CUB sizes its launches by the virtual architecture that it reads from the cubin.
#include <cub/device/device_radix_sort.cuh>
#include <vector>

extern "C" int run(float *results) {
    const int count = 256 * 1024;
    std::vector<float> host(count);
    for (unsigned i = 0; i < count; i++) host[i] = i * 2654435761u >> 8;
    float *keys;
    void *scratch = nullptr;
    size_t size = 0;
    cudaMalloc(&keys, 2 * count * sizeof(float));
    cudaMemcpy(keys, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
    if (int status = cub::DeviceRadixSort::SortKeys(scratch, size, keys, keys + count, count)) return status;
    cudaMalloc(&scratch, size);
    if (int status = cub::DeviceRadixSort::SortKeys(scratch, size, keys, keys + count, count)) return status;
    int status = cudaMemcpy(host.data(), keys + count, count * sizeof(float), cudaMemcpyDeviceToHost);
    for (int i = 0; i < 256; i++) results[i] = host[1024 * i];
    return status;
}
