"""Static analysis of machine code: control flow, loops, calls and live registers."""
