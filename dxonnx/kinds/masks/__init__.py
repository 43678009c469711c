"""A segmenter's masks."""
