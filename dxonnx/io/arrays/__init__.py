"""NumPy, IDX and sparse files."""
