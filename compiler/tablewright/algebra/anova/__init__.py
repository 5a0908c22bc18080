"""The functional ANOVA view: any model as an intercept plus centred terms, one for each set of features."""

from tablewright.algebra.anova.view import AnovaView, Term, anova

__all__ = ["AnovaView", "Term", "anova"]
