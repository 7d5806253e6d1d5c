"""From gfx900 to gfx803, which lacks much of gfx9 and has the rest under nearly the same names."""

from __future__ import annotations

from fatpack.recompile.amdgpu.rules import mixed
from fatpack.recompile.amdgpu.rules.gfx8 import halves, memory, scalar, vector
from fatpack.recompile.amdgpu.rules.names import NO_RULE, renaming

RULES = (
    halves.UNPACK,
    halves.PACK,
    halves.KEEP_UPPER_HALF,
    halves.WIDEN_FACTORS,
    memory.GLOBAL_TO_FLAT,
    memory.BOUND_LDS,
    memory.FOLD_SCRATCH_OFFSET,
    memory.SCRATCH_TO_BUFFER,
    memory.ADD_SCALAR_OFFSET,
    memory.SHORTEN_COUNT,
    mixed.SPLIT_MIXED_PRECISION,
    scalar.MULTIPLY_IN_ONE_LANE,
    scalar.SHIFT_THEN_ADD,
    scalar.PACK_SCALARS,
    scalar.READ_APERTURE,
    scalar.LOAD_PRIVATE_BASE,
    scalar.CONVERT_GFX8_REGISTER,
    scalar.PASS_QUEUE_TO_TRAP,
    vector.DISCARD_CARRY,
    vector.TWO_STEPS,
    vector.SWAP_BY_XOR,
    vector.RESTRICT_SDWA,
    vector.FLUSH_EXTREME,
    vector.REDUCE_ANGLE,
)

rename = renaming(
    {
        r"v_(addc?|subb?|subb?rev)_co_u32": r"v_\1_u32",
        r"v_(mad|fma|div_fixup)_legacy_([fiu]16)": r"v_\1_\2",
    },
    {
        r"image_.*|tbuffer_.*|.*_format_.*|s_buffer_.*": "resource descriptors differ on gfx803",
        r"scratch_(?!(load|store)_dword$).*|s_scratch_.*": memory.ONLY_BUFFERS,
        r"exp|v_interp_.*|s_setvskip|.*_addtid_.*|s_store_.*": NO_RULE,
    },
)
