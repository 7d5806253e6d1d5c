// Multiplies matrices with each kind of tensor-core instruction, and compares the results with the CPU's.
// The elements are small whole numbers, so every sum is exact in any order.
#include "expect.h"
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>
#include <type_traits>

namespace wmma = nvcuda::wmma;
using Numbers = std::vector<int>;
constexpr int WARP = 32, STEPS = 2, PADDING = 16;

Numbers drawn(int count, int least, int most) {
    static unsigned state = 1;
    Numbers numbers(count);
    for (int &each : numbers)
        each = least + (state = state * 1664525 + 1013904223) / 65536 % (most - least + 1);
    return numbers;
}

// A has m lines of k elements, and B has n.
int sum(const Numbers &a, const Numbers &b, int row, int column, int k) {
    int total = 0;
    for (int i = 0; i < k; i++)
        total += a[row * k + i] * b[column * k + i];
    return total;
}

// The lines lie `pitch` apart, or else their elements do.
template <class T> T *laid_out(const Numbers &numbers, int length, int pitch, bool in_lines) {
    int lines = numbers.size() / length;
    std::vector<T> values(pitch * (in_lines ? lines : length));
    for (int i = 0; i < lines; i++)
        for (int j = 0; j < length; j++)
            values[in_lines ? i * pitch + j : j * pitch + i] = T(float(numbers[i * length + j]));
    return on_device(values);
}

// Through NVIDIA's own header: twice the product, plus C.
template <int M, int N, int K, class Element, class Sum, bool BY_ROWS, class Stored>
__global__ void by_fragments(const Stored *a, const Stored *b, Sum *c, int a_pitch, int b_pitch, int c_pitch) {
    using Order = std::conditional_t<BY_ROWS, wmma::row_major, wmma::col_major>;
    wmma::layout_t layout = BY_ROWS ? wmma::mem_row_major : wmma::mem_col_major;
    wmma::fragment<wmma::matrix_a, M, N, K, Element, Order> left;
    wmma::fragment<wmma::matrix_b, M, N, K, Element, Order> right;
    wmma::fragment<wmma::accumulator, M, N, K, Sum> total, addend;
    wmma::fill_fragment(total, Sum(0.0f));
#pragma unroll 1
    for (int k = 0; k < STEPS * K; k += K) {
        wmma::load_matrix_sync(left, a + (BY_ROWS ? k : k * a_pitch), a_pitch);
        wmma::load_matrix_sync(right, b + (BY_ROWS ? k * b_pitch : k), b_pitch);
        if constexpr (std::is_same_v<Stored, float>)
            for (float &each : left.x)
                each = wmma::__float_to_tf32(each * (1 - 0x1p-14f));
        wmma::mma_sync(total, left, right, total);
    }
    wmma::load_matrix_sync(addend, c, c_pitch, layout);
    for (int i = 0; i < total.num_elements; i++)
        total.x[i] = total.x[i] + total.x[i] + addend.x[i];
    wmma::store_matrix_sync(c, total, c_pitch, layout);
}

template <int M, int N, int K, class Element, class Sum, class Stored, bool BY_ROWS> void fragments_in_order() {
    constexpr int DEPTH = STEPS * K, LEAST = std::is_unsigned_v<Stored> ? 0 : -3;
    constexpr int A_PITCH = (BY_ROWS ? DEPTH : 32) + PADDING, B_PITCH = (BY_ROWS ? 32 : DEPTH) + PADDING, C_PITCH = 48;
    constexpr int MOST = std::is_unsigned_v<Stored> ? 255 : 3;
    Numbers a = drawn(M * DEPTH, LEAST, MOST), b = drawn(N * DEPTH, LEAST, MOST), c = drawn(M * N, -9, 9);
    Sum *result = laid_out<Sum>(c, N, C_PITCH, BY_ROWS);
    by_fragments<M, N, K, Element, Sum, BY_ROWS><<<1, WARP>>>(
        laid_out<Stored>(a, DEPTH, A_PITCH, BY_ROWS), laid_out<Stored>(b, DEPTH, B_PITCH, !BY_ROWS), result, A_PITCH,
        B_PITCH, C_PITCH);
    std::vector<Sum> found = on_host(result, C_PITCH * (BY_ROWS ? M : N));
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++)
            EQUAL(double(found[BY_ROWS ? i * C_PITCH + j : j * C_PITCH + i]), 2 * sum(a, b, i, j, DEPTH) + c[i * N + j]);
}

template <int M, int N, int K, class Element, class Sum, class Stored = Element> void fragments() {
    fragments_in_order<M, N, K, Element, Sum, Stored, true>();
    fragments_in_order<M, N, K, Element, Sum, Stored, false>();
}

template <int M, int N> void fragments_of_each_type() {
    fragments<M, N, 16, half, half>();
    fragments<M, N, 16, half, float>();
    fragments<M, N, 16, __nv_bfloat16, float>();
    fragments<M, N, 16, signed char, int>();
    fragments<M, N, 16, unsigned char, int>();
}

void wmma_16x16() { fragments_of_each_type<16, 16>(); }
void wmma_32x8() { fragments_of_each_type<32, 8>(); }
void wmma_8x32() { fragments_of_each_type<8, 32>(); }
void wmma_tf32() { fragments<16, 16, 8, wmma::precision::tf32, float, float>(); }
void wmma_f64() { fragments<8, 8, 4, double, double>(); }

// As libraries do it: cp.async brings 32 bytes of each line to shared memory, and ldmatrix hands them out.
struct Operands {
    uint32_t a[4], b[2], d[4];
};

__device__ uint32_t in_shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

template <class Form> __global__ void by_tiles(const uint4 *a, const uint4 *b, uint2 *results) {
    __shared__ uint4 left[16][2], right[8][2];
    int lane = threadIdx.x;
    Operands each = {};
#pragma unroll 1
    for (int step = 0; step < STEPS; step++) {
        __pipeline_memcpy_async(&left[lane / 2][lane % 2], &a[(lane / 2 * STEPS + step) * 2 + lane % 2], 16);
        if (lane < 16)
            __pipeline_memcpy_async(&right[lane / 2][lane % 2], &b[(lane / 2 * STEPS + step) * 2 + lane % 2], 16);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(each.a[0]), "=r"(each.a[1]), "=r"(each.a[2]), "=r"(each.a[3])
                     : "r"(in_shared(&left[lane % 16][lane / 16])) : "memory");
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(each.b[0]), "=r"(each.b[1]) : "r"(in_shared(&right[lane % 8][lane / 8 % 2])) : "memory");
        Form::multiply(each);
        __syncwarp();
    }
    results[lane] = {each.d[0], each.d[1]};
    results[WARP + lane] = {each.d[2], each.d[3]};
}

// Its instructions read A from %4 to %7 and B from %8 and %9, and add to %0 to %3.
#define FORM(name, text)                                                                                              \
    struct name {                                                                                                     \
        __device__ static void multiply(Operands &x) {                                                                \
            asm volatile(text : "+r"(x.d[0]), "+r"(x.d[1]), "+r"(x.d[2]), "+r"(x.d[3])                                \
                         : "r"(x.a[0]), "r"(x.a[1]), "r"(x.a[2]), "r"(x.a[3]), "r"(x.b[0]), "r"(x.b[1]));             \
        }                                                                                                             \
    }
#define MMA(shape, types, d, a, b) "mma.sync.aligned." shape ".row.col." types " {" d "}, {" a "}, {" b "}, {" d "};"
#define FOUR "%0, %1, %2, %3"
#define AT_ONCE(shape, types, d) MMA(shape, types, d, "%4, %5, %6, %7", "%8, %9")
#define IN_TWO(shape, types, d) MMA(shape, types, d, "%4, %5", "%8") MMA(shape, types, d, "%6, %7", "%9")
#define IN_FOUR(shape, types)                                                                                         \
    MMA(shape, types, "%0, %1", "%4", "%8") MMA(shape, types, "%0, %1", "%6", "%9")                                   \
    MMA(shape, types, "%2, %3", "%5", "%8") MMA(shape, types, "%2, %3", "%7", "%9")

FORM(Halves8, IN_TWO("m16n8k8", "f16.f16.f16.f16", "%0, %2"));
FORM(Halves16, AT_ONCE("m16n8k16", "f16.f16.f16.f16", "%0, %2"));
FORM(HalvesToFloats8, IN_TWO("m16n8k8", "f32.f16.f16.f32", FOUR));
FORM(HalvesToFloats16, AT_ONCE("m16n8k16", "f32.f16.f16.f32", FOUR));
FORM(Brain8, IN_TWO("m16n8k8", "f32.bf16.bf16.f32", FOUR));
FORM(Brain16, AT_ONCE("m16n8k16", "f32.bf16.bf16.f32", FOUR));
FORM(Tensor4, IN_TWO("m16n8k4", "f32.tf32.tf32.f32", FOUR));
FORM(Tensor8, AT_ONCE("m16n8k8", "f32.tf32.tf32.f32", FOUR));
FORM(Bytes8x8, IN_FOUR("m8n8k16", "s32.s8.s8.s32"));
FORM(MixedBytes16, IN_TWO("m16n8k16", "satfinite.s32.u8.s8.s32", FOUR));
FORM(UnsignedBytes32, AT_ONCE("m16n8k32", "s32.u8.u8.s32", FOUR));
FORM(Nibbles8x8, IN_FOUR("m8n8k32", "s32.s4.s4.s32"));
FORM(MixedNibbles64, AT_ONCE("m16n8k64", "s32.s4.u4.s32", FOUR));
FORM(Bits256, AT_ONCE("m16n8k256", "s32.b1.b1.s32.and.popc", FOUR));

struct Factor {
    int bits, least, most;
    uint32_t (*encode)(int) = [](int value) { return uint32_t(value); };
};

const Factor F16{16, -3, 3, [](int value) { return uint32_t(__half_raw(half(float(value))).x); }};
const Factor BF16{16, -9, 9, [](int value) { return uint32_t(__nv_bfloat16_raw(__nv_bfloat16(float(value))).x); }};
const Factor TF32{32, -99, 99, [](int value) { return __builtin_bit_cast(uint32_t, float(value)); }};
const Factor S8{8, -128, 127}, U8{8, 0, 255}, S4{4, -8, 7}, U4{4, 0, 15}, B1{1, 0, 1};

const uint4 *packed(const Numbers &numbers, const Factor &factor) {
    std::vector<uint32_t> words(numbers.size() * factor.bits / 32);
    for (size_t i = 0; i < numbers.size(); i++)
        words[i * factor.bits / 32] |= (factor.encode(numbers[i]) & ~0u >> (32 - factor.bits)) << i * factor.bits % 32;
    return reinterpret_cast<uint4 *>(on_device(words));
}

template <class Form, class Sum> void tiles(const Factor &left, const Factor &right) {
    int depth = STEPS * 256 / left.bits;
    Numbers a = drawn(16 * depth, left.least, left.most), b = drawn(8 * depth, right.least, right.most);
    uint2 *results = on_device(std::vector<uint2>(2 * WARP));
    by_tiles<Form><<<1, WARP>>>(packed(a, left), packed(b, right), results);
    std::vector<uint2> found = on_host(results, 2 * WARP);
    for (int i = 0; i < 16 * 8; i++) {
        Sum pair[2];
        memcpy(pair, &found[i / 2], sizeof pair);
        EQUAL(double(pair[i % 2]), sum(a, b, i / 8, i % 8, depth));
    }
}

void mma_f16() {
    tiles<Halves8, half>(F16, F16);
    tiles<Halves16, half>(F16, F16);
    tiles<HalvesToFloats8, float>(F16, F16);
    tiles<HalvesToFloats16, float>(F16, F16);
}

void mma_bf16() {
    tiles<Brain8, float>(BF16, BF16);
    tiles<Brain16, float>(BF16, BF16);
}

void mma_tf32() {
    tiles<Tensor4, float>(TF32, TF32);
    tiles<Tensor8, float>(TF32, TF32);
}

void mma_integers() {
    tiles<Bytes8x8, int>(S8, S8);
    tiles<MixedBytes16, int>(U8, S8);
    tiles<UnsignedBytes32, int>(U8, U8);
    tiles<Nibbles8x8, int>(S4, S4);
    tiles<MixedNibbles64, int>(S4, U4);
    tiles<Bits256, int>(B1, B1);
}

// Each of the three results is the matrix transposed.
__global__ void transpose(const uint32_t *matrix, uint32_t *results) {
    __shared__ alignas(16) uint32_t given[WARP], stored[WARP];
    int lane = threadIdx.x;
    uint32_t own = given[lane] = matrix[lane], loaded, moved;
    __syncwarp();
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
                 : "=r"(loaded) : "r"(in_shared(given + 4 * lane)) : "memory");
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved) : "r"(own));
    asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};"
                 : : "r"(in_shared(stored + 4 * lane)), "r"(own) : "memory");
    __syncwarp();
    results[lane] = loaded, results[WARP + lane] = moved, results[2 * WARP + lane] = stored[lane];
}

void transpositions() {
    Numbers numbers = drawn(64, 0, 65535);
    uint16_t *results = on_device(std::vector<uint16_t>(3 * 64));
    transpose<<<1, WARP>>>((uint32_t *)on_device(std::vector<uint16_t>(numbers.begin(), numbers.end())), (uint32_t *)results);
    std::vector<uint16_t> found = on_host(results, 3 * 64);
    for (int i = 0; i < 3 * 64; i++)
        EQUAL(found[i], numbers[i % 8 * 8 + i % 64 / 8]);
}

int main(int count, char **words) {
    return run_parts(count, words,
                     {PART(wmma_16x16), PART(wmma_32x8), PART(wmma_8x32), PART(wmma_tf32), PART(wmma_f64), PART(mma_f16),
                      PART(mma_bf16), PART(mma_tf32), PART(mma_integers), PART(transpositions)});
}
