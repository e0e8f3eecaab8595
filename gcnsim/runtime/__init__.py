"""Modules, kernels and launches: everything between NumPy and the engine."""
