"""The families of processors, and the compute units that several processors have in common."""

from gcnsim.isa.processors.description import ComputeUnit, Family, FlatScratch

# The columns are the name, generation, SGPR granule, VGPR granule and kind of flat scratch.
GFX6 = Family("GFX6", 6, 8, 4, FlatScratch.OFFSET)
GFX7 = Family("GFX7", 7, 8, 4, FlatScratch.OFFSET)
GFX8 = Family("GFX8", 8, 16, 4, FlatScratch.OFFSET)
GFX9 = Family("GFX9", 9, 16, 4, FlatScratch.ABSOLUTE)
CDNA2 = Family("CDNA2", 9, 16, 8, FlatScratch.ABSOLUTE)
CDNA3 = Family("CDNA3", 9, 16, 8, FlatScratch.ARCHITECTED)
GFX10 = Family("GFX10", 10, 128, 4, FlatScratch.ABSOLUTE)
GFX11 = Family("GFX11", 11, 128, 4, FlatScratch.ARCHITECTED)
GFX120 = Family("GFX120", 12, 128, 4, FlatScratch.ARCHITECTED)
GFX125 = Family("GFX125", 12, 128, 8, FlatScratch.ARCHITECTED)

GCN_UNIT = ComputeUnit(
    simds=4,
    wave_slots=10,
    sgprs=800,
    vgprs=256,
    barriers=16,
    lds_size=65536,
    lds_granule=512,
    lds_banks=32,
    cache_line=64,
)
GFX7_UNIT = GCN_UNIT._replace(sgprs=512)
CDNA2_UNIT = GCN_UNIT._replace(wave_slots=8, vgprs=512)
CDNA3_UNIT = CDNA2_UNIT._replace(cache_line=128)
CDNA4_UNIT = CDNA3_UNIT._replace(lds_size=160 << 10, lds_granule=1280, lds_banks=64)
