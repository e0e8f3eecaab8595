"""The check for barriers that part of a workgroup skips."""
