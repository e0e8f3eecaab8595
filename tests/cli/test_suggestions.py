"""Mistyped names, at the command line and in Python."""

import re

import pytest

import gcnsim
import instrument
from gcnsim.codeobject.names import resolve_name, short_name
from tests.support.kernels import opencl


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("gcnsim dissasm", "Did you mean 'disasm'?"),
        ("gcn-instrument aply", "Did you mean 'apply'?"),
        ("gcnsim info vadd.hsaco --kernal vadd", "Did you mean '--kernel'?"),
        ("gcnsim run vadd.hsaco -l vadd.toml -k vdad", "did you mean vadd?"),
        ("gcnsim info vadd.hsaco -k VADD", "did you mean vadd?"),
        ("gcn-instrument apply vadd.hsaco -o out -t block_count", "did you mean block-count?"),
        ("gcn-instrument apply vadd.hsaco -o out -t count", "did you mean block-count"),
        (
            "gcn-instrument apply vadd.hsaco -o out -t memory-trace --set capacty=1",
            "mean capacity?",
        ),
    ],
)
def test_at_the_command_line(shell, line, hint):
    assert hint in shell(line, 2)


def test_in_python():
    module = opencl("global int total; kernel void tally(void) { total++; }", "-cl-std=CL2.0")
    for mistake, meant in [
        (lambda: module["taly"], "tally"),
        (lambda: module.globals["totals"], "total"),
        (lambda: module["tally"].launch(gird=1, block=1), "grid"),
        (lambda: instrument.apply(module, "blockcount"), "block-count"),
    ]:
        with pytest.raises(gcnsim.Error, match=f"did you mean {meant}\\?"):
            mistake()


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("lib::scael<float>", "did you mean scale?"),
        ("scale<int>", "those called scale are: void lib::scale<float>(float*)"),
        ("_ZN3lib5scaleIiEEvPT_", "those called scale are: void lib::scale<float>(float*)"),
        ("fft", "the kernels are: void lib::scale<float>(float*); copy"),
    ],
)
def test_of_a_template(typed, hint):
    with pytest.raises(gcnsim.Error, match=re.escape(hint)):
        resolve_name("kernel", typed, ["_ZN3lib5scaleIfEEvPT_", "copy"])


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN2ns5twiceIfEET_S1_", "ns::twice<float>"),
        ("_Z1fIjEPKT_i", "f<unsigned int>"),
        ("_ZN12_GLOBAL__N_11fIiEEmv", "(anonymous namespace)::f<int>"),
        ("_Z4racePi.original", "race.original"),
    ],
)
def test_a_short_name_has_no_types_but_a_templates_and_finds_its_symbol(symbol, name):
    assert short_name(symbol) == name
    assert resolve_name("function", name, [symbol, "_Z4racePi"]) == symbol
