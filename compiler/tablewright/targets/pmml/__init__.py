"""PMML 4.4. A card or a small model is a Scorecard, and any other sum of tables is written as expressions."""
