"""What users call: modules, kernels, and the conversion of their arguments."""
