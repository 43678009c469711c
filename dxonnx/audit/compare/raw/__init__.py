"""Compare every output value by value, whether or not a decoder reads it."""
