"""Relate machine code to its functions and source lines."""
