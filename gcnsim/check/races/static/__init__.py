"""What can be told of a kernel's accesses before it runs."""
