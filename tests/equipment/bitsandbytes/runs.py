"""Runs a kernel's seeded launch on a code object."""

import functools
from dataclasses import dataclass

import numpy as np

from fatpack import emulator
from tests.equipment.bitsandbytes import optimizers, products, quantization
from tests.equipment.bitsandbytes.cases import Inputs, Variant

# In the upper half of the address space, where gfx12's s_getpc_b64 needs its sign extended.
_CODE_ADDRESS = 0xFFFF_9000_0000_0000
_FAMILIES = {
    "gemm_4bit_simt": products.matrix_matrix,
    "gemm_4bit_sm80_m16n8k16": products.tiled_matrix_matrix,
    "kDequantizeBlockwise": quantization.dequantize,
    "kInt8VectorQuant": quantization.quantize_rows,
    "kOptimizer32bit1State": optimizers.update_32bit,
    "kOptimizer32bit2State": optimizers.update_32bit,
    "kOptimizerStatic8bit1StateBlockwise": optimizers.update_8bit,
    "kOptimizerStatic8bit2StateBlockwise": optimizers.update_8bit,
    "kPreconditionOptimizer32bit1State": optimizers.precondition,
    "kPreconditionOptimizer32bit2State": optimizers.precondition,
    "kQuantizeBlockwise": quantization.quantize,
    "kQuantizeBlockwiseSmall": quantization.quantize_small,
    "kdequant_mm_int32_fp16": quantization.dequantize_product,
    "kfunc": quantization.elementwise,
    "kgemm_4bit_inference_naive": products.matrix_vector,
}


@dataclass(frozen=True)
class Run:
    """Every buffer after the launch, and the addresses of instructions relative to the kernel's entry."""

    buffers: dict
    executed: dict  # By mnemonic.
    covered: frozenset
    reachable: frozenset
    lanes: int

    def differences(self, other):
        """The names of the buffers that differ in any bit."""
        return [
            name for name, buffer in self.buffers.items() if buffer.tobytes() != other.buffers[name].tobytes()
        ]


def case_for(name, variant, lanes=32):
    """Two kernels divide their work by the size of a wave, and get other launches for 64 lanes."""
    return _FAMILIES[name.family](Inputs(name, variant, lanes), *name.numbers)


@functools.lru_cache(maxsize=512)
def run(image, name, variant, **options):
    module = emulator.load(image, base=_CODE_ADDRESS)
    kernel = module.kernel(name.symbol)
    case = case_for(name, variant, kernel.descriptor.lanes)
    arrays = {key: value for key, value in case.arguments.items() if isinstance(value, np.ndarray)}
    addresses = {key: module.memory.allocate(array) for key, array in arrays.items()}
    arguments = list((case.arguments | addresses).values())
    statistics = emulator.launch(kernel, case.grid, case.workgroup, arguments, case.shared_bytes, **options)
    buffers = {key: module.memory.array(addresses[key], array.dtype) for key, array in arrays.items()}
    covered, reachable = (
        frozenset(address - statistics.entry for address in each)
        for each in (statistics.covered, statistics.reachable)
    )
    return Run(buffers, statistics.executed, covered, reachable, kernel.descriptor.lanes)


def assert_matches_numpy(image, name):
    for variant in (Variant.PLAIN, Variant.OTHER):
        result = run(image, name, variant)
        case_for(name, variant, result.lanes).check(result.buffers)


def coverage(image, name):
    """The share of the kernel's instructions that its launches execute between them."""
    runs = [run(image, name, variant) for variant in Variant]
    covered = frozenset().union(*(each.covered for each in runs))
    return len(covered) / len(frozenset().union(*(each.reachable for each in runs)))
