"""HIP's runtime: its objects, and in `calls` the functions that programs call."""
