"""Seeds in NumPy, IDX and sparse files."""
