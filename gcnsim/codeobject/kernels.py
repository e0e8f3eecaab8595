"""Describes each kernel of a code object, from its descriptor and its metadata."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.codeobject.record import Record

MAX_KERNARG_SIZE = 1 << 20
ENTRY_ALIGNMENT, DESCRIPTOR_ALIGNMENT = 256, 64
_USUAL_WORKGROUP_SIZE = 256


@dataclass(frozen=True)
class Argument:
    """A kernel argument as the metadata describes it. `offset` is into the kernarg segment."""

    name: str | None
    type_name: str | None
    offset: int
    size: int
    kind: str  # the metadata's value_kind: "global_buffer", "by_value", "hidden_block_count_x"...
    address_space: str | None
    pointee_align: int | None

    @property
    def hidden(self) -> bool:
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class KernelInfo:
    """Everything that a code object says about one kernel."""

    name: str
    entry: int  # the address of the first instruction
    size: int  # bytes of code
    descriptor_address: int
    descriptor: Descriptor = field(repr=False)
    arguments: tuple[Argument, ...] | None = field(repr=False)  # None without metadata
    kernarg_size: int
    max_workgroup_size: int | None
    required_workgroup_size: tuple[int, int, int] | None
    uniform_workgroups: bool
    metadata: Mapping[str, Any] = field(repr=False, compare=False)

    @property
    def kind(self) -> str:
        """The kernel's kind: "init" or "fini", which the loader runs, or else "normal"."""
        return str(self.metadata.get(".kind", "normal"))

    def defects(self) -> Iterator[str]:
        """Say why the command processor could not start the kernel, a clause for each reason."""
        for what, address, alignment in (
            ("first instruction", self.entry, ENTRY_ALIGNMENT),
            ("descriptor", self.descriptor_address, DESCRIPTOR_ALIGNMENT),
        ):
            if address % alignment:
                yield (
                    f"its {what} is at {address:#x}, and must be aligned to {alignment} bytes"
                    f" (.p2align {alignment.bit_length() - 1})"
                )
        for name, value in self.descriptor.forbidden_fields().items():
            yield f"its descriptor's {name} must be 0, and is {value}"
        if (offset := self.descriptor.accum_offset or 0) > (grant := self.descriptor.vgpr_grant):
            yield f"its AGPRs begin at register {offset}, and it is granted only {grant}"

    @property
    def usual_workgroup_size(self) -> int:
        """The workgroup size to assume for occupancy, where no launch gives one."""
        if self.required_workgroup_size:
            return max(math.prod(self.required_workgroup_size), 1)
        return min(self.max_workgroup_size or _USUAL_WORKGROUP_SIZE, _USUAL_WORKGROUP_SIZE)


def describe_kernel(
    name: str, code: range, descriptor_address: int, descriptor: Descriptor, record: Record
) -> KernelInfo:
    """Describe a kernel. `record` is its metadata, and is empty if it has none."""
    arguments = tuple(_argument(argument) for argument in record.records(".args"))
    declared_size = record.get(".kernarg_segment_size", int, descriptor.kernarg_size)
    return KernelInfo(
        name=name,
        entry=code.start,
        size=len(code),
        descriptor_address=descriptor_address,
        descriptor=descriptor,
        arguments=arguments if record.entries else None,
        kernarg_size=max([declared_size, *(each.offset + each.size for each in arguments)]),
        max_workgroup_size=record.optional(".max_flat_workgroup_size", int) or None,
        required_workgroup_size=record.triple(".reqd_workgroup_size"),
        uniform_workgroups=bool(record.get(".uniform_work_group_size", int, 0)),
        metadata=record.entries,
    )


def _argument(record: Record) -> Argument:
    return Argument(
        name=record.optional(".name", str),
        type_name=record.optional(".type_name", str),
        offset=record.get(".offset", int),
        size=record.get(".size", int),
        kind=record.get(".value_kind", str),
        address_space=record.optional(".address_space", str),
        pointee_align=record.optional(".pointee_align", int),
    )


class KernelTable(Mapping[str, KernelInfo]):
    """Maps names to kernels, and describes each kernel only when it is first looked up."""

    def __init__(self, names: list[str], describe: Callable[[str], KernelInfo]) -> None:
        self._kernels: dict[str, KernelInfo | None] = dict.fromkeys(names)
        self._describe = describe

    def __getitem__(self, name: str) -> KernelInfo:
        kernel = self._kernels[name] = self._kernels[name] or self._describe(name)
        return kernel

    def __contains__(self, name: object) -> bool:
        return name in self._kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)
