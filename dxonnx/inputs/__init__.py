"""A folder for each kind of input, and what those share."""
