"""Finds all the code that can run from one entry: its own function, and each that it may call."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from gcnsim.analysis.cfg import RETURN_ADDRESS, CfgBuilder
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.graph import Function
from gcnsim.analysis.registers import (
    RegisterEffects,
    combined,
    effects,
    register_operand,
    set_of,
    union,
)
from gcnsim.codeobject import CodeObject, Symbol
from gcnsim.codeobject.relocations import Relocation
from gcnsim.isa import Flow, Instruction, Register

_PC_ARITHMETIC = ("s_getpc_b64", "s_add_u32", "s_addc_u32")


@dataclass(frozen=True)
class CallGraph:
    """A root function, and every function that it may call."""

    functions: Mapping[int, Function]  # by entry address, with the root first
    pointer_targets: Sequence[int]  # the functions that a call through a pointer may reach

    @property
    def root(self) -> Function:
        return next(iter(self.functions.values()))

    @cached_property
    def calls_through_pointers(self) -> bool:
        return any(None in each.callees.values() for each in self.functions.values())

    @cached_property
    def instructions(self) -> frozenset[Instruction]:
        return frozenset().union(*(each.instructions for each in self.functions.values()))

    @cached_property
    def semantic_ids(self) -> frozenset[str]:
        return frozenset(each.semantic for each in self.instructions)

    @cached_property
    def has_mfma(self) -> bool:
        return any(each.matrix for each in self.instructions)

    @cached_property
    def effects(self) -> RegisterEffects:
        return combined(each.effects for each in self.functions.values())


class Catalogue:
    """The functions of one code object. Each is decoded when something first reaches it."""

    def __init__(self, code: CodeObject) -> None:
        self._code = code
        self._kernels = {kernel.entry: name for name, kernel in code.kernels.items()}
        functions = (each for each in code.symbols.values() if each.kind == "function")
        self._symbols: dict[int, Symbol] = {code.start_of(each): each for each in functions}
        self._functions: dict[int, Function] = {}
        self._slots, self._stored = _pointers_in_data(code)

    def call_graph(
        self,
        entry: int,
        known_targets: Iterable[int] = (),
        rule_out: Callable[[RegisterEffects], object] = lambda _: False,
    ) -> CallGraph:
        """Find what `entry` may call. `rule_out` may reject a pointer's target by its registers."""
        functions = self._reached_from(entry)
        if not CallGraph(functions, []).calls_through_pointers:
            return CallGraph(functions, [])
        tried: set[int] = set()
        pointer_targets: list[int] = []
        while untried := sorted({*known_targets, *self._pointed_at(functions.values())} - tried):
            tried.update(untried)
            for address in filter(self._may_be_a_function, untried):
                with suppress(Refusal):
                    added = self._reached_from(address)
                    if not rule_out(CallGraph(functions | added, []).effects):
                        functions |= added
                        pointer_targets.append(address)
        return CallGraph(functions, pointer_targets)

    def _pointed_at(self, functions: Collection[Function]) -> set[int]:
        computed = {address for function in functions for address in function.computed}
        is_local = all(map(_calls_only_what_it_computes, functions))
        return computed if is_local else computed | self._stored | self._escaped

    def _reached_from(self, root: int) -> dict[int, Function]:
        functions: dict[int, Function] = {}
        pending = [(root, RETURN_ADDRESS)]
        while pending:
            entry, link = pending.pop()
            if entry in functions:
                continue
            function = functions[entry] = self._function(entry, link)
            calls = (step for step in function.steps if step.instruction.flow is Flow.CALL)
            links = {pc: register_operand(call, "sdst") for pc, call, _ in calls}
            for pc, callee in function.callees.items():
                if callee in self._kernels:
                    raise Refusal(f"it calls the kernel {self._kernels[callee]}", pc)
                pending += [] if callee is None else [(callee, links.get(pc, RETURN_ADDRESS))]
        return functions

    def _function(self, entry: int, link: Register = RETURN_ADDRESS) -> Function:
        if entry in self._functions:
            return self._functions[entry]
        is_kernel, symbol = entry in self._kernels, self._symbols.get(entry)
        name = self._kernels.get(entry) or (symbol.name if symbol else self._code.locate(entry))
        builder = CfgBuilder(self._code, entry, is_kernel, self._symbols, self._slots)
        function = builder.function(name, link)
        if not is_kernel:  # a library's kernels would fill the memory, and each is needed once
            self._functions[entry] = function
        return function

    def _may_be_a_function(self, address: int) -> bool:
        """Tell a function's address from that of data, of a kernel or of a label."""
        segments, symbols = self._code.segments, self._symbols.values()
        return (
            address not in self._kernels
            and any(each.executable and each.address <= address < each.end for each in segments)
            and not any(0 < address - each.address < each.size for each in symbols)
        )

    @cached_property
    def _escaped(self) -> set[int]:
        """Addresses that some function may store: it uses them as data, or never calls them."""
        found: set[int] = set()
        for entry in {*self._kernels, *self._symbols}:
            with suppress(Refusal):
                function = self._function(entry)
                called = {*function.callees.values()}
                uncalled = set() if None in called else function.computed - called
                found |= function.escaped | uncalled
        return found


def _calls_only_what_it_computes(function: Function) -> bool:
    """Tell whether it makes all its call pointers from its own pc, as it may ahead of a loop."""
    unproved = [s for s in function.steps if function.callees.get(s.pc, 0) is None]
    pointers = union(set_of(register_operand(step.instruction, "src0")) for step in unproved)
    writers = [each for each in function.instructions if effects(each).writes & pointers]
    written = union(effects(each).writes for each in writers)
    return not pointers & ~written and all(each.semantic in _PC_ARITHMETIC for each in writers)


def target_of(pointer: Relocation) -> int | None:
    """Return the address that a relocation points at, or None if that is in another object."""
    base = 0 if pointer.kind == "R_AMDGPU_RELATIVE64" else pointer.symbol_address
    return None if base is None else base + pointer.addend


def _pointers_in_data(code: CodeObject) -> tuple[dict[int, int], set[int]]:
    """Return the global offset table, and the targets of the object's other relocations."""
    elf = code.elf
    tables = [range(s.address, s.address + s.size) for s in elf.sections if elf.name(s) == ".got"]
    slots, stored = {}, set()
    for relocation in code.relocations:
        if (target := target_of(relocation)) is None:
            continue
        if any(relocation.address in table for table in tables):
            slots[relocation.address] = target
        else:
            stored.add(target)
    return slots, stored
