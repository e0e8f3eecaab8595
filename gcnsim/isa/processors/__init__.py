"""The one place that knows a chip. Other code asks a `Processor`, and never tests its name."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors.description import Processor as Processor
from gcnsim.isa.processors.description import ProcessorInfo as ProcessorInfo
from gcnsim.isa.processors.inspectable import INSPECTABLE, features_by_prefix
from gcnsim.isa.processors.runnable import DEFAULT_PROCESSOR as DEFAULT_PROCESSOR
from gcnsim.isa.processors.runnable import PROCESSORS as PROCESSORS
from gcnsim.isa.registers import LANES as LANES

_T = TypeVar("_T")

TARGETS = tuple(PROCESSORS)
DEFAULT_TARGET = DEFAULT_PROCESSOR.name
KNOWN_PROCESSORS: dict[str, ProcessorInfo] = {**INSPECTABLE, **PROCESSORS}


class FormName(NamedTuple):
    """One form as `forms` lists it."""

    encoding: str
    opcode: int
    mnemonic: str


def processor_named(name: str) -> Processor:
    """Return the processor of that name, or raise if its code cannot be decoded."""
    if name not in PROCESSORS:
        raise CodeObjectError(f"no opcode table for {name}; there are {', '.join(TARGETS)}")
    return PROCESSORS[name]


def target_features(name: str) -> tuple[str, ...]:
    """Return the features that a target id may set for a processor, known or not."""
    known = KNOWN_PROCESSORS.get(name)
    return known.target_features if known else features_by_prefix(name)


def forms(target: str = DEFAULT_TARGET) -> Iterator[FormName]:
    """List a processor's forms, by encoding and opcode."""
    for (encoding, opcode), form in sorted(processor_named(target).forms.items()):
        yield FormName(encoding, opcode, form.mnemonic)


def shared_by_all(fact: Callable[[Processor], _T]) -> _T:
    """Return a fact that compiled code takes as a constant. It fails once processors differ."""
    for each in PROCESSORS.values():
        assert fact(each) == fact(DEFAULT_PROCESSOR), f"{each.name} differs in a compiled constant"
    return fact(DEFAULT_PROCESSOR)


# Compiled code is shared by all processors, and sizes its arrays and loops by these.
SIMDS = shared_by_all(lambda each: each.compute_unit.simds)
MOST_LDS = max(each.compute_unit.lds_size for each in PROCESSORS.values())
MOST_VMCNT = max(each.wait_counters.limits[0] for each in PROCESSORS.values())
MOST_LGKMCNT = max(each.wait_counters.limits[1] for each in PROCESSORS.values())
