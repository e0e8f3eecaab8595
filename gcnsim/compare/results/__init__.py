"""Compare two kernels by their results: memory, output, findings and faults."""
