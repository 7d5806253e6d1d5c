"""Run the kernels on an NVIDIA GPU, through the driver's own compiler."""

import ctypes
from functools import cache

import numpy as np

from tests.equipment.ptx_reference.kernels import ARCHITECTURE

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


class DriverError(Exception):
    pass


@cache
def _driver():
    return ctypes.CDLL("libcuda.so.1")


def _call(function, *arguments):
    if status := getattr(_driver(), function)(*arguments):
        raise DriverError(f"{function} returned {status}")


def _get(kind, function, *arguments):
    result = kind()
    _call(function, ctypes.byref(result), *arguments)
    return result


def _first_device():
    _call("cuInit", 0)
    return _get(ctypes.c_int, "cuDeviceGet", 0)


def gpu():
    """The name of the first GPU, if it can run the kernels."""
    try:
        device = _first_device()
    except (OSError, DriverError):
        return None
    major, minor = (
        _get(ctypes.c_int, "cuDeviceGetAttribute", each, device).value for each in (_MAJOR, _MINOR)
    )
    return f"sm_{major}{minor}" if 10 * major + minor >= ARCHITECTURE else None


class Hardware:
    def __init__(self, text):
        _call("cuCtxSetCurrent", _get(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", _first_device()))
        self.module = _get(ctypes.c_void_p, "cuModuleLoadData", text.encode())

    def run(self, name, grid, block, buffers, parameter, shared_bytes):
        """The buffers afterwards."""
        function = _get(ctypes.c_void_p, "cuModuleGetFunction", self.module, name.encode())
        sizes = [ctypes.c_size_t(each.nbytes) for each in buffers]
        addresses = [_get(ctypes.c_uint64, "cuMemAlloc_v2", size) for size in sizes]
        for address, buffer, size in zip(addresses, buffers, sizes, strict=True):
            _call("cuMemcpyHtoD_v2", address, buffer.tobytes(), size)
        values = [*addresses, ctypes.create_string_buffer(parameter)]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        _call("cuLaunchKernel", function, *grid, *block, shared_bytes, None, pointers, None)
        _call("cuCtxSynchronize")
        results = [np.empty(each.size, np.uint64) for each in buffers]
        for address, result, size in zip(addresses, results, sizes, strict=True):
            _call("cuMemcpyDtoH_v2", ctypes.c_void_p(result.ctypes.data), address, size)
            _call("cuMemFree_v2", address)
        return results
