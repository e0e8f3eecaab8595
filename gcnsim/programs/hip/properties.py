"""What the device says of itself, in hipDeviceProp_t and by attribute."""

import struct
from collections.abc import Iterator

from gcnsim.codeobject import Target
from gcnsim.device.geometry import MOST_WORK_ITEMS
from gcnsim.isa.processors import LANES, Processor

Property = int | bytes | tuple[int, ...]

# A field is an int unless its name is followed by a struct code. One with no name is left zero.
_BEFORE_6 = """
    name:256s totalGlobalMem:Q sharedMemPerBlock:Q regsPerBlock warpSize maxThreadsPerBlock
    maxThreadsDim:3i maxGridSize:3i clockRate memoryClockRate memoryBusWidth totalConstMem:Q major
    minor multiProcessorCount l2CacheSize maxThreadsPerMultiProcessor computeMode
    clockInstructionRate arch concurrentKernels pciDomainID pciBusID pciDeviceID
    maxSharedMemoryPerMultiProcessor:Q isMultiGpuBoard canMapHostMemory gcnArch gcnArchName:256s
    integrated cooperativeLaunch :32x :Q :Q memPitch:Q textureAlignment:Q texturePitchAlignment:Q
    kernelExecTimeoutEnabled ECCEnabled :20x isLargeBar asicRevision managedMemory
    directManagedMemAccessFromHost concurrentManagedAccess :8x
"""
_SINCE_6 = """
    name:256s uuid:16s :12x totalGlobalMem:Q sharedMemPerBlock:Q regsPerBlock warpSize memPitch:Q
    maxThreadsPerBlock maxThreadsDim:3i maxGridSize:3i clockRate totalConstMem:Q major minor
    textureAlignment:Q texturePitchAlignment:Q deviceOverlap multiProcessorCount
    kernelExecTimeoutEnabled integrated canMapHostMemory computeMode :160x surfaceAlignment:Q
    concurrentKernels ECCEnabled pciBusID pciDeviceID pciDomainID tccDriver asyncEngineCount
    unifiedAddressing memoryClockRate memoryBusWidth l2CacheSize persistingL2CacheMaxSize
    maxThreadsPerMultiProcessor streamPrioritiesSupported globalL1CacheSupported
    localL1CacheSupported sharedMemPerMultiprocessor:Q regsPerMultiprocessor managedMemory :8x
    hostNativeAtomicSupported :8x concurrentManagedAccess :4x canUseHostPointerForRegisteredMem
    cooperativeLaunch :4x sharedMemPerBlockOptin:Q :4x directManagedMemAccessFromHost
    maxBlocksPerMultiProcessor :4x :Q hostRegisterSupported :12x memoryPoolsSupported :412x
    gcnArchName:256s maxSharedMemoryPerMultiProcessor:Q clockInstructionRate arch :Q :Q :16x
    isLargeBar asicRevision
"""
# Each line has an attribute's number, and the properties of that one and those that follow it.
_ATTRIBUTES = """
    0 ECCEnabled - asyncEngineCount canMapHostMemory canUseHostPointerForRegisteredMem clockRate
    6 computeMode - concurrentKernels concurrentManagedAccess cooperativeLaunch - deviceOverlap
    13 directManagedMemAccessFromHost globalL1CacheSupported hostNativeAtomicSupported integrated
    17 isMultiGpuBoard kernelExecTimeoutEnabled l2CacheSize localL1CacheSupported - - major
    24 managedMemory maxBlocksPerMultiProcessor
    26 maxThreadsDim.0 maxThreadsDim.1 maxThreadsDim.2 maxGridSize.0 maxGridSize.1 maxGridSize.2
    55 maxThreadsPerBlock maxThreadsPerBlock maxThreadsPerMultiProcessor memPitch memoryBusWidth
    60 memoryClockRate minor - multiProcessorCount - - - pciBusID pciDeviceID pciDomainID
    70 persistingL2CacheMaxSize regsPerBlock regsPerMultiprocessor - sharedMemPerBlock
    75 sharedMemPerBlockOptin sharedMemPerMultiprocessor - streamPrioritiesSupported
    79 surfaceAlignment tccDriver textureAlignment texturePitchAlignment totalConstMem
    84 totalGlobalMem unifiedAddressing - warpSize memoryPoolsSupported - hostRegisterSupported -
    10000 clockInstructionRate - maxSharedMemoryPerMultiProcessor gcnArch
    10011 isLargeBar asicRevision canUseStreamWaitValue - multiProcessorCount fineGrainSupport
    10017 wallClockRate dies registersPerThread -
"""
_NAMES = {
    int(first) + n: name
    for first, *names in map(str.split, _ATTRIBUTES.strip().splitlines())
    for n, name in enumerate(names)
}
_KNOWN_ATTRIBUTES = {*range(92), *range(10_000, 10_021)}
_PRESENT = """
    canMapHostMemory canUseHostPointerForRegisteredMem canUseStreamWaitValue concurrentKernels
    concurrentManagedAccess cooperativeLaunch deviceOverlap fineGrainSupport globalL1CacheSupported
    hostNativeAtomicSupported hostRegisterSupported localL1CacheSupported managedMemory
    memoryPoolsSupported streamPrioritiesSupported unifiedAddressing
"""
_ARCH = 0b1001_0111_1111_1111  # the atomics, doubles, votes and shuffles, system fences, 3-D grids
_LARGEST_INT = 2**31 - 1
_REAL_TIME_KILOHERTZ = 25_000


def properties_of(processor: Processor, target: Target) -> dict[str, Property]:
    """Return the properties that are not zero, under HIP's names."""
    unit, product, version = processor.compute_unit, processor.product, processor.name[3:]
    threads = unit.simds * unit.wave_slots * LANES
    features = Target(processor.name, target.sramecc is not False, bool(target.xnack))
    registers = unit.simds * unit.vgprs * LANES
    of_lds = "sharedMemPerBlock", "sharedMemPerBlockOptin", "sharedMemPerMultiprocessor"
    alignments = "textureAlignment", "texturePitchAlignment", "surfaceAlignment"
    return {
        **dict.fromkeys(_PRESENT.split(), 1),
        **dict.fromkeys((*of_lds, "maxSharedMemoryPerMultiProcessor"), unit.lds_size),
        **dict.fromkeys(alignments, 256),
        "name": product.name.encode(),
        "uuid": f"gcnsim-{processor.name}".encode().ljust(16, b"-"),
        "gcnArchName": str(features).encode(),
        "gcnArch": int(version) if version.isdigit() else 900 + int(version[1:], 16),
        "major": int(version[:-2]),
        "minor": int(version[-2]),
        "totalGlobalMem": product.memory_gib << 30,
        "totalConstMem": _LARGEST_INT,
        "memPitch": _LARGEST_INT,
        "regsPerBlock": registers,
        "regsPerMultiprocessor": registers,
        "registersPerThread": unit.vgprs,
        "warpSize": LANES,
        "maxThreadsPerBlock": MOST_WORK_ITEMS,
        "maxThreadsDim": (MOST_WORK_ITEMS,) * 3,
        "maxGridSize": (_LARGEST_INT, 1 << 16, 1 << 16),
        "maxThreadsPerMultiProcessor": threads,
        "maxBlocksPerMultiProcessor": threads // LANES,
        "multiProcessorCount": processor.compute_units,
        "dies": processor.dies,
        "clockRate": product.megahertz * 1000,
        "clockInstructionRate": product.megahertz * 1000,
        "wallClockRate": _REAL_TIME_KILOHERTZ,
        "memoryClockRate": product.memory_megahertz * 1000,
        "memoryBusWidth": product.memory_bus_bits,
        "l2CacheSize": product.l2_mib << 20,
        "asyncEngineCount": 2,
        "ECCEnabled": features.sramecc is True and "sramecc" in processor.target_features,
        "arch": _ARCH,
        "pciBusID": 1,
    }


def packed_properties(properties: dict[str, Property], is_since_6: bool) -> bytes:
    fields = [each.partition(":") for each in (_SINCE_6 if is_since_6 else _BEFORE_6).split()]

    def values() -> Iterator[int | bytes]:
        for name, _, code in fields:
            value = properties.get(name, 0)
            yield from () if code.endswith("x") else value if isinstance(value, tuple) else [value]

    return struct.pack("".join(code or "i" for _, _, code in fields) + "0Q", *values())


def attribute_of(properties: dict[str, Property], attribute: int) -> int | None:
    """Return an attribute's value, or None if there is no such attribute."""
    if attribute not in _KNOWN_ATTRIBUTES:
        return None
    name, _, index = _NAMES.get(attribute, "").partition(".")
    value = properties.get(name, 0)
    return min(int(value[int(index)] if isinstance(value, tuple) else value), _LARGEST_INT)
