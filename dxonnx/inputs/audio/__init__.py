"""Clips of sound."""
