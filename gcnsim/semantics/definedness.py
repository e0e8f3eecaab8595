"""How undefined bits pass through each handler.

A pure handler needs no rule of its own: running it again with other values in the undefined bits
shows which bits of its result depend on them. All that is declared here is what that cannot show.
"""

import re

from gcnsim.semantics.handlers import Move as Move

# A result bit of these depends on few source bits. Of any other, whole bytes count as undefined.
BITWISE = re.compile(
    r"[sv]_(cmov|cselect|cndmask|not|and|or|xor|nand|nor|xnor|lshl(rev)?_[bo]|lshr|ashr"
    r"|bfe|bfi|bfrev|brev|bitset|sext|wqm|pack_[lh]|perm|align)"
)

# Pure handlers that leave every bit as it is.
COPIES = ("v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "s_mov_b32", "s_mov_b64")


MOVES = {
    "broadcast": Move(("row",), ("value",)),
    "copy": Move(("destination", "source")),
    "v_readlane_b32": Move(("source",), ("result",)),
    "v_readfirstlane_b32": Move(("source",), ("result",)),
    "v_writelane_b32": Move(("result",), ("value",)),
    "ds_bpermute_b32": Move(("result", "data")),
    "ds_permute_b32": Move(("result", "data")),
    "dpp_fetch": Move(("result", "data")),
    "read_indexed": Move(("copy",), indexed=True),
    "write_indexed": Move(("copy",), indexed=True),
    "read_relative": Move(dwords=("result",), indexed=True),
    "write_relative": Move(dwords=("source",), indexed=True),
}

# Procedures whose first register operand comes out defined: how many scalar dwords of it.
DEFINED_SCALARS = {
    "s_swappc_b64": 2,
    "s_call_b64": 2,
    "s_memtime": 2,
    "s_memrealtime": 2,
    "s_getreg_b32": 1,
    "format_size": 1,
    "read_lds_direct": 1,
}

# The operands that form an address: rows, then scalars with their dwords.
ADDRESSES: dict[str, tuple[tuple[str, ...], dict[str, int]]] = {
    "address_global": (("low", "high"), {"base": 2}),
    "address_lds": (("address",), {}),
    "address_scratch": (("address",), {"base": 1, "flat_scratch": 2}),
    "address_buffer": (("indices", "offsets"), {"descriptor": 4, "base_offset": 1}),
    "address_scalar": ((), {"base": 2, "step": 1}),
    "address_scalar_buffer": ((), {"descriptor": 4, "step": 1}),
}

# The operand that decides where a wave goes. A condition is settled by any one defined bit set.
CONDITIONS = {
    "s_cbranch_scc0": "scc",
    "s_cbranch_scc1": "scc",
    "s_cbranch_vccz": "vcc",
    "s_cbranch_vccnz": "vcc",
}
JUMPS = ("s_setpc_b64", "s_swappc_b64")
