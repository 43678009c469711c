"""The pictures of image-to-image models."""
