"""Variables that an object imports, and the host defines."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import instrument
from gcnsim.cli import main
from tests.support.kernels import built, example

SOURCE = """
    #define IMPORTED extern __attribute__((visibility("default"))) __device__
    namespace tables { IMPORTED int squares[]; }
    IMPORTED int total;
    __device__ int own;
    extern "C" __global__ void k(int n) { own = total += tables::squares[n] * SCALE; }
"""


def load(scale=1, **symbols):
    return gcnsim.load(built(SOURCE, ".hip", "-Wl,-z,undefs", f"-DSCALE={scale}"), symbols=symbols)


def squares():
    return np.arange(8, dtype=np.int32) ** 2


def test_source_uses_the_arrays_in_place_and_keeps_them_alive(tmp_path):
    (path := tmp_path / "k.hip").write_text(SOURCE)
    symbols = {"tables::squares": squares(), "total": (total := np.ones(1, np.int32))}
    module = gcnsim.load(path, options=["-DSCALE=1"], compiler="ziglang", symbols=symbols)
    del symbols
    gc.collect()
    module["k"].launch(3, grid=1, block=1)
    instrument.apply(module, "block-count")["k"].launch(4, grid=1, block=1)
    assert total == [1 + 9 + 16]


def test_an_array_that_is_too_small_faults_by_name():
    kernel = load(squares=squares(), total=np.zeros(1, np.int32))["k"]
    with pytest.raises(
        gcnsim.KernelFault, match="32 of the variable tables::squares, which has 32"
    ):
        kernel.launch(8, grid=1, block=1)


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        ({"totl": squares()}, "there is no imported symbol totl; did you mean total"),
        ({"own": squares()}, "defines own itself"),
        ({"total": 5}, "the variable total needs an array, not int"),
        ({"total": squares()[::2]}, "the array for the variable total has gaps"),
        ({"total": squares()[:0]}, "is empty"),
        ({"total": np.array([None])}, "holds Python objects"),
        ({"squares": squares(), "tables::squares": squares()}, "names for one variable"),
    ],
)
def test_bad_symbols_are_refused(symbols, message):
    with pytest.raises(gcnsim.CodeObjectError, match=message):
        load(**symbols)


def test_a_symbol_that_is_left_out_says_how_to_give_it():
    with pytest.raises(gcnsim.CodeObjectError, match=r"undefined symbol total; .*symbols="):
        load(squares=squares())["k"].launch(0, grid=1, block=1)


@pytest.mark.parametrize("scale", [1, 2])
def test_a_comparison_starts_both_from_the_originals_arrays(scale):
    first = load(squares=squares(), total=(total := np.full(1, 5, np.int32)))["k"]
    second = load(scale, squares=squares(), total=np.zeros(1, np.int32))["k"]
    verdict = gcnsim.compare(first, second, 3, grid=1, block=1, lockstep=False)
    assert total == [5]
    assert verdict.equivalent == (scale == 1)
    if scale == 2:
        assert verdict.divergence.buffer == "the variable total"
        assert verdict.divergence.values == (14, 23)


def test_launch_files_and_options_give_symbols(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.hsaco").write_bytes(built(SOURCE, ".hip", "-Wl,-z,undefs", "-DSCALE=1"))
    np.save("squares.npy", squares())
    (tmp_path / "k.toml").write_text(
        'grid = 1\nblock = 1\nargs = [3]\nsymbols = {squares = "squares.npy", total = "int32:1"}'
    )

    def run(*words):
        return CliRunner().invoke(main, [*words, "k.hsaco", "-l", "k.toml"])

    assert "the variable total = [9]" in run("run").output
    assert "the variable total = [14]" in run("run", "--symbol", "total=int32:1=5").output
    assert json.loads(run("run", "--json").output)["changed_symbols"] == ["total"]
    assert run("compare", "k.hsaco").exit_code == 0
    for symbol, message in [
        ("totl=int32:1", "did you mean total"),
        ("total", "NAME=VALUE"),
        ("total=int32:x", "the symbol total (int32:x)"),
    ]:
        result = run("run", "--symbol", symbol)
        assert (result.exit_code, message in result.output) == (2, True), result.output


def test_a_campaign_sweeps_symbols_and_works_on_copies(tmp_path):
    (path := tmp_path / "k.hip").write_text(SOURCE)
    job = {"file": path, "cflags": "-DSCALE=1", "compiler": "ziglang", "kernels": "*"}
    symbols = {"squares": "int32:{n}=range", "total": (total := np.zeros(1, np.int32))}
    job |= {"grid": 1, "block": 1, "args": [3], "symbols": symbols, "sweep": {"n": [3, 4]}}
    with ThreadPoolExecutor(1) as executor:
        small, large = gcnsim.run_campaign([job], tmp_path / "out.jsonl", executor=executor)
    assert small["report"]["fault"]["kind"] == "memory-fault"
    assert (large["status"], large["report"]["changed_symbols"]) == ("passed", ["total"])
    assert total == [0]


def test_a_probe_that_imports_is_refused_by_name(tmp_path):
    (path := tmp_path / "probe.hip").write_text(
        'extern __attribute__((visibility("default"))) __device__ int far;\n'
        'extern "C" __device__ void probe() { far = 1; }'
    )
    probe = instrument.Probes(path, options=["-Wl,-z,undefs"], compiler="ziglang")["probe"]

    class Importing(instrument.Tool):
        name = "importing"

        def instrument(self, kernel):
            kernel.insert(kernel.entry, instrument.Call(probe))

    with pytest.raises(gcnsim.CodeObjectError, match="a probe cannot import far"):
        instrument.apply(example("divergent.s").module, Importing())
