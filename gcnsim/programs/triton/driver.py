"""The driver, the launcher that it gives each compiled kernel, and its benchmarks."""

import contextlib
import copy
import math
import struct
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.compiler import CompiledKernel
from triton.runtime import _allocation

from gcnsim.api.arguments import Packed, explicit_arguments
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.names import short_name
from gcnsim.device.geometry import MOST_WORK_ITEMS
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import CheckError, Run
from gcnsim.engine.float_environment import float_environment
from gcnsim.errors import LaunchError
from gcnsim.isa.processors import LANES
from gcnsim.programs.code import ProgramCode
from gcnsim.programs.session import ProgramLaunch, Session
from gcnsim.programs.triton.tensors import NumpyTensor, Pointers, accepting_numpy
from gcnsim.timing import Machine

_Argument = tuple[str, str, Any]  # a name, Triton's type, and a value

_FLOATS: dict[str, Any] = {
    "fp16": np.float16,
    "fp32": np.float32,
    "f32": np.float32,
    "fp64": np.float64,
}
_LIBRARIES = str(Path(triton.__file__).parent), str(Path(__file__).parent)


class TritonDriver(DriverBase):  # type: ignore[misc]
    """Runs Triton's launches in a session. If it `raises`, findings are a `CheckError`."""

    def __init__(self, session: Session, raises: bool) -> None:
        self._session, self._raises = session, raises
        self._trial: list[float] | None = None  # the milliseconds of a benchmark's launches
        self.last_run: Run | None = None
        self.utils = SimpleNamespace(
            load_binary=self._load,
            unload_module=lambda _: None,
            get_device_properties=self._properties,
        )

    @contextlib.contextmanager
    def installed(self) -> Iterator["TritonDriver"]:
        def without_cache(
            tuner: Any, key: Any, configs: Any, benchmark: Callable[[], None]
        ) -> bool:
            benchmark()  # a GPU must not find modelled times in Triton's cache
            return False

        def loading(kernel: Any, load: Any = CompiledKernel._init_handles) -> None:  # noqa: SLF001
            load(kernel)
            vars(kernel)["_module_pid"] = None  # or it would seek a driver as it is collected

        with (
            accepting_numpy(),
            patch.object(CompiledKernel, "_init_handles", loading),
            patch.object(triton.runtime.driver, "_active", self),
            patch.object(triton.testing, "do_bench", self.benchmark),
            patch.object(triton.runtime.Autotuner, "check_disk_cache", without_cache),
        ):
            yield self

    @classmethod
    def is_active(cls) -> bool:
        return False  # so that Triton never chooses it unasked

    def get_current_target(self) -> Any:
        return GPUTarget("hip", self._session.processor.name, LANES)

    def get_current_device(self) -> "TritonDriver":
        """Triton keeps kernels and limits by device, so no two drivers may be the same one."""
        return self

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def map_python_to_cpp_type(self, name: str) -> Any:
        return triton.backends.amd.driver.ty_to_cpp(name)

    def get_benchmarker(self) -> Callable[..., Any]:
        return _benchmark_on_the_active_driver

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        if not hasattr(source, "fn"):
            raise LaunchError(
                f"{metadata.name} was compiled from IR, so its parameters are unknown"
            )

        def launch(*given: Any) -> None:
            grid, function, (launch_metadata, enter, leave) = given[:3], given[4], given[6:9]
            parameters = zip(source.signature, source.signature.values(), given[9:], strict=True)
            values = [each for parameter in parameters for each in _flattened(*parameter)]
            for hook in filter(None, [enter]):
                hook(launch_metadata)
            if math.prod(grid):
                self._launch(function, metadata, grid, values)
            for hook in filter(None, [leave]):
                hook(launch_metadata)

        return launch

    def benchmark(
        self,
        call: Callable[[], object],
        *_: Any,
        quantiles: Sequence[float] | None = None,
        **__: Any,
    ) -> float | list[float]:
        """Return the modelled milliseconds of a function's launches, which are not checked."""
        self._trial = []
        try:
            call()
            total = sum(self._trial)
        finally:
            self._trial = None
        return [total] * len(quantiles) if quantiles and len(quantiles) > 1 else total

    def _properties(self, device: object) -> dict[str, Any]:
        processor = self._session.processor
        unit, product = processor.compute_unit, processor.product
        return {
            "arch": processor.name,
            "warpSize": LANES,
            "max_shared_mem": unit.lds_size,
            "max_num_regs": unit.simds * unit.vgprs * LANES,
            "max_threads_per_sm": unit.simds * unit.wave_slots * LANES,
            "multiprocessor_count": processor.compute_units,
            "sm_clock_rate": product.megahertz * 1000,
            "mem_clock_rate": product.memory_megahertz * 1000,
            "mem_bus_width": product.memory_bus_bits,
            "cooperativeLaunch": 1,
        }

    def _load(self, name: str, binary: bytes, *_: Any) -> tuple[Any, ...]:
        """Return a module, a function, its registers, its spilled dwords, and its largest block."""
        session = self._session
        code = session.load(session.new_module(), CodeObject(binary, name))
        info = code.original.kernels[name]
        costs = info.metadata.get(".vgpr_count", 0), info.descriptor.scratch_size // 4
        return code, code, *costs, info.max_workgroup_size or MOST_WORK_ITEMS

    def _launch(
        self, code: ProgramCode, metadata: Any, grid: Sequence[int], values: list[_Argument]
    ) -> None:
        given = [*values, *_workspaces(metadata, math.prod(grid))]
        explicit = explicit_arguments(code.original.kernels[metadata.name])
        tensors = {n: v for n, kind, v in given if kind[0] == "*" and not isinstance(v, int | None)}
        pointers = Pointers(tensors)
        with float_environment():
            arguments = [
                Packed(
                    _bytes_of(kind, pointers.addresses.get(name, value), each.size),
                    pointers.buffers.get(name),
                )
                for (name, kind, value), each in zip(given, explicit, strict=False)
            ]
        block = metadata.num_warps * metadata.warp_size, 1, 1
        size = tuple(int(count) * items for count, items in zip(grid, block, strict=True))
        options = LaunchOptions(global_size=size, block=block, shared=metadata.shared)
        if metadata.launch_cooperative_grid:
            options["cooperative"] = True
        if self._trial is not None:
            self._trial.append(self._cost(code, metadata.name, arguments, options))
            return
        number = self._session.next_number()
        wanted = ProgramLaunch(number, code, metadata.name, arguments, options, _caller())
        self.last_run = run = self._session.run(wanted)
        if self._raises and run.findings:
            raise CheckError(run, short_name(metadata.name))
        print(end=run.stdout)

    def _cost(
        self, code: ProgramCode, name: str, arguments: list[Packed], options: LaunchOptions
    ) -> float:
        """Return modelled milliseconds. Without a model, a unit runs an instruction a cycle."""
        processor, settings = self._session.processor, self._session.settings
        options = options | settings.options | LaunchOptions(check=False)
        if processor.default_machine:
            options["timing"] = copy.copy(self._session.machine) or Machine(
                processor.default_machine
            )
        run = code.kernel(name, False).launch(*arguments, **options)
        if run.timing:
            return 1000 * run.timing.seconds
        return run.instructions / processor.compute_units / processor.product.megahertz / 1000


def _benchmark_on_the_active_driver(*arguments: Any, **keywords: Any) -> Any:
    """An autotuner keeps its benchmarker, and may outlive the driver that it came from."""
    return triton.testing.do_bench(*arguments, **keywords)


def _flattened(name: str, kind: Any, value: Any) -> Iterator[_Argument]:
    """Yield what a kernel is passed for one parameter: none, one or several arguments."""
    if isinstance(kind, str) and kind.startswith("tensordesc"):
        from triton.backends.driver import decompose_descriptor, expand_signature  # recent ones

        kinds, values = expand_signature([kind], None, "tensordesc"), decompose_descriptor(value)
        yield name, kinds[0], values[0]
        yield from _flattened(name, tuple(kinds[1:]), values[1:])
    elif isinstance(kind, tuple):
        for n, pair in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{n}]", *pair)
    elif kind != "constexpr":
        yield name, kind, value


def _workspaces(metadata: Any, programs: int) -> Iterator[_Argument]:
    allocator = _allocation._allocator.get()  # noqa: SLF001
    size = programs * getattr(metadata, "global_scratch_size", 0)
    yield (
        "global scratch",
        "*i8",
        allocator(size, metadata.global_scratch_align, 0) if size else None,
    )
    size = programs * getattr(metadata, "profile_scratch_size", 0)
    yield "profile scratch", "*i8", np.zeros(size, np.uint8).view(NumpyTensor) if size else None


def _bytes_of(kind: str, value: Any, size: int) -> bytes:
    if kind == "bf16":  # which Triton's own launcher truncates
        return struct.pack("<f", value)[2:]
    if kind in _FLOATS:
        with np.errstate(over="ignore"):
            return bytes(_FLOATS[kind](value).tobytes())
    return (int(value or 0) % (1 << 8 * size)).to_bytes(size, "little")


def _caller() -> str:
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    path, line = next(each for each in frames if not each[0].startswith(_LIBRARIES))
    return f"launched at {Path(path).name}:{line}"
