"""From an instruction to its records: choose the family, or refuse it by name."""

from collections.abc import Callable

from gcnsim.engine.emitter import Emitter, Refusal
from gcnsim.engine.translate import buffer, lds, memory, packed, scalar, scalar_memory, vector
from gcnsim.isa import Instruction
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import VSKIP

_Lowering = Callable[[Emitter, Instruction], None]

_GRAPHICS = "it belongs to the graphics pipeline, which is not simulated"
_TRAP_HANDLER = "only a trap handler may run it, and trap handlers are not simulated"
_REFUSED = {
    "image_": "images and samplers are not simulated",
    "exp": _GRAPHICS,
    "v_interp_": _GRAPHICS,
    "v_screen_partition_": _GRAPHICS,
    "s_endpgm_ordered_ps_done": _GRAPHICS,
    "s_rfe_": _TRAP_HANDLER,
    "s_endpgm_saved": _TRAP_HANDLER,
    "ds_gws_": "global wave sync needs the global data share, and HSA gives a kernel none",
    "ds_ordered_count": "it needs the global data share, and HSA gives a kernel none",
}


_BY_PREFIX: dict[str, _Lowering] = {
    "v_mfma_": vector.lower_matrix,
    "v_accvgpr_": vector.lower,
    "v_pk_": packed.lower,
}
_BY_ENCODING: dict[str, _Lowering] = {
    **dict.fromkeys(("FLAT", "GLOBAL", "SCRATCH"), memory.lower_flat),
    **dict.fromkeys(("MUBUF", "MTBUF"), buffer.lower),
    "SMEM": scalar_memory.lower,
    "DS": lds.lower,
    "VOP3P": packed.lower,
}


def is_skipped(instruction: Instruction, mode: int) -> bool:
    return bool(mode & VSKIP) and not instruction.mnemonic.startswith("s_")


def lower(out: Emitter, instruction: Instruction) -> None:
    """Raises `Refusal` for what cannot be run."""
    name, encoding = instruction.mnemonic, instruction.encoding
    if is_skipped(instruction, out.mode):
        out.emit("s_nop")
        return
    for prefix, reason in _REFUSED.items():
        if name.startswith(prefix):
            raise Refusal(reason)
    if instruction.violation:
        raise Refusal(instruction.violation)
    if encoding.startswith("SOP") or (encoding == "SMEM" and name in HANDLERS):
        scalar.lower(out, instruction)
        return
    by_name = (family for prefix, family in _BY_PREFIX.items() if name.startswith(prefix))
    next(by_name, _BY_ENCODING.get(encoding, vector.lower))(out, instruction)
