"""What every kind of input builds on."""
