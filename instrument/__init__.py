"""Instrument AMD GPU code objects."""
