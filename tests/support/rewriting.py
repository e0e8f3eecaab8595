"""A kernel and a rewritten copy with its map, both from one hand-written listing.

A line that starts with + is inserted, and `old => new & more` is rewritten. Labels must be
numeric, since they occur in both copies. The kernel's arguments are at s[0:1].
"""

import struct
from dataclasses import dataclass

import msgpack

import gcnsim
from tests.support.kernels import built

_DEFAULTS = {
    "user_sgpr_kernarg_segment_ptr": 1,
    "next_free_sgpr": 32,
    "next_free_vgpr": 16,
    "reserve_vcc": 0,
    "reserve_flat_scratch": 0,
}
_OBJECT = """
.text
.globl k
.protected k
.type k,@function
.p2align 8
{old}
{shared}
.p2align 8
{new}
.rodata
.p2align 6
.amdhsa_kernel k
{descriptor}
.end_amdhsa_kernel
"""


@dataclass
class Rewritten:
    original: gcnsim.Kernel
    other: gcnsim.Kernel
    lines: list[str]

    def old(self, text):
        """The address in the original of the one line that holds `text`."""
        return self._address("old", text)

    def new(self, text):
        return self._address("new", text)

    def _address(self, copy, text):
        (number,) = (n for n, line in enumerate(self.lines) if text in line)
        return self.other.code.symbols[f"{copy}{number}"].address


def rewritten(
    listing, shared="", grown=None, has_map=True, edit_note=lambda note: None, **directives
):
    """`shared` is code that is not copied. `grown` changes the copy's descriptor."""
    lines = [line.strip() for line in listing.strip().splitlines() if line.strip()]
    old = ["" if line.startswith("+") else line.split("=>")[0] for line in lines]
    new = [line.removeprefix("+").split("=>")[-1] for line in lines]

    def copy(name, texts, is_kernel):
        body = "".join(f"{name}{n}:\n{text}\n" for n, text in enumerate([*texts, ""]))
        body = body.replace(" & ", "\n")
        return f"k:\n{body}.size k, . - k" if is_kernel else body

    def load(is_original, note=""):
        settings = _DEFAULTS | directives | ({} if is_original else grown or {})
        text = _OBJECT.format(
            old=copy("old", old, is_original),
            shared=shared,
            new=copy("new", new, not is_original),
            descriptor="\n".join(f".amdhsa_{key} {value}" for key, value in settings.items()),
        )
        return gcnsim.load(built(text + note, ".s", "-mcpu=gfx908:xnack-"))["k"]

    original = load(True)

    def extent(name, n):
        start, end = (original.code.symbols[f"{name}{m}"].address for m in (n, n + 1))
        return start, end - start

    spans = [[*extent("new", n), *extent("old", n)] for n in range(len(lines))]
    kernel = {"original_entry": original.info.entry, "spans": [s for s in spans if s[1]]}
    note = {"version": 1, "tool": "by hand", "kernels": {"k": kernel} if has_map else {}}
    edit_note(note)
    return Rewritten(original, load(False, _section(msgpack.packb(note))), lines)


def _section(contents):
    note = struct.pack("<3I8s", 7, len(contents), 0x494E5354, b"gcnsim") + contents
    data = ", ".join(map(str, note + bytes(-len(note) % 4)))
    return f'.section .note.gcnsim, "", @note\n.p2align 2\n.byte {data}\n'
