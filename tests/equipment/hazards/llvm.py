"""How the hazard judge calls LLVM."""

import os
import subprocess

from tests.equipment import judges

TRIPLE = "amdgcn-amd-amdhsa"


class Inexpressible(Exception):
    """Code that cannot be put before LLVM as it is. It is never judged in part."""


def llc(mir, processor, wave_size, *options):
    command = [judges.tool("llc-22"), f"-mtriple={TRIPLE}", *target_options(processor, wave_size), *options]
    environment = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}  # Probes abort on purpose.
    return subprocess.run(
        [*command, "-x=mir", "-o=-"], input=mir, capture_output=True, text=True, env=environment
    )


def target_options(target, wave_size):
    processor, *settings = target.split(":")
    features = [f"+wavefrontsize{wave_size}", *(setting[-1] + setting[:-1] for setting in settings)]
    return [f"-mcpu={processor}", f"-mattr={','.join(features)}"]


def function(name, lines):
    """One function of a MIR file."""
    return "\n".join(["---", f"name: {name}", "body: |", *lines, "...\n"])
