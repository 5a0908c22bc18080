"""Reads a points table or rating tables as people keep them."""
