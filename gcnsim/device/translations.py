"""Cache a kernel's translation between launches, since making one can cost more than a run."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from gcnsim import isa
from gcnsim.check import checks_for
from gcnsim.check.allocator.calls import AllocatorCalls
from gcnsim.check.context import CheckContext
from gcnsim.device.abi import Abi
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.memory.buffers import RuntimeAddresses
from gcnsim.device.resources import resources_for
from gcnsim.engine.emitter import WaveConfig
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.pinned.accesses import PinnedAccesses, is_coherent
from gcnsim.engine.translate.program import Fetch, Program
from gcnsim.garbage import without_collection
from gcnsim.isa.layouts import LONGEST_INSTRUCTION
from gcnsim.isa.processors import processor_named
from gcnsim.rules.registers import counts_in

if TYPE_CHECKING:
    from gcnsim.timing.observer import IssueHooks


class Translation:
    """A kernel's program for one mode of running, with the state of its checks and its timing."""

    def __init__(
        self,
        config: WaveConfig,
        fetch: Fetch,
        space: WaveSpace,
        calls: AllocatorCalls | None,
        context: CheckContext | None,
        observers: Sequence[Observer],
        pinned: PinnedAccesses | None,
        hooks: "IssueHooks | None",
    ) -> None:
        self.key, self.is_reusable = (config, calls, context, pinned, hooks), not observers
        self.calls, self.context, self.pinned, self.hooks = calls, context, pinned, hooks
        self.answers = None
        if pinned and hooks:
            from gcnsim.timing.answers import HostAnswers  # which only a timed launch pays for

            self.answers = HostAnswers(pinned.table, space)
        with without_collection():
            checks = checks_for(context) if context else []
        every = calls, *checks, *observers, self.answers, pinned, hooks
        self.program = Program(config, fetch, space, [*filter(None, every)])
        self._idle: Execution | None = None

    def execution_for(self, dispatch: Dispatch) -> Execution:
        idle, self._idle = self._idle, None
        return idle if idle and idle.restart(dispatch) else Execution(dispatch)

    def keep(self, finished: Execution) -> None:
        """Keep a small execution's memory for the next launch of the same shape."""
        if finished.is_small:
            finished.release()
            self._idle = finished


class TranslationCache:
    """One kernel's last translation for each mode, and the last of what else a launch works out.

    A launch removes its entry while it runs, so concurrent launches never share checker state.
    """

    def __init__(self, kernel: LoadedKernel) -> None:
        info, target = kernel.info, kernel.target
        grants = counts_in(info.descriptor)
        processor = processor_named(target.processor)
        self.config = cache(partial(WaveConfig, processor, target.sramecc is not False, *grants))
        self.resources = lru_cache(1)(partial(resources_for, info))
        # A repeated launch finds its arguments and its scratch where they were, as caches see.
        self.abi = lru_cache(1)(lambda *shape: Abi(kernel, RuntimeAddresses(), *shape))
        self.may_wait = cache(partial(_may_wait, kernel))
        self._entries: dict[tuple[bool, bool], Translation] = {}  # by checked, and by timed

    def take(
        self,
        config: WaveConfig,
        calls: AllocatorCalls | None,
        context: CheckContext | None,
        pinned: PinnedAccesses | None,
        hooks: "IssueHooks | None",
    ) -> Translation | None:
        found = self._entries.pop((bool(context), bool(hooks)), None)
        return found if found and found.key == (config, calls, context, pinned, hooks) else None

    def give_back(self, translation: Translation) -> None:
        """Store a translation, once all results have been read from it."""
        if translation.is_reusable:
            if translation.pinned:
                translation.pinned.table.drop_shadows()
            self._entries[bool(translation.context), bool(translation.hooks)] = translation


def _may_wait(kernel: LoadedKernel) -> bool:
    """Say whether a kernel has any instruction with which a wave could wait for the host."""
    code, offset = kernel.image.initial[kernel.info.entry :][: kernel.info.size], 0
    while offset < len(code):
        try:
            each = isa.decode(
                bytes(code[offset:][:LONGEST_INSTRUCTION]), target=kernel.target.processor
            )
        except isa.DecodeError:
            return True
        looks = each.access and each.access.kind != "store" and each.access.space != "lds"
        is_call = each.flow in (isa.Flow.CALL, isa.Flow.INDIRECT_CALL, isa.Flow.INDIRECT_JUMP)
        if is_call or each.invalidates or (looks and is_coherent(each)):
            return True
        offset += each.size
    return False
