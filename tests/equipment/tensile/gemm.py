"""Launches one hand-written kernel in the emulator as Tensile's host code would. Its name says how."""

import re
import struct
from dataclasses import dataclass, replace

import numpy as np

from fatpack import emulator
from tests.equipment.counting import mnemonics
from tests.equipment.tensile.matrices import TYPES, as_numbers, draw, stored

_NAME = re.compile(
    r"Cijk_A(?P<a>ilk|lik)(?P<conjugate_a>C?)_B(?P<b>ljk|jlk)(?P<conjugate_b>C?)_"
    r"(?P<types>I8II|4xi8II|[HBS]{2}S|[HSDCZB]|I8)_?B(?P<wider>H?)R?Z?(?P<pointers>_GB)?_\w*?"
    r"MT(?P<m>\d+)x(?P<n>\d+)x(?P<k>\d+)_"
)
_BATCHES, _MAGIC_SHIFT = 2, 31
_MOST_BUSY_PARTS = 4  # A sum that kept each of 55 parts as busy would take the emulator many minutes.
_ADDRESS = 0x5000_0000_0000 - 4096  # The first matrix crosses a multiple of 4 GiB, so that carries matter.


class NotDriven(Exception):
    """The kernel has arguments or conditions that are not modelled here."""


@dataclass(frozen=True)
class Case:
    """In tiles, and in steps of the main loop."""

    rows: float
    columns: float
    depth: float
    alpha: int
    beta: int


# Whole tiles without scaling have a path of their own.
CASES = Case(1.4, 1.3, 3.4, 2, 3), Case(1, 1, 2, 1, 0), Case(0.6, 0.7, 0.7, -1, 0)


def _setting(name, key, default=1):
    match = re.search(rf"_{key}(n?)(\d+)(?:_|$)", name)
    return int(match[2]) * (-1 if match[1] else 1) if match else default


def _types(match):
    """Of the factors, the result and alpha."""
    letters = re.findall("I8|.", match["types"].replace("4xi8", "I8"))
    if len(letters) == 1:
        wide = "I" if letters == ["I8"] else "S" if match["wider"] else letters[0]
        return letters[0], "I" if wide == "I" else letters[0], wide
    return tuple(letters)


def _sizes(name, match, case):
    split = min(_setting(name, "GSU"), _MOST_BUSY_PARTS)
    wanted = case.rows * int(match["m"]), case.columns * int(match["n"]), case.depth * int(match["k"]) * split
    multiples = (_setting(name, key) for key in ("AF0EM", "AF1EM", "ASEM"))
    return [-(-int(size) // step) * step for size, step in zip(wanted, multiples, strict=True)]


def _mapping(name, tiles):
    """How workgroups are reordered."""
    width = _setting(name, "WGM")
    count = tiles[width >= 0]
    remainder = count % (width := max(abs(width), 1)) or width
    return {
        "numfullblocks": [count // width],
        "wgmremainder1": [remainder],
        "magicnumberwgmremainder1": [(1 << _MAGIC_SHIFT) // remainder + 1],
    }


def _arguments(declared, values):
    """Releases name them differently, and older ones list each word of an array."""
    for argument in declared:
        key = re.sub(r"^(address|tensor2d)|(?<=stride)s", "", argument[".name"].lower())
        stem, index = (key, None) if key in values else (key[:-1], key[-1])
        if stem not in values:
            raise NotDriven(f"it takes {argument['.name']}")
        value = values[stem][int(index) : int(index) + 1] if index else values[stem]
        if isinstance(value, list):
            value = struct.pack(f"<{len(value)}{'Q' if argument['.size'] == 8 * len(value) else 'I'}", *value)
        yield value * (argument[".size"] // len(value))  # A half is given twice.


def is_driven(name):
    return bool(_NAME.match(name)) and not re.search(r"_AS(E|GT|LT)\d|_(PK|SK)n?[1-9]", name)


def run(image, name, case):
    """What the kernel computes, and what numpy does."""
    if not is_driven(name):
        raise NotDriven("it is for particular sizes or types")
    match = _NAME.match(name)
    (factor, result, scale), (m, n, k) = _types(match), _sizes(name, match, case)
    split = _setting(name, "GSU")
    # With a split sum, other kernels see to beta. Its parts are added to D, or stored side by side.
    kernel = emulator.load(image).kernel(name)
    # Some kernels add theirs atomically although their name says otherwise.
    is_side_by_side = split > 1 and "GSUAMB" in name and not any("atomic" in it for it in mnemonics(image))
    parts = split if is_side_by_side else 1
    has_workspace = parts > 1 or (split > 1 and result != scale)
    if split > 1:
        result, case = scale, replace(case, alpha=1, beta=int(parts == 1))
    random, module = np.random.default_rng(m + n + k), kernel.module
    packing = 4 if "4x" in match["types"] else 1  # Along the sum.
    a, b = (draw(random, factor, (_BATCHES, size, k * packing)) for size in (m, n))
    c = draw(random, result, (_BATCHES, m, n))
    product = (a.conj() if match["conjugate_a"] else a) @ (b.conj() if match["conjugate_b"] else b).mT
    expected = case.alpha * product + case.beta * c
    a, b = (stored(factor, it).view(np.int32 if packing > 1 else TYPES[factor]) for it in (a, b))
    in_memory = {
        "a": a.mT if match["a"] == "ilk" else a,
        "b": b.mT if match["b"] == "jlk" else b,
        "c": stored(result, c.mT),
        "d": stored(result, np.concatenate([c.mT] * parts)),
    }
    tiles = [-(-m // int(match["m"])), -(-n // int(match["n"]))]
    values = _mapping(name, tiles) | {
        "alpha": stored(scale, case.alpha).tobytes(),
        "beta": stored(scale, case.beta).tobytes(),
        "sizesfree": [m, n, _BATCHES],
        "sizessum": [k],
        "numworkgroups": tiles,
        "origstaggeruiter": [0],
        "padding": [0],
    }
    addresses = {}
    for number, (letter, array) in enumerate(in_memory.items()):
        at = addresses[letter] = module.memory.allocate(array.tobytes(), _ADDRESS + (number << 32))
        if match["pointers"] and not (has_workspace and letter in "cd"):
            at = module.memory.allocate(at + array[0].nbytes * np.arange(_BATCHES, dtype=np.uint64))
        values |= {letter: [at], f"offset{letter}": [0], f"size{letter}": [array[0].size]}
        values[f"stride{letter}"] = [array.shape[-1], array[0].size]
    arguments = list(_arguments(kernel.metadata[".args"], values))
    grid = tiles[0], tiles[1] * split, _BATCHES
    emulator.launch(kernel, grid, kernel.metadata[".max_flat_workgroup_size"], arguments)
    actual = module.memory.array(addresses["d"], TYPES[result]).reshape(parts, _BATCHES, n, m)
    return as_numbers(result, actual).sum(axis=0), as_numbers(result, stored(result, expected.mT))
