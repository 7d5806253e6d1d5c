"""Matrix products through a real rocBLAS on the mock GPU, compared with numpy's.

    .venv/bin/python -m tests.equipment.views.products TREE GPU

TREE has Debian's rocBLAS. If it has a HIP runtime and a C library too, those are used.
"""

import itertools
import struct
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.equipment import judges, mock_gpu, views
from tests.equipment.mock_gpu import build
from tests.equipment.mock_gpu.emulation import emulate

LIBRARIES = "usr/lib/x86_64-linux-gnu"
_HEADER = struct.Struct("<15i16s16s")
_OPERATIONS = {"N": 111, "T": 112, "C": 113}
# rocBLAS' number for each type, and numpy's type. A bf16 is the upper half of a float.
_TYPES = {
    "f16": (150, np.float16),
    "f32": (151, np.float32),
    "f64": (152, np.float64),
    "c32": (154, np.complex64),
    "c64": (155, np.complex128),
    "i8": (160, np.int8),
    "i32": (162, np.int32),
    "bf16": (168, np.float32),
}
# Of the inputs, of the result, and of the sums.
TYPES = (
    *((name, name, name) for name in ("f16", "f32", "f64", "c32", "c64")),
    *((name, result, "f32") for name in ("f16", "bf16") for result in (name, "f32")),
    ("i8", "i32", "i32"),
)
ALPHA, BETA = 2, -1


@dataclass(frozen=True)
class Product:
    types: tuple
    layout: str
    is_batched: bool = False
    sizes: tuple = (37, 21, 19)  # No tile divides them.


def every_kind():
    """Each type in each layout, and once through an array of pointers, which has kernels of its own."""
    for types in TYPES:
        operations = "NTC" if types[0].startswith("c") else "NT"
        yield from (Product(types, "".join(it)) for it in itertools.product(operations, repeat=2))
        yield Product(types, "TN", is_batched=True)


def multiply(tree, gpu, products):
    """The products that failed or differ from numpy's, and the kernels that ran."""
    generator, products = np.random.default_rng(1), list(products)
    cases = [_case(product, generator) for product in products]
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(b"".join(request for request, _ in cases))
        result = _run(next((tree / LIBRARIES).glob("librocblas.so.?")), file.name, gpu, emulate)
        answers = Path(file.name).read_bytes()
    assert result.status == 0, result.stderr
    wrong, end = [], 0
    for product, (request, expected) in zip(products, cases, strict=True):
        answer, end = answers[end : end + len(request)], end + len(request)
        found = answer[-len(expected) :]
        if _HEADER.unpack_from(answer)[0] or not is_equal(found, expected, product.types[1]):
            wrong.append(product)
    return wrong, [it.kernel for it in result.dispatches]


def dispatch(library, gpu):
    """The result of `mock_gpu.run` for one product, whose kernels are not executed."""
    request, _ = _case(Product(("f32",) * 3, "NN", sizes=(128,) * 3), np.random.default_rng(1))
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(request)
        return _run(library, file.name, gpu, execute=None)


def _run(library, file, gpu, execute):
    libraries = library.parent
    runtime = next(libraries.glob("libamdhip64.so.?"), None)
    system, path = libraries, libraries
    if runtime is None:  # Debian 13's rocBLAS needs a newer C library than Debian 12's.
        prefix = judges.newer_c_library()
        system = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
        path = f"{system}:{prefix / 'lib'}:{mock_gpu.dependencies(library)['LD_LIBRARY_PATH']}"
    program = build.program(views.HERE / "gemm.c")
    command = [system / "ld-linux-x86-64.so.2", "--library-path", path, program, library, file]
    return mock_gpu.run(command, gpu, runtime=runtime, execute=execute)


def _case(product, generator):
    """The request, and the result. The numbers are so small that no sum is rounded, even as a bf16."""
    (m, n, k), (inputs, output, sums) = product.sizes, product.types
    a, b, c = (small_matrix(generator, shape, inputs) for shape in ((m, k), (k, n), (m, n)))
    stored = [{"N": x, "T": x.T, "C": x.conj().T}[how] for x, how in zip((a, b), product.layout, strict=True)]
    matrices = [*(as_bytes(it, inputs) for it in stored), as_bytes(c, output)]
    header = _HEADER.pack(
        -1,
        product.is_batched,
        *(_OPERATIONS[how] for how in product.layout),
        *product.sizes,
        *(len(it) for it in stored),
        *(_TYPES[name][0] for name in product.types),
        *map(len, matrices),
        *(as_bytes(np.array(it), sums) for it in (ALPHA, BETA)),
    )
    return header + b"".join(matrices), as_bytes(ALPHA * a @ b + BETA * c, output)


def small_matrix(generator, shape, name):
    real, imaginary = generator.integers(-2, 3, (2, *shape))
    return real + 1j * imaginary if name.startswith("c") else real


def as_bytes(matrix, name):
    values = matrix.astype(_TYPES[name][1]).ravel(order="F")
    return (values.view(np.uint16)[1::2] if name == "bf16" else values).tobytes()


def _stored_type(name):
    return np.uint16 if name == "bf16" else _TYPES[name][1]


def is_equal(found, expected, name):
    """A zero may have either sign."""
    pair = (np.frombuffer(it, _stored_type(name)) for it in (found, expected))
    if name == "bf16":
        pair = ((it.astype(np.uint32) << 16).view(np.float32) for it in pair)
    return np.array_equal(*pair)


def main(tree, gpu):
    products = list(every_kind())
    wrong, kernels = multiply(Path(tree).absolute(), gpu, products)
    kinds = Counter("hand-written" if "_KLA_" in name else "compiled" for name in kernels)
    print(f"{len(products) - len(wrong)} of {len(products)} products equal numpy's; launches: {dict(kinds)}")
    print(*wrong, sep="\n", end="\n" * bool(wrong))
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
