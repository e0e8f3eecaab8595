"""The compiled model of the chip, which decides when each instruction issues."""
