"""Compiles probes, the functions that inserted code calls, and finds what each of them needs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path

from gcnsim import isa
from gcnsim.analysis.call_graph import CallGraph, Catalogue
from gcnsim.analysis.cfg import RETURN_ADDRESS
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.graph import Function
from gcnsim.analysis.liveness import Liveness
from gcnsim.analysis.registers import RegisterSet, extent, first, set_of
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.names import resolve_name
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Constant
from gcnsim.isa.processors import LANES
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.toolchain import compile_source
from gcnsim.toolchain.discovery import newest_sound_version
from instrument.assembler import current_processor
from instrument.assembly import DataLabel, Enclosed, load_address
from instrument.snippets import context
from instrument.snippets.bodies import Body, selects_by_m0
from instrument.snippets.inlining import inlined
from instrument.snippets.signatures import signature_of

_FLAGS = ("-g", "-fstack-size-section")
_KEEP_UNUSED_HIP_FUNCTIONS = ("-mllvm", "-amdgpu-internalize-symbols=false")
_CALL = isa.build("s_swappc_b64", RETURN_ADDRESS, RETURN_ADDRESS)
_WIDEST_TUPLE = 32  # registers, from the first that an indexed access names


class Probes:
    """A source file of probes. It is compiled on demand for each kind of code object.

    `options` and `compiler` are as for `gcnsim.load`. `stack` is in bytes a lane, for a probe
    whose depth the compiler cannot bound.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        options: Sequence[str] = (),
        compiler: str | None = None,
        stack: int | None = None,
    ) -> None:
        if isinstance(options, str):
            raise CodeObjectError(f"options are a list of strings, such as {options.split()}")
        if stack is not None and (not isinstance(stack, int) or stack < 0):
            raise CodeObjectError(f"stack is a number of bytes, and cannot be {stack!r}")
        self._path, self._options = Path(path).absolute(), options
        self._compiler, self._stack = compiler, stack
        self._libraries: dict[tuple[str, int], ProbeLibrary] = {}

    def __getitem__(self, name: str) -> "Probe":
        """Return a probe by its symbol name, or by an unambiguous demangled one."""
        return Probe(self, name)

    def library_for(self, host: CodeObject) -> "ProbeLibrary":
        key = target, version = str(host.target), version_for(host)
        if key not in self._libraries:
            flags = [*_FLAGS, *self._options, f"-mcpu={target}", f"-mcode-object-version={version}"]
            flags += () if self._path.suffix in (".cl", ".s", ".S") else _KEEP_UNUSED_HIP_FUNCTIONS
            code = CodeObject(compile_source(self._path, flags, self._compiler), self._path.name)
            has_flat_stack = "+enable-flat-scratch" in self._options
            self._libraries[key] = ProbeLibrary(code, self._stack, has_flat_stack)
        return self._libraries[key]


def version_for(host: CodeObject) -> int:
    """Choose the probes' version. Hidden arguments have one layout up to 4, and another from 5."""
    return 4 if host.version <= 4 else newest_sound_version(host.target.processor)


@dataclass(frozen=True)
class Probe:
    """One function of a `Probes` file."""

    source: Probes
    name: str


class ProbeLibrary:
    """A compiled `Probes` file. All of it is linked into an object that calls any of its probes."""

    def __init__(self, code: CodeObject, stack: int | None, has_flat_stack: bool) -> None:
        self.code, self._stack, self._has_flat_stack = code, stack, has_flat_stack
        self._catalogue = Catalogue(code)
        self._bodies: dict[str, Body] = {}

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            symbols = self.code.symbols.values()
            functions = {s.name: s for s in symbols if s.kind != "object" and s.size}
            callable_ = {k: v for k, v in functions.items() if k not in self.code.kernels}
            symbol = callable_[resolve_name(f"function in {self.code.origin}", name, callable_)]
            try:
                graph = self._catalogue.call_graph(symbol.address)
                self._bodies[name] = self._body(symbol.name, graph)
            except Refusal as refusal:
                raise refusal.explained(f"cannot call the probe {name}", self.code) from None
        return self._bodies[name]

    def _body(self, name: str, graph: CallGraph) -> Body:
        entry = graph.root.pc
        clobbered = _clobbered(graph) | set_of(RETURN_ADDRESS)
        inputs = Liveness(graph, clobbered, 0, {}).before(entry, entry)
        passed = {key for key, place in context.PASSED.items() if inputs & set_of(place)}
        spaces = {each.access.space for each in graph.instructions if each.access}
        is_architected = current_processor().family.flat_scratch is FlatScratch.ARCHITECTED
        is_flat = self._has_flat_stack or is_architected or "scratch" in spaces
        stack = self._stack_size(graph, inputs, 1 if is_flat else LANES)
        if is_flat or not stack:
            passed.discard("private_segment_buffer")
        signature = signature_of(self.code, name, self.code.origin.endswith(".cl"))
        return Body(
            name=name,
            listing=[
                *load_address(RETURN_ADDRESS, DataLabel(self.code, entry)),
                Enclosed([isa.encode(_CALL)], {_CALL, *graph.instructions}, clobbered),
            ],
            instructions=graph.instructions,
            signature=signature,
            inline=None if stack else inlined(graph, self.code, inputs, signature is not None),
            library=self.code,
            passed=frozenset(passed),
            takes_workitem_ids=bool(inputs & set_of(context.PACKED_IDS)),
            stack=stack,
            has_flat_stack=is_flat,
            services=frozenset(self._services(graph) if "hidden_arguments" in passed else ()),
        )

    def _services(self, graph: CallGraph) -> list[str]:
        """List the hidden arguments that the probe uses, of those that cost the runtime work."""
        used = {
            "hidden_hostcall_buffer": "s_sendmsg" in graph.semantic_ids,
            "hidden_printf_buffer": bool(self.code.printf_formats),
            "hidden_heap_v1": any(name.startswith("__ockl_dm_") for name in self.code.symbols),
        }
        return [kind for kind, is_used in used.items() if is_used]

    def _stack_size(self, graph: CallGraph, inputs: RegisterSet, scale: int) -> int:
        """Return its stack in bytes a lane. The stack pointer counts `scale` for each of those."""

        def depth(entry: int, callers: tuple[int, ...]) -> float:
            if entry in callers or entry not in self._frame_sizes:
                return math.inf
            function = graph.functions[entry]
            callees = {each for each in function.callees.values() if each is not None}
            callees.update(graph.pointer_targets if None in function.callees.values() else ())
            own = self._frame_sizes[entry] + _realignment(function) // scale
            return own + max((depth(each, (*callers, entry)) for each in callees), default=0)

        if math.isfinite(known := depth(graph.root.pc, ())):
            return int(known)
        if self._stack is None and inputs & set_of(context.STACK_POINTER):
            raise Refusal("its stack has no known bound; give Probes a stack size")
        return self._stack or 0

    @cached_property
    def _frame_sizes(self) -> dict[int, int]:
        """The frame sizes that the compiler has recorded, by function address."""
        from elftools.common.construct_utils import ULEB128

        elf = self.code.elf
        sections = (each for each in elf.sections if elf.name(each) == ".stack_sizes")
        stream, sizes = BytesIO(b"".join(elf.contents(each).view for each in sections)), {}
        while address := stream.read(8):
            sizes[int.from_bytes(address, "little")] = ULEB128("").parse_stream(stream)
        return sizes


def _realignment(function: Function) -> int:
    """Return the most that it skips to align its frame pointer, which recorded sizes leave out."""
    masks = (
        each.operands["src1"]
        for each in function.instructions
        if each.semantic == "s_and_b32" and each.operands["sdst"] == context.FRAME_POINTER
    )
    return max((-mask.bits % (1 << 32) for mask in masks if isinstance(mask, Constant)), default=0)


def _clobbered(graph: CallGraph) -> RegisterSet:
    """Return every register that a probe or its callees write, even if they restore it."""
    written = graph.effects.writes
    for file in "sv" if any(map(selects_by_m0, graph.instructions)) else "":
        written |= first(extent(graph.effects.named, file) + _WIDEST_TUPLE, file)
    return written
