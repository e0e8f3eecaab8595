"""Describes the CPU that handlers are compiled for.

It is the host's, unless numba's variables NUMBA_CPU_NAME and NUMBA_CPU_FEATURES name a lesser one.
"""

import llvmlite.binding as llvm
from numba import config

NAME = config.CPU_NAME or llvm.get_host_cpu_name()
FEATURES = config.CPU_FEATURES
if FEATURES is None:
    FEATURES = llvm.get_host_cpu_features().flatten()
INSTRUCTION_SETS = frozenset(each[1:] for each in FEATURES.split(",") if each.startswith("+"))

HAS_AVX512 = "avx512f" in INSTRUCTION_SETS
CONVERTS_HALVES = "f16c" in INSTRUCTION_SETS or "fp-armv8" in INSTRUCTION_SETS
GROUP = 16 if HAS_AVX512 else 8  # lanes that are worked on together
