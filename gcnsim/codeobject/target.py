"""Which processor a code object is for."""

from dataclasses import dataclass
from struct import Struct

from gcnsim.codeobject.elf import Elf
from gcnsim.errors import CodeObjectError

# By EF_AMDGPU_MACH value.
_PROCESSORS = {
    0x20: "gfx600", 0x21: "gfx601", 0x3A: "gfx602",
    0x22: "gfx700", 0x23: "gfx701", 0x24: "gfx702", 0x25: "gfx703", 0x26: "gfx704", 0x3B: "gfx705",
    0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803", 0x3C: "gfx805", 0x2B: "gfx810",
    0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
    0x3F: "gfx90a", 0x32: "gfx90c", 0x40: "gfx940", 0x4B: "gfx941", 0x4C: "gfx942", 0x4F: "gfx950",
    0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x42: "gfx1013",
    0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3E: "gfx1034",
    0x3D: "gfx1035", 0x45: "gfx1036",
    0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x44: "gfx1103",
    0x43: "gfx1150", 0x4A: "gfx1151", 0x55: "gfx1152", 0x58: "gfx1153",
    0x48: "gfx1200", 0x4E: "gfx1201", 0x49: "gfx1250", 0x5A: "gfx1251",
    0x51: "gfx9-generic", 0x5F: "gfx9-4-generic", 0x52: "gfx10-1-generic",
    0x53: "gfx10-3-generic", 0x54: "gfx11-generic", 0x59: "gfx12-generic",
}  # fmt: skip

# Families are given by how their processors' names begin.
CDNA3_AND_LATER = ("gfx94", "gfx95", "gfx9-4")
CDNA2_AND_LATER = ("gfx90a", *CDNA3_AND_LATER)
_FEATURE_SUPPORT = {
    "sramecc": ("gfx906", "gfx908", *CDNA2_AND_LATER, "gfx125"),
    "xnack": ("gfx801", "gfx810", "gfx9", "gfx101", "gfx10-1", "gfx125"),
}

_V4_SETTINGS = (False, None, False, True)  # unsupported, any, off, on
_NT_AMD_HSA_ISA_VERSION = 3
_ISA_VERSION = Struct("<4xIII")


@dataclass(frozen=True)
class Target:
    """A feature is None when the code runs with it on or off, and False where it does not exist."""

    processor: str
    sramecc: bool | None = None
    xnack: bool | None = None

    @classmethod
    def parse(cls, target_id: str) -> "Target":
        processor, *features = target_id.split(":")
        stated = {feature[:-1]: feature.endswith("+") for feature in features}
        return cls(
            processor,
            **{
                name: stated.get(name) if processor.startswith(families) else False
                for name, families in _FEATURE_SUPPORT.items()
            },
        )

    @classmethod
    def requested(cls, target_id: str) -> "Target":
        """Parse a target id that a user gave, with or without the triple that rocminfo prints."""
        if not isinstance(target_id, str):
            raise CodeObjectError(f'a target is a string such as "gfx908", not {target_id!r}')
        processor, *features = target_id.removeprefix("amdgcn-amd-amdhsa--").split(":")
        known = [name for name, each in _FEATURE_SUPPORT.items() if processor.startswith(each)]
        for feature in features:
            if feature[:-1] not in known or feature[-1] not in "+-":
                rest = " and ".join(f"{name}+ or {name}-" for name in known) or "nothing more"
                raise CodeObjectError(f"the target {target_id} has {feature!r}; it may have {rest}")
            known.remove(feature[:-1])
        return cls.parse(":".join([processor, *features]))

    def runs_on(self, device: "Target") -> bool:
        """Say whether code for this target can run there."""
        pairs = (self.sramecc, device.sramecc), (self.xnack, device.xnack)
        return self.processor == device.processor and all(
            {*pair} != {True, False} for pair in pairs
        )

    def on(self, device: "Target | None") -> "Target":
        """Return the settings that code runs with: its own, and else the device's."""
        if device is None:
            return self
        sramecc = device.sramecc if self.sramecc is None else self.sramecc
        return Target(self.processor, sramecc, device.xnack if self.xnack is None else self.xnack)

    @property
    def generation(self) -> int:
        """9 for gfx908, 11 for gfx1100 and gfx11-generic; 0 for a processor that is not known."""
        if self.processor not in _PROCESSORS.values():
            return 0
        number, generic, _ = self.processor.removeprefix("gfx").partition("-")
        return int(number if generic else number[:-2])

    def __str__(self) -> str:
        features = [
            name + ("+" if setting else "-")
            for name, setting in (("sramecc", self.sramecc), ("xnack", self.xnack))
            if setting is not None and self.processor.startswith(_FEATURE_SUPPORT[name])
        ]
        return ":".join([self.processor, *features])


def read_target(elf: Elf, version: int) -> Target:
    flags = elf.header.flags
    machine = flags & 0xFF
    if version == 2 and machine not in _PROCESSORS:
        return _target_from_note(elf)
    # One unknown processor in a library must not hide the others, so this is not an error yet.
    processor = _PROCESSORS.get(machine, f"unknown-{machine:#04x}")
    if version < 4:
        return Target(processor, sramecc=bool(flags & 0x200), xnack=bool(flags & 0x100))
    return Target(processor, _V4_SETTINGS[flags >> 10 & 3], _V4_SETTINGS[flags >> 8 & 3])


def _target_from_note(elf: Elf) -> Target:
    """Early v2 objects name their processor only in a note."""
    for note in elf.notes():
        if (note.owner, note.type) == (b"AMD", _NT_AMD_HSA_ISA_VERSION):
            major, minor, stepping = note.contents.unpack(_ISA_VERSION, 0, "the ISA version note")
            # gfx901 to gfx907 stood for the stepping below with XNACK on.
            odd_vega = (major, minor) == (9, 0) and stepping in (1, 3, 5, 7)
            processor = f"gfx{major}{minor}{stepping - odd_vega:x}"
            return Target(processor, False, odd_vega or processor in ("gfx801", "gfx810"))
    raise elf.file.error("corrupt: neither the ELF flags nor a note names the processor")
