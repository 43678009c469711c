"""The pipeline and the other whole jobs, with progress as callbacks."""
