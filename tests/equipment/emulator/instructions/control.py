"""Waits, barriers, messages, traps and hardware registers: what the pseudocode leaves to prose."""

import re

from tests.equipment.emulator import wave as waves
from tests.equipment.emulator.errors import Hang, Trap, Unsupported
from tests.equipment.emulator.memory import PRIVATE_APERTURE, SHARED_APERTURE
from tests.equipment.emulator.pseudocode.floats import Mode
from tests.equipment.emulator.wave import M0, Pause

_MODE, _SH_MEM_BASES, _FLAT_SCR_LO, _FLAT_SCR_HI, _HW_ID1, _HW_ID2, _SHADER_CYCLES = 1, 15, 20, 21, 23, 24, 29
_HARDWARE_REGISTERS = {
    _MODE: lambda wave: wave.mode.bits,
    _SH_MEM_BASES: lambda _wave: SHARED_APERTURE >> 48 << 16 | PRIVATE_APERTURE >> 48,
    _FLAT_SCR_LO: lambda wave: wave.flat_scratch & 0xFFFF_FFFF,
    _FLAT_SCR_HI: lambda wave: wave.flat_scratch >> 32,
    _HW_ID1: lambda wave: int(wave.garbage()),
    _HW_ID2: lambda wave: int(wave.garbage()),
    _SHADER_CYCLES: lambda wave: _tick(wave) & 0xF_FFFF,
}
_GFX12_COUNTERS = {"loadcnt": "vm", "dscnt": "lgkm", "kmcnt": "km"}
_DEBUG_TRAP = 3
_TICK = 1000
_NO_EFFECT = (
    "s_nop|v_nop|v_pipeflush|v_clrexcp|ds_nop|s_clause|s_delay_alu|s_version|s_setprio|s_wakeup|s_(inc|dec)perflevel"
    "|s_waitcnt_(depctr|vscnt|expcnt)|s_inst_prefetch|s_set_inst_prefetch_distance|s_ttracedata(_imm)?"
    "|s_[id]cache_inv|s_gl1_inv|buffer_gl[01]_inv|buffer_(wbinvl1(_vol)?|wbl2|invl2)|global_(inv|wb|wbinv)"
    "|s_wait_(alu|storecnt|samplecnt|bvhcnt|expcnt)|s_barrier_signal"
)


def _tick(wave):
    """Time moves when it is read, so that code which waits for it ends."""
    wave.clock += _TICK
    return wave.clock


def _no_effect(binding):
    binding.modifiers.clear()
    return lambda _wave: None


def _pause(reason):
    return lambda _binding: lambda _wave: reason


def _raising(error, message):
    def run(_wave):
        raise error(message)

    return run


def _wait(binding):
    text = binding.instruction.text
    if binding.operation == "s_waitcnt":
        binding.modifiers.clear()
        counts = [(counter, int(count)) for counter, count in re.findall(r"(vm|lgkm)cnt\((\d+)\)", text)]
    elif binding.operation == "s_wait_idle":
        counts = [("vm", 0), ("lgkm", 0), ("km", 0)]
    elif binding.operation.startswith("s_wait_"):  # With two counters, each has a byte.
        names, immediate = binding.operation.split("_")[:1:-1], binding.instruction.immediate
        counts = [
            (_GFX12_COUNTERS[it], immediate >> 8 * n & 0x3F) for n, it in enumerate(names) if it != "storecnt"
        ]
    elif binding.operands[0] == "null":
        counts = [(re.search(r"(vm|lgkm)cnt", text)[1], binding.instruction.immediate)]
    else:
        raise Unsupported("a wait count in a register is not modelled")

    def run(wave):
        for counter, count in counts:
            wave.scoreboard.wait(counter, count)

    return run


def _trap(binding):
    number = binding.instruction.immediate
    # Without a debugger, the handler returns from a debug trap.
    return (
        _no_effect(binding) if number == _DEBUG_TRAP else _raising(Trap, f"the kernel raised trap {number}")
    )


def _halt(binding):
    return (
        _raising(Hang, "the wave halted itself") if binding.instruction.immediate & 1 else _no_effect(binding)
    )


def _message(binding):
    (message,) = binding.operands
    if message == "sendmsg(MSG_DEALLOC_VGPRS)":
        return lambda wave: wave.scoreboard.release_vgprs()
    if message == "sendmsg(MSG_INTERRUPT)":
        return _no_effect(binding)
    raise Unsupported(f"{message} is not modelled")


def _query(binding):
    """Answers arrive as a scalar load's do."""
    destination, *message = binding.operands
    if message not in ([], ["sendmsg(MSG_RTN_GET_REALTIME)"], ["sendmsg(MSG_RTN_GET_DOORBELL)"]):
        raise Unsupported(f"{message[0]} is not modelled")
    register = binding.register(destination)
    write = binding.writer(destination, 32 * register.count)

    def run(wave):
        wave.scoreboard.issue_scalar(waves.sgpr_set(register.number, register.count))
        write(wave, wave.garbage() if "DOORBELL" in binding.instruction.text else _tick(wave), True)

    return run


def _hardware_field(binding):
    """The register, and the position and mask of the field in it."""
    immediate = binding.instruction.immediate
    number, shift, width = immediate & 63, immediate >> 6 & 31, (immediate >> 11) + 1
    if number not in _HARDWARE_REGISTERS:
        raise Unsupported(f"hardware register {number} is not modelled")
    return number, shift, (1 << width) - 1 << shift & 0xFFFF_FFFF


def _get_register(binding):
    (number, shift, mask), write = _hardware_field(binding), binding.writer(binding.operands[0])
    return lambda wave: write(wave, (_HARDWARE_REGISTERS[number](wave) & mask) >> shift, True)


def _setter(number, shift, mask, read):
    def run(wave):
        value = _HARDWARE_REGISTERS[number](wave) & ~mask | int(read(wave)) << shift & mask
        if number == _MODE:
            wave.mode = Mode.of(value)
        elif number == _FLAT_SCR_LO:
            wave.flat_scratch = wave.flat_scratch >> 32 << 32 | value
        else:
            wave.flat_scratch = value << 32 | wave.flat_scratch & 0xFFFF_FFFF

    return run


def _set_register(binding):
    number, shift, mask = _hardware_field(binding)
    if number not in ((_MODE, _FLAT_SCR_LO, _FLAT_SCR_HI) if binding.machine.generation == 10 else (_MODE,)):
        raise Unsupported(f"hardware register {number} is read-only on {binding.machine.target}")
    return _setter(number, shift, mask, binding.reader(binding.operands[1]))


def _set_mode(binding):
    shift = Mode.ROUND_SHIFT if binding.operation == "s_round_mode" else Mode.DENORM_SHIFT
    return _setter(_MODE, shift, 0xF << shift, lambda _wave: binding.instruction.immediate)


def _grid_barrier(binding):
    """The operand is one less than the number of waves that must arrive."""
    read, offset = binding.reader(binding.operands[0]), binding.number("offset")
    binding.flag("gds")

    def run(wave):
        resource = (wave.s[M0] >> 16) + offset & 63
        if binding.operation == "ds_gws_init":
            wave.grid_barriers[resource] = []
            return None
        wave.held_by = wave.grid_barriers.setdefault(resource, [])
        wave.held_by.append(wave)
        if len(wave.held_by) > read(wave)[wave.active().argmax()]:
            for arrived in wave.grid_barriers.pop(resource):
                arrived.held_by = None
        return Pause.SLEEP

    return run


BINDERS = {
    _NO_EFFECT: _no_effect,
    r"s_waitcnt(_vmcnt|_lgkmcnt)?|s_wait_(idle|loadcnt|kmcnt|(loadcnt_|storecnt_)?dscnt)": _wait,
    r"s_endpgm": _pause(Pause.END),
    r"s_barrier(_wait)?": _pause(Pause.BARRIER),
    r"s_sleep": _pause(Pause.SLEEP),
    r"s_trap": _trap,
    r"s_sethalt": _halt,
    r"s_code_end|v_illegal": lambda _binding: _raising(Unsupported, "padding was executed"),
    r"s_sendmsg": _message,
    r"s_sendmsg_rtn_b(32|64)|s_mem(real)?time": _query,
    r"s_getreg_b32": _get_register,
    r"s_setreg(_imm32)?_b32": _set_register,
    r"s_(round|denorm)_mode": _set_mode,
    r"ds_gws_(init|barrier)": _grid_barrier,
}
