"""Code that compilers and rewriters write has no finding."""

import pytest

import gcnsim
import instrument
from instrument.tools import BUILT_IN
from tests.support import foreign, libraries, random_programs
from tests.support.kernels import EXAMPLES, built, example, opencl

pytestmark = pytest.mark.sampled

SOURCES = [each for each in sorted(EXAMPLES.iterdir()) if each.suffix in (".cl", ".hip")]


def programs(level, seeds):
    source = random_programs.source_of([*map(random_programs.generate, seeds)])
    return opencl(source, level, *random_programs.OPTIONS)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_an_example(path):
    report = gcnsim.lint(gcnsim.load(built(path.read_text(), path.suffix)))
    assert (report, report.kernels > 0) == ([], True)


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3"])
def test_random_programs(level):
    assert gcnsim.lint(programs(level, range(3))) == []


@pytest.mark.parametrize("tool", BUILT_IN)
def test_a_tools_output(tool):
    original = example("sgemm.cl")
    before, after = (
        gcnsim.lint(each) for each in (original, instrument.apply(original.module, tool))
    )
    assert (after, after.unfollowed) == ([], {})
    has_no_site = tool in ("call-trace", "fault-inject")
    assert after.instructions > before.instructions or has_no_site


@pytest.mark.parametrize("style", foreign.STYLES)
def test_another_rewriters_output_is_followed_throughout(style):
    original = example("divergent.cl")
    for seed in range(12):
        report = gcnsim.lint(foreign.rewrite(original, style, seed).kernel)
        assert (report, report.unfollowed) == ([], {}), seed
        assert report.instructions > gcnsim.lint(original).instructions


def test_rocrand():
    report = gcnsim.lint(gcnsim.load(libraries.path(libraries.ROCRAND)))
    assert (report, report.kernels, report.unfollowed) == ([], 80, {})
