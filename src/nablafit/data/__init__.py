"""Files to named columns."""
