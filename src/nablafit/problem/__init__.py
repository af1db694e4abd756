"""The validated, immutable description of a problem."""
