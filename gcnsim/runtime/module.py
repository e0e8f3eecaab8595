"""The public `Module` and `Kernel`. Nothing here imports numba until a kernel is launched."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Unpack

from gcnsim import codeobject, isa, toolchain
from gcnsim.codeobject import CodeObject, KernelInfo
from gcnsim.errors import CodeObjectError
from gcnsim.files import write_atomically
from gcnsim.runtime.globals import Globals
from gcnsim.runtime.images import Images
from gcnsim.runtime.names import numbered, resolve_name
from gcnsim.runtime.options import LaunchOptions
from gcnsim.runtime.run import Run
from gcnsim.runtime.triton import CompiledKernel, Convention
from gcnsim.timing import Machine

if TYPE_CHECKING:
    from gcnsim.runtime.reuse import Kept

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class Kernel:
    """One kernel of a `Module`."""

    def __init__(self, module: "Module", code: CodeObject, name: str) -> None:
        self.name = name
        self._module, self._code = module, code

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    @cached_property
    def _info(self) -> KernelInfo:
        info, convention = self._code.kernels[self.name], self._module._conventions.get(self.name)
        return convention.applied_to(info) if convention else info

    @cached_property
    def _kept(self) -> "Kept":
        from gcnsim.runtime.reuse import Kept

        return Kept(self)

    def launch(self, *arguments: Any, **options: Unpack[LaunchOptions]) -> Run:
        """Run the kernel to its end. Arrays are device buffers, and are updated in place."""
        from gcnsim.runtime.launch import Launch

        return Launch(self, arguments, options).run()


class Module:
    """Code objects that are loaded together, and the device variables that they define."""

    def __init__(
        self, objects: Sequence[CodeObject], conventions: Iterable[Convention] = ()
    ) -> None:
        self._objects = objects
        self._conventions = {each.name: each for each in conventions}
        self._images = Images(objects)
        self.globals = Globals(self._images)

    def __repr__(self) -> str:
        return f"<Module {self._objects[0].origin}>"

    def _with(self, objects: Sequence[CodeObject]) -> "Module":
        """A module of the same objects, or of rewritten ones, whose kernels are called alike."""
        return Module(objects, self._conventions.values())

    @cached_property
    def _machine(self) -> Machine:
        return Machine()

    @cached_property
    def kernels(self) -> Mapping[str, Kernel]:
        """By symbol name."""
        kernels = (Kernel(self, code, name) for code in self._objects for name in code.kernels)
        return MappingProxyType(numbered((kernel.name, kernel) for kernel in kernels))

    def __getitem__(self, name: str) -> Kernel:
        """By symbol name, or by an unambiguous demangled one, with or without its parameters."""
        return self.kernels[resolve_name("kernel", name, self.kernels)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the module's code object."""
        if len(self._objects) > 1:
            raise CodeObjectError(
                f"one file holds one code object, and this module has {len(self._objects)}"
            )
        write_atomically(Path(path), self._objects[0].data)


def load(
    source: Source | CompiledKernel,
    *more: Source,
    target: str | None = None,
    options: Sequence[str] = (),
    compiler: str | None = None,
) -> Module:
    """Load code objects, containers of them, .cl, .hip or .s source, or a Triton kernel.

    Several sources are loaded together, with symbols resolved between them. `target` picks a
    processor from a container that has several. `options` and `compiler` apply to source files.
    """
    conventions = []
    if isinstance(source, CompiledKernel):
        conventions = [Convention(source)]
        source = conventions[0].code
    candidates = (
        for_target(read_source(each, options, compiler), target) for each in (source, *more)
    )
    return Module(
        [code for objects in candidates for code in _for_one_device(objects)], conventions
    )


def read_source(source: Source, options: Sequence[str], compiler: str | None) -> list[CodeObject]:
    if isinstance(source, bytes | bytearray | memoryview):
        return codeobject.read(bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise CodeObjectError(f"load takes a path or bytes, not {type(source).__name__}")
    path = Path(source)
    if path.suffix in toolchain.SUFFIXES:
        return [CodeObject(toolchain.compile_source(path, options, compiler), path.name)]
    return codeobject.read(path)


def for_target(objects: list[CodeObject], wanted: str | None) -> list[CodeObject]:
    matching = [
        code for code in objects if wanted in (None, code.target.processor, str(code.target))
    ]
    if not matching:
        present = ", ".join(sorted({str(code.target) for code in objects}))
        raise CodeObjectError(f"{objects[0].origin} has no code for {wanted}, only for {present}")
    return matching


def _for_one_device(objects: list[CodeObject]) -> list[CodeObject]:
    """What one device would load: if it can be, an MI100 as shipped, with ECC and no XNACK."""

    def preference(code: CodeObject) -> tuple[Any, ...]:
        target = code.target
        runs = target.processor in isa.TARGETS
        return runs, target.processor, target.xnack is not True, target.sramecc is not False

    best = max(map(preference, objects))
    return [code for code in objects if preference(code) == best]
