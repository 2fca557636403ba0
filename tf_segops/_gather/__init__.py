"""gather_nd."""
