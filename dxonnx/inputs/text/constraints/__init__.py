"""Changes to a text that leave its meaning alone."""
