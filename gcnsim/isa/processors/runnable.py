"""The processors whose code can run."""

from collections.abc import Iterator
from dataclasses import replace

from gcnsim.isa.form import Form
from gcnsim.isa.processors.description import CacheRules, Processor, RegisterFiles
from gcnsim.isa.processors.families import GCN_UNIT, GFX9
from gcnsim.isa.symbols import GFX9_WAIT_COUNTERS
from gcnsim.isa.tables import graphics, memory, packed, scalar, vector


def _gfx9_tables(features: frozenset[str]) -> Iterator[Form]:
    yield from scalar.forms()
    yield from vector.forms(features)
    yield from packed.forms(features)
    yield from memory.forms(features)
    yield from graphics.forms()


GFX900 = Processor(
    name="gfx900",
    elf_machine=0x2C,
    family=GFX9,
    target_features=("xnack",),
    compute_unit=GCN_UNIT,
    opcode_tables=_gfx9_tables,
    features=frozenset({"mad_mix"}),
    registers=RegisterFiles(
        below_top={"vcc": 2, "xnack_mask": 4, "flat_scratch": 6},
        highest_sgpr_top=108,
        has_agprs=False,
    ),
    workitem_id_vgprs=(0, 1, 2),
    wait_counters=GFX9_WAIT_COUNTERS,
    caches=CacheRules(
        bypass="glc",
        streaming="slc",
        invalidate="buffer_wbinvl1_vol",
        scalar_invalidate="s_dcache_inv",
        in_order_for_a_workgroup=True,
    ),
    hazard_rules="gfx9",
    default_machine="mi100",
)
GFX906 = replace(
    GFX900,
    name="gfx906",
    elf_machine=0x2F,
    target_features=("sramecc", "xnack"),
    features=frozenset({"fma_mix", "dot", "fmac", "xnor"}),
)
GFX908 = replace(
    GFX906,
    name="gfx908",
    elf_machine=0x30,
    features=GFX906.features | {"dot_accumulate", "pk_fmac", "mfma", "atomic_float_add"},
    registers=GFX906.registers._replace(has_agprs=True),
)

PROCESSORS = {each.name: each for each in (GFX900, GFX906, GFX908)}
DEFAULT_PROCESSOR = GFX908
