"""DirectRS: a per-tree Ridge correction on stretched features, folded into the tables."""
