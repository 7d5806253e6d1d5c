"""Launching kernels, and asking about them. A kernel is known by its stub in the host code, as in HIP."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, PTR, SIZE, VOID, Body, Value, hip_number, number
from fatpack.recompile.standin.table import Field, table
from fatpack.recompile.standin.written import registration, shared_memory

_LONGEST_BLOCK, _MOST_THREADS = 1024, (1 << 32) - 1


def handle_of(f: Body, handle: Value, stub: Value) -> None:
    f.require_pointers(handle)
    f.write(handle, stub)


def launch(f: Body, *arguments: Value) -> None:
    _check_grid(f, *arguments[1:4])
    shared_memory.check_launch(f, arguments[0], arguments[-2])
    hip.attempt(f, "hipLaunchKernel", *arguments)


def launch_together(f: Body, *arguments: Value) -> None:
    *others, shared, stream = arguments
    _check_grid(f, *others[1:4])
    shared_memory.check_launch(f, others[0], shared)
    hip.attempt(f, "hipLaunchCooperativeKernel", *others, f.trunc(shared, INT), stream)


def _check_grid(f: Body, grid: Value, depth: Value, block: Value) -> None:
    """An AMD GPU counts an axis' threads in 32 bits. HIP 7 lets them overflow, and runs the remainder."""
    width, height = f.trunc(grid, INT), f.trunc(f.lshr(grid, SIZE(32)), INT)
    for axis, size in enumerate((width, height, depth)):
        most = table().properties[f"maxGridSize[{axis}]"].value
        f.require(f.test(size, "<=", most), "cudaErrorInvalidConfiguration")
    row = f.trunc(block, INT)
    f.require(f.test(row, "<=", _LONGEST_BLOCK), "cudaErrorInvalidConfiguration")
    threads = f.mul(f.zext(width, SIZE), f.zext(row, SIZE))
    with f.if_then(f.test(threads, ">", _MOST_THREADS), likely=False):
        f.say(f"a kernel needs a row of %zu threads and an AMD GPU can run {_MOST_THREADS}", threads)
        f.say("the program has no reason to expect that, so it is ended before it uses missing results")
        f.c("abort", VOID)


def launch_as_configured(f: Body, configuration: Value, stub: Value, values: Value) -> None:
    record = table().records["cudaLaunchConfig_t"]
    f.require_pointers(configuration)
    shape = [it for name in ("gridDim", "blockDim") for it in _dim3(f, configuration, record[name])]
    stream = hip.stream(f, f.get(configuration, record["stream"], PTR))
    arguments = (stub, *shape, values, f.get(configuration, record["dynamicSmemBytes"]), stream)
    count = f.zext(f.get(configuration, record["numAttrs"]), SIZE)
    with f.if_else(_is_cooperative(f, f.get(configuration, record["attrs"], PTR), count)) as (
        together,
        apart,
    ):
        with together:
            launch_together(f, *arguments)
        with apart:
            launch(f, *arguments)


def _dim3(f: Body, record: Value, field: Field) -> tuple[Value, Value]:
    """As it is passed: x and y in one register, and z in the next."""
    return f.get(record, Field(field.offset, 8)), f.get(record, Field(field.offset + 8, 4))


def _is_cooperative(f: Body, first: Value, count: Value) -> Value:
    """The launch fails if it asks for anything else than that, hints, and clusters of one block."""
    record, answer = table().records["cudaLaunchAttribute"], f.local(4)
    f.require(f.or_(f.is_set(first), f.is_unset(count)))
    with f.each_below(count) as index:
        attribute = f.at(first, f.mul(index, SIZE(record.size)))
        kind = f.get(attribute, record["id"])
        known = ("cudaLaunchAttributeCooperative", "cudaLaunchAttributeClusterDimension")
        f.require(f.is_one_of(kind, *known, *table().members("launch_hints")), "cudaErrorNotSupported")
        with f.if_then(f.is_one_of(kind, "cudaLaunchAttributeCooperative")):
            f.write(answer, f.get(attribute, record["val.cooperative"]))
        with f.if_then(f.is_one_of(kind, "cudaLaunchAttributeClusterDimension")):
            for axis in "xyz":
                blocks = f.get(attribute, record[f"val.clusterDim.{axis}"])
                f.require(f.test(blocks, "<=", 1), "cudaErrorNotSupported")
    return f.is_set(f.read(answer, INT))


def attributes(f: Body, out: Value, stub: Value) -> None:
    """Libraries such as CUB choose their tuning by the versions, so those must be the PTX's."""
    ours, theirs = table().records["cudaFuncAttributes"], table().records["hipFuncAttributes"]
    f.require_pointers(out)
    answer = shared_memory.hip_attributes(f, stub)
    f.clear(out, ours.size)
    for name, field in theirs.fields.items():
        f.put(out, ours[name], f.get(answer, field))
    most, allowed = f.trunc(shared_memory.most_dynamic(f, stub), INT), ours["maxDynamicSharedSizeBytes"]
    with f.if_then(f.test(f.get(out, allowed), ">", most)):
        f.put(out, allowed, most)
    f.put(out, ours["ptxVersion"], f.shared(registration.architecture_of, INT, stub))
    f.put(out, ours["binaryVersion"], f.unit.capability)


def set_attribute(f: Body, stub: Value, which: Value, value: Value) -> None:
    with f.if_then(f.test(which, "==", hip_number("cudaFuncAttributeMaxDynamicSharedMemorySize"))):
        shared_memory.check_request(f, stub, f.zext(value, SIZE))
    hip.attempt(f, "hipFuncSetAttribute", stub, which, value)


def update_graph(f: Body, executable: Value, graph: Value, outcome: Value) -> None:
    record = table().records["cudaGraphExecUpdateResultInfo"]
    f.require_pointers(outcome)
    f.clear(outcome, record.size)
    f.put(outcome, record["result"], number("cudaGraphExecUpdateError"))  # In case HIP fails without a word.
    places = (f.at(outcome, record[name].offset) for name in ("errorNode", "result"))
    hip.attempt(f, "hipGraphExecUpdate", executable, graph, *places)
