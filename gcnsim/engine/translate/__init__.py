"""Translate instructions into micro-ops, and link those into a program."""
