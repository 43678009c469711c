"""What the constraints of every kind of input build on."""
