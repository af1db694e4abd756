"""`learn`: a problem to a recurrent model of a driven system."""
