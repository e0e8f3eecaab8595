"""A driver with which Triton's own `kernel[grid](...)` runs on the simulator."""
