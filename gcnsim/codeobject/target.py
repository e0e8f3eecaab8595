"""Target ids, and how a code object states the one that it was built for."""

from dataclasses import dataclass
from struct import Struct

from gcnsim.codeobject.elf import Elf
from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors import DEFAULT_TARGET, KNOWN_PROCESSORS, ProcessorInfo, target_features

_NAMES = {each.elf_machine: each.name for each in KNOWN_PROCESSORS.values()}
_FEATURES = ("sramecc", "xnack")
_V4_SETTINGS = (False, None, False, True)  # unsupported, any, off, on
_NT_AMD_HSA_ISA_VERSION = 3
_ISA_VERSION = Struct("<4xIII")


@dataclass(frozen=True)
class Target:
    """A processor's name, and the settings of its target features.

    A feature is None when the code runs with it on or off, and False where it does not exist.
    """

    processor: str
    sramecc: bool | None = None
    xnack: bool | None = None

    @classmethod
    def parse(cls, target_id: str) -> "Target":
        processor, *features = target_id.split(":")
        stated = {feature[:-1]: feature.endswith("+") for feature in features}
        known = target_features(processor)
        return cls(processor, *(stated.get(name) if name in known else False for name in _FEATURES))

    @classmethod
    def requested(cls, target_id: str) -> "Target":
        """Parse a target id that a user gave, with or without the triple that rocminfo prints."""
        if not isinstance(target_id, str):
            raise CodeObjectError(
                f'a target is a string such as "{DEFAULT_TARGET}", not {target_id!r}'
            )
        processor, *features = target_id.removeprefix("amdgcn-amd-amdhsa--").split(":")
        known = list(target_features(processor))
        for feature in features:
            if feature[:-1] not in known or feature[-1] not in "+-":
                rest = " and ".join(f"{name}+ or {name}-" for name in known) or "nothing more"
                raise CodeObjectError(f"the target {target_id} has {feature!r}; it may have {rest}")
            known.remove(feature[:-1])
        return cls.parse(":".join([processor, *features]))

    def runs_on(self, device: "Target") -> bool:
        """Say whether code for this target can run on a device."""
        pairs = (self.sramecc, device.sramecc), (self.xnack, device.xnack)
        return self.processor == device.processor and all(
            {*pair} != {True, False} for pair in pairs
        )

    def on(self, device: "Target | None") -> "Target":
        """Return the settings that code runs with: its own where stated, or else the device's."""
        if device is None:
            return self
        sramecc = device.sramecc if self.sramecc is None else self.sramecc
        return Target(self.processor, sramecc, device.xnack if self.xnack is None else self.xnack)

    @property
    def info(self) -> ProcessorInfo | None:
        """The processor's description, or None if it is not known."""
        return KNOWN_PROCESSORS.get(self.processor)

    def __str__(self) -> str:
        settings = {name: getattr(self, name) for name in target_features(self.processor)}
        stated = [name + ("+" if on else "-") for name, on in settings.items() if on is not None]
        return ":".join([self.processor, *stated])


def read_target(elf: Elf, version: int) -> Target:
    flags = elf.header.flags
    machine = flags & 0xFF
    if version == 2 and machine not in _NAMES:
        return _target_from_note(elf)
    # One unknown processor in a library must not hide the others, so this is not an error yet.
    processor = _NAMES.get(machine, f"unknown-{machine:#04x}")
    if version < 4:
        return Target(processor, sramecc=bool(flags & 0x200), xnack=bool(flags & 0x100))
    return Target(processor, _V4_SETTINGS[flags >> 10 & 3], _V4_SETTINGS[flags >> 8 & 3])


def _target_from_note(elf: Elf) -> Target:
    """Read the target of an early v2 object, which names its processor only in a note."""
    for note in elf.notes():
        if (note.owner, note.type) == (b"AMD", _NT_AMD_HSA_ISA_VERSION):
            major, minor, stepping = note.contents.unpack(_ISA_VERSION, 0, "the ISA version note")
            # In version 9.0, an odd stepping stood for the one below with XNACK on.
            odd_vega = (major, minor) == (9, 0) and stepping in (1, 3, 5, 7)
            processor = f"gfx{major}{minor}{stepping - odd_vega:x}"
            always_on = major < 9 and "xnack" in target_features(processor)
            return Target(processor, False, odd_vega or always_on)
    raise elf.file.error("corrupt: neither the ELF flags nor a note names the processor")
