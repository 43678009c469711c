"""Open an audit's models and seeds, check the set-up, and work out a first config."""
