"""Seeds in image files."""
