"""The two ways to get inserted code run: springboards into trampolines, and relocated functions."""

from gcnsim.isa import M0, SCC, Flow
from tests.support.foreign.assembler import Jump
from tests.support.foreign.elf import align
from tests.support.foreign.program import CALLS, FALLS_THROUGH, UnsupportedError

MOST_SITES = 40
_LONG_JUMP, _KEEPING_SCC = 24, 8  # bytes


class Style:
    """Writes the new code. The label of an old address is where a branch to it must now lead."""

    def __init__(self, out, program, own, choices, random):
        self.out, self.program, self.own = out, program, own
        self.choices, self.random = choices, random
        self.copies = {}  # the new address of each instruction that moved
        self.jumps = []  # each jump to the kernel's own code, and the instruction that it follows
        self.extents = {}  # the new addresses of each function that moved
        self.entry = program.entry
        growth = 8 * len(program.code) + 1024 * MOST_SITES
        self.is_compact = growth < 0x1F000  # a short branch spans all new code
        self.is_near = out.pc + growth - min(program.code) < 0x1F000  # and the old code too

    def draw_sites(self):
        """Choose places at random, and a few more where SCC or M0 is live, as it seldom is."""
        program, random = self.program, self.random
        places = [pc for each in program.functions for pc in program.places(each)]
        delicate = [pc for pc in places if not program.code[pc].reads.isdisjoint([SCC, M0])]
        sites = random.choices(places, k=random.randint(3, MOST_SITES - 3))
        return sorted({*sites, *random.choices(delicate or places, k=3)})

    def start(self):
        """Begin the kernel's new entry."""
        self.out.pad(align(self.out.pc, 256))
        self.entry = self.out.pc
        self.own.prologue(self.out)

    def copy(self, pc):
        """Emit an instruction so that it does at the new address what it did at the old."""
        out, instruction = self.out, self.program.code[pc]
        self.copies[pc], target = out.pc, instruction.branch_target(pc)
        getpc = next((each for each in (pc - 4, pc - 12) if each in self.program.addresses), None)
        if instruction.flow is Flow.CALL:
            raise UnsupportedError("it has s_call_b64")
        if target is not None:
            self.jumps.append((self.jump(target, instruction.mnemonic), pc))
        elif getpc is not None:
            address = Jump(self.pointer_to(self.program.addresses[getpc]))
            out.add_distance(instruction, int(pc - getpc > 4), self.copies[getpc] + 4, address)
        else:
            out.emit(instruction)

    def pointer_to(self, address):
        return address

    def jump(self, target, mnemonic="s_branch"):
        reaches = self.is_compact if target in self.moved else self.is_near
        if reaches and self.random.random() > self.choices.long_jumps:
            return self.out.branch(mnemonic, target)
        return self.out.long_jump(target, self.own.pointer, self.scc_home(target), mnemonic)

    def scc_home(self, pc):
        return None if self.program.is_dead(pc, SCC) else self.own.saved_scc

    def springboard(self, form, pc, end, target):
        """Overwrite the old code from `pc` to `end` with a jump."""
        out, resume = self.out, self.out.pc
        out.pc = pc
        if form == "long":
            out.long_jump(target, self.own.pointer, self.scc_home(pc))
        elif form == "call":
            out.branch("s_call_b64", target, self.own.link)
        else:
            out.branch("s_branch", target)
        out.pad(end, "s_nop" if form == "call" else self.choices.filler)
        out.pc = resume


class Springboards(Style):
    """Leaves the code in place, but for the instructions that each springboard displaces."""

    moved = frozenset()

    def plan(self):
        """Choose the springboards, and return the instructions that get snippets."""
        program, self._windows, sites = self.program, {}, []
        self._safe = {pc for each in program.functions for pc in program.places(each)}
        by_springboard = self.choices.entry == "springboard"
        for pc in [program.entry] * by_springboard + self.draw_sites():
            form = self.random.choice(["short", "call"]) if self.is_near else "long"
            form = "long" if self.random.random() < self.choices.long_jumps else form
            if displaced := self._displaced(pc, form):
                self._windows[pc] = form, displaced
                self._safe -= {*displaced}
                sites.append(self.random.choice([pc, self.random.choice(displaced)]))
        self._has_entry = by_springboard and program.entry in self._windows
        return sites

    def _displaced(self, pc, form):
        """Return the instructions that a springboard at `pc` would replace, if it has room."""
        program = self.program
        size = _LONG_JUMP + _KEEPING_SCC * bool(self.scc_home(pc)) if form == "long" else 4
        end, displaced = pc + size + self.random.choice([0, 0, 4, 12]), []
        while pc < end or self._is_mid_address(pc):
            is_entered = pc in program.leaders or pc in program.functions
            if pc not in self._safe or (is_entered if displaced else self._is_mid_address(pc)):
                return None
            if form == "call" and program.code[pc].flow in CALLS:
                return None  # a springboard in the callee would overwrite the link
            displaced.append(pc)
            pc += program.code[pc].size
        return displaced

    def _is_mid_address(self, pc):
        return pc - 4 in self.program.addresses or pc - 12 in self.program.addresses

    def write(self, insert):
        out, program = self.out, self.program
        if not self._has_entry:
            self.start()
            self.jump(program.entry)
        windows = [*self._windows.items()]
        for pc, (form, displaced) in self.random.sample(windows, len(windows)):
            last = program.code[displaced[-1]]
            end = displaced[-1] + last.size
            self.springboard(form, pc, end, out.label())
            if pc == program.entry and self._has_entry:
                self.own.prologue(out)
            for each in displaced:
                insert(each)
                self.copy(each)
            if last.flow in FALLS_THROUGH and form == "call":
                out.op("s_setpc_b64", self.own.link)
            elif last.flow in FALLS_THROUGH:
                self.jumps.append((self.jump(end), displaced[-1]))


class Relocation(Style):
    """Copies whole functions. Calls are redirected, or reach a springboard at the old entry."""

    def plan(self):
        self.moved = self.program.code.keys()
        self._forwarded = set()
        for start, pcs in self.program.functions.items():
            is_kernel = start == self.program.entry
            wanted = (
                self.choices.entry == "springboard" if is_kernel else self.random.random() < 0.5
            )
            if wanted and pcs[-1] - start >= _LONG_JUMP + _KEEPING_SCC:
                self._forwarded.add(start)
        return self.draw_sites()

    def pointer_to(self, address):
        return ("old", address) if address in self._forwarded else address

    def write(self, insert):
        out, functions = self.out, self.program.functions
        for start in self.random.sample([*functions], len(functions)):
            first = out.pc
            if start == self.program.entry:
                self.start()
                first = self.entry
            for pc in functions[start]:
                out.label(pc)
                insert(pc)
                self.copy(pc)
            self.extents[start] = range(first, out.pc)
            if start in self._forwarded:
                out.labels["old", start], out.labels["new", start] = start, first
                self.springboard("short" if self.is_near else "long", start, start, ("new", start))
        if self.program.entry in self._forwarded:
            self.entry = self.program.entry


STYLES = {"springboard": Springboards, "relocating": Relocation}
