"""Tell a detector's family from its graph, its metadata and its outputs, and describe its table."""
