"""The ways of launching a kernel."""

import operator
from collections.abc import Sequence

from gcnsim.api.arguments import Packed, explicit_arguments
from gcnsim.codeobject.kernels import MAX_KERNARG_SIZE
from gcnsim.programs.hip.binaries import DeviceFunction
from gcnsim.programs.hip.calls.modules import AnyFunction
from gcnsim.programs.hip.errors import Unsupported, require
from gcnsim.programs.hip.exports import Dim3, HipCall, Pointer, Unsigned, Word, export
from gcnsim.programs.hip.kernels import Dimensions, KernelWork
from gcnsim.programs.hip.signals import EventRecord, HipEvent
from gcnsim.programs.hip.streams import HipStream

_BUFFER, _BUFFER_SIZE = 1, 2  # the keys of `extra`
_COOPERATIVE, _PRIORITY = 2, 8  # launch attributes
_ATTRIBUTE_BYTES = 72
_MANGLED = "P18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_"


def split_arguments(function: DeviceFunction, data: bytes) -> list[Packed]:
    """Cut the bytes of all arguments into those of each. Any that are missing are zeros."""
    info = function.info
    if info.arguments is None:
        return [Packed(data.ljust(info.kernarg_size, b"\0")[: info.kernarg_size or None])]
    pieces = ((data[each.offset :][: each.size], each.size) for each in explicit_arguments(info))
    return [Packed(piece.ljust(size, b"\0")) for piece, size in pieces]


def read_arguments(call: HipCall, function: DeviceFunction, each: int, extra: int) -> list[Packed]:
    """Read a kernel's arguments, through a pointer to `each`, or as the one buffer in `extra`."""
    require(not (each and extra))
    if extra:
        first_key, address, second_key, size = call.words(extra, 4)
        require((first_key, second_key) == (_BUFFER, _BUFFER_SIZE))
        # Some programs point at an int, and ROCm goes by the kernel's own size.
        size = min(call.connection.unpack(size, "<I")[0], MAX_KERNARG_SIZE)
        explicit = explicit_arguments(function.info)
        size = max((each.offset + each.size for each in explicit), default=size)
        return split_arguments(function, call.connection.read(address, size) if address else b"")
    if function.info.arguments is None and each:
        raise Unsupported("passing arguments one by one to a kernel that has no metadata")
    sizes = [argument.size for argument in explicit_arguments(function.info)]
    spans = [*zip(call.words(each, len(sizes)), sizes, strict=True)]
    return [*map(Packed, call.connection.gather(spans))]


def kernel_work(
    call: HipCall,
    function: DeviceFunction,
    grid: Dimensions,
    block: Dimensions,
    shared: int,
    arguments: Sequence[Packed],
    is_cooperative: bool = False,
) -> KernelWork:
    size, shared = tuple(map(operator.mul, grid, block)), shared % 2**32
    work = KernelWork(call.runtime, function, size, block, shared, arguments, is_cooperative)
    return work.validate()


def _between(
    call: HipCall,
    stream: HipStream,
    start: HipEvent | None,
    work: KernelWork,
    stop: HipEvent | None,
) -> None:
    for each in (start and EventRecord(start), work, stop and EventRecord(stop)):
        if each:
            call.enqueue(stream, each)


@export()
def hipLaunchKernel(
    call: HipCall,
    function: AnyFunction,
    grid: Dim3,
    block: Dim3,
    each: Word,
    shared: Word,
    stream: HipStream,
    is_cooperative: bool = False,
) -> None:
    arguments = read_arguments(call, function, each, 0)
    call.enqueue(
        stream, kernel_work(call, function, grid, block, shared, arguments, is_cooperative)
    )


@export()
def hipLaunchCooperativeKernel(
    call: HipCall,
    function: AnyFunction,
    grid: Dim3,
    block: Dim3,
    each: Word,
    shared: Unsigned,
    stream: HipStream,
) -> None:
    hipLaunchKernel(call, function, grid, block, each, shared, stream, is_cooperative=True)


@export()
def hipExtLaunchKernel(
    call: HipCall,
    function: AnyFunction,
    grid: Dim3,
    block: Dim3,
    each: Word,
    shared: Word,
    stream: HipStream,
    start: HipEvent | None,
    stop: HipEvent | None,
) -> None:
    arguments = read_arguments(call, function, each, 0)
    _between(call, stream, start, kernel_work(call, function, grid, block, shared, arguments), stop)


@export()
def hipLaunchKernelExC(call: HipCall, config: Pointer, function: AnyFunction, each: Word) -> None:
    *sizes, shared, stream, attributes, count = call.connection.unpack(config, "<6I3QI")
    require(count < 64)
    given = (
        call.connection.unpack(attributes + n * _ATTRIBUTE_BYTES, "<i4xi") for n in range(count)
    )
    values = {pair[0]: pair[1] for pair in given}
    if unknown := values.keys() - {_COOPERATIVE, _PRIORITY}:
        raise Unsupported(f"launch attribute {min(unknown)}")
    shape, is_cooperative = (tuple(sizes[:3]), tuple(sizes[3:])), bool(values.get(_COOPERATIVE))
    hipLaunchKernel(call, function, *shape, each, shared, call.stream(stream), is_cooperative)


@export()
def hipModuleLaunchKernel(
    call: HipCall,
    function: DeviceFunction,
    grid_x: Unsigned,
    grid_y: Unsigned,
    grid_z: Unsigned,
    block_x: Unsigned,
    block_y: Unsigned,
    block_z: Unsigned,
    shared: Unsigned,
    stream: HipStream,
    each: Word,
    extra: Word,
) -> None:
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    require(all(grid + block))
    arguments = read_arguments(call, function, each, extra)
    call.enqueue(stream, kernel_work(call, function, grid, block, shared, arguments))


@export()
def hipModuleLaunchCooperativeKernel(
    call: HipCall,
    function: DeviceFunction,
    grid_x: Unsigned,
    grid_y: Unsigned,
    grid_z: Unsigned,
    block_x: Unsigned,
    block_y: Unsigned,
    block_z: Unsigned,
    shared: Unsigned,
    stream: HipStream,
    each: Word,
) -> None:
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    hipLaunchCooperativeKernel(call, function, grid, block, each, shared, stream)


@export(
    "hipHccModuleLaunchKernel",
    f"_Z24hipExtModuleLaunchKernel{_MANGLED}j",
    f"_Z24hipHccModuleLaunchKernel{_MANGLED}",
)
def hipExtModuleLaunchKernel(
    call: HipCall,
    function: DeviceFunction,
    size_x: Unsigned,
    size_y: Unsigned,
    size_z: Unsigned,
    block_x: Unsigned,
    block_y: Unsigned,
    block_z: Unsigned,
    shared: Unsigned,
    stream: HipStream,
    each: Word,
    extra: Word,
    start: HipEvent | None,
    stop: HipEvent | None,
) -> None:
    """Here the grid is counted in work-items."""
    size, block = (size_x, size_y, size_z), (block_x, block_y, block_z)
    require(all(size + block))
    arguments = read_arguments(call, function, each, extra)
    work = KernelWork(call.runtime, function, size, block, shared, arguments).validate()
    _between(call, stream, start, work, stop)


@export()
def hipConfigureCall(
    call: HipCall, grid: Dim3, block: Dim3, shared: Word, stream: HipStream
) -> None:
    call.thread.configurations.append((grid, block, shared, stream, bytearray()))


@export()
def hipSetupArgument(call: HipCall, address: Pointer, size: Word, offset: Word) -> None:
    require(call.thread.configurations, "MissingConfiguration")
    require(offset + size <= MAX_KERNARG_SIZE)
    data = call.thread.configurations[-1][-1]
    data += bytes(max(offset - len(data), 0))
    data[offset : offset + size] = call.connection.read(address, size)


@export()
def hipLaunchByPtr(call: HipCall, function: AnyFunction) -> None:
    require(call.thread.configurations, "MissingConfiguration")
    grid, block, shared, stream, data = call.thread.configurations.pop()
    arguments = split_arguments(function, bytes(data))
    call.enqueue(stream, kernel_work(call, function, grid, block, shared, arguments))
