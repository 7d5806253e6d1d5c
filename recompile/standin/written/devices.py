"""What a program is told about a GPU. Properties and attributes come from one answer of HIP's."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, SIZE, Body, Value, number
from fatpack.recompile.standin.table import Field, Property, table

_LARGEST_INT = (1 << 31) - 1


def version(f: Body, out: Value) -> None:
    f.require_pointers(out)
    f.write(out, table().releases[f.unit.major].version)


def count(f: Body, out: Value) -> None:
    """Programs that ignore the status rely on the zero."""
    f.require_pointers(out)
    f.write(out, 0)
    hip.attempt(f, "hipGetDeviceCount", out)


def properties(f: Body, out: Value, device: Value) -> None:
    f.require_pointers(out)
    answer = _ask(f, device)
    f.clear(out, table().releases[f.unit.major].properties_size)
    for row in table().properties.values():
        if (offset := table().offsets(row).get(f.unit.major)) is None:
            continue
        if row.size > 8:
            f.c("memcpy", out.type, f.at(out, offset), f.at(answer, row.at[0]), SIZE(row.size))
        else:
            f.put(out, Field(offset, row.size), _shown(f, answer, row))


def attribute(f: Body, out: Value, which: Value, device: Value) -> None:
    f.require_pointers(out)
    answer = _ask(f, device)
    values = {
        it.attribute[1]: _as_int(f, _shown(f, answer, it))
        for it in table().properties.values()
        if it.attribute
    }
    if f.unit.library is table().libraries["cuda"]:
        values[number("CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED")] = 0
    f.require_known(f.is_set(f.chosen(which, dict.fromkeys(values, 1), 0)), which)
    f.write(out, f.chosen(which, values, 0))


def _ask(f: Body, device: Value) -> Value:
    answer = f.local(table().records["hipDeviceProp_t"].size)
    hip.attempt(f, "hipGetDevicePropertiesR0600", answer, device)
    return answer


def _shown(f: Body, answer: Value, row: Property) -> Value:
    if isinstance(row.value, str):
        major, minor = divmod(f.unit.capability, 10)
        return major if row.value == "major" else minor
    if row.value is not None:
        return row.value
    return f.get(
        answer, table().records["hipDeviceProp_t"][row.source] if row.source else Field(row.at[0], row.size)
    )


def _as_int(f: Body, value: Value) -> Value:
    if isinstance(value, int) or value.type == INT:
        return value
    return f.select(f.test(value, ">", _LARGEST_INT), INT(_LARGEST_INT), f.trunc(value, INT))
