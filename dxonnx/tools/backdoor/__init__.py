"""Look for a patch that makes a suspect model give one class."""
