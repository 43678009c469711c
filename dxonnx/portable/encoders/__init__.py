"""From inputs in the user's units to the inputs of one model."""
