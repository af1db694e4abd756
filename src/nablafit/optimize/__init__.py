"""Residuals to parameters. Nothing here knows any physics."""
