"""Reads source lines and types from DWARF."""
