"""Fitting fields and unknowns to measurements, with all windows trained at once."""
