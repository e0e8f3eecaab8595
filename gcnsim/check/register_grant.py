"""The `register-grant` check: a register that the wave was not given, or that is a special one."""

import functools
from collections.abc import Mapping

from gcnsim.check.context import CheckContext
from gcnsim.check.log import report
from gcnsim.check.usage import displaced_operands
from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Flow, Instruction, Register
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.rules.grants import AGPRS, explain_grant, reserved_by_hardware, specials_used, suspects
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, u32, u64

_SURVEYED_ON = Flow.NEXT, Flow.BRANCH, Flow.JUMP, Flow.END


@functools.lru_cache(maxsize=1 << 15)
def _usage(instruction: Instruction, config: WaveConfig) -> tuple[list[str], list[Register]]:
    """Return the special registers that it uses, and its operands near or past the grant's end."""
    return specials_used(instruction, config.processor), [*suspects(instruction, config)]


@helper
def check_grant(
    wave: Wave,
    reporter: Immediate,
    end: Immediate,
    displacement: u32,
    limit: Immediate,
    grant: Immediate,
) -> None:
    """Report a register past `limit`, which is how many are surely the code's to use."""
    if end + displacement > limit:
        # All indices that lead beyond the grant count as one report.
        report(wave, reporter, min(end + displacement, grant + 1), u64(0), displacement)


class RegisterGrant(Observer):
    """Finds registers beyond the grant, and numbered SGPRs that overlap a reserved special one."""

    def __init__(self, context: CheckContext) -> None:
        self._config, self._log = context.config, context.log
        self._specials = [*self._config.processor.registers.below_top]  # from the grant's top down
        self._users = reserved_by_hardware(context.xnack, context.starts_with_flat_scratch)
        counts = self._config.sgpr_count, self._config.vgpr_count, self._config.agpr_count
        self._limits = dict(zip("sva", counts, strict=True))  # final once the entry is surveyed
        for special in self._users:
            self._suspect(special)

    def survey(self, code: Mapping[int, Instruction]) -> None:
        for pc, instruction in code.items():
            for special in _usage(instruction, self._config)[0]:
                if special not in self._users:
                    self._users[special] = Site(pc, instruction)
                    self._suspect(special)
            if instruction.names_agprs:
                self._users.setdefault(AGPRS, Site(pc, instruction))
            if instruction.flow not in _SURVEYED_ON:
                # What runs next is surveyed later, and may use any special register.
                self._suspect(self._specials[-1])

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        operands = _usage(instruction, self._config)[1]
        displaced = list(displaced_operands(out, instruction))
        if not (operands or displaced) or is_skipped(instruction, out.mode):
            return
        site = Site(out.pc, instruction)
        with out.inserting_at(0):
            for operand in displaced:
                moved_by = operand.displacement(out)
                self._check(out, site, operand.register, operand.is_write, moved_by)
            for register in operands:
                is_beyond = register.index + register.count > self._limits[register.file]
                if is_beyond and all(register != operand.register for operand in displaced):
                    is_write = register in instruction.destinations
                    self._check(out, site, register, is_write, out.constant(0))

    def _suspect(self, special: str) -> None:
        self._limits["s"] = min(self._limits["s"], self._config.number_of(special))

    def _check(
        self, out: Emitter, site: Site, register: Register, is_write: bool, displacement: int
    ) -> None:
        def explain(_: int, moved_by: int) -> Explanation | None:
            config, users = self._config, self._users
            return explain_grant(site.instruction, register, is_write, config, users, moved_by)

        limit = self._limits[register.file]
        reporter, end = self._log.reporter(site, explain), register.index + register.count
        grant = self._config.size_of(register.file)
        out.emit("check_grant", reporter, end, displacement, limit, grant)
