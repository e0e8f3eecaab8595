"""Compile handlers to machine code for the host, and cache it."""
