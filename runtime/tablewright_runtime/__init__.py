"""Loads and scores Tablewright models. Imports nothing from the compiler."""
