"""Moving through a launch's moments. The way back is to start again, and stop earlier."""

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from gcnsim.debug.criteria import Criteria
from gcnsim.debug.probe import DEADLINE
from gcnsim.debug.replay import Judge, Replay, Script
from gcnsim.device.run import Finding
from gcnsim.engine.observer import Observer

_Event = TypeVar("_Event")
_FIRST_WINDOW, _GROWTH = 1 << 12, 32  # moments


class Timeline:
    def __init__(self, script: Script, *observers: Observer) -> None:
        self._new_replay = functools.partial(Replay, script, *observers)
        self.replay = self._running = self._new_replay()
        self.is_interrupted = False
        self.findings: dict[int, list[Finding]] = {}  # by the moment at which each first shows

    def close(self) -> None:
        self.replay.close()

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C ends a movement at the next moment. Only then is it raised."""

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

    def forward(self, criteria: Criteria, judge: Judge) -> None:
        self._advance(self.replay, criteria, judge)

    def restart(self) -> None:
        """To before the first moment."""
        self.replay.close()
        self.replay = self._new_replay()

    def go_back(self, moment: int) -> None:
        """If it is interrupted, it stays where it was."""
        replay = self._replay_to(moment)
        if self.is_interrupted:
            replay.close()
        else:
            self.replay.close()
            self.replay = replay

    def past(
        self, criteria: Criteria, events: Callable[[Replay, int], list[_Event]]
    ) -> Iterator[_Event]:
        """What `events` makes of the probe's calls up to the present moment, the latest first.

        It looks at ever longer stretches, so that Python is seldom called for the distant past.
        """
        end, window = self.replay.now - (self.replay.outcome is not None), _FIRST_WINDOW
        while end >= 0 and not self.is_interrupted:
            start = max(end - window, -1)
            found = self._events_in(start, end, criteria, events)
            yield from () if self.is_interrupted else reversed(found)
            end, window = start, window * _GROWTH

    def note_findings(self) -> int | None:
        """If the last instruction showed any that are new, gives its moment."""
        replay = self.replay
        known = {_identity(each) for found in self.findings.values() for each in found}
        new = [each for each in replay.running.findings().reported if _identity(each) not in known]
        if not new:
            return None
        self.findings.setdefault(replay.now - 1, []).extend(new)
        return replay.now - 1

    def _events_in(
        self,
        start: int,
        end: int,
        criteria: Criteria,
        events: Callable[[Replay, int], list[_Event]],
    ) -> list[_Event]:
        """After `start`, and up to `end` itself."""
        found: list[_Event] = []

        def judge(reasons: int) -> bool:
            found.extend(events(replay, reasons))
            return bool(reasons & DEADLINE)

        with contextlib.closing(self._replay_to(start)) as replay:
            self._advance(replay, replace(criteria, deadline=end), judge)
        return found

    def _replay_to(self, moment: int) -> Replay:
        replay = self._new_replay()
        if moment >= 0:
            self._advance(replay, Criteria(deadline=moment), lambda why: bool(why & DEADLINE))
        return replay

    def _advance(self, replay: Replay, criteria: Criteria, judge: Judge) -> None:
        replay.probes.arm(criteria)
        self._running = replay
        if self.is_interrupted:
            replay.set_deadline(0)
        replay.advance(lambda reasons: judge(reasons) or self.is_interrupted)
        self._running = self.replay


def _identity(finding: Finding) -> tuple[str, int, int | None, str]:
    """Its message goes on to count occurrences, and with another instruction may be reworded."""
    summary = "" if finding.related_pc is not None else finding.message.partition("\n")[0]
    return finding.kind, finding.pc, finding.related_pc, summary
