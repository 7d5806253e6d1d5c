"""From CDNA2 to CDNA3, which has the same encodings, several dies, and scratch without a buffer."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.generations import CDNA2, CDNA3
from fatpack.recompile.amdgpu.passes import buffers, coherence, gcn_state, rounding
from fatpack.recompile.amdgpu.passes.translation import Translation
from fatpack.recompile.amdgpu.rules import denormals, dot_forms, grid_barrier, lds, mfma, scratch, state
from fatpack.recompile.amdgpu.rules.names import renaming
from fatpack.recompile.amdgpu.rules.rule import Refusal

TRANSLATION = Translation(
    sources=(CDNA2,),
    destinations=(CDNA3,),
    rules=(
        denormals.flush_dot_factors,
        denormals.multiply_then_add,
        grid_barrier.barrier_in_memory,
        mfma.convert_matrix_product,
        dot_forms.arrange_dot_factors,
        scratch.buffer_to_scratch,
        state.check_hardware_register,
    ),
    refusals=(
        Refusal(r"image_.*", "{} has no image instructions"),
        Refusal(r"v_mfma_.*bf16", "{} lacks it, and a longer product may round differently"),
        Refusal(
            r"(global|buffer)_atomic_(add_f32|pk_add_f16)", "gfx90a flushes denormals in it, and {} does not"
        ),
        Refusal(
            r"s_(buffer_|scratch_)?(store|atomic)_.*|s_scratch_.*|s_dcache_(wb|discard).*",
            "its writes might not reach {}'s other dies",
        ),
        grid_barrier.WAVE_SYNC_UNIT,
        lds.LOADS_INTO_LDS,
    ),
    rename=renaming(
        {
            r"v_mfma_(..2_32x32x)(1(?=f32)|4(?=f16|bf16_1k|i8))(f32|b?f16|i8)(_1k)?": r"v_mfma_\1\2_2b_\3",
            r"v_mfma_(..2_16x16x)(1(?=f32)|4(?=f16|bf16_1k|i8))(f32|b?f16|i8)(_1k)?": r"v_mfma_\1\2_4b_\3",
            r"v_mfma_(..2_4x4x\d)(f32|b?f16|i8)(_1k)?": r"v_mfma_\1_16b_\2",
            r"v_mfma_f64_4x4x4f64": "v_mfma_f64_4x4x4_4b_f64",
            r"v_mfma_i32_32x32x8i8": "v_mfma_i32_32x32x16_i8",
            r"v_mfma_i32_16x16x16i8": "v_mfma_i32_16x16x32_i8",
            r"v_mfma_(f\d\d_\d+x\d+x\d+)(b?f\d\d)(_1k)?": r"v_mfma_\1_\2",
        }
    ),
    hardware_bits={"MODE": 32, "TRAPSTS": 9, "SH_MEM_BASES": 32},
    shares_encodings=True,
    before_rules=(gcn_state.check_indexing, buffers.note_scratch_use, buffers.drop_flat_scratch_setup),
    after_rules=(coherence.widen_scopes_for_gfx942, rounding.warn_of_rounding),
)
