"""Tables, text, arrays and images from the bytes of users' files."""
