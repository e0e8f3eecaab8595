"""A kernel's program as one mode runs it, with the state of its checks and of its timing."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gcnsim.check import checks_for
from gcnsim.check.context import CheckContext
from gcnsim.device.memory.buffers import Buffer
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.program import Program

if TYPE_CHECKING:
    from gcnsim.api.launch import Launch
    from gcnsim.timing.observer import IssueHooks


def context_of(launch: "Launch") -> CheckContext:
    descriptor = launch.descriptor
    return CheckContext(
        kinds=launch.checking.kinds,
        config=launch.config,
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
        context: CheckContext | None,
        others: Sequence[Observer],
        hooks: "IssueHooks | None",
    ) -> None:
        self.context, self.hooks, self.is_reusable = context, hooks, not others
        checks = checks_for(context) if context else []
        observers = [*checks, *others, *filter(None, [hooks])]
        self.program = Program(launch.config, launch.images.fetch, launch.space, observers)
        self._idle: Execution | None = None

    def begin(self, user_buffers: Iterable[Buffer]) -> None:
        if self.context:
            self.context.log.clear()
            self.context.user_buffers.clear()
            self.context.user_buffers.replace(buffer.region for buffer in user_buffers)

    def execution_for(self, dispatch: Dispatch) -> Execution:
        idle, self._idle = self._idle, None
        return idle if idle and idle.restart(dispatch) else Execution(dispatch)

    def keep(self, finished: Execution) -> None:
        if finished.is_small:
            finished.let_go()
            self._idle = finished
