"""PMML 4.4. A model of one score and no slopes is a Scorecard or trees, and other sums are written as expressions."""
