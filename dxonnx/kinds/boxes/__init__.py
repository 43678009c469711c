"""A detector's boxes."""
