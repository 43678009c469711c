"""Vectors of which the direction matters."""
