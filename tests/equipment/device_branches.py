"""Which way the functions of AMD's device libraries go on each GPU, where they ask for its version."""

import functools
import operator
import re

from tests.equipment import judges

_LIBRARIES = ("ockl", "ocml", "hip")  # Those that a HIP kernel is linked with.
_FUNCTION = re.compile(r"^define [^@]*@([\w.]+)\((.*?)^}", re.MULTILINE | re.DOTALL)
_VERSION = "@__oclc_ISA_version"
_WORD = 1 << 32
_OPERATIONS = {"add": operator.add, "and": operator.and_, "or": operator.or_}
_RELATIONS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "gt": operator.gt}


@functools.cache
def _askers():
    """By name, the statements of each function that reads the version. A switch is on one line."""
    texts = (
        judges.run("llvm-dis-22", judges.device_libraries() / f"{name}.bc", "-o", "-") for name in _LIBRARIES
    )
    functions = (match.groups() for text in texts for match in _FUNCTION.finditer(text))
    return {name: body.replace("\n    ", " ").splitlines() for name, body in functions if _VERSION in body}


def _decisions(statements, version):
    """The outcome of each comparison of the version, or of a number that is made from it."""
    known = {line.split()[0]: version for line in statements if _VERSION in line}
    for line in statements:
        result, _, expression = line.strip().rpartition(" = ")
        used = next((name for name in re.findall(r"%\w+", expression) if name in known), None)
        if used is None:
            continue
        value = known[used]
        if expression.startswith("freeze"):
            known[result] = value
        elif expression.startswith("switch"):
            yield dict(re.findall(r"i32 (\d+), label (%\w+)", expression)).get(str(value))
        elif match := re.fullmatch(rf"icmp (?:samesign )?([su]?)(\w\w) i32 {used}, (-?\d+)", expression):
            modulo = (lambda number: number % _WORD) if match[1] == "u" else int
            yield _RELATIONS[match[2]](modulo(value), modulo(int(match[3])))
        elif match := re.fullmatch(rf"(\w+) (?:\w+ )*i32 {used}, (-?\d+)", expression):
            known[result] = _OPERATIONS[match[1]](value, int(match[2]))
        else:
            raise AssertionError(f"this use of the version is not understood: {line}")


@functools.cache
def branches_of(processor):
    """For each such function, a value that is equal for two GPUs if it decides alike on both."""
    digits = processor.removeprefix("gfx")
    version = int(digits[:-2]) * 1000 + int(digits[-2]) * 100 + int(digits[-1], 16)
    return {name: tuple(_decisions(statements, version)) for name, statements in _askers().items()}
