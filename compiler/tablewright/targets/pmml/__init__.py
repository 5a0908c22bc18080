"""PMML 4.4. A model of one score and no slopes is a Scorecard, and other sums of tables are written as expressions."""
