"""What counts as a disagreement."""
