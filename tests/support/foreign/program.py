"""The code that a kernel can reach, and which registers it may still read at an instruction."""

from gcnsim import isa
from gcnsim.isa import EXEC, Flow, Trait

CALLS = Flow.CALL, Flow.INDIRECT_CALL
FALLS_THROUGH = Flow.NEXT, Flow.BRANCH, *CALLS


class UnsupportedError(Exception):
    """The rewriter cannot handle this kernel."""


class Program:
    """A kernel and the functions whose addresses it computes, decoded symbol by symbol."""

    def __init__(self, binary, entry):
        self.entry = entry
        self.functions = {}  # the addresses of each one's instructions, by its first
        self.code = {}
        self.addresses = {}  # what each s_getpc_b64 and the two additions after it compute
        sizes, waiting = binary.function_sizes(), [entry]
        for start in waiting:
            if not sizes.get(start):
                raise UnsupportedError(f"no function with a size begins at {start:#x}")
            self._decode(start, binary.read(start, sizes[start]))
            waiting += sorted((sizes.keys() & self.addresses.values()) - {*waiting})
        self.returns = {pc + each.size for pc, each in self.code.items() if each.flow in CALLS}
        self.pointed_at = self.code.keys() & self.addresses.values()
        if self.returns and not self.pointed_at:
            raise UnsupportedError("it calls through a pointer")
        branches = {each.branch_target(pc) for pc, each in self.code.items()} - {None}
        if entry in branches:
            raise UnsupportedError("a branch leads to its entry")
        self.leaders = branches | self.returns | self.pointed_at

    def _decode(self, start, data):
        code = {pc: each for pc, each, _ in isa.disassemble(data, start)}
        if None in code.values():
            raise UnsupportedError(f"the function at {start:#x} does not decode")
        self.code |= code
        self.functions[start] = [*code]
        for pc, instruction in code.items():
            if instruction.mnemonic == "s_getpc_b64":
                low, high = code.get(pc + 4), code.get(pc + 12)
                if not (low and high) or (low.mnemonic, high.mnemonic) != _ADDITIONS:
                    raise UnsupportedError(f"the s_getpc_b64 at {pc:#x} has an unknown use")
                distance = high.operands["src1"].bits << 32 | low.operands["src1"].bits
                self.addresses[pc] = (pc + 4 + distance) % 2**64

    def registers(self, file):
        """Return the registers of one file that the code names."""
        used = {r for each in {*self.code.values()} for r in each.reads | each.writes}
        return sorted(register for register in used if register.file == file)

    def places(self, function):
        """Yield the instructions before which vector code is safe, as GPR indexing is off."""
        indexing = False
        for pc in self.functions[function]:
            if not indexing:
                yield pc
            if Trait.GPR_INDEX in self.code[pc].traits:
                indexing = self.code[pc].mnemonic != "s_set_gpr_idx_off"

    def successors(self, pc):
        """Return all that may run next. An indirect jump may go wherever any of them goes."""
        instruction = self.code[pc]
        following, target = pc + instruction.size, instruction.branch_target(pc)
        return {
            Flow.NEXT: [following],
            Flow.BRANCH: [following, target],
            Flow.JUMP: [target],
            Flow.CALL: [target],
            Flow.INDIRECT_CALL: self.pointed_at,
            Flow.INDIRECT_JUMP: self.pointed_at | self.returns,
            Flow.TRAP: [],
            Flow.END: [],
        }[instruction.flow]

    def is_dead(self, pc, register):
        """Say whether no path from `pc` reads what is written to a register just before it."""
        return all(self._is_dead(pc, dword) for dword in register.dwords())

    def _is_dead(self, start, dword):
        # A vector write covers the lanes that were written at `start` only while EXEC is the same.
        waiting, seen = [(start, True)], set()
        while waiting:
            pc, same_lanes = state = waiting.pop()
            if state in seen:
                continue
            seen.add(state)
            instruction = self.code.get(pc)
            if not instruction or dword in instruction.reads or _is_indexing(instruction):
                return False
            covers = dword.file != "v" or (same_lanes and _writes_active_lanes(instruction))
            if not (covers and dword in instruction.writes):
                same_lanes &= dword.file != "v" or instruction.writes.isdisjoint(EXEC.dwords())
                waiting += [(each, same_lanes) for each in self.successors(pc)]
        return True


_ADDITIONS = "s_add_u32", "s_addc_u32"


def _is_indexing(instruction):
    return instruction.indexed or Trait.GPR_INDEX in instruction.traits


def _writes_active_lanes(instruction):
    return Trait.LANE_WRITE not in instruction.traits and "dpp_ctrl" not in instruction.modifiers
