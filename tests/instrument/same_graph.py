"""Holds relocated code against the original by decoding both, without the rewriter's analysis."""

from functools import partial

from gcnsim import isa
from gcnsim.codeobject.instrumentation import kernel_map, kernel_records
from gcnsim.isa import Flow

_ABORT = isa.build("s_trap", 2)


def differences(original, patched):
    """For two code objects, each instruction that has changed or leads somewhere else."""
    old_image, new_image = (bytes(code.image(0, lambda _: 0)) for code in (original, patched))
    decode = partial(isa.decode, target=original.target.processor)
    decode_new = partial(decode, new_image)
    for name, records in kernel_records(patched).items():
        kernel = original.kernels[name]
        old_pcs = {}
        for address, size, old_address, old_size in kernel_map(records[-1][1]).spans:
            for offset in range(0, size if size == old_size else min(old_size, 4), 4):
                old_pcs[address + offset] = old_address + offset
        (entry,) = _arrivals(
            new_image, decode_new, patched.kernels[name].entry, old_pcs, has_left=True
        )
        if old_pcs[entry] != kernel.entry:
            yield f"{name} begins at {old_pcs[entry]:#x}"
        pending, seen = [entry], {entry}
        while pending:
            pc = pending.pop()
            old, new = decode(old_image, old_pcs[pc]), decode_new(pc)
            if old.flow is Flow.NEXT and old == new and pc + new.size in old_pcs:
                found = [pc + new.size]
            else:
                found = _arrivals(new_image, decode_new, pc, old_pcs)
            expected = [
                to for to in _successors(old, old_pcs[pc]) if to != kernel.entry + kernel.size
            ]
            is_same = (
                old == new
                or old.flow is Flow.JUMP
                or (old.flow is Flow.BRANCH and old.mnemonic == new.mnemonic)
            )
            if [old_pcs[to] for to in found] != expected or not is_same:
                yield f"{name}: {old} at {old_pcs[pc]:#x} became {new} at {pc:#x}"
            pending += [to for to in found if to not in seen]
            seen.update(found)


def _successors(instruction, pc):
    if instruction.flow is Flow.END or instruction == _ABORT:
        return []
    taken = [instruction.branch_target(pc)] * (instruction.flow in (Flow.BRANCH, Flow.JUMP))
    return taken + [pc + instruction.size] * (instruction.flow is not Flow.JUMP)


def _arrivals(image, decode, pc, old_pcs, has_left=False):
    """The original instructions that come next, whatever lies between."""
    address = 0
    while not (has_left and pc in old_pcs):
        instruction, has_left = decode(pc), True
        if instruction.mnemonic == "s_getpc_b64":
            low, high = (image[pc + n : pc + n + 4] for n in (8, 16))
            address = pc + 4 + int.from_bytes(low + high, "little", signed=True)
        following = (
            [address] if instruction.flow is Flow.INDIRECT_JUMP else _successors(instruction, pc)
        )
        if len(following) != 1:
            return [
                to for each in following for to in _arrivals(image, decode, each, old_pcs, True)
            ]
        (pc,) = following
    return [pc]
