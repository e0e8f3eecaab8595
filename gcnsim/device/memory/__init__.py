"""The device's address space, and the host memory that stands behind it."""
