"""Put into words the place where two kernels in lockstep diverged."""

import numpy as np

from gcnsim import isa
from gcnsim.compare.candidate import Candidate
from gcnsim.compare.link import SCALAR, Diverged
from gcnsim.compare.reference import Reference
from gcnsim.compare.results.stores import host_address
from gcnsim.compare.verdict import Divergence
from gcnsim.device.reports.places import labelled
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.raw_memory import struct_view
from gcnsim.semantics.state import LANES, WAVE, Status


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
        self._ours, self._theirs = int(link["pc"]), program.pc_of(int(self._wave["stopped_at"]))
        self._who = self._first.places.wave(int(self._wave["workgroup"]), int(self._wave["index"]))

    def divergence(self) -> Divergence:
        return (
            self._of_control() if self._link["diverged"] == Diverged.CONTROL else self._of_value()
        )

    def _of_control(self) -> Divergence:
        ours, theirs = self._first.places, self._second.places
        branch = self._candidate.last_branch(self._address)
        if self._wave["status"] == Status.ENDED:
            summary, branch = "the second kernel's wave ends, and the original's goes on", None
        elif branch:
            summary = f"{self._mnemonic(branch)} leads to the wrong instruction"
        else:
            summary = "the second kernel leaves out an instruction"
        lines = [
            summary,
            *([theirs.line("at", branch)] if branch else []),
            labelled("in", self._who),
            theirs.line("reaches", self._theirs),
            ours.line("and not", self._ours) + "  in the original",
        ]
        return Divergence(
            kind="control",
            message="\n".join(lines),
            pc=theirs.relative(branch or self._theirs),
            original_pc=ours.relative(self._ours),
            culprit_pc=branch and theirs.relative(branch),
        )

    def _of_value(self) -> Divergence:
        link, ours, theirs = self._link, self._first.places, self._second.places
        register = list(self._reference.operands.registers)[link["register"]]
        lane = None if link["lane"] == SCALAR else int(link["lane"])
        values = int(link["ours"]), int(link["theirs"])
        name = str(register).removeprefix("src_")
        is_load = link["diverged"] == Diverged.LOAD
        culprit, cause = (self._in_memory if is_load else self._in_register)(register, lane or 0)
        lines = [
            f"{self._mnemonic(self._theirs)} {'loads' if is_load else 'reads'} {name}"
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
        if writer := self._candidate.last_writer(self._address, register, lane):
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
        if self._candidate.last_writer(self._address, register, lane) == self._theirs:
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

    def _mnemonic(self, pc: int) -> str:
        return self._second.places.text(pc).split()[0]  # as printed, with its encoding
