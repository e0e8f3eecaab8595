"""Numbers a kernel's memory instructions, and packs what compiled code must know of each."""

from array import array

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explain
from gcnsim.check.races.messages import Party
from gcnsim.check.races.stamps import (
    ACCESSOR,
    ATOMICS,
    LOADS,
    SITE_MASK,
    STORES,
    Kind,
    Stream,
    View,
)
from gcnsim.check.races.static.idioms import Idiom, Protocol, writes_back_l2
from gcnsim.check.races.static.polls import Poll
from gcnsim.check.races.static.survey import Survey
from gcnsim.engine.emitter import Constants
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.raw_memory import untouched_memory
from gcnsim.errors import LaunchError
from gcnsim.isa import Instruction, Scope, Unit
from gcnsim.rules.explanations import Site
from gcnsim.semantics.state import Access

# Two accesses of these kinds race unless they are ordered, or store the same value.
_RIVALS = (
    (Kind.LOAD, STORES | Kind.UPDATE | Kind.SWAP),
    (Kind.PEEK, STORES | Kind.UPDATE),
    (Kind.VOLATILE_LOAD, Kind.DATA_STORE),
    (STORES, STORES),
)
# Such a store may have been atomic, so these race only if a plain load reads the outcome.
_DISPUTES = ((STORES, Kind.UPDATE),)
_ACCESSES = {"load": Access.READ, "store": Access.WRITE, "atomic": Access.ATOMIC}


class Accessor(dict[str, int]):
    """The fields of an ACCESSOR by name, and the address at which compiled code finds them."""

    address: int

    @property
    def synchronises(self) -> bool:
        return bool(self["acquires"] or self["releases"])


class Accessors:
    """The accessors of one translation. `explain` is given the reports of them all."""

    def __init__(self, context: CheckContext, survey: Survey, explain: Explain) -> None:
        self._context, self._survey, self._explain = context, survey, explain
        self._caches, self._constants = context.config.processor.caches, Constants()
        self.table = untouched_memory(8 * (SITE_MASK + 1)).view(np.int64)  # by number
        self.parties: list[Party] = []  # by number, less one
        self._numbers: dict[Party, tuple[int, int]] = {}  # each with its reporter

    def describe(self, site: Site, access: MemoryAccess, in_lds: bool) -> Accessor:
        idiom = self._idiom(site, access, in_lds)
        is_load = access.kind is Access.READ and not in_lds
        may_hit = is_load and is_cached(site, idiom.poll)
        stays = access.kind is Access.WRITE and not in_lds and self._stays_in_l2(site.instruction)
        poll = idiom.poll if may_hit else None
        party = Party(site, idiom.kind, in_lds, poll, polls=bool(idiom.poll), stays_in_l2=stays)
        number, reporter = self._numbers.get(party) or self._register(party)
        data = access.data if access.kind is Access.WRITE else access.result
        accessor = Accessor(
            number=number,
            reporter=reporter,
            stream=self._stream_of(site.instruction, in_lds),
            cache=cache_of(site.instruction) if may_hit else View.MEMORY,
            stays_in_l2=stays,
            is_never_flushed=stays and not self._is_soon_written_back(site),
            in_lds=in_lds,
            data=0 if access.is_formatted else data or 0,
            **self._ordering(site, idiom, in_lds),
            **self._dataflow(site, idiom),
        )
        fields = array("q", [accessor[name] for name in ACCESSOR.names or ()])
        accessor.address = self.table[number] = self._constants.address(fields.tobytes())
        return accessor

    def _ordering(self, site: Site, idiom: Idiom, in_lds: bool) -> dict[str, int]:
        kind, protocol = idiom.kind, self._survey.protocols[in_lds]
        if self._context.is_inserted(site.pc):
            protocol = Protocol.NONE
        # A kernel that has no flags or locks in LDS can only be storing data there.
        strict = _DISPUTES if in_lds and protocol is not Protocol.FLAGS else ()
        least = Protocol.TICKETS if kind & ATOMICS else Protocol.FLAGS
        return {
            "kind": kind,
            "rivals": _opposed_to(kind, *_RIVALS, *strict),
            "own_rivals": _opposed_to(kind, (LOADS, STORES)),
            "disputes": 0 if strict else _opposed_to(kind, *_DISPUTES),
            "polls": bool(idiom.poll),
            "acquires": bool(protocol and idiom.protocol),
            "releases": bool(kind & (STORES | ATOMICS)) and protocol >= least,
            "scatters": protocol >= Protocol.COUNTERS,
            "scatters_afar": protocol is Protocol.FLAGS,
        }

    def _dataflow(self, site: Site, idiom: Idiom) -> dict[str, int]:
        (idioms, pc), sources = self._survey.original_of(site.pc), self._survey.sources
        load, taint = sources.loads.get(pc, 1), idioms.flow.accesses[pc].data
        return {
            "source": load.bit_length() - 1,
            "taint": self._constants.address(taint.to_bytes(-(-taint.bit_length() // 8), "little")),
            "taint_bits": taint.bit_length(),
            "redundant_bit": sources.folded(load) if idiom.may_be_redundant else 0,
            "feeding_bits": sources.folded(taint & ~idioms.speculative),
        }

    def _idiom(self, site: Site, access: MemoryAccess, in_lds: bool) -> Idiom:
        if site.instruction.access and _ACCESSES[site.instruction.access.kind] is access.kind:
            idioms, pc = self._survey.original_of(site.pc)
            return idioms.of(pc, in_lds)
        # This is the other half of a transfer, or the second operand of an atomic.
        return Idiom(Kind.LOAD if access.kind is Access.READ else Kind.DATA_STORE)

    def _stream_of(self, instruction: Instruction, in_lds: bool) -> Stream:
        if in_lds:
            return Stream.LANDED if instruction.unit is Unit.VMEM else Stream.LDS
        if instruction.unit is Unit.SMEM:
            return Stream.SCALAR
        return Stream.ISSUED

    def _stays_in_l2(self, store: Instruction) -> bool:
        return (
            bool(self._caches.write_back)
            and store.unit is not Unit.SMEM
            and store.scope < Scope.DEVICE
        )

    def _is_soon_written_back(self, store: Site) -> bool:
        idioms, pc = self._survey.original_of(store.pc)
        return any(
            writes_back_l2(idioms.flow.instructions[each]) for each in idioms.flow.soon_after(pc)
        )

    def _register(self, party: Party) -> tuple[int, int]:
        """The accesses of one instruction share a number, so that they count as one release."""
        if len(self.parties) == SITE_MASK:
            raise LaunchError(f"races are checked in at most {SITE_MASK:,} memory instructions")
        self.parties.append(party)
        reporter = self._context.log.reporter(party.site, self._explain, details=4)
        return self._numbers.setdefault(party, (len(self.parties), reporter))


def _opposed_to(kind: Kind, *pairs: tuple[int, int]) -> int:
    kinds = 0
    for first, second in pairs:
        kinds |= (second if kind & first else 0) | (first if kind & second else 0)
    return kinds


def is_cached(load: Site, poll: Poll | None) -> bool:
    """Say whether a load may be answered by a cache. Each trip of a poll is like the loop's."""
    if poll:
        return not poll.invalidates and poll.site.instruction.scope < Scope.DEVICE
    return load.instruction.scope < Scope.DEVICE


def cache_of(instruction: Instruction) -> View:
    return View.SCALAR_CACHE if instruction.unit is Unit.SMEM else View.VECTOR_CACHE
