"""Comparisons of kernels that reach pinned memory, of which a host thread sees no copy."""
