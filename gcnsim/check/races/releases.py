"""Keeps the order between workgroups, as a graph of releases and acquires.

A vector clock for a million waves would make each atomic cost as much as the grid is large, and
most atomics order nothing. So a release or an acquire adds a node or two, which lead back to what
came before. The graph is searched only when two workgroups touch the same bytes.
"""

from typing import Any

import numba

from gcnsim.check.races.arena import allocate, arena_at, entry_for, lock, unlock
from gcnsim.check.races.stamps import (
    BYTES,
    Stream,
    View,
    accessor_of,
    is_same_access,
    time_of,
    wave_of,
)
from gcnsim.check.races.state import TRACKER, WAVES, order_at, siblings_at, tracker_at
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.primitives import address_of, call, compiled, fetch_add, struct_at
from gcnsim.semantics.state import offset_of
from gcnsim.semantics.types import i64

MOST_NODE_BYTES = 1 << 31

_NODE = struct_of(
    "earlier",  # two nodes that happen before this one, or 0
    "other",
    "queued",  # the next node in a search's queue
    ("serial", "u4"),  # higher than those of the nodes that it leads to, and odd in a fact
    ("search", "u4"),  # the number of the last search that came here
    # A *fact* goes on to say how far one wave had got. Other nodes end before this.
    "release",  # the stamp of the access that passed it on
    "wave",
    ("issued", "i4"),  # that wave's times in four streams
    ("landed", "i4"),
    ("scalar", "i4"),
    ("written_back", "i4"),
)
_RELEASER = struct_of(
    "first",  # the serial of the wave's oldest fact, which bounds a search for it
    "latest",  # the highest time in any of them
    "root",  # the root of the last search that came to one,
    "fact",  # and which it was
)
_LINK_BYTES, _FACT_BYTES = offset_of("release", _NODE), _NODE.itemsize
_RELEASER_BYTES, _RELEASERS_TOGETHER = _RELEASER.itemsize, 64
_NODE_BYTES, _RELEASERS, _SEARCH_LOCK = (
    offset_of(name, TRACKER) for name in ("node_bytes", "releasers", "search_lock")
)
_STRIDE = 32  # nodes that a search follows in one line before the others have a turn
_PATIENCE, _STEPS_WHEN_TIRED = 1 << 22, 1 << 8
node_at, _releaser_at = (struct_at(numba.from_dtype(each)) for each in (_NODE, _RELEASER))


@compiled
def is_full(order: Any) -> bool:
    """Say whether releases have been lost, after which no verdict on two workgroups is sure."""
    tracker = tracker_at(order.tracker)
    return tracker.node_bytes > MOST_NODE_BYTES or arena_at(tracker.arena).is_exhausted != 0


@compiled
def _new_node(order: Any, earlier: int, other: int, size: int) -> int:
    serial = fetch_add(order.tracker + _NODE_BYTES, size) + size
    address = 0 if is_full(order) else allocate(arena_at(tracker_at(order.tracker).arena), size)
    if address:
        node = node_at(address)
        node.earlier, node.other, node.serial = earlier, other, serial + (size == _FACT_BYTES)
    return address


@compiled
def joined(order: Any, first: int, second: int) -> int:
    """Return a node that leads to both. It is one of them where that is plain to see."""
    if not first or not second or first == second:
        return first or second
    if node_at(first).earlier == second or node_at(first).other == second:
        return first
    if node_at(second).earlier == first or node_at(second).other == first:
        return second
    return _new_node(order, first, second, _LINK_BYTES)


@compiled
def _releaser(order: Any, wave: int) -> int:
    arena, (key, place) = (
        arena_at(tracker_at(order.tracker).arena),
        divmod(wave, _RELEASERS_TOGETHER),
    )
    entry = entry_for(arena, order.tracker + _RELEASERS, key, _RELEASERS_TOGETHER * _RELEASER_BYTES)
    return entry and entry + place * _RELEASER_BYTES


@compiled
def _new_fact(order: Any, index: int, release: int) -> int:
    """Record what this wave knows of one of its workgroup's, on top of all that it has told."""
    wave, times = order.number - order.index + index, order.clock.times
    address, entry = _new_node(order, order.told, 0, _FACT_BYTES), _releaser(order, wave)
    if address and entry:
        fact, releaser = node_at(address), _releaser_at(entry)
        fact.release, fact.wave = release, wave
        fact.issued = times[Stream.ISSUED * WAVES + index]
        landed = Stream.LANDED.value if index == order.index else Stream.PASSED_ON.value
        fact.landed = times[landed * WAVES + index]
        fact.scalar = times[Stream.SCALAR * WAVES + index]
        fact.written_back = times[Stream.WRITTEN_BACK * WAVES + index]
        releaser.first = releaser.first or fact.serial
        releaser.latest = max(releaser.latest, fact.issued, fact.scalar)
    return address


@compiled
def publish(order: Any, release: int) -> int:
    """Return a node that leads to all that the wave's clock holds, and to the release itself."""
    times, remote = order.clock.times, order.clock.remote[View.MEMORY.value]
    if remote != order.told_remote:
        order.told, order.told_remote = joined(order, order.told, remote), remote
    for index in range(order.waves):
        total = 0
        for stream in (Stream.PASSED_ON.value, Stream.SCALAR.value, Stream.ISSUED.value):
            total += times[stream * WAVES + index]
        total += times[Stream.WRITTEN_BACK * WAVES + index]
        is_new = total != order.told_times[index] and index != order.index
        if is_new and siblings_at(order.siblings).active >> index & 1:
            order.told, order.told_times[index] = _new_fact(order, index, release), total
    return _new_fact(order, order.index, release)


@compiled
def _covers(order: Any, fact: Any) -> bool:
    """Say whether a fact shows that the access in the wave's query was over."""
    stamp, issuing_is_enough = order.query[1], order.query[2]
    accessor = accessor_of(order, stamp)
    over = fact.scalar if accessor.stream == Stream.SCALAR else fact.landed
    over = fact.issued if issuing_is_enough else fact.written_back if accessor.stays_in_l2 else over
    is_over = time_of(order, stamp) <= over or is_same_access(stamp, fact.release)
    return fact.wave == wave_of(order, stamp) and is_over


@compiled
def _note(order: Any, root: int, address: int, replaces: bool) -> None:
    """Remember that a root leads to a fact, which can spare or shorten a later search."""
    releaser = _releaser_at(_releaser(order, node_at(address).wave))
    if replaces or releaser.root != root:
        releaser.root, releaser.fact = root, address


@compiled
def _search(order: Any, root: int, releaser: Any, limit: int) -> tuple[int, int]:
    """Return a fact that answers the query or 0, and the number of steps, which `limit` bounds.

    The search is breadth first. It goes on for as long again and twice as far back, noting each
    fact, so that a workgroup which reads what all others wrote takes linear time in any order.
    """
    number, oldest = tracker_at(order.tracker).searches, 2 * releaser.first - node_at(root).serial
    known = releaser.fact
    shortcut = releaser.root if known and _covers(order, node_at(known)) else 0
    head = tail = root
    node_at(root).search, node_at(root).queued, found, steps = number, 0, 0, 0
    while head and steps < limit:
        address = head
        for stride in range(_STRIDE):
            node, steps = node_at(address), steps + 1
            is_fact = node.serial & 1 != 0
            if is_fact:
                _note(order, root, address, False)
            if not found and (address == shortcut or (is_fact and _covers(order, node))):
                found, limit = known if address == shortcut else address, 2 * steps - 1
                _note(order, root, found, True)
            address = 0
            for following in (node.other, node.earlier):
                is_new = following != 0 and node_at(following).search != number
                if is_new and node_at(following).serial >= oldest:
                    node_at(following).search, node_at(following).queued = number, 0
                    if following == node.earlier and stride < _STRIDE - 1:
                        address = following
                    else:
                        node_at(tail).queued, tail = following, following
            if not address or steps >= limit:
                break
        head = node_at(head).queued
    return found, steps


def search_releases(order_address: int, _: int) -> int:
    """Answer the wave's query. As a call, it is compiled only for kernels that can acquire."""
    order = order_at(order_address)
    tracker, root, stamp = tracker_at(order.tracker), order.query[0], order.query[1]
    entry = _releaser(order, wave_of(order, stamp))
    if not entry or _releaser_at(entry).latest < time_of(order, stamp):
        return 0
    lock(arena_at(tracker.arena), order.tracker + _SEARCH_LOCK)
    # A race can make each search cover the whole graph. Once one is known, others need not be.
    is_tired = tracker.has_reported and tracker.steps_in_vain > _PATIENCE + tracker.node_bytes
    limit = _STEPS_WHEN_TIRED if is_tired else MOST_NODE_BYTES
    tracker.searches = tracker.searches % 0xFFFF_FFFF + 1
    found, steps = _search(order, root, _releaser_at(entry), limit)
    tracker.steps += steps
    tracker.steps_in_vain += 0 if found else steps
    unlock(order.tracker + _SEARCH_LOCK)
    gave_up = not found and steps >= limit and not order.query[2]
    return root if gave_up else found


@compiled
def fact_behind(order: Any, root: int, stamp: int, issuing_is_enough: bool) -> int:
    """Return a fact behind `root` by which the access was over, or 0 if there is none."""
    query, access = order.query, stamp & ~BYTES
    if not root:
        return 0
    if query[0] != root or query[1] != access or query[2] != issuing_is_enough:
        query[0], query[1], query[2] = root, access, i64(issuing_is_enough)
        order.answer = call(tracker_at(order.tracker).search, address_of(order), 0)
    return order.answer
