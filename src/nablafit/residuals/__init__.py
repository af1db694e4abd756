"""Terms and networks to scaled residuals and their Jacobian."""
