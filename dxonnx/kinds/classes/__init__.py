"""One class for each input."""
