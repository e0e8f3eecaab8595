"""The `waitcnt` and `hazard` checks, which find missing waits and wait states."""
