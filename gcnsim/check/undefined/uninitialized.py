"""The `uninitialized` check: undefined data that steers a wave, or reaches the user's arrays."""

import functools
from collections.abc import Mapping
from typing import cast

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.undefined.shadow import ONES, ORIGIN_SHIFT, OriginKind, ShadowLayout
from gcnsim.check.undefined.shadow_global import GlobalShadow
from gcnsim.check.undefined.shadow_memory import MEMORY, SLACK, Reach
from gcnsim.check.undefined.shadow_plans import Plans, plain_words
from gcnsim.check.undefined.stretches import Stretches
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess, MicroOp
from gcnsim.engine.observer import Block, Observer
from gcnsim.engine.raw_memory import new_struct
from gcnsim.engine.records import WAVE_LIMIT
from gcnsim.isa import EXEC, M0, SCC, VCC, Instruction, Register
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.semantics.handlers import AddressParts, Shape
from gcnsim.semantics.state import LANES, REGISTERS, ROW_BYTES, SGPRS, VGPRS, Access, offset_of
from gcnsim.semantics.types import dwords_of

_REACH = {"global": Reach.GLOBAL, "lds": Reach.LDS}
_SOURCES = {
    OriginKind.LDS: "LDS that nothing had written",
    OriginKind.SCRATCH: "scratch that nothing had written",
    OriginKind.PAST_THE_END: "past the end of a buffer, read by a widened load",
    OriginKind.HEAP: "bytes of a block from malloc that had no defined value",
    OriginKind.ALLOCATION: "bytes of a device allocation that had no defined value",
    OriginKind.STORED: "global memory to which the kernel had stored undefined data",
    OriginKind.INACTIVE_LANE: "an inactive lane, read by a shuffle",
}


class Uninitialized(Observer):
    """Carries shadow state through each micro-op, and checks it where undefined data does harm."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._layout = ShadowLayout.reserve(context.space)
        self._plans, self._globals = Plans(self._layout), GlobalShadow(context)
        self._stretches = Stretches(self._plans.layout_address)
        lds_span = context.lds_size + SLACK
        frame_span = LANES * context.frame_pitch + SLACK if context.frame_pitch else 0
        self._arrays = {
            "initial_bits": self._initial_bits(),
            "initial_origins": self._initial_origins(),
        }
        fields = {name: array.ctypes.data for name, array in self._arrays.items()} | {
            "layout": self._plans.layout_address,
            "initial_size": VGPRS - REGISTERS + context.config.vgpr_count * ROW_BYTES,
            "id_registers": context.id_registers,
            "lds_span": lds_span,
            "lds_dwords": -(-context.requested_lds // 4),
            "frame_span": frame_span,
            "waves_per_group": context.waves_per_group,
            "user_buffers": context.user_buffers.address,
            "globals": self._globals.address,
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
        bits[VGPRS // 4 :][: self._context.id_registers * LANES] = 0
        return bits[REGISTERS // 4 :]

    def _initial_origins(self) -> np.ndarray:
        offsets = np.arange(REGISTERS, self._context.space.own_size, 4, dtype=np.uint32)
        rows = offsets[offsets >= VGPRS]
        offsets[offsets >= VGPRS] = rows - (rows - VGPRS) % ROW_BYTES
        return offsets

    def enter(self, out: Emitter) -> None:
        out.emit("start_shadow", self._memory_address)

    def survey(self, code: Mapping[int, Instruction]) -> None:
        if any(map(self._context.config.reaches_agprs, code.values())):
            self._memory["initial_size"] = self._context.space.own_size - REGISTERS

    def plan(self, block: Block) -> None:
        self._stretches.plan(block)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if out in self._stretches.covered:
            return
        site, ops = Site(out.pc, instruction), out.micro_ops
        accesses = {id(access.move): access for access in out.accesses}
        stored = sum(access.size for access in out.accesses if access.kind is Access.WRITE)
        out.micro_ops = []
        for op in ops:
            if op.handler.shape is not Shape.HELPER:
                out.micro_ops.append(self._plans.of_function(op))
            elif not (access := accesses.get(id(op))):
                self._before_helper(out, site, op)
            elif access.is_formatted:
                self._formatted(out, site, access)
            elif access.kind is Access.WRITE:
                self._store(out, site, access, stored)
                stored = 0  # a wide buffer store is checked once, as a whole
            else:
                self._load(out, site, access)
            out.micro_ops.append(op)
        if (calls := self._context.allocator_calls) and (allocation := calls.allocation_in(out)):
            with out.after(allocation):
                out.emit("undefine_blocks", self._globals.address, calls.call)
        if out.falls_through and not instruction.writes.isdisjoint(EXEC.dwords()):
            reporter = self._reporter(site, "decides which lanes run")
            out.emit(
                "check_decision", *self._shadow(offset_of("exec")), 2, out.constant(0), reporter
            )

    def _shadow(self, word: int) -> tuple[int, int]:
        return word + self._layout.bits, word + self._layout.origins

    def _is_in_doubt(self, out: Emitter, word: int, dwords: int) -> bool:
        """Say whether an operand is neither a constant, nor vouched for by a guard."""
        vouched = self._stretches.vouched.get(out, set())
        return word < WAVE_LIMIT and not vouched.issuperset(range(word, word + 4 * dwords, 4))

    def _before_helper(self, out: Emitter, site: Site, op: MicroOp) -> None:
        handler, words = op.handler, plain_words(op)
        if handler.moves:
            out.micro_ops.append(self._plans.of_move(op, handler.moves))
            # Shuffles compile to this. ROCm's own code relies on the zeros of swizzles and of DPP.
            if site.instruction.semantic == "ds_bpermute_b32" == handler.name:
                permute = words["result"], words["address"], words["offset"]
                number = self._context.log.number_of(site)
                out.emit("shuffle_shadow", self._plans.layout_address, *permute, number)
        elif handler.is_mfma:
            d, a, b, *_ = site.instruction.operands.values()
            rows = [cast(Register, each).count for each in (d, a, b)]
            out.micro_ops.append(self._plans.of_matrix(op, rows))
        elif handler.address:
            self._address(out, site, words, handler.address)
        elif handler.condition:
            value, dwords = (
                words[handler.condition],
                dwords_of(handler.parameters[handler.condition]),
            )
            if self._is_in_doubt(out, value, dwords):
                reporter = self._reporter(site, "decides a branch")
                out.emit("check_decision", *self._shadow(value), dwords, value, reporter)
        if handler.jumps and words["pc"] < WAVE_LIMIT:
            target, reporter = words["pc"], self._reporter(site, "is the address of a jump")
            out.emit("check_defined_scalars", *self._shadow(target), 2, out.constant(1), reporter)
        if handler.defines:
            out.emit("define_scalars", self._shadow(next(iter(words.values())))[0], handler.defines)

    def _address(
        self, out: Emitter, site: Site, words: dict[str, int], parts: AddressParts
    ) -> None:
        needed = out.scalar(EXEC) if parts.rows else out.constant(1)
        for row in (words[name] for name in parts.rows if self._is_in_doubt(out, words[name], 1)):
            reporter = self._reporter(site, "forms an address")
            out.emit("check_defined_row", self._plans.layout_address, row, reporter)
        for name, count in parts.scalars.items():
            if self._is_in_doubt(out, words[name], count):
                shadow = self._shadow(words[name])
                reporter = self._reporter(site, "forms an address")
                out.emit("check_defined_scalars", *shadow, count, needed, reporter)

    def _formatted(self, out: Emitter, site: Site, access: MemoryAccess) -> None:
        words = plain_words(access.move)
        if access.kind is Access.READ:
            out.emit("define_rows", self._plans.layout_address, words["result"], words["count"])
        else:
            self._check_store(out, site, words["data"], 2 if words["d16"] else 4 * words["count"])
            self._store_globally(out, access, 0)

    def _load(self, out: Emitter, site: Site, access: MemoryAccess) -> None:
        """Shadow a load, or an atomic, which is a load that may store too."""
        result, number = cast(int, access.result), self._context.log.number_of(site)
        if access.is_fused:
            shadow = self._memory_address, *self._shadow(result)
            out.emit("load_scalars_shadow", *shadow, access.size, number)
            return
        where = self._memory_address, _REACH.get(access.space, Reach.ANY)
        out.emit("load_shadow", *where, result, access.size, access.signed, number)
        if access.operation == "swap":
            self._store(out, site, access, access.size)
        elif access.operation and access.space != "lds":
            self._check_store(out, site, cast(int, access.data), access.size)

    def _store(self, out: Emitter, site: Site, access: MemoryAccess, checked: int) -> None:
        row, reach = cast(int, access.data), _REACH.get(access.space, Reach.ANY)
        if checked and reach is not Reach.LDS:
            self._check_store(out, site, row, checked)
        shadowed = row if row < WAVE_LIMIT else 0
        if reach is not Reach.GLOBAL:
            out.emit("store_shadow", self._memory_address, reach, shadowed, access.size)
        if access.space not in ("lds", "scratch"):
            self._store_globally(out, access, shadowed)

    def _store_globally(self, out: Emitter, access: MemoryAccess, row: int) -> None:
        where = self._globals.address, self._plans.layout_address
        out.emit("store_global_shadow", *where, row, out.size_of(access))

    def _check_store(self, out: Emitter, site: Site, row: int, size: int) -> None:
        if row < WAVE_LIMIT:
            reporter = self._reporter(site, "is all that it stores to a buffer")
            out.emit("check_defined_store", self._memory_address, row, size, reporter)

    def _reporter(self, site: Site, harm: str) -> int:
        return self._context.log.reporter(site, functools.partial(self._explain, site, harm))

    def _explain(self, site: Site, harm: str, origin: int, _: int) -> Explanation:
        kind, place = divmod(origin, 1 << ORIGIN_SHIFT)
        summary = f"in {site.instruction.mnemonic}, undefined data {harm}; it comes from"
        if kind == OriginKind.REGISTER:
            name = self._name_of(place, site.instruction)
            return Explanation("uninitialized", f"{summary} {name}, which was never written")
        label = "shuffle" if kind == OriginKind.INACTIVE_LANE else "loaded"
        related = [Mention(label, self._context.log.site(place))]
        return Explanation("uninitialized", f"{summary} {_SOURCES[OriginKind(kind)]}", related)

    def _name_of(self, offset: int, user: Instruction) -> str:
        config = self._context.config
        base = [each for each in user.reads if each.file == "flat_scratch"]
        numbered = [Register("s", n) for n in range(config.sgpr_count)]
        numbered += [Register(file, n) for file in "va" for n in range(config.size_of(file))]
        names = [
            str(each)
            for each in (*VCC.dwords(), SCC, M0, *base, *numbered)
            if config.place(each) == offset
        ]
        return ", alias ".join(names) or "a register"
