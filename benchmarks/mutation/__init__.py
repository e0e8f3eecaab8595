"""Break compiled kernels in one place each, and count the mutants that the checks catch."""
