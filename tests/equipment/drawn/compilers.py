"""The compilers of drawn kernels, and the settings of one compilation."""

import re
import subprocess
from dataclasses import dataclass
from functools import cache

from fatpack.core.gpus import processors
from fatpack.core.target import Target
from tests.equipment import judges

NEW_CLANG, OLD_CLANG = "clang-22", "clang-15"  # The old one is what Debian's hipcc runs.
_CODE_OBJECT_VERSIONS = {NEW_CLANG: (4, 5, 6), OLD_CLANG: (3, 4, 4, 5)}
_GENERIC_CODE_OBJECT_VERSION = 6


@dataclass(frozen=True)
class Build:
    compiler: str
    target: Target
    level: str
    wave_size: int
    code_object_version: int
    extras: tuple[str, ...]
    # Otherwise floats are contracted, flushed and approximated as the GPU likes, and the CPU cannot follow.
    has_exact_floats: bool

    @property
    def generation(self):
        """Such as 9 or 11."""
        return int(re.search(r"\d+", processors()[self.target.processor].generation)[0])

    @property
    def has_scalar_floats(self):
        return self.target.processor.startswith("gfx115")

    @property
    def options(self):
        return (
            f"--offload-arch={self.target}",
            f"-O{self.level}",
            f"-mcode-object-version={self.code_object_version}",
            f"-ffp-contract={'off' if self.has_exact_floats else 'fast'}",
            *["-mwavefrontsize64"] * (self.wave_size == 64 and self.generation >= 10),
            *self.extras,
        )

    def __str__(self):
        return " ".join((self.compiler, *self.options))


@cache
def version(compiler):
    return judges.run(compiler, "--version")


@cache
def known_processors(compiler):
    command = [judges.tool(compiler), "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return frozenset(re.findall(r"^\s+(gfx\S+)$", listing, re.MULTILINE))


def draw_features(random, processor):
    """Most are left unset."""
    names = processors()[processor].features
    return {name: random.random() < 0.4 for name in names if random.random() < 0.35}


def draw_build(random, processor):
    row = processors()[processor]
    is_old = random.random() < 0.25 and processor in known_processors(OLD_CLANG)
    compiler, is_rdna = OLD_CLANG if is_old else NEW_CLANG, row.generation.startswith("gfx1")
    has_exact_floats = random.random() < 0.7
    chances = {
        "-mcumode": 0.3 * is_rdna,
        "-munsafe-fp-atomics": 0.2,
        "-fgpu-flush-denormals-to-zero": 0.6 * (not has_exact_floats),
    }
    object_version = random.choice(_CODE_OBJECT_VERSIONS[compiler])
    features = draw_features(random, processor)
    # Version 3 cannot leave a feature unset. Where xnack is unset, the old clang leaves no room for its mask.
    settled = row.features if object_version == 3 else {"xnack"} & set(row.features) if is_old else ()
    features = dict.fromkeys(settled, False) | features
    return Build(
        compiler,
        Target(processor, **features),
        random.choice("0112223333s"),
        32 if is_rdna and random.random() < 0.65 else 64,
        _GENERIC_CODE_OBJECT_VERSION if row.is_generic else object_version,
        tuple(option for option, chance in chances.items() if random.random() < chance),
        has_exact_floats,
    )
