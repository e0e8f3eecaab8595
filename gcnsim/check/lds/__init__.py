"""The checks on LDS: `lds-race` and `lds-bounds`."""
