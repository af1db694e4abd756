"""Whole-process timings against independent answers. `make bench` runs them."""
