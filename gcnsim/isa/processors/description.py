"""The types that describe a processor. No field has a default, so an entry cannot omit one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gcnsim.isa.form import Form
from gcnsim.isa.symbols import WaitCounters


class Family(NamedTuple):
    """A family of processors, whose kernel descriptors have the same fields and meaning."""

    name: str
    generation: int
    sgpr_granule: int  # a wave is granted a multiple of this
    vgpr_granule: int  # likewise, for a wave of 64 lanes
    architected_flat_scratch: bool  # hardware sets FLAT_SCRATCH, and passes no wave offset


class ComputeUnit(NamedTuple):
    """The resources that the workgroups on one compute unit share."""

    simds: int
    wave_slots: int  # of one SIMD
    sgprs: int  # of one SIMD
    vgprs: int  # of one SIMD
    barriers: int
    lds_size: int  # in bytes
    lds_granule: int  # a workgroup is granted a multiple of this


class RegisterFiles(NamedTuple):
    """What a wave's register grant holds, beside numbered SGPRs and VGPRs."""

    below_top: Mapping[str, int]  # how far below the SGPR grant's top each special register begins
    highest_sgpr_top: int  # the top of any larger grant
    has_agprs: bool  # in a file of their own, as many as the VGPRs


class CacheRules(NamedTuple):
    """What code must do for one wave to see another's accesses to global memory."""

    bypass: str  # the modifier with which a load misses its compute unit's cache
    streaming: str  # the modifier that, beside `bypass`, marks a nontemporal load
    invalidate: str  # the instruction that empties the vector cache
    scalar_invalidate: str
    in_order_for_a_workgroup: bool  # its waves share one vector cache, so a barrier needs no wait

    def is_coherent_load(self, modifiers: Mapping[str, int]) -> bool:
        """Say whether these are the modifiers of a volatile load, or of an atomic one."""
        return bool(modifiers.get(self.bypass) and not modifiers.get(self.streaming))


@dataclass(frozen=True, eq=False)
class ProcessorInfo:
    """What it takes to read a processor's code objects, without decoding their instructions."""

    name: str
    elf_machine: int  # EF_AMDGPU_MACH, the low byte of the ELF flags
    family: Family
    target_features: tuple[str, ...]  # those that its target id may turn on or off
    compute_unit: ComputeUnit | None  # None where it is not known


@dataclass(frozen=True, eq=False)
class Processor(ProcessorInfo):
    """A processor whose code gcnsim decodes, runs, checks and times."""

    compute_unit: ComputeUnit
    opcode_tables: Callable[[frozenset[str]], Iterable[Form]]  # lists the forms, given `features`
    features: frozenset[str]  # its optional groups of opcodes
    registers: RegisterFiles
    workitem_id_vgprs: tuple[int, int, int]  # where a wave finds x, y and z as it starts
    wait_counters: WaitCounters
    caches: CacheRules
    hazard_rules: str  # the name of its family of rules in `gcnsim.check`
    default_machine: str  # the name of its parameter file in `gcnsim.timing`

    @cached_property
    def forms(self) -> dict[tuple[str, int], Form]:
        """Its forms by encoding and opcode. An MFMA's form holds its shape."""
        by_opcode: dict[tuple[str, int], Form] = {}
        for form in self.opcode_tables(self.features):
            other = by_opcode.setdefault((form.layout.name, form.opcode), form)
            assert other is form, f"{form.mnemonic} and {other.mnemonic} share an opcode"
        return by_opcode
