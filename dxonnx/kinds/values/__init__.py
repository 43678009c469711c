"""Predicted values."""
