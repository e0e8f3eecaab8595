import re

import pytest

from gcnsim.codeobject import Descriptor, Target, occupancy, read
from gcnsim.errors import CodeObjectError

GFX908 = Target("gfx908")
BLANK = Descriptor(bytes(64), GFX908)

# A processor, one of LLVM's directives, the field that it sets, and a value that fills the field.
DIRECTIVES = [
    ("gfx908", "group_segment_fixed_size", "group_segment_fixed_size", 0xFFFF_FFFF),
    ("gfx908", "private_segment_fixed_size", "private_segment_fixed_size", 0xFFFF_FFFF),
    ("gfx908", "kernarg_size", "kernarg_size", 0xFFFFF),
    ("gfx908", "uses_dynamic_stack", "uses_dynamic_stack", 1),
    ("gfx908", "user_sgpr_count", "user_sgpr_count", 15),
    ("gfx908", "system_sgpr_private_segment_wavefront_offset", "enable_private_segment", 1),
    ("gfx908", "system_sgpr_workgroup_id_x", "enable_sgpr_workgroup_id_x", 0),
    ("gfx908", "system_sgpr_workgroup_id_y", "enable_sgpr_workgroup_id_y", 1),
    ("gfx908", "system_sgpr_workgroup_id_z", "enable_sgpr_workgroup_id_z", 1),
    ("gfx908", "system_sgpr_workgroup_info", "enable_sgpr_workgroup_info", 1),
    ("gfx908", "system_vgpr_workitem_id", "enable_vgpr_workitem_id", 2),
    ("gfx908", "float_round_mode_32", "float_round_mode_32", 3),
    ("gfx908", "float_round_mode_16_64", "float_round_mode_16_64", 3),
    ("gfx908", "float_denorm_mode_32", "float_denorm_mode_32", 3),
    ("gfx908", "float_denorm_mode_16_64", "float_denorm_mode_16_64", 0),
    ("gfx908", "dx10_clamp", "enable_dx10_clamp", 0),
    ("gfx908", "ieee_mode", "enable_ieee_mode", 0),
    ("gfx908", "fp16_overflow", "fp16_ovfl", 1),
    ("gfx908", "exception_fp_denorm_src", "enable_exception_fp_denormal_source", 1),
    ("gfx908", "exception_fp_ieee_inexact", "enable_exception_ieee_754_fp_inexact", 1),
    ("gfx908", "exception_int_div_zero", "enable_exception_int_divide_by_zero", 1),
    ("gfx90a", "tg_split", "tg_split", 1),
    ("gfx90a", "user_sgpr_kernarg_preload_offset", "kernarg_preload_spec_offset", 511),
    ("gfx1030", "workgroup_processor_mode", "wgp_mode", 0),
    ("gfx1030", "memory_ordered", "mem_ordered", 0),
    ("gfx1030", "forward_progress", "fwd_progress", 1),
    ("gfx1200", "round_robin_scheduling", "enable_wg_rr_en", 1),
]


def assembled(llvm, target="gfx908", **directives):
    directives = {"next_free_sgpr": 1, "next_free_vgpr": 1, **directives}
    if target == "gfx90a":
        directives["accum_offset"] = 4
    lines = "\n".join(f".amdhsa_{name} {value}" for name, value in directives.items())
    source = f"k: s_endpgm\n.rodata\n.amdhsa_kernel k\n{lines}\n.end_amdhsa_kernel"
    return read(llvm.assemble(source, target=target))[0].kernels["k"].descriptor


@pytest.mark.parametrize(("target", "directive", "field", "value"), DIRECTIVES)
def test_a_field_is_where_the_assembler_puts_it(llvm, target, directive, field, value):
    plain, changed = assembled(llvm, target), assembled(llvm, target, **{directive: value})
    assert plain.fields[field] != value
    assert changed.fields == {**plain.fields, field: value}
    assert bytes(plain.replace(**{field: value})) == bytes(changed)


def test_v2_fields_are_what_the_compiler_lists(llvm):
    listing = llvm.compile("-S", version=2, target="gfx906").read_text()
    header = listing.split(".amd_kernel_code_t")[1].split(".end_amd_kernel_code_t")[0]
    listed = {name: int(value) for name, value in re.findall(r"(\w+) = (-?\d+)", header)}
    descriptor = read(llvm.compile(version=2, target="gfx906"))[0].kernels["first"].descriptor

    common = listed.keys() & descriptor.fields.keys()
    assert len(common) > 55
    assert {name: descriptor.fields[name] for name in common} == {n: listed[n] for n in common}
    assert descriptor.mode & 0xFF == listed["float_mode"]
    assert descriptor.scratch_size == listed["workitem_private_segment_byte_size"]
    assert descriptor.replace(group_segment_fixed_size=12).lds_size == 12


@pytest.mark.parametrize("size", [64, 256])
@pytest.mark.parametrize(
    "processor", ["gfx600", "gfx908", "gfx942", "gfx1030", "gfx1100", "gfx12-generic", "gfx1250"]
)
def test_no_bit_belongs_to_two_fields(processor, size):
    for bit in range(8 * min(size, 130)):
        descriptor = Descriptor((1 << bit).to_bytes(size, "little"), Target(processor))
        assert sum(map(bool, descriptor.fields.values())) <= 1


def test_replace_keeps_reserved_bits_and_refuses_what_does_not_fit():
    ones = Descriptor(b"\xff" * 64, GFX908)
    assert bytes(ones.replace(kernarg_size=0)) == b"\xff" * 8 + bytes(4) + b"\xff" * 52
    offset = "kernel_code_entry_byte_offset"
    assert BLANK.replace(**{offset: -256}).fields[offset] == -256
    for field, value in [("user_sgpr_count", 32), ("priority", -1), (offset, 1 << 63)]:
        with pytest.raises(CodeObjectError, match=f"does not fit .* {field}"):
            BLANK.replace(**{field: value})
    with pytest.raises(CodeObjectError, match="gfx908 descriptor has no field tg_split"):
        BLANK.replace(tg_split=1)


@pytest.mark.parametrize(("field", "grant"), [(0, 16), (1, 16), (4, 48), (5, 48), (12, 112)])
def test_sgprs_are_granted_in_sixteens(field, grant):
    assert BLANK.replace(granulated_wavefront_sgpr_count=field).sgpr_grant == grant


@pytest.mark.parametrize(("target", "grant"), [("gfx908", 36), ("gfx90a", 40), ("gfx1030", 40)])
def test_vgpr_grant(llvm, target, grant):
    assert assembled(llvm, target, next_free_vgpr=33).vgpr_grant == grant


def test_entry_registers(llvm):
    descriptor = assembled(
        llvm,
        user_sgpr_private_segment_buffer=1,
        user_sgpr_kernarg_segment_ptr=1,
        user_sgpr_flat_scratch_init=1,
        user_sgpr_private_segment_size=1,
        system_sgpr_workgroup_id_z=1,
        system_sgpr_private_segment_wavefront_offset=1,
        system_vgpr_workitem_id=1,
    )
    assert descriptor.user_sgprs == {
        "private_segment_buffer": 0,
        "kernarg_segment_ptr": 4,
        "flat_scratch_init": 6,
        "private_segment_size": 8,
    }
    assert descriptor.system_sgprs == {
        "workgroup_id_x": 9,
        "workgroup_id_z": 10,
        "private_segment_wavefront_offset": 11,
    }
    assert descriptor.workitem_id_dimensions == 2


def test_mode_has_the_manuals_layout(llvm):
    assert assembled(llvm).mode == 0x3C0  # IEEE, DX10_CLAMP, f16 and f64 denormals
    changed = assembled(llvm, float_round_mode_32=1, fp16_overflow=1, exception_fp_ieee_overflow=1)
    assert changed.mode == 0x3C1 | 1 << 23 | 1 << 15


@pytest.mark.parametrize("target", ["gfx908", "gfx90a"])
@pytest.mark.parametrize(
    ("clobber", "lds", "limiter"),
    [("v1", 4, "wave slots"), ("v70", 4, "VGPRs"), ("v200", 4, "VGPRs"), ("v1", 20000, "LDS")],
)
def test_occupancy_is_what_the_compiler_reports(llvm, target, clobber, lds, limiter):
    source = f"""kernel void k(void) {{
        local volatile char tile[{lds}];
        tile[__builtin_amdgcn_workitem_id_x()] = 0;
        __asm__ volatile("" ::: "{clobber}");
    }}"""
    listing = llvm.compile("-S", source=source, target=target).read_text()
    (code,) = read(llvm.compile(source=source, target=target))
    result = occupancy(code.kernels["k"].descriptor, 256)
    assert result.waves_per_simd == int(re.search(r"Occupancy: (\d+)", listing)[1])
    assert result.limiter == limiter


def test_other_limits_on_occupancy():
    def limit(descriptor, *launch):
        result = occupancy(descriptor, *launch)
        return result.waves_per_simd, result.workgroups_per_cu, result.limiter

    assert limit(BLANK.replace(granulated_wavefront_sgpr_count=12), 64) == (7, 28, "SGPRs")
    assert limit(BLANK, 128) == (8, 16, "barriers")
    assert limit(BLANK, 64, 65537) == (0, 0, "LDS")
    assert occupancy(Descriptor(BLANK.data, Target("gfx1100")), 64) is None
