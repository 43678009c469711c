"""What a CTC speech recogniser writes."""
