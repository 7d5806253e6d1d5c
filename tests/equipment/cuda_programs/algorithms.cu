// CUB and Thrust choose their kernels and tuning by what the runtime tells them.
#include <cub/device/device_scan.cuh>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include "expect.h"
#include <numeric>

std::vector<int> numbers() {
    std::vector<int> values(3000);
    for (size_t i = 0; i < values.size(); i++)
        values[i] = i * 7919 % 101 - 50;
    return values;
}

void scan() {
    std::vector<int> values = numbers();
    int *data = on_device(values);
    size_t size = 0;
    OK(cub::DeviceScan::InclusiveSum(nullptr, size, data, data, values.size()));
    OK(cub::DeviceScan::InclusiveSum(on_device(std::vector<char>(size)), size, data, data, values.size()));
    std::partial_sum(values.begin(), values.end(), values.begin());
    TRUE(on_host(data, values.size()) == values);
}

void reduce() {
    std::vector<int> values = numbers();
    thrust::device_vector<int> copy(values.begin(), values.end());
    EQUAL(thrust::reduce(copy.begin(), copy.end()), std::accumulate(values.begin(), values.end(), 0));
}

int main(int count, char **words) { return run_parts(count, words, {PART(scan), PART(reduce)}); }
