"""Every opcode of every target either has a test of its results, or is refused by name."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import gcnsim
from gcnsim import isa
from tests.opcodes.specimens import forms_by_mnemonic, refusal, specimens

FOLDER = Path(__file__).parent


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *map(str, arguments)]
    return subprocess.run(command, cwd=FOLDER.parents[1], capture_output=True, text=True)


def test_every_executable_opcode_is_claimed_by_a_test(tmp_path):
    """Collected afresh, so that the answer does not depend on which tests this run selects."""
    listing = tmp_path / "claims.json"
    collected = run_pytest(FOLDER, "--collect-only", "-o", f"opcode_claims={listing}")
    assert collected.returncode == 0, collected.stdout
    claimed = set(json.loads(listing.read_text()))
    opcodes = {form.mnemonic for target in isa.TARGETS for form in isa.forms(target)}
    assert sorted(name for name in opcodes - claimed if not refusal(name)) == []


def test_a_claim_on_an_opcode_that_is_branched_over_fails(tmp_path):
    test = tmp_path / "test_claim.py"
    test.write_text(
        "import pytest\n"
        "from gcnsim.isa import build\n"
        "@pytest.mark.covers('s_branch', 'v_nop')\n"
        "def test_claim(wave):\n"
        "    wave.run(build('s_branch', 1), build('v_nop'))\n"
    )
    result = run_pytest("-p", "tests.opcodes.conftest", test)
    assert "claims to cover v_nop, which its wave never executed" in result.stdout
    assert result.returncode == 1


@pytest.mark.parametrize("mnemonic", sorted(filter(refusal, forms_by_mnemonic())))
def test_refused_opcodes_fault_by_name(wave, mnemonic):
    for instruction in specimens(mnemonic):
        with pytest.raises(gcnsim.KernelFault, match=refusal(mnemonic)) as caught:
            wave.run(instruction)
        assert (caught.value.kind, caught.value.pc) == ("illegal-instruction", wave.start)
        assert mnemonic in str(caught.value)
