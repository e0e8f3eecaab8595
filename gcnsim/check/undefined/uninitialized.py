"""The `uninitialized` check: undefined data that steers a wave, or reaches the user's arrays."""

import functools

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explanation, Site
from gcnsim.check.spaces import MemoryStep, Space, memory_steps
from gcnsim.check.undefined.shadow import ONES, ORIGIN_SHIFT, ShadowLayout, OriginKind
from gcnsim.check.undefined.shadow_memory import MEMORY, SLACK
from gcnsim.check.undefined.shadow_plans import Plans, plain_words
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MicroOp
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import new_struct
from gcnsim.engine.records import WAVE_LIMIT
from gcnsim.isa import EXEC, M0, SCC, VCC, Instruction, Register
from gcnsim.semantics.definedness import ADDRESSES, CONDITIONS, DEFINED_SCALARS, JUMPS, MOVES
from gcnsim.semantics.handlers import Shape
from gcnsim.semantics.state import LANES, REGISTERS, ROW_BYTES, SGPRS, VGPRS, Access, offset_of

_SOURCES = {
    OriginKind.LDS: "LDS that nothing had written",
    OriginKind.SCRATCH: "scratch that nothing had written",
    OriginKind.PAST_THE_END: "past the end of a buffer, read by a widened load",
}


@functools.lru_cache(1 << 15)
def _agprs_and_exec(instruction: Instruction) -> tuple[bool, bool]:
    """Say whether an instruction uses an AGPR, and whether it writes EXEC."""
    has_agprs = any(register.file == "a" for register in instruction.reads | instruction.writes)
    return has_agprs, not instruction.writes.isdisjoint(EXEC.dwords())


class Uninitialized(Observer):
    """Carries shadow state through each micro-op, and checks it where undefined data does harm."""
    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._layout = ShadowLayout.reserve(context.space)
        self._plans = Plans(self._layout)
        lds_span = context.lds_size + SLACK
        frame_span = LANES * context.frame_pitch + SLACK if context.frame_pitch else 0
        self._arrays = {
            "initial_bits": self._initial_bits(),
            "initial_origins": self._initial_origins(),
        }
        fields = {name: array.ctypes.data for name, array in self._arrays.items()} | {
            "layout": self._plans.layout_address,
            "initial_size": VGPRS - REGISTERS + context.config.vgpr_count * ROW_BYTES,
            "id_dimensions": context.id_dimensions,
            "lds_span": lds_span,
            "lds_dwords": -(-context.requested_lds // 4),
            "frame_span": frame_span,
            "waves_per_group": context.waves_per_group,
            "user_buffers": context.user_buffers.address,
        }
        self._memory = new_struct(MEMORY, **fields)
        self._memory_address = int(self._memory.ctypes.data)
        frames_size = context.waves_per_group * (SLACK + 2 * frame_span)
        context.groups.reserve(SLACK + 2 * lds_span, self._memory["lds"])
        context.groups.reserve(frames_size, self._memory["frames"])

    def _initial_bits(self) -> np.ndarray:
        bits = np.full(self._context.space.own_size // 4, ONES, np.uint32)
        bits[offset_of("exec") // 4 :][:2], bits[offset_of("scc") // 4] = 0, 1
        bits[[SGPRS // 4 + n for n in self._context.initial_sgprs]] = 0
        bits[VGPRS // 4 :][: self._context.id_dimensions * LANES] = 0
        return bits[REGISTERS // 4 :]

    def _initial_origins(self) -> np.ndarray:
        offsets = np.arange(REGISTERS, self._context.space.own_size, 4, dtype=np.uint32)
        rows = offsets[offsets >= VGPRS]
        offsets[offsets >= VGPRS] = rows - (rows - VGPRS) % ROW_BYTES
        return offsets

    def enter(self, out: Emitter) -> None:
        out.emit("start_shadow", self._memory_address)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        has_agprs, writes_exec = _agprs_and_exec(instruction)
        if has_agprs:
            self._memory["initial_size"] = self._context.space.own_size - REGISTERS
        site, ops = Site(out.pc, instruction), out.micro_ops
        accesses = {access.position: access for access in memory_steps(ops)}
        stored = sum(each.size for each in accesses.values() if each.access is Access.WRITE)
        out.micro_ops = []
        for position, op in enumerate(ops):
            if position not in accesses:
                self._before(out, site, op)
            elif accesses[position].access is Access.WRITE:
                self._store(out, site, plain_words(op)["data"], accesses[position], stored)
                stored = 0  # a wide buffer store is checked once, as a whole
            else:
                self._load(out, site, op, accesses[position])
            out.micro_ops.append(op)
        if writes_exec and out.falls_through:
            reporter = self._reporter(site, "decides which lanes run")
            out.emit(
                "judge_decision", *self._shadow(offset_of("exec")), 2, out.constant(0), reporter
            )

    def _shadow(self, word: int) -> tuple[int, int]:
        return word + self._layout.bits, word + self._layout.origins

    def _before(self, out: Emitter, site: Site, op: MicroOp) -> None:
        name = op.handler.name
        if op.handler.shape is not Shape.HELPER:
            out.micro_ops.append(self._plans.of_function(op))
            return
        words = plain_words(op)
        if name in MOVES:
            out.micro_ops.append(self._plans.of_move(op, MOVES[name]))
        elif name.startswith("v_mfma"):
            d, a, b, _ = site.instruction.operands.values()
            rows = [each.count if isinstance(each, Register) else 2 for each in (d, a, b)]
            out.micro_ops.append(self._plans.of_matrix(op, rows))
        elif name in ADDRESSES:
            self._address(out, site, words, *ADDRESSES[name])
        elif name in CONDITIONS:
            value, reporter = words[CONDITIONS[name]], self._reporter(site, "decides a branch")
            out.emit("judge_decision", *self._shadow(value), 1 + name.count("vcc"), value, reporter)
        elif name == "load_scalars":
            number = self._context.log.number_of(site)
            where = self._memory_address, *self._shadow(words["result"])
            out.emit("load_scalars_shadow", *where, words["size"], number)
        elif name == "load_format":
            out.emit("define_rows", self._plans.layout_address, words["result"], words["count"])
        elif name == "store_format":
            size = 2 if words["d16"] else 4 * words["count"]
            self._judge_store(out, site, words["data"], size)
        if name in JUMPS and words["pc"] < WAVE_LIMIT:
            reporter = self._reporter(site, "is the address of a jump")
            out.emit("judge_scalars", *self._shadow(words["pc"]), 2, out.constant(1), reporter)
        if name in DEFINED_SCALARS:
            out.emit(
                "define_scalars", self._shadow(next(iter(words.values())))[0], DEFINED_SCALARS[name]
            )

    def _address(
        self,
        out: Emitter,
        site: Site,
        words: dict[str, int],
        rows: tuple[str, ...],
        scalars: dict[str, int],
    ) -> None:
        needed = out.scalar(EXEC) if rows else out.constant(1)
        for row in (words[name] for name in rows if words[name] < WAVE_LIMIT):
            out.emit(
                "judge_row", self._plans.layout_address, row, self._reporter(site, "forms an address")
            )
        for name, count in scalars.items():
            if words[name] < WAVE_LIMIT:
                reporter = self._reporter(site, "forms an address")
                out.emit("judge_scalars", *self._shadow(words[name]), count, needed, reporter)

    def _load(self, out: Emitter, site: Site, op: MicroOp, access: MemoryStep) -> None:
        words, number = plain_words(op), self._context.log.number_of(site)
        where = self._memory_address, access.space
        out.emit("load_shadow", *where, words["result"], access.size, access.signed, number)
        if op.handler.name.startswith("atomic_swap"):
            self._store(out, site, words["first"], access, access.size)
        elif "first" in words and access.space is not Space.LDS:
            self._judge_store(out, site, words["first"], access.size)

    def _store(self, out: Emitter, site: Site, row: int, access: MemoryStep, checked: int) -> None:
        if checked and access.space is not Space.LDS:
            self._judge_store(out, site, row, checked)
        if access.space is not Space.GLOBAL:
            shadowed = row if row < WAVE_LIMIT else 0
            out.emit("store_shadow", self._memory_address, access.space, shadowed, access.size)

    def _judge_store(self, out: Emitter, site: Site, row: int, size: int) -> None:
        if row < WAVE_LIMIT:
            reporter = self._reporter(site, "is all that it stores to a buffer")
            out.emit("judge_store", self._memory_address, row, size, reporter)

    def _reporter(self, site: Site, harm: str) -> int:
        return self._context.log.reporter(site, functools.partial(self._explain, site, harm))

    def _explain(self, site: Site, harm: str, origin: int, _: int) -> Explanation:
        kind, place = divmod(origin, 1 << ORIGIN_SHIFT)
        summary = f"in {site.instruction.mnemonic}, undefined data {harm}; it comes from"
        if kind == OriginKind.REGISTER:
            return Explanation(
                "uninitialized", f"{summary} {self._name_of(place)}, which was never written"
            )
        related = "loaded", self._context.log.site(place)
        return Explanation("uninitialized", f"{summary} {_SOURCES[OriginKind(kind)]}", related)

    def _name_of(self, offset: int) -> str:
        config = self._context.config
        numbered = [Register("s", n) for n in range(config.sgpr_count)]
        numbered += [Register(file, n) for file in "va" for n in range(config.vgpr_count)]
        names = [
            str(each)
            for each in (*VCC.dwords(), SCC, M0, *numbered)
            if config.place(each) == offset
        ]
        return ", alias ".join(names) or "a register"
