"""Models, the heads that read their answers, and the ensembles in which those are compared."""
