"""The `uninitialized` check, which follows undefined bits in shadow state."""
