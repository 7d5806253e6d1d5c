"""A user of HIP's module API, to be run on the mock GPU: `module_client.py LAUNCHES`.

LAUNCHES is a JSON file. Each launch is made twice: with its `arguments`, then with its packed `buffer`.
"""

import functools
import json
import sys
from ctypes import CDLL, addressof, byref, c_size_t, c_void_p, create_string_buffer
from pathlib import Path

BUFFER_POINTER, BUFFER_SIZE, END = 1, 2, 3  # HIP_LAUNCH_PARAM_*
GRID, BLOCK = (1, 1, 1), (32, 1, 1)


def call(name, *arguments):
    if status := getattr(CDLL(None), name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


@functools.cache
def load(bundle):
    module = c_void_p()
    call("hipModuleLoad", byref(module), bundle.encode())
    return module


def launch_both_ways(bundle, kernel, arguments, buffer):
    function = c_void_p()
    call("hipModuleGetFunction", byref(function), load(bundle), kernel.encode())
    *values, packed = (create_string_buffer(bytes.fromhex(each)) for each in (*arguments, buffer))
    size = c_size_t(len(buffer) // 2)
    pointers = (c_void_p * len(values))(*map(addressof, values))
    extra = (c_void_p * 5)(BUFFER_POINTER, addressof(packed), BUFFER_SIZE, addressof(size), END)
    for way in ((pointers, None), (None, extra)):
        call("hipModuleLaunchKernel", function, *GRID, *BLOCK, 0, None, *way)
        call("hipDeviceSynchronize")


if __name__ == "__main__":
    for launch in json.loads(Path(sys.argv[1]).read_text()):
        launch_both_ways(**launch)
