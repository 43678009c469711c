"""`prove`: show that no allowed change to a seed splits the models. In doubt, a seed is open."""
