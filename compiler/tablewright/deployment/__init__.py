"""Builds a folder of verified exports, with their report."""
