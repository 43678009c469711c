"""A folder for each kind of answer, and what those share."""
