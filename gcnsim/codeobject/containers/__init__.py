"""Finds the code objects in bundles, host binaries and archives."""
