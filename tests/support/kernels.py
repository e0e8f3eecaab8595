"""Small kernels from text, built with the compiler that every user has."""

import functools
import tempfile
from pathlib import Path

import gcnsim
from gcnsim.toolchain import compile_source

EXAMPLES = Path(__file__).parents[2] / "examples"


@functools.cache
def built(text, suffix, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test").with_suffix(suffix)
        path.write_text(text)
        return compile_source(path, options, compiler="ziglang")


def opencl(text, *options):
    return gcnsim.load(built(text, ".cl", *options))


def hip(text, *options):
    return gcnsim.load(built(text, ".hip", *options))


def example(name, *options):
    path = EXAMPLES / name
    return gcnsim.load(built(path.read_text(), path.suffix, *options))[path.stem]


def assembly(body, *options, **directives):
    """The kernel `k`. Unless directives say otherwise, s[0:1] points at its arguments."""
    return gcnsim.load(built(listing_of(body, **directives), ".s", *options))["k"]


def with_metadata(listing, **keys):
    """Add metadata for `k`, which takes one buffer. `keys` are its keys, without their dots."""
    defaults = {
        "kernarg_segment_size": 8,
        "kernarg_segment_align": 8,
        "group_segment_fixed_size": 0,
        "private_segment_fixed_size": 0,
        "wavefront_size": 64,
        "sgpr_count": 32,
        "vgpr_count": 16,
        "max_flat_workgroup_size": 1024,
        "args": "[{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}]",
    }
    entries = {"name": "k", "symbol": "k.kd"} | defaults | keys
    kernel = ", ".join(f".{key}: {value}" for key, value in entries.items())
    document = f"---\namdhsa.version: [1, 2]\namdhsa.kernels: [{{{kernel}}}]\n..."
    return f"{listing}\n.amdgpu_metadata\n{document}\n.end_amdgpu_metadata\n"


def listing_of(body, **directives):
    defaults = {"user_sgpr_kernarg_segment_ptr": 1, "next_free_sgpr": 32, "next_free_vgpr": 16}
    descriptor = "\n".join(f".amdhsa_{k} {v}" for k, v in (defaults | directives).items())
    return f"""
        .text
        .globl k
        .protected k
        .p2align 8
        .type k,@function
        k:
        {body}
        .rodata
        .p2align 6
        .amdhsa_kernel k
        {descriptor}
        .end_amdhsa_kernel
    """
