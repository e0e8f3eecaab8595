"""Print the debugger's stops, waves, values and code."""

import functools
from collections.abc import Iterable, Mapping

import numpy as np

from gcnsim.cli.output import BAD, DOUBTFUL, GOOD, say, say_output
from gcnsim.cli.results import say_ignored
from gcnsim.cli.shell.values import Format, object_lines, rows, value_lines
from gcnsim.codeobject.dwarf.source_files import source_text
from gcnsim.debug.debugger import Debugger
from gcnsim.debug.expressions import Expression
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.source.code import StackFrame, file_name
from gcnsim.debug.source.objects import SourceObject
from gcnsim.debug.stops import Breakpoint, Hit
from gcnsim.debug.storage import SPECIAL_REGISTERS, Storage, Value
from gcnsim.isa.registers import NUMBERED_SGPRS
from gcnsim.profile.figures import counted
from gcnsim.semantics.state import ALL_LANES

_HEX = Format(letter="x")
_MOST_CHANGES = 8
_STATES = {"waiting": "at a barrier"}


class Reports:
    """The shell's output. It remembers what it has shown, so as not to repeat it."""

    def __init__(self, debugger: Debugger) -> None:
        self._debugger, self._places = debugger, debugger.replay.launch.places
        self._printed = 0  # characters of the kernel's output, which a replay must not repeat
        self._context: tuple[int, list[str]] | None = None  # the wave and the calls last shown
        self._source = functools.cache(source_text)
        self.saw_fault_or_finding = False

    def stop(self) -> None:
        debugger, stop = self._debugger, self._debugger.stop
        say_output(debugger.stdout[self._printed :])
        self._printed = max(self._printed, len(debugger.stdout))
        for hit in stop.hits:
            self._hit(hit)
        for finding in stop.findings:
            say(finding, colour=DOUBTFUL)
        self.saw_fault_or_finding |= bool(stop.findings or stop.fault)
        if stop.fault:
            say_ignored(stop.fault.ignored)
            say(stop.fault, colour=BAD)
        elif stop.run:
            count = len(stop.run.findings)
            findings = f", {counted(count, 'finding')}" if stop.run.checked else ""
            instructions = f"{stop.run.instructions:,} wave-instructions"
            say(f"finished: {instructions}{findings}", colour=DOUBTFUL if count else GOOD)
            say_ignored(stop.run.ignored)
            self.saw_fault_or_finding |= count > 0
        elif stop.reason == "wave-end":
            say(f"wave {debugger.selected} has ended")
        elif stop.reason == "interrupt":
            say(f"interrupted after {debugger.instructions:,} wave-instructions")
        elif stop.reason == "start":
            say("at the start of the launch")
        if stop.reason in ("end", "wave-end"):
            self._context = None
        else:
            self.position(in_full=stop.reason != "step")

    def position(self, in_full: bool) -> None:
        """Show where the selected wave is. The wave and its function are named when they change."""
        wave, frames = self._debugger.wave, self._debugger.backtrace()
        context = wave.number, [frame.function for frame in frames]
        if in_full or context != self._context:
            say(f"{wave} in {frames[0].function}{_at(frames[0])}")
        self._context = context
        if frames[0].path and frames[0].line:
            self.source(frames[0].path, [frames[0].line])
        self.instructions([self._debugger.view.pc])

    def source(self, path: str, numbers: Iterable[int]) -> int:
        """Show source lines, and return how many of them exist."""
        text = self._source(path)
        shown = [number for number in numbers if 1 <= number <= len(text)]
        for number in shown:
            say(f"{number:<6} {text[number - 1].expandtabs()}".rstrip())
        return len(shown)

    def instructions(self, pcs: Iterable[int], with_source: bool = False) -> None:
        places, here = self._places, self._debugger.selected_pc
        line: tuple[str, int] | None = None
        for pc in pcs:
            own = self._debugger.code.scopes(pc)[-1].line if with_source else None
            if own and own != line:
                path, number = line = own
                say(f"{file_name(path)}:{number}")
                self.source(path, [number])
            mark = "=>" if pc == here else "  "
            say(f"{mark} {places.relative(pc):#x} <{places.name(pc)}>:  {places.text(pc)}")

    def value(self, expression: str, form: Format) -> None:
        view = self._debugger.view
        value = Expression(expression).shown(view, form.kind)
        if isinstance(value, SourceObject):
            say("\n".join(object_lines(expression, value, form)))
        else:
            self._value(expression, value, form)
        for name in dict.fromkeys(view.as_launched):
            say(f"  ({name} is optimised out or not set up here, and is taken from the launch)")

    def variables(self, names: list[str]) -> None:
        """Show variables in the chosen lane, or else in the first that is active."""
        debugger, chosen = self._debugger, self._debugger.lane
        active = debugger.view.active
        debugger.lane = max((active & -active).bit_length() - 1, 0) if chosen is None else chosen
        try:
            say(f"in lane {debugger.lane}:" if names else "there are none")
            for name in names:
                self.value(name, Format())
        finally:
            debugger.lane = chosen

    def frame(self) -> None:
        number = self._debugger.frame
        frame = self._debugger.backtrace()[number]
        say(_frame_line(number, frame))
        if frame.path and frame.line:
            self.source(frame.path, [frame.line])

    def memory(self, storage: Storage, form: Format) -> None:
        data = self._debugger.view.read(storage)
        if storage.by_lane:
            self._value(f"scratch[{storage.offset:#x}]", Value(data, by_lane=True), form)
            return
        space = "" if storage.space is StorageSpace.GLOBAL else f"{storage.space.name.lower()} "
        size, width = storage.dtype.itemsize, len(hex(storage.offset + storage.size - 1))

        def label(index: int) -> str:
            return f"{space}{storage.offset + index * size:#0{width}x}:"

        say("\n".join(rows(form.words(data), label)))

    def backtrace(self, count: int | None) -> None:
        frames = self._debugger.backtrace()
        for number, frame in enumerate(frames[:count]):
            say(_frame_line(number, frame))

    def waves(self) -> None:
        debugger, replay = self._debugger, self._debugger.replay
        for wave, resident in zip(debugger.waves, replay.residents().values(), strict=True):
            mark, pc = "*" if wave.number == debugger.selected else " ", replay.pc_of(resident)
            place = f"{self._places.name(pc)}{_at(next(debugger.code.frames(pc, levels=1)))}"
            state = _STATES.get(wave.state, wave.state)
            say(f"{mark} {wave!s:<20} {state:<12} EXEC {wave['exec']:#018x}  {place}")

    def registers(self, with_vectors: bool) -> None:
        wave, launch = self._debugger.wave, self._debugger.replay.launch
        say(f"{'pc':<12} {wave.pc:#x} <{self._places.name(self._debugger.view.pc)}>")
        for name in SPECIAL_REGISTERS:
            say(f"{name:<12} {_HEX.words(wave[name])[0]}")
        sgprs = wave[f"s[0:{min(launch.config.sgpr_count, NUMBERED_SGPRS) - 1}]"]
        say("\n".join(rows(_HEX.words(sgprs), lambda index: f"s{index:<11}")))
        files = "va" if self._debugger.replay.dispatch.program.uses_agprs else "v"
        for file in files if with_vectors else ():
            for index in range(launch.config.size_of(file)):
                self.value(f"${file}{index}", _HEX)

    def arguments(self) -> None:
        variables, arguments = self._debugger.view.variables, self._debugger.arguments
        if variables and variables.parameters and not variables.is_kernel:
            self.variables(variables.parameters)
            return
        names = variables.parameters if variables else []
        if len(names) == len(arguments):
            arguments = [(name, term) for name, (_, term) in zip(names, arguments, strict=True)]
        for name, term in arguments:
            if isinstance(term, Storage):
                say(f"{name} = {term.offset:#x}, {term.size // term.dtype.itemsize:,} {term.dtype}")
            else:
                self._value(name, term, Format())

    def point(self, point: Breakpoint) -> None:
        parts = [
            f"{_title(point)}: {point.what}",
            self._sites(point.levels) if point.levels else "",
            "" if point.wave is None else f", wave {point.wave}",
            f", if {point.condition}" if point.condition else "",
            "" if point.enabled else ", disabled",
        ]
        say("".join(parts))

    def _sites(self, levels: Mapping[int, int | None]) -> str:
        pc = min(levels, key=lambda pc: abs(pc - self._debugger.selected_pc))
        line = _at(next(self._debugger.code.frames(pc, levels[pc]))).replace(" at", ",", 1)
        more = f" and {len(levels) - 1} more" * (len(levels) > 1)
        return f" at {self._places.relative(pc):#x} <{self._places.name(pc)}>{line}{more}"

    def _hit(self, hit: Hit) -> None:
        point, storage = hit.breakpoint, hit.breakpoint.watched
        if not storage:
            whose = "" if hit.wave == self._debugger.selected else f", wave {hit.wave}"
            say(f"{_title(point)}: {point.what}{whose}")
            return
        did = "read" if point.on_read else "changed"
        say(f"{_title(point)}: {point.what}, {did} by wave {hit.wave} at {hit.pc:#x}")
        if point.on_read:
            self._value("  value", Value(hit.new, storage.by_lane), Format())
            return
        old, new = Format().words(hit.old), Format().words(hit.new)
        width = len(old) // (len(hit.old) if storage.by_lane else len(old))  # elements a lane
        changed = np.flatnonzero(_bits(hit.old) != _bits(hit.new))
        for n in changed[:_MOST_CHANGES]:
            where = f"lane {n // width}" + f" [{n % width}]" * (width > 1)
            label = f"{where}: " if storage.by_lane else f"[{n}]: " * (len(old) > 1)
            say(f"  {label}{old[n]} -> {new[n]}")
        if len(changed) > _MOST_CHANGES:
            say(f"  and {len(changed) - _MOST_CHANGES:,} more")

    def _value(self, name: str, value: Value, form: Format) -> None:
        active = self._debugger.view.active if value.by_lane else int(ALL_LANES)
        say("\n".join(value_lines(name, value, form, active)))


def _bits(values: np.ndarray) -> np.ndarray:
    """View values as raw bits, so that a NaN equals itself."""
    return np.ravel(values).view(f"V{values.dtype.itemsize}")


def _frame_line(number: int, frame: StackFrame) -> str:
    inlined = " (inlined)" * frame.inlined
    return f"#{number:<2} {frame.pc:#x} in {frame.function}{inlined}{_at(frame)}"


def _title(point: Breakpoint) -> str:
    kind = "watchpoint" if point.watched else "breakpoint"
    return f"{'read ' * point.on_read}{kind} {point.number}"


def _at(frame: StackFrame) -> str:
    return f" at {file_name(frame.path)}:{frame.line}" if frame.path else ""
