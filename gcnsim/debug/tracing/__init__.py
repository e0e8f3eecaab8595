"""Trace the instructions that run, with what each writes."""
