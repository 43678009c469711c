"""What the kinds share whose answer is one row of numbers."""
