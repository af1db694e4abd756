"""Recurrent models of driven systems: their cells, and running them."""
