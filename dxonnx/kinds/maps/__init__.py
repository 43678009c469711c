"""What the kinds share whose answer is a map over the image."""
