"""The simulated device: its memory, its loader, and the dispatches that run on it."""
