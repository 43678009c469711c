"""What the files beside a model state, as keys of its `[[models]]` entry."""
