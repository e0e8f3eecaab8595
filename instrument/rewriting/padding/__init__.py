"""Gives inserted code the waits and wait states that the checker's rules ask for, and no others."""
