"""Modules, and questions about kernels and variables."""

import struct
from typing import Annotated

from gcnsim.codeobject import occupancy
from gcnsim.device.geometry import MOST_WORK_ITEMS
from gcnsim.isa.processors import LANES
from gcnsim.programs.hip.binaries import DeviceFunction, HipModule
from gcnsim.programs.hip.errors import require
from gcnsim.programs.hip.exports import (
    HipCall,
    Int,
    Pointer,
    Reading,
    SetHandle,
    SetInt,
    SetUnsigned,
    SetWord,
    Text,
    Word,
    export,
    query,
)

_ATTRIBUTES = struct.Struct("<2i2Q5i4xQ")  # hipFuncAttributes
_MOST_DYNAMIC_LDS, _CARVEOUT = 8, 9


def function_at(call: HipCall, word: int) -> DeviceFunction:
    """Return the kernel of a stub in the program, or of a handle: some calls take either."""
    if call.runtime.handles.holds(word, DeviceFunction):
        return call.runtime.handles.get(word, DeviceFunction)
    return call.runtime.binaries.function(call.connection, word)


AnyFunction = Annotated[DeviceFunction, Reading(function_at)]


@export()
def hipModuleLoad(call: HipCall, result: SetHandle, name: Text) -> None:
    require(name)
    result(call.runtime.binaries.load_file(call.runtime.process.path_of(name)))


@export("hipModuleLoadDataEx", "hipModuleLoadFatBinary")
def hipModuleLoadData(call: HipCall, result: SetHandle, image: Pointer) -> None:
    result(call.runtime.binaries.load_image(call.connection, image))


@export()
def hipModuleUnload(call: HipCall, module: HipModule) -> None:
    for each in (module, *module.functions.values()):
        call.runtime.handles.remove(each)
    call.runtime.scheduler.synchronise_all()
    module.code.unload()


@export()
def hipModuleGetFunction(call: HipCall, result: SetHandle, module: HipModule, name: Text) -> None:
    result(module.function(name, "NotFound"))


@export()
def hipModuleGetFunctionCount(call: HipCall, result: SetUnsigned, module: HipModule) -> None:
    result(len(module.code.original.kernels))


@export()
def hipModuleGetGlobal(
    call: HipCall, address: Word, size: Word, module: HipModule, name: Text
) -> None:
    variable = module.variable(name, "NotFound")
    call.put(address, "Q", variable.address)
    call.put(size, "Q", variable.size)


@export()
def hipGetFuncBySymbol(call: HipCall, result: SetHandle, function: AnyFunction) -> None:
    result(function)


@export()
def hipGetSymbolAddress(call: HipCall, result: SetWord, symbol: Word) -> None:
    result(call.runtime.binaries.variable(call.connection, symbol).address)


@export()
def hipGetSymbolSize(call: HipCall, result: SetWord, symbol: Word) -> None:
    result(call.runtime.binaries.variable(call.connection, symbol).size)


@query("hipKernelNameRefByPtr", keeps_last_error=True)
def hipKernelNameRef(call: HipCall, word: Word) -> str | int:
    is_known = call.runtime.handles.holds(word, DeviceFunction) or call.connection.find(word)
    return function_at(call, word).name if is_known else 0


def _attributes(call: HipCall, function: DeviceFunction) -> list[int]:
    """List them in the order of hipFunction_attribute."""
    info, processor = function.info, call.runtime.session.processor
    lds, scratch = info.descriptor.lds_size, info.descriptor.scratch_size
    registers = int(info.metadata.get(".vgpr_count", info.descriptor.vgpr_grant))
    version, room = int(processor.name[3:-1]), processor.compute_unit.lds_size - lds
    most = info.max_workgroup_size or MOST_WORK_ITEMS
    return [most, lds, 0, scratch, registers, version, version, 0, room, 0]


@export()
def hipFuncGetAttribute(
    call: HipCall, result: SetInt, attribute: Int, function: AnyFunction
) -> None:
    require(0 <= attribute <= _CARVEOUT)
    result(_attributes(call, function)[attribute])


@export()
def hipFuncGetAttributes(call: HipCall, result: Pointer, function: AnyFunction) -> None:
    values = _attributes(call, function)
    call.connection.put(
        result, _ATTRIBUTES.pack(*(values[n] for n in (6, 7, 2, 3, 8, 0, 4, 9, 5, 1)))
    )


@export()
def hipFuncSetAttribute(call: HipCall, function: AnyFunction, attribute: Int, value: Int) -> None:
    """AMD's kernels may have all of LDS without asking."""
    limits = {_MOST_DYNAMIC_LDS: _attributes(call, function)[_MOST_DYNAMIC_LDS], _CARVEOUT: 100}
    require(attribute in limits and -(attribute == _CARVEOUT) <= value <= limits[attribute])


@export("hipFuncSetSharedMemConfig")
def hipFuncSetCacheConfig(call: HipCall, function: AnyFunction, preference: Int) -> None:
    require(0 <= preference < 4)


def _blocks_a_unit(function: DeviceFunction, items: int, shared: int) -> int:
    fit = occupancy(function.info.descriptor, items, shared)
    return fit.workgroups_per_cu if fit and items <= MOST_WORK_ITEMS else 0


@export(
    "hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
)
def hipOccupancyMaxActiveBlocksPerMultiprocessor(
    call: HipCall, result: SetInt, function: AnyFunction, items: Int, shared: Word
) -> None:
    require(items > 0)
    result(_blocks_a_unit(function, items, shared))


@export(
    "hipModuleOccupancyMaxPotentialBlockSize", "hipModuleOccupancyMaxPotentialBlockSizeWithFlags"
)
def hipOccupancyMaxPotentialBlockSize(
    call: HipCall, grid: SetInt, block: SetInt, function: AnyFunction, shared: Word, limit: Int
) -> None:
    """Give the largest of the blocks with which most work-items are resident."""
    most = min(function.info.max_workgroup_size or MOST_WORK_ITEMS, limit if limit > 0 else 2**31)
    sizes = [most, *reversed(range(LANES, most, LANES))]
    block(best := max(sizes, key=lambda items: items * _blocks_a_unit(function, items, shared)))
    grid(_blocks_a_unit(function, best, shared) * call.runtime.session.processor.compute_units)
