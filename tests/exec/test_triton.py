"""Triton's own `kernel[grid](...)`, on NumPy arrays."""

import textwrap

import numpy as np
import pytest

import gcnsim
from tests.support import oracles

triton = oracles.package_for_module("triton")
tl = triton.language


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")  # or Triton warns of its default


@triton.jit
def scale(out, source, strides, count, factor, BLOCK: tl.constexpr):
    n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + n * strides[1], n < count)
    tl.store(out + n * strides[0], values * factor, n < count)


@pytest.mark.parametrize("triton_driver", ["gfx908", "gfx942"], indirect=True)
@pytest.mark.parametrize("first", [0, 1, 4])
def test_strided_views_with_any_alignment(triton_driver, first):
    whole = np.arange(2000, dtype=np.float32)
    expected, out, source = whole.copy(), whole[first:600:2], whole[1000 + first :]
    expected[first:600:2] = 0.5 * source[: out.size]
    compiled = scale[(3,)](out, source, (2, 1), out.size, 0.5, BLOCK=128)
    assert np.array_equal(whole, expected)
    assert (
        (1,)
        in {path for path, hints in compiled.src.attrs.items() if ["tt.divisibility", 16] in hints}
    ) == (first != 1)
    assert "race" in triton_driver.last_run.checked


@triton.jit
def lost_update(total):
    tl.store(total, tl.load(total) + 1)


def test_a_finding_is_raised_or_returned_and_a_fault_is_raised():
    with gcnsim.triton_driver(), pytest.raises(gcnsim.CheckError, match="the argument total"):
        lost_update[(4,)](np.zeros(1, np.int32))
    with gcnsim.triton_driver(check=True) as driver:
        lost_update[(4,)](np.zeros(1, np.int32))
        assert {each.kind for each in driver.last_run.findings} == {"race"}
        with pytest.raises(gcnsim.KernelFault, match="the argument out, which has 400 bytes"):
            scale[(1,)](np.zeros(100, np.float32), np.zeros(128, np.float32), (1, 1), 128, 1.0, 128)
    with pytest.raises(RuntimeError, match="active drivers"):
        lost_update[(1,)](np.zeros(1, np.int32))


@pytest.mark.parametrize("triton_driver", ["gfx908", "gfx942"], indirect=True)
def test_autotuning_takes_the_cheaper_configuration(triton_driver):
    @triton.autotune(
        [triton.Config({"WASTE": n}) for n in (300, 1, 100)], [], reset_to_zero=["out"]
    )
    @triton.jit
    def count(out, WASTE: tl.constexpr):
        for n in range(WASTE):
            tl.atomic_add(out, (n == 0).to(tl.int32))

    count[(2,)](out := np.zeros(1, np.int32))
    assert (count.best_config.kwargs, out[0]) == ({"WASTE": 1}, 2)


@triton.jit
def copy_block(source, out, rows):
    target = tl.make_tensor_descriptor(out, [rows, 16], [16, 1], [16, 16])
    target.store([0, 0], source.load([8, 16]))


def test_tensor_descriptors(triton_driver):
    from triton.tools.tensor_descriptor import TensorDescriptor

    source, out = np.arange(640, dtype=np.float32).reshape(20, 32), np.ones((16, 16), np.float32)
    triton.set_allocator(lambda size, alignment, stream: np.empty(size, np.uint8))
    copy_block[(1,)](TensorDescriptor.from_tensor(source, [16, 16]), out, 14)
    assert np.array_equal(out, np.vstack([source[8:, 16:], np.zeros((2, 16)), np.ones((2, 16))]))


def test_a_script_is_run_with_its_arguments_and_reported_on(execute, gcnsim_command, tmp_path):
    script = """
        import sys, numpy, triton, triton.language as tl

        @triton.jit
        def count(total):
            tl.store(total, tl.load(total) + 1)

        total = numpy.zeros(1, numpy.int32)
        count[(int(sys.argv[1]),)](total)
        print(total[0])
    """
    (tmp_path / "count.py").write_text(textwrap.dedent(script))
    done = execute("--tool", "block-count", "--verify", "count.py", 1)
    assert (done.status, done.out, len(done.report["reports"])) == (0, "1\n", 1), done.err
    assert "leaked" not in done.err  # as Triton says if its objects are never finalised
    done = execute("--save", "1=a.gcnlaunch", "count.py", 4)
    assert (done.status, {*done.kinds}) == (1, {"race"})
    assert "count.py:6" in done.err
    assert "launched at count.py:9" in done.err
    assert "race: " in gcnsim_command("run", "a.gcnlaunch").stdout
    done = execute("count.py")
    assert (done.status, "IndexError" in done.err, "runpy" in done.err) == (1, True, False)
