"""What a file's host code takes from NVIDIA's libraries, and how it gets at them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fatpack.core.errors import RefusedError
from fatpack.formats import elf
from fatpack.formats.host.hidden import FATBIN_SECTIONS
from fatpack.formats.host.linkage import Imported, check_can_relink, read_imports
from fatpack.formats.host.search import contains, search_windows
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.source import Extent
from fatpack.licences import nvidia_stem
from fatpack.recompile import standin

_ANY_RUNTIME = "libcudart.so.12"
_REGISTER = "__cudaRegisterFatBinary"
_PYTORCH = re.compile(r"lib(torch|c10)(_\w+)?(-[0-9a-f]{8})*\.so")
_RELEASE = re.compile(r"lib(?:cudart|cublas(?:Lt)?)[-.0-9a-f]*\.so\.(\d+)")
# Only the runtime itself has this message, and stripping leaves it.
_STATIC_RUNTIME = b"CUDA driver version is insufficient for CUDA runtime version\0"
_INNER_TABLES = b"cuGetExportTable\0"  # By this, NVIDIA's libraries reach into its driver.
_DEVICE_RUNTIME = b"_cuda_device_runtime_cu_"  # In the id of libcudadevrt's module.
_LIBRARY_NAME = re.compile(rb"lib(?:cu|nv|nccl)[-\w]{0,20}\.so(?:\.\d{1,3})?")
_LONGEST_LIBRARY_NAME = 40
_STARTS_OF_NAMES = {"nvidia-ml": "nvml", "nvToolsExt": "nvtx", "nvcuvid": "cuvid", "cufftw": "fftw"}


@dataclass(frozen=True)
class Usage:
    libraries: tuple[str, ...]  # NVIDIA's, as the file names them.
    served: tuple[Imported, ...]  # Its imports from those that have stand-ins.
    lacking: tuple[str, ...]  # Those of them that the stand-ins do not have.
    foreign: dict[str, tuple[Imported, ...]]  # Its imports from each of the others.

    @property
    def release(self) -> int | None:
        return next((int(match[1]) for it in self.libraries if (match := _RELEASE.match(it))), None)

    @property
    def can_raise_shared_memory(self) -> bool:
        """Only this call lets a kernel have more than 48 KiB."""
        return any(it.name == "cudaFuncSetAttribute" for it in self.served)

    @property
    def stood_in(self) -> list[str]:
        """Some stand-in must hold the calls that fail."""
        return list(filter(standin.stands_in_for, self.libraries)) or [_ANY_RUNTIME]

    @property
    def failing(self) -> list[Imported]:
        return [each for imports in self.foreign.values() for each in imports]

    @property
    def missing(self) -> list[str]:
        return sorted({*self.lacking, *(it.name for it in self.failing)})


def read_usage(tables: ElfTables, *, has_kernels: bool) -> Usage | None:
    """None if it has no use for CUDA. Raises `RefusedError` if no stand-in could take NVIDIA's place."""
    needed = tables.dynamic_strings(elf.DT_NEEDED)
    libraries = tuple(dict.fromkeys(filter(nvidia_stem, needed)))
    _check_holds_none_of_nvidias_code(tables, uses_cuda=has_kernels or bool(libraries))
    imports = read_imports(tables) if tables.of_type(elf.SHT_DYNSYM) else []
    if has_kernels and _REGISTER not in (it.name for it in imports):
        problem = "it opens CUDA's runtime by itself as it runs, so no stand-in can take that one's place"
        raise RefusedError(
            f"{problem}. Its publisher would have to link it with -cudart shared", "opens-runtime"
        )
    if "cudart" not in map(nvidia_stem, libraries) and (has_kernels or _calls_the_runtime(imports)):
        problem = "it calls CUDA's runtime without naming it, so there is no telling which release it needs"
        raise RefusedError(f"{problem}. Link it with -lcudart", "opens-runtime")
    if not libraries:
        return None
    if any(map(_PYTORCH.fullmatch, needed)):
        problem = "it is an extension of PyTorch for CUDA, and needs that whole build"
        raise RefusedError(f"{problem}. Build it against PyTorch for ROCm", "pytorch-extension")
    for name in (it for it in libraries if nvidia_stem(it) == "cudart" and not standin.stands_in_for(it)):
        raise RefusedError(
            f"it needs {name}, and there are stand-ins only for CUDA 12 and 13", "cuda-release"
        )
    if tables.header.machine != elf.EM_X86_64:
        raise RefusedError("it is not for x86-64, as the stand-ins for CUDA's libraries are", "host-machine")
    check_can_relink(tables)
    return _sorted_out(libraries, imports)


def as_imports(imports: Sequence[Imported]) -> list[standin.Import]:
    return [standin.Import(it.name, it.version) for it in imports]


def named_libraries(tables: ElfTables) -> list[str]:
    """Those of NVIDIA's that its data names, as it would to open them while it runs."""
    windows = (it for data in _constants(tables) for _, it in search_windows(data, _LONGEST_LIBRARY_NAME))
    names = {match.decode() for window in windows for match in _LIBRARY_NAME.findall(window)}
    return sorted(name for name in names if nvidia_stem(name) or name == "libcuda.so")


def _constants(tables: ElfTables) -> Iterator[Extent]:
    for section in tables.loaded_data():
        if not section.flags & elf.SHF_EXECINSTR and tables.name(section) not in FATBIN_SECTIONS:
            yield tables.content(section)


def _check_holds_none_of_nvidias_code(tables: ElfTables, *, uses_cuda: bool) -> None:
    def holds(text: bytes) -> bool:
        return any(contains(data, text) for data in _constants(tables))

    reaches_the_driver = holds(_INNER_TABLES)
    if reaches_the_driver and holds(_STATIC_RUNTIME):
        problem = "NVIDIA's runtime is linked into it, and fatpack does not change NVIDIA's code"
        raise RefusedError(
            f"{problem}. Its publisher would have to link it with -cudart shared", "static-runtime"
        )
    if reaches_the_driver and uses_cuda:
        problem = "a static library of NVIDIA's seems to be linked into it, and fatpack does not change those"
        raise RefusedError(f"{problem}. Its publisher would have to link the shared ones", "static-runtime")
    if any(contains(it, _DEVICE_RUNTIME) for it in tables.contents_named("__nv_module_id")):
        problem = "NVIDIA's device runtime (libcudadevrt) is linked into it, and fatpack does not change that"
        raise RefusedError(f"{problem}. Its kernels would have to do without CUDA's calls", "static-runtime")


def _calls_the_runtime(imports: Sequence[Imported]) -> bool:
    unversioned = as_imports([it for it in imports if it.library is None and it.name.startswith("cuda")])
    return bool(
        set(standin.owned([_ANY_RUNTIME], unversioned)) - set(standin.lacking([_ANY_RUNTIME], unversioned))
    )


def _sorted_out(libraries: tuple[str, ...], imports: Sequence[Imported]) -> Usage:
    stood_in = list(filter(standin.stands_in_for, libraries))
    foreign = {name: tuple(_taken_from(name, imports)) for name in libraries if name not in stood_in}
    taken = {each for own in foreign.values() for each in own}
    candidates = [it for it in imports if it not in taken and it.library in (None, *stood_in)]
    owned = set(standin.owned(stood_in, as_imports(candidates)))
    served = tuple(it for it in candidates if it.library or it.name in owned)
    lacking = {
        *standin.lacking(stood_in, as_imports(served)),
        *(it.name for it in served if it.name not in owned),
    }
    return Usage(libraries, served, tuple(sorted(lacking)), foreign)


def _taken_from(library: str, imports: Sequence[Imported]) -> Iterator[Imported]:
    """A symbol without a version can be told only by its name, which starts as the library's does."""
    stem = nvidia_stem(library) or ""
    start = _STARTS_OF_NAMES.get(stem, "npp" if stem.startswith("npp") else stem[:5].lower())
    for each in imports:
        if each.library == library or (each.library is None and each.name.lower().startswith(start)):
            yield each
