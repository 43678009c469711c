"""Seeds in the rows of a table."""
