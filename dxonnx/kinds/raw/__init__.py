"""Outputs that no decoder reads."""
