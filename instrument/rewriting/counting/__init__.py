"""Counts in registers, and adds the totals to memory when the wave ends."""
