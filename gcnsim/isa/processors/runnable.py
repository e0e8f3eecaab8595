"""The processors whose code can run."""

from collections.abc import Iterator
from dataclasses import replace

from gcnsim.isa import symbols
from gcnsim.isa.form import Form
from gcnsim.isa.processors import families
from gcnsim.isa.processors.description import Agprs, CacheRules, Processor, Product, RegisterFiles
from gcnsim.isa.registers import APERTURES
from gcnsim.isa.tables import (
    conversions,
    graphics,
    lds,
    matrix,
    packed,
    scalar,
    scalar_memory,
    vector,
    vector_memory,
)


def _gcn_tables(features: frozenset[str]) -> Iterator[Form]:
    scalar_tables, memory_tables = (scalar, scalar_memory), (lds, vector_memory, graphics)
    for table in (*scalar_tables, vector, conversions, packed, matrix, *memory_tables):
        yield from table.forms(features)


GFX900 = Processor(
    name="gfx900",
    elf_machine=0x2C,
    family=families.GFX9,
    target_features=("xnack",),
    compute_unit=families.GCN_UNIT,
    compute_units=64,
    dies=1,
    product=Product("Radeon Instinct MI25", 1500, 16, 945, 2048, 4),
    opcode_tables=_gcn_tables,
    features=frozenset({"gfx9", "mad_mix"}),
    registers=RegisterFiles(
        below_top={"vcc": 2, "xnack_mask": 4, "flat_scratch": 6},
        highest_sgpr_top=108,
        agprs=Agprs.NONE,
    ),
    packs_workitem_ids=False,
    dialect=symbols.Dialect(
        wait_counters=symbols.GFX9_WAIT_COUNTERS,
        hardware_registers=symbols.GFX9_HARDWARE_REGISTERS,
        messages=symbols.GFX9_MESSAGES,
        missing_files=frozenset(),
        even_tuples=False,
        constant_accumulators=False,
    ),
    matrix_rounding="exact",
    caches=CacheRules(
        bypass="glc",
        invalidate="buffer_wbinvl1_vol",
        scalar_invalidate="s_dcache_inv",
        write_back=None,
        release_covers_workgroup=False,
    ),
    hazard_rules="gfx9",
    default_machine="mi100",
)
GFX803 = replace(
    GFX900,
    name="gfx803",
    elf_machine=0x2A,
    product=Product("Radeon Instinct MI8", 1000, 4, 500, 4096, 2),
    family=families.GFX8,
    target_features=(),
    features=frozenset(),
    dialect=GFX900.dialect._replace(
        wait_counters=symbols.GFX8_WAIT_COUNTERS,
        hardware_registers=symbols.GFX8_HARDWARE_REGISTERS,
        messages=symbols.GFX8_MESSAGES,
        # Its trap registers have other numbers, and only a trap handler could use them.
        missing_files=APERTURES | {"ttmp", "xnack_mask", "pops_exiting_wave_id"},
    ),
    hazard_rules="gfx8",
    default_machine=None,
)
GFX906 = replace(
    GFX900,
    name="gfx906",
    elf_machine=0x2F,
    product=Product("Radeon Instinct MI60", 1800, 32, 1000, 4096, 4),
    target_features=("sramecc", "xnack"),
    features=frozenset({"gfx9", "fma_mix", "dot", "fmac", "xnor"}),
)
GFX908 = replace(
    GFX906,
    name="gfx908",
    elf_machine=0x30,
    product=Product("AMD Instinct MI100", 1502, 32, 1200, 4096, 8),
    compute_units=120,
    features=GFX906.features | {"dot_accumulate", "pk_fmac", "mfma", "atomic_float_add"},
    registers=GFX906.registers._replace(agprs=Agprs.OWN_FILE),
)
GFX90A = replace(
    GFX908,
    name="gfx90a",
    elf_machine=0x3F,
    product=Product("AMD Instinct MI250X", 1700, 64, 1600, 4096, 8),
    family=families.CDNA2,
    compute_unit=families.CDNA2_UNIT,
    compute_units=110,
    features=GFX908.features | {"cdna2"},
    registers=GFX908.registers._replace(agprs=Agprs.AFTER_VGPRS),
    packs_workitem_ids=True,
    dialect=GFX908.dialect._replace(
        missing_files=frozenset({"lds_direct"}), even_tuples=True, constant_accumulators=True
    ),
    matrix_rounding="pairwise",
    caches=GFX908.caches._replace(release_covers_workgroup=True),
    hazard_rules="cdna2",
    default_machine="mi250x",
)
GFX942 = replace(
    GFX90A,
    name="gfx942",
    elf_machine=0x4C,
    product=Product("AMD Instinct MI300X", 2100, 192, 1300, 8192, 4),
    family=families.CDNA3,
    compute_unit=families.CDNA3_UNIT,
    compute_units=304,
    dies=8,
    features=GFX90A.features | {"cdna3"},
    dialect=GFX90A.dialect._replace(hardware_registers=symbols.CDNA3_HARDWARE_REGISTERS),
    matrix_rounding="aligned",
    caches=GFX90A.caches._replace(
        bypass="sc1", invalidate="buffer_inv sc1", write_back="buffer_wbl2 sc1"
    ),
    hazard_rules="cdna3",
    default_machine="mi300x",
)
GFX950 = replace(
    GFX942,
    name="gfx950",
    elf_machine=0x4F,
    product=Product("AMD Instinct MI350X", 2200, 288, 2000, 8192, 4),
    compute_unit=families.CDNA4_UNIT,
    compute_units=256,
    features=GFX942.features | {"cdna4"},
    hazard_rules="cdna4",
    default_machine="mi350x",
)

PROCESSORS = {each.name: each for each in (GFX803, GFX900, GFX906, GFX908, GFX90A, GFX942, GFX950)}
DEFAULT_PROCESSOR = GFX908
