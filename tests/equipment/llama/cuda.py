"""ggml's CUDA build, cut down to the kernels of some cases. The whole takes many minutes to port."""

import hashlib
import re
import shutil
import struct
from dataclasses import dataclass

import numpy as np
from elftools.elf.elffile import ELFFile

from tests.equipment import corpus, cuda_builds, cuda_programs
from tests.equipment.cache import cached_directory
from tests.equipment.llama.ggml import Kind, chosen

_KEPT = re.compile(
    rb"_Z\d+(quantize_mmq|mul_mat_q(_stream_k_fixup)?IL9ggml_type(2|3|6|8|10|12|14|20|39)ELi32ELb1E"
    rb"|mul_mat_fI7__half2Li32ELi(8ELi2ELb0|12ELi2ELb1)E"
    rb"|flash_attn_ext_f16I(Li(64|128)E){2}Li(32ELi1|8ELi4)ELb0ELb0ELb0E"
    rb"|flash_attn_stream_k_fixup_[a-z]+ILi(64|128)ELi(32ELi1|8ELi4)E"
    rb"|lightning_indexer_kernel_wmmaILi8ELi32ELl128ELl32EL9ggml_type1E)"
)
_CONTAINER = struct.Struct("<6xHQ")  # The sizes of its header and of the rest.


@dataclass(frozen=True)
class Indexer:
    """The one operation that ggml computes with `wmma`."""

    heads: int = 32
    batch: int = 2
    keys: int = 40
    operation = "lightning_indexer"

    def __str__(self):
        return "indexer"

    def inputs(self):
        queries, keys = (Kind.F32, (self.batch, self.heads, 128)), (Kind.F16, (self.keys, 1, 128))
        return [queries, keys, (Kind.F32, (self.batch, self.heads)), (Kind.F16, (self.batch, self.keys))]

    def expected(self, queries, keys, weights, mask):
        return np.einsum("th,thk->tk", weights, np.maximum(queries @ keys[:, 0].T, 0)) + mask


CASES = [
    *chosen("(?<!256)_by_19|_f16_by_(8|12)"),
    Indexer(),
]  # Those that ggml gives to tensor cores on sm_75.


def _cut_down(module):
    start, *kernels = module.split(b".entry ")
    if not any(map(_KEPT.match, kernels)):  # Each module has 100 KB of tables.
        start = re.sub(rb" = \{.*\};", b";", start)
    return b".entry ".join([start, *(it if _KEPT.match(it) else _trapping(it) for it in kernels)])


def _trapping(kernel):
    depth = 0
    for brace in re.finditer(rb"[{}]", kernel):
        depth += 1 if brace[0] == b"{" else -1
        if not depth:
            return kernel[: kernel.index(b"{")] + b"{\ntrap;\n}" + kernel[brace.end() :]
    return kernel  # It is only declared.


def _library():
    """The other kernels only trap."""
    original = corpus.file("cyllama-cuda12", "libggml-cuda*.so")

    def fill(directory):
        with open(shutil.copy(original, directory), "r+b") as file:
            at = ELFFile(file).get_section_by_name(".nv_fatbin")["sh_offset"]
            for target, module in cuda_builds.dump(original, "ptx"):
                file.seek(at)
                size = sum(_CONTAINER.unpack(file.read(_CONTAINER.size)))
                container = cuda_builds.fatbinary([("ptx", target, _cut_down(module))], "--compress-all")
                assert len(container) <= size
                file.seek(at)
                at += file.write(container.ljust(size, b"\0"))

    return (
        cached_directory(f"ggml-cuda-{hashlib.sha256(_KEPT.pattern).hexdigest()[:12]}", fill) / original.name
    )


def ported(gpu, directory):
    library = cuda_programs.port(_library(), [gpu], directory, "--allow=vendor-licensed")
    shutil.copy(corpus.file("cyllama-cuda12", "libggml-base*"), directory)
    return library
