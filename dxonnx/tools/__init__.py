"""The jobs beside `compare` and `run`."""
