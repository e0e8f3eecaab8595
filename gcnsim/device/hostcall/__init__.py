"""The host's side of printf, assert, device malloc and the user's own services."""
