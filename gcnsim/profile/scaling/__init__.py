"""Measures how a kernel's hostcalls and simulated cycles grow with the size of its launch."""
