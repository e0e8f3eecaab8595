"""The bit layout of the kernel descriptor and of `amd_kernel_code_t`, for every family.

Field names are those of LLVM's headers, in lower case. Reserved bits have no field.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from gcnsim.isa.processors import families as f
from gcnsim.isa.processors.description import Family

DESCRIPTOR_SIZE = 64
KERNEL_CODE_SIZE = 256

# These are the sets of families that have a field.
_CDNA2_PLUS = {f.CDNA2, f.CDNA3}
_GFX12 = {f.GFX120, f.GFX125}
_GFX10_PLUS = {f.GFX10, f.GFX11, *_GFX12}
_GFX6_GFX11 = {f.GFX6, f.GFX7, f.GFX8, f.GFX9, *_CDNA2_PLUS, f.GFX10, f.GFX11}


class HeaderField(NamedTuple):
    """A run of bits in either header."""

    name: str
    first_bit: int
    width: int
    families: set[Family] | None = None  # those that have it, or None for all
    signed: bool = False


def _at(byte: int, fields: Iterable[HeaderField]) -> list[HeaderField]:
    return [field._replace(first_bit=8 * byte + field.first_bit) for field in fields]


def _integer(name: str, byte: int, size: int, signed: bool = False) -> HeaderField:
    return HeaderField(name, 8 * byte, 8 * size, signed=signed)


_RSRC1 = [
    HeaderField("granulated_workitem_vgpr_count", 0, 6),
    HeaderField("granulated_wavefront_sgpr_count", 6, 4),
    HeaderField("priority", 10, 2),
    HeaderField("float_round_mode_32", 12, 2),
    HeaderField("float_round_mode_16_64", 14, 2),
    HeaderField("float_denorm_mode_32", 16, 2),
    HeaderField("float_denorm_mode_16_64", 18, 2),
    HeaderField("priv", 20, 1),
    HeaderField("enable_dx10_clamp", 21, 1, _GFX6_GFX11),
    HeaderField("enable_wg_rr_en", 21, 1, _GFX12),
    HeaderField("debug_mode", 22, 1),
    HeaderField("enable_ieee_mode", 23, 1, _GFX6_GFX11),
    HeaderField("disable_perf", 23, 1, _GFX12),
    HeaderField("bulky", 24, 1),
    HeaderField("cdbg_user", 25, 1),
    HeaderField("fp16_ovfl", 26, 1, {f.GFX9, *_CDNA2_PLUS, *_GFX10_PLUS}),
    HeaderField("flat_scratch_is_nv", 27, 1, {f.GFX125}),
    HeaderField("wgp_mode", 29, 1, _GFX10_PLUS),
    HeaderField("mem_ordered", 30, 1, _GFX10_PLUS),
    HeaderField("fwd_progress", 31, 1, _GFX10_PLUS),
]

_RSRC2 = [
    HeaderField("enable_private_segment", 0, 1),
    HeaderField("user_sgpr_count", 1, 5, {*_GFX6_GFX11, f.GFX120}),
    HeaderField("user_sgpr_count", 1, 6, {f.GFX125}),
    HeaderField("enable_trap_handler", 6, 1, _GFX6_GFX11),
    HeaderField("enable_dynamic_vgpr", 6, 1, {f.GFX120}),
    HeaderField("enable_sgpr_workgroup_id_x", 7, 1),
    HeaderField("enable_sgpr_workgroup_id_y", 8, 1),
    HeaderField("enable_sgpr_workgroup_id_z", 9, 1),
    HeaderField("enable_sgpr_workgroup_info", 10, 1),
    HeaderField("enable_vgpr_workitem_id", 11, 2),
    HeaderField("enable_exception_address_watch", 13, 1),
    HeaderField("enable_exception_memory", 14, 1),
    HeaderField("granulated_lds_size", 15, 9),
    HeaderField("enable_exception_ieee_754_fp_invalid_operation", 24, 1),
    HeaderField("enable_exception_fp_denormal_source", 25, 1),
    HeaderField("enable_exception_ieee_754_fp_division_by_zero", 26, 1),
    HeaderField("enable_exception_ieee_754_fp_overflow", 27, 1),
    HeaderField("enable_exception_ieee_754_fp_underflow", 28, 1),
    HeaderField("enable_exception_ieee_754_fp_inexact", 29, 1),
    HeaderField("enable_exception_int_divide_by_zero", 30, 1),
]

_RSRC3 = [
    HeaderField("accum_offset", 0, 6, _CDNA2_PLUS),
    HeaderField("tg_split", 16, 1, _CDNA2_PLUS),
    HeaderField("shared_vgpr_count", 0, 4, {f.GFX10, f.GFX11}),
    HeaderField("inst_pref_size", 4, 6, {f.GFX11}),
    HeaderField("inst_pref_size", 4, 8, _GFX12),
    HeaderField("trap_on_start", 10, 1, {f.GFX11}),
    HeaderField("trap_on_end", 11, 1, {f.GFX11}),
    HeaderField("glg_en", 13, 1, _GFX12),
    HeaderField("named_bar_cnt", 14, 3, {f.GFX125}),
    HeaderField("enable_dynamic_vgpr", 17, 1, {f.GFX125}),
    HeaderField("tcp_split", 18, 3, {f.GFX125}),
    HeaderField("enable_didt_throttle", 21, 1, {f.GFX125}),
    HeaderField("image_op", 31, 1, {f.GFX11, *_GFX12}),
]

_USER_SGPR_ENABLES = [
    HeaderField("enable_sgpr_private_segment_buffer", 0, 1),
    HeaderField("enable_sgpr_dispatch_ptr", 1, 1),
    HeaderField("enable_sgpr_queue_ptr", 2, 1),
    HeaderField("enable_sgpr_kernarg_segment_ptr", 3, 1),
    HeaderField("enable_sgpr_dispatch_id", 4, 1),
    HeaderField("enable_sgpr_flat_scratch_init", 5, 1),
    HeaderField("enable_sgpr_private_segment_size", 6, 1),
]

_DESCRIPTOR_PROPERTIES = [
    *_USER_SGPR_ENABLES,
    HeaderField("enable_wavefront_size32", 10, 1, _GFX10_PLUS),
    HeaderField("uses_dynamic_stack", 11, 1),
    HeaderField("kernarg_preload_spec_length", 16, 7, {*_CDNA2_PLUS, f.GFX125}),
    HeaderField("kernarg_preload_spec_offset", 23, 9, {*_CDNA2_PLUS, f.GFX125}),
]

_DESCRIPTOR = [
    _integer("group_segment_fixed_size", 0, 4),
    _integer("private_segment_fixed_size", 4, 4),
    _integer("kernarg_size", 8, 4),
    _integer("kernel_code_entry_byte_offset", 16, 8, signed=True),
    *_at(44, _RSRC3),
    *_at(48, _RSRC1),
    *_at(52, _RSRC2),
    *_at(56, _DESCRIPTOR_PROPERTIES),
]

_KERNEL_CODE_PROPERTIES = [
    *_USER_SGPR_ENABLES,
    HeaderField("enable_sgpr_grid_workgroup_count_x", 7, 1),
    HeaderField("enable_sgpr_grid_workgroup_count_y", 8, 1),
    HeaderField("enable_sgpr_grid_workgroup_count_z", 9, 1),
    HeaderField("enable_wavefront_size32", 10, 1, _GFX10_PLUS),
    HeaderField("enable_ordered_append_gds", 16, 1),
    HeaderField("private_element_size", 17, 2),
    HeaderField("is_ptr64", 19, 1),
    HeaderField("is_dynamic_callstack", 20, 1),
    HeaderField("is_debug_enabled", 21, 1),
    HeaderField("is_xnack_enabled", 22, 1),
]

_KERNEL_CODE = [
    _integer("amd_code_version_major", 0, 4),
    _integer("amd_code_version_minor", 4, 4),
    _integer("amd_machine_kind", 8, 2),
    _integer("amd_machine_version_major", 10, 2),
    _integer("amd_machine_version_minor", 12, 2),
    _integer("amd_machine_version_stepping", 14, 2),
    _integer("kernel_code_entry_byte_offset", 16, 8, signed=True),
    _integer("kernel_code_prefetch_byte_offset", 24, 8, signed=True),
    _integer("kernel_code_prefetch_byte_size", 32, 8),
    _integer("max_scratch_backing_memory_byte_size", 40, 8),
    *_at(48, _RSRC1),
    *_at(52, _RSRC2),
    *_at(56, _KERNEL_CODE_PROPERTIES),
    _integer("workitem_private_segment_byte_size", 60, 4),
    _integer("workgroup_group_segment_byte_size", 64, 4),
    _integer("gds_segment_byte_size", 68, 4),
    _integer("kernarg_segment_byte_size", 72, 8),
    _integer("workgroup_fbarrier_count", 80, 4),
    _integer("wavefront_sgpr_count", 84, 2),
    _integer("workitem_vgpr_count", 86, 2),
    _integer("reserved_vgpr_first", 88, 2),
    _integer("reserved_vgpr_count", 90, 2),
    _integer("reserved_sgpr_first", 92, 2),
    _integer("reserved_sgpr_count", 94, 2),
    _integer("debug_wavefront_private_segment_offset_sgpr", 96, 2),
    _integer("debug_private_segment_buffer_sgpr", 98, 2),
    _integer("kernarg_segment_alignment", 100, 1),
    _integer("group_segment_alignment", 101, 1),
    _integer("private_segment_alignment", 102, 1),
    _integer("wavefront_size", 103, 1),
    _integer("call_convention", 104, 4, signed=True),
    _integer("runtime_loader_kernel_symbol", 120, 8),
    _integer("control_directives", 128, 128),
]


@cache
def layout(size: int, family: Family) -> dict[str, HeaderField]:
    """Return the fields that a family has in a header of that size, in address order."""
    fields = {DESCRIPTOR_SIZE: _DESCRIPTOR, KERNEL_CODE_SIZE: _KERNEL_CODE}[size]
    return {each.name: each for each in fields if not each.families or family in each.families}
