"""An instruction of every form, in each of the shapes that change which registers it touches."""

import itertools
from contextlib import suppress
from functools import cache

from gcnsim import isa
from gcnsim.isa import FLAT_SCRATCH, M0, VCC, Constant, Register
from gcnsim.isa.assembler import assemble
from gcnsim.isa.instruction import from_word
from gcnsim.isa.processors import processor_named
from gcnsim.isa.slots import Immediate, ImpliedVcc, TrailingLiteral
from tests.support.machine import target_with

# What no kernel may execute, with a word from the reason that it is given.
REFUSED = {
    "image_": "images",
    "exp": "graphics",
    "v_interp_": "graphics",
    "v_screen_partition_4se_b32": "graphics",
    "s_endpgm_ordered_ps_done": "graphics",
    "s_rfe_": "trap handler",
    "s_endpgm_saved": "trap handler",
    "ds_gws_": "global data share",
    "ds_ordered_count": "global data share",
}

_FIRST = {
    "v": {"src0": 4, "src1": 8, "src2": 12, "addr": 4, "vaddr": 4, "data0": 8, "data1": 12},
    "s": {"sbase": 4, "srsrc": 4, "saddr": 4, "soffset": 24, "src0": 12, "src1": 14, "src2": 16},
    "a": {"src0": 4, "src2": 32},
}
_WHOLE, _TEN_BITS, _MODE, _STATUS = 31 << 11, 9 << 11, 1, 2
_IMMEDIATES = {
    "s_getreg_b32": [_WHOLE | _MODE, _WHOLE | _STATUS],
    "s_setreg_b32": [_WHOLE | _MODE, _TEN_BITS | _MODE],
    "s_setreg_imm32_b32": [_WHOLE | _MODE, _TEN_BITS | _MODE],
    "s_trap": [3],  # the one that does nothing without a debugger
    "s_mulk_i32": [3],
    "s_sethalt": [0],
    "s_setkill": [0],
}
_MODIFIERS = [
    {"glc": 1},
    {"sc0": 1},
    {"lds": 1},
    {"offen": 1, "idxen": 1},
    {"dst_sel": 1, "dst_unused": 2},
    {"dpp_ctrl": 0x111},  # row_shr:1 leaves some lanes without a source
    {"dpp_ctrl": 0x153, "row_mask": 7},  # row_newbcast, the only one for 64 bits
]
_ALWAYS = {"offset1": 1, "dfmt": 14, "nfmt": 7, "dmask": 1, "bitop3": 0x96}


def refusal(mnemonic):
    return next((why for prefix, why in REFUSED.items() if mnemonic.startswith(prefix)), None)


@cache
def forms_by_mnemonic():
    """Each mnemonic's forms, on the first of the targets that has it."""
    found = {}
    for target in isa.TARGETS:
        for form in processor_named(target).forms.values():
            if target_with(form.mnemonic) == target:
                found.setdefault(form.mnemonic, (target, []))[1].append(form)
    return found


def specimens(mnemonic, target=None):
    forms = processor_named(target).forms.values() if target else forms_by_mnemonic()[mnemonic][1]
    for form in (each for each in forms if each.mnemonic == mnemonic):
        names = {modifier.name for modifier in form.modifiers}
        always = {name: value for name, value in _ALWAYS.items() if name in names}
        if "_src2_" in mnemonic:
            always["offset"] = 2  # or both its operands would be one
        if mnemonic.endswith("f8f6f4"):
            always |= {"cbsz": 4, "blgp": 4}  # or a NaN among so many values would hide the rest
        if mnemonic == "image_atomic_cmpswap":
            always["dmask"] = 3
        extras = [extra for extra in _MODIFIERS if extra.keys() <= names]
        is_dpp = "dpp_ctrl" in names
        found = [
            instruction
            for extra in extras + [{}] * (not is_dpp)
            if extra.keys().isdisjoint({"glc", "sc0"}) or "atomic" in mnemonic
            if "dst_sel" not in extra or not form.conversion  # which is refused
            for instruction in _instructions(form, always | extra)
        ]
        assert found, f"no specimen of {mnemonic} in {form.layout.name}"
        yield from found


def _instructions(form, modifiers):
    roles = [slot.role for slot in form.slots]
    try:
        word = form.pack_modifiers(modifiers)
    except isa.EncodeError:
        return
    for values in itertools.product(*(_choices(form, slot, word) for slot in form.slots)):
        with suppress(isa.EncodeError):
            yield from_word(form, assemble(form, dict(zip(roles, values, strict=True)), modifiers))


def _choices(form, slot, word):
    if isinstance(slot, Immediate):
        return _IMMEDIATES.get(form.mnemonic, [1])
    if isinstance(slot, TrailingLiteral):
        return [Constant(0x3F80_0155, literal=True)]
    if isinstance(slot, ImpliedVcc):
        return [VCC]
    if slot.role == "sbase" and "scratch" in form.mnemonic:
        return [FLAT_SCRATCH]
    if slot.role == "src1" and form.mnemonic == "v_writelane_b32":
        return [M0]  # it cannot read two SGPRs
    accepts = getattr(slot, "accepts", "v")
    is_accumulator = form.matrix and slot.role in ("vdst", "src2")
    file = next(file for file in ("avs" if is_accumulator else "vas") if file in accepts)
    first = 8 if slot.role == "vdata" else _FIRST[file].get(slot.role, 8 * (file == "s"))
    if slot.role == "vaddr" and form.layout.name in ("GLOBAL", "SCRATCH"):
        return [None, Register(file, first), Register(file, first, 2)]
    count = slot.dwords(word) if getattr(slot, "dwords", None) else slot.type.dwords
    register = Register(file, first, count) if count else None
    return [None, register] if slot.role == "saddr" else [register]
