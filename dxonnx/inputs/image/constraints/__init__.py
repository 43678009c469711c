"""The changes that a search may make to an image."""
