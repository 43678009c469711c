"""Answers that are judged word by word: tags, and the span that answers a question."""
