"""The kernel descriptor, which tells hardware how to start a kernel's waves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType

from gcnsim.codeobject.descriptor_layouts import KERNEL_CODE_SIZE, HeaderField, layout
from gcnsim.codeobject.region import align_up
from gcnsim.codeobject.target import Target
from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors import KNOWN_PROCESSORS
from gcnsim.isa.processors.description import Family, FlatScratch

SGPR_UNIT = 8  # a descriptor counts SGPRs in eights
ACCUM_UNIT = 4  # and the VGPRs before the first AGPR in fours
PRELOAD_HEADER = 256  # bytes of code, which only firmware that cannot preload arguments runs

# Each user SGPR has its size in registers, and they stand in the order that hardware fills them.
USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
    "grid_workgroup_count_x": 1,
    "grid_workgroup_count_y": 1,
    "grid_workgroup_count_z": 1,
}
_SYSTEM_SGPRS = ("workgroup_id_x", "workgroup_id_y", "workgroup_id_z", "workgroup_info")

# Each of these fields initialises the MODE register, from this bit up.
_MODE_BITS = {
    "float_round_mode_32": 0,
    "float_round_mode_16_64": 2,
    "float_denorm_mode_32": 4,
    "float_denorm_mode_16_64": 6,
    "enable_dx10_clamp": 8,
    "enable_ieee_mode": 9,
    "debug_mode": 11,
    "enable_exception_ieee_754_fp_invalid_operation": 12,
    "enable_exception_fp_denormal_source": 13,
    "enable_exception_ieee_754_fp_division_by_zero": 14,
    "enable_exception_ieee_754_fp_overflow": 15,
    "enable_exception_ieee_754_fp_underflow": 16,
    "enable_exception_ieee_754_fp_inexact": 17,
    "enable_exception_int_divide_by_zero": 18,
    "fp16_ovfl": 23,
}

# The command processor fills these in, so a kernel must leave them zero.
_MUST_BE_ZERO_IN_V2 = (
    *("priority", "priv", "debug_mode", "bulky", "cdbg_user"),
    *("enable_exception_address_watch", "enable_exception_memory"),
)
# The last two are allowed in v2, because kernels of that time set them and still ran.
_MUST_BE_ZERO = (*_MUST_BE_ZERO_IN_V2, "enable_trap_handler", "granulated_lds_size")
_RSRC_BITS = range(8 * 48, 8 * 56)  # RSRC1 and RSRC2, whose layout both headers share

# amd_kernel_code_t has other names for these fields of the descriptor.
_KERNEL_CODE_NAMES = {
    "group_segment_fixed_size": "workgroup_group_segment_byte_size",
    "private_segment_fixed_size": "workitem_private_segment_byte_size",
    "kernarg_size": "kernarg_segment_byte_size",
    "uses_dynamic_stack": "is_dynamic_callstack",
}


@dataclass(frozen=True)
class Descriptor:
    """The 64-byte kernel descriptor, or code object v2's 256-byte `amd_kernel_code_t`."""

    data: bytes
    target: Target

    def __bytes__(self) -> bytes:
        return self.data

    @cached_property
    def fields(self) -> Mapping[str, int]:
        bits = int.from_bytes(self.data, "little")
        return MappingProxyType({name: _extract(bits, at) for name, at in self._layout.items()})

    def replace(self, **fields: int) -> "Descriptor":
        """Return a copy with those fields changed. v3's names serve for v2's header too."""
        bits = int.from_bytes(self.data, "little")
        for name, value in fields.items():
            field = self._layout.get(self._own_name(name))
            if field is None:
                raise CodeObjectError(f"a {self.target.processor} descriptor has no field {name}")
            mask = (1 << field.width) - 1 << field.first_bit
            bits = bits & ~mask | value << field.first_bit & mask
            if _extract(bits, field) != value:
                raise CodeObjectError(f"{value} does not fit the {field.width} bits of {name}")
        return Descriptor(bits.to_bytes(len(self.data), "little"), self.target)

    def forbidden_fields(self) -> dict[str, int]:
        """Return the fields and reserved bits that must be zero, and are not."""
        is_v2 = len(self.data) == KERNEL_CODE_SIZE
        names = _MUST_BE_ZERO_IN_V2 if is_v2 else _MUST_BE_ZERO
        found = {name: value for name in names if (value := self._get(name))}
        reserved = int.from_bytes(self.data, "little")
        for field in self._layout.values():
            reserved &= ~((1 << field.width) - 1 << field.first_bit)
        bits = _RSRC_BITS if is_v2 else range(reserved.bit_length())
        if (first := next((bit for bit in bits if reserved >> bit & 1), None)) is not None:
            found[f"reserved bit {first % 8} of byte {first // 8}"] = 1
        return found

    @cached_property
    def lds_size(self) -> int:
        return self._get("group_segment_fixed_size")

    @cached_property
    def scratch_size(self) -> int:
        """The bytes of scratch for each lane, without the dynamic stack."""
        return self._get("private_segment_fixed_size")

    @cached_property
    def kernarg_size(self) -> int:
        return self._get("kernarg_size")

    @cached_property
    def dynamic_stack(self) -> bool:
        return bool(self._get("uses_dynamic_stack"))

    @cached_property
    def sgpr_grant(self) -> int:
        """The SGPRs that a wave gets, VCC and the other special registers included."""
        count = SGPR_UNIT * (self._get("granulated_wavefront_sgpr_count") + 1)
        return align_up(count, self._family.sgpr_granule)

    @cached_property
    def vgpr_grant(self) -> int:
        """The VGPRs that a wave gets. AGPRs count only where they share the VGPRs' file."""
        granule = self._family.vgpr_granule * (2 if self._get("enable_wavefront_size32") else 1)
        return granule * (self._get("granulated_workitem_vgpr_count") + 1)

    @cached_property
    def accum_offset(self) -> int | None:
        """Where the AGPRs begin, if they share the VGPRs' grant."""
        units = self.fields.get("accum_offset")
        return None if units is None else ACCUM_UNIT * (units + 1)

    @cached_property
    def starts_with_flat_scratch(self) -> bool:
        """Whether hardware points FLAT_SCRATCH at each wave's scratch."""
        is_architected = self._family.flat_scratch is FlatScratch.ARCHITECTED
        return is_architected and bool(self._get("enable_private_segment"))

    @cached_property
    def preloaded(self) -> dict[int, int]:
        """The offset in the kernel's arguments of the dword that each SGPR starts with."""
        first = sum(USER_SGPRS[name] for name in self.user_sgprs)
        offset, length = (
            self._get(f"kernarg_preload_spec_{each}") for each in ("offset", "length")
        )
        return {first + n: 4 * (offset + n) for n in range(length)}

    @cached_property
    def entry_offset(self) -> int:
        """The distance from the descriptor to the first instruction that runs."""
        return self.fields["kernel_code_entry_byte_offset"] + PRELOAD_HEADER * bool(self.preloaded)

    @cached_property
    def user_sgpr_count(self) -> int:
        return self._get("user_sgpr_count")

    @cached_property
    def user_sgprs(self) -> dict[str, int]:
        """The first register of each enabled user SGPR."""
        first_registers = {}
        index = 0
        for name, count in USER_SGPRS.items():
            if self._get(f"enable_sgpr_{name}"):
                first_registers[name] = index
                index += count
        return first_registers

    @cached_property
    def system_sgprs(self) -> dict[str, int]:
        """The register of each enabled system SGPR."""
        names = [name for name in _SYSTEM_SGPRS if self._get(f"enable_sgpr_{name}")]
        if self._get("enable_private_segment") and not self.starts_with_flat_scratch:
            names.append("private_segment_wavefront_offset")
        return {name: index for index, name in enumerate(names, self.user_sgpr_count)}

    @cached_property
    def workitem_id_dimensions(self) -> int:
        return min(self._get("enable_vgpr_workitem_id") + 1, 3)

    @cached_property
    def mode(self) -> int:
        """The MODE register as a wave starts."""
        return sum(self._get(name) << bit for name, bit in _MODE_BITS.items())

    @property
    def _family(self) -> Family:
        return KNOWN_PROCESSORS[self.target.processor].family

    @cached_property
    def _layout(self) -> dict[str, HeaderField]:
        return layout(len(self.data), self._family)

    def _own_name(self, name: str) -> str:
        return _KERNEL_CODE_NAMES.get(name, name) if len(self.data) == KERNEL_CODE_SIZE else name

    def _get(self, name: str) -> int:
        """Return a field's value, or zero if this header or family lacks the field."""
        return self.fields.get(self._own_name(name), 0)


def _extract(bits: int, field: HeaderField) -> int:
    value = bits >> field.first_bit & (1 << field.width) - 1
    negative = field.signed and value >> field.width - 1
    return value - (1 << field.width) if negative else value
