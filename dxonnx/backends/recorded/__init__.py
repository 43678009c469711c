"""What a device answered, in the place of a model."""
