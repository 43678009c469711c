"""Generators: decoder-only language models, whose answer is the next token."""
