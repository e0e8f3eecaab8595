"""The opcode tables. A row gives the number of its first name; the others follow on from it."""
