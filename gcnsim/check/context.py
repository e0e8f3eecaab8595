"""What the checks of one launch are given."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gcnsim.check.log import Log
from gcnsim.engine.emitter import WaveConfig
from gcnsim.engine.observer import WaveSpace
from gcnsim.engine.regions import Regions
from gcnsim.engine.resources import Resources
from gcnsim.engine.translate.program import Fetch


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    """Launches of a kernel whose scopes are equal can use the same checked program, in turn."""

    kinds: tuple[str, ...]  # of the findings that are wanted
    config: WaveConfig
    space: WaveSpace = field(compare=False)
    fetch: Fetch
    original_pc: Callable[[int], int]
    entry: int
    xnack: bool | None  # None if the code must run either way
    initial_sgprs: frozenset[int]  # those that hold something as a wave starts
    id_dimensions: int
    resources: Resources
    user_buffers: Regions = field(default_factory=Regions, compare=False)
    log: Log = field(default_factory=Log, compare=False)
