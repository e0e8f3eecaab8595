"""Reads and edits LLVM IR, in the text that LLVM itself prints: one definition to a line."""

import re
from collections.abc import Iterator, Mapping

from gcnsim.codeobject.dwarf.type_names import type_name
from gcnsim.codeobject.parameters.signature_section import Signature

TRIPLE = re.compile(r'^[ \t]*target\s+triple\s*=\s*"([^"]+)"', re.MULTILINE)
DATA_LAYOUT = re.compile(r'^target datalayout = ".*"', re.MULTILINE)

_ATTRIBUTES = re.compile(r'^attributes .*"target-cpu"="([^"]*)".*', re.MULTILINE)
_TARGET_ATTRIBUTE = re.compile(r'("target-(?:cpu|features)"=)"[^"]*"')
_IMPORT = re.compile(r'^declare [^@]*@(?!"?llvm\.)', re.MULTILINE)
_KERNEL = re.compile(
    r'^define .*?\bamdgpu_kernel void @(?:"(?P<quoted>[^"]*)"|(?P<name>[^(]+))\((?P<rest>.*)',
    re.MULTILINE,
)
_NODE = re.compile(r"^(![0-9]+) = (?:distinct )?(.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_VALUE_TYPE = re.compile(r"(?:ptr .*?byref\()?(<\d+ x \w+>|[{\[%]|<\{|(?!ptr\b)\w+)")


def processor_of(text: str) -> str | None:
    """Return the processor that the functions' attributes name, if they agree on one."""
    named = set(_ATTRIBUTES.findall(text)) - {"", "generic", "generic-hsa"}
    return named.pop() if len(named) == 1 else None


def for_processor(text: str, processor: str) -> str:
    """Return the IR without any other processor's attributes, which would override -mcpu."""

    def cleared(attributes: re.Match[str]) -> str:
        if attributes[1] == processor:
            return attributes[0]
        line = _TARGET_ATTRIBUTE.sub(r'\1""', attributes[0])
        return line.replace('"target-cpu"=""', f'"target-cpu"="{processor}"')

    return _ATTRIBUTES.sub(cleared, text)


def imports_functions(text: str) -> bool:
    return bool(_IMPORT.search(text))


def signatures(text: str) -> dict[str, Signature]:
    """Return each kernel's parameter types: the source's if there is debug information."""
    nodes = dict(_NODE.findall(text))
    found: dict[str, Signature] = {}
    for kernel in _KERNEL.finditer(text):
        own = [_type_of(parameter) for parameter in _parameters(kernel["rest"])]
        subprogram = re.search(r" !dbg (![0-9]+)", kernel["rest"])
        declared = _DebugNode(nodes, subprogram[1]).parameter_types() if subprogram else []
        found[kernel["name"] or kernel["quoted"]] = declared if len(declared) == len(own) else own
    return found


def _parameters(rest: str) -> Iterator[str]:
    """Split a parameter list, given the text after its opening parenthesis."""
    rest = re.sub(r'"[^"]*"', "", rest)
    depth = start = 0
    for index, character in enumerate(rest):
        depth += (character in "(<[{") - (character in ")>]}")
        if depth < 0 or (depth == 0 and character == ","):
            yield from filter(None, [rest[start:index].strip()])
            start = index + 1
        if depth < 0:
            return


def _type_of(parameter: str) -> str | None:
    """Name a parameter's type, or return None for a pointer, whose pointee IR does not state."""
    match = _VALUE_TYPE.match(parameter)
    if match is None or "*" in parameter:
        return None
    return "struct (unnamed)" if match[1][-1] in "{[%" else match[1]


class _DebugNode:
    """A node of debug metadata, such as `!DIBasicType(name: "int", size: 32, ...)`."""

    def __init__(self, nodes: Mapping[str, str], number: str) -> None:
        self._nodes = nodes
        self._fields: dict[str, str] = dict(_FIELD.findall(nodes.get(number, "")))
        self.tag = self._fields.get("tag", "DW_TAG_base_type")
        self.name = self._fields.get("name", "").strip('"')
        self.encoding = self._fields.get("encoding", "")
        self.is_vector = "DIFlagVector" in self._fields.get("flags", "")

    @property
    def size(self) -> int:
        bits = self._fields.get("size", "")
        return int(bits) // 8 if bits.isdigit() else 0

    @property
    def base(self) -> "_DebugNode | None":
        return self._child("baseType")

    def parameter_types(self) -> Signature:
        """Return a subprogram's parameter types, which its own type lists after the result."""
        function = self._child("type")
        listed = function._fields.get("types", "") if function else ""
        numbers = re.findall(r"![0-9]+|null", self._nodes.get(listed, ""))
        try:
            return [type_name(_DebugNode(self._nodes, number)) for number in numbers[1:]]
        except RecursionError:  # IR that was written by hand may define a type by itself
            return []

    def _child(self, field: str) -> "_DebugNode | None":
        number = self._fields.get(field, "null")
        return None if number == "null" else _DebugNode(self._nodes, number)
