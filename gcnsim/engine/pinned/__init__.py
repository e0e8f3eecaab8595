"""Pinned memory, which host threads may read and write while waves run."""
