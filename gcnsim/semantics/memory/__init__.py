"""What memory instructions do: form addresses, translate them, and move data."""
