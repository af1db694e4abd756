"""Networks of the coordinates, and their derivatives."""
