"""Infers the types of a kernel's parameters from its metadata, its symbol and its DWARF."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.kernels import Argument, KernelInfo
from gcnsim.codeobject.parameters.signature_section import Signature
from gcnsim.codeobject.parameters.types import is_complete, parse_type
from gcnsim.codeobject.symbols import demangle, split_signature

# Assembly often gives `.value_type` the wrong sign, so the sign is ignored.
_VALUE_TYPES = {
    **{f"{sign}{bits}": f"i{bits}" for sign in "iu" for bits in (8, 16, 32, 64)},
    **{"f16": "half", "f32": "float", "f64": "double"},
}
_NOT_VECTORS = re.compile(r"^float(8|16)\b")  # in C++, these name small floats, not vectors


def with_types(code: CodeObject, kernel: KernelInfo) -> KernelInfo:
    """Return the kernel with the most precise name that is known for each argument's type."""
    return _typed(kernel, _signatures(code, kernel))


def names_all_types(kernel: KernelInfo) -> bool:
    """Say whether the metadata and the mangled name leave no argument's type open."""
    arguments = _typed(kernel, [_mangled_types(kernel)]).arguments or ()
    return all(each.hidden or is_complete(each.type_name) for each in arguments)


def _typed(kernel: KernelInfo, signatures: Iterable[Signature]) -> KernelInfo:
    if not kernel.arguments:
        return kernel
    arguments = list(kernel.arguments)
    explicit = [n for n, argument in enumerate(arguments) if not argument.hidden]
    for signature in signatures:
        if len(signature) == len(explicit):
            for n, name in zip(explicit, signature, strict=True):
                if _merit(arguments[n], name) > _merit(arguments[n], arguments[n].type_name):
                    arguments[n] = replace(arguments[n], type_name=name)
        if all(is_complete(arguments[n].type_name) for n in explicit):
            break
    return replace(kernel, arguments=tuple(arguments))


def _signatures(code: CodeObject, kernel: KernelInfo) -> Iterator[Signature]:
    """Yield each source's version of the types. DWARF is slow to read, so it comes late."""
    yield code.signatures.get(kernel.name, ())
    yield _mangled_types(kernel)
    yield code.dwarf_signatures.get(kernel.name, ())
    yield _value_types(kernel)


def _mangled_types(kernel: KernelInfo) -> Signature:
    names = split_signature(demangle(kernel.name))[1]
    return [_NOT_VECTORS.sub(r"struct \g<0>", name) for name in names]


def _value_types(kernel: KernelInfo) -> Signature:
    """Read older metadata's `.value_type`, but not a pointer's: generators write f32 for any."""
    return [
        _VALUE_TYPES.get(str(record.get(".value_type"))) if argument.kind == "by_value" else None
        for argument, record in zip(kernel.arguments or (), kernel.metadata[".args"], strict=True)
        if not argument.hidden
    ]


def _merit(argument: Argument, name: str | None) -> int:
    """Rank a type's name. An unparsed one beats none, and one that cannot fit comes last."""
    if (parsed := parse_type(name)) is None:
        return int(name is not None)
    return 2 + is_complete(name) if parsed.fits(argument) else -1
