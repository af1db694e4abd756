"""How good an answer is, judged without a reference."""
