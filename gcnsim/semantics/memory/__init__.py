"""The handlers that make a memory access: they form addresses, translate them and move data."""
