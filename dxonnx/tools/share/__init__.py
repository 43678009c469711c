"""A zip for the maker of one model. Nothing is copied into it: all of it is built from lists."""
