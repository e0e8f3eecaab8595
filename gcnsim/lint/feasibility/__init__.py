"""Decides whether a wave can take a path, by looking for register values that send it there."""
