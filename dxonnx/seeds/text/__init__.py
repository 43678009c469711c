"""Seeds that are texts."""
