import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import oracles
from tests.support.kernels import EXAMPLES, built

EMPTY_KERNEL = """
.globl k
.protected k
.type k,@function
k: s_endpgm
.rodata
.amdhsa_kernel k
.amdhsa_next_free_sgpr 1
.amdhsa_next_free_vgpr 1
.end_amdhsa_kernel
"""


def test_info_gives_grants_occupancy_and_the_descriptor(shell):
    """divergent.s asks for 20 SGPRs and 5 VGPRs; 6 special SGPRs are added."""
    text = shell("gcnsim info divergent.hsaco")
    assert "32 SGPRs, 8 VGPRs" in text
    assert "10 waves a SIMD" in text
    assert re.search(r"float_denorm_mode_32 +3\n", text)
    (kernel,) = json.loads(shell("gcnsim info divergent.hsaco --json"))["objects"][0]["kernels"]
    assert [argument["name"] for argument in kernel["arguments"]] == ["a", "b", "c", "n"]
    assert all(f"    {field} " in text for field in kernel["descriptor"])


def test_info_in_brief(shell):
    _, _, row = shell("gcnsim info divergent.hsaco --brief").splitlines()
    assert row.split() == ["32", "8", "0", "0", "10", "divergent"]


@pytest.mark.parametrize("processor", ["gfx700", "gfx1030", "gfx1100"])
def test_info_reads_targets_that_cannot_run(shell, processor):
    Path("other.hsaco").write_bytes(built(EMPTY_KERNEL, ".s", f"-mcpu={processor}"))
    assert f"other.hsaco: {processor}" in shell("gcnsim info other.hsaco")
    assert processor in shell("gcnsim disasm other.hsaco", 2)
    assert processor in shell("gcnsim run other.hsaco --grid 1 --block 1", 2)


def test_disasm_agrees_with_llvm(shell):
    dump = subprocess.check_output(
        [oracles.program("llvm-objdump-19"), "-d", "divergent.hsaco"], text=True
    )
    expected = [(text, int(pc, 16)) for text, pc in re.findall(r"\t(.*?) +// (\w+):", dump)]
    (listing,) = json.loads(shell("gcnsim disasm divergent.hsaco --json"))["functions"]
    assert [(each["text"], each["pc"]) for each in listing["instructions"]] == expected
    assert re.search(
        r"s_cbranch_execnz .*<divergent\+0x64>", shell("gcnsim disasm divergent.hsaco -k divergent")
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info missing.hsaco", "missing.hsaco"),
        ("info vadd.toml", "not a code object"),
        ("info .", "error: "),
        ("disasm vadd.hsaco -k scale", "the kernels are: vadd"),
        ("info vadd.hsaco --target gfx906", "only for gfx908"),
    ],
)
def test_bad_input(shell, line, message):
    assert message in shell(f"gcnsim {line}", 2)


def test_compiler_errors_are_the_compilers_own(shell):
    Path("broken.cl").write_text((EXAMPLES / "vadd.cl").read_text().replace("b[i]", "oops"))
    assert re.search(
        r"broken.cl:\d+:\d+: error: use of undeclared identifier 'oops'",
        shell("gcnsim info broken.cl", 2),
    )


def test_disasm_shows_the_source(shell):
    source = EXAMPLES / "vadd.cl"
    lines = enumerate(source.read_text().splitlines(), 1)
    ((number, text),) = ((n, line.strip()) for n, line in lines if "a[i] + b[i]" in line)
    assert f"\n// vadd.cl:{number}  {text}\n" in shell(f"gcnsim disasm '{source}' --cflags=-g")


def test_looking_at_a_file_imports_nothing_slow(shell):
    code = """if True:
        import sys, gcnsim.cli
        for command in ("info", "disasm"):
            gcnsim.cli.main([command, "vadd.hsaco"], standalone_mode=False)
        print(*sys.modules)
    """
    words = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert words >= {"grants", "s_endpgm", "numpy"}
    assert not words & {"numba", "jinja2", "tqdm"}
