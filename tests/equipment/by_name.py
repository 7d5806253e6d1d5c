"""A program that opens its kernel file by the GPU's name, as Blender's Cycles does, and runs one kernel.

Its argument is the file's path, with {} for the name. Like Cycles, it needs a zstd frame to state its size.
"""

import ctypes
import re
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from pathlib import Path

COUNT = 128
_TO_DEVICE, _TO_HOST = 1, 2
hip = ctypes.CDLL(None)


def call(name, *arguments):
    if status := getattr(hip, name)(*arguments):
        sys.exit(f"{name} failed with {status}")


def expanded(data):
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_getFrameContentSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_longlong
    size = zstd.ZSTD_getFrameContentSize(data, c_size_t(len(data)))
    plain = ctypes.create_string_buffer(size)
    assert zstd.ZSTD_decompress(plain, c_size_t(size), data, c_size_t(len(data))) == size
    return plain


def load(pattern):
    properties, module = ctypes.create_string_buffer(4096), c_void_p()
    call("hipGetDevicePropertiesR0600", properties, 0)
    path = Path(pattern.format(re.findall(rb"gfx\w+", properties.raw)[-1].decode()))
    if not path.exists():
        sys.exit(f"{path.name} was not found")
    if path.suffix == ".zst":
        call("hipModuleLoadData", byref(module), expanded(path.read_bytes()))
    else:
        call("hipModuleLoad", byref(module), bytes(path))
    return module


def launch(module, name, groups, size, *arguments):
    kernel, pointers = c_void_p(), (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    call("hipModuleGetFunction", byref(kernel), module, name.encode())
    call("hipModuleLaunchKernel", kernel, groups, 1, 1, size, 1, 1, 0, None, pointers, None)


def on_device(values):
    pointer, size = c_void_p(), c_size_t(ctypes.sizeof(values))
    call("hipMalloc", byref(pointer), size)
    call("hipMemcpy", pointer, values, size, _TO_DEVICE)
    return pointer


def fetch(values, pointer):
    call("hipMemcpy", values, pointer, c_size_t(ctypes.sizeof(values)), _TO_HOST)
    return list(values)


if __name__ == "__main__":
    values = (c_float * COUNT)(*range(COUNT))
    launch(load(sys.argv[1]), "mirror", 2, 64, pointer := on_device(values), c_int(1))
    print(*fetch(values, pointer))
