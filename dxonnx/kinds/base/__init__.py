"""What every kind of answer builds on."""
