"""Simulate AMD gfx908 machine code on the CPU."""
