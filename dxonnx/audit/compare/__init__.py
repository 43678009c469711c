"""How far apart models are as they will be used, with no search."""
