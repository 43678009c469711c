"""Errors, settings, records and the protocols that every layer shares."""
