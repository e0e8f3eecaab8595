"""Runs a program's launches as its settings ask, whether they come from HIP or from Triton."""

import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gcnsim import isa
from gcnsim.api.arguments import Packed
from gcnsim.api.lifetime import joined
from gcnsim.api.module import Kernel, Module
from gcnsim.codeobject import CodeObject, Target
from gcnsim.codeobject.names import matching, short_name
from gcnsim.compare import compare
from gcnsim.device.checking import checking_of, known_kinds
from gcnsim.device.ignoring import ignores_in, known_kind
from gcnsim.device.memory.buffers import Memory
from gcnsim.device.options import LaunchOptions
from gcnsim.device.reports.places import labelled
from gcnsim.device.run import Finding, Run
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.peers import Peers
from gcnsim.errors import Error, KernelFault
from gcnsim.formats.saved_launches import SUFFIX, save_launch
from gcnsim.isa.processors import DEFAULT_TARGET, Processor, processor_named
from gcnsim.programs.code import ProgramCode
from gcnsim.programs.report import ProgramReport
from gcnsim.programs.settings import HOST_KINDS, ProgramSettings
from gcnsim.timing.machine import Machine, require_model

if TYPE_CHECKING:
    from gcnsim.check.races.touches import TouchTable


@dataclass(frozen=True)
class ProgramLaunch:
    """A launch as a program has asked for it."""

    number: int
    code: ProgramCode
    kernel: str
    arguments: Sequence[Packed]
    options: LaunchOptions  # with `global_size` and `block`
    site: object  # which says, as text, where in the program it was made
    stream: str = ""

    @property
    def grid(self) -> list[int]:
        sizes: Any = self.options["global_size"], self.options["block"]
        return [-(-size // block) for size, block in zip(*sizes, strict=True)]

    def __str__(self) -> str:
        shapes: Any = self.grid, self.options["block"]
        grid, block = (re.sub("(x1)+$", "", "x".join(map(str, each))) for each in shapes)
        stream = f" on {self.stream}" if self.stream else ""
        return f"{self.number}: {short_name(self.kernel)}<<<{grid}, {block}>>>{stream}, {self.site}"


class Surroundings(Peers):
    """What the rest of a program adds to a launch. A script adds nothing."""

    touches: "TouchTable | None" = None

    def begin(self, memory: Memory) -> None:
        """Hear of the launch's memory, before any wave runs."""

    def end(self, entry: int) -> None:
        """Hear that the last wave has stopped. `entry` is the kernel's first pc."""

    def notes_on(self, kind: str, message: str) -> Iterable[str]:
        """Yield more lines for a finding."""
        return ()


_NOTHING = Surroundings()


class Session:
    """One run of a program: its chip, its numbered launches, and its report."""

    def __init__(self, settings: ProgramSettings, tell: Callable[[str], None]) -> None:
        self.settings = settings
        self.target: Target | None = None
        self.machine: Machine | None = None  # if launches are timed, once there is a target
        self.report = ProgramReport(tell, settings.keeps_launches)
        self._numbers, self._codes = itertools.count(1), list[ProgramCode]()
        self._launched: set[str] = set()
        self._unsaved = dict(settings.saves)
        known, checks = [*known_kinds(), *HOST_KINDS], settings.checks
        if isinstance(checks, bool):
            checks = [kind for kind in known if checks and kind != "leak"]
        named = known if "all" in checks else [known_kind(each, known) for each in checks]
        self._kinds = {*named, *["leak"] * settings.lists_leaks}
        self._ignores = ignores_in(settings.ignore, known)
        # The check for races records what a kernel touches. A later launch may free a leak.
        in_kernels = [kind for kind in known_kinds() if kind in self._kinds and kind != "leak"]
        in_kernels += ["race"] * ("stream-race" in self._kinds)
        self.checking = replace(checking_of({"check": in_kernels}), ignores=self._ignores)
        if settings.target:
            self.settle(settings.target)

    def settle(self, target: Target) -> None:
        """Choose the chip, for good."""
        if target.processor not in isa.TARGETS:
            raise Error(f"{target} is not simulated; {', '.join(isa.TARGETS)} are")
        if timing := self.settings.timing:
            processor = processor_named(target.processor)
            machine = timing if isinstance(timing, Machine) else None
            require_model(processor, machine)
            self.machine = machine or Machine(processor.default_machine)
        self.target = target

    @property
    def processor(self) -> Processor:
        """The chip. If none has been chosen, asking chooses the default."""
        if not self.target:
            timing = self.settings.timing
            default = timing.processor if isinstance(timing, Machine) else DEFAULT_TARGET
            self.settle(Target.parse(default))
        assert self.target
        return processor_named(self.target.processor)

    def new_module(self) -> Module:
        return Module([], target=self.settings.target)

    def load(self, module: Module, code: CodeObject) -> ProgramCode:
        loaded = ProgramCode(module, code, self.settings)
        self._codes += [loaded] if self.settings.tool else []
        return loaded

    def next_number(self) -> int:
        return next(self._numbers)

    def looks_for(self, kind: str) -> bool:
        return kind in self._kinds

    def add_mistake(self, kind: str, identity: Hashable, message: Callable[[], str]) -> None:
        """Report a finding of the host's, if its kind is looked for."""
        if kind in self._kinds and (kind, "") in self._ignores:
            self.report.ignored[kind] += 1
        elif kind in self._kinds:
            self.report.add(kind, identity, message)

    def run(self, wanted: ProgramLaunch, around: Surroundings = _NOTHING) -> Run:
        """Run a launch and report on it. A fault is raised too."""
        settings, code, name = self.settings, wanted.code, wanted.kernel
        is_chosen = settings.chooses_kernel(name) and settings.chooses_launch(wanted.number)
        has_tool, is_checked = is_chosen and bool(settings.tool), is_chosen and bool(self._kinds)
        options = wanted.options | settings.options
        options["check"] = [*self.checking.kinds] if is_checked else False
        self._launched.add(name)
        if path := self._unsaved.pop(wanted.number, None):
            save_launch(path, code.kernel(name, False), code.original, wanted.arguments, options)
            self.report.remark(f"saved launch {wanted.number} as {path}")
        if has_tool and settings.verifies:
            self._verify(wanted, options)
        if is_chosen and self.machine:
            options["timing"] = self.machine
        kernel = code.kernel(name, has_tool and not settings.verifies)
        facts = {"number": wanted.number, "kernel": name, "stream": wanted.stream or None}
        facts |= {"grid": wanted.grid, "block": options["block"]}
        try:
            run = self._run(kernel, wanted.arguments, options, around)
        except KernelFault as fault:
            self.report.add_launch(facts, None, is_checked)
            self._add_findings(wanted, around, fault.findings, fault.ignored)
            self._add(wanted, around, fault.kind, fault.pc, None, fault.args[1])
            raise
        self.report.add_launch(facts, run, is_checked)
        self._add_findings(wanted, around, run.findings, run.ignored)
        if has_tool and not settings.verifies:
            code.note_instrumented(name, run)
        return run

    def finish(self) -> None:
        """Gather the tools' reports, and object to choices that never applied."""
        self.report.tools += [each for code in self._codes for each in code.tool_reports()]
        last = self.next_number() - 1
        for name in self.settings.kernels:
            if not matching(name, self._launched):
                self.report.add_error(f"no kernel called {name} was launched")
        for number in sorted({*self._unsaved, *(each.start for each in self.settings.launches)}):
            if number > last or number in self._unsaved:
                self.report.add_error(f"launch {number} did not run; the program made {last:,}")

    def _run(
        self,
        kernel: Kernel,
        arguments: Sequence[Packed],
        options: LaunchOptions,
        around: Surroundings,
    ) -> Run:
        launch = kernel.describe(arguments, options)
        if options["check"]:
            launch = replace(launch, checking=self.checking, touches=around.touches)
        if around is not _NOTHING:
            launch = replace(launch, peers=around)
        running = RunningDispatch(kernel.module.device, launch)
        around.begin(running.memory)
        try:
            return joined(running.run(), before=kernel.module.lifetime.take_unreported())
        finally:
            around.end(launch.kernel.entry)

    def _verify(self, wanted: ProgramLaunch, options: LaunchOptions) -> None:
        code, name = wanted.code, wanted.kernel
        kernels = code.kernel(name, False), code.kernel(name, True)
        try:
            verdict = compare(*kernels, *wanted.arguments, **options)
        except KernelFault as fault:
            if fault.kind == "hang":  # any other will come again, in the launch itself
                cause = "on copies of its memory it hangs, as it does if it waits for the program"
                self._add(wanted, _NOTHING, "unverified", None, None, cause)
            return
        if verdict.other:
            code.note_instrumented(name, verdict.other)
        if verdict:
            self.report.verified_count += 1
        else:
            kind = "unverified" if verdict.inconclusive else "divergence"
            self._add(wanted, _NOTHING, kind, None, None, str(verdict.divergence))

    def _add_findings(
        self,
        wanted: ProgramLaunch,
        around: Surroundings,
        findings: Iterable[Finding],
        ignored: Iterable[Finding],
    ) -> None:
        self.report.ignored.update(each.kind for each in ignored)
        for each in findings:
            if each.kind in self._kinds:
                self._add(wanted, around, each.kind, each.pc, each.related_pc, each.message)

    def _add(
        self,
        wanted: ProgramLaunch,
        around: Surroundings,
        kind: str,
        pc: int | None,
        related_pc: int | None,
        message: str,
    ) -> None:
        def in_words() -> str:
            number = wanted.number
            replay = f"--save {number}=bug{SUFFIX} keeps this launch for gcnsim debug"
            lines = [message, *around.notes_on(kind, message), labelled("launch", str(wanted))]
            return "\n".join([*lines, labelled("replay", replay)])

        identity = wanted.kernel, frozenset((pc, related_pc))
        self.report.add(kind, identity, in_words, wanted.number, wanted.kernel, pc)
