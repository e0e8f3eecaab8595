"""The processors whose code objects can be read, but whose code cannot be decoded or run."""

from gcnsim.isa.processors import families
from gcnsim.isa.processors.description import ProcessorInfo

# Each row has a family, its compute unit if that is known, and processors with their ELF numbers.
_ROWS = [
    (families.GFX6, None, {"gfx600": 0x20, "gfx601": 0x21, "gfx602": 0x3A}),
    (families.GFX7, families.GFX7_UNIT, {"gfx700": 0x22, "gfx701": 0x23, "gfx702": 0x24}),
    (families.GFX7, families.GFX7_UNIT, {"gfx703": 0x25, "gfx704": 0x26}),
    (families.GFX7, None, {"gfx705": 0x3B}),
    (families.GFX8, families.GCN_UNIT, {"gfx801": 0x28}),
    (families.GFX8, None, {"gfx802": 0x29, "gfx805": 0x3C, "gfx810": 0x2B}),
    (families.GFX9, families.GCN_UNIT, {"gfx902": 0x2D, "gfx904": 0x2E, "gfx909": 0x31}),
    (families.GFX9, families.GCN_UNIT, {"gfx90c": 0x32}),
    (families.GFX9, None, {"gfx9-generic": 0x51}),
    (families.CDNA3, families.CDNA2_UNIT, {"gfx940": 0x40, "gfx941": 0x4B}),
    (families.CDNA3, None, {"gfx9-4-generic": 0x5F}),
    (families.GFX10, None, {"gfx1010": 0x33, "gfx1011": 0x34, "gfx1012": 0x35, "gfx1013": 0x42}),
    (families.GFX10, None, {"gfx1030": 0x36, "gfx1031": 0x37, "gfx1032": 0x38, "gfx1033": 0x39}),
    (families.GFX10, None, {"gfx1034": 0x3E, "gfx1035": 0x3D, "gfx1036": 0x45}),
    (families.GFX10, None, {"gfx10-1-generic": 0x52, "gfx10-3-generic": 0x53}),
    (families.GFX11, None, {"gfx1100": 0x41, "gfx1101": 0x46, "gfx1102": 0x47, "gfx1103": 0x44}),
    (families.GFX11, None, {"gfx1150": 0x43, "gfx1151": 0x4A, "gfx1152": 0x55, "gfx1153": 0x58}),
    (families.GFX11, None, {"gfx11-generic": 0x54}),
    (families.GFX120, None, {"gfx1200": 0x48, "gfx1201": 0x4E, "gfx12-generic": 0x59}),
    (families.GFX125, None, {"gfx1250": 0x49, "gfx1251": 0x5A}),
]
_FEATURE_PREFIXES = {
    "sramecc": ("gfx906", "gfx908", "gfx90a", "gfx94", "gfx95", "gfx9-4", "gfx125"),
    "xnack": ("gfx801", "gfx810", "gfx9", "gfx101", "gfx10-1", "gfx125"),
}


def features_by_prefix(name: str) -> tuple[str, ...]:
    """Tell target features from how a name begins, which serves for unlisted processors too."""
    return tuple(each for each, prefixes in _FEATURE_PREFIXES.items() if name.startswith(prefixes))


INSPECTABLE = {
    name: ProcessorInfo(name, number, family, features_by_prefix(name), unit)
    for family, unit, numbers in _ROWS
    for name, number in numbers.items()
}
