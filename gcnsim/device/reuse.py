"""What a kernel keeps from one launch for the next, as setting up can cost more than running."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING

from gcnsim.check.context import CheckContext
from gcnsim.device.abi import Abi
from gcnsim.device.memory.buffers import Addresses
from gcnsim.device.resources import resources_for
from gcnsim.device.setups import Setup
from gcnsim.engine.emitter import WaveConfig
from gcnsim.isa.processors import processor_named

if TYPE_CHECKING:
    from gcnsim.api.module import Kernel
    from gcnsim.timing.observer import IssueHooks


class Kept:
    """The last of each. A setup is taken while in use, as launches may run side by side."""

    def __init__(self, kernel: "Kernel") -> None:
        info, target = kernel.info, kernel.target
        grants = info.descriptor.sgpr_grant, info.descriptor.vgpr_grant
        self.config = WaveConfig(
            processor_named(target.processor), target.sramecc is not False, *grants
        )
        self.resources = lru_cache(1)(partial(resources_for, info, target))
        # A repeated launch finds its arguments and its scratch where they were, as caches see.
        self.abi = lru_cache(1)(lambda *shape: Abi(info, Addresses(), *shape))
        self._setups: dict[tuple[bool, bool], Setup] = {}  # by whether it is checked, and timed

    def take(
        self, config: WaveConfig, context: CheckContext | None, hooks: "IssueHooks | None"
    ) -> Setup | None:
        setup = self._setups.pop((bool(context), bool(hooks)), None)
        fits = setup and (setup.program.config, setup.context, setup.hooks) == (
            config,
            context,
            hooks,
        )
        return setup if fits else None

    def give_back(self, setup: Setup) -> None:
        """Once all results have been read from it."""
        if setup.is_reusable:
            self._setups[bool(setup.context), bool(setup.hooks)] = setup
