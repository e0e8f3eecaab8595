"""What an instrumented kernel asks of hardware and the runtime as its waves start."""
