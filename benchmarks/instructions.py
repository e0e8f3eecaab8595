"""Time single vector instructions in a hot loop, and those on halves beside those on floats.

python benchmarks/instructions.py
"""

import tempfile
from pathlib import Path

import click
from rounds import print_table, times_of

import gcnsim

TRIPS, COPIES = 60_000, 8
PAIRS = {
    "v_add_f16 {0}, v1, {0}": "v_add_f32 {0}, v1, {0}",
    "v_mul_f16 {0}, v1, {0}": "v_mul_f32 {0}, v1, {0}",
    "v_fma_f16 {0}, v1, v1, {0}": "v_fma_f32 {0}, v1, v1, {0}",
    "v_max_f16 {0}, v1, {0}": "v_max_f32 {0}, v1, {0}",
    "v_cvt_f16_f32 {0}, {0}": "v_cvt_f32_i32 {0}, {0}",
    "v_pk_add_f16 {0}, v1, {0}": "v_add_f32 {0}, v1, {0}",
    "v_pk_fma_f16 {0}, v1, v1, {0}": "v_fma_f32 {0}, v1, v1, {0}",
    "v_rsq_f16 {0}, {0}": "v_rsq_f32 {0}, {0}",
    "v_exp_f16 {0}, -{0}": "v_exp_f32 {0}, -{0}",
    "v_cos_f16 {0}, {0}": "v_cos_f32 {0}, {0}",
}
LISTING = """
.text
.globl k
.p2align 8
.type k, @function
k:  s_mov_b32 s0, {trips}
{starts}
again:
{body}
    s_sub_u32 s0, s0, 1
    s_cbranch_scc0 again
    s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_next_free_sgpr 8
  .amdhsa_next_free_vgpr 16
  .amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel
"""


def loop_of(pattern):
    """Return a function that runs the loop. Each copy of the instruction has its own register."""
    one = "0x3c003c00" if "f16" in pattern else "1.0"
    starts = "\n".join(f"v_mov_b32 v{n}, {one}" for n in range(1, 2 + COPIES))
    body = "\n".join(pattern.format(f"v{n}") for n in range(2, 2 + COPIES))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.s")
        path.write_text(LISTING.format(trips=TRIPS - 1, starts=starts, body=body))
        kernel = gcnsim.load(path)["k"]

    def run():
        kernel.launch(grid=4, block=64, check=False, threads=1)

    run(), run()  # by which it is hot
    return run


@click.command(help=__doc__)
def main():
    rows, unit = [], 4 * TRIPS * COPIES * 1e-9
    for pair in PAIRS.items():
        half, single = times_of(*map(loop_of, pair))
        names = (each.split()[0] for each in pair)
        rows.append([*names, f"{half / unit:.1f}", f"{single / unit:.1f}", f"{half / single:.1f}"])
    print_table(["On halves", "On floats", "Halves, ns", "Floats, ns", "Ratio"], rows)


if __name__ == "__main__":
    main()
