"""Supply what a Triton kernel's code object leaves to Triton's launcher."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gcnsim.api.arguments import Constrained, explicit_arguments
from gcnsim.codeobject import Argument, KernelInfo
from gcnsim.device.memory.host_arrays import as_array, is_array
from gcnsim.errors import CodeObjectError

_TYPE = re.compile(r"(\*k?)?(?P<kind>[iu]|fp|bf)(?P<bits>\d+)(?P<format>e\w+)?")
_WORKSPACES = ("global_scratch_size", "profile_scratch_size")  # each has a pointer, after the rest


@runtime_checkable
class CompiledKernel(Protocol):
    """What `triton.compile` returns."""

    asm: Any
    metadata: Any
    src: Any


@dataclass(frozen=True)
class _Parameter:
    name: str
    type: str
    multiple_of: int
    offset_bits: int | None  # of the signed offsets by which a pointer's array is reached

    def verify(self, value: Any, data: bytes) -> None:
        """Refuse a value that the kernel was not compiled for. Triton would compile it anew."""
        number = int.from_bytes(data, "little", signed=self.type.startswith("i"))
        if self.type.startswith("*"):
            self._verify_pointer(value)
            what = "has an address that is"
        else:
            too_wide = self.type[1:] == "1" and number not in (0, 1)
            if too_wide or (self.type.startswith("i") and _changed(value, number)):
                raise ValueError(f"has the type {self.type}, which cannot hold {value}")
            what = f"is {number}, which is"
        if number % self.multiple_of:
            raise ValueError(
                f"{what} not the multiple of {self.multiple_of} that it was compiled for"
            )

    def _verify_pointer(self, value: Any) -> None:
        limit = f"was compiled for {self.offset_bits}-bit offsets"
        if is_array(value):
            array, wanted = as_array(value), _dtypes_for(self.type)
            if not re.fullmatch(wanted, array.dtype.name):
                plainest = wanted.partition("|")[0]
                raise ValueError(
                    f"is a {self.type}: give an array of {plainest}, not {array.dtype}"
                )
            start, end = byte_bounds(array)
            if self.offset_bits and end - start >> self.offset_bits - 1:
                raise ValueError(f"{limit}, and its array spans {end - start:,} bytes")
        elif value and self.offset_bits:
            raise ValueError(f"{limit}: give the array, so that its size is known")


def _changed(value: Any, number: int) -> bool:
    """Say whether packing changed a value: Triton's i32 is signed, and LLVM's may be either."""
    value = as_array(value)[()] if is_array(value) else value
    return isinstance(value, int | float | np.number) and int(value) != number


def _dtypes_for(pointer: str) -> str:
    """Return a pattern for the dtypes that fit. One that NumPy lacks may come as its bits."""
    match = _TYPE.fullmatch(pointer)
    assert match
    kind, bits = match["kind"], match["bits"]
    if bits == "1":
        return "bool"
    if kind == "bf" or match["format"]:
        return "uint16|bfloat16" if kind == "bf" else r"uint8|float8_\w+"
    return {"i": "int", "u": "uint", "fp": "float"}[kind] + bits


class Convention:
    """The way to call one Triton kernel: its block, its LDS and its parameters."""

    def __init__(self, compiled: CompiledKernel) -> None:
        metadata, source = compiled.metadata, compiled.src
        self.name: str = metadata.name
        if "hsaco" not in compiled.asm:
            raise self._refusal(f"was compiled for {metadata.target.backend}, and not for hip")
        if not hasattr(source, "fn"):
            raise self._refusal("was compiled from IR, which leaves no record of its parameters")
        if any(getattr(metadata, size, 0) for size in _WORKSPACES):
            raise self._refusal("needs a workspace from Triton's allocator")
        self.code: bytes = compiled.asm["hsaco"]
        self._block, self._lds_size = metadata.num_warps * metadata.warp_size, metadata.shared
        self._parameters = [
            parameter
            for index, name in enumerate(source.fn.arg_names)
            for parameter in self._flattened(source, (index,), name, source.signature.get(name))
        ]

    def _flattened(
        self, source: Any, path: tuple[int, ...], name: str, kind: Any
    ) -> Iterator[_Parameter]:
        if path in source.constants or kind == "constexpr":
            return
        if isinstance(kind, tuple):
            for index, member in enumerate(kind):
                yield from self._flattened(source, (*path, index), f"{name}[{index}]", member)
            return
        if not _TYPE.fullmatch(kind):
            raise self._refusal(f"takes {name} as a {kind}, which is not simulated")
        hints = dict(source.attrs.get(path, ()))
        multiple_of, bits = hints.pop("tt.divisibility", 1), hints.pop("tt.pointer_range", None)
        if hints:
            raise self._refusal(f"assumes {', '.join(hints)} of {name}, which cannot be checked")
        yield _Parameter(name, kind, multiple_of, bits)

    def applied_to(self, kernel: KernelInfo) -> KernelInfo:
        """Return the kernel's info as if its code object had stated the convention itself."""
        count, explicit = len(self._parameters), explicit_arguments(kernel)
        if not 0 <= len(explicit) - count <= len(_WORKSPACES):
            raise self._refusal(f"has {count} parameters, and its code takes {len(explicit)}")
        lds_key = ".group_segment_fixed_size"
        return replace(
            kernel,
            metadata={**kernel.metadata, lds_key: kernel.metadata.get(lds_key, 0) + self._lds_size},
            arguments=(
                *map(_constrained, explicit, self._parameters),
                *(replace(workspace, kind="hidden_none") for workspace in explicit[count:]),
                *(argument for argument in kernel.arguments or () if argument.hidden),
            ),
            required_workgroup_size=(self._block, 1, 1),
            descriptor=kernel.descriptor.replace(
                group_segment_fixed_size=kernel.descriptor.lds_size + self._lds_size
            ),
        )

    def _refusal(self, cause: str) -> CodeObjectError:
        return CodeObjectError(f"the Triton kernel {self.name} {cause}")


def _constrained(argument: Argument, parameter: _Parameter) -> Constrained:
    named = replace(argument, name=parameter.name, type_name=parameter.type)
    return Constrained(**asdict(named), verify=parameter.verify)
