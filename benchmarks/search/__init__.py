"""The search beside its peers, in one process: `python -m benchmarks.search [TABLE...]`."""
