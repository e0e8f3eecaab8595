"""A strategy for control-flow graphs of any shape, irreducible ones included.

s[0:1] points at the arguments, s2 counts the back edges that may still be taken, s3 and v1 record
the path of the wave and of each lane, and s[4:5] is for long branches. The rest hold values.
"""

from hypothesis import strategies as st

from gcnsim.isa.processors import DEFAULT_TARGET, processor_named
from gcnsim.isa.registers import NUMBERED_SGPRS
from gcnsim.strategies.assembly import fill, long_branch, publish, sgprs
from gcnsim.strategies.graph import Graph

_SGPRS = 30
_VALUES = sgprs(6, _SGPRS)
_BACK_EDGES = 12
_CONDITIONS = ("scc0", "scc1", "vccz", "vccnz", "execz", "execnz")
_REACH = 0x7FFF  # of a branch, in dwords forwards; backwards it is one more
_NOP, _UNDECODABLE = 0xBF800000, 0xFFFFFFFF

_value = st.sampled_from(_VALUES)
_pair = st.sampled_from([f"s[{n}:{n + 1}]" for n in range(6, _SGPRS, 2)])
_operation = st.one_of(
    st.builds("s_addc_u32 {}, {}, {}".format, _value, _value, _value),
    st.builds("s_mul_i32 {}, {}, 0x9e3779b1".format, _value, _value),
    st.builds("s_cselect_b32 {}, {}, {}".format, _value, _value, _value),
    st.builds("s_bitcmp1_b32 {}, {}".format, _value, st.integers(0, 7)),
    st.builds("v_cmp_gt_u32 vcc, {}, v0".format, st.integers(0, 64)),
    st.builds("s_and_saveexec_b64 {}, vcc".format, _pair),
    st.builds("s_mov_b64 exec, {}".format, st.sampled_from(["0", "-1", "vcc"])),
    st.just("v_and_b32 v2, 15, v0\nv_cmpx_gt_u32 vcc, s2, v2"),  # more lanes leave on each trip
    st.builds("v_xor_b32 v1, {}, v1".format, _value),
    st.builds(f".fill {{}}, 4, {_NOP:#x}".format, st.integers(1, 60)),
)


@st.composite
def graphs(
    draw: st.DrawFn,
    *,
    long_branches: bool = True,
    far: bool = False,
    data: bool = False,
    crowded: bool = False,
    target: str = DEFAULT_TARGET,
) -> Graph:
    """Draw kernels with loops and divergence.

    `long_branches` jump through `s_getpc_b64` and `s_setpc_b64`. `far` adds 128 KiB of code, and
    a branch across it each way, often at the very end of its range. `data` that does not decode
    follows each jump. A `crowded` kernel keeps a value in every SGPR that it has no other use for.
    """
    count = draw(st.integers(1, 8))
    padded = draw(st.integers(0, count - 1)) if far else None
    lines = []
    for block in range(count):
        successor = draw(st.integers(0, count))
        lines += _start_of(block)
        if successor <= block:
            lines += ["s_sub_u32 s2, s2, 1", f"s_cbranch_scc1 .L{count}"]
        lines += draw(st.lists(_operation, max_size=4))
        if block == padded:
            lines += _padding(slack=draw(st.just(0) | st.integers(0, 24)))
        lines += draw(st.sampled_from(_endings(f".L{successor}", long_branches, data)))
    lines += _start_of(count)
    if far:  # a wave crosses the whole graph, and comes back, before it enters the first block
        lines = ["s_branch .Lturn", *lines, "s_branch .Lend", ".Lturn: s_branch .L0", ".Lend:"]

    bystanders = sgprs(_SGPRS, NUMBERED_SGPRS) if crowded else []
    start = ["s_mov_b32 s3, 1", "v_mov_b32 v1, 0", "s_mov_b64 vcc, 5", "s_cmp_eq_u32 0, 0"]
    live = draw(st.just(_VALUES) | st.lists(_value, unique=True))
    published = ["s2", "s3", "vcc_lo", "vcc_hi", *live, *bystanders]
    return Graph(
        "\n".join([fill([*_VALUES, *bystanders]), f"s_mov_b32 s2, {_BACK_EDGES}", *start]),
        "\n".join(lines),
        f"s_cselect_b32 s2, 1, 0\n{publish(published, 'v1', target)}",
        _SGPRS + len(bystanders),
        processor_named(target),
    )


def _start_of(block: int) -> list[str]:
    """Begin a block with a mark that keeps SCC, so that a branch that lands elsewhere shows."""
    return [
        f".L{block}:",
        f"s_mulk_i32 s3, {0x101 + 2 * block}",
        f"v_mad_u32_u24 v1, v1, 33, {block + 1}",
    ]


def _endings(target: str, long_branches: bool, data: bool) -> list[list[str]]:
    jumps = [f"s_branch {target}", long_branch(target)][: 1 + long_branches]
    after_a_jump = [f".fill 3, 4, {_UNDECODABLE:#x}"] * data
    return [
        [],
        *([f"s_cbranch_{condition} {target}"] for condition in _CONDITIONS),
        *([jump, *after_a_jump] for jump in jumps),
    ]


def _padding(slack: int) -> list[str]:
    """Pad the graph until the branches across it are `slack` dwords from the ends of their range.

    Only a debugger's flag leads into it. A rewriter must keep it, and yet the run is short.
    """
    rest = "(.Lpadding - .L0 + .Lturn - .Lover) / 4"
    return [
        "s_cbranch_cdbgsys .Lpadding",
        "s_branch .Lover",
        f".Lpadding: .fill {_REACH - slack} - {rest}, 4, {_NOP:#x}",
        ".Lover:",
    ]
