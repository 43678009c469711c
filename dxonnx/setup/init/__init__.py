"""Work out a first config from the models and the seeds."""
