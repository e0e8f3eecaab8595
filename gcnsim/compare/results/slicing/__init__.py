"""Follow a wrong store back, in both kernels, to where their values part."""
