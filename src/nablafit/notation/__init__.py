"""Text to symbolic expressions, and symbolic expressions to text and to numbers."""
