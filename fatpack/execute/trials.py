"""A child that runs kernels in the emulator. Only that child imports the emulator, or numpy."""

from __future__ import annotations

import hashlib
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from fatpack.core.errors import ToolError
from fatpack.execute.cache import JobCache, own_code_digest
from fatpack.execute.workers import Workers, limit_memory
from fatpack.recompile.build import distribution_versions
from fatpack.recompile.toolchain import llvm
from fatpack.validation.outcome import Outcome

if TYPE_CHECKING:
    from fatpack.validation.device import Judgement, Launch, Size

Result = TypeVar("Result")

MEMORY_LIMIT = 4 << 30  # Of one child.
GRACE_SECONDS = 10  # After its deadline, for a trial to end before its child is killed.
TINYGRAD = "0.14.0"  # The emulator's corrections quote this version's text.
_PACKAGES = ("core", "emulator", "formats", "validation")
_DISTRIBUTIONS = ("llvmlite", "numpy", llvm.DISTRIBUTION, "tinygrad")
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_held: list[Any] = []  # In a child: the images whose kernels it runs.


@dataclass(frozen=True)
class Images:
    donor: bytes
    added: bytes
    is_recompiled: bool


def check_installed(flag: str) -> None:
    llvm.check_installed(flag)
    missing = [name for name in ("numpy", "tinygrad") if importlib.util.find_spec(name) is None]
    if not missing and dict(distribution_versions(_DISTRIBUTIONS)).get("tinygrad") != TINYGRAD:
        missing = [f"tinygrad {TINYGRAD}"]
    if missing:
        advice = "install fatpack's extra for it, with `pip install '.[emulator]'` in its checkout"
        raise ToolError(
            f"{flag} needs the emulator, which lacks {' and '.join(missing)}: {advice}", "missing-tool"
        )


def pair_key(images: Images) -> str:
    digests = [hashlib.sha256(image).hexdigest() for image in (images.donor, images.added)]
    return _digest(digests, images.is_recompiled, _engine())


def kernel_key(pair: str, kernel: str) -> str:
    return _digest(pair, kernel)


@cache
def _engine() -> str:
    return _digest(own_code_digest(_PACKAGES), distribution_versions(_DISTRIBUTIONS))


@cache
def _emulator() -> str:
    return _digest(own_code_digest(("emulator",)), distribution_versions(_DISTRIBUTIONS))


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


@dataclass(frozen=True)
class Shelf:
    """The emulator's compiled code, in the job cache. It runs on the host, so it must be the user's own."""

    cache: JobCache

    def load(self, key: str) -> bytes | None:
        return self.cache.load(_digest(_emulator(), key), bytes, if_private=True)

    def store(self, key: str, data: bytes) -> None:
        self.cache.store(_digest(_emulator(), key), data)


class Bench:
    """One child, for one thread. It keeps a pair of images from call to call, and is replaced if it dies."""

    def __init__(self, make: Callable[[Images], object], cache: JobCache | None = None) -> None:
        self._make, self._cache, self._workers = make, cache, Workers(_ONE_THREAD)
        self.key: str | None = None  # Of the pair that it holds.

    def hold(self, key: str, images: Images, seconds: float) -> None:
        self.key = None
        self._call(seconds, _hold, self._make, images, self._cache)
        self.key = key

    def stop(self) -> None:
        self._workers.stop()

    def close(self) -> None:
        self._workers.close()

    def _call(self, seconds: float, function: Callable[..., Result], *arguments: object) -> Result:
        """Whatever goes wrong is a `ToolError`."""
        try:
            reply = self._workers.call(
                "the emulator", seconds + GRACE_SECONDS, _guarded, function, *arguments
            )
        except ToolError as error:
            if error.code in ("timeout", "worker-died"):
                self.key = None
            raise
        return cast(Result, reply)


class PairBench(Bench):
    def __init__(self, cache: JobCache | None) -> None:
        super().__init__(_pair, cache)

    def validate(self, kernel: str, seconds: float) -> Outcome:
        return self._call(seconds, _validate, kernel, seconds)


class RehearsalBench(Bench):
    """The methods are those of `fatpack.validation.replay.Rehearsal`."""

    def __init__(self) -> None:
        super().__init__(_rehearsal)

    def arena_size(self) -> int:
        return int(self._call(0, _ask, attrgetter("arena_size")))

    def prepare(self, kernel: str, seed: int, base: int, size: Size, seconds: float) -> Launch | None:
        return cast(
            "Launch | None", self._call(seconds, _ask, methodcaller("prepare", kernel, seed, base, size))
        )

    def judge(self, pages: dict[int, bytes], tolerance: str | None) -> Judgement:
        return cast("Judgement", self._call(0, _ask, methodcaller("judge", pages, tolerance)))


def _guarded(function: Callable[..., Result], *arguments: object) -> Result:
    """A child takes seconds to warm up, so it outlives what Python can catch."""
    try:
        return function(*arguments)
    except MemoryError:
        raise ToolError(f"it needs more than the emulator's {MEMORY_LIMIT >> 30} GiB of memory") from None
    except Exception as error:
        raise ToolError(f"the emulator cannot run it: {str(error) or type(error).__name__}") from None


def _hold(make: Callable[[Images], object], images: Images, cache: JobCache | None) -> None:
    from fatpack.emulator import keep_compiled_code

    limit_memory(MEMORY_LIMIT)
    keep_compiled_code(Shelf(cache) if cache else None)
    _held.clear()
    _held.append(make(images))


def _pair(images: Images) -> object:
    from fatpack.validation.kernels import Pair

    return Pair(images.donor, images.added, is_recompiled=images.is_recompiled)


def _rehearsal(images: Images) -> object:
    from fatpack.validation.replay import Rehearsal

    return Rehearsal(images.donor, images.added, is_recompiled=images.is_recompiled)


def _validate(kernel: str, seconds: float) -> Outcome:
    return cast(Outcome, _held[0].validate(kernel, time.monotonic() + seconds))


def _ask(question: Callable[[Any], Any]) -> Any:
    return question(_held[0])
