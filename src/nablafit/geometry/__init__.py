"""Domains, and points in them."""
