"""Read source lines and types from DWARF."""
