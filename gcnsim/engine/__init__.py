"""Translate code into records, compile their handlers, and run waves."""
