"""The run folder: how it is written and read, and how findings are made and checked again."""
