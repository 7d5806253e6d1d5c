// Each program is a list of named parts. A part prints "NAME: right" or what went wrong, and arguments choose parts.
#pragma once
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <vector>

inline int faults;

inline void compare(long long found, long long wanted, const char *what, int line) {
    if (found != wanted) {
        printf("line %d: %s is %lld, not %lld\n", line, what, found, wanted);
        faults++;
    }
}

#define EQUAL(found, wanted) compare((long long)(found), (long long)(wanted), #found, __LINE__)
#define TRUE(condition) EQUAL(bool(condition), true)
#define OK(call) EQUAL(call, 0)
#define FAILS(call, error) (EQUAL(call, error), EQUAL(cudaGetLastError(), error))
#define PART(name) Part{#name, name}

struct Part {
    const char *name;
    void (*run)();
};

inline int run_parts(int count, char **words, std::initializer_list<Part> parts) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (const Part &part : parts) {
        bool is_chosen = count == 1;
        for (int i = 1; i < count; i++)
            is_chosen |= !strcmp(words[i], part.name);
        if (is_chosen) {
            int before = faults;
            part.run();
            OK(cudaGetLastError());
            printf("%s: %s\n", part.name, faults == before ? "right" : "wrong");
        }
    }
    return faults != 0;
}

template <class T> T *on_device(const std::vector<T> &values) {
    T *data = nullptr;
    OK(cudaMalloc(&data, values.size() * sizeof(T)));
    OK(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return data;
}

template <class T> std::vector<T> on_host(const T *data, size_t count) {
    std::vector<T> values(count);
    OK(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}
