"""One module for each runtime, named as run.json names it, with a class `ModelRunner`."""
