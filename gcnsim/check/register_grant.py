"""The `register-grant` check: a register that the wave was not given, or that is a special one."""

import functools

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explanation, Mention, Site, report
from gcnsim.check.usage import displaced_operands, number_of
from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Flow, Instruction, Register, Unit
from gcnsim.isa.registers import MOST_VGPRS, NUMBERED_SGPRS
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, i64, u32, u64

_FILE_NAMES = {"s": "SGPRs", "v": "VGPRs", "a": "AGPRs"}


@functools.lru_cache(maxsize=1 << 15)
def _usage(instruction: Instruction, config: WaveConfig) -> tuple[list[str], list[Register]]:
    """Return the special registers that it uses, and its operands near or past the grant's end."""
    operands = [each for each in instruction.operands.values() if isinstance(each, Register)]
    files = {each.file for each in (*instruction.reads, *instruction.writes)}
    if instruction.unit is Unit.FLAT:
        # Only a private address needs FLAT_SCRATCH, and a kernel with any has set it by name.
        files.discard("flat_scratch")
    specials = [*config.processor.registers.below_top]
    limits = {"s": number_of(specials[-1], config), "v": config.vgpr_count, "a": config.vgpr_count}
    suspects = [
        operand
        for operand in dict.fromkeys(operands)
        if operand.file in limits and operand.index + operand.count > limits[operand.file]
    ]
    return [special for special in specials if special in files], suspects


@helper
def check_grant(
    wave: Wave,
    reporter: Immediate,
    end: Immediate,
    displacement: u32,
    limit: Immediate,
    grant: Immediate,
) -> None:
    """Report a register past `limit`, which points at how many are surely the code's to use."""
    if end + displacement > at(i64, limit)[0]:
        # All indices that lead beyond the grant count as one report.
        report(wave, reporter, min(end + displacement, grant + 1), u64(0), displacement)


class RegisterGrant(Observer):
    """Finds registers beyond the grant, and numbered SGPRs that overlap a reserved special one."""

    def __init__(self, context: CheckContext) -> None:
        self._config, self._log = context.config, context.log
        self._specials = [*self._config.processor.registers.below_top]  # from the grant's top down
        self._users: dict[str, Site | None] = {}  # each special's first user; None for hardware
        self._sgpr_limit = np.array(context.config.sgpr_count, np.int64)
        self._vgpr_limit = np.array(context.config.vgpr_count, np.int64)
        if context.xnack:
            self._reserve("xnack_mask", None)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        specials, suspects = _usage(instruction, self._config)
        for special in specials:
            if special not in self._users:
                self._reserve(special, Site(out.pc, instruction))
        if not out.falls_through and instruction.flow not in (Flow.JUMP, Flow.END):
            # What runs next is translated later, and may use any special register.
            self._suspect(self._specials[-1])
        displaced = list(displaced_operands(out, instruction))
        if not (suspects or displaced) or is_skipped(instruction, out.mode):
            return
        site = Site(out.pc, instruction)
        with out.inserting_at(0):
            for operand in displaced:
                moved_by = operand.displacement(out)
                self._check(out, site, operand.register, operand.is_write, moved_by)
            for register in suspects:
                if all(register != operand.register for operand in displaced):
                    is_write = register in instruction.destinations
                    self._check(out, site, register, is_write, out.constant(0))

    def _reserve(self, special: str, user: Site | None) -> None:
        self._users[special] = user
        self._suspect(special)

    def _suspect(self, special: str) -> None:
        self._sgpr_limit[()] = min(int(self._sgpr_limit), number_of(special, self._config))

    def _check(
        self, out: Emitter, site: Site, register: Register, is_write: bool, displacement: int
    ) -> None:
        def explain(_: int, moved_by: int) -> Explanation | None:
            used = Register(register.file, register.index + moved_by, register.count)
            action = f"{site.instruction.mnemonic} {'writes' if is_write else 'reads'} {used}"
            if moved_by:
                action += f" ({register} indexed by {moved_by})"
            return self._beyond_grant(action, used, is_write) or self._on_special(action, used)

        limit = self._sgpr_limit if register.file == "s" else self._vgpr_limit
        reporter, end = self._log.reporter(site, explain), register.index + register.count
        grant = self._grant_of(register)
        out.emit("check_grant", reporter, end, displacement, limit.ctypes.data, grant)

    def _grant_of(self, register: Register) -> int:
        return self._config.sgpr_count if register.file == "s" else self._config.vgpr_count

    def _beyond_grant(self, action: str, used: Register, is_write: bool) -> Explanation | None:
        if self._config.place(used) is not None:
            return None
        grant = self._grant_of(used)
        outcome = "the write vanishes" if is_write else f"it gets {Register(used.file)} instead"
        summary = f"{action}, beyond the grant of {grant} {_FILE_NAMES[used.file]}; {outcome}"
        return Explanation("register-grant", summary, fix=_larger_grant(used))

    def _on_special(self, action: str, used: Register) -> Explanation | None:
        """Explain an overlap, if the code reserves that special register or one below it."""
        numbers = {special: number_of(special, self._config) for special in self._specials[::-1]}
        deepest = next((special for special in numbers if special in self._users), None)
        if deepest is None:
            return None
        start, end = max(used.index, numbers[deepest]), used.index + used.count
        victims = [special for special, n in numbers.items() if max(n, start) < min(n + 2, end)]
        if not victims:
            return None
        owner = next((special for special in victims if special in self._users), deepest)
        names = " and ".join(special.upper() for special in victims)
        summary = f"{action}, which overlaps {names} in a grant of {self._config.sgpr_count} SGPRs"
        if owner not in victims:
            summary += f"; {owner.upper()} reserves it"
        fixes = f"stay below s{numbers[deepest]}", _larger_grant(used)
        user = self._users[owner]
        return Explanation(
            "register-grant",
            summary,
            [Mention("used", user)] if user else [],
            ", or ".join(filter(None, fixes)),
        )


def _larger_grant(used: Register) -> str | None:
    is_scalar, end = used.file == "s", used.index + used.count
    if end > (NUMBERED_SGPRS if is_scalar else MOST_VGPRS):
        return None
    return f"ask for more: .amdhsa_next_free_{'sgpr' if is_scalar else 'vgpr'} {end}"
