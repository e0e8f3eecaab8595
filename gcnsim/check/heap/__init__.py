"""The `heap` check."""
