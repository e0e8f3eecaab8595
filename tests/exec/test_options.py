"""Choosing launches, instrumenting and timing them, and saving one for the other commands."""

import json
import zipfile

import numpy as np
import pytest

pytestmark = pytest.mark.sampled


@pytest.mark.parametrize(
    ("options", "launches"),
    [
        (["--launch", "2..3"], [2, 3]),
        (["--kernel", "copy", "--launch", "1"], [1]),
        (["--no-check"], []),
        (["--check-only", "race"], []),
        (["--ignore", "uninitialized@faulty.hip:8"], []),
    ],
)
def test_choosing_what_is_checked(built, execute, options, launches):
    """Launch 1 of the first choice is not checked, so what it can reach counts as written."""
    done = execute(*options, built("faulty.hip"), "never_written")
    found = [number for each in done.report["findings"] for number in each["launches"]]
    assert found == ([] if options[0] == "--launch" else launches)
    assert done.status == bool(found)
    if options[0] == "--launch":
        assert [e["number"] for e in done.report["launches"] if e["checked"]] == launches


def test_a_host_s_mistake_can_be_ignored(built, execute):
    done = execute("--ignore", "bad-free", built("faulty.hip"), "double_free")
    assert (done.status, done.report["ignored"]) == (0, {"bad-free": 1})


@pytest.mark.parametrize("options", [["--kernel", "nobody"], ["--save", "9=a.gcnlaunch"]])
def test_a_choice_that_never_applies_is_an_error(built, execute, options):
    done = execute(*options, built("sound.hip"), "copies")
    assert (done.status, len(done.report["errors"])) == (2, 1)


@pytest.mark.parametrize(
    ("options", "fills"), [([], 3), (["--verify"], 3), (["--launch", "3"], 1), (["-k", "add"], 0)]
)
def test_a_tool_counts_over_all_chosen_launches(built, execute, options, fills):
    done = execute("--tool", "block-count", *options, built("sound.hip"), "streams")
    assert (done.status, done.kinds) == (0, []), done.err
    counts = {each["kernel"]: each["blocks"][0]["count"] for each in done.report["reports"]}
    assert counts.get("_Z4fillPii", 0) == 4 * fills  # a block has four waves
    assert ("5 equivalent when instrumented" in done.err) == ("--verify" in options)


def test_verifying_names_a_tool_that_changes_the_kernel(built, execute, tmp_path):
    (tmp_path / "wrong.py").write_text(
        "import instrument\n"
        "class Wrong(instrument.Tool):\n"
        "    name = 'wrong'\n"
        "    def instrument(self, kernel):\n"
        "        stores = [e for e in kernel.steps if 'store' in e.instruction.mnemonic]\n"
        "        kernel.replace(stores[0])\n"
    )
    done = execute("--tool", "wrong.py", "--verify", "-k", "add", built("sound.hip"), "copies")
    assert (done.report["status"], done.kinds) == (0, ["divergence"]), done.err


def test_timing_gives_a_table_and_the_events_their_time(built, execute):
    done = execute("--timing", built("sound.hip"), "streams")
    cycles = done.report["launches"][0]["cycles"]
    assert float(done.out) == pytest.approx(cycles / 1502e3, abs=1e-6)
    totals = {each["kernel"]: each["launches"] for each in done.report["kernels"]}
    assert totals == {"_Z4fillPii": 3, "_Z3addPiPKi": 2}
    assert "microseconds" in done.err


@pytest.mark.sweep
def test_a_saved_launch_has_its_memory_in_every_command(built, execute, gcnsim_command, tmp_path):
    assert execute("--save", "1=a.gcnlaunch", built("sound.hip"), "copies").status == 0
    assert gcnsim_command("run", "a.gcnlaunch", "--save", "0=out.npy").returncode == 0
    assert np.load(tmp_path / "out.npy").view(np.int32).tolist() == [6 * n for n in range(256)]
    debugged = gcnsim_command("debug", "a.gcnlaunch", "--batch", "-ex", "continue")
    assert debugged.returncode == 0, debugged.stderr
    assert json.loads(gcnsim_command("profile", "a.gcnlaunch", "--json").stdout)["cycles"] > 0
    for operator, status in (("+", 0), ("-", 1)):
        body = f"a[threadIdx.x] {operator}= b[threadIdx.x];"
        source = f"__global__ void add(int *a, const int *b) {{ {body} }}"
        (tmp_path / "other.hip").write_text(source)
        compared = gcnsim_command("compare", "a.gcnlaunch", "other.hip", "--compiler", "ziglang")
        assert compared.returncode == status, compared.stdout + compared.stderr


@pytest.mark.parametrize(
    ("program", "case", "number", "kinds"),
    [
        ("faulty.hip", "never_written", 2, ["uninitialized"]),
        ("sound.hip", "pointers_in_memory", 2, []),
        ("sound.hip", "variables", 1, []),
        ("sound.hip", "heap", 2, []),
        ("sound.hip", "cooperative", 2, []),
    ],
)
def test_a_saved_launch_runs_as_it_did(
    built, execute, gcnsim_command, program, case, number, kinds
):
    done = execute("--save", f"{number}=a.gcnlaunch", built(program), case)
    again = json.loads(gcnsim_command("run", "a.gcnlaunch", "--json").stdout)
    assert again["fault"] is None
    assert [each["kind"] for each in again["findings"]] == kinds
    if case != "heap":  # whose waves wait for the host
        assert again["instructions"] == done.report["launches"][number - 1]["instructions"]


def test_a_damaged_or_later_saved_launch_is_refused(built, execute, gcnsim_command, tmp_path):
    execute("--save", "1=a.gcnlaunch", built("sound.hip"), "copies")
    (tmp_path / "cut.gcnlaunch").write_bytes((tmp_path / "a.gcnlaunch").read_bytes()[:-40])
    with zipfile.ZipFile(tmp_path / "later.gcnlaunch", "w") as archive:
        archive.writestr("launch.json", '{"version": 2}')
    for name, words in (("cut", "is damaged"), ("later", "has version 2")):
        done = gcnsim_command("run", f"{name}.gcnlaunch")
        assert (done.returncode, words in done.stderr) == (2, True)
