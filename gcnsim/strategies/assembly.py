"""Pieces of assembly for a kernel `k(uint *out)`, whose state ends up in `out`."""

from collections.abc import Sequence

OUTPUT_DWORDS = 3 * 64  # for each wave


def sgprs(start: int, stop: int) -> list[str]:
    return [f"s{n}" for n in range(start, stop)]


def fill(registers: Sequence[str]) -> str:
    return "\n".join(f"s_mov_b32 {name}, {0x1234 * n + 77}" for n, name in enumerate(registers))


def publish(registers: Sequence[str], vgpr: str = "v0") -> str:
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
            *(f"global_store_dword v4, v{1 + n}, s[0:1] offset:{4 * n}" for n in range(3)),
            "s_endpgm",
        ]
    )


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
