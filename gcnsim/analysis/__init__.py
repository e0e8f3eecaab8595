"""Reads machine code: its graph, its loops, its callees and its live registers."""
