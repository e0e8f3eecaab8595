"""Watches device malloc, for the checks that must know its blocks."""
