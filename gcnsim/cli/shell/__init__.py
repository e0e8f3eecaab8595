"""The prompt of `gcnsim debug`."""
