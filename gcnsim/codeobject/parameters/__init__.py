"""Work out the types of a kernel's parameters."""
