"""Put into words the place where two kernels in lockstep diverged."""

import numpy as np

from gcnsim import isa
from gcnsim.analysis.flow import OFF_THE_END
from gcnsim.compare.candidate import Candidate
from gcnsim.compare.link import SCALAR, Diverged
from gcnsim.compare.maps.edges import Edges
from gcnsim.compare.reference import Reference
from gcnsim.compare.results.stores import host_address
from gcnsim.compare.verdict import Divergence
from gcnsim.device.reports.places import Places, labelled
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.raw_memory import struct_view
from gcnsim.semantics.state import LANES, WAVE, Status


def mnemonic_at(places: Places, pc: int) -> str:
    return places.text(pc).split()[0]  # as printed, with its encoding


def wrong_way(
    ours: Places,
    theirs: Places,
    branch: int | None,
    arrival: int,
    expected: int,
    circumstance: str,
    has_ended: bool = False,
) -> Divergence:
    """Describe how the second kernel comes to `arrival`, where the original goes to `expected`."""
    is_code = bool(theirs.images.fetch(arrival))
    if branch:
        summary = f"{mnemonic_at(theirs, branch)} leads to the wrong instruction"
    elif has_ended:
        summary = "the second kernel's wave ends, and the original's goes on"
    else:
        summary = "the second kernel leaves out an instruction"
    nowhere = "the end of its function" if arrival == OFF_THE_END else "an address that is not code"
    lines = [
        summary,
        *([theirs.line("at", branch)] if branch else []),
        circumstance,
        theirs.line("reaches", arrival) if is_code else labelled("reaches", nowhere),
        ours.line("and not", expected) + "  in the original",
    ]
    return Divergence(
        kind="control",
        message="\n".join(lines),
        pc=theirs.relative(branch or arrival) if branch or is_code else None,
        original_pc=ours.relative(expected),
        culprit_pc=branch and theirs.relative(branch),
    )


class DivergenceReport:
    """Explains a divergence from the link, and from the candidate's wave as it stopped."""

    def __init__(
        self,
        link: np.ndarray,
        first: RunningDispatch,
        second: RunningDispatch,
        reference: Reference,
        candidate: Candidate,
    ) -> None:
        self._link, self._reference, self._candidate = link, reference, candidate
        self._first, self._second, self._memory = first.launch, second.launch, second.memory
        program = second.dispatch.program
        self._address = int(link["candidate"])
        self._wave = struct_view(self._address, WAVE)
        record = int(
            self._wave["record" if link["diverged"] == Diverged.STALLED else "last_record"]
        )
        self._ours, self._theirs = int(link["pc"]), program.pc_of(record)
        self._last_meeting = candidate.last_meeting(self._address)
        self._who = self._first.places.wave(int(self._wave["workgroup"]), int(self._wave["index"]))

    def divergence(self, edges: Edges) -> Divergence | None:
        """Return the divergence. A fault or a stall is one only if a wrong branch led to it."""
        diverged = self._link["diverged"]
        wrong = edges.wrong_after(self._last_meeting, self._ours)
        taken = [
            edge for edge in wrong if diverged == Diverged.CONTROL and self._theirs in edge.path
        ]
        for edge in taken or [
            edge for edge in wrong if edge.is_certain and diverged != Diverged.LOAD
        ]:
            if branch := edges.culprit(edge):
                return self._of_control(branch, edge.path[-1], edge.expected)
        if diverged == Diverged.CONTROL:
            has_ended = self._wave["status"] == Status.ENDED
            branch = None if taken or has_ended else self._candidate.last_branch(self._address)
            return self._of_control(branch, self._theirs, self._ours, has_ended)
        return self._of_value() if diverged in (Diverged.REGISTER, Diverged.LOAD) else None

    def _of_control(
        self, branch: int | None, arrival: int, expected: int, has_ended: bool = False
    ) -> Divergence:
        places = self._first.places, self._second.places
        return wrong_way(*places, branch, arrival, expected, labelled("in", self._who), has_ended)

    def _of_value(self) -> Divergence:
        link, ours, theirs = self._link, self._first.places, self._second.places
        register = list(self._reference.operands.registers)[link["register"]]
        lane = None if link["lane"] == SCALAR else int(link["lane"])
        values = int(link["ours"]), int(link["theirs"])
        name = str(register).removeprefix("src_")
        is_load = link["diverged"] == Diverged.LOAD
        culprit, cause = (self._in_memory if is_load else self._in_register)(register, lane or 0)
        lines = [
            f"{mnemonic_at(theirs, self._theirs)} {'loads' if is_load else 'reads'} {name}"
            f" = {values[1]:#x}, where the original has {values[0]:#x}",
            theirs.line("at", self._theirs),
            ours.line("was", self._ours),
            labelled("in", self._who if lane is None else f"{self._who} lane {lane}"),
            *cause,
        ]
        return Divergence(
            kind="load" if is_load else "register",
            message="\n".join(lines),
            pc=theirs.relative(self._theirs),
            original_pc=ours.relative(self._ours),
            culprit_pc=culprit and theirs.relative(culprit),
            register=name,
            lane=lane,
            values=values,
        )

    def _in_register(self, register: isa.Register, lane: int) -> tuple[int | None, list[str]]:
        if writer := self._candidate.signatures.last_writer(self._address, register, lane):
            return writer, [self._second.places.line("written", writer)]
        hint = "by no inserted instruction: do the descriptors start the waves alike?"
        return None, [labelled("written", hint)]

    def _in_memory(self, register: isa.Register, lane: int) -> tuple[int | None, list[str]]:
        loaded = sorted(self._first.places.instruction(self._ours).writes)
        dword = loaded.index(register)
        address, pointer = int(self._wave["addresses"][lane]), int(self._wave["pointers"][lane])
        if host := self._candidate.source_of(self._address, self._theirs, dword, len(loaded), lane):
            address += host - pointer
        else:  # s_load_dword* finds its bytes by itself
            address += 4 * dword
            host = host_address(self._memory, address)
        source = labelled("from", self._location(host, address))
        # A rewritten load is its own last writer.
        if self._candidate.signatures.last_writer(self._address, register, lane) == self._theirs:
            return self._theirs, [source]
        if store := self._candidate.stores.last_store(host):
            return store.pc, [source, *store.lines("stored", self._second.places)]
        return None, [source]

    def _location(self, host: int, address: int) -> str:
        wave, resources = self._wave, self._second.resources
        if 0 <= (offset := host - int(wave["lds"])) < resources.lds_size:
            return f"offset {offset} of LDS"
        pitch = resources.frame_pitch
        if resources.frame_size and 0 <= (offset := host - int(wave["frame"])) < LANES * pitch:
            return f"offset {offset % pitch} of lane {offset // pitch}'s scratch"
        buffer = self._memory.nearest(address)
        if buffer and buffer.address <= address < buffer.end:
            return f"offset {address - buffer.address} of {buffer.name}"
        return f"{address:#x}, which is out of range"
