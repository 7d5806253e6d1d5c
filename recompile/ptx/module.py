"""Lower a whole module. A kernel that has no translation becomes a trap, and is reported."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod

from fatpack.core.model import Problem
from fatpack.recompile.ptx import variables
from fatpack.recompile.ptx.denormals import prefers_flushing
from fatpack.recompile.ptx.errors import MalformedError, PtxError, UnsupportedError
from fatpack.recompile.ptx.frame import Needs, NeedsDenormalsError, Setting
from fatpack.recompile.ptx.functions import Lowered, kernel_head, lower_function
from fatpack.recompile.ptx.linking import Program
from fatpack.recompile.ptx.syntax import Function, Variable
from fatpack.recompile.ptx.types import TYPES

_LARGEST_BLOCK, _LDS_SIZE = 1024, 1 << 16
_HINTS = {"maxntid", "reqntid", "minnctapersm", "maxnctapersm", "maxnreg", "noreturn", "maxclusterrank"}
# What a wave can be given at its start. LLVM asks the runtime for all that is not declined.
_INPUTS = ("implicitarg-ptr", *(f"{kind}-id-{axis}" for kind in ("workitem", "workgroup") for axis in "xyz"))
_SERVICES = ("hostcall-ptr", "multigrid-sync-arg")
_NEVER_USED = (
    "dispatch-ptr", "dispatch-id", "heap-ptr", "default-queue", "completion-action",
    "cluster-id-x", "cluster-id-y", "cluster-id-z",
)  # fmt: skip
_FLUSHING = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
_TRAP = "call void @llvm.trap()\nunreachable"

_Variant = tuple[Function, bool]  # And whether it flushes denormals.


@dataclass
class Result:
    text: str = ""
    kernels: int = 0
    failures: dict[str, UnsupportedError] = field(default_factory=dict)  # By kernel.
    warnings: dict[Problem, list[str]] = field(default_factory=dict)  # With the kernels that each is about.


def lower_module(program: Program, setting: Setting, has_aperture_registers: bool) -> Result:
    """Raises `MalformedError`, and `UnsupportedError` if no part of the module can be compiled."""
    for module in program.modules:
        if module.address_size != 64:
            raise UnsupportedError("it has 32-bit addresses", module.at)
        if "map_f64_to_f32" in module.target_options:
            raise UnsupportedError("map_f64_to_f32 has no translation", module.at)
    return _Lowerer(program, setting, has_aperture_registers).run()


class _Lowerer:
    def __init__(self, program: Program, setting: Setting, has_aperture_registers: bool) -> None:
        self._program, self._setting = program, setting
        self._has_aperture_registers = has_aperture_registers
        self._lowered: dict[_Variant, Lowered | UnsupportedError | NeedsDenormalsError] = {}

    def run(self) -> Result:
        result, definitions = Result(), []
        emitted: dict[_Variant, Lowered] = {}
        reaches: dict[Function, list[Needs]] = {}  # Of each kernel and all that it calls by name.
        for kernel in self._program.functions:
            if not (kernel.is_kernel and kernel.body):
                continue
            result.kernels += 1
            try:
                reached = self._reach_in_best_mode(kernel)
                _check_fits(kernel, reached.values())
            except UnsupportedError as error:
                result.failures[kernel.name] = error
                definitions.append(
                    f"{kernel_head(kernel)} {self._attributes(Needs(), False)} {{\n{_TRAP}\n}}"
                )
            else:
                emitted |= reached
                for warning in dict.fromkeys(it for each in reached.values() for it in each.needs.warnings):
                    result.warnings.setdefault(warning, []).append(kernel.name)
                reaches[kernel] = [it.needs for it in reached.values()]
        emitted |= self._functions_in_tables()
        all_services = {service for it in emitted.values() for service in it.needs.services}
        shared: dict[Variable, None] = {}
        for (function, flushes), lowered in emitted.items():
            needs = lowered.needs
            # Whoever is called might be called by anyone, so these get every input.
            is_alone = function.is_kernel and not (
                needs.callees or needs.calls_through_pointer or needs.helpers
            )
            # A kernel that asks for the means to print starts only where PCIe has atomic operations.
            services = all_services
            if function.is_kernel and not any(it.calls_through_pointer for it in reaches[function]):
                services = {service for it in reaches[function] for service in it.services}
            attributes = self._attributes(needs if is_alone else None, flushes, services)
            bounds = _bounds(function) if function.is_kernel else ""
            definitions += [f"{lowered.head} {attributes} {bounds} {{\n{lowered.body}\n}}", *needs.helpers]
            shared |= dict.fromkeys(it for it in needs.variables if it.space == "shared")
        definitions += [*map(variables.define_shared, shared), *self._globals(emitted)]
        of_helpers = f"attributes #0 = {{ {self._attributes(None, False, all_services)} }}"
        result.text = "\n".join([*dict.fromkeys(definitions), of_helpers, ""])
        return result

    def _reach_in_best_mode(self, kernel: Function) -> dict[_Variant, Lowered]:
        assert kernel.body
        try:
            return self._reach(kernel, prefers_flushing(kernel.body))
        except NeedsDenormalsError:
            return self._reach(kernel, False)

    def _reach(self, start: Function, flushes: bool) -> dict[_Variant, Lowered]:
        """The function, and all that it calls or could call through the variables that it names."""
        reached: dict[_Variant, Lowered] = {}
        pending: list[Function | Variable] = [start]
        seen: set[Function | Variable] = set()
        while pending:
            if (item := pending.pop()) in seen:
                continue
            seen.add(item)
            if isinstance(item, Variable):
                pointees = list(variables.pointees(self._program.home(item), item))
                for pointee in pointees:
                    if not _is_defined(pointee):
                        raise UnsupportedError(
                            f"{item.name} points to {pointee.name}, which has no address here", item.at
                        )
                    if flushes and isinstance(pointee, Function):
                        raise NeedsDenormalsError
                pending += pointees
            else:
                lowered = reached[item, flushes] = self._lower(item, flushes)
                pending += [*lowered.needs.callees, *lowered.needs.variables]
        return reached

    def _lower(self, function: Function, flushes: bool) -> Lowered:
        if (function, flushes) not in self._lowered:
            try:
                if unknown := sorted(function.directives.keys() - _HINTS):
                    raise UnsupportedError(f".{unknown[0]} has no translation", function.at)
                lowered = lower_function(self._program, function, replace(self._setting, flushes=flushes))
                self._lowered[function, flushes] = lowered
            except (UnsupportedError, NeedsDenormalsError) as error:
                self._lowered[function, flushes] = error
            except PtxError as error:
                error.at = function.at if error.at is None else error.at
                raise
        found = self._lowered[function, flushes]
        if isinstance(found, Exception):
            raise found
        return found

    def _functions_in_tables(self) -> dict[_Variant, Lowered]:
        """The host may read such a table, and pass its pointers to any kernel."""
        found: dict[_Variant, Lowered] = {}
        for variable in self._program.variables:
            for pointee in variables.pointees(self._program.home(variable), variable):
                if isinstance(pointee, Function) and _is_defined(pointee):
                    try:
                        found |= self._reach(pointee, False)
                    except UnsupportedError:
                        continue  # Its pointer is null, and each kernel that names the table is reported.
        return found

    def _globals(self, emitted: dict[_Variant, Lowered]) -> Iterator[str]:
        def exists(item: Variable | Function) -> bool:
            return (
                (item, False) in emitted
                if isinstance(item, Function) and not item.is_kernel
                else _is_defined(item)
            )

        for variable in filter(_is_defined, self._program.variables):
            try:
                yield variables.define_global(self._program.home(variable), variable, exists)
            except PtxError as error:
                error.at = variable.at
                raise

    def _attributes(self, needs: Needs | None, flushes: bool, services: Collection[str] = ()) -> str:
        declined = [*_NEVER_USED, *(it for it in _SERVICES if it not in services)]
        if (
            self._has_aperture_registers
        ):  # Otherwise the apertures and the queue are among the hidden arguments.
            declined += ["queue-ptr", *(it for it in _INPUTS if needs and it not in needs.inputs)]
        declined += ["lds-kernel-id"] * (needs is not None)
        words = [
            "convergent",
            "null_pointer_is_valid",  # Or LLVM removes the branches that lead to such an access.
            "nounwind",
            '"uniform-work-group-size"="true"',
            *(f'"amdgpu-no-{it}"' for it in declined),
        ]
        return " ".join([*words, _FLUSHING * flushes])


def _is_defined(item: Variable | Function) -> bool:
    if isinstance(item, Function):
        return item.body is not None and not item.is_kernel
    return item.space in ("global", "const") and not item.is_extern and item.type in TYPES


def _bounds(kernel: Function) -> str:
    required, most = (kernel.directives.get(name) for name in ("reqntid", "maxntid"))
    threads = prod(required or most or (_LARGEST_BLOCK,))
    if not threads:
        raise MalformedError("a block cannot have no threads", kernel.at)
    return f'"amdgpu-flat-work-group-size"="1,{min(threads, _LARGEST_BLOCK)}"'


def _check_fits(kernel: Function, functions: Iterable[Lowered]) -> None:
    shared = {it for function in functions for it in function.needs.variables if it.space == "shared"}
    size = sum(it.size + -it.size % it.alignment for it in shared if not it.is_extern)
    if size > _LDS_SIZE:
        raise UnsupportedError(
            f"it has {size} bytes of shared memory, and the GPU has {_LDS_SIZE}", kernel.at
        )
