"""Launches a kernel cooperatively on one buffer of words, and prints them afterwards. For the mock GPU.

client.py IMAGE KERNEL GRID WORKGROUP WORDS, of which the last three are JSON lists
"""

import json
import sys
from ctypes import CDLL, addressof, byref, c_size_t, c_uint32, c_void_p, sizeof

TO_DEVICE, TO_HOST = 1, 2


def call(name, *arguments):
    if status := getattr(CDLL(None), name)(*arguments):
        sys.exit(f"{name} failed with status {status}")


def main(image, kernel, grid, workgroup, words):
    module, function, buffer, host = c_void_p(), c_void_p(), c_void_p(), (c_uint32 * len(words))(*words)
    size, arguments = c_size_t(sizeof(host)), (c_void_p * 1)(addressof(buffer))
    call("hipModuleLoad", byref(module), image.encode())
    call("hipModuleGetFunction", byref(function), module, kernel.encode())
    call("hipMalloc", byref(buffer), size)
    call("hipMemcpy", buffer, host, size, TO_DEVICE)
    call("hipModuleLaunchCooperativeKernel", function, *grid, *workgroup, 0, None, arguments)
    call("hipMemcpy", host, buffer, size, TO_HOST)
    print(list(host))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(json.loads, sys.argv[3:]))
