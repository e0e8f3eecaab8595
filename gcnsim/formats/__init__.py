"""Read launches and write their results, for commands and campaigns alike."""
