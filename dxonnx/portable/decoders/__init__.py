"""From a model's raw outputs to answers."""
