"""What the verbs share while they train."""
