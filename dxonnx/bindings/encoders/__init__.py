"""The encoders for text, on tokenizers and for chats Jinja, and that for sound, on soxr."""
