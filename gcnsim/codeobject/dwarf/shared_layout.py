"""Recovers where a kernel's `__shared__` variables lie, which LLVM's DWARF does not say.

LLVM gives them all the address 0, or none. So this lays them out as LLVM's code generator does, and
trusts the result only if it takes exactly the LDS that the kernel's descriptor asks for.
"""

from collections.abc import Sequence

from gcnsim.codeobject.dwarf.data_types import DataType
from gcnsim.codeobject.dwarf.variables import SourceVariable, SourceVariables

_MOST_SPLIT = 16  # the optimiser may break a variable of up to so many numbers into several


def shared_offsets(
    variables: SourceVariables, kernel: str, entry: int, lds_size: int
) -> dict[str, tuple[int, DataType]]:
    """Return the offset in LDS and the type of each variable whose place is certain, by name."""
    function = variables.body_of(kernel, entry) or variables.function_at(entry)
    if not function:
        return {}
    own = [each for each in function.levels[0] if each.may_be_shared]
    outside = [each for each in variables.globals_at(entry) if each.may_be_shared]
    for group in (own, own + outside):
        names = {each.name for each in group}
        offsets, size = _laid_out(group, group is own, function.is_mangled)
        if size == lds_size and len(names) == len(group):
            certain = _certain(offsets) if function.is_optimised else offsets
            return {each.name: (offset, each.type) for each, offset in certain.items()}
    return {}


def _alignment(variable: SourceVariable) -> int:
    """LLVM aligns a variable for the widest access that could fit it."""
    return max(variable.alignment, min(1 << (variable.type.size - 1).bit_length(), 16))


def _laid_out(
    variables: Sequence[SourceVariable], are_local: bool, is_mangled: bool
) -> tuple[dict[SourceVariable, int], int]:
    """Take each time the variable that needs the least padding: the most aligned, the largest."""

    def symbol(variable: SourceVariable) -> str:
        return f"{len(variable.name)}{variable.name}" if is_mangled else variable.name

    ranks = [(_alignment(each), each.type.size) for each in variables]
    if not are_local and len({*ranks}) < len(ranks):  # the symbols that would decide are not known
        return {}, -1
    left, offsets, end = sorted(variables, key=symbol), {}, 0
    while left:
        chosen = min(left, key=lambda v: (-end % _alignment(v), -_alignment(v), -v.type.size))
        offsets[chosen] = end + -end % _alignment(chosen)
        end = offsets[chosen] + chosen.type.size
        left.remove(chosen)
    return offsets, end + -end % max((_natural_alignment(each.type) for each in offsets), default=1)


def _natural_alignment(kind: DataType) -> int:
    if kind.form == "array" and not kind.is_vector:
        return _natural_alignment(kind.element)
    return max((_natural_alignment(each.type) for each in kind.members), default=kind.size) or 1


def _numbers_in(kind: DataType) -> int:
    if kind.form == "array":
        return kind.count * _numbers_in(kind.element)
    return sum(_numbers_in(member.type) for member in kind.members) or 1


def _certain(offsets: dict[SourceVariable, int]) -> dict[SourceVariable, int]:
    """Leave out a variable that may have been split, and those that its parts could precede."""
    doubtful = [each for each in offsets if 1 < _numbers_in(each.type) <= _MOST_SPLIT]
    # A sole array's parts are all alike, and keep their order up to the tenth.
    is_in_order = all(each.type.count == _numbers_in(each.type) <= 10 for each in doubtful)
    if not doubtful or (len(offsets) == 1 and is_in_order):
        return offsets
    first = min(offsets[each] for each in doubtful)
    return {each: offset for each, offset in offsets.items() if offset < first}
