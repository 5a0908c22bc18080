"""Exact operations on tables: a model goes in, and a model comes out."""
