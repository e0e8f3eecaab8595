"""Pieces of assembly for a kernel `k(uint *out)`, whose state ends up in `out`."""

from collections.abc import Sequence
from functools import cache

from gcnsim.isa.processors import DEFAULT_TARGET, forms

OUTPUT_DWORDS = 3 * 64  # for each wave


def sgprs(start: int, stop: int) -> list[str]:
    return [f"s{n}" for n in range(start, stop)]


def fill(registers: Sequence[str]) -> str:
    return "\n".join(f"s_mov_b32 {name}, {0x1234 * n + 77}" for n, name in enumerate(registers))


def publish(registers: Sequence[str], vgpr: str = "v0", target: str = DEFAULT_TARGET) -> str:
    """End a kernel by storing three columns, in row v0: `vgpr`, then `registers`, one to a lane."""
    lanes = (
        f"v_writelane_b32 v{2 + n // 64}, {name}, {n % 64}" for n, name in enumerate(registers)
    )
    return "\n".join(
        [
            "s_mov_b64 exec, -1",
            f"v_mov_b32 v1, {vgpr}",
            "v_mov_b32 v2, 0",
            "v_mov_b32 v3, 0",
            *lanes,
            "s_load_dwordx2 s[0:1], s[0:1], 0",
            "v_mul_u32_u24 v4, 12, v0",
            "s_waitcnt lgkmcnt(0)",
            *_stores(target),
            "s_endpgm",
        ]
    )


@cache
def _stores(target: str) -> list[str]:
    if any(form.encoding == "GLOBAL" for form in forms(target)):
        return [f"global_store_dword v4, v{1 + n}, s[0:1] offset:{4 * n}" for n in range(3)]
    address = "v_add_u32 v4, vcc, s0, v4", "v_mov_b32 v5, s1", "v_addc_u32 v5, vcc, 0, v5, vcc"
    return [*address, "flat_store_dwordx3 v[4:5], v[1:3]"]


def long_branch(label: str) -> str:
    """Write a long branch as LLVM does. It overwrites s[4:5] and SCC."""
    return "\n".join(
        [
            "s_getpc_b64 s[4:5]",
            f"1: s_add_u32 s4, s4, ({label} - 1b) & 0xffffffff",
            f"s_addc_u32 s5, s5, ({label} - 1b) >> 32",
            "s_setpc_b64 s[4:5]",
        ]
    )
