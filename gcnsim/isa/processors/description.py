"""The types that describe a processor. No field has a default, so an entry cannot omit one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from gcnsim.isa.form import Form
from gcnsim.isa.symbols import Dialect, WaitCounters


class FlatScratch(Enum):
    """What FLAT_SCRATCH holds, and who puts it there. The words are LLVM's."""

    OFFSET = auto()  # the kernel: a lane's size, and the wave's offset in units of 256 bytes
    ABSOLUTE = auto()  # the kernel: the address of the wave's scratch
    ARCHITECTED = auto()  # hardware: that address, and so it passes no wave offset


class Agprs(Enum):
    """Where a wave's accumulation registers are."""

    NONE = auto()
    OWN_FILE = auto()  # as many as the VGPRs
    AFTER_VGPRS = auto()  # in the same grant, from the descriptor's accum_offset on


class Family(NamedTuple):
    """A family of processors, whose kernel descriptors have the same fields and meaning."""

    name: str
    generation: int
    sgpr_granule: int  # a wave is granted a multiple of this
    vgpr_granule: int  # likewise, for a wave of 64 lanes
    flat_scratch: FlatScratch


class ComputeUnit(NamedTuple):
    """The resources that the workgroups on one compute unit share."""

    simds: int
    wave_slots: int  # of one SIMD
    sgprs: int  # of one SIMD
    vgprs: int  # of one SIMD
    barriers: int
    lds_size: int  # in bytes
    lds_granule: int  # a workgroup is granted a multiple of this
    lds_banks: int  # of four bytes each
    cache_line: int  # of its vector cache, in bytes


class RegisterFiles(NamedTuple):
    """What a wave's register grant holds, beside numbered SGPRs and VGPRs."""

    below_top: Mapping[str, int]  # how far below the SGPR grant's top each special register begins
    highest_sgpr_top: int  # the top of any larger grant
    agprs: Agprs


class CacheRules(NamedTuple):
    """What code must do for one wave to see another's accesses to global memory."""

    bypass: str  # the modifier with which a vector access reaches what the whole device sees
    invalidate: str  # the instruction that empties the vector caches
    scalar_invalidate: str
    write_back: str | None  # the one that empties a die's L2; None if all share one
    release_covers_workgroup: bool  # whether it follows what other waves issued before a barrier

    def bypass_for(self, is_scalar: bool) -> str:
        return "glc" if is_scalar else self.bypass

    def invalidate_for(self, is_scalar: bool) -> str:
        return self.scalar_invalidate if is_scalar else self.invalidate


class Product(NamedTuple):
    """The board that a program is told it has, by AMD's data sheet."""

    name: str
    megahertz: int
    memory_gib: int
    memory_megahertz: int
    memory_bus_bits: int
    l2_mib: int  # of one die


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
    """A processor whose code gcnsim decodes, runs and checks."""

    compute_unit: ComputeUnit
    compute_units: int  # of its largest product
    dies: int  # among which those are divided
    product: Product  # that one
    opcode_tables: Callable[[frozenset[str]], Iterable[Form]]  # lists the forms, given `features`
    features: frozenset[str]  # its optional groups of opcodes
    registers: RegisterFiles
    packs_workitem_ids: bool  # ten bits each in v0, and not one in each of v0 to v2
    dialect: Dialect
    matrix_rounding: str  # how an MFMA sums products of 16 bits or fewer; see `semantics.matrix`
    caches: CacheRules
    hazard_rules: str  # the name of its family of rules in `gcnsim.rules`
    default_machine: str | None  # the name of its parameter file in `gcnsim.timing`, if it has one

    @property
    def wait_counters(self) -> WaitCounters:
        return self.dialect.wait_counters

    def id_registers(self, dimensions: int) -> int:
        """Return how many VGPRs start with the work-item ids of so many dimensions."""
        return 1 if self.packs_workitem_ids else dimensions

    @cached_property
    def forms(self) -> dict[tuple[str, int], Form]:
        """Its forms by encoding and opcode. An MFMA's form holds its shape."""
        by_opcode: dict[tuple[str, int], Form] = {}
        for form in self.opcode_tables(self.features):
            form.dialect = self.dialect
            other = by_opcode.setdefault((form.layout.name, form.opcode), form)
            assert other is form, f"{form.mnemonic} and {other.mnemonic} share an opcode"
        return by_opcode
