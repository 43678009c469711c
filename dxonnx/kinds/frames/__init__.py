"""A score for each frame of a clip."""
