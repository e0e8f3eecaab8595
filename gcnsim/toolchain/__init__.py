"""Compiles OpenCL C, HIP and assembly source to code objects."""

from gcnsim.toolchain.build import SUFFIXES, compile_source

__all__ = ["SUFFIXES", "compile_source"]
