"""The public `Module` and `Kernel`. Nothing here imports numba until a kernel is launched."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Unpack

from gcnsim import codeobject, isa, toolchain
from gcnsim.api.arguments import pack
from gcnsim.api.lifetime import Lifetime, following, joined
from gcnsim.api.symbols import defined_symbols
from gcnsim.api.triton import CompiledKernel, Convention
from gcnsim.codeobject import CodeObject, KernelInfo, Target
from gcnsim.codeobject.names import numbered, resolve_name, short_name
from gcnsim.codeobject.type_inference import with_types
from gcnsim.device.device import Device
from gcnsim.device.loader import Image, Images, LoadedKernel
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.options import LaunchOptions, optional_number, validate
from gcnsim.device.run import Run
from gcnsim.engine.float_environment import float_environment
from gcnsim.errors import CodeObjectError, LaunchError
from gcnsim.files import write_atomically
from gcnsim.isa.processors import DEFAULT_TARGET

if TYPE_CHECKING:
    from gcnsim.device.launch import Launch

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

LEAVE_UNDEFINED = "-Wl,-z,undefs"  # the option with which source may import symbols


class Kernel:
    """One kernel of a `Module`."""

    def __init__(self, module: "Module", code: CodeObject, name: str) -> None:
        self.name = name
        self.module, self.code = module, code

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    @cached_property
    def info(self) -> KernelInfo:
        info, convention = self.code.kernels[self.name], self.module.conventions.get(self.name)
        return convention.applied_to(info) if convention else with_types(self.code, info)

    @cached_property
    def target(self) -> Target:
        """The target id that the kernel runs under."""
        return self.code.target.on(self.module.target)

    @property
    def image(self) -> Image:
        """The kernel's code object in device memory."""
        return self.module.images.load(self.code)

    @cached_property
    def _defects(self) -> str:
        return "; ".join(self.info.defects())

    def launch(self, *arguments: Any, **options: Unpack[LaunchOptions]) -> Run:
        """Run the kernel to its end. Arrays are device buffers, and are updated in place."""
        from gcnsim.device.running import run_launch

        launch, module = self.describe(arguments, options), self.module
        if self.info.kind != "normal":
            run = run_launch(module.device, launch)
            module.lifetime.note_run(self.code, self.name)
            return run
        if not (earlier := module.lifetime.take_unreported()):
            return run_launch(module.device, launch)
        with following(earlier):
            return joined(run_launch(module.device, launch), before=earlier)

    def describe(self, arguments: Sequence[Any], options: LaunchOptions) -> "Launch":
        """Validate a launch and pack its arguments. Any init kernels that it needs then run."""
        from gcnsim.device.launch import describe_launch

        validate(options)
        if self.target.processor not in isa.TARGETS:
            raise LaunchError(
                f"{self.name} is for {self.target.processor};"
                f" only {', '.join(isa.TARGETS)} code can run"
            )
        lds_size = self.info.descriptor.lds_size + (optional_number(options, "shared", 0) or 0)
        with float_environment():
            packed = pack(self.info, arguments, lds_size)
        loaded = LoadedKernel(self.info, self.target, self.image)
        launch = describe_launch(self.module.device, loaded, packed, options)
        self.start(options)
        return launch

    def launch_and_unload(self, arguments: Sequence[Any], options: LaunchOptions) -> Run:
        """Launch the kernel as a whole program would, with the module's fini kernels after it."""
        run = self.launch(*arguments, **options)
        with following([run]):
            return joined(run, after=self.module.lifetime.unload(options))

    def start(self, options: LaunchOptions) -> None:
        """Run the init kernels that must precede this one, or refuse it if it could not start."""
        self.module.lifetime.require_loaded(self.name)
        if self._defects:
            raise LaunchError(f"a GPU could not start {short_name(self.name)}: {self._defects}")
        if self.info.kind != "init":
            self.module.lifetime.start(self.code, options)


class Module:
    """Code objects that are loaded together, and the device variables that they define."""

    def __init__(
        self,
        objects: Sequence[CodeObject],
        conventions: Iterable[Convention] = (),
        target: Target | None = None,
        symbols: Mapping[str, Buffer] | None = None,
    ) -> None:
        self.objects, self.target = objects, target
        self.conventions = {each.name: each for each in conventions}
        self.images = Images(objects, symbols)
        self.lifetime = Lifetime(self.images, self._launch)
        self.device = Device(self.images, self.lifetime.start)
        self.globals = self.device.globals

    def __repr__(self) -> str:
        return f"<Module {self.objects[0].origin}>"

    def with_symbols(self, symbols: Mapping[str, Any]) -> "Module":
        """Return a module of the same objects, with these arrays for the variables they import."""
        defined = defined_symbols(self.objects, symbols)
        return Module(self.objects, self.conventions.values(), self.target, defined)

    def with_objects(self, objects: Sequence[CodeObject]) -> "Module":
        """Return a module of other objects, such as rewritten ones, with the same conventions."""
        return Module(objects, self.conventions.values(), self.target, self.images.symbols)

    def add(self, code: CodeObject) -> None:
        """Load one more object, as a running program may. Only `Kernel` then finds its kernels."""
        self.objects = self.images.objects = [*self.images.objects, code]
        self.images.load(code)

    def remove(self, code: CodeObject) -> None:
        self.device.unload(code)
        self.objects = self.images.objects

    def _launch(self, code: CodeObject, name: str, options: LaunchOptions) -> Run:
        return Kernel(self, code, name).launch(**options)

    def sole_kernel(self) -> Kernel | None:
        """Return the only kernel that is neither an init nor a fini kernel, if there is one."""
        kernels = list(self.kernels.values())
        if len(kernels) > 1:
            kernels = [*islice((k for k in kernels if k.code.kernels[k.name].kind == "normal"), 2)]
        return kernels[0] if len(kernels) == 1 else None

    @cached_property
    def kernels(self) -> Mapping[str, Kernel]:
        """The module's kernels, by symbol name."""
        kernels = (Kernel(self, code, name) for code in self.objects for name in code.kernels)
        return MappingProxyType(numbered((kernel.name, kernel) for kernel in kernels))

    def __getitem__(self, name: str) -> Kernel:
        """Find a kernel by symbol name, or by an unambiguous demangled one."""
        return self.kernels[resolve_name("kernel", name, self.kernels)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def unload(self, **options: Unpack[LaunchOptions]) -> list[Run]:
        """Run the fini kernels, and return their runs. Nothing can be launched after this."""
        validate(options)
        return self.lifetime.unload(options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the module's code object."""
        if len(self.objects) > 1:
            raise CodeObjectError(
                f"one file holds one code object, and this module has {len(self.objects)}"
            )
        write_atomically(Path(path), self.objects[0].data)


def load(
    source: Source | CompiledKernel,
    *more: Source,
    target: str | None = None,
    options: Sequence[str] = (),
    compiler: str | None = None,
    symbols: Mapping[str, Any] | None = None,
) -> Module:
    """Load code objects, containers of them, .cl, .hip, .ll or .s source, or a Triton kernel.

    Several sources are loaded together, with symbols resolved between them. `target` is the
    device's target id: source is compiled for it, and a container gives the code that runs on it.
    `options` and `compiler` apply to source files. `symbols` has an array for each variable that
    the objects import from the host.
    """
    conventions = []
    if isinstance(source, CompiledKernel):
        conventions = [Convention(source)]
        source = conventions[0].code
    device = None if target is None else Target.requested(target)
    if symbols and not isinstance(options, str):
        options = [*options, LEAVE_UNDEFINED]
    candidates = (read_objects(each, device, options, compiler) for each in (source, *more))
    objects = [code for each in candidates for code in for_one_device(each, device)]
    return Module(objects, conventions, device, defined_symbols(objects, symbols))


def read_objects(
    source: Source, device: Target | None, options: Sequence[str], compiler: str | None
) -> list[CodeObject]:
    """Return the source's code objects that can run on the device, or without one all of them."""
    objects = _read(source, device, options, compiler)
    matching = [code for code in objects if device is None or code.target.runs_on(device)]
    if not matching:
        present = ", ".join(sorted({str(code.target) for code in objects}))
        raise CodeObjectError(f"{objects[0].origin} has no code for {device}, only for {present}")
    return matching


def _read(
    source: Source, device: Target | None, options: Sequence[str], compiler: str | None
) -> list[CodeObject]:
    if isinstance(source, bytes | bytearray | memoryview):
        return codeobject.read(bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise CodeObjectError(f"load takes a path or bytes, not {type(source).__name__}")
    path = Path(source)
    if path.suffix in toolchain.SUFFIXES:
        target = str(device) if device else None
        return [CodeObject(toolchain.compile_source(path, options, compiler, target), path.name)]
    return codeobject.read(path)


def for_one_device(objects: list[CodeObject], device: Target | None) -> list[CodeObject]:
    """Choose what one device would load: the default, else the newest that runs.

    Of that processor's builds, the one with ECC and without XNACK is preferred.
    """

    def preference(code: CodeObject) -> tuple[Any, ...]:
        target = code.target.on(device)
        rank = target.processor == DEFAULT_TARGET, target.processor in isa.TARGETS, target.processor
        return *rank, target.xnack is not True, target.sramecc is not False

    best = max(map(preference, objects))
    return [code for code in objects if preference(code) == best]
