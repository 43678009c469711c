"""The cost of every command, for every kind of model: `python -m benchmarks.everything`."""
