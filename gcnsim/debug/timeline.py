"""Move a launch through time. Going back is replaying it from the start to an earlier moment."""

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from gcnsim.debug.criteria import Criteria
from gcnsim.debug.probe import DEADLINE, StorageSpace
from gcnsim.debug.replay import PauseTest, Replay, Script, Write
from gcnsim.device.run import Finding
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.engine.observer import Observer
from gcnsim.errors import Error

_Event = TypeVar("_Event")
_FIRST_WINDOW, _GROWTH = 1 << 12, 32  # moments


class Timeline:
    """The current replay of a launch, and the findings that any of its replays has met."""

    def __init__(self, script: Script, *observers: Observer) -> None:
        self._edits = script.edits
        self._new_replay = functools.partial(Replay, script, *observers)
        self.replay = self._running = self._new_replay()
        self.is_interrupted = False
        self.findings: dict[int, list[Finding]] = {}  # by the moment at which each first shows

    def close(self) -> None:
        self.replay.close()

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let Ctrl-C end a movement at the next moment, and only then raise KeyboardInterrupt."""

        def interrupt(*_: Any) -> None:
            self.is_interrupted = True
            self._running.set_deadline(0)

        self.is_interrupted = False
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)
                )
            yield
        if self.is_interrupted:
            raise KeyboardInterrupt

    def forward(self, criteria: Criteria, should_pause: PauseTest) -> None:
        self._advance(self.replay, criteria, should_pause)

    def restart(self) -> None:
        """Replace the replay with one that has not begun, and forget what the user has set."""
        self.replay.close()
        self._forget_from(min(self._edits, default=UNLIMITED))
        self._edits.clear()
        self.replay = self._new_replay()

    def edit(self, wave: int, writes: Sequence[Write]) -> None:
        """Write bytes now, and at this moment of every later replay."""
        replay = self.replay
        for span, _ in writes:
            if span.space is StorageSpace.GLOBAL and not replay.global_bytes(span).flags.writeable:
                raise Error(f"the memory at {span.offset:#x} is read-only")
        self._forget_from(replay.now)
        for write in writes:
            replay.write(wave, write)
            self._edits.setdefault(replay.now, []).append((wave, write))

    def _forget_from(self, moment: int) -> None:
        """Drop what is known of a future that will now be another."""
        self.findings = {when: found for when, found in self.findings.items() if when < moment}
        for later in [when for when in self._edits if when > moment]:
            del self._edits[later]

    def go_back(self, moment: int) -> bool:
        """Replay up to an earlier moment. If that is interrupted, stay put and return False."""
        replay = self._replay_to(moment)
        if self.is_interrupted:
            replay.close()
        else:
            self.replay.close()
            self.replay = replay
        return not self.is_interrupted

    def past(
        self, criteria: Criteria, events: Callable[[Replay, int], list[_Event]]
    ) -> Iterator[_Event]:
        """Yield what `events` makes of the probe's calls so far, the latest first.

        It searches ever longer windows, so that Python is seldom called for the distant past.
        """
        end, window = self.replay.now - (self.replay.outcome is not None), _FIRST_WINDOW
        while end >= 0 and not self.is_interrupted:
            start = max(end - window, -1)
            found = self._events_in(start, replace(criteria, deadline=end), events)
            yield from () if self.is_interrupted else reversed(found)
            end, window = start, window * _GROWTH

    def record_findings(self) -> int | None:
        """Record any new findings of the last instruction, and return its moment if it had some."""
        replay = self.replay
        known = {_identity(each) for found in self.findings.values() for each in found}
        new = [each for each in replay.running.findings().reported if _identity(each) not in known]
        if not new:
            return None
        self.findings.setdefault(replay.now - 1, []).extend(new)
        return replay.now - 1

    def _events_in(
        self, start: int, criteria: Criteria, events: Callable[[Replay, int], list[_Event]]
    ) -> list[_Event]:
        """Collect the events after `start`, up to and including the criteria's deadline."""
        found: list[_Event] = []

        def should_pause(reasons: int) -> bool:
            found.extend(events(replay, reasons))
            return bool(reasons & DEADLINE)

        with contextlib.closing(self._replay_to(start)) as replay:
            self._advance(replay, criteria, should_pause)
        return found

    def _replay_to(self, moment: int) -> Replay:
        replay = self._new_replay()
        if moment >= 0:
            self._advance(replay, Criteria(deadline=moment), lambda why: bool(why & DEADLINE))
        return replay

    def _advance(self, replay: Replay, criteria: Criteria, should_pause: PauseTest) -> None:
        replay.probes.arm(criteria)
        self._running = replay
        if self.is_interrupted:
            replay.set_deadline(0)
        replay.advance(lambda reasons: should_pause(reasons) or self.is_interrupted)
        self._running = self.replay


def _identity(finding: Finding) -> tuple[str, int, int | None, str]:
    """Identify a finding across replays, although its message counts occurrences and may change."""
    summary = "" if finding.related_pc is not None else finding.message.partition("\n")[0]
    return finding.kind, finding.pc, finding.related_pc, summary
