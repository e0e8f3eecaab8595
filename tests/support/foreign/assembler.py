"""Emits instructions at fixed addresses, and fills in branches and pc-relative literals last."""

from dataclasses import dataclass

from gcnsim import isa
from gcnsim.isa import Constant

_CONDITIONS = [("scc0", "scc1"), ("vccz", "vccnz"), ("execz", "execnz")]
_OPPOSITE = {
    f"s_cbranch_{one}": f"s_cbranch_{other}"
    for pair in _CONDITIONS
    for one, other in (pair, pair[::-1])
}


@dataclass
class Jump:
    """A branch, or the instructions of a long jump. A fault may change where it leads."""

    target: object
    pcs: range = range(0)
    error: int = 0  # bytes


class Assembler:
    """Collects code. A label is any key, and a number that is no label is an address."""

    def __init__(self, pc):
        self.pc = pc
        self.labels = {}
        self._makers = {}  # a function for each instruction, by its address

    def address_of(self, label):
        return self.labels.get(label, label)

    def label(self, key=None):
        key = object() if key is None else key
        self.labels[key] = self.pc
        return key

    def emit(self, instruction):
        self._later(instruction.size, lambda: instruction)

    def op(self, mnemonic, *operands, **modifiers):
        self.emit(isa.build(mnemonic, *operands, **modifiers))

    def pad(self, end, mnemonic="s_nop"):
        while self.pc < end:
            self.op(mnemonic, 0)

    def branch(self, mnemonic, target, *link):
        jump, pc = Jump(target, range(self.pc, self.pc + 4)), self.pc
        branch = isa.build(mnemonic, *link, 0)
        self._later(4, lambda: branch.retarget(pc, self._destination(jump)))
        return jump

    def long_jump(self, target, pair, scc=None, mnemonic="s_branch"):
        """Jump through `pair`, with SCC kept in `scc`. A condition is inverted to skip the jump."""
        skip = object()
        if mnemonic != "s_branch":
            self.branch(_OPPOSITE[mnemonic], skip)
        start = self.pc
        if scc:
            self.op("s_cselect_b32", scc, 1, 0)
        jump = self.load_address(pair, target)
        if scc:
            self.op("s_cmp_lg_u32", scc, 0)
        self.op("s_setpc_b64", pair)
        self.label(skip)
        jump.pcs = range(start, self.pc)
        return jump

    def load_address(self, pair, target):
        self.op("s_getpc_b64", pair)
        jump, base = Jump(target), self.pc
        for half, mnemonic in enumerate(("s_add_u32", "s_addc_u32")):
            dword = pair.dwords()[half]
            self.add_distance(isa.build(mnemonic, dword, dword, 0), half, base, jump)
        return jump

    def add_distance(self, addition, half, base, jump):
        """Emit `addition`, with one half of the distance from `base` as its literal."""

        def patched():
            distance = (self._destination(jump) - base) >> 32 * half & 0xFFFF_FFFF
            return addition.replace(src1=Constant(distance, literal=True))

        self._later(8, patched)

    def assembled(self):
        return {pc: isa.encode(make()) for pc, make in self._makers.items()}

    def _destination(self, jump):
        return self.address_of(jump.target) + jump.error

    def _later(self, size, make):
        self._makers[self.pc] = make
        self.pc += size
