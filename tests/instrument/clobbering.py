"""Probes that overwrite registers, and tools that call them."""

import functools
import tempfile
from pathlib import Path

import instrument

_FOLDER = tempfile.TemporaryDirectory()


@functools.cache
def probes(text, suffix, **keywords):
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name), "probes").with_suffix(suffix)
    path.write_text(text)
    return instrument.Probes(path, **{"compiler": "ziglang"} | keywords)


def assembly_probe(body, inlined=False, **keywords):
    """Unless it is to be `inlined`, its return does not come last, and so it is called."""
    back = "s_setpc_b64 s[30:31]"
    end = back if inlined else f"s_branch 9f\n8: {back}\n9: s_branch 8b"
    text = f".type f,@function\nf:\n{body}\n{end}\n.size f, . - f"
    return probes(text, ".s", **keywords)["f"]


def overwriting(sgprs=(), vgprs=(), agprs=(), more=""):
    """In all lanes, along with VCC, M0 and SCC. The return address is the one thing it keeps."""
    lines = ["s_mov_b64 exec, -1", *(f"v_mov_b32 v{n}, 0xbad" for n in vgprs)]
    lines += [f"s_movk_i32 s{n}, 0xbad" for n in sgprs if n not in (30, 31)]
    lines += ["s_nop 4", *(f"v_accvgpr_write_b32 a{n}, 13" for n in agprs)]
    lines += ["s_mov_b64 vcc, 0xbad", "s_not_b32 m0, 7", more]
    return assembly_probe("\n".join(lines))


def what_the_convention_allows(has_agprs=True):
    """LLVM's caller-saved registers: from v40 on, every other group of eight."""
    vgprs = [n for n in range(256) if n < 40 or n // 8 % 2 == 0]
    return overwriting(range(30), vgprs, range(32 * has_agprs))


def everything():
    return overwriting(range(102), range(256), range(256))


class Inserting(instrument.Tool):
    """`insert(kernel)` does the work."""

    name = "test"

    def __init__(self, insert):
        self.instrument = insert

    def instrument(self, kernel): ...


def before_every_instruction(probe):
    def insert(kernel):
        call = instrument.Call(probe, lanes="all")
        for step in kernel.steps:
            kernel.insert(step.before, call)

    return Inserting(insert)
