"""LLVM as the oracle for the instruction set, and random words to hold against it."""

import functools
import itertools
import random
import re
import subprocess

import pytest

from gcnsim.isa import decode
from gcnsim.isa.processors import processor_named
from gcnsim.strategies.words import decodable_codes
from tests.support import oracles

# Chapter 13 of the manual, restated so that the sweep owes nothing to gcnsim.isa:
# the constant bits, the opcode's position and range, the size, and operand bits to try.
VGPRS = [256 << 32, 256 << 32 | 256 << 41, 256 << 32 | 256 << 41 | 256 << 50]
ROW_NEWBCAST, SELECTS_DWORD = 0x151 << 40, 6 << 40
SCALES = 0xD3AC_0000 | VGPRS[1]
ENCODINGS = {
    "SOP1": (0xBE800000, 8, range(256), 4, [0]),
    "SOP2": (0x80000000, 23, range(96), 4, [0]),
    "SOPC": (0xBF000000, 16, range(128), 4, [0]),
    "SOPK": (0xB0000000, 23, range(29), 4, [0]),
    "SOPP": (0xBF800000, 16, range(128), 4, [0]),
    "SMEM": (0xC0000000, 18, range(256), 8, [0]),
    "VOP1": (0x7E000000, 9, range(256), 4, [0, 256]),
    "VOP2": (0x00000000, 25, range(62), 4, [256]),
    "VOPC": (0x7C000000, 17, range(256), 4, [256]),
    "VOP1_SDWA": (0x7E0000F9, 9, range(256), 8, [0, SELECTS_DWORD]),
    "VOP2_SDWA": (0x000000F9, 25, range(62), 8, [0]),
    "VOPC_SDWA": (0x7C0000F9, 17, range(256), 8, [0]),
    "VOP1_DPP": (0x7E0000FA, 9, range(256), 8, [0, ROW_NEWBCAST]),
    "VOP2_DPP": (0x000000FA, 25, range(62), 8, [0, ROW_NEWBCAST]),
    "VOPC_DPP": (0x7C0000FA, 17, range(256), 8, [0, ROW_NEWBCAST]),
    "VOP3": (0xD0000000, 16, range(896), 8, [0, 256 << 41, *VGPRS]),
    "VOP3P": (0xD3800000, 16, range(128), 8, VGPRS),
    "VOP3PX2": (0xD3800800 << 64 | SCALES, 80, range(128), 16, [VGPRS[2] << 64]),
    "VINTRP": (0xD4000000, 16, range(4), 4, [0]),
    "DS": (0xD8000000, 17, range(256), 8, [0, 1 << 16]),
    "FLAT": (0xDC000000, 18, range(128), 8, [0]),
    "SCRATCH": (0xDC004000, 18, range(128), 8, [0]),
    "GLOBAL": (0xDC008000, 18, range(128), 8, [0]),
    "MUBUF": (0xE0000000, 18, range(128), 8, [0, 1 << 16]),
    "MTBUF": (0xE8000000, 15, range(16), 8, [0]),
    "MIMG": (0xF0000000, 18, range(128), 8, [0x300]),
    "EXP": (0xC4000000, 0, range(1), 8, [0]),
}


def llvm_lacks(instruction):
    """Whether the manual allows this use of DPP, and LLVM 19 does not."""
    return instruction.encoding == "VOPC_DPP" or str(instruction).startswith("v_pk_fmac_f16_dpp")


# Where LLVM 22, the oracle for the other targets, prints the same thing otherwise or not at all.
_ODD_IN_LLVM_22 = re.compile(
    r"v_ldexp_f16.*sext|ds_swizzle_b32.*offset:[456]\d{4}|v_(mad|fma)[am]k_.*\b0x[89a-f].\b"
    r"|\w+_atomic_\w+_b?f\d+ .*(\ba[\d[]|scc)|v_cvt_\w+[pf]8_sdwa|v_mfma_scale"
    r"|v_dot[48]_.*op_sel_hi"
)
WITH_LLVM_19 = "gfx900", "gfx906", "gfx908"


def is_comparable(instruction, target):
    if target in WITH_LLVM_19:
        return not llvm_lacks(instruction)
    is_odd = instruction.violation or _ODD_IN_LLVM_22.match(str(instruction))
    return not (is_odd or llvm_lacks(instruction))


class LlvmMc:
    SEPARATOR = "s_sleep 0x3039"

    @staticmethod
    def program_for(target):
        """LLVM 22 no longer knows the bit `nv`, and takes it for gfx90a's `acc` on every chip."""
        return oracles.program("llvm-mc-19" if target in WITH_LLVM_19 else "llvm-mc-22")

    def _run(self, option, target, items, separator):
        """Each item's output, or None where LLVM complained."""
        command = [self.program_for(target), "-arch=amdgcn", f"-mcpu={target}", option]
        source = "".join(f"{item}\n{separator}\n" for item in items)
        done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        outputs = re.split(f"\t{self.SEPARATOR}.*\n", done.stdout.replace("\t.text\n", ""))[:-1]
        assert len(outputs) == len(items), done.stderr[-2000:]
        refused = {int(line) // 2 for line in re.findall(r"<stdin>:(\d+):", done.stderr)}
        return [None if n in refused else output.strip() for n, output in enumerate(outputs)]

    def disassemble(self, codes, target="gfx908"):
        """The text of each code, or None unless it is exactly one faultless instruction."""
        items = [f"[{' '.join(map(hex, code))}]" for code in codes]
        texts = self._run("--disassemble", target, items, "[0x39 0x30 0x8e 0xbf]")
        return [None if not text or "/*" in text or "\n" in text else text for text in texts]

    def assemble(self, texts, target="gfx908"):
        lines = self._run("--show-encoding", target, texts, self.SEPARATOR)
        return [
            line and bytes.fromhex("".join(re.findall(r"0x(..)", line.partition("encoding:")[2])))
            for line in lines
        ]

    def sweep(self, target):
        """An example's bytes for every (encoding, opcode, mnemonic) that LLVM decodes."""
        probes = [
            (
                encoding,
                opcode,
                (constant | opcode << position | operands).to_bytes(length, "little"),
            )
            for encoding, (constant, position, opcodes, size, tries) in ENCODINGS.items()
            for opcode in opcodes
            for operands in tries
            for length in {size, max(size, 8)}
        ]
        texts = self.disassemble([code for _, _, code in probes], target)
        return {
            (encoding, opcode, re.sub("_(e32|e64|sdwa|dpp)$", "", text.split()[0])): code
            for (encoding, opcode, code), text in reversed([*zip(probes, texts, strict=True)])
            if text
        }


@pytest.fixture(scope="session")
def llvm():
    return LlvmMc()


@pytest.fixture(scope="session")
def samples():
    """For a target, six random codes that decode of every form, with their instructions."""

    @functools.cache
    def of(target):
        rng = random.Random(target)
        return [
            (code, decode(code, 0, target))
            for form in processor_named(target).forms.values()
            for code in itertools.islice(decodable_codes(form, rng, target), 6)
        ]

    return of
