"""Follows the scalar values that code makes from its own pc, to find where its jumps go."""

from collections.abc import Callable, Mapping

from gcnsim.isa import SCC, Constant, Instruction, Operand, Register, Unit

Known = Mapping[Register, int]  # by dword
Pointers = Mapping[int, int]  # those that the loader fills in and nothing changes, by address
_DWORD = 0xFFFF_FFFF


class FromPc(int):
    """A value that depends on where the code lies."""


# Each takes its sources and SCC, and gives a sum whose bit 32 is the carry or the borrow.
_WITH_CARRY: dict[str, Callable[..., int]] = {
    "s_add_u32": lambda a, b, scc: a + b,
    "s_addc_u32": lambda a, b, scc: a + b + scc,
    "s_sub_u32": lambda a, b, scc: a - b,
    "s_subb_u32": lambda a, b, scc: a - b - scc,
}
_WITHOUT_CARRY: dict[str, Callable[..., int]] = {
    "s_add_i32": lambda a, b, scc: a + b,
    "s_sub_i32": lambda a, b, scc: a - b,
    "s_and_b32": lambda a, b, scc: a & b,
}


def known_after(known: Known, pc: int, instruction: Instruction, pointers: Pointers) -> Known:
    """Return what is known after the instruction. Nothing is, until there is an s_getpc_b64."""
    if not known and instruction.semantic != "s_getpc_b64":
        return known
    if instruction.indexed:
        return {}
    results = results_of(known, pc, instruction) if instruction.unit is Unit.SALU else {}
    if pointers and instruction.semantic == "s_load_dwordx2":
        results = _loaded(known, instruction, pointers)
    if not results and known.keys().isdisjoint(instruction.writes):
        return known
    after = {each: value for each, value in known.items() if each not in instruction.writes}
    after.update(results)
    return after if FromPc in map(type, after.values()) else {}


def results_of(known: Known, pc: int, instruction: Instruction) -> Known:
    """Return the values that a scalar instruction writes, if its sources are known."""
    name, target = instruction.semantic, instruction.operands.get("sdst")
    if not isinstance(target, Register):
        return {}
    sources = [_dwords(known, each, target.count) for each in instruction.sources]
    if name == "s_getpc_b64":
        high, low = divmod(pc + instruction.size, _DWORD + 1)
        return dict(zip(target.dwords(), map(FromPc, (low, high)), strict=True))
    if name == "s_bitset0_b32" and target in known and sources[0]:
        return {target: type(known[target])(known[target] & ~(1 << sources[0][0] % 32))}
    if not all(sources):
        return {}
    if name == "s_abs_i32":  # Tensile's backward jumps subtract a distance
        return {target: min(sources[0][0], -sources[0][0] & _DWORD)}
    if name in ("s_mov_b32", "s_mov_b64"):
        return dict(zip(target.dwords(), sources[0], strict=True))
    if compute := _WITH_CARRY.get(name) or _WITHOUT_CARRY.get(name):
        (a,), (b,) = sources
        # Inserted code may save and restore SCC within a sum, so the low half's carry is kept too.
        # Code that must keep SCC carries it into an even address, and clears that bit afterwards.
        low_carry = Register(f"carry of {target.file}", target.index & ~1)
        is_high = target.index % 2
        total = compute(a, b, known.get(SCC, known.get(low_carry, 0) if is_high else 0))
        kind = FromPc if FromPc in (type(a), type(b)) else int
        carries = [SCC] + [low_carry] * (not is_high) if name in _WITH_CARRY else []
        return {target: kind(total & _DWORD), **dict.fromkeys(carries, total >> 32 & 1)}
    return {}


def address_in(known: Known, pair: Operand) -> int | None:
    """Return the 64-bit value of a pair of registers, if it is known."""
    halves = _dwords(known, pair, 2)
    return halves[1] << 32 | halves[0] if halves else None


def common(first: Known, second: Known) -> Known:
    """Return what is known where two paths meet."""
    return {each: value for each, value in first.items() if second.get(each) == value}


def _loaded(known: Known, load: Instruction, pointers: Pointers) -> Known:
    base, (target,) = address_in(known, load.operands["sbase"]), load.destinations
    if base is None or "soffset" in load.operands or not isinstance(target, Register):
        return {}
    if (pointer := pointers.get(base + load.modifiers["offset"])) is None:
        return {}
    return dict(zip(target.dwords(), map(FromPc, (pointer & _DWORD, pointer >> 32)), strict=True))


def _dwords(known: Known, operand: Operand, count: int) -> list[int]:
    """Return an operand's dwords, or none if one of them is not known."""
    if isinstance(operand, Constant):
        return [operand.bits >> 32 * n & _DWORD for n in range(count)]
    if isinstance(operand, Register) and all(each in known for each in operand.dwords()):
        return [known[each] for each in operand.dwords()]
    return []
