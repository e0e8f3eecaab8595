"""Puts a conflict between two accesses into words, with the instruction or bit that is missing."""

from typing import NamedTuple

from gcnsim.check.races.diagnosis import Conflict
from gcnsim.check.races.releases import MOST_NODE_BYTES
from gcnsim.check.races.stamps import ATOMICS, STORES, Kind
from gcnsim.check.races.static.polls import Poll
from gcnsim.isa import Unit
from gcnsim.isa.processors.description import CacheRules
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.rules.lds import explain_lds_race


class Party(NamedTuple):
    """One of the two sides of a conflict."""

    site: Site
    kind: Kind
    in_lds: bool
    cached_poll: Poll | None = None
    polls: bool = False
    stays_in_l2: bool = False  # it is a store that other dies see only after a write-back
    wave: tuple[int, int] = (0, 0)  # its workgroup and its index there

    @property
    def name(self) -> str:
        return self.site.instruction.mnemonic

    @property
    def is_scalar(self) -> bool:
        return self.site.instruction.unit is Unit.SMEM

    @property
    def does(self) -> str:
        return "writes" if self.kind & STORES else "updates" if self.kind & ATOMICS else "reads"

    @property
    def did(self) -> str:
        return "wrote" if self.kind & STORES else "updated" if self.kind & ATOMICS else "read"

    def is_sibling_of(self, other: "Party") -> bool:
        return self.wave != other.wave and self.wave[0] == other.wave[0]

    def mention(self, label: str) -> Mention:
        return Mention(label, self.site, self.wave)


def explain(
    conflict: Conflict, ours: Party, theirs: Party, release: Party, address: int, caches: CacheRules
) -> Explanation:
    """`ours` came second. `release` is of use only if it did not wait for `theirs`."""
    if conflict in (Conflict.LANES_DIFFER, Conflict.LOST_UPDATE):
        found = _between_lanes(conflict, ours, theirs, address)
        return found._replace(lds_offset=address) if ours.in_lds else found
    if ours.in_lds:
        second, wave = ours.site.instruction, theirs.wave[1]
        return explain_lds_race(second, ours.does, address, theirs.site, theirs.did, wave)
    if conflict is Conflict.TOO_MANY_RELEASES:
        limit = f"the check follows {MOST_NODE_BYTES >> 30} GiB of releases and acquires"
        summary = f"{ours.name} cannot be checked, because {limit}, and this launch has more"
        return Explanation("race", summary, fix="use a smaller grid, or ignore the kind race")
    found = _incoherent(conflict, ours, theirs, release, caches) or _race(ours, theirs, caches)
    return found._replace(address=address)


def _between_lanes(conflict: Conflict, store: Party, load: Party, address: int) -> Explanation:
    kind, element = ("lds-race", None) if store.in_lds else ("race", address)
    place = f"offset {address} of LDS" if store.in_lds else "one place"
    if conflict is Conflict.LANES_DIFFER:
        summary = f"in {store.name}, several lanes store different values to {place}"
        return Explanation(
            kind, summary, fix="let one lane store, or use an atomic", address=element
        )
    summary = (
        f"in {store.name}, several lanes store to {place} what they made of its old value,"
        " so all updates but one are lost"
    )
    return Explanation(kind, summary, [Mention("loaded", load.site)], "use an atomic", element)


def _race(ours: Party, theirs: Party, caches: CacheRules) -> Explanation:
    is_remote = ours.wave[0] != theirs.wave[0]
    summary = (
        f"{ours.name} {ours.does} what another {'workgroup' if is_remote else 'wave'} {theirs.did},"
        " and nothing orders the two"
    )
    if is_remote:
        write_back = f" {caches.write_back} and" if caches.write_back else ""
        fix = (
            f"make both atomic, or order them by a flag or a lock:{write_back}"
            f" s_waitcnt vmcnt(0) before the release, and {caches.invalidate} after the acquire"
        )
    elif ours.is_scalar or theirs.is_scalar:
        fix = "s_waitcnt vmcnt(0) lgkmcnt(0) and then s_barrier between them"
    else:
        fix = "s_barrier between them"
    return Explanation("race", summary, [theirs.mention("other")], fix)


def _incoherent(
    conflict: Conflict, ours: Party, theirs: Party, release: Party, caches: CacheRules
) -> Explanation | None:
    """Explain two accesses that the program orders, but the caches and queues do not."""
    other = [theirs.mention("other")]
    cache = "the scalar cache" if ours.is_scalar else "L1 or L2" if caches.write_back else "L1"
    bypass, invalidate = caches.bypass_for(ours.is_scalar), caches.invalidate_for(ours.is_scalar)
    is_own = ours.wave == theirs.wave
    if ours.cached_poll:
        summary = (
            f"{ours.name} waits for what {theirs.name} writes, and can hit in {cache} for ever"
        )
        fix = f"{bypass} on the load, or {invalidate} in the loop"
        return Explanation(
            "coherence", summary, other, fix, culprit=Mention("at", ours.cached_poll.site)
        )
    if theirs.stays_in_l2 and conflict is Conflict.NOT_LANDED:
        return Explanation(
            "coherence",
            f"{release.name} signals to another workgroup while what {theirs.name} wrote"
            " may be in this die's L2 alone",
            [theirs.mention("earlier"), ours.mention("later")],
            f"{caches.write_back} and then s_waitcnt vmcnt(0) before it",
            culprit=release.mention("at"),
        )
    if theirs.stays_in_l2 and ours.polls and ours.wave[0] != theirs.wave[0]:
        return Explanation(
            "coherence",
            f"what {theirs.name} writes can stay in its die's L2, while {ours.name} waits for it",
            [ours.mention("waiting")],
            f"{caches.bypass} on the store, or {caches.write_back} after it",
            culprit=theirs.mention("at"),
        )
    if conflict is Conflict.NOT_LANDED:
        counter = "lgkmcnt" if theirs.is_scalar else "vmcnt"
        where = (
            "before it" if release.wave == theirs.wave else "in the other wave, before they meet"
        )
        return Explanation(
            "coherence",
            f"{release.name} signals to another workgroup while {theirs.name} may be on its way",
            [theirs.mention("earlier"), ours.mention("later")],
            f"s_waitcnt {counter}(0) {where}",
            culprit=release.mention("at"),
        )
    if conflict is Conflict.NOT_AWAITED:
        summary = f"{ours.name} can overtake the acquire that orders it after {theirs.name}"
        return Explanation("coherence", summary, other, "s_waitcnt vmcnt(0) after the acquire")
    if is_own and conflict is not Conflict.STALE:
        summary = f"{ours.name} can overtake the wave's own {theirs.name} of the same address"
        fix = f"s_waitcnt {'lgkmcnt' if theirs.is_scalar else 'vmcnt'}(0) between them"
        is_cached = ours.is_scalar and ours.kind is Kind.LOAD
        fix += f", and {bypass} on the load" if is_cached else ""
        return Explanation("coherence", summary, [Mention("other", theirs.site)], fix)
    if conflict is Conflict.STALE:
        summary = (
            f"{ours.name} can hit in {cache}, which does not see what {theirs.name} {theirs.did}"
        )
        when = "once that has landed" if ours.is_scalar else "after the acquire has been waited for"
        return Explanation(
            "coherence", summary, other, f"{invalidate} {when}, or {bypass} on the load"
        )
    return None
