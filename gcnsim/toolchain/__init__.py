"""Compiles OpenCL C, HIP, LLVM IR and assembly source to code objects."""

from gcnsim.toolchain.build import SUFFIXES, compile_source
from gcnsim.toolchain.includes import included_files

__all__ = ["SUFFIXES", "compile_source", "included_files"]
