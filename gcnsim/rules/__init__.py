"""The rules that both a checked launch and `lint` apply, and their words. None needs numba."""
