"""The result of a run: predict, plot, save and load."""
