"""The kinds of inserted code. Each leaves all that the kernel may still read as it was."""

from contextlib import ExitStack, contextmanager

from gcnsim.isa import EXEC, M0, SCC, VCC, Flow, Register, Trait, Unit

DATA = "data"  # the label of the rewriter's own memory: the library's address, then counters
COUNTERS = 16
_LIBRARY_CHANGES = [*Register("s", 4, 4).dwords(), *Register("v", 0, 2).dwords(), SCC]
_RETURN_ADDRESS = Register("s", 30, 2)


class Snippets:
    """Emits seeded snippets. Their argument `pc` is the instruction that they come before."""

    def __init__(self, out, program, own, choices, random):
        self._out, self._op, self._program, self._own = out, out.op, program, own
        self._choices, self._random = choices, random
        self._used = [*program.registers("s"), *program.registers("v")]
        self._repeatable = [pc for pc, each in program.code.items() if _is_repeatable(each)]
        self._kinds = [self.count_waves, self.count_lanes, self.borrow, self.use_dead, self.loop]
        self._kinds += [self.echo] * bool(self._repeatable) + [self.call] * 2 * choices.library

    def emit_any(self, pc):
        self._random.choice(self._kinds)(pc)

    def count_waves(self, pc):
        with self._keeping(pc, SCC):
            base, offset = self._counter()
            self._op("s_mov_b32", self._own.count, 1)
            self._op("s_atomic_add", self._own.count, base, offset=offset)
            self._op("s_waitcnt", 0xC07F)  # lgkmcnt(0)

    def count_lanes(self, pc):
        (zero, lanes), idle = self._own.vectors, object()
        if self._random.random() < 0.5:
            self._out.branch("s_cbranch_execz", idle)
        with self._keeping(pc, SCC, EXEC):
            base, offset = self._counter()
            self._op("s_bcnt1_i32_b64", self._own.count, self._own.saved_exec)
            self._op("s_mov_b64", EXEC, 1)
            self._op("v_mov_b32", zero, 0)
            self._op("v_mov_b32", lanes, self._own.count)
            self._op("global_atomic_add", zero, lanes, base, offset=offset)
        self._out.label(idle)

    def borrow(self, pc):
        """Save some of the kernel's registers, overwrite them, and restore them."""
        victims = self._random.sample([*self._used, *VCC.dwords(), M0], 2)
        with self._keeping(pc, *victims, *self._random.choice([[], [EXEC]])):
            for each in victims:
                self.overwrite(each, self._random)

    def use_dead(self, pc):
        """Overwrite registers that liveness says are free, with nothing saved."""
        self.settle()
        for each in self._random.choices([*self._used, VCC, SCC], k=4):
            if self._program.is_dead(pc, each):
                self.overwrite(each, self._random)

    def loop(self, pc):
        with self._keeping(pc, SCC):
            self._op("s_mov_b32", self._own.count, self._random.randint(1, 4))
            again = self._out.label()
            self._op("s_sub_u32", self._own.count, self._own.count, 1)
            self._op("s_cmp_lg_u32", self._own.count, 0)
            self._out.branch("s_cbranch_scc1", again)

    def echo(self, pc):
        """Run one of the kernel's own instructions, often a near one, and undo it."""
        near = [each for each in self._repeatable if abs(each - pc) <= 32]
        model = self._random.choice(
            self._random.choice([near or self._repeatable, self._repeatable])
        )
        instruction = self._program.code[model]
        with self._keeping(pc, *sorted(instruction.writes)):
            self._out.emit(instruction)
            self._op("s_nop", 4)

    def call(self, pc):
        pointer = self._own.pointer
        with self._keeping(pc, *_LIBRARY_CHANGES, *_RETURN_ADDRESS.dwords(), EXEC):
            self._out.load_address(pointer, DATA)
            self._op("s_load_dwordx2", pointer, pointer, offset=0)
            self._op("v_mov_b32", Register("v", 0), self._random.randint(1, 99))
            self._op("s_waitcnt", 0)
            self._op("s_swappc_b64", _RETURN_ADDRESS, pointer)

    def settle(self):
        """Let loads land and hazards pass, so that the kernel's registers may be touched."""
        self._op("s_waitcnt", 0)
        self._op("s_nop", 4)

    def overwrite(self, register, random):
        """Emit one instruction that writes the register and no other."""
        value = random.choice([0, 1, -1, random.randrange(64), random.getrandbits(31)])
        if register == SCC:
            self._op("s_cmp_eq_u32", 0, random.randrange(2))
        elif register.file == "v":
            self._op("v_mov_b32", register, value)
        else:
            self._op(f"s_mov_b{32 * register.count}", register, value)

    def _counter(self):
        offset = 4 * self._random.randrange(COUNTERS)
        if self._choices.argument:
            return self._own.buffer, offset
        self._out.load_address(self._own.pointer, DATA)
        return self._own.pointer, 8 + offset

    @contextmanager
    def _keeping(self, pc, *registers):
        """Save registers around a body. If EXEC is among them, the body has every lane on."""
        scalars = [each for each in registers if each.file not in ("v", "exec", "scc")]
        vectors = [each for each in registers if each.file == "v"]
        if scalars or vectors:
            self.settle()
        with ExitStack() as restores:
            later = restores.callback
            if scalars or vectors:
                later(self._op, "s_nop", 4)
            if SCC in registers and not (self._choices.liveness and self._program.is_dead(pc, SCC)):
                self._op("s_cselect_b32", self._own.saved_scc, 1, 0)
                later(self._op, "s_cmp_lg_u32", self._own.saved_scc, 0)
            if EXEC in registers:
                self._op("s_mov_b64", self._own.saved_exec, EXEC)
                self._op("s_mov_b64", EXEC, -1)
                later(self._op, "s_mov_b64", EXEC, self._own.saved_exec)
            self._save_scalars(scalars, later)
            self._save_vectors(vectors, later)
            yield

    def _save_scalars(self, registers, later):
        if any(each.file == "vcc" for each in registers):
            later(self._op, "s_mov_b64", VCC, VCC)  # a write of one half leaves VCCZ stale
        # Only the scalar unit can write M0, so that takes the spare SGPR.
        for lane, each in enumerate(sorted(registers, key=lambda each: each != M0)):
            if lane == 0 and (each == M0 or self._random.random() < 0.5):
                self._op("s_mov_b32", self._own.spare, each)
                later(self._op, "s_mov_b32", each, self._own.spare)
            else:
                self._op("v_writelane_b32", self._own.lanes, each, lane)
                later(self._op, "v_readlane_b32", each, self._own.lanes, lane)

    def _save_vectors(self, registers, later):
        if registers and self._choices.scratch and self._random.random() < 0.7:
            later(self._op, "s_waitcnt", 0)
            for slot, each in enumerate(registers):
                self._op("scratch_store_dword", None, each, self._own.saddr, offset=4 * slot)
                later(self._op, "scratch_load_dword", each, None, self._own.saddr, offset=4 * slot)
        else:
            for each, home in zip(registers, self._own.vectors, strict=False):
                self._op("v_mov_b32", home, each)
                later(self._op, "v_mov_b32", each, home)


def _is_repeatable(instruction):
    files = [each.file for each in instruction.writes]
    return (
        instruction.unit in (Unit.SALU, Unit.VALU)
        and instruction.flow is Flow.NEXT
        and instruction.traits in (Trait.NONE, Trait.MOVE, Trait.MASK_IN)
        and not instruction.indexed
        and {*files} <= {"s", "v", "vcc", "scc"}
        and files.count("v") <= 2
    )
