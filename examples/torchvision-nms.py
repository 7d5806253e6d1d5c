#!/usr/bin/env python3
"""Run torchvision's CUDA kernels for nms on an AMD GPU: torchvision-nms.py WHEEL gfx1100"""

import json
import subprocess
import sys
import tempfile
from ctypes import CDLL, addressof, byref, c_bool, c_double, c_float, c_int, c_size_t, c_void_p, sizeof

BOXES = [(0, 0, 10, 10), (1, 1, 11, 11), (20, 20, 30, 30), (21, 19, 31, 29), (5, 5, 15, 15)]  # Best first.
wheel, gpu = sys.argv[1:]
runtime = CDLL("libamdhip64.so")


def hip(name, *arguments):
    if status := getattr(runtime, f"hip{name}")(*arguments):
        sys.exit(f"hip{name} failed with status {status}")


def fatpack(*arguments):
    return json.loads(subprocess.check_output(["fatpack", *arguments, "--json"]))


def allocate(size):
    pointer = c_void_p()
    hip("Malloc", byref(pointer), c_size_t(size))
    return pointer


def launch(part_of_name, grid, threads, shared_bytes, *arguments):
    (name,) = (name for name in bundles if part_of_name in name)
    module, kernel = c_void_p(), c_void_p()
    hip("ModuleLoad", byref(module), bundles[name].encode())
    hip("ModuleGetFunction", byref(kernel), module, name.encode())
    pointers = (c_void_p * len(arguments))(*map(addressof, arguments))
    hip("ModuleLaunchKernel", kernel, *grid, threads, 1, 1, shared_bytes, None, pointers, None)


with tempfile.TemporaryDirectory() as folder:
    fatpack("add-target", wheel, gpu, "-o", folder)
    files = fatpack("inspect", folder, "--by", "kernel")["files"]
    bundles = {name: file["path"] for file in files for name in file["fatbins"][0]["images"][0]["kernels"]}

    count, words = len(BOXES), (len(BOXES) + 63) // 64  # The mask has a bit for each pair of boxes.
    host_boxes, host_keep = (c_float * 4 * count)(*BOXES), (c_bool * count)()
    boxes, mask, keep = allocate(sizeof(host_boxes)), allocate(8 * words * count), allocate(count)
    hip("MemcpyHtoD", boxes, host_boxes, c_size_t(sizeof(host_boxes)))
    hip("MemcpyHtoD", keep, host_keep, c_size_t(count))
    # Arguments and launch shapes are CUDA's.
    launch("nms_kernel_implIfE", (words, words, 1), 64, 0, c_int(count), c_double(0.5), boxes, mask)
    launch("gather_keep_from_mask", (1, 1, 1), 64, 8 * words, keep, mask, c_int(count))
    hip("MemcpyDtoH", host_keep, keep, c_size_t(count))

print("kept:", [index for index in range(count) if host_keep[index]])
