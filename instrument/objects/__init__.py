"""Writes rewritten kernels, their variables and their probes into a code object's ELF file."""
