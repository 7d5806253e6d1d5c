"""Give a GPU a folder of its own among rocBLAS' kernel files, with its own tables of choices.

A table cannot tell an added GPU from its donor, so that is the only way to keep one of them from a kernel.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Waiver
from fatpack.core.wording import first_of
from fatpack.drafting.added import TOOL, with_changes
from fatpack.drafting.draft import Item
from fatpack.drafting.images import Made, Outcome, TaskRefusedError
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import sha256
from fatpack.formats.spool import Spool
from fatpack.manifests.codec import encode_document
from fatpack.manifests.schema import SCHEMA_VERSION, SLOWER, Change, Fallback, FolderManifest
from fatpack.planning.binaries import FilePlan, InputPlan, Task
from fatpack.planning.host_views import shown_names
from fatpack.planning.kernel_files import Supply, master_for_ollama
from fatpack.planning.known_faults import amd_changes
from fatpack.planning.lost_kernels import earlier_losses, kernels_of, limits_of
from fatpack.planning.solutions import MASTER, Limits, Tables, fallback, least, read_tables
from fatpack.recompile.recipe import PARTIAL_ADVICE, Policy, failure
from fatpack.rewrite.compose import compose
from fatpack.rewrite.entries import Edit
from fatpack.scan.coverage import support
from fatpack.scan.inputs import Input, scan_input
from fatpack.scan.tensile import FOLDER_MANIFEST, is_of_helpers

Outcomes = dict[InputPlan, list[Outcome]]  # One for each of its tasks.
_ANEW = ". An earlier run made that; restore the whole and add the target again, to try the other donors"


@dataclass(frozen=True)
class OwnFolder:
    supply: Supply
    manifest: FolderManifest
    contents: dict[str, Patchwork]  # By path. Those of its code files lack the new images.
    models: dict[str, str]  # For each of its files, the one that it comes from.
    inputs: list[Input]  # Its code files.

    @property
    def title(self) -> str:
        return self.supply.folder.title_of(self.supply.own_name or "")

    def add_to(self, item: Item) -> None:
        """Before its code files gain their images."""
        item.new_inputs += self.inputs
        for path, content in self.contents.items():
            item.create(path, content, self.models[path])


@dataclass(frozen=True)
class _Loss:
    """Kernels of one file that were not made, or not for workgroups as large as their donor's."""

    input: Input
    origin: Task | Change  # The latter is an earlier run's.
    limits: Limits
    reason: str
    is_whole: bool = False  # Whether the file itself was refused.


def set_apart(
    supply: Supply, outcomes: Outcomes, policy: Policy, spool: Spool
) -> tuple[Outcomes, OwnFolder | None]:
    """If the GPU needs its own folder, move its new images there from the donor's files."""
    if supply.own_name is None:
        return outcomes, None
    files, own, losses = (
        supply.folder.code_for(supply.source),
        _own(supply, outcomes),
        _losses(supply, outcomes),
    )
    if not losses and not supply.is_apart:
        return outcomes, None
    tables, models = _read_tables(supply)
    cost, helpers = None, set[str]()
    if losses:
        tables, cost, helpers = _fall_back(tables, losses, policy)
        if not cost.withdrawn and not supply.is_apart and all(all(it.limits.values()) for it in losses):
            return outcomes, None

    result = dict(_without(supply, outcomes))
    code: dict[Input, Input] = {}  # Each file, and its copy.
    for input in files:
        if made := [it for it in own.get(input, ()) if isinstance(it, Made) and _is_of_use(input, it)]:
            code[input] = copy = _copy(supply, input, _without_additions(input, spool))
            tasks, gpus = tuple(it.task for it in made), frozenset(supply.gpus)
            plan = InputPlan(copy, (FilePlan(copy.files[0], tasks, gpus, gpus, ()),))
            result[plan] = [replace(it, change=_marked(it.change, helpers)) if cost else it for it in made]
        elif not own.get(input) and _serves(input, supply):
            code[input] = _copy(supply, input, _as_marked(input, supply.gpu, helpers, spool))
    return result, _own_folder(supply, tables, models, code, cost, spool)


def check_losses(supply: Supply, outcomes: Outcomes, policy: Policy) -> None:
    """Raises what `set_apart` would."""
    if supply.own_name and (losses := _losses(supply, outcomes)):
        _fall_back(_read_tables(supply)[0], losses, policy)


def _own(supply: Supply, outcomes: Outcomes) -> dict[Input, list[Outcome]]:
    files = supply.folder.code_for(supply.source)
    return {
        plan.input: [it for it in each if it.task.step.result.processor == supply.gpu]
        for plan, each in outcomes.items()
        if plan.input in files
    }


def _losses(supply: Supply, outcomes: Outcomes) -> list[_Loss]:
    new = (_loss(input, it) for input, each in _own(supply, outcomes).items() for it in each)
    earlier = earlier_losses(supply.folder.code_for(supply.source), supply.gpu)
    return [*filter(None, new), *(_lost_in(input, change, change) for input, change in earlier)]


def _loss(input: Input, outcome: Outcome) -> _Loss | None:
    task = outcome.task
    if isinstance(outcome, TaskRefusedError):
        return _Loss(input, task, dict.fromkeys(_kernels(input, task), 0), outcome.reason, is_whole=True)
    return _lost_in(input, task, outcome.change) if limits_of(outcome.change) else None


def _lost_in(input: Input, origin: Task | Change, change: Change) -> _Loss:
    problem = change.trapped[0].reason if change.trapped else "a kernel fits only with smaller workgroups"
    names = [trap.kernel for trap in change.trapped]
    reason = failure(change.method, change.source, change.target, problem, names)
    return _Loss(input, origin, limits_of(change), reason)


def _kernels(input: Input, origin: Task | Change) -> list[str]:
    if isinstance(origin, Change):
        return kernels_of(input, origin)
    donor = read_code_object(origin.fatbin.open().source(origin.donors[origin.recipe.source]))
    return [kernel.name for kernel in donor.kernel_metadata]


def _fall_back(tables: Tables, losses: Sequence[_Loss], policy: Policy) -> tuple[Tables, Fallback, set[str]]:
    """Last come the helper kernels that trap, which rocBLAS launches whatever its tables say."""
    first, limits = losses[0], least(loss.limits for loss in losses)
    was_waived = all(isinstance(it.origin, Change) and Waiver.PARTIAL in it.origin.waivers for it in losses)
    is_waived = was_waived or Waiver.PARTIAL in policy.waivers
    try:
        named = tables.kernels
        left = tables.within(limits)
        # A manifest has no paths.
        cost = fallback(tables, left, limits, f"{_base(first.input.path)}: {first.reason}")
    except InputError as error:
        raise _refusal(first, f"rocBLAS cannot be sent to other kernels, since {error.message}") from None
    for loss in (it for it in losses if not is_of_helpers(it.input)):
        if named.isdisjoint(loss.limits) and named.isdisjoint(_kernels(loss.input, loss.origin)):
            raise _refusal(loss, "rocBLAS' tables do not say which solutions launch the kernels of that file")
    helpers: set[str] = set()
    for loss in (it for it in losses if is_of_helpers(it.input)):
        helpers |= {name for name, limit in loss.limits.items() if not limit and name not in named}
        if loss.is_whole or (helpers and not is_waived):
            advice = "" if loss.is_whole else f". {PARTIAL_ADVICE}"
            raise _refusal(loss, f"rocBLAS has nothing in place of its helper kernels{advice}")
    if left is None or (cost.lost and not is_waived):
        advice = ". With --allow partial, such products fail and the others are made" * bool(left)
        problem = f"rocBLAS has no fallback kernel for {first_of(cost.lost, 4)}{advice}"
        raise _refusal(_last_resort(tables, losses, cost.lost), problem)
    return left, cost, helpers


def _last_resort(tables: Tables, losses: Sequence[_Loss], kinds: Container[str]) -> _Loss:
    """The loss that left those kinds of product with nothing. Compiled kernels are in the `.hsaco` files."""
    kernels = {it.name for it in tables.solutions() if it.title in kinds}
    return max(
        losses, key=lambda it: (not kernels.isdisjoint(it.limits), _base(it.input.path).endswith(".hsaco"))
    )


def _refusal(loss: _Loss, problem: str) -> RefusedError:
    if isinstance(loss.origin, Change):
        return RefusedError(f"{loss.input.name}: {loss.reason}; {problem}{_ANEW}", "untranslatable")
    return TaskRefusedError(loss.origin, RefusedError(f"{loss.reason}; {problem}", "untranslatable"))


def _read_tables(supply: Supply) -> tuple[Tables, dict[str, str]]:
    """For the new folder's name, and the file of each."""
    assert supply.own_name
    tables, files = read_tables(supply.folder, supply.source)
    names = supply.source, supply.own_name
    shards = {_renamed(supply, name): it.renamed(*names) for name, it in tables.shards.items()}
    models = {_renamed(supply, name): path for name, path in files.items()}
    return Tables(tables.master.renamed(*names), shards), models


def _without(supply: Supply, outcomes: Outcomes) -> Iterator[tuple[InputPlan, list[Outcome]]]:
    """The donor's files gain nothing for the GPU, and its library is shown the new folder's name."""
    unmade = master_for_ollama(supply)
    for plan, each in outcomes.items():
        if plan.input in supply.viewers:
            donors, apart = plan.shown or shown_names(plan.input), (*plan.own_folders, supply.gpu)
            yield replace(plan, shown=donors, own_folders=apart), each
        elif plan.input not in supply.folder.code:
            yield plan, each
        elif kept := [it for it in each if it.task.step.result.processor != supply.gpu]:
            created = {name: it for name, it in plan.created.items() if name not in unmade}
            file = replace(plan.files[0], tasks=tuple(it.task for it in kept))
            yield replace(plan, files=(file,), created=created), kept


def _is_of_use(input: Input, made: Made) -> bool:
    traps = {trap.kernel for trap in made.change.trapped}
    return is_of_helpers(input) or not traps or len(traps) < made.change.kernels


def _serves(input: Input, supply: Supply) -> bool:
    """As it is. A file for the other xnack setting does not, unless an earlier run added that setting."""
    has_gained = any(gpu == supply.gpu for _, _, gpu, _ in amd_changes(input))
    return has_gained or any(support(it.images, gpu) for it in input.files[0].fatbins for gpu in supply.gpus)


def _marked(change: Change, helpers: Container[str]) -> Change:
    avoided = tuple(trap.kernel for trap in change.trapped if trap.kernel not in helpers)
    return msgspec.structs.replace(change, warnings=change.warnings | {SLOWER: avoided})


def _as_marked(input: Input, gpu: str, helpers: Container[str], spool: Spool) -> Patchwork:
    """A file that has the GPU's code already. If that has traps, its manifest says which are now avoided."""
    (file,) = input.files
    lossy = [change for _, change in earlier_losses([input], gpu) if change.trapped]
    if not lossy or not file.manifest:
        return Patchwork.of(whole(input.source))
    changes = tuple(_marked(it, helpers) if it in lossy else it for it in file.manifest.changes)
    return with_changes(file, changes, spool)


def _without_additions(input: Input, spool: Spool) -> Patchwork:
    """Those are for other GPUs. The donor's image stays, for `verify --run`."""
    (file,) = input.files
    if file.manifest is None:
        return Patchwork.of(whole(input.source))
    return compose(file, dict(enumerate(map(Edit, file.added))), None, spool)


def _copy(supply: Supply, input: Input, content: Patchwork) -> Input:
    path = _new_path(supply, input.path)
    return scan_input(content.as_source(supply.folder.members.title(path)), path)


def _own_folder(
    supply: Supply,
    tables: Tables,
    files: dict[str, str],
    code: dict[Input, Input],
    cost: Fallback | None,
    spool: Spool,
) -> OwnFolder:
    stored = {
        files[name]: Patchwork.of(spool.keep(table.stored))
        for name, table in {**tables.shards, MASTER: tables.master}.items()
    }
    manifest = FolderManifest(
        schema=SCHEMA_VERSION,
        tool=TOOL,
        gpu=supply.gpu,
        source=supply.source,
        code=tuple(_new_names(supply, (it.path for it in code))),
        tables=dict(
            zip(_new_names(supply, stored), (sha256(it.chunks()) for it in stored.values()), strict=True)
        ),
        created=master_for_ollama(supply),
        fallback=cost,
    )
    copies = {it.path or "": Patchwork.of(whole(copy.source)) for it, copy in code.items()}
    contents = {_new_path(supply, path): it for path, it in (copies | stored).items()}
    models = {_new_path(supply, path): path for path in (*(it.path or "" for it in code), *stored)}
    path = _new_path(supply, FOLDER_MANIFEST)
    contents[path], models[path] = Patchwork.of(encode_document(manifest)), files[MASTER]
    return OwnFolder(supply, manifest, contents, models, list(code.values()))


def _base(path: str | None) -> str:
    return posixpath.basename(path or "")


def _renamed(supply: Supply, name: str) -> str:
    return re.sub(supply.source, supply.own_name or "", name, flags=re.IGNORECASE)


def _new_names(supply: Supply, paths: Iterable[str | None]) -> list[str]:
    return [_renamed(supply, _base(path)) for path in paths]


def _new_path(supply: Supply, path: str | None) -> str:
    return posixpath.join(supply.folder.path, supply.own_name or "", _renamed(supply, _base(path)))
