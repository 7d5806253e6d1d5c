"""The programs that try the stand-ins, and what is wrong with a run of one."""

import json
import re

import numpy as np

from fatpack.recompile.standin.table import table
from tests.equipment import judges
from tests.equipment.cuda_programs import HERE, build, toolkit

# clang's driver passes its own option for this on only for HIP.
_PER_THREAD = ("-Xclang", "-fgpu-default-stream=per-thread", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
_PRINTED_BY = {"printing": ["the GPU has 42 and a word"]}
PRODUCTS = 23


def _empty(stem, major):
    return toolkit.empty_library(stem, major, table().libraries[stem].exports(major))


def runtime(release, per_thread=False):
    return build(
        HERE / "runtime.cu", release, options=_PER_THREAD * per_thread, libraries=[_empty("cuda", 1)]
    )


def products(release):
    libraries = [_empty(stem, release) for stem in ("cublas", "cublasLt")]
    return build(
        HERE / "products.cu", release, options=[f"-I{judges.cublas_headers(release)}"], libraries=libraries
    )


def algorithms(release):
    return build(HERE / "algorithms.cu", release)


def parts(program):
    return re.findall(r"PART\((\w+)\)", (HERE / f"{program.name}.cu").read_text())


def faults(result, chosen):
    """Of a run of the `chosen` parts."""
    lines = result.stdout.splitlines()
    printed = [json.loads(line) for line in lines if line.startswith("{")]
    found = [f"{each['name']} differs from numpy" for each in printed if not _is_right(each)]
    wanted = [line for part in chosen for line in (*_PRINTED_BY.get(part, ()), f"{part}: right")]
    said = [line for line in lines if not line.startswith("{")]
    if said != wanted or result.status or len(printed) != PRODUCTS * ("mixed_types" in chosen):
        found += [f"exit code {result.status}, {len(printed)} products", *said, result.stderr[-2000:]]
    return found


def _whole(printed):
    return np.reshape(printed["values"], printed["shape"]).astype(float).swapaxes(1, 2)


def _is_right(product):
    """The rows that pad the result must be as they were."""
    a, b, c = (_whole(it)[:, : it["rows"]] if (it := product.get(name)) else None for name in "abc")
    if b is None:
        values = product["alpha"] * c @ np.linalg.inv(np.triu(a))
    else:
        a, b = (
            it.swapaxes(1, 2) if turned else it for it, turned in zip((a, b), product["turned"], strict=True)
        )
        values = np.reshape(product["alpha"], (-1, 1)) * (a @ b) + product["beta"] * c
    wanted = _whole(product["c"])
    wanted[:, : c.shape[1]] = np.rint(values).clip(-128, 127) if product.get("is_bytes") else values
    return np.array_equal(_whole(product["result"]), wanted)
