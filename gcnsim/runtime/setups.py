"""A kernel's program as one mode runs it, with the state of its checks and of its timing."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gcnsim.check import checks_for
from gcnsim.check.scope import Scope
from gcnsim.engine.dispatch import Dispatch
from gcnsim.engine.execution import Execution
from gcnsim.engine.observer import Observer
from gcnsim.engine.program import Program
from gcnsim.runtime.memory import Buffer

if TYPE_CHECKING:
    from gcnsim.runtime.launch import Launch
    from gcnsim.timing.observer import Pauses


def scope_of(launch: "Launch") -> Scope:
    descriptor = launch.descriptor
    return Scope(
        kinds=launch.checking.kinds,
        chip=launch.chip,
        space=launch.space,
        fetch=launch.images.fetch,
        original_pc=launch.images.original_pc,
        entry=launch.image.base + launch.info.entry,
        xnack=launch.target.xnack,
        initial_sgprs=frozenset(
            {*range(descriptor.user_sgpr_count), *descriptor.system_sgprs.values()}
        ),
        id_dimensions=descriptor.workitem_id_dimensions,
        resources=launch.resources,
    )


class Setup:
    """One launch at a time may use it."""

    def __init__(
        self,
        launch: "Launch",
        scope: Scope | None,
        others: Sequence[Observer],
        pauses: "Pauses | None",
    ) -> None:
        self.scope, self.pauses, self.is_reusable = scope, pauses, not others
        checks = checks_for(scope) if scope else []
        observers = [*checks, *others, *filter(None, [pauses])]
        self.program = Program(launch.chip, launch.images.fetch, launch.space, observers)
        self._idle: Execution | None = None

    def begin(self, user_buffers: Iterable[Buffer]) -> None:
        if self.scope:
            self.scope.log.clear()
            self.scope.user_buffers.clear()
            self.scope.user_buffers.replace(buffer.region for buffer in user_buffers)

    def execution_for(self, dispatch: Dispatch) -> Execution:
        idle, self._idle = self._idle, None
        return idle if idle and idle.restart(dispatch) else Execution(dispatch)

    def keep(self, finished: Execution) -> None:
        if finished.is_small:
            finished.let_go()
            self._idle = finished
