"""What is particular to a comparison of generators."""
