"""Find the textbook faults of which a launch shows signs. `causes` measures what each costs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gcnsim.isa import EXEC, Register, Trait, Unit
from gcnsim.profile.evidence import Evidence, is_atomic
from gcnsim.profile.figures import counted
from gcnsim.profile.listing import ListingEntry
from gcnsim.timing.results import total_cost
from gcnsim.timing.waivers import FLOAT_CONVERSIONS, Waiver

_SIGN = 0.1  # the share of something that a fault must waste, to be worth another run
_SCATTERED = 1.8  # times the fewest lines; a row that is only misaligned takes up to 1.5
_MOST_PLACES = 3
NOTABLE = 1.1  # the gain, in the time for which waves run, from which a suspect is a cause
_NOTABLE_OCCUPANCY = 1.4  # which is higher, since registers and LDS are rarely free to give up


class SuspectedFault(NamedTuple):
    """A fault, and how the model can run without it."""

    kind: str
    name: str  # as a sentence calls it
    places: tuple[str, ...]  # the source lines or instructions that have most of it
    detail: str
    waivers: tuple[tuple[int, Waiver], ...] = ()  # each with its pc; none stands for full occupancy
    notable: float = NOTABLE


def _worst(
    facts: Evidence, entries: Iterable[ListingEntry], weight: Callable[[ListingEntry], int]
) -> Mapping[str, Sequence[ListingEntry]]:
    """Group instructions by place, and keep the places with at least half of the worst's weight."""
    weights, members = Counter[str](), defaultdict(list)
    for entry in entries:
        weights[place := facts.place_of(entry)] += weight(entry)
        members[place].append(entry)
    ranked = weights.most_common(_MOST_PLACES)
    return {place: members[place] for place, own in ranked if 2 * own >= ranked[0][1]}


def _among(worst: Mapping[str, Sequence[ListingEntry]]) -> list[ListingEntry]:
    return [entry for members in worst.values() for entry in members]


def _waiving(entries: Iterable[ListingEntry], waiver: Waiver) -> tuple[tuple[int, Waiver], ...]:
    return tuple((entry.pc, waiver) for entry in entries)


def _bank_conflicts(facts: Evidence) -> Iterator[SuspectedFault]:
    for atomics in (False, True):
        found = [e for e, i in facts.executed if e.bank_conflicts and is_atomic(i) == atomics]
        if total_cost(found).bank_conflicts > _SIGN * facts.total.lds_cycles:
            worst = _worst(facts, found, lambda entry: entry.bank_conflicts)
            lost = f"{total_cost(_among(worst)).conflict_share:.0%} of the cycles of LDS there"
            kind, name, detail = "bank conflicts", "bank conflicts", f"they take {lost}"
            if atomics:
                kind, name = "atomics", "conflicts between atomics in LDS"
                detail = f"lanes take turns at one address or bank for {lost}"
            waivers = _waiving(found, Waiver.BANK_CONFLICTS)
            yield SuspectedFault(kind, name, tuple(worst), detail, waivers)


def _scattering(facts: Evidence) -> Iterator[SuspectedFault]:
    found = [
        entry
        for entry, instruction in facts.executed
        if (entry.overfetch or 0) >= _SCATTERED
        and not (entry.scratch_accesses or is_atomic(instruction))
    ]
    if (cost := total_cost(found)).lines - cost.fewest_lines > _SIGN * facts.total.lines:
        worst = _worst(facts, found, lambda entry: entry.lines - entry.fewest_lines)
        excess = total_cost(_among(worst)).overfetch
        detail = f"they touch {excess:.3g} times the cache lines that their bytes would fill"
        name = "accesses that are not coalesced"
        waivers = _waiving(found, Waiver.SCATTERING)
        yield SuspectedFault("uncoalesced", name, tuple(worst), detail, waivers)


def _serving_scratch(facts: Evidence) -> Iterator[ListingEntry]:
    """Yield the accesses to scratch, their waits, and what computes nothing but their addresses."""
    addresses, needed = set[Register](), set[Register]()  # by the code that follows
    for entry, each in reversed(facts.executed):
        results = {register for register in each.writes if register.file in ("s", "v")}
        is_own = each.unit in (Unit.VALU, Unit.SALU) and results and results <= addresses - needed
        addresses, needed = addresses - results, needed - results
        if entry.scratch_accesses:
            data = each.operands.get("vdata")
            stored = {*data.dwords()} & each.reads if isinstance(data, Register) else set()
            addresses, needed = addresses | each.reads - stored, needed | stored
        else:
            (addresses if is_own else needed).update(each.reads)
        if entry.scratch_accesses or is_own:
            yield entry
    follows_scratch, has_mfma = False, bool(facts.timing.counters["SQ_INSTS_MFMA"])
    for entry, each in facts.executed:
        follows_scratch = bool(entry.scratch_accesses) if entry.lines else follows_scratch
        is_spill = Trait.AGPR_MOVE in each.traits and not has_mfma  # AGPRs are used up first
        if is_spill or (follows_scratch and each.semantic in ("s_waitcnt", "s_nop")):
            yield entry


def _scratch(facts: Evidence) -> Iterator[SuspectedFault]:
    found = [entry for entry, _ in facts.executed if entry.scratch_accesses]
    if found:
        name = "spills to scratch" if facts.has_spills else "a private array or stack in scratch"
        each = round(total_cost(found).scratch_accesses / facts.waves)
        worst = _worst(facts, found, lambda entry: entry.cycles)
        detail = f"a wave goes to memory {counted(each, 'time')} for what registers could hold"
        waivers = _waiving(found, Waiver.SCRATCH)
        waivers += _waiving(_serving_scratch(facts), Waiver.INSTRUCTION)
        yield SuspectedFault("scratch", name, tuple(worst), detail, waivers)


def _contention(facts: Evidence) -> Iterator[SuspectedFault]:
    found = [e for e, instruction in facts.executed if e.lines and is_atomic(instruction)]
    if (share := total_cost(found).cycles / facts.timing.wave_cycles) > _SIGN:
        worst = _worst(facts, found, lambda entry: entry.cycles)
        name = "atomics that contend for a few addresses"
        detail = f"they take turns, and waves spend {share:.0%} of their time on them"
        waivers = _waiving(found, Waiver.CONTENTION)
        yield SuspectedFault("atomics", name, tuple(worst), detail, waivers)


def _idle_lanes(facts: Evidence) -> Iterator[SuspectedFault]:
    vector = [entry for entry, instruction in facts.executed if instruction.unit is Unit.VALU]
    has_waves_to_pack = facts.resident_waves > facts.units * facts.simds
    if (total_cost(vector).idle_share or 0) <= 2 * _SIGN or not has_waves_to_pack:
        return
    found = [entry for entry in vector if entry.idle_lanes]
    worst = _worst(facts, found, lambda entry: entry.idle_lanes)
    idle = f"{total_cost(_among(worst)).idle_share:.0%} of the lanes are idle there"
    if facts.filled < 1 - 2 * _SIGN:
        name = "partial waves"
        detail = f"{idle}, as a workgroup fills only {facts.filled:.0%} of its waves"
    else:
        first = min(entry.pc for entry in _among(worst))
        masks = [e for e, i in facts.executed if e.pc < first and i.writes & {*EXEC.dwords()}]
        after = "".join(f", after the branch at {facts.place_of(each)}" for each in masks[-1:])
        name, detail = "divergence", idle + after
    waivers = _waiving((e for e, each in facts.executed if not each.access), Waiver.IDLE_LANES)
    yield SuspectedFault("idle lanes", name, tuple(worst), detail, waivers)


def _double_precision(facts: Evidence) -> Iterator[SuspectedFault]:
    """Find lines that go from floats to doubles and back, as a literal without its f makes them."""
    widening, narrowing = (
        {entry.source for entry, instruction in facts.executed if instruction.semantic == name}
        for name in FLOAT_CONVERSIONS
    )
    found = [
        entry
        for entry, instruction in facts.executed
        if entry.source in widening & narrowing - {None}
        and instruction.form.cost in ("double", "double_transcendental")
    ]
    if found:
        worst = _worst(facts, found, lambda entry: entry.cycles)
        kind, detail = "double precision", "floats are converted to doubles and back"
        waivers = _waiving(found, Waiver.DOUBLE_PRECISION)
        yield SuspectedFault(kind, kind, tuple(worst), detail, waivers)


def _occupancy(facts: Evidence) -> Iterator[SuspectedFault]:
    fit = facts.timing.occupancy
    if fit.limiter in ("VGPRs", "SGPRs", "LDS") and facts.workgroups > facts.room:
        worst = _worst(facts, (entry for entry, _ in facts.executed), lambda entry: entry.cycles)
        held = counted(fit.workgroups_per_cu, "workgroup")
        detail = (
            f"a compute unit holds only {held}, limited by {fit.limiter}"
            f" ({facts.use_of(fit.limiter)}), which is too few to hide the waits there"
        )
        yield SuspectedFault(
            "occupancy", "low occupancy", tuple(worst), detail, (), _NOTABLE_OCCUPANCY
        )


def suspects_in(facts: Evidence) -> list[SuspectedFault]:
    finders = _bank_conflicts, _scattering, _scratch, _contention, _idle_lanes, _double_precision
    return [suspect for find in (*finders, _occupancy) for suspect in find(facts)]
