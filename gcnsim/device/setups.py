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
    descriptor, resources = launch.descriptor, launch.resources
    return CheckContext(
        kinds=launch.checking.kinds,
        config=launch.config,
        space=launch.space,
        fetch=launch.images.fetch,
        original_pc=launch.images.original_pc,
        xnack=launch.target.xnack,
        initial_sgprs=frozenset(
            {*range(descriptor.user_sgpr_count), *descriptor.system_sgprs.values()}
        ),
        id_dimensions=descriptor.workitem_id_dimensions,
        waves_per_group=resources.waves_per_group,
        requested_lds=resources.requested_lds,
        lds_size=resources.lds_size,
        frame_pitch=resources.frame_pitch if resources.frame_size else 0,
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

    def begin(self, resident_groups: int, user_buffers: Iterable[Buffer]) -> None:
        if self.context:
            self.context.begin(resident_groups, (buffer.region for buffer in user_buffers))

    def execution_for(self, dispatch: Dispatch) -> Execution:
        idle, self._idle = self._idle, None
        return idle if idle and idle.restart(dispatch) else Execution(dispatch)

    def keep(self, finished: Execution) -> None:
        if finished.is_small:
            finished.let_go()
            self._idle = finished
