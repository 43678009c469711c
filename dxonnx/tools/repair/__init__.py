"""What to do with findings: retrain a model on them, or trace them to its training data."""
