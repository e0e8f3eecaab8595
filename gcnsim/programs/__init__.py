"""Runs whole HIP programs and Triton scripts, with every launch on the simulator."""
