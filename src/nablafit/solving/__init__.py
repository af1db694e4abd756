"""`solve`: a problem to a trained network of the coordinates."""
