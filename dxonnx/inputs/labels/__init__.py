"""The seeds' true labels, and the names of the classes."""
