"""Seeds that are several named arrays each."""
