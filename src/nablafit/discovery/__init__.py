"""The verb `discover`: equations from data."""
