"""Follows each wave between barriers, and judges its workgroup when the last wave ends.

Lanes *fall behind* when a guard keeps them from a barrier that their wave runs. A wave *parts* from
another when it ends, or waits at a different barrier. What they do from then on is *suspect*. It is
a finding if lanes that skipped nothing do the same after that barrier. Work that only they do may
be their own branch, which a compiler can place after the other.

Waves are compared only when all have arrived or ended, so their order does not matter.
"""

from typing import Any

import numba

from gcnsim.check.barrier.exchanges import (
    EXCHANGE_BYTES,
    exchange_at,
    reads_only_its_own,
    start_exchange,
)
from gcnsim.check.log import SITE_BITS, report_in_detail
from gcnsim.engine.execute.workers import group_of
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, struct_at, trailing_zeros
from gcnsim.semantics.state import ALL_LANES, LANES, Wave, context_at, offset_of, wave_at
from gcnsim.semantics.types import Immediate, Row, i64, u64

# A report's `other` is the site of the work, with these flags.
MEETS_BARRIER = 1 << SITE_BITS  # those that skipped went on to another barrier
LEFT_LOOP = 2 << SITE_BITS  # they had run the skipped barrier before
ONLY_TESTS = 4 << SITE_BITS  # the work is just the test of a further condition
WITHIN_WAVES = 8 << SITE_BITS  # in loops, each wave broadcasts through LDS to itself alone

_SLOTS = 128  # instructions that share one displace each other, which can only hide a finding
_PATH = _CALLS = 32
_ENDED = 0
_MIXER = 0x2545F4914F6CDD1D
_UNROLLED = 4  # barriers in a row that stand for a loop

# A key is a site, mixed with the calls that led to it.
_DEED = struct_of(
    "key",
    "site",  # with the flags above
    "time",  # on the wave's own clock
    "barriers",  # how many the wave had passed; in a suspect, before the one that it skipped
    ("lanes", "u8"),
    "call",  # the site of the kernel's call that led to it, or 0
    "reporter",  # in a suspect, that of the skipped barrier
    "caller",  # the call that led to that barrier
    "is_of_wave",  # whether the whole wave skipped it
)
_TRACK = struct_of(
    "arrived",  # in a workgroup's first wave: how many wait at a barrier
    "ended",  # likewise. Both are 0 again when the workgroup ends
    "time",  # counts events, and is never reset, so that no table needs clearing
    "began",  # the time at which this wave started
    "barriers",  # how many it has passed
    "place",  # the key of the barrier at which it waits, or _ENDED
    "reporter",  # of that barrier
    "caller",  # the site of the kernel's call that it is in, or 0
    "in_loop",  # whether that barrier is in a loop
    ("launched", "u8"),  # the lanes that have a work-item
    ("admitted", "u8"),  # those that the last guard on EXEC let in
    ("behind", "u8"),  # those that have skipped a barrier
    ("left_loop", "u8"),  # those of them that had run it before
    "has_parted",
    "has_suspects",
    "staggered_from",  # with so many barriers passed, its parting counts as deliberate; 0: never
    "context",  # the mix of the calls that it is in
    "depth",  # how many those are
    "steps",  # how much of `path` is in use
    ("path", "i8", _PATH),  # keys: the last barrier, and the guards since. The latest is kept
    ("times", "i8", _PATH),  # when it passed each
    ("returns", "i8", _CALLS),  # where each call comes back to
    ("contexts", "i8", _CALLS),  # and its context there
    ("skipped_reporters", "i8", LANES),  # for each lane that is behind, the barrier that it skipped
    ("skipped_callers", "i8", LANES),
    ("skipped_after", "i8", LANES),
    ("exchange", "u1", EXCHANGE_BYTES),
    ("deeds", "u1", _SLOTS * _DEED.itemsize),  # the last time that it did each piece of work
    ("suspects", "u1", _SLOTS * _DEED.itemsize),  # the first time that each was suspect
)
TRACK_BYTES, _DEED_BYTES = _TRACK.itemsize, _DEED.itemsize
EXCHANGE = offset_of("exchange", _TRACK)
_DEEDS, _SUSPECTS = offset_of("deeds", _TRACK), offset_of("suspects", _TRACK)
_track_at, _deed_at = (struct_at(numba.from_dtype(each)) for each in (_TRACK, _DEED))
_Tracks = tuple[int, int]  # the address of a workgroup's first, and the distance to the next


@compiled
def _deed(track: Any, table: int, key: int) -> Any:
    return _deed_at(address_of(track) + table + (key & _SLOTS - 1) * _DEED_BYTES)


@compiled
def _lanes_that_did(track: Any, key: int) -> int:
    deed = _deed(track, _DEEDS, key)
    return deed.lanes if deed.key == key and deed.time > track.began else u64(0)


@compiled
def _suspect(
    track: Any, deed: Any, lanes: int, flags: int, skipped: tuple[int, int, int], is_of_wave: bool
) -> None:
    suspect = _deed(track, _SUSPECTS, deed.key)
    if suspect.time <= track.began:
        suspect.key, suspect.site, suspect.time = deed.key, deed.site | flags, deed.time
        suspect.reporter, suspect.caller, suspect.barriers = skipped
        suspect.call = deed.call
        suspect.lanes, suspect.is_of_wave, track.has_suspects = lanes, is_of_wave, True


@compiled
def _suspect_lanes(track: Any, deed: Any) -> None:
    """Of the lanes that are behind in a deed, take those that skipped what the first one did."""
    late, lanes = deed.lanes & track.behind, u64(0)
    first = trailing_zeros(late)
    reporter, caller = track.skipped_reporters[first], track.skipped_callers[first]
    for lane in range(LANES):
        if has_lane(late, lane) and track.skipped_reporters[lane] == reporter:
            lanes |= lane_bit(lane)
    flags = LEFT_LOOP if lanes & track.left_loop else 0
    _suspect(track, deed, lanes, flags, (reporter, caller, track.skipped_after[first]), False)


@compiled
def _do(track: Any, key: int, site: int, lanes: int) -> None:
    track.time += 1
    deed = _deed(track, _DEEDS, key)
    deed.key, deed.site, deed.time = key, site, track.time
    deed.barriers, deed.lanes, deed.call = track.barriers, lanes, track.caller
    if lanes & track.behind:
        _suspect_lanes(track, deed)


@compiled
def _pass(track: Any, key: int) -> None:
    step = min(track.steps, _PATH - 1)
    track.path[step], track.times[step], track.steps = key, track.time, step + 1


@helper
def start_track(wave: Wave, state: Row) -> None:
    track = _track_at(address_of(state))
    track.began, track.launched, track.admitted = track.time, wave.exec, ALL_LANES
    track.barriers = track.behind = track.left_loop = track.steps = 0
    track.has_parted = track.has_suspects = track.staggered_from = 0
    track.context = track.depth = track.caller = 0
    _pass(track, 0)
    start_exchange(address_of(track) + EXCHANGE)


@helper
def track_call(state: Row, site: Immediate, next_pc: Immediate) -> None:
    track = _track_at(address_of(state))
    if track.depth < _CALLS:
        track.returns[track.depth], track.contexts[track.depth] = next_pc, track.context
        track.context, track.depth = (track.context + site) * _MIXER, track.depth + 1
        track.caller = track.caller or site


@helper
def track_jump(state: Row, target: i64) -> None:
    track = _track_at(address_of(state))
    if track.depth and track.returns[track.depth - 1] == target:
        track.depth -= 1
        track.context = track.contexts[track.depth]
        track.caller = track.caller if track.depth else 0


@helper
def track_guard(wave: Wave, state: Row, site: Immediate, tests_exec: Immediate) -> None:
    track = _track_at(address_of(state))
    _pass(track, track.context + site)
    if tests_exec and wave.exec:
        track.admitted = wave.exec


@helper
def track_work(wave: Wave, state: Row, site: Immediate) -> None:
    """Note an access that has just been translated, unless it is to the wave's own scratch."""
    lanes = wave.lanes & ~wave.dropped
    if lanes:
        in_frame = wave.pointers[trailing_zeros(lanes)] - wave.frame
        if not 0 <= in_frame < LANES * context_at(wave.context).frame_pitch:
            track = _track_at(address_of(state))
            _do(track, track.context + site, site, lanes)


@helper
def track_test(wave: Wave, state: Row, site: Immediate) -> None:
    if wave.exec:
        track = _track_at(address_of(state))
        _do(track, track.context + site, site | ONLY_TESTS, wave.exec)


@compiled
def _parting_time(track: Any, other: Any) -> int:
    """Return when a wave passed the last guard that it has in common with another."""
    step, steps = 0, min(track.steps, other.steps)
    while step < steps and (step == _PATH - 1 or track.path[step] == other.path[step]):
        step += 1
    return track.times[max(step - 1, 0)]


@compiled
def _part(track: Any, other: Any) -> None:
    """Suspect what a wave has done since it turned away from the barrier where another waits."""
    ours, theirs, is_bare = _parting_time(track, other), _parting_time(other, track), True
    flags = LEFT_LOOP if _lanes_that_did(track, other.place) else 0
    for slot in range(_SLOTS):
        deed = _deed(track, _DEEDS, slot)
        if deed.time > ours:
            _suspect(
                track, deed, u64(0), flags, (other.reporter, other.caller, deed.barriers), True
            )
        deed = _deed(other, _DEEDS, slot)
        is_bare &= deed.time <= theirs or deed.key == other.place
    if is_bare and not track.has_parted and track.place != _ENDED:
        track.staggered_from = track.barriers + (1 if track.in_loop else _UNROLLED)
    track.has_parted = True


@compiled
def _nth(tracks: _Tracks, index: int) -> Any:
    return _track_at(tracks[0] + index * tracks[1])


@compiled
def _meet(tracks: _Tracks, waves: int) -> None:
    """Compare the waves, as a barrier lets them go."""
    for index in range(waves):
        track = _nth(tracks, index)
        if track.steps and (track.place == _ENDED or not track.has_parted):
            for other in range(waves):
                if _nth(tracks, other).place not in (track.place, _ENDED):
                    _part(track, _nth(tracks, other))
                    break
    for index in range(waves):
        track = _nth(tracks, index)
        track.steps = 0  # which stays so in a wave that has ended
        if track.place != _ENDED:
            track.barriers += 1
            _pass(track, track.place)


@compiled
def _is_shared(suspect: Any, tracks: _Tracks, waves: int, most: int) -> bool:
    """Say whether lanes that passed every barrier did a suspect's work after the skipped one."""
    for index in range(waves):
        track = _nth(tracks, index)
        did = _lanes_that_did(track, suspect.key) & ~track.behind
        is_later = _deed(track, _DEEDS, suspect.key).barriers > suspect.barriers
        if did and is_later and track.barriers == most:
            return True
    return False


@compiled
def _exchanges_within_waves(tracks: _Tracks, waves: int) -> bool:
    broadcasts, is_private = False, True
    for index in range(waves):
        exchange = exchange_at(address_of(_nth(tracks, index)) + EXCHANGE)
        broadcasts |= exchange.broadcasts != 0
        is_private &= reads_only_its_own(exchange)
    return broadcasts and is_private


@compiled
def _rank(suspect: Any) -> tuple[int, int]:
    """A finding names the first work, and a mere test only if there is nothing else."""
    return suspect.site & ONLY_TESTS, suspect.time


@compiled
def _judge(tracks: _Tracks, waves: int, offset: int) -> None:
    """Report, for each wave, the earliest of its suspects that holds."""
    most = leaders = 0
    for index in range(waves):
        most = max(most, _nth(tracks, index).barriers)
    for index in range(waves):
        leaders += _nth(tracks, index).barriers == most
    for index in range(waves):
        track = _nth(tracks, index)
        is_staggered = 2 * leaders == waves and 0 < track.staggered_from <= track.barriers
        is_excused = most - track.barriers <= (1 if is_staggered else 0)
        earliest, flags = -1, 0
        for slot in range(_SLOTS if track.has_suspects else 0):
            suspect = _deed(track, _SUSPECTS, slot)
            if suspect.time <= track.began or (suspect.is_of_wave and is_excused):
                continue
            splits_wave = suspect.site & MEETS_BARRIER != 0 and not suspect.is_of_wave
            if splits_wave or _is_shared(suspect, tracks, waves, most):
                flags |= suspect.site & MEETS_BARRIER
                if earliest < 0 or _rank(suspect) < _rank(_deed(track, _SUSPECTS, earliest)):
                    earliest = slot
        if earliest >= 0:
            found, wave = _deed(track, _SUSPECTS, earliest), wave_at(address_of(track) - offset)
            flags |= WITHIN_WAVES if _exchanges_within_waves(tracks, waves) else 0
            calls = found.caller, found.call, i64(0), i64(0)
            report_in_detail(wave, found.reporter, found.site | flags, found.lanes, calls)


@compiled
def _stop(wave: Wave, track: Any, wave_bytes: int) -> None:
    """Count a wave that waits or ends. The last of its workgroup acts for them all."""
    group, offset = group_of(wave), address_of(track) - address_of(wave)
    tracks = group.waves + offset, wave_bytes
    first = _nth(tracks, 0)
    first.ended += track.place == _ENDED
    first.arrived += track.place != _ENDED
    if first.ended == group.wave_count:
        first.ended = 0
        _judge(tracks, group.wave_count, offset)
    elif first.ended + first.arrived == group.wave_count:
        first.arrived = 0
        _meet(tracks, group.wave_count)


@helper
def track_barrier(
    wave: Wave,
    state: Row,
    site: Immediate,
    reporter: Immediate,
    in_loop: Immediate,
    wave_bytes: Immediate,
) -> None:
    """s_barrier ignores EXEC, so an inactive lane skips it only if a guard has shut that out."""
    track = _track_at(address_of(state))
    track.place, track.reporter, track.in_loop = track.context + site, reporter, in_loop
    skipping = track.launched & ~(track.admitted | wave.exec | track.behind)
    if skipping and wave.exec:
        track.behind |= skipping
        track.left_loop |= skipping & _lanes_that_did(track, track.place)
        for lane in range(LANES):
            if has_lane(skipping, lane):
                track.skipped_reporters[lane], track.skipped_callers[lane] = reporter, track.caller
                track.skipped_after[lane] = track.barriers
    _do(track, track.place, site | MEETS_BARRIER, wave.exec)
    _stop(wave, track, wave_bytes)


@helper
def track_end(wave: Wave, state: Row, wave_bytes: Immediate) -> None:
    track = _track_at(address_of(state))
    track.place = _ENDED
    _stop(wave, track, wave_bytes)
