"""On an NVIDIA GPU, the same kernels give the values that the compiler is held to."""

import pytest

from tests.equipment.ptx_reference import families, kernels, nvidia, provenance


@pytest.mark.parametrize("family", families.NAMES)
def test_family(family):
    if not nvidia.gpu():
        pytest.skip(f"this needs an NVIDIA GPU of sm_{kernels.ARCHITECTURE} or newer")
    mistakes = provenance.mistakes_on_hardware(family)
    assert not mistakes, "\n".join(mistakes.values())
