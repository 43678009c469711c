"""DeepXplore's experiments, repeated with valid inputs. docs/paper.md discusses the results."""
