"""CUDA packages of the corpus, ported to an AMD GPU by the command, and the judges of the result."""

from tests.equipment.ported.building import Port, port, targets
from tests.equipment.ported.dispatching import assert_dispatches_with
from tests.equipment.ported.layouts import cuda_layouts, ported_layouts

__all__ = ["Port", "assert_dispatches_with", "cuda_layouts", "port", "ported_layouts", "targets"]
