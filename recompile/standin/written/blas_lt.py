"""cuBLASLt's plain product, over hipBLAS: hipBLASLt has code for few GPUs.

A handle holds nothing here, so cuBLAS' own serves as one too, as NVIDIA's does.
"""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from fatpack.recompile.standin import hashing, hip, loading
from fatpack.recompile.standin.builder import (
    CHAR,
    INT,
    PTR,
    SIZE,
    VOID,
    Body,
    Value,
    fields,
    hip_number,
    number,
)
from fatpack.recompile.standin.table import table
from fatpack.recompile.standin.written import blas

_TYPE, _ROWS, _COLUMNS, _LEADING = _LAYOUT = fields(4, 4, 4, 4)
_COMPUTE, _SCALE, _POINTER_MODE, _ON_A, _ON_B = _PRODUCT = fields(4, 4, 4, 4, 4)
_, _THREAD, _DEVICE, _STREAM, _HIP_HANDLE = _WORKER = fields(8, 8, 4, 8, 8)
_UNSUPPORTED = "CUBLAS_STATUS_NOT_SUPPORTED"
_HOST, _ON_DEVICE, _BY_ROW_ALONE, _BY_ROW = _POINTER_MODES = tuple(
    f"CUBLASLT_POINTER_MODE_{name}"
    for name in ("HOST", "DEVICE", "ALPHA_DEVICE_VECTOR_BETA_ZERO", "ALPHA_DEVICE_VECTOR_BETA_HOST")
)
_SCALE_OF_COMPUTE = {"16F": "CUDA_R_16F", "32F": "CUDA_R_32F", "64F": "CUDA_R_64F", "32I": "CUDA_R_32I"}
_FLOAT = ir.FloatType()


def create(f: Body, out: Value) -> None:
    f.require_pointers(out)
    f.require(loading.has_hipblas(f), "CUBLAS_STATUS_NOT_INITIALIZED")
    f.write(out, f.allocated(1))


def destroy(f: Body, record: Value) -> None:
    f.c("free", VOID, record)


def create_layout(f: Body, out: Value, kind: Value, *sizes: Value) -> None:
    for size in sizes:
        f.require(f.test(size, "<", 1 << 31), _UNSUPPORTED)
    _create(f, out, [kind, *(f.trunc(size, INT) for size in sizes)])


def create_product(f: Body, out: Value, compute: Value, scale: Value) -> None:
    _create(f, out, [compute, scale, number(_HOST), hip_number("CUBLAS_OP_N"), hip_number("CUBLAS_OP_N")])


def _create(f: Body, out: Value, values: Sequence[Value]) -> None:
    f.require_pointers(out)
    f.write(out, record := f.allocated(8 * len(values)))
    for field, value in zip(fields(*[4] * len(values)), values, strict=True):
        f.put(record, field, value)


def set_attribute(f: Body, product: Value, which: Value, place: Value, size: Value) -> None:
    """A product that was denied an attribute is spoilt, lest a caller that goes on gets another product."""
    f.require_pointers(product)
    status = f.shared(_set_attribute, INT, product, which, place, size)
    with f.if_then(f.is_set(status)):
        f.put(product, _POINTER_MODE, -1)
        f.give(status)


def _set_attribute(f: Body, product: Value, which: Value, place: Value, size: Value) -> int:
    f.require_pointers(place)
    f.require(f.is_one_of(f.get(product, _POINTER_MODE), *_POINTER_MODES), _UNSUPPORTED)
    for name, field in {"TRANSA": _ON_A, "TRANSB": _ON_B, "POINTER_MODE": _POINTER_MODE}.items():
        with f.if_then(f.is_one_of(which, f"CUBLASLT_MATMUL_DESC_{name}")):
            f.require(f.test(size, "==", field.size))
            value = f.read(place, INT)
            if field is _POINTER_MODE:
                f.require(f.is_one_of(value, *_POINTER_MODES), _UNSUPPORTED)
            f.put(
                product, field, value if field is _POINTER_MODE else hip.enum("cublasOperation_t", f, value)
            )
            f.give()
    f.say("cuBLASLt's attribute %d of a product is not supported on AMD GPUs", which)
    return number(_UNSUPPORTED)


def _run(f: Body, work: Sequence[Value], alpha: Value, beta: Value, *result: Value) -> None:
    """`work` has the other arguments of hipBLAS' product in their order."""
    names = table().libraries["cublas"].exports(f.unit.major)["cublasGemmEx"].hip
    head, factors, compute = work[:6], work[6:-1], work[-1]
    hip.attempt(f, names, *head, alpha, *factors, beta, *result, compute, hip_number("CUBLAS_GEMM_DEFAULT"))


def multiply(f: Body, handle: Value, product: Value, *rest: Value) -> None:
    """D = alpha op(A) op(B) + beta C. The algorithm and the workspace are the library's to ignore."""
    alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, _, _, _, stream = rest
    blas.require_handle(f, handle)
    f.require_pointers(product, alpha, of_a, of_b, of_c, of_d)
    (m, k), (depth, n) = _shape(f, of_a, f.get(product, _ON_A)), _shape(f, of_b, f.get(product, _ON_B))
    for one, other in ((k, depth), (m, f.get(of_d, _ROWS)), (n, f.get(of_d, _COLUMNS))):
        f.require(f.test(one, "==", other))
    for field in _LAYOUT:
        f.require(f.test(f.get(of_c, field), "==", f.get(of_d, field)), _UNSUPPORTED)
    f.require(f.test(c, "==", d), _UNSUPPORTED)
    mode, compute, scale = (f.get(product, field) for field in (_POINTER_MODE, _COMPUTE, _SCALE))
    f.require(f.is_one_of(mode, *_POINTER_MODES), _UNSUPPORTED)

    worker = _worker(f, stream)
    pointer_mode = f.zext(f.is_one_of(mode, _ON_DEVICE), INT)
    hip.attempt(f, "hipblasSetPointerMode", worker, pointer_mode)
    head = (worker, f.get(product, _ON_A), f.get(product, _ON_B), m, n, k)
    work = (*head, *_matrix(f, a, of_a), *_matrix(f, b, of_b), compute)
    with f.if_then(f.test(f.get(of_d, _TYPE), "==", hip_number("CUDA_R_8I"))):
        f.require(f.test(scale, "==", hip_number("CUDA_R_32F")), _UNSUPPORTED)
        _multiply_to_bytes(f, work, mode, (alpha, beta), d, of_d, stream)
    usual = {hip_number(f"CUBLAS_COMPUTE_{key}"): hip_number(it) for key, it in _SCALE_OF_COMPUTE.items()}
    f.require(f.test(scale, "==", f.chosen(compute, usual, -1)), _UNSUPPORTED)
    for kind in ("CUDA_C_32F", "CUDA_C_64F"):  # hipBLAS would read their real scales as complex.
        f.require(f.test(f.get(of_d, _TYPE), "!=", hip_number(kind)), _UNSUPPORTED)
    f.require(f.is_one_of(mode, _HOST, _ON_DEVICE), _UNSUPPORTED)
    _run(f, work, alpha, beta, *_matrix(f, d, of_d))


def _shape(f: Body, layout: Value, operation: Value) -> tuple[Value, Value]:
    rows, columns = f.get(layout, _ROWS), f.get(layout, _COLUMNS)
    is_plain = f.test(operation, "==", hip_number("CUBLAS_OP_N"))
    return f.select(is_plain, rows, columns), f.select(is_plain, columns, rows)


def _matrix(f: Body, data: Value, layout: Value) -> tuple[Value, ...]:
    return data, f.get(layout, _TYPE), f.get(layout, _LEADING)


def _worker(f: Body, stream: Value) -> Value:
    """A handle of hipBLAS' has settings and a workspace, so it serves one thread, one GPU and one stream."""
    device, found = f.local(4), f.local(8)
    hip.attempt(f, "hipGetDevice", device)
    key = {
        _THREAD: f.c("pthread_self", SIZE),
        _DEVICE: f.read(device, INT),
        _STREAM: f.ptrtoint(stream, SIZE),
    }
    with hashing.candidates(f, "workers", stream) as worker:
        thread, gpu, queue = (f.test(f.get(worker, field), "==", value) for field, value in key.items())
        with f.if_then(f.and_(thread, f.and_(gpu, queue))):
            f.write(found, f.get(worker, _HIP_HANDLE))
    with f.if_then(f.is_unset(f.read(found, PTR))):
        f.write(found, made := blas.new_hip_handle(f))
        worker = f.allocated(8 * len(_WORKER))
        for field, value in (key | {_HIP_HANDLE: made}).items():
            f.put(worker, field, value)
        hashing.add(f, "workers", stream, worker)
    hip.attempt(f, "hipblasSetStream", f.read(found, PTR), stream)
    return f.read(found, PTR)


def _multiply_to_bytes(
    f: Body,
    work: Sequence[Value],
    mode: Value,
    scales: Sequence[Value],
    d: Value,
    layout: Value,
    stream: Value,
) -> None:
    """hipBLAS has no such product. Its sums go to host memory, where the CPU scales and rounds them."""
    f.require(f.not_(f.is_one_of(mode, _ON_DEVICE)), _UNSUPPORTED)
    with f.if_then(f.not_(f.is_one_of(mode, _BY_ROW_ALONE))):
        f.require_pointers(scales[1])
        f.require(f.fcmp_ordered("==", f.read(scales[1], _FLOAT), _FLOAT(0)), _UNSUPPORTED)
    rows, columns = (f.zext(f.get(layout, field), SIZE) for field in (_ROWS, _COLUMNS))
    f.give_if(f.is_unset(f.mul(rows, columns)))
    room = f.local(8)
    hip.attempt(f, "hipHostMalloc", room, f.mul(f.mul(rows, f.add(columns, SIZE(1))), SIZE(4)), 0)
    status = f.shared(_scale_on_host, INT, mode, scales[0], f.read(room, PTR), d, layout, stream, *work)
    hip.attempt(f, "hipHostFree", f.read(room, PTR))
    f.give(status)


def _scale_on_host(
    f: Body, mode: Value, alpha: Value, room: Value, d: Value, layout: Value, stream: Value, *work: Value
) -> None:
    """`room` takes a scale for each row, and then the sums, which the bytes overwrite."""
    rows, columns, leading = (f.zext(f.get(layout, field), SIZE) for field in (_ROWS, _COLUMNS, _LEADING))
    sums, one, zero = f.at(room, f.mul(rows, SIZE(4))), f.local(4), f.local(4)
    f.write(one, 1)
    _run(f, work, one, zero, sums, hip_number("CUDA_R_32I"), f.trunc(rows, INT))
    is_by_row, anywhere = f.is_one_of(mode, _BY_ROW, _BY_ROW_ALONE), hip_number("cudaMemcpyDefault")
    with f.if_then(is_by_row):
        hip.attempt(f, "hipMemcpyAsync", room, alpha, f.mul(rows, SIZE(4)), anywhere, stream)
    hip.attempt(f, "hipStreamSynchronize", stream)
    with f.each_below(f.mul(rows, columns)) as index:
        scale = f.read(f.select(is_by_row, f.at(room, f.mul(f.urem(index, rows), SIZE(4))), alpha), _FLOAT)
        exact = f.fmul(scale, f.sitofp(f.read(f.at(sums, f.mul(index, SIZE(4))), INT), _FLOAT))
        for relation, limit in ((">", 127), ("<", -128)):
            exact = f.select(f.fcmp_ordered(relation, exact, _FLOAT(limit)), _FLOAT(limit), exact)
        f.write(f.at(sums, index), f.trunc(f.c("lrintf", SIZE, exact), CHAR))
    hip.attempt(f, "hipMemcpy2DAsync", d, leading, sums, rows, rows, columns, anywhere, stream)
    hip.attempt(f, "hipStreamSynchronize", stream)
