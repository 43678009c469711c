"""Arrays that are neither images nor rows of a table."""
