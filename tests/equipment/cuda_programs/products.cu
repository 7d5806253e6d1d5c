// Calls every function of the stand-ins for cuBLAS and cuBLASLt, and prints each product as JSON, for numpy to check.
// Matrices are printed by columns, with the rows that pad them. Their elements are small, so every type is exact.
#include "expect.h"
#include <cublasLt.h>
#include <cublas_v2.h>

constexpr int M = 20, N = 12, K = 8, PADDING = 4;
constexpr cublasOperation_t PLAIN = CUBLAS_OP_N, TURNED = CUBLAS_OP_T;
cublasHandle_t handle;
cudaStream_t stream;

__global__ void a_program_has_a_kernel() {}

struct Half {
    _Float16 value;
    Half(double number = 0) : value(float(number)) {}
    operator double() const { return float(value); }
};

struct Brain {
    unsigned short bits;
    Brain(double number = 0) : bits(__builtin_bit_cast(unsigned, float(number)) >> 16) {}
    operator double() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
};

template <class T> struct Matrices {
    int rows, columns, count, leading;
    long long stride;
    std::vector<T> first;
    T *data, **each;

    // With `diagonal`, they are ones that can be inverted exactly.
    Matrices(int rows, int columns, int count, int diagonal = 0)
        : rows(rows), columns(columns), count(count), leading(rows + PADDING), stride(leading * columns) {
        for (int i = 0; i < stride * count; i++)
            first.push_back(diagonal && i % stride % leading == i % stride / leading ? diagonal : rand() % 7 - 3);
        data = on_device(first);
        std::vector<T *> starts;
        for (int i = 0; i < count; i++)
            starts.push_back(data + i * stride);
        each = on_device(starts);
    }

    void print(const char *name, bool now = false) const {
        printf(", \"%s\": {\"shape\": [%d, %d, %d], \"rows\": %d, \"values\": [", name, count, columns, leading, rows);
        const char *separator = "";
        for (T value : now ? on_host(data, first.size()) : first)
            printf("%s%.17g", separator, double(value)), separator = ",";
        printf("]}");
    }
};

template <class In, class Out, class Call>
void product(const char *name, cublasOperation_t on_a, cublasOperation_t on_b, int count, const char *alpha, int beta, Call call) {
    Matrices<In> a(on_a ? K : M, on_a ? M : K, count), b(on_b ? N : K, on_b ? K : N, count);
    Matrices<Out> c(M, N, count);
    OK(call(on_a, on_b, a, b, c));
    OK(cudaDeviceSynchronize());
    printf("{\"name\": \"%s\", \"turned\": [%d, %d], \"alpha\": %s, \"beta\": %d", name, on_a, on_b, alpha, beta);
    printf(", \"is_bytes\": %d", sizeof(Out) == 1);
    a.print("a"), b.print("b"), c.print("c"), c.print("result", true);
    printf("}\n");
}

#define ARGUMENTS auto on_a, auto on_b, auto &a, auto &b, auto &c
#define HEAD handle, on_a, on_b, M, N, K, &alpha

void handles() {
    cublasMath_t mode, wanted = cublasMath_t(CUBLAS_TF32_TENSOR_OP_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    cudaStream_t found;
    char *workspace = on_device(std::vector<char>(4096));
    OK(cudaStreamCreate(&stream));
    OK(cublasSetStream(handle, stream));
    OK(cublasGetStream(handle, &found));
    OK(cublasSetMathMode(handle, wanted));
    OK(cublasGetMathMode(handle, &mode));
    TRUE(found == stream && mode == wanted);
    OK(cublasSetWorkspace(handle, workspace, 4096));
    EQUAL(cublasSetWorkspace(handle, workspace + 8, 256), CUBLAS_STATUS_INVALID_VALUE);
    EQUAL(cublasSetMathMode(handle, cublasMath_t(7)), CUBLAS_STATUS_INVALID_VALUE);
    EQUAL(cublasSetStream(nullptr, stream), CUBLAS_STATUS_NOT_INITIALIZED);
    float one = 1, *data = (float *)workspace;
    EQUAL(cublasSgemm(handle, cublasOperation_t(111), PLAIN, 1, 1, 1, &one, data, 1, data, 1, &one, data, 1), CUBLAS_STATUS_INVALID_VALUE);
    EQUAL(cublasSgemm(handle, PLAIN, PLAIN, -1, 1, 1, &one, data, 1, data, 1, &one, data, 1), CUBLAS_STATUS_INVALID_VALUE);
    TRUE(!strcmp(cublasGetStatusName(CUBLAS_STATUS_ALLOC_FAILED), "CUBLAS_STATUS_ALLOC_FAILED"));
    TRUE(strstr(cublasGetStatusString(CUBLAS_STATUS_NOT_SUPPORTED), "NOT_SUPPORTED"));
}

void plain_types() {
    float alpha = 2, beta = -1;
    product<float, float>("Sgemm", TURNED, PLAIN, 1, "2", -1, [&](ARGUMENTS) {
        return cublasSgemm(HEAD, a.data, a.leading, b.data, b.leading, &beta, c.data, c.leading);
    });
    product<float, float>("SgemmBatched", TURNED, PLAIN, 2, "2", -1, [&](ARGUMENTS) {
        return cublasSgemmBatched(HEAD, a.each, a.leading, b.each, b.leading, &beta, c.each, c.leading, 2);
    });
    product<float, float>("SgemmStridedBatched", PLAIN, CUBLAS_OP_C, 2, "2", -1, [&](ARGUMENTS) {
        return cublasSgemmStridedBatched(HEAD, a.data, a.leading, a.stride, b.data, b.leading, b.stride, &beta, c.data, c.leading, c.stride, 2);
    });
    cublasPointerMode_t mode;
    OK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
    OK(cublasGetPointerMode(handle, &mode));
    EQUAL(mode, CUBLAS_POINTER_MODE_DEVICE);
    product<double, double>("Dgemm", PLAIN, PLAIN, 1, "3", 2, [&](ARGUMENTS) {
        double *scales = on_device(std::vector<double>{3, 2});
        return cublasDgemm(handle, on_a, on_b, M, N, K, scales, a.data, a.leading, b.data, b.leading, scales + 1, c.data, c.leading);
    });
    OK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST));
}

template <class In, class Out, class Scale, class Compute>
void mixed(const char *name, cudaDataType in, cudaDataType out, Compute compute) {
    Scale alpha = 2, beta = -1;
    cublasGemmAlgo_t any = CUBLAS_GEMM_DEFAULT_TENSOR_OP;
    product<In, Out>(name, TURNED, PLAIN, 1, "2", -1, [&](ARGUMENTS) {
        return cublasGemmEx(HEAD, a.data, in, a.leading, b.data, in, b.leading, &beta, c.data, out, c.leading, compute, any);
    });
    product<In, Out>(name, TURNED, PLAIN, 2, "2", -1, [&](ARGUMENTS) {
        return cublasGemmBatchedEx(HEAD, (void **)a.each, in, a.leading, (void **)b.each, in, b.leading, &beta, (void **)c.each, out, c.leading, 2, compute, any);
    });
    product<In, Out>(name, TURNED, PLAIN, 2, "2", -1, [&](ARGUMENTS) {
        return cublasGemmStridedBatchedEx(HEAD, a.data, in, a.leading, a.stride, b.data, in, b.leading, b.stride, &beta, c.data, out, c.leading, c.stride, 2, compute, any);
    });
}

void mixed_types() {
    mixed<Half, Half, Half>("f16", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F);
    mixed<Half, float, float>("f16 to f32", CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
    mixed<Brain, Brain, float>("bf16", CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
    mixed<float, float, float>("f32", CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
    mixed<signed char, int, int>("i8", CUDA_R_8I, CUDA_R_32I, CUDA_R_32I);  // As bitsandbytes spells it.
}

// The solution X of X U = 2 B, where U is the upper triangle of A.
void triangles() {
    float alpha = 2;
    Matrices<float> a(4, 4, 2, 2), b(3, 4, 2);
    OK(cublasStrsmBatched(handle, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER, PLAIN, CUBLAS_DIAG_NON_UNIT, 3, 4, &alpha, a.each, a.leading, b.each, b.leading, 2));
    OK(cudaDeviceSynchronize());
    printf("{\"name\": \"StrsmBatched\", \"alpha\": 2");
    a.print("a"), b.print("c"), b.print("result", true);
    printf("}\n");
}

template <class Out>
void light(const char *name, cublasLtHandle_t with, cudaDataType out, cudaDataType scale, cublasLtPointerMode_t mode, const void *alpha, const char *text) {
    product<signed char, Out>(name, TURNED, PLAIN, 1, text, 0, [&](ARGUMENTS) {
        cublasLtMatrixLayout_t of_a, of_b, of_c;
        cublasLtMatmulDesc_t what;
        int zero = 0;
        OK(cublasLtMatrixLayoutCreate(&of_a, CUDA_R_8I, a.rows, a.columns, a.leading));
        OK(cublasLtMatrixLayoutCreate(&of_b, CUDA_R_8I, b.rows, b.columns, b.leading));
        OK(cublasLtMatrixLayoutCreate(&of_c, out, c.rows, c.columns, c.leading));
        OK(cublasLtMatmulDescCreate(&what, CUBLAS_COMPUTE_32I, scale));
        auto multiply = [&] { return cublasLtMatmul(with, what, alpha, a.data, of_a, b.data, of_b, &zero, c.data, of_c, c.data, of_c, nullptr, nullptr, 0, stream); };
        EQUAL(multiply(), CUBLAS_STATUS_INVALID_VALUE);  // The shapes fit only once A is turned.
        OK(cublasLtMatmulDescSetAttribute(what, CUBLASLT_MATMUL_DESC_TRANSA, &on_a, sizeof on_a));
        OK(cublasLtMatmulDescSetAttribute(what, CUBLASLT_MATMUL_DESC_POINTER_MODE, &mode, sizeof mode));
        cublasStatus_t status = multiply();
        cublasLtEpilogue_t more = CUBLASLT_EPILOGUE_RELU;
        EQUAL(cublasLtMatmulDescSetAttribute(what, CUBLASLT_MATMUL_DESC_EPILOGUE, &more, sizeof more), CUBLAS_STATUS_NOT_SUPPORTED);
        EQUAL(multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
        OK(cublasLtMatmulDescDestroy(what));
        OK(cublasLtMatrixLayoutDestroy(of_a));
        return status;
    });
}

void light_products() {
    cublasLtHandle_t own;
    int three = 3;
    float scale = 4.5;
    std::vector<float> by_row;
    char text[256] = "[";
    for (int i = 0; i < M; i++) {
        by_row.push_back(i * 0.5 - 3);
        sprintf(text + strlen(text), "%g%c", by_row[i], i < M - 1 ? ',' : ']');
    }
    OK(cublasLtCreate(&own));
    light<int>("Lt", (cublasLtHandle_t)handle, CUDA_R_32I, CUDA_R_32I, CUBLASLT_POINTER_MODE_HOST, &three, "3");
    light<signed char>("Lt to i8", own, CUDA_R_8I, CUDA_R_32F, CUBLASLT_POINTER_MODE_HOST, &scale, "4.5");
    light<signed char>("Lt by row", own, CUDA_R_8I, CUDA_R_32F, CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO, on_device(by_row), text);
    OK(cublasLtDestroy(own));
}

int main(int count, char **words) {
    if (cublasStatus_t status = cublasCreate(&handle))
        return printf("%s\n", cublasGetStatusName(status)), 2;
    int status = run_parts(count, words, {PART(handles), PART(plain_types), PART(mixed_types), PART(triangles), PART(light_products)});
    return cublasDestroy(handle) || status;
}
