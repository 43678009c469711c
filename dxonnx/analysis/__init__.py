"""Measures of the models that need no search for disagreement."""
