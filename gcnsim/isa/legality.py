"""The rules that an instruction can break although each of its fields holds a valid value.

The encoder and the engine refuse such an instruction. The decoder does not, so that a disassembly
can show it. The rules are those of the manual and of LLVM's assembler.
"""

from collections.abc import Iterator, Mapping

from gcnsim.isa import symbols
from gcnsim.isa.constants import Constant
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import GLOBAL, MIMG, MUBUF, SMEM, VOP3A
from gcnsim.isa.registers import EXEC, M0, SOURCES, VCC, Register
from gcnsim.isa.slots import SCALAR_REGISTER, Immediate, Operand, Use
from gcnsim.isa.traits import Unit

Operands = Mapping[str, Operand]
Modifiers = Mapping[str, int]

_LDS_DIRECT = Register("lds_direct")
_LONGEST_SHIFTED_ACCUMULATOR = 4
_ATTRIBUTES, _PARAMETERS = 33, 3  # of interpolation


def violation(form: Form, operands: Operands, modifiers: Modifiers) -> str | None:
    """Return the first rule that the values break, as a sentence, or None."""
    unit = _vector_alu if form.unit in Unit.VECTOR else _other_units
    return next(_any_unit(form, operands), None) or next(unit(form, operands, modifiers), None)


def _any_unit(form: Form, operands: Operands) -> Iterator[str]:
    for slot in form.slots:
        value = operands.get(slot.role)
        if isinstance(value, Register) and value.file == "null":
            yield "operand code 125 (null) is reserved on this processor"
        if isinstance(value, Register) and _is_odd_tuple(value) and _needs_even_tuples(form):
            yield f"{value} is misaligned: on this processor a tuple starts at an even register"
        if isinstance(slot, Immediate) and isinstance(value, int):
            yield from _immediate(slot.style, value)


def _is_odd_tuple(register: Register) -> bool:
    return register.file in ("v", "a") and register.count > 1 and register.index % 2 == 1


def _needs_even_tuples(form: Form) -> bool:
    return form.dialect.even_tuples and form.semantic != "ds_read_b96_tr_b6"


def _immediate(style: str, value: int) -> Iterator[str]:
    if style == "gpr_idx" and value > 0b1111:
        yield "the indexing mode has only four bits"
    elif style == "attribute" and value >> 2 >= _ATTRIBUTES:
        yield f"there are only {_ATTRIBUTES} attributes"
    elif style == "parameter" and value >= _PARAMETERS:
        yield "the parameter must be p10, p20 or p0"
    elif style == "export_target" and symbols.export_target(value).startswith("invalid"):
        yield f"export target {value} is reserved"


def _vector_alu(form: Form, operands: Operands, modifiers: Modifiers) -> Iterator[str]:
    sources = {slot.role: operands[slot.role] for slot in form.slots if slot.use is Use.READ}
    yield from _constant_bus(form, sources)
    yield from _lds_direct(form, sources)
    if operands.get("sdst") == M0:
        # LLVM pull requests 128851 and 128867.
        yield (
            "only the scalar unit can write M0, so go by way of an SGPR"
            " (LLVM before 21 makes this mistake)"
        )
    if form.matrix and not form.matrix.is_sparse:
        yield from _accumulator(operands["vdst"], operands["src2"], form)
    if form.layout is VOP3A and modifiers.get("sext"):
        yield "only SDWA can sign-extend a source, and an integer cannot be negated"
    if form.semantic == "v_cvt_scalef32_sr_pk_fp4_f32" and not _is_vgpr(sources["src0"]):
        yield "the pair of values must be in VGPRs"
    if form.semantic.startswith(("v_dot4_", "v_dot8_")):
        # Tensile clears the addend's op_sel_hi, which has no halves to choose between.
        swizzles = modifiers["op_sel"] or ~modifiers["op_sel_hi"] & 0b011
        if swizzles or modifiers["neg_lo"] or modifiers["neg_hi"]:
            yield "op_sel and neg do not apply to elements smaller than a half"


def _constant_bus(form: Form, sources: Operands) -> Iterator[str]:
    values = [
        _bus_value(source)
        for role, source in sources.items()
        # As a lane select, M0 has a path of its own.
        if (form.semantic, role, source) != ("v_writelane_b32", "src1", M0)
    ]
    scalars = dict.fromkeys(filter(None, [*values, str(VCC) if VCC in form.reads else None]))
    if len(scalars) > 1:
        yield (
            "the constant bus carries only one scalar register or literal,"
            f" and it reads {' and '.join(scalars)}"
        )


def _bus_value(source: Operand) -> str | None:
    """Return the name of what a source puts on the constant bus, or None if it needs no bus."""
    if isinstance(source, Register):
        return str(source) if source.file in SCALAR_REGISTER else None
    return hex(source.bits) if isinstance(source, Constant) and source.literal else None


def _lds_direct(form: Form, sources: Operands) -> Iterator[str]:
    for role, source in sources.items():
        if source != _LDS_DIRECT:
            continue
        if role != "src0" or form.suffix == "_sdwa":
            yield "src_lds_direct can only be src0, and not with SDWA"
        elif "rev_" in form.semantic and len(sources) > 1:
            yield "src_lds_direct cannot be a source of an opcode that swaps its sources"


def _accumulator(result: Operand, addend: Operand, form: Form) -> Iterator[str]:
    assert isinstance(result, Register)
    if not isinstance(addend, Register):
        if not form.dialect.constant_accumulators:
            yield "C must be in AGPRs, because the matrix unit misreads an inline constant there"
    elif 0 < abs(addend.index - result.index) < result.count > _LONGEST_SHIFTED_ACCUMULATOR:
        yield f"C ({addend}) must be the result ({result}) or lie apart from it, not partly overlap"


def _other_units(form: Form, operands: Operands, modifiers: Modifiers) -> Iterator[str]:
    name, source = form.semantic, operands.get("src0")
    if form.layout is SMEM and "buffer" in name and modifiers["offset"] < 0:
        yield "a buffer's offset cannot be negative"
    elif form.layout is GLOBAL and operands.get("saddr") == EXEC:
        yield "exec cannot be a base address"
    elif form.layout is MUBUF and "_store_" in name and modifiers.get("tfe"):
        yield "tfe has no meaning for a store"
    elif form.layout is MIMG:
        yield from _image_channels(name, modifiers["dmask"])
    elif name.startswith(("s_setpc", "s_rfe_b64", "s_movrels", "s_cbranch_join")):
        if isinstance(source, Register) and source.file in SOURCES:
            yield f"its source must be a register, and {source} is none"
    elif name == "s_cbranch_g_fork" and any(map(_is_literal, operands.values())):
        yield "it cannot have a literal"


def _image_channels(name: str, dmask: int) -> Iterator[str]:
    if "_atomic_" in name and dmask not in (0b0001, 0b0011, 0b1111):
        yield "an atomic's dmask must be 0x1, 0x3 or 0xf"
    if "_gather4" in name and dmask.bit_count() != 1:
        yield "a gather's dmask must choose one channel"


def _is_literal(operand: Operand) -> bool:
    return isinstance(operand, Constant) and operand.literal


def _is_vgpr(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.file == "v"
