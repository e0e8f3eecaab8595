"""Works out the types of a kernel's parameters."""
