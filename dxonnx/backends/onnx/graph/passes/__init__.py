"""Graph rewrites, one per file, that `normalise` runs before conversion to torch."""
