"""client.py LIBRARY FOLDER: calls hipBLASLt on the GPU.

FOLDER has the raw matrices, and `calls.json` with each call's function and arguments. It gains the raw
results, of those calls that succeed.
"""

import ctypes
import json
import os
import sys
from ctypes import byref, c_double, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

process = ctypes.CDLL(None)

TO_DEVICE, TO_HOST = 1, 2
F32, F64, I32 = 0, 1, 10
COMPUTE_TYPES = {F32: (2, c_float), F64: (7, c_double), I32: (9, c_int32)}
TRANSPOSE_A, TRANSPOSE_B, EPILOGUE, BIAS, BIAS_TYPE, AUX, AUX_ROWS = 0, 1, 2, 3, 4, 10, 11
POINTER_MODE, ALPHA_FOR_EACH_ROW = 13, 4
OPERATIONS = {"N": 111, "T": 112}
PLAIN, WITH_BIAS, WITH_AUX = 1, 4, 128
MAX_WORKSPACE, WORKSPACE_SIZE, RESULT_SIZE = 1, 1 << 20, 256


class FailedError(Exception):
    pass


def call(name, *arguments):
    if status := getattr(process, name)(*arguments):
        raise FailedError(f"{name} returned {status}")


def created(name, *arguments):
    call(name, byref(made := c_void_p()), *arguments)
    return made


def on_device(content):
    pointer = created("hipMalloc", c_size_t(len(content)))
    call("hipMemcpy", pointer, content, c_size_t(len(content)), TO_DEVICE)
    return pointer


def layout(kind, rows, columns):
    return created("hipblasLtMatrixLayoutCreate", kind, c_uint64(rows), c_uint64(columns), c_int64(rows))


def multiply(handle, result, a, b, c, bias, aux, alphas=None, *, types, layouts, sizes, epilogue, scales):
    (m, n, k), (inputs, output, sums) = sizes, types
    compute, scalar = COMPUTE_TYPES[sums]
    product = created("hipblasLtMatmulDescCreate", compute, sums)
    settings = {EPILOGUE: c_int32(epilogue)}
    settings |= {TRANSPOSE_A + at: c_int32(OPERATIONS[it]) for at, it in enumerate(layouts)}
    settings |= {BIAS: bias, BIAS_TYPE: c_int32(output)} if epilogue & WITH_BIAS else {}
    settings |= {AUX: aux, AUX_ROWS: c_int64(m)} if epilogue & WITH_AUX else {}
    settings |= {POINTER_MODE: c_int32(ALPHA_FOR_EACH_ROW)} if alphas else {}
    for key, value in settings.items():
        call("hipblasLtMatmulDescSetAttribute", product, key, byref(value), c_size_t(ctypes.sizeof(value)))
    shapes = (it if how == "N" else it[::-1] for it, how in zip(((m, k), (k, n)), layouts, strict=True))
    of_a, of_b, of_c = *(layout(inputs, *it) for it in shapes), layout(output, m, n)
    preference, room = created("hipblasLtMatmulPreferenceCreate"), c_size_t(WORKSPACE_SIZE)
    call("hipblasLtMatmulPreferenceSetAttribute", preference, MAX_WORKSPACE, byref(room), c_size_t(8))
    choice, count = ctypes.create_string_buffer(RESULT_SIZE), c_int32()
    described = handle, product, of_a, of_b, of_c, of_c, preference
    call("hipblasLtMatmulAlgoGetHeuristic", *described, 1, choice, byref(count))
    if not count.value:
        raise FailedError("it has no solution")
    alpha, beta = (byref(scalar(it)) for it in scales)
    matrices = a, of_a, b, of_b, beta, c, of_c, result, of_c
    workspace = created("hipMalloc", room), room
    call("hipblasLtMatmul", handle, product, alphas or alpha, *matrices, choice, *workspace, None)


def add(handle, result, a, b, *, sizes, scales):
    shape, (alpha, beta) = layout(F32, *sizes), (byref(c_float(it)) for it in scales)
    how = created("hipblasLtMatrixTransformDescCreate", F32)
    call("hipblasLtMatrixTransform", handle, how, alpha, a, shape, beta, b, shape, result, shape, None)


def softmax(handle, result, a, *, sizes):
    call("hipblasltExtSoftmax", F32, *sizes, 1, result, a, None)


def main(library, folder):
    assert process.dlopen(library.encode(), os.RTLD_LAZY | os.RTLD_GLOBAL)
    handle = created("hipblasLtCreate")
    for name, (function, inputs, size, options) in json.loads((folder / "calls.json").read_text()).items():
        result, data = on_device(bytes(size)), ctypes.create_string_buffer(size)
        matrices = (on_device((folder / it).read_bytes()) for it in inputs)
        try:
            {it.__name__: it for it in (multiply, add, softmax)}[function](
                handle, result, *matrices, **options
            )
            call("hipMemcpy", data, result, c_size_t(size), TO_HOST)
        except FailedError as error:
            print(f"{name}: {error}", flush=True)
        else:
            (folder / name).write_bytes(data.raw)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
    os._exit(0)
