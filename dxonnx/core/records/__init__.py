"""The records that a run folder holds, as validated data."""
