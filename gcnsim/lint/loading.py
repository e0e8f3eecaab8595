"""The `code-object` findings: what keeps ROCm from loading an object, or from starting a kernel."""

from collections.abc import Iterator

from gcnsim.codeobject import CodeObject, KernelInfo
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.descriptor import USER_SGPRS
from gcnsim.device.resources import MOST_SCRATCH
from gcnsim.isa.processors import Processor


def object_defects(code: CodeObject) -> Iterator[str]:
    """Say what is wrong with an object as a whole. One that is not linked has no segments yet."""
    if code.linked:
        yield from _segment_defects(code)
    for record in code.metadata.get("amdhsa.kernels", ()):
        if (symbol := record[".symbol"]).removesuffix(".kd") not in code.kernels:
            yield f"its metadata names {symbol}, which it does not define, so HIP cannot load it"


def _segment_defects(code: CodeObject) -> Iterator[str]:
    elf = code.elf
    loads = [each for each in elf.program_headers() if each.type == e.PT_LOAD]
    addresses = [each.address for each in loads]
    # See LoadSegmentsV2 in ROCR-Runtime's loader/executable.cpp.
    if loads and (addresses[0], addresses[-1]) != (min(addresses), max(addresses)):
        yield (
            "its PT_LOAD headers are not in order of address,"
            " and ROCm allocates from the first to the last"
        )
    for section in elf.sections:
        if not section.flags & e.SHF_ALLOC or not section.size or section.type == e.SHT_NOBITS:
            continue
        name, start, end = elf.name(section), section.address, section.address + section.size
        load = next((each for each in loads if 0 <= start - each.address < each.file_size), None)
        if load is None or end > load.address + load.file_size:
            if section.type != e.SHT_NOTE:  # which is read from the file
                yield f"no segment loads all of its section {name}, at {start:#x} to {end:#x}"
        elif section.offset - load.offset != start - load.address:
            yield f"the segment at {load.address:#x} loads other bytes than its section {name} has"


def kernel_defects(kernel: KernelInfo, processor: Processor) -> Iterator[str]:
    """Say what is wrong with a kernel's descriptor, or with its metadata's arguments."""
    descriptor = kernel.descriptor
    yield from kernel.defects()
    for size, limit, what in (
        (descriptor.lds_size, processor.compute_unit.lds_size, "LDS"),
        (descriptor.scratch_size, MOST_SCRATCH, "scratch a lane"),
    ):
        if size > limit:
            yield f"it needs {size:,} bytes of {what}, and the limit is {limit:,}"
    enabled = sum(USER_SGPRS[name] for name in descriptor.user_sgprs) + len(descriptor.preloaded)
    if enabled > (counted := descriptor.user_sgpr_count):
        yield f"its descriptor enables {enabled} user SGPRs, and counts {counted}"
    declared = kernel.metadata.get(".kernarg_segment_size")
    if isinstance(declared, int) and kernel.kernarg_size > declared:
        yield (
            f"its arguments end at byte {kernel.kernarg_size:,},"
            f" and HIP copies only the {declared:,} of .kernarg_segment_size"
        )
