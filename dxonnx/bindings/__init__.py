"""What a vendor runs that needs one library more than `portable` does."""
